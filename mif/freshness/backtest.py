"""Scores half-life estimates against the revisions that followed them."""

from collections.abc import Container, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean

from mif.freshness.estimation import DEFAULT_HALF_LIFE, SECONDS_PER_YEAR, Observation, estimate_half_lives
from mif.freshness.results import Backtest, BacktestPeriod
from mif.model.datetimes import to_datetime

PERIOD_COUNT = 3
_SCORE_DECIMALS = 3


def run_backtest(bundles: Sequence[tuple[Mapping[str, Observation], Container[str]]], now: float) -> Backtest:
    """Estimate at the start of each of the last `PERIOD_COUNT` years, from earlier commits only, and score that.

    Each of `bundles` has the observations of all its pages, and the paths of those to score.
    """
    periods = []
    for year_count in range(PERIOD_COUNT, 0, -1):
        start = now - year_count * SECONDS_PER_YEAR
        outcomes = [
            (half_life, was_revised_within_year(observations[path], start))
            for observations, scored_paths in bundles
            for path, half_life in estimate_half_lives(_truncate_observations(observations, start), start).items()
            if path in scored_paths
        ]
        if outcomes:
            periods.append(score_period(start, outcomes))
    return summarize_periods(periods)


def was_revised_within_year(observation: Observation, start: float) -> bool:
    """Return whether the page was revised in the year after `start`."""
    return any(0 < event.time - start <= SECONDS_PER_YEAR for event in observation.events[1:])


def _truncate_observations(observations: Mapping[str, Observation], end: float) -> dict[str, Observation]:
    """Return the pages that existed at `end`, with the events and the path that they had then."""
    truncated = {}
    for path, observation in observations.items():
        if events := [event for event in observation.events if event.time <= end]:
            truncated[path] = Observation(events[-1].path, events)
    return truncated


def score_period(start: float, outcomes: Sequence[tuple[float, bool]]) -> BacktestPeriod:
    """Score `outcomes`: for each page, its half-life at `start`, and whether it was revised within the next year."""
    predictions = [(_get_revision_probability(half_life), was_revised) for half_life, was_revised in outcomes]
    default_probability = _get_revision_probability(DEFAULT_HALF_LIFE)
    return BacktestPeriod(
        start=to_datetime(start),
        page_count=len(outcomes),
        revised_count=sum(was_revised for _, was_revised in outcomes),
        predicted_count=round(sum(probability for probability, _ in predictions), 1),
        auc=compute_auc(predictions),
        brier=_compute_brier_score(predictions),
        default_brier=_compute_brier_score([(default_probability, was_revised) for _, was_revised in outcomes]),
    )


def summarize_periods(periods: list[BacktestPeriod]) -> Backtest:
    """Return `periods` with the means of their scores."""
    return Backtest(
        periods=periods,
        auc=_compute_mean([period.auc for period in periods if period.auc is not None]),
        brier=_compute_mean([period.brier for period in periods]),
        default_brier=_compute_mean([period.default_brier for period in periods]),
    )


def compute_auc(predictions: Sequence[tuple[float, bool]]) -> float | None:
    """Return the probability that a positive has a higher score than a negative, or None if either is missing."""
    negative_count = 0
    positive_count = 0
    ordered_pair_count = 0.0
    for _, group in groupby(sorted(predictions), key=itemgetter(0)):
        labels = [label for _, label in group]
        tied_negative_count = labels.count(False)
        ordered_pair_count += sum(labels) * (negative_count + tied_negative_count / 2)
        negative_count += tied_negative_count
        positive_count += sum(labels)
    if not positive_count or not negative_count:
        return None
    return round(ordered_pair_count / (positive_count * negative_count), _SCORE_DECIMALS)


def _get_revision_probability(half_life: float) -> float:
    return float(1 - 0.5 ** (SECONDS_PER_YEAR / half_life))


def _compute_brier_score(predictions: Sequence[tuple[float, bool]]) -> float:
    return round(fmean((probability - label) ** 2 for probability, label in predictions), _SCORE_DECIMALS)


def _compute_mean(values: list[float]) -> float | None:
    return round(fmean(values), _SCORE_DECIMALS) if values else None
