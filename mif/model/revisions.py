"""Measures how much the body of a page changed between two versions.

Frontmatter, review comments, white space and link destinations are ignored. The functions work on bytes and use no
Markdown parser, because they run on every version of every page in a repository's history.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from operator import indexOf, ne
from typing import Literal

# none: the bodies are equivalent. small: a few words differ, such as after a search and replace. large: anything else.
ChangeSize = Literal["none", "small", "large"]

# A small change adds and removes at most this many distinct words, and changes the word count by at most the second.
_MAX_SMALL_CHANGE_WORDS = 30
_MAX_SMALL_LENGTH_CHANGE_WORDS = 60
_SAMPLE_LINE_COUNT = 5
_UTF8_BOM = b"\xef\xbb\xbf"
_FRONTMATTER = re.compile(rb"(---|\+\+\+)[ \t]*\r?\n(?:[^\n]*\n)*?\1[ \t]*\r?(?:\n|\Z)")
# Each pattern matches a link destination, and starts with a literal so that the search is fast.
_INLINE_DESTINATION = re.compile(rb"\]\((?:[^()\n]|\([^()\n]*+\))*+\)")
_DEFINITION_DESTINATION = re.compile(rb"\]:[ \t]*+\S++(?=[ \t]*+(?:[\"'(][^\n]*)?\r?$)", re.MULTILINE)
_ATTRIBUTE_DESTINATION = re.compile(rb"""=(?:(?<=href=)|(?<=src=))(?:"[^"\n]*+"|'[^'\n]*+')""")
_AUTOLINK_DESTINATION = re.compile(rb"<https?://[^\s<>]*+>")
_LABELED_WIKILINK_DESTINATION = re.compile(rb"\[\[[^\[\]|\n]*+\|")
_REVIEW_COMMENT = re.compile(rb"<!-- last_reviewed: [^<>\n]*+>")
_DESTINATION_REPLACEMENTS = (
    (_INLINE_DESTINATION, b"]()"),
    (_DEFINITION_DESTINATION, b"]:"),
    (_ATTRIBUTE_DESTINATION, b"="),
    (_AUTOLINK_DESTINATION, b"<>"),
    (_LABELED_WIKILINK_DESTINATION, b"[[|"),
)


class PageVersion:
    """One version of a page. Reuse an instance to compare it with both the previous and the next version."""

    def __init__(self, content: bytes) -> None:
        content = content.removeprefix(_UTF8_BOM)
        frontmatter = _FRONTMATTER.match(content)
        self.body = content[frontmatter.end() :] if frontmatter else content

    @cached_property
    def lines(self) -> list[bytes]:
        """The lines of the body."""
        return self.body.split(b"\n")

    @cached_property
    def normalized_body(self) -> bytes:
        """The body without white space and link destinations."""
        return _normalize([self.body])


def is_changed(old: PageVersion, new: PageVersion) -> bool:
    """Return whether the normalized bodies of `old` and `new` differ. This is much faster than `measure_change`."""
    if old.body == new.body:
        return False
    # Normalizing is most of the cost, and the first lines that differ usually prove a change.
    start = _count_equal_lines(old.lines, new.lines)
    old_sample, new_sample = (_normalize(version.lines[start : start + _SAMPLE_LINE_COUNT]) for version in (old, new))
    if not old_sample.startswith(new_sample) and not new_sample.startswith(old_sample):
        return True
    old_lines, new_lines = _trim_equal_lines(old, new)
    return _normalize(old_lines) != _normalize(new_lines)


def measure_change(old: PageVersion, new: PageVersion) -> ChangeSize:
    """Return the size of the change from `old` to `new`."""
    if not is_changed(old, new):
        return "none"
    removed_lines, added_lines = _remove_shared_lines(*_trim_equal_lines(old, new))
    old_words = _split_words(b"\n".join(removed_lines))
    new_words = _split_words(b"\n".join(added_lines))
    if abs(len(old_words) - len(new_words)) > _MAX_SMALL_LENGTH_CHANGE_WORDS:
        return "large"
    return _classify_word_count(len(set(old_words).symmetric_difference(new_words)), old, new)


def _trim_equal_lines(old: PageVersion, new: PageVersion) -> tuple[list[bytes], list[bytes]]:
    """Return the lines of each version that are between their common prefix and their common suffix."""
    prefix_count = _count_equal_lines(old.lines, new.lines)
    old_lines = old.lines[prefix_count:]
    new_lines = new.lines[prefix_count:]
    suffix_count = _count_equal_lines(reversed(old_lines), reversed(new_lines))
    return old_lines[: len(old_lines) - suffix_count], new_lines[: len(new_lines) - suffix_count]


def _remove_shared_lines(old_lines: list[bytes], new_lines: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Return the lines that only the old version has, and those that only the new one has, in any order."""
    if not old_lines or not new_lines:
        return old_lines, new_lines
    old_counts = Counter(old_lines)
    new_counts = Counter(new_lines)
    removed: list[bytes] = []
    added: list[bytes] = []
    for line in {line for line, _ in old_counts.items() ^ new_counts.items()}:
        difference = old_counts.get(line, 0) - new_counts.get(line, 0)
        (removed if difference > 0 else added).extend([line] * abs(difference))
    return removed, added


def _normalize(lines: list[bytes]) -> bytes:
    return b"".join(_split_words(b"\n".join(lines)))


def _count_equal_lines(first: Iterable[bytes], second: Iterable[bytes]) -> int:
    """Return the length of the common prefix of two sequences of lines."""
    return indexOf(chain(map(ne, first, second, strict=False), [True]), True)  # noqa: FBT003


def _classify_word_count(changed_count: int, old: PageVersion, new: PageVersion) -> ChangeSize:
    """Return "small" if `changed_count` distinct words are few, and also less than half of the two versions."""
    if changed_count > _MAX_SMALL_CHANGE_WORDS:
        return "large"
    word_count = sum(len(version.body.split(maxsplit=2 * _MAX_SMALL_CHANGE_WORDS)) for version in (old, new))
    return "small" if 2 * changed_count < word_count else "large"


def _split_words(text: bytes) -> list[bytes]:
    for pattern, replacement in _DESTINATION_REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return _REVIEW_COMMENT.sub(b"", text).split()
