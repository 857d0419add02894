"""Emit the frontmatter of a converted file, preserving the source's comments.

Each comment is attached to the key path of the key or list item that it belongs to, and is emitted with that value
wherever the conversion moved it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple

from mif.convert.record import ORIGINALS_KEY, RECORD_KEY
from mif.model.concept import Concept
from mif.syntax.data import JsonObject, KeyPath
from mif.syntax.text import find_lf_line_start
from mif.syntax.yaml_emitter import VerbatimValue, emit_document, emit_inline, emit_mapping_lines, emit_sequence_lines
lazy from mif.syntax.yaml_tree import YamlNode

_INDENT = "  "
_ITEM_MARKER = "- "
# OKF's own examples write each `{by, at}` event under these keys on one line.
_EVENT_KEYS = ("generated", "verified")

type CommentPosition = Literal["above", "beside", "below"]


class FrontmatterComment(NamedTuple):
    """A comment and the value it is attached to. Comments before the first key have an empty `key_path`."""

    key_path: KeyPath
    position: CommentPosition
    text: str


class _Anchor(NamedTuple):
    """A key or list item that a comment can be attached to."""

    start: int
    column: int
    key_path: KeyPath


def extract_comments(source: Concept) -> list[FrontmatterComment]:
    """Return the comments in the frontmatter of `source`, in document order."""
    source_comments = source.get_comments()
    if not source_comments:
        return []
    anchors = sorted(_iter_anchors(source.text, source.tree.root, ()), key=attrgetter("start"))
    locator = _CommentLocator(source.text, anchors)
    return [FrontmatterComment(*locator.locate_comment(offset), text) for offset, text in source_comments]


def emit_mif_document(data: JsonObject, body: str, newline: str, comments: list[FrontmatterComment]) -> str:
    """Return the text of a concept that was converted from OKF. `comments` have the source's key paths."""
    if "extensions" in data:
        data = data | {"extensions": _compact_extensions(data["extensions"], comments)}
    return emit_commented_document(data, body, newline=newline, comments=comments, get_destinations=_get_mif_key_paths)


def emit_commented_document(
    data: JsonObject,
    body: str,
    *,
    newline: str,
    comments: list[FrontmatterComment],
    get_destinations: Callable[[KeyPath], Iterable[KeyPath]],
) -> str:
    """Return the text of a file with frontmatter `data`, `comments` and `body`.

    `get_destinations` returns the key paths that a value may have moved to, in order of preference.
    """
    if not comments:
        return emit_document(data, body, newline)
    comments_by_key_path: dict[KeyPath, list[FrontmatterComment]] = {}
    for comment in comments:
        key_path = _choose_destination(data, comment, get_destinations(comment.key_path))
        comments_by_key_path.setdefault(key_path, []).append(comment)
    leading_lines = [comment.text for comment in comments_by_key_path.get((), ())]
    data_lines = _CommentedEmitter(comments_by_key_path).emit_collection(data, (), "")
    return newline.join(["---", *leading_lines, *data_lines, "---", body])


class _CommentLocator:
    """Attaches comments to `anchors`, which are sorted by their offset in `text`."""

    def __init__(self, text: str, anchors: list[_Anchor]) -> None:
        self._text = text
        self._anchors = anchors
        self._starts = [anchor.start for anchor in anchors]
        # Cached, because the search is linear and consecutive comment lines repeat it.
        self._find_enclosing_block = cache(partial(_find_enclosing_block, anchors))

    def locate_comment(self, offset: int) -> tuple[KeyPath, CommentPosition]:
        """Return the key path and position of the comment that starts at `offset`."""
        anchors = self._anchors
        next_index = bisect_left(self._starts, offset)
        if next_index == 0:
            return (), "above"
        line_start = find_lf_line_start(self._text, offset)
        if self._text[line_start:offset].strip():
            line_anchors = anchors[bisect_left(self._starts, line_start) : next_index] or [anchors[next_index - 1]]
            key_anchors = (anchor for anchor in line_anchors if type(anchor.key_path[-1]) is str)
            return next(key_anchors, line_anchors[0]).key_path, "beside"
        column = offset - line_start
        if next_index < len(anchors) and column <= anchors[next_index].column:
            return anchors[next_index].key_path, "above"
        # A comment that is indented further than the next anchor ends the block above it.
        return self._find_enclosing_block(next_index, column), "below"


