"""Finds the supersession cycles that would leave a search with no current concept of the cycle."""

from collections.abc import Mapping

from mif.fulltext.manifest import ManifestEntry
from mif.system.paths import get_relative_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.cycles import find_cycles, find_source_cycles
from mif.workspace.related import RelatedBundles


def has_external_supersessions(entries: Mapping[str, ManifestEntry]) -> bool:
    """Return whether a supersession in `entries` has a target that is not among them."""
    names = {reference.name for entry in entries.values() for reference in entry.supersessions} - entries.keys()
    return bool(names and names.difference(entry.urn for entry in entries.values()))


def find_internal_cycle_paths(bundle: OpenBundle, successors: Mapping[str, str], related: RelatedBundles) -> set[str]:
    """Return the concepts on a cycle within `bundle` that no concept outside the cycle supersedes.

    `successors` has one successor for each superseded concept. Without a cycle there, the index is not needed.
    """
    if not find_cycles(successors.items()):
        return set()
    pairs = bundle.get_index(related.cache).iter_supersessions()
    return find_source_cycles((successor.path, superseded.path) for successor, superseded in pairs)


def find_related_cycle_paths(bundle: OpenBundle, related: RelatedBundles) -> set[str]:
    """Return the same as `find_internal_cycle_paths`, for cycles that may pass through the `related` bundles."""
    return {get_relative_path(file, bundle.root) for file in find_source_cycles(related.iter_supersessions())}
