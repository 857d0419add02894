"""The `mv` command: rename files and directories, and update every reference to and in them.

A move is resolved and validated, planned in memory (`move_plan`), and then committed as one journaled transaction.
"""

import os
import re
from collections.abc import Iterator
from contextlib import nullcontext, suppress

from mif.errors import MifError, UsageError
from mif.messages import describe_error, format_argument, format_count
from mif.model.privacy import LOCAL_PREFIX, has_local_directory
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import is_reserved_file
from mif.refactor.ignore_changes import IgnoreChanges
from mif.refactor.move_plan import MovePlan, plan_move
from mif.refactor.move_validation import validate_inferred_root, validate_renames
from mif.refactor.relocation import PathRelocation
from mif.refactor.results import Move, MoveReport
from mif.storage.journal import find_outermost_root, require_no_journal
from mif.storage.transaction import Transaction, is_equivalent_file_name
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Paths, get_relative_path, to_string_tuple
from mif.system.roots import ARCHIVE_DIRECTORY, CONFIG_FILE, iter_bundle_roots
from mif.system.sparse_checkout import require_complete_checkout
from mif.workspace import discovery
from mif.workspace.bundle import OpenBundle
from mif.workspace.names import resolve_concept
from mif.workspace.root_validation import require_bundle_root
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace


