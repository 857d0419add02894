"""Read and write baseline files, which list accepted findings that later checks omit.

An entry consists of a path, a `Finding.identity` and a count. It contains no line number and no message, so it keeps
matching after lines move or messages are reworded. Paths are relative to the baseline file, so a baseline works from
any working directory.
"""

import os
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Struct

from mif.errors import MifError, UsageError
from mif.lint.findings import Finding, FindingKey, filter_new_findings
from mif.messages import describe_error, format_argument
from mif.system.files import get_file_state, read_bytes
from mif.system.paths import get_display_path, get_relative_path
from mif.system.versioned_json import LOAD_ERRORS, decode_versioned
lazy from mif.storage import atomic
lazy from mif.system.git_files import iter_work_trees
lazy from mif.system.ignore_query import find_ignored

BASELINE_VERSION = 1
_MAX_BASELINE_BYTES = 1 << 30


class _BaselineEntry(Struct):
    """One entry of a baseline file. The field names are part of the stored format."""

    path: str
    rule: str
    key: str
    text: str
    count: int


class _BaselineDocument(Struct):
    version: int
    findings: list[_BaselineEntry]


def filter_baselined_findings(findings: list[Finding], baseline_file: str, base_directory: str) -> list[Finding]:
    """Return the `findings` that `baseline_file` does not list. Their paths are relative to `base_directory`."""
    cached_counts = _read_baseline_cached(baseline_file, get_file_state(baseline_file))
    keys = _build_finding_keys(findings, baseline_file, base_directory)
    # `filter_new_findings` decrements the counts, so it must not receive the cached counter.
    return filter_new_findings(findings, keys, Counter({key: cached_counts[key] for key in keys}))


def save_baseline(
    findings: list[Finding], baseline_file: str, base_directory: str, was_checked: Callable[[str], bool]
) -> None:
    """Write the errors and warnings among `findings` to `baseline_file`.

    Existing entries are kept if `was_checked` returns False for their absolute path. Raise `UsageError` if
    `baseline_file` is a non-empty file that is not a baseline, so that no other file is ever overwritten, or if git
    would stage it but ignores a file with such a finding.
    """
    baseline_directory = os.path.dirname(baseline_file)
    counts: Counter[FindingKey] = Counter()
    if os.path.exists(baseline_file) and os.path.getsize(baseline_file):
        for key, count in _read_baseline(baseline_file).items():
            if not was_checked(os.path.normpath(os.path.join(baseline_directory, key[0]))):
                counts[key] = count
    recorded_findings = [finding for finding in findings if finding.severity != "info"]
    _require_no_ignored_text(recorded_findings, baseline_file, base_directory)
    counts.update(_build_finding_keys(recorded_findings, baseline_file, base_directory))
    entry_lines = b",\n".join(
        b"  " + msgspec.json.encode(_BaselineEntry(*key, count=count)) for key, count in sorted(counts.items())
    )
    try:
        atomic.write_file(baseline_file, b'{"version": %d, "findings": [\n%s\n]}\n' % (BASELINE_VERSION, entry_lines))
    except OSError as error:
        raise MifError(f"cannot write {get_display_path(baseline_file)}: {describe_error(error)}") from None


def _require_no_ignored_text(findings: list[Finding], baseline_file: str, base_directory: str) -> None:
    """Raise `UsageError` if a work tree would stage `baseline_file` but ignores the file of one of `findings`."""
    real_file = os.path.realpath(baseline_file)
    files = {os.path.realpath(os.path.join(base_directory, path)) for path in {finding.path for finding in findings}}
    for work_tree in iter_work_trees(os.path.dirname(real_file)):
        ignored_files = find_ignored(work_tree, [real_file, *files])
        if ignored_files and real_file not in ignored_files:
            raise UsageError(
                f"git ignores {get_display_path(min(ignored_files))} but would stage its findings in "
                f"{get_display_path(baseline_file)}; write the baseline to a path that git ignores"
            )


def _build_finding_keys(findings: list[Finding], baseline_file: str, base_directory: str) -> list[FindingKey]:
    """Return the key of each finding, with its path made relative to the directory of `baseline_file`."""
    baseline_directory = os.path.dirname(baseline_file)
    relative_paths = {
        path: get_relative_path(os.path.join(base_directory, path), baseline_directory)
        for path in {finding.path for finding in findings}
    }
    return [(relative_paths[finding.path], *finding.identity) for finding in findings]


def _read_baseline(baseline_file: str) -> Counter[FindingKey]:
    """Return the count of each key in `baseline_file`. Raise `UsageError` if it is unreadable or invalid."""
    try:
        text = read_bytes(baseline_file, _MAX_BASELINE_BYTES).decode("utf-8-sig")
        document = decode_versioned(
            text, _BaselineDocument, [BASELINE_VERSION], get_display_path(baseline_file), error_type=UsageError
        )
    except LOAD_ERRORS as error:
        raise UsageError(
            f"{get_display_path(baseline_file)} is not a baseline ({error}); "
            f"create one with {format_argument('write_baseline')}"
        ) from None
    return Counter({(entry.path, entry.rule, entry.key, entry.text): entry.count for entry in document.findings})


@lru_cache(maxsize=8)
def _read_baseline_cached(baseline_file: str, file_state: object) -> Counter[FindingKey]:
    """Read `baseline_file` once per `file_state`. A long-lived workspace needs the baseline after every edit."""
    return _read_baseline(baseline_file)
