"""`mif stale`, `mif review` and `mif calibrate`."""

from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import print_report, print_stderr, show_progress
from mif.report.terminal import TerminalStyle
lazy from mif.report.common import format_notes, format_skipped


@click.command("stale")
@options.paths
@options.add_format("markdown", "csv", "github", "paths")
@options.add_output
@click.option("--all", is_flag=True, help="List every page, stale or not.")
@click.option("--within", metavar="DURATION", help="Also list what becomes stale within this time, such as `2 weeks`.")
@click.option("--owner", metavar="NAME", multiple=True, help="Only the pages of this owner. Repeat to match any.")
@click.option("--changed-since", metavar="REF", help="Only the pages whose sources changed since this git revision.")
@click.option(
    "--limit", type=click.IntRange(0), metavar="N", help="List at most N pages; 0 lists all.  [default: 15 as text]"
)
@click.option("--fail-on-stale", is_flag=True, help="Exit with 1 if a page is stale, or if its age cannot be known.")
@options.now
@options.exclude
@options.root
@options.cache
def list_stale_pages(output_format: str, output: str | None, fail_on_stale: bool, **arguments: Any) -> int:
    """List the pages that need a review, with reason and owner.

    It works on any markdown in git, needs no configuration, and changes nothing.
    """
    with show_progress("Reading history"):
        report = mif.stale(**options.merge_cache_options(arguments))
    if output_format not in ("text", "json"):
        print_stderr(format_skipped(report.skipped, TerminalStyle()))
    if output_format in ("csv", "paths"):
        print_stderr(format_notes(report.notes, TerminalStyle()))
    exit_code = print_report(report, output_format, output, verbose=arguments["all"] or arguments["limit"] is not None)
    if fail_on_stale and not report.stale_count and not report.complete:
        print_stderr(["mif: --fail-on-stale fails because the age of some pages cannot be known"])
    return 1 if fail_on_stale and (report.stale_count or not report.complete) else exit_code


@click.command("review")
@options.concept_files
@click.option("--by", metavar="NAME", help="The reviewer.  [default: git's user]")
@click.option("--until", metavar="DATE", help="When the page expires next. A page that has expired needs it.")
@options.now
@options.dry_run
@options.add_format()
@options.root
def record_review(output_format: str, **arguments: Any) -> int:
    """Record that pages were checked and are still correct.

    It uses the key and the date format that the page or its siblings use, and changes nothing else.
    """
    return print_report(mif.review(**arguments), output_format)


@click.command("calibrate")
@options.paths
@options.add_format()
@options.add_output
@click.option("--write", is_flag=True, help="Store the half-lives: in concepts that decay, else under [stale.paths].")
@click.option("--half-life", metavar="DURATION", help="With --write, store this value instead, such as `6 months`.")
@click.option("-v", "--verbose", is_flag=True, help="List every directory and every page.")
@options.dry_run
@options.now
@options.exclude
@options.root
@options.cache
def calibrate_half_lives(output_format: str, output: str | None, verbose: bool, **arguments: Any) -> int:
    """Estimate how fast pages age, from git history.

    Nothing is changed without --write.
    """
    with show_progress("Reading history"):
        report = mif.calibrate(**options.merge_cache_options(arguments))
    return print_report(report, output_format, output, verbose=verbose)
