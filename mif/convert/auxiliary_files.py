"""List the files of a bundle that a conversion copies unchanged, and those that it omits.

Every omitted file is reported, except git's and the toolkit's own bookkeeping.
"""

import os
from collections.abc import Callable, Iterator

from mif.convert.results import FileResult, TransferReportBuilder
from mif.errors import MifError, UsageError
from mif.messages import sanitize_file_name
from mif.storage.staging import STAGING_DIRECTORY_PREFIX, StagingDirectory
from mif.system.ignore_query import find_ignored
from mif.system.paths import GlobSet, get_display_path, get_relative_path
from mif.system.roots import CONVERSION_RECORD_PATH
from mif.system.walk import IGNORE_UNREADABLE_RULE, MAX_DEPTH_MESSAGE, MAX_DIRECTORY_DEPTH, FileList, walk_bundle
from mif.workspace.file_tree import FileTree

_MAX_SEGMENTS_IN_MESSAGE = 3


class AuxiliaryFiles:
    """Everything in a bundle's directory other than its concepts.

    Files that mif.toml excludes are not converted, but they belong to the user and are copied unchanged.
    `include_mif_directory` also copies `.mif/`, except what git ignores. `path_prefix` counts toward the depth limit.
    """

    def __init__(self, tree: FileTree, path_prefix: str, *, include_mif_directory: bool) -> None:
        self.file_tree = tree
        file_list = _list_files_including_excluded(tree) if tree.config.exclude else tree.file_list
        self.full_file_list = file_list
        _raise_on_unreadable_ignore_file(tree, file_list)
        require_depth_within_limit([*file_list.directories, *(path for path, _ in file_list.errors)], path_prefix)
        self.non_concept_paths = [*tree.file_list.reserved, *tree.file_list.assets]
        self.excluded_paths: set[str] = set()
        if tree.config.exclude:
            self.excluded_paths = {*file_list.concepts, *file_list.reserved, *file_list.assets} - tree.paths
        self.mif_directory_paths: list[str] = []
        # Pairs of a path and the reason why it is omitted.
        self.omitted_entries: list[tuple[str, str]] = []
        for skipped_path, reason in file_list.skipped:
            for path in _iter_files_under(tree, skipped_path):
                if include_mif_directory and _is_copyable_mif_file(tree, path):
                    self.mif_directory_paths.append(path)
                else:
                    self.omitted_entries.append((sanitize_file_name(path), reason))
        require_depth_within_limit(self.mif_directory_paths, path_prefix)
        self._omit_ignored_mif_files()

    def omit_excluded_paths(self, paths: set[str]) -> None:
        """Omit `paths`, a subset of `excluded_paths`, instead of copying them."""
        self.excluded_paths -= paths
        self.omitted_entries += [(path, "excluded") for path in paths]

    def create_directory_structure(
        self, staging: StagingDirectory, builder: TransferReportBuilder, should_keep_symlink: Callable[[str], bool]
    ) -> list[str]:
        """Create the directories and symlinks in `staging`, report the omitted files, and return the files to copy.

        `should_keep_symlink` is called with the target path of each symlink.
        """
        tree = self.file_tree
        file_list = self.full_file_list
        mif_directories = {os.path.dirname(path) for path in self.mif_directory_paths}
        for directory in ("", *file_list.directories, *sorted(mif_directories)):
            staging.make_directory(directory, mode_source=tree.get_absolute_path(directory))
        for path, target in file_list.symlink_targets.items():
            if should_keep_symlink(target):
                link_directory = os.path.dirname(tree.get_absolute_path(path))
                staging.create_symlink(path, get_relative_path(tree.get_absolute_path(target), link_directory))

        for path, error in file_list.errors:
            if error.rule == "symlink-unfollowed":
                builder.add_note("link-unfollowed", path)
            else:
                builder.add_result(FileResult(path, error=f"not copied: {error}"))
        for path, reason in self.omitted_entries:
            builder.add_note(f"{reason}-left-out", path)
        builder.add_other_file_count(len(self.non_concept_paths) + len(self.excluded_paths))
        return [*self.non_concept_paths, *sorted(self.excluded_paths), *sorted(self.mif_directory_paths)]

    def annotate_result(self, result: FileResult) -> FileResult:
        """Add a note to `result` if its file is excluded and was copied. Return `result`."""
        if result.path in self.excluded_paths and not (result.error or "local" in result.note_kinds):
            result.note_kinds.append("excluded-copied")
        return result

    def _omit_ignored_mif_files(self) -> None:
        """Omit the git-ignored files under `.mif/`, such as the originals of ignored concepts."""
        tree = self.file_tree
        paths_by_file = {tree.get_absolute_path(path): path for path in self.mif_directory_paths}
        for file in sorted(find_ignored(tree.root, paths_by_file)):
            self.omitted_entries.append((paths_by_file.pop(file), "ignored"))
        self.mif_directory_paths = list(paths_by_file.values())


