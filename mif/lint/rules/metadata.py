"""Rules for citations, provenance, entities, document hashes, compression and archiving."""

import re
from collections.abc import Iterator
from contextlib import suppress

from mif.edit.operations import AppendItems
from mif.lint.context import FileContext, LinkContext
from mif.lint.registry import TRIGGER_ARCHIVED_ORIGINAL, TRIGGER_CITATIONS_SECTION, Fix, Problem, register_rule
from mif.messages import format_code, format_suggestion
from mif.model.targets import extract_statement_relationships
from mif.model.vocabulary import RETENTION_KEY_PATH, STATEMENTS_KEY_PATH
from mif.syntax.data import JsonObject, enumerate_mappings, get_nested, is_number
from mif.system.roots import ARCHIVE_DIRECTORY
from mif.workspace.archive import ArchiveError
lazy from mif.spec.citations import build_website_citation, normalize_url

# The ranges in section 12.1 of the MIF specification, by `sourceType`.
_CONFIDENCE_RANGES = {
    "user_explicit": (0.9, 1.0),
    "user_implicit": (0.7, 0.89),
    "agent_inferred": (0.5, 0.69),
    "external_import": (0.3, 0.7),
    "system_generated": (0.2, 0.5),
}
_HEX_DIGEST_LENGTHS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128}
_ENTITY_URN_PATTERN = re.compile(r"urn:mif:entity:[^\s:]+:\S+")

_SAMPLE_CITATIONS_SECTION = "---\n## Citations\n\n- [JSON-LD 1.1](https://www.w3.org/TR/json-ld11/)"
_SAMPLE_CITATION = (
    "citations:\n  - '@type': Citation\n    citationType: specification\n    citationRole: background\n"
    "    title: JSON-LD 1.1\n    url: https://www.w3.org/TR/json-ld11/\n"
)
_SAMPLE_STATEMENT = "entity: {name: Low Light}\nprovenance:\n  statements: [{attribute: %s, confidence: 0.4}]"
_SAMPLE_ENTITY = "entities:\n  - '@type': EntityReference\n    entity: {'@id': 'urn:mif:entity:%s'}"
_SAMPLE_DOCUMENT = (
    "documents:\n  - '@type': DocumentReference\n    id: handbook\n    hash: {algorithm: sha1, value: %s}"
)
_SAMPLE_TOMBSTONE = (
    "extensions:\n  retention:\n    archivedAt: '2026-02-01T00:00:00Z'\n    original: note-0123456789abcdef"
)
_SAMPLE_ARCHIVE_STEM = ".mif/archive/note-0123456789abcdef"
_SAMPLE_ORIGINAL = "---\n---\nThe full text.\n"
_SAMPLE_ARCHIVE_FILES = {
    f"{_SAMPLE_ARCHIVE_STEM}.orig": _SAMPLE_ORIGINAL,
    f"{_SAMPLE_ARCHIVE_STEM}.json": (
        '{"version": 1, "path": "note.md", "id": null, "action": "archive", "at": "2026-02-01T00:00:00Z",\n'
        ' "sha256": "ad1798b5f309086ddbbf33fb88d7d0e55f708d9af44ff87fa2ea1d4839ee6573",\n'
        ' "replacement": "2ffc1126a1b512a855555680d18321e7329121c71d20c90e562afe3b637aa127"}'
    ),
}


