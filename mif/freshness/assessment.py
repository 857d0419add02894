"""Computes the freshness of each page of a bundle, and the reasons why it is stale."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from mif.decay.policies import compute_ttl_expiry
from mif.freshness.declarations import Timestamp
from mif.freshness.estimation import DEFAULT_HALF_LIFE
from mif.freshness.evidence import Checkpoint, Evidence, EvidenceFinder
from mif.freshness.explanation import explain_page
from mif.freshness.owners import OwnerResolver
from mif.freshness.pages import Page, PageSet
from mif.freshness.results import ChangedSource, HalfLifeSource, LastCurrentSource, PageFreshness, StaleReason
from mif.model.datetimes import SECONDS_PER_DAY, parse_informal_duration, to_datetime
from mif.model.metadata import FileMetadata
from mif.system.history.pages import UNCOMMITTED_INDEX
from mif.system.paths import GlobSet, get_relative_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.session import Selection


class _LastCurrent(NamedTuple):
    """When a page was last reviewed or revised. `time` is None if that is unknown."""

    time: float | None
    source: LastCurrentSource
    checkpoint: Checkpoint | None


class PathSettings:
    """The table `[stale.paths]`. An invalid pattern raises `UsageError`."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._entries = [(GlobSet([pattern]), parse_informal_duration(value)) for pattern, value in table.items()]

    def get_half_life(self, path: str) -> float | None:
        """Return the value in seconds of the last pattern that matches `path`, or None if none does."""
        return next((half_life for globs, half_life in reversed(self._entries) if globs.matches(path)), None)


