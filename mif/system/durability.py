"""Flushes and renames files, hiding the differences between Linux, macOS and Windows.

On macOS, `fsync` only hands the data to the drive, which may cache and reorder it. `F_BARRIERFSYNC` orders it before
later writes, and `F_FULLFSYNC` persists it. Both cover every file that was synced earlier on the same device, so one
call per device is enough for any number of files.
"""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterable
lazy import fcntl

# From <sys/fcntl.h> of macOS.
_F_FULLFSYNC = 51
_F_BARRIERFSYNC = 85
# File systems such as SMB implement neither command.
_UNSUPPORTED_ERRNOS = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENODEV)
# ERROR_ACCESS_DENIED, which is reported for an open destination, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
_FILE_IN_USE_WINERRORS = (5, 32, 33)
_RETRY_DELAYS_SECONDS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)


def sync_file(descriptor: int) -> None:
    """Flush an open file, so that its content reaches the disk before any later write, such as its rename."""
    os.fsync(descriptor)
    issue_write_barrier([descriptor])


def issue_write_barrier(descriptors: Iterable[int]) -> None:
    """Order the content of `descriptors`, which were passed to `os.fsync`, before later writes."""
    if sys.platform == "darwin":
        for descriptor in {os.fstat(descriptor).st_dev: descriptor for descriptor in descriptors}.values():
            if not _try_fcntl(descriptor, _F_BARRIERFSYNC):
                _try_fcntl(descriptor, _F_FULLFSYNC)


def start_writeback(descriptor: int) -> None:
    """Start flushing an open file without waiting, so that one file system journal commit covers many files."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sync_directories(directories: Iterable[str]) -> None:
    """Make the entries of `directories`, and the files that were synced before, survive a power failure."""
    if sys.platform == "win32":
        return
    directory_by_device = {}
    for directory in directories:
        _call_with_descriptor(directory, os.fsync)
        directory_by_device[os.stat(directory).st_dev] = directory
    if sys.platform == "darwin":
        for directory in directory_by_device.values():
            _call_with_descriptor(directory, lambda descriptor: _try_fcntl(descriptor, _F_FULLFSYNC))


def retry_if_in_use(operation: Callable[..., object], *paths: str) -> None:
    """Call `operation`, such as `os.replace`, with `paths`. Retry while Windows reports that a file is open.

    Virus scanners, indexers and concurrent readers open files briefly. The last attempt's error is raised.
    """
    for delay_seconds in (*_RETRY_DELAYS_SECONDS, None):
        try:
            operation(*paths)
            return
        except PermissionError as error:
            if delay_seconds is None or getattr(error, "winerror", None) not in _FILE_IN_USE_WINERRORS:
                raise
            time.sleep(delay_seconds)


def _call_with_descriptor(directory: str, function: Callable[[int], object]) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        function(descriptor)
    finally:
        os.close(descriptor)


def _try_fcntl(descriptor: int, command: int) -> bool:
    """Run `command`, and return whether the file system supports it. Any other `OSError` is raised."""
    try:
        fcntl.fcntl(descriptor, command)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
        return False
    return True
