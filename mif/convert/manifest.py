"""Read and write `.mif/conversion.json`, the manifest of a conversion.

It stores a digest of every output file, from which `--update` detects the files that were edited since.
"""

import hashlib
import os

import msgspec
from msgspec import Struct, field

from mif.convert.context import ConversionOptions
from mif.convert.merge import MERGED_KEY_PATHS
from mif.errors import UsageError
from mif.model.concept import Concept
from mif.model.fingerprint import compute_fingerprint
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.syntax.data import JsonObject, get_nested
from mif.system.files import read_bytes
from mif.system.paths import get_display_path
from mif.system.roots import CONVERSION_RECORD_PATH
from mif.system.versioned_json import LOAD_ERRORS, decode_versioned

MANIFEST_VERSION = 2
_MAX_MANIFEST_BYTES = 1 << 30
_DIGEST_LENGTH = 16


class ConversionManifest(Struct):
    """The options and output files of a conversion. The field names are part of the stored format.

    `files` maps each output path to its digest. `decisions` maps a path to the overrides (pin, salience and
    `recordedAt`) that its source specified; version 1 does not have it. `conflicts` lists the concepts that
    the last update could not write; an update recreates only those if they are missing from the output.
    """

    version: int
    choices: ConversionOptions
    files: dict[str, str]
    decisions: dict[str, JsonObject] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)

    def add_entry(self, path: str, digest: str, overrides: JsonObject) -> None:
        """Record the `digest` and `overrides` of `path`. Empty values are not stored."""
        if digest:
            self.files[path] = digest
        if overrides:
            self.decisions[path] = overrides

    def encode(self) -> bytes:
        """Sort the entries by path and return the manifest as JSON."""
        self.files = dict(sorted(self.files.items()))
        self.decisions = dict(sorted(self.decisions.items()))
        self.conflicts.sort()
        fields = msgspec.structs.asdict(self)
        if not self.conflicts:
            del fields["conflicts"]
        return msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"


def read_manifest(destination: str) -> ConversionManifest | None:
    """Return the manifest of the output in `destination`, or None if it has none. Raise `UsageError` if invalid."""
    file = os.path.join(destination, CONVERSION_RECORD_PATH)
    if not os.path.lexists(file):
        return None
    try:
        content = read_bytes(file, _MAX_MANIFEST_BYTES)
        return decode_versioned(
            content, ConversionManifest, [1, MANIFEST_VERSION], get_display_path(file), error_type=UsageError
        )
    except LOAD_ERRORS as error:
        raise UsageError(f"{get_display_path(file)}: {error}") from None


def compute_concept_digest(concept: Concept) -> str:
    """Return a digest of `concept` that ignores line endings and the values that an update merges."""
    if concept.fault:
        return compute_content_digest(concept.text.replace("\r\n", "\n").encode())
    may_have_merged_keys = "temporal" in concept.data or get_nested(concept.data, *RETENTION_KEY_PATH) is not None
    return compute_fingerprint(concept, MERGED_KEY_PATHS if may_have_merged_keys else ())[:_DIGEST_LENGTH]


def compute_content_digest(content: bytes) -> str:
    """Return the truncated SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def compute_file_digest(file: str) -> str:
    """Return the content digest of `file`. Raise `OSError` if it is unreadable or not a regular file."""
    if not os.path.isfile(file):
        raise OSError("not a regular file")
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:_DIGEST_LENGTH]
