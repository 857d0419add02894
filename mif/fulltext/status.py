"""Resolve the strength, tier and status of a concept at the time of a search."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from mif.config import Config
from mif.decay.candidates import CandidateCriteria
from mif.decay.policies import Tier, TiersPolicy, get_validity_state
from mif.fulltext.cycles import find_internal_cycle_paths, find_related_cycle_paths, has_external_supersessions
from mif.fulltext.manifest import ManifestEntry
from mif.fulltext.results import Status
from mif.lifecycle.assessment import Assessment
from mif.model.datetimes import NowOption
from mif.model.metadata import FileMetadata
from mif.model.temporal import Timeline, TimelineError
from mif.system.cache import CacheOption
from mif.workspace.bundle import OpenBundle
from mif.workspace.clock import get_bundle_clock
from mif.workspace.graph import ReferenceGraph
from mif.workspace.index import BundleIndex, resolve_successors
from mif.workspace.related import RelatedBundles
from mif.workspace.scan import scan_files, skip_analysis
from mif.workspace.session import Selection
lazy from mif.lifecycle.strength import compute_tiers

# Parsing this many files plus this share of the bundle costs as much as loading all metadata from the cache.
_MAX_PARSED_FILES = 100
_MAX_PARSED_SHARE = 0.1


class StatusResolver:
    """Answers lifecycle queries about the concepts of `bundle` during one search.

    If the bundle has no `BundleIndex` yet, the resolver avoids building one and parses only the requested files.
    """

    def __init__(
        self,
        bundle: OpenBundle,
        entries: Mapping[str, ManifestEntry],
        *,
        related: RelatedBundles,
        config: Config,
        now: NowOption,
        cache: CacheOption,
    ) -> None:
        self._bundle = bundle
        self._entries = entries
        self._related = related
        self._config = config
        self._now_option = now
        self._cache = cache
        self._criteria = CandidateCriteria(config)
        self._policy = self._criteria.policy
        self._clock = get_bundle_clock(bundle, now, self._policy, cache)
        self._parsed_metadata: dict[str, FileMetadata] = {}

    def get_metadata(self, path: str) -> FileMetadata:
        """Return the metadata of the concept at `path`."""
        if path in self._parsed_metadata:
            return self._parsed_metadata[path]
        max_parsed_count = _MAX_PARSED_FILES + _MAX_PARSED_SHARE * len(self._entries)
        if self._bundle.is_indexed or len(self._parsed_metadata) > max_parsed_count:
            return self._index.metadata[path]
        use_cache = False  # Loading the cache costs more than parsing one file.
        for batch, _ in scan_files(self._bundle, [path], {}, use_cache, skip_analysis, ()):
            self._parsed_metadata.update({metadata.path: metadata for metadata in batch})
        return self._parsed_metadata[path]

    def get_validity_timeline(self, path: str) -> Timeline:
        """Return the timeline of the concept or, if it has none, the result of `parse_validity`."""
        timeline = self.get_metadata(path).timeline
        if timeline:
            return timeline
        return self._bundle.namespaces.apply_default_ttl(self._entries[path].partial_timeline or Timeline())

    def get_strength(self, path: str) -> float | None:
        """Return the strength of the concept, or None if it cannot be computed."""
        timeline = self.get_metadata(path).timeline
        if timeline:
            with suppress(TimelineError):
                return self._policy.compute_strength(timeline, self._clock.now)
        return None

    def get_tier(self, path: str) -> Tier | None:
        """Return the tier of the concept, or None if it has no strength or the policy has no tiers."""
        if not isinstance(self._policy, TiersPolicy):
            return None
        strength = self.get_strength(path)
        if strength is None:
            return None
        if self._policy.settings.budget is None:
            return self._policy.get_tier(strength)
        return self._budgeted_tiers.get(path)

    def get_status(self, path: str) -> Status | None:
        """Return the reason why a search omits the concept by default, or None if it is current."""
        if self.get_validity_timeline(path).archived_at is not None:
            return "archived"
        if content_status := self._get_content_status(path):
            return content_status
        tier = self.get_tier(path)
        return None if tier == "long_term" else tier

    def is_weak(self, path: str) -> bool:
        """Return whether low strength is the only reason why a search omits the concept by default."""
        status = self.get_status(path)
        if status != "archived":
            return status in ("working", "scratch")
        was_weak = self._criteria.was_archived_as_weak(self.get_validity_timeline(path))
        return was_weak and self._get_content_status(path) is None

    def is_orphan(self, path: str) -> bool:
        """Return whether `ls --orphans` would list the concept."""
        return path in self._orphan_paths

    def _get_content_status(self, path: str) -> Status | None:
        """Return the reason why the content of the concept does not hold now, or None if it does."""
        if path in self._superseded_paths and path not in self._cycle_paths:
            return "superseded"
        if self.get_metadata(path).is_deprecated:
            return "deprecated"
        state = get_validity_state(self.get_validity_timeline(path), self._clock.now)
        # `supersede` also ends the validity of each concept on a cycle.
        if state == "current" or (state == "expired" and path in self._cycle_paths):
            return None
        return state

    @cached_property
    def _index(self) -> BundleIndex:
        return self._bundle.get_index(self._cache)

    @cached_property
    def _budgeted_tiers(self) -> dict[str, Tier]:
        """The tier of every concept, because the budget applies to the whole bundle."""
        selection = Selection(self._bundle, self._bundle.root, self._bundle.root)
        selection.directories = ("",)
        assessment = Assessment(selection, self._config, self._now_option, self._cache)
        return self._get_cached("tiers", (self._config, self._clock.now), lambda: compute_tiers(assessment))

    @cached_property
    def _orphan_paths(self) -> set[str]:
        return self._get_cached("orphans", (), ReferenceGraph(self._index).find_orphans)

    @cached_property
    def _superseded_paths(self) -> Mapping[str, str]:
        if self._bundle.is_indexed:
            return self._index.get_successors(self._clock.now)
        if not any(entry.supersessions for entry in self._entries.values()):
            return {}
        # Resolving supersessions needs only paths, URNs and these references, so the manifest replaces a full scan.
        concepts = ((path, entry.urn, entry.supersessions) for path, entry in self._entries.items())
        return resolve_successors(self._bundle, concepts, self._clock.now)

    @cached_property
    def _cycle_paths(self) -> set[str]:
        """The concepts that only supersede each other. None of them is known to be outdated, so all are shown."""
        if self._get_cached("external-supersessions", (), lambda: has_external_supersessions(self._entries)):
            return find_related_cycle_paths(self._bundle, self._related)
        successors = self._superseded_paths
        return self._get_cached(
            "cycles", (successors,), lambda: find_internal_cycle_paths(self._bundle, successors, self._related)
        )

    def _get_cached[Result](self, name: str, inputs: tuple[object, ...], compute: Callable[[], Result]) -> Result:
        """Return the result of `compute`, cached on the bundle until a file or `inputs` changes."""
        cache_key = (_CachedResult, name)
        cached = self._bundle.derived_caches.get(cache_key)
        if not isinstance(cached, _CachedResult) or cached.inputs != inputs:
            cached = _CachedResult(inputs, compute())
            self._bundle.derived_caches[cache_key] = cached
        result: Result = cached.value
        return result


class _CachedResult:
    """The result of a pass over the whole bundle. `inputs` is None once the bundle has changed."""

    def __init__(self, inputs: tuple[object, ...], value: Any) -> None:
        self.inputs: tuple[object, ...] | None = inputs
        self.value = value

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        self.inputs = None

    def invalidate_configuration(self) -> None:
        self.inputs = None
