"""Parse suppression comments: `# mif: ignore[rule]` in frontmatter and `<!-- mif: ignore[rule] -->` in a body.

A comment that follows other text covers its own line. A comment on a line of its own covers the next YAML line or the
next markdown block. In YAML, everything nested under a covered line is covered too. `ignore-file` covers the file.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from mif.model.concept import Concept
from mif.syntax.markdown_parser import find_code_spans
from mif.syntax.source import SourceFile
from mif.syntax.text import SpanSet, find_lf_line_start

_DIRECTIVE = r"[ \t]*mif:[ \t]*ignore(?P<file>-file)?(?![\w-])(?:[ \t]*\[(?P<rules>[^\]\n]*)\])?"
_YAML_DIRECTIVE_PATTERN = r"(?<![^ \t\n])#" + _DIRECTIVE
_BODY_DIRECTIVE_PATTERN = "<!--" + _DIRECTIVE
_COMMENT_LINE_PATTERN = r"[ \t]*(?:#.*|<!--.*?-->[ \t]*)\r?\n"
_BLANK_OR_COMMENT_LINES_PATTERN = r"(?:[ \t]*(?:#.*)?\r?\n)*"
# Optional blank lines, then all lines up to the next blank line.
_NEXT_BLOCK_PATTERN = r"\s*(?:.*\S.*\n?)*"


class Suppression(Struct):
    """One suppression comment. Empty `rules` means all rules. The spans are offsets into the file's text."""

    rules: tuple[str, ...]
    covered_span: range
    comment_span: range


def parse_suppressions(source: SourceFile) -> list[Suppression]:
    """Return the suppression comments of `source` in text order. An unreadable file has none."""
    if "mif:" not in source.text or (source.fault and source.fault.rule != "frontmatter-missing"):
        return []
    resolver = _CoveredSpanResolver(source)
    return [
        Suppression(
            rules=tuple(re.findall(r"[^\s,]+", match["rules"] or "")),
            covered_span=range(len(source.text) + 1) if match["file"] else resolver.get_covered_span(match.start()),
            comment_span=range(*match.span()),
        )
        for match in _iter_directives(source)
    ]


def _iter_directives(source: SourceFile) -> Iterator[re.Match[str]]:
    """Yield the directives in real comments, skipping those in YAML strings and in markdown code."""
    yaml_matches = list(re.compile(_YAML_DIRECTIVE_PATTERN).finditer(source.text, source.yaml_start, source.yaml_end))
    if yaml_matches:
        comment_spans = SpanSet((start, start + len(comment)) for start, comment in source.get_comments())
        yield from (match for match in yaml_matches if match.start() in comment_spans)
    if not isinstance(source, Concept):
        return
    body_matches = list(re.compile(_BODY_DIRECTIVE_PATTERN).finditer(source.text, source.body_start))
    if body_matches:
        code_spans = SpanSet(find_code_spans(source.body))
        yield from (match for match in body_matches if match.start() - source.body_start not in code_spans)


class _CoveredSpanResolver:
    """Computes the span that each comment covers. Comments must be passed in text order.

    Adjacent comments cover the same line, block or YAML entry. The last one of each is cached, so that a file with many
    comments does not take quadratic time.
    """

    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self._line = range(0)
        self._block = range(0)
        self._yaml_entry = range(0)
        self._yaml_search_start = 0

    def get_covered_span(self, offset: int) -> range:
        """Return the span covered by the comment that starts at `offset`."""
        text = self._source.text
        is_first_on_line = offset not in self._line
        if is_first_on_line:
            self._line = range(find_lf_line_start(text, offset), text.find("\n", offset) + 1 or len(text))
        line_start = self._line.start
        if offset < self._source.yaml_end:
            return self._get_yaml_entry(line_start)
        if not is_first_on_line or text[line_start:offset].strip():
            return self._line
        comment_line = re.compile(_COMMENT_LINE_PATTERN).match(text, line_start)
        if comment_line is None:
            return self._line
        if comment_line.end() not in self._block:
            block = re.compile(_NEXT_BLOCK_PATTERN).match(text, comment_line.end())
            if block:
                self._block = range(*block.span())
        return range(line_start, self._block.stop)

    def _get_yaml_entry(self, line_start: int) -> range:
        is_cached = self._yaml_entry and self._yaml_search_start <= line_start <= self._yaml_entry.start
        if not is_cached:
            self._yaml_search_start = line_start
            self._yaml_entry = _find_next_yaml_entry(self._source, line_start)
        return self._yaml_entry


def _find_next_yaml_entry(source: SourceFile, search_start: int) -> range:
    """Return the span of the first non-blank, non-comment line from `search_start` and the lines nested under it."""
    text = source.text
    skipped_lines = re.compile(_BLANK_OR_COMMENT_LINES_PATTERN).match(text, search_start, source.yaml_end)
    start = skipped_lines.end() if skipped_lines else search_start
    line = text[start : text.find("\n", start) + 1]
    line_end = start + len(line)
    indent = len(line) - len(line.lstrip(" "))
    # Nested lines are indented further or blank.
    nested_line_patterns = [f" {{{indent + 1}}}.*\n", "[ \t\r]*\n"]
    if not line[indent:].startswith("-"):
        # The items of a block sequence may have the same indentation as its key.
        nested_line_patterns.append(f" {{{indent}}}- .*\n")
    nested_lines = re.compile(f"(?:{'|'.join(nested_line_patterns)})*").match(text, line_end, source.yaml_end)
    return range(start, nested_lines.end() if nested_lines else line_end)
