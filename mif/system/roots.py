"""Finds bundle roots by their marker files.

An explicit marker is one of the toolkit's or MIF's files, and always makes its directory a root. An `index.md` with
`okf_version` does so only outside any other bundle, so that it never detaches a subdirectory from the `exclude`
patterns and the archive of the bundle that contains it.
"""

import os
from collections.abc import Callable, Collection, Container, Iterator
from itertools import pairwise

from mif.messages import sanitize_file_name
from mif.model.concept import Concept
from mif.model.okf import is_present
from mif.syntax.errors import ReadFault
from mif.system.files import read_raw
from mif.system.paths import get_relative_path, is_hidden, is_inside, iter_ancestors

CONFIG_FILE = "mif.toml"
INDEX_FILE = "index.md"
BUNDLE_CONFIG_PATH = ".mif/config.yaml"
ARCHIVE_DIRECTORY = ".mif/archive"
# The entries of git-ignored concepts.
IGNORED_ARCHIVE_DIRECTORY = ".mif/archive/ignored"
CONVERSION_RECORD_PATH = ".mif/conversion.json"

# The root is the directory that holds `.mif/` (MIF 3.3). Only the entries that MIF or this package defines count.
_DEFINITION_DIRECTORIES = (".mif/entities", ".mif/namespaces", ".mif/ontologies", ".mif/shared-agreements")
_ROOT_MARKERS = (CONFIG_FILE, BUNDLE_CONFIG_PATH, ARCHIVE_DIRECTORY, CONVERSION_RECORD_PATH, *_DEFINITION_DIRECTORIES)
_GENERIC_DIRECTORY_NAMES = (".okf", "okf", "docs")


def has_explicit_root_marker(directory: str) -> bool:
    """Return whether `directory` has an explicit marker. The home directory never has: other tools use `~/.mif/`."""
    has_marker = any(os.path.exists(os.path.join(directory, marker)) for marker in _ROOT_MARKERS)
    return has_marker and directory != _get_home_directory()


def has_root_marker(
    directory: str,
    has_explicit_marker: Callable[[str], bool] = has_explicit_root_marker,
    read_file: Callable[[str], bytes | ReadFault] = read_raw,
) -> bool:
    """Return whether `directory` is marked as a bundle root. The callbacks take absolute paths."""
    if has_explicit_marker(directory):
        return True
    if not _declares_okf_version(directory, read_file):
        return False
    for child, parent in pairwise(iter_ancestors(directory)):
        if is_hidden(os.path.basename(child)) or parent == _get_home_directory():
            break  # No bundle further up includes `directory`.
        if has_explicit_marker(parent) or _declares_okf_version(parent, read_file):
            return False
    return True


def may_be_bundle_root(entry_names: Container[str]) -> bool:
    """Return whether a directory with `entry_names` can have a root marker. This reads no file."""
    return CONFIG_FILE in entry_names or ".mif" in entry_names or INDEX_FILE in entry_names


def find_marked_directories(paths: Collection[str]) -> set[str]:
    """Return the directories that have an explicit marker among the relative `paths`. The top one is empty."""
    candidates = [f"/{path}/" for path in paths if "mif" in path]
    markers = [f"/{marker}/" for marker in _ROOT_MARKERS]
    return {path[1 : path.index(marker)] for path in candidates for marker in markers if marker in path}


def iter_bundle_roots(directory: str, has_marker: Callable[[str], bool] = has_root_marker) -> Iterator[str]:
    """Yield the bundle roots at and above the real path `directory`, nearest first, stopping at the home directory."""
    home_directory = _get_home_directory()
    for ancestor in iter_ancestors(directory):
        if ancestor == home_directory:
            return
        if has_marker(ancestor):
            yield ancestor


def find_bundle_root(directory: str) -> str | None:
    """Return the nearest bundle root at or above `directory`, or None."""
    return next(iter_bundle_roots(os.path.realpath(directory)), None)


def get_bundle_name(root: str) -> str:
    """Return the display name of the bundle at `root`. A generic name such as `docs` is prefixed with its parent's."""
    parent, name = os.path.split(sanitize_file_name(root))
    return f"{os.path.basename(parent)}/{name}" if name in _GENERIC_DIRECTORY_NAMES else name


def resolve_file_path(file: str) -> str:
    """Return the real path of `file`, unless it is a symlink that its bundle lists under the symlink's own name.

    That applies to a broken symlink, and to a symlink to a file that is hidden or outside the bundle.
    """
    link_path = os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
    if not os.path.islink(link_path):
        return link_path
    target = os.path.realpath(link_path)
    if os.path.isdir(target):
        return target
    root = find_bundle_root(os.path.dirname(link_path))
    if root is not None and (not is_inside(target, root) or is_hidden(get_relative_path(target, root))):
        return link_path
    return target if os.path.exists(target) else link_path


def is_bundle_internal_file(file: str) -> bool:
    """Return whether `file` exists and is a bundle's mif.toml or is under its `.mif/` directory."""
    real_path = os.path.realpath(file)
    root = find_bundle_root(os.path.dirname(real_path))
    if root is None or not os.path.exists(real_path):
        return False
    return get_relative_path(real_path, root).partition("/")[0] in (CONFIG_FILE, ".mif")


def _declares_okf_version(directory: str, read_file: Callable[[str], bytes | ReadFault]) -> bool:
    """Return whether the frontmatter of the `index.md` in `directory` has an `okf_version`."""
    content = read_file(os.path.join(directory, INDEX_FILE))
    if isinstance(content, ReadFault) or b"okf_version" not in content or directory == _get_home_directory():
        return False
    return is_present(Concept(INDEX_FILE, content).data.get("okf_version"))


def _get_home_directory() -> str:
    return os.path.realpath(os.path.expanduser("~"))
