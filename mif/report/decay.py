"""Renders the report of `mif decay` as text or CSV."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mif.messages import format_count
from mif.report.common import format_csv, format_notes, format_skipped, format_timestamp
from mif.report.terminal import TerminalStyle, format_bar, format_table, sanitize_text
lazy from mif.lifecycle.assessment import Anchor, Basis
lazy from mif.lifecycle.gc import GcReport
lazy from mif.lifecycle.strength import Comparison, DecayReport, Strength

_CSV_HEADER = (
    "path", "id", "type", "model", "state", "anchor_field", "anchor_time", "stored", "strength", "score", "tier",
    "superseded", "pinned", "archived", "policy", "curve", "now", "assumed",
)  # fmt: skip
_BAR_STEPS = 80  # Ten columns of eight steps each.
_HISTOGRAM_BIN_COUNT = 10
_HISTOGRAM_LEVELS = "·▁▂▃▄▅▆▇█"
_MIN_VISIBLE_CHANGE = 0.00005  # Strengths are printed with four decimals.


class _ComparisonRow(NamedTuple):
    """A row of the policy comparison. Rows sort with changes of GC candidacy first, then by the size of the change."""

    sort_key: tuple[bool, float]
    cells: tuple[str, ...]


def format_decay_report(report: DecayReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the strengths in `report` as a table, an explanation or a comparison, followed by their distribution."""
    yield format_policy_heading(report, style)
    if report.compared_with:
        yield from _format_comparison(report, style)
    elif any(concept.explanation for concept in report.concepts):
        for concept in report.concepts:
            yield from _format_explanation(concept, style)
    elif report.concepts:
        yield from _format_strength_table(report, style)
    yield from format_skipped(report.skipped, style)
    if report.written and not report.written.actions and not report.written.skipped:
        yield "\nThere is nothing to write: no stored strength is out of date."
    elif report.written:
        verb = "Would write" if report.written.dry_run else "Wrote"
        yield f"\n{verb} the strength to {format_count(len(report.written.actions), 'concept')}."
    if report.undeclared:
        subject = format_count(report.undeclared, "concept declares", "concepts declare")
        yield f"\n{subject} no decay, and so cannot weaken; --assume-decay applies the default half-life of each type."
    if report.tiers:
        yield from _format_tier_counts(report, style)
    active_concepts = [concept for concept in report.concepts if not concept.archived]
    if len(active_concepts) > 1:
        yield from _format_histogram(active_concepts, style)


def format_decay_csv(report: DecayReport) -> str:
    """Return a CSV row for each concept, with the policy, curve and time that apply to its bundle."""
    innermost_first = sorted(report.bundles, key=lambda basis: -len(basis.root.rstrip(".")))
    rows = []
    for concept in report.concepts:
        basis = next((basis for basis in innermost_first if concept.path.startswith(basis.root + "/")), report)
        row = (
            concept.path,
            concept.id,
            concept.type,
            concept.model,
            concept.state,
            concept.anchor.field,
            format_timestamp(concept.anchor.time),
            concept.stored,
            round(concept.strength, 6),
            None if concept.score is None else round(concept.score, 6),
            concept.tier,
            concept.superseded,
            concept.pinned,
            concept.archived,
            basis.policy,
            basis.curve,
            format_timestamp(basis.now),
            concept.assumed,
        )
        rows.append(row)
    return format_csv(_CSV_HEADER, rows)


def format_policy_heading(report: DecayReport | GcReport, style: TerminalStyle) -> str:
    """Return the policy, curve and time of `report`, for each bundle if they differ, followed by its notes."""
    if report.bundles:
        lines = [f"{_format_policy(basis, style)}, for {sanitize_text(basis.root)}" for basis in report.bundles]
    else:
        lines = [_format_policy(report, style)]
    return "\n".join([*lines, *format_notes(report.notes, style), ""])


def format_anchor(anchor: Anchor) -> str:
    """Return the date of `anchor` and the key that it was read from."""
    return f"{anchor.time.date().isoformat()} {anchor.field}"


def _format_policy(basis: Basis | DecayReport | GcReport, style: TerminalStyle) -> str:
    return style(f"Policy {basis.policy}, {basis.curve} curve, now {format_timestamp(basis.now)}", "bold")


def _format_flags(concept: Strength) -> str:
    """Return what distinguishes `concept` from a current, unpinned concept, or an empty string."""
    flags: list[str] = []
    if concept.state != "current":
        flags.append(concept.state)
    if concept.pinned:
        flags.append("pinned")
    if concept.superseded:
        flags.append("superseded")
    if concept.archived:
        flags.append("archived")
    if concept.assumed:
        flags.append("duration assumed")
    return ", ".join(flags)


def _format_strength_bar(strength: float, threshold: float, style: TerminalStyle) -> str:
    if strength < threshold:
        return style(format_bar(strength), "bad")
    return style(format_bar(strength), "fair" if strength < 0.5 else "good")


def _format_strength_table(report: DecayReport, style: TerminalStyle) -> list[str]:
    bars = [_format_strength_bar(step / _BAR_STEPS, report.threshold, style) for step in range(_BAR_STEPS + 1)]
    rows = []
    for concept in report.concepts:
        if concept.tier:
            policy_detail: str = concept.tier
        elif concept.score is not None:
            policy_detail = f"{concept.score:.4f}"
        else:
            policy_detail = concept.model or "-"
        label = sanitize_text(concept.path)
        flags = _format_flags(concept)
        if flags:
            label += " " + style(f"({flags})", "info")
        row = (
            bars[round(concept.strength * _BAR_STEPS)],
            f"{concept.strength:.4f}",
            "" if concept.stored is None else f"{concept.stored:.4f}",
            policy_detail,
            concept.type or "?",
            format_anchor(concept.anchor),
            label,
        )
        rows.append(row)
    if report.tiers:
        detail_title = "TIER"
    elif report.concepts[0].score is not None:
        detail_title = "SCORE"
    else:
        detail_title = "MODEL"
    return format_table(("STRENGTH", "", "STORED", detail_title, "TYPE", "ANCHOR", "CONCEPT"), rows, style)


