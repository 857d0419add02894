"""Formatting that several reports share: notes, skipped files, actions, JSON and CSV."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any
lazy import csv
lazy import io

import msgspec

from mif.messages import format_code_span
from mif.report.terminal import TerminalStyle, sanitize_text
from mif.results import ActionReport, Skipped

JSON_REPORT_VERSION = 1
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def format_skipped(skipped_files: Iterable[Skipped], style: TerminalStyle) -> Iterator[str]:
    """Yield a line with the path and the reason for each of `skipped_files`."""
    for skipped in skipped_files:
        yield f"{style('skipped', 'error')} {sanitize_text(skipped.path)}: {sanitize_text(skipped.reason)}"


def format_notes(notes: Iterable[str], style: TerminalStyle) -> Iterator[str]:
    """Yield a `note:` line for each of `notes`."""
    for note in notes:
        yield f"{style('note:', 'info')} {sanitize_text(note)}"


def format_actions(report: ActionReport, style: TerminalStyle) -> Iterator[str]:
    """Yield a line for each action in `report`."""
    for action in report.actions:
        verb = f"would be {action.action}" if report.dry_run and action.changed else action.action
        detail = f" ({sanitize_text(action.detail)})" if action.detail else ""
        yield f"{style(verb, 'good' if action.changed else 'dim')} {sanitize_text(action.path)}{detail}"


def format_action_report(report: ActionReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the actions, skipped files and notes of `report`."""
    yield from format_actions(report, style)
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.notes, style)
    if not report.actions and not report.skipped:
        yield "Nothing to do."


def format_path_argument(path: str) -> str:
    """Return `path` in a form that another command cannot mistake for an option."""
    return f"./{path}" if path.startswith("-") else path


def format_markdown_literal(text: str) -> str:
    """Return `text` from a bundle as a code span, in which Markdown, HTML and @mentions are not interpreted."""
    return format_code_span(sanitize_text(text))


def format_timestamp(timestamp: datetime) -> str:
    """Return `timestamp` in ISO 8601, with `Z` for UTC."""
    return timestamp.isoformat().replace("+00:00", "Z")


def format_json(value: Any) -> str:
    """Return `value` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def format_report_json(report: Any) -> str:
    """Return `report`, a struct or a non-empty mapping, as indented JSON with `version` as its first field."""
    # Splicing the encoded bytes avoids converting a large report to a dict.
    fields_after_brace = memoryview(msgspec.json.encode(report))[1:]
    return msgspec.json.format(b'{"version":%d,%s' % (JSON_REPORT_VERSION, fields_after_brace)).decode()


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a CSV document without a final newline. Its cells are safe to open in a spreadsheet."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_escape_csv_cell, row) for row in rows)
    return stream.getvalue().removesuffix("\n")


def _escape_csv_cell(value: object) -> object:
    if type(value) is bool:
        return str(value).lower()
    if type(value) is not str:
        return value
    # A spreadsheet would evaluate text that starts like a formula.
    if value.lstrip().startswith(_FORMULA_PREFIXES):
        return "'" + sanitize_text(value)
    return sanitize_text(value)
