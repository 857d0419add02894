"""The commit log: every change to every file that is reachable from HEAD, cached and extended by commit.

Commits are numbered in integration order: each commit of the first-parent chain follows the commits that it merges.
The order up to a commit of that chain does not depend on later commits. After a commit, merge, rebase or reset, the
cached log is therefore truncated to the last commit that both chains share, and extended from there.
"""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import batched
from typing import Literal

import msgspec
from msgspec import Raw, Struct, field

from mif.model.vocabulary import is_markdown_file
from mif.system import pool
from mif.system.cache import CacheOption
from mif.system.files import read_raw
from mif.system.git import GitError, run_git, try_git
from mif.system.history import plumbing
from mif.system.history.plumbing import CommitHeader, DiffEntry
from mif.system.value_cache import ValueCache

_COMMITS_PER_BATCH = 2000
# If no shared commit is this close to HEAD, the log is rebuilt.
_MAX_BASE_DISTANCE = 5000
# The blob of a file other than a page is only compared with other versions of that file.
_SHORT_BLOB_ID_LENGTH = 10
_PARTIAL_CLONE_SETTINGS = r"^(remote\..*\.promisor|extensions\.partialclone)$"

# Added, modified, deleted, or renamed to this path.
ChangeStatus = Literal["A", "M", "D", "R"]


class FileChange(Struct, array_like=True, omit_defaults=True, gc=False):
    """A change to one path. `other_path` is the source of a rename, or the destination of a deleted file that moved."""

    commit_index: int
    status: ChangeStatus
    new_blob: str = ""
    old_blob: str = ""
    other_path: str = ""


class _LogData(Struct):
    """The cached form of the log. The lists have an item for each commit."""

    commit_ids: list[str] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    authors: list[str] = field(default_factory=list)
    # The number of markdown files that the commit changed.
    page_counts: list[int] = field(default_factory=list)
    first_parent_indexes: list[int] = field(default_factory=list)
    # The last commit index and the encoded changes of each path. Few paths are queried, so they are decoded on demand.
    changes: dict[str, tuple[int, Raw]] = field(default_factory=dict)
    head_page_blobs: dict[str, str] = field(default_factory=dict)
    # False if git could not compare the blobs of some commits, so that only obvious renames were found.
    has_all_renames: bool = True


_decode_changes = msgspec.msgpack.Decoder(list[FileChange]).decode


