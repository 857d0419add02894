"""Keeps the working directory of a long-running process valid when it is removed or replaced, as by a git checkout."""

import os
from contextlib import suppress
from pathlib import Path

from mif.system.cache import CacheOption

_CACHE_VARIABLE = "MIF_CACHE_DIR"


class WorkingDirectory:
    """The directory in which the process started.

    `os.getcwd`, relative paths and new worker processes all fail while the working directory is a deleted one.
    """

    def __init__(self) -> None:
        try:
            self._path = Path.cwd()
        except OSError:
            self._path = Path(os.sep)
        self.restore()
        if os.environ.get(_CACHE_VARIABLE):
            os.environ[_CACHE_VARIABLE] = str(self._path / os.environ[_CACHE_VARIABLE])

    def resolve_cache_option(self, cache: CacheOption) -> CacheOption:
        """Return `cache` with an absolute path, which `restore` does not affect."""
        return cache if isinstance(cache, bool) else str(self._path / cache)

    def restore(self) -> None:
        """Change to the directory that now has the initial path, or else to its nearest existing ancestor."""
        for directory in (self._path, *self._path.parents):
            with suppress(OSError):
                os.chdir(directory)
                return
