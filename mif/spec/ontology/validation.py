"""Validate an ontology file: its schema, `extends`, traits, entity types and namespaces."""

import os
from collections.abc import Iterator

from mif.messages import format_choices, format_code
from mif.spec.ontology.definitions import OntologyFile, get_mappings, get_strings
from mif.spec.ontology.problems import EXTENDS_KEY_PATH, OntologyProblem, describe_conflict, format_remedy
from mif.spec.ontology.registry import BASE_ONTOLOGY_ID, OntologyRegistry
from mif.spec.ontology.relationship_validation import validate_relationships, validate_strategies
from mif.spec.ontology.scope import OntologyScope
from mif.spec.schemas import Schema, load_builtin_schema
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings


def validate_ontology(file: OntologyFile, registry: OntologyRegistry) -> list[OntologyProblem]:
    """Return the problems of `file`, whose ancestors are looked up in `registry`.

    A problem that one of the parents of `file` has is not reported again. The caller reports a read error.
    """
    if file not in registry.problems_by_file:
        registry.problems_by_file[file] = [] if file.source.fault else _find_problems(file, registry)
    return registry.problems_by_file[file]


def _find_problems(file: OntologyFile, registry: OntologyRegistry) -> list[OntologyProblem]:
    problems = _find_schema_problems(file)
    if problems:  # The remaining checks rely on the structure that the schema guarantees.
        return problems
    scope = registry.get_file_scope(file)
    # A parent that extends `file` in turn would hide every problem of the cycle's members from each other.
    parents = [parent for parent in registry.get_parent_scopes(file) if not _has_ancestor(parent, file.id)]
    return [
        *_validate_id(file, registry),
        *_validate_extends(file, registry),
        *_validate_trait_references(scope, registry),
        *_validate_type_names(file),
        *_validate_field_schemas(file),
        *_validate_supertypes(scope),
        *_validate_inherited_supertypes(scope, parents),
        *_find_trait_conflicts(scope, parents),
        *_find_namespace_conflicts(scope, parents),
        *validate_relationships(scope, parents),
        *validate_strategies(scope),
    ]


def _find_schema_problems(file: OntologyFile) -> list[OntologyProblem]:
    """Return the violations of the ontology schema in `file`. A missing `ontology` block counts as one."""
    violations = load_builtin_schema("ontology").find_violations(file.data)
    problems = [_build_error(violation.key_path, violation.format_message()) for violation in violations]
    if "ontology" not in file.data:
        problems.append(_build_error((), "`ontology` is missing; give it an `id` and a `version`"))
    return problems


def _build_error(key_path: KeyPath, message: str) -> OntologyProblem:
    return OntologyProblem("ontology-invalid", key_path, message)


def _has_ancestor(scope: OntologyScope, ontology_id: str) -> bool:
    """Return whether `ontology_id` is the ontology of `scope` or one of its ancestors."""
    return any(file.id == ontology_id for file in scope.chain)


def _validate_id(file: OntologyFile, registry: OntologyRegistry) -> Iterator[OntologyProblem]:
    """Report a file that another file in the same directory replaces, which is unlikely to be intended."""
    effective_file = registry.by_id.get(file.id, file)
    directory, name = os.path.split(effective_file.source.path)
    own_directory, own_name = os.path.split(os.path.abspath(file.source.path))
    if directory == own_directory and name != own_name:
        message = f"{format_code(name)} has the same id and is used instead; change one id or remove one file"
        yield _build_error(("ontology", "id"), message)


def _validate_extends(file: OntologyFile, registry: OntologyRegistry) -> Iterator[OntologyProblem]:
    for index, parent_id in enumerate(file.parent_ids):
        key_path = (*EXTENDS_KEY_PATH, index)
        parent = registry.get_scope(parent_id)
        if parent_id == file.id or (parent and any(file.id in ancestor.parent_ids for ancestor in parent.chain)):
            message = f"{format_code(file.id)} extends itself, through {format_code(parent_id)}; remove one `extends`"
            yield _build_error(key_path, message)
        elif parent is None:
            remedy = format_remedy(parent_id, registry.by_id.keys() - {file.id}, "put its file beside this one")
            message = f"the ontology {format_code(parent_id)} was not found{remedy}"
            yield OntologyProblem("ontology-unknown", key_path, message, code="ontology-not-found")


