"""Check one concept's attributes, namespace and relationships against its ontology, for `rules/ontologies.py`."""

from collections.abc import Iterator

from mif.lint.context import FileContext
from mif.lint.ontology_context import get_concept_scope
from mif.lint.registry import Problem
from mif.messages import find_closest_match, format_code
from mif.model.namespaces import add_root_underscore
from mif.model.vocabulary import VALIDITY_KEYS, is_relationship_type
from mif.spec.ontology.problems import format_remedy
from mif.spec.ontology.registry import BASE_ONTOLOGY_ID
from mif.spec.ontology.relationship_validation import find_forward_type
from mif.spec.ontology.relationships import CORE_INVERSES
from mif.spec.ontology.scope import OntologyScope
from mif.spec.schemas import SchemaViolation
from mif.syntax.data import JsonObject, KeyPath, get_nested


def find_invalid_attributes(file: FileContext) -> Iterator[Problem]:
    """Yield the attributes that are invalid or missing, and the missing frontmatter keys that a trait requires."""
    scope = get_concept_scope(file)
    entity_type = file.metadata.entity_type
    if not scope or entity_type not in scope.types:
        return
    definition = scope.get_entity_definition(entity_type)
    violations = definition.schema.find_violations(file.concept.data["entity"]) if definition.schema else []
    for violation in _select_first_per_key(violations):
        is_missing = violation.keyword == "required" and len(violation.key_path) == 1
        code = "missing-attribute" if is_missing else "wrong-value"
        yield _build_violation_problem(violation, ("entity",), f"entity type {format_code(entity_type)}", code)
    for key, trait in definition.traits_by_required_key.items():
        value = file.concept.body if key == "content" else get_nested(file.concept.data, *key.split("."))
        if value is None:
            message = f"{format_code(key)} is missing, and the trait {format_code(trait)} requires it; add it"
            yield Problem(("entity", "entity_type"), f"{message} to the frontmatter", code="missing-attribute", key=key)


def find_undeclared_attributes(file: FileContext) -> Iterator[Problem]:
    """Yield the attributes that neither the entity type nor its traits define."""
    scope = get_concept_scope(file)
    entity_type = file.metadata.entity_type
    if not scope or not scope.is_complete or entity_type not in scope.types:
        return
    if get_nested(scope.types, entity_type, "schema", "additionalProperties") is False:
        return  # `find_invalid_attributes` reports them as errors.
    attribute_names = scope.get_entity_definition(entity_type).attribute_names
    entity = file.concept.data["entity"]
    for name in entity:
        if name not in attribute_names:
            unused_names = [
                other_name for other_name in attribute_names if other_name not in file.concept.data["entity"]
            ]
            remedy = format_remedy(name, unused_names, "remove it, or define it in the type's `schema`")
            message = f"the entity type {format_code(entity_type)} has no attribute {format_code(name)}{remedy}"
            yield Problem(("entity", name), message, on_key=True, code="undeclared-attribute")


def find_undeclared_namespace(file: FileContext) -> Iterator[Problem]:
    """Yield a problem if no ontology of the chain declares the concept's namespace."""
    scope = get_concept_scope(file)
    registry = file.lint_settings.ontologies
    namespace = file.concept.data["namespace"]
    if not registry or not scope or not scope.is_complete or namespace is None:
        return
    path = add_root_underscore(namespace) if type(namespace) is str else ""
    if path in scope.namespaces:
        return
    if path in registry.by_id[BASE_ONTOLOGY_ID].namespaces:
        remedy = f"; add `{BASE_ONTOLOGY_ID}` to the ontology's `extends`"
    else:
        remedy = _suggest_namespace(path, scope)
    message = f"{format_code(scope.ontology.id)} does not declare {format_code(namespace)}{remedy}"
    yield Problem(("namespace",), message, code="undeclared-namespace")


