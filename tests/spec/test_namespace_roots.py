"""`semantic` and `_semantic`, and the other two base types, are the same namespace root (MIF 10.2)."""

import pytest

import mif
from tests.support import NOW, make_concept

BOTH_FORMS = pytest.mark.parametrize("root", ["semantic", "_semantic"])


@pytest.fixture
def mixed_bundle(project):
    namespaces = {"a.md": "semantic/x", "b.md": "_semantic/x/y", "c.md": "team/semantic", "d.md": "semantics/x"}
    files = {
        path: make_concept(f"namespace: {namespace}", "Alpha.\n", id_number=number)
        for number, (path, namespace) in enumerate(namespaces.items())
    }
    return project.write(files)


@BOTH_FORMS
@pytest.mark.parametrize("command", [["ls"], ["search", "alpha"]])
def test_filter_matches_both_forms(mixed_bundle, command, root):
    output = mixed_bundle.run(*command, "--namespace", f"{root}/x", "--format", "paths", "--now", NOW).out
    assert sorted(output.split()) == ["a.md", "b.md"]


@BOTH_FORMS
def test_namespace_rate_applies_to_both_forms(mixed_bundle, root):
    mixed_bundle.write({"mif.toml": f'[decay]\npolicy = "tiers"\n[decay.tiers.namespace-rates]\n"{root}/x" = 4\n'})
    assert [row.path for row in mif.strengths(now=NOW).concepts if row.strength < 0.5] == ["a.md", "b.md"]


@BOTH_FORMS
@pytest.mark.parametrize("path", ["a.md", "b.md"])
def test_read_only_setting_applies_to_both_forms(mixed_bundle, root, path):
    mixed_bundle.write({".mif/config.yaml": f"reserved_prefixes:\n  {root}: {{access: read-only}}"})
    assert "read-only" in mixed_bundle.run("pin", path, exit_code=1).out


@BOTH_FORMS
def test_type_mismatch_is_reported_in_both_forms(project, root):
    (finding,) = project.write({"a.md": make_concept(f"namespace: {root}/x", type="episodic")}).get_findings()
    assert finding.rule == "namespace-type-mismatch"
    assert f"write `{root.replace('semantic', 'episodic')}`" in finding.message


@pytest.mark.parametrize("prefix", ["", "_"])
def test_writers_use_the_form_of_the_bundle(project, prefix):
    existing = make_concept(f"namespace: {prefix}semantic/x")
    project.write({"mif.toml": "level = 2", "semantic/x/a.md": existing, "z/bare.md": make_concept(id_number=2)})
    project.run("new", "semantic/x/sibling.md", "--type", "episodic")
    project.run("new", "y/first.md", "--type", "procedural")
    project.run("check", "--fix", "--unsafe-fixes")
    project.run("mv", "semantic/x/a.md", "w/a.md")
    paths = ("semantic/x/sibling.md", "y/first.md", "z/bare.md", "w/a.md")
    namespaces = [project.read_concept(path).data["namespace"] for path in paths]
    assert namespaces == [prefix + name for name in ("episodic/x", "procedural/y", "semantic/z", "semantic/w")]


def test_conversion_uses_the_form_of_the_bundle(project):
    project.write({"in/a.md": make_concept("namespace: semantic/x"), "in/y/b.md": "---\ntype: Note\n---\nText.\n"})
    project.run("convert", "in", "out")
    assert project.read_concept("out/y/b.md").data["namespace"] == "semantic/y"
