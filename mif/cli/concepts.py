"""`mif ls`, `mif links`, `mif mv` and `mif index`."""

from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import is_stdout_terminal, print_concept_list, print_report, show_progress, validate_null_option


@click.command("ls")
@options.paths
@options.concept_filters
@click.option("--stale", is_flag=True, help="Only the concepts that `mif stale` lists.")
@click.option("--all", is_flag=True, help="Include archived concepts.")
@click.option(
    "--sort",
    type=click.Choice(["path", "title", "strength", "created", "modified", "freshness"]),
    default="path",
    help="The sort key. Numbers and dates sort in descending order.  [default: path]",
)
@click.option("--reverse", is_flag=True, help="Reverse the order.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="List at most N concepts.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "paths", "json", "csv"]),
    help="Output format.  [default: text on a terminal, else paths]",
)
@options.null
@options.policy
@options.now_or_corpus
@options.exclude
@options.root
@options.cache
def list_concepts(output_format: str | None, null: bool, **arguments: Any) -> int:
    """List concepts, filtered and sorted."""
    validate_null_option(output_format, null=null)
    if output_format is None:
        output_format = "text" if is_stdout_terminal() and not null else "paths"
    with show_progress("Reading"):
        report = mif.ls(**options.merge_cache_options(arguments))
    return print_concept_list(report, report.concepts, output_format, null=null)


@click.command("links")
@click.argument("path", metavar="FILE", type=options.ANY_PATH)
@click.option("--depth", type=click.IntRange(1), default=1, metavar="N", help="Follow up to N references each way.")
@options.add_format("mermaid")
@options.root
@options.cache
def show_links(output_format: str, **arguments: Any) -> int:
    """Show the incoming and outgoing references of a file."""
    with show_progress("Reading"):
        report = mif.links(**options.merge_cache_options(arguments))
    return print_report(report, output_format)


@click.command("mv")
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=options.ANY_PATH, callback=options.expand_paths
)
@click.argument("destination", type=options.ANY_PATH)
@click.option("--force", is_flag=True, help="Move even if a reference cannot be updated. Never overwrites a file.")
@options.dry_run
@options.add_format()
@options.root
@options.cache
def move(output_format: str, **arguments: Any) -> int:
    """Move concepts, assets or directories, and update references.

    Either all changes are applied or none. If the command is interrupted, run it again.
    """
    with show_progress("Reading"):
        report = mif.move(**options.merge_cache_options(arguments))
    return print_report(report, output_format)


@click.command("index")
@options.paths
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if an index is out of date.")
@options.dry_run
@options.add_format()
@options.exclude
@options.root
@options.cache
def update_indexes(output_format: str, **arguments: Any) -> int:
    """Update the index.md of each directory.

    Entries are added and removed. Headings, order, prose and descriptions are preserved.
    """
    with show_progress("Reading"):
        report = mif.index(**options.merge_cache_options(arguments))
    return print_report(report, output_format)
