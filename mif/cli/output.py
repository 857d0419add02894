"""Terminal and file output. Results go to standard output or a file; progress and notes go to standard error."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from typing import Any

from mif.errors import MifError, UsageError
from mif.messages import describe_error
from mif.report.terminal import TerminalStyle, format_bar
lazy from mif.cli.overwrite_guard import append_report_marker
lazy from mif.report.common import format_notes, format_path_argument, format_skipped
lazy from mif.report.render import render_lines
lazy from mif.storage.atomic import write_output_file
lazy from mif.system.pool import progress_callback

PROGRESS_DELAY_SECONDS = 0.5
_PROGRESS_BAR_WIDTH = 30
_LINES_PER_WRITE = 2000
_CLEAR_LINE = "\r\x1b[K"


def is_stdout_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def get_style(output_file: str | None = None) -> TerminalStyle:
    """Return the style for `output_file`, or for standard output if it is None. Obeys NO_COLOR and FORCE_COLOR."""
    if output_file is not None or os.environ.get("NO_COLOR"):
        return TerminalStyle()
    supports_color = is_stdout_terminal() and os.environ.get("TERM") != "dumb"
    return TerminalStyle(use_color=supports_color or bool(os.environ.get("FORCE_COLOR")))


def write_lines(lines: str | Iterable[str], output_file: str | None = None) -> None:
    """Write `lines` as UTF-8, regardless of the locale. An `output_file` of None or "-" is standard output."""
    if isinstance(lines, str):
        lines = [lines]
    chunks = (
        ("\n".join(batch) + "\n").encode(errors="replace") for batch in batched(lines, _LINES_PER_WRITE, strict=False)
    )
    if output_file is not None and output_file != "-":
        try:
            write_output_file(output_file, chunks)
        except OSError as error:
            raise MifError(f"cannot write {output_file}: {describe_error(error)}") from None
    elif sys.stdout is not None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.flush()


def print_stderr(lines: Iterable[str]) -> None:
    if sys.stderr is not None:
        sys.stderr.writelines(line + "\n" for line in lines)


@contextmanager
def show_progress(label: str) -> Iterator[None]:
    """Draw a progress bar if standard error is a terminal and the work takes more than `PROGRESS_DELAY_SECONDS`."""
    start_time = time.monotonic()
    is_drawn = False

    def draw_bar(completed: int, total: int) -> None:
        nonlocal is_drawn
        if time.monotonic() - start_time > PROGRESS_DELAY_SECONDS:
            is_drawn = True
            fraction = completed / total
            bar = format_bar(fraction, _PROGRESS_BAR_WIDTH)
            print(f"\r{label} {bar} {fraction:4.0%}", end="", file=sys.stderr, flush=True)

    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    token = progress_callback.set(draw_bar if is_terminal else None)
    try:
        yield
    finally:
        progress_callback.reset(token)
        if is_drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def get_exit_code(report: Any) -> int:
    return 0 if report.ok else 1


def print_report(report: Any, output_format: str, output_file: str | None = None, **render_options: bool) -> int:
    """Write `report` in `output_format` and return the exit code for it."""
    lines = render_lines(report, output_format, get_style(output_file), **render_options)
    write_lines(append_report_marker(lines, output_format, output_file), output_file)
    return get_exit_code(report)


def validate_null_option(output_format: str | None, *, null: bool) -> None:
    """Raise `UsageError` if `--null` is combined with a format other than `paths`."""
    if null and output_format not in (None, "paths"):
        raise UsageError(f"--null prints paths and cannot be used with --format {output_format}")


def print_concept_list(report: Any, rows: Iterable[Any], output_format: str, *, null: bool) -> int:
    """Write the report of `ls` or `search` and return the exit code for it.

    The `paths` and `csv` formats are input for other programs, so skipped files and notes go to standard error.
    With `null`, only the path of each of `rows` is written, terminated by NUL.
    """
    if output_format in ("paths", "csv"):
        print_stderr(format_skipped(report.skipped, TerminalStyle()))
        print_stderr(format_notes(report.notes, TerminalStyle()))
    if not null:
        return print_report(report, output_format)
    sys.stdout.buffer.writelines(format_path_argument(row.path).encode() + b"\0" for row in rows)
    return get_exit_code(report)
