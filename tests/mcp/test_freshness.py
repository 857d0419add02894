"""Tests for the MCP tools `stale` and `review`."""

import json

from tests.mcp.test_server import start_server
from tests.repository import commit_files
from tests.support import make_concept, needs_git

OLD_DATE = "2020-01-01T00:00:00Z"


def test_review_by_agent_removes_page_from_stale_list(project):
    okf_page = "---\ntype: Note\nowner: ops\nstale_after: 2026-01-01\n---\nText.\n"
    project.write({"mif.toml": 'profile = "okf"', "a.md": okf_page})
    with start_server(write=True) as agent:
        (page,) = agent("stale", owner="ops")["pages"]
        assert (page["path"], page["reasons"], page["owners"]) == ("a.md", ["expired"], ["ops"])
        assert "`until`" in agent.call_expecting_error("review", path="a.md")
        assert "names the agent" in agent.call_expecting_error(
            "review", path="a.md", by="human:ann", until="2027-01-01"
        )
        agent("review", path="a.md", by="bot", until="2027-01-01")
        assert agent("stale")["total"] == 0
        assert agent("stale", within="P1Y")["total"] == 1
    assert project.read_concept("a.md").data["verified"][0]["by"] == "process:bot"


def test_local_concept_is_neither_listed_nor_reviewed(project):
    secret = make_concept("namespace: _local/x", id_number=2, created=OLD_DATE)
    project.write({"mif.toml": "", "a.md": make_concept(created=OLD_DATE), "secret.md": secret})
    with start_server(write=True) as agent:
        assert [page["path"] for page in agent("stale")["pages"]] == ["a.md"]
        assert "there is no concept" in agent.call_expecting_error("review", path="secret.md")
    with start_server(include_local=True) as agent:
        assert agent("stale")["total"] == 2


@needs_git
def test_new_path_outside_served_directory_is_not_named(project):
    page = make_concept("extensions: {sources: [../x.py]}")
    commit_files(project, "2026-05-01", {"kb/mif.toml": "", "kb/a.md": page, "x.py": "PORT = 80\n"})
    commit_files(project, "2026-05-20", {"x.py": None, "hidden.py": "PORT = 80\n"})
    with start_server("kb") as agent:
        reply = agent("stale")
    assert reply["pages"][0]["reasons"] == ["source-deleted"]
    assert "hidden" not in json.dumps(reply)
