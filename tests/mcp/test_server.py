"""Tests for the MCP tools and their access restrictions."""

import json
import sys
from contextlib import closing, contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

import mif
from mif.lint.registry import Symlink
from mif.mcp.access import AccessScope
from mif.mcp.file_names import generate_file_names
from mif.mcp.server import MifMcpServer
from tests.support import DECAY_YAML, MIF_COMMAND, NOW, make_concept, make_linked_concept, make_uuid, posix_only

READ_TOOLS = {"stale", "search", "read", "list", "links", "check"}
WRITE_TOOLS = {
    "remember",
    "update",
    "link",
    "supersede",
    "reinforce",
    "feedback",
    "archive",
    "restore",
    "move",
    "review",
}


class McpClient:
    """A synchronous wrapper around the SDK's client."""

    def __init__(self, portal, client):
        self._portal = portal
        self._client = client

    def __call__(self, tool, **arguments):
        """Call a tool that must succeed, and return its structured result."""
        reply = self.call_tool(tool, **arguments)
        assert not reply.is_error, reply.content
        return reply.structured_content

    def call_expecting_error(self, tool, **arguments):
        """Call a tool that must fail, and return its error message."""
        reply = self.call_tool(tool, **arguments)
        assert reply.is_error, reply.content
        return reply.content[0].text

    def call_tool(self, tool, **arguments):
        return self._portal.call(self._client.call_tool, tool, arguments)

    def list_tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def search_paths(self, query, **options):
        return [hit["path"] for hit in self("search", query=query, **options)["results"]]


@contextmanager
def connect_client(server):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield McpClient(portal, client)


@contextmanager
def start_server(directory=".", *, write=False, include_local=False):
    """Run an in-process server, and yield its client."""
    scope = AccessScope(directory, include_local=include_local, now=NOW, cache=True)
    with closing(scope), connect_client(MifMcpServer(scope, write=write)) as client:
        yield client


@pytest.fixture
def bundle(project):
    return project.write(
        {
            "mif.toml": 'exclude = ["drafts/"]',
            "a.md": make_concept(
                "title: Orders\naliases: [nick]\n" + DECAY_YAML, "The orders database is PostgreSQL.\n"
            ),
            "d/b.md": make_linked_concept("uses", "/a.md", "tags: [ops]", "We retry payments.\n", id_number=2),
        }
    )


def test_server_runs_over_stdio(bundle):
    command = StdioServerParameters(
        command=MIF_COMMAND[0], args=[*MIF_COMMAND[1:], "mcp", "--write", "--no-cache"], cwd=bundle.root
    )
    with connect_client(command) as agent:
        path = agent("remember", title="Tabs", body="The user indents with tabs.")["path"]
        assert agent.search_paths("indenting") == [path] == ["semantic/tabs.md"]


def test_missing_extra_reports_install_command(bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    error_output = bundle.run("mcp", exit_code=2).err
    assert error_output.count("\n") == 1
    assert "mif-toolkit[mcp]" in error_output


def test_server_is_read_only_by_default(bundle):
    before = bundle.read_files()
    with start_server() as agent:
        tools = agent.list_tools()
        assert tools.keys() == READ_TOOLS
        assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools.values())
        assert agent("read", path="nick")["body"] == "The orders database is PostgreSQL."
        assert [entry["path"] for entry in agent("list", tags=["ops"])["concepts"]] == ["d/b.md"]
        assert agent("links", path=make_uuid(1))["incoming"][0]["relation"] == "uses"
        assert agent("check")["errors"] == 0
        assert "without --write" in agent.call_expecting_error("remember", title="x", body="y")
    assert bundle.read_files() == before


def test_write_tools_have_annotations(bundle):
    with start_server(write=True) as agent:
        hints = {name: tool.annotations for name, tool in agent.list_tools().items()}
    assert {name for name in hints if not hints[name].read_only_hint} == WRITE_TOOLS | {"read"}
    destructive_tools = {name for name in hints if hints[name].destructive_hint}
    assert destructive_tools == {"update", "link", "supersede", "feedback", "archive", "move"}


