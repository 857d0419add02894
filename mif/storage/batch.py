"""Resolves the concepts that a command names, applies an operation to each, and records the results.

Files are independent: an `EditError` skips one file, and the others are still processed.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

from msgspec import Struct
from msgspec.structs import replace

from mif.edit.operations import EditError
from mif.errors import UsageError
from mif.messages import ArgumentFormatter, argument_formatter, use_argument_formatter
from mif.model.vocabulary import is_reserved_file
from mif.results import Action, ActionReport, Skipped
from mif.storage import atomic, group_commit
from mif.storage.group_commit import FileReplacement, replace_files
from mif.system import pool
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, is_inside_resolved, to_string_tuple
from mif.workspace import discovery
from mif.workspace.names import resolve_concept
from mif.workspace.session import Bundle, PathsOrBundle, Selection, SelectionSet, Workspace


class PendingAction(Struct):
    """An action that is reported only after `replacement` has been committed."""

    action: Action
    replacement: FileReplacement


# Takes a bundle-relative path. It either writes the file itself, or returns the write for a group commit.
type FileOperation = Callable[[str], Action | PendingAction]


def select_named_concepts(
    workspace: Workspace, paths: PathsOrBundle, root: PathLike | None, cache: CacheOption = True
) -> SelectionSet:
    """Select the concept files in `paths`, each of which may be any name that `resolve_concept` accepts.

    Raises `UsageError` for a directory, a file that is not a concept, or a symlink that leaves its bundle.
    """
    if not isinstance(paths, Bundle):
        files = [resolve_concept(workspace, name, root=root, cache=cache) or name for name in to_string_tuple(paths)]
        paths = files[0] if isinstance(paths, str | os.PathLike) else files
    selected = discovery.locate_bundles(workspace, paths, root)
    for selection in selected.direct_selections:
        _require_concept_files(selection)
    return selected


def apply_to_files(
    workspace: Workspace,
    selection: Selection,
    paths: Sequence[str],
    operation: FileOperation,
    report: ActionReport,
    cost_per_file: float = 0,
) -> None:
    """Run `operation` on each of `paths`, record the results in `report`, and refresh the paths in `workspace`.

    A nonzero `cost_per_file`, in the unit of `pool.map_batches`, enables group commits and worker processes, so
    `operation` must then be picklable.
    """
    group_size = group_commit.MAX_GROUP_SIZE if cost_per_file else 1
    groups = list(batched(paths, group_size, strict=False))
    # A spawned worker does not inherit the argument formatter.
    task = partial(_apply_to_group, selection, operation, argument_formatter.get())
    try:
        for results in pool.map_batches(task, groups, len(paths) * cost_per_file):
            for result in results:
                report.record(result)
    finally:
        workspace.refresh([selection.bundle.get_absolute_path(path) for path in paths])


def _require_concept_files(selection: Selection) -> None:
    """Raise `UsageError` unless `selection` names only concept files inside its bundle."""
    bundle = selection.bundle
    if selection.directories:
        directory = selection.get_display_path(next(iter(selection.directories))).rstrip("/")
        raise UsageError(f"{directory} is a directory; name the concept files")
    for path in selection.files:
        if not path.endswith(".md") or is_reserved_file(path):
            raise UsageError(f"{selection.get_display_path(path)} is not a concept")
        if not bundle.is_standalone and not is_inside_resolved(bundle.get_absolute_path(path), bundle.root):
            raise UsageError(f"{selection.get_display_path(path)} is a symlink that leaves the bundle")


def _apply_to_group(
    selection: Selection, operation: FileOperation, formatter: ArgumentFormatter, paths: Sequence[str]
) -> list[Action | Skipped]:
    """Run `operation` on `paths` and commit the pending writes together. Return the results with display paths."""
    actions: dict[str, Action] = {}
    replacements: dict[str, FileReplacement] = {}
    errors: dict[str, EditError | None] = {}
    for path in paths:
        try:
            with use_argument_formatter(formatter), atomic.translate_write_errors():
                outcome = operation(path)
        except EditError as error:
            errors[path] = error
            continue
        if isinstance(outcome, PendingAction):
            actions[path] = outcome.action
            replacements[path] = outcome.replacement
        else:
            actions[path] = outcome
    errors.update(zip(replacements, replace_files(list(replacements.values())), strict=True))

    results: list[Action | Skipped] = []
    for path in paths:
        display_path = selection.get_display_path(path)
        if errors.get(path) is None:
            results.append(replace(actions[path], path=display_path))
        else:
            results.append(Skipped(display_path, str(errors[path])))
    return results
