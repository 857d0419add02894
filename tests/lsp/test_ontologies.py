"""Tests for ontologies in the editor: codes, entities as targets, hovers and completion."""

from tests.support import make_concept, make_linked_concept

ENTITY_URN = "urn:mif:entity:field:south"
FARM_ONTOLOGY = """ontology: {id: farm, version: 1.0.0}
entity_types: [{name: field, base: semantic}, {name: tool, base: semantic}]
relationships:
  drains-to:
    description: Water flows there.
    to: [field]
    inverse: drains
    weight: 0.9
    metadata: {season: {type: string}}
    phrases: {forward: [is, drains into]}
discovery:
  strategies: [{name: upstream, start: field, follow: [{type: drains-to, direction: incoming}]}]
"""
FILES = {
    ".mif/ontologies/farm.ontology.yaml": FARM_ONTOLOGY,
    ".mif/config.yaml": "relationship_types: [{name: DrainsTo, weight: 0.5}]",
}
SOURCE_TEXT = make_linked_concept(
    "drains-to", ENTITY_URN, "ontology: {id: farm}\nentity: {name: N, entity_type: field}"
)
TARGET_TEXT = make_concept("entity: {name: South, entity_type: field, entity_id: south}", id_number=2)


def test_diagnostics_have_codes_and_follow_entity_definitions(project, editor):
    project.write(FILES)
    editor.set_text("a.md", SOURCE_TEXT)
    assert editor.wait_for_problems("a.md", "target-missing") == [ENTITY_URN]
    assert [diagnostic["data"] for diagnostic in editor.wait_for_diagnostics("a.md")] == [{"code": "missing-target"}]
    project.write({".mif/entities/field/south.yaml": "id: south\ntype: Field"})
    editor.wait_for_problems("a.md")
    editor.set_text("b.md", TARGET_TEXT)
    assert editor.wait_for_problems("b.md", "entity-duplicate") == ["south"]


def test_definition_of_an_entity_is_its_concept(project, editor):
    project.write({**FILES, "b.md": TARGET_TEXT})
    location = editor.request_at_cursor("definition", "a.md", SOURCE_TEXT.replace("target: ", "target: ‸"))
    assert editor.get_path(location["uri"]) == "b.md"


def test_hover_shows_effective_relationship_type_and_strategies(project, editor):
    project.write(FILES)
    hover = editor.request_at_cursor("hover", "a.md", SOURCE_TEXT.replace("type: drains", "type: ‸drains"))
    assert hover["contents"]["value"].split("\n\n") == [
        "drains-to",
        "Water flows there.",
        "To: field",
        "Inverse: drains",
        "Weight: 0.5",
        "Phrases, forward: drains into",
    ]
    hover = editor.request_at_cursor("hover", "a.md", SOURCE_TEXT.replace("type: field", "type: ‸field"))
    assert hover["contents"]["value"] == "field\n\nStrategy upstream: follow drains-to (incoming)"


def test_completion_offers_declared_metadata_keys(project, editor):
    project.write(FILES)
    text = SOURCE_TEXT.replace("\nontology:", "\n    metadata:\n      ‸\nontology:")
    assert "season" in [item["label"] for item in editor.request_at_cursor("completion", "a.md", text)["items"]]
