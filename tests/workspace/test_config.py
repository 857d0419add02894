"""Parsing and validation of mif.toml."""

import pytest

from tests.support import make_concept


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ("allow_keys = []", "did you mean `allow-keys`"),
        ("[decay]\npolcy = 'tiers'", "did you mean `policy`"),
        ("policy = 'tiers'", "did you mean `decay.policy`"),
        ("[gc]\nignore = []", "at the top of the file"),
        ("[decay]\npolicy = 'tier'", "`mif`, `tiers`"),
        ("[decay.half-lives]\nsemantic = '30 days'", "ISO 8601"),
        ("[gc]\nthreshold = 2", "gc.threshold"),
        ("[decay.access]\nsigma = inf", "finite"),
        ("ignore = ['link-brokn']", "did you mean `link-broken`"),
        ("[severity]\nlink-broken = 'fatal'", "`error`"),
        ("exclude = 'drafts'", "exclude"),
        ("level = ", "mif.toml"),
        ("[[schemas]]\nfile = 'missing.json'", "missing.json"),
    ],
)
def test_invalid_setting_reports_usage_error_with_hint(project, settings, expected_message):
    project.write({"mif.toml": settings, "a.md": make_concept()})
    assert expected_message in project.run("check", exit_code=2).err


def test_config_accepts_bom_and_crlf(project):
    project.write({"mif.toml": '\ufeffallow-keys = ["owner"]\r\n', "a.md": make_concept("owner: ops")})
    assert project.get_problem_rules() == []
