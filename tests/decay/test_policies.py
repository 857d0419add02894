"""Tests for the decay policies and the candidate criteria."""

import json
import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import mif
from mif.config import Config, Decay
from mif.decay.candidates import CandidateCriteria
from mif.decay.policies import create_policy
from mif.model.datetimes import SECONDS_PER_DAY
from mif.model.temporal import Timeline
from mif.model.vocabulary import CONCEPT_TYPES, DECAY_MODELS
from tests.support import CORPORA, DECAY_YAML, make_concept, make_linked_concept, needs_shared

instants = st.floats(-6e10, 2e11)
durations = st.floats(1e-3, 1e12)
timelines = st.builds(
    Timeline,
    type=st.sampled_from(CONCEPT_TYPES),
    created=instants,
    modified=st.none() | instants,
    valid_from=st.none() | instants,
    last_accessed=st.none() | instants,
    ttl=st.none() | durations,
    half_life=st.none() | durations,
    model=st.sampled_from([None, *DECAY_MODELS]),
    access_count=st.integers(0, 2**62),
    salience=st.floats(0, 10),
    is_pinned=st.booleans(),
    line_count=st.integers(0, 200),
)
decay_settings = st.builds(
    Decay,
    policy=st.sampled_from(["mif", "tiers", "access", "ai-memory"]),
    curve=st.sampled_from(["half-life", "natural"]),
    assume_decay=st.booleans(),
)


@given(decay_settings, timelines, instants, instants)
def test_strength_is_bounded_and_never_increases(decay, timeline, first_time, second_time):
    earlier, later = (create_policy(decay).compute_strength(timeline, now) for now in sorted((first_time, second_time)))
    assert 0 <= later <= earlier <= 1
    if timeline.is_pinned or timeline.model == "none":
        assert later == earlier


@given(decay_settings, timelines, instants, instants)
def test_candidate_reasons_are_monotonic_and_exclude_pinned(decay, timeline, first_time, second_time):
    for _, get_reasons in CandidateCriteria(Config(decay=decay)).get_reason_functions(timeline):
        assert set(get_reasons(min(first_time, second_time))) <= set(get_reasons(max(first_time, second_time)))
        assert not (timeline.is_pinned and get_reasons(second_time))


@given(st.integers(0, 2 * 10**9), st.integers(1, 10**9))
def test_exponential_strength_is_half_after_one_half_life(created, half_life):
    timeline = Timeline(created=created, model="exponential", half_life=half_life)
    assert create_policy(Decay()).compute_strength(timeline, created + half_life) == 0.5


def get_strength_row(project, frontmatter, now="2026-01-11", **options):
    (row,) = mif.strengths(project.write({"a.md": make_concept(frontmatter)}).root, now=now, **options).concepts
    return row


@pytest.mark.parametrize(
    ("frontmatter", "expected", "anchor"),
    [
        ("temporal: {decay: {halfLife: P5D}}", 0.25, "created"),
        ("temporal: {decay: {currentStrength: 0.1}}", 1, "created"),
        ("temporal: {decay: {model: linear, halfLife: P40D}}", 0.75, "created"),
        ("temporal: {decay: {model: step}}", 1, "created"),
        ("temporal: {half_life: P5D, last_reinforced: 2026-01-06}", 0.5, "lastReinforced"),
        (DECAY_YAML + "\n  recordedAt: 2026-01-11T09:00:00+09:00", 1, "recordedAt"),
        (
            DECAY_YAML + "\n  reinforcementHistory: [{timestamp: 2026-01-11}, {timestamp: 2026-01-02}]",
            1,
            "reinforcementHistory",
        ),
        (DECAY_YAML + "\nmodified: 2026-01-11T00:00:00Z", 0.5, "created"),
        (DECAY_YAML + "\nextensions: {retention: {salience: 0.5}}", 0.25, "created"),
        (DECAY_YAML + "\nextensions: {retention: {salience: 2}}", 0.5, "created"),
        (DECAY_YAML + "\nextensions: {retention: {pinned: true}}", 1, "created"),
        (DECAY_YAML + "\ntags: wrong shape", 0.5, "created"),
    ],
)
def test_mif_policy_strength_and_anchor(project, frontmatter, expected, anchor):
    row = get_strength_row(project, frontmatter)
    assert (row.strength, row.anchor.field) == (approx(expected), anchor)


