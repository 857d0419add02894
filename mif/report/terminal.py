"""Terminal formatting: colors, bars, tables and sizes.

All text that comes from a bundle must pass through `sanitize_text` before it is printed.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence

_SGR_CODES = {
    "bold": "1",
    "dim": "2",
    "error": "1;31",
    "warning": "1;33",
    "info": "36",
    "good": "32",
    "bad": "31",
    "fair": "33",
}
# These two patterns are rarely needed, so they are left to the cache of `re` instead of being compiled at start-up.
# Control characters, line separators, bidirectional overrides, surrogates and noncharacters.
_UNSAFE_CHARACTER_PATTERN = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_SGR_SEQUENCE_PATTERN = "\x1b.*?m"
_PARTIAL_BLOCKS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")
_MAX_COLUMN_WIDTH = 120
_KIB = 1024
_MIB = 1024 * 1024


class TerminalStyle:
    """Applies a named style to text, or returns the text unchanged if color is disabled."""

    def __init__(self, *, use_color: bool = False) -> None:
        self.use_color = use_color

    def __call__(self, text: str, style_name: str) -> str:
        if not self.use_color or not text:
            return text
        return f"\x1b[{_SGR_CODES[style_name]}m{text}\x1b[0m"


def sanitize_text(text: str) -> str:
    """Replace each tab with a space and each other unsafe character with U+FFFD. The length is preserved."""
    if text.isprintable():
        return text
    return re.sub(_UNSAFE_CHARACTER_PATTERN, "\ufffd", text.replace("\t", " "))


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    width = 0
    for character in text:
        if not unicodedata.combining(character):
            width += 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
    return width


def format_bar(fraction: float, width: int = 10) -> str:
    """Return a bar of `width` columns that is filled to `fraction`, in steps of an eighth of a column."""
    full_blocks, eighths = divmod(round(fraction * width * 8), 8)
    return ("█" * full_blocks + _PARTIAL_BLOCKS[eighths]).ljust(width)


def format_size(byte_count: int) -> str:
    """Return `byte_count` in B, KiB or MiB."""
    if byte_count < _KIB:
        return f"{byte_count:,} B"
    if byte_count < _MIB:
        return f"{byte_count / _KIB:,.1f} KiB"
    return f"{byte_count / _MIB:,.1f} MiB"


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], style: TerminalStyle, right_aligned: Collection[int] = ()
) -> list[str]:
    """Return the lines of a table. Cells must be sanitized already, and may be styled.

    `right_aligned` holds column indexes. A `header` of empty strings is omitted.
    """
    columns: list[Sequence[str]] = list(zip(header, *rows, strict=True))
    for index, column in enumerate(columns):
        is_last = index == len(columns) - 1
        if index in right_aligned or not is_last:
            columns[index] = _pad_column(column, align_right=index in right_aligned)
    header_line, *row_lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if not any(header):
        return row_lines
    return [style(header_line, "bold"), *row_lines]


def _pad_column(cells: Sequence[str], *, align_right: bool) -> list[str]:
    """Pad `cells` to a common width. Each distinct cell is measured once, because long tables repeat most values."""
    widths = {}
    for cell in set(cells):
        unstyled = re.sub(_SGR_SEQUENCE_PATTERN, "", cell) if "\x1b" in cell else cell
        widths[cell] = get_display_width(unstyled)
    column_width = min(max(widths.values()), _MAX_COLUMN_WIDTH)
    if align_right:
        padded = {cell: " " * (column_width - width) + cell for cell, width in widths.items()}
    else:
        padded = {cell: cell + " " * (column_width - width) for cell, width in widths.items()}
    return [padded[cell] for cell in cells]
