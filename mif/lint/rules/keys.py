"""Rules for frontmatter keys that are unknown, misspelled, misplaced or deprecated."""

from collections.abc import Iterator, Sequence
from typing import Any

from mif.edit.operations import RemoveKeys, SetValue, apply_edit_to_data
from mif.lint.context import FileContext, MisplacedKey, match_misplaced_key
from mif.lint.registry import (
    TRIGGER_SCHEMA_FAILURE,
    TRIGGER_UNKNOWN_KEYS,
    Fix,
    Problem,
    RuleTraits,
    register_check,
    register_rule,
)
from mif.messages import format_code, normalize_key, quote_key_path
from mif.model.concept import Concept
from mif.model.datetimes import parse_duration, parse_instant
from mif.model.temporal import find_mnemonic_key_paths
from mif.model.vocabulary import CANONICAL_TEMPORAL_KEY_PATHS, CONCEPT_TYPES, is_mnemonic_file
from mif.spec.jsonld import find_overwritten_keys
from mif.spec.schemas import load_builtin_schema
from mif.syntax.data import KeyPath, get_nested
lazy from mif.edit.frontmatter import build_move_edits
lazy from mif.lint.fix_safety import changes_decay_outcome
lazy from mif.syntax.yaml_emitter import unwrap_verbatim

_PROVENANCE_KEYS = tuple(load_builtin_schema("concept").get_subschema(("provenance",))["properties"])
_PROVENANCE_KEY_SET = frozenset(_PROVENANCE_KEYS)
# Common keys of other formats, and the MIF keys with the same meaning.
_MIF_EQUIVALENTS = {"description": "summary", "updated": "modified"}
_UNKNOWN_KEY_HINTS = dict.fromkeys(("category", "memoryCategory"), "MIF uses `type` and `namespace` for categories")
_DERIVED_KEY_SOURCES = {
    "@id": "`id`",
    "conceptType": "`type`",
    "content": "the body",
    "description": "`summary`",
    "timestamp": "`modified` or `created`",
}
# This tool interprets these keys under `extensions`, so a relocated key must not take their names.
_RESERVED_EXTENSION_KEYS = ("retention", "okf")
# A key that no mapping is expected to have, for testing whether a block accepts new keys.
_PLACEHOLDER_KEY = "\0"


@register_rule(
    "key-misspelled",
    "error",
    spec="3.3",
    triggers=TRIGGER_SCHEMA_FAILURE,
    bad="temporal:\n  decay:\n    half_life: P7D",
    good="temporal:\n  decay:\n    halfLife: P7D",
    fixes=("safe: corrects the key's case, separators and location. unsafe: corrects a typo or a legacy citation key"),
)
def check_key_misspelled(file: FileContext) -> Iterator[Problem]:
    """A key is a misspelling of a MIF key, or is in the wrong block.

    Frontmatter keys are camelCase, and blocks such as `temporal` allow no additional keys. `mif decay` still reads
    snake_case under `temporal`; other tools do not.
    """
    for misplaced in file.classified_failures.misplaced_keys:
        message = _format_misplaced_key_message(file, misplaced)
        yield Problem(misplaced.key_path, message, _build_misplaced_key_fix(file, misplaced), on_key=True)


