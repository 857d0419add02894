"""Run the examples in the README and docs/, and check that the generated and reference pages are current."""

import os
import re
import shlex
import shutil

import pytest

import mif
from mif.cli import invoke
from mif.config import Config, parse_config
from tests.support import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = [REPOSITORY_ROOT / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]


def find_code_blocks(language):
    """Return the fenced `language` blocks of all pages, keyed by an ID such as `api-2`."""
    blocks = {}
    for page in PAGES:
        matches = re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
        for number, block in enumerate(matches, 1):
            blocks[f"{page.stem}-{number}"] = block
    return blocks


def get_expected_exit_code(command):
    """Return 1 for the documented commands that demonstrate a failure, otherwise 0."""
    reports_errors = "bundles/mistakes" in command and not any("baseline" in argument for argument in command)
    return 1 if reports_errors or "--fail-on-candidates" in command else 0


PYTHON_BLOCKS = find_code_blocks("python")
SHELL_BLOCKS = {
    block_id: block for block_id, block in find_code_blocks("sh").items() if re.search("^mif ", block, re.MULTILINE)
}


@pytest.fixture
def example_project(project):
    """Return a project with copies of the directories that the examples use."""
    for name in ("bundles", "schema"):
        shutil.copytree(REPOSITORY_ROOT / name, project.root / name)
    return project


@pytest.mark.parametrize("block_id", PYTHON_BLOCKS)
def test_python_example_runs(example_project, block_id):
    exec(PYTHON_BLOCKS[block_id], {})


@pytest.mark.parametrize("block_id", SHELL_BLOCKS)
def test_shell_example_exits_with_expected_code(example_project, block_id):
    for line in SHELL_BLOCKS[block_id].splitlines():
        match shlex.split(line, comments=True):
            case ["cd", directory, *_]:
                os.chdir(directory)
            case ["mif", *arguments]:
                assert invoke(arguments) == get_expected_exit_code(arguments), line


def test_config_examples_match_defaults_and_parse():
    default_config, custom_config = find_code_blocks("toml").values()
    assert parse_config(default_config.encode(), "") == Config()
    assert parse_config(custom_config.encode(), "").decay.tiers.budget == 500


def test_rules_page_matches_generated_output(project):
    assert (DOCS_DIRECTORY / "rules.md").read_text("utf-8") == project.run("rule", "--format", "markdown").out


def test_readme_output_matches_check_output(example_project):
    os.chdir("bundles/mistakes")
    documented_output = find_code_blocks("text")["README-1"]
    assert documented_output in example_project.run("check", exit_code=1).out


def test_public_names_are_documented():
    api_page = (DOCS_DIRECTORY / "api.md").read_text("utf-8")
    assert [name for name in mif.__all__ if f"`{name}" not in api_page] == []


def test_relative_links_resolve():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
        targets = re.findall(r"\]\((?!https:|#)([^)#]+)", prose)
        assert [target for target in targets if not (page.parent / target).exists()] == [], page


def test_report_fields_are_documented():
    api_page = (DOCS_DIRECTORY / "api.md").read_text("utf-8")
    table_rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", api_page, re.MULTILINE))
    for name in mif.__all__:
        for field_name in getattr(getattr(mif, name), "__struct_fields__", ()):
            assert f"`{field_name}`" in table_rows[name], name
