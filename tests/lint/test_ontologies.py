"""Tests for the ontology checks as a part of `mif check`: options, loading, privacy and incremental updates."""

import json
import os
import random

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_concept, make_linked_concept

ONTOLOGY_PATH = ".mif/ontologies/farm.ontology.yaml"
RECORD_PATH = ".mif/entities/field/south.yaml"
ENTITY_URN = "urn:mif:entity:field:south"
FARM_ONTOLOGY = """ontology: {id: farm, version: 1.0.0}
entity_types:
  - {name: field, base: semantic, schema: {properties: {crops: {type: array, items: {type: string}}}}}
  - {name: tool, base: semantic}
relationships:
  borders: {from: [field], to: [%s], metadata: {}}
"""


def make_entity(entity_type="field", attributes="", ontology_id="farm"):
    return f"ontology: {{id: {ontology_id}}}\nentity: {{name: X, entity_type: {entity_type}, {attributes}}}"


def write_farm(project, files):
    return project.write({"mif.toml": "", ONTOLOGY_PATH: FARM_ONTOLOGY % "field", **files})


def get_codes(project, **options):
    return [(finding.code, finding.path) for finding in project.get_findings(**options) if finding.code]


def test_json_report_has_code_only_for_ontology_problems(project):
    write_farm(project, {"a.md": make_concept(make_entity("barn"), "[Gone](gone.md)\n")})
    findings = project.run_json("check", exit_code=1)["findings"]
    assert [(finding["rule"], finding["code"]) for finding in findings] == [
        ("entity-type-unknown", "unknown-type"),
        ("link-broken", None),
    ]


@pytest.mark.parametrize(
    ("settings", "arguments", "severity"),
    [
        ("", (), "warning"),
        ("", ("--strict-ontologies",), "error"),
        ("strict-ontologies = true", (), "error"),
        ("strict-ontologies = true\n[severity]\nattribute-undeclared = 'info'", (), "info"),
        ("[severity]\nattribute-undeclared = 'info'", ("--strict-ontologies",), "error"),
    ],
)
def test_strict_mode_sets_severity_despite_cached_results(project, settings, arguments, severity):
    write_farm(project, {"a.md": make_concept(make_entity(attributes="soil: clay"))}).run("check")
    report = project.write({"mif.toml": settings}).run_json("check", *arguments, exit_code=int(severity == "error"))
    assert [finding["severity"] for finding in report["findings"]] == [severity]


def test_strict_mode_fails_without_ontology_files(project):
    project.write({"a.md": make_concept(make_entity()), ".mif/ontologies/README": ""})
    assert get_codes(project) == []
    assert get_codes(project, strict_ontologies=True) == [("ontology-not-found", "a.md")]


@pytest.mark.parametrize(
    ("reference", "codes"),
    [
        ("{id: farm, version: latest}", []),
        ("{id: farm, version: 2.0.0}", ["version-mismatch"]),
        ("{id: mif-base, version: 2.2.0}", []),
    ],
)
def test_version_is_compared_with_loaded_file(project, reference, codes):
    write_farm(project, {"a.md": make_concept(f"ontology: {reference}")})
    assert [code for code, _ in get_codes(project)] == codes


def test_base_ontology_is_inherited_only_through_extends(project):
    write_farm(project, {"a.md": make_concept("ontology: {id: farm}\nnamespace: semantic/decisions")})
    (finding,) = project.get_findings(select=["ontologies"])
    assert "add `mif-base`" in finding.message
    project.write({ONTOLOGY_PATH: "ontology: {id: farm, version: 1.0.0, extends: [mif-base]}"})
    assert get_codes(project) == []


def test_invalid_attribute_is_one_finding(project):
    write_farm(project, {"a.md": make_concept(make_entity(attributes="crops: [1, 2]"))})
    assert get_codes(project) == [("wrong-value", "a.md")]


def test_source_is_checked_if_target_is_a_url(project):
    write_farm(project, {"a.md": make_linked_concept("borders", "https://example.org/", make_entity("tool"))})
    assert get_codes(project) == [("forbidden-source", "a.md")]


def test_prefixed_type_that_nothing_declares_is_reported_once(project):
    concept = make_linked_concept("x:feeds", "https://example.org/", make_entity())
    write_farm(project, {"a.md": concept, ".mif/config.yaml": "relationship_types: []"})
    assert project.get_problem_rules() == ["relationship-undeclared"]


def test_unused_ontology_outside_the_bundle_is_only_checked_for_validity(project):
    unused = "ontology: {id: unused, version: 1.0.0, extends: [gone]}"
    write_farm(project, {"a.md": make_concept(make_entity()), "../library/unused.yaml": unused})
    assert project.get_problems(ontologies="../library") == []
    project.write({"a.md": make_concept("ontology: {id: unused}"), "../library/broken.yaml": "ontology: {id: broken}"})
    assert project.get_problem_rules(ontologies="../library") == ["ontology-invalid", "ontology-unknown"]


