"""Sets top-level keys in TOML frontmatter, as Hugo and Zola write it, without changing the rest of its text."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
lazy import tomllib

from mif.edit.operations import EditError
from mif.messages import format_code

TOML_FRONTMATTER = re.compile(r"\+\+\+[ \t]*\r?\n((?:[^\n]*\n)*?)\+\+\+[ \t]*\r?(?:\n|\Z)")
_VALUE = r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\dTZtz:.+-]+(?: \d[\dZz:.+-]+)?)"""
_FIRST_TABLE = re.compile(r"(?:^[ \t]*(?:#.*|\r)?\n)*(?:^[ \t]*\[|\Z)", re.MULTILINE)


def set_toml_values(text: str, values: Mapping[str, str], newline: str) -> str:
    """Return the page `text` with the top-level `values` set. Raise `EditError` if anything else would change.

    A value is written as a TOML date where it is one, unless it replaces a string.
    """
    match = TOML_FRONTMATTER.match(text)
    assert match
    source = match[1]
    for key, value in values.items():
        source = _set_value(source, key, value, newline)
    return text[: match.start(1)] + source + text[match.end(1) :]


def _set_value(source: str, key: str, value: str, newline: str) -> str:
    first_table = _FIRST_TABLE.search(source)
    assert first_table
    end = first_table.start()
    pattern = re.compile(rf"""^[ \t]*["']?{re.escape(key)}["']?[ \t]*=[ \t]*{_VALUE}""", re.MULTILINE)
    entry = pattern.search(source, 0, end)
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?", value) and not (entry and entry[1][0] in "\"'")
    literal = value if is_date else json.dumps(value, ensure_ascii=False)
    line = f"{json.dumps(key) if '.' in key else key} = {literal}"
    if entry:
        updated = source[: entry.start(1)] + literal + source[entry.end(1) :]
    else:
        updated = source[:end] + line + newline + source[end:]
    with suppress(ValueError, RecursionError):
        if tomllib.loads(updated) == tomllib.loads(source) | tomllib.loads(line):
            return updated
    raise EditError(f"{format_code(key)} cannot be set in its TOML frontmatter; edit the file by hand")
