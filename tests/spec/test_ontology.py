"""Tests for ontology validation, and for checking entities against their types."""

import json

import pytest

from tests.spec.ontology_documents import iter_single_replacements
from tests.support import CORPORA, make_concept, needs_shared

BASE_ONTOLOGY = """ontology: {id: base, version: 1.0.0}
traits:
  dated: {fields: {since: {type: string, format: date}}}
  loose: {extends: [dated], fields: {since: {type: string}}}
  audited: {extends: [dated], requires: [citations]}
  owned: {extends: [dated], fields: {owner: {type: string, pattern: '^(a|aa)+$'}}}
entity_types:
  - {name: land, base: semantic, schema: {required: [acres], properties: {acres: {type: number}}}}
"""
FARM_ONTOLOGY = """ontology: {id: farm, version: 1.0.0, extends: [base]}
entity_types:
  - {name: field, base: semantic, subtype_of: [land], traits: [%s], schema: {required: [acres]}}
"""


def write_farm_bundle(project, traits, fields):
    entity = f"ontology: {{id: farm}}\nentity:\n  name: North\n  entity_type: field\n  {fields}"
    return project.write(
        {
            ".mif/ontologies/base.yaml": BASE_ONTOLOGY,
            ".mif/ontologies/domain/farm.yaml": FARM_ONTOLOGY % traits,
            "a.md": make_concept(entity),
        }
    )


@pytest.mark.parametrize(
    ("traits", "fields", "lines"),
    [
        ("", "acres: 4", []),
        ("", "acres: many", []),  # A subtype does not inherit the `properties` of its supertype.
        ("dated", "acres: 4\n  since: spring", [10]),
        ("dated, loose", "acres: 4\n  since: spring", []),
        ("owned, audited", "acres: 4", [8]),
        ("owned", f"acres: 4\n  owner: {'a' * 200}b", [10]),
    ],
)
def test_entity_is_validated_against_type_and_traits(project, traits, fields, lines):
    assert write_farm_bundle(project, traits, fields).get_problems() == [
        ("entity-invalid", "a.md", line) for line in lines
    ]


def test_catastrophic_pattern_hits_backtrack_limit(project):
    write_farm_bundle(project, "owned", f"acres: 4\n  owner: {'a' * 200}b").write(
        {".mif/ontologies/base.yaml": BASE_ONTOLOGY.replace("^(a|aa)+$", r"^(a|aa)+\1(?!b)$")}
    )
    assert project.get_problem_rules() == ["entity-invalid"]


def test_extends_cycle_is_reported(project):
    write_farm_bundle(project, "", "acres: 4").write(
        {".mif/ontologies/base.yaml": BASE_ONTOLOGY.replace("1.0.0}", "1.0.0, extends: [farm]}")}
    )
    assert project.get_problem_rules() == ["ontology-invalid"] * 2


@needs_shared
def test_published_examples_have_only_known_problems(project):
    findings = project.get_findings(
        CORPORA / "mif" / "domain-examples", ontologies=[CORPORA / "ontologies" / "published"], select=["ontologies"]
    )
    assert {finding.rule for finding in findings} == {
        "relationship-name-unusable",
        "ontology-unknown",
        "ontology-version-differs",
        "relationship-endpoint-invalid",
    }


COMPLETE_ONTOLOGY = {
    "ontology": {"id": "farm", "version": "1.0.0", "extends": ["mif-base"]},
    "namespaces": {"_semantic": {"children": {"soil": {}}}},
    "traits": {"dated": {"fields": {"since": {"type": "string"}}}, "cited": {"extends": ["dated"], "requires": ["id"]}},
    "relationships": {"borders": {"from": ["land"], "to": ["land"]}},
    "entity_types": [
        {"name": "land", "base": "semantic", "schema": {"required": ["acres"], "properties": {"acres": {}}}},
        {
            "name": "field",
            "base": "semantic",
            "subtype_of": ["land"],
            "traits": ["cited"],
            "schema": {"required": ["acres"]},
        },
    ],
}


@pytest.mark.parametrize("invalid_value", [5, True, None, [5], [[5]], [{"a": 5}]], ids=repr)
def test_wrong_value_type_anywhere_in_ontology_is_reported(project, invalid_value):
    entity = "ontology: {id: farm}\nnamespace: _semantic/soil\nentity: {name: North, entity_type: field, acres: 4}"
    relationships = "\nrelationships: [{type: borders, target: /b.md}]"
    project.write({"a.md": make_concept(entity + relationships), "b.md": make_concept(entity)})
    for ontology in iter_single_replacements(COMPLETE_ONTOLOGY, invalid_value):
        project.write({".mif/ontologies/farm.yaml": json.dumps(ontology)})
        assert "ontology-invalid" in project.get_problem_rules(), ontology
