"""Tests for rule selection, severities, suppression comments and baselines, and that `mif new` output passes."""

import pytest

import mif
from tests.support import make_concept

INVALID_CONCEPT = make_concept("owner: ops\ntags: x", "[l](no.md)\n")


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        ("", {}, ["key-unknown", "field-invalid", "link-broken"]),
        ('select = ["keys", "link-*"]', {}, ["key-unknown", "link-broken"]),
        ('ignore = ["link-broken"]', {"ignore": ["fields"]}, ["key-unknown"]),
        ('ignore = ["link-broken"]', {"select": ["link-broken"]}, ["link-broken"]),
        ('allow-keys = ["owner"]\n[severity]\nfield-invalid = "info"', {}, ["link-broken"]),
        ('[per-path-ignores]\n"old/**" = ["*"]\n"new/" = ["keys"]', {}, []),
    ],
)
def test_rule_selection_combines_config_and_options(project, config, options, expected):
    assert project.write({"mif.toml": config, "old/a.md": INVALID_CONCEPT}).get_problem_rules(**options) == expected


def test_strict_or_error_severity_fails_check(project):
    project.write({"a.md": make_concept("owner: ops")}).run("check")
    for config in ("strict = true", '[severity]\nkey-unknown = "error"'):
        project.write({"mif.toml": config}).run("check", exit_code=1)


@pytest.mark.parametrize(
    ("frontmatter", "body", "expected_lines"),
    [
        ("a: 1  # mif: ignore[key-unknown]\nb: 2", "", [6]),
        ("# mif: ignore\n\na: 1\nb: 2", "", [8]),
        ("a: 1  # mif: ignore[link-broken]", "", [5]),
        ("temporal:  # mif: ignore[duration-invalid, field-invalid]\n  ttl: x\n  accessCount: -1\nb: 2", "", [8]),
        ("a: 'x # mif: ignore'", "", [5]),
        ("a: 1\n# mif: ignore-file[key-unknown]\nb: 2", "", []),
        ("", "[a](no.md) <!-- mif: ignore[link-broken] -->\n[b](no.md)", [8]),
        ("", "<!-- mif: ignore -->\n\n[a](no.md)\n[b](no.md)\n\n[c](no.md)", [12]),
        ("", "[a](no.md) `<!-- mif: ignore -->`", [7]),
    ],
)
def test_suppression_comment_covers_expected_lines(project, frontmatter, body, expected_lines):
    project.write({"a.md": make_concept(frontmatter, body or "Text.")})
    assert [line for _, _, line in project.get_problems()] == expected_lines


def test_suppression_comment_applies_to_cross_file_rule(project):
    project.write({"a.md": make_concept("# mif: ignore-file[id-duplicate]"), "b.md": make_concept()})
    assert project.get_problems() == [("id-duplicate", "b.md", 2)]


def test_baseline_counts_findings_from_any_directory(project, monkeypatch):
    project.write({"kb/a.md": INVALID_CONCEPT}).run("check", "kb", "--write-baseline", "kb/baseline.json")
    project.write(
        {
            "kb/mif.toml": 'baseline = "baseline.json"',
            "kb/a.md": INVALID_CONCEPT.replace("owner", "title: T\nowner") + "[l](no.md)\n",
        }
    )
    monkeypatch.chdir("kb")
    assert project.get_problems() == [("link-broken", "a.md", 11)]
    assert mif.check().baselined == 3


def test_write_baseline_for_one_file_keeps_other_entries(project):
    project.write({"mif.toml": "", "a.md": INVALID_CONCEPT, "b.md": make_concept("tags: y", id_number=2)})
    project.run("check", "--write-baseline", "baseline.json")
    project.run("check", "a.md", "--write-baseline", "baseline.json")
    assert project.get_problems(baseline="baseline.json") == []


def test_write_baseline_rejects_existing_non_baseline_file(project):
    project.write({"a.md": INVALID_CONCEPT}).run("check", "--write-baseline", "a.md", exit_code=2)
    assert project.read_text("a.md") == INVALID_CONCEPT


@pytest.mark.parametrize("title", ["Setup: part #1", "no", "*[x]*"])
def test_new_writes_valid_concept(project, title):
    project.run("new", "notes/first", "--type", "episodic", "--title", title, "--tag", "on", "--decay")
    assert mif.check(level=2).findings == []
    assert project.read_concept("notes/first.md").data["title"] == title
    project.run("new", "notes/first.md", exit_code=2)


@pytest.mark.parametrize("arguments", [["index.md"], ["a.md", "--namespace", "a b"], ["a.md", "--type", "adr"]])
def test_new_rejects_invalid_arguments(project, arguments):
    project.run("new", *arguments, exit_code=2)
    assert project.read_files() == {}
