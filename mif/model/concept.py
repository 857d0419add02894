"""Defines `Concept`, a Markdown file with YAML frontmatter.

The module also locates the frontmatter, explains why it is missing or malformed, and finds the relationship mirrors:
the list items `<type> [text](<target>)` under `## Relationships` that repeat the frontmatter's relationships.
"""

import re
from collections.abc import Collection

from msgspec import Struct

from mif.messages import format_code
from mif.model.targets import extract_relationships
from mif.model.vocabulary import CORE_RELATIONSHIPS, is_relationship_type, is_reserved_file, to_kebab_case
from mif.syntax.data import JsonObject
from mif.syntax.errors import MAX_FILE_BYTES, MAX_FRONTMATTER_BYTES, ReadFault, build_file_size_fault
from mif.syntax.markdown_parser import ListItem, MarkdownLink, Outline, extract_plain_text, parse_outline
from mif.syntax.source import SourceFile
from mif.syntax.text import encode_lower_case

_SECTION_NAMES = ("relationships", "citations")
_DELIMITER_LENGTH = len("---")
_MAX_UTF8_CHARACTER_BYTES = 4
_OPENING_DELIMITER = re.compile(r"---[ \t]*(?:\r?\n|\Z)")
_CLOSING_DELIMITER = re.compile(r"\n---[ \t]*(?:\r?\n|\r?\Z)")
_LEADING_HEADING = re.compile(r"\s*(# .*)")
# The only form of a mirror that MIF's own scripts read.
_CANONICAL_MIRROR = re.compile(
    r"-[ \t]+[^\s\[*`]+[ \t]+"
    r"\[(?:[^\]\n]+|(?:[^\[\]\n]|\[[^\[\]\n]*\])+)\]"  # The text may have one level of balanced brackets.
    r"\(([^)\n]+|(?:[^()\n]|\([^()\n]*\))+)\)"  # Likewise the target, with parentheses.
    r"[ \t]*(?:\r?\n|\Z)"
)

# The remaining constants serve to diagnose misplaced or malformed frontmatter.
_DOCUMENT_END_MARKER = re.compile(r"\n\.\.\.(?:[ \t]+#[^\r\n]*|[ \t]*)(?:\r?\n|\Z)")
_KEY_LINE = r"""["']?[\w@][\w@.-]*["']?:(?:[ \t]|\r?\n)"""
_STARTS_WITH_KEY = rf"(?:[ \t]*(?:#[^\n]*)?\r?\n)*+[ \t]*{_KEY_LINE}"
_SECOND_BLOCK = rf"\s*+(---[ \t]*\r?\n){_STARTS_WITH_KEY}"
_KEYS_THEN_DELIMITER = rf"(?m){_STARTS_WITH_KEY}(?s:.*?)^---[ \t]*\r?$"
_TOML_OPENING = r"""\s*+(?:\+\+\+|---toml)[ \t]*\r?\n\s*+(?:[\w"'.-]+[ \t]*=|[\[#])"""
_TOML_ASSIGNMENT = re.compile(r"\s*+[\w.-]+[ \t]*=[ \t]*\S")
# Whitespace, comments and code fences that precede the opening delimiter by mistake.
_PREAMBLE = r"(?:[\s\ufeff\u200b]|<!--(?s:.*?)-->|\{/\*(?s:.*?)\*/\}|```\w*\r?\n|(?://|#|%%)[^\n]*\n(?=---))*+"
# A line that is or resembles the opening delimiter, followed by a key.
_APPROXIMATE_OPENING = rf"(?P<line>[^\n]{{0,3}}?[-–—]{{2,}}+[^\n]{{0,40}}\n|[–—]\r?\n){_STARTS_WITH_KEY}"
# A key that distinguishes frontmatter from prose after a thematic break.
_COMMON_KEY = r"""(?m)^["']?(?:@?id|type|title|description|created|date|tags|namespace)["']?:"""
_BLANK_FRONTMATTER_LIMIT = 8
# How many characters are searched for frontmatter that lacks its closing or its opening delimiter.
_UNCLOSED_SEARCH_LENGTH = 200
_UNOPENED_SEARCH_LENGTH = 4096
_TOML_MESSAGE = "the frontmatter is TOML; write it as YAML, `key: value`, between `---` lines"