@pytest.mark.parametrize(
    ("versions_by_path", "loaded_version"),
    [
        ({"v9/farm.yaml": "9.0.0", "v10/farm.yaml": "10.0.0"}, "10.0.0"),
        ({"farm.yaml": "1.0.0", "v2/farm.yaml": "2.0.0"}, "1.0.0"),
    ],
)
def test_least_nested_then_highest_release_is_loaded(project, versions_by_path, loaded_version):
    for path, version in versions_by_path.items():
        project.write({f"library/{path}": f"ontology: {{id: farm, version: {version}}}"})
    project.write({"a.md": make_concept(f"ontology: {{id: farm, version: {loaded_version}}}")})
    assert project.get_problems(ontologies="library") == []


def test_duplicate_id_in_one_directory_is_reported(project):
    write_farm(project, {"a.md": make_concept(), ".mif/ontologies/copy.yaml": FARM_ONTOLOGY % "tool"})
    assert project.get_problems() == [("ontology-invalid", ".mif/ontologies/copy.yaml", 1)]
    assert mif.check_schema(".mif/ontologies/copy.yaml").errors == 1
    assert mif.check_schema(ONTOLOGY_PATH).errors == 0


def test_chain_deeper_than_the_recursion_limit_is_resolved(project):
    depth = 1100
    files = {
        f"../library/{index}.yaml": f"ontology: {{id: o{index}, version: 1.0.0, extends: [o{index + 1}]}}"
        for index in range(depth)
    }
    files[f"../library/{depth}.yaml"] = FARM_ONTOLOGY.replace("farm", f"o{depth}") % "field"
    project.write({**files, "a.md": make_concept(make_entity("barn", ontology_id="o0"))})
    assert get_codes(project, ontologies="../library", select=["entity-type-unknown"]) == [("unknown-type", "a.md")]


def test_findings_in_shared_files_do_not_disclose_local_concepts(project):
    local_entity = make_entity("tool", f"entity_id: '{ENTITY_URN}'")
    files = {
        "a.md": make_linked_concept("borders", ENTITY_URN, make_entity()),
        "private.md": make_concept(f"{local_entity}\nnamespace: _local", id_number=2),
    }
    (finding,) = write_farm(project, files).get_findings(select=["relationship-endpoint-invalid"])
    assert "tool" not in finding.message
    project.write({"shared.md": make_concept(make_entity(attributes="entity_id: south"), id_number=3)})
    (finding,) = project.get_findings(select=["entity-duplicate"])
    assert finding.path == "private.md"


def test_jsonld_payload_findings_have_codes(project):
    write_farm(project, {"a.md": make_concept(make_entity("barn"))}).run("export", "-o", "out")
    assert get_codes(project, paths="out/a.jsonld") == [("unknown-type", "out/a.jsonld")]


def test_incremental_results_equal_a_fresh_check(project):
    targets = (ENTITY_URN, "/b.md", "/c.md", "https://example.org/")
    entities = [
        make_entity(entity_type, attributes, ontology_id)
        for entity_type in ("field", "tool")
        for attributes in ("", f"entity_id: '{ENTITY_URN}'")
        for ontology_id in ("farm", "other")
    ]
    other_ontology = {
        "ontology": {"id": "other", "version": "1.0.0", "extends": ["farm"]},
        "relationships": {"a_b": {}},
    }
    # None removes the file.
    contents_by_path = {
        "a.md": [make_linked_concept("borders", target, entity) for target in targets for entity in entities[::3]],
        "b.md": [make_concept("\n" * index + entity, id_number=2) for index, entity in enumerate(entities)],
        "c.md": [None, None, *(make_concept(entity, id_number=3) for entity in entities)],
        RECORD_PATH: [None, "id: south\ntype: Field", "\nid: south\ntype: Field", "id: north\ntype: Field"],
        ONTOLOGY_PATH: [FARM_ONTOLOGY % "field", FARM_ONTOLOGY % "tool"],
        ".mif/config.yaml": [None, "relationship_types: [{name: Borders, symmetric: true}]"],
    }
    write_farm(project, {"a.md": make_concept(), "../library/other.yaml": json.dumps(other_ontology)})
    options = {"now": NOW, "ontologies": "../library"}
    workspace = mif.Workspace(".")
    generator = random.Random(0)
    seen_codes = set()
    for _ in range(120):
        path = generator.choice(list(contents_by_path))
        content = generator.choice(contents_by_path[path])
        if content is None:
            (project.root / path).unlink(missing_ok=True)
        else:
            project.write({path: content})
        workspace.refresh(path)
        expected = mif.check(cache=False, **options).findings
        assert workspace.check(**options).findings == expected
        assert mif.check(**options).findings == expected
        seen_codes.update(finding.code for finding in expected)
    assert seen_codes >= {"forbidden-source", "forbidden-target", "missing-target", "repeated-entity", "unusable-name"}


