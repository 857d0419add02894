"""Tests for `link`, `unlink` and `supersede`, and for the relationships that `new` writes."""

import subprocess
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.lifecycle import archive
from mif.workspace import file_tree
from tests.support import DECAY_YAML, MIF_COMMAND, NOW, make_concept, make_linked_concept, make_uuid

MODIFIED_YAML = "modified: '2026-06-01T00:00:00Z'"


@pytest.fixture
def bundle(project):
    return project.write(
        {
            "mif.toml": "",
            "a.md": make_concept(MODIFIED_YAML),
            "d/b.md": make_concept("title: The B\n" + DECAY_YAML, id_number=2),
        }
    )


def load_frontmatter(path):
    return next(iter(mif.load(path))).data


def get_findings(**options):
    return [(finding.path, finding.rule) for finding in mif.check(now=NOW, **options).findings]


@pytest.mark.parametrize("target", ["d/b.md", "/d/b.md", "d/b", make_uuid(2), "urn:mif:" + make_uuid(2)])
def test_link_writes_root_relative_target(bundle, target):
    bundle.run("link", "a.md", "DerivedFrom", target, "--now", NOW)
    assert bundle.read_text("a.md").endswith("## Relationships\n\n- derived-from [The B](/d/b.md)\n")
    assert get_findings() == []


@pytest.mark.parametrize(
    "relationship_type, access_count", [("cites", 1), ("supersedes", None), ("conflicts-with", None)]
)
def test_link_reinforces_cited_concept_once(bundle, relationship_type, access_count):
    for _ in range(2):
        mif.link("a.md", relationship_type, "d/b.md", now=NOW)
    assert load_frontmatter("d/b.md")["temporal"].get("accessCount") == access_count
    assert len(load_frontmatter("a.md")["relationships"]) == 1


def test_link_does_not_modify_target_without_decay(bundle):
    before = bundle.read_text("a.md")
    assert mif.link("d/b.md", "cites", "a.md").ok
    assert bundle.read_text("a.md") == before


def test_dry_run_writes_nothing(bundle):
    before = bundle.read_files()
    reports = [
        mif.link("a.md", "cites", "d/b.md", dry_run=True),
        mif.supersede("d/b.md", "a.md", dry_run=True),
        mif.archive("a.md", dry_run=True),
    ]
    mif.new("c.md", links={"cites": "d/b.md"}, dry_run=True)
    assert [len(report.actions) for report in reports] == [2, 2, 1]
    assert bundle.read_files() == before


def test_link_omits_title_of_local_target(bundle):
    bundle.write({"p.md": make_concept("title: SECRET\nnamespace: _local/me", id_number=3)})
    mif.link("a.md", "cites", "p.md")
    assert "SECRET" not in bundle.read_text("a.md")


def test_link_uses_urn_across_bundles_and_relative_path_without_root(project):
    project.write(
        {
            "x/mif.toml": "",
            "x/a.md": make_concept(),
            "y/b.md": make_concept("title: The B", id_number=2),
            "z/c.md": make_concept(id_number=3),
        }
    )
    mif.link("x/a.md", "cites", "y/b.md")
    mif.link("z/c.md", "cites", "y/b.md")
    assert load_frontmatter("x/a.md")["relationships"][0]["target"] == "urn:mif:" + make_uuid(2)
    assert "- cites [The B](../y/b.md)" in project.read_text("z/c.md")


@pytest.mark.parametrize(
    "relationship_type, target, expected_message",
    [("uses", "missing.md", "does not exist"), ("uses", "a.md", "itself"), ("a!", "d/b.md", "type")],
)
def test_link_rejects_invalid_arguments(bundle, relationship_type, target, expected_message):
    assert expected_message in bundle.run("link", "a.md", relationship_type, target, exit_code=2).err


def test_workspace_link_rejects_target_outside_root(project):
    project.write({"kb/mif.toml": "", "kb/a.md": make_concept(), "b.md": make_concept(id_number=2)})
    with pytest.raises(mif.UsageError, match="not inside"):
        mif.Workspace("kb").link("a.md", "cites", "../b.md")


@pytest.mark.parametrize(
    "stored_target, target_argument",
    [("urn:mif:" + make_uuid(2), "d/b.md"), ("./d/b.md#x", make_uuid(2)), ("/missing.md", "missing.md")],
)
def test_unlink_matches_equivalent_target(bundle, stored_target, target_argument):
    bundle.write({"a.md": make_linked_concept("uses", stored_target, MODIFIED_YAML)})
    bundle.run("unlink", "a.md", "uses", target_argument, "--now", NOW)
    assert bundle.read_text("a.md") == make_concept(MODIFIED_YAML)


