"""Resolves relationships across the bundles of a neighborhood, for holds, supersession cycles and label redaction."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from mif.config import Config
from mif.errors import MifError
from mif.model.metadata import FileMetadata
from mif.model.references import Reference, ValidityWindow
from mif.model.vocabulary import SUPERSESSION_TYPES
from mif.system.cache import CacheOption
from mif.system.paths import get_relative_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.neighborhood import Neighborhood, NeighborhoodQuery, find_neighborhood
from mif.workspace.session import Selection, Workspace


class LocatedFile(NamedTuple):
    """A markdown file, and the bundle that its references are resolved in."""

    bundle: OpenBundle
    metadata: FileMetadata

    @property
    def file(self) -> str:
        """The absolute path."""
        return os.path.normpath(self.bundle.get_absolute_path(self.metadata.path))


class Relationship(NamedTuple):
    """A resolved relationship, in its declared direction."""

    source: LocatedFile
    relation: str
    target: LocatedFile
    window: ValidityWindow | None


class RelatedBundles:
    """The bundles of `selections`, which must not be empty, and their neighborhood. Nothing is read until needed.

    The markdown files of a work tree that are under no marked root count as one more bundle.
    """

    def __init__(self, workspace: Workspace, selections: Iterable[Selection], cache: CacheOption) -> None:
        self.workspace = workspace
        self.cache = cache
        self._selections = list(selections)

    @cached_property
    def query(self) -> NeighborhoodQuery:
        """The inputs of the search for `neighborhood`."""
        return NeighborhoodQuery.from_selections(self._selections, is_confined=self.workspace.is_confined)

    @cached_property
    def neighborhood(self) -> Neighborhood:
        """The directories of the bundles. The first selected bundle caches them until a root may have changed."""
        query = self.query
        derived_caches = self._selections[0].bundle.derived_caches
        cached = derived_caches.get(_NeighborhoodCache)
        if not isinstance(cached, _NeighborhoodCache):
            cached = _NeighborhoodCache()
            derived_caches[_NeighborhoodCache] = cached
        if query not in cached:
            cached[query] = find_neighborhood(query)
        return cached[query]

    @cached_property
    def bundles(self) -> dict[str, OpenBundle]:
        """Each bundle by its root, sorted."""
        neighborhood = self.neighborhood
        roots = sorted({*neighborhood.roots, *neighborhood.loose_files})
        return {root: tolerate_invalid_config(self.workspace.open_bundle(root)) for root in roots}

    def find_owner(self, file: str) -> OpenBundle | None:
        """Return the innermost bundle that contains the absolute path `file`, or None."""
        directory = os.path.dirname(file)
        while directory not in self.bundles and directory != os.path.dirname(directory):
            directory = os.path.dirname(directory)
        return self.bundles.get(directory)

    def locate_file(self, file: str) -> LocatedFile | None:
        """Return the indexed file at the absolute path `file`, or None."""
        bundle = self.find_owner(file)
        if bundle is None:
            return None
        metadata = bundle.get_index(self.cache).metadata.get(get_relative_path(file, bundle.root))
        return None if metadata is None else LocatedFile(bundle, metadata)

    def resolve_files(self, source: LocatedFile, reference: Reference) -> list[str]:
        """Return the absolute paths that `reference` in `source` may refer to. They need not exist.

        An id is looked up in the other bundles only if the source's own bundle does not have it.
        """
        bundle = source.bundle
        path = bundle.get_index(self.cache).resolve_reference(reference, source.metadata.path)
        if path is None and reference.is_urn:
            return [
                other.get_absolute_path(other_path)
                for other in self.bundles.values()
                for other_path in other.get_index(self.cache).find_by_id(reference.name)
            ]
        if "\0" in reference.name:
            return []
        return [os.path.realpath(bundle.get_absolute_path(path or reference.name))]

    def iter_incoming_references(
        self, target: LocatedFile, relations: Collection[str] | None = None
    ) -> Iterator[tuple[LocatedFile, Reference]]:
        """Yield each reference to `target` from another file, or only the relationships of the types in `relations`.

        `target` need not be indexed, or exist yet.
        """
        target_file = target.file
        for bundle in self.bundles.values():
            index = bundle.get_index(self.cache)
            target_path = get_relative_path(target_file, bundle.root)
            # An id refers to a concept of the source's own bundle, if there is one.
            is_id_shadowed = bundle.root != target.bundle.root and any(
                bundle.get_absolute_path(path) != target_file for path in index.find_by_id(target.metadata.urn)
            )
            for path in sorted(index.find_possible_referrers(target_path, target.metadata) - {target_path}):
                source = LocatedFile(bundle, index.metadata[path])
                if self.find_owner(source.file) is not bundle:
                    continue
                for reference in source.metadata.references:
                    if relations is not None and reference.relation not in relations:
                        continue
                    if reference.is_urn:
                        is_match = reference.name == target.metadata.urn and not is_id_shadowed
                    else:
                        is_match = target_file in self.resolve_files(source, reference)
                    if is_match:
                        yield source, reference

    def get_external_relationships(self, root: str) -> list[Relationship]:
        """Return the relationships between a concept of the bundle at `root` and a concept of another bundle."""
        return self._external_relationships.get(root, [])

    def iter_supersessions(self) -> Iterator[tuple[str, str]]:
        """Yield the absolute paths of each successor and of the concept that it supersedes, across all bundles."""
        for root, bundle in self.bundles.items():
            for successor, superseded in bundle.get_index(self.cache).iter_supersessions():
                yield bundle.get_absolute_path(successor.path), bundle.get_absolute_path(superseded.path)
            for source, relation, target, _ in self.get_external_relationships(root):
                if relation in SUPERSESSION_TYPES and source.bundle is bundle:
                    yield (source.file, target.file) if relation == "supersedes" else (target.file, source.file)

    @cached_property
    def _external_relationships(self) -> dict[str, list[Relationship]]:
        """Each relationship between two bundles, under the roots of both."""
        relationships: dict[str, list[Relationship]] = {}
        if len(self.bundles) == 1:
            return relationships
        for bundle in self.bundles.values():
            for source, reference in self._iter_unresolved_relationships(bundle):
                for target in filter(None, map(self.locate_file, self.resolve_files(source, reference))):
                    if target.bundle is not bundle:
                        relationship = Relationship(source, reference.relation, target, reference.window)
                        relationships.setdefault(bundle.root, []).append(relationship)
                        relationships.setdefault(target.bundle.root, []).append(relationship)
        return relationships

    def _iter_unresolved_relationships(self, bundle: OpenBundle) -> Iterator[tuple[LocatedFile, Reference]]:
        """Yield the relationships of `bundle` whose target it does not own.

        An index also lists the files of an unmarked bundle below its root, which belong to that bundle.
        """
        index = bundle.get_index(self.cache)
        other_prefixes = tuple(get_relative_path(root, bundle.root) + "/" for root in self.bundles)
        for metadata in index.metadata.values():
            if not metadata.references or metadata.path.startswith(other_prefixes):
                continue
            for reference in metadata.relationships:
                target = index.resolve_concept(reference, metadata.path)
                if target is None or target.path.startswith(other_prefixes):
                    yield LocatedFile(bundle, metadata), reference


def tolerate_invalid_config(bundle: OpenBundle) -> OpenBundle:
    """Return `bundle`, or a copy with the default settings if its mif.toml is invalid.

    A mistake in another bundle's settings must neither stop a command nor hide that bundle's references.
    """
    try:
        _ = bundle.config
    except MifError:
        return _UnconfiguredBundle(bundle.root, bundle.overlays, FileFilter(scope=bundle.file_filter.scope))
    return bundle


class _UnconfiguredBundle(OpenBundle):
    """A bundle whose mif.toml is not read."""

    @cached_property
    def config(self) -> Config:
        """The default settings."""
        return Config()


class _NeighborhoodCache(dict[NeighborhoodQuery, Neighborhood]):
    """The results of searches, which are discarded once a directory or a marker may have changed."""

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Do nothing: the content of a markdown file does not affect which bundles exist."""

    def invalidate_configuration(self) -> None:
        self.clear()
