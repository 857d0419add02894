"""Parses dotted keys and `KEY=VALUE` arguments, and converts them into frontmatter edits."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import msgspec

from mif.edit.operations import EditError, FrontmatterEdit, RemoveKeys, SetValue
from mif.errors import UsageError
from mif.messages import describe_error, format_code, format_count, quote_key_path
from mif.model.datetimes import format_duration, format_instant, is_date_only, parse_now_option, to_rfc3339
from mif.model.fingerprint import is_json_equal
from mif.model.temporal import find_temporal_key_paths
from mif.model.vocabulary import CANONICAL_TEMPORAL_KEY_PATHS
from mif.spec.schemas import load_builtin_schema
from mif.syntax.data import JsonObject, KeyPath, get_nested, is_number, is_within_limits, iter_leaves
from mif.syntax.errors import MAX_DEPTH, ReadFault
from mif.syntax.markdown_links import WIKILINK_PATTERN
from mif.syntax.yaml_emitter import VerbatimValue
from mif.syntax.yaml_loader import load_yaml

_KEY_SEGMENT_PATTERN = re.compile(
    r"""(?:^|\.)(?:"(?P<quoted>[^"]+)"|(?P<name>[^.\[\]"=]+))|\[(?P<index>[0-9]{1,9})\]"""
)
_INDEX_PATTERN = re.compile("[0-9]{1,9}")
# The key ends at the first `=` outside double quotes.
_ASSIGNMENT_PATTERN = re.compile(r"""((?:"[^"]*"|[^="])*+)=(.*)""", re.DOTALL)
_QUOTED_SCALAR_PATTERN = re.compile(r"""'(?:[^']|'{2})*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
# Text that may be a YAML number, boolean or null.
_SINGLE_TOKEN_PATTERN = re.compile(r"[-+.\w~]+")
# Distinguishes a nested list, such as `[[1, 2]]`, from a wikilink.
_FLOW_SYNTAX_PATTERN = re.compile("[,\"'{]")
# Python decodes the bytes of a command line that are not UTF-8 as surrogates.
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class KeyChanges:
    """The validated `assignments` and `unset` key paths of one call. The constructor raises `UsageError`."""

    def __init__(self, values: Mapping[str, Any] | None, unset: Iterable[str] = ()) -> None:
        if not isinstance(values, Mapping | None):
            raise UsageError("`values` must be a mapping with dotted keys, such as {'temporal.ttl': 'P30D'}")
        self.assignments = {parse_key_path(key): _to_json_value(key, value) for key, value in (values or {}).items()}
        self.unset = list(dict.fromkeys(map(parse_key_path, unset)))
        for key_path, value in self.assignments.items():
            # The list stands for the collection that holds the last key of `key_path`.
            if not is_within_limits([value], MAX_DEPTH - len(key_path) + 1):
                raise UsageError(f"{quote_key_path(key_path)} and its value are nested more than {MAX_DEPTH} deep")
            is_datetime_key = load_builtin_schema("concept").get_subschema(key_path).get("format") == "date-time"
            if is_datetime_key and type(value) is str and is_date_only(value):
                self.assignments[key_path] = to_rfc3339(value) or value
        _reject_overlapping_paths([*self.assignments, *self.unset])

    def __contains__(self, key: str) -> bool:
        """Return whether the top-level `key` is set or unset."""
        return (key,) in self.assignments or (key,) in self.unset

    def build_edits(self, data: JsonObject, *, split_collections: bool = False) -> list[FrontmatterEdit]:
        """Return the edits for the frontmatter `data`. Raises `EditError` for an assignment to a missing list item.

        With `split_collections`, a mapping is replaced key by key, which keeps the style and comments of its entries.
        """
        assignments = [
            SetValue(resolve_key_path(data, key_path), value) for key_path, value in self.assignments.items()
        ]
        assigned_paths = [edit.key_path for edit in assignments]
        for key_path in assigned_paths:
            _require_list_items(data, key_path)
        unset_paths = [resolve_key_path(data, key_path) for key_path in self.unset]
        removed_paths = {key_path for key_path in unset_paths if _has_key_path(data, key_path)}
        edits: list[FrontmatterEdit] = list(assignments)
        if split_collections:
            edits = [
                edit
                for assignment in assignments
                for edit in _split_assignment(assignment, get_nested(data, *assignment.key_path))
            ]
            edits.sort(key=lambda edit: isinstance(edit, RemoveKeys))  # Consecutive assignments are applied together.
        return edits + _build_removals(data, removed_paths, assigned_paths)


