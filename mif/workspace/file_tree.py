"""The files under one root, with overlays (unsaved editor buffers) taking precedence over the disk.

The configuration and the file list are cached properties, which are invalidated by removing them from `vars(self)`.
When only concepts are added or removed, the file list is updated in place; `needs_directory_walk` decides.
"""

import os
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from unicodedata import normalize

from msgspec import Struct

from mif.config import Config, parse_config
from mif.errors import MifError
from mif.messages import sanitize_file_name
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata
from mif.model.namespaces import NamespaceSettings
from mif.model.vocabulary import is_index_file, is_markdown_file, is_reserved_file
from mif.syntax.errors import ReadFault
from mif.system.files import read_raw
from mif.system.paths import (
    GlobSet,
    contains_sorted,
    get_display_path,
    get_relative_path,
    is_hidden,
    is_inside,
    iter_ancestors,
)
from mif.system.roots import CONFIG_FILE, has_explicit_root_marker
from mif.system.walk import FileList, ScanScope, walk_bundle
from mif.workspace.namespace_config import read_namespaces
lazy from mif.system.ignore_query import find_ignored

# A change to a path with one of these suffixes may change which other files are listed.
_WALK_INPUT_SUFFIXES = (f"/{CONFIG_FILE}", "/.gitignore", "/.git", "/.git/info/exclude")
# The cached properties of `FileTree` that are discarded with the file list.
_FILE_LIST_PROPERTIES = (
    "config",
    "namespaces",
    "file_list",
    "markdown_paths",
    "paths",
    "ignored_paths",
    "_exclude_globs",
    "_filter_globs",
    "_skipped_paths",
)


class FileFilter(Struct, frozen=True):
    """A command's adjustments to the set of files that the bundle's configuration selects."""

    # Globs that are matched against each root-relative path, both as it is and with `exclude_prefix` prepended.
    exclude: tuple[str, ...] = ()
    # The path from the directory that the command named to this root.
    exclude_prefix: str = ""
    # The names of files that are in no bundle. If set, nothing else in the directory is read.
    only_files: tuple[str, ...] | None = None
    scope: ScanScope = "bundle"
    # Git-ignored files to add to the file list, because the user named them.
    included_paths: tuple[str, ...] = ()


