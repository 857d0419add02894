"""Parses, removes, updates and adds the entries of an `index.md`, leaving the rest of the file unchanged."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from msgspec import Struct

from mif.edit.engine import apply_edits
from mif.edit.markdown import build_append_edit
from mif.edit.operations import ReplaceBodySpan, Splice
from mif.model.concept import Concept
from mif.model.references import Reference, extract_references
from mif.model.targets import format_rooted_target, resolve_target
from mif.syntax.markdown_parser import (
    escape_link_label,
    find_element_spans,
    find_headings,
    find_line_start,
    find_next_line_start,
)
from mif.syntax.text import SpanSet, collapse_to_line

# A list marker, and any emphasis or code delimiters between it and the link.
_ITEM_PREFIX = re.compile(r"(?P<marker>[ \t]*(?:[-*+]|\d+[.)])[ \t]+)[*_`]*")


class IndexEntry(Struct):
    """A list item that starts with a link. `start:end` covers whole lines of the body, including nested items."""

    reference: Reference
    start: int
    end: int
    marker: str
    heading: str
    is_nested: bool


class NewIndexEntry(Struct):
    """An entry to insert after `previous_entry` or, if that is None, under `heading`, which is added if missing."""

    path: str
    title: str
    description: str
    heading: str
    previous_entry: IndexEntry | None = None


def parse_index_entries(index_file: Concept) -> list[IndexEntry]:
    """Return the entries of `index_file` in order. List items in block quotes are not entries."""
    body = index_file.body
    links_by_offset = {
        reference.start - index_file.body_start: reference
        for reference in extract_references(index_file)
        if reference.kind != "image" and not reference.key_path
    }
    headings = [(0, ""), *((start, text) for _, text, start, _ in find_headings(body))]
    block_quotes = SpanSet(find_element_spans(body, "BlockQuote"))
    entries = []
    outer_item_end = 0
    for start, end in find_element_spans(body, "Item"):
        is_nested = start < outer_item_end
        outer_item_end = max(outer_item_end, end)
        line_start = _find_item_line_start(body, start, end)
        prefix = _ITEM_PREFIX.match(body, line_start)
        if not prefix or prefix.end() not in links_by_offset or start in block_quotes:
            continue
        _, heading = headings[bisect_right(headings, start, key=itemgetter(0)) - 1]
        entries.append(
            IndexEntry(
                reference=links_by_offset[prefix.end()],
                start=line_start,
                end=find_next_line_start(body, start + len(body[start:end].rstrip())),
                marker=prefix["marker"],
                heading=heading,
                is_nested=is_nested,
            )
        )
    return entries


def get_entry_text(concept: Concept) -> tuple[str, str]:
    """Return the title and the description that a generated entry has for `concept`."""
    descriptions = (concept.data.get(key) for key in ("summary", "description"))
    return concept.title, next((value for value in descriptions if type(value) is str), "")


def build_entry_updates(index_file: Concept, before: Concept, after: Concept) -> list[ReplaceBodySpan]:
    """Return edits that give the text for `after` to each entry that has exactly the generated text for `before`."""
    if index_file.fault and not index_file.lacks_frontmatter:
        return []
    edits = []
    for entry in parse_index_entries(index_file):
        if entry.reference.name != before.path:
            continue
        start = entry.start + len(entry.marker)
        entry_text = index_file.body[start : entry.end].rstrip()
        target = entry.reference.target
        if entry_text == _format_entry_text(target, *get_entry_text(before)):
            new_text = _format_entry_text(target, *get_entry_text(after))
            edits.append(ReplaceBodySpan(start, start + len(entry_text), new_text))
    return edits


def filter_removable_entries(index_file: Concept, candidates: list[IndexEntry]) -> list[IndexEntry]:
    """Return those of `candidates` whose nested list items are all candidates too."""
    body = index_file.body
    item_starts = {_find_item_line_start(body, start, end) for start, end in find_element_spans(body, "Item")}
    kept_starts = sorted(item_starts - {entry.start for entry in candidates})
    return [
        entry for entry in candidates if bisect_left(kept_starts, entry.start) == bisect_left(kept_starts, entry.end)
    ]


def build_removal_splices(entries: Iterable[IndexEntry]) -> list[Splice]:
    """Return body splices that remove the sorted `entries`. An entry nested in another is removed with it."""
    splices: list[Splice] = []
    removed_end = 0
    for entry in entries:
        if entry.start >= removed_end:
            splices.append((entry.start, entry.end, ""))
            removed_end = entry.end
    return splices


def remove_index_entries(index_file: Concept, entries: list[IndexEntry]) -> Concept:
    """Return `index_file` without `entries`."""
    if not entries:
        return index_file
    return apply_edits(index_file, [ReplaceBodySpan(*splice) for splice in build_removal_splices(entries)])


def add_index_entries(index_file: Concept, entries: Iterable[NewIndexEntry]) -> Concept:
    """Return `index_file` with `entries` added. Each copies the list marker and path style of its previous entry."""
    newline = index_file.newline
    lines_by_offset: defaultdict[int, str] = defaultdict(str)
    lines_by_heading: defaultdict[str, str] = defaultdict(str)
    for entry in entries:
        line = _format_entry(entry, index_file.path) + newline
        if entry.previous_entry:
            lines_by_offset[entry.previous_entry.end] += entry.previous_entry.marker + line
        else:
            lines_by_heading[entry.heading] += "* " + line

    insertions = []
    for offset, lines in lines_by_offset.items():
        missing_newline = "" if index_file.body[offset - 1] in "\r\n" else newline
        insertions.append(ReplaceBodySpan(offset, offset, missing_newline + lines))
    index_file = apply_edits(index_file, insertions)
    for heading in list(lines_by_heading):
        if edit := _build_section_insertion(index_file, heading, lines_by_heading[heading]):
            index_file = apply_edits(index_file, [edit])
            del lines_by_heading[heading]
    if not lines_by_heading:
        return index_file

    text = newline.join(
        f"# {_escape_text(heading)}{newline}{newline}{lines}" for heading, lines in lines_by_heading.items()
    )
    edit = build_append_edit(index_file.body, text, newline) if index_file.text else ReplaceBodySpan(0, 0, text)
    return apply_edits(index_file, [edit])


def _build_section_insertion(index_file: Concept, heading: str, lines: str) -> ReplaceBodySpan | None:
    """Return an edit that adds `lines` after the text under `heading`, or None if there is no such heading."""
    body = index_file.body
    newline = index_file.newline
    headings = find_headings(body)
    folded_heading = collapse_to_line(heading).casefold()
    for index, (_, text, start, _) in enumerate(headings):
        if text.casefold() != folded_heading:
            continue
        is_last = index + 1 == len(headings)
        end = len(body) if is_last else find_line_start(body, headings[index + 1][2])
        edit = build_append_edit(body[start:end], lines if is_last else lines + newline, newline)
        return ReplaceBodySpan(end, end, edit.text)
    return None


def _format_entry(entry: NewIndexEntry, index_path: str) -> str:
    """Return the link and the description of `entry`, without a list marker."""
    if entry.previous_entry is not None and entry.previous_entry.reference.target.startswith("/"):
        target = format_rooted_target(entry.path)
    else:
        directory = index_path.removesuffix("index.md")
        target = format_rooted_target(entry.path[len(directory) :])[1:]
    if resolve_target(target, index_path) != entry.path:
        target = "./" + target
    target = target.replace("`", "%60").replace("$", "%24")
    return _format_entry_text(target, entry.title, entry.description)


def _format_entry_text(target: str, title: str, description: str) -> str:
    link = f"[{_escape_text(title) or 'Untitled'}]({target})"
    description = _escape_text(description)
    return f"{link} - {description}" if description else link


def _find_item_line_start(body: str, start: int, end: int) -> int:
    """Return the start of a list item's first line. A nested item's span may begin with the preceding whitespace."""
    return find_line_start(body, end - len(body[start:end].lstrip()))


def _escape_text(text: str) -> str:
    """Escape `text` for CommonMark, and for the math and strikethrough extensions that renderers add."""
    return re.sub(r"[$~]|#$", r"\\\g<0>", escape_link_label(text))
