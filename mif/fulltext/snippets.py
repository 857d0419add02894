"""Build the snippet of a hit, and find the line of its match in the file."""

from collections.abc import Set as AbstractSet
from contextlib import suppress
from itertools import islice

from mif.fulltext.analysis import WordMatch, find_word_matches
from mif.fulltext.documents import BODY_FIELD, TITLE_FIELD, SearchDocument
from mif.fulltext.scoring import MatchLocation
from mif.model.concept import find_frontmatter_bounds
from mif.syntax.errors import ReadFault

_SNIPPET_LENGTH = 200
# The number of characters that a truncated snippet keeps before its first match.
_CONTEXT_LENGTH = 40
# Enough of the body to fill a snippet after whitespace is collapsed.
_BODY_PREVIEW_LENGTH = 4 * _SNIPPET_LENGTH
_MAX_MATCHES = 2000
_MAX_MATCHES_PER_WINDOW = _SNIPPET_LENGTH // 4
_VALUE_PREFIX_LENGTH = 40
_ELLIPSIS = "…"

type _Span = tuple[int, int]


def build_snippet(
    document: SearchDocument, location: MatchLocation, query_words: AbstractSet[str]
) -> tuple[str, list[_Span]]:
    """Return the snippet at `location`, and the spans of `query_words` in the snippet."""
    text = " ".join(_select_text(document, location).split())
    matches = list(islice(find_word_matches(text, query_words), _MAX_MATCHES))
    start, end = _select_window(text, matches)
    prefix = _ELLIPSIS if start > 0 else ""
    suffix = _ELLIPSIS if end < len(text) else ""
    shift = len(prefix) - start
    highlights = [
        (max(match_start, start) + shift, min(match_end, end) + shift)
        for match_start, match_end, _ in matches
        if match_start < end and match_end > start
    ]
    return prefix + text[start:end] + suffix, _merge_spans(highlights)


def find_line_number(
    content: bytes | ReadFault, document: SearchDocument, location: MatchLocation, query_words: AbstractSet[str]
) -> int:
    """Return the one-based line of `location` in the file `content`, at most the last line.

    The index cannot store line numbers, because recording a use adds frontmatter lines without changing the document.
    """
    text = "" if isinstance(content, ReadFault) else content.decode("utf-8-sig", errors="replace")
    if location.field == BODY_FIELD:
        body_start = 0
        with suppress(ReadFault):
            body_start = find_frontmatter_bounds(text)[2]
        return min(text.count("\n", 0, body_start) + location.line, text.rstrip().count("\n")) + 1

    value = document.texts[location.field].split("\n")[location.line]
    offset = text.find(value.strip()[:_VALUE_PREFIX_LENGTH])
    if offset < 0:
        # YAML may fold or escape the value, so search for its first matching word instead.
        offset = next((text.find(value[start:end]) for start, end, _ in find_word_matches(value, query_words)), 0)
    return text.count("\n", 0, max(offset, 0)) + 1


def _select_text(document: SearchDocument, location: MatchLocation) -> str:
    """Return the text at `location`. For a match in the title, but not an alias, return the start of the concept."""
    if location.field == TITLE_FIELD and location.line <= document.title.count("\n"):
        return document.summary or document.texts[BODY_FIELD].lstrip()[:_BODY_PREVIEW_LENGTH] or document.title
    lines = document.texts[location.field].split("\n")
    if location.field == BODY_FIELD:
        return _join_wrapped_lines(lines, location.line)
    return lines[location.line]


def _join_wrapped_lines(lines: list[str], line_index: int) -> str:
    """Return the line at `line_index` joined with adjacent lines of its paragraph, since a sentence may be wrapped."""
    start = line_index
    if start > 0 and lines[start - 1].strip() and lines[line_index].lstrip()[:1].islower():
        start -= 1
    end = line_index + 1
    length = len(lines[line_index])
    while end < len(lines) and lines[end].strip() and length < _SNIPPET_LENGTH:
        length += len(lines[end])
        end += 1
    return " ".join(lines[start:end])


def _select_window(text: str, matches: list[WordMatch]) -> _Span:
    """Return the snippet-sized span of `text` with the most distinct matches, aligned to spaces where possible."""
    if len(text) <= _SNIPPET_LENGTH:
        return 0, len(text)

    def count_distinct_words(first_index: int) -> int:
        window_end = matches[first_index][0] + _SNIPPET_LENGTH - _CONTEXT_LENGTH
        window_matches = matches[first_index : first_index + _MAX_MATCHES_PER_WINDOW]
        return len({word for _, match_end, word in window_matches if match_end < window_end})

    anchor = 0
    if matches:
        anchor, _, _ = matches[max(range(len(matches)), key=count_distinct_words)]
    start = max(0, min(anchor - _CONTEXT_LENGTH, len(text) - _SNIPPET_LENGTH))
    end = start + _SNIPPET_LENGTH
    if start > 0:
        first_space = text.find(" ", start - 1, anchor)
        if first_space >= 0:
            start = first_space + 1
    if end < len(text):
        last_space = text.rfind(" ", end - _CONTEXT_LENGTH, end + 1)
        if last_space > anchor:
            end = last_space
    return start, end


def _merge_spans(spans: list[_Span]) -> list[_Span]:
    """Sort `spans`, and merge those that overlap or are adjacent."""
    merged: list[_Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            previous_start, previous_end = merged[-1]
            merged[-1] = (previous_start, max(end, previous_end))
        else:
            merged.append((start, end))
    return merged
