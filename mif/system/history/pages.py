"""The history of pages: when each was added, and which commits and uncommitted edits revised it.

A revision is a change to the body, other than to white space or link destinations. A commit that is listed in
`.git-blame-ignore-revs` makes no revision, and a bulk commit makes one only where its change is not small.

    history = load_history(bundle.root, cache)
    pages = history.get_pages({path: content}, now)
    pages[path].first_commit, pages[path].last_revision, pages[path].authors
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import batched
from operator import attrgetter
from typing import Literal
from unicodedata import normalize

from msgspec import Struct, field

from mif.messages import format_count
from mif.model.revisions import PageVersion, is_changed, measure_change
from mif.system import pool
from mif.system.cache import CacheOption, compute_digest
from mif.system.files import read_raw
from mif.system.git import GitError, has_blob_content, run_git
from mif.system.history import plumbing
from mif.system.history.log import CommitLog, FileChange, match_moved_files
from mif.system.paths import find_git_root, get_relative_path
from mif.system.value_cache import ValueCache

# A commit that changes more markdown files than this is a bulk commit.
MAX_PAGES_PER_COMMIT = 20
# The `commit_index` of an uncommitted edit, which follows every commit.
UNCOMMITTED_INDEX = 1 << 60
_COMPARISONS_PER_BATCH = 400
_IGNORED_COMMIT_LINE = re.compile(rb"^[ \t]*([0-9a-fA-F]{40,64})\b", re.MULTILINE)
_BOT_NAME = re.compile(r"\b(?:ro)?bot\]?$", re.IGNORECASE)
_LFS_POINTER_PREFIX = b"version https://git-lfs"

# complete: all commits are present. shallow: older commits are cut off. partial: old versions of pages are missing.
# no-repository, no-commits, failed: there is no history at all.
HistoryState = Literal["complete", "shallow", "partial", "no-repository", "no-commits", "failed"]
# The old and the new blob id, separated by a space. The old one is empty for an added file.
type _BlobPair = str
# The path of a page in a commit, its change, and the blobs to compare.
type _PageChange = tuple[str, FileChange, _BlobPair]
# A `ChangeSize`, or "changed" if the size was not needed and so not measured.
_ComparisonResult = Literal["none", "small", "large", "changed"]
# The result, and the length of the new body in bytes.
_Comparison = tuple[_ComparisonResult, int]


class PageEvent(Struct, gc=False):
    """A commit, or an uncommitted edit, that added or revised a page. `path` is its path from the git root then."""

    time: float
    author: str
    commit_index: int
    path: str
    body_size: int = 0

    @property
    def is_committed(self) -> bool:
        """Whether this is a commit."""
        return self.commit_index != UNCOMMITTED_INDEX


class PageHistory(Struct):
    """The events of one page up to some time, through all of its renames."""

    # None if there is no history, or if a shallow clone cuts it off.
    addition: PageEvent | None = None
    # Oldest first, without the addition.
    revisions: list[PageEvent] = field(default_factory=list)
    # The oldest commit of a shallow clone, if the page already existed in it.
    cutoff: PageEvent | None = None
    # The commits that changed the body without making a revision.
    bulk_edit_indexes: set[int] = field(default_factory=set)

    @property
    def first_commit(self) -> float | None:
        """The time of the commit that added the page, or None if that is unknown or the page is uncommitted."""
        return self.addition.time if self.addition and self.addition.is_committed else None

    @property
    def last_revision(self) -> float | None:
        """The time of the latest revision, or None if none is known. The addition is not a revision."""
        return self.revisions[-1].time if self.revisions else None

    @property
    def authors(self) -> list[str]:
        """The people who added or revised the page, by descending number of commits, then most recent first."""
        events = [*reversed(self.revisions), self.addition]
        counts = Counter(event.author for event in events if event and event.author)
        return [author for author, _ in counts.most_common() if not _BOT_NAME.search(author)]


class History:
    """The git history of the files under `directory`. `log` is None if there is none; `state` then says why."""

    def __init__(self, directory: str, cache: CacheOption) -> None:
        self.directory = directory
        self.git_root = find_git_root(directory)
        self.log: CommitLog | None = None
        self.state: HistoryState = "no-repository"
        self._cache = cache
        self._error_message = ""
        self._unclassified_count = 0
        self._prefix = ""
        if self.git_root is None:
            return
        self._prefix = (get_relative_path(directory, self.git_root) + "/").removeprefix("./")
        try:
            head = run_git(self.git_root, "rev-parse", "--verify", "--quiet", "HEAD", success_codes=(0, 1))
            self.log = CommitLog(self.git_root, head.decode().strip(), cache) if head else None
        except GitError as error:
            self._record_failure(error)
            return
        self.state = "no-commits" if self.log is None else "shallow" if self.log.shallow_ids else "complete"

    @property
    def note(self) -> str | None:
        """What cannot be known from this history and how to fix that, or None if it is complete."""
        return {
            "no-repository": "this is not a git work tree, so only the dates in frontmatter are known",
            "no-commits": "the git repository has no commits, so only the dates in frontmatter are known",
            "failed": f"the git history cannot be read, so only dates in frontmatter are known: {self._error_message}",
            "shallow": "this is a shallow clone, so older history is unknown; run `git fetch --unshallow`, "
            "or set `fetch-depth: 0` for actions/checkout",
            "partial": f"this partial clone lacks the content of {format_count(self._unclassified_count, 'change')}, "
            "so cosmetic ones may count as revisions; run `git fetch --refetch --no-filter`",
        }.get(self.state)

    @cached_property
    def ignored_commit_ids(self) -> frozenset[str]:
        """The commits in `.git-blame-ignore-revs`."""
        raw = read_raw(os.path.join(self.git_root, ".git-blame-ignore-revs")) if self.git_root else None
        commit_ids = _IGNORED_COMMIT_LINE.findall(raw) if isinstance(raw, bytes) else []
        return frozenset(commit_id.decode().lower() for commit_id in commit_ids)

    def get_git_path(self, path: str) -> str:
        """Return `path`, which is relative to `directory`, as the log names it: from the git root, and in NFC."""
        git_path = self._prefix + path
        return normalize("NFC", os.path.normpath(git_path).replace(os.sep, "/") if "." in path[:2] else git_path)

    def get_pages(self, contents: Mapping[str, bytes | None], now: float) -> dict[str, PageHistory]:
        """Return the history up to `now` of each page in `contents`, whose keys are relative to `directory`.

        Each value is the page's current content, from which an uncommitted edit is detected, or None to consider only
        commits. Such an edit has the file's modification time, or `now` if that is earlier. Pass all pages in one call.
        """
        if self.log is not None:
            try:
                return self._read_pages(self.log, contents, now)
            except GitError as error:
                self._record_failure(error)
        return {path: PageHistory() for path in contents}

    def _record_failure(self, error: GitError) -> None:
        self.log = None
        self.state = "failed"
        self._error_message = str(error)

    def _read_pages(self, log: CommitLog, contents: Mapping[str, bytes | None], now: float) -> dict[str, PageHistory]:
        git_paths = {path: self.get_git_path(path) for path in contents}
        current_contents = {git_paths[path]: content for path, content in contents.items() if content is not None}
        moved_from = self._find_uncommitted_moves(log, current_contents)
        head_paths = {path: moved_from.get(git_path, git_path) for path, git_path in git_paths.items()}
        lineages = {
            path: trace_lineage(log, head_path) if head_path in log.head_page_blobs or contents[path] is None else []
            for path, head_path in head_paths.items()
        }
        comparisons = self._compare_blobs(log, [item for lineage in lineages.values() for item in lineage])
        pages = {path: self._build_page(log, lineage, comparisons, now) for path, lineage in lineages.items()}

        # The work tree is not the state at `now` of a page that has later commits.
        edited = {
            path: (content, log.head_page_blobs.get(head_paths[path], ""))
            for path, content in contents.items()
            if content is not None
            and not has_blob_content(log.head_page_blobs.get(head_paths[path], ""), content)
            and all(log.times[change.commit_index] <= now for _, change, _ in lineages[path])
        }
        blobs = self.read_blobs({blob_id for _, blob_id in edited.values() if blob_id})
        for path, (content, blob_id) in edited.items():
            version = PageVersion(content)
            event = PageEvent(self.get_edit_time(path, now), "", UNCOMMITTED_INDEX, git_paths[path], len(version.body))
            if not blob_id:
                pages[path].addition = event
            elif _is_plain_text(blobs.get(blob_id)) and is_changed(PageVersion(blobs[blob_id]), version):
                event.time = max(event.time, pages[path].last_revision or 0)
                pages[path].revisions.append(event)
        return pages

    def read_blobs(self, blob_ids: Iterable[str]) -> dict[str, bytes]:
        """Return the content of those of `blob_ids` that the repository has. Raise `GitError` if git fails."""
        available_ids = list(filter(self._is_available, blob_ids))
        return plumbing.read_blobs(self.git_root, available_ids) if self.git_root and available_ids else {}

    def get_edit_time(self, path: str, now: float) -> float:
        """Return the modification time of `path`, or `now` if that is earlier or the file is missing."""
        try:
            return min(float(int(os.path.getmtime(os.path.join(self.directory, path)))), now)
        except OSError:
            return now

    def _find_uncommitted_moves(self, log: CommitLog, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Return the path in HEAD of each of `contents` that was moved in the work tree. Both are from the git root."""
        added = {path: content for path, content in contents.items() if path not in log.head_page_blobs}
        if not added:
            return {}
        deleted = {
            path: blob_id
            for path, blob_id in log.head_page_blobs.items()
            if path not in contents and not os.path.lexists(os.path.join(log.git_root, path))
        }
        if not deleted:
            return {}
        blobs = self.read_blobs(deleted.values())
        return match_moved_files(
            {path: _get_body_digest(content) for path, content in added.items()},
            {path: _get_body_digest(blobs[blob_id]) for path, blob_id in deleted.items() if blob_id in blobs},
        )

    @cached_property
    def _local_objects(self) -> set[str] | None:
        """The objects of a partial clone, or None for any other clone."""
        return plumbing.list_local_objects(self.log.git_root) if self.log and self.log.is_partial_clone else None

    def _is_available(self, blob_id: str) -> bool:
        return self._local_objects is None or blob_id in self._local_objects

    def _compare_blobs(self, log: CommitLog, changes: list[_PageChange]) -> dict[_BlobPair, _Comparison]:
        """Return the comparisons of at least `changes`, except those whose blobs are missing."""
        cache = ValueCache(self._cache, log.git_root, "comparisons", dict[str, _Comparison])
        comparisons = cache.load() or {}
        bulk_pairs = {pair for _, change, pair in changes if _is_bulk_commit(log, change.commit_index)}
        for pair in bulk_pairs & comparisons.keys():
            if comparisons[pair][0] == "changed":
                del comparisons[pair]
        uncached_pairs = list(dict.fromkeys(pair for _, _, pair in changes if pair not in comparisons))
        readable_pairs = [pair for pair in uncached_pairs if all(map(self._is_available, pair.split()))]
        if readable_pairs:
            batches = list(batched(readable_pairs, _COMPARISONS_PER_BATCH, strict=False))
            for results in pool.map_batches(partial(_compare_batch, log.git_root, bulk_pairs), batches, total_cost=0):
                comparisons |= results
            cache.store(comparisons)
        self._unclassified_count += sum(pair not in comparisons and pair[0] != " " for pair in uncached_pairs)
        if self._unclassified_count and self.state == "complete":
            self.state = "partial"
        return comparisons

    def _build_page(
        self,
        log: CommitLog,
        lineage: list[_PageChange],
        comparisons: Mapping[_BlobPair, _Comparison],
        now: float,
    ) -> PageHistory:
        page = PageHistory()
        seen_pairs = set()
        for path, change, pair in lineage:
            index = change.commit_index
            # A cherry-picked commit repeats the blobs and the author time of its original.
            if log.times[index] > now or (pair, log.times[index]) in seen_pairs:
                continue
            seen_pairs.add((pair, log.times[index]))
            default_size: _ComparisonResult = "none" if pair == f"{change.new_blob} {change.new_blob}" else "small"
            size, body_size = comparisons.get(pair, (default_size, 0))
            event = PageEvent(float(log.times[index]), log.authors[index], index, path, body_size)
            if log.commit_ids[index] in log.shallow_ids:
                page.cutoff = event
            elif pair.startswith(" "):
                page.addition = event
            elif self._is_revision(log, index, size):
                page.revisions.append(event)
            elif size != "none":
                page.bulk_edit_indexes.add(index)
        if page.cutoff:
            page.addition = None
        page.revisions.sort(key=attrgetter("time"))
        return page

    def _is_revision(self, log: CommitLog, commit_index: int, size: _ComparisonResult) -> bool:
        if size == "none" or log.commit_ids[commit_index] in self.ignored_commit_ids:
            return False
        return size == "large" or not _is_bulk_commit(log, commit_index)


