"""The `restore` command, which reverts `archive`, `gc --apply` and `compress`.

No text is lost: an edited stub is saved in the archive before it is overwritten, and an archive entry is deleted
only after the restored file is durable and no other file refers to the entry.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from mif.edit.engine import apply_edits
from mif.edit.operations import EditError, SetValue, build_key_removal
from mif.edit.stubs import expand_stub
from mif.errors import MifError
from mif.lifecycle.restore_merge import merge_original_body
from mif.messages import format_argument, format_count
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, format_instant, parse_now_option
from mif.model.fingerprint import is_json_equal
from mif.model.privacy import LOCAL_PREFIX, is_local_concept, is_local_namespace
from mif.model.temporal import RATING_KEY_PATH, get_original_name, get_usage_values, is_replacement_edited
from mif.model.tombstones import has_own_text, lacks_archive_keys, match_archive_notice
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.results import Action, ActionReport
from mif.storage import atomic
from mif.storage.access import require_writable_concepts
from mif.storage.archive import ArchiveWriter, build_entry_name
from mif.storage.batch import apply_to_files, select_named_concepts
from mif.storage.group_commit import FileReplacement, replace_files
from mif.storage.restore_log import record_restoration
from mif.system.durability import sync_directories
from mif.system.paths import PathLike
from mif.system.roots import ARCHIVE_DIRECTORY, IGNORED_ARCHIVE_DIRECTORY
from mif.system.sparse_checkout import require_complete_checkout
from mif.workspace.backlinks import BacklinkScanner
from mif.workspace.session import PathsOrBundle, Workspace
from mif.workspace.standalone import wrap_with_workspace


class _Restoration(NamedTuple):
    """A restored concept, the entries that were read for it, and the edited stubs that it replaces."""

    concept: Concept
    entry_names: list[str]
    edited_versions: list[tuple[Concept, bytes]]


def restore(
    workspace: Workspace,
    paths: PathsOrBundle,
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    force: bool = False,
    all_steps: bool = False,
    dry_run: bool = False,
) -> ActionReport:
    """Revert each concept's last archiving or compression, or all of them with `all_steps`.

    Recorded usage is kept, and so are the edits that `set`, `link` and `supersede` made to a compressed concept.
    `force` overwrites all edits but a local namespace. An edited version is first saved in the archive.
    """
    selected = select_named_concepts(workspace, paths, root)
    wall_time = parse_now_option(now)
    report = ActionReport(dry_run=dry_run, skipped=selected.missing)
    for selection in selected.direct_selections:
        archive = ArchiveWriter(selection.bundle, selection.files)
        restored_entries: set[str] = set()
        operation = partial(
            _restore_file,
            archive,
            restored_entries=restored_entries,
            wall_time=wall_time,
            force=force,
            all_steps=all_steps,
            dry_run=dry_run,
        )
        with archive.lock(dry_run=dry_run):
            apply_to_files(workspace, selection, list(selection.files), operation, report)
            if restored_entries:
                _delete_unreferenced_entries(workspace, archive, restored_entries, selection.files)
    return report


def _restore_file(
    archive: ArchiveWriter,
    path: str,
    *,
    restored_entries: set[str],
    wall_time: float,
    force: bool,
    all_steps: bool,
    dry_run: bool,
) -> Action:
    """Restore `path`. If that succeeds, add the names of the entries that were used to `restored_entries`."""
    tree = archive.tree
    timestamp = format_instant(wall_time)
    stub, stub_raw = atomic.read_for_update(tree, path)
    needs_repair = lacks_archive_keys(stub)
    if not get_original_name(stub) and not needs_repair:
        raise EditError("there is nothing to restore: it names no original under `extensions.retention`")
    if tree.is_standalone:
        raise EditError(
            f"no {ARCHIVE_DIRECTORY} was found above it; name the bundle's root with {format_argument('root')}"
        )
    if needs_repair:
        restoration = _repair_tombstone(archive, stub, stub_raw, force=force, all_steps=all_steps)
    else:
        restoration = _load_original(archive, stub, stub_raw, force=force, all_steps=all_steps)
    restored = _keep_local_namespace(stub, restoration.concept)
    require_writable_concepts(tree, restored)
    new_content = _copy_usage(stub, restored).encode()
    is_ignored = archive.is_ignored(path)
    archive_directory = IGNORED_ARCHIVE_DIRECTORY if is_ignored else ARCHIVE_DIRECTORY
    action = Action(path, "restored", _format_detail(restoration, len(new_content), timestamp, archive_directory))
    if dry_run:
        return action

    backups = []
    for version, raw in restoration.edited_versions:
        backups += archive.build_entry_files(version, raw, "overwrite", timestamp)
    if not is_ignored:  # The log is committed, and `gc` does not consider an ignored concept.
        record_restoration(tree, restoration.concept, wall_time)
    file = tree.get_absolute_path(path)
    (error,) = replace_files(
        [
            FileReplacement(
                file=file, old_content=stub_raw, new_content=new_content, backups=backups, hide_from_git=is_ignored
            )
        ]
    )
    if error is not None:
        raise error
    restored_entries.update(restoration.entry_names)
    return action


def _load_original(archive: ArchiveWriter, stub: Concept, raw: bytes, *, force: bool, all_steps: bool) -> _Restoration:
    """Load the original of `stub`, whose content is `raw`. With `all_steps`, follow the chain of originals.

    Raises `EditError` if a version has edits that cannot be merged and `force` is false.
    """
    concept = stub
    entry_names: list[str] = []
    edited_versions = []
    while entry_name := get_original_name(concept):
        if entry_name in entry_names:  # A corrupt archive may contain a cycle.
            break
        entry_names.append(entry_name)
        original_raw, receipt = archive.load_entry(entry_name)
        restored = Concept(stub.path, original_raw)
        if is_replacement_edited(concept, restored, receipt.replacement):
            if not force:
                merged = merge_original_body(concept, restored)
                if merged is None:
                    raise _make_edited_error("archived" if receipt.action == "archive" else "compressed")
                restored = merged
            edited_versions.append((concept, raw))
        concept = restored
        raw = restored.encode()
        if not all_steps:
            break
    return _Restoration(concept, entry_names, edited_versions)


def _repair_tombstone(
    archive: ArchiveWriter, stub: Concept, raw: bytes, *, force: bool, all_steps: bool
) -> _Restoration:
    """Give `stub`, which has a tombstone's body but not its keys, the body that was archived. Its frontmatter stays.

    The entry is kept, because its frontmatter may differ. Raises `EditError` if no entry matches, or if the body of
    `stub` was edited and `force` is false.
    """
    original = _find_unnamed_original(archive, stub)
    is_edited = has_own_text(stub, original)
    if is_edited and not force:
        raise _make_edited_error("archived")
    repaired = expand_stub(stub, original)
    edited_versions = [(stub, raw)] if is_edited else []
    if not all_steps:
        return _Restoration(repaired, [], edited_versions)
    restoration = _load_original(archive, repaired, repaired.encode(), force=force, all_steps=True)
    return _Restoration(restoration.concept, [], edited_versions + restoration.edited_versions)


def _find_unnamed_original(archive: ArchiveWriter, stub: Concept) -> Concept:
    """Return the last original of `stub` that was archived on the date in its body. Raises `EditError` if none was."""
    notice = match_archive_notice(stub.body)
    assert notice
    date = notice[2]
    concept_id = stub.data.get("id")
    candidates = [
        (receipt.path == stub.path, receipt.at, name)
        for name, receipt in archive.iter_receipts()
        if receipt.action == "archive"
        and receipt.at.startswith(date)
        and (receipt.id == concept_id if receipt.id else receipt.path == stub.path)
    ]
    for _, _, name in sorted(candidates, reverse=True):
        original = Concept(stub.path, archive.load_entry(name)[0])
        if not original.fault and not match_archive_notice(original.body):
            return original
    raise EditError(
        f"its body says that it was archived on {date}, but {ARCHIVE_DIRECTORY} has no such entry; "
        "recover the body from git's history"
    )


def _make_edited_error(past_action: str) -> EditError:
    return EditError(
        f"it was changed after it was {past_action}; "
        f"{format_argument('force', value=True)} restores it, and saves the changed version"
    )


def _keep_local_namespace(stub: Concept, original: Concept) -> Concept:
    """Return `original`, with the namespace of `stub` if the concept became local after the original was saved."""
    if not is_local_concept(stub) or is_local_concept(original):
        return original
    namespace = stub.data.get("namespace")
    return apply_edits(
        original, [SetValue(("namespace",), namespace if is_local_namespace(namespace) else LOCAL_PREFIX)]
    )


def _copy_usage(stub: Concept, original: Concept) -> Concept:
    """Return `original` with the usage values of `stub`, and without a pin or rating that `stub` has lost."""
    if original.fault:  # The release that archived it accepted more. It cannot be edited, but must not be lost.
        return original
    current_usage = get_usage_values(stub.data)
    original_usage = get_usage_values(original.data)
    edits = [
        SetValue(key_path, value)
        for key_path, value in current_usage.items()
        if not is_json_equal(value, original_usage.get(key_path))
    ]
    if edits:
        original = apply_edits(original, edits)
    for key_path in ((*RETENTION_KEY_PATH, "pinned"), RATING_KEY_PATH):
        if key_path in original_usage and key_path not in current_usage:
            original = apply_edits(original, [build_key_removal(original.data, key_path)])
    return original


def _format_detail(restoration: _Restoration, byte_count: int, timestamp: str, archive_directory: str) -> str:
    """Return the text of `Action.detail` for a restored file."""
    details = [format_count(byte_count, "byte")]
    for version, raw in restoration.edited_versions:
        entry_name = build_entry_name(version.path, raw, timestamp)
        details.append(f"the changed version is {archive_directory}/{entry_name}.orig")
    if get_original_name(restoration.concept):
        details.append("it is still compressed, so restore again for the full text")
    return "; ".join(details)


def _delete_unreferenced_entries(
    workspace: Workspace, archive: ArchiveWriter, entry_names: set[str], paths: Collection[str]
) -> None:
    """Delete the entries that no copy of a concept refers to. Delete none if a file is unreadable or missing.

    The restored `paths` are made durable first. Errors are ignored, because a leftover entry is harmless.

    Entries that other clones share are kept. Git would pair a deleted original with a similar new one as a rename, and
    report a conflict with a clone that has deleted it too.
    """
    entry_names = entry_names - archive.find_shared_entries(entry_names, paths)
    if not entry_names:
        return
    with suppress(MifError, OSError):
        sync_directories({os.path.dirname(os.path.realpath(archive.tree.get_absolute_path(path))) for path in paths})
        require_complete_checkout([archive.tree.root])
        scanner = BacklinkScanner.from_outermost_root(archive.tree.root, workspace.overlays, cache=True)
        if not scanner.find_unreadable_paths():
            for entry_name in entry_names - scanner.find_archive_entry_referrers().keys():
                archive.delete_entry(entry_name)


standalone_restore = wrap_with_workspace(restore)
