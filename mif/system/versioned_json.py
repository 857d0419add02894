"""Decodes the stored files that declare a format version."""

from collections.abc import Callable, Container
from typing import Any

import msgspec
from msgspec import Struct

from mif.errors import MifError
from mif.syntax.errors import ReadFault

# The errors from reading and decoding a missing or corrupt file. Each caller reports them with its own remedy.
LOAD_ERRORS = (ReadFault, ValueError, msgspec.DecodeError)


class _VersionHeader(Struct):
    version: int


def decode_versioned[Stored: Struct](
    content: bytes | str,
    struct_type: type[Stored],
    supported_versions: Container[int],
    display_path: str,
    *,
    error_type: type[MifError] = MifError,
    decode: Callable[..., Any] = msgspec.json.decode,
) -> Stored:
    """Decode `content` as `struct_type`. The version is checked first, since a newer format may have other fields.

    Raise `error_type` if the version is not in `supported_versions`, and one of `LOAD_ERRORS` if `content` is corrupt.
    """
    version = decode(content, type=_VersionHeader).version
    if version not in supported_versions:
        raise error_type(f"{display_path} has format version {version}; upgrade mif-toolkit")
    stored: Stored = decode(content, type=struct_type)
    return stored
