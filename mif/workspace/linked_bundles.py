"""Reads `linked_bundles` from `.mif/config.yaml`, and decides which of the declared locations may be read.

Only local directories are read, and the `linked_bundles` of a linked bundle are not followed (MIF 5.3.1 and 18.4).
"""

import os
import re
from collections.abc import Callable
lazy from pathlib import PurePath

from msgspec import Struct

from mif.config import parse_config
from mif.errors import MifError
from mif.syntax.data import JsonObject, enumerate_mappings
from mif.syntax.errors import ReadFault
from mif.syntax.source import SourceFile
from mif.system.files import read_raw
from mif.system.paths import is_inside
from mif.system.roots import BUNDLE_CONFIG_PATH, CONFIG_FILE

# A scheme has at least two characters here, so that a Windows drive letter starts a path. `//host` is a network share.
_NON_LOCAL_LOCATION = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:|[/\\]{2}")

type _FileReader = Callable[[str], bytes | ReadFault]


class LinkedBundle(Struct, frozen=True):
    """The entry at `index` in `linked_bundles`.

    `root` is the real path of its directory, or empty if the location must not or cannot be listed. `skip_reason` is
    set if no id is looked up in it.
    """

    index: int
    name: str
    location: str
    root: str = ""
    skip_reason: str = ""


def list_linked_directories(root: str, boundary: str | None = None) -> list[str]:
    """Return the real paths of the local directories that the bundle at `root` links to, in the order declared.

    Locations that must not or cannot be listed are omitted, as are those outside the optional directory `boundary`.
    """
    linked_bundles = read_linked_bundles(root, read_raw, boundary)
    return list(dict.fromkeys(linked.root for linked in linked_bundles if linked.root))


def read_linked_bundles(root: str, read_file: _FileReader, boundary: str | None = None) -> list[LinkedBundle]:
    """Return the usable entries of `linked_bundles` for the bundle at `root`. `read_file` takes an absolute path."""
    file = os.path.join(root, *BUNDLE_CONFIG_PATH.split("/"))
    raw = read_file(file)
    if isinstance(raw, ReadFault):
        return []
    return _parse_linked_bundles(root, SourceFile(BUNDLE_CONFIG_PATH, raw).data, read_file, boundary)


def _parse_linked_bundles(
    root: str, config: JsonObject, read_file: _FileReader, boundary: str | None
) -> list[LinkedBundle]:
    """Return the entries that have a name and a location. Of entries with the same name, only the first counts."""
    bundles_by_name: dict[str, LinkedBundle] = {}
    for index, entry in enumerate_mappings(config.get("linked_bundles")):
        name = entry.get("name")
        location = entry.get("location")
        if type(name) is str and type(location) is str and location and name not in bundles_by_name:
            directory, skip_reason = _resolve_location(root, location, boundary)
            if directory and not _has_valid_settings(directory, read_file):
                skip_reason = f"its {CONFIG_FILE} is invalid; run `mif check` there"
            bundles_by_name[name] = LinkedBundle(index, name, location, directory, skip_reason)
    return list(bundles_by_name.values())


def _resolve_location(root: str, location: str, boundary: str | None) -> tuple[str, str]:
    """Return the real path of `location` and "", or "" and the reason that it is not read."""
    if _NON_LOCAL_LOCATION.match(location):
        return "", "nothing is fetched; set `location` to a local copy"
    try:
        directory = os.path.realpath(os.path.join(root, location))
        if boundary is not None and not is_inside(directory, os.path.realpath(boundary)):
            return "", "it is outside the served directory; serve a directory that contains both bundles"
        os.scandir(directory).close()
        real_root = PurePath(os.path.realpath(root))
        if any(os.path.samefile(directory, ancestor) for ancestor in (real_root, *real_root.parents)):
            return "", "`location` is this bundle or contains it; set it to the root of the other bundle"
    except FileNotFoundError, NotADirectoryError, ValueError:  # `ValueError` is raised for a NUL character.
        return "", "`location` is not an existing directory; a relative path starts at the root of this bundle"
    except OSError as error:
        return "", f"`location` cannot be listed ({error.strerror})"
    return directory, ""


def _has_valid_settings(root: str, read_file: _FileReader) -> bool:
    """Return False if the bundle at `root` has an invalid mif.toml, without which its files cannot be listed."""
    file = os.path.join(root, CONFIG_FILE)
    try:
        if os.path.lexists(file):
            parse_config(read_file(file), file)
    except MifError:
        return False
    return True
