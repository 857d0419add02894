"""Replaces many files independently of each other, and waits for the disk once per group instead of once per file.

A group is committed in four phases, and a file that fails in one phase is excluded from the later ones:

1. Write the backups and the new content to temporary files, and start their writeback.
2. Sync the temporary files.
3. Rename the backups into place, and sync their directories.
4. Compare and replace each file.

A file is therefore never replaced before its backups are durable.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import batched, chain

from msgspec import Struct

from mif.edit.operations import EditError
from mif.storage import atomic
from mif.storage.limits import require_content_within_limits
from mif.system import durability

# A replacement keeps up to three descriptors open, and some systems limit a process to 256.
MAX_GROUP_SIZE = 48


class BackupFile(Struct):
    """A file to write before a replacement. It gets the mode of the file `mode_source`."""

    file: str
    content: bytes
    mode_source: str | None = None


class FileReplacement(Struct):
    """A write of `new_content` to `file`, made only if `file` still has `old_content` and all `backups` are durable.

    `on_failure` is called if the file is not replaced. `hide_from_git` is passed to `atomic.stage_file`.
    """

    file: str
    old_content: bytes
    new_content: bytes
    backups: Sequence[BackupFile] = ()
    on_failure: Callable[[], object] | None = None
    hide_from_git: bool = False


def split_into_groups[Item](items: Sequence[Item]) -> list[Sequence[Item]]:
    """Split `items` into groups of at most `MAX_GROUP_SIZE`."""
    return list(batched(items, MAX_GROUP_SIZE, strict=False))


def replace_files(replacements: Sequence[FileReplacement]) -> list[EditError | None]:
    """Apply `replacements`. Return the error for each one that failed, and None for each one that succeeded."""
    return [error for group in split_into_groups(replacements) for error in _GroupCommit(group).commit()]


class _GroupCommit:
    """The state of one group's commit. All its lists are indexed like `replacements`."""

    def __init__(self, replacements: Sequence[FileReplacement]) -> None:
        self._replacements = replacements
        self._errors: list[EditError | None] = [None] * len(replacements)
        self._descriptors: list[list[int]] = [[] for _ in replacements]
        # The temporary file of each backup, followed by that of the new content.
        self._temporary_files: list[list[str]] = [[] for _ in replacements]

    def commit(self) -> list[EditError | None]:
        """Run all phases, call `on_failure` for the replacements that failed, and return the errors."""
        with ExitStack() as cleanup:
            try:
                for index, replacement in self._get_pending():
                    with self._record_error(index):
                        self._stage_files(index, replacement, cleanup)
                self._sync_staged_files()
            finally:
                for descriptor in chain.from_iterable(self._descriptors):
                    os.close(descriptor)
            self._commit_backups()
            self._commit_replacements()
        for replacement, error in zip(self._replacements, self._errors, strict=True):
            if error is not None and replacement.on_failure:
                replacement.on_failure()
        return self._errors

    def _get_pending(self) -> list[tuple[int, FileReplacement]]:
        """Return the replacements that have not failed, with their indexes."""
        return [
            (index, replacement) for index, replacement in enumerate(self._replacements) if self._errors[index] is None
        ]

    @contextmanager
    def _record_error(self, *indexes: int) -> Iterator[None]:
        """Catch a write error in the block, and mark the replacements at `indexes` as failed with it."""
        try:
            with atomic.translate_write_errors():
                yield
        except EditError as error:
            for index in indexes:
                self._errors[index] = error

    def _stage_files(self, index: int, replacement: FileReplacement, cleanup: ExitStack) -> None:
        """Write the temporary files of `replacement`, and keep a descriptor of each for the sync phase."""

        def defer_sync(descriptor: int) -> None:
            self._descriptors[index].append(os.dup(descriptor))
            durability.start_writeback(descriptor)

        require_content_within_limits(replacement.file, replacement.new_content, replacement.old_content)
        new_version = BackupFile(atomic.resolve_symlink(replacement.file), replacement.new_content)
        for write in (*replacement.backups, new_version):
            staged = atomic.stage_file(
                write.file, write.content, write.mode_source, sync=defer_sync, hide_from_git=replacement.hide_from_git
            )
            self._temporary_files[index].append(cleanup.enter_context(staged))

    def _sync_staged_files(self) -> None:
        for index, _ in self._get_pending():
            with self._record_error(index):
                for descriptor in self._descriptors[index]:
                    os.fsync(descriptor)
        indexes = [index for index, _ in self._get_pending()]
        with self._record_error(*indexes):
            durability.issue_write_barrier(descriptor for index in indexes for descriptor in self._descriptors[index])

    def _commit_backups(self) -> None:
        """Rename the backups into place, and sync each of their directories once."""
        indexes_by_directory: dict[str, list[int]] = {}
        for index, replacement in self._get_pending():
            with self._record_error(index):
                for backup, temporary_file in zip(replacement.backups, self._temporary_files[index], strict=False):
                    durability.retry_if_in_use(os.replace, temporary_file, backup.file)
                    indexes_by_directory.setdefault(os.path.dirname(backup.file), []).append(index)
        for directory, indexes in indexes_by_directory.items():
            with self._record_error(*indexes):
                atomic.sync_directory(directory)

    def _commit_replacements(self) -> None:
        for index, replacement in self._get_pending():
            with self._record_error(index):
                file = atomic.resolve_symlink(replacement.file)
                atomic.compare_and_replace(file, replacement.old_content, self._temporary_files[index][-1])
                atomic.record_replacement(file, replacement.old_content, replacement.new_content)
