"""Build the edits that replace the conventions of OKF 0.1 with those of OKF 0.3."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mif.edit.operations import AddKeys, AppendItems, Edit, RemoveKeys, ReplaceBodySpan, SetValue
from mif.model.concept import Concept
from mif.model.okf import UNKNOWN_ACTOR, get_list_items, is_present
from mif.spec.citations import normalize_url
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.markdown_parser import (
    extract_plain_text,
    find_code_spans,
    find_element_spans,
    find_headings,
    find_math_spans,
)
from mif.syntax.text import SpanSet

# A non-blank line: an optional bullet, an optional number such as `[1]` or `1.`, and the citation.
_CITATION_LINE = re.compile(
    r"^ {0,3}(?:[-*+] +)?(?:(?:\[(?P<bracketed>\d+)\]|(?P<ordinal>\d+)[.)]) +)?(?P<text>[^\r\n]*\S)", re.MULTILINE
)
# Parentheses belong to the URL only in pairs, and punctuation at its end belongs to the sentence.
_URL = re.compile(r"https?://(?:[^\s<>()`]|\([^\s<>()]*\))+(?<![.,;:])")
# A heading, a quotation, a table row, a nested block, or the definition of a link or footnote.
_NON_PARAGRAPH_START = re.compile(r"[#>|\s]|\[[^\]]*\]:")
_NUMBER_REFERENCE = re.compile(r"(?<!\\)\[(\d+)\]")


class CitationsSection(NamedTuple):
    """The offsets in the body of a `Citations` heading, of its end, and of the section's end."""

    start: int
    heading_end: int
    end: int


class _Citation(NamedTuple):
    """One line of a citations section. `number` is "" if it has none, and `markdown` is the text after the number."""

    number: str
    markdown: str
    source: JsonObject


def build_timestamp_edits(data: JsonObject) -> list[Edit]:
    """Return the edits that move `timestamp` to `generated.at`, or [] if `generated` is not a mapping.

    An existing `generated.at` is kept, because consumers already ignore `timestamp` then.
    """
    generated = data.get("generated")
    removal = RemoveKeys((), ("timestamp",))
    if not is_present(data["timestamp"]) or is_present(get_nested(generated, "at")):
        return [removal]
    if not is_present(generated):
        return [SetValue(("generated",), {"by": UNKNOWN_ACTOR, "at": data["timestamp"]}), removal]
    if type(generated) is dict:
        return [SetValue(("generated", "at"), data["timestamp"]), removal]
    return []


def find_citations_section(body: str) -> CitationsSection | None:
    """Return the first section of `body` that has the heading `Citations`, at any level, or None."""
    if "citations" not in body.lower():
        return None
    headings = find_headings(body)
    for index, (level, text, start, end) in enumerate(headings):
        if text.lower() == "citations":
            later_starts = (other[2] for other in headings[index + 1 :] if other[0] <= level)
            return CitationsSection(start=start, heading_end=end, end=next(later_starts, len(body)))
    return None


def build_citation_edits(concept: Concept, section: CitationsSection) -> list[Edit]:
    """Return the edits that move the entries of `section` to `sources`, or [] if that would lose text.

    A reference such as `[1]` elsewhere in the body becomes a footnote with the `id` of its source.
    """
    body = concept.body
    citations = _parse_citations(concept, section)
    existing_sources = [source for _, source in get_list_items(concept.data, "sources")]
    references = list(_find_number_references(body, section, {citation.number for citation in citations}))
    cited_numbers = {reference[1] for reference in references}
    existing_ids = {str(get_nested(source, "id")) for source in existing_sources}
    has_id_conflict = any(
        source_id in existing_ids or f"[^{source_id}]" in body for source_id in map(_format_source_id, cited_numbers)
    )
    if not citations or has_id_conflict:
        return []

    existing_resources = {str(get_nested(source, "resource")) for source in existing_sources}
    sources = []
    definitions = ""
    for number, markdown, source in citations:
        if number in cited_numbers:
            sources.append({"id": _format_source_id(number)} | source)
            definitions += f"[^{_format_source_id(number)}]: {markdown}{concept.newline}"
        elif source["resource"] not in existing_resources:
            sources.append(source)
    edits: list[Edit] = [
        ReplaceBodySpan(match.start(), match.end(), f"[^{_format_source_id(match[1])}]") for match in references
    ]
    edits.append(_build_section_replacement(concept, section, definitions))
    if "sources" not in concept.data:
        edits.append(AddKeys((), {"sources": sources}))
    elif type(concept.data["sources"]) is not list:
        edits.append(SetValue(("sources",), existing_sources + sources))
    elif sources:
        edits.append(AppendItems(("sources",), sources))
    return edits


def remove_frontmatter(concept: Concept) -> Concept:
    """Return `concept` without its frontmatter block."""
    return Concept(concept.path, (concept.bom + concept.body.lstrip("\r\n")).encode())


def _parse_citations(concept: Concept, section: CitationsSection) -> list[_Citation]:
    """Return a citation for each non-blank line of `section`, or [] if a line is not one or repeats a number."""
    citations = []
    for line in _CITATION_LINE.finditer(concept.body, section.heading_end, section.end):
        source = _parse_source(line["text"])
        if source is None:
            return []
        citations.append(
            _Citation(number=line["bracketed"] or line["ordinal"] or "", markdown=line["text"], source=source)
        )
    numbers = [citation.number for citation in citations if citation.number]
    return citations if len(numbers) == len(set(numbers)) else []


def _parse_source(markdown: str) -> JsonObject | None:
    """Return the `sources` entry for `markdown`, or None unless it is a paragraph with exactly one link or URL."""
    if _NON_PARAGRAPH_START.match(markdown):
        return None
    links = Concept("citation.md", markdown.encode()).outline.links
    if any(link.form != "link" for link in links):
        return None
    title = extract_plain_text(markdown)
    link_spans = SpanSet((link.start, link.end) for link in links)
    targets = [link.target for link in links]
    targets += [match[0] for match in _URL.finditer(markdown) if match.start() not in link_spans]
    if len(targets) != 1:
        return None
    resource = normalize_url(targets[0]) or targets[0].replace(" ", "%20")
    return (
        {"resource": resource}
        if title in ("", targets[0], extract_plain_text(targets[0]))
        else {"resource": resource, "title": title}
    )


def _find_number_references(body: str, section: CitationsSection, numbers: set[str]) -> Iterator[re.Match[str]]:
    """Yield each `[n]` with one of `numbers` that is plain text outside `section`."""
    matches = [match for match in _NUMBER_REFERENCE.finditer(body) if match[1] in numbers]
    markup_spans = find_element_spans(body, "Link", "Image", "HtmlBlock", "InlineHtml")
    excluded_spans = [(section.start, section.end), *find_code_spans(body), *find_math_spans(body), *markup_spans]
    excluded_offsets = SpanSet(excluded_spans)
    return (
        match for match in matches if match.start() not in excluded_offsets and not body.startswith(":", match.end())
    )


def _build_section_replacement(concept: Concept, section: CitationsSection, text: str) -> ReplaceBodySpan:
    """Return the edit that replaces `section` with `text`, and leaves no blank line at the end of the body."""
    if section.end < len(concept.body):
        return ReplaceBodySpan(section.start, section.end, text and text + concept.newline)
    content_end = len(concept.body[: section.start].rstrip())
    if text or not content_end:
        return ReplaceBodySpan(section.start, section.end, text)
    return ReplaceBodySpan(content_end, section.end, concept.newline)


def _format_source_id(number: str) -> str:
    return f"source-{number}"
