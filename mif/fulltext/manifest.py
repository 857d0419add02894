"""Track which version of each file is indexed, and read changed files into index updates."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from functools import partial
from itertools import batched

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mif.edit.repair import try_repair_concept
from mif.fulltext.documents import build_documents, compute_document_key
from mif.fulltext.index import IndexUpdate
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata
from mif.model.references import Reference
from mif.model.temporal import Rating, Timeline, get_rating
from mif.model.validity import parse_validity
from mif.model.vocabulary import SUPERSESSION_TYPES
from mif.system import pool
from mif.system.files import NO_STAT_SIGNATURE, compute_stat_signature, get_stable_cutoff_ns
from mif.workspace.archive import Archive, ArchiveError
from mif.workspace.file_tree import FileTree
from mif.workspace.scan import METADATA_STAGES, HashedFile

_BATCH_SIZE = 256
# Without one of these keys or `provenance`, `parse_validity` has nothing to read.
_TIMELINE_KEYS = frozenset(("created", "modified", "temporal", "decay_model", "extensions"))


class ManifestEntry(Struct, gc=False, array_like=True, omit_defaults=True):
    """The indexed state of one file.

    `error_message` explains why `document_keys` is empty. `original_files` are the archive files that the concept
    refers to, whether or not they exist; `stat_signature` covers them too. `partial_timeline` is the result of
    `parse_validity`, and is set only if the metadata has no timeline.
    """

    stat_signature: int
    digest: bytes
    document_keys: tuple[int, ...]
    urn: str = ""
    supersessions: tuple[Reference, ...] = ()
    original_files: tuple[str, ...] = ()
    is_tombstone: bool = False
    is_local: bool = False
    error_message: str = ""
    rating: Rating | None = None
    partial_timeline: Timeline | None = None
    temporal_errors: tuple[str, ...] = ()


# A path, its entry, and its encoded documents if the file had to be parsed.
type _ParseResult = tuple[str, ManifestEntry, list[bytes]]
# A path, its entry (None if the file was deleted), and the encoded documents that are not indexed yet.
type _ReadResult = tuple[str, ManifestEntry | None, list[bytes]]


def find_dirty_paths(tree: FileTree, paths: Iterable[str], entries: Mapping[str, ManifestEntry]) -> Iterator[str]:
    """Yield the `paths` whose stat signature does not prove that their entry is current."""
    for path in paths:
        entry = entries.get(path)
        if entry and entry.stat_signature != NO_STAT_SIGNATURE:
            file = tree.get_absolute_path(path)
            if entry.stat_signature == compute_stat_signature((file, *entry.original_files)):
                continue
        yield path


def read_updates(
    tree: FileTree, paths: list[str], entries: MutableMapping[str, ManifestEntry]
) -> Iterator[IndexUpdate]:
    """Read `paths`, in worker processes if there are many, and yield their updates. Modify `entries` in place."""
    batches = [{path: entries.get(path) for path in batch} for batch in batched(paths, _BATCH_SIZE, strict=False)]
    for encoded_results in pool.map_batches(partial(_read_batch, tree), batches, len(paths)):
        for path, entry, documents in msgspec.msgpack.decode(encoded_results, type=list[_ReadResult]):
            old_entry = entries.pop(path, None)
            deleted_keys = set(old_entry.document_keys if old_entry else ())
            if entry:
                entries[path] = entry
                deleted_keys.difference_update(entry.document_keys)
            yield deleted_keys, documents


def _read_batch(tree: FileTree, old_entries: dict[str, ManifestEntry | None]) -> bytes:
    """Return an encoded `_ReadResult` for each path of `old_entries`. Unchanged files are not parsed."""
    stable_cutoff_ns = get_stable_cutoff_ns()

    def read_file(path: str) -> HashedFile | pool.Finished[_ParseResult]:
        file = HashedFile(tree, path)
        entry = old_entries[path]
        if entry and file.digest and entry.digest == file.digest and not entry.original_files:
            return pool.Finished((path, entry, []))
        return file

    def parse_file(file: HashedFile) -> _ParseResult:
        return file.path, *_build_entry(tree, file.concept, file.metadata)

    results: list[_ReadResult] = []
    for group in pool.Pipeline(read_file, METADATA_STAGES, parse_file).iter_groups(old_entries):
        for path, parsed_entry, documents in group:
            entry = _update_stat_signature(tree, path, parsed_entry, stable_cutoff_ns)
            old_entry = old_entries[path]
            old_keys = old_entry.document_keys if old_entry else ()
            keyed_documents = zip(entry.document_keys, documents, strict=False)
            new_documents = [document for key, document in keyed_documents if key not in old_keys]
            results.append((path, entry if entry.digest or tree.has_path(path) else None, new_documents))
    return msgspec.msgpack.encode(results)


def _update_stat_signature(tree: FileTree, path: str, entry: ManifestEntry, stable_cutoff_ns: int) -> ManifestEntry:
    """Return `entry` with the current stat signature, or with none if the content did not come from disk."""
    file = tree.get_absolute_path(path)
    if entry.digest and file not in tree.overlays:
        # The cutoff precedes the read and the stat follows it, so a concurrent write yields no valid signature.
        return replace(entry, stat_signature=compute_stat_signature((file, *entry.original_files), stable_cutoff_ns))
    if entry.stat_signature:
        return replace(entry, stat_signature=NO_STAT_SIGNATURE)
    return entry


def _build_entry(tree: FileTree, concept: Concept, metadata: FileMetadata) -> tuple[ManifestEntry, list[bytes]]:
    """Return the entry of `concept`, without a stat signature, and its encoded documents."""
    if metadata.read_status == "unread":
        entry = ManifestEntry(
            stat_signature=NO_STAT_SIGNATURE,
            digest=metadata.digest,
            document_keys=(),
            is_local=metadata.is_local,
            error_message=metadata.error_message,
        )
        return entry, []
    originals, original_files = _read_originals(Archive(tree), metadata) if metadata.original_name else ([], ())
    documents = list(map(msgspec.msgpack.encode, build_documents(concept, metadata, originals)))
    entry = ManifestEntry(
        stat_signature=NO_STAT_SIGNATURE,
        digest=metadata.digest,
        document_keys=tuple(map(compute_document_key, documents)),
        urn=metadata.urn,
        supersessions=tuple(
            reference for reference in metadata.relationships if reference.relation in SUPERSESSION_TYPES
        ),
        original_files=original_files,
        is_tombstone=metadata.is_tombstone,
        rating=get_rating(concept),
    )
    # `parse_timeline` reports every invalid value except those under `provenance`.
    concept = try_repair_concept(concept)
    if "provenance" in concept.data or (metadata.timeline is None and not _TIMELINE_KEYS.isdisjoint(concept.data)):
        timeline, errors = parse_validity(concept, metadata)
        entry.temporal_errors = tuple(errors)
        if metadata.timeline is None:
            entry.partial_timeline = timeline
    return entry, documents


def _read_originals(archive: Archive, metadata: FileMetadata) -> tuple[list[Concept], tuple[str, ...]]:
    """Return the readable archived originals of a concept, and the file paths of all its originals."""
    originals = archive.read_originals(metadata)
    files = []
    for name in originals:
        with suppress(ArchiveError):
            files.append(archive.get_entry_file(name, ".orig"))
    return list(filter(None, originals.values())), tuple(files)