def find_undeclared_relationships(file: FileContext) -> Iterator[Problem]:
    """Yield the relationships whose type is not a core type, and is declared neither by the chain nor by the bundle."""
    scope = get_concept_scope(file)
    if not scope or not scope.is_complete:
        return
    config_source = file.lint_settings.config_source
    if config_source and (config_source.fault or type(config_source.data.get("relationship_types", [])) is not list):
        return  # The declared types are unknown, and `config-invalid` reports the cause.
    declarations = file.lint_settings.declarations
    configured_names = declarations.relationship_schemas if declarations else {}
    for index, name, _ in file.concept.relationships:
        if name in CORE_INVERSES or name in configured_names:
            continue
        if name in scope.relationships and is_relationship_type(name):
            continue
        forward_type = find_forward_type(scope, name)
        if forward_type:
            remedy = f"; it is an inverse, so write {format_code(forward_type)} in the target instead"
        else:
            known_names = filter(is_relationship_type, (*CORE_INVERSES, *scope.relationships, *configured_names))
            remedy = format_remedy(name, known_names, "add it under `relationships` of the ontology")
        message = (
            f"{format_code(name)} is not a core type, and neither {format_code(scope.ontology.id)} "
            f"nor .mif/config.yaml declares it{remedy}"
        )
        yield Problem(("relationships", index, "type"), message, code="undeclared-relationship")


def find_invalid_metadata(file: FileContext) -> Iterator[Problem]:
    """Yield the `metadata` values that violate their definition in the ontology."""
    for scope, name, key_path, metadata in _iter_declared_metadata(file):
        schema = scope.get_metadata_schema(name)
        for violation in _select_first_per_key(schema.find_violations(metadata) if schema else []):
            yield _build_violation_problem(violation, key_path, f"relationship {format_code(name)}", "wrong-value")


def find_undeclared_metadata(file: FileContext) -> Iterator[Problem]:
    """Yield the `metadata` keys that the definition of their relationship does not list."""
    for scope, name, key_path, metadata in _iter_declared_metadata(file):
        declared_keys = [*scope.relationships[name]["metadata"], *VALIDITY_KEYS]
        for key in metadata:
            if scope.is_complete and key not in declared_keys:
                remedy = format_remedy(key, declared_keys, "remove it, or declare it in the ontology")
                message = f"the relationship {format_code(name)} has no metadata key {format_code(key)}{remedy}"
                yield Problem((*key_path, key), message, on_key=True, code="undeclared-metadata")


def _iter_declared_metadata(file: FileContext) -> Iterator[tuple[OntologyScope, str, KeyPath, JsonObject]]:
    """Yield the scope, type, key path and value of each `metadata` block for which the ontology declares the keys."""
    scope = get_concept_scope(file)
    if not scope:
        return
    for index, name, _ in file.concept.relationships:
        key_path = ("relationships", index, "metadata")
        metadata = get_nested(file.concept.data, *key_path)
        if type(metadata) is dict and type(get_nested(scope.relationships, name, "metadata")) is dict:
            yield scope, name, key_path, metadata


def _select_first_per_key(violations: list[SchemaViolation]) -> list[SchemaViolation]:
    """Return the first of `violations` for each top-level key. MIF 4.3 counts an invalid attribute as one problem."""
    first_violations: dict[KeyPath, SchemaViolation] = {}
    for violation in violations:
        first_violations.setdefault(violation.key_path[:1], violation)
    return list(first_violations.values())


def _build_violation_problem(violation: SchemaViolation, parent_path: KeyPath, definition: str, code: str) -> Problem:
    """Return the problem for a `violation` below `parent_path`. `definition` names the violated definition."""
    key_path = (*parent_path, *violation.key_path)
    message = f"{violation.format_message(key_path)} ({definition})"
    return Problem(key_path, message, on_key=violation.keyword == "unexpected", code=code)


def _suggest_namespace(path: str, scope: OntologyScope) -> str:
    """Return a remedy for the undeclared `path`. Only siblings are suggested: all paths of a root look similar."""
    parent_path, separator, name = path.rpartition("/")
    prefix = parent_path + separator
    sibling_names = [
        other.removeprefix(prefix) for other in scope.namespaces if other.rpartition("/")[0] == parent_path
    ]
    closest_name = find_closest_match(name, sibling_names)
    if closest_name:
        return f"; did you mean {format_code(prefix + closest_name)}?"
    return "; use a declared namespace, or add it under `namespaces` of the ontology"
