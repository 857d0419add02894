"""Reads OKF frontmatter keys with the leniency that the OKF specification requires of consumers."""

import re
from typing import Any

from mif.model.concept import Concept
from mif.model.vocabulary import CONCEPT_TYPES
from mif.syntax.data import JsonObject, KeyPath, get_nested

OKF_VERSION_0_3 = (0, 3)
ACTOR_PATTERN = re.compile(r"[^/:\s]+[/:]\S.*")
# For `generated.by`, which is required, where the author is not known.
UNKNOWN_ACTOR = "process:unknown"
# The path fields that cannot have another kind of value, unlike `resource`.
OKF_FILE_KEY_PATHS = (("computation",), ("executor", "resource"), ("attester", "resource"), ("superseded_by",))
OKF_STATUSES = ("draft", "stable", "deprecated")
_MAX_VERSION_DIGITS = 8


def is_present(value: Any) -> bool:
    """Return whether `value` counts as set. Null, an empty string and an empty list count as an absent key."""
    return value is not None and value != "" and value != []


def get_list_items(data: JsonObject, key: str) -> list[tuple[KeyPath, Any]]:
    """Return the key path and value of each item of the list `data[key]`. A single value counts as a list of one."""
    value = data.get(key)
    if type(value) is list:
        return [((key, index), item) for index, item in enumerate(value)]
    return [((key,), value)] if is_present(value) else []


def get_okf_version(root_index: Concept) -> tuple[int, ...]:
    """Return the `okf_version` of a bundle's root `index.md`, or () if it is missing or invalid."""
    parts = str(root_index.data.get("okf_version")).removeprefix("v").split(".")
    if all(part.isdecimal() and len(part) <= _MAX_VERSION_DIGITS for part in parts):
        return tuple(map(int, parts))
    return ()


def get_non_current_status(data: JsonObject) -> str:
    """Return the `status` in the frontmatter `data` if it makes the concept non-current (OKF 5.4), otherwise "".

    `deprecated` does so in any file. A value that OKF does not define does so only in an OKF concept, converted or
    not, because other files have their own vocabularies, such as `accepted`.
    """
    original = get_nested(data, "extensions", "okf")
    original_status = get_nested(original, "status")
    if original_status is None and "status" not in data and "properties" not in data:
        return ""
    is_converted = _is_okf_type(get_nested(original, "type"))
    if type(original_status) in (dict, list):  # `properties` can store only scalars.
        status = original_status
    elif _is_okf_type(data.get("type")):
        status = data.get("status")
    else:
        status = get_nested(data, "properties", "status")
        if not is_present(status):
            status = data.get("status")
    if not is_present(status):
        return ""
    is_unknown = status not in OKF_STATUSES and (is_converted or _is_okf_type(data.get("type")))
    return str(status) if status == "deprecated" or is_unknown else ""


def _is_okf_type(concept_type: Any) -> bool:
    """Return whether `concept_type` is set and is not one of MIF's types."""
    return is_present(concept_type) and str(concept_type).lower() not in CONCEPT_TYPES
