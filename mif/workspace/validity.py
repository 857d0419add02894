"""Reads the validity of an indexed concept, also where an invalid value leaves its metadata without a timeline."""

from mif.model.metadata import FileMetadata
from mif.model.temporal import Timeline
from mif.model.validity import has_temporal_error, resolve_validity
from mif.workspace.file_tree import FileTree


def read_validity(tree: FileTree, metadata: FileMetadata) -> tuple[Timeline | None, list[str]]:
    """Return the result of `resolve_validity` with the namespace's default TTL. Only an invalid file is read again."""
    if not has_temporal_error(metadata):
        return metadata.timeline, []
    timeline, errors = resolve_validity(tree.read_concept(metadata.path), metadata)
    return timeline and tree.namespaces.apply_default_ttl(timeline), errors