def test_search_tracks_changes_on_disk(bundle):
    with start_server() as agent:
        assert agent.search_paths("postgresql") == ["a.md"]
        bundle.write(
            {
                "a.md": make_concept(body="It is ClickHouse."),
                "new/c.md": make_concept(body="ClickHouse too.", id_number=3),
            }
        )
        (bundle.root / "d/b.md").unlink()
        assert sorted(agent.search_paths("clickhouse postgresql payments")) == ["a.md", "new/c.md"]
        bundle.write({"mif.toml": "level = ["})
        assert "mif.toml" in agent.call_expecting_error("search", query="x")
        bundle.write({"mif.toml": 'exclude = ["new/"]'})
        assert agent.search_paths("clickhouse") == ["a.md"]


def test_tools_cover_concept_lifecycle(project):
    with start_server(write=True) as agent:
        assert agent.search_paths("anything") == []
        assert agent("list")["total"] == 0
        assert agent("check")["errors"] == 0
        old = agent("remember", title="Orders database", body="The orders database runs on PostgreSQL 15.")["path"]
        second = agent("remember", title="Orders database", body="The orders database runs on PostgreSQL 16.")
        new = second["path"]
        assert [hit["path"] for hit in second["similar"]] == [old]
        assert new != old
        agent("supersede", old=old, new=new)
        assert agent.search_paths("postgresql") == [new]
        assert new in agent("read", path=old)["notes"][0]
        procedure = agent("remember", title="Upgrade", body="Dump, then load.", type="procedural", permanent=True)
        assert procedure["similar"] == []
        agent("link", path=procedure["path"], type="uses", target=new)
        agent("update", path=new, tags=["db"], set={"temporal.ttl": "P1Y"})
        agent("feedback", path=new, kind="helpful")
        agent("reinforce", path=new)
        assert agent("read", path=new)["frontmatter"]["temporal"]["accessCount"] == 3
        assert agent("read", path=new)["frontmatter"]["temporal"]["accessCount"] == 4
        agent("move", path=new, destination="db/orders.md")
        assert agent("links", path=procedure["path"])["outgoing"][0]["path"] == "db/orders.md"
        agent("link", path=procedure["path"], type="uses", target="db/orders.md", remove=True)
        assert agent.call_expecting_error("archive", path=procedure["path"]).endswith("--force (command line only)")
        agent("archive", path="db/orders.md")
        assert agent.search_paths("postgresql") == []
        assert "archived" in agent("read", path="db/orders.md")["notes"][0]
        agent("restore", path="db/orders.md")
        third = agent("remember", title="Orders", body="Orders are in PostgreSQL 17.", supersedes="db/orders.md")
        assert agent.search_paths("postgresql") == [third["path"]]
    assert project.get_findings() == []


def test_long_replies_are_paginated(project):
    body = "".join(f"Line {number} of the plan.\n" for number in range(2000))
    project.write(
        {f"{number}.md": make_concept(DECAY_YAML, "A plan.", id_number=number) for number in range(5)}
        | {"long.md": make_concept(DECAY_YAML, body, id_number=9)}
    )
    with start_server(write=True) as agent:
        for tool, key, arguments, expected_length in [
            ("read", "body", {"path": "long.md"}, len(body) - 1),
            ("list", "concepts", {"limit": 4}, 6),
            ("search", "results", {"query": "plan", "limit": 4}, 6),
            ("check", "findings", {"severity": "info", "limit": 2}, 6),
        ]:
            pages = [agent(tool, **arguments)]
            while offset := pages[-1]["next_offset"]:
                pages.append(agent(tool, **arguments, offset=offset))
            assert len(pages) > 1, tool
            assert sum(len(page[key]) for page in pages) == expected_length, tool
    assert project.read_concept("long.md").data["temporal"]["accessCount"] == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_message"),
    [
        ("search", {"query": "x", "tag": "ops"}, "did you mean `tags`"),
        ("search", {"query": " "}, "call `list`"),
        ("search", {"query": "x", "limit": 0}, "greater than or equal to 1"),
        ("read", {}, "path"),
        ("read", {"path": "missing.md"}, "`search` or `list`"),
        ("read", {"path": "a\0.md"}, "NUL"),
        ("list", {"folder": "missing"}, "omit `folder`"),
        ("purge", {}, "`archive`"),
        ("remember", {"title": "x", "body": " "}, "body is empty"),
        ("remember", {"title": "x", "body": "y", "ttl": "90 days"}, "P90D"),
        ("remember", {"title": "x", "body": "y", "supersedes": "missing"}, "no concept"),
        ("update", {"path": "a.md"}, "nothing to change"),
        ("update", {"path": "a.md", "set": {"relationships": []}}, "`link`"),
        ("move", {"path": "a.md", "destination": "d"}, "`d/a.md`"),
        ("move", {"path": "a.md", "destination": "d/b.md"}, "exists"),
    ],
)
def test_invalid_call_reports_remedy_and_server_continues(bundle, tool, arguments, expected_message):
    before = bundle.read_files()
    with start_server(write=True) as agent:
        assert expected_message in agent.call_expecting_error(tool, **arguments)
        assert agent.search_paths("orders") == ["a.md"]
    assert bundle.read_files() == before


