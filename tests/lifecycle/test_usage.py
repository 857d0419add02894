"""Tests for `reinforce`, `feedback`, `pin` and `unpin`."""

import subprocess
from unittest.mock import Mock

import pytest

import mif
from mif.workspace import file_tree
from tests.support import DECAY_YAML, MIF_COMMAND, NOW, make_body, make_concept

TIMESTAMP = "2026-06-01T00:00:00Z"


@pytest.mark.parametrize(
    ("frontmatter", "expected"),
    [
        ("", {"lastAccessed": TIMESTAMP, "accessCount": 1}),
        (
            "temporal: {access_count: 4, decay: {halfLife: P1D}}",
            {"access_count": 5, "lastAccessed": TIMESTAMP, "decay": {"halfLife": "P1D", "lastReinforced": TIMESTAMP}},
        ),
    ],
)
def test_reinforce_records_access(project, frontmatter, expected):
    project.write({"a.md": make_concept(frontmatter)}).run("reinforce", "a.md", "--now", NOW)
    assert project.read_concept("a.md").data["temporal"] == expected | {
        "reinforcementHistory": [{"timestamp": TIMESTAMP, "event": "reinforced"}]
    }


def test_reinforce_truncates_history_to_newest_events(project):
    project.write({"mif.toml": "[reinforce]\nhistory = 2", "a.md": make_concept(DECAY_YAML)})
    for day in "123":
        mif.reinforce("a.md", now=f"2026-02-0{day}")
    history = project.read_concept("a.md").data["temporal"]["reinforcementHistory"]
    assert [event["timestamp"][:10] for event in history] == ["2026-02-02", "2026-02-03"]
    assert project.get_problems() == []


def test_reinforce_restarts_ttl_only_with_renew(project):
    project.write({"a.md": make_concept("temporal: {ttl: P30D}")})
    states = []
    for renew in (False, True):
        mif.reinforce("a.md", renew=renew, now=NOW)
        states.append(mif.strengths(now=NOW).concepts[0].state)
    assert states == ["expired", "current"]


def test_concurrent_reinforce_loses_no_update(project):
    project.write({"a.md": make_concept(DECAY_YAML)})
    processes = [subprocess.Popen([*MIF_COMMAND, "reinforce", "a.md"], stdout=subprocess.DEVNULL) for _ in range(6)]
    local_count = 0
    while any(process.poll() is None for process in processes):
        local_count += mif.reinforce("a.md").ok
    assert project.read_concept("a.md").data["temporal"]["accessCount"] == local_count + 6


def test_reinforce_does_not_walk_bundle(project, monkeypatch):
    walk_spy = Mock(wraps=file_tree.walk_bundle)
    monkeypatch.setattr(file_tree, "walk_bundle", walk_spy)
    project.write({"mif.toml": "", "a.md": make_concept()})
    assert mif.reinforce(project.root / "a.md").ok
    walk_spy.assert_not_called()
    mif.strengths(now=NOW)
    walk_spy.assert_called()


def test_feedback_clamps_salience(project):
    project.write({"a.md": make_concept()})
    details = [
        mif.feedback("a.md", kind).actions[0].detail
        for kind in ["helpful"] * 5 + ["not-helpful", "stale", "not-helpful"]
    ]
    assert [float(detail.split()[1]) for detail in details] == [1.25, 1.5, 1.75, 2, 2, 1.75, 0.25, 0.25]


@pytest.mark.parametrize("frontmatter", ["", "extensions:\n  other: 1", "extensions: {retention: {salience: 2}}"])
def test_unpin_reverts_pin(project, frontmatter):
    project.write({"a.md": make_concept(frontmatter)}).run("pin", "a.md")
    assert project.run_json("decay")["concepts"][0]["pinned"]
    assert "unchanged" in project.run("pin", "a.md").out
    project.run("unpin", "a.md")
    assert project.read_text("a.md") == make_concept(frontmatter)


def test_reinforce_skips_invalid_files_and_continues(project):
    project.write({"a.md": "plain", "b.md": make_concept("temporal: {accessCount: many}"), "c.md": make_concept()})
    report = project.run_json("reinforce", "a.md", "b.md", "c.md", exit_code=1)
    assert [skipped["path"] for skipped in report["skipped"]] == ["a.md", "b.md"]
    assert [action["path"] for action in report["actions"]] == ["c.md"]


@pytest.mark.parametrize(
    "command",
    [["reinforce", "a.md"], ["feedback", "a.md", "wrong"], ["pin", "a.md"], ["compress", "a.md"], ["gc", "--apply"]],
)
def test_dry_run_reports_actions_and_writes_nothing(project, command):
    before = project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML, make_body(20))}).read_files()
    assert "would be" in project.run(*command, "--dry-run").out
    assert project.read_files() == before
    assert not (project.root / ".mif").exists()


@pytest.mark.parametrize(
    ("kinds", "expected_rating"),
    [
        (["wrong"], "wrong"),
        (["wrong", "stale"], "stale"),
        (["wrong", "not-helpful"], "wrong"),
        (["stale", "helpful"], None),
    ],
)
@pytest.mark.parametrize("is_compressed", [False, True])
def test_rating_is_stored_until_helpful_feedback(project, kinds, expected_rating, is_compressed):
    project.write({"mif.toml": "", "a.md": make_concept(body="Original text.\n")})
    assert mif.feedback("a.md", kinds[0]).ok
    if is_compressed:
        assert mif.compress("a.md", summary="Short.").ok
    for kind in kinds[1:]:
        assert mif.feedback("a.md", kind).ok
    if is_compressed:
        assert mif.restore("a.md").ok
    assert project.read_concept("a.md").data["extensions"]["retention"].get("rating") == expected_rating
    assert project.get_problems() == []


def test_helpful_feedback_removes_rating_without_salience(project):
    project.write({"a.md": make_concept("extensions:\n  retention:\n    rating: wrong")})
    assert mif.feedback("a.md", "helpful").ok
    assert project.read_concept("a.md").data["extensions"]["retention"] == {"salience": 1.25}
