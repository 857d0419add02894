"""Renders the report of `mif links` as text or as a Mermaid diagram."""

import re
from collections.abc import Iterator

from mif.messages import truncate_at_word
from mif.model.vocabulary import NON_CONCEPT_URN_PREFIXES, is_reserved_file
from mif.query.results import Link, LinksReport
from mif.report.common import format_timestamp
from mif.report.terminal import TerminalStyle, format_table, sanitize_text

_MAX_LABEL_LENGTH = 60
_MERMAID_SPECIAL_CHARACTER = re.compile(r"[^\w ,./…-]|_")


def format_links_report(report: LinksReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the incoming and the outgoing references as two tables."""
    sections = {
        "Incoming": [_build_row(link, source=link.path, target=link.via, style=style) for link in report.incoming],
        "Outgoing": [_build_row(link, source=link.via, target=link.path, style=style) for link in report.outgoing],
    }
    for title, rows in sections.items():
        yield style(f"{title}: {len(rows):,}", "bold")
        if rows:
            yield from format_table(("", "", ""), rows, style)


def format_mermaid(report: LinksReport) -> Iterator[str]:
    """Yield a Mermaid flowchart of `report`.

    Diagrams get shared, so a local file appears only by its path, without edge labels or unresolved targets. A
    concept of a linked bundle, which may be private as a whole, also appears only by its path.
    """
    local_paths = {file.path for file in report.files if file.local}
    untitled_paths = local_paths | {link.path for link in report.outgoing if link.bundle}
    node_ids = {file.path: f"n{index}" for index, file in enumerate(report.files)}
    yield "flowchart LR"
    for file in report.files:
        is_concept = file.path.endswith(".md") and not is_reserved_file(file.path)
        label = file.title if is_concept and file.path not in untitled_paths else file.path
        yield f'  {node_ids[file.path]}["{_escape_label(label)}"]'

    edges = [(str(link.path), link.via, link) for link in report.incoming]
    # The NUL prefix keeps the key of an unresolved target distinct from every path.
    edges += [(link.via, link.path or f"\0{link.target}", link) for link in report.outgoing]
    edge_lines = []
    for source, target, link in edges:
        if link.path is None and source in local_paths:
            continue
        if target not in node_ids:
            node_ids[target] = f"n{len(node_ids)}"
            node_class = ":::missing" if _is_broken(link) else ""
            yield f'  {node_ids[target]}["{_escape_label(link.target)}"]{node_class}'
        edge_label = f'|"{_escape_label(link.relation)}"|' if link.relation and source not in local_paths else ""
        edge_lines.append(f"  {node_ids[source]} -->{edge_label} {node_ids[target]}")
    yield from dict.fromkeys(edge_lines)
    yield "  style n0 stroke-width:3px"
    if len(node_ids) > len(report.files):
        yield "  classDef missing stroke-dasharray:4"


def _build_row(link: Link, *, source: str | None, target: str | None, style: TerminalStyle) -> tuple[str, str, str]:
    """Return the location, kind and target of `link`. A `target` of None is unresolved."""
    location = f"{'  ' * link.depth}{sanitize_text(source or '')}:{link.line}"
    if link.archived:
        location += " (archived original)"
    target_label = sanitize_text(target or link.target)
    if _is_broken(link):
        target_label += " " + style("(not found)", "bad")
    if link.bundle:
        target_label += " " + style(f"(in {sanitize_text(link.bundle)})", "info")
    limits = {"from": link.valid_from, "until": link.valid_until}
    window = " ".join(f"{word} {format_timestamp(time)}" for word, time in limits.items() if time)
    if window:
        target_label += " " + style(f"({window})", "info")
    return location, sanitize_text(link.relation or link.kind), target_label


def _is_broken(link: Link) -> bool:
    """Return whether `link` should resolve and does not. A reserved URN never names a file."""
    return link.path is None and not link.target.startswith(NON_CONCEPT_URN_PREFIXES)


def _escape_label(text: str) -> str:
    """Escape all but plain characters, because Mermaid interprets HTML, Markdown, math and directives in labels."""
    label = truncate_at_word(" ".join(sanitize_text(text).split()), _MAX_LABEL_LENGTH) or "?"
    return _MERMAID_SPECIAL_CHARACTER.sub(lambda match: f"#{ord(match[0])};", label)
