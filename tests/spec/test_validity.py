"""Relationship validity windows (MIF 8.5), withdrawn concepts (12.3), and durations that a model lacks (9.2)."""

import pytest

import mif
from tests.mcp.test_server import start_server
from tests.support import NOW, make_concept, make_linked_concept

WINDOW = "    metadata: {validFrom: 2026-03-01T00:00:00Z, validUntil: 2026-05-01T00:00:00Z}"
WITHDRAWN = "provenance: {invalidatedAtTime: 2026-03-01T00:00:00Z}"


def search_paths(project, now):
    return project.run("search", "alpha", "--format", "paths", "--now", now).out.split()


@pytest.mark.parametrize(
    ("now", "is_superseded"), [("2026-02-28", False), ("2026-03-01", True), ("2026-04-30", True), ("2026-05-01", False)]
)
def test_supersession_holds_only_in_its_window(project, now, is_superseded):
    old_concept = make_concept(body="Alpha.\n", id_number=2)
    project.write({"new.md": make_linked_concept("supersedes", "/old.md", WINDOW), "old.md": old_concept})
    assert [row.path for row in mif.strengths(now=now).concepts if row.superseded] == ["old.md"] * is_superseded
    for _ in range(2):  # The second search reads the stored index.
        assert search_paths(project, now) == ["old.md"] * (not is_superseded)


def test_workspace_follows_edits_of_a_supersession_window(project):
    project.write({"new.md": make_linked_concept("supersedes", "/old.md"), "old.md": make_concept(id_number=2)})
    workspace = mif.Workspace(".")
    for metadata, is_superseded in (("", True), (WINDOW, False), (WINDOW.replace("05-01", "09-01"), True)):
        workspace.overlay("new.md", make_linked_concept("supersedes", "/old.md", metadata))
        assert workspace.strengths("old.md", now=NOW).concepts[0].superseded == is_superseded


@pytest.mark.parametrize(("now", "state"), [("2026-02-28", "current"), ("2026-03-01", "expired")])
def test_withdrawn_concept_is_not_current(project, now, state):
    project.write({"a.md": make_concept(WITHDRAWN, "Alpha.\n")})
    assert mif.strengths(now=now).concepts[0].state == state
    assert search_paths(project, now) == ["a.md"] * (state == "current")
    messages = [finding.message for finding in project.get_findings(now=now)]
    assert messages == ["this concept was withdrawn on 2026-03-01"] * (state == "expired")


@pytest.mark.parametrize(
    ("temporal", "is_assumed"),
    [
        ("{decay: {model: exponential}}", True),
        ("{ttl: P1Y, decay: {model: exponential}}", True),
        ("{decay: {model: linear}}", True),
        ("{decay: {model: step, halfLife: P1Y}}", True),
        ("{decay: {halfLife: P1Y}}", False),
        ("{ttl: P1Y, decay: {model: linear}}", False),
        ("{decay: {model: none}}", False),
    ],
)
def test_missing_duration_is_marked_as_assumed(project, temporal, is_assumed):
    project.write({"a.md": make_concept(f"temporal: {temporal}")})
    assert project.run_json("decay", "--now", NOW)["concepts"][0].get("assumed", False) == is_assumed
    assert ("duration assumed" in project.run("decay", "--now", NOW).out) == is_assumed
    assert ("decay-incomplete" in [finding.rule for finding in project.get_findings()]) == is_assumed


@pytest.mark.parametrize("model", ["exponential", "linear", "step"])
def test_unsafe_fix_writes_the_assumed_duration(project, model):
    text = make_concept(f"temporal:\n  decay: {{model: {model}}}")
    project.write({"mif.toml": '[decay.half-lives]\nsemantic = "P1Y"', "a.md": text})
    (before,) = mif.strengths(now=NOW).concepts
    project.run("check", "--fix", "--now", NOW)
    assert project.read_text("a.md") == text
    project.run("check", "--fix", "--unsafe-fixes", "--now", NOW)
    (after,) = mif.strengths(now=NOW).concepts
    assert (after.strength, after.assumed) == (before.strength, False)


