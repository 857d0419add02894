"""Rules for frontmatter values that violate the concept schema, a conformance level or a house schema."""

import re
from collections.abc import Iterator, Sequence

from mif.edit.operations import AppendItems, Edit, RemoveKeys, RenameKey, SetValue
from mif.lint.context import FileContext
from mif.lint.registry import (
    TRIGGER_SCHEMA_FAILURE,
    Fix,
    Problem,
    RuleTraits,
    VerbatimFile,
    build_set_fix,
    register_check,
    register_rule,
)
from mif.lint.rules.keys import build_key_relocation_fix
from mif.lint.settings import LintSettings
from mif.messages import format_choices, format_code, normalize_key
from mif.model.datetimes import format_instant, parse_instant
from mif.model.vocabulary import (
    CONCEPT_TYPES,
    STATEMENTS_KEY_PATH,
    URN_PREFIX,
    is_mnemonic_file,
    is_relationship_type,
    to_kebab_case,
)
from mif.spec.conformance import build_level_defaults, filter_keys_for_level, find_missing_level_keys
from mif.spec.schemas import SchemaViolation, load_builtin_schema
from mif.syntax.data import KeyPath
from mif.syntax.source import SourceFile
from mif.system.roots import CONFIG_FILE
lazy from mif.lint.fix_context import FixContext

_CITATION_DEFAULTS = {"citationRole": "background", "citationType": "other"}

_SCHEMA_TABLE_PATTERN = r"(?m)^[ \t]*(\[\[[ \t]*schemas[ \t]*\]\])"
_SAMPLE_SCHEMA_TABLE = '[[schemas]]\nfile = "house.json"\ntypes = ["%s"]'
_SAMPLE_HOUSE_SCHEMA = '{"required": ["title"]}'


@register_rule(
    "field-missing",
    "error",
    spec="4.1",
    triggers=TRIGGER_SCHEMA_FAILURE,
    bad=VerbatimFile("---\ntype: semantic\ncreated: 2026-01-01T00:00:00Z\n---\nText."),
    good=VerbatimFile(
        "---\nid: 0b7e6c1a-52f4-4d0e-9a37-6f1d2c8b4e90\ntype: semantic\ncreated: 2026-01-01T00:00:00Z\n---\nText."
    ),
    fixes=(
        "safe: adds a constant `@type`. unsafe: adds an `id`, a `type` from `conceptType`, or a citation's role or type"
    ),
    traits=RuleTraits(blocking_keys=("type", "created")),
)
def check_field_missing(file: FileContext) -> Iterator[Problem]:
    """A required key is missing.

    Every concept requires `id`, `type` and `created`. Citations, relationships, entities and documents have their
    own required keys.
    """
    for failure in file.get_schema_failures("field-missing"):
        if failure.key_path == ("type",):
            yield _build_missing_type_problem(file)
        elif failure.key_path == ("id",):
            yield _build_missing_id_problem(file)
        elif failure.key_path == ("created",):
            yield _build_missing_created_problem(file)
        else:
            yield Problem(failure.key_path, failure.format_message(), _build_default_value_fix(failure.key_path))


@register_check("field-missing", triggers="memoryType")
def check_type_missing_beside_memory_type(file: FileContext) -> Iterator[Problem]:
    """Report `memoryType` without `type`: the MIF schema accepts it, but OKF requires `type`."""
    if "type" not in file.data and file.is_projection_derived:
        yield _build_missing_type_problem(file)


