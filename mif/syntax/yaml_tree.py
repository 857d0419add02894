"""Parses YAML 1.2 (core schema) into a tree of nodes with source positions.

This is the full parser: it defines what a text means, enforces the limits and explains syntax errors. It builds on the
events of libyaml, through PyYAML, and accepts only what JSON can represent.
"""

import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NoReturn

import yaml

from mif.messages import describe_type, format_code
from mif.syntax.data import KeyPath
from mif.syntax.errors import MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES, ReadFault
from mif.syntax.text import find_lf_line_start

_KEYWORD_VALUES: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_MAX_NUMBER_LENGTH = 250
_TAG_PREFIX = "tag:yaml.org,2002:"
_TYPES_BY_TAG = {"null": type(None), "bool": bool, "int": int, "float": float}
_COLLECTION_TAGS = (None, "!", _TAG_PREFIX + "map", _TAG_PREFIX + "seq")
_BLOCK_SCALAR_STYLES = ("|", ">")
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_COMMENT = re.compile(r"(?:^|(?<=[ \t]))#[^\r\n]*", re.MULTILINE)

# libyaml implements YAML 1.1, which has three more line break characters and no escaped surrogate pairs. Before
# parsing, those characters and the backslashes of such pairs are masked by private-use characters, which keeps offsets.
_LINE_BREAK_MASKS = {"\x85": "\U0010fff0", "\u2028": "\U0010fff1", "\u2029": "\U0010fff2"}
_BACKSLASH_MASK = "\U0010fff3"
_SURROGATE_PAIR_TEMPLATE = r"{0}u[dD][89abAB][0-9a-fA-F]{{2}}{0}u[dD][c-fC-F][0-9a-fA-F]{{2}}"
_NEEDS_MASK = re.compile("[\x85\u2028\u2029]|" + _SURROGATE_PAIR_TEMPLATE.format(r"\\"))
_MASKED_SURROGATE_PAIR = re.compile(_SURROGATE_PAIR_TEMPLATE.format(_BACKSLASH_MASK))
_BLANK_LINE_WITH_TAB = re.compile(r"^ *\t[ \t]*(?=[\r\n#]|\Z)", re.MULTILINE)
# Each repaired line costs another scan of the text.
_MAX_BLANK_LINES_WITH_TABS = 100


class YamlNode:
    """A value and its span.

    A mapping has `entries`, which maps each key to its key node and value node. A list has `items`. `height` is the
    nesting depth of the value, 0 for a scalar. `style` is the quote or block indicator of a scalar. `node_count` and
    `text_length` are the size of the value with aliases expanded, and are set only on nodes that have an anchor.
    """

    __slots__ = (
        "end",
        "entries",
        "height",
        "is_alias",
        "is_flow",
        "items",
        "node_count",
        "start",
        "style",
        "text_length",
        "value",
    )

    def __init__(self, value: Any, start: int, end: int, style: str = "") -> None:
        self.value = value
        self.start = start
        self.end = end
        self.style = style
        self.entries: dict[str, tuple[YamlNode, YamlNode]] | None = None
        self.items: list[YamlNode] | None = None
        self.is_flow = False
        self.is_alias = False
        self.node_count = 1
        self.text_length = 0
        self.height = 0

    def find_deepest_node(self, key_path: KeyPath) -> tuple[YamlNode | None, YamlNode, int]:
        """Follow `key_path` as far as it exists. Return the last key node, its value node, and the depth reached.

        The key node is None for this node itself and for a list item.
        """
        key_node = None
        node = self
        for depth, key in enumerate(key_path):
            if node.entries is not None and key in node.entries:
                key_node, node = node.entries[str(key)]
            elif node.items is not None and isinstance(key, int) and key < len(node.items):
                key_node = None
                node = node.items[key]
            else:
                return key_node, node, depth
        return key_node, node, len(key_path)

    def iter_nodes(self, key_path: KeyPath = ()) -> Iterator[tuple[YamlNode, KeyPath]]:
        """Yield this node, which is at `key_path`, and every value node below it, each with its key path."""
        yield self, key_path
        for key, (_, value_node) in (self.entries or {}).items():
            yield from value_node.iter_nodes((*key_path, key))
        for index, item in enumerate(self.items or ()):
            yield from item.iter_nodes((*key_path, index))


