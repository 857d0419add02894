"""File change notifications on Linux.

watchfiles is not used here: it discards the event that reports a queue overflow, and its thread would prevent forking.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from inotify_simple import Event, INotify, flags

from mif.system.paths import is_inside
from mif.system.polling_watcher import iter_watched_entries

_ROOT_LOST_MASK = flags.DELETE_SELF | flags.MOVE_SELF
_ADDED_MASK = flags.CREATE | flags.MOVED_TO
_WATCH_MASK = (
    _ROOT_LOST_MASK | _ADDED_MASK | flags.MOVED_FROM | flags.DELETE | flags.MODIFY | flags.ATTRIB | flags.ONLYDIR
)
_MAX_DEBOUNCE_SECONDS = 0.4
_QUIET_PERIOD_MS = 2


class InotifyWatcher:
    """Watches `directories` recursively. Raises `OSError` if one is missing or the watch limit is reached."""

    def __init__(self, directories: Iterable[str]) -> None:
        self._roots = set(directories)
        self._inotify = INotify()
        self._directories_by_watch: dict[int, str] = {}
        try:
            for root in self._roots:
                self._add_watches(root)
        except OSError:
            self.close()
            raise

    def read_changes(self, timeout_seconds: float) -> set[str] | None:
        """Return the paths that changed since the last call, or None if events were lost."""
        changed_paths = set()
        events = self._inotify.read(timeout=round(timeout_seconds * 1000))
        deadline = time.monotonic() + _MAX_DEBOUNCE_SECONDS
        while events:
            for event in events:
                directory = self._directories_by_watch.get(event.wd)
                is_root_lost = directory in self._roots and event.mask & _ROOT_LOST_MASK
                if is_root_lost or event.mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
                    return None
                if event.mask & flags.IGNORED:
                    self._directories_by_watch.pop(event.wd, None)
                elif directory is not None and (event.name or directory in self._roots):
                    path = os.path.join(directory, event.name) if event.name else directory
                    self._update_watches(event, path)
                    changed_paths.add(path)
            events = self._inotify.read(timeout=_QUIET_PERIOD_MS) if time.monotonic() < deadline else []
        return changed_paths

    def close(self) -> None:
        """Stop watching."""
        self._inotify.close()

    def _update_watches(self, event: Event, path: str) -> None:
        """Follow the creation or rename of the directory at `path`. A change of mode may have made it readable."""
        if not event.mask & flags.ISDIR:
            return
        if event.mask & flags.MOVED_FROM:
            for watch, directory in list(self._directories_by_watch.items()):
                if is_inside(directory, path):
                    del self._directories_by_watch[watch]
                    with suppress(OSError):  # The kernel has already removed the watch of a deleted directory.
                        self._inotify.rm_watch(watch)
        elif event.mask & (_ADDED_MASK | flags.ATTRIB) and not os.path.islink(path):
            self._add_watches(path)

    def _add_watches(self, top_directory: str) -> None:
        """Watch `top_directory` and those below it. Each is watched before it is listed, so that none is missed."""
        self._add_watch(top_directory)
        for entry in iter_watched_entries(top_directory):
            if entry.is_dir(follow_symlinks=False):
                self._add_watch(entry.path)

    def _add_watch(self, directory: str) -> None:
        try:
            self._directories_by_watch[self._inotify.add_watch(directory, _WATCH_MASK)] = directory
        except FileNotFoundError, NotADirectoryError, PermissionError:
            if directory in self._roots:
                raise
