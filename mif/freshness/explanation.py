"""Explains in a phrase why a page is stale, or when it will be."""

from datetime import datetime

from mif.freshness.results import ChangedSource, PageFreshness
from mif.messages import format_count
from mif.model.datetimes import SECONDS_PER_DAY, to_datetime
from mif.system.history.pages import PageHistory

# The day count from which each unit is used, its length in days, and its name.
_UNITS = ((700, 365, "year"), (60, 30, "month"), (21, 7, "week"), (0, 1, "day"))
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SOURCE_PHRASES = {"source": "its source {}", "link": "it links to {}, which", "code": "it mentions {}, which"}
_HALF_LIFE_PHRASES = {
    "page": "it asks for a review every {}",
    "config": "mif.toml asks for a review every {}",
    "history": "pages like it are revised about every {}",
    "default": "the default review interval is {}",
}


def explain_page(page: PageFreshness, history: PageHistory, now: float) -> str:
    """Return the strongest reason why `page` is stale or, if it is not, its age and when it is due."""
    today = to_datetime(now)
    phrases = []
    if page.expires_at and "expired" in page.reasons:
        phrases.append(f"it expired on {_format_date(page.expires_at, today)}")
    if page.sources:
        other_count = len(page.sources) - 1
        suffix = f" (and {format_count(other_count, 'other file')})" if other_count else ""
        phrases.append(_describe_source(page.sources[0], today) + suffix)
    if phrases:
        return "; ".join(phrases)
    age = _describe_age(page, history, now)
    if page.stale and page.half_life_days:
        return f"{age}; {_HALF_LIFE_PHRASES[page.half_life_source].format(format_day_count(page.half_life_days))}"
    if page.due_at and (page.last_current or page.due_at == page.expires_at):
        verb = "it expires" if page.due_at == page.expires_at else "a review is due"
        return f"{age}; {verb} on {_format_date(page.due_at, today)}"
    return f"{age}; it does not age" if page.half_life_days is None else age


def format_day_count(day_count: float) -> str:
    """Format a number of days in the largest unit that is precise enough, such as "8 months"."""
    _, unit_days, unit = next(item for item in _UNITS if day_count >= item[0])
    return format_count(max(round(day_count / unit_days), 1), unit)


def _describe_age(page: PageFreshness, history: PageHistory, now: float) -> str:
    if page.last_current is None:
        if history.cutoff:
            return f"last revised before {_format_date(to_datetime(history.cutoff.time), to_datetime(now))}"
        return "its age is unknown"
    day_count = (now - page.last_current.timestamp()) / SECONDS_PER_DAY
    elapsed = "today" if day_count < 1 else f"{format_day_count(day_count)} ago"
    if page.last_current_source == "review":
        return f"last reviewed {elapsed}"
    if page.last_current_source == "frontmatter":
        return f"dated {elapsed}"
    return f"last revised {elapsed}" if history.revisions else f"added {elapsed}, never revised"


def _describe_source(source: ChangedSource, today: datetime) -> str:
    subject = _SOURCE_PHRASES[source.kind].format(source.path)
    if source.commit is None:
        return f"{subject} {'was deleted' if source.deleted else 'was changed'} in the work tree"
    verb = f"moved to {source.moved_to}" if source.moved_to else "was deleted" if source.deleted else "changed"
    return f"{subject} {verb} on {_format_date(source.changed_at, today)}"


def _format_date(date: datetime, today: datetime) -> str:
    """Format `date` regardless of the locale, with its year unless that is the current one."""
    year = "" if date.year == today.year else f" {date.year}"
    return f"{date.day} {_MONTH_NAMES[date.month - 1]}{year}"