@pytest.mark.parametrize(
    ("temporal", "state"),
    [
        ("validFrom: 2026-01-12", "pending"),
        ("validFrom: 2026-01-11", "current"),
        ("validUntil: 2026-01-11", "expired"),
        ("ttl: P10D", "expired"),
        ("ttl: P10D, recordedAt: 2026-01-02", "current"),
        ("ttl: P10D, lastAccessed: 2026-01-10", "expired"),
    ],
)
def test_validity_state(project, temporal, state):
    assert get_strength_row(project, f"temporal: {{{temporal}}}").state == state


@pytest.mark.parametrize(
    ("frontmatter", "expected_text"),
    [
        (DECAY_YAML.replace("halfLife", "halfLif"), "write `halfLife`"),
        (DECAY_YAML.replace("exponential", "cubic"), "line 7"),
        ("temporal: soon", "not a mapping"),
        ("extensions: {retention: {pinned: yes}}", "`true` or `false`"),
        ("temporal: {lastAccessed: lately}", "lastAccessed"),
    ],
)
def test_invalid_timeline_is_skipped_with_reason(project, frontmatter, expected_text):
    project.write({"a.md": make_concept(frontmatter), "README.md": "No frontmatter."})
    for command in ("decay", "gc"):
        (skipped,) = project.run_json(command, exit_code=1)["skipped"]
        assert expected_text in skipped["reason"]


def test_policy_parameters_are_configurable(project):
    project.write({"mif.toml": "[decay]\npolicy = 'access'\n[decay.access]\nlambda = 0.1\nsigma = 2\nmu = 0.5"})
    row = get_strength_row(project, "temporal: {accessCount: 3, lastAccessed: 2026-01-09}")
    assert (row.score, row.strength) == (approx(math.exp(-1) + 2 * math.log(4) * math.exp(-1)), 1)
    project.write(
        {
            "mif.toml": "[decay]\npolicy = 'tiers'\n[decay.tiers]\nhalf-life = 'P5D'\nnamespace-rates = {work = 1, "
            "'work/slow' = 0.5}"
        }
    )
    rows = [get_strength_row(project, f"namespace: {name}") for name in ("work/x", "work/slow", "workshop")]
    assert [row.strength for row in rows] == approx([0.25, 0.5, 0.5**0.5])


def test_corpus_time_ignores_future_valid_from(project):
    project.write(
        {
            "a.md": make_concept("temporal: {validFrom: 2030-01-01}"),
            "b.md": make_concept(id_number=2, created="2026-03-01T00:00:00Z"),
        }
    )
    assert project.run_json("decay", "--policy", "tiers")["now"] == "2026-03-01T00:00:00Z"
    assert project.run_json("decay", "--now", "corpus")["now"] == "2026-03-01T00:00:00Z"


def test_tier_budget_exempts_pinned_and_superseded(project):
    pinned = "extensions: {retention: {pinned: true, salience: 0.5}}"
    project.write(
        {
            "a.md": make_concept(id_number=2),
            "b.md": make_linked_concept("supersedes", "/old.md", id_number=1),
            "old.md": make_concept(id_number=0),
            "pin.md": make_concept(pinned, id_number=4),
        }
    )
    report = mif.strengths(policy="tiers", budget=1)
    assert [row.tier for row in report.concepts] == ["working", "long_term", "long_term", "long_term"]
    assert report.tiers == {"long_term": 2, "working": 1, "scratch": 0}


def test_explanation_reports_threshold_crossing_times(project):
    explanation = get_strength_row(project, DECAY_YAML, explain=True).explanation
    assert explanation.numbers == "1 × 0.5^(10.00 d / 10 d)"
    created = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    days = [(crossing.time.timestamp() - created) / SECONDS_PER_DAY for crossing in explanation.crossings]
    assert days == approx([10 * math.log2(1 / 0.3), 10 * math.log2(10)], abs=1e-4)


@needs_shared
def test_tiers_policy_matches_published_table(project):
    expected = json.loads((CORPORA / "mif" / "tiers-store.expected.json").read_text())
    project.copy(CORPORA / "mif" / "tiers-store")
    report = project.run_json("decay", "--policy", "tiers")
    assert report["tiers"] == {"long_term": 18, "working": 8, "scratch": 4}
    project.write({"mif.toml": "[decay.tiers.rates]\nsemantic = 1\nprocedural = 1"})
    report = project.run_json("decay", "--policy", "tiers")
    assert report["tiers"]["long_term"] == 7
    assert {row["path"]: round(row["strength"], 3) for row in report["concepts"]} == {
        path: row["uniformStrength"] for path, row in expected.items()
    }
