"""Project an ontology file to JSON-LD (MIF 10.8.1), and record the keys that have no JSON-LD form."""

from collections.abc import Collection
from copy import deepcopy
from urllib.parse import quote

from mif.messages import format_code
from mif.spec.ontology.iris import (
    CORE_ATTRIBUTE_IRIS,
    UNDEFINED_NAMESPACE,
    iter_attributes,
    resolve_attribute_iris,
    resolve_relationship_iris,
)
from mif.spec.ontology.problems import OntologyProblem
from mif.spec.ontology.relationship_validation import parse_followed_types
from mif.spec.ontology.scope import OntologyScope
from mif.spec.schemas import load_resource
from mif.syntax.data import JsonObject, KeyPath

_SECTIONS = ("ontology", "namespaces", "entity_types", "traits", "relationships", "discovery")
# The kind of definition that each of these keys refers to by name.
_REFERENCE_KINDS = {
    "from": "entityType",
    "to": "entityType",
    "subtype_of": "entityType",
    "suggest_entity": "entityType",
    "start": "entityType",
    "traits": "trait",
    "replaces": "namespace",
}
# The keys that are carried, for each kind of definition.
_HEADER_KEYS = ("id", "version", "description", "schema_url", "base_uri", "extends")
_NAMESPACE_KEYS = ("description", "type_hint", "replaces", "children")
_TYPE_KEYS = (
    "name", "base", "description", "aliases", "exemplars", "negative_examples", "traits", "subtype_of", "schema",
    "mappings",
)  # fmt: skip
_TRAIT_KEYS = ("description", "extends", "fields", "requires")
_RELATIONSHIP_KEYS = ("description", "from", "to", "symmetric", "inverse", "weight", "metadata", "phrases", "mappings")
_DISCOVERY_KEYS = (
    "enabled", "confidence_threshold", "description", "strategies", "patterns", "content_patterns", "file_patterns",
)  # fmt: skip
_STRATEGY_KEYS = ("name", "description", "start", "follow")
_PATTERN_KEYS = ("content_pattern", "file_pattern", "suggest_entity", "suggest_namespace")
# For these keys an empty value is kept, because it replaces an inherited one.
_KEYS_WITH_EMPTY_VALUES = ("from", "to", "metadata", "requires")
# These are not inherited, so the export states the values that apply (MIF 10.8.7).
_DISCOVERY_DEFAULTS = {"enabled": False, "confidence_threshold": 0.8}


