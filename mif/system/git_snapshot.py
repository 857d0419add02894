"""Reads the files of a git index or commit, and finds those whose copy in the work tree differs.

No program that the repository configures is run. `run_git` disables hooks and the file system monitor, and the diff
commands used here ignore text converters and external diff programs. `Repository` also disables the clean and process
filters, which git would run to compare a file with its blob. Git's built-in conversions, such as CRLF, still apply.
"""

import io
import os
import re
from collections.abc import Collection, Container, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, field

from mif.errors import UsageError
from mif.messages import format_code
from mif.system.git import GitError, run_git, split_fields
from mif.system.paths import find_git_root, get_display_path, get_relative_path, is_inside

SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"

_DELETED_MODE = "000000"
_DIFF_OPTIONS = ("--raw", "--no-abbrev", "-z", "-r", "-M", "--no-ext-diff", "--no-textconv")
# In SHA-1 and in SHA-256.
_EMPTY_BLOB_IDS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)
_EMPTY_VARIABLE = "MIF_EMPTY_VALUE"
# `git cat-file --batch` prints "<id> <type> <size>" before an object, or "<id> missing".
_OBJECT_HEADER_FIELD_COUNT = 3
# `git merge` sets one for each merged commit. The pre-merge-commit hook runs before MERGE_HEAD is written.
_MERGE_HEAD_VARIABLE = re.compile(r"GITHEAD_([0-9a-f]{40,64})")
_MERGED_STAGE = "0"


class Change(NamedTuple):
    """One line of a raw diff. An entry is `<mode> <object id>`, or None on the side that lacks the file."""

    old_path: str
    new_path: str
    old_entry: str | None
    new_entry: str | None


class Snapshot(Struct):
    """The files of an index or a commit. Paths are relative to the root of the work tree."""

    # `<mode> <object id>` by path.
    entries: dict[str, str]
    # The paths whose file in the work tree is missing or may have other content.
    stale_paths: set[str]
    # The commit that has these files, or None for an index.
    commit: str | None = None
    # For an index: the paths outside the sparse checkout.
    sparse_paths: set[str] = field(default_factory=set)
    # For an index: the paths of `git add --intent-to-add`. They are not committed, so they are not in `entries`.
    intended_paths: list[str] = field(default_factory=list)

    def revert_changes(self, changes: list[Change], commit: str) -> Snapshot:
        """Return the snapshot of `commit`, given the `changes` from `commit` to this snapshot."""
        entries = dict(self.entries)
        for change in changes:
            entries.pop(change.new_path, None)
        old_entries = {change.old_path: change.old_entry for change in changes if change.old_entry}
        return Snapshot(entries | old_entries, self.stale_paths | old_entries.keys(), commit)