@posix_only
@pytest.mark.parametrize("config_path", ["kb/mif.toml", "mif.toml"])
def test_tools_reject_paths_outside_root_or_excluded(project, config_path):
    secret = make_linked_concept(
        "uses", "/kb/a.md", "title: SECRET\naliases: [nick]\nbad: 1", "SECRET orders.\n", id_number=9
    )
    secret_paths = ["outside.md", "other/c.md", "kb/.h/c.md", "kb/drafts/c.md", "kb/drafts/own/c.md", "kb/notes.txt"]
    project.write({config_path: 'exclude = ["drafts/"]', "kb/a.md": make_concept(), "kb/drafts/own/mif.toml": ""})
    project.write(
        dict.fromkeys(secret_paths, secret) | {"kb/s.md": Symlink("../outside.md"), "kb/o": Symlink("../other")}
    )
    before = project.read_files()
    names = ["../outside.md", str(project.root / "outside.md"), "s.md", "o/c.md", "nick", make_uuid(9), "mif.toml"]
    with start_server("kb", write=True) as agent:
        for name in names + [path.removeprefix("kb/") for path in secret_paths[2:]]:
            for tool in ("read", "links", "check", "archive", "reinforce"):
                agent.call_expecting_error(tool, path=name)
            agent.call_expecting_error("link", path="a.md", type="uses", target=name)
        assert "there is no concept" in agent.call_expecting_error("read", path="o/c.md")
        for directory in ("..", "o", ".h", "../new"):
            expected_message = "is hidden" if directory == ".h" else "pass a relative path"
            assert expected_message in agent.call_expecting_error("remember", title="x", body="y", folder=directory)
            agent.call_expecting_error("move", path="a.md", destination=f"{directory}/a.md")
        for directory in ("..", "o", ".h", "drafts/own"):
            agent.call_expecting_error("list", folder=directory)
        replies = [
            agent("search", query="secret", all=True),
            agent("list"),
            agent("check"),
            agent("links", path="a.md"),
        ]
        assert "SECRET" not in json.dumps(replies)
        assert "outside" not in json.dumps(replies)
        if config_path == "mif.toml":
            assert "outside of the root" in agent.call_expecting_error("move", path="a.md", destination="b.md")
    assert project.read_files() == before


def test_local_concepts_require_include_local(bundle):
    text = "The orders database is PostgreSQL. SECRET. [x](/a.md#secret) [y](/secret.md)\n"
    local = make_linked_concept(
        "supersedes", "/d/b.md", "namespace: _local/me\ntitle: SECRET\naliases: [mine]", text, id_number=9
    )
    bundle.write({"semantic/secret-plan.md": local, "a.md": make_concept(body="# Secret\n\nOrders.\n")})
    with start_server(write=True) as agent:
        replies = [
            *(
                agent.call_expecting_error(tool, path=name)
                for tool in ("read", "links", "archive")
                for name in ("mine", make_uuid(9))
            ),
            agent("update", path="a.md", body="# Other\n\nOrders."),
            agent("search", query="orders database", all=True),
            agent("list", all=True),
            agent("links", path="a.md"),
            agent("read", path="d/b.md"),
            agent("check", severity="info"),
            agent("remember", title="Orders", body="The orders database is PostgreSQL."),
            agent("move", path="a.md", destination="c.md"),
            agent.call_expecting_error("remember", title="x", body="y", namespace="_local"),
            agent.call_expecting_error("update", path="c.md", set={"namespace": "_LOCAL/x"}),
        ]
        assert "secret" not in json.dumps(replies).lower()
        assert agent.search_paths("postgresql") == ["semantic/orders.md"]
        assert "no concept" in agent.call_expecting_error("read", path="semantic/secret-plan.md")
    with start_server(include_local=True) as agent:
        assert "SECRET" in agent("read", path="mine")["body"]
        assert agent("list")["total"] == 4


