"""Result types that several reports share. Their fields are part of the JSON output."""

from typing import Literal

from msgspec import Struct, field

ActionKind = Literal[
    "reinforced", "rated", "pinned", "unpinned", "written", "archived", "compressed", "restored", "purged", "kept",
    "unchanged", "created", "updated", "linked", "unlinked", "superseded", "reviewed",
]  # fmt: skip


class Skipped(Struct):
    """A file that an operation skipped, and the reason."""

    path: str
    reason: str


class TextEdit(Struct, rename="camel"):
    """A replacement of a text range by `text`. Lines and columns are counted as in a finding, without the BOM."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Action(Struct):
    """A change to one file, applied or planned. `changed` is False if the file needed no change."""

    path: str
    action: ActionKind
    detail: str = ""
    changed: bool = True


class ActionReport(Struct, rename="camel"):
    """The actions of a command that writes files, and the files that it skipped."""

    dry_run: bool = False
    actions: list[Action] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no file was skipped."""
        return not self.skipped

    def record(self, result: Action | Skipped) -> None:
        """Append `result` to `actions` or to `skipped`, depending on its type."""
        if isinstance(result, Action):
            self.actions.append(result)
        else:
            self.skipped.append(result)
