"""Edits that only git knows about protect a concept from `gc`, and a new body restarts its decay."""

import pytest

import mif
from tests.repository import commit_files, make_page
from tests.support import DECAY_YAML, NOW, make_body, make_concept, needs_git, run_git

pytestmark = needs_git
ORIGINAL = make_concept(DECAY_YAML, make_page("a"))
REVISED = make_concept(DECAY_YAML, make_page("b"))
OTHER = make_concept(DECAY_YAML, make_page("c"), id_number=2)


@pytest.fixture
def store(project):
    commit_files(project, "2026-01-01", {"mif.toml": "", "a.md": ORIGINAL, "b.md": OTHER})
    return project


def get_holds(path=".", now=NOW):
    return {candidate.path: candidate.holds for candidate in mif.candidates(path, now=now).gc}


def test_recent_revision_holds_concept_until_it_decays(store):
    commit_files(store, "2026-05-30", {"a.md": REVISED})
    assert get_holds() == {"a.md": ["edited"], "b.md": []}
    assert [action.path for action in mif.candidates(now=NOW, apply=True, dry_run=True).applied.actions] == ["b.md"]
    assert get_holds(now="2026-12-01") == {"a.md": [], "b.md": []}


def test_uncommitted_edit_holds_concept(store):
    store.write({"a.md": REVISED})
    assert get_holds() == {"a.md": ["edited"], "b.md": []}


def test_additions_renames_and_frontmatter_changes_are_not_edits(store):
    files = {"a.md": ORIGINAL.replace("type:", "tags: [x]\ntype:"), "b.md": None, "moved.md": OTHER}
    commit_files(store, "2026-05-31", files | {"new.md": make_concept(DECAY_YAML, id_number=3)})
    assert get_holds() == {"a.md": [], "moved.md": [], "new.md": []}


def test_compression_is_not_an_edit(project):
    commit_files(project, "2026-01-01", {"mif.toml": "", "a.md": make_concept(DECAY_YAML, make_body(150))})
    project.run("compress", "a.md", "--now", "2026-05-30")
    commit_files(project, "2026-05-30")
    assert get_holds() == {"a.md": []}
    project.write({"a.md": project.read_text("a.md") + "\nA correction.\n"})
    assert get_holds() == {"a.md": ["edited"]}


def test_shallow_clone_holds_concepts_that_may_be_edited(store):
    commit_files(store, "2026-05-30", {"a.md": REVISED})
    clone = store.root.parent / "clone"
    run_git("clone", "-q", "--depth", "1", store.root.as_uri(), str(clone))
    report = mif.candidates(clone, now=NOW)
    assert [candidate.holds for candidate in report.gc] == [["edited"], ["edited"]]
    assert "git fetch --unshallow" in report.notes[0]
    later_report = mif.candidates(clone, now="2026-12-01")
    assert ([candidate.holds for candidate in later_report.gc], later_report.notes) == ([[], []], [])


def test_unreadable_history_holds_all_candidates(store):
    first_commit = run_git("rev-parse", "HEAD").strip()
    commit_files(store, "2026-01-02", {"c.txt": "x"})
    (store.root / ".git" / "objects" / first_commit[:2] / first_commit[2:]).unlink()
    assert get_holds() == {"a.md": ["edited"], "b.md": ["edited"]}
    assert "cannot be read" in store.run("gc", "--now", NOW).out


def test_history_is_not_read_without_candidates(store, monkeypatch):
    monkeypatch.setattr("mif.system.history.pages.History", None)
    assert get_holds(now="2026-01-02") == {}


@pytest.mark.parametrize(
    ("frontmatter", "values", "body", "expected"),
    [
        (DECAY_YAML, {}, "New.", "2026-06-01T00:00:00Z"),
        (DECAY_YAML, {"title": "A"}, "Text.", None),
        (DECAY_YAML, {"temporal.decay.lastReinforced": "2026-02-01T00:00:00Z"}, "New.", "2026-02-01T00:00:00Z"),
        ("temporal:\n  decay: {model: none}", {}, "New.", None),
    ],
    ids=["new-body", "same-body", "explicit-value", "no-decay"],
)
def test_set_reinforces_decaying_concept_with_new_body(project, frontmatter, values, body, expected):
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter)})
    assert mif.set("a.md", values, body=body, now=NOW).ok
    assert project.read_concept("a.md").data["temporal"]["decay"].get("lastReinforced") == expected
