"""Tests for the defaults of `new`, and for the command list in `--help`."""

import pytest

import mif
from mif.cli import main
from tests.support import make_concept


@pytest.mark.parametrize("level", [1, 2, 3])
def test_new_conforms_to_bundle_level(project, level):
    project.write({"mif.toml": f"level = {level}"}).run("new", "x/a.md")
    assert mif.check(level=max(level, 2)).findings == []
    assert ("provenance" in project.read_concept("x/a.md").data) == (level == 3)


@pytest.mark.parametrize(
    ("path", "sibling_namespaces", "expected"),
    [
        ("x y/new.md", [], "_episodic/x-y"),
        ("episodic/x/new.md", [], "_episodic/x"),
        ("x/new.md", ["team/ops", "other", "team/ops"], "team/ops"),
        ("x/new.md", ["_semantic/ops"], "_episodic/ops"),
        ("x/new.md", ["_semantic/ops", "_local/me"], "_local/me"),
        ("x/new.md", ["_local/not valid"], "_local"),
        ("x/new.md", ["not valid"], "_episodic/x"),
    ],
)
def test_new_infers_namespace_from_siblings(project, path, sibling_namespaces, expected):
    project.write(
        {"mif.toml": ""}
        | {
            f"x/{number}.md": make_concept(f"namespace: {namespace}", id_number=number)
            for number, namespace in enumerate(sibling_namespaces)
        }
    )
    assert project.read_concept(mif.new(path, "episodic")).data["namespace"] == expected
    assert project.read_concept(mif.new("x/explicit.md", namespace="mine")).data["namespace"] == "mine"


def test_new_with_dry_run_and_json_output(project):
    assert (
        project.run_json("new", "x/a", "--dry-run").items() >= {"version": 1, "dryRun": True, "path": "x/a.md"}.items()
    )
    assert list(project.root.iterdir()) == []
    assert project.run_json("new", "x/a", "--root", ".")["path"] == "x/a.md"
    assert project.read_concept("x/a.md").data["namespace"] == "_semantic/x"
    project.run("new", "x/a", "--dry-run", exit_code=2)
    project.run("new", "x/a.md/b", "--dry-run", exit_code=2)
    project.run("new", "b", "--root", "x", exit_code=2)


def test_help_lists_each_command_once_in_a_group(project):
    text = project.run("--help").out.partition("Set up and check:")[2]
    assert sorted(line.split()[0] for line in text.splitlines() if line[:2] == "  ") == sorted(main.list_commands(None))
    assert "  mv " in text.partition("Query and reorganize:")[2].partition("\n\n")[0]
