"""Rules for relationship types and targets, and for the consistency of the relationship graph."""

from collections.abc import Iterator, Sequence

from mif.edit.operations import Edit, SetValue
from mif.lint.context import FileContext, LinkContext
from mif.lint.linked_targets import find_unresolved_ids, get_linked_concepts, iter_external_id_targets
from mif.lint.ontology_context import get_concept_scope, is_checked_against_ontology
from mif.lint.registry import TRIGGER_URN_TARGET, Fix, Problem, register_check, register_rule
from mif.lint.rules.mirror import build_mirror_type_fix, get_relationship_key, get_target_key_path
from mif.lint.samples import build_relationship_sample
from mif.lint.settings import LintSettings
from mif.messages import find_closest_match, format_choices, format_code, format_suggestion
from mif.model.concept import RelationshipMirror
from mif.model.datetimes import SECONDS_PER_DAY, format_instant
from mif.model.targets import extract_statement_relationships, format_rooted_target
from mif.model.vocabulary import (
    CORE_RELATIONSHIPS,
    STATEMENTS_KEY_PATH,
    SUPERSESSION_TYPES,
    URN_PREFIX,
    is_relationship_type,
)
from mif.syntax.data import get_nested
from mif.syntax.source import SourceFile
lazy from mif.lint.fix_context import FixContext

_MIN_TYPO_SIMILARITY = 0.88
# Types whose target should be older than their source, and their inverses.
_NEWER_TO_OLDER_TYPES = ("derived-from", "supersedes", "cites")
_OLDER_TO_NEWER_TYPES = ("derives", "superseded-by")
_DEPENDENCY_TYPES = ("uses", "implements", "part-of", "depends-on")

_SAMPLE_UUID = "0b7e6c1a-52f4-4d0e-9a37-6f1d2c8b4e90"
_SAMPLE_TYPE_CONFIG = "relationship_types:\n  - name: Feeds\n    namespace: farm\n"
_SAMPLE_PROPERTY_CONFIG = _SAMPLE_TYPE_CONFIG + "    properties: [{name: litres, type: integer}]\n"
_SAMPLE_NAMESPACE_CONFIG = "namespaces: {farm: 'https://example.org/farm/'}"
_SAMPLE_LINKED_FILES: dict[str, str | bytes] = {
    ".mif/config.yaml": "linked_bundles:\n  - {name: north, location: .north}\n  - {name: south, location: .south}",
    "a.md": build_relationship_sample("uses", URN_PREFIX + _SAMPLE_UUID),
}

type _MirrorsByEntry = dict[tuple[str, str], list[RelationshipMirror]]


@register_rule(
    "relationship-misspelled",
    "warning",
    spec="8.2",
    triggers="relationships",
    bad={"a.md": build_relationship_sample("supercedes", "/b.md"), "b.md": ""},
    good={"a.md": build_relationship_sample("supersedes", "/b.md"), "b.md": ""},
    fixes="unsafe: writes the core type, in the frontmatter and the body",
)
def check_relationship_misspelled(file: FileContext) -> Iterator[Problem]:
    """A relationship's type is a likely typo of a core type.

    Any kebab-case type is valid, so the schema accepts the typo, and tools do not recognise the relationship.
    """
    mirrors = None  # Grouped on first use, because most files have no typo.
    for index, type_name, _ in file.concept.relationships:
        if type_name in CORE_RELATIONSHIPS or ":" in type_name or not is_relationship_type(type_name):
            continue
        declarations = file.lint_settings.declarations
        if declarations and type_name in declarations.relationship_schemas:
            continue
        scope = get_concept_scope(file)
        if scope and type_name in scope.relationships:
            continue
        core_type = find_closest_match(type_name, CORE_RELATIONSHIPS, _MIN_TYPO_SIMILARITY)
        # Another ending, as in `contained` or `implement`, may be intentional. A difference inside the word is a typo.
        if not core_type or (type_name.startswith(core_type[:-1]) and "-" not in core_type):
            continue
        if mirrors is None:
            mirrors = _group_mirrors_by_entry(file)
        message = f"{format_code(type_name)} is not a core type; did you mean {format_code(core_type)}?"
        yield Problem(("relationships", index, "type"), message, _build_type_fix(file, index, core_type, mirrors))


