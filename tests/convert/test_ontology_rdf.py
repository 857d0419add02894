"""Tests for `mif schema export`, and for `mif export` with ontologies."""

import io
import json

import pyoxigraph
import pytest
import yaml
from pyld import jsonld

import mif
from mif.spec.schemas import CONTEXT_URL
from tests.support import SPECIFICATION, make_concept, make_linked_concept, needs_shared

CASES = sorted(SPECIFICATION.glob("test/ontology-rdf/cases/*"))
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
PREFIXES = {
    "mif": "https://mif-spec.dev/ns/",
    "schema": "https://schema.org/",
    "dc": "http://purl.org/dc/terms/",
    "skos": "http://www.w3.org/2004/02/skos/core#",
}
FARM_CONTEXT_URL = "https://mif-spec.dev/ontologies/farm.context.jsonld"
FARM_ONTOLOGY = """ontology: {id: farm, version: 1.2.0}
entity_types:
  - name: field
    base: semantic
    schema:
      properties:
        acres: {type: number}
        id: {type: integer}
        attribute: {type: string}
        soil type: {type: string}
        crops: {type: array, items: {type: string}}
        gate: {type: object}
relationships: {borders: {}, type: {}}
"""
ENTITY = "ontology: {id: farm, version: latest}\nentity: {name: North, entity_type: field, %s}"


class Graph:
    """The triples of N-Quads `text`, with a matcher for the patterns of the official `expected.yaml` files."""

    def __init__(self, text):
        self.objects = {}
        for quad in pyoxigraph.parse(text, pyoxigraph.RdfFormat.N_QUADS):
            self.objects.setdefault((quad.subject, quad.predicate.value), []).append(quad.object)

    def has_properties(self, node, properties):
        return all(
            any(self.matches(term, pattern) for term in self.objects.get((node, expand_prefix(predicate)), ()))
            for predicate, patterns in properties.items()
            for pattern in (patterns if isinstance(patterns, list) else [patterns])
        )

    def matches(self, term, pattern):
        match pattern:
            case {"id": iri}:
                return term == pyoxigraph.NamedNode(expand_prefix(iri))
            case {"has": properties}:
                return self.has_properties(term, properties)
            case {"list": []}:
                return term == pyoxigraph.NamedNode(RDF + "nil")
            case {"list": [first, *rest]}:
                return self.has_properties(term, {RDF + "first": first, RDF + "rest": {"list": rest}})
        if not isinstance(term, pyoxigraph.Literal):
            return False
        datatype = term.datatype.value.rpartition("#")[2]
        if isinstance(pattern, dict):
            return datatype == "JSON" and json.loads(term.value) == pattern["json"]
        if isinstance(pattern, str | bool):
            return term == pyoxigraph.Literal(pattern)
        return datatype in ("integer", "double") and float(term.value) == pattern


def expand_prefix(iri):
    prefix, _, suffix = iri.partition(":")
    return PREFIXES[prefix] + suffix if prefix in PREFIXES else iri


def export_ontology(file, to, **options):
    """Return the exported bytes and the report."""
    stream = io.BytesIO()
    report = mif.export_schema(file, to=to, output=stream, **options)
    return stream.getvalue(), report


def convert_jsonld_files(paths, context_documents):
    """Return the N-Quads that pyld makes of the files at `paths`, with MIF's context and `context_documents`."""
    documents = {CONTEXT_URL: mif.show_schema("context"), **context_documents}
    options = {
        "format": "application/n-quads",
        "base": "https://example.org/",
        "documentLoader": lambda url, _: {"contextUrl": None, "documentUrl": url, "document": documents[url]},
    }
    texts = [jsonld.to_rdf(json.loads(path.read_text()), options) for path in paths]
    return "".join(text.replace("_:b", f"_:d{index}b") for index, text in enumerate(texts))


def canonicalize(nquads):
    dataset = pyoxigraph.Dataset(pyoxigraph.parse(nquads, pyoxigraph.RdfFormat.N_QUADS))
    dataset.canonicalize(pyoxigraph.CanonicalizationAlgorithm.UNSTABLE)
    return sorted(map(str, dataset))


def write_farm(project, concept):
    return project.write({"mif.toml": "", "ontologies/farm.ontology.yaml": FARM_ONTOLOGY, "a.md": concept})


