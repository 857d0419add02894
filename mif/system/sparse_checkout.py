"""Stops the commands that must see every reference while a sparse checkout or a missing submodule hides some."""

import os
from collections.abc import Iterable
from contextlib import suppress
lazy import shlex

from mif.errors import MifError
from mif.messages import format_count
from mif.model.vocabulary import is_markdown_file
from mif.system.git import GitNotFoundError
from mif.system.git_files import find_work_tree, list_missing_submodules, list_sparse_paths
from mif.system.paths import get_display_path
from mif.system.roots import ARCHIVE_DIRECTORY


def require_complete_checkout(directories: Iterable[str]) -> None:
    """Raise `MifError` if the work tree of one of `directories` lacks tracked markdown files or archived originals."""
    for work_tree in sorted(set(filter(None, map(find_work_tree, directories)))):
        _check_work_tree(work_tree)


def require_submodule_checkouts(directories: Iterable[str]) -> None:
    """Raise `MifError` if the work tree of one of `directories` has an active submodule that is not checked out."""
    for work_tree in sorted(set(filter(None, map(find_work_tree, directories)))):
        with suppress(GitNotFoundError):
            for name, path in list_missing_submodules(work_tree).items():
                raise MifError(
                    f"the submodule {get_display_path(os.path.join(work_tree, path))} is not checked out and may "
                    "contain references; nothing was changed. Run `git submodule update --init`, or "
                    f"`git config {shlex.quote(f'submodule.{name}.active')} false` if it has none"
                )


def _check_work_tree(work_tree: str) -> None:
    try:
        sparse_paths = list_sparse_paths(work_tree)
    except GitNotFoundError:
        if os.path.exists(os.path.join(work_tree, ".git", "info", "sparse-checkout")):
            raise
        return
    missing_paths = [path for path in sparse_paths if is_markdown_file(path) or _is_archived_original(path)]
    if missing_paths:
        raise MifError(
            f"the sparse checkout lacks {format_count(len(missing_paths), 'tracked file')} that may contain "
            f"references, such as {get_display_path(os.path.join(work_tree, missing_paths[0]))}; nothing was changed. "
            "Run `git sparse-checkout disable` first"
        )


def _is_archived_original(path: str) -> bool:
    return path.endswith(".orig") and f"/{ARCHIVE_DIRECTORY}/" in "/" + path
