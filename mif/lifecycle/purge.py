"""The `purge` command, the only one that permanently deletes content.

A tombstone is kept unless it is proven to be unedited and unreferenced. The archive entries to delete are first
listed in a journal, so that the next purge can complete an interrupted one.
"""

import math
import os
from contextlib import ExitStack, suppress
from datetime import timedelta

from mif.errors import UsageError
from mif.lifecycle.saved_bodies import delete_saved_bodies, find_expired_bodies
from mif.messages import describe_error, format_argument
from mif.model.datetimes import NowOption, format_instant, parse_duration_option, parse_now_option
from mif.model.metadata import FileMetadata
from mif.results import Action, ActionReport, Skipped
from mif.storage import atomic
from mif.storage.access import is_read_only
from mif.storage.archive import ArchiveWriter
from mif.storage.batch import apply_to_files
from mif.system.cache import CacheOption, erase_caches
from mif.system.files import read_bytes
from mif.system.git import try_git
from mif.system.paths import PathLike, Strings
from mif.system.roots import ARCHIVE_DIRECTORY, IGNORED_ARCHIVE_DIRECTORY
from mif.system.sparse_checkout import require_complete_checkout, require_submodule_checkouts
from mif.workspace import discovery
from mif.workspace.archive import ArchiveError
from mif.workspace.backlinks import BacklinkScanner
from mif.workspace.file_tree import FileTree
from mif.workspace.neighborhood import Neighborhood
from mif.workspace.related import RelatedBundles
from mif.workspace.root_validation import require_bundle_root
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace

# Has one entry name per line, and exists only while a purge is unfinished.
_JOURNAL_PATH = f"{ARCHIVE_DIRECTORY}/purging.txt"
# Has the entries of git-ignored concepts, because an entry name contains the file name.
_IGNORED_JOURNAL_PATH = f"{IGNORED_ARCHIVE_DIRECTORY}/purging.txt"


def purge(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    yes: bool = False,
    root: PathLike | None = None,
    now: NowOption = None,
    grace: str | timedelta | None = None,
    exclude: Strings = (),
    dry_run: bool = False,
    cache: CacheOption = True,
) -> ActionReport:
    """Delete the unreferenced tombstones that are past the grace period, together with their originals.

    Saved bodies that are past the grace period are deleted. The default cache directory and `cache` are emptied too.
    """
    if not yes and not dry_run:
        raise UsageError(
            f"purge permanently deletes concepts; pass {format_argument('yes', value=True)} to confirm "
            f"or {format_argument('dry_run', value=True)} to preview"
        )
    purge_time = parse_now_option(now)
    workspace.refresh()
    selected = discovery.select_bundles(workspace, paths, root, exclude)
    for selection in selected.selections:
        discovery.include_ignored_concepts(workspace, selection)
    selections = [
        selection
        for selection in selected.selections
        if selection.concept_paths or _find_journals(selection.bundle) or find_expired_bodies(selection, math.inf)
    ]
    selected.require_concepts(selections)
    for selection in selections:
        require_bundle_root(workspace, selection)
    require_complete_checkout(selection.bundle.root for selection in selections)
    report = ActionReport(dry_run=dry_run, skipped=selected.missing, notes=selected.notes)
    with ExitStack() as locks:
        # A fixed lock order prevents deadlocks between concurrent purges.
        for selection in sorted(selections, key=lambda selection: selection.bundle.root):
            locks.enter_context(ArchiveWriter(selection.bundle).lock(dry_run=dry_run))
        purgers = [_BundlePurger(workspace, selection, purge_time, grace) for selection in selections]
        if any(purger.has_work for purger in purgers):
            neighborhood = RelatedBundles(workspace, selections, cache=False).neighborhood
            require_complete_checkout(neighborhood.roots)
            require_submodule_checkouts(neighborhood.roots)
            scanner = BacklinkScanner.from_neighborhood(neighborhood, workspace.overlays)
            scanner.add_saved_bodies(excluded_entries={name for purger in purgers for name in purger.expired_bodies})
            unreadable_files = _find_unreadable_files(workspace, neighborhood, scanner)
            report.skipped += unreadable_files
            if not unreadable_files:
                _retain_referenced(workspace, purgers, scanner)
                for purger in purgers:
                    purger.delete_eligible(scanner, report, cache)
        for purger in purgers:
            report.actions += [
                Action(purger.selection.get_display_path(path), "kept", reason, changed=False)
                for path, reason in sorted(purger.retention_reasons.items())
            ]
    return report