def _validate_trait_references(scope: OntologyScope, registry: OntologyRegistry) -> Iterator[OntologyProblem]:
    """Report the undefined traits that the ontology names, and its traits that extend themselves."""
    file = scope.ontology
    references: list[tuple[KeyPath, str]] = []
    for name, declaration in file.traits.items():
        for index, parent in enumerate(declaration.get("extends", ())):
            key_path = ("traits", name, "extends", index)
            references.append((key_path, parent))
            if name in scope.get_supertraits(parent):
                message = f"the trait {format_code(name)} extends itself, through {format_code(parent)}"
                yield _build_error(key_path, f"{message}; remove one `extends`")
    for type_index, declaration in enumerate_mappings(file.data.get("entity_types")):
        traits = enumerate(declaration.get("traits", ()))
        references += [(("entity_types", type_index, "traits", index), trait) for index, trait in traits]
    for reference_path, trait in references:
        if trait in scope.traits or not scope.is_complete:
            continue
        if trait in registry.by_id[BASE_ONTOLOGY_ID].traits:
            remedy = f"; add `{BASE_ONTOLOGY_ID}` to `ontology.extends`"
        else:
            remedy = format_remedy(trait, scope.traits, "define it under `traits`")
        yield OntologyProblem("trait-unknown", reference_path, _describe_undefined("trait", trait) + remedy)


def _describe_undefined(kind: str, name: str) -> str:
    return f"the {kind} {format_code(name)} is declared neither here nor in an ontology that this one extends"


def _validate_type_names(file: OntologyFile) -> Iterator[OntologyProblem]:
    seen_names = set()
    for index, declaration in enumerate_mappings(file.data.get("entity_types")):
        name = declaration["name"]
        if name in seen_names:
            message = f"{format_code(name)} is declared twice; rename or remove one declaration"
            yield _build_error(("entity_types", index, "name"), message)
        seen_names.add(name)


def _validate_field_schemas(file: OntologyFile) -> Iterator[OntologyProblem]:
    """Report the schemas of entity types, traits and relationship metadata that do not compile."""
    schemas: list[tuple[KeyPath, str, JsonObject]] = []
    for index, declaration in enumerate_mappings(file.data.get("entity_types")):
        schemas.append((("entity_types", index, "schema"), declaration["name"], declaration.get("schema", {})))
    for section, key in (("traits", "fields"), ("relationships", "metadata")):
        for name, declaration in get_mappings(file.data, section).items():
            if key in declaration:
                schemas.append(((section, name, key), name, {"properties": declaration[key]}))
    for key_path, name, schema in schemas:
        error = Schema(schema).find_compile_error() if schema else None
        if error:
            yield _build_error(key_path, f"the schema of {format_code(name)} cannot be used: {error}")


def _validate_supertypes(scope: OntologyScope) -> Iterator[OntologyProblem]:
    """Apply MIF 7.3.1 to the entity types that the ontology itself defines."""
    for name, declaration in scope.ontology.types.items():
        for index, supertype in enumerate(declaration.get("subtype_of", ())):
            key_path = (*scope.ontology.get_type_key_path(name), "subtype_of", index)
            if supertype not in scope.types and not scope.is_complete:
                # Only `mif schema check` reports this. MIF 4.3 forbids it in a check of concepts.
                message = (
                    f"the supertype {format_code(supertype)} cannot be resolved without "
                    f"{format_choices(scope.missing_ids, 'and')}; put the missing ontology beside this one"
                )
                yield OntologyProblem("supertype-unresolved", key_path, message)
            elif error := _find_supertype_error(scope, name, supertype):
                yield _build_error(key_path, error)