class YamlTree:
    """A parsed YAML document, whose top-level node is `root`. `offset` is added to every span.

    The constructor raises `ReadFault` if `text` is invalid or exceeds a limit. If `strict_keys` is false, a scalar key
    that is not a string is accepted as it is written, and listed in `non_string_keys`.
    """

    def __init__(self, text: str, offset: int = 0, *, strict_keys: bool = True) -> None:
        self.text = text
        self.offset = offset
        self.non_string_keys: list[YamlNode] = []
        self.merge_keys: list[YamlNode] = []
        self.plain_scalars: list[YamlNode] = []
        self._strict_keys = strict_keys
        self._anchors: dict[str, YamlNode] = {}
        # Running totals with aliases expanded, so that a small text cannot expand without bound.
        self._node_count = 0
        self._text_length = 0
        if match := _CONTROL_CHARACTER.search(text):
            self._fail(f"control character U+{ord(match[0]):04X} is not allowed in YAML; remove it", *match.span())
        masked_text, self._mask_count = _NEEDS_MASK.subn(_mask_match, text)
        if masked_text.startswith("\ufeff"):
            self._fail("the YAML contains a byte order mark; remove it", 0, 1)
        if "\t" in masked_text and _BLANK_LINE_WITH_TAB.search(masked_text):
            masked_text = _replace_blank_line_tabs(masked_text)
        self._next_event: Callable[[], Any] = yaml.CSafeLoader(masked_text).get_event
        try:
            self.root = self._parse_document()
        except yaml.MarkedYAMLError as error:
            explanation, error_offset = _explain_syntax_error(error, text)
            self._fail(f"invalid YAML: {explanation}", error_offset, error_offset + 1)

    def _fail(self, message: str, start: int, end: int) -> NoReturn:
        """Raise `ReadFault` for a span that is relative to `text`."""
        raise ReadFault("frontmatter-invalid", message, start + self.offset, end + self.offset)

    def _parse_document(self) -> YamlNode:
        self._next_event()  # The start of the stream.
        if isinstance(self._next_event(), yaml.StreamEndEvent):
            return YamlNode(None, self.offset, self.offset)
        root = self._parse_node(self._next_event(), 0)
        self._next_event()  # The end of the document.
        event = self._next_event()
        if type(event) is not yaml.StreamEndEvent:
            self._fail("a second YAML document starts here", event.start_mark.index, event.end_mark.index)
        return root

    def _parse_node(self, event: Any, depth: int) -> YamlNode:
        """Parse the value that starts with `event`, inside `depth` collections."""
        node = YamlNode(None, event.start_mark.index + self.offset, event.end_mark.index + self.offset)
        event_type = type(event)
        previous_node_count = self._node_count
        previous_text_length = self._text_length
        self._node_count += 1
        if event_type is yaml.ScalarEvent:
            self._parse_scalar(node, event)
        elif event_type is yaml.AliasEvent:
            self._resolve_alias(node, event.anchor)
        elif depth < MAX_DEPTH:
            self._parse_collection(node, event, depth + 1)
        else:
            node.height = 1  # Do not descend further; the depth check below fails.
        if depth + node.height > MAX_DEPTH:
            _reject_node(node, f"values are nested more than {MAX_DEPTH} deep", "limit-exceeded")
        if self._node_count > MAX_NODES:
            _reject_node(node, f"there are more than {MAX_NODES:,} values, with aliases expanded", "limit-exceeded")
        if event.anchor and not node.is_alias:
            node.node_count = self._node_count - previous_node_count
            node.text_length = self._text_length - previous_text_length
            self._anchors[event.anchor] = node
        return node

    def _resolve_alias(self, node: YamlNode, name: str) -> None:
        anchor = self._anchors.get(name)
        if anchor is None:
            _reject_node(node, f"{format_code('*' + name)} refers to no earlier anchor; quote the value if it is text")
        node.is_alias = True
        node.value = anchor.value
        node.height = anchor.height
        self._node_count += anchor.node_count - 1
        self._text_length += anchor.text_length
        if self._text_length > MAX_FILE_BYTES:
            _reject_node(node, f"with aliases expanded, the text is over {MAX_FILE_BYTES >> 20} MiB", "limit-exceeded")

    def _parse_scalar(self, node: YamlNode, event: Any) -> None:
        text = event.value
        node.style = event.style or ""
        self._text_length += len(text)
        if self._mask_count:
            text = _unmask_scalar(text, node.style)
        if node.style in _BLOCK_SCALAR_STYLES:
            source_text = self.text[event.start_mark.index : event.end_mark.index]
            node.end = node.start + _measure_block_scalar(source_text, text)
        tag = (event.tag or "").removeprefix(_TAG_PREFIX)
        if tag in ("str", "!", "timestamp") or (node.style and not tag):
            node.value = text
            return
        node.value = resolve_plain_scalar(text)
        if not tag:
            self.plain_scalars.append(node)
        elif tag == "float" and type(node.value) is int:
            node.value = float(node.value)
        elif type(node.value) is not _TYPES_BY_TAG.get(tag):
            _reject_node(node, f"the tag {_format_tag(event.tag)} does not produce a JSON value; quote the value")
        if type(node.value) is float and not math.isfinite(node.value):
            _reject_node(node, f"{format_code(text)} is not a number that JSON can represent; quote it if it is text")

    def _parse_collection(self, node: YamlNode, event: Any, depth: int) -> None:
        if event.tag not in _COLLECTION_TAGS:
            _reject_node(node, f"the tag {_format_tag(event.tag)} does not produce a JSON value; remove it")
        node.is_flow = bool(event.flow_style)
        children = []
        while type(child_event := self._next_event()) not in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
            children.append(self._parse_node(child_event, depth))
        node.end = child_event.end_mark.index + self.offset if node.is_flow else children[-1].end
        node.height = 1 + max([child.height for child in children], default=0)
        if type(event) is yaml.SequenceStartEvent:
            node.items = children
            node.value = [child.value for child in children]
        else:
            self._build_mapping(node, children)

    def _build_mapping(self, node: YamlNode, children: list[YamlNode]) -> None:
        """Set the entries and the value of `node` from `children`, in which keys and values alternate."""
        node.entries = {}
        node.value = {}
        for key_node, value_node in zip(children[::2], children[1::2], strict=True):
            key = key_node.value if type(key_node.value) is str else self._coerce_key(key_node)
            if key in node.entries:
                _reject_node(key_node, f"{format_code(key)} is set twice; keep one of them", "key-duplicate")
            node.entries[key] = key_node, value_node
            if key == "<<" and not key_node.style:
                self._merge_mappings(node, key_node, value_node)
            else:
                node.value[key] = value_node.value

    def _coerce_key(self, key_node: YamlNode) -> str:
        """Return the source text of a key that is not a string. Raise `ReadFault` if such a key is not accepted."""
        source_text = self.text[key_node.start - self.offset : key_node.end - self.offset]
        if key_node.height:
            _reject_node(key_node, "a key must be text; quote a value that starts with `{{` or `[`")
        if self._strict_keys or key_node.is_alias or not source_text:
            key_type = describe_type(key_node.value)
            _reject_node(
                key_node, f"the key {format_code(source_text)} is {key_type}, and JSON keys are text; quote it"
            )
        self.non_string_keys.append(key_node)
        return source_text

    def _merge_mappings(self, node: YamlNode, key_node: YamlNode, value_node: YamlNode) -> None:
        """Apply a `<<` entry to `node`. Keys that `node` already has take precedence."""
        self.merge_keys.append(key_node)
        mappings = value_node.value if type(value_node.value) is list else [value_node.value]
        for mapping in mappings:
            if type(mapping) is not dict:
                _reject_node(key_node, "`<<` merges mappings only; quote it if it is a key")
            node.value = mapping | node.value


