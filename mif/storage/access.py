"""Guards that reject writes to the namespaces that a bundle declares read-only."""

from mif.edit.operations import EditError
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata
from mif.model.namespaces import get_namespace
from mif.workspace.file_tree import FileTree


def require_writable_namespace(tree: FileTree, namespace: object) -> None:
    """Raise `EditError` if `namespace`, an unvalidated frontmatter value, is read-only."""
    write_error = tree.namespaces.get_write_error(namespace)
    if write_error:
        raise EditError(write_error)


def require_writable_concepts(tree: FileTree, *versions: Concept) -> None:
    """Raise `EditError` if any of `versions`, a concept before and after a change, is in a read-only namespace."""
    for version in versions:
        require_writable_namespace(tree, get_namespace(version))


def is_read_only(tree: FileTree, metadata: FileMetadata) -> bool:
    """Return whether the file is in a read-only namespace. Reads the file only if `metadata` has no timeline."""
    if not tree.namespaces.has_write_restrictions:
        return False
    namespace = metadata.timeline.namespace if metadata.timeline else get_namespace(tree.read_concept(metadata.path))
    return bool(tree.namespaces.get_write_error(namespace))