@register_rule(
    "citation-unlisted",
    "error",
    spec="5.4.5",
    triggers=TRIGGER_CITATIONS_SECTION,
    bad=_SAMPLE_CITATIONS_SECTION,
    good=_SAMPLE_CITATION + _SAMPLE_CITATIONS_SECTION,
    fixes="unsafe: adds a `website` citation with the role `background`",
)
def check_citation_unlisted(file: FileContext) -> Iterator[Problem]:
    """An item in the body's `## Citations` section links to a URL that `citations` does not list.

    Tools read the frontmatter. The section only annotates it.
    """
    listed_urls = set()
    for _, citation in enumerate_mappings(file.data.get("citations")):
        url = citation.get("url")
        if type(url) is str:
            listed_urls.add((normalize_url(url) or url).rstrip("/"))
    unlisted_links = []
    new_citations = {}
    for section in file.concept.outline.get_sections("citations"):
        for item in section.items:
            if not item.link or item.is_nested:
                continue
            url = normalize_url(item.link.target)
            if url and url.rstrip("/") not in listed_urls:
                unlisted_links.append((item.link, url))
                new_citations[url] = build_website_citation(url, item.label, "background")
    fix = Fix(is_safe=False, build_edits=lambda _: [AppendItems(("citations",), list(new_citations.values()))])
    for link, url in unlisted_links:
        message = f"{format_code(url)} is not under `citations` in the frontmatter; add it there"
        yield Problem(file.to_file_span(link), message, fix)


@register_rule(
    "citation-redundant",
    "info",
    spec="5.4",
    triggers="citations",
    bad=_SAMPLE_CITATION + _SAMPLE_CITATION.partition("\n")[2],
    good=_SAMPLE_CITATION,
)
def check_citation_redundant(file: FileContext) -> Iterator[Problem]:
    """Two citations have the same URL, role, title and note, so one source counts twice."""
    citations = file.data["citations"]
    if type(citations) is not list or len(citations) < 2:
        return
    first_indexes: dict[str, int] = {}
    for index, citation in enumerate_mappings(citations):
        if "url" not in citation:
            continue
        url = str(citation["url"]).rstrip("/")
        # The values may be lists or mappings, which are not hashable.
        key = repr((url, citation.get("citationRole"), citation.get("title"), citation.get("note")))
        first_index = first_indexes.setdefault(key, index)
        if first_index != index:
            message = f"this citation repeats entry {first_index + 1}; remove one of them"
            yield Problem(("citations", index, "url"), message)


@register_rule(
    "citation-drift",
    "info",
    spec="5.4.5",
    triggers=TRIGGER_CITATIONS_SECTION,
    bad=_SAMPLE_CITATION
    + _SAMPLE_CITATION.partition("\n")[2].replace("json-ld11", "rdf11")
    + _SAMPLE_CITATIONS_SECTION,
    good=_SAMPLE_CITATION + _SAMPLE_CITATIONS_SECTION,
)
def check_citation_drift(file: FileContext) -> Iterator[Problem]:
    """The body has a `## Citations` list, but does not link to one of the citations in the frontmatter.

    Readers of the body miss that source.
    """
    if not any(item.link for section in file.concept.outline.get_sections("citations") for item in section.items):
        return
    linked_urls = {(normalize_url(link.target) or link.target).rstrip("/") for link in file.concept.outline.links}
    for index, citation in enumerate_mappings(file.data.get("citations")):
        url = citation.get("url")
        if type(url) is str and (normalize_url(url) or url).rstrip("/") not in linked_urls and url not in file.body:
            message = "the body's `## Citations` does not list this citation; add it there"
            yield Problem(("citations", index, "url"), message)


@register_rule(
    "confidence-atypical",
    "info",
    spec="12.1",
    triggers="provenance",
    bad="provenance: {sourceType: agent_inferred, confidence: 0.95}",
    good="provenance: {sourceType: agent_inferred, confidence: 0.6}",
)
def check_confidence_atypical(file: FileContext) -> Iterator[Problem]:
    """`confidence` is outside the range that the specification defines for its `sourceType`.

    Consumers that rank by confidence will weight the concept differently from others with that source type.
    """
    provenance = file.data["provenance"]
    if type(provenance) is not dict:
        return
    confidence = provenance.get("confidence")
    if is_number(confidence) and 0 <= confidence <= 1:
        source_type = str(provenance.get("sourceType"))
        minimum, maximum = _CONFIDENCE_RANGES.get(source_type, (0, 1))
        if not minimum <= round(confidence, 2) <= maximum:
            message = f"the usual `confidence` for {format_code(source_type)} is {minimum:g} to {maximum:g}"
            yield Problem(("provenance", "confidence"), message)


