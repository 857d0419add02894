"""`mif convert --update`: merging a changed source into an existing output."""

import os
from pathlib import Path

import pytest

import mif
from mif.edit.engine import apply_edits
from mif.edit.operations import SetValue, build_key_removal
from mif.syntax.data import get_nested
from tests.convert.helpers import (
    OKF_NOTE,
    TIMESTAMP,
    convert_text,
    get_files_by_note,
    make_okf,
)
from tests.support import NOW, make_concept

# For each override: a frontmatter template, and three values that the test cases select by index.
OVERRIDES = {
    ("extensions", "retention", "pinned"): ("extensions: {retention: {pinned: %s}}", [True, False, False]),
    ("extensions", "retention", "salience"): ("extensions: {retention: {salience: %s}}", [1.5, 0.5, 2]),
    ("temporal", "recordedAt"): (
        "temporal: {recordedAt: '%s'}",
        [TIMESTAMP, "2026-02-01T00:00:00Z", "2026-04-01T00:00:00Z"],
    ),
}


@pytest.mark.parametrize("key_path", OVERRIDES, ids=lambda key_path: key_path[-1])
@pytest.mark.parametrize("text_changes", [False, True])
@pytest.mark.parametrize(
    ("base_index", "output_index", "source_index", "expected"),
    [(None, None, 0, 0), (0, 0, 1, 1), (0, 0, None, None), (0, None, 0, None), (None, 0, None, 0), (0, 1, 2, 1)],
    ids=[
        "set in source",
        "changed in source",
        "removed in source",
        "removed in output",
        "set in output",
        "changed on both sides",
    ],
)
def test_update_takes_override_from_side_that_changed(
    project, key_path, text_changes, base_index, output_index, source_index, expected
):
    template, values = OVERRIDES[key_path]

    def make_source(value_index, body):
        return make_okf("type: Note" + ("" if value_index is None else "\n" + template % values[value_index]), body)

    concept, _ = convert_text(project, make_source(base_index, "Text.\n"))
    if output_index != base_index:
        edit = (
            build_key_removal(concept.data, key_path)
            if output_index is None
            else SetValue(key_path, values[output_index])
        )
        project.write({"out/a.md": apply_edits(concept, [edit]).text})
    for body in ("New.\n", "Newer.\n") if text_changes else ("Text.\n",) * 2:
        concept, _ = convert_text(project, make_source(source_index, body), update=True)
        assert get_nested(concept.data, *key_path) == (None if expected is None else values[expected])
        assert concept.body == body


def test_update_applies_pin_to_edited_concept(project):
    concept, _ = convert_text(project, make_okf("type: Note"))
    project.write({"out/a.md": concept.text + "Mine.\n"})
    concept, _ = convert_text(project, make_okf("type: Note\nextensions: {retention: {pinned: true}}"), update=True)
    assert concept.data["extensions"]["retention"] == {"pinned": True}
    assert concept.body == "Text.\nMine.\n"


@pytest.mark.parametrize("one_way", [False, True])
def test_update_raises_level_and_inherits_it(project, one_way):
    convert_text(project, make_okf(f"timestamp: '{TIMESTAMP}'"), one_way=one_way)
    assert mif.to_mif("src", "out", update=True, level=2).level == mif.audit_bundle("out").level == 2
    assert get_files_by_note(mif.to_mif("src", "out", update=True)) == {}
    project.write({"src/c.md": OKF_NOTE})
    assert mif.to_mif("src", "out", update=True).level == mif.audit_bundle("out").level == 2


@pytest.mark.parametrize(
    "case", ["edited", "added in output", "removed from source", "broken in output", "raised by use"]
)
def test_update_reports_level_of_output(project, case):
    concept, _ = convert_text(
        project, make_okf(f"timestamp: '{TIMESTAMP}'"), level=None if case == "raised by use" else 2
    )
    level_1_text = concept.text.replace("modified:", "x-modified:", 1)
    if case == "raised by use":
        for directory in ("src", "out"):
            os.unlink(f"{directory}/b.md")
        project.run("reinforce", "out/a.md")
    elif case == "added in output":
        project.write({"out/new.md": make_concept()})
    else:
        project.write({"out/a.md": "---\na: b: c\n---\n" if case == "broken in output" else level_1_text})
    if case == "removed from source":
        os.unlink("src/a.md")
    expected = {"raised by use": 2, "broken in output": 0}.get(case, 1)
    for dry_run in (True, False):
        assert mif.to_mif("src", "out", update=True, now=NOW, dry_run=dry_run).level == expected
    assert mif.audit_bundle("out").level == expected


def test_update_converts_file_that_is_no_longer_excluded(project):
    assert convert_text(project, OKF_NOTE, {"mif.toml": 'exclude = ["a.md"]'})[0].text == OKF_NOTE
    assert convert_text(project, OKF_NOTE, {"mif.toml": ""}, update=True)[0].data["type"] == "semantic"


def test_update_rejects_symlink_outside_output(project):
    project.write({"src/a.md": OKF_NOTE, "elsewhere/keep.txt": "Mine."}).run("convert", "src", "out")
    os.symlink("../elsewhere", "out/d")
    result = project.write({"src/d/b.md": OKF_NOTE}).run("convert", "src", "out", "--update", exit_code=1)
    assert "behind a symlink" in result.out + result.err
    assert project.read_files("elsewhere") == {"keep.txt": b"Mine."}


@pytest.mark.parametrize(
    "frontmatter", ["type: Note", f"type: Note\ntimestamp: '{TIMESTAMP}'"], ids=["no date", "date"]
)
@pytest.mark.parametrize("change", ["nothing", "level", "source", "source while archived"])
def test_update_does_not_recreate_purged_concept(project, frontmatter, change):
    convert_text(project, make_okf(frontmatter))
    project.run("archive", "out/a.md", "--now", NOW)
    if change.startswith("source"):
        project.write({"src/a.md": make_okf(frontmatter, "New.\n")})
    if change == "source while archived":
        project.run("convert", "src", "out", "--update", exit_code=1)
    project.run("purge", "out", "--yes", "--now", "2027-06-01")
    for now in ("2027-06-02", "2027-06-03"):
        assert mif.to_mif("src", "out", update=True, now=now, level=2 if change == "level" else None).ok
        assert not os.path.exists("out/a.md")


def test_update_recreates_conflicting_concept_once_moved_aside(project):
    concept, _ = convert_text(project, make_okf("type: Note"))
    project.write({"out/a.md": concept.text + "Mine.\n", "src/a.md": make_okf("type: Note", "New.\n")})
    assert "move it aside" in project.run("convert", "src", "out", "--update", exit_code=1).out
    os.rename("out/a.md", "mine.md")
    project.run("convert", "src", "out", "--update")
    assert project.read_concept("out/a.md").body == "New.\n"
    os.unlink("out/a.md")
    project.run("convert", "src", "out", "--update", "--now", "2030-01-01")
    assert not os.path.exists("out/a.md")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_update_accepts_move_in_stored_conversion(project, version):
    project.copy(Path(__file__).parents[1] / "stored" / version).run("mv", "converted/a.md", "converted/d/c.md")
    for _ in range(2):
        report = mif.to_mif("okf", "converted", update=True)
        assert report.ok
        assert "a.md" in get_files_by_note(report)["edit-kept"]
    project.write({"okf/a.md": project.read_text("okf/a.md") + "More.\n"})
    assert "move the source file too" in project.run("convert", "okf", "converted", "--update", exit_code=1).out
