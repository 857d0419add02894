"""Rules for concept ids and the `urn:mif:` references that contain them."""

import re
from collections.abc import Iterator, Sequence

from mif.edit.operations import AppendItems, Edit, SetValue
from mif.lint.context import FileContext, LinkContext
from mif.lint.registry import (
    TRIGGER_DUPLICATE_ID,
    TRIGGER_SCHEMA_FAILURE,
    TRIGGER_URNS,
    Fix,
    Problem,
    RuleTraits,
    build_set_fix,
    register_rule,
)
from mif.messages import describe_type, format_code, format_count
from mif.model.vocabulary import NON_CONCEPT_URN_PREFIXES, URN_PREFIX, derive_uuid, is_uuid
from mif.syntax.data import KeyPath, get_nested
lazy from mif.lint.fix_context import FixContext
lazy from mif.lint.slugs import build_slug_rewrite_edits, find_unrewritable_slugs, iter_urns

# A UUID with an optional URN prefix, braces or missing hyphens.
_LENIENT_UUID_PATTERN = (
    r"(?i)(?:urn:(?:mif|uuid):)?\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?"
)

_SAMPLE_UUID = "0b7e6c1a-52f4-4d0e-9a37-6f1d2c8b4e90"

type _LocatedUrn = tuple[KeyPath | range, str]


@register_rule(
    "id-invalid",
    "error",
    spec="6.1",
    triggers=TRIGGER_SCHEMA_FAILURE,
    bad="id: rate-limits",
    good=f"id: {_SAMPLE_UUID}\naliases: [rate-limits]",
    fixes=(
        "unsafe: replaces a slug with its UUIDv5, keeps the slug as an alias, and updates every reference in the bundle"
    ),
    traits=RuleTraits(fix_replaces_id=True),
)
def check_id_invalid(file: FileContext) -> Iterator[Problem]:
    """The `id` is not a UUID.

    MIF 0.1 allowed slugs. The id becomes the concept's `urn:mif:` name, which consumers recognise by its UUID.
    """
    if not file.get_schema_failures("id-invalid"):
        return
    value = file.data.get("id")
    id_key = file.format_key("id")
    fix = None
    if type(value) is str and (match := re.fullmatch(_LENIENT_UUID_PATTERN, value.strip())):
        uuid = "-".join(match.groups())
        message = f"{id_key} must be a bare UUID; write {format_code(uuid)}"
        fix = build_set_fix(("id",), uuid, safe=False)
    else:
        actual = format_code(value) if type(value) in (str, int, float) else describe_type(value)
        message = f"{id_key} must be a UUID, not {actual}; set a UUID, and keep a readable name under `aliases`"
        if value is None or type(value) in (str, int):
            fix = Fix(is_safe=False, build_edits=lambda fix_context: _build_id_migration_edits(file, fix_context))
    yield Problem(("id",), message, fix)


@register_rule(
    "id-duplicate",
    "error",
    spec="4.1",
    scope="links",
    triggers=TRIGGER_DUPLICATE_ID,
    bad={"a.md": f"id: {_SAMPLE_UUID}", "copy.md": f"id: {_SAMPLE_UUID.upper()}"},
    good={"a.md": f"id: {_SAMPLE_UUID}", "copy.md": f"id: 7{_SAMPLE_UUID[1:]}"},
    fixes=(
        "unsafe: the file that had the id first in git keeps it; the others get a new id and keep the old one as an "
        "alias. If git does not decide it, the oldest concept keeps the id, but only if nothing refers to that id"
    ),
)
def check_id_duplicate(context: LinkContext) -> Iterator[Problem]:
    """Two concepts have the same `id`, ignoring case.

    A `urn:mif:` reference to them is ambiguous, and in RDF they merge into one node. The usual cause is a copied file.
    """
    paths = context.index.find_by_id(context.metadata.urn)
    other_path = paths[1] if paths[0] == context.path else paths[0]
    suffix = f" and {format_count(len(paths) - 2, 'other')}" if len(paths) > 2 else ""
    message = f"this `id` is also used by {format_code('/' + other_path)}{suffix}; give one a new UUID"
    yield Problem(("id",), message, _build_new_id_fix(context))


