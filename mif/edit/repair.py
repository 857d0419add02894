"""Repairs frontmatter errors that have only one plausible interpretation.

`add_missing_quotes` and `repair_truncated_values` only add quotes. `recover_concept`, which conversions use, also
accepts misplaced delimiters and TOML frontmatter.
"""

import re
from datetime import date, time
from typing import Any
lazy import tomllib

from mif.edit.operations import Splice, apply_splices
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.model.privacy import has_local_namespace_line, is_local_concept
from mif.model.truncated_values import TRAILING_COMMENT_PATTERN, TruncatedValue, find_truncated_values
from mif.syntax.errors import MAX_FRONTMATTER_BYTES, ReadFault
from mif.syntax.text import find_lf_line_start
from mif.syntax.yaml_emitter import emit_document, emit_inline, quote_string
from mif.syntax.yaml_tree import YamlTree

_MAX_REPAIRS = 100
# Finding TOML comments takes one parse for each `#`.
_MAX_TOML_HASH_SIGNS = 200

_MAPPING_LINE = re.compile(
    r"(?P<indent>[ ]*(?:- +)*)(?P<key>[\w@.-][^:\r\n#]*|'[^'\n]*'|\"[^\"\n]*\"):[ \t]+(?P<value>[^\r\n]*)"
)
_NEXT_LINE_INDENT = re.compile(r"\r?\n( *)[^\s#]")
_TEXT_AFTER_CLOSING_QUOTE = re.compile(r"""("[^"]*"|'[^']*')[^"']""")
_MARKDOWN_EMPHASIS = re.compile(r"\*\*|\*[^*]+\*")
# Whitespace, byte order marks, zero-width spaces and HTML comments before the frontmatter.
_PREAMBLE = re.compile(r"(?:[\s\ufeff\u200b]|<!--.*?-->)*+", re.DOTALL)
_DUPLICATE_DELIMITER = re.compile(r"---[ \t]*\r?\n\s*(?=---[ \t]*\r?\n)")
_TOML_FRONTMATTER = re.compile(
    r"(?:\+\+\+|---toml|---)[ \t]*\r?\n(.*?)^(?:\+\+\+|---)[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE
)
_MAPPING_KEY = re.compile(r"\s*[\w-]+:\s")


def add_missing_quotes(concept: Concept) -> Concept | None:
    """Return `concept` with missing quotes added, or None if it still cannot be parsed. A valid one is unchanged."""
    for _ in range(_MAX_REPAIRS):
        if not concept.fault:
            return concept
        if concept.fault.rule != "frontmatter-invalid" or not concept.yaml_end:
            return None
        splices = _quote_invalid_scalar(concept.text, concept.fault.start) or _quote_non_string_keys(concept)
        if not splices:
            return None
        concept = _splice_concept(concept, splices)
    return None


def try_repair_concept(concept: Concept) -> Concept:
    """Return `concept` with missing quotes added if that makes it parse, and unchanged otherwise."""
    return add_missing_quotes(concept) or concept


def repair_truncated_values(concept: Concept) -> Concept | None:
    """Return `concept` with each value that ` #` truncates quoted in full, or None if there is none or that fails."""
    splices = [(value.start, value.end, format_full_value(value)) for value in find_truncated_values(concept)]
    if not splices:
        return None
    repaired = _splice_concept(concept, splices)
    return None if repaired.fault else repaired


def format_full_value(value: TruncatedValue) -> str:
    """Return the untruncated `value` as YAML. The hashtags in `tags: #a #b` become a list."""
    words = value.full_value.replace(",", " ").split()
    if value.key_path == ("tags",) and all(word.startswith("#") for word in words):
        return emit_inline(words)
    return _quote_text(value.full_value)


def recover_concept(concept: Concept, notes: list[str] | None = None) -> Concept | None:
    """Return `concept` with all applicable repairs, or None if it cannot be parsed. Plain markdown counts as valid.

    The kind of each repair is appended to `notes`.
    """
    notes = [] if notes is None else notes
    if concept.fault and not concept.lacks_frontmatter:
        repaired = add_missing_quotes(concept)
        if repaired is not None:
            notes.append("yaml-repaired")
        else:
            repaired = _normalize_frontmatter(concept)
            # The line that marks the concept as local may have ended up outside the frontmatter.
            if repaired is None or (has_local_namespace_line(concept.text) and not is_local_concept(repaired)):
                return None
            notes.append("frontmatter-rearranged")
        concept = repaired
    untruncated = repair_truncated_values(concept)
    if untruncated is None:
        return concept
    notes.append("value-uncut")
    return untruncated


def _splice_concept(concept: Concept, splices: list[Splice]) -> Concept:
    return Concept(concept.path, (concept.bom + apply_splices(concept.text, splices)).encode())


