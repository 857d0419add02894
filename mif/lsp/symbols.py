"""Index a bundle's titles, tags, namespaces and relationship types for completion and symbol search.

The search runs at every keystroke, so titles and paths are concatenated into a few byte strings that `re` scans.
"""

import re
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple
from zlib import crc32

from mif.model.targets import get_directory_prefix
from mif.system.paths import casefold_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.summaries import iter_concept_summaries

# A change to a file rebuilds the search text of only one shard.
_SHARD_COUNT = 256
# These precede each title and each path in the search text, so that a term can be anchored to their start.
_TITLE_MARKER = "\n"
_PATH_MARKER = "\t/"
# If more files match, only this many are ranked, together with the likely best matches.
_MAX_RANKED_MATCHES = 200
_MAX_TITLE_LENGTH = 200

# The tags, the namespace (if any) and the relationship types of a file.
type _Labels = tuple[tuple[str, ...], ...]


class SymbolIndex:
    """The titles and label counts of one bundle, as of the last `update`. Implements `DerivedCache`."""

    def __init__(self, bundle: OpenBundle) -> None:
        self.bundle = bundle
        self.titles = TitleIndex()
        self.tag_counts = Counter[str]()
        self.namespace_counts = Counter[str]()
        self.relationship_counts = Counter[str]()
        # In the order of `_Labels`.
        self._counters = (self.tag_counts, self.namespace_counts, self.relationship_counts)
        self._labels_by_path: dict[str, _Labels] = {}
        # None before the first update, when every file is stale.
        self._stale_paths: set[str] | None = None

    @classmethod
    def get_or_create(cls, bundle: OpenBundle) -> SymbolIndex:
        """Return the symbol index that is cached on `bundle`, without updating it."""
        symbol_index = bundle.derived_caches.get(__name__)
        if not isinstance(symbol_index, cls):
            symbol_index = cls(bundle)
            bundle.derived_caches[__name__] = symbol_index
        return symbol_index

    @classmethod
    def get_updated(cls, bundle: OpenBundle) -> SymbolIndex:
        """Return the symbol index of `bundle` after updating it."""
        symbol_index = cls.get_or_create(bundle)
        symbol_index.update()
        return symbol_index

    @property
    def stale_count(self) -> int:
        """The number of files that the next `update` has to process."""
        return len(self.bundle.markdown_paths if self._stale_paths is None else self._stale_paths)

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Mark the `changed` files as stale. An entry depends only on its own file, so `affected` is ignored."""
        if self._stale_paths is not None:
            self._stale_paths.update(changed)

    def invalidate_configuration(self) -> None:
        """Do nothing: no entry depends on the configuration."""

    def update(self) -> None:
        """Read the stale files. The first update reads the bundle in the same pass that builds the bundle index."""
        if self._stale_paths is None:
            paths = self.bundle.markdown_paths
        else:
            existing_paths = self.bundle.get_index().metadata
            paths = [path for path in self._stale_paths if path in existing_paths]
            for path in self._stale_paths:
                self._remove(path)
        # This call must precede `get_index`, or the files are read twice.
        summaries = iter_concept_summaries(self.bundle, paths, cache=False)
        metadata_by_path = self.bundle.get_index().metadata
        for path, summary in summaries:
            metadata = metadata_by_path[path]
            self.titles.put(metadata.path, " ".join(summary.title[:_MAX_TITLE_LENGTH].split()))
            namespaces = (summary.namespace,) if summary.namespace else ()
            relationship_types = tuple(
                {reference.relation: None for reference in metadata.references if reference.relation}
            )
            self._labels_by_path[metadata.path] = _intern_labels((summary.tags, namespaces, relationship_types))
            self._adjust_counts(path, 1)
        self._stale_paths = set()

    def search(
        self, query: str, limit: int, *, path_prefix: str = "", preferred_directory: str | None = None
    ) -> list[str]:
        """Return up to `limit` paths below `path_prefix` whose title or path contains every word of `query`.

        Exact title matches come first, then prefix matches of the title or file name. Within each group, files in
        `preferred_directory` come first.
        """
        titles = self.titles
        phrase = casefold_path(" ".join(query.split()))
        path_terms = [_PATH_MARKER + path_prefix] if path_prefix else []
        matches = set(islice(titles.iter_matches([*phrase.split(), *path_terms]), _MAX_RANKED_MATCHES))
        if len(matches) == _MAX_RANKED_MATCHES:
            # The truncation may have dropped the best matches, so search for those separately.
            if phrase:
                for marker in (_TITLE_MARKER, "/"):
                    matches.update(islice(titles.iter_matches([marker + phrase, *path_terms]), limit))
            if preferred_directory is not None and preferred_directory.startswith(path_prefix):
                siblings = self.bundle.get_index().concepts_by_directory.get(preferred_directory, [])
                matches.update(
                    path
                    for path in siblings[:_MAX_RANKED_MATCHES]
                    if phrase in casefold_path(f"{titles[path]}\n{path}")
                )

        def get_sort_key(path: str) -> tuple[bool, bool, bool, str]:
            title = casefold_path(titles[path])
            is_prefix_match = title.startswith(phrase) or casefold_path(path.rpartition("/")[2]).startswith(phrase)
            return title != phrase, not is_prefix_match, get_directory_prefix(path) != preferred_directory, path

        return sorted(matches, key=get_sort_key)[:limit]

    def _adjust_counts(self, path: str, delta: int) -> None:
        for counts, labels in zip(self._counters, self._labels_by_path[path], strict=True):
            for label in labels:
                counts[label] += delta
                if not counts[label]:
                    del counts[label]

    def _remove(self, path: str) -> None:
        if path in self._labels_by_path:
            self._adjust_counts(path, -1)
            self.titles.put(path, None)
            del self._labels_by_path[path]


class TitleIndex:
    """Maps paths to titles, with a case-insensitive substring search over both."""

    def __init__(self) -> None:
        self._shards = [_Shard() for _ in range(_SHARD_COUNT)]

    def __getitem__(self, path: str) -> str:
        """Return the title of `path`, or "" if it is not indexed."""
        return self._get_shard(path).titles.get(path, "")

    def put(self, path: str, title: str | None) -> None:
        """Set the title of `path`, or remove `path` if `title` is None."""
        shard = self._get_shard(path)
        if title is None:
            shard.titles.pop(path, None)
        else:
            shard.titles[path] = title
        shard.search_text = None

    def iter_matches(self, terms: list[str]) -> Iterator[str]:
        """Yield the paths whose title or path contains every one of `terms`, ignoring case."""
        patterns = [re.compile(re.escape(_normalize_for_search(term))) for term in terms]
        return (path for shard in self._shards for path in shard.iter_matches(patterns))

    def _get_shard(self, path: str) -> _Shard:
        return self._shards[crc32(path.encode(errors="replace")) % _SHARD_COUNT]


class _SearchText(NamedTuple):
    """One line per path in `content`. `line_starts` has an extra entry for the end."""

    paths: list[str]
    line_starts: array[int]
    content: bytes


class _Shard:
    """A part of a `TitleIndex`. Set `search_text` to None after changing `titles`; it is rebuilt on demand."""

    def __init__(self) -> None:
        self.titles: dict[str, str] = {}
        self.search_text: _SearchText | None = None

    def iter_matches(self, patterns: list[re.Pattern[bytes]]) -> Iterator[str]:
        """Yield the paths whose line matches all `patterns`.

        Each pattern in turn skips ahead to its next matching line, so the rarest one determines the number of steps.
        """
        if self.search_text is None:
            self.search_text = self._build_search_text()
        paths, line_starts, content = self.search_text
        line = 0
        while line < len(paths):
            for pattern in patterns:
                if not (match := pattern.search(content, line_starts[line])):
                    return
                if match.start() >= line_starts[line + 1]:
                    line = bisect_right(line_starts, match.start()) - 1
                    break
            else:
                yield paths[line]
                line += 1

    def _build_search_text(self) -> _SearchText:
        lines = [
            _normalize_for_search(f"{_TITLE_MARKER}{title}{_PATH_MARKER}{path}") for path, title in self.titles.items()
        ]
        return _SearchText(list(self.titles), array("L", accumulate(map(len, lines), initial=0)), b"".join(lines))


def _normalize_for_search(text: str) -> bytes:
    return casefold_path(text).encode(errors="replace")


@lru_cache(maxsize=4096)
def _intern_labels(labels: _Labels) -> _Labels:
    """Return a shared instance of `labels`. This saves memory, because many concepts have identical labels."""
    return labels
