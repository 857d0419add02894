"""Parses a JSON file, and finds the source position of a value on demand."""

import json
import math
import re
from typing import Any, NamedTuple

from mif.messages import describe_type, format_code
from mif.syntax.data import JsonObject, KeyPath, is_within_limits
from mif.syntax.errors import MAX_DEPTH, ReadFault
from mif.syntax.source import SourceFile

_SEPARATORS = re.compile(r"[\s,:]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# A corpus container holds each concept three levels down, at `records[i].payload`.
_CONTAINER_DEPTH = 3
_DEPTH_MESSAGE = f"values are nested more than {MAX_DEPTH} deep"
_decode_value = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """The offsets of an object member or an array item. For an item, `key_start` equals `value_start`."""

    key_start: int
    value_start: int
    value_end: int


class JsonSourceFile(SourceFile):
    """A JSON file whose top-level value is an object."""

    def __init__(self, path: str, raw: bytes | ReadFault) -> None:
        self._members_by_offset: dict[int, dict[str | int, _Member]] = {}
        super().__init__(path, raw)

    def get_span(self, key_path: KeyPath, *, key: bool = False) -> tuple[int, int]:
        """Return the span of the value at `key_path`.

        Return the span of the nearest key instead if `key` is true, or if the value is a collection or is missing.
        """
        start = self._skip_separators(0)
        key_start = start
        end = start + 1
        use_key = key
        for step in key_path:
            member = self._get_members(start).get(step)
            if member is None:
                use_key = True
                break
            key_start, start, end = member
        if not use_key and self.text[start] not in "{[":
            return start, end
        if self.text[key_start] == '"':
            return key_start, _decode_value(self.text, key_start)[1]
        return key_start, key_start + 1

    def _parse(self) -> None:
        try:
            data = json.loads(
                self.text, object_pairs_hook=_build_object, parse_float=_parse_float, parse_constant=_parse_float
            )
            if _SURROGATE_ESCAPE.search(self.text):
                json.dumps(data, ensure_ascii=False).encode()  # Raises `UnicodeError` for an unpaired surrogate.
        except RecursionError:
            raise ReadFault("limit-exceeded", _DEPTH_MESSAGE) from None
        except json.JSONDecodeError as error:
            raise ReadFault("json-invalid", f"invalid JSON: {error.msg.lower()}", error.pos, error.pos + 1) from None
        except UnicodeError:
            raise ReadFault("json-invalid", "invalid JSON: a \\u escape is half of a surrogate pair") from None
        except ValueError as error:
            raise ReadFault("json-invalid", f"invalid JSON: {error}") from None
        if type(data) is not dict:
            raise ReadFault("json-invalid", f"the document is {describe_type(data)}; it must be an object", 0, 1)
        max_depth = MAX_DEPTH + _CONTAINER_DEPTH if "records" in data else MAX_DEPTH
        if not is_within_limits(data, max_depth):
            raise ReadFault("limit-exceeded", _DEPTH_MESSAGE)
        self.data = data

    def _get_members(self, start: int) -> dict[str | int, _Member]:
        """Return the members of the value at offset `start`, by key or index. A scalar has none."""
        if start not in self._members_by_offset:
            self._members_by_offset[start] = self._scan_members(start)
        return self._members_by_offset[start]

    def _scan_members(self, start: int) -> dict[str | int, _Member]:
        members: dict[str | int, _Member] = {}
        bracket = self.text[start]
        if bracket not in "{[":
            return members
        offset = self._skip_separators(start + 1)
        while self.text[offset] not in "}]":
            if bracket == "{":
                key, key_end = _decode_value(self.text, offset)
                value_start = self._skip_separators(key_end)
            else:
                key = len(members)
                value_start = offset
            _, value_end = _decode_value(self.text, value_start)
            members[key] = _Member(offset, value_start, value_end)
            offset = self._skip_separators(value_end)
        return members

    def _skip_separators(self, offset: int) -> int:
        match = _SEPARATORS.match(self.text, offset)
        return match.end() if match else offset


def _build_object(pairs: list[tuple[str, Any]]) -> JsonObject:
    """Return `pairs` as a dict. Raise `ReadFault` for a duplicate key."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen_keys: set[str] = set()
        for key, _ in pairs:
            if key in seen_keys:
                raise ReadFault("key-duplicate", f"{format_code(key)} is set twice in one object; keep one of them")
            seen_keys.add(key)
    return mapping


def _parse_float(text: str) -> float:
    """Parse a JSON number. Raise `ValueError` for NaN, infinity and overflow, which `json` would accept."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{format_code(text)} is not a number that JSON can represent")
    return number
