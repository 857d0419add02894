"""Finds references to files from inside and outside their bundle, for commands that archive, delete or move them.

The search is conservative. A reference counts even if it has the wrong case, if it is ambiguous between files of the
same name, or if it is only a mention in a file whose frontmatter cannot be parsed.
"""

import codecs
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from mif.model.concept import Concept
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.references import Reference
from mif.model.vocabulary import is_markdown_file
from mif.system.cache import CacheOption
from mif.system.paths import casefold_path, get_relative_path, is_inside
from mif.system.roots import iter_bundle_roots
from mif.system.walk import ScanScope
from mif.workspace.archive import Archive, ArchiveError
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.index import get_name_key
from mif.workspace.mentions import MentionFinder
from mif.workspace.neighborhood import Neighborhood
from mif.workspace.related import tolerate_invalid_config

# Finds the name of an archive entry in frontmatter that cannot be parsed.
_ORIGINAL_NAME = re.compile(r"""original["']?:\W*([\w-]+)""")

# One version of a file: its bundle, its metadata, and its text if the metadata may lack references, otherwise "".
type _FileVersion = tuple[OpenBundle, FileMetadata, str]


class BacklinkScanner:
    """A fresh scan of every markdown file in `bundles` and in their nested bundles. All file paths are absolute."""

    def __init__(self, bundles: Iterable[OpenBundle], overlays: Mapping[str, bytes], cache: CacheOption) -> None:
        self._overlays = overlays
        self._saved_bodies_by_root: dict[str, list[Concept]] = {}
        self.bundles = list(map(tolerate_invalid_config, bundles))
        known_roots = {bundle.root for bundle in self.bundles}
        for bundle in self.bundles:  # The list grows as nested bundles are found.
            for root in map(bundle.get_absolute_path, bundle.file_list.nested_roots):
                if root not in known_roots:
                    known_roots.add(root)
                    self.bundles.append(tolerate_invalid_config(OpenBundle(root, {}, bundle.file_filter)))
            bundle.get_index(cache)

    @classmethod
    def from_root(
        cls, root: str, scope: ScanScope, overlays: Mapping[str, bytes], cache: CacheOption = False
    ) -> BacklinkScanner:
        """Scan the files in `scope` under `root`."""
        return cls([OpenBundle(root, {}, FileFilter(scope=scope))], overlays, cache)

    @classmethod
    def from_outermost_root(
        cls, root: str, overlays: Mapping[str, bytes], cache: CacheOption = False
    ) -> BacklinkScanner:
        """Scan all files, including hidden ones, in the bundle at `root` and in the bundles that enclose it."""
        return cls.from_root([root, *iter_bundle_roots(root)][-1], "everything", overlays, cache)

    @classmethod
    def from_neighborhood(
        cls, neighborhood: Neighborhood, overlays: Mapping[str, bytes], cache: CacheOption = False
    ) -> BacklinkScanner:
        """Scan all markdown files of `neighborhood`, including hidden, excluded and git-ignored ones."""
        bundles = [OpenBundle(root, {}, FileFilter(scope="everything")) for root in sorted(neighborhood.roots)]
        for directory, files in sorted(neighborhood.loose_files.items()):
            paths = tuple(get_relative_path(file, directory) for file in sorted(files))
            bundles.append(OpenBundle(directory, {}, FileFilter(only_files=paths, scope="everything")))
        return cls(bundles, overlays, cache)

    def add_saved_bodies(self, excluded_entries: Container[str]) -> None:
        """Count each saved body not in `excluded_entries` as a version of its file. Call this before any search."""
        for bundle in self.bundles:
            if bundle.is_standalone:
                continue
            archive = Archive(bundle)
            saved_bodies = self._saved_bodies_by_root.setdefault(bundle.root, [])
            for name, receipt in archive.iter_receipts():
                if receipt.action == "update" and name not in excluded_entries:
                    with suppress(ArchiveError):  # A corrupt entry cannot be restored.
                        saved_bodies.append(Concept(receipt.path, archive.load_entry(name)[0]))

    def iter_files(self) -> Iterator[tuple[OpenBundle, FileMetadata]]:
        """Yield the bundle and the metadata of each scanned file."""
        return ((bundle, metadata) for bundle in self.bundles for metadata in bundle.get_index().metadata.values())

    def find_unreadable_paths(self) -> list[tuple[str, str]]:
        """Return the path and the error message of each file or directory that could not be searched."""
        errors = []
        for bundle, metadata in self.iter_files():
            if metadata.read_status != "unread":
                continue
            # A file in no bundle may have any encoding. `find_mentions` can still search its bytes.
            if not bundle.is_standalone or not isinstance(bundle.read_raw(metadata.path), bytes):
                errors.append((bundle.get_absolute_path(metadata.path), metadata.error_message))
        for bundle in self.bundles:
            for path, error in bundle.file_list.errors:
                if error.rule == "file-unreadable":
                    errors.append((bundle.get_absolute_path(path), str(error)))
        return sorted(errors)

    def find_archive_entry_referrers(self) -> dict[str, set[str]]:
        """Return, for each archive entry name, the files that may refer to it, directly or through a later entry."""
        referrers: dict[str, set[str]] = {}
        for bundle, metadata, unparsed_text in self._file_versions:
            for name in filter(None, (metadata.original_name, *_ORIGINAL_NAME.findall(unparsed_text))):
                referrers.setdefault(name, set()).add(bundle.get_absolute_path(metadata.path))
        return referrers

    def find_live_superseded(self) -> dict[str, str]:
        """Map each file that supersedes a concept other than a tombstone to one such concept."""
        superseded_files = {}
        live_files_by_urn = {}
        live_files = set()
        for bundle, metadata in self.iter_files():
            if not metadata.is_tombstone:
                live_files.add(bundle.get_absolute_path(metadata.path))
                live_files_by_urn[metadata.urn] = bundle.get_absolute_path(metadata.path)
        for bundle in self.bundles:
            index = bundle.get_index()
            for successor, superseded in index.iter_supersessions():
                if not superseded.is_tombstone:
                    file = bundle.get_absolute_path(successor.path)
                    superseded_files[file] = bundle.get_absolute_path(superseded.path)
            # A `superseded-by` from another bundle is a reference, which `find_referrers` reports.
            for metadata in index.metadata.values():
                for reference in metadata.relationships:
                    if reference.relation != "supersedes" or index.resolve_concept(reference, metadata.path):
                        continue
                    file = os.path.normpath(bundle.get_absolute_path(reference.name))
                    target_file = live_files_by_urn.get(reference.name, file)
                    if target_file in live_files:
                        superseded_files[bundle.get_absolute_path(metadata.path)] = target_file
        return superseded_files

    def find_referrers(self, targets: Mapping[str, FileMetadata]) -> dict[str, set[str]]:
        """Map each referenced file of `targets` to the other files that refer to it.

        References on disk, in overlays and in archived originals all count.
        """
        targets_by_name: dict[str, set[str]] = {}
        for file, metadata in targets.items():
            for name in filter(None, (file.replace(os.sep, "/"), metadata.urn, *metadata.alternate_names)):
                targets_by_name.setdefault(get_name_key(name), set()).add(file)
        targets_by_folded_path = {casefold_path(file): file for file in targets}
        name_finder = MentionFinder(((name, file) for name, files in targets_by_name.items() for file in files), ())

        referrers: dict[str, set[str]] = {}
        for bundle, metadata, unparsed_text in self._file_versions:
            source = bundle.get_absolute_path(metadata.path)
            candidates = {
                file
                for reference in metadata.references
                for file in _iter_candidate_files(bundle, metadata.path, reference, targets_by_name)
            }
            matches = {
                file if file in targets else targets_by_folded_path.get(casefold_path(file)) for file in candidates
            }
            if unparsed_text:
                matches.update(name_finder.find_files(unparsed_text))
            for file in filter(None, matches - {source}):
                referrers.setdefault(file, set()).add(source)
        return referrers

    def find_mentions(self, targets: Mapping[str, FileMetadata]) -> dict[str, set[str]]:
        """Map each file of `targets` to the other files whose text has its file name or its id as a whole word.

        Code, comments, overlays and archived originals are searched too.
        """
        words = [(os.path.basename(file), file) for file in targets]
        link_names = list(words)
        for file, metadata in targets.items():
            words.append((metadata.id or "", file))
            link_names += [(name, file) for name in metadata.alternate_names]
        finder = MentionFinder(words, link_names)
        sources_by_target: dict[str, set[str]] = {}
        for source, text in self._iter_texts():
            for file in finder.find_files(text) - {source}:
                sources_by_target.setdefault(file, set()).add(source)
        return sources_by_target

    def _iter_texts(self) -> Iterator[tuple[str, str]]:
        """Yield the absolute path and the text of each version of each file, without keeping the texts in memory."""
        for bundle in self.bundles:
            for path in bundle.get_index().metadata:
                raw = bundle.read_raw(path)
                if isinstance(raw, bytes):
                    yield bundle.get_absolute_path(path), _decode_leniently(raw)
            for concept in self._iter_unindexed_concepts(bundle):
                yield bundle.get_absolute_path(concept.path), concept.text

    @cached_property
    def _file_versions(self) -> list[_FileVersion]:
        return [version for bundle in self.bundles for version in self._iter_file_versions(bundle)]

    def _iter_file_versions(self, bundle: OpenBundle) -> Iterator[_FileVersion]:
        """Yield the files of `bundle` on disk, then their archived originals and the overlays."""
        for metadata in bundle.get_index().metadata.values():
            is_unparsed = metadata.read_status in ("faulty", "unread") and (
                metadata.id is not None or not bundle.is_standalone  # Any other file is not a concept.
            )
            yield bundle, metadata, bundle.read_concept(metadata.path).text if is_unparsed else ""
        for concept in self._iter_unindexed_concepts(bundle):
            metadata = extract_metadata(concept, 0)
            yield bundle, metadata, concept.text if metadata.read_status == "faulty" else ""

    def _iter_unindexed_concepts(self, bundle: OpenBundle) -> Iterator[Concept]:
        """Yield the archived originals and added saved bodies of `bundle`, and the overlays under its root."""
        yield from self._saved_bodies_by_root.get(bundle.root, ())
        archive = Archive(bundle)
        for metadata in bundle.get_index().metadata.values():
            if metadata.original_name:
                yield from filter(None, archive.read_originals(metadata).values())
        for file, content in self._overlays.items():
            if is_markdown_file(file) and is_inside(file, bundle.root):
                yield Concept(get_relative_path(file, bundle.root), content)


