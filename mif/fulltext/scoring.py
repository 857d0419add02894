"""Score a document against a query with field-weighted BM25, and locate its best match.

A score depends only on the document, the query and `CorpusStatistics`, never on tantivy's own statistics. It is
therefore independent of the history of the index and of excluded documents, such as local concepts.
"""

from collections.abc import Set as AbstractSet
from typing import NamedTuple

from mif.fulltext.documents import BODY_FIELD, SearchDocument
from mif.fulltext.query import ParsedQuery

_BM25_K1 = 1.2
_BM25_B = 0.4
# The weight of an occurrence in each field. Only the last two fields are normalized by the document length.
_FIELD_WEIGHTS = (6.0, 4.0, 1.0, 0.5)
# The largest fraction of its score that a concept loses through decay.
_MAX_DECAY_PENALTY = 0.1
_SCORE_DIGITS = 6

# The preference for each field as the source of the snippet. The title is displayed anyway.
_FIELD_SNIPPET_WEIGHTS = (0.01, 0.9, 1.0, 0.5)
_PASSAGE_WORD_COUNT = 30
_ROUNDING_TOLERANCE = 1e-9


class MatchLocation(NamedTuple):
    """A field of a document, and a zero-based line in that field."""

    field: int
    line: int


class DocumentScorer:
    """Evaluates documents against one query."""

    def __init__(self, query: ParsedQuery, average_length: float) -> None:
        self._date_weights = query.date_weights
        self._term_weights = [term.weight for term in query.terms]
        self._average_length = average_length
        # For each word, the index of the term in which it has the highest weight, and that weight.
        self._terms_by_word: dict[str, tuple[int, float]] = {}
        for term_index, term in enumerate(query.terms):
            for word, weight in term.word_weights.items():
                _, highest_weight = self._terms_by_word.get(word, (0, 0))
                if weight > highest_weight:
                    self._terms_by_word[word] = (term_index, weight)

    @property
    def query_words(self) -> AbstractSet[str]:
        """The normalized words that match any term of the query."""
        return self._terms_by_word.keys()

    def compute_score(self, document: SearchDocument, strength: float | None) -> float:
        """Return the rounded score of `document`. A `strength` below 1 lowers it slightly; None does not."""
        length_norm = 1 - _BM25_B + _BM25_B * document.length / self._average_length
        frequencies = [0.0] * len(self._term_weights)
        for field, words in enumerate(document.words):
            field_weight = _FIELD_WEIGHTS[field] / (length_norm if field >= BODY_FIELD else 1)
            for term_index, word_weight in filter(None, map(self._terms_by_word.get, words.split(" "))):
                frequencies[term_index] += word_weight * field_weight

        score = (_BM25_K1 + 1) * sum(
            weight * frequency / (frequency + _BM25_K1)
            for weight, frequency in zip(self._term_weights, frequencies, strict=True)
        )
        score += sum(weight for label, weight in self._date_weights.items() if label in document.labels)
        if strength is not None:
            score *= 1 - _MAX_DECAY_PENALTY * (1 - strength)
        return round_score(score)

    def locate_best_match(self, document: SearchDocument) -> MatchLocation:
        """Return the location of the passage to display as the snippet of `document`."""
        best_weight = 0.0
        location = MatchLocation(BODY_FIELD, 0)
        for field, text in enumerate(document.words):
            words = text.split(" ")
            terms = map(self._terms_by_word.get, words)
            occurrences = [(position, term[0]) for position, term in enumerate(terms) if term]
            if not occurrences:
                continue
            passage_weight, position = _find_best_passage(occurrences, self._term_weights)
            weight = passage_weight * _FIELD_SNIPPET_WEIGHTS[field]
            if weight > best_weight:
                best_weight = weight
                location = MatchLocation(field, words[:position].count("\n"))
        return location


def round_score(score: float) -> float:
    """Return `score` with the number of significant digits that reports show."""
    return float(f"{score:.{_SCORE_DIGITS}g}")


def _find_best_passage(occurrences: list[tuple[int, int]], term_weights: list[float]) -> tuple[float, int]:
    """Find the sliding window with the highest total weight of distinct terms.

    `occurrences` has the word position and the term index of each match, in order. Return the total weight of the
    window and the position of its highest-weighted term.
    """
    term_counts = [0] * len(term_weights)
    window_weight = 0.0
    best_weight = 0.0
    best_window = slice(0, 1)
    start = 0
    for end, (position, term_index) in enumerate(occurrences):
        if not term_counts[term_index]:
            window_weight += term_weights[term_index]
        term_counts[term_index] += 1
        while position - occurrences[start][0] >= _PASSAGE_WORD_COUNT:
            _, removed_index = occurrences[start]
            term_counts[removed_index] -= 1
            if not term_counts[removed_index]:
                window_weight -= term_weights[removed_index]
            start += 1
        if window_weight > best_weight + _ROUNDING_TOLERANCE:
            best_weight = window_weight
            best_window = slice(start, end + 1)
    _, best_position = max((term_weights[term_index], position) for position, term_index in occurrences[best_window])
    return best_weight, best_position
