"""Text from a git-ignored file never reaches a path that git would stage."""

import itertools
import os
import signal
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.lint.registry import Symlink
from mif.storage.archive import ArchiveWriter
from tests.support import NOW, find_files_containing, make_body, make_concept, needs_git, posix_only, run_git

# The child process runs one command and exits, so threads that earlier tests left running do not affect it.
pytestmark = [needs_git, pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")]

SECRET_CONCEPT = make_concept("title: SECRET", "SECRET [a](a.md)\n\n" + make_body(30), id_number=2)
OKF_SECRET = "---\ntype: Note\n---\nSECRET\n"
AFTER_GRACE_PERIOD = "2027-06-01"


@pytest.fixture
def repository(project):
    """Return a committed bundle in which a pattern, not its directory, makes `diary.private.md` ignored."""
    project.write({"mif.toml": "", ".gitignore": "*.private.md\n/private/\n", "a.md": make_concept()})
    project.write({"diary.private.md": SECRET_CONCEPT})
    run_git("init", "-q")
    run_git("add", "-A")
    run_git("commit", "-m", "Add a concept")
    return project


def list_stageable_paths(directory="."):
    return set(run_git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=directory).split("\0")[:-1])


def find_leaks():
    """Return the files that `git add -A` would stage and that have the text or the name of the ignored concept."""
    paths = {*find_files_containing(".", "SECRET"), *find_files_containing(".", "diary")}
    return sorted(path for path in list_stageable_paths() if path in paths or "diary" in path)


def run_until_killed(command, step):
    """Run `command` in a child process that is killed at its rename number `step`. Return whether it was killed."""
    pid = os.fork()
    if pid == 0:
        counter = itertools.count()

        def wrap_with_kill(function):
            def wrapper(*arguments):
                if next(counter) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments)

            return wrapper

        try:
            os.replace = wrap_with_kill(os.replace)
            os.rename = wrap_with_kill(os.rename)
            command()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


@pytest.mark.parametrize("command", [["archive"], ["compress", "--summary", "Short."]])
def test_original_of_ignored_concept_is_ignored_and_restorable(repository, command):
    repository.run(*command, "diary.private.md")
    assert find_leaks() == []
    repository.run("restore", "diary.private.md")
    assert repository.read_text("diary.private.md") == SECRET_CONCEPT
    assert find_files_containing(".", "SECRET") == ["diary.private.md"]


def test_original_of_tracked_concept_is_committed_even_if_a_rule_matches(repository):
    run_git("add", "--force", "diary.private.md")
    repository.run("archive", "diary.private.md")
    assert any(path.endswith(".orig") for path in list_stageable_paths())


def test_original_from_ignored_nested_repository_is_ignored(repository):
    repository.write({"private/diary.md": SECRET_CONCEPT})
    run_git("init", "-q", "private")
    repository.run("archive", "private/diary.md", "--root", ".")
    assert find_leaks() == []


def test_original_archived_outside_git_stays_ignored_after_git_init(project):
    project.write({"mif.toml": "", ".gitignore": "*.private.md", "diary.private.md": SECRET_CONCEPT})
    project.run("archive", "diary.private.md")
    run_git("init", "-q")
    assert find_leaks() == []


@posix_only
def test_symlink_in_place_of_ignored_archive_directory_is_refused(repository):
    repository.write({".mif/archive/ignored": Symlink("../../public"), "public/b.txt": ""})
    assert "symlink" in repository.run("archive", "diary.private.md", exit_code=1).out
    assert os.listdir("public") == ["b.txt"]


def test_purge_deletes_original_after_concept_stops_being_ignored(repository):
    repository.run("archive", "diary.private.md", "--now", NOW)
    repository.write({".gitignore": ""}).run("purge", "--yes", "--now", AFTER_GRACE_PERIOD)
    assert find_files_containing(".", "SECRET") == []


@posix_only
@pytest.mark.parametrize(
    "command",
    [
        lambda: mif.move("a.md", "b.md"),
        lambda: mif.archive("diary.private.md", now=NOW),
        lambda: mif.pin("diary.private.md"),
    ],
    ids=["mv", "archive", "pin"],
)
def test_killed_command_leaves_no_stageable_text(repository, command):
    step = 0
    while run_until_killed(command, step):
        assert find_leaks() == []
        step += 1
    assert step
    assert find_leaks() == []
    assert not os.path.lexists(".mif-journal")


@posix_only
def test_killed_move_of_ignored_text_is_rolled_back(repository):
    assert run_until_killed(lambda: mif.move("a.md", "b.md"), 2)
    assert "[a](b.md)" in repository.read_text("diary.private.md")
    assert "not finished" in repository.run("archive", "a.md", exit_code=1).err
    assert "rolled back" in repository.run("mv", "a.md", "c.md").out
    assert "[a](c.md)" in repository.read_text("diary.private.md")
    assert sorted(os.listdir()) == [".git", ".gitignore", "c.md", "diary.private.md", "mif.toml"]


