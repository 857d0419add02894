"""Every command that takes a concept accepts the same forms of its name."""

import pytest

from mif.workspace.discovery import resolve_root
from tests.mcp.test_server import start_server
from tests.support import make_concept, make_uuid

NAMES = ["d/a.md", "d/a", "/d/a.md", "/d/a", make_uuid(1), f"urn:mif:{make_uuid(1)}", "nick"]
COMMANDS = [
    ("pin", "{}"),
    ("set", "{}", "title=T"),
    ("links", "{}"),
    ("mv", "{}", "c.md"),
    ("link", "b.md", "uses", "{}"),
]


@pytest.fixture
def project(project):
    return project.write({"mif.toml": "", "d/a.md": make_concept("aliases: [nick]"), "b.md": make_concept(id_number=2)})


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_command_accepts_name(project, command, name):
    assert "d/a.md" in str(project.run_json(*(argument.format(name) for argument in command)))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_command_rejects_ambiguous_name(project, command):
    before = project.write({"e.md": make_concept("aliases: [nick]", id_number=3)}).read_files()
    assert "`e.md`" in project.run(*(argument.format("nick") for argument in command), exit_code=2).err
    assert project.read_files() == before


def test_root_relative_path_resolves_from_subdirectory(project, monkeypatch):
    monkeypatch.chdir("d")
    assert project.run_json("pin", "/b.md")["actions"][0]["path"] == "../b.md"


def test_root_relative_path_prefers_enclosing_bundle(project):
    project.write({"inner/mif.toml": "", "inner/b.md": make_concept(id_number=3)})
    assert project.run_json("pin", "/b.md")["actions"][0]["path"] == "b.md"


def test_root_relative_path_in_two_bundles_is_ambiguous(project):
    project.write({"x/mif.toml": "", "x/a.md": make_concept(), "y/mif.toml": "", "y/a.md": make_concept(id_number=2)})
    assert "`y/a.md`" in project.run("pin", "/a.md", exit_code=2).err
    assert project.run_json("pin", "/a.md", "--root", "y")["actions"][0]["path"] == "y/a.md"


def test_root_relative_path_cannot_leave_root(project, monkeypatch):
    project.write({"x/mif.toml": "", "x/a.md": make_concept(), "outside.md": make_concept(id_number=2)})
    monkeypatch.chdir("x")
    project.run("pin", "/../outside.md", exit_code=2)


def test_move_prefers_directory_to_concept_of_same_name(project):
    project.write({"d.md": make_concept(id_number=3)}).run("mv", "d", "e")
    assert {"d.md", "e/a.md"} <= project.read_files().keys()


def test_move_by_id_uses_bundle_of_concept(project):
    project.write({"inner/mif.toml": "", "inner/c.md": make_concept(id_number=3)}).run("mv", make_uuid(3), "inner/e.md")
    assert "inner/e.md" in project.read_files()


@pytest.mark.parametrize("name", NAMES)
def test_mcp_accepts_name(project, name):
    with start_server() as client:
        assert client("read", path=name)["path"] == "d/a.md"


@pytest.mark.parametrize("name", NAMES)
def test_mcp_treats_local_concept_as_missing(project, name):
    project.write({"d/a.md": make_concept("aliases: [nick]\nnamespace: _local")})
    with start_server() as client:
        local_error = client.call_expecting_error("read", path=name)
        (project.root / "d/a.md").unlink()
        assert client.call_expecting_error("read", path=name) == local_error


def test_mcp_ambiguity_ignores_local_concept(project):
    project.write({"e.md": make_concept("aliases: [nick]\nnamespace: _local", id_number=3)})
    with start_server() as client:
        assert client("read", path="nick")["path"] == "d/a.md"


@pytest.mark.parametrize("name", ["/b.md", "/../b.md", "../b", make_uuid(2)])
def test_mcp_rejects_concept_outside_served_directory(project, name):
    with start_server("d") as client:
        assert f"no concept `{name}`" in client.call_expecting_error("read", path=name)
        assert client("read", path="/d/a.md")["path"] == "a.md"


def test_resolve_root_precedence(project):
    base = project.write({"x/mif.toml": ""}).root.resolve()
    (base / "mif.toml").unlink()
    assert resolve_root(str(base / "x/d"), str(base)) == (str(base / "x"), False)
    assert resolve_root(str(base / "x/d"), str(base / "x/d")) == (str(base / "x/d"), False)
    assert resolve_root(str(base / "y"), None, [str(base)]) == (str(base), True)
    assert resolve_root(str(base / "y"), None) == (None, True)
