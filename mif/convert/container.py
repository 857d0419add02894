"""Read a corpus container, leaving its records as raw JSON until a worker process needs them."""

import json
import re
from itertools import batched
from typing import Any

import msgspec
from msgspec import Raw, Struct

from mif.spec.json_files import read_json_bytes
from mif.syntax.json_source import JsonSourceFile
from mif.system import pool

_RECORDS_KEY = re.compile(rb'"records"\s*:\s*')
_BATCH_SIZE = 16
_COST_PER_RECORD = 0.3


class _RawContainer(Struct):
    records: Raw


def read_container(path: str, file: str) -> JsonSourceFile:
    """Read the container in `file`. Pass each item of its `records` to `decode_container_record`.

    If the records cannot be split off, the whole file is parsed, which also locates any error.
    """
    content = read_json_bytes(file)
    container = _parse_with_raw_records(path, content) if isinstance(content, bytes) else None
    return container or JsonSourceFile(path, content)


def decode_container_record(record: Any) -> Any:
    """Return the data of a record from `read_container`, which may be raw or already parsed."""
    return json.loads(str(record, "utf-8")) if type(record) is Raw else record


def _parse_with_raw_records(path: str, content: bytes) -> JsonSourceFile | None:
    """Parse everything except the records. Return None if the container is invalid or has an unexpected layout."""
    try:
        raw_array = msgspec.json.decode(content, type=_RawContainer).records
        records = msgspec.json.decode(raw_array, type=list[Raw])
    except ValueError, RecursionError, msgspec.DecodeError:
        return None
    array_bytes = memoryview(raw_array)
    # The first `"records"` key may be a nested one, so the result is verified twice: here and after parsing.
    key_match = _RECORDS_KEY.search(content)
    if not key_match or not content.startswith(array_bytes, key_match.end()):
        return None
    array_start = key_match.end()
    container = JsonSourceFile(path, content[:array_start] + b"[]" + content[array_start + len(array_bytes) :])
    if container.data.get("records") != []:
        return None
    batches = list(batched(records, _BATCH_SIZE, strict=False))
    if not all(pool.map_parallel(_are_records_valid_json, batches, cost_per_item=_COST_PER_RECORD * _BATCH_SIZE)):
        return None
    container.data["records"] = records
    return container


def _are_records_valid_json(records: tuple[Raw, ...]) -> bool:
    """Return whether `records` pass the checks of `JsonSourceFile` at their nesting depth in a container."""
    return not JsonSourceFile("", b'{"records":[%s]}' % b",".join(records)).fault