@posix_only
@pytest.mark.parametrize(
    "command",
    [lambda: mif.init("private", force=True), lambda: mif.to_mif("private", "out.private.md")],
    ids=["init", "convert"],
)
def test_killed_conversion_of_ignored_directory_leaves_no_stageable_text(repository, command):
    repository.write({"private/note.md": OKF_SECRET, "private/index.md": ""})
    step = 0
    while run_until_killed(command, step):
        assert find_leaks() == []
        step += 1
    assert step


@pytest.mark.parametrize("source", ["private", "private/nested"])
def test_conversion_of_ignored_directory_requires_destination_that_git_does_not_stage(repository, source):
    repository.write({f"{source}/note.md": OKF_SECRET})
    if source != "private":
        run_git("init", "-q", source)
    assert "would stage" in repository.run("convert", source, "out", exit_code=2).err
    repository.run("convert", source, "../outside")
    repository.write({".git/info/exclude": "out/"}).run("convert", source, "out")
    assert find_leaks() == []


@pytest.mark.parametrize("in_git", [False, True])
@pytest.mark.parametrize(
    ("source", "destination", "effect"),
    [
        ("a.md", "private/a.md", "makes git ignore 1 file"),
        ("a.md", "a.private.md", "makes git ignore 1 file"),
        ("private", "public", "stops git from ignoring 1 file"),
        ("notes", "docs", "stops git from ignoring 1 file"),
        ("own/.gitignore", "notes/.gitignore", "stops git from ignoring 1 file"),
        ("own", "moved/own", None),
        ("private/c.md", "private/deep/c.md", None),
    ],
)
def test_move_that_changes_what_is_ignored_requires_force(project, in_git, source, destination, effect):
    project.write({"mif.toml": "", ".gitignore": "*.private.md\n/private/\n/notes/drafts/", "a.md": make_concept()})
    project.write({"private/c.md": "", "notes/drafts/d.md": "", "own/.gitignore": "e.md", "own/e.md": ""})
    if in_git:
        run_git("init", "-q")
    if effect:
        for options in (["--dry-run"], []):
            assert effect in project.run("mv", source, destination, *options, exit_code=1).err
        assert os.path.exists(source)
        assert effect in project.run("mv", source, destination, "--force").out
    else:
        project.run("mv", source, destination)
    assert os.path.exists(destination)


def test_move_of_tracked_file_that_matches_a_rule_requires_force(repository):
    run_git("add", "--force", "diary.private.md")
    assert "makes git ignore" in repository.run("mv", "diary.private.md", "b.private.md", exit_code=1).err


def test_forced_move_takes_originals_along(repository):
    repository.run("archive", "a.md")
    repository.run("mv", "a.md", "private/a.md", "--force")
    assert not any(path.endswith((".orig", ".json")) for path in list_stageable_paths())
    repository.run("mv", "private/a.md", "a.md", "--force")
    assert sum(path.endswith((".orig", ".json")) for path in list_stageable_paths()) == 2
    repository.run("restore", "a.md")
    assert repository.read_text("a.md") == make_concept()


MOVABLE_FILES = ["d/a.md", "d/e/a.md", "d/e/b.md", "f/b.md", "c.md"]
RULES = st.lists(st.sampled_from(["a.md", "/e", "e/", "/d/e", "!a.md", "/g/", "f/*", "/b.md", "d/a.md"]), max_size=2)


@settings(max_examples=50)
@given(
    rules=st.fixed_dictionaries(dict.fromkeys([".gitignore", "d/.gitignore", "f/.gitignore", "rules"], RULES)),
    source=st.sampled_from(["d", "d/e", "d/a.md", "c.md"]),
    directory=st.sampled_from(["f", "g", "f/e"]),
)
def test_move_predicts_what_git_ignores(rules, source, directory):
    with tempfile.TemporaryDirectory() as root:
        for name, lines in (dict.fromkeys([*MOVABLE_FILES, "mif.toml"], ()) | rules).items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text("\n".join(lines))
        run_git("init", "-q", "--template=", cwd=root)
        run_git("config", "core.excludesFile", "rules", cwd=root)
        destination = f"{directory}/{os.path.basename(source)}"
        expected_paths = {
            destination + path.removeprefix(source) if f"{path}/".startswith(source + "/") else path
            for path in list_stageable_paths(root)
        }
        report = mif.Workspace(root).move(source, destination, force=True)
        assert bool(report.notes) == (list_stageable_paths(root) != expected_paths)


