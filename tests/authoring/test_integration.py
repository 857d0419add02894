"""Tests for the authoring commands in combination with other commands, and for unusual input."""

import json
import os
import sys

import pytest

import mif
from mif.storage import atomic
from tests.support import (
    DECAY_YAML,
    NOW,
    find_files_containing,
    make_body,
    make_concept,
    make_linked_concept,
    make_uuid,
    posix_only,
)


@pytest.fixture
def bundle(project):
    return project.write(
        {"mif.toml": "", "a.md": make_concept(), "b.md": make_concept("aliases: [bee]", "# X\n\n# Y\n", id_number=2)}
    )


def test_link_adds_one_mirror_per_fragment(bundle):
    for fragment in "xy":
        mif.link("a.md", "uses", f"b.md#{fragment}", now=NOW)
    assert [mirror.link.target for mirror in bundle.read_concept("a.md").mirrors] == ["/b.md#x", "/b.md#y"]
    mif.unlink("a.md", "uses", "b.md#x", now=NOW)
    assert [mirror.link.target for mirror in bundle.read_concept("a.md").mirrors] == ["/b.md#y"]


def test_mirror_without_fragment_is_reused_and_removed(bundle):
    bundle.write({"a.md": make_linked_concept("uses", "/b.md#x").replace("#x)", ")")})
    mif.link("a.md", "cites", "https://example.org", now=NOW)
    assert len(bundle.read_concept("a.md").mirrors) == 2
    mif.unlink("a.md", "uses", "b.md", now=NOW)
    assert [mirror.relationship_type for mirror in bundle.read_concept("a.md").mirrors] == ["cites"]


@pytest.mark.parametrize("name", ["bee", make_uuid(2)])
def test_link_resolves_name_without_bundle_root(bundle, name):
    os.remove("mif.toml")
    mif.link("a.md", "uses", name, now=NOW)
    assert bundle.read_concept("a.md").relationships == [(0, "uses", "./b.md")]


def test_link_matches_urn_target_without_bundle_root(project):
    project.write({"a.md": make_linked_concept("uses", "urn:mif:" + make_uuid(2)), "b.md": make_concept(id_number=2)})
    assert not mif.link("a.md", "uses", "b.md", now=NOW).actions[0].changed
    assert mif.unlink("a.md", "uses", "b.md", now=NOW).actions[0].changed


@pytest.mark.parametrize("config_files", [[], ["x/mif.toml", "y/mif.toml"]])
@pytest.mark.parametrize("link_arguments", [("y/b.md", "supersedes", "x/a.md"), ("x/a.md", "superseded-by", "y/b.md")])
def test_supersede_rejects_cycle_across_bundles(project, config_files, link_arguments):
    project.write({"x/a.md": make_concept(), "y/b.md": make_concept(id_number=2)} | dict.fromkeys(config_files, ""))
    mif.link(*link_arguments, now=NOW)
    before = project.read_files()
    assert not mif.supersede("y/b.md", "x/a.md", now=NOW).ok
    assert project.read_files() == before


def test_supersede_detects_concurrent_supersession(bundle, monkeypatch):
    update_concept_file = atomic.update_concept_file

    def write_and_update(file, build_edits, *, dry_run):
        if not dry_run:
            bundle.write({"b.md": make_linked_concept("supersedes", "/a.md", id_number=2)})
        return update_concept_file(file, build_edits, dry_run=dry_run)

    monkeypatch.setattr(atomic, "update_concept_file", write_and_update)
    assert not mif.supersede("b.md", "a.md", now=NOW).ok
    assert bundle.read_text("a.md") == make_concept()


def test_supersede_uses_bare_uuid_in_mnemonic_file(project):
    frontmatter = "temporal:\n  valid_from: 2026-01-01T00:00:00Z"
    project.write({"a.memory.md": make_concept(frontmatter), "b.memory.md": make_concept(frontmatter, id_number=2)})
    assert mif.supersede("a.memory.md", "b.memory.md", now=NOW).ok
    assert project.read_concept("b.memory.md").relationships == [(0, "supersedes", make_uuid(1))]
    assert [hit.path for hit in mif.search("text", now=NOW).results] == ["b.memory.md"]


