"""Tests for the reports of `decay` and `gc`, and for `decay --write`."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from tests.support import DECAY_YAML, DEMO_BUNDLE, NOW, make_body, make_concept, make_linked_concept


@settings(max_examples=40)
@given(
    key=st.sampled_from(["currentStrength", "strength", "current_strength"]),
    stored_value=st.sampled_from(["0.9", "1", "'high'", "1e-05"]),
    is_flow_style=st.booleans(),
    has_bom_and_crlf=st.booleans(),
    time_index=st.integers(0, 200),
)
def test_write_changes_only_strength_value(project, key, stored_value, is_flow_style, has_bom_and_crlf, time_index):
    if is_flow_style:
        decay_yaml = f"temporal: {{decay: {{halfLife: P10D, {key}: VALUE}}}}"
    else:
        decay_yaml = f"{DECAY_YAML}\n    {key}:   VALUE  # comment"
    template = make_concept(f'# é\ntitle: "Q"\n{decay_yaml}')
    if has_bom_and_crlf:
        template = "\ufeff" + template.replace("\n", "\r\n")
    project.write({"a.md": template.replace("VALUE", stored_value)})
    # The concept is either some minutes old, with a strength near 1, or some months old.
    if time_index < 100:
        now = f"2026-01-01T00:00:00-{time_index // 60:02}:{time_index % 60:02}"
    else:
        now = f"2026-{time_index // 20:02}-01"
    for _ in range(2):
        report = mif.strengths(now=now, write=True)
        expected_value = f"{report.concepts[0].strength:.4f}"
        if stored_value == "1" and expected_value == "1.0000":
            expected_value = stored_value
        assert project.read_text("a.md") == template.replace("VALUE", expected_value)
    assert report.written.actions == []


def test_write_adds_key_only_if_decay_is_declared(project):
    files = {
        "a.md": make_concept(DECAY_YAML),
        "plain.md": make_concept(id_number=2),
        "none.md": make_concept("temporal: {decay: {model: none}}", id_number=3),
    }
    project.write(files).run("decay", "--write", "--dry-run", "--now", "2026-01-11")
    assert project.read_text("a.md") == files["a.md"]
    project.run("decay", "--write", "--assume-decay", "--now", "2026-01-11")
    assert {name: project.read_text(name) for name in files} == files | {
        "a.md": make_concept(DECAY_YAML + "\n    currentStrength: 0.5000")
    }


def test_write_rejects_yaml_alias(project):
    text = make_concept("extensions: {x: &s 0.9}\n" + DECAY_YAML + "\n    strength: *s")
    assert "alias" in project.write({"a.md": text}).run("decay", "--write", exit_code=1).out
    assert project.read_text("a.md") == text


def test_demo_bundle_covers_all_models_and_candidate_kinds(project):
    rows = project.run_json("decay", DEMO_BUNDLE, "--now", "2026-09-01")["concepts"]
    assert {row["model"] for row in rows} == {"exponential", "linear", "step", None}
    report = mif.candidates(DEMO_BUNDLE, now="2026-09-01")
    assert {reason for candidate in (*report.gc, *report.compress) for reason in candidate.reasons} == {
        "weak",
        "ttl",
        "old",
    }
    assert mif.check(DEMO_BUNDLE, now="2026-09-01", strict=True).ok


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--explain"],
        ["--compare", "tiers"],
        ["--policy", "tiers", "--explain"],
        ["--policy", "access", "--explain"],
        ["--policy", "tiers", "--compare", "ai-memory"],
    ],
)
def test_text_report_has_settings_header_and_histogram(project, options):
    output = project.run("decay", DEMO_BUNDLE, "--now", "2026-09-01", *options).out
    assert "curve, now 2026-09-01T00:00:00Z" in output.splitlines()[0]
    assert "rate-limits.md" in output
    assert output.splitlines()[-4].startswith("STRENGTHS")


def test_csv_report_escapes_formulas(project):
    project.write({"=SUM(1).md": make_concept(DECAY_YAML).replace("id: ", "id: +")})
    (row,) = csv.DictReader(io.StringIO(project.run("decay", "--format", "csv", "--now", "2026-01-11").out))
    assert row["path"] == "'=SUM(1).md"
    assert row["id"][:2] == "'+"
    assert row["strength"] == "0.5"


def test_cited_hold_requires_retained_citing_concept(project):
    project.write(
        {
            name: make_concept(DECAY_YAML, id_number=number)
            for number, name in enumerate(["cited.md", "replaced.md", "by-weak.md"])
        }
    )
    project.write(
        {
            "x.md": make_linked_concept("uses", "urn:mif:aaaaaaaa-0000-4000-8000-000000000000", id_number=5),
            "y.md": make_linked_concept("supersedes", "replaced.md", id_number=6),
            "weak.md": make_linked_concept("uses", "/by-weak.md", DECAY_YAML, id_number=7),
        }
    )
    assert {candidate.path: candidate.cited_by for candidate in mif.candidates(now=NOW).gc if candidate.holds} == {
        "cited.md": ["x.md"]
    }
    assert [candidate.holds for candidate in mif.candidates("cited.md", root=".", now=NOW).gc] == [["cited"]]


def test_line_count_excludes_sections_and_blank_lines(project):
    citations_section = "\n\n## Citations\n\n" + make_body(50)
    project.write(
        {
            "a.md": make_linked_concept("uses", "/b.md", body="\n\n" + make_body(100)) + citations_section,
            "b.md": make_concept(body=make_body(101) + citations_section, id_number=2),
        }
    )
    assert [(candidate.path, candidate.lines) for candidate in mif.candidates(now=NOW).compress] == [("b.md", 101)]


def test_within_lists_upcoming_candidates(project):
    project.write(
        {
            "a.md": make_concept("temporal: {ttl: P20D}"),
            "b.md": make_concept("temporal: {ttl: P60D}", id_number=2),
            "c.md": make_concept(body=make_body(101), id_number=3),
        }
    )
    report = project.run_json("gc", "--now", "2026-01-10", "--within", "P30D", "--fail-on-candidates")
    assert [(candidate["path"], candidate["kind"], candidate["time"]) for candidate in report["upcoming"]] == [
        ("a.md", "gc", "2026-01-21T00:00:00Z"),
        ("c.md", "compress", "2026-01-31T00:00:01Z"),
    ]
    project.run("gc", "--now", "2026-01-21", "--fail-on-candidates", exit_code=1)


def test_gc_explains_absence_of_candidates(project):
    assert "1 declares no decay" in project.write({"a.md": make_concept()}).run("gc").out


def test_compare_reports_candidate_and_tier_changes(project):
    (row,) = mif.strengths(project.write({"a.md": make_concept(DECAY_YAML)}).root, now=NOW, compare="tiers").concepts
    assert row.compared.candidate_before
    assert not row.compared.candidate_after
    assert row.compared.tier == "long_term"
