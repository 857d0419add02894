"""Extracts every reference from one file to another. `mif.workspace.index` resolves them against a bundle."""

import re
from collections.abc import Container, Iterator
from typing import Any, Literal

from msgspec import Struct

from mif.model.concept import Concept
from mif.model.datetimes import parse_instant
from mif.model.okf import OKF_FILE_KEY_PATHS, get_list_items
from mif.model.targets import extract_statement_relationships, resolve_target
from mif.model.vocabulary import STATEMENTS_KEY_PATH, URN_PREFIX, VALIDITY_KEYS, is_uuid, to_kebab_case
from mif.syntax.data import JsonObject, KeyPath, get_nested, iter_leaves
from mif.syntax.malformed_markup import find_malformed_links
from mif.syntax.markdown_links import WIKILINK_PATTERN, find_destination_span, find_non_inline_links
from mif.syntax.markdown_parser import MarkdownLink
from mif.syntax.text import encode_lower_case

_ENCODED_URN_PREFIX = URN_PREFIX.encode()
_OKF_PATH_KEYS = frozenset(("resource", "sources", "computation", "executor", "attester", "superseded_by"))
# These keys name the concept itself, so a URN in them is not a reference.
IDENTITY_KEYS = ("id", "@id", "aliases")
_PATH_LIKE = re.compile(r"\.{0,2}/\S+|\S+\.md(?:#\S*)?")
_LINEAGE_KEYS = ("wasDerivedFrom", "wasRevisionOf")
_PROVENANCE_REFERENCE_KEYS = frozenset(("statements", *_LINEAGE_KEYS))
_MARKDOWN_PATH = re.compile(r"\S+\.md(?:#\S*)?")
_CONCEPT_URN = re.compile(r"urn:mif:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

ReferenceKind = Literal[
    "relationship", "mirror", "urn", "okf", "link", "image", "definition", "html", "wikilink", "malformed",
    "statement", "provenance",
]  # fmt: skip


class ValidityWindow(Struct, frozen=True, gc=False, array_like=True):
    """The time in which a relationship holds: from `start` until just before `end`. None sets no limit."""

    start: float | None
    end: float | None

    def contains(self, time: float) -> bool:
        """Return whether the relationship holds at `time`."""
        return (self.start is None or self.start <= time) and not self.has_ended(time)

    def has_ended(self, time: float) -> bool:
        """Return whether the relationship holds neither at `time` nor later."""
        return self.end is not None and self.end <= time


class Reference(Struct, gc=False, array_like=True, omit_defaults=True):
    """A reference to another file.

    `target` is the destination as it is written. `name` is its normalized form: a path from the bundle root, a URN, or
    the name in a wikilink. A reference in the body has the `start` and `end` of its link, and one in the frontmatter
    has a `key_path`. `relation` is the type of a relationship, in kebab-case, and `window` its validity, if limited.
    """

    kind: ReferenceKind
    name: str
    target: str
    start: int = 0
    end: int = 0
    key_path: KeyPath = ()
    relation: str = ""
    window: ValidityWindow | None = None

    @property
    def location(self) -> KeyPath | range:
        """The key path in the frontmatter, or the range of offsets of the link."""
        return self.key_path or range(self.start, self.end)

    @property
    def is_urn(self) -> bool:
        """Whether `name` is a `urn:mif:` URN."""
        return self.name.startswith(URN_PREFIX)


def extract_references(concept: Concept, *, include_mirrors: bool = True) -> list[Reference]:
    """Return the references of `concept`, relationships first. External URLs are omitted.

    If `include_mirrors` is false, a mirror or a statement with exactly the target of a relationship is omitted too.
    """
    references: list[Reference] = []
    if "relationships" in concept.data:
        for index, relationship_type, target in concept.relationships:
            name = _resolve_path_or_urn(target, concept.path)
            if name:
                key_path = ("relationships", index, "target")
                relation = to_kebab_case(relationship_type)
                entry = concept.data["relationships"][index]
                window = get_validity_window(entry) if "metadata" in entry else None
                references.append(
                    Reference("relationship", name, target, key_path=key_path, relation=relation, window=window)
                )
    relationship_names = {reference.target: reference.name for reference in references}
    if not _OKF_PATH_KEYS.isdisjoint(concept.data):
        references += _iter_okf_references(concept)
    provenance = concept.data.get("provenance")
    if type(provenance) is dict and not _PROVENANCE_REFERENCE_KEYS.isdisjoint(provenance):
        references += _iter_provenance_references(concept, () if include_mirrors else relationship_names)
    yaml = concept.yaml
    if "[[" in yaml or _ENCODED_URN_PREFIX in encode_lower_case(yaml):
        references += _iter_value_references(concept)
    links = _find_all_links(concept)
    if links:
        references += _resolve_links(concept, links, relationship_names, include_mirrors=include_mirrors)
    return references


def find_reference_destinations(concept: Concept) -> list[tuple[Reference, tuple[int, int] | None]]:
    """Return each reference with the span of its destination in `concept.text`.

    The span is None for a link that uses a definition, and for a YAML value written with escapes or as an alias.
    """
    body_start = concept.body_start
    links_by_span = {(body_start + link.start, body_start + link.end): link for link in _find_all_links(concept)}
    destinations = []
    for reference in extract_references(concept):
        if reference.key_path:
            span = _find_value_destination(concept, reference)
        else:
            span = _find_link_destination(concept, links_by_span[reference.start, reference.end])
        destinations.append((reference, span))
    return destinations


def get_validity_window(relationship: JsonObject) -> ValidityWindow | None:
    """Return the window in the `metadata` of `relationship`, or None if it has none. An invalid time sets no limit."""
    start, end = (parse_instant(get_nested(relationship, "metadata", key)) for key in VALIDITY_KEYS)
    return None if start is None and end is None else ValidityWindow(start, end)


def normalize_wikilink_target(target: str) -> str:
    """Return the name in a wikilink without its fragment. A UUID becomes a lower-case URN."""
    name = target.partition("#")[0].strip()
    identifier = name.removeprefix(URN_PREFIX)
    return URN_PREFIX + identifier.lower() if is_uuid(identifier) else name


def iter_string_values(value: Any, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path and the value of each string in `value`, which is itself at `key_path`."""
    return ((leaf_path, leaf) for leaf_path, leaf in iter_leaves(value, key_path) if type(leaf) is str)


def _find_all_links(concept: Concept) -> list[MarkdownLink]:
    links = concept.outline.links
    return links + find_non_inline_links(concept.body) + find_malformed_links(concept.body, links)


def _resolve_links(
    concept: Concept, links: list[MarkdownLink], relationship_names: dict[str, str], *, include_mirrors: bool
) -> list[Reference]:
    """Convert `links` to references. `relationship_names` maps the target of each relationship to its name."""
    references = []
    related_names = set(relationship_names.values())
    mirror_starts = {mirror.link.start for mirror in concept.mirrors}
    body_start = concept.body_start
    for link in links:
        target = link.target
        is_mirror = link.start in mirror_starts
        if is_mirror and not include_mirrors and target in relationship_names:
            continue
        if link.form == "link" and target in relationship_names:
            name: str | None = relationship_names[target]
        elif target.startswith("#"):
            name = concept.path
        elif link.form == "wikilink":
            name = normalize_wikilink_target(target)
        else:
            name = _resolve_path_or_urn(target, concept.path)
        if name:
            kind: ReferenceKind = "mirror" if is_mirror and name in related_names else link.form
            references.append(Reference(kind, name, target, start=body_start + link.start, end=body_start + link.end))
    return references


def _resolve_path_or_urn(target: str, source_path: str) -> str | None:
    """Resolve `target` as `resolve_target` does, but keep a `urn:mif:` URN that has no UUID."""
    name = resolve_target(target, source_path)
    if not name and target.startswith(URN_PREFIX):
        return target
    return name


def _iter_okf_references(concept: Concept) -> Iterator[Reference]:
    source_paths = [(*item_path, "resource") for item_path, _ in get_list_items(concept.data, "sources")]
    for key_path in (*OKF_FILE_KEY_PATHS, ("resource",), *source_paths):
        value = get_nested(concept.data, *key_path)
        if type(value) is not str:
            continue
        # A resource can also be a description, such as "all queries in project X".
        if key_path not in OKF_FILE_KEY_PATHS and not _PATH_LIKE.fullmatch(value):
            continue
        name = resolve_target(value, concept.path)
        if name:
            yield Reference("okf", name, value, key_path=key_path)


def _iter_provenance_references(concept: Concept, omitted_targets: Container[str]) -> Iterator[Reference]:
    """Yield the relationship targets in `provenance.statements`, and the lineage nodes that are markdown paths."""
    for index, _, target in extract_statement_relationships(concept.data):
        name = _resolve_path_or_urn(target, concept.path)
        if name and target not in omitted_targets:
            key_path: KeyPath = (*STATEMENTS_KEY_PATH, index, "relationship", "target")
            yield Reference("statement", name, target, key_path=key_path)
    for key in _LINEAGE_KEYS:
        for key_path, text in iter_string_values(concept.data["provenance"].get(key), ("provenance", key)):
            node_keys = [segment for segment in key_path[2:] if type(segment) is str]
            if node_keys in ([], ["@id"], ["id"]) and _MARKDOWN_PATH.fullmatch(text):
                name = resolve_target(text, concept.path)
                if name:
                    yield Reference("provenance", name, text, key_path=key_path)


def _iter_value_references(concept: Concept) -> Iterator[Reference]:
    """Yield the URNs in frontmatter values, and the wikilinks that Obsidian allows as a property value."""
    for key_path, text in iter_string_values(concept.data):
        if key_path[0] in IDENTITY_KEYS:
            continue
        is_relationship_target = len(key_path) == 3 and key_path[0] == "relationships" and key_path[2] == "target"
        is_statement_target = key_path[:2] == STATEMENTS_KEY_PATH and key_path[3:] == ("relationship", "target")
        if not is_relationship_target and not is_statement_target:
            for urn in _CONCEPT_URN.findall(text):
                yield Reference("urn", urn.lower(), urn, key_path=key_path)
        if wikilink := WIKILINK_PATTERN.fullmatch(text):
            name = normalize_wikilink_target(wikilink["target"])
            if name:
                yield Reference("wikilink", name, wikilink["target"], key_path=key_path)


def _find_value_destination(concept: Concept, reference: Reference) -> tuple[int, int] | None:
    start = concept.text.find(reference.target, *concept.get_span(reference.key_path))
    return (start, start + len(reference.target)) if start >= 0 else None


def _find_link_destination(concept: Concept, link: MarkdownLink) -> tuple[int, int] | None:
    span = (link.start, link.end) if link.form == "malformed" else find_destination_span(concept.body, link)
    if span is None:
        return None
    start, end = span
    return concept.body_start + start, concept.body_start + end
