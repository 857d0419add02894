"""Scans a bundle's markdown files: each is read once, in a worker process, and only its metadata is kept.

A batch of files corresponds to one cache shard, whose summary is the encoded metadata of its files. If the files' stat
signature matches the shard's, they are not read at all; otherwise only those whose digest changed are parsed. A command
can pass a `BatchAnalyzer` to process the files in the same pass. The content of overlays is never cached.
"""

import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mif.model.concept import Concept
from mif.model.metadata import FileMetadata, extract_metadata
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.system.cache import Cache, CacheOption, Shard, compute_digest, partition_into_shards
from mif.system.files import NO_STAT_SIGNATURE, compute_stat_signature, get_stable_cutoff_ns
from mif.workspace.file_tree import FileTree
lazy from mif.syntax.anchors import find_anchors

# Fewer files than this are faster to parse than to look up in the cache.
_MIN_FILES_TO_CACHE = 32

_decode_metadata = msgspec.msgpack.Decoder(list[FileMetadata]).decode
_encode_metadata = msgspec.msgpack.encode


class ScannedFile:
    """A file's metadata, with its content read and parsed on demand.

    `cache_key` is the digest under which results derived from the file may be cached, or empty if they must not be.
    """

    __slots__ = ("_concept", "_raw", "_tree", "cache_key", "metadata")

    def __init__(
        self,
        tree: FileTree,
        metadata: FileMetadata,
        raw: bytes | ReadFault | None = None,
        concept: Concept | None = None,
        cache_key: bytes = b"",
    ) -> None:
        self.metadata = metadata
        self.cache_key = cache_key
        self._tree = tree
        self._raw = raw
        self._concept = concept

    @property
    def raw(self) -> bytes | ReadFault:
        """The file's content, or the read error."""
        if self._raw is None:
            self._raw = raw = self._tree.read_raw(self.metadata.path)
            if self.cache_key and not (type(raw) is bytes and compute_digest(raw) == self.cache_key):
                self.cache_key = b""  # The file changed during the scan.
        return self._raw

    @property
    def concept(self) -> Concept:
        """The parsed file."""
        if self._concept is None:
            self._concept = Concept(self.metadata.path, self.raw)
        return self._concept


class LoadedFile:
    """The state of one file in a `pool.Pipeline`. `concept` is set by the `parse` stage."""

    concept: Concept

    def __init__(self, tree: FileTree, path: str) -> None:
        self.path = path
        self.raw = raw = tree.read_raw(path)
        self.size = len(raw) if type(raw) is bytes else 0

    def parse(self) -> None:
        """Parse `raw` into `concept`."""
        self.concept = Concept(self.path, self.raw)


class HashedFile(LoadedFile):
    """A `LoadedFile` with its content digest, which is empty if the file is unreadable."""

    metadata: FileMetadata

    def __init__(self, tree: FileTree, path: str) -> None:
        super().__init__(tree, path)
        self.digest = compute_digest(self.raw) if type(self.raw) is bytes else b""
        self._compress_lines = tree.config.compress.lines

    def parse_outline(self) -> None:
        """Parse the markdown body, which `concept` caches."""
        _ = self.concept.outline

    def load_metadata(self) -> None:
        """Extract the metadata from `concept`, and store it on this object."""
        self.metadata = extract_metadata(self.concept, self._compress_lines, self.digest, self.size)


METADATA_STAGES = (HashedFile.parse, HashedFile.parse_outline, HashedFile.load_metadata)


class ScanBatch(Struct):
    """One unit of work. `paths` are the files to read, out of the `shard_paths` that the shard `shard_name` covers.

    `stat_signature` is set only if all of `shard_paths` are analyzed.
    """

    shard_name: str | None
    shard_paths: list[str]
    paths: list[str]
    stat_signature: int = NO_STAT_SIGNATURE


# Processes the groups of files in a batch while a worker has them in memory, and returns an encoded result.
type BatchAnalyzer = Callable[[ScanBatch, Iterable[list[ScannedFile]]], bytes]
# A file, its metadata unless the caller already has it, and its concept if it had to be parsed.
type _ScanResult = tuple[HashedFile, FileMetadata | None, Concept | None]


class _AnchorBatch(NamedTuple):
    shard_name: str
    shard_paths: list[str]
    uncached_paths: list[str]