def test_server_handles_multiple_bundles(project):
    project.write(
        {
            "x/mif.toml": "",
            "x/a.md": make_concept(body="Orders."),
            "y/mif.toml": "",
            "y/b.md": make_concept(body="Orders.", id_number=2),
        }
    )
    with start_server(write=True) as agent:
        assert sorted(agent.search_paths("orders")) == ["x/a.md", "y/b.md"]
        assert agent("list")["total"] == 2
        agent("link", path="x/a.md", type="cites", target=make_uuid(2))
        assert agent("remember", title="More", body="Words.", folder="y")["path"] == "y/more.md"


@given(st.sampled_from(["../../x", "index", "CON", "AGENTS", ".git", "\u6570" * 99, "a/b"]) | st.text(max_size=80))
def test_generated_file_name_is_safe_for_any_title(title):
    stem = next(generate_file_names(title)).removesuffix(".md")
    assert 0 < len(stem.encode()) < 80
    assert stem not in ("index", "log", "con", "agents")
    assert not set(stem) & set('/\\.:*?"<>| \0')
    assert stem[0] != "-"


@pytest.mark.parametrize("title", ["Index", "Claude", "\u6570\u636e\u5e93", "???"])
def test_remember_accepts_unusual_title(project, title):
    with start_server(write=True) as agent:
        paths = {agent("remember", title=title, body=f"Take {number}.")["path"] for number in range(3)}
    assert len(paths) == mif.check().concepts == 3
    assert project.get_problems() == []


@pytest.mark.parametrize("name", ["//secret.md", "Plan: B", "x:/../secret.md"])
def test_url_like_target_never_resolves_to_local_concept(bundle, name):
    text = make_concept("namespace: _local\naliases: ['Plan: B']\n" + DECAY_YAML, id_number=9)
    bundle.write({"secret.md": text})
    with start_server(write=True) as agent:
        agent.call_tool("link", path="a.md", type="uses", target=name)
        agent.call_tool("remember", title="x", body="y", links=[{"type": "uses", "target": name}])
    assert bundle.read_text("secret.md") == text
    assert "target: /secret.md" not in bundle.read_text("a.md")


def test_text_copied_from_local_concept_is_redacted(bundle):
    bundle.write(
        {
            "p.md": make_concept("title: SECRET\nsummary: SECRET too.", id_number=9),
            "q.markdown": make_concept("namespace: _local"),
        }
    )
    mif.link("a.md", "uses", "p.md", now=NOW)
    mif.index()
    bundle.write({"p.md": bundle.read_text("p.md").replace("title:", "namespace: _local\ntitle:")})
    with start_server() as agent:
        concept_body = agent("read", path="a.md")["body"]
        index_body = agent("read", path="index.md")["body"]
        assert concept_body.endswith("- uses [p](/p.md)")
        assert "Orders" in index_body
        assert "SECRET" not in index_body
        assert agent.search_paths("secret") == []
        assert "q.markdown" not in json.dumps(agent("check"))
        bundle.write({"invalid.md": bundle.read_text("a.md").replace("[nick]", "[nick")})
        assert agent("read", path="invalid.md")["body"].endswith("- uses [p](/p.md)")
    with start_server(include_local=True) as agent:
        assert "SECRET" in agent("read", path="a.md")["body"]


def test_redaction_ignores_name_that_ends_with_local_name(bundle):
    bundle.write({"ta.md": make_concept("namespace: _local", id_number=8), "data.md": make_concept(id_number=9)})
    with start_server(write=True) as agent:
        assert "nothing to restore" in agent.call_expecting_error("restore", path="data.md")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("update", {"path": "a.md", "set": {'"namespace"': "_local"}}),
        ("update", {"path": "a.md", "set": {"extensions.okf.namespace": "_local"}}),
        ("remember", {"title": "x", "body": '+++\nnamespace = "_local"\n+++'}),
        ("remember", {"title": "x", "body": "y", "folder": "drafts"}),
        ("move", {"path": "a.md", "destination": "drafts/a.md"}),
        ("move", {"path": "a.md", "destination": "CLAUDE.md"}),
    ],
)
def test_write_rejects_local_excluded_or_reserved_destination(bundle, tool, arguments):
    before = bundle.read_files()
    with start_server(write=True) as agent:
        agent.call_expecting_error(tool, **arguments)
    assert bundle.read_files() == before


