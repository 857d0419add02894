"""Parses and formats timestamps and durations.

An instant is a float of seconds since the Unix epoch, and a duration is a float of seconds.
"""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

lazy import isodate

from mif.errors import UsageError
from mif.messages import format_argument, format_code

SECONDS_PER_DAY = 86400.0
CORPUS_TIME = "corpus"
_SECONDS_PER_HOUR = 3600
_DAYS_PER_MONTH = 30
_DAYS_PER_YEAR = 365
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The range of `datetime`: the years 1 to 9999.
_MIN_INSTANT = -62135596800.0
_MAX_INSTANT = 253402300799.0
_DATE_LENGTH = len("2026-01-01")
_SECONDS_FIELD = slice(16, 19)  # The `:SS` of an RFC 3339 timestamp.
_RFC_3339 = r"(?a)\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:[0-5]\d)"
_UTC_OFFSET = r"[Tt ].*(?:[Zz]|[+-][0-9]{2}(?::?[0-9]{2})?)$"

_MAX_DURATION_LENGTH = 59
_ISO_DURATION = re.compile(r"P(?!$)(?:[0-9.,]+[YMWD])*(?:T(?:[0-9.,]+[HMS])+)?")
_DURATION_WITHOUT_T = r"^P([0-9]+D)?([0-9]+[HS].*)"
_INFORMAL_DURATION = (
    r"([0-9]+(?:\.[0-9]+)?) ?(y(?:ears?|rs?)?|mo(?:nths?)?|w(?:eeks?|ks?)?|d(?:ays?)?|h(?:ours?|rs?)?"
    r"|min(?:ute)?s?|s(?:ec(?:ond)?s?)?)"
)
_DURATION_TEMPLATES = {"y": "P{}Y", "mo": "P{}M", "w": "P{}W", "d": "P{}D", "h": "PT{}H", "mi": "PT{}M", "s": "PT{}S"}

# The values that the API accepts for `now`: a datetime, a date, an ISO 8601 string, `CORPUS_TIME` or None.
NowOption = datetime | date | str | None


def parse_instant(value: Any) -> float | None:
    """Parse an ISO 8601 string, or return None. A date means midnight, and a time without an offset means UTC."""
    return _parse_instant_string(value) if type(value) is str else None


@lru_cache(maxsize=256)  # A concept often has the same time in `created`, `recordedAt` and `validFrom`.
def _parse_instant_string(text: str) -> float | None:
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        # RFC 3339 also allows lower case and a leap second.
        normalized = text.strip().upper()
        if text[_SECONDS_FIELD] == ":60":
            normalized = normalized.replace(":60", ":59", 1)
        return _parse_instant_string(normalized) if normalized != text else None
    seconds = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    return seconds if _MIN_INSTANT <= seconds <= _MAX_INSTANT else None


def to_optional_datetime(seconds: float | None) -> datetime | None:
    """Return `to_datetime(seconds)`, or None if `seconds` is None."""
    return None if seconds is None else to_datetime(seconds)


def to_datetime(seconds: float) -> datetime:
    """Convert an instant to a UTC datetime, clamped to the range of `datetime`."""
    if not _MIN_INSTANT <= seconds <= _MAX_INSTANT:
        seconds = _MIN_INSTANT if seconds < 0 else _MAX_INSTANT
    return _EPOCH + timedelta(seconds=seconds)


def format_instant(seconds: float) -> str:
    """Format an instant as an RFC 3339 timestamp in UTC."""
    return to_datetime(seconds).isoformat().replace("+00:00", "Z")


def is_date_only(text: str) -> bool:
    """Return whether the timestamp `text` is too short to include a time of day."""
    return len(text.strip()) <= _DATE_LENGTH


def has_utc_offset(text: str) -> bool:
    """Return whether the timestamp `text` ends in `Z` or a numeric offset."""
    return bool(re.search(_UTC_OFFSET, text.strip()))