class RelationshipMirror(Struct):
    """A list item that repeats a relationship. `relationship_type` is as written, so it may not be in kebab-case."""

    relationship_type: str
    item: ListItem
    link: MarkdownLink

    def get_canonical_target(self, body: str) -> str | None:
        """Return the target as MIF's scripts read it, or None if they skip this item."""
        bullet_offset = body.find("-", self.item.start, self.link.start)
        match = _CANONICAL_MIRROR.match(body, bullet_offset, self.item.end)
        return match[1] if match and match.end() >= self.link.end else None


class Concept(SourceFile):
    """A Markdown file with frontmatter. `path` is relative to the bundle root."""

    is_reserved = False
    body = ""
    body_start = 0
    _outline: Outline | None = None
    _mirrors: list[RelationshipMirror] | None = None
    _relationships: list[tuple[int, str, str]] | None = None

    def __init__(self, path: str, raw: bytes | ReadFault) -> None:
        self.is_reserved = is_reserved_file(path)
        super().__init__(path, raw)

    @classmethod
    def from_output(cls, path: str, content: bytes) -> Concept:
        """Parse generated `content` as it would be read from disk, where the file size limit applies too."""
        return cls(path, content if len(content) <= MAX_FILE_BYTES else build_file_size_fault(MAX_FILE_BYTES))

    @classmethod
    def from_data(cls, path: str, data: JsonObject, body: str) -> Concept:
        """Create a concept that has no source text, such as a JSON-LD payload or a draft."""
        concept = cls.__new__(cls)
        concept.path = path
        concept.data = data
        concept.body = body
        return concept

    @property
    def outline(self) -> Outline:
        """The links of the body, and its Relationships and Citations sections."""
        if self._outline is None:
            self._outline = parse_concept_outline(self.body)
        return self._outline

    @property
    def relationships(self) -> list[tuple[int, str, str]]:
        """The index, type and target of each well-formed relationship in the frontmatter."""
        if self._relationships is None:
            self._relationships = extract_relationships(self.data)
        return self._relationships

    @property
    def mirrors(self) -> list[RelationshipMirror]:
        """The relationship mirrors in the body."""
        if self._mirrors is None:
            if self.outline.sections:
                declared_types = [relationship_type for _, relationship_type, _ in self.relationships]
                self._mirrors = find_mirrors(self.outline, declared_types)
            else:
                self._mirrors = []
        return self._mirrors

    @property
    def lacks_frontmatter(self) -> bool:
        """Whether the file is plain Markdown. This is false for misplaced frontmatter, whose error has a span."""
        return self.fault is not None and self.fault.rule == "frontmatter-missing" and not self.fault.end

    @property
    def title(self) -> str:
        """The `title` key, else the heading that starts the body, else the file name."""
        title = self.data.get("title")
        if type(title) is str and title.strip():
            return title
        heading = _LEADING_HEADING.match(self.body)
        heading_text = extract_plain_text(heading[1]) if heading else ""
        return heading_text or self.path.rpartition("/")[2].removesuffix(".md")

    def _parse(self) -> None:
        text = self.text
        self.body = text  # This remains the body if no frontmatter is found.
        self.yaml_start, self.yaml_end, self.body_start = find_frontmatter_bounds(text)
        self.body = text[self.body_start :]
        may_exceed_limit = self.yaml_end > MAX_FRONTMATTER_BYTES // _MAX_UTF8_CHARACTER_BYTES
        if may_exceed_limit and len(self.yaml.encode()) > MAX_FRONTMATTER_BYTES:
            message = f"the frontmatter is larger than {MAX_FRONTMATTER_BYTES >> 20} MiB"
            raise _make_delimiter_error("limit-exceeded", message)
        try:
            self._load_mapping()
        except ReadFault as error:
            raise _diagnose_invalid_frontmatter(text, self.yaml_start, self.yaml_end) or error from None
        if self.needs_full_parser:  # The fast parser declines every text that has a document marker.
            marker = _DOCUMENT_END_MARKER.search(text, self.yaml_start - 1, self.yaml_end)
            # The headings of a body are valid YAML comments, so the parser accepts them after the marker.
            if marker and text[marker.end() : self.yaml_end].strip():
                raise _make_document_end_error(marker)


