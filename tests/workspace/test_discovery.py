"""Discovery of bundle roots and of the files that belong to a bundle."""

import os
import sys

import pytest

import mif
from mif.lint.registry import Symlink
from tests.support import make_concept, posix_only


def list_concept_paths(path=".", **options):
    return [concept.path for concept in mif.load(path, **options)]


def test_load_skips_hidden_reserved_and_non_markdown_files(project):
    paths = ["a.md", "d/b.md", "index.md", "d/log.md", ".hidden/c.md", "d/.e.md", "f.txt", "myindex.md"]
    project.write(dict.fromkeys(paths, make_concept()))
    assert list_concept_paths() == ["a.md", "d/b.md", "myindex.md"]


def test_load_applies_gitignore_and_exclude(project):
    project.write(
        {
            ".git/HEAD": "",
            ".gitignore": "*.tmp.md\nbundle/\n/bundle/top.md\n",
            "bundle/d/.gitignore": "*.md\n!keep.md\n",
        }
    )
    project.write({"bundle/mif.toml": 'exclude = ["drafts/"]'})
    project.write(
        {f"bundle/{name}.md": make_concept() for name in ("a", "top", "x.tmp", "d/keep", "d/drop", "drafts/e", "g")}
    )
    assert list_concept_paths("bundle", exclude=["g.md"]) == ["a.md", "d/keep.md"]


@pytest.mark.parametrize("marker", ["mif.toml", ".mif/config.yaml", ".mif/archive/x"])
def test_marker_file_defines_root(project, marker):
    project.write({f"kb/{marker}": "", "kb/s/a.md": make_concept(), "kb/b.md": make_concept()})
    assert mif.load("kb/s").root == str(project.root / "kb")
    assert list_concept_paths("kb/s") == ["s/a.md"]


def test_root_search_stops_at_git_root_and_home(project, monkeypatch):
    project.write(
        {
            "mif.toml": "",
            "repo/.git/HEAD": "",
            "repo/s/a.md": make_concept(),
            "home/.mif/config.yaml": "",
            "home/s/a.md": make_concept(),
        }
    )
    monkeypatch.setenv("HOME", str(project.root / "home"))
    assert mif.load("repo/s").root == str(project.root / "repo/s")
    assert mif.load("home/s").root == str(project.root / "home/s")


def test_file_without_root_is_checked_standalone(project):
    project.write({"a.md": make_concept(body="[b](missing.md)"), "copy.md": make_concept()})
    assert "cross-file rules did not run" in project.run("check", "a.md").out
    assert project.get_problem_rules("a.md") == []
    assert project.get_problem_rules("a.md", root=".") == ["id-duplicate", "link-broken"]


def test_check_accepts_excluded_and_reserved_file_arguments(project):
    project.write(
        {"mif.toml": 'exclude = ["README.md"]', "README.md": "# Hi", "index.md": "# Index", "a.md": make_concept()}
    )
    assert "README.md was not checked" in project.run("check", "README.md", "index.md").out


def test_path_outside_explicit_root_is_rejected(project):
    project.write({"a/x.md": make_concept(), "b/y.md": make_concept()})
    assert "not inside" in project.run("check", "a", "--root", "b", exit_code=2).err


@posix_only
def test_check_reports_external_and_looping_symlinks(project):
    project.write(
        {
            "../outside.md": make_concept(id_number=2),
            "a.md": make_concept(body="[s](same.md) [d](alias/b.md)"),
            "d/b.md": make_concept(id_number=3),
        }
    )
    symlinks = {"out.md": "../outside.md", "d/up": "..", "self.md": "self.md", "same.md": "a.md", "alias": "d"}
    project.write({name: Symlink(target) for name, target in symlinks.items()})
    assert project.get_problems() == [("symlink-unfollowed", name, 1) for name in ("d/up", "out.md", "self.md")]


@posix_only
def test_check_reports_named_pipe_and_oversized_file(project):
    project.write({"a.md": make_concept(), "big.md": ""})
    os.mkfifo("x.md")
    os.truncate("big.md", 17 << 20)
    assert project.get_problems() == [("limit-exceeded", "big.md", 1), ("file-unreadable", "x.md", 1)]


def test_root_option_without_paths_selects_full_bundle(project):
    project.write({"kb/a.md": make_concept(), "other.md": make_concept()})
    assert len(project.run_json("decay", "--root", "kb")["concepts"]) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
@pytest.mark.parametrize("command", ["check", "decay", "gc", "audit"])
def test_commands_accept_non_utf8_root_name(project, command):
    assert project.write({"caf\udce9/a.md": make_concept()}).run_json(command, "caf\udce9")["version"] == 1
