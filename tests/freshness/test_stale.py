"""`mif stale`: ages, half-lives, evidence, owners and formats."""

import csv
import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.freshness.owners import parse_code_owners
from mif.model.datetimes import parse_instant
from tests.repository import PAGE, commit_files, make_page, run_dated_git
from tests.support import DECAY_YAML, NOW, make_concept, make_linked_concept, make_uuid, needs_git, run_git

pytestmark = needs_git


def add_frontmatter(frontmatter, body=PAGE):
    return f"---\n{frontmatter}\n---\n{body}"


def get_pages(paths=".", **options):
    """Return the result for every page, by path."""
    return {page.path: page for page in mif.stale(paths, **{"all": True, "now": NOW, **options}).pages}


def get_evidence(path, **options):
    """Return the path of each changed or deleted file of the page at `path`."""
    return [source.path for source in get_pages(**options)[path].sources]


@pytest.mark.parametrize(
    ("text", "date", "source"),
    [
        (PAGE, "2026-05-01", "git"),
        (add_frontmatter("date: 2020-02-03 10:00:00 +0100"), "2020-02-03", "frontmatter"),
        (add_frontmatter("ms.date: 2/3/2020"), "2020-02-03", "review"),
        (add_frontmatter("verified: [{by: a, at: 2021-01-01}, {by: b, at: 2030-01-01}]"), "2021-01-01", "review"),
        (add_frontmatter("extensions: {review: {by: a, at: 2021-01-01}}\ncreated: 2020-01-01"), "2021-01-01", "review"),
        ("+++\nlastmod = 2022-03-04\n+++\n" + PAGE, "2022-03-04", "frontmatter"),
        (add_frontmatter("reviewed: true"), "2026-05-01", "git"),
    ],
)
def test_own_dates_take_precedence_over_the_first_commit(project, text, date, source):
    commit_files(project, "2026-05-01", {"a.md": text})
    page = get_pages()["a.md"]
    assert (page.last_current.date().isoformat(), page.last_current_source) == (date, source)


def test_half_life_precedence(project):
    config = '[stale]\nhalf-life = "2 years"\n[stale.paths]\n"docs/" = "6 months"\n"adr-*" = "never"\n'
    files = {"mif.toml": config, "a.md": PAGE, "docs/b.mdx": PAGE, "docs/adr-1.md": PAGE}
    files |= {"docs/c.md": add_frontmatter("review_in: 1 week"), "docs/d.md": make_concept(DECAY_YAML)}
    commit_files(project, "2020-01-01", files | {"docs/e.md": make_concept(type="episodic", id_number=2)})
    assert {path: (page.half_life_days, page.half_life_source, page.stale) for path, page in get_pages().items()} == {
        "a.md": (730, "config", True),
        "docs/b.mdx": (180, "config", True),
        "docs/adr-1.md": (None, "config", False),
        "docs/c.md": (7, "page", True),
        "docs/d.md": (10, "page", True),
        "docs/e.md": (None, "page", False),
    }


@pytest.mark.parametrize("setting", ['half-life = "soon"', "half-life = 3", 'paths = {"a" = "0 days"}'])
def test_invalid_setting_is_a_usage_error(project, setting):
    project.write({"mif.toml": f"[stale]\n{setting}\n", "a.md": PAGE})
    assert "must be a duration" in project.run("stale", exit_code=2).err


def test_only_current_pages_are_listed(project):
    files = {
        "new.md": make_linked_concept("supersedes", "/old.md"),
        "old.md": make_concept(id_number=2),
        "deprecated.md": add_frontmatter("type: Runbook\nstatus: deprecated"),
        "index.md": "# Pages\n\n- [New](new.md): text\n",
        "log.md": PAGE,
        "guide/index.md": PAGE,
    }
    commit_files(project, "2020-01-01", files)
    assert sorted(get_pages()) == ["guide/index.md", "new.md"]


