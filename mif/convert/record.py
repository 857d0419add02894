"""Build and read the data that a converted concept stores so that it can be converted back to OKF.

`extensions.okf` holds the source's original values, except those that can be rebuilt from MIF keys.
`extensions.okf-conversion` holds short digests of the values that the conversion produced, from which the reverse
conversion detects edits. docs/convert.md specifies the format.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from mif.edit.operations import EditError, ReplaceBodySpan
from mif.model.datetimes import format_instant, parse_instant, to_rfc3339
from mif.model.fingerprint import compute_value_digest, is_json_equal
from mif.model.okf import UNKNOWN_ACTOR
from mif.model.targets import extract_relationships
from mif.model.vocabulary import URN_PREFIX
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings, get_nested

RECORD_VERSION = 2
ORIGINALS_KEY = "okf"
RECORD_KEY = "okf-conversion"
# The flags in `ConversionRecord.source`.
NO_FRONTMATTER_FLAG = "bare"
BOM_FLAG = "bom"
# The MIF keys that have a counterpart in OKF.
MAPPED_KEYS = ("modified", "summary", "properties", "temporal", "provenance", "relationships", "citations")

# These two map an OKF key to the MIF key path that holds its value.
_TIMESTAMP_KEY_PATHS: dict[str, KeyPath] = {
    **dict.fromkeys(("timestamp", "modified", "updated", "lastmod"), ("modified",)),
    **dict.fromkeys(("created", "date"), ("created",)),
    "stale_after": ("temporal", "validUntil"),
}
_SCALAR_KEY_PATHS = _TIMESTAMP_KEY_PATHS | {"status": ("properties", "status")}
REBUILDABLE_KEYS = frozenset(("generated", "sources", *_SCALAR_KEY_PATHS))

_SHORT_DIGEST_LENGTH = 6
# An OKF actor is `tool/version` or `kind:name`.
_OKF_ACTOR = re.compile(r"\S[/:]\S")
# Epoch seconds from 1973 on, or milliseconds from 2001 on. A shorter number is a year or a date without dashes.
_EPOCH_NUMBER = re.compile(r"(?P<seconds>[0-9]{9,10}(?:\.[0-9]+)?)|(?P<milliseconds>[0-9]{13})")


class ConversionRecord(Struct, omit_defaults=True):
    """The value of `extensions.okf-conversion`. Each string is a space-separated list."""

    version: int
    # `key:digest` for each key that the conversion produced.
    made: str = ""
    # `key:digest` for each of the `MAPPED_KEYS` that was taken from the source unchanged.
    kept: str = ""
    # The original keys that are not stored because they can be rebuilt. Version 1 stored them all.
    held: str = ""
    # `offset:length:following:digest` for each text that was inserted into the body.
    inserted: str = ""
    # `NO_FRONTMATTER_FLAG` and `BOM_FLAG`, if they apply to the source file.
    source: str = ""


def read_conversion_record(data: JsonObject) -> ConversionRecord | None:
    """Return the record in the frontmatter `data`, or None. Raise `EditError` if it is invalid or too new."""
    stored = get_nested(data, "extensions", RECORD_KEY)
    if stored is None:
        return None
    version = get_nested(stored, "version")
    if version not in (None, 1, RECORD_VERSION):
        raise EditError(f"`extensions.{RECORD_KEY}` has format version {version}; upgrade mif-toolkit")
    try:
        return msgspec.convert(stored, ConversionRecord)
    except msgspec.ValidationError as error:
        raise EditError(f"`extensions.{RECORD_KEY}` is invalid: {error}") from None


def compute_short_digest(value: Any) -> str:
    """Return the digest of `value` as a record stores it."""
    return compute_value_digest(value)[:_SHORT_DIGEST_LENGTH]


# Types, namespaces and timestamps repeat across files.
_compute_string_digest: Callable[[str], str] = lru_cache(maxsize=1024)(compute_short_digest)


def format_key_digests(data: JsonObject, keys: list[str]) -> str:
    """Return the space-separated `key:digest` entries for `keys`."""
    entries = []
    for key in keys:
        value = data[key]
        digest = _compute_string_digest(value) if type(value) is str else compute_short_digest(value)
        entries.append(f"{key}:{digest}")
    return " ".join(entries)


def parse_key_digests(text: str) -> dict[str, str]:
    """Parse the output of `format_key_digests` into digests by key."""
    entries = (entry.rpartition(":") for entry in text.split())
    return {key: digest for key, _, digest in entries}


def encode_insertion(body: str, insertion: ReplaceBodySpan) -> str:
    """Return the `inserted` entry for `insertion`. It counts CRLF as LF, because git may convert line endings."""
    before = body[: insertion.start].replace("\r\n", "\n")
    text = insertion.text.replace("\r\n", "\n")
    after = body[insertion.start :].replace("\r\n", "\n")
    return f"{len(before)}:{len(text)}:{len(after)}:{compute_short_digest(text)}"


def remove_insertions(body: str, encoded_insertions: str) -> tuple[str, bool]:
    """Return `body` without the text that the conversion inserted, and whether all of that text was found.

    The rest of the body may have been edited. Raise `EditError` if `encoded_insertions` is malformed.
    """
    removed_all = True
    for entry in reversed(encoded_insertions.split()):
        *numbers, digest = entry.split(":")
        if len(numbers) != 3 or not all(map(str.isdecimal, numbers)):
            raise EditError(f"`extensions.{RECORD_KEY}.inserted` is invalid")
        offset, length, following_length = map(int, numbers)
        lf_body = body.replace("\r\n", "\n")
        # Try the offset from the start, the offset from the end, and the heading with up to two preceding newlines.
        heading_offset = lf_body.rfind("## Relationships")
        candidate_starts = (
            offset,
            len(lf_body) - following_length - length,
            *range(max(heading_offset - 2, 0), heading_offset + 1),
        )
        for start in candidate_starts:
            if start >= 0 and compute_short_digest(lf_body[start : start + length]) == digest:
                body = body[: _convert_lf_offset(body, start)] + body[_convert_lf_offset(body, start + length) :]
                break
        else:
            removed_all = False
    return body, removed_all


def normalize_timestamp(value: Any) -> str | None:
    """Return a date, datetime or epoch number in RFC 3339 format, or None if `value` is none of these."""
    text = str(value) if type(value) in (int, float) else value
    if type(text) is str and "-" not in text and (match := _EPOCH_NUMBER.fullmatch(text)):
        return format_instant(float(match["seconds"]) if match["seconds"] else int(match["milliseconds"]) / 1000)
    return to_rfc3339(text)


def format_okf_actor(mif_data: JsonObject) -> str | None:
    """Return `provenance.agent` in OKF's actor format, or None if there is no agent."""
    agent = get_nested(mif_data, "provenance", "agent")
    if type(agent) is not str or not agent:
        return None
    if _OKF_ACTOR.search(agent):
        return agent
    version = get_nested(mif_data, "provenance", "agentVersion")
    return f"{agent}/{version}" if version else f"process:{agent}"


