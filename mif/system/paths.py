"""Path helpers and glob matching.

A path inside a bundle is a string relative to the bundle root, with `/` as the separator on every platform.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from unicodedata import normalize

lazy from pathspec import GitIgnoreSpec

from mif.errors import UsageError
from mif.messages import format_code, sanitize_file_name

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
Strings = str | Sequence[str]


class GlobSet:
    """Patterns in .gitignore syntax, as used by `exclude` and per-path settings. Invalid ones raise `UsageError`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._spec = GitIgnoreSpec([], backend="simple")
        for pattern in patterns:
            try:
                self._spec += GitIgnoreSpec.from_lines([pattern.removeprefix("./")], backend="simple")
            except ValueError, re.error:
                raise UsageError(f"{format_code(pattern)} is not a valid glob") from None

    def matches(self, path: str) -> bool:
        """Return whether `path`, relative to the patterns' base directory, matches. A directory must end with `/`."""
        return self._spec.match_file(path)


def to_string_tuple(values: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    """Return `values` as a tuple of strings. A single string or path is one item, not a sequence of characters."""
    if isinstance(values, str | os.PathLike):
        return (os.fspath(values),)
    return tuple(os.fspath(value) for value in values)


def casefold_path(path: str) -> str:
    """Return `path` in NFC and case-folded, for case-insensitive comparison."""
    return (path if path.isascii() else normalize("NFC", path)).casefold()


def is_inside(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or is under it. The comparison is lexical."""
    return os.path.join(path, "").startswith(os.path.join(directory, ""))


def is_inside_resolved(path: PathLike, directory: PathLike) -> bool:
    """Return whether `path` is `directory` or is under it, after resolving symlinks."""
    return is_inside(os.path.realpath(path), os.path.realpath(directory))


def get_relative_path(path: PathLike, directory: str = os.curdir) -> str:
    """Return `path` relative to `directory`, with `/` as the separator."""
    try:
        return os.path.relpath(path, directory).replace(os.sep, "/")
    except ValueError:  # On Windows, there is no relative path to another drive.
        return os.path.abspath(path).replace(os.sep, "/")


def get_display_path(file: PathLike, base: str = os.curdir) -> str:
    """Return `file` relative to `base`, sanitized for output."""
    return sanitize_file_name(get_relative_path(file, base))


def is_hidden(path: str) -> bool:
    """Return whether any component of the relative `path` starts with a dot."""
    return path != "." and "/." in "/" + path


def iter_ancestors(directory: str) -> Iterator[str]:
    """Yield `directory` and its ancestors, up to the root of the git work tree or of the file system."""
    while True:
        yield directory
        parent = os.path.dirname(directory)
        if parent == directory or _is_git_root(directory):
            return
        directory = parent


def find_git_root(directory: str) -> str | None:
    """Return the root of the git work tree that contains `directory`, or None."""
    *_, last_ancestor = iter_ancestors(directory)
    return last_ancestor if _is_git_root(last_ancestor) else None


def contains_sorted(sorted_paths: Sequence[str], path: str, end: int | None = None) -> bool:
    """Return whether `path` is in `sorted_paths[:end]`, by binary search. Later items need not be sorted."""
    index = bisect_left(sorted_paths, path, hi=end)
    return index < (len(sorted_paths) if end is None else end) and sorted_paths[index] == path


def _is_git_root(directory: str) -> bool:
    return os.path.lexists(os.path.join(directory, ".git"))
