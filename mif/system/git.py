"""Runs git, and queries it for committed content.

All commands use `run_git`, which disables hooks, the file system monitor, the pager and network access. It does not
disable clean filters, which git runs for commands that hash files in the work tree, such as `diff` and `status`.
For those, use `git_snapshot.Repository`.
"""

import os
from collections.abc import Container, Mapping
from unicodedata import normalize
lazy import hashlib
lazy import subprocess

from mif.errors import MifError
from mif.messages import describe_error
from mif.system.paths import get_display_path

# The value of the `merge` attribute for files that `mif merge-driver` merges.
MERGE_DRIVER_NAME = "mif"
# Git sets the first group in hooks, where it would override `-C`. The second changes the meaning of path arguments.
_REMOVED_VARIABLES = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"),
    *("GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS"),
)
_ENVIRONMENT_OVERRIDES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0"}
# An empty `core.fsmonitor` disables it in every version. Before 2.36, git would run `false` as a program.
_GLOBAL_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_SHA1_HEX_LENGTH = 40


class GitError(MifError):
    """Git failed or could not be started. The message includes git's own."""


class GitNotFoundError(GitError):
    """Git is not installed."""


class CommittedFiles:
    """The files under `directory` in HEAD, which git could restore. False if there are none.

    Content is compared by object id, because `git status` can be configured to hide changes.
    """

    def __init__(self, directory: str) -> None:
        self._blob_ids: dict[str, str] = {}
        for entry in _read_text(directory, "ls-tree", "-r", "-z", "HEAD").split("\0"):
            if entry:
                attributes, _, path = entry.partition("\t")
                self._blob_ids[normalize("NFC", path)] = attributes.rpartition(" ")[2]

    def __bool__(self) -> bool:
        return bool(self._blob_ids)

    def has_content(self, path: str, content: bytes) -> bool:
        """Return whether `path` is committed with `content`. The work tree may have CRLF where the commit has LF."""
        return has_blob_content(self._blob_ids.get(normalize("NFC", path), ""), content)


def run_git(
    directory: str,
    *arguments: str,
    stdin: bytes = b"",
    success_codes: Container[int] = (0,),
    environment: Mapping[str, str] | None = None,
) -> bytes:
    """Run git as `run_git_process` does, and return its standard output."""
    return run_git_process(
        directory, *arguments, stdin=stdin, success_codes=success_codes, environment=environment
    ).stdout


def run_git_process(
    directory: str,
    *arguments: str,
    stdin: bytes = b"",
    success_codes: Container[int] = (0,),
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `directory` and return the finished process.

    The repository is the one that contains `directory`, also inside a hook: inherited variables such as `GIT_DIR` and
    `GIT_INDEX_FILE` are removed. `environment` adds variables, and may set those again.

    Raises:
        GitNotFoundError: Git is not installed.
        GitError: The exit code is not in `success_codes`.
    """
    variables = {name: value for name, value in os.environ.items() if name not in _REMOVED_VARIABLES}
    variables |= _ENVIRONMENT_OVERRIDES
    variables |= environment or {}
    command = ["git", *_GLOBAL_OPTIONS, "-C", directory, *arguments]
    try:
        process = subprocess.run(command, env=variables, input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise GitNotFoundError("git is not on the PATH; install it") from None
    except OSError as error:
        raise GitError(f"git cannot be started: {describe_error(error)}") from None
    if process.returncode not in success_codes:
        reason = " ".join(process.stderr.decode(errors="replace").split()) or f"exit code {process.returncode}"
        raise GitError(f"git failed in {get_display_path(directory)}: {reason}")
    return process


def try_git(directory: str, *arguments: str) -> bytes | None:
    """Return the output of `run_git`, or None if git fails or is not installed."""
    try:
        return run_git(directory, *arguments)
    except GitError:
        return None


def split_fields(output: bytes) -> list[str]:
    """Return the NUL-terminated fields that a git command printed with `-z`, decoded like file names."""
    return os.fsdecode(output).split("\0")[:-1]


def has_blob_content(blob_id: str, content: bytes) -> bool:
    """Return whether `blob_id` is the id of `content`, as it is or with LF in place of CRLF."""
    algorithm = "sha1" if len(blob_id) == _SHA1_HEX_LENGTH else "sha256"
    return blob_id == _hash_blob(content, algorithm) or blob_id == _hash_blob(
        content.replace(b"\r\n", b"\n"), algorithm
    )


def _hash_blob(content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def _read_text(directory: str, *arguments: str) -> str:
    """Return the decoded output of a git command, or an empty string if it fails."""
    return os.fsdecode(try_git(directory, *arguments) or b"")
