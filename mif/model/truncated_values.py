"""Finds unquoted values that YAML truncates at ` #`, where the author did not intend a comment.

In `title: Fix for ticket #41`, for example, `#41` is a comment.
"""

import re

from msgspec import Struct

from mif.model.concept import Concept
from mif.syntax.data import KeyPath
from mif.syntax.errors import ReadFault
lazy from mif.syntax.yaml_tree import YamlNode

# An intended comment has whitespace or `mif:` after its `#`. Prose does not: `ticket #41`, `#000`, `#ops`.
TRAILING_COMMENT_PATTERN = re.compile(r"(?<![ \t])[ \t]++#(?:#*+\s|#*+$|mif:)")
_ACCIDENTAL_COMMENT = re.compile(r"[ \t]#(?!mif:)[^\s#]")
_ACCIDENTAL_COMMENT_LOOKAHEAD = 6
_PROSE_KEYS = ("title", "summary", "description", "tags")


class TruncatedValue(Struct):
    """A truncated value. `full_value` is the intended text, from `start` to `end`, with the `#` at `hash_offset`."""

    key_path: KeyPath
    start: int
    hash_offset: int
    end: int
    full_value: str


def find_truncated_values(concept: Concept) -> list[TruncatedValue]:
    """Return the truncated values of the top-level keys that contain prose, and of their block list items."""
    if concept.fault or "#" not in concept.yaml or not _ACCIDENTAL_COMMENT.search(concept.yaml):
        return []
    try:
        entries = concept.tree.root.entries or {}
    except ReadFault:
        return []
    candidates: list[tuple[KeyPath, YamlNode]] = []
    for key in _PROSE_KEYS:
        if key not in entries:
            continue
        _, value_node = entries[key]
        if value_node.is_flow:
            continue
        if value_node.items is None:
            candidates.append(((key,), value_node))
        else:
            candidates += [((key, index), item) for index, item in enumerate(value_node.items)]
    results = (_detect_truncation(concept.text, key_path, node) for key_path, node in candidates)
    return [result for result in results if result is not None]


def _detect_truncation(text: str, key_path: KeyPath, node: YamlNode) -> TruncatedValue | None:
    """Return the truncation if `node` is an unquoted scalar that an accidental comment follows, else None."""
    if node.style or node.height or node.is_alias:
        return None
    line_rest = text[node.end : text.index("\n", node.end)].rstrip()
    padding = len(line_rest) - len(line_rest.lstrip())
    if not line_rest.startswith("#", padding):
        return None
    if not _ACCIDENTAL_COMMENT.search(line_rest, max(padding - 1, 0), padding + _ACCIDENTAL_COMMENT_LOOKAHEAD):
        return None
    dropped_text = TRAILING_COMMENT_PATTERN.split(line_rest, maxsplit=1)[0]
    if not dropped_text.strip():
        return None
    kept_text = node.value if type(node.value) is str else text[node.start : node.end]
    hash_offset = node.end + padding
    return TruncatedValue(
        key_path=key_path,
        start=node.start if kept_text else hash_offset,
        hash_offset=hash_offset,
        end=node.end + len(dropped_text),
        full_value=(kept_text + dropped_text).strip(),
    )
