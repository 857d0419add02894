"""Merges the text of three frontmatter blocks key by key.

Git reports a conflict where two changes touch adjacent lines. Here each entry of a block mapping is merged by itself,
and so are the comments above it, so only changes to one entry can conflict. No text is reformatted.
"""

from typing import NamedTuple

from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.sharing.text import MergedText, Versions, merge_text
from mif.syntax.text import find_lf_line_start
from mif.syntax.yaml_tree import YamlNode, find_yaml_comments


class _Entry(NamedTuple):
    """The whole lines `text[start:end]`, which contain the value `node`. An absent entry has no `node`."""

    text: str = ""
    start: int = 0
    end: int = 0
    node: YamlNode | None = None
    leading_lines: str = ""  # The comments and blank lines between the previous entry and this one.

    @property
    def source(self) -> str:
        return self.text[self.start : self.end]


class _Mapping(NamedTuple):
    """A block mapping: the lines up to its first key, its entries, and the lines after its last value."""

    header: str
    entries: dict[str, _Entry]
    trailer: str
    column: int | None  # None if the mapping is absent.


_ABSENT_ENTRY = _Entry()


def merge_frontmatter(concepts: Versions[Concept]) -> MergedText:
    """Merge the text of `concepts` up to their bodies, without the BOM. Raises `ReadFault` and `GitError`."""
    texts = Versions(*(concept.text[: concept.body_start] for concept in concepts))
    if not texts.is_divergent:
        return _merge_strings(texts)
    return _merge_entry(Versions(*(_Entry(item.text, 0, item.body_start, item.tree.root) for item in concepts)))


def _merge_entry(entries: Versions[_Entry]) -> MergedText:
    sources = Versions(*(entry.source for entry in entries))
    if not sources.is_divergent:
        return _merge_strings(sources)
    base, ours, theirs = map(_split_mapping, entries)
    # If one side removed the mapping that the other changed, the conflict includes all of it.
    if (
        base
        and ours
        and theirs
        and ours.entries
        and ours.column == theirs.column
        and base.column in (None, ours.column)
    ):
        return _merge_mapping(Versions(base, ours, theirs))
    if _is_equivalent(entries.theirs, entries.base) or _is_equivalent(entries.theirs, entries.ours):
        return MergedText(sources.ours.encode())
    if _is_equivalent(entries.ours, entries.base):
        return MergedText(sources.theirs.encode())
    return _merge_strings(sources)


def _merge_mapping(mappings: Versions[_Mapping]) -> MergedText:
    parts = [_merge_strings(Versions(*(mapping.header for mapping in mappings)))]
    for key in _merge_key_order(Versions(*(list(mapping.entries) for mapping in mappings))):
        entries = Versions(*(mapping.entries.get(key, _ABSENT_ENTRY) for mapping in mappings))
        parts.append(_merge_strings(Versions(*(entry.leading_lines for entry in entries))))
        parts.append(_merge_entry(entries))
    parts.append(_merge_strings(Versions(*(mapping.trailer for mapping in mappings))))
    return MergedText(b"".join(part.content for part in parts), any(part.has_conflict for part in parts))


def _merge_key_order(keys: Versions[list[str]]) -> list[str]:
    """Return the keys of both sides, in the order of the side that reordered them, by default `ours`."""
    common_keys = set(keys.base) & set(keys.ours)
    is_reordered = [key for key in keys.ours if key in common_keys] != [key for key in keys.base if key in common_keys]
    primary, secondary = (keys.ours, keys.theirs) if is_reordered else (keys.theirs, keys.ours)
    # A key that only `secondary` has follows its predecessor there.
    successors: dict[str | None, list[str]] = {key: [] for key in (None, *primary)}
    predecessor = None
    for key in secondary:
        if key in successors:
            predecessor = key
        else:
            successors[predecessor].append(key)
    return [*successors[None], *(key for primary_key in primary for key in (primary_key, *successors[primary_key]))]


def _split_mapping(entry: _Entry) -> _Mapping | None:
    """Return the parts of `entry`, or None if its value is not a block mapping with each key at the start of a line."""
    text, start, end, node, _ = entry
    if node is None:
        return _Mapping("", {}, "", None)
    if not node.entries or node.is_flow or node.is_alias:
        return None
    first_key, _ = next(iter(node.entries.values()))
    header_end = find_lf_line_start(text, first_key.start)
    offset = header_end
    entries = {}
    for name, (key, value) in node.entries.items():
        line_start = find_lf_line_start(text, key.start)
        line_end = text.find("\n", value.end, end) + 1
        if line_start < max(offset, start) or not line_end or text[line_start : key.start].strip(" "):
            return None
        entries[name] = _Entry(text, line_start, line_end, value, text[offset:line_start])
        offset = line_end
    return _Mapping(text[start:header_end], entries, text[offset:end], first_key.start - header_end)


def _is_equivalent(left: _Entry, right: _Entry) -> bool:
    """Return whether two entries differ only in YAML style."""
    if left.node is None or right.node is None or not is_json_equal(left.node.value, right.node.value):
        return False
    left_comments = find_yaml_comments(left.text, [left.node], left.start, left.end)
    right_comments = find_yaml_comments(right.text, [right.node], right.start, right.end)
    return [comment for _, comment in left_comments] == [comment for _, comment in right_comments]


def _merge_strings(texts: Versions[str]) -> MergedText:
    return merge_text(Versions(*(text.encode() for text in texts)))
