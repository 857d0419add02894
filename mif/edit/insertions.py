"""Merges the edits that add keys to one mapping, so that the text is parsed again once and not once for each key."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from mif.edit.operations import AddKeys, ClaimedKeyPaths, FrontmatterEdit, SetValue
from mif.model.vocabulary import KEY_ORDER
from mif.syntax.data import JsonObject, KeyPath

_KEY_RANKS = {key: rank for rank, key in enumerate(KEY_ORDER)}


def merge_insertions(edits: Sequence[FrontmatterEdit], data: JsonObject) -> list[FrontmatterEdit]:
    """Return `edits` with one `AddKeys` for each mapping of `data` to which the leading `SetValue` edits add keys."""
    claimed = ClaimedKeyPaths()
    merged_edits: list[FrontmatterEdit] = []
    insertions: dict[KeyPath, AddKeys] = {}
    assignment_count = 0
    for edit in takewhile(lambda edit: not claimed.has_conflict(edit.key_path), edits):
        if not isinstance(edit, SetValue):
            break
        claimed.add(edit.key_path)
        assignment_count += 1
        depth = _count_existing_keys(data, edit.key_path)
        new_keys = [key for key in edit.key_path[depth:] if isinstance(key, str)]
        if not new_keys or depth + len(new_keys) < len(edit.key_path):
            merged_edits.append(edit)
            continue
        parent = edit.key_path[:depth]
        if parent not in insertions:
            insertions[parent] = AddKeys(parent, {})
            merged_edits.append(insertions[parent])
        entries = insertions[parent].entries
        for key in new_keys[:-1]:
            entries = entries.setdefault(key, {})
        entries[new_keys[-1]] = edit.value
    if top_level := insertions.get(()):
        # Keys that are inserted at one offset keep their order.
        keys = sorted(top_level.entries, key=lambda key: _KEY_RANKS.get(key, len(_KEY_RANKS)))
        top_level.entries = {key: top_level.entries[key] for key in keys}
    return [*merged_edits, *edits[assignment_count:]]


def _count_existing_keys(data: Any, key_path: KeyPath) -> int:
    """Return the length of the longest prefix of `key_path` that exists in `data`, even with a null value."""
    for depth, key in enumerate(key_path):
        is_index = type(data) is list and isinstance(key, int) and key < len(data)
        if not (is_index or (type(data) is dict and key in data)):
            return depth
        data = data[key]
    return len(key_path)
