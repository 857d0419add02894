"""The root command group and the process entry point.

A command's module is imported only when the command runs, and imports the library lazily, so `--help` stays fast.
"""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn, override

import click

from mif.errors import MifError, UsageError
from mif.messages import describe_error, format_cli_option, use_argument_formatter
from mif.version import __version__
lazy from mif.cli import (
    audit,
    authoring,
    check,
    completion,
    concepts,
    convert,
    freshness,
    lifecycle,
    schema,
    search,
    servers,
    stale,
)
lazy from mif.report.terminal import sanitize_text

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

type CommandLoader = Callable[[], click.Command]

# The sections of `mif --help`. Calling a loader triggers the lazy import of the command's module.
_HELP_SECTIONS: dict[str, dict[str, CommandLoader]] = {
    "Set up and check": {
        "init": lambda: convert.init,
        "check": lambda: check.check,
        "rule": lambda: check.explain_rule,
        "audit": lambda: audit.audit,
    },
    "Keep pages current": {
        "stale": lambda: stale.list_stale_pages,
        "review": lambda: stale.record_review,
        "calibrate": lambda: stale.calibrate_half_lives,
    },
    "Edit concepts": {
        "new": lambda: authoring.create,
        "set": lambda: authoring.set_values,
        "link": lambda: authoring.link,
        "unlink": lambda: authoring.unlink,
        "supersede": lambda: authoring.supersede,
    },
    "Query and reorganize": {
        "search": lambda: search.search,
        "ls": lambda: concepts.list_concepts,
        "links": lambda: concepts.show_links,
        "mv": lambda: concepts.move,
        "index": lambda: concepts.update_indexes,
    },
    "Record usage": {
        "reinforce": lambda: lifecycle.reinforce,
        "feedback": lambda: lifecycle.record_feedback,
        "pin": lambda: lifecycle.pin,
        "unpin": lambda: lifecycle.unpin,
    },
    "Decay and retention": {
        "decay": lambda: freshness.compute_decay,
        "gc": lambda: freshness.collect_garbage,
        "archive": lambda: lifecycle.archive,
        "compress": lambda: lifecycle.compress,
        "restore": lambda: lifecycle.restore,
        "purge": lambda: lifecycle.purge,
    },
    "Convert": {
        "convert": lambda: convert.convert,
        "export": lambda: convert.export,
        "import": lambda: convert.import_jsonld,
    },
    "Servers": {
        "server": lambda: servers.serve_editor,
        "mcp": lambda: servers.serve_agent,
    },
    "Other": {
        "schema": lambda: schema.schema,
        "merge-driver": lambda: lifecycle.merge_versions,
        "completion": lambda: completion.print_completion_script,
    },
}
_COMMAND_LOADERS = {name: loader for section in _HELP_SECTIONS.values() for name, loader in section.items()}


class LazyGroup(click.Group):
    """A command group that imports a command on first use and lists the commands in sections."""

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMAND_LOADERS:
            return _COMMAND_LOADERS[cmd_name]()
        # click looks in `self.commands` for a similar name to suggest.
        for load_command in _COMMAND_LOADERS.values():
            self.add_command(load_command())
        return None

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMAND_LOADERS)

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(len(name) for name in _COMMAND_LOADERS)
        help_width = formatter.width - name_width - 6  # The indentation and the gap between the columns.
        for title, loaders in _HELP_SECTIONS.items():
            rows = [(name.ljust(name_width), load().get_short_help_str(help_width)) for name, load in loaders.items()]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "-V", "--version", prog_name="mif", message="%(prog)s %(version)s")
def main() -> None:
    """Lint, convert and audit MIF bundles, and compute their decay.

    Exit codes: 0 success; 1 errors found, or part of the work failed; 2 usage error.
    """


def invoke(arguments: list[str] | None = None) -> int:
    """Run one command line and return its exit code. `arguments` defaults to `sys.argv[1:]`."""
    try:
        with use_argument_formatter(format_cli_option):
            # On Windows, click would expand the patterns of --exclude too. `options.expand_paths` expands only paths.
            exit_code = main(arguments, "mif", standalone_mode=False, windows_expand_args=False)
        return int(exit_code or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort, KeyboardInterrupt:
        _print_error("interrupted")
        return EXIT_INTERRUPTED
    except UsageError as error:
        _print_error(str(error))
        return EXIT_USAGE
    except MifError as error:
        _print_error(str(error))
    except OSError as error:
        _print_error(f"{error.filename}: {describe_error(error)}" if error.filename else describe_error(error))
    except MemoryError:
        _print_error("out of memory")
    return EXIT_FAILURE


def run() -> NoReturn:
    """Run the command line in `sys.argv` and exit the process."""
    # A run allocates many small objects and almost no reference cycles, so frequent collections would only cost time.
    gc.set_threshold(200_000, 50, 50)
    try:
        exit_code = invoke()
    except SystemExit as system_exit:  # Raised by click after shell completion, or when the reader closes the pipe.
        exit_code = system_exit.code if isinstance(system_exit.code, int) else EXIT_FAILURE
    except Exception as error:
        if os.environ.get("MIF_DEBUG"):
            raise
        _print_error(f"internal error: {error!r}. Please report it; set MIF_DEBUG=1 to print the traceback")
        exit_code = EXIT_FAILURE
    _exit_process(exit_code)


def _exit_process(exit_code: int) -> NoReturn:
    """Exit without interpreter shutdown, which takes a tenth of a large run's time to free objects one by one."""
    if "loky" in sys.modules:  # loky stops its workers in exit handlers.
        sys.exit(exit_code)
    for stream in (sys.stdout, sys.stderr):
        if stream is None:
            continue
        try:
            stream.flush()
        except OSError:
            exit_code = exit_code or EXIT_FAILURE
    os._exit(exit_code)


def _print_error(message: str) -> None:
    click.echo(f"mif: {sanitize_text(message)}", err=True)
