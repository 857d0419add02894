"""Tests for `mif check --watch`, run as a subprocess."""

import json
import queue
import signal
import subprocess
import threading

import pytest

from tests.support import MIF_COMMAND, make_concept, needs_git, posix_only, run_git

TIMEOUT_SECONDS = 60
SIGINT_EXIT_CODE = 130


class WatchProcess:
    """A `mif check --watch` subprocess whose output is read by a background thread."""

    def __init__(self, *arguments):
        command = [*MIF_COMMAND, "check", "--watch", *arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self._lines = queue.Queue()
        threading.Thread(target=self._read_output, daemon=True).start()

    def wait_for_report(self, expected_text=""):
        """Return the next report that contains `expected_text`. Earlier reports can reflect a partial write."""
        while True:
            report = self._read_report()
            if expected_text in report:
                return report

    def _read_output(self):
        with self.process.stdout as stream:
            for line in stream:
                self._lines.put(line)

    def _read_report(self):
        lines = []
        while "Watching for changes" not in (line := self._lines.get(timeout=TIMEOUT_SECONDS)):
            lines.append(line)
        return "".join(lines)


@pytest.fixture
def start_watch(project):
    """Return a function that starts a `WatchProcess`, which is killed after the test."""
    watchers = []

    def start(*arguments):
        watcher = WatchProcess(*arguments)
        watchers.append(watcher)
        return watcher

    yield start
    for watcher in watchers:
        watcher.process.kill()
        watcher.process.wait()


@posix_only
def test_watch_reports_each_change_and_survives_invalid_config(project, start_watch):
    project.write({"mif.toml": "", "a.md": make_concept(body="[b](new/b.md)\n")})
    watcher = start_watch("--format", "concise")
    assert "link-broken" in watcher.wait_for_report()
    project.write({"new/b.md": make_concept(id_number=2)})
    watcher.wait_for_report("2 concepts: 0 errors, 0 warnings")
    project.write({"mif.toml": "level = "})
    watcher.wait_for_report("mif: mif.toml")
    project.write({"mif.toml": "level = 2"})
    report = watcher.wait_for_report("level-unmet")
    assert report == project.run("check", "--format", "concise", exit_code=1).out
    watcher.process.send_signal(signal.SIGINT)
    assert watcher.process.wait(TIMEOUT_SECONDS) == SIGINT_EXIT_CODE


def test_watch_of_one_file_tracks_bundle_and_external_baseline(project, start_watch):
    project.write({"mif.toml": "", "a.md": make_concept(body="[b](b.md)\n"), "b.md": make_concept(id_number=2)})
    project.run("check", "--write-baseline", "../baseline.json")
    watcher = start_watch("a.md", "--baseline", "../baseline.json")
    watcher.wait_for_report("0 warnings")
    (project.root / "b.md").unlink()
    watcher.wait_for_report("link-broken")
    project.run("check", "--write-baseline", "../baseline.json")
    assert "0 warnings" in watcher.wait_for_report("The baseline hides 1 more")


def test_watch_fixes_saved_file_and_writes_report_inside_bundle(project, start_watch):
    project.write({"a.md": make_concept()})
    watcher = start_watch("--fix", "--format", "json", "-o", "report.json")
    watcher.wait_for_report()
    project.write({"../b.md": make_concept(id_number=2, created="2026-01-01")})
    (project.root.parent / "b.md").rename(project.root / "b.md")
    watcher.wait_for_report()
    assert json.loads(project.read_text("report.json"))["summary"] == {
        "concepts": 2,
        "errors": 0,
        "warnings": 0,
        "infos": 0,
    }
    assert "2026-01-01T00:00:00Z" in project.read_text("b.md")


@pytest.mark.parametrize(
    "arguments", [["missing"], ["--pre-commit"], ["--stdin-filename", "a.md"], ["--write-baseline", "x"]]
)
def test_watch_with_invalid_arguments_exits_immediately(project, arguments):
    project.write({"a.md": make_concept()})
    result = project.run("check", "--watch", *arguments, exit_code=2)
    assert result.err.startswith("mif: ")


@needs_git
def test_watch_follows_the_git_index(project, start_watch):
    project.write({".gitignore": "b.md", "kb/a.md": make_concept(), "kb/b.md": make_concept(type="x", id_number=2)})
    run_git("init", "-q")
    watcher = start_watch("kb")
    assert "1 concept:" in watcher.wait_for_report()
    run_git("add", "--force", "kb/b.md")
    assert "field-invalid" in watcher.wait_for_report("2 concepts")
    run_git("rm", "--cached", "kb/b.md")
    assert "field-invalid" not in watcher.wait_for_report("1 concept:")