def parse_key_path(key: str) -> KeyPath:
    """Parse a dotted key, such as `citations[0].url` or `extensions."example.org"`. Raises `UsageError`."""
    matches = list(_KEY_SEGMENT_PATTERN.finditer(key)) if isinstance(key, str) else []
    if not matches or "".join(match[0] for match in matches) != key or key[0] in ".[":
        raise UsageError(
            f"{format_code(key)} is not a key; write one such as `title`, `temporal.ttl` or `citations[0].url`"
        )
    return tuple(map(_parse_key_segment, matches))


def parse_assignments(assignments: Iterable[str]) -> JsonObject:
    """Parse `KEY=VALUE` arguments into values by dotted key. Raises `UsageError`."""
    values = {}
    for assignment in assignments:
        match = _ASSIGNMENT_PATTERN.fullmatch(assignment)
        if not match:
            raise UsageError(f"{format_code(assignment)} has no value; write KEY=VALUE")
        if _SURROGATE_PATTERN.search(assignment):
            raise UsageError("a key or a value is not valid UTF-8")
        key = match[1].strip()
        if key in values:
            raise UsageError(f"{format_code(key)} is specified twice")
        values[key] = _parse_value(key, match[2].strip())
    return values


def resolve_key_path(data: JsonObject, key_path: KeyPath) -> KeyPath:
    """Return the actual path of `key_path` in `data`: a temporal key may be in snake_case, and `tags.0` is an item."""
    if key_path in CANONICAL_TEMPORAL_KEY_PATHS.values():
        return find_temporal_key_paths(data).get(str(key_path[-1]), key_path)
    resolved_path: KeyPath = ()
    for segment in key_path:
        is_numeric = isinstance(segment, str) and _INDEX_PATTERN.fullmatch(segment)
        is_index = is_numeric and type(get_nested(data, *resolved_path)) is list
        resolved_path += (int(segment) if is_index else segment,)
    return resolved_path


def _parse_key_segment(match: re.Match[str]) -> str | int:
    if match["index"]:
        return int(match["index"])
    return match["quoted"] or match["name"].strip()


def _parse_value(key: str, text: str) -> Any:
    """Parse `text` as YAML, unless that would drop part of it or change the type of a value that must be a string."""
    if not _should_parse_as_yaml(key, text):
        return text
    try:
        # Inside brackets, trailing text cannot be parsed as a comment or as another key.
        document = load_yaml(f"value: [{text}]\n")[0]
    except ReadFault as error:
        raise UsageError(f"the value of {format_code(key)} is not YAML: {error.message}; put text in quotes") from None
    value, *extra_values = document.pop("value")
    if extra_values or document:
        raise UsageError(
            f"{format_code(key)} has several values; put a list in one pair of brackets, or text in quotes"
        )
    # A postal code such as 01234, and a version such as 1.10, keep their original text.
    if type(value) is int and str(value) != text:
        return text
    return VerbatimValue(value, " " + text) if type(value) is float else value


def _should_parse_as_yaml(key: str, text: str) -> bool:
    """Return whether `text` is quoted or, for a key that need not be a string, a flow collection or a single token."""
    schema_type = load_builtin_schema("concept").get_subschema(parse_key_path(key)).get("type")
    if _QUOTED_SCALAR_PATTERN.fullmatch(text):
        return True
    if schema_type == "string" or key in ("id", "type"):
        return False
    if text.startswith(("[", "{")):
        is_wikilink = WIKILINK_PATTERN.fullmatch(text) and not _FLOW_SYNTAX_PATTERN.search(text)
        return not is_wikilink
    return text != "-" and _SINGLE_TOKEN_PATTERN.fullmatch(text) is not None


