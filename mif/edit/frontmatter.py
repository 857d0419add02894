"""Translates frontmatter edits into splices that leave all other text, including comments and quoting, unchanged."""

import re
from collections import defaultdict, deque
from typing import Any

from mif.edit.operations import (
    AddKeys,
    AppendItems,
    EditError,
    FrontmatterEdit,
    RemoveKeys,
    RenameKey,
    SetValue,
    Splice,
)
from mif.messages import format_code, quote_key_path
from mif.model.concept import Concept
from mif.model.fingerprint import compute_value_digest
from mif.model.vocabulary import KEY_ORDER
from mif.syntax.data import JsonObject, KeyPath
from mif.syntax.text import find_lf_line_start
from mif.syntax.yaml_emitter import (
    VerbatimValue,
    emit_inline,
    emit_mapping_lines,
    emit_scalar,
    emit_sequence_lines,
    quote_string,
    unwrap_verbatim,
)
from mif.syntax.yaml_tree import YamlNode, find_yaml_comments, get_yaml_1_1_type

_WHITESPACE_AND_COMMENTS = re.compile(r"(?:\s+|#.*)*")
# The anchor and the tag that may precede a value.
_NODE_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_ANCHOR = re.compile(r"[-:\[{,]\s+&\S")
_INDENTATION = re.compile(" *")
# A verbatim date or time, whose quoting decides whether YAML 1.1 reads it as a timestamp.
_TIMESTAMP_TEXT = re.compile(r""" (["']?)\d+[-/][\dTZ:+/ -]+\1""")
_QUOTED_STYLES = ("'", '"')
_BLOCK_SCALAR_STYLES = ("|", ">")

# The key node and the value node of each member of a collection, by key or index. For a list item they are the same.
type _Members = dict[Any, tuple[YamlNode, YamlNode]]