@register_rule(
    "statement-invalid",
    "error",
    spec="12.4",
    triggers="provenance",
    bad=_SAMPLE_STATEMENT % "title",
    good=_SAMPLE_STATEMENT % "name",
)
def check_statement_invalid(file: FileContext) -> Iterator[Problem]:
    """An entry of `provenance.statements` names something that the concept does not have, or repeats another entry.

    `attribute` is a key of the `entity` block. `relationship` has the `type` and the `target` of an entry of
    `relationships`, both written exactly as there.
    """
    provenance = file.data["provenance"]
    if type(provenance) is not dict or "statements" not in provenance:
        return
    entity = file.data.get("entity")
    attributes = entity if type(entity) is dict else {}
    relationships = {(type_name, target) for _, type_name, target in file.concept.relationships}
    first_indexes: dict[str | tuple[str, str], int] = {}
    for index, key, subject in _iter_statement_subjects(file.data):
        key_path = (*STATEMENTS_KEY_PATH, index, key)
        if isinstance(subject, str) and subject not in attributes:
            remedy = format_suggestion(subject, attributes) or "; add it, or remove this statement"
            yield Problem(key_path, f"`entity` has no attribute {format_code(subject)}{remedy}")
        elif isinstance(subject, tuple) and subject not in relationships:
            message = f"`relationships` has no {format_code(subject[0])} with the target {format_code(subject[1])}"
            yield Problem(key_path, f"{message}; write both exactly as there, or remove this statement")
        elif first_indexes.setdefault(subject, index) != index:
            yield Problem(key_path, f"statement {first_indexes[subject] + 1} is about the same {key}; remove one")


@register_rule(
    "entity-urn-malformed",
    "warning",
    spec="7.4",
    triggers="entities",
    bad=_SAMPLE_ENTITY % "python",
    good=_SAMPLE_ENTITY % "technology:python",
)
def check_entity_urn_malformed(file: FileContext) -> Iterator[Problem]:
    """An entity's `@id` is not of the form `urn:mif:entity:<type>:<slug>`.

    References identify the same entity only if their URNs are equal, and a URN with a space is not a valid IRI.
    """
    for index, reference in enumerate_mappings(file.data["entities"]):
        urn = get_nested(reference, "entity", "@id")
        if type(urn) is str and urn.startswith("urn:mif:entity:") and not _ENTITY_URN_PATTERN.fullmatch(urn):
            message = f"write {format_code(urn)} as `urn:mif:entity:<type>:<slug>`"
            yield Problem(("entities", index, "entity", "@id"), message)


@register_rule(
    "document-hash-invalid",
    "warning",
    spec="4.5",
    triggers="documents",
    bad=_SAMPLE_DOCUMENT % "abc123",
    good=_SAMPLE_DOCUMENT % "da39a3ee5e6b4b0d3255bfef95601890afd80709",
)
def check_document_hash_invalid(file: FileContext) -> Iterator[Problem]:
    """A document's hash is not a hex digest of the length that its algorithm produces, so it cannot be verified."""
    for index, document in enumerate_mappings(file.data["documents"]):
        digest = get_nested(document, "hash", "value")
        if type(digest) is str and digest:
            error = _get_digest_error(str(get_nested(document, "hash", "algorithm")), digest)
            if error:
                yield Problem(("documents", index, "hash", "value"), error)


@register_rule(
    "content-hash-invalid",
    "warning",
    spec="18.2",
    triggers="extensions",
    bad="extensions:\n  hash: sha1:abc123",
    good="extensions:\n  hash: sha1:da39a3ee5e6b4b0d3255bfef95601890afd80709",
)
def check_content_hash_invalid(file: FileContext) -> Iterator[Problem]:
    """The digest in `extensions.hash` is not valid for the algorithm that it names.

    The specification does not define which bytes are hashed, so only the format is checked.
    """
    content_hash = get_nested(file.data, "extensions", "hash")
    if content_hash is None:
        return
    if type(content_hash) is str:
        algorithm, _, digest = content_hash.partition(":")
    else:
        algorithm = str(get_nested(content_hash, "algorithm"))
        digest = str(get_nested(content_hash, "value"))
    error = _get_digest_error(algorithm, digest)
    if error:
        yield Problem(("extensions", "hash"), error)


