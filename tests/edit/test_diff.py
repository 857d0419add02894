"""Text edits and unified diffs."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mif.edit import diff
from mif.model.concept import Concept

LINE_LENGTH = 2
LINES = st.lists(st.sampled_from("abcdefghijklmnop").map("{}\n".format), max_size=30)


def parse_lines(lines):
    return Concept("x.md", "".join(lines).encode())


@given(LINES, LINES)
def test_unified_diff_of_short_text_matches_difflib(old_lines, new_lines):
    expected = "".join(difflib.unified_diff(old_lines, new_lines, "a/x.md", "b/x.md"))
    assert diff.format_unified_diff("x.md", "".join(old_lines).encode(), "".join(new_lines).encode()) == expected


@given(LINES, LINES, st.sampled_from([0, 20]))
def test_text_edits_of_long_text_produce_new_text(old_lines, new_lines, max_line_pairs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diff, "_MAX_LINE_PAIRS", max_line_pairs)
        edits = diff.compute_text_edits(parse_lines(old_lines), parse_lines(new_lines))
    text = "".join(old_lines)
    for edit in reversed(edits):
        start = LINE_LENGTH * (edit.line - 1) + edit.column - 1
        end = LINE_LENGTH * (edit.end_line - 1) + edit.end_column - 1
        text = text[:start] + edit.text + text[end:]
    assert text == "".join(new_lines)


def test_text_edits_keep_many_changes_separate():
    old_lines = [f"- type: Uses\n  target: /{number}.md\n" for number in range(2000)]
    new_lines = [line.replace("Uses", "uses") for line in old_lines]
    edits = diff.compute_text_edits(parse_lines(old_lines), parse_lines(new_lines))
    assert [edit.text for edit in edits] == ["u"] * 2000
