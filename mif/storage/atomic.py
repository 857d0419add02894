"""Atomic file writes and directory locks.

New content is written to a temporary file in the target's directory and renamed over the target, so a reader sees
either the old content or the new. `compare_and_replace` first checks, under the directory's lock, that the target
still has the content that the caller read, so a concurrent edit is not overwritten. A concept that would exceed a
limit is not written, and `undo_log` can revert the writes of concepts.
"""

import os
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
lazy import tempfile
lazy from hashlib import sha256

from mif.edit.engine import apply_edits
from mif.edit.operations import Edit, EditError
from mif.messages import describe_error
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata
from mif.storage.access import require_writable_concepts
from mif.storage.ignored_directory import create_ignored_directory, remove_ignored_directory
from mif.storage.limits import require_content_within_limits, require_depth_within_limit
from mif.storage.undo_log import record_write
from mif.syntax.errors import ReadFault
from mif.system.cache import compute_digest
from mif.system.durability import retry_if_in_use, sync_directories, sync_file
from mif.system.files import read_raw
from mif.system.paths import iter_ancestors
from mif.workspace.archive import ArchiveError
from mif.workspace.file_tree import FileTree

if sys.platform == "win32":
    lazy from filelock import FileLock
else:
    lazy import fcntl

FILE_CHANGED_MESSAGE = "the file changed after it was read"
_MAX_UPDATE_ATTEMPTS = 20
_TEMPORARY_PREFIX = ".mif-"
_TEMPORARY_SUFFIX = ".tmp"
_PERMISSION_BITS = 0o777
_EXECUTE_BITS = 0o111
OWNER_ONLY_MODE = 0o600

# The process id, thread id and real path for each lock that is held. A forked worker does not own its parent's locks.
_held_locks: set[tuple[int, int, str]] = set()


class FileChangedError(EditError):
    """The file was modified between the read and the write."""

    def __init__(self, message: str = FILE_CHANGED_MESSAGE) -> None:
        super().__init__(message)


@contextmanager
def lock_directory(directory: str, *, blocking: bool = True) -> Iterator[None]:
    """Lock `directory` against other threads and processes. A file cannot be locked, as each write replaces it.

    The lock is re-entrant if `blocking` is true. Otherwise `OSError` is raised if any thread holds it, including
    this one.
    """
    lock_key = (os.getpid(), threading.get_ident(), os.path.realpath(directory))
    if blocking and lock_key in _held_locks:
        yield
        return
    with _acquire_os_lock(directory, blocking=blocking):
        try:
            _held_locks.add(lock_key)
            yield
        finally:
            _held_locks.discard(lock_key)


def sync_directory(directory: str) -> None:
    """Flush the entries of `directory` to disk, so that renames and deletions in it survive a power failure."""
    sync_directories([directory])


@contextmanager
def stage_file(
    file: str,
    content: bytes | Iterable[bytes],
    mode_source: str | None = None,
    *,
    get_mode: Callable[[], int] | None = None,
    sync: Callable[[int], object] | None = sync_file,
    hide_from_git: bool = False,
) -> Iterator[str]:
    """Write `content` to a hidden temporary file next to `file`, yield its path, and delete it on exit if it remains.

    The temporary file gets the mode and owner of `mode_source`, by default `file`, if that exists. With `get_mode`,
    it is private while it is written, and then gets the mode that `get_mode` returns, without the read and write
    permissions that an existing `file` lacks. `sync` is called with the descriptor once the content is written.

    Pass `hide_from_git` if `file` may be git-ignored. The temporary file is then in an ignored directory of its own,
    so that git does not stage it if this process is killed.
    """
    temporary_path = make_temporary_path(file)
    temporary_file = os.path.join(temporary_path, os.path.basename(temporary_path)) if hide_from_git else temporary_path
    try:
        if hide_from_git:
            create_ignored_directory(temporary_path)
        with open(temporary_file, "xb") as stream:
            _copy_mode_and_owner(mode_source or file, temporary_file)
            inherited_mode = 0
            if get_mode:
                inherited_mode = os.fstat(stream.fileno()).st_mode
                os.chmod(temporary_file, OWNER_ONLY_MODE)
            stream.writelines([content] if isinstance(content, bytes) else content)
            if get_mode:
                requested_mode = get_mode()
                allowed_bits = inherited_mode | _EXECUTE_BITS if os.path.exists(file) else _PERMISSION_BITS
                os.chmod(temporary_file, requested_mode & allowed_bits)
            if sync:
                stream.flush()
                sync(stream.fileno())
        yield temporary_file
    finally:
        _remove_temporary_path(temporary_path)


