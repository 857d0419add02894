"""Reports file changes to long-running commands: the servers and `check --watch`."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Protocol

from mif.system.files import get_file_state
from mif.system.native_watcher import NativeWatcher
from mif.system.paths import is_inside
from mif.system.polling_watcher import PollingWatcher, requires_polling
lazy from mif.system.inotify_watcher import InotifyWatcher

# Git's internal files, the toolkit's temporary files, and editors' swap, lock and backup files.
_IRRELEVANT_PATH = re.compile(r"/\.git/|/\.mif-\w+\.tmp(/|\Z)|/\.[^/]*\.sw[a-z]\Z|/\.#[^/]*\Z|~\Z")
# After polling a directory, `WatchSet` skips it for this multiple of the time that the poll took.
_POLLING_PAUSE_FACTOR = 10


class _Backend(Protocol):
    """A source of changed paths, active from construction."""

    def read_changes(self, timeout_seconds: float) -> set[str] | None:
        """Return the paths that changed since the last call, or None if events were lost."""

    def close(self) -> None:
        """Stop watching."""


class FileWatcher:
    """Watches `directories` recursively, without starting a Python thread.

    It polls if notifications are unreliable or unavailable, as when the watch limit is reached. If events were lost, or
    one of `directories` was removed or replaced, it restarts and reports all `directories`. For git's index and the
    ignore files above `directories`, also poll `Workspace.find_changed_ignore_inputs`.
    """

    def __init__(self, directories: Iterable[str]) -> None:
        self._directories = list(directories)
        self._start_watching()

    @property
    def is_polling(self) -> bool:
        """Whether changes are found by listing the directories."""
        return isinstance(self._backend, PollingWatcher)

    def poll_changes(self, timeout_seconds: float = 0) -> list[str]:
        """Return the absolute paths that changed since the last call, waiting up to `timeout_seconds` for the first."""
        changed_paths = self._read_notifications(timeout_seconds)
        # A watch is tied to an inode, so it is lost when its directory is replaced.
        if changed_paths is None or self._inodes != self._read_inodes():
            self.close()
            self._start_watching()
            changed_paths = set(self._directories)
        return sorted(path for path in changed_paths if not _IRRELEVANT_PATH.search(path.replace(os.sep, "/")))

    def close(self) -> None:
        """Stop watching."""
        self._backend.close()

    def _start_watching(self) -> None:
        self._inodes = self._read_inodes()
        self._backend = _create_backend(self._directories)

    def _read_inodes(self) -> list[int | None]:
        return [state[0] if state else None for state in map(get_file_state, self._directories)]

    def _read_notifications(self, timeout_seconds: float) -> set[str] | None:
        """Return the changed paths, or None if events were lost."""
        try:
            return self._backend.read_changes(timeout_seconds)
        except OSError, RuntimeError:
            return None


class WatchSet:
    """A growing set of watched paths. Single files are polled with `stat`, because their directory may be huge."""

    def __init__(self) -> None:
        self._watchers: dict[str, FileWatcher] = {}
        self._file_states: dict[str, object] = {}
        self._next_poll_times: dict[str, float] = {}

    def add_paths(self, paths: Iterable[str]) -> None:
        """Start watching `paths`, which are files or directories and need not exist yet."""
        for path in sorted(set(map(os.path.realpath, paths))):
            if any(is_inside(path, directory) for directory in self._watchers):
                continue
            if os.path.isdir(path):
                self._watchers[path] = FileWatcher([path])
                self._file_states.pop(path, None)
            else:
                self._file_states.setdefault(path, get_file_state(path))

    def poll_changes(self, *, include_polling: bool, containing_path: str | None = None) -> Iterator[list[str]]:
        """Yield the paths that changed since the last poll, one watcher at a time, so that the caller can stop early.

        A directory without notifications is listed only with `include_polling`. With `containing_path`, only the
        directories that contain it are polled.
        """
        old_states = self._file_states
        self._file_states = {file: get_file_state(file) for file in old_states}
        changed_files = [file for file, state in self._file_states.items() if state != old_states[file]]
        self.add_paths(changed_files)  # A file may have become a directory.
        yield changed_files
        for directory, watcher in list(self._watchers.items()):
            start_time = time.monotonic()
            if watcher.is_polling and (not include_polling or start_time < self._next_poll_times.get(directory, 0)):
                continue
            if containing_path is None or is_inside(containing_path, directory):
                changed_paths = watcher.poll_changes()
                self._next_poll_times[directory] = start_time + (time.monotonic() - start_time) * _POLLING_PAUSE_FACTOR
                yield changed_paths

    def close(self) -> None:
        """Stop watching all directories."""
        for watcher in self._watchers.values():
            watcher.close()


def _create_backend(directories: list[str]) -> _Backend:
    """Return the platform's notifications for `directories` if they work, and otherwise a `PollingWatcher`."""
    if not requires_polling(directories):
        with suppress(OSError, RuntimeError):
            return InotifyWatcher(directories) if sys.platform == "linux" else NativeWatcher(directories)
    return PollingWatcher(directories)
