"""Page history: revisions, renames, uncommitted edits, the cache, and incomplete clones."""

import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mif.model.datetimes import format_instant, parse_instant
from mif.model.revisions import PageVersion, measure_change
from mif.system.history import plumbing
from mif.system.history.pages import load_history
from tests.repository import PAGE, commit_files, make_page, run_dated_git
from tests.support import NOW, needs_git, posix_only, run_git

pytestmark = needs_git


def read_pages(root, *, cache=False, now=NOW):
    """Return the `History` at `root`, and the history of each of its pages."""
    history = load_history(str(root), cache)
    contents = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.md")}
    return history, history.get_pages(contents, parse_instant(now))


def get_dates(root, path, **options):
    """Return the date of the first commit of `path`, followed by the dates of its revisions."""
    page = read_pages(root, **options)[1][path]
    times = [page.first_commit, *(revision.time for revision in page.revisions)]
    return [time and format_instant(time)[:10] for time in times]


@pytest.mark.parametrize(
    ("text", "is_revision"),
    [
        (PAGE.replace("\n", "\r\n"), False),
        ("\ufeff" + PAGE, False),
        ("---\ntags: [a]\n---\n" + PAGE, False),
        ("+++\ntags = []\n+++\n\n" + PAGE, False),
        (PAGE.replace("image.\n", "image.  "), False),
        (PAGE.replace("example.org/a", "example.org/b_(c)"), False),
        (PAGE.replace("[registry]", "[mirror]"), True),
        (PAGE.replace("Restart", "Stop"), True),
        ("".join(reversed(PAGE.splitlines(keepends=True))), True),
    ],
)
def test_only_body_changes_are_revisions(project, text, is_revision):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    project.write({"a.md": text})
    assert len(get_dates(project.root, "a.md")) == 1 + is_revision
    commit_files(project, "2021-01-01")
    assert get_dates(project.root, "a.md") == ["2020-01-01", *["2021-01-01"] * is_revision]


@pytest.mark.parametrize(("page_count", "is_revision"), [(20, True), (21, False)])
def test_small_change_in_bulk_commit_is_not_a_revision(project, page_count, is_revision):
    commit_files(project, "2020-01-01", {f"{index}.md": PAGE for index in range(page_count)})
    edited = {f"{index}.md": PAGE + "Ask in the chat.\n" for index in range(page_count)}
    commit_files(project, "2021-01-01", edited | {"0.md": make_page(1)})
    assert get_dates(project.root, "0.md") == ["2020-01-01", "2021-01-01"]
    assert len(get_dates(project.root, "1.md")) == 1 + is_revision


def test_ignored_commit_is_not_a_revision_even_if_cached(project):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    commit_files(project, "2021-01-01", {"a.md": make_page(1)})
    assert len(get_dates(project.root, "a.md", cache=True)) == 2
    project.write({".git-blame-ignore-revs": "# Reformat\n" + run_git("rev-parse", "HEAD")})
    assert get_dates(project.root, "a.md", cache=True) == ["2020-01-01"]


def test_history_follows_renames_and_not_reused_paths(project):
    commit_files(project, "2020-01-01", {"kb/a.md": make_page(1)})
    commit_files(project, "2021-01-01", {"kb/a.md": None, "docs/é b.md": make_page(1, 9)}, author="Bob")
    commit_files(project, "2022-01-01", {"kb/a.md": make_page(2)})
    commit_files(project, "2023-01-01", {"kb/a.md": make_page(3)})
    assert get_dates(project.root / "docs", "é b.md") == ["2020-01-01", "2021-01-01"]
    assert get_dates(project.root, "kb/a.md") == ["2022-01-01", "2023-01-01"]
    (project.root / "docs/é b.md").rename(project.root / "uncommitted.md")
    assert get_dates(project.root, "uncommitted.md") == ["2020-01-01", "2021-01-01"]
    assert read_pages(project.root)[1]["uncommitted.md"].authors == ["Bob", "Ann"]


def test_restored_page_keeps_its_age(project):
    for date, content in (("2020-01-01", PAGE), ("2021-01-01", None), ("2022-01-01", PAGE)):
        commit_files(project, date, {"a.md": content})
    assert get_dates(project.root, "a.md") == ["2020-01-01"]


