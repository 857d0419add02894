"""Finds the files that a page depends on and that changed, or were deleted, after the page was last current.

A declared source is evidence if it changed at all. A link target or a path in inline code is evidence only if it was
deleted. Paths in this module are relative to the git root.
"""

import os
import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property
from unicodedata import normalize

from msgspec import Struct

from mif.freshness.declarations import extract_declarations, get_link_names
from mif.freshness.pages import Page, PageSet
from mif.freshness.results import SourceKind
from mif.model.concept import Concept
from mif.model.references import extract_references
from mif.model.targets import resolve_target
from mif.model.vocabulary import URN_PREFIX, is_markdown_file
from mif.system.files import read_raw
from mif.system.git import has_blob_content, try_git
from mif.system.history.log import CommitLog, FileChange
from mif.system.history.pages import UNCOMMITTED_INDEX, PageHistory
from mif.system.paths import get_relative_path
lazy from mif.system.git_snapshot import Repository, get_object_id

_PAGE_SUFFIXES = (".md", ".mdx", "/index.md", ".html.md", ".html.md.erb", ".html.erb", "/index.html.md")
_MIN_FOREIGN_PATH_COUNT = 4
_VENDOR_DIRECTORIES = frozenset(("vendor", "node_modules", "third_party"))


class Checkpoint(Struct, frozen=True, gc=False):
    """The point up to which a page is known to be current: a time, and the commit of its last revision."""

    time: float
    # If set, changes are ordered by commit and not by time, because a branch can be merged long after it was written.
    commit_index: int | None = None
    # The latest date in the frontmatter, of a review or otherwise.
    declared_time: float | None = None

    def precedes(self, time: float, commit_index: int) -> bool:
        """Return whether a change at `time`, in the commit `commit_index`, is later than this checkpoint."""
        if self.commit_index is not None and commit_index != UNCOMMITTED_INDEX:
            if commit_index <= self.commit_index:
                return False
            if self.declared_time is None:
                return True
            return time > self.declared_time
        return time > self.time


class Evidence(Struct, gc=False):
    """The latest change to, or the deletion of, the file or directory `path`."""

    path: str
    kind: SourceKind
    time: float
    commit_index: int
    is_deleted: bool = False
    moved_to: str | None = None


