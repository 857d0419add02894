"""Run every fuzz target on the regression inputs and on concepts mutated by Hypothesis."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.fragments import CONCEPT_FRAGMENTS
from tests.fuzz.targets import TARGETS
from tests.support import DECAY_YAML, make_linked_concept

# One input for each distinct failure that fuzzing has found.
REGRESSION_INPUTS = {
    "body ends in a bare CR": b"---\nd:\nsources: [{resource: b.md}]\n---\n\r",
    "fix that does not converge": b"---\nd: \n---\n## Relationships\n- s[](urn:mif:>)",
    "empty block scalar at the end": b"---\ne:\n  c: |\n---",
    "quoted value that looks like a key": b"---\ntype: \ny: {'\ntype:'}\n---",
    "heading terminated by a bare CR": b"---\ntype: semantic\n---\n## Relationships\rKept.\n\x01b.md",
    "value that is not UTF-8": b"---\ntype: semantic\n---\n\x01tags=[\xa1]",
    "undeclared mirror": b"---\ntype: semantic\n---\n## Relationships\n- uses [B](/b.md)\nd\x01b.md#top",
    "destination that starts like a quote or a space": b"[x]: >a.md\n[y]: \xc2\xa0a.md",
    "form feed in a heading": b"#\x0cCitations",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", REGRESSION_INPUTS)
def test_target_passes_regression_input(target, name):
    TARGETS[target](REGRESSION_INPUTS[name])


@pytest.mark.parametrize("target", TARGETS)
@given(st.lists(st.tuples(st.integers(0, 260), st.integers(0, 6), st.sampled_from(CONCEPT_FRAGMENTS)), max_size=4))
def test_target_passes_mutated_concept(target, mutations):
    text = make_linked_concept("uses", "/b.md", DECAY_YAML + "\ntags: [a]  # why\nowner: ops")
    for offset, deleted_count, fragment in mutations:
        text = text[:offset] + fragment + text[offset + deleted_count :]
    TARGETS[target](text.encode())
