"""Finds the bundles and the other markdown files that may refer to a bundle, or that it may refer to.

They are those in the git work tree and in the linked bundles. Outside git, they are those under the outermost
directory that the command named or that is marked as a root, and the bundles under the working directory that are no
deeper than the bundle itself. The search includes hidden and git-ignored directories, and parses no markdown.
"""

import os
from collections.abc import Sequence

from msgspec import Struct, field

from mif.messages import describe_error
from mif.model.vocabulary import is_markdown_file
from mif.system.files import read_raw
from mif.system.paths import find_git_root, get_relative_path, is_inside
from mif.system.roots import has_root_marker, iter_bundle_roots, may_be_bundle_root
from mif.system.walk import MAX_DIRECTORY_DEPTH
from mif.workspace.linked_bundles import list_linked_directories
from mif.workspace.session import Selection

_DEPENDENCY_DIRECTORIES = ("node_modules", "site-packages")
# These files mark a Python virtual environment, a conda environment and a cache directory.
_DEPENDENCY_MARKERS = frozenset(("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"))


class Neighborhood(Struct):
    """The result of a search. All paths are absolute and real."""

    # The roots of the bundles that the search started from, the marked roots, and the roots of the linked bundles.
    roots: set[str] = field(default_factory=set)
    # Those of `roots` that were reached only through `linked_bundles`.
    linked_roots: set[str] = field(default_factory=set)
    # For each searched directory that is not one of `roots`, its markdown files that are in no bundle.
    loose_files: dict[str, list[str]] = field(default_factory=dict)
    # The error message for each directory outside the bundles that cannot be listed.
    errors: dict[str, str] = field(default_factory=dict)


class NeighborhoodQuery(Struct, frozen=True):
    """The inputs of a search.

    `named_roots` are the roots of the directories that the command named. With `is_confined`, `base_directory` counts
    as named, and no linked bundle outside it is read.
    """

    roots: tuple[str, ...]
    named_roots: tuple[str, ...]
    base_directory: str
    is_confined: bool = False

    @classmethod
    def from_selections(cls, selections: Sequence[Selection], *, is_confined: bool = False) -> NeighborhoodQuery:
        """Return the query for the bundles of `selections`, which must not be empty."""
        # The directory of a standalone file counts as its bundle, unless it is too large to search.
        searched = [
            selection
            for selection in selections
            if not (selection.bundle.is_standalone and _is_home_or_above(selection.bundle.root))
        ]
        return cls(
            roots=tuple(selection.bundle.root for selection in searched),
            named_roots=tuple(selection.named_root for selection in searched),
            base_directory=selections[0].base_directory,
            is_confined=is_confined,
        )


def find_neighborhood(query: NeighborhoodQuery) -> Neighborhood:
    """Search the directories around `query.roots`. The time is linear in the number of their entries."""
    base_directory = os.path.realpath(query.base_directory)
    neighborhood = Neighborhood(roots=set(query.roots))
    top_directories = set()
    sibling_searches = set()
    for root in {*query.named_roots, *query.roots}:
        git_root = find_git_root(root)
        if git_root is not None and (git_root == root or not _is_home_or_above(git_root)):
            top_directories.add(git_root)
            continue
        outermost_root = [root, *iter_bundle_roots(root)][-1]
        top_directories.add(outermost_root)
        if query.is_confined:
            top_directories.add(base_directory)
        elif outermost_root != base_directory and is_inside(outermost_root, base_directory):
            start = os.path.dirname(outermost_root) if _is_home_or_above(base_directory) else base_directory
            sibling_searches.add((start, get_relative_path(outermost_root, start).count("/") + 1))

    for start, max_depth in sibling_searches:
        siblings = Neighborhood()
        _search_directory(start, siblings, set(), max_depth)
        top_directories |= siblings.roots
    visited_directories: set[str] = set()
    for directory in sorted(top_directories):
        _search_directory(directory, neighborhood, visited_directories)

    # A supersession chain may pass through the bundles that a linked bundle links to.
    declaring_roots = list(dict.fromkeys(query.roots))
    for declaring_root in declaring_roots:
        for root in list_linked_directories(declaring_root):
            if root in declaring_roots or (query.is_confined and not is_inside(root, base_directory)):
                continue
            declaring_roots.append(root)
            known_roots = set(neighborhood.roots)
            neighborhood.roots.add(root)
            if root not in visited_directories:
                _search_directory(root, neighborhood, visited_directories)
                neighborhood.linked_roots |= neighborhood.roots - known_roots
    return neighborhood


def _search_directory(
    top_directory: str, neighborhood: Neighborhood, visited_directories: set[str], max_depth: int = MAX_DIRECTORY_DEPTH
) -> None:
    """Add the bundles and the loose files under `top_directory` to `neighborhood`. Symlinks are not followed."""
    # Each item has a directory, its depth, and whether its parent is in a bundle.
    pending = [(top_directory, 0, False)]
    while pending:
        directory, depth, is_in_bundle = pending.pop()
        if directory in visited_directories:
            continue
        is_in_bundle = is_in_bundle or directory in neighborhood.roots
        try:
            with os.scandir(directory) as iterator:
                entries = {entry.name: entry for entry in iterator}
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError as error:
            if not is_in_bundle:
                neighborhood.errors[directory] = f"the directory cannot be read: {describe_error(error)}"
            continue
        if depth and directory not in neighborhood.roots and _is_foreign_directory(directory, entries):
            continue
        visited_directories.add(directory)
        if may_be_bundle_root(entries) and has_root_marker(directory):
            neighborhood.roots.add(directory)
            is_in_bundle = True
        subdirectories = [
            entry.path for name, entry in entries.items() if name != ".git" and entry.is_dir(follow_symlinks=False)
        ]
        if depth < max_depth:
            pending += [(subdirectory, depth + 1, is_in_bundle) for subdirectory in subdirectories]
        if not is_in_bundle:
            files = (entry.path for name, entry in entries.items() if is_markdown_file(name))
            neighborhood.loose_files.setdefault(top_directory, []).extend(filter(os.path.isfile, files))


def _is_foreign_directory(directory: str, entries: dict[str, os.DirEntry[str]]) -> bool:
    """Return whether `directory` holds installed dependencies, a cache, or another checkout from `git worktree`."""
    if os.path.basename(directory) in _DEPENDENCY_DIRECTORIES or not _DEPENDENCY_MARKERS.isdisjoint(entries):
        return True
    git_file = read_raw(entries[".git"].path) if ".git" in entries else None
    if not isinstance(git_file, bytes):
        return False
    git_directory = os.fsdecode(git_file).removeprefix("gitdir:").strip()
    return os.path.exists(os.path.join(directory, git_directory, "commondir"))  # A submodule has no such file.


def _is_home_or_above(directory: str) -> bool:
    """Return whether `directory` contains the home directory, which is too large to search."""
    return is_inside(os.path.realpath(os.path.expanduser("~")), directory)