def get_citation_sources(mif_data: JsonObject) -> list[JsonObject]:
    """Return an OKF `sources` entry for each citation that has a URL."""
    sources = []
    for _, citation in enumerate_mappings(mif_data.get("citations")):
        url = citation.get("url")
        if type(url) is not str:
            continue
        source = {"resource": url}
        title = citation.get("title")
        if type(title) is str and title != url:
            source["title"] = title
        sources.append(source)
    return sources


def rebuild_okf_value(key: str, mif_data: JsonObject) -> Any:
    """Return the value of the OKF `key` as derived from MIF keys, or None.

    Stored records depend on the result, so it must not change between releases.
    """
    if key == "generated":
        return _rebuild_generated(mif_data)
    if key == "sources":
        return _rebuild_sources(mif_data) or None
    if key in _SCALAR_KEY_PATHS:
        return get_nested(mif_data, *_SCALAR_KEY_PATHS[key])
    return None


def can_rebuild_value(key: str, value: Any, mif_data: JsonObject) -> bool:
    """Return whether `rebuild_okf_value` reproduces `value` exactly."""
    if value is None:
        return False
    rebuilt = rebuild_okf_value(key, mif_data)
    return rebuilt == value and (type(value) is str or is_json_equal(rebuilt, value))


def is_redundant_value(key: str, value: Any, mif_data: JsonObject) -> bool:
    """Return whether `mif_data` has all the information in the OKF `value`, possibly in another format."""
    if key in _TIMESTAMP_KEY_PATHS:
        return _is_same_instant(value, get_nested(mif_data, *_TIMESTAMP_KEY_PATHS[key]))
    if key == "generated" and type(value) is dict and value.keys() <= {"by", "at"}:
        is_same_agent = "by" not in value or value["by"] == get_nested(mif_data, "provenance", "agent")
        return is_same_agent and ("at" not in value or _is_same_instant(value["at"], mif_data.get("modified")))
    if key == "sources" and type(value) is list:
        rebuilt_digests = {compute_value_digest(source) for source in _rebuild_sources(mif_data)}
        sources = (source if type(source) is dict else {"resource": source} for source in value)
        return all(compute_value_digest(source) in rebuilt_digests for source in sources)
    if key in ("tags", "title"):
        items = value if key == "tags" and type(value) is list else [value]
        return key in mif_data and all(type(item) in (str, int, float, bool) for item in items)
    if key == "id" and type(value) is str:
        return value.removeprefix(URN_PREFIX) == mif_data["id"] or value in mif_data.get("aliases", ())
    return can_rebuild_value(key, value, mif_data)


def _rebuild_generated(mif_data: JsonObject) -> JsonObject:
    generated = {"by": format_okf_actor(mif_data) or UNKNOWN_ACTOR}
    if "modified" in mif_data:
        generated["at"] = mif_data["modified"]
    return generated


def _rebuild_sources(mif_data: JsonObject) -> list[JsonObject]:
    concept_sources = [
        {"resource": target}
        for _, relationship_type, target in extract_relationships(mif_data)
        if relationship_type == "derived-from" and target.startswith("/")
    ]
    return get_citation_sources(mif_data) + concept_sources


def _is_same_instant(okf_value: Any, mif_value: Any) -> bool:
    return mif_value is not None and parse_instant(normalize_timestamp(okf_value)) == parse_instant(mif_value)


def _convert_lf_offset(body: str, lf_offset: int) -> int:
    """Return the offset in `body` that corresponds to `lf_offset`, which counts each CRLF as one character."""
    line_start = 0
    for line in body.split("\r\n")[:-1]:
        if lf_offset <= len(line):
            break
        lf_offset -= len(line) + len("\n")
        line_start += len(line) + len("\r\n")
    return line_start + lf_offset
