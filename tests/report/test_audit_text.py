"""Tests for the order of the audit's text report, and for the effect of the commands that it suggests."""

import re
import shlex

import pytest

import mif
from tests.support import DECAY_YAML, DEMO_BUNDLE, NOW, REPOSITORY_ROOT, make_concept

MISTAKES_BUNDLE = REPOSITORY_ROOT / "bundles" / "mistakes"


def extract_commands(output):
    """Return the arguments of each `mif` command that `output` suggests as a remedy."""
    output = output.partition("\nFreshness: ")[0]
    return [shlex.split(line)[1:] for line in re.findall(r"^  (mif .*)", output, re.MULTILINE)]


def test_text_starts_with_headline_and_details_require_verbose(project):
    output = project.copy(MISTAKES_BUNDLE).run("audit", exit_code=1).out
    lines = output.splitlines()
    assert lines[0] == "Does not conform to MIF 1.9.0"
    assert lines.index("7 MUSTs fail") < lines.index("How to fix") < lines.index("Unmet recommendations")
    assert "    outage.md:5: invalid YAML" in output
    verbose_output = project.run("audit", "--verbose", exit_code=1).out
    for fragment in ("No two concepts share", "Interpretation:", "grade implementations"):
        assert fragment not in output
        assert fragment in verbose_output


@pytest.mark.parametrize("directory", ["my kb", "-kb"])
def test_remedies_fix_reported_files_and_skip_excluded_files(project, directory):
    draft = make_concept(created="2026-01-01", id_number=9)
    project.copy(MISTAKES_BUNDLE, directory).write({f"{directory}/draft.md": draft})
    arguments = ("audit", f"./{directory}", "--exclude", "draft.md", "--ontologies", REPOSITORY_ROOT / "schema")
    output = project.run(*arguments, exit_code=1).out
    assert re.findall(r"all errors in (\d) of 4 files", output) == ["1", "3"]
    for command, remaining_count in zip(extract_commands(output), (3, 1, 1), strict=True):
        assert any(argument.startswith("--ontologies=") for argument in command)
        project.run(*command, exit_code=1)
        assert project.run_json(*arguments, exit_code=1)["levels"]["0"] == remaining_count
    assert project.read_text(f"{directory}/draft.md") == draft


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
def test_headline_reports_unmet_required_level(project, output_format):
    project.write({"a.md": make_concept()})
    output = project.run("audit", "--require-level", "3", "--format", output_format, exit_code=1).out
    assert "Reaches toolkit level 1, not the required level 3" in output
    assert "Level 3 is required" in output
    assert "Conforms" not in output


def test_level_remedy_reaches_required_level(project):
    project.write({"a.md": make_concept()})
    (command,) = extract_commands(project.run("audit", "--require-level", "3", exit_code=1).out)
    project.run(*command)
    project.run("audit", "--require-level", "3")


def test_remedies_for_okf_bundle_suggest_conversion_instead_of_fixes(project):
    output = project.copy(REPOSITORY_ROOT / "bundles" / "okf-shop").run("audit", exit_code=1).out
    assert extract_commands(output) == [["init", "."], ["audit", ".", "--profile", "okf"]]
    assert mif.audit_bundle().next_level.fixable_unsafely == 0


def test_headline_distinguishes_custom_schema_from_mif(project):
    project.write(
        {"mif.toml": '[[schemas]]\nfile = "s.json"', "s.json": '{"required": ["title"]}', "a.md": make_concept()}
    )
    assert project.run("audit", exit_code=1).out.startswith("Does not meet its own settings")


def test_headline_reports_skipped_path_as_incomplete(project):
    project.write({"a.md": make_concept()})
    assert project.run("audit", ".", "missing", exit_code=1).out.startswith("Incomplete: 1 path")


def test_candidates_are_not_called_stale(project):
    project.write({"mif.toml": "[compress]\nlines = 2", "a.md": make_concept(body="One.\nTwo.\nThree.\n")})
    output = project.run("audit", "--now", NOW).out
    assert "Freshness: 0 of 1 page stale" in output
    assert "Retention: 1 could be compressed" in output


@pytest.mark.parametrize("profile", ["mif", "okf"])
def test_stale_pages_are_those_of_stale_command_without_local_ones(project, profile):
    secret = make_concept(f"namespace: _local/x\nextensions: {{owner: hush}}\n{DECAY_YAML}", id_number=2)
    project.write({"a.md": make_concept(DECAY_YAML), "b.md": secret})
    options = ("--profile", profile, "--now", NOW)
    expected_page, _ = sorted(project.run_json("stale", "--now", NOW)["pages"], key=lambda page: page["path"])
    stale = project.run_json("audit", *options)["stale"]
    assert (stale["pages"], stale["pageCount"]) == ([expected_page], 1)
    for output_format in ("text", "markdown", "html"):
        output = project.run("audit", *options, "--format", output_format).out
        assert expected_page["explanation"] in output
        assert "hush" not in output


def test_unreadable_concept_is_not_said_to_lack_keys(project):
    project.copy(DEMO_BUNDLE).write({"jobs.md": make_concept("title: Jobs: a table")})
    output = project.run("audit", "--verbose", exit_code=1).out
    assert "jobs.md:5: invalid YAML" in output
    assert "jobs.md:1: it lacks" not in output
    assert "unknown for 1 concept" in output


@pytest.mark.parametrize(("length", "is_truncated"), [(160, False), (161, True)])
def test_truncated_source_line_ends_with_ellipsis(project, length, is_truncated):
    line = "tags: ".ljust(length, "x")
    project.write({"a.md": make_concept(line).replace("\n", "\r\n")})
    assert ("x…\n" in project.run("check", exit_code=1).out) == is_truncated
    assert ("x</mark>…" in project.run("audit", "--format", "html", exit_code=1).out) == is_truncated
