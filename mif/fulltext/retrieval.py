"""Retrieve the best documents of several bundles: tantivy selects candidates, which are filtered and then scored."""

from collections.abc import Callable, Iterable
from itertools import chain
from operator import itemgetter

from msgspec import Struct

from mif.config import PolicyName
from mif.fulltext.bundle_index import get_bundle_search_index
from mif.fulltext.documents import PATH_LABEL_PREFIX, RATED_LABEL, SearchDocument
from mif.fulltext.index import MAX_TERM_SCORE, Candidate, ExcludedLabels, SearchIndex, WordWeights
from mif.fulltext.query import ParsedQuery, QueryTerm
from mif.fulltext.results import Hit
from mif.fulltext.scoring import DocumentScorer, round_score
from mif.fulltext.snippets import build_snippet, find_line_number
from mif.fulltext.statistics import CorpusStatistics, OriginalsScope
from mif.fulltext.status import StatusResolver
from mif.lifecycle.assessment import apply_decay_overrides
from mif.model.datetimes import NowOption, to_optional_datetime
from mif.system.cache import CacheOption
from mif.workspace.related import RelatedBundles
from mif.workspace.session import Selection, Workspace

# The number of candidates that are scored is twice the limit, and at least this.
_MIN_CANDIDATE_COUNT = 20
# A term in a larger share of the documents is slow to match, and rarely changes the set of candidates.
_MAX_RARE_TERM_SHARE = 0.2
# Candidate selection ignores the most common terms, up to this fraction of the total weight of the query.
_IGNORED_WEIGHT_FRACTION = 0.08
# The score of a concept that is rated `wrong` or `stale` is at most this fraction of the lowest other score.
_MAX_RATED_SCORE_FRACTION = 0.5

# Decides whether the concept at a path may be a hit.
type ConceptPredicate = Callable[[StatusResolver, str], bool]


class SearchSource:
    """One bundle of a search. A document must be in `selection` and have a label of each of `label_groups`."""

    def __init__(
        self,
        workspace: Workspace,
        selection: Selection,
        *,
        label_groups: list[set[str]],
        policy: PolicyName | None,
        now: NowOption,
        cache: CacheOption,
    ) -> None:
        bundle = selection.bundle
        config = apply_decay_overrides(bundle.config, policy=policy)
        if workspace.is_confined:
            # The bundle stays open, and only a `BundleIndex` reports its changes to the search index.
            bundle.get_index(cache)
        self.selection = selection
        self.search_index = get_bundle_search_index(bundle, cache)
        related = RelatedBundles(workspace, [selection], cache)
        self.resolver = StatusResolver(
            bundle, self.search_index.entries, related=related, config=config, now=now, cache=cache
        )
        self.label_groups = list(label_groups)
        if not selection.is_full_bundle:
            self.label_groups.append({PATH_LABEL_PREFIX + path for path in (*selection.files, *selection.directories)})


class ScoredDocument(Struct):
    """A document with its final score."""

    source: SearchSource
    document: SearchDocument
    strength: float | None
    score: float

    @property
    def display_path(self) -> str:
        """The path of the concept as reports display it."""
        return self.source.selection.get_display_path(self.document.path)


class _LabelFilter(Struct):
    """A document must have a label of each of `groups`, and none of `excluded`."""

    groups: list[set[str]]
    excluded: ExcludedLabels