def scan_files(
    tree: FileTree,
    paths: Collection[str],
    indexed_digests: Mapping[str, bytes],
    cache: CacheOption,
    analyzer: BatchAnalyzer,
    analyzed_paths: Collection[str],
) -> Iterator[tuple[list[FileMetadata], bytes]]:
    """Scan `paths`, and yield the metadata and the result of `analyzer` for each batch.

    The metadata omits files that still match `indexed_digests`. `analyzer` receives only `analyzed_paths`.
    """
    if len(paths) < min(_MIN_FILES_TO_CACHE, len(tree.markdown_paths)):
        batches = [ScanBatch(shard_name=None, shard_paths=[], paths=sorted(paths))]
        cache = False
    else:
        batches = _partition_into_batches(tree, paths)
    metadata_cache = Cache(
        False if tree.is_standalone else cache,
        tree.root,
        name=f"facts-{tree.file_filter.scope}",
        record_type=FileMetadata,
        settings=tree.config.compress.lines,
    )
    scanner = _BatchScanner(
        tree=tree,
        cache=metadata_cache,
        indexed_digests=indexed_digests,
        analyzer=analyzer,
        analyzed_paths=analyzed_paths,
    )
    for encoded_metadata, result in pool.map_batches(scanner.scan_batch, batches, len(paths)):
        yield _decode_metadata(encoded_metadata), result


def skip_analysis(batch: ScanBatch, groups: Iterable[list[ScannedFile]]) -> bytes:
    """Do nothing. This is the `BatchAnalyzer` for a scan that only updates the index."""
    return b""


def read_anchors(tree: FileTree, digests: Mapping[str, bytes], cache: CacheOption) -> Iterator[tuple[str, list[str]]]:
    """Yield the path and the anchors of each file in `digests`, from the cache or from worker processes."""
    anchor_cache = Cache(cache, tree.root, name="anchors", record_type=list[str], settings=None)
    batches = []
    for shard_name, shard_paths in partition_into_shards(list(digests)):
        with anchor_cache.open_shard(shard_name, shard_paths) as shard:
            records = {path: shard.get_record(path, digests[path]) for path in shard_paths}
        yield from ((path, anchors) for path, anchors in records.items() if anchors is not None)
        uncached_paths = [path for path, anchors in records.items() if anchors is None]
        if uncached_paths:
            batches.append(_AnchorBatch(shard_name, shard_paths, uncached_paths))
    file_count = sum(len(batch.uncached_paths) for batch in batches)
    for results in pool.map_batches(partial(_read_anchor_batch, tree, anchor_cache), batches, file_count):
        yield from results


