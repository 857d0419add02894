"""Build the search documents of a concept: its searchable text, split into fields, and its filter labels."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from mif.edit.repair import try_repair_concept
from mif.fulltext.analysis import analyze_text
from mif.fulltext.dates import build_date_labels
from mif.fulltext.languages import detect_language
from mif.model.concept import Concept
from mif.model.datetimes import to_datetime
from mif.model.metadata import FileMetadata
from mif.model.okf import get_list_items
from mif.model.privacy import is_local_concept
from mif.model.targets import get_directory_prefix
from mif.model.temporal import get_rating, is_tombstone
from mif.syntax.data import JsonObject
from mif.system.cache import compute_digest
from mif.workspace.summaries import ConceptSummary, build_concept_summary, get_filter_labels

# The field indexes of a document.
TITLE_FIELD = 0  # The title and the aliases, one per line.
SUMMARY_FIELD = 1  # The summary and the description, then one line of tags and file name words.
BODY_FIELD = 2
EXTRA_FIELD = 3  # The remaining frontmatter values.

LOCAL_LABEL = "local"
# The only document of a tombstone, which has the text of its originals.
TOMBSTONE_LABEL = "tombstone"
# A compressed concept has a document that includes the text of its originals.
WITH_ORIGINAL_LABEL = "with-original"
# A compressed concept has a second document with its current text only.
COMPRESSED_LABEL = "compressed"
# The concept is rated `wrong` or `stale`.
RATED_LABEL = "rated"
LANGUAGE_LABEL_PREFIX = "language:"
# A document has a path label for its file and for each ancestor directory. The prefix alone labels every document.
PATH_LABEL_PREFIX = "path:"

# Keys, at any depth, that are left out of `EXTRA_FIELD`: bookkeeping, and values that are in a field of higher weight.
_EXCLUDED_KEYS = frozenset(
    ("id", "type", "memoryType", "created", "modified", "timestamp", "compressedAt", "namespace", "temporal",
     "provenance", "embedding", "relationships", "ontology", "retention", "okf-conversion", "generated", "verified",
     "sources", "citationType", "citationRole", "tags", "aliases", "@type", "@id", "@context")
)  # fmt: skip
_URI_OR_TIMESTAMP_PATTERN = re.compile(r"(?:\w+://|urn:)\S*|\d{4}-\d\d-\d\dT\S+")
# Each markup pattern starts with a literal character, which lets `re` skip ahead.
_LINK_PATTERN = re.compile(r"\[(?<![\w\]]\[)([^\[\]\n]*+)\]\([^()\n]*+(?:\([^()\n]*+\)[^()\n]*+)?\)")
_HTML_TAG_PATTERN = re.compile(
    r"</?(?:a|b|br|code|details|div|em|i|img|kbd|li|ol|p|pre|span|strong|sub|summary|sup|table|td|th|tr|ul)"
    r"(?:[ /][^<>\n]*+)?>"
)
_BLOCK_MARKER_PATTERN = re.compile(r"\n[ \t>]*+(?:#{1,6} |[-=|:* ]{3,}+(?=\n)|[-*+] |(?:```|~~~)[\w`~]*+)?")
_LEADING_HEADING_PATTERN = re.compile(r"\s*#")
# A UUID, the file extension, or a separator.
_FILE_NAME_DELIMITER_PATTERN = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:\.memory)?\.md$|[-_\s]", re.IGNORECASE
)
_LANGUAGE_SAMPLE_LENGTH = 2000
_MAX_LABEL_BYTES = 200
_KEY_BYTES = 7


class SearchDocument(Struct, gc=False, array_like=True):
    """One searchable version of a concept.

    For each field, `texts` has the text without markup and `words` has the normalized words, with the same line
    breaks. `length` is the word count of `BODY_FIELD` and `EXTRA_FIELD`.
    """

    path: str
    title: str
    texts: list[str]
    words: list[str]
    length: int
    labels: list[str]

    @property
    def summary(self) -> str:
        """The summary and the description, without the tags and the file name."""
        return self.texts[SUMMARY_FIELD].rpartition("\n")[0]


def build_documents(concept: Concept, metadata: FileMetadata, originals: list[Concept]) -> list[SearchDocument]:
    """Return the one or two documents of `concept`. `originals` are its archived versions, newest first."""
    local_labels = [LOCAL_LABEL] if metadata.is_local else []
    is_archived = is_tombstone(concept)
    if not originals and not is_archived:
        return [_build_document(concept, metadata, extract_body_text(concept), local_labels)]

    full_labels = [TOMBSTONE_LABEL if is_archived else WITH_ORIGINAL_LABEL]
    if metadata.is_local or any(map(is_local_concept, originals)):
        full_labels.append(LOCAL_LABEL)
    versions = originals if is_archived and originals else [concept, *originals]
    documents = [_build_document(concept, metadata, "\n\n".join(map(extract_body_text, versions)), full_labels)]
    if not is_archived:
        compressed_labels = [COMPRESSED_LABEL, *local_labels]
        documents.append(_build_document(concept, metadata, extract_body_text(concept), compressed_labels))
    return documents


def compute_document_key(encoded_document: bytes) -> int:
    """Return a hash of the document. Usage counters are not part of a document, so recording a use keeps the key."""
    return int.from_bytes(compute_digest(encoded_document)[:_KEY_BYTES])


def shorten_label(label: str) -> str:
    """Return `label` as valid UTF-8, or its digest if it is too long. tantivy drops terms that are too long."""
    if len(label) <= _MAX_LABEL_BYTES and label.isascii():
        return label
    encoded = label.encode(errors="replace")
    return encoded.decode() if len(encoded) <= _MAX_LABEL_BYTES else compute_digest(encoded).hex()


def extract_body_text(concept: Concept) -> str:
    """Return the body without markup and link targets, preserving line numbers.

    The relationships mirror is removed too, because it contains the titles of other concepts.
    """
    body = _remove_mirror(concept) if concept.mirrors else concept.body
    body = body.replace("\r", " ").replace("![", "[")
    body = _LINK_PATTERN.sub(r"\1", body)
    body = _HTML_TAG_PATTERN.sub(" ", body)
    body = _BLOCK_MARKER_PATTERN.sub("\n", "\n" + body)[1:]
    return body.replace("**", "").replace("`", "")


def _build_document(concept: Concept, metadata: FileMetadata, body: str, version_labels: list[str]) -> SearchDocument:
    summary = build_concept_summary(concept)
    texts = _build_field_texts(concept, summary, body)
    words = list(map(analyze_text, texts))

    labels = list(version_labels)
    if get_rating(concept):
        labels.append(RATED_LABEL)
    sample = " ".join(field[:_LANGUAGE_SAMPLE_LENGTH] for field in words[:EXTRA_FIELD])
    language = detect_language(sample.split())
    if language:
        labels.append(LANGUAGE_LABEL_PREFIX + language)
    labels.append(shorten_label(PATH_LABEL_PREFIX + concept.path))
    timestamps = (metadata.created, metadata.timeline.valid_from if metadata.timeline else None)
    directory = get_directory_prefix(concept.path)
    labels += _build_shared_labels(summary.types, summary.tags, summary.namespace, directory, timestamps)

    # Newlines are stored as words, but do not count.
    length = sum(field.count(" ") + 1 - field.count("\n") for field in words[BODY_FIELD:] if field)
    return SearchDocument(
        path=concept.path, title=summary.title, texts=texts, words=words, length=length, labels=labels
    )


def _build_field_texts(concept: Concept, summary: ConceptSummary, body: str) -> list[str]:
    """Return the text of each field, in field order. A value appears only in its field of highest weight."""
    data = try_repair_concept(concept).data
    names = [summary.title, *(alias for _, alias in get_list_items(data, "aliases") if type(alias) is str)]
    descriptions = [data[key] for key in ("summary", "description") if type(data.get(key)) is str]
    keywords = [*summary.tags, *_find_file_name_words(concept.path, " ".join([*names, *summary.tags]))]
    summary_lines = [*dict.fromkeys(descriptions), " ".join(keywords).replace("\n", " ")]

    first_line, _, remainder = body.lstrip().partition("\n")
    if first_line.strip() == summary.title and _LEADING_HEADING_PATTERN.match(concept.body):
        # Blank out a heading that repeats the title.
        body = "\n" * (body.count("\n") - remainder.count("\n")) + remainder

    values = _collect_searchable_values(data) if data else [concept.yaml]
    extra_values = [value for value in dict.fromkeys(values) if value not in names and value not in summary_lines]
    return ["\n".join(names), "\n".join(summary_lines), body, "\n".join(extra_values)]


def _find_file_name_words(path: str, indexed_text: str) -> list[str]:
    """Return the parts of the file name that have a word which `indexed_text` lacks. Most names repeat the title."""
    # Splitting at the colon too yields the unaccented form of each word.
    indexed_words = set(analyze_text(indexed_text).replace(":", " ").split())
    file_name = path.rpartition("/")[2].encode(errors="replace").decode()
    return [
        part
        for part in _FILE_NAME_DELIMITER_PATTERN.split(file_name)
        if part
        and part not in indexed_words
        and not indexed_words.issuperset(analyze_text(part).replace(":", " ").split())
    ]


@lru_cache(maxsize=1024)
def _build_shared_labels(
    types: tuple[str, ...],
    tags: tuple[str, ...],
    namespace: str | None,
    directory: str,
    timestamps: Iterable[float | None],
) -> list[str]:
    """Return the filter, directory and date labels. They are cached because adjacent files often share them."""
    labels = get_filter_labels(ConceptSummary(title="", types=types, tags=tags, namespace=namespace))
    labels.add(PATH_LABEL_PREFIX)
    labels.update(PATH_LABEL_PREFIX + directory[: slash.end()] for slash in re.finditer("/", directory))
    for timestamp in timestamps:
        if timestamp is not None:
            labels.update(build_date_labels(to_datetime(timestamp).date().isoformat()))
    return sorted(map(shorten_label, labels))


def _collect_searchable_values(data: JsonObject) -> list[str]:
    """Return the strings and integers in `data`, breadth first, except URIs, timestamps and excluded keys."""
    values = []
    queue: list[Any] = [data]
    for value in queue:
        if type(value) is str:
            if not _URI_OR_TIMESTAMP_PATTERN.fullmatch(value):
                values.append(value)
        elif type(value) is dict:
            queue += [child for key, child in value.items() if key not in _EXCLUDED_KEYS]
        elif type(value) is list:
            queue += value
        elif type(value) is int:
            values.append(str(value))
    return values


def _remove_mirror(concept: Concept) -> str:
    """Return the body without the heading and the links of the relationships mirror, preserving line numbers."""
    body = concept.body
    sections = concept.outline.get_sections("relationships")
    spans = [(section.start, body.find("\n", section.start)) for section in sections]
    spans += [(mirror.item.start, mirror.link.end) for mirror in concept.mirrors]
    pieces = []
    offset = 0
    for start, end in sorted(spans):
        if offset <= start < end:
            pieces += [body[offset:start], "\n" * body.count("\n", start, end)]
            offset = end
    return "".join([*pieces, body[offset:]])
