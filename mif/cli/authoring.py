"""`mif new`, `mif set`, `mif link`, `mif unlink` and `mif supersede`."""

import os
from typing import IO, Any

import click

import mif
from mif.cli import options
from mif.cli.output import print_report, print_stderr, write_lines
from mif.errors import UsageError
from mif.report.terminal import TerminalStyle, sanitize_text
lazy from mif.authoring.creation import ConceptDraft, create_concept
lazy from mif.authoring.values import parse_assignments
lazy from mif.report.common import format_notes, format_report_json
lazy from mif.syntax.errors import MAX_FILE_BYTES
lazy from mif.workspace.session import Workspace

_common_options = options.combine(options.now, options.dry_run, options.add_format(), options.root, options.cache)
_body_options = options.combine(
    click.option("--body", metavar="TEXT", help="The Markdown body."),
    click.option("--body-file", type=click.File("rb"), help="Read the body from this file; - is standard input."),
)
_relationship_arguments = options.combine(
    click.argument("path", metavar="FILE", type=options.ANY_PATH),
    click.argument("type"),
    click.argument("target", type=options.ANY_PATH),
)


def _read_body(body: str | None, body_file: IO[bytes] | None) -> str | None:
    """Return the text of `--body` or `--body-file`, or None if neither was passed."""
    if body_file is None:
        return body
    if body is not None:
        raise UsageError("--body and --body-file cannot be used together")
    content = body_file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"the body is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise UsageError("the body is not UTF-8; save it as UTF-8") from None
    if not text.strip():
        raise UsageError("the body is empty")
    return text


def _parse_links(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    """Parse the values of `--link` into (relationship type, target) pairs."""
    links = []
    for value in values:
        relationship_type, separator, target = value.partition("=")
        if not separator:
            raise click.BadParameter("expected TYPE=TARGET, such as cites=notes/a.md")
        links.append((relationship_type, target))
    return links


@click.command("new")
@click.argument("path", type=click.Path())
@click.option(
    "--type",
    type=options.CONCEPT_TYPE_CHOICE,
    default="semantic",
    show_default=True,
    help="A fact, an event, or a procedure.",
)
@click.option("--title", help="[default: derived from the file name]")
@click.option("--summary", metavar="TEXT", help="A summary of at most 500 characters.")
@click.option("--namespace", help="[default: that of the sibling concepts, else _<type>/<directory>]")
@click.option("--tag", "tags", multiple=True, help="Add a tag.")
@_body_options
@click.option("--decay", is_flag=True, help="Enable decay with the default half-life of the type.")
@click.option("--half-life", metavar="DURATION", help="Enable decay with this half-life, such as P14D.")
@click.option("--ttl", metavar="DURATION", help="Expire after this duration, such as P90D.")
@click.option(
    "--link", "links", metavar="TYPE=TARGET", multiple=True, callback=_parse_links, help="Add a relationship."
)
@click.option("--set", "values", metavar="KEY=VALUE", multiple=True, help="Set any other key, as `mif set` does.")
@_common_options
def create(path: str, output_format: str, body_file: IO[bytes] | None, **arguments: Any) -> None:
    """Create a concept that follows its bundle's conventions.

    The default body is the title as a heading.
    """
    arguments["body"] = _read_body(arguments["body"], body_file)
    arguments["values"] = parse_assignments(arguments["values"])
    draft = ConceptDraft(**{name: arguments.pop(name) for name in ConceptDraft.__struct_fields__ if name in arguments})
    workspace = Workspace(os.getcwd(), persistent=False)
    report = create_concept(workspace, path, draft, **options.merge_cache_options(arguments))
    created_path = report.actions[0].path
    if output_format == "json":
        fields = {"dryRun": report.dry_run, "path": created_path, "actions": report.actions, "notes": report.notes}
        write_lines(format_report_json(fields))
    else:
        display_path = sanitize_text(created_path)
        write_lines(f"would be written {display_path}" if report.dry_run else display_path)
        print_stderr(format_notes(report.notes, TerminalStyle()))


@click.command("set")
@click.argument("path", metavar="FILE", type=options.ANY_PATH)
@click.argument("values", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--unset", metavar="KEY", multiple=True, help="Remove a key.")
@_body_options
@click.option("--save-body", is_flag=True, help="Save the replaced body in the archive, as the MCP server does.")
@click.option("--restore-body", metavar="ENTRY", help="Restore the body in this archive entry; save the current one.")
@_common_options
def set_values(output_format: str, body_file: IO[bytes] | None, **arguments: Any) -> int:
    """Change keys or the body of a concept.

    Keys are dotted, as in temporal.ttl=P90D, and values are YAML, as in 'tags=[a, b]'. A new body keeps the
    Relationships section. A change that would introduce an error is rejected.
    """
    arguments["values"] = parse_assignments(arguments["values"])
    arguments["body"] = _read_body(arguments["body"], body_file)
    return print_report(mif.set(**options.merge_cache_options(arguments)), output_format)


@click.command()
@_relationship_arguments
@_common_options
def link(output_format: str, **arguments: Any) -> int:
    """Add a relationship to the frontmatter and the body.

    TYPE is a relationship type, such as relates-to, derived-from, part-of or uses. TARGET is a path, an id, an alias
    or a URL.
    """
    return print_report(mif.link(**options.merge_cache_options(arguments)), output_format)


@click.command()
@_relationship_arguments
@_common_options
def unlink(output_format: str, **arguments: Any) -> int:
    """Remove a relationship from the frontmatter and the body."""
    return print_report(mif.unlink(**options.merge_cache_options(arguments)), output_format)


@click.command()
@click.argument("old", type=options.ANY_PATH)
@click.argument("new", type=options.ANY_PATH)
@_common_options
def supersede(output_format: str, **arguments: Any) -> int:
    """Record that NEW replaces OLD, and end the validity of OLD."""
    return print_report(mif.supersede(**options.merge_cache_options(arguments)), output_format)