def test_branch_edit_of_renamed_page_is_a_revision(project):
    commit_files(project, "2020-01-01", {"a.md": make_page(1)})
    run_git("branch", "topic")
    commit_files(project, "2021-01-01", {"a.md": None, "b.md": make_page(1)})
    run_git("checkout", "-q", "topic")
    commit_files(project, "2022-01-01", {"a.md": make_page(1, 9)})
    run_git("checkout", "-q", "main")
    run_dated_git("2023-01-01", "merge", "topic", "-m", "merge")
    assert get_dates(project.root, "b.md") == ["2020-01-01", "2022-01-01"]


def test_subtree_merge_keeps_history(project):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    run_git("checkout", "-q", "--orphan", "outer")
    commit_files(project, "2021-01-01", {"a.md": None, "code.py": ""})
    run_git("merge", "-s", "ours", "--no-commit", "--allow-unrelated-histories", "main")
    run_git("read-tree", "--prefix=docs/", "-u", "main")
    commit_files(project, "2022-01-01")
    assert get_dates(project.root, "docs/a.md") == ["2020-01-01"]


def test_events_after_now_are_ignored(project):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    commit_files(project, "2022-01-01", {"a.md": make_page(1)})
    project.write({"a.md": make_page(2)})
    assert get_dates(project.root, "a.md", now="2021-01-01") == ["2020-01-01"]


def test_uncommitted_edit_has_modification_time(project):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    project.write({"a.md": make_page(1)})
    os.utime("a.md", (0, parse_instant("2024-03-04")))
    assert get_dates(project.root, "a.md") == ["2020-01-01", "2024-03-04"]


def test_cached_history_equals_uncached_after_any_git_operation(project):
    generator = random.Random(1)
    commit_files(project, "2020-01-01", {f"{index}.md": make_page(index) for index in range(3)})
    for step, operation in enumerate(["commit", "merge", "move", "reset", "commit", "amend", "merge", "reset"], 10):
        date = f"2021-01-{step}"
        path = generator.choice(sorted(project.read_files(pattern="*.md")))
        if operation == "reset":
            run_git("reset", "-q", "--hard", "HEAD~1")
        elif operation == "move":
            commit_files(project, date, {path: None, f"{step}.md": project.read_text(path)})
        elif operation == "merge":
            run_git("checkout", "-q", "-B", "topic", "HEAD~1")
            commit_files(project, "2020-06-01", {f"new{step}.md": make_page(step)})
            run_git("checkout", "-q", "main")
            run_dated_git(date, "merge", "topic", "-m", "merge")
        else:
            run_git("reset", "-q", "--soft", "HEAD~1" if operation == "amend" else "HEAD")
            commit_files(project, date, {path: make_page(step)})
        assert read_pages(project.root, cache=True)[1] == read_pages(project.root)[1], operation


def test_cached_history_reads_only_new_commits(project, monkeypatch):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    read_pages(project.root, cache=True)
    commit_files(project, "2021-01-01", {"a.md": make_page(1)})
    diffed_ids = []
    diff_commits = plumbing.diff_commits

    def record_diff(git_root, commit_ids):
        diffed_ids.extend(commit_ids)
        return diff_commits(git_root, diffed_ids)

    monkeypatch.setattr(plumbing, "diff_commits", record_diff)
    assert get_dates(project.root, "a.md", cache=True) == ["2020-01-01", "2021-01-01"]
    assert diffed_ids == run_git("rev-parse", "HEAD").split()


@pytest.fixture
def clone_repository(project, tmp_path_factory):
    """Return a function that clones, with the given options, a repository with a revision and then a rename."""
    commit_files(project, "2020-01-01", {"a.md": make_page(1)})
    commit_files(project, "2021-01-01", {"a.md": make_page(2)})
    commit_files(project, "2022-01-01", {"a.md": None, "docs/a.md": make_page(2, 9)})
    run_git("config", "uploadpack.allowFilter", "true")

    def clone(*options):
        directory = tmp_path_factory.mktemp("clone")
        run_git("clone", "-q", *options, project.root.as_uri(), directory)
        return directory

    return clone


