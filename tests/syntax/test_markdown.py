"""Tests for finding Markdown links and resolving their targets."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mif.model.concept import parse_concept_outline
from mif.model.targets import format_rooted_target, resolve_target
from tests.support import CORPORA, needs_shared


def test_link_span_counts_characters():
    body = "é📌\n\nplain\n\nSee [ü](b.md).\n"
    (link,) = parse_concept_outline(body).links
    assert body[link.start : link.end] == "[ü](b.md)"


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/a/b.md", "a/b.md"),
        ("b.md#top", "dir/b.md"),
        ("../q3%20plan.md?x", "q3 plan.md"),
        ("../../x.md", "../x.md"),
        ("/", "."),
        ("#top", None),
        ("mailto:a@example.org", None),
        ("//example.org/a", None),
        ("urn:mif:entity:a:b", None),
    ],
)
def test_resolve_target(target, expected):
    assert resolve_target(target, "dir/a.md") == expected


path_characters = st.characters(exclude_characters="/", exclude_categories=["Cs"])
path_segments = st.text(path_characters, min_size=1).filter(lambda name: not name.startswith("."))


@given(st.lists(path_segments, min_size=1, max_size=3))
def test_format_rooted_target_round_trip(parts):
    assert resolve_target(format_rooted_target("/".join(parts)), "x/y.md") == "/".join(parts)


@needs_shared
def test_links_match_published_cases():
    for case in json.loads((CORPORA / "markdown-links.json").read_text())["cases"]:
        links = parse_concept_outline(case["markdown"]).links
        paths = {resolve_target(link.target, case["sourceId"] + ".md") for link in links} - {None}
        assert paths == {name + ".md" for name in case["expectedConcepts"]}, case["name"]
