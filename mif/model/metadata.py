"""Extracts `FileMetadata`, the summary of a file that stays in memory and in the cache after its text is discarded.

Metadata depends only on the path and content of its own file, which is what makes it cacheable.
"""

import re
from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from mif.model.concept import Concept
from mif.model.datetimes import is_date_only, parse_instant
from mif.model.entities import get_described_entity_urn
from mif.model.fingerprint import compute_fingerprint
from mif.model.okf import get_list_items, get_non_current_status, is_present
from mif.model.privacy import is_local_concept
from mif.model.references import Reference, extract_references
from mif.model.targets import get_concept_urn
from mif.model.temporal import COMPUTED_KEY_PATHS, Timeline, TimelineError, get_original_name, parse_timeline
from mif.model.vocabulary import CONCEPT_TYPES, is_reserved_file
from mif.syntax.data import KeyPath, get_nested, get_string
from mif.syntax.malformed_markup import find_undefined_labels, may_have_reference_links

_UNREADABLE_RULES = ("file-unreadable", "encoding-invalid")
_ID_LINE = re.compile(r"""^\W*id["']?:""", re.MULTILINE)

# read: the frontmatter was parsed.
# plain: the file has no frontmatter.
# faulty: the text was decoded, but the frontmatter is invalid.
# unread: the file could not be read or decoded.
ReadStatus = Literal["read", "plain", "faulty", "unread"]


class FileMetadata(Struct, gc=False, array_like=True, omit_defaults=True):
    """The summary of one file. It is serialized as an array, so the field order is part of the cache format.

    `id` is None if the file has none, and "" if it has one that cannot be read. `error_message` explains why there is
    no `timeline`, and `error_key_path` is the value that it refers to, if any.
    """

    path: str
    digest: bytes
    size: int
    read_status: ReadStatus
    references: tuple[Reference, ...]
    id: str | None = None
    urn: str = ""
    type: str | None = None  # As written, so it can be an OKF type.
    created: float | None = None
    timeline: Timeline | None = None
    is_local: bool = False
    is_created_date_only: bool = False
    aliases: tuple[str, ...] = ()
    stale_after: float | None = None
    original_name: str | None = None
    fingerprint: str = ""  # Set only together with `original_name`.
    error_message: str = ""
    error_key_path: KeyPath = ()
    ontology_id: str = ""
    entity_type: str = ""
    entity_urn: str = ""
    # The index, type and target of the relationships that are not in `references`. Set only with `ontology_id`.
    external_relationships: tuple[tuple[int, str, str], ...] = ()
    non_current_status: str = ""  # See `get_non_current_status`.
    # The label, start and end of each reference link that the file does not define.
    undefined_labels: tuple[tuple[str, int, int], ...] = ()
    # Whether `stale_after` or `provenance.invalidatedAtTime` is invalid. Neither prevents a `timeline`.
    has_invalid_expiry: bool = False

    @property
    def is_deprecated(self) -> bool:
        """Whether the `status` is `deprecated` or, in an OKF concept, a value that OKF does not define."""
        return bool(self.non_current_status)

    @property
    def alternate_names(self) -> tuple[str, ...]:
        """The id, if it is not a UUID, and the aliases."""
        return self.aliases if self.urn or not self.id else (self.id, *self.aliases)

    @property
    def relationships(self) -> list[Reference]:
        """The references that are frontmatter relationships."""
        return [reference for reference in self.references if reference.kind == "relationship"]

    @property
    def is_tombstone(self) -> bool:
        """Whether the file is the placeholder of an archived concept."""
        return self.timeline is not None and self.timeline.archived_at is not None


