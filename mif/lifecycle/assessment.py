"""Scores the concepts of a bundle under one decay policy at one instant. `decay` and `gc` both build on this."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mif.config import Config, Curve, PolicyName, apply_overrides
from mif.decay.candidates import CandidateCriteria
from mif.errors import UsageError
from mif.messages import format_argument
from mif.model.datetimes import NowOption, resolve_wall_time, to_datetime
from mif.model.metadata import FileMetadata
from mif.model.temporal import Timeline, TimelineError
from mif.results import Skipped
from mif.system.cache import CacheOption
from mif.workspace.clock import get_bundle_clock
from mif.workspace.session import Selection, SelectionSet

# A concept and its score. The strength is the score capped at 1.
type ScoredConcept = tuple[FileMetadata, Timeline, float]
# A concept that cannot be scored, and the error message.
type UnscoredConcept = tuple[FileMetadata, str]


class Anchor(Struct, gc=False):
    """The field from which a concept's age is measured, and its value."""

    field: str
    time: datetime


class Basis(Struct):
    """The time and the settings with which one bundle of a report was evaluated."""

    root: str
    now: datetime
    policy: PolicyName
    curve: Curve
    threshold: float


class Assessment:
    """The scores of a selection under `config` at the time `now`. They are computed on first access."""

    def __init__(self, selection: Selection, config: Config, now: NowOption, cache: CacheOption) -> None:
        self.selection = selection
        self.config = config
        self.criteria = CandidateCriteria(config)
        self.index = selection.bundle.get_index(cache)
        self.clock = get_bundle_clock(selection.bundle, now, self.criteria.policy, cache)
        self.now = self.clock.now

    @cached_property
    def selected_scores(self) -> list[ScoredConcept]:
        """The selected concepts that can be scored."""
        return self._selection_results[0]

    @cached_property
    def bundle_scores(self) -> list[ScoredConcept]:
        """All concepts of the bundle that can be scored."""
        if self.selection.is_full_bundle:
            return self.selected_scores
        return self.score_concepts(self.selection.bundle.file_list.concepts)[0]

    @cached_property
    def skipped(self) -> list[Skipped]:
        """The selected files that cannot be read or scored."""
        selection = self.selection
        skipped = []
        for metadata, message in self._selection_results[1]:
            if metadata.error_key_path:
                line = selection.bundle.read_concept(metadata.path).locate(*metadata.error_key_path)[0]
                message = f"line {line}: {message}"
            skipped.append(Skipped(selection.get_display_path(metadata.path), message))
        return skipped + selection.get_unreadable_paths()

    @property
    def basis(self) -> Basis:
        """The time and the settings of this assessment."""
        return _build_basis(self.selection.get_display_path(""), self.criteria, self.now)

    def get_anchor(self, timeline: Timeline) -> Anchor:
        """Return the field from which the policy measures the age of `timeline`."""
        field_name, anchor_time = self.criteria.policy.get_anchor(timeline)
        return Anchor(field_name, to_datetime(anchor_time))

    def get_strength(self, path: str) -> float | None:
        """Return the strength of the concept at `path`, or None if it cannot be scored."""
        scored, _ = self.score_concepts([path])
        if not scored:
            return None
        _, _, score = scored[0]
        return min(1.0, score)

    def score_concepts(self, paths: Iterable[str]) -> tuple[list[ScoredConcept], list[UnscoredConcept]]:
        """Score `paths`. Return the scored concepts, and the invalid ones with their error messages."""
        compute_score = self.criteria.policy.compute_score
        now = self.now
        scored: list[ScoredConcept] = []
        unscored: list[UnscoredConcept] = []
        for metadata in map(self.index.metadata.__getitem__, paths):
            try:
                if metadata.timeline:
                    scored.append((metadata, metadata.timeline, compute_score(metadata.timeline, now)))
                elif metadata.error_message:
                    unscored.append((metadata, metadata.error_message))
            except TimelineError as error:
                unscored.append((metadata, str(error)))
        return scored, unscored

    @cached_property
    def _selection_results(self) -> tuple[list[ScoredConcept], list[UnscoredConcept]]:
        return self.score_concepts(self.selection.concept_paths)


def apply_decay_overrides(
    config: Config, *, budget: int | None = None, threshold: float | None = None, **decay_options: Any
) -> Config:
    """Return `config` with the options that are not None applied. `decay_options` are keys of `[decay]`."""
    settings = apply_overrides(config.decay, **decay_options)
    if budget is not None and settings.policy != "tiers":
        raise UsageError(
            f"{format_argument('budget')} limits the long_term tier, so it needs {format_argument('policy', 'tiers')}"
        )
    settings = replace(settings, tiers=apply_overrides(settings.tiers, budget=budget))
    return replace(config, decay=settings, gc=apply_overrides(config.gc, threshold=threshold))


def assess_bundles(
    selected: SelectionSet, now: NowOption, cache: CacheOption, **overrides: Any
) -> tuple[list[Assessment], Basis]:
    """Assess each bundle under its own configuration with `overrides` applied, and omit those without concepts.

    Also return the basis for the report's header: that of the first bundle, or the defaults if there is none.
    """
    assessments = [
        Assessment(selection, apply_decay_overrides(selection.bundle.config, **overrides), now, cache)
        for selection in _omit_plain_markdown(selected)
    ]
    assessments = [assessment for assessment in assessments if assessment.selected_scores or assessment.skipped]
    selected.require_concepts(assessments)
    if assessments:
        return assessments, assessments[0].basis
    default_criteria = CandidateCriteria(apply_decay_overrides(Config(), **overrides))
    return assessments, _build_basis(".", default_criteria, resolve_wall_time(now))


def _omit_plain_markdown(selected: SelectionSet) -> list[Selection]:
    """Return the selections without the markdown profile, and note the others. Raise `UsageError` if none remains."""
    retained = []
    for selection in selected.selections:
        if selection.bundle.config.profile != "markdown":
            retained.append(selection)
            continue
        root = selection.get_display_path("")
        selected.notes.append(
            f"{root} is plain markdown, whose pages have no strength: `mif stale {root}` lists those to review, "
            f"and `mif init {root} --convert --decay` makes them concepts that decay"
        )
    if selected.selections and not retained:
        raise UsageError(selected.notes[-1])
    return retained


def _build_basis(root: str, criteria: CandidateCriteria, now: float) -> Basis:
    return Basis(
        root=root,
        now=to_datetime(now),
        policy=criteria.policy.name,
        curve=criteria.policy.curve,
        threshold=criteria.threshold,
    )
