"""Read the definitions of one ontology file, and compare definitions.

The accessors tolerate invalid data, so that concepts can still be checked against a partly invalid ontology.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

from mif.model.namespaces import add_root_underscore
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings, get_nested, get_string
from mif.syntax.errors import ReadFault
from mif.syntax.invisible_characters import reject_invisible_syntax
from mif.syntax.source import SourceFile
lazy from mif.syntax.yaml_tree import YamlTree

# The keywords of a field or a relationship that constrain nothing, and so are never in conflict.
ANNOTATION_KEYWORDS = frozenset(("description", "mappings"))


class OntologySourceFile(SourceFile):
    """The YAML of an ontology. Every key is a name, so one such as `2024` or `true` is read as it is written."""

    def _parse(self) -> None:
        try:
            super()._parse()
        except ReadFault:
            tree = YamlTree(self.yaml, strict_keys=False)
            if not tree.non_string_keys or type(tree.root.value) is not dict:
                raise
            reject_invisible_syntax(tree)
            self._tree = tree
            self.needs_full_parser = True
            self.data = tree.root.value


class OntologyFile:
    """The definitions that one file contains, without the inherited ones. `id` is "" if the file declares none."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.data = source.data
        self.id = get_string(self.data, "ontology", "id")
        self.version = get_string(self.data, "ontology", "version")
        self.parent_ids = get_strings(self.data, "ontology", "extends")
        self.traits = get_mappings(self.data, "traits")
        self.relationships = get_mappings(self.data, "relationships")
        self.types = _index_by_name(self.data.get("entity_types"))
        self.strategies = _index_by_name(get_nested(self.data, "discovery", "strategies"))

    @cached_property
    def namespaces(self) -> dict[str, JsonObject]:
        """The declaration of each namespace, by its path in the form of `add_root_underscore`."""
        namespaces: dict[str, JsonObject] = {}
        for path, declaration in _iter_namespaces(get_mappings(self.data, "namespaces"), prefix=""):
            canonical_path = add_root_underscore(path)
            namespaces[canonical_path] = namespaces.get(canonical_path, {}) | declaration
        return namespaces

    def get_type_key_path(self, type_name: str) -> KeyPath:
        """Return the key path of the entity type `type_name`, which must be in `types`."""
        declarations = enumerate_mappings(self.data["entity_types"])
        return "entity_types", next(index for index, item in declarations if item is self.types[type_name])


def get_strings(data: Any, *key_path: str) -> list[str]:
    """Return the strings in the list at `key_path`, or [] if there is no list."""
    value = get_nested(data, *key_path)
    return [item for item in value if type(item) is str] if type(value) is list else []


def get_mappings(data: Any, *key_path: str) -> dict[str, JsonObject]:
    """Return the mapping of mappings at `key_path`. Anything that should be a mapping and is not counts as {}."""
    value = get_nested(data, *key_path)
    if type(value) is not dict:
        return {}
    return {key: child if type(child) is dict else {} for key, child in value.items()}


def find_ancestors(name: str, get_parents: Callable[[str], Iterable[str]]) -> list[str]:
    """Return the ancestors of `name` in breadth-first order. They include `name` only if it is on a cycle."""
    ancestors = list(dict.fromkeys(get_parents(name)))
    visited = set(ancestors)
    for ancestor in ancestors:  # The list is also the queue, and grows during the loop.
        for parent in get_parents(ancestor):
            if parent not in visited:
                visited.add(parent)
                ancestors.append(parent)
    return ancestors


def to_hashable(value: Any) -> Hashable:
    """Return a key that is equal for equal JSON values. Unlike in Python, `true` differs from 1."""
    if type(value) is dict:
        return frozenset((key, to_hashable(child)) for key, child in value.items())
    if type(value) is list:
        return tuple(map(to_hashable, value))
    return type(value) is bool, value


def get_constraint_key(definition: JsonObject) -> Hashable:
    """Return a key that is equal for field definitions that differ only in their annotations."""
    return to_hashable({keyword: value for keyword, value in definition.items() if keyword not in ANNOTATION_KEYWORDS})


def _index_by_name(declarations: Any) -> dict[str, JsonObject]:
    """Return the mappings in the list `declarations` by their `name`. The last of two with one name is kept."""
    return {item["name"]: item for _, item in enumerate_mappings(declarations) if type(item.get("name")) is str}


def _iter_namespaces(namespaces: dict[str, JsonObject], prefix: str) -> Iterator[tuple[str, JsonObject]]:
    for name, declaration in namespaces.items():
        yield prefix + name, declaration
        yield from _iter_namespaces(get_mappings(declaration, "children"), f"{prefix}{name}/")
