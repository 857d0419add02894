"""Files stored by one release must load in every later release. Never regenerate the samples in this directory."""

from pathlib import Path

import pytest

import mif
from mif.model.fingerprint import is_json_equal
from tests.support import NOW, make_concept

V1_SAMPLES = Path(__file__).parent / "v1"
V2_SAMPLES = Path(__file__).parent / "v2"


@pytest.fixture
def v1_project(project):
    return project.copy(V1_SAMPLES)


def test_v1_archive_and_retention_settings_load(v1_project):
    tombstone, pinned = mif.strengths("archived", now="2026-01-01").concepts
    assert tombstone.archived
    assert tombstone.strength == 0.75
    assert pinned.pinned
    assert mif.restore("archived/a.md", all_steps=True).ok
    assert v1_project.read_text("archived/a.md") == v1_project.read_text("archived-a.orig")


def test_v1_entries_load_from_ignored_directory(v1_project):
    archive_directory = v1_project.root / "archived/.mif/archive"
    entry_files = list(archive_directory.glob("a-*"))
    assert entry_files
    (archive_directory / "ignored").mkdir()
    for file in entry_files:
        file.move_into(archive_directory / "ignored")
    assert mif.restore("archived/a.md", all_steps=True).ok
    assert v1_project.read_text("archived/a.md") == v1_project.read_text("archived-a.orig")


def test_v1_journal_loads_from_ignored_directory(project):
    journal = (V1_SAMPLES / "interrupted-move/.mif-journal").read_bytes()
    project.write({"mif.toml": "", "b.md": make_concept(), ".mif-journal/journal": journal})
    assert "`mif mv` of a.md to x/y/a.md" in project.run("mv", "b.md", "d.md", "--dry-run", exit_code=1).err


def get_update_notes(report):
    """Assert that the update succeeded, and return the files of its update notes by kind."""
    assert report.ok
    return {note.kind: note.files for note in report.notes if note.kind in ("updated", "upgraded", "edit-kept")}


def assert_round_trip(project):
    """Assert that converting `converted` to OKF reproduces the data and bodies in `okf`."""
    assert mif.to_okf("converted", "back").notes == []
    for name in ("a.md", "b.md"):
        actual = project.read_concept(f"back/{name}")
        expected = project.read_concept(f"okf/{name}")
        assert is_json_equal(actual.data, expected.data)
        assert actual.body == expected.body


@pytest.mark.parametrize("version", [V1_SAMPLES, V2_SAMPLES], ids=["v1", "v2"])
def test_converted_bundle_round_trips(project, version):
    assert_round_trip(project.copy(version))


@pytest.mark.parametrize("version", [V1_SAMPLES, V2_SAMPLES], ids=["v1", "v2"])
def test_converted_bundle_accepts_update(project, version):
    project.copy(version).write({"okf/a.md": project.read_text("okf/a.md") + "More.\n"})
    assert get_update_notes(mif.to_mif("okf", "converted", update=True, now=NOW))["updated"] == ["a.md"]


def test_update_upgrades_v1_records(v1_project):
    mif.pin("converted/a.md")
    before = v1_project.read_concept("converted/a.md").data
    assert get_update_notes(mif.to_mif("okf", "converted", update=True)) == {"upgraded": ["a.md", "b.md"]}
    after = v1_project.read_concept("converted/a.md").data
    assert after["extensions"]["okf-conversion"]["version"] == 2
    assert after["extensions"]["retention"] == {"pinned": True}
    assert after | {"extensions": None} == before | {"extensions": None}
    assert get_update_notes(mif.to_mif("okf", "converted", update=True)) == {}
    mif.unpin("converted/a.md")
    assert_round_trip(v1_project)


def test_update_keeps_edit_to_v1_output(v1_project):
    edited_text = v1_project.read_text("converted/a.md").replace("Text.", "Mine.")
    v1_project.write({"converted/a.md": edited_text})
    for _ in range(2):
        assert get_update_notes(mif.to_mif("okf", "converted", update=True))["edit-kept"] == ["a.md"]
    assert v1_project.read_text("converted/a.md") == edited_text


def test_update_applies_recorded_at_and_pin_to_v1_output(v1_project):
    mif.reinforce("converted/a.md", renew=True, now="2026-02-01")
    new_fields = "temporal: {ttl: P9Y, recordedAt: '2026-03-01T00:00:00Z'}\nextensions: {retention: {pinned: true}}"
    v1_project.write({"okf/a.md": v1_project.read_text("okf/a.md").replace("temporal: {ttl: P9Y}", new_fields)})
    assert mif.to_mif("okf", "converted", update=True).ok
    data = v1_project.read_concept("converted/a.md").data
    assert data["temporal"]["recordedAt"] == "2026-03-01T00:00:00Z"
    assert data["extensions"]["retention"] == {"pinned": True}


def test_update_does_not_restore_removed_v2_source_pin(project):
    project.copy(V2_SAMPLES).run("unpin", "converted/a.md")
    assert mif.to_mif("okf", "converted", update=True).ok
    assert "retention" not in project.read_concept("converted/a.md").data["extensions"]


@pytest.mark.parametrize(
    ("path", "arguments", "exit_code"),
    [("a.md", ["converted", "back", "--to", "okf"], 1), (".mif/conversion.json", ["okf", "converted", "--update"], 2)],
)
def test_newer_format_version_is_rejected(project, path, arguments, exit_code):
    text = project.copy(V2_SAMPLES).read_text(f"converted/{path}")
    future_text = text.replace("version: 2", "version: 3").replace('"version": 2', '"version": 3')
    result = project.write({f"converted/{path}": future_text}).run("convert", *arguments, exit_code=exit_code)
    assert "upgrade mif-toolkit" in result.out + result.err


def test_v1_baseline_suppresses_findings(v1_project):
    report = mif.check("baselined", baseline="baselined/known.json")
    assert report.findings == []
    assert report.baselined == 3


def test_v1_restoration_record_holds_concept(project):
    record = '{"version": 1, "concepts": {"urn:mif:aaaaaaaa-0000-4000-8000-000000000001": "2026-05-31T00:00:00Z"}}'
    project.write({"mif.toml": "", "a.md": make_concept("temporal: {ttl: P1D}"), ".mif/restored.json": record})
    assert list(mif.candidates(now=NOW).gc[0].holds) == ["restored"]
