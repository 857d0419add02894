"""Tests for diagnostics: their positions, their updates, and which files get them."""

import random
import shutil

import pytest
from lsprotocol.types import LSPErrorCodes

import mif
from benchmarks.generate import generate
from tests.lsp.client import FULL_CAPABILITIES
from tests.support import make_concept, make_linked_concept, make_uuid, needs_git, posix_only, run_git

SOURCE_TEXT = make_concept(body="See [b](b.md#steps).\n")
TARGET_TEXT = make_concept(body="# Steps\n", id_number=2)
FARM_ONTOLOGY = "ontology: {id: farm, version: 1.0.0}\nentity_types:\n  - {name: field, base: semantic}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_diagnostic_ranges_match_in_every_encoding_and_line_ending(project, start_editor, encoding):
    project.write({"mif.toml": ""})
    editor = start_editor({"general": {"positionEncodings": [encoding]}})
    assert editor.encoding == encoding
    text = make_concept("title: é😀\u2028\ntemporal: {😀: 1, ttl: 90 days}", "\x0c\x85 x\ry 😀é [gone](gone.md)\n")
    for variant in (text, text.replace("\n", "\r\n"), "\ufeff" + text):
        editor.set_text("a.md", variant.replace("\u2028", ""))
        diagnostics = editor.wait_for_diagnostics("a.md")
        marked_texts = {editor.get_text_in_range("a.md", diagnostic["range"]) for diagnostic in diagnostics}
        assert {"90 days", "[gone](gone.md)"} <= marked_texts


def test_unsaved_edit_affects_referrers_until_closed(project, editor):
    project.write({"a.md": SOURCE_TEXT, "b.md": TARGET_TEXT})
    editor.set_text("a.md")
    editor.set_text("b.md", TARGET_TEXT.replace("Steps", "Stages"))
    assert editor.wait_for_problems("a.md", "anchor-broken") == ["[b](b.md#steps)"]
    editor.close("b.md")
    assert editor.wait_for_problems("a.md") == []
    assert editor.published[editor.get_uri("b.md")]["diagnostics"] == []


def test_diagnostics_track_files_and_config_on_disk(project, editor):
    editor.set_text("a.md", SOURCE_TEXT)
    editor.wait_for_problems("a.md", "link-broken")
    project.write({"b.md": TARGET_TEXT})
    editor.wait_for_problems("a.md")
    project.write({"mif.toml": "level = 2"})
    editor.wait_for_problems("a.md", "level-unmet")
    project.write({"mif.toml": "level = "})
    editor.wait_for_problems("a.md", "not-checked")
    assert "mif.toml" in editor.get_diagnostics("a.md")[0]["message"]
    assert len(editor.get_received_params("window/showMessage")) == 1
    project.write({"mif.toml": 'exclude = ["a.md"]'})
    (project.root / "b.md").unlink()
    assert editor.wait_for_problems("a.md") == []


def test_diagnostics_track_external_ontology_and_baseline(project, editor):
    text = make_concept("ontology: {id: farm}\nentity: {name: North, entity_type: barn}")
    config = 'ontologies = ["../shared"]\nbaseline = "../known.json"'
    project.write({"mif.toml": config, "../shared/farm.ontology.yaml": FARM_ONTOLOGY, "a.md": text})
    project.write({"../known.json": '{"version": 1, "findings": []}'})
    editor.set_text("a.md")
    editor.wait_for_problems("a.md", "entity-type-unknown")
    project.write(
        {"../shared/farm.ontology.yaml": FARM_ONTOLOGY.replace("field", "barn").replace("semantic", "episodic")}
    )
    editor.wait_for_problems("a.md", "entity-base-mismatch")
    mif.check(write_baseline="../known.json")
    assert editor.wait_for_problems("a.md") == []


def test_unsaved_ontology_is_checked_and_applied(project, editor):
    file = ".mif/ontologies/farm.ontology.yaml"
    project.write(
        {file: FARM_ONTOLOGY, "a.md": make_concept("ontology: {id: farm}\nentity: {name: North, entity_type: field}")}
    )
    editor.set_text("a.md")
    editor.set_text(file, FARM_ONTOLOGY.replace("name: field", "traits: [none], name: barn"))
    assert editor.wait_for_problems(file, "trait-unknown") == ["none"]
    assert editor.wait_for_problems("a.md", "entity-type-unknown") == ["field"]


def test_nested_bundles_use_separate_roots_and_config(project, start_editor):
    text = make_concept(body="[b](/b.md)\n")
    project.write(
        {"one/mif.toml": "", "one/b.md": TARGET_TEXT, "one/two/mif.toml": "level = 2", "README.md": "[x](gone.md)"}
    )
    editor = start_editor()
    for path in ("one/a.md", "one/two/a.md"):
        editor.set_text(path, text)
    editor.set_text("README.md")
    editor.wait_for_problems("one/two/a.md", "level-unmet", "link-broken")
    assert editor.wait_for_diagnostics("one/a.md") == editor.wait_for_diagnostics("README.md") == []