class Assessor:
    """Assesses the pages of `page_set`. Paths in the results are displayed as `selection` displays them."""

    def __init__(self, page_set: PageSet, selection: Selection) -> None:
        self._page_set = page_set
        self._selection = selection
        self._now = page_set.now
        self._owner_resolver = OwnerResolver(page_set.history)
        settings = page_set.bundle.config.stale
        self._path_settings = PathSettings(settings.paths)
        self._configured_half_life = parse_informal_duration(settings.half_life)
        log = page_set.history.log
        self.evidence_finder = EvidenceFinder(page_set, log) if log else None

    def assess_page(self, page: Page) -> PageFreshness:
        """Return the freshness of `page`."""
        last_current = self._find_last_current(page)
        half_life, half_life_source = self.get_half_life(page)
        expiry = compute_expiry(self._page_set.bundle, page.declarations.metadata)
        evidence = []
        if self.evidence_finder and last_current.checkpoint:
            evidence = self.evidence_finder.find_evidence(page, last_current.checkpoint)
        # The age of a page that a shallow clone cuts off is at least the age of the cutoff.
        cutoff = page.history.cutoff
        latest_time = cutoff.time if last_current.time is None and cutoff else last_current.time
        age_limit = math.inf if latest_time is None else latest_time + half_life
        conditions: dict[StaleReason, bool] = {
            "age": self._now > age_limit,
            "expired": self._now >= expiry,
            "source-changed": any(not item.is_deleted for item in evidence),
            "source-deleted": any(item.is_deleted for item in evidence),
        }
        freshness = 1.0 if half_life == math.inf else None
        if last_current.time is not None:
            freshness = round(0.5 ** ((self._now - last_current.time) / half_life), 6)
        owners, owner_source = self._owner_resolver.find_owners(page)
        result = PageFreshness(
            path=self._selection.get_display_path(page.path),
            title=page.declarations.title,
            owners=owners,
            owner_source=owner_source,
            stale=any(conditions.values()),
            reasons=[reason for reason, holds in conditions.items() if holds],
            explanation="",
            freshness=freshness,
            last_current=_to_optional_datetime(last_current.time),
            last_current_source=last_current.source,
            half_life_days=None if half_life == math.inf else round(half_life / SECONDS_PER_DAY, 2),
            half_life_source=half_life_source,
            due_at=_to_optional_datetime(min(age_limit, expiry)),
            expires_at=_to_optional_datetime(expiry),
            sources=list(map(self._to_changed_source, evidence)),
            inbound_links=self._page_set.inbound_link_counts[page.path],
            local=page.is_local,
        )
        result.explanation = explain_page(result, page.history, self._now)
        return result

    def get_half_life(self, page: Page) -> tuple[float, HalfLifeSource]:
        """Return the half-life of `page` in seconds, which is infinite if it does not age, and its source."""
        if page.declarations.half_life is not None:
            return page.declarations.half_life, "page"
        configured = self._path_settings.get_half_life(page.path) or self._configured_half_life
        if configured is not None:
            return configured, "config"
        estimate = self._page_set.estimates.get(page.path)
        return (DEFAULT_HALF_LIFE, "default") if estimate is None else (estimate, "history")

    def _find_last_current(self, page: Page) -> _LastCurrent:
        review = self._get_latest(page.declarations.reviews)
        date = self._get_latest(page.declarations.dates)
        history = page.history
        events = history.revisions
        if not events and not review and not date and history.addition:
            events = [history.addition]
        # Among equal times, the first wins.
        candidates: list[tuple[float, LastCurrentSource]] = []
        if review:
            candidates.append((review.time, "review"))
        if events:
            candidates.append((events[-1].time, "git"))
        if date:
            candidates.append((date.time, "frontmatter"))
        if not candidates:
            # Any change that a shallow clone does have is later than the page's last revision.
            cutoff = history.cutoff
            return _LastCurrent(None, "unknown", Checkpoint(cutoff.time, cutoff.commit_index) if cutoff else None)
        time, source = max(candidates, key=lambda candidate: candidate[0])
        # A change on the day of a review without a time of day may have preceded it.
        declared_times = [item.time + item.is_date_only * (SECONDS_PER_DAY - 1) for item in (review, date) if item]
        declared_time = max(declared_times, default=None)
        commit_index = max((event.commit_index for event in events), default=None)
        return _LastCurrent(time, source, Checkpoint(max([time, *declared_times]), commit_index, declared_time))

    def _get_latest(self, timestamps: list[Timestamp]) -> Timestamp | None:
        return next((timestamp for timestamp in reversed(timestamps) if timestamp.time <= self._now), None)

    def _to_changed_source(self, evidence: Evidence) -> ChangedSource:
        log = self._page_set.history.log
        is_committed = evidence.commit_index != UNCOMMITTED_INDEX
        return ChangedSource(
            path=self._get_display_path(evidence.path),
            changed_at=to_datetime(evidence.time),
            kind=evidence.kind,
            deleted=evidence.is_deleted,
            moved_to=self._get_display_path(evidence.moved_to) if evidence.moved_to else None,
            commit=log.commit_ids[evidence.commit_index] if log and is_committed else None,
        )

    def _get_display_path(self, git_path: str) -> str:
        history = self._page_set.history
        path = get_relative_path(f"{history.git_root}/{git_path}", history.directory)
        return self._selection.get_display_path("" if path == "." else path)


def compute_expiry(bundle: OpenBundle, metadata: FileMetadata) -> float:
    """Return the earliest of `validUntil`, `stale_after` and the end of the TTL, or infinity if there is none."""
    times = [metadata.stale_after]
    if metadata.timeline:
        timeline = bundle.namespaces.apply_default_ttl(metadata.timeline)
        times += [timeline.valid_until, compute_ttl_expiry(timeline)]
    return min((time for time in times if time is not None), default=math.inf)


def get_urgency_key(page: PageFreshness, now: datetime) -> tuple[bool, bool, float, str]:
    """Return the sort key that puts evidence first, then the pages of the most half-lives, weighted by their links."""
    half_life_count = 0.0
    if page.last_current and page.half_life_days:
        half_life_count = (now - page.last_current).total_seconds() / SECONDS_PER_DAY / page.half_life_days
    urgency = half_life_count * (1 + math.log1p(page.inbound_links))
    return not page.stale, page.reasons in ([], ["age"]), -urgency, page.path


def _to_optional_datetime(time: float | None) -> datetime | None:
    return None if time is None or time == math.inf else to_datetime(math.floor(time))