@register_rule(
    "relationship-redundant",
    "warning",
    spec="8.5",
    triggers="relationships",
    bad={"a.md": build_relationship_sample("uses", "/a.md")},
    good={"a.md": build_relationship_sample("uses", "/b.md"), "b.md": ""},
)
def check_relationship_redundant(file: FileContext) -> Iterator[Problem]:
    """A relationship points to its own concept, or repeats an earlier entry.

    The usual cause is a copied entry whose target was not updated.
    """
    self_targets = (file.path, file.metadata.urn)
    targets = {reference.name for reference in file.metadata.relationships}
    if len(targets) == len(file.concept.relationships) and targets.isdisjoint(self_targets):
        return
    first_indexes: dict[tuple[str, str], int] = {}
    for index, type_name, target in file.concept.relationships:
        key = get_relationship_key(file, type_name, target)
        _, resolved_target = key
        if resolved_target in self_targets and target and "#" not in target:
            yield Problem(get_target_key_path(index), "this relationship points at its own concept")
            continue
        first_index = first_indexes.setdefault(key, index)
        entries = file.data["relationships"]
        if first_index != index and entries[first_index] == entries[index]:
            message = f"this relationship repeats entry {first_index + 1}; remove one of them"
            yield Problem(get_target_key_path(index), message)


@register_rule(
    "relationship-undeclared",
    "error",
    spec="8.3",
    triggers="relationships",
    required_setting="declarations",
    bad={
        ".mif/config.yaml": "relationship_types: []",
        "a.md": build_relationship_sample("farm:feeds", "/b.md"),
        "b.md": "",
    },
    good={
        ".mif/config.yaml": _SAMPLE_TYPE_CONFIG + _SAMPLE_NAMESPACE_CONFIG,
        "a.md": build_relationship_sample("farm:feeds", "/b.md"),
        "b.md": "",
    },
)
def check_relationship_undeclared(file: FileContext) -> Iterator[Problem]:
    """A relationship type is not declared in `.mif/config.yaml` or in the concept's ontology.

    A concept with an ontology may use only declared types and the nine core types, which exclude their inverses. In
    other concepts, only prefixed types are checked, and only if that file has `relationship_types`.
    """
    declarations = file.lint_settings.declarations
    if not declarations or not declarations.requires_declared_types:
        return
    declared_types = declarations.relationship_schemas
    scope = get_concept_scope(file)
    for index, type_name, _ in file.concept.relationships:
        if scope and scope.is_complete and type_name not in scope.relationships:
            continue  # `check_ontology_relationship_undeclared` reports it.
        if ":" in type_name and is_relationship_type(type_name) and type_name not in declared_types:
            remedy = format_suggestion(type_name, declared_types) or "; add it under `relationship_types`"
            message = f"{format_code(type_name)} is not declared in .mif/config.yaml{remedy}"
            yield Problem(("relationships", index, "type"), message)


@register_rule(
    "relationship-metadata-invalid",
    "error",
    spec="8.3",
    triggers="relationships",
    required_setting="declarations",
    bad={
        ".mif/config.yaml": _SAMPLE_PROPERTY_CONFIG + _SAMPLE_NAMESPACE_CONFIG,
        "a.md": build_relationship_sample("farm:feeds", "/b.md", "\n    metadata: {'farm:litres': many}"),
        "b.md": "",
    },
    good={
        ".mif/config.yaml": _SAMPLE_PROPERTY_CONFIG + _SAMPLE_NAMESPACE_CONFIG,
        "a.md": build_relationship_sample("farm:feeds", "/b.md", "\n    metadata: {'farm:litres': 12}"),
        "b.md": "",
    },
)
def check_relationship_metadata_invalid(file: FileContext) -> Iterator[Problem]:
    """A relationship's `metadata` violates what `.mif/config.yaml` or the concept's ontology declares for it."""
    declarations = file.lint_settings.declarations
    if not declarations:
        return
    for index, type_name, _ in file.concept.relationships:
        if type_name not in declarations.relationship_schemas:
            continue
        key_path = ("relationships", index, "metadata")
        metadata = get_nested(file.data, *key_path)
        if type(metadata) is dict:
            for failure in declarations.relationship_schemas[type_name].find_violations(metadata):
                message = f"{failure.format_message()}, as .mif/config.yaml declares"
                yield Problem((*key_path, *failure.key_path), message)


