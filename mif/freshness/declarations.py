"""Extracts what a page declares about its freshness: dates, review interval, owners and sources.

A page is any markdown file: MIF, OKF or plain. Declarations depend only on its path and content, so they are cached.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
lazy import tomllib

from msgspec import Struct, field, to_builtins

from mif.edit.toml_frontmatter import TOML_FRONTMATTER
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.datetimes import is_date_only, parse_informal_duration, parse_instant
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.okf import get_list_items, is_present
from mif.model.privacy import is_local_concept
from mif.model.references import Reference, normalize_wikilink_target
from mif.model.targets import resolve_target
from mif.model.temporal import find_temporal_key_paths, is_pinned, is_tombstone
from mif.model.validity import resolve_validity
from mif.model.vocabulary import is_index_file
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.markdown_links import WIKILINK_PATTERN
from mif.syntax.markdown_parser import extract_plain_text

# The keys that record a review. A value is a date, a mapping with `at`, or a list of those.
REVIEW_KEYS = ("review", "verified", "last_reviewed_on", "last_reviewed", "lastReviewed", "reviewed", "ms.date")
_DATE_KEYS = ("modified", "generated", "timestamp", "updated", "lastmod", "created", "date")
_OWNER_KEYS = ("owner", "owners", "owner_slack")
_RETIRED_STATUSES = ("deprecated", "superseded", "archived")
_LINK_KINDS = ("link", "image", "definition", "html", "relationship", "okf")
_MAX_TITLE_LENGTH = 200
_MONTH_FIRST_DATE = re.compile(r"(\d{1,2})/(\d{1,2})/(\d{4})")
_SPACE_BEFORE_OFFSET = re.compile(r" (?=[+-]\d\d:?\d\d$)")
# The review of a page that cannot have frontmatter.
REVIEW_COMMENT = re.compile(r"<!-- last_reviewed: (\d{4}-\d\d-\d\d)[^<>\n]*+>(?=\s*+\Z)")
_TITLE_HEADING = re.compile(r"(?:\s|<!--(?s:.*?)-->)*+(# .*)")
# A line of a generated index: blank, a heading, or a list item that starts with a link.
_INDEX_LINE = re.compile(r"\s*(?:#{1,6} .*|(?:[-*+]|\d+[.)])\s+[*_`]*\[.*|)")
# The targets of inline links, definitions and HTML attributes, other than web URLs and bare fragments.
_LINK_TARGET_PATTERNS = (
    re.compile(r"\]\([ \t]*+(?!https?:|#)(<[^<>\n]++>|(?:[^\s()]|\([^\s()]*+\))++)"),
    re.compile(r"\]:[ \t]*+(?!https?:|#)(<[^<>\n]++>|\S++)"),
    re.compile(r"""=(?:(?<=href=)|(?<=src=))["'](?!https?:|#)([^"'\n]++)"""),
)
# A code fence, or a code span that contains only a path, with an optional line number.
_FENCE_OR_CODE_PATH = re.compile(r"`(?:``+|([\w./@+-]{3,200}+)(?::\d+)?`(?!`))")
_TILDE_FENCE = re.compile(r"~~~+")


class Timestamp(Struct, array_like=True, frozen=True, order=True, gc=False):
    """A time in frontmatter. A date without a time of day is stored as its midnight."""

    time: float
    is_date_only: bool


class Declarations(Struct, array_like=True, gc=False):
    """The freshness data of one page. `metadata` keeps only the references that are relationships."""

    metadata: FileMetadata
    title: str
    # Whether the page is left out: a generated index, or a deprecated or archived concept.
    is_exempt: bool = False
    reviews: list[Timestamp] = field(default_factory=list)
    dates: list[Timestamp] = field(default_factory=list)
    # In seconds. It is infinite for a page that does not age.
    half_life: float | None = None
    has_decay: bool = False
    owners: list[str] = field(default_factory=list)
    # The targets of the declared sources, other than relationships, as written.
    source_targets: list[str] = field(default_factory=list)
    # The normalized name of each link, as in `Reference.name`. It starts with `/` if its target does.
    # The body is only scanned, so this includes links in code and comments.
    link_names: list[str] = field(default_factory=list)
    wikilink_names: list[str] = field(default_factory=list)
    code_paths: list[str] = field(default_factory=list)
    # Why a value, or the whole frontmatter, was ignored.
    problems: list[str] = field(default_factory=list)