class CommitLog:
    """The history of the work tree at `git_root`, up to the commit `head`. Paths are relative to it, and in NFC.

    The constructor raises `GitError` if git cannot read the commits or their trees.
    """

    def __init__(self, git_root: str, head: str, cache: CacheOption) -> None:
        self.git_root = git_root
        shallow_file, *replacements = _read_lines(git_root, "rev-parse", "--git-path", "shallow", "--glob=refs/replace")
        # The commits whose parents a shallow clone lacks.
        self.shallow_ids = frozenset(_read_text_file(os.path.join(git_root, shallow_file)).split())
        settings = sorted(self.shallow_ids), replacements, _read_text_file(os.path.join(git_root, ".mailmap"))
        log_cache = ValueCache(cache, git_root, "log", _LogData, settings)
        self._data = log_cache.load() or _LogData()
        if not self._data.has_all_renames and not self.is_partial_clone:
            self._data = _LogData()
        if self._data.commit_ids[-1:] != [head]:
            self._update(head)
            log_cache.store(self._data)
        self.commit_ids = self._data.commit_ids
        self.times = self._data.times
        self.authors = self._data.authors
        self.page_counts = self._data.page_counts
        self.head_page_blobs = self._data.head_page_blobs

    @cached_property
    def is_partial_clone(self) -> bool:
        """Whether the repository may lack objects that its remote has."""
        return bool(try_git(self.git_root, "config", "--get-regexp", _PARTIAL_CLONE_SETTINGS))

    def get_changes(self, path: str) -> list[FileChange]:
        """Return the changes to exactly `path`, oldest first."""
        entry = self._data.changes.get(path)
        return _decode_changes(entry[1]) if entry else []

    def has_path(self, path: str) -> bool:
        """Return whether `path` is a file or a directory in any commit."""
        return path in self._data.changes or path in self._directories

    def iter_files(self, path: str) -> Iterator[str]:
        """Yield `path` if it is a file in any commit, and all files that any commit has under it. "." is the root."""
        if path in self._data.changes:
            yield path
        prefix = "" if path == "." else path + "/"
        paths = self._sorted_paths
        for index in range(bisect_left(paths, prefix), len(paths)):
            if not paths[index].startswith(prefix):
                break
            yield paths[index]

    def find_by_suffix(self, suffix: str) -> list[str]:
        """Return the files and directories of any commit whose last components are `suffix`."""
        suffix = "/" + suffix
        return [path for paths in (self._data.changes, self._directories) for path in paths if path.endswith(suffix)]

    @cached_property
    def _sorted_paths(self) -> list[str]:
        return sorted(self._data.changes)

    @cached_property
    def _directories(self) -> set[str]:
        directories: set[str] = set()
        parents = {path.rpartition("/")[0] for path in self._data.changes}
        while parents:
            directories |= parents
            parents = {path.rpartition("/")[0] for path in parents} - directories
        return directories - {""}

    def _update(self, head: str) -> None:
        data = self._data
        self._truncate(self._count_reusable_commits(head))
        base = data.commit_ids[-1] if data.commit_ids else None
        commits, first_parent_ids = sort_commits(plumbing.list_commits(self.git_root, head, base), head)
        batches = list(batched(commits, _COMMITS_PER_BATCH, strict=False))
        new_changes: dict[str, list[FileChange]] = defaultdict(list)
        results = pool.map_batches(partial(_read_batch, self.git_root), batches, total_cost=0)
        for batch, (entries_by_commit, has_all_renames) in zip(batches, results, strict=True):
            data.has_all_renames &= has_all_renames
            for commit in batch:
                index = len(data.commit_ids)
                data.commit_ids.append(commit.id)
                data.times.append(commit.time)
                data.authors.append(commit.author)
                data.page_counts.append(_add_changes(new_changes, index, entries_by_commit.get(commit.id, [])))
                if commit.id in first_parent_ids:
                    data.first_parent_indexes.append(index)
        for path, changes in new_changes.items():
            self._set_changes(path, self.get_changes(path) + changes)
        data.head_page_blobs = plumbing.list_page_blobs(self.git_root, head)

    def _count_reusable_commits(self, head: str) -> int:
        """Return the length of the longest prefix of the cached log that is also a prefix of the log of `head`."""
        data = self._data
        indexes_by_id = {data.commit_ids[index]: index for index in data.first_parent_indexes}
        # The first, short query usually suffices.
        for distance in (50, _MAX_BASE_DISTANCE) if indexes_by_id else ():
            for commit_id in _read_lines(self.git_root, "rev-list", "--first-parent", f"-n{distance}", head, "--"):
                if commit_id in indexes_by_id:
                    return indexes_by_id[commit_id] + 1
        return 0

    def _truncate(self, commit_count: int) -> None:
        data = self._data
        for values in (data.commit_ids, data.times, data.authors, data.page_counts):
            del values[commit_count:]
        del data.first_parent_indexes[bisect_left(data.first_parent_indexes, commit_count) :]
        for path in [path for path, (last_index, _) in data.changes.items() if last_index >= commit_count]:
            self._set_changes(path, [change for change in self.get_changes(path) if change.commit_index < commit_count])

    def _set_changes(self, path: str, changes: list[FileChange]) -> None:
        if changes:
            self._data.changes[path] = changes[-1].commit_index, Raw(msgspec.msgpack.encode(changes))
        else:
            del self._data.changes[path]


def sort_commits(commits: list[CommitHeader], head: str) -> tuple[list[CommitHeader], set[str]]:
    """Return `commits` in integration order, and the ids of those on the first-parent chain of `head`."""
    unvisited = {commit.id: commit for commit in commits}
    first_parent_ids = set()
    commit_id = head
    while commit_id in unvisited and commit_id not in first_parent_ids:
        first_parent_ids.add(commit_id)
        commit_id = next(iter(unvisited[commit_id].parents), "")
    # A post-order traversal. A commit on the stack is emitted, and an id is expanded.
    ordered = []
    stack: list[CommitHeader | str] = [head]
    while stack:
        item = stack.pop()
        if not isinstance(item, str):
            ordered.append(item)
        elif item in unvisited:
            commit = unvisited.pop(item)
            stack.append(commit)
            stack += reversed(commit.parents)
    return ordered, first_parent_ids