def test_link_reinforces_and_labels_mnemonic_target(project):
    project.write(
        {"a.memory.md": make_concept(), "d/b.memory.md": make_concept("title: The B\n" + DECAY_YAML, id_number=2)}
    )
    mif.link("a.memory.md", "uses", "d/b.memory.md", now=NOW)
    assert project.read_text("a.memory.md").endswith(f"- uses [The B]({make_uuid(2)})\n")
    assert project.read_concept("d/b.memory.md").data["temporal"]["accessCount"] == 1


def test_new_rejects_path_with_overlay(bundle):
    workspace = mif.Workspace()
    workspace.overlay("c.md", make_concept("title: Unsaved", id_number=3))
    with pytest.raises(mif.MifError, match="overlay"):
        workspace.new("c.md", links={"uses": "a.md"})
    assert "Unsaved" in [row.title for row in workspace.ls().concepts]
    assert not os.path.exists("c.md")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [make_concept(body=make_body(200)), make_linked_concept("cites", "/c.md", body=make_body(200)) + "\n## Last\n"],
)
def test_restore_keeps_edits_made_after_compress(bundle, text, newline):
    def edit_concept(path):
        mif.unlink(path, "cites", "c.md", now=NOW)
        mif.link(path, "uses", "b.md", now=NOW)
        mif.set(path, {"namespace": "_local"}, now=NOW)

    text = text.replace("\n", newline)
    bundle.write(
        {"a.md": text, "control.md": text.replace(make_uuid(1), make_uuid(4)), "c.md": make_concept(id_number=3)}
    )
    mif.compress("a.md", summary="Short.", now=NOW)
    edit_concept("a.md")
    edit_concept("control.md")
    mif.move("b.md", "d/b.md")
    assert mif.restore("a.md", now=NOW).ok
    assert bundle.get_problems() == []
    restored = bundle.read_concept("a.md")
    control = bundle.read_concept("control.md")
    assert restored.data == control.data | {"id": make_uuid(1)}
    assert sorted(restored.body.split()) == sorted(control.body.split())


@pytest.mark.parametrize("change", [{"body": "Mine."}, {"values": {"summary": "Mine."}}])
def test_restore_rejects_edited_summary(bundle, change):
    mif.compress("a.md", summary="Short.", now=NOW)
    mif.set("a.md", **change, now=NOW)
    assert not mif.restore("a.md", now=NOW).ok


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("command", [["ls"], ["search", "text"], ["check"], ["decay"]])
def test_non_utf8_file_name_is_usage_error(project, command):
    project.write({"caf\udce9.md": make_concept()})
    result = project.run(*command, "caf\udce9.md", exit_code=2)
    assert "not UTF-8" in result.out + result.err


def test_set_rejects_non_utf8_value(bundle):
    assert "UTF-8" in bundle.run("set", "a.md", "tags=[caf\udce9]", exit_code=2).err


@pytest.mark.parametrize("text", ["[WIP] #41", "[a]\nb: 1", "[a], [b]", "[a]]\nb: [1"])
def test_set_rejects_value_with_trailing_text(bundle, text):
    assert "quotes" in bundle.run("set", "a.md", f"extensions.x={text}", exit_code=2).err


def test_set_parses_wikilink_as_string(bundle):
    bundle.run("set", "a.md", "extensions.see=[[b]]", "extensions.rows=[[1, 2]]")
    assert bundle.read_concept("a.md").data["extensions"] == {"see": "[[b]]", "rows": [[1, 2]]}


@pytest.mark.parametrize("values", [{".".join("a" * 2000): 1}, {"extensions": json.loads("[" * 300 + "]" * 300)}])
def test_set_rejects_excessive_nesting(bundle, values):
    with pytest.raises(mif.MifError, match="deep"):
        mif.set("a.md", values)