class FileTree:
    """The files under `root`. `overlays` maps absolute paths to their unsaved content.

    A parameter named `path` is relative to `root`, and one named `file` is absolute. A `persistent` tree outlives one
    command, so its file list also records the state of git's index and configuration.
    """

    def __init__(
        self, root: str, overlays: Mapping[str, bytes], file_filter: FileFilter, *, persistent: bool = False
    ) -> None:
        self.root = root
        self.overlays = overlays
        self.file_filter = file_filter
        self.is_standalone = file_filter.only_files is not None
        # The paths that were listed while they existed only as overlays. Once saved, they may be ignored.
        self.unsaved_paths: set[str] = set()
        self._is_persistent = persistent
        self._root_prefix = os.path.join(root, "")
        self._resolved_paths: dict[str, str | None] = {}
        self._names_by_directory: dict[str, dict[str, str]] = {}

    def get_absolute_path(self, path: str) -> str:
        """Return the absolute form of `path`, with the platform's separator."""
        return self._root_prefix + (path if os.sep == "/" else path.replace("/", os.sep))

    def read_raw(self, path: str) -> bytes | ReadFault:
        """Return the content of `path`, or the error if it cannot be read."""
        return self.read_file(self.get_absolute_path(path))

    def read_file(self, file: str) -> bytes | ReadFault:
        """Return the content of `file`, which may be outside the root, or the error if it cannot be read."""
        return self.overlays[file] if self.overlays and file in self.overlays else read_raw(file)

    def read_concept(self, path: str) -> Concept:
        """Read and parse `path`. Errors are reported in `Concept.fault`."""
        return Concept(path, self.read_raw(path))

    def get_cached_metadata(self, path: str) -> FileMetadata | None:
        """Return the metadata from the last scan of `path`, or None. Only `OpenBundle` keeps any."""
        return None

    def has_path(self, path: str) -> bool:
        """Return whether exactly `path` exists on disk or as an overlay, whether or not it is listed."""
        return self.has_file(self.get_absolute_path(path))

    def has_file(self, file: str) -> bool:
        """Return whether `file`, which may be outside the root, exists on disk or as an overlay."""
        return file in self.overlays or os.path.lexists(file)

    def find_yaml_files(self, directory: str) -> list[str]:
        """Return the sorted YAML files under the absolute path `directory` whose names are not hidden."""
        return sorted(
            os.path.join(parent, name)
            for parent, _, names in os.walk(directory)
            for name in names
            if is_visible_yaml_file(name)
        )

    @cached_property
    def config(self) -> Config:
        """The settings in the root's mif.toml, or the defaults."""
        if not self.has_path(CONFIG_FILE):
            return Config()
        return parse_config(self.read_raw(CONFIG_FILE), get_display_path(self.get_absolute_path(CONFIG_FILE)))

    @cached_property
    def namespaces(self) -> NamespaceSettings:
        """The namespace settings under `.mif/`."""
        return read_namespaces(self)

    @cached_property
    def file_list(self) -> FileList:
        """The files on disk and in overlays that `config` and `file_filter` select."""
        file_filter = self.file_filter
        has_patterns = file_filter.scope == "bundle" and self._has_exclude_patterns()
        if self.is_standalone:
            file_list = FileList()
            extra_paths = list(file_filter.only_files or ())
        else:
            is_excluded = self.is_excluded if has_patterns else None
            file_list = walk_bundle(self.root, is_excluded, file_filter.scope, track_ignore_inputs=self._is_persistent)
            extra_paths = self._find_overlay_only_files(file_list)
            self.unsaved_paths = set(extra_paths)
            extra_paths += [
                path for path in file_filter.included_paths if not contains_sorted(file_list.concepts, path)
            ]
        for path in extra_paths:
            if not (has_patterns and self.is_excluded(path)):
                file_list.add_file(path)
        file_list.concepts.sort()
        return file_list

    @cached_property
    def markdown_paths(self) -> list[str]:
        """The files to index, starting with the sorted concepts."""
        file_list = self.file_list
        paths = file_list.concepts + file_list.reserved
        if self.file_filter.scope != "bundle":
            paths += filter(is_markdown_file, file_list.assets)
        return paths

    @cached_property
    def paths(self) -> set[str]:
        """All listed files and directories, including the root as `.`."""
        file_list = self.file_list
        return {".", *file_list.concepts, *file_list.reserved, *file_list.assets, *file_list.directories}

    @cached_property
    def ignored_paths(self) -> set[str]:
        """The git-ignored files and directories, without the contents of those directories."""
        return {path for path, reason in self.file_list.skipped if reason == "ignored"}

    def find_changed_ignore_inputs(self) -> list[str]:
        """Return the files, such as git's index, whose change has made the current file list unreliable."""
        return self.file_list.find_changed_ignore_inputs() if "file_list" in vars(self) else []

    def is_excluded(self, path: str) -> bool:
        """Return whether `path` matches an `exclude` pattern of the configuration or the file filter."""
        prefix = self.file_filter.exclude_prefix
        return self._exclude_globs.matches(path) or bool(prefix and self._filter_globs.matches(prefix + path))

    def is_skipped(self, path: str) -> bool:
        """Return whether a directory walk is known to skip `path`, which need not exist."""
        components = path.split("/")
        return (
            is_hidden(path)
            or any("/".join(components[:depth]) in self._skipped_paths for depth in range(1, len(components) + 1))
            or (self._has_exclude_patterns() and self.is_excluded(path))
        )

    def resolve_path(self, path: str) -> str | None:
        """Return the file or directory that `path` refers to, or None if it does not exist.

        Names are compared in NFC and are case-sensitive on every file system. Symlinks are followed. Hidden and
        excluded files, and those in nested bundles, resolve too.
        """
        if path in self.paths:
            return path
        if path not in self._resolved_paths:
            self._resolved_paths[path] = self._resolve_unlisted_path(path)
        return self._resolved_paths[path]

    def _has_exclude_patterns(self) -> bool:
        return bool(self.file_filter.exclude or self.config.exclude)

    @cached_property
    def _exclude_globs(self) -> GlobSet:
        return GlobSet((*self.config.exclude, *self.file_filter.exclude))

    @cached_property
    def _filter_globs(self) -> GlobSet:
        return GlobSet(self.file_filter.exclude)

    @cached_property
    def _skipped_paths(self) -> set[str]:
        return {*self.file_list.nested_roots, *(path for path, _ in self.file_list.skipped)}

    @cached_property
    def _overlay_only_paths(self) -> set[str]:
        """The overlays that have no file on disk, and their ancestor directories."""
        new_files = (file for file in self.overlays if not os.path.lexists(file))
        ancestors = (ancestor for file in new_files for ancestor in iter_ancestors(file))
        return {get_relative_path(ancestor, self.root) for ancestor in ancestors if is_inside(ancestor, self.root)}

    def _find_overlay_only_files(self, file_list: FileList) -> list[str]:
        """Return the overlays that have no file on disk, and that a walk would reach if they were saved."""
        overlay_paths = [get_relative_path(file, self.root) for file in self.overlays if is_inside(file, self.root)]
        if not overlay_paths:
            return []
        blocked_directories = {prefix[:-1] or "." for prefix in file_list.blocked_directories}
        walked_directories = {".", *file_list.directories} - blocked_directories
        paths = []
        for path in sorted(overlay_paths):
            file = self.get_absolute_path(path)
            if is_hidden(path) or os.path.lexists(file):
                continue
            existing_ancestor = next(filter(os.path.lexists, iter_ancestors(file)))
            if get_relative_path(existing_ancestor, self.root) in walked_directories:
                paths.append(path)
        return paths

    def _resolve_unlisted_path(self, path: str) -> str | None:
        if path in self._overlay_only_paths:
            return path
        file = self.root
        for component in path.split("/"):
            names = self._get_directory_names(file)
            name = names.get(component) or names.get(normalize("NFC", component))
            if name is None:
                return None
            file = os.path.join(file, name)
        path_on_disk = get_relative_path(file, self.root)
        if path_on_disk in self.paths:
            return path_on_disk
        real_path = os.path.realpath(file)
        if not os.path.exists(real_path):
            return None
        return get_relative_path(real_path, self.root) if is_inside(real_path, self.root) else path_on_disk

    def _get_directory_names(self, directory: str) -> dict[str, str]:
        """Return the entry names in `directory`, keyed both by themselves and by their NFC form."""
        if directory not in self._names_by_directory:
            try:
                names = sorted(os.listdir(directory))
            except OSError:
                names = []
            normalized_names = {normalize("NFC", name): name for name in names}
            self._names_by_directory[directory] = normalized_names | {name: name for name in names}
        return self._names_by_directory[directory]

    def _update_file_list(self, paths: Iterable[str]) -> list[str]:
        """Update the file list in place for `paths`, and return those that were added or removed.

        `needs_directory_walk` must have returned False for `paths`.
        """
        self._invalidate_resolved_paths()
        changed_paths = [path for path in dict.fromkeys(paths) if (path in self.paths) != self.has_path(path)]
        changed_paths = [path for path in changed_paths if path in self.paths or not self.is_skipped(path)]
        for path in changed_paths:
            markdown_paths = self.markdown_paths  # It must be computed before `concepts` is modified.
            concepts = self.file_list.concepts
            index = bisect_left(concepts, path)
            if path in self.paths:
                del markdown_paths[index : index + 1]
                del concepts[index : index + 1]
                self.paths.remove(path)
            else:
                markdown_paths.insert(index, path)
                concepts.insert(index, path)
                self.paths.add(path)
                if not os.path.lexists(self.get_absolute_path(path)):
                    self.unsaved_paths.add(path)
        if changed_paths:
            self.file_list = copy(self.file_list)  # Consumers detect a changed file list by its identity.
        return changed_paths

    def _invalidate_resolved_paths(self) -> None:
        self._resolved_paths = {}
        self._names_by_directory = {}
        vars(self).pop("_overlay_only_paths", None)

    def _invalidate_file_list(self) -> None:
        self._invalidate_resolved_paths()
        for name in _FILE_LIST_PROPERTIES:
            vars(self).pop(name, None)


