"""Keeps the Relationships section of a body in sync with the `relationships` key of the frontmatter.

A mirror is the list item in that section that repeats one relationship as a link. Only mirrors are added and
removed; all other text in the section is preserved.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from mif.edit.markdown import build_append_edit, build_mirror_insertion, format_mirror_line
from mif.edit.operations import apply_splices
from mif.model.concept import Concept
from mif.model.targets import resolve_target
from mif.model.vocabulary import is_relationship_type, to_kebab_case
from mif.syntax.data import JsonObject
from mif.syntax.markdown_parser import find_line_start, find_next_line_start

# CommonMark parses such a line as a continuation of the list item, but it is usually text appended to the file.
_UNINDENTED_LINE_PATTERN = re.compile(r"(?<=[\r\n])\S")
# An ATX or setext heading followed only by whitespace.
_EMPTY_SECTION_PATTERN = re.compile(r"[^\r\n]*(?:(?:\r\n?|\n)[ \t]*-+)?\s*")


class RelationshipKey(NamedTuple):
    """The identity of a relationship, independent of how its type and target are written."""

    relationship_type: str
    target_name: str
    fragment: str

    @property
    def file_key(self) -> tuple[str, str]:
        """The key without the fragment."""
        return self.relationship_type, self.target_name


def get_declared_relationships(concept: Concept) -> dict[RelationshipKey, str]:
    """Return the target of each relationship, as written in the frontmatter."""
    return {
        _build_relationship_key(concept, relationship_type, target): target
        for _, relationship_type, target in concept.relationships
    }


def preserve_relationships_section(before: Concept, body: str) -> str:
    """Return `body` with the Relationships section of `before` appended, unless `body` has its own."""
    old_sections = before.outline.get_sections("relationships")
    if not old_sections or Concept.from_data(before.path, {}, body).outline.get_sections("relationships"):
        return body
    newline = before.newline
    section_text = (newline * 2).join(before.body[section.start : section.end].strip() for section in old_sections)
    return body + build_append_edit(body, section_text + newline, newline).text


def sync_mirrors(before: Concept, data: JsonObject, body: str, get_label: Callable[[str], str]) -> str:
    """Return `body` with its mirrors updated from the relationships of `before` to those in the frontmatter `data`.

    `get_label` returns the link text for a target.
    """
    new_relationships = get_declared_relationships(Concept.from_data(before.path, data, ""))
    old_relationships = get_declared_relationships(before)
    removed_keys = old_relationships.keys() - new_relationships.keys()
    if removed_keys:
        # A malformed mirror is distinguished from prose only if the frontmatter declares its relationship.
        concept = Concept.from_data(before.path, before.data, body)
        # A mirror may have a different fragment than its relationship.
        removed_files = {key.file_key for key in removed_keys} - {key.file_key for key in new_relationships}
        body = _remove_mirrors(concept, lambda key: key in removed_keys or key.file_key in removed_files)

    after = Concept.from_data(before.path, data, body)
    mirrored_keys = {
        _build_relationship_key(after, mirror.relationship_type, mirror.link.target) for mirror in after.mirrors
    }
    # A mirror that matches no relationship exactly still covers an existing relationship to the same file.
    loosely_mirrored_files = {key.file_key for key in mirrored_keys - new_relationships.keys()}
    mirror_lines = []
    for key, target in new_relationships.items():
        if key in mirrored_keys or (key in old_relationships and key.file_key in loosely_mirrored_files):
            continue
        if is_relationship_type(key.relationship_type) and target.strip() and target.isprintable():
            mirror_lines.append(format_mirror_line(key.relationship_type, get_label(target), target))
    if not mirror_lines:
        return body
    insertion = build_mirror_insertion(body, after.outline, mirror_lines, before.newline)
    return apply_splices(body, [(insertion.start, insertion.end, insertion.text)])


def _build_relationship_key(concept: Concept, relationship_type: str, target: str) -> RelationshipKey:
    return RelationshipKey(
        relationship_type=to_kebab_case(relationship_type),
        target_name=resolve_target(target, concept.path) or target,
        fragment=target.partition("#")[2],
    )


def _remove_mirrors(concept: Concept, should_remove: Callable[[RelationshipKey], bool]) -> str:
    """Return the body without the lines of the matching mirrors. The items nested under them are kept."""
    body = concept.body
    item_starts = sorted(item.start for section in concept.outline.sections for item in section.items)
    next_item_starts = dict(pairwise(item_starts))
    removals = []
    for mirror in concept.mirrors:
        if not should_remove(_build_relationship_key(concept, mirror.relationship_type, mirror.link.target)):
            continue
        item_end = min(mirror.item.end, next_item_starts.get(mirror.item.start, len(body)))
        if match := _UNINDENTED_LINE_PATTERN.search(body, mirror.link.end, item_end):
            item_end = match.start()
        start, end = _expand_to_lines(body, mirror.item.start, item_end)
        removals.append((start, end, ""))
    if not removals:
        return body
    return _remove_empty_sections(concept, apply_splices(body, removals))


def _expand_to_lines(body: str, start: int, end: int) -> tuple[int, int]:
    """Return the span of the lines that have the nonblank text of `body[start:end]`, without other text before it."""
    text = body[start:end]
    text_start = body.find(text.lstrip()[:1], start)
    text_end = start + len(text.rstrip())
    line_start = find_line_start(body, text_start)
    is_first_on_line = not body[line_start:text_start].strip()
    return line_start if is_first_on_line else text_start, find_next_line_start(body, text_end)


def _remove_empty_sections(concept: Concept, body: str) -> str:
    """Return `body`, the new body of `concept`, without the Relationships sections that have only a heading."""
    for section in reversed(Concept.from_data(concept.path, {}, body).outline.get_sections("relationships")):
        if _EMPTY_SECTION_PATTERN.fullmatch(body[section.start : section.end]):
            prefix = body[: section.start]
            suffix = body[section.end :]
            body = prefix + suffix if suffix else prefix.rstrip("\r\n") + concept.newline
    return body