def extract_metadata(concept: Concept, line_limit: int, digest: bytes = b"", size: int = 0) -> FileMetadata:
    """Summarize `concept`. `digest` and `size` describe its bytes, and `line_limit` is passed to `parse_timeline`."""
    metadata = FileMetadata(
        path=concept.path,
        digest=digest,
        size=size,
        read_status="read",
        references=tuple(extract_references(concept, include_mirrors=False)),
        is_local=is_local_concept(concept),
    )
    if concept.lacks_frontmatter:
        metadata.read_status = "plain"
    elif concept.fault:
        metadata.read_status = "unread" if concept.fault.rule in _UNREADABLE_RULES or not concept.text else "faulty"
        metadata.error_message = concept.format_read_error()
        metadata.id = "" if _ID_LINE.search(concept.text) else None
    elif not concept.is_reserved:
        _copy_frontmatter_fields(metadata, concept)
        try:
            metadata.timeline = parse_timeline(concept, line_limit)
            metadata.created = metadata.timeline.created
        except TimelineError as error:
            metadata.error_message = str(error)
            metadata.error_key_path = error.key_path
            metadata.created = parse_instant(concept.data.get("created"))
    if may_have_reference_links(concept.body):
        metadata.undefined_labels = tuple(
            (label, concept.body_start + start, concept.body_start + end)
            for label, start, end in find_undefined_labels(concept.body, concept.outline.links)
        )
    extensions = concept.data.get("extensions")
    if type(extensions) is dict and "retention" in extensions:
        original_name = get_original_name(concept)
        if original_name:
            metadata.original_name = original_name
            metadata.fingerprint = compute_fingerprint(concept, COMPUTED_KEY_PATHS)
    return metadata


def is_mif_concept(metadata: FileMetadata) -> bool:
    """Return whether a file has a MIF type, or any type and a UUID.

    An `id` or `type` key alone proves nothing, because site generators and note-taking apps use them too.
    """
    return metadata.type is not None and (metadata.type.lower() in CONCEPT_TYPES or bool(metadata.urn))


def is_likely_okf_bundle(files: Collection[FileMetadata]) -> bool:
    """Return whether no file has an `id`, and most concepts have a `type` that MIF does not define."""
    if any(metadata.id is not None for metadata in files):
        return False
    concepts = [
        metadata for metadata in files if metadata.read_status == "read" and not is_reserved_file(metadata.path)
    ]
    non_mif_count = sum(concept.type is not None and concept.type.lower() not in CONCEPT_TYPES for concept in concepts)
    return 2 * non_mif_count > len(concepts)


def _copy_frontmatter_fields(metadata: FileMetadata, concept: Concept) -> None:
    data = concept.data
    if "id" in data or "@id" in data:
        concept_id = data.get("id")
        metadata.id = concept_id if type(concept_id) is str else ""
        metadata.urn = get_concept_urn(data)
    concept_type = data.get("type")
    if type(concept_type) is str and concept_type:
        metadata.type = concept_type
    elif is_present(concept_type):
        metadata.type = str(concept_type)
    created = data.get("created")
    metadata.is_created_date_only = type(created) is str and is_date_only(created)
    if "aliases" in data:
        metadata.aliases = tuple(alias for _, alias in get_list_items(data, "aliases") if type(alias) is str)
    if "entity" in data:
        metadata.entity_type = get_string(data, "entity", "entity_type")
        metadata.entity_urn = get_described_entity_urn(data)
    if "ontology" in data:
        metadata.ontology_id = get_string(data, "ontology", "id")
        referenced_indexes = {reference.key_path[1] for reference in metadata.relationships}
        metadata.external_relationships = tuple(
            relationship for relationship in concept.relationships if relationship[0] not in referenced_indexes
        )
    if "status" in data or "properties" in data or "extensions" in data:
        metadata.non_current_status = get_non_current_status(data)
    if "stale_after" in data:
        metadata.stale_after = parse_instant(data["stale_after"])
    if "stale_after" in data or get_nested(data, "provenance", "invalidatedAtTime") is not None:
        expiries = (data.get("stale_after"), get_nested(data, "provenance", "invalidatedAtTime"))
        metadata.has_invalid_expiry = any(value is not None and parse_instant(value) is None for value in expiries)
