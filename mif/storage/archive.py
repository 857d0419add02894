"""Writes and deletes the entries of `.mif/archive/`.

An entry is two files: `NAME.orig`, the original bytes of a concept, and `NAME.json`, its receipt.
`mif.workspace.archive` reads them.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import batched

import msgspec

from mif.errors import MifError
from mif.messages import describe_error
from mif.model.concept import Concept
from mif.model.privacy import is_local_concept
from mif.storage import atomic
from mif.storage.group_commit import BackupFile
from mif.storage.ignored_directory import create_ignored_directory
from mif.storage.journal import require_no_journal
from mif.system.git import MERGE_DRIVER_NAME, split_fields, try_git
from mif.system.ignore_query import find_ignored
from mif.system.paths import is_inside_resolved
from mif.system.roots import ARCHIVE_DIRECTORY, IGNORED_ARCHIVE_DIRECTORY
from mif.workspace.archive import RECEIPT_VERSION, UPDATE_RECEIPT_VERSION, Archive, ArchiveAction, ArchiveError, Receipt
from mif.workspace.file_tree import FileTree

# Git must not convert the line endings of the originals, or their checksums would no longer match.
_GITATTRIBUTES_CONTENT = b"* -text\n"
_MAX_STEM_LENGTH = 40
_DIGEST_LENGTH = 16
_PATHS_PER_COMMAND = 100


class ArchiveWriter(Archive):
    """An archive that can also be locked and modified.

    Pass the `paths` whose originals will be saved, so that one git process determines which of them are ignored.
    """

    def __init__(self, tree: FileTree, paths: Collection[str] = ()) -> None:
        super().__init__(tree)
        self._is_ignored_by_path = self._query_ignored(paths)

    def is_ignored(self, path: str) -> bool:
        """Return whether the concept at `path` is git-ignored. Raises `MifError` if that cannot be determined."""
        if path not in self._is_ignored_by_path:
            self._is_ignored_by_path |= self._query_ignored([path])
        return self._is_ignored_by_path[path]

    @contextmanager
    def lock(self, *, dry_run: bool, create: bool = False, remove_leftovers: bool = True) -> Iterator[None]:
        """Lock the archive against other commands. Raise `MifError` if a transaction is unfinished.

        No lock is taken in a dry run, or if the archive does not exist and `create` is false. `remove_leftovers`
        deletes the temporary files of killed processes, which requires listing the archive.
        """
        if not is_inside_resolved(self.directory, self.tree.root):
            raise MifError(f"{ARCHIVE_DIRECTORY} is a symlink that leaves the bundle")
        exists = os.path.isdir(self.directory)
        if not exists or dry_run:
            require_no_journal(self.tree.root)
        if dry_run or not (create or exists):
            yield
            return
        self._initialize_directory()
        with atomic.lock_directory(self.directory):
            require_no_journal(self.tree.root)
            if remove_leftovers:
                atomic.remove_temporary_files(self.directory)
                if atomic.is_real_directory(self.ignored_directory):
                    atomic.remove_temporary_files(self.ignored_directory)
            yield

    def build_entry_files(
        self,
        concept: Concept,
        raw: bytes,
        action: ArchiveAction,
        timestamp: str,
        replacement: str = "",
        *,
        variant: str = "",
    ) -> list[BackupFile]:
        """Return the receipt and the original to write for `concept`, whose content is `raw`.

        `replacement` is the fingerprint of the new version. The original gets the mode of the concept's file, so
        that archiving does not expose a private concept. If the concept is git-ignored, both files are in
        `ignored_directory`, which is created now. So is the saved body of a local concept.
        """
        entry_name = build_entry_name(concept.path, raw, timestamp, variant)
        concept_id = concept.data.get("id")
        receipt = Receipt(
            version=UPDATE_RECEIPT_VERSION if action == "update" else RECEIPT_VERSION,
            path=concept.path,
            id=concept_id if type(concept_id) is str else None,
            action=action,
            at=timestamp,
            sha256=sha256(raw).hexdigest(),
            replacement=replacement,
        )
        concept_file = self.tree.get_absolute_path(concept.path)
        files = [self.get_entry_file(entry_name, suffix) for suffix in (".json", ".orig")]
        if self.is_ignored(concept.path) or (action == "update" and is_local_concept(concept)):
            self.initialize_ignored_directory()
            files = [os.path.join(self.ignored_directory, os.path.basename(file)) for file in files]
        receipt_file, original_file = files
        return [
            BackupFile(receipt_file, encode_receipt(receipt)),
            BackupFile(original_file, raw, mode_source=concept_file),
        ]

    def initialize_ignored_directory(self) -> None:
        """Create `ignored_directory` durably. The caller holds the lock. Raises `ArchiveError` or `OSError`."""
        if os.path.islink(self.ignored_directory):
            raise ArchiveError(f"{IGNORED_ARCHIVE_DIRECTORY} is a symlink")
        self._initialize_directory()
        with atomic.lock_directory(os.path.dirname(self.directory)):  # Worker processes share the archive's lock.
            create_ignored_directory(self.ignored_directory, durable=True)

    def find_shared_entries(self, entry_names: Collection[str], paths: Collection[str]) -> set[str]:
        """Return the `entry_names` that git tracks, if the merge driver applies to any of `paths`."""
        output = b"".join(
            try_git(self.tree.root, "check-attr", "-z", "merge", "--", *batch) or b""
            for batch in batched(paths, _PATHS_PER_COMMAND, strict=False)
        )
        if MERGE_DRIVER_NAME not in split_fields(output)[2::3]:
            return set()
        tracked_files = set(split_fields(try_git(self.directory, "ls-files", "-z") or b""))
        return {name for name in entry_names if f"{name}.orig" in tracked_files}

    def delete_entry(self, entry_name: str) -> None:
        """Delete the original and then the receipt of an entry. Missing files are ignored."""
        for suffix in (".orig", ".json"):
            with suppress(FileNotFoundError):
                os.unlink(self.get_entry_file(entry_name, suffix))

    def _query_ignored(self, paths: Collection[str]) -> dict[str, bool]:
        files_by_path = {path: os.path.realpath(self.tree.get_absolute_path(path)) for path in paths}
        ignored_files = find_ignored(self.tree.root, files_by_path.values())
        return {path: file in ignored_files for path, file in files_by_path.items()}

    def _initialize_directory(self) -> None:
        """Create the archive directory and its `.gitattributes` durably, unless they exist."""
        attributes_file = os.path.join(self.directory, ".gitattributes")
        try:
            os.makedirs(self.directory, exist_ok=True)
            if not os.path.lexists(attributes_file):
                atomic.write_file(attributes_file, _GITATTRIBUTES_CONTENT)
                for directory in (self.tree.root, os.path.dirname(self.directory)):
                    atomic.sync_directory(directory)
        except OSError as error:
            raise MifError(
                f"cannot write to {ARCHIVE_DIRECTORY}: {describe_error(error)}; nothing was changed"
            ) from None


def build_entry_name(path: str, raw: bytes, timestamp: str, variant: str = "") -> str:
    """Return the name of the entry that saves the content `raw` of `path` at `timestamp`: a slug and a digest.

    `variant` is whatever else determines the receipt, so that two clones never write different files under one name.
    """
    stem = path.rpartition("/")[2].removesuffix(".md").lower()
    slug = re.sub(r"[^a-z0-9]+", "-", stem)[:_MAX_STEM_LENGTH].strip("-")
    digest = sha256(f"{path} {timestamp} {variant}".encode() + raw).hexdigest()[:_DIGEST_LENGTH]
    return f"{slug or 'concept'}-{digest}"


def encode_receipt(receipt: Receipt) -> bytes:
    """Serialize `receipt` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(receipt)) + b"\n"
