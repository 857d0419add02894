"""Finds the owners of a page: in its frontmatter, in CODEOWNERS, or among the authors of its commits."""

import os
import re
from functools import cached_property

lazy from codeowners import CodeOwners

from mif.freshness.pages import Page
from mif.freshness.results import OwnerSource
from mif.system.files import read_raw
from mif.system.history.pages import History

# GitHub reads the first of these that exists, unless it is larger than 3 MB.
_CODEOWNERS_PATHS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_MAX_CODEOWNERS_BYTES = 3 << 20
# A pattern, its owners and a comment. GitHub skips any other line, and supports neither `!` nor `[a-z]`.
_VALID_RULE = re.compile(
    r"[ \t]*(?P<rule>(?![!#])(?:\\\S|\\ |[^\s\\\[])++(?:[ \t]++[^\s#@]*+@[^\s#]++)*+)[ \t]*+(?:#.*)?"
)


class OwnerResolver:
    """Finds the owners of the pages whose history is `history`."""

    def __init__(self, history: History) -> None:
        self._history = history

    def find_owners(self, page: Page) -> tuple[list[str], OwnerSource | None]:
        """Return the owners of `page`, and where they were found."""
        if page.declarations.owners:
            return page.declarations.owners, "frontmatter"
        if self._code_owners and (matches := self._code_owners.of(self._history.get_git_path(page.path))):
            return [name for _, name in matches], "codeowners"
        authors = page.history.authors
        return (authors[:1], "git") if authors else ([], None)

    @cached_property
    def _code_owners(self) -> CodeOwners | None:
        directory = self._history.git_root or self._history.directory
        file = next(filter(os.path.isfile, (os.path.join(directory, path) for path in _CODEOWNERS_PATHS)), None)
        raw = read_raw(file) if file else None
        if not isinstance(raw, bytes) or len(raw) > _MAX_CODEOWNERS_BYTES:
            return None
        return parse_code_owners(raw.decode("utf-8-sig", errors="replace"))


def parse_code_owners(text: str) -> CodeOwners:
    """Parse a CODEOWNERS file. Comments and invalid lines are removed first, which the library does not do."""
    matches = map(_VALID_RULE.fullmatch, text.splitlines())
    return CodeOwners("\n".join(match["rule"] for match in matches if match))


def has_owner(owners: list[str], names: tuple[str, ...]) -> bool:
    """Return whether any of `names` is in `owners`, regardless of case and of a leading `@` or `#`."""
    normalized_names = {name.casefold().lstrip("@#") for name in names}
    return any(owner.casefold().lstrip("@#") in normalized_names for owner in owners)
