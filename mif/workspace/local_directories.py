"""Decides whether a concept that gets its namespace from its directory must be local.

It must be if a directory above it is named `_local…`, or if its nearest siblings are local.
"""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache

from mif.model.privacy import has_local_directory
from mif.model.targets import get_directory_prefix
from mif.system.paths import find_git_root, get_relative_path, is_inside

# Returns the numbers of local and of other concepts directly in a directory, which ends with `/` or is empty.
type ConceptCounter = Callable[[str], tuple[int, int]]


def is_root_in_local_directory(root: str, base_directory: str) -> bool:
    """Return whether `root`, or a directory above it, is named `_local…`.

    Only the directories below the top of the git work tree count or, outside git, `root` and those from
    `base_directory` down. The names of the others are not part of the project.
    """
    base_directory = os.path.realpath(base_directory)
    top_directory = find_git_root(root)
    if top_directory is None:
        top_directory = os.path.dirname(base_directory if is_inside(root, base_directory) else root)
    return has_local_directory(get_relative_path(root, top_directory))


def has_local_siblings(directory: str, count_concepts: ConceptCounter) -> bool:
    """Return whether a further concept in `directory` would have local siblings.

    That takes at least half of the concepts in the nearest directory that has any, and more than half at the root,
    where one private note beside a public one says nothing about the rest of the bundle.
    """
    while True:
        local_count, other_count = count_concepts(directory)
        if not directory:
            return local_count > other_count
        if local_count or other_count:
            return local_count >= other_count
        directory = get_directory_prefix(directory[:-1])


def find_implicitly_local_paths(
    paths: Iterable[str], local_paths: Collection[str], undeclared_paths: Collection[str]
) -> set[str]:
    """Return those of `paths`, the concepts of a conversion or an import, that become local by their location.

    `local_paths` are local already. Siblings decide only for `undeclared_paths`, which have no namespace.
    """
    paths = list(paths)
    result = {path for path in paths if has_local_directory(get_directory_prefix(path))}
    if not local_paths:
        return result
    total_counts = Counter(map(get_directory_prefix, paths))
    local_counts = Counter(map(get_directory_prefix, local_paths))
    undeclared_counts = Counter(get_directory_prefix(path) for path in undeclared_paths if path not in local_paths)

    @cache
    def is_local_directory(directory: str) -> bool:
        def count_siblings(other: str) -> tuple[int, int]:
            other_count = total_counts[other] - local_counts[other]
            if other != directory or not directory:
                return local_counts[other], other_count
            # A concept is not its own sibling, and a directory in which none has a namespace follows its parent.
            has_namespace = total_counts[other] > undeclared_counts[other]
            return (local_counts[other], other_count - 1) if has_namespace else (0, 0)

        return has_local_siblings(directory, count_siblings)

    result.update(path for path in undeclared_paths if is_local_directory(get_directory_prefix(path)))
    return result.difference(local_paths)
