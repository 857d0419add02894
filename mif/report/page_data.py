"""Convert an audit report to the JSON data that is embedded in the HTML report and read by `page/data.js`.

Text from the bundle is sanitized and split into code spans here, so that the scripts only have to display it. To keep
the page small, rows are arrays, and a value that can repeat is stored once in a table and referenced by its index.
"""

import math
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from msgspec import Struct

from mif.audit.requirements.catalog import REQUIREMENTS
from mif.audit.results import FORECAST_HORIZON_DAYS, AuditReport, Charts, ConceptLevel, Point
from mif.freshness.results import PageFreshness
from mif.lint.findings import Finding
from mif.lint.ruleset import ORDERED_RULES
from mif.model.datetimes import SECONDS_PER_DAY
from mif.report.audit_outline import DEFAULT_FORECAST_DAYS, should_show_levels
from mif.report.terminal import sanitize_text
from mif.spec.conformance import LEVEL_KEYS

# Captures the delimiter and the content of a Markdown code span.
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_RULES_BY_NAME = {rule.name: rule for rule in ORDERED_RULES}


class SourceLine(NamedTuple):
    """The source line of a finding, split around the highlighted text."""

    before: str
    highlighted: str
    after: str


class _FindingRow(Struct, array_like=True, gc=False):
    """One finding. `id` is its index in `AuditReport.findings`, and the other indexes refer to the page's tables."""

    id: int
    path_index: int
    line: int
    severity: str
    rule: str
    message_index: int
    source_line_index: int
    fix: str | None


class _ReviewRow(Struct, array_like=True, gc=False):
    """A page that is stale, or becomes so in `days`. `title` is None for a concept, whose row has it."""

    path_index: int
    title: str | None
    days: int
    date: str | None
    is_expired: bool
    explanation_index: int
    owners_index: int


class _InternTable[T: Hashable](dict[T, int]):
    """Maps each distinct value to its index. Iteration yields the values in index order."""

    def intern(self, value: T) -> int:
        """Return the index of `value`, and add it if it is new."""
        return self.setdefault(value, len(self))


def build_page_data(report: AuditReport, charts: Charts) -> dict[str, Any]:
    """Return the data for the page's scripts, ready to be encoded as JSON."""
    paths = _InternTable[str]()
    messages = _InternTable[str]()
    source_lines = _InternTable[SourceLine | None]()
    missing_key_lists = _InternTable[tuple[str, ...]]()
    # The concepts come first, so that the index of a concept is also the index of its path.
    for concept in report.concepts:
        paths.intern(concept.path)
    finding_rows = [
        _FindingRow(
            id=index,
            path_index=paths.intern(finding.path),
            line=finding.line,
            severity=get_severity(report, finding),
            rule=finding.rule,
            message_index=messages.intern(finding.message),
            source_line_index=source_lines.intern(split_source_line(finding)),
            fix=finding.fix,
        )
        for index, finding in select_findings(report, charts).items()
    ]
    concept_rows = [
        _build_concept_row(concept, point, missing_key_lists.intern(point.lacks))
        for concept, point in zip(report.concepts, charts.points, strict=True)
    ]
    texts = _InternTable[str]()
    review_rows = [
        _ReviewRow(
            path_index=paths.intern(page.path),
            title=None if paths[page.path] < len(report.concepts) else sanitize_text(page.title),
            days=count_days_until_stale(report, page),
            date=page.due_at.date().isoformat() if page.due_at else None,
            is_expired="expired" in page.reasons,
            explanation_index=texts.intern(page.explanation),
            owners_index=texts.intern(", ".join(page.owners)),
        )
        for page in (*report.stale.pages, *charts.upcoming)
    ]
    return {
        "now": report.now,
        "horizonDays": FORECAST_HORIZON_DAYS,
        "defaultForecastDays": DEFAULT_FORECAST_DAYS,
        "levelKeys": LEVEL_KEYS if should_show_levels(report) else None,
        "thresholds": charts.thresholds,
        "paths": list(map(sanitize_text, paths)),
        "concepts": concept_rows,
        "reviews": review_rows,
        "reviewTexts": list(map(sanitize_text, texts)),
        "missingKeyLists": list(missing_key_lists),
        "edges": [
            (source, sanitize_text(relation), sanitize_text(target) if type(target) is str else target)
            for source, relation, target in charts.edges
        ],
        "findings": finding_rows,
        "messages": list(map(split_code_spans, messages)),
        "sourceLines": list(source_lines),
        "rules": _build_rule_table(report),
        "requirements": _build_requirement_table(report, charts),
    }


