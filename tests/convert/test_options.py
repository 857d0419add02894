"""The conversion options `--level`, `--one-way`, `--keep-okf-keys` and `--decay`."""

import tomllib

import pytest

import mif
from mif.model.fingerprint import is_json_equal
from tests.convert.helpers import (
    OKF_NOTE,
    TIMESTAMP,
    assert_round_trip,
    convert_text,
    get_files_by_note,
    make_okf,
)
from tests.support import NOW, make_concept

FULL_FRONTMATTER = f"""type: Metric
description: Gist.
generated: {{by: tool/1, at: '{TIMESTAMP}'}}
status: draft
stale_after: '2030-01-01T00:00:00Z'
sources: [{{resource: 'https://example.org/a', title: A}}, {{resource: /b.md}}]"""


def test_rebuildable_originals_are_not_stored(project):
    concept, _ = convert_text(project, make_okf(FULL_FRONTMATTER))
    assert concept.data["extensions"]["okf"] == {"type": "Metric"}
    assert concept.yaml.splitlines()[-1].startswith("  okf-conversion: {version: 2, ")
    assert_round_trip(project)


@pytest.mark.parametrize("frontmatter", [FULL_FRONTMATTER, "type: Note\nstale_after: next spring"])
def test_reinforce_does_not_change_originals(project, frontmatter):
    convert_text(project, make_okf(frontmatter))
    project.run("reinforce", "out/a.md")
    mif.to_okf("out", "back")
    restored_data = project.read_concept("back/a.md").data
    assert restored_data.pop("temporal")["accessCount"] == 1
    assert is_json_equal(restored_data, project.read_concept("src/a.md").data)


@pytest.mark.parametrize(
    ("frontmatter", "expected_originals"),
    [
        (FULL_FRONTMATTER, {"type": "Metric"}),
        ("timestamp: 2026-03-01\ntags: a, b\nid: slug\ntitle: 1.10\nsources: ['https://example.org/a']", None),
        ("date: 1772323200\ngenerated: {by: me}", None),
        ("generated: {by: me, model: m}", {"generated": {"by": "me", "model": "m"}}),
        ("timestamp: 2026-01-01\ngenerated: {at: 2026-03-01}", {"timestamp": "2026-01-01"}),
        ("stale_after: soon\ntags: [a, {b: c}]", {"stale_after": "soon", "tags": ["a", {"b": "c"}]}),
        ("sources: [{resource: /b.md, id: s1}]", {"sources": [{"resource": "/b.md", "id": "s1"}]}),
        ("description: " + "word " * 100 + "end", {"description": "word " * 100 + "end"}),
    ],
)
def test_one_way_stores_only_non_redundant_values(project, frontmatter, expected_originals):
    concept, _ = convert_text(project, make_okf(frontmatter), one_way=True)
    assert concept.data.get("extensions") == ({"okf": expected_originals} if expected_originals else None)


def test_update_inherits_one_way(project):
    convert_text(project, make_okf(FULL_FRONTMATTER), one_way=True)
    concept, note_kinds = convert_text(project, make_okf(FULL_FRONTMATTER, "New.\n"), update=True)
    assert "updated" in note_kinds
    assert list(concept.data["extensions"]) == ["okf"]


@pytest.mark.parametrize("level", [2, 3])
def test_level_is_reached_and_assumptions_are_reported(project, level):
    extra_files = {"native.md": make_concept(), "past.md": make_okf("stale_after: 2020-01-01")}
    concept, note_kinds = convert_text(
        project, make_okf(f"created: '{TIMESTAMP}'\nstale_after: 2030-01-01"), extra_files, level=level
    )
    assert concept.data["modified"] == TIMESTAMP
    assert concept.data["temporal"]["recordedAt"] == TIMESTAMP
    assert concept.data["temporal"].get("validFrom") == (TIMESTAMP if level == 3 else None)
    assert {"modified-assumed", "recordedAt-assumed"} <= note_kinds
    assert ("validFrom-assumed" in note_kinds) == (level == 3)
    assert mif.audit_bundle("out", now=NOW).level == level
    assert mif.candidates("out", now="2040-01-01").gc == []
    assert_round_trip(project)


@pytest.mark.parametrize("arguments", [["--level", "4"], ["--to", "okf", "--level", "2"], ["--to", "okf", "--one-way"]])
def test_invalid_options_are_rejected(project, arguments):
    project.write({"src/a.md": OKF_NOTE}).run("convert", "src", "out", *arguments, exit_code=2)
    with pytest.raises(mif.UsageError, match="level"):
        mif.to_mif("src", "out", level=4)


def test_decay_reports_gc_candidates(project):
    project.write({"src/old.md": make_okf("timestamp: 2020-01-01"), "src/new.md": make_okf(f"timestamp: {NOW}")})
    assert "1 of them would be GC candidates" in project.run("convert", "src", "one", "--decay", "--now", NOW).out
    report = mif.to_mif("src", "out", decay=True, now=NOW)
    assert report.gc_candidates == 1
    assert get_files_by_note(report)["gc-candidate"] == ["old.md"]
    assert [candidate.path for candidate in mif.candidates("out", now=NOW).gc] == ["out/old.md"]
    project.run("pin", "out/old.md")
    assert mif.to_mif("src", "out", update=True, now=NOW).gc_candidates == 0
    assert mif.to_mif("src", "plain", now=NOW).gc_candidates is None


@pytest.mark.parametrize(
    "config_text",
    [
        None,
        "# mine\nstrict = true",
        "[gc]\ngrace = 'P1D'\n",
        "\ufeff# allow-keys = [\r\n'allow-keys' = [\r\n  'mine',  # why\r\n]\r\n",
        "allow-keys = []",
    ],
)
def test_keep_okf_keys_adds_allow_keys_so_fix_keeps_them(project, config_text):
    extra_files = {"b.md": make_okf("type: Note\ncreated: 2026-01-01")} | (
        {"mif.toml": config_text} if config_text else {}
    )
    concept, _ = convert_text(project, make_okf(FULL_FRONTMATTER), extra_files, keep_okf_keys=True)
    project.run("check", "out", "--fix", "--unsafe-fixes", "--strict", "--now", NOW)
    assert project.read_text("out/a.md") == concept.text
    output_config_text = project.read_text("out/mif.toml")
    before = tomllib.loads((config_text or "").lstrip("\ufeff"))
    after = tomllib.loads(output_config_text.lstrip("\ufeff"))
    keys = ["description", "generated", "sources", "stale_after", "status"]
    assert after == before | {"allow-keys": keys + before.get("allow-keys", [])}
    assert all(comment in output_config_text for comment in ("# mine", "# why") if comment in (config_text or ""))
    assert "updated" not in get_files_by_note(mif.to_mif("src", "out", update=True))
    assert_round_trip(project)


def test_update_adds_allow_keys_to_edited_config(project):
    convert_text(project, make_okf("owner: ops"), keep_okf_keys=True)
    project.write({"out/mif.toml": project.read_text("out/mif.toml") + "strict = true\n"})
    convert_text(project, make_okf("team: ops"), update=True)
    assert tomllib.loads(project.read_text("out/mif.toml")) == {"allow-keys": ["team", "owner"], "strict": True}
