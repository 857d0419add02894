"""Tests that collapsing long runs of plain table rows changes no parse result."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mif.syntax import markdown_parser
from mif.syntax.markdown_links import find_literal_spans, find_non_inline_links
from mif.syntax.markdown_parser import parse_outline

plain_row_runs = st.builds(
    str.__mul__,
    st.sampled_from(["| a | b |\n", "|é|*b*|\r\n", "| a \\| b | --> |\n", "|a\n", "| 1 | 2 | 3 |\n"]),
    st.sampled_from([1, 22, 23, 40]),
)
other_fragments = st.sampled_from(
    [
        *(
            "|---|---|\n",
            "|:-|-:|\r\n",
            "\n",
            "```\n",
            "---\n",
            "<!-- x -->\n",
            "<div>\n",
            "> q\n",
            "`open\n",
            "shut`\n",
        ),
        *("| [x](a.md) | `c` |\n", "| [[w]] | $m$ |\n", "| <img src='i.png'> | [r] |\n", "\n[r]: b.md\n", "[a\n"),
        *("b](c.md)\n", "## Relationships\n", "- uses [é](u.md)\n", "$$\n", "<!--\n"),
    ]
)


def collect_parse_results(text):
    outline = parse_outline(text, ("relationships",))
    items = [(item.start, item.end, item.link) for section in outline.sections for item in section.items]
    literal_spans = find_literal_spans(text)
    literal_offsets = [offset for offset in range(len(text)) if offset in literal_spans]
    return outline.links, items, find_non_inline_links(text), markdown_parser.parse_blocks(text), literal_offsets


@given(st.lists(plain_row_runs | other_fragments, max_size=12).map("".join))
def test_collapsed_rows_match_full_parse(text):
    expected = collect_parse_results(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(markdown_parser, "_COLLAPSE_ROWS_THRESHOLD", 0)
        assert collect_parse_results(text) == expected


def test_long_table_yields_few_events():
    text = "|a|b|\n|-|-|\n" + "|1|2|\n" * 50_000 + "|[x](a.md)|2|\n"
    assert len(list(markdown_parser.parse_events(text))) < 1000
    assert [text[link.start : link.end] for link in parse_outline(text, ()).links] == ["[x](a.md)"]
