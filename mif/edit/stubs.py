"""Puts the original body back into a stub: a tombstone or a compressed concept."""

from mif.edit.engine import apply_edits
from mif.edit.operations import Edit, ReplaceBodySpan, SetValue, build_key_removal
from mif.model.concept import Concept
from mif.model.temporal import ARCHIVE_REASON_KEY_PATH, get_original_name, is_tombstone
from mif.model.tombstones import match_archive_notice
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.syntax.data import KeyPath, get_nested
from mif.syntax.text import convert_newlines

_ORIGINAL_KEY_PATH = (*RETENTION_KEY_PATH, "original")


def expand_stub(stub: Concept, original: Concept) -> Concept:
    """Return the frontmatter of `stub`, without the keys of its last archive step, and the body of `original`.

    Raises `EditError`. Use `has_own_text` to learn whether the body of `stub` has text that this drops.
    """
    body = original.body if original.newline == stub.newline else convert_newlines(original.body, stub.newline)
    removed_key_paths: list[KeyPath] = [("compressedAt",)]
    if is_tombstone(stub) or match_archive_notice(stub.body):
        removed_key_paths = [(*RETENTION_KEY_PATH, "archivedAt"), ARCHIVE_REASON_KEY_PATH]
    edits: list[Edit] = [ReplaceBodySpan(0, len(stub.body), body)]
    if previous_name := get_original_name(original):
        edits.append(SetValue(_ORIGINAL_KEY_PATH, previous_name))
    else:
        removed_key_paths.append(_ORIGINAL_KEY_PATH)
    concept = apply_edits(stub, edits)
    for key_path in removed_key_paths:
        if get_nested(concept.data, *key_path) is not None:
            concept = apply_edits(concept, [build_key_removal(concept.data, key_path)])
    return concept
