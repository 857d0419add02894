"""Assign an IRI to each relationship and attribute of an ontology (MIF 10.8.9)."""

from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

from mif.spec.ontology.definitions import OntologyFile, find_ancestors, get_mappings
from mif.spec.ontology.relationships import CORE_INVERSES
from mif.spec.ontology.scope import OntologyScope
from mif.spec.schemas import MIF_NAMESPACE
from mif.syntax.data import JsonObject, KeyPath, get_string

# The vocabulary of names that no ontology of the chain defines.
UNDEFINED_NAMESPACE = MIF_NAMESPACE + "undefined/"
CORE_ATTRIBUTE_IRIS = {
    "name": "https://schema.org/name",
    "entity_type": MIF_NAMESPACE + "entity_type",
    "entity_id": MIF_NAMESPACE + "entity_id",
}
CORE_RELATIONSHIP_IRIS = {name: MIF_NAMESPACE + name.title().replace("-", "") for name in CORE_INVERSES}


def get_context_url(file: OntologyFile) -> str:
    """Return the URL by which concepts refer to the JSON-LD context of `file` (MIF 14.3)."""
    base_uri = get_string(file.data, "ontology", "base_uri")
    return f"{base_uri}context.jsonld" if base_uri else f"https://mif-spec.dev/ontologies/{file.id}.context.jsonld"


def resolve_relationship_iris(scope: OntologyScope) -> dict[str, str]:
    """Return the IRI of each relationship that `scope` defines or inherits, and of each core type."""
    return _resolve_iris(scope, "relationship", lambda file: file.relationships) | CORE_RELATIONSHIP_IRIS


def resolve_attribute_iris(scope: OntologyScope) -> dict[str, str]:
    """Return the IRI of each attribute that `scope` defines or inherits, and of those that every entity has."""
    iris = _resolve_iris(scope, "attribute", lambda file: (name for name, _, _ in iter_attributes(file)))
    return iris | CORE_ATTRIBUTE_IRIS


def iter_attributes(file: OntologyFile) -> Iterator[tuple[str, KeyPath, JsonObject]]:
    """Yield the name, key path and definition of each attribute of the entity types and traits in `file`."""
    for type_name, declaration in file.types.items():
        key_path = (*file.get_type_key_path(type_name), "schema", "properties")
        for name, definition in get_mappings(declaration, "schema", "properties").items():
            yield name, (*key_path, name), definition
    for trait, declaration in file.traits.items():
        for name, definition in get_mappings(declaration, "fields").items():
            yield name, ("traits", trait, "fields", name), definition


def _resolve_iris(
    scope: OntologyScope, kind: str, get_own_names: Callable[[OntologyFile], Iterable[str]]
) -> dict[str, str]:
    """Return the IRIs of the names of one `kind`. A name keeps its inherited IRI, unless its parents disagree on it."""
    parent_ids_by_id = {file.id: file.parent_ids for file in scope.chain}
    iris_by_id: dict[str, dict[str, str]] = {}
    for file in scope.chain:
        base_uri = get_string(file.data, "ontology", "base_uri") or f"{MIF_NAMESPACE}ontology/{file.id}/"
        parent_ids = [parent_id for parent_id in file.parent_ids if parent_id in iris_by_id]
        if len(parent_ids) > 1:  # A parent has no say if another parent extends it.
            indirect_ids = {
                ancestor_id
                for parent_id in parent_ids
                for ancestor_id in find_ancestors(parent_id, lambda name: parent_ids_by_id.get(name, ()))
            }
            parent_ids = [parent_id for parent_id in parent_ids if parent_id not in indirect_ids]
        inherited_iris: dict[str, set[str]] = {name: set() for name in get_own_names(file)}
        for parent_id in parent_ids:
            for name, iri in iris_by_id[parent_id].items():
                inherited_iris.setdefault(name, set()).add(iri)
        iris_by_id[file.id] = {
            name: iris.pop() if len(iris) == 1 else f"{base_uri}{kind}/{quote(name, safe='')}"
            for name, iris in inherited_iris.items()
        }
    return iris_by_id[scope.ontology.id]