def move(
    workspace: Workspace,
    sources: Paths,
    destination: PathLike,
    *,
    root: PathLike | None = None,
    force: bool = False,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> MoveReport:
    """Move concepts, assets or directories atomically, and rewrite the references to and in them.

    A source may also be an id, an alias or a `/path` from the bundle root. `force` moves even if a reference may
    not be updated, as in a file that cannot be parsed, or if git would start or stop ignoring a file.
    """
    source_names = to_string_tuple(sources)
    if not source_names:
        return MoveReport(dry_run=dry_run, moves=[], rewritten=[], notes=[])
    first_source = source_names[0]
    # An interrupted move can make a name ambiguous, so sources are resolved again after its rollback.
    with suppress(UsageError):
        first_source = _resolve_source(workspace, first_source, root, cache)
    bundle_root, _ = _resolve_move_root(workspace, first_source, root)
    transaction = Transaction(find_outermost_root(bundle_root), _list_archive_directories(bundle_root))

    with nullcontext() if dry_run else transaction.acquire_locks():
        try:
            notes = [] if dry_run else transaction.rollback_interrupted()
            require_no_journal(bundle_root)
            workspace.refresh()
            source_paths = tuple(_resolve_source(workspace, name, root, cache) for name in source_names)
            renames = resolve_renames(workspace, source_paths, destination, root)
            current_root, _ = _resolve_move_root(workspace, source_paths[0], root)
            if current_root != bundle_root:
                raise MifError(f"the bundle root of {source_names[0]} changed before the move; run the command again")
            require_complete_checkout([bundle_root])
            ignore_changes = IgnoreChanges(bundle_root, renames)
            notes += _check_ignore_changes(workspace, ignore_changes, force=force)
            move_plan = plan_move(workspace, bundle_root, renames, cache)
            notes += move_plan.notes
            notes += _check_blockers(move_plan, force=force)
            notes += _iter_configuration_notes(workspace.open_bundle(bundle_root), renames)
            notes += _iter_privacy_notes(workspace.open_bundle(bundle_root), renames, cache)
            if not dry_run:
                _require_no_overlays(workspace, move_plan)
                _add_archive_renames(move_plan, ignore_changes)
                transaction.commit(move_plan.plan)
        except OSError as error:
            display_path = workspace.get_display_path(error.filename or bundle_root)
            raise MifError(f"{display_path}: {describe_error(error)}") from None
        finally:
            workspace.refresh()
    moves = [Move(*map(workspace.get_display_path, rename)) for rename in renames.items()]
    return MoveReport(dry_run=dry_run, moves=moves, rewritten=move_plan.rewritten, notes=notes)


def resolve_renames(
    workspace: Workspace, sources: tuple[str, ...], destination: PathLike, root: PathLike | None
) -> dict[str, str]:
    """Map the absolute path of each source to its destination, as POSIX `mv` would. Raise `UsageError` if invalid."""
    bundle_root, is_root_inferred = _resolve_move_root(workspace, sources[0], root)
    files = list(dict.fromkeys(_resolve_parent_symlinks(workspace, source) for source in sources))
    for file in files:
        if not os.path.lexists(file):
            raise UsageError(f"{workspace.get_display_path(file)} does not exist")
    if is_root_inferred:
        for selection in discovery.locate_bundles(workspace, files).direct_selections:
            require_bundle_root(workspace, selection)

    destination_path = _resolve_parent_symlinks(workspace, destination)
    is_existing_directory = os.path.isdir(destination_path) and not is_equivalent_file_name(files[0], destination_path)
    has_trailing_slash = os.fspath(destination).endswith(("/", os.sep))
    if is_existing_directory or len(files) > 1 or (has_trailing_slash and not os.path.isdir(files[0])):
        directory = os.path.realpath(destination_path)
        renames = {file: os.path.join(directory, os.path.basename(file)) for file in files}
    else:
        renames = {files[0]: destination_path}

    validate_renames(workspace, bundle_root, renames)
    if is_root_inferred:
        validate_inferred_root(workspace, bundle_root, files)
    return renames


def _resolve_parent_symlinks(workspace: Workspace, path: PathLike) -> str:
    """Return the absolute form of `path`. A symlink in the last segment is not followed, so that it can be moved."""
    directory, name = os.path.split(workspace.get_absolute_path(path))
    return os.path.join(os.path.realpath(directory), name)


def _resolve_move_root(workspace: Workspace, source: PathLike, root: PathLike | None) -> tuple[str, bool]:
    """Return the bundle root of `source`, which does not have to exist, and whether that root is only inferred."""
    directory = os.path.dirname(_resolve_parent_symlinks(workspace, source))
    bundle_root, is_inferred = discovery.resolve_root(directory, discovery.resolve_root_argument(workspace, root))
    return bundle_root or os.path.realpath(workspace.base_directory), is_inferred


def _resolve_source(workspace: Workspace, name: str, root: PathLike | None, cache: CacheOption) -> str:
    """Return the path that the source `name` refers to, or `name` itself if nothing matches.

    An existing path is used as it is, so that `a` moves the directory `a` and not `a.md`.
    """
    if os.path.lexists(workspace.get_absolute_path(name)):
        return name
    return resolve_concept(workspace, name, root=root, cache=cache) or name


def _list_archive_directories(bundle_root: str) -> list[str]:
    """Return the existing archive directories to lock, outermost first. `purge` locks them in the same order."""
    roots = (bundle_root, *iter_bundle_roots(bundle_root))
    directories = {os.path.realpath(os.path.join(root, ARCHIVE_DIRECTORY)) for root in roots}
    return sorted(filter(os.path.isdir, directories), key=len)


def _check_blockers(move_plan: MovePlan, *, force: bool) -> list[str]:
    """Return the blockers as notes. Raise `MifError` if there are any and `force` is false."""
    messages = [f"{path}: {reason}" for path, reason in move_plan.blockers.items()]
    if messages and not force:
        summary = messages[0]
        if len(messages) > 1:
            summary += f", and {format_count(len(messages) - 1, 'other file')} may also keep stale references"
        raise MifError(f"{summary}; nothing was moved. Fix this, or pass {format_argument('force', value=True)}")
    return messages


def _check_ignore_changes(workspace: Workspace, changes: IgnoreChanges, *, force: bool) -> list[str]:
    """Return `changes` as notes. Raise `MifError` if there are any and `force` is false."""
    messages = [
        f"{workspace.get_display_path(source)}: {text}" for source, text in changes.describe_by_source().items()
    ]
    if messages and not force:
        raise MifError(
            f"{messages[0]}; nothing was moved. Change the ignore rules, or pass {format_argument('force', value=True)}"
        )
    return messages


def _add_archive_renames(move_plan: MovePlan, changes: IgnoreChanges) -> None:
    """Extend `move_plan` so that git ignores an archived original exactly if it ignores its concept."""
    for archive, rename in changes.iter_archive_renames():
        archive.initialize_ignored_directory()
        move_plan.plan.names.append(rename)


def _require_no_overlays(workspace: Workspace, move_plan: MovePlan) -> None:
    """Raise `MifError` if a file that the move rewrites, renames or creates has an overlay."""
    changed_files = {change.file for change in move_plan.plan.contents}
    moved_prefixes = tuple(path + os.sep for rename in move_plan.plan.names for path in (rename.file, rename.new))
    for file in workspace.overlays:
        if file in changed_files or (file + os.sep).startswith(moved_prefixes):
            raise MifError(
                f"{workspace.get_display_path(file)} has an overlay; save the text and remove the overlay first"
            )


def _iter_privacy_notes(bundle: OpenBundle, renames: dict[str, str], cache: CacheOption) -> Iterator[str]:
    """Yield a note if a concept that is not local moves below a directory named `_local…`."""
    if not any(has_local_directory(get_relative_path(file, bundle.root)) for file in renames.values()):
        return
    relocation = PathRelocation(renames)
    public_paths = []
    for path, metadata in bundle.get_index(cache).metadata.items():
        new_path = get_relative_path(relocation.relocate(bundle.get_absolute_path(path)), bundle.root)
        is_public_concept = not metadata.is_local and not is_reserved_file(path)
        if is_public_concept and new_path != path and has_local_directory(get_directory_prefix(new_path)):
            public_paths.append(new_path)
    if public_paths:
        yield (
            f"{format_count(len(public_paths), 'concept')} below a `{LOCAL_PREFIX}` directory will still be exported, "
            f"such as {min(public_paths)}; to make one local, run `mif set FILE namespace={LOCAL_PREFIX}`"
        )


def _iter_configuration_notes(bundle: OpenBundle, renames: dict[str, str]) -> Iterator[str]:
    """Yield notes about moved paths in the configuration and the baseline. Updating those is left to the user."""
    content = bundle.read_raw(CONFIG_FILE)
    config_text = content.decode(errors="replace") if isinstance(content, bytes) else ""
    for source, destination in renames.items():
        old_path = get_relative_path(source, bundle.root)
        new_path = get_relative_path(destination, bundle.root)
        suffix = "/" if os.path.isdir(source) else ""
        is_excluded = bundle.is_excluded(new_path + suffix)
        if is_excluded != bundle.is_excluded(old_path + suffix):
            yield f"{CONFIG_FILE} {'excludes' if is_excluded else 'does not exclude'} {new_path}, unlike {old_path}"
        elif re.search(rf"""["']/?{re.escape(old_path)}[/"']""", config_text):
            yield f"{CONFIG_FILE} refers to {old_path}, which is now {new_path}"
    if bundle.config.baseline:
        yield f"{bundle.config.baseline} identifies findings by path, so those in moved files will be reported as new"


standalone_move = wrap_with_workspace(move)
