"""Rules for timestamps, durations, the `decay` block and retention settings."""

import re
from collections.abc import Iterator
from typing import Any

from mif.lint.context import ClockContext, FileContext, is_timestamp_key
from mif.lint.registry import (
    TEMPORAL_KEY_MARKER,
    TRIGGER_ARCHIVE_NOTICE,
    TRIGGER_INVALID_TIMELINE,
    TRIGGER_SCHEMA_FAILURE,
    Problem,
    build_set_fix,
    register_rule,
)
from mif.lint.samples import build_relationship_sample
from mif.messages import describe_type, format_code, quote_key_path
from mif.model.datetimes import (
    SECONDS_PER_DAY,
    format_instant,
    has_utc_offset,
    is_date_only,
    normalize_duration,
    parse_duration,
    parse_instant,
    to_rfc3339,
)
from mif.model.references import get_validity_window
from mif.model.temporal import Timeline, find_temporal_key_paths, is_tombstone, validate_retention
from mif.model.tombstones import match_archive_notice
from mif.model.vocabulary import RETENTION_KEY_PATH, is_reserved_file
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings, get_nested, is_number

# The tolerated difference between the clocks of the machine that wrote a file and the machine that checks it.
_MAX_CLOCK_SKEW_SECONDS = 300
_DATE_PREFIX_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(?:$|T)")

_SAMPLE_WINDOW = "\n    metadata: {validFrom: 2026-03-01T00:00:00Z, validUntil: %sT00:00:00Z}"


@register_rule(
    "timestamp-invalid",
    "error",
    okf_severity="warning",
    spec="4.1",
    triggers=(TRIGGER_SCHEMA_FAILURE, TRIGGER_INVALID_TIMELINE),
    profile="mif",
    bad="created: 2026-01-01",
    good="created: 2026-01-01T00:00:00Z",
    fixes=(
        "safe: converts a date to midnight UTC, and reformats a time that has an offset. unsafe: interprets a "
        "time without an offset as UTC"
    ),
)
def check_timestamp_invalid(file: FileContext) -> Iterator[Problem]:
    """A timestamp is not an RFC 3339 date and time with an offset.

    A date alone or a local time is a different instant in each time zone. `mif decay` still reads both, as UTC.
    """
    key_paths = [failure.key_path for failure in file.get_schema_failures("timestamp-invalid")]
    # The schema accepts the year 0, from which no age can be computed. The timeline parser reports that key.
    error_key_path = file.metadata.error_key_path
    if (
        error_key_path
        and error_key_path not in key_paths
        and is_timestamp_key(error_key_path)
        and get_nested(file.data, *error_key_path) is not None
    ):
        key_paths.append(error_key_path)
    for key_path in key_paths:
        data = file.data if key_path[0] in file.data else file.projection
        yield _build_timestamp_problem(key_path, get_nested(data, *key_path))


@register_rule(
    "duration-invalid",
    "error",
    spec="9.1",
    triggers=(TRIGGER_SCHEMA_FAILURE, TRIGGER_INVALID_TIMELINE),
    bad="temporal:\n  ttl: 14 days",
    good="temporal:\n  ttl: P14D",
    fixes="safe: converts values such as `14 days` or `2w` to ISO 8601",
)
def check_duration_invalid(file: FileContext) -> Iterator[Problem]:
    """`ttl` or `halfLife` is not a valid, positive ISO 8601 duration.

    The schema requires only a leading `P`, but no strength can be computed from `Pbanana` or `P0D`. A year counts as
    365 days and a month as 30.
    """
    schema_failures = {failure.key_path: failure for failure in file.get_schema_failures("duration-invalid")}
    for name, key_path in find_temporal_key_paths(file.data).items():
        if name not in ("ttl", "halfLife"):
            continue
        value = get_nested(file.data, *key_path)
        if parse_duration(value) is None:
            message = f"{format_code(key_path[-1])} must be a positive ISO 8601 duration, not {_describe_value(value)}"
            normalized = normalize_duration(value)
            if normalized:
                fix = build_set_fix(key_path, normalized, safe=True)
                yield Problem(key_path, f"{message}; write {format_code(normalized)}", fix)
            else:
                yield Problem(key_path, f"{message}; write one such as `P14D` (14 days) or `PT12H` (12 hours)")
        elif key_path in schema_failures:
            yield Problem(key_path, schema_failures[key_path].format_message())


