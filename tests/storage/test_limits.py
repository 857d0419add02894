"""No command writes a file that exceeds a limit for reading."""

import importlib
import json

import pytest

import mif
from mif.edit.operations import EditError
from mif.model import concept as concept_module
from mif.storage import atomic
from mif.storage.group_commit import FileReplacement, replace_files
from mif.syntax.errors import MAX_DEPTH, MAX_FILE_BYTES, MAX_FRONTMATTER_BYTES, MAX_NODES
from mif.system.walk import MAX_DIRECTORY_DEPTH
from tests.support import NOW, make_concept, make_linked_concept, posix_only

SMALL_LIMIT = 2000
OVERSIZED_CONTENT = {
    "file size": lambda: make_concept(body="x" * MAX_FILE_BYTES),
    "frontmatter size": lambda: make_concept("x: " + "x" * MAX_FRONTMATTER_BYTES),
    "nesting": lambda: make_concept("x: " + "[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1)),
    "value count": lambda: make_concept("x: [" + "1," * MAX_NODES + "]"),
}


def pad_to_limit(text):
    return text + "x" * (SMALL_LIMIT - len(text) - 1) + "\n"


@pytest.fixture
def full_bundle(project, monkeypatch):
    """Return a bundle whose a.md has exactly the size limit, which is lowered for speed."""
    monkeypatch.setattr(concept_module, "MAX_FILE_BYTES", SMALL_LIMIT)
    files = {"a.md": pad_to_limit(make_concept(body="[B](b.md)\n\n")), "b.md": make_concept(id_number=2)}
    return project.write({"mif.toml": "", **files})


@pytest.mark.parametrize("limit", OVERSIZED_CONTENT)
def test_write_path_rejects_content_over_limit(project, limit):
    project.write({"a.md": "old"})
    file = str(project.root / "a.md")
    content = OVERSIZED_CONTENT[limit]().encode()
    with pytest.raises(EditError, match="unreadable"):
        atomic.create_file(str(project.root / "new.md"), content)
    with pytest.raises(EditError, match="unreadable"):
        atomic.replace_file(file, b"old", content)
    assert "unreadable" in str(replace_files([FileReplacement(file, b"old", content)])[0])
    assert project.read_files() == {"a.md": b"old"}


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["set", "a.md", "title=Longer"], 1),
        (["set", "b.md", "--body", "x" * SMALL_LIMIT], 1),
        (["link", "a.md", "uses", "b.md"], 1),
        (["supersede", "a.md", "b.md"], 1),
        (["new", "d/c.md", "--body", "x" * SMALL_LIMIT], 2),
        (["mv", "b.md", "longer.md"], 1),
    ],
)
def test_command_rejects_file_over_size_limit(full_bundle, arguments, exit_code, options):
    before = full_bundle.read_files()
    result = full_bundle.run(*arguments, *options, exit_code=exit_code)
    assert "larger than" in result.out + result.err
    assert full_bundle.read_files() == before


def test_file_of_exactly_the_size_limit_is_written(full_bundle):
    content = pad_to_limit(make_concept(id_number=3)).encode()
    atomic.create_file(str(full_bundle.root / "c.md"), content)
    assert full_bundle.read_files()["c.md"] == content


def test_fix_does_not_exceed_size_limit(full_bundle):
    text = pad_to_limit(make_concept("relationships: [{type: uses, target: /b.md}]"))
    full_bundle.write({"a.md": text})
    mif.check(fix=True, now=NOW)
    assert full_bundle.read_text("a.md") == text


def test_index_does_not_exceed_size_limit(full_bundle):
    text = pad_to_limit("# Index\n\n")
    full_bundle.write({"index.md": text})
    full_bundle.run("index", exit_code=1)
    assert full_bundle.read_text("index.md") == text


def test_convert_copies_file_whose_output_would_exceed_size_limit(full_bundle):
    text = pad_to_limit("---\ntype: Note\n---\n\n")
    full_bundle.write({"../okf/a.md": text})
    assert not mif.to_mif("../okf", "../out", now=NOW).ok
    assert full_bundle.read_text("../out/a.md") == text


def test_export_skips_concept_whose_json_would_exceed_size_limit(full_bundle, monkeypatch):
    monkeypatch.setattr(importlib.import_module("mif.convert.export"), "MAX_FILE_BYTES", SMALL_LIMIT)
    assert not mif.export(".", output="../exported").ok
    assert list(full_bundle.read_files("../exported")) == ["b.jsonld"]


def test_import_skips_concept_over_size_limit(full_bundle):
    full_bundle.write({"b.md": make_linked_concept("uses", "/a.md", id_number=2)})
    mif.export(".", output="../exported")
    (file,) = (full_bundle.root.parent / "exported").glob("b.json*")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"content": "x" * SMALL_LIMIT}))
    assert "larger than" in full_bundle.run("import", file, "../imported", exit_code=1).out
    assert not full_bundle.read_files("../imported", "*.md")


@posix_only
@pytest.mark.parametrize("marker", [{"mif.toml": ""}, {}])
def test_new_enforces_directory_depth_limit(project, marker):
    project.write(marker)
    directory = "d/" * MAX_DIRECTORY_DEPTH
    assert "limit is 200" in project.run("new", f"{directory}d/a.md", exit_code=2).err
    assert not (project.root / "d").exists()
    project.run("new", f"{directory}a.md")
    assert mif.check(now=NOW).concepts == 1


@posix_only
@pytest.mark.parametrize(("source", "name", "added_depth"), [("x/y/a.md", "a.md", 0), ("x", "x", 2)])
def test_move_enforces_directory_depth_limit(project, source, name, added_depth):
    project.write({"mif.toml": "", "x/y/a.md": make_concept()})
    directory = "d/" * (MAX_DIRECTORY_DEPTH - added_depth)
    assert "200 directories" in project.run("mv", source, f"{directory}d/{name}", exit_code=2).err
    project.run("mv", source, directory + name)
    assert mif.check(now=NOW).concepts == 1
