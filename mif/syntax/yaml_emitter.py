"""Emits JSON data as YAML that YAML 1.1 and 1.2 parsers read identically."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct

from mif.syntax.invisible_characters import needs_quotes_for_invisible_character

_INDENT = "  "
_MAX_FLOW_WIDTH = 100
# YAML limits an implicit key to 1,024 characters. A longer one needs the explicit `? key` form.
_MAX_IMPLICIT_KEY_LENGTH = 1000
_NEEDS_ESCAPE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SHORT_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}
# A string that, unquoted, some YAML parser would read as a number, a date, a boolean, null or syntax.
_AMBIGUOUS_STRING = re.compile(
    r"""[-?:,\[\]{}#&*!|>'"%@`\s+.~=<]|[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?(?:$|[Tt ])|[0-9_][-+0-9_.:eE]*$"""
    r"|0[xXoObB][-+0-9a-fA-F_]*$|(?i:y|n|yes|no|on|off|true|false|null|)$"
)
_FLOW_INDICATOR = re.compile(r"[,\[\]{}?:]")


class VerbatimValue(Struct):
    """A mapping value that is emitted with fixed formatting.

    `text` is the YAML that follows the colon, indented as for a top-level key. `leading_comments` are the comment lines
    above the key.
    """

    value: Any
    text: str
    leading_comments: tuple[str, ...] = ()


def unwrap_verbatim(value: Any) -> Any:
    """Return a deep copy of `value` in which each `VerbatimValue` is replaced by its data."""
    if type(value) is dict:
        return {key: unwrap_verbatim(child) for key, child in value.items()}
    if type(value) is list:
        return [unwrap_verbatim(item) for item in value]
    return unwrap_verbatim(value.value) if type(value) is VerbatimValue else value


def emit_document(data: Mapping[str, Any], body: str, newline: str = "\n", *, comments: Iterable[str] = ()) -> str:
    """Return a Markdown document whose frontmatter consists of the `comments` lines and `data`."""
    return newline.join(["---", *comments, *emit_mapping_lines(data), "---", body])


def emit_mapping_lines(data: Mapping[str, Any], indent: str = "") -> list[str]:
    """Return the lines of `data` as a block mapping, without line endings."""
    lines: list[str] = []
    for key, value in data.items():
        prefix = indent + _emit_string(key, flow=False)
        if len(prefix) > _MAX_IMPLICIT_KEY_LENGTH:
            lines.append(f"{indent}? {prefix.removeprefix(indent)}")
            prefix = indent
        value_type = type(value)
        if value_type is str:
            lines.append(f"{prefix}: {_emit_string(value, flow=False)}")
        elif value_type is VerbatimValue:
            first_line, *other_lines = value.text.split("\n")
            lines += [indent + comment for comment in value.leading_comments]
            lines.append(f"{prefix}:{first_line}")
            lines += [indent + line if line else line for line in other_lines]
        elif value_type is dict and value:
            lines.append(f"{prefix}:")
            lines += emit_mapping_lines(value, indent + _INDENT)
        elif value_type is list and value and not _is_short_string_list(value):
            lines.append(f"{prefix}:")
            lines += emit_sequence_lines(value, indent + _INDENT)
        else:
            lines.append(f"{prefix}: {emit_inline(value, flow=False)}")
    return lines


def emit_sequence_lines(items: list[Any], indent: str) -> list[str]:
    """Return the lines of `items` as a block sequence, without line endings."""
    lines: list[str] = []
    item_indent = indent + _INDENT
    for item in items:
        if type(item) is dict and item:
            first_line, *other_lines = emit_mapping_lines(item, item_indent)
            lines += [f"{indent}- {first_line[len(item_indent) :]}", *other_lines]
        else:
            lines.append(f"{indent}- {emit_inline(item, flow=False)}")
    return lines


def emit_inline(value: Any, *, flow: bool = True) -> str:
    """Return `value` on one line. `flow` says whether the result is placed inside a flow collection."""
    if type(value) is VerbatimValue:
        # A float keeps its formatting, such as `1.10`, unless that includes a comment.
        return value.text.strip() if type(value.value) is float and "#" not in value.text else emit_inline(value.value)
    if type(value) is dict:
        entries = (f"{_emit_string(key, flow=True)}: {emit_inline(child)}" for key, child in value.items())
        return "{" + ", ".join(entries) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(emit_inline, value)) + "]"
    return emit_scalar(value, flow=flow)


def emit_scalar(value: Any, *, flow: bool = False) -> str:
    """Return a scalar as YAML. `flow` says whether the result is placed inside a flow collection."""
    if type(value) is str:
        return _emit_string(value, flow=flow)
    if type(value) is float:
        mantissa, _, exponent = repr(value).partition("e")
        if not exponent:
            return mantissa
        if "." not in mantissa:  # YAML 1.1 reads `1e-05` as a string.
            mantissa += ".0"
        return f"{mantissa}e{exponent}"
    return "null" if value is None else str(value).lower()


def quote_string(text: str, quote: str) -> str:
    """Enclose `text` in the `quote` character, or in double quotes if it needs escape sequences."""
    if quote == "'" and not _NEEDS_ESCAPE.search(text):
        return "'" + text.replace("'", "''") + "'"
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + _NEEDS_ESCAPE.sub(_escape_character, text) + '"'


def _escape_character(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04X}"


@lru_cache(maxsize=2048)
def _emit_string(text: str, *, flow: bool) -> str:
    """Return `text` as a scalar, quoted only if necessary."""
    if _NEEDS_ESCAPE.search(text):
        return quote_string(text, '"')
    is_ambiguous = _AMBIGUOUS_STRING.match(text) or needs_quotes_for_invisible_character(text)
    if is_ambiguous or ": " in text or " #" in text or text[-1] == ":" or text[-1].isspace():
        return quote_string(text, '"' if "'" in text else "'")
    return quote_string(text, "'") if flow and _FLOW_INDICATOR.search(text) else text


def _is_short_string_list(items: list[Any]) -> bool:
    """Return whether `items` are strings without flow indicators that fit on one line as `[a, b]`."""
    if not all(type(item) is str for item in items):
        return False
    width = sum(map(len, items)) + len(", ") * len(items)
    return width < _MAX_FLOW_WIDTH and not _FLOW_INDICATOR.search("".join(items))