def is_visible_yaml_file(name: str) -> bool:
    """Return whether the file name `name` has a YAML suffix and is not hidden."""
    return name.endswith((".yaml", ".yml")) and not name.startswith(".")


def needs_directory_walk(tree: FileTree, paths: list[str]) -> bool:
    """Return whether changes to `paths` require a new walk of `tree`.

    False guarantees that only concepts were added or removed, in directories that are still listed correctly.
    """
    file_filter = tree.file_filter
    supports_updates = not tree.is_standalone and file_filter.scope == "bundle" and not file_filter.included_paths
    if tree.find_changed_ignore_inputs() or any(map(_is_walk_input, paths)) or _may_change_okf_root(tree, paths):
        return True
    added_paths = []
    for path in paths:
        file = tree.get_absolute_path(path)
        if path.startswith("../"):
            continue
        if path in tree.unsaved_paths and os.path.lexists(file):
            tree.unsaved_paths.remove(path)
            added_paths.append(path)
        if path in tree.paths and path.endswith(".md") and os.path.isfile(file):
            continue
        # Another file of this name may not be ignored, and an overlay is listed once the file is gone.
        if path in tree.ignored_paths and not os.path.lexists(file):
            return True
        if not supports_updates or os.path.isdir(file):
            if not (file_filter.scope == "bundle" and tree.is_skipped(path)):
                return True
        elif tree.is_skipped(path) or (path in tree.paths) == tree.has_path(path):
            continue
        elif tree.file_list.blocked_directories or not _is_concept_in_listed_directory(tree, path):
            return True
        elif os.path.lexists(file):
            added_paths.append(path)
    return bool(added_paths) and tree.file_list.has_ignore_rules and may_be_ignored(tree, added_paths)


