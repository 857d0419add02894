"""Tests that an interrupted move is either complete or rolled back after the command runs again.

MIF_TEST_KILLS sets the number of random kills; use 200 for a thorough run.
"""

import errno
import itertools
import os
import random
import shutil
import signal
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest

import mif
from mif.lint.registry import Symlink
from mif.storage import transaction
from tests.support import DECAY_YAML, NOW, make_concept, make_linked_concept, posix_only

# The child process runs one command and exits, so threads that earlier tests left running do not affect it.
pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")]

JOURNAL = ".mif-journal"
SOURCES = ["x", "old.md"]
TIMEOUT_SECONDS = 600
FILES = {
    "mif.toml": "",
    "old.md": make_concept(DECAY_YAML, "[a](x/a0.md)", id_number=99),
    "alias.md": Symlink("x/a0.md"),
} | {
    name: make_linked_concept("uses", target, id_number=2 * number + len(name) % 2)
    for number in range(3)
    for name, target in ((f"x/a{number}.md", f"../b{number}x.md"), (f"b{number}x.md", f"/x/a{number}.md"))
}


class DirectoryState(NamedTuple):
    contents: dict[str, bytes]
    paths: list[Path]


class MoveScenario:
    """A bundle with a tombstone and a symlink, and its state before and after an uninterrupted move."""

    def __init__(self, project):
        self.project = project.write(FILES)
        self.backup_directory = project.root.parent / "copy"
        mif.candidates(apply=True, now=NOW)
        shutil.copytree(project.root, self.backup_directory, symlinks=True)
        self.initial_state = self.read_state()
        run_move()
        self.final_state = self.read_state()
        self.reset()

    def read_state(self):
        return DirectoryState(self.project.read_files(), sorted(self.project.root.rglob("*")))

    def reset(self):
        for path in self.project.root.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        shutil.copytree(self.backup_directory, self.project.root, symlinks=True, dirs_exist_ok=True)

    def assert_move_completes(self):
        """Run the move again unless it is complete, assert the final state, and reset the bundle."""
        if self.read_state() != self.final_state:
            run_move()
        assert self.read_state() == self.final_state
        self.reset()


@pytest.fixture
def scenario(project):
    return MoveScenario(project)


def run_move():
    return mif.move(SOURCES, "new/place")


def fork_move(set_up=lambda: None):
    """Run `set_up` and the move in a child process, and return its process ID."""
    pid = os.fork()
    if pid == 0:
        try:
            set_up()
            run_move()
        finally:
            os._exit(0)
    return pid


def kill_move_at(step):
    """Kill a move before its file system operation number `step`. Return False if it finishes earlier."""
    counter = itertools.count()

    def wrap_with_kill(function):
        def wrapper(*arguments):
            if next(counter) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return wrapper

    def patch_os():
        for name in ("replace", "rename", "mkdir", "rmdir", "unlink"):
            setattr(os, name, wrap_with_kill(getattr(os, name)))

    _, status = os.waitpid(fork_move(patch_os), 0)
    return os.WIFSIGNALED(status)


def test_move_recovers_from_kill_at_random_time(scenario):
    rng = random.Random(1)
    interrupted_count = 0
    start_time = time.monotonic()
    os.waitpid(fork_move(), 0)
    duration = time.monotonic() - start_time
    scenario.reset()
    for _ in range(int(os.environ.get("MIF_TEST_KILLS", 12))):
        pid = fork_move()
        while not (os.path.exists(JOURNAL) or os.path.exists("new")):
            assert time.monotonic() - start_time < TIMEOUT_SECONDS
        time.sleep(rng.random() ** 2 * duration / 3)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        if os.path.exists(JOURNAL):
            interrupted_count += 1
        scenario.assert_move_completes()
    assert interrupted_count > 0


def test_move_recovers_from_kill_at_every_step(scenario):
    step = 0
    while kill_move_at(step):
        scenario.assert_move_completes()
        assert step < 100
        step += 1
    assert step > 21


def test_move_recovers_from_kill_during_rollback(scenario):
    step_count = 0
    while kill_move_at(step_count):
        scenario.reset()
        step_count += 1
    for step in range(step_count + 6):
        scenario.reset()
        assert kill_move_at(step_count - 1)
        assert kill_move_at(step)
        scenario.assert_move_completes()


@pytest.mark.parametrize(
    ("function_name", "call_count"), [("fsync", 12), ("replace", 9), ("rename", 2), ("mkdir", 2), ("symlink", 1)]
)
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_move_rolls_back_on_error(scenario, monkeypatch, function_name, call_count, error):
    function = getattr(os, function_name)

    def make_failing_function(failing_call):
        counter = itertools.count()

        def wrapper(*arguments):
            if "cache" not in str(arguments) and next(counter) == failing_call:
                raise error
            return function(*arguments)

        return wrapper

    for failing_call in range(call_count):
        with monkeypatch.context() as patch, pytest.raises((mif.MifError, KeyboardInterrupt)):
            patch.setattr(os, function_name, make_failing_function(failing_call))
            run_move()
        assert scenario.read_state() == scenario.initial_state


@pytest.mark.parametrize("name", ["b2x.md", "x/a2.md", "new/place/old.md", "new/place/x/mine.md"])
def test_move_keeps_file_saved_after_planning(scenario, monkeypatch, name):
    write_journal = transaction.write_journal

    def write_journal_then_save(*arguments, **options):
        write_journal(*arguments, **options)
        scenario.project.write({name: "Mine."})

    os.makedirs("new/place")
    monkeypatch.setattr(transaction, "write_journal", write_journal_then_save)
    with pytest.raises(mif.MifError):
        run_move()
    assert scenario.project.read_files() == scenario.initial_state.contents | {name: b"Mine."}


def test_rollback_keeps_file_edited_after_kill(scenario):
    assert kill_move_at(12)
    text = scenario.project.read_text("b0x.md") + "\nMine.\n"
    scenario.project.write({"b0x.md": text})
    assert any("b0x.md was changed meanwhile" in note for note in run_move().notes)
    assert scenario.project.read_text("b0x.md") == text


@pytest.mark.parametrize("command", ["purge --yes", "restore old.md", "index", "mv old.md y.md --dry-run"])
def test_commands_reject_bundle_with_interrupted_move(scenario, command):
    assert kill_move_at(8)
    assert os.stat(JOURNAL).st_mode & 0o077 == 0
    state = scenario.read_state()
    assert "mif mv" in scenario.project.run(*command.split(), exit_code=1).err
    assert scenario.read_state() == state


@pytest.mark.parametrize(
    ("journal", "expected_message"),
    [
        (b"\xc1", "damaged"),
        ({"version": 2}, "upgrade"),
        (
            {"version": 1, "directories": [], "plan": {"purpose": "", "names": [["x.md", "../copy/old.md"]]}},
            "not part of the bundle",
        ),
    ],
)
def test_move_rejects_invalid_journal(scenario, journal, expected_message):
    scenario.project.write({JOURNAL: journal if isinstance(journal, bytes) else msgspec.msgpack.encode(journal)})
    assert expected_message in scenario.project.run("mv", "x", "y", exit_code=1).err
    assert (scenario.backup_directory / "old.md").exists()
