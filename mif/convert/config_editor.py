"""Add settings to a mif.toml without changing the rest of its text.

Each setting is applied by generating candidate edits and accepting the first one that `tomllib` parses to the
expected data, so a regular expression that matches inside a comment or string cannot corrupt the file.

tomlkit is not used because it inserts a new top-level key between a table and the comment above it, and writes LF
line endings into a CRLF file.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mif.edit.operations import EditError
from mif.messages import format_code
from mif.syntax.source import BOM

NEW_CONFIG_CONTENT = b"# This file marks the root of a MIF bundle, and holds the settings of mif-toolkit.\n"
_MAX_INLINE_ARRAY_LENGTH = 100
# What follows a key: its closing quote if any, `=`, and then either the start of an array or a scalar.
_ASSIGNMENT_PATTERN = r"""["']?[ \t]*=[ \t]*(?:(?P<array>\[)|(?P<scalar>"[^"\n]*"|'[^'\n]*'|\w+))"""
_INLINE_TABLE_PATTERN = r"""["']?[ \t]*=[ \t]*\{[ \t]*"""
_TABLE_HEADER = re.compile(r"^[ \t]*\[.*\n", re.MULTILINE)


def merge_toml_settings(content: bytes, settings: dict[str, Any]) -> bytes:
    """Return `content` with `settings` applied. A setting's name is `key` or `table.key`.

    The missing items of a list are prepended to the existing array; any other value replaces the existing one.
    Raise `EditError` if `content` is not valid TOML or a setting cannot be applied.
    """
    try:
        text = content.decode("utf-8-sig")
        for name, value in settings.items():
            text = _apply_setting(text, name, value)
    except ValueError as error:
        raise EditError(f"cannot parse the file: {error}") from None
    bom = BOM if content.startswith(BOM.encode()) else ""
    return (bom + text).encode()


def _apply_setting(text: str, name: str, value: Any) -> str:
    """Return the first candidate edit of `text` that sets `name` and changes no other value."""
    table_name, _, key = name.rpartition(".")
    expected = tomllib.loads(text)
    table = expected.setdefault(table_name, {}) if table_name else expected
    current_value = table.get(key)
    expected_value = value
    if type(value) is list:
        current_items = current_value if type(current_value) is list else []
        current_strings = {item for item in current_items if type(item) is str}
        value = [item for item in value if item not in current_strings]
        expected_value = [*value, *current_items]
    if value in ([], current_value):
        return text
    table[key] = expected_value
    for candidate in _iter_candidate_edits(text, table_name, key, value):
        with suppress(ValueError):
            if tomllib.loads(candidate) == expected:
                return candidate
    raise EditError(f"cannot set {format_code(name)} automatically; set it to {_format_toml_value(value)}")


def _iter_candidate_edits(text: str, table_name: str, key: str, value: Any) -> Iterator[str]:
    """Yield versions of `text` that may set `key`, in order of preference."""
    newline = "\r\n" if "\r\n" in text else "\n"
    value_text = _format_toml_value(value).replace("\n", newline)

    # Modify an existing assignment.
    for match in re.finditer(re.escape(key) + _ASSIGNMENT_PATTERN, text):
        if match["array"]:
            items_text = value_text[1:-1].rstrip().rstrip(",")
            yield f"{text[: match.end()]}{items_text}, {text[match.end() :]}"
        else:
            yield text[: match.start("scalar")] + value_text + text[match.end() :]

    # Add an assignment: at the end of the file, after each table header, or at the start of the file.
    line = f"{key} = {value_text}{newline}"
    terminated_text = text if text[-1:] in ("", "\n") else text + newline
    if table_name:
        yield f"{terminated_text}{newline}[{table_name}]{newline}{line}"
    else:
        yield terminated_text + line
    for header in _TABLE_HEADER.finditer(terminated_text):
        yield terminated_text[: header.end()] + line + terminated_text[header.end() :]
    yield line + text
    if not table_name:
        return

    # Extend a table that is written inline or with dotted keys.
    for match in re.finditer(re.escape(table_name) + _INLINE_TABLE_PATTERN, text):
        start = match.end()
        is_empty = text[start:].lstrip().startswith("}")
        yield f"{text[:start]}{key} = {value_text}{'' if is_empty else ', '}{text[start:]}"
    for match in re.finditer(rf"""^[ \t]*["']?{re.escape(table_name)}["']?[ \t]*\.""", text, re.MULTILINE):
        yield f"{text[: match.start()]}{table_name}.{line}{text[match.start() :]}"


def _format_toml_value(value: Any) -> str:
    """Return a scalar or a list of strings as TOML. A long list gets one item per line."""
    text = json.dumps(value, ensure_ascii=False)
    if type(value) is list and len(text) > _MAX_INLINE_ARRAY_LENGTH:
        item_lines = "".join(f"  {json.dumps(item, ensure_ascii=False)},\n" for item in value)
        text = f"[\n{item_lines}]"
    # JSON allows an unescaped DEL character; TOML does not.
    return text.replace("\x7f", "\\u007f")