def extract_declarations(concept: Concept) -> Declarations:
    """Return the declarations of `concept`. An invalid value is ignored, and described in `problems`."""
    metadata = _extract_frontmatter_metadata(concept)
    data, body = get_frontmatter_and_body(concept)
    declarations = Declarations(metadata, _get_title(concept, data, body))
    if concept.fault and not concept.lacks_frontmatter and not data:
        declarations.problems.append("its frontmatter cannot be read")
    declarations.link_names = sorted(get_link_names(metadata.references) | _scan_link_names(concept.path, body))
    declarations.wikilink_names = sorted(
        {normalize_wikilink_target(match[0]) for match in WIKILINK_PATTERN.findall(body)}
    )
    metadata.references = tuple(metadata.relationships)
    declarations.code_paths = find_code_paths(body)
    is_retired = is_tombstone(concept) or metadata.is_deprecated or _has_retired_status(data)
    declarations.is_exempt = is_retired or _is_generated_index(concept)
    if data:
        declarations.reviews = find_reviews(data, declarations.problems)
        declarations.dates = sorted(_iter_timestamps(data, _DATE_KEYS, declarations.problems))
        declarations.owners = _find_owners(data)
        declarations.source_targets = _find_source_targets(data)
        _set_half_life(declarations, concept, data)
    # Only the expiry is read from the timeline, so a partial one is sufficient.
    metadata.timeline, errors = resolve_validity(concept, metadata)
    # The messages quote values, which must not reach a shared report from a local concept.
    declarations.problems += ["a temporal value is invalid"] if errors and metadata.is_local else errors
    if (comment := REVIEW_COMMENT.search(body)) and (timestamp := parse_timestamp(comment[1])):
        declarations.reviews = sorted([*declarations.reviews, timestamp])
    return declarations


def get_link_names(references: Iterable[Reference]) -> set[str]:
    """Return the names of the links among `references`, in the form of `Declarations.link_names`."""
    return {_format_link_name(item.name, item.target) for item in references if item.kind in _LINK_KINDS}


def find_reviews(data: JsonObject, problems: list[str]) -> list[Timestamp]:
    """Return the times of the reviews in the frontmatter `data`, oldest first. Append invalid ones to `problems`."""
    return sorted(time for scope in _get_scopes(data) for time in _iter_timestamps(scope, REVIEW_KEYS, problems))


def find_code_paths(body: str) -> list[str]:
    """Return the code spans of `body` that look like the path of a file or a directory, without those in fences."""
    paths = set()
    opening_fence = ""
    # Two patterns that start with a literal are much faster than one with alternatives.
    for match in sorted([*_FENCE_OR_CODE_PATH.finditer(body), *_TILDE_FENCE.finditer(body)], key=re.Match.start):
        path = match[1] if match.lastindex else None
        if path:
            if not opening_fence and ("/" in path or "." in path[1:]):
                paths.add(path)
        elif not body[body.rfind("\n", max(match.start() - 80, 0), match.start()) + 1 : match.start()].strip(" \t>"):
            if not opening_fence:
                opening_fence = match[0]
            elif match[0].startswith(opening_fence):
                opening_fence = ""
    return sorted(paths)


def _extract_frontmatter_metadata(concept: Concept) -> FileMetadata:
    """Return the metadata of `concept` without parsing its body, which would take most of a first run's time."""
    header = concept.text[: concept.body_start].encode(errors="replace")
    metadata = extract_metadata(Concept(concept.path, header), line_limit=1)
    if "_local" in concept.text.replace("\0", "").lower():
        metadata.is_local = is_local_concept(concept)
    return metadata


def _scan_link_names(path: str, body: str) -> set[str]:
    targets = {target.strip("<>") for pattern in _LINK_TARGET_PATTERNS for target in pattern.findall(body)}
    names = ((resolve_target(target, path), target) for target in targets)
    return {_format_link_name(name, target) for name, target in names if name}


def _format_link_name(name: str, target: str) -> str:
    return "/" + name if target.startswith("/") else name


def get_frontmatter_and_body(concept: Concept) -> tuple[JsonObject, str]:
    """Return the data and the body of `concept`, whose frontmatter may also be TOML, as in Hugo and Zola."""
    if match := TOML_FRONTMATTER.match(concept.text):
        with suppress(ValueError, RecursionError):
            return to_builtins(tomllib.loads(match[1])), concept.text[match.end() :]
    return concept.data, concept.body


