"""Tests for updating, storing and recovering the search index."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.fulltext import bundle_index, index, manifest, store
from mif.storage.atomic import lock_directory
from tests.support import (
    DECAY_YAML,
    MIF_COMMAND,
    NOW,
    find_files_containing,
    make_concept,
    make_linked_concept,
    posix_only,
)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def trusted_stat_signatures(monkeypatch):
    """Treat new files as old enough for their stat signatures to be trusted."""
    monkeypatch.setattr("mif.system.files._SETTLED_NS", -(10**9))


@pytest.fixture
def parsed_paths(monkeypatch):
    """The paths of the concepts for which search documents are built, in order."""
    paths = []
    build_documents = manifest.build_documents

    def record_call(concept, *arguments):
        paths.append(concept.path)
        return build_documents(concept, *arguments)

    monkeypatch.setattr(manifest, "build_documents", record_call)
    return paths


def search_paths(query, search=mif.search, **options):
    return [hit.path for hit in search(query, **{"now": NOW, **options}).results]


def read_index_files(cache):
    return {path: path.read_bytes() for path in cache.rglob("*") if path.is_file() and "-search-" in str(path)}


NAMES = st.sampled_from(["a.md", "b.md", "d/a.md", "d/c.md"])
WORDS = st.sampled_from(["queue", "queues", "café", "cafe", "die und", "备份", "\n"])
BODIES = st.lists(WORDS, max_size=5).map(" ".join)
FRONTMATTERS = st.sampled_from(["", DECAY_YAML, "title: Queue", "namespace: _local"])
SUCCESSORS = st.builds(
    make_linked_concept, st.just("supersedes"), st.sampled_from(["/a.md", "/b.md"]), body=BODIES, id_number=st.just(2)
)
CONTENTS = st.builds(make_concept, FRONTMATTERS, BODIES) | SUCCESSORS
ACTIONS = st.sampled_from(["write", "write", "delete", "overlay", "save", "archive", "restore", "external_write"])


@settings(max_examples=12)
@given(st.lists(st.tuples(ACTIONS, NAMES, CONTENTS), min_size=3, max_size=9), st.sampled_from([1, 500]))
def test_incremental_index_matches_fresh_index(steps, max_changes):
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundle_index, "_MAX_PENDING_CHANGES", max_changes)
        patch.setattr(index, "_MAX_SUBTRACTED_DOCUMENTS", max_changes)
        root = Path(directory, "kb")
        cache = Path(directory, "cache")
        overlays = {}
        (root / "d").mkdir(parents=True)
        (root / "mif.toml").write_text("")
        (root / "keep.md").write_text(make_concept(body="queue", id_number=9))
        workspace = mif.Workspace(root)
        for action, name, text in steps:
            if action in ("write", "external_write"):
                (root / name).write_text(text, "utf-8")
            elif action == "delete":
                (root / name).unlink(missing_ok=True)
            elif action == "archive":
                workspace.candidates(apply=True, now=NOW)
            elif action == "restore":
                workspace.restore([name])
            else:
                overlays[name] = text if action == "overlay" else None
                workspace.overlay(name, overlays[name])
            if action == "external_write":
                expected = mif.search("queue", root, cache=False, now=NOW)
                assert mif.search("queue", root, cache=cache, now=NOW) == expected
            workspace.refresh(name)
            fresh = mif.Workspace(root)
            for path, overlay_text in overlays.items():
                fresh.overlay(path, overlay_text)
            for options in ({"local": False}, {"all": True}):
                arguments = {"query": "queue cafe 备份", "now": NOW, **options}
                assert workspace.search(**arguments, cache=cache) == fresh.search(**arguments, cache=False)


def test_search_parses_only_changed_files(project, trusted_stat_signatures, parsed_paths):
    project.write({"a.md": make_concept(body="walrus"), "b.md": make_concept(body="narwhal", id_number=2)})
    assert search_paths("walrus") == ["a.md"]
    before = (project.root / "a.md").stat()
    project.write({"a.md": make_concept(body="beluga")})
    os.utime(project.root / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(project.root / "b.md")
    assert search_paths("walrus") == []
    assert search_paths("beluga") == ["a.md"]
    assert parsed_paths == ["a.md", "b.md", "a.md"]


def test_search_detects_change_with_same_stat(project, monkeypatch):
    project.write({"a.md": make_concept(body="walrus")})
    frozen_stat = (project.root / "a.md").stat()
    real_stat = os.stat

    def fake_stat(file, **options):
        return frozen_stat if str(file).endswith("a.md") else real_stat(file, **options)

    monkeypatch.setattr(os, "stat", fake_stat)
    assert search_paths("walrus") == ["a.md"]
    project.write({"a.md": make_concept(body="beluga")})
    assert search_paths("beluga") == ["a.md"]


def test_exclude_keeps_files_in_stored_index(project, parsed_paths):
    project.write({"a.md": make_concept(body="walrus"), "b.md": make_concept(body="walrus", id_number=2)})
    assert search_paths("walrus") == ["a.md", "b.md"]
    assert search_paths("walrus", exclude="a.md") == ["b.md"]
    assert search_paths("walrus") == ["a.md", "b.md"]
    assert parsed_paths == ["a.md", "b.md"]


@pytest.mark.parametrize("max_subtracted", [0, 500])
def test_score_ignores_excluded_and_replaced_documents(project, monkeypatch, max_subtracted):
    monkeypatch.setattr(index, "_MAX_SUBTRACTED_DOCUMENTS", max_subtracted)
    bodies = {"a.md": "walrus", "b.md": "walrus and seal", "c.md": "walrus walrus", "d.md": "seal"}
    project.write({"mif.toml": ""} | {path: make_concept(body=body) for path, body in bodies.items()})
    project.run("search", "walrus")
    workspace = mif.Workspace()
    for body in ("walrus walrus", "narwhal", "walrus walrus"):
        workspace.overlay("c.md", make_concept(body=body))
        project.write({"c.md": make_concept(body=body)})
        expected = mif.search("walrus seal", exclude="b.md", cache=False)
        assert workspace.search("walrus seal", exclude="b.md") == expected


def test_workspace_write_leaves_stored_index_unchanged(project, cache, parsed_paths):
    workspace = mif.Workspace(project.write({"mif.toml": "", "a.md": make_concept(body="walrus")}).root)
    workspace.search("walrus")
    before = read_index_files(cache)
    (index_directory,) = cache.glob("*-search-*")
    with lock_directory(str(index_directory)):
        workspace.new("b.md", "semantic", body="narwhal", now=NOW)
        assert search_paths("narwhal", workspace.search) == ["b.md"]
    assert read_index_files(cache) == before
    assert parsed_paths == ["a.md", "b.md"]


def test_overlay_is_searched_but_not_stored(project, cache, monkeypatch):
    monkeypatch.setattr(bundle_index, "_MAX_PENDING_CHANGES", 0)
    workspace = mif.Workspace(project.write({"mif.toml": "", "a.md": make_concept(body="walrus")}).root)
    for name in ("a.md", "b.md"):
        workspace.overlay(name, make_concept(body="zqxjkvw"))
        assert name in search_paths("zqxjkvw", workspace.search)
        assert search_paths("walrus", workspace.search) == []
    assert find_files_containing(cache, "zqxjkvw") == []
    assert search_paths("walrus") == ["a.md"]


def replace_with_directory(file):
    file.unlink()
    file.mkdir()


CORRUPTIONS = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:5]),
    "emptied": lambda file: file.write_bytes(b""),
    "altered": lambda file: file.write_bytes(file.read_bytes().replace(b"walrus", b"beluga")),
    "deleted": Path.unlink,
    "directory": replace_with_directory,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_search_rebuilds_corrupt_index(project, cache, corruption, parsed_paths):
    project.write({"mif.toml": "", "a.md": make_concept(body="walrus")})
    expected = mif.search("walrus")
    for file_index in range(len(read_index_files(cache))):
        CORRUPTIONS[corruption](sorted(read_index_files(cache), key=lambda file: (file.suffix, file.name))[file_index])
        assert mif.search("walrus") == expected
        assert parsed_paths
        parsed_paths.clear()
        assert mif.search("walrus") == expected
        assert parsed_paths == []
        shutil.rmtree(cache)
        mif.search("walrus")


@posix_only
def test_open_workspace_survives_corrupt_index(project, cache):
    workspace = mif.Workspace(project.write({"mif.toml": "", "a.md": make_concept(body="walrus narwhal")}).root)
    workspace.search("walrus")
    for file in read_index_files(cache):
        file.write_bytes(b"")
    assert search_paths("narwhal", workspace.search) == ["a.md"]
    shutil.rmtree(cache)
    assert search_paths("walrus narwhal", workspace.search) == ["a.md"]


def test_search_without_usable_cache(project, cache):
    project.write({"a.md": make_concept(body="walrus")})
    assert search_paths("walrus", cache=False) == ["a.md"]
    assert search_paths("walrus", cache=project.root / "a.md" / "below") == ["a.md"]
    assert not cache.exists()
    assert set(project.read_files()) == {"a.md"}


def test_search_lock_timeout_uses_memory_index(project, cache, monkeypatch):
    monkeypatch.setattr(store, "_LOCK_TIMEOUT_SECONDS", 0)
    project.write({"a.md": make_concept(body="walrus")}).run("search", "walrus")
    project.write({"a.md": make_concept(body="beluga")})
    before = read_index_files(cache)
    with lock_directory(str(next(cache.glob("*-search-*")))):
        assert search_paths("beluga") == ["a.md"]
    assert read_index_files(cache) == before


def test_concurrent_searches_return_all_results(project):
    project.write({f"{number}.md": make_concept(body="walrus", id_number=number) for number in range(30)})
    command = [*MIF_COMMAND, "search", "walrus", "--limit", "99", "--format", "paths"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(3)]
    assert [len(process.communicate()[0].splitlines()) for process in processes] == [30] * 3


@posix_only
def test_index_files_are_owner_only(project, cache):
    project.write({"a.md": make_concept()}).run("search", "text")
    assert read_index_files(cache)
    assert {path.stat().st_mode & 0o077 for path in cache.rglob("*")} == {0}


def test_unused_index_expires(project, cache):
    project.write({"x/a.md": make_concept(), "y/a.md": make_concept()}).run("search", "text", "x")
    (old_index,) = cache.glob("*-search-*")
    for path in cache.iterdir():
        os.utime(path, (0, 0))
    project.run("search", "text", "y")
    assert len(list(cache.glob("*-search-*"))) == 1
    assert not old_index.exists()


@pytest.fixture
def secret_project(project):
    """A bundle in which `d/a.md` has decayed, and is the only file that contains `zqxjkvw`."""
    secret = make_concept(f"title: zqxjkvw\ntags: [zqxjkvw]\n{DECAY_YAML}", "zqxjkvw [x](zqxjkvw.png)\n")
    return project.write({"mif.toml": "", "d/a.md": secret, "b.md": make_concept(id_number=2)})


def test_purge_removes_text_from_all_caches(secret_project, cache, tmp_path):
    def populate_cache(*options):
        for command in (["search", "zqxjkvw", "--all"], ["ls"], ["check"], ["search", "text", "d", "--root", "d"]):
            secret_project.run(*command, *options)

    other_cache = tmp_path / "other"
    workspace = mif.Workspace()
    populate_cache()
    populate_cache("--cache-dir", other_cache)
    secret_project.run("gc", "--apply", "--now", NOW)
    assert search_paths("zqxjkvw", workspace.search, all=True) == ["d/a.md"]
    secret_project.run("purge", "--dry-run", "--now", "2028-01-01")
    assert any("-search-" in path for path in find_files_containing(cache, "zqxjkvw"))
    assert find_files_containing(other_cache, "zqxjkvw")
    subprocess.run([*MIF_COMMAND, "purge", "--yes", "--now", "2028-01-01", "--cache-dir", other_cache], check=True)
    assert find_files_containing(tmp_path, "zqxjkvw") == []
    workspace.refresh()
    assert search_paths("zqxjkvw", workspace.search, all=True) == []
    assert find_files_containing(tmp_path, "zqxjkvw") == []


def test_purge_clears_caches_used_by_process(secret_project, tmp_path):
    workspace = mif.Workspace()
    workspace.search("zqxjkvw", cache=tmp_path / "other")
    workspace.candidates(apply=True, now=NOW)
    assert workspace.purge(yes=True, now="2028-01-01").ok
    assert find_files_containing(tmp_path, "zqxjkvw") == []
    assert search_paths("text zqxjkvw", workspace.search, all=True, cache=tmp_path / "other") == ["b.md"]


def test_search_rebuilds_index_after_external_purge(secret_project, cache):
    secret_project.run("gc", "--apply", "--now", NOW, "--no-cache")
    secret_project.run("search", "zqxjkvw")
    assert find_files_containing(cache, "zqxjkvw")
    (secret_project.root / "d/a.md").unlink()
    secret_project.run("search", "text")
    assert find_files_containing(cache, "zqxjkvw") == []


def test_purge_reports_uncleared_cache(secret_project, monkeypatch):
    def raise_permission_error(path):
        raise PermissionError(13, "Permission denied")

    secret_project.run("gc", "--apply", "--now", NOW)
    secret_project.run("search", "text")
    monkeypatch.setattr(shutil, "rmtree", raise_permission_error)
    assert "may still hold purged text" in secret_project.run("purge", "--yes", "--now", "2028-01-01", exit_code=1).out
