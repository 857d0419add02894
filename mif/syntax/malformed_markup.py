"""Finds broken Markdown: links that do not parse, merge conflict markers, and undefined footnotes and labels.

Matches in code, math and HTML comments are ignored.
"""

import re

from mif.syntax.markdown_links import find_literal_spans
from mif.syntax.markdown_parser import MarkdownLink, find_element_spans
from mif.syntax.text import SpanSet, compile_matcher
lazy from mif.syntax.anchors import find_anchor_offsets, has_generated_content, slugify_heading

_LINK_WITH_SPACE = (
    r"\[(?<!\\\[)[^\[\]\n]*\]"
    r"""\(((?:[^\s()<>"]|\([^\s()]*\))++(?: ++(?:[^\s()<>"]|\([^\s()]*\))++)++)(?: "[^"\n]*")?\)"""
)
_LINK_WITH_SPACE_PREFILTER = r"\]\((?:[^ \n()]|\([^ \n()]*\))+ "
_CONFLICT_MARKER = r"(?m)^(?:<{7}|>{7})(?: [^\r\n]*)?(?=\r?$)"
_FOOTNOTE_REFERENCE = r"\[(?<!\\\[)\^(\w[\w.:-]*)\](?![(\[+*{])"
_FOOTNOTE_DEFINITION = r"(?m)^[ \t>]*\[\^([^\]\s]+)\]:"
_CHARACTER_RANGE = r"a-z|A-Z|0-9"
# `[text][label]` or `[text][]`, unless it follows an operand as in `a[i][j]` and `f()[0][1]`, or is part of a chain.
_REFERENCE_LINK = (
    r"\[(?<![a-zA-Z0-9\])}>\\\[]\[)(?<![a-zA-Z0-9]_\[)"
    r"(?P<text>(?:[^\[\]\n]|\n(?!\s*\n)|\[[^\[\]\n]*+\]\([^()\n]*+\)){1,999}+)\]"
    r"\[(?P<label>[^\[\]\n]{0,999}+)\](?![(\[{=+])"
)
_REFERENCE_LINK_PREFILTER = r"\]\["
_LABEL_DEFINITION = r"(?m)^[ \t>]*+\[([^\[\]\n]++)\]:"
# Bracketed text that is no link text: a subscript, a citation number, a footnote, a character class, a quoted key,
# a command-line option or a template expression.
_NON_LINK_TEXT = r"""(?s)[a-zA-Z]?[\W\d]*|(?:\w-\w)+\W*|[\^"'@-].*|.*\{[{%].*"""
# A footnote, a citation key, a quoted key, an option, a template expression, or an object name for mkdocstrings.
_NON_LINK_LABEL = r"""\W+|(?:\w-\w)+\W*|[\^"'@-].*|.*\{[{%].*|`?[a-zA-Z_]\w*(?:\.[a-zA-Z_]\w*)+`?"""


def find_malformed_links(text: str, links: list[MarkdownLink]) -> list[MarkdownLink]:
    """Return the links that do not parse because their destination contains a space.

    `links` are the links of `text` that do parse. The span of each result covers only its destination.
    """
    if not compile_matcher(_LINK_WITH_SPACE_PREFILTER)(text):
        return []
    matches = _find_outside_literals(_LINK_WITH_SPACE, text)
    if not matches:
        return []
    # An image starts at the `!`, one character before its bracket.
    bracket_offsets = {link.start + 1 if link.form == "image" else link.start for link in links if not link.label}
    return [
        MarkdownLink(target=match[1], start=match.start(1), end=match.end(1), form="malformed")
        for match in matches
        if match.start() not in bracket_offsets
    ]


def find_conflict_markers(text: str) -> list[tuple[int, int]]:
    """Return the span of the first marker of each merge conflict."""
    spans = []
    in_conflict = False
    for marker in _find_outside_literals(_CONFLICT_MARKER, text):
        is_opening = marker[0].startswith("<")
        if is_opening or not in_conflict:
            spans.append(marker.span())
        in_conflict = is_opening
    return spans


def find_undefined_footnotes(text: str) -> list[tuple[str, int, int]]:
    """Return the label, start and end of each footnote reference that has no definition.

    A label such as `[^a-z]` is treated as part of a regular expression, and skipped.
    """
    references = [
        match for match in re.finditer(_FOOTNOTE_REFERENCE, text) if not re.search(_CHARACTER_RANGE, match[1])
    ]
    if not references:
        return []
    literal_spans = find_literal_spans(text)
    defined_labels = {
        match[1].casefold() for match in re.finditer(_FOOTNOTE_DEFINITION, text) if match.start() not in literal_spans
    }
    return [
        (match[1], *match.span())
        for match in references
        if match[1].casefold() not in defined_labels and match.start() not in literal_spans
    ]


def may_have_reference_links(text: str) -> bool:
    """Return whether `text` contains `][`. This is much cheaper than `find_undefined_labels`."""
    return compile_matcher(_REFERENCE_LINK_PREFILTER)(text)


def find_defined_labels(text: str) -> list[str]:
    """Return the label of each line that looks like a link definition, also where only a site generator reads one."""
    return [match[1] for match in _find_outside_literals(_LABEL_DEFINITION, text)]


def find_undefined_labels(text: str, links: list[MarkdownLink]) -> list[tuple[str, int, int]]:
    """Return the label, start and end of each `[text][label]` and `[label][]` that has no definition.

    `links` are the links of `text` that do parse. A label may also name a heading, as with mkdocs-autorefs.
    """
    link_ends = {link.end for link in links}
    candidates = []
    for match in re.finditer(_REFERENCE_LINK, text):
        label = match["label"] or match["text"]
        # The span that the parser reports for `[label][]` omits the empty brackets.
        is_parsed = match.end() in link_ends or (not match["label"] and match.end() - len("[]") in link_ends)
        is_tag_pair = match["text"].isupper() and match["label"].isupper()  # As in `[RFC][PATCH]`.
        if not (
            is_parsed
            or is_tag_pair
            or re.fullmatch(_NON_LINK_TEXT, match["text"])
            or re.fullmatch(_NON_LINK_LABEL, label)
        ):
            candidates.append((" ".join(label.split()), *match.span()))
    if not candidates or has_generated_content(text):
        return []
    literal_spans = find_literal_spans(text)
    html_spans = SpanSet(find_element_spans(text, "HtmlBlock", "InlineHtml"))
    defined_labels = {" ".join(label.split()).casefold() for label in find_defined_labels(text)}
    anchors = find_anchor_offsets(text)
    return [
        (label, start, end)
        for label, start, end in candidates
        if start not in literal_spans
        and end - 1 not in literal_spans
        and start not in html_spans
        and label.casefold() not in defined_labels
        and (label != slugify_heading(label) or label not in anchors)
    ]


def _find_outside_literals(pattern: str, text: str) -> list[re.Match[str]]:
    """Return the matches that start outside code, math and comments. `text` is parsed only if `pattern` matches."""
    matches = list(re.finditer(pattern, text))
    if not matches:
        return []
    literal_spans = find_literal_spans(text)
    return [match for match in matches if match.start() not in literal_spans]
