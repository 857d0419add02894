"""Finds the declarations in `.mif/config.yaml` that are valid, but do not have the effect that their author expects."""

import re
from collections.abc import Iterator

from mif.messages import find_closest_match, format_choices, format_code
from mif.model.vocabulary import VALIDITY_KEYS
from mif.spec.conformance import PROPERTY_TYPES_BY_CONSTRAINT, find_repeated_declarations, format_relationship_type
from mif.spec.schemas import load_resource
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings

_CONFIG_KEYS = ("relationship_types", "namespaces", "linked_bundles", "reserved_prefixes", "conformance_level")
_MIN_TYPO_SIMILARITY = 0.85

# The key path, the message, and whether the problem is in the key instead of its value.
type ConfigWarning = tuple[KeyPath, str, bool]


def find_config_warnings(config: JsonObject) -> Iterator[ConfigWarning]:
    """Yield the suspect keys and declarations in `config`."""
    for key in config:
        intended_key = find_closest_match(key, _CONFIG_KEYS, _MIN_TYPO_SIMILARITY)
        if intended_key and intended_key != key:
            yield (key,), f"{format_code(key)} is not read; did you mean `{intended_key}`?", True
    yield from _find_prefix_warnings(config)
    for index, declaration in enumerate_mappings(config.get("relationship_types")):
        yield from _find_name_warnings(declaration, ("relationship_types", index))
        for property_index, definition in enumerate_mappings(declaration.get("properties")):
            yield from _find_property_warnings(definition, ("relationship_types", index, "properties", property_index))
    for key_path, type_name in find_repeated_declarations(config):
        if ":" not in type_name:  # For a prefixed type, this is an error.
            yield key_path, f"{format_code(type_name)} is already declared; merge the two entries", False


def _find_prefix_warnings(config: JsonObject) -> Iterator[ConfigWarning]:
    iri_by_prefix = config.get("namespaces")
    if type(iri_by_prefix) is not dict:
        return
    terms = load_resource("context")["@context"]
    for prefix, iri in iri_by_prefix.items():
        if prefix in terms and terms[prefix] != iri:
            message = f"{format_code(prefix)} would replace a term of MIF's JSON-LD context; use another prefix"
            yield ("namespaces", prefix), message, True
        elif type(iri) is str and not iri.endswith(("/", "#")):
            message = f"JSON-LD does not expand the prefix {format_code(prefix)}; end its IRI with `/` or `#`"
            yield ("namespaces", prefix), message, False


def _find_name_warnings(declaration: JsonObject, key_path: KeyPath) -> Iterator[ConfigWarning]:
    for key in ("name", "inverse"):
        name = declaration.get(key)
        if type(name) is str and re.search("[A-Z]{2}", name):
            declared_type = format_relationship_type(name, declaration.get("namespace"))
            message = f"{format_code(name)} declares {format_code(declared_type)}; use one capital letter per word"
            yield (*key_path, key), message, False


def _find_property_warnings(definition: JsonObject, key_path: KeyPath) -> Iterator[ConfigWarning]:
    name = definition.get("name")
    if name in VALIDITY_KEYS:
        message = f"no tool reads when a relationship holds from a declared `{name}`; remove it, it is always allowed"
        yield (*key_path, "name"), message, False
    for constraint, property_types in PROPERTY_TYPES_BY_CONSTRAINT.items():
        if constraint in definition and definition.get("type") not in property_types:
            message = f"`{constraint}` applies only to {format_choices(property_types)}; remove it, or change `type`"
            yield (*key_path, constraint), message, True
