"""The names, link labels and index entries that the authoring commands generate."""

import pytest

import mif
from tests.repository import commit_files
from tests.support import make_concept

GATEWAY = make_concept("title: Gate*way\nsummary: Port 80 costs $5.")


@pytest.mark.parametrize(
    ("existing", "new"),
    [("Notes.md", "notes.md"), ("caf\u00e9.md", "cafe\u0301.md"), ("Ops/a.md", "ops/b.md"), ("a/B/a.md", "a/b/c/d.md")],
)
def test_new_rejects_equivalent_name(project, existing, new):
    files = project.write({"mif.toml": "", existing: make_concept()}).read_files()
    assert "same name on macOS" in project.run("new", new, exit_code=2).err
    assert project.read_files() == files


def test_link_label_has_no_control_characters(project):
    target = make_concept(r'title: "x \e \a \u202e y"', id_number=2)
    project.write({"mif.toml": "", "a.md": make_concept(), "b.md": target}).run("link", "a.md", "uses", "b.md")
    assert "- uses [x y](" in project.read_text("a.md")
    project.run("set", "b.md", "namespace=_local")
    assert "[x y]" not in project.read_text("a.md")


@pytest.mark.parametrize("marker_files", [{}, {"mif.toml": ""}], ids=["unmarked", "marked"])
@pytest.mark.parametrize("path", ["a.md", "ops/caf\u00e9 (1).md"])
@pytest.mark.parametrize(
    "changes",
    [{"values": {"title": "New"}}, {"values": {"summary": "Port 443."}}, {"unset": ["title", "summary"]}],
    ids=["title", "summary", "unset"],
)
def test_set_updates_generated_index_entry(project, marker_files, path, changes):
    index_path = path.rpartition("/")[0] + "/index.md" if "/" in path else "index.md"
    project.write({**marker_files, path: GATEWAY}).run("index")
    old_text = project.read_text(index_path)
    mif.set(path, **changes, dry_run=True)
    assert project.read_text(index_path) == old_text
    assert [action.path for action in mif.set(path, **changes).actions] == [path, index_path]
    updated_text = project.read_text(index_path)
    (project.root / index_path).unlink()
    project.run("index")
    assert updated_text == project.read_text(index_path) != old_text


@pytest.mark.parametrize(
    "entry", ["[Ours](a.md) - Old.", "[A](a.md) - Ours.", "[A](a.md)", "[A](a.md) - Old.\n  Ours.", "[A](b.md) - Old."]
)
def test_set_keeps_reworded_index_entry(project, entry):
    project.write({"mif.toml": "", "a.md": make_concept("title: A\nsummary: Old."), "index.md": f"* {entry}\n"})
    assert mif.set("a.md", {"title": "B", "summary": "New."}).ok
    assert project.read_text("index.md") == f"* {entry}\n"


def test_set_copies_no_local_text_to_index(project):
    project.write({"mif.toml": "", "a.md": GATEWAY}).run("index")
    project.run("set", "a.md", "namespace=_local", "summary=Secret.")
    assert "Secret" not in project.read_text("index.md")


def test_set_copies_no_ignored_text_to_index(project):
    project.write({"mif.toml": "", "a.md": GATEWAY}).run("index")
    commit_files(project, "2026-01-01", {".gitignore": "a.md\n"})
    project.run("set", "a.md", "summary=Secret.")
    assert "Secret" not in project.read_text("index.md")


@pytest.mark.parametrize(
    ("old_text", "expected"),
    [
        ("# Semantic", "# Semantic\n\n* [A](a.md)\n"),
        ("# Semantic\n\nFacts.\n", "# Semantic\n\nFacts.\n\n* [A](a.md)\n"),
        ("# Top\n## semantic\n## Other\n", "# Top\n## semantic\n\n* [A](a.md)\n\n## Other\n"),
        ("Semantic\r\n===\r\n\r\n# Other\r\n", "Semantic\r\n===\r\n\r\n* [A](a.md)\r\n\r\n# Other\r\n"),
        ("```\n# Semantic\n```\n", "```\n# Semantic\n```\n\n# Semantic\n\n* [A](a.md)\n"),
    ],
)
def test_index_reuses_existing_heading(project, old_text, expected):
    project.write({"mif.toml": "", "a.md": make_concept("title: A"), "index.md": old_text}).run("index")
    assert project.read_text("index.md") == expected
