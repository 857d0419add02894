"""Keep the OKF conversion record of a moved concept valid, so that `to_okf` does not treat the move as an edit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from mif.convert import record
from mif.edit.operations import EditError, ReplaceBodySpan, Splice, apply_splices
from mif.model.concept import Concept
from mif.model.references import Reference, extract_references
from mif.syntax.data import JsonObject, KeyPath, get_nested

_ORIGINALS_KEY_PATH: KeyPath = ("extensions", record.ORIGINALS_KEY)
_RECORD_KEY_PATH: KeyPath = ("extensions", record.RECORD_KEY)


def iter_okf_original_references(concept: Concept) -> Iterator[Reference]:
    """Yield the references in the original OKF values that the conversion preserved."""
    originals = get_nested(concept.data, *_ORIGINALS_KEY_PATH)
    if type(originals) is dict:
        for reference in extract_references(Concept.from_data(concept.path, originals, "")):
            yield replace(reference, key_path=(*_ORIGINALS_KEY_PATH, *reference.key_path))


def compute_record_updates(
    concept: Concept, new_data: JsonObject, body_splices: Sequence[Splice]
) -> dict[KeyPath, str]:
    """Return the values of the record that the move changes. An edit from before the move remains detectable."""
    values: dict[KeyPath, str] = {}
    with suppress(EditError):  # `to_okf` rejects an invalid record anyway.
        conversion = record.read_conversion_record(concept.data)
        if conversion:
            values[*_RECORD_KEY_PATH, "made"] = _update_digests(conversion.made, concept.data, new_data)
            values[*_RECORD_KEY_PATH, "kept"] = _update_digests(conversion.kept, concept.data, new_data)
            values[*_RECORD_KEY_PATH, "inserted"] = _update_insertions(conversion.inserted, concept.body, body_splices)
    return {
        key_path: value for key_path, value in values.items() if value and value != get_nested(concept.data, *key_path)
    }


def _update_digests(digests: str, old_data: JsonObject, new_data: JsonObject) -> str:
    """Replace each of the space-separated `digests` that matches a value in `old_data` with that of its new value."""
    replacements = {
        record.format_key_digests(old_data, [key]): record.format_key_digests(new_data, [key])
        for key in old_data
        if old_data[key] != new_data[key]
    }
    return " ".join(replacements.get(digest, digest) for digest in digests.split())


def _update_insertions(insertions: str, body: str, splices: Sequence[Splice]) -> str:
    """Return the space-separated encoded `insertions`, updated for `splices` in `body`.

    Only the last insertion can contain or follow a link. The other one is the title added to an empty body.
    """
    *earlier_insertions, last_insertion = insertions.split() or [""]
    original_body, is_present = record.remove_insertions(body, last_insertion)
    if not (last_insertion and is_present and splices):
        return insertions
    old_start = _find_insertion_start(body, original_body, last_insertion)
    start = _shift_offset(old_start, splices)
    end = _shift_offset(old_start + len(body) - len(original_body), splices)
    new_body = apply_splices(body, splices)
    new_insertion = record.encode_insertion(
        new_body[:start] + new_body[end:], ReplaceBodySpan(start, start, new_body[start:end])
    )
    return " ".join([*earlier_insertions, new_insertion])


def _find_insertion_start(body: str, original_body: str, insertion: str) -> int:
    """Return the offset in `body` of the encoded `insertion`. `original_body` is `body` without the inserted text."""
    length = len(body) - len(original_body)
    digest = insertion.rpartition(":")[2]
    differences = (offset for offset, character in enumerate(original_body) if body[offset] != character)
    first_difference = next(differences, len(original_body))
    # The text after the insertion may start like the insertion, so the first difference can be too late.
    for start in range(first_difference, 0, -1):
        edit = ReplaceBodySpan(start, start, body[start : start + length])
        if record.encode_insertion(original_body, edit).endswith(digest):
            return start
    return 0


def _shift_offset(offset: int, splices: Sequence[Splice]) -> int:
    """Return the value of `offset` after `splices` are applied."""
    return offset + sum(len(text) - (end - start) for start, end, text in splices if end <= offset)