@pytest.mark.parametrize("referrer_path", ["c.md", "inner/c.md"])
def test_set_rejects_id_change_referenced_from_archive_or_nested_bundle(bundle, referrer_path):
    bundle.write(
        {"inner/mif.toml": "", referrer_path: make_concept(body=f"[a](urn:mif:{make_uuid(1)})\n", id_number=3)}
    )
    if referrer_path == "c.md":
        mif.archive(referrer_path, now=NOW)
    assert referrer_path in mif.set("a.md", {"id": make_uuid(7)}).skipped[0].reason


def test_name_without_extension_prefers_concept_over_directory(bundle):
    bundle.write({"b/c.md": make_concept(id_number=3)})
    mif.set("b", {"title": "B"}, now=NOW)
    mif.link("a", "uses", "b", now=NOW)
    mif.link("a", "cites", "b/", now=NOW)
    assert bundle.read_concept("a.md").relationships == [(0, "uses", "/b.md"), (1, "cites", "/b")]


@pytest.mark.parametrize("section", ["\rKept.\n\n- uses [b](/b.md)\n", "\n\n- uses [b](/b.md)\r\rKept.\n"])
def test_unlink_preserves_lines_ending_in_cr(bundle, section):
    bundle.write({"a.md": make_concept("relationships: [{type: uses, target: /b.md}]", "## Relationships" + section)})
    assert mif.unlink("a.md", "uses", "b.md", now=NOW).ok
    assert "Kept." in bundle.read_text("a.md")


def test_index_preserves_lines_ending_in_cr(bundle):
    bundle.write({"index.md": "* [gone](gone.md)\r* [a](a.md) - Kept.\r\rSo is this.\r"})
    mif.index()
    assert bundle.read_text("index.md") == "* [a](a.md) - Kept.\r* [X](b.md)\n\rSo is this.\r"


def test_unlink_preserves_text_appended_after_mirror(bundle):
    mif.link("a.md", "uses", "b.md", now=NOW)
    bundle.write({"a.md": bundle.read_text("a.md") + "A later thought.\n"})
    assert mif.unlink("a.md", "uses", "b.md", now=NOW).ok
    assert bundle.read_text("a.md").endswith("## Relationships\n\nA later thought.\n")


@posix_only
@pytest.mark.parametrize("name", ["x|y.md", "x[1].md", "x\ny.md"])
def test_move_rejects_name_invalid_in_frontmatter_wikilink(bundle, name):
    mif.set("a.md", {"extensions.see": "[[b]]"}, now=NOW)
    with pytest.raises(mif.MifError, match="no wikilink"):
        mif.move("b.md", name)


def test_workspace_omits_title_of_concept_made_local_on_disk(bundle):
    workspace = mif.Workspace()
    workspace.check(now=NOW)
    bundle.write({"b.md": make_concept("title: SECRET\nnamespace: _local", id_number=2)})
    assert workspace.set("a.md", {"relationships": [{"type": "uses", "target": "/b.md"}]}, now=NOW).ok
    assert "SECRET" not in bundle.read_text("a.md")


def test_purge_deletes_version_saved_by_restore(bundle):
    mif.compress("a.md", summary="SECRET.", now=NOW)
    mif.set("a.md", {"tags": ["x"]}, now=NOW)
    assert mif.restore("a.md", now=NOW).ok
    assert find_files_containing(".", "SECRET")
    mif.archive("a.md", now=NOW)
    bundle.run("purge", "--yes", "--now", "2030-01-01")
    assert find_files_containing(".", "SECRET") == []


def test_restore_rejects_manual_edit_unless_forced(project):
    text = make_concept("title: Old", make_body(30))
    project.write({"mif.toml": "", "a.md": text}).run("compress", "a.md")
    project.write({"a.md": project.read_text("a.md").replace("Old", "New")}).run("restore", "a.md", exit_code=1)
    project.run("set", "a.md", "title=Newer")
    project.run("restore", "a.md", "--force")
    assert project.read_text("a.md") == text
