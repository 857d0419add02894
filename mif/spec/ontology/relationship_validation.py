"""Validate relationship definitions and discovery strategies, in an ontology and in `.mif/config.yaml`."""

from collections.abc import Iterator

from mif.messages import format_code
from mif.model.vocabulary import FORWARD_TYPE_BY_INVERSE, is_relationship_type, to_kebab_case
from mif.spec.ontology.problems import EXTENDS_KEY_PATH, OntologyProblem, describe_conflict, format_remedy
from mif.spec.ontology.relationships import (
    CORE_INVERSES,
    PHRASE_DIRECTIONS,
    ConfiguredType,
    get_core_fields,
    is_usable_phrase,
    resolve_relationship_type,
)
from mif.spec.ontology.scope import OntologyScope
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings, get_nested, get_string


def validate_relationships(scope: OntologyScope, parents: list[OntologyScope]) -> Iterator[OntologyProblem]:
    """Yield the problems of the relationships in `scope`, except those that it inherits from `parents`."""
    for name, declaration in scope.ontology.relationships.items():
        yield from _validate_name(name)
        yield from _validate_core_fields(name, declaration, ("relationships", name))
        yield from _validate_phrases(scope, name)
    for name in scope.relationships:
        yield from _find_conflicts(scope, parents, name)
        yield from _validate_symmetry(scope, parents, name)


def validate_configured_type(configured: ConfiguredType, scopes: list[OntologyScope]) -> Iterator[OntologyProblem]:
    """Yield the problems of an entry of `.mif/config.yaml`, by itself and in combination with each of `scopes`."""
    name = configured.name
    key_path: KeyPath = ("relationship_types", configured.index)
    yield from _validate_core_fields(name, configured.fields, key_path)
    symmetric_scopes = [scope for scope in scopes if scope.is_symmetric(name)]
    is_symmetric = configured.fields.get("symmetric", bool(symmetric_scopes))
    if name not in CORE_INVERSES and is_symmetric and configured.fields.get("inverse", name) != name:
        yield _build_inverse_problem(name, (*key_path, "inverse"), "remove `inverse`")
    if name in CORE_INVERSES or configured.fields.get("symmetric") is not True:
        return
    # An ontology in which the type is symmetric has these problems itself.
    asymmetric_scopes = [scope for scope in scopes if scope not in symmetric_scopes]
    key_path = (*key_path, "symmetric")
    scope = next((scope for scope in asymmetric_scopes if _has_other_inverse(scope, name)), None)
    if scope and "inverse" not in configured.fields:
        remedy = f"remove `symmetric`, or the `inverse` in the ontology {format_code(scope.ontology.id)}"
        yield _build_inverse_problem(name, key_path, remedy)
    scope = next((scope for scope in asymmetric_scopes if _has_backward_phrases(scope, name)), None)
    if scope:
        remedy = f"remove `symmetric`, or `backward` in the ontology {format_code(scope.ontology.id)}"
        yield _build_backward_problem(name, key_path, remedy)


def validate_strategies(scope: OntologyScope) -> Iterator[OntologyProblem]:
    """Yield the undefined and the repeated names in the discovery strategies that the ontology itself defines."""
    seen_names = set()
    for index, strategy in enumerate_mappings(get_nested(scope.ontology.data, "discovery", "strategies")):
        key_path = ("discovery", "strategies", index)
        name = strategy["name"]
        if name in seen_names:
            message = f"this strategy replaces an earlier one with the name {format_code(name)}; rename one of them"
            yield _build_repetition_problem((*key_path, "name"), message)
        seen_names.add(name)
        start = strategy["start"]
        if scope.is_complete and start not in scope.types:
            remedy = format_remedy(start, scope.types, "define it under `entity_types`")
            yield _build_undefined_problem((*key_path, "start"), f"entity type {format_code(start)}", remedy)
        yield from _validate_followed_types(scope, strategy, key_path)


