"""Tests for checking a change: `--changed-since`, `--pre-commit` and `--stdin-filename`."""

import io
import os
import sys

import pytest

import mif
from tests.support import make_concept, make_linked_concept, needs_git, run_git

pytestmark = needs_git
LINKING_CONCEPT = make_concept(body="[b](b.md#usage)\n\n[long gone](z.md)\n\n![logo](img/logo.png)\n")
TARGET_CONCEPT = make_concept(body="## Usage\n\nText.\n", id_number=2)


def commit_all():
    run_git("init")
    run_git("add", "-A")
    run_git("commit", "-m", "all")


@pytest.fixture(params=["kb/", ""], ids=["subdirectory", "repository-root"])
def bundle_prefix(request, project):
    """Commit a bundle with preexisting findings, and return its path prefix in the repository."""
    files = {
        "mif.toml": "",
        "a.md": LINKING_CONCEPT,
        "b.md": TARGET_CONCEPT,
        "img/logo.png": b"\x89",
        "old.md": make_concept(type="x", id_number=3),
    }
    project.write({request.param + name: text for name, text in files.items()})
    commit_all()
    return request.param


def test_changed_since_omits_preexisting_findings_after_move(project, bundle_prefix):
    project.write({bundle_prefix + "a.md": LINKING_CONCEPT.replace("[b]", "More.\n\n[b]")})
    run_git("mv", bundle_prefix + "old.md", bundle_prefix + "älter.md")
    result = project.run("check", "--changed-since", "HEAD")
    assert "0 errors, 0 warnings, 0 infos. 2 more were there before." in result.out


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"b.md": None}, [("link-broken", "a.md", 7)]),
        ({"img/logo.png": None}, [("link-broken", "a.md", 11)]),
        ({"b.md": make_concept(body="## Use\n\nText.\n", id_number=2)}, [("anchor-broken", "a.md", 7)]),
        ({"copy.md": TARGET_CONCEPT}, [("id-duplicate", "b.md", 2), ("id-duplicate", "copy.md", 2)]),
        ({"a.md": LINKING_CONCEPT + "\n[long gone](z.md)\n"}, [("link-broken", "a.md", 13)]),
        ({"mif.toml": "level = 2"}, [("level-unmet", name, 1) for name in ("a.md", "b.md", "old.md")]),
    ],
)
@pytest.mark.parametrize("committed", [False, True])
def test_changed_since_reports_new_findings_in_any_file(project, bundle_prefix, change, expected, committed):
    run_git("tag", "start")
    for name, text in change.items():
        if text is None:
            os.unlink(bundle_prefix + name)
        else:
            project.write({bundle_prefix + name: text})
    if committed:
        commit_all()
    assert project.get_problems(changed_since="start") == [
        (rule, bundle_prefix + path, line) for rule, path, line in expected
    ]
    assert ("field-invalid", bundle_prefix + "old.md", 3) in project.get_problems()


def test_changed_since_fixes_only_files_with_new_findings(project):
    project.write({"a.md": make_concept("Title: Old")})
    commit_all()
    project.write({"b.md": make_concept("Title: New", id_number=2)})
    project.run("check", "--changed-since", "HEAD", "--fix", "--strict")
    assert project.read_text("a.md") == make_concept("Title: Old")
    assert project.read_text("b.md") == make_concept("title: New", id_number=2)


def test_pre_commit_in_nested_bundle_checks_outer_bundle(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept(body="[b](in/b.md)"), "in/mif.toml": "", "in/b.md": TARGET_CONCEPT}
    )
    commit_all()
    run_git("rm", "in/b.md")
    assert "a.md:7:1: error[link-broken]" in project.run("check", "--pre-commit", exit_code=1).out


@pytest.mark.parametrize("revision", ["nowhere", "--output=x", ""])
def test_changed_since_rejects_unknown_revision(project, bundle_prefix, revision):
    assert "cannot find git commit" in project.run("check", f"--changed-since={revision}", exit_code=2).err


