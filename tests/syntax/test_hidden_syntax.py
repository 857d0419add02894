"""Frontmatter that parses, but does not mean what it appears to: invisible characters and the `...` marker."""

import random

import pytest

import mif
from mif.syntax.yaml_emitter import emit_document
from tests.repository import commit_files
from tests.support import find_files_containing, make_concept

CHARACTERS = "\xa0\u2003\u202f\u3000\u3164\u200b\u200e\u2060\ufeff\xad\u2028"
DECAY = "temporal:\n  decay: {model: exponential, halfLife: P1D}\n"
PIN = "extensions:\n  retention:\n    salience: 1\n  \xa0\xa0pinned: true"


@pytest.mark.parametrize("character", CHARACTERS, ids=ascii)
@pytest.mark.parametrize(
    "template",
    [
        "extensions:\n  retention:\n    salience: 1\n  {0}{0}pinned: true",
        "extensions:\n  retention:\n    salience: 1\n    {0}pinned: true",
        "extensions:\n  retention:\n    pinned:{0}true",
        "extensions:\n  retention: {{salience: 1,{0}pinned: true}}",
        "{0}namespace: _local",
        "namespace{0}: _local",
        "namespace:{0}_local",
        "tags:\n  {0}- a",
        "tags:\n  -{0}a",
        "title: A\n{0}",
        "summary: |\n  Text.\n{0}{0}title: A",
    ],
)
def test_invisible_syntax_is_named_at_its_position(template, character):
    concept = mif.Concept("a.md", make_concept(template.format(character)).encode())
    assert f"U+{ord(character):04X}" in concept.fault.message
    assert concept.fault.start == concept.text.index(character)
    assert concept.data == {}


def test_zero_width_character_inside_a_key_is_named():
    assert "ZERO WIDTH SPACE" in mif.Concept("a.md", make_concept("name\u200bspace: _local").encode()).fault.message


@pytest.mark.parametrize(
    "frontmatter",
    [
        "title: Pourquoi\xa0? 10\xa0km\xa0",
        "title: \U0001f469\u200d\U0001f4bb",
        "summary: |\n  \xa0\xa0key: value\n  \xa0- item",
        "summary: 'First\n  \xa0key: value'",
        "summary: First\n  \u3000second",
        "# \xa0key: value",
        "extensions:\n  '\xa0quoted': 1\n  mon\xa0titre: 2\n  \u0645\u06cc\u200c\u0631\u0648\u062f: 3",
    ],
)
def test_invisible_content_is_accepted(frontmatter):
    assert mif.Concept("a.md", make_concept(frontmatter).encode()).fault is None


def test_emitted_invisible_characters_round_trip():
    generator = random.Random(1)
    for _ in range(2000):
        text = "".join(generator.choices(CHARACTERS + "aaaabb::--# ", k=generator.randint(1, 5)))
        data = {text: text, "block": [text, {text: 1}], "flow": [text], "nested": [[text, {text: text}]]}
        assert mif.Concept("a.md", emit_document(data, "").encode()).data == data


@pytest.mark.parametrize("command", [("gc", "--apply"), ("archive", "a.md")], ids=["gc", "archive"])
def test_concept_with_hidden_pin_is_not_archived(project, command):
    text = make_concept(DECAY + PIN)
    commit_files(project, "2026-01-01", {"mif.toml": "", "a.md": text})
    assert "NO-BREAK SPACE" in "".join(vars(project.run(*command, "--now", "2027-01-01", exit_code=1)).values())
    assert project.read_text("a.md") == text


def test_tombstone_with_hidden_pin_is_not_purged(project):
    commit_files(project, "2026-01-01", {"mif.toml": "", "a.md": make_concept(DECAY.rstrip())})
    mif.archive("a.md", now="2026-06-01")
    project.write(
        {"a.md": project.read_text("a.md").replace("  retention:\n", "  \xa0\xa0pinned: true\n  retention:\n")}
    )
    commit_files(project, "2026-06-01")
    files = project.read_files(pattern="*.md") | project.read_files(pattern="*.orig")
    assert not mif.purge(".", yes=True, now="2030-01-01").actions
    assert project.read_files(pattern="*.md") | project.read_files(pattern="*.orig") == files


def test_original_with_hidden_pin_can_be_restored(project, monkeypatch):
    text = make_concept(DECAY + PIN)
    project.write({"mif.toml": "", "a.md": text})
    with monkeypatch.context() as patch:  # Archive it as a release without the check did.
        patch.setattr("mif.syntax.source.reject_invisible_syntax", lambda _: None)
        assert mif.archive("a.md").ok
    project.write({"a.md": project.read_text("a.md").replace("\xa0", " ")}).run("restore", "--force", "a.md")
    assert project.read_text("a.md") == text


def test_concept_with_hidden_local_namespace_is_not_shared(project):
    secret = make_concept("title: Salary\n\xa0namespace: _local", "Salary.\n", id_number=2)
    project.write({"kb/mif.toml": "", "kb/a.md": make_concept(), "kb/b.md": secret})
    mif.export("kb", to="jsonld", output="out")
    mif.index("kb")
    assert not find_files_containing(project.root / "out", "Salary")
    assert "Salary" not in project.read_text("kb/index.md")


@pytest.mark.parametrize("marker", ["...", "...  ", "... # end"])
def test_document_end_marker_before_a_heading_is_an_error(project, marker):
    text = make_concept(body="# Title\n\n---\n\nText.\n").replace("Z\n---\n", f"Z\n{marker}\n")
    assert project.write({"a.md": text}).get_problems() == [("frontmatter-invalid", "a.md", 5)]


def test_document_end_marker_directly_before_the_delimiter_is_accepted(project):
    assert project.write({"a.md": make_concept("...")}).get_problems() == []
