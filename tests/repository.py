"""Builds git repositories with dated commits, for tests of history and freshness."""

import os
import subprocess

from mif.model.datetimes import format_instant, parse_instant
from tests.support import GIT_IDENTITY_OPTIONS, run_git

PAGE = "# Deploy\n\nBuild the image.\nPush it to the [registry](https://example.org/a).\nRestart the service.\n"


def make_page(seed, line_count=8):
    """Return a page that shares no line with the page for another `seed`."""
    return "".join(f"Step{seed}x{line} of procedure{seed}.\n" for line in range(line_count))


def run_dated_git(date, *arguments):
    """Run git in the working directory, with `date` as the author and committer date."""
    timestamp = format_instant(parse_instant(date))
    environment = os.environ | {"GIT_AUTHOR_DATE": timestamp, "GIT_COMMITTER_DATE": timestamp}
    subprocess.run(["git", *GIT_IDENTITY_OPTIONS, *arguments], env=environment, check=True, capture_output=True)


def commit_files(project, date, files=None, *, author="Ann"):
    """Write `files`, of which a value of None deletes the file, and commit everything on `date`."""
    if not (project.root / ".git").exists():
        run_git("init", "-q", "-b", "main")
    for path, content in (files or {}).items():
        if content is None:
            (project.root / path).unlink()
        else:
            project.write({path: content})
    run_git("add", "-A")
    run_dated_git(date, "commit", "-q", "--allow-empty", "-m", date, f"--author={author} <a@example.org>")