def load_history(directory: str, cache: CacheOption = True) -> History:
    """Return the history of the work tree that contains the real path `directory`. It never raises `GitError`."""
    return History(directory, cache)


def trace_lineage(log: CommitLog, path: str) -> list[_PageChange]:
    """Return the path, the change and the compared blobs for each commit of the page now at `path`, oldest first."""
    changes: list[tuple[str, FileChange]] = []
    end_index = UNCOMMITTED_INDEX
    while path:
        path_changes = log.get_changes(path)
        earlier_changes = [change for change in path_changes if change.commit_index < end_index]
        # A branch that started before a rename still modifies the old path. Those changes end if the path is reused.
        for change in path_changes[len(earlier_changes) :]:
            if change.status in ("A", "R"):
                break
            if change.status == "M":
                changes.append((path, change))
        old_path = ""
        for change in reversed(earlier_changes):
            if change.status != "D":
                changes.append((path, change))
            elif change.other_path and changes and changes[-1][1].status == "A":
                break  # The earlier file at this path was moved, so it is a different page.
            if change.status == "R":
                old_path = change.other_path
                end_index = change.commit_index
                break
        path = old_path
    changes.sort(key=lambda item: item[1].commit_index)
    lineage = []
    previous_blob = ""
    for change_path, change in changes:
        # A page that was deleted and restored is compared with its last version.
        lineage.append((change_path, change, f"{change.old_blob or previous_blob} {change.new_blob}"))
        previous_blob = change.new_blob
    return lineage


