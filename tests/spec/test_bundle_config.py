"""The declarations in `.mif/config.yaml`, and the specification's own sample bundles."""

import pytest

from tests.support import SPECIFICATION, make_concept, make_linked_concept, needs_shared

FEEDS = "{name: Feeds, namespace: farm, inverse: %s, properties: [%s]}"
LITRES = "{name: litres, type: integer, range: [0, 10]}"
EXPECTED_RULES_BY_SAMPLE = {
    "examples": [],
    "profiles/ai-memory/examples": ["link-broken"] * 10,
    "test/linked_bundles/duplicate_name": ["config-invalid"],
    "test/linked_bundles/links_only": [],
    "test/linked_bundles/malformed": ["config-invalid"] * 3,
    "test/linked_bundles/no_config": [],
    "test/linked_bundles/refused_locations": ["link-broken"],
    "test/linked_bundles/story": ["target-ambiguous", "link-broken", "urn-invalid"],
    "test/properties": [],
    "test/relationship_types/declared": [],
    "test/relationship_types/malformed_config": [*["config-invalid"] * 2, "relationship-undeclared", "link-broken"],
    "test/relationship_types/no_config": ["link-broken"],
    "test/relationship_types/property_values": ["link-broken", *["relationship-metadata-invalid"] * 2, "link-broken"],
    "test/relationship_types/undeclared": ["relationship-undeclared", "link-broken"],
    "test/temporal/bad": ["derivation-order"],
    "test/temporal/good": [],
}


@needs_shared
@pytest.mark.parametrize("sample", EXPECTED_RULES_BY_SAMPLE)
def test_official_sample_has_the_expected_findings(project, sample):
    assert project.get_problem_rules(SPECIFICATION / sample, now="2026-12-31") == EXPECTED_RULES_BY_SAMPLE[sample]


@pytest.mark.parametrize(
    ("config", "expected_rules"),
    [
        ("mif_version: 1.9.0\nconformance_level: 1\nentity_types: []\nextensions: [x]", []),
        ("relationship_types: [{name: RelatesTo, symmetric: true, weight: 0.3}]", []),
        ("relationship_types: [{name: Uses, weight: 1.5}]", ["config-invalid"]),
        ("relationship_types: [{name: Feeds, namespace: a}, {name: Feeds, namespace: a}]", ["config-invalid"]),
        ("relationship_types: [{name: Feeds}, {name: Feeds}]", ["declaration-suspect"]),
        ("relationship_types: [{name: Uses, symmetric: true}]", ["relationship-field-ignored"]),
        ("relationship_types: [{name: Meets, symmetric: true, inverse: MetBy}]", ["relationship-field-ignored"]),
        (f"relationship_types: [{FEEDS % ('FedBy', '{name: validFrom, type: date}')}]", ["declaration-suspect"]),
        (f"relationship_types: [{FEEDS % ('FedBy', '{name: n, type: date, enum: [a]}')}]", ["declaration-suspect"]),
        ("linkedBundles: []", ["declaration-suspect"]),
        ("relationship-types: []", ["declaration-suspect"]),
        ("namespaces: {farm: 'https://example.org/farm'}", ["declaration-suspect"]),
        ("namespaces: {title: 'https://example.org/'}", ["declaration-suspect"]),
        ("namespaces: {prov: 'http://www.w3.org/ns/prov#'}", []),
    ],
)
def test_config_is_validated(project, config, expected_rules):
    assert project.write({".mif/config.yaml": config, "a.md": make_concept()}).get_problem_rules() == expected_rules


@pytest.mark.parametrize(
    ("declarations", "relationship_type", "metadata", "expected_rules"),
    [
        (None, "farm:feeds", "{}", []),
        ("", "farm:feeds", "{}", ["relationship-undeclared"]),
        (FEEDS % ("FedBy", LITRES), "farm:fed-by", "{'farm:litres': 10}", []),
        (FEEDS % ("fed_by", LITRES), "farm:fed-by", "{'farm:litres': 11}", ["relationship-metadata-invalid"]),
        (FEEDS % ("FedBy", LITRES), "farm:feeds", "{litres: many}", []),
        ("{name: FedBy, namespace: farm}, " + FEEDS % ("FedBy", LITRES), "farm:fed-by", "{'farm:litres': 11}", []),
        (
            FEEDS % ("FedBy", "{name: n, type: integer, enum: [a]}"),
            "farm:feeds",
            "{'farm:n': 1}",
            ["declaration-suspect"],
        ),
    ],
)
def test_relationship_is_checked_against_its_declaration(
    project, declarations, relationship_type, metadata, expected_rules
):
    config = "conformance_level: 1" if declarations is None else f"relationship_types: [{declarations}]"
    source = make_linked_concept(relationship_type, "/b.md", f"    metadata: {metadata}")
    project.write({".mif/config.yaml": config, "a.md": source, "b.md": make_concept(id_number=2)})
    assert project.get_problem_rules() == expected_rules


@pytest.mark.parametrize("directory", ["entities", "namespaces", "shared-agreements"])
def test_definition_directory_marks_the_root(project, directory):
    source = make_linked_concept("uses", "/b.md")
    project.write({f"kb/.mif/{directory}/.gitkeep": "", "kb/d/a.md": source, "kb/b.md": make_concept(id_number=2)})
    assert project.get_findings("kb/d") == []
