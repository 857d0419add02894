"""Convert between character offsets and LSP positions.

In LSP, a line ends in LF, CRLF or CR, and a column counts code units of the negotiated position encoding.
"""

import re
from bisect import bisect_right
from functools import cached_property

from lsprotocol import types

from mif.edit.diff import compute_text_edits
from mif.results import TextEdit
from mif.syntax.source import BOM, SourceFile, compute_line_starts

_LONE_CR = re.compile(r"\r(?!\n)")
# Position encoding -> (Python codec, bytes per code unit).
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_MAX_BYTES_PER_CHARACTER = 4

type Span = tuple[int, int]


class DocumentText:
    """The immutable text of a document.

    An offset counts characters and excludes the BOM, as in `SourceFile`. An index refers to `content` and includes it.
    """

    def __init__(self, content: str, encoding: str) -> None:
        self.content = content
        self.encoding = encoding
        self._codec, self._bytes_per_unit = _CODECS[encoding]
        self._bom_length = int(content.startswith(BOM))

    def get_offset(self, position: types.Position) -> int:
        """Return the offset of `position`."""
        return max(self._get_index(position) - self._bom_length, 0)

    def get_position(self, offset: int) -> types.Position:
        """Return the position of `offset`, clamped to the end of the text."""
        index = min(offset + self._bom_length, len(self.content))
        line = bisect_right(self._line_starts, index) - 1
        line_start = self._line_starts[line]
        if self.content.isascii():
            return types.Position(line, index - line_start)
        return types.Position(line, len(self._encode(line_start, index)) // self._bytes_per_unit)

    def get_range(self, start: int, end: int) -> types.Range:
        """Return the range between the offsets `start` and `end`."""
        return types.Range(self.get_position(start), self.get_position(end))

    def build_edit(self, start: int, end: int, new_text: str) -> types.TextEdit:
        """Return an edit that replaces the text between the offsets `start` and `end`."""
        return types.TextEdit(self.get_range(start, end), new_text)

    def compute_edits(self, old: SourceFile, new: SourceFile) -> list[types.TextEdit]:
        """Return the minimal edits that turn `old`, which must have this text, into `new`."""
        return self.convert_edits(old, compute_text_edits(old, new))

    def convert_edits(self, source: SourceFile, edits: list[TextEdit]) -> list[types.TextEdit]:
        """Convert `edits`, which use the lines and columns of `source`, to LSP edits."""
        return [
            self.build_edit(
                source.get_offset(edit.line, edit.column), source.get_offset(edit.end_line, edit.end_column), edit.text
            )
            for edit in edits
        ]

    def apply_change(self, change: types.TextDocumentContentChangeEvent) -> DocumentText:
        """Return a new text with the full or incremental `change` applied."""
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return DocumentText(change.text, self.encoding)
        start, end = sorted(map(self._get_index, (change.range.start, change.range.end)))
        return DocumentText(self.content[:start] + change.text + self.content[end:], self.encoding)

    @cached_property
    def _line_starts(self) -> list[int]:
        return compute_line_starts(_LONE_CR.sub("\n", self.content))

    def _encode(self, start: int, end: int) -> bytes:
        return self.content[start:end].encode(self._codec, "surrogatepass")

    def _get_index(self, position: types.Position) -> int:
        """Return the index of `position`, rounded down if it is past the end of its line or inside a character."""
        if position.line >= len(self._line_starts) - 1:
            return len(self.content)
        line_start = self._line_starts[position.line]
        line_end = self._line_starts[position.line + 1] - 1
        if self.content.endswith("\r", line_start, line_end):
            line_end -= 1
        encoded = self._encode(line_start, min(line_end, line_start + position.character))
        encoded = encoded[: position.character * self._bytes_per_unit]
        for dropped_bytes in range(0, _MAX_BYTES_PER_CHARACTER, self._bytes_per_unit):
            try:
                prefix = encoded[: len(encoded) - dropped_bytes].decode(self._codec, "surrogatepass")
            except UnicodeDecodeError:
                continue
            # A lone surrogate in the text counts as a character; half of a split surrogate pair does not.
            if self.content.startswith(prefix, line_start):
                return line_start + len(prefix)
        return line_start