def _to_json_value(key: str, value: Any) -> Any:
    """Convert the Python `value` of `key` to JSON data. Raises `UsageError` if that is impossible."""
    if isinstance(value, VerbatimValue):
        return value
    if isinstance(value, timedelta):
        return format_duration(value.total_seconds())
    if isinstance(value, datetime):
        return format_instant(parse_now_option(value))
    try:
        data = msgspec.to_builtins(value, str_keys=True, order="deterministic" if isinstance(value, set) else None)
        if any(is_number(leaf) and not math.isfinite(leaf) for _, leaf in iter_leaves(data)):
            raise ValueError("a number must be finite")
        return msgspec.json.decode(msgspec.json.encode(data))
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"the value of {format_code(key)} is not JSON serializable: {describe_error(error)}") from None


def _reject_overlapping_paths(key_paths: list[KeyPath]) -> None:
    """Raise `UsageError` if one of `key_paths` equals another or is a prefix of it."""
    for outer_path, inner_path in pairwise(sorted(key_paths, key=lambda key_path: tuple(map(str, key_path)))):
        if inner_path[: len(outer_path)] == outer_path:
            raise UsageError(
                f"{quote_key_path(outer_path)} and {quote_key_path(inner_path)} cannot both be changed in one call"
            )


def _has_key_path(data: JsonObject, key_path: KeyPath) -> bool:
    """Return whether `key_path` exists in `data`, even with a null value."""
    parent = get_nested(data, *key_path[:-1])
    last_segment = key_path[-1]
    if type(parent) is list and isinstance(last_segment, int):
        return last_segment < len(parent)
    return type(parent) is dict and last_segment in parent


def _require_list_items(data: JsonObject, key_path: KeyPath) -> None:
    """Raise `EditError` if `key_path` has an index that does not exist in `data`."""
    for depth, segment in enumerate(key_path):
        if isinstance(segment, int) and not _has_key_path(data, key_path[: depth + 1]):
            items = get_nested(data, *key_path[:depth])
            count_text = format_count(len(items), "item") if type(items) is list else "no items"
            raise EditError(f"{quote_key_path(key_path[:depth])} has {count_text}; to add one, set the whole list")


def _split_assignment(assignment: SetValue, old_value: Any) -> Iterator[FrontmatterEdit]:
    """Yield edits with the effect of `assignment` that do not touch the unchanged parts of `old_value`."""
    key_path = assignment.key_path
    value = assignment.value
    if type(old_value) is dict and type(value) is dict and old_value.keys() & value.keys():
        for key, child in value.items():
            if key not in old_value or not is_json_equal(old_value[key], child):
                yield from _split_assignment(SetValue((*key_path, key), child), old_value.get(key))
        if removed_keys := tuple(key for key in old_value if key not in value):
            yield RemoveKeys(key_path, removed_keys)
    elif (index := _find_edited_mapping(old_value, value)) is not None:
        yield from _split_assignment(SetValue((*key_path, index), value[index]), old_value[index])
    else:
        yield assignment


def _find_edited_mapping(old_items: Any, items: Any) -> int | None:
    """Return the index of the only item that differs between two lists, if it is a mapping whose keys are unchanged."""
    if type(old_items) is not list or type(items) is not list or len(old_items) != len(items):
        return None
    indexes = [index for index, item in enumerate(items) if not is_json_equal(old_items[index], item)]
    if len(indexes) != 1:
        return None
    old_item = old_items[indexes[0]]
    item = items[indexes[0]]
    return indexes[0] if type(old_item) is dict and type(item) is dict and old_item.keys() == item.keys() else None


def _build_removals(
    data: JsonObject, removed_paths: set[KeyPath], assigned_paths: list[KeyPath]
) -> list[FrontmatterEdit]:
    """Return the edits that remove `removed_paths`, deepest first, so that list indexes remain valid.

    A mapping or a list that would become empty is added to `removed_paths`, unless an assignment writes into it.
    """
    edits: list[FrontmatterEdit] = []
    for depth in range(max(map(len, removed_paths), default=0), 0, -1):
        segments_by_parent: dict[KeyPath, list[str | int]] = {}
        for key_path in sorted(key_path for key_path in removed_paths if len(key_path) == depth):
            segments_by_parent.setdefault(key_path[:-1], []).append(key_path[-1])
        for parent_path, segments in segments_by_parent.items():
            has_assignment = any(key_path[: len(parent_path)] == parent_path for key_path in assigned_paths)
            if not parent_path or has_assignment or len(segments) < len(get_nested(data, *parent_path)):
                edits.append(RemoveKeys(parent_path, tuple(segments)))
            else:
                removed_paths.add(parent_path)
    return edits
