"""Tests for targets in linked bundles: definitions, hovers, and diagnostics that follow the other bundle."""

from tests.support import make_concept, make_linked_concept, make_uuid

CONFIG = {"story/.mif/config.yaml": "linked_bundles: [{name: universe, location: ../universe}]"}
SOURCE_TEXT = make_linked_concept("uses", f"urn:mif:{make_uuid(2)}")
TARGET_TEXT = make_concept("title: Harbor", id_number=2)


def test_definition_and_hover_reach_the_linked_bundle(project, editor):
    project.write({**CONFIG, "universe/b.md": TARGET_TEXT})
    text = SOURCE_TEXT.replace("target: ", "target: ‸")
    assert editor.get_path(editor.request_at_cursor("definition", "story/a.md", text)["uri"]) == "universe/b.md"
    hover = editor.request_at_cursor("hover", "story/a.md", text)["contents"]["value"]
    assert hover == "Harbor\n\nuniverse: /b.md · semantic"


def test_diagnostics_follow_the_linked_bundle_on_disk(project, editor):
    project.write(CONFIG)
    editor.set_text("story/a.md", SOURCE_TEXT)
    editor.wait_for_problems("story/a.md", "link-broken")
    project.write({"universe/b.md": TARGET_TEXT})
    editor.wait_for_problems("story/a.md")
    project.write({"universe/b.md": make_concept(id_number=33)})
    editor.wait_for_problems("story/a.md", "link-broken")
    project.write(
        {"second/c.md": TARGET_TEXT, "story/.mif/config.yaml": "linked_bundles: [{name: b, location: ../second}]"}
    )
    editor.wait_for_problems("story/a.md")
    (project.root / "second/c.md").unlink()
    editor.wait_for_problems("story/a.md", "link-broken")
