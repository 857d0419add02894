"""Resolves the ids of a bundle at a git revision in its linked bundles at the same revision."""

from functools import cache

from mif.system.git_snapshot import Repository, Snapshot
from mif.system.paths import is_inside
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.linked_concepts import LinkedConceptResolver
from mif.workspace.snapshot_bundle import SnapshotBundle, read_snapshot_files


def build_snapshot_resolver(
    bundle: SnapshotBundle,
    repository: Repository,
    snapshot: Snapshot,
    boundary: str | None,
    *,
    is_pending: bool = False,
) -> LinkedConceptResolver:
    """Return the resolver for `bundle`. A linked bundle that has no file in `snapshot` is read from the disk."""

    @cache
    def open_linked_bundle(root: str) -> OpenBundle:
        if is_inside(root, repository.root):
            files = read_snapshot_files(repository, snapshot, root, is_pending=is_pending)
            if files.paths:
                return SnapshotBundle(root, files, FileFilter())
        return OpenBundle(root, {}, FileFilter())

    return LinkedConceptResolver(bundle, open_linked_bundle, boundary)
