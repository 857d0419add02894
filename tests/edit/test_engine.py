"""Edits change only their own text, or are rejected."""

import os

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mif import Concept
from mif.edit.engine import apply_edits
from mif.edit.frontmatter import build_move_edits
from mif.edit.markdown import build_mirror_insertion
from mif.edit.operations import AppendItems, EditError, RemoveKeys, RenameKey, SetValue, apply_edit_to_data
from mif.model.concept import parse_concept_outline
from mif.model.fingerprint import is_json_equal
from mif.storage import atomic
from mif.syntax.yaml_emitter import unwrap_verbatim
from tests.support import iter_key_paths, posix_only, value_strategy


def edit_frontmatter(frontmatter, edit):
    """Return the YAML after `edit`, which is an edit or a function that builds edits from the concept."""
    concept = Concept("a.md", f"---\n{frontmatter}\n---\nText.\n".encode())
    edits = edit(concept) if callable(edit) else [edit]
    return apply_edits(concept, edits).yaml.removesuffix("\n")


@pytest.mark.parametrize(
    ("frontmatter", "edit", "expected"),
    [
        ("a: 'x'  # note", SetValue(("a",), "it's"), "a: 'it''s'  # note"),
        ("a:  # note\nb: 1", SetValue(("a",), 2), "a: 2  # note\nb: 1"),
        (
            "a:\n    b: 1 # note\n# next\nc: 2",
            SetValue(("a", "d", "e"), 3),
            "a:\n    b: 1 # note\n    d:\n      e: 3\n# next\nc: 2",
        ),
        ("a: {b: 1}", SetValue(("a", "c"), "x, y"), "a: {b: 1, c: 'x, y'}"),
        ("{a: 1}", SetValue(("b",), 2), "{a: 1, b: 2}"),
        ("type: x\ntitle: T", SetValue(("id",), "i"), "id: i\ntype: x\ntitle: T"),
        ("a:\n- 1\nb: 2", AppendItems(("a",), [{"k": 1, "l": 2}]), "a:\n- 1\n- k: 1\n  l: 2\nb: 2"),
        ("a: |\n  text\n\nb: 1", SetValue(("a",), "no"), "a: 'no'\n\nb: 1"),
        ("a: 1  # note\nb: 2", RemoveKeys((), ("a",)), "# note\nb: 2"),
        ("a:\n  - k: 1\n    l: 2", RemoveKeys(("a", 0), ("k",)), "a:\n  - l: 2"),
        ("a:\n  k: 1\nb: 2", RemoveKeys(("a",), ("k",)), "a: {}\nb: 2"),
        ('"a": 1', RenameKey((), "a", "b"), '"b": 1'),
        (
            "z: 0\n# about a\na: >-  # folded\n  one\n  two\nb: 1",
            lambda concept: build_move_edits(concept, (), {"a": "c"}, ("x",)),
            "z: 0\nb: 1\nx:\n  # about a\n  c: >-  # folded\n    one\n    two",
        ),
    ],
)
def test_apply_edits_preserves_unrelated_text(frontmatter, edit, expected):
    assert edit_frontmatter(frontmatter, edit) == expected


@pytest.mark.parametrize(
    ("frontmatter", "edit"),
    [
        ("a: &x 1\nb: *x", SetValue(("b",), 2)),
        ("a: &x 1\nb: *x", SetValue(("a",), 2)),
        ("a: &x {k: 1}\nb: *x", SetValue(("b", "k"), 2)),
        ("a: &x {k: [1]}\nb: {<<: *x}", SetValue(("b", "k", 0), 2)),
        ("a: text", SetValue(("a", "k"), 2)),
        ("a: 1\nb: 2", RenameKey((), "a", "b")),
    ],
)
def test_apply_edits_rejects_unsafe_edit(frontmatter, edit):
    with pytest.raises(EditError):
        edit_frontmatter(frontmatter, edit)


WORDS = st.sampled_from(["a", "b", "c", "no", "x y"])
NESTED_MAPPINGS = st.dictionaries(
    WORDS,
    st.recursive(
        WORDS | st.integers() | st.none(),
        lambda children: st.lists(children, max_size=3) | st.dictionaries(WORDS, children, max_size=3),
    ),
    min_size=1,
)


@settings(max_examples=500)
@given(
    NESTED_MAPPINGS,
    st.sampled_from([False, None, True]),
    st.sampled_from([2, 4]),
    st.sampled_from(["\n", "\r\n"]),
    value_strategy,
    st.data(),
)
def test_apply_edits_on_generated_yaml_preserves_comments(data, flow, indent, newline, value, strategy_data):
    data = unwrap_verbatim(data)
    lines = yaml.safe_dump(data, default_flow_style=flow, indent=indent, width=10**6).splitlines()
    frontmatter = [f"{line}  # note {number}" for number, line in enumerate(lines)]
    concept = Concept("a.md", newline.join(["---", *frontmatter, "---", "Text."]).encode())
    key_path = strategy_data.draw(st.sampled_from([*iter_key_paths(data), ("new", "key")]))
    edits = [SetValue(key_path, value)]
    if key_path[0] != "new":
        edits.append(RemoveKeys(key_path[:-1], key_path[-1:]))
    edit = strategy_data.draw(st.sampled_from(edits))
    result = apply_edits(concept, [edit])
    apply_edit_to_data(edit, data)
    assert is_json_equal(result.data, data)
    assert all(f"# note {number}" in result.yaml for number in range(len(lines)))
    assert result.yaml.count("\r\n") == (result.yaml.count("\n") if newline == "\r\n" else 0)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Text.", "Text.\n\n## Relationships\n\nLINE\n"),
        ("````sql\nx\n", "````sql\nx\n````\n\n## Relationships\n\nLINE\n"),
        ("<!-- open\n", "<!-- open\n-->\n\n## Relationships\n\nLINE\n"),
        ("## Relationships\n\n- a [b](c)\n\n## Next\n", "## Relationships\n\n- a [b](c)\nLINE\n\n## Next\n"),
        ("## Relationships\nNone yet.\n## Next\n", "## Relationships\nNone yet.\n\nLINE\n\n## Next\n"),
    ],
)
def test_mirror_insertion_targets_relationships_section(body, expected):
    edit = build_mirror_insertion(body, parse_concept_outline(body), ["LINE"], "\n")
    assert body[: edit.start] + edit.text + body[edit.end :] == expected


@posix_only
def test_replace_file_preserves_mode_and_rejects_changed_file(project):
    file = project.write({"a.md": "old"}).root / "a.md"
    file.chmod(0o640)
    atomic.replace_file(str(file), b"old", b"new")
    with pytest.raises(EditError, match="changed"):
        atomic.replace_file(str(file), b"old", b"newer")
    assert project.read_files() == {"a.md": b"new"}
    assert os.stat(file).st_mode & 0o777 == 0o640
