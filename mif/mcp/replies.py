"""Define the structured results of the tools.

Field names are public API. Docstrings and field descriptions are sent to the agent in each tool's output schema.
"""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

_NEXT_OFFSET_DESCRIPTION = "Pass this as `offset` to get the next page. Null on the last page."
_STRENGTH_DESCRIPTION = "From 1 (recently used) to 0 (fully decayed)."


def _build_optional_field(description: str) -> Any:
    """Return a field that is left out of the reply if it is None."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class SearchHit(BaseModel):
    """A concept that matches the query."""

    path: str
    title: str
    snippet: str
    score: float
    strength: float | None = Field(description=_STRENGTH_DESCRIPTION)
    status: str | None = Field(
        description="Null if the concept is current, else superseded, expired, etc. Without `all`, a concept that is "
        "archived, working or scratch has only been unused for long, and still holds."
    )
    rating: str | None = _build_optional_field("wrong or stale, if feedback disputes the content.")
    created: datetime | None = _build_optional_field("When the concept was written.")
    modified: datetime | None = _build_optional_field("When it was last edited, if that was later.")
    valid_from: datetime | None = _build_optional_field("When its content began to hold.")
    valid_until: datetime | None = _build_optional_field("When its content ceases to hold.")


class SearchReply(BaseModel):
    """One page of search results."""

    results: list[SearchHit] = Field(description="Sorted by score, highest first.")
    next_offset: int | None = Field(description=_NEXT_OFFSET_DESCRIPTION)
    notes: list[str]


class ReadReply(BaseModel):
    """A concept's frontmatter and one page of its body."""

    path: str
    title: str
    strength: float | None = Field(description=f"{_STRENGTH_DESCRIPTION} This is the value before the call.")
    frontmatter: dict[str, Any]
    body: str
    next_offset: int | None = Field(description=_NEXT_OFFSET_DESCRIPTION)
    notes: list[str]


class ListEntry(BaseModel):
    """A concept's metadata."""

    path: str
    title: str
    type: str | None
    tags: list[str]
    strength: float | None = Field(description=_STRENGTH_DESCRIPTION)
    archived: bool
    deprecated: bool
    validity: str = Field(description="current, pending, expired, or unknown if a temporal value is invalid.")


class ListReply(BaseModel):
    """One page of concepts."""

    concepts: list[ListEntry]
    total: int
    next_offset: int | None = Field(description=_NEXT_OFFSET_DESCRIPTION)


class StaleEntry(BaseModel):
    """A page that needs a review, or soon will."""

    path: str
    title: str
    stale: bool = Field(description="False if it only becomes stale within the requested time.")
    reasons: list[str] = Field(description="Any of age, expired, source-changed and source-deleted.")
    explanation: str
    owners: list[str]
    freshness: float | None = Field(description="From 1 (just reviewed or revised) to 0. Null if its age is unknown.")


class StaleReply(BaseModel):
    """One page of the stale pages."""

    pages: list[StaleEntry] = Field(description="Most urgent first.")
    total: int
    next_offset: int | None = Field(description=_NEXT_OFFSET_DESCRIPTION)
    notes: list[str]


class LinkEntry(BaseModel):
    """A relationship or link between the concept and another file."""

    path: str | None = Field(description="The other file, or null if it cannot be read through this server.")
    title: str | None
    relation: str | None = Field(description="The relationship type, or null for a plain link.")
    target: str = Field(description="The target as written in the link.")
    window: str | None = _build_optional_field(
        "When the relationship holds, as `START to END`. Absent if it always holds."
    )


class LinksReply(BaseModel):
    """One page of links, the outgoing ones first."""

    outgoing: list[LinkEntry]
    incoming: list[LinkEntry]
    total: int
    next_offset: int | None = Field(description=_NEXT_OFFSET_DESCRIPTION)


class FindingEntry(BaseModel):
    """A rule violation."""

    path: str
    line: int
    severity: str
    rule: str
    message: str


class CheckReply(BaseModel):
    """One page of findings, and the total count for each severity."""

    findings: list[FindingEntry] = Field(description="Sorted by severity, errors first.")
    errors: int
    warnings: int
    infos: int
    next_offset: int | None = Field(description=_NEXT_OFFSET_DESCRIPTION)


class ChangeEntry(BaseModel):
    """An action that was applied to a file."""

    path: str
    action: str
    detail: str


class ChangeReply(BaseModel):
    """The changes that a tool made."""

    changes: list[ChangeEntry]
    notes: list[str]


class RememberReply(ChangeReply):
    """The new concept, and the changes that were made to store it."""

    path: str
    similar: list[SearchHit] = Field(description="Existing concepts with nearly the same content.")