def count_days_until_stale(report: AuditReport, page: PageFreshness) -> int:
    """Return 0 if `page` is stale, and otherwise the number of days until it is, rounded up."""
    if page.stale or page.due_at is None:
        return 0
    return max(math.ceil((page.due_at - report.now).total_seconds() / SECONDS_PER_DAY), 1)


def select_findings(report: AuditReport, charts: Charts) -> dict[int, Finding]:
    """Return the findings that the page lists, by index. The "okf" profile omits those that concern only MIF."""
    if report.profile == "mif":
        return dict(enumerate(report.findings))
    indexes = {index for verdict in report.requirements for index in charts.evidence.get(verdict.id, ())}
    return {index: report.findings[index] for index in sorted(indexes)}


def get_severity(report: AuditReport, finding: Finding) -> str:
    """Return the default severity of the finding's rule in `report.profile`, or the finding's if it has none."""
    return _RULES_BY_NAME[finding.rule].get_severity(report.profile) or finding.severity


def is_okf_only(report: AuditReport, rule_name: str) -> bool:
    """Return whether this is a MIF audit and only OKF has the rule. `mif check` does not count such findings."""
    return report.profile == "mif" and _RULES_BY_NAME[rule_name].severity is None


def split_code_spans(message: str) -> list[str]:
    """Sanitize `message` and split it into prose, at even indexes, and the contents of code spans, at odd indexes.

    If the backticks are unbalanced, the whole message is returned as prose, so that no character is lost.
    """
    text = sanitize_text(message)
    tokens = _CODE_SPAN.split(text)
    if any("`" in prose for prose in tokens[::3]):
        return [text]
    segments = [tokens[0]]
    for delimiter, code, prose in zip(tokens[1::3], tokens[2::3], tokens[3::3], strict=True):
        # Code that contains backticks has a longer delimiter, and is padded with a space on each side.
        is_padded = len(delimiter) > 1 and code[0] == code[-1] == " "
        segments += (code[1:-1] if is_padded else code, prose)
    return segments


def split_source_line(finding: Finding) -> SourceLine | None:
    """Return the sanitized source line of `finding`, or None if it is blank or `---`, as for a whole-file finding."""
    excerpt = sanitize_text(finding.excerpt)
    if excerpt.strip() in ("", "---"):
        return None
    start = finding.column - finding.excerpt_column
    end = start + len(finding.marked_text)
    ellipsis = "…" if finding.excerpt_column > 1 else ""
    return SourceLine(ellipsis + excerpt[:start], excerpt[start:end], excerpt[end:])


def _build_concept_row(concept: ConceptLevel, point: Point, missing_keys_index: int) -> tuple[object, ...]:
    """Return the row of a concept. Its last four items are omitted if it has no marks and nothing is due."""
    concept_type = sanitize_text(point.type) if point.type else point.type
    title = sanitize_text(point.title)
    row = (title, concept_type, concept.level, point.created, point.age, point.strength, missing_keys_index)
    if point.marks or point.due:
        return (*row, point.marks, point.due, point.holds, point.cited_by)
    return row


def _build_rule_table(report: AuditReport) -> dict[str, dict[str, object]]:
    """Return the rules that have findings, sorted by name so that the page does not depend on the hash seed."""
    return {
        name: {"summary": split_code_spans(_RULES_BY_NAME[name].summary), "isOkfOnly": is_okf_only(report, name)}
        for name in sorted({finding.rule for finding in report.findings})
    }


def _build_requirement_table(report: AuditReport, charts: Charts) -> dict[str, dict[str, object]]:
    """Return the unmet requirements by id, with the findings and concepts that violate each."""
    unmet_ids = {verdict.id for verdict in report.requirements if verdict.evidence}
    return {
        requirement.id: {
            "text": split_code_spans(requirement.text.removesuffix(".")),
            "requiredKeys": requirement.required_keys or None,
            "violation": split_code_spans(requirement.violation_message),
            "findingIds": charts.evidence.get(requirement.id, ()),
            "conceptIndexes": charts.lacking.get(requirement.id, ()),
        }
        for requirement in REQUIREMENTS
        if requirement.id in unmet_ids
    }