@register_rule(
    "urn-invalid",
    "error",
    spec="6.1",
    triggers=TRIGGER_URNS,
    bad="---\nSee [the limits](urn:mif:rate-limits).",
    good=f"---\nSee [the limits](urn:mif:{_SAMPLE_UUID}).",
    fixes="unsafe: uses the id of the concept that has the slug as an alias, or else the slug's UUIDv5",
    traits=RuleTraits(reports_slug_references=True),
)
def check_urn_invalid(file: FileContext) -> Iterator[Problem]:
    """A `urn:mif:` reference to a concept contains a slug instead of a UUID.

    Consumers recognise a concept's URN by its UUID. URNs under `entity:`, `agent:`, `activity:`, `conversation:`,
    `vector:` and `bundle:` do not identify concepts, and are not restricted.
    """
    slug_urns: list[_LocatedUrn] = [
        (("relationships", index, "target"), target)
        for index, _, target in file.concept.relationships
        if _is_slug_urn(target)
    ]
    relationship_urns = {urn for _, urn in slug_urns}
    slug_urns += [
        (file.to_file_span(link), link.target)
        for link in file.concept.outline.links
        if _is_slug_urn(link.target) and link.target not in relationship_urns
    ]
    # Provenance can refer to anything, so only `urn:mif:<slug>`, without a kind segment, counts as a concept URN.
    slug_urns += [
        (key_path, urn)
        for key_path, urn in iter_urns(file.data.get("provenance"), ("provenance",))
        if _is_slug_urn(urn) and urn.count(":") == 2
    ]
    fix = Fix(is_safe=False, build_edits=lambda fix_context: _build_urn_edits(file, slug_urns, fix_context))
    for location, urn in slug_urns:
        message = f"{format_code(urn)} does not identify a concept; write `urn:mif:<uuid>` or the concept's path"
        yield Problem(location, message, fix)


def _build_id_migration_edits(file: FileContext, fix_context: FixContext) -> Sequence[Edit]:
    """Return edits that replace an empty or slug `id` with a UUID and keep the slug as an alias."""
    value = file.data["id"]
    path_uuid = fix_context.derive_id(file.path)
    if value is None or value == "":
        return [SetValue(("id",), path_uuid)]
    slug = value.removeprefix(URN_PREFIX) if type(value) is str else file.concept.get_source_text(("id",))
    # If several files share the slug, the first by path gets its UUID, and with it the references.
    paths_with_slug = [
        metadata.path
        for metadata in fix_context.find_by_slug_or_alias(slug)
        if not metadata.urn and metadata.alternate_names[0] == slug
    ]
    is_first = min(paths_with_slug, default=file.path) == file.path
    edits: list[Edit] = [SetValue(("id",), derive_uuid(slug) if is_first else path_uuid)]
    aliases = file.data.get("aliases")
    if type(aliases) is not list or slug not in aliases:
        edits.append(AppendItems(("aliases",), [slug]))
    return edits


def _build_new_id_fix(context: LinkContext) -> Fix | None:
    """Return a fix that assigns a new id, or None if this file may be the original or is a tombstone.

    A copied tombstone is not a separate concept.
    """
    metadata = context.metadata
    resolver = context.duplicate_resolver
    if metadata.is_tombstone or resolver is None or context.path not in resolver.copy_paths:
        return None

    def build_edits(fix_context: FixContext) -> Sequence[Edit]:
        new_id = fix_context.derive_unused_id(metadata.path)
        return [SetValue(("id",), new_id), AppendItems(("aliases",), [metadata.id])]

    return Fix(is_safe=False, build_edits=build_edits)


def _is_slug_urn(value: str) -> bool:
    return (
        value.startswith(URN_PREFIX)
        and not value.startswith(NON_CONCEPT_URN_PREFIXES)
        and not is_uuid(value.partition("#")[0], len(URN_PREFIX))
    )


def _build_urn_edits(file: FileContext, slug_urns: list[_LocatedUrn], fix_context: FixContext) -> Sequence[Edit]:
    """Return edits that replace the slugs in `slug_urns` with UUIDs. Ambiguous slugs are skipped."""
    uuids_by_slug = {}
    slug_records: dict[KeyPath, Edit] = {}
    unrewritable_slugs = find_unrewritable_slugs(file.concept)
    for location, urn in slug_urns:
        slug = urn.removeprefix(URN_PREFIX).partition("#")[0]
        if slug in unrewritable_slugs:  # Changing only the frontmatter would break the body's mirror.
            continue
        matches = fix_context.find_by_slug_or_alias(slug)
        if len(matches) == 1 and matches[0].urn:
            uuids_by_slug[slug] = matches[0].urn.removeprefix(URN_PREFIX)
        elif not matches:
            # The target is in another bundle and gets this UUID when that bundle is migrated. Record the slug.
            uuids_by_slug[slug] = derive_uuid(slug)
            key_path: KeyPath
            if isinstance(location, tuple) and location[0] == "relationships":
                key_path = (*location[:2], "metadata", "slug")
            else:
                key_path = ("extensions", "slugs", uuids_by_slug[slug])
            if get_nested(file.data, *key_path) is None:
                slug_records[key_path] = SetValue(key_path, slug)
    return [*build_slug_rewrite_edits(file.concept, uuids_by_slug), *slug_records.values()]