@register_rule(
    "field-invalid",
    "error",
    spec="5.2",
    triggers=TRIGGER_SCHEMA_FAILURE,
    bad="temporal:\n  decay:\n    model: Exponential",
    good="temporal:\n  decay:\n    model: exponential",
    fixes=(
        "safe: corrects the case and separators of an enum value or a relationship type. unsafe: copies `type` "
        "from `conceptType`, converts a string to a list, quotes a number, and moves an unexpected key to "
        "`extensions` or `metadata`"
    ),
)
def check_field_invalid(file: FileContext) -> Iterator[Problem]:
    """A value violates the schema.

    This covers every schema violation without a dedicated rule: wrong types, unknown enum values, numbers out of
    range, malformed URIs and dates, and keys that a block does not allow.
    """
    unexpected_keys: dict[KeyPath, list[str]] = {}
    for failure in file.get_schema_failures("field-invalid"):
        if failure.keyword == "unexpected":
            unexpected_keys.setdefault(failure.key_path[:-1], []).append(str(failure.key_path[-1]))
    # The unexpected keys of one block share a fix, which moves them together.
    move_fixes = {parent: _build_unexpected_keys_fix(file, parent, keys) for parent, keys in unexpected_keys.items()}
    concept_type = file.data.get("conceptType")
    for failure in file.get_schema_failures("field-invalid"):
        if failure.key_path == ("type",) and concept_type in CONCEPT_TYPES:
            message = (
                f"{file.format_key('type')} must be {format_choices(CONCEPT_TYPES)}, not {format_code(failure.value)}; "
                f"write {format_code(concept_type)} to match `conceptType`"
            )
            yield Problem(("type",), message, Fix(is_safe=False, build_edits=lambda _: _build_concept_type_edits(file)))
        elif failure.keyword == "unexpected":
            yield Problem(failure.key_path, failure.format_message(), move_fixes[failure.key_path[:-1]], on_key=True)
        elif (corrected := _correct_spelling(failure)) is not None:
            message = failure.format_message(file.to_source_key_path(failure.key_path), replacement=corrected)
            fix = build_set_fix(failure.key_path, corrected, safe=not is_mnemonic_file(file.path))
            yield Problem(failure.key_path, message, fix)
        else:
            message = failure.format_message(file.to_source_key_path(failure.key_path))
            yield Problem(failure.key_path, message, _build_type_conversion_fix(file, failure))


@register_rule(
    "body-empty",
    "error",
    spec="13.1",
    triggers=TRIGGER_SCHEMA_FAILURE,
    bad="title: Later\n---\n",
    good="title: Later\n---\nTo be written.",
)
def check_body_empty(file: FileContext) -> Iterator[Problem]:
    """The concept has no body.

    The body is the concept's `content`, which is required.
    """
    if file.get_schema_failures("body-empty"):
        closing_delimiter = range(file.concept.yaml_end, file.concept.yaml_end + len("---"))
        yield Problem(closing_delimiter, "the body is empty; write the concept's content below the frontmatter")


@register_rule(
    "level-unmet",
    "error",
    spec="13",
    required_setting="level",
    bad={"mif.toml": "level = 2", "a.md": "namespace: team"},
    good={"mif.toml": "level = 2", "a.md": "namespace: team\nmodified: 2026-01-02T00:00:00Z\ntemporal: {ttl: P10Y}"},
    fixes=(
        "unsafe: adds a `namespace` from the type and directory, `modified` from the last revision or else `created`, "
        "`recordedAt` and `validFrom` from `created`, and `external_import` as the source"
    ),
    traits=RuleTraits(fix_reads_history=True, assumed_keys_description="the keys added for the conformance level"),
)
def check_level_unmet(file: FileContext) -> Iterator[Problem]:
    """The concept lacks keys required by the level that `--level` sets.

    Level 2 requires `namespace`, `modified` and `temporal`. Level 3 also requires `provenance` and a non-null
    `temporal.validFrom`. An empty block counts as missing.
    """
    level = file.lint_settings.level
    if not level:
        return
    missing_keys = filter_keys_for_level(level, find_missing_level_keys(file.data))
    if missing_keys:
        message = f"level {level} needs {format_choices(missing_keys, 'and')}"
        fix = Fix(is_safe=False, build_edits=lambda fix_context: _build_level_edits(file, level, fix_context))
        yield Problem(tuple(missing_keys[0].split(".")), message, fix)


