"""Reads when a concept is valid, even if an invalid value prevents `parse_timeline` from returning its timeline."""

from collections.abc import Callable

from mif.model.concept import Concept
from mif.model.datetimes import parse_instant
from mif.model.metadata import FileMetadata, is_mif_concept
from mif.model.temporal import (
    ARCHIVE_REASON_KEY_PATH,
    Timeline,
    TimelineError,
    find_temporal_key_paths,
    read_duration,
    read_instant,
)
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.syntax.data import JsonObject, get_nested, get_string

type _ValueReader = Callable[[JsonObject, str, JsonObject], float | None]


def has_temporal_error(metadata: FileMetadata) -> bool:
    """Return whether a temporal value is invalid or missing. A page that is no MIF concept needs no `created`."""
    if metadata.has_invalid_expiry:
        return True
    return bool(metadata.error_key_path) and (metadata.error_key_path != ("created",) or is_mif_concept(metadata))


def resolve_validity(concept: Concept, metadata: FileMetadata) -> tuple[Timeline | None, list[str]]:
    """Return the timeline in `metadata` or else that of `parse_validity`, and a message for each invalid value.

    The timeline is None for a file that declares no validity, such as a plain page.
    """
    if not has_temporal_error(metadata):
        return metadata.timeline, []
    partial_timeline, errors = parse_validity(concept, metadata)
    return metadata.timeline or partial_timeline, errors


def parse_validity(concept: Concept, metadata: FileMetadata) -> tuple[Timeline, list[str]]:
    """Return a timeline with the readable values that validity depends on, and a message for each invalid value.

    The timeline may have no `created`, so it is suitable for `get_validity_state` but not for a decay policy.
    """
    data = concept.data
    values = {name: get_nested(data, *key_path) for name, key_path in find_temporal_key_paths(data).items()}
    values["created"] = data.get("created")
    values["stale_after"] = data.get("stale_after")
    values["provenance.invalidatedAtTime"] = get_nested(data, "provenance", "invalidatedAtTime")
    # A missing `created` is normal outside of MIF, and an invalid one is reported below.
    errors = [metadata.error_message] if metadata.error_key_path not in ((), ("created",)) else []

    def read_value(reader: _ValueReader, name: str) -> float | None:
        try:
            return reader(values, name, data)
        except TimelineError as error:
            errors.append(str(error))
            return None

    timeline = Timeline(
        namespace=get_string(data, "namespace"),
        created=read_value(read_instant, "created"),
        recorded_at=read_value(read_instant, "recordedAt"),
        valid_from=read_value(read_instant, "validFrom"),
        valid_until=read_value(read_instant, "validUntil"),
        invalidated_at=read_value(read_instant, "provenance.invalidatedAtTime"),
        ttl=read_value(read_duration, "ttl"),
        modified=parse_instant(data.get("modified")),
        archived_at=parse_instant(get_nested(data, *RETENTION_KEY_PATH, "archivedAt")),
        archive_reason=get_string(data, *ARCHIVE_REASON_KEY_PATH) or None,
    )
    read_value(read_instant, "stale_after")
    if timeline.ttl is not None and timeline.created is None and timeline.recorded_at is None:
        errors.append("`ttl` has no start, because neither `created` nor `recordedAt` is a time")
    return timeline, list(dict.fromkeys(errors))
