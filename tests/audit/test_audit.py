"""Tests of `mif audit`: verdicts, conformance levels, chart data and output files."""

import pyromark
import pytest

import mif
from mif.audit.requirements.catalog import REQUIREMENTS
from mif.lint.samples import build_sample_files
from tests.support import DECAY_YAML, DEMO_BUNDLE, NOW, REPOSITORY_ROOT, make_concept, make_linked_concept

LEVEL_2_YAML = "namespace: a\nmodified: 2026-01-02T00:00:00Z\ntemporal: {ttl: P99Y}"
ENTITY_YAML = "entities: [{'@type': EntityReference, entity: {'@id': 'urn:mif:entity:%s'}%s}]"
DOCUMENT_YAML = "documents: [{'@type': DocumentReference, id: '%s', hash: {algorithm: sha256, value: %s}}]"
NO_DECLARED_TYPES_FILES = {".mif/config.yaml": "relationship_types: []", "b.md": make_concept(id_number=2)}
AGREEMENT_FILES = {".mif/shared-agreements/guild.yaml": "namespaces: [_shared/guild]"}


def get_verdict(report, requirement_id):
    (verdict,) = [verdict for verdict in report.requirements if verdict.id == requirement_id]
    return verdict


def audit_files(project, files, **options):
    return mif.audit_bundle(project.write(files).root, **options)


def test_requirements_cover_all_rules_and_are_automatic_or_manual():
    selected_rules = {rule for requirement in REQUIREMENTS for rule in requirement.rule_names}
    assert selected_rules == {rule.name for rule in mif.rules()}
    for requirement in REQUIREMENTS:
        is_automatic = bool(requirement.rule_selectors or requirement.required_keys or requirement.violation_message)
        assert is_automatic != bool(requirement.manual_note), requirement.id
    assert len({requirement.id for requirement in REQUIREMENTS}) == len(REQUIREMENTS)


@pytest.mark.parametrize(
    "rule",
    [
        rule
        for rule in mif.rules()
        if rule.severity and rule.name not in ("level-unmet", "json-invalid", "file-unreadable", "path-case-collision")
    ],
    ids=lambda rule: rule.name,
)
def test_bad_sample_is_evidence_and_only_errors_fail_audit(project, rule):
    report = audit_files(project, build_sample_files(rule.bad), now=NOW)
    assert rule.name in {evidence.rule for verdict in report.requirements for evidence in verdict.evidence}
    should_conform = rule.severity != "error"
    assert report.conforms == should_conform
    assert (report.level > 0) == should_conform


def test_schema_error_fails_only_most_specific_requirement(project):
    files = {"a.md": make_concept(DECAY_YAML.replace("exponential", "cubic")), "b.md": make_concept(id_number=2)}
    report = audit_files(project, files)
    assert get_verdict(report, "mif-schema").status == "pass"
    assert get_verdict(report, "mif-citations").status == "not-applicable"
    assert get_verdict(report, "mif-local").status == "manual"
    verdict = get_verdict(report, "mif-decay")
    assert (verdict.status, verdict.applies, verdict.affected) == ("fail", 1, 1)
    assert (verdict.evidence[0].path, verdict.evidence[0].line) == ("a.md", 7)
    assert "This audit used 0.5^(t/halfLife)" in get_verdict(report, "adr008-strength").reading


def test_audit_disregards_ignores_and_suppressions(project):
    project.write({"mif.toml": 'ignore = ["fields"]', "a.md": make_concept("tags: x  # mif: ignore")})
    project.run("check")
    project.run("audit", exit_code=1)


def test_unmet_declared_level_reports_missing_keys(project):
    project.write(
        {
            ".mif/config.yaml": "mif_version: 1.9.0\nconformance_level: 2",
            "a.md": make_concept("namespace: a"),
            "b.md": make_concept(LEVEL_2_YAML, id_number=2),
        }
    )
    report = project.run_json("audit")
    assert report["declaredLevel"] == 2
    assert report["concepts"] == [{"path": "a.md", "level": 1}, {"path": "b.md", "level": 2}]
    assert [(need["what"], need["concepts"]) for need in report["nextLevel"]["needs"]] == [
        ("`modified`", 1),
        ("`temporal`", 1),
    ]
    (verdict,) = [verdict for verdict in report["requirements"] if verdict["id"] == "mif-level-declared"]
    assert (verdict["status"], verdict["evidence"][0]["line"]) == ("fail", 2)
    assert "declares level 2, which is not met" in project.run("audit", "--require-level", "2", exit_code=1).out


