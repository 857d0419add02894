"""The `merge-driver` command, which git runs for each file that both sides of a merge have changed."""

import os
import posixpath
import sys
from contextlib import suppress

from msgspec import Struct, field

from mif.config import Config, parse_config
from mif.edit.operations import EditError
from mif.errors import UsageError
from mif.model.concept import Concept
from mif.model.vocabulary import is_markdown_file
from mif.sharing.concepts import ConceptMerger
from mif.sharing.text import MergedText, Versions, merge_text
from mif.storage import atomic
from mif.storage.restore_log import RESTORE_LOG_PATH, merge_restore_logs
from mif.syntax.errors import ReadFault
from mif.system.files import read_bytes, read_raw
from mif.system.paths import PathLike
from mif.system.roots import CONFIG_FILE, find_bundle_root
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace

# Without PATH, the content alone decides how it is merged.
_DEFAULT_FILE_NAME = "concept.md"


class MergeReport(Struct, rename="camel"):
    """The result of merging the file `path`. If `has_conflict`, the result has conflict markers or is binary."""

    path: str
    has_conflict: bool
    dry_run: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the merge has no conflict."""
        return not self.has_conflict


def merge_driver(
    workspace: Workspace,
    base: PathLike,
    ours: PathLike,
    theirs: PathLike,
    path: PathLike | None = None,
    *,
    dry_run: bool = False,
) -> MergeReport:
    """Merge the changes from the file `base` to the file `theirs` into the file `ours`.

    `path` is the file that they are versions of; it locates the bundle's settings and archive. Recorded usage never
    conflicts. A file that is not a readable concept is merged as plain text.
    """
    contents = Versions(*(_read_version(workspace, file) for file in (base, ours, theirs)))
    report = MergeReport(workspace.get_display_path(path or ours), has_conflict=False, dry_run=dry_run)
    file = workspace.get_absolute_path(path or _DEFAULT_FILE_NAME)
    merged = merge_versions(contents, file, report.notes)
    report.has_conflict = merged.has_conflict
    if not dry_run and merged.content != contents.ours:
        atomic.write_file(workspace.get_absolute_path(ours), merged.content)
    return report


def merge_versions(contents: Versions[bytes], file: str, notes: list[str]) -> MergedText:
    """Merge `contents`, the versions of the absolute path `file`, and append messages to `notes`."""
    if contents.base in (contents.ours, contents.theirs):
        return MergedText(contents.changed_value)
    directory, name = os.path.split(file)
    if name == posixpath.basename(RESTORE_LOG_PATH) and (log := merge_restore_logs(*contents)):
        return MergedText(log)
    if is_markdown_file(name):
        concepts = Versions(*(Concept(name, content) for content in contents))
        if all(map(_is_concept, concepts)):
            merger = ConceptMerger(directory, _load_config(directory))
            try:
                merged = merger.merge(concepts)
            except (EditError, ReadFault) as error:
                notes.append(f"the file was merged as plain text: {error}")
            else:
                notes += merger.notes
                return merged
    return merge_text(contents)


def _read_version(workspace: Workspace, file: PathLike) -> bytes:
    """Return the content of `file`, whatever its size. Raise `UsageError` if it cannot be read."""
    try:
        return read_bytes(workspace.get_absolute_path(file), limit=sys.maxsize)
    except ReadFault as error:
        raise UsageError(f"{workspace.get_display_path(file)}: {error}") from None


def _is_concept(concept: Concept) -> bool:
    return not concept.fault and not concept.is_reserved and not concept.data.keys().isdisjoint(("id", "type"))


def _load_config(directory: str) -> Config:
    """Return the settings of the bundle that contains `directory`. A missing or invalid mif.toml gives the defaults."""
    root = find_bundle_root(directory)
    if root is not None:
        with suppress(UsageError):
            return parse_config(read_raw(os.path.join(root, CONFIG_FILE)), CONFIG_FILE)
    return Config()


standalone_merge_driver = wrap_with_workspace(merge_driver)
