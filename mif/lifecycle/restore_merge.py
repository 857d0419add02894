"""Merges the edits that `set`, `link` and `supersede` made to a compressed concept with its original body.

Those commands change only the frontmatter and the mirrors, so `restore` can keep their edits without `force`.
"""

import re
from itertools import islice

from mif.edit.engine import apply_edits
from mif.edit.markdown import build_append_edit
from mif.edit.operations import ReplaceBodySpan, SetValue, apply_splices, build_key_removal
from mif.model.concept import Concept
from mif.model.temporal import find_temporal_key_paths, is_tombstone
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.syntax.data import get_nested
from mif.syntax.markdown_parser import find_line_start

_LINE_PATTERN = re.compile(r"[^\r\n]+")
_KEY_PATHS_SET_BY_COMPRESS = (("summary",), ("compressedAt",), (*RETENTION_KEY_PATH, "original"))


def merge_original_body(compressed: Concept, original: Concept) -> Concept | None:
    """Return the frontmatter and the Relationships section of `compressed` with the remaining body of `original`.

    Return None if `compressed` is a tombstone, if its text was edited, or if no command made the edits.
    """
    summary = compressed.data.get("summary")
    if is_tombstone(compressed) or original.fault or type(summary) is not str:
        return None
    section_removals = [(start, end, "") for start, end in _get_section_spans(compressed)]
    if apply_splices(compressed.body, section_removals).split() != summary.split():
        return None
    if _get_section_prose(compressed) != _get_section_prose(original):
        return None
    if _get_command_timestamps(compressed) == _get_command_timestamps(original):
        return None
    merged = apply_edits(compressed, [ReplaceBodySpan(0, len(compressed.body), _merge_bodies(compressed, original))])
    for key_path in _KEY_PATHS_SET_BY_COMPRESS:
        original_value = get_nested(original.data, *key_path)
        if original_value == get_nested(merged.data, *key_path):
            continue
        if original_value is None:
            merged = apply_edits(merged, [build_key_removal(merged.data, key_path)])
        else:
            merged = apply_edits(merged, [SetValue(key_path, original_value)])
    return merged


def _get_command_timestamps(concept: Concept) -> tuple[object, object]:
    """Return `modified` and `validUntil`. Each of `set`, `link` and `supersede` changes one of them."""
    valid_until_path = find_temporal_key_paths(concept.data).get("validUntil", ("",))
    return concept.data.get("modified"), get_nested(concept.data, *valid_until_path)


def _get_section_spans(concept: Concept) -> list[tuple[int, int]]:
    """Return the start and end offsets of the Relationships sections in the body."""
    return [(section.start, section.end) for section in concept.outline.get_sections("relationships")]


def _get_section_text(concept: Concept, newline: str) -> str:
    """Return the Relationships sections, separated by blank lines."""
    return (newline * 2).join(concept.body[start:end].strip() for start, end in _get_section_spans(concept))


def _get_section_prose(concept: Concept) -> list[str]:
    """Return the nonblank lines of the Relationships sections, except the headings and the mirrors."""
    body = concept.body
    mirror_line_starts = {find_line_start(body, mirror.link.start) for mirror in concept.mirrors}
    prose_lines = []
    for start, end in _get_section_spans(concept):
        for line in islice(_LINE_PATTERN.finditer(body, start, end), 1, None):
            text = line[0].strip()
            if text and line.start() not in mirror_line_starts:
                prose_lines.append(text)
    return prose_lines


def _merge_bodies(compressed: Concept, original: Concept) -> str:
    """Return the body of `original` with its Relationships sections replaced by those of `compressed`."""
    newline = original.newline
    body = original.body
    section_text = _get_section_text(compressed, newline)
    if section_text == _get_section_text(original, newline):
        return body
    spans = _get_section_spans(original)
    if not spans:
        return body + build_append_edit(body, section_text + newline, newline).text
    (start, end), *other_spans = spans
    if section_text:
        # A blank line separates the section from any text that follows it.
        section_text += newline * 2 if end < len(body) else newline
    return apply_splices(body, [(start, end, section_text), *((*span, "") for span in other_spans)])
