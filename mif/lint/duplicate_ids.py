"""Decides which of the files that share an id are copies, and can get a new id without redirecting a reference."""

import re
from collections.abc import Iterator
from functools import cached_property

from mif.model.concept import Concept
from mif.model.targets import get_concept_urn
from mif.model.vocabulary import URN_PREFIX
from mif.system.cache import CacheOption
from mif.system.git import GitError
from mif.workspace.archive import Archive
from mif.workspace.index import BundleIndex
lazy from mif.system.history.pages import load_history, trace_lineage

# A UUID as a URN, a wikilink or a relationship target. The first alternative skips the declaration of an id.
_ID_REFERENCE_PATTERN = (
    rb"""(?im)^["']?@?id["']?:.*"""
    rb"""|(?:urn:mif:|\[\[|target["']?:[ \t"']*)([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"""
)


class DuplicateIdResolver:
    """Finds the copies in `index`. Git and the files are read on first use, so create one instance for each run."""

    def __init__(self, index: BundleIndex, cache: CacheOption = True) -> None:
        self._index = index
        self._cache = cache

    @cached_property
    def copy_paths(self) -> set[str]:
        """The files with a duplicate id, except those that may be its original.

        The original is the file that had the id first in git. If git does not decide it and nothing refers to the id,
        it is the oldest concept. A copy has the same `created` and usually a longer path, which breaks that tie.
        """
        index = self._index
        commit_indexes = self._find_first_commits()
        copy_paths: set[str] = set()
        for urn in index.duplicate_ids:
            paths = index.find_by_id(urn)
            first_commit = min((commit_indexes[path] for path in paths if path in commit_indexes), default=None)
            originals = [path for path in paths if commit_indexes.get(path) == first_commit]
            if len(originals) > 1 and urn not in self._referenced_urns:
                originals = [min(originals, key=lambda path: (index.metadata[path].created or 0, len(path), path))]
            copy_paths |= set(paths).difference(originals)
        return copy_paths

    def _find_first_commits(self) -> dict[str, int]:
        """Return the index of the first commit in which each committed duplicate had its id, through renames."""
        index = self._index
        history = load_history(index.tree.root, self._cache)
        log = history.log
        if log is None:
            return {}
        git_paths = {path: history.get_git_path(path) for urn in index.duplicate_ids for path in index.find_by_id(urn)}
        changes_by_path = {
            path: [change for _, change, _ in trace_lineage(log, git_path)]
            for path, git_path in git_paths.items()
            if git_path in log.head_page_blobs
        }
        try:
            blobs = history.read_blobs({change.new_blob for changes in changes_by_path.values() for change in changes})
        except GitError:
            return {}
        commit_indexes = {}
        for path, changes in changes_by_path.items():
            for change in changes:
                content = blobs.get(change.new_blob)
                if content is None:  # A partial clone lacks the version that could decide it.
                    return {}
                if get_concept_urn(Concept(path, content).data) == index.metadata[path].urn:
                    commit_indexes[path] = change.commit_index
                    break
        return commit_indexes

    @cached_property
    def _referenced_urns(self) -> set[str]:
        """The URNs that any file refers to. The text is searched, because the index omits those in provenance."""
        pattern = re.compile(_ID_REFERENCE_PATTERN)
        return {
            URN_PREFIX + uuid.decode().lower()
            for content in self._iter_contents()
            for uuid in pattern.findall(content)
            if uuid
        }

    def _iter_contents(self) -> Iterator[bytes]:
        """Yield the content of each readable file of the bundle, and of its archived originals."""
        tree = self._index.tree
        archive = Archive(tree)
        for path, metadata in self._index.metadata.items():
            content = tree.read_raw(path)
            if isinstance(content, bytes):
                yield content
            if metadata.original_name:
                yield from (original.encode() for original in archive.read_originals(metadata).values() if original)
