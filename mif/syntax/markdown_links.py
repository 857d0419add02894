"""Finds the link forms that the Markdown parser has no event for, and the spans of link destinations."""

import re
from collections.abc import Iterator
lazy from html import unescape

from mif.syntax.indented_containers import mask_containers
from mif.syntax.markdown_parser import (
    MARKDOWN_PARSER,
    MarkdownLink,
    OffsetConverter,
    find_code_spans,
    find_element_spans,
    find_math_spans,
)
from mif.syntax.text import SpanSet, compile_matcher

# `re` searches many times as fast for a pattern that starts with a literal, so the lookbehind follows the bracket.
# `[[1]](url)` is a Markdown link, not a wikilink. In a table, the `|` before the label is escaped.
WIKILINK_PATTERN = re.compile(
    r"\[(?<!\\\[)\[(?P<target>[^\[\]|\n]*[^\[\]|\n\\])(?:\\?\|(?P<label>[^\]\n]*))?\]\](?!\()"
)
_HTML_COMMENT_OR_TAG = r"""(?s)<!--.*?(?:-->|\Z)|<[a-zA-Z](?:"[^"]*+"|'[^']*+'|[^'"<>])*+>"""
_HTML_ATTRIBUTE = r"""\s([\w:-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'<>]+))"""
_HTML_LINK_PREFILTER = r"(?i)(?:href|src|srcset|poster|data)\s*="
_NON_INLINE_LINK_PREFILTER = r"\]:|\[\[|<"
_CODE_TAG_PREFILTER = r"</(?:code|pre|script|style)>|\{\{< */"
_CODE_TAG = r"<(/?(?:code|pre|script|style))[\s>]|\{\{< *(/?(?:highlight|code[\w-]*))[\s>]"
# The header of an array of tables in TOML, followed by a key or a subtable.
_TOML_TABLE_HEADER = r"\[\[([\w.-]++)\]\][ \t]*+\r?\n[ \t]*+(?:[\w.-]++ *=|\[\[?\1\.)"
_URL_ATTRIBUTES = ("href", "xlink:href", "src", "data-src", "poster")
_SOURCE_SET_ATTRIBUTES = ("srcset", "data-srcset", "imagesrcset")
_OBJECT_TAG = r"(?i)<object\s"
# An image candidate: a URL, which can contain commas but not end with one, and its descriptors such as `2x`.
_SOURCE_SET_CANDIDATE = r"([^\s,]++(?:,++[^\s,]++)*+)(?:\s[^,]*+)?"
# The whitespace before a destination. A `>` is a block quote marker only after a line break.
_DESTINATION_PADDING = r"[ \t\v\f]*(?:[\r\n][ \t\v\f\r\n>]*)?"
_DEFINITION_PREFIX = re.compile(r"\[(?:\\.|[^\]\\])*\]:" + _DESTINATION_PADDING, re.DOTALL)
_DESTINATION_OPENING = re.compile(r"\]\(" + _DESTINATION_PADDING)
_DESTINATION_TOKEN = re.compile(r"\\.|[()\s]", re.DOTALL | re.ASCII)
_ANGLE_BRACKET_DESTINATION = re.compile(r"<((?:\\.|[^>\\])*)>")


def find_non_inline_links(text: str) -> list[MarkdownLink]:
    """Return the reference definitions, URLs in HTML attributes, and wikilinks outside code and math."""
    if not compile_matcher(_NON_INLINE_LINK_PREFILTER)(text):
        return []
    links = _find_definitions(text) if "]:" in text else []
    if "<" in text and compile_matcher(_HTML_LINK_PREFILTER)(text):
        links += [
            MarkdownLink(target=unescape(text[start:end]).strip(), start=start, end=end, form="html")
            for start, end in _iter_html_url_spans(text)
        ]
    if "[[" in text:
        links += _find_wikilinks(text)
    return links


def find_literal_spans(text: str) -> SpanSet:
    """Return the spans in which markup has no effect: code, math and HTML comments.

    Code includes HTML elements such as `<code>`, and Hugo shortcodes such as `highlight`.
    """
    spans = find_code_spans(text)
    if compile_matcher(_CODE_TAG_PREFILTER)(text):
        spans += _find_code_element_spans(text, SpanSet(spans))
    if "$" in text:
        spans += find_math_spans(text)
    if "<!--" in text:
        spans += [match.span() for match in _find_html_comments_and_tags(text) if match[0].startswith("<!--")]
    return SpanSet(spans)


def find_html_attributes(text: str, *names: str) -> list[tuple[str, int, int]]:
    """Return the unescaped value, start and end of each HTML attribute that has one of the lower-case `names`."""
    return [
        (unescape(text[start:end]).strip(), start, end)
        for _, name, start, end in _iter_html_attributes(text)
        if name in names
    ]


