"""Options and arguments that several commands share, as click decorators."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, cast
lazy import glob

import click
from click.core import ParameterSource

lazy from mif.cli.overwrite_guard import require_replaceable
lazy from mif.storage.staging import require_ignored_destination

POLICY_CHOICE = click.Choice(["mif", "tiers", "access", "ai-memory"])
CONCEPT_TYPE_CHOICE = click.Choice(["semantic", "episodic", "procedural"])
# The library reports an unreadable path itself, so click must not reject it.
ANY_PATH = click.Path(readable=False)
FILE_PATH = click.Path(dir_okay=False, readable=False)
DIRECTORY_PATH = click.Path(file_okay=False, readable=False)


def combine[Command: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that is equivalent to stacking `decorators` in the given order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def add_format[Command: Callable[..., Any]](*extra_formats: str) -> Callable[[Command], Command]:
    """Return the `--format` option, which accepts `text`, `json` and `extra_formats`."""
    choices = click.Choice(["text", "json", *extra_formats])
    return click.option("--format", "output_format", type=choices, default="text", help="Output format.")


def has_explicit_format() -> bool:
    """Return whether the user passed `--format` to the current command."""
    return click.get_current_context().get_parameter_source("output_format") is not ParameterSource.DEFAULT


def add_output[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `-o` to `command`, and validate its value before the command does any work."""

    @wraps(command)
    def validate_and_run(**arguments: Any) -> Any:
        if arguments["output"] not in (None, "-"):
            input_paths = arguments.get("paths", ".")
            input_paths = [input_paths] if isinstance(input_paths, str) else input_paths
            require_replaceable(arguments["output"], input_paths)
            if "paths" in arguments:
                directories = {path if os.path.isdir(path) else os.path.dirname(path) for path in input_paths}
                for directory in sorted(directories):
                    require_ignored_destination(directory, arguments["output"], is_directory=False)
        return command(**arguments)

    option = click.option("-o", "--output", type=FILE_PATH, help="Write to this file instead of standard output.")
    return cast(Command, option(validate_and_run))


def expand_paths(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str | list[str]:
    """Return the path arguments, or "." if there are none. On Windows, expand wildcards, which no shell does there.

    A single path is returned as a string, because the library then treats a missing path as a usage error.
    """
    expanded_paths: list[str] = []
    for value in values or ["."]:
        matches = glob.glob(os.path.expanduser(value), recursive=True) if sys.platform == "win32" else []
        expanded_paths += matches or [value]
    return expanded_paths[0] if len(expanded_paths) == 1 else expanded_paths


def merge_cache_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return `arguments` with `cache_dir` and `no_cache` replaced by the library's `cache` argument."""
    merged = dict(arguments)
    cache_directory = merged.pop("cache_dir")
    if merged.pop("no_cache"):
        merged["cache"] = False
    else:
        merged["cache"] = cache_directory or True
    return merged


paths = click.argument("paths", nargs=-1, type=ANY_PATH, callback=expand_paths)
concept_files = click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=ANY_PATH, callback=expand_paths
)
root = click.option("--root", type=DIRECTORY_PATH, help="The bundle's root directory, if it cannot be detected.")
now = click.option("--now", metavar="TIME", help="Use this timestamp or date as the current time.")
now_or_corpus = click.option("--now", metavar="TIME", help="Evaluate at this time: a timestamp, a date, or `corpus`.")
exclude = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Exclude paths that match, as in a .gitignore at the root."
)
dry_run = click.option("--dry-run", is_flag=True, help="Report the changes without writing them.")
ontologies = click.option("--ontologies", type=DIRECTORY_PATH, multiple=True, help="A directory of ontology files.")
cache = combine(
    click.option("--no-cache", is_flag=True, help="Do not read or write the cache."),
    click.option("--cache-dir", type=ANY_PATH, help="The cache directory."),
)
policy = click.option("--policy", type=POLICY_CHOICE, help="The decay policy.  [default: from mif.toml, else mif]")
decay_settings = combine(
    now_or_corpus,
    policy,
    click.option("--curve", type=click.Choice(["half-life", "natural"]), help="0.5^(t/halfLife), or e^(-t/halfLife)."),
    click.option(
        "--assume-decay",
        is_flag=True,
        default=None,
        help="Apply the default half-life of their type to concepts that declare no decay.",
    ),
    click.option(
        "--budget",
        type=click.IntRange(0),
        metavar="N",
        help="With the tiers policy, keep only the N strongest concepts in long_term.",
    ),
)
concept_filters = combine(
    click.option(
        "--type", "types", metavar="TYPE", multiple=True, help="Only this MIF, OKF or entity type. Repeat to match any."
    ),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only with this tag. Repeat to require several."),
    click.option("--namespace", "namespaces", metavar="NAME", multiple=True, help="Only in or below this namespace."),
    click.option(
        "--tier", type=click.Choice(["long_term", "working", "scratch"]), help="Only in this tier of the tiers policy."
    ),
    click.option("--orphans", is_flag=True, help="Only concepts with no reference to or from another concept."),
)
null = click.option("-0", "--null", is_flag=True, help="Print NUL-terminated paths, for xargs -0.")
