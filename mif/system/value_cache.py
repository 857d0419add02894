"""A cache of one value, for data that is not derived from a single file."""

import os
from contextlib import suppress
from typing import Any

from mif.system.cache import Cache, CacheOption


class ValueCache[Value]:
    """The cached value called `name` of the directory `root`. Changing `settings` invalidates it."""

    def __init__(self, cache: CacheOption, root: str, name: str, value_type: type[Value], settings: Any = None) -> None:
        self._cache = Cache(cache, root, name, value_type, settings)
        self._value_type = value_type
        self._file = None
        if self._cache.is_enabled:
            with suppress(OSError):
                self._file = os.path.join(self._cache.ensure_directory("value"), "value")

    def load(self) -> Value | None:
        """Return the value, or None if it is missing, corrupt or stale."""
        return self._cache.read_file(self._file, self._value_type) if self._file else None

    def store(self, value: Value) -> None:
        """Store `value`, unless the cache is disabled or cannot be written."""
        if self._file:
            with suppress(OSError):
                self._cache.write_file(self._file, value)