def test_fixable_counts_match_check_fix(project):
    project.write(
        {
            "a.md": make_concept(created="2026-01-01"),
            "b.md": make_concept("tags: x", id_number=2),
            "c.md": make_concept(type="x", id_number=3),
        }
    )
    next_level = mif.audit_bundle().next_level
    assert (next_level.blocked, next_level.fixable, next_level.fixable_unsafely) == (3, 1, 2)
    assert {finding.path for finding in mif.check(fix=True).findings} == {"b.md", "c.md"}
    assert {finding.path for finding in mif.check(fix=True, unsafe_fixes=True).findings} == {"c.md"}


def test_current_okf_failure_does_not_fail_mif_audit(project):
    report = audit_files(project, {"a.md": make_concept(), "log.md": "# Log\n\n## Monday\n"})
    assert report.ok
    assert not report.okf_conforms


def test_ontology_requirement_is_manual_without_ontologies(project):
    report = audit_files(project, {"a.md": make_concept("ontology: {id: farm}")})
    assert get_verdict(report, "mif-ontology-reference").status == "manual"


def test_chart_candidates_match_gc():
    charts = mif.audit_bundle(DEMO_BUNDLE, now="2026-09-01", charts=True).charts
    current_candidates = mif.candidates(DEMO_BUNDLE, now="2026-09-01").gc
    next_year_candidates = mif.candidates(DEMO_BUNDLE, now="2027-08-31").gc
    assert [point.holds for point in charts.points if point.gc] == [candidate.holds for candidate in current_candidates]
    assert charts.forecast["gc"][0] == len(current_candidates)
    assert charts.forecast["gc"][-1] == len(next_year_candidates)


def test_markdown_report_escapes_html(project):
    project.copy(REPOSITORY_ROOT / "bundles" / "mistakes")
    project.write({"a|`<img>.md": make_concept(type="'`<script>` @everyone'")})
    markdown = project.run("audit", "--format", "markdown", exit_code=1).out
    html = pyromark.html(markdown, options=pyromark.Options.ENABLE_TABLES)
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<img>" not in html


@pytest.mark.parametrize(
    ("file_name", "expected_prefix"),
    [
        ("x.html", "<!doctype"),
        ("x.htm", "<!doctype"),
        ("X.HTML", "<!doctype"),
        ("x.markdown", "## "),
        ("x.txt", "Conforms"),
    ],
)
def test_output_extension_selects_default_format(project, file_name, expected_prefix):
    project.run("audit", DEMO_BUNDLE, "-o", file_name)
    assert project.read_text(file_name).startswith(expected_prefix)
    project.run("audit", DEMO_BUNDLE, "-o", file_name, "--format", "json")
    assert project.read_text(file_name).startswith("{")


def test_text_report_overwrites_previous_report(project):
    project.write({"mif.toml": 'exclude = ["report.md"]', "a.md": make_concept()})
    for _ in range(2):
        project.run("audit", "-o", "report.md", "--format", "text")
    assert project.read_text("report.md").startswith("Conforms")


def test_decay_error_skips_fallback_requirement_and_sets_repeats(project):
    report = audit_files(project, {"a.md": make_concept(DECAY_YAML.replace("P10D", "soon"))})
    assert get_verdict(report, "mif-temporal").status == "pass"
    assert get_verdict(report, "mif-decay").status == "fail"
    assert get_verdict(report, "adr008-model").repeats == ["mif-decay"]


