"""Tests for the output of safe and unsafe fixes, slug id replacement and `--diff`."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.model.vocabulary import derive_uuid
from mif.spec.jsonld import project_to_jsonld
from mif.syntax.data import get_nested
from tests.support import (
    CORPORA,
    DECAY_YAML,
    NOW,
    iter_key_paths,
    make_concept,
    make_linked_concept,
    make_official_validator,
    make_uuid,
    needs_git,
    needs_shared,
)


def fix_text(project, text, *, unsafe=False, extra_files=None):
    """Write `text` to a.md beside a link target, apply the fixes, and return the new text."""
    project.write({"a.md": text, "b.md": make_concept("title: The [other] one", id_number=2), **(extra_files or {})})
    mif.check(fix=True, unsafe_fixes=unsafe, now=NOW)
    return project.read_text("a.md")


SAFE_FIX_CASES = [
    (make_concept(created="2026-01-01"), make_concept()),
    (make_concept(created='"2026-01-01 02:00:00+02:00"'), make_concept(created='"2026-01-01T02:00:00+02:00"')),
    (make_concept("temporal: {ttl: '14 days'}  # why"), make_concept("temporal: {ttl: 'P14D'}  # why")),
    (
        make_concept("temporal:\n  half_life: 1 week  # why"),
        make_concept("temporal:\n  decay:\n    halfLife: P1W  # why"),
    ),
    (
        make_concept("temporal: {decay: {model: none, ttl: P1D}}"),
        make_concept("temporal: {decay: {model: none}, ttl: P1D}"),
    ),
    (make_concept("valid_from: 2026-01-01T00:00:00Z"), make_concept("temporal:\n  validFrom: 2026-01-01T00:00:00Z")),
    (make_concept("Title: T", type="Semantic"), make_concept("title: T")),
    (make_linked_concept("RelatesTo", "/b.md"), make_linked_concept("relates-to", "/b.md")),
    (
        make_concept("relationships:\n  - type: part_of\n    target: /b.md"),
        make_linked_concept("part-of", "/b.md").replace("Other", "The (other) one"),
    ),
]
UNSAFE_FIX_CASES = [
    (make_concept("title: no"), make_concept("title: 'no'")),
    (make_concept("title: Setup: part one  # why"), make_concept('title: "Setup: part one"  # why')),
    (make_concept("conceptType: semantic\ntags: [a]", type="adr"), make_concept("tags: [a, adr]")),
    (
        make_concept("owner: 'ops'  # why\nextensions:\n  owner: dev"),
        make_concept("extensions:\n  owner: dev\n  x-owner: 'ops'  # why"),
    ),
    (make_concept(created="2026-01-01T00:00:00"), make_concept()),
    (make_concept("title: 1.10"), make_concept("title: '1.10'")),
    (make_concept("tags: a, b"), make_concept("tags: [a, b]")),
    (make_concept().replace("id: ", "'@id': urn:mif:"), make_concept().replace("id: ", "'id': ")),
    (make_concept(body="Text.\n\n## Relationships\n\n- uses [[b|Other]]\n"), make_linked_concept("uses", "/b.md")),
    (make_linked_concept("supercedes", "/b.md"), make_linked_concept("supersedes", "/b.md")),
]


@pytest.mark.parametrize(("before", "after"), SAFE_FIX_CASES)
@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_safe_fix_preserves_bom_and_newlines(project, before, after, bom, newline):
    assert fix_text(project, bom + before.replace("\n", newline)) == bom + after.replace("\n", newline)


@pytest.mark.parametrize(("before", "after"), UNSAFE_FIX_CASES)
def test_unsafe_fix_requires_opt_in(project, before, after):
    assert fix_text(project, before) == before
    assert fix_text(project, before, unsafe=True) == after


def test_slug_fix_updates_references_in_unselected_files(project):
    def make_referrer(urn):
        body = f"See <{urn}>, not `urn:mif:old` or urn:mif:older.\n"
        return make_linked_concept("uses", urn, f"provenance: {{wasDerivedFrom: '{urn}'}}", body)

    project.write(
        {
            "mif.toml": "",
            "a.md": make_referrer("urn:mif:old"),
            "b.md": make_concept().replace(make_uuid(1), "old"),
            "index.md": "# All\n\n* [Old](urn:mif:old)\n",
        }
    )
    mif.check("b.md", fix=True, unsafe_fixes=True)
    new_urn = "urn:mif:" + derive_uuid("old")
    assert project.read_text("a.md") == make_referrer(new_urn)
    assert new_urn in project.read_text("index.md")


def test_rejected_slug_fix_keeps_references(project):
    files = {
        "a.md": make_linked_concept("uses", "urn:mif:old"),
        "b.md": make_concept("aliases: {not: a list}").replace(make_uuid(1), "old"),
    }
    report = mif.check(project.write(files).root, fix=True, unsafe_fixes=True)
    assert {name: project.read_text(name) for name in files} == files
    assert "a fix was skipped" in report.notes[0]


def test_duplicate_slugs_get_distinct_ids(project):
    project.write(dict.fromkeys(["a.md", "b.md"], make_concept().replace(make_uuid(1), "same")))
    project.run("check", "--fix", "--unsafe-fixes")
    assert project.read_concept("a.md").data["id"] == derive_uuid("same")
    assert project.read_concept("b.md").data["id"] != derive_uuid("same")


def test_external_slug_is_kept_in_metadata(project):
    fix_text(project, make_linked_concept("uses", "urn:mif:far-away"), unsafe=True)
    assert project.read_concept("a.md").data["relationships"] == [
        {"type": "uses", "target": "urn:mif:" + derive_uuid("far-away"), "metadata": {"slug": "far-away"}}
    ]


def test_unrewritable_reference_does_not_block_other_fixes(project):
    text = make_linked_concept("uses", "urn:mif:a_b").replace("(urn:mif:a_b)", r"(urn:mif:a\_b)")
    assert fix_text(project, text.replace("T00:00:00Z", ""), unsafe=True) == text


def test_slug_fix_requires_bundle(project):
    project.write({"a.md": make_concept().replace(make_uuid(1), "old")})
    result = project.run("check", "a.md", "--fix", "--unsafe-fixes", exit_code=2)
    assert "--root" in result.err


def test_suppressed_findings_are_not_fixed(project):
    text = make_concept("owner: ops  # mif: ignore[key-unknown]\nmodified: 2026-01-02")
    config = '[per-path-ignores]\n"a.md" = ["timestamp-invalid"]'
    assert fix_text(project, text, unsafe=True, extra_files={"mif.toml": config}) == text


@needs_git
def test_diff_writes_nothing_and_applies_with_git(project):
    project.write(
        {
            "a.md": make_concept("relationships: [{type: uses, target: /b.md}]", "No newline", created="2026-01-01"),
            "b.md": make_concept(id_number=2),
        }
    )
    original_files = project.read_files()
    diff = project.run("check", "--diff", exit_code=1).out
    assert project.read_files() == original_files
    subprocess.run(["git", "apply"], input=diff.encode(), check=True)
    assert project.run("check", "--diff").out == ""


# Values start with "v-" and comments with "# n", so that the test can find them in the fix_text file.
INVALID_SNIPPETS = [
    "owner: v-owner  # n1",
    "x-list:\n  - v-one\n  - v-two  # n2",
    "title: v-title: more",
    "tags: v-a, v-b",
    "content: v-content",
    "modified: 2026-01-02  # n3",
    "temporal:\n  # n4\n  last_accessed: 2026-01-03\n  ttl: 2 weeks\n  colour: v-colour\n  decay: {half_life: P7D}",
    "relationships:\n- {type: Uses, target: 'urn:mif:v-slug', why: v-why}",
    "citations:\n- type: book\n  title: v-book\n  url: https://example.org/",
    "extensions: {kept: v-kept}",
    "provenance:\n  source_type: user_explicit",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(INVALID_SNIPPETS), unique=True, min_size=1), st.booleans())
def test_fixes_converge_and_keep_values_and_comments(project, snippets, has_slug_id):
    before = make_concept("\n".join(snippets))
    if has_slug_id:
        before = before.replace(make_uuid(1), "v-id")
    after = fix_text(project, before, unsafe=True)
    assert project.get_problems() == []
    assert fix_text(project, after, unsafe=True) == after

    data = project.read_concept("a.md").data
    remaining_values = " ".join(str(get_nested(data, *key_path)) for key_path in iter_key_paths(data))
    original_values = [word.strip(",:'}") for word in before.replace("urn:mif:", " ").split() if word.startswith("v-")]
    assert [value for value in original_values if value not in remaining_values] == []
    original_comments = [f"# n{number}" for number in range(5) if f"# n{number}" in before]
    assert [comment for comment in original_comments if comment not in after] == []


def test_aliased_value_is_not_fixed(project):
    text = make_concept("extensions: {x: &t 14 days}\n" + DECAY_YAML + "\n  ttl: *t")
    assert fix_text(project, text) == text


@needs_shared
@pytest.mark.parametrize("name", ["gdlc", "docs-plugin", "version-0.1"])
def test_public_legacy_bundles_become_valid(project, name):
    project.copy(CORPORA / "mif-legacy" / name).run("check", "--fix", "--unsafe-fixes")
    official_validator = make_official_validator()
    assert all(official_validator.is_valid(project_to_jsonld(concept.data, concept.body)) for concept in mif.load())
