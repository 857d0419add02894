"""Tests for completion in the frontmatter, in the body and in an empty file."""

import json

import pytest

import mif
from tests.lsp.client import CURSOR, FULL_CAPABILITIES
from tests.support import make_concept

FARM_ONTOLOGY = """ontology: {id: farm, version: 1.0.0}
namespaces: {_semantic: {children: {soil: {}}}}
traits: {owned: {fields: {owner: {type: string}}}}
relationships: {borders: {from: [field], to: [field]}}
entity_types:
  - name: field
    base: semantic
    traits: [owned]
    schema: {required: [acres], properties: {acres: {type: number}, soil: {enum: [clay, sand]}}}
"""
RELATIONSHIP_DECLARATIONS = """namespaces: {farm: 'https://example.org/'}
relationship_types: [{name: Feeds, namespace: farm, properties: [{name: litres, type: integer}]}]
"""
FIELD_ENTITY_PREFIX = "ontology: {id: farm}\nentity:\n  entity_type: field\n  "


@pytest.fixture
def populated_editor(project, editor):
    """An editor in a bundle with a house schema, an ontology, declared relationships, concepts and an image."""
    project.write(
        {
            "mif.toml": 'allow-keys = ["ticket"]\n[[schemas]]\nfile = "house.json"\npaths = ["sub"]',
            "house.json": json.dumps({"properties": {"team": {"enum": ["red", "no"]}}}),
            ".mif/ontologies/farm.ontology.yaml": FARM_ONTOLOGY,
            ".mif/config.yaml": RELATIONSHIP_DECLARATIONS,
            "ops/my plan.md": make_concept(
                "title: Über alles\ntags: [ops, 'a, b']\nnamespace: acme/x", "# Roll back\n", id_number=2
            ),
            "sub/near.md": make_concept("relationships: [{type: depends-on, target: /x.md}]", id_number=3),
            "ops/map.png": b"",
        }
    )
    return editor


@pytest.mark.parametrize(
    ("source_text", "label", "expected"),
    [
        ("tit‸", "title", "title: "),
        ("ti‸le: x", "title", "title: x"),
        ("‸", "ticket", "ticket: "),
        ("‸", "team", "team: "),
        ("team: ‸", "no", "team: 'no'"),
        ("temporal:\n  decay:\n    model: linear\n    half‸", "halfLife", "halfLife: "),
        ("temporal:\n  decay:\n    model: linear\n  ‸", "ttl", "ttl: "),
        ("temporal: {decay: {model: ‸", "step", "{model: step"),
        ("temporal: {ttl: P1D, dec‸}", "decay", "{ttl: P1D, decay: }"),
        ("temporal:\n  ttl: ‸", "P90D", "ttl: P90D"),
        ("provenance:\n  sourceType: 'user‸'  # why", "user_explicit", "'user_explicit'  # why"),
        ("embedding:\n  normalized: ‸", "true", "normalized: true"),
        ("citations:\n- ‸", "@type", "- '@type': Citation"),
        ("citations:\n  - title: x\n    citationRole: re‸", "refutes", "citationRole: refutes"),
        ("relationships:\n  ‸", "type", "  - type: "),
        ("relationships:\n  - type: uses\n  - type: ‸", "derived-from", "- type: derived-from"),
        ("relationships:\n  - type: ‸", "farm:feeds", "type: farm:feeds"),
        ("relationships:\n  - type: ‸", "borders", "type: borders"),
        ("relationships:\n  - type: dep‸", "depends-on", "type: depends-on"),
        ("relationships:\n  - type: farm:feeds\n    metadata:\n      ‸", "farm:litres", "farm:litres: "),
        ("relationships:\n  - target: über‸", "/ops/my%20plan.md", "target: /ops/my%20plan.md"),
        ("relationships:\n  - target: ../ops/‸", "../ops/my%20plan.md", "target: '../ops/my%20plan.md'"),
        ("relationships:\n  - target: /ops/my%20plan.md#‸", "#roll-back", "target: /ops/my%20plan.md#roll-back"),
        ("tags: ‸", "ops", "tags: [ops]"),
        ("tags: [x, ‸]", "a, b", "tags: [x, 'a, b']"),
        ("tags:\n  - x\n  - o‸", "ops", "  - ops"),
        ("namespace: ‸", "acme/x", "namespace: acme/x"),
        ("namespace: _s‸", "_semantic/soil", "namespace: _semantic/soil"),
        ("ontology:\n  id: ‸", "farm", "id: farm"),
        ("entity:\n  entity_type: ‸", "field", "entity_type: field"),
        (FIELD_ENTITY_PREFIX + "‸", "acres", "  acres: "),
        (FIELD_ENTITY_PREFIX + "‸", "owner", "  owner: "),
        (FIELD_ENTITY_PREFIX + "soil: ‸", "clay", "soil: clay"),
    ],
)
def test_frontmatter_completion_inserts_expected_text(populated_editor, source_text, label, expected):
    assert expected + "\n---" in populated_editor.get_completions("sub/a.md", make_concept(source_text))[label]


