"""Open the source of a conversion: a directory, or a zip or tar archive of one.

Archives are untrusted. Only regular files are extracted, within limits on size, count and depth, and a member whose
path leaves the bundle rejects the whole archive.
"""

import os
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple
lazy import stat
lazy import tarfile
lazy import tempfile
lazy import zipfile

from mif.errors import UsageError
from mif.messages import describe_error, format_code, sanitize_file_name
from mif.system.paths import PathLike, get_display_path
from mif.system.walk import MAX_DEPTH_MESSAGE, MAX_DIRECTORY_DEPTH

MAX_UNPACKED_BYTES = 1 << 30
MAX_ARCHIVE_MEMBERS = 500_000
_ARCHIVE_SUFFIXES = (".zip", ".tgz", ".gz", ".bz2", ".xz", ".tar")
# macOS adds these entries next to the directory that it archives.
_MACOS_METADATA_PREFIXES = ("__MACOSX", ".DS_Store", "._")
_UNEXTRACTED_NAMES = frozenset(("__MACOSX", ".git"))

_ZIP_UTF8_FLAG = 0x800
_ZIP_UNIX_SYSTEMS = (3, 19)  # Unix and macOS.
_ZIP_EXTRA_HEADER = struct.Struct("<HH")  # Field id and data length.
_ZIP_UNICODE_PATH_ID = 0x7075
_ZIP_UNICODE_PATH_PREFIX_LENGTH = 5  # A version byte and a CRC-32 precede the name.


class _ArchiveMember(NamedTuple):
    """A member that is not a directory. `content` is None for a symlink or special file."""

    name: str
    size: int
    mode: int
    content: IO[bytes] | None


@contextmanager
def open_source(source: PathLike) -> Iterator[tuple[str, list[str]]]:
    """Yield the bundle's directory and the names of the archive members that were skipped.

    An archive is extracted to a temporary directory. Raise `UsageError` if `source` is missing or cannot be extracted.
    """
    path = os.path.abspath(source)
    if os.path.isdir(path):
        yield path, []
        return
    if not os.path.isfile(path):
        raise UsageError(f"{get_display_path(source)} does not exist")

    stem = os.path.basename(path)
    for suffix in _ARCHIVE_SUFFIXES:
        stem = stem.removesuffix(suffix)
    with tempfile.TemporaryDirectory(prefix="mif-") as temporary_directory:
        directory = os.path.join(temporary_directory, stem.strip(".") or "bundle")
        os.mkdir(directory)
        try:
            top_level_names, skipped_members = _extract_archive(path, directory)
        except Exception as error:  # Each compression format has its own exception types.
            raise UsageError(f"cannot unpack {get_display_path(source)}: {describe_error(error)}") from None
        yield _get_bundle_root(directory, top_level_names), skipped_members


def _get_bundle_root(directory: str, top_level_names: set[str]) -> str:
    """Return the archive's only top-level directory, or else `directory`. A hidden one counts only if it is `.okf`."""
    if len(top_level_names) == 1:
        (name,) = top_level_names
        candidate = os.path.join(directory, name)
        if (name == ".okf" or not name.startswith(".")) and os.path.isdir(candidate):
            return candidate
    return directory


def _extract_archive(archive_path: str, directory: str) -> tuple[set[str], list[str]]:
    """Extract the regular files into `directory`. Return the top-level names and the names of the other members."""
    top_level_names = set()
    skipped_members = []
    total_size = 0
    for member_count, member in enumerate(_iter_members(archive_path), 1):
        total_size += member.size
        _require_within_limits(total_size, member_count)
        segments = _split_member_name(member.name)
        if segments and not segments[0].startswith(_MACOS_METADATA_PREFIXES):
            top_level_names.add(segments[0])
        if member.content is None:
            skipped_members.append(sanitize_file_name(member.name))
        elif segments and _UNEXTRACTED_NAMES.isdisjoint(segments):
            file = os.path.join(directory, *segments)
            os.makedirs(os.path.dirname(file), exist_ok=True)
            with member.content, open(file, "wb") as stream:
                shutil.copyfileobj(member.content, stream)
            if member.mode & 0o777:
                os.chmod(file, member.mode & 0o755 | 0o600)
    return top_level_names, skipped_members


