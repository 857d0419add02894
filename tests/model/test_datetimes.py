"""Tests for parsing and formatting timestamps and durations."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mif.model.datetimes import (
    SECONDS_PER_DAY,
    format_instant,
    normalize_duration,
    parse_duration,
    parse_instant,
    to_rfc3339,
)


@pytest.mark.parametrize(
    ("text", "days"),
    [("P1Y", 365), ("P1M", 30), ("P2W", 14), ("PT12H", 0.5), ("P1Y1M1DT12H", 396.5), ("P0.5D", 0.5), ("P1.5M", 45)],
)
def test_parse_duration_valid_text_returns_seconds(text, days):
    assert parse_duration(text) == days * SECONDS_PER_DAY


@pytest.mark.parametrize(
    "text",
    [
        "P",
        "PT",
        "P0D",
        "-P1D",
        "P1DT",
        "Pbanana",
        "P1D\n",
        "P1H",
        "P1D1Y",
        "P" + "9" * 30 + "D",
        "P0001-02-03T04:05:06",
        14,
        None,
    ],
)
def test_parse_duration_invalid_value_returns_none(text):
    assert parse_duration(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("14 days", "P14D"),
        ("2w", "P2W"),
        ("6 Months", "P6M"),
        ("30 min", "PT30M"),
        ("p7d", "P7D"),
        ("P12H", "PT12H"),
        ("6m", None),
        ("0 days", None),
    ],
)
def test_normalize_duration(text, expected):
    assert normalize_duration(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-01-01", "2026-01-01T00:00:00Z"),
        ("2026-01-01 09:00:00+09:00", "2026-01-01T09:00:00+09:00"),
        ("2026-01-01T09:00+0900", "2026-01-01T00:00:00Z"),
        ("2016-12-31t23:59:60z", "2016-12-31t23:59:60z"),
        ("0001-01-01T00:00:00+01:00", None),
        ("01/02/2026", None),
    ],
)
def test_to_rfc3339(text, expected):
    assert to_rfc3339(text) == expected


@given(st.integers(-(6 * 10**10), 2 * 10**11))
def test_format_instant_round_trip(seconds):
    assert parse_instant(format_instant(seconds)) == seconds
