"""Provide the result of `mif stale` to hovers, without blocking the server on git history.

The command runs in a child process, because it would otherwise compete with the server for the interpreter. Like the
server, it writes no file.
"""

import atexit
import os
import sys
import time
from contextlib import suppress
from threading import Thread
lazy import subprocess

import msgspec

lazy from mif.freshness.results import PageFreshness, StaleReport

_MAX_RESULT_AGE_SECONDS = 60
# A result is kept for at least this multiple of the time that it took to compute.
_MIN_RESULT_AGE_FACTOR = 10


class _StaleRun:
    """One run of `mif stale` on the directory `root`. `pages` is None until it has finished."""

    def __init__(self, root: str) -> None:
        self.start_time = time.time()
        self.expiry_time = float("inf")
        self.pages: dict[str, PageFreshness] | None = None
        Thread(target=self._run_command, args=(root,), daemon=True).start()

    def _run_command(self, root: str) -> None:
        # Without `-P`, Python would import modules from `root`.
        command = [sys.executable, "-P", "-m", "mif", "stale", "--all", "--format=json", "--no-cache", "--root=."]
        pages = {}
        with (
            suppress(OSError, ValueError, msgspec.MsgspecError),
            subprocess.Popen(
                command, cwd=root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as process,
        ):
            atexit.register(process.terminate)
            output, _ = process.communicate()
            atexit.unregister(process.terminate)
            pages = {page.path: page for page in msgspec.json.decode(output, type=StaleReport).pages}
        end_time = time.time()
        self.expiry_time = end_time + max(
            _MAX_RESULT_AGE_SECONDS, _MIN_RESULT_AGE_FACTOR * (end_time - self.start_time)
        )
        self.pages = pages


class StalenessCache:
    """Keeps the latest freshness of the saved pages of each bundle, and recomputes it on demand."""

    def __init__(self) -> None:
        self._latest_runs: dict[str, _StaleRun] = {}
        self._finished_runs: dict[str, _StaleRun] = {}

    def describe_page(self, root: str, path: str, *, only_if_stale: bool = False) -> list[str]:
        """Return a paragraph on the freshness of `path` in the bundle `root`, or none if `mif stale` omits it."""
        try:
            modified_time = os.path.getmtime(os.path.join(root, path))
        except OSError:
            return []
        if modified_time > time.time():
            modified_time = 0  # A time in the future would invalidate every run.
        run = self._get_finished_run(root, modified_time)
        if run is None or run.pages is None:
            return [] if only_if_stale else ["Its freshness is being read from git history; hover again to see it."]
        page = run.pages.get(path)
        if page is None or (only_if_stale and not page.stale):
            return []
        state = "Stale" if page.stale else "Freshness unknown" if page.freshness is None else "Fresh"
        owners = f" Owner: {', '.join(page.owners)}." if page.owners else ""
        return [f"{state}: {page.explanation}.{owners}"]

    def _get_finished_run(self, root: str, modified_time: float) -> _StaleRun | None:
        """Return the last run that started after `modified_time`. Start another if it is missing or has expired."""
        latest = self._latest_runs.get(root)
        if latest and latest.pages is not None:
            self._finished_runs[root] = latest
        if latest is None or (
            latest.pages is not None and (modified_time > latest.start_time or time.time() > latest.expiry_time)
        ):
            self._latest_runs[root] = _StaleRun(root)
        finished = self._finished_runs.get(root)
        return finished if finished and modified_time <= finished.start_time else None