@needs_git
def test_files_outside_bundles_are_ignored(project, start_editor):
    site_page = "---\nid: intro\ntitle: Intro\n---\n[x](gone.md)\n"
    project.write({"docs/intro.md": site_page, "kb/mif.toml": 'exclude = ["drafts"]', "kb/.gitignore": "out\n"})
    paths = ["README.md", "empty.md", "docs/intro.md", "docs/index.md", "kb/.x/a.md", "kb/drafts/a.md", "kb/out/a.md"]
    project.write(dict.fromkeys(paths, site_page) | {"README.md": "Text.\n", "empty.md": ""})
    run_git("init")
    editor = start_editor()
    for path in paths:
        assert editor.request_at_cursor("completion", path) is None
        assert editor.wait_for_diagnostics(path) == [], path


def test_okf_bundle_without_configuration_is_not_checked_as_mif(project, start_editor):
    project.write({"kb/index.md": "---\nokf_version: '0.3'\n---\n", "kb/a.md": "---\ntype: Note\n---\nText.\n"})
    editor = start_editor()
    assert editor.request_at_cursor("completion", "kb/a.md") is None
    assert editor.wait_for_diagnostics("kb/a.md") == []


def test_unmarked_directory_is_bundle_except_plain_files(project, start_editor):
    project.write({"b.md": TARGET_TEXT, "sub/a.md": "---\ntitle: [\n---\n", "README.md": "Text.\n"})
    editor = start_editor()
    editor.set_text("sub/a.md")
    editor.set_text("README.md")
    editor.wait_for_problems("sub/a.md", "frontmatter-invalid")
    editor.set_text("sub/a.md", make_concept(body="[b](/b.md) [c](/c.md)\n"))
    assert editor.wait_for_problems("sub/a.md", "link-broken") == ["[c](/c.md)"]
    assert editor.wait_for_diagnostics("README.md") == []


def test_concept_without_workspace_is_standalone_until_root_is_marked(project, start_editor):
    editor = start_editor(root=None)
    editor.root = project.root
    editor.set_text("a.md", make_concept("tags: 1", "[x](gone.md)\n"))
    editor.wait_for_problems("a.md", "field-invalid")
    editor.set_text("a.md", make_concept("tags: [", "[x](gone.md)\n"))
    editor.wait_for_problems("a.md", "frontmatter-invalid")
    editor.set_text("a.md", make_concept(body="[x](gone.md)\n"))
    editor.wait_for_problems("a.md")
    project.write({"mif.toml": ""})
    assert editor.wait_for_problems("a.md", "link-broken")


@posix_only
def test_uris_preserve_symlinked_workspace_path(project, start_editor):
    project.write({"mif.toml": "", "a.md": SOURCE_TEXT, "b.md": TARGET_TEXT})
    link = project.root.parent / "my link"
    link.symlink_to(project.root)
    editor = start_editor(root=link)
    assert (
        editor.request_at_cursor("definition", "a.md", SOURCE_TEXT.replace("[b]", "[‸b]"))["uri"]
        == (link / "b.md").as_uri()
    )


def test_large_bundle_publishes_partial_diagnostics_and_writes_nothing(project, start_editor, monkeypatch):
    monkeypatch.setenv("MIF_JOBS", "2")
    generate(project.write({"mif.toml": ""}).root, 700)
    text = make_concept("tags: 1", "[x](gone.md)\n")
    project.write({"a.md": text})
    before = project.read_files("..")
    editor = start_editor(FULL_CAPABILITIES)
    editor.set_text("a.md")
    symbol_request_id = editor.send_request("workspace/symbol", query="a")
    assert [diagnostic["code"] for diagnostic in editor.wait_for_diagnostics("a.md")] == ["field-invalid"]
    editor.set_text("a.md", text.replace("tags: 1", "tags: []"))
    editor.wait_for_problems("a.md", "link-broken")
    assert editor.wait_for_response(symbol_request_id)["result"][0]["name"] == "a"
    assert editor.get_received_params("window/workDoneProgress/create")
    assert project.read_files("..") == before


def test_queued_request_can_be_cancelled_or_outdated(project, start_editor):
    generate(project.write({"mif.toml": "", "a.md": SOURCE_TEXT, "b.md": TARGET_TEXT}).root, 400)
    editor = start_editor()
    with editor.batch_messages():
        cursor = editor.set_text("a.md", SOURCE_TEXT.replace("[b]", "[‸b]"))
        cancelled_id = editor.send_request("textDocument/definition", **cursor)
        outdated_id = editor.send_request("textDocument/definition", **cursor)
        editor.notify("$/cancelRequest", id=cancelled_id)
        editor.set_text("a.md", SOURCE_TEXT + "More.\n")
        current_id = editor.send_request("textDocument/definition", **cursor)
    assert editor.wait_for_response(cancelled_id)["error"]["code"] == LSPErrorCodes.RequestCancelled
    assert editor.wait_for_response(outdated_id)["error"]["code"] == LSPErrorCodes.ContentModified
    assert editor.wait_for_response(current_id)["result"]["uri"] == editor.get_uri("b.md")


