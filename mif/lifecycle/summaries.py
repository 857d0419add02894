"""Generates the summary for `compress` when the caller does not supply one."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator
from itertools import islice

from mif.edit.operations import EditError
from mif.errors import UsageError
from mif.messages import describe_error, format_argument, format_code, truncate_at_word
from mif.model.concept import Concept
from mif.model.vocabulary import MAX_SUMMARY_LENGTH
from mif.syntax.markdown_parser import iter_text_runs, strip_blank_lines
from mif.syntax.text import SpanSet

_MAX_SENTENCE_COUNT = 3
_SUMMARIZER_TIMEOUT_SECONDS = 300
_SENTENCE_END_PATTERN = re.compile(r"""[.!?…]["'”’)\]]*\s+|[。！？][」』）]*\s*""")
# Matches at the end of a text whose last period is part of an abbreviation or an initial.
_ABBREVIATION_PATTERN = re.compile(
    r"(?:^|[\s(])(?:(?:[^\W\d_]{1,2}\.){2,}|[A-Z]\.|(?i:vs|cf|ca|approx|incl|fig|no|nr|mr|mrs|ms|dr|prof|st|bzw|vgl|abs)\.)$"
)
# The number of characters before a period that are searched for an abbreviation.
_ABBREVIATION_LOOKBEHIND = 12
# No space follows these.
_CJK_SENTENCE_TERMINATORS = "。！？"

# A command line that reads the body from stdin and prints a summary, or a function that does the equivalent.
Summarizer = str | Callable[[str], str]


def generate_summary(concept: Concept, summarizer: Summarizer | None) -> str:
    """Return the output of `summarizer`, or else the `summary` key, or else the opening sentences.

    The result is truncated to `MAX_SUMMARY_LENGTH`. Raises `EditError` if there is no text.
    """
    existing_summary = concept.data.get("summary")
    if summarizer is not None:
        body = strip_blank_lines(concept.body) + "\n"
        summary = _run_summarizer(summarizer, body) if isinstance(summarizer, str) else summarizer(body)
        if not summary.strip():
            raise EditError("the summarizer returned no text")
    elif type(existing_summary) is str and existing_summary.strip():
        summary = existing_summary
    else:
        summary = _extract_opening_sentences(concept)
    return truncate_at_word(summary.strip(), MAX_SUMMARY_LENGTH)


def _extract_opening_sentences(concept: Concept) -> str:
    """Return the first complete sentences that fit in a summary. The first is included even if it is too long."""
    summary = ""
    for sentence in islice(_iter_sentences(concept), _MAX_SENTENCE_COUNT):
        if summary and len(summary) + len(sentence) >= MAX_SUMMARY_LENGTH:
            break
        if summary and summary[-1] not in _CJK_SENTENCE_TERMINATORS:
            summary += " "
        summary += sentence
    if not summary:
        raise EditError(f"the body has no prose to take a summary from; pass {format_argument('summary')}")
    return summary


def _iter_sentences(concept: Concept) -> Iterator[str]:
    """Yield the sentences of the paragraphs and list items outside the sections of `concept.outline`."""
    section_spans = SpanSet((section.start, section.end) for section in concept.outline.sections)
    for text_run in iter_text_runs(concept.body):
        if text_run.block_type in ("Paragraph", "Item") and text_run.start not in section_spans:
            yield from _split_sentences(text_run.text)


def _split_sentences(text: str) -> Iterator[str]:
    """Yield the sentences of one block. A last one without a terminator gets a period, to separate it from the next."""
    start = 0
    for terminator in _SENTENCE_END_PATTERN.finditer(text):
        preceding_text = text[max(start, terminator.start() - _ABBREVIATION_LOOKBEHIND) : terminator.start() + 1]
        next_character = text[terminator.end() : terminator.end() + 1]
        if not _ABBREVIATION_PATTERN.search(preceding_text) and not next_character.islower():
            yield text[start : terminator.end()].rstrip()
            start = terminator.end()
    remainder = text[start:].rstrip(",;")
    if remainder:
        is_terminated = remainder[-1] == ":" or _SENTENCE_END_PATTERN.search(remainder[-3:] + " ")
        yield remainder if is_terminated else remainder + "."


def _run_summarizer(command: str, body: str) -> str:
    """Run `command` without a shell, with `body` on stdin, and return its stdout.

    `command` comes only from the command line or the API, never from a bundle. Raises `UsageError` if it cannot be
    started, and `EditError` if it fails.
    """
    try:
        # Windows splits a command line itself, and does not treat a backslash as an escape.
        arguments = command if os.name == "nt" else (shlex.split(command) or [""])
        process = subprocess.run(
            arguments, input=body.encode(), capture_output=True, timeout=_SUMMARIZER_TIMEOUT_SECONDS, check=False
        )
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot run the summarizer {format_code(command)}: {describe_error(error)}") from None
    except subprocess.TimeoutExpired:
        raise EditError(f"the summarizer timed out after {_SUMMARIZER_TIMEOUT_SECONDS} seconds") from None
    if process.returncode:
        message = f"the summarizer failed with exit code {process.returncode}"
        last_error_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EditError(f"{message}: {last_error_line}" if last_error_line else message)
    try:
        return process.stdout.decode()
    except UnicodeDecodeError:
        raise EditError("the summarizer's output is not UTF-8") from None