@register_rule(
    "key-collision",
    "warning",
    spec="15.1",
    triggers=TRIGGER_UNKNOWN_KEYS,
    bad="content: Short note",
    good="summary: Short note",
    fixes="unsafe: removes a key that repeats the derived value, or else moves it under `extensions`",
    traits=RuleTraits(is_markdown_only=True),
)
def check_key_collision(file: FileContext) -> Iterator[Problem]:
    """A frontmatter key has the same name as a key that the JSON-LD projection derives.

    `@context`, `@type`, `@id`, `conceptType`, `content`, `timestamp` and `description` (if `summary` is set) are
    derived. The derived value takes precedence, so the frontmatter value is lost on export.
    """
    reported_keys = _get_reported_keys(file)
    for key in find_overwritten_keys(file.data):
        if key in reported_keys or key in file.lint_settings.get_allowed_keys(file.path, file.data):
            continue
        origin = f" from {_DERIVED_KEY_SOURCES[key]}" if key in _DERIVED_KEY_SOURCES else ""
        message = f"{format_code(key)} is derived{origin} on export, which drops this value"
        is_only_creation_time = key == "timestamp" and "created" not in file.data
        if file.data[key] == file.projection.get(key) and not is_only_creation_time:
            yield Problem((key,), f"{message}; remove it", _build_removal_fix(key, is_safe=False), on_key=True)
        else:
            fix = build_key_relocation_fix(file, (), [key], ("extensions",))
            yield Problem((key,), f"{message}; move it under `extensions`", fix, on_key=True)


@register_rule(
    "key-unknown",
    "warning",
    spec="15",
    triggers=TRIGGER_UNKNOWN_KEYS,
    bad="owner: data-team",
    good="extensions:\n  owner: data-team",
    fixes=(
        "safe: corrects a MIF key's case or location if the strength is unaffected. unsafe: corrects it in other "
        "cases, renames `description` and `updated`, and moves any other key under `extensions`"
    ),
    traits=RuleTraits(is_markdown_only=True),
)
def check_key_unknown(file: FileContext) -> Iterator[Problem]:
    """A top-level key is not a MIF key, or a key under `provenance` is a misspelling of one.

    The schema accepts the key and this tool preserves it. But MIF does not carry it into JSON-LD, so its reference
    converter drops it and its reference validator rejects it. To accept such keys, list them under `allow-keys` in
    mif.toml, or declare them in a house schema.
    """
    unknown_keys = _match_unknown_keys(file)
    fixable_problems: dict[str, Problem] = {}
    for key, match in unknown_keys.items():
        if key in _MIF_EQUIVALENTS:
            misplaced = MisplacedKey((key,), (_MIF_EQUIVALENTS[key],), is_certain=False)
        elif match and match.is_certain:
            misplaced = match
        else:
            continue
        fix = _build_misplaced_key_fix(file, misplaced) if _is_valid_after_move(file, misplaced) else None
        if fix:
            fixable_problems[key] = Problem((key,), _format_misplaced_key_message(file, misplaced), fix, on_key=True)
    remaining_keys = [key for key in unknown_keys if key not in fixable_problems]
    relocation_fix = build_key_relocation_fix(file, (), remaining_keys, ("extensions",))
    for key, match in unknown_keys.items():
        if key in fixable_problems:
            yield fixable_problems[key]
            continue
        message = f"{format_code(key)} is not a MIF key; move it under `extensions`"
        if key in _UNKNOWN_KEY_HINTS:
            message += f" ({_UNKNOWN_KEY_HINTS[key]})"
        elif match and not key.startswith("x-"):
            message += f" (if you mean {quote_key_path(match.canonical_key_path)}, write it there)"
        yield Problem((key,), message, relocation_fix, on_key=True)


@register_check("key-unknown", triggers="provenance")
def check_provenance_key_unknown(file: FileContext) -> Iterator[Problem]:
    """Report misspelled keys under `provenance`, which the schema accepts as custom keys."""
    provenance = file.data["provenance"]
    if type(provenance) is not dict or provenance.keys() <= _PROVENANCE_KEY_SET:
        return
    for key in provenance:
        misplaced = match_misspelled_provenance_key(file, key)
        if not misplaced:
            continue
        message = _format_misplaced_key_message(file, misplaced)
        if _is_valid_after_move(file, misplaced):
            yield Problem(misplaced.key_path, message, _build_misplaced_key_fix(file, misplaced), on_key=True)
        else:
            yield Problem(misplaced.key_path, f"{message}, with a value that it allows", on_key=True)


