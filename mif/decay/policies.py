"""The decay policies, which compute the strength of a concept.

Strength depends only on the concept's timeline, the policy and `now`. It is between 0 and 1, and never increases with
time. Where a function takes `since`, no age or TTL is measured from a time earlier than that.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Literal, override

from msgspec import Struct

from mif.config import Access, Curve, Decay, PolicyName
from mif.model.datetimes import (
    CORPUS_TIME,
    SECONDS_PER_DAY,
    NowOption,
    format_duration,
    parse_duration,
    resolve_wall_time,
)
from mif.model.metadata import FileMetadata
from mif.model.namespaces import add_root_underscore
from mif.model.temporal import Timeline, TimelineError
from mif.model.vocabulary import CONCEPT_TYPES

NEVER = -math.inf
_TIER_DECIMAL_PLACES = 3

State = Literal["pending", "current", "expired"]
Tier = Literal["long_term", "working", "scratch"]
# The frontmatter key from which an age is measured, and its time.
type AnchorTime = tuple[str, float]


class DecayPolicy(ABC):
    """The base class of the policies. Methods raise `TimelineError` if a timeline lacks a value that they need."""

    name: PolicyName
    curve: Curve = "half-life"
    threshold = 0.1  # The default strength below which a concept is a GC candidate.
    defaults_to_corpus_time = False

    @abstractmethod
    def get_anchor(self, timeline: Timeline) -> AnchorTime:
        """Return the key from which age is measured, and its time."""

    @abstractmethod
    def compute_score(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        """Return the strength before it is capped at 1."""

    @abstractmethod
    def format_formula(self, timeline: Timeline, now: float) -> tuple[str, str]:
        """Return the formula of the score twice: with variable names, and with their values."""

    def get_model(self, timeline: Timeline) -> str | None:
        """Return the name of the decay model, or None if the concept does not decay."""
        return None if timeline.is_pinned or timeline.model == "none" else "exponential"

    def has_assumed_duration(self, timeline: Timeline) -> bool:
        """Return whether the strength depends on a duration that the model needs and the concept does not state."""
        return False

    def is_collectible(self, timeline: Timeline) -> bool:
        """Return whether a low strength makes the concept a GC candidate."""
        return True

    def compute_strength(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        """Return the score, capped at 1."""
        return min(1.0, self.compute_score(timeline, now, since))

    def compute_age(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        """Return the seconds from the anchor to `now`, or 0 if the concept is pinned or its model is `none`."""
        if timeline.is_pinned or timeline.model == "none":
            return 0.0
        return max(0.0, now - max(self.get_anchor(timeline)[1], since))

    def find_latest_time(self, timelines: Iterable[Timeline], wall_time: float) -> float | None:
        """Return the corpus time: the latest time that the policy measures from, or None if there is none.

        A time after `wall_time` is assumed to be a mistake, and is skipped.
        """
        times = (time for timeline in timelines for time in self._get_reference_times(timeline))
        return _find_latest_until(times, wall_time)

    def _get_reference_times(self, timeline: Timeline) -> Iterable[float | None]:
        """Return the times of `timeline` that count toward the corpus time."""
        return (self.get_anchor(timeline)[1],)


class MifPolicy(DecayPolicy):
    """Each concept decays as its own `temporal.decay` specifies, starting from its last use."""

    name = "mif"

    def __init__(self, settings: Decay) -> None:
        self.curve = settings.curve
        self._settings = settings
        self._exponential_base = 0.5 if settings.curve == "half-life" else 1 / math.e

    @override
    def get_anchor(self, timeline: Timeline) -> AnchorTime:
        return get_last_use_anchor(timeline)

    @override
    def get_model(self, timeline: Timeline) -> str | None:
        if timeline.is_pinned or timeline.model == "none":
            return None
        if timeline.model is None and self._settings.assume_decay:
            return "exponential"
        return timeline.model

    @override
    def has_assumed_duration(self, timeline: Timeline) -> bool:
        model = self.get_model(timeline)
        return model is not None and not (timeline.half_life if model == "exponential" else timeline.ttl)

    @override
    def compute_score(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        initial_strength = min(1.0, timeline.salience)
        model = self.get_model(timeline)
        if model is None:
            return initial_strength
        elapsed_periods = self.compute_age(timeline, now, since) / self._get_period(timeline, model)
        if model == "exponential":
            return initial_strength * math.pow(self._exponential_base, elapsed_periods)
        if model == "linear":
            return initial_strength * max(0.0, 1 - elapsed_periods)
        return initial_strength if elapsed_periods < 1 else 0.0

    @override
    def format_formula(self, timeline: Timeline, now: float) -> tuple[str, str]:
        initial_strength = f"{min(1.0, timeline.salience):g}"
        model = self.get_model(timeline)
        if model is None:
            return "initial", initial_strength
        if model == "linear":
            template = "{initial} × max(0, 1 − {age} / {period})"
        elif model == "step":
            template = "{initial} while {age} < {period}, then 0"
        elif self.curve == "half-life":
            template = "{initial} × 0.5^({age} / {period})"
        else:
            template = "{initial} × e^(−{age} / {period})"
        if model != "exponential" and timeline.ttl:
            period_name = "ttl"
        else:
            period_name = "halfLife" if timeline.half_life else "default halfLife"
        age_days = self.compute_age(timeline, now) / SECONDS_PER_DAY
        period_days = self._get_period(timeline, model) / SECONDS_PER_DAY
        return (
            template.format(initial="initial", age="t", period=period_name),
            template.format(initial=initial_strength, age=f"{age_days:.2f} d", period=f"{period_days:g} d"),
        )

    @override
    def _get_reference_times(self, timeline: Timeline) -> Iterable[float | None]:
        return (
            timeline.created,
            timeline.recorded_at,
            timeline.last_reinforced,
            timeline.last_accessed,
            timeline.last_event,
        )

    def _get_period(self, timeline: Timeline, model: str) -> float:
        """Return the time scale of `model`: the TTL (linear and step only), else the half-life, else the default."""
        if model != "exponential" and timeline.ttl:
            return timeline.ttl
        if timeline.half_life:
            return timeline.half_life
        return parse_config_duration(getattr(self._settings.half_lives, _require_type(timeline)))


class TiersPolicy(DecayPolicy):
    """All concepts share one half-life, scaled by type or namespace, and each use offsets one half-life.

    A low strength only moves a concept to a lower tier; it never makes it a GC candidate.
    """

    name = "tiers"
    defaults_to_corpus_time = True

    def __init__(self, settings: Decay) -> None:
        self.settings = settings.tiers
        self._half_life = parse_config_duration(settings.tiers.half_life)
        rates = {
            add_root_underscore(name).rstrip("/") + "/": rate for name, rate in self.settings.namespace_rates.items()
        }
        self._rates_longest_prefix_first = sorted(rates.items(), key=lambda item: -len(item[0]))

    def get_tier(self, strength: float) -> Tier:
        """Return the tier for `strength`, which is first rounded to three decimal places."""
        rounded_strength = round(strength, _TIER_DECIMAL_PLACES)
        if rounded_strength >= self.settings.long_term:
            return "long_term"
        return "working" if rounded_strength >= self.settings.working else "scratch"

    @override
    def get_anchor(self, timeline: Timeline) -> AnchorTime:
        return get_recorded_anchor(timeline) if timeline.valid_from is None else ("validFrom", timeline.valid_from)

    @override
    def compute_score(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        elapsed_half_lives = self.compute_age(timeline, now, since) / self._half_life * self._get_rate(timeline)
        use_count = min(timeline.access_count, self.settings.max_uses)
        return timeline.salience * math.pow(0.5, max(0.0, elapsed_half_lives - use_count))

    @override
    def format_formula(self, timeline: Timeline, now: float) -> tuple[str, str]:
        age_days = self.compute_age(timeline, now) / SECONDS_PER_DAY
        half_life_days = self._half_life / SECONDS_PER_DAY
        return (
            f"salience × 0.5^max(0, age / {format_duration(self._half_life)} × rate − min(accessCount, max-uses))",
            f"{timeline.salience:g} × 0.5^max(0, {age_days:.2f} d / {half_life_days:g} d"
            f" × {self._get_rate(timeline):g} − min({timeline.access_count}, {self.settings.max_uses}))",
        )

    @override
    def is_collectible(self, timeline: Timeline) -> bool:
        return False

    @override
    def find_latest_time(self, timelines: Iterable[Timeline], wall_time: float) -> float | None:
        timelines = list(timelines)
        write_times = (time for timeline in timelines for time in (timeline.created, timeline.recorded_at))
        last_write_time = _find_latest_until(write_times, wall_time)
        if last_write_time is None:
            return None
        anchor_times = []
        for timeline in timelines:
            _, anchor_time = self.get_anchor(timeline)
            # A `validFrom` after the last write describes the future, so it must not advance the corpus time.
            if anchor_time > last_write_time:
                _, anchor_time = get_recorded_anchor(timeline)
            anchor_times.append(anchor_time)
        return _find_latest_until(anchor_times, last_write_time)

    def _get_rate(self, timeline: Timeline) -> float:
        """Return the aging rate of the longest matching namespace, else that of the concept type."""
        for prefix, rate in self._rates_longest_prefix_first:
            if f"{add_root_underscore(timeline.namespace)}/".startswith(prefix):
                return rate
        return float(getattr(self.settings.rates, _require_type(timeline)))


class AccessPolicy(DecayPolicy):
    """Strength decays exponentially with age, plus a bonus for frequent and recent access.

    The `access` and `ai-memory` policies both use this class, with different parameters.
    """

    curve = "natural"

    def __init__(self, name: PolicyName, settings: Access) -> None:
        self.name = name
        self.threshold = settings.threshold
        self._settings = settings
        self._collects_all_types = set(settings.types) == set(CONCEPT_TYPES)

    @override
    def get_anchor(self, timeline: Timeline) -> AnchorTime:
        if timeline.modified is not None:
            return "modified", timeline.modified
        return get_recorded_anchor(timeline) if timeline.created is None else ("created", timeline.created)

    @override
    def compute_score(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        settings = self._settings
        age = self.compute_age(timeline, now, since)
        score = timeline.salience * math.exp(-settings.lambda_ * age / SECONDS_PER_DAY)
        if timeline.last_accessed is None:
            return score
        recency = math.exp(-settings.mu * self._compute_idle_days(timeline, now, since))
        return score + settings.sigma * math.log1p(timeline.access_count) * recency

    @override
    def format_formula(self, timeline: Timeline, now: float) -> tuple[str, str]:
        settings = self._settings
        age_days = self.compute_age(timeline, now) / SECONDS_PER_DAY
        if timeline.last_accessed is None:
            access_term = "0"
        else:
            idle_days = self._compute_idle_days(timeline, now)
            access_term = (
                f"{settings.sigma:g} × ln(1 + {timeline.access_count}) × e^(−{settings.mu:g} × {idle_days:.2f})"
            )
        return (
            "salience × e^(−λ × age_days) + σ × ln(1 + accessCount) × e^(−μ × days_since_access)",
            f"{timeline.salience:g} × e^(−{settings.lambda_:g} × {age_days:.2f}) + {access_term}",
        )

    @override
    def is_collectible(self, timeline: Timeline) -> bool:
        return self._collects_all_types or timeline.type in self._settings.types

    @override
    def _get_reference_times(self, timeline: Timeline) -> Iterable[float | None]:
        return self.get_anchor(timeline)[1], timeline.last_accessed

    def _compute_idle_days(self, timeline: Timeline, now: float, since: float = NEVER) -> float:
        """Return the days since the last access, or 0 if there was none or the concept does not decay."""
        if timeline.last_accessed is None or self.get_model(timeline) is None:
            return 0.0
        return max(0.0, now - max(timeline.last_accessed, since)) / SECONDS_PER_DAY


class Clock(Struct, frozen=True):
    """The times of one call. Strength is computed at `now`, which differs from `wall_time` only under corpus time."""

    now: float
    wall_time: float

    @classmethod
    def from_now_option(
        cls, now: NowOption, policy: DecayPolicy, get_files: Callable[[], Iterable[FileMetadata]]
    ) -> Clock:
        """Create the clock for the API argument `now`. `get_files` is called only if the corpus time is needed."""
        wall_time = resolve_wall_time(now)
        uses_corpus_time = now == CORPUS_TIME or (now is None and policy.defaults_to_corpus_time)
        if not uses_corpus_time:
            return cls(now=wall_time, wall_time=wall_time)
        timelines = (metadata.timeline for metadata in get_files() if metadata.timeline)
        corpus_time = policy.find_latest_time(timelines, wall_time)
        return cls(now=wall_time if corpus_time is None else corpus_time, wall_time=wall_time)


def create_policy(settings: Decay) -> DecayPolicy:
    """Return the policy that `settings` selects."""
    if settings.policy == "mif":
        return MifPolicy(settings)
    if settings.policy == "tiers":
        return TiersPolicy(settings)
    return AccessPolicy(settings.policy, settings.access if settings.policy == "access" else settings.ai_memory)


def parse_config_duration(duration: str) -> float:
    """Return a duration from the configuration in seconds. It was validated when the configuration was loaded."""
    seconds = parse_duration(duration)
    assert seconds is not None
    return seconds


def get_recorded_anchor(timeline: Timeline) -> AnchorTime:
    """Return `recordedAt` if it is set, else `created`."""
    if timeline.recorded_at is not None:
        return "recordedAt", timeline.recorded_at
    assert timeline.created is not None
    return "created", timeline.created


def get_last_use_anchor(timeline: Timeline) -> AnchorTime:
    """Return the latest time of creation or use. Among equal times, the key that is tested first wins."""
    # This runs for every concept, so it avoids building a list for `max`.
    anchor = ("created", NEVER if timeline.created is None else timeline.created)
    if timeline.recorded_at is not None and timeline.recorded_at > anchor[1]:
        anchor = ("recordedAt", timeline.recorded_at)
    if timeline.last_reinforced is not None and timeline.last_reinforced > anchor[1]:
        anchor = ("lastReinforced", timeline.last_reinforced)
    if timeline.last_accessed is not None and timeline.last_accessed > anchor[1]:
        anchor = ("lastAccessed", timeline.last_accessed)
    if timeline.last_event is not None and timeline.last_event > anchor[1]:
        anchor = ("reinforcementHistory", timeline.last_event)
    return anchor


def compute_ttl_expiry(timeline: Timeline, since: float = NEVER) -> float:
    """Return the time at which the TTL expires, or infinity if there is no TTL or no time to measure it from."""
    if timeline.ttl is None or (timeline.created is None and timeline.recorded_at is None):
        return math.inf
    return max(get_recorded_anchor(timeline)[1], since) + timeline.ttl


def get_validity_state(timeline: Timeline, now: float) -> State:
    """Return "pending" before `validFrom`, "expired" from `validUntil` or the end of the TTL, else "current".

    A concept that was withdrawn is "expired" from its `provenance.invalidatedAtTime`, even before `validFrom`.
    """
    if timeline.invalidated_at is not None and now >= timeline.invalidated_at:
        return "expired"
    if timeline.valid_from is not None and now < timeline.valid_from:
        return "pending"
    has_ended = timeline.valid_until is not None and now >= timeline.valid_until
    return "expired" if has_ended or now >= compute_ttl_expiry(timeline) else "current"


def _require_type(timeline: Timeline) -> str:
    """Return the concept type. Raise `TimelineError` if the concept has no valid one."""
    if timeline.type is None:
        message = "`type` must be `semantic`, `episodic` or `procedural`: the rate of decay depends on it"
        raise TimelineError(message, ("type",))
    return timeline.type


def _find_latest_until(times: Iterable[float | None], limit: float) -> float | None:
    """Return the latest of `times` that is not after `limit`, or None if there is none."""
    return max((time for time in times if time is not None and time <= limit), default=None)