def _read_batch(git_root: str, commits: tuple[CommitHeader, ...]) -> tuple[dict[str, list[DiffEntry]], bool]:
    """Return the entries of each commit with renames marked, and whether git could search for renamed pages."""
    entries_by_commit = plumbing.diff_commits(git_root, (commit.id for commit in commits))
    candidates = [commit for commit in commits if _may_rename_page(entries_by_commit.get(commit.id, []))]
    page_renames = None
    with suppress(GitError):  # A partial clone lacks the blobs.
        page_renames = plumbing.find_page_renames(git_root, candidates) if candidates else {}
    for commit_id, entries in entries_by_commit.items():
        if len(entries) > 1 or (page_renames and commit_id in page_renames):
            renames = _pair_renames([entry for entry in entries if entry.status in ("A", "D")])
            if page_renames is not None:
                renames = {path: entry for path, entry in renames.items() if not is_markdown_file(path)}
                renames |= {entry.path: entry for entry in page_renames.get(commit_id, [])}
            if renames:
                entries[:] = [renames.get(entry.path, entry) if _is_addition(entry) else entry for entry in entries]
    return entries_by_commit, page_renames is not None


def _is_addition(entry: DiffEntry) -> bool:
    """Return whether no parent of the commit has the file."""
    return not entry.status.strip("A")


def _may_rename_page(entries: list[DiffEntry]) -> bool:
    """Return whether the commit adds and deletes markdown files, or is a merge that adds one, as `git subtree` does."""
    statuses = {entry.status for entry in entries if entry.status != "M" and is_markdown_file(entry.path)}
    return "AA" in statuses or {"A", "D"} <= statuses


def _pair_renames(entries: list[DiffEntry]) -> dict[str, DiffEntry]:
    """Pair added and deleted files that have a blob or a name in common with no others. Return them by new path."""
    added = {entry.path: entry.new_blob for entry in entries if entry.status == "A"}
    deleted = {entry.path: entry.old_blob for entry in entries if entry.status == "D"}
    if not added or not deleted:
        return {}
    return {
        new_path: DiffEntry("R", new_path, deleted[old_path], added[new_path], old_path)
        for new_path, old_path in match_moved_files(added, deleted).items()
    }


def match_moved_files(added: dict[str, str], deleted: dict[str, str]) -> dict[str, str]:
    """Return the deleted path for each added path that it matches. The values of both arguments identify content.

    Files match if they alone share their content and name, else their content, else their name.
    """
    key_functions: tuple[Callable[[str, str], Hashable], ...] = (
        lambda path, content: (path.rpartition("/")[2], content),
        lambda _, content: content,
        lambda path, _: path.rpartition("/")[2],
    )
    old_paths: dict[str, str] = {}
    for get_key in key_functions:
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        matched_paths = {*old_paths, *old_paths.values()}
        for side, files in enumerate((added, deleted)):
            for path, content in files.items():
                if path not in matched_paths:
                    groups[get_key(path, content)][side].append(path)
        old_paths |= {new[0]: old[0] for new, old in groups.values() if len(new) == len(old) == 1}
    return old_paths


def _add_changes(changes: dict[str, list[FileChange]], commit_index: int, entries: list[DiffEntry]) -> int:
    """Append the `entries` of one commit to `changes`, and return the number of pages that the commit changed."""
    destinations = {entry.old_path: entry.path for entry in entries if entry.old_path}
    page_count = 0
    for entry in entries:
        status, path, old_blob, new_blob, old_path = entry
        if is_markdown_file(path):
            page_count += path not in destinations
        else:
            old_blob = old_blob[:_SHORT_BLOB_ID_LENGTH]
            new_blob = new_blob[:_SHORT_BLOB_ID_LENGTH]
        if status in ("M", "T"):
            changes[path].append(FileChange(commit_index, "M", new_blob, old_blob))
        elif status == "R":
            changes[path].append(FileChange(commit_index, "R", new_blob, old_blob, old_path))
        elif _is_addition(entry):
            changes[path].append(FileChange(commit_index, "A", new_blob))
        elif not new_blob.strip("0"):
            changes[path].append(FileChange(commit_index, "D", "", old_blob, destinations.get(path, "")))
    return page_count


def _read_lines(git_root: str, *arguments: str) -> list[str]:
    return os.fsdecode(run_git(git_root, *arguments)).splitlines()


def _read_text_file(file: str) -> str:
    """Return the text of `file`, or an empty string if it cannot be read."""
    raw = read_raw(file)
    return raw.decode(errors="replace") if isinstance(raw, bytes) else ""