class _BundlePurger:
    """Purges the selected tombstones of one bundle. The caller holds the archive's lock.

    Each tombstone's path is a key of either `eligible` or `retention_reasons`.
    """

    def __init__(self, workspace: Workspace, selection: Selection, now: float, grace: str | timedelta | None) -> None:
        self.workspace = workspace
        self.selection = selection
        self.bundle = selection.bundle
        self.archive = ArchiveWriter(self.bundle)
        self.eligible: dict[str, FileMetadata] = {}
        self.retention_reasons: dict[str, str] = {}
        grace_seconds = parse_duration_option(self.bundle.config.gc.grace if grace is None else grace, "grace")
        self._classify_tombstones(now, grace_seconds)
        self.expired_bodies = find_expired_bodies(selection, now - grace_seconds)
        self.has_work = bool(self.eligible or self.expired_bodies or _find_journals(self.bundle))

    def retain(self, path: str, reason: str) -> None:
        """Move the tombstone at `path` from `eligible` to `retention_reasons`."""
        del self.eligible[path]
        self.retention_reasons[path] = reason

    def delete_eligible(self, scanner: BacklinkScanner, report: ActionReport, cache: CacheOption) -> None:
        """Delete the `expired_bodies` and the `eligible` tombstones, then their archive entries, then the caches.

        The order matters after an interruption: a tombstone without its receipt could never be proven unedited.
        """
        if not self.has_work:
            return
        delete_saved_bodies(self.selection, self.expired_bodies, report)
        if report.dry_run:
            report.actions += [Action(self.selection.get_display_path(path), "purged") for path in self.eligible]
            return
        leftover_entries = _read_journals(self.bundle)
        entries_by_path = self._find_archive_entries()
        self._write_journals(leftover_entries.union(*entries_by_path.values()))

        deleted_paths = self._delete_tombstones(report)
        entry_referrers = scanner.find_archive_entry_referrers()
        deleted_files = set(map(self.bundle.get_absolute_path, deleted_paths))
        for entry_name in leftover_entries.union(*(entries_by_path[path] for path in deleted_paths)):
            if entry_referrers.get(entry_name, set()) <= deleted_files:
                with suppress(ArchiveError):
                    self.archive.delete_entry(entry_name)
        if deleted_paths or leftover_entries or self.expired_bodies:
            self.bundle.derived_caches.clear()
            for directory, error in erase_caches(cache):
                report.skipped.append(
                    Skipped(directory, f"this cache may still hold purged text: {describe_error(error)}")
                )
        for journal_file in _find_journals(self.bundle):
            os.unlink(journal_file)

    def _write_journals(self, entry_names: set[str]) -> None:
        """Durably list `entry_names`. Those in the ignored directory get a journal there, which git does not stage."""
        os.makedirs(self.archive.directory, exist_ok=True)
        ignored_names = set()
        if atomic.is_real_directory(self.archive.ignored_directory):
            ignored_names = {os.path.splitext(name)[0] for name in os.listdir(self.archive.ignored_directory)}
        ignored_names |= _read_journal(self.bundle.get_absolute_path(_IGNORED_JOURNAL_PATH))
        names_by_journal = {_JOURNAL_PATH: entry_names - ignored_names}
        if entry_names & ignored_names:
            self.archive.initialize_ignored_directory()
            names_by_journal[_IGNORED_JOURNAL_PATH] = entry_names & ignored_names
        for path, names in names_by_journal.items():
            journal_file = self.bundle.get_absolute_path(path)
            atomic.write_file(journal_file, "\n".join(sorted(names)).encode())
            atomic.sync_directory(os.path.dirname(journal_file))

    def _classify_tombstones(self, now: float, grace_seconds: float) -> None:
        """Fill `eligible` and `retention_reasons`, using only the checks that do not depend on other concepts."""
        index = self.bundle.get_index()
        for path in self.selection.concept_paths:
            metadata = index.metadata[path]
            timeline = metadata.timeline
            if timeline is None or timeline.archived_at is None:
                continue
            grace_end = timeline.archived_at + grace_seconds
            reason: str | None
            if timeline.is_pinned:
                reason = "pinned"
            elif is_read_only(self.bundle, metadata):
                reason = self.bundle.namespaces.get_write_error(timeline.namespace)
            elif now <= grace_end:
                reason = f"in its grace period until {format_instant(grace_end)[:10]}"
            else:
                reason = self._find_data_loss_risk(metadata)
            if reason is None:
                self.eligible[metadata.path] = metadata
            else:
                self.retention_reasons[metadata.path] = reason

    def _find_data_loss_risk(self, metadata: FileMetadata) -> str | None:
        """Return why the tombstone may contain text that exists nowhere else, or None if it is unedited."""
        if not metadata.original_name:
            return "it names no original, so it may hold the only copy of its text"
        try:
            return "it was edited after it was archived" if self.archive.was_edited(metadata) else None
        except ArchiveError as error:
            return f"cannot determine whether it was edited: {error}"

    def _delete_tombstones(self, report: ActionReport) -> set[str]:
        """Delete each `eligible` tombstone that is unchanged since it was indexed. Return the deleted paths."""
        deleted_paths: set[str] = set()

        def delete_tombstone(path: str) -> Action:
            _, raw = atomic.read_for_update(self.bundle, path, self.eligible[path])
            atomic.replace_file(self.bundle.get_absolute_path(path), old_content=raw, new_content=None)
            deleted_paths.add(path)
            return Action(path, "purged")

        apply_to_files(self.workspace, self.selection, list(self.eligible), delete_tombstone, report)
        return deleted_paths

    def _find_archive_entries(self) -> dict[str, set[str]]:
        """Return the entry names of each eligible tombstone: its originals, and its other saved versions."""
        entries_by_concept: dict[tuple[str, str | None], set[str]] = {}
        moved_entries_by_id: dict[str, set[str]] = {}
        for entry_name, receipt in self.archive.iter_receipts():
            entries_by_concept.setdefault((receipt.path, receipt.id), set()).add(entry_name)
            # `mv` does not update the receipt of an original that no concept names, such as one that a merge left.
            if receipt.id and not self.bundle.has_path(receipt.path):
                moved_entries_by_id.setdefault(receipt.id, set()).add(entry_name)
        entries_by_path = {}
        for path, metadata in self.eligible.items():
            saved_versions = entries_by_concept.get((path, metadata.id or None), set())
            saved_versions = saved_versions | moved_entries_by_id.get(metadata.id or "", set())
            entries_by_path[path] = self.archive.read_originals(metadata).keys() | saved_versions
        return entries_by_path


