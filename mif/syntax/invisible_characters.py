"""Detects non-ASCII spaces and invisible characters in the positions where they change the structure of YAML.

YAML treats them as text. A key that is indented with a no-break space is therefore valid, but is another key, in
another mapping, than it appears to be. Inside values, quoted keys and comments they are ordinary content.
"""

import re
lazy import unicodedata

from mif.syntax.errors import ReadFault
from mif.syntax.text import find_lf_line_start
lazy from mif.syntax.yaml_tree import YamlTree

# The contents of character classes: Unicode's non-ASCII white space and blank glyphs, and its default-ignorables.
_SPACES = "\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000\u3164\uffa0"
_ZERO_WIDTH = "\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e007f"
_INVISIBLE = _SPACES + _ZERO_WIDTH
_ASCII_BYTES = bytes(range(128))

# The patterns are compiled on first use, by `re`'s cache, because most runs need none of them.
_ANY_INVISIBLE = f"[{_INVISIBLE}]"
# At either end of a key, or zero-width between ASCII characters. Persian and emoji need joiners inside a key.
_INVISIBLE_IN_KEY = rf"\A[{_INVISIBLE}]|[{_INVISIBLE}]\Z|(?<=[ -~])[{_ZERO_WIDTH}]++(?=[ -~])"
_KEY_SEPARATOR = r"[ \t]*:"
# Matches from the start of a line to the character. Prose that continues a value may be indented with any space.
_INVISIBLE_IN_LINE = (
    rf"(?m)^[ \t]*+(?:- +)*+(?:"
    rf"(?=[{_INVISIBLE}][{_INVISIBLE} \t]*+(?:\r?$|[-#]|[^:\n]*+:(?:[{_INVISIBLE}\s]|$)))"  # In the indentation.
    rf"|-++(?=[{_INVISIBLE}])"  # After the dash of a list item, or after a delimiter.
    rf"|[A-Za-z_][A-Za-z0-9_-]*+:(?=[{_INVISIBLE}])"  # After the colon of a key.
    rf")"
)


def has_invisible_character(text: str) -> bool:
    """Return whether `text` contains a non-ASCII space or an invisible character."""
    if text.isascii():
        return False
    # Deleting the ASCII bytes first is several times faster than searching the whole text.
    non_ascii_text = text.encode(errors="ignore").translate(None, _ASCII_BYTES).decode()
    return re.search(_ANY_INVISIBLE, non_ascii_text) is not None


def needs_quotes_for_invisible_character(text: str) -> bool:
    """Return whether `reject_invisible_syntax` could reject `text` as an unquoted key or list item."""
    return has_invisible_character(text) and bool(
        re.search(_INVISIBLE_IN_KEY, text) or re.match(_INVISIBLE_IN_LINE, text)
    )


def reject_invisible_syntax(tree: YamlTree) -> None:
    """Raise `ReadFault` for the first invisible character that is in indentation, or around a key or an indicator."""
    text = tree.text
    if "\n\ufeff" in text:  # The parser skips a byte order mark there, but counts it as indentation.
        raise _build_fault(text, text.index("\n\ufeff") + 1, tree.offset)
    key_pattern = re.compile(_INVISIBLE_IN_KEY)
    separator_pattern = re.compile(_KEY_SEPARATOR)
    line_offsets = {match.end() for match in re.finditer(_INVISIBLE_IN_LINE, text)}
    # YAML reads such a character as part of an unquoted scalar, unless it is in a comment or in another scalar.
    for node in tree.plain_scalars:
        start = node.start - tree.offset
        end = node.end - tree.offset
        offsets = line_offsets.intersection(range(start, end))
        if separator_pattern.match(text, end) and (match := key_pattern.search(text[start:end])):
            offsets.add(start + match.start())
        if offsets:
            raise _build_fault(text, min(offsets), tree.offset)


def diagnose_invisible_syntax(text: str, offset: int, error: ReadFault) -> ReadFault | None:
    """Return an error that names the invisible character that caused the syntax `error`, or None if there is none.

    `text` is the YAML, which starts at `offset` in its file. The parser fails on the character's line or on the next.
    """
    if error.rule != "frontmatter-invalid" or not has_invisible_character(text):
        return None
    line_start = find_lf_line_start(text, error.start - offset)
    previous_line_start = find_lf_line_start(text, max(line_start - 1, 0))
    match = re.compile(_INVISIBLE_IN_LINE).search(text, previous_line_start)
    return _build_fault(text, match.end(), offset) if match and match.start() <= line_start else None


def _build_fault(text: str, index: int, offset: int) -> ReadFault:
    """Return the error for the character `text[index]`. `text` starts at `offset` in its file."""
    character = text[index]
    description = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    remedy = "remove it" if re.match(f"[{_ZERO_WIDTH}]", character) else "replace it with an ASCII space"
    message = f"{description} is not white space in YAML, and changes the key or nesting of this line; {remedy}"
    return ReadFault("frontmatter-invalid", message, offset + index, offset + index + 1)
