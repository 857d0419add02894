"""Lists the files of a bundle.

The directories are read here, so that a deleted file, a symlink and an empty directory appear as they are on disk. In a
work tree, git decides which entries to omit. Errors other than git's are recorded in the result, not raised. A file is
listed once, however many symlinks point to it.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import filterfalse
from typing import Literal, NamedTuple

from mif.messages import describe_error, sanitize_file_name
from mif.model.vocabulary import is_reserved_file
from mif.syntax.errors import ReadFault
from mif.system.files import get_file_state
from mif.system.git import GitNotFoundError
from mif.system.git_files import IGNORE_FILE, find_work_tree, is_work_tree, list_repository_inputs
from mif.system.gitignore import (
    IgnoreMatcher,
    LibraryMatcher,
    create_matcher,
    diagnose_ignore_file,
    get_inherited_ignore_files,
)
from mif.system.paths import contains_sorted, get_relative_path, is_hidden, is_inside, iter_ancestors
from mif.system.roots import has_root_marker, may_be_bundle_root
lazy from mif.system.ignore_query import find_ignored

IGNORE_UNREADABLE_RULE = "ignore-unreadable"
# The standard library's directory tree functions are recursive, and fail at about five times this depth.
MAX_DIRECTORY_DEPTH = 200
MAX_DEPTH_MESSAGE = f"directories are nested more than {MAX_DIRECTORY_DEPTH} deep here; flatten or exclude them"

# "bundle" lists the bundle's files, "unignored" adds excluded and ignored files, and "everything" adds hidden files.
type ScanScope = Literal["bundle", "unignored", "everything"]
type SkipReason = Literal["hidden", "excluded", "ignored"]


class _Directory(NamedTuple):
    """A directory to list. `prefix` is its relative path with a trailing `/`, or empty for the root."""

    prefix: str
    real_path: str
    # None if no ignore rule applies to the directory.
    matcher: IgnoreMatcher | None


class FileList:
    """The result of a directory walk. Paths are relative to the root, with `/` as the separator."""

    def __init__(self) -> None:
        self.concepts: list[str] = []
        self.reserved: list[str] = []
        self.assets: list[str] = []
        self.directories: list[str] = []
        self.nested_roots: list[str] = []
        # The target of each symlink whose target is listed under its own path.
        self.symlink_targets: dict[str, str] = {}
        self.errors: list[tuple[str, ReadFault]] = []
        # The contents of a skipped directory are not listed, not even here.
        self.skipped: list[tuple[str, SkipReason]] = []
        # The hidden files and directories that are listed under the path of a symlink.
        self.followed_targets: set[str] = set()
        self.has_ignore_rules = False
        # The directories that were not listed because of an unreadable ignore file, each with that file's error.
        self.blocked_directories: dict[str, tuple[str, ReadFault]] = {}
        # The state, before the walk, of each absolute path that decides what is ignored and that a watcher of the root
        # does not report, such as git's index. Empty unless the walk had `track_ignore_inputs`.
        self.ignore_inputs: dict[str, object] = {}

    def find_changed_ignore_inputs(self) -> list[str]:
        """Return the `ignore_inputs` that have changed since the walk. This does not run git."""
        return [file for file, state in self.ignore_inputs.items() if get_file_state(file) != state]

    def may_affect_symlink(self, path: str) -> bool:
        """Return whether adding or removing `path` may change the target or the content of a symlink."""
        if self.followed_targets or any(error.rule == "symlink-unfollowed" for _, error in self.errors):
            return True
        prefix = path + "/"
        return any(
            f"{link}/".startswith(prefix) or f"{target}/".startswith(prefix)
            for link, target in self.symlink_targets.items()
        )

    def is_directory(self, path: str) -> bool:
        """Return whether `path` is listed as a directory."""
        return contains_sorted(self.directories, path)

    def add_file(self, path: str) -> None:
        """Append `path` to `assets`, `reserved` or `concepts`, according to its name."""
        if not path.endswith(".md"):
            self.assets.append(path)
        elif is_reserved_file(path):
            self.reserved.append(path)
        else:
            self.concepts.append(path)


def walk_bundle(
    root: str,
    is_excluded: Callable[[str], bool] | None = None,
    scope: ScanScope = "bundle",
    should_stop_at: Callable[[str], bool] = lambda _: True,
    *,
    track_ignore_inputs: bool = False,
) -> FileList:
    """List the files under the real path `root`. A nested bundle is entered only if `should_stop_at` returns False.

    Raises `GitError` if git refuses a repository, because its ignored files are then unknown.
    """
    return _BundleWalker(root, is_excluded, scope, should_stop_at, track_ignore_inputs=track_ignore_inputs).walk()


class _BundleWalker:
    """The state of one walk."""

    def __init__(
        self,
        root: str,
        is_excluded: Callable[[str], bool] | None,
        scope: ScanScope,
        should_stop_at: Callable[[str], bool],
        *,
        track_ignore_inputs: bool,
    ) -> None:
        self._root = root
        self._is_excluded = is_excluded
        self._scope = scope
        self._should_stop_at = should_stop_at
        self._track_ignore_inputs = track_ignore_inputs
        self._file_list = FileList()
        self._pending_directories: list[_Directory] = []
        # The entries that may be ignored. They are tested together, in one git process.
        self._candidates: dict[IgnoreMatcher, list[tuple[_Directory, os.DirEntry[str]]]] = {}

    def walk(self) -> FileList:
        """Walk the tree without recursion, and return the sorted file list."""
        matcher = self._create_matcher(self._root) if self._scope == "bundle" else None
        self._pending_directories.append(_Directory("", self._root, matcher))
        while self._pending_directories or self._candidates:
            if self._pending_directories:
                self._visit_directory(self._pending_directories.pop())
            else:
                self._visit_candidates(*self._candidates.popitem())
        result = self._file_list
        for paths in (result.concepts, result.reserved, result.assets, result.directories, result.nested_roots):
            paths.sort()
        return result

    def _create_matcher(self, directory: str) -> IgnoreMatcher | None:
        """Record the state of the matcher's inputs, and then create it, so that no change in between is missed."""
        if self._track_ignore_inputs:
            # `git init` may turn any of these into a work tree.
            plain_ancestors = filterfalse(is_work_tree, iter_ancestors(directory))
            self._record_ignore_inputs(os.path.join(ancestor, ".git") for ancestor in plain_ancestors)
            self._record_ignore_inputs(get_inherited_ignore_files(directory))
            work_tree = find_work_tree(directory)
            if work_tree is not None:
                with suppress(GitNotFoundError):
                    self._record_ignore_inputs(list_repository_inputs(work_tree))
        return create_matcher(directory)

    def _record_ignore_inputs(self, files: Iterable[str]) -> None:
        for file in files:
            self._file_list.ignore_inputs.setdefault(file, get_file_state(file))

    def _visit_directory(self, directory: _Directory) -> None:
        """Record `directory` and its entries, unless it is a nested bundle or cannot be read."""
        path = directory.prefix[:-1]
        if directory.prefix.count("/") > MAX_DIRECTORY_DEPTH:
            self._add_error(path, "file-unreadable", MAX_DEPTH_MESSAGE)
            return
        try:
            with os.scandir(directory.real_path) as iterator:
                entries = {entry.name: entry for entry in iterator}
        except OSError as error:
            self._add_error(path or ".", "file-unreadable", f"the directory cannot be read: {describe_error(error)}")
            return
        if path:
            if may_be_bundle_root(entries) and has_root_marker(directory.real_path) and self._should_stop_at(path):
                self._file_list.nested_roots.append(path)
                return
            self._file_list.directories.append(path)
        if self._scope == "bundle":
            directory = directory._replace(matcher=self._select_matcher(directory, entries))
            self._file_list.has_ignore_rules |= directory.matcher is not None
            if isinstance(directory.matcher, LibraryMatcher) and not self._check_ignore_files(directory, entries):
                return
        self._visit_entries(directory, entries)

    def _select_matcher(self, directory: _Directory, entries: dict[str, os.DirEntry[str]]) -> IgnoreMatcher | None:
        """Return the matcher for `entries`: that of the parent, unless a repository or a first .gitignore is here."""
        if directory.prefix and ".git" in entries:
            if is_work_tree(directory.real_path):
                return self._create_matcher(directory.real_path)
            # `git init` or `git clone` may still be running.
            self._record_ignore_inputs([os.path.join(directory.real_path, ".git")])
        if directory.matcher is None and IGNORE_FILE in entries:
            return LibraryMatcher(directory.real_path)
        return directory.matcher

    def _check_ignore_files(self, directory: _Directory, entries: dict[str, os.DirEntry[str]]) -> bool:
        """Return whether the library can read the ignore files that first apply in `directory`. Record it if not."""
        files = [os.path.join(directory.real_path, IGNORE_FILE)] if IGNORE_FILE in entries else []
        assert isinstance(directory.matcher, LibraryMatcher)
        if directory.matcher.inherit_rules and (not directory.prefix or ".git" in entries):
            files += get_inherited_ignore_files(directory.real_path)
        for file in files:
            message = diagnose_ignore_file(file)
            if message:
                self._add_error(get_relative_path(file, self._root), IGNORE_UNREADABLE_RULE, message)
                self._file_list.blocked_directories[directory.prefix] = self._file_list.errors[-1]
                return False
        return True

    def _visit_entries(self, directory: _Directory, entries: dict[str, os.DirEntry[str]]) -> None:
        """Record the `entries` of `directory`, and defer those that may be ignored."""
        prefix, real_path, matcher = directory
        candidate_names = matcher.select_candidates(real_path, entries) if matcher else ()
        for name, entry in entries.items():
            path = prefix + name
            if name[0] == "." and (self._scope != "everything" or name == ".git"):
                self._file_list.skipped.append((path, "hidden"))
            elif self._is_excluded and self._is_excluded(path + "/" if _is_directory(entry) else path):
                self._file_list.skipped.append((path, "excluded"))
            elif matcher and name in candidate_names:
                self._candidates.setdefault(matcher, []).append((directory, entry))
            elif _is_plain_file(entry):
                self._file_list.add_file(path)
            else:
                self._visit_entry(directory, entry)

    def _visit_candidates(self, matcher: IgnoreMatcher, candidates: list[tuple[_Directory, os.DirEntry[str]]]) -> None:
        ignored_files = matcher.find_ignored([entry.path for _, entry in candidates])
        for directory, entry in candidates:
            if entry.path in ignored_files:
                self._file_list.skipped.append((directory.prefix + entry.name, "ignored"))
            elif _is_plain_file(entry):
                self._file_list.add_file(directory.prefix + entry.name)
            else:
                self._visit_entry(directory, entry)

    def _visit_entry(self, directory: _Directory, entry: os.DirEntry[str]) -> None:
        """Record an entry that is not hidden, excluded or ignored, or queue it if it is a directory."""
        name = entry.name
        path = directory.prefix + name
        is_directory = _is_directory(entry)
        if not name.isascii() and sanitize_file_name(path) != path:
            # No lint rule reports such an asset, but a conversion must report that it was not copied.
            rule = "file-unreadable" if is_directory or name.endswith(".md") else "asset-unreadable"
            self._add_error(
                sanitize_file_name(path), rule, "the name is not UTF-8, so nothing can link to it; rename it"
            )
        elif entry.is_symlink() and not self._visit_symlink(path, directory.real_path):
            return
        elif not is_directory:
            self._file_list.add_file(path)
        elif entry.is_symlink():
            self._queue_symlinked_directory(path, os.path.realpath(entry.path), directory.matcher)
        else:
            self._pending_directories.append(_Directory(path + "/", entry.path, directory.matcher))

    def _queue_symlinked_directory(self, path: str, target: str, parent_matcher: IgnoreMatcher | None) -> None:
        """Queue the hidden directory `target` under `path`. The rules for its real path decide what is ignored."""
        matcher = self._create_matcher(target) if parent_matcher else None
        self._pending_directories.append(_Directory(path + "/", target, matcher))

    def _visit_symlink(self, path: str, directory: str) -> bool:
        """Record the symlink `path` in `directory`, and return whether to follow it."""
        target = os.path.realpath(os.path.join(self._root, path))
        if not is_inside(target, self._root):
            if self._scope == "everything" and os.path.isfile(target):
                return True
            problem = "leaves the bundle"
        elif not os.path.exists(target):
            problem = "loops or has no target"
        elif is_inside(os.path.realpath(directory), target):
            problem = "loops back to a directory above it"
        else:
            target_path = get_relative_path(target, self._root)
            followed_targets = self._file_list.followed_targets
            if is_hidden(target_path) and self._scope != "everything" and target_path not in followed_targets:
                followed_targets.add(target_path)
                if self._scope == "bundle" and find_ignored(self._root, [target]):
                    self._file_list.skipped.append((path, "ignored"))
                    return False
                return True
            self._file_list.symlink_targets[path] = target_path
            return False
        self._add_error(path, "symlink-unfollowed", f"this symlink {problem}, so it is not read")
        return False

    def _add_error(self, path: str, rule: str, message: str) -> None:
        self._file_list.errors.append((path, ReadFault(rule, message)))


def _is_plain_file(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a regular file with an ASCII name, which needs no further test."""
    return entry.name.isascii() and entry.is_file(follow_symlinks=False)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a directory or a symlink to one. `DirEntry.is_dir` raises for a symlink loop."""
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