@pytest.mark.parametrize(
    ("files", "requirement_id", "strength", "status", "conforms"),
    [
        ({"a.md": make_concept("owner: me")}, "mif-lossless", "MUST", "partial", True),
        ({"a.md": make_concept(ENTITY_YAML % ("python", ""))}, "mif-entity-urns", "MUST", "partial", True),
        (
            {"a.md": make_concept(ENTITY_YAML % ("project:x", ", entityType: Project"))},
            "mif-entities",
            "MUST",
            "fail",
            False,
        ),
        ({"a.md": make_concept("namespace: _shared/a+b")}, "mif-namespace", "MUST", "fail", False),
        (
            {"a.md": make_linked_concept("farm:feeds", "/b.md"), **NO_DECLARED_TYPES_FILES},
            "mif-custom-types",
            "MUST",
            "fail",
            False,
        ),
        ({"a.md": make_concept("extensions: {hash: 'sha256:abc'}")}, "mif-hashes", "MAY", "partial", True),
        ({"a.md": make_concept(f"extensions: {{hash: 'sha256:{'a' * 64}'}}")}, "mif-hashes", "MAY", "pass", True),
        (
            {"a.md": make_concept(), "b.md": make_concept("ontology: {id: x}", id_number=2)},
            "mif-ontology",
            "SHOULD",
            "partial",
            True,
        ),
        ({"a.md": make_concept()}, "mif-ontology", "SHOULD", "not-applicable", True),
        ({"a.md": make_concept("properties: {a: [1]}")}, "mif-properties", "MUST", "fail", False),
        ({"a (1).md": make_concept()}, "mif-path-characters", "SHOULD", "fail", True),
        ({"a.md": make_concept()}, "mif-path-characters", "SHOULD", "pass", True),
        ({"a.md": make_concept("namespace: semantic/a")}, "mif-prefix-underscore", "SHOULD", "fail", True),
        ({"a.md": make_concept("namespace: _semantic/a")}, "mif-prefix-underscore", "SHOULD", "pass", True),
        ({"a.md": make_linked_concept("used-by", "/b.md")}, "mif-forward-direction", "SHOULD", "fail", True),
        ({"a.md": make_linked_concept("uses", "/b.md")}, "mif-forward-direction", "SHOULD", "pass", True),
        ({"a.md": make_concept(DOCUMENT_YAML % ("x", "a" * 64))}, "mif-document-ids", "SHOULD", "fail", True),
        ({"a.md": make_concept(DOCUMENT_YAML % ("urn:x:y", "a" * 64))}, "mif-document-ids", "SHOULD", "pass", True),
        ({"a.md": make_concept(DOCUMENT_YAML % ("x", "A" * 64))}, "mif-document-hash-case", "SHOULD", "fail", True),
        ({"a.md": make_concept("verified: {by: a/1, at: 2026-01-01}")}, "okf-event-times", "SHOULD", "fail", True),
        ({"a.md": make_concept()}, "mif-exports", "MUST", "manual", True),
        ({"a.md": make_concept()}, "mif-shared", "MUST", "not-applicable", True),
        ({"a.md": make_concept("namespace: _shared/guild/x"), **AGREEMENT_FILES}, "mif-shared", "MUST", "pass", True),
        ({"a.md": make_concept("namespace: _shared/guilds"), **AGREEMENT_FILES}, "mif-shared", "MUST", "partial", True),
    ],
)
def test_requirement_status_and_conformance(project, files, requirement_id, strength, status, conforms):
    report = audit_files(project, files)
    verdict = get_verdict(report, requirement_id)
    assert (verdict.strength, verdict.status) == (strength, status)
    assert report.conforms == conforms
    assert report.level == (1 if conforms else 0)


@pytest.mark.parametrize("block", ["{}", "{'@type': TemporalMetadata}", "{decay: {}}"])
def test_empty_temporal_block_does_not_reach_level_2(project, block):
    project.write({"a.md": make_concept(LEVEL_2_YAML.replace("{ttl: P99Y}", block))})
    assert mif.audit_bundle().level == 1
    mif.check(level=2, fix=True, unsafe_fixes=True)
    assert mif.audit_bundle().level == 2


@pytest.mark.parametrize("now", ["2026-09-01", "2026-09-01T17:45:10Z"])
def test_forecast_dates_match_gc_upcoming(now):
    report = mif.audit_bundle(DEMO_BUNDLE, now=now, charts=True)
    forecasts = [
        (concept.path, due)
        for concept, point in zip(report.concepts, report.charts.points, strict=True)
        for due in point.due
    ]
    for days in (19, 90, 365):
        actual = {(path, due.kind, due.on) for path, due in forecasts if 0 < due.days <= days and due.kind != "expiry"}
        upcoming = mif.candidates(DEMO_BUNDLE, now=now, within=f"P{days}D").upcoming
        assert actual
        assert actual == {(candidate.path, candidate.kind, candidate.time.date()) for candidate in upcoming}


def test_report_omits_local_citing_concept_and_successor(project):
    project.write(
        {
            "a.md": make_concept(DECAY_YAML),
            "s.md": make_linked_concept("uses", "/a.md", "namespace: _local", id_number=2),
            "t.md": make_linked_concept("supersedes", "/a.md", "namespace: _local", id_number=3),
        }
    )
    report = mif.audit_bundle(now=NOW, charts=True)
    point = report.charts.points[0]
    assert (point.holds, point.cited_by, point.marks) == (["cited"], [], [])
    assert report.charts.edges == []
    assert ["lacks" in evidence.message for evidence in get_verdict(report, "mif-recommended-keys").evidence] == [
        True,
        False,
        False,
    ]
