"""The reference graph of a bundle, including references that a compressed concept has only in its archived original."""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter

from mif.model.concept import Concept
from mif.model.references import Reference, extract_references
from mif.workspace.archive import Archive
from mif.workspace.index import BundleIndex

# The path at the other end, the reference, and the archived original that contains it, or None for the current file.
type Edge = tuple[str | None, Reference, Concept | None]


class ReferenceGraph:
    """The references between the files of `index`. References from a file to itself are omitted."""

    def __init__(self, index: BundleIndex) -> None:
        self.index = index

    def iter_outgoing(self, path: str) -> Iterator[Edge]:
        """Yield the references in `path`, each with its target, which is None if the reference is unresolved."""
        metadata = self.index.metadata.get(path)
        references = sorted(metadata.references if metadata else (), key=attrgetter("start"))
        current_references = [(reference, None) for reference in references]
        for reference, original in (*current_references, *self._archived_by_source.get(path, ())):
            target = self.index.resolve_reference(reference, path)
            if target != path:
                yield target, reference, original

    def iter_incoming(self, path: str) -> Iterator[Edge]:
        """Yield the references to `path`, each with the file that contains it."""
        for source, reference in self.index.find_incoming_references(path):
            yield source, reference, None
        for source, reference, original in self._archived_by_target.get(path, ()):
            if source != path:
                yield source, reference, original

    def find_orphans(self) -> set[str]:
        """Return the concepts that have no reference to or from another concept."""
        concept_paths = set(self.index.tree.file_list.concepts)
        linked_paths: set[str | None] = set()
        for path in concept_paths:
            targets = [target for target, _, _ in self.iter_outgoing(path) if target in concept_paths]
            if targets:
                linked_paths.add(path)
                linked_paths.update(targets)
        return concept_paths - linked_paths

    @cached_property
    def _archived_by_source(self) -> dict[str, list[tuple[Reference, Concept]]]:
        """The references that compression removed from each concept, with the original that contains them."""
        archive = Archive(self.index.tree)
        archived: dict[str, list[tuple[Reference, Concept]]] = {}
        for path, metadata in self.index.metadata.items():
            if not metadata.original_name or metadata.is_tombstone:
                continue
            current_names = {reference.name for reference in metadata.references}
            for original in filter(None, archive.read_originals(metadata).values()):
                for reference in extract_references(original, include_mirrors=False):
                    if reference.name not in current_names:
                        archived.setdefault(path, []).append((reference, original))
        return archived

    @cached_property
    def _archived_by_target(self) -> dict[str | None, list[tuple[str, Reference, Concept]]]:
        archived: dict[str | None, list[tuple[str, Reference, Concept]]] = {}
        for source, references in self._archived_by_source.items():
            for reference, original in references:
                target = self.index.resolve_reference(reference, source)
                archived.setdefault(target, []).append((source, reference, original))
        return archived
