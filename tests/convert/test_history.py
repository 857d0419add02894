"""`convert`, `init` and the level fix take dates and half-lives from git history."""

import shutil

import mif
from tests.repository import commit_files, make_page
from tests.support import NOW, make_concept, needs_git

pytestmark = needs_git


def make_runbook(seed, frontmatter=""):
    return f"---\ntype: Runbook\n{frontmatter}---\n{make_page(seed)}"


def commit_monthly_revisions(project):
    for month in range(24):
        files = {"kb/busy.md": make_runbook(f"busy{month}"), "kb/quiet.md": make_runbook("quiet")}
        commit_files(project, f"{2024 + month // 12}-{month % 12 + 1:02}-15", files)


def test_modified_is_last_revision_and_own_date_takes_precedence(project):
    dated = "generated: {by: a, at: 2020-01-01T00:00:00Z}\n"
    commit_files(project, "2019-01-01", {"kb/a.md": make_runbook(1), "kb/b.md": make_runbook(2, dated)})
    commit_files(project, "2026-05-01", {"kb/a.md": make_runbook(3), "kb/b.md": make_runbook(4, dated)})
    commit_files(project, "2026-05-20", {"kb/a.md": make_runbook(3, "tags: [x]\n")})
    mif.init("kb", decay=True, now=NOW)
    pages = [project.read_concept(path).data for path in ("kb/a.md", "kb/b.md")]
    assert [page["modified"][:10] for page in pages] == ["2026-05-01", "2020-01-01"]
    assert [page["temporal"]["decay"]["lastReinforced"][:10] for page in pages] == ["2026-05-01", "2026-05-01"]


def test_decay_uses_estimates_that_an_update_keeps(project):
    commit_monthly_revisions(project)
    estimates = {page.path: page.half_life_days for page in mif.stale("kb", all=True, now=NOW).pages}
    mif.to_mif("kb", "out", decay=True, now=NOW)
    for name in ("busy.md", "quiet.md"):
        half_life = project.read_concept(f"out/{name}").data["temporal"]["decay"]["halfLife"]
        assert half_life == f"P{round(estimates[f'kb/{name}'])}D"
    before = project.read_files("out")
    assert mif.to_mif("kb", "out", update=True, now="2027-06-01").ok
    assert project.read_files("out") == before


def test_configured_half_life_overrides_estimate(project):
    project.write({"kb/mif.toml": '[decay.half-lives]\nprocedural = "P9D"\n'})
    commit_monthly_revisions(project)
    mif.init("kb", decay=True, now=NOW)
    assert project.read_concept("kb/busy.md").data["temporal"]["decay"]["halfLife"] == "P9D"


def test_new_history_is_not_a_conflict_with_an_edited_output(project):
    commit_files(project, "2019-01-01", {"kb/a.md": make_runbook(1)})
    commit_files(project, "2020-01-01", {"kb/a.md": make_runbook(2)})
    shutil.move(".git", "../git-directory")
    mif.to_mif("kb", "out", now="2019-01-01")
    shutil.move("../git-directory", ".git")
    project.write({"out/a.md": project.read_text("out/a.md") + "Edited.\n"})
    report = mif.to_mif("kb", "out", update=True, now=NOW)
    assert ([note.kind for note in report.notes], report.skipped) == (["edit-kept"], [])


def test_level_fix_ignores_commits_that_are_not_revisions(project):
    commit_files(project, "2026-01-01", {"mif.toml": "", "a.md": make_concept(body=make_page(1))})
    commit_files(project, "2026-02-01", {"a.md": make_concept(body=make_page(2))})
    commit_files(project, "2026-03-01", {"a.md": make_concept("tags: [x]", make_page(2))})
    mif.check(level=2, fix=True, unsafe_fixes=True, now=NOW)
    assert project.read_concept("a.md").data["modified"] == "2026-02-01T00:00:00Z"