@register_rule(
    "house-schema-violated",
    "error",
    okf_severity="error",
    spec="",
    required_setting="house_schemas",
    bad={"mif.toml": '[[schemas]]\nfile = "house.json"', "house.json": _SAMPLE_HOUSE_SCHEMA, "a.md": "tags: [ops]"},
    good={"mif.toml": '[[schemas]]\nfile = "house.json"', "house.json": _SAMPLE_HOUSE_SCHEMA, "a.md": "title: Paging"},
    traits=RuleTraits(is_markdown_only=True),
)
def check_house_schema_violated(file: FileContext) -> Iterator[Problem]:
    """The frontmatter violates a schema that mif.toml configures for its path or type."""
    for house in file.lint_settings.get_house_schemas(file.path, file.data):
        for failure in house.schema.find_violations(file.data):
            message = f"{failure.format_message()} ({house.entry.file})"
            yield Problem(failure.key_path, message, on_key=failure.keyword == "unexpected")


@register_rule(
    "house-schema-unused",
    "warning",
    okf_severity="warning",
    spec="",
    scope="bundle",
    required_setting="house_schemas",
    bad={"mif.toml": _SAMPLE_SCHEMA_TABLE % "semnatic", "house.json": _SAMPLE_HOUSE_SCHEMA, "a.md": "title: Paging"},
    good={"mif.toml": _SAMPLE_SCHEMA_TABLE % "semantic", "house.json": _SAMPLE_HOUSE_SCHEMA, "a.md": "title: Paging"},
)
def check_house_schema_unused(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """The `paths` and `types` of a house schema match no file.

    The schema checks nothing. The usual cause is a misspelled type or a renamed directory.
    """
    tree = settings.tree
    paths = tree.markdown_paths if settings.profile == "markdown" else tree.file_list.concepts
    if tree.is_standalone or not paths:
        return
    source = SourceFile(CONFIG_FILE, tree.read_raw(CONFIG_FILE))
    tables = list(re.finditer(_SCHEMA_TABLE_PATTERN, source.text))
    for index, house in enumerate(settings.house_schemas):
        if not house.matches_any_file(tree, paths):
            span = range(*tables[index].span(1)) if index < len(tables) else range(0)
            message = f"{format_code(house.entry.file)} applies to no file; correct its `paths` or `types`"
            yield source, Problem(span, message)


def _build_missing_type_problem(file: FileContext) -> Problem:
    key = next((key for key in ("conceptType", "memoryType") if file.data.get(key) in CONCEPT_TYPES), None)
    if key is not None:
        fix = Fix(is_safe=False, build_edits=lambda _: [RenameKey((), key, "type")])
        message = f"`type` is missing; in frontmatter, {format_code(key)} is written `type`"
        return Problem((key,), message, fix, on_key=True)
    message = f"{file.format_key('type')} is missing; set it to {format_choices(CONCEPT_TYPES)}"
    if "id" not in file.data:
        message += ". If this file is not a concept, list it under `exclude` in mif.toml"
    return Problem(("type",), message)


def _build_missing_id_problem(file: FileContext) -> Problem:
    jsonld_id = file.data.get("@id")
    if type(jsonld_id) is str:
        edits: list[Edit] = [RenameKey((), "@id", "id"), SetValue(("id",), jsonld_id.removeprefix(URN_PREFIX))]
        message = "`id` is missing; in frontmatter, `@id: urn:mif:<uuid>` is written `id: <uuid>`"
        return Problem(("@id",), message, Fix(is_safe=False, build_edits=lambda _: edits), on_key=True)
    fix = None
    # A file without a type is probably not a concept, such as a README with some frontmatter.
    if "type" in file.data or "conceptType" in file.data:
        fix = Fix(is_safe=False, build_edits=lambda fix_context: [SetValue(("id",), fix_context.derive_id(file.path))])
    return Problem(("id",), f"{file.format_key('id')} is missing; add a UUID", fix)


def _build_missing_created_problem(file: FileContext) -> Problem:
    """Return the problem for a missing `created`. If a level is set, its fix uses the time of the first commit."""

    def build_edits(fix_context: FixContext) -> Sequence[Edit]:
        first_commit = fix_context.get_history(file.path).first_commit
        return [] if first_commit is None else [SetValue(("created",), format_instant(first_commit))]

    message = "`created` is missing; add the creation time, such as `2026-01-31T12:00:00Z`"
    fix = Fix(is_safe=False, build_edits=build_edits) if file.lint_settings.level else None
    return Problem(("created",), message, fix)


def _build_default_value_fix(key_path: KeyPath) -> Fix | None:
    """Return a fix that sets the missing key to its schema `const` or its default, or None if it has neither."""
    constant = load_builtin_schema("concept").get_subschema(key_path).get("const")
    if constant is not None:
        return build_set_fix(key_path, constant, safe=True)
    default = _CITATION_DEFAULTS.get(str(key_path[-1]))
    return build_set_fix(key_path, default, safe=False) if default else None


def _build_concept_type_edits(file: FileContext) -> Sequence[Edit]:
    """Return edits that move `conceptType` to `type` and keep the old `type` as a tag; none if it is not a string."""
    old_type = file.data["type"]
    tags = file.data.get("tags")
    edits: list[Edit] = [SetValue(("type",), file.data["conceptType"]), RemoveKeys((), ("conceptType",))]
    if old_type is None or (type(tags) is list and old_type in tags):
        return edits
    return [*edits, AppendItems(("tags",), [old_type])] if type(old_type) is str else []


def _correct_spelling(failure: SchemaViolation) -> str | None:
    """Return the valid value that differs from `failure.value` only in case and separators, or None."""
    value = failure.value
    if type(value) is not str:
        return None
    is_in_relationship = failure.key_path[0] == "relationships" and failure.key_path[2:] == ("type",)
    is_in_statement = failure.key_path[:2] == STATEMENTS_KEY_PATH and failure.key_path[3:] == ("relationship", "type")
    if is_in_relationship or is_in_statement:
        kebab_case = to_kebab_case(value)
        return kebab_case if is_relationship_type(kebab_case) else None
    for choice in failure.choices:
        if type(choice) is str and normalize_key(choice) == normalize_key(value):
            return choice
    return None


def _build_type_conversion_fix(file: FileContext, failure: SchemaViolation) -> Fix | None:
    """Return a fix for a value of the wrong type: split it into a list, remove a null, or quote it."""
    if failure.keyword != "type":
        return None
    key_path = failure.key_path
    value = failure.value
    if key_path in (("tags",), ("aliases",)) and type(value) is str:
        items = [item.strip() for item in value.strip("[]").split(",")] if key_path == ("tags",) else [value]
        return build_set_fix(key_path, [item for item in items if item], safe=False)
    if value is None and len(key_path) == 1 and key_path != ("type",):
        return Fix(is_safe=False, build_edits=lambda _: [RemoveKeys((), key_path)])
    if failure.needs_quotes:
        return Fix(is_safe=False, build_edits=lambda _: [SetValue(key_path, file.concept.get_source_text(key_path))])
    return None


def _build_unexpected_keys_fix(file: FileContext, parent: KeyPath, keys: list[str]) -> Fix | None:
    """Return a fix that moves `keys` to a relationship's `metadata` or to `extensions`; None inside other lists."""
    if parent[:1] == ("relationships",):
        return build_key_relocation_fix(file, parent, keys, (*parent, "metadata"))
    if all(type(segment) is str for segment in parent):
        return build_key_relocation_fix(file, parent, keys, ("extensions", *parent))
    return None


def _build_level_edits(file: FileContext, level: int, fix_context: FixContext) -> Sequence[Edit]:
    """Return edits that add the keys required by `level`; none if `type` or `created` is invalid."""
    if file.data.get("type") not in CONCEPT_TYPES:
        return []
    created = parse_instant(file.data.get("created"))
    if created is None:
        return []
    last_revision = fix_context.get_history(file.path).last_revision
    modified = format_instant(last_revision) if last_revision is not None and last_revision >= created else None
    defaults = build_level_defaults(
        file.data, level, file.path, "external_import", modified, root_prefix=fix_context.root_prefix
    )
    # A local file without a valid namespace must not get a public one.
    if file.metadata.is_local and ("namespace",) in defaults:
        defaults[("namespace",)] = "_local"
    return [SetValue(key_path, value) for key_path, value in defaults.items()]