def _retain_referenced(workspace: Workspace, purgers: list[_BundlePurger], scanner: BacklinkScanner) -> None:
    """Retain the eligible tombstones that a remaining file depends on, transitively: a retained one also remains."""
    get_display_path = workspace.get_display_path
    owners = {purger.bundle.get_absolute_path(path): purger for purger in purgers for path in purger.eligible}
    eligible = {
        purger.bundle.get_absolute_path(path): metadata
        for purger in purgers
        for path, metadata in purger.eligible.items()
    }

    def retain_file(file: str, reason: str) -> None:
        if file in eligible:
            owners[file].retain(eligible.pop(file).path, reason)

    entry_referrers = scanner.find_archive_entry_referrers()
    for file, metadata in list(eligible.items()):
        copies = entry_referrers.get(metadata.original_name or "", set()) - {file}
        if copies:
            retain_file(file, f"it has a copy, or is one: {get_display_path(min(copies))} names the same original")
    for file, superseded_file in scanner.find_live_superseded().items():
        retain_file(file, f"it supersedes {get_display_path(superseded_file)}, which would count as current again")
    if not eligible:
        return

    dependencies = _find_dependencies(scanner, eligible)
    # A breadth-first queue, which grows during the iteration.
    remaining_files = sorted(dependencies.keys() - eligible.keys())
    for source_file in remaining_files:
        for target_file, kind in dependencies.get(source_file, {}).items():
            if target_file in eligible:
                retain_file(target_file, f"{kind} {get_display_path(source_file)}")
                remaining_files.append(target_file)


def _find_dependencies(scanner: BacklinkScanner, tombstones: dict[str, FileMetadata]) -> dict[str, dict[str, str]]:
    """Map each file to the `tombstones` that it names, each with the kind of reference. A link replaces a mention."""
    dependencies: dict[str, dict[str, str]] = {}
    for kind, sources_by_target in (
        ("mentioned in", scanner.find_mentions(tombstones)),
        ("linked from", scanner.find_referrers(tombstones)),
    ):
        for target_file, source_files in sources_by_target.items():
            for source_file in source_files:
                dependencies.setdefault(source_file, {})[target_file] = kind
    return dependencies


def _find_unreadable_files(workspace: Workspace, neighborhood: Neighborhood, scanner: BacklinkScanner) -> list[Skipped]:
    """Return the files and directories that cannot be scanned for references. Any of them blocks the whole purge."""
    reasons_by_file = dict(scanner.find_unreadable_paths())
    for directory, reason in neighborhood.errors.items():
        # One that is in no bundle and that git ignores holds another program's data, such as a database's.
        if not try_git(os.path.dirname(directory), "check-ignore", "--", f"./{os.path.basename(directory)}"):
            reasons_by_file[directory] = reason
    return [
        Skipped(workspace.get_display_path(file), f"nothing was purged, because it may refer to any concept ({reason})")
        for file, reason in reasons_by_file.items()
    ]


def _find_journals(tree: FileTree) -> list[str]:
    """Return the existing journal files of `tree`."""
    return list(filter(os.path.exists, map(tree.get_absolute_path, (_IGNORED_JOURNAL_PATH, _JOURNAL_PATH))))


def _read_journals(tree: FileTree) -> set[str]:
    """Return the entry names in all journals of `tree`."""
    return {name for journal_file in _find_journals(tree) for name in _read_journal(journal_file)}


def _read_journal(journal_file: str) -> set[str]:
    """Return the entry names that an interrupted purge was about to delete."""
    if not os.path.exists(journal_file):
        return set()
    return set(read_bytes(journal_file).decode(errors="replace").split())


standalone_purge = wrap_with_workspace(purge)
