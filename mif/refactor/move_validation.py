"""Validate the sources and destinations of a move before it is planned. Every violation raises `UsageError`."""

import os
from functools import cache

from mif.errors import UsageError
from mif.messages import format_argument, sanitize_file_name
from mif.model.vocabulary import is_reserved_file
from mif.storage.transaction import is_equivalent_file_name
from mif.system.paths import casefold_path, get_relative_path, is_hidden, is_inside, iter_ancestors
from mif.system.roots import CONFIG_FILE, find_bundle_root, has_root_marker
from mif.system.walk import MAX_DIRECTORY_DEPTH
from mif.workspace.session import Workspace

_RESERVED_DIRECTORIES = frozenset((".mif", ".git"))
_RESERVED_NAME_PREFIX = ".mif-"


def validate_renames(workspace: Workspace, root: str, renames: dict[str, str]) -> None:
    """Require that each rename stays in the bundle at `root`, overwrites nothing and keeps a concept a concept."""
    validator = _RenameValidator(workspace, root, renames)
    for source, destination in renames.items():
        validator.validate_source(source)
        validator.validate_destination(source, destination)


def validate_inferred_root(workspace: Workspace, root: str, sources: list[str]) -> None:
    """Reject `root` if a broken rooted link resolves from a directory between it and one of `sources`.

    That directory is probably the real, unmarked root, and the move would not update its links.
    """
    index = workspace.open_bundle(root).get_index()
    broken_paths: set[str] = set()
    for metadata in index.metadata.values():
        references = index.find_unresolved_references(metadata)
        broken_paths.update(reference.name for reference in references if reference.target.startswith("/"))
    sorted_paths = sorted(broken_paths - {"."})
    ancestors = {ancestor for source in sources for ancestor in iter_ancestors(os.path.dirname(source))}
    for directory in sorted(ancestor for ancestor in ancestors - {root} if is_inside(ancestor, root)):
        for path in sorted_paths:
            if os.path.exists(os.path.join(directory, path)):
                display_path = workspace.get_display_path(directory)
                raise UsageError(
                    f"the link /{path} resolves only from {display_path}; pass {format_argument('root', display_path)}"
                )


class _RenameValidator:
    """Validates the renames of one move in order, tracking their destinations to detect collisions."""

    def __init__(self, workspace: Workspace, root: str, renames: dict[str, str]) -> None:
        self._workspace = workspace
        self._format_path = workspace.get_display_path
        self._root = root
        self._renames = renames
        self._sources_by_folded_destination: dict[str, str] = {}
        self._list_directory = cache(_group_names_by_casefold)

    def validate_source(self, source: str) -> None:
        if source == self._root:
            raise UsageError(
                f"{self._format_path(source)} is the bundle root; rename it directly, which changes no reference in it"
            )
        self._require_in_bundle(source)
        ancestor = os.path.dirname(source)
        while ancestor != self._root:
            if ancestor in self._renames:
                raise UsageError(
                    f"{self._format_path(source)} is inside {self._format_path(ancestor)}, which is also moved; "
                    "specify only one of them"
                )
            ancestor = os.path.dirname(ancestor)

    def validate_destination(self, source: str, destination: str) -> None:
        if is_inside(destination, source):
            preposition = "onto" if destination == source else "into"
            raise UsageError(f"{self._format_path(source)} cannot be moved {preposition} itself")
        self._require_in_bundle(destination)
        self._require_unused(source, destination)
        self._require_same_kind(source, destination)
        self._require_reachable(source, destination)

    def _require_in_bundle(self, file: str) -> None:
        """Require that `file` belongs to this bundle, not to a nested one, and has a usable name."""
        display_path = self._format_path(file)
        root = self._root
        is_outside_workspace = self._workspace.is_confined and not is_inside(file, self._workspace.base_directory)
        if file == root or not is_inside(file, root) or is_outside_workspace:
            raise UsageError(
                f"{display_path} is not inside the root, {self._format_path(root)}; a move must stay within one "
                f"bundle, whose root you can set with {format_argument('root')}"
            )
        nearest_root = find_bundle_root(os.path.dirname(file))
        if nearest_root and nearest_root != root and is_inside(nearest_root, root):
            raise UsageError(
                f"{display_path} is in another bundle, {self._format_path(nearest_root)}; "
                "a move must stay within one bundle"
            )
        path = get_relative_path(file, root)
        segments = path.split("/")
        name = segments[-1]
        if (
            name == CONFIG_FILE
            or name.startswith(_RESERVED_NAME_PREFIX)
            or _RESERVED_DIRECTORIES.intersection(segments)
        ):
            raise UsageError(f"{display_path} is reserved for mif or git")
        if sanitize_file_name(path) != path:
            raise UsageError(f"the name {display_path} is not valid UTF-8, so no link can refer to it")

    def _require_unused(self, source: str, destination: str) -> None:
        """Require that `destination` collides with no file and no other destination, ignoring case."""
        display_path = self._format_path(destination)
        first_source = self._sources_by_folded_destination.setdefault(casefold_path(destination), source)
        if first_source != source:
            raise UsageError(
                f"{self._format_path(first_source)} and {self._format_path(source)} would both become {display_path}"
            )
        if os.path.lexists(destination) and not is_equivalent_file_name(source, destination):
            raise UsageError(f"{display_path} already exists, and a move never overwrites")

        first_created_path = destination
        while not os.path.lexists(os.path.dirname(first_created_path)):
            first_created_path = os.path.dirname(first_created_path)
        directory, name = os.path.split(first_created_path)
        if not os.path.isdir(directory):
            raise UsageError(f"{self._format_path(directory)} is not a directory")
        for existing_name in self._list_directory(directory).get(casefold_path(name), ()):
            existing_file = os.path.join(directory, existing_name)
            is_case_only_rename = existing_file == source and first_created_path == destination
            if not is_case_only_rename:
                raise UsageError(
                    f"{self._format_path(existing_file)} already exists, and is the same name on macOS and Windows"
                )

    def _require_reachable(self, source: str, destination: str) -> None:
        """Require that a move to a deeper directory keeps every moved path within the depth limit."""
        if destination.count(os.sep) <= source.count(os.sep):
            return
        depth = get_relative_path(destination, self._root).count("/")
        if os.path.isdir(source) and not os.path.islink(source):
            directory_depths = (directory.count(os.sep) for directory, _, _ in os.walk(source))
            depth += 1 + max(directory_depths, default=source.count(os.sep)) - source.count(os.sep)
        if depth > MAX_DIRECTORY_DEPTH:
            raise UsageError(
                f"{self._format_path(source)} would be nested more than {MAX_DIRECTORY_DEPTH} directories deep; "
                "use a shorter destination"
            )

    def _require_same_kind(self, source: str, destination: str) -> None:
        """Require that a visible file stays visible, and that a concept stays a concept."""
        display_path = self._format_path(destination)
        old_path = get_relative_path(source, self._root)
        new_path = get_relative_path(destination, self._root)
        if is_hidden(new_path) and not is_hidden(old_path) and not has_root_marker(source):
            raise UsageError(f"{display_path} is hidden, so it would not be part of the bundle")
        if _is_concept_path(old_path) and not _is_concept_path(new_path) and not os.path.isdir(source):
            raise UsageError(
                f"{display_path} cannot be a concept: use a .md name other than index.md and log.md, "
                "or end the name of a new directory with /"
            )


def _is_concept_path(path: str) -> bool:
    return path.endswith(".md") and not is_reserved_file(path)


def _group_names_by_casefold(directory: str) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in os.listdir(directory):
        names.setdefault(casefold_path(name), []).append(name)
    return names
