"""`update` keeps the replaced body, and a call with several writes applies all of them or none."""

import errno
import os
from pathlib import Path

import pytest

import mif
from mif.storage.archive import build_entry_name
from mif.system.walk import MAX_DIRECTORY_DEPTH
from tests.mcp.test_server import start_server
from tests.support import DECAY_YAML, NOW, find_files_containing, make_concept, needs_git, posix_only, run_git

AFTER_GRACE = "2027-01-01"


@pytest.fixture
def bundle(project):
    files = {"a.md": make_concept(body="MARKER [b](b.md)\n"), "b.md": make_concept(DECAY_YAML, id_number=2)}
    return project.write({"mif.toml": "", **files})


def update_body(path="a.md", body="New text.", **options):
    """Replace the body through the server, and return the entry name in the reply."""
    with start_server(write=True, **options) as agent:
        return agent("update", path=path, body=body)["changes"][0]["detail"].split()[-1]


def fail_replacement(monkeypatch, name, before_failure=lambda: None):
    """Make every rename to the file `name` fail."""
    real_replace = os.replace

    def replace_unless_named(source, destination):
        if os.path.basename(destination) == name:
            before_failure()
            raise OSError(errno.ENOSPC, "No space left on device")
        real_replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_unless_named)


def test_replaced_body_can_be_restored_and_the_restore_undone(bundle):
    original = bundle.read_text("a.md")
    entry = update_body()
    assert bundle.read_text(f".mif/archive/{entry}.orig") == original
    update_body(body="Newer text.")
    mif.set("a.md", {"title": "Kept"})
    newer_entry = bundle.run_json("set", "a.md", "--restore-body", entry)["actions"][0]["detail"].split()[-1]
    assert (bundle.read_concept("a.md").body.strip(), bundle.read_concept("a.md").title) == ("MARKER [b](b.md)", "Kept")
    bundle.run("set", "a.md", "--restore-body", f".mif/archive/{newer_entry}.orig")
    assert bundle.read_concept("a.md").body.strip() == "Newer text."


def test_restore_body_rejects_entry_of_another_concept(bundle):
    entry = update_body()
    assert "it has none" in bundle.run("set", "b.md", "--restore-body", entry, exit_code=2).err
    assert entry in bundle.run("set", "a.md", "--restore-body", "unknown", exit_code=2).err
    assert "new body" in bundle.run("set", "a.md", "--restore-body", entry, "--body", "x", exit_code=2).err


def test_move_updates_saved_body(bundle):
    entry = update_body()
    mif.move("a.md", "d/c.md")
    mif.move("b.md", "e.md")
    assert mif.set("d/c.md", restore_body=entry).ok
    assert "MARKER [b](../e.md)" in bundle.read_text("d/c.md")


def test_purge_deletes_saved_body_only_after_grace_period(bundle):
    mif.search("marker")
    update_body()
    before = bundle.read_files()
    assert mif.purge(yes=True, now="2026-11-01").actions == []
    assert mif.purge("b.md", yes=True, now=AFTER_GRACE).actions == []
    assert mif.purge(yes=True, now=AFTER_GRACE, exclude="a.md").actions == []
    preview = mif.purge(dry_run=True, now=AFTER_GRACE)
    assert bundle.read_files() == before
    assert mif.purge(yes=True, now=AFTER_GRACE).actions == preview.actions != []
    assert sorted(bundle.read_files()) == [".mif/archive/.gitattributes", "a.md", "b.md", "mif.toml"]
    assert not list(Path(os.environ["MIF_CACHE_DIR"]).rglob("*.store"))


def test_purge_deletes_saved_body_of_deleted_concept(bundle):
    update_body()
    for name in ("a.md", "b.md"):
        os.unlink(name)
    mif.purge(yes=True, now=AFTER_GRACE)
    assert not find_files_containing(bundle.root, "MARKER")


def test_update_without_body_change_creates_no_archive(bundle):
    with start_server(write=True) as agent:
        agent("update", path="a.md", title="Title")
        agent("update", path="a.md", body="MARKER [b](b.md)")
        agent.call_expecting_error("update", path="a.md", body="New.", set={"temporal.ttl": "soon"})
    assert not (bundle.root / ".mif").exists()


