"""Detects file changes by comparing `stat` results, where the operating system sends no notifications."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
lazy import platform
lazy import subprocess

from mif.system.files import get_stable_cutoff_ns, read_raw
from mif.system.paths import is_inside

_MOUNT_TABLE_FILE = "/proc/self/mounts"
_MOUNT_COMMAND = "/sbin/mount"
_MOUNT_COMMAND_TIMEOUT_SECONDS = 5
# File systems whose files another machine, or the host of a virtual machine, can change. FUSE includes sshfs.
_REMOTE_FILE_SYSTEM = re.compile(
    r"nfs\d?|cifs|smb\w*|afs|afpfs|ceph|lustre|gpfs|beegfs|webdav|9p|drvfs|virtiofs|vboxsf|prl_fs|vmhgfs"
    r"|macfuse|osxfuse|fuse|fuse\.(?!fuse-overlayfs).+"
)


class _FileState(NamedTuple):
    """`content_hash` is set for a file that changed so recently that another write may leave `stat_fields` equal."""

    stat_fields: tuple[int, ...]
    content_hash: int | None


class PollingWatcher:
    """Watches `directories` recursively. They need not exist."""

    def __init__(self, directories: Iterable[str]) -> None:
        self._directories = list(directories)
        self._states: dict[str, _FileState] = {}
        self.read_changes(0)

    def read_changes(self, timeout_seconds: float) -> set[str]:
        """Wait for `timeout_seconds`, and return the paths that changed since the last call."""
        time.sleep(timeout_seconds)
        cutoff_ns = get_stable_cutoff_ns()
        old_states = self._states
        self._states = {}
        changed_paths = set()
        for directory in self._directories:
            for entry in iter_watched_entries(directory):
                with suppress(OSError):
                    if self._update_state(entry, old_states.get(entry.path), cutoff_ns):
                        changed_paths.add(entry.path)
        return changed_paths | (old_states.keys() - self._states.keys())

    def close(self) -> None:
        """Discard the recorded states."""
        self._states = {}

    def _update_state(self, entry: os.DirEntry[str], old_state: _FileState | None, cutoff_ns: int) -> bool:
        """Record the state of `entry`, and return whether it differs from `old_state`."""
        status = entry.stat(follow_symlinks=False)
        stat_fields: tuple[int, ...] = (status.st_ino, status.st_mode)
        is_recent = False
        if not entry.is_dir(follow_symlinks=False):
            stat_fields += (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            is_recent = entry.is_file(follow_symlinks=False) and max(status.st_mtime_ns, status.st_ctime_ns) > cutoff_ns
        old_hash = old_state.content_hash if old_state else None
        content_hash = None
        if is_recent or old_hash is not None:
            raw = read_raw(entry.path)
            content_hash = hash(raw) if isinstance(raw, bytes) else 0
        self._states[entry.path] = _FileState(stat_fields, content_hash if is_recent else None)
        return old_state is None or old_state.stat_fields != stat_fields or old_hash not in (None, content_hash)


def iter_watched_entries(top_directory: str) -> Iterator[os.DirEntry[str]]:
    """Yield the entries below `top_directory`, each directory before it is listed.

    Symlinks are not followed, and `.git` is not listed.
    """
    pending = [top_directory]
    while pending:
        directory = pending.pop()
        if os.path.basename(directory) == ".git":
            continue
        try:
            with os.scandir(directory) as iterator:
                entries = list(iterator)
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            yield entry


def requires_polling(directories: Iterable[str]) -> bool:
    """Return whether notifications would miss changes in `directories`: on WSL, or on a remote file system.

    WATCHFILES_FORCE_POLLING overrides the result, with the same values as in watchfiles.
    """
    setting = os.environ.get("WATCHFILES_FORCE_POLLING")
    if setting:
        return setting.lower() not in ("false", "disable", "disabled")
    real_directories = list(map(os.path.realpath, directories))
    if sys.platform == "win32":
        # `realpath` resolves a mapped network drive to its UNC path.
        return any(directory.startswith("\\\\") for directory in real_directories)
    if sys.platform == "linux" and "microsoft-standard" in platform.uname().release.lower():
        return True
    types_by_mount_point = _read_mount_table()
    for directory in real_directories:
        enclosing_points = [point for point in types_by_mount_point if is_inside(directory, point)]
        mount_points = [point for point in types_by_mount_point if is_inside(point, directory)]
        mount_points += sorted(enclosing_points, key=len)[-1:]
        if any(_REMOTE_FILE_SYSTEM.fullmatch(types_by_mount_point[point]) for point in mount_points):
            return True
    return False


def _read_mount_table() -> dict[str, str]:
    """Return the file system type of each mount point, or nothing if the table is unavailable."""
    try:
        if sys.platform == "linux":
            with open(_MOUNT_TABLE_FILE, "rb") as stream:
                mounts = re.findall(rb"(?m)^\S* (\S+) (\S+)", stream.read())
            # Whitespace and backslashes in a mount point are octal escapes.
            mounts = [(re.sub(rb"\\([0-3][0-7]{2})", _decode_octal_escape, point), name) for point, name in mounts]
        else:
            output = subprocess.check_output(
                [_MOUNT_COMMAND], stdin=subprocess.DEVNULL, timeout=_MOUNT_COMMAND_TIMEOUT_SECONDS
            )
            mounts = re.findall(rb"(?m) on (/.*) \((\w+)[^()]*\)$", output)
    except OSError, subprocess.SubprocessError:
        return {}
    return {os.fsdecode(point): os.fsdecode(name) for point, name in mounts}


def _decode_octal_escape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)])
