"""Parses Markdown (CommonMark with tables and footnotes) into blocks, plain text, links and sections.

The parser is pyromark. Each of its events is either a name such as "SoftBreak", or a dict with one key, such as
`{"Start": tag}`, `{"End": tag}` or `{"Text": "..."}`. A tag is likewise a name or a dict with one key. pyromark reports
UTF-8 byte offsets; apart from `parse_events`, the functions here return character offsets.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

import pyromark
from msgspec import Struct

from mif.syntax.indented_containers import mask_containers, rename_container_events
from mif.syntax.text import SpanSet, collapse_to_line, find_lf_line_start

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_FOOTNOTES
MARKDOWN_PARSER = pyromark.Markdown(options=_OPTIONS)
_parse_without_math = MARKDOWN_PARSER.events_with_range
_parse_with_math = pyromark.Markdown(options=_OPTIONS | pyromark.Options.ENABLE_MATH).events_with_range

_INLINE_TAGS = ("Emphasis", "Strong", "Link", "Image")
_CODE_MARKERS = ("`", "~~~", "\t", "    ")
_MAX_SECTION_LEVEL = 2
# In a text longer than this, `parse_events` collapses runs of plain table rows.
_COLLAPSE_ROWS_THRESHOLD = 1 << 16
# A table row that is not the delimiter row, and contains no link, code, HTML or math.
_PLAIN_ROW = r"\|(?![-|: \t]*+\r?\n)[^\r\n\[\]<>`$]*+\r?\n"
_PLAIN_ROW_RUN = rf"(?m)^({_PLAIN_ROW})((?:{_PLAIN_ROW}(?={_PLAIN_ROW})){{20,5000}})"
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_INLINE_MARKUP = r"[\\`*<]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])"

LinkForm = Literal["link", "image", "definition", "html", "wikilink", "malformed"]


class TextRun(Struct):
    """The visible text of one block. `block_type` is a tag name, such as Paragraph, Item, Heading or TableCell."""

    block_type: str
    start: int
    text: str


class MarkdownLink(Struct, gc=False):
    """A link and its span. `target` is unescaped. `label` is set only for a definition and the links that use it."""

    target: str
    start: int
    end: int
    form: LinkForm = "link"
    label: str = ""


class ListItem(Struct):
    """A list item. `link` is its first link, `label` is the text of that link, and `prefix` is the text before it."""

    start: int
    end: int
    prefix: str = ""
    link: MarkdownLink | None = None
    label: str = ""
    is_nested: bool = False


class Section(Struct):
    """A heading of level 1 or 2 and its content, up to the next heading of the same or a higher level."""

    name: str
    level: int
    start: int
    end: int
    items: list[ListItem]


class Outline(Struct):
    """The links and images of a text, and the sections that were requested from `parse_outline`."""

    links: list[MarkdownLink]
    sections: list[Section]

    def get_sections(self, name: str, level: int = 2) -> list[Section]:
        """Return the sections with the lower-case `name` and the heading `level`."""
        return [section for section in self.sections if section.name == name and section.level == level]


class OffsetConverter:
    """Converts byte offsets in `text` to character offsets. A call costs its distance from the previous offset."""

    def __init__(self, text: str) -> None:
        self._encoded = text.encode()
        self._byte_offset = 0
        self._character_offset = 0

    def __call__(self, byte_offset: int) -> int:
        """Return the character offset for `byte_offset`."""
        if byte_offset >= self._byte_offset:
            self._character_offset += len(self._encoded[self._byte_offset : byte_offset].decode())
        else:
            self._character_offset -= len(self._encoded[byte_offset : self._byte_offset].decode())
        self._byte_offset = byte_offset
        return self._character_offset


def parse_events(text: str, parse: Callable[[str], Any] = _parse_without_math) -> Any:
    """Return the parser's events with their byte ranges, omitting most rows of a long run of plain table rows.

    The parser allocates about 100 bytes per table cell. To bound that, the rows between the first and the last of a
    run are replaced by one row of the same byte length, which preserves all offsets.

    An admonition, a content tab or a definition has the tag `Container`, and its content is parsed as Markdown.
    """
    if len(text) > _COLLAPSE_ROWS_THRESHOLD:
        text = re.sub(_PLAIN_ROW_RUN, _collapse_rows, text)
    masked_text = mask_containers(text)
    return parse(text) if masked_text is text else rename_container_events(parse(masked_text), text)


def parse_blocks(body: str) -> list[tuple[Any, int, int]]:
    """Return the parser's tag, the start and the end of each top-level block."""
    to_character_offset = OffsetConverter(body)
    blocks = []
    depth = 0
    for event, span in parse_events(body):
        if type(event) is dict and "Start" in event:
            if depth == 0:
                blocks.append((event["Start"], to_character_offset(span["start"]), to_character_offset(span["end"])))
            depth += 1
        elif type(event) is dict and "End" in event:
            depth -= 1
    return blocks


