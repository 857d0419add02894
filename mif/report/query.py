"""Renders the reports of `mif ls` and `mif search`."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache

from mif.messages import format_count, truncate_at_word
from mif.report.common import (
    format_actions,
    format_csv,
    format_notes,
    format_path_argument,
    format_skipped,
    format_timestamp,
)
from mif.report.terminal import TerminalStyle, format_table, sanitize_text
lazy from mif.fulltext.results import Hit, SearchReport
lazy from mif.query.results import AssessedConcept, ListedConcept, ListReport

_MAX_TITLE_LENGTH = 200


def format_paths(rows: Iterable[ListedConcept | Hit]) -> Iterator[str]:
    """Yield the path of each of `rows`, as input for another command."""
    for row in rows:
        yield sanitize_text(format_path_argument(row.path))


def format_concept_csv(report: ListReport) -> str:
    """Return a CSV row for each concept, with a column for each of its fields."""
    field_names = (report.concepts[0] if report.concepts else ListedConcept).__struct_fields__
    rows = ([_to_csv_value(getattr(concept, name)) for name in field_names] for concept in report.concepts)
    return format_csv(field_names, rows)


def format_concept_table(report: ListReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the concepts in `report` as a table, followed by their count."""
    rows = [
        (
            sanitize_text(concept.path),
            sanitize_text(concept.type or ""),
            _format_fraction(concept.strength),
            *([_format_fraction(concept.freshness)] if isinstance(concept, AssessedConcept) else []),
            _format_date(concept.modified or concept.created),
            sanitize_text(concept.title) + _format_title_suffix(concept, style),
        )
        for concept in report.concepts
    ]
    if rows:
        numbers = ("Strength", "Freshness") if isinstance(report.concepts[0], AssessedConcept) else ("Strength",)
        header = ("Path", "Type", *numbers, "Modified", "Title")
        yield from format_table(header, rows, style, right_aligned=range(2, 2 + len(numbers)))
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.notes, style)
    yield format_count(len(rows), "concept")


def format_search_report(report: SearchReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the location, title and snippet of each result, followed by their count."""
    for hit in report.results:
        yield _format_hit_heading(hit, style)
        yield f"    {_highlight_snippet(hit, style)}"
        yield ""
    if report.reinforced:
        yield from format_actions(report.reinforced, style)
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.notes, style)
    suffix = ", and more beyond the limit" if report.more else ""
    yield format_count(len(report.results), "result") + suffix


def _format_fraction(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _format_title_suffix(concept: ListedConcept, style: TerminalStyle) -> str:
    if concept.validity != "current" and not concept.archived:
        return style(" (validity unknown)" if concept.validity == "unknown" else f" ({concept.validity})", "dim")
    if isinstance(concept, AssessedConcept) and concept.stale:
        return style(" (stale)", "dim")
    if concept.archived:
        return style(" (archived)", "dim")
    return style(" (deprecated)", "dim") if concept.deprecated else ""


def _to_csv_value(value: object) -> object:
    if isinstance(value, datetime):
        return format_timestamp(value)
    if isinstance(value, tuple):
        return ", ".join(value)
    return value


@lru_cache(maxsize=4096)
def _format_date(timestamp: datetime | None) -> str:
    return timestamp.date().isoformat() if timestamp else ""


def _format_hit_heading(hit: Hit, style: TerminalStyle) -> str:
    details = []
    if date := _format_date(hit.valid_from or hit.created):
        details.append(date)
    if hit.strength is not None:
        details.append(f"strength {hit.strength:.2f}")
    if hit.status:
        details.append(hit.status)
    if hit.rating:
        details.append(f"rated {hit.rating}")
    title = sanitize_text(truncate_at_word(" ".join(hit.title.split()), _MAX_TITLE_LENGTH))
    heading = f"{style(sanitize_text(hit.path), 'info')}:{hit.line}  {style(title, 'bold')}"
    if details:
        heading += "  " + style(f"({', '.join(details)})", "dim")
    return heading.rstrip()


def _highlight_snippet(hit: Hit, style: TerminalStyle) -> str:
    """Return the snippet of `hit` with its matches in color or, without color, between `**`."""
    snippet = sanitize_text(hit.snippet)
    parts = []
    offset = 0
    for start, end in hit.highlights:
        match = snippet[start:end]
        parts.append(snippet[offset:start])
        parts.append(style(match, "warning") if style.use_color else f"**{match}**")
        offset = end
    parts.append(snippet[offset:])
    return "".join(parts)
