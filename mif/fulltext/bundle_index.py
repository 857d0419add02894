"""Keep the search index of an open bundle current.

It consists of a snapshot of the stored index and an in-memory index of the changes since that snapshot. The stored
index is locked and written only while it is being opened, and overlay text is never written to it.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from mif.fulltext.documents import compute_document_key
from mif.fulltext.index import IndexUpdate, SearchIndex
from mif.fulltext.manifest import ManifestEntry, find_dirty_paths, read_updates
from mif.fulltext.store import StoredIndex, open_stored_index
from mif.system.cache import CacheOption
from mif.system.paths import contains_sorted, get_relative_path, is_inside
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileTree

# Each hidden document slows queries. Above this many hidden documents and dirty paths, the stored index is reopened.
_MAX_PENDING_CHANGES = 500


class BundleSearchIndex:
    """The search indexes of one bundle. Use `get_bundle_search_index` to obtain an up-to-date instance."""

    def __init__(self, bundle: OpenBundle, cache: CacheOption) -> None:
        self.entries: dict[str, ManifestEntry] = {}
        self.paths_by_key: dict[int, str] = {}
        self.unreadable_paths: set[str] = set()
        self._bundle = bundle
        self._cache = cache
        self._stored: StoredIndex | None = None
        self._memory_index: SearchIndex | None = None
        self._memory_keys: set[int] = set()
        self._hidden_count = 0
        self._paths_with_originals: set[str] = set()
        # None until the bundle has a `BundleIndex`, without which changes are not reported to `invalidate`.
        self._dirty_paths: set[str] | None = None
        self._is_configuration_dirty = False

    @property
    def indexes(self) -> list[SearchIndex]:
        """The stored index and the in-memory index, where they exist."""
        stored_index = self._stored.index if self._stored else None
        return [index for index in (stored_index, self._memory_index) if index]

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Mark the `changed` paths for reading in the next `refresh`."""
        if self._dirty_paths is not None:
            self._dirty_paths.update(changed)

    def invalidate_configuration(self) -> None:
        """Make the next `refresh` check the archived originals, which may have changed."""
        self._is_configuration_dirty = True

    def refresh(self) -> None:
        """Apply the changes since the last call."""
        if self._dirty_paths is None or (self._stored and not self._stored.is_intact()):
            self._reset(self._open_stored_index(wait=True))
        else:
            self._refresh_paths(self._dirty_paths)
        self._dirty_paths = set() if self._bundle.is_indexed else None
        self._is_configuration_dirty = False

    def _refresh_paths(self, dirty_paths: set[str]) -> None:
        """Index `dirty_paths` in memory, or reopen the stored index if there are many changes and it is not locked."""
        if self._is_configuration_dirty:
            dirty_paths.update(find_dirty_paths(self._bundle, self._paths_with_originals, self.entries))
        if self._stored and self._hidden_count + len(dirty_paths) > _MAX_PENDING_CHANGES:
            stored = self._open_stored_index(wait=False)
            if stored:
                self._reset(stored)
                return
        self._index_in_memory(dirty_paths)

    def _open_stored_index(self, *, wait: bool) -> StoredIndex | None:
        bundle = self._bundle
        # Reset on failure too, so that not every search retries.
        self._hidden_count = 0
        tree_without_overlays = FileTree(bundle.root, {}, bundle.file_filter)
        tree_without_overlays.config = bundle.config
        return open_stored_index(tree_without_overlays, bundle.file_list.concepts, self._cache, wait=wait)

    def _reset(self, stored: StoredIndex | None) -> None:
        """Restart from `stored`, or index the whole bundle in memory if it is None."""
        bundle = self._bundle
        entries = stored.entries if stored else {}
        self._stored = stored
        self._memory_index = None
        self._memory_keys = set()
        self.entries = entries
        self.paths_by_key = {key: path for path, entry in entries.items() for key in entry.document_keys}
        self.unreadable_paths = {path for path, entry in entries.items() if entry.error_message}
        self._paths_with_originals = {path for path, entry in entries.items() if entry.original_files}
        if stored:
            paths = [get_relative_path(file, bundle.root) for file in bundle.overlays if is_inside(file, bundle.root)]
            if bundle.file_filter.exclude:
                paths.extend(entries.keys() - bundle.file_list.concepts)
            self._index_in_memory(paths)
        else:
            self._index_in_memory(bundle.file_list.concepts)
        self._hidden_count = 0

    def _index_in_memory(self, paths: Collection[str]) -> None:
        """Read `paths` into the in-memory index. Remove those that the bundle does not list."""
        concept_paths = self._bundle.file_list.concepts
        listed_paths = sorted(path for path in set(paths) if contains_sorted(concept_paths, path))
        removals: list[IndexUpdate] = []
        for path in paths:
            if path in self.entries and not contains_sorted(concept_paths, path):
                removals.append((self.entries.pop(path).document_keys, []))

        updates = self._filter_memory_updates(chain(read_updates(self._bundle, listed_paths, self.entries), removals))
        first_update = next(updates, None)
        if first_update:
            if self._memory_index is None:
                self._memory_index = SearchIndex()
            is_bulk = len(listed_paths) > _MAX_PENDING_CHANGES
            self._memory_index.apply_updates(chain([first_update], updates), is_bulk=is_bulk)
        for path in paths:
            self._update_lookup_tables(path)

    def _update_lookup_tables(self, path: str) -> None:
        self.unreadable_paths.discard(path)
        self._paths_with_originals.discard(path)
        entry = self.entries.get(path)
        if entry is None:
            return
        self.paths_by_key.update(dict.fromkeys(entry.document_keys, path))
        if entry.error_message:
            self.unreadable_paths.add(path)
        if entry.original_files:
            self._paths_with_originals.add(path)

    def _filter_memory_updates(self, updates: Iterable[IndexUpdate]) -> Iterator[IndexUpdate]:
        """Yield the part of `updates` that applies to the in-memory index, then hide the deleted stored documents."""
        hidden_keys: set[int] = set()
        for deleted_keys, documents in updates:
            deleted_memory_keys = self._memory_keys.intersection(deleted_keys)
            hidden_keys.update(key for key in deleted_keys if key not in deleted_memory_keys)
            self._memory_keys -= deleted_memory_keys
            self._memory_keys.update(map(compute_document_key, documents))
            for key in deleted_keys:
                del self.paths_by_key[key]
            if deleted_memory_keys or documents:
                yield deleted_memory_keys, documents
        if self._stored:
            self._stored.index.hide_documents(hidden_keys)
            self._hidden_count += len(hidden_keys)


def get_bundle_search_index(bundle: OpenBundle, cache: CacheOption) -> BundleSearchIndex:
    """Return the up-to-date search index of `bundle`, which is cached on the bundle."""
    if bundle.is_indexed:
        bundle.get_index(cache)  # Reports pending changes to `invalidate`.
    cache_key = (BundleSearchIndex.__name__, str(cache))
    # Remove it during the refresh, so that an interrupted refresh leaves no inconsistent instance behind.
    search_index = bundle.derived_caches.pop(cache_key, None)
    if not isinstance(search_index, BundleSearchIndex):
        search_index = BundleSearchIndex(bundle, cache)
    search_index.refresh()
    bundle.derived_caches[cache_key] = search_index
    return search_index
