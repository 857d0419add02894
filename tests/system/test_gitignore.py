"""A bundle omits exactly the files that git ignores."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.lint.registry import Symlink
from mif.system.ignore_query import find_ignored
from tests.support import make_concept, needs_git, posix_only, run_git

pytestmark = needs_git

FILES = [
    "a.md",
    "b.private.md",
    "n/a.md",
    "n/pay.private.md",
    "n/n/c.md",
    "d/n/a.md",
    "d/x y.md",
    "d/#h.md",
    "d/e/f/a.md",
    "{n}/s1.md",
    "Up/B.md",
    ":(top)c.md",
    "\u00e9.md",
]
PATTERNS = st.builds(
    "{}{}".format,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(
        [
            "*.private.md",
            "n/",
            "/n",
            "n",
            "n/*",
            "n/**",
            "**/n",
            "**/n/a.md",
            "d/**/a.md",
            "*.md",
            "*/",
            "a.md",
            "/a.md",
            "kb/d/",
            "kb/n/*.md",
            "d/x\\ y.md",
            "\\#h.md",
            "[ab].md",
            "[!a]*.md",
            "a.md ",
            "d/*/",
            "# a.md",
            "\u00e9.md",
            "A.MD",
            "**/e/**",
            "{n}/",
            "{n,d}",
            "s[[:digit:]].md",
            "up/",
            "kb",
            "*",
            ":*",
            "# caf\udce9",
        ]
    ),
)
IGNORE_FILES = st.sampled_from(
    [".gitignore", ".git/info/exclude", "kb/.gitignore", "kb/n/.gitignore", "kb/d/.gitignore", "rules", "other-rules"]
)
CONFIG_SECTIONS = st.sampled_from(
    ["[core]\nignoreCase = true", "[core]\nexcludesFile = rules", "[include]\npath = included", "[index]\nversion = 4"]
)


def write_files(directory, files):
    for name, text in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(text))


def list_concept_paths(path):
    return [concept.path for concept in mif.load(path)]


@posix_only
@settings(max_examples=100)
@given(
    ignore_files=st.dictionaries(IGNORE_FILES, st.lists(PATTERNS, min_size=1, max_size=4), min_size=1),
    newline=st.sampled_from(["\n", "\r\n"]),
    config_sections=st.lists(CONFIG_SECTIONS, max_size=3),
    tracked_paths=st.lists(st.sampled_from(FILES), max_size=3),
    deleted_path=st.sampled_from(FILES),
)
def test_file_list_matches_git_ls_files(ignore_files, newline, config_sections, tracked_paths, deleted_path):
    with tempfile.TemporaryDirectory() as directory:
        run_git("init", "-q", "--template=", cwd=directory)
        write_files(directory, {f"kb/{name}": "" for name in FILES})
        write_files(directory, {name: newline.join(lines) for name, lines in ignore_files.items()})
        write_files(directory, {".git/included": "[core]\nexcludesFile = other-rules"})
        with open(Path(directory, ".git/config"), "a") as config_file:
            config_file.write("\n".join(config_sections))
        root = Path(directory, "kb").resolve()
        run_git("--literal-pathspecs", "add", "--force", "--", *tracked_paths, cwd=root)
        (root / deleted_path).unlink()
        existing_paths = set(FILES) - {deleted_path}
        git_paths = run_git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root).split("\0")
        if subprocess.run(["git", "check-ignore", "-q", "kb"], cwd=directory, check=False).returncode == 0:
            return  # A directory that is ignored as a whole is read because it was named.
        expected_paths = existing_paths.intersection(git_paths)
        assert list_concept_paths(root) == sorted(expected_paths)
        ignored_files = find_ignored(str(root), [str(root / path) for path in existing_paths])
        assert ignored_files == {str(root / path) for path in existing_paths - expected_paths}


def test_explicit_directory_is_read_when_fully_ignored(project):
    project.write({"tmp/.gitignore": "*", "tmp/kb/a.md": make_concept()})
    run_git("init", "-q")
    assert mif.check("tmp/kb").concepts == 1


def test_fully_ignored_directory_applies_its_own_rules(project):
    project.write({".gitignore": "kb/", "kb/.gitignore": "b.md", "kb/.gitkeep": "", "kb/a.md": "", "kb/b.md": ""})
    run_git("init", "-q")
    run_git("add", "--force", "kb/.gitkeep")
    assert list_concept_paths("kb") == ["a.md"]
    assert find_ignored(os.path.realpath("kb"), map(os.path.realpath, ["kb/a.md", "kb/b.md"])) == {
        os.path.realpath("kb/b.md")
    }


@pytest.mark.parametrize("is_submodule", [False, True])
def test_nested_repository_uses_its_own_rules(project, is_submodule):
    project.write({".gitignore": "a.md\nprivate/", "in/.gitignore": "b.md\nc.md", "private/d.md": ""})
    project.write({"in/a.md": "", "in/b.md": "", "in/c.md": ""})
    for directory in (".", "in", "private"):
        run_git("init", "-q", directory)
    run_git("add", "--force", "c.md", cwd="in")
    if is_submodule:
        run_git("commit", "-m", "m", cwd="in")
        run_git("add", "in")
    assert list_concept_paths(".") == ["in/a.md", "in/c.md"]
    files = {os.path.realpath(path) for path in ("in/b.md", "private/d.md")}
    assert find_ignored(os.path.realpath("."), [*files, os.path.realpath("in/a.md")]) == files


def test_unmerged_file_is_listed_once(project):
    project.write({"a.md": "", ".gitignore": "a.md"})
    run_git("init", "-q")
    blob_id = run_git("hash-object", "-w", "a.md").strip()
    stages = "".join(f"100644 {blob_id} {stage}\ta.md\n" for stage in (1, 2, 3))
    subprocess.run(["git", "update-index", "--index-info"], input=stages.encode(), check=True)
    assert list_concept_paths(".") == ["a.md"]


def test_empty_directory_is_a_link_target(project):
    project.write({"a.md": make_concept(body="[d](d/)")})
    (project.root / "d").mkdir()
    run_git("init", "-q")
    assert project.get_problems() == []


@posix_only
def test_name_that_is_not_utf8_is_reported_unless_ignored(project):
    project.write({".gitignore": "b*", "a.md": make_concept(), "b\udce9.md": "", "c\udce9.md": ""})
    run_git("init", "-q")
    assert project.get_problems() == [("file-unreadable", "c\ufffd.md", 1)]


@posix_only
@pytest.mark.parametrize("in_git", [False, True])
def test_symlink_does_not_expose_ignored_text(project, in_git):
    project.write({".gitignore": ".private/", ".private/a.md": "", ".public/a.md": "", ".public/b.md": ""})
    project.write({".public/.gitignore": "b.md", "a.md": Symlink(".private/a.md")})
    project.write({"private": Symlink(".private"), "public": Symlink(".public")})
    if in_git:
        run_git("init", "-q")
    assert list_concept_paths(".") == ["public/a.md"]


def test_variables_of_a_hook_do_not_select_another_repository(project, monkeypatch):
    project.write({"kb/.gitignore": "*.md", "kb/a.md": "", "kb/b.md": ""})
    run_git("init", "-q", "other")
    run_git("init", "-q")
    run_git("add", "--force", "kb/a.md")
    monkeypatch.setenv("GIT_DIR", str(project.root / "other/.git"))
    monkeypatch.setenv("GIT_INDEX_FILE", "missing-index")
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    assert list_concept_paths("kb") == ["a.md"]


@posix_only
def test_configured_file_system_monitor_does_not_run(project):
    project.write({"a.md": "", "b.md": ""})
    run_git("init", "-q")
    run_git("add", "a.md")
    run_git("config", "core.fsmonitor", "touch monitor-ran; false")
    assert list_concept_paths(".") == ["a.md", "b.md"]
    assert not (project.root / "monitor-ran").exists()


@pytest.mark.parametrize("command", [["check"], ["ls"], ["export", "--to", "corpus", "-o", "out.corpus.json"]])
def test_refused_repository_fails_with_the_message_of_git(project, monkeypatch, command):
    project.write({"a.md": make_concept()})
    run_git("init", "-q")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "safe.directory" in project.run(*command, exit_code=1).err


@pytest.mark.parametrize("cause", ["no-git", "empty-git-directory"])
def test_library_reads_the_ignore_files_if_git_cannot(project, monkeypatch, cause):
    project.write({".gitignore": "b.md\ntmp/", "kb/a.md": "", "kb/b.md": "", "tmp/c.md": ""})
    run_git("init", "-q")
    if cause == "no-git":
        monkeypatch.setenv("PATH", str(project.root))
    else:
        shutil.rmtree(".git")
        os.mkdir(".git")
    assert list_concept_paths("kb") == ["a.md"]
    assert list_concept_paths("tmp") == ["c.md"]
    files = [os.path.realpath(path) for path in ("kb/a.md", "kb/b.md")]
    assert find_ignored(os.path.realpath("kb"), files) == {files[1]}


@pytest.mark.parametrize("rules", [b"# caf\xe9\nb.md\n", b"[[:alpha:]].md\n!a.md", "b.md\n".encode("utf-16")])
def test_unreadable_ignore_file_outside_git_stops_commands(project, rules):
    secret = make_concept("title: SECRET", id_number=2)
    project.write({"kb/mif.toml": "", "kb/.gitignore": rules, "kb/a.md": make_concept(), "kb/b.md": secret})
    files_before = project.read_files()
    assert project.get_problems("kb") == [("file-unreadable", "kb/.gitignore", 1)]
    for command in (
        ["export", "kb", "-o", "out"],
        ["convert", "kb", "out", "--to", "okf"],
        ["convert", "kb", "out"],
        ["audit", "kb"],
        ["ls", "kb"],
        ["search", "secret", "kb"],
        ["index", "kb"],
        ["gc", "kb", "--apply"],
        ["init", "kb"],
        ["mv", "kb/a.md", "kb/c.md"],
    ):
        result = project.run(*command, exit_code=1)
        assert ".gitignore" in result.err
        assert "SECRET" not in result.out
    assert project.read_files() == files_before


def test_unreadable_ignore_file_does_not_stop_a_command_on_another_directory(project):
    project.write({"mif.toml": "", "a/a.md": make_concept(), "b/.gitignore": b"\xe9", "b/b.md": make_concept()})
    assert list_concept_paths("a") == ["a/a.md"]
    assert "b/.gitignore" in project.run("ls", exit_code=1).err


@pytest.mark.parametrize(
    "home_files",
    [
        {".config/git/ignore": "b.md"},
        {".gitconfig": "[core]\n\texcludesFile = ~/mine\n", "mine": "b.md"},
        {".config/git/config": '[core]\nexcludesfile="~/mine"\n', "mine": "b.md"},
    ],
)
def test_global_ignore_file_applies(project, monkeypatch, home_files):
    monkeypatch.setenv("HOME", str(project.root / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    project.write(
        {f"home/{name}": text for name, text in home_files.items()}
        | {"kb/a.md": make_concept(), "kb/b.md": make_concept(id_number=2)}
    )
    run_git("init", "-q", cwd="kb")
    assert list_concept_paths("kb") == ["a.md"]


@pytest.mark.parametrize("path", ["linked", "linked/d"])
def test_linked_work_tree_uses_repository_exclude_file(project, path):
    run_git("init", "-q", "main")
    run_git("commit", "--allow-empty", "-m", "m", cwd="main")
    run_git("worktree", "add", "../linked", cwd="main")
    project.write(
        {"main/.git/info/exclude": "b.md", "linked/d/a.md": make_concept(), "linked/d/b.md": make_concept(id_number=2)}
    )
    assert list_concept_paths(path) == ["a.md" if path == "linked/d" else "d/a.md"]
