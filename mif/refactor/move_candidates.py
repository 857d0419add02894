"""Find the files that a move may change.

They can be in the bundle of the move, in a nested or enclosing bundle, or among the files that these bundles exclude.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial

from mif.model.vocabulary import is_markdown_file
from mif.refactor.relocation import PathRelocation, RelocatedBundle
from mif.system.cache import CacheOption
from mif.system.paths import get_relative_path
from mif.system.roots import CONFIG_FILE
from mif.system.walk import walk_bundle
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.index import BundleIndex
from mif.workspace.scan import ScanBatch, ScannedFile
from mif.workspace.session import Workspace
from mif.workspace.sites import MKDOCS_CONFIG_FILES

# With more literals than this, searching for each one costs more than parsing every file.
_MAX_PREFILTER_LITERALS = 50
# The characters that a link may percent-encode or escape.
_ENCODABLE_PATTERN = re.compile(rb"[^A-Za-z0-9._-]+")
# Configuration, templates, scripts and data, which can mention a path.
_TEXT_FILE_PATTERN = re.compile(
    r"\.(?:ya?ml|toml|json|canvas|base|html?|s?css|[cm]?[jt]sx?|py|sh|txt|rst|xml|csv)$|(?:^|/)(?:Makefile|CODEOWNERS)$"
)


class MoveCandidates:
    """The candidates in one bundle: the Markdown `paths` to parse again, and the absolute paths of all `symlinks`."""

    def __init__(self, bundle: OpenBundle, relocation: PathRelocation, cache: CacheOption) -> None:
        self.bundle = bundle
        self._literals = _build_prefilter_literals(relocation)
        # This scan also builds the bundle index, so it must come first to avoid a second one.
        paths = self._prefilter_paths(bundle, bundle.markdown_paths, cache=cache)
        self.relocated_bundle = RelocatedBundle(bundle.get_index(cache), relocation)

        self._full_file_list = walk_bundle(bundle.root, scope="everything")
        self.nested_roots = [bundle.get_absolute_path(path) for path in self._full_file_list.nested_roots]
        unlisted_paths = self._find_unlisted_paths()
        self.symlinks = self._find_symlinks(unlisted_paths)

        unlisted_markdown_paths = tuple(
            path
            for path in unlisted_paths
            if is_markdown_file(path) and not os.path.islink(bundle.get_absolute_path(path))
        )
        unlisted_filter = FileFilter(only_files=unlisted_markdown_paths, scope="everything")
        unlisted_bundle = OpenBundle(bundle.root, bundle.overlays, unlisted_filter)
        paths |= self._prefilter_paths(unlisted_bundle, unlisted_markdown_paths, cache=False)

        moves = list(self._iter_moved_paths())
        for index in (self.relocated_bundle.old_index, unlisted_bundle.get_index()):
            paths |= _find_affected_paths(index, moves)
        self.paths = sorted(paths)

    def get_unreadable_entries(self) -> list[tuple[str, str]]:
        """Return the path and the error message of each unreadable directory and file of the bundle."""
        errors = self.bundle.file_list.errors
        return [(path, error.message) for path, error in errors if error.rule == "file-unreadable"]

    def find_other_text_files(self) -> list[str]:
        """Return the absolute paths of the bundle's text assets, and of the configuration of its MkDocs sites."""
        paths = [path for path in self.bundle.file_list.assets if _TEXT_FILE_PATTERN.search(path)]
        files = {self.bundle.get_absolute_path(path) for path in paths if path != CONFIG_FILE}
        site_finder = self.relocated_bundle.old_index.site_links.site_finder
        for site in {site for path in self.paths for site in site_finder.find_sites(path)}:
            files.update(filter(os.path.isfile, (os.path.join(site.root, name) for name in MKDOCS_CONFIG_FILES)))
        return sorted(files)

    def _prefilter_paths(self, bundle: OpenBundle, paths: Iterable[str], *, cache: CacheOption) -> set[str]:
        """Return the `paths` that are unreadable or contain one of the literals."""
        batches = bundle.run_analysis(cache, partial(_prefilter_batch, self._literals), set(paths))
        return set(b"".join(batches).decode().split("\0")[:-1])

    def _find_unlisted_paths(self) -> list[str]:
        """Return the files that are hidden, excluded or ignored, or are Markdown with an extension other than `.md`.

        A file that the bundle lists under the path of a symlink is not included.
        """
        listed_paths = self.bundle.paths
        file_list = self._full_file_list
        symlink_targets = (target for symlink, target in file_list.symlink_targets.items() if symlink in listed_paths)
        skipped_prefixes = (".mif/", *(target + "/" for target in symlink_targets))
        unlisted_paths = [
            path
            for path in (*file_list.concepts, *file_list.reserved, *file_list.assets)
            if path not in listed_paths and not (path + "/").startswith(skipped_prefixes)
        ]
        return unlisted_paths + list(filter(is_markdown_file, self.bundle.file_list.assets))

    def _find_symlinks(self, unlisted_paths: list[str]) -> list[str]:
        file_list = self._full_file_list
        unfollowed_paths = (path for path, error in file_list.errors if error.rule == "symlink-unfollowed")
        paths = {*file_list.symlink_targets, *unfollowed_paths, *unlisted_paths}
        return sorted(filter(os.path.islink, map(self.bundle.get_absolute_path, paths)))

    def _iter_moved_paths(self) -> Iterator[tuple[str, str]]:
        """Yield the old and the new path of everything that moves, including files of other bundles.

        This bundle can refer to those too.
        """
        root = self.bundle.root
        relocation = self.relocated_bundle.relocation
        for source, destination in relocation.renames.items():
            yield get_relative_path(source, root), get_relative_path(destination, root)
            for directory, directory_names, file_names in os.walk(source):
                old_directory = get_relative_path(directory, root)
                new_directory = get_relative_path(relocation.relocate(directory), root)
                for name in (*directory_names, *file_names):
                    yield _join_path(old_directory, name), _join_path(new_directory, name)


