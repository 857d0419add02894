"""Keep one workspace synchronized with the buffers and the disk, and determine the bundle of each buffer.

Requests are also handled from the progress callback of a scan, while the workspace is inconsistent. Any access to it
then raises `ScanInProgressError`, and the request is retried later. The server never writes a file, so every command
is called with `cache=False`.
"""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial

from mif.config import Config
from mif.edit.repair import try_repair_concept
from mif.errors import MifError, UsageError
from mif.lint.check import check, check_file_content
from mif.lint.findings import CheckReport, Finding
from mif.lint.linter import Linter
from mif.lint.settings import LintOptions, LintSettings
from mif.lint.watch import get_configured_input_paths
from mif.lsp.documents import Buffer, BufferStore
from mif.lsp.symbols import SymbolIndex
from mif.model.concept import Concept
from mif.model.metadata import extract_metadata, is_mif_concept
from mif.model.vocabulary import is_markdown_file
from mif.system import pool
from mif.system.paths import find_git_root, get_relative_path, is_hidden
from mif.system.roots import find_bundle_root, has_explicit_root_marker
from mif.system.walk import walk_bundle
from mif.system.watcher import WatchSet
from mif.workspace import discovery
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter, FileTree, may_be_ignored
from mif.workspace.index import BundleIndex
from mif.workspace.session import Workspace

# Up to this many files are scanned without a noticeable delay.
_SMALL_BUNDLE_FILE_COUNT = 300
_WARM_UP_PROGRESS = 0.99

# Called during a long scan with the bundle root and the completed fraction.
type ProgressCallback = Callable[[str, float], None]


class ScanInProgressError(Exception):
    """The operation needs the workspace, which is being scanned. Retry it after the scan."""


class Session:
    """Owns the workspace and its file watchers. Open buffers are overlays on the workspace."""

    def __init__(self, buffers: BufferStore) -> None:
        self.buffers = buffers
        self.watchers = WatchSet()
        self.is_scanning = False
        self.files_changed_on_disk: set[str] = set()
        self._workspace = Workspace(os.path.abspath(os.sep))
        # Watched root -> the configuration whose input paths are watched too, or None before it is loaded.
        self._watched_configs: dict[str, Config | None] = {}

    @property
    def workspace(self) -> Workspace:
        """The workspace. Raises `ScanInProgressError` during a scan."""
        if self.is_scanning:
            raise ScanInProgressError
        return self._workspace

    @property
    def has_pending_changes(self) -> bool:
        """Whether there are changes for `apply_changes`."""
        return bool(self.files_changed_on_disk or self.buffers.changed_files)

    def get_bundle(self, root: str) -> OpenBundle:
        """Return the bundle at `root`, and watch it from now on. Raise `ScanInProgressError` during a scan."""
        if self.is_scanning:
            raise ScanInProgressError
        return self._open_and_watch(root)

    def find_changed_ignore_inputs(self) -> list[str]:
        """Return the result of the workspace's method of this name, without the changes that are already recorded."""
        if self.is_scanning:
            return []
        return [file for file in self._workspace.find_changed_ignore_inputs() if file not in self.files_changed_on_disk]

    def apply_changes(self) -> None:
        """Apply the recorded disk and buffer changes to the workspace."""
        if self.files_changed_on_disk:
            changed_files = sorted(self.files_changed_on_disk)
            self.files_changed_on_disk = set()
            self.workspace.refresh(changed_files)
        while self.buffers.changed_files:
            file = self.buffers.changed_files.pop()
            buffer = self.buffers.find_by_file(file)
            self.workspace.overlay(file, buffer.text.content if buffer else None)

    def scan_bundles(self, roots: Iterable[str], on_progress: ProgressCallback) -> None:
        """Bring the index of the bundle at each of `roots` up to date."""
        for root in roots:
            self.is_scanning = True
            token = pool.progress_callback.set(partial(_report_pool_progress, root, on_progress))
            try:
                with suppress(MifError):  # The diagnostics report the error.
                    self._scan_bundle(root, on_progress)
            finally:
                pool.progress_callback.reset(token)
                self.is_scanning = False

    def _open_and_watch(self, root: str) -> OpenBundle:
        bundle = self._workspace.open_bundle(root)
        if root not in self._watched_configs:
            self._watched_configs[root] = None
            # Start watching before the files are listed, so that no change is missed in between.
            self.watchers.add_paths([root])
            bundle.invalidate_all()
        if self._watched_configs[root] is not bundle.config:
            self._watched_configs[root] = bundle.config
            self.watchers.add_paths(get_configured_input_paths(bundle))
        return bundle

    def _scan_bundle(self, root: str, on_progress: ProgressCallback) -> None:
        if root not in self._watched_configs and _is_large_directory(root):
            self._scan_large_bundle(root, on_progress)
        bundle = self._open_and_watch(root)
        symbol_index = SymbolIndex.get_or_create(bundle)
        if bundle.is_indexed:
            bundle.get_index()  # Updating the index invalidates the changed files in `symbol_index`.
        if not bundle.is_indexed or symbol_index.stale_count > _SMALL_BUNDLE_FILE_COUNT:
            symbol_index.update()

    def _scan_large_bundle(self, root: str, on_progress: ProgressCallback) -> None:
        """Scan a large bundle for the first time, calling `on_progress` before each slow step."""
        on_progress(root, 0)
        bundle = self._open_and_watch(root)
        on_progress(root, 0)
        symbol_index = SymbolIndex.get_updated(bundle)
        index = bundle.get_index()
        # Each lookup builds its table on first use, which would otherwise delay the response to an edit.
        for lookup in (
            index.find_possible_referrers,
            index.find_by_id,
            index.find_by_name,
            index.concepts_by_directory.get,
            partial(symbol_index.search, limit=0),
        ):
            on_progress(root, _WARM_UP_PROGRESS)
            lookup("\0")
        # The index is long-lived, so exclude it from garbage collection passes.
        gc.freeze()