def test_changed_since_requires_git_repository(project):
    project.write({"a.md": make_concept()}).run("check", "--changed-since", "HEAD", exit_code=2)


def test_pre_commit_skips_non_concepts_and_preexisting_findings(project):
    project.write({"README.md": "# Hi", "kb/mif.toml": "", "kb/old.md": make_concept(type="x"), "kb/data.json": "[1]"})
    assert "0 concepts" in project.run("check", "--pre-commit", "README.md", "kb/data.json").out
    commit_all()
    project.write({"kb/new.md": make_concept(id_number=2, body="[to come](later.md)"), "kb/draft.md": "Not added."})
    run_git("add", "kb/new.md")
    assert "1 concept: 0 errors, 1 warning" in project.run("check", "--pre-commit", "README.md", "kb/new.md").out
    project.run("check", "--pre-commit", "kb/old.md", exit_code=1)


@pytest.mark.parametrize("marker_file", ["kb/mif.toml", "unrelated.txt"])
@pytest.mark.parametrize(
    ("git_arguments", "commit_paths"), [(("rm", "kb/b.md"), ()), (("mv", "kb/b.md", "kb/c.md"), ("kb/c.md",))]
)
def test_pre_commit_fails_on_broken_reference_in_other_file(project, marker_file, git_arguments, commit_paths):
    project.write(
        {
            "README.md": "# Hi",
            marker_file: "",
            "kb/a.md": make_linked_concept("uses", "/b.md"),
            "kb/b.md": TARGET_CONCEPT,
        }
    )
    commit_all()
    project.run("check", "--pre-commit", "README.md", "kb/a.md")
    run_git(*git_arguments)
    assert "kb/a.md:7:13: error[" in project.run("check", "--pre-commit", *commit_paths, exit_code=1).out


def test_pre_commit_promotes_links_broken_by_move_to_errors(project, bundle_prefix):
    os.mkdir(bundle_prefix + "d")
    run_git("mv", bundle_prefix + "a.md", bundle_prefix + "d/a.md")
    findings = mif.check([bundle_prefix + "d/a.md"], pre_commit=True).findings
    assert [(finding.line, finding.severity) for finding in findings] == [(7, "error"), (9, "warning"), (11, "error")]


@pytest.fixture
def set_stdin(monkeypatch):
    """Return a function that replaces standard input with a text."""
    return lambda text: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


@pytest.mark.parametrize("name", ["a.md", "new/unsaved.md"])
def test_stdin_is_checked_and_fixed_as_bundle_file(project, set_stdin, name):
    project.write({"mif.toml": "", "a.md": make_concept(), "b.md": TARGET_CONCEPT})
    original_files = project.read_files()
    set_stdin(make_concept(id_number=2))
    findings = project.run_json("check", "--stdin-filename", name, exit_code=1)["findings"]
    assert [(finding["rule"], finding["path"]) for finding in findings] == [("id-duplicate", name)]
    for text in (make_concept(id_number=7, created="2026-01-01"), make_concept(id_number=7)):
        set_stdin(text.replace("\n", "\r\n"))
        result = project.run("check", "--stdin-filename", name, "--fix")
        assert result.out == make_concept(id_number=7).replace("\n", "\r\n")
        assert "0 errors" in result.err
    assert project.read_files() == original_files


def test_stdin_fix_rejects_id_change_affecting_other_files(project, set_stdin):
    project.write({"mif.toml": "", "b.md": make_linked_concept("uses", "urn:mif:slug", id_number=2)})
    set_stdin("---\nid: slug\ntype: semantic\ncreated: 2026-01-01T00:00:00Z\n---\nText.\n")
    result = project.run("check", "--stdin-filename", "a.md", "--fix", "--unsafe-fixes", exit_code=2)
    assert "other files" in result.err
    assert not result.out
