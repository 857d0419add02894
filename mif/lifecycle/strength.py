"""The `decay` command (`strengths` in the API).

It reports the strength of each concept, and can explain it, compare it with another policy's, and store it in the
frontmatter. Storing a strength changes no other byte of the file.
"""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from msgspec import Struct, field

from mif.config import Curve, PolicyName
from mif.decay.candidates import CandidateCriteria, find_earliest_time
from mif.decay.policies import AccessPolicy, State, Tier, TiersPolicy, compute_ttl_expiry, get_validity_state
from mif.errors import UsageError
from mif.lifecycle.assessment import Anchor, Assessment, Basis, ScoredConcept, apply_decay_overrides, assess_bundles
from mif.messages import format_argument
from mif.model.datetimes import NowOption, to_optional_datetime
from mif.model.metadata import FileMetadata
from mif.model.temporal import Timeline, TimelineError, find_temporal_key_paths
from mif.results import Action, ActionReport, Skipped
from mif.syntax.data import JsonObject, KeyPath
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings
from mif.workspace import discovery
from mif.workspace.file_tree import FileTree
from mif.workspace.session import PathsOrBundle, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.edit.engine import apply_edits
lazy from mif.edit.operations import SetValue
lazy from mif.storage import atomic
lazy from mif.storage.access import is_read_only
lazy from mif.storage.batch import PendingAction, apply_to_files
lazy from mif.storage.group_commit import FileReplacement
lazy from mif.syntax.yaml_emitter import VerbatimValue

_TIERS: tuple[Tier, ...] = ("long_term", "working", "scratch")
# A tier depends on the strength rounded to three decimals, so a concept leaves it this far below its threshold.
_TIER_ROUNDING_MARGIN = 0.0005
# Makes a threshold minus that margin round up to the configured threshold for display.
_DISPLAY_EPSILON = 1e-6
_STORED_STRENGTH_FORMAT = ".4f"
# A difference is rounded to this many decimals, so that floating-point error does not affect `min_change`.
_CHANGE_DECIMALS = 9
# In the unit of `pool.map_batches`.
_WRITE_COST_PER_FILE = 10


class Crossing(Struct):
    """The time at which a concept crosses the threshold that `what` describes, or None if it never does."""

    what: str
    time: datetime | None


class Explanation(Struct):
    """The formula for a strength, the same with the concept's `numbers` substituted, and the threshold crossings."""

    formula: str
    numbers: str
    crossings: list[Crossing]


class Comparison(Struct, rename="camel", gc=False):
    """A concept's strength and tier under the compared policy, and whether it is a GC candidate under each policy."""

    strength: float
    tier: Tier | None
    candidate_before: bool
    candidate_after: bool


class Strength(Struct, omit_defaults=True, gc=False):
    """One concept in a `DecayReport`.

    `model` is None if the concept does not decay. `tier` and `score` are set only by the policies that have them.
    `assumed` means that the concept does not state the duration that its model needs, so a default was used.
    """

    path: str
    id: str | None
    type: str | None
    model: str | None
    state: State
    anchor: Anchor
    stored: float | None
    strength: float
    superseded: bool
    pinned: bool
    archived: bool
    tier: Tier | None = None
    score: float | None = None
    explanation: Explanation | None = None
    compared: Comparison | None = None
    assumed: bool = False


class DecayReport(Struct, rename="camel", omit_defaults=True):
    """The result of `strengths`.

    `undeclared` counts the concepts that keep their strength only because they declare no decay. If several bundles
    were read, `bundles` has the settings of each, and the first four fields are those of the first bundle.
    """

    now: datetime
    policy: PolicyName
    curve: Curve
    threshold: float
    concepts: list[Strength]
    undeclared: int
    skipped: list[Skipped]
    tiers: dict[Tier, int] | None = None
    tiers_by_type: dict[str, dict[Tier, int]] | None = None
    compared_with: str | None = None
    written: ActionReport | None = None
    bundles: list[Basis] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped


def strengths(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    policy: PolicyName | None = None,
    curve: Curve | None = None,
    assume_decay: bool | None = None,
    budget: int | None = None,
    explain: bool = False,
    compare: PolicyName | None = None,
    write: bool = False,
    min_change: float = 0,
    dry_run: bool = False,
    exclude: Strings = (),
    cache: CacheOption = True,
) -> DecayReport:
    """Compute the strength of each concept. `write` stores it in the concepts that declare decay.

    A file is not rewritten if its stored strength differs by less than `min_change`.
    """
    if not 0 <= min_change <= 1:
        raise UsageError(f"{format_argument('min_change')} must be between 0 and 1, got {min_change:g}")
    if min_change and not write:
        raise UsageError(f"{format_argument('min_change')} requires {format_argument('write', value=True)}")
    selected = discovery.select_bundles(workspace, paths, root, exclude, cache)
    assessments, basis = assess_bundles(
        selected, now, cache, policy=policy, curve=curve, assume_decay=assume_decay, budget=budget
    )
    report = DecayReport(
        now=basis.now,
        policy=basis.policy,
        curve=basis.curve,
        threshold=basis.threshold,
        concepts=[],
        undeclared=0,
        skipped=selected.missing,
        compared_with=compare,
        notes=selected.notes,
    )
    write_report = ActionReport(dry_run=dry_run)
    for assessment in assessments:
        _add_strength_rows(report, assessment, explain=explain, compare=compare)
        report.skipped += assessment.skipped
        if len(assessments) > 1:
            report.bundles.append(assessment.basis)
        if write:
            _write_strengths(workspace, assessment, min_change, write_report)
    if any(isinstance(assessment.criteria.policy, TiersPolicy) for assessment in assessments):
        _count_tiers(report)
    if write:
        report.written = write_report
        report.skipped += write_report.skipped
    return report


def compute_tiers(assessment: Assessment) -> dict[str, Tier]:
    """Return the tier of each selected concept by display path. The result is empty if the policy has no tiers.

    A tier budget is allocated over the whole bundle, even if only a part of it is selected.
    """
    policy = assessment.criteria.policy
    if not isinstance(policy, TiersPolicy):
        return {}
    scored = assessment.selected_scores if policy.settings.budget is None else assessment.bundle_scores
    rows = _build_rows(assessment, scored)
    tiers = _allocate_tiers(policy, rows, [row.strength for row in rows])
    return {
        row.path: tier
        for row, tier, (metadata, _, _) in zip(rows, tiers, scored, strict=True)
        if scored is assessment.selected_scores or metadata.path in assessment.selection
    }


def _add_strength_rows(report: DecayReport, assessment: Assessment, explain: bool, compare: PolicyName | None) -> None:
    """Append a row to `report` for each selected concept.

    A tier budget is allocated over the whole bundle, even if only a part of it is selected.
    """
    criteria = assessment.criteria
    settings = assessment.config.decay
    has_budget = settings.tiers.budget is not None and "tiers" in (settings.policy, compare)
    scored = assessment.bundle_scores if has_budget else assessment.selected_scores
    rows = _build_rows(assessment, scored)
    if isinstance(criteria.policy, TiersPolicy):
        tiers = _allocate_tiers(criteria.policy, rows, [row.strength for row in rows])
        for row, tier in zip(rows, tiers, strict=True):
            row.tier = tier
    if compare:
        compared_criteria = CandidateCriteria(apply_decay_overrides(assessment.config, policy=compare))
        _add_comparisons(assessment, compared_criteria, scored, rows)
    are_all_selected = scored is assessment.selected_scores
    for row, (metadata, timeline, _) in zip(rows, scored, strict=True):
        if not are_all_selected and metadata.path not in assessment.selection:
            continue
        report.concepts.append(row)
        if row.model is None and timeline.model is None and not row.pinned and not row.archived:
            report.undeclared += 1
        if explain:
            row.explanation = _build_explanation(criteria, timeline, assessment.now)


def is_stored_strength_stale(timeline: Timeline, strength: float, min_change: float) -> bool:
    """Return whether `strength` should be written to the concept.

    A concept with `model: none` does not get a stored strength, but an existing one is kept up to date.
    """
    stored_strength = timeline.stored_strength
    if timeline.model is None or timeline.archived_at is not None:
        return False
    if stored_strength is not None:
        new_strength = float(format(strength, _STORED_STRENGTH_FORMAT))
        change = round(abs(stored_strength - new_strength), _CHANGE_DECIMALS)
    elif timeline.model == "none":
        return False
    else:
        change = math.inf
    return change > 0 and change >= min_change