def parse_followed_types(strategy: JsonObject) -> list[tuple[str, str]]:
    """Return the relationship type and the direction of each `follow` entry of `strategy`."""
    entries = strategy["follow"] if type(strategy.get("follow")) is list else []
    return [
        (entry, "either")
        if type(entry) is str
        else (get_string(entry, "type"), get_string(entry, "direction") or "either")
        for entry in entries
    ]


def _validate_followed_types(
    scope: OntologyScope, strategy: JsonObject, key_path: KeyPath
) -> Iterator[OntologyProblem]:
    seen_names = set()
    for index, (name, _) in enumerate(parse_followed_types(strategy)):
        entry_path = (*key_path, "follow", index)
        if name in seen_names:
            message = f"this entry replaces an earlier one for {format_code(name)}; keep one, with `direction: either`"
            yield _build_repetition_problem(entry_path, message)
            continue
        seen_names.add(name)
        if not scope.is_complete or name in CORE_INVERSES or name in scope.relationships:
            continue
        forward_type = find_forward_type(scope, name)
        if forward_type:
            remedy = f"; it is an inverse, so follow {format_code(forward_type)} with `direction: incoming`"
        else:
            remedy = format_remedy(name, [*CORE_INVERSES, *scope.relationships], "define it under `relationships`")
        yield _build_undefined_problem(entry_path, f"relationship type {format_code(name)}", remedy)


def find_forward_type(scope: OntologyScope, inverse: str) -> str | None:
    """Return the core type or the relationship of `scope` whose inverse is named `inverse`, or None."""
    if inverse in FORWARD_TYPE_BY_INVERSE:
        return FORWARD_TYPE_BY_INVERSE[inverse]
    for name, definition in scope.relationships.items():
        if resolve_relationship_type(name, definition, None).inverse == inverse:
            return name
    return None


def _build_repetition_problem(key_path: KeyPath, message: str) -> OntologyProblem:
    return OntologyProblem("strategy-invalid", key_path, message, code="repeated-in-strategy")


def _build_undefined_problem(key_path: KeyPath, subject: str, remedy: str) -> OntologyProblem:
    message = f"the {subject} is not defined{remedy}"
    return OntologyProblem("strategy-invalid", key_path, message, code="unknown-in-strategy")


def _validate_name(name: str) -> Iterator[OntologyProblem]:
    if is_relationship_type(name):
        return
    kebab_name = to_kebab_case(name)
    replacement = format_code(kebab_name) if is_relationship_type(kebab_name) else "it in lower case with hyphens"
    message = f"{format_code(name)} is not a valid relationship type, so no concept can use it; write {replacement}"
    yield OntologyProblem("relationship-name-unusable", ("relationships", name), message, "unusable-name", on_key=True)


def _validate_core_fields(name: str, fields: JsonObject, key_path: KeyPath) -> Iterator[OntologyProblem]:
    for field, fixed_value in get_core_fields(name).items():
        if fields.get(field, fixed_value) != fixed_value:
            message = (
                f"`{field}` of the core type {format_code(name)} is always {format_code(fixed_value)}, "
                "so this value is ignored; remove it"
            )
            yield OntologyProblem("relationship-field-ignored", (*key_path, field), message, code="fixed-core-type")


def _validate_phrases(scope: OntologyScope, name: str) -> Iterator[OntologyProblem]:
    for direction in PHRASE_DIRECTIONS:
        if direction == "backward" and scope.is_symmetric(name):
            continue  # `_validate_symmetry` reports the whole list.
        key_path = ("relationships", name, "phrases", direction)
        for index, phrase in enumerate(get_nested(scope.ontology.data, *key_path) or ()):
            if not is_usable_phrase(phrase):
                message = (
                    f"{format_code(phrase)} has no word other than articles and forms of `be`, `do` and `have`, "
                    "so it is not used; add a specific word or remove it"
                )
                yield OntologyProblem("phrase-unusable", (*key_path, index), message, code="unusable-phrase")