@register_rule(
    "derivation-order",
    "warning",
    spec="8.2",
    scope="links",
    triggers=(*_NEWER_TO_OLDER_TYPES, *_OLDER_TO_NEWER_TYPES),
    bad={"a.md": build_relationship_sample("derived-from", "/b.md"), "b.md": "created: 2026-03-01T00:00:00Z"},
    good={"a.md": build_relationship_sample("derived-from", "/b.md"), "b.md": "created: 2025-03-01T00:00:00Z"},
)
def check_derivation_order(context: LinkContext) -> Iterator[Problem]:
    """A concept is `derived-from`, `supersedes` or `cites` a concept that was created after it.

    Either a date is wrong, or the relationship has the wrong direction. For an inverse type the order is reversed. If
    either `created` has no time of day, only the dates are compared.
    """
    for reference, target in context.iter_related_concepts(*_NEWER_TO_OLDER_TYPES, *_OLDER_TO_NEWER_TYPES):
        is_inverse = reference.relation in _OLDER_TO_NEWER_TYPES
        newer, older = (target, context.metadata) if is_inverse else (context.metadata, target)
        if newer.created is None or older.created is None or older.created <= newer.created:
            continue
        is_date_only = newer.is_created_date_only or older.is_created_date_only
        if is_date_only and older.created // SECONDS_PER_DAY == newer.created // SECONDS_PER_DAY:
            continue
        order = "earlier" if is_inverse else "later"
        message = f"the target of {format_code(reference.relation)} was created {order} than this concept"
        if not target.is_local:  # Do not disclose a value of a local concept.
            message += f", at {format_instant(newer.created if is_inverse else older.created)}"
        yield Problem(reference.key_path, message)


@register_rule(
    "supersession-cycle",
    "warning",
    spec="8.2",
    scope="links",
    triggers=SUPERSESSION_TYPES,
    bad={
        "a.md": build_relationship_sample("supersedes", "/b.md"),
        "b.md": build_relationship_sample("supersedes", "/a.md"),
    },
    good={"a.md": build_relationship_sample("supersedes", "/b.md"), "b.md": ""},
)
def check_supersession_cycle(context: LinkContext) -> Iterator[Problem]:
    """Concepts supersede each other in a cycle, so none of them is current.

    A supersession counts only within its validity window.
    """
    cycles = context.index.get_supersession_graph(context.time).cycles
    for reference, target in context.iter_related_concepts(*SUPERSESSION_TYPES):
        if reference.window and context.time is not None and not reference.window.contains(context.time):
            continue
        if context.path in cycles and cycles[context.path] == cycles.get(target.path):
            verb = "supersedes" if reference.relation == "supersedes" else "is superseded by"
            message = f"{format_code('/' + target.path)} in turn {verb} this concept, directly or transitively"
            yield Problem(reference.key_path, message)


@register_rule(
    "target-elsewhere",
    "info",
    spec="5.3.1",
    scope="links",
    triggers=TRIGGER_URN_TARGET,
    bad={"a.md": build_relationship_sample("uses", URN_PREFIX + _SAMPLE_UUID)},
    good={"a.md": build_relationship_sample("uses", "/b.md"), "b.md": ""},
)
def check_target_elsewhere(context: LinkContext) -> Iterator[Problem]:
    """A relationship refers to a UUID that no concept in this bundle has, and the bundle declares no linked bundles.

    This is correct if the target is in another bundle. Otherwise it is a dangling reference. In a bundle with
    `linked_bundles`, `link-broken` reports it instead, and for a concept with an ontology, `target-missing` does.
    """
    if not is_checked_against_ontology(context) and not get_linked_concepts(context.lint_settings).declared:
        yield from find_unresolved_ids(context)


@register_check("link-broken", scope="links", triggers=TRIGGER_URN_TARGET, profile="mif")
def check_linked_target_missing(context: LinkContext) -> Iterator[Problem]:
    """Report the ids that neither the bundle nor one of its linked bundles has."""
    if not is_checked_against_ontology(context) and get_linked_concepts(context.lint_settings).declared:
        yield from find_unresolved_ids(context)


@register_rule(
    "target-ambiguous",
    "warning",
    spec="5.3.1",
    scope="links",
    triggers=TRIGGER_URN_TARGET,
    bad=_SAMPLE_LINKED_FILES | {".north/b.md": f"id: {_SAMPLE_UUID}", ".south/b.md": f"id: {_SAMPLE_UUID}"},
    good=_SAMPLE_LINKED_FILES | {".north/b.md": f"id: {_SAMPLE_UUID}", ".south/b.md": ""},
)
def check_target_ambiguous(context: LinkContext) -> Iterator[Problem]:
    """Several linked bundles have a concept with the id that a relationship refers to.

    The target is in the one that comes first in `linked_bundles`.
    """
    resolver = get_linked_concepts(context.lint_settings)
    if len(resolver.declared) < 2:
        return
    for reference in iter_external_id_targets(context):
        bundle_names = [target.bundle_name for target in resolver.find_concepts(reference)]
        if len(bundle_names) > 1:
            message = (
                f"this id resolves in the linked bundle {format_code(bundle_names[0])}, but is also used in "
                f"{format_choices(bundle_names[1:], 'and')}; give each concept its own id"
            )
            yield Problem(reference.key_path, message)


