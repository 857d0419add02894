"""An audit uses the profile of each bundle, and its summary agrees with its headline."""

import pytest

import mif
from tests.support import make_concept

OKF_FILES = {"mif.toml": 'profile = "okf"', "a.md": "---\ntype: Note\n---\nText.\n", "README.md": "# Notes\n"}
INVALID_LOG = "# Log\n\n## Monday\n"


def get_statuses(report):
    return {verdict.id: verdict.status for verdict in report.requirements}


def test_configured_profile_applies_unless_overridden(project):
    assert project.write(OKF_FILES).run("audit").out.startswith("Conforms to OKF 0.3\n")
    project.run("audit", "--profile", "mif", exit_code=1)
    project.run("audit", "--require-level", "1", exit_code=1)


def test_okf_audit_has_the_findings_of_okf_check(project):
    text = "---\ntype: Note\nstale_after: soon\ncomputation: missing.sql\ntimestamp: 2026-01-01\n---\nText.\n"
    project.write({**OKF_FILES, "a.md": text, "index.md": "---\nokf_version: '0.3'\n---\n"})
    report = mif.audit_bundle()
    evidence = {(item.rule, item.path) for verdict in report.requirements for item in verdict.evidence}
    assert evidence == {(finding.rule, finding.path) for finding in mif.check().findings}
    assert {"timestamp-invalid", "link-broken", "okf-outdated", "frontmatter-missing"} <= dict(evidence).keys()
    assert not report.conforms


def test_okf_audit_of_mif_bundle_reports_its_level(project):
    project.write({"a.md": make_concept()})
    report = mif.audit_bundle(profile="okf")
    assert (report.conforms, report.level) == (True, 1)
    assert get_statuses(report)["okf-version"] == "fail"


@pytest.mark.parametrize(
    ("files", "headline"),
    [
        ({}, "Conforms to MIF 1.9.0 (toolkit level 1)"),
        ({"wiki/log.md": INVALID_LOG}, "Conforms to MIF 1.9.0 (toolkit level 1)"),
        ({"data/log.md": INVALID_LOG}, "Does not conform to OKF 0.3"),
        ({"wiki/a.md": make_concept(type="x")}, "Does not conform to MIF 1.9.0"),
    ],
)
def test_each_bundle_is_audited_under_its_own_profile(project, files, headline):
    project.write({f"data/{path}": text for path, text in OKF_FILES.items()})
    project.write({"wiki/mif.toml": "", "wiki/a.md": make_concept(), **files})
    exit_code = int(not headline.startswith("Conforms"))
    project.run("check", exit_code=exit_code)
    assert project.run("audit", exit_code=exit_code).out.splitlines()[0] == headline
    report = mif.audit_bundle(charts=True)
    assert report.okf_bundles == ["data"]
    assert [report.findings[index].path for index in report.charts.evidence["okf-concepts"]] == ["data/README.md"]
    assert headline in mif.render(report, "html")


def test_conforming_summary_counts_no_failure_and_mentions_no_ontology(project):
    output = project.write({"a.md": make_concept(), "log.md": INVALID_LOG}).run("audit").out
    assert output.startswith("Conforms")
    assert "1 unmet recommendation," in output.splitlines()[-1]
    assert " fail" not in output
    assert "ontology" not in output
