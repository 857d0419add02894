"""Rules for the structure of a bundle: its reserved files, file names and configuration."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

from mif.lint.context import FileContext, LinkContext, is_concept
from mif.lint.registry import (
    TRIGGER_INDEX_FILE,
    TRIGGER_RESERVED_FILE,
    Fix,
    Problem,
    VerbatimFile,
    register_check,
    register_rule,
)
from mif.lint.settings import LintSettings
from mif.messages import format_code, format_count
from mif.model.datetimes import parse_instant
from mif.model.okf import OKF_VERSION_0_3
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import is_index_file
from mif.spec.conformance import validate_bundle_config
from mif.syntax.markdown_parser import find_element_spans, find_headings, parse_blocks
from mif.syntax.source import SourceFile
from mif.syntax.text import SpanSet
from mif.workspace.index import BundleIndex
lazy from mif.lint.okf_upgrade import remove_frontmatter
lazy from mif.spec.config_warnings import find_config_warnings

_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
# A date in any format: a year among numbers, separators, ordinal suffixes and at most one word (the month).
_DATE_LIKE_PATTERN = r"(?=.*\b(?:19|20)\d\d\b)(?:[\d\s/.,:-]|st|nd|rd|th)*(?:[^\W\d]{3,9})?(?:[\d\s/.,:-]|st|nd|rd|th)*"
# A list item that starts with a link, which may be emphasised.
_LINK_ITEM_PATTERN = r"(?m)^ *(?:[-*+]|\d+[.)]) +[*_]*\["

_SAMPLE_CONFIG = "relationship_types:\n  - {name: %s, namespace: net}\nnamespaces: {net: 'https://example.org/net/'}"


@register_rule(
    "reserved-file-invalid",
    "warning",
    okf_severity="error",
    spec="OKF 8, 9",
    triggers=TRIGGER_RESERVED_FILE,
    bad={"log.md": VerbatimFile("# Log\n\n## 5 January\n\n* Began."), "a.md": ""},
    good={"log.md": VerbatimFile("# Log\n\n## 2026-01-05\n\n* Began."), "a.md": ""},
)
def check_reserved_file_invalid(file: FileContext) -> Iterator[Problem]:
    """An `index.md` or `log.md` does not have the structure that OKF specifies.

    Neither is a concept, and only the root `index.md` may have frontmatter. An index groups its entries under
    headings, and under OKF each entry is a link. A log has one `YYYY-MM-DD` heading per day, newest first. OKF forbids
    frontmatter in a log only from 0.3, so it is accepted if the root index declares an earlier `okf_version` or, under
    the OKF profile, none. Under 0.3, an unsafe fix removes it.
    """
    file_name = file.path.rpartition("/")[2]
    if "type" in file.data and "id" in file.data:
        yield Problem(("id",), f"{format_code(file_name)} is never read as a concept; rename the file", on_key=True)
    elif not file.fault and file_name == "log.md":
        yield from _check_log_frontmatter(file.lint_settings)
    elif not file.fault and file.path != "index.md":
        remedy = "rename the file if it is a concept"
        if "okf_version" in file.data:
            remedy = "add a mif.toml to this directory if it is a separate bundle"
        yield Problem((), f"only the root `index.md` may have frontmatter; remove it, or {remedy}")
    if file_name == "log.md":
        yield from _check_log_headings(file)
    else:
        yield from _check_index_headings(file)


@register_check("reserved-file-invalid", triggers=TRIGGER_RESERVED_FILE)
def check_entry_without_link(file: FileContext) -> Iterator[Problem]:
    """Report top-level list items of an index file that contain no link.

    A list in which no item starts with a link is treated as prose, unless it is bulleted and the file has no links.
    """
    settings = file.lint_settings
    if not is_index_file(file.path) or not (settings.profile == "okf" or settings.options.exhaustive):
        return
    link_offsets = [
        reference.start - file.concept.body_start for reference in file.metadata.references if not reference.key_path
    ]
    link_offsets += [link.start for link in file.concept.outline.links]
    link_offsets.sort()

    def has_link(start: int, end: int) -> bool:
        return bisect_left(link_offsets, start) < bisect_left(link_offsets, end)

    def is_entry_list(start: int, end: int) -> bool:
        if re.compile(_LINK_ITEM_PATTERN).search(file.body, start, end):
            return True
        return not link_offsets and not file.body[start].isdigit()

    entry_lists = SpanSet(
        (start, end) for tag, start, end in parse_blocks(file.body) if "List" in tag and is_entry_list(start, end)
    )
    outer_item_end = 0
    for start, end in find_element_spans(file.body, "Item"):
        if start >= outer_item_end and start in entry_lists and not has_link(start, end):
            first_line = file.body[start:end].partition("\n")[0]
            span = file.to_file_span(range(start, start + len(first_line)))
            yield Problem(span, "an index entry must be a link: `* [Title](file.md) - description`")
        outer_item_end = max(outer_item_end, end)


@register_rule(
    "index-incomplete",
    "info",
    okf_severity="info",
    spec="OKF 8",
    scope="links",
    triggers=TRIGGER_INDEX_FILE,
    bad={"index.md": VerbatimFile("# All\n\n* [A](a.md)"), "a.md": "", "b.md": ""},
    good={"index.md": VerbatimFile("# All\n\n* [A](a.md)\n* [B](b.md)"), "a.md": "", "b.md": ""},
)
def check_index_incomplete(context: LinkContext) -> Iterator[Problem]:
    """A directory's `index.md` omits one of its concepts, so readers who navigate by the index miss it.

    Tombstones and local concepts need no entry. `mif index` adds the missing entries.
    """
    index = context.index
    references = context.metadata.references
    omitted_paths = set(index.concepts_by_directory.get(get_directory_prefix(context.path), ()))
    # Most references contain the exact path, so resolve them only if some concept remains unmatched.
    omitted_paths.difference_update([reference.name for reference in references])
    if omitted_paths:
        omitted_paths.difference_update(index.resolve_reference(reference, context.path) for reference in references)
    file_names = [
        metadata.path.rpartition("/")[2]
        for metadata in (index.metadata[path] for path in sorted(omitted_paths))
        if metadata.read_status == "read"
        and is_concept(metadata, context.lint_settings)
        and not (metadata.is_tombstone or metadata.is_local)
    ]
    if file_names:
        suffix = f" and {format_count(len(file_names) - 1, 'other')}" if len(file_names) > 1 else ""
        yield Problem((), f"this index omits {format_code(file_names[0])}{suffix}; `mif index` adds what is missing")


@register_rule(
    "path-case-collision",
    "warning",
    okf_severity="warning",
    spec="OKF 6",
    scope="bundle",
    bad={"plan.md": "", "Plan.md": ""},
    good={"plan.md": "", "plan-b.md": ""},
)
def check_path_case_collision(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """Two files have paths that differ only by case.

    On macOS and Windows one of them overwrites the other.
    """
    file_list = settings.tree.file_list
    paths_by_lowercase: dict[str, str] = {}
    for path in (*file_list.reserved, *file_list.concepts, *file_list.assets):
        first_path = paths_by_lowercase.setdefault(path.lower(), path)
        if first_path is not path:
            message = f"this path differs from {format_code('/' + first_path)} only by case; rename one of them"
            yield _build_path_problem(path, message)


@register_rule(
    "projection-in-bundle",
    "warning",
    spec="3.2",
    scope="bundle",
    bad={"plan.md": "", "plan.jsonld": "{}"},
    good={"plan.md": ""},
)
def check_projection_in_bundle(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A concept's `.jsonld` projection is stored next to it.

    The projection is derived output and becomes outdated. Export it on demand to a directory outside the bundle.
    """
    for path in settings.tree.file_list.assets:
        if path.endswith(".jsonld") and path.removesuffix(".jsonld") + ".md" in settings.tree.paths:
            message = "this file is derived from the `.md` file of the same name; keep it out of the bundle"
            yield _build_path_problem(path, message)


