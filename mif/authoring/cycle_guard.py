"""Rejects an edit that would close a supersession cycle, in one bundle or across several.

Concurrent edits that are each acyclic can form a cycle together, so the check and the write happen under a lock on
the root of every related bundle. Two edits whose cycle can be detected at all have at least one root in common.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property

from mif.edit.operations import EditError
from mif.errors import MifError
from mif.messages import describe_error
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.references import Reference
from mif.model.targets import get_concept_urn
from mif.model.vocabulary import SUPERSESSION_TYPES, to_kebab_case
from mif.storage import atomic
from mif.system.cache import CacheOption
from mif.system.paths import get_relative_path, is_inside
from mif.workspace.discovery import locate_bundles
from mif.workspace.related import LocatedFile, RelatedBundles
from mif.workspace.session import Selection, Workspace


class CycleGuard:
    """Checks edits in the bundle of `selection`. `files_by_urn` has the targets that the caller named."""

    def __init__(
        self, workspace: Workspace, selection: Selection, cache: CacheOption, files_by_urn: Mapping[str, str]
    ) -> None:
        self._workspace = workspace
        self._selection = selection
        self._cache = cache
        self._files_by_urn = files_by_urn

    @contextmanager
    def lock(self, *, enabled: bool = True) -> Iterator[None]:
        """Exclude other edits of supersessions. Call it after resolving the targets, and before any directory lock."""
        with ExitStack() as locks:
            if enabled:
                for root in sorted({self._selection.bundle.root, *self._related.bundles}):
                    try:
                        locks.enter_context(atomic.lock_directory(root))
                    except FileNotFoundError, PermissionError:
                        continue  # No concept in such a directory can be edited.
                    except OSError as error:
                        display_path = self._workspace.get_display_path(root)
                        raise MifError(f"cannot lock {display_path}: {describe_error(error)}") from None
                if not self._workspace.is_persistent:
                    self._workspace.refresh()
            yield

    def reject_cycle(self, before: Concept | None, after: Concept, *, has_generated_id: bool = False) -> None:
        """Raise `EditError` if `after` is on a cycle because of a new relationship or id. `before` is None if new."""
        old_keys = _get_supersession_keys(before) if before else set()
        has_new_id = not has_generated_id and get_concept_urn(after.data) != get_concept_urn(
            before.data if before else {}
        )
        if not has_new_id and _get_supersession_keys(after) <= old_keys:
            return
        edited = LocatedFile(self._selection.bundle, extract_metadata(after, 0))
        graph = _SupersessionSearch(self._related, edited)
        if has_new_id and graph.is_on_cycle(edited.file):
            raise EditError("with this `id`, it would supersede itself through other concepts [supersession-cycle]")
        for reference in _get_supersessions(edited.metadata):
            if (reference.relation, reference.target) in old_keys:
                continue
            for successor, superseded in graph.resolve_pairs(edited, reference):
                if graph.has_path(superseded, successor):
                    raise EditError(self._format_cycle_error(reference))

    @cached_property
    def _related(self) -> RelatedBundles:
        """The neighborhood of the edited bundle, and those of the named targets outside it."""
        root = self._selection.bundle.root
        outside_files = [file for file in self._files_by_urn.values() if not is_inside(file, root)]
        selections = [self._selection]
        if outside_files and self._workspace.explicit_root is None:
            selections += locate_bundles(self._workspace, outside_files).direct_selections
        return RelatedBundles(self._workspace, selections, self._cache)

    def _format_cycle_error(self, reference: Reference) -> str:
        """Return a message that names only the direct target: the other concepts of the cycle may be local."""
        file = self._files_by_urn.get(reference.name)
        if file is not None:
            target = self._workspace.get_display_path(file)
        else:
            target = reference.target if reference.is_urn else self._selection.get_display_path(reference.name)
        cause = f"{target} supersedes it" if reference.relation == "supersedes" else f"it supersedes {target}"
        return f"{cause}, directly or through others; unlink that first [supersession-cycle]"


class _SupersessionSearch:
    """Explores the supersessions around `edited`, a concept as it is about to be written. Nodes are absolute paths.

    Each visited file is read again, so the time depends on the length of the chain and not on the size of a bundle.
    """

    def __init__(self, related: RelatedBundles, edited: LocatedFile) -> None:
        self._related = related
        self._edited = edited
        self._nodes: dict[str, LocatedFile | None] = {}
        self._predecessors: dict[str, set[str]] = {}
        self._successors: dict[str, set[str]] = {}
        self._needs_refresh = related.workspace.is_persistent

    def is_on_cycle(self, file: str) -> bool:
        """Return whether `file` supersedes itself through other files."""
        return len(self._find_reachable(file, self._predecessors) & self._find_reachable(file, self._successors)) > 1

    def has_path(self, successor: str, superseded: str) -> bool:
        """Return whether `successor` supersedes `superseded`, directly or transitively.

        Both ends are explored, because an index that is out of date finds a relationship only from the declaring file.
        """
        older_files = self._find_reachable(successor, self._predecessors)
        return not older_files.isdisjoint(self._find_reachable(superseded, self._successors))

    def resolve_pairs(self, source: LocatedFile, reference: Reference) -> list[tuple[str, str]]:
        """Return the successor and the superseded file for each target of `reference`, other than `source` itself."""
        if reference.name == self._edited.metadata.urn:
            files = [self._edited.file]
        else:
            files = self._related.resolve_files(source, reference)
        if not files and source is not self._edited and self._needs_refresh:
            self._needs_refresh = False
            self._related.workspace.refresh()  # Another process may have created the target.
            files = self._related.resolve_files(source, reference)
        is_successor = reference.relation == "supersedes"
        return [(source.file, file) if is_successor else (file, source.file) for file in files if file != source.file]

    def _find_reachable(self, start: str, edges: dict[str, set[str]]) -> set[str]:
        """Return `start` and the files that `edges` lead to. `edges` is filled as the files are read."""
        queue = [start]
        visited = {start}
        for file in queue:
            node = self._load_node(file)
            if node is not None:
                for source, _ in list(self._related.iter_incoming_references(node, SUPERSESSION_TYPES)):
                    self._load_node(source.file)
            unvisited = edges.get(file, set()) - visited
            visited |= unvisited
            queue += unvisited
        return visited

    def _load_node(self, file: str) -> LocatedFile | None:
        """Return the current version of `file`, and record the supersessions that it declares."""
        if file not in self._nodes:
            node = self._edited if file == self._edited.file else self._read_node(file)
            self._nodes[file] = node
            if node is None:
                return None
            for reference in _get_supersessions(node.metadata):
                for successor, superseded in self.resolve_pairs(node, reference):
                    self._predecessors.setdefault(successor, set()).add(superseded)
                    self._successors.setdefault(superseded, set()).add(successor)
        return self._nodes[file]

    def _read_node(self, file: str) -> LocatedFile | None:
        """Read `file`, or return None if it is outside the related bundles."""
        bundle = self._related.find_owner(file)
        if bundle is None and os.path.dirname(file) == self._edited.bundle.root:
            bundle = self._edited.bundle  # A standalone file's directory is not always searched.
        if bundle is None:
            return None
        return LocatedFile(bundle, extract_metadata(bundle.read_concept(get_relative_path(file, bundle.root)), 0))


def has_supersessions(concept: Concept) -> bool:
    """Return whether `concept` declares a `supersedes` or `superseded-by` relationship."""
    return bool(_get_supersession_keys(concept))


def _get_supersession_keys(concept: Concept) -> set[tuple[str, str]]:
    keys = ((to_kebab_case(relationship_type), target) for _, relationship_type, target in concept.relationships)
    return {key for key in keys if key[0] in SUPERSESSION_TYPES}


def _get_supersessions(metadata: FileMetadata) -> list[Reference]:
    return [reference for reference in metadata.relationships if reference.relation in SUPERSESSION_TYPES]
