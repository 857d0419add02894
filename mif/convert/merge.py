"""Merge the values that an output concept gained through use with a new conversion of its source.

Usage values (access counts, reinforcement times, computed strengths) are kept from the output. Overrides (pin,
salience, rating, `recordedAt`) can be set or removed on either side, so they get a three-way merge whose base is the
value that the source had at the previous conversion.
"""

from typing import Any

from mif.edit.engine import apply_edits
from mif.edit.operations import SetValue, build_key_removal
from mif.model.concept import Concept
from mif.model.datetimes import parse_instant
from mif.model.temporal import ACCESS_KEYS, COMPUTED_KEY_PATHS, RATING_KEY_PATH
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.syntax.data import JsonObject, KeyPath, get_nested

_USAGE_KEY_PATHS: tuple[KeyPath, ...] = (
    *(("temporal", key) for key in sorted(ACCESS_KEYS)),
    ("temporal", "decay", "lastReinforced"),
    *COMPUTED_KEY_PATHS,
)
_OVERRIDE_KEY_PATHS: dict[str, KeyPath] = {
    "pinned": (*RETENTION_KEY_PATH, "pinned"),
    "salience": (*RETENTION_KEY_PATH, "salience"),
    "rating": RATING_KEY_PATH,
    "recordedAt": ("temporal", "recordedAt"),
}
# A change to these values does not count as an edit of the output.
MERGED_KEY_PATHS = (*_USAGE_KEY_PATHS, *_OVERRIDE_KEY_PATHS.values())


def get_overrides(data: JsonObject) -> JsonObject:
    """Return the overrides that `data` sets, by name. A `recordedAt` equal to `created` is not an override."""
    if "temporal" not in data and get_nested(data, *RETENTION_KEY_PATH) is None:
        return {}
    overrides = {}
    for name, key_path in _OVERRIDE_KEY_PATHS.items():
        value = get_nested(data, *key_path)
        if value is not None and not (name == "recordedAt" and value == data.get("created")):
            overrides[name] = value
    return overrides


def merge_overrides(
    existing_data: JsonObject, converted_data: JsonObject, previous_overrides: JsonObject
) -> dict[KeyPath, Any]:
    """Return each override's value from `existing_data` if it changed there, else from `converted_data`.

    None means that the key is absent.
    """
    existing_overrides = get_overrides(existing_data)
    values = {}
    for name, key_path in _OVERRIDE_KEY_PATHS.items():
        changed_in_output = existing_overrides.get(name) != previous_overrides.get(name)
        values[key_path] = get_nested(existing_data if changed_in_output else converted_data, *key_path)
    return values


def infer_previous_overrides(existing_data: JsonObject, converted_data: JsonObject) -> JsonObject:
    """Return a merge base for a manifest that stores none, chosen to keep every pin and the later `recordedAt`."""
    key_path = _OVERRIDE_KEY_PATHS["recordedAt"]
    if _get_timestamp(existing_data, key_path) < _get_timestamp(converted_data, key_path):
        return {"recordedAt": get_overrides(existing_data).get("recordedAt")}
    return {}


def get_retained_usage(existing_data: JsonObject, converted_data: JsonObject) -> dict[KeyPath, Any]:
    """Return the usage values of `existing_data`, except timestamps for which `converted_data` has a later one."""
    usage = {}
    for key_path in _USAGE_KEY_PATHS:
        value = get_nested(existing_data, *key_path)
        if value is not None and _get_timestamp(converted_data, key_path) <= _get_timestamp(existing_data, key_path):
            usage[key_path] = value
    return usage


def apply_frontmatter_values(concept: Concept, values: dict[KeyPath, Any]) -> Concept:
    """Return `concept` with `values` set; None removes a key. Raise `EditError` if an edit fails.

    The edits are applied one at a time, because each removal depends on the keys that the previous one left.
    """
    for key_path, value in values.items():
        if get_nested(concept.data, *key_path) != value:
            edit = build_key_removal(concept.data, key_path) if value is None else SetValue(key_path, value)
            concept = apply_edits(concept, [edit])
    return concept


def _get_timestamp(data: JsonObject, key_path: KeyPath) -> float:
    """Return the value at `key_path` in epoch seconds, or 0 if it is not a timestamp."""
    return parse_instant(get_nested(data, *key_path)) or 0
