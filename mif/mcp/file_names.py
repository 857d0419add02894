"""Derive safe, portable file names from the titles that an agent supplies."""

import os
import re
from collections.abc import Iterator
from unicodedata import category, normalize

_MAX_TITLE_LENGTH = 200
_MAX_STEM_BYTES = 60
_MAX_NUMBERED_SUFFIX = 9
_RANDOM_SUFFIX_BYTES = 3
# The Unicode major categories of letters, marks and numbers.
_WORD_CATEGORIES = "LMN"
# MIF's reserved files, Windows device names, and the files that agents load as instructions.
_RESERVED_STEM = re.compile(r"index|log|con|prn|aux|nul|(?:com|lpt)[0-9]|agents|claude|gemini|readme|skill")


def is_reserved_name(file_name: str) -> bool:
    """Return whether `file_name` has a special meaning to MIF, Windows or an agent, whatever its extension."""
    return bool(_RESERVED_STEM.fullmatch(file_name.partition(".")[0].lower()))


def generate_file_names(title: str) -> Iterator[str]:
    """Yield an endless sequence of file names for `title`: the plain one, numbered ones, then random ones."""
    stem = _slugify_title(title)
    if not is_reserved_name(stem):
        yield f"{stem}.md"
    for number in range(2, _MAX_NUMBERED_SUFFIX + 1):
        yield f"{stem}-{number}.md"
    while True:
        yield f"{stem}-{os.urandom(_RANDOM_SUFFIX_BYTES).hex()}.md"


def _slugify_title(title: str) -> str:
    """Return a non-empty stem of letters, digits and hyphens, in lowercase and NFC."""
    text = normalize("NFKC", title[:_MAX_TITLE_LENGTH]).lower()
    text = "".join(character if category(character)[0] in _WORD_CATEGORIES else " " for character in text)
    slug = "-".join(text.split())
    stem = normalize("NFC", slug).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    if stem != slug and "-" in stem:
        stem = stem.rpartition("-")[0]  # Drop the last word, which may be truncated.
    return stem or "note"
