"""The reports of `stale` and `calibrate`. Their fields are part of the JSON output."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from mif.results import Action, Skipped

StaleReason = Literal["age", "expired", "source-changed", "source-deleted"]
LastCurrentSource = Literal["review", "git", "frontmatter", "unknown"]
HalfLifeSource = Literal["page", "config", "history", "default"]
OwnerSource = Literal["frontmatter", "codeowners", "git"]
SourceKind = Literal["source", "link", "code"]


class ChangedSource(Struct, rename="camel"):
    """A file or directory that changed, or was deleted, after the page's last review or revision.

    `kind` is how the page refers to it. `commit` is None for an uncommitted change.
    """

    path: str
    changed_at: datetime
    kind: SourceKind = "source"
    deleted: bool = False
    moved_to: str | None = None
    commit: str | None = None


class PageFreshness(Struct, rename="camel", kw_only=True):
    """The freshness of one page. `freshness` is None if its age is unknown, and `half_life_days` if it does not age.

    `due_at` is when it becomes or became stale by age or expiry.
    """

    path: str
    title: str
    owners: list[str]
    owner_source: OwnerSource | None
    stale: bool
    reasons: list[StaleReason]
    explanation: str
    freshness: float | None
    last_current: datetime | None
    last_current_source: LastCurrentSource
    half_life_days: float | None
    half_life_source: HalfLifeSource
    due_at: datetime | None
    expires_at: datetime | None
    sources: list[ChangedSource]
    inbound_links: int
    local: bool


class StaleReport(Struct, rename="camel"):
    """The listed pages, most urgent first. The counts cover all pages that the filters select, listed or not.

    `complete` is False if some page's age is unknown, or a shallow clone cut off its history. Paths are relative to
    `base`, which is relative to the working directory.
    """

    now: datetime
    pages: list[PageFreshness] = field(default_factory=list)
    page_count: int = 0
    stale_count: int = 0
    unknown_count: int = 0
    # The number of pages that `limit` removed from `pages`.
    omitted_count: int = 0
    complete: bool = True
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    base: str = "."

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped


class PageEstimate(Struct, rename="camel"):
    """The estimated half-life of one page."""

    path: str
    half_life_days: float
    revision_count: int


class DirectoryHalfLife(Struct, rename="camel"):
    """The median estimated half-life of the pages at any depth below a directory."""

    path: str
    page_count: int
    revision_count: int
    half_life_days: float


class BacktestPeriod(Struct, rename="camel"):
    """How well the estimates made at `start` predicted which pages were revised in the following year.

    `auc` is None if all pages or none were revised. `default_brier` is the score of a half-life of 365 days.
    """

    start: datetime
    page_count: int
    revised_count: int
    predicted_count: float
    auc: float | None
    brier: float
    default_brier: float


class Backtest(Struct, rename="camel", omit_defaults=True):
    """The periods with enough history, and the means of their scores. It is empty if there is no such period."""

    periods: list[BacktestPeriod] = field(default_factory=list)
    auc: float | None = None
    brier: float | None = None
    default_brier: float | None = None


class CalibrationReport(Struct, rename="camel"):
    """The estimated half-lives, their backtest, and the files that were written."""

    now: datetime
    pages: list[PageEstimate] = field(default_factory=list)
    directories: list[DirectoryHalfLife] = field(default_factory=list)
    backtest: Backtest = field(default_factory=Backtest)
    dry_run: bool = False
    actions: list[Action] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped
