"""File change notifications on macOS and Windows. This is the only user of the private `watchfiles._rust_notify` API.

The public `watchfiles.watch` is a generator that starts watching on its first iteration, and so misses earlier changes.
"""

from collections.abc import Iterable

lazy from watchfiles._rust_notify import RustNotify

_MAX_DEBOUNCE_MS = 400
_QUIET_PERIOD_MS = 2
# watchfiles does not report dropped events, which happen only in a burst. A batch of this size counts as incomplete.
_MIN_BURST_EVENTS = 100


class NativeWatcher:
    """Recursive operating system notifications for `directories`, active from construction.

    The constructor and `read_changes` raise `OSError` or `RuntimeError` if watching fails.
    """

    def __init__(self, directories: Iterable[str]) -> None:
        self._notify = RustNotify(
            watch_paths=list(directories),
            debug=False,
            force_polling=False,
            poll_delay_ms=0,
            recursive=True,
            ignore_permission_denied=False,  # True would suppress every other error too.
        )

    def read_changes(self, timeout_seconds: float) -> set[str] | None:
        """Return the paths that changed since the last call, or None if events may have been lost."""
        timeout_ms = max(1, round(timeout_seconds * 1000))  # Zero would disable the timeout.
        events = self._notify.watch(_MAX_DEBOUNCE_MS, _QUIET_PERIOD_MS, timeout_ms, None)
        if events == "signal":
            raise KeyboardInterrupt
        if isinstance(events, str):
            return set()
        return {path for _, path in events} if len(events) < _MIN_BURST_EVENTS else None

    def close(self) -> None:
        """Stop watching."""
        self._notify.close()
