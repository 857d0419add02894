"""Every normative section of the MIF specification has a requirement row of each strength that it uses."""

import re
from collections import Counter

from mif.audit.requirements.catalog import REQUIREMENTS
from mif.audit.requirements.definition import SOURCE_MIF
from tests.support import SPECIFICATION, needs_shared

STRENGTH_BY_KEYWORD = {"MUST": "MUST", "SHALL": "MUST", "REQUIRED": "MUST", "SHOULD": "SHOULD", "RECOMMENDED": "SHOULD"}
# The number of keywords in each section when its rows were last reviewed. Section 1 only defines the keywords.
REVIEWED_KEYWORD_COUNTS = {
    "Abstract": 1, "Invariants": 3, "2.1": 2, "2.3": 1, "3.2": 2, "3.3": 1, "4.1": 8, "4.3": 7, "4.4": 3, "4.5": 4,
    "5.3": 4, "5.3.1": 7, "5.4.2": 5, "5.4.5": 1, "5.4.7": 13, "5.6.3": 3, "5.6.4": 2, "6": 2, "6.1": 1, "7": 1,
    "7.2": 1, "7.3.1": 4, "7.4": 2, "7.6": 2, "8": 1, "8.1.1": 4, "8.2": 7, "8.3": 3, "8.4": 1, "8.5": 5, "9.3": 1,
    "10.2": 3, "10.8.1": 1, "10.8.4": 3, "10.8.6": 4, "10.8.7": 8, "10.8.8": 6, "10.8.9": 1, "12.3": 2, "12.4": 3,
    "13.1": 1, "13.2": 1, "13.4": 1, "14.2": 3, "14.3": 3, "15": 2, "18.1": 3, "18.2": 2, "18.3": 2, "18.4": 4,
    "Appendix C": 2,
}  # fmt: skip
# The statements that only repeat another section, with the row that cites that section.
RESTATED_BY_ROW = {
    ("Abstract", "MUST"): "okf01-shape",
    ("Invariants", "MUST"): "mif-lossless",
    ("4.4", "MUST"): "mif-type",
    ("5.6.3", "MUST"): "mif-mirror",
    ("7", "SHOULD"): "mif-software-checks",
    ("8", "SHOULD"): "mif-software-checks",
    ("8.4", "SHOULD"): "mif-target-path",
}


def read_keyword_counts():
    """Return the number of keywords of each strength for every numbered section and appendix."""
    text = (SPECIFICATION / "SPECIFICATION.md").read_text(encoding="utf-8")
    prose = re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)
    _, *parts = re.split(r"^#+ (\d+(?:\.\d+)*|Appendix [A-Z]|Abstract|Invariants)", prose, flags=re.MULTILINE)
    return {
        section: Counter(STRENGTH_BY_KEYWORD[word] for word in re.findall(r"\w+", body) if word in STRENGTH_BY_KEYWORD)
        for section, body in zip(parts[::2], parts[1::2], strict=True)
        if section != "1"
    }


def get_cited_sections():
    """Return the section and strength of each citation in the MIF rows."""
    rows = [requirement for requirement in REQUIREMENTS if requirement.source == SOURCE_MIF]
    return {(section, row.strength) for row in rows for section in row.section.split(", ")}


@needs_shared
def test_each_normative_section_has_a_row_of_its_strength():
    statements = {(section, strength) for section, counts in read_keyword_counts().items() for strength in counts}
    assert statements - get_cited_sections() == RESTATED_BY_ROW.keys()
    strengths_by_id = {requirement.id: requirement.strength for requirement in REQUIREMENTS}
    for (_, strength), requirement_id in RESTATED_BY_ROW.items():
        assert strengths_by_id[requirement_id] == strength


@needs_shared
def test_rows_cite_existing_sections_of_the_reviewed_release():
    counts_by_section = read_keyword_counts()
    assert {section for section, _ in get_cited_sections()} <= counts_by_section.keys()
    totals = {section: counts.total() for section, counts in counts_by_section.items() if counts}
    assert totals == REVIEWED_KEYWORD_COUNTS
    assert SOURCE_MIF.lower().replace(" ", "-") == SPECIFICATION.name
