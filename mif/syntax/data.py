"""Helpers for parsed JSON data of unknown shape.

They run for every value of every file, so they test `type(value) is dict`, which is faster than `isinstance`.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeGuard

# These are plain assignments, because a `type` alias would add a definition to the generated JSON Schemas.
KeyPath = tuple[str | int, ...]
JsonObject = dict[str, Any]


def get_nested(data: Any, *key_path: str | int) -> Any:
    """Return the value at `key_path`, or None if it is missing or `data` has another shape."""
    for key in key_path:
        if type(data) is dict:
            data = data.get(key)
        elif type(data) is list and isinstance(key, int) and key < len(data):
            data = data[key]
        else:
            return None
    return data


def get_string(data: Any, *key_path: str | int) -> str:
    """Return the string at `key_path`, or "" if there is none."""
    value = get_nested(data, *key_path)
    return value if type(value) is str else ""


def enumerate_mappings(value: Any) -> list[tuple[int, JsonObject]]:
    """Return the items of `value` that are mappings, with their indexes. Return [] if `value` is not a list."""
    if type(value) is not list:
        return []
    return [(index, item) for index, item in enumerate(value) if type(item) is dict]


def is_number(value: Any) -> TypeGuard[float]:
    """Return whether `value` is an int or a float. A boolean is neither."""
    return type(value) is float or type(value) is int


def iter_leaves(value: Any, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the key path and the value of each scalar in `value`, which is itself at `key_path`."""
    if type(value) in (dict, list):
        children = value.items() if type(value) is dict else enumerate(value)
        for key, child in children:
            yield from iter_leaves(child, (*key_path, key))
    else:
        yield key_path, value


def is_within_limits(data: Any, max_depth: int, max_nodes: float = math.inf) -> bool:
    """Return whether `data` nests at most `max_depth` collections and has at most `max_nodes` keys and values.

    The traversal is breadth-first, so deep data cannot overflow the stack.
    """
    collections = [data] if type(data) in (dict, list) else []
    node_count = 1
    for _ in range(max_depth):
        children: list[Any] = []
        for collection in collections:
            if type(collection) is dict:
                node_count += len(collection)
                children += collection.values()
            else:
                children += collection
        node_count += len(children)
        collections = [child for child in children if type(child) is dict or type(child) is list]
        if not collections:
            return node_count <= max_nodes
    return False
