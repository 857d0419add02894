"""Tracks which concept supersedes which, with incremental updates per file."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from mif.workspace.cycles import find_cycles

# The path of a successor, and the path of the concept that it supersedes.
type SupersessionPair = tuple[str, str]


class SupersessionGraph:
    """The supersession pairs of a bundle, stored by the file that declares them, which may be either member."""

    def __init__(self) -> None:
        # One successor for each superseded concept. It is replaced on change, so callers may compare it by identity.
        self.successors: dict[str, str] = {}
        self._pairs_by_source: dict[str, list[SupersessionPair]] = {}
        self._all_successors: dict[str, list[str]] = {}

    @cached_property
    def cycles(self) -> dict[str, str]:
        """For each concept on a cycle, the path that represents that cycle."""
        return find_cycles(sorted(self.iter_pairs()))

    def iter_pairs(self) -> Iterator[SupersessionPair]:
        """Yield all pairs, ordered by the path of the declaring file."""
        return (pair for source in sorted(self._pairs_by_source) for pair in self._pairs_by_source[source])

    def is_superseded_by(self, old_path: str, new_path: str) -> bool:
        """Return whether `new_path` supersedes a different concept `old_path`, directly or transitively."""
        queue = [old_path]
        visited = {old_path}
        for path in queue:
            unvisited = set(self._all_successors.get(path, ())) - visited
            queue += unvisited
            visited |= unvisited
        return new_path != old_path and new_path in visited

    def replace_pairs(self, pairs_by_source: Mapping[str, list[SupersessionPair]]) -> None:
        """Replace all pairs that each file in `pairs_by_source` declares."""
        changes = {
            source: pairs for source, pairs in pairs_by_source.items() if pairs != self._pairs_by_source.get(source, [])
        }
        affected_paths = set()
        for source, pairs in changes.items():
            for successor, superseded in self._pairs_by_source.pop(source, ()):
                self._all_successors[superseded].remove(successor)
                affected_paths.add(superseded)
            if pairs:
                self._pairs_by_source[source] = pairs
            for successor, superseded in pairs:
                self._all_successors.setdefault(superseded, []).append(successor)
                affected_paths.add(superseded)
        if not affected_paths:
            return
        self._update_successors(affected_paths)
        # A new pair can create a cycle only if its successor is itself superseded.
        new_successors = (successor for pairs in changes.values() for successor, _ in pairs)
        if vars(self).get("cycles") or any(successor in self.successors for successor in new_successors):
            vars(self).pop("cycles", None)

    def _update_successors(self, superseded_paths: set[str]) -> None:
        self.successors = self.successors.copy()
        for path in superseded_paths:
            if self._all_successors[path]:
                self.successors[path] = max(self._all_successors[path])
            else:
                del self._all_successors[path]
                del self.successors[path]
