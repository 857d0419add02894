"""Tests that the bundled schemas accept and reject the same documents as MIF's official ones."""

import json

import jsonschema_rs
import pytest
from jsonschema import Draft202012Validator

import mif
from mif.model.vocabulary import CONCEPT_TYPES, DECAY_KEYS, DECAY_MODELS, KNOWN_KEYS, TEMPORAL_KEYS
from mif.spec.jsonld import project_to_jsonld
from mif.spec.schemas import CONTAINER_CONTEXT_URL, RESOURCE_FILES, Schema, load_builtin_schema, load_resource
from mif.syntax.source import SourceFile
from tests.spec.documents import (
    COMPLETE_PROJECTION,
    DELETE,
    DOCUMENT,
    MUTATION_VALUES,
    TIMESTAMP,
    generate_mutants,
    replace_value,
)
from tests.support import CORPORA, OFFICIAL, iter_key_paths, make_official_validator, needs_shared

CONTAINER = {
    "@context": [CONTAINER_CONTEXT_URL],
    "@type": "MemoryCorpus",
    "containerProfileVersion": "1.0.0",
    "extensions": {},
    "records": [
        {"kind": "memory", "payload": {"conceptType": "semantic"}},
        {"kind": "document", "payload": {"@type": "DocumentReference"}},
    ],
    "provenance": {"@type": "prov:Entity", "wasDerivedFrom": [{"@id": "x"}]},
    "editChain": [{"transferId": "b", "supersedes": "a", "createdAt": TIMESTAMP}],
}
CONFIG = {
    "linked_bundles": [{"name": "universe", "location": "../universe"}],
    "namespaces": {"farm": "https://example.org/"},
    "relationship_types": [
        {
            "name": "Feeds",
            "namespace": "farm",
            "description": "d",
            "inverse": "FedBy",
            "symmetric": False,
            "weight": 0.5,
            "icon": "i",
            "properties": [{"name": "n", "type": "string", "enum": ["a"], "range": [0, 1]}],
        }
    ],
}
FIELD = {"type": "string", "description": "d", "format": "uri", "pattern": "a", "items": {}, "enum": ["a"]}
DISCOVERY_PATTERN = {"pattern": "a", "namespace": "n", "namespaces": ["n"], "suggest_entity": "e", "context": "c"}
ONTOLOGY = {
    "ontology": {
        "id": "farm",
        "version": "1.0.0",
        "description": "d",
        "schema_url": "https://example.org/",
        "extends": ["base"],
    },
    "namespaces": {
        "a": {
            "description": "d",
            "type_hint": "semantic",
            "replaces": "r",
            "children": {"b": {"type_hint": "episodic"}},
        }
    },
    "entity_types": [
        {
            "name": "field",
            "base": "semantic",
            "description": "d",
            "traits": ["t"],
            "subtype_of": ["land"],
            "aliases": ["a"],
            "exemplars": ["e"],
            "negative_examples": ["n"],
            "schema": {"required": ["a"], "properties": {"a": FIELD}},
        }
    ],
    "traits": {"t": {"description": "d", "extends": ["u"], "requires": ["r"], "fields": {"a": FIELD}}},
    "relationships": {"r": {"description": "d", "from": ["a"], "to": ["b"], "symmetric": True}},
    "discovery": {
        "enabled": True,
        "confidence_threshold": 0.5,
        "content_patterns": [DISCOVERY_PATTERN],
        "file_patterns": [DISCOVERY_PATTERN],
        "patterns": [{"content_pattern": "a", "file_pattern": "b", "suggest_namespace": "n", "suggest_entity": "e"}],
    },
}
OFFICIAL_FILES_AND_SAMPLES = {
    "concept": ("mif.schema.json", COMPLETE_PROJECTION),
    "container": ("container.schema.json", CONTAINER),
    "document": ("document-reference.schema.json", DOCUMENT),
    "bundle-config": ("relationship-types-config.schema.json", CONFIG),
    "ontology": ("ontology/ontology.schema.json", ONTOLOGY),
}


@pytest.mark.parametrize("name", [name for name, file in RESOURCE_FILES.items() if file.endswith(".json")])
def test_builtin_schema_is_valid_json_schema(name):
    Draft202012Validator.check_schema(load_resource(name))


def test_vocabulary_constants_match_schema():
    schema = load_builtin_schema("concept")
    assert set(schema.get_subschema(("temporal",))["properties"]) == TEMPORAL_KEYS
    assert set(schema.get_subschema(("temporal", "decay"))["properties"]) == DECAY_KEYS
    assert schema.get_subschema(("temporal", "decay", "model"))["enum"] == list(DECAY_MODELS)
    assert schema.get_subschema(("conceptType",))["enum"] == list(CONCEPT_TYPES)
    assert KNOWN_KEYS - set(schema.document["properties"]) == {"id", "type"}


@needs_shared
@pytest.mark.parametrize("name", OFFICIAL_FILES_AND_SAMPLES)
def test_single_mutations_match_official_schema(name):
    file, document = OFFICIAL_FILES_AND_SAMPLES[name]
    schemas = [json.loads(path.read_text()) for path in OFFICIAL.rglob("*.schema.json")]
    registry = jsonschema_rs.Registry([(schema["$id"], schema) for schema in schemas])
    official = jsonschema_rs.validator_for(
        json.loads((OFFICIAL / file).read_text()), registry=registry, validate_formats=True, offline=True
    )
    outcomes = set()
    for key_path in iter_key_paths(document):
        for value in (*MUTATION_VALUES, DELETE):
            mutant = replace_value(document, key_path, value)
            is_valid = official.is_valid(mutant)
            outcomes.add(is_valid)
            assert (not load_builtin_schema(name).find_violations(mutant)) == is_valid, (key_path, value)
    assert outcomes == {True, False}


@needs_shared
@pytest.mark.parametrize("name", OFFICIAL_FILES_AND_SAMPLES)
def test_random_mutations_match_independent_validator(name):
    file, document = OFFICIAL_FILES_AND_SAMPLES[name]
    official = make_official_validator(file)
    assert official.is_valid(document)
    for mutant in generate_mutants(document, 400):
        assert load_builtin_schema(name).is_valid(mutant) == official.is_valid(mutant), mutant


@needs_shared
def test_corpus_files_match_official_schema():
    official = make_official_validator()
    official_ontology = make_official_validator(OFFICIAL_FILES_AND_SAMPLES["ontology"][0])
    documents = [project_to_jsonld(concept.data, concept.body) for concept in mif.load(CORPORA) if not concept.fault]
    outcomes = [official.is_valid(document) for document in documents]
    assert [load_builtin_schema("concept").is_valid(document) for document in documents] == outcomes
    assert set(outcomes) == {True, False}
    for path in CORPORA.rglob("*.ontology.yaml"):
        data = SourceFile(path.name, path.read_bytes()).data
        assert load_builtin_schema("ontology").is_valid(data) == official_ontology.is_valid(data)


@needs_shared
def test_official_schema_violations_have_messages():
    official = Schema.from_file(OFFICIAL / "mif.schema.json")
    for mutant in generate_mutants(COMPLETE_PROJECTION, 400):
        violations = official.find_violations(mutant)
        assert bool(violations) != official.is_valid(mutant)
        assert all(violation.format_message() for violation in violations)


@pytest.mark.parametrize(
    "reference", ["https://localhost:1/other.json", "../secret.json", "file:///secret.json", "missing.json"]
)
def test_unavailable_reference_is_rejected(project, reference):
    project.write({"d/s.json": json.dumps({"$ref": reference}), "secret.json": "{}"})
    with pytest.raises(mif.UsageError, match="not a usable JSON Schema"):
        Schema.from_file("d/s.json")