@register_rule(
    "key-deprecated",
    "warning",
    spec="14.2",
    triggers="memoryType",
    bad="type: semantic\nmemoryType: semantic",
    good="type: semantic",
    fixes="safe: removes it if `type` has the same value",
)
def check_key_deprecated(file: FileContext) -> Iterator[Problem]:
    """`memoryType` is MIF 0.1's name for `type`.

    If the two differ, tools disagree on the concept's type.
    """
    concept_type = file.data.get("type")
    memory_type = file.data["memoryType"]
    if concept_type == memory_type:
        fix = _build_removal_fix("memoryType", is_safe=not is_mnemonic_file(file.path))
        yield Problem(("memoryType",), "`memoryType` repeats `type`; remove it", fix, on_key=True)
    elif concept_type in CONCEPT_TYPES and memory_type in CONCEPT_TYPES:
        message = (
            f"`memoryType` is {format_code(memory_type)}, but `type` is {format_code(concept_type)}; keep only `type`"
        )
        yield Problem(("memoryType",), message)


def build_key_relocation_fix(
    file: FileContext, parent: KeyPath, keys: Sequence[str], destination: KeyPath
) -> Fix | None:
    """Return a fix that moves `keys` from the block `parent` to `destination`, a block that allows any key.

    A key whose name is taken gets the prefix `x-`. Return None if `keys` is empty or `destination` cannot hold keys.
    """
    if not keys or not _can_add_key(file.data, (*destination, _PLACEHOLDER_KEY)):
        return None
    existing_keys = get_nested(file.data, *destination)
    new_names = {}
    for key in keys:
        name = key
        while existing_keys and (name in existing_keys or (name != key and name in keys)):
            name = "x-" + name
        if destination == ("extensions",) and name in _RESERVED_EXTENSION_KEYS:
            name = "x-" + name
        new_names[key] = name
    return Fix(is_safe=False, build_edits=lambda _: build_move_edits(file.concept, parent, new_names, destination))


def match_misspelled_provenance_key(file: FileContext, key: str) -> MisplacedKey | None:
    """Match `key` to the `provenance` key that differs only in case, separators or a `prov:` prefix, if any."""
    if key in _PROVENANCE_KEY_SET or key in file.lint_settings.jsonld_context.terms or key.startswith("@"):
        return None
    match = match_misplaced_key(("provenance", key.removeprefix("prov:")), _PROVENANCE_KEYS)
    if match and match.is_certain:
        return MisplacedKey(("provenance", key), match.canonical_key_path, is_certain=True)
    return None


def _match_unknown_keys(file: FileContext) -> dict[str, MisplacedKey | None]:
    """Map each top-level key that key-unknown reports to its closest MIF key, or to None if there is none."""
    skipped_keys = (
        file.lint_settings.known_keys
        | file.lint_settings.get_allowed_keys(file.path, file.data)
        | _get_reported_keys(file)
        | set(find_overwritten_keys(file.data))
    )
    mnemonic_keys = {
        key_path[0]: MisplacedKey(key_path, CANONICAL_TEMPORAL_KEY_PATHS[normalize_key(name)], is_certain=True)
        for name, key_path in find_mnemonic_key_paths(file.data).items()
    }
    return {key: mnemonic_keys.get(key) or match_misplaced_key((key,)) for key in file.data if key not in skipped_keys}


def _get_reported_keys(file: FileContext) -> set[str]:
    """Return the top-level keys that a finding of another rule already mentions."""
    misplaced_keys = file.classified_failures.misplaced_keys
    keys = {str(misplaced.key_path[0]) for misplaced in misplaced_keys if len(misplaced.key_path) == 1}
    if file.data.get("type") not in CONCEPT_TYPES and file.data.get("conceptType") in CONCEPT_TYPES:
        keys.add("conceptType")
    if "id" not in file.data:
        keys.add("@id")
    return keys