def get_subject_notes(report):
    return [(note.kind, note.subject) for note in report.notes]


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_official_case_has_expected_graph_and_losses(project, case):
    expected = yaml.safe_load((case / "expected.yaml").read_text())
    project.copy(case)
    nquads = ""
    losses = []
    context_documents = {}
    for file in sorted(project.root.glob("ontologies/*.yaml")):
        header = yaml.safe_load(file.read_text())["ontology"]
        content, report = export_ontology(file, "nquads")
        nquads += content.decode()
        losses += [(header["id"], finding.key) for finding in report.findings]
        url_prefix = header.get("base_uri", f"https://mif-spec.dev/ontologies/{header['id']}.")
        context_documents[url_prefix + "context.jsonld"] = json.loads(export_ontology(file, "context")[0])
    if any(project.root.glob("records/*.md")):
        report = mif.export("records", output="jsonld", ontologies="ontologies" if context_documents else ())
        assert report.ok
        for note in report.notes:
            losses += [(project.read_concept(f"records/{path}").data["id"], note.subject) for path in note.files]
        nquads += convert_jsonld_files(sorted(project.root.glob("jsonld/*.jsonld")), context_documents)

    graph = Graph(nquads)
    for subject, properties in expected.get("graph", {}).items():
        assert graph.has_properties(pyoxigraph.NamedNode(expand_prefix(subject)), properties), subject
    for subject, properties in expected.get("absent", {}).items():
        assert not graph.has_properties(pyoxigraph.NamedNode(expand_prefix(subject)), properties), subject
    expected_losses = [(loss.get("ontology", loss.get("record")), loss["key"]) for loss in expected.get("lost", ())]
    assert sorted(losses) == sorted(expected_losses)


@pytest.mark.parametrize(
    "attributes",
    [
        "acres: 4.5, id: 7, crops: [b, a], gate: {id: 1, title: x}",
        "soil type: clay, attribute: x, title: dropped, type: dropped",
        "crops: oats, gate: null, acres: [1, 2], 'a:b': kept",
        "'@type': EntityData, acres: {name: nested, title: dropped}",
    ],
)
@pytest.mark.parametrize("relationship_type", ["borders", "type", "uses", "undefined"])
def test_nquads_equal_the_graph_of_the_jsonld_export(project, attributes, relationship_type):
    target = "https://example.org/b"
    statements = [{"attribute": name, "confidence": 0.5} for name in ("soil type", "attribute", "name", "other")]
    statements.append({"relationship": {"type": relationship_type, "target": target}, "confidence": 0.5})
    provenance = json.dumps({"sourceType": "user_explicit", "statements": statements})
    write_farm(
        project, make_linked_concept(relationship_type, target, f"{ENTITY % attributes}\nprovenance: {provenance}")
    )
    assert mif.export(output="out", ontologies="ontologies").concepts == 1
    assert mif.export(output="out.nq", to="nquads", ontologies="ontologies").concepts == 1
    context = json.loads(export_ontology("ontologies/farm.ontology.yaml", "context")[0])
    expected = convert_jsonld_files([project.root / "out/a.jsonld"], {FARM_CONTEXT_URL: context})
    actual = project.read_text("out.nq").replace("mif://local/", "https://example.org/")
    assert canonicalize(actual) == canonicalize(expected)
    assert "/ontology/farm/attribute/soil%20type>" in actual
    assert "dropped" not in actual


def test_export_names_unmapped_attributes_and_relationship_types(project):
    write_farm(project, make_linked_concept("feeds", "/b.md", ENTITY % "acres: 4, colour: red"))
    project.write({".mif/config.yaml": "namespaces: {x: 'https://example.org/'}"})
    project.write({"b.md": make_linked_concept("x:feeds", "/a.md", ENTITY % "acres: 4", id_number=2)})
    report = mif.export(output="out.nq", to="nquads", ontologies="ontologies")
    assert get_subject_notes(report) == [("attribute-unmapped", "entity.colour"), ("relationship-unmapped", "feeds")]
    assert {path for note in report.notes for path in note.files} == {"a.md"}
    report = mif.export(output="out.nq", to="nquads", ontologies="ontologies", strict_ontologies=True)
    assert ([skipped.path for skipped in report.skipped], report.concepts) == (["a.md"], 1)


