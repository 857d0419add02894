"""Recognition of the body's Citations section during conversion."""

import pytest

from tests.convert.helpers import convert_text, make_okf


@pytest.mark.parametrize(
    "heading",
    [
        "# Citations",
        "## Citations #",
        "# Cita*tions*",
        "# Cita`tions`",
        "# Cita&#116;ions",
        "Citations\n===",
        "Citations\r\n--\r\n",
    ],
)
def test_citations_heading_with_markup_is_recognized(project, heading):
    concept, _ = convert_text(project, make_okf("type: Note", f"{heading}\n\n[One](https://example.org/1)\n"))
    assert [citation["url"] for citation in concept.data["citations"]] == ["https://example.org/1"]


def test_links_outside_citations_section_are_not_cited(project):
    concept, _ = convert_text(project, make_okf("type: Note", "Citations\n\n[One](https://example.org/1)\n"))
    assert "citations" not in concept.data
