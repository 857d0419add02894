"""Tests for `ls` and `links`."""

import csv
import re

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, make_uuid, posix_only

FRONTMATTER = "title: Zebra\ntags: [Ops, 1.10]\nnamespace: _semantic/team"
FILES = {
    "mif.toml": "",
    "index.md": "# I\n\n* [D](x/d.md)\n",
    "a.md": make_linked_concept("uses", "b.md", FRONTMATTER, "![p](p.png) [g](gone.md)\n"),
    "b.md": make_concept(f"tags: [ops]\nnamespace: _semantic/teamwork\n{DECAY_YAML}", "[[c]] [top](#top)", id_number=2),
    "x/c.md": make_concept(
        "extensions:\n  okf:\n    type: Play Book", id_number=3, type="procedural", created="2026-03-01T00:00:00Z"
    ),
    "x/d.md": make_concept(
        "modified: 2026-05-01T00:00:00Z\nentity:\n  entity_type: service", "[me](d.md)", id_number=4
    ),
    "p.png": "",
}


@pytest.mark.parametrize(
    ("options", "expected_paths"),
    [
        ("", "a.md b.md x/c.md x/d.md"),
        ("x", "x/c.md x/d.md"),
        ("--type procedural --type service", "x/c.md x/d.md"),
        ("--tag ops", "a.md b.md"),
        ("--tag ops --tag 1.10", "a.md"),
        ("--tag none", ""),
        ("--namespace _semantic/team", "a.md"),
        ("--namespace _semantic/", "a.md b.md"),
        ("--orphans", "x/d.md"),
        ("x --orphans", "x/d.md"),
        ("--sort strength --reverse --limit 1", "b.md"),
        ("--sort modified", "x/d.md x/c.md a.md b.md"),
        ("--sort created --limit 1", "x/c.md"),
        ("--sort title", "b.md x/c.md x/d.md a.md"),
    ],
)
def test_ls_filters_and_sorts(project, options, expected_paths):
    assert project.write(FILES).run("ls", "--now", NOW, *options.split()).out.split() == expected_paths.split()


def test_ls_row_fields(project):
    row = project.write(FILES).run_json("ls", "a.md")["concepts"][0]
    assert row.items() >= {"id": make_uuid(1), "title": "Zebra", "tags": ["Ops", "1.10"], "strength": 1.0}.items()
    assert [row.path for row in mif.ls(types="play book").concepts] == ["x/c.md"]
    assert re.search(r"a.md +semantic +1.00 +2026-01-01 +Zebra", project.run("ls", "--format", "text").out)


def test_ls_tiers_match_strengths_report(project):
    rows = mif.strengths(project.write(FILES).root, policy="tiers", now=NOW).concepts
    for tier in ("long_term", "working", "scratch"):
        listed = [(row.path, row.strength) for row in mif.ls(tier=tier, now=NOW).concepts]
        assert listed == [(row.path, row.strength) for row in rows if row.tier == tier]


def test_ls_lists_tombstones_only_with_all(project):
    mif.candidates(project.write(FILES).root, apply=True, force=True, now=NOW)
    assert "b.md" not in project.run("ls").out
    assert [row.path for row in mif.ls(all=True).concepts if row.archived] == ["b.md"]


def test_ls_sorts_unreadable_concepts_last(project):
    project.write(FILES | {"0.md": "---\ntype: Note\ntitle: A: b\n---\n", "1.md": b"\xff"})
    *_, first, second = mif.ls(sort="strength", reverse=True).concepts
    assert (first.title, first.type, first.strength, second.path) == ("A: b", "Note", None, "1.md")


def test_ls_cache_reflects_changes(project):
    project.write({f"{number}.md": make_concept(f"title: T{number}", id_number=number) for number in range(40)})
    workspace = mif.Workspace()
    assert mif.ls() == mif.ls() == workspace.ls()
    project.write({"0.md": make_concept("title: Saved")})
    workspace.overlay("1.md", make_concept("title: Unsaved"))
    workspace.refresh()
    assert [row.title for row in workspace.ls(limit=2).concepts] == ["Saved", "Unsaved"]
    assert [row.title for row in mif.ls(limit=2).concepts] == ["Saved", "T1"]


@posix_only
def test_ls_escapes_control_characters_and_formulas(project):
    project.write({"-a\nb.md": make_concept('title: "=1+1\\e[31m"')})
    assert project.run("ls", "-0").out == "./-a\nb.md\0"
    assert project.run("ls").out == "./-a\ufffdb.md\n"
    assert "\x1b" not in project.run("ls", "--format", "text").out
    (row,) = csv.DictReader(project.run("ls", "--format", "csv").out.splitlines())
    assert (row["title"], row["created"]) == ("'=1+1\ufffd[31m", "2026-01-01T00:00:00Z")


