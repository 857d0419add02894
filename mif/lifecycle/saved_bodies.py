"""Saves, loads and purges the archive entries of bodies that `set` replaced, as it does for the MCP tool `update`.

No concept names such an entry. Its receipt has the action `update`, and identifies the concept by id and path.
"""

import os
from functools import partial

from mif.edit.operations import EditError
from mif.errors import UsageError
from mif.messages import describe_error, format_code
from mif.model.concept import Concept
from mif.model.datetimes import parse_instant
from mif.model.privacy import is_local_concept
from mif.results import Action, ActionReport, Skipped
from mif.storage import atomic
from mif.storage.archive import ArchiveWriter, build_entry_name
from mif.storage.undo_log import record_write
from mif.system.paths import get_relative_path
from mif.workspace.archive import Archive, ArchiveError, Receipt
from mif.workspace.session import Selection


def save_replaced_body(archive: ArchiveWriter, concept: Concept, timestamp: str) -> str:
    """Durably save `concept`, whose body is about to be replaced, and return the entry name.

    The caller holds the archive's lock. Raises `OSError` or `ArchiveError`.
    """
    raw = concept.encode()
    entry_name = build_entry_name(concept.path, raw, timestamp)
    receipt, original = archive.build_entry_files(concept, raw, "update", timestamp)
    if not os.path.lexists(original.file):
        record_write(original.file, partial(archive.delete_entry, entry_name))
    for backup in (receipt, original):
        atomic.write_file(backup.file, backup.content, mode_source=backup.mode_source)
    atomic.sync_directory(os.path.dirname(original.file))
    return entry_name


def load_saved_body(archive: ArchiveWriter, concept: Concept, entry: str) -> str:
    """Return the body that `entry`, an entry's name or file, has saved for `concept`.

    Raises `UsageError` if `concept` has no such entry, and `EditError` if restoring it would publish private text.
    """
    entry_name = os.path.basename(entry).removesuffix(".orig").removesuffix(".json")
    receipts = find_saved_bodies(archive, concept)
    if entry_name not in receipts:
        choices = ", ".join(f"{name} ({receipt.at})" for name, receipt in receipts.items())
        hint = f"pass one of {choices}" if choices else "it has none"
        raise UsageError(f"{format_code(entry)} is not a saved body of this concept; {hint}")
    saved = Concept(concept.path, archive.load_entry(entry_name)[0])
    original_file = archive.get_entry_file(entry_name, ".orig")
    if is_local_concept(saved):
        is_published = not is_local_concept(concept)
    else:
        is_published = os.path.dirname(original_file) == os.path.normpath(archive.ignored_directory)
        is_published = is_published and not archive.is_ignored(concept.path)
    if is_published:
        raise EditError(
            f"the saved body was local or git-ignored, and the concept is not; copy it from {original_file}"
        )
    return saved.body


def find_saved_bodies(archive: Archive, concept: Concept) -> dict[str, Receipt]:
    """Return the receipts of the saved bodies of `concept` by entry name, newest first."""
    concept_id = concept.data.get("id")
    receipts = [
        (name, receipt)
        for name, receipt in archive.iter_receipts()
        if receipt.action == "update" and (receipt.path == concept.path or (receipt.id and receipt.id == concept_id))
    ]
    return dict(sorted(receipts, key=lambda item: item[1].at, reverse=True))


def find_expired_bodies(selection: Selection, cutoff_time: float) -> dict[str, Receipt]:
    """Return the receipts of the bodies of selected paths that were replaced before `cutoff_time`, by entry name."""
    return {
        name: receipt
        for name, receipt in Archive(selection.bundle).iter_receipts()
        if receipt.action == "update"
        and receipt.path in selection
        and not (selection.bundle.file_filter.exclude and selection.bundle.is_excluded(receipt.path))
        and (parse_instant(receipt.at) or cutoff_time) < cutoff_time
    }


def delete_saved_bodies(selection: Selection, receipts: dict[str, Receipt], report: ActionReport) -> None:
    """Delete the entries of `receipts`, unless `report` is of a dry run. The caller holds the archive's lock."""
    archive = ArchiveWriter(selection.bundle)
    for name, receipt in receipts.items():
        display_path = selection.get_display_path(receipt.path)
        try:
            original_path = get_relative_path(archive.get_entry_file(name, ".orig"), selection.bundle.root)
            if not report.dry_run:
                archive.delete_entry(name)
        except (ArchiveError, OSError) as error:
            report.skipped.append(Skipped(display_path, f"its saved body {name} was kept: {describe_error(error)}"))
        else:
            detail = f"the body of {display_path} that was replaced on {receipt.at[:10]}"
            report.actions.append(Action(selection.get_display_path(original_path), "purged", detail))