RANDOM_PATHS = ["a.md", "b.md", "sub/c.md", "sub/d.md", "index.md"]
RANDOM_FRAGMENTS = [
    *("\n", "\r\n", " ", ":", "- ", "#", "[", '"', "😀", "\u2028", "\x0c", "---\n", "# Steps\n", "`", "[[b]]"),
    make_uuid(2),
    *("[x](b.md#steps)", "[x](/sub/c.md)", "[x](../A.md)", "tags: [x]\n", "aliases: [b]\n", "temporal: {ttl: 1d}\n"),
    "<!-- mif: ignore -->",
]
RANDOM_CONFIGS = ["", "level = 2", 'ignore = ["link-*"]', 'exclude = ["sub"]', 'profile = "okf"']
LSP_SEVERITIES = {"error": 1, "warning": 2, "info": 3}


def make_random_concept(rng):
    options = {"id_number": rng.randint(1, 4), "created": f"202{rng.randint(3, 5)}-01-01T00:00:00Z"}
    relationship_type = rng.choice(["supersedes", "uses"])
    target = "/" + rng.choice(RANDOM_PATHS)
    with_relationship = make_linked_concept(relationship_type, target, **options)
    with_random_body = make_concept(body=rng.choice(RANDOM_FRAGMENTS) + "\n", **options)
    return rng.choice([with_relationship, with_random_body])


def apply_random_change(rng, project, editor):
    """Write or delete a file, change the configuration, or open, close or edit a buffer."""
    path = rng.choice(RANDOM_PATHS)
    sample = rng.random()
    if sample < 0.15:
        project.write({path: make_random_concept(rng)})
    elif sample < 0.2:
        (project.root / path).unlink(missing_ok=True)
    elif sample < 0.25:
        project.write({"mif.toml": rng.choice(RANDOM_CONFIGS)})
    elif path not in editor.texts or sample < 0.45:
        editor.set_text(path, make_random_concept(rng))
    elif sample < 0.5:
        editor.close(path)
    else:
        text = editor.texts[path]
        # An LSP position cannot be between CR and LF.
        offsets = [offset for offset in range(len(text) + 1) if text[max(offset - 1, 0) : offset + 1] != "\r\n"]
        start_index = rng.randrange(len(offsets))
        end_index = min(start_index + rng.choice([0, 0, 1, 12]), len(offsets) - 1)
        editor.replace_span(path, offsets[start_index], offsets[end_index], rng.choice(RANDOM_FRAGMENTS))


def compute_expected_diagnostics(project, editor):
    """Save all buffers in a copy of the bundle, check it, and return the diagnostics of each buffer."""
    copy = project.root.parent / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project.root, copy)
    project.write({copy / path: text for path, text in editor.texts.items()})
    expected = {path: [] for path in editor.texts}
    for finding in mif.Workspace(copy).check(cache=False).findings:
        if finding.path not in editor.texts:
            continue
        text = editor.texts[finding.path]
        line_starts = [0, *(offset + 1 for offset, character in enumerate(text) if character == "\n")]
        start = line_starts[finding.line - 1] + finding.column - 1
        end = line_starts[finding.end_line - 1] + finding.end_column - 1
        expected[finding.path].append(
            {
                "range": editor.get_range(text, start, end),
                "message": finding.message,
                "severity": LSP_SEVERITIES[finding.severity],
                "code": finding.rule,
                "source": "mif",
            }
        )
    return expected


@pytest.mark.parametrize("seed", range(4))
def test_diagnostics_match_fresh_check_after_random_edits(project, editor, seed):
    rng = random.Random(seed)
    project.write({"stays.md": make_concept(id_number=9), "sub/stays.md": make_concept(id_number=8)})
    for _ in range(40):
        for _ in range(rng.randint(1, 3)):
            apply_random_change(rng, project, editor)
        expected = compute_expected_diagnostics(project, editor)
        assert editor.wait_until(lambda: {path: editor.get_diagnostics(path) for path in expected} == expected)  # noqa: B023


@needs_git
def test_diagnostics_follow_the_git_index(project, start_editor):
    project.write({".gitignore": "a.md", "kb/mif.toml": "", "kb/a.md": make_concept(body="[x](gone.md)\n")})
    run_git("init")
    editor = start_editor()
    editor.set_text("kb/a.md")
    assert editor.wait_for_diagnostics("kb/a.md") == []
    run_git("add", "--force", "kb/a.md")
    editor.wait_for_problems("kb/a.md", "link-broken")
    run_git("rm", "--cached", "kb/a.md")
    editor.wait_for_problems("kb/a.md")


@needs_git
def test_failure_of_git_is_reported_as_diagnostic(project, start_editor):
    project.write({"mif.toml": "", "a.md": make_concept(), ".git": "gitdir: missing\n"})
    editor = start_editor()
    editor.set_text("a.md")
    editor.wait_for_problems("a.md", "not-checked")
    assert "git failed" in editor.get_diagnostics("a.md")[0]["message"]
