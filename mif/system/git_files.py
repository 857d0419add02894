"""Asks git which files it tracks and ignores. Git's configuration is never interpreted here.

A parameter named `file` or `directory` is an absolute path without symlinks in its parent directories.
"""

import os
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from unicodedata import normalize

from mif.system.git import run_git, split_fields
from mif.system.paths import find_git_root

IGNORE_FILE = ".gitignore"
# `git check-ignore` and `git config --get` exit with 1 if nothing matches.
_MATCH_EXIT_CODES = (0, 1)


class GitMatcher:
    """Determines which files git ignores under `root`, a directory in `work_tree`. Methods raise `GitError`.

    A file is ignored if it matches an ignore rule and is not tracked. Testing only the untracked files with
    `git check-ignore` is about five times faster than `git ls-files --others`, which reads every directory again.
    """

    def __init__(self, work_tree: str, root: str) -> None:
        self.work_tree = work_tree
        self._root = root
        self._prefix_length = len(os.path.join(work_tree, ""))

    def load_index(self) -> None:
        """Read the tracked paths now. Otherwise they are read only once a file matches a rule."""
        _ = self._tracked_paths

    def select_candidates(self, directory: str, names: Iterable[str]) -> set[str]:
        """Return those of `names` in `directory` that may be ignored, because they are not tracked."""
        prefix = self._get_git_path(os.path.join(directory, ""))
        tracked_paths = self._tracked_paths
        if not tracked_paths or (prefix and not self._is_tracked(prefix[:-1])):
            return set(names)
        names = [name for name in names if prefix + name not in tracked_paths]
        return {name for name in names if not self._is_tracked(_normalize_name(prefix + name))}

    def find_ignored(self, files: Collection[str], rules_directory: str | None = None) -> set[str]:
        """Return those of `files` that git ignores. A missing file counts as a directory if it ends in a separator.

        With `rules_directory`, the .gitignore files are read from that copy of the work tree.
        """
        # Without the "./", git would parse a leading colon as pathspec magic.
        stdin = "".join([f"./{file[self._prefix_length :]}\0" for file in files])
        stdin = _normalize_name(stdin.replace(os.sep, "/"))
        options = []
        if rules_directory is not None:
            options = ["--work-tree", rules_directory]
            excludes_file = _get_excludes_file(self.work_tree)
            if excludes_file:  # The setting may be relative to the work tree.
                options += ["-c", f"core.excludesFile={excludes_file}"]
        # Without `--no-index`, git scans the whole index for each path.
        output = run_git(
            self.work_tree,
            *options,
            *("check-ignore", "--no-index", "--stdin", "-z"),
            stdin=os.fsencode(stdin),
            success_codes=_MATCH_EXIT_CODES,
        )
        matched_paths = (path.removeprefix("./") for path in split_fields(output))
        ignored_paths = {path for path in matched_paths if not self._is_tracked(path.rstrip("/"))}
        return {file for file in files if self._get_git_path(file) in ignored_paths} if ignored_paths else set()

    def is_root_ignored(self) -> bool:
        """Return whether the root is ignored as a whole: it matches a rule, and has no tracked markdown file."""
        if self._root == self.work_tree or any(path.endswith(".md") for path in self._sorted_tracked_paths):
            return False
        path = "./" + self._get_git_path(self._root)
        output = run_git(self.work_tree, "check-ignore", "--no-index", "--", path, success_codes=_MATCH_EXIT_CODES)
        return bool(output)

    @cached_property
    def _sorted_tracked_paths(self) -> list[str]:
        pathspec = self._get_git_path(self._root) or "."
        output = run_git(self.work_tree, "--literal-pathspecs", "ls-files", "--cached", "-z", "--", pathspec)
        return sorted(split_fields(output))

    @cached_property
    def _tracked_paths(self) -> set[str]:
        return set(self._sorted_tracked_paths)

    def _is_tracked(self, path: str) -> bool:
        """Return whether `path` is a tracked file, a submodule, or a directory that contains one of them."""
        if path in self._tracked_paths:
            return True
        paths = self._sorted_tracked_paths
        index = bisect_left(paths, path + "/")
        return index < len(paths) and paths[index].startswith(path + "/")

    def _get_git_path(self, file: str) -> str:
        return _normalize_name(file[self._prefix_length :].replace(os.sep, "/"))


