"""Renders the report of the merge driver."""

from collections.abc import Iterator

from mif.report.common import format_notes
from mif.report.terminal import TerminalStyle, sanitize_text
from mif.sharing.driver import MergeReport


def format_merge_report(report: MergeReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the notes and the conflict of `report`. A clean merge has no output, since git lists each file."""
    yield from format_notes((f"{report.path}: {note}" for note in report.notes), style)
    if report.has_conflict:
        yield f"{style('conflict', 'error')} {sanitize_text(report.path)}: both sides changed the same content"
    elif report.dry_run:
        yield f"{style('would be merged', 'good')} {sanitize_text(report.path)}"
