"""Tests that `move` keeps the archive, the restore log and OKF conversion records valid."""

import pytest

import mif
from tests.support import CORPORA, DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, needs_shared

LATER = "2027-06-01"
ORIGINAL_TEXT = make_linked_concept(
    "uses", "b.md", f"namespace: _semantic\n{DECAY_YAML}", "Rare. ![p](p.png)\n\n" + make_body(30)
)
FILES = {"mif.toml": "", "a.md": ORIGINAL_TEXT, "b.md": make_concept(id_number=2), "p.png": b""}
STEPS = {
    "compress": lambda: mif.compress("a.md", summary="Short.", now="2026-01-02"),
    "archive": lambda: mif.candidates(apply=True, force=True, now=NOW),
    "pin": lambda: mif.pin("a.md"),
    "rate": lambda: mif.feedback("a.md", "helpful"),
    "reinforce": lambda: mif.reinforce("a.md", now="2026-01-03"),
}


@pytest.mark.parametrize(
    "steps", ["archive", "compress", "compress archive", "compress reinforce rate archive pin", "rate compress pin"]
)
def test_move_updates_originals_without_marking_edit(project, steps):
    project.write(FILES)
    for step in steps.split():
        assert STEPS[step]().ok
    assert "rewritten a.md (1 archived original)" in project.run("mv", "p.png", "img/").out
    mif.move("b.md", "c.md")
    mif.move("a.md", "old/")
    mif.unpin("old/a.md")
    assert project.get_problems() == []
    assert mif.restore("old/a.md", all_steps=True).ok
    expected = (
        ORIGINAL_TEXT.replace("b.md", "../c.md").replace("p.png", "../img/p.png").replace("_semantic", "_semantic/old")
    )
    assert project.read_concept("old/a.md").body == mif.Concept("a.md", expected.encode()).body
    assert project.read_concept("old/a.md").data["namespace"] == "_semantic/old"
    assert project.get_problems() == []


def test_move_with_mnemonic_usage_keys_is_restorable(project):
    frontmatter = "decay_model: exponential\nhalf_life: P10D\nlast_accessed: 2026-01-01T00:00:00Z"
    project.write(
        FILES | {"a.md": make_concept("namespace: _semantic\n" + frontmatter, "[b](b.md)\n\n" + make_body(30))}
    )
    STEPS["compress"]()
    assert STEPS["reinforce"]().ok
    mif.move("a.md", "old/")
    mif.reinforce("old/a.md", now="2026-01-04")
    assert mif.restore("old/a.md").ok
    assert "(../b.md)" in project.read_text("old/a.md")


def test_move_keeps_earlier_edit_detectable(project):
    project.write(FILES)
    STEPS["archive"]()
    project.write({"a.md": project.read_text("a.md").replace("Archived on", "Mine. Archived on")})
    mif.move("a.md", "old/")
    assert "changed after" in mif.restore("old/a.md").skipped[0].reason


def test_purge_removes_all_versions_of_moved_tombstone(project):
    project.write(FILES)
    STEPS["compress"]()
    project.write({"a.md": project.read_text("a.md") + "\nAn edit.\n"})
    mif.restore("a.md", force=True, now="2025-01-01")
    STEPS["archive"]()
    mif.move("a.md", "old/")
    assert [action.action for action in mif.purge(yes=True, now=LATER).actions] == ["purged"]
    assert set(project.read_files(".mif/archive")) == {".gitattributes"}


def test_move_keeps_restore_hold_of_concept_without_uuid(project):
    project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML).replace("id: aaaaaaaa", "id: slug")})
    STEPS["archive"]()
    mif.restore("a.md", now=NOW)
    mif.move("a.md", "b.md")
    assert [candidate.holds for candidate in mif.candidates(now=NOW).gc] == [["restored"]]


def test_move_blocked_by_shared_original(project):
    project.write(FILES)
    STEPS["archive"]()
    before = project.write({"copy.md": project.read_text("a.md")}).read_files()
    assert "copy" in project.run("mv", "a.md", "old/", exit_code=1).err
    assert project.read_files() == before


def test_move_leaves_corrupt_original_unchanged(project):
    project.write(FILES)
    STEPS["archive"]()
    (name,) = project.read_files(pattern="*.orig")
    project.write({name: "[b](b.md)"})
    assert "checksum" in mif.move("a.md", "old/").notes[0]
    assert project.read_text(name) == "[b](b.md)"


OKF_FILES = {
    "x/a.md": "---\ntype: Metric\ncomputation: ../q.sql\nsources:\n  - resource: /y/b.md\n---\nSee [b](../y/b.md).\n",
    "x/old.md": "---\ntype: Metric\nstatus: deprecated\nsuperseded_by: ../y/b.md\n---\nOld.\n",
    "x/crlf.md": "---\r\ntype: Metric\r\nsources:\r\n  - resource: a.md\r\n---\r\n",
    "y/b.md": "---\ntype: Table\n---\nRows.\n\n## Relationships\n\n- uses [A](../x/a.md)\n\n## More\n\n[a](/x/a.md)\n",
    "q.sql": "select 1",
}


def read_parsed_concepts(project, directory):
    concepts = (project.read_concept(f"{directory}/{name}") for name in project.read_files(directory, "*.md"))
    return {concept.path.partition("/")[2]: (concept.data, concept.body) for concept in concepts}


@pytest.mark.parametrize(("source", "destination"), [("x", "deep/z"), ("y/b.md", "c.md"), ("q.sql", "sql/r.sql")])
def test_move_commutes_with_okf_round_trip(project, source, destination):
    project.write({f"okf/{name}": text for name, text in OKF_FILES.items()})
    mif.to_mif("okf", "kb", now=NOW)
    mif.move(f"kb/{source}", f"kb/{destination}")
    assert mif.to_mif("okf", "kb", update=True, now=NOW).ok
    assert not (project.root / "kb" / source).exists()
    assert project.get_problems("kb") == []
    mif.move(f"okf/{source}", f"okf/{destination}", root="okf")
    assert mif.to_okf("kb", "back").notes == []
    assert read_parsed_concepts(project, "back") == read_parsed_concepts(project, "okf")


@needs_shared
@pytest.mark.parametrize("convert", [False, True])
def test_move_round_trip_on_public_bundle(project, convert):
    project.copy(CORPORA / "okf" / "acme_retail", "okf" if convert else "kb")
    if convert:
        mif.to_mif("okf", "kb", now=NOW, link_relationships=True)
    before = project.read_files("kb")
    rules = sorted(project.get_problem_rules("kb"))
    mif.move("kb/metrics", "kb/a b/c", root="kb")
    assert sorted(project.get_problem_rules("kb")) == rules
    mif.move("kb/a b/c", "kb/metrics", root="kb")
    assert project.read_files("kb") == before


def test_conversion_update_does_not_recreate_moved_concept(project):
    project.write({"okf/a.md": "---\ntype: Note\n---\nText.\n"})
    mif.to_mif("okf", "kb", now=NOW)
    mif.move("kb/a.md", "kb/b.md")
    assert mif.to_mif("okf", "kb", update=True, now=LATER).ok
    project.write({"okf/a.md": "---\ntype: Note\n---\nMore text.\n"})
    assert "moved to b.md" in mif.to_mif("okf", "kb", update=True, now=LATER).skipped[0].reason
    assert set(project.read_files("kb", "*.md")) == {"b.md"}
    mif.move("okf/a.md", "okf/b.md", root="okf")
    mif.to_mif("okf", "kb", update=True, now=LATER)
    assert set(project.read_files("kb", "*.md")) == {"b.md"}