def test_evidence_comes_first_then_linked_pages(project):
    files = {"a.md": PAGE, "linked.md": PAGE, "z.md": "[x](/linked.html)\n"}
    commit_files(project, "2020-01-01", files | {"y.md": add_frontmatter("date: 2026-05-01\nstale_after: 2026-05-02")})
    assert list(get_pages()) == ["y.md", "linked.md", "a.md", "z.md"]


def test_within_adds_pages_that_are_nearly_due(project):
    commit_files(project, "2025-06-10", {"a.md": PAGE})
    assert mif.stale(now=NOW, within="1 week").pages == []
    [page] = mif.stale(now=NOW, within="2 weeks").pages
    assert not page.stale
    assert page.explanation == "added 12 months ago, never revised; a review is due on 10 Jun"


@pytest.mark.parametrize(
    "frontmatter",
    [
        "sources: [{resource: ../src/a.py}]",
        "sources: [src/a.py]",
        "resource: /src/a.py#L3",
        "documents: [{url: 'file:../src/a.py'}]",
        "relationships: [{type: derived-from, target: ../src/a.py}]",
    ],
)
def test_changed_source_outside_the_bundle(project, frontmatter):
    commit_files(
        project, "2026-05-01", {"docs/mif.toml": "", "docs/a.md": add_frontmatter(frontmatter), "src/a.py": "1"}
    )
    assert get_evidence("docs/a.md") == []
    commit_files(project, "2026-05-20", {"src/a.py": "2"})
    assert get_pages("docs")["docs/a.md"].explanation == "its source src/a.py changed on 20 May"
    assert get_evidence("docs/a.md", now="2026-05-19") == []


def test_reverted_and_ignored_source_changes_are_no_evidence(project):
    commit_files(project, "2026-05-01", {"a.md": add_frontmatter("sources: [src]"), "src/a.py": "1"})
    commit_files(project, "2026-05-02", {"src/a.py": "2"})
    commit_files(project, "2026-05-03", {"src/a.py": "1"})
    assert get_evidence("a.md") == []
    commit_files(project, "2026-05-04", {"src/b.py": "1"})
    assert get_evidence("a.md") == ["src"]
    project.write({".git-blame-ignore-revs": run_git("rev-parse", "HEAD")})
    assert get_evidence("a.md") == []


def test_source_that_is_a_page_changes_only_by_revision(project):
    derived = make_linked_concept("derived-from", f"urn:mif:{make_uuid(2)}")
    commit_files(project, "2026-05-01", {"a.md": derived, "b.md": make_concept(id_number=2)})
    commit_files(project, "2026-05-02", {"b.md": make_concept("tags: [a]", id_number=2)})
    assert get_evidence("a.md") == []
    commit_files(project, "2026-05-03", {"b.md": make_concept(body=PAGE, id_number=2)})
    assert get_evidence("a.md") == ["b.md"]


def test_source_change_counts_from_its_merge(project):
    commit_files(project, "2026-05-01", {"a.md": add_frontmatter("sources: [a.py]"), "a.py": "1"})
    run_git("checkout", "-q", "-b", "topic")
    commit_files(project, "2026-05-02", {"a.py": "2"})
    run_git("checkout", "-q", "main")
    commit_files(project, "2026-05-10", {"a.md": add_frontmatter("sources: [a.py]", make_page(1))})
    run_dated_git("2026-05-20", "merge", "topic", "-m", "merge")
    assert get_evidence("a.md") == ["a.py"]


@pytest.mark.parametrize("key", ["verified", "generated"])
def test_new_date_covers_the_source_change_in_its_commit(project, key):
    commit_files(project, "2026-05-01", {"a.md": add_frontmatter("sources: [a.py]"), "a.py": "1"})
    frontmatter = f"sources: [a.py]\n{key}: {{by: a, at: 2026-05-02T09:00:00Z}}"
    commit_files(project, "2026-05-03", {"a.md": add_frontmatter(frontmatter), "a.py": "2"})
    assert get_evidence("a.md") == []
    commit_files(project, "2026-05-04", {"a.md": add_frontmatter(frontmatter + "\ntags: [a]"), "a.py": "3"})
    assert get_evidence("a.md") == ["a.py"]