class EvidenceFinder:
    """Finds the evidence against the pages of `page_set`, whose history has the log `log`."""

    def __init__(self, page_set: PageSet, log: CommitLog) -> None:
        self._page_set = page_set
        self._history = page_set.history
        self._log = log
        self._now = page_set.now
        self._root = self._history.get_git_path(".")
        self._changes_by_path: dict[str, list[tuple[str, FileChange]]] = {}
        self._existence_by_path: dict[str, bool] = {}
        self._parsed_link_names: dict[str, set[str]] = {}
        self._other_pages: dict[str, PageHistory] = {}

    def find_evidence(self, page: Page, checkpoint: Checkpoint) -> list[Evidence]:
        """Return the evidence against `page`: declared sources first, then the most recent."""
        evidence: dict[str, Evidence | None] = {}
        for path in self.resolve_sources(page):
            if self._exists(path):
                evidence[path] = self._find_change(page, path, checkpoint)
            else:
                evidence[path] = self._find_deletion(page, path, "source", checkpoint)
        for kind, name, candidates in self._iter_mentions(page):
            known_paths = list(filter(self._log.has_path, candidates))
            if known_paths and not any(map(self._exists, known_paths)) and not any(map(self._exists, candidates)):
                deletions = (self._find_deletion(page, path, kind, checkpoint) for path in known_paths)
                deletion = next(filter(None, deletions), None)
                if deletion and self._is_certain_mention(page, name, deletion):
                    evidence.setdefault(deletion.path, deletion)
        found = [item for item in evidence.values() if item and not self._is_part_of_review(page, item, checkpoint)]
        return sorted(found, key=lambda item: (item.kind != "source", -item.time, item.path))

    def resolve_sources(self, page: Page) -> list[str]:
        """Return the declared sources of `page` that are or were in git."""
        declarations = page.declarations
        derivations = [item.target for item in declarations.metadata.references if item.relation == "derived-from"]
        paths = []
        for target in (*declarations.source_targets, *derivations):
            name = resolve_target(target.removeprefix("file://").removeprefix("file:"), page.path)
            if name and name.startswith(URN_PREFIX):
                name = self._page_set.paths_by_urn.get(name)
            if name:
                # A path that misses from the page is tried from the bundle root, then from the git root.
                rooted_name = resolve_target(target, "") or name
                candidates = (self._join(self._root, name), self._join(self._root, rooted_name), rooted_name)
                known_paths = [path for path in candidates if path == "." or self._log.has_path(path)]
                paths += [*filter(self._exists, known_paths), *known_paths][:1]
        own_path = self._history.get_git_path(page.path)
        return [path for path in dict.fromkeys(paths) if path != own_path and self._is_visible(page, path)]

    def depends_on(self, page: Page, changed_paths: set[str]) -> bool:
        """Return whether `changed_paths` has a source of `page`, or a missing file that it links to or mentions."""
        if not changed_paths.isdisjoint(self.resolve_sources(page)):
            return True
        mentions = (candidates for _, _, candidates in self._iter_mentions(page))
        return any(not changed_paths.isdisjoint(paths) and not any(map(self._exists, paths)) for paths in mentions)

    def _iter_mentions(self, page: Page) -> Iterator[tuple[SourceKind, str, list[str]]]:
        """Yield each link and each path in inline code, with the paths that it may mean."""
        directory = posixpath.dirname(self._history.get_git_path(page.path))
        ancestors = [directory]
        while ancestors[-1]:
            ancestors.append(posixpath.dirname(ancestors[-1]))
        for name in page.declarations.link_names:
            # The root of a site, from which `/` starts, may be any directory above the page.
            bases = ancestors if name.startswith("/") else [self._root]
            paths = [self._join(base, name.lstrip("/")) for base in bases]
            if not self._pages.keys().isdisjoint(paths):
                continue
            if posixpath.splitext(name)[1] in ("", ".html"):
                paths += [path.removesuffix(".html") + suffix for path in paths for suffix in _PAGE_SUFFIXES]
            yield "link", name, paths
        # A vendored page names the files of its own project.
        bases = ancestors if _VENDOR_DIRECTORIES.isdisjoint(directory.split("/")) else [directory]
        for text in page.declarations.code_paths:
            # A path that starts with `/` is a URL or a system path, and `../` is relative to the page.
            if not text.startswith("/"):
                yield "code", text, [self._join(base, text) for base in ([directory] if "../" in text else bases)]

    def _is_certain_mention(self, page: Page, name: str, deletion: Evidence) -> bool:
        """Return whether the link or the code span `name` in `page` can only mean the file of `deletion`."""
        if deletion.kind == "link":
            return name in self._parse_link_names(page)
        if self._describes_other_project(page):
            return False
        # A name such as `main.go` may mean any file of that name, also one that the reader is to create.
        suffix = posixpath.normpath(name)
        namesakes = set(filter(self._exists, self._log.find_by_suffix(suffix)))
        return not namesakes or (namesakes == {deletion.moved_to} and "/" in suffix)

    def _describes_other_project(self, page: Page) -> bool:
        """Return whether most of the paths in the code spans of `page` were never in this repository."""
        mentions = [paths for kind, name, paths in self._iter_mentions(page) if kind == "code" and "/" in name]
        unknown_count = sum(not any(map(self._log.has_path, paths)) for paths in mentions)
        return unknown_count >= _MIN_FOREIGN_PATH_COUNT and unknown_count > 2 * (len(mentions) - unknown_count)

    def _parse_link_names(self, page: Page) -> set[str]:
        """Return the links that the Markdown parser finds in `page`, which excludes those in code and comments."""
        if page.path not in self._parsed_link_names:
            references = extract_references(self._page_set.bundle.read_concept(page.path))
            self._parsed_link_names[page.path] = get_link_names(references)
        return self._parsed_link_names[page.path]

    def _find_change(self, page: Page, source: str, checkpoint: Checkpoint) -> Evidence | None:
        """Return the latest change to the existing file or directory `source`, if it is after `checkpoint`."""
        changes = self._get_changes(source)
        addition = page.history.addition
        # Neither the commit that first adds the source, nor the one that adds the page, changes what the page is about.
        exempt_indexes = {changes[0][1].commit_index if changes else None, addition.commit_index if addition else None}
        exempt_indexes |= page.history.bulk_edit_indexes  # Such a commit applied one change to both.
        changes_by_file: dict[str, list[FileChange]] = {}
        for path, change in changes:
            time = self._log.times[change.commit_index]
            if change.commit_index not in exempt_indexes and checkpoint.precedes(time, change.commit_index):
                changes_by_file.setdefault(path, []).append(change)
        for path in self._uncommitted_paths:
            if source in (".", path) or path.startswith(source + "/"):
                changes_by_file.setdefault(path, [])
        changes_by_file.pop(self._history.get_git_path(page.path), None)
        self._load_other_pages(changes_by_file)
        events = [
            event
            for path, file_changes in changes_by_file.items()
            if self._is_visible(page, path)
            for event in self._iter_significant_changes(path, file_changes, is_in_directory=path != source)
            if checkpoint.precedes(*event)
        ]
        return Evidence(source, "source", *max(events, key=lambda event: event[::-1])) if events else None

    def _iter_significant_changes(
        self, path: str, changes: list[FileChange], *, is_in_directory: bool
    ) -> Iterator[tuple[float, int]]:
        """Yield the time and the commit index of those `changes`, and of an uncommitted edit, that affect a reader."""
        log = self._log
        if is_markdown_file(path):
            page = self._pages.get(path)
            history = page.history if page else self._other_pages[path]
            indexes = {UNCOMMITTED_INDEX, *(change.commit_index for change in changes)}
            yield from ((item.time, item.commit_index) for item in history.revisions if item.commit_index in indexes)
            changes = [change for change in changes if is_in_directory and change.status != "M"]
        else:
            if path in self._uncommitted_paths:
                yield self._get_edit_time(path), UNCOMMITTED_INDEX
            if changes and changes[0].status != "R" and changes[0].old_blob == changes[-1].new_blob:
                return  # The changes were reverted, or affected only the mode.
        for change in changes:
            commit_id = log.commit_ids[change.commit_index]
            if commit_id not in self._history.ignored_commit_ids and commit_id not in log.shallow_ids:
                yield log.times[change.commit_index], change.commit_index

    def _find_deletion(self, page: Page, path: str, kind: SourceKind, checkpoint: Checkpoint) -> Evidence | None:
        """Return the deletion of the missing file or directory `path`, if it existed at `checkpoint`."""
        log = self._log
        changes = self._get_changes(path)
        addition = page.history.addition
        earlier_states = {}
        latest_changes = {}
        for file_path, change in changes:
            index = change.commit_index
            latest_changes[file_path] = change
            if not checkpoint.precedes(log.times[index], index) or (addition and index <= addition.commit_index):
                earlier_states[file_path] = change.status
        if all(status == "D" for status in earlier_states.values()):
            return None
        if all(change.status == "D" for change in latest_changes.values()):
            file_path, last_change = changes[-1]
            index = last_change.commit_index
            moved_to = self._find_destination(page, last_change, suffix=file_path.removeprefix(path))
            evidence = Evidence(path, kind, log.times[index], index, is_deleted=True, moved_to=moved_to)
        elif not self._uncommitted_paths.isdisjoint(latest_changes):
            evidence = Evidence(path, kind, self._now, UNCOMMITTED_INDEX, is_deleted=True)
        else:
            return None  # It is outside a sparse checkout, or was deleted after `now`.
        if not checkpoint.precedes(evidence.time, evidence.commit_index) or self._is_ignored(path):
            return None
        return evidence

    def _find_destination(self, page: Page, deletion: FileChange, suffix: str) -> str | None:
        """Return where a deleted file is now. With `suffix`, return where the directory above that suffix is."""
        path = deletion.other_path
        index = deletion.commit_index
        while path and not self._exists(path):
            later_changes = [change for change in self._log.get_changes(path) if change.commit_index > index]
            if not later_changes:
                return None
            path = later_changes[-1].other_path if later_changes[-1].status == "D" else ""
            index = later_changes[-1].commit_index
        return path.removesuffix(suffix) if path and path.endswith(suffix) and self._is_visible(page, path) else None

    def _is_part_of_review(self, page: Page, evidence: Evidence, checkpoint: Checkpoint) -> bool:
        """Return whether the commit of `evidence` also updates the page's review or date, which precedes the commit."""
        if checkpoint.declared_time is None:
            return False
        changes = self._log.get_changes(self._history.get_git_path(page.path))
        change = next((change for change in changes if change.commit_index == evidence.commit_index), None)
        if change is None or change.status != "M":
            return False
        blobs = self._history.read_blobs((change.old_blob, change.new_blob))
        old, new = (
            extract_declarations(Concept(page.path, blobs.get(blob_id, b"")))
            for blob_id in (change.old_blob, change.new_blob)
        )
        new_timestamps = [*new.reviews, *new.dates]
        return len(blobs) == 2 and bool(new_timestamps) and max(new_timestamps) not in (*old.reviews, *old.dates)

    def _get_changes(self, path: str) -> list[tuple[str, FileChange]]:
        """Return the changes up to `now` to the files at or below `path`, oldest first."""
        if path not in self._changes_by_path:
            log = self._log
            changes = [(file, change) for file in log.iter_files(path) for change in log.get_changes(file)]
            changes = [item for item in changes if log.times[item[1].commit_index] <= self._now]
            self._changes_by_path[path] = sorted(changes, key=lambda item: item[1].commit_index)
        return self._changes_by_path[path]

    def _load_other_pages(self, paths: Iterable[str]) -> None:
        """Load the history of the markdown files among `paths` that are not pages of the bundle."""
        contents = {}
        for path in filter(is_markdown_file, paths):
            if path not in self._pages and path not in self._other_pages:
                raw = read_raw(self._get_file(path))
                contents[get_relative_path(self._get_file(path), self._history.directory)] = (
                    raw if isinstance(raw, bytes) else None
                )
        if contents:
            for path, history in self._history.get_pages(contents, self._now).items():
                self._other_pages[self._history.get_git_path(path)] = history

    @cached_property
    def _pages(self) -> dict[str, Page]:
        return {self._history.get_git_path(path): page for path, page in self._page_set.pages.items()}

    @cached_property
    def _uncommitted_paths(self) -> set[str]:
        """The tracked files whose content differs from HEAD. It is empty if HEAD is later than `now`."""
        if self._log.times[-1] > self._now:
            return set()
        paths = set()
        for change in Repository(self._log.git_root).diff_work_tree(self._log.commit_ids[-1]):
            raw = read_raw(self._get_file(change.old_path))
            blob_id = get_object_id(change.old_entry or "")
            is_edited = isinstance(raw, bytes) and b"\0" not in raw and not has_blob_content(blob_id, raw)
            # A binary file is skipped, because it may be stored through a filter such as Git LFS.
            if is_edited or not self._exists(change.old_path):
                paths.add(normalize("NFC", change.old_path))
        return paths

    def _get_edit_time(self, path: str) -> float:
        return self._history.get_edit_time(self._get_file(path), self._now)

    def _is_visible(self, page: Page, path: str) -> bool:
        """Return False if `path` is a local concept and `page` is not, so that shared output cannot name it."""
        other = self._pages.get(path)
        return other is None or not other.is_local or page.is_local

    def _is_ignored(self, path: str) -> bool:
        """Return whether git ignores `path`, as it does a generated file that was once committed."""
        return bool(try_git(self._log.git_root, "check-ignore", "--no-index", "--", f"./{path}", f"./{path}/"))

    def _exists(self, path: str) -> bool:
        if path not in self._existence_by_path:
            files = (self._get_file(path), self._get_file(normalize("NFD", path)))
            self._existence_by_path[path] = path in self._pages or any(map(os.path.lexists, files))
        return self._existence_by_path[path]

    def _get_file(self, path: str) -> str:
        return os.path.join(self._log.git_root, path)

    @staticmethod
    def _join(directory: str, path: str) -> str:
        return normalize("NFC", posixpath.normpath(f"{directory or '.'}/{path}"))
