"""Runs a task over batches of files, in worker processes if there is enough work to justify starting them.

Workers are forked where that is safe, and spawned otherwise. The task is sent to each worker once, when it starts.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import batched, chain
from typing import Any, Protocol
lazy from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
lazy from multiprocessing import get_context

lazy import loky

from mif.errors import MifError

if sys.platform == "win32":
    import _winapi

# Below these file counts, starting workers costs more time than it saves.
_MIN_FILES_TO_FORK = 600
_MIN_FILES_TO_SPAWN = 6000
_MAX_WORKERS = 16
_TARGET_BATCH_COUNT = 16
_MIN_BATCH_ITEMS = 16
_MAX_BATCH_ITEMS = 500
_GROUP_FILES = 64
_GROUP_BYTES = 1 << 18
_LARGE_BATCH_FILES = 256
# Workers allocate many small objects and almost no cycles, so the default thresholds would only cost time.
_WORKER_GC_THRESHOLDS = (200_000, 50, 50)
_PARENT_POLL_SECONDS = 0.2

# Called with the number of completed batches and their total. Set by the command line and the language server.
progress_callback: ContextVar[Callable[[int, int], None] | None] = ContextVar("progress", default=None)

# Set only in worker processes.
_worker_task: Any = None


class HasSize(Protocol):
    """An object that holds the content of a file."""

    @property
    def size(self) -> int:
        """The size of the content in bytes."""


class Finished[Result]:
    """An item's result, returned early to skip the remaining stages. `size` is the file content it retains."""

    __slots__ = ("result", "size")

    def __init__(self, result: Result, size: int = 0) -> None:
        self.result = result
        self.size = size


class Pipeline[Item, State: HasSize, Result]:
    """Runs each stage on a whole group of files before the next stage, which keeps its code in the CPU caches.

    `read` creates an item's state, each of `stages` updates the state in place, and `finish` returns the item's result.
    `read` or a stage may return `Finished` instead. Results are always in the order of the items.
    """

    def __init__(
        self,
        read: Callable[[Item], State | Finished[Result]],
        stages: Sequence[Callable[[State], Finished[Result] | None]],
        finish: Callable[[State], Result],
    ) -> None:
        self._read = read
        self._stages = stages
        self._finish = finish

    def map_parallel(self, items: Sequence[Item], cost_per_item: float = 1) -> Iterator[Result]:
        """Yield the result for each of `items`, using worker processes if worthwhile.

        `cost_per_item` is the cost of one item, relative to checking one file.
        """
        is_large = len(items) > _TARGET_BATCH_COUNT * _LARGE_BATCH_FILES
        batches = list(batched(items, _LARGE_BATCH_FILES if is_large else _GROUP_FILES, strict=False))
        for results in map_batches(self.run_batch, batches, len(items) * cost_per_item):
            yield from results

    def run_batch(self, items: Iterable[Item]) -> list[Result]:
        """Return the result for each of `items`, computed in this process."""
        return list(chain.from_iterable(self.iter_groups(items)))

    def run_item(self, item: Item) -> Result:
        """Return the result for `item`, computed in this process."""
        return self._run_group([self._read(item)])[0]

    def iter_groups(self, items: Iterable[Item]) -> Iterator[list[Result]]:
        """Yield the results one group at a time. A group is not read until it is requested."""
        return map(self._run_group, group_by_size(map(self._read, items)))

    def _run_group(self, group: list[State | Finished[Result]]) -> list[Result]:
        """Run all stages on `group`, in which each state that finishes early is replaced by its result."""
        for stage in self._stages:
            for index, state in enumerate(group):
                if not isinstance(state, Finished) and (finished := stage(state)) is not None:
                    group[index] = finished
        return [state.result if isinstance(state, Finished) else self._finish(state) for state in group]


def map_batches[Batch, Result](
    task: Callable[[Batch], Result], batches: Sequence[Batch], total_cost: float
) -> Iterator[Result]:
    """Yield the result of `task` for each of `batches`, in order. The unit of `total_cost` is checking one file."""
    use_fork = _can_fork()
    min_cost = _MIN_FILES_TO_FORK if use_fork else _MIN_FILES_TO_SPAWN
    worker_count = _get_worker_count() if total_cost >= min_cost else 1
    if worker_count > 1 and len(batches) > 1:
        results = _map_in_workers(task, batches, worker_count, use_fork=use_fork)
    else:
        results = map(task, batches)
    report_progress = progress_callback.get()
    for completed_count, result in enumerate(results, 1):
        if report_progress:
            report_progress(completed_count, len(batches))
        yield result