def _format_misplaced_key_message(file: FileContext, misplaced: MisplacedKey) -> str:
    key = misplaced.key_path[-1]
    canonical_key = misplaced.canonical_key_path[-1]
    canonical_parent = misplaced.canonical_key_path[:-1]
    if key == canonical_key:
        message = f"{format_code(key)} belongs"
    else:
        message = f"{format_code(key)} is not a MIF key; write {format_code(canonical_key)}"
    if canonical_parent != misplaced.key_path[:-1]:
        message += f" under {quote_key_path(canonical_parent)}"
    if _has_key(file.data, misplaced.canonical_key_path):
        message += ", which is set already: keep one value"
    return message


def _build_misplaced_key_fix(file: FileContext, misplaced: MisplacedKey) -> Fix | None:
    """Return a fix that moves the key to its canonical path, or removes it if that path has the same value.

    Return None if the canonical path has another value, cannot be created, or is inside the misplaced key.
    """
    source = misplaced.key_path
    destination = misplaced.canonical_key_path
    parent = source[:-1]
    key = str(source[-1])
    is_safe = misplaced.is_certain and not is_mnemonic_file(file.path)
    if _has_key(file.data, destination) and get_nested(file.data, *destination) == get_nested(file.data, *source):
        return Fix(is_safe=is_safe, build_edits=lambda _: [RemoveKeys(parent, (key,))])
    if not _can_add_key(file.data, destination) or destination[: len(source)] == source:
        return None
    if is_safe and not parent and destination[0] == "temporal":
        is_safe = _is_safe_temporal_move(file, misplaced)
    new_names = {key: str(destination[-1])}
    return Fix(
        is_safe=is_safe, build_edits=lambda _: build_move_edits(file.concept, parent, new_names, destination[:-1])
    )


def _build_removal_fix(key: str, *, is_safe: bool) -> Fix:
    return Fix(is_safe=is_safe, build_edits=lambda _: [RemoveKeys((), (key,))])


def _is_safe_temporal_move(file: FileContext, misplaced: MisplacedKey) -> bool:
    """Return whether a top-level key can move under `temporal` without affecting decay or reversing the validity."""
    # A top-level `ttl` or `half_life` may describe the concept's topic, such as a DNS record or an isotope.
    if misplaced.canonical_key_path[-1] in ("ttl", "halfLife", "decay") or "decay_model" in file.data:
        return False
    data = unwrap_verbatim(file.data)
    value = data.pop(misplaced.key_path[0])
    apply_edit_to_data(SetValue(misplaced.canonical_key_path, value), data)
    valid_from = parse_instant(get_nested(data, "temporal", "validFrom"))
    valid_until = parse_instant(get_nested(data, "temporal", "validUntil"))
    if valid_from is not None and valid_until is not None and valid_until < valid_from:
        return False
    edited_concept = Concept.from_data(file.path, data, file.body)
    return not changes_decay_outcome(file.concept, edited_concept, file.lint_settings.tree.namespaces)


def _is_valid_after_move(file: FileContext, misplaced: MisplacedKey) -> bool:
    """Return whether the value is valid at its canonical path. A safe fix must not turn a warning into an error."""
    value = get_nested(file.data, *misplaced.key_path)
    if misplaced.canonical_key_path[-1] in ("ttl", "halfLife") and parse_duration(value) is None:
        return False
    for segment in reversed(misplaced.canonical_key_path):
        value = {segment: value}
    failures = load_builtin_schema("concept").find_violations(value)
    return not any(failure.key_path[0] == misplaced.canonical_key_path[0] for failure in failures)


def _has_key(data: Any, key_path: KeyPath) -> bool:
    parent = get_nested(data, *key_path[:-1])
    return type(parent) is dict and key_path[-1] in parent


def _can_add_key(data: Any, key_path: KeyPath) -> bool:
    """Return whether `key_path` is unset, none of its ancestors is a scalar, and its parent is not a list."""
    ancestors = [get_nested(data, *key_path[:depth]) for depth in range(1, len(key_path))]
    if _has_key(data, key_path) or (ancestors and type(ancestors[-1]) is list):
        return False
    return all(value is None or type(value) in (dict, list) for value in ancestors)
