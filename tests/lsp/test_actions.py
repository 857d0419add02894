"""Tests for code actions: fixes and suppressions."""

import pytest

import mif
from mif.model.vocabulary import derive_uuid
from tests.lsp.client import CURSOR, FULL_CAPABILITIES
from tests.support import make_concept, make_linked_concept, make_uuid

TEXT_WITH_TWO_FINDINGS = make_concept("title: 😀\ntemporal: {ttl: 90 ‸days}", created="2026-01-01")


def test_quick_fix_is_minimal_and_fixes_only_its_finding(editor):
    text = TEXT_WITH_TWO_FINDINGS.replace("\n", "\r\n")
    action = editor.get_code_actions("a.md", text)["Fix duration-invalid"]
    assert editor.preview_edit(action["edit"]) == {"a.md": text.replace("90 ‸days", "P90D")}
    assert [edit["newText"] for edit in action["edit"]["changes"][editor.get_uri("a.md")]] == ["P90D"]
    assert action["isPreferred"]
    assert action["diagnostics"][0] in editor.wait_for_diagnostics("a.md")


def test_fix_all_matches_check_fix(project, editor):
    project.write(
        {"a.md": TEXT_WITH_TWO_FINDINGS.replace(CURSOR, "") + "[b](B.md)\n", "b.md": make_concept(id_number=2)}
    )
    (action,) = editor.get_code_actions("a.md", only=["source.fixAll"]).values()
    new_texts = editor.preview_edit(action["edit"])
    assert mif.check(fix=True).warnings == 1
    assert new_texts == {"a.md": project.read_text("a.md")}
    assert "Apply all safe fixes" not in editor.get_code_actions("a.md", TEXT_WITH_TWO_FINDINGS, only=["quickfix"])


def test_unsafe_fix_is_labelled_and_not_preferred(project, editor):
    project.write({"b.md": make_concept(id_number=2)})
    action = editor.get_code_actions("a.md", make_concept(body="[b](‸B.md)\n"))["Unsafe fix for link-broken"]
    assert editor.preview_edit(action["edit"]) == {"a.md": make_concept(body="[b](b.md)\n")}
    assert not action["isPreferred"]


@pytest.mark.parametrize("capabilities", [{}, FULL_CAPABILITIES])
def test_id_fix_updates_references(project, start_editor, capabilities):
    project.write({"mif.toml": "", "b.md": make_concept("provenance: {wasDerivedFrom: 'urn:mif:plan'}", id_number=2)})
    editor = start_editor(capabilities)
    action = editor.get_code_actions("a.md", make_concept().replace(make_uuid(1), "‸plan"))["Unsafe fix for id-invalid"]
    is_deferred = "edit" not in action
    assert is_deferred == bool(capabilities)
    if is_deferred:
        action = editor.request("codeAction/resolve", **action)
    new_texts = editor.preview_edit(action["edit"])
    assert f"id: {derive_uuid('plan')}" in new_texts["a.md"]
    assert f"urn:mif:{derive_uuid('plan')}" in new_texts["b.md"]


def test_unparsable_file_gets_repair_but_no_suppression(editor):
    actions = editor.get_code_actions("a.md", make_concept("title: Plan‸: the rest"))
    first_action = next(iter(actions.values()))
    assert editor.preview_edit(first_action["edit"])["a.md"] == make_concept('title: "Plan: the rest"')
    assert not any("Suppress" in title for title in actions)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("key-unknown", make_concept("‸owner: me")),
        ("key-unknown", make_concept("‸owner: me  # ask first")),
        ("key-unknown", make_concept("‸owner: |\n  me").replace("\n", "\r\n")),
        ("key-unknown", make_concept("‸owner: two\n  lines")),
        ("key-unknown", make_concept("‸owner: me  # mif: ignore[expired]")),
        ("duration-invalid", make_concept("temporal: {\n  ttl: ‸soon }")),
        ("link-broken", make_concept(body="One\n[a](‸gone.md)  \ntwo.\n")),
        ("link-broken", make_concept(body="| a |\n|---|\n| [a](‸gone.md) |\n")),
        ("link-broken", make_concept(body="[a](‸gone.md) `code\nspan`\n")),
        ("link-broken", make_concept(body="# [a](‸gone.md)\n")),
        ("link-broken", make_concept(body="[a]: ‸gone.md\n")),
        ("link-broken", make_linked_concept("uses", "/gone.md").replace("target: ", "target: ‸")),
    ],
)
@pytest.mark.parametrize("scope_label", ["here", "in this file"])
def test_suppression_removes_only_its_finding(editor, rule, text, scope_label):
    action = editor.get_code_actions("a.md", text)[f"Suppress {rule} {scope_label}"]
    before = editor.texts["a.md"]
    after = editor.preview_edit(action["edit"])["a.md"]
    other_codes = [
        diagnostic["code"] for diagnostic in editor.wait_for_diagnostics("a.md") if diagnostic["code"] != rule
    ]
    editor.set_text("a.md", after)
    assert [diagnostic["code"] for diagnostic in editor.wait_for_diagnostics("a.md")] == other_codes
    assert mif.Concept("a.md", after.encode()).data == mif.Concept("a.md", before.encode()).data
    assert after.count("\r") in (0, after.count("\n"))
    assert after.count("mif: ignore[") <= 1


def test_missing_key_has_only_file_suppression(project, editor):
    project.write({"mif.toml": "level = 2"})
    titles = [title for title in editor.get_code_actions("a.md", make_concept()) if "Suppress" in title]
    assert titles == ["Suppress level-unmet in this file"]


def test_fixes_skip_read_only_concept(project, editor):
    read_only_text = make_concept(
        "namespace: locked\nprovenance: {wasDerivedFrom: 'urn:mif:plan'}", id_number=2, created="‸2026-01-01"
    )
    project.write({".mif/namespaces/locked.yaml": "access: read-only", "b.md": read_only_text.replace(CURSOR, "")})
    assert not any("fix" in title.lower() for title in editor.get_code_actions("b.md", read_only_text))
    action = editor.get_code_actions("a.md", make_concept().replace(make_uuid(1), "‸plan"))["Unsafe fix for id-invalid"]
    assert list(editor.preview_edit(action["edit"])) == ["a.md"]