def write_file(file: str, content: bytes | Iterable[bytes], *, mode_source: str | None = None) -> None:
    """Create or replace `file`, which keeps its mode and owner or gets those of `mode_source`. Raises `OSError`."""
    file = os.path.realpath(file)
    with stage_file(file, content, mode_source) as temporary_file:
        retry_if_in_use(os.replace, temporary_file, file)


def create_file(file: str, content: bytes) -> None:
    """Create `file` and its parents. Raises `FileExistsError` if it exists, another `OSError`, or `EditError`."""
    require_content_within_limits(file, content)
    _make_directories(os.path.dirname(os.path.abspath(file)))
    with stage_file(file, content, hide_from_git=True) as temporary_file:
        open(file, "xb").close()  # Exclusive creation: only one of several concurrent callers succeeds.
        try:
            retry_if_in_use(os.replace, temporary_file, file)
        except OSError:
            with suppress(OSError, FileChangedError):
                compare_and_replace(file, b"", None)
            raise
    record_write(file, partial(replace_file, file, content, None))


def write_output_file(file: str, content: Iterable[bytes], get_mode: Callable[[], int] | None = None) -> None:
    """Write derived output to a user-supplied path, which may also be a device or a pipe. Raises `OSError`.

    `get_mode` is called after `content` is consumed. An existing file does not become more readable than it was.
    """
    if os.path.exists(file) and not os.path.isfile(file):
        with open(file, "wb") as stream:
            stream.writelines(content)
        return
    os.makedirs(os.path.dirname(os.path.abspath(file)), exist_ok=True)
    file = resolve_symlink(os.path.abspath(file))
    with stage_file(file, content, get_mode=get_mode, sync=None, hide_from_git=True) as temporary_file:
        retry_if_in_use(os.replace, temporary_file, file)


def get_derived_file_mode(source: str) -> int:
    """Return the mode for a file generated from `source`: the same, but writable by its owner. Raises `OSError`."""
    return os.stat(source).st_mode & _PERMISSION_BITS | stat.S_IWUSR


def make_temporary_path(file: str) -> str:
    """Return a random path next to `file` that bundle scans ignore and `remove_temporary_files` recognizes."""
    return os.path.join(os.path.dirname(file), f"{_TEMPORARY_PREFIX}{os.urandom(6).hex()}{_TEMPORARY_SUFFIX}")


def remove_temporary_files(directory: str) -> None:
    """Delete the temporary files of killed processes. Safe only if every writer to `directory` holds its lock."""
    for name in os.listdir(directory):
        if name.startswith(_TEMPORARY_PREFIX) and name.endswith(_TEMPORARY_SUFFIX):
            _remove_temporary_path(os.path.join(directory, name))


@contextmanager
def translate_write_errors() -> Iterator[None]:
    """Re-raise `OSError` and `ArchiveError` as `EditError`, which skips one file instead of ending the command."""
    try:
        yield
    except OSError as error:
        raise EditError(f"cannot write: {describe_error(error)}") from None
    except ArchiveError as error:
        raise EditError(str(error)) from None


def compare_and_replace(file: str, expected: bytes | Callable[[], bool], staged_file: str | None) -> None:
    """Rename `staged_file` to `file` under the directory's lock, or delete `file` if `staged_file` is None.

    `expected` is the content that `file` must still have, or a predicate that returns whether it is unchanged.
    Raises `FileChangedError` if it has changed, and `OSError`.
    """
    with lock_directory(os.path.dirname(file)):
        is_unchanged = expected() if callable(expected) else read_raw(file, len(expected)) == expected
        if not is_unchanged:
            raise FileChangedError
        if staged_file is None:
            retry_if_in_use(os.unlink, file)
        else:
            retry_if_in_use(os.replace, staged_file, file)


def replace_file(file: str, old_content: bytes, new_content: bytes | None) -> None:
    """Replace `file`, or delete it if `new_content` is None, provided it still has `old_content`.

    Raises `EditError`.
    """
    require_content_within_limits(file, new_content or b"", old_content)
    file = resolve_symlink(file)
    with translate_write_errors():
        if new_content is None:
            compare_and_replace(file, old_content, None)
        else:
            with stage_file(file, new_content, hide_from_git=True) as temporary_file:
                compare_and_replace(file, old_content, temporary_file)
            record_replacement(file, old_content, new_content)


def record_replacement(file: str, old_content: bytes, new_content: bytes) -> None:
    """Add a completed replacement of `file` to the undo log. Its rollback does not overwrite a later edit."""
    record_write(file, partial(replace_file, file, new_content, old_content))


