"""The result types of `ls` and `links`."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from mif.decay.policies import State, Tier
from mif.model.references import ReferenceKind
from mif.results import Skipped


class ListedConcept(Struct, gc=False):
    """One row of `ls`. `strength` is None if it cannot be computed.

    `validity` is `unknown` if the readable values say `current`, but another temporal value is invalid.
    """

    path: str
    id: str | None
    title: str
    type: str | None
    tags: tuple[str, ...]
    namespace: str | None
    strength: float | None
    tier: Tier | None
    created: datetime | None
    modified: datetime | None
    archived: bool
    local: bool
    deprecated: bool = False
    validity: State | Literal["unknown"] = "current"


class AssessedConcept(ListedConcept, gc=False):
    """A row of `ls` with the values of `mif stale`. `freshness` is None if it is unknown, or if `stale` omits it."""

    freshness: float | None = None
    stale: bool = False


class ListReport(Struct):
    """The concepts that `ls` selected, in the requested order."""

    concepts: list[ListedConcept]
    skipped: list[Skipped]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped


class Link(Struct, rename="camel", omit_defaults=True):
    """A reference between `via`, which is nearer to the queried file, and `path`.

    `path` is None if the reference is broken. `line` is in the file that contains the reference or, if
    `archived` is true, in the archived original of that file. `bundle` names the linked bundle that contains `path`.
    `valid_from` and `valid_until` limit the time in which a relationship holds.
    """

    path: str | None
    target: str
    line: int
    kind: ReferenceKind
    relation: str | None
    via: str
    depth: int
    archived: bool
    bundle: str | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None


class LinkedFile(Struct):
    """A concept or asset in a `LinksReport`. The `title` of an asset is its file name."""

    path: str
    title: str
    local: bool


class LinksReport(Struct):
    """The references to and from `path`. `files` has that file and every file that a link reaches."""

    path: str
    incoming: list[Link]
    outgoing: list[Link]
    files: list[LinkedFile]

    @property
    def ok(self) -> bool:
        """Always true: a broken reference is a result, not a failure."""
        return True
