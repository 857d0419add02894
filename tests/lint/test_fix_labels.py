"""A finding is labelled as safely fixable exactly if `--fix` fixes it."""

import pytest

import mif
from tests.support import NOW, make_concept

ALIASED = "temporal:\n  ttl: &t 90 days\n  decay: {model: exponential, halfLife: *t}"


@pytest.mark.parametrize("other_file_count", [0, 60])
@pytest.mark.parametrize("frontmatter", [ALIASED, ALIASED + "\nmemoryType: semantic", "temporal: {ttl: &t 9000 days}"])
def test_label_predicts_the_fix(project, frontmatter, other_file_count):
    files = {f"b{n}.md": make_concept("memoryType: semantic", id_number=n + 2) for n in range(other_file_count)}
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter), **files})
    unlabelled = [(finding.rule, finding.key) for finding in project.get_findings() if finding.fix != "safe"]
    remaining = mif.check(".", fix=True, now=NOW).findings
    assert [(finding.rule, finding.key) for finding in remaining] == unlabelled
    assert all(finding.fix != "safe" for finding in remaining)


def test_skipped_unsafe_fix_is_not_labelled_after_its_run(project):
    project.write({"mif.toml": "", "a.md": make_concept("owner: me\ntemporal: {ttl: soon}")})
    assert "[unsafe fix]" in project.run("check", exit_code=1).out
    assert "[unsafe fix]" not in project.run("check", "--fix", "--unsafe-fixes", exit_code=1).out
