"""Reads the temporal and retention keys of a concept.

A `Timeline` contains everything that decay depends on. Parsing accepts every unambiguous variant, such as
`temporal.half_life` for `temporal.decay.halfLife`, and raises `TimelineError` instead of guessing.

The module also separates what usage and archiving record in a concept from what its author wrote.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Literal, get_args

from msgspec import Struct

from mif.messages import (
    ELLIPSIS,
    find_closest_match,
    format_choices,
    format_code,
    normalize_key,
    quote_key_path,
)
from mif.model.concept import Concept
from mif.model.datetimes import parse_duration, parse_instant
from mif.model.fingerprint import compute_fingerprint, omit_key_paths
from mif.model.vocabulary import (
    CANONICAL_TEMPORAL_KEY_PATHS,
    CONCEPT_TYPES,
    DECAY_KEYS,
    DECAY_MODELS,
    RETENTION_KEY_PATH,
    TEMPORAL_KEYS,
)
from mif.syntax.data import JsonObject, KeyPath, get_nested, is_number
from mif.syntax.markdown_parser import strip_blank_lines

# `mif decay --write` may update these in a compressed concept without that counting as an edit.
COMPUTED_KEY_PATHS = (("temporal", "decay", "currentStrength"), ("temporal", "decay", "strength"))
# The keys under `temporal` that `reinforce` writes. It writes `recordedAt` only when it renews a concept.
ACCESS_KEYS = ("lastAccessed", "accessCount", "reinforcementHistory")
USAGE_KEYS = (*ACCESS_KEYS, "recordedAt")
_REINFORCEMENT_KEYS = (*USAGE_KEYS, "lastReinforced")
RATING_KEY_PATH = (*RETENTION_KEY_PATH, "rating")
ARCHIVE_REASON_KEY_PATH = (*RETENTION_KEY_PATH, "archiveReason")
# The keys that `pin` and `feedback` write.
_FEEDBACK_KEY_PATHS = ((*RETENTION_KEY_PATH, "pinned"), (*RETENTION_KEY_PATH, "salience"), RATING_KEY_PATH)

# The kinds of feedback that dispute the content of a concept.
Rating = Literal["stale", "wrong"]
RATINGS = get_args(Rating)
# `weak` and `ttl` are the reasons of `gc --apply`, and `manual` is that of `archive`.
ArchiveReason = Literal["weak", "ttl", "manual"]

_CANONICAL_NAME_BY_MNEMONIC_KEY = {
    "decay_model": "model",
    "half_life": "halfLife",
    "strength": "strength",
    "ttl": "ttl",
    "last_accessed": "lastAccessed",
    "access_count": "accessCount",
}
_LEGACY_TYPE_KEYS = ("conceptType", "memoryType")
_MAX_ACCESS_COUNT = 2**63 - 1
_EMPTY_MAPPING: JsonObject = {}  # Shared between calls; never modify it.


class TimelineError(Exception):
    """The strength of a concept cannot be computed, because of the value at `key_path`."""

    def __init__(self, message: str, key_path: KeyPath = ()) -> None:
        super().__init__(message)
        self.key_path = key_path


class Timeline(Struct, gc=False, array_like=True, omit_defaults=True):
    """The inputs of the decay policies, with times and durations in seconds. `created` or `recorded_at` is set."""

    type: str | None = None
    namespace: str = ""
    line_count: int = 0  # Exact above the `line_limit` of `parse_timeline`, and otherwise an upper bound.
    created: float | None = None
    modified: float | None = None
    recorded_at: float | None = None
    valid_from: float | None = None
    valid_until: float | None = None
    last_accessed: float | None = None
    last_reinforced: float | None = None
    last_event: float | None = None  # The latest timestamp in `reinforcementHistory`.
    ttl: float | None = None
    half_life: float | None = None
    model: str | None = None  # None if the concept declares no decay.
    stored_strength: float | None = None
    access_count: int = 0
    salience: float = 1.0
    is_pinned: bool = False
    archived_at: float | None = None
    is_compressed: bool = False
    ttl_inherited: bool = False  # Whether `ttl` is the default of the namespace.
    invalidated_at: float | None = None  # From `provenance.invalidatedAtTime`.
    archive_reason: str | None = None  # An `ArchiveReason`, unless the file was edited. A tombstone need not have one.


def parse_timeline(concept: Concept, line_limit: int) -> Timeline:
    """Return the timeline of `concept`. Raise `TimelineError` if a value that decay depends on is invalid.

    The body's lines are counted exactly only if there can be more than `line_limit`.
    """
    data = concept.data
    values = _collect_nested_values(data)
    if "decay_model" in data:
        values = {name: get_nested(data, *path) for name, path in find_mnemonic_key_paths(data).items()} | values
    concept_type = data.get("type")
    namespace = data.get("namespace")
    timeline = Timeline(
        type=concept_type if concept_type in CONCEPT_TYPES else _get_legacy_type(data),
        namespace=namespace if type(namespace) is str else "",
        line_count=_count_body_lines(concept, line_limit),
        created=read_instant(data, "created", data),
        modified=read_instant(data, "modified", data),
        is_compressed=data.get("compressedAt") is not None,
    )
    if values:
        _set_temporal_fields(timeline, values, data)
    if timeline.created is None and timeline.recorded_at is None:
        raise TimelineError("`created` is missing, so the age of the concept is unknown", ("created",))
    provenance = data.get("provenance")
    if type(provenance) is dict and "invalidatedAtTime" in provenance:
        timeline.invalidated_at = parse_instant(provenance["invalidatedAtTime"])
    extensions = data.get("extensions")
    if type(extensions) is dict and "retention" in extensions:
        _set_retention_fields(timeline, extensions["retention"])
    return timeline


def find_temporal_key_paths(data: JsonObject) -> Mapping[str, KeyPath]:
    """Map the canonical name of each temporal key to its path in `data`, such as `halfLife` to `temporal.half_life`."""
    nested_paths = _find_nested_key_paths(data)
    return find_mnemonic_key_paths(data) | nested_paths if "decay_model" in data else nested_paths


def find_mnemonic_key_paths(data: JsonObject) -> dict[str, KeyPath]:
    """Map canonical names to the top-level decay keys that mnemonic writes.

    Return {} if there is no `decay_model`, because keys such as `strength` may then describe the concept's subject.
    """
    if "decay_model" not in data:
        return {}
    return {name: (key,) for key, name in _CANONICAL_NAME_BY_MNEMONIC_KEY.items() if key in data}


def validate_retention(retention: Any) -> list[tuple[KeyPath, str]]:
    """Return the relative key path and the message of each error in the value of `extensions.retention`."""
    if retention is None:
        return []
    if type(retention) is not dict:
        return [((), "`extensions.retention` must be a mapping")]
    errors: list[tuple[KeyPath, str]] = []
    salience = retention.get("salience", 1)
    if not is_number(salience) or salience < 0:
        errors.append((("salience",), f"`salience` must be a number, 0 or more, not {format_code(salience)}"))
    pinned = retention.get("pinned", False)
    if type(pinned) is not bool:
        errors.append((("pinned",), f"`pinned` must be `true` or `false`, not {format_code(pinned)}"))
    if "archivedAt" in retention and parse_instant(retention["archivedAt"]) is None:
        errors.append((("archivedAt",), "`archivedAt` must be a time such as 2026-01-31T12:00:00Z"))
    return errors


def is_tombstone(concept: Concept) -> bool:
    """Return whether `concept` is the placeholder of an archived concept."""
    return get_nested(concept.data, *RETENTION_KEY_PATH, "archivedAt") is not None


def is_pinned(concept: Concept) -> bool:
    """Return whether `concept` is pinned. An invalid `pinned` value counts as pinned, to protect the concept."""
    return get_nested(concept.data, *RETENTION_KEY_PATH, "pinned") not in (None, False)


def get_rating(concept: Concept) -> Rating | None:
    """Return `wrong` or `stale` if feedback disputes the content of `concept`, else None."""
    rating: Rating = get_nested(concept.data, *RATING_KEY_PATH)
    return rating if rating in RATINGS else None


def get_original_name(concept: Concept) -> str | None:
    """Return the name of the concept's previous version in the archive, or None if it has none."""
    name = get_nested(concept.data, *RETENTION_KEY_PATH, "original")
    return name if type(name) is str else None


