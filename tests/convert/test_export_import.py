"""`mif export` and `mif import`, and checking the exported formats."""

import json

import pyoxigraph
import pytest
from hypothesis import given, settings

import mif
from mif.model.fingerprint import is_json_equal
from mif.spec.jsonld import project_to_jsonld, unproject_from_jsonld
from mif.syntax.yaml_emitter import emit_document
from tests.spec.documents import COMPLETE_PROJECTION, DOCUMENT
from tests.support import (
    DEMO_BUNDLE,
    make_concept,
    make_linked_concept,
    make_official_validator,
    make_uuid,
    mapping_strategy,
    needs_shared,
)

OUTPUT_BY_FORMAT = {"jsonld": "ld", "corpus": "all.corpus.json", "nquads": "all.nq"}
SPARQL_PREFIXES = (
    "PREFIX mif: <https://mif-spec.dev/ns/> PREFIX dc: <http://purl.org/dc/terms/> PREFIX xsd: "
    "<http://www.w3.org/2001/XMLSchema#>"
)


def query_nquads(file, text):
    store = pyoxigraph.Store()
    store.load(path=file, format=pyoxigraph.RdfFormat.N_QUADS)
    return sorted(tuple(term.value for term in row) for row in store.query(f"{SPARQL_PREFIXES} {text}"))


@pytest.mark.parametrize("output_format", ["jsonld", "corpus"])
def test_demo_bundle_round_trip_is_byte_identical(project, output_format):
    project.run("export", DEMO_BUNDLE, "--to", output_format, "-o", OUTPUT_BY_FORMAT[output_format])
    report = project.run_json("check", OUTPUT_BY_FORMAT[output_format])
    assert report["summary"]["concepts"] == 25
    # Four of the demo's concepts rely on the default half-life.
    assert [finding["rule"] for finding in report["findings"]] == ["decay-incomplete"] * 4
    project.run("import", OUTPUT_BY_FORMAT[output_format], "back")
    assert project.read_files("back") == {concept.path: concept.encode() for concept in mif.load(DEMO_BUNDLE)}


@settings(max_examples=40)
@given(mapping_strategy)
def test_unknown_keys_survive_round_trip(project, extra):
    data = unproject_from_jsonld(COMPLETE_PROJECTION)[0] | {
        "x-own": extra if not any(key in extra for key in ("@id", "id", "type")) else 1,
        "description": "D",
    }
    del data["summary"]
    project.write({"kb/a.md": emit_document(data, "\n    code first\n")})
    mif.export("kb", to="corpus", output="all.corpus.json")
    destination = f"back{len(list(project.root.iterdir()))}"
    assert mif.import_jsonld("all.corpus.json", destination).ok
    imported = project.read_concept(f"{destination}/a.md")
    assert is_json_equal(imported.data, data)
    assert imported.body == "\n    code first\n"


def test_nquads_edges_join_in_rdf_store(project):
    project.run("export", DEMO_BUNDLE, "--to", "nquads", "-o", "all.nq")
    supersession_query = (
        "SELECT ?new ?old { ?a dc:title ?new; mif:relationships [mif:relationshipType mif:Supersedes; "
        "mif:target/dc:title ?old] }"
    )
    assert query_nquads("all.nq", supersession_query) == [
        ("Background jobs go through a PostgreSQL table", "Background jobs go through RabbitMQ")
    ]
    strength_query = (
        "SELECT ?title { ?a dc:title ?title; mif:temporal/mif:decay/mif:currentStrength ?s FILTER(?s > 0.945) }"
    )
    assert query_nquads("all.nq", strength_query) == [("Connection pool size",)]
    assert query_nquads("all.nq", "SELECT (COUNT(DISTINCT ?t) AS ?n) { ?a mif:temporal ?t }") == [("25",)]


def test_nquads_with_special_characters_load(project):
    data = unproject_from_jsonld(COMPLETE_PROJECTION)[0]
    data["provenance"]["sourceRef"] = "chat:a<b>{c}"
    project.write({"a.md": emit_document(data, 'Quote " and \\ and\r\n\x01 _:b0 .')}).run(
        "export", "--to", "nquads", "-o", "all.nq"
    )
    query = (
        "SELECT DISTINCT ?ref ?target ?ontology { ?a mif:provenance/mif:sourceRef ?ref; mif:relationships/mif:target "
        "?target; mif:ontology ?ontology; mif:temporal/mif:decay/mif:halfLife ?h FILTER(?h = 'P2W') "
        "}"
    )
    assert query_nquads("all.nq", query) == [("chat:a%3Cb%3E%7Bc%7D", "mif://local/b.md", "mif://local/farm")]