def _quote_invalid_scalar(text: str, error_offset: int) -> list[Splice]:
    """Return a splice that quotes the key or the single-line value at `error_offset`, if it is clearly plain text."""
    line = _MAPPING_LINE.match(text, find_lf_line_start(text, error_offset))
    if not line or error_offset < line.start("key"):
        return []
    if error_offset == line.start("key") and line["key"].startswith("@"):
        return [(*line.span("key"), quote_string(line["key"], "'"))]
    value = TRAILING_COMMENT_PATTERN.split(line["value"], maxsplit=1)[0].rstrip()
    start = line.start("value")
    end = start + len(value)
    if (
        start <= error_offset < end
        and not _has_continuation_line(text, line)
        and _is_prose(value, error_offset - start)
    ):
        return [(start, end, _quote_text(value))]
    return []


def _is_prose(value: str, error_index: int) -> bool:
    """Return whether `value`, which fails to parse at `error_index`, is text and not malformed YAML syntax."""
    if value[0] in "\"'":
        return bool(_TEXT_AFTER_CLOSING_QUOTE.match(value))
    has_unquoted_colon = value[error_index] == ":" and value[0] not in "[{|>&*!"
    has_reserved_start = error_index == 0 and value[0] in "@`%"
    return has_unquoted_colon or has_reserved_start or bool(_MARKDOWN_EMPHASIS.match(value))


def _has_continuation_line(text: str, line: re.Match[str]) -> bool:
    """Return whether the value on `line` continues on the next line, in which case quoting one line is not enough."""
    next_indent = _NEXT_LINE_INDENT.match(text, line.end())
    return next_indent is not None and len(next_indent[1]) > len(line["indent"])


def _quote_text(value: str) -> str:
    return quote_string(value, "'" if '"' in value or "\\" in value else '"')


def _quote_non_string_keys(concept: Concept) -> list[Splice]:
    try:
        keys = YamlTree(concept.yaml, concept.yaml_start, strict_keys=False).non_string_keys
    except ReadFault:
        return []
    return [(key.start, key.end, quote_string(concept.text[key.start : key.end], "'")) for key in keys]


def _normalize_frontmatter(concept: Concept) -> Concept | None:
    """Return `concept` starting with YAML between two `---` lines, or None. Leading comments move to the body."""
    preamble = _PREAMBLE.match(concept.text)
    if not concept.fault or not concept.fault.rule.startswith("frontmatter-") or not preamble:
        return None
    text = concept.text[preamble.end() :]
    if duplicate := _DUPLICATE_DELIMITER.match(text):
        text = text[duplicate.end() :]
    stripped = Concept(concept.path, text.encode())
    repaired = add_missing_quotes(stripped) or _replace_document_end_marker(stripped) or _convert_toml(stripped)
    if repaired is None or not repaired.data:
        return None
    comments = preamble[0].strip(" \t\r\n\ufeff\u200b")
    if comments:
        frontmatter = repaired.text[: repaired.body_start].rstrip("\r\n")
        repaired = Concept(concept.path, repaired.newline.join([frontmatter, comments, repaired.body]).encode())
    return None if repaired.fault else repaired


def _replace_document_end_marker(concept: Concept) -> Concept | None:
    """Return `concept` with its closing `...` replaced by `---`, or None if there is none or more keys follow it."""
    error = concept.fault
    text = concept.text
    if not error or text[error.start : error.end] != "..." or _MAPPING_KEY.match(text, error.end):
        return None
    return add_missing_quotes(Concept(concept.path, f"{text[: error.start]}---{text[error.end :]}".encode()))


def _convert_toml(concept: Concept) -> Concept | None:
    """Return `concept` with its TOML frontmatter converted to YAML, comments included, or None."""
    block = _TOML_FRONTMATTER.match(concept.text, 0, MAX_FRONTMATTER_BYTES)
    if not block or block[1].count("#") > _MAX_TOML_HASH_SIGNS:
        return None
    data = _parse_toml(block[1])
    if data is None:
        return None
    comments = _find_toml_comments(block[1], data)
    text = emit_document(data, concept.text[block.end() :], concept.newline, comments=comments)
    converted = Concept(concept.path, text.encode())
    return converted if not converted.fault and is_json_equal(converted.data, data) else None


def _find_toml_comments(toml: str, data: Any) -> list[str]:
    """Return the comments, which tomllib drops. A `#` starts one if removing the rest of its line preserves `data`."""
    comments = []
    previous_end = 0
    for match in re.finditer(r"(?=(#[^\r\n]*))", toml):
        start, end = match.span(1)
        if start >= previous_end and _parse_toml(toml[:start] + toml[end:]) == data:
            comments.append(match[1])
            previous_end = end
    return comments


def _parse_toml(text: str) -> Any:
    """Return `text` parsed into JSON types, or None if it is invalid."""
    try:
        return _convert_dates_to_strings(tomllib.loads(text))
    except ValueError, RecursionError:
        return None


def _convert_dates_to_strings(value: Any) -> Any:
    if type(value) is dict:
        return {key: _convert_dates_to_strings(item) for key, item in value.items()}
    if type(value) is list:
        return [_convert_dates_to_strings(item) for item in value]
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date | time) else value