@pytest.mark.parametrize("failing_write", ["concept", "entry"])
def test_failed_update_keeps_body_and_leaves_no_entry(bundle, monkeypatch, failing_write):
    before = bundle.write({".mif/archive/.gitattributes": ""}).read_files()
    entry = build_entry_name("a.md", before["a.md"], f"{NOW}T00:00:00Z")
    fail_replacement(monkeypatch, "a.md" if failing_write == "concept" else f"{entry}.orig")
    with start_server(write=True) as agent:
        assert "no space" in agent.call_expecting_error("update", path="a.md", body="New.")
    assert bundle.read_files() == before


def test_update_does_not_create_archive_in_part_of_a_bundle(project):
    project.write({"d/a.md": make_concept(body="[b](/b.md)\n"), "b.md": make_concept(id_number=2)})
    with start_server("d", write=True) as agent:
        assert "root" in agent.call_expecting_error("update", path="a.md", body="New.")
    assert not (project.root / "d/.mif").exists()


@needs_git
@pytest.mark.parametrize("privacy", ["local", "ignored"])
def test_private_body_is_not_staged_or_restored_into_public_concept(bundle, privacy):
    run_git("init", "-q")
    if privacy == "local":
        mif.set("a.md", {"namespace": "_local/notes"})
    else:
        bundle.write({".gitignore": "a.md\n"})
    entry = mif.set("a.md", body="New.", save_body=True).actions[0].detail.split()[-1]
    run_git("add", "-A")
    assert bundle.read_text(f".mif/archive/ignored/{entry}.orig").count("MARKER") == 1
    assert entry not in run_git("ls-files")
    bundle.write({".gitignore": "", "a.md": make_concept()})
    assert "local or git-ignored" in bundle.run("set", "a.md", "--restore-body", entry, exit_code=1).err


def test_saved_body_is_not_converted_or_exported(bundle):
    update_body()
    mif.to_okf(".", "../out/okf")
    mif.export(".", output="../out/jsonld")
    assert not find_files_containing(bundle.root.parent / "out", "MARKER")


def test_remember_writes_nothing_if_superseded_concept_is_read_only(bundle):
    config = "reserved_prefixes:\n  _frozen: {access: read-only}\n"
    before = bundle.write({".mif/config.yaml": config, "a.md": make_concept("namespace: _frozen/x")}).read_files()
    with start_server(write=True) as agent:
        assert "nothing was written" in agent.call_expecting_error("remember", title="T", body="B.", supersedes="a.md")
    assert bundle.read_files() == before


def test_remember_rolls_back_every_write_if_the_last_fails(bundle, monkeypatch):
    before = bundle.read_files()
    fail_replacement(monkeypatch, "a.md")
    with start_server(write=True) as agent:
        links = [{"type": "uses", "target": "b.md"}]
        agent.call_expecting_error("remember", title="Zebra", body="Zebra.", links=links, supersedes="a.md")
        assert agent.search_paths("zebra") == []
    assert bundle.read_files() == before
    assert not (bundle.root / "semantic").exists()


def test_supersede_rolls_back_relationship_if_expiry_fails(bundle, monkeypatch):
    before = bundle.read_files()
    fail_replacement(monkeypatch, "a.md")
    with start_server(write=True) as agent:
        assert "no space" in agent.call_expecting_error("supersede", old="a.md", new="b.md")
    assert bundle.read_files() == before


def test_rollback_keeps_concurrent_edit(bundle, monkeypatch):
    fail_replacement(monkeypatch, "a.md", before_failure=lambda: bundle.write({"b.md": "edited"}))
    with pytest.raises(mif.MifError, match="partially applied"):
        mif.supersede("a.md", "b.md")
    assert bundle.read_text("b.md") == "edited"


@posix_only
def test_remember_rejects_directory_over_depth_limit(bundle):
    with start_server(write=True) as agent:
        directory = "d/" * (MAX_DIRECTORY_DEPTH + 1)
        assert "limit is 200" in agent.call_expecting_error("remember", title="T", body="B.", folder=directory)
    assert not (bundle.root / "d").exists()