class FrontmatterSplicer:
    """Builds splices for the text of `concept`. All offsets refer to that unmodified text."""

    def __init__(self, concept: Concept) -> None:
        self._concept = concept
        self._text = concept.text
        self._newline = concept.newline

    def build_splices(self, edit: FrontmatterEdit) -> tuple[KeyPath, list[Splice]]:
        """Return the key path of the one node whose text `edit` changes, and the splices that change it."""
        key_path = edit.key_path
        if not isinstance(edit, RemoveKeys | RenameKey) and self._is_new_top_level_key(key_path):
            return (), self._add_top_level_entries(_build_nested_value(edit, 0))
        key, node, depth = self._concept.get_root_node(key_path).find_deepest_node(key_path)
        if depth == 0:
            node = self._concept.tree.root
        if node.is_alias:
            raise EditError(
                f"{quote_key_path(key_path[:depth])} is a YAML alias, and editing it would change other values"
            )
        if not isinstance(edit, RemoveKeys | RenameKey):
            changed_key_path, splice = self._write_value(edit, key, node, depth)
            return changed_key_path, [splice]
        if depth < len(key_path):
            raise EditError(f"{quote_key_path(key_path)} comes from a YAML merge")
        if isinstance(edit, RemoveKeys):
            return key_path, self._remove_members(key, node, edit)
        return (*key_path, edit.old_key), [_rename_key(node, edit)]

    def extract_verbatim(self, key_path: KeyPath) -> VerbatimValue:
        """Return the value at `key_path` with its dedented source text and comments, for insertion elsewhere."""
        text = self._text
        parent = self._find_parent(key_path, len(key_path))
        key, node = _get_entry(parent, str(key_path[-1]))
        if parent.is_flow:
            return VerbatimValue(node.value, " " + emit_inline(node.value, flow=False))
        line_start = find_lf_line_start(self._text, key.start)
        column = key.start - line_start
        value_text = text[text.index(":", key.end) + 1 : self._find_line_end(node.end)]
        first_line, *other_lines = re.split(r"\r?\n", value_text)
        dedented_lines = [line[:column].lstrip(" ") + line[column:] for line in other_lines]
        comment_lines = text[self._find_leading_comments(line_start) : line_start].split("\n")[:-1]
        comments = tuple(line.strip() for line in comment_lines)
        return VerbatimValue(node.value, "\n".join([first_line, *dedented_lines]), comments)

    def _write_value(
        self, edit: SetValue | AddKeys | AppendItems, key: YamlNode | None, node: YamlNode, depth: int
    ) -> tuple[KeyPath, Splice]:
        """Return the changed key path and the splice for `edit`. `node` is at its longest existing prefix, `depth`."""
        existing_key_path = edit.key_path[:depth]
        value = _build_nested_value(edit, depth)
        in_flow = depth > 0 and self._find_parent(edit.key_path, depth).is_flow
        if depth == len(edit.key_path) and isinstance(edit, SetValue):
            return existing_key_path, self._replace_value(key, node, value, in_flow=in_flow)
        if node.value in (None, [], {}):
            if depth == 0 and not node.is_flow:
                offset = self._concept.yaml_end
                return (), (offset, offset, self._newline.join([*emit_mapping_lines(value), ""]))
            return existing_key_path, self._replace_value(key, node, value, in_flow=in_flow or depth == 0)
        if isinstance(edit, AppendItems) and node.items is not None:
            return existing_key_path, self._append_items(node, value)
        return existing_key_path, self._add_entries(node, value)

    def _is_new_top_level_key(self, key_path: KeyPath) -> bool:
        """Return whether `key_path` is empty or starts with a new key, in non-empty block-style frontmatter."""
        data = self._concept.data
        if not data or (key_path and key_path[0] in data):
            return False
        first_key = next(iter(data))
        return not self._concept.get_root_node((first_key,)).is_flow

    def _replace_value(self, key: YamlNode | None, node: YamlNode, value: Any, *, in_flow: bool) -> Splice:
        """Replace `node` with `value`, keeping its quoting style and its anchor where possible."""
        if key and type(value) is list and value and node.items and self._has_movable_items(node):
            return self._replace_block_items(key, node.items, value)
        if key and not in_flow and (type(value) in (dict, list) or node.style in _BLOCK_SCALAR_STYLES or node.height):
            return self._replace_block_value(key, node, value)
        text = emit_inline(value, flow=in_flow)
        if type(value) is VerbatimValue and not in_flow and _TIMESTAMP_TEXT.fullmatch(value.text):
            text = value.text.strip()
        elif type(value) is str and node.style in _QUOTED_STYLES:
            text = quote_string(value, node.style)
        elif type(value) is str and _is_plain_timestamp(node) and get_yaml_1_1_type(value) == "timestamp":
            text = value
        properties = _NODE_PROPERTIES.match(self._text, node.start, node.end)
        anchor = re.search(r"&\S+\s", properties[0]) if properties else None
        if anchor:
            text = anchor[0] + text
        if node.start == node.end:  # An empty value starts directly after the colon.
            text = " " + text
        return node.start, node.end, text

    def _replace_block_value(self, key: YamlNode, node: YamlNode, value: Any) -> Splice:
        """Rewrite everything after `key` in block style. The entry's comments move to its first line."""
        end = self._find_line_end(node.end)
        first_line, *other_lines = emit_mapping_lines({"k": value}, self._get_indentation(key.start))
        comments = "".join(f"  {comment}" for _, comment in find_yaml_comments(self._text, [node], key.end, end))
        return key.end, end, self._newline.join([first_line[first_line.index(":") :] + comments, *other_lines])

    def _has_movable_items(self, sequence: YamlNode) -> bool:
        """Return whether `sequence` is in block style, and has no anchor that must stay before its alias."""
        if sequence.is_flow:
            return False
        return not (self._concept.needs_full_parser and _ANCHOR.search(self._text, sequence.start, sequence.end))

    def _replace_block_items(self, key: YamlNode, items: list[YamlNode], values: list[Any]) -> Splice:
        """Rewrite the `items` of the block sequence of `key` so that it has `values`.

        An item that remains keeps its text, and moves with the comments above it. The comments of a removed item stay
        on lines of their own, before the next remaining item.
        """
        text = self._text
        indexes_by_value: defaultdict[str, deque[int]] = defaultdict(deque)
        for index, item in enumerate(items):
            indexes_by_value[compute_value_digest(item.value)].append(index)
        candidates = [indexes_by_value[compute_value_digest(unwrap_verbatim(value))] for value in values]
        old_indexes = [indexes.popleft() if indexes else None for indexes in candidates]
        kept_indexes = set(old_indexes)

        indentation = self._get_indentation(self._find_dash(items[0]))
        start = text.index("\n", key.end) + 1
        end = start
        item_texts = {}
        orphaned_comments: list[str] = []
        for index, item in enumerate(items):
            item_start = end
            end = text.index("\n", item.end) + 1
            if index in kept_indexes:
                item_texts[index] = "".join([*orphaned_comments, text[item_start:end]])
                orphaned_comments = []
            else:
                comments = find_yaml_comments(text, [item], item_start, end)
                orphaned_comments += [indentation + comment + self._newline for _, comment in comments]
        new_texts = [
            self._newline.join([*emit_sequence_lines([value], indentation), ""]) if index is None else item_texts[index]
            for value, index in zip(values, old_indexes, strict=True)
        ]
        # The last line ending is not replaced, because other edits insert their lines before it.
        new_text = "".join(new_texts + orphaned_comments).removesuffix("\n").removesuffix("\r")
        return start, self._find_line_end(items[-1].end), new_text

    def _add_entries(self, mapping: YamlNode, entries: JsonObject) -> Splice:
        assert mapping.entries
        last_key, last_value = next(reversed(mapping.entries.values()))
        if mapping.is_flow:
            return last_value.end, last_value.end, ", " + emit_inline(entries)[1:-1]
        return self._insert_lines_after(last_value, emit_mapping_lines(entries, self._get_indentation(last_key.start)))

    def _add_top_level_entries(self, entries: JsonObject) -> list[Splice]:
        """Insert each MIF key after the last key that precedes it in `KEY_ORDER`, and any other key at the end."""
        concept = self._concept
        # A key that comes from a YAML merge has no position in the text.
        written_keys = [
            key for key in concept.data if not concept.needs_full_parser or key in (concept.tree.root.entries or ())
        ]
        splices = []
        for name, value in entries.items():
            preceding_keys = written_keys
            if name in KEY_ORDER:
                preceding_keys = [key for key in written_keys if key in KEY_ORDER[: KEY_ORDER.index(name)]]
            neighbor = preceding_keys[-1] if preceding_keys else next(iter(concept.data))
            neighbor_key, neighbor_value = _get_entry(concept.get_root_node((neighbor,)), neighbor)
            lines = emit_mapping_lines({name: value}, self._get_indentation(neighbor_key.start))
            if preceding_keys:
                splices.append(self._insert_lines_after(neighbor_value, lines))
            else:
                splices.append((concept.yaml_start, concept.yaml_start, self._newline.join([*lines, ""])))
        return splices

    def _append_items(self, sequence: YamlNode, items: list[Any]) -> Splice:
        assert sequence.items
        last_item = sequence.items[-1]
        if sequence.is_flow:
            return last_item.end, last_item.end, ", " + emit_inline(items)[1:-1]
        indentation = self._get_indentation(self._find_dash(last_item))
        return self._insert_lines_after(last_item, emit_sequence_lines(items, indentation))

    def _insert_lines_after(self, node: YamlNode, lines: list[str]) -> Splice:
        offset = self._find_line_end(node.end)
        return offset, offset, self._newline.join(["", *lines])

    def _remove_members(self, key: YamlNode | None, collection: YamlNode, edit: RemoveKeys) -> list[Splice]:
        """Remove `edit.keys` from `collection`. A nested collection that becomes empty is written as `{}` or `[]`."""
        members: _Members = collection.entries or {
            index: (item, item) for index, item in enumerate(collection.items or ())
        }
        removed_keys = set(edit.keys)
        if not members.keys() >= removed_keys:
            raise EditError(f"{quote_key_path(edit.key_path)} contains a YAML merge")
        if collection.is_flow:
            return [self._remove_flow_members(collection, members, removed_keys)]
        becomes_empty = len(removed_keys) == len(members)
        empty_literal = "{}" if collection.entries else "[]"
        if becomes_empty and key is None and edit.key_path:
            return [(collection.start, collection.end, empty_literal)]
        splices = [self._remove_block_member(collection, *members[name], is_move=edit.is_move) for name in removed_keys]
        if becomes_empty and key:
            after_colon = self._text.index(":", key.end) + 1
            splices.append((after_colon, after_colon, " " + empty_literal))
        return splices

    def _remove_block_member(self, collection: YamlNode, key: YamlNode, value: YamlNode, *, is_move: bool) -> Splice:
        """Remove the lines of one member. Its comments are kept on lines of their own, unless `is_move` is set."""
        text = self._text
        member_start = key.start if collection.entries else self._find_dash(key)
        line_start = find_lf_line_start(self._text, member_start)
        end = text.index("\n", value.end) + 1
        line_prefix = text[line_start:member_start]
        if line_prefix.strip():  # The first member of a list item shares its line with the dash.
            gap = _WHITESPACE_AND_COMMENTS.match(text, end)
            assert gap
            return member_start, gap.end(), ""
        if is_move:
            return self._find_leading_comments(line_start), end, ""
        comments = find_yaml_comments(text, [key, value], line_start, end)
        return line_start, end, "".join(line_prefix + comment + self._newline for _, comment in comments)

    def _remove_flow_members(self, collection: YamlNode, members: _Members, removed_keys: set[Any]) -> Splice:
        spans = {name: (key.start, value.end) for name, (key, value) in members.items()}
        remaining = ", ".join(self._text[start:end] for name, (start, end) in spans.items() if name not in removed_keys)
        first_start, _ = next(iter(spans.values()))
        _, last_end = next(reversed(spans.values()))
        # Without remaining members, a trailing comma has to be removed too.
        return first_start, last_end if remaining else collection.end - 1, remaining

    def _find_parent(self, key_path: KeyPath, depth: int) -> YamlNode:
        """Return the collection that contains the node at `key_path[:depth]`."""
        _, parent, _ = self._concept.get_root_node(key_path).find_deepest_node(key_path[: depth - 1])
        return parent

    def _find_leading_comments(self, line_start: int) -> int:
        """Return the offset of the equally indented comment lines directly above a key's line, or `line_start`.

        Comments at the very start of the frontmatter belong to no key.
        """
        indentation = _INDENTATION.match(self._text, line_start)
        assert indentation
        offset = line_start
        while self._text.startswith(indentation[0] + "#", previous_line := find_lf_line_start(self._text, offset - 1)):
            offset = previous_line
        return line_start if offset <= self._concept.yaml_start else offset

    def _find_dash(self, item: YamlNode) -> int:
        return self._text.rindex("-", 0, item.start)

    def _find_line_end(self, offset: int) -> int:
        """Return the offset of the first LF or CRLF at or after `offset`."""
        end = self._text.index("\n", offset)
        return end - 1 if end > offset and self._text[end - 1] == "\r" else end

    def _get_indentation(self, offset: int) -> str:
        """Return the spaces that align a new line with the column of `offset`."""
        return " " * (offset - find_lf_line_start(self._text, offset))


