"""Find near-duplicates of a new text: search for its rarest words, then compare the weighted stems."""

import math

from mif.fulltext.analysis import get_accented_form, normalize_token
from mif.fulltext.backend import is_tantivy_available
from mif.fulltext.documents import BODY_FIELD, TITLE_FIELD, SearchDocument, extract_body_text
from mif.fulltext.query import QueryAnalyzer, parse_query
from mif.fulltext.results import Hit
from mif.fulltext.retrieval import Retriever, SearchSource, compute_statistics
from mif.fulltext.statistics import CorpusStatistics
from mif.fulltext.status import StatusResolver
from mif.model.concept import Concept
from mif.model.datetimes import NowOption
from mif.system.cache import CacheOption
from mif.workspace import discovery
from mif.workspace.session import Workspace

_SEARCH_LIMIT = 10
_QUERY_WORD_COUNT = 30
_MIN_SIMILARITY = 0.6
# Smoothing: a small corpus does not show which words are common, so all words get about the same weight.
_PRIOR_DOCUMENT_COUNT = 20
# A concept that is pending or weak would still be duplicated, so those statuses are not listed.
_OBSOLETE_STATUSES = ("archived", "superseded", "deprecated", "expired")

# The weight of each stem of a text.
type _StemVector = dict[str, float]


def find_similar_concepts(
    workspace: Workspace,
    title: str,
    body: str,
    *,
    local: bool = True,
    limit: int = 3,
    now: NowOption = None,
    cache: CacheOption = True,
) -> list[Hit]:
    """Return the concepts that have nearly the same words as `title` and `body`, most similar first; usually none.

    The `score` of a hit is its similarity, at most 1. The result is only a hint, so it is empty, and not an error,
    if tantivy is not installed.
    """
    if not is_tantivy_available():
        return []
    sources = [
        SearchSource(workspace, selection, label_groups=[], policy=None, now=now, cache=cache)
        for selection in discovery.select_bundles(workspace, ".").selections
    ]
    statistics = compute_statistics(sources, originals="tombstones", include_local=local)
    comparer = _TextComparer(statistics, title, extract_body_text(Concept.from_data("", {}, body)))
    retriever = Retriever(sources, statistics, parse_query(comparer.query, statistics), _is_not_obsolete)
    matches = [*retriever.find_documents(_SEARCH_LIMIT), *retriever.find_rated_documents(_SEARCH_LIMIT)]
    hits = []
    for match in {match.display_path: match for match in matches}.values():
        similarity = comparer.compute_similarity(match.document)
        if similarity >= _MIN_SIMILARITY:
            match.score = round(similarity, 3)
            hits.append(retriever.build_hit(match))
    return sorted(hits, key=lambda hit: (-hit.score, hit.path))[:limit]


class _TextComparer:
    """Compares a new text with documents. `query` has the rarest words of the text that occur in the corpus."""

    def __init__(self, statistics: CorpusStatistics, title: str, body: str) -> None:
        full_text = f"{title}\n{body}"
        self._statistics = statistics
        self._analyzer = QueryAnalyzer(statistics, full_text)
        self._weighted_stems: dict[str, tuple[str, float]] = {}
        self._idf_by_indexed_word: dict[str, float] = {}
        self._body_vector = self._vectorize(body)
        self._full_vector = self._vectorize(full_text)
        words = sorted(self._idf_by_indexed_word, key=self._idf_by_indexed_word.__getitem__, reverse=True)
        self.query = " ".join(words[:_QUERY_WORD_COUNT])

    def compute_similarity(self, document: SearchDocument) -> float:
        """Return the highest similarity between corresponding parts of the new text and `document`."""
        names = document.texts[TITLE_FIELD]
        body = document.texts[BODY_FIELD]
        summary = document.summary
        pairs = [(self._full_vector, f"{names}\n{body}")]
        if summary:
            # Concepts created from a template share their body, and differ only in the summary.
            pairs += [(self._full_vector, f"{names}\n{summary}\n{body}"), (self._body_vector, summary)]
        else:
            pairs.append((self._body_vector, body))
        return max(_compute_dice_coefficient(vector, self._vectorize(text)) for vector, text in pairs)

    def _vectorize(self, text: str) -> _StemVector:
        keywords = self._analyzer.extract_keywords(text)
        words = dict.fromkeys(word for token in keywords for word in normalize_token(token))
        return dict(map(self._get_weighted_stem, words))

    def _get_weighted_stem(self, word: str) -> tuple[str, float]:
        if word not in self._weighted_stems:
            frequency = self._statistics.count_with_words([word])
            document_count = self._statistics.document_count + _PRIOR_DOCUMENT_COUNT
            # The minimum keeps the words of the duplicated concept from weighing less than a changed detail.
            idf = math.log(1 + document_count / (max(frequency, 2) + 1))
            self._weighted_stems[word] = (self._analyzer.compute_stem(word), idf * (1 - frequency / document_count))
            if frequency:
                self._idf_by_indexed_word[get_accented_form(word)] = idf
        return self._weighted_stems[word]


def _is_not_obsolete(resolver: StatusResolver, path: str) -> bool:
    return resolver.get_status(path) not in _OBSOLETE_STATUSES or resolver.is_weak(path)


def _compute_dice_coefficient(first: _StemVector, second: _StemVector) -> float:
    """Return the fraction of the total weight that belongs to stems in both vectors."""
    total_weight = sum(first.values()) + sum(second.values())
    if not total_weight:
        return 0
    return sum(first[stem] + second[stem] for stem in first if stem in second) / total_weight
