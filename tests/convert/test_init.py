"""`mif init`: bundle detection, in-place conversion, and recovery from failures."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

import mif
from mif.lint.registry import Symlink
from mif.storage import transaction
from tests.convert.helpers import (
    OKF_NOTE,
    get_files_by_note,
    make_okf,
    prefix_paths,
)
from tests.support import (
    CORPORA,
    DECAY_YAML,
    NOW,
    REPOSITORY_ROOT,
    make_concept,
    needs_git,
    needs_shared,
    posix_only,
    run_git,
)

pytestmark = needs_git
OKF_BUNDLE = {
    "index.md": "# All\n",
    "a.md": make_okf("type: Playbook\nid: first"),
    "d/b.md": OKF_NOTE,
    "d/p.png": b"\x89PNG",
}
OKF_INDEX = "---\nokf_version: '0.2'\n---\n# All\n"


def commit_all(project, files=None):
    """Write `files`, commit everything, and return the content of the work tree."""
    project.write(files or {})
    run_git("init")
    run_git("add", ".")
    run_git("commit", "--allow-empty", "-m", "all")
    return read_worktree(project)


def read_worktree(project):
    return {name: content for name, content in project.read_files().items() if not name.startswith(".git/")}


def get_problems(project, path="."):
    """Check with the system clock, because git uses it for commit times."""
    return project.get_problems(path, now=None)


def read_config(project, root="."):
    return tomllib.loads(project.read_text(f"{root}/mif.toml"))


def test_init_converts_concepts_and_keeps_other_files(project):
    other_files = {
        "README.md": "# About\n",
        "raw/[1].md": make_okf("title: No type"),
        "raw/deep/2.md": "Plain.\n",
        "d/why?.md" if sys.platform != "win32" else "d/why.md": "Plain.\n",
        "templates/t.md": "---\ntype: Note\n[tags]\n---\n",
        "d/form.md": "---\ntype: Note\ntitle: {{title}} x\n---\n",
        ".hidden/h.md": OKF_NOTE,
        ".gitignore": "scratch.md\n",
        "scratch.md": OKF_NOTE,
        "native.md": make_concept(),
    }
    before = commit_all(project, OKF_BUNDLE | other_files)
    output = project.run("init").out
    after = read_worktree(project)
    assert {name for name in after if after[name] != before.get(name)} == {"a.md", "d/b.md", "mif.toml"}
    assert before.keys() <= after.keys()
    assert "/raw/" in read_config(project)["exclude"]
    assert get_problems(project) == []
    assert len(list(mif.load("."))) == 3
    assert output.startswith("Found an OKF bundle here.")
    assert "Found a MIF bundle" in project.run("init").out
    assert read_worktree(project) == after
    mif.to_okf(".", "../back")
    assert project.read_text("../back/a.md") == OKF_BUNDLE["a.md"]


def test_init_output_matches_convert(project):
    commit_all(project, prefix_paths("shop", OKF_BUNDLE))
    options = ("--level", "3", "--one-way", "--map", "Note=episodic", "--now", NOW)
    project.run("convert", "shop", "../copy", *options)
    output = project.run("init", "shop", *options).out
    assert project.read_files("shop", "*.md") == project.read_files("../copy", "*.md")
    assert read_config(project, "shop") == {"level": 3}
    hook, workflow = map(yaml.safe_load, re.findall(r":\n\n((?:    .*\n)+)", output)[:2])
    assert hook["repos"][0]["hooks"] == [{"id": "mif-check"}]
    assert workflow[1]["with"] == {"path": "shop"}


@pytest.mark.parametrize(
    ("content", "expected_kind"),
    [
        ({"a.md": make_concept(), "b.md": OKF_NOTE}, "mif"),
        (
            {
                "index.md": OKF_INDEX,
                "a.md": make_concept(),
                "b.md": make_concept(id_number=2),
                "c.md": make_concept(id_number=3, type="semantik"),
            },
            "mif",
        ),
        ({"index.md": "# All\n", "a.md": make_concept(type="memory")}, "mif"),
        ({"a.md": "# Plain\n", "b.md": make_okf("title: T")}, "markdown"),
        ({"x/a.memory.md": make_okf("type: decision")}, "mnemonic"),
        ({}, "nothing"),
    ],
)
def test_init_only_marks_non_okf_bundle(project, content, expected_kind):
    before = read_worktree(project.write(prefix_paths("kb", content)))
    report = project.run_json("init", "kb")
    assert report["found"] == expected_kind
    assert report["roots"] == ["kb"]
    assert read_config(project, "kb") == ({"profile": "markdown"} if expected_kind == "markdown" else {})
    assert read_worktree(project) == before | {"kb/mif.toml": project.read_files()["kb/mif.toml"]}
    if OKF_NOTE in content.values():
        assert report["advice"] == ["1 file is not MIF yet; run `mif init kb --convert`."]
    else:
        assert "marked already" in project.run("init", "kb").out


@pytest.mark.parametrize(
    "content",
    [
        {"a.md": make_okf("type: Note\ntitle: A: B")},
        {"index.md": OKF_INDEX, "a.md": make_concept(type="Note")},
        {"a.md": make_concept(), "b.md": OKF_NOTE, "c.md": OKF_NOTE},
        {"index.md": OKF_INDEX, "a.md": OKF_NOTE}
        | {f"raw/{number}.md": make_okf("title: Clipped") for number in range(5)},
    ],
    ids=["invalid YAML", "with UUIDs", "beside a MIF concept", "among untyped files"],
)
def test_init_detects_okf_bundle(project, content):
    commit_all(project, content)
    assert mif.init().found == "okf"
    assert get_problems(project) == []


@pytest.mark.parametrize(
    ("content", "roots", "ci_path"),
    [
        ({"all/x/index.md": OKF_INDEX, "all/x/a.md": OKF_NOTE, "all/y/index.md": OKF_INDEX, "all/y/a.md": OKF_NOTE},
         ["all/x", "all/y"], "all"),
        ({"docs/index.md": "[a](/a.md)\n", "docs/a.md": OKF_NOTE}, ["docs"], "docs"),
        ({"docs/index.md": "[a](/docs/a.md)\n", "docs/a.md": OKF_NOTE}, ["."], "."),
        ({".okf/a.md": OKF_NOTE}, [".okf"], ".okf"),
        ({"in/index.md": OKF_INDEX, "in/a.md": OKF_NOTE, "a.md": OKF_NOTE}, [".", "in"], "."),
    ],
)  # fmt: skip
def test_init_finds_bundles_in_repository(project, content, roots, ci_path):
    commit_all(project, content | {"README.md": "# About\n"})
    report = mif.init()
    assert report.roots == roots
    assert report.ci_path == ci_path
    assert get_problems(project, ci_path) == []
    assert sorted(project.read_files(pattern="mif.toml")) == sorted(
        f"{root}/mif.toml".removeprefix("./") for root in roots
    )
    after = read_worktree(project)
    assert mif.init().found == "mif"
    assert read_worktree(project) == after


def test_init_skips_nested_bundle_with_okf_profile(project):
    commit_all(
        project,
        OKF_BUNDLE | {"x/mif.toml": "profile = 'okf'", "x/a.md": OKF_NOTE, "y/mif.toml": "", "y/a.md": OKF_NOTE},
    )
    assert mif.init().roots == [".", "y"]
    assert project.read_text("x/a.md") == OKF_NOTE
    assert get_problems(project) == []


def test_init_merges_existing_config(project):
    linking_concept = make_okf("type: Note\nowner: ops", "[a](/kb/a.md) [b](/kb/d/b.md)\n")
    config_text = "# ours\nprofile = 'okf'\nexclude = ['old/']\n\n[links]\n\n[gc]\ngrace = 'P1D'\n"
    commit_all(
        project,
        OKF_BUNDLE | {"c.md": linking_concept, "mif.toml": config_text, "old/x.md": OKF_NOTE, "new/y.md": OKF_NOTE},
    )
    project.run("init", "--exclude", "new/", "--keep-okf-keys")
    assert read_config(project) == {
        "allow-keys": ["owner"],
        "profile": "mif",
        "exclude": ["new/", "old/"],
        "links": {"base": "/kb/"},
        "gc": {"grace": "P1D"},
    }
    assert "# ours" in project.read_text("mif.toml")
    assert get_problems(project) == []
    assert project.read_text("old/x.md") == project.read_text("new/y.md") == OKF_NOTE


@pytest.mark.parametrize("case", ["no git", "edited", "new", "staged", "assumed unchanged"])
def test_init_uncommitted_files_require_force(project, case):
    project.write(OKF_BUNDLE)
    if case != "no git":
        commit_all(project)
        project.write({"new.md" if case == "new" else "a.md": OKF_NOTE})
    if case == "staged":
        run_git("add", "a.md")
    elif case == "assumed unchanged":
        run_git("update-index", "--assume-unchanged", "a.md")
    before = read_worktree(project)
    assert "--force" in project.run("init", exit_code=1).err
    assert read_worktree(project) == before
    project.run("init", "--force")
    assert get_problems(project) == []


def test_init_crlf_checkout_and_unrelated_changes_need_no_force(project):
    commit_all(project, OKF_BUNDLE)
    project.write({"d/b.md": OKF_NOTE.replace("\n", "\r\n"), "notes.txt": "new", "index.md": "# Edited\n"}).run("init")
    assert get_problems(project) == []


def test_init_faulty_file_aborts_unless_excluded(project):
    before = commit_all(
        project, OKF_BUNDLE | {"bad.md": make_okf("type: A\ntype: B"), "latin.md": b"---\ntype: caf\xe9\n---\n"}
    )
    assert "Nothing was changed: 2 files need attention" in project.run("init", exit_code=1).out
    assert read_worktree(project) == before
    assert get_files_by_note(mif.init(exclude_faulty=True))["faulty-excluded"] == ["bad.md", "latin.md"]
    assert get_problems(project) == []
    assert project.read_files()["bad.md"] == before["bad.md"]


def test_init_dry_run_writes_nothing(project):
    before = commit_all(project, OKF_BUNDLE)
    assert project.run_json("init", "--dry-run")["concepts"] == 2
    project.run("init", "new", "--dry-run")
    assert read_worktree(project) == before
    assert not os.path.exists("new")


@posix_only
def test_init_preserves_modes_symlinks_and_local_namespace(project):
    local_concept = make_okf("type: Note\nnamespace: _local/j.doe", "SECRET\n")
    commit_all(project, OKF_BUNDLE | {"s.md": local_concept, ".store/c.md": OKF_NOTE, "c.md": Symlink(".store/c.md")})
    os.chmod("s.md", 0o400)
    project.run("init")
    assert os.stat("s.md").st_mode & 0o777 == 0o400
    assert os.path.islink("c.md")
    assert get_problems(project) == []
    assert "SECRET" not in project.run("export", "--to", "corpus").out


@posix_only
def test_init_rejects_config_symlink_outside_directory(project):
    before = commit_all(project, {"kb/a.md": OKF_NOTE, "shared.toml": "", "kb/mif.toml": Symlink("../shared.toml")})
    project.run("init", "kb", "--level", "2", exit_code=1)
    assert read_worktree(project) == before


def test_init_rejects_invalid_directories(project, monkeypatch):
    project.write({"file": "", "kb/mif.toml": "", "kb/d/a.md": make_concept(DECAY_YAML), "bad/mif.toml": "level = 9"})
    project.run("gc", "kb", "--apply", "--now", NOW)
    before = read_worktree(project)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(project.root))
    for path, expected_code, expected_error in (
        ("file", 2, "directory"),
        (".", 2, "home"),
        ("kb/d", 1, "archive"),
        ("bad", 2, "level"),
    ):
        assert expected_error in project.run("init", path, exit_code=expected_code).err
    assert read_worktree(project) == before


def test_init_rejects_workspace_with_overlay(project):
    before = commit_all(project, OKF_BUNDLE)
    workspace = mif.Workspace(".")
    workspace.overlay("a.md", OKF_NOTE)
    with pytest.raises(mif.MifError, match="overlay"):
        workspace.init()
    assert read_worktree(project) == before


@pytest.mark.parametrize("step", range(5))
@pytest.mark.parametrize(("failure", "expected_code"), [(OSError(28, "No space left"), 1), (KeyboardInterrupt(), 130)])
def test_init_failure_during_commit_rolls_back(project, monkeypatch, step, failure, expected_code):
    before = commit_all(project, OKF_BUNDLE | {"README.md": "# About\n"})
    real_replace = os.replace
    call_indexes = itertools.count()

    def replace_or_fail(*arguments):
        if next(call_indexes) == step:
            raise failure
        real_replace(*arguments)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    project.run("init", exit_code=expected_code)
    assert read_worktree(project) == before


def test_init_keeps_concurrently_modified_file(project, monkeypatch):
    before = commit_all(project, OKF_BUNDLE)
    real_commit = transaction.Transaction.commit

    def modify_then_commit(*arguments):
        project.write({"d/b.md": "Mine."})
        real_commit(*arguments)

    monkeypatch.setattr(transaction.Transaction, "commit", modify_then_commit)
    assert "changed after it was read" in project.run("init", exit_code=1).err
    assert read_worktree(project) == before | {"d/b.md": b"Mine."}


# Runs `mif init`, and exits without cleanup, as under SIGKILL, after argv[1] renames and deletions.
CRASHING_INIT_SCRIPT = """
import os, sys
from mif.cli import invoke
remaining_calls = int(sys.argv[1])
def crash_at_limit(function):
    def wrapper(*arguments, **options):
        global remaining_calls
        if remaining_calls == 0:
            os._exit(9)
        remaining_calls -= 1
        return function(*arguments, **options)
    return wrapper
