"""Reading a bundle from git: submodules, filters, line endings, and agreement with a real checkout."""

import os
import random
import shutil
from pathlib import Path

import pytest

from tests.support import make_concept, needs_git, posix_only, run_git

pytestmark = [needs_git, posix_only]
OLD_ERROR = make_concept(id_number=5, type="invalid", body="[gone](gone.md)\n")


def commit_all(directory="."):
    run_git("init", cwd=directory)
    run_git("add", "-A", cwd=directory)
    run_git("commit", "--allow-empty", "-m", "all", cwd=directory)


@pytest.mark.parametrize("marker_file", ["mif.toml", "vendor/mif.toml", "vendor/kb/mif.toml"])
@pytest.mark.parametrize("commits", [(), ("vendor",), ("vendor", ".")], ids=["uncommitted", "submodule", "both"])
def test_changed_since_compares_submodule_with_recorded_commit(project, marker_file, commits):
    project.write({marker_file: "", "vendor/kb/b.md": make_concept(id_number=2), "vendor/kb/old.md": OLD_ERROR})
    commit_all("vendor")
    commit_all()
    run_git("tag", "start")
    assert project.get_problems(changed_since="start") == []
    project.write({"vendor/kb/b.md": make_concept(id_number=2, type="invalid")})
    if commits:
        run_git("mv", "kb/old.md", "kb/renamed.md", cwd="vendor")
    for directory in commits:
        commit_all(directory)
    assert project.get_problems(changed_since="start") == [("field-invalid", "vendor/kb/b.md", 3)]


@pytest.mark.parametrize("marker_file", ["mif.toml", "vendor/mif.toml"])
def test_changed_since_reports_all_findings_of_added_submodule(project, marker_file):
    commit_all()
    project.write({marker_file: "", "vendor/old.md": OLD_ERROR})
    commit_all("vendor")
    commit_all()
    assert project.get_problem_rules(changed_since="HEAD~1") == ["field-invalid", "link-broken"]


def test_pre_commit_reads_submodule_at_staged_commit(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept(body="[b](vendor/b.md)"), "vendor/b.md": make_concept(id_number=2)}
    )
    commit_all("vendor")
    commit_all()
    os.unlink("vendor/b.md")
    commit_all("vendor")
    project.run("check", "--pre-commit", "--strict", "a.md")
    run_git("add", "vendor")
    assert "a.md:7:1: error[link-broken]" in project.run("check", "--pre-commit", exit_code=1).out


@pytest.mark.parametrize("option", ["--changed-since=HEAD", "--pre-commit"])
@pytest.mark.parametrize("driver", ["marker", "a.b=c"])
@pytest.mark.parametrize("filter_setting", ["clean", "process"])
def test_no_configured_program_runs(project, tmp_path, option, driver, filter_setting):
    marker = tmp_path / "marker"
    attributes = f"*.md filter={driver} diff={driver}\n"
    files = {
        ".gitattributes": attributes,
        "old.md": OLD_ERROR,
        "a.md": make_concept(),
        "b.md": make_concept(id_number=2),
    }
    project.write(
        {"mif.toml": "", **files, "vendor/.gitattributes": "* filter=inner", "vendor/c.md": make_concept(id_number=3)}
    )
    commit_all("vendor")
    commit_all()
    run_git("mv", "b.md", "renamed.md")
    for directory, name in ((".", driver), ("vendor", "inner")):
        keys = [f"filter.{name}.{filter_setting}", f"filter.{name}.smudge", f"diff.{name}.textconv"]
        for key in (*keys, f"diff.{name}.command", "diff.external", "core.fsmonitor"):
            run_git("config", key, f"touch '{marker}'; false", cwd=directory)
        run_git("config", f"filter.{name}.required", "true", cwd=directory)
    # With the same size and another mtime, git has to compare the content.
    project.write({"renamed.md": make_concept(id_number=2, body="Next.\n")})
    for path in ("old.md", "a.md", "renamed.md", "vendor/c.md"):
        os.utime(path, (1e9, 1e9))
    project.run("check", option, "--strict", *(["a.md"] if option == "--pre-commit" else []))
    assert not marker.exists()


def test_pre_commit_reads_filtered_file_from_work_tree(project):
    project.write({"mif.toml": "", ".gitattributes": "*.md filter=rot13", "a.md": make_concept()})
    run_git("init")
    run_git("config", "filter.rot13.clean", "tr a-z n-za-m")
    run_git("add", "-A")
    os.utime("a.md", (1e9, 1e9))
    assert "1 concept: 0 errors" in project.run("check", "--pre-commit", "a.md").out


@pytest.mark.parametrize("conversion", ["autocrlf", "attribute"])
def test_crlf_checkout_is_not_a_change(project, conversion):
    fixable = make_concept(created="2026-01-01")
    project.write({"mif.toml": "", "old.md": OLD_ERROR, "a.md": make_concept()})
    commit_all()
    if conversion == "autocrlf":
        run_git("config", "core.autocrlf", "true")
    else:
        project.write({".git/info/attributes": "*.md text eol=crlf"})
    project.write({"old.md": (OLD_ERROR + "\nMore.\n").replace("\n", "\r\n"), "a.md": fixable.replace("\n", "\r\n")})
    assert [path for _, path, _ in project.get_problems(changed_since="HEAD")] == ["a.md"]
    run_git("add", "a.md")
    os.utime("a.md", (1e9, 1e9))
    assert "old.md" not in project.run("check", "--pre-commit", "--fix", "a.md", exit_code=1).out
    assert project.read_text("a.md") == make_concept().replace("\n", "\r\n")


def write_random_bundle(project, generator):
    """Replace kb/ with a bundle whose concepts link to random paths, of which about half exist."""
    shutil.rmtree("kb", ignore_errors=True)
    paths = [
        "a.md",
        "b.md",
        "é.md",
        "d/a.md",
        "d/e/index.md",
        "d/x.png",
        ".h/a.md",
        "skip/a.md",
        "in/a.md",
        "in/mif.toml",
    ]
    project.write({"kb/mif.toml": generator.choice(["", 'exclude = ["skip/"]']), "kb/z.md": make_concept(id_number=99)})
    for path in generator.sample(paths, 6):
        body = "".join(f"[x](/{target})\n\n" for target in generator.sample([*paths, "d", "d/e/", "e\u0301.md"], 4))
        concept = make_concept(id_number=generator.randrange(12), body=body)
        project.write({f"kb/{path}": concept if path.endswith(".md") else ""})


@pytest.mark.parametrize("seed", range(12))
def test_pre_commit_agrees_with_check_of_checkout(project, seed):
    generator = random.Random(seed)
    write_random_bundle(project, generator)
    expected = project.get_problems("kb")
    paths = list(map(str, Path("kb").rglob("*.md")))
    run_git("init")
    run_git("add", "-A")
    write_random_bundle(project, generator)
    assert project.get_problems(paths, pre_commit=True) == expected
