"""Which files a house schema applies to, and which keys it allows."""

import json

import pytest

import mif
from tests.support import NOW, make_concept


def write_bundle(project, schema, selector, frontmatter):
    config = f'# Settings\n[[schemas]]\nfile = "house.json"\n{selector}\n'
    return project.write({"mif.toml": config, "house.json": json.dumps(schema), "a.md": make_concept(frontmatter)})


@pytest.mark.parametrize("type_name", ["Runbook", "runbook", "SEMANTIC", "Note"])
def test_types_match_as_in_ls(project, type_name):
    write_bundle(project, {"required": ["owner"]}, f'types = ["{type_name}"]', "extensions: {okf: {type: Runbook}}")
    is_listed = "a.md" in project.run("ls", "--type", type_name).out
    assert project.get_problem_rules() == ["house-schema-violated" if is_listed else "house-schema-unused"]


@pytest.mark.parametrize("selector", ['types = ["episodic"]', 'paths = ["ops/"]'])
def test_unused_schema_is_reported_until_a_file_matches(project, selector):
    write_bundle(project, {}, selector, "")
    assert project.get_problems() == [("house-schema-unused", "mif.toml", 2)]
    assert project.get_problems("a.md") == []
    project.run("check", "--strict", exit_code=1)
    workspace = mif.Workspace(project.root)
    assert workspace.check(now=NOW).findings
    project.write({"ops/b.md": make_concept(type="episodic", id_number=2)})
    workspace.refresh(["ops/b.md"])
    assert not workspace.check(now=NOW).findings


def test_changed_type_updates_unused_schema_finding(project):
    write_bundle(project, {}, 'types = ["episodic"]', "")
    workspace = mif.Workspace(project.root)
    assert workspace.check(now=NOW).findings
    workspace.set("a.md", {"type": "episodic"}, now=NOW)
    assert not workspace.check(now=NOW).findings


@pytest.mark.parametrize(
    "schema",
    [
        {"required": ["owner"]},
        {"properties": {"owner": {"type": "string"}}},
        {"allOf": [{"$ref": "#/$defs/owned"}], "$defs": {"owned": {"properties": {"owner": True}}}},
        {"if": {"required": ["type"]}, "then": {"required": ["owner"]}},
    ],
)
def test_declared_keys_are_allowed_only_where_the_schema_applies(project, schema):
    write_bundle(project, schema, 'paths = ["a.md"]', "owner: sre\nteam: ops")
    project.write({"b.md": make_concept("owner: sre", id_number=2)})
    assert project.get_problems() == [("key-unknown", "a.md", 6), ("key-unknown", "b.md", 5)]
