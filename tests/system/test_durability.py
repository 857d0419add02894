"""Flushes on macOS and renames on Windows, with the platforms simulated."""

import errno
import os
from types import SimpleNamespace

import pytest

import mif
from mif.system import durability
from tests.support import NOW, make_concept, posix_only

F_FULLFSYNC = 51
F_BARRIERFSYNC = 85


@pytest.fixture
def macos(monkeypatch):
    """Simulate macOS. `calls` has the `fcntl` commands and replaced file names; `errnos` makes a command fail."""
    state = SimpleNamespace(calls=[], errnos={})
    real_replace = os.replace

    def run_fcntl(_descriptor, command):
        state.calls.append(command)
        if command in state.errnos:
            raise OSError(state.errnos[command], "simulated")

    def record_replace(source, destination):
        real_replace(source, destination)
        state.calls.append(os.path.basename(destination))

    monkeypatch.setattr(durability, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(durability, "fcntl", SimpleNamespace(fcntl=run_fcntl))
    monkeypatch.setattr(os, "replace", record_replace)
    return state


def write_expired_concepts(project, count):
    files = {f"d/{number}/a.md": make_concept("temporal: {ttl: P1D}", id_number=number + 1) for number in range(count)}
    project.write({"mif.toml": "", ".mif/archive/.gitattributes": "", **files})


@posix_only
def test_macos_flushes_originals_once_before_replacing_concepts(project, macos):
    write_expired_concepts(project, 20)
    project.run("gc", "--apply", "--now", NOW, "--no-cache")
    last_original_index = max(index for index, call in enumerate(macos.calls) if str(call).endswith(".orig"))
    assert macos.calls[last_original_index + 1 :] == [F_FULLFSYNC, *["a.md"] * 20]
    assert macos.calls.count(F_FULLFSYNC) == macos.calls.count(F_BARRIERFSYNC) == 1


@posix_only
def test_macos_restore_flushes_once_after_the_last_concept(project, macos):
    write_expired_concepts(project, 5)
    project.run("gc", "--apply", "--now", NOW)
    macos.calls.clear()
    project.run("restore", *(f"d/{number}/a.md" for number in range(5)))
    assert macos.calls.count(F_FULLFSYNC) == 1
    assert "a.md" not in macos.calls[macos.calls.index(F_FULLFSYNC) :]


@posix_only
def test_macos_move_flushes_journal_changes_and_journal_removal(project, macos):
    write_expired_concepts(project, 10)
    project.write({"e/b.md": make_concept(id_number=99)})
    project.run("mv", *(f"d/{number}" for number in range(10)), "e")
    assert macos.calls.count(F_FULLFSYNC) == 3


@posix_only
@pytest.mark.parametrize(("error_number", "expect_success"), [(errno.ENOTSUP, True), (errno.EIO, False)])
def test_macos_tolerates_only_an_unsupported_flush(project, macos, error_number, expect_success):
    project.write({"mif.toml": "", "a.md": make_concept()})
    macos.errnos = dict.fromkeys([F_BARRIERFSYNC, F_FULLFSYNC], error_number)
    assert mif.set("a.md", {"title": "New"}).ok is expect_success
    assert ("New" in project.read_text("a.md")) is expect_success


@pytest.mark.parametrize(
    ("winerror", "failure_count", "expected_retries", "expect_success"),
    [(32, 3, 3, True), (5, 1, 1, True), (32, 99, 7, False), (None, 1, 0, False)],
)
def test_replace_is_retried_while_windows_reports_file_in_use(
    project, monkeypatch, winerror, failure_count, expected_retries, expect_success
):
    project.write({"mif.toml": "", "a.md": make_concept()})
    delays = []
    real_replace = os.replace

    def replace_if_closed(source, destination):
        if len(delays) < failure_count:
            error = PermissionError(errno.EACCES, "in use")
            error.winerror = winerror
            raise error
        real_replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_if_closed)
    monkeypatch.setattr(durability, "time", SimpleNamespace(sleep=delays.append))
    assert mif.set("a.md", {"title": "New"}, cache=False).ok is expect_success
    assert len(delays) == expected_retries
    assert sorted(project.read_files()) == ["a.md", "mif.toml"]
