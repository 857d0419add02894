"""`mif check` and `mif rule`."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, override

import click

import mif
from mif.cli import options
from mif.cli.output import (
    get_exit_code,
    get_style,
    is_stdout_terminal,
    print_report,
    print_stderr,
    show_progress,
    write_lines,
)
from mif.errors import MifError, UsageError
from mif.report.terminal import TerminalStyle, sanitize_text
lazy from mif.cli.overwrite_guard import append_report_marker
lazy from mif.lint.check import check_piped_input
lazy from mif.lint.findings import CheckReport
lazy from mif.lint.watch import iter_watch_reports
lazy from mif.report.common import format_report_json
lazy from mif.report.findings import format_check_summary, format_fix_diff
lazy from mif.report.render import render_lines
lazy from mif.report.rules import format_rule_details, format_rule_table, format_rules_markdown, serialize_rule
lazy from mif.syntax.errors import MAX_FILE_BYTES
lazy from mif.workspace.session import Workspace

_TERMINAL_FORMATS = ("text", "concise")
_CI_FORMATS = ("github", "gitlab", "sarif", "junit")


class CheckPrinter(NamedTuple):
    """Prints check reports according to the output options of `mif check`."""

    output_format: str
    output_file: str | None
    quiet: bool
    statistics: bool
    diff: bool

    @property
    def writes_to_stdout(self) -> bool:
        return self.output_file in (None, "-")

    def print(self, report: CheckReport, fixed_input: bytes | None = None) -> int:
        """Print `report` and return the exit code. `fixed_input` is the fixed text of standard input, to be printed."""
        if self.quiet:
            report.findings = [finding for finding in report.findings if finding.severity != "info"]
        if self.diff and self.output_format in _TERMINAL_FORMATS:
            self._print_diff(report)
        elif fixed_input is not None:
            self._print_fixed_input(report, fixed_input)
        else:
            print_report(report, self.output_format, self.output_file, statistics=self.statistics)
            if self.output_format in _CI_FORMATS:
                print_stderr(format_check_summary(report, TerminalStyle()))
        if self.diff and report.changes:
            return 1
        return get_exit_code(report)

    def _print_diff(self, report: CheckReport) -> None:
        is_terminal = is_stdout_terminal() and not self.output_file
        write_lines(format_fix_diff(report, get_style(self.output_file), is_terminal=is_terminal), self.output_file)
        print_stderr(format_check_summary(report, TerminalStyle(), dry_run=True))

    def _print_fixed_input(self, report: CheckReport, fixed_input: bytes) -> None:
        """Print the fixed text to standard output, and the report to the `-o` file or to standard error."""
        click.echo(fixed_input, nl=False)
        lines = render_lines(report, self.output_format, TerminalStyle(), statistics=self.statistics)
        if self.writes_to_stdout:
            print_stderr(lines)
        else:
            write_lines(append_report_marker(lines, self.output_format, self.output_file), self.output_file)


class _CheckCommand(click.Command):
    """Accepts file names that start with `-` after `--pre-commit`, because pre-commit appends them without `--`."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--pre-commit" not in args or "--" in args:
            return super().parse_args(ctx, args)
        known_options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        takes_value = {name: not option.is_flag for option in known_options for name in option.opts}
        arguments: list[str] = []
        is_value = False
        for argument in args:
            is_option = not is_value and argument.startswith("-")
            is_known = argument.partition("=")[0] in takes_value
            is_file = is_option and not is_known and (argument.endswith(".md") or os.path.lexists(argument))
            arguments.append(os.path.join(os.curdir, argument) if is_file else argument)
            is_value = is_option and takes_value.get(argument, False)
        return super().parse_args(ctx, arguments)


def _complete_rule_name(context: click.Context, parameter: click.Parameter, incomplete: str) -> list[str]:
    return [rule.name for rule in mif.rules() if rule.name.startswith(incomplete)]


