"""Tests that the incremental checks of a long-lived workspace give the same results as a fresh check."""

import pytest

import mif
from tests.support import NOW, make_concept


def get_findings_and_notes(workspace, name):
    report = workspace.check(name, now=NOW)
    return report.findings, report.notes


@pytest.mark.parametrize(
    ("conflicting_path", "rule"), [("Plan.md", "path-case-collision"), ("plan.jsonld", "projection-in-bundle")]
)
def test_path_conflict_tracks_added_and_removed_concept(project, conflicting_path, rule):
    project.write({"mif.toml": "", "a.md": make_concept(id_number=3), conflicting_path: make_concept(id_number=2)})
    workspace = mif.Workspace()
    for text in (None, make_concept(), None):
        workspace.overlay("plan.md", text)
        assert (rule in [finding.rule for finding in workspace.check().findings]) == bool(text)


def test_okf_detection_tracks_edits(project):
    project.write({"a.md": "---\ntype: Metric\n---\n", "b.md": "---\ntype: Table\n---\n"})
    workspace = mif.Workspace()
    for frontmatter, is_okf in (("type: Table", True), ("type: semantic", False), ("type: X", True), ("id: x", False)):
        project.write({"b.md": f"---\n{frontmatter}\n---\n"})
        workspace.refresh("b.md")
        assert bool(workspace.check("a.md").advice) == is_okf
        assert get_findings_and_notes(workspace, "a.md") == get_findings_and_notes(mif.Workspace(), "a.md")


def test_cached_baseline_is_not_consumed_by_check(project):
    project.write({"mif.toml": 'baseline = "baseline.json"', "a.md": make_concept("owner: me")})
    workspace = mif.Workspace()
    workspace.check(write_baseline="baseline.json")
    assert [workspace.check("a.md").baselined for _ in range(2)] == [1, 1]
