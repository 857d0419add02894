"""Merges and rebases between two real clones that use the merge driver."""

import random
import shlex
import subprocess
import sysconfig
from collections import Counter

import pytest

import mif
from mif.model.datetimes import format_instant, parse_instant
from mif.model.temporal import is_tombstone
from tests.support import (
    DECAY_YAML,
    MIF_COMMAND,
    find_files_containing,
    make_body,
    make_concept,
    needs_git,
    posix_only,
    run_git,
)

pytestmark = needs_git

NAMES = ("a.md", "b.md")
CLONES = ("one", "two")
ORIGINAL_BODY = make_body(12)
DAY_SECONDS = 86_400


def commit_all(clone):
    run_git("add", "-A", cwd=clone)
    run_git("commit", "-q", "--allow-empty", "-m", "Update", cwd=clone)


def create_clones(project, *, use_driver=True, archived_names=()):
    """Create the repository `one` with two concepts, and its clone `two`."""
    for number, name in enumerate(NAMES):
        project.write({f"one/kb/{name}": make_concept(f"# Kept.\n{DECAY_YAML}", ORIGINAL_BODY, id_number=number)})
    project.write({"one/kb/mif.toml": "", "one/kb/.gitattributes": "*.md merge=mif\n" if use_driver else ""})
    mif.archive([f"one/kb/{name}" for name in archived_names], now="2026-05-01")
    run_git("init", "-q", "-b", "main", "one")
    commit_all("one")
    run_git("clone", "-q", "one", "two")
    for clone in CLONES:
        run_git("config", "merge.mif.driver", f"{shlex.join(MIF_COMMAND)} merge-driver -- %O %A %B %P", cwd=clone)


def synchronize(*options):
    """Commit both clones, pull `one` into `two` with `options`, and fast-forward `one`. A conflict fails the test."""
    for clone in CLONES:
        commit_all(clone)
    try:
        run_git("pull", "--no-edit", *(options or ["--no-rebase"]), cwd="two")
    except subprocess.CalledProcessError as error:
        pytest.fail(error.stdout + error.stderr)
    run_git("pull", "-q", "--ff-only", "../two", "main", cwd="one")


class Simulation:
    """Applies random operations to the clones, and records the counts and the text that must survive."""

    def __init__(self, project, seed):
        self.project = project
        self.rng = random.Random(seed)
        self.time = parse_instant("2026-06-01")
        self.read_counts = Counter()
        self.lines = {name: ORIGINAL_BODY.splitlines() for name in NAMES}
        self.values = {name: {} for name in NAMES}

    def apply_random_operation(self, clone):
        self.time += self.rng.choice([1, DAY_SECONDS, 200 * DAY_SECONDS])
        now = format_instant(self.time)
        name = self.rng.choice(NAMES)
        path = f"{clone}/kb/{name}"
        operation = self.rng.choice(["read", "read", "sweep", "sweep", "archive", "body", "key", "rate"])
        if operation == "sweep":
            self.project.run("decay", f"{clone}/kb", "--write", "--now", now)
            self.project.run("gc", f"{clone}/kb", "--apply", "--now", now)
            return
        if is_tombstone(self.project.read_concept(path)):
            assert mif.restore(path, now=now).ok
        if operation == "read":
            assert mif.reinforce(path, now=now).ok
            self.read_counts[name] += 1
        elif operation == "archive":
            assert mif.archive(path, now=now).ok
        elif operation == "rate":
            assert mif.feedback(path, self.rng.choice(["helpful", "not-helpful", "wrong"])).ok
        elif operation == "key":
            key = "title" if clone == "one" else "summary"
            self.values[name][key] = f"Set at {self.time}"
            self.project.run("set", path, f"{key}={self.values[name][key]}", "--now", now)
        else:
            # Each clone edits a line of its own.
            index = 1 if clone == "one" else 9
            old_line, self.lines[name][index] = self.lines[name][index], f"Edited at {self.time}."
            body = self.project.read_concept(path).body.replace(old_line, self.lines[name][index])
            self.project.run("set", path, "--body", body, "--save-body", "--now", now)

    def assert_nothing_is_lost(self):
        assert self.project.get_problems("two/kb", now=format_instant(self.time)) == []
        for name in NAMES:
            path = f"two/kb/{name}"
            if is_tombstone(self.project.read_concept(path)):
                assert mif.restore(path).ok
            concept = self.project.read_concept(path)
            assert concept.body.strip().splitlines() == self.lines[name]
            assert self.values[name].items() <= concept.data.items()
            assert concept.data["temporal"].get("accessCount", 0) == self.read_counts[name]
            assert len(concept.data["temporal"].get("reinforcementHistory", [])) == self.read_counts[name]
            assert concept.text.count("# Kept.") == 1


@pytest.mark.parametrize("option", ["--no-rebase", "--rebase"])
@pytest.mark.parametrize("seed", range(3))
def test_random_operations_merge_without_conflict_or_loss(project, seed, option):
    create_clones(project)
    simulation = Simulation(project, f"{seed}{option}")
    for _ in range(2):
        for _ in range(8):
            clone = simulation.rng.choice(CLONES)
            simulation.apply_random_operation(clone)
            if simulation.rng.random() < 0.3:
                commit_all(clone)
        synchronize(option)
    simulation.assert_nothing_is_lost()


