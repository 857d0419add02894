"""Convert one MIF concept to OKF.

A concept that was converted from OKF gets its original values back. Values that were edited since, and all values
of a native MIF concept, are mapped to their OKF counterparts.
"""

from typing import Any

from msgspec import Struct

from mif.convert import record
from mif.convert.context import find_concept_path, resolve_source_concept
from mif.convert.frontmatter import FrontmatterComment, emit_commented_document, extract_comments
from mif.convert.mapping import get_source_resource
from mif.convert.record import ConversionRecord
from mif.edit.operations import EditError
from mif.model.concept import Concept
from mif.model.datetimes import parse_instant, to_rfc3339
from mif.model.fingerprint import is_json_equal, omit_key_paths
from mif.model.okf import OKF_STATUSES, UNKNOWN_ACTOR, get_list_items, get_non_current_status, is_present
from mif.model.targets import extract_relationships, format_rooted_target, resolve_target
from mif.model.vocabulary import KNOWN_KEYS
from mif.spec.citations import normalize_url
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.source import BOM

_OKF_KEY_ORDER = (
    "type", "title", "description", "resource", "tags", "timestamp", "generated", "verified", "status",
    "superseded_by", "stale_after", "sources",
)  # fmt: skip
_OKF_KEY_BY_MIF_KEY: dict[str | int, str] = {"summary": "description", "modified": "generated"}
# An edited value of these keys replaces the original. For other MIF keys, the original has another shape.
_REPLACEABLE_KEYS = ("type", "tags", "title", "id", "created", "modified", "summary")
_ORIGINALS_KEY_PATH = ("extensions", record.ORIGINALS_KEY)
_RECORD_KEY_PATH = ("extensions", record.RECORD_KEY)


class RelationshipIndex(Struct):
    """The bundle-wide data needed to map one concept's relationships.

    `successors` maps a path to all concepts that supersede it. `new_successors` covers only the edges that did not
    come from an OKF source.
    """

    concept_paths: frozenset[str]
    path_by_urn: dict[str, str]
    successors: dict[str, list[str]]
    new_successors: dict[str, str]


def convert_concept_to_okf(concept: Concept, relationships: RelationshipIndex, now: float) -> tuple[bytes, list[str]]:
    """Return the content of the OKF file for `concept`, with its status at `now`, and the note kinds to report.

    Raise `EditError` if the conversion record is invalid or the output does not parse back to the same data.
    """
    conversion_record = record.read_conversion_record(concept.data)
    changed_keys = find_changed_keys(concept.data, conversion_record)
    mapper = _OkfMapper(concept, conversion_record, changed_keys, relationships)
    data = mapper.map_to_okf(now)
    body = concept.body
    comments = extract_comments(concept)
    note_kinds = []
    source_flags = []
    if conversion_record:
        # Edited relationships stay in the frontmatter, so their mirror lines stay in the body.
        keeps_insertions = "relationships" in changed_keys and "relationships" in concept.data
        body, removed_all = record.remove_insertions(body, "" if keeps_insertions else conversion_record.inserted)
        if changed_keys or mapper.supersession_changed:
            note_kinds.append("edit-mapped-back")
        if not removed_all:
            note_kinds.append("section-kept")
        source_flags = conversion_record.source.split()
        comments = [_restore_comment_key_path(comment) for comment in comments]

    bom = BOM if record.BOM_FLAG in source_flags else ""
    if record.NO_FRONTMATTER_FLAG in source_flags and not data and not comments:
        return (bom + body).encode(), note_kinds
    text = emit_commented_document(
        data, body, newline=concept.newline, comments=comments, get_destinations=_get_okf_key_paths
    )
    content = (bom + text).encode()
    output = Concept(concept.path, content)
    if output.fault or output.body != body or not is_json_equal(output.data, data):
        raise EditError(f"the OKF output would be unreadable ({output.fault or 'it parses to different data'})")
    return content, note_kinds


def find_changed_keys(data: JsonObject, conversion_record: ConversionRecord | None) -> set[str]:
    """Return the keys of `data` that were edited, added or removed since conversion; all keys if there is no record."""
    if conversion_record is None:
        return set(data)
    digests = record.parse_key_digests(f"{conversion_record.made} {conversion_record.kept}")
    edited_keys = {
        key for key, digest in digests.items() if key not in data or record.compute_short_digest(data[key]) != digest
    }
    return edited_keys | {key for key in record.MAPPED_KEYS if key in data and key not in digests}


def _restore_comment_key_path(comment: FrontmatterComment) -> FrontmatterComment:
    """Move a comment on a value under `extensions.okf` back to that value's original key path."""
    prefix_length = len(_ORIGINALS_KEY_PATH)
    if comment.key_path[:prefix_length] == _ORIGINALS_KEY_PATH:
        return comment._replace(key_path=comment.key_path[prefix_length:])
    return comment


