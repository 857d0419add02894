"""An `index.md` with `okf_version` marks a bundle root, unless it is inside another bundle."""

import shutil

import pytest

import mif
from tests.support import make_concept, needs_git, run_git

ROOT_INDEX = '---\nokf_version: "0.3"\n---\n# Notes\n\n* [B](b.md)\n'
NOTE = "---\ntype: Note\n---\n"
BUNDLE_FILES = {"kb/index.md": ROOT_INDEX, "kb/sub/a.md": NOTE + "[B](/b.md)\n", "kb/b.md": NOTE + "Text.\n"}


@pytest.mark.parametrize("path", [".", "kb", "kb/sub", "kb/sub/a.md"])
def test_rooted_link_resolves_from_any_selected_path(project, path):
    project.write({**BUNDLE_FILES, "README.md": "# Repository\n"})
    assert project.get_problems(path, profile="okf") == []
    assert mif.load(path).root == str(project.root / "kb")


@pytest.mark.parametrize(
    "index",
    ["# okf_version\n", "---\ntitle: okf_version\n---\n", "---\nokf_version:\n---\n", "---\nokf_version: [\n---\n"],
)
def test_index_without_okf_version_marks_no_root(project, index):
    project.write({**BUNDLE_FILES, "kb/index.md": index})
    assert "link-broken" in project.get_problem_rules("kb/sub", profile="okf")


@pytest.mark.parametrize("outer_marker", [{"mif.toml": ""}, {"index.md": '---\nokf_version: "0.3"\n---\n'}])
def test_index_inside_another_bundle_marks_no_root(project, outer_marker):
    project.write(BUNDLE_FILES | outer_marker)
    assert mif.load("kb").root == str(project.root)
    assert ("reserved-file-invalid", "kb/index.md", 1) in project.get_problems(profile="okf")


def test_enclosing_exclude_still_applies(project):
    files = {"kb/index.md": ROOT_INDEX, "kb/b.md": make_concept(), "kb/secret.md": make_concept(id_number=2)}
    project.write({"mif.toml": 'exclude = ["secret.md"]', **files})
    assert [concept.path for concept in mif.ls("kb").concepts] == ["kb/b.md"]


def test_hidden_directory_is_a_root_inside_another_bundle(project):
    project.write({"mif.toml": "", **{path.replace("kb", ".okf"): text for path, text in BUNDLE_FILES.items()}})
    assert project.get_problems(".okf/sub", profile="okf") == []


def test_workspace_follows_added_and_removed_okf_version(project):
    project.write(BUNDLE_FILES)
    workspace = mif.Workspace(project.root)
    for index, expected_rules in [(ROOT_INDEX, set()), ("# Notes\n\n* [B](b.md)\n", {"link-broken"})] * 2:
        project.write({"kb/index.md": index})
        workspace.refresh(["kb/index.md"])
        assert {finding.rule for finding in workspace.check(profile="okf").findings} == expected_rules


@pytest.mark.parametrize("source", ["source", "source.zip"])
def test_conversion_uses_marked_subdirectory_as_root(project, source):
    project.write({f"source/{path}": text for path, text in {**BUNDLE_FILES, "top.md": NOTE + "Top.\n"}.items()})
    shutil.make_archive("source", "zip", project.root / "source")
    project.run("convert", source, "output", "--now", "2026-01-01")
    assert project.get_problems("output") == []


@needs_git
def test_commit_check_reads_the_staged_index(project):
    project.write(BUNDLE_FILES)
    run_git("init")
    run_git("add", ".")
    project.write({"kb/index.md": "# Not staged\n"})
    assert project.run_json("check", "--pre-commit", "--profile", "okf", "kb/sub/a.md")["findings"] == []