def _require_within_limits(total_size: int, member_count: int) -> None:
    if total_size > MAX_UNPACKED_BYTES or member_count > MAX_ARCHIVE_MEMBERS:
        raise ValueError(f"the archive exceeds {MAX_UNPACKED_BYTES >> 30} GiB or {MAX_ARCHIVE_MEMBERS:,} files")


def _split_member_name(name: str) -> list[str]:
    """Return the path segments of `name`. Raise `ValueError` if it leaves the bundle or is nested too deeply."""
    segments = [segment for segment in name.replace("\\", "/").split("/") if segment not in ("", ".")]
    has_drive = name[1:2] == ":" or any(os.path.splitdrive(segment)[0] for segment in segments)
    if not name or name.startswith(("/", "\\")) or ".." in segments or has_drive:
        raise ValueError(f"the member {format_code(name)} would be extracted outside the bundle")
    if len(segments) > MAX_DIRECTORY_DEPTH + 1:
        raise ValueError(f"at {format_code(sanitize_file_name(name))}, {MAX_DEPTH_MESSAGE}")
    return segments


def _iter_members(archive_path: str) -> Iterator[_ArchiveMember]:
    """Return the members of a tar or zip file, without directories. Raise `ValueError` for any other file."""
    if tarfile.is_tarfile(archive_path):
        return _iter_tar_members(archive_path)
    if zipfile.is_zipfile(archive_path):
        return _iter_zip_members(archive_path)
    raise ValueError("not a directory, a zip file or a tar file")


def _iter_tar_members(archive_path: str) -> Iterator[_ArchiveMember]:
    with tarfile.open(archive_path) as archive:
        for info in archive:
            if not info.isdir():
                content = archive.extractfile(info) if info.isreg() else None
                yield _ArchiveMember(name=info.name, size=info.size, mode=info.mode, content=content)


def _iter_zip_members(archive_path: str) -> Iterator[_ArchiveMember]:
    with zipfile.ZipFile(archive_path) as archive:
        # A zip file lists its sizes up front, so an oversized one is rejected before anything is extracted.
        _require_within_limits(sum(info.file_size for info in archive.infolist()), member_count=0)
        for info in archive.infolist():
            if not info.is_dir():
                name = _decode_zip_name(info)
                mode = info.external_attr >> 16
                content = None if stat.S_ISLNK(mode) else archive.open(info)
                yield _ArchiveMember(name=name, size=info.file_size, mode=mode, content=content)


def _decode_zip_name(info: zipfile.ZipInfo) -> str:
    """Return the member's name as `unzip` reads it.

    `zip` on Unix stores the name's raw bytes without the UTF-8 flag, and `zipfile` then decodes them as CP437.
    """
    if info.flag_bits & _ZIP_UTF8_FLAG:
        return info.filename
    extra = info.extra
    while len(extra) >= _ZIP_EXTRA_HEADER.size:
        field_id, length = _ZIP_EXTRA_HEADER.unpack_from(extra)
        field_end = _ZIP_EXTRA_HEADER.size + length
        if field_id == _ZIP_UNICODE_PATH_ID and length > _ZIP_UNICODE_PATH_PREFIX_LENGTH:
            return extra[_ZIP_EXTRA_HEADER.size + _ZIP_UNICODE_PATH_PREFIX_LENGTH : field_end].decode()
        extra = extra[field_end:]
    if info.create_system in _ZIP_UNIX_SYSTEMS:
        return os.fsdecode(info.orig_filename.encode("cp437"))
    return info.filename
