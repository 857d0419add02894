"""Maps a command's path arguments to the bundles that contain them, and to the bundles nested in them.

An "unresolved" path is absolute but still goes through the symlinks that the user named. Output uses that form.
"""

import os
from collections.abc import Iterable
from functools import cache, partial

from msgspec.structs import replace

from mif.errors import MifError, UsageError
from mif.messages import format_argument, format_choices, format_count, sanitize_file_name
from mif.results import Skipped
from mif.system.cache import CacheOption
from mif.system.paths import (
    PathLike,
    Paths,
    Strings,
    get_relative_path,
    is_hidden,
    is_inside,
    is_inside_resolved,
    iter_ancestors,
    to_string_tuple,
)
from mif.system.roots import find_bundle_root, resolve_file_path
from mif.workspace.file_tree import FileFilter
from mif.workspace.session import Bundle, PathsOrBundle, Selection, SelectionSet, Workspace
from mif.workspace.standalone import wrap_with_workspace

_MAX_LISTED_PATHS = 3


def load(workspace: Workspace, path: Paths = ".", *, root: PathLike | None = None, exclude: Strings = ()) -> Bundle:
    """Return the bundle that contains `path`, or the only bundle under it. Raise `UsageError` if there are several."""
    selection_set = select_bundles(workspace, path, root, exclude)
    if selection_set.missing:
        raise UsageError(f"{selection_set.missing[0].path} does not exist")
    direct = [selection for selection in selection_set.direct_selections if selection in selection_set.selections]
    selections = direct or selection_set.selections
    if len(selections) != 1:
        roots = format_choices([selection.get_display_path("") for selection in selections], "and")
        raise UsageError(f"only one bundle can be loaded at a time, but these paths are in {roots}")
    absolute_root = None if root is None else workspace.get_absolute_path(root)
    return Bundle(selections[0], tuple(map(workspace.get_absolute_path, to_string_tuple(path))), absolute_root)


standalone_load = wrap_with_workspace(load)


def select_bundles(
    workspace: Workspace,
    paths: PathsOrBundle,
    root: PathLike | None = None,
    exclude: Strings = (),
    cache: CacheOption = False,
    *,
    identify_by_type: bool = False,
    reports_walk_errors: bool = False,
) -> SelectionSet:
    """Select `paths` in their bundles, and all bundles nested in the directories among them.

    An unmarked directory that contains bundles is itself a bundle only if one of its own files has an `id` or, with
    `identify_by_type`, a `type`.

    Raises `MifError` if an ignore file that cannot be read may cover a selected file. With `reports_walk_errors`, an
    ignore file that is itself selected is left to the caller to report.
    """
    selection_set = locate_bundles(workspace, paths, root, exclude)
    selections: dict[object, Selection] = {}
    for selection in selection_set.direct_selections:
        nested_selections = find_nested_bundles(workspace, selection)
        if _is_bundle_container(selection, cache, identify_by_type=identify_by_type):
            require_readable_ignore_files(selection, reports_walk_errors=False)
            _add_skipped_files_note(selection, selection_set.notes)
        else:
            key = selection if selection.bundle.is_standalone else selection.bundle.root
            selections.setdefault(key, selection)
        selections |= {nested.bundle.root: nested for nested in nested_selections}
    selection_set.selections = list(selections.values())
    for selection in selection_set.selections:
        require_readable_ignore_files(selection, reports_walk_errors=reports_walk_errors)
    return selection_set


def include_ignored_concepts(workspace: Workspace, selection: Selection) -> None:
    """Make `selection` list the git-ignored concepts that were named as files, which its bundle omits."""
    bundle = selection.bundle
    unlisted_paths = [path for path in selection.files if path not in bundle.paths and not is_hidden(path)]
    paths = tuple(path for path in unlisted_paths if path.endswith(".md"))
    if paths:
        selection.bundle = workspace.open_bundle(bundle.root, replace(bundle.file_filter, included_paths=paths))


