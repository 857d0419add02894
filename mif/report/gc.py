"""Renders the report of `mif gc` as text."""

from collections.abc import Iterator

from mif.lifecycle.gc import Census, GcCandidate, GcReport, Upcoming
from mif.messages import format_count
from mif.report.common import format_actions, format_skipped
from mif.report.decay import format_anchor, format_policy_heading
from mif.report.terminal import TerminalStyle, format_size, format_table, sanitize_text


def format_gc_report(report: GcReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the GC, compression and upcoming candidates in `report`, and the concepts that were archived."""
    yield format_policy_heading(report, style)
    yield from _format_gc_candidates(report, style)
    yield ""
    yield from _format_compression_candidates(report, style)
    if report.upcoming is not None:
        yield ""
        yield from _format_upcoming_candidates(report.upcoming, style)
    if report.applied:
        yield ""
        yield from format_actions(report.applied, style)
        verb = "Would archive" if report.applied.dry_run else "Archived"
        yield f"{verb} {format_count(len(report.applied.actions), 'concept')}. `mif restore FILE` restores a concept."
    yield from format_skipped(report.skipped, style)


def _format_gc_candidates(report: GcReport, style: TerminalStyle) -> Iterator[str]:
    if not report.gc:
        yield f"{style('No GC candidates.', 'good')} {_explain_no_gc_candidates(report)}"
        yield from _format_exemptions(report.census)
        return
    total_size = format_size(sum(candidate.bytes for candidate in report.gc))
    heading = style(f"{format_count(len(report.gc), 'GC candidate')}, {total_size}", "warning")
    held_count = sum(1 for candidate in report.gc if candidate.holds)
    if held_count:
        heading += f"; {held_count:,} held, which --apply skips without --force"
    yield heading
    rows = [
        (
            f"{candidate.strength:.4f}",
            format_size(candidate.bytes),
            ", ".join(candidate.reasons) + (" (duration assumed)" if candidate.assumed else ""),
            format_anchor(candidate.anchor),
            sanitize_text(candidate.path) + style(_format_holds(candidate), "info"),
        )
        for candidate in report.gc
    ]
    yield from format_table(("STRENGTH", "SIZE", "REASONS", "ANCHOR", "CONCEPT"), rows, style, right_aligned=(0, 1))


def _format_holds(candidate: GcCandidate) -> str:
    if not candidate.holds:
        return ""
    labels = []
    for hold in candidate.holds:
        if hold == "cited" and candidate.cited_by:
            suffix = " and others" if len(candidate.cited_by) > 1 else ""
            labels.append(f"cited by {sanitize_text(candidate.cited_by[0])}{suffix}")
        else:
            labels.append(hold)
    return f" (held: {', '.join(labels)})"


def _explain_no_gc_candidates(report: GcReport) -> str:
    lowest_strength = report.census.weakest
    if report.policy == "tiers":
        return "The tiers policy only demotes concepts, and no ttl has expired."
    if lowest_strength is None:
        return "There is no concept to evaluate."
    if lowest_strength < report.threshold:
        return "The weak concepts are pinned, or of a type that this policy does not collect."
    return (
        f"The lowest strength is {lowest_strength:.4f}, the threshold is {report.threshold:g}, and no unpinned "
        "concept's ttl has expired."
    )


def _format_exemptions(census: Census) -> Iterator[str]:
    """Yield a line that counts the concepts that cannot become GC candidates, if there are any."""
    exemptions = []
    if census.undeclared:
        exemptions.append(f"{format_count(census.undeclared, 'declares', 'declare')} no decay (see --assume-decay)")
    if census.pinned:
        exemptions.append(f"{format_count(census.pinned, 'is', 'are')} pinned")
    if census.archived:
        exemptions.append(f"{format_count(census.archived, 'is', 'are')} archived")
    if exemptions:
        yield f"Of {format_count(census.concepts, 'concept')}, {', '.join(exemptions)}."


def _format_compression_candidates(report: GcReport, style: TerminalStyle) -> Iterator[str]:
    if not report.compress:
        if report.census.long:
            subject = format_count(report.census.long, "long concept is", "long concepts are")
            reason = f"{subject} recent and strong, pinned or compressed."
        else:
            reason = "No body is long enough."
        yield f"{style('No compression candidates.', 'good')} {reason}"
        return
    total_size = format_size(sum(candidate.bytes for candidate in report.compress))
    yield style(f"{format_count(len(report.compress), 'compression candidate')}, {total_size}", "warning")
    rows = [
        (
            f"{candidate.strength:.4f}",
            format_size(candidate.bytes),
            f"{candidate.lines:,}",
            ", ".join(candidate.reasons),
            sanitize_text(candidate.path),
        )
        for candidate in report.compress
    ]
    yield from format_table(("STRENGTH", "SIZE", "LINES", "REASONS", "CONCEPT"), rows, style, right_aligned=(0, 1, 2))


def _format_upcoming_candidates(candidates: list[Upcoming], style: TerminalStyle) -> Iterator[str]:
    yield style(format_count(len(candidates), "upcoming candidate"), "bold")
    rows = [
        (str(candidate.time.date()), candidate.kind, ", ".join(candidate.reasons), sanitize_text(candidate.path))
        for candidate in candidates
    ]
    if rows:
        yield from format_table(("FROM", "KIND", "REASONS", "CONCEPT"), rows, style)