def iter_move_candidates(
    workspace: Workspace, outermost_root: str, relocation: PathRelocation, cache: CacheOption
) -> Iterator[MoveCandidates]:
    """Yield the candidates of the bundle at `outermost_root` and of each bundle nested in it."""
    roots = [outermost_root]
    for root in roots:
        candidates = MoveCandidates(workspace.open_bundle(root), relocation, cache)
        yield candidates
        roots += candidates.nested_roots


def _find_affected_paths(index: BundleIndex, moves: list[tuple[str, str]]) -> set[str]:
    """Return the files of `index` that move, have an archived original, or may refer to a path in `moves`."""
    paths = {old_path for old_path, _ in moves if old_path in index.metadata}
    paths.update(path for path, metadata in index.metadata.items() if metadata.original_name)
    # New paths count too: under its new name, a file may capture wikilinks to another file.
    for path in {path for move in moves for path in move}:
        paths |= index.find_possible_referrers(path)
    return paths


def _join_path(directory: str, name: str) -> str:
    return name if directory == "." else f"{directory}/{name}"


def _build_prefilter_literals(relocation: PathRelocation) -> set[bytes]:
    """Return the longest substring of each moved name that no encoding changes. An empty literal matches any file."""
    names = (os.path.basename(file).removesuffix(".md").encode() for file in relocation.renames)
    literals = {max(_ENCODABLE_PATTERN.split(name), key=len) for name in names}
    return literals if len(literals) <= _MAX_PREFILTER_LITERALS else {b""}


def _prefilter_batch(literals: set[bytes], batch: ScanBatch, groups: Iterable[list[ScannedFile]]) -> bytes:
    """Return the NUL-terminated paths of the files that are unreadable or contain one of `literals`.

    This finds the references that the bundle index lacks: those in unparsable text and in preserved OKF values.
    """
    paths = []
    for group in groups:
        for file in group:
            raw = file.raw
            if file.metadata.read_status == "unread" or (
                isinstance(raw, bytes) and any(map(raw.__contains__, literals))
            ):
                paths.append(file.metadata.path + "\0")
    return "".join(paths).encode()
