"""A workspace and the servers follow changes to what git ignores, without running git for each edit."""

import os
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

import mif
from mif.mcp.access import AccessScope
from tests.support import NOW, make_concept, needs_git, run_git

pytestmark = needs_git


def configure_excludes_file():
    Path("rules").write_text("a.md")
    run_git("config", "core.excludesFile", "rules")


@pytest.fixture
def repository(project, monkeypatch):
    """Return a repository whose bundle `kb` lists a.md, and the tracked c.md although a rule matches it."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.root / "config"))
    project.write({".gitignore": "b.md\nc.md\n", "kb/mif.toml": "", "config/git/config": ""})
    project.write({f"kb/{name}.md": make_concept(id_number=index) for index, name in enumerate("abc")})
    run_git("init", "-q")
    run_git("add", "--force", "kb/c.md")
    return project


def list_paths(workspace):
    return "".join(concept.path.removesuffix(".md") for concept in workspace.load("."))


@pytest.mark.parametrize(
    ("change", "expected_paths"),
    [
        (lambda: run_git("add", "--force", "kb/b.md"), "abc"),
        (lambda: run_git("rm", "--cached", "kb/c.md"), "a"),
        (lambda: Path(".gitignore").write_text("a.md"), "bc"),
        (lambda: Path(".git/info/exclude").write_text("a.md"), "c"),
        (lambda: Path("config/git/ignore").write_text("a.md"), "c"),
        (configure_excludes_file, "c"),
        (lambda: run_git("init", "-q", "kb"), "abc"),
    ],
    ids=["add", "rm", "gitignore", "exclude", "global-ignore", "config", "init"],
)
def test_change_in_git_reaches_workspace_and_mcp_server(repository, change, expected_paths):
    workspace = mif.Workspace("kb")
    scope = AccessScope("kb", include_local=False, now=NOW, cache=False)
    assert list_paths(workspace) == "ac"
    assert len(workspace.search("text", now=NOW).results) == 2
    assert not scope.is_accessible_file("b.md")
    change()
    workspace.refresh("a.md")
    assert list_paths(workspace) == expected_paths
    assert sorted(hit.path[0] for hit in workspace.search("text", now=NOW).results) == list(expected_paths)
    assert scope.workspace.find_changed_ignore_inputs()
    scope.refresh()
    assert not scope.workspace.find_changed_ignore_inputs()
    assert "".join(name for name in "abc" if scope.is_accessible_file(f"{name}.md")) == expected_paths
    scope.close()


def test_unsaved_file_is_dropped_when_it_is_saved_as_ignored(repository):
    os.unlink("kb/b.md")
    workspace = mif.Workspace("kb")
    assert list_paths(workspace) == "ac"
    workspace.overlay("b.md", "")
    assert list_paths(workspace) == "abc"
    repository.write({"kb/b.md": ""})
    workspace.refresh("b.md")
    assert list_paths(workspace) == "ac"
    os.unlink("kb/b.md")
    workspace.refresh("b.md")
    assert list_paths(workspace) == "abc"


@pytest.mark.parametrize("path", ["a.md", "b.md", "c.md", "unsaved.md"])
def test_edit_does_not_run_git(repository, monkeypatch, path):
    workspace = mif.Workspace("kb")
    workspace.check(now=NOW)
    run_process = Mock(wraps=subprocess.run)
    monkeypatch.setattr(subprocess, "run", run_process)
    for text in ("a", "ab"):
        workspace.overlay(path, make_concept(body=text, id_number=9))
        workspace.check(path, now=NOW)
    run_process.assert_not_called()
