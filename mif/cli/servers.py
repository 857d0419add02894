"""`mif server` and `mif mcp`. Each needs an optional extra of the package."""

from importlib.util import find_spec
from typing import Any

import click

from mif.cli import options
from mif.errors import UsageError
lazy from mif.lsp.server import run_language_server
lazy from mif.mcp.access import AccessScope
lazy from mif.mcp.server import run_mcp_server
lazy from mif.model.datetimes import parse_now_option


def _require_extra(extra: str, module_name: str) -> None:
    """Raise `UsageError` if `module_name`, which the package's `extra` installs, cannot be imported."""
    if find_spec(module_name) is None:
        raise UsageError(f"this command requires the extra `{extra}`; reinstall the package as mif-toolkit[{extra}]")


@click.command("server")
# Some editors pass --stdio to every language server.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
@click.option(
    "--clientProcessId",
    "client_process_id",
    type=click.IntRange(1, 2**31 - 1),
    metavar="PID",
    help="Exit when this process ends.",
)
def serve_editor(client_process_id: int | None) -> int:
    """Run the language server on standard input and output."""
    _require_extra("lsp", "pygls")
    return run_language_server(client_process_id)


@click.command("mcp")
@click.argument("directory", metavar="[PATH]", default=".", type=options.ANY_PATH)
@click.option("--write", is_flag=True, help="Enable the tools that change the bundle, and record each read as a use.")
@click.option("--include-local", is_flag=True, help="Include the concepts in the _local namespace.")
@options.now
@options.cache
def serve_agent(write: bool, **arguments: Any) -> None:
    """Run the MCP server on standard input and output."""
    _require_extra("mcp", "mcp")
    parse_now_option(arguments["now"])  # Reject an invalid --now at start-up, not in the first tool call.
    run_mcp_server(AccessScope(**options.merge_cache_options(arguments)), write=write)
