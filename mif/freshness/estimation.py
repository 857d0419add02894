"""Estimates half-lives from revision history.

The revisions of a page are modeled as a Poisson process with an unknown rate. The evidence for the rate is the page's
revision count and its time in existence, both weighted to fall exponentially with age. The prior is the rate of its
directory, scaled by the page's size; a directory's prior is the rate of its parent.

The constants were chosen with benchmarks/freshness.py. docs/freshness.md names the repositories.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from mif.model.datetimes import SECONDS_PER_DAY
from mif.system.history.pages import PageEvent, PageHistory

SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY
DEFAULT_HALF_LIFE = SECONDS_PER_YEAR
# With fewer revisions in all, nothing is estimated.
MIN_REVISION_COUNT = 20
_MIN_HALF_LIFE = 7 * SECONDS_PER_DAY
_MAX_HALF_LIFE = 10 * SECONDS_PER_YEAR
# A directory has more revisions than a page, so its rate can follow a change of activity sooner.
_PAGE_TIME_CONSTANT_YEARS = 3.0
_DIRECTORY_TIME_CONSTANT_YEARS = 1.0
# A commit this soon after a counted revision completes or corrects it, and is no evidence that the page aged.
_BURST_SECONDS = 14 * SECONDS_PER_DAY
# The shapes of the gamma priors: how many revisions each is worth.
_PAGE_PRIOR_SHAPE = 1.5
_DIRECTORY_PRIOR_SHAPE = 1.0
# The prior rate grows with the square root of the body's size, within these bounds in bytes.
_MIN_BODY_SIZE = 200
_TYPICAL_BODY_SIZE = 4000
_MAX_BODY_SIZE = 50_000


class Observation(Struct, gc=False):
    """The committed events of one page, oldest first. The first is its addition, or the cutoff of a shallow clone."""

    path: str
    events: list[PageEvent]

    @classmethod
    def from_history(cls, path: str, history: PageHistory) -> Observation:
        """Return the observation for `history`. It has no events if the page has no commit."""
        first = history.addition or history.cutoff
        events = [first, *history.revisions] if first else []
        return cls(path, [event for event in events if event.is_committed])

    @property
    def revision_count(self) -> int:
        """The number of committed revisions."""
        return max(len(self.events) - 1, 0)


class _Evidence(Struct, gc=False):
    """A weighted number of revisions, and the weighted number of years in which they occurred."""

    count: float = 0
    exposure: float = 0


def estimate_half_lives(observations: Mapping[str, Observation], now: float) -> dict[str, float]:
    """Return the half-life in seconds of each of `observations`, whose events must not be later than `now`.

    The result is empty if there are fewer than `MIN_REVISION_COUNT` revisions.
    """
    if sum(observation.revision_count for observation in observations.values()) < MIN_REVISION_COUNT:
        return {}
    ages_by_key = {key: _get_event_ages(observation.events, now) for key, observation in observations.items()}
    directories: dict[str, _Evidence] = defaultdict(_Evidence)
    for key, observation in observations.items():
        evidence = _weigh_events(ages_by_key[key], _DIRECTORY_TIME_CONSTANT_YEARS)
        exposure = evidence.exposure * _get_size_factor(observation)
        for directory in list_parents(observation.path):
            directories[directory].count += evidence.count
            directories[directory].exposure += exposure
    rates: dict[str, float] = {}
    for directory, evidence in sorted(directories.items()):  # A parent sorts before its children.
        prior_rate = rates[directory.rpartition("/")[0]] if directory else math.log(2)
        shape = evidence.count + _DIRECTORY_PRIOR_SHAPE
        rates[directory] = max(shape / (evidence.exposure + _DIRECTORY_PRIOR_SHAPE / prior_rate), 1e-6)
    half_lives = {}
    for key, observation in observations.items():
        prior_rate = rates[observation.path.rpartition("/")[0]] * _get_size_factor(observation)
        half_lives[key] = _predict_half_life(_weigh_events(ages_by_key[key], _PAGE_TIME_CONSTANT_YEARS), prior_rate)
    return half_lives


def list_parents(path: str) -> list[str]:
    """Return the directories above `path`, innermost first. The last is "", the root."""
    parents = []
    while path:
        path = path.rpartition("/")[0]
        parents.append(path)
    return parents


def _get_event_ages(events: list[PageEvent], now: float) -> list[float]:
    """Return the age in years of the first of `events`, and of each revision that starts a burst."""
    times: list[float] = []
    for event in events:
        if not times or event.time - times[-1] >= _BURST_SECONDS:
            times.append(event.time)
    return [(now - time) / SECONDS_PER_YEAR for time in times]


def _weigh_events(ages: list[float], time_constant: float) -> _Evidence:
    if not ages:
        return _Evidence()
    first_weight, *revision_weights = (math.exp(-age / time_constant) for age in ages)
    return _Evidence(sum(revision_weights), time_constant * (1 - first_weight))


def _get_size_factor(observation: Observation) -> float:
    size = observation.events[-1].body_size if observation.events else 0
    return math.sqrt(min(max(size, _MIN_BODY_SIZE), _MAX_BODY_SIZE) / _TYPICAL_BODY_SIZE) if size else 1


def _predict_half_life(evidence: _Evidence, prior_rate: float) -> float:
    """Return the half-life that gives the posterior probability of no revision in a year, averaged over all rates."""
    shape = evidence.count + _PAGE_PRIOR_SHAPE
    exposure = evidence.exposure + _PAGE_PRIOR_SHAPE / prior_rate
    rate_per_year = shape * math.log1p(1 / exposure)
    return min(max(math.log(2) / rate_per_year * SECONDS_PER_YEAR, _MIN_HALF_LIFE), _MAX_HALF_LIFE)