def update_concept_file(
    file: str, build_edits: Callable[[Concept], Sequence[Edit]], *, dry_run: bool = False, allow_plain: bool = False
) -> tuple[Concept, bool]:
    """Read, edit and write `file` under one lock. Return the edited concept and whether its text changed.

    The lock prevents lost updates between processes of this toolkit. A text editor does not take it, so if one saves
    the file in between, `build_edits` is called again with the saved content. Raises `EditError`, also for a file
    without frontmatter unless `allow_plain` is set.
    """
    file = resolve_symlink(file)
    with translate_write_errors(), lock_directory(os.path.dirname(file)):
        for _ in range(_MAX_UPDATE_ATTEMPTS):
            raw = read_raw(file)
            before = Concept(os.path.basename(file), raw)
            if (before.fault and not (allow_plain and before.lacks_frontmatter)) or isinstance(raw, ReadFault):
                raise EditError(before.format_read_error())
            after = apply_edits(before, build_edits(before))
            is_changed = after.text != before.text
            if not is_changed or dry_run:
                return after, is_changed
            content = after.encode()  # `apply_edits` has checked the limits.
            with stage_file(file, content, hide_from_git=True) as temporary_file, suppress(FileChangedError):
                compare_and_replace(file, raw, temporary_file)
                record_replacement(file, raw, content)
                return after, True
    raise FileChangedError


def get_writable_file(tree: FileTree, path: str) -> str:
    """Return the absolute path for a write to `path`.

    Raises `EditError` if the file has an overlay, which would hide the write, is nested too deeply, or is in a
    read-only namespace.
    """
    require_depth_within_limit(path)
    file = tree.get_absolute_path(path)
    if file in tree.overlays:
        raise EditError("it has an overlay; save the text and remove the overlay first")
    if tree.namespaces.has_write_restrictions:
        require_writable_concepts(tree, tree.read_concept(path))
    return file


def read_for_update(tree: FileTree, path: str, expected: FileMetadata | None = None) -> tuple[Concept, bytes]:
    """Read `path` from disk, and return the concept and its bytes.

    Raises `EditError` if the file is not writable or cannot be parsed, and `FileChangedError` if its digest differs
    from that of `expected`, the metadata on which the caller based its decision.
    """
    raw = read_raw(get_writable_file(tree, path))
    if expected and (isinstance(raw, ReadFault) or compute_digest(raw) != expected.digest):
        raise FileChangedError
    concept = Concept(path, raw)
    if concept.fault or isinstance(raw, ReadFault):
        raise EditError(concept.format_read_error())
    return concept, raw


def is_real_directory(file: str) -> bool:
    """Return whether `file` is a directory and not a symlink to one."""
    return os.path.isdir(file) and not os.path.islink(file)


def resolve_symlink(file: str) -> str:
    """Return the real path of `file` if it is a symlink, so that a rename replaces the target and keeps the link."""
    return os.path.realpath(file) if os.path.islink(file) else file


def _remove_temporary_path(path: str) -> None:
    """Delete the file or the ignored directory that `stage_file` created at `path`, if possible."""
    with suppress(OSError):
        if is_real_directory(path):
            remove_ignored_directory(path)
        else:
            os.unlink(path)


def _make_directories(directory: str) -> None:
    """Create `directory` and its missing ancestors, and add them to the undo log."""
    missing_directories = list(takewhile(lambda path: not os.path.isdir(path), iter_ancestors(directory)))
    for missing_directory in reversed(missing_directories):
        os.makedirs(missing_directory, exist_ok=True)
        record_write(missing_directory, partial(_remove_empty_directory, missing_directory))


def _remove_empty_directory(directory: str) -> None:
    with suppress(OSError):  # Another process may have added a file.
        os.rmdir(directory)


@contextmanager
def _acquire_os_lock(directory: str, *, blocking: bool) -> Iterator[None]:
    """Hold the operating system's exclusive lock on `directory`, which is not re-entrant."""
    if sys.platform == "win32":
        with FileLock(_get_windows_lock_file(directory), timeout=-1 if blocking else 0):
            yield
    else:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            yield
        finally:
            os.close(descriptor)


def _get_windows_lock_file(directory: str) -> str:
    """Return a lock file outside `directory`: Windows cannot lock a directory or rename one with an open file."""
    digest = sha256(os.fsencode(os.path.normcase(os.path.realpath(directory)))).hexdigest()[:32]
    return os.path.join(tempfile.gettempdir(), f"mif-{digest}.lock")


def _copy_mode_and_owner(source: str, destination: str) -> None:
    """Copy the mode of `source`, if it exists, and its owner, if permitted."""
    with suppress(FileNotFoundError):
        status = os.stat(source)
        os.chmod(destination, stat.S_IMODE(status.st_mode))
        if sys.platform != "win32":
            with suppress(PermissionError):
                os.chown(destination, status.st_uid, status.st_gid)
