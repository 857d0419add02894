"""Exports of names and text that the output format cannot hold as they are."""

import pytest

from tests.support import make_concept


def test_nquads_escapes_control_characters(project):
    project.write({"mif.toml": "", "a.md": make_concept(body="a\x1bb\x7fc\u202ed \u00e9\n")})
    project.run("export", ".", "--to", "nquads", "-o", "out.nq")
    assert "a\\u001Bb\\u007Fc\\u202Ed \u00e9" in project.read_text("out.nq")


@pytest.mark.parametrize("is_repeated", [False, True])
def test_too_long_output_name_is_reported_and_skipped(project, is_repeated):
    long_name = "n" * 250 + ".md"
    arguments = ("export", "kb", "--to", "jsonld", "-o", "out")
    project.write({"kb/mif.toml": "", "kb/z.md": make_concept()})
    if is_repeated:
        project.run(*arguments)
    result = project.write({f"kb/{long_name}": make_concept(id_number=2)}).run(*arguments, exit_code=1)
    assert long_name in result.out + result.err
    assert list(project.read_files("out", "*.jsonld")) == ["z.jsonld"]
