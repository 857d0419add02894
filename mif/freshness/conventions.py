"""Detects how plain markdown pages record a review: the key, the date format and the reviewer's key."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from mif.freshness.declarations import (
    REVIEW_COMMENT,
    REVIEW_KEYS,
    get_frontmatter_and_body,
    list_scope_paths,
    parse_timestamp,
)
from mif.freshness.pages import list_page_paths
from mif.model.concept import Concept
from mif.model.datetimes import format_instant, to_datetime
from mif.syntax.data import KeyPath, get_nested
from mif.syntax.errors import ReadFault
from mif.workspace.bundle import OpenBundle

type DateFormat = Literal["date", "time", "spaced-time", "jekyll", "month-first", "month-first-unpadded"]

# Pages use these keys for other things too, so they count only with the date of a past review.
_AMBIGUOUS_KEYS = ("review", "verified", "reviewed")
_REVIEWER_KEYS = ("last_reviewed_by", "lastReviewedBy", "reviewed_by", "reviewedBy", "verified_by")
_REVIEW_KEY_TEXT = re.compile("|".join(map(re.escape, REVIEW_KEYS)).encode())
_UNPADDED_DATE = re.compile(r"\d/|\d\d/\d/")


class ReviewConvention(NamedTuple):
    """One way to record a review. An empty `key_path` stands for a comment at the end of the page."""

    key_path: KeyPath
    date_format: DateFormat = "date"
    quote: str = ""
    # The key beside the date that names the reviewer, if there is one.
    reviewer_key: str = ""
    # Whether the value is a mapping with `at` and `by`, or a list of those.
    is_event: bool = False

    def format_time(self, time: float) -> str:
        """Return `time` in UTC and in `date_format`."""
        value = to_datetime(time)
        formats = {
            "date": value.date().isoformat(),
            "time": format_instant(time),
            "spaced-time": f"{value:%Y-%m-%d %H:%M:%S}",
            "jekyll": f"{value:%Y-%m-%d %H:%M:%S} +0000",
            "month-first": f"{value:%m/%d/%Y}",
            "month-first-unpadded": f"{value.month}/{value.day}/{value.year}",
        }
        return formats[self.date_format]


COMMENT_CONVENTION = ReviewConvention(())
DEFAULT_CONVENTION = ReviewConvention(("last_reviewed",), reviewer_key="last_reviewed_by")


class SiblingConventions:
    """Finds the convention of the pages near a path in `bundle`. Each file is read at most once."""

    def __init__(self, bundle: OpenBundle, now: float) -> None:
        self._bundle = bundle
        self._now = now
        self._paths_by_directory: dict[str, list[str]] = defaultdict(list)
        for path in list_page_paths(bundle):
            for directory in _iter_directories(path):
                self._paths_by_directory[directory].append(path)
        self._conventions_by_path: dict[str, list[ReviewConvention]] = {}
        self._convention_by_directory: dict[str, ReviewConvention | None] = {}

    def find_nearest(self, path: str) -> ReviewConvention | None:
        """Return the most common convention below the nearest directory of `path` that has any."""
        for directory in _iter_directories(path):
            if directory not in self._convention_by_directory:
                paths = self._paths_by_directory[directory]
                counts = Counter(convention for sibling in paths for convention in self._read_conventions(sibling))
                self._convention_by_directory[directory] = max(counts, key=counts.__getitem__, default=None)
            if convention := self._convention_by_directory[directory]:
                return convention
        return None

    def _read_conventions(self, path: str) -> list[ReviewConvention]:
        if path not in self._conventions_by_path:
            raw = self._bundle.read_raw(path)
            conventions = []
            if not isinstance(raw, ReadFault) and _REVIEW_KEY_TEXT.search(raw):
                conventions = find_conventions(Concept(path, raw), self._now)
            self._conventions_by_path[path] = [item for item in conventions if len(item.key_path) <= 1]
        return self._conventions_by_path[path]


def find_conventions(page: Concept, now: float) -> list[ReviewConvention]:
    """Return each way in which `page` already records a review."""
    data, body = get_frontmatter_and_body(page)
    conventions = [COMMENT_CONVENTION] if REVIEW_COMMENT.search(body) else []
    for scope_path in list_scope_paths(data):
        scope = get_nested(data, *scope_path)
        reviewer_key = next((key for key in _REVIEWER_KEYS if key in scope), "")
        for key in filter(scope.__contains__, REVIEW_KEYS):
            item = scope[key][-1] if scope[key] and type(scope[key]) is list else scope[key]
            is_event = type(item) is dict
            value = item.get("at", item.get("date")) if is_event else item
            timestamp = parse_timestamp(value)
            if key in _AMBIGUOUS_KEYS and (not timestamp or (key == "review" and timestamp.time > now)):
                continue
            key_path = (*scope_path, key)
            date_format = _detect_date_format(value) if timestamp else "date"
            quote = _get_quote(page, key_path) if data is page.data else ""
            conventions.append(ReviewConvention(key_path, date_format, quote, reviewer_key, is_event))
    return conventions


def _detect_date_format(value: Any) -> DateFormat:
    text = str(value).strip()
    if "/" in text:
        return "month-first-unpadded" if _UNPADDED_DATE.match(text) else "month-first"
    if " " in text:
        return "jekyll" if text.count(" ") > 1 else "spaced-time"
    return "time" if ":" in text else "date"


def _get_quote(page: Concept, key_path: KeyPath) -> str:
    _, node, _ = page.get_root_node(key_path).find_deepest_node(key_path)
    return node.style if node.style in ("'", '"') else ""


def _iter_directories(path: str) -> Iterator[str]:
    """Yield the directories that contain `path`, nearest first. The bundle root is ""."""
    while path:
        path = posixpath.dirname(path)
        yield path
