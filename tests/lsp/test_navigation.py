"""Tests for definitions, references, symbols, hovers, inlay hints and renames."""

import pytest

import mif
from tests.lsp.client import FULL_CAPABILITIES
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, make_uuid

TARGET_TEXT = make_concept(
    "title: The *runbook* <b>\nsummary: '[Click](https://x.org) # 1'", "Intro.\n\n## 😀 Roll back\n", id_number=2
)
FULL_RANGE = {"start": {"line": 0, "character": 0}, "end": {"line": 99, "character": 0}}


@pytest.mark.parametrize(
    ("text", "expected_path", "expected_line"),
    [
        (make_concept(body="[‸b](ops/b.md#-roll-back)"), "ops/b.md", 10),
        (make_concept(body="[[‸b]]"), "ops/b.md", 0),
        (make_concept(body="[‸x][1]\n\n[1]: /ops/b.md#gone"), "ops/b.md", 0),
        (make_concept(body="[‸ops](ops/)"), "ops/index.md", 0),
        (make_concept(body="[![‸map](map.png)](ops/b.md)"), "map.png", 0),
        (make_concept(body="[‸own](#end)\n\n# End"), "a.md", 8),
        (make_concept("title: [", "[‸b](ops/b.md)"), "ops/b.md", 0),
        (make_linked_concept("uses", f"urn:mif:{make_uuid(2)}").replace("target: ", "target: ‸"), "ops/b.md", 0),
    ],
)
def test_definition_resolves_file_and_line(project, editor, text, expected_path, expected_line):
    project.write({"ops/b.md": TARGET_TEXT, "ops/index.md": "# Ops\n", "map.png": b""})
    location = editor.request_at_cursor("definition", "a.md", text)
    assert editor.get_path(location["uri"]) == expected_path
    assert location["range"]["start"]["line"] == expected_line


def test_definition_is_none_without_target_file(editor):
    for body in ("[‸a](gone.md)", "[‸a](https://example.org)", "[‸a](../out.md)", "`[‸a](a.md)`", "[‸a](/)"):
        assert editor.request_at_cursor("definition", "a.md", make_concept(body=body)) is None


def test_references_match_from_link_and_from_target(project, editor):
    project.write(
        {
            "b.md": TARGET_TEXT,
            "c.md": "\ufeff" + make_linked_concept("uses", "/b.md", id_number=3),
            "d.md": make_concept(id_number=4),
        }
    )
    locations = editor.request_at_cursor(
        "references", "a.md", make_concept(body="😀 [[‸b]]\n"), context={"includeDeclaration": False}
    )
    assert editor.request_at_cursor("references", "b.md", context={"includeDeclaration": True})[1:] == locations
    texts = [editor.get_text_in_range(editor.get_path(location["uri"]), location["range"]) for location in locations]
    assert texts == ["[[b]]", "/b.md", "[Other](/b.md)"]


def test_symbols_cover_all_bundles_in_workspace(project, start_editor):
    project.write({f"{name}/mif.toml": "" for name in ("one", "two")} | {"README.md": "# Retry everything\n"})
    project.write({"one/a.md": make_concept("title: When to retry"), "two/b.md": make_concept(body="# Retry policy\n")})
    editor = start_editor()

    def search_symbols(query):
        symbols = editor.request("workspace/symbol", query=query)
        return [(symbol["name"], editor.get_path(symbol["location"]["uri"])) for symbol in symbols]

    assert search_symbols("RETRY") == [("Retry policy", "two/b.md"), ("When to retry", "one/a.md")]
    editor.set_text("one/a.md", make_concept("title: Backoff policy"))
    assert search_symbols("policy back") == [("Backoff policy", "one/a.md")]


