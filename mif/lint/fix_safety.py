"""Define what a safe fix must preserve. The fixer verifies every safe fix with this, whatever its rule declares."""

from collections import Counter
from functools import cache
from typing import get_args

from msgspec.structs import replace

from mif.config import Config, Decay, PolicyName
from mif.decay.candidates import CandidateCriteria
from mif.decay.policies import get_last_use_anchor, get_validity_state
from mif.model.concept import Concept
from mif.model.datetimes import SECONDS_PER_DAY
from mif.model.namespaces import NamespaceSettings
from mif.model.targets import extract_relationships
from mif.model.temporal import Timeline, TimelineError, parse_timeline
from mif.model.vocabulary import is_mnemonic_file
from mif.syntax.data import JsonObject, iter_leaves
from mif.syntax.source import find_ambiguous_scalars

# Decay outcomes are compared at these numbers of days after the concept's last use.
_SAMPLE_DAY_OFFSETS = (0, 1, 10, 100, 1000)


def find_safety_violation(before: Concept, after: Concept, namespaces: NamespaceSettings) -> str | None:
    """Return why changing `before` to `after` is unsafe, or None if it is safe or either version is unreadable.

    The caller checks separately that the change adds no errors.
    """
    if before.fault or after.fault:
        return None
    old_values = _count_leaf_values(before.data)
    new_values = _count_leaf_values(after.data)
    # A value may be replaced by a reformatted one, and a duplicated value may be reduced to one occurrence.
    if len(old_values.keys() - new_values.keys()) > (new_values - old_values).total():
        return "it would drop a value"
    if changes_decay_outcome(before, after, namespaces):
        return "it would change a strength or a gc candidate"
    if _count_ambiguous_scalars(before) != _count_ambiguous_scalars(after):
        return "it would change a value for YAML 1.1 readers"
    if is_mnemonic_file(before.path) and not _collect_names(before.data) <= _collect_names(after.data):
        return "it would change a key or relationship type that mnemonic reads"
    return None


def changes_decay_outcome(before: Concept, after: Concept, namespaces: NamespaceSettings) -> bool:
    """Return whether `after` has a different strength, gc reason or pending state than `before` under any policy.

    An outcome that cannot be computed for `before` may change freely.
    """
    try:
        old_timeline = namespaces.apply_default_ttl(parse_timeline(before, 0))
    except TimelineError:
        return False
    try:
        new_timeline = namespaces.apply_default_ttl(parse_timeline(after, 0))
    except TimelineError:
        return True
    if replace(new_timeline, line_count=old_timeline.line_count) == old_timeline:
        return False
    last_use = max(get_last_use_anchor(old_timeline)[1], get_last_use_anchor(new_timeline)[1])
    for criteria in _get_criteria_for_all_policies():
        for days in _SAMPLE_DAY_OFFSETS:
            now = last_use + days * SECONDS_PER_DAY
            old_outcome = _compute_decay_outcome(criteria, old_timeline, now)
            if old_outcome is not None and old_outcome != _compute_decay_outcome(criteria, new_timeline, now):
                return True
    return False


def _count_leaf_values(data: JsonObject) -> Counter[str]:
    return Counter(repr(value) for _, value in iter_leaves(data))


def _count_ambiguous_scalars(concept: Concept) -> Counter[str]:
    return Counter(text for text, _, _ in find_ambiguous_scalars(concept))


def _collect_names(data: JsonObject) -> set[object]:
    """Return the key paths and relationship types in `data`, exactly as written."""
    key_paths = {key_path for key_path, _ in iter_leaves(data)}
    relationship_types = {relationship_type for _, relationship_type, _ in extract_relationships(data)}
    return {*key_paths, *relationship_types}


@cache
def _get_criteria_for_all_policies() -> list[CandidateCriteria]:
    return [CandidateCriteria(Config(decay=Decay(policy=name))) for name in get_args(PolicyName)]


def _compute_decay_outcome(criteria: CandidateCriteria, timeline: Timeline, now: float) -> object:
    """Return the strength, gc reasons and pending state at `now`, or None if the policy rejects `timeline`."""
    try:
        return (
            criteria.policy.compute_strength(timeline, now),
            criteria.get_gc_reasons(timeline, now),
            get_validity_state(timeline, now) == "pending",
        )
    except TimelineError:
        return None