@register_rule(
    "strength-conflict",
    "error",
    spec="9.2",
    triggers="temporal",
    bad="temporal:\n  decay: {model: none, strength: 0.2, currentStrength: 0.9}",
    good="temporal:\n  decay: {model: none, currentStrength: 0.9}",
)
def check_strength_conflict(file: FileContext) -> Iterator[Problem]:
    """`strength` and `currentStrength` are both set, and differ.

    They are two names for the same value, so tools disagree on which one applies.
    """
    decay = get_nested(file.data, "temporal", "decay")
    if type(decay) is dict and "strength" in decay:
        strength = decay["strength"]
        current_strength = decay.get("currentStrength")
        if is_number(strength) and is_number(current_strength) and strength != current_strength:
            message = (
                f"`strength` is {strength} but `currentStrength` is {current_strength}; keep only `currentStrength`"
            )
            yield Problem(("temporal", "decay", "strength"), message)


@register_rule(
    "validity-reversed",
    "error",
    spec="9.1",
    triggers="temporal",
    bad="temporal:\n  validFrom: 2026-03-01T00:00:00Z\n  validUntil: 2026-02-01T00:00:00Z",
    good="temporal:\n  validFrom: 2026-02-01T00:00:00Z\n  validUntil: 2026-03-01T00:00:00Z",
)
def check_validity_reversed(file: FileContext) -> Iterator[Problem]:
    """The validity window ends before it starts, so the concept is never valid."""
    if file.timeline and file.timeline.valid_until is None:
        return
    key_paths = find_temporal_key_paths(file.data)
    if "validFrom" in key_paths and "validUntil" in key_paths:
        valid_from = parse_instant(get_nested(file.data, *key_paths["validFrom"]))
        valid_until = parse_instant(get_nested(file.data, *key_paths["validUntil"]))
        if valid_from is not None and valid_until is not None and valid_until < valid_from:
            message = f"`validUntil` is earlier than `validFrom`, {format_instant(valid_from)}; swap or correct them"
            yield Problem(key_paths["validUntil"], message)


@register_rule(
    "relationship-window-empty",
    "warning",
    spec="8.5",
    triggers="relationships",
    bad={"a.md": build_relationship_sample("uses", "/b.md", _SAMPLE_WINDOW % "2026-02-01"), "b.md": ""},
    good={"a.md": build_relationship_sample("uses", "/b.md", _SAMPLE_WINDOW % "2026-04-01"), "b.md": ""},
)
def check_relationship_window_empty(file: FileContext) -> Iterator[Problem]:
    """A relationship's `validUntil` is not later than its `validFrom`, so it holds at no time.

    Both keys are in its `metadata`. The relationship holds from `validFrom` until just before `validUntil`.
    """
    if "validUntil" not in file.concept.yaml and file.concept.text:  # A JSON-LD payload has no text to search.
        return
    for index, _, _ in file.concept.relationships:
        window = get_validity_window(file.data["relationships"][index])
        if window and window.start is not None and window.end is not None and window.end <= window.start:
            message = f"`validUntil` is not later than `validFrom`, {format_instant(window.start)}; correct one of them"
            yield Problem(("relationships", index, "metadata", "validUntil"), message)