def find_element_spans(
    body: str, *names: str, parse: Callable[[str], Any] = _parse_without_math
) -> list[tuple[int, int]]:
    """Return the spans of the events and tags that have one of `names`."""
    to_character_offset = OffsetConverter(body)
    spans = []
    for event, span in parse_events(body, parse):
        if type(event) is dict:
            tag = event.get("Start", event)
            name = tag if type(tag) is str else next(iter(tag))
            if name in names:
                spans.append((to_character_offset(span["start"]), to_character_offset(span["end"])))
    return spans


def find_code_spans(body: str) -> list[tuple[int, int]]:
    """Return the spans of inline code and code blocks."""
    if not any(marker in body for marker in _CODE_MARKERS):
        return []
    return find_element_spans(body, "Code", "CodeBlock")


def find_math_spans(body: str) -> list[tuple[int, int]]:
    """Return the spans of math. As on GitHub, `$` before a digit or letter does not close it: `$5 or US$6` is prose."""
    spans = find_element_spans(body, "InlineMath", "DisplayMath", parse=_parse_with_math)
    return [(start, end) for start, end in spans if body.startswith("$$", start) or not body[end : end + 1].isalnum()]


def iter_text_runs(
    markdown: str, *, parse_containers: bool = False, keep_whitespace: bool = False
) -> Iterator[TextRun]:
    """Yield the visible text of each block. The alt text of images is omitted.

    With `parse_containers`, the content of an admonition is Markdown instead of code, and its title is unreliable.
    Whitespace is collapsed unless `keep_whitespace` is set.
    """
    to_character_offset = OffsetConverter(markdown)
    open_blocks: list[str] = []
    fragments: list[str] = []
    image_depth = 0
    run_start = 0
    event: Any
    for event, span in _parse_without_math(mask_containers(markdown) if parse_containers else markdown):
        # An event without content, such as a line break, counts as a space.
        event_type, value = next(iter(event.items())) if type(event) is dict else ("Text", " ")
        if event_type in ("Text", "Code") and not image_depth:
            if not fragments:
                run_start = span["start"]
            fragments.append(value)
        elif event_type == "InlineHtml" and value.lower().startswith("<br"):
            fragments.append(" ")
        elif event_type in ("Start", "End"):
            tag = value if type(value) is str else next(iter(value))
            if tag == "Image":
                image_depth += 1 if event_type == "Start" else -1
            if tag in _INLINE_TAGS:
                continue
            text = "".join(fragments) if keep_whitespace else " ".join("".join(fragments).split())
            if text and open_blocks:
                yield TextRun(open_blocks[-1], to_character_offset(run_start), text)
            fragments = []
            if event_type == "Start":
                open_blocks.append(tag)
            else:
                open_blocks.pop()


def extract_plain_text(markdown: str) -> str:
    """Return the visible text of `markdown` on one line."""
    return " ".join([run.text for run in iter_text_runs(markdown)])


def find_headings(body: str) -> list[tuple[int, str, int, int]]:
    """Return the level, text, start and end of each heading that is not nested in another block."""
    return [
        (int(tag["Heading"]["level"][1]), extract_plain_text(body[start:end]), start, end)
        for tag, start, end in parse_blocks(body)
        if type(tag) is dict and "Heading" in tag
    ]


