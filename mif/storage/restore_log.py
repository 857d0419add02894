"""Reads and writes `.mif/restored.json`, which records when concepts were restored.

A restored concept has a hold for one grace period, so that the next `gc --apply` does not archive it again.
"""

import os

import msgspec
from msgspec import Struct

from mif.decay.policies import parse_config_duration
from mif.errors import MifError
from mif.model.concept import Concept
from mif.model.datetimes import format_instant, parse_instant
from mif.model.targets import get_concept_urn
from mif.system.files import read_bytes
from mif.system.paths import get_display_path
from mif.system.versioned_json import LOAD_ERRORS, decode_versioned
from mif.workspace.file_tree import FileTree
from mif.workspace.index import BundleIndex
lazy from mif.storage import atomic

RESTORE_LOG_PATH = ".mif/restored.json"
RESTORE_LOG_VERSION = 1
# Git ignores this attribute in a clone that has not configured the merge driver.
_ATTRIBUTES_PATH = ".mif/.gitattributes"
_ATTRIBUTES_CONTENT = b"/restored.json merge=mif\n"


class _RestoreLog(Struct):
    """The stored format. `concepts` maps a concept's URN, or its path if it has no UUID, to a timestamp."""

    version: int
    concepts: dict[str, str]


def find_recently_restored(index: BundleIndex, wall_time: float) -> set[str]:
    """Return the paths of the concepts restored within the grace period. Raises `MifError` if the log is invalid."""
    paths: set[str] = set()
    for urn_or_path in _read_unexpired_entries(index.tree, wall_time):
        paths.update(index.find_by_id(urn_or_path) or [urn_or_path])
    return paths


def record_restoration(tree: FileTree, concept: Concept, wall_time: float) -> None:
    """Add `concept` to the log, and drop expired entries. The caller holds the archive's lock. Raises `OSError`."""
    entries = _read_unexpired_entries(tree, wall_time)
    entries[get_concept_urn(concept.data) or concept.path] = format_instant(wall_time)
    log_file = tree.get_absolute_path(RESTORE_LOG_PATH)
    os.makedirs(os.path.dirname(log_file), exist_ok=True)
    attributes_file = tree.get_absolute_path(_ATTRIBUTES_PATH)
    if not os.path.lexists(attributes_file):
        atomic.write_file(attributes_file, _ATTRIBUTES_CONTENT)
    atomic.write_file(log_file, _encode_log(entries))


def merge_restore_logs(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Return the three-way merge of the log's versions, in which the later time wins. Return None if one is invalid.

    `base` is empty if both sides created the log.
    """
    try:
        base_entries, *sides = (
            decode_versioned(content, _RestoreLog, [RESTORE_LOG_VERSION], RESTORE_LOG_PATH).concepts
            for content in (base or _encode_log({}), ours, theirs)
        )
    except (*LOAD_ERRORS, MifError):
        return None
    entries = {}
    for name in set[str]().union(*sides):
        timestamps = [side[name] for side in sides if name in side]
        is_dropped = len(timestamps) < len(sides) and timestamps[0] == base_entries.get(name)
        if not is_dropped:
            entries[name] = max(timestamps, key=lambda timestamp: parse_instant(timestamp) or 0)
    return _encode_log(entries)


def _encode_log(entries: dict[str, str]) -> bytes:
    content = msgspec.json.encode(_RestoreLog(RESTORE_LOG_VERSION, entries), order="deterministic")
    return msgspec.json.format(content) + b"\n"


def _read_unexpired_entries(tree: FileTree, wall_time: float) -> dict[str, str]:
    """Return the entries that are within the grace period. One with an invalid timestamp does not expire."""
    if not tree.has_path(RESTORE_LOG_PATH):
        return {}
    log_file = tree.get_absolute_path(RESTORE_LOG_PATH)
    display_path = get_display_path(log_file)
    try:
        log = decode_versioned(read_bytes(log_file), _RestoreLog, [RESTORE_LOG_VERSION], display_path)
    except LOAD_ERRORS as error:
        raise MifError(f"{display_path} is damaged ({error}); repair or delete it") from None
    cutoff_time = wall_time - parse_config_duration(tree.config.gc.grace)
    return {
        urn_or_path: timestamp
        for urn_or_path, timestamp in log.concepts.items()
        if (parse_instant(timestamp) or wall_time) >= cutoff_time
    }
