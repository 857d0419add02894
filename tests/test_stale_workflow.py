"""Tests for the scheduled workflow in docs/ci.md, which keeps one checklist issue up to date."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.repository import commit_files
from tests.support import REPOSITORY_ROOT, needs_git, posix_only

CI_PAGE = (REPOSITORY_ROOT / "docs" / "ci.md").read_text("utf-8")
(WORKFLOW,) = re.findall(r"^```yaml\n(name: Stale pages\n.*?)^```", CI_PAGE, re.DOTALL | re.MULTILINE)
# Records each call in `calls`, and answers `gh issue list` with $OPEN_ISSUE.
GH_MOCK = '#!/bin/sh\necho "$@" >> calls\nif [ "$1 $2" = "issue list" ]; then echo "$OPEN_ISSUE"; fi\n'


def run_workflow_script(project, tmp_path, open_issue):
    """Run the last step with a mock of `gh`. Return its last call, and the issue's body."""
    (tmp_path / "gh").write_text(GH_MOCK)
    (tmp_path / "gh").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "RUNNER_TEMP": str(tmp_path), "OPEN_ISSUE": open_issue}
    script = yaml.safe_load(WORKFLOW)["jobs"]["stale"]["steps"][-1]["run"]
    subprocess.run(["bash", "-e", "-c", script], env=environment, check=True, capture_output=True)
    return project.read_text("calls").splitlines()[-1], (tmp_path / "stale.txt").read_text()


@needs_git
@posix_only
@pytest.mark.parametrize(("open_issue", "expected_call"), [("", "issue create"), ("7", "issue edit 7")])
def test_workflow_keeps_one_issue_without_mentions_or_markup(project, tmp_path, open_issue, expected_call):
    text = "---\ntitle: '@ann <img>'\nowner: \"`@team`\\n<img>\"\ndate: 2020-01-01\n---\nText.\n"
    commit_files(project, "2020-01-01", {"docs/@bob <img> `x`.md": text})
    call, body = run_workflow_script(project, tmp_path, open_issue)
    assert call.startswith(expected_call)
    assert "- [ ] " in body
    assert not re.search("[@<]", re.sub(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)", "", body))


@needs_git
@posix_only
@pytest.mark.parametrize(("open_issue", "expected_call"), [("", "issue list"), ("7", "issue close 7")])
def test_workflow_closes_issue_if_nothing_is_stale(project, tmp_path, open_issue, expected_call):
    commit_files(project, "2020-01-01", {"docs/a.md": "---\nreview_in: never\n---\nText.\n"})
    assert run_workflow_script(project, tmp_path, open_issue)[0].startswith(expected_call)


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
def test_actionlint_accepts_workflow(project):
    project.write({"stale.yml": WORKFLOW})
    result = subprocess.run(["actionlint", "stale.yml"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")