class _BatchScanner(Struct, kw_only=True):
    """The part of `scan_files` that runs in the workers."""

    tree: FileTree
    cache: Cache[FileMetadata]
    indexed_digests: Mapping[str, bytes]
    analyzer: BatchAnalyzer
    analyzed_paths: Collection[str]

    def scan_batch(self, batch: ScanBatch) -> tuple[bytes, bytes]:
        """Return the encoded metadata of the new and changed files in `batch`, and the analyzer's result."""
        tree = self.tree
        digests = self.indexed_digests
        signature = self._compute_signature(batch)
        if signature and self.analyzed_paths and all(map(self.analyzed_paths.__contains__, batch.shard_paths)):
            batch = replace(batch, stat_signature=signature)
        with self.cache.open_shard(batch.shard_name, batch.shard_paths) as shard:
            summary = shard.get_summary(signature)
            if summary is not None:
                result = self.analyzer(batch, self._iter_cached_groups(summary))
                if not digests and not tree.namespaces.ttls:
                    return summary, result
                files = _decode_metadata(summary)
            else:
                cached = {file.path: file for file in _decode_metadata(shard.summary)} if shard.summary else {}
                files = []
                groups = self._read_groups(batch.paths, cached, files)
                result = self.analyzer(batch, groups)
                deque(groups, maxlen=0)  # Fill `files` even if the analyzer did not consume all groups.
                summary = self._update_shard(shard, batch, signature=signature, cached=cached, files=files)
        changed_files = [
            _apply_default_ttl(tree, file) for file in files if not file.digest or digests.get(file.path) != file.digest
        ]
        if summary and len(changed_files) == len(batch.shard_paths) and not tree.namespaces.ttls:
            return summary, result
        return _encode_metadata(changed_files), result

    def _compute_signature(self, batch: ScanBatch) -> int:
        """Return the stat signature of the shard's files, or `NO_STAT_SIGNATURE` if they have to be read."""
        tree = self.tree
        # A scan with a wider scope decides whether files are deleted or moved, so it always reads the content.
        if (
            not self.cache.is_enabled
            or len(batch.paths) != len(batch.shard_paths)
            or tree.file_filter.scope != "bundle"
        ):
            return NO_STAT_SIGNATURE
        files = list(map(tree.get_absolute_path, batch.shard_paths))
        if tree.overlays and not tree.overlays.keys().isdisjoint(files):
            return NO_STAT_SIGNATURE
        signature = compute_stat_signature(files, get_stable_cutoff_ns())
        if signature == NO_STAT_SIGNATURE:
            return NO_STAT_SIGNATURE
        return hash((signature, zlib.crc32("\0".join(batch.shard_paths).encode(errors="replace"))))

    def _iter_cached_groups(self, summary: bytes) -> Iterator[list[ScannedFile]]:
        """Yield the analyzed files in groups from a shard's `summary`, without reading them."""
        if not self.analyzed_paths:
            return
        tree = self.tree
        files = (file for file in _decode_metadata(summary) if file.path in self.analyzed_paths)
        for group in pool.group_by_size(files):
            yield [ScannedFile(tree, _apply_default_ttl(tree, file), None, None, file.digest) for file in group]

    def _read_groups(
        self, paths: list[str], cached: dict[str, FileMetadata], collected: list[FileMetadata]
    ) -> Iterator[list[ScannedFile]]:
        """Read `paths` and yield the analyzed files in groups. Append parsed or `cached` metadata to `collected`."""
        tree = self.tree

        def read_file(path: str) -> HashedFile | pool.Finished[_ScanResult]:
            file = HashedFile(tree, path)
            if path in cached and cached[path].digest == file.digest:
                return pool.Finished((file, cached[path], None), file.size)
            if file.digest and self.indexed_digests.get(path) == file.digest:
                return pool.Finished((file, None, None), file.size)
            return file

        def get_result(file: HashedFile) -> _ScanResult:
            return file, file.metadata, file.concept

        for results in pool.Pipeline(read_file, METADATA_STAGES, get_result).iter_groups(paths):
            collected += [metadata for _, metadata, _ in results if metadata]
            group = []
            for file, new_metadata, concept in results:
                if file.path not in self.analyzed_paths:
                    continue
                metadata = (
                    _apply_default_ttl(tree, new_metadata) if new_metadata else tree.get_cached_metadata(file.path)
                )
                if metadata:
                    cache_key = b"" if tree.overlays and _has_overlay(tree, file.path) else file.digest
                    group.append(ScannedFile(tree, metadata, file.raw, concept, cache_key))
            yield group

    def _update_shard(
        self,
        shard: Shard[FileMetadata],
        batch: ScanBatch,
        *,
        signature: int,
        cached: dict[str, FileMetadata],
        files: list[FileMetadata],
    ) -> bytes | None:
        """Store `files` in the summary, except overlays and unreadable files. Return it if it encodes just `files`."""
        tree = self.tree
        cacheable = [file for file in files if file.digest and not (tree.overlays and _has_overlay(tree, file.path))]
        if cacheable and len(cacheable) == len(batch.shard_paths):
            summary = _encode_metadata(cacheable)
            shard.set_summary(signature, summary)
            return summary
        merged = cached | {file.path: file for file in cacheable}
        summary = _encode_metadata([merged[path] for path in batch.shard_paths if path in merged])
        if summary != shard.summary:
            shard.set_summary(NO_STAT_SIGNATURE, summary)
        return None


def _partition_into_batches(tree: FileTree, paths: Collection[str]) -> list[ScanBatch]:
    """Return a batch for each shard of `tree` that contains any of `paths`."""
    batches = []
    for shard_name, shard_paths in partition_into_shards(tree.markdown_paths):
        batch_paths = shard_paths if paths is tree.markdown_paths else [path for path in shard_paths if path in paths]
        if batch_paths:
            batches.append(ScanBatch(shard_name, shard_paths, batch_paths))
    return batches


def _read_anchor_batch(tree: FileTree, cache: Cache[list[str]], batch: _AnchorBatch) -> list[tuple[str, list[str]]]:
    results = []
    with cache.open_shard(batch.shard_name, batch.shard_paths) as shard:
        for path in batch.uncached_paths:
            raw = tree.read_raw(path)
            cache_key = compute_digest(raw) if isinstance(raw, bytes) and not _has_overlay(tree, path) else b""
            anchors = find_anchors(Concept(path, raw).body)
            shard.put_record(path, cache_key, anchors)
            results.append((path, anchors))
    return results


def _has_overlay(tree: FileTree, path: str) -> bool:
    return tree.get_absolute_path(path) in tree.overlays


def _apply_default_ttl(tree: FileTree, metadata: FileMetadata) -> FileMetadata:
    """Return `metadata` with its namespace's TTL. Do not cache the result: it depends on more than the file."""
    if not tree.namespaces.ttls or not metadata.timeline:
        return metadata
    return replace(metadata, timeline=tree.namespaces.apply_default_ttl(metadata.timeline))
