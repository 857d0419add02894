"""`mif audit`."""

from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import print_report, print_stderr, show_progress
lazy from mif.report.audit_outline import format_headline

_FORMAT_BY_EXTENSION = {"html": "html", "htm": "html", "json": "json", "md": "markdown", "markdown": "markdown"}


@click.command()
@options.paths
@options.add_format("markdown", "html")
@options.add_output
@click.option(
    "--profile", type=click.Choice(["mif", "okf", "markdown"]), help="The format to audit. Overrides mif.toml."
)
@click.option("--require-level", type=click.IntRange(1, 3), help="Exit with 1 unless the bundle reaches this level.")
@click.option("-v", "--verbose", is_flag=True, help="List every requirement, and how ambiguous ones are interpreted.")
@options.ontologies
@options.exclude
@options.root
@options.now_or_corpus
@options.cache
def audit(output_format: str, output: str | None, verbose: bool, **arguments: Any) -> int:
    """Report compliance, requirement by requirement.

    Without --format, the extension of the -o file selects the format.
    """
    if output and not options.has_explicit_format():
        extension = output.rpartition(".")[2].lower()
        output_format = _FORMAT_BY_EXTENSION.get(extension, output_format)
    with show_progress("Auditing"):
        report = mif.audit_bundle(charts=output_format == "html", **options.merge_cache_options(arguments))
    if output:
        print_stderr([f"{format_headline(report)}."])
    return print_report(report, output_format, output, verbose=verbose)
