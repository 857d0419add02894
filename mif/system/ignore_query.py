"""Tests whether single files are ignored, without listing their bundle. The files need not exist.

All paths are absolute, without symlinks in their parent directories. A missing directory must end with a separator.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
lazy import shutil
lazy import tempfile

from mif.errors import MifError
from mif.system.git import GitNotFoundError
from mif.system.git_files import IGNORE_FILE, GitMatcher, find_work_tree, iter_work_trees
from mif.system.gitignore import LibraryMatcher, diagnose_ignore_file, get_inherited_ignore_files
from mif.system.paths import find_git_root, get_display_path, is_inside

# For more files than this, walking the real directory is faster than creating a placeholder for each.
_MAX_PLACEHOLDER_COUNT = 1000

# Maps the path of a .gitignore to the file whose rules to assume there, or to None to assume that it is missing.
type RuleOverrides = Mapping[str, str | None]


def find_ignored(root: str, files: Iterable[str], overrides: RuleOverrides | None = None) -> set[str]:
    """Return those of `files` that are ignored in the bundle at `root`, by the same rules as in `walk_bundle`.

    A file in a nested repository is also ignored if that repository is. Raises `MifError` if git refuses a repository
    or the library cannot read an ignore file.
    """

    @cache
    def get_nested_work_trees(directory: str) -> list[str]:
        return [tree for tree in iter_work_trees(directory) if tree != root and is_inside(tree, root)]

    # For each directory with its own rules: the paths to test, each with the `files` that share its result.
    queries: dict[str, dict[str, list[str]]] = {}
    for file in files:
        if file.rstrip(os.sep) == root or not is_inside(file, root):
            continue
        tested_path = file
        for directory in (*get_nested_work_trees(os.path.dirname(file.rstrip(os.sep))), root):
            queries.setdefault(directory, {}).setdefault(tested_path, []).append(file)
            tested_path = directory
    return {
        file
        for directory, files_by_tested_path in queries.items()
        for tested_path in _query_directory(directory, files_by_tested_path, overrides or {})
        for file in files_by_tested_path[tested_path]
    }


def is_directory_ignored(work_tree: str, directory: str) -> bool:
    """Return whether `directory` is ignored as a whole, by `work_tree` or by a repository between the two."""
    inner_work_tree = find_work_tree(directory)
    assert inner_work_tree
    try:
        is_ignored = GitMatcher(inner_work_tree, directory).is_root_ignored()
    except GitNotFoundError:
        return bool(find_ignored(work_tree, [directory]))
    return is_ignored or bool(find_ignored(work_tree, [inner_work_tree]))


def _query_directory(root: str, files: Collection[str], overrides: RuleOverrides) -> set[str]:
    """Return the ignored `files`, none of which is inside a repository nested in `root`."""
    work_tree = find_work_tree(root)
    if work_tree is not None:
        with suppress(GitNotFoundError):
            matcher = GitMatcher(work_tree, root)
            if overrides:
                with _copy_ignore_files(work_tree, _find_ignore_files(work_tree, files, overrides)) as rules_directory:
                    ignored_files = matcher.find_ignored(files, rules_directory)
            else:
                ignored_files = matcher.find_ignored(files)
            if ignored_files and matcher.is_root_ignored():
                return _query_library(root, None, files, overrides)
            return ignored_files
    return _query_library(root, find_git_root(root), files, overrides)


def _query_library(root: str, git_root: str | None, files: Collection[str], overrides: RuleOverrides) -> set[str]:
    """Return the ignored `files` according to the library. With `git_root`, the rules above `root` apply too.

    The library can only walk a directory, so it is given a temporary one with the ignore files and empty `files`.
    """
    base_directory = git_root or root
    sources = _find_ignore_files(base_directory, files, overrides)
    if git_root:
        sources |= {file: file for file in get_inherited_ignore_files(root) if os.path.isfile(file)}
    elif not sources:
        return set()
    for source in sources.values():
        message = diagnose_ignore_file(source)
        if message:
            raise MifError(f"{get_display_path(source)}: {message}")
    if len(files) > _MAX_PLACEHOLDER_COUNT and not (git_root or overrides) and all(map(os.path.lexists, files)):
        return LibraryMatcher(root, include_hidden=True).find_ignored(files)
    with _copy_ignore_files(base_directory, sources) as copy_directory:
        if git_root:
            os.makedirs(os.path.join(copy_directory, ".git"), exist_ok=True)
        placeholders = {file: _rebase_path(file, base_directory, copy_directory) for file in files}
        for file, placeholder in placeholders.items():
            _create_placeholder(file, placeholder)
        copy_root = _rebase_path(root, base_directory, copy_directory)
        matcher = LibraryMatcher(copy_root, inherit_rules=bool(git_root), include_hidden=True)
        if matcher.is_root_ignored():
            return _query_library(root, None, files, overrides)
        ignored_placeholders = matcher.find_ignored(placeholders.values())
    return {file for file, placeholder in placeholders.items() if placeholder in ignored_placeholders}


def _find_ignore_files(base_directory: str, files: Iterable[str], overrides: RuleOverrides) -> dict[str, str]:
    """Map each .gitignore between `base_directory` and `files` to the existing file that has its rules."""
    directories = {base_directory}
    for file in files:
        directory = os.path.dirname(file.rstrip(os.sep))
        while directory not in directories:
            directories.add(directory)
            directory = os.path.dirname(directory)
    ignore_files = (os.path.join(directory, IGNORE_FILE) for directory in directories)
    sources = {file: overrides.get(file, file) for file in ignore_files}
    return {file: source for file, source in sources.items() if source and os.path.isfile(source)}


@contextmanager
def _copy_ignore_files(base_directory: str, sources: Mapping[str, str]) -> Iterator[str]:
    """Yield a temporary copy of `base_directory` that contains only the ignore files in `sources`."""
    with tempfile.TemporaryDirectory(prefix="mif-") as temporary_directory:
        copy_directory = os.path.realpath(temporary_directory)
        for file, source in sources.items():
            copy = _rebase_path(file, base_directory, copy_directory)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copyfile(source, copy)
        yield copy_directory


def _rebase_path(file: str, old_base: str, new_base: str) -> str:
    return os.path.normpath(os.path.join(new_base, os.path.relpath(file, old_base)))


def _create_placeholder(file: str, placeholder: str) -> None:
    """Create `placeholder` as a directory if `file` is one, and otherwise as an empty file, unless it exists."""
    is_directory = file.endswith(os.sep) or (os.path.isdir(file) and not os.path.islink(file))
    os.makedirs(placeholder if is_directory else os.path.dirname(placeholder), exist_ok=True)
    if not os.path.lexists(placeholder):
        open(placeholder, "xb").close()
