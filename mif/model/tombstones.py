"""Writes and recognizes the body of a tombstone: one line of notice, and the concept's Relationships section."""

import re

from mif.model.concept import Concept
from mif.model.temporal import is_tombstone

# A cheap prefilter for `match_archive_notice`. A body normally starts with one blank line.
ARCHIVE_NOTICE_PREFIXES = ("\nArchived on ", "\r\nArchived on ", "Archived on ")
_NOTICE = r"\s*(Archived on (\d{4}-\d\d-\d\d); `mif restore` brings it back\.)[ \t]*(?:\r?\n|\Z)"


def format_archive_notice(timestamp: str) -> str:
    """Return the line that replaces the body of a concept that is archived at `timestamp`."""
    return f"Archived on {timestamp[:10]}; `mif restore` brings it back."


def match_archive_notice(body: str) -> re.Match[str] | None:
    """Match the notice at the start of `body`. Group 1 is the notice, and group 2 its date."""
    return re.match(_NOTICE, body)


def lacks_archive_keys(concept: Concept) -> bool:
    """Return whether `concept` has the body of a tombstone but no `archivedAt`, as after `git merge -X ours`."""
    return match_archive_notice(concept.body) is not None and not is_tombstone(concept)


def has_own_text(stub: Concept, original: Concept) -> bool:
    """Return whether the body of `stub`, a tombstone or a compressed concept, has text that `original` lacks.

    The notice, the summary and the mirrors of relationships that `original` has do not count.
    """
    notice = match_archive_notice(stub.body)
    known_lines = {"## Relationships", *original.body.splitlines(), *str(stub.data.get("summary", "")).splitlines()}
    original_mirrors = {(mirror.relationship_type, mirror.link.target) for mirror in original.mirrors}
    for mirror in stub.mirrors:
        # A mirror that was a reference link is rewritten as an inline link.
        if (mirror.relationship_type, mirror.link.target) in original_mirrors:
            known_lines.add(f"- {mirror.relationship_type} {stub.body[mirror.link.start : mirror.link.end]}")
    lines = stub.body[notice.end() if notice else 0 :].splitlines()
    return not {line.strip() for line in lines} <= {"", *(line.strip() for line in known_lines)}
