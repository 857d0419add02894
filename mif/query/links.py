"""The `links` command: list the references to and from a file."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from mif.errors import UsageError
from mif.messages import format_argument
from mif.model.concept import Concept
from mif.model.datetimes import to_optional_datetime
from mif.model.references import Reference
from mif.query.results import Link, LinkedFile, LinksReport
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, get_display_path
from mif.workspace import discovery
from mif.workspace.graph import ReferenceGraph
from mif.workspace.names import resolve_concept
from mif.workspace.session import Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace
from mif.workspace.summaries import build_concept_summary, read_concept_summaries


def links(
    workspace: Workspace, path: PathLike, *, depth: int = 1, root: PathLike | None = None, cache: CacheOption = True
) -> LinksReport:
    """Return the references to and from the concept or asset at `path`, up to `depth` steps in each direction."""
    if depth < 1:
        raise UsageError(f"{format_argument('depth')} must be at least 1, got {depth}")
    resolved_path = resolve_concept(workspace, path, root=root, cache=cache) or path
    selection, start_path = _locate_file(workspace, resolved_path, root)
    graph = ReferenceGraph(selection.bundle.get_index(cache))
    metadata = graph.index.metadata
    display_path = selection.get_display_path(start_path)
    if start_path.endswith(".md") and start_path not in metadata:
        raise UsageError(f"{display_path} is hidden, excluded or git-ignored, so its links are not read")

    traversal = _LinkTraversal(selection, graph, start_path, max_depth=depth, cache=cache)
    incoming = list(traversal.iter_links("incoming"))
    outgoing = list(traversal.iter_links("outgoing"))

    summaries = read_concept_summaries(selection.bundle, metadata.keys() & traversal.visited_paths.keys(), cache)
    files = []
    for visited_path in traversal.visited_paths:
        if visited_path in metadata:
            title = summaries[visited_path].title
            is_local = metadata[visited_path].is_local
        else:
            title = visited_path.rpartition("/")[2]
            is_local = False
        files.append(LinkedFile(path=selection.get_display_path(visited_path), title=title, local=is_local))
    files += traversal.linked_files.values()
    return LinksReport(path=display_path, incoming=incoming, outgoing=outgoing, files=files)


class _LinkTraversal:
    """Traverses the reference graph from `start_path`. `visited_paths` is the ordered set of the files reached.

    `linked_files` are the concepts reached in linked bundles, by display path. Their own references are not followed.
    """

    def __init__(
        self, selection: Selection, graph: ReferenceGraph, start_path: str, *, max_depth: int, cache: CacheOption
    ) -> None:
        self.visited_paths = {start_path: None}
        self.linked_files: dict[str, LinkedFile] = {}
        self._selection = selection
        self._cache = cache
        self._graph = graph
        self._start_path = start_path
        self._max_depth = max_depth

    def iter_links(self, direction: Literal["incoming", "outgoing"]) -> Iterator[Link]:
        """Yield the links in `direction` breadth first, expanding each file once."""
        is_incoming = direction == "incoming"
        iter_edges = self._graph.iter_incoming if is_incoming else self._graph.iter_outgoing
        # Consecutive references are usually in the same file.
        read_concept = lru_cache(maxsize=1)(self._selection.bundle.read_concept)
        depths = {self._start_path: 0}
        queue = [self._start_path]
        for path in queue:
            depth = depths[path] + 1
            for neighbor, reference, original in iter_edges(path):
                referrer = original or read_concept(neighbor if is_incoming and neighbor else path)
                link = Link(
                    path=self._selection.get_display_path(neighbor) if neighbor else neighbor,
                    target=reference.target,
                    line=_get_line_number(referrer, reference),
                    kind=reference.kind,
                    relation=reference.relation or None,
                    via=self._selection.get_display_path(path),
                    depth=depth,
                    archived=original is not None,
                )
                if reference.window:
                    link.valid_from = to_optional_datetime(reference.window.start)
                    link.valid_until = to_optional_datetime(reference.window.end)
                if neighbor is None:
                    self._resolve_in_linked_bundles(link, reference)
                yield link
                if neighbor and neighbor not in depths:
                    depths[neighbor] = depth
                    self.visited_paths[neighbor] = None
                    if depth < self._max_depth:
                        queue.append(neighbor)

    def _resolve_in_linked_bundles(self, link: Link, reference: Reference) -> None:
        """Set `path` and `bundle` of `link` if a linked bundle has the target of `reference`."""
        target = self._selection.bundle.linked_concepts.find_concept(reference, self._cache)
        if target is None:
            return
        link.path = get_display_path(target.file, self._selection.base_directory)
        link.bundle = target.bundle_name
        if link.path not in self.linked_files:
            title = build_concept_summary(target.read_concept()).title
            self.linked_files[link.path] = LinkedFile(path=link.path, title=title, local=target.metadata.is_local)


def _locate_file(workspace: Workspace, path: PathLike, root: PathLike | None) -> tuple[Selection, str]:
    """Return the selection that contains the file at `path`, and its path relative to the bundle root."""
    if os.path.isdir(workspace.get_absolute_path(path)):
        raise UsageError(f"{workspace.get_display_path(path)} is a directory; specify a file")
    (selection,) = discovery.locate_bundles(workspace, path, root).direct_selections
    if selection.bundle.is_standalone:
        # Nothing is written, so it is safe to use the working directory as an unmarked root.
        selection = discovery.locate_bundles(workspace, [".", path]).direct_selections[-1]
    if selection.bundle.is_standalone:
        raise UsageError(
            f"{workspace.get_display_path(path)} is not in a known bundle; "
            f"specify the bundle root with {format_argument('root')}"
        )
    return selection, next(iter(selection.files))


def _get_line_number(concept: Concept, reference: Reference) -> int:
    offset = concept.get_span(reference.key_path)[0] if reference.key_path else reference.start
    return concept.get_position(offset)[0]


standalone_links = wrap_with_workspace(links)