@pytest.mark.parametrize(
    ("header", "note"),
    [
        ("{id: other, version: 1.0.0}", ("ontology-missing", "farm")),
        ("{id: farm, version: 1.0.0, extends: [land]}", ("ontology-missing", "land")),
        ("{id: farm, version: 1.0.0, base_uri: nowhere}", ("ontology-invalid", "farm")),
    ],
)
def test_concept_with_unusable_chain_names_no_context(project, header, note):
    write_farm(project, make_concept(ENTITY % "acres: 4"))
    project.write({"ontologies/farm.ontology.yaml": f"ontology: {header}"})
    assert get_subject_notes(mif.export(output="out", ontologies="ontologies")) == [note]
    assert json.loads(project.read_text("out/a.jsonld"))["@context"] == CONTEXT_URL


def test_export_pins_latest_and_can_be_checked_and_imported(project):
    write_farm(project, make_concept(ENTITY % "id: 7"))
    project.write({".mif/config.yaml": "namespaces: {x: 'https://example.org/'}"})
    project.run("export", "--ontologies", "ontologies", "-o", "../out")
    document = json.loads(project.read_text("../out/a.jsonld"))
    assert document["@context"] == [CONTEXT_URL, FARM_CONTEXT_URL, {"x": "https://example.org/"}]
    assert project.get_problems("../out", ontologies="ontologies") == []
    project.run("import", "../out", "../copy")
    expected_data = project.read_concept("a.md").data | {"ontology": {"id": "farm", "version": "1.2.0"}}
    assert project.read_concept("../copy/a.md").data == expected_data


@pytest.mark.parametrize("options", [("--to", "corpus", "--ontologies", "ontologies"), ("--strict-ontologies",)])
def test_export_rejects_ontology_options_without_effect(project, options):
    write_farm(project, make_concept()).run("export", "-o", "out", *options, exit_code=2)


def test_schema_export_formats_describe_one_graph(project):
    write_farm(project, make_concept())
    project.run("schema", "export", "farm", "--ontologies", "ontologies", "-o", "farm.jsonld")
    result = project.run("schema", "export", "ontologies/farm.ontology.yaml", "--to", "nquads")
    assert canonicalize(result.out) == canonicalize(convert_jsonld_files([project.root / "farm.jsonld"], {}))
    assert result.err == ""


@pytest.mark.parametrize(
    ("text", "arguments", "is_written", "rule"),
    [
        (FARM_ONTOLOGY + "licence: CC0", (), True, "export-drops-key"),
        (FARM_ONTOLOGY + "licence: CC0", ("--strict",), False, "export-drops-key"),
        (FARM_ONTOLOGY.replace("gate", "a/b"), ("--to", "context"), True, "export-drops-key"),
        (FARM_ONTOLOGY.replace("1.2.0", "1.2.0, extends: [land]"), (), True, "ontology-unknown"),
        (FARM_ONTOLOGY.replace("1.2.0", "1.2.0, extends: [land]"), ("--to", "context"), False, "ontology-unknown"),
        (FARM_ONTOLOGY.replace("semantic", "other"), (), False, "ontology-invalid"),
        ("ontology: [", (), False, "ontology-invalid"),
    ],
)
def test_schema_export_reports_omissions_and_writes_only_on_success(project, text, arguments, is_written, rule):
    project.write({"farm.yaml": text})
    arguments = ("schema", "export", "farm.yaml", "-o", "out.jsonld", *arguments)
    project.run(*arguments, "--dry-run", exit_code=int(not is_written))
    assert not (project.root / "out.jsonld").exists()
    report = project.run_json(*arguments, exit_code=int(not is_written))
    assert [finding["rule"] for finding in report["findings"]] == [rule]
    assert (project.root / "out.jsonld").exists() == is_written


@pytest.mark.parametrize("output", ["ontologies/farm.ontology.yaml", "a.md", "mif.toml", "ontologies"])
def test_schema_export_does_not_overwrite_bundle_files(project, output):
    files = write_farm(project, make_concept()).read_files()
    project.run("schema", "export", "ontologies/farm.ontology.yaml", "-o", output, exit_code=2)
    assert project.read_files() == files


def test_schema_export_finds_parent_in_bundle_ontology_directory(project):
    child = "ontology: {id: child, version: 1.0.0, extends: [farm]}\nrelationships: {borders: {}}"
    project.write({".mif/ontologies/farm.yaml": FARM_ONTOLOGY, ".mif/ontologies/domain/child.yaml": child})
    for name in ("child", ".mif/ontologies/domain/child.yaml"):
        document = json.loads(export_ontology(name, "jsonld")[0])
        assert document["relationships"]["borders"]["@id"].endswith("/ontology/farm/relationship/borders")
    assert "did you mean `child`" in project.run("schema", "export", "chidl", exit_code=2).err
