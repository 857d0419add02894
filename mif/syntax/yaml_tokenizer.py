"""An error-tolerant tokenizer for YAML that is still being typed in an editor.

It derives the key path of each scalar from indentation and brackets alone, and accepts any input.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from mif.syntax.data import KeyPath
from mif.syntax.errors import MAX_DEPTH

_QUOTED = r""""(?:[^"\\\r\n]|\\.)*+"|'(?:[^'\r\n]|'')*+'"""
_UNTERMINATED_QUOTE = r"""["'][^\r\n]*"""
_LINE = re.compile(r"([ \t]*)([^\r\n]*)(?:\r\n?|\n|\Z)")
_ITEM_INDICATOR = re.compile(r"-(?:[ \t]+|$)")
_KEY = re.compile(rf"({_QUOTED}|[^\s\"'#\[{{](?:[^\s:]|:(?=\S)|[ \t]++(?![#:]))*+)[ \t]*:(?:[ \t]+|$)")
_ANCHORS_AND_TAGS = re.compile(r"(?:[&!]\S*(?:[ \t]+|$))*")
_SCALAR = re.compile(rf"{_QUOTED}|{_UNTERMINATED_QUOTE}|[^\s#](?:\S|[ \t]++(?=[^\s#]))*+")
_FLOW_TOKEN = re.compile(
    rf"(?P<indicator>[\[\]{{}},])|#[^\r\n]*|(?P<scalar>{_QUOTED}|[\"'][^\r\n\]}}]*"
    r"|(?=\S)(?:[^\s\[\]{},:]|:(?=[^\s\[\]{},])|[ \t]++(?=[^\s\[\]{},:#]))++)(?P<colon>[ \t]*:)?"
)
_CURSOR_PLACEHOLDER = "\0"

TokenRole = Literal["key", "value", "bare", "item"]


class YamlToken(Struct):
    """A scalar as it is written. `text` and the span exclude its quotes.

    The `key_path` of a `key` ends in that key, and a `value` has the path of its key. A `bare` token is in the position
    of a key but has no colon yet; it has the path of its mapping. An `item` is a list item, or the beginning of the
    first key of a mapping in a list.
    """

    role: TokenRole
    key_path: KeyPath
    start: int
    end: int
    text: str
    quote: str = ""
    in_flow: bool = False


class _Line(NamedTuple):
    start: int
    content_start: int
    end: int


class _Level(NamedTuple):
    """A mapping key or a list item whose value can continue on the following lines."""

    indent: int
    key_path: KeyPath
    is_item: bool = False


class _BlockStack:
    """The keys and list items that enclose the current position."""

    def __init__(self) -> None:
        self._levels = [_Level(indent=-1, key_path=())]
        self._item_counts: Counter[KeyPath] = Counter()

    @property
    def innermost(self) -> _Level:
        return self._levels[-1]

    @property
    def is_full(self) -> bool:
        return len(self._levels) >= MAX_DEPTH

    def dedent(self, indent: int) -> None:
        """Close the levels that cannot contain a key or value at column `indent`."""
        while self.innermost.indent >= indent:
            self._levels.pop()

    def open_key(self, indent: int, key_path: KeyPath) -> None:
        self._levels.append(_Level(indent, key_path[:MAX_DEPTH]))

    def open_item(self, indent: int) -> None:
        # A list may have the same indentation as its key, so a key at `indent` stays open.
        while self.innermost.indent > indent or (self.innermost.indent == indent and self.innermost.is_item):
            self._levels.pop()
        list_path = self.innermost.key_path
        self._levels.append(_Level(indent, (*list_path, self._item_counts[list_path]), is_item=True))
        self._item_counts[list_path] += 1