def to_rfc3339(value: Any) -> str | None:
    """Return `value` as the RFC 3339 timestamp that the schema requires, or None if `parse_instant` rejects it.

    A valid timestamp is returned unchanged. One that only lacks the `T` keeps its offset; others are converted to UTC.
    """
    seconds = parse_instant(value)
    if seconds is None:
        return None
    if re.fullmatch(_RFC_3339, value):
        return str(value)
    with_separator = f"{value[:_DATE_LENGTH]}T{value[_DATE_LENGTH + 1 :]}"
    return with_separator if re.fullmatch(_RFC_3339, with_separator) else format_instant(seconds)


def parse_duration(value: Any) -> float | None:
    """Parse a positive ISO 8601 duration, or return None. A year is 365 days and a month is 30 days."""
    if type(value) is not str or len(value) > _MAX_DURATION_LENGTH:
        return None
    return _parse_duration_string(value)


@lru_cache(maxsize=1024)
def _parse_duration_string(text: str) -> float | None:
    # isodate also accepts forms that MIF does not, such as `P1DT` and `P0001-02-03T04:05:06`.
    if not _ISO_DURATION.fullmatch(text):
        return None
    try:
        duration = isodate.parse_duration(text, as_timedelta_if_possible=False)
    except ValueError, ArithmeticError:
        return None
    calendar_days = float(duration.years * _DAYS_PER_YEAR + duration.months * _DAYS_PER_MONTH)
    seconds = calendar_days * SECONDS_PER_DAY + duration.tdelta.total_seconds()
    return float(seconds) if seconds > 0 else None


def normalize_duration(value: Any) -> str | None:
    """Convert `14 days`, `2w`, `p14d` or `P12H` to ISO 8601. Return None if `value` is invalid or ambiguous."""
    if type(value) is not str:
        return None
    text = value.strip()
    if match := re.fullmatch(_INFORMAL_DURATION, text.lower()):
        amount, unit = match.groups()
        abbreviation = unit[:2] if unit.startswith("m") else unit[0]  # Months and minutes need two letters.
        normalized = _DURATION_TEMPLATES[abbreviation].format(amount)
    else:
        normalized = re.sub(_DURATION_WITHOUT_T, r"P\1T\2", text.upper().replace(" ", ""))
    return normalized if parse_duration(normalized) else None


def parse_informal_duration(value: Any) -> float | None:
    """Parse a duration that `normalize_duration` accepts, or `never` as infinity. Return None for any other value."""
    return float("inf") if value == "never" else parse_duration(normalize_duration(value))


def format_duration(seconds: float) -> str:
    """Format a duration in ISO 8601: in days if it is a whole number of them, otherwise in hours."""
    if seconds % SECONDS_PER_DAY == 0:
        return f"P{seconds / SECONDS_PER_DAY:.0f}D"
    return f"PT{seconds / _SECONDS_PER_HOUR:g}H"


def parse_duration_option(value: str | timedelta, name: str) -> float:
    """Return the API argument `name` in seconds. Raise `UsageError` if its `value` is invalid or negative."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else parse_duration(normalize_duration(value))
    if seconds is None or seconds < 0:
        raise UsageError(f"{format_argument(name)} must be an ISO 8601 duration such as P30D, not {format_code(value)}")
    return seconds


def parse_now_option(now: NowOption) -> float:
    """Return `now` as an instant, or the system time in whole seconds for None. Raise `UsageError` if it is invalid."""
    if now is None:
        return float(int(datetime.now(UTC).timestamp()))
    seconds = parse_instant(now if isinstance(now, str) else now.isoformat())
    if seconds is None:
        raise UsageError(
            f"{format_argument('now')} must be a date or a time such as 2026-01-31T12:00:00Z, not {format_code(now)}"
        )
    return seconds


def resolve_wall_time(now: NowOption) -> float:
    """Return `now` as `parse_now_option` does, but use the system time for `CORPUS_TIME`."""
    return parse_now_option(None if now == CORPUS_TIME else now)
