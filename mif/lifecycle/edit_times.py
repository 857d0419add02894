"""Finds when the bodies of GC candidates were last edited according to git, for the `edited` hold."""

from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct, field

from mif.model.datetimes import SECONDS_PER_DAY
from mif.model.metadata import FileMetadata
from mif.system.cache import CacheOption
from mif.system.paths import find_git_root
from mif.workspace.archive import Archive, ArchiveError
from mif.workspace.index import BundleIndex
lazy from mif.system.history.pages import load_history
lazy from mif.workspace.history import read_page_contents

# A commit from a machine whose clock is ahead still counts as an edit.
_CLOCK_SKEW_SECONDS = SECONDS_PER_DAY


class EditTimes(Struct):
    """The latest time at which each concept was edited (`known`), or may have been (`upper_bounds`).

    `note` explains why history is missing, and how to get it.
    """

    known: dict[str, float] = field(default_factory=dict)
    upper_bounds: dict[str, float] = field(default_factory=dict)
    note: str | None = None


def load_edit_times(index: BundleIndex, paths: Collection[str], wall_time: float, cache: CacheOption) -> EditTimes:
    """Return the times of the last revisions of `paths`. Git is not run if `paths` is empty.

    The commit that adds a concept is not an edit, and neither is recorded use, which changes only frontmatter.
    """
    tree = index.tree
    if not paths or find_git_root(tree.root) is None:
        return EditTimes()
    archive = Archive(tree)
    editable_paths = (path for path in paths if not _is_unedited_summary(archive, index.metadata[path]))
    contents = read_page_contents(tree, editable_paths)
    history = load_history(tree.root, cache)
    pages = history.get_pages(contents, wall_time + _CLOCK_SKEW_SECONDS)
    if history.state == "failed":
        return EditTimes(upper_bounds=dict.fromkeys(contents, wall_time), note=history.note)
    return EditTimes(
        known={path: page.last_revision for path, page in pages.items() if page.last_revision is not None},
        upper_bounds={path: page.cutoff.time for path, page in pages.items() if page.cutoff},
        note=history.note,
    )


def _is_unedited_summary(archive: Archive, metadata: FileMetadata) -> bool:
    """Return whether the last change to the concept's body was made by `mif compress`, which is not an edit."""
    if metadata.original_name:
        with suppress(ArchiveError):
            return not archive.was_edited(metadata)
    return False