class _CommentedEmitter:
    """Emits YAML with comments. Values that contain no comment are delegated to the regular emitter."""

    def __init__(self, comments_by_key_path: dict[KeyPath, list[FrontmatterComment]]) -> None:
        self._comments_by_key_path = comments_by_key_path
        self._ancestor_key_paths = {
            key_path[:depth] for key_path in comments_by_key_path for depth in range(len(key_path))
        }

    def emit_collection(self, collection: Any, key_path: KeyPath, indent: str) -> list[str]:
        """Return the lines of the mapping or list at `key_path`."""
        is_mapping = type(collection) is dict
        lines: list[str] = []
        for key, value in collection.items() if is_mapping else enumerate(collection):
            child_path = (*key_path, key)
            if is_mapping:
                value_lines = self._emit_mapping_entry(value, child_path, indent)
            else:
                value_lines = self._emit_list_item(value, child_path, indent)
            comments = self._comments_by_key_path.get(child_path, [])
            # A line takes one trailing comment; the others go above it. The first line of a list item with nested
            # comments belongs to its first child.
            trailing_comment = None
            if is_mapping or child_path not in self._ancestor_key_paths:
                trailing_comment = next((other for other in reversed(comments) if other.position == "beside"), None)
            if trailing_comment:
                value_lines[0] += f"  {trailing_comment.text}"
            for comment in comments:
                if comment.position == "below":
                    value_lines.append(indent + comment.text)
                elif comment is not trailing_comment:
                    lines.append(indent + comment.text)
            lines += value_lines
        return lines

    def _emit_mapping_entry(self, value: Any, key_path: KeyPath, indent: str) -> list[str]:
        key = str(key_path[-1])
        if key_path not in self._ancestor_key_paths:
            return emit_mapping_lines({key: value}, indent)
        key_lines = emit_mapping_lines({key: None}, indent)
        key_lines[-1] = key_lines[-1].removesuffix(" null")
        return key_lines + self.emit_collection(value, key_path, indent + _INDENT)

    def _emit_list_item(self, value: Any, key_path: KeyPath, indent: str) -> list[str]:
        if key_path not in self._ancestor_key_paths:
            return emit_sequence_lines([value], indent)
        lines = self.emit_collection(value, key_path, indent + _INDENT)
        first_index = next(index for index, line in enumerate(lines) if not line.lstrip().startswith("#"))
        lines[first_index] = indent + _ITEM_MARKER + lines[first_index][len(indent) + len(_INDENT) :]
        return lines


def _iter_anchors(text: str, node: YamlNode, key_path: KeyPath) -> Iterator[_Anchor]:
    """Yield an anchor for every key and list item under `node`. Aliases are not followed."""
    children: list[tuple[str | int, int, YamlNode]] = [
        *((name, key.start, value) for name, (key, value) in (node.entries or {}).items()),
        *((index, item.start, item) for index, item in enumerate(node.items or ())),
    ]
    for segment, start, child in children:
        column = start - find_lf_line_start(text, start)
        if type(segment) is int:
            column -= len(_ITEM_MARKER)
        child_path = (*key_path, segment)
        yield _Anchor(start, column, child_path)
        if not child.is_alias:
            yield from _iter_anchors(text, child, child_path)


def _find_enclosing_block(anchors: list[_Anchor], end_index: int, column: int) -> KeyPath:
    """Return the key path of the last anchor before `end_index` that is indented no further than `column`."""
    for index in reversed(range(end_index)):
        if anchors[index].column <= column:
            return anchors[index].key_path
    return anchors[0].key_path


def _choose_destination(data: JsonObject, comment: FrontmatterComment, candidates: Iterable[KeyPath]) -> KeyPath:
    """Return the existing prefix of the candidate with the fewest missing segments.

    Return the empty key path if that prefix does not reach the comment's top-level key.
    """
    ranked = [(_count_missing_segments(data, key_path), key_path) for key_path in candidates]
    missing_count, key_path = min(ranked, key=itemgetter(0))
    if missing_count >= len(comment.key_path):
        return ()
    return key_path[: len(key_path) - missing_count]


def _count_missing_segments(value: Any, key_path: KeyPath) -> int:
    """Return the number of trailing segments of `key_path` that do not exist in `value`."""
    for depth, segment in enumerate(key_path):
        has_key = type(value) is dict and segment in value
        has_index = type(value) is list and segment in range(len(value))
        if not (has_key or has_index):
            return len(key_path) - depth
        value = value[segment]
    return 0


def _get_mif_key_paths(key_path: KeyPath) -> list[KeyPath]:
    """Return the key paths that the OKF value at `key_path` may have in MIF, in order of preference."""
    key_paths = [key_path, ("extensions", ORIGINALS_KEY, *key_path)]
    if key_path == ("description",):
        key_paths.append(("summary",))
    return key_paths


def _compact_extensions(extensions: JsonObject, comments: list[FrontmatterComment]) -> JsonObject:
    """Return `extensions` with the conversion record and the uncommented OKF events in flow style."""
    extensions = dict(extensions)
    conversion_record = extensions.get(RECORD_KEY)
    if conversion_record:
        # Its strings are key names, numbers and digests, which need no escaping.
        fields = ", ".join([f"{key}: {value!r}" for key, value in conversion_record.items()])
        extensions[RECORD_KEY] = VerbatimValue(conversion_record, f" {{{fields}}}")
    originals = extensions.get(ORIGINALS_KEY, ())
    for key in _EVENT_KEYS:
        if key in originals and not any(comment.key_path[:1] == (key,) for comment in comments):
            originals = originals | {key: _compact_events(originals[key])}
            extensions[ORIGINALS_KEY] = originals
    return extensions


def _compact_events(value: Any) -> Any:
    """Wrap an event or a list of events so that each is emitted on one line. Return any other value unchanged."""
    if _is_event(value):
        return VerbatimValue(value, " " + emit_inline(value))
    if type(value) is list and value and all(map(_is_event, value)):
        return VerbatimValue(value, "".join(f"\n  - {emit_inline(event)}" for event in value))
    return value


def _is_event(value: Any) -> bool:
    return type(value) is dict and value.keys() <= {"by", "at"} and all(type(item) is str for item in value.values())
