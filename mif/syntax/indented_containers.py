"""Makes the indented containers of MkDocs parse as containers: admonitions, content tabs and definitions.

CommonMark reads their content, which is indented by four spaces, as code. A list item has the same structure, so each
opening line is replaced with a list marker of the same byte length. The parser then decides what is nested and what
is still code, and all offsets stay valid.
"""

import re
from typing import Any

from mif.syntax.text import compile_matcher

_CONTAINER_PREFILTER = r'!!!|\?\?\?|===[!+]* +"|:   '
_OPENING_LINE = r"""(?mx)^(?P<prefix>[ \t>]*+(?:(?:[-*+]|\d{1,9}\.)[ ]++)?)
    (?:(?P<header>(?:(?:!!!|\?\?\?\+?)[ ]*+[\w"]|===[!+]{0,2}[ ]++")[^\r\n]*+)|:[ ]{3}(?=\S))"""
_ORIGINAL_MARKER = re.compile(rb"[\s>]*+(?:!!!|\?\?\?|===|:)")
# An ordered list can interrupt a paragraph only if it starts at 1. Few lists use `)`, so few are continued by it.
_LIST_MARKER = "1)  "
_MIN_THEMATIC_BREAK_LENGTH = 3


def mask_containers(text: str) -> str:
    """Return `text` with a list marker in place of each container marker. Without any, return `text` itself."""
    if not compile_matcher(_CONTAINER_PREFILTER)(text):
        return text
    return re.sub(_OPENING_LINE, _mask_opening_line, text)


def rename_container_events(events: Any, text: str) -> list[Any]:
    """Return the `events` of the masked `text`, with the tag `Container` for each list and item that the mask made."""
    encoded_text = text.encode()
    renamed_events = []
    for event, span in events:
        if type(event) is dict:
            event_type, tag = next(iter(event.items()))
            is_list_tag = event_type in ("Start", "End") and (tag == "Item" or (type(tag) is dict and "List" in tag))
            if is_list_tag and _ORIGINAL_MARKER.match(encoded_text, span["start"]):
                renamed_events.append(({event_type: "Container"}, span))
                continue
        renamed_events.append((event, span))
    return renamed_events


def _mask_opening_line(match: re.Match[str]) -> str:
    prefix = match["prefix"] + _LIST_MARKER
    header = match["header"]
    if header is None:
        return prefix
    filler_length = len(header.encode()) - len(_LIST_MARKER)
    if filler_length >= _MIN_THEMATIC_BREAK_LENGTH and "[" not in header and "<" not in header:
        return prefix + "_" * filler_length  # Unlike a paragraph, a thematic break does not absorb the next line.
    # The title may have a link, so it is kept. Its first character is replaced, because it can be a space.
    title = header[len(_LIST_MARKER) + 1 :]
    return prefix + "x" * (filler_length - len(title.encode())) + title
