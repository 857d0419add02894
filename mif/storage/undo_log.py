"""Makes a sequence of dependent writes all-or-nothing, by reverting the completed ones if a later one fails.

Unlike a `Transaction`, it needs no plan in advance, so each write can depend on the previous one. It is kept in memory,
and does not survive a kill. Writes in worker processes are not recorded.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mif.errors import MifError
from mif.messages import describe_error
from mif.system.paths import get_display_path

_active_log: ContextVar[UndoLog | None] = ContextVar("undo_log", default=None)


class UndoLog:
    """The written files, oldest first, each with the function that reverts its write."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, Callable[[], object]]] = []

    def rollback(self) -> list[str]:
        """Revert the writes, newest first, and return their files.

        Raises `MifError` if one cannot be reverted. The earlier writes are then kept, as it may depend on them.
        """
        entries = self.entries
        self.entries = []
        with _active_log.set(None):
            for file, revert in reversed(entries):
                try:
                    revert()
                except (MifError, OSError) as error:
                    raise MifError(
                        f"a write failed and the changes are partially applied, because {get_display_path(file)} "
                        f"could not be rolled back: {describe_error(error)}"
                    ) from None
        return [file for file, _ in entries]


@contextmanager
def rollback_on_error() -> Iterator[UndoLog]:
    """Record the writes of the block, and revert them if it raises. Otherwise an enclosing log takes them over."""
    undo_log = UndoLog()
    try:
        with _active_log.set(undo_log):
            yield undo_log
    except BaseException:
        undo_log.rollback()
        raise
    for file, revert in undo_log.entries:
        record_write(file, revert)


def record_write(file: str, revert: Callable[[], object]) -> None:
    """Register `revert` as the inverse of a write to `file`. Do nothing outside `rollback_on_error`."""
    undo_log = _active_log.get()
    if undo_log is not None:
        undo_log.entries.append((file, revert))
