"""Describes a change to a file as minimal text edits or as a unified diff.

difflib is quadratic in the number of changes, so long texts are first split at unique lines, as in patience diff.
"""

import difflib
import re
from bisect import bisect_left
from collections import Counter
from itertools import accumulate

from mif.results import TextEdit
from mif.syntax.source import SourceFile
from mif.syntax.text import get_common_prefix

# The largest product of two line counts that is passed to difflib.
_MAX_LINE_PAIRS = 100_000
_NO_NEWLINE_MARKER = "\n\\ No newline at end of file\n"

# The indexes of one line in the old text and in the new text.
type _LinePair = tuple[int, int]


class _PatienceMatcher(difflib.SequenceMatcher[str]):
    """A `SequenceMatcher` that splits long texts at unique lines and matches the segments separately."""

    def __init__(self, old_lines: list[str], new_lines: list[str]) -> None:
        super().__init__(None, old_lines, new_lines)
        self._old_lines = old_lines
        self._new_lines = new_lines

    def get_matching_blocks(self) -> list[difflib.Match]:
        """Return the runs of equal lines, followed by the empty sentinel block that difflib expects."""
        blocks: list[difflib.Match] = []
        for old_index, new_index in _match_lines(self._old_lines, self._new_lines):
            last = blocks[-1] if blocks else None
            if last and last.a + last.size == old_index and last.b + last.size == new_index:
                blocks[-1] = difflib.Match(last.a, last.b, last.size + 1)
            else:
                blocks.append(difflib.Match(old_index, new_index, 1))
        return [*blocks, difflib.Match(len(self._old_lines), len(self._new_lines), 0)]


def compute_text_edits(old: SourceFile, new: SourceFile) -> list[TextEdit]:
    """Return sorted, non-overlapping edits that turn `old` into `new`, each trimmed to the differing characters."""
    old_lines = _split_lines(old.text)
    new_lines = _split_lines(new.text)
    line_offsets = [0, *accumulate(map(len, old_lines))]
    edits = []
    for tag, old_start, old_end, new_start, new_end in _PatienceMatcher(old_lines, new_lines).get_opcodes():
        if tag == "equal":
            continue
        removed = "".join(old_lines[old_start:old_end])
        inserted = "".join(new_lines[new_start:new_end])
        prefix_length, suffix_length = _measure_common_affixes(removed, inserted)
        start = old.get_position(line_offsets[old_start] + prefix_length)
        end = old.get_position(line_offsets[old_end] - suffix_length)
        edits.append(TextEdit(*start, *end, inserted[prefix_length : len(inserted) - suffix_length]))
    return edits


def format_unified_diff(path: str, old: bytes, new: bytes) -> str:
    """Return a unified diff from `old` to `new`, or an empty string if they are equal."""
    old_lines = _split_lines(old.decode())
    new_lines = _split_lines(new.decode())
    lines = []
    for hunk in _PatienceMatcher(old_lines, new_lines).get_grouped_opcodes():
        _, old_hunk_start, _, new_hunk_start, _ = hunk[0]
        _, _, old_hunk_end, _, new_hunk_end = hunk[-1]
        old_range = _format_range(old_hunk_start, old_hunk_end)
        new_range = _format_range(new_hunk_start, new_hunk_end)
        lines.append(f"@@ -{old_range} +{new_range} @@\n")
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                lines += [" " + line for line in old_lines[old_start:old_end]]
            else:
                lines += ["-" + line for line in old_lines[old_start:old_end]]
                lines += ["+" + line for line in new_lines[new_start:new_end]]
    if not lines:
        return ""
    header = f"--- a/{path}\n+++ b/{path}\n"
    return header + "".join(line if line.endswith("\n") else line + _NO_NEWLINE_MARKER for line in lines)


def _split_lines(text: str) -> list[str]:
    """Split `text` after each LF. `str.splitlines` would also split at other characters."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _format_range(start: int, end: int) -> str:
    """Format the zero-based line range `start:end` for a hunk header."""
    length = end - start
    if length == 1:
        return str(start + 1)
    return f"{start + 1 if length else start},{length}"


def _measure_common_affixes(removed: str, inserted: str) -> tuple[int, int]:
    """Return the lengths of the common prefix and the common suffix, neither of which may split a CRLF."""
    prefix_length = len(get_common_prefix(removed, inserted).removesuffix("\r"))
    reversed_suffix = get_common_prefix(removed[prefix_length:][::-1], inserted[prefix_length:][::-1])
    suffix_length = len(reversed_suffix)
    if reversed_suffix.endswith("\n") and removed[:-suffix_length].endswith("\r"):
        suffix_length -= 1
    return prefix_length, suffix_length


def _match_lines(old_lines: list[str], new_lines: list[str]) -> list[_LinePair]:
    """Return the pairs of unchanged lines, in order."""
    is_long = len(old_lines) * len(new_lines) > _MAX_LINE_PAIRS
    split_points = _match_unique_lines(old_lines, new_lines) if is_long else []
    pairs = []
    old_start = 0
    new_start = 0
    for old_end, new_end in (*split_points, (len(old_lines), len(new_lines))):
        if old_start < old_end and new_start < new_end:
            segment_pairs = _match_segment(old_lines[old_start:old_end], new_lines[new_start:new_end])
            pairs += [(old_start + old_index, new_start + new_index) for old_index, new_index in segment_pairs]
        pairs.append((old_end, new_end))
        old_start = old_end + 1
        new_start = new_end + 1
    return pairs[:-1]  # The last pair is the end of both texts.


def _match_unique_lines(old_lines: list[str], new_lines: list[str]) -> list[_LinePair]:
    """Return the longest common subsequence of the lines that occur exactly once in each text."""
    counts = Counter(old_lines) + Counter(new_lines)
    new_indexes = {line: index for index, line in enumerate(new_lines)}
    pairs = [
        (index, new_indexes[line]) for index, line in enumerate(old_lines) if counts[line] == 2 and line in new_indexes
    ]
    # Patience sorting: `pile_tops[n]` is the smallest new index that ends an increasing subsequence of length n + 1.
    pile_tops: list[int] = []
    pile_indexes = []
    for _, new_index in pairs:
        pile_index = bisect_left(pile_tops, new_index)
        pile_tops[pile_index : pile_index + 1] = [new_index]
        pile_indexes.append(pile_index)
    subsequence: list[_LinePair] = []
    for pair, pile_index in zip(reversed(pairs), reversed(pile_indexes), strict=True):
        if pile_index == len(pile_tops) - 1 - len(subsequence):
            subsequence.append(pair)
    return subsequence[::-1]


def _match_segment(old_lines: list[str], new_lines: list[str]) -> list[_LinePair]:
    """Return the pairs of unchanged lines in a segment between two split points."""
    if len(old_lines) * len(new_lines) <= _MAX_LINE_PAIRS:
        blocks = difflib.SequenceMatcher(None, old_lines, new_lines).get_matching_blocks()
        return [(block.a + offset, block.b + offset) for block in blocks for offset in range(block.size)]
    # Too long for difflib: align the lines from the start up to the first difference, and the rest from the end.
    min_length = min(len(old_lines), len(new_lines))
    shift = len(new_lines) - len(old_lines)
    prefix_length = next((index for index in range(min_length) if old_lines[index] != new_lines[index]), min_length)
    remaining_indexes = range(len(old_lines) - min_length + prefix_length, len(old_lines))
    pairs = [(index, index) for index in range(prefix_length)]
    pairs += [(index, index + shift) for index in remaining_indexes if old_lines[index] == new_lines[index + shift]]
    return pairs