def _build_rows(assessment: Assessment, scored: list[ScoredConcept]) -> list[Strength]:
    """Return a row for each of `scored`, without a tier, an explanation or a comparison."""
    policy = assessment.criteria.policy
    now = assessment.now
    get_display_path = assessment.selection.get_display_path
    superseded_paths = assessment.index.get_successors(now)
    has_score = isinstance(policy, AccessPolicy)
    return [
        Strength(
            path=get_display_path(metadata.path),
            id=metadata.id or None,
            type=timeline.type,
            model=policy.get_model(timeline),
            state=get_validity_state(timeline, now),
            anchor=assessment.get_anchor(timeline),
            stored=timeline.stored_strength,
            strength=min(1.0, score),
            superseded=metadata.path in superseded_paths,
            pinned=timeline.is_pinned,
            archived=timeline.archived_at is not None,
            score=score if has_score else None,
            assumed=policy.has_assumed_duration(timeline),
        )
        for metadata, timeline, score in scored
    ]


def _allocate_tiers(policy: TiersPolicy, rows: list[Strength], row_strengths: list[float]) -> list[Tier]:
    """Return the tier of each row, given its strength under `policy`.

    If `long_term` exceeds the budget, its weakest concepts are demoted to `working`, unless they are pinned.
    Superseded and archived concepts do not count against the budget.
    """
    tiers = [policy.get_tier(strength) for strength in row_strengths]
    budget = policy.settings.budget
    if budget is None:
        return tiers
    ranked_indexes = [
        index for index, row in enumerate(rows) if tiers[index] == "long_term" and not (row.superseded or row.archived)
    ]
    ranked_indexes.sort(key=lambda index: (-row_strengths[index], (rows[index].id or "").lower(), rows[index].path))
    for index in ranked_indexes[budget:]:
        if not rows[index].pinned:
            tiers[index] = "working"
    return tiers


def _count_tiers(report: DecayReport) -> None:
    """Set `tiers` and `tiers_by_type` of `report`. Superseded and archived concepts are not counted."""
    report.tiers = dict.fromkeys(_TIERS, 0)
    report.tiers_by_type = {}
    for row in report.concepts:
        if row.tier and not row.superseded and not row.archived:
            report.tiers[row.tier] += 1
            report.tiers_by_type.setdefault(row.type or "untyped", dict.fromkeys(_TIERS, 0))[row.tier] += 1


def _add_comparisons(
    assessment: Assessment, compared_criteria: CandidateCriteria, scored: list[ScoredConcept], rows: list[Strength]
) -> None:
    """Set `compared` in `rows`, evaluating both policies at the same instant.

    A concept that the compared policy cannot score is added to `assessment.skipped`.
    """
    now = assessment.now
    compared_policy = compared_criteria.policy
    compared_rows = []
    comparisons = []
    for row, (_, timeline, _) in zip(rows, scored, strict=True):
        try:
            row.compared = Comparison(
                candidate_before=bool(assessment.criteria.get_gc_reasons(timeline, now)),
                candidate_after=bool(compared_criteria.get_gc_reasons(timeline, now)),
                strength=compared_policy.compute_strength(timeline, now),
                tier=None,
            )
        except TimelineError as error:
            assessment.skipped.append(Skipped(row.path, str(error)))
        else:
            compared_rows.append(row)
            comparisons.append(row.compared)
    if isinstance(compared_policy, TiersPolicy):
        tiers = _allocate_tiers(compared_policy, compared_rows, [comparison.strength for comparison in comparisons])
        for comparison, tier in zip(comparisons, tiers, strict=True):
            comparison.tier = tier


def _build_explanation(criteria: CandidateCriteria, timeline: Timeline, now: float) -> Explanation:
    crossings = [
        Crossing(description, to_optional_datetime(crossing_time))
        for description, crossing_time in _iter_crossings(criteria, timeline)
    ]
    formula, numbers = criteria.policy.format_formula(timeline, now)
    return Explanation(formula, numbers, crossings)


