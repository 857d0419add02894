"""Tests for the JSON-LD projection and its expansion."""

import json

import pytest
from pyld import jsonld

import mif
from mif.spec.jsonld import (
    DECAY_DATATYPES,
    XSD_NAMESPACE,
    JsonLdContext,
    JsonLdError,
    project_to_jsonld,
    unproject_from_jsonld,
)
from mif.spec.schemas import CONTAINER_CONTEXT_URL, CONTEXT_URL, MIF_NAMESPACE, load_builtin_schema, load_resource
from tests.spec.documents import COMPLETE_PROJECTION, generate_mutants
from tests.support import CORPORA, DECAY_YAML, OFFICIAL, make_concept, needs_shared


def generate_valid_mutants(count, **options):
    return [
        mutant
        for mutant in generate_mutants(COMPLETE_PROJECTION, count, **options)
        if mutant.get("@context") == CONTEXT_URL and load_builtin_schema("concept").is_valid(mutant)
    ]


def try_expand(context, document):
    try:
        return context.expand(document)
    except JsonLdError:
        return None


def test_decay_terms_expand_without_datatypes():
    (node,) = JsonLdContext().expand(COMPLETE_PROJECTION)
    (decay,) = node[MIF_NAMESPACE + "temporal"][0][MIF_NAMESPACE + "decay"]
    datatypes = {iri.removeprefix(MIF_NAMESPACE): values[0].get("@type") for iri, values in decay.items()}
    assert datatypes == dict.fromkeys(DECAY_DATATYPES)


@pytest.mark.parametrize("top_level_keys", [None, ("provenance", "entity", "properties")])
def test_find_expansion_errors_agrees_with_pyld(top_level_keys):
    context = JsonLdContext()
    outcomes = set()
    for document in generate_valid_mutants(1200, top_level_keys=top_level_keys):
        expands = try_expand(context, document) is not None
        outcomes.add(expands)
        assert (not context.find_expansion_errors(document)) == expands, document
    assert outcomes == {True, False}


def test_find_dropped_keys_agrees_with_pyld():
    dropped = []
    jsonld.expand({**COMPLETE_PROJECTION, **load_resource("context")}, on_property_dropped=dropped.append)
    document = {key: value for key, value in COMPLETE_PROJECTION.items() if key != "@context"}
    key_paths = JsonLdContext().find_dropped_keys(document, ())
    assert sorted(key_path[-1] for key_path in key_paths) == sorted(dropped)


@needs_shared
def test_bundled_context_matches_official_context():
    bundled = JsonLdContext()
    official = JsonLdContext(OFFICIAL / "context.jsonld")
    corpus_documents = [
        project_to_jsonld(concept.data, concept.body[:50]) for concept in mif.load(CORPORA) if "id" in concept.data
    ]
    for document in (COMPLETE_PROJECTION, *generate_valid_mutants(400), *corpus_documents):
        assert try_expand(bundled, document) == try_expand(official, document)
    assert load_resource("context") == official.document
    assert load_resource("container-context") == json.loads((OFFICIAL / "container-context.jsonld").read_text())


def test_expansion_error_is_located_at_invalid_value(project):
    project.write({"a.md": make_concept("provenance:\n  agent: a\n  id: 7")})
    assert project.get_problems() == [("jsonld-invalid", "a.md", 7)]


def test_remote_context_is_not_fetched(project):
    (finding,) = project.write(
        {"a.md": make_concept("entity: {name: x, '@context': 'https://localhost:1/c.jsonld'}")}
    ).get_findings()
    assert "nothing is fetched" in finding.message


@pytest.mark.parametrize("term", [None, "mif:other", {"@id": "mif:halfLife", "@type": XSD_NAMESPACE + "integer"}])
def test_custom_context_with_wrong_decay_term_is_reported(project, term):
    project.write(
        {
            "a.md": make_concept(DECAY_YAML),
            "c.jsonld": json.dumps({"@context": load_resource("context")["@context"] | {"halfLife": term}}),
        }
    )
    assert project.get_problems(context="c.jsonld") == [("jsonld-invalid", "a.md", 8)]


def test_container_expands():
    container = {"@context": CONTAINER_CONTEXT_URL, "records": [{"kind": "memory", "payload": COMPLETE_PROJECTION}]}
    assert MIF_NAMESPACE + "halfLife" in json.dumps(JsonLdContext().expand(container))


def test_projection_round_trip():
    assert project_to_jsonld(*unproject_from_jsonld(COMPLETE_PROJECTION)) == COMPLETE_PROJECTION