def test_unlink_preserves_prose_in_section(bundle):
    prose = "  - why it matters\n\nSee also the wiki.\n\n## Later\n"
    bundle.write({"a.md": make_linked_concept("uses", "/d/b.md") + prose})
    mif.unlink("a.md", "uses", "d/b.md")
    assert bundle.read_text("a.md").endswith("## Relationships\n\n" + prose)


BODIES = st.sampled_from(
    ["Text.\n", "Text.", "# T\n\n- a\n- b\n", "```\nopen\n", "A\n\n## Relationships\n\nNone.\n\n## Z\n"]
)
STEPS = st.tuples(
    st.sampled_from(["link", "unlink"]), st.sampled_from(["uses", "cites"]), st.sampled_from(["b.md", "c (1).md"])
)


@settings(max_examples=30)
@given(BODIES, st.sampled_from(["\n", "\r\n"]), st.lists(STEPS, max_size=6))
def test_link_unlink_sequence_keeps_mirrors_consistent(body, newline, steps):
    with tempfile.TemporaryDirectory() as root:
        files = {
            "mif.toml": "",
            "a.md": make_concept(body=body),
            "b.md": make_concept(id_number=2),
            "c (1).md": make_concept("title: '[c]'", id_number=3),
        }
        for name, text in files.items():
            Path(root, name).write_text(text, newline=newline)
        workspace = mif.Workspace(root)
        expected_relationships = set()
        for command, relationship_type, target in steps:
            assert getattr(workspace, command)("a.md", relationship_type, target, now=NOW, cache=False).ok
            if command == "link":
                expected_relationships.add((relationship_type, target))
            else:
                expected_relationships.discard((relationship_type, target))
        (concept,) = workspace.load("a.md")
        assert len(concept.data.get("relationships", [])) == len(expected_relationships)
        assert not mif.check(root, now=NOW, cache=False, ignore="mirror-irregular").findings
        assert all(line in concept.body for line in body.splitlines())


def test_supersede_adds_relationship_and_ends_validity(bundle):
    bundle.write({"d/b.md": make_concept(id_number=2)})
    bundle.run("supersede", "d/b.md", "a.md", "--now", NOW)
    assert load_frontmatter("a.md")["relationships"] == [{"type": "supersedes", "target": "/d/b.md"}]
    assert load_frontmatter("d/b.md")["temporal"] == {"validUntil": "2026-06-01T00:00:00Z"}
    assert "modified" not in load_frontmatter("d/b.md")


@pytest.mark.parametrize(
    "validity_yaml, expected_end",
    [
        ("validUntil: 2026-02-01T00:00:00Z", "2026-02"),
        ("validUntil: 2030-01-01T00:00:00Z", "2026-06"),
        ("validFrom: 2030-01-01T00:00:00Z", "2030-01"),
    ],
)
def test_supersede_never_extends_validity(bundle, validity_yaml, expected_end):
    bundle.write({"d/b.md": make_concept(f"temporal: {{{validity_yaml}}}", id_number=2)})
    assert mif.supersede("d/b.md", "a.md", now=NOW).ok
    assert load_frontmatter("d/b.md")["temporal"]["validUntil"].startswith(expected_end)


def test_supersede_changes_nothing_if_one_edit_fails(bundle):
    before = bundle.write({"d/b.md": make_concept("temporal: 5", id_number=2)}).read_files()
    report = mif.supersede("d/b.md", "a.md")
    assert not report.ok
    assert report.actions == []
    assert bundle.read_files() == before


def test_supersede_rejects_cycle(bundle):
    bundle.write({"c.md": make_concept(id_number=3)})
    assert mif.supersede("a.md", "d/b.md").ok
    assert mif.supersede("d/b.md", "c.md").ok
    assert "supersedes it" in mif.supersede("c.md", "a.md").skipped[0].reason
    assert "supersession-cycle" in mif.link("a.md", "supersedes", "c.md").skipped[0].reason


def test_archive_is_reversible_and_skips_pinned_concept(bundle):
    mif.pin("d/b.md")
    before = bundle.read_text("a.md")
    report = mif.archive(["a.md", "d/b.md"])
    assert [action.path for action in report.actions] == ["a.md"]
    assert "pinned" in report.skipped[0].reason
    assert not mif.archive("a.md").actions[0].changed
    assert mif.archive("d/b.md", force=True).ok
    assert mif.restore("a.md").ok
    assert bundle.read_text("a.md") == before


