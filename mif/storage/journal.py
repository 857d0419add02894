"""Transaction plans, and the `.mif-journal` file that stores a plan until it is fully applied.

A plan describes a change to many files as data, and `mif.storage.transaction` applies it. The structs here are a
stored format, described in docs/upkeep.md: do not rename or reorder their fields. Paths are absolute in memory, and
relative to the journal's directory on disk.

If a plan involves a git-ignored file, `.mif-journal` is a directory that git ignores, and the plan is a file in it.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from mif.errors import MifError
from mif.storage import atomic
from mif.storage.ignored_directory import create_ignored_directory, remove_ignored_directory
from mif.system.durability import retry_if_in_use
from mif.system.files import read_bytes
from mif.system.paths import get_display_path, get_relative_path, is_inside, is_inside_resolved, iter_ancestors
from mif.system.roots import iter_bundle_roots
from mif.system.versioned_json import LOAD_ERRORS, decode_versioned

JOURNAL_FILE_NAME = ".mif-journal"
JOURNAL_VERSION = 1
_IGNORED_JOURNAL_NAME = "journal"
_MAX_JOURNAL_BYTES = 1 << 40


class ContentChange(Struct, array_like=True):
    """A change of the content of `file` from `old` to `new`."""

    file: str
    old: bytes
    new: bytes


class SymlinkChange(Struct, array_like=True):
    """A change of the target of the symlink `file` from `old` to `new`."""

    file: str
    old: str
    new: str


class PathRename(Struct, array_like=True):
    """A rename of `file`, which may also be a directory or a symlink, to `new`."""

    file: str
    new: str


class TransactionPlan(Struct):
    """The changes of one transaction. `purpose` names the operation in messages about an interruption.

    Paths are absolute, with symlinks resolved. The renames in `names` are applied last, so every step uses the path
    that its file has before the transaction.
    """

    purpose: str
    contents: list[ContentChange] = field(default_factory=list)
    links: list[SymlinkChange] = field(default_factory=list)
    names: list[PathRename] = field(default_factory=list)


class Journal(Struct):
    """A plan and the `directories` that it has to create, parents first."""

    version: int
    plan: TransactionPlan
    directories: list[str]


def find_outermost_root(root: str) -> str:
    """Return the outermost bundle root at or above `root`. The journal is there, as a plan may edit outer bundles."""
    return [root, *iter_bundle_roots(root)][-1]


def require_no_journal(root: str, *, include_unmarked: bool = False) -> None:
    """Raise `MifError` if `root` or a bundle root above it has a journal, since a partial move hides references.

    `include_unmarked` also checks the ancestor directories that are not bundle roots.
    """
    directories = iter_ancestors(root) if include_unmarked else (root, *iter_bundle_roots(root))
    for directory in directories:
        journal = read_journal(directory)
        if journal is not None:
            display_path = get_display_path(os.path.join(directory, JOURNAL_FILE_NAME))
            raise MifError(
                f"{display_path} shows that {journal.plan.purpose} is not finished; run that command again first"
            )


def write_journal(root_directory: str, journal: Journal, *, hide_from_git: bool = False) -> None:
    """Write `journal` durably. Only its owner can read it, as it may contain local concepts. Raises `OSError`."""
    content = msgspec.msgpack.encode(_map_paths(journal, lambda file: get_relative_path(file, root_directory)))
    journal_file = os.path.join(root_directory, JOURNAL_FILE_NAME)
    if hide_from_git:
        create_ignored_directory(journal_file, durable=True)
        journal_file = os.path.join(journal_file, _IGNORED_JOURNAL_NAME)
    with atomic.stage_file(journal_file, content, get_mode=lambda: atomic.OWNER_ONLY_MODE) as temporary_file:
        retry_if_in_use(os.replace, temporary_file, journal_file)
    atomic.sync_directory(os.path.dirname(journal_file))


def read_journal(root_directory: str) -> Journal | None:
    """Return the journal in `root_directory`, or None if there is none. Raises `MifError` if it is invalid."""
    journal_file = os.path.join(root_directory, JOURNAL_FILE_NAME)
    display_path = get_display_path(journal_file)
    if atomic.is_real_directory(journal_file):
        journal_file = os.path.join(journal_file, _IGNORED_JOURNAL_NAME)
    if not os.path.lexists(journal_file):
        return None
    try:
        raw = read_bytes(journal_file, _MAX_JOURNAL_BYTES)
        journal = decode_versioned(raw, Journal, [JOURNAL_VERSION], display_path, decode=msgspec.msgpack.decode)
        return _map_paths(journal, partial(_resolve_stored_path, root_directory))
    except LOAD_ERRORS as error:
        raise MifError(f"{display_path} is damaged ({error}); delete it, and run `mif check`") from None


def remove_journal(root_directory: str) -> None:
    """Delete the journal durably, if it exists. Raises `OSError`."""
    journal_path = os.path.join(root_directory, JOURNAL_FILE_NAME)
    if atomic.is_real_directory(journal_path):
        remove_ignored_directory(journal_path)
    else:
        with suppress(FileNotFoundError):
            os.unlink(journal_path)
    atomic.sync_directory(root_directory)


def _map_paths(journal: Journal, convert_path: Callable[[str], str]) -> Journal:
    """Return a copy of `journal` with `convert_path` applied to every path except symlink targets."""
    plan = journal.plan
    converted_plan = TransactionPlan(
        purpose=plan.purpose,
        contents=[replace(change, file=convert_path(change.file)) for change in plan.contents],
        links=[replace(change, file=convert_path(change.file)) for change in plan.links],
        names=[PathRename(convert_path(rename.file), convert_path(rename.new)) for rename in plan.names],
    )
    return Journal(journal.version, converted_plan, list(map(convert_path, journal.directories)))


def _resolve_stored_path(root_directory: str, path: str) -> str:
    """Return the absolute form of `path`. Raise `ValueError` if it leaves `root_directory` or enters `.git`.

    A journal is untrusted input, and a rollback writes to the paths in it.
    """
    file = os.path.normpath(os.path.join(root_directory, path))
    is_in_bundle = is_inside(file, root_directory) and is_inside_resolved(os.path.dirname(file), root_directory)
    if not is_in_bundle or ".git" in path.split("/"):
        raise ValueError(f"{path} is not part of the bundle")
    return file