class DocumentContext:
    """A buffer in its bundle, or a standalone one. It is valid for one request or check.

    Members that need other files raise `ScanInProgressError` during a scan.
    """

    def __init__(self, session: Session, buffer: Buffer, root: str, *, is_standalone: bool = False) -> None:
        self.session = session
        self.buffer = buffer
        self.text = buffer.text
        self.root = root
        # The `root` argument for commands such as `check`.
        self.root_option = None if is_standalone else root
        self.path = get_relative_path(buffer.file, root)

    @cached_property
    def concept(self) -> Concept:
        """The parsed buffer, with its path in the bundle."""
        return Concept(self.path, self.buffer.raw)

    @cached_property
    def bundle(self) -> OpenBundle:
        """The bundle that contains the document."""
        located = discovery.locate_bundles(self.session.workspace, self.buffer.file, self.root_option)
        return located.direct_selections[0].bundle

    @property
    def index(self) -> BundleIndex:
        """The current index of the bundle."""
        return self.bundle.get_index()

    @property
    def linter(self) -> Linter:
        """The bundle's linter with default options."""
        return Linter.get_or_create(self.bundle, LintOptions())

    @cached_property
    def lint_settings(self) -> LintSettings:
        """The bundle's lint settings. During a scan they are read from disk, without the workspace."""
        if self.session.is_scanning:
            return LintSettings(FileTree(self.root, {}, FileFilter()), LintOptions())
        return self.linter.rule_set.lint_settings

    def check(self, *, diff: bool = False) -> CheckReport:
        """Run `mif check` on the document. With `diff`, the report includes the edits of the safe fixes."""
        try:
            return check(self.session.workspace, self.buffer.file, root=self.root_option, diff=diff, cache=False)
        except UsageError:
            # Accessing `rule_set` raises again if the error is in the configuration.
            if self.linter.rule_set and not self.bundle.file_list.concepts:
                return CheckReport()  # A new bundle may contain only its index file.
            raise

    def get_findings(self) -> list[Finding]:
        """Return the document's findings. During a scan, return only those that need no other file."""
        if self.session.is_scanning and self.path.endswith(".md"):
            return check_file_content(self.root, self.path, self.buffer.raw)
        return self.check().findings


