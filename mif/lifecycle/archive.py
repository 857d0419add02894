"""The `archive` and `compress` commands, and the archiving step of `gc --apply`.

Both replace the body of a concept with a short text, and keep its frontmatter and its Relationships section. The
original is durably saved in `.mif/archive/` before the concept is replaced.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from mif.edit.engine import apply_edits
from mif.edit.markdown import build_append_edit, format_mirror_line
from mif.edit.operations import Edit, EditError, ReplaceBodySpan, SetValue
from mif.errors import UsageError
from mif.lifecycle.summaries import Summarizer, generate_summary
from mif.lifecycle.usage import reject_tombstone
from mif.messages import format_argument, format_count
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, format_instant, parse_now_option
from mif.model.fingerprint import compute_fingerprint
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.temporal import (
    ARCHIVE_REASON_KEY_PATH,
    COMPUTED_KEY_PATHS,
    ArchiveReason,
    get_original_name,
    is_pinned,
    is_tombstone,
)
from mif.model.tombstones import format_archive_notice
from mif.model.vocabulary import MAX_SUMMARY_LENGTH, RETENTION_KEY_PATH
from mif.results import Action, ActionReport, Skipped
from mif.storage import atomic
from mif.storage.archive import ArchiveWriter, build_entry_name
from mif.storage.batch import PendingAction, apply_to_files, select_named_concepts
from mif.storage.group_commit import FileReplacement
from mif.system.cache import compute_digest
from mif.system.files import read_raw
from mif.system.paths import PathLike
from mif.workspace.archive import ArchiveAction
from mif.workspace.root_validation import require_bundle_root
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace

_MAX_ARCHIVE_ATTEMPTS = 20
# In the unit of `pool.map_batches`.
_COST_PER_FILE = 20

# The concepts to archive in each bundle. A file whose digest no longer matches its metadata is skipped.
type EligibleConcepts = list[tuple[Selection, list[FileMetadata]]]


class _Original(NamedTuple):
    """A concept as it was read, and the time at which it is saved in the archive."""

    concept: Concept
    raw: bytes
    timestamp: str
    variant: str  # See `build_entry_name`.

    @property
    def entry_name(self) -> str:
        """The name of its archive entry."""
        return build_entry_name(self.concept.path, self.raw, self.timestamp, self.variant)


def archive(
    workspace: Workspace,
    paths: PathsOrBundle,
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    force: bool = False,
    dry_run: bool = False,
) -> ActionReport:
    """Replace each concept with a tombstone, and save the original. `force` also archives pinned concepts."""
    selected = select_named_concepts(workspace, paths, root)
    archive_time = parse_now_option(now)
    report = ActionReport(dry_run=dry_run, skipped=selected.missing)
    pending = [(selection, list(selection.files)) for selection in selected.direct_selections]
    for attempt in range(1, _MAX_ARCHIVE_ATTEMPTS + 1):
        eligible = [
            (selection, _filter_archivable(selection, pending_paths, report, force=force))
            for selection, pending_paths in pending
        ]
        result = archive_concepts(
            workspace, eligible, archive_time, dry_run=dry_run, reasons_by_file={}, remove_leftovers=False
        )
        # Retry the files that another writer modified between the read and the replacement.
        retry_paths = _find_modified_paths(eligible, result.skipped) if attempt < _MAX_ARCHIVE_ATTEMPTS else set()
        report.actions += result.actions
        report.skipped += [skipped for skipped in result.skipped if skipped.path not in retry_paths]
        if not retry_paths:
            break
        pending = [
            (selection, [path for path in pending_paths if selection.get_display_path(path) in retry_paths])
            for selection, pending_paths in pending
        ]
    return report


def archive_concepts(
    workspace: Workspace,
    eligible: EligibleConcepts,
    archive_time: float,
    *,
    dry_run: bool,
    reasons_by_file: Mapping[str, ArchiveReason],
    remove_leftovers: bool = True,
) -> ActionReport:
    """Archive the `eligible` concepts, without checking pins or holds.

    `reasons_by_file` is keyed by absolute path, and defaults to `manual`. See `ArchiveWriter.lock` for the rest.
    """
    for selection, _ in eligible:
        require_bundle_root(workspace, selection)
    report = ActionReport(dry_run=dry_run)
    for selection, concepts in eligible:
        if not concepts:
            continue
        metadata_by_path = {metadata.path: metadata for metadata in concepts}
        writer = ArchiveWriter(selection.bundle, metadata_by_path)
        operation = partial(
            _archive_file,
            writer,
            metadata_by_path,
            reasons_by_file,
            timestamp=format_instant(archive_time),
            dry_run=dry_run,
        )
        with writer.lock(dry_run=dry_run, create=True, remove_leftovers=remove_leftovers):
            apply_to_files(
                workspace, selection, list(metadata_by_path), operation, report, cost_per_file=_COST_PER_FILE
            )
    return report


def compress(
    workspace: Workspace,
    paths: PathsOrBundle,
    *,
    summary: str | None = None,
    summarizer: Summarizer | None = None,
    root: PathLike | None = None,
    now: NowOption = None,
    force: bool = False,
    dry_run: bool = False,
) -> ActionReport:
    """Replace each concept's body with a summary, and save the original.

    The summary is the first available of: `summary`; the output of `summarizer`, a function or a command that
    receives the body; the concept's `summary` key; its opening sentences. `force` also compresses pinned concepts.
    """
    selected = select_named_concepts(workspace, paths, root)
    timestamp = format_instant(parse_now_option(now))
    if summary is not None:
        file_count = sum(len(selection.files) for selection in selected.direct_selections)
        summary = _validate_summary(summary, summarizer, file_count)
    for selection in selected.direct_selections:
        require_bundle_root(workspace, selection)
    report = ActionReport(dry_run=dry_run, skipped=selected.missing)
    # A summarizer runs in this process, on one file at a time: a function may not be picklable.
    cost_per_file = 0 if summarizer else _COST_PER_FILE
    for selection in selected.direct_selections:
        writer = ArchiveWriter(selection.bundle, selection.files)
        operation = partial(
            _compress_file,
            writer,
            explicit_summary=summary,
            summarizer=summarizer,
            timestamp=timestamp,
            force=force,
            dry_run=dry_run,
        )
        with writer.lock(dry_run=dry_run, create=True):
            apply_to_files(workspace, selection, list(selection.files), operation, report, cost_per_file=cost_per_file)
    return report


def _filter_archivable(
    selection: Selection, paths: list[str], report: ActionReport, *, force: bool
) -> list[FileMetadata]:
    """Return the metadata of the `paths` that can be archived, and record the others in `report`."""
    archivable = []
    for path in paths:
        try:
            concept, raw = atomic.read_for_update(selection.bundle, path)
            if is_tombstone(concept):
                report.record(Action(selection.get_display_path(path), "unchanged", "archived already", changed=False))
                continue
            _reject_pinned(concept, force=force)
            archivable.append(extract_metadata(concept, 0, compute_digest(raw)))
        except EditError as error:
            report.record(Skipped(selection.get_display_path(path), str(error)))
    return archivable


def _find_modified_paths(eligible: EligibleConcepts, skipped: list[Skipped]) -> set[str]:
    """Return the display paths of the `skipped` files that no longer have the digest recorded in `eligible`."""
    skipped_paths = {entry.path for entry in skipped}
    modified_paths = set()
    for selection, concepts in eligible:
        for metadata in concepts:
            display_path = selection.get_display_path(metadata.path)
            if display_path in skipped_paths:
                raw = selection.bundle.read_raw(metadata.path)
                if not isinstance(raw, bytes) or compute_digest(raw) != metadata.digest:
                    modified_paths.add(display_path)
    return modified_paths


def _reject_pinned(concept: Concept, *, force: bool) -> None:
    if is_pinned(concept) and not force:
        raise EditError(f"it is pinned; unpin it, or pass {format_argument('force', value=True)}")


def _validate_summary(summary: str, summarizer: Summarizer | None, file_count: int) -> str:
    """Return the `summary` argument stripped. Raises `UsageError` if it is invalid or conflicts with the others."""
    if summarizer is not None or file_count > 1:
        raise UsageError(
            f"{format_argument('summary')} requires a single concept "
            f"and cannot be used with {format_argument('summarizer')}"
        )
    summary = summary.strip()
    if not 0 < len(summary) <= MAX_SUMMARY_LENGTH:
        raise UsageError(
            f"{format_argument('summary')} must have 1 to {MAX_SUMMARY_LENGTH} characters, not {len(summary):,}"
        )
    return summary


def _archive_file(
    writer: ArchiveWriter,
    metadata_by_path: dict[str, FileMetadata],
    reasons_by_file: Mapping[str, ArchiveReason],
    path: str,
    *,
    timestamp: str,
    dry_run: bool,
) -> Action | PendingAction:
    """Prepare the replacement of `path` with a tombstone."""
    concept, raw = atomic.read_for_update(writer.tree, path, metadata_by_path[path])
    notice = format_archive_notice(timestamp)
    reason = reasons_by_file.get(writer.tree.get_absolute_path(path), "manual")
    original = _Original(concept, raw, timestamp, variant=reason)
    edits: list[Edit] = [
        SetValue((*RETENTION_KEY_PATH, "archivedAt"), timestamp),
        SetValue(ARCHIVE_REASON_KEY_PATH, reason),
    ]
    tombstone = _build_stub(original, notice, edits)
    action = Action(path, "archived", format_count(len(raw), "byte"))
    if dry_run:
        return action
    return PendingAction(action, _build_file_replacement(writer, original, tombstone, "archive"))


def _compress_file(
    writer: ArchiveWriter,
    path: str,
    *,
    explicit_summary: str | None,
    summarizer: Summarizer | None,
    timestamp: str,
    force: bool,
    dry_run: bool,
) -> Action | PendingAction:
    """Prepare the replacement of the body of `path` with a summary. A dry run does not call `summarizer`."""
    concept, raw = atomic.read_for_update(writer.tree, path)
    reject_tombstone(concept)
    if concept.data.get("compressedAt") is not None:
        if explicit_summary not in (None, concept.data.get("summary")):
            raise EditError("it is compressed already; restore it first to change its summary")
        return Action(path, "unchanged", "compressed already", changed=False)
    _reject_pinned(concept, force=force)
    if dry_run and summarizer is not None:
        return Action(path, "compressed", "with the summarizer's output")

    summary = explicit_summary or generate_summary(concept, summarizer)
    edits: list[Edit] = []
    if summary != concept.data.get("summary"):
        edits.append(SetValue(("summary",), summary))
    edits.append(SetValue(("compressedAt",), timestamp))
    original = _Original(concept, raw, timestamp, variant=f"summary {summary}")
    compressed = _build_stub(original, summary, edits)
    compressed_size = len(compressed.encode())
    if explicit_summary is None and summarizer is None and compressed_size >= len(raw):
        return Action(path, "unchanged", "its summary would not make it smaller", changed=False)
    action = Action(path, "compressed", f"{len(raw):,} to {format_count(compressed_size, 'byte')}: {summary}")
    if dry_run:
        return action
    return PendingAction(action, _build_file_replacement(writer, original, compressed, "compress"))


def _build_stub(original: _Original, text: str, edits: list[Edit]) -> Concept:
    """Return the concept with `edits` applied, the name of its archive entry, and `text` as its body.

    The Relationships section is kept. Raises `EditError` if `text` would change the mirrors that a parser finds.
    """
    concept = original.concept
    newline = concept.newline
    frontmatter_edits = [*edits, SetValue((*RETENTION_KEY_PATH, "original"), original.entry_name)]
    short_body = newline + newline.join(text.splitlines()) + newline
    expected_mirrors = _get_mirror_keys(concept)
    verbatim_section = (newline * 2).join(
        concept.body[section.start : section.end].strip() for section in concept.outline.get_sections("relationships")
    )
    # The fallback for a mirror written as a reference link, whose definition is removed with the rest of the body.
    mirror_lines = [
        format_mirror_line(mirror.relationship_type, mirror.item.label, mirror.link.target)
        for mirror in concept.mirrors
    ]
    regenerated_section = newline.join(["## Relationships", "", *mirror_lines])
    for section_text in (verbatim_section, regenerated_section):
        new_body = short_body
        if verbatim_section:
            new_body += build_append_edit(short_body, section_text + newline, newline).text
        stub = apply_edits(concept, [*frontmatter_edits, ReplaceBodySpan(0, len(concept.body), new_body)])
        if _get_mirror_keys(stub) == expected_mirrors:
            return stub
    raise EditError("the summary would change the Relationships section")


def _get_mirror_keys(concept: Concept) -> list[tuple[str, str]]:
    """Return the relationship type and the target of each mirror."""
    return [(mirror.relationship_type, mirror.link.target) for mirror in concept.mirrors]


def _build_file_replacement(
    writer: ArchiveWriter, original: _Original, stub: Concept, action: ArchiveAction
) -> FileReplacement:
    """Return the write that saves `original` in the archive and then replaces it with `stub`."""
    path = original.concept.path
    file = writer.tree.get_absolute_path(path)
    entry_name = original.entry_name

    def delete_unused_entry() -> None:
        # The entry must be kept if the file refers to it despite the failure.
        with suppress(OSError):
            if get_original_name(Concept(path, read_raw(file))) != entry_name:
                writer.delete_entry(entry_name)

    fingerprint = compute_fingerprint(stub, COMPUTED_KEY_PATHS)
    backups = writer.build_entry_files(
        original.concept,
        original.raw,
        action,
        timestamp=original.timestamp,
        replacement=fingerprint,
        variant=original.variant,
    )
    return FileReplacement(
        file=file,
        old_content=original.raw,
        new_content=stub.encode(),
        backups=backups,
        on_failure=delete_unused_entry,
        hide_from_git=writer.is_ignored(path),
    )


standalone_archive = wrap_with_workspace(archive)
standalone_compress = wrap_with_workspace(compress)
