"""Convert dates to the `date:` labels by which a query matches the creation date of a document.

A label has the form `date:YYYY-MM` or `date:YYYY-MM-DD`. The year is empty in a label that matches every year.
"""

import re
from collections.abc import Iterator

from mif.fulltext.english import MONTHS

_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_ISO_DATE_PATTERN = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b", re.ASCII)
_ENGLISH_DATE_PATTERN = re.compile(
    rf"\b(?:({_DAY})(?:st|nd|rd|th)?,? (?:of )?)?({'|'.join(MONTHS)})\b"
    rf"(?: ({_DAY})(?:st|nd|rd|th)?\b)?(?:,? ?(\d{{4}})\b)?",
    re.IGNORECASE | re.ASCII,
)
# Without a day or a year, these are verbs unless they are capitalized after the start of the query.
_AMBIGUOUS_MONTHS = ("may", "march")


def build_date_labels(iso_date: str) -> list[str]:
    """Return the labels for the day and the month of `iso_date`, each with and without the year."""
    return [f"date:{date}" for date in (iso_date, iso_date[:7], iso_date[4:], iso_date[4:7])]


def extract_date_labels(query: str) -> Iterator[str]:
    """Yield the label of each month and day that `query` mentions, in ISO 8601 format or in English."""
    dates = [match.groups("") for match in _ISO_DATE_PATTERN.finditer(query)]
    for match in _ENGLISH_DATE_PATTERN.finditer(query):
        day_before, month_name, day_after, year = match.groups("")
        day = day_before or day_after
        is_proper_noun = month_name[0] == "M" and match.start() > 0
        if day or year or month_name.lower() not in _AMBIGUOUS_MONTHS or is_proper_noun:
            month_number = MONTHS.index(month_name.lower()) + 1
            dates.append((year, f"{month_number:02}", day.zfill(2) if day else ""))
    for year, month, day in dates:
        yield f"date:{year}-{month}"
        if day:
            yield f"date:{year}-{month}-{day}"
