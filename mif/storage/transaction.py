"""Applies a `TransactionPlan` completely or not at all.

The journal is written before the first change, and deleted after the last one is durable. After an error the plan
is rolled back immediately; after a crash, by the next transaction. A rollback never overwrites a later edit.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mif.edit.operations import EditError
from mif.errors import MifError
from mif.messages import describe_error
from mif.storage import atomic
from mif.storage.group_commit import FileReplacement, replace_files, split_into_groups
from mif.storage.journal import (
    JOURNAL_FILE_NAME,
    JOURNAL_VERSION,
    ContentChange,
    Journal,
    PathRename,
    SymlinkChange,
    TransactionPlan,
    read_journal,
    remove_journal,
    write_journal,
)
from mif.system.durability import retry_if_in_use, sync_directories
from mif.system.files import read_raw
from mif.system.ignore_query import find_ignored
from mif.system.paths import casefold_path, get_display_path

# Archived originals and conversion records may exceed the size limit of a concept.
_MAX_FILE_BYTES = 1 << 30


class Transaction:
    """Commits and rolls back plans below `root_directory`. The caller holds `acquire_locks` while it does so."""

    def __init__(self, root_directory: str, other_directories: Iterable[str]) -> None:
        self.root_directory = root_directory
        self._directories_to_lock = [*other_directories, root_directory]

    @contextmanager
    def acquire_locks(self) -> Iterator[Transaction]:
        """Lock `other_directories` in order, and then `root_directory`, which excludes other transactions."""
        with ExitStack() as locks:
            for directory in self._directories_to_lock:
                locks.enter_context(atomic.lock_directory(directory))
            yield self

    def commit(self, plan: TransactionPlan) -> None:
        """Apply `plan`. On failure, roll it back and raise `MifError`; also roll back on `KeyboardInterrupt`."""
        journal = Journal(JOURNAL_VERSION, plan, _find_missing_directories(plan.names))
        hide_from_git = bool(find_ignored(self.root_directory, _list_affected_files(plan)))
        try:
            with _add_path_to_errors(self.root_directory):
                write_journal(self.root_directory, journal, hide_from_git=hide_from_git)
            _apply_journal(journal, hide_from_git=hide_from_git)
        except MifError as error:
            try:
                warnings = self._rollback(journal)
            except MifError:
                raise MifError(f"{error}; the changes are partially applied, so run the command again") from None
            details = warnings or ["nothing was changed"]
            raise MifError("; ".join([str(error), *details])) from None
        except KeyboardInterrupt:
            self._rollback(journal)
            raise
        with _add_path_to_errors(self.root_directory):
            remove_journal(self.root_directory)

    def rollback_interrupted(self) -> list[str]:
        """Roll back an interrupted transaction, if any, and return notes for the user. Raises `MifError`."""
        atomic.remove_temporary_files(self.root_directory)
        journal = read_journal(self.root_directory)
        if journal is None:
            # A process that was killed before it wrote the plan may have left the journal's directory.
            if atomic.is_real_directory(os.path.join(self.root_directory, JOURNAL_FILE_NAME)):
                with _add_path_to_errors(self.root_directory):
                    remove_journal(self.root_directory)
            return []
        warnings = self._rollback(journal)
        return [f"rolled back the interrupted operation {journal.plan.purpose}", *warnings]

    def _rollback(self, journal: Journal) -> list[str]:
        """Revert the applied steps of `journal`, and delete it. Return a warning for each later edit, which is kept.

        A step is reverted only if the disk shows that it was applied, so an interrupted rollback can be repeated.
        """
        plan = journal.plan
        warnings = []
        for rename in reversed(plan.names):
            with _add_path_to_errors(rename.file):
                warnings += _revert_rename(rename)
        for directory in reversed(journal.directories):
            with suppress(OSError):
                os.rmdir(directory)
        for link in plan.links:
            if os.path.islink(link.file) and os.readlink(link.file) == link.new:
                with _add_path_to_errors(link.file):
                    _retarget_symlink(SymlinkChange(link.file, old=link.new, new=link.old))
        for change in plan.contents:
            warnings += _revert_content(change)
        for directory in filter(os.path.isdir, _get_affected_directories(journal)):
            with suppress(OSError):
                atomic.remove_temporary_files(directory)
        _sync_affected_directories(journal)
        with _add_path_to_errors(self.root_directory):
            remove_journal(self.root_directory)
        return warnings


def is_equivalent_file_name(file: str, new_file: str) -> bool:
    """Return whether both paths name one entry on a file system that ignores case or Unicode normalization."""
    directory, new_name = os.path.split(new_file)
    if directory != os.path.dirname(file) or casefold_path(new_file) != casefold_path(file):
        return False
    # If both names are listed, they are distinct files.
    return os.path.lexists(new_file) and not {new_name, os.path.basename(file)} <= set(os.listdir(directory))


def _apply_journal(journal: Journal, *, hide_from_git: bool) -> None:
    """Apply the contents, symlinks, new directories and renames of `journal`, in that order, and sync them."""
    plan = journal.plan
    _replace_contents(plan.contents, hide_from_git=hide_from_git)
    for link in plan.links:
        with _add_path_to_errors(link.file):
            _retarget_symlink(link)
    for directory in journal.directories:
        with _add_path_to_errors(directory):
            os.mkdir(directory)
    for rename in plan.names:
        with _add_path_to_errors(rename.new):
            _rename_without_overwrite(rename.file, rename.new)
    _sync_affected_directories(journal)


def _replace_contents(changes: list[ContentChange], *, hide_from_git: bool) -> None:
    """Write `changes` in order, with one disk sync per group. Raises `MifError` after the first group that fails."""
    for group in split_into_groups(changes):
        for change in group:
            with _add_path_to_errors(change.file):
                _require_not_symlink(change.file)
        errors = replace_files(
            [FileReplacement(change.file, change.old, change.new, hide_from_git=hide_from_git) for change in group]
        )
        for change, error in zip(group, errors, strict=True):
            if error is not None:
                raise MifError(f"{get_display_path(change.file)}: {error}")


def _revert_content(change: ContentChange) -> list[str]:
    """Revert `change` if it was applied. Return a warning if the file has neither the old nor the new content."""
    current_content = read_raw(change.file, _MAX_FILE_BYTES)
    if current_content == change.new:
        with _add_path_to_errors(change.file):
            _require_not_symlink(change.file)
            atomic.replace_file(change.file, old_content=change.new, new_content=change.old)
    elif current_content != change.old:
        return [f"{get_display_path(change.file)} was changed meanwhile and was not rolled back; check its links"]
    return []


def _require_not_symlink(file: str) -> None:
    """Raise `FileChangedError` if `file` is a symlink. A plan has only real paths, so it was replaced since."""
    if os.path.islink(file):
        raise atomic.FileChangedError


@contextmanager
def _add_path_to_errors(file: str) -> Iterator[None]:
    """Re-raise `OSError` and `EditError` as a `MifError` that names `file`."""
    try:
        yield
    except (OSError, EditError) as error:
        raise MifError(f"{get_display_path(file)}: {describe_error(error)}") from None


def _find_missing_directories(renames: list[PathRename]) -> list[str]:
    """Return the ancestors of the rename destinations that do not exist, parents first."""
    missing_directories = set()
    for rename in renames:
        directory = os.path.dirname(rename.new)
        while not os.path.lexists(directory):
            missing_directories.add(directory)
            directory = os.path.dirname(directory)
    return sorted(missing_directories)


def _get_affected_directories(journal: Journal) -> set[str]:
    """Return the directories in which `journal` adds, replaces or removes an entry."""
    return set(map(os.path.dirname, [*_list_affected_files(journal.plan), *journal.directories]))


def _list_affected_files(plan: TransactionPlan) -> list[str]:
    steps: list[ContentChange | SymlinkChange | PathRename] = [*plan.contents, *plan.links, *plan.names]
    return [*(step.file for step in steps), *(rename.new for rename in plan.names)]


def _sync_affected_directories(journal: Journal) -> None:
    """Make all changes durable, which must happen before the journal is deleted.

    A directory may itself have been renamed, so it is synced under its old or new path, whichever exists.
    """
    destinations = {rename.file: rename.new for rename in journal.plan.names}
    old_directories = _get_affected_directories(journal)
    new_directories = {_get_renamed_path(directory, destinations) for directory in old_directories}
    directories = sorted(filter(os.path.isdir, old_directories | new_directories))
    if directories:
        with _add_path_to_errors(directories[0]):
            sync_directories(directories)


def _get_renamed_path(directory: str, destinations: dict[str, str]) -> str:
    """Return the path that `directory` has after the renames in `destinations`, which may rename an ancestor."""
    ancestor = directory
    while ancestor not in destinations:
        parent = os.path.dirname(ancestor)
        if parent == ancestor:
            return directory
        ancestor = parent
    return destinations[ancestor] + directory[len(ancestor) :]


def _retarget_symlink(link: SymlinkChange) -> None:
    """Replace the symlink atomically. Raises `FileChangedError` unless it still points to `link.old`."""
    temporary_link = atomic.make_temporary_path(link.file)
    os.symlink(link.new, temporary_link, os.path.isdir(link.file))
    if not os.path.islink(link.file) or os.readlink(link.file) != link.old:
        os.unlink(temporary_link)
        raise atomic.FileChangedError
    retry_if_in_use(os.replace, temporary_link, link.file)


def _rename_without_overwrite(source: str, destination: str) -> None:
    """Rename `source`. Raises `FileExistsError` if `destination` exists.

    A POSIX rename overwrites, so `destination` is first reserved by exclusively creating an empty placeholder.
    """
    if sys.platform != "win32" and not is_equivalent_file_name(source, destination):
        os.lstat(source)  # Fail before creating the placeholder if the source is missing.
        if atomic.is_real_directory(source):
            os.mkdir(destination)
        else:
            open(destination, "xb").close()
    retry_if_in_use(os.rename, source, destination)


def _revert_rename(rename: PathRename) -> list[str]:
    """Revert `rename` if it was applied, and delete a leftover placeholder. Return a warning on a conflict."""
    if not os.path.lexists(rename.new):
        return []
    if not os.path.lexists(rename.file) or is_equivalent_file_name(rename.new, rename.file):
        os.makedirs(os.path.dirname(rename.file), exist_ok=True)
        _rename_without_overwrite(rename.new, rename.file)
    elif not _remove_if_empty(rename.new) and not _remove_if_empty(rename.file):
        return [f"{get_display_path(rename.file)} and {get_display_path(rename.new)} both exist; both were kept"]
    elif os.path.lexists(rename.new):
        # The placeholder was at the old path, so an interrupted rollback had created it.
        _rename_without_overwrite(rename.new, rename.file)
    return []


def _remove_if_empty(file: str) -> bool:
    """Delete `file` if it is an empty file or directory. Return whether it no longer exists."""
    if atomic.is_real_directory(file):
        if not os.listdir(file):
            os.rmdir(file)
    elif os.lstat(file).st_size == 0:
        os.unlink(file)
    return not os.path.lexists(file)