def test_move_refuses_sparse_checkout(repository):
    repository.write({"d/b.md": make_concept(body="[a](/a.md)", id_number=3), "images/c.png": ""})
    run_git("add", "-A")
    run_git("commit", "-m", "Add a link")
    run_git("sparse-checkout", "set", "images")
    assert "d/b.md" in repository.run("mv", "a.md", "c.md", "--force", exit_code=1).err
    run_git("sparse-checkout", "set", "d")
    repository.run("mv", "a.md", "c.md")


def test_purge_refuses_sparse_checkout(repository):
    repository.write({"d/b.md": make_concept(body="[c](/c.md)", id_number=3), "c.md": make_concept(id_number=4)})
    repository.run("archive", "c.md", "--now", NOW)
    run_git("add", "-A")
    run_git("commit", "-m", "Archive a concept")
    run_git("sparse-checkout", "set", ".mif")
    assert (
        "git sparse-checkout disable" in repository.run("purge", "--yes", "--now", AFTER_GRACE_PERIOD, exit_code=1).err
    )
    assert os.path.exists("c.md")


def test_purge_deletes_ignored_tombstone_only_if_it_is_named(repository):
    repository.run("archive", "diary.private.md", "--now", NOW)
    repository.run("purge", "--yes", "--now", AFTER_GRACE_PERIOD)
    assert os.path.exists("diary.private.md")
    repository.run("purge", "diary.private.md", "--yes", "--now", AFTER_GRACE_PERIOD)
    assert find_files_containing(".", "SECRET") == []
    assert os.listdir(".mif/archive/ignored") == [".gitignore"]


def test_conversion_omits_originals_of_ignored_concepts(repository):
    repository.run("archive", "diary.private.md")
    repository.run("convert", ".", "../out")
    assert find_files_containing("../out", "SECRET") == []


def test_forced_restore_of_ignored_concept_leaves_no_stageable_record(repository):
    repository.write({"diary.private.md": "---\ntype: Note\n---\nSECRET\n"}).run("archive", "diary.private.md")
    repository.write({"diary.private.md": repository.read_text("diary.private.md") + "SECRET edit\n"})
    assert ".mif/archive/ignored/diary" in repository.run("restore", "diary.private.md", "--force").out
    assert find_leaks() == []


def test_restore_keeps_original_that_a_copy_outside_sparse_checkout_needs(repository):
    repository.run("archive", "a.md")
    repository.write({"d/copy.md": repository.read_text("a.md")})
    run_git("add", "-A")
    run_git("commit", "-m", "Copy a tombstone")
    run_git("sparse-checkout", "set", ".mif")
    repository.run("restore", "a.md")
    run_git("sparse-checkout", "disable")
    repository.run("restore", "d/copy.md")
    assert repository.read_text("d/copy.md") == make_concept()


def test_export_of_ignored_bundle_requires_output_that_git_does_not_stage(repository):
    repository.write({"private/mif.toml": "", "private/note.md": SECRET_CONCEPT})
    assert "would stage" in repository.run("export", "private", "-o", "out", exit_code=2).err
    assert "would stage" in repository.run("export", "private", "--to", "nquads", "-o", "out.nq", exit_code=2).err
    repository.run("export", "private", "-o", "private/out")
    assert find_leaks() == []


@pytest.mark.parametrize("source", ["data", "data/private"])
def test_import_from_ignored_directory_requires_destination_that_git_does_not_stage(repository, source):
    repository.write({".gitignore": "private/\n*.private.md", "private/mif.toml": "", "private/a.md": SECRET_CONCEPT})
    repository.run("export", "private", "-o", "data/private")
    assert "would stage" in repository.run("import", source, "out", exit_code=2).err
    assert find_leaks() == []


def test_next_purge_completes_interrupted_purge_of_ignored_concept(repository, monkeypatch):
    repository.run("archive", "diary.private.md", "--now", NOW)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ArchiveWriter, "delete_entry", Mock(side_effect=KeyboardInterrupt))
        mif.purge("diary.private.md", yes=True, now=AFTER_GRACE_PERIOD)
    assert find_files_containing(".", "SECRET") != []
    assert find_leaks() == []
    mif.purge(yes=True, now=AFTER_GRACE_PERIOD)
    assert os.listdir(".mif/archive/ignored") == [".gitignore"]


@pytest.mark.parametrize(
    "command",
    [
        ["check", "private", "--write-baseline"],
        ["check", "private/diary.md", "--format", "sarif", "-o"],
        ["audit", "private", "--format", "html", "-o"],
        ["stale", "a.md", "private", "--all", "-o"],
        ["calibrate", "private", "-o"],
    ],
)
def test_report_of_ignored_bundle_is_written_only_to_ignored_path(repository, command):
    repository.write({"private/mif.toml": "", "private/diary.md": SECRET_CONCEPT})
    repository.run(*command, "report.out", exit_code=2)
    assert not os.path.exists("report.out")
    repository.run(*command, "private/report.out")
    assert os.path.exists("private/report.out")
    assert find_leaks() == []
