"""Which file keeps a duplicate id."""

import pytest

import mif
from tests.repository import commit_files
from tests.support import NOW, make_concept, make_uuid

ORIGINAL = make_concept()
URN = f"urn:mif:{make_uuid(1)}"
FILES = {"mif.toml": "", "original.md": ORIGINAL, "z.md": make_concept(body=f"[x]({URN})", id_number=9)}


def fix_duplicates():
    return [change.path for change in mif.check(".", fix=True, unsafe_fixes=True, now=NOW).changes]


@pytest.mark.parametrize("is_copy_committed", [False, True])
def test_file_that_had_the_id_first_keeps_it(project, is_copy_committed):
    commit_files(project, "2026-01-01", FILES)
    project.write({"a.md": ORIGINAL})
    if is_copy_committed:
        commit_files(project, "2026-01-02")
    assert [finding.path for finding in project.get_findings(select="id-duplicate") if finding.fix] == ["a.md"]
    assert fix_duplicates() == ["a.md"]
    assert project.get_problems() == []


def test_older_file_that_took_the_id_later_gets_a_new_one(project):
    commit_files(project, "2026-01-01", {"a.md": make_concept(id_number=2, body="Other.\n")})
    commit_files(project, "2026-01-02", FILES)
    commit_files(project, "2026-01-03", {"a.md": make_concept(body="Other.\n")})
    assert fix_duplicates() == ["a.md"]


def test_renamed_original_keeps_the_id(project):
    commit_files(project, "2026-01-01", FILES)
    commit_files(project, "2026-01-02", {"a.md": make_concept(body="Other.\n")})
    commit_files(project, "2026-01-03", {"original.md": None, "renamed.md": ORIGINAL})
    assert fix_duplicates() == ["a.md"]


@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize(
    ("frontmatter", "body"),
    [("", f"[x]({URN})"), ("", f"[[{make_uuid(1)}]]"), (f"provenance: {{wasDerivedFrom: '{URN}'}}", "Text.")],
)
def test_referenced_id_with_unknown_original_has_no_fix(project, is_committed, frontmatter, body):
    project.write({**FILES, "a.md": ORIGINAL, "z.md": make_concept(frontmatter, body, id_number=9)})
    if is_committed:
        commit_files(project, "2026-01-01")
    assert [finding.fix for finding in project.get_findings(select="id-duplicate")] == [None, None]
    assert not {"a.md", "original.md"} & set(fix_duplicates())
