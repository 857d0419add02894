"""Wrap a tantivy index, on disk or in memory, that counts documents and retrieves candidates.

tantivy's own statistics include deleted documents, so they depend on the history of the index. The counts here cover
only live documents, and can exclude documents by label. `scoring` computes the final scores from these counts.
"""

import math
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
lazy from tantivy import DocAddress, Document, Index, Occur, Query, Schema, SchemaBuilder

from mif.fulltext.documents import BODY_FIELD, PATH_LABEL_PREFIX, SearchDocument, compute_document_key, shorten_label

_BULK_WRITER_BYTES = 64_000_000
_MIN_WRITER_BYTES = 15_000_000
_MAX_CACHED_RESULTS = 16384
_MAX_SUBTRACTED_DOCUMENTS = 500
# "head" has the title and summary fields of a document, and "body" has the other two.
_TEXT_FIELDS = ("head", "body")
# tantivy's BM25 scores a word of weight 1 below 2.2, so a match in a head of any length outranks one in the body.
_HEAD_SCORE = 2.2
# The factor for the matches of a query term other than its best one.
_TIE_BREAKER = 0.2
# The highest approximate score that a query term of weight 1 is expected to contribute.
MAX_TERM_SCORE = _HEAD_SCORE * (1 + 2 * _TIE_BREAKER)

# A document with any of these labels is left out of all results and counts.
type ExcludedLabels = tuple[str, ...]
# The keys of the documents to delete, and the encoded documents to add.
type IndexUpdate = tuple[Collection[int], Sequence[bytes]]
# The weight of each word that matches one query term.
type WordWeights = Mapping[str, float]
# An alias is evaluated lazily. A direct annotation would import tantivy when `Candidate` is defined.
type DocumentAddress = DocAddress

_decode_document = msgspec.msgpack.Decoder(SearchDocument).decode


class Candidate(NamedTuple):
    """A document that tantivy retrieved, with its approximate score."""

    score: float
    key: int
    address: DocumentAddress


def compute_idf(document_frequency: float, document_count: float) -> float:
    """Return the inverse document frequency as BM25 defines it."""
    return math.log(1 + (max(document_count - document_frequency, 0) + 0.5) / (document_frequency + 0.5))


