"""Renders the reports of `mv` and `index` as text."""

from collections.abc import Iterator

from mif.messages import format_count
from mif.refactor.results import IndexReport, MoveReport
from mif.report.common import format_notes, format_skipped
from mif.report.terminal import TerminalStyle, sanitize_text


def format_move_report(report: MoveReport, style: TerminalStyle) -> Iterator[str]:
    """Yield a line for each moved and each rewritten file."""
    for move in report.moves:
        verb = _format_verb("moved", style, dry_run=report.dry_run)
        yield f"{verb} {sanitize_text(move.path)} to {sanitize_text(move.destination)}"
    for rewritten in report.rewritten:
        details = []
        if rewritten.references:
            details.append(format_count(rewritten.references, "reference"))
        if rewritten.namespace:
            details.append(f"namespace {sanitize_text(rewritten.namespace)}")
        if rewritten.originals:
            details.append(format_count(rewritten.originals, "archived original"))
        verb = _format_verb("rewritten", style, dry_run=report.dry_run)
        yield f"{verb} {sanitize_text(rewritten.path)} ({', '.join(details)})"
    yield from format_notes(report.notes, style)


def format_index_report(report: IndexReport, style: TerminalStyle) -> Iterator[str]:
    """Yield each changed index with its added and removed entries."""
    for change in report.changes:
        if report.check:
            label = style("missing" if change.created else "not current", "bad")
        else:
            label = _format_verb("created" if change.created else "updated", style, dry_run=report.dry_run)
        yield f"{label} {sanitize_text(change.path)}"
        for path in change.added:
            yield f"  + {sanitize_text(path)}"
        for target in change.dropped:
            yield f"  - {sanitize_text(target)}"
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.notes, style)
    if report.check and report.changes:
        yield f"Run `mif index` to bring {format_count(len(report.changes), 'index', 'indexes')} up to date."
    elif not report.changes and not report.skipped:
        yield f"{format_count(report.current, 'index is', 'indexes are')} current."


def _format_verb(participle: str, style: TerminalStyle, *, dry_run: bool) -> str:
    return style(f"would be {participle}" if dry_run else participle, "good")