def test_nquads_join_statement_to_relationship_and_omit_sentence_in_source_ref(project):
    statement = "{relationship: {type: uses, target: /b.md}, confidence: 0.5}"
    provenance = f"provenance: {{sourceRef: a chat with Ann, statements: [{statement}]}}"
    project.write({"a.md": make_linked_concept("uses", "/b.md", provenance), "b.md": make_concept(id_number=2)})
    project.run("export", "--to", "nquads", "-o", "all.nq")
    query = (
        "SELECT ?target { ?a mif:relationships/mif:target ?target; "
        "mif:provenance/mif:statements/mif:aboutRelationship/mif:target ?target }"
    )
    assert query_nquads("all.nq", query) == [(f"urn:mif:{make_uuid(2)}",)]
    assert query_nquads("all.nq", "SELECT ?ref { ?a mif:sourceRef ?ref }") == []


@pytest.mark.parametrize("output_format", OUTPUT_BY_FORMAT)
def test_export_omits_local_concepts(project, output_format):
    project.write(
        {"kb/a.md": make_linked_concept("uses", "/b.md"), "kb/b.md": make_concept(body="Secret.", id_number=2)}
    )
    for frontmatter in ("", "namespace: _local/x"):
        project.write({"kb/b.md": make_concept(frontmatter, "Secret.", id_number=2)}).run(
            "export", "kb", "--to", output_format, "-o", OUTPUT_BY_FORMAT[output_format]
        )
    exported_bytes = b"".join(content for name, content in project.read_files().items() if not name.startswith("kb/"))
    assert make_uuid(1).encode() in exported_bytes
    assert b"Secret" not in exported_bytes
    assert make_uuid(2).encode() not in exported_bytes


def test_export_skips_and_reports_invalid_concepts(project):
    report = project.write(
        {"a.md": make_concept(), "b.md": make_concept(type="x", id_number=2), "c.md": make_concept()}
    ).run_json("export", "--to", "corpus", "-o", "x.corpus.json", exit_code=1)
    assert [(skipped["path"], skipped["reason"][:6]) for skipped in report["skipped"]] == [
        ("b.md", "line 3"),
        ("c.md", "its id"),
    ]


def test_iri_prefixes_survive_round_trip(project):
    config = "namespaces: {farm: 'https://example.org/farm/'}\nrelationship_types: [{name: FedBy, namespace: farm}]"
    project.write(
        {
            "kb/.mif/config.yaml": config,
            "kb/a.md": make_linked_concept("farm:fed-by", "/b.md"),
            "kb/b.md": make_concept(id_number=2),
        }
    )
    assert "<https://example.org/farm/fed-by>" in project.run("export", "kb", "--to", "nquads").out
    project.run("export", "kb", "-o", "ld")
    project.run("import", "ld", "back")
    assert project.get_problems("back") == []
    assert project.read_concept("back/a.md").data == project.read_concept("kb/a.md").data


def make_container(*payloads, **extra_keys):
    records = [
        {"kind": "document" if document.get("@type") == "DocumentReference" else "memory", "payload": document}
        for document in payloads
    ]
    header = {
        "@context": "https://mif-spec.dev/schema/container-context.jsonld",
        "@type": "MemoryCorpus",
        "containerProfileVersion": "1.0.0",
    }
    return json.dumps({**header, "records": records, **extra_keys}, indent=1)


def make_payload(number, **extra_keys):
    return project_to_jsonld(
        {"id": make_uuid(number), "type": "semantic", "created": "2026-01-01T00:00:00Z", **extra_keys}, "Text."
    )


def test_import_replaces_unsafe_paths(project):
    paths = {f"urn:mif:{make_uuid(1)}": "../escaped.md", f"urn:mif:{make_uuid(2)}": ".mif/x.md"}
    project.write(
        {
            "x.corpus.json": make_container(
                make_payload(1, title="Index"),
                make_payload(2, title="Index"),
                DOCUMENT,
                extensions={"mif-toolkit:paths": paths},
            )
        }
    )
    note_kinds = [note["kind"] for note in project.run_json("import", "x.corpus.json", "out")["notes"]]
    assert note_kinds == ["path-chosen", "records-left"]
    assert sorted(project.read_files("out")) == ["semantic/index-concept-2.md", "semantic/index-concept.md"]


