"""Builds an output directory in a hidden staging directory, and moves it to its destination when it is complete.

A process holds the lock of its staging directory, so one that can be locked was abandoned by a killed process.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mif.errors import MifError, UsageError
from mif.messages import describe_error
from mif.storage import atomic
from mif.storage.ignored_directory import create_ignored_directory
from mif.system.durability import retry_if_in_use
from mif.system.git_files import iter_work_trees
from mif.system.ignore_query import find_ignored, is_directory_ignored
from mif.system.paths import get_display_path, is_inside, is_inside_resolved

STAGING_DIRECTORY_PREFIX = ".mif-staging-"
# A directory that contains only these counts as empty.
_IGNORED_ENTRIES = (".git", ".gitkeep", ".DS_Store")
# Keeps the name of a staging directory within the file system's limit.
_MAX_DESTINATION_NAME_LENGTH = 100
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_DEFAULT_FILE_MODE = 0o666
_PERMISSION_BITS = 0o777


class StagingDirectory:
    """Writes output at paths relative to `directory`. If that is None, as in a dry run, nothing is written."""

    def __init__(self, directory: str | None) -> None:
        self.directory = directory
        self._created_parents: set[str] = set()

    def get_subdirectory(self, prefix: str) -> StagingDirectory:
        """Return a `StagingDirectory` that writes below `prefix`."""
        return StagingDirectory(self._get_absolute_path(prefix)) if self.directory and prefix else self

    def make_directory(self, path: str, mode_source: str | None = None) -> None:
        """Create `path` and its parents. It gets the mode of the directory `mode_source`, with full owner access."""
        if not self.directory:
            return
        directory = self._get_absolute_path(path)
        os.makedirs(directory, exist_ok=True)
        if mode_source and os.path.isdir(mode_source):
            os.chmod(directory, atomic.get_derived_file_mode(mode_source) | stat.S_IRWXU)

    def write_file(self, path: str, content: bytes, mode_source: str | None = None) -> None:
        """Write `content` to `path`, with the mode of `mode_source`, the file that it is generated from."""
        if not self.directory:
            return
        file = self._get_absolute_path(path)
        mode = atomic.get_derived_file_mode(mode_source) if mode_source else None
        descriptor = os.open(file, _WRITE_FLAGS, mode or _DEFAULT_FILE_MODE)
        try:
            while content:
                content = content[os.write(descriptor, content) :]
            # The umask may have cleared some bits.
            if mode and os.fstat(descriptor).st_mode & _PERMISSION_BITS != mode:
                os.chmod(file, mode)
        finally:
            os.close(descriptor)

    def write_file_with_parents(self, path: str, content: bytes, mode_source: str | None = None) -> None:
        """Create the parent directories of `path`, and call `write_file`."""
        parent = path.rpartition("/")[0]
        if parent not in self._created_parents:
            self.make_directory(parent)
            self._created_parents.add(parent)
        self.write_file(path, content, mode_source=mode_source)

    def copy_file(self, source: str, path: str) -> None:
        """Copy the file `source` to `path`. The mode is set before any content is written."""
        if self.directory:
            self.write_file(path, b"", mode_source=source)
            shutil.copyfile(source, self._get_absolute_path(path))

    def create_symlink(self, path: str, target: str) -> None:
        """Create a symlink to `target` at `path`."""
        if self.directory:
            os.symlink(target, self._get_absolute_path(path))

    def _get_absolute_path(self, path: str) -> str:
        assert self.directory
        return f"{self.directory}/{path}"


def list_content_entries(directory: str) -> list[str]:
    """Return the names in `directory`, except git and Finder files and staging directories. It need not exist."""
    names = os.listdir(directory) if os.path.isdir(directory) else []
    return [name for name in names if name not in _IGNORED_ENTRIES and not name.startswith(STAGING_DIRECTORY_PREFIX)]


def resolve_disjoint_destination(source: str, destination: str) -> str:
    """Return the real path of `destination`. Raise `UsageError` if it overlaps `source` or is not a directory.

    It must also pass `require_ignored_destination`.
    """
    if is_inside_resolved(source, destination) or is_inside_resolved(destination, source):
        raise UsageError(
            f"{get_display_path(destination)} and {get_display_path(source)} must not be inside each other: "
            "the source is never changed"
        )
    if os.path.lexists(destination) and not os.path.isdir(destination):
        raise UsageError(f"{get_display_path(destination)} is not a directory")
    require_ignored_destination(source, destination, is_directory=True)
    return os.path.realpath(destination)


def require_ignored_destination(source: str, destination: str, *, is_directory: bool) -> None:
    """Raise `UsageError` if `source` is in a directory that git ignores, and that work tree would stage `destination`.

    A `source` file, such as a zip file, counts as its directory. `is_directory` describes `destination`.
    """
    source_directory = os.path.realpath(source)
    if not os.path.isdir(source_directory):
        source_directory = os.path.dirname(source_directory)
    real_destination = os.path.realpath(destination)
    work_tree = next((tree for tree in iter_work_trees(source_directory) if is_inside(real_destination, tree)), None)
    if work_tree is None or not is_directory_ignored(work_tree, source_directory):
        return
    if not find_ignored(work_tree, [os.path.join(real_destination, "") if is_directory else real_destination]):
        raise UsageError(
            f"git ignores {get_display_path(source_directory)} but would stage its copy in "
            f"{get_display_path(destination)}; ignore the destination too, write outside the work tree, "
            "or move the source out of the ignored directory"
        )


def build_not_empty_error(destination: str, hint: str = "") -> UsageError:
    """Return the error for a `destination` that has other content. `hint` is appended to the message."""
    return UsageError(f"{get_display_path(destination)} is not empty; specify a new or empty directory{hint}")


@contextmanager
def open_staging_directory(destination: str, *, dry_run: bool) -> Iterator[StagingDirectory]:
    """Create and lock a staging directory on the file system of `destination`, and delete it on exit.

    An `OSError`, also one from the block, is re-raised as `MifError`.
    """
    if dry_run:
        yield StagingDirectory(None)
        return
    parent = destination if os.path.isdir(destination) else os.path.dirname(destination)
    name_prefix = f"{STAGING_DIRECTORY_PREFIX}{os.path.basename(destination)[:_MAX_DESTINATION_NAME_LENGTH]}-"
    directory = os.path.join(parent, name_prefix + os.urandom(4).hex())
    output_directory = os.path.join(directory, "output")
    try:
        os.makedirs(directory)
        with atomic.lock_directory(directory):
            _remove_abandoned_directories(parent, name_prefix, directory)
            # Git must not stage what a killed process leaves here, since it may ignore `destination`.
            create_ignored_directory(directory)
            os.mkdir(output_directory)
            yield StagingDirectory(output_directory)
    except OSError as error:
        raise MifError(f"cannot write {get_display_path(destination)}: {describe_error(error)}") from None
    finally:
        shutil.rmtree(output_directory, ignore_errors=True)  # The .gitignore must outlast it.
        shutil.rmtree(directory, ignore_errors=True)


def publish_staging_directory(staging: StagingDirectory, destination: str, hint: str = "") -> None:
    """Move the content of `staging` to `destination`.

    A destination that already has the same content is not modified. One with other content raises `UsageError`,
    with `hint` appended to the message.
    """
    if staging.directory is None:
        return
    if list_content_entries(destination):
        if not _is_same_tree(staging.directory, destination):
            raise build_not_empty_error(destination, hint)
    elif not os.path.isdir(destination):
        retry_if_in_use(os.rename, staging.directory, destination)
    else:
        # It may be a mount point or the working directory of a process, so it is filled instead of replaced.
        for name in os.listdir(staging.directory):
            retry_if_in_use(os.rename, os.path.join(staging.directory, name), os.path.join(destination, name))


def _remove_abandoned_directories(parent: str, name_prefix: str, current_directory: str) -> None:
    """Delete the other staging directories for the same destination that no running process has locked."""
    name_length = len(os.path.basename(current_directory))
    for name in os.listdir(parent):
        directory = os.path.join(parent, name)
        if name.startswith(name_prefix) and len(name) == name_length and directory != current_directory:
            with suppress(OSError), atomic.lock_directory(directory, blocking=False):
                shutil.rmtree(directory)


def _is_same_tree(left: str, right: str) -> bool:
    names = list_content_entries(left)
    if sorted(names) != sorted(list_content_entries(right)):
        return False
    return all(_is_same_entry(os.path.join(left, name), os.path.join(right, name)) for name in names)


def _is_same_entry(left: str, right: str) -> bool:
    """Return whether two paths have the same content. Symlink targets are not compared."""
    if os.path.islink(left):
        return os.path.islink(right)
    if os.path.isdir(left):
        return _is_same_tree(left, right)
    return filecmp.cmp(left, right, shallow=False)
