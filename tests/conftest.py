"""Fixtures and the Hypothesis profile that all tests share."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import mif
from mif.cli import invoke
from mif.lint.registry import Symlink
from tests.support import NOW

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class ProjectDirectory:
    """A temporary working directory, with helpers to write its files and to run `mif` in it."""

    def __init__(self, root, capture):
        self.root = root
        self._capture = capture

    def write(self, files):
        """Write `files`, a mapping from relative path to text, bytes or `Symlink`. Return `self` for chaining."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Symlink):
                path.symlink_to(content)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def copy(self, source, to="."):
        """Copy the files under `source` into the subdirectory `to`. Return `self` for chaining."""
        return self.write(
            {Path(to, path.relative_to(source)): path.read_bytes() for path in source.rglob("*") if path.is_file()}
        )

    def read_text(self, name):
        """Return the text of the file `name`, without newline translation."""
        return (self.root / name).read_bytes().decode()

    def read_concept(self, name):
        """Parse the file `name` as a concept."""
        return mif.Concept(str(name), (self.root / name).read_bytes())

    def read_files(self, under=".", pattern="*"):
        """Return the bytes of every file that matches `pattern`, keyed by its path relative to `under`."""
        directory = self.root / under
        paths = (path for path in directory.rglob(pattern) if path.is_file())
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}

    def run(self, *arguments, exit_code=0):
        """Run the command line in this process and assert `exit_code`. Return its output as `out` and `err`."""
        self._capture.readouterr()
        actual_exit_code = invoke(list(map(str, arguments)))
        stdout, stderr = (stream.decode() for stream in self._capture.readouterr())
        assert actual_exit_code == exit_code, stdout + stderr
        return SimpleNamespace(out=stdout, err=stderr)

    def run_json(self, *arguments, exit_code=0):
        """Run the command line with `--format json` and return the decoded report."""
        return json.loads(self.run(*arguments, "--format", "json", exit_code=exit_code).out)

    def get_findings(self, paths=".", **options):
        """Return the findings of `mif.check`. The `now` option defaults to `NOW`."""
        return mif.check(paths, **{"now": NOW, **options}).findings

    def get_problems(self, paths=".", **options):
        """Return the errors and warnings of `mif.check` as (rule, path, line) tuples."""
        findings = self.get_findings(paths, **options)
        return [(finding.rule, finding.path, finding.line) for finding in findings if finding.severity != "info"]

    def get_problem_rules(self, paths=".", **options):
        """Return the rule name of every error and warning."""
        return [rule for rule, _, _ in self.get_problems(paths, **options)]


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """Use a separate cache directory per test, and unset the variables that change the behaviour of `mif`."""
    monkeypatch.setenv("MIF_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("MIF_JOBS", "MIF_DEBUG", "FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch, capsysbinary):
    """Return an empty `ProjectDirectory` that is also the working directory."""
    root = tmp_path / "kb"
    root.mkdir()
    monkeypatch.chdir(root)
    return ProjectDirectory(root, capsysbinary)
