"""Resolves a `urn:mif:<uuid>`, or a path that leaves the bundle, in the bundles that a bundle links to (MIF 5.3.1)."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

from mif.errors import MifError
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata
from mif.model.references import Reference
from mif.model.targets import OUTSIDE_ROOT_PREFIX
from mif.model.vocabulary import URN_PREFIX, is_uuid
from mif.system.cache import CacheOption
from mif.system.paths import get_relative_path, is_inside
from mif.workspace.file_tree import FileTree
from mif.workspace.index import BundleIndex
from mif.workspace.linked_bundles import LinkedBundle, read_linked_bundles


class _IndexedBundle(Protocol):
    """The part of `OpenBundle` that the resolver uses."""

    def get_index(self, cache: CacheOption = False) -> BundleIndex:
        """Return the current index."""


class LinkedConcept(NamedTuple):
    """A concept in the linked bundle that is declared as `bundle_name` and has the index `bundle_index`."""

    bundle_name: str
    bundle_index: BundleIndex
    metadata: FileMetadata

    @property
    def file(self) -> str:
        """The absolute path."""
        return self.bundle_index.tree.get_absolute_path(self.metadata.path)

    def read_concept(self) -> Concept:
        """Read and parse the file."""
        return self.bundle_index.tree.read_concept(self.metadata.path)


class LinkedConceptResolver:
    """Looks up ids in the linked bundles of `tree`. A linked bundle is read only once an id is looked up.

    `open_bundle` returns the bundle at a root, and its caller keeps that bundle current. Locations outside the
    directory `boundary`, if it is passed, are not read.
    """

    def __init__(self, tree: FileTree, open_bundle: Callable[[str], _IndexedBundle], boundary: str | None) -> None:
        self._tree = tree
        self._open_bundle = open_bundle
        self.boundary = boundary
        self._declared: list[LinkedBundle] | None = None

    @property
    def declared(self) -> list[LinkedBundle]:
        """The entries of `linked_bundles`, including those that are not read."""
        if self._declared is None:
            self._declared = self._read_declarations()
        return self._declared

    def refresh(self) -> bool:
        """Read the declarations again, and return whether they, or what their locations resolve to, have changed."""
        if self._declared is None:
            return False
        previous = self._declared
        self._declared = self._read_declarations()
        return self._declared != previous

    def get_watch_paths(self) -> list[str]:
        """Return the directories in which ids are looked up, and the locations that may be created later."""
        locations = [os.path.join(self._tree.root, linked.location) for linked in self.declared]
        missing_paths = [path for path in locations if "\0" not in path and not os.path.lexists(path)]
        return [*(linked.root for linked in self.declared if linked.root), *missing_paths]

    def find_concepts(self, reference: Reference, cache: CacheOption = False) -> Iterator[LinkedConcept]:
        """Yield the concept with the id in `reference` from each linked bundle that has one, in the order declared.

        The first is the target, unless the declaring bundle has the id itself.
        """
        if not reference.is_urn or not is_uuid(reference.name, len(URN_PREFIX)):
            return
        for name, index in self.load_indexes(cache):
            paths = index.find_by_id(reference.name)
            if paths:
                yield LinkedConcept(name, index, index.metadata[paths[0]])

    def find_concept(self, reference: Reference, cache: CacheOption = False) -> LinkedConcept | None:
        """Return the first result of `find_concepts`, the concept at the path in `reference`, or None."""
        for name, index, path in self._locate_path(reference, cache):
            if path in index.metadata:
                return LinkedConcept(name, index, index.metadata[path])
        return next(self.find_concepts(reference, cache), None)

    def has_file(self, reference: Reference) -> bool:
        """Return whether the path in `reference` leads to any file of a linked bundle."""
        return any(index.tree.has_path(path) for _, index, path in self._locate_path(reference, cache=False))

    def load_indexes(self, cache: CacheOption) -> list[tuple[str, BundleIndex]]:
        """Return the name and the current index of each directory that can be read, in the order declared."""
        indexes_by_root: dict[str, tuple[str, BundleIndex]] = {}
        for linked in self.declared:
            if not linked.skip_reason and linked.root not in indexes_by_root:
                with suppress(MifError):
                    indexes_by_root[linked.root] = linked.name, self._open_bundle(linked.root).get_index(cache)
        return list(indexes_by_root.values())

    def _locate_path(self, reference: Reference, cache: CacheOption) -> Iterator[tuple[str, BundleIndex, str]]:
        """Yield the name and index of each linked bundle that `reference` has a path into, and the path there."""
        if not reference.name.startswith(OUTSIDE_ROOT_PREFIX):
            return
        file = os.path.normpath(self._tree.get_absolute_path(reference.name))
        if not any(linked.root and is_inside(file, linked.root) for linked in self.declared):
            return  # No index needs to be loaded.
        for name, index in self.load_indexes(cache):
            if is_inside(file, index.tree.root):
                yield name, index, get_relative_path(file, index.tree.root)

    def _read_declarations(self) -> list[LinkedBundle]:
        if self._tree.is_standalone:
            return []
        return read_linked_bundles(self._tree.root, self._tree.read_file, self.boundary)
