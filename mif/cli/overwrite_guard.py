"""Prevents `-o` from overwriting a file that belongs to a bundle."""

import os
import re
from collections.abc import Iterable
from itertools import chain

from mif.errors import UsageError
from mif.model.concept import Concept
from mif.model.vocabulary import is_markdown_file, is_reserved_file
from mif.system.files import read_raw
from mif.system.paths import is_inside_resolved
from mif.system.roots import find_bundle_root, is_bundle_internal_file

# The last line of a text or Markdown report that is written to a Markdown file.
_REPORT_MARKER = "<!-- mif:report -->"
# CSV, JSON, HTML, XML and GitHub annotations cannot have the marker, and are detected by their syntax.
_DATA_FORMAT_PATTERN = (
    r'path,id,type,|\{\s+"(?:version|\$schema)":|\[\s+\{\s+"description":|<!doctype html>|<\?xml |::\w+ file='
)
# Reports of releases that wrote no marker. This is a stored format: do not update it when messages are reworded.
_LEGACY_REPORT_PATTERN = r"(?m)\A(?:## [✅❌] |Policy \S+, |Audit of )|\A.*\nAudit of .* UTC|^Checked [\d,]+ \w+: \d"


def append_report_marker(lines: Iterable[str], output_format: str, output: str | None) -> Iterable[str]:
    """Return `lines`, followed by the report marker if they are a text or Markdown report for a Markdown file."""
    if (
        output is not None
        and output_format in ("text", "concise", "markdown")
        and is_markdown_file(os.path.realpath(output))
    ):
        return chain(lines, ["", _REPORT_MARKER])
    return lines


def _is_report(text: str) -> bool:
    """Return whether `text` is a report that this or an earlier release wrote."""
    if text.rstrip().rpartition("\n")[2] == _REPORT_MARKER:
        return True
    return bool(re.match(_DATA_FORMAT_PATTERN, text) or re.search(_LEGACY_REPORT_PATTERN, text))


def require_replaceable(output: str, input_paths: Iterable[str]) -> None:
    """Raise `UsageError` if `output` is an existing concept, index, log or bundle configuration file."""
    output_file = os.path.realpath(output)
    if not os.path.isfile(output_file):
        return
    if (
        is_bundle_internal_file(output_file)
        or is_reserved_file(output_file.replace(os.sep, "/"))
        or _is_concept_file(output_file, input_paths)
    ):
        raise UsageError(f"-o would overwrite {output}, which is not a previous report; choose another file")


def _is_concept_file(file: str, input_paths: Iterable[str]) -> bool:
    """Return whether `file` is a concept.

    A Markdown file without frontmatter counts if it is in a bundle or in the directory of one of `input_paths`,
    unless it is empty or a previous report.
    """
    if not is_markdown_file(file) or os.path.getsize(file) == 0:
        return False
    concept = Concept(os.path.basename(file), read_raw(file))
    if not concept.lacks_frontmatter:
        return True
    if _is_report(concept.text):
        return False
    if find_bundle_root(os.path.dirname(file)):
        return True
    input_directories = (path if os.path.isdir(path) else os.path.dirname(path) for path in input_paths)
    return any(is_inside_resolved(file, directory) for directory in input_directories)