@pytest.mark.parametrize("option", ["--no-rebase", "--rebase"])
@pytest.mark.parametrize(("archiving_clone", "reading_clone"), [CLONES, CLONES[::-1]])
def test_use_wins_over_archiving_and_keeps_archived_edit(project, archiving_clone, reading_clone, option):
    create_clones(project)
    project.run("set", f"{archiving_clone}/kb/a.md", "--body", "Edited, then archived.")
    mif.archive(f"{archiving_clone}/kb/a.md")
    mif.reinforce(f"{reading_clone}/kb/a.md")
    synchronize(option)
    concept = project.read_concept("two/kb/a.md")
    assert (concept.body.strip(), concept.data.get("extensions")) == ("Edited, then archived.", None)


@pytest.mark.parametrize("date", ["2026-06-01", "2026-06-02"])
def test_concept_archived_in_both_clones_is_purged_with_both_entries(project, date):
    create_clones(project)
    mif.archive("one/kb/a.md", now="2026-06-01")
    project.run("gc", "two/kb", "--apply", "--now", date)
    synchronize()
    assert project.read_concept("two/kb/a.md").data["extensions"]["retention"]["archiveReason"] == "manual"
    project.run("mv", "two/kb/a.md", "two/kb/moved.md")
    mif.purge("two/kb", yes=True, now="2028-01-01")
    assert find_files_containing("two", "Line 1") == []


def test_stored_strength_does_not_undo_archiving(project):
    create_clones(project)
    mif.archive("one/kb/a.md")
    project.run("decay", "two/kb", "--write")
    synchronize()
    assert mif.restore("two/kb/a.md").ok
    assert project.read_concept("two/kb/a.md").body.strip() == ORIGINAL_BODY.strip()


def test_concept_restored_in_both_clones_merges_with_new_archive_entry(project):
    create_clones(project, archived_names=["a.md"])
    mif.restore("one/kb/a.md", now="2026-06-01")
    mif.restore("two/kb/a.md", now="2026-06-02")
    mif.archive("one/kb/b.md")
    synchronize()
    assert "2026-06-02" in project.read_text("two/kb/.mif/restored.json")


def test_compression_survives_read_and_yields_to_edit(project):
    create_clones(project)
    mif.compress([f"one/kb/{name}" for name in NAMES], summarizer=lambda body: "Short.")
    mif.reinforce("two/kb/a.md")
    project.run("set", "two/kb/b.md", "--body", ORIGINAL_BODY + "Added.")
    synchronize()
    assert project.read_concept("two/kb/a.md").body.strip() == "Short."
    assert project.read_concept("two/kb/b.md").body.strip() == ORIGINAL_BODY + "Added."
    assert mif.restore("two/kb/a.md").ok


def test_edits_of_one_line_conflict_even_if_one_is_archived(project):
    create_clones(project)
    for clone in CLONES:
        project.run("set", f"{clone}/kb/a.md", "--body", f"Text of {clone}.")
    mif.archive("one/kb/a.md")
    with pytest.raises(pytest.fail.Exception):
        synchronize()
    assert "Text of two.\n=======\nText of one.\n" in project.read_text("two/kb/a.md")


def test_tombstone_body_left_by_strategy_option_is_reported_and_restored(project):
    create_clones(project, use_driver=False)
    mif.archive("one/kb/a.md", now="2026-05-01")
    mif.reinforce("two/kb/a.md", now="2026-05-02")
    expected = project.read_text("two/kb/a.md")
    synchronize("--no-rebase", "-X", "ours")
    assert project.get_problem_rules("two/kb") == ["tombstone-keys-missing"]
    assert mif.restore("two/kb/a.md").ok
    assert project.read_text("two/kb/a.md") == expected


def test_repair_needs_force_for_added_text_and_fails_without_entry(project):
    project.write({"mif.toml": "", "a.md": make_concept(body=ORIGINAL_BODY)})
    mif.archive("a.md")
    body = project.read_concept("a.md").body + "\nA note.\n"
    project.write({"a.md": make_concept(body=body), "b.md": make_concept(body=body, id_number=2)})
    assert not mif.restore("a.md").ok
    assert not mif.restore("b.md", force=True).ok
    assert mif.restore("a.md", force=True).ok
    assert project.read_text("a.md") == make_concept(body=ORIGINAL_BODY)
    assert len(find_files_containing(".mif", "A note.")) == 1


@posix_only
def test_setup_lines_of_init_enable_driver(project, monkeypatch):
    run_git("init", "-q", "-b", "main")
    project.write({"my kb/-a.md": make_concept(DECAY_YAML)})
    setup_lines = [line for line in project.run("init", "my kb").out.splitlines() if "merge=" in line or "%O" in line]
    subprocess.run(["sh", "-ec", "\n".join(setup_lines)], check=True)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    commit_all(".")
    for branch, date in (("one", "2026-06-01"), ("two", "2026-06-02")):
        run_git("checkout", "-q", "-b", branch, "main")
        mif.reinforce("my kb/-a.md", now=date)
        commit_all(".")
    run_git("merge", "--no-edit", "one")
    assert project.read_concept("my kb/-a.md").data["temporal"]["accessCount"] == 2