def test_link_hover_escapes_markdown(project, start_editor):
    project.write(
        {"mif.toml": "", "b.md": TARGET_TEXT, "c.md": make_linked_concept("supersedes", "/b.md", id_number=3)}
    )
    contents = start_editor(FULL_CAPABILITIES).request_at_cursor("hover", "a.md", make_concept(body="[‸b](b.md)"))[
        "contents"
    ]
    assert contents["kind"] == "markdown"
    assert contents["value"].split("\n\n") == [
        r"**The \*runbook\* \<b\>**",
        r"\[Click\](https\://x.org) # 1",
        "/b.md · semantic · superseded by /c.md",
    ]


def test_link_hover_has_no_control_characters(project, start_editor):
    project.write({"mif.toml": "", "b.md": make_concept(r'title: "x \e \a \u202e y"', id_number=2)})
    hover = start_editor(FULL_CAPABILITIES).request_at_cursor("hover", "a.md", make_concept(body="[‸b](b.md)"))
    assert hover["contents"]["value"].startswith("**x y**")


def test_key_hover_works_in_invalid_yaml(editor):
    hover_text = editor.request_at_cursor("hover", "a.md", make_concept("citations:\n  - citation‸Role: [\n"))[
        "contents"
    ]["value"]
    assert hover_text.startswith("citations[0].citationRole\n\nThe role of the cited work")
    assert "refutes" in hover_text
    assert (
        "A fact"
        in editor.request_at_cursor("hover", "a.md", make_concept().replace("type", "ty‸pe"))["contents"]["value"]
    )
    assert editor.request_at_cursor("hover", "a.md", make_concept("own‸er: me")) is None


def test_every_completed_key_has_documentation(editor):
    for prefix in ("", "temporal:\n  ", "provenance:\n  ", "embedding:\n  ", "documents:\n  - ", "entities:\n  - "):
        items = editor.request_at_cursor("completion", "a.md", f"---\n{prefix}‸\n---\n")["items"]
        assert items
        assert all(item.get("documentation") for item in items)


@pytest.mark.parametrize(("created", "expected_phrase"), [("2020-01-01", "has been"), ("2999-01-01", "becomes")])
def test_decay_hover_and_hint_match_decay_report(project, editor, created, expected_phrase):
    text = make_concept(DECAY_YAML, created=f"{created}T00:00:00Z")
    project.write({"a.md": text})
    (row,) = mif.strengths(explain=True).concepts
    hover_text = editor.request_at_cursor("hover", "a.md", text.replace("decay", "de‸cay"))["contents"]["value"]
    assert f"Strength {row.strength:.2f}" in hover_text
    assert expected_phrase in hover_text
    assert f"{row.explanation.crossings[-1].time.date()}." in hover_text
    (hint,) = editor.request("textDocument/inlayHint", textDocument={"uri": editor.get_uri("a.md")}, range=FULL_RANGE)
    assert hint["label"] == f"strength {row.strength:.2f}"
    assert hint["position"] == {"line": 5, "character": 8}


def test_inlay_hint_requires_decay(project, start_editor):
    project.write({"mif.toml": "", "a.md": make_concept()})
    editor = start_editor(FULL_CAPABILITIES)
    document = editor.set_text("a.md")["textDocument"]
    assert editor.request("textDocument/inlayHint", textDocument=document, range=FULL_RANGE) == []
    project.write({"mif.toml": "[decay]\nassume-decay = true"})
    editor.wait_until(lambda: editor.get_received_params("workspace/inlayHint/refresh"))
    assert editor.request("textDocument/inlayHint", textDocument=document, range=FULL_RANGE)


def request_rename_edits(editor, renames):
    files = [{"oldUri": editor.get_uri(old), "newUri": editor.get_uri(new)} for old, new in renames.items()]
    return editor.request("workspace/willRenameFiles", files=files)


