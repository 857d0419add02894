"""`mif decay` and `mif gc`."""

from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import print_report, print_stderr, show_progress
from mif.errors import UsageError
from mif.report.terminal import TerminalStyle
lazy from mif.report.common import format_skipped


@click.command("decay")
@options.paths
@options.add_format("csv")
@options.add_output
@options.decay_settings
@click.option("--explain", is_flag=True, help="Show the anchor, the formula, and when each threshold is crossed.")
@click.option("--compare", type=options.POLICY_CHOICE, help="Show which concepts would change state under this policy.")
@click.option("--write", is_flag=True, help="Store the strength in the concepts that declare decay.")
@click.option(
    "--min-change",
    type=float,
    default=0.0,
    metavar="N",
    help="With --write, skip files whose stored strength differs by less than N.",
)
@options.dry_run
@options.exclude
@options.root
@options.cache
def compute_decay(output_format: str, output: str | None, **arguments: Any) -> int:
    """Compute the current strength of each concept."""
    with show_progress("Reading"):
        report = mif.strengths(**options.merge_cache_options(arguments))
    if output_format == "csv":
        print_stderr(format_skipped(report.skipped, TerminalStyle()))
    return print_report(report, output_format, output)


@click.command("gc")
@options.paths
@options.add_format()
@options.add_output
@options.decay_settings
@click.option("--threshold", type=click.FloatRange(0, 1), help="The strength below which a concept is weak.")
@click.option("--within", metavar="DURATION", help="Also list what becomes a candidate within this time, such as P30D.")
@click.option("--fail-on-candidates", is_flag=True, help="Exit with 1 if there is a GC or compression candidate.")
@click.option("--apply", is_flag=True, help="Archive the GC candidates that have no holds.")
@click.option("--force", is_flag=True, help="With --apply, also archive candidates that have holds.")
@options.dry_run
@options.exclude
@options.root
@options.cache
def collect_garbage(output_format: str, output: str | None, fail_on_candidates: bool, **arguments: Any) -> int:
    """List the concepts that could be archived or compressed.

    Nothing is changed without --apply.
    """
    if arguments["force"] and not arguments["apply"]:
        raise UsageError("--force requires --apply")
    with show_progress("Working"):
        report = mif.candidates(**options.merge_cache_options(arguments))
    exit_code = print_report(report, output_format, output)
    if fail_on_candidates and (report.gc or report.compress):
        return 1
    return exit_code
