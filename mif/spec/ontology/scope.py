"""Resolve what an ontology defines or inherits through `extends` (MIF 10.8.6 and 10.8.7)."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from mif.model.vocabulary import VALIDITY_KEYS
from mif.spec.ontology.definitions import (
    ANNOTATION_KEYWORDS,
    OntologyFile,
    find_ancestors,
    get_constraint_key,
    get_mappings,
    get_strings,
    to_hashable,
)
from mif.spec.ontology.relationships import (
    CORE_INVERSES,
    get_relationship_field_key,
)
from mif.spec.schemas import Schema
from mif.syntax.data import JsonObject, get_nested

# Every entity may have these attributes, whatever its type defines.
CORE_ATTRIBUTES = ("name", "entity_type", "entity_id")


class ResolvedField(Struct):
    """The definitions of one field that no other definition overrides, by the ontology or trait that has each."""

    values_by_source: dict[str, Any]
    is_conflict: bool

    @property
    def value(self) -> Any:
        """The effective value, or None if there is no definition or the definitions conflict."""
        return None if self.is_conflict else next(iter(self.values_by_source.values()), None)


class EntityDefinition(Struct):
    """An entity type with its traits applied.

    `schema` is None if it does not compile. `traits_by_required_key` maps each frontmatter key that a trait requires to
    one such trait.
    """

    schema: Schema | None
    attribute_names: dict[str, None]
    traits_by_required_key: dict[str, str]


class OntologyScope:
    """The definitions of `ontology` and of its ancestors among `files_by_id`.

    `chain` lists these ontologies in reading order, parents first. `missing_ids` are the ancestors that are not loaded.
    """

    def __init__(self, ontology: OntologyFile, files_by_id: Mapping[str, OntologyFile]) -> None:
        self.ontology = ontology
        self.chain = _build_chain(ontology, files_by_id)
        self._files_by_id = {file.id: file for file in self.chain}
        parent_ids = dict.fromkeys(parent_id for file in self.chain for parent_id in file.parent_ids)
        self.missing_ids = [parent_id for parent_id in parent_ids if parent_id not in self._files_by_id]
        self.is_complete = not self.missing_ids
        self.types: dict[str, JsonObject] = {}
        self.traits: dict[str, JsonObject] = {}
        self.strategies: dict[str, JsonObject] = {}
        for file in self.chain:
            self.types |= file.types
            self.traits |= file.traits
            self.strategies |= file.strategies
        self._trait_fields: dict[str, dict[str, ResolvedField]] = {}
        self._entity_definitions: dict[str, EntityDefinition] = {}
        self._metadata_schemas: dict[str, Schema | None] = {}

    @cached_property
    def namespaces(self) -> dict[str, dict[str, JsonObject]]:
        """The declarations of each namespace path, by ontology id in reading order."""
        return self._group_declarations(lambda file: file.namespaces)

    @cached_property
    def relationships(self) -> dict[str, JsonObject]:
        """The effective definition of each relationship. A field that is in conflict is omitted."""
        relationships = {}
        for name, declarations in self._relationship_declarations.items():
            definition = {}
            for field in self.get_relationship_fields(name):
                value = self.resolve_relationship_field(name, field).value
                if value is not None:
                    definition[field] = value
            descriptions = self._select_nearest(declarations, "description")
            if descriptions:
                definition["description"] = next(reversed(descriptions.values()))
            relationships[name] = definition
        return relationships

    def get_relationship_fields(self, name: str) -> list[str]:
        """Return the fields that the chain sets for the relationship `name`, without its annotations."""
        declarations = self._relationship_declarations[name].values()
        fields = dict.fromkeys(field for declaration in declarations for field in declaration)
        return [field for field in fields if field not in ANNOTATION_KEYWORDS]

    def resolve_relationship_field(self, name: str, field: str) -> ResolvedField:
        """Return the definitions of `field` for the relationship `name` in the nearest ontologies that have one."""
        values = self._select_nearest(self._relationship_declarations.get(name, {}), field)
        return _build_resolved_field(values, lambda value: get_relationship_field_key(field, value))

    def resolve_type_hint(self, namespace: str) -> ResolvedField:
        """Return the `type_hint` of `namespace` in the nearest ontologies that have one."""
        return _build_resolved_field(self._select_nearest(self.namespaces.get(namespace, {}), "type_hint"), to_hashable)

    def is_symmetric(self, name: str) -> bool:
        """Return whether the relationship `name` is symmetric, without regard to `.mif/config.yaml`."""
        if name in CORE_INVERSES:
            return CORE_INVERSES[name] == name
        return get_nested(self.relationships, name, "symmetric") is True

    def get_supertypes(self, type_name: str) -> list[str]:
        """Return the transitive `subtype_of` of an entity type, nearest first."""
        return find_ancestors(type_name, lambda name: get_strings(self.types, name, "subtype_of"))

    def get_supertraits(self, trait: str) -> list[str]:
        """Return the transitive `extends` of `trait`, nearest first."""
        return find_ancestors(trait, lambda name: get_strings(self.traits, name, "extends"))

    def get_traits(self, type_name: str) -> list[str]:
        """Return the traits of an entity type without duplicates, each followed by those that it extends."""
        traits = []
        for trait in get_strings(self.types, type_name, "traits"):
            traits += [trait, *self.get_supertraits(trait)]
        return list(dict.fromkeys(traits))

    def get_trait_fields(self, type_name: str) -> dict[str, ResolvedField]:
        """Return the fields that an entity type gets from its traits and does not define itself."""
        if type_name not in self._trait_fields:
            own_fields = get_mappings(self.types, type_name, "schema", "properties")
            definitions_by_field: dict[str, dict[str, JsonObject]] = {}
            for trait in self.get_traits(type_name):
                for field, definition in get_mappings(self.traits, trait, "fields").items():
                    if field not in own_fields:
                        definitions_by_field.setdefault(field, {})[trait] = definition
            self._trait_fields[type_name] = {
                field: _build_resolved_field(self._remove_overridden(definitions), get_constraint_key)
                for field, definitions in definitions_by_field.items()
            }
        return self._trait_fields[type_name]

    def get_entity_definition(self, type_name: str) -> EntityDefinition:
        """Return the entity type `type_name`, which must be in `types`, with its traits applied."""
        if type_name not in self._entity_definitions:
            self._entity_definitions[type_name] = self._build_entity_definition(type_name)
        return self._entity_definitions[type_name]

    def get_metadata_schema(self, name: str) -> Schema | None:
        """Return the schema for the `metadata` of the relationship `name`, or None if it does not compile."""
        if name not in self._metadata_schemas:
            definitions = get_mappings(self.relationships, name, "metadata")
            properties = {key: definition for key, definition in definitions.items() if key not in VALIDITY_KEYS}
            self._metadata_schemas[name] = _compile_schema({"properties": properties})
        return self._metadata_schemas[name]

    @cached_property
    def _relationship_declarations(self) -> dict[str, dict[str, JsonObject]]:
        return self._group_declarations(lambda file: file.relationships)

    def _group_declarations(
        self, get_declarations: Callable[[OntologyFile], dict[str, JsonObject]]
    ) -> dict[str, dict[str, JsonObject]]:
        """Return the declarations of the chain by name, then by ontology id in reading order."""
        groups: dict[str, dict[str, JsonObject]] = {}
        for file in self.chain:
            for name, declaration in get_declarations(file).items():
                groups.setdefault(name, {})[file.id] = declaration
        return groups

    def _select_nearest(self, declarations: dict[str, JsonObject], field: str) -> dict[str, Any]:
        """Return the values of `field` in `declarations` by ontology id, except those that a descendant overrides."""
        values = {source: declaration[field] for source, declaration in declarations.items() if field in declaration}
        if len(values) < 2:
            return values
        overridden_ids: set[str] = set()
        nearest_ids = set()
        for ontology_id in reversed(values):  # In this order, an ontology precedes its ancestors.
            if ontology_id not in overridden_ids:
                nearest_ids.add(ontology_id)
                overridden_ids.update(find_ancestors(ontology_id, self._get_parent_ids))
        return {ontology_id: value for ontology_id, value in values.items() if ontology_id in nearest_ids}

    def _get_parent_ids(self, ontology_id: str) -> Collection[str]:
        return self._files_by_id[ontology_id].parent_ids if ontology_id in self._files_by_id else ()

    def _remove_overridden(self, definitions: dict[str, JsonObject]) -> dict[str, JsonObject]:
        """Return the `definitions` of one field, by trait, without the traits that another of them strictly extends."""
        if len(definitions) < 2:
            return definitions
        supertraits = {trait: set(self.get_supertraits(trait)) for trait in definitions}
        return {
            trait: definition
            for trait, definition in definitions.items()
            if not any(trait in supertraits[other] and other not in supertraits[trait] for other in definitions)
        }

    def _build_entity_definition(self, type_name: str) -> EntityDefinition:
        declaration = self.types[type_name]
        required_names = list(dict.fromkeys(get_strings(declaration, "schema", "required")))
        properties: JsonObject = {name: {} for name in (*CORE_ATTRIBUTES, *required_names)}
        # A field that is in conflict is defined, but its values are not constrained.
        properties |= {name: field.value or {} for name, field in self.get_trait_fields(type_name).items()}
        properties |= get_mappings(declaration, "schema", "properties")
        keywords = declaration["schema"] if type(declaration.get("schema")) is dict else {}
        return EntityDefinition(
            schema=_compile_schema(keywords | {"properties": properties, "required": required_names}),
            attribute_names=dict.fromkeys(properties),
            traits_by_required_key={
                key: trait
                for trait in self.get_traits(type_name)
                for key in get_strings(self.traits, trait, "requires")
            },
        )


def _build_chain(ontology: OntologyFile, files_by_id: Mapping[str, OntologyFile]) -> list[OntologyFile]:
    """Return `ontology` and its loaded ancestors in depth-first post-order. It is iterative, for any chain depth."""
    chain = []
    visited_ids = {ontology.id}
    stack = [(ontology, iter(ontology.parent_ids))]
    while stack:
        file, parent_ids = stack[-1]
        parent_id = next(parent_ids, None)
        if parent_id is None:
            chain.append(file)
            stack.pop()
        elif parent_id not in visited_ids and parent_id in files_by_id:
            visited_ids.add(parent_id)
            stack.append((files_by_id[parent_id], iter(files_by_id[parent_id].parent_ids)))
    return chain


def _build_resolved_field(values: dict[str, Any], get_key: Callable[[Any], Hashable]) -> ResolvedField:
    return ResolvedField(values, is_conflict=len(values) > 1 and len(set(map(get_key, values.values()))) > 1)


def _compile_schema(document: JsonObject) -> Schema | None:
    schema = Schema(document)
    return None if schema.find_compile_error() else schema
