"""An on-disk cache, outside the bundle, for values derived from a file's content.

Entries are keyed by a content digest. They are partitioned into shards, so that each worker process reads and writes
its own shards and the parent holds none. A shard is MessagePack preceded by a checksum. A corrupt, stale or unwritable
shard is a cache miss, never an error.
"""

import functools
import os
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from importlib.util import find_spec
from operator import attrgetter
from typing import Any
lazy import shutil

import msgspec
from msgspec import Raw, Struct
lazy import platformdirs

from mif.syntax.errors import ReadFault
from mif.system.files import NO_STAT_SIGNATURE, read_bytes, read_raw
from mif.system.paths import PathLike
from mif.version import __version__

# True selects the default cache directory, False disables the cache, and a path selects that directory.
CacheOption = bool | PathLike

_DIGEST_BYTES = 16
_CHECKSUM_BYTES = 4
_HEADER_BYTES = _DIGEST_BYTES + _CHECKSUM_BYTES
_MAX_SHARD_BYTES = 1 << 30
# Pairs of a maximum file count and the shard count that is used up to it.
_SHARD_COUNTS = ((64, 1), (8192, 16))
_MAX_SHARD_COUNT = 128
_PRUNE_INTERVAL_SECONDS = 24 * 60 * 60
_MAX_AGE_SECONDS = 30 * 24 * 60 * 60
_SUFFIX = ".mifcache"
_EMPTY_MSGPACK_MAP = b"\x80"
# Upgrading one of these invalidates the cache.
_PARSER_LIBRARIES = ("yaml_rs", "pyromark", "jsonschema_rs", "msgspec")

# The cache directories that this process has opened, for `erase_caches`.
_used_directories: set[str] = set()


class _ShardContent(Struct, array_like=True):
    stat_signature: int = NO_STAT_SIGNATURE
    summary: bytes = b""
    entries: Raw = Raw(_EMPTY_MSGPACK_MAP)


class Shard[Record]:
    """The cached records of one group of files.

    `summary` is a value computed from the whole group. It is valid while the files match `stat_signature`.
    """

    def __init__(self, content: _ShardContent, record_type: type[Record]) -> None:
        self.stat_signature = content.stat_signature
        self.summary = content.summary
        self.is_dirty = False
        self._encoded_entries = content.entries
        self._record_type: Any = record_type

    @cached_property
    def entries(self) -> dict[str, tuple[bytes, Record]]:
        """The content digest and the record of each path, decoded on first access."""
        record_type = self._record_type
        entries_type = dict[str, tuple[bytes, record_type]]  # type: ignore[valid-type]
        return msgspec.msgpack.decode(self._encoded_entries, type=entries_type)

    def has_obsolete_entries(self, paths: Collection[str]) -> bool:
        """Return whether there is an entry for a file not in `paths`. Undecoded entries are not checked."""
        return "entries" in vars(self) and not self.entries.keys() <= set(paths)

    def get_record(self, path: str, key: bytes) -> Record | None:
        """Return the record of `path` if it was stored under `key`, otherwise None."""
        entry = self.entries.get(path)
        return entry[1] if entry is not None and entry[0] == key else None

    def put_record(self, path: str, key: bytes, record: Record) -> Record:
        """Store and return `record`. Nothing is stored if `key` is empty, as it is for an unreadable file."""
        if key:
            self.entries[path] = key, record
            self.is_dirty = True
        return record

    def get_summary(self, stat_signature: int) -> bytes | None:
        """Return the summary if it was stored under `stat_signature`, otherwise None."""
        return self.summary if stat_signature == self.stat_signature != NO_STAT_SIGNATURE else None

    def set_summary(self, stat_signature: int, summary: bytes) -> None:
        """Store `summary` under `stat_signature`."""
        if stat_signature != self.stat_signature or summary != self.summary:
            self.is_dirty = True
        self.stat_signature = stat_signature
        self.summary = summary