def _find_conflicts(scope: OntologyScope, parents: list[OntologyScope], name: str) -> Iterator[OntologyProblem]:
    for field in scope.get_relationship_fields(name):
        if not _has_conflict(scope, name, field) or any(_has_conflict(parent, name, field) for parent in parents):
            continue
        values = describe_conflict(scope.resolve_relationship_field(name, field))
        message = (
            f"the inherited {format_code(field)} of {format_code(name)} differs: {values}; set it in this ontology"
        )
        yield OntologyProblem(
            rule="relationship-conflict",
            key_path=_get_nearest_key_path(scope, name),
            message=message,
            code="relationship-conflict",
            key=f"relationships.{name}.{field}",
        )


def _has_conflict(scope: OntologyScope, name: str, field: str) -> bool:
    if field in get_core_fields(name) or (field == "inverse" and scope.is_symmetric(name)):
        return False
    return scope.resolve_relationship_field(name, field).is_conflict


def _validate_symmetry(scope: OntologyScope, parents: list[OntologyScope], name: str) -> Iterator[OntologyProblem]:
    """Report the `inverse` and the `backward` phrases of a symmetric relationship, unless a parent reports them."""
    if not scope.is_symmetric(name):
        return
    declaration = scope.ontology.relationships.get(name, {})
    symmetric_parents = [parent for parent in parents if parent.is_symmetric(name)]
    if name not in CORE_INVERSES and _has_other_inverse(scope, name):
        key = f"relationships.{name}.inverse"
        if "inverse" in declaration:
            yield _build_inverse_problem(name, ("relationships", name, "inverse"), "remove `inverse`")
        elif not any(_has_other_inverse(parent, name) for parent in symmetric_parents):
            remedy = f"set {format_code(f'inverse: {name}')} to override the inherited one"
            yield _build_inverse_problem(name, _get_nearest_key_path(scope, name), remedy)._replace(key=key)
    if _has_backward_phrases(scope, name):
        key = f"relationships.{name}.phrases.backward"
        if "phrases" in declaration:
            key_path = ("relationships", name, "phrases", "backward")
            yield _build_backward_problem(name, key_path, "move them to `forward` or remove them")
        elif not any(_has_backward_phrases(parent, name) for parent in symmetric_parents):
            remedy = "set `phrases` with only `forward` to override the inherited ones"
            yield _build_backward_problem(name, _get_nearest_key_path(scope, name), remedy)._replace(key=key)


def _has_other_inverse(scope: OntologyScope, name: str) -> bool:
    """Return whether a nearest definition of the relationship `name` has an `inverse` other than `name`."""
    inverses = scope.resolve_relationship_field(name, "inverse").values_by_source.values()
    return any(inverse != name for inverse in inverses)


def _has_backward_phrases(scope: OntologyScope, name: str) -> bool:
    return bool(get_nested(scope.relationships, name, "phrases", "backward"))


def _build_inverse_problem(name: str, key_path: KeyPath, remedy: str) -> OntologyProblem:
    message = f"{format_code(name)} is symmetric, so it is its own inverse and another `inverse` is ignored; {remedy}"
    return OntologyProblem("relationship-field-ignored", key_path, message, code="inverse-of-symmetric")


def _build_backward_problem(name: str, key_path: KeyPath, remedy: str) -> OntologyProblem:
    message = f"{format_code(name)} is symmetric, so its `backward` phrases are not used; {remedy}"
    return OntologyProblem("phrase-unusable", key_path, message, code="unusable-phrase")


def _get_nearest_key_path(scope: OntologyScope, name: str) -> KeyPath:
    """Return the key path at which to report an inherited problem of the relationship `name`."""
    return ("relationships", name) if name in scope.ontology.relationships else EXTENDS_KEY_PATH
