"""Derive the URN of an entity from the record or the concept that defines it (MIF 7.4)."""

import re

from mif.model.vocabulary import URN_PREFIX
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.source import SourceFile

ENTITY_URN_PREFIX = f"{URN_PREFIX}entity:"
# These are relative to the bundle root.
ENTITY_RECORD_DIRECTORY = ".mif/entities"
BUNDLE_ONTOLOGY_DIRECTORY = ".mif/ontologies"
# `BoardGame` and `board game` are `board-game`, and `URLName` is `url-name` (MIF 7.1).
_TYPE_WORD_BOUNDARY = r"[\s_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"


def get_described_entity_urn(data: JsonObject) -> str:
    """Return the URN of the entity that the frontmatter `data` describes, or "" if it has none.

    `entity.entity_id` is either the full identifier, or its last part if there is also an `entity_type`.
    """
    entity_id = get_nested(data, "entity", "entity_id")
    entity_type = get_nested(data, "entity", "entity_type")
    if type(entity_id) is not str or not entity_id:
        return ""
    if entity_id.startswith("urn:") or "://" in entity_id:
        return entity_id if entity_id.startswith(ENTITY_URN_PREFIX) else ""
    return f"{ENTITY_URN_PREFIX}{entity_type}:{entity_id}" if type(entity_type) is str and entity_type else ""


def get_record_entity(record: SourceFile) -> tuple[str, str] | None:
    """Return the URN and the entity type of a `record` of `.mif/entities/`, or None if it lacks `id` or `type`."""
    entity_id = record.data.get("id")
    type_name = record.data.get("type")
    if type(entity_id) in (int, float, bool):
        entity_id = record.get_source_text(("id",))
    if type(entity_id) is not str or type(type_name) is not str or not entity_id or not type_name:
        return None
    entity_type = re.sub(_TYPE_WORD_BOUNDARY, "-", type_name.strip()).lower()
    return f"{ENTITY_URN_PREFIX}{entity_type}:{entity_id}", entity_type