def get_usage_values(data: JsonObject) -> dict[KeyPath, Any]:
    """Return the values that `reinforce`, `feedback` and `pin` write, by their key paths in `data`."""
    paths_by_name = find_temporal_key_paths(data)
    key_paths = [paths_by_name[name] for name in _REINFORCEMENT_KEYS if name in paths_by_name]
    values = {key_path: get_nested(data, *key_path) for key_path in (*key_paths, *_FEEDBACK_KEY_PATHS)}
    return {key_path: value for key_path, value in values.items() if value is not None}


def is_replacement_edited(replacement: Concept, original: Concept, expected_fingerprint: str) -> bool:
    """Return whether `replacement` has changed since it had `expected_fingerprint`, other than by recorded usage."""
    if compute_fingerprint(replacement, COMPUTED_KEY_PATHS) == expected_fingerprint:
        return False
    if _get_authored_temporal_values(replacement.data) != _get_authored_temporal_values(original.data):
        return True
    return compute_fingerprint_before_usage(replacement, original) != expected_fingerprint


def compute_fingerprint_before_usage(replacement: Concept, original: Concept) -> str:
    """Return the fingerprint that `replacement` had before any further usage was recorded in it.

    A replacement starts with a copy of the metadata of `original`, so the usage values are restored from there.
    """
    temporal_keys = {"temporal", *(str(path[0]) for path in find_mnemonic_key_paths(replacement.data).values())}
    data = omit_key_paths(replacement.data, [*((key,) for key in temporal_keys), *_FEEDBACK_KEY_PATHS])
    data = data | {key: original.data[key] for key in original.data.keys() & temporal_keys}
    retention = get_nested(data, *RETENTION_KEY_PATH)
    if type(retention) is dict:
        usage_values = get_usage_values(original.data)
        feedback = {path[-1]: value for path, value in usage_values.items() if path in _FEEDBACK_KEY_PATHS}
        data["extensions"] = data["extensions"] | {"retention": retention | feedback}
    return compute_fingerprint(replacement, COMPUTED_KEY_PATHS, data)


