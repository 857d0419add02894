"""Edits the `[stale.paths]` table of a mif.toml, whose order is significant, without changing the rest of its text."""

import json
import re
import tomllib
from contextlib import suppress

from mif.edit.operations import EditError
from mif.syntax.source import BOM

_TABLE_HEADER = re.compile(r"""[ \t]*\[[ \t]*["']?stale["']?[ \t]*\.[ \t]*["']?paths["']?[ \t]*\]""")
_ENTRY = re.compile(r"""[ \t]*(?:"(?:[^"\\]|\\.)*"|'[^']*'|[\w-]+)[ \t]*=[ \t]*(?P<value>"[^"]*"|'[^']*')""")


def update_path_table(content: bytes, entries: dict[str, str]) -> bytes:
    """Return `content` with exactly `entries` in `[stale.paths]`. They must include the existing keys, in order.

    Raise `EditError` if the table is written in a form that cannot be edited, such as inline.
    """
    text = content.decode("utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = [line + "\n" for line in (text if text.endswith("\n") or not text else text + newline).split("\n")[:-1]]
    if not any(map(_TABLE_HEADER.match, lines)):
        lines += [newline] * bool(lines) + [f"[stale.paths]{newline}"]
    index = next(index for index, line in enumerate(lines) if _TABLE_HEADER.match(line)) + 1
    expected = tomllib.loads(text)
    existing = expected.get("stale", {}).get("paths", {})
    expected["stale"] = expected.get("stale", {}) | {"paths": entries}
    for pattern, value in entries.items():
        if pattern not in existing:
            lines.insert(index, f"{_quote(pattern)} = {_quote(value)}{newline}")
        else:
            while index < len(lines) and not _ENTRY.match(lines[index]):
                index += 1
            if index < len(lines) and existing[pattern] != value and (match := _ENTRY.match(lines[index])):
                lines[index] = lines[index][: match.start("value")] + _quote(value) + lines[index][match.end() :]
        index += 1
    updated = "".join(lines)
    with suppress(ValueError):
        actual = tomllib.loads(updated)
        if actual == expected and list(actual["stale"]["paths"]) == list(entries):
            return ((BOM if content.startswith(BOM.encode()) else "") + updated).encode()
    raise EditError("cannot edit `stale.paths`; write it as a `[stale.paths]` table with one pattern on each line")


def _quote(text: str) -> str:
    # JSON allows an unescaped DEL character; TOML does not.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