def get_bundle_prefix(tree: FileTree, directory: str) -> str:
    """Return the prefix that makes the paths of `tree` relative to `directory`: empty, or ending in a slash."""
    return "" if tree.root == directory else get_relative_path(tree.root, directory) + "/"


def require_readable_ignore_files(tree: FileTree) -> None:
    """Raise `MifError` if an ignore file of `tree` is unreadable, because ignored files must not be shared."""
    _raise_on_unreadable_ignore_file(tree, tree.file_list)


def require_depth_within_limit(directories: list[str], path_prefix: str = "") -> None:
    """Raise `UsageError` if one of `directories`, under `path_prefix`, exceeds `MAX_DIRECTORY_DEPTH`."""
    for directory in directories:
        path = path_prefix + directory
        if path.count("/") >= MAX_DIRECTORY_DEPTH:
            abbreviated_path = "/".join(path.split("/")[:_MAX_SEGMENTS_IN_MESSAGE])
            raise UsageError(f"{sanitize_file_name(abbreviated_path)}/…: {MAX_DEPTH_MESSAGE}")


def _raise_on_unreadable_ignore_file(tree: FileTree, file_list: FileList) -> None:
    for path, error in file_list.errors:
        if error.rule == IGNORE_UNREADABLE_RULE:
            raise MifError(f"{get_display_path(tree.get_absolute_path(path))}: {error}")


def _list_files_including_excluded(tree: FileTree) -> FileList:
    """Walk `tree` with the command's `exclude` patterns, but without those in mif.toml.

    A nested bundle inside an excluded directory is listed as ordinary files.
    """
    patterns = GlobSet(tree.file_filter.exclude)
    prefix = tree.file_filter.exclude_prefix

    def is_excluded_by_command(path: str) -> bool:
        return path not in tree.paths and (patterns.matches(path) or patterns.matches(prefix + path))

    nested_roots = set(tree.file_list.nested_roots)
    is_excluded = is_excluded_by_command if tree.file_filter.exclude else None
    return walk_bundle(tree.root, is_excluded, should_stop_at=nested_roots.__contains__)


def _is_copyable_mif_file(tree: FileTree, path: str) -> bool:
    return (
        path.startswith(".mif/")
        and sanitize_file_name(path) == path
        and not os.path.islink(tree.get_absolute_path(path))
    )


def _iter_files_under(tree: FileTree, start_path: str) -> Iterator[str]:
    """Yield `start_path` or the files under it, without `.git`, staging directories and the manifest."""
    pending_paths = [start_path]
    while pending_paths:
        path = pending_paths.pop()
        name = path.rpartition("/")[2]
        if name == ".git" or name.startswith(STAGING_DIRECTORY_PREFIX) or path == CONVERSION_RECORD_PATH:
            continue
        file = tree.get_absolute_path(path)
        if not os.path.isdir(file) or os.path.islink(file):
            yield path
            continue
        try:
            child_names = os.listdir(file)
        except OSError:
            yield path  # An unreadable directory is reported instead of its files.
        else:
            pending_paths += [f"{path}/{child_name}" for child_name in child_names]
