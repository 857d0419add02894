"""Renders the report of `init`, `convert`, `export` or `import` as text."""

import json
import re
import shlex
from collections.abc import Iterator

from mif.convert.results import TransferReport
from mif.messages import format_count
from mif.report.common import format_notes, format_skipped
from mif.report.terminal import TerminalStyle, format_table, sanitize_text

_MAX_FILES_PER_NOTE = 3
_FORMAT_NAMES = {"mif": "MIF", "okf": "OKF", "jsonld": "JSON-LD", "corpus": "a corpus container", "nquads": "N-Quads"}
_CONTENT_DESCRIPTIONS = {
    "mif": "a MIF bundle",
    "okf": "an OKF bundle",
    "markdown": "plain markdown",
    "mnemonic": "a mnemonic store",
    "nothing": "no markdown yet",
}
_PLAIN_YAML_PATH = re.compile(r"[A-Za-z.][\w./-]*")
_CI_INSTRUCTIONS = """
To check each commit, put this in .pre-commit-config.yaml:

    repos:
      - repo: <the URL of mif-toolkit's repository>
        rev: <a tag or commit>
        hooks:
          - id: mif-check

To check each push, put this in a GitHub workflow; any other CI runs `mif check {shell_path}`:

    - uses: actions/checkout@v7
    - uses: <owner>/mif-toolkit@<tag>
      with:
        path: {yaml_path}

To merge the usage that several clones record, run this at the repository's root; each clone needs the second line:

    echo '*.md merge=mif' >> {attributes_path}
    git config merge.mif.driver 'mif merge-driver -- %O %A %B %P'"""


def format_transfer_report(report: TransferReport, style: TerminalStyle, *, verbose: bool = False) -> Iterator[str]:
    """Yield the text of `report`. With `verbose`, each note lists all of its files."""
    if report.found:
        content = _CONTENT_DESCRIPTIONS[report.found]
        if len(report.roots) > 1:
            content = f"{len(report.roots)} bundles, with {content} among them,"
        yield f"Found {content} {_format_location(', '.join(report.roots))}."
        yield ""
    if report.types:
        rows = [(sanitize_text(mapping.okf or "(none)"), f"{mapping.count:,}", mapping.mif) for mapping in report.types]
        yield from format_table(("OKF TYPE", "CONCEPTS", "MIF TYPE"), rows, style, right_aligned=(1,))
        yield ""
    yield from _format_file_notes(report, style, verbose=verbose)
    yield from format_skipped(report.skipped, style)
    yield from format_notes(report.advice, style)
    if report.notes or report.skipped or report.advice:
        yield ""
    if report.found and report.skipped:
        yield (
            f"Nothing was changed: {_format_skipped_count(report)}. "
            "--exclude-faulty converts the others, and lists these under `exclude` in mif.toml."
        )
        return
    if report.found in (None, "okf") or report.level is not None:
        yield _summarize_conversion(report)
    else:
        yield _summarize_init(report)
    if report.ci_path:
        yield from _format_ci_instructions(sanitize_text(report.ci_path))


def _format_file_notes(report: TransferReport, style: TerminalStyle, *, verbose: bool) -> Iterator[str]:
    for note in report.notes:
        yield f"{style(format_count(note.count, 'file'), 'bold')}: {sanitize_text(note.text)}"
        for path in note.files if verbose else note.files[:_MAX_FILES_PER_NOTE]:
            yield f"    {sanitize_text(path)}"
        if not verbose and note.count > _MAX_FILES_PER_NOTE:
            yield style(f"    and {note.count - _MAX_FILES_PER_NOTE:,} more; --verbose lists them", "dim")


def _format_location(path: str) -> str:
    return "here" if path == "." else f"in {sanitize_text(path)}"


def _format_skipped_count(report: TransferReport) -> str:
    return f"{format_count(len(report.skipped), 'file needs', 'files need')} attention"


def _summarize_init(report: TransferReport) -> str:
    """Return the summary of an `init` that converted no files."""
    if not any(note.kind == "settings-written" for note in report.notes):
        result = "The root is marked already"
    elif report.dry_run:
        result = "Would mark the root"
    else:
        result = "Done: the root is marked"
    return f"{result}; {format_count(report.concepts, 'file stays', 'files stay')} unchanged."


def _summarize_conversion(report: TransferReport) -> str:
    summary = "Would have" if report.dry_run else "Done:"
    summary += f" {format_count(report.concepts, 'concept')} as {_FORMAT_NAMES[report.to]}"
    if report.destination != "-":
        summary += " in place" if report.found else f" {_format_location(report.destination)}"
    if report.other_files:
        summary += f", with {format_count(report.other_files, 'other file')}"
    summary += "."
    if report.gc_candidates is not None:
        summary += f" {report.gc_candidates:,} of them would be GC candidates today."
    if report.level is not None:
        summary += f" The bundle reaches level {report.level}."
    if report.skipped:
        summary += f" {_format_skipped_count(report)}."
    return summary


def _format_ci_instructions(path: str) -> list[str]:
    yaml_path = path if _PLAIN_YAML_PATH.fullmatch(path) else json.dumps(path, ensure_ascii=False)
    attributes_path = shlex.quote(f"{path}/.gitattributes".removeprefix("./"))
    text = _CI_INSTRUCTIONS.format(shell_path=shlex.quote(path), yaml_path=yaml_path, attributes_path=attributes_path)
    return text.split("\n")