def _get_okf_key_paths(key_path: KeyPath) -> list[KeyPath]:
    """Return the key paths that the MIF value at `key_path` may have in OKF, in order of preference."""
    if key_path and key_path[0] in _OKF_KEY_BY_MIF_KEY:
        return [key_path, (_OKF_KEY_BY_MIF_KEY[key_path[0]], *key_path[1:])]
    return [key_path]


def _restore_originals(mif_data: JsonObject, conversion_record: ConversionRecord, mapped_keys: set[str]) -> JsonObject:
    """Return the source values that the conversion stored, and those that it omitted as rebuildable."""
    stored = get_nested(mif_data, *_ORIGINALS_KEY_PATH)
    originals = dict(stored) if type(stored) is dict else {}
    for key in conversion_record.held.split():
        value = record.rebuild_okf_value(key, mif_data)
        if value is not None:
            originals.setdefault(key, value)
    if "summary" in mapped_keys and "summary" in mif_data:
        originals.setdefault("description", mif_data["summary"])
    return originals


def _build_initial_okf_data(
    mif_data: JsonObject, conversion_record: ConversionRecord | None, changed_keys: set[str]
) -> JsonObject:
    """Return the original OKF values, overlaid with the MIF keys that conversion did not produce or that changed."""
    if conversion_record is None:
        return dict(mif_data)
    mapped_keys = set(record.parse_key_digests(conversion_record.made))
    okf_data = _restore_originals(mif_data, conversion_record, mapped_keys)
    for key, value in omit_key_paths(mif_data, [_ORIGINALS_KEY_PATH, _RECORD_KEY_PATH]).items():
        if key in mapped_keys and key not in changed_keys:
            continue
        # OKF allows unknown keys, so MIF-only keys stay. One that collides with an original needs a prefix.
        collides = key in okf_data and key in KNOWN_KEYS and key not in _REPLACEABLE_KEYS
        okf_data[f"x-mif-{key}" if collides else key] = value
    for key in ("tags", "title"):
        if key in mapped_keys and key not in mif_data:
            okf_data.pop(key, None)
    return okf_data


def _is_withdrawn(mif_data: JsonObject, now: float) -> bool:
    """Return whether `mif_data` has a `provenance.invalidatedAtTime` that is not after `now`, or is not a time."""
    value = get_nested(mif_data, "provenance", "invalidatedAtTime")
    invalidated_at = parse_instant(value)
    return bool(value) if invalidated_at is None else invalidated_at <= now