@pytest.mark.parametrize(
    "run_command",
    [
        lambda: mif.ls(sort="size"),
        lambda: mif.ls(tier="top"),
        lambda: mif.ls(tier="working", policy="mif"),
        lambda: mif.ls(limit=-1),
        lambda: mif.ls("gone"),
        lambda: mif.links("a.md", depth=0),
        lambda: mif.links("x"),
        lambda: mif.links("gone.md"),
        lambda: mif.links(".hidden.md"),
        lambda: mif.links("../loose.md"),
    ],
)
def test_invalid_arguments_raise_usage_error(project, run_command):
    project.write(FILES | {".hidden.md": "", "../loose.md": ""})
    with pytest.raises(mif.UsageError):
        run_command()


def test_links_reports_incoming_and_outgoing(project):
    report = project.write(FILES).run_json("links", "a.md")
    assert [(link["path"], link["target"], link["line"], link["kind"]) for link in report["outgoing"]] == [
        ("b.md", "b.md", 7, "relationship"),
        ("p.png", "p.png", 13, "image"),
        (None, "gone.md", 13, "link"),
    ]
    assert [(link.path, link.line) for link in mif.links("p.png").incoming] == [("a.md", 13)]
    assert re.search(r"a.md:13 +link +gone.md \(not found\)", project.run("links", "a.md").out)


def test_links_depth_visits_files_once(project):
    project.write(FILES | {"x/c.md": make_concept(body="[a](/a.md)", id_number=3)})
    links = [(link.via, link.path, link.depth) for link in mif.links("x/c.md", depth=10**9).incoming]
    assert links == [("x/c.md", "b.md", 1), ("b.md", "a.md", 2), ("a.md", "x/c.md", 3)]
    assert len(mif.links("x/c.md", depth=2).incoming) == 2


def test_links_uses_working_directory_as_unmarked_root(project):
    project.write({"a.md": make_concept(body="[b](/x/b.md)"), "x/b.md": make_concept(id_number=2)})
    assert [link.path for link in mif.links("x/b.md").incoming] == ["a.md"]


def test_links_includes_references_of_compressed_original(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept(body=make_body(20) + "[b](b.md)"), "b.md": make_concept(id_number=2)}
    )
    mif.compress("a.md", summary="Short.")
    assert [(link.path, link.archived) for link in mif.links("b.md").incoming] == [("a.md", True)]
    assert mif.ls(orphans=True).concepts == []


def test_links_mermaid_escapes_titles_and_omits_local_text(project):
    secret = make_linked_concept(
        "blames", "a.md", "namespace: _local\ntitle: Salary", "[x](raise.md) [a](a.md)\n", id_number=2
    )
    title = """title: '"]; click n0 <b>`%%{x}%%'"""
    project.write(
        {"mif.toml": "", "a.md": make_linked_concept("uses", "b.md", title, "[g](gone.md)\n"), "b.md": secret}
    )
    assert project.run("links", "a.md", "--depth", "2", "--format", "mermaid").out.splitlines() == [
        "flowchart LR",
        '  n0["#34;#93;#59; click n0 #60;b#62;#96;#37;#37;#123;x#125;#37;#37;"]',
        '  n1["b.md"]',
        '  n2["gone.md"]:::missing',
        "  n1 --> n0",
        '  n0 -->|"uses"| n1',
        "  n0 --> n2",
        "  style n0 stroke-width:3px",
        "  classDef missing stroke-dasharray:4",
    ]


def test_stale_filter_and_freshness_order_match_stale_command(project):
    dates = {"a.md": "2024-01-01", "b.md": "2026-05-01", "c.md": "2020-01-01"}
    for number, (path, date) in enumerate(dates.items()):
        project.write({path: make_concept(id_number=number, created=f"{date}T00:00:00Z")})
    options = ("--now", "2026-06-01")
    rows = project.run_json("ls", "--stale", "--sort", "freshness", "--reverse", *options)["concepts"]
    pages = project.run_json("stale", *options)["pages"]
    assert [row["path"] for row in rows] == ["c.md", "a.md"]
    assert [row["freshness"] for row in rows] == [page["freshness"] for page in pages]
    table = project.run("ls", "--sort", "freshness", "--format", "text", *options).out
    assert ("Freshness" in table, table.count("(stale)")) == (True, 2)
    assert ",freshness,stale" in project.run("ls", "--stale", "--format", "csv", *options).out


def test_plain_listing_does_not_read_history(project, monkeypatch):
    project.write({"a.md": make_concept()})
    monkeypatch.setattr("mif.freshness.pages.load_history", lambda *_: pytest.fail("history was read"))
    assert "freshness" not in project.run_json("ls")["concepts"][0]
