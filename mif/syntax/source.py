"""Defines `SourceFile`: the text of a YAML file, its data, and the position of each value.

The fast YAML parser reports no positions, and most files need none. Positions are therefore computed on demand, by
parsing only the smallest entry that contains the requested value.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from mif.messages import describe_type
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.errors import ReadFault
from mif.syntax.invisible_characters import diagnose_invisible_syntax, has_invisible_character, reject_invisible_syntax
lazy from mif.syntax.yaml_loader import Span, find_entry_spans, find_nested_entry_spans, load_yaml
lazy from mif.syntax.yaml_tree import YamlNode, YamlTree, find_yaml_comments, get_yaml_1_1_type

BOM = "\ufeff"
_POSSIBLE_COMMENT = re.compile(r"#(?<![^ \t\n]#)")
_SINGLE_WORD_SCALAR = re.compile(r"[\w.+-]+")
_ONE_WORD_VALUE = re.compile(r": +(\w[\w.+:-]*(?<!:))[ \r\n]*")
_MAX_OCTAL_DIGIT = 7
_YAML_1_1_TYPE_DESCRIPTIONS = {"str": "text", "bool": "a boolean", "value": "an error"}


class SourceFile:
    """The text and data of a file. Offsets count characters, and exclude the BOM.

    The constructor does not raise for invalid content: it stores the error in `fault`, and leaves `data` empty.
    Subclasses override `_parse` for other formats.
    """

    # The defaults are class attributes, so that the constructor, which runs for every file, need not assign them.
    fault: ReadFault | None = None
    bom = ""
    text = ""
    yaml_start = 0
    yaml_end = 0
    # Whether the fast parser declined the YAML. Only then can it contain scalars that YAML 1.1 reads differently.
    needs_full_parser = False
    _line_starts: list[int] | None = None
    _tree: YamlTree | None = None
    _entry_spans: dict[KeyPath, dict[str, Span]] | None = None  # By the key path of their mapping.
    _entry_trees: dict[Span, YamlTree] | None = None

    def __init__(self, path: str, raw: bytes | ReadFault) -> None:
        self.path = path
        self.data: JsonObject = {}
        try:
            if isinstance(raw, ReadFault):
                raise raw
            self._decode(raw)
            self._parse()
        except ReadFault as error:
            self.fault = error.with_traceback(None)
            self.data = {}

    @property
    def yaml(self) -> str:
        """The part of the text that is YAML."""
        return self.text[self.yaml_start : self.yaml_end]

    @property
    def newline(self) -> str:
        """The line ending of the first line: CRLF or, by default, LF."""
        line_end = self.text.find("\n")
        return "\r\n" if line_end > 0 and self.text[line_end - 1] == "\r" else "\n"

    @property
    def tree(self) -> YamlTree:
        """The full YAML tree. Raises `ReadFault` for the rare text that only the fast parser accepts."""
        if self._tree is None:
            self._tree = YamlTree(self.yaml, self.yaml_start)
        return self._tree

    def encode(self) -> bytes:
        """Return the text as UTF-8, with its BOM if it had one."""
        return (self.bom + self.text).encode()

    def get_root_node(self, key_path: KeyPath) -> YamlNode:
        """Return a root node from which `key_path` resolves. If possible, only that top-level entry is parsed."""
        entry_span, _ = self._find_entry(key_path[:1])
        return self._parse_entry(entry_span)

    def get_span(self, key_path: KeyPath, *, key: bool = False) -> tuple[int, int]:
        """Return the span of the value at `key_path`.

        Return the span of the nearest key instead if `key` is true, or if the value is a block collection, is empty or
        is missing. If no key matches, return the span of the opening `---`.
        """
        fallback_span = 0, len(self.text[:3])
        if not key_path or key_path[0] not in self.data:
            return fallback_span
        entry_span, depth = self._find_entry(key_path)
        if entry_span and depth == len(key_path):
            span = self._find_span_without_parsing(key_path, entry_span, key=key)
            if span:
                return span
        try:
            root = self._parse_entry(entry_span)
        except ReadFault:
            return fallback_span
        root_depth = depth - 1 if entry_span else 0
        key_node, node, matched_depth = root.find_deepest_node(key_path[root_depth:])
        if matched_depth == 0:
            return fallback_span
        is_missing = root_depth + matched_depth < len(key_path)
        is_block_collection = node.height > 0 and not node.is_flow
        if key_node and (key or is_missing or is_block_collection or node.start == node.end):
            return key_node.start, key_node.end
        return node.start, node.end

    def get_source_text(self, key_path: KeyPath) -> str:
        """Return the number or boolean at `key_path` as it is written: `1.10`, not `1.1`."""
        value = get_nested(self.data, *key_path)
        start, end = self.get_span(key_path)
        source_text = self.text[start:end]
        if _SINGLE_WORD_SCALAR.fullmatch(source_text) and load_yaml(source_text)[0] == value:
            return source_text
        return str(value)

    def get_comments(self) -> list[tuple[int, str]]:
        """Return the offset and text of each YAML comment, or [] if the YAML does not parse."""
        if self.fault or not _POSSIBLE_COMMENT.search(self.text, self.yaml_start, self.yaml_end):
            return []
        try:
            return find_yaml_comments(self.text, [self.tree.root], self.yaml_start, self.yaml_end)
        except ReadFault:
            return []

    def get_position(self, offset: int) -> tuple[int, int]:
        """Return the 1-based line and column of `offset`."""
        line_starts = self._get_line_starts()
        line = bisect_right(line_starts, min(offset, len(self.text)))
        return line, offset - line_starts[line - 1] + 1

    def get_offset(self, line: int, column: int) -> int:
        """Return the offset of a 1-based `line` and `column`."""
        return self._get_line_starts()[line - 1] + column - 1

    def locate(self, *key_path: str | int) -> tuple[int, int]:
        """Return the 1-based line and column of the value at `key_path`, as in `locate("temporal", "ttl")`."""
        return self.get_position(self.get_span(key_path)[0])

    def format_read_error(self) -> str:
        """Return the message of `fault`, which must be set, with its line number if the file has text."""
        assert self.fault
        if not self.text:
            return str(self.fault)
        line, _ = self.get_position(self.fault.start)
        return f"line {line}: {self.fault}"

    def _decode(self, raw: bytes) -> None:
        try:
            self.text = raw.decode()
        except UnicodeDecodeError as error:
            self.text = raw.decode(errors="replace")
            offset = len(raw[: error.start].decode())
            message = f"the file is not UTF-8 (byte 0x{raw[error.start]:02X}); save it as UTF-8"
            raise ReadFault("encoding-invalid", message, offset, offset + 1) from None
        if self.text.startswith(BOM):
            self.bom = BOM
            self.text = self.text[1:]

    def _parse(self) -> None:
        """Set `data` from `text`. Raise `ReadFault` if the text is invalid."""
        self.yaml_end = len(self.text)
        self._load_mapping()

    def _load_mapping(self) -> None:
        """Set `data` from `yaml`. Raise `ReadFault` unless that is a mapping or empty."""
        text = self.yaml
        try:
            data, self._tree = load_yaml(text, self.yaml_start)
            self.needs_full_parser = self._tree is not None
            tree = self.tree if has_invisible_character(text) else None
        except ReadFault as error:
            raise diagnose_invisible_syntax(text, self.yaml_start, error) or error from None
        if tree:
            reject_invisible_syntax(tree)
        if type(data) is dict:
            self.data = data
        elif data is not None:
            message = f"the YAML is {describe_type(data)}; it must be a mapping of `key: value` lines"
            raise ReadFault("frontmatter-invalid", message, self.yaml_start, self.yaml_start + 1)

    def _find_entry(self, key_path: KeyPath) -> tuple[Span | None, int]:
        """Return the span of the smallest entry on `key_path` that is valid YAML by itself, and its depth.

        The span is None if there is no such entry, or if the whole text has already been parsed.
        """
        if self._tree is not None:
            return None, 0
        if self._entry_spans is None:
            self._entry_spans = {(): find_entry_spans(self.text, self.yaml_start, self.yaml_end)}
        span = None
        depth = 0
        value = self.data
        for key in key_path:
            parent_path = key_path[:depth]
            if span and parent_path not in self._entry_spans:
                self._entry_spans[parent_path] = find_nested_entry_spans(self.text, *span)
            spans_by_key = self._entry_spans[parent_path]
            # The split by indentation is trusted only if it agrees with the parsed data.
            if type(value) is not dict or len(spans_by_key) != len(value):
                break
            if key not in spans_by_key or key not in value:
                break
            span = spans_by_key[str(key)]
            value = value[str(key)]
            depth += 1
        return span, depth

    def _find_span_without_parsing(self, key_path: KeyPath, entry_span: Span, *, key: bool) -> Span | None:
        """Return the result of `get_span` for a key, a block mapping or a one-word value, or None for anything else.

        `entry_span` is the entry of `key_path`. Most findings are at such spans, and then need not import PyYAML.
        """
        start, end = entry_span
        name = str(key_path[-1])
        key_start = self.text.index(name, start)
        key_end = key_start + len(name)
        is_mapping = type(get_nested(self.data, *key_path)) is dict
        if key or (is_mapping and find_nested_entry_spans(self.text, start, end)):
            return key_start, key_end
        match = _ONE_WORD_VALUE.fullmatch(self.text, key_end, end)
        return match.span(1) if match else None

    def _parse_entry(self, span: Span | None) -> YamlNode:
        """Return the root node of the entry at `span`, or of the whole text for None. Each is parsed once."""
        if span is None:
            return self.tree.root
        if self._entry_trees is None:
            self._entry_trees = {}
        if span not in self._entry_trees:
            start, end = span
            self._entry_trees[span] = YamlTree(self.text[start:end], start)
        return self._entry_trees[span].root

    def _get_line_starts(self) -> list[int]:
        if self._line_starts is None:
            self._line_starts = compute_line_starts(self.text)
        return self._line_starts


def compute_line_starts(text: str) -> list[int]:
    """Return the start offset of each LF-terminated line, followed by `len(text) + 1`."""
    return [0, *accumulate([len(line) + 1 for line in text.split("\n")])]


def find_ambiguous_scalars(source: SourceFile) -> Iterator[tuple[str, YamlNode, str]]:
    """Yield the text, node and YAML 1.1 meaning of each unquoted scalar that YAML 1.1 and 1.2 read differently."""
    if not source.needs_full_parser:  # The fast parser declines every text that has such a scalar.
        return
    for node in source.tree.plain_scalars:
        text = source.text[node.start : node.end].rpartition(" ")[2]  # The span includes any anchor.
        value = node.value
        type_in_1_1 = get_yaml_1_1_type(value if type(value) is str else text)
        type_in_1_2 = "null" if value is None else type(value).__name__
        is_octal = type(value) is int and _has_leading_zero(text) and abs(value) > _MAX_OCTAL_DIGIT
        if (type_in_1_1 != type_in_1_2 or is_octal) and type_in_1_1 not in ("timestamp", "merge"):
            yield text, node, _YAML_1_1_TYPE_DESCRIPTIONS.get(type_in_1_1, "another number" if is_octal else "a number")


def _has_leading_zero(text: str) -> bool:
    """Return whether the integer literal `text` starts with a zero and is not hexadecimal."""
    return text.lstrip("+-").startswith("0") and text[-1:].isdigit() and "x" not in text