def _get_authored_temporal_values(data: JsonObject) -> tuple[dict[KeyPath, Any], Any]:
    """Return mnemonic's top-level decay values and the `temporal` block, without usage and computed strength."""
    paths_by_name = find_temporal_key_paths(data)
    generated_names = (*_REINFORCEMENT_KEYS, "currentStrength", "strength")
    authored = omit_key_paths(data, [paths_by_name[name] for name in generated_names if name in paths_by_name])
    mnemonic_values = {path: get_nested(authored, *path) for path in find_mnemonic_key_paths(authored).values()}
    temporal = authored.get("temporal") or {}
    if type(temporal) is dict:
        temporal = {key: value for key, value in temporal.items() if value != {}}
    return mnemonic_values, temporal


def _find_nested_key_paths(data: JsonObject) -> dict[str, KeyPath]:
    """Map canonical names to the keys under `temporal` and its decay block. A key at its canonical path wins."""
    temporal_paths = _map_key_names(("temporal",), _get_keys(data.get("temporal")))
    if "decay" not in temporal_paths:
        return temporal_paths
    decay_path = temporal_paths["decay"]
    decay_paths = _map_key_names(decay_path, _get_keys(data["temporal"][decay_path[-1]]))
    return temporal_paths | {
        name: key_path
        for name, key_path in decay_paths.items()
        if name not in temporal_paths or key_path == CANONICAL_TEMPORAL_KEY_PATHS[normalize_key(name)]
    }


def _get_keys(value: Any) -> tuple[str, ...]:
    return tuple(value) if type(value) is dict else ()


@lru_cache(maxsize=256)
def _map_key_names(parent_path: KeyPath, keys: tuple[str, ...]) -> dict[str, KeyPath]:
    """Map canonical names to the `keys` of the mapping at `parent_path`. The result is cached; do not modify it.

    If a key appears in two variants, the canonical one wins, and otherwise the first.
    """
    paths_by_name: dict[str, KeyPath] = {}
    for key in keys:
        key_path = (*parent_path, key)
        canonical_path = CANONICAL_TEMPORAL_KEY_PATHS.get(normalize_key(key))
        if canonical_path and (canonical_path == key_path or canonical_path[-1] not in paths_by_name):
            paths_by_name[str(canonical_path[-1])] = key_path
    return paths_by_name


def _collect_nested_values(data: JsonObject) -> JsonObject:
    """Return the values under `temporal` and `temporal.decay` in one mapping, by canonical name."""
    temporal = data.get("temporal")
    if temporal is None:
        return _EMPTY_MAPPING
    if type(temporal) is not dict:
        raise TimelineError("`temporal` is not a mapping", ("temporal",))
    decay = temporal.get("decay", _EMPTY_MAPPING)
    if type(decay) is dict and temporal.keys() <= TEMPORAL_KEYS and decay.keys() <= DECAY_KEYS:
        return temporal | decay if decay else temporal  # The fast path: every key is canonical.
    values = {name: get_nested(data, *key_path) for name, key_path in _find_nested_key_paths(data).items()}
    decay = values.get("decay")
    if decay is not None and type(decay) is not dict:
        raise TimelineError("`decay` is not a mapping", ("temporal", "decay"))
    _reject_misspelled_keys(temporal, ("temporal",), values)
    _reject_misspelled_keys(decay or _EMPTY_MAPPING, ("temporal", "decay"), values)
    return values


