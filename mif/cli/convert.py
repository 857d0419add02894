"""`mif init`, `mif convert`, `mif export` and `mif import`."""

import sys
from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import get_exit_code, print_report, print_stderr, show_progress
from mif.errors import UsageError
from mif.messages import format_argument, format_code
from mif.report.terminal import TerminalStyle
lazy from mif.report.render import render_lines

_TO_MIF_ONLY_ARGUMENTS = ("types", "name", "decay", "link_relationships", "keep_okf_keys", "level", "one_way", "update")


def _parse_type_map(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Parse the values of `--map` into a mapping from OKF type to MIF type."""
    type_map = {}
    for value in values:
        okf_type, separator, mif_type = value.rpartition("=")
        if not separator:
            raise UsageError(f"--map expects OKF_TYPE=MIF_TYPE, such as 'Recipe=procedural', got {format_code(value)}")
        type_map[okf_type] = mif_type
    return type_map


_source_and_destination = options.combine(
    click.argument("source", metavar="SRC", type=click.Path()),
    click.argument("destination", metavar="DEST", type=click.Path()),
)
_report_options = options.combine(
    options.add_format(),
    click.option("-v", "--verbose", is_flag=True, help="List every file that a note applies to."),
)
_mapping_options = options.combine(
    click.option(
        "--map",
        "types",
        metavar="OKF=MIF",
        multiple=True,
        callback=_parse_type_map,
        help="Map an OKF type to a MIF type, such as 'Rezept=procedural'.",
    ),
    click.option("--name", help="The bundle name, from which ids are derived.  [default: the directory name]"),
    click.option("--level", type=click.IntRange(1, 3), metavar="2|3", help="Add the keys that this level requires."),
    click.option("--one-way", is_flag=True, help="Omit the data that is only needed to convert back to OKF."),
    click.option("--decay", is_flag=True, help="Enable decay, with half-lives estimated from git history."),
    click.option("--link-relationships", is_flag=True, help="Add a relates-to relationship for each concept link."),
    click.option("--keep-okf-keys", is_flag=True, help="Keep OKF's keys at the top level, and allow them in mif.toml."),
)


@click.command()
@click.argument("path", metavar="[DIR]", default=".", type=click.Path())
@click.option("--convert", is_flag=True, help="Convert plain markdown too, by adding MIF's keys to each page.")
@_mapping_options
@click.option("--exclude", metavar="GLOB", multiple=True, help="Skip paths that match, and exclude them in mif.toml.")
@click.option("--exclude-faulty", is_flag=True, help="Exclude each file that cannot be converted, and continue.")
@click.option("--force", is_flag=True, help="Convert in place even if git could not undo it, or the site may change.")
@options.now
@options.dry_run
@_report_options
def init(output_format: str, verbose: bool, **arguments: Any) -> int:
    """Create mif.toml, and convert an OKF bundle in place.

    Plain markdown is not changed without --convert. Either all files are converted or none.
    """
    with show_progress("Converting"):
        report = mif.init(**arguments)
    return print_report(report, output_format, verbose=verbose)


@click.command()
@_source_and_destination
@click.option("--to", type=click.Choice(["mif", "okf"]), default="mif", show_default=True, help="The target format.")
@_mapping_options
@click.option("--update", is_flag=True, help="Update a previous conversion, keeping its ids and recorded usage.")
@options.exclude
@options.now
@options.dry_run
@_report_options
def convert(to: str, output_format: str, verbose: bool, **arguments: Any) -> int:
    """Convert an OKF bundle to MIF, or back.

    SRC is a directory, a zip file or a tar file, and is never changed.
    """
    with show_progress("Converting"):
        report = mif.to_mif(**arguments) if to == "mif" else _convert_to_okf(arguments)
    return print_report(report, output_format, verbose=verbose)


def _convert_to_okf(arguments: dict[str, Any]) -> mif.TransferReport:
    for name in _TO_MIF_ONLY_ARGUMENTS:
        if arguments[name]:
            raise UsageError(f"{format_argument(name)} cannot be used with --to okf")
    return mif.to_okf(
        arguments["source"],
        arguments["destination"],
        exclude=arguments["exclude"],
        now=arguments["now"],
        dry_run=arguments["dry_run"],
    )


@click.command()
@options.paths
@click.option(
    "--to",
    type=click.Choice(["jsonld", "corpus", "nquads"]),
    default="jsonld",
    show_default=True,
    help="The export format.",
)
@click.option(
    "-o", "--output", type=click.Path(), help="A directory for jsonld, otherwise a file.  [default: standard output]"
)
@click.option(
    "--ontologies",
    type=options.DIRECTORY_PATH,
    multiple=True,
    help="Give each concept the context of its ontology, from this directory or the bundle.",
)
@click.option("--strict-ontologies", is_flag=True, help="Skip a concept with a name that its ontology does not map.")
@options.exclude
@options.root
@_report_options
def export(output: str | None, output_format: str, verbose: bool, **arguments: Any) -> int:
    """Write a bundle as JSON-LD, a container or N-Quads.

    Concepts in the `_local` namespace are omitted.
    """
    if output is not None and output != "-":
        with show_progress("Exporting"):
            report = mif.export(output=output, **arguments)
        return print_report(report, output_format, verbose=verbose)
    if sys.stdout is None:
        raise UsageError("standard output is closed; name a file with -o")
    with show_progress("Exporting"):
        report = mif.export(output=sys.stdout.buffer, **arguments)
    print_stderr(render_lines(report, output_format, TerminalStyle(), verbose=verbose))
    return get_exit_code(report)


@click.command("import")
@_source_and_destination
@options.dry_run
@_report_options
def import_jsonld(output_format: str, verbose: bool, **arguments: Any) -> int:
    """Create a bundle from JSON-LD files or a corpus container."""
    with show_progress("Importing"):
        report = mif.import_jsonld(**arguments)
    return print_report(report, output_format, verbose=verbose)
