"""Aggregate document counts over all indexes of one search, so that scores are comparable across bundles."""

import sys
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from mif.fulltext.documents import (
    COMPRESSED_LABEL,
    LANGUAGE_LABEL_PREFIX,
    LOCAL_LABEL,
    PATH_LABEL_PREFIX,
    TOMBSTONE_LABEL,
    WITH_ORIGINAL_LABEL,
)
from mif.fulltext.index import ExcludedLabels, SearchIndex, compute_idf

# A language with a smaller share of the documents is probably misdetected, and its stemmer would add false matches.
_MIN_LANGUAGE_SHARE = 0.02
# Short concepts have too few stop words for detection, so a small bundle is assumed to contain English ones.
_ENGLISH_PRIOR_COUNT = 2

# The concepts whose archived originals are searched.
type OriginalsScope = Literal["none", "tombstones", "all"]

_EXCLUDED_LABELS_BY_SCOPE: dict[OriginalsScope, ExcludedLabels] = {
    "none": (WITH_ORIGINAL_LABEL, TOMBSTONE_LABEL),
    "tombstones": (WITH_ORIGINAL_LABEL,),
    "all": (COMPRESSED_LABEL,),
}


class CorpusStatistics:
    """The statistics of the documents that are visible to one search.

    Excluded documents contribute to no count, and therefore to no score. With `include_local=False`, scores
    reveal nothing about local concepts.
    """

    def __init__(self, indexes: Iterable[SearchIndex], *, originals: OriginalsScope, include_local: bool) -> None:
        self._indexes = list(indexes)
        version_labels = _EXCLUDED_LABELS_BY_SCOPE[originals]
        self.excluded_labels = version_labels if include_local else (*version_labels, LOCAL_LABEL)
        self.document_count = self.count_with_label(PATH_LABEL_PREFIX)

    @cached_property
    def average_length(self) -> float:
        """The mean document length in words, at least 1."""
        total_length = sum(index.get_total_length(self.excluded_labels) for index in self._indexes)
        return max(1.0, total_length / max(self.document_count, 1))

    @cached_property
    def language_shares(self) -> dict[str, float]:
        """The share of each language among the documents with a detected language, in descending order."""
        labels = sorted({label for index in self._indexes for label in index.find_labels(LANGUAGE_LABEL_PREFIX)})
        counts = {label.removeprefix(LANGUAGE_LABEL_PREFIX): self.count_with_label(label) for label in labels}
        counts["english"] = counts.get("english", 0) + _ENGLISH_PRIOR_COUNT
        total_count = sum(counts.values())
        shares = sorted(((count / total_count, language) for language, count in counts.items()), reverse=True)
        return {language: share for share, language in shares if share >= _MIN_LANGUAGE_SHARE}

    def count_with_label(self, label: str) -> int:
        """Return the number of documents that have `label`."""
        return sum(index.count_with_label(label, self.excluded_labels) for index in self._indexes)

    def count_with_words(self, words: Iterable[str]) -> int:
        """Return the number of documents that contain any of `words`."""
        sorted_words = tuple(sorted(words))
        if not sorted_words:
            return 0
        return sum(index.count_with_words(sorted_words, self.excluded_labels) for index in self._indexes)

    def compute_idf(self, document_frequency: float) -> float:
        """Return the inverse document frequency of a term that occurs in `document_frequency` documents."""
        return compute_idf(document_frequency, self.document_count)

    def find_words(self, prefix: str, max_length: int = sys.maxsize) -> tuple[str, ...]:
        """Return the sorted words that start with `prefix`, including those of deleted and excluded documents."""
        word_lists = list(filter(None, (index.find_words(prefix, max_length) for index in self._indexes)))
        if len(word_lists) == 1:
            return word_lists[0]
        return tuple(sorted(set[str]().union(*word_lists)))

    def filter_visible_words(self, words: Iterable[str]) -> Iterable[str]:
        """Lazily filter a result of `find_words` to the words that occur in a visible document."""
        if self._are_all_documents_visible:
            return words
        return (word for word in words if self.count_with_words([word]))

    @cached_property
    def _are_all_documents_visible(self) -> bool:
        return self.document_count == sum(index.count_including_deleted for index in self._indexes)