class DocumentResolver:
    """Determines whether the server handles a buffer, and in which bundle.

    A directory without a root marker counts as a bundle once it contains a MIF concept. That result is remembered, so
    that it does not change while the concept is being edited and is temporarily invalid.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._buffers = session.buffers
        # The unmarked roots and standalone files in which a MIF concept has been detected.
        self._detected_mif_paths: set[str] = set()
        # The files that were confirmed to be in their bundle during a scan.
        self._confirmed_files: set[str] = set()

    def resolve(self, buffer: Buffer) -> DocumentContext | None:
        """Return the context of `buffer`, or None if the server ignores that file."""
        root = self.find_candidate_root(buffer)
        if root:
            if self._is_in_bundle(root, buffer.file):
                return DocumentContext(self._session, buffer, root) if self.is_bundle(root, buffer) else None
            if has_explicit_root_marker(root):
                return None
        if _is_plain_file(buffer) or not (buffer.file in self._detected_mif_paths or _is_mif_buffer(buffer)):
            return None
        self._detected_mif_paths.add(buffer.file)
        return DocumentContext(self._session, buffer, os.path.dirname(buffer.file), is_standalone=True)

    def find_candidate_root(self, buffer: Buffer) -> str | None:
        """Return the root of the bundle that `buffer` may belong to, or None. This does not scan the bundle."""
        root = self._buffers.find_root(os.path.dirname(buffer.file))
        if root is None or has_explicit_root_marker(root):
            return root
        # Without an explicit marker, a file that has no frontmatter is assumed not to be part of a bundle.
        if _is_plain_file(buffer) or is_hidden(get_relative_path(buffer.file, root)):
            return None
        return root

    def is_bundle(self, root: str, buffer: Buffer | None = None) -> bool:
        """Return whether `root` has an explicit marker or a MIF concept. `buffer` is tested first, to avoid a scan."""
        if root in self._detected_mif_paths or has_explicit_root_marker(root):
            return True
        if (buffer and _is_mif_buffer(buffer)) or _contains_mif_concept(self._session.get_bundle(root)):
            self._detected_mif_paths.add(root)
            return True
        return False

    def iter_symbol_indexes(self) -> Iterator[SymbolIndex]:
        """Yield the symbol index of each bundle that contains or is in a workspace folder, or has an open buffer."""
        roots = [self._buffers.find_root(path) for path in self._buffers.workspace_folders if os.path.isdir(path)]
        roots += [find_bundle_root(os.path.dirname(buffer.file)) for buffer in self._buffers.values()]
        seen_roots = set()
        for root in roots:  # Nested roots are appended during the iteration.
            if not root or root in seen_roots:
                continue
            seen_roots.add(root)
            with suppress(MifError):
                bundle = self._session.get_bundle(root)
                roots += map(bundle.get_absolute_path, bundle.file_list.nested_roots)
                symbol_index = SymbolIndex.get_updated(bundle)
                if self.is_bundle(root):
                    yield symbol_index

    def _is_in_bundle(self, root: str, file: str) -> bool:
        """Return whether the bundle includes `file`. During a scan, raise `ScanInProgressError` unless it does."""
        path = get_relative_path(file, root)
        if not is_markdown_file(path):
            return True  # An ontology may be in a hidden directory, and other YAML files have no findings.
        if not self._session.is_scanning:
            self._confirmed_files.discard(file)
            return path in self._session.get_bundle(root).paths
        if file not in self._confirmed_files:
            if not _is_included_without_scan(FileTree(root, {}, FileFilter()), path):
                raise ScanInProgressError
            self._confirmed_files.add(file)
        return True


def _report_pool_progress(root: str, on_progress: ProgressCallback, done_count: int, total_count: int) -> None:
    if done_count < total_count:
        on_progress(root, done_count / total_count)


def _is_large_directory(root: str) -> bool:
    """Return whether `root` has more than `_SMALL_BUNDLE_FILE_COUNT` files, not counting hidden directories."""
    file_count = 0
    for _, directory_names, file_names in os.walk(root):
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        file_count += len(file_names)
        if file_count > _SMALL_BUNDLE_FILE_COUNT:
            return True
    return False


def _is_mif_buffer(buffer: Buffer) -> bool:
    return buffer.file.endswith(".md") and is_mif_concept(extract_metadata(try_repair_concept(buffer.concept), 0))


def _contains_mif_concept(bundle: OpenBundle) -> bool:
    return any(map(is_mif_concept, bundle.get_index().metadata.values()))


def _is_plain_file(buffer: Buffer) -> bool:
    """Return whether `buffer` is clearly not a concept. An almost empty file may be about to get frontmatter."""
    if not buffer.file.endswith(".md"):
        return True
    concept = buffer.concept
    return concept.lacks_frontmatter and not concept.is_reserved and len(concept.text.strip()) > len("---")


def _is_included_without_scan(tree: FileTree, path: str) -> bool:
    """Return whether `path` can be confirmed to be in the bundle without listing all of its files."""
    # In a git work tree, even a walk that is restricted to one path would read the entire index.
    if find_git_root(tree.root) and not may_be_ignored(tree, [path]):
        return not (is_hidden(path) or tree.is_excluded(path))
    file_list = walk_bundle(tree.root, lambda entry: not path.startswith(entry) or tree.is_excluded(entry))
    return path in (*file_list.concepts, *file_list.reserved)