def is_work_tree(directory: str) -> bool:
    """Return whether `directory` is the top of a work tree. Git disregards an incomplete `.git` directory."""
    git_entry = os.path.join(directory, ".git")
    if not os.path.isdir(git_entry):
        return os.path.lexists(git_entry)
    is_complete = all(os.path.lexists(os.path.join(git_entry, name)) for name in ("HEAD", "objects"))
    return is_complete or not os.access(git_entry, os.X_OK)


def iter_work_trees(directory: str) -> Iterator[str]:
    """Yield the top of each work tree that contains `directory`, innermost first."""
    while git_root := find_git_root(directory):
        if is_work_tree(git_root):
            yield git_root
        directory = os.path.dirname(git_root)
        if directory == git_root:
            return


def find_work_tree(directory: str) -> str | None:
    """Return the top of the innermost work tree that contains `directory`, or None."""
    return next(iter_work_trees(directory), None)


def list_repository_inputs(work_tree: str) -> list[str]:
    """Return the files, other than .gitignore files, on which git's answers depend. They need not exist."""
    names = ("index", "HEAD", "info/exclude", "config", "config.worktree")
    output = run_git(work_tree, "rev-parse", *(argument for name in names for argument in ("--git-path", name)))
    files = os.fsdecode(output).splitlines()
    origins = split_fields(run_git(work_tree, "config", "--list", "--name-only", "--show-origin", "-z"))[::2]
    files += [origin.removeprefix("file:") for origin in origins if origin.startswith("file:")]
    # Git does not report the default locations of files that are missing or empty.
    home_directory = os.path.expanduser("~")
    xdg_directory = os.environ.get("XDG_CONFIG_HOME") or os.path.join(home_directory, ".config")
    files += [
        _get_excludes_file(work_tree) or os.path.join(xdg_directory, "git", "ignore"),
        os.environ.get("GIT_CONFIG_GLOBAL") or os.path.join(home_directory, ".gitconfig"),
        os.path.join(xdg_directory, "git", "config"),
    ]
    return [os.path.join(work_tree, file) for file in dict.fromkeys(files)]


def list_sparse_paths(work_tree: str) -> list[str]:
    """Return the tracked paths that a sparse checkout of `work_tree`, or of a submodule, has left out."""
    entries = split_fields(run_git(work_tree, "ls-files", "--cached", "--recurse-submodules", "-t", "-z"))
    paths = (entry.removeprefix("S ") for entry in entries if entry.startswith("S "))
    return [path for path in paths if not os.path.lexists(os.path.join(work_tree, path))]


def list_missing_submodules(work_tree: str) -> dict[str, str]:
    """Map the name of each submodule of `work_tree` that is not checked out to its path.

    One for which `submodule.NAME.active` is false is omitted.
    """
    if not os.path.isfile(os.path.join(work_tree, ".gitmodules")):
        return {}
    query = ("config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
    paths_by_name = {}
    for entry in split_fields(run_git(work_tree, *query, success_codes=(0, 1))):
        key, _, path = entry.partition("\n")
        name = key.removeprefix("submodule.").removesuffix(".path")
        directory = os.path.join(work_tree, path)
        if os.path.isdir(directory) and not os.listdir(directory):
            is_active = run_git(work_tree, "config", "--type=bool", "--default=true", f"submodule.{name}.active")
            if is_active.strip() == b"true":
                paths_by_name[name] = path
    return paths_by_name


def _get_excludes_file(work_tree: str) -> str | None:
    """Return the absolute path that `core.excludesFile` names, or None."""
    output = run_git(work_tree, "config", "--path", "-z", "--get", "core.excludesFile", success_codes=_MATCH_EXIT_CODES)
    file = os.fsdecode(output).removesuffix("\0")
    return os.path.join(work_tree, file) if file else None


def _normalize_name(path: str) -> str:
    """Return `path` as git stores it. On macOS, git converts the names that it reads from a directory to NFC."""
    return normalize("NFC", path) if sys.platform == "darwin" else path
