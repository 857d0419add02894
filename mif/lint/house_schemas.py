"""The schemas that mif.toml configures: which files each applies to, and which keys it declares."""

from collections.abc import Iterable
from functools import cached_property

from mif.config import HouseSchema
from mif.spec.schemas import Schema
from mif.system.paths import GlobSet, casefold_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileTree
from mif.workspace.summaries import get_type_names


class LoadedHouseSchema:
    """One `[[schemas]]` table of mif.toml, `entry`, with its loaded `schema`."""

    def __init__(self, tree: FileTree, entry: HouseSchema) -> None:
        self.entry = entry
        self.schema = Schema.from_file(tree.get_absolute_path(entry.file))
        self._globs = GlobSet(entry.paths) if entry.paths else None
        self._folded_types = frozenset(map(casefold_path, entry.types))

    @cached_property
    def declared_keys(self) -> set[str]:
        """The top-level keys that the schema describes or requires."""
        return self.schema.collect_declared_keys()

    def matches_file(self, path: str, type_names: Iterable[str]) -> bool:
        """Return whether the schema applies to the file at `path` with `type_names`, compared as `ls --type` does."""
        return self._matches_path(path) and self._matches_types(type_names)

    def matches_any_file(self, tree: FileTree, paths: Iterable[str]) -> bool:
        """Return whether the schema applies to one of `paths`. Files are read only if the index shows no match."""
        if not self._folded_types:
            return any(map(self._matches_path, paths))
        paths = list(filter(self._matches_path, paths))
        if isinstance(tree, OpenBundle):
            files = map(tree.get_index().metadata.get, paths)
            if any(self._matches_types((file.type or "", file.entity_type)) for file in files if file):
                return True
        return any(self._matches_types(get_type_names(tree.read_concept(path).data)) for path in paths)

    def _matches_path(self, path: str) -> bool:
        return not self._globs or self._globs.matches(path)

    def _matches_types(self, type_names: Iterable[str]) -> bool:
        return not self._folded_types or not self._folded_types.isdisjoint(map(casefold_path, type_names))