def _decode_leniently(raw: bytes) -> str:
    """Return the text of `raw`, which is UTF-8, UTF-16 with a byte order mark, or else read as Latin-1."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace").replace("\0", "")
    try:
        return raw.decode().replace("\0", "")
    except UnicodeDecodeError:
        return raw.decode("latin-1").replace("\0", "")


def _iter_candidate_files(
    bundle: OpenBundle, source: str, reference: Reference, targets_by_name: dict[str, set[str]]
) -> Iterator[str]:
    """Yield every absolute path that `reference` in the file `source` may refer to."""
    index = bundle.get_index()
    paths = index.find_possible_targets(reference, source)
    if paths:
        for path in paths:
            file = bundle.get_absolute_path(path)
            yield file if path in index.metadata else os.path.realpath(file)
    elif reference.is_urn or reference.kind == "wikilink":
        yield from targets_by_name.get(get_name_key(reference.name), ())
    elif "\0" not in reference.name:
        # The path may point into another bundle, or be relative to an unmarked root.
        base_directories = [bundle.root]
        if reference.target.startswith("/"):
            base_directories += [
                bundle.get_absolute_path(source[: slash.start()]) for slash in re.finditer("/", source)
            ]
        for directory in base_directories:
            file = os.path.realpath(os.path.join(directory, reference.name))
            yield file
            yield file + ".md"