class SearchIndex:
    """A snapshot of the index in `directory`, or an index in memory if `directory` is None.

    The snapshot is taken when the index is opened and after `apply_updates`.
    """

    def __init__(self, directory: str | None = None) -> None:
        self._index = Index(_get_schema(), directory)
        self._index.config_reader("manual")
        self._hidden_keys: set[int] = set()
        self._hidden_query: Query | None = None
        # A hidden document is either excluded from each count by a query, or subtracted from the count afterwards.
        self._uncounted_query: Query | None = None
        self._subtracted_counts = _TermCounts()
        self._reload()

    def apply_updates(self, updates: Iterable[IndexUpdate], *, is_bulk: bool) -> None:
        """Apply and commit `updates`. No writer is started if all of them are empty."""
        writer = None
        try:
            for deleted_keys, documents in updates:
                if not deleted_keys and not documents:
                    continue
                if writer is None:
                    heap_size = _BULK_WRITER_BYTES if is_bulk else _MIN_WRITER_BYTES
                    writer = self._index.writer(heap_size, num_threads=1)
                for key in deleted_keys:
                    writer.delete_documents_by_query(Query.term_query(_get_schema(), "key", key))
                for document in documents:
                    writer.add_document(_build_tantivy_document(document))
            if writer:
                writer.commit()
        finally:
            if writer:
                writer.wait_merging_threads()
        if writer:
            self._reload()

    def hide_documents(self, keys: Collection[int]) -> None:
        """Exclude the documents with `keys` from all results and counts, without writing to the index.

        A small number of documents is subtracted from the cached counts, which avoids recounting the others.
        """
        if not keys:
            return
        self._hidden_keys.update(keys)
        self._hidden_query = _build_key_query(self._hidden_keys)
        if len(keys) > _MAX_SUBTRACTED_DOCUMENTS:
            self._uncounted_query = self._hidden_query
            self._subtracted_counts = _TermCounts()
            self._cached_results.clear()
            return
        for _, address in self._searcher.search(_build_key_query(keys), len(keys)).hits:
            self._subtracted_counts.add_document(self.read_document(address))

    def count_with_label(self, label: str, excluded_labels: ExcludedLabels) -> int:
        """Return the number of documents that have `label`."""
        count = self._get_cached(
            ("label", label, excluded_labels),
            lambda: self._count_matches([_build_term_query("labels", label)], excluded_labels),
        )
        return count - self._subtracted_counts.count_with_label(label, excluded_labels)

    def count_with_words(self, words: tuple[str, ...], excluded_labels: ExcludedLabels) -> int:
        """Return the number of documents that contain any of `words`."""

        def count_documents() -> int:
            queries = [query for word in words for _, query, _ in self._get_field_terms(word)]
            return self._count_matches(queries, excluded_labels)

        count = self._get_cached(("words", words, excluded_labels), count_documents)
        return count - self._subtracted_counts.count_with_words(words, excluded_labels)

    def get_total_length(self, excluded_labels: ExcludedLabels) -> int:
        """Return the sum of the document lengths."""

        def sum_lengths() -> int:
            query = self._build_count_query(Query.all_query(), excluded_labels)
            aggregates = self._searcher.aggregate(query, {"total": {"sum": {"field": "length"}}})
            return int(aggregates["total"]["value"] or 0)

        total_length = self._get_cached(("length", excluded_labels), sum_lengths)
        return total_length - self._subtracted_counts.get_total_length(excluded_labels)

    def find_words(self, prefix: str, max_length: int) -> tuple[str, ...]:
        """Return the sorted words that start with `prefix`. `max_length` limits their unaccented form."""

        def list_words() -> list[str]:
            terms = (term for field in _TEXT_FIELDS for term in self._searcher.terms_with_prefix(field, prefix))
            return sorted({word for word, _ in terms})

        words = self._get_cached(("prefix", prefix), list_words)
        return tuple([word for word in words if len(word) <= max_length or 0 < word.find(":") <= max_length])

    def find_labels(self, prefix: str) -> list[str]:
        """Return the labels that start with `prefix`."""
        return [label for label, _ in self._searcher.terms_with_prefix("labels", prefix)]

    def find_candidates(
        self,
        *,
        required_terms: Iterable[WordWeights],
        optional_terms: Iterable[WordWeights],
        date_weights: Mapping[str, float],
        label_groups: Iterable[Collection[str]],
        excluded_labels: ExcludedLabels,
        limit: int,
    ) -> list[Candidate]:
        """Return the best documents that match any of `required_terms` and have a label of each of `label_groups`.

        `optional_terms` and `date_weights` only add to the score.
        """
        optional_queries = [self._build_weighted_query(term) for term in optional_terms]
        for label, weight in date_weights.items():
            optional_queries.append(Query.const_score_query(_build_label_query([label]), weight))
        clauses = [
            (Occur.Must, _build_union_query(map(self._build_weighted_query, required_terms))),
            *((Occur.Should, query) for query in optional_queries),
            *((Occur.Must, _build_label_query(group)) for group in label_groups),
            *self._build_exclusion_clauses(excluded_labels, self._hidden_query),
        ]
        limit = max(1, min(limit, self._searcher.num_docs))
        hits = self._searcher.search(Query.boolean_query(clauses), limit, count=False, weight_by_field="order").hits
        keys: Any = self._searcher.fast_field_values("key", [address for _, address in hits])
        return [Candidate(score, key, address) for (score, address), key in zip(hits, keys, strict=True)]

    def read_document(self, address: DocumentAddress) -> SearchDocument:
        """Return the stored document at `address`."""
        return _decode_document(self._searcher.doc(address)["encoded"][0])

    def _reload(self) -> None:
        self._index.reload()
        self._searcher = self._index.searcher()
        self._cached_results: dict[Hashable, Any] = {}
        # `doc_freq` includes deleted documents until tantivy merges their segment.
        self.count_including_deleted = self._searcher.doc_freq("labels", PATH_LABEL_PREFIX)

    def _get_cached[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._cached_results:
            if len(self._cached_results) > _MAX_CACHED_RESULTS:
                self._cached_results.clear()
            self._cached_results[key] = compute()
        result: Result = self._cached_results[key]
        return result

    def _build_exclusion_clauses(
        self, excluded_labels: ExcludedLabels, hidden_query: Query | None
    ) -> list[tuple[Occur, Query]]:
        labels_in_use = self._get_cached(
            ("labels in use", excluded_labels),
            lambda: [label for label in excluded_labels if self._searcher.doc_freq("labels", label)],
        )
        clauses = []
        if labels_in_use:
            clauses.append((Occur.MustNot, _build_label_query(labels_in_use)))
        if hidden_query:
            clauses.append((Occur.MustNot, hidden_query))
        return clauses

    def _build_count_query(self, query: Query, excluded_labels: ExcludedLabels) -> Query:
        clauses = [(Occur.Must, query), *self._build_exclusion_clauses(excluded_labels, self._uncounted_query)]
        return Query.const_score_query(Query.boolean_query(clauses), 0)

    def _count_matches(self, queries: list[Query], excluded_labels: ExcludedLabels) -> int:
        """Return the number of documents that match any of `queries`, before `_subtracted_counts` is subtracted."""
        if not queries:
            return 0
        result: Any = self._searcher.search(self._build_count_query(_build_union_query(queries), excluded_labels), 1)
        return int(result.count)

    def _get_field_terms(self, word: str) -> list[tuple[str, Query, float]]:
        """Return the field name, the term query and tantivy's own IDF for each text field that contains `word`."""

        def build_terms() -> list[tuple[str, Query, float]]:
            terms = []
            for field in _TEXT_FIELDS:
                frequency = self._searcher.doc_freq(field, word)
                if frequency:
                    idf = compute_idf(frequency, self.count_including_deleted)
                    terms.append((field, _build_term_query(field, word), idf))
            return terms

        return self._get_cached(("terms", word), build_terms)

    def _build_weighted_query(self, word_weights: WordWeights) -> Query:
        """Return the query for one term. As in the final score, its best word and field dominate the others."""
        queries = []
        for word, weight in word_weights.items():
            for field, query, tantivy_idf in self._get_field_terms(word):
                if field == "head":
                    queries.append(Query.const_score_query(query, weight * _HEAD_SCORE))
                else:
                    # `weight` already includes an IDF, so cancel the one that tantivy applies.
                    queries.append(Query.boost_query(query, weight / tantivy_idf))
        return Query.disjunction_max_query(queries, _TIE_BREAKER)


class _TermCounts:
    """The counts of `SearchIndex` for a few documents that are added one at a time."""

    def __init__(self) -> None:
        self._lengths: list[int] = []
        self._ids_by_word: dict[str, set[int]] = {}
        self._ids_by_label: dict[str, set[int]] = {}

    def add_document(self, document: SearchDocument) -> None:
        document_id = len(self._lengths)
        for word in set(" ".join(document.words).split(" ")):
            self._ids_by_word.setdefault(word, set()).add(document_id)
        for label in document.labels:
            self._ids_by_label.setdefault(label, set()).add(document_id)
        self._lengths.append(document.length)

    def count_with_label(self, label: str, excluded_labels: ExcludedLabels) -> int:
        return len(self._filter_ids(self._ids_by_label.get(label, ()), excluded_labels))

    def count_with_words(self, words: Iterable[str], excluded_labels: ExcludedLabels) -> int:
        document_ids = set[int]().union(*(self._ids_by_word.get(word, ()) for word in words))
        return len(self._filter_ids(document_ids, excluded_labels))

    def get_total_length(self, excluded_labels: ExcludedLabels) -> int:
        document_ids = self._filter_ids(range(len(self._lengths)), excluded_labels)
        return sum(map(self._lengths.__getitem__, document_ids))

    def _filter_ids(self, document_ids: Iterable[int], excluded_labels: ExcludedLabels) -> set[int]:
        return set(document_ids).difference(*(self._ids_by_label.get(label, ()) for label in excluded_labels))


@cache
def _get_schema() -> Schema:
    builder = SchemaBuilder()
    for field in _TEXT_FIELDS:
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("labels", tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field("encoded", stored=True)
    builder.add_unsigned_field("key", indexed=True, fast=True)
    builder.add_unsigned_field("length", fast=True)
    builder.add_float_field("order", fast=True)
    return builder.build()


def _build_tantivy_document(encoded_document: bytes) -> Document:
    document = _decode_document(encoded_document)
    fields = Document()
    fields.add_text("head", " ".join(document.words[:BODY_FIELD]))
    fields.add_text("body", " ".join(document.words[BODY_FIELD:]))
    for label in document.labels:
        fields.add_text("labels", label)
    fields.add_bytes("encoded", encoded_document)
    fields.add_unsigned("key", compute_document_key(encoded_document))
    fields.add_unsigned("length", document.length)
    # A tiny path-dependent weight breaks ties, which would otherwise depend on the order of modification.
    fields.add_float("order", zlib.crc32(document.path.encode()) / (1 << 40))
    return fields


def _build_term_query(field: str, term: str) -> Query:
    return Query.term_query(_get_schema(), field, term, "freq" if field in _TEXT_FIELDS else "basic")


def _build_key_query(keys: Iterable[int]) -> Query:
    return Query.term_set_query(_get_schema(), "key", list(keys))


def _build_union_query(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _build_label_query(labels: Iterable[str]) -> Query:
    """Return a query that matches any of `labels` with a score of 0."""
    queries = (_build_term_query("labels", shorten_label(label)) for label in labels)
    return Query.const_score_query(_build_union_query(queries), 0)
