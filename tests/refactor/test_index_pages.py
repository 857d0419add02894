"""Tests for the `index` command."""

import pytest

import mif
from mif.lint.registry import Symlink
from mif.refactor import index_pages
from mif.syntax.markdown_parser import extract_plain_text
from tests.support import DECAY_YAML, NOW, make_concept, posix_only

ROOT_MARKER = {"mif.toml": ""}
LOCAL_CONCEPT = make_concept("namespace: _local/me\ntitle: Salary talk\nsummary: Ask for more.", id_number=9)


def run_index(project, page, **concepts):
    """Write `page` as `index.md`, `a.md` and `concepts`. Run `index`, and return the new text of `index.md`."""
    project.write(ROOT_MARKER | {"index.md": page, "a.md": make_concept("title: A")})
    project.write({f"{name}.md": text for name, text in concepts.items()})
    assert mif.index().ok
    assert mif.index(check=True).ok
    return project.read_text("index.md")


def test_index_creates_files_in_okf_format(project):
    files = {
        "a.md": make_concept("title: A\nsummary: The gist."),
        "x y/z/b.md": make_concept(type="episodic", id_number=2),
        "p.png": "",
    }
    project.write(
        ROOT_MARKER | files | {"m.md": "---\ntype: Metric\ndescription: Sum: all\n---\n# M\n", "assets/q.png": ""}
    )
    before = project.read_files()
    assert "missing x y/index.md" in project.run("index", "--check", exit_code=1).out
    assert project.run_json("index", "--dry-run")["changes"][0]["added"] == ["a.md", "m.md", "x y/index.md"]
    assert project.read_files() == before
    project.run("index")
    assert {name: text.decode() for name, text in project.read_files(pattern="index.md").items()} == {
        "index.md": "# Semantic\n\n* [A](a.md) - The gist.\n\n# Metric\n\n* [M](m.md) - Sum: all\n\n"
        "# Subdirectories\n\n* [x y](x%20y/index.md)\n",
        "x y/index.md": "# Subdirectories\n\n* [z](z/index.md)\n",
        "x y/z/index.md": "# Episodic\n\n* [b](b.md)\n",
    }
    assert project.run("index", "--check").out == "3 indexes are current.\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "# I\n\n- [Mine](/a.md) - my\n  words\n\nProse.\n",
            "# I\n\n- [Mine](/a.md) - my\n  words\n- [b](/b.md)\n\nProse.\n",
        ),
        ("# I\r\n\r\n1. **[A](a.md)**", "# I\r\n\r\n1. **[A](a.md)**\r\n1. [b](b.md)\r\n"),
        ("# Episodic\n\n* [A](a.md)\n\n# More\n", "# Episodic\n\n* [A](a.md)\n* [b](b.md)\n\n# More\n"),
        ("# Semantic\n\n* [A](a.md)\n", "# Semantic\n\n* [A](a.md)\n\n# Episodic\n\n* [b](b.md)\n"),
        (
            "---\nokf_version: '0.3'\n---\nSee [[a]].\n",
            "---\nokf_version: '0.3'\n---\nSee [[a]].\n\n# Episodic\n\n* [b](b.md)\n",
        ),
        ("[a](a.md)\n```\n", "[a](a.md)\n```\n```\n\n# Episodic\n\n* [b](b.md)\n"),
        ("* [Gone](gone.md) - see [b](b.md)\n* [A](a.md)\n", "* [A](a.md)\n* [b](b.md)\n"),
        ("* [A](a.md)\n  * [[gone]]\n  * [B](b.md)\n* [Dir](gone/)\n", "* [A](a.md)\n  * [B](b.md)\n"),
    ],
)
def test_index_updates_entries_in_existing_style(project, before, after):
    assert run_index(project, before, b=make_concept(type="episodic", id_number=2)) == after


@pytest.mark.parametrize(
    "entry",
    [
        "* Once there was [one](gone.md).",
        "* [Site](https://example.org/)",
        "* [Code](../src/gone.py)",
        "* [Slip](A.md) - my words",
        "* [Route](/site/a/) - my words",
        "* [Gone](gone.md)\n  * a note of mine",
        "> * [Gone](gone.md)",
    ],
)
def test_index_keeps_entries_not_known_to_be_obsolete(project, entry):
    page = f"# I\n\n* [A](a.md)\n{entry}\n"
    assert run_index(project, page) == page


def test_index_omits_fully_listed_subdirectory(project):
    page = "# I\n\n* [A](a.md)\n* [B](x/b.md)\n"
    assert run_index(project, page, **{"x/b": make_concept(id_number=2)}) == page
    assert (
        run_index(project, page, **{"x/c": make_concept(id_number=3)})
        == page + "\n# Subdirectories\n\n* [x](x/index.md)\n"
    )


