"""Format an audit report as text, JSON or Markdown. `audit_outline` decides the content and its order."""

import textwrap
from collections.abc import Iterator

import msgspec

from mif.audit.results import AuditReport, Verdict
from mif.report import audit_outline as outline
from mif.report.common import format_markdown_literal, format_report_json
from mif.report.stale import format_markdown_explanation
from mif.report.terminal import TerminalStyle, sanitize_text

_MAX_EVIDENCE = 3
_MAX_ADVISORY_EVIDENCE = 1
_MAX_STALE_PAGES = 5
_NOTE_WIDTH = 100
# Indents a requirement's evidence and notes past its status and strength columns.
_DETAIL_INDENT = " " * 19
_FIELDS_OMITTED_FROM_JSON = ("findings", "charts")
_STATUS_STYLES = {"pass": "good", "partial": "warning", "fail": "error", "not-applicable": "dim", "manual": "info"}
_MARKDOWN_STATUS_LABELS = {
    "pass": "✅ pass",
    "partial": "⚠️ partial",
    "fail": "❌ fail",
    "not-applicable": "n/a",
    "manual": "manual",
}


def format_audit_text(report: AuditReport, style: TerminalStyle, *, verbose: bool = False) -> Iterator[str]:
    """Yield the lines of the text report. With `verbose`, list every requirement, not only the unmet ones."""
    yield style(outline.format_headline(report), "good" if report.ok else "error")
    level_counts = outline.format_level_counts(report)
    yield f"Audit of {sanitize_text(report.bundle)} at {report.now:%Y-%m-%d %H:%M} UTC. {level_counts}"
    yield from map(sanitize_text, outline.format_coverage(report))
    secondary_results = outline.format_secondary_results(report)
    if secondary_results:
        yield " ".join(secondary_results)
    yield from _format_sections_text(outline.build_sections(report, "blocking"), style, _MAX_EVIDENCE)
    yield from _format_remedies_text(report, style)
    yield from _format_sections_text(outline.build_sections(report, "advisory"), style, _MAX_ADVISORY_EVIDENCE)
    yield from _format_freshness_text(report, style)
    if verbose:
        yield from _format_requirements_text(report, style)
    else:
        status_counts = outline.format_status_counts(outline.get_profile_verdicts(report))
        yield "\n" + style(f"Requirements: {status_counts}. `--verbose` lists them all.", "dim")


def format_audit_json(report: AuditReport) -> str:
    """Return `report` as JSON, without the findings and the chart data."""
    fields = {
        field.encode_name: getattr(report, field.name)
        for field in msgspec.structs.fields(report)
        if field.name not in _FIELDS_OMITTED_FROM_JSON
    }
    return format_report_json(fields)


def format_audit_markdown(report: AuditReport) -> Iterator[str]:
    """Yield the lines of the Markdown report, with the full list of requirements in collapsed sections."""
    icon = "✅" if report.ok else "❌"
    yield f"## {icon} {outline.format_headline(report)}\n"
    summary = " ".join([outline.format_level_counts(report), *outline.format_secondary_results(report)])
    yield f"Audit of {format_markdown_literal(report.bundle)} at {report.now:%Y-%m-%d %H:%M} UTC. {summary}"
    yield "\n" + "  \n".join(map(format_markdown_literal, outline.format_coverage(report)))
    yield from _format_sections_markdown(outline.build_sections(report, "blocking"))
    remedies = outline.build_remedies(report)
    if remedies:
        yield f"\n### {outline.get_remedies_title(report)}\n"
        for remedy in remedies:
            yield f"- {format_markdown_literal(remedy.command)} {remedy.effect}."
    yield from _format_sections_markdown(outline.build_sections(report, "advisory"))
    yield from _format_freshness_markdown(report)
    yield from _format_requirements_markdown(report)


def _format_sections_text(sections: list[outline.Section], style: TerminalStyle, max_evidence: int) -> Iterator[str]:
    for section in sections:
        yield "\n" + style(section.title, "bold")
        for verdict in section.verdicts:
            details = f"({outline.format_citation(verdict)}; {outline.format_file_counts(verdict)})"
            yield f"  {verdict.text} {style(details, 'dim')}"
            for line in _format_evidence_text(verdict, max_evidence):
                yield f"    {line}"


def _format_evidence_text(verdict: Verdict, max_evidence: int) -> list[str]:
    """Return at most `max_evidence` lines. The last one has the number of omitted findings."""
    lines = [
        sanitize_text(f"{evidence.path}:{evidence.line}: {evidence.message}")
        for evidence in verdict.evidence[:max_evidence]
    ]
    if verdict.findings > max_evidence:
        lines[-1] += f" (and {verdict.findings - max_evidence:,} more)"
    return lines


def _format_remedies_text(report: AuditReport, style: TerminalStyle) -> Iterator[str]:
    remedies = outline.build_remedies(report)
    if remedies:
        yield "\n" + style(outline.get_remedies_title(report), "bold")
    for remedy in remedies:
        yield f"  {style(sanitize_text(remedy.command), 'info')}"
        yield f"    {remedy.effect}"


def _format_freshness_text(report: AuditReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the most urgent stale pages, and then the number of candidates."""
    yield f"\n{style('Freshness', 'bold')}: {outline.format_staleness(report)}"
    pages = report.stale.pages
    for page in pages[:_MAX_STALE_PAGES]:
        yield sanitize_text(f"    {page.path}: {page.explanation}")
    for note in report.stale.notes:
        yield style(sanitize_text(f"    note: {note}"), "dim")
    if pages:
        yield f"  {style(sanitize_text(outline.format_command(report, 'stale')), 'info')}"
        yield "    lists the stale pages with their owners"
    if candidates := outline.format_candidates(report):
        days = outline.DEFAULT_FORECAST_DAYS
        yield f"\n{style('Retention', 'bold')}: {candidates}"
        yield f"  {style(sanitize_text(outline.format_command(report, 'gc', '--within', f'P{days}D')), 'info')}"
        yield f"    lists the current candidates, and those of the next {days} days with their dates"


def _format_freshness_markdown(report: AuditReport) -> Iterator[str]:
    yield f"\n### Freshness\n\n{outline.format_staleness(report)}."
    pages = report.stale.pages
    if pages:
        yield ""
    for page in pages[:_MAX_STALE_PAGES]:
        yield f"- {format_markdown_literal(page.path)}: {format_markdown_explanation(page)}"
    if len(pages) > _MAX_STALE_PAGES:
        command = format_markdown_literal(outline.format_command(report, "stale"))
        yield f"- and {len(pages) - _MAX_STALE_PAGES:,} more, which {command} lists"
    for note in report.stale.notes:
        yield f"\nNote: {format_markdown_literal(note.replace('`', ''))}"
    if candidates := outline.format_candidates(report):
        yield f"\n### Retention\n\n{candidates}."


def _format_requirements_text(report: AuditReport, style: TerminalStyle) -> Iterator[str]:
    """Yield every requirement with its status, evidence, note and interpretation, grouped by source."""
    for source, verdicts in outline.group_by_source(report):
        yield f"\n{style(source, 'bold')}: {outline.format_status_counts(verdicts)}"
        for verdict in verdicts:
            status_label = verdict.status.replace("not-applicable", "n/a")
            status = style(f"{status_label:7}", _STATUS_STYLES[verdict.status])
            details = "; ".join(filter(None, (outline.format_citation(verdict), outline.format_file_counts(verdict))))
            yield f"  {status} {verdict.strength:6} {verdict.text} {style(f'({details})', 'dim')}"
            detail_lines = _format_evidence_text(verdict, _MAX_EVIDENCE)
            detail_lines += textwrap.wrap(verdict.note, _NOTE_WIDTH)
            if verdict.reading:
                detail_lines += textwrap.wrap(f"Interpretation: {verdict.reading}", _NOTE_WIDTH)
            for line in detail_lines:
                yield _DETAIL_INDENT + style(line, "dim")
    yield f"\nStrengths are computed with the {report.policy} policy and the {report.curve} curve."


def _format_sections_markdown(sections: list[outline.Section]) -> Iterator[str]:
    for section in sections:
        yield f"\n### {section.title}"
        for verdict in section.verdicts:
            status = _MARKDOWN_STATUS_LABELS[verdict.status]
            citation = outline.format_citation(verdict)
            file_counts = outline.format_file_counts(verdict)
            yield f"\n{status} **{verdict.strength}** ({citation}) {verdict.text} {file_counts}.\n"
            for evidence in verdict.evidence[:_MAX_EVIDENCE]:
                location = f"{evidence.path}:{evidence.line}"
                yield f"- {format_markdown_literal(location)} {format_markdown_literal(evidence.message)}"
            if verdict.findings > _MAX_EVIDENCE:
                yield f"- and {verdict.findings - _MAX_EVIDENCE:,} more"


def _format_requirements_markdown(report: AuditReport) -> Iterator[str]:
    """Yield a collapsed table of requirements for each source."""
    for source, verdicts in outline.group_by_source(report):
        yield f"\n<details><summary>{source}: {outline.format_status_counts(verdicts)}</summary>\n"
        yield "| Status | Strength | Section | Requirement | Notes |\n|---|---|---|---|---|"
        for verdict in verdicts:
            file_counts = outline.format_file_counts(verdict)
            count_sentence = f"{file_counts}." if file_counts else ""
            notes = " ".join(filter(None, (count_sentence, verdict.note, verdict.reading)))
            status = _MARKDOWN_STATUS_LABELS[verdict.status]
            yield f"| {status} | {verdict.strength} | {verdict.section} | {verdict.text} | {notes} |"
        yield "\n</details>"
