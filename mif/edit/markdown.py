"""Builds edits that add text to a markdown body or retarget references, without changing how the rest is parsed."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from mif.edit.operations import Edit, ReplaceBodySpan, SetValue
from mif.model.concept import Concept
from mif.model.references import Reference, find_reference_destinations
from mif.model.targets import format_rooted_target, get_directory_prefix
from mif.syntax.markdown_parser import Outline, escape_link_label, parse_blocks

# Appended to a body, this heading is parsed as its own block unless the body ends in an unclosed block.
_PROBE_HEADING = "\n\n# probe\n"
_HTML_BLOCK_DELIMITERS = (("<!--", "-->"), ("<?", "?>"), ("<![cdata[", "]]>"), ("<!", ">"))
# The starts of the blocks that a blank line does not close.
_DELIMITED_BLOCK_START = re.compile(r"```|~~~|<[!?]|<(?:script|pre|style|textarea)", re.IGNORECASE)
_MAX_BLOCK_START_LENGTH = 1000


def format_mirror_line(relation: str, label: str, target: str) -> str:
    """Return the list item that mirrors a relationship in the body."""
    if re.search(r"[\s()<>\\]|&#?\w+;", target) or not target:
        target = "<" + re.sub(r"[<>\\&]", r"\\\g<0>", target) + ">"
    return f"- {relation} [{escape_link_label(label) or 'Untitled'}]({target})"


def build_mirror_insertion(body: str, outline: Outline, lines: Iterable[str], newline: str) -> ReplaceBodySpan:
    """Return an edit that adds `lines` to the end of the last Relationships section, or appends such a section."""
    text = "".join(line + newline for line in lines)
    sections = outline.get_sections("relationships")
    if not sections:
        return build_append_edit(body, f"## Relationships{newline}{newline}{text}", newline)
    section = sections[-1]
    content = body[section.start : section.end].rstrip()
    content_end = section.start + len(content)
    line_end = body.find("\n", content_end)
    offset = len(body) if line_end < 0 else line_end + 1

    prefix = _get_missing_newline(body[offset - 1], newline) + _get_closing_delimiter(content, newline)
    items = [item for item in section.items if not item.is_nested]
    ends_with_list = bool(items) and items[-1].end >= content_end
    if not (ends_with_list and body[items[-1].start : content_end].lstrip().startswith("-")):
        prefix += newline
    suffix = newline if offset == section.end < len(body) else ""
    return ReplaceBodySpan(offset, offset, prefix + text + suffix)


def build_append_edit(body: str, text: str, newline: str) -> ReplaceBodySpan:
    """Return an edit that appends `text` after a blank line, first closing any unclosed code fence or HTML block."""
    prefix = _get_missing_newline(body, newline) + _get_closing_delimiter(body, newline)
    ends_with_blank_line = (body[-3:] + prefix).endswith(("\n\n", "\n\r\n")) or body == newline
    if not ends_with_blank_line:
        prefix += newline
    return ReplaceBodySpan(len(body), len(body), prefix + text)


def format_updated_target(reference: Reference, source: str, path: str) -> str:
    """Return a target for `path` in the style of `reference`: root-relative or relative to `source`, same fragment."""
    old_path, separator, fragment = reference.target.partition("#")
    if old_path.startswith("/"):
        return format_rooted_target(path) + separator + fragment
    relative_path = format_rooted_target(posixpath.relpath("/" + path, "/" + get_directory_prefix(source)))[1:]
    looks_like_url = ":" in relative_path.partition("/")[0]
    if looks_like_url or (old_path.startswith("./") and not relative_path.startswith("../")):
        relative_path = "./" + relative_path
    return relative_path + separator + fragment


def build_retarget_edits(concept: Concept, new_targets: Mapping[str, str]) -> list[Edit]:
    """Return edits that replace each key of `new_targets` in frontmatter, mirrors and links, but not in wikilinks."""
    edits: list[Edit] = []
    for reference, span in find_reference_destinations(concept):
        new_target = new_targets.get(reference.target)
        if new_target is None or reference.kind == "wikilink":
            continue
        if reference.key_path:
            edits.append(SetValue(reference.key_path, new_target))
        elif span:
            start, end = span
            edits.append(ReplaceBodySpan(start - concept.body_start, end - concept.body_start, new_target))
    return edits


def _get_missing_newline(text: str, newline: str) -> str:
    """Return the line ending that has to follow `text`, if any."""
    if not text or text.endswith("\n"):
        return ""
    # A plain LF would combine with a trailing CR into one CRLF.
    return "\r\n" if text.endswith("\r") else newline


def _get_closing_delimiter(body: str, newline: str) -> str:
    """Return the line that closes the code fence or HTML block left open at the end of `body`, or an empty string."""
    if not _DELIMITED_BLOCK_START.search(body):
        return ""
    last_block_start = parse_blocks(body + _PROBE_HEADING)[-1][1]
    if last_block_start >= len(body):
        return ""
    block = body[last_block_start : last_block_start + _MAX_BLOCK_START_LENGTH].lstrip().lower()
    if fence := re.match(r"`+|~+", block):
        return fence[0] + newline
    if tag := re.match(r"<([a-z]+)", block):
        return f"</{tag[1]}>{newline}"
    return next((closing + newline for opening, closing in _HTML_BLOCK_DELIMITERS if block.startswith(opening)), "")