def resolve_plain_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar. A number that JSON cannot represent is returned as NaN or infinity."""
    if text in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text]
    match = _NUMBER.fullmatch(text)
    if not match:
        return text
    if len(text) > _MAX_NUMBER_LENGTH or not match.lastgroup:
        return math.nan
    if match["float"]:
        return float(text)
    return int(text, 0 if match["prefixed"] else 10)


@lru_cache(maxsize=4096)
def get_yaml_1_1_type(text: str) -> str:
    """Return the type of an unquoted scalar under YAML 1.1, such as `str`, `bool`, `int` or `timestamp`."""
    for tag, pattern in yaml.resolver.Resolver.yaml_implicit_resolvers.get(text[:1], ()):
        if pattern.match(text):
            return str(tag).removeprefix(_TAG_PREFIX)
    return "str"


def find_yaml_comments(text: str, nodes: list[YamlNode], start: int, end: int) -> list[tuple[int, str]]:
    """Return the offset and text of each comment in `text[start:end]`.

    The parser drops comments, so this searches the gaps between the scalars of `nodes`.
    """
    comments = []
    gap_start = start
    for scalar_start, scalar_end in [*_iter_scalar_spans(text, nodes), (end, end)]:
        comments += [(match.start(), match[0].rstrip()) for match in _COMMENT.finditer(text, gap_start, scalar_start)]
        gap_start = max(gap_start, scalar_end)
    return comments


def _iter_scalar_spans(text: str, nodes: list[YamlNode]) -> Iterator[tuple[int, int]]:
    for node in nodes:
        if node.entries is not None:
            yield from _iter_scalar_spans(text, [child for entry in node.entries.values() for child in entry])
        elif node.items is not None:
            yield from _iter_scalar_spans(text, node.items)
        elif node.style in _BLOCK_SCALAR_STYLES:  # Exclude the header line, which can have a comment.
            yield min(text.find("\n", node.start), node.end), node.end
        else:
            yield node.start, node.end


def _reject_node(node: YamlNode, message: str, rule: str = "frontmatter-invalid") -> NoReturn:
    raise ReadFault(rule, message, node.start, node.end)


def _format_tag(tag: str) -> str:
    return format_code(tag.replace(_TAG_PREFIX, "!!"))


def _measure_block_scalar(source_text: str, value: str) -> int:
    """Return the length of `source_text` without the trailing whitespace that is not part of `value`."""
    if value.endswith(("\n\n", " ", " \n")):
        return len(source_text.removesuffix("\n").rstrip("\r"))
    return len(source_text.rstrip())


def _mask_match(match: re.Match[str]) -> str:
    return _LINE_BREAK_MASKS.get(match[0]) or match[0].replace("\\", _BACKSLASH_MASK)


def _unmask_scalar(text: str, style: str) -> str:
    """Restore the masked characters in a scalar. In a double-quoted one, also decode its surrogate pairs."""
    if style == '"':
        text = _MASKED_SURROGATE_PAIR.sub(_decode_surrogate_pair, text)
    for character, mask in _LINE_BREAK_MASKS.items():
        text = text.replace(mask, character)
    return text.replace(_BACKSLASH_MASK, "\\")


def _decode_surrogate_pair(match: re.Match[str]) -> str:
    escapes = match[0].replace(_BACKSLASH_MASK, "\\")
    return str(json.loads(f'"{escapes}"'))


def _replace_blank_line_tabs(text: str) -> str:
    """Replace tabs by spaces in the blank lines that libyaml rejects and YAML 1.2 allows.

    Only lines on which the scanner fails are changed, because a tab in a block scalar is content.
    """
    for _ in range(_MAX_BLANK_LINES_WITH_TABS):
        error_offset = _find_scanner_error(text)
        if error_offset is None:
            break
        match = _BLANK_LINE_WITH_TAB.match(text, find_lf_line_start(text, error_offset))
        if not match:
            break
        text = text[: match.start()] + " " * len(match[0]) + text[match.end() :]
    return text


def _find_scanner_error(text: str) -> int | None:
    """Return the offset at which libyaml's scanner fails, or None if it succeeds or reports no position."""
    try:
        deque(yaml.scan(text, yaml.CSafeLoader), maxlen=0)
    except yaml.MarkedYAMLError as error:
        return error.problem_mark.index if error.problem_mark else None
    return None


