"""Detects whether a bundle writes the base-type roots of its namespaces as `_semantic` or as `semantic`."""

from collections import Counter

from mif.model.namespaces import choose_root_prefix
from mif.workspace.file_tree import FileTree

_SAMPLE_SIZE = 32


def detect_root_prefix(tree: FileTree) -> str:
    """Return the result of `choose_root_prefix` for an evenly spaced sample of the concepts in `tree`."""
    paths = tree.file_list.concepts
    sample_size = min(len(paths), _SAMPLE_SIZE)
    sample = (tree.read_concept(paths[index * len(paths) // sample_size]) for index in range(sample_size))
    return choose_root_prefix(Counter(str(concept.data.get("namespace")) for concept in sample))
