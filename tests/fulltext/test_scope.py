"""Tests for the filters that determine which concepts a search includes."""

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, make_uuid

LOCAL_YAML = "namespace: _local/me"


@pytest.fixture(params=["function", "workspace"])
def search(request, project):
    """Search with `mif.search`, which parses only the candidates, and with a workspace, which has all metadata."""
    project.write({"mif.toml": ""})

    def run_search(query, *paths, **options):
        search_function = mif.search if request.param == "function" else mif.Workspace().search
        return search_function(query, *paths, **{"now": NOW, **options})

    return run_search


def get_paths(report):
    return [hit.path for hit in report.results]


@pytest.mark.parametrize(
    ("frontmatter", "options"),
    [
        ("tags: [Ops, db]", {"tags": ["ops", "DB"]}),
        (f"tags: [{'x' * 70000}]", {"tags": "x" * 70000}),
        ("namespace: _semantic/team/db", {"namespaces": "_semantic/team"}),
        ("entity: {entity_type: Runbook}", {"types": ["runbook", "other"]}),
        ("", {"paths": "deep"}),
        ("", {"paths": "deep/z.md"}),
        ("", {"exclude": "/*.md"}),
        ("", {"orphans": True}),
        (DECAY_YAML, {"tier": "scratch"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_filters_apply_before_limit(project, search, frontmatter, options):
    competitors = {
        f"{number}.md": make_linked_concept("uses", "/0.md", body="Queue queue.\n", id_number=number, created=NOW)
        for number in range(150)
    }
    project.write(
        competitors
        | {
            "deep/z.md": make_concept(
                frontmatter, "A queue, and much else besides.\n", id_number=999, created="2020-01-01"
            )
        }
    )
    assert search("queue", limit=1).more
    report = search("queue", limit=1, **options)
    assert get_paths(report) == ["deep/z.md"]
    assert not report.more
    assert len(search("queue", limit=10**30).results) == 151


@pytest.mark.parametrize(
    ("frontmatter", "status"),
    [
        ("temporal: {validUntil: '2026-02-01T00:00:00Z'}", "expired"),
        ("temporal: {ttl: P1D}", "expired"),
        ("namespace: trial", "expired"),
        ("temporal: {validFrom: '2027-01-01T00:00:00Z'}", "pending"),
        ("relationships: [{type: superseded-by, target: /b.md}]", "superseded"),
    ],
)
def test_inactive_concept_requires_all(project, search, frontmatter, status):
    project.write(
        {
            "a.md": make_concept(frontmatter, "A queue.\n"),
            "b.md": make_concept(id_number=2),
            ".mif/namespaces/trial.yaml": "default_ttl: P1D",
        }
    )
    report = search("queue")
    assert get_paths(report) == []
    assert "pass `all=True` to include them" in report.notes[0]
    assert [hit.status for hit in search("queue", all=True).results] == [status]
    assert "pass --all to include them" in project.run("search", "queue", "--now", NOW).out


@pytest.mark.parametrize("target", ["/a.md", f"urn:mif:{make_uuid(1)}"])
def test_search_omits_superseded_concept(project, search, target):
    project.write(
        {
            "a.md": make_concept(body="A queue.\n"),
            "b.md": make_linked_concept("supersedes", target, body="A queue.\n", id_number=2),
        }
    )
    assert get_paths(search("queue")) == ["b.md"]


def test_tiers_policy_returns_long_term_within_budget(project, search):
    days = {"a.md": "2026-05-30", "b.md": "2026-05-20", "c.md": "2020-01-01"}
    project.write(
        {path: make_concept(body="A queue.\n", id_number=ord(path[0]), created=day) for path, day in days.items()}
    )
    assert get_paths(search("queue", policy="tiers")) == ["a.md", "b.md"]
    project.write({"mif.toml": '[decay]\npolicy = "tiers"\n[decay.tiers]\nbudget = 1'})
    assert get_paths(search("queue")) == ["a.md"]
    assert get_paths(search("queue", tier="working")) == ["b.md"]
    assert [hit.status for hit in search("queue", all=True).results] == [None, "working", "scratch"]


def test_archived_originals_require_all(project, search):
    project.write(
        {
            "a.md": make_concept(DECAY_YAML, "A walrus.\n"),
            "b.md": make_concept(body=make_body(30) + "A walrus.\n", id_number=2),
        }
    )
    mif.compress("b.md", summary="A seal.", force=True, now=NOW)
    mif.candidates(apply=True, now=NOW)
    assert get_paths(search("walrus")) == []
    assert get_paths(search("seal")) == ["b.md"]
    assert get_paths(search("archived restore")) == []
    hits = search("walrus seal", all=True).results
    assert sorted((hit.path, hit.status) for hit in hits) == [("a.md", "archived"), ("b.md", None)]
    assert all(hit.line <= project.read_text(hit.path).count("\n") for hit in hits)
    before = project.read_text("a.md")
    report = search("walrus", all=True, reinforce=True)
    assert report.ok
    assert [action.path for action in report.reinforced.actions] == ["b.md"]
    assert project.read_text("a.md") == before
    for original in project.root.glob(".mif/archive/*.orig"):
        original.unlink()
    assert get_paths(search("walrus", all=True)) == []


def test_local_false_matches_bundle_without_local_concepts(project, search):
    project.write(
        {
            "a.md": make_concept(body="The vault password rotates.\n"),
            "b.md": make_concept(body="Passwordless.\n", id_number=2),
        }
    )
    expected = search("vault password secret", limit=2)
    completions = " ".join(f"password{letter}" for letter in "abcdefghijklmn")
    project.write(
        {
            "c.md": make_concept(LOCAL_YAML, f"The vault password is secret. {completions}\n", id_number=3),
            "d.md": make_concept(f"{LOCAL_YAML}\ntitle: [", "secret", id_number=4),
            "e.md": make_concept(LOCAL_YAML, "secret", id_number=5).encode() + b"\xff",
        }
    )
    assert search("vault password secret", limit=2, local=False) == expected
    assert sorted(get_paths(search("secret"))) == ["c.md", "d.md"]


def test_local_false_omits_local_original(project, search):
    project.write({"a.md": make_concept(LOCAL_YAML, "A walrus.\n" + make_body(30))})
    mif.compress("a.md", summary="A seal.", force=True, now=NOW)
    project.write({"a.md": project.read_text("a.md").replace("_local", "_semantic")})
    assert get_paths(search("walrus", all=True, local=False)) == []


def test_reinforce_updates_only_hits(project):
    project.write(
        {
            "a.md": make_concept(DECAY_YAML, "Queue.\n"),
            "b.md": make_concept(DECAY_YAML, "A queue and more.\n", id_number=2),
        }
    )
    before = project.read_files()
    assert "would be reinforced a.md" in project.run("search", "queue", "--reinforce", "--dry-run").out
    assert project.read_files() == before
    project.run("search", "queue", "--limit", 1, "--reinforce", "--now", "corpus")
    assert project.read_concept("a.md").data["temporal"]["accessCount"] == 1
    assert project.read_files()["b.md"] == before["b.md"]


def test_search_includes_invalid_files_and_skips_unreadable(project, search):
    project.write(
        {
            "plain.md": "A queue.",
            "quotes.md": make_concept("title: Queue: the story"),
            "broken.md": make_concept("title: [queue"),
            "index.md": "A queue.",
            "latin.md": b"caf\xe9 queue",
        }
    )
    report = search("queue")
    assert sorted(get_paths(report)) == ["broken.md", "plain.md", "quotes.md"]
    assert [skipped.path for skipped in report.skipped] == ["latin.md"]
    assert not report.ok


def test_multiple_bundles_share_one_ranking(project):
    bodies = {"x/a.md": "A queue.\n", "x/b.md": "A queue again.\n", "y/c.md": "A queue.\n", "y/d.md": "Nothing.\n"}
    project.write({path: make_concept(body=body) for path, body in bodies.items()})
    single_bundle_report = mif.search("queue")
    project.write({"x/mif.toml": "", "y/mif.toml": ""})
    assert mif.search("queue") == single_bundle_report
    assert get_paths(single_bundle_report) == ["x/a.md", "y/c.md", "x/b.md"]


def test_selection_without_concepts_adds_note(project, search):
    project.write({"a.md": make_concept(), "b.MD": make_concept(id_number=2)})
    assert search("text", "b.MD").notes[0].startswith("no concepts in b.MD")
    assert search("walrus").notes == []