os.replace = crash_at_limit(os.replace)
os.unlink = crash_at_limit(os.unlink)
sys.exit(invoke(["init", *sys.argv[2:]]))
"""


def run_init_until_killed(step, *arguments):
    """Return whether the process reached `step` and was killed."""
    process = subprocess.run([sys.executable, "-c", CRASHING_INIT_SCRIPT, str(step), *arguments], capture_output=True)
    assert process.returncode in (0, 9)
    return process.returncode == 9


def test_init_recovers_from_kill_at_any_step(project):
    before = commit_all(
        project, {"in/index.md": OKF_INDEX, "in/a.md": OKF_NOTE, "a.md": OKF_NOTE, "README.md": "# About\n"}
    )
    project.run("init")
    expected_files = project.read_files(pattern="*.md")
    saw_partial_conversion = False
    for step in range(13):
        run_git("clean", "-fdx")
        project.write(before)
        assert run_init_until_killed(step)
        files = project.read_files()
        if (files["a.md"] == before["a.md"]) != (files["in/a.md"] == before["in/a.md"]):
            saw_partial_conversion = True
        run_init_until_killed(step % 3)
        project.run("init")
        assert project.read_files(pattern="*.md") == expected_files
        assert read_config(project) == {"exclude": ["/README.md"]}
        assert get_problems(project) == []
    assert saw_partial_conversion


def test_init_after_kill_keeps_edit_and_blocks_other_runs(project):
    commit_all(project, prefix_paths("kb", OKF_BUNDLE | {"e.md": OKF_NOTE}))
    assert run_init_until_killed(6, "kb")
    edited_text = project.read_text("kb/a.md") + "Mine.\n"
    project.write({"kb/a.md": edited_text})
    for arguments in (["."], ["kb", "--dry-run"]):
        assert ".mif-journal shows that" in project.run("init", *arguments, exit_code=1).err
    project.run("init", "kb")
    assert project.read_text("kb/a.md") == edited_text
    assert get_problems(project, "kb") == []


def test_adoption_guide_commands_succeed(project):
    shutil.copytree(REPOSITORY_ROOT / "bundles" / "okf-shop", "knowledge")
    commit_all(project)
    blocks = re.findall(
        r"^```shell\n(.*?)^```", (REPOSITORY_ROOT / "docs" / "adopting.md").read_text("utf-8"), re.S | re.M
    )
    commands = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    for program, *arguments in commands:
        if program == "mif":
            project.run(*arguments)
        else:
            run_git(*arguments)
    assert mif.audit_bundle("knowledge").level == 2
    assert run_git("status", "--short") == ""


@needs_shared
@pytest.mark.parametrize("name", ["acme_retail", "react", "stackoverflow"])
def test_init_converts_public_bundles(project, name):
    commit_all(project.copy(CORPORA / "okf" / name))
    assert mif.init().found == "okf"
    assert mif.check().errors == 0
