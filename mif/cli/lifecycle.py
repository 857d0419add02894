"""The commands that record usage in a concept, or archive, compress, restore, delete or merge it."""

from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import print_report, show_progress

_common_options = options.combine(options.dry_run, options.add_format(), options.root)


@click.command()
@options.concept_files
@click.option("--renew", is_flag=True, help="Also restart the ttl.")
@options.now
@_common_options
def reinforce(output_format: str, **arguments: Any) -> int:
    """Record a use of concepts, which restarts their decay."""
    return print_report(mif.reinforce(**arguments), output_format)


@click.command("feedback")
@options.concept_files
@click.argument("kind", type=click.Choice(["helpful", "not-helpful", "stale", "wrong"]))
@_common_options
def record_feedback(output_format: str, **arguments: Any) -> int:
    """Raise or lower the salience of concepts."""
    return print_report(mif.feedback(**arguments), output_format)


@click.command()
@options.concept_files
@_common_options
def pin(output_format: str, **arguments: Any) -> int:
    """Exempt concepts from decay and archiving."""
    return print_report(mif.pin(**arguments), output_format)


@click.command()
@options.concept_files
@_common_options
def unpin(output_format: str, **arguments: Any) -> int:
    """Let pinned concepts decay again."""
    return print_report(mif.unpin(**arguments), output_format)


@click.command()
@options.concept_files
@click.option("--force", is_flag=True, help="Also archive pinned concepts.")
@options.now
@_common_options
def archive(output_format: str, **arguments: Any) -> int:
    """Replace concepts with tombstones, and keep the originals."""
    return print_report(mif.archive(**arguments), output_format)


@click.command()
@options.concept_files
@click.option("--summary", metavar="TEXT", help="The summary, of at most 500 characters.")
@click.option(
    "--summarizer", metavar="COMMAND", help="A command that reads the body and prints a summary. No shell is used."
)
@click.option("--force", is_flag=True, help="Also compress pinned concepts.")
@options.now
@_common_options
def compress(output_format: str, **arguments: Any) -> int:
    """Replace bodies with summaries, and keep the originals.

    The default summary is the concept's `summary`, or else the first sentences of its body.
    """
    return print_report(mif.compress(**arguments), output_format)


@click.command()
@options.concept_files
@click.option("--all", "all_steps", is_flag=True, help="Undo every step, not only the last.")
@click.option("--force", is_flag=True, help="Overwrite later edits; they are saved in the archive.")
@options.now
@_common_options
def restore(output_format: str, **arguments: Any) -> int:
    """Undo the archiving or compression of concepts."""
    return print_report(mif.restore(**arguments), output_format)


@click.command()
@options.paths
@click.option("--yes", is_flag=True, help="Confirm the permanent deletion.")
@click.option(
    "--grace", metavar="DURATION", help="Keep tombstones younger than this.  [default: from mif.toml, else P180D]"
)
@click.option("--cache-dir", type=options.DIRECTORY_PATH, help="An additional cache to remove the deleted text from.")
@options.exclude
@options.now
@_common_options
def purge(output_format: str, cache_dir: str | None, **arguments: Any) -> int:
    """Permanently delete old tombstones and their originals."""
    with show_progress("Reading"):
        report = mif.purge(**arguments, cache=cache_dir or True)
    return print_report(report, output_format)


@click.command("merge-driver")
@click.argument("base", type=options.FILE_PATH)
@click.argument("ours", type=options.FILE_PATH)
@click.argument("theirs", type=options.FILE_PATH)
@click.argument("path", type=options.ANY_PATH, required=False)
@options.dry_run
@options.add_format()
def merge_versions(output_format: str, **arguments: Any) -> int:
    """Merge a concept for git, without conflicts in usage.

    The result is written to OURS. The exit code is 1 if it has a conflict. To set it up in a clone:

    \b
    echo '*.md merge=mif' >> .gitattributes
    git config merge.mif.driver 'mif merge-driver -- %O %A %B %P'
    """
    return print_report(mif.merge_driver(**arguments), output_format)