def test_bulk_replacement_in_page_and_source_is_no_evidence(project):
    pages = {f"{index}.md": add_frontmatter("sources: [a.py]") for index in range(21)}
    commit_files(project, "2026-05-01", pages | {"a.py": "image", "other.md": add_frontmatter("sources: [a.py]")})
    commit_files(
        project, "2026-05-02", {path: text.replace("image", "box") for path, text in pages.items()} | {"a.py": "box"}
    )
    assert [page.path for page in mif.stale(now=NOW).pages] == ["other.md"]


def test_changed_since_includes_uncommitted_changes(project):
    files = {"a.md": add_frontmatter("sources: [a.py]"), "b.md": "Run `bin/b.sh`.\n", "a.py": "1", "bin/b.sh": "1"}
    commit_files(project, "2026-05-01", files | {"old.md": add_frontmatter("date: 2020-01-01")})
    assert get_pages(changed_since="HEAD") == {}
    project.write({"a.py": "22"})
    os.utime("a.py", (0, parse_instant("2026-05-02")))
    os.unlink("bin/b.sh")
    reasons = {path: page.reasons for path, page in get_pages(changed_since="HEAD").items()}
    assert reasons == {"a.md": ["source-changed"], "b.md": ["source-deleted"]}
    assert "cannot find git commit" in project.run("stale", "--changed-since", "missing", exit_code=2).err


def test_deleted_file_is_evidence_only_where_the_page_certainly_means_it(project):
    pages = {
        "link.md": "[x](tools/a.sh)\n",
        "code.md": "See `tools/a.sh:12`.\n",
        "directory.md": "See `tools/`.\n",
        "fence.md": "```\n`tools/a.sh` [x](tools/a.sh)\n```\n",
        "namesake.md": "Create `main.go`.\n",
        "generated.md": "See `out/a.js`.\n",
        "other-project.md": "See `tools/a.sh`, `x/a`, `x/b`, `x/c` and `x/d`.\n",
    }
    files = {"tools/a.sh": "1", "main.go": "2", "out/a.js": "3"}
    commit_files(project, "2026-05-01", pages | files | {"cmd/main.go": "4"})
    commit_files(project, "2026-05-20", dict.fromkeys(files) | {"bin/a.sh": "1", ".gitignore": "out/\n"})
    for directory in ("tools", "out"):
        os.rmdir(directory)
    commit_files(project, "2026-05-21", {"later.md": "`tools/a.sh` no longer exists.\n"})
    assert {page.path: page.explanation for page in mif.stale(now=NOW).pages} == {
        "link.md": "it links to tools/a.sh, which moved to bin/a.sh on 20 May",
        "code.md": "it mentions tools/a.sh, which moved to bin/a.sh on 20 May",
        "directory.md": "it mentions tools, which moved to bin on 20 May",
    }


def test_file_outside_sparse_checkout_is_not_deleted(project):
    commit_files(project, "2026-05-01", {"docs/a.md": "See `src/a.py`.\n", "src/a.py": "1"})
    run_git("sparse-checkout", "set", "docs")
    assert not os.path.exists("src")
    assert get_evidence("docs/a.md") == []


def test_owner_precedence(project):
    files = {"CODEOWNERS": "* @unused\n", ".github/CODEOWNERS": "docs/ @a/docs b@example.org # @c\n/docs/c.md\n"}
    files |= {"docs/a.md": add_frontmatter("owners: [Cy]"), "docs/b.md": PAGE, "docs/c.md": PAGE}
    commit_files(project, "2020-01-01", files)
    for index, author in enumerate(["Bob", "Bob", "sync[bot]", "sync[bot]", "sync[bot]"], 1):
        commit_files(project, f"2021-01-0{index}", {"docs/c.md": make_page(index)}, author=author)
    owners = {path: page.owners for path, page in get_pages("docs").items()}
    assert owners == {"docs/a.md": ["Cy"], "docs/b.md": ["@a/docs", "b@example.org"], "docs/c.md": ["Bob"]}
    assert list(get_pages(owner="A/Docs")) == ["docs/b.md"]


