"""Normalize the arguments of a tool call."""

from collections.abc import Mapping
from inspect import Parameter
from typing import Any


def drop_empty_arguments(arguments: dict[str, Any], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Return `arguments` without the empty optional ones, and without the empty items of optional lists.

    Some models send a value for every parameter, and use `""`, `[]` or null where they mean to omit it.
    """
    result = {}
    for name, value in arguments.items():
        if parameters[name].default is Parameter.empty:
            result[name] = value
        elif isinstance(value, list):
            if items := [item for item in value if not _is_empty_item(item)]:
                result[name] = items
        elif not _is_blank(value) and value != {}:
            result[name] = value
    return result


def _is_empty_item(item: object) -> bool:
    return all(map(_is_blank, item.values())) if isinstance(item, dict) else _is_blank(item)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