def _explain_syntax_error(error: yaml.MarkedYAMLError, text: str) -> tuple[str, int]:
    """Translate a libyaml error into a message with a remedy. Return it with the offset that it refers to."""
    offset = min(error.problem_mark.index if error.problem_mark else 0, len(text))
    # The start of the construct that was being parsed, such as an opening quote or bracket.
    context_offset = error.context_mark.index if error.context_mark else offset
    problem = error.problem or ""
    context = error.context or ""
    character = text[offset : offset + 1]
    follows_key = ": " in text[find_lf_line_start(text, offset) : offset]
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>"), context_offset) or "\n<<<<<<< " in text:
        return "a merge conflict is not resolved", max(text.find("<<<<<<< "), 0)
    if character == "\t" or "tab character" in problem:
        return "YAML is indented with spaces; replace the tab", offset
    if "mapping values are not allowed" in problem:
        if follows_key:
            return "an unquoted value contains `: `; put the value in quotes", offset
        return "this key continues the value above it; check the indentation, and the space after each `:`", offset
    if "could not find expected ':'" in problem:
        return "this line is not `key: value`; add the colon and a space, or indent the line", context_offset
    if "escape" in problem or "hexdecimal" in problem:  # The misspelling is libyaml's.
        return "a backslash in double quotes starts an escape; use single quotes", offset
    if "quoted scalar" in context:
        return "this quote is never closed", context_offset
    if "flow" in context:
        content_end = len(text.rstrip())
        if offset >= content_end:
            return "this bracket is never closed", min(context_offset, max(content_end - 1, 0))
        return "this bracket is not closed, or an item in it needs quotes", context_offset
    return _explain_unexpected_token(problem, character, follows_key=follows_key), offset


def _explain_unexpected_token(problem: str, character: str, *, follows_key: bool) -> str:
    """Return a message for the token that starts with `character`, or libyaml's `problem` if there is no better one."""
    if "cannot start any token" in problem:
        return f"an unquoted key or value cannot start with {format_code(character)}; put it in quotes"
    if "did not find expected" not in problem:
        return problem
    if follows_key:
        return "text follows the end of this value; put the whole value in quotes"
    return "this line does not match the structure of the lines above it; check its indentation"