def _split_selectors(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [selector for value in values for selector in value.replace(",", " ").split()]


def _add_rule_selector[Command: Callable[..., Any]](name: str, help: str) -> Callable[[Command], Command]:
    return click.option(
        name, metavar="RULES", multiple=True, callback=_split_selectors, shell_complete=_complete_rule_name, help=help
    )


@click.command(cls=_CheckCommand)
@options.paths
@options.add_format("concise", *_CI_FORMATS)
@options.add_output
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("-q", "--quiet", is_flag=True, help="Omit findings of severity info.")
@click.option("--statistics", is_flag=True, help="Count the findings by rule instead of listing them.")
@click.option("--level", type=click.IntRange(1, 3), help="Require this conformance level of every concept.")
@click.option("--profile", type=click.Choice(["mif", "okf", "markdown"]), help="Check as MIF, OKF or plain markdown.")
@_add_rule_selector("--select", "Run only these rules, subjects or patterns, separated by commas.")
@_add_rule_selector("--ignore", "Skip these rules, subjects or patterns.")
@options.exclude
@click.option("--fix", is_flag=True, help="Apply the safe fixes, and report the remaining findings.")
@click.option("--unsafe-fixes", is_flag=True, help="With --fix or --diff, include fixes that may change the meaning.")
@click.option("--diff", is_flag=True, help="Print the fixes as a diff without writing. Exit with 1 if there are any.")
@click.option("--baseline", type=options.FILE_PATH, help="Omit the findings that are recorded in this file.")
@click.option("--write-baseline", type=options.FILE_PATH, help="Record the current errors and warnings in this file.")
@click.option("--changed-since", metavar="REF", help="Omit the findings that already existed at this git revision.")
@click.option("--pre-commit", is_flag=True, help="Check the named files of a commit, and what it breaks in others.")
@click.option("--stdin-filename", metavar="PATH", help="Check standard input as this file. --fix prints the result.")
@click.option("--watch", is_flag=True, help="Check again after each change, until Ctrl-C.")
@options.ontologies
@click.option("--strict-ontologies", is_flag=True, help="Make undeclared namespaces, attributes and metadata errors.")
@click.option("--schema", type=options.FILE_PATH, help="Validate against this JSON Schema instead of the built-in one.")
@click.option("--context", type=options.FILE_PATH, help="Use this JSON-LD context instead of the built-in one.")
@options.root
@options.now_or_corpus
@options.cache
def check(
    output_format: str,
    output: str | None,
    quiet: bool,
    statistics: bool,
    stdin_filename: str | None,
    watch: bool,
    **arguments: Any,
) -> int:
    """Lint bundles, concepts, and JSON-LD files or containers."""
    if arguments["unsafe_fixes"] and not (arguments["fix"] or arguments["diff"]):
        raise UsageError("--unsafe-fixes requires --fix or --diff")
    arguments = options.merge_cache_options(arguments)
    if watch and output not in (None, "-"):
        output = os.path.abspath(str(output))  # The working directory may be removed while watching.
    printer = CheckPrinter(
        output_format=output_format, output_file=output, quiet=quiet, statistics=statistics, diff=arguments["diff"]
    )
    if watch:
        if stdin_filename is not None or arguments["pre_commit"] or arguments["write_baseline"]:
            raise UsageError("--watch cannot be used with --stdin-filename, --pre-commit or --write-baseline")
        _watch_files(printer, arguments)
    if stdin_filename is not None:
        return _check_stdin(printer, stdin_filename, **arguments)
    with show_progress("Checking"):
        report = mif.check(**arguments)
    return printer.print(report)


def _check_stdin(printer: CheckPrinter, path: str, paths: str | list[str], **arguments: Any) -> int:
    """Check standard input as the content of `path`, print the result and return the exit code."""
    if paths not in (".", "-", path) or arguments["pre_commit"]:
        raise UsageError("--stdin-filename cannot be used with other paths or with --pre-commit")
    content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    with show_progress("Checking"):
        report, fixed_input = check_piped_input(path, content, **arguments)
    prints_fixed_input = arguments["fix"] and not arguments["diff"]
    return printer.print(report, fixed_input if prints_fixed_input else None)


def _watch_files(printer: CheckPrinter, arguments: dict[str, Any]) -> NoReturn:
    """Print a report after each relevant change, until the process is interrupted."""
    updates = iter_watch_reports(Workspace(os.getcwd()), **arguments)
    clears_screen = printer.output_format in _TERMINAL_FORMATS and printer.writes_to_stdout
    previous_state: object = None
    while True:
        with show_progress("Checking"):
            result, is_input_changed = next(updates)
        state = str(result) if isinstance(result, MifError) else (result.concepts, result.findings, result.changes)
        # With `-o`, the report may be written into the watched directory, and must not trigger another report.
        if state == previous_state and not is_input_changed:
            continue
        previous_state = state
        if clears_screen and is_stdout_terminal():
            click.clear()
        if isinstance(result, MifError):
            print_stderr([f"mif: {sanitize_text(str(result))}"])
        else:
            printer.print(result)
        print_stderr([f"{time.strftime('%H:%M:%S')} Watching for changes. Ctrl-C stops."])


@click.command("rule")
@click.argument("name", required=False, shell_complete=_complete_rule_name)
@options.add_format("markdown")
def explain_rule(name: str | None, output_format: str) -> None:
    """List the rules, or explain one."""
    rules = mif.rules(name)
    if output_format == "json":
        write_lines(format_report_json({"rules": [serialize_rule(rule) for rule in rules]}))
    elif output_format == "markdown":
        write_lines(format_rules_markdown(rules))
    elif len(rules) == 1:
        write_lines(format_rule_details(rules[0], get_style()))
    else:
        write_lines(format_rule_table(rules, get_style()))
