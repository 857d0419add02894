"""Reads `.mif/archive/`, which stores the originals of archived and compressed concepts.

An entry consists of `<name>.orig`, the original bytes, and `<name>.json`, its receipt. The entries of
git-ignored concepts are in the subdirectory `ignored/`. See docs/lifecycle.md.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from mif.errors import MifError
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata
from mif.model.temporal import get_original_name, is_replacement_edited
from mif.syntax.errors import ReadFault
from mif.system.paths import is_inside_resolved
from mif.system.roots import ARCHIVE_DIRECTORY, IGNORED_ARCHIVE_DIRECTORY, iter_bundle_roots
from mif.workspace.file_tree import FileTree
lazy from mif.system.versioned_json import LOAD_ERRORS, decode_versioned

RECEIPT_VERSION = 1
# Version 2 adds the action `update`. Other receipts keep version 1, so that older releases can restore them.
UPDATE_RECEIPT_VERSION = 2
_RECEIPT_VERSIONS = (RECEIPT_VERSION, UPDATE_RECEIPT_VERSION)
_ENTRY_NAME = re.compile(r"[A-Za-z0-9_-]{1,80}")

ArchiveAction = Literal["archive", "compress", "overwrite", "update"]


class Receipt(Struct):
    """The stored description of one original. `replacement` is the fingerprint of the concept that replaced it."""

    version: int
    path: str
    id: str | None
    action: ArchiveAction
    at: str
    sha256: str
    replacement: str


class ArchiveError(MifError):
    """An archive entry is missing, invalid or corrupt."""


class Archive:
    """The archive of a bundle.

    Entries are also looked up in enclosing bundles, which store those made before this directory became a root.
    """

    def __init__(self, tree: FileTree) -> None:
        self.tree = tree
        self.directory = tree.get_absolute_path(ARCHIVE_DIRECTORY)
        self.ignored_directory = tree.get_absolute_path(IGNORED_ARCHIVE_DIRECTORY)

    def get_entry_file(self, name: str, suffix: str) -> str:
        """Return the path of an entry's file, which need not exist. Raise `ArchiveError` if invalid or a symlink."""
        if not _ENTRY_NAME.fullmatch(name):
            raise ArchiveError(f"{format_code(name)} is not the name of an entry in {ARCHIVE_DIRECTORY}")
        candidates = [os.path.join(directory, name + suffix) for directory in self._search_directories]
        file = next(filter(self.tree.has_file, candidates), candidates[0])
        if os.path.islink(file):
            raise ArchiveError(f"{ARCHIVE_DIRECTORY}/{name}{suffix} is a symlink")
        return file

    def read_receipt(self, name: str) -> Receipt:
        """Return the receipt of the entry `name`. Raise `ArchiveError` if it is missing or corrupt."""
        content = self._read_entry_file(name, ".json")
        display_path = f"{ARCHIVE_DIRECTORY}/{name}.json"
        try:
            return decode_versioned(content, Receipt, _RECEIPT_VERSIONS, display_path, error_type=ArchiveError)
        except LOAD_ERRORS as error:
            raise ArchiveError(f"{display_path} is corrupt: {error}") from None

    def load_entry(self, name: str) -> tuple[bytes, Receipt]:
        """Return the original and the receipt of the entry `name`. Raise `ArchiveError` if the checksum differs."""
        content = self._read_entry_file(name, ".orig")
        receipt = self.read_receipt(name)
        if sha256(content).hexdigest() != receipt.sha256:
            raise ArchiveError(f"{ARCHIVE_DIRECTORY}/{name}.orig does not match the checksum in its receipt")
        return content, receipt

    def read_originals(self, metadata: FileMetadata) -> dict[str, Concept | None]:
        """Return a concept's originals by entry name, newest first. An unreadable original is None.

        There are several if, for example, the concept was compressed and then archived.
        """
        originals: dict[str, Concept | None] = {}
        name = metadata.original_name
        while name and name not in originals:
            try:
                original = Concept(metadata.path, self._read_entry_file(name, ".orig"))
            except ArchiveError:
                originals[name] = None
                break
            originals[name] = original
            name = get_original_name(original)
        return originals

    def was_edited(self, metadata: FileMetadata) -> bool:
        """Return whether a concept changed, other than in its usage fields, since it replaced its original.

        Raise `ArchiveError` if the original cannot be loaded.
        """
        content, receipt = self.load_entry(metadata.original_name or "")
        if metadata.fingerprint == receipt.replacement:
            return False
        concept = self.tree.read_concept(metadata.path)
        return is_replacement_edited(concept, Concept(metadata.path, content), receipt.replacement)

    def iter_receipts(self) -> Iterator[tuple[str, Receipt]]:
        """Yield the entry name and the receipt of each readable entry in this bundle's own archive."""
        directories = filter(os.path.isdir, (self.directory, self.ignored_directory))
        for file_name in sorted({name for directory in directories for name in os.listdir(directory)}):
            if file_name.endswith(".json"):
                name = file_name.removesuffix(".json")
                with suppress(ArchiveError):
                    yield name, self.read_receipt(name)

    @cached_property
    def _search_directories(self) -> list[str]:
        directories = [self.directory]
        for root in dict.fromkeys((self.tree.root, *iter_bundle_roots(self.tree.root))):
            for path in (ARCHIVE_DIRECTORY, IGNORED_ARCHIVE_DIRECTORY):
                directory = os.path.normpath(os.path.join(root, path))
                if directory != self.directory and is_inside_resolved(directory, root):
                    directories.append(directory)
        return directories

    def _read_entry_file(self, name: str, suffix: str) -> bytes:
        file = self.get_entry_file(name, suffix)
        content = self.tree.read_file(file)
        if isinstance(content, ReadFault):
            problem = f": {content}" if self.tree.has_file(file) else " is missing"
            raise ArchiveError(f"{ARCHIVE_DIRECTORY}/{name}{suffix}{problem}")
        return content