class Retriever:
    """Runs one query against `sources`, keeping the concepts that satisfy `predicate`."""

    def __init__(
        self, sources: list[SearchSource], statistics: CorpusStatistics, query: ParsedQuery, predicate: ConceptPredicate
    ) -> None:
        self._sources = sources
        self._statistics = statistics
        self._query = query
        self._predicate = predicate
        self._scorer = DocumentScorer(query, statistics.average_length)

    def find_documents(self, limit: int) -> list[ScoredDocument]:
        """Return the matching documents, best first. There are more than `limit` if `limit` would omit any.

        Concepts that are rated `wrong` or `stale` follow all others.
        """
        results = self._score_candidates(limit, (*self._statistics.excluded_labels, RATED_LABEL), [])
        if len(results) > limit:
            return results
        rated_results = self.find_rated_documents(limit)
        if results and rated_results:
            factor = min(1.0, _MAX_RATED_SCORE_FRACTION * results[-1].score / rated_results[0].score)
            for result in rated_results:
                result.score = round_score(result.score * factor)
        return results + rated_results

    def find_rated_documents(self, limit: int) -> list[ScoredDocument]:
        """Return the matching documents that are rated `wrong` or `stale`, best first, with unreduced scores."""
        if not self._statistics.count_with_label(RATED_LABEL):
            return []
        return self._score_candidates(limit, self._statistics.excluded_labels, [{RATED_LABEL}])

    def build_hit(self, result: ScoredDocument) -> Hit:
        """Build the hit for `result`. This reads the concept file to find the line of the match."""
        document = result.document
        resolver = result.source.resolver
        query_words = self._scorer.query_words
        location = self._scorer.locate_best_match(document)
        content = result.source.selection.bundle.read_raw(document.path)
        snippet, highlights = build_snippet(document, location, query_words)
        timeline = resolver.get_validity_timeline(document.path)
        return Hit(
            path=result.display_path,
            id=resolver.get_metadata(document.path).id or None,
            title=document.title,
            score=result.score,
            strength=result.strength,
            line=find_line_number(content, document, location, query_words),
            snippet=snippet,
            highlights=highlights,
            status=resolver.get_status(document.path),
            rating=result.source.search_index.entries[document.path].rating,
            created=to_optional_datetime(timeline.created),
            modified=to_optional_datetime(timeline.modified),
            valid_from=to_optional_datetime(timeline.valid_from),
            valid_until=to_optional_datetime(timeline.valid_until),
        )

    def _score_candidates(
        self, limit: int, excluded_labels: ExcludedLabels, label_groups: list[set[str]]
    ) -> list[ScoredDocument]:
        """Return the best documents that have a label of each of `label_groups` and none of `excluded_labels`."""
        if not self._query.terms:
            return []
        candidate_count = max(_MIN_CANDIDATE_COUNT, 2 * limit)
        candidates = []
        for source in self._sources:
            labels = _LabelFilter([*source.label_groups, *label_groups], excluded_labels)
            for index in source.search_index.indexes:
                for candidate in self._select_candidates(source, index, labels, candidate_count):
                    sort_key = (-candidate.score, source.search_index.paths_by_key[candidate.key])
                    candidates.append((sort_key, source, index, candidate.address))

        results = []
        for _, source, index, address in sorted(candidates, key=itemgetter(0))[:candidate_count]:
            document = index.read_document(address)
            strength = source.resolver.get_strength(document.path)
            score = self._scorer.compute_score(document, strength)
            results.append(ScoredDocument(source=source, document=document, strength=strength, score=score))
        return sorted(results, key=lambda result: (-result.score, result.display_path))

    def _select_candidates(
        self, source: SearchSource, index: SearchIndex, labels: _LabelFilter, count: int
    ) -> list[Candidate]:
        """Return up to `count` candidates, matching on common terms only if the rare terms are not sufficient."""
        terms = sorted(self._query.terms, key=lambda term: term.weight, reverse=True)
        rare_terms, common_terms = _partition_terms(terms)
        if len(rare_terms) < len(terms):
            candidates = self._fetch_candidates(
                source, index, labels, count, required=rare_terms, optional=common_terms
            )
            max_score_without_rare_terms = MAX_TERM_SCORE * sum(term.weight for term in common_terms)
            max_score_without_rare_terms += sum(self._query.date_weights.values())
            if len(candidates) == count and candidates[-1].score < max_score_without_rare_terms:
                candidates = self._fetch_candidates(source, index, labels, count, required=rare_terms + common_terms)
            if len(candidates) == count:
                return candidates
        return self._fetch_candidates(source, index, labels, count, required=terms)

    def _fetch_candidates(
        self,
        source: SearchSource,
        index: SearchIndex,
        labels: _LabelFilter,
        count: int,
        *,
        required: list[QueryTerm],
        optional: Iterable[QueryTerm] = (),
    ) -> list[Candidate]:
        """Query `index` with a growing limit until `count` candidates satisfy the predicate or none remain."""
        paths_by_key = source.search_index.paths_by_key
        required_terms = list(map(_get_absolute_weights, required))
        optional_terms = list(map(_get_absolute_weights, optional))
        limit = count
        while True:
            candidates = index.find_candidates(
                required_terms=required_terms,
                optional_terms=optional_terms,
                date_weights=self._query.date_weights,
                label_groups=labels.groups,
                excluded_labels=labels.excluded,
                limit=limit,
            )
            accepted = [
                candidate for candidate in candidates if self._predicate(source.resolver, paths_by_key[candidate.key])
            ]
            if len(accepted) >= count or len(candidates) < limit:
                return accepted[:count]
            # Grow faster if the predicate rejects most candidates.
            limit *= 2 if 2 * len(accepted) > count else 8


def compute_statistics(
    sources: list[SearchSource], *, originals: OriginalsScope, include_local: bool
) -> CorpusStatistics:
    """Return the combined statistics of all indexes of `sources`."""
    indexes = chain.from_iterable(source.search_index.indexes for source in sources)
    return CorpusStatistics(indexes, originals=originals, include_local=include_local)


def _partition_terms(terms: list[QueryTerm]) -> tuple[list[QueryTerm], list[QueryTerm]]:
    """Split `terms`, sorted by descending weight, into at least one rare term and the common terms.

    The most common terms are in neither list as long as their total weight is small; only the final score uses them.
    """
    rare_count = max(1, sum(term.document_share <= _MAX_RARE_TERM_SHARE for term in terms))
    common_terms = terms[rare_count:]
    ignorable_weight = _IGNORED_WEIGHT_FRACTION * sum(term.weight for term in terms)
    while common_terms and common_terms[-1].weight < ignorable_weight:
        ignorable_weight -= common_terms.pop().weight
    return terms[:rare_count], common_terms


def _get_absolute_weights(term: QueryTerm) -> WordWeights:
    return {word: term.weight * weight for word, weight in term.word_weights.items()}
