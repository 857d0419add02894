"""Renders a check report as text or JSON, and its fixes as a diff."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mif.lint.findings import CheckReport, Finding
from mif.messages import format_count
from mif.report.common import format_notes, format_report_json
from mif.report.terminal import TerminalStyle, format_table, get_display_width, sanitize_text

_FIX_LABELS = {"safe": " [fix]", "unsafe": " [unsafe fix]"}
_FIX_OPTIONS = {"safe": "--fix", "unsafe": "--fix --unsafe-fixes"}
_DIFF_STYLES = {"+": "good", "-": "bad", "@": "info"}


class RuleStatistics(NamedTuple):
    """The findings of one rule at one severity."""

    rule: str
    severity: str
    finding_count: int
    fixable_count: int


def format_check_report(
    report: CheckReport, style: TerminalStyle, *, statistics: bool, excerpts: bool
) -> Iterator[str]:
    """Yield the findings of `report`, or their counts by rule if `statistics` is set, and then the summary.

    With `excerpts`, each error and warning is followed by its source line.
    """
    if report.findings:
        if statistics:
            yield from _format_statistics(report, style)
        else:
            yield from _format_findings(report, style, excerpts=excerpts)
        yield ""
    yield from format_check_summary(report, style)


def format_check_summary(report: CheckReport, style: TerminalStyle, *, dry_run: bool = False) -> Iterator[str]:
    """Yield the notes, the applied fixes and the totals of `report`. With `dry_run`, the fixes were only planned."""
    yield from format_notes(report.notes, style)
    for skipped in report.refused:
        yield f"{style('not fixed:', 'error')} {sanitize_text(skipped.path)}: {sanitize_text(skipped.reason)}"
    if report.changes:
        file_counts = Counter(rule for change in report.changes for rule in change.rules)
        details = ", ".join(f"{rule} in {count:,}" for rule, count in file_counts.most_common())
        yield f"{'Would fix' if dry_run else 'Fixed'} {format_count(len(report.changes), 'file')}: {details}."
    yield _format_totals(report, style)
    fix_counts = Counter[str | None]([finding.fix for finding in report.findings])
    fixable = [
        f"{fix_counts[safety]:,} with `{option}`" for safety, option in _FIX_OPTIONS.items() if fix_counts[safety]
    ]
    if fixable and not dry_run:
        yield f"Fixable: {', '.join(fixable)}. `--diff` shows the edits first."


def format_check_json(report: CheckReport, *, statistics: bool = False) -> str:
    """Return `report` as JSON. The optional fields are omitted when they are empty or zero."""
    fields = {
        "summary": {
            "concepts": report.concepts,
            "errors": report.errors,
            "warnings": report.warnings,
            "infos": report.infos,
        },
        "findings": [_serialize_finding(finding) for finding in report.findings],
        "notes": report.notes,
    }
    optional_fields = {
        "baselined": report.baselined,
        "preexisting": report.preexisting,
        "changes": report.changes,
        "refused": report.refused,
    }
    if statistics:
        optional_fields["statistics"] = [
            {"rule": row.rule, "severity": row.severity, "count": row.finding_count, "fixable": row.fixable_count}
            for row in _count_by_rule(report)
        ]
    return format_report_json(fields | {key: value for key, value in optional_fields.items() if value})


def format_fix_diff(report: CheckReport, style: TerminalStyle, *, is_terminal: bool) -> Iterator[str]:
    """Yield the fixes of `report` as a unified diff.

    Control characters are masked only on a terminal, so that a piped diff can be applied.
    """
    for change in report.changes:
        for line in change.diff.removesuffix("\n").split("\n"):
            style_name = _DIFF_STYLES.get(line[:1])
            text = sanitize_text(line.removesuffix("\r")) if is_terminal else line
            yield style(text, style_name) if style_name else text


def _format_findings(report: CheckReport, style: TerminalStyle, *, excerpts: bool) -> Iterator[str]:
    for finding in report.findings:
        location = style(f"{sanitize_text(finding.path)}:{finding.line}:{finding.column}:", "bold")
        label = style(f"{finding.severity}[{finding.rule}]", finding.severity)
        fix_label = style(_FIX_LABELS[finding.fix], "dim") if finding.fix else ""
        yield f"{location} {label} {sanitize_text(finding.message)}{fix_label}"
        if excerpts and finding.severity != "info" and finding.excerpt.strip():
            yield _format_excerpt(finding, style)


def _format_excerpt(finding: Finding, style: TerminalStyle) -> str:
    """Return two lines: the source line of `finding`, and carets under the text that it refers to."""
    excerpt = sanitize_text(finding.excerpt)
    ellipsis = "…" if finding.excerpt_column > 1 else ""
    caret_offset = len(ellipsis) + get_display_width(excerpt[: finding.column - finding.excerpt_column])
    caret_count = max(get_display_width(sanitize_text(finding.marked_text)), 1)
    gutter = f"  {finding.line} |"
    source_line = f"{style(gutter, 'dim')} {ellipsis}{excerpt}"
    carets = " " * caret_offset + style("^" * caret_count, finding.severity)
    return f"{source_line}\n{style('|'.rjust(len(gutter)), 'dim')} {carets}"


def _format_totals(report: CheckReport, style: TerminalStyle) -> str:
    totals = []
    for severity, count in (("error", report.errors), ("warning", report.warnings), ("info", report.infos)):
        text = format_count(count, severity)
        totals.append(style(text, severity) if count else text)
    line = f"Checked {format_count(report.concepts, report.unit)}: {', '.join(totals)}."
    if report.baselined:
        line += f" The baseline hides {report.baselined:,} more."
    if report.preexisting:
        line += f" {report.preexisting:,} more were there before."
    return line


def _count_by_rule(report: CheckReport) -> list[RuleStatistics]:
    """Return the statistics of each rule that has findings, the most frequent first."""
    finding_counts = Counter((finding.rule, finding.severity) for finding in report.findings)
    fixable_counts = Counter((finding.rule, finding.severity) for finding in report.findings if finding.fix)
    rows = [
        RuleStatistics(rule=rule, severity=severity, finding_count=count, fixable_count=fixable_counts[rule, severity])
        for (rule, severity), count in finding_counts.items()
    ]
    return sorted(rows, key=lambda row: (-row.finding_count, row.rule))


def _format_statistics(report: CheckReport, style: TerminalStyle) -> list[str]:
    rows = []
    for row in _count_by_rule(report):
        fixable = f"{row.fixable_count:,}" if row.fixable_count else ""
        rows.append((f"{row.finding_count:,}", row.rule, style(row.severity, row.severity), fixable))
    return format_table(("COUNT", "RULE", "SEVERITY", "FIXABLE"), rows, style, right_aligned=(0, 3))


def _serialize_finding(finding: Finding) -> dict[str, object]:
    return {
        "rule": finding.rule,
        "code": finding.code,
        "severity": finding.severity,
        "path": finding.path,
        "line": finding.line,
        "column": finding.column,
        "endLine": finding.end_line,
        "endColumn": finding.end_column,
        "message": finding.message,
        "fixable": finding.fix is not None,
        "fix": finding.fix,
    }