class OntologyProjection:
    """The JSON-LD `document` of the valid ontology of `scope`. `dropped_keys` has a problem for each omitted key."""

    def __init__(self, scope: OntologyScope) -> None:
        self._file = scope.ontology
        self._attribute_iris = resolve_attribute_iris(scope)
        self._relationship_iris = resolve_relationship_iris(scope)
        self.dropped_keys: list[OntologyProblem] = []
        self.document = self._project_ontology()

    def _project_ontology(self) -> JsonObject:
        file = self._file
        self._copy_keys(file.data, _SECTIONS, (), "")
        header = self._copy_keys(file.data["ontology"], _HEADER_KEYS, ("ontology",), "ontology")
        if "extends" in header:
            header["extends"] = [_format_iri("ontology", parent_id) for parent_id in header["extends"]]
        sections = {
            "namespaces": self._project_namespaces(file.data.get("namespaces", {}), ("namespaces",), prefix=""),
            "entity_types": [self._project_entity_type(name) for name in file.types],
            "attributes": self._project_attributes(),
            "traits": {name: self._project_trait(name) for name in file.traits},
            "relationships": {name: self._project_relationship(name) for name in file.relationships},
            "discovery": self._project_discovery(file.data.get("discovery", {})),
        }
        return {
            "@context": deepcopy(load_resource("ontology-context")["@context"]),
            "@id": _format_iri("ontology", file.id),
            "@type": "mif:Ontology",
            "identifier": header.pop("id"),
            **header,
            **{key: section for key, section in sections.items() if section},
        }

    def _copy_keys(self, declaration: JsonObject, keys: Collection[str], key_path: KeyPath, label: str) -> JsonObject:
        """Return the `keys` of `declaration` with references as IRIs, and record its other keys as dropped.

        `declaration` is at `key_path`. `label` names it, with definitions identified by name instead of by index.
        """
        properties = {}
        for key, value in declaration.items():
            if key not in keys:
                name = f"{label}.{key}" if label else key
                message = f"{format_code(name)} has no JSON-LD form and is not exported; move it into a `description`"
                problem = OntologyProblem("export-drops-key", (*key_path, key), message, key=name, on_key=True)
                self.dropped_keys.append(problem)
            elif value not in ([], {}) or key in _KEYS_WITH_EMPTY_VALUES:
                properties[key] = _format_references(key, value) if key_path else value
        return properties

    def _project_namespaces(self, namespaces: JsonObject, key_path: KeyPath, prefix: str) -> JsonObject:
        nodes = {}
        for name, declaration in namespaces.items():
            path = prefix + name
            properties = self._copy_keys(declaration, _NAMESPACE_KEYS, (*key_path, name), f"namespaces.{path}")
            if "children" in properties:
                children_path = (*key_path, name, "children")
                properties["children"] = self._project_namespaces(declaration["children"], children_path, path + "/")
            nodes[name] = _build_node(_format_iri("namespace", path), "Namespace", name) | properties
        return nodes

    def _project_entity_type(self, name: str) -> JsonObject:
        key_path = self._file.get_type_key_path(name)
        properties = self._copy_keys(self._file.types[name], _TYPE_KEYS, key_path, f"entity_types.{name}")
        return _build_node(_format_iri("entityType", name), "EntityType", name) | properties

    def _project_attributes(self) -> JsonObject:
        """Return a node for each attribute name, with the mappings of all its definitions."""
        nodes: JsonObject = {}
        for name, _, definition in iter_attributes(self._file):
            if name in CORE_ATTRIBUTE_IRIS and not definition.get("mappings"):
                continue  # MIF defines it, and the ontology adds no statement.
            node = nodes.setdefault(name, _build_node(self._attribute_iris[name], "Attribute", name))
            for match_type, iris in definition.get("mappings", {}).items():
                mappings = node.setdefault("mappings", {})
                mappings[match_type] = list(dict.fromkeys([*mappings.get(match_type, ()), *iris]))
        return nodes

    def _project_trait(self, name: str) -> JsonObject:
        properties = self._copy_keys(self._file.traits[name], _TRAIT_KEYS, ("traits", name), f"traits.{name}")
        if "extends" in properties:
            properties["extends"] = [_format_iri("trait", parent) for parent in properties["extends"]]
        return _build_node(_format_iri("trait", name), "Trait", name) | properties

    def _project_relationship(self, name: str) -> JsonObject:
        declaration = self._file.relationships[name]
        properties = self._copy_keys(declaration, _RELATIONSHIP_KEYS, ("relationships", name), f"relationships.{name}")
        return _build_node(self._relationship_iris[name], "Relationship", name) | properties

    def _project_discovery(self, discovery: JsonObject) -> JsonObject:
        node = self._copy_keys(discovery, _DISCOVERY_KEYS, ("discovery",), "discovery")
        if "strategies" in node:
            strategies = [self._project_strategy(index, item) for index, item in enumerate(node["strategies"])]
            node["strategies"] = list({strategy["name"]: strategy for strategy in strategies}.values())
        if "patterns" in node:
            node["patterns"] = [self._project_pattern(index, item) for index, item in enumerate(node["patterns"])]
        return _DISCOVERY_DEFAULTS | node if discovery else {}

    def _project_strategy(self, index: int, strategy: JsonObject) -> JsonObject:
        key_path = ("discovery", "strategies", index)
        node = self._copy_keys(strategy, _STRATEGY_KEYS, key_path, f"discovery.strategies[{index}]")
        node["follow"] = [
            {
                "type": self._relationship_iris.get(name, UNDEFINED_NAMESPACE + quote(name, safe="")),
                "direction": direction,
            }
            for name, direction in dict(parse_followed_types(strategy)).items()
        ]
        return node

    def _project_pattern(self, index: int, pattern: JsonObject) -> JsonObject:
        key_path = ("discovery", "patterns", index)
        properties = self._copy_keys(pattern, _PATTERN_KEYS, key_path, f"discovery.patterns[{index}]")
        return {
            "@id": _format_iri("pattern", f"{self._file.id}/{index}"),
            "@type": "mif:DiscoveryPattern",
            **properties,
        }


def _build_node(iri: str, class_name: str, name: str) -> JsonObject:
    return {"@id": iri, "@type": f"mif:{class_name}", "name": name}


def _format_iri(kind: str, name: str) -> str:
    return f"mif:{kind}/{quote(name, safe='/*:')}"


def _format_references(key: str, value: object) -> object:
    """Return `value` with IRIs in place of names if `key` refers to other definitions."""
    if key not in _REFERENCE_KINDS:
        return value
    kind = _REFERENCE_KINDS[key]
    return [_format_iri(kind, name) for name in value] if type(value) is list else _format_iri(kind, str(value))
