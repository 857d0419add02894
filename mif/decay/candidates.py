"""Decides which concepts are candidates for archiving (GC) or compression."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec.structs import replace

from mif.config import Config
from mif.decay.policies import NEVER, compute_ttl_expiry, create_policy, get_recorded_anchor, parse_config_duration
from mif.model.datetimes import SECONDS_PER_DAY
from mif.model.temporal import Timeline, TimelineError

_DEFAULT_SEARCH_SECONDS = 200 * 365 * SECONDS_PER_DAY

GcReason = Literal["weak", "ttl"]
CompressionReason = Literal["old", "weak"]
CandidateReason = GcReason | CompressionReason


class CandidateCriteria:
    """A decay policy with its thresholds. `check`, `decay` and `gc` all use this class, so that they agree."""

    def __init__(self, config: Config) -> None:
        self.policy = create_policy(config.decay)
        self.threshold = self.policy.threshold if config.gc.threshold is None else config.gc.threshold
        self.compress_settings = config.compress
        self._decays_by_default = config.decay.policy != "mif" or config.decay.assume_decay

    def is_static(self, timeline: Timeline) -> bool:
        """Return True only if the concept never weakens, never expires and never becomes a candidate.

        This is a fast sufficient test: False guarantees nothing.
        """
        return (
            timeline.model is None
            and timeline.ttl is None
            and timeline.valid_until is None
            and timeline.invalidated_at is None
            and timeline.salience >= 1
            and timeline.line_count <= self.compress_settings.lines
            and not self._decays_by_default
        )

    def get_gc_reasons(
        self, timeline: Timeline, now: float, since: float = NEVER, *, score: float | None = None
    ) -> list[GcReason]:
        """Return the reasons to archive the concept at `now`. No age or TTL is measured from before `since`.

        `score` is the policy's score for the same arguments, if the caller has already computed it.
        """
        if timeline.is_pinned or timeline.archived_at is not None:
            return []
        reasons: list[GcReason] = []
        if score is None:
            score = self.policy.compute_score(timeline, now, since)
        if min(1.0, score) < self.threshold and self.policy.is_collectible(timeline):
            reasons.append("weak")
        if timeline.ttl is not None and now >= compute_ttl_expiry(timeline, since):
            reasons.append("ttl")
        return reasons

    def was_archived_as_weak(self, timeline: Timeline) -> bool:
        """Return whether `timeline` is that of a tombstone that was archived only for its low strength.

        For a tombstone that states no reason, the reasons at the time of its archiving are computed.
        """
        if timeline.archived_at is None:
            return False
        if timeline.archive_reason is None and (timeline.created is not None or timeline.recorded_at is not None):
            with suppress(TimelineError):
                return self.get_gc_reasons(replace(timeline, archived_at=None), timeline.archived_at) == ["weak"]
        return timeline.archive_reason == "weak"

    def get_compression_reasons(self, timeline: Timeline, now: float) -> list[CompressionReason]:
        """Return the reasons to compress the concept at `now`. Only a concept over the line limit can have any."""
        settings = self.compress_settings
        if timeline.line_count <= settings.lines:
            return []
        if timeline.is_pinned or timeline.is_compressed or timeline.archived_at is not None:
            return []
        created = get_recorded_anchor(timeline)[1] if timeline.created is None else timeline.created
        reasons: list[CompressionReason] = []
        if now - created > parse_config_duration(settings.age):
            reasons.append("old")
        if self.policy.compute_strength(timeline, now) < settings.strength:
            reasons.append("weak")
        return reasons

    def get_reason_functions(
        self, timeline: Timeline
    ) -> list[tuple[Literal["gc", "compress"], Callable[[float], Sequence[CandidateReason]]]]:
        """Return each kind of candidate, with a function that maps a time to the concept's reasons at that time."""
        return [
            ("gc", partial(self.get_gc_reasons, timeline)),
            ("compress", partial(self.get_compression_reasons, timeline)),
        ]


def find_earliest_time(
    predicate: Callable[[float], object], start: float, end: float | None = None, *, step_seconds: float = 1
) -> float | None:
    """Return the first time from `start` at which `predicate` is true, to within `step_seconds`, by bisection.

    Once true, `predicate` must stay true. Return None if it is still false at `end`, by default 200 years on.
    """
    if end is None:
        end = start + _DEFAULT_SEARCH_SECONDS
    low = 0
    high = int((end - start) // step_seconds)
    if not predicate(start + high * step_seconds):
        return None
    while low < high:
        middle = (low + high) // 2
        if predicate(start + middle * step_seconds):
            high = middle
        else:
            low = middle + 1
    return start + low * step_seconds