def test_archive_includes_concurrent_reinforcement(bundle, monkeypatch):
    archive_concepts = archive.archive_concepts
    pending_paths = ["a.md"]

    def reinforce_and_archive(*arguments, **options):
        if pending_paths:
            mif.reinforce(pending_paths.pop())
        return archive_concepts(*arguments, **options)

    monkeypatch.setattr(archive, "archive_concepts", reinforce_and_archive)
    assert mif.archive("a.md").ok
    assert load_frontmatter("a.md")["temporal"]["accessCount"] == 1


def test_concurrent_link_and_set_lose_no_update(bundle):
    commands = []
    for number in range(3):
        commands.append(["link", "a.md", f"k{number}", "d/b.md"])
        commands.append(["set", "a.md", f"extensions.k{number}=1"])
    processes = [subprocess.Popen([*MIF_COMMAND, *command], stdout=subprocess.DEVNULL) for command in commands]
    assert [process.wait() for process in processes] == [0] * 6
    assert len(load_frontmatter("a.md")["relationships"]) == 3
    assert len(load_frontmatter("a.md")["extensions"]) == 3
    assert load_frontmatter("d/b.md")["temporal"]["accessCount"] == 3
    assert mif.check().errors == 0


def test_new_accepts_all_options(bundle):
    options = [
        "--summary",
        "S.",
        "--ttl",
        "P30D",
        "--half-life",
        "P5D",
        "--link",
        "cites=d/b",
        "--set",
        "provenance.agent=me",
    ]
    bundle.write({"mif.toml": "level = 3", "a.md": "", "body.txt": "Words.\n"})
    bundle.run("new", "c", *options, "--body-file", "body.txt", "--now", NOW)
    frontmatter = load_frontmatter("c.md")
    assert frontmatter["summary"] == "S."
    assert frontmatter["temporal"]["ttl"] == "P30D"
    assert frontmatter["temporal"]["decay"]["halfLife"] == "P5D"
    assert frontmatter["provenance"] == {"sourceType": "user_explicit", "agent": "me"}
    assert bundle.read_text("c.md").endswith("\nWords.\n\n## Relationships\n\n- cites [The B](/d/b.md)\n")
    assert get_findings(paths="c.md") == []
    assert load_frontmatter("d/b.md")["temporal"]["accessCount"] == 1


@pytest.mark.parametrize(
    "options", [["--ttl", "soon"], ["--set", f"id={make_uuid(1)}"], ["--link", "cites=missing"], ["--link", "x"]]
)
def test_new_rejects_invalid_concept(bundle, options):
    before = bundle.read_files()
    bundle.run("new", "c", *options, exit_code=2)
    assert bundle.read_files() == before


def test_write_read_count_is_independent_of_bundle_size(project, monkeypatch):
    read_spy = Mock(wraps=file_tree.read_raw)
    walk_spy = Mock(wraps=file_tree.walk_bundle)

    def count_reads(concept_count):
        root = f"k{concept_count}"
        files = {f"{root}/m/{number}.md": make_concept(DECAY_YAML, id_number=number) for number in range(concept_count)}
        project.write(files | {f"{root}/mif.toml": ""})
        with monkeypatch.context() as patch:
            patch.setattr(file_tree, "walk_bundle", walk_spy)
            workspace = mif.Workspace(project.root / root)
            workspace.strengths(now=NOW)
            walk_spy.assert_called()
            walk_spy.reset_mock()
            read_spy.reset_mock()
            patch.setattr(file_tree, "read_raw", read_spy)
            workspace.new("m/new.md", links={"cites": "m/1.md"}, now=NOW)
            assert workspace.supersede("m/2.md", "m/new.md", now=NOW).ok
            assert workspace.strengths("m/2.md", now=NOW).concepts[0].superseded
        walk_spy.assert_not_called()
        read_spy.assert_called()
        return read_spy.call_count

    assert count_reads(50) == count_reads(200)


def test_min_change_skips_small_changes_and_report_excludes_tombstones(bundle):
    bundle.write({"c.md": make_concept(id_number=3)}).run("archive", "c.md")
    write_counts = [
        len(mif.strengths(write=True, min_change=0.1, now=f"2026-01-0{day}").written.actions) for day in (1, 2, 3)
    ]
    assert write_counts == [1, 0, 1]
    text = bundle.run("decay", "--write", "--now", "2026-01-03").out
    assert "nothing to write" in text
    assert "1 concept declares no decay" in text
    assert sum(map(int, filter(str.isdigit, text.splitlines()[-1].split()))) == 2
    bundle.run("decay", "--min-change", "0.1", exit_code=2)
