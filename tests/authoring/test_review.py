"""Tests for `mif review`: the edit in each convention, and its effect on `stale` and `check`."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.lint.registry import Symlink
from tests.repository import PAGE, commit_files
from tests.support import DECAY_YAML, NOW, make_concept, needs_git, run_git, text_strategy

OPTIONS = ("--by", "Ann Lee", "--now", f"{NOW}T09:30:00Z")
LATER = f"{NOW}T10:00:00Z"
OKF_CONFIG = {"mif.toml": 'profile = "okf"'}
COMMENT = "\n<!-- last_reviewed: 2026-06-01 by Ann Lee -->\n"


def make_yaml_page(frontmatter):
    return f"---\n{frontmatter}\n---\n{PAGE}"


def get_freshness(path="a.md"):
    (page,) = mif.stale(path, all=True, now=LATER).pages
    return page


def assert_is_reviewed(path="a.md"):
    page = get_freshness(path)
    assert (page.stale, page.last_current_source, str(page.last_current.date())) == (False, "review", NOW)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("last_reviewed_on: 2020-01-10  # yearly\nb: 1", "last_reviewed_on: 2026-06-01  # yearly\nb: 1"),
        ("lastReviewed: '2020-01-10T00:00:00Z'", "lastReviewed: '2026-06-01T09:30:00Z'"),
        ("reviewed: 2020-01-10 08:00:00 +0100", "reviewed: 2026-06-01 09:30:00 +0000"),
        ("ms.date: 01/10/2020", "ms.date: 06/01/2026"),
        ("ms.date: 1/10/2020", "ms.date: 6/1/2026"),
        ("a: 1\nlast_reviewed:", "a: 1\nlast_reviewed: 2026-06-01"),
        ("reviewed: 2020-01-10\nreviewed_by: Bo", "reviewed: 2026-06-01\nreviewed_by: Ann Lee"),
        ("review: {by: Bo, date: 2020-01-10}", "review: {by: Ann Lee, date: 2026-06-01}"),
        ("review: Five stars", "review: Five stars\nlast_reviewed: 2026-06-01\nlast_reviewed_by: Ann Lee"),
        ("review: 2030-01-01", "review: 2030-01-01\nlast_reviewed: 2026-06-01\nlast_reviewed_by: Ann Lee"),
    ],
)
def test_plain_page_keeps_its_key_and_date_format(project, before, after):
    project.write({"a.md": make_yaml_page(before)}).run("review", "a.md", *OPTIONS)
    assert project.read_text("a.md") == make_yaml_page(after)
    assert_is_reviewed()
    assert project.run("review", "a.md", *OPTIONS).out.startswith("unchanged")


@pytest.mark.parametrize("config", [{}, {"mif.toml": 'profile = "markdown"'}])
def test_page_without_frontmatter_gets_convention_of_nearest_siblings(project, config):
    siblings = {"ops/b.md": 'lastReviewed: "2020-01-10"', "c.md": "ms.date: 01/10/2020", "d.md": "ms.date: 01/10/2020"}
    project.write(config | {path: make_yaml_page(frontmatter) for path, frontmatter in siblings.items()})
    project.write({"ops/a.md": "\ufeff# A\r\n", "a.md": PAGE})
    assert "record only the date" in project.run("review", "ops/a.md", *OPTIONS).out
    project.run("review", "a.md", *OPTIONS)
    assert project.read_text("ops/a.md") == '\ufeff---\r\nlastReviewed: "2026-06-01"\r\n---\r\n\r\n# A\r\n'
    assert project.read_text("a.md") == f"---\nms.date: 06/01/2026\n---\n\n{PAGE}"
    assert project.get_problems() == []


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("src/a.md", {"book.toml": ""}),
        ("README.md", {"mif.toml": "", "b.md": make_concept()}),
        ("index.md", {"mif.toml": "", "b.md": make_concept()}),
        ("d/index.md", OKF_CONFIG | {"d/b.md": make_yaml_page("type: Note")}),
    ],
)
def test_page_that_cannot_have_frontmatter_gets_one_comment(project, path, files):
    problems = project.write(files | {path: PAGE, "other.md": PAGE}).get_problems()
    project.run("review", path, "--by", "Bo --> <b>", "--now", "2026-01-01")
    project.run("review", path, *OPTIONS)
    assert project.read_text(path) == PAGE + COMMENT
    assert project.get_problems() == problems
    assert_is_reviewed(path)
    assert "no expiry date" in project.run("review", path, "--until", "2027-01-01", *OPTIONS, exit_code=1).out


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('last_reviewed = "2020-01-10" # x\n', 'last_reviewed = "2026-06-01" # x\n'),
        (
            "a = 1\n\n[extra]\nb = 2\n",
            'a = 1\nlast_reviewed = 2026-06-01\nlast_reviewed_by = "Ann Lee"\n\n[extra]\nb = 2\n',
        ),
    ],
)
def test_toml_frontmatter_is_edited_in_place(project, before, after):
    project.write({"a.md": f"+++\n{before}+++\n{PAGE}"}).run("review", "a.md", *OPTIONS)
    assert project.read_text("a.md") == f"+++\n{after}+++\n{PAGE}"
    assert_is_reviewed()


def test_toml_edit_that_would_change_a_string_is_rejected(project):
    text = f'+++\nnote = """\nlast_reviewed = 2020-01-01\n"""\n+++\n{PAGE}'
    assert "by hand" in project.write({"a.md": text}).run("review", "a.md", *OPTIONS, exit_code=1).out
    assert project.read_text("a.md") == text


@pytest.mark.parametrize(
    ("verified", "earlier_count"),
    [
        ("", 0),
        ("verified:\n  - { by: human:bo, at: 2020-01-10T00:00:00Z }", 1),
        ("verified: {by: x/1, at: 2020-01-10}", 1),
    ],
)
def test_okf_concept_keeps_earlier_verifications(project, verified, earlier_count):
    project.write(OKF_CONFIG | {"a.md": make_yaml_page(f"type: Note\ntitle: A\n{verified}")})
    problems = project.get_problem_rules()
    project.run("review", "a.md", *OPTIONS)
    events = project.read_concept("a.md").data["verified"]
    assert (len(events), events[-1]["by"]) == (earlier_count + 1, "human:Ann Lee")
    assert project.get_problem_rules() == problems
    assert_is_reviewed()


def test_typed_page_of_a_site_is_not_okf(project):
    project.write({"hugo.toml": "", "content/a.md": make_yaml_page("type: docs")}).run(
        "review", "content/a.md", *OPTIONS
    )
    assert list(project.read_concept("content/a.md").data) == ["type", "last_reviewed", "last_reviewed_by"]


def test_mif_concept_restarts_decay_and_keeps_modified(project):
    frontmatter = f"modified: 2026-01-02T00:00:00Z\naliases: [nick]\n{DECAY_YAML}\n    currentStrength: 0.0001"
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter), "b.md": make_concept(id_number=2)})
    project.run("review", "nick", "b.md", *OPTIONS)
    data = project.read_concept("a.md").data
    assert data["extensions"] == {"review": {"by": "Ann Lee", "at": "2026-06-01T09:30:00Z"}}
    assert (data["modified"], data["temporal"]["decay"]["currentStrength"]) == ("2026-01-02T00:00:00Z", 1)
    assert "temporal" not in project.read_concept("b.md").data
    assert project.get_findings(now=LATER) == []
    assert_is_reviewed()


@pytest.mark.parametrize(
    "files",
    [
        {"a.md": make_concept("temporal:\n  validUntil: 2026-02-01T00:00:00Z")},
        {"a.md": make_concept("temporal:\n  ttl: P7D")},
        {"a.md": make_concept("temporal:\n  ttl: P7D\n  validUntil: 2026-02-01T00:00:00Z")},
        OKF_CONFIG | {"a.md": make_yaml_page("type: Note\nstale_after: 2026-02-01")},
    ],
)
def test_expired_page_needs_until(project, files):
    project.write(files)
    assert "--until" in project.run("review", "a.md", *OPTIONS, exit_code=1).out
    assert project.read_text("a.md") == files["a.md"]
    problems = project.get_problems()
    project.run("review", "a.md", "--until", "2026-09-01", *OPTIONS)
    assert_is_reviewed()
    assert str(get_freshness().expires_at.date()) == "2026-09-01"
    assert project.get_problems(now=LATER) == problems


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "is a directory"),
        (["log.md"], "is not a page"),
        (["x.txt"], "is not a page"),
        (["a.md", "--until", "2020-01-01"], "after 2026-06-01"),
        (["a.md", "--until", "soon"], "must be a date"),
        (["a.md", "--by", "a\nb"], "one line"),
    ],
)
def test_invalid_argument_is_a_usage_error(project, arguments, message):
    project.write({"a.md": PAGE, "log.md": PAGE, "x.txt": ""})
    assert message in project.run("review", *OPTIONS, *arguments, exit_code=2).err
    assert project.read_text("a.md") == PAGE


def test_unwritable_pages_are_skipped_and_unchanged(project, tmp_path):
    (tmp_path / "outside.md").write_text(PAGE)
    project.write({"mif.toml": '[[schemas]]\nfile = "s.json"', "s.json": '{"not": {"required": ["extensions"]}}'})
    project.write({"a.md": make_concept(), "b.md": "---\n[\n---\n", "c.md": Symlink(str(tmp_path / "outside.md"))})
    project.write({"d.md": make_concept(id_number=4)}).run("archive", "d.md")
    files = project.read_files()
    report = project.run_json("review", "a.md", "b.md", "c.md", "d.md", "missing.md", *OPTIONS, exit_code=1)
    assert (report["actions"], len(report["skipped"])) == ([], 5)
    assert project.read_files() == files


def test_dry_run_writes_nothing(project):
    project.write({"a.md": PAGE})
    (action,) = mif.Workspace().review("a.md", by="Ann", dry_run=True).actions
    assert (action.action, project.read_text("a.md")) == ("reviewed", PAGE)


@needs_git
def test_reviewer_defaults_to_git_user_and_review_clears_changed_source(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    commit_files(project, "2026-05-01", {"a.md": make_yaml_page("sources: [x.py]"), "x.py": "1\n"})
    commit_files(project, "2026-05-20", {"x.py": "2\n"})
    assert get_freshness().reasons == ["source-changed"]
    assert "--by" in project.run("review", "a.md", exit_code=2).err
    run_git("config", "user.name", "Cy Ng")
    project.run("review", "a.md", "--now", NOW)
    assert project.read_concept("a.md").data["last_reviewed_by"] == "Cy Ng"
    assert_is_reviewed()


@given(name=text_strategy.filter(lambda text: text.strip() and text.isprintable()), is_mif=st.booleans())
def test_any_reviewer_name_is_stored_as_text(project, name, is_mif):
    project.write({"a.md": make_concept() if is_mif else PAGE})
    assert mif.review("a.md", by=name, now=NOW).ok
    data = project.read_concept("a.md").data
    assert (data["extensions"]["review"]["by"] if is_mif else data["last_reviewed_by"]) == name.strip()