def test_index_removes_tombstone_and_adds_restored_concept(project):
    page = run_index(project, "", b=make_concept(DECAY_YAML, id_number=2))
    mif.candidates(apply=True, force=True, now=NOW)
    assert [change.dropped for change in mif.index().changes] == [["b.md"]]
    mif.restore("b.md")
    assert run_index(project, project.read_text("index.md")) == page


def test_index_omits_local_concepts(project):
    page = run_index(project, "", secret=LOCAL_CONCEPT.replace("_local", "_semantic"))
    assert "Salary talk" in page
    assert (
        run_index(project, page, secret=LOCAL_CONCEPT, **{"private/s": LOCAL_CONCEPT}) == "# Semantic\n\n* [A](a.md)\n"
    )
    assert "private/index.md" not in project.read_files()
    handwritten_page = "* [A](a.md)\n* [Notes](secret.md) - private\n"
    assert run_index(project, handwritten_page) == handwritten_page


def test_index_omits_concept_made_local_after_scan(project, monkeypatch):
    collect_contents = index_pages._collect_directory_contents

    def collect_then_make_local(bundle_index):
        contents = collect_contents(bundle_index)
        project.write({"b.md": LOCAL_CONCEPT})
        return contents

    monkeypatch.setattr(index_pages, "_collect_directory_contents", collect_then_make_local)
    project.write(ROOT_MARKER | {"a.md": make_concept(), "b.md": make_concept(id_number=2)})
    mif.index()
    assert "b.md" not in project.read_text("index.md")


@pytest.mark.parametrize("page", [None, "# I\n"])
def test_index_keeps_concurrently_saved_file(project, monkeypatch, page):
    add_index_entries = index_pages.add_index_entries

    def save_then_add_entries(*arguments):
        project.write({"index.md": "Mine."})
        return add_index_entries(*arguments)

    monkeypatch.setattr(index_pages, "add_index_entries", save_then_add_entries)
    project.write(ROOT_MARKER | {"a.md": make_concept()} | ({"index.md": page} if page else {}))
    assert not mif.index().ok
    assert project.read_text("index.md") == "Mine."


@pytest.mark.parametrize(
    "title", ["<script>x</script> *b* `c`", "$a$ ~~b~~ &amp; \\", "![x](p.png) [[a]]", "a\n# b\x1b"]
)
def test_index_escapes_titles(project, title):
    quoted = title.replace("\\", "\\\\").replace("\n", "\\n").replace("\x1b", "\\e")
    project.write(ROOT_MARKER | {"a: $b.md": make_concept(f'title: "{quoted}"\nsummary: "{quoted}"')})
    mif.index()
    expected_text = " ".join(title.replace("[", "(").replace("]", ")").replace("\x1b", "").split())
    assert extract_plain_text(project.read_text("index.md")) == f"Semantic {expected_text} - {expected_text}"
    assert [link.path for link in mif.links("index.md").outgoing] == ["a: $b.md"]


def test_index_writes_only_selected_directories(project):
    project.write(
        ROOT_MARKER
        | {
            "a.md": make_concept(),
            "x/b.md": make_concept(id_number=2),
            "x/y/c.md": make_concept(id_number=3),
            "x/in/mif.toml": "",
        }
    )
    project.write({"x/in/d.md": make_concept(id_number=4)}).run("index", "x")
    assert set(project.read_files(pattern="index.md")) == {"x/index.md", "x/y/index.md", "x/in/index.md"}
    assert "not an index file" in project.run("index", "a.md", exit_code=2).err


@posix_only
def test_index_leaves_unmanaged_files_unchanged(project):
    files = {
        "x/a.md": make_concept(),
        "y/b.md": make_concept(id_number=2),
        "y/index.md": Symlink("../../out.md"),
        "../out.md": "Mine.",
    }
    project.write(
        {"mif.toml": 'exclude = ["x/index.md"]', "z/c.md": make_concept(id_number=3), "z/index.md": b"\xff"} | files
    )
    assert [skipped.path for skipped in mif.index().skipped] == ["z/index.md"]
    assert project.read_text("../out.md") == "Mine."
    assert project.read_files()["z/index.md"] == b"\xff"
    assert "x/index.md" not in project.read_files()


def test_index_skips_case_insensitive_name_conflict(project):
    project.write(ROOT_MARKER | {"Index.md": make_concept()})
    assert "differs only in case" in mif.index().skipped[0].reason


def test_index_requires_root_in_unmarked_bundle(project):
    project.write(
        {"top.md": make_concept(), "x/a.md": make_concept(id_number=2), "x/index.md": "* [Top](/top.md) - my words\n"}
    )
    assert "--root" in project.run("index", "x", exit_code=2).err
