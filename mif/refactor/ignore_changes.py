"""Predict which files git would start or stop ignoring because of a move.

A file that becomes ignored drops out of the bundle. One that stops being ignored is staged by the next `git add -A`.
"""

import os
from collections.abc import Iterator

from mif.messages import format_count
from mif.model.metadata import extract_metadata
from mif.model.vocabulary import is_markdown_file
from mif.refactor.relocation import PathRelocation
from mif.storage.archive import ArchiveWriter
from mif.storage.atomic import is_real_directory
from mif.storage.journal import PathRename
from mif.system.git_files import IGNORE_FILE, is_work_tree
from mif.system.ignore_query import find_ignored
from mif.system.paths import get_relative_path
from mif.system.roots import find_bundle_root
from mif.workspace.file_tree import FileFilter, FileTree


class IgnoreChanges:
    """The effect of `renames` on what is ignored in the bundle at `root`. All paths are absolute, before the move."""

    def __init__(self, root: str, renames: dict[str, str]) -> None:
        self._root = root
        self._relocation = PathRelocation(renames)
        self._files_by_source = {source: self._list_affected_files(source) for source in renames}
        new_files = {file: self._get_new_file(file) for files in self._files_by_source.values() for file in files}
        moved_rules = {new: old for old, new in new_files.items() if old != new}
        overrides = {
            file: moved_rules.get(file)
            for file in (*moved_rules, *moved_rules.values())
            if os.path.basename(file) == IGNORE_FILE
        }
        ignored_before = find_ignored(root, new_files)
        ignored_after = find_ignored(root, new_files.values(), overrides)
        # Whether each file whose status changes is ignored afterwards.
        self._is_ignored_by_file = {
            file: new_file in ignored_after
            for file, new_file in new_files.items()
            if (new_file in ignored_after) != (file in ignored_before)
        }

    def describe_by_source(self) -> dict[str, str]:
        """Return a message for each source whose move changes what is ignored.

        It does not name the files, because an MCP client must not learn the names of ignored ones.
        """
        messages = {}
        for source, files in self._files_by_source.items():
            states = [self._is_ignored_by_file[file] for file in files if file in self._is_ignored_by_file]
            effects = []
            if False in states:
                count = format_count(states.count(False), "file")
                effects.append(f"stops git from ignoring {count}, which `git add` can then stage")
            if True in states:
                count = format_count(states.count(True), "file")
                effects.append(f"makes git ignore {count}, which the bundle then omits")
            if effects:
                messages[source] = f"moving it {', and '.join(effects)}"
        return messages

    def iter_archive_renames(self) -> Iterator[tuple[ArchiveWriter, PathRename]]:
        """Yield the renames that move each affected concept's entries into or out of `.mif/archive/ignored/`."""
        is_ignored_by_root: dict[str, dict[str, bool]] = {}
        for file, is_ignored in self._is_ignored_by_file.items():
            if is_markdown_file(file) and not os.path.islink(file):
                root = find_bundle_root(os.path.dirname(file)) or self._root
                is_ignored_by_root.setdefault(root, {})[get_relative_path(file, root)] = is_ignored
        for root, is_ignored_by_path in is_ignored_by_root.items():
            if self._relocation.relocate(root) == root:  # Otherwise the archive moves with its bundle.
                archive = ArchiveWriter(FileTree(root, {}, FileFilter()))
                yield from ((archive, rename) for rename in _iter_entry_renames(archive, is_ignored_by_path))

    def _list_affected_files(self, source: str) -> list[str]:
        """Return the files that move with `source` and, if it is or becomes a .gitignore, those that it covers."""
        files = set(_iter_files(source))
        for path in (source, self._relocation.relocate(source)):
            if os.path.basename(path) == IGNORE_FILE and os.path.isdir(os.path.dirname(path)):
                files.update(_iter_directory_files(os.path.dirname(path)))
        return list(files)

    def _get_new_file(self, file: str) -> str:
        new_file = self._relocation.relocate(file)
        return os.path.join(new_file, "") if is_real_directory(file) else new_file


def _iter_entry_renames(archive: ArchiveWriter, is_ignored_by_path: dict[str, bool]) -> Iterator[PathRename]:
    """Yield the renames for the originals of the concepts at the paths. A saved earlier version is never un-ignored."""
    is_ignored_by_entry = {
        name: True for name, receipt in archive.iter_receipts() if is_ignored_by_path.get(receipt.path)
    }
    for path, is_ignored in is_ignored_by_path.items():
        originals = archive.read_originals(extract_metadata(archive.tree.read_concept(path), 0))
        is_ignored_by_entry |= {name: is_ignored for name, original in originals.items() if original}
    for name, is_ignored in is_ignored_by_entry.items():
        for file_name in (name + ".orig", name + ".json"):
            shared_file = os.path.join(archive.directory, file_name)
            ignored_file = os.path.join(archive.ignored_directory, file_name)
            rename = PathRename(shared_file, ignored_file) if is_ignored else PathRename(ignored_file, shared_file)
            if os.path.isfile(rename.file):
                yield rename


def _iter_files(path: str) -> Iterator[str]:
    """Yield the files at or under `path`. A repository counts as one file, since its own rules move with it."""
    if is_real_directory(path) and not is_work_tree(path):
        yield from _iter_directory_files(path)
    else:
        yield path


def _iter_directory_files(top_directory: str) -> Iterator[str]:
    for directory, directory_names, file_names in os.walk(top_directory):
        subdirectories = [os.path.join(directory, name) for name in directory_names if name != ".git"]
        leaves = {path for path in subdirectories if os.path.islink(path) or is_work_tree(path)}
        directory_names[:] = [os.path.basename(path) for path in subdirectories if path not in leaves]
        yield from leaves
        yield from (os.path.join(directory, name) for name in file_names if name != ".git")