def test_link_target_accepts_fragment(bundle):
    bundle.write({"c.md": make_concept(body="# Top\n", id_number=3)})
    with start_server(write=True) as agent:
        assert agent("link", path="a.md", type="uses", target="c.md#top")["changes"][0]["detail"] == "uses /c.md#top"


def test_unlink_by_id_does_not_reveal_local_path(bundle):
    urn = "urn:mif:" + make_uuid(9)
    bundle.write(
        {
            "secret.md": make_concept("namespace: _local", id_number=9),
            "c.md": make_linked_concept("uses", urn, id_number=3),
        }
    )
    with start_server(write=True) as agent:
        (change,) = agent("link", path="c.md", type="uses", target=urn, remove=True)["changes"]
    assert change["action"] == "unlinked"
    assert change["detail"] == f"uses {urn}"


@pytest.mark.parametrize(
    ("bundle_prefix", "local_path"),
    [("inner/", "secret.md"), ("", "secret-" + "x" * 90 + ".md"), ("", "secret/" + "x" * 90 + "/a.md")],
    ids=["nested-bundle", "truncated-name", "truncated-directory"],
)
def test_finding_that_names_local_concept_is_redacted(project, bundle_prefix, local_path):
    project.write(
        {
            bundle_prefix + "mif.toml": "",
            bundle_prefix + "public.md": make_concept(),
            bundle_prefix + local_path: make_concept("namespace: _local"),
        }
    )
    with start_server(include_local=True) as agent:
        assert "secret" in str(
            [finding for finding in agent("check")["findings"] if finding["path"].endswith("public.md")]
        )
    with start_server() as agent:
        reply = agent("check")
    assert reply["errors"] == 1
    assert "secret" not in json.dumps(reply)


@pytest.mark.parametrize("reference", ["/d/secret%20plan.md", "./secret plan.md", "/d/secret plan", "[[secret plan]]"])
def test_redact_messages_matches_any_form_of_local_path(bundle, reference):
    bundle.write({"d/secret plan.md": make_concept("namespace: _local", id_number=9)})
    with closing(AccessScope(".", include_local=False, now=NOW, cache=True)) as scope:
        redacted, unchanged = scope.redact_messages([f"see {reference}", "see /a.md"])
    assert "secret" not in redacted
    assert unchanged == "see /a.md"


def test_redact_messages_replaces_all_if_listing_fails(bundle, monkeypatch):
    def raise_permission_error(self):
        raise PermissionError(13, "Permission denied", "secret.md")

    monkeypatch.setattr(AccessScope, "get_inaccessible_paths", raise_permission_error)
    with start_server(write=True) as agent:
        assert "redacted" in agent.call_expecting_error("restore", path="a.md")


def test_unreadable_ignore_file_stops_read(bundle):
    with start_server() as client:
        assert "We retry" in str(client("read", path="d/b.md"))
        bundle.write({"d/.gitignore": b"# caf\xe9\nb.md\n"})
        assert "d/.gitignore" in client.call_expecting_error("read", path="d/b.md")


def test_remember_refuses_ignored_directory_that_does_not_exist_yet(bundle):
    bundle.write({".gitignore": "private/\n"})
    with start_server(write=True) as client:
        assert "git-ignored" in client.call_expecting_error("remember", title="New", body="Fact.", folder="private")
    assert not (bundle.root / "private").exists()


def test_deprecated_concept_is_omitted_from_search_and_marked_elsewhere(project):
    project.write({"mif.toml": "", "a.md": "---\ntype: Note\nstatus: retired\n---\nAlpha.\n"})
    with start_server() as client:
        assert client.search_paths("alpha") == []
        assert [entry["deprecated"] for entry in client("list")["concepts"]] == [True]
        assert "It is not current: its status is `retired`." in client("read", path="a.md")["notes"]