def build_move_edits(
    concept: Concept, parent: KeyPath, new_names: dict[str, str], destination: KeyPath
) -> list[FrontmatterEdit]:
    """Return edits that move keys from the mapping `parent` to `destination`. `new_names` maps old keys to new ones."""
    if parent == destination:
        return [RenameKey(parent, old_key, new_key) for old_key, new_key in new_names.items()]
    splicer = FrontmatterSplicer(concept)
    entries = {new_key: splicer.extract_verbatim((*parent, old_key)) for old_key, new_key in new_names.items()}
    return [RemoveKeys(parent, tuple(new_names), is_move=True), AddKeys(destination, entries)]


def _build_nested_value(edit: SetValue | AddKeys | AppendItems, depth: int) -> Any:
    """Return the value that `edit` inserts, wrapped in the mappings of its key path from `depth` on."""
    value: Any
    if isinstance(edit, SetValue):
        value = edit.value
    elif isinstance(edit, AddKeys):
        value = edit.entries
    else:
        value = edit.items
    for key in reversed(edit.key_path[depth:]):
        if isinstance(key, int):  # This list item is in the data but not in the text.
            raise EditError(f"{quote_key_path(edit.key_path)} comes from a YAML merge")
        value = {key: value}
    return value


def _rename_key(mapping: YamlNode, edit: RenameKey) -> Splice:
    key, _ = _get_entry(mapping, edit.old_key)
    if key.style in _QUOTED_STYLES:
        return key.start, key.end, quote_string(edit.new_key, key.style)
    return key.start, key.end, emit_scalar(edit.new_key, flow=True)


def _get_entry(mapping: YamlNode, name: str) -> tuple[YamlNode, YamlNode]:
    """Return the key node and the value node of `name`. Raise `EditError` if it is not written in `mapping` itself."""
    if not mapping.entries or name not in mapping.entries:
        raise EditError(f"{format_code(name)} comes from a YAML alias or merge")
    return mapping.entries[name]


def _is_plain_timestamp(node: YamlNode) -> bool:
    return type(node.value) is str and not node.style and get_yaml_1_1_type(node.value) == "timestamp"
