"""The `gc` command (`candidates` in the API): lists the concepts to archive or compress, and their holds."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from mif.config import Curve, PolicyName
from mif.decay.candidates import CandidateReason, CompressionReason, GcReason, find_earliest_time
from mif.lifecycle.assessment import Anchor, Assessment, Basis, assess_bundles
from mif.lifecycle.holds import Hold, HoldEvaluator
from mif.messages import format_count
from mif.model.datetimes import NowOption, parse_duration_option, resolve_wall_time, to_datetime
from mif.model.metadata import FileMetadata
from mif.results import ActionReport, Skipped
from mif.storage.restore_log import find_recently_restored
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings
from mif.workspace import discovery
from mif.workspace.related import RelatedBundles
from mif.workspace.session import PathsOrBundle, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.lifecycle.archive import archive_concepts

_MAX_CITING_PATHS = 5


class GcCandidate(Struct, rename="camel", omit_defaults=True, gc=False):
    """A concept that qualifies for archiving.

    If it has `holds`, it is archived only with `force`. `cited_by` lists up to five concepts that cite it.
    `assumed` means that its strength depends on a default duration, because it states none.
    """

    path: str
    strength: float
    reasons: list[GcReason]
    holds: list[Hold]
    bytes: int
    cited_by: list[str]
    anchor: Anchor
    assumed: bool = False


class CompressionCandidate(Struct, gc=False):
    """A concept whose body, of `lines` lines, qualifies for compression."""

    path: str
    lines: int
    reasons: list[CompressionReason]
    strength: float
    bytes: int


class Upcoming(Struct, gc=False):
    """A concept that becomes a candidate at `time`."""

    path: str
    kind: Literal["gc", "compress"]
    time: datetime
    reasons: list[CandidateReason]


class Census(Struct):
    """Counts of the evaluated concepts, which explain why few or none are candidates."""

    concepts: int = 0
    undeclared: int = 0
    pinned: int = 0
    archived: int = 0
    long: int = 0
    weakest: float | None = None


class GcReport(Struct, rename="camel", omit_defaults=True):
    """The result of `candidates`. `bundles` has the same meaning as in `DecayReport`."""

    now: datetime
    policy: PolicyName
    curve: Curve
    threshold: float
    gc: list[GcCandidate]
    compress: list[CompressionCandidate]
    census: Census
    skipped: list[Skipped]
    upcoming: list[Upcoming] | None = None
    applied: ActionReport | None = None
    bundles: list[Basis] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped


def candidates(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    policy: PolicyName | None = None,
    curve: Curve | None = None,
    assume_decay: bool | None = None,
    budget: int | None = None,
    threshold: float | None = None,
    within: str | timedelta | None = None,
    apply: bool = False,
    force: bool = False,
    dry_run: bool = False,
    exclude: Strings = (),
    cache: CacheOption = True,
) -> GcReport:
    """List the GC and compression candidates, and those that become candidates `within` a duration.

    `apply` archives the GC candidates that have no holds, or all of them with `force`.
    """
    horizon_seconds = None if within is None else parse_duration_option(within, "within")
    if apply:
        workspace.refresh()  # A stale workspace could hide a hold.
    selected = discovery.select_bundles(workspace, paths, root, exclude, cache)
    assessments, basis = assess_bundles(
        selected, now, cache, policy=policy, curve=curve, assume_decay=assume_decay, budget=budget, threshold=threshold
    )
    report = GcReport(
        now=basis.now,
        policy=basis.policy,
        curve=basis.curve,
        threshold=basis.threshold,
        gc=[],
        compress=[],
        census=Census(),
        skipped=selected.missing,
        bundles=[assessment.basis for assessment in assessments] if len(assessments) > 1 else [],
        notes=selected.notes,
    )
    eligible = []
    reasons_by_file: dict[str, GcReason] = {}
    related = RelatedBundles(workspace, [assessment.selection for assessment in assessments], cache)
    # A candidate in another bundle holds what it cites, unless this call selects it too.
    selected_candidate_files = {
        assessment.selection.bundle.get_absolute_path(metadata.path)
        for assessment in (assessments if len(assessments) > 1 else ())
        for metadata, timeline, _ in assessment.selected_scores
        if assessment.criteria.get_gc_reasons(timeline, assessment.now)
    }
    for assessment in assessments:
        gc_candidates = _find_gc_candidates(assessment, related, selected_candidate_files, report.notes)
        report.gc += [candidate for _, candidate in gc_candidates]
        report.compress += _find_compression_candidates(assessment)
        report.skipped += assessment.skipped
        _update_census(report.census, assessment)
        archivable = [metadata for metadata, candidate in gc_candidates if force or not candidate.holds]
        eligible.append((assessment.selection, archivable))
        for metadata, candidate in gc_candidates:
            file = assessment.selection.bundle.get_absolute_path(metadata.path)
            reasons_by_file[file] = "ttl" if "ttl" in candidate.reasons else "weak"
    if horizon_seconds is not None:
        upcoming = (entry for assessment in assessments for entry in _iter_upcoming(assessment, horizon_seconds))
        report.upcoming = sorted(upcoming, key=lambda entry: (entry.time, entry.path))
    if apply:
        # The grace period starts at wall-clock time, even if the strengths were computed at corpus time.
        report.applied = archive_concepts(
            workspace, eligible, resolve_wall_time(now), dry_run=dry_run, reasons_by_file=reasons_by_file
        )
        report.skipped += report.applied.skipped
    return report


def _find_gc_candidates(
    assessment: Assessment, related: RelatedBundles, selected_candidate_files: set[str], notes: list[str]
) -> list[tuple[FileMetadata, GcCandidate]]:
    """Return the selected GC candidates. Their holds depend on the whole bundle, so all of it is evaluated.

    If missing git history causes holds, the reason is appended to `notes`.
    """
    selection = assessment.selection
    criteria = assessment.criteria
    now = assessment.now
    bundle_candidates = {}
    for metadata, timeline, score in assessment.bundle_scores:
        reasons = criteria.get_gc_reasons(timeline, now, score=score)
        if reasons:
            bundle_candidates[metadata.path] = (metadata, timeline, score, reasons)

    index = assessment.index
    file_filter = selection.bundle.file_filter
    if bundle_candidates and file_filter.exclude:
        # A concept that the call excludes is not archived, so it still holds the concepts that it cites.
        filter_without_excludes = replace(file_filter, exclude=(), exclude_prefix="")
        index = related.workspace.open_bundle(selection.bundle.root, filter_without_excludes).get_index(related.cache)
    restored_paths = find_recently_restored(index, assessment.clock.wall_time)
    evaluator = HoldEvaluator(
        index,
        criteria,
        now,
        candidate_paths=bundle_candidates,
        restored_paths=restored_paths,
        related=related,
        other_candidate_files=selected_candidate_files,
        wall_time=assessment.clock.wall_time,
    )

    results = []
    for path, (metadata, timeline, score, reasons) in bundle_candidates.items():
        if path not in selection:
            continue
        citing_paths = sorted(evaluator.citing_paths.get(path, ()))[:_MAX_CITING_PATHS]
        candidate = GcCandidate(
            path=selection.get_display_path(path),
            strength=min(1.0, score),
            reasons=reasons,
            holds=evaluator.get_holds(path, timeline),
            bytes=metadata.size,
            cited_by=[selection.get_display_path(source) for source in citing_paths],
            anchor=assessment.get_anchor(timeline),
            assumed=assessment.criteria.policy.has_assumed_duration(timeline),
        )
        results.append((metadata, candidate))
    assumed_count = sum(
        evaluator.is_edit_assumed(metadata.path, bundle_candidates[metadata.path][1]) for metadata, _ in results
    )
    if assumed_count:
        subject = format_count(assumed_count, "candidate is", "candidates are")
        notes.append(f"{subject} held as `edited`, since a recent edit cannot be excluded: {evaluator.edit_times.note}")
    return results


def _find_compression_candidates(assessment: Assessment) -> list[CompressionCandidate]:
    results = []
    for metadata, timeline, score in assessment.selected_scores:
        reasons = assessment.criteria.get_compression_reasons(timeline, assessment.now)
        if reasons:
            candidate = CompressionCandidate(
                path=assessment.selection.get_display_path(metadata.path),
                lines=timeline.line_count,
                reasons=reasons,
                strength=min(1.0, score),
                bytes=metadata.size,
            )
            results.append(candidate)
    return results


def _update_census(census: Census, assessment: Assessment) -> None:
    """Add the selected concepts to `census`. A tombstone counts only in `concepts` and `archived`."""
    criteria = assessment.criteria
    scored = assessment.selected_scores
    unarchived = [timeline for _, timeline, _ in scored if timeline.archived_at is None]
    census.concepts += len(scored)
    census.undeclared += sum(
        timeline.model is None and not timeline.is_pinned and not criteria.policy.get_model(timeline)
        for timeline in unarchived
    )
    census.pinned += sum([timeline.is_pinned for timeline in unarchived])
    census.archived += len(scored) - len(unarchived)
    census.long += sum([timeline.line_count > criteria.compress_settings.lines for timeline in unarchived])
    if unarchived:
        min_score = min([score for _, timeline, score in scored if timeline.archived_at is None])
        census.weakest = min(min_score, 1.0 if census.weakest is None else census.weakest)


def _iter_upcoming(assessment: Assessment, horizon_seconds: float) -> Iterator[Upcoming]:
    """Yield the selected concepts that are not candidates now, but become candidates within `horizon_seconds`."""
    now = assessment.now
    for metadata, timeline, _ in assessment.selected_scores:
        for kind, get_reasons in assessment.criteria.get_reason_functions(timeline):
            if get_reasons(now):
                continue
            candidate_time = find_earliest_time(get_reasons, now, now + horizon_seconds)
            if candidate_time is not None:
                yield Upcoming(
                    path=assessment.selection.get_display_path(metadata.path),
                    kind=kind,
                    time=to_datetime(candidate_time),
                    reasons=list(get_reasons(candidate_time)),
                )


standalone_candidates = wrap_with_workspace(candidates)
