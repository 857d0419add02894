"""Resolves the name of a concept: a path, a root-relative path, an id, a URN or an alias."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence

from mif.errors import UsageError
from mif.messages import format_choices, format_code, format_count
from mif.model.vocabulary import URN_PREFIX
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, is_inside
from mif.workspace.bundle import OpenBundle
from mif.workspace.discovery import select_bundles
from mif.workspace.index import BundleIndex
from mif.workspace.session import Workspace

_MAX_LISTED_PATHS = 5


def resolve_concept(
    workspace: Workspace,
    name: PathLike,
    *,
    root: PathLike | None = None,
    cache: CacheOption = True,
    bundles: Sequence[OpenBundle] | None = None,
    link_root: str | None = None,
    is_visible: Callable[[str], bool] | None = None,
) -> str | None:
    """Return the absolute path that `name` refers to, or None. Raise `UsageError` if `name` is ambiguous.

    The first form that matches is used: a path from the base directory, a `/path` from a bundle root, an id or a URN,
    an alias. A path may omit `.md`, and may be that of an asset or a directory.

    `bundles` are searched; by default those at the base directory or `root`. A `/path` under `link_root` takes
    precedence over all other forms. A file for which `is_visible` returns False is treated as missing.
    """
    text = os.fspath(name)
    for candidates in _generate_candidates(
        workspace, text, root=root, cache=cache, bundles=bundles, link_root=link_root
    ):
        matches = sorted(file for file in set(candidates) if is_visible is None or is_visible(file))
        if len(matches) > 1:
            paths = format_choices(map(workspace.get_display_path, matches[:_MAX_LISTED_PATHS]))
            raise UsageError(
                f"{format_code(text)} names {format_count(len(matches), 'concept')}; give a path, such as {paths}"
            )
        if matches:
            return matches[0]
    return None


def _generate_candidates(
    workspace: Workspace,
    name: str,
    *,
    root: PathLike | None,
    cache: CacheOption,
    bundles: Sequence[OpenBundle] | None,
    link_root: str | None,
) -> Iterator[list[str]]:
    """Yield the files that match each form of `name`, in order of precedence. An existing path needs no bundle scan."""
    if link_root is not None:
        yield from _match_root_relative_path(workspace, name, [link_root])
    yield from _match_path(workspace, name, [workspace.get_absolute_path(name)])
    may_be_identifier = bool(name.strip()) and not name.endswith(".md")
    if not may_be_identifier and not name.startswith("/"):
        return
    if bundles is None:
        bundles = [selection.bundle for selection in select_bundles(workspace, ".", root, cache=cache).selections]
    roots = [bundle.root for bundle in bundles]
    # The bundle of the working directory takes precedence over the bundles nested in it.
    enclosing_roots = [path for path in roots if is_inside(workspace.base_directory, path)]
    yield from _match_root_relative_path(workspace, name, enclosing_roots)
    yield from _match_root_relative_path(workspace, name, roots)
    if may_be_identifier:
        yield [
            bundle.get_absolute_path(path)
            for bundle in bundles
            for path in _match_identifier(bundle.get_index(cache), name)
        ]


def _match_root_relative_path(workspace: Workspace, name: str, roots: Iterable[str]) -> Iterator[list[str]]:
    """Yield the matches of `name` under `roots` if it starts with a slash. `..` cannot leave a root."""
    path = posixpath.normpath(name).lstrip("/")
    if name.startswith("/") and path:
        files = [workspace.get_absolute_path(os.path.join(root, path)) for root in roots]
        yield from _match_path(workspace, name, files)


def _match_path(workspace: Workspace, name: str, files: list[str]) -> Iterator[list[str]]:
    """Yield those of `files` that exist, then those that exist with `.md`. `a.md` precedes the directory `a`."""
    prefer_markdown = any(map(os.path.isdir, files)) and not name.endswith(("/", os.sep, "."))
    for suffix in (".md", "") if prefer_markdown else ("", ".md"):
        candidates = [file + suffix for file in files]
        yield [file for file in candidates if os.path.lexists(file) or file in workspace.overlays]


def _match_identifier(index: BundleIndex, name: str) -> list[str]:
    """Return the paths of the concepts whose id is `name` or, if there are none, that have `name` as an alias."""
    identifier = name.removeprefix(URN_PREFIX)
    paths = index.find_by_id(URN_PREFIX + identifier.lower())
    return paths or [metadata.path for metadata in index.find_by_alias(identifier)]
