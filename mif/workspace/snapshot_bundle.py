"""A bundle as a git index or commit has it.

A file that is identical in the work tree is read from there, so the cache applies to it. The others are overlays.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import override
from unicodedata import normalize

from msgspec import Struct, field

from mif.messages import sanitize_file_name
from mif.syntax.errors import ReadFault
from mif.system.git_snapshot import SUBMODULE_MODE, SYMLINK_MODE, Repository, Snapshot, get_object_id, get_path_prefix
from mif.system.paths import get_relative_path, is_hidden, is_inside
from mif.system.roots import find_marked_directories, has_explicit_root_marker, has_root_marker
from mif.system.walk import FileList, walk_bundle
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter, is_visible_yaml_file

# Of any other file, only the existence matters.
_PARSED_SUFFIXES = (".md", ".toml", ".yaml", ".yml", ".json", ".jsonld", ".orig")
# The limit of Linux for resolving one path.
_MAX_SYMLINK_COUNT = 40


class SnapshotFiles(Struct):
    """The files of a snapshot under one directory, including those of submodules. Paths are relative to it."""

    paths: set[str] = field(default_factory=set)
    # The content of each file that differs in the work tree.
    contents: dict[str, bytes] = field(default_factory=dict)
    symlink_targets: dict[str, str] = field(default_factory=dict)
    submodules: set[str] = field(default_factory=set)


def read_snapshot_files(
    repository: Repository, snapshot: Snapshot, directory: str, *, is_pending: bool = False
) -> SnapshotFiles:
    """Return the files that `snapshot` has under `directory`.

    With `is_pending`, a file with a git filter is read from the work tree, because its blob may be a ciphertext.
    """
    prefix = get_path_prefix(directory, repository.root)
    entries = snapshot.entries
    if prefix:
        entries = {path[len(prefix) :]: entry for path, entry in entries.items() if path.startswith(prefix)}
    special_entries = {
        path: entry for path, entry in entries.items() if entry.startswith((SYMLINK_MODE, SUBMODULE_MODE))
    }
    symlinks = {path for path, entry in special_entries.items() if entry.startswith(SYMLINK_MODE)}
    files = SnapshotFiles(paths=entries.keys() - special_entries, submodules=special_entries.keys() - symlinks)

    stale_paths = {path[len(prefix) :] for path in snapshot.stale_paths if path.startswith(prefix)} & files.paths
    if is_pending:
        filtered_paths = repository.find_filtered_paths([prefix + path for path in stale_paths])
        existing_paths = (path for path in filtered_paths if os.path.isfile(os.path.join(repository.root, path)))
        stale_paths -= {path[len(prefix) :] for path in existing_paths}
    blob_paths = symlinks | {path for path in stale_paths if path.endswith(_PARSED_SUFFIXES)}
    # A partial clone lacks the blobs of the files outside its sparse checkout.
    blobs = repository.read_blobs(
        {prefix + path: entries[path] for path in blob_paths}, optional_paths=repository.index.sparse_paths
    )
    files.contents = {path: blobs.get(prefix + path, b"") for path in stale_paths}
    files.symlink_targets = {path: os.fsdecode(blobs.get(prefix + path, b"")) for path in symlinks}
    for path in sorted(files.submodules):
        _add_submodule_files(files, directory, path, get_object_id(entries[path]), is_pending=is_pending)
    return files


class SnapshotBundle(OpenBundle):
    """The bundle at `root` that consists of exactly `files`."""

    def __init__(self, root: str, files: SnapshotFiles, file_filter: FileFilter) -> None:
        self.files = files
        self._contents: dict[str, bytes] = {}
        self._frozen_contents: dict[str, bytes] = {}
        super().__init__(root, self._contents, file_filter)
        self._contents.update({self.get_absolute_path(path): content for path, content in files.contents.items()})

    def freeze_content(self, path: str) -> None:
        """Keep reading the current content of `path` after a write. It is no overlay until then, so it is writable."""
        content = self.read_raw(path)
        if isinstance(content, bytes):
            self._frozen_contents[self.get_absolute_path(path)] = content

    @override
    def invalidate_paths(self, paths: Collection[str]) -> None:
        for file in self._frozen_contents.keys() & map(self.get_absolute_path, paths):
            self._contents[file] = self._frozen_contents[file]
        super().invalidate_paths(paths)

    @override
    def has_path(self, path: str) -> bool:
        return path in self.files.paths or self._follow_symlinks(path) is not None

    @override
    def has_file(self, file: str) -> bool:
        if not is_inside(file, self.root):
            return super().has_file(file)
        return self.has_path(get_relative_path(file, self.root))

    @override
    def find_yaml_files(self, directory: str) -> list[str]:
        if not is_inside(os.path.realpath(directory), self.root):
            return super().find_yaml_files(directory)
        path = self._follow_symlinks(get_relative_path(directory, self.root))
        if path is None:
            return []
        prefix = "" if path == "." else path + "/"
        return sorted(
            os.path.join(directory, os.path.normpath(name.removeprefix(prefix)))
            for name in (*self.files.paths, *self.files.symlink_targets)
            if name.startswith(prefix) and is_visible_yaml_file(posixpath.basename(name))
        )

    @override
    def read_raw(self, path: str) -> bytes | ReadFault:
        if path in self.files.paths:
            return super().read_file(self.get_absolute_path(path))
        return self.read_file(self.get_absolute_path(path))

    @override
    def read_file(self, file: str) -> bytes | ReadFault:
        if not is_inside(file, self.root):
            return super().read_file(file)
        path = self._follow_symlinks(get_relative_path(file, self.root))
        if path is None:
            return ReadFault("file-unreadable", "the file is not in the commit")
        return super().read_file(self.get_absolute_path(path))

    @override
    def resolve_path(self, path: str) -> str | None:
        if path in self.paths:
            return path
        return self._follow_symlinks(path)

    @cached_property
    @override
    def file_list(self) -> FileList:
        """Those of `files` that a directory walk of their checkout would list."""
        file_list = FileList()
        is_excluded = self.is_excluded if self.file_filter.exclude or self.config.exclude else None
        listed_directories = {""}
        for path in sorted(self._directories):  # A parent sorts before its children.
            if path.rpartition("/")[0] not in listed_directories or is_hidden(path):
                continue
            if is_excluded and is_excluded(path + "/"):
                file_list.skipped.append((path, "excluded"))
            elif has_root_marker(self.get_absolute_path(path), self._has_explicit_marker, self.read_file):
                file_list.nested_roots.append(path)
            else:
                file_list.directories.append(path)
                listed_directories.add(path)
        needs_walk = bool(self.files.symlink_targets)
        paths = [path for directory in listed_directories for path in self._paths_by_directory.get(directory, ())]
        for path in sorted(paths):
            if path[0] == "." or "/." in path:
                continue
            if is_excluded and is_excluded(path):
                file_list.skipped.append((path, "excluded"))
            elif path.isascii() or sanitize_file_name(path) == path:
                file_list.add_file(path)
            else:
                needs_walk = True
        if needs_walk:
            self._add_walk_results(file_list, walk_bundle(self.root, is_excluded))
        return file_list

    def _add_walk_results(self, file_list: FileList, disk_list: FileList) -> None:
        """Copy what `disk_list` has for the symlinks and the invalid names among `files` to `file_list`."""
        symlinks = self.files.symlink_targets
        names = {*symlinks, *map(sanitize_file_name, self.files.paths)}
        file_list.errors += [(path, error) for path, error in disk_list.errors if path in names]
        file_list.symlink_targets = {
            path: target
            for path in disk_list.symlink_targets
            if path in symlinks and (target := self._follow_symlinks(path))
        }
        # A hidden target is listed under the path of its symlink.
        file_list.followed_targets = disk_list.followed_targets
        prefixes = tuple(path + "/" for path in symlinks)
        for name in ("concepts", "reserved", "assets", "directories"):
            paths = (path for path in getattr(disk_list, name) if (path + "/").startswith(prefixes))
            setattr(file_list, name, sorted({*getattr(file_list, name), *filter(self.has_path, paths)}))

    def _has_explicit_marker(self, directory: str) -> bool:
        if not is_inside(directory, self.root):
            return has_explicit_root_marker(directory)
        return directory in self._marked_directories

    @cached_property
    def _marked_directories(self) -> set[str]:
        return {os.path.normpath(self.get_absolute_path(path)) for path in find_marked_directories(self.files.paths)}

    @cached_property
    def _paths_by_directory(self) -> dict[str, list[str]]:
        paths_by_directory = defaultdict(list)
        for path in self.files.paths:
            paths_by_directory[path.rpartition("/")[0]].append(path)
        return dict(paths_by_directory)

    @cached_property
    def _directories(self) -> set[str]:
        directories = set(self.files.submodules)
        paths = (*self.files.symlink_targets, *self.files.submodules)
        for path in {*self._paths_by_directory, *(path.rpartition("/")[0] for path in paths)}:
            directory = path
            while directory and directory not in directories:
                directories.add(directory)
                directory = directory.rpartition("/")[0]
        return directories

    @cached_property
    def _path_by_nfc_path(self) -> dict[str, str]:
        paths = (*self.files.paths, *self.files.symlink_targets, *self._directories)
        return {normalize("NFC", path): path for path in sorted(path for path in paths if not path.isascii())}

    def _follow_symlinks(self, path: str) -> str | None:
        """Return the file or directory that `path` leads to, or None. A path that leaves the root is kept as it is."""
        components = path.split("/")[::-1]
        resolved = "."
        symlink_count = 0
        while components:
            resolved = posixpath.normpath(posixpath.join(resolved, components.pop()))
            if (resolved + "/").startswith(("../", "/")):
                return path if os.path.exists(self.get_absolute_path(path)) else None
            if not (resolved.isascii() or self._has_entry(resolved)):
                resolved = self._path_by_nfc_path.get(normalize("NFC", resolved), resolved)
            target = self.files.symlink_targets.get(resolved)
            if not self._has_entry(resolved) or symlink_count > _MAX_SYMLINK_COUNT:
                return None
            if target is not None:
                symlink_count += 1
                resolved = "/" if os.path.isabs(target) else posixpath.dirname(resolved)
                components += target.split("/")[::-1]
        return resolved

    def _has_entry(self, path: str) -> bool:
        return (
            path in self.files.paths or path in self.files.symlink_targets or path in self._directories or path == "."
        )


def _add_submodule_files(files: SnapshotFiles, directory: str, path: str, commit: str, *, is_pending: bool) -> None:
    """Add the files that the submodule at `path` has at `commit`, unless it is hidden or not checked out."""
    root = os.path.join(directory, os.path.normpath(path))
    if is_hidden(path) or not os.path.lexists(os.path.join(root, ".git")):
        return
    submodule = Repository(root)
    snapshot = submodule.read_commit(submodule.require_commit(commit))
    inner_files = read_snapshot_files(submodule, snapshot, root, is_pending=is_pending)
    files.paths.update(f"{path}/{name}" for name in inner_files.paths)
    files.submodules.update(f"{path}/{name}" for name in inner_files.submodules)
    files.contents.update({f"{path}/{name}": content for name, content in inner_files.contents.items()})
    files.symlink_targets.update({f"{path}/{name}": target for name, target in inner_files.symlink_targets.items()})
