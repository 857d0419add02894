"""The servers and `check --watch` survive the removal of their working directory and of the bundle."""

import os
import shutil

import pytest
from mcp import StdioServerParameters

from tests.lint.test_watch import start_watch  # noqa: F401
from tests.lsp.conftest import start_editor  # noqa: F401
from tests.mcp.test_server import connect_client
from tests.support import MIF_COMMAND, make_concept, posix_only

pytestmark = posix_only
FILES = {"mif.toml": "", "a.md": make_concept(body="Alpha [b](b.md)\n")}
NEW_FILES = {"b.md": make_concept(body="Beta.\n", id_number=2)}


@pytest.fixture(autouse=True, params=["false", "true"], ids=["notifications", "polling"])
def _each_backend(request, monkeypatch):
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", request.param)


def test_mcp_server_survives_removal_and_recreation(project):
    project.write(FILES)
    arguments = [*MIF_COMMAND[1:], "mcp", "--write", "--cache-dir", "../relative-cache"]
    command = StdioServerParameters(command=MIF_COMMAND[0], args=arguments, cwd=project.root, env=dict(os.environ))
    with connect_client(command) as agent:
        assert agent.search_paths("alpha") == ["a.md"]
        shutil.rmtree(project.root)
        assert "does not exist" in agent.call_expecting_error("read", path="a.md")
        agent.call_expecting_error("remember", title="Lost", body="Lost.")
        assert not project.root.exists()
        project.write(FILES)
        assert agent.search_paths("alpha") == ["a.md"]
        shutil.rmtree(project.root)
        project.write(FILES | NEW_FILES)
        assert agent.search_paths("beta") == ["b.md"]
        agent("update", path="b.md", title="Gamma")
        (project.root / "a.md").unlink()
        assert agent.search_paths("alpha") == []


def test_language_server_survives_removal_and_recreation(project, start_editor):  # noqa: F811
    project.write(FILES)
    editor = start_editor()
    editor.set_text("a.md")
    editor.wait_for_problems("a.md", "link-broken")
    shutil.rmtree(project.root)
    editor.wait_for_problems("a.md")
    project.write(FILES)
    editor.wait_for_problems("a.md", "link-broken")
    shutil.rmtree(project.root)
    project.write(FILES | NEW_FILES)
    editor.wait_for_problems("a.md")
    (project.root / "b.md").unlink()
    editor.wait_for_problems("a.md", "link-broken")


def test_watch_survives_removal_and_recreation(project, start_watch):  # noqa: F811
    project.write(FILES)
    watcher = start_watch("--format", "concise")
    watcher.wait_for_report("link-broken")
    shutil.rmtree(project.root)
    watcher.wait_for_report("mif: ")
    project.write(FILES | NEW_FILES)
    watcher.wait_for_report("2 concepts: 0 errors, 0 warnings")
    (project.root / "b.md").unlink()
    watcher.wait_for_report("a.md:")
