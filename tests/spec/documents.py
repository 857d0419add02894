"""A concept that uses every key of the schema, and functions that mutate any document."""

import copy
import random

from mif.spec.jsonld import project_to_jsonld
from mif.syntax.data import get_nested
from tests.support import iter_key_paths, make_uuid

TIMESTAMP = "2026-01-01T00:00:00Z"
ENTITY_REFERENCE = {
    "@type": "EntityReference",
    "entity": {"@id": "urn:mif:entity:team:ops"},
    "entityType": "Organization",
    "name": "Ops",
    "role": "author",
}
DOCUMENT = {
    "@type": "DocumentReference",
    "id": "urn:x:1",
    "url": "https://example.org/a.pdf",
    "documentType": "pdf",
    "contentType": "application/pdf",
    "byteLength": 1,
    "version": "1",
    "retrievedAt": TIMESTAMP,
    "title": "A",
    "hash": {"algorithm": "md5", "value": "0" * 32},
}
CITATION = {
    "@type": "Citation",
    "citationType": "book",
    "citationRole": "source",
    "title": "B",
    "url": "https://example.org/b",
}
COMPLETE_PROJECTION = project_to_jsonld(
    {
        "id": make_uuid(1),
        "type": "semantic",
        "memoryType": "semantic",
        "created": TIMESTAMP,
        "modified": TIMESTAMP,
        "namespace": "a/b",
        "title": "T",
        "summary": "S",
        "properties": {"k": 1},
        "compressedAt": TIMESTAMP,
        "tags": ["a"],
        "aliases": ["b"],
        "temporal": {
            "@type": "TemporalMetadata",
            "validFrom": TIMESTAMP,
            "validUntil": None,
            "recordedAt": TIMESTAMP,
            "ttl": "P1D",
            "accessCount": 1,
            "lastAccessed": TIMESTAMP,
            "decay": {
                "model": "linear",
                "halfLife": "P2W",
                "currentStrength": 0.5,
                "strength": 0.5,
                "lastReinforced": TIMESTAMP,
            },
            "reinforcementHistory": [{"timestamp": TIMESTAMP, "event": "read", "strengthDelta": 0.1, "context": "c"}],
        },
        "provenance": {
            "@type": "prov:Entity",
            "sourceType": "user_explicit",
            "sourceRef": "urn:x:2",
            "agent": "a",
            "agentVersion": "1",
            "confidence": 0.95,
            "trustLevel": "verified",
            "wasGeneratedBy": {"@id": "urn:x:3", "wasAssociatedWith": "urn:x:4"},
            "wasAttributedTo": "urn:x:5",
            "wasDerivedFrom": [{"id": "urn:x:6"}, "urn:x:7"],
            "wasRevisionOf": [{"@id": "urn:x:9"}, "urn:x:10"],
            "invalidatedAtTime": TIMESTAMP,
            "statements": [
                {"attribute": "acres", "confidence": 0.4},
                {"relationship": {"type": "uses", "target": "/b.md"}, "confidence": 1},
            ],
        },
        "embedding": {
            "@type": "EmbeddingReference",
            "model": "m",
            "modelVersion": "1",
            "dimensions": 3,
            "sourceText": "t",
            "vectorUri": "urn:x:8",
            "normalized": True,
        },
        "relationships": [
            {"type": "uses", "target": "/b.md", "strength": 0.5, "metadata": {"@id": 1}},
            {"type": "part-of", "target": "/b.md", "metadata": {"validFrom": TIMESTAMP, "validUntil": None}},
        ],
        "citations": [
            CITATION
            | {"author": ENTITY_REFERENCE, "date": "2026-01-01", "accessed": "2026-01-02", "relevance": 1, "note": "n"},
            CITATION | {"author": [ENTITY_REFERENCE], "citationType": "acme:memo"},
            CITATION | {"author": "The ops team"},
        ],
        "documents": [DOCUMENT],
        "entities": [ENTITY_REFERENCE],
        "ontology": {"@type": "OntologyReference", "id": "farm", "version": "1.0.0", "uri": "https://example.org/farm"},
        "entity": {"name": "North", "entity_type": "field", "entity_id": "n", "acres": 4},
        "extensions": {"x": {"@id": 1}},
    },
    "Text.",
)
MUTATION_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    2.0,
    "",
    "x",
    "X y",
    "a:b",
    "@id",
    "Memory",
    "Concept",
    "document",
    "1.0.0",
    "latest",
    "2026-01-01",
    TIMESTAMP,
    "2026-13-01T00:00:00Z",
    "x" * 501,
    "x" * 1001,
    "https://example.org/",
    [],
    ["x"],
    ["Concept"],
    [1],
    [{}],
    [["x"]],
    {},
    {"id": "x"},
    {"@id": 7},
    {"x": 1},
    ENTITY_REFERENCE,
    [ENTITY_REFERENCE],
]
MUTATION_KEYS = [
    "x",
    "id",
    "type",
    "@id",
    "@type",
    "@value",
    "@context",
    "@list",
    "url",
    "temporal",
    "relationships",
    "a:b",
    "",
    "_:b",
    "name",
    "attribute",
    "relationship",
    "statements",
    "properties",
]
DELETE = sentinel("DELETE")


def replace_value(document, key_path, value):
    """Return a deep copy of `document` with `value` at `key_path`, or without that entry if `value` is `DELETE`."""
    document = copy.deepcopy(document)
    parent = get_nested(document, *key_path[:-1])
    if value is DELETE:
        del parent[key_path[-1]]
    else:
        parent[key_path[-1]] = copy.deepcopy(value)
    return document


def generate_mutants(document, count, seed=1, top_level_keys=None):
    """Yield `count` copies of `document`, each with one or two values replaced, removed or added.

    `top_level_keys` restricts the changes to those top-level keys.
    """
    generator = random.Random(seed)
    for _ in range(count):
        mutant = document
        for _ in range(generator.randint(1, 2)):
            mutant = _mutate_once(mutant, generator, top_level_keys)
        yield mutant


def _mutate_once(document, generator, top_level_keys):
    fallback_path = ("x",)
    key_paths = [path for path in iter_key_paths(document) if not top_level_keys or path[0] in top_level_keys]
    key_path = generator.choice(key_paths or [fallback_path])
    if type(get_nested(document, *key_path)) is dict and generator.random() < 0.6:
        return replace_value(document, (*key_path, generator.choice(MUTATION_KEYS)), generator.choice(MUTATION_VALUES))
    deletions = [] if key_path == fallback_path else [DELETE] * 5
    return replace_value(document, key_path, generator.choice([*MUTATION_VALUES, *deletions]))
