"""Keeps the generated entry of a concept in its directory's `index.md` in step with its title and summary.

Only the edit knows the old values, which tell a generated entry from one that a person worded.
"""

from mif.edit.index_file import build_entry_updates, get_entry_text
from mif.edit.operations import Edit
from mif.model.concept import Concept
from mif.model.privacy import is_local_concept
from mif.model.targets import get_directory_prefix
from mif.results import Action, ActionReport
from mif.storage import atomic
from mif.storage.batch import apply_to_files
from mif.system.ignore_query import find_ignored
from mif.system.roots import INDEX_FILE
from mif.workspace.session import Selection, Workspace


def update_index_entry(
    workspace: Workspace, selection: Selection, before: Concept, after: Concept, report: ActionReport
) -> None:
    """Update the entry that `index` generated for `before` to match `after`. A failure only adds a note to `report`."""
    if get_entry_text(before) == get_entry_text(after) or is_local_concept(after):
        return
    bundle = selection.bundle
    index_path = get_directory_prefix(after.path) + INDEX_FILE
    if not build_entry_updates(bundle.read_concept(index_path), before, after):
        return
    if find_ignored(bundle.root, [bundle.get_absolute_path(after.path)]):
        return  # The text of an ignored file must not reach one that git would stage.

    def build_edits(index_file: Concept) -> list[Edit]:
        index_file.path = index_path  # `update_concept_file` sets only the file name.
        return list(build_entry_updates(index_file, before, after))

    def update_file(path: str) -> Action:
        file = atomic.get_writable_file(bundle, path)
        _, changed = atomic.update_concept_file(file, build_edits, dry_run=report.dry_run, allow_plain=True)
        return Action(path, "updated", f"the entry for {after.path.rpartition('/')[2]}", changed=changed)

    result = ActionReport()
    apply_to_files(workspace, selection, [index_path], update_file, result)
    report.actions += [action for action in result.actions if action.changed]
    report.notes += [f"{skipped.path} keeps the old entry: {skipped.reason}" for skipped in result.skipped]
