"""Tests of the lint rules: the samples of every rule, and messages and false positives in specific cases."""

import json
import re
import sys

import pytest

import mif
from mif.lint.samples import build_sample_files
from mif.workspace.cycles import find_cycles
from tests.support import (
    CORPORA,
    DECAY_YAML,
    DEMO_BUNDLE,
    NOW,
    OFFICIAL,
    make_concept,
    make_linked_concept,
    make_uuid,
    needs_shared,
)

LINUX_ONLY_RULES = ("file-unreadable", "path-case-collision", "symlink-unfollowed")
RULES = [rule for rule in mif.rules() if sys.platform == "linux" or rule.name not in LINUX_ONLY_RULES]
CITATION = (
    "citations:\n  - '@type': Citation\n    citationType: book\n    citationRole: source\n    title: T\n"
    "    url: https://example.org/"
)


def parametrize_rules(rules):
    return pytest.mark.parametrize("rule", rules, ids=lambda rule: rule.name)


def filter_relevant_findings(findings, rule):
    """Return the errors and warnings, and the infos of `rule`."""
    return [finding for finding in findings if finding.severity != "info" or finding.rule == rule.name]


@parametrize_rules(RULES)
def test_bad_sample_triggers_only_its_rule(project, rule):
    findings = project.write(build_sample_files(rule.bad)).get_findings()
    assert {finding.rule for finding in filter_relevant_findings(findings, rule)} == {rule.name}


@parametrize_rules(RULES)
def test_good_sample_has_no_findings(project, rule):
    findings = project.write(build_sample_files(rule.good)).get_findings()
    assert filter_relevant_findings(findings, rule) == []


@parametrize_rules([rule for rule in RULES if rule.fixes])
def test_fix_repairs_bad_sample(project, rule):
    project.write(build_sample_files(rule.bad))
    remaining_findings = mif.check(fix=True, unsafe_fixes=True, now=NOW).findings
    assert filter_relevant_findings(remaining_findings, rule) == []


@pytest.mark.parametrize(
    ("text", "rule", "line", "message_fragment"),
    [
        (make_concept().replace("created", "craeted"), "key-misspelled", 4, "write `created`"),
        (
            make_concept("temporal:\n  lastReinforced: 2026-01-01T00:00:00Z"),
            "key-misspelled",
            6,
            "belongs under `temporal.decay`",
        ),
        (make_concept(DECAY_YAML + "\n    half_life: P1D"), "key-misspelled", 9, "set already"),
        (make_concept(DECAY_YAML + "\n    speed: 3"), "field-invalid", 9, "`halfLife`"),
        (make_concept("temporal: {ttl: 14}"), "duration-invalid", 5, "P14D"),
        (make_concept("temporal: {ttl: }"), "duration-invalid", 5, "empty"),
        (make_concept("modified: yesterday"), "timestamp-invalid", 5, "not a timestamp"),
        (make_concept(created="2026-01-01T10:00:00"), "timestamp-invalid", 4, "no offset"),
        (make_concept(created="0000-01-01T00:00:00Z"), "timestamp-invalid", 4, "not a real date"),
        (make_concept("summary: " + "x" * 501), "field-invalid", 5, "501 characters"),
        (make_concept("summary: [a]"), "field-invalid", 5, "must be text"),
        (make_concept("title: 1.10"), "field-invalid", 5, "put it in quotes"),
        (make_concept("conceptType: semantic", type="adr"), "field-invalid", 3, "to match `conceptType`"),
        (make_concept().replace("id: ", "'@id': urn:mif:"), "field-missing", 2, "`id: <uuid>`"),
        (make_concept().replace("type:", "memoryType:"), "field-missing", 3, "written `type`"),
        (make_concept().replace("type:", "conceptType:"), "field-missing", 3, "written `type`"),
        (make_concept(CITATION.replace("book", "blog")), "field-invalid", 7, "`acme:memo`"),
        (make_concept(CITATION.replace("citationRole", "citation_role")), "key-misspelled", 8, "`citationRole`"),
        (
            make_concept(CITATION + "\n    author: {'@type': EntityReference, entity: {'@id': x}}"),
            "field-invalid",
            11,
            "entity URN",
        ),
        (make_concept("documents: [{'@type': DocumentReference}]"), "field-missing", 5, "`url` or `id`"),
        (
            make_concept("relationships: [{type: uses}]", "## Relationships\n- uses [B](/b.md)"),
            "field-missing",
            5,
            "`target`",
        ),
        (make_linked_concept("RelatesTo", "/b.md"), "field-invalid", 6, "write `relates-to`"),
        (
            make_linked_concept("uses", "/b.md").replace("- uses [", "- part-of ["),
            "relationship-unmirrored",
            7,
            "item has `part-of`",
        ),
        (make_concept(body="## Relationships\n\n- uses [B](/b.md)"), "relationship-unmirrored", 9, "frontmatter"),
        (make_linked_concept("uses", "../b.md"), "link-broken", 7, "outside the bundle"),
        (make_concept(body="| a |\n|---|\n| ![i](b) |"), "link-broken", 9, "`b` does not exist; did you mean `b.md`"),
        ("\n" + make_concept(), "frontmatter-missing", 1, "must start the file"),
        (make_concept().replace("\n", "\r"), "frontmatter-invalid", 1, "carriage return"),
    ],
)
def test_single_mistake_yields_single_finding(project, text, rule, line, message_fragment):
    findings = project.write({"a.md": text, "b.md": make_concept(id_number=2)}).get_findings()
    (finding,) = [finding for finding in findings if finding.severity != "info"]
    assert (finding.rule, finding.line) == (rule, line)
    assert message_fragment in finding.message


