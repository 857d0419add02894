"""Infers the namespace of a new concept from the concepts near it."""

import os
import re
from collections import Counter
from functools import cache, partial
from itertools import filterfalse, islice

from mif.model.concept import Concept
from mif.model.namespaces import get_root_type
from mif.model.privacy import (
    LOCAL_PREFIX,
    derive_local_namespace,
    has_local_directory,
    is_local_concept,
    is_local_namespace,
)
from mif.model.vocabulary import RESERVED_FILES
from mif.workspace.file_tree import FileTree
from mif.workspace.local_directories import has_local_siblings, is_root_in_local_directory
from mif.workspace.session import Workspace

# A sample of this size is enough to find the most common namespace of a directory.
_MAX_SIBLING_COUNT = 32
_NAMESPACE_PATTERN = re.compile(r"[\w-]+(?:/[\w-]+)*", re.ASCII)


def infer_namespace(tree: FileTree, directory: str, concept_type: str) -> str | None:
    """Return the most common namespace in `directory`, with the type prefix of `concept_type`, or None.

    The local namespaces count as one and win a tie, so that a new concept is private in case of doubt. If `directory`
    has no concept, the result is local where the nearest concepts above it are.
    """
    read_siblings = cache(partial(_read_siblings, tree))

    def count_concepts(other_directory: str) -> tuple[int, int]:
        siblings = read_siblings(other_directory)
        local_count = sum(map(is_local_concept, siblings))
        return local_count, len(siblings) - local_count

    if not read_siblings(directory):
        return derive_local_namespace(directory) if has_local_siblings(directory, count_concepts) else None
    local_counts = Counter[str]()
    other_counts = Counter[str]()
    for sibling in read_siblings(directory):
        namespace = sibling.data.get("namespace")
        if type(namespace) is str and _NAMESPACE_PATTERN.fullmatch(namespace):
            root_type = get_root_type(namespace)
            if root_type:
                namespace = namespace.replace(root_type, concept_type, 1)
            counts = local_counts if is_local_namespace(namespace) else other_counts
            counts[namespace] += 1
        elif is_local_concept(sibling):
            local_counts[LOCAL_PREFIX] += 1
    counts = local_counts if local_counts.total() >= max(other_counts.values(), default=0) else other_counts
    return max(counts, key=counts.__getitem__, default=None)


def is_local_location(workspace: Workspace, directory: str, *, check_siblings: bool) -> bool:
    """Return whether a new concept in `directory`, a path below the base directory, would be local.

    Its siblings count only with `check_siblings`, as they do not for a concept whose namespace is specified.
    """
    base_directory = os.path.realpath(workspace.base_directory)
    if has_local_directory(directory) or is_root_in_local_directory(base_directory, base_directory):
        return True
    tree = workspace.open_bundle(base_directory)
    prefix = "" if directory == "." else directory + "/"
    return check_siblings and is_local_namespace(infer_namespace(tree, prefix, "semantic"))


def _read_siblings(tree: FileTree, directory: str) -> list[Concept]:
    """Return a sample of the concepts directly in `directory`, which need not exist."""
    try:
        with os.scandir(tree.get_absolute_path(directory)) as entries:
            names = (entry.name for entry in entries if entry.name.endswith(".md") and not entry.name.startswith("."))
            paths = (directory + name for name in names if name not in RESERVED_FILES)
            sibling_paths = sorted(islice(filterfalse(tree.is_excluded, paths), _MAX_SIBLING_COUNT))
    except OSError:
        return []
    return list(map(tree.read_concept, sibling_paths))
