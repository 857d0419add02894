"""The fuzz target for the merge driver. The input is the common ancestor, from which two sides are derived."""

import random
import re
import tempfile
from contextlib import suppress

from mif.edit.engine import apply_edits
from mif.edit.operations import AppendItems, EditError, SetValue
from mif.model.concept import Concept
from mif.sharing.driver import merge_versions
from mif.sharing.text import Versions, merge_text

COUNT_KEY_PATH = ("temporal", "accessCount")
# A directory that is in no bundle and no repository.
MERGED_FILE = f"{tempfile.gettempdir()}/mif-fuzz-missing/a.md"


def fuzz_merge(data):
    """Assert that a merge keeps the text that each side added, and that a clean one is no less readable than git's."""
    rng = random.Random(data)
    markers = (b"OursMarker", b"TheirsMarker")
    versions = Versions(data, *(_derive_side(data, marker, rng) for marker in markers))
    merged = merge_versions(versions, MERGED_FILE, [])
    if any(b"\0" in content for content in versions):
        return
    for marker, side in zip(markers, versions[1:], strict=True):
        assert marker not in side or marker in merged.content
    if not merged.has_conflict and Concept("a.md", merged.content).fault:
        assert merged == merge_text(versions)


def _derive_side(data, marker, rng):
    """Return `data` with one recorded use, and with `marker` in a new key, a new line or an existing line."""
    edits = [SetValue(COUNT_KEY_PATH, rng.randint(1, 3)), AppendItems(("temporal", "reinforcementHistory"), [{"n": 1}])]
    kind = rng.choice(["key", "comment", "suffix"])
    if kind == "key":
        edits.append(SetValue((marker.decode(),), 1))
    with suppress(EditError):
        data = apply_edits(Concept("a.md", data), edits).encode()
    if kind == "key":
        return data
    offset = rng.choice([match.start() for match in re.finditer(rb"\r?\n|\Z", data)])
    return data[:offset] + (b"\n# " if kind == "comment" else b"  # ") + marker + data[offset:]
