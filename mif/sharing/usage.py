"""Merges the values that commands record in a concept: counts, times, history, strength, ratings and the pin.

A value that cannot be merged by its meaning, such as an invalid count, is left to the text merge.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from mif.config import Config
from mif.edit.engine import apply_edits
from mif.edit.operations import AppendItems, Edit, RemoveKeys, SetValue, build_key_removal
from mif.model.concept import Concept
from mif.model.datetimes import parse_instant
from mif.model.fingerprint import compute_value_digest, is_json_equal, omit_key_paths
from mif.model.temporal import RATINGS, find_temporal_key_paths
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.sharing.text import Versions
from mif.syntax.data import JsonObject, KeyPath, get_nested, is_number

_DEFAULT_SALIENCE = 1
_SALIENCE_DECIMALS = 6
_USE_TIME_NAMES = ("lastAccessed", "lastReinforced", "recordedAt")
_STRENGTH_NAMES = ("currentStrength", "strength")
_TEMPORAL_NAMES = ("lastAccessed", "accessCount", "recordedAt", "lastReinforced", "reinforcementHistory")
_RETENTION_NAMES = ("pinned", "salience", "rating")
_USAGE_NAMES = (*_TEMPORAL_NAMES, *_STRENGTH_NAMES, *_RETENTION_NAMES)
_RATINGS_BY_SEVERITY = (None, *RATINGS)
# The times of edits. Unlike usage, they are part of an archived concept's fingerprint.
_EDIT_TIME_KEY_PATHS: dict[str, KeyPath] = {"modified": ("modified",), "review": ("extensions", "review")}


class _UnmergeableValueError(Exception):
    """A recorded value is invalid."""


class MergedValue(NamedTuple):
    """A merged value, or None to remove the key, and the key path for a concept that lacks the key."""

    key_path: KeyPath
    value: Any


def merge_usage(concepts: Versions[Concept], config: Config) -> dict[str, MergedValue]:
    """Return the merged usage values by canonical name. A value that all `concepts` share is omitted."""
    mergers: dict[str, Callable[[Versions[Any]], Any]] = {
        **dict.fromkeys(_USE_TIME_NAMES, _merge_times),
        **dict.fromkeys(_STRENGTH_NAMES, partial(_merge_strengths, concepts)),
        "accessCount": _merge_counts,
        "reinforcementHistory": partial(_merge_histories, max_event_count=config.reinforce.history),
        "salience": partial(_merge_saliences, config),
        "pinned": _merge_pins,
        "rating": _merge_ratings,
    }
    return _merge_values(concepts, {name: mergers[name] for name in _USAGE_NAMES})


def merge_edit_times(concepts: Versions[Concept]) -> dict[str, MergedValue]:
    """Return the later `modified` and the later review, by name."""
    return _merge_values(concepts, dict.fromkeys(_EDIT_TIME_KEY_PATHS, _merge_times))


def apply_merged_values(concept: Concept, merged_values: dict[str, MergedValue]) -> Concept:
    """Return `concept` with `merged_values`, each under the key that it already has for it. Raises `EditError`."""
    key_paths = _find_key_paths(concept.data)
    edits: list[Edit] = []
    removed_key_paths = []
    for name, (default_key_path, value) in merged_values.items():
        key_path = key_paths.get(name, default_key_path)
        current_value = get_nested(concept.data, *key_path)
        if is_json_equal(current_value, value):
            continue
        if value is None:
            removed_key_paths.append(key_path)
        elif type(value) is list and type(current_value) is list:
            edits += _build_list_edits(key_path, current_value, value)
        else:
            edits.append(SetValue(key_path, value))
    if edits:
        concept = apply_edits(concept, edits)
    for key_path in removed_key_paths:
        concept = apply_edits(concept, [build_key_removal(concept.data, key_path)])
    return concept


def omit_usage(data: JsonObject) -> Any:
    """Return `data` without the values that `merge_usage` merges."""
    key_paths = _find_key_paths(data)
    return omit_key_paths(data, [key_paths[name] for name in _USAGE_NAMES if name in key_paths])


def was_used(base: Concept, concept: Concept) -> bool:
    """Return whether `concept` was read, renewed, pinned or rated up since `base`."""
    if any(_get_value(concept, name) not in (None, _get_value(base, name)) for name in ("accessCount", "pinned")):
        return True
    base_salience, salience = (_get_value(version, "salience") or _DEFAULT_SALIENCE for version in (base, concept))
    if is_number(base_salience) and is_number(salience) and salience > base_salience:
        return True
    return _get_last_use_time(concept) > _get_last_use_time(base)


def _find_key_paths(data: JsonObject) -> dict[str, KeyPath]:
    """Map canonical names to key paths. Temporal keys have several spellings, so only existing ones are included."""
    retention_key_paths: dict[str, KeyPath] = {name: (*RETENTION_KEY_PATH, name) for name in _RETENTION_NAMES}
    return {**find_temporal_key_paths(data), **retention_key_paths, **_EDIT_TIME_KEY_PATHS}


def _get_value(concept: Concept, name: str) -> Any:
    key_path = _find_key_paths(concept.data).get(name)
    return get_nested(concept.data, *key_path) if key_path else None


def _get_last_use_time(concept: Concept) -> float:
    return max(parse_instant(_get_value(concept, name)) or 0 for name in _USE_TIME_NAMES)


def _merge_values(
    concepts: Versions[Concept], mergers: dict[str, Callable[[Versions[Any]], Any]]
) -> dict[str, MergedValue]:
    key_paths = {name: path for concept in concepts for name, path in _find_key_paths(concept.data).items()}
    base_has_decay, *sides_have_decay = (_get_value(concept, "decay") is not None for concept in concepts)
    is_decay_removed = base_has_decay and not all(sides_have_decay)
    merged_values = {}
    for name, merge_value in mergers.items():
        values = Versions(*(_get_value(concept, name) for concept in concepts))
        if values.ours == values.theirs == values.base:
            continue
        if is_decay_removed and key_paths[name][:-1] == key_paths["decay"]:
            value = None
        elif values.base in (values.ours, values.theirs):
            value = values.changed_value
        else:
            try:
                value = merge_value(values)
            except _UnmergeableValueError:
                continue
        merged_values[name] = MergedValue(key_paths[name], value)
    return merged_values


# Each of the following functions is called only if both sides differ from the base. An absent value is None.


def _merge_counts(counts: Versions[Any]) -> int | None:
    if not all(count is None or (is_number(count) and count >= 0 and count % 1 == 0) for count in counts):
        raise _UnmergeableValueError
    if counts.ours is None and counts.theirs is None:
        return None
    base, ours, theirs = (int(count or 0) for count in counts)
    # A side that lowered the count has reset it. If both did, the base is subtracted only once.
    return max(ours, theirs) if max(ours, theirs) < base else ours + theirs - base


def _merge_times(values: Versions[Any]) -> Any:
    """Return the later of two timestamps, or of two mappings with a timestamp under `at`."""
    return max((values.ours, values.theirs), key=lambda value: (_parse_time(value), compute_value_digest(value)))


def _parse_time(value: Any) -> float:
    if value is None:
        return float("-inf")
    instant = parse_instant(value.get("at") if type(value) is dict else value)
    if instant is None:
        raise _UnmergeableValueError
    return instant


def _merge_histories(histories: Versions[Any], *, max_event_count: int) -> list[Any] | None:
    """Return the events that either side added and those that neither dropped, oldest first."""
    if not all(history is None or type(history) is list for history in histories):
        raise _UnmergeableValueError
    events_by_digest = {compute_value_digest(event): event for history in histories for event in history or ()}
    base, ours, theirs = (Counter(map(compute_value_digest, history or ())) for history in histories)
    counts = (base & ours & theirs) + ((ours - base) | (theirs - base))
    events = [event for digest, event in events_by_digest.items() for _ in range(counts[digest])]
    events.sort(key=lambda event: parse_instant(get_nested(event, "timestamp")) or 0)
    limit = max(max_event_count, ours.total(), theirs.total())
    return events[-limit:] or None


def _merge_strengths(concepts: Versions[Concept], strengths: Versions[Any]) -> Any:
    """Return the strength of the side that was used last, or else the lower one, which was computed later."""
    candidates = [
        (-_get_last_use_time(concept), strength)
        for concept, strength in zip(concepts[1:], strengths[1:], strict=True)
        if is_number(strength)
    ]
    return min(candidates)[1] if candidates else strengths.ours


def _merge_saliences(config: Config, saliences: Versions[Any]) -> float | None:
    """Add both changes, within the configured range. A side that is at the minimum, as after `wrong`, wins."""
    if not all(salience is None or is_number(salience) for salience in saliences):
        raise _UnmergeableValueError
    if saliences.ours is None and saliences.theirs is None:
        return None
    base, ours, theirs = (_DEFAULT_SALIENCE if salience is None else salience for salience in saliences)
    if min(ours, theirs) <= config.feedback.min:
        return float(min(ours, theirs))
    salience = min(max(ours + theirs - base, config.feedback.min), max(config.feedback.max, ours, theirs))
    return round(float(salience), _SALIENCE_DECIMALS)


def _merge_pins(pins: Versions[Any]) -> Any:
    return pins.ours or pins.theirs


def _merge_ratings(ratings: Versions[Any]) -> Any:
    """Return the more severe rating. Ratings have no time, and a warning must not be lost."""
    if not all(rating in _RATINGS_BY_SEVERITY for rating in ratings[1:]):
        raise _UnmergeableValueError
    return max(ratings[1:], key=_RATINGS_BY_SEVERITY.index)


def _build_list_edits(key_path: KeyPath, items: list[Any], merged_items: list[Any]) -> list[Edit]:
    """Return the edits that turn `items` into `merged_items`, and keep the text of the items that stay in order."""
    kept_count = 0
    removed_indexes = []
    for index, item in enumerate(items):
        if kept_count < len(merged_items) and is_json_equal(item, merged_items[kept_count]):
            kept_count += 1
        else:
            removed_indexes.append(index)
    edits: list[Edit] = []
    if kept_count < len(merged_items):
        edits.append(AppendItems(key_path, merged_items[kept_count:]))
    if removed_indexes:
        edits.append(RemoveKeys(key_path, tuple(removed_indexes)))
    return edits
