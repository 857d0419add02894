"""An open bundle: a file tree with an incrementally updated index, and the caches that commands derive from it.

`invalidate_paths` and `invalidate_all` only record what may have changed. The next `get_index` or `run_analysis`
rereads those files, updates the index, and notifies each `DerivedCache` of the files that did change.
"""

from collections.abc import Collection, Hashable, Mapping
from functools import cache as memoize
from sys import intern
from typing import Any, NamedTuple, Protocol

from mif.model.metadata import FileMetadata
from mif.model.targets import OUTSIDE_ROOT_PREFIX
from mif.system.cache import CacheOption
from mif.system.roots import get_bundle_name
from mif.workspace.file_tree import FileFilter, FileTree, needs_directory_walk
from mif.workspace.index import BundleIndex
from mif.workspace.linked_concepts import LinkedConceptResolver
from mif.workspace.scan import BatchAnalyzer, scan_files, skip_analysis


class DerivedCache(Protocol):
    """Data that a command derives from a bundle and keeps in `OpenBundle.derived_caches` between calls."""

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Handle new content in the `changed` files. `affected` also has the files that may refer to them."""

    def invalidate_configuration(self) -> None:
        """Handle a possible change to anything but the markdown files: settings, ontologies or the archive."""


class _IndexInputs(NamedTuple):
    """The settings and the `FileTree.paths` object with which the index was last updated."""

    settings: object
    paths: set[str]


class OpenBundle(FileTree):
    """A `FileTree` with an index. With `persistent`, the first scan takes slightly longer and retains less memory."""

    def __init__(
        self, root: str, overlays: Mapping[str, bytes], file_filter: FileFilter, *, persistent: bool = False
    ) -> None:
        super().__init__(root, overlays, file_filter, persistent=persistent)
        self.derived_caches: dict[Hashable, DerivedCache] = {}
        # A `Workspace` replaces this with a resolver whose bundles it keeps current.
        self.linked_concepts = self._create_resolver(boundary=None)
        self._index: BundleIndex | None = None
        self._index_inputs: _IndexInputs | None = None
        # The concepts that were added to or removed from the file list in place since the last index update.
        self._added_or_removed: set[str] = set()
        # The files to reread at the next index update. None means all files.
        self._dirty_paths: set[str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Omit the index and the derived caches, which a spawned worker does not need."""
        return vars(self) | {
            "derived_caches": {},
            "linked_concepts": self.linked_concepts.boundary,
            "_index": None,
            "_index_inputs": None,
            "_dirty_paths": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore `state`, in which only the boundary represents the resolver of the linked bundles."""
        vars(self).update(state)
        self.linked_concepts = self._create_resolver(boundary=state["linked_concepts"])

    @property
    def name(self) -> str:
        """The bundle's display name."""
        return get_bundle_name(self.root)

    @property
    def is_indexed(self) -> bool:
        """Whether an index has been built. It may be out of date."""
        return self._index is not None

    def get_cached_metadata(self, path: str) -> FileMetadata | None:
        """Return the metadata of `path` as of the last index update, or None."""
        return self._index.metadata.get(path) if self._index else None

    def get_index(self, cache: CacheOption = False) -> BundleIndex:
        """Return the index, after building or updating it if necessary."""
        self.run_analysis(cache, skip_analysis, ())
        assert self._index
        return self._index

    def run_analysis(self, cache: CacheOption, analyzer: BatchAnalyzer, analyzed_paths: Collection[str]) -> list[bytes]:
        """Update the index and, in the same pass, run `analyzer` on `analyzed_paths`. Return each batch's result."""
        if self._index is None or self._index_inputs is None or self._index_inputs.settings != self._index_settings:
            results = self._build_index(cache, analyzer, analyzed_paths)
        else:
            results = self._update_index(cache, analyzer, analyzed_paths)
        self._index_inputs = _IndexInputs(self._index_settings, self.paths)
        self._dirty_paths = set()
        self._added_or_removed = set()
        return results

    def invalidate_all(self) -> None:
        """Record that any file may have changed."""
        self._dirty_paths = None
        self._invalidate_file_list()
        self._invalidate_configuration()

    def invalidate_paths(self, paths: Collection[str]) -> None:
        """Record that the files or directories at `paths`, which may be outside the root, may have changed."""
        internal_paths = [path for path in paths if not path.startswith(OUTSIDE_ROOT_PREFIX)]
        non_markdown_paths = [path for path in paths if not path.endswith(".md")]
        has_file_list = "file_list" in vars(self)
        possibly_added_or_removed = [
            path for path in internal_paths if not (has_file_list and self._is_existing_listed_markdown(path))
        ]
        # A change to a symlink or its target changes how references to other paths resolve.
        if has_file_list and any(map(self.file_list.may_affect_symlink, possibly_added_or_removed)):
            self.invalidate_all()
            return
        self._mark_dirty(internal_paths)
        if not has_file_list or needs_directory_walk(self, [*internal_paths, *non_markdown_paths]):
            self._invalidate_file_list()
        elif possibly_added_or_removed:
            self._added_or_removed.update(self._update_file_list(possibly_added_or_removed))
        if non_markdown_paths or "index.md" in internal_paths:  # The root index.md has the `okf_version` setting.
            self._invalidate_configuration()

    @property
    def _index_settings(self) -> object:
        """All settings that file metadata and reference resolution depend on."""
        return self.config.compress.lines, self.config.links, self.namespaces.ttls

    def _create_resolver(self, *, boundary: str | None) -> LinkedConceptResolver:
        """Return a resolver that opens each linked bundle once, independently of any workspace."""
        return LinkedConceptResolver(
            self, memoize(lambda root: OpenBundle(root, self.overlays, FileFilter())), boundary
        )

    def _is_existing_listed_markdown(self, path: str) -> bool:
        return path.endswith(".md") and path in self.paths and self.has_path(path)

    def _mark_dirty(self, paths: list[str]) -> None:
        """Schedule `paths`, and the indexed files under them, to be reread."""
        if self._dirty_paths is None:
            return
        self._dirty_paths.update(paths)
        if self._index is None or self._index_inputs is None:
            return
        indexed_files = self._index.metadata
        # A path that was listed but not indexed is a directory or an asset.
        prefixes = tuple(path + "/" for path in paths if path in self._index_inputs.paths and path not in indexed_files)
        if prefixes:
            self._dirty_paths.update(path for path in indexed_files if path.startswith(prefixes))

    def _invalidate_configuration(self) -> None:
        vars(self).pop("namespaces", None)
        for derived_cache in self.derived_caches.values():
            derived_cache.invalidate_configuration()

    def _build_index(self, cache: CacheOption, analyzer: BatchAnalyzer, analyzed_paths: Collection[str]) -> list[bytes]:
        """Replace the index with one built from all markdown files."""
        index = BundleIndex(self)
        if self._index:
            all_paths = {*self._index.metadata, *self.markdown_paths}
            for derived_cache in self.derived_caches.values():
                derived_cache.invalidate(all_paths, all_paths)
        shared_paths = {path: path for path in self.markdown_paths} if self._is_persistent else {}
        results = []
        for batch_metadata, result in scan_files(self, self.markdown_paths, {}, cache, analyzer, analyzed_paths):
            if shared_paths:
                _intern_strings(batch_metadata, shared_paths)
            index.metadata.update({metadata.path: metadata for metadata in batch_metadata})
            results.append(result)
        self._index = index
        return results

    def _update_index(
        self, cache: CacheOption, analyzer: BatchAnalyzer, analyzed_paths: Collection[str]
    ) -> list[bytes]:
        """Reread the dirty, added and analyzed files, and apply the changes to the existing index."""
        assert self._index
        assert self._index_inputs
        index = self._index
        old_paths = self._index_inputs.paths
        # `_update_file_list` modifies `paths` in place, whereas a directory walk creates a new set.
        was_walked = old_paths is not self.paths
        added_or_removed = self._added_or_removed
        if was_walked:
            added_or_removed = added_or_removed | (old_paths ^ self.paths)
        dirty_paths = {*(self.markdown_paths if self._dirty_paths is None else self._dirty_paths), *added_or_removed}

        if was_walked:
            scan_paths = dirty_paths.intersection(self.markdown_paths)
        else:
            scan_paths = {
                path for path in dirty_paths & old_paths if path in index.metadata or path in added_or_removed
            }
        scan_paths.update(analyzed_paths)
        digests = {
            path: index.metadata[path].digest for path in scan_paths - added_or_removed if path in index.metadata
        }
        batches = list(scan_files(self, scan_paths, digests, cache, analyzer, analyzed_paths)) if scan_paths else []

        changes: dict[str, FileMetadata | None] = dict.fromkeys(added_or_removed | (dirty_paths - self.paths))
        changes |= {metadata.path: metadata for batch_metadata, _ in batches for metadata in batch_metadata}
        index.update_file_list(None if was_walked else added_or_removed)
        self._apply_changes(index, changes)
        return [result for _, result in batches]

    def _apply_changes(self, index: BundleIndex, changes: dict[str, FileMetadata | None]) -> None:
        """Store each file's new metadata in `index`, or remove it for None, and invalidate what depends on it."""
        versions_by_path = {path: (index.metadata.get(path), metadata) for path, metadata in changes.items()}
        for path, metadata in changes.items():
            index.update_file(path, metadata)
        if not changes or not (self.derived_caches or index.has_supersession_graph):
            return
        affected_paths = set(changes)
        for path, versions in versions_by_path.items():
            affected_paths |= index.find_possible_referrers(path, *versions)
            for version in filter(None, versions):
                affected_paths.update(index.find_by_id(version.urn))
        index.update_supersessions(affected_paths)
        for derived_cache in self.derived_caches.values():
            derived_cache.invalidate(changes, affected_paths)


def _intern_strings(files: list[FileMetadata], shared_paths: dict[str, str]) -> None:
    """Deduplicate the strings that decoding copied for each file, which are a quarter of the metadata's size."""
    for metadata in files:
        metadata.path = shared_paths[metadata.path]
        if metadata.type:
            metadata.type = intern(metadata.type)
        timeline = metadata.timeline
        if timeline:
            timeline.namespace = intern(timeline.namespace)
            if timeline.type:
                timeline.type = intern(timeline.type)
        for reference in metadata.references:
            reference.name = shared_paths.get(reference.name, reference.name)