def _validate_inherited_supertypes(scope: OntologyScope, parents: list[OntologyScope]) -> Iterator[OntologyProblem]:
    """Apply MIF 7.3.1 to the inherited entity types, which can violate it after a supertype has been replaced."""
    file = scope.ontology
    for name, declaration in scope.types.items():
        if name in file.types:
            continue
        for supertype in get_strings(declaration, "subtype_of"):
            message = _find_supertype_error(scope, name, supertype) if supertype in scope.types else None
            if not message or any(_has_supertype_error(parent, name, supertype) for parent in parents):
                continue
            ancestors = scope.get_supertypes(name)
            if name in ancestors and any(_is_on_cycle_with(scope, ancestor, name) for ancestor in file.types):
                continue  # `_validate_supertypes` reports the cycle at the ontology's own type.
            key_path = file.get_type_key_path(supertype) if supertype in file.types else EXTENDS_KEY_PATH
            yield _build_error(key_path, f"with this definition of {format_code(supertype)}, the inherited {message}")


def _has_supertype_error(scope: OntologyScope, name: str, supertype: str) -> bool:
    is_subtype = supertype in scope.types and supertype in get_strings(scope.types, name, "subtype_of")
    return is_subtype and _find_supertype_error(scope, name, supertype) is not None


def _is_on_cycle_with(scope: OntologyScope, name: str, other_name: str) -> bool:
    return other_name in scope.get_supertypes(name) and name in scope.get_supertypes(other_name)


def _find_supertype_error(scope: OntologyScope, name: str, supertype: str) -> str | None:
    """Return the reason that the entity type `name` cannot be a subtype of `supertype`, or None if it can."""
    if supertype not in scope.types:
        remedy = format_remedy(supertype, scope.types.keys() - {name}, "define it under `entity_types`")
        return _describe_undefined("entity type", supertype) + remedy
    if name in scope.get_supertypes(supertype):
        return f"{format_code(name)} is its own subtype, through {format_code(supertype)}; remove one `subtype_of`"
    required_fields = get_strings(scope.types, name, "schema", "required")
    inherited_fields = get_strings(scope.types, supertype, "schema", "required")
    missing_fields = [format_code(field) for field in inherited_fields if field not in required_fields]
    if not missing_fields:
        return None
    return (
        f"{format_code(name)} must require every field that {format_code(supertype)} requires; "
        f"add {', '.join(missing_fields)}"
    )


def _find_trait_conflicts(scope: OntologyScope, parents: list[OntologyScope]) -> Iterator[OntologyProblem]:
    file = scope.ontology
    for type_name in scope.types:
        for name, field in scope.get_trait_fields(type_name).items():
            if not field.is_conflict or any(_has_trait_conflict(parent, type_name, name) for parent in parents):
                continue
            remedy = f"define it in the `schema` of {format_code(type_name)}"
            if type_name in file.types:
                key_path = (*file.get_type_key_path(type_name), "traits")
            else:
                own_traits = [trait for trait in scope.get_traits(type_name) if trait in file.traits]
                own_traits.sort(key=lambda trait: trait not in field.values_by_source)
                key_path = ("traits", own_traits[0]) if own_traits else EXTENDS_KEY_PATH
                remedy = f"make the definitions equal, or redefine {format_code(type_name)} with this field"
            message = (
                f"the traits of {format_code(type_name)} define {format_code(name)} differently: "
                f"{describe_conflict(field)}; {remedy}"
            )
            key = f"entity_types.{type_name}.{name}"
            yield OntologyProblem("trait-conflict", key_path, message, code="trait-conflict", key=key)


def _has_trait_conflict(scope: OntologyScope, type_name: str, field_name: str) -> bool:
    field = scope.get_trait_fields(type_name).get(field_name)
    return field is not None and field.is_conflict


def _find_namespace_conflicts(scope: OntologyScope, parents: list[OntologyScope]) -> Iterator[OntologyProblem]:
    for path in scope.namespaces:
        type_hint = scope.resolve_type_hint(path)
        if type_hint.is_conflict and not any(parent.resolve_type_hint(path).is_conflict for parent in parents):
            message = (
                f"the inherited `type_hint` of the namespace {format_code(path)} differs: "
                f"{describe_conflict(type_hint)}; set it in this ontology"
            )
            key = f"namespaces.{path}.type_hint"
            yield OntologyProblem("namespace-conflict", EXTENDS_KEY_PATH, message, code="namespace-conflict", key=key)