def find_destination_span(text: str, link: MarkdownLink) -> tuple[int, int] | None:
    """Return the span of the destination of `link`, without angle brackets.

    Return None if the destination is not part of the link, as in a reference link.
    """
    if link.form == "html":
        return link.start, link.end
    if link.form == "wikilink":
        start = link.start + len("[[")
        return start, start + len(link.target)
    if link.form == "definition":
        prefix = _DEFINITION_PREFIX.search(text, link.start, link.end)
        return _scan_destination(text, prefix.end(), link.end) if prefix else None
    if text[link.start] == "<":  # An autolink.
        return link.start + 1, link.end - 1
    if link.label:
        return None
    # `](` can also appear in the link text (in an image or in code) and in the title. The right occurrence is the one
    # whose destination equals the target that the parser reported.
    for opening in reversed(list(_DESTINATION_OPENING.finditer(text, link.start, link.end))):
        start, end = _scan_destination(text, opening.end(), link.end)
        if text[start:end] == link.target or _unescape_destination(text[start:end]) == link.target:
            return start, end
    return None


def _iter_html_attributes(text: str) -> Iterator[tuple[str, str, int, int]]:
    """Yield the source text of the tag, the lower-case name, and the start and end of the value of each attribute."""
    for tag in _find_html_comments_and_tags(text):
        tag_text = tag[0]
        if not tag_text.startswith("<!--"):
            for attribute in re.compile(_HTML_ATTRIBUTE).finditer(text, *tag.span()):
                yield tag_text, attribute[1].lower(), *attribute.span(attribute.lastindex or 0)


def _iter_html_url_spans(text: str) -> Iterator[tuple[int, int]]:
    for tag_text, name, start, end in _iter_html_attributes(text):
        if name in _URL_ATTRIBUTES or (name == "data" and re.match(_OBJECT_TAG, tag_text)):
            yield start, end
        elif name in _SOURCE_SET_ATTRIBUTES and "{" not in text[start:end]:  # A template expression can have spaces.
            yield from (candidate.span(1) for candidate in re.compile(_SOURCE_SET_CANDIDATE).finditer(text, start, end))


def _find_definitions(text: str) -> list[MarkdownLink]:
    to_character_offset = OffsetConverter(text)
    definitions_by_label = MARKDOWN_PARSER.reference_definitions(mask_containers(text))
    # The parser returns the definitions in arbitrary order.
    definitions = sorted(definitions_by_label.items(), key=lambda item: item[1]["span"]["start"])
    return [
        MarkdownLink(
            target=definition["dest"],
            start=to_character_offset(definition["span"]["start"]),
            end=to_character_offset(definition["span"]["end"]),
            form="definition",
            label=label,
        )
        for label, definition in definitions
    ]


def _find_wikilinks(text: str) -> list[MarkdownLink]:
    matches = list(WIKILINK_PATTERN.finditer(text))
    if not matches:
        return []
    literal_spans = find_literal_spans(text)
    return [
        MarkdownLink(target=match["target"], start=match.start(), end=match.end(), form="wikilink")
        for match in matches
        if match.start() not in literal_spans and not re.compile(_TOML_TABLE_HEADER).match(text, match.start())
    ]


def _find_code_element_spans(text: str, code_spans: SpanSet) -> list[tuple[int, int]]:
    """Return the span from each opening `_CODE_TAG` to its closing one. Tags in `code_spans` are ignored."""
    spans = []
    starts_by_name: dict[str, int] = {}
    for tag in re.finditer(_CODE_TAG, text):
        name = tag[1] or tag[2]
        if tag.start() in code_spans:
            continue
        if not name.startswith("/"):
            starts_by_name[name] = tag.start()
        elif name[1:] in starts_by_name:
            spans.append((starts_by_name.pop(name[1:]), tag.end()))
    return spans


def _find_html_comments_and_tags(text: str) -> list[re.Match[str]]:
    return [
        match
        for span in find_element_spans(text, "HtmlBlock", "InlineHtml")
        for match in re.compile(_HTML_COMMENT_OR_TAG).finditer(text, *span)
    ]


def _scan_destination(text: str, start: int, max_end: int) -> tuple[int, int]:
    """Return the span of the destination at `start`. A bare one ends at whitespace or at an unbalanced `)`."""
    if match := _ANGLE_BRACKET_DESTINATION.match(text, start, max_end):
        return match.span(1)
    depth = 0
    for token in _DESTINATION_TOKEN.finditer(text, start, max_end):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if depth < 0 or token[0].isspace():
            return start, token.start()
    return start, max_end


def _unescape_destination(destination: str) -> str | None:
    """Return `destination` as the parser decodes it, or None if it is not a valid destination."""
    for variant in (f"<{destination}>", destination):
        definitions = list(MARKDOWN_PARSER.reference_definitions(f"[x]: {variant}").values())
        if definitions:
            return definitions[0]["dest"]
    return None
