"""`set` keeps the style and comments of collections, and its work is linear in the number of keys."""

import random

import pytest

import mif
from mif.edit import engine
from mif.edit.operations import SetValue
from tests.support import make_concept

TAGS = "tags:  # reviewed\n- 'a'  # first\n# about b\n- b  # second\n- c"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("frontmatter", "values", "expected"),
    [
        (TAGS, {"tags": ["a", "b", "c", "d"]}, TAGS + "\n- d"),
        (TAGS, {"tags": ["c", "b", "a"]}, "tags:  # reviewed\n- c\n# about b\n- b  # second\n- 'a'  # first"),
        (TAGS, {"tags": ["a", "c"]}, "tags:  # reviewed\n- 'a'  # first\n# about b\n# second\n- c"),
        ("tags:\n    - a", {"tags": ["b"]}, "tags:\n    - b"),
        ("tags: [a]  # flow", {"tags": ["a", "b"]}, "tags: [a, b]  # flow"),
        (
            "extensions:\n  owner: ann  # lead\n  old: 1\n  hosts:\n    - a  # primary",
            {"extensions": {"owner": "bob", "hosts": ["a", "b"], "new": 2}},
            "extensions:\n  owner: bob  # lead\n  hosts:\n    - a  # primary\n    - b\n  new: 2",
        ),
        (
            "extensions:\n  hosts:\n    - name: a  # primary\n      port: 1  # open",
            {"extensions.hosts": [{"name": "a", "port": 2}]},
            "extensions:\n  hosts:\n    - name: a  # primary\n      port: 2  # open",
        ),
    ],
)
def test_set_keeps_style_and_comments(project, frontmatter, values, expected, newline):
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter).replace("\n", newline)})
    assert mif.set("a.md", values).ok
    assert f"\n{expected}\n---\n".replace("\n", newline) in project.read_text("a.md")


def test_replaced_block_sequence_keeps_the_text_of_remaining_items():
    generator = random.Random(1)
    item_texts = [
        "- a  # one",
        "- 1",
        "- true",
        "# two - 2\n- 'b'",
        "- |\n  c\n  # text",
        "- k: v  # three\n  l: [w]",
        "-",
    ]
    for _ in range(300):
        texts = generator.sample(item_texts, generator.randint(1, len(item_texts)))
        concept = mif.Concept("a.md", make_concept("\n".join(["x:", *texts, "y: 1"])).encode())
        indexes = generator.sample(range(len(texts)), generator.randint(0, len(texts)))
        values = [concept.data["x"][index] for index in indexes]
        values.insert(generator.randint(0, len(values)), "new")
        edited = engine.apply_edits(concept, [SetValue(("x",), values)])
        assert edited.data["x"] == values
        assert all(f"\n{texts[index]}\n" in edited.text for index in indexes)
        assert sorted(text for _, text in edited.get_comments()) == sorted(text for _, text in concept.get_comments())


@pytest.mark.parametrize("frontmatter", ["", "extensions:\n  a: 1", "extensions: {a: 1}", "extensions:"])
@pytest.mark.parametrize("key_format", ["k{}", "extensions.k{}", "extensions.k{}.value"])
def test_parse_count_is_independent_of_key_count(project, monkeypatch, frontmatter, key_format):
    calls = []
    rebuild_concept = engine._rebuild_concept
    monkeypatch.setattr(engine, "_rebuild_concept", lambda *arguments: calls.append(1) or rebuild_concept(*arguments))
    parse_counts = []
    for key_count in (3, 60):
        project.write({"mif.toml": "", "a.md": make_concept(frontmatter)})
        assert mif.set("a.md", {key_format.format(index): index for index in range(key_count)}).ok
        parse_counts.append(len(calls))
        calls.clear()
    assert parse_counts[0] == parse_counts[1]
