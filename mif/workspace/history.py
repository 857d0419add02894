"""Reads the git history of a bundle's files."""

from collections.abc import Iterable

from mif.syntax.errors import ReadFault
from mif.system.history.pages import PageHistory, load_history
from mif.workspace.file_tree import FileTree


def read_page_contents(tree: FileTree, paths: Iterable[str]) -> dict[str, bytes | None]:
    """Return the argument of `History.get_pages` for `paths`. An unreadable file has only its committed history."""
    contents = {path: tree.read_raw(path) for path in paths}
    return {path: None if isinstance(content, ReadFault) else content for path, content in contents.items()}


def load_page_histories(tree: FileTree, paths: Iterable[str], now: float) -> dict[str, PageHistory]:
    """Return the history up to `now` of each of `paths`, including uncommitted edits, or nothing if there is none."""
    history = load_history(tree.root)
    return history.get_pages(read_page_contents(tree, paths), now) if history.log else {}