@register_rule(
    "linked-bundle-unread",
    "info",
    spec="5.3.1, 18.4",
    scope="bundle",
    bad={".mif/config.yaml": "linked_bundles: [{name: north, location: ..}]", "a.md": ""},
    good={".mif/config.yaml": "linked_bundles: [{name: north, location: .north}]", "a.md": "", ".north/b.md": ""},
)
def check_linked_bundle_unread(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An entry of `linked_bundles` is not read, so no id resolves in it.

    `location` must be a local directory, absolute or relative to the bundle root. It must not be the bundle itself
    or a directory that contains it. A URI is valid, but nothing is fetched. A target that does not resolve as a result
    gets its own warning.
    """
    if not settings.config_source:
        return
    for linked in get_linked_concepts(settings).declared:
        if linked.skip_reason:
            message = f"the linked bundle {format_code(linked.name)} is not read: {linked.skip_reason}"
            yield settings.config_source, Problem(("linked_bundles", linked.index, "location"), message)


@register_rule(
    "target-not-path",
    "info",
    spec="5.3",
    scope="links",
    triggers=TRIGGER_URN_TARGET,
    bad={"a.md": build_relationship_sample("uses", URN_PREFIX + _SAMPLE_UUID), "b.md": f"id: {_SAMPLE_UUID}"},
    good={"a.md": build_relationship_sample("uses", "/b.md"), "b.md": ""},
)
def check_target_not_path(context: LinkContext) -> Iterator[Problem]:
    """A relationship refers to a concept in the same bundle by URN.

    Markdown and OKF tools can follow only paths. MIF intends URNs for concepts in other bundles.
    """
    for reference in context.metadata.relationships:
        target = context.index.resolve_concept(reference, context.path) if reference.is_urn else None
        if target:
            message = f"markdown tools cannot follow an id; write {format_code(format_rooted_target(target.path))}"
            yield Problem(reference.key_path, message)


@register_rule(
    "target-superseded",
    "info",
    spec="8.2",
    scope="links",
    triggers=_DEPENDENCY_TYPES,
    bad={
        "a.md": build_relationship_sample("uses", "/old.md"),
        "old.md": "",
        "new.md": build_relationship_sample("supersedes", "/old.md"),
    },
    good={
        "a.md": build_relationship_sample("uses", "/new.md"),
        "old.md": "",
        "new.md": build_relationship_sample("supersedes", "/old.md"),
    },
)
def check_target_superseded(context: LinkContext) -> Iterator[Problem]:
    """A current concept `uses`, `implements`, `depends-on` or is `part-of` a concept that has been superseded.

    Its content may apply only to the superseded concept. A relationship with a `validUntil` is not reported.
    """
    successors = context.index.get_supersession_graph(context.time).successors
    if not successors or context.path in successors or context.metadata.is_tombstone:
        return
    for reference, target in context.iter_related_concepts(*_DEPENDENCY_TYPES):
        successor = successors.get(target.path)
        has_end = reference.window is not None and reference.window.end is not None
        if successor is None or successor == context.path or has_end:
            continue
        # Do not disclose the path of a local concept.
        suffix = "" if context.index.metadata[successor].is_local else f" by {format_code('/' + successor)}"
        message = f"this target is superseded{suffix}; check whether this concept needs an update"
        yield Problem(reference.key_path, message)


def _group_mirrors_by_entry(file: FileContext) -> _MirrorsByEntry:
    """Group the body's relationship items by their type and target as written."""
    groups: _MirrorsByEntry = {}
    for mirror in file.concept.mirrors:
        groups.setdefault((mirror.relationship_type, mirror.link.target), []).append(mirror)
    return groups


def _build_type_fix(file: FileContext, index: int, new_type: str, mirrors: _MirrorsByEntry) -> Fix:
    """Return a fix that sets the type of the relationship at `index` in the frontmatter, its statement and the body."""

    def build_edits(fix_context: FixContext) -> Sequence[Edit]:
        entry = file.data["relationships"][index]
        edits: list[Edit] = [SetValue(("relationships", index, "type"), new_type)]
        for statement_index, type_name, target in extract_statement_relationships(file.data):
            if (type_name, target) == (entry["type"], entry["target"]):
                edits.append(SetValue((*STATEMENTS_KEY_PATH, statement_index, "relationship", "type"), new_type))
        for mirror in mirrors.get((entry["type"], entry["target"]), ()):
            mirror_fix = build_mirror_type_fix(file, mirror, new_type)
            if mirror_fix:
                edits += mirror_fix.build_edits(fix_context)
        return edits

    return Fix(is_safe=False, build_edits=build_edits)
