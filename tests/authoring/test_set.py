"""Tests for `set`: value parsing, validation and body replacement."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.authoring.values import parse_assignments
from mif.syntax.yaml_emitter import unwrap_verbatim
from tests.support import DECAY_YAML, EDGE_CASE_STRINGS, NOW, make_concept, make_linked_concept, make_uuid


@pytest.fixture
def bundle(project):
    return project.write(
        {
            "mif.toml": "",
            "a.md": make_concept("title: Old  # comment\ntags: [x, y]"),
            "b.md": make_concept(DECAY_YAML, id_number=2),
        }
    )


def load_frontmatter(path="a.md"):
    return next(iter(mif.load(path))).data


def test_set_changes_only_requested_key_and_modified(bundle):
    before = bundle.read_text("a.md")
    bundle.run("set", "a.md", "title=New", "--now", NOW)
    after = bundle.read_text("a.md")
    modified_line = "modified: '2026-06-01T00:00:00Z'\n"
    assert modified_line in after
    assert after.replace(modified_line, "") == before.replace("Old", "New")


def test_set_without_effect_writes_nothing(bundle):
    before = bundle.read_text("a.md")
    (action,) = mif.set("a.md", {"title": "Old"}, unset="summary", body="Text.").actions
    assert not action.changed
    assert bundle.read_text("a.md") == before


@pytest.mark.parametrize(
    "assignment, value",
    [
        ("title=Ticket #41: moved", "Ticket #41: moved"),
        ("title=1984", "1984"),
        ("title=[draft] Plan", "[draft] Plan"),
        ("title='it''s'", "it's"),
        ('title="Done" means "live"', '"Done" means "live"'),
        ("summary=a=b", "a=b"),
        ("tags=[a, 'b c']", ["a", "b c"]),
        ("tags[1]=z", ["x", "z"]),
        ("tags.0=w", ["w", "y"]),
        ("tags[0]=7", ["7", "y"]),
        ("extensions.n=7", {"n": 7}),
        ("extensions.zip=01234", {"zip": "01234"}),
        ("extensions.on=true", {"on": True}),
        ("extensions.country=no", {"country": "no"}),
        ('extensions."example.org"={a: [1]}', {"example.org": {"a": [1]}}),
        ("temporal.validUntil=2027-01-01", {"validUntil": "2027-01-01T00:00:00Z"}),
    ],
)
def test_set_parses_command_line_value(bundle, assignment, value):
    bundle.run("set", "a.md", assignment)
    assert load_frontmatter()[assignment.partition("=")[0].partition(".")[0].partition("[")[0]] == value


def test_set_preserves_version_number_text(bundle):
    bundle.run("set", "a.md", "extensions.version=1.10")
    assert "version: 1.10\n" in bundle.read_text("a.md")


@given(st.sampled_from(EDGE_CASE_STRINGS) | st.text(max_size=12))
def test_parse_assignments_preserves_title_text(text):
    text = text.strip()
    if text[:1] not in "'\"":
        assert unwrap_verbatim(parse_assignments(["title=" + text])) == {"title": text}


def test_set_accepts_python_values(bundle):
    mif.set("a.md", {"temporal.ttl": timedelta(days=3), "temporal.validFrom": date(2026, 1, 2), "tags": ("q",)})
    assert load_frontmatter()["temporal"] == {"ttl": "P3D", "validFrom": "2026-01-02T00:00:00Z"}
    assert load_frontmatter()["tags"] == ["q"]


def test_set_updates_snake_case_key_in_place(bundle):
    bundle.write({"a.md": make_concept("temporal:\n  valid_until: 2027-01-01T00:00:00Z")})
    assert mif.set("a.md", {"temporal.validUntil": "2028-01-01T00:00:00Z"}).ok
    assert load_frontmatter()["temporal"] == {"valid_until": "2028-01-01T00:00:00Z"}


def test_unset_removes_empty_parents(bundle):
    mif.set("b.md", unset=["temporal.decay.model", "temporal.decay.halfLife"])
    mif.set("a.md", unset=["tags[0]", "tags[1]"])
    assert "temporal" not in load_frontmatter("b.md")
    assert "tags" not in load_frontmatter()


@pytest.mark.parametrize(
    "arguments, exit_code, expected_message",
    [
        (["temporal.ttl=soon"], 1, "duration-invalid"),
        (["--unset", "id"], 1, "`id` is missing"),
        ([f"id={make_uuid(2)}"], 1, "id-duplicate"),
        (["tags[2]=z"], 1, "has 2 items"),
        (["title.x=1"], 1, "not a mapping"),
        (["extensions.retention.archivedAt=2026-01-01T00:00:00Z"], 1, "managed by `archive`"),
        (["--body", "## Relationships\n\n- uses [B](/b.md)"], 1, "relationship-unmirrored"),
        (["title"], 2, "KEY=VALUE"),
        (["a..b=1"], 2, "not a key"),
        (["tags=[a"], 2, "not YAML"),
        (["title=a", "title=b"], 2, "twice"),
        (["temporal.ttl=P1D", "--unset", "temporal"], 2, "cannot both"),
        (["--body", " \n"], 2, "empty"),
        (["--body", make_concept()], 2, "starts with frontmatter"),
        ([], 2, "nothing to change"),
    ],
)
def test_set_rejects_invalid_change_and_writes_nothing(bundle, arguments, exit_code, expected_message):
    before = bundle.read_files()
    result = bundle.run("set", "a.md", *arguments, exit_code=exit_code)
    assert expected_message in result.out + result.err
    assert bundle.read_files() == before


@pytest.mark.parametrize("value", [float("nan"), object(), {"a": "\ud800"}])
def test_set_rejects_non_json_value(bundle, value):
    with pytest.raises(mif.UsageError, match="is not JSON serializable"):
        mif.set("a.md", {"extensions.x": value})


def test_set_ignores_preexisting_error(bundle):
    bundle.write({"a.md": make_concept("temporal: {ttl: soon}")})
    assert mif.set("a.md", {"title": "New"}).ok
    assert not mif.set("a.md", {"temporal.ttl": "later"}).ok


def test_set_reports_new_warning_and_rejects_configured_error(bundle):
    bundle.write({"a.md": make_concept(body="# Steps\n"), "b.md": make_concept(body="[a](a.md#steps)", id_number=2)})
    (warning,) = mif.set("a.md", body="# Stages", dry_run=True).notes
    assert warning.startswith("b.md: ")
    assert "anchor-broken" in warning
    bundle.write({"mif.toml": '[severity]\nanchor-broken = "error"'})
    assert not mif.set("a.md", body="# Stages").ok


def test_set_rejects_change_of_referenced_id(bundle):
    bundle.write({"c.md": make_linked_concept("uses", "urn:mif:" + make_uuid(1), id_number=3)})
    assert "c.md refers to it" in mif.set("a.md", {"id": make_uuid(9)}).skipped[0].reason
    assert mif.set("b.md", {"id": make_uuid(9)}).ok


@pytest.mark.parametrize("newline, bom", [("\n", ""), ("\r\n", "\ufeff")])
def test_set_body_preserves_mirrors_and_line_endings(bundle, newline, bom):
    text = make_linked_concept("uses", "/b.md", "modified: 2026-06-01T00:00:00Z").replace("[Other]", "[my words]")
    bundle.write({"a.md": bom + text.replace("\n", newline), "new.txt": "\ufeffOne.\r\nTwo.\r\n"})
    bundle.run("set", "a.md", "--body-file", "new.txt", "modified=2026-06-01T00:00:00Z")
    assert bundle.read_text("a.md") == bom + text.replace("Text.", "One.\nTwo.").replace("\n", newline)


def test_set_relationships_updates_mirrors(bundle):
    bundle.write({"a.md": make_linked_concept("uses", "/b.md"), "c.md": make_concept("title: See", id_number=3)})
    mif.set("a.md", {"relationships[0].target": "/c.md"})
    assert bundle.read_text("a.md").endswith("Text.\n\n## Relationships\n\n- uses [See](/c.md)\n")
    mif.set("a.md", unset="relationships")
    assert bundle.read_text("a.md").endswith("Text.\n")


def test_set_rejects_tombstone(bundle):
    mif.archive("a.md")
    assert "restore it first" in mif.set("a.md", {"title": "New"}).skipped[0].reason


@pytest.mark.parametrize("name", [make_uuid(1), "urn:mif:" + make_uuid(1).upper(), "Nick", "d/a"])
def test_commands_resolve_path_id_and_alias(project, name):
    project.write({"mif.toml": "", "d/a.md": make_concept("aliases: [nick]")})
    reports = mif.set(name, {"title": "New"}), mif.reinforce(name), mif.archive(name), mif.restore(name)
    assert [report.actions[0].path for report in reports] + [mif.links(name).path] == ["d/a.md"] * 5


def test_ambiguous_alias_raises_usage_error(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept("aliases: [nick]"), "b.md": make_concept("aliases: [nick]", id_number=2)}
    )
    with pytest.raises(mif.UsageError, match="names 2 concepts"):
        mif.archive("nick")


def test_star_import_does_not_shadow_builtin_set():
    assert "set" not in mif.__all__
    assert "link" in mif.__all__


def test_commands_reject_read_only_namespace(bundle):
    workspace = mif.Workspace(bundle.write({"b.md": make_concept("namespace: law/x\n" + DECAY_YAML, id_number=2)}).root)
    assert workspace.link("b.md", "cites", "a.md").ok
    bundle.write({".mif/namespaces/law.yaml": "access: read-only"})
    workspace.refresh(".mif/namespaces/law.yaml")
    before = bundle.read_files()
    reports = [
        workspace.set("b.md", {"namespace": "free"}),
        workspace.set("a.md", {"namespace": "law"}),
        workspace.unlink("b.md", "cites", "a.md"),
        workspace.supersede("b.md", "a.md"),
        workspace.archive("b.md"),
    ]
    assert all("read-only" in report.skipped[0].reason for report in reports)
    assert bundle.read_files() == before
    with pytest.raises(mif.MifError, match="read-only"):
        workspace.new("c.md", namespace="law/y")
    report = workspace.link("a.md", "cites", "b.md")
    assert len(report.actions) == 1
    assert report.notes == []
