"""`mif search`."""

import os
from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import print_concept_list, show_progress, validate_null_option
from mif.errors import UsageError
lazy from mif.system.paths import to_string_tuple


@click.command()
@click.argument("query")
@options.paths
@click.option("--limit", type=click.IntRange(0), default=10, metavar="N", help="List at most N results.  [default: 10]")
@options.concept_filters
@click.option("--all", is_flag=True, help="Include archived, superseded, expired, pending and lower-tier concepts.")
@click.option(
    "--weak", is_flag=True, help="Include concepts that are archived or in a lower tier only for low strength."
)
@click.option("--reinforce", is_flag=True, help="Record a use of each result.")
@options.dry_run
@options.add_format("paths")
@options.null
@options.policy
@options.now_or_corpus
@options.exclude
@options.root
@options.cache
def search(output_format: str, null: bool, **arguments: Any) -> int:
    """Find the concepts that best match a query.

    QUERY is plain words; quote it if there are several. Put `--` before a query that starts with a dash.
    """
    for path in to_string_tuple(arguments["paths"]):
        if path.isalnum() and not os.path.lexists(path):
            raise UsageError(f"{path} does not exist; put a query of several words in quotes")
    if null and not options.has_explicit_format():
        output_format = "paths"
    validate_null_option(output_format, null=null)
    with show_progress("Indexing"):
        report = mif.search(**options.merge_cache_options(arguments))
    return print_concept_list(report, report.results, output_format, null=null)
