"""`mif schema show`, `check`, `diff` and `export`."""

import sys
from typing import Any

import click

import mif
from mif.cli import options
from mif.cli.output import get_exit_code, print_report, print_stderr, write_lines
from mif.errors import UsageError
lazy from mif.report.common import format_json
lazy from mif.report.render import render_lines
lazy from mif.report.terminal import TerminalStyle
lazy from mif.schema_tools.commands import SCHEMA_DESCRIPTIONS


@click.group()
def schema() -> None:
    """Show, check, compare and export schemas."""


@schema.command("show")
@click.argument("name", required=False)
@options.add_output
def show_schema(name: str | None, output: str | None) -> None:
    """Print a built-in schema or context, or list their names."""
    if name:
        write_lines(format_json(mif.show_schema(name)), output)
    else:
        rows = [f"{schema_name:18} {description}" for schema_name, description in SCHEMA_DESCRIPTIONS.items()]
        write_lines(rows, output)


@schema.command("check")
@options.concept_files
@click.option(
    "--context",
    type=options.FILE_PATH,
    help="List the properties that this JSON-LD context drops or maps to another datatype.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.ontologies
@options.add_format()
def check_schema(output_format: str, **arguments: Any) -> int:
    """Validate ontologies, .mif/config.yaml files or JSON Schemas."""
    return print_report(mif.check_schema(**arguments), output_format)


@schema.command("diff")
@click.argument("old", type=options.FILE_PATH)
@click.argument("new", type=options.FILE_PATH)
@click.option("--bundle", type=click.Path(), help="List the concepts of this bundle that would become invalid.")
@options.add_format()
def diff_schemas(output_format: str, **arguments: Any) -> int:
    """List the changes between two JSON Schemas. Exit with 1 if one is breaking."""
    return print_report(mif.diff_schemas(**arguments), output_format)


@schema.command("export")
@click.argument("ontology", type=click.Path())
@click.option(
    "--to",
    type=click.Choice(["jsonld", "context", "nquads"]),
    default="jsonld",
    show_default=True,
    help="The ontology as JSON-LD or N-Quads, or the JSON-LD context for its concepts.",
)
@click.option("-o", "--output", type=click.Path(), help="The file to write.  [default: standard output]")
@click.option("--strict", is_flag=True, help="Write nothing if a key would be omitted or an ancestor is missing.")
@options.ontologies
@options.dry_run
@options.add_format()
def export_schema(output: str | None, output_format: str, **arguments: Any) -> int:
    """Write an ontology, given by its file or id, as RDF."""
    if output is not None and output != "-":
        return print_report(mif.export_schema(output=output, **arguments), output_format)
    if sys.stdout is None:
        raise UsageError("standard output is closed; name a file with -o")
    report = mif.export_schema(output=sys.stdout.buffer, **arguments)
    if report.findings or output_format == "json":
        print_stderr(render_lines(report, output_format, TerminalStyle()))
    return get_exit_code(report)
