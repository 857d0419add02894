"""Reads the declarations in a bundle's `.mif/config.yaml`, and computes MIF's three conformance levels.

A level is computed only from the keys that a concept has.
"""

import re
from collections.abc import Iterator
from typing import Any

from mif.messages import format_code
from mif.model.privacy import derive_local_namespace, has_local_directory
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import VALIDITY_KEYS, derive_namespace_suffix
from mif.spec.schemas import Schema, load_builtin_schema
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings, get_nested, is_number
from mif.syntax.source import SourceFile

# The keys that each level requires in addition to the level below. Level 1 requires only that there are no errors.
LEVEL_KEYS = {2: ("namespace", "modified", "temporal"), 3: ("provenance", "temporal.validFrom")}
_LEVELS = (1, 2, 3)
_SCHEMAS_BY_PROPERTY_TYPE: dict[str, JsonObject] = {
    "string": {"type": "string"},
    "boolean": {"type": "boolean"},
    "integer": {"type": "integer"},
    "decimal": {"type": "number"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
}
# The property types to which each constraint applies. On any other type it is ignored.
PROPERTY_TYPES_BY_CONSTRAINT = {"enum": ("string",), "range": ("integer", "decimal")}


class BundleDeclarations:
    """The content of `.mif/config.yaml`. Invalid parts are ignored here, and reported by `validate_bundle_config`."""

    def __init__(self, data: JsonObject) -> None:
        self.data = data
        # The schema of `metadata` for each relationship type and for its inverse.
        self.relationship_schemas = _build_relationship_schemas(data)
        # Prefixed relationship types need a declaration only if the file has this key (MIF 8.3).
        self.requires_declared_types = "relationship_types" in data
        prefixes = data.get("reserved_prefixes")
        self.reserved_prefixes = set(prefixes) if type(prefixes) is dict else set()
        self.namespaces: dict[str, str] = {}
        namespaces = data.get("namespaces")
        if type(namespaces) is dict:
            self.namespaces = {prefix: iri for prefix, iri in namespaces.items() if type(iri) is str}
        level = data.get("conformance_level")
        self.level: int | None = level if type(level) is int and level in _LEVELS else None


def format_relationship_type(name: str, prefix: Any) -> str:
    """Return the relationship type for a declared `name`, such as `farm:breeds-with`. Every capital starts a word."""
    # The schema does not restrict an `inverse`, which can therefore contain separators.
    kebab_name = re.sub(r"[\s_-]+|(?<=[^\s_-])(?=[A-Z])", "-", name).lower()
    return f"{prefix}:{kebab_name}" if prefix else kebab_name


def validate_bundle_config(source: SourceFile) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path and the message of each error in a `.mif/config.yaml`."""
    for violation in load_builtin_schema("bundle-config").find_violations(source.data):
        yield violation.key_path, violation.format_message()
    if "conformance_level" in source.data and BundleDeclarations(source.data).level is None:
        yield ("conformance_level",), "`conformance_level` must be 1, 2 or 3"
    for key_path, type_name in find_repeated_declarations(source.data):
        if ":" in type_name:
            yield key_path, f"{format_code(type_name)} is already declared; merge the two entries"
    bundle_names = set()
    for index, entry in enumerate_mappings(source.data.get("linked_bundles")):
        name = entry.get("name")
        if type(name) is str:
            if name in bundle_names:
                message = f"{format_code(name)} already names a linked bundle, so this one is not read; rename it"
                yield ("linked_bundles", index, "name"), message
            bundle_names.add(name)


def find_repeated_declarations(config: JsonObject) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path of the name, and the type, of each entry of `relationship_types` that repeats a type."""
    type_names = set()
    for index, declaration in enumerate_mappings(config.get("relationship_types")):
        if type(declaration.get("name")) is str:
            type_name = format_relationship_type(declaration["name"], declaration.get("namespace"))
            if type_name in type_names:
                yield ("relationship_types", index, "name"), type_name
            type_names.add(type_name)


def is_empty_block(value: Any) -> bool:
    """Return whether `value` is None, or a mapping that contains only `@type` and other empty mappings."""
    if type(value) is not dict:
        return value is None
    return all(key == "@type" or (type(child) is dict and is_empty_block(child)) for key, child in value.items())


def find_missing_level_keys(data: JsonObject) -> list[str]:
    """Return the keys of levels 2 and 3 that the frontmatter `data` lacks."""
    missing_keys = [key for key in (*LEVEL_KEYS[2], "provenance") if is_empty_block(data.get(key))]
    if get_nested(data, "temporal", "validFrom") is None:
        missing_keys.append("temporal.validFrom")
    return missing_keys


def filter_keys_for_level(level: int, missing_keys: list[str]) -> list[str]:
    """Return those of `missing_keys` that `level` requires, in the order of `LEVEL_KEYS`."""
    required_keys: list[str] = []
    for minimum_level, keys in LEVEL_KEYS.items():
        if minimum_level <= level:
            required_keys += [key for key in keys if key in missing_keys]
    return required_keys


def compute_conformance_level(missing_keys: list[str]) -> int:
    """Return the level of a concept that has no errors and lacks `missing_keys`."""
    if filter_keys_for_level(2, missing_keys):
        return 1
    return 2 if filter_keys_for_level(3, missing_keys) else 3


def build_level_defaults(
    data: JsonObject, level: int, path: str, source_type: str, modified: str | None = None, *, root_prefix: str = "_"
) -> dict[KeyPath, Any]:
    """Return the values to add to the concept at `path` so that it reaches `level`.

    `data` must have `type` and `created`. Timestamps default to `created`. `root_prefix` precedes the type in a
    namespace.
    """
    created = data["created"]
    directory = get_directory_prefix(path)
    if has_local_directory(directory):
        namespace = derive_local_namespace(directory)
    else:
        namespace = root_prefix + data["type"] + derive_namespace_suffix(directory)
    defaults: dict[str, tuple[KeyPath, Any]] = {
        "namespace": (("namespace",), namespace),
        "modified": (("modified",), modified or created),
        "temporal": (("temporal", "recordedAt"), created),
        "temporal.validFrom": (("temporal", "validFrom"), get_nested(data, "temporal", "recordedAt") or created),
        "provenance": (("provenance", "sourceType"), source_type),
    }
    return dict(defaults[key] for key in filter_keys_for_level(level, find_missing_level_keys(data)))


def _build_relationship_schemas(config: JsonObject) -> dict[str, Schema]:
    """Return the schema of `metadata` for each declared type and inverse. A type's own declaration takes precedence."""
    schemas = {}
    inverse_schemas: dict[str, Schema] = {}
    for _, declaration in enumerate_mappings(config.get("relationship_types")):
        schema = _build_metadata_schema(declaration)
        prefix = declaration.get("namespace")
        if type(declaration.get("name")) is str:
            schemas[format_relationship_type(declaration["name"], prefix)] = schema
        if type(declaration.get("inverse")) is str:
            inverse = format_relationship_type(declaration["inverse"], prefix)
            # The inverse of two types has no known properties.
            inverse_schemas[inverse] = Schema({"properties": {}}) if inverse in inverse_schemas else schema
    return inverse_schemas | schemas


def _build_metadata_schema(declaration: JsonObject) -> Schema:
    """Return the schema of a relationship type's `metadata`. A property has the same prefix as its type."""
    prefix = f"{declaration['namespace']}:" if declaration.get("namespace") else ""
    properties = {}
    for _, definition in enumerate_mappings(declaration.get("properties")):
        property_type = str(definition.get("type"))
        schema = dict(_SCHEMAS_BY_PROPERTY_TYPE.get(property_type, {}))
        if type(definition.get("enum")) is list and property_type in PROPERTY_TYPES_BY_CONSTRAINT["enum"]:
            schema["enum"] = definition["enum"]
        minimum = get_nested(definition, "range", 0)
        maximum = get_nested(definition, "range", 1)
        if is_number(minimum) and is_number(maximum) and property_type in PROPERTY_TYPES_BY_CONSTRAINT["range"]:
            schema |= {"minimum": minimum, "maximum": maximum}
        key = f"{prefix}{definition.get('name')}"
        if key not in VALIDITY_KEYS:
            properties[key] = schema
    return Schema({"properties": properties})
