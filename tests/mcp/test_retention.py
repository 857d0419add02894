"""Tests for what an agent can recall after GC, and for feedback and empty arguments."""

import pytest

import mif
from tests.mcp.test_server import start_server
from tests.support import DECAY_YAML, NOW, make_concept

BODY = "The user is allergic to peanuts."


@pytest.fixture
def weak_bundle(project):
    """A bundle in which `gc` has archived `a.md`."""
    project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML, BODY + "\n")})
    assert mif.candidates(apply=True, now=NOW).applied.actions
    return project


@pytest.mark.parametrize(
    ("config", "expected_half_lives"),
    [
        ("", ["P720D", "P1800D", "P180D"]),
        ('[decay.half-lives]\nsemantic = "P30D"\nepisodic = "P2D"', ["P30D", "P1800D", "P2D"]),
    ],
)
def test_remember_writes_long_half_lives_unless_configured(project, config, expected_half_lives):
    project.write({"mif.toml": config})
    with start_server(write=True) as agent:
        paths = [
            agent("remember", title="A", body=BODY, type=type)["path"]
            for type in ("semantic", "procedural", "episodic")
        ]
    assert [project.read_concept(path).data["temporal"]["decay"]["halfLife"] for path in paths] == expected_half_lives


def test_remember_accepts_valid_from(project):
    with start_server(write=True) as agent:
        path = agent("remember", title="Allergy", body=BODY, valid_from="2020-03-01")["path"]
        (hit,) = agent("search", query="peanuts")["results"]
        assert hit["valid_from"] == "2020-03-01T00:00:00Z"
        assert hit["created"].startswith("2026")
        before = project.read_files()
        assert "`valid_from`" in agent.call_expecting_error("remember", title="B", body="B.", valid_from="last week")
        assert "future" in agent.call_expecting_error(
            "remember", title="B", body="B.", valid_from="2030-01-01", supersedes=path
        )
    assert project.read_files() == before
    assert project.get_problems() == []


def test_read_only_server_returns_original_without_restoring(weak_bundle):
    before = weak_bundle.read_files()
    with start_server() as agent:
        (hit,) = agent("search", query="peanuts")["results"]
        assert (hit["status"], hit["snippet"]) == ("archived", BODY)
        assert agent("read", path="a.md")["body"] == BODY
    assert weak_bundle.read_files() == before


def test_read_restores_weak_concept_and_records_use(weak_bundle):
    with start_server(write=True) as agent:
        assert agent("read", path="a.md")["body"] == BODY
        (hit,) = agent("search", query="peanuts")["results"]
    assert (hit["status"], hit["strength"]) == (None, 1)
    assert weak_bundle.read_files(pattern="*.orig") == {}
    assert weak_bundle.get_problems() == []


def test_read_reports_failed_restoration(weak_bundle):
    weak_bundle.write({"a.md": weak_bundle.read_text("a.md") + "An edit.\n"})
    before = weak_bundle.read_files()
    with start_server(write=True) as agent:
        reply = agent("read", path="a.md")
    assert reply["body"] == BODY
    assert "Restoring failed" in reply["notes"][0]
    assert weak_bundle.read_files() == before


def test_read_returns_tombstone_if_original_is_corrupt(weak_bundle):
    next(weak_bundle.root.glob(".mif/archive/*.orig")).write_text("Corrupt.")
    with start_server(write=True) as agent:
        assert agent("read", path="a.md")["body"].startswith("Archived on")


def test_local_original_stays_hidden(project):
    project.write({"mif.toml": "", "a.md": make_concept(f"namespace: _local/me\n{DECAY_YAML}", BODY + "\n")})
    mif.candidates(apply=True, now=NOW)
    project.write({"a.md": project.read_text("a.md").replace("_local/me", "_semantic")})
    with start_server(write=True) as agent:
        assert agent.search_paths("peanuts") == []
        assert "peanuts" not in str(agent("read", path="a.md"))
        assert agent("remember", title="Allergy", body=BODY)["similar"] == []


def test_remember_lists_weak_concept_as_similar(weak_bundle):
    with start_server(write=True) as agent:
        similar = agent("remember", title="Allergy", body=BODY)["similar"]
    assert [(hit["path"], hit["status"]) for hit in similar] == [("a.md", "archived")]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("archive", {"path": "a.md"}), ("remember", {"title": "B", "body": "B.", "supersedes": "a.md"})],
)
def test_agent_can_retire_weak_concept(weak_bundle, tool, arguments):
    with start_server(write=True) as agent:
        agent(tool, **arguments)
        assert agent("read", path="a.md")["body"].startswith("Archived on")
        assert agent.search_paths("peanuts") == []
        assert agent.search_paths("peanuts", all=True) == ["a.md"]


def test_rating_is_shown_until_helpful_feedback_records_use(project):
    project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML, BODY + "\n")})
    with start_server(write=True) as agent:
        agent("feedback", path="a.md", kind="wrong")
        assert agent("search", query="peanuts")["results"][0]["rating"] == "wrong"
        assert "accessCount" not in project.read_text("a.md")
        assert "rated wrong" in agent("read", path="a.md")["notes"][0]
        assert "still rated wrong" in agent("update", path="a.md", body="No peanuts.")["notes"][-1]
        agent("feedback", path="a.md", kind="helpful")
        assert "rating" not in agent("search", query="peanuts")["results"][0]
    assert project.read_concept("a.md").data["temporal"]["accessCount"] == 2


def test_read_reports_expiry_and_invalid_value(project):
    project.write({"a.md": make_concept("temporal: {validUntil: 2026-01-05, decay: {halfLife: 2 weeks}}")})
    with start_server() as agent:
        invalid_note, expired_note = agent("read", path="a.md")["notes"]
    assert "halfLife" in invalid_note
    assert expired_note == "It has expired."


@pytest.mark.parametrize("empty", ["", " ", None, [], [""], {}])
def test_empty_optional_arguments_are_absent(project, empty):
    project.write({"mif.toml": "", "a.md": make_concept("title: Allergy\nsummary: Nuts.\ntags: [diet]", BODY + "\n")})
    calls = {
        "search": {"query": "peanuts"},
        "list": {},
        "check": {},
        "read": {"path": "a.md"},
        "update": {"path": "a.md", "set": {"aliases": ["nuts"]}},
        "remember": {"title": "Editor", "body": "Helix."},
    }
    with start_server(write=True) as agent:
        tools = agent.list_tools()
        for tool, arguments in calls.items():
            reply = agent(tool, **dict.fromkeys(tools[tool].input_schema["properties"], empty) | arguments)
            assert reply.get("results") != []
        assert "`query` is empty" in agent.call_expecting_error("search", query="")
    concept = project.read_concept("a.md")
    assert [concept.data[key] for key in ("title", "summary", "tags")] == ["Allergy", "Nuts.", ["diet"]]
    assert concept.body.strip() == BODY