def _iter_crossings(criteria: CandidateCriteria, timeline: Timeline) -> Iterator[tuple[str, float | None]]:
    """Yield a description and a time for each strength threshold, highest first, and then for each expiry."""
    policy = criteria.policy
    thresholds = [(criteria.compress_settings.strength, "a long body becomes a compression candidate")]
    if isinstance(policy, TiersPolicy):
        thresholds.append((policy.settings.long_term - _TIER_ROUNDING_MARGIN, "leaves long_term"))
        thresholds.append((policy.settings.working - _TIER_ROUNDING_MARGIN, "leaves working"))
    elif policy.is_collectible(timeline):
        thresholds.append((criteria.threshold, "becomes a GC candidate"))
    for threshold, consequence in sorted(thresholds, reverse=True):
        description = f"falls below {round(threshold + _DISPLAY_EPSILON, 3):g}: {consequence}"
        yield description, _find_crossing_time(criteria, timeline, threshold)
    if timeline.ttl is not None:
        description = "ttl runs out" if timeline.is_pinned else "ttl runs out: becomes a GC candidate"
        yield description, compute_ttl_expiry(timeline)
    if timeline.valid_until is not None:
        yield "validUntil passes: expires", timeline.valid_until
    if timeline.invalidated_at is not None:
        yield "invalidatedAtTime passes: expires", timeline.invalidated_at


def _find_crossing_time(criteria: CandidateCriteria, timeline: Timeline, threshold: float) -> float | None:
    """Return the first time at which the strength is below `threshold`, or None if it never is."""
    _, anchor_time = criteria.policy.get_anchor(timeline)
    return find_earliest_time(lambda time: criteria.policy.compute_strength(timeline, time) < threshold, anchor_time)


def _write_strengths(workspace: Workspace, assessment: Assessment, min_change: float, report: ActionReport) -> None:
    """Update the stale stored strengths of the selected concepts. Read-only concepts are silently omitted."""
    bundle = assessment.selection.bundle
    updates = {}
    for metadata, timeline, score in assessment.selected_scores:
        strength = min(1.0, score)
        if is_stored_strength_stale(timeline, strength, min_change) and not is_read_only(bundle, metadata):
            updates[metadata.path] = (metadata, strength)
    operation = partial(_write_strength, bundle, updates, dry_run=report.dry_run)
    apply_to_files(
        workspace, assessment.selection, list(updates), operation, report, cost_per_file=_WRITE_COST_PER_FILE
    )


def _write_strength(
    tree: FileTree, updates: dict[str, tuple[FileMetadata, float]], path: str, *, dry_run: bool
) -> Action | PendingAction:
    """Prepare the write of the strength that `updates` has for `path`, unless the file changed since it was scored."""
    metadata, strength = updates[path]
    concept, raw = atomic.read_for_update(tree, path, metadata)
    updated = apply_edits(concept, build_strength_edits(concept.data, strength))
    action = Action(path, "written", format(strength, _STORED_STRENGTH_FORMAT))
    if dry_run:
        return action
    return PendingAction(action, FileReplacement(tree.get_absolute_path(path), raw, updated.encode()))


def build_strength_edits(data: JsonObject, strength: float) -> list[SetValue]:
    """Return the edits that store `strength` in the frontmatter `data`."""
    text = format(strength, _STORED_STRENGTH_FORMAT)
    return [SetValue(key_path, VerbatimValue(float(text), " " + text)) for key_path in _get_strength_key_paths(data)]


def _get_strength_key_paths(data: JsonObject) -> list[KeyPath]:
    """Return the keys that store a strength in `data`, or if there are none, the key to add next to the model."""
    key_paths = find_temporal_key_paths(data)
    existing_paths = [key_paths[name] for name in ("currentStrength", "strength") if name in key_paths]
    if existing_paths:
        return existing_paths
    if key_paths.get("model") == ("decay_model",):
        return [("strength",)]
    return [(*key_paths.get("decay", ("temporal", "decay")), "currentStrength")]


standalone_strengths = wrap_with_workspace(strengths)