@register_rule(
    "modified-before-created",
    "warning",
    spec="4.1",
    triggers="modified",
    bad="created: 2026-03-01T00:00:00Z\nmodified: 2026-02-01T00:00:00Z",
    good="created: 2026-02-01T00:00:00Z\nmodified: 2026-03-01T00:00:00Z",
)
def check_modified_before_created(file: FileContext) -> Iterator[Problem]:
    """`modified` is earlier than `created`.

    One of them is wrong, and ages are computed from both. Midnight on the day of creation is accepted, because it
    usually represents a date without a time.
    """
    if file.timeline:
        created = file.timeline.created
        modified = file.timeline.modified
    else:
        created = parse_instant(file.data.get("created"))
        modified = parse_instant(file.data["modified"])
    if created is None or modified is None or modified >= created:
        return
    creation_midnight = created - created % SECONDS_PER_DAY
    if modified != creation_midnight:
        yield Problem(("modified",), f"`modified` is earlier than `created`, {format_instant(created)}")


@register_rule(
    "timestamp-future",
    "warning",
    spec="9.1",
    scope="clock",
    bad="created: 2099-01-01T00:00:00Z",
    good="created: 2026-01-01T00:00:00Z",
)
def check_timestamp_future(context: ClockContext) -> Iterator[Problem]:
    """A timestamp that records a past event is more than five minutes in the future.

    The concept does not age until that time. `validFrom` and `validUntil` may be in the future.
    """
    timeline = context.metadata.timeline
    latest_allowed = context.clock.wall_time + _MAX_CLOCK_SKEW_SECONDS
    # Avoid parsing the file if the timeline rules out a finding. It does not store the time of `compressedAt`.
    if timeline and not timeline.is_compressed:
        timestamps = (
            timeline.created,
            timeline.modified,
            timeline.recorded_at,
            timeline.last_accessed,
            timeline.last_reinforced,
            timeline.last_event,
        )
        if max(filter(None, timestamps), default=0) <= latest_allowed:
            return
    if context.metadata.read_status == "read" and not is_reserved_file(context.metadata.path):
        data = context.scanned.concept.data
        for key_path in _iter_past_event_key_paths(data):
            if (parse_instant(get_nested(data, *key_path)) or 0) > latest_allowed:
                yield Problem(key_path, f"{format_code(key_path[-1])} is in the future")


@register_rule(
    "decay-incomplete",
    "info",
    spec="9.2",
    triggers="temporal",
    bad="temporal:\n  decay: {model: linear}",
    good="temporal:\n  ttl: P10Y\n  decay: {model: linear}",
    fixes="unsafe: writes the assumed duration. A `ttl` also makes the concept expire",
)
def check_decay_incomplete(file: FileContext) -> Iterator[Problem]:
    """A `decay` block lacks a parameter that its model needs.

    `exponential` needs `halfLife`, and `linear` and `step` need `ttl`. Without it, MIF computes no decay. This tool
    assumes the concept's half-life, or else the default that ADR-008 gives for its type. A block with neither `model`
    nor `halfLife` does not decay.
    """
    timeline = file.timeline
    if not timeline:
        return
    if timeline.model in ("linear", "step") and timeline.ttl is None:
        yield _build_missing_duration_problem(file, timeline, ("temporal", "ttl"))
    elif timeline.model == "exponential" and timeline.half_life is None:
        yield _build_missing_duration_problem(file, timeline, ("temporal", "decay", "halfLife"))
    elif timeline.model is None and timeline.stored_strength is not None:
        message = "`decay` has neither `model` nor `halfLife`, so the stored strength never changes"
        yield Problem((TEMPORAL_KEY_MARKER, "decay"), message)


@register_rule(
    "retention-invalid",
    "error",
    spec="",
    triggers=TRIGGER_INVALID_TIMELINE,
    bad="extensions:\n  retention: {pinned: yes}",
    good="extensions:\n  retention: {pinned: true}",
)
def check_retention_invalid(file: FileContext) -> Iterator[Problem]:
    """A setting under `extensions.retention` has the wrong type.

    `pinned` must be `true` or `false`, and `salience` must be a number. `mif decay` and `mif gc` skip such a concept,
    because they cannot determine whether it is protected.
    """
    for key_path, message in validate_retention(get_nested(file.data, *RETENTION_KEY_PATH)):
        yield Problem((*RETENTION_KEY_PATH, *key_path), message)


