"""Text utilities: fast pattern matching, line starts and sets of spans."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate

lazy import jsonschema_rs

# Includes the bidirectional overrides and isolates. It is rarely needed, so it is left to the cache of `re`.
CONTROL_CHARACTER_PATTERN = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


class SpanSet:
    """A set of offsets, built from half-open spans that may overlap."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        sorted_spans = sorted(spans)
        self._starts = [start for start, _ in sorted_spans]
        # For each span, the greatest end among that span and all earlier ones.
        self._max_ends = list(accumulate((end for _, end in sorted_spans), max))

    def __contains__(self, offset: int) -> bool:
        index = bisect_right(self._starts, offset)
        return index > 0 and offset < self._max_ends[index - 1]


@cache
def compile_matcher(pattern: str) -> Callable[[str], bool]:
    """Return a function that tests whether a text contains `pattern`, written in the syntax of Rust's regex crate.

    jsonschema-rs includes that engine. It scans about ten times as fast as `re`, and never backtracks.
    """
    options = jsonschema_rs.RegexOptions(syntax="engine")
    return jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options).is_valid


def encode_lower_case(text: str) -> bytes:
    """Return `text` as UTF-8 with ASCII letters in lower case. On non-ASCII text this is much faster than `lower`."""
    return text.encode(errors="replace").lower()


def find_lf_line_start(text: str, offset: int) -> int:
    """Return the start of the line that contains `offset`. Only LF ends a line; a bare CR does not."""
    return text.rfind("\n", 0, offset) + 1


def get_common_prefix(first: str, second: str) -> str:
    """Return the longest string that both arguments start with."""
    for index, (first_character, second_character) in enumerate(zip(first, second, strict=False)):
        if first_character != second_character:
            return first[:index]
    return first[: len(second)]


def collapse_to_line(text: str) -> str:
    """Return `text`, stripped, with one space in place of each run of white space and control characters."""
    if not text.isprintable():
        text = re.sub(CONTROL_CHARACTER_PATTERN, " ", text)
    return " ".join(text.split())


def convert_newlines(text: str, newline: str) -> str:
    """Return `text` with `newline` in place of each LF and CRLF."""
    return text.replace("\r\n", "\n").replace("\n", newline)
