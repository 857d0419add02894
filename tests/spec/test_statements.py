"""`provenance.statements` (MIF 12.4) and the lineage keys of `provenance`, in checks and in edits."""

import pytest

import mif
from tests.support import make_concept, make_linked_concept, make_uuid

ATTRIBUTE = "{attribute: name, confidence: 0.4}"
OTHER = make_concept(id_number=2)


def make_statement(relationship_type="uses", target="/b.md"):
    return f"{{relationship: {{type: {relationship_type}, target: '{target}'}}, confidence: 0.5}}"


def make_source(*statements, relationship_type="uses", target="/b.md"):
    items = "".join(f"\n    - {statement}" for statement in statements)
    return make_linked_concept(relationship_type, target, f"entity: {{name: A}}\nprovenance:\n  statements:{items}")


def read_statement_relationship(project, path="a.md"):
    return project.read_concept(path).data["provenance"]["statements"][0]["relationship"]


@pytest.mark.parametrize(
    ("statements", "expected_problems"),
    [
        ([ATTRIBUTE, make_statement()], []),
        (["{attribute: built, confidence: 1}"], [("statement-invalid", 11)]),
        ([ATTRIBUTE, ATTRIBUTE], [("statement-invalid", 12)]),
        ([make_statement(), make_statement()], [("statement-invalid", 12)]),
        ([make_statement("part-of")], [("statement-invalid", 11)]),
        ([make_statement(target="b.md")], [("statement-invalid", 11)]),
        (["{confidence: 1}"], [("field-missing", 11)]),
        (["{attribute: name, relationship: {type: uses, target: /b.md}, confidence: 1}"], [("field-invalid", 11)]),
        (["7"], [("field-invalid", 11)]),
    ],
)
def test_check_validates_statements(project, statements, expected_problems):
    project.write({"a.md": make_source(*statements), "b.md": OTHER})
    assert [(rule, line) for rule, _, line in project.get_problems()] == expected_problems


@pytest.mark.parametrize(
    ("target", "moved_path", "expected_target"),
    [("/b.md", "b.md", "/d/b.md"), ("b.md", "b.md", "d/b.md"), ("./b.md", "a.md", "../b.md")],
)
def test_move_rewrites_the_statement_with_its_relationship(project, target, moved_path, expected_target):
    project.write({"mif.toml": "", "a.md": make_source(make_statement(target=target), target=target), "b.md": OTHER})
    project.run("mv", moved_path, f"d/{moved_path}")
    source_path = "d/a.md" if moved_path == "a.md" else "a.md"
    assert read_statement_relationship(project, source_path)["target"] == expected_target
    assert project.get_problems() == []


@pytest.mark.parametrize("target", ["/b.md", f"urn:mif:{make_uuid(2)}"])
def test_links_lists_a_relationship_with_a_statement_once(project, target):
    project.write({"mif.toml": "", "a.md": make_source(make_statement(target=target), target=target), "b.md": OTHER})
    assert [link.kind for link in mif.links("b.md").incoming] == ["relationship"]


@pytest.mark.parametrize(
    ("relationship_type", "target", "expected"),
    [
        ("supercedes", "/b.md", {"type": "supersedes", "target": "/b.md"}),
        ("PartOf", "/b.md", {"type": "part-of", "target": "/b.md"}),
        ("uses", "/B.md", {"type": "uses", "target": "/b.md"}),
        ("uses", "urn:mif:old", {"type": "uses", "target": f"urn:mif:{make_uuid(2)}"}),
    ],
)
def test_fix_updates_the_statement_with_its_relationship(project, relationship_type, target, expected):
    statement = make_statement(relationship_type, target)
    source = make_source(statement, relationship_type=relationship_type, target=target)
    project.write({"mif.toml": "", "a.md": source, "b.md": make_concept("aliases: [old]", id_number=2)})
    project.run("check", "--fix", "--unsafe-fixes")
    assert read_statement_relationship(project) == expected
    assert project.get_problems() == []


@pytest.mark.parametrize("other_statements", [[], [ATTRIBUTE]])
def test_unlink_removes_the_statement(project, other_statements):
    project.write({"mif.toml": "", "a.md": make_source(make_statement(), *other_statements), "b.md": OTHER})
    project.run("unlink", "a.md", "uses", "b.md")
    expected = {"statements": [{"attribute": "name", "confidence": 0.4}]} if other_statements else None
    assert project.read_concept("a.md").data.get("provenance") == expected


def test_purge_keeps_a_tombstone_that_a_lineage_key_names(project):
    source = make_concept(f"provenance: {{wasRevisionOf: {{'@id': 'urn:mif:{make_uuid(2)}'}}}}")
    project.write({"mif.toml": "", "a.md": source, "b.md": OTHER}).run("archive", "b.md", "--now", "2026-02-01")
    project.run("purge", "--yes", "--now", "2030-01-01")
    assert (project.root / "b.md").exists()
    project.write({"a.md": make_concept()})
    project.run("purge", "--yes", "--now", "2030-01-01")
    assert not (project.root / "b.md").exists()


def test_statements_survive_export_and_conversion(project):
    project.write({"kb/a.md": make_source(make_statement(), ATTRIBUTE), "kb/b.md": OTHER})
    project.run("export", "kb", "--to", "corpus", "-o", "kb.corpus.json")
    project.run("import", "kb.corpus.json", "imported")
    project.run("convert", "kb", "okf", "--to", "okf")
    project.run("convert", "okf", "converted")
    for directory in ("imported", "converted"):
        assert project.get_problems(directory) == []
        assert read_statement_relationship(project, f"{directory}/a.md") == {"type": "uses", "target": "/b.md"}


@pytest.mark.parametrize("key", ["wasRevisionOf", "wasDerivedFrom"])
@pytest.mark.parametrize("template", ["%s", "[%s]", "{'@id': %s}", "[{id: %s}]"])
def test_lineage_path_is_a_reference(project, key, template):
    project.write({"mif.toml": "", "a.md": make_concept(f"provenance:\n  {key}: {template % '/b.md'}"), "b.md": OTHER})
    assert [(link.path, link.kind) for link in mif.links("b.md").incoming] == [("a.md", "provenance")]
    project.run("mv", "b.md", "c.md")
    assert f"{key}: {template % '/c.md'}" in project.read_text("a.md")


def test_move_keeps_a_lineage_path_that_is_not_in_the_bundle(project):
    source = make_concept("provenance: {wasDerivedFrom: wiki/page.md}")
    project.write({"mif.toml": "", "a.md": source}).run("mv", "a.md", "d/a.md")
    assert project.read_text("d/a.md") == source