def _is_bulk_commit(log: CommitLog, commit_index: int) -> bool:
    return log.page_counts[commit_index] > MAX_PAGES_PER_COMMIT


def _compare_batch(
    git_root: str, bulk_pairs: set[_BlobPair], pairs: tuple[_BlobPair, ...]
) -> dict[_BlobPair, _Comparison]:
    """Compare the blobs of each of `pairs`. The size of a change is measured only for `bulk_pairs`."""
    blobs = plumbing.read_blobs(git_root, dict.fromkeys(blob_id for pair in pairs for blob_id in pair.split()))
    blobs[""] = b""
    comparisons: dict[_BlobPair, _Comparison] = {}
    previous_id = ""
    previous_version = PageVersion(b"")
    for pair in pairs:
        old_id, new_id = pair.split(" ")
        if old_id in blobs and new_id in blobs:
            old = previous_version if old_id == previous_id else PageVersion(blobs[old_id])
            new = PageVersion(blobs[new_id])
            result: _ComparisonResult = "large"
            if old_id and pair in bulk_pairs:
                result = measure_change(old, new)
            elif old_id:
                result = "changed" if is_changed(old, new) else "none"
            comparisons[pair] = result, len(new.body)
            previous_id = new_id
            previous_version = new
    return comparisons


def _is_plain_text(blob: bytes | None) -> bool:
    """Return False if `blob` is missing, or is the output of a clean filter such as git-crypt or Git LFS."""
    return blob is not None and b"\0" not in blob and not blob.startswith(_LFS_POINTER_PREFIX)


def _get_body_digest(content: bytes) -> str:
    return compute_digest(PageVersion(content).normalized_body).hex()