@pytest.mark.parametrize("invalid_json", ['{"a": 1, "a": 2}', "1e999", '"\\ud800"', "[" * 70 + "]" * 70])
def test_import_rejects_container_with_invalid_record(project, invalid_json):
    text = make_container(*map(make_payload, range(1, 40)), make_payload(40, extensions={"x": "FAULTY"}))
    project.write({"x.corpus.json": text.replace('"FAULTY"', invalid_json)})
    (skipped,) = mif.import_jsonld("x.corpus.json", "out").skipped
    assert skipped.path == "x.corpus.json"
    assert not (project.root / "out").exists()


@pytest.mark.parametrize(
    "start", ["{", "\ufeff{", '{"extensions": {"records": []},', '{"editChain": {"records": ALL},']
)
def test_import_reads_only_top_level_records(project, start):
    records = json.dumps(json.loads(make_container(make_payload(1), make_payload(2)))["records"])
    project.write({"x.corpus.json": f'{start} "records": ALL}}'.replace("ALL", records)})
    assert mif.import_jsonld("x.corpus.json", "out").concepts == 2


@pytest.mark.parametrize("unrelated_count", [0, 20])
def test_nquads_target_becomes_urn_unless_local(project, unrelated_count):
    edges = "relationships: [{type: cites, target: /b.md}, {type: cites, target: /c.md}]"
    project.write(
        {
            "a.md": make_concept(edges),
            "b.md": make_concept(id_number=2),
            "c.md": make_concept("namespace: _local/x", id_number=3),
        }
    )
    project.write({f"n{number}.md": make_concept(id_number=number) for number in range(10, 10 + unrelated_count)})
    quads = project.run("export", "--to", "nquads").out
    assert f"<urn:mif:{make_uuid(2)}> .\n" in quads
    assert make_uuid(3) not in quads


def test_check_container_locates_payload_errors(project):
    text = make_container(
        make_payload(1),
        make_payload(1, temporal={"ttl": "Pbanana"}),
        make_payload(3) | {"conceptType": "adr"},
        DOCUMENT | {"byteLength": -1},
    )
    findings = project.write({"x.corpus.json": text}).get_findings("x.corpus.json")
    assert [(finding.rule, finding.marked_text) for finding in findings] == [
        ("id-duplicate", f'"urn:mif:{make_uuid(1)}"'),
        ("duration-invalid", '"Pbanana"'),
        ("field-invalid", '"adr"'),
        ("field-invalid", "-1"),
    ]
    assert findings[2].message.startswith("`conceptType`")


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("[]", "json-invalid"),
        ('{"a": NaN}', "json-invalid"),
        ('{"a": "\\ud800"}', "json-invalid"),
        ('{"a": 1, "a": 2}', "key-duplicate"),
        ("[" * 10**5, "limit-exceeded"),
        ("", "json-invalid"),
    ],
    ids=range(6),
)
def test_invalid_json_is_one_finding_and_is_not_imported(project, text, rule):
    assert project.write({"a.jsonld": text}).get_problem_rules("a.jsonld") == [rule]
    project.run("import", "a.jsonld", "out", exit_code=1)
    assert not (project.root / "out").exists()


@needs_shared
def test_container_passes_official_schemas(project):
    corpus = json.loads(project.run("export", DEMO_BUNDLE, "--to", "corpus").out)
    make_official_validator("container.schema.json").validate(corpus)
    assert all(map(make_official_validator().is_valid, (record["payload"] for record in corpus["records"])))


@pytest.mark.parametrize("name", ["Annual report 2025", "Meeting notes: March", "@alice", "12:30", "a\u00a0b", "x:a b"])
def test_nquads_keep_nodes_with_invalid_iri(project, name):
    frontmatter = (
        f'documents: [{{"@type": DocumentReference, id: "{name}", title: The figures}}]\n'
        f'provenance: {{sourceType: user_explicit, sourceRef: "{name}", wasAttributedTo: {{"@id": "{name}"}}}}'
    )
    quads = project.write({"a.md": make_concept(frontmatter)}).run("export", "--to", "nquads").out
    assert all(fragment in quads for fragment in ("The figures", "wasAttributedTo"))


def test_nquads_report_dropped_keys(project):
    project.write({"a.md": make_concept("owner: me"), "b.md": make_concept("extensions: {owner: me}", id_number=2)})
    (note,) = mif.export(to="nquads", output="../all.nq").notes
    assert note.kind == "rdf-keys-dropped"
    assert note.files == ["a.md"]