@register_rule(
    "compression-incomplete",
    "warning",
    spec="5.6.3",
    triggers="compressedAt",
    bad="compressedAt: 2026-02-01T00:00:00Z",
    good="summary: The gist.\ncompressedAt: 2026-02-01T00:00:00Z",
)
def check_compression_incomplete(file: FileContext) -> Iterator[Problem]:
    """A concept has `compressedAt` but no `summary`.

    It counts as compressed, so it is never proposed for compression and never gets a summary.
    """
    if file.data["compressedAt"] is not None and file.data.get("summary") in (None, ""):
        message = "`compressedAt` is set, but there is no `summary`; add one, or remove the key"
        yield Problem(("compressedAt",), message, on_key=True)


@register_rule(
    "archive-missing",
    "warning",
    spec="",
    scope="links",
    triggers=TRIGGER_ARCHIVED_ORIGINAL,
    bad={"note.md": _SAMPLE_TOMBSTONE},
    good={"note.md": _SAMPLE_TOMBSTONE, **_SAMPLE_ARCHIVE_FILES},
)
def check_archive_missing(context: LinkContext) -> Iterator[Problem]:
    """The original or receipt of an archived or compressed concept is missing or corrupt, so it cannot be restored.

    Usually the archive was not committed, or the concept was copied from another bundle.
    """
    try:
        context.archive.load_entry(context.metadata.original_name or "")
    except ArchiveError as error:
        message = f"this concept cannot be restored: {error}; commit {ARCHIVE_DIRECTORY}/ with the bundle"
        yield Problem((*RETENTION_KEY_PATH, "original"), message)


@register_rule(
    "tombstone-edited",
    "warning",
    spec="",
    scope="links",
    triggers=TRIGGER_ARCHIVED_ORIGINAL,
    bad={"note.md": _SAMPLE_TOMBSTONE + "\n---\nText.\n\nSomething new.", **_SAMPLE_ARCHIVE_FILES},
    good={"note.md": _SAMPLE_TOMBSTONE, **_SAMPLE_ARCHIVE_FILES},
)
def check_tombstone_edited(context: LinkContext) -> Iterator[Problem]:
    """A tombstone was modified after its concept was archived, or was copied as the template for another concept.

    It still counts as archived, so its new content is never recalled. `mif purge` keeps it. To make it a concept
    again, restore it with `--force` and repeat the edit, or remove `archivedAt` and `original`.
    """
    with suppress(ArchiveError):  # archive-missing reports it.
        if context.metadata.is_tombstone and context.archive.was_edited(context.metadata):
            message = (
                "this tombstone was edited; restore it, or remove `archivedAt` and `original` if it is a new concept"
            )
            yield Problem((*RETENTION_KEY_PATH, "archivedAt"), message)


def _get_digest_error(algorithm: str, digest: str) -> str | None:
    """Return an error message if `digest` is malformed, or None if it is valid or `algorithm` is unknown."""
    length = _HEX_DIGEST_LENGTHS.get(algorithm.lower().replace("-", ""))
    if length is None or re.fullmatch(f"[0-9a-fA-F]{{{length}}}", digest):
        return None
    return f"a {algorithm} digest must have {length} hex digits"


def _iter_statement_subjects(data: JsonObject) -> Iterator[tuple[int, str, str | tuple[str, str]]]:
    """Yield the index, key and subject of each statement: an attribute's name, or a relationship's type and target."""
    for index, statement in enumerate_mappings(get_nested(data, *STATEMENTS_KEY_PATH)):
        if type(statement.get("attribute")) is str:
            yield index, "attribute", statement["attribute"]
    for index, type_name, target in extract_statement_relationships(data):
        yield index, "relationship", (type_name, target)
