"""The result types of `search`."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from mif.model.temporal import Rating
from mif.results import ActionReport, Skipped

Status = Literal["archived", "superseded", "deprecated", "expired", "pending", "working", "scratch"]


class Hit(Struct, rename="camel"):
    """A concept that matches the query.

    `highlights` has the start and end offset of each match in `snippet`. `status` is the reason why the concept is
    omitted by default, or None for a current concept. `rating` is set if feedback disputes its content.
    """

    path: str
    id: str | None
    title: str
    score: float
    strength: float | None
    line: int
    snippet: str
    highlights: list[tuple[int, int]] = field(default_factory=list)
    status: Status | None = None
    rating: Rating | None = None
    created: datetime | None = None
    modified: datetime | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None


class SearchReport(Struct):
    """The hits of a search, best first. `more` is true if the limit truncated `results`."""

    results: list[Hit] = field(default_factory=list)
    more: bool = False
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reinforced: ActionReport | None = None

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped
