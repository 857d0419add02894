"""Format an audit report as one self-contained HTML file.

The templates in `page/` render the Conformance and Requirements views, which therefore work without JavaScript. The
scripts render the other views from the embedded output of `page_data`. The Content Security Policy allows no network
access, and only the script with the hash that is computed here.
"""

import base64
import hashlib
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from mif.audit.results import AuditReport, Charts, Evidence, Verdict
from mif.errors import UsageError
from mif.lint.findings import Finding
from mif.messages import format_count
from mif.report import audit_outline, page_data
from mif.report.audit_outline import DEFAULT_FORECAST_DAYS
from mif.report.terminal import sanitize_text
from mif.version import __version__

_PAGE_DIRECTORY = Path(__file__).parent / "page"
# Concatenated in this order into one script with one scope. Each may use the definitions of the earlier ones.
_SCRIPTS = ("data", "elements", "navigation", "lists", "findings", "concepts", "charts", "freshness", "file", "main")
_SEVERITIES = ("error", "warning", "info")


class _Example(NamedTuple):
    """A violation that is shown under a requirement, with its source line if it has one."""

    evidence: Evidence | Finding
    source_line: page_data.SourceLine | None = None


def format_audit_html(report: AuditReport) -> str:
    """Return the HTML page for `report`. Raise `UsageError` if the audit was run without `charts=True`."""
    charts = report.charts
    if charts is None:
        raise UsageError("the HTML report requires an audit that was run with charts=True")
    script = "\n".join(_read_asset(f"{name}.js") for name in _SCRIPTS)
    data_json = msgspec.json.encode(page_data.build_page_data(report, charts)).decode()
    template = _create_environment(report, charts).get_template("report.html.j2")
    return template.render(
        findings_summary=_summarize_findings(report, charts),
        freshness_summary=_summarize_freshness(report, charts),
        version=__version__,
        style=Markup(_read_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With every `<` escaped, no value in the data can close its script element.
        data_json=Markup(data_json.replace("<", "\\u003c")),
    )


def _read_asset(file_name: str) -> str:
    return (_PAGE_DIRECTORY / file_name).read_text("utf-8")


def _create_environment(report: AuditReport, charts: Charts) -> jinja2.Environment:
    """Return the template environment. The report is a global, because imported macros do not get the context."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        sanitize=sanitize_text, split_code_spans=page_data.split_code_spans, format_number="{:,}".format
    )
    environment.globals.update(
        report=report, charts=charts, outline=audit_outline, get_examples=partial(_get_examples, report, charts)
    )
    return environment


def _get_examples(report: AuditReport, charts: Charts, verdict: Verdict, limit: int) -> list[_Example]:
    """Return at most `limit` violations of a requirement: its findings or, if it has none, its other evidence."""
    findings = [report.findings[index] for index in charts.evidence.get(verdict.id, [])[:limit]]
    if findings:
        return [_Example(finding, page_data.split_source_line(finding)) for finding in findings]
    return [_Example(evidence) for evidence in verdict.evidence[:limit]]


def _summarize_findings(report: AuditReport, charts: Charts) -> str:
    """Return the subtitle of the Findings tab: the number of findings of each severity."""
    counts = Counter(
        page_data.get_severity(report, finding)
        for finding in page_data.select_findings(report, charts).values()
        if not page_data.is_okf_only(report, finding.rule)
    )
    phrases = [format_count(counts[severity], severity) for severity in _SEVERITIES if counts[severity]]
    return ", ".join(phrases) if phrases else "none"


def _summarize_freshness(report: AuditReport, charts: Charts) -> str:
    """Return the subtitle of the Freshness tab: the number of pages that are stale now and within the forecast."""
    stale = report.stale
    day_counts = [page_data.count_days_until_stale(report, page) for page in charts.upcoming]
    upcoming_count = sum(day_count <= DEFAULT_FORECAST_DAYS for day_count in day_counts)
    phrases = [f"{stale.stale_count:,} stale" if stale.stale_count else "none stale"]
    if upcoming_count:
        phrases.append(f"{upcoming_count:,}{' more' if stale.stale_count else ''} in {DEFAULT_FORECAST_DAYS} days")
    if stale.unknown_count:
        phrases.append(f"{stale.unknown_count:,} unknown")
    return ", ".join(phrases)
