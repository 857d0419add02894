"""Selects what decides whether the files under a directory are ignored.

In a work tree that is git (`git_files`). Outside one, in a directory that is ignored as a whole, and if git is not
installed, ripgrep's directory walker (`rignore`) reads the ignore files.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

lazy import rignore

from mif.messages import sanitize_file_name
from mif.syntax.errors import ReadFault
from mif.system.files import read_raw
from mif.system.git import GitNotFoundError
from mif.system.git_files import IGNORE_FILE, GitMatcher, find_work_tree
from mif.system.paths import find_git_root, iter_ancestors

_GIT_EXCLUDE_FILE = os.path.join(".git", "info", "exclude")
_POSIX_CHARACTER_CLASS = rb"(?m)^[^#\n].*\[:[a-z]+:\]|^\[\[:"

type IgnoreMatcher = GitMatcher | LibraryMatcher


class LibraryMatcher:
    """Matches the existing files under `root` against its .gitignore files.

    `inherit_rules` also applies the ignore files above `root` in its work tree, and the user's global one. Hidden files
    count as ignored unless `include_hidden` is set.
    """

    def __init__(self, root: str, *, inherit_rules: bool = False, include_hidden: bool = False) -> None:
        self._root = root
        self.inherit_rules = inherit_rules
        self._include_hidden = include_hidden

    def select_candidates(self, directory: str, names: Iterable[str]) -> set[str]:
        """Return those of `names` in `directory` that may be ignored."""
        prefix = os.path.join(directory, "")
        visible_files = self._visible_files
        return {name for name in names if prefix + name not in visible_files}

    def find_ignored(self, files: Collection[str]) -> set[str]:
        """Return those of `files` that are ignored. The library cannot match a name that is not UTF-8."""
        return {file for file in files if file not in self._visible_files and sanitize_file_name(file) == file}

    def is_root_ignored(self) -> bool:
        """Return whether an inherited rule covers the root as a whole."""
        root = self._root
        if not self.inherit_rules or find_git_root(root) == root or self._visible_files - {root}:
            return False
        return root not in self._run_walker(os.path.dirname(root), max_depth=1)

    @cached_property
    def _visible_files(self) -> set[str]:
        return set(self._run_walker(self._root))

    def _run_walker(self, directory: str, **options: Any) -> Iterator[str]:
        """Yield the paths that `rignore` finds under `directory`, skipping errors."""
        walker = rignore.walk(
            directory,  # type: ignore[arg-type]
            ignore_hidden=not self._include_hidden,
            read_ignore_files=False,
            read_parents_ignores=self.inherit_rules,
            read_global_git_ignore=self.inherit_rules,
            require_git=self.inherit_rules,
            **options,
        )
        while True:
            try:
                yield str(next(walker))
            except StopIteration:
                return
            except OSError, ValueError:
                continue  # `walk_bundle` reports unreadable directories and names that are not UTF-8.


def create_matcher(root: str) -> IgnoreMatcher | None:
    """Return the matcher for the files under `root`, or None if only the .gitignore files among them apply.

    A directory that the user names is read even if it is ignored as a whole, so the rules above it do not apply then.
    Raises `GitError` if git refuses the repository.
    """
    matcher: IgnoreMatcher | None = None
    work_tree = find_work_tree(root)
    if work_tree is not None:
        try:
            matcher = GitMatcher(work_tree, root)
            matcher.load_index()
        except GitNotFoundError:
            matcher = None
    if matcher is None and find_git_root(root) is not None:
        matcher = LibraryMatcher(root, inherit_rules=True)
    return None if matcher is None or matcher.is_root_ignored() else matcher


def get_inherited_ignore_files(root: str) -> list[str]:
    """Return the ignore files above `root` that may apply to it. There are none outside a git work tree."""
    git_root = find_git_root(root)
    if git_root is None:
        return []
    _, *ancestors = iter_ancestors(root)
    gitignore_files = [os.path.join(ancestor, IGNORE_FILE) for ancestor in ancestors]
    return [*gitignore_files, os.path.join(git_root, _GIT_EXCLUDE_FILE)]


def diagnose_ignore_file(file: str) -> str | None:
    """Return an error message if the library would misread `file` and list files that git ignores, or else None."""
    content = read_raw(file)
    if isinstance(content, ReadFault):
        problem = str(content) if os.path.isfile(file) else None
    elif content.decode(errors="replace").encode() != content or b"\0" in content:
        problem = "it is not UTF-8; save it as UTF-8"
    elif re.search(_POSIX_CHARACTER_CLASS, content):
        problem = "it has a named class such as `[[:digit:]]`; write `[0-9]`"
    else:
        problem = None
    return problem and f"the ignore rules cannot be read: {problem}"
