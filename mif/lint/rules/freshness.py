"""Rules that report what `mif decay` and `mif gc` would find.

All have the severity "info": their results depend on the clock, and an unchanged bundle must not start to fail CI.
"""

from collections.abc import Iterator
from contextlib import suppress

from mif.decay.policies import compute_ttl_expiry, get_validity_state
from mif.lint.context import ClockContext
from mif.lint.registry import TEMPORAL_KEY_MARKER, TRIGGER_TIME_DEPENDENT, Problem, RuleTraits, register_rule
from mif.model.datetimes import format_instant
from mif.model.temporal import Timeline, TimelineError
from mif.syntax.data import KeyPath

# Rounding keeps a floating-point error from pushing a drift that equals the threshold over it.
_DRIFT_DECIMALS = 9

_SAMPLE_SLOW_DECAY = "temporal:\n  decay: {model: exponential, halfLife: P100Y%s}"


@register_rule(
    "strength-drift",
    "info",
    spec="ADR-008",
    scope="clock",
    triggers=TRIGGER_TIME_DEPENDENT,
    bad=_SAMPLE_SLOW_DECAY % ", currentStrength: 0.4",
    good=_SAMPLE_SLOW_DECAY % ", currentStrength: 0.99",
)
def check_strength_drift(context: ClockContext) -> Iterator[Problem]:
    """The stored strength differs from the computed one by more than 0.2.

    Tools that read the stored value get an outdated strength. `mif decay --write` updates it.
    """
    timeline = context.metadata.timeline
    settings = context.lint_settings
    if timeline and timeline.stored_strength is not None and timeline.model and timeline.archived_at is None:
        with suppress(TimelineError):
            strength = settings.criteria.policy.compute_strength(timeline, context.now)
            if round(abs(strength - timeline.stored_strength), _DRIFT_DECIMALS) > settings.config.decay.drift:
                message = (
                    f"the stored strength is {timeline.stored_strength:g}, but it is now {strength:.4f}; "
                    "run `mif decay --write`"
                )
                yield Problem((TEMPORAL_KEY_MARKER, "currentStrength", "strength"), message)


@register_rule(
    "gc-candidate",
    "info",
    spec="ADR-008",
    scope="clock",
    triggers=TRIGGER_TIME_DEPENDENT,
    bad="temporal:\n  decay: {halfLife: P1D}",
    good=_SAMPLE_SLOW_DECAY % "",
)
def check_gc_candidate(context: ClockContext) -> Iterator[Problem]:
    """The concept's strength is below the GC threshold, or its `ttl` has expired.

    Reinforce or pin the concept to keep it. `mif gc --apply` archives it.
    """
    timeline = context.metadata.timeline
    if not timeline:
        return
    criteria = context.lint_settings.criteria
    try:
        reasons = criteria.get_gc_reasons(timeline, context.now)
    except TimelineError:
        return
    if not reasons:
        return
    strength = criteria.policy.compute_strength(timeline, context.now)
    ttl_name = "namespace's `ttl`" if timeline.ttl_inherited else "`ttl`"
    assumption = " with an assumed duration" if criteria.policy.has_assumed_duration(timeline) else ""
    descriptions = {
        "weak": f"its strength{assumption}, {strength:.4f}, is below {criteria.threshold:g}",
        "ttl": f"its {ttl_name} expired on {_format_date(compute_ttl_expiry(timeline))}",
    }
    location = (TEMPORAL_KEY_MARKER, "decay") if reasons[0] == "weak" else _get_ttl_key_path(timeline)
    yield Problem(location, f"this concept could be archived: {' and '.join(descriptions[name] for name in reasons)}")


@register_rule(
    "compression-candidate",
    "info",
    spec="5.6.2",
    scope="clock",
    triggers=TRIGGER_TIME_DEPENDENT,
    bad={"mif.toml": "[compress]\nlines = 2", "a.md": "---\nOne.\nTwo.\nThree."},
    good={"mif.toml": "[compress]\nlines = 2", "a.md": "---\nOne.\nTwo."},
)
def check_compression_candidate(context: ClockContext) -> Iterator[Problem]:
    """The body has more than 100 lines, and the concept is over 30 days old or its strength is below 0.3.

    `mif compress` replaces the body with a summary and keeps the original.
    """
    timeline = context.metadata.timeline
    criteria = context.lint_settings.criteria
    if timeline and timeline.line_count > criteria.compress_settings.lines:
        with suppress(TimelineError):
            reasons = criteria.get_compression_reasons(timeline, context.now)
            if reasons:
                details = f"it has {timeline.line_count:,} lines and is {' and '.join(reasons)}"
                yield Problem((), f"this concept could be compressed: {details}")


@register_rule(
    "expired",
    "info",
    okf_severity="info",
    spec="9.1, 12.3",
    scope="clock",
    triggers=TRIGGER_TIME_DEPENDENT,
    bad="temporal:\n  validUntil: 2026-01-02T00:00:00Z",
    good="temporal:\n  validUntil: 2099-01-01T00:00:00Z",
    traits=RuleTraits(skips_superseded=True),
)
def check_expired(context: ClockContext) -> Iterator[Problem]:
    """`validUntil` or `invalidatedAtTime` has passed, or the `ttl` has expired; under OKF, `stale_after` has passed.

    This is normal for a past event. Review any other expired concept, unless it has been superseded.
    """
    timeline = context.metadata.timeline
    stale_after = context.metadata.stale_after
    now = context.now
    if stale_after is not None and context.lint_settings.profile == "okf" and now >= stale_after:
        yield Problem(("stale_after",), f"this concept has been stale since {_format_date(stale_after)}; review it")
    elif (
        timeline
        and context.lint_settings.profile == "mif"
        and (timeline.ttl or timeline.valid_until is not None or timeline.invalidated_at is not None)
        and timeline.archived_at is None
        and get_validity_state(timeline, now) == "expired"
    ):
        if timeline.invalidated_at is not None and now >= timeline.invalidated_at:
            message = f"this concept was withdrawn on {_format_date(timeline.invalidated_at)}"
            yield Problem(("provenance", "invalidatedAtTime"), message)
        elif timeline.valid_until is not None and now >= timeline.valid_until:
            message = f"this concept expired on {_format_date(timeline.valid_until)}"
            yield Problem((TEMPORAL_KEY_MARKER, "validUntil"), message)
        else:
            cause = ", by its namespace's `ttl`" if timeline.ttl_inherited else ""
            message = f"this concept expired on {_format_date(compute_ttl_expiry(timeline))}{cause}"
            yield Problem(_get_ttl_key_path(timeline), message)


def _get_ttl_key_path(timeline: Timeline) -> KeyPath:
    """Return the key that determines the TTL: `ttl`, or `namespace` if the TTL is inherited."""
    return ("namespace",) if timeline.ttl_inherited else (TEMPORAL_KEY_MARKER, "ttl")


def _format_date(timestamp: float) -> str:
    return format_instant(timestamp)[: len("YYYY-MM-DD")]
