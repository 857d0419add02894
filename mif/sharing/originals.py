"""Finds the archived original of a tombstone or a compressed concept during a merge.

Git runs a merge driver before it updates the work tree, so the other side's archive entries are only in its commits.
"""

import os

from mif.model.concept import Concept
from mif.model.temporal import get_original_name
from mif.system.files import read_raw
from mif.system.paths import iter_ancestors
from mif.system.roots import ARCHIVE_DIRECTORY
lazy from mif.system.git import try_git

# `git merge` defines a variable with this prefix and the id of each commit that it merges.
_MERGE_HEAD_PREFIX = "GITHEAD_"


def load_original(directory: str, stub: Concept) -> Concept | None:
    """Return the original that `stub`, a file in `directory`, names. Return None if it is missing or unreadable."""
    name = get_original_name(stub)
    if not name or not name.replace("-", "").replace("_", "").isalnum():
        return None
    entry_path = f"{ARCHIVE_DIRECTORY}/{name}.orig"
    files = (os.path.join(ancestor, entry_path) for ancestor in iter_ancestors(directory))
    file = next((file for file in files if os.path.isfile(file) and not os.path.islink(file)), None)
    content = read_raw(file) if file else _read_from_history(directory, entry_path)
    original = None if content is None else Concept(stub.path, content)
    return None if original is None or original.fault else original


def _read_from_history(directory: str, entry_path: str) -> bytes | None:
    """Return the newest committed content of `entry_path` in any bundle of the repository, or None."""
    directory = next(filter(os.path.isdir, iter_ancestors(directory)), directory)
    merge_heads = [name.removeprefix(_MERGE_HEAD_PREFIX) for name in os.environ if name.startswith(_MERGE_HEAD_PREFIX)]
    revisions = ["--all", "--reflog", "--ignore-missing", "FETCH_HEAD", *filter(str.isalnum, merge_heads)]
    options = ["-1", "--full-history", "--no-renames", "--no-follow", "--no-show-signature", "--no-relative", "--root"]
    output_options = ["--format=", "--raw", "--no-abbrev", "--no-color", "--diff-filter=AM"]
    output = try_git(directory, "log", *options, *output_options, *revisions, "--", f":(top,glob)**/{entry_path}")
    if not output:
        return None
    _, _, _, blob_id, *_ = output.split()
    return try_git(directory, "cat-file", "blob", blob_id.decode())
