"""Merges three versions of a text with git's own algorithm."""

import os
from typing import NamedTuple
lazy import tempfile

lazy from mif.system.git import run_git_process

_LABELS = ("ours", "base", "theirs")
# `git merge-file` exits with the number of conflicts, up to this limit, or with a larger code after an error.
_MAX_CONFLICT_COUNT = 127
# Git treats a file as binary if it has a NUL among this many leading bytes.
_BINARY_PROBE_LENGTH = 8000


class Versions[Value](NamedTuple):
    """The common ancestor and the two sides of a merge."""

    base: Value
    ours: Value
    theirs: Value

    @property
    def is_divergent(self) -> bool:
        """Whether each side differs from `base` and from the other."""
        return self.ours != self.base and self.theirs not in (self.base, self.ours)

    @property
    def changed_value(self) -> Value:
        """The value of `ours`, unless only `theirs` differs from `base`."""
        return self.theirs if self.ours == self.base else self.ours


class MergedText(NamedTuple):
    """The result of a merge. If `has_conflict`, `content` has conflict markers, unless it is binary."""

    content: bytes
    has_conflict: bool = False


def merge_text(versions: Versions[bytes]) -> MergedText:
    """Merge `versions` line by line. Divergent binary content is a conflict that keeps `ours`. Raises `GitError`."""
    if not versions.is_divergent:
        return MergedText(versions.changed_value)
    if any(b"\0" in content[:_BINARY_PROBE_LENGTH] for content in versions):
        return MergedText(versions.ours, has_conflict=True)
    with tempfile.TemporaryDirectory(prefix="mif-merge-") as directory:
        files = [os.path.join(directory, label) for label in _LABELS]
        for file, content in zip(files, (versions.ours, versions.base, versions.theirs), strict=True):
            with open(file, "wb") as stream:
                stream.write(content)
        label_options = [f"-L{label}" for label in _LABELS]
        # The working directory selects the repository, whose `merge.conflictStyle` applies.
        process = run_git_process(
            os.curdir, "merge-file", "--stdout", *label_options, *files, success_codes=range(_MAX_CONFLICT_COUNT + 1)
        )
    return MergedText(process.stdout, has_conflict=process.returncode > 0)