@register_rule(
    "config-invalid",
    "error",
    spec="5.3.1, 8.1",
    scope="bundle",
    bad={".mif/config.yaml": _SAMPLE_CONFIG % "routes-to", "a.md": ""},
    good={".mif/config.yaml": _SAMPLE_CONFIG % "RoutesTo", "a.md": ""},
)
def check_config_invalid(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """`.mif/config.yaml` cannot be read, violates its schema, or repeats a prefixed type or a linked bundle's name."""
    source = settings.config_source
    if not source:
        return
    if source.fault:
        yield source, Problem.from_read_error(source.fault)
    for key_path, message in validate_bundle_config(source):
        yield source, Problem(key_path, message)


@register_rule(
    "declaration-suspect",
    "warning",
    spec="8.1.1, 8.3, 8.5",
    scope="bundle",
    bad={".mif/config.yaml": _SAMPLE_CONFIG % "HTTPProxy", "a.md": ""},
    good={".mif/config.yaml": _SAMPLE_CONFIG % "HttpProxy", "a.md": ""},
)
def check_declaration_suspect(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A declaration in `.mif/config.yaml` is valid, but probably does not have the intended effect.

    Every capital letter of a name starts a word, so `HTTPProxy` declares `h-t-t-p-proxy`. Also reported are a
    misspelled top-level key, a type without a prefix that is declared twice, an `enum` or a `range` on a property of
    another type, a property named `validFrom` or `validUntil`, and a prefix that JSON-LD cannot use.
    """
    source = settings.config_source
    if source:
        for key_path, message, on_key in find_config_warnings(source.data):
            yield source, Problem(key_path, message, on_key=on_key)


def has_path_conflict(index: BundleIndex, path: str) -> bool:
    """Return whether the concept at `path` affects path-case-collision or projection-in-bundle.

    If so, adding or removing it invalidates the results of the bundle-scoped checks.
    """
    has_case_collision = any(other != path and other.lower() == path.lower() for other in index.find_by_name(path))
    return has_case_collision or path.removesuffix(".md") + ".jsonld" in index.tree.paths


def _check_index_headings(file: FileContext) -> Iterator[Problem]:
    """Report the first list of entries in an index file that is not under a heading.

    Above a heading, a list without an item that starts with a link is an introduction.
    """
    if file.body.lstrip().startswith("# "):  # The common case needs no parse.
        return
    blocks = [(next(iter(tag)), start, end) for tag, start, end in parse_blocks(file.body) if type(tag) is dict]
    leading_blocks = list(takewhile(lambda block: block[0] != "Heading", blocks))
    has_heading = len(leading_blocks) < len(blocks)
    for name, start, end in leading_blocks:
        if name == "List" and (not has_heading or re.compile(_LINK_ITEM_PATTERN).search(file.body, start, end)):
            span = file.to_file_span(range(start, start + 1))
            yield Problem(span, "an index must group its entries under headings; add one above this list")
            return


def _check_log_frontmatter(settings: LintSettings) -> Iterator[Problem]:
    """Report the frontmatter of a log file, unless the bundle's OKF version allows it."""
    message = "`log.md` must not have frontmatter; remove it, or rename the file if it is a concept"
    if settings.okf_version >= OKF_VERSION_0_3:
        yield Problem((), message, Fix(is_safe=False, repair=remove_frontmatter))
    # An audit counts this rule against OKF, under which a bundle without a version may predate 0.3.
    elif not settings.okf_version and settings.profile == "mif" and not settings.options.exhaustive:
        yield Problem((), message)


def _check_log_headings(file: FileContext) -> Iterator[Problem]:
    """Report log headings that are not ISO dates in descending order.

    The title and the subheadings of a day can have any text that does not resemble a date.
    """
    previous_date = None
    day_level = None
    for index, (level, text, start, end) in enumerate(find_headings(file.body)):
        span = file.to_file_span(range(start, end))
        if _ISO_DATE_PATTERN.fullmatch(text) and parse_instant(text) is not None:
            if previous_date and text > previous_date:
                yield Problem(span, f"a log must list its newest date first; move this above {previous_date}")
            previous_date = text
            day_level = level
            continue
        is_title = index == 0 and level == 1
        is_subheading = day_level is not None and level > day_level
        if re.fullmatch(_DATE_LIKE_PATTERN, text) or not (is_title or is_subheading):
            yield Problem(span, f"a log heading must be a date such as `2026-01-31`, not {format_code(text)}")
            day_level = level


def _build_path_problem(path: str, message: str) -> tuple[SourceFile, Problem]:
    """Return a problem with the file's path. The source is empty, because the file need not be read."""
    return SourceFile(path, b""), Problem(range(0), message)
