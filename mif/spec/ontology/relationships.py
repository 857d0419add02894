"""Combine what the specification, `.mif/config.yaml` and an ontology define for a relationship type (MIF 8.2)."""

import re
from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from mif.model.vocabulary import FORWARD_TYPE_BY_INVERSE
from mif.spec.conformance import format_relationship_type
from mif.spec.ontology.definitions import get_constraint_key, get_mappings, get_strings, to_hashable
from mif.syntax.data import JsonObject, enumerate_mappings, get_string, is_number

# The inverse of each of the nine core types. A symmetric type is its own inverse.
CORE_INVERSES = {
    "relates-to": "relates-to",
    "conflicts-with": "conflicts-with",
    **{forward_type: inverse for inverse, forward_type in FORWARD_TYPE_BY_INVERSE.items()},
}
PHRASE_DIRECTIONS = ("forward", "backward")

# The articles and the forms of "be", "do" and "have". MIF 10.8.8 calls them small words.
_STOP_WORDS = frozenset(
    ("a", "an", "the", "am", "are", "be", "been", "being", "is", "was", "were", "did", "do", "does", "doing", "done",
     "had", "has", "have", "having")
)  # fmt: skip
_WORD = re.compile(r"[^\W_]+")


class ConfiguredType(Struct):
    """The entry at `index` of `relationship_types` in `.mif/config.yaml`.

    `fields` has the `symmetric`, `inverse` and `weight` that the entry sets, with `inverse` as a type token.
    """

    index: int
    name: str
    fields: JsonObject


class RelationshipType(Struct):
    """The effective properties of a relationship type. `phrases` has the usable phrases of each direction."""

    is_symmetric: bool
    inverse: str | None
    weight: float
    source_types: list[str]
    target_types: list[str]
    phrases: dict[str, list[str]]


def parse_configured_types(config: JsonObject) -> list[ConfiguredType]:
    """Return the relationship types in the `.mif/config.yaml` data `config`. Invalid values are omitted."""
    configured_types = []
    for index, entry in enumerate_mappings(config.get("relationship_types")):
        if type(entry.get("name")) is not str:
            continue
        prefix = entry.get("namespace")
        fields: JsonObject = {}
        if type(entry.get("symmetric")) is bool:
            fields["symmetric"] = entry["symmetric"]
        if type(entry.get("inverse")) is str:
            fields["inverse"] = format_relationship_type(entry["inverse"], prefix)
        if is_number(entry.get("weight")):
            fields["weight"] = entry["weight"]
        configured_types.append(ConfiguredType(index, format_relationship_type(entry["name"], prefix), fields))
    return configured_types


def resolve_relationship_type(name: str, definition: JsonObject, configured: ConfiguredType | None) -> RelationshipType:
    """Return the type `name`. The core table overrides `configured`, which overrides the ontology's `definition`."""
    fields = definition | (configured.fields if configured else {}) | get_core_fields(name)
    is_symmetric = fields.get("symmetric") is True
    phrases = {}
    for direction in PHRASE_DIRECTIONS:
        usable_phrases = list(filter(is_usable_phrase, get_strings(fields, "phrases", direction)))
        if usable_phrases and not (is_symmetric and direction == "backward"):
            phrases[direction] = usable_phrases
    return RelationshipType(
        is_symmetric=is_symmetric,
        inverse=name if is_symmetric else get_string(fields, "inverse") or None,
        weight=fields["weight"] if is_number(fields.get("weight")) else 1,
        source_types=get_strings(fields, "from"),
        target_types=get_strings(fields, "to"),
        phrases=phrases,
    )


def get_core_fields(name: str) -> JsonObject:
    """Return the `symmetric` and `inverse` that the specification fixes for `name`, or {} if it is not a core type."""
    if name not in CORE_INVERSES:
        return {}
    return {"symmetric": CORE_INVERSES[name] == name, "inverse": CORE_INVERSES[name]}


def is_usable_phrase(phrase: str) -> bool:
    """Return whether `phrase` has a word that is not a stop word."""
    return not _STOP_WORDS.issuperset(_WORD.findall(phrase.casefold()))


def get_relationship_field_key(field: str, value: Any) -> Hashable:
    """Return a key that is equal for the values of a relationship's `field` that have the same meaning."""
    if field in ("from", "to"):
        return frozenset(get_strings(value))
    if field == "metadata":
        return frozenset((key, get_constraint_key(definition)) for key, definition in get_mappings(value).items())
    if field == "phrases":
        return frozenset(
            (direction, " ".join(phrase.casefold().split()))
            for direction in PHRASE_DIRECTIONS
            for phrase in get_strings(value, direction)
        )
    return to_hashable(value)
