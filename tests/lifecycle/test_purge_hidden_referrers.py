"""`purge` keeps a tombstone whose referrer may be a saved body or a submodule that is not checked out."""

import os

import pytest

import mif
from tests.support import make_concept, needs_git, run_git

PURGE_TIME = "2027-06-01"


@pytest.fixture
def bundle(project):
    """Return a bundle with the tombstone `kb/old.md`, which is past its grace period at `PURGE_TIME`."""
    project.write({"kb/mif.toml": "", "kb/old.md": make_concept(), "kb/a.md": make_concept(id_number=2)})
    mif.archive("kb/old.md", now="2026-02-01")
    return project


def test_saved_body_keeps_tombstone_until_it_expires(bundle):
    bundle.run("set", "kb/a.md", "--body", "See [it](old.md).", "--now", "2027-04-01")
    bundle.run("set", "kb/a.md", "--body", "No link.", "--save-body", "--now", "2027-05-01")
    mif.purge("kb", yes=True, now=PURGE_TIME)
    assert os.path.exists("kb/old.md")
    mif.purge("kb", yes=True, now="2028-01-01")
    assert not os.path.exists("kb/old.md")


@needs_git
def test_purge_requires_checkout_of_active_submodule(bundle):
    bundle.write({"team docs/b.md": "See [it](../kb/old.md).\n"})
    for directory in ("team docs", "."):
        run_git("init", "-q", cwd=directory)
        if directory == ".":
            run_git("submodule", "add", "--name", "team.docs", "./team docs", "team docs")
        run_git("add", "-A", cwd=directory)
        run_git("commit", "-m", "Add files", cwd=directory)
    run_git("submodule", "deinit", "--all", "--force")
    with pytest.raises(mif.MifError, match="git submodule update --init"):
        mif.purge("kb", yes=True, now=PURGE_TIME)
    assert os.path.exists("kb/old.md")
    run_git("config", "submodule.team.docs.active", "false")
    mif.purge("kb", yes=True, now=PURGE_TIME)
    assert not os.path.exists("kb/old.md")
