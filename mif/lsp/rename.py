"""Compute the link updates for files that the editor renames. They are the same edits as `mif mv` makes."""

import os
from collections.abc import Callable

from lsprotocol import types

from mif.errors import MifError
from mif.lsp.documents import EditsByUri, compute_edits_by_uri, convert_uri_to_path
from mif.lsp.session import DocumentResolver, Session
from mif.messages import describe_error, format_count
from mif.refactor.ignore_changes import IgnoreChanges
from mif.refactor.move import resolve_renames
from mif.refactor.move_plan import MovePlan, plan_move
from mif.system.paths import get_relative_path, is_hidden


def compute_rename_edits(
    session: Session,
    resolver: DocumentResolver,
    file_renames: list[types.FileRename],
    *,
    show_warning: Callable[[str], None],
) -> EditsByUri:
    """Return the edits that keep references valid after `file_renames`.

    A server cannot cancel a rename, so anything that `mif mv` would reject is passed to `show_warning` instead.
    """
    workspace = session.workspace
    renames_by_root: dict[str, dict[str, str]] = {}
    for file_rename in file_renames:
        old_path = convert_uri_to_path(file_rename.old_uri)
        new_path = convert_uri_to_path(file_rename.new_uri)
        if not old_path or not new_path:
            continue
        root = session.buffers.find_root(os.path.realpath(os.path.dirname(old_path)))
        if not root or not resolver.is_bundle(root):
            continue
        try:
            renames_by_root.setdefault(root, {}).update(resolve_renames(workspace, (old_path,), new_path, root))
        except (MifError, OSError) as error:
            if get_relative_path(os.path.realpath(old_path), root) in session.get_bundle(root).paths:
                # The remedy after the semicolon applies only to the command line.
                show_warning(f"no links were changed: {describe_error(error).partition(';')[0]}")

    all_renames = {old: new for renames in renames_by_root.values() for old, new in renames.items()}
    edits: EditsByUri = {}
    for root, renames in renames_by_root.items():
        if not renames:
            continue
        move = plan_move(workspace, root, all_renames, cache=False)
        edits |= compute_edits_by_uri(session.buffers, move.plan.contents)
        for source, message in IgnoreChanges(root, renames).describe_by_source().items():
            show_warning(f"{get_relative_path(source, root)}: {message}")
        for warning in _get_warnings(move, root):
            show_warning(warning)
    return edits


def _get_warnings(move: MovePlan, root: str) -> list[str]:
    """Return a warning for each part of `move` that text edits alone cannot apply safely."""
    warnings = []
    if move.blockers:
        path, reason = next(iter(move.blockers.items()))
        warning = f"{path}: {reason}"
        if len(move.blockers) > 1:
            warning += f"; links in {format_count(len(move.blockers) - 1, 'other file')} may also break"
        warnings.append(warning)
    if move.plan.links:
        warnings.append(f"an editor cannot retarget symlinks such as {move.plan.links[0].file}; use `mif mv` instead")
    if any(
        is_hidden(get_relative_path(change.file, root)) and not change.file.endswith(".md")
        for change in move.plan.contents
    ):
        warnings.append(
            "this rename also edits files in .mif/; save them unmodified, or `mif restore` will reject them"
        )
    return warnings