@register_rule(
    "tombstone-keys-missing",
    "warning",
    spec="",
    triggers=TRIGGER_ARCHIVE_NOTICE,
    bad="---\nArchived on 2026-03-01; `mif restore` brings it back.",
    good="---\nThe text of the concept.",
)
def check_tombstone_keys_missing(file: FileContext) -> Iterator[Problem]:
    """The body is that of a tombstone, but the frontmatter does not say that the concept is archived.

    A merge with `-X ours` or `-X theirs` can combine the frontmatter of one side with the body of the other. The
    concept's text is then only in the archive, where search does not find it. `mif restore` puts it back, and
    `mif merge-driver` prevents such merges.
    """
    notice = match_archive_notice(file.body)
    if notice and not is_tombstone(file.concept):
        body_start = file.concept.body_start
        yield Problem(
            range(body_start + notice.start(1), body_start + notice.end(1)),
            "the body is a tombstone's, but `extensions.retention.archivedAt` is missing; run `mif restore`",
        )


def _build_missing_duration_problem(file: FileContext, timeline: Timeline, key_path: KeyPath) -> Problem:
    """Return the problem for the missing duration at `key_path`, with a fix that writes the assumed one."""
    location = (TEMPORAL_KEY_MARKER, "model")
    message = f"{format_code(timeline.model)} decay needs {quote_key_path(key_path)}, which is not set"
    key_paths = find_temporal_key_paths(file.data)
    if timeline.half_life:
        duration = get_nested(file.data, *key_paths["halfLife"])
    elif timeline.type:
        duration = getattr(file.lint_settings.config.decay.half_lives, timeline.type)
    else:
        return Problem(location, message)
    is_canonical = key_paths.get("model") == ("temporal", "decay", "model")
    fix = build_set_fix(key_path, duration, safe=False) if is_canonical else None
    return Problem(location, f"{message}; this tool assumes {format_code(duration)}, and others compute no decay", fix)


def _build_timestamp_problem(key_path: KeyPath, value: Any) -> Problem:
    """Return the problem for the invalid timestamp `value`, with a fix if it can be parsed leniently."""
    key = format_code(key_path[-1])
    if parse_instant(value) is None:
        error = "is not a real date" if _DATE_PREFIX_PATTERN.match(str(value)) else "is not a timestamp"
        message = f"{key} {error}: {_describe_value(value)}; write a time such as `2026-01-31T12:00:00Z`"
        return Problem(key_path, message)
    is_safe = True
    if is_date_only(value):
        error = "has no time of day"
    elif has_utc_offset(value):
        error = "is not in RFC 3339 form"
    else:
        error = "has no offset"
        is_safe = False  # The fix has to assume UTC.
    normalized = to_rfc3339(value)
    fix = build_set_fix(key_path, normalized, safe=is_safe)
    return Problem(key_path, f"{key} {error}; write {format_code(normalized)}", fix)


def _describe_value(value: object) -> str:
    """Format a scalar as code. For null, a mapping or a list, describe the type."""
    return describe_type(value) if value is None or type(value) in (dict, list) else format_code(value)


def _iter_past_event_key_paths(data: JsonObject) -> Iterator[KeyPath]:
    """Yield the key paths of the timestamps that record past events."""
    yield from (("created",), ("modified",), ("compressedAt",))
    key_paths = find_temporal_key_paths(data)
    yield from (key_paths[name] for name in ("recordedAt", "lastAccessed", "lastReinforced") if name in key_paths)
    history_path = key_paths.get("reinforcementHistory")
    if history_path:
        for index, _ in enumerate_mappings(get_nested(data, *history_path)):
            yield (*history_path, index, "timestamp")
