"""Redacts text that the toolkit copied from concepts which have since become local (private).

That text is the entry for a concept in an index.md, and the label of a relationship mirror that links to it.
"""

import os
import re
from collections.abc import Iterator
from functools import cached_property, partial

from mif.edit.index_file import build_removal_splices, parse_index_entries
from mif.edit.markdown import format_mirror_line
from mif.edit.operations import Splice, apply_splices
from mif.model.concept import Concept, RelationshipMirror
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.privacy import is_local_concept, may_be_local
from mif.model.references import Reference
from mif.model.targets import OUTSIDE_ROOT_PREFIX, derive_link_label, resolve_target
from mif.model.vocabulary import URN_PREFIX, is_index_file, is_markdown_file
from mif.system import pool
from mif.system.walk import walk_bundle
from mif.workspace.file_tree import FileTree
from mif.workspace.index import BundleIndex
from mif.workspace.neighborhood import Neighborhood, NeighborhoodQuery, find_neighborhood

# The cost of testing whether a file is local, relative to checking it.
_LOCAL_TEST_COST = 0.05
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Part of a UUID, or a parent directory: only such a target can be outside the bundle.
_EXTERNAL_TARGET_HINT = re.compile(r"-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}|\.\./|%2[eEfF]")


class Redactor:
    """Redacts the files of one bundle. `index` must contain at least the bundle's local concepts.

    A target that is not in `index` is looked up in the neighborhood of `query`, git-ignored files included.
    """

    def __init__(self, index: BundleIndex, query: NeighborhoodQuery) -> None:
        self._index = index
        self._query = query
        self._is_local_by_unlisted_path: dict[str, bool] = {}

    @classmethod
    def from_file_tree(cls, tree: FileTree, query: NeighborhoodQuery) -> Redactor:
        """Create a redactor by indexing only the local concepts, which is many times faster than a full index."""
        index = BundleIndex(tree)
        read_metadata = partial(_read_metadata_if_local, tree)
        for metadata in pool.map_parallel(read_metadata, tree.file_list.concepts, cost_per_item=_LOCAL_TEST_COST):
            if metadata:
                index.update_file(metadata.path, metadata)
        return cls(index, query)

    def may_need_redaction(self, concept: Concept) -> bool:
        """Return False only if `concept` cannot link to a local concept. That is usual, and saves parsing its body.

        The first call costs a pass over the index, so it is worthwhile only before processing many files.
        """
        return self._may_have_local_concepts or bool(_EXTERNAL_TARGET_HINT.search(concept.body))

    def redact_body(self, concept: Concept) -> str:
        """Return the body of `concept` without the index entries and mirror labels of local concepts."""
        return apply_splices(concept.body, self._build_splices(concept))

    def find_redacted_lines(self, path: str) -> set[int]:
        """Return the numbers of the lines in `path` that `redact_body` would change."""
        if path not in self._index.metadata:
            return set()
        concept = self._index.tree.read_concept(path)
        lines: set[int] = set()
        for start, end, _ in self._build_splices(concept) if self.may_need_redaction(concept) else ():
            first_line, _ = concept.get_position(concept.body_start + start)
            last_line, _ = concept.get_position(concept.body_start + end - 1)
            lines.update(range(first_line, last_line + 1))
        return lines

    def find_local_mirrors(self, concept: Concept) -> list[RelationshipMirror]:
        """Return the mirrors in `concept` that link to a local concept."""
        return [
            mirror
            for mirror, reference in iter_mirror_references(concept)
            if self._is_target_local(reference, concept.path, label=mirror.item.label)
        ]

    @cached_property
    def _may_have_local_concepts(self) -> bool:
        """Whether the bundle has a local concept, or an unlisted path that could contain one."""
        tree = self._index.tree
        skipped_paths = (path for path, _ in tree.file_list.skipped if path not in (".git", ".mif"))
        return (
            tree.is_standalone
            or bool(tree.file_list.nested_roots)
            or any(is_markdown_file(path) or os.path.isdir(tree.get_absolute_path(path)) for path in skipped_paths)
            or any(metadata.is_local for metadata in self._index.metadata.values())
        )

    @cached_property
    def _unlisted_local_urns(self) -> set[str]:
        """The ids of the local concepts in the neighborhood that the bundle does not list."""
        tree = self._index.tree
        listed_files = set(map(tree.get_absolute_path, tree.file_list.concepts))
        urns: set[str] = set()
        for file in _iter_markdown_files(find_neighborhood(self._query)):
            raw = b"" if file in listed_files else tree.read_file(file)
            if isinstance(raw, bytes) and may_be_local(raw):
                concept = Concept(os.path.basename(file), raw)
                if is_local_concept(concept):
                    # Any UUID in a file whose frontmatter is unreadable may be its id.
                    ids = _UUID.findall(concept.text if concept.fault else str(concept.data.get("id")))
                    urns.update(URN_PREFIX + concept_id.lower() for concept_id in ids)
        return urns

    def _build_splices(self, concept: Concept) -> list[Splice]:
        if is_index_file(concept.path):
            entries = parse_index_entries(concept)
            return build_removal_splices(
                entry for entry in entries if self._is_target_local(entry.reference, concept.path)
            )
        return [build_label_redaction(concept, mirror) for mirror in self.find_local_mirrors(concept)]

    def _is_target_local(self, reference: Reference, source: str, label: str | None = None) -> bool:
        tree = self._index.tree
        target = self._index.resolve_reference(reference, source)
        if target is None and reference.is_urn:
            # A label that only repeats the id discloses nothing, which saves the search.
            return label != derive_link_label(reference.name) and reference.name in self._unlisted_local_urns
        if target is None and reference.name.startswith(OUTSIDE_ROOT_PREFIX) and "\0" not in reference.name:
            target = reference.name
        if target is None or target in tree.paths or not is_markdown_file(target):
            return target in self._index.metadata and self._index.metadata[target].is_local
        # Local concepts are often git-ignored, and so not listed.
        if target not in self._is_local_by_unlisted_path:
            self._is_local_by_unlisted_path[target] = is_local_concept(tree.read_concept(target))
        return self._is_local_by_unlisted_path[target]


