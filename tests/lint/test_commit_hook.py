"""`mif check --pre-commit` as git, pre-commit and prek run it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import GIT_IDENTITY_OPTIONS, make_concept, needs_git, posix_only, run_git

pytestmark = [needs_git, posix_only]
HOOK_COMMAND = shlex.join([sys.executable, "-m", "mif", "check", "--quiet", "--pre-commit", "--format=concise"])
LINKING_CONCEPT = make_concept(body="[b](b.md)\n")
TARGET_CONCEPT = make_concept(id_number=2)
INVALID_CONCEPT = make_concept(id_number=2, type="invalid")
FIXABLE_CONCEPT = make_concept(id_number=2, created="2026-01-01")
FRAMEWORKS = [pytest.param(name, marks=pytest.mark.integration) for name in ("pre-commit", "prek")]


@pytest.fixture
def repository(project, monkeypatch, tmp_path):
    """Return a repository without commits, in which kb/a.md links to kb/b.md and both are staged."""
    for name in ("PRE_COMMIT_HOME", "PREK_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    project.write({"kb/mif.toml": "", "kb/a.md": LINKING_CONCEPT, "kb/b.md": TARGET_CONCEPT})
    run_git("init", "--initial-branch=main")
    run_git("add", "-A")
    return project


def install_hook(project, runner, options=""):
    """Commit the staged files, then install the hook as a plain script or through the framework `runner`."""
    if runner == "git":
        names = "git diff --cached --name-only --diff-filter=d -z"
        project.write({".git/hooks/pre-commit": f"#!/bin/sh\n{names} | xargs -0 {HOOK_COMMAND} {options}\n"})
        os.chmod(".git/hooks/pre-commit", 0o755)
    else:
        hook = f"id: mif, name: mif, language: system, files: '\\.md$', always_run: true, entry: \"{HOOK_COMMAND}\""
        config = f"repos:\n- repo: local\n  hooks:\n  - {{{hook}, args: [{options}]}}\n"
        project.write({".pre-commit-config.yaml": config})
        run_git("add", ".pre-commit-config.yaml")
        run_command(runner, "install", "--hook-type=pre-commit", "--hook-type=pre-push", "--hook-type=pre-merge-commit")
    run_git("commit", "--no-verify", "-m", "base")


def run_command(*arguments, fails=False, cwd="."):
    """Run a command, assert whether it `fails`, and return its output."""
    if arguments[0] == "git":
        arguments = ("git", *GIT_IDENTITY_OPTIONS, *arguments[1:])
    process = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, check=False)
    output = process.stdout + process.stderr
    assert bool(process.returncode) == fails, output
    assert "Traceback" not in output
    return output


def commit(*arguments, **options):
    return run_command("git", "commit", "-m", "change", *arguments, **options)


@pytest.mark.parametrize("runner", ["git", *FRAMEWORKS])
class TestCommit:
    def test_move_without_adding_the_new_file_fails(self, repository, runner):
        install_hook(repository, runner)
        repository.run("mv", "kb/b.md", "kb/c.md")
        output = commit("-a", fails=True)
        assert "kb/a.md:7:1: error[link-broken]" in output
        assert "git add" in output
        run_git("add", "kb/c.md")
        commit("-a")

    def test_partial_commit_ignores_staged_rename(self, repository, runner):
        install_hook(repository, runner)
        run_git("mv", "kb/b.md", "kb/c.md")
        repository.write({"kb/a.md": LINKING_CONCEPT + "\nMore.\n"})
        commit("kb/a.md")
        assert "error[link-broken]" in commit(fails=True)

    @pytest.mark.parametrize("is_staged_valid", [False, True])
    def test_partly_staged_file_is_checked_as_staged(self, repository, runner, is_staged_valid):
        install_hook(repository, runner)
        staged, unstaged = (TARGET_CONCEPT, INVALID_CONCEPT) if is_staged_valid else (INVALID_CONCEPT, TARGET_CONCEPT)
        repository.write({"kb/b.md": staged + "More.\n"})
        run_git("add", "kb/b.md")
        repository.write({"kb/b.md": unstaged})
        assert ("field-invalid" in commit(fails=not is_staged_valid)) != is_staged_valid
        assert repository.read_text("kb/b.md") == unstaged

    def test_fix_rejects_the_commit_until_it_is_staged(self, repository, runner):
        install_hook(repository, runner, "--fix")
        repository.write({"kb/b.md": FIXABLE_CONCEPT + "More.\n"})
        commit("-a", fails=True)
        assert repository.read_text("kb/b.md") == TARGET_CONCEPT + "More.\n"
        commit("-a")

    def test_fix_keeps_unstaged_changes(self, repository, runner):
        install_hook(repository, runner, "--fix")
        repository.write({"kb/b.md": FIXABLE_CONCEPT})
        run_git("add", "kb/b.md")
        repository.write({"kb/b.md": FIXABLE_CONCEPT + "Unstaged.\n"})
        assert ("was not fixed" in commit(fails=True)) == (runner == "git")
        assert repository.read_text("kb/b.md").endswith("Unstaged.\n")
        assert run_git("show", ":kb/b.md") == FIXABLE_CONCEPT

    def test_first_commit_fails_without_link_target(self, repository, runner):
        install_hook(repository, runner)
        run_git("checkout", "--orphan", "new")
        run_git("rm", "--cached", "kb/b.md")
        assert "error[link-broken]" in commit(fails=True)
        run_git("add", "kb/b.md")
        commit()

    def test_linked_worktree_uses_its_own_index(self, repository, runner, tmp_path):
        install_hook(repository, runner)
        worktree = tmp_path / "linked"
        run_git("worktree", "add", str(worktree))
        (worktree / "kb/b.md").unlink()
        (worktree / "kb/a.md").write_text(LINKING_CONCEPT + "\nMore.\n")
        assert "error[link-broken]" in commit("-a", fails=True, cwd=worktree / "kb")
        commit("a.md", cwd=worktree / "kb")

    def test_file_name_may_start_with_hyphen(self, repository, runner):
        install_hook(repository, runner)
        repository.write({"mif.toml": "", "-draft.md": make_concept(id_number=3, type="invalid")})
        run_git("add", "-A")
        assert "-draft.md:3:7: error[field-invalid]" in commit(fails=True)

    def test_merge_fails_only_on_findings_of_neither_parent(self, repository, runner):
        repository.write({"kb/d.md": make_concept(id_number=4)})
        run_git("add", "-A")
        install_hook(repository, runner)
        run_git("checkout", "-b", "topic")
        run_git("rm", "kb/b.md")
        repository.write({"kb/c.md": make_concept(id_number=3, body="[d](d.md)\n")})
        run_git("add", "-A")
        commit("--no-verify")
        run_git("checkout", "main")
        run_git("merge", "--no-commit", "--no-ff", "topic")
        run_git("rm", "kb/d.md")
        output = commit(fails=True)
        assert "kb/c.md:7:1: error[link-broken]" in output
        assert "kb/a.md" not in output
        run_git("checkout", "HEAD", "kb/d.md")
        commit()


@pytest.mark.parametrize("runner", FRAMEWORKS)
class TestFramework:
    def test_all_files_and_named_files_are_read_from_work_tree(self, repository, runner):
        install_hook(repository, runner)
        repository.write({"kb/new.md": make_concept(id_number=3, type="invalid")})
        run_command(runner, "run", "--all-files")
        assert "kb/new.md:3" in run_command(runner, "run", "--files", "kb/new.md", fails=True)
        repository.write({"kb/b.md": INVALID_CONCEPT})
        assert "kb/b.md:3" in run_command(runner, "run", "--all-files", fails=True)
        run_command(runner, "run")

    def test_push_checks_branch_that_is_not_checked_out(self, repository, runner, tmp_path):
        install_hook(repository, runner)
        run_git("init", "--bare", str(tmp_path / "remote"))
        run_git("remote", "add", "origin", str(tmp_path / "remote"))
        run_git("checkout", "-b", "invalid")
        repository.write({"kb/new.md": make_concept(id_number=3), "kb/b.md": INVALID_CONCEPT})
        commit("-a", "--no-verify")
        run_git("checkout", "-b", "broken", "main")
        run_git("rm", "kb/b.md")
        commit("--no-verify")
        run_git("checkout", "main")
        assert "field-invalid" in run_command("git", "push", "origin", "invalid", fails=True)
        run_command("git", "push", "origin", "main")
        assert "field-invalid" in run_command("git", "push", "origin", "invalid", fails=True)
        assert "error[link-broken]" in run_command("git", "push", "origin", "broken", fails=True)
        assert "link-broken" in run_command(runner, "run", "--from-ref=main", "--to-ref=broken", fails=True)

    def test_automatic_merge_accepts_findings_of_merged_branch(self, repository, runner):
        install_hook(repository, runner)
        run_git("checkout", "-b", "topic")
        run_git("rm", "kb/b.md")
        commit("--no-verify")
        run_git("checkout", "main")
        assert "Passed" in run_command("git", "merge", "--no-ff", "-m", "merge", "topic")


def test_refs_are_compared_from_their_merge_base(repository, monkeypatch):
    commit()
    run_git("checkout", "-b", "topic")
    repository.write({"kb/new.md": make_concept(id_number=3, type="invalid")})
    run_git("add", "-A")
    commit()
    run_git("tag", "fork")
    repository.write({"kb/b.md": TARGET_CONCEPT + "More.\n"})
    commit("-a")
    run_git("checkout", "-B", "main", "fork")
    run_git("rm", "kb/new.md")
    commit()
    monkeypatch.setenv("PRE_COMMIT_TO_REF", "topic")
    for from_ref, exit_code in (("main", 0), ("fork~1", 1), ("nowhere", 2)):
        monkeypatch.setenv("PRE_COMMIT_FROM_REF", from_ref)
        repository.run("check", "--pre-commit", "kb/b.md", exit_code=exit_code)


def test_tombstone_needs_its_original_in_commit(repository):
    commit()
    repository.run("archive", "kb/b.md")
    run_git("add", "--update")
    assert "error[archive-missing]" in repository.run("check", "--pre-commit", "kb/b.md", exit_code=1).out
    run_git("add", "-A")
    repository.run("check", "--pre-commit", "kb/b.md")


@pytest.mark.parametrize(
    "settings",
    [
        {"kb/mif.toml": "level = 2"},
        {"kb/.mif/config.yaml": "reserved_prefixes: 1"},
        {"kb/.mif/namespaces/x.yaml": "ttl: never"},
        {"kb/.mif/ontologies/x.yaml": "ontology: 1"},
        {"kb/copy.md": TARGET_CONCEPT},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_files_count_only_if_staged(repository, settings):
    commit()
    repository.write(settings).run("check", "--pre-commit", "--strict", "kb/b.md")
    run_git("add", "-A")
    for path in settings:
        os.unlink(path)
    repository.run("check", "--pre-commit", "--strict", "kb/b.md", exit_code=1)


def test_link_to_ignored_file_stays_a_warning(repository):
    commit()
    repository.write(
        {".gitignore": "*.png", "kb/x.png": "", "kb/other.txt": "", "kb/b.md": TARGET_CONCEPT + "![x](x.png)\n"}
    )
    run_git("add", "--update")
    assert "warning[link-broken]" in repository.run("check", "--pre-commit", "kb/b.md").out


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_file_that_git_does_not_compare_is_read_from_index(repository, flag):
    run_git("update-index", flag, "kb/b.md")
    repository.write({"kb/b.md": INVALID_CONCEPT}).run("check", "--pre-commit", "--strict", "kb/a.md", "kb/b.md")
    os.unlink("kb/b.md")
    assert "2 concepts" in repository.run("check", "--pre-commit", "--strict", "kb/a.md", "kb/b.md").out


def test_deleted_symlink_breaks_links_through_it(repository):
    repository.write({"kb/b.md": TARGET_CONCEPT + "[a](alias/a.md)\n", "kb/d/a.md": make_concept(id_number=3)})
    os.symlink("d", "kb/alias")
    run_git("add", "-A")
    repository.run("check", "--pre-commit", "--strict", "kb/b.md")
    commit()
    run_git("rm", "kb/alias")
    assert "error[link-broken]" in repository.run("check", "--pre-commit", exit_code=1).out


def test_option_values_may_start_with_hyphen(repository):
    repository.write({"mif.toml": "", "-a.md": INVALID_CONCEPT, "--b=1.md": INVALID_CONCEPT})
    run_git("add", "-A")
    repository.run("check", "--pre-commit", "--exclude", "-a.md", "--exclude=--b=1.md", "-a.md", "--b=1.md")
    repository.run("check", "--pre-commit", "--exclude", "-a.md", "-a.md", "--b=1.md", exit_code=1)
    repository.run("check", "--pre-commit", "--misspelled", exit_code=2)


@pytest.mark.parametrize("option", ["--pre-commit", "--changed-since=HEAD"])
@pytest.mark.parametrize("fault", ["safe.directory", "index"])
def test_git_failure_is_reported(repository, monkeypatch, option, fault):
    commit()
    if fault == "index":
        repository.write({".git/index": "corrupt"})
    else:
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert fault in repository.run("check", option, "kb/a.md", exit_code=1).err


def test_intent_to_add_is_not_part_of_commit(repository):
    commit()
    repository.run("mv", "kb/b.md", "kb/c.md")
    run_git("add", "--update")
    run_git("add", "--intent-to-add", "kb/c.md")
    output = repository.run("check", "--pre-commit", "kb/a.md", exit_code=1).out
    assert "error[link-broken]" in output
    assert "1 error, 0 warnings" in output


def test_pushed_bundle_need_not_exist_in_work_tree(repository, monkeypatch):
    commit()
    run_git("checkout", "-b", "topic")
    repository.write({"other/mif.toml": "", "other/a.md": FIXABLE_CONCEPT})
    run_git("add", "-A")
    commit()
    run_git("checkout", "main")
    monkeypatch.setenv("PRE_COMMIT_FROM_REF", "main")
    monkeypatch.setenv("PRE_COMMIT_TO_REF", "topic")
    assert "other/a.md:4" in repository.run("check", "--pre-commit", "--fix", "other/a.md", exit_code=1).out
    assert not os.path.exists("other")


@pytest.mark.parametrize("clone_options", [(), ("--filter=blob:none",)], ids=["full", "partial"])
def test_sparse_checkout_has_the_files_of_its_index(repository, monkeypatch, tmp_path, clone_options):
    repository.write({"kb/in/c.md": make_concept(id_number=3), "kb/out/d.md": make_concept(id_number=4)})
    run_git("add", "-A")
    commit()
    run_git("config", "uploadpack.allowFilter", "true")
    run_git("clone", "--sparse", *clone_options, repository.root.as_uri(), str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    run_git("sparse-checkout", "set", "--cone", "--sparse-index", "kb/in")
    Path("kb/in/c.md").write_text(make_concept(id_number=3, body="[d](../out/d.md)\n"))
    run_git("add", "kb/in/c.md")
    repository.run("check", "--pre-commit", "--strict", "kb/in/c.md")
