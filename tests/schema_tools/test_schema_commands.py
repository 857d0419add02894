"""Tests for `mif schema show`, `mif schema check` and `mif schema diff`."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

import mif
from mif.spec.jsonld import project_to_jsonld, unproject_from_jsonld
from mif.spec.schemas import Schema, get_resource_path, load_builtin_schema
from tests.spec.documents import COMPLETE_PROJECTION, generate_mutants
from tests.support import CORPORA, DECAY_YAML, OFFICIAL, make_concept, needs_shared


def test_frontmatter_schema_agrees_with_concept_schema(project):
    frontmatter_schema = Schema(json.loads(project.run("schema", "show", "frontmatter").out))
    concept_schema = load_builtin_schema("concept")
    for data in generate_mutants(unproject_from_jsonld(COMPLETE_PROJECTION)[0], 1000):
        if "type" in data:
            projection = project_to_jsonld(data, "Text.")
            assert frontmatter_schema.is_valid(data) == concept_schema.is_valid(projection), data


@pytest.mark.parametrize(
    ("config_text", "is_valid"),
    [
        ("level = 2\n[decay.tiers.rates]\nsemantic = 1", True),
        ("[decay]\npolicy = 'x'", False),
        ("allow_keys = []", False),
    ],
)
def test_config_schema_validates_mif_toml(config_text, is_valid):
    Draft202012Validator.check_schema(mif.show_schema("config"))
    assert Draft202012Validator(mif.show_schema("config")).is_valid(tomllib.loads(config_text)) == is_valid


def test_show_lists_names_and_rejects_unknown_name(project):
    for line in project.run("schema", "show").out.splitlines():
        assert json.loads(project.run("schema", "show", line.split()[0]).out)
    project.run("schema", "show", "nothing", exit_code=2)


@pytest.mark.parametrize(
    ("name", "text", "rule", "line"),
    [
        ("s.json", '{"properties": {\n"a": {"type": "text"}}}', "schema-invalid", 2),
        ("s.yaml", "title: T\nminimum: low", "schema-invalid", 2),
        ("s.json", '{"$ref": "#/$defs/gone"}', "schema-invalid", 1),
        ("s.json", '{"name": "package"}', "schema-invalid", 1),
        ("s.json", "{\n,}", "json-invalid", 2),
        ("config.yaml", "mif_version: '1'\nconformance_level: 4", "config-invalid", 2),
        (
            "o.yaml",
            "ontology: {id: o, version: 1.0.0}\nentity_types: [{name: a, base: semantic, subtype_of: [a]}]",
            "ontology-invalid",
            2,
        ),
    ],
)
def test_check_locates_error(project, name, text, rule, line):
    findings = project.write({name: text}).run_json("schema", "check", name, exit_code=1)["findings"]
    assert [(finding["rule"], finding["line"]) for finding in findings] == [(rule, line)]


def test_check_reports_context_mismatches(project):
    schema = {
        "properties": {
            "when": {"format": "date-time"},
            "count": {"type": "integer"},
            "lost": {},
            "blob": {"properties": {"x": {}}},
        }
    }
    context = {
        "when": "https://example.org/when",
        "count": {"@id": "https://example.org/n", "@type": "@id"},
        "blob": {"@id": "https://example.org/b", "@type": "@json"},
    }
    project.write({"s.json": json.dumps(schema), "c.jsonld": json.dumps({"@context": {"@version": 1.1, **context}})})
    rules_and_keys = [
        (finding.rule, finding.key) for finding in mif.check_schema("s.json", context="c.jsonld").findings
    ]
    assert rules_and_keys == [
        ("context-datatype-differs", "properties.when"),
        ("context-datatype-differs", "properties.count"),
        ("context-drops-property", "properties.lost"),
    ]


@needs_shared
def test_check_public_schemas_and_ontologies():
    findings = mif.check_schema(OFFICIAL / "mif.schema.json", context=OFFICIAL / "context.jsonld").findings
    assert [finding.key for finding in findings if finding.rule == "context-drops-property"] == []
    assert not any(finding.key.endswith(".created") for finding in findings)
    assert mif.check_schema(sorted((CORPORA / "ontologies" / "published").iterdir())).errors == 0
    is_valid_by_name = {
        path.name.partition(".")[0]: mif.check_schema(path).ok
        for path in (CORPORA / "ontologies" / "subtype-cases").iterdir()
    }
    assert {name for name, is_valid in is_valid_by_name.items() if is_valid} == {"valid"}


def diff_documents(project, old, new, **options):
    project.write({"old.json": json.dumps(old), "new.json": json.dumps(new)})
    return mif.diff_schemas("old.json", "new.json", **options)


NO_ADDITIONAL_PROPERTIES = {"additionalProperties": False}


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({}, {"required": ["a"]}),
        ({"type": "number"}, {"type": "integer"}),
        ({"enum": [1, True]}, {"const": 1}),
        ({"maxLength": 5}, {"maxLength": 4}),
        ({}, {"minimum": 0}),
        ({}, {"pattern": "a"}),
        ({}, NO_ADDITIONAL_PROPERTIES),
        ({"properties": {"a": {}}, **NO_ADDITIONAL_PROPERTIES}, NO_ADDITIONAL_PROPERTIES),
        ({"items": {}}, {"items": {"format": "uri"}}),
        ({"anyOf": [{"type": "null"}, {"type": "string"}]}, {"anyOf": [{"type": "string"}]}),
        (
            {"$ref": "#/$defs/n", "$defs": {"n": {"items": {"$ref": "#/$defs/n"}}}},
            {"$ref": "#/$defs/m", "$defs": {"m": {"maxItems": 1, "items": {"$ref": "#/$defs/m"}}}},
        ),
    ],
)
def test_diff_narrowing_is_breaking_and_widening_is_not(project, wide, narrow):
    assert not diff_documents(project, wide, narrow).ok
    widening = diff_documents(project, narrow, wide)
    assert widening.ok
    assert widening.changes
    assert diff_documents(project, narrow, narrow | {"title": "T"}).changes == []


TYPE_NAMES = st.sampled_from(["string", "integer", "number", "null", "array"])
LEAF_SCHEMAS = st.fixed_dictionaries(
    {},
    optional={
        "type": TYPE_NAMES,
        "enum": st.lists(st.sampled_from([1, 1.5, "a", None]), min_size=1, unique=True),
        "minimum": st.integers(0, 2),
        "minLength": st.integers(0, 2),
    },
)
SCHEMAS = st.recursive(
    LEAF_SCHEMAS,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "items": inner,
            "anyOf": st.lists(inner, min_size=1, max_size=2),
            "allOf": st.lists(inner, min_size=1, max_size=2),
        },
    ),
    max_leaves=3,
)
INSTANCES = [None, 0, 1, 1.5, 2, "", "a", "abc", [], [1], ["a"], [None], {}]


@given(SCHEMAS, SCHEMAS)
def test_diff_compatible_schema_accepts_old_instances(project, old, new):
    if diff_documents(project, old, new).ok:
        assert all(Schema(new).is_valid(instance) for instance in INSTANCES if Schema(old).is_valid(instance))


@pytest.mark.parametrize("name", ["concept", "frontmatter"])
def test_diff_lists_concepts_that_would_break(project, name):
    new = mif.show_schema(name)
    new["$defs"]["decay"]["properties"]["model"]["enum"].remove("exponential")
    project.write(
        {
            "kb/a.md": make_concept(DECAY_YAML),
            "kb/b.md": make_concept(id_number=2),
            "kb/broken-before.md": make_concept("tags: x", id_number=3),
        }
    )
    result = diff_documents(project, mif.show_schema(name), new, bundle="kb")
    assert [(change.path, change.text) for change in result.changes] == [
        ("temporal.decay.model", "no longer allows `exponential`")
    ]
    assert [(breakage.path, breakage.line) for breakage in result.broken] == [("kb/a.md", 7)]


def test_check_accepts_bundled_files():
    paths = [get_resource_path(name) for name in ("concept.schema.json", "mif-base.ontology.yaml")]
    assert mif.check_schema(paths, strict=True).ok
