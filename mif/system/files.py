"""Reads files, and detects changes to files from their `stat` results without reading them."""

import os
import stat
import sys
import time
from collections.abc import Iterable
from operator import attrgetter

from mif.messages import describe_error
from mif.syntax.errors import MAX_FILE_BYTES, ReadFault, build_file_size_fault

NO_STAT_SIGNATURE = 0

_FIRST_READ_BYTES = 1 << 16
# Without O_NONBLOCK, opening a named pipe would block indefinitely.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
# A file may change twice within one timestamp tick of its file system, which is 2 seconds on FAT.
_SETTLED_NS = 2_500_000_000
# `compute_stat_signature` relies on ctime being first.
_get_signature_fields = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def read_bytes(path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of `path`. Raise `ReadFault` if it is unreadable, not a regular file or over `limit` bytes."""
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            # Nearly every file fits in one read, and a second read detects EOF more cheaply than fstat.
            content = os.read(descriptor, _FIRST_READ_BYTES)
            next_byte = os.read(descriptor, 1)
            if content and not next_byte:
                return content
            content += next_byte
            stat_result = os.fstat(descriptor)
            if not stat.S_ISREG(stat_result.st_mode):
                raise ReadFault("file-unreadable", "this is not a regular file")
            if stat_result.st_size > limit:
                raise build_file_size_fault(limit)
            while len(content) < stat_result.st_size and (chunk := os.read(descriptor, stat_result.st_size)):
                content += chunk
            return content
        finally:
            os.close(descriptor)
    except OSError as error:
        raise ReadFault("file-unreadable", f"the file cannot be read: {describe_error(error)}") from None


def read_raw(file: str, limit: int = MAX_FILE_BYTES) -> bytes | ReadFault:
    """Return the content of `file`, or the error that `read_bytes` raised."""
    try:
        return read_bytes(file, limit)
    except ReadFault as error:
        return error


def get_file_state(file: str) -> tuple[int, int, int] | None:
    """Return the inode, size and mtime of `file`, or None if it does not exist. A write changes at least one."""
    try:
        stat_result = os.stat(file)
    except OSError:
        return None
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns


def get_stable_cutoff_ns() -> int:
    """Return the latest ctime for which another write to the file is certain to produce a different ctime."""
    return time.time_ns() - _SETTLED_NS


def compute_stat_signature(files: Iterable[str], cutoff_ns: int = sys.maxsize) -> int:
    """Return a hash that changes with any write to `files`. It includes ctime, which unlike mtime cannot be reset.

    Return `NO_STAT_SIGNATURE` on Windows, which has no ctime, or if a file is missing or changed after `cutoff_ns`.
    """
    try:
        states = () if sys.platform == "win32" else tuple(map(_get_signature_fields, map(os.stat, files)))
    except OSError:
        return NO_STAT_SIGNATURE
    return hash(states) if states and max(states)[0] <= cutoff_ns else NO_STAT_SIGNATURE
