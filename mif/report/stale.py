"""Renders the reports of `mif stale` and `mif calibrate`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from mif.messages import format_count
from mif.report.common import (
    format_actions,
    format_csv,
    format_markdown_literal,
    format_notes,
    format_skipped,
    format_timestamp,
)
from mif.report.terminal import TerminalStyle, format_table, sanitize_text
from mif.results import ActionReport
lazy from mif.freshness.explanation import format_day_count
lazy from mif.freshness.results import Backtest, CalibrationReport, PageFreshness, StaleReport
lazy from mif.report.ci import escape_github_message, escape_github_property
lazy from mif.report.locations import RepositoryPaths

# With the header, the summary and a few notes, this fills a terminal of 24 lines.
_DEFAULT_ROW_LIMIT = 15
_CSV_HEADER = (
    "path", "title", "owners", "stale", "reasons", "explanation", "freshness", "lastCurrent", "lastCurrentSource",
    "halfLifeDays", "halfLifeSource", "dueAt", "sources", "inboundLinks",
)  # fmt: skip


def format_stale_text(report: StaleReport, style: TerminalStyle, *, verbose: bool = False) -> Iterator[str]:
    """Yield a table of the most urgent pages, or of all listed ones with `verbose`, followed by a summary."""
    pages = report.pages if verbose else report.pages[:_DEFAULT_ROW_LIMIT]
    rows = [
        (
            style(sanitize_text(page.path), "info" if page.stale else "dim"),
            _format_short_owners(page.owners),
            sanitize_text(page.explanation),
        )
        for page in pages
    ]
    if rows:
        yield from format_table(("Page", "Owner", "Why"), rows, style)
    hidden_count = len(report.pages) - len(pages) + report.omitted_count
    if hidden_count:
        yield style(f"… and {hidden_count:,} more; --limit 0 lists them all", "dim")
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.notes, style)
    summary = f"{report.stale_count:,} of {format_count(report.page_count, 'page')} stale"
    if report.unknown_count:
        summary += f", {report.unknown_count:,} of unknown age"
    yield style(summary, "warning" if report.stale_count or not report.complete else "good")


def format_stale_markdown(report: StaleReport) -> Iterator[str]:
    """Yield a checklist with a section for each owner, most urgent first. Local concepts are omitted."""
    pages = [page for page in report.pages if not page.local]
    pages_by_owners: dict[tuple[str, ...], list[PageFreshness]] = defaultdict(list)
    for page in pages:
        pages_by_owners[tuple(page.owners)].append(page)
    yield "## Stale pages"
    yield ""
    stale_count = sum(page.stale for page in pages)
    yield f"{format_count(stale_count, 'page')} to review, as of {report.now:%Y-%m-%d}."
    for owners, owned_pages in pages_by_owners.items():
        yield ""
        yield f"### {', '.join(map(format_markdown_literal, owners)) or 'No owner'}"
        yield ""
        for page in owned_pages:
            yield f"- [ ] {format_markdown_literal(page.path)}: {format_markdown_explanation(page)}"
    if report.omitted_count:
        yield ""
        yield f"… and {report.omitted_count:,} more."
    for note in report.notes:
        yield ""
        yield f"Note: {format_markdown_literal(note.replace('`', ''))}"


def format_stale_annotations(report: StaleReport) -> Iterator[str]:
    """Yield a GitHub workflow command for each note and each page. Local concepts are omitted."""
    repository = RepositoryPaths(report.base, (page.path for page in report.pages))
    for note in report.notes:
        yield f"::notice::{escape_github_message(note)}"
    for page in report.pages:
        if not page.local:
            owners = f" (owner: {', '.join(page.owners)})" if page.owners else ""
            path = repository.get_path(page.path)
            message = escape_github_message(f"{path}: {page.explanation}{owners}")
            level, title = ("warning", "stale") if page.stale else ("notice", "not stale")
            yield f"::{level} file={escape_github_property(path)},line=1,title={title}::{message}"


def format_stale_csv(report: StaleReport) -> str:
    """Return a CSV row for each page."""
    rows = (
        (
            page.path,
            page.title,
            ", ".join(page.owners),
            page.stale,
            ", ".join(page.reasons),
            page.explanation,
            page.freshness,
            _format_optional_timestamp(page.last_current),
            page.last_current_source,
            page.half_life_days,
            page.half_life_source,
            _format_optional_timestamp(page.due_at),
            ", ".join(source.path for source in page.sources),
            page.inbound_links,
        )
        for page in report.pages
    )
    return format_csv(_CSV_HEADER, rows)


def format_calibration_text(report: CalibrationReport, style: TerminalStyle, *, verbose: bool = False) -> Iterator[str]:
    """Yield the half-lives of the largest directories, or with `verbose` of all directories and pages, and the rest."""
    directories = report.directories
    if not verbose:
        largest = sorted(directories, key=lambda directory: -directory.page_count)[:_DEFAULT_ROW_LIMIT]
        directories = sorted(largest, key=lambda directory: directory.path)
    rows = [
        (item.path.rstrip("/") + "/", item.page_count, item.revision_count, item.half_life_days) for item in directories
    ]
    if verbose or not directories:
        rows += [(page.path, 1, page.revision_count, page.half_life_days) for page in report.pages]
    cells = [
        (sanitize_text(path), f"{page_count:,}", f"{revision_count:,}", format_day_count(day_count))
        for path, page_count, revision_count, day_count in rows
    ]
    if cells:
        yield from format_table(("Path", "Pages", "Revisions", "Half-life"), cells, style, right_aligned=(1, 2, 3))
    if hidden_count := len(report.directories) - len(directories):
        hidden = format_count(hidden_count, "smaller directory", "smaller directories")
        yield style(f"… and {hidden}; --verbose lists them, and each page", "dim")
    yield from _format_backtest(report.backtest, style)
    yield from format_actions(ActionReport(report.dry_run, report.actions), style)
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.notes, style)


def _format_backtest(backtest: Backtest, style: TerminalStyle) -> Iterator[str]:
    if not backtest.periods:
        return
    rows = [
        (
            f"{period.start:%Y-%m-%d}",
            f"{period.page_count:,}",
            f"{period.predicted_count:,.0f}",
            f"{period.revised_count:,}",
            "-" if period.auc is None else f"{period.auc:.2f}",
            f"{period.brier:.2f}",
            f"{period.default_brier:.2f}",
        )
        for period in backtest.periods
    ]
    yield ""
    yield "Backtest: estimates made at each date, against the pages that were revised in the next year."
    header = ("Date", "Pages", "Predicted", "Revised", "AUC", "Brier", "Brier for 365 days")
    yield from format_table(header, rows, style, right_aligned=range(1, len(header)))
    yield style("An AUC of 0.5 is chance, and 1 is a perfect ranking. A lower Brier score is better.", "dim")


def _format_short_owners(owners: list[str]) -> str:
    if not owners:
        return "-"
    return sanitize_text(owners[0]) + (f" +{len(owners) - 1}" if len(owners) > 1 else "")


def format_markdown_explanation(page: PageFreshness) -> str:
    """Return the explanation with its paths, the only text in it that comes from the bundle, as code spans."""
    if not page.sources:
        return page.explanation
    paths = sorted(filter(None, (page.sources[0].path, page.sources[0].moved_to)), key=len, reverse=True)
    pattern = f"(?<= )(?:{'|'.join(map(re.escape, paths))})(?=[ ,])"
    return re.sub(pattern, lambda match: format_markdown_literal(match[0]), page.explanation)


def _format_optional_timestamp(timestamp: datetime | None) -> str:
    return format_timestamp(timestamp) if timestamp else ""