def _format_explanation(concept: Strength, style: TerminalStyle) -> Iterator[str]:
    assert concept.explanation is not None
    model = concept.model or ("pinned" if concept.pinned else "no decay")
    state = _format_flags(concept) or concept.state
    result = f"{concept.strength:.4f}"
    if concept.score is not None and concept.score > 1:
        result += f" (a score of {concept.score:.4f}, capped)"
    if concept.tier:
        result += f", tier {concept.tier}"
    yield f"{style(sanitize_text(concept.path), 'bold')}  ({concept.type}, {model}, {state})"
    yield f"  anchor    {concept.anchor.field}, {format_timestamp(concept.anchor.time)}"
    yield f"  strength  = {concept.explanation.formula}"
    yield f"            = {concept.explanation.numbers}"
    yield f"            = {result}"
    for crossing in concept.explanation.crossings:
        date = crossing.time.date().isoformat() if crossing.time else "never"
        yield f"  {date:10}  {crossing.what}"
    yield ""


def _format_comparison(report: DecayReport, style: TerminalStyle) -> Iterator[str]:
    """Yield the concepts whose strength, tier or GC candidacy differs under the policy `report.compared_with`."""
    active_concepts = [concept for concept in report.concepts if not concept.archived]
    rows = []
    added_count = 0
    removed_count = 0
    for concept in active_concepts:
        comparison = concept.compared
        if comparison is None:
            continue
        if comparison.candidate_after and not comparison.candidate_before:
            added_count += 1
        elif comparison.candidate_before and not comparison.candidate_after:
            removed_count += 1
        row = _build_comparison_row(concept, comparison)
        if row is not None:
            rows.append(row)
    if rows:
        header = ("CONCEPT", report.policy.upper(), str(report.compared_with).upper(), "CHANGE", "")
        yield from format_table(header, [row.cells for row in sorted(rows)], style, right_aligned=(1, 2, 3))
    yield (
        f"\nUnder {report.compared_with}, {len(rows):,} of {format_count(len(active_concepts), 'concept')} would move: "
        f"{added_count:,} into the GC candidates and {removed_count:,} out of them."
    )


def _build_comparison_row(concept: Strength, comparison: Comparison) -> _ComparisonRow | None:
    """Return the row for `concept`, or None if the two policies agree on it."""
    effects = []
    changes_candidacy = comparison.candidate_before != comparison.candidate_after
    if changes_candidacy:
        effects.append("becomes a GC candidate" if comparison.candidate_after else "is no longer a GC candidate")
    if concept.tier != comparison.tier:
        effects.append(" → ".join(tier for tier in (concept.tier, comparison.tier) if tier))
    change = comparison.strength - concept.strength
    if not effects and abs(change) < _MIN_VISIBLE_CHANGE:
        return None
    cells = (
        sanitize_text(concept.path),
        f"{concept.strength:.4f}",
        f"{comparison.strength:.4f}",
        f"{change:+.4f}",
        ", ".join(effects),
    )
    return _ComparisonRow(sort_key=(not changes_candidacy, -abs(change)), cells=cells)


def _format_tier_counts(report: DecayReport, style: TerminalStyle) -> Iterator[str]:
    assert report.tiers is not None
    assert report.tiers_by_type is not None
    rows = []
    for concept_type, counts in [*sorted(report.tiers_by_type.items()), ("all", report.tiers)]:
        demoted_count = counts["working"] + counts["scratch"]
        rows.append((concept_type, *(f"{count:,}" for count in counts.values()), f"{demoted_count:,}"))
    yield ""
    header = ("TIERS", "long_term", "working", "scratch", "left long_term")
    yield from format_table(header, rows, style, right_aligned=(1, 2, 3, 4))
    excluded_count = len(report.concepts) - sum(report.tiers.values())
    if excluded_count:
        yield f"{format_count(excluded_count, 'superseded or archived concept')} not counted."


def _format_histogram(concepts: list[Strength], style: TerminalStyle) -> Iterator[str]:
    """Yield a table with the distribution of strengths for each concept type."""
    last_bin = _HISTOGRAM_BIN_COUNT - 1
    counts = Counter(
        [
            (concept.type or "untyped", min(int(concept.strength * _HISTOGRAM_BIN_COUNT), last_bin))
            for concept in concepts
        ]
    )
    max_count = max(counts.values())
    max_level = len(_HISTOGRAM_LEVELS) - 1
    rows = []
    for concept_type in sorted({concept_type for concept_type, _ in counts}):
        bin_counts = [counts[concept_type, index] for index in range(_HISTOGRAM_BIN_COUNT)]
        sparkline = "".join(_HISTOGRAM_LEVELS[math.ceil(count * max_level / max_count)] for count in bin_counts)
        rows.append((concept_type, sparkline, *(f"{count:,}" if count else "·" for count in bin_counts)))
    bin_titles = [f"{index / _HISTOGRAM_BIN_COUNT:.1f}+" for index in range(_HISTOGRAM_BIN_COUNT)]
    header = ("STRENGTHS", "0 ..... 1", *bin_titles)
    yield ""
    yield from format_table(header, rows, style, right_aligned=range(2, len(header)))
