"""Rejects a write whose result would exceed a limit that applies when a bundle is read."""

from mif.edit.operations import EditError
from mif.model.concept import Concept
from mif.syntax.errors import ReadFault
from mif.system.walk import MAX_DIRECTORY_DEPTH


def require_content_within_limits(file: str, content: bytes, old_content: bytes = b"") -> None:
    """Raise `EditError` if `content` exceeds a limit for the Markdown file or archived original `file`.

    A file whose `old_content` already exceeds a limit may be rewritten.
    """
    if file.endswith((".md", ".orig")):
        fault = _find_limit_fault(file, content)
        if fault and not _find_limit_fault(file, old_content):
            raise EditError(f"the result would be unreadable ({fault}); split the content into several files")


def require_depth_within_limit(path: str) -> None:
    """Raise `EditError` if the file at the root-relative `path` has too many ancestor directories."""
    if path.count("/") > MAX_DIRECTORY_DEPTH:
        raise EditError(
            f"the file would be nested {path.count('/')} directories deep, and the limit is {MAX_DIRECTORY_DEPTH}; "
            "use a shorter path"
        )


def _find_limit_fault(file: str, content: bytes) -> ReadFault | None:
    fault = Concept.from_output(file, content).fault
    return fault if fault and fault.rule == "limit-exceeded" else None
