"""A deprecated concept, and an OKF concept with an unknown status, is not current before or after conversion."""

import pytest

import mif
from tests.support import make_concept


def assert_deprecated(directory, expected):
    assert bool(mif.search("alpha", directory).results) != expected
    (hit,) = mif.search("alpha", directory, all=True).results
    assert hit.status == ("deprecated" if expected else None)
    assert [concept.deprecated for concept in mif.ls(directory).concepts] == [expected]


@pytest.mark.parametrize(
    ("frontmatter", "expected"),
    [
        ("type: Note\nstatus: deprecated", True),
        ("type: Note\nstatus: retired  # Since May.", True),
        ("type: Note\nstatus: [draft]", True),
        ("type: Note\nstatus: draft", False),
        ("type: Note\nstatus: stable", False),
        ("type: Note\nstatus: ''", False),
        ("status: deprecated", True),
        ("status: accepted", False),
    ],
)
@pytest.mark.parametrize("options", [(), ("--one-way",), ("--keep-okf-keys",)])
def test_conversion_preserves_whether_concept_is_current(project, frontmatter, expected, options):
    project.write({"okf/a.md": f"---\n{frontmatter}\n---\nAlpha.\n"})
    assert_deprecated("okf", expected)
    project.run("convert", "okf", "output", "--now", "2026-01-01", *options)
    assert_deprecated("output", expected)


def test_native_concept_may_use_its_own_status_values(project):
    project.write({"a.md": make_concept("properties: {status: accepted}", "Alpha.\n")})
    assert_deprecated(".", False)


def test_setting_status_makes_converted_concept_current(project):
    project.write({"okf/a.md": "---\ntype: Note\nstatus: retired  # Since May.\n---\nAlpha.\n"})
    project.run("convert", "okf", "output", "--now", "2026-01-01")
    project.run("set", "output/a.md", "properties.status=stable")
    assert_deprecated("output", False)


def test_conversion_reports_unknown_status(project):
    project.write({"okf/a.md": "---\ntype: Note\nstatus: active\n---\nAlpha.\n"})
    assert "search omits it" in project.run("convert", "okf", "output").out
