"""Formatting helpers for user-facing messages.

Messages quote values as Markdown code spans. They refer to API arguments through `format_argument`, so that the same
message reads `dry_run=True` in Python and `--dry-run` on the command line.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
lazy from difflib import get_close_matches

MAX_QUOTE_LENGTH = 80
ELLIPSIS = "…"
_SUGGESTION_CUTOFF = 0.65
_JSON_LITERALS = {None: "null", True: "true", False: "false"}
_TYPE_DESCRIPTIONS = {type(None): "empty", bool: "a boolean", str: "text", list: "a list", dict: "a mapping"}
_IRREGULAR_CLI_OPTIONS = {"types": "--map", "output": "-o"}

type ArgumentFormatter = Callable[[str, object], str]


def format_code(value: object) -> str:
    """Format a user's value as a single-line code span, truncated to `MAX_QUOTE_LENGTH` characters."""
    if value is None or isinstance(value, bool):
        value = _JSON_LITERALS[value]
    text = str(value).replace("\n", "\\n")
    if len(text) > MAX_QUOTE_LENGTH:
        text = text[: MAX_QUOTE_LENGTH - 1] + ELLIPSIS
    return format_code_span(text)


def format_code_span(text: str) -> str:
    """Wrap `text` in backticks. As in CommonMark, the delimiter is longer than any backtick run inside `text`."""
    if "`" not in text:
        return f"`{text}`"
    delimiter = "`" + max(re.findall("`+", text))
    return f"{delimiter} {text} {delimiter}"


def format_choices(values: Iterable[object], conjunction: str = "or") -> str:
    """Format `values` as a list of code spans, with `conjunction` before the last one."""
    *leading, last = [format_code(value) for value in values] or ["nothing"]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format a count with its noun, such as "1,200 files". `plural` defaults to `noun` plus "s"."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def format_key_path(key_path: Iterable[str | int]) -> str:
    """Format `key_path` in dotted notation, such as `citations[0].url`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in key_path).removeprefix(".")


def sanitize_file_name(name: str) -> str:
    """Return `name` with U+FFFD in place of the bytes that are not valid UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def quote_key_path(key_path: Iterable[str | int]) -> str:
    """Return `key_path` as a code span, such as `citations[0].url`."""
    return format_code(format_key_path(key_path))


def truncate_at_word(text: str, limit: int) -> str:
    """Shorten `text` to `limit` characters including the ellipsis, at a space if the second half has one."""
    if len(text) <= limit:
        return text
    prefix = text[:limit]
    truncated = prefix.rpartition(" ")[0] if " " in prefix[limit // 2 :] else prefix[:-1]
    return truncated.rstrip() + ELLIPSIS


def describe_type(value: object) -> str:
    """Return a phrase for the type of a JSON value, such as "a list"."""
    return _TYPE_DESCRIPTIONS.get(type(value), "a number")


def describe_error(error: Exception) -> str:
    """Return the message of `error`, without the `[Errno 13]` prefix and the file name of an `OSError`."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error)


@lru_cache(maxsize=4096)
def normalize_key(name: str) -> str:
    """Return `name` in lower case and without separators, so that `half_life` and `halfLife` compare equal."""
    return name.replace("_", "").replace("-", "").replace(" ", "").lower()


def find_closest_match(word: str, choices: Iterable[str], cutoff: float = 0.8) -> str | None:
    """Return the choice most similar to `word`, ignoring case and separators, or None if none reaches `cutoff`."""
    return _match_normalized_word(normalize_key(word[:MAX_QUOTE_LENGTH]), tuple(choices), cutoff)


@lru_cache(maxsize=4096)
def _match_normalized_word(word: str, choices: tuple[str, ...], cutoff: float) -> str | None:
    choices_by_key = {normalize_key(choice): choice for choice in choices}
    matches = get_close_matches(word, choices_by_key, n=1, cutoff=cutoff)
    return choices_by_key[matches[0]] if matches else None


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a "; did you mean ...?" suffix for a message, or "" if no choice is similar to `word`."""
    match = find_closest_match(word, choices, _SUGGESTION_CUTOFF)
    return f"; did you mean {format_code(match)}?" if match else ""


def format_keyword_argument(name: str, value: object) -> str:
    """Format an argument as a keyword argument of the Python API."""
    return f"`{name}={'' if value is None else value}`"


def format_cli_option(name: str, value: object) -> str:
    """Format an argument as the command-line option that sets it."""
    option = _IRREGULAR_CLI_OPTIONS.get(name, "--" + name.replace("_", "-"))
    return option if value is None or value is True else f"{option} {value}"


argument_formatter: ContextVar[ArgumentFormatter] = ContextVar("argument_formatter", default=format_keyword_argument)


@contextmanager
def use_argument_formatter(formatter: ArgumentFormatter) -> Iterator[None]:
    """Make `format_argument` use `formatter` in this context. New threads and spawned processes do not inherit it."""
    token = argument_formatter.set(formatter)
    try:
        yield
    finally:
        argument_formatter.reset(token)


def format_argument(name: str, value: object = None) -> str:
    """Format an API argument for the current front end. Do not store the result in a constant or a cache."""
    return argument_formatter.get()(name, value)