class Cache[Record]:
    """The cache called `name` of the bundle at `root`.

    `settings` is everything besides file content that the records depend on. Changing it invalidates all of them.
    """

    def __init__(self, cache: CacheOption, root: str, name: str, record_type: type[Record], settings: Any) -> None:
        self.is_enabled = cache is not False
        self._record_type = record_type
        if not self.is_enabled:
            return
        self.directory = _get_cache_directory(cache)
        self._path_prefix = os.path.join(self.directory, f"{_get_bundle_prefix(root)}{name}-")
        self._settings_digest = compute_digest(ascii((_get_installation_fingerprint(), settings)).encode())
        _used_directories.add(self.directory)

    @contextmanager
    def open_shard(self, name: str | None, paths: Collection[str]) -> Iterator[Shard[Record]]:
        """Load the shard `name`, and save it on exit if it changed, keeping only the records of `paths`.

        If `name` is None, the shard starts empty and is not saved.
        """
        if not self.is_enabled or name is None:
            yield Shard(_ShardContent(), self._record_type)
            return
        file = self._path_prefix + name + _SUFFIX
        shard = Shard(self.read_file(file, _ShardContent) or _ShardContent(), self._record_type)
        yield shard
        if shard.is_dirty or shard.has_obsolete_entries(paths):
            entries = {path: shard.entries[path] for path in paths if path in shard.entries} if shard.entries else {}
            with suppress(OSError):
                self._prepare_directory()
                self.write_file(file, (shard.stat_signature, shard.summary, entries))

    def ensure_directory(self, name: str) -> str:
        """Create a private directory for data other than shards, and return its path. Raise `OSError` on failure.

        Its modification time is updated, so that it is not pruned while in use.
        """
        self._prepare_directory()
        directory = self._path_prefix + name + _SUFFIX
        os.makedirs(directory, 0o700, exist_ok=True)
        os.utime(directory)
        return directory

    def read_file[Value](self, file: str, value_type: type[Value]) -> Value | None:
        """Return the value that `write_file` stored in `file`, or None if it is missing, corrupt or stale."""
        with suppress(ReadFault, msgspec.DecodeError):
            content = read_bytes(file, _MAX_SHARD_BYTES)
            payload = memoryview(content)[_HEADER_BYTES:]
            if content[:_HEADER_BYTES] == self._build_header(payload):
                return msgspec.msgpack.decode(payload, type=value_type)
        return None

    def write_file(self, file: str, value: object) -> None:
        """Store `value` in `file`. Raise `OSError` on failure.

        The write need not be atomic: the checksum turns a torn or interleaved write into a cache miss.
        """
        payload = msgspec.msgpack.encode(value)
        with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            stream.write(self._build_header(payload) + payload)

    def _prepare_directory(self) -> None:
        os.makedirs(self.directory, 0o700, exist_ok=True)
        self._prune_old_entries()

    def _build_header(self, payload: bytes | memoryview) -> bytes:
        return self._settings_digest + zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES)

    def _prune_old_entries(self) -> None:
        """Remove the entries older than `_MAX_AGE_SECONDS`, at most once per `_PRUNE_INTERVAL_SECONDS`."""
        marker_file = os.path.join(self.directory, "pruned" + _SUFFIX)
        now = time.time()
        with suppress(OSError):
            if os.path.exists(marker_file) and os.path.getmtime(marker_file) >= now - _PRUNE_INTERVAL_SECONDS:
                return
            self.write_file(marker_file, None)
            for entry in list(os.scandir(self.directory)):
                if entry.name.endswith(_SUFFIX) and entry.stat().st_mtime < now - _MAX_AGE_SECONDS:
                    remove_cache_entry(entry.path)


def compute_digest(raw: bytes) -> bytes:
    """Return the content digest that is used as a cache key."""
    return sha256(raw).digest()[:_DIGEST_BYTES]


def partition_into_shards(paths: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Return the name and the paths of each shard. Paths are hashed, so adding or removing one affects one shard."""
    shard_count = next((count for max_files, count in _SHARD_COUNTS if len(paths) <= max_files), _MAX_SHARD_COUNT)
    groups: list[list[str]] = [[] for _ in range(shard_count)]
    for path in paths:
        groups[zlib.crc32(path.encode(errors="replace")) % shard_count].append(path)
    return [(f"{index}of{shard_count}", group) for index, group in enumerate(groups) if group]


def remove_cache_entry(path: str) -> None:
    """Remove a file or directory that another process may be writing or removing. Raise `OSError` on failure."""
    with suppress(FileNotFoundError):
        if not os.path.isdir(path) or os.path.islink(path):
            os.unlink(path)
            return
        # Rename first, so that a concurrent writer cannot add files during the removal.
        temporary_path = f"{path.removesuffix(_SUFFIX)}-{os.urandom(4).hex()}{_SUFFIX}"
        os.rename(path, temporary_path)
        shutil.rmtree(temporary_path)


def erase_caches(cache: CacheOption) -> list[tuple[str, OSError]]:
    """Remove the cached data of all bundles. Return the directories that failed.

    This searches `cache`, the default cache directory, and any other that this process has used. No entry can be
    proven free of a purged text: a bundle may have been renamed or copied, and tantivy retains deleted documents.
    """
    failures = []
    for directory in sorted({_get_cache_directory(cache), _get_cache_directory(cache=True), *_used_directories}):
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                for name in os.listdir(directory):
                    if name.endswith(_SUFFIX):
                        remove_cache_entry(os.path.join(directory, name))
        except OSError as error:
            failures.append((directory, error))
    return failures


def _get_cache_directory(cache: CacheOption) -> str:
    if isinstance(cache, bool):
        cache = os.environ.get("MIF_CACHE_DIR") or platformdirs.user_cache_dir("mif-toolkit", appauthor=False)
    return os.path.abspath(cache)


def _get_bundle_prefix(root: str) -> str:
    """Return the file name prefix shared by all cache entries of the bundle at `root`."""
    return compute_digest(os.fsencode(root)).hex() + "-"


@functools.cache
def _get_installation_fingerprint() -> list[Any]:
    """Return a value that changes when the toolkit or a parser is upgraded, or a source checkout is edited."""
    package_directory = os.path.dirname(os.path.dirname(__file__))
    site_directory = os.path.dirname(package_directory)
    # The libraries are not imported, because a run that finds everything in the cache parses nothing.
    files = [spec.origin for spec in map(find_spec, _PARSER_LIBRARIES) if spec]
    # RECORD has a hash of each installed file. A checkout has no RECORD, so its files are checked with stat.
    record = read_raw(os.path.join(site_directory, f"mif_toolkit-{__version__}.dist-info", "RECORD"))
    record_digest = compute_digest(record) if isinstance(record, bytes) else None
    if record_digest is None:
        files += _iter_source_files(package_directory)
        files += _iter_source_files(os.path.join(site_directory, "schema"))
    stat_results = map(os.stat, filter(None, files))
    return [record_digest, *((result.st_size, result.st_mtime_ns) for result in stat_results)]


def _iter_source_files(root: str) -> Iterator[str]:
    """Yield the files under `root` in a deterministic order, without bytecode."""
    with suppress(OSError):
        for entry in sorted(os.scandir(root), key=attrgetter("name")):
            if not entry.is_dir():
                yield entry.path
            elif entry.name != "__pycache__" and not entry.is_symlink():
                yield from _iter_source_files(entry.path)