class _OkfMapper:
    """Maps the changed keys of one concept's frontmatter to OKF keys."""

    def __init__(
        self,
        concept: Concept,
        conversion_record: ConversionRecord | None,
        changed_keys: set[str],
        relationships: RelationshipIndex,
    ) -> None:
        self.path = concept.path
        self.mif_data = concept.data
        self.changed_keys = changed_keys
        self.relationships = relationships
        self.okf_data = _build_initial_okf_data(concept.data, conversion_record, changed_keys)
        self.supersession_changed = False

    def map_to_okf(self, now: float) -> JsonObject:
        """Return the OKF frontmatter as of `now`, with OKF's own keys first."""
        if "summary" in self.changed_keys:
            self._map_description()
        if self.changed_keys & {"modified", "created", "provenance"}:
            self._map_generated()
        if "temporal" in self.changed_keys:
            self._map_stale_after()
        if "properties" in self.changed_keys:
            self._map_status()
        if self.changed_keys & {"citations", "relationships"}:
            self._map_sources()
        if "provenance" in self.changed_keys and _is_withdrawn(self.mif_data, now):
            self._mark_deprecated()
        self._map_supersession()
        return {key: self.okf_data[key] for key in _OKF_KEY_ORDER if key in self.okf_data} | self.okf_data

    def _map_description(self) -> None:
        # A native concept may have its own `description`; then both keys stay.
        if "description" not in self.mif_data or get_nested(self.mif_data, *_RECORD_KEY_PATH):
            summary = self.okf_data.pop("summary", None) if "summary" in self.mif_data else None
            self._set_or_remove("description", summary)

    def _map_generated(self) -> None:
        """Map `provenance.agent` to `generated.by`, and the modification time to `generated.at` or `timestamp`."""
        original = self.okf_data.get("generated", {})
        if type(original) is not dict:
            return
        generated = dict(original)
        agent = get_nested(self.mif_data, "provenance", "agent")
        if "provenance" in self.changed_keys and type(agent) is str and agent and agent != generated.get("by"):
            generated["by"] = record.format_okf_actor(self.mif_data)
        time_key = "modified" if "modified" in self.mif_data else "created"
        if "modified" in self.changed_keys or time_key in self.changed_keys:
            timestamp = to_rfc3339(self.mif_data.get(time_key))
            if timestamp:
                self.okf_data.pop("modified", None)
                if "timestamp" in self.okf_data and "at" not in generated:
                    self.okf_data["timestamp"] = timestamp
                else:
                    generated["at"] = timestamp
        if generated != original:
            self.okf_data["generated"] = {"by": UNKNOWN_ACTOR} | generated

    def _map_stale_after(self) -> None:
        """Map `temporal.validUntil` to `stale_after`, unless the original value denotes the same instant."""
        valid_until = get_nested(self.mif_data, "temporal", "validUntil")
        original = self.okf_data.get("stale_after")
        if to_rfc3339(original) or not is_present(original):
            original_expiry = parse_instant(original)
        else:
            # An unparsable `stale_after` was converted to an expiry at `created`.
            original_expiry = parse_instant(self.mif_data.get("created"))
        has_changed = parse_instant(valid_until) != original_expiry
        if has_changed and (valid_until is not None or "stale_after" not in self.mif_data):
            self._set_or_remove("stale_after", to_rfc3339(valid_until))
        if self.okf_data.get("stale_after") is not None:
            self._remove_mapped_value("temporal", "validUntil")

    def _map_status(self) -> None:
        status = get_nested(self.mif_data, "properties", "status")
        is_custom = status not in (None, *OKF_STATUSES) and not get_non_current_status(self.mif_data)
        if is_custom and "status" not in self.okf_data:
            return  # As a top-level `status`, a value such as `accepted` would make the concept non-current in OKF.
        if status is not None or (self.okf_data.get("status") != "stable" and "status" not in self.mif_data):
            self._set_or_remove("status", status)
        self._remove_mapped_value("properties", "status")

    def _map_sources(self) -> None:
        """Update `sources` from the citations and `derived-from` edges. Original entries keep their form and order."""
        current_sources = {source["resource"]: source for source in record.get_citation_sources(self.mif_data)}
        for _, relationship_type, target in extract_relationships(self.mif_data):
            path = self._resolve_target_path(target) if relationship_type == "derived-from" else None
            if path:
                current_sources[path] = {"resource": format_rooted_target(path)}

        original_sources = [source for _, source in get_list_items(self.okf_data, "sources")]
        sources = []
        matched_keys = set()
        for source in original_sources:
            key = self._get_source_key(source)
            if key is None:
                sources.append(source)  # It has no MIF counterpart that could have been removed.
            elif key in current_sources:
                if type(source) is dict and "title" in current_sources[key] and key not in matched_keys:
                    sources.append(source | {"title": current_sources[key]["title"]})
                else:
                    sources.append(source)
                matched_keys.add(key)
        sources += [source for key, source in current_sources.items() if key not in matched_keys]
        if sources != original_sources:
            self._set_or_remove("sources", sources or None)

    def _map_supersession(self) -> None:
        """Make `status` and `superseded_by` agree with the bundle's supersession edges."""
        superseded_by = self.okf_data.get("superseded_by")
        declared_successor = None
        if self.okf_data.get("status") == "deprecated" and type(superseded_by) is str:
            declared_successor = resolve_source_concept(superseded_by, self.path, self.relationships.concept_paths)
        successor_paths = self.relationships.successors.get(self.path, ())
        if declared_successor and declared_successor.path in (self.path, *successor_paths):
            return
        new_successor = self.relationships.new_successors.get(self.path)
        if new_successor:
            self._mark_deprecated()
            self.okf_data["superseded_by"] = format_rooted_target(new_successor)
            self.supersession_changed = True
        elif declared_successor and "superseded_by" not in self.mif_data:
            del self.okf_data["superseded_by"]
            self.supersession_changed = True

    def _mark_deprecated(self) -> None:
        """Set `status` to `deprecated`, and keep a value other than `stable` as `x-mif-status`."""
        status = self.okf_data.get("status")
        if is_present(status) and status not in ("stable", "deprecated"):
            self.okf_data["x-mif-status"] = status
        self.okf_data["status"] = "deprecated"

    def _set_or_remove(self, key: str, value: Any) -> None:
        """Set the OKF `key` to `value`, or remove it if `value` is None."""
        if value is None:
            self.okf_data.pop(key, None)
        else:
            self.okf_data[key] = value

    def _remove_mapped_value(self, key: str, nested_key: str) -> None:
        """Remove a MIF value that an OKF key now holds, unless the mapping at `key` is a restored original."""
        if self.okf_data.get(key) is self.mif_data.get(key):
            self.okf_data = omit_key_paths(self.okf_data, [(key, nested_key)])

    def _resolve_target_path(self, target: str) -> str | None:
        """Return the path of the concept that a relationship's path or URN `target` refers to, or None."""
        resolved = resolve_target(target, self.path) or ""
        path = find_concept_path(resolved, self.relationships.concept_paths)
        return path or self.relationships.path_by_urn.get(resolved)

    def _get_source_key(self, source: Any) -> str | None:
        """Return the normalized URL or the other concept's path that an entry of `sources` refers to, or None."""
        resource = get_source_resource(source)
        if not resource:
            return None
        resolved = resolve_source_concept(resource, self.path, self.relationships.concept_paths)
        url = normalize_url(resource)
        if url:
            return url
        return resolved.path if resolved and resolved.path != self.path else None