@pytest.mark.parametrize(("old", "new"), [("ops/b.md", "sub/my c.md"), ("ops", "run/books"), ("map.png", "ops/m.png")])
def test_rename_edits_match_mv(project, editor, old, new):
    project.write(
        {
            "a.md": make_linked_concept("uses", "/ops/b.md", body="😀 [b](ops/b.md#x)\n").replace("\n", "\r\n"),
            "ops/b.md": make_concept(body="![m](../map.png)\n", id_number=2),
            "long.md": make_concept(body="[b](ops/b.md) ![m](map.png)\n\n" + make_body(120), id_number=3),
            "map.png": b"",
        }
    )
    mif.compress("long.md", now=NOW)
    before = project.read_files()
    new_texts = editor.preview_edit(request_rename_edits(editor, {old: new}))
    assert project.read_files() == before
    mif.move(old, new)
    expected = before | {path: text.encode() for path, text in new_texts.items()}
    assert project.read_files() == {
        new + path.removeprefix(old) if path.startswith(old) else path: content for path, content in expected.items()
    }


def test_multi_file_rename_uses_unsaved_text(project, editor):
    project.write({"b.md": make_concept(body="[c](c.md)\n", id_number=2), "c.md": make_concept(id_number=3)})
    editor.set_text("a.md", make_concept(body="[b](b.md) [c](/c.md)\n"))
    edit = request_rename_edits(editor, {"b.md": "x/b.md", "c.md": "x/c.md"})
    assert editor.preview_edit(edit) == {"a.md": make_concept(body="[b](x/b.md) [c](/x/c.md)\n")}


def test_invalid_rename_shows_warning(project, editor):
    project.write({"b.md": make_concept(id_number=2), "a.md": make_concept(body="[b](b.md)\n")})
    assert request_rename_edits(editor, {"b.md": "b.txt"}) is None
    warning = editor.get_received_params("window/showMessage")[0]["message"]
    assert "no links were changed" in warning
    assert "concept" in warning
    assert "b.txt" in warning


def test_definition_works_in_unopened_file(project, editor):
    project.write({"b.md": TARGET_TEXT, "a.md": make_concept(body="[b](b.md)\n")})
    cursor = {"textDocument": {"uri": editor.get_uri("a.md")}, "position": {"line": 6, "character": 1}}
    assert editor.request("textDocument/definition", **cursor)["uri"] == editor.get_uri("b.md")


BLOCKS_BODY = "## Quota\n\n```\nx ^quota\n```\n\nx^quota\n\nTen builds. ^Quota\n\n- a\n\n^list\n"


@pytest.mark.parametrize(
    ("link", "expected_line"), [("[[‸b#^quota]]", 14), ("[‸x](b.md#%5Elist)", 18), ("[[‸b#^gone]]", 0)]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_definition_resolves_block_id(project, editor, link, expected_line, newline):
    project.write({"b.md": make_concept(body=BLOCKS_BODY, id_number=2).replace("\n", newline)})
    location = editor.request_at_cursor("definition", "a.md", make_concept(body=link))
    assert location["range"]["start"]["line"] == expected_line


@pytest.mark.parametrize(
    ("body", "expected_links"),
    [
        ("‸## Setup {#start}\n\n## Setup\n\n[own](#setup)\n", ["[own](#setup)", "[[b#Setup]]", "[id](b.md#start)"]),
        ("## Setup\n\nSetup\n--‸-\n", ["[second](b.md#setup-1)"]),
        ("## Unused‸\n\n## Setup\n", []),
        ("## Setup\n\nTen‸ builds. ^setup\n", ["[[b#^setup]]"]),
        (
            "## Setup\n‸Text.\n",
            ["[[b]]", "[[b#Setup]]", "[id](b.md#start)", "[second](b.md#setup-1)", "[[b#^setup]]"],
        ),
    ],
)
def test_references_on_heading_or_block_are_only_links_to_it(project, editor, body, expected_links):
    links = "[[b]] [[b#Setup]] [id](b.md#start) [second](b.md#setup-1) [[b#^setup]]\n"
    project.write({"a.md": make_concept(body=links)})
    text = make_concept(body=body, id_number=2)
    locations = editor.request_at_cursor("references", "b.md", text, context={"includeDeclaration": False})
    texts = [editor.get_text_in_range(editor.get_path(location["uri"]), location["range"]) for location in locations]
    assert texts == expected_links