# This runs for every file and its loop for every event, so the state machine is inlined instead of split into calls.
def parse_outline(text: str, section_names: Collection[str]) -> Outline:  # noqa: C901
    """Return the links of `text`, and the sections that have one of the lower-case `section_names`."""
    links: list[MarkdownLink] = []
    items: list[ListItem] = []
    headings: list[tuple[int, int, str]] = []  # Start, level and lower-case text.
    item: ListItem | None = None  # The item whose prefix or link label is being read.
    outer_item_end = 0
    heading_text: str | None = None  # None outside a heading that can start a section.
    heading_start = 0
    heading_level = 0
    has_requested_section = False
    for event, span in parse_events(text):
        if "Start" not in event:
            if (item is None and heading_text is None) or type(event) is not dict:
                continue
            content = event.get("Text") or event.get("Code")
            if content is None:
                end_tag = event.get("End")
                if end_tag == "Link" or end_tag == "Item":
                    item = None
                elif heading_text is not None and type(end_tag) is dict:
                    name = heading_text.strip().lower()
                    headings.append((heading_start, heading_level, name))
                    heading_text = None
                    if name in section_names:
                        has_requested_section = True
            elif heading_text is not None:
                heading_text += content
            elif item is not None and item.link is None:
                item.prefix += content
            elif item is not None:
                item.label += content
            continue
        tag = event["Start"]
        if type(tag) is dict:
            attributes = tag.get("Link") or tag.get("Image")
            if attributes:
                if attributes["link_type"] != "Email":
                    form: LinkForm = "link" if "Link" in tag else "image"
                    link = MarkdownLink(attributes["dest_url"], span["start"], span["end"], form, attributes["id"])
                    links.append(link)
                    if item is not None and item.link is None and form == "link":
                        item.link = link
            elif "Heading" in tag:
                heading_start = span["start"]
                heading_level = int(tag["Heading"]["level"][1])  # "H1" to "H6".
                heading_text = "" if heading_level <= _MAX_SECTION_LEVEL else None
            else:
                item = None
        elif has_requested_section and tag == "Item":
            item = ListItem(span["start"], span["end"], is_nested=span["start"] < outer_item_end)
            items.append(item)
            outer_item_end = max(outer_item_end, item.end)
    if not text.isascii():
        to_character_offset = OffsetConverter(text)
        elements: list[MarkdownLink | ListItem] = [*links, *items]
        for element in elements:
            element.start = to_character_offset(element.start)
            element.end = to_character_offset(element.end)
        headings = [(to_character_offset(start), level, name) for start, level, name in headings]
    if links and "$" in text:
        math_spans = SpanSet(find_math_spans(text))
        links = [link for link in links if link.start not in math_spans]
    return Outline(links, _build_sections(text, headings, items, section_names) if has_requested_section else [])


def get_link_label(body: str, link: MarkdownLink) -> str:
    """Return the visible text of `link`."""
    source_text = body[link.start : link.end]
    if source_text.endswith((")", ">")):
        return extract_plain_text(source_text)
    # A reference link does not parse without its definition, so take the text in its first brackets.
    return extract_plain_text(source_text[1:].partition("]")[0])


def escape_link_label(text: str) -> str:
    """Escape `text` for use as link text. Brackets become parentheses, since MIF's scripts cannot read escaped ones."""
    text = collapse_to_line(text).replace("[", "(").replace("]", ")")
    return re.sub(_INLINE_MARKUP, r"\\\g<0>", text)


def strip_blank_lines(body: str) -> str:
    """Remove leading and trailing blank lines. The first line keeps its indentation, which can make it a code block."""
    text = body.rstrip()
    content_start = len(text) - len(text.lstrip())
    return text[find_lf_line_start(text, content_start) :]


def find_line_start(text: str, offset: int) -> int:
    """Return the start of the line that contains `offset`. As in CommonMark, a bare CR also ends a line."""
    after_line_feed = find_lf_line_start(text, offset)
    return max(after_line_feed, text.rfind("\r", after_line_feed, offset) + 1)


def find_next_line_start(text: str, offset: int) -> int:
    """Return the start of the line after the one that contains `offset`, or the length of `text` if there is none."""
    return next(_LINE_END.finditer(text, offset)).end()


def _collapse_rows(match: re.Match[str]) -> str:
    """Return the first row of a `_PLAIN_ROW_RUN` match, followed by one filler row with the byte length of the rest."""
    first_row, other_rows = match.groups()
    filler = "x" * (len(other_rows.encode()) - len("|\n"))
    return f"{first_row}|{filler}\n"


def _build_sections(
    text: str, headings: list[tuple[int, int, str]], items: list[ListItem], section_names: Collection[str]
) -> list[Section]:
    """Return a section for each of the `headings` that is in `section_names`, with the `items` that it contains."""
    sections: list[Section] = []
    open_sections: list[Section] = []
    for start, level, name in headings:
        line_start = find_lf_line_start(text, start)
        if line_start < start and text[line_start:start].strip():
            continue  # A heading inside a block quote or a list item neither starts nor ends a section.
        while open_sections and open_sections[-1].level >= level:
            open_sections.pop().end = line_start
        if name in section_names:
            section = Section(name=name, level=level, start=line_start, end=len(text), items=[])
            open_sections.append(section)
            sections.append(section)
    section_starts = [section.start for section in sections]
    for item in items:
        index = bisect_right(section_starts, item.start) - 1
        if index >= 0 and item.start < sections[index].end:
            sections[index].items.append(item)
    return sections
