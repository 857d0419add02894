"""Open and update the on-disk search index in the cache. One process at a time holds its lock.

The index root contains one directory, whose name is never reused, with tantivy's files and a manifest. The manifest
has the entry of each concept and a checksum of each of tantivy's files. On any mismatch the index is rebuilt.
"""

import os
import time
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, islice

from msgspec import Struct
lazy import tantivy

from mif.fulltext.index import IndexUpdate, SearchIndex
from mif.fulltext.manifest import ManifestEntry, find_dirty_paths, read_updates
from mif.storage.atomic import lock_directory
from mif.system.cache import Cache, CacheOption, remove_cache_entry
from mif.system.files import get_file_state
from mif.workspace.file_tree import FileTree

_MANIFEST_FILE = "manifest"
_LOCK_TIMEOUT_SECONDS = 30
_LOCK_RETRY_SECONDS = 0.02
_BULK_UPDATE_THRESHOLD = 100
_CHECKSUM_BLOCK_BYTES = 1 << 18


class _Manifest(Struct):
    checksums: dict[str, int]
    entries: dict[str, ManifestEntry]


class StoredIndex:
    """A snapshot of the on-disk index. Later writes by other processes do not change it."""

    def __init__(self, index: SearchIndex, entries: dict[str, ManifestEntry], directory: str) -> None:
        self.index = index
        self.entries = entries
        # Each commit replaces tantivy's JSON files, but its other files are immutable.
        segment_files = (file for file in _list_index_files(directory) if not file.endswith(".json"))
        self._file_states = {file: get_file_state(file) for file in segment_files}

    def is_intact(self) -> bool:
        """Return whether each index file is unchanged or deleted.

        The files are memory-mapped, so reading a truncated one would crash the process.
        """
        return all(get_file_state(file) in (state, None) for file, state in self._file_states.items())


def open_stored_index(tree: FileTree, paths: list[str], cache: CacheOption, *, wait: bool) -> StoredIndex | None:
    """Open the index and update it for `paths`. `tree` must have no overlays.

    Return None if the cache is disabled or not writable, or if another process holds the lock. With `wait`, retry
    the lock until the timeout.
    """
    versions = (vars(tantivy)["__version__"], unicodedata.unidata_version)
    cache_option = False if tree.is_standalone else cache
    index_cache = Cache(cache_option, tree.root, "search", ManifestEntry, versions)
    if not index_cache.is_enabled:
        return None
    timeout_seconds = _LOCK_TIMEOUT_SECONDS if wait else 0
    for rebuild in (False, True):
        try:
            index_root = index_cache.ensure_directory("index")
            with _lock_index(index_root, timeout_seconds):
                return _update_index(index_cache, index_root, tree, paths, rebuild=rebuild)
        except TimeoutError:
            break
        except OSError, ValueError:  # tantivy reports every error as ValueError.
            continue
    return None


@contextmanager
def _lock_index(directory: str, timeout_seconds: float) -> Iterator[None]:
    """Lock `directory` exclusively. Raise `TimeoutError` if the lock is not acquired within `timeout_seconds`.

    Without a timeout, a suspended process that holds the lock would block every search.
    """
    deadline = time.monotonic() + timeout_seconds
    with ExitStack() as stack:
        while True:
            with suppress(BlockingIOError, TimeoutError):
                stack.enter_context(lock_directory(directory, blocking=False))
                break
            if time.monotonic() >= deadline:
                raise TimeoutError
            time.sleep(_LOCK_RETRY_SECONDS)
        yield


def _update_index(
    index_cache: Cache[ManifestEntry], index_root: str, tree: FileTree, paths: list[str], *, rebuild: bool
) -> StoredIndex:
    """Update the index in `index_root` to match `paths`. The caller holds the lock."""
    directories = [os.path.join(index_root, name) for name in os.listdir(index_root)]
    manifest = None
    if len(directories) == 1 and not rebuild:
        manifest = _read_valid_manifest(index_cache, directories[0])
    removed_paths = _find_removed_paths(tree, manifest.entries, paths) if manifest else []

    # tantivy retains the text of deleted documents, and a removed tombstone was purged, perhaps in another clone.
    if manifest is None or any(manifest.entries[path].is_tombstone for path in removed_paths):
        for old_directory in directories:
            remove_cache_entry(old_directory)
        directory = os.path.join(index_root, os.urandom(8).hex())
        os.mkdir(directory, 0o700)
        manifest = _Manifest(checksums={}, entries={})
        removed_paths = []
    else:
        directory = directories[0]

    entries = manifest.entries
    dirty_paths = list(find_dirty_paths(tree, paths, entries))
    old_entries = [entries.get(path) for path in dirty_paths]
    removals: list[IndexUpdate] = [(entries.pop(path).document_keys, []) for path in removed_paths]
    updates = chain(read_updates(tree, dirty_paths, entries), removals)
    # Start the workers before opening the index, whose threads would prevent forking.
    first_updates = list(islice(updates, 1))
    index = SearchIndex(directory)
    index.apply_updates(chain(first_updates, updates), is_bulk=len(dirty_paths) > _BULK_UPDATE_THRESHOLD)

    if removed_paths or not manifest.checksums or old_entries != [entries.get(path) for path in dirty_paths]:
        for name in os.listdir(directory):
            os.chmod(os.path.join(directory, name), 0o600)
        new_manifest = _Manifest(checksums=_compute_checksums(directory), entries=entries)
        index_cache.write_file(os.path.join(directory, _MANIFEST_FILE), new_manifest)
    return StoredIndex(index, entries, directory)


def _find_removed_paths(tree: FileTree, entries: dict[str, ManifestEntry], paths: list[str]) -> list[str]:
    """Return the indexed paths that are not in `paths`. A file that only this call excludes stays indexed."""
    unlisted_paths = entries.keys() - paths
    return [path for path in unlisted_paths if not (tree.file_filter.exclude and tree.has_path(path))]


def _read_valid_manifest(index_cache: Cache[ManifestEntry], directory: str) -> _Manifest | None:
    """Return the manifest in `directory`, or None if it is unreadable or a checksum differs."""
    manifest = index_cache.read_file(os.path.join(directory, _MANIFEST_FILE), _Manifest)
    return manifest if manifest and manifest.checksums == _compute_checksums(directory) else None


def _list_index_files(directory: str) -> list[str]:
    """Return tantivy's files, except its hidden lock files and garbage-collection list."""
    names = os.listdir(directory)
    return [os.path.join(directory, name) for name in names if not name.startswith(".") and name != _MANIFEST_FILE]


def _compute_checksums(directory: str) -> dict[str, int]:
    """Return the CRC-32 of each index file by name. tantivy does not validate the files that it reads."""
    checksums = {}
    for file in _list_index_files(directory):
        checksum = 0
        with open(file, "rb", buffering=0) as stream:
            for block in iter(partial(stream.read, _CHECKSUM_BLOCK_BYTES), b""):
                checksum = zlib.crc32(block, checksum)
        checksums[os.path.basename(file)] = checksum
    return checksums