def tokenize_yaml(text: str, start: int, end: int) -> Iterator[YamlToken]:
    """Yield the tokens of `text[start:end]` in order. Block scalars and continuation lines of scalars are skipped."""
    stack = _BlockStack()
    lines = _find_content_lines(text, start, end)
    next_index = 0
    while next_index < len(lines):
        line_start, offset, value_end = lines[next_index]
        next_index += 1
        role: TokenRole = "bare"
        while not stack.is_full and (indicator := _ITEM_INDICATOR.match(text, offset, value_end)):
            stack.open_item(offset - line_start)
            offset = indicator.end()
            role = "item"
        stack.dedent(offset - line_start)
        if key := _KEY.match(text, offset, value_end):
            key_token = _make_token("key", stack.innermost.key_path, text, key.span(1))
            yield key_token
            stack.open_key(offset - line_start, key_token.key_path)
            offset = key.end()
            role = "value"
        if properties := _ANCHORS_AND_TAGS.match(text, offset, value_end):
            offset = properties.end()
        scalar = _SCALAR.match(text, offset, value_end)
        if not scalar:
            continue
        is_flow = text[offset] in "[{"
        if role != "bare" or is_flow:
            while next_index < len(lines) and _is_continuation(text, lines[next_index], stack.innermost.indent):
                value_end = lines[next_index].end
                next_index += 1
        if is_flow:
            yield from _tokenize_flow_collection(text, offset, value_end, stack.innermost.key_path)
        elif text[offset] not in "|>":
            yield _make_token(role, stack.innermost.key_path, text, scalar.span())


def find_token_at_cursor(text: str, start: int, end: int, offset: int) -> tuple[YamlToken | None, list[YamlToken]]:
    """Return the token that a character typed at `offset` would belong to, and all other tokens.

    The token at the cursor can have empty text. It is None if the character would be in no token, as in a comment.
    """
    text_with_cursor = f"{text[:offset]}{_CURSOR_PLACEHOLDER}{text[offset:end]}"
    cursor_token = None
    other_tokens = []
    for token in tokenize_yaml(text_with_cursor, start, end + 1):
        if token.start <= offset < token.end:
            token.end -= 1
            token.text = text[token.start : token.end]
            cursor_token = token
        else:
            other_tokens.append(token)
    return cursor_token, other_tokens


def _tokenize_flow_collection(text: str, start: int, end: int, key_path: KeyPath) -> Iterator[YamlToken]:
    # For each open bracket, the index or key of its current entry. None means that a mapping entry has no key yet.
    open_keys: list[str | int | None] = []
    for match in _FLOW_TOKEN.finditer(text, start, end):
        indicator = match["indicator"]
        if indicator in ("[", "{"):
            open_keys.append(0 if indicator == "[" else None)
        elif indicator == ",":
            open_keys[-1] = open_keys[-1] + 1 if isinstance(open_keys[-1], int) else None
        elif indicator:
            open_keys.pop()
        elif match["scalar"]:
            current_path = (*key_path, *(key for key in open_keys if key is not None))
            if open_keys[-1] is not None:
                yield _make_token("value", current_path, text, match.span("scalar"), in_flow=True)
            else:
                role: TokenRole = "key" if match["colon"] else "bare"
                token = _make_token(role, current_path, text, match.span("scalar"), in_flow=True)
                yield token
                open_keys[-1] = token.text
        if not 0 < len(open_keys) < MAX_DEPTH:
            return


def _make_token(
    role: TokenRole, key_path: KeyPath, text: str, span: tuple[int, int], *, in_flow: bool = False
) -> YamlToken:
    """Return the token for the scalar at `span`, without its quotes. A key is appended to `key_path`."""
    start, end = span
    quote = text[start] if text[start] in "\"'" else ""
    if quote:
        start += 1
        if end > start and text[end - 1] == quote:
            end -= 1
    content = text[start:end]
    if role == "key":
        key_path = (*key_path, content)
    return YamlToken(role=role, key_path=key_path, start=start, end=end, text=content, quote=quote, in_flow=in_flow)


def _find_content_lines(text: str, start: int, end: int) -> list[_Line]:
    """Return the lines that are neither blank nor comments."""
    matches = _LINE.finditer(text, start, end)
    return [_Line(match.start(), *match.span(2)) for match in matches if match[2][:1] not in ("", "#")]


def _is_continuation(text: str, line: _Line, indent: int) -> bool:
    """Return whether `line` continues the value of the key or item at column `indent`."""
    return line.content_start - line.start > indent or text[line.content_start] in "]}"
