"""Converting MIF to OKF."""

import pytest

import mif
from mif.edit.engine import apply_edits
from mif.edit.operations import AppendItems, RemoveKeys, ReplaceBodySpan, SetValue
from tests.support import DEMO_BUNDLE, NOW, REPOSITORY_ROOT, make_concept, make_linked_concept

CITATION = {
    "@type": "Citation",
    "citationType": "book",
    "citationRole": "source",
    "title": "New",
    "url": "https://example.org/new",
}


def test_native_bundle_becomes_valid_okf(project):
    frontmatter = (
        "modified: 2026-02-01T00:00:00Z\nsummary: Gist.\ntemporal: {validUntil: 2027-01-01T00:00:00Z}\nprovenance: "
        "{agent: bot, agentVersion: '2'}"
    )
    project.write(
        {
            "kb/new.md": make_linked_concept("supersedes", "/old.md", f"{frontmatter}\ncitations: [{CITATION}]"),
            "kb/old.md": make_linked_concept("derived-from", "new.md", id_number=2),
        }
    )
    project.write(
        {
            "kb/private.md": make_concept("namespace: _local/x", id_number=3),
            "kb/unreadable.md": "---\nnamespace: _local\na: b: c\n---\n",
        }
    )
    project.run("convert", "kb", "out", "--to", "okf")
    new, old = (project.read_concept(f"out/{name}.md").data for name in ("new", "old"))
    assert {key: new[key] for key in ("description", "generated", "stale_after", "sources")} == {
        "description": "Gist.",
        "generated": {"by": "bot/2", "at": "2026-02-01T00:00:00Z"},
        "stale_after": "2027-01-01T00:00:00Z",
        "sources": [{"resource": "https://example.org/new", "title": "New"}],
    }
    assert old["status"] == "deprecated"
    assert old["superseded_by"] == "/new.md"
    assert old["sources"] == [{"resource": "/new.md"}]
    assert set(project.read_files("out")) == {"new.md", "old.md"}
    assert project.get_problems("out", profile="okf") == []


def test_native_bundle_round_trip_keeps_ids_and_decay(project):
    mif.to_okf(DEMO_BUNDLE, "okf")
    mif.to_mif("okf", "again")
    before, after = (
        [(row.id, row.strength, row.state) for row in mif.strengths(path, now=NOW).concepts]
        for path in (DEMO_BUNDLE, "again")
    )
    assert before == after


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        (SetValue(("summary",), "New."), {"description": "New."}),
        (RemoveKeys((), ("summary",)), {"description": None}),
        (SetValue(("type",), "episodic"), {"type": "episodic"}),
        (SetValue(("title",), "New"), {"title": "New"}),
        (
            SetValue(("modified",), "2026-08-01T00:00:00Z"),
            {"generated": {"by": "process:catalog-sync", "at": "2026-08-01T00:00:00Z"}},
        ),
        (SetValue(("temporal", "validUntil"), "2028-01-01T00:00:00Z"), {"stale_after": "2028-01-01T00:00:00Z"}),
        (RemoveKeys((), ("temporal",)), {"stale_after": None}),
        (SetValue(("temporal", "accessCount"), 2), {"temporal": {"accessCount": 2}}),
        (SetValue(("properties", "status"), "draft"), {"status": "draft"}),
        (RemoveKeys((), ("citations",)), {"sources": [{"resource": "/tables/orders.md"}]}),
        (AppendItems(("tags",), ["new"]), {"tags": ["new"]}),
    ],
)
def test_edited_value_is_mapped_and_rest_is_original(project, edit, changes):
    mif.to_mif(REPOSITORY_ROOT / "bundles" / "okf-shop", "out")
    original = project.read_concept(REPOSITORY_ROOT / "bundles/okf-shop/metrics/revenue.md")
    project.write(
        {
            "out/metrics/revenue.md": apply_edits(
                project.read_concept("out/metrics/revenue.md"), [edit, ReplaceBodySpan(0, 0, "Added.\n")]
            ).text
        }
    )
    mif.to_okf("out", "back")
    restored = project.read_concept("back/metrics/revenue.md")
    assert restored.data == {key: value for key, value in (original.data | changes).items() if value is not None}
    assert restored.body == "Added.\n" + original.body


def test_edited_concept_is_reported(project):
    mif.to_mif(REPOSITORY_ROOT / "bundles" / "okf-shop", "out")
    assert mif.to_okf("out", "untouched").notes == []
    project.write({"out/tables/orders.md": project.read_text("out/tables/orders.md").replace("One row", "A row")})
    assert [(note.kind, note.files) for note in mif.to_okf("out", "back").notes] == [
        ("edit-mapped-back", ["tables/orders.md"])
    ]


@pytest.mark.parametrize(
    "text", ["# Plain\n", "\ufeff---\r\ntype: Note\r\nsources: [b.md]\r\n---\r\n```\r\nopen", "---\ntype: Note\n---\n"]
)
def test_round_trip_is_byte_identical(project, text):
    project.write({"src/a.md": text, "src/b.md": "B"}).run("convert", "src", "out")
    project.run("convert", "out", "back", "--to", "okf")
    assert project.read_files("back") == project.read_files("src")


@pytest.mark.parametrize(
    ("frontmatter", "expected"),
    [
        ("properties: {status: accepted}", {"status": None, "properties": {"status": "accepted"}}),
        ("properties: {status: draft}", {"status": "draft", "properties": None}),
        ("provenance: {invalidatedAtTime: 2026-02-01T00:00:00Z}", {"status": "deprecated", "properties": None}),
    ],
)
def test_native_concept_is_current_in_okf_only_if_it_was_in_mif(project, frontmatter, expected):
    project.write({"kb/a.md": make_concept(frontmatter)}).run("convert", "kb", "out", "--to", "okf")
    data = project.read_concept("out/a.md").data
    assert {key: data.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("now", "deprecated_paths"),
    [("2026-02-28", []), ("2026-03-01", ["old.md", "void.md"]), ("2026-05-01", ["void.md"])],
)
def test_status_is_deprecated_only_while_superseded_or_withdrawn(project, now, deprecated_paths):
    window = "    metadata: {validFrom: 2026-03-01T00:00:00Z, validUntil: 2026-05-01T00:00:00Z}"
    files = {
        "kb/new.md": make_linked_concept("supersedes", "/old.md", window),
        "kb/old.md": make_concept(id_number=2),
        "kb/void.md": make_concept("provenance: {invalidatedAtTime: 2026-03-01T00:00:00Z}", id_number=3),
    }
    project.write(files).run("convert", "kb", "out", "--to", "okf", "--now", now)
    for path in ("new.md", "old.md", "void.md"):
        assert (project.read_concept(f"out/{path}").data.get("status") == "deprecated") == (path in deprecated_paths)
    assert ("superseded_by" in project.read_concept("out/old.md").data) == ("old.md" in deprecated_paths)
