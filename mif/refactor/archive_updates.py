"""Plan the changes to the archive that a move requires, so that a restored original has valid links."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from mif.edit.operations import EditError
from mif.model.concept import Concept
from mif.model.temporal import compute_fingerprint_before_usage, get_original_name, is_replacement_edited
from mif.refactor.references import rewrite_references
from mif.refactor.relocation import RelocatedBundle
from mif.storage import restore_log
from mif.storage.archive import encode_receipt
from mif.storage.journal import ContentChange
from mif.system.files import read_raw
from mif.workspace.archive import Archive, ArchiveError, Receipt


def plan_archive_updates(
    bundle: RelocatedBundle, archive: Archive, old_concept: Concept, new_concept: Concept
) -> Iterator[ContentChange]:
    """Yield a change, possibly a no-op, for each original and each receipt in the archive chain of a concept.

    Raise `ArchiveError` if an entry is damaged, and `EditError` if an original cannot be rewritten.
    """
    visited_names = set()
    while (name := get_original_name(old_concept)) and name not in visited_names:
        visited_names.add(name)
        old_content, old_receipt = archive.load_entry(name)
        old_original = Concept(old_concept.path, old_content)
        new_original = rewrite_references(bundle, old_original).concept
        new_content = old_content if new_original is old_original else new_original.encode()
        new_receipt = replace(old_receipt, sha256=sha256(new_content).hexdigest())
        # The rewrite must not count as an edit of the replacement, but an earlier edit must remain detectable.
        is_rewritten = new_concept is not old_concept
        if is_rewritten and not is_replacement_edited(old_concept, old_original, old_receipt.replacement):
            new_receipt.replacement = compute_fingerprint_before_usage(new_concept, new_original)
        yield ContentChange(os.path.realpath(archive.get_entry_file(name, ".orig")), old_content, new_content)
        yield _plan_receipt_update(bundle, archive.get_entry_file(name, ".json"), old_receipt, new_receipt)
        old_concept = old_original
        new_concept = new_original


def plan_path_record_updates(bundle: RelocatedBundle, archive: Archive) -> Iterator[ContentChange]:
    """Yield the changes to the records that identify a concept only by its path.

    These are the receipts of the versions that a forced restore overwrote, the saved bodies, and the restore log.
    """
    for name, receipt in archive.iter_receipts():
        if receipt.action == "overwrite":
            yield _plan_receipt_update(bundle, archive.get_entry_file(name, ".json"), receipt, receipt)
        elif receipt.action == "update":
            yield from _plan_saved_body_update(bundle, archive, name, receipt)
    log_file = os.path.realpath(archive.tree.get_absolute_path(restore_log.RESTORE_LOG_PATH))
    log_change = _plan_restore_log_update(bundle, log_file)
    if log_change:
        yield log_change


def _plan_saved_body_update(
    bundle: RelocatedBundle, archive: Archive, name: str, receipt: Receipt
) -> Iterator[ContentChange]:
    """Yield the changes to the entry `name`. A body that cannot be rewritten keeps its links, and blocks nothing."""
    new_receipt = receipt
    with suppress(ArchiveError, EditError):
        old_content, _ = archive.load_entry(name)
        saved = Concept(receipt.path, old_content)
        rewritten = rewrite_references(bundle, saved).concept
        if rewritten is not saved:
            new_content = rewritten.encode()
            new_receipt = replace(receipt, sha256=sha256(new_content).hexdigest())
            yield ContentChange(os.path.realpath(archive.get_entry_file(name, ".orig")), old_content, new_content)
    yield _plan_receipt_update(bundle, archive.get_entry_file(name, ".json"), receipt, new_receipt)


def _plan_receipt_update(
    bundle: RelocatedBundle, receipt_file: str, old_receipt: Receipt, new_receipt: Receipt
) -> ContentChange:
    """Return the change that writes `new_receipt` with the relocated path. An equal receipt keeps its bytes."""
    real_file = os.path.realpath(receipt_file)
    new_receipt = replace(new_receipt, path=bundle.get_new_path(old_receipt.path))
    content = read_raw(real_file)
    old_content = content if isinstance(content, bytes) else b""
    new_content = old_content if new_receipt == old_receipt else encode_receipt(new_receipt)
    return ContentChange(real_file, old_content, new_content)


def _plan_restore_log_update(bundle: RelocatedBundle, log_file: str) -> ContentChange | None:
    """Return the change to the restore log, or None if it is missing, invalid, of another version or unaffected."""
    old_content = read_raw(log_file)
    if not isinstance(old_content, bytes):
        return None
    try:
        log = msgspec.json.decode(old_content)
        restore_times = {bundle.get_new_path(name): timestamp for name, timestamp in log["concepts"].items()}
    except ValueError, msgspec.DecodeError, LookupError, TypeError, AttributeError:
        return None  # `gc` reports the damaged log.
    if restore_times == log["concepts"] or log.get("version") != restore_log.RESTORE_LOG_VERSION:
        return None
    encoded_log = msgspec.json.encode(log | {"concepts": restore_times}, order="deterministic")
    return ContentChange(log_file, old_content, msgspec.json.format(encoded_log) + b"\n")