def test_concept_that_describes_a_referenced_entity_is_linked_and_not_purged(project):
    target = make_concept(make_entity(attributes="entity_id: south"), id_number=2)
    write_farm(project, {"a.md": make_linked_concept("uses", ENTITY_URN, make_entity()), "b.md": target})
    assert project.get_findings() == []
    assert [link["path"] for link in project.run_json("links", "a.md")["outgoing"]] == ["b.md"]
    project.run("archive", "b.md", "--now", NOW)
    mif.purge(yes=True, now="2030-01-01")
    assert (project.root / "b.md").exists()
    (project.root / "a.md").unlink()
    mif.purge(yes=True, now="2030-01-01")
    assert not (project.root / "b.md").exists()


def test_concept_that_describes_a_cited_entity_has_a_hold(project):
    target = make_concept(make_entity(attributes="entity_id: south") + "\n" + DECAY_YAML, id_number=2)
    write_farm(project, {"a.md": make_linked_concept("uses", ENTITY_URN), "b.md": target})
    assert [candidate.holds for candidate in mif.candidates(now=NOW).gc] == [["cited"]]


@pytest.mark.parametrize("name", ["2024", "010", "true", "null"])
def test_namespace_name_is_read_as_written(project, name):
    ontology = FARM_ONTOLOGY % "field" + f"namespaces:\n  years:\n    children:\n      {name}: {{type_hint: %s}}\n"
    project.write(
        {ONTOLOGY_PATH: ontology % "semantic", "a.md": make_concept(f"{make_entity()}\nnamespace: years/{name}")}
    )
    assert project.get_problems() == []
    project.run("schema", "check", ONTOLOGY_PATH)
    assert f'"{name}"' in project.run("schema", "export", ONTOLOGY_PATH).out
    assert project.write({ONTOLOGY_PATH: ontology % "x"}).get_problems() == [("ontology-invalid", ONTOLOGY_PATH, 10)]


@pytest.mark.parametrize(
    ("type_name", "token"), [("BoardGame", "board-game"), ("Board Game", "board-game"), ("URLName", "url-name")]
)
def test_record_type_is_split_into_words(project, type_name, token):
    source = make_linked_concept("uses", f"urn:mif:entity:{token}:south", make_entity())
    write_farm(project, {RECORD_PATH: f"id: south\ntype: {type_name}\n", "a.md": source})
    assert get_codes(project) == []


def test_symlink_to_record_is_not_a_second_claim(project):
    write_farm(project, {RECORD_PATH: "id: south\ntype: Field\n", "a.md": make_concept(make_entity())})
    os.symlink("south.yaml", RECORD_PATH.replace("south", "alias"))
    assert get_codes(project) == []


@pytest.mark.parametrize("config", ["relationship_types: [", "relationship_types: 5"])
def test_invalid_config_makes_no_relationship_type_undeclared(project, config):
    source = make_linked_concept("drains", "/b.md", make_entity())
    write_farm(project, {".mif/config.yaml": config, "a.md": source, "b.md": make_concept(id_number=2)})
    assert [rule for rule, _, _ in project.get_problems()] == ["config-invalid"]


@pytest.mark.parametrize("name", ["id", "type"])
def test_attribute_named_like_a_jsonld_keyword_is_valid_with_its_ontology(project, name):
    ontology = (FARM_ONTOLOGY % "field").replace("crops: ", f"{name}: {{type: integer}}, crops: ")
    project.write({ONTOLOGY_PATH: ontology, "a.md": make_concept(make_entity(attributes=f"{name}: 5"))})
    assert project.get_problems() == []
    assert f'/attribute/{name}> "5"' in project.run("export", "--to", "nquads", "--ontologies", ".mif/ontologies").out
    os.remove(ONTOLOGY_PATH)
    [finding] = [finding for finding in project.get_findings() if finding.rule == "jsonld-invalid"]
    assert "load the concept's ontology" in finding.message


@pytest.mark.parametrize(
    ("target", "codes"),
    [
        ("../shed/field.md", []),
        ("../shed/map.pdf", []),
        ("../shed/tool.md", ["forbidden-target"]),
        ("../shed/gone.md", ["missing-target"]),
        ("../shed-undeclared/tool.md", ["missing-target"]),
    ],
)
def test_path_target_resolves_in_linked_bundle(project, target, codes):
    tool = make_concept(make_entity("tool"), id_number=3)
    files = {
        f"farm/{ONTOLOGY_PATH}": FARM_ONTOLOGY % "field",
        "farm/.mif/config.yaml": "linked_bundles: [{name: shed, location: ../shed}]",
        "farm/a.md": make_linked_concept("borders", target, make_entity()),
        "shed/field.md": make_concept(make_entity(), id_number=2),
        "shed/map.pdf": "PDF",
        "shed/tool.md": tool,
        "shed-undeclared/tool.md": tool,
    }
    project.write(files)
    assert [finding.code for finding in mif.check("farm", now=NOW).findings if finding.code] == codes
