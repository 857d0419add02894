"""Build the data for the HTML report: each concept's freshness, forecast and relationships.

The data must not disclose local concepts: their points have no values, and they have no outgoing edges.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from mif.audit.audited_bundle import AuditedBundle
from mif.audit.evaluation import RequirementEvaluator
from mif.audit.results import FORECAST_HORIZON_DAYS, Charts, ConceptMark, Due, DueKind, Point
from mif.decay.candidates import CandidateCriteria, find_earliest_time
from mif.decay.policies import TiersPolicy, get_validity_state
from mif.freshness.results import PageFreshness
from mif.lifecycle.holds import HoldEvaluator
from mif.lint.overview import ConceptOverview
from mif.model.datetimes import SECONDS_PER_DAY, to_datetime
from mif.model.metadata import FileMetadata
from mif.model.references import Reference
from mif.model.temporal import Timeline, TimelineError
from mif.storage.restore_log import find_recently_restored
from mif.workspace.validity import read_validity

FORECAST_WEEKS = 52
_DAYS_PER_WEEK = 7
_STRENGTH_DECIMALS = 4

# The source's point index, the relationship type, and the target's point index or, if it has none, its text.
type _Edge = tuple[int, str, int | str]


def build_charts(evaluators: list[RequirementEvaluator], upcoming: list[PageFreshness]) -> Charts:
    """Return the chart data for the bundles of `evaluators`. The thresholds are those of the first bundle."""
    bundles = [bundle for evaluator in evaluators for bundle in evaluator.bundles]
    points: list[Point] = []
    edges: list[_Edge] = []
    for bundle in bundles:
        point_indexes = {metadata.path: index for index, metadata in enumerate(bundle.concepts, len(points))}
        points += _build_points(bundle, point_indexes)
        edges += _iter_edges(bundle, point_indexes)
    return Charts(
        thresholds=_get_thresholds(bundles[0].lint_settings.criteria),
        points=points,
        edges=edges,
        forecast=_count_candidates_by_week(points),
        evidence=_merge_indexes((evaluator.finding_indexes, len(evaluator.findings)) for evaluator in evaluators),
        lacking=_merge_indexes((evaluator.concept_indexes, len(evaluator.overviews)) for evaluator in evaluators),
        upcoming=upcoming,
    )


def _merge_indexes(parts: Iterable[tuple[dict[str, list[int]], int]]) -> dict[str, list[int]]:
    """Return indexes into the concatenation of several lists. Each part has the indexes into one, and its length."""
    merged = {}
    offset = 0
    for indexes_by_id, length in parts:
        for requirement_id, indexes in indexes_by_id.items():
            merged[requirement_id] = [offset + index for index in indexes]
        offset += length
    return merged


def _get_thresholds(criteria: CandidateCriteria) -> dict[str, float]:
    thresholds = {"compress": criteria.compress_settings.strength}
    policy = criteria.policy
    if isinstance(policy, TiersPolicy):
        thresholds |= {"long_term": policy.settings.long_term, "working": policy.settings.working}
    else:
        thresholds["GC"] = criteria.threshold
    return thresholds


def _count_candidates_by_week(points: list[Point]) -> dict[str, list[int]]:
    """Return the cumulative number of GC and compression candidates, now and after each week of the forecast."""
    weekly_counts = {"gc": [0] * (FORECAST_WEEKS + 1), "compress": [0] * (FORECAST_WEEKS + 1)}
    for point in points:
        for due in point.due:
            week = math.ceil(due.days / _DAYS_PER_WEEK)
            if due.kind in weekly_counts and week <= FORECAST_WEEKS:
                weekly_counts[due.kind][week] += 1
    return {kind: list(accumulate(counts)) for kind, counts in weekly_counts.items()}


def _iter_edges(bundle: AuditedBundle, point_indexes: dict[str, int]) -> Iterator[_Edge]:
    index = bundle.index

    def resolve_endpoint(reference: Reference, source_path: str) -> int | str:
        target_path = index.resolve_reference(reference, source_path)
        if target_path is None:
            # A URN with a slug is reported as an error, but may still identify one concept.
            candidates = index.find_possible_targets(reference, source_path)
            if len(candidates) == 1:
                (candidate,) = candidates
                if candidate in point_indexes and not index.metadata[candidate].is_local:
                    target_path = candidate
        return point_indexes.get(target_path or "", reference.target)

    for metadata, overview in zip(bundle.concepts, bundle.overviews.values(), strict=True):
        if metadata.is_local:
            continue
        source_index = point_indexes[metadata.path]
        for reference in metadata.relationships:
            yield source_index, reference.relation, resolve_endpoint(reference, metadata.path)
        for relation, target in overview.external_relationships:
            yield source_index, relation, target


def _build_points(bundle: AuditedBundle, point_indexes: dict[str, int]) -> list[Point]:
    """Return a point for each concept of `bundle`, with the holds and citing concepts of the GC candidates."""
    criteria = bundle.lint_settings.criteria
    now = bundle.clock.now
    index = bundle.index
    points = {}
    # Includes local candidates, because the holds on a concept depend on which other concepts are candidates.
    gc_candidates: dict[str, Timeline] = {}
    for metadata, (display_path, overview) in zip(bundle.concepts, bundle.overviews.items(), strict=True):
        point = (
            _build_empty_point(display_path, ["local"])
            if metadata.is_local
            else _build_point(bundle, metadata, overview)
        )
        points[metadata.path] = point
        if metadata.timeline and (metadata.is_local or point.gc):
            with suppress(TimelineError):
                if criteria.get_gc_reasons(metadata.timeline, now):
                    gc_candidates[metadata.path] = metadata.timeline
    recently_restored = find_recently_restored(index, bundle.clock.wall_time)
    hold_evaluator = HoldEvaluator(index, criteria, now, gc_candidates, recently_restored, related=bundle.related)
    for path, timeline in gc_candidates.items():
        point = points[path]
        if point.gc:
            point.holds = hold_evaluator.get_holds(path, timeline)
            point.cited_by = sorted(
                point_indexes[citing_path]
                for citing_path in hold_evaluator.citing_paths.get(path, ())
                if citing_path in point_indexes and not index.metadata[citing_path].is_local
            )
    return list(points.values())


def _build_empty_point(title: str, marks: list[ConceptMark]) -> Point:
    return Point(
        title=title,
        type=None,
        age=None,
        strength=None,
        gc=[],
        compress=[],
        holds=[],
        cited_by=[],
        due=[],
        marks=marks,
        lacks=(),
    )


def _build_point(bundle: AuditedBundle, metadata: FileMetadata, overview: ConceptOverview) -> Point:
    """Return the point of a non-local concept. Values that its timeline cannot provide stay empty."""
    criteria = bundle.lint_settings.criteria
    now = bundle.clock.now
    timeline = metadata.timeline
    point = _build_empty_point(overview.title, _get_marks(bundle, metadata, overview))
    point.type = timeline.type if timeline and timeline.type else metadata.type
    point.lacks = () if overview.is_unreadable else overview.missing_keys
    point.created = None if metadata.created is None else to_datetime(metadata.created).date()
    if timeline:
        with suppress(TimelineError):
            point.strength = round(criteria.policy.compute_strength(timeline, now), _STRENGTH_DECIMALS)
            _, anchor_time = criteria.policy.get_anchor(timeline)
            point.age = round(max(0.0, now - anchor_time) / SECONDS_PER_DAY, 1)
            point.due += _forecast_candidacies(timeline, criteria, now)
            if point.due:
                # Assign only after both calls have succeeded.
                gc_reasons = criteria.get_gc_reasons(timeline, now)
                point.compress = criteria.get_compression_reasons(timeline, now)
                point.gc = gc_reasons
    return point


def _get_marks(bundle: AuditedBundle, metadata: FileMetadata, overview: ConceptOverview) -> list[ConceptMark]:
    timeline, _ = read_validity(bundle.selection.bundle, metadata)
    if timeline and timeline.archived_at is not None:
        return ["archived"]
    marks: list[ConceptMark] = ["unreadable"] if overview.is_unreadable else []
    successor = bundle.index.get_successors(bundle.clock.now).get(metadata.path)
    if successor and not bundle.index.metadata[successor].is_local:
        marks.append("superseded")
    if timeline:
        if timeline.invalidated_at is not None and timeline.invalidated_at <= bundle.clock.now:
            marks.append("withdrawn")
        elif get_validity_state(timeline, bundle.clock.now) == "pending":
            marks.append("pending")
        if timeline.is_compressed:
            marks.append("compressed")
        if timeline.is_pinned:
            marks.append("pinned")
    if "read-only" in overview.features:
        marks.append("read-only")
    return marks


def _forecast_candidacies(timeline: Timeline, criteria: CandidateCriteria, now: float) -> Iterator[Due]:
    """Yield when the concept becomes a GC or compression candidate within the horizon. May raise `TimelineError`."""
    if criteria.is_static(timeline):
        return
    horizon = now + FORECAST_HORIZON_DAYS * SECONDS_PER_DAY
    for kind, get_reasons in criteria.get_reason_functions(timeline):
        current_reasons = get_reasons(now)
        if current_reasons:
            yield Due(kind=kind, days=0, on=None, reasons=list(current_reasons))
            continue
        due_time = find_earliest_time(get_reasons, now, horizon, step_seconds=SECONDS_PER_DAY)
        if due_time is not None:
            yield _build_future_due(kind, get_reasons, now, due_time)


def _build_future_due(kind: DueKind, get_reasons: Callable[[float], Sequence[str]], now: float, due_time: float) -> Due:
    """Return the `Due` of a concept that becomes a candidate in the 24 hours up to `due_time`.

    One more evaluation, just before midnight UTC, determines the date, which must be the one that `gc` reports.
    """
    previous_day_end = due_time // SECONDS_PER_DAY * SECONDS_PER_DAY - 1
    timestamp = previous_day_end if get_reasons(previous_day_end) else due_time
    return Due(
        kind=kind,
        days=round((due_time - now) / SECONDS_PER_DAY),
        on=to_datetime(timestamp).date(),
        reasons=list(get_reasons(timestamp)),
    )
