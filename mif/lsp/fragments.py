"""Locate what the fragment of a link names in a file: a heading, another anchor, or an Obsidian `^block`."""

import re
from functools import cached_property

from mif.model.concept import Concept
from mif.model.references import Reference
from mif.syntax.anchors import AnchorDialect, AnchorSet, extract_anchor_name, find_anchor_offsets
from mif.syntax.markdown_links import find_literal_spans
from mif.syntax.markdown_parser import find_element_spans
from mif.syntax.text import find_lf_line_start

# A block id ends the last line of its block, or has a line of its own after it.
_BLOCK_ID = re.compile(r"(?<!\S)(\^[A-Za-z0-9-]++)[ \t]*+\r?$", re.MULTILINE)


class FragmentTargets:
    """The positions in `concept` that a fragment can name. Offsets are into its whole text."""

    def __init__(self, concept: Concept) -> None:
        self._body = concept.body
        self._body_start = concept.body_start

    def find_offset(self, reference: Reference, dialect: AnchorDialect) -> int | None:
        """Return the offset of what the fragment of `reference` names, or None if it has none or names nothing."""
        fragment = extract_anchor_name(reference.target, is_wikilink=reference.kind == "wikilink")
        if not fragment:
            return None
        if fragment.startswith("^"):
            offset = self._block_offsets.get(fragment.lower())
        else:
            name = self._anchors.find_name(fragment, dialect)
            offset = None if name is None else self._anchor_offsets[name]
        return None if offset is None else self._body_start + offset

    def find_span_at(self, offset: int) -> range | None:
        """Return the heading at `offset`, or its line if that has another anchor or a block id, or else None."""
        offset -= self._body_start
        if offset < 0:
            return None
        line_start = find_lf_line_start(self._body, offset)
        line_end = line_start + len(self._body[line_start:].partition("\n")[0])
        for start, end in find_element_spans(self._body, "Heading"):
            if start <= line_end and line_start < end:
                return range(self._body_start + start, self._body_start + end)
        target_offsets = (*self._anchor_offsets.values(), *self._block_offsets.values())
        if any(line_start <= target_offset < line_end for target_offset in target_offsets):
            return range(self._body_start + line_start, self._body_start + line_end)
        return None

    @cached_property
    def _anchor_offsets(self) -> dict[str, int]:
        return find_anchor_offsets(self._body)

    @cached_property
    def _anchors(self) -> AnchorSet:
        return AnchorSet(self._anchor_offsets)

    @cached_property
    def _block_offsets(self) -> dict[str, int]:
        """Map each block id outside of code, in lower case and with its `^`, to its first offset."""
        matches = list(_BLOCK_ID.finditer(self._body))
        if not matches:
            return {}
        literal_spans = find_literal_spans(self._body)
        return {match[1].lower(): match.start() for match in reversed(matches) if match.start() not in literal_spans}
