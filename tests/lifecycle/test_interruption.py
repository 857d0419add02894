"""Tests that a killed or failed run leaves each concept unchanged or restorable, and that a rerun completes it.

MIF_TEST_KILLS sets the number of random kills for each command; use 200 for a thorough run.
"""

import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_body, make_linked_concept, posix_only

CONCEPT_PATHS = [f"c{number}.md" for number in range(12)]
FILES = {"mif.toml": ""} | {
    path: make_linked_concept("uses", CONCEPT_PATHS[number - 1], DECAY_YAML, make_body(15 + number), id_number=number)
    for number, path in enumerate(CONCEPT_PATHS)
}
COMMANDS = {
    "gc": partial(mif.candidates, apply=True, now=NOW),
    "compress": partial(mif.compress, CONCEPT_PATHS, now=NOW),
}
WRITE_TIMEOUT_SECONDS = 30
MAX_KILL_DELAY_SECONDS = 0.004

# Forks a child for each command name on stdin, so that a kill does not hit Python's start-up. Prints the child's
# process id and, after another line of input, its exit status. The small group size makes a run commit in steps.
LAUNCHER_SOURCE = f"""
import os
import sys

import mif
import mif.lifecycle.archive
import mif.lifecycle.gc
from mif.storage import group_commit

assert hasattr(group_commit, "MAX_GROUP_SIZE")
group_commit.MAX_GROUP_SIZE = 3
commands = {{
    "gc": lambda: mif.candidates(apply=True, now={NOW!r}),
    "compress": lambda: mif.compress({CONCEPT_PATHS!r}, now={NOW!r}),
}}
for line in sys.stdin:
    process_id = os.fork()
    if process_id == 0:
        commands[line.strip()]()
        os._exit(0)
    print(process_id, flush=True)
    sys.stdin.readline()
    print(os.waitpid(process_id, 0)[1], flush=True)
"""


def reset_project(project):
    shutil.rmtree(project.root / ".mif", ignore_errors=True)
    project.write(FILES)


def send_line(launcher, line):
    """Send `line` to the launcher, and return the number that it prints."""
    print(line, file=launcher.stdin, flush=True)
    return int(launcher.stdout.readline())


def wait_until_modified(project, path):
    """Poll without sleeping, because a whole run takes only milliseconds."""
    deadline = time.monotonic() + WRITE_TIMEOUT_SECONDS
    while project.read_text(path) == FILES[path] and time.monotonic() < deadline:
        pass


def assert_recoverable(project, command):
    """Assert that the bundle is valid, that `command` can be completed, and that every original can be restored."""
    assert project.get_problems(cache=False) == []
    assert COMMANDS[command]().ok
    assert all(project.read_text(path) != FILES[path] for path in CONCEPT_PATHS)
    assert mif.restore(CONCEPT_PATHS).ok
    assert {path: project.read_text(path) for path in FILES} == FILES


@posix_only
@pytest.mark.parametrize("command", COMMANDS)
def test_killed_run_is_recoverable(project, command):
    generator = random.Random(1)
    partial_run_count = 0
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCHER_SOURCE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as launcher:
        for _ in range(int(os.environ.get("MIF_TEST_KILLS", 12))):
            reset_project(project)
            process_id = send_line(launcher, command)
            wait_until_modified(project, generator.choice(CONCEPT_PATHS[:-1]))
            time.sleep(generator.random() * MAX_KILL_DELAY_SECONDS)
            os.kill(process_id, signal.SIGKILL)
            send_line(launcher, "")
            if any(project.read_text(path) == FILES[path] for path in CONCEPT_PATHS):
                partial_run_count += 1
            assert_recoverable(project, command)
    assert partial_run_count > 0


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("function_name", "error_code"), [("fsync", errno.ENOSPC), ("replace", errno.EROFS)])
@pytest.mark.parametrize("successful_call_count", range(7))
def test_failed_write_is_recoverable(project, monkeypatch, command, function_name, error_code, successful_call_count):
    reset_project(project)
    real_function = getattr(os, function_name)
    call_counter = itertools.count()

    def fail_after_limit(*arguments):
        if next(call_counter) >= successful_call_count:
            raise OSError(error_code, os.strerror(error_code))
        return real_function(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, function_name, fail_after_limit)
        try:
            message = COMMANDS[command]().skipped[0].reason
        except mif.MifError as error:
            message = str(error)
    assert os.strerror(error_code).lower() in message
    assert not list(project.root.rglob("*.tmp"))
    assert_recoverable(project, command)


@posix_only
def test_original_is_durable_before_concept_is_replaced(project, monkeypatch):
    reset_project(project)
    real_fsync = os.fsync
    real_replace = os.replace
    synced_inodes = set()
    renamed_names = set()
    durable_names = set()
    replaced_files = []

    def record_fsync(descriptor):
        real_fsync(descriptor)
        inode = os.fstat(descriptor).st_ino
        synced_inodes.add(inode)
        if os.path.isdir(".mif/archive") and inode == os.stat(".mif/archive").st_ino:
            durable_names.update(renamed_names)

    def check_and_replace(source, destination):
        assert os.stat(source).st_ino in synced_inodes
        if destination.endswith(".md"):
            entry_name = mif.Concept("", Path(source).read_bytes()).data["extensions"]["retention"]["original"]
            assert {entry_name + ".orig", entry_name + ".json"} <= durable_names
            replaced_files.append(destination)
        real_replace(source, destination)
        renamed_names.add(os.path.basename(destination))

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "replace", check_and_replace)
    assert mif.candidates(apply=True, now=NOW).ok
    assert len(replaced_files) == len(CONCEPT_PATHS)