@given(st.lists(st.sampled_from([*"*?[]!#\\/ \t@^(a\n", "**", " @a", "\u2028"])).map("".join))
def test_no_codeowners_line_disables_a_later_rule(text):
    assert parse_code_owners(text + "\n/docs/ @docs\n").of("docs/a.md") == [("USERNAME", "@docs")]


def test_unknown_age_is_reported_and_fails_the_gate(project):
    project.write({"a.md": PAGE})
    output = project.run("stale").out
    assert "not a git work tree" in output
    assert "0 of 1 page stale, 1 of unknown age" in output
    project.run("stale", "--fail-on-stale", exit_code=1)


def test_shallow_clone_fails_the_gate_and_bounds_the_age(project):
    commit_files(project, "2020-01-01", {"a.md": PAGE})
    commit_files(project, "2026-05-01", {"b.md": add_frontmatter("date: 2026-05-01")})
    run_git("clone", "-q", "--depth=1", project.root.as_uri(), "clone")
    assert (
        "git fetch --unshallow" in project.run("stale", "clone/b.md", "--fail-on-stale", "--now", NOW, exit_code=1).out
    )
    assert get_pages("clone")["clone/a.md"].freshness is None
    assert get_pages("clone", now="2028-01-01")["clone/a.md"].reasons == ["age"]


def test_text_fits_a_screen(project):
    commit_files(project, "2020-01-01", {f"{index}.md": PAGE for index in range(40)})
    lines = project.run("stale").out.splitlines()
    assert len(lines) <= 24
    assert "… and 25 more; --limit 0 lists them all" in lines
    assert project.run("stale", "--limit", "0").out.count("never revised") == 40
    assert len(project.run("stale", "--format", "paths").out.split()) == 40


@pytest.mark.parametrize("output_format", ["markdown", "github"])
def test_shared_formats_omit_local_concepts(project, output_format):
    derived = make_linked_concept("derived-from", f"urn:mif:{make_uuid(2)}", created="2020-01-01T00:00:00Z")
    frontmatter = "namespace: _local/a\nowner: secret\nreview_in: secret"
    secret = make_concept(frontmatter, id_number=2, created="2020-01-01T00:00:00Z")
    commit_files(project, "2020-01-01", {"a.md": derived, "secret.md": secret})
    commit_files(project, "2021-01-01", {"secret.md": secret + PAGE})
    assert "secret.md" in project.run("stale").out
    output = project.run("stale", "--format", output_format).out
    assert "a.md" in output
    assert "secret" not in output


def test_user_text_is_escaped(project):
    page = add_frontmatter('title: "=1+1"\nowner: "@all\\e[31m\\n::error::"\nsources: [_x_.py]')
    commit_files(project, "2026-05-01", {"a,b.md": page, "_x_.py": "1"})
    commit_files(project, "2026-05-02", {"_x_.py": "2"})
    outputs = {name: project.run("stale", "--format", name).out for name in ("text", "markdown", "github", "csv")}
    assert not any("\x1b" in output or "\n::error" in output for output in outputs.values())
    assert "### `@all" in outputs["markdown"]
    assert "- [ ] `a,b.md`: its source `_x_.py` changed" in outputs["markdown"]
    assert "::warning file=a%2Cb.md," in outputs["github"]
    assert next(csv.DictReader(io.StringIO(outputs["csv"])))["title"] == "'=1+1"


def test_directory_without_pages_is_a_usage_error(project):
    project.write({"a.txt": ""})
    assert "no pages in" in project.run("stale", exit_code=2).err