def find_nested_bundles(workspace: Workspace, outer: Selection) -> list[Selection]:
    """Return a full selection of each bundle in the directories that `outer` selects, at any depth."""
    if not outer.directories:
        return []
    selections = [outer]
    for selection in selections:  # The list grows as nested bundles are found.
        bundle = selection.bundle
        for path in bundle.file_list.nested_roots:
            if path + "/" not in selection:
                continue
            exclude_prefix = f"{bundle.file_filter.exclude_prefix}{path}/" if bundle.file_filter.exclude else ""
            file_filter = replace(bundle.file_filter, exclude_prefix=exclude_prefix)
            root_as_given = os.path.join(selection.root_as_given, path)
            selections.append(workspace.select_full_bundle(bundle.get_absolute_path(path), root_as_given, file_filter))
        selection.named_root = outer.named_root
    return selections[1:]


def locate_bundles(
    workspace: Workspace, paths: PathsOrBundle, root: PathLike | None = None, exclude: Strings = ()
) -> SelectionSet:
    """Return the `direct_selections` for `paths`, without listing any directory.

    An unusable path raises `UsageError` if `paths` is a single path, and is otherwise recorded in `missing`.
    """
    patterns = to_string_tuple(exclude)
    is_single_path = isinstance(paths, str | os.PathLike)
    if isinstance(paths, Bundle):
        paths, loaded_root, loaded_patterns = paths.load_arguments
        root = root or loaded_root
        patterns = (*loaded_patterns, *patterns)
    arguments = to_string_tuple(paths)
    explicit_root = resolve_root_argument(workspace, root)
    if (
        root is not None
        and arguments == (".",)
        and not is_inside_resolved(workspace.base_directory, str(explicit_root))
    ):
        arguments = (os.fspath(root),)

    selection_set = SelectionSet()
    existing_files = []
    for path in arguments:
        file = workspace.get_absolute_path(path)
        problem = _diagnose_path(workspace, file)
        if problem is None:
            existing_files.append(file)
        elif is_single_path:
            raise UsageError(f"{sanitize_file_name(path)} {problem}")
        else:
            selection_set.missing.append(Skipped(workspace.get_display_path(file), f"it {problem}"))
    selection_set.direct_selections = _group_by_bundle(workspace, existing_files, explicit_root, patterns)
    return selection_set


def resolve_root_argument(workspace: Workspace, root: PathLike | None) -> str | None:
    """Return the real path of `root`, or else the workspace's explicit root. Raise `UsageError` if not a directory."""
    explicit_root = workspace.explicit_root if root is None else os.path.realpath(workspace.get_absolute_path(root))
    if explicit_root is not None and not os.path.isdir(explicit_root):
        raise UsageError(f"{format_argument('root', root)} is not a directory")
    return explicit_root


def resolve_root(
    directory: str, explicit_root: str | None, fallback_roots: Iterable[str] = ()
) -> tuple[str | None, bool]:
    """Return the bundle root for the files in `directory`, which need not exist, and whether the root is inferred.

    The root is the nearest marked directory, unless that is outside `explicit_root`; otherwise `explicit_root`;
    otherwise it is inferred: the first of `fallback_roots` that contains `directory`, or None.
    """
    marked_root = find_bundle_root(directory)
    if marked_root is not None and (explicit_root is None or is_inside(marked_root, explicit_root)):
        return marked_root, False
    if explicit_root is not None:
        return explicit_root, False
    return next((root for root in fallback_roots if is_inside(directory, root)), None), True


def require_readable_ignore_files(selection: Selection, *, reports_walk_errors: bool) -> None:
    """Raise `MifError` if an unreadable ignore file may cover a file of `selection`. See `select_bundles`."""
    bundle = selection.bundle
    for prefix, (path, error) in bundle.file_list.blocked_directories.items():
        is_covered = prefix in selection or any(
            selected_path.startswith(prefix) for selected_path in (*selection.files, *selection.directories)
        )
        if is_covered and not (reports_walk_errors and path in selection):
            raise MifError(f"{selection.get_display_path(path)}: {error}")


def _is_bundle_container(selection: Selection, cache: CacheOption, *, identify_by_type: bool) -> bool:
    """Return whether `selection` is an unmarked directory that contains bundles but no concept of its own."""
    bundle = selection.bundle
    if not selection.is_root_inferred or not bundle.file_list.nested_roots:
        return False
    files = bundle.get_index(cache).metadata.values()
    return not any(metadata.id is not None or (identify_by_type and metadata.type) for metadata in files)