def map_parallel[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], cost_per_item: float = 1
) -> Iterator[Result]:
    """Yield the result of `task` for each of `items`, in order. The unit of `cost_per_item` is checking one file."""
    batch_size = min(max(len(items) // _TARGET_BATCH_COUNT, _MIN_BATCH_ITEMS), _MAX_BATCH_ITEMS)
    batches = list(batched(items, batch_size, strict=False))
    for results in map_batches(partial(_map_items, task), batches, len(items) * cost_per_item):
        yield from results


def group_by_size[State: HasSize](files: Iterable[State]) -> Iterator[list[State]]:
    """Split `files` into groups that end at `_GROUP_FILES` files, or once they exceed `_GROUP_BYTES` bytes."""
    group: list[State] = []
    group_bytes = 0
    for file in files:
        group.append(file)
        group_bytes += file.size
        if len(group) == _GROUP_FILES or group_bytes > _GROUP_BYTES:
            yield group
            group = []
            group_bytes = 0
    if group:
        yield group


def _map_items[Item, Result](task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [task(item) for item in items]


def _can_fork() -> bool:
    """Return whether forking is safe. It is not on macOS, nor while other threads are running."""
    try:
        # Unlike `threading.enumerate`, this includes the threads of native libraries, such as tantivy's.
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def _get_worker_count() -> int:
    requested_count = os.environ.get("MIF_JOBS", "")
    if requested_count.isdecimal():
        return int(requested_count)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().daemon:
        return 1  # A daemon process cannot have children.
    return min(os.process_cpu_count() or 1, _MAX_WORKERS)


def _map_in_workers[Batch, Result](
    task: Callable[[Batch], Result], batches: Sequence[Batch], worker_count: int, *, use_fork: bool
) -> Iterator[Result]:
    """Yield the results from a process pool, or from this process if no pool can be created."""
    options: dict[str, Any] = {"initializer": _initialize_worker, "initargs": (task, os.getpid())}
    try:
        if use_fork:
            executor = ProcessPoolExecutor(worker_count, get_context("fork"), **options)
        else:
            # Unlike the standard library's spawn, loky does not rerun the caller's script in each worker.
            executor = loky.ProcessPoolExecutor(worker_count, **options)
    except OSError, NotImplementedError:  # Some sandboxes have no semaphores.
        yield from map(task, batches)
        return
    try:
        futures = [executor.submit(_run_worker_task, batch) for batch in batches]
        futures.reverse()  # Popping each future releases its result once it has been consumed.
        try:
            while futures:
                yield futures.pop().result()
        finally:
            for future in futures:
                future.cancel()
    except BrokenExecutor:
        raise MifError("a worker process died, perhaps for lack of memory; run again, or set MIF_JOBS=1") from None
    finally:
        executor.shutdown()


def _initialize_worker(task: Any, parent_pid: int) -> None:
    global _worker_task
    _worker_task = task
    progress_callback.set(None)
    gc.freeze()
    gc.set_threshold(*_WORKER_GC_THRESHOLDS)
    # On Ctrl-C, a worker finishes its batch and the parent cancels the remaining ones.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


def _exit_when_orphaned(parent_pid: int) -> None:
    """Terminate this worker once its parent has been killed. It would otherwise wait for work indefinitely."""
    _wait_for_parent_exit(parent_pid)
    os._exit(1)


def _wait_for_parent_exit(parent_pid: int) -> None:
    """Block until the process `parent_pid` has exited."""
    if sys.platform == "win32":
        # Windows does not reparent an orphan, so `os.getppid` never changes. A process handle is signaled on exit.
        with suppress(OSError):  # `OpenProcess` fails if the process no longer exists.
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)  # noqa: FBT003 (positional only)
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        timer = threading.Event()
        while os.getppid() == parent_pid:
            timer.wait(_PARENT_POLL_SECONDS)


def _run_worker_task(batch: Any) -> Any:
    return _worker_task(batch)