def _reject_misspelled_keys(block: JsonObject, parent_path: KeyPath, values: JsonObject) -> None:
    """Raise `TimelineError` for a key of `block` that resembles a temporal key missing from `values`."""
    for key in block:
        closest_key = find_closest_match(key, CANONICAL_TEMPORAL_KEY_PATHS)
        if not closest_key:
            continue
        name = CANONICAL_TEMPORAL_KEY_PATHS[closest_key][-1]
        if name not in values:
            raise TimelineError(f"{format_code(key)} is not a MIF key; write {format_code(name)}", (*parent_path, key))


def _get_legacy_type(data: JsonObject) -> str | None:
    return next((data[key] for key in _LEGACY_TYPE_KEYS if data.get(key) in CONCEPT_TYPES), None)


def _set_temporal_fields(timeline: Timeline, values: JsonObject, data: JsonObject) -> None:
    """Fill `timeline` from the temporal `values`. The frontmatter `data` is used only to locate errors."""
    timeline.recorded_at = read_instant(values, "recordedAt", data)
    timeline.valid_from = read_instant(values, "validFrom", data)
    timeline.valid_until = read_instant(values, "validUntil", data)
    timeline.last_accessed = read_instant(values, "lastAccessed", data)
    timeline.last_reinforced = read_instant(values, "lastReinforced", data)
    timeline.ttl = read_duration(values, "ttl", data)
    timeline.half_life = read_duration(values, "halfLife", data)
    model = values.get("model")
    if model is not None and model not in DECAY_MODELS:
        raise _make_value_error(data, "model", model, format_choices(DECAY_MODELS))
    timeline.model = "exponential" if model is None and timeline.half_life else model
    stored_strength = values.get("currentStrength", values.get("strength"))
    timeline.stored_strength = float(stored_strength) if is_number(stored_strength) else None
    access_count = values.get("accessCount")
    if access_count is not None:
        if not is_number(access_count) or not 0 <= access_count <= _MAX_ACCESS_COUNT or access_count % 1:
            raise _make_value_error(data, "accessCount", access_count, "a whole number, 0 or more")
        timeline.access_count = int(access_count)
    history = values.get("reinforcementHistory")
    if history:
        timeline.last_event = _find_last_event_time(history, data)


def _find_last_event_time(history: Any, data: JsonObject) -> float:
    """Return the latest timestamp in the non-empty `history`. Raise `TimelineError` if an event has no valid one."""
    if type(history) is list:
        timestamps = [parse_instant(get_nested(event, "timestamp")) for event in history]
        if None not in timestamps:
            return max(timestamp for timestamp in timestamps if timestamp is not None)
    raise _make_value_error(data, "reinforcementHistory", ELLIPSIS, "a list of events that each have a `timestamp`")


def _set_retention_fields(timeline: Timeline, retention: Any) -> None:
    errors = validate_retention(retention)
    if errors:
        key_path, message = errors[0]
        raise TimelineError(message, (*RETENTION_KEY_PATH, *key_path))
    if retention:
        timeline.salience = float(retention.get("salience", 1))
        timeline.is_pinned = retention.get("pinned", False)
        timeline.archived_at = parse_instant(retention.get("archivedAt"))
        if "archiveReason" in retention:
            timeline.archive_reason = str(retention["archiveReason"])


def _read_seconds(
    parse: Callable[[Any], float | None], expected: str, values: JsonObject, name: str, data: JsonObject
) -> float | None:
    """Return `parse(values[name])`, or None if the key is unset. Raise `TimelineError` if `parse` rejects the value."""
    value = values.get(name)
    if value is None:
        return None
    seconds = parse(value)
    if seconds is None:
        raise _make_value_error(data, name, value, expected)
    return seconds


read_instant = partial(_read_seconds, parse_instant, "a time such as 2026-01-31T12:00:00Z")
read_duration = partial(_read_seconds, parse_duration, "a positive ISO 8601 duration such as P14D")


def _make_value_error(data: JsonObject, name: str, value: Any, expected: str) -> TimelineError:
    """Return the error for an invalid `value` of the key with the canonical `name`, at its actual path in `data`."""
    key_path = find_temporal_key_paths(data).get(name, (name,))
    message = f"{quote_key_path(key_path)} must be {expected}, not {format_code(value)}"
    return TimelineError(message, key_path)


def _count_body_lines(concept: Concept, line_limit: int) -> int:
    """Count the body's lines, without the Relationships and Citations sections and outer blank lines.

    If the whole body has at most `line_limit` lines, return that number instead, which is cheaper.
    """
    body = concept.body
    upper_bound = body.count("\n") + 1
    if upper_bound <= line_limit:
        return upper_bound
    parts = []
    part_start = 0
    for section in concept.outline.sections:
        if section.level == 2:
            parts.append(body[part_start : section.start])
            part_start = section.end
    parts.append(body[part_start:])
    text = strip_blank_lines("".join(parts))
    return text.count("\n") + 1 if text else 0