def _add_skipped_files_note(selection: Selection, notes: list[str]) -> None:
    paths = sorted(selection.filter_paths(selection.bundle.markdown_paths))
    if not paths:
        return
    names = ", ".join(map(selection.get_display_path, paths[:_MAX_LISTED_PATHS]))
    if len(paths) > _MAX_LISTED_PATHS:
        names += ", …"
    notes.append(f"skipped {format_count(len(paths), 'markdown file')} outside any bundle: {names}")


def _diagnose_path(workspace: Workspace, file: str) -> str | None:
    """Return the reason why `file` cannot be selected, or None."""
    real_path = resolve_file_path(file)
    if not os.path.lexists(file) and real_path not in workspace.overlays:
        return "does not exist"
    name = os.path.basename(real_path)
    if sanitize_file_name(name) != name and not os.path.isdir(real_path):
        return "has a name that is not UTF-8, so nothing can link to it; rename it"
    return None


def _group_by_bundle(
    workspace: Workspace, unresolved_paths: list[str], explicit_root: str | None, exclude: tuple[str, ...]
) -> list[Selection]:
    """Return one selection per bundle, sorted by root, then one per directory of files that are in no bundle."""
    real_paths = {path: resolve_file_path(path) for path in unresolved_paths}
    boundary = explicit_root
    fallback_roots = set(real_paths.values())
    if workspace.is_confined:
        boundary = explicit_root or workspace.base_directory
        fallback_roots.add(workspace.base_directory)
    directories = sorted(filter(os.path.isdir, fallback_roots))
    get_root = cache(partial(resolve_root, explicit_root=explicit_root, fallback_roots=directories))

    selections: dict[tuple[str, bool], Selection] = {}
    standalone_files: dict[str, dict[str, str]] = {}
    for unresolved_path, file in real_paths.items():
        is_directory = file in directories
        root, is_inferred = get_root(file if is_directory else os.path.dirname(file))
        if boundary and not is_inside(file, boundary):
            display_path = workspace.get_display_path(unresolved_path)
            raise UsageError(f"{display_path} is not inside the root, {workspace.get_display_path(boundary)}")
        if root is None:
            standalone_files.setdefault(os.path.dirname(file), {})[os.path.basename(file)] = unresolved_path
            continue
        path = get_relative_path(file, root)
        if is_directory and explicit_root is None and is_hidden(path):
            # A hidden directory is not part of the enclosing bundle, so it becomes a root itself.
            root = file
            path = "."
            is_inferred = True
        if (root, is_inferred) not in selections:
            selections[root, is_inferred] = Selection(
                workspace.open_bundle(root, FileFilter(exclude=exclude)),
                root_as_given=_get_root_as_given(root, unresolved_path),
                base_directory=workspace.base_directory,
                is_root_inferred=is_inferred,
            )
        selection = selections[root, is_inferred]
        if is_directory:
            selection.directories += ("" if path == "." else path + "/",)
        else:
            selection.files[path] = None

    result = sorted(selections.values(), key=lambda selection: selection.bundle.root)
    for directory, files in standalone_files.items():
        result.append(_select_standalone_files(workspace, directory, files, exclude))
    return result


def _select_standalone_files(
    workspace: Workspace, directory: str, files: dict[str, str], exclude: tuple[str, ...]
) -> Selection:
    """Select files in `directory` that are in no bundle. `files` maps each file name to its unresolved path."""
    root_as_given = _get_root_as_given(directory, next(iter(files.values())))
    exclude_prefix = ""
    if exclude and directory != workspace.base_directory:
        exclude_prefix = workspace.get_display_path(root_as_given) + "/"
    file_filter = FileFilter(exclude=exclude, exclude_prefix=exclude_prefix, only_files=tuple(files))
    selection = Selection(workspace.open_bundle(directory, file_filter), root_as_given, workspace.base_directory)
    selection.files = dict.fromkeys(files)
    return selection


def _get_root_as_given(root: str, unresolved_path: str) -> str:
    """Return the ancestor of `unresolved_path` whose real path is `root`, or `root` if there is none."""
    if is_inside(unresolved_path, root):
        return root
    return next((ancestor for ancestor in iter_ancestors(unresolved_path) if os.path.realpath(ancestor) == root), root)
