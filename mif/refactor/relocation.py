"""Map paths to their location after a move, and predict the index of a bundle after it."""

import os
import re
from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from mif.syntax.errors import ReadFault
from mif.system.paths import get_relative_path, is_inside
from mif.system.walk import FileList
from mif.workspace.file_tree import FileTree
from mif.workspace.index import BundleIndex


class PathRelocation:
    """The effect of `renames`, which maps each moved file or directory to its destination. All paths are absolute."""

    def __init__(self, renames: Mapping[str, str]) -> None:
        self.renames = renames
        self._relocated_directories: dict[str, str] = {}

    def relocate(self, file: str) -> str:
        """Return the path of `file` after the move."""
        if file in self.renames:
            return self.renames[file]
        directory, _, name = file.rpartition(os.sep)
        if not directory:
            return file
        if directory not in self._relocated_directories:
            self._relocated_directories[directory] = self.relocate(directory)
        return self._relocated_directories[directory] + os.sep + name

    def exists_after(self, file: str) -> bool:
        """Return whether there is a file or directory at the absolute path `file` after the move."""
        old_file = self.inverse.relocate(file)
        return self.relocate(old_file) == file and os.path.lexists(old_file)

    @cached_property
    def inverse(self) -> PathRelocation:
        """The relocation that undoes this one."""
        return PathRelocation({destination: source for source, destination in self.renames.items()})

    def relocate_through_symlinks(self, file: str) -> str:
        """Relocate `file`, keeping a symlinked directory in the path as long as the file stays in that directory."""
        symlink = _find_symlinked_ancestor(file)
        if symlink is None:
            return self.relocate(file)
        real_directory = os.path.realpath(symlink)
        new_real_file = self.relocate(real_directory + file[len(symlink) :])
        new_real_directory = self.relocate(real_directory)
        if not is_inside(new_real_file, new_real_directory):
            return new_real_file
        return self.relocate_through_symlinks(symlink) + new_real_file[len(new_real_directory) :]


class RelocatedBundle:
    """A bundle before and after `relocation`, which may also move its root.

    An old path is relative to the old root, and a new path is relative to `new_root`.
    """

    def __init__(self, old_index: BundleIndex, relocation: PathRelocation) -> None:
        self.old_index = old_index
        self.relocation = relocation
        self.new_root = relocation.relocate(old_index.tree.root)

    def get_absolute_path(self, path: str) -> str:
        """Return the normalized absolute form of the old `path`."""
        return os.path.normpath(self.old_index.tree.get_absolute_path(path))

    def get_new_path(self, path: str) -> str:
        """Return the new path of the old `path`."""
        file = self.old_index.tree.get_absolute_path(path)
        new_file = self.relocation.relocate(file)
        return path if new_file == file else get_relative_path(new_file, self.new_root)

    @cached_property
    def new_index(self) -> BundleIndex:
        """The index after the move. It has only the listed paths, which suffices for wikilinks and site URLs."""
        old_tree = self.old_index.tree
        file_list = FileList()
        file_list.symlink_targets = {
            self.get_new_path(symlink): self.get_new_path(target)
            for symlink, target in old_tree.file_list.symlink_targets.items()
        }
        paths = set(map(self.get_new_path, old_tree.paths))
        # A move can create directories.
        parents = {path.rpartition("/")[0] for path in paths - old_tree.paths}
        directories = {parent[: slash.start()] for parent in parents for slash in re.finditer("/", parent + "/")}
        directories.update(map(self.get_new_path, old_tree.file_list.directories))
        file_list.directories = sorted(directories - {""})
        paths.update(file_list.directories)
        index = BundleIndex(_VirtualFileTree(self, paths, file_list))
        for path, metadata in self.old_index.metadata.items():
            new_path = self.get_new_path(path)
            index.metadata[new_path] = metadata if new_path == path else replace(metadata, path=new_path)
        return index


class _VirtualFileTree(FileTree):
    """A file tree that resolves paths from a fixed list instead of the file system."""

    def __init__(self, bundle: RelocatedBundle, paths: set[str], file_list: FileList) -> None:
        old_tree = bundle.old_index.tree
        super().__init__(bundle.new_root, {}, old_tree.file_filter)
        self._relocation = bundle.relocation
        self.config = old_tree.config
        self.paths = paths
        self.file_list = file_list

    def has_file(self, file: str) -> bool:
        return self._relocation.exists_after(file)

    def read_file(self, file: str) -> bytes | ReadFault:
        return super().read_file(self._relocation.inverse.relocate(file))

    def resolve_path(self, path: str) -> str | None:
        return path if path in self.paths else self.file_list.symlink_targets.get(path)


def _find_symlinked_ancestor(file: str) -> str | None:
    """Return the nearest ancestor of `file` that is a symlink to a directory, or None."""
    ancestor = os.path.dirname(file)
    while not (os.path.islink(ancestor) and os.path.isdir(ancestor)):
        parent = os.path.dirname(ancestor)
        if parent == ancestor:
            return None
        ancestor = parent
    return ancestor
