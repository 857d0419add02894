"""Determines, from the environment of a git hook, which files are being committed or pushed, and their parents."""

import os
from functools import cached_property
from typing import NamedTuple, override

from mif.syntax.errors import ReadFault
from mif.system.files import read_raw
from mif.system.git_snapshot import Change, Repository, Snapshot
from mif.system.paths import get_relative_path, is_inside
from mif.system.roots import find_marked_directories, has_root_marker, iter_bundle_roots
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.linked_snapshots import build_snapshot_resolver
from mif.workspace.session import Workspace
from mif.workspace.snapshot_bundle import SnapshotBundle, read_snapshot_files

_DEFAULT_FILTER = FileFilter()
# An entry for a file that is always read from the work tree, so its object id is never used.
_WORK_TREE_ENTRY = "100644 "


class Parent(NamedTuple):
    """A commit to compare with, and the changes from it to the pending commit."""

    commit: str
    changes: list[Change]


class PendingCommit(Workspace):
    """A workspace whose bundles have the files that are being committed or pushed in the work tree `git_root`.

    `named_files` are the absolute paths that the hook received.
    """

    def __init__(self, workspace: Workspace, git_root: str, named_files: set[str]) -> None:
        super().__init__(
            workspace.base_directory,
            confined=workspace.is_confined,
            has_explicit_root=workspace.explicit_root is not None,
            persistent=False,
        )
        self.repository = repository = Repository(git_root, index_file=_get_index_file(git_root))
        # pre-commit and prek set this variable, and fail a hook that modifies a file.
        self.is_run_by_framework = bool(os.environ.get("PRE_COMMIT"))
        from_ref = os.environ.get("PRE_COMMIT_FROM_REF")
        # For the first push of a history, they set only the local branch.
        to_ref = os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH")
        if to_ref:
            commit = repository.require_commit(to_ref)
            self.snapshot = repository.read_commit(commit)
            from_commits = [repository.require_commit(from_ref)] if from_ref else []
            parents = [repository.find_merge_base(parent, commit) or parent for parent in from_commits]
        else:
            self.snapshot = repository.index
            parents = repository.find_pending_parents()
        self.parents = [Parent(parent, repository.diff_snapshot(parent, self.snapshot)) for parent in parents]
        self._committed_snapshot = self.snapshot
        # `pre-commit run` outside a hook: it has stashed the unstaged changes unless they are meant to be checked.
        if self.is_run_by_framework and not to_ref and not os.environ.get("GIT_INDEX_FILE"):
            self.snapshot = self._build_work_tree_snapshot(named_files)

    @override
    def open_bundle(self, root: str, file_filter: FileFilter = _DEFAULT_FILTER) -> OpenBundle:
        if (root, file_filter) not in self._bundles and is_inside(root, self.repository.root):
            files = read_snapshot_files(self.repository, self.snapshot, root, is_pending=True)
            bundle = SnapshotBundle(root, files, file_filter)
            bundle.linked_concepts = build_snapshot_resolver(
                bundle, self.repository, self.snapshot, self.linked_bundle_boundary, is_pending=True
            )
            self._bundles[root, file_filter] = bundle
        return super().open_bundle(root, file_filter)

    def contains_file(self, file: str) -> bool:
        """Return whether the commit has the absolute path `file`."""
        return get_relative_path(file, self.repository.root) in self.snapshot.entries

    def find_changed_files(self) -> set[str]:
        """Return the absolute paths that the commit adds, modifies or deletes relative to any parent."""
        changes = (change for parent in self.parents for change in parent.changes)
        return {self._get_file(path) for change in changes for path in (change.old_path, change.new_path)}

    def find_bundle_roots(self, directory: str) -> list[str]:
        """Return the directories at and above `directory` that the commit marks as bundle roots, nearest first."""
        return list(iter_bundle_roots(directory, has_marker=self._has_root_marker))

    def read_parent(self, parent: Parent) -> Snapshot:
        """Return the files of `parent`."""
        return self._committed_snapshot.revert_changes(parent.changes, parent.commit)

    def add_untracked_files(self, root: str) -> Snapshot | None:
        """Return the commit's files plus the untracked files under `root`, or None if there are no such files."""
        paths = [
            path
            for path in self.repository.find_untracked_paths()
            if not path.endswith("/") and path not in self.snapshot.entries and is_inside(self._get_file(path), root)
        ]
        if not paths:
            return None
        entries = dict.fromkeys(paths, _WORK_TREE_ENTRY) | self.snapshot.entries
        return Snapshot(entries, self.snapshot.stale_paths.difference(paths))

    @cached_property
    def _marked_directories(self) -> set[str]:
        return set(map(self._get_file, find_marked_directories(self.snapshot.entries)))

    def _has_root_marker(self, directory: str) -> bool:
        return has_root_marker(directory, self._marked_directories.__contains__, self._read_committed_file)

    def _read_committed_file(self, file: str) -> bytes | ReadFault:
        """Return the content that the commit has for the absolute path `file`."""
        path = get_relative_path(file, self.repository.root)
        if path not in self.snapshot.entries:
            return ReadFault("file-unreadable", "the file is not in the commit")
        if path not in self.snapshot.stale_paths:
            return read_raw(file)
        blobs = self.repository.read_blobs({path: self.snapshot.entries[path]}, optional_paths=(path,))
        return blobs.get(path, b"")

    def _get_file(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.repository.root, path))

    def _build_work_tree_snapshot(self, named_files: set[str]) -> Snapshot:
        """Return the index plus `named_files`, with the work tree's content for each file that exists there."""
        git_root = self.repository.root
        named_paths = (get_relative_path(file, git_root) for file in named_files if is_inside(file, git_root))
        new_paths = [path for path in named_paths if path not in self.snapshot.entries]
        existing_paths = [path for path in new_paths if os.path.isfile(self._get_file(path))]
        entries = dict.fromkeys(existing_paths, _WORK_TREE_ENTRY) | self.snapshot.entries
        missing_paths = {path for path in self.snapshot.stale_paths if not os.path.lexists(self._get_file(path))}
        return Snapshot(entries, missing_paths)


def _get_index_file(git_root: str) -> str | None:
    """Return the index that git is committing. Git starts a hook in `git_root`, and the path may be relative to it."""
    index_file = os.environ.get("GIT_INDEX_FILE")
    return os.path.join(git_root, index_file) if index_file else None
