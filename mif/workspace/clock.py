"""Computes a bundle's clock incrementally.

The bundle's own time depends only on its most recent concepts. They are tracked, so that a change to one file does not
require a pass over all files.
"""

from collections.abc import Collection, Iterable
from functools import partial

from mif.decay.policies import NEVER, Clock, DecayPolicy, get_last_use_anchor
from mif.model.datetimes import NowOption, resolve_wall_time
from mif.model.metadata import FileMetadata
from mif.model.temporal import Timeline
from mif.system.cache import CacheOption
from mif.workspace.bundle import OpenBundle


class _RecentConcepts:
    """A `DerivedCache` whose `paths` include every concept with a timestamp at or after `cutoff`."""

    def __init__(self) -> None:
        self.cutoff: float | None = None
        self.paths: set[str] = set()

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Treat the `changed` files as recent until they are next examined."""
        self.paths.update(changed)

    def invalidate_configuration(self) -> None:
        """Do nothing: timestamps do not depend on the configuration."""


def get_bundle_clock(bundle: OpenBundle, now: NowOption, policy: DecayPolicy, cache: CacheOption) -> Clock:
    """Return the clock that `Clock.from_now_option` would return for all files of `bundle`."""
    return Clock.from_now_option(now, policy, partial(_find_recent_files, bundle, now, policy, cache))


def _find_recent_files(
    bundle: OpenBundle, now: NowOption, policy: DecayPolicy, cache: CacheOption
) -> Iterable[FileMetadata]:
    """Return a superset of the files that determine the bundle's time."""
    metadata_by_path = bundle.get_index(cache).metadata
    cache_key = (_RecentConcepts, policy.name)
    recent = bundle.derived_caches.get(cache_key)
    if not isinstance(recent, _RecentConcepts):
        # Tracking starts with the second call, so that a single command does not pay for it.
        bundle.derived_caches[cache_key] = _RecentConcepts()
        return metadata_by_path.values()

    def find_latest_time(files: Iterable[FileMetadata]) -> float | None:
        return policy.find_latest_time((file.timeline for file in files if file.timeline), resolve_wall_time(now))

    candidates: Collection[FileMetadata] = [metadata_by_path[path] for path in recent.paths if path in metadata_by_path]
    latest_time = find_latest_time(candidates)
    if latest_time is None or recent.cutoff is None or latest_time < recent.cutoff:
        # An untracked file may now be the most recent one.
        candidates = metadata_by_path.values()
        latest_time = find_latest_time(candidates)
    recent.cutoff = latest_time
    min_time = NEVER if latest_time is None else latest_time
    recent_files = [file for file in candidates if file.timeline and _get_latest_timestamp(file.timeline) >= min_time]
    recent.paths = {file.path for file in recent_files}
    return recent_files


def _get_latest_timestamp(timeline: Timeline) -> float:
    """Return an upper bound for the time from which any decay policy measures the age of `timeline`."""
    timestamps = (get_last_use_anchor(timeline)[1], timeline.modified, timeline.valid_from)
    return max(timestamp for timestamp in timestamps if timestamp is not None)