@pytest.mark.parametrize(
    "text",
    [
        make_concept(body="## Relationships\n\n- See [B](b.md)\n- Uses [B](b.md) a lot\n\nAlso [B](b.md)."),
        make_concept(body="> ## Relationships\n> - uses [B](/b.md)\n\n    - uses [B](/no.md)"),
        make_linked_concept("uses", "/b.md").replace("(/b.md)", "(b.md 'title')").replace("- uses [", "* **uses** ["),
        make_linked_concept("uses", "/b.md").replace("(/b.md)", "[b]\n\n[b]: /b.md"),
        make_linked_concept("uses", "urn:mif:entity:technology:python"),
        make_linked_concept("uses", "urn:mif:" + make_uuid(2).upper()),
        make_linked_concept("contained", "/b.md"),
        make_concept(body="[d](/) [t](#top) [m](mailto:a@example.org) <a@example.org> [h](.hidden) [[wiki]]"),
        make_concept("provenance: {wasDerivedFrom: 'urn:mif:skill:x', reviewer: ops}"),
        make_concept("temporal: {validFrom: 2099-01-01T00:00:00Z, validUntil: null}"),
        make_concept("modified: 2026-01-01T00:00:00Z", created="2026-01-01T15:00:00Z"),
    ],
)
def test_valid_concept_has_no_problems(project, text):
    assert project.write({"a.md": text, "b.md": make_concept(id_number=2), ".hidden": ""}).get_problems() == []


def test_find_cycles_handles_chain_longer_than_recursion_limit():
    edges = [(str(node), str(node + 1)) for node in range(5000)] + [("5000", "4998")]
    assert set(find_cycles(edges)) == {"4998", "4999", "5000"}


def test_clock_dependent_findings_are_not_errors(project):
    project.write({"a.md": make_concept(DECAY_YAML + "\n    strength: 1\n  ttl: P1D")})
    assert [mif.check(now=now).errors for now in ("1999-01-01", "2099-01-01")] == [0, 0]