def _get_title(concept: Concept, data: JsonObject, body: str) -> str:
    title = data.get("title")
    if type(title) is not str or not title.strip():
        heading = _TITLE_HEADING.match(body)
        title = (extract_plain_text(heading[1]) if heading else "") or concept.title
    return " ".join(title.split())[:_MAX_TITLE_LENGTH]


def list_scope_paths(data: JsonObject) -> list[KeyPath]:
    """Return the top level, and the mappings to which a conversion moves the keys that MIF does not define."""
    key_paths: tuple[KeyPath, ...] = ((), ("extensions",), ("extensions", "okf"))
    return [key_path for key_path in key_paths if type(get_nested(data, *key_path)) is dict]


def _get_scopes(data: JsonObject) -> list[JsonObject]:
    return [get_nested(data, *key_path) for key_path in list_scope_paths(data)]


def _has_retired_status(data: JsonObject) -> bool:
    statuses = [get_nested(data, "properties", "status"), *(scope.get("status") for scope in _get_scopes(data))]
    # An architecture decision record says "superseded by ADR-7".
    is_retired = any(type(status) is str and status.lower().startswith(_RETIRED_STATUSES) for status in statuses)
    return is_retired or data.get("deprecated") is True or data.get("archived") is True


def _is_generated_index(concept: Concept) -> bool:
    return is_index_file(concept.path) and all(map(_INDEX_LINE.fullmatch, concept.body.splitlines()))


def _iter_timestamps(scope: JsonObject, keys: tuple[str, ...], problems: list[str]) -> Iterator[Timestamp]:
    for key in filter(scope.__contains__, keys):
        for _, item in get_list_items(scope, key):
            value = item.get("at", item.get("date")) if type(item) is dict else item
            if timestamp := parse_timestamp(value):
                yield timestamp
            elif type(value) is str and any(map(str.isdigit, value)):  # Other values, such as `true`, are no dates.
                problems.append(f"{format_code(key)} is not a date such as 2026-01-31")


def parse_timestamp(value: Any) -> Timestamp | None:
    """Parse ISO 8601, Jekyll's variant with a space before the offset, or the MM/DD/YYYY of `ms.date`."""
    if type(value) is not str:
        return None
    text = _SPACE_BEFORE_OFFSET.sub("", value.strip())
    if match := _MONTH_FIRST_DATE.fullmatch(text):
        text = f"{match[3]}-{match[1]:0>2}-{match[2]:0>2}"
    time = parse_instant(text)
    return None if time is None else Timestamp(time, is_date_only(text))


def _find_owners(data: JsonObject) -> list[str]:
    items = (item for scope in _get_scopes(data) for key in _OWNER_KEYS for _, item in get_list_items(scope, key))
    values = (item.get("name") or item.get("email") if type(item) is dict else item for item in items)
    return list(dict.fromkeys(value.strip() for value in values if type(value) is str and value.strip()))


def _find_source_targets(data: JsonObject) -> list[str]:
    values = []
    for scope in _get_scopes(data):
        for key in ("sources", "resource", "documents"):
            for _, item in get_list_items(scope, key):
                values += [item.get("resource"), item.get("url"), item.get("id")] if type(item) is dict else [item]
    return list(dict.fromkeys(value for value in values if type(value) is str and value))


def _set_half_life(declarations: Declarations, concept: Concept, data: JsonObject) -> None:
    temporal = {name: get_nested(data, *key_path) for name, key_path in find_temporal_key_paths(data).items()}
    model = temporal.get("model")
    declarations.has_decay = model != "none" and (model is not None or "halfLife" in temporal)
    if model == "none" or data.get("type") == "episodic" or is_pinned(concept):
        declarations.half_life = float("inf")
        return
    values = [("halfLife", temporal.get("halfLife")), ("halfLife", data.get("halfLife"))]
    values += [("review_in", scope.get("review_in")) for scope in _get_scopes(data)]
    for key, value in values:
        if is_present(value):
            declarations.half_life = parse_informal_duration(value)
            if declarations.half_life is not None:
                return
            declarations.problems.append(f"{format_code(key)} is not a duration such as `6 months`")
