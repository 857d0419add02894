"""The result types of `move` and `index`."""

from msgspec import Struct, field

from mif.results import Skipped


class Move(Struct):
    """A file or directory that is renamed from `path` to `destination`."""

    path: str
    destination: str


class Rewritten(Struct):
    """A file whose text or archived originals change. `path` is its path after the move.

    `references` and `originals` count the changes. `namespace` is the new namespace, or None if it is unchanged.
    """

    path: str
    references: int
    namespace: str | None
    originals: int


class MoveReport(Struct, rename="camel"):
    """The renames of a move, and the files that it rewrites."""

    dry_run: bool
    moves: list[Move]
    rewritten: list[Rewritten]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Always true: a move that cannot be completed raises an exception."""
        return True


class IndexChange(Struct):
    """The changes to one `index.md`. `added` and `dropped` have the targets of the entries."""

    path: str
    created: bool
    added: list[str]
    dropped: list[str]


class IndexReport(Struct, rename="camel"):
    """The result of `index`. `current` counts the index files that needed no change."""

    dry_run: bool
    check: bool
    changes: list[IndexChange] = field(default_factory=list)
    current: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no file was skipped and, with `check`, no index file is out of date."""
        return not self.skipped and not (self.check and self.changes)
