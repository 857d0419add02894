"""The fast path to N-Quads produces the same graph as pyld."""

from unittest.mock import Mock

import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.convert.rdf import NQuadsSerializer
from mif.spec.jsonld import JsonLdContext, JsonLdError, project_to_jsonld
from mif.spec.schemas import CONTEXT_URL, load_builtin_schema
from tests.spec.documents import COMPLETE_PROJECTION
from tests.support import CORPORA, DEMO_BUNDLE, EDGE_CASE_STRINGS, needs_shared

CONTEXT = JsonLdContext()
IRI_PREFIXES = {"farm": "https://example.org/farm/"}
URN_BY_PATH = {"b.md": "urn:mif:b"}
FAST_SERIALIZER = NQuadsSerializer(CONTEXT, IRI_PREFIXES, URN_BY_PATH.get)
PYLD_SERIALIZER = NQuadsSerializer(CONTEXT, IRI_PREFIXES, URN_BY_PATH.get)
assert hasattr(PYLD_SERIALIZER, "_scope")
PYLD_SERIALIZER._scope = None  # Disables the fast path.


def build_canonical_graph(serializer, projection):
    try:
        text = serializer.serialize_concept(projection | {"@context": [CONTEXT_URL, IRI_PREFIXES]}, "d/a.md")
    except JsonLdError:
        return None
    dataset = pyoxigraph.Dataset(pyoxigraph.parse(text, pyoxigraph.RdfFormat.N_QUADS, lenient=True))
    dataset.canonicalize(pyoxigraph.CanonicalizationAlgorithm.UNSTABLE)
    return sorted(map(str, dataset))


def test_full_concept_does_not_use_pyld(monkeypatch):
    to_rdf = Mock(wraps=CONTEXT.to_rdf)
    monkeypatch.setattr(CONTEXT, "to_rdf", to_rdf)
    expected = build_canonical_graph(PYLD_SERIALIZER, COMPLETE_PROJECTION)
    assert to_rdf.call_count == 1
    assert len(expected) > 100
    assert build_canonical_graph(FAST_SERIALIZER, COMPLETE_PROJECTION) == expected
    assert to_rdf.call_count == 1


NAMES = ["farm:cow", "farm://x", "mif:x", "prov:Entity", "_:b", "a/b", "/a", "../a", "a b", "#x", "//h/p", "@id", "@x"]
STRINGS = st.sampled_from(
    [*EDGE_CASE_STRINGS, *NAMES, *CONTEXT.terms, "P2W", "8.5E-1", "https://e.org/a b#c#d"]
) | st.text(max_size=5)
KEYS = st.sampled_from(
    [
        *CONTEXT.terms,
        *["@id", "id", "@type", "type", "own"] * 8,
        "relationship",
        "event",
        "farm:x",
        "@value",
        "@list",
        "\U0001f600",
    ]
)
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.85, 2.0, 1e-5, 1e21])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | STRINGS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=6,
)


@given(
    st.sampled_from(["provenance", "entity", "extensions"]), st.dictionaries(KEYS, VALUES, max_size=3), STRINGS, STRINGS
)
def test_arbitrary_nested_data_matches_pyld(parent_key, content, relationship_type, target):
    projection = {key: COMPLETE_PROJECTION[key] for key in ("@id", "@type", "conceptType", "content")}
    projection |= {parent_key: content, "relationships": [{"type": relationship_type, "target": target}]}
    assert build_canonical_graph(FAST_SERIALIZER, projection) == build_canonical_graph(PYLD_SERIALIZER, projection)


@pytest.mark.parametrize("bundle", [DEMO_BUNDLE, pytest.param(CORPORA / "mif" / "spec-examples", marks=needs_shared)])
def test_sample_bundles_match_pyld(bundle):
    projections = [project_to_jsonld(concept.data, concept.body) for concept in mif.load(bundle)]
    valid_projections = list(filter(load_builtin_schema("concept").is_valid, projections))
    assert valid_projections
    for projection in valid_projections:
        assert build_canonical_graph(FAST_SERIALIZER, projection) == build_canonical_graph(PYLD_SERIALIZER, projection)