class Repository:
    """The part of the work tree at `root` that is under `prefix`, which is empty or ends with `/`.

    `index_file` replaces the repository's index. Each method raises `GitError` if git fails.
    """

    def __init__(self, root: str, prefix: str = "", index_file: str | None = None) -> None:
        self.root = root
        self._pathspec = ("--", f":(literal){prefix}") if prefix else ("--",)
        self._environment = {_EMPTY_VARIABLE: ""} | ({"GIT_INDEX_FILE": index_file} if index_file else {})

    def find_commit(self, revision: str) -> str | None:
        """Return the commit id of `revision`, or None if there is no such commit."""
        if "\0" in revision:
            return None
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}")
        return run_git(self.root, *arguments, success_codes=(0, 1)).decode().strip() or None

    def require_commit(self, revision: str) -> str:
        """Return the commit id of `revision`. Raise `UsageError` if there is no such commit."""
        commit = self.find_commit(revision)
        if commit is None:
            raise UsageError(
                f"cannot find git commit {format_code(revision)} in {get_display_path(self.root)}; "
                "in a shallow clone, fetch it first"
            )
        return commit

    def find_merge_base(self, commit: str, other_commit: str) -> str | None:
        """Return the best common ancestor of two commits, or None if the available history has none."""
        return run_git(self.root, "merge-base", commit, other_commit, success_codes=(0, 1)).decode().strip() or None

    def find_pending_parents(self) -> list[str]:
        """Return the parents of the next commit: none for the first commit, and several during a merge."""
        revisions = ["HEAD", *(match[1] for match in map(_MERGE_HEAD_VARIABLE.fullmatch, os.environ) if match)]
        merge_head_path = os.fsdecode(run_git(self.root, "rev-parse", "--git-path", "MERGE_HEAD")).removesuffix("\n")
        merge_head_file = os.path.join(self.root, merge_head_path)
        if os.path.isfile(merge_head_file):
            with open(merge_head_file, encoding="ascii", errors="replace") as stream:
                revisions += stream.read().split()
        return list(dict.fromkeys(filter(None, map(self.find_commit, revisions))))

    @cached_property
    def index(self) -> Snapshot:
        """The files in the index. A file with a merge conflict has no single blob, so it is never stale."""
        entries = {}
        stale_paths = set()
        sparse_paths = set()
        # Each line is "<tag> <mode> <id> <stage>\t<path>". A modified file has a second line, with the tag C.
        for line in self._read_fields("ls-files", "-z", "-v", "--stage", "--cached", "--modified", *self._pathspec):
            attributes, _, path = line.partition("\t")
            entries[path] = attributes[2:-2]
            # Git does not compare a file with the skip-worktree (S) or the assume-unchanged (h) flag.
            if attributes[0] != "H" and attributes[-1] == _MERGED_STAGE:
                stale_paths.add(path)
                if attributes[0] in "Ss":
                    sparse_paths.add(path)
        intended_paths = []
        if any(get_object_id(entries[path]) in _EMPTY_BLOB_IDS for path in stale_paths):
            options = ("-z", "--name-only", "--diff-filter=A", "--ita-invisible-in-index", "--ignore-submodules")
            intended_paths = self._read_fields("diff-files", *options, *self._pathspec)
        for path in intended_paths:
            del entries[path]
        return Snapshot(entries, stale_paths, sparse_paths=sparse_paths, intended_paths=intended_paths)

    def read_commit(self, commit: str) -> Snapshot:
        """Return the files of `commit`."""
        return self.index.revert_changes(self.diff_snapshot(commit, self.index), commit)

    def diff_snapshot(self, commit: str, snapshot: Snapshot) -> list[Change]:
        """Return the changes from `commit` to `snapshot`."""
        if snapshot.commit is None:
            options = ("--cached", "--ita-invisible-in-index", "--ignore-submodules=none")
            return list(self._iter_changes("diff-index", *options, commit))
        return list(self._iter_changes("diff-tree", "--ignore-submodules=none", commit, snapshot.commit))

    def diff_work_tree(self, commit: str) -> list[Change]:
        """Return the changes from `commit` to the tracked files in the work tree. It may include unchanged files."""
        # Git would run `status` in a submodule to see whether it is dirty, with that repository's filters.
        return list(self._iter_changes("diff-index", "--ignore-submodules=dirty", commit))

    def find_untracked_paths(self) -> list[str]:
        """Return the files that are not in `index`, other than ignored ones."""
        paths = self._read_fields("ls-files", "-z", "--others", "--exclude-standard", *self._pathspec)
        return paths + self.index.intended_paths

    def find_filtered_paths(self, paths: Collection[str]) -> set[str]:
        """Return those of `paths` that have a configured filter, such as Git LFS. Their blobs are not their text."""
        if not (paths and self._filter_names):
            return set()
        stdin = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = self._read_fields("check-attr", "-z", "--stdin", "filter", stdin=stdin)
        return {path for path, name in zip(fields[::3], fields[2::3], strict=True) if name in self._filter_names}

    def read_blobs(self, entries: dict[str, str], optional_paths: Container[str] = ()) -> dict[str, bytes]:
        """Return the content of each of `entries`. A missing object is an error, except for `optional_paths`."""
        if not entries:
            return {}
        request = "".join(get_object_id(entry) + "\n" for entry in entries.values()).encode()
        try:
            stream = io.BytesIO(run_git(self.root, "cat-file", "--batch", stdin=request))
        except GitError:
            # In a partial clone, some versions of git fail instead of reporting an object as missing.
            required_entries = {path: entry for path, entry in entries.items() if path not in optional_paths}
            if len(required_entries) == len(entries):
                raise
            return self.read_blobs(required_entries)
        contents = {}
        for path in entries:
            header = stream.readline().split()
            if len(header) == _OBJECT_HEADER_FIELD_COUNT:
                contents[path] = stream.read(int(header[2]) + 1)[:-1]  # A newline follows each object.
            elif path not in optional_paths:
                display_path = get_display_path(os.path.join(self.root, path))
                raise GitError(f"the git object for a version of {display_path} is missing; fetch it first")
        return contents

    @cached_property
    def _filter_names(self) -> set[str]:
        arguments = ("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$")
        keys = split_fields(run_git(self.root, *arguments, success_codes=(0, 1)))
        return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}

    def _read_fields(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """Run git with all filters disabled, and return the NUL-terminated fields of its output."""
        options = []
        for name in self._filter_names:
            for setting in ("clean", "smudge", "process", "required"):
                key = f"filter.{name}.{setting}"
                # `-c` would split the key at its first `=`. `--config-env` needs git 2.31.
                options += [f"--config-env={key}={_EMPTY_VARIABLE}"] if "=" in name else ["-c", f"{key}="]
        return split_fields(run_git(self.root, *options, *arguments, stdin=stdin, environment=self._environment))

    def _iter_changes(self, command: str, *arguments: str) -> Iterator[Change]:
        fields = iter(self._read_fields(command, *_DIFF_OPTIONS, *arguments, *self._pathspec))
        for header in fields:
            old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
            old_path = next(fields)
            yield Change(
                old_path=old_path,
                new_path=next(fields) if status.startswith("R") else old_path,
                old_entry=None if old_mode == _DELETED_MODE else f"{old_mode} {old_id}",
                new_entry=None if new_mode == _DELETED_MODE else f"{new_mode} {new_id}",
            )


def get_object_id(entry: str) -> str:
    """Return the object id of an entry of a `Snapshot`."""
    return entry.partition(" ")[2]


def get_path_prefix(directory: str, root: str) -> str:
    """Return the path from `root` to `directory` with a trailing `/`, or an empty string if they are the same."""
    return "" if directory == root else get_relative_path(directory, root) + "/"


def resolve_revision(git_root: str, revision: str, working_directory: str) -> str | None:
    """Return the commit of the work tree `git_root` for a `revision` that was given in `working_directory`.

    For a submodule, that is the commit which the superproject records at `revision`, or None if it records none.
    """
    outer_root = find_git_root(os.path.dirname(git_root))
    if outer_root not in (None, git_root) and not is_inside(os.path.realpath(working_directory), git_root):
        assert outer_root
        path = get_relative_path(git_root, outer_root)
        superproject = Repository(outer_root, path)
        if superproject.index.entries.get(path, "").startswith(SUBMODULE_MODE):
            commit = resolve_revision(outer_root, revision, working_directory)
            entry = superproject.read_commit(commit).entries.get(path, "") if commit else ""
            if not entry.startswith(SUBMODULE_MODE):
                return None
            revision = get_object_id(entry)
    return Repository(git_root).require_commit(revision)