def parse_concept_outline(body: str) -> Outline:
    """Return the links of `body`, and its Relationships and Citations sections."""
    # Every link has one of these characters. Skipping the parser saves a tenth of a check if most bodies have no link.
    if "]" not in body and "<" not in body:
        lower_body = encode_lower_case(body)
        if b"relationships" not in lower_body and b"citations" not in lower_body:
            return Outline(links=[], sections=[])
    return parse_outline(body, _SECTION_NAMES)


def find_mirrors(outline: Outline, declared_types: Collection[str] = ()) -> list[RelationshipMirror]:
    """Return the items of the Relationships sections that state a relationship.

    `See [x](y)` is prose, whereas `RelatesTo [x](y)` is a misspelled mirror. A misspelling is recognized if it matches
    a core type or one of the frontmatter's `declared_types`.
    """
    mirrors = []
    for section in outline.get_sections("relationships"):
        normalized_types = None  # Computed on demand, since few files have a misspelled type.
        for item in section.items:
            if item.link is None:
                continue
            relationship_type = item.prefix.strip()
            if relationship_type not in CORE_RELATIONSHIPS and not is_relationship_type(relationship_type):
                if normalized_types is None:
                    normalized_types = set(map(to_kebab_case, declared_types))
                is_declared = to_kebab_case(relationship_type) in normalized_types
                if not is_declared and not _is_misspelled_core_type(relationship_type):
                    continue
            mirrors.append(RelationshipMirror(relationship_type, item, item.link))
    return mirrors


def find_frontmatter_bounds(text: str) -> tuple[int, int, int]:
    """Return the start and end of the YAML, and the start of the body. Raise `ReadFault` if a delimiter is wrong."""
    opening = _OPENING_DELIMITER.match(text)
    if not opening:
        raise _diagnose_missing_opening(text)
    start = opening.end()
    # `str.find` reaches the first candidate faster than the regular expression does.
    closing = _CLOSING_DELIMITER.search(text, max(text.find("\n---"), start - 1))
    if not closing:
        message = "the frontmatter is never closed; end it with a `---` line"
        error = _diagnose_invalid_frontmatter(text, start, len(text))
        raise error or _make_delimiter_error("frontmatter-invalid", message)
    end = closing.start() + 1
    is_blank = end - start < _BLANK_FRONTMATTER_LIMIT and not text[start:end].strip()
    if is_blank and re.compile(_KEYS_THEN_DELIMITER).match(text, closing.end()):
        message = "a second `---` ends the frontmatter before it begins; remove one"
        raise _make_delimiter_error("frontmatter-invalid", message, end)
    return start, end, closing.end()


def find_second_frontmatter(body: str) -> tuple[int, int] | None:
    """Return the span of the opening `---` if `body` starts with another frontmatter block, else None."""
    opening = re.match(_SECOND_BLOCK, body)
    if not opening:
        return None
    start, yaml_start = opening.span(1)
    closing = _CLOSING_DELIMITER.search(body, yaml_start)
    if closing and re.compile(_COMMON_KEY).search(body, yaml_start, closing.start()):
        return start, start + _DELIMITER_LENGTH
    return None


def _is_misspelled_core_type(name: str) -> bool:
    """Return whether `name` is like `DerivedFrom` or `derived_from`. `Uses` and `Part of` could start a sentence."""
    normalized_name = to_kebab_case(name)
    return " " not in name and "-" in normalized_name and normalized_name in CORE_RELATIONSHIPS