def may_be_ignored(tree: FileTree, paths: list[str]) -> bool:
    """Return whether one of `paths` is ignored, or that cannot be determined. This does not list the bundle."""
    try:
        return bool(find_ignored(tree.root, [os.path.realpath(tree.get_absolute_path(path)) for path in paths]))
    except MifError:
        return True


def _is_walk_input(path: str) -> bool:
    return ("/" + path).endswith(_WALK_INPUT_SUFFIXES) or _may_mark_nested_root(path)


def _may_change_okf_root(tree: FileTree, paths: list[str]) -> bool:
    """Return whether `paths` has an index file whose `okf_version`, if added or removed, changes the nested roots."""
    return any(map(is_index_file, paths)) and not has_explicit_root_marker(tree.root)


def _may_mark_nested_root(path: str) -> bool:
    """Return whether `path` is in the `.mif` of a subdirectory, which may make that subdirectory a bundle root."""
    return "/.mif/" in path + "/" and not path.startswith("../")


def _is_concept_in_listed_directory(tree: FileTree, path: str) -> bool:
    directory = path.rpartition("/")[0] or "."
    return (
        path.endswith(".md")
        and not is_reserved_file(path)
        and not is_hidden(path)
        and sanitize_file_name(path) == path
        and directory in tree.paths
        and os.path.isdir(tree.get_absolute_path(directory))
        and not tree.file_list.is_directory(path)
    )