@pytest.mark.parametrize("policy", ["mif", "tiers", "access", "ai-memory"])
def test_candidate_findings_match_gc_report(project, policy):
    project.copy(DEMO_BUNDLE).write({"mif.toml": f"[decay]\npolicy = '{policy}'"})
    now = None if policy == "tiers" else "2027-01-01"
    report = mif.candidates(now=now)
    findings = mif.check(now=now).findings
    for rule, candidates in (("gc-candidate", report.gc), ("compression-candidate", report.compress)):
        expected_paths = [candidate.path for candidate in candidates]
        assert expected_paths
        assert [finding.path for finding in findings if finding.rule == rule] == expected_paths


def test_okf_profile_uses_okf_checks_and_severities(project):
    concept = "---\ntype: Metric\nstale_after: %s\nsources: [{resource: b.md}, {resource: all queries}]\n---\n"
    project.write(
        {
            "d/a.md": concept % "2026-01-01",
            "b.md": concept % "soon",
            "untyped.md": "---\ntitle: T\n---\n",
            "d/index.md": "---\na: 1\n---\n# D",
        }
    )
    findings = {(finding.rule, finding.severity, finding.path) for finding in project.get_findings(profile="okf")}
    assert findings == {
        ("expired", "info", "d/a.md"),
        ("timestamp-invalid", "warning", "b.md"),
        ("frontmatter-missing", "warning", "untyped.md"),
        ("reserved-file-invalid", "error", "d/index.md"),
        ("index-incomplete", "info", "d/index.md"),
    }
    # Since OKF 0.3, `resource: b.md` is relative to the file only.
    project.write({"index.md": "---\nokf_version: '0.3'\n---\n# All"})
    assert ("link-broken", "d/a.md", 4) in project.get_problems(profile="okf")


def test_house_schema_applies_by_path_and_type(project):
    project.write(
        {
            "mif.toml": '[[schemas]]\nfile = "h.yaml"\npaths = ["ops/"]\ntypes = ["procedural"]',
            "h.yaml": "required: [title]",
        }
    )
    project.write(
        {
            "ops/a.md": make_concept(type="procedural"),
            "ops/b.md": make_concept(id_number=2),
            "c.md": make_concept(id_number=3, type="procedural"),
        }
    )
    assert project.get_problems() == [("house-schema-violated", "ops/a.md", 1)]


def test_custom_schema_adds_keys_and_enum_values(project):
    schema = mif.show_schema("concept")
    schema["properties"]["owner"] = {"type": "string"}
    schema["$defs"]["kind"]["enum"].append("reflective")
    project.write(
        {
            "s.json": json.dumps(schema),
            "a.md": make_concept("owner: ops", type="reflective"),
            "b.md": make_concept("owner: 1", id_number=2),
        }
    )
    assert project.get_problems(schema="s.json") == [("field-invalid", "b.md", 5)]


@needs_shared
def test_official_schema_and_context_match_builtin_findings(project):
    bundles = [
        CORPORA / "mif" / "ai-memory-profile",
        CORPORA / "mif-legacy" / "mnemonic",
        CORPORA / "mif-legacy" / "gdlc",
    ]
    problems = project.get_problems(bundles, schema=OFFICIAL / "mif.schema.json", context=OFFICIAL / "context.jsonld")
    assert problems == project.get_problems(bundles)


def test_rules_have_kebab_case_name_and_complete_summary():
    for rule in mif.rules():
        assert re.fullmatch("[a-z]+(-[a-z]+)*", rule.name)
        assert rule.summary.endswith(".")


@pytest.mark.parametrize(("end_second", "expected_rules"), [("01", []), ("00", ["validity-reversed"])])
def test_validity_reversed_accepts_zero_length_window(project, end_second, expected_rules):
    window = f"temporal: {{validFrom: 2026-02-01T00:00:01Z, validUntil: 2026-02-01T00:00:{end_second}Z}}"
    assert project.write({"a.md": make_concept(window)}).get_problem_rules() == expected_rules