def _make_delimiter_error(rule: str, message: str, start: int = 0) -> ReadFault:
    """Return an error that spans the three-character delimiter at `start`."""
    return ReadFault(rule, message, start, start + _DELIMITER_LENGTH)


def _make_document_end_error(marker: re.Match[str]) -> ReadFault:
    """Return the error for frontmatter that is closed by `marker`, a match of `_DOCUMENT_END_MARKER`."""
    message = "the frontmatter ends with `...`, which MIF's tools do not read; end it with `---`"
    return _make_delimiter_error("frontmatter-invalid", message, marker.start() + 1)


def _diagnose_invalid_frontmatter(text: str, start: int, end: int) -> ReadFault | None:
    """Return a more specific error than the parser's for the invalid `text[start:end]`, or None if there is none."""
    if marker := _DOCUMENT_END_MARKER.search(text, start - 1, end):
        return _make_document_end_error(marker)
    if _TOML_ASSIGNMENT.match(text, start):
        return ReadFault("frontmatter-invalid", _TOML_MESSAGE, start, start + 1)
    return None


def _diagnose_missing_opening(text: str) -> ReadFault:
    """Return the error for a `text` that does not start with `---`. Only the error for plain Markdown has no span."""
    if "\0" in text[:4]:  # UTF-16 or UTF-32 without a BOM.
        return ReadFault("encoding-invalid", "the file is not UTF-8 (it contains NUL bytes); save it as UTF-8")
    if text.startswith("---\r"):
        return _make_delimiter_error("frontmatter-invalid", "lines end in a bare carriage return; save with LF or CRLF")
    preamble = re.match(_PREAMBLE, text)
    preamble_end = preamble.end() if preamble else 0
    if re.compile(_TOML_OPENING).match(text, preamble_end):
        return _make_delimiter_error("frontmatter-missing", _TOML_MESSAGE, preamble_end)
    error = _diagnose_approximate_opening(text, preamble_end)
    if error:
        return error
    if re.match(_COMMON_KEY, text) and re.compile(_KEYS_THEN_DELIMITER).match(text, 0, _UNOPENED_SEARCH_LENGTH):
        return ReadFault("frontmatter-missing", "the frontmatter lacks its opening line; put `---` above it", 0, 1)
    message = (
        "the file has no frontmatter; add `id`, `type` and `created` between `---` lines, "
        "rename it to `index.md`, or list it under `exclude` in mif.toml"
    )
    return ReadFault("frontmatter-missing", message)


def _diagnose_approximate_opening(text: str, start: int) -> ReadFault | None:
    """Return the error for a misplaced or mistyped opening delimiter at `start`, or None if there is none."""
    opening = re.compile(_APPROXIMATE_OPENING).match(text, start)
    if not opening:
        return None
    preamble = text[:start]
    is_valid_delimiter = _OPENING_DELIMITER.match(opening["line"])
    if is_valid_delimiter and preamble and not preamble.strip(" \t\r\n\ufeff"):
        message = "the frontmatter must start the file; remove the blank space in front of `---`"
        return ReadFault("frontmatter-missing", message, 0, 1)
    yaml_start = opening.end("line")
    closing = _CLOSING_DELIMITER.search(text, yaml_start - 1)
    yaml_end = closing.start() if closing else opening.end() + _UNCLOSED_SEARCH_LENGTH
    if not re.compile(_COMMON_KEY).search(text, yaml_start, yaml_end):
        return None
    if is_valid_delimiter:
        first_visible_character = preamble.strip(" \t\r\n\ufeff\u200b")[:1]
        description = "stray text" if first_visible_character in ("", "`") else "comment"
        message = f"the frontmatter must start the file; move or remove the {description} in front of `---`"
        return ReadFault("frontmatter-missing", message, 0, max(len(preamble.rstrip()), 1))
    line = opening["line"].rstrip("\r\n")
    escaped_line = ascii(line)[1:-1]  # This makes look-alike dashes visible.
    message = f"the frontmatter must open with `---` alone on the first line, not with {format_code(escaped_line)}"
    return ReadFault("frontmatter-missing", message, start, start + len(line))