@pytest.mark.parametrize(
    ("source_text", "label", "expected"),
    [
        ("😀 [a](‸)", "near.md", "😀 [a](near.md)"),
        ("[a](/ops/m‸", "/ops/my%20plan.md", "[a](/ops/my%20plan.md"),
        ("[a](all‸x.md#top)", "../ops/my%20plan.md", "[a](../ops/my%20plan.md#top)"),
        ("![a](‸)", "../ops/map.png", "![a](../ops/map.png)"),
        ("[a](/ops/my%20plan.md#ro‸)", "#roll-back", "[a](/ops/my%20plan.md#roll-back)"),
        ("# Own\n[a](#‸)", "#own", "[a](#own)"),
        ("[a]: ne‸", "near.md", "[a]: near.md"),
        ('<a href="ne‸">', "near.md", '<a href="near.md">'),
        ("[[my p‸]]", "my plan", "[[my plan]]"),
        ("[[my plan#‸]]", "#roll-back", "[[my plan#roll-back]]"),
    ],
)
def test_body_completion_inserts_link_target(populated_editor, source_text, label, expected):
    assert populated_editor.get_completions("sub/a.md", make_concept(body=source_text + "\n"))[label].endswith(
        expected + "\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        make_concept("summary: |\n  ti‸"),
        make_concept("title: two\n  li‸"),
        make_concept("# ti‸"),
        make_concept("title: ‸"),
        make_concept("title:‸"),
        make_concept(body="ti‸\n"),
        make_concept(body="`[a](‸)`\n"),
        make_concept(body="[a](https://‸)\n"),
    ],
)
def test_completion_is_empty_in_unsupported_context(populated_editor, text):
    assert populated_editor.get_completions("sub/a.md", text) == {}


def test_key_completion_omits_existing_and_invalid_keys(editor):
    assert list(editor.get_completions("a.md", "---\r\ntitle: x\r\n‸"))[:4] == ["id", "type", "created", "modified"]
    completions = editor.get_completions("a.md", make_concept("‸\ntags: []"))
    assert "title" in completions
    assert completions.keys().isdisjoint({"id", "tags", "ttl", "content", "@id", "conceptType"})


def test_completed_required_values_form_valid_concept(editor):
    text = "---\n"
    for key in ("id", "type", "created"):
        text = next(iter(editor.get_completions("a.md", f"{text}{key}: {CURSOR}").values())) + "\n"
    editor.set_text("a.md", text + "---\nText.\n")
    assert editor.wait_for_diagnostics("a.md") == []


def test_completion_reflects_unsaved_edits_in_other_files(populated_editor):
    populated_editor.set_text("ops/my plan.md", make_concept("title: Renamed\ntags: [fresh]", id_number=2))
    assert list(populated_editor.get_completions("a.md", make_concept("tags: [‸]"))) == ["fresh"]
    assert list(populated_editor.get_completions("a.md", make_concept(body="[a](renam‸)"))) == ["ops/my%20plan.md"]


def test_template_satisfies_bundle_level(project, editor):
    project.write(
        {"mif.toml": "level = 3", "episodic/b.md": make_concept("namespace: _episodic/days", type="episodic")}
    )
    label, text = next(iter(editor.get_completions("episodic/no: way.md", "").items()))
    data = mif.Concept("a.md", text.encode()).data
    assert (label, data["title"], data["namespace"]) == ("episodic concept", "No: way", "_episodic/days")
    editor.set_text("episodic/no: way.md", text)
    assert editor.wait_for_diagnostics("episodic/no: way.md") == []


def test_template_escapes_snippet_syntax(project, start_editor):
    project.write({"mif.toml": ""})
    assert (
        "# \\${1:a\\}\n\n$0" in start_editor(FULL_CAPABILITIES).get_completions("${1:a}.md", "--‸")["semantic concept"]
    )


def test_okf_profile_completes_okf_keys(project, editor):
    project.write({"mif.toml": 'profile = "okf"'})
    completions = editor.get_completions("a.md", "---\ntype: Metric\n‸\n---\n")
    assert "stale_after" in completions
    assert "temporal" not in completions


def test_truncated_results_keep_best_matches(project, editor):
    project.write(
        {f"d{number % 7}/x-cache-{number}.md": make_concept(id_number=number + 2) for number in range(280)}
        | {"z.md": make_concept("title: Cache", id_number=999)}
    )
    result = editor.request_at_cursor("completion", "a.md", make_concept(body="[a](cache‸)"))
    assert result["isIncomplete"]
    assert result["items"][0]["label"] == "z.md"
    labels = list(editor.get_completions("d3/a.md", make_concept(body="[a](‸)")))
    assert all("/" not in label for label in labels[:30])
