"""Loads YAML text as JSON data, and splits block mappings into their entries.

`YamlTree` defines what a text means. yaml-rs is ten times as fast, and is used for the simple texts on which the two
parsers are known to agree. A regular expression prefilter chooses between them.
"""

import re
from functools import lru_cache
from typing import Any

import msgspec
import yaml_rs

from mif.syntax.data import is_within_limits
from mif.syntax.errors import MAX_DEPTH, MAX_NODES
from mif.syntax.text import compile_matcher
lazy from mif.syntax.yaml_tree import YamlTree

_NODE_START = r"(?:(?:\A|\n)[ \t]*(?:-[ \t]+)*|:[ \t]+|[\]}'\x22]:|[\[{,][ \t]*)"
_NODE_END = r"[ \t]*(?:[\r\n,\]}]|:[ \t\r\n,\]}]|[ \t]#|\z)"
# Scalars that yaml-rs, YAML 1.1 and YAML 1.2 do not all read alike.
_AMBIGUOUS_SCALAR = (
    r"[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|=|<<|[-+]*\.(?:[iI][nN][fF]|[nN][aA][nN])|[-+]\.[0-9]+|[-+]{2}[0-9]+"
    r"|[-+]?(?:0[0-9][0-9_]*|0[xX][-+0-9a-fA-F_]*|0[oObB][-+0-9_]*|[-+0-9.eE]*_[-+0-9_.eE]*"
    r"|[0-9][0-9_]*(?::[0-9]+)+[0-9._]*|[0-9.]+[eE][-+]?[0-9][-+0-9_]*|[0-9.]{19}[0-9.]*)"
)
# The prefilter, in the syntax of Rust's regex crate. A text that matches any alternative needs `YamlTree`.
_COMPLEX_YAML = "|".join(
    (
        # Control characters, and a bare CR.
        r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]|\r[^\n]",
        # Deep block nesting, which crashes yaml-rs; explicit values; document markers.
        r"(?:\A|\n)(?:[ \t-]{20}|[ \t-]*:|---|\.\.\.|%)",
        # An empty block scalar at the very end, to which yaml-rs adds a line.
        r"[|>][-+0-9]*[ \t]*(?:#[^\n]*)?\r?\n[ \t\r\n]*\z",
        # Tabs, and a document that is a block scalar.
        r"\t|(?:\A|\n) *[|>]",
        # Multi-line flow collections, and flow items that start or end with an indicator.
        rf"{_NODE_START}[\[{{](?:[^\n]*[^\]}}\s] *\r?| *\r?)\n",
        r"[\[{,] *[|>:]|[\[{][^\n]*(?:: +|['\x22\]}] *:)[|>:]|:[,\[\]{}?]",
        # Non-string keys. Those in flow mappings are detected after parsing.
        rf"{_NODE_START}(?:[-+.0-9]+|~|(?i-u:null|true|false))[ \t]*:\s|\][ \t]*:",
        # Anchors, aliases, tags, explicit keys and ambiguous scalars.
        rf"{_NODE_START}(?:[&*!?]|(?:{_AMBIGUOUS_SCALAR}){_NODE_END})",
    )
)
_is_complex_yaml = compile_matcher(_COMPLEX_YAML)
# The prefilter mistakes `tags: [a, b]  # comment` for a multi-line flow collection.
_FLOW_LIST_WITH_COMMENT = r"(\n *[\w-]+: +\[[\w ,./-]*\]) +#[ -~\w]*"
# A text that passes the prefilter and has at most this many opening brackets cannot exceed `MAX_DEPTH`.
_MAX_UNCHECKED_BRACKETS = 10
# With sorted keys, the encoder raises `TypeError` for a key that is not a string.
_encode_with_string_keys = msgspec.json.Encoder(order="deterministic").encode

_FIRST_KEY = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*( *)[\w'\"]")
_KEY_WITHOUT_INLINE_VALUE = re.compile(r"[^:\n]*:[ \t]*(?:#.*)?\r?\n")

type Span = tuple[int, int]


def load_yaml(text: str, offset: int = 0) -> tuple[Any, YamlTree | None]:
    """Return the data in `text`, and its tree if the full parser was needed.

    `offset` is added to all positions. Raise `ReadFault` if the text is invalid or exceeds a limit.
    """
    if not _is_complex_yaml(text) or (
        "#" in text and not _is_complex_yaml(re.sub(_FLOW_LIST_WITH_COMMENT, r"\1", text))
    ):
        brace_count = text.count("{")
        try:
            data = yaml_rs.loads(text, parse_datetime=False)
            if brace_count:
                _encode_with_string_keys(data)
        except ValueError, TypeError:
            pass  # The full parser reports the error, with its position.
        else:
            is_small = len(text) < MAX_NODES and text.count("[") + brace_count <= _MAX_UNCHECKED_BRACKETS
            if is_small or is_within_limits(data, MAX_DEPTH, MAX_NODES):
                return data, None
    tree = YamlTree(text, offset)
    return tree.root.value, tree


def find_entry_spans(text: str, start: int, end: int) -> dict[str, Span]:
    """Split the block mapping in `text[start:end]` by indentation, and map each key, as written, to its entry's span.

    With these spans, finding a position takes the parse of a line or two. The text must be one that the fast parser
    accepted, in which only keys appear at a key's indentation. Return {} if the text cannot be split.
    """
    first_key = _FIRST_KEY.match(text, start, end)
    if not first_key or start == 0:  # The key pattern starts with the line feed before the key.
        return {}
    spans: dict[str, Span] = {}
    previous_key = None
    previous_start = 0
    for match in _compile_key_pattern(len(first_key[1])).finditer(text, start - 1, end):
        key = match[1]
        if key in spans or key == previous_key:  # This line continues a multi-line quoted value.
            return {}
        line_start = match.start() + 1
        if previous_key is not None:
            spans[previous_key] = previous_start, line_start
        previous_key = key
        previous_start = line_start
    if previous_key is not None:
        spans[previous_key] = previous_start, end
    return spans


def find_nested_entry_spans(text: str, start: int, end: int) -> dict[str, Span]:
    """Apply `find_entry_spans` to the value of the entry in `text[start:end]`."""
    key_line = _KEY_WITHOUT_INLINE_VALUE.match(text, start, end)
    return find_entry_spans(text, key_line.end(), end) if key_line else {}


@lru_cache(maxsize=32)
def _compile_key_pattern(indent: int) -> re.Pattern[str]:
    """Return a pattern that matches a line feed followed by a key at exactly `indent` spaces."""
    return re.compile(f"\\n {{{indent}}}(?![ \\t\\r\\n#]|-[ \\t\\r\\n])([^:\\n]+)")