def iter_mirror_references(concept: Concept) -> Iterator[tuple[RelationshipMirror, Reference]]:
    """Yield each mirror in `concept` that links to a file, with the equivalent reference."""
    for mirror in concept.mirrors:
        name = resolve_target(mirror.link.target, concept.path)
        if name:
            yield mirror, Reference("link", name, mirror.link.target)


def build_label_redaction(concept: Concept, mirror: RelationshipMirror) -> Splice:
    """Return a splice that replaces the label of `mirror` with one derived only from its target."""
    target = mirror.link.target
    label = derive_link_label(resolve_target(target, concept.path) or target)
    line = format_mirror_line("", label, target)
    return mirror.link.start, mirror.link.end, line[line.index("[") :]


def _iter_markdown_files(neighborhood: Neighborhood) -> Iterator[str]:
    """Yield every markdown file of `neighborhood`, including the hidden, excluded and git-ignored ones."""
    for root in neighborhood.roots:
        file_list = walk_bundle(root, scope="everything")
        paths = filter(is_markdown_file, (*file_list.concepts, *file_list.reserved, *file_list.assets))
        yield from (os.path.normpath(os.path.join(root, path)) for path in paths)
    for files in neighborhood.loose_files.values():
        yield from files


def _read_metadata_if_local(tree: FileTree, path: str) -> FileMetadata | None:
    raw = tree.read_raw(path)
    if not isinstance(raw, bytes) or not may_be_local(raw):
        return None
    concept = Concept(path, raw)
    return extract_metadata(concept, 0) if is_local_concept(concept) else None
