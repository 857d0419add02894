"""Renders the difference between two schemas as text."""

from collections.abc import Iterator

from mif.messages import format_count
from mif.report.terminal import TerminalStyle, sanitize_text
from mif.schema_tools.diff import SchemaDiff


def format_schema_diff(diff: SchemaDiff, style: TerminalStyle) -> Iterator[str]:
    """Yield the changes in `diff`, and the concepts that they would make invalid if a bundle was checked."""
    for change in diff.changes:
        label = style("breaking  ", "error") if change.breaking else style("compatible", "good")
        yield f"{label} {style(sanitize_text(change.path), 'bold')} {sanitize_text(change.text)}"
    if diff.changes:
        breaking_count = sum(change.breaking for change in diff.changes)
        yield f"{format_count(len(diff.changes), 'change')}, {breaking_count:,} breaking."
    else:
        yield "No change in what the schema accepts."
    if diff.broken is not None:
        yield ""
        for breakage in diff.broken:
            yield f"{sanitize_text(breakage.path)}:{breakage.line}: {sanitize_text(breakage.message)}"
        broken_paths = {breakage.path for breakage in diff.broken}
        yield f"{format_count(len(broken_paths), 'concept')} would break."
