"""Tests against the specification's own ontology cases and schema."""

import json
import re

import pytest
import yaml

import mif
from mif.lint.ontology_loader import load_file_registry
from mif.spec.ontology.relationship_validation import parse_followed_types
from mif.spec.ontology.relationships import parse_configured_types, resolve_relationship_type
from mif.spec.schemas import load_builtin_schema
from tests.spec.ontology_documents import iter_single_replacements
from tests.support import SPECIFICATION, make_official_validator, needs_shared

pytestmark = needs_shared

SUITES = SPECIFICATION / "test"
CASES = sorted(SUITES.glob("ontology-check/cases/*"))
INVALID_ONTOLOGIES = sorted(SUITES.glob("ontology-check/invalid/*"))
CHECK_TIME = "2026-12-31"


def read_yaml(path):
    return yaml.safe_load(path.read_text("utf-8"))


def describe_finding(project, finding):
    """Return the code, concept or ontology id, key and severity of `finding`, in the form of `expected.yaml`."""
    path = project.root / finding.path
    if finding.code == "repeated-entity" or path.name == "config.yaml":
        owner_id = None
    elif path.suffix == ".md":
        owner_id = project.read_concept(finding.path).data["id"]
    else:
        owner_id = read_yaml(path)["ontology"]["id"]
    # The cases name a relationship as a whole, and findings point at its type or target.
    key = re.sub(r"^(relationships\[\d+\])\.(type|target)$", r"\1", finding.key)
    return finding.code, owner_id, key, finding.severity


@pytest.mark.parametrize("strict", [False, True], ids=["default", "strict"])
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_official_case_has_expected_findings(project, case, strict):
    expected = read_yaml(case / "expected.yaml")
    project.copy(case)
    options = {"root": "records", "ontologies": "ontologies", "strict_ontologies": strict, "now": CHECK_TIME}
    if "empty" in expected:
        with pytest.raises(mif.UsageError):
            mif.check("records", **options)
        return
    report = mif.check("records", cache=False, **options)
    findings = [finding for finding in report.findings if finding.code]
    expected_problems = [
        (
            problem["code"],
            problem.get("record", problem.get("ontology")),
            problem["place"],
            problem.get("strict", problem["severity"]) if strict else problem["severity"],
        )
        for problem in expected["problems"]
    ]
    assert sorted(describe_finding(project, finding) for finding in findings) == sorted(expected_problems)
    assert report.ok == all(severity != "error" for *_, severity in expected_problems)
    for finding in findings:
        assert finding.marked_text.strip("-"), finding
        assert finding.excerpt == project.read_text(finding.path).splitlines()[finding.line - 1]


def test_official_cases_have_expected_types_phrases_and_strategies():
    comparisons = []
    for case in CASES:
        expected = read_yaml(case / "expected.yaml")
        registry = load_file_registry(str(case / "ontologies" / "any.yaml"), ())
        config_path = case / "records/.mif/config.yaml"
        configured_types = parse_configured_types(read_yaml(config_path)) if config_path.exists() else []
        for section in ("types", "phrases", "strategies"):
            for ontology_id, expected_values in expected.get(section, {}).items():
                scope = registry.get_scope(ontology_id)
                actual_values = resolve_section(section, scope, configured_types, names=expected_values)
                comparisons.append((case.name, normalize(actual_values), normalize(expected_values)))
    assert comparisons
    assert [comparison for comparison in comparisons if comparison[1] != comparison[2]] == []


def resolve_section(section, scope, configured_types, names):
    """Return what `scope` defines, in the form of the key `section` of `expected.yaml`."""
    if section == "strategies":
        return {
            name: {"start": strategy["start"], "follow": dict(parse_followed_types(strategy))}
            for name, strategy in scope.strategies.items()
        }
    values = {}
    for name in names:
        configured = next((configured for configured in configured_types if configured.name == name), None)
        resolved = resolve_relationship_type(name, scope.relationships.get(name, {}), configured)
        fields = {"symmetric": resolved.is_symmetric, "inverse": resolved.inverse, "weight": resolved.weight}
        values[name] = resolved.phrases if section == "phrases" else fields
    return values


def normalize(value):
    """Remove the differences of order, case and spacing from the phrase lists in `value`."""
    if isinstance(value, dict):
        return {key: normalize(child) for key, child in value.items()}
    return {" ".join(phrase.lower().split()) for phrase in value} if isinstance(value, list) else value


@pytest.mark.parametrize("file", INVALID_ONTOLOGIES, ids=lambda path: path.name)
def test_official_invalid_ontology_is_rejected(project, file):
    project.write({file.name: file.read_bytes()})
    assert {finding.rule for finding in mif.check_schema(file.name).findings} == {"ontology-invalid"}


def test_ontology_schema_agrees_with_official_schema():
    validator = make_official_validator("ontology/ontology.schema.json")
    schema = load_builtin_schema("ontology")
    mappings = {"exactMatch": ["https://example.org/a"]}
    relationship = {
        "inverse": "b",
        "weight": 0.5,
        "metadata": {"key": {"type": "string"}},
        "phrases": {"forward": ["a"], "backward": ["b"]},
        "mappings": mappings,
    }
    strategy = {"name": "a", "description": "", "start": "a", "follow": ["a", {"type": "b", "direction": "either"}]}
    ontology = {
        "ontology": {"id": "a", "version": "1.0.0", "base_uri": "https://example.org/"},
        "entity_types": [{"name": "a", "base": "semantic", "mappings": mappings}],
        "traits": {"a": {"fields": {"b": {"mappings": mappings}}}},
        "relationships": {"a": relationship},
        "discovery": {"description": "", "strategies": [strategy]},
    }
    values = [None, True, -1, 2, "", " ", "a b", "urn:a", "https://example.org/a?/", [], ["a"], ["urn:a"] * 2, {}]
    values += [{"other": ["a"]}, {"type": "string", "mappings": mappings}, {"type": "string"}, {"backward": ["a"]}]
    for value in values:
        for document in iter_single_replacements(ontology, value):
            assert schema.is_valid(document) == validator.is_valid(document), json.dumps(document)


def test_official_extends_and_subtype_files_have_expected_findings():
    files = sorted([*SUITES.glob("extends/*"), *SUITES.glob("subtype_of/*")])
    findings = mif.check_schema(files).findings
    assert {(re.search(r"([\w-]+)\.ontology", finding.path)[1], finding.severity) for finding in findings} == {
        ("ext-breaks-subtype", "error"),
        ("ext-cycle-a", "error"),
        ("ext-cycle-b", "error"),
        ("ext-makes-cycle", "error"),
        ("ext-missing-parent", "warning"),
        ("ext-two-parents", "error"),
        ("cyclic", "error"),
        ("dangling", "error"),
        ("extended", "error"),
        ("extended", "warning"),
        ("incompatible", "error"),
        ("self", "error"),
    }
