"""Runs git's plumbing commands for the history, and parses their output.

Plumbing commands ignore the settings that change the output of `git log`, and run no diff driver or filter.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from unicodedata import normalize

from mif.model.vocabulary import MARKDOWN_SUFFIXES, is_markdown_file
from mif.system.git import run_git

_COMMIT_FORMAT = "--format=%x00%H %P%x00%at%x00%aN"
_COMMIT_RECORD = re.compile(r"\0([0-9a-f ]+)\0(-?\d{0,12})\d*\0([^\0\n]*)")
_DIFF_TREE = ("diff-tree", "--stdin", "-r", "-z", "--raw", "--no-abbrev", "--no-ext-diff", "--no-textconv")
_RENAME_OPTIONS = ("-M", "-l5000", "--diff-filter=R", "--", *(f":(icase)*{suffix}" for suffix in MARKDOWN_SUFFIXES))
# A header has a colon, a mode and an object id for each parent, then the new mode, the new object id and the status.
_MIN_HEADER_FIELD_COUNT = 5
_BLOB_HEADER = re.compile(rb"([0-9a-f]+) (?:[a-z]+ (\d+)|[a-z]+)\n")


class CommitHeader(NamedTuple):
    """A commit's id, its parents, and its author time and name."""

    id: str
    parents: list[str]
    time: int
    author: str


class DiffEntry(NamedTuple):
    """A changed file. `status` has one of git's letters for each parent. `old_path` is set only for a rename."""

    status: str
    path: str
    old_blob: str
    new_blob: str
    old_path: str = ""


def list_commits(git_root: str, head: str, base: str | None) -> list[CommitHeader]:
    """Return the commits that are reachable from `head` and not from `base`."""
    excluded = [f"^{base}"] if base else []
    return parse_commits(_run_buffered(git_root, "rev-list", "--encoding=UTF-8", _COMMIT_FORMAT, head, *excluded, "--"))


def diff_commits(git_root: str, commit_ids: Iterable[str]) -> dict[str, list[DiffEntry]]:
    """Return the changed files of each commit, without renames. For a merge, these differ from all of its parents."""
    stdin = _encode_lines(commit_ids)
    return parse_diffs(_run_buffered(git_root, *_DIFF_TREE, "--root", "-c", "--no-renames", stdin=stdin))


def find_page_renames(git_root: str, commits: Iterable[CommitHeader]) -> dict[str, list[DiffEntry]]:
    """Return the markdown files that each commit renamed, relative to any of its parents. This reads their blobs."""
    stdin = _encode_lines(commit.id for commit in commits)
    return parse_diffs(_run_buffered(git_root, *_DIFF_TREE, "-m", *_RENAME_OPTIONS, stdin=stdin))


def list_page_blobs(git_root: str, commit_id: str) -> dict[str, str]:
    """Return the blob id of each markdown file in a commit."""
    blob_ids = {}
    for entry in _decode(_run_buffered(git_root, "ls-tree", "-r", "-z", commit_id)).split("\0"):
        if is_markdown_file(entry):
            attributes, _, path = entry.partition("\t")
            blob_ids[path] = attributes.rpartition(" ")[2]
    return blob_ids


def read_blobs(git_root: str, blob_ids: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each of `blob_ids`. Missing objects are omitted, or make git fail in a partial clone."""
    return dict(parse_blobs(_run_buffered(git_root, "cat-file", "--batch", "--buffer", stdin=_encode_lines(blob_ids))))


def list_local_objects(git_root: str) -> set[str]:
    """Return the ids of the objects that a partial clone has downloaded."""
    output = _run_buffered(git_root, "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
    return set(_decode(output).split())


def parse_commits(output: bytes) -> list[CommitHeader]:
    """Parse the output of `git rev-list` with `_COMMIT_FORMAT`."""
    commits = []
    for ids, time, author in _COMMIT_RECORD.findall(_decode(output)):
        commit_id, *parents = ids.split() or [""]
        commits.append(CommitHeader(commit_id, parents, int(time) if time.isdecimal() else 0, author))
    return commits


def parse_diffs(output: bytes) -> dict[str, list[DiffEntry]]:
    """Parse the output of `git diff-tree --stdin --raw -z` into the entries of each commit."""
    entries_by_commit: dict[str, list[DiffEntry]] = {}
    entries: list[DiffEntry] = []
    fields = iter(_decode(output).split("\0")[:-1])
    for field in fields:
        if not field.startswith(":"):
            entries = entries_by_commit.setdefault(field, [])
            continue
        header = field.split(" ")
        path = next(fields, "")
        if len(header) < _MIN_HEADER_FIELD_COUNT:
            continue
        if header[-1].startswith("R"):
            entries.append(DiffEntry("R", next(fields, ""), header[-3], header[-2], path))
        else:
            entries.append(DiffEntry(header[-1], path, header[-3], header[-2]))
    return entries_by_commit


def parse_blobs(output: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the id and the content of each object in the output of `git cat-file --batch`."""
    offset = 0
    while header := _BLOB_HEADER.match(output, offset):
        offset = header.end()
        if header[2] is not None:
            end = min(offset + int(header[2]), len(output))
            yield header[1].decode(), output[offset:end]
            offset = end + 1  # A newline follows each object.


def _run_buffered(git_root: str, *arguments: str, stdin: bytes = b"") -> bytes:
    """Run git without the flush after each commit, which costs a system call in both processes."""
    return run_git(git_root, *arguments, stdin=stdin, environment={"GIT_FLUSH": "0"})


def _decode(output: bytes) -> str:
    """Decode `output` in NFC, the form in which paths are compared."""
    return normalize("NFC", output.decode(errors="replace"))


def _encode_lines(lines: Iterable[str]) -> bytes:
    return "".join(line + "\n" for line in lines).encode()