def test_shallow_clone_is_cut_off_until_it_is_deepened(clone_repository):
    root = clone_repository("--depth=1")
    history, pages = read_pages(root, cache=True)
    assert (history.state, pages["docs/a.md"].addition, pages["docs/a.md"].revisions) == ("shallow", None, [])
    run_git("fetch", "-q", "--unshallow", cwd=root)
    assert get_dates(root, "docs/a.md", cache=True) == ["2020-01-01", "2021-01-01", "2022-01-01"]


@pytest.mark.parametrize(("object_filter", "state"), [("blob:none", "partial"), ("tree:0", "failed")])
def test_partial_clone_fetches_nothing(clone_repository, object_filter, state):
    root = clone_repository(f"--filter={object_filter}")
    objects = plumbing.list_local_objects(str(root))
    history, pages = read_pages(root)
    assert history.state == state
    assert len(pages["docs/a.md"].revisions) == (2 if state == "partial" else 0)
    assert plumbing.list_local_objects(str(root)) == objects


def test_state_without_history(project):
    project.write({"a.md": PAGE})
    assert read_pages(project.root)[0].state == "no-repository"
    run_git("init", "-q")
    assert read_pages(project.root)[0].state == "no-commits"


@posix_only
def test_no_configured_program_runs(project):
    commit_files(project, "2020-01-01", {"a.md": make_page(1)})
    commit_files(project, "2021-01-01", {"a.md": None, "b.md": make_page(1, 9)})
    project.write({".gitattributes": "*.md diff=x filter=x\n", "b.md": make_page(2)})
    for setting in ("diff.external", "diff.x.textconv", "filter.x.clean", "core.fsmonitor", "core.pager"):
        run_git("config", setting, "touch ran; cat")
    assert len(get_dates(project.root, "b.md")) == 3
    assert not (project.root / "ran").exists()


_PATHS = st.text(st.sampled_from('a:/ \n\t"R.é0'), min_size=1)


@given(st.lists(st.tuples(st.sampled_from("AMDR"), _PATHS, _PATHS)))
def test_diff_parser_recovers_any_path(changes):
    expected = [
        plumbing.DiffEntry(status, path, "a1", "b2", old_path if status == "R" else "")
        for status, path, old_path in changes
    ]
    records = [
        f":100644 100644 a1 b2 {entry.status}"
        + (f"099\0{entry.old_path}" if entry.old_path else "")
        + f"\0{entry.path}\0"
        for entry in expected
    ]
    assert plumbing.parse_diffs(("c0\0" + "".join(records)).encode()) == {"c0": expected}


@given(st.lists(st.none() | st.binary() | st.just(b"ab blob 3\n")))
def test_blob_parser_recovers_any_content(contents):
    output = b"".join(
        b"%d missing\n" % index if content is None else b"%d blob %d\n%s\n" % (index, len(content), content)
        for index, content in enumerate(contents)
    )
    expected = [(str(index), content) for index, content in enumerate(contents) if content is not None]
    assert list(plumbing.parse_blobs(output)) == expected


@given(st.lists(st.sampled_from([b"\0", b":", b" ", b"\n", b"R", b"a1", b"9" * 30, b"blob", b"\xff", b"-"])))
def test_parsers_accept_malformed_output(fragments):
    output = b"".join(fragments)
    assert all(commit.time >= 0 for commit in plumbing.parse_commits(output))
    assert all("\0" not in entry.path for entries in plumbing.parse_diffs(output).values() for entry in entries)
    assert all(content in output for _, content in plumbing.parse_blobs(output))


_BODIES = st.lists(st.sampled_from([b"a", b"b", b" ", b"\n", b"\r\n", b"[x](y)", b"[x](z)"])).map(b"".join)


@given(_BODIES, _BODIES, _BODIES)
def test_change_is_none_exactly_if_normalized_bodies_are_equal(shared, first, second):
    old = PageVersion(shared + first + shared)
    new = PageVersion(shared + second + shared)
    assert (measure_change(old, new) == "none") == (old.normalized_body == new.normalized_body)