def test_gc_marks_an_assumed_duration(project):
    project.write({"a.md": make_concept("temporal: {decay: {model: exponential}}")})
    assert "weak (duration assumed)" in project.run("gc", "--now", NOW).out


@pytest.mark.parametrize(
    ("metadata", "expected_rules"),
    [
        ("{validFrom: 2026-03-01T00:00:00Z, validUntil: null}", []),
        ("{validFrom: 2026-03-01T00:00:00Z, validUntil: 2026-03-01T00:00:01Z}", []),
        ("{validFrom: 2026-03-01T00:00:00Z, validUntil: 2026-03-01T01:00:00+01:00}", ["relationship-window-empty"]),
        ("{validFrom: 2026-03-01}", ["timestamp-invalid"]),
        ("{validUntil: 7}", ["timestamp-invalid"]),
    ],
)
def test_check_validates_relationship_window(project, metadata, expected_rules):
    source = make_linked_concept("uses", "/b.md", f"    metadata: {metadata}")
    assert project.write({"a.md": source, "b.md": make_concept(id_number=2)}).get_problem_rules() == expected_rules


def test_safe_fix_upgrades_a_date_in_a_relationship_window(project):
    source = make_linked_concept("uses", "/b.md", "    metadata: {validFrom: 2026-03-01}")
    project.write({"mif.toml": "", "a.md": source, "b.md": make_concept(id_number=2)}).run("check", "--fix")
    assert project.run_json("links", "a.md")["outgoing"][0]["validFrom"] == "2026-03-01T00:00:00Z"
    assert "b.md (from 2026-03-01T00:00:00Z)" in project.run("links", "a.md").out


@pytest.mark.parametrize(("now", "holds"), [("2026-02-28", ["cited"]), ("2026-04-30", ["cited"]), ("2026-05-01", [])])
def test_relationship_holds_its_target_until_it_ends(project, now, holds):
    target = make_concept("temporal: {decay: {halfLife: P1D}}", id_number=2)
    project.write({"a.md": make_linked_concept("uses", "/b.md", WINDOW), "b.md": target})
    assert mif.candidates(now=now).gc[0].holds == holds


@pytest.mark.parametrize(("mirror_count", "expected_rules"), [(1, ["mirror-irregular"]), (2, [])])
def test_each_window_of_one_relationship_needs_a_list_item(project, mirror_count, expected_rules):
    source = make_linked_concept("uses", "/b(1).md", f"{WINDOW}\n  - type: uses\n    target: /b(1).md")
    source += "- uses [Plan [draft]](/b(1).md)\n" * (mirror_count - 1)
    project.write({"a.md": source, "b(1).md": make_concept(id_number=2)})
    assert [finding.rule for finding in project.get_findings()] == expected_rules


def test_mcp_links_shows_the_window(project):
    source = make_linked_concept("uses", "/b.md", "    metadata: {validUntil: 2026-05-01T00:00:00Z}")
    project.write({"a.md": source, "b.md": make_concept(id_number=2)})
    with start_server() as client:
        assert client("links", path="a.md")["outgoing"][0]["window"] == "unlimited to 2026-05-01T00:00:00+00:00"


@pytest.mark.parametrize(
    ("old_concept", "rule"),
    [
        (make_linked_concept("supersedes", "/new.md", id_number=2), "supersession-cycle"),
        (make_concept(id_number=2), "target-superseded"),
    ],
)
def test_supersession_rules_apply_only_in_the_window(project, old_concept, rule):
    files = {"new.md": make_linked_concept("supersedes", "/old.md", WINDOW), "old.md": old_concept}
    project.write({**files, "user.md": make_linked_concept("uses", "/old.md", id_number=3)})
    workspace = mif.Workspace(".")
    for now, is_reported in (("2026-02-28", False), ("2026-03-01", True), ("2026-05-01", False)):
        assert any(finding.rule == rule for finding in workspace.check(now=now).findings) == is_reported
