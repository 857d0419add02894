"""Rules and additional checks for OKF 0.1 to 0.3 bundles, used by `--profile okf`."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from mif.edit.operations import Edit, SetValue
from mif.lint.context import FileContext, LinkContext
from mif.lint.registry import (
    TRIGGER_READ_ERROR,
    TRIGGER_RESERVED_FILE,
    TRIGGER_UNRESOLVED_REFERENCE,
    Fix,
    Problem,
    VerbatimFile,
    register_check,
    register_rule,
)
from mif.lint.rules.links import format_broken_reference_message
from mif.messages import describe_type, format_choices, format_code
from mif.model.datetimes import to_rfc3339
from mif.model.okf import (
    ACTOR_PATTERN,
    OKF_FILE_KEY_PATHS,
    OKF_STATUSES,
    OKF_VERSION_0_3,
    get_list_items,
    get_okf_version,
    is_present,
)
from mif.model.targets import OUTSIDE_ROOT_PREFIX, resolve_target
from mif.syntax.data import JsonObject, KeyPath, get_nested, is_number
from mif.syntax.markdown_parser import extract_plain_text, parse_blocks
lazy from mif.lint import okf_upgrade

_ACTOR_MESSAGE = "write an actor as `human:<id>`, `team:<id>`, `process:<id>` or `<tool>/<version>`"
_REQUIRED_ENTRY_KEYS = {
    "generated": ("by",),
    "verified": ("by", "at"),
    "sources": ("resource",),
    "parameters": ("name", "type"),
}
_SAMPLE_ROOT_INDEX = {"index.md": VerbatimFile('---\nokf_version: "0.3"\n---\n# All\n\n* [A](a.md)')}
_COMPUTATION_TYPE = "Attested Computation"


# Defined before the rules because their decorators call it.
def _build_sample(frontmatter: str, body: str = "Text.") -> dict[str, str | bytes]:
    return {"mif.toml": 'profile = "okf"', "a.md": VerbatimFile(f"---\n{frontmatter}\n---\n{body}")}


@register_check("frontmatter-missing", triggers=TRIGGER_READ_ERROR, profile="okf")
def check_not_a_concept(file: FileContext) -> Iterator[Problem]:
    """Report a markdown file that OKF consumers skip because it has no frontmatter or no `type`."""
    if not file.fault:
        yield Problem((), "this file has no `type`, so consumers skip it")
    elif file.concept.lacks_frontmatter:
        yield Problem((), "this file has no frontmatter, so consumers skip it")
    elif file.fault.rule == "frontmatter-missing":
        yield Problem((), file.fault.message)


@register_check("timestamp-invalid", profile="okf")
def check_okf_timestamp_invalid(file: FileContext) -> Iterator[Problem]:
    """Report OKF timestamps that are neither a date nor an RFC 3339 time."""
    for key_path in _iter_timestamp_key_paths(file.data):
        value = get_nested(file.data, *key_path)
        if is_present(value) and not (type(value) is str and to_rfc3339(value) in (value, value + "T00:00:00Z")):
            message = (
                f"write {format_code(key_path[-1])} as a date, or as a time with an offset such as "
                "`2026-01-31T12:00:00Z`"
            )
            if key_path == ("stale_after",):
                message += "; until then the concept never counts as fresh"
            yield Problem(key_path, message)


@register_rule(
    "okf-field-invalid",
    None,
    okf_severity="warning",
    spec="OKF 5, 11.2",
    bad=_build_sample("type: Metric\nverified: {by: 'human:reviewer'}"),
    good=_build_sample("type: Metric\nverified: {by: 'human:reviewer', at: 2026-01-05}"),
)
def check_okf_field_invalid(file: FileContext) -> Iterator[Problem]:
    """A key that OKF defines has a type or a value that consumers ignore or misinterpret.

    The bundle still conforms, but the entry has no effect.
    """
    data = file.data
    yield from _check_text_values(data, ("type", "title", "description", "resource", "superseded_by"))
    tags = data.get("tags")
    if type(tags) is str and "," in tags:
        yield Problem(("tags",), "this is read as one tag that contains commas; write a list such as `[one, two]`")
    status = data.get("status")
    if is_present(status) and status not in OKF_STATUSES:
        message = (
            f"`status` must be {format_choices(OKF_STATUSES)}; "
            f"with {format_code(status)} the concept does not count as current"
        )
        yield Problem(("status",), message)
    if is_present(data.get("superseded_by")) and status != "deprecated":
        yield Problem(("superseded_by",), "`superseded_by` has no effect without `status: deprecated`", on_key=True)
    if "sources" in data:
        yield from _check_source_ids(data)
        if file.lint_settings.okf_version >= OKF_VERSION_0_3:
            yield from _check_source_authors(data)
    for key, required_keys in _REQUIRED_ENTRY_KEYS.items():
        if key in data and (key != "parameters" or data.get("type") == _COMPUTATION_TYPE):
            for key_path, entry in get_list_items(data, key):
                yield from _check_entry(key_path, entry, required_keys)


@register_check("okf-field-invalid", profile="okf")
def check_path_field_unencoded(file: FileContext) -> Iterator[Problem]:
    """Report a space in a field that is always a path. A `resource` may instead describe a scope in words."""
    for key_path in OKF_FILE_KEY_PATHS:
        value = get_nested(file.data, *key_path)
        if type(value) is str and " " in value:
            yield Problem(key_path, "a path is a URI reference; write each space as `%20`")


@register_rule(
    "okf-outdated",
    None,
    okf_severity="warning",
    spec="OKF 12.1, Appendix B",
    profile="okf",
    bad=_build_sample("type: Metric\ntimestamp: '2026-01-05T00:00:00Z'") | _SAMPLE_ROOT_INDEX,
    good=_build_sample("type: Metric\ngenerated: {by: 'human:ada', at: '2026-01-05T00:00:00Z'}") | _SAMPLE_ROOT_INDEX,
    fixes="unsafe: moves `timestamp` to `generated.at`, and the entries under `# Citations` to `sources`",
)
def check_okf_outdated(file: FileContext) -> Iterator[Problem]:
    """The bundle declares OKF 0.3, but a concept has the `timestamp` or the `# Citations` list of OKF 0.1.

    Consumers read those only in a bundle that declares an earlier version or none. The fix writes `process:unknown`
    as a missing `generated.by`, and turns references such as `[1]` into footnotes. It moves a list only if each line
    has exactly one link or URL.
    """
    if file.lint_settings.okf_version < OKF_VERSION_0_3:
        return
    if "timestamp" in file.data:
        fix = _build_unsafe_fix(okf_upgrade.build_timestamp_edits(file.data))
        message = "consumers of OKF 0.3 ignore `timestamp`; write `generated` with `by` and `at`"
        yield Problem(("timestamp",), message, fix, on_key=True)
    section = okf_upgrade.find_citations_section(file.body)
    if section:
        fix = _build_unsafe_fix(okf_upgrade.build_citation_edits(file.concept, section))
        heading = file.body[section.start : section.heading_end].partition("\n")[0].rstrip()
        span = file.to_file_span(range(section.start, section.start + len(heading)))
        yield Problem(span, "consumers of OKF 0.3 ignore a list of citations; move its entries to `sources`", fix)


@register_rule(
    "computation-incomplete",
    None,
    okf_severity="warning",
    spec="OKF 10",
    bad=_build_sample("type: Attested Computation"),
    good=_build_sample("type: Attested Computation\nruntime: postgres", "# Computation\n\n~~~sql\nSELECT 1\n~~~"),
)
def check_computation_incomplete(file: FileContext) -> Iterator[Problem]:
    """An Attested Computation has no `runtime` or no computation, so it cannot attest anything.

    The computation is the file that `computation` names, or the first fenced block under a `Computation` heading.
    Any other block under that heading is reported, because consumers ignore it.
    """
    if file.data.get("type") != _COMPUTATION_TYPE:
        return
    if not is_present(file.data.get("runtime")):
        yield Problem(("type",), "an Attested Computation needs a `runtime`")
    block_offsets = list(_iter_computation_blocks(file.body))
    has_file = is_present(file.data.get("computation"))
    if not has_file and not block_offsets:
        message = "there is no computation; set `computation`, or put a fenced block under `# Computation`"
        yield Problem(("type",), message)
    computation = "the file in `computation`" if has_file else "the first block of the section"
    for offset in block_offsets if has_file else block_offsets[1:]:
        message = f"consumers ignore this block, because the computation is {computation}; move or remove it"
        yield Problem(file.to_file_span(range(offset, offset + 1)), message)


@register_check("link-broken", scope="links", triggers=TRIGGER_UNRESOLVED_REFERENCE, profile="okf")
def check_path_field_broken(context: LinkContext) -> Iterator[Problem]:
    """Report paths in OKF frontmatter fields that do not resolve."""
    if not context.metadata.type:
        return
    for reference in context.unresolved_references:
        if reference.kind != "okf" or reference.is_urn or reference.name.startswith(OUTSIDE_ROOT_PREFIX):
            continue
        # Before OKF 0.3, a path without a leading slash could also be relative to the bundle root.
        rooted_target = "/" + reference.target
        rooted_path = resolve_target(rooted_target, "")
        if not rooted_path or not context.index.resolve_reference(replace(reference, name=rooted_path), ""):
            yield Problem(reference.key_path, format_broken_reference_message(context, reference))
        elif context.lint_settings.okf_version >= OKF_VERSION_0_3:
            message = f"from OKF 0.3, this path is relative to its file; write {format_code(rooted_target)}"
            fix = _build_unsafe_fix([SetValue(reference.key_path, rooted_target)])
            yield Problem(reference.key_path, message, fix)


@register_check("okf-field-invalid", triggers=TRIGGER_RESERVED_FILE)
def check_bundle_metadata(file: FileContext) -> Iterator[Problem]:
    """Report values in the frontmatter of the root index that are not text, and a malformed `okf_version`."""
    if file.path != "index.md":
        return
    yield from _check_text_values(file.data, ("title", "description", "license"))
    version = file.data.get("okf_version")
    if is_number(version):
        quoted_version = repr(file.concept.get_source_text(("okf_version",)))
        yield Problem(("okf_version",), f"`okf_version` must be text; write {format_code(quoted_version)}")
    elif is_present(version) and not get_okf_version(file.concept):
        yield Problem(("okf_version",), "`okf_version` must be a major and a minor number, such as `'0.3'`")


def _build_unsafe_fix(edits: list[Edit]) -> Fix | None:
    """Return an unsafe fix that applies `edits`, or None if there are none."""
    return Fix(is_safe=False, build_edits=lambda _: edits) if edits else None


def _check_text_values(data: JsonObject, keys: tuple[str, ...]) -> Iterator[Problem]:
    """Report each of the top-level `keys` whose value is set and is not a string."""
    for key in keys:
        if is_present(data.get(key)) and type(data[key]) is not str:
            yield Problem((key,), f"{format_code(key)} must be text, but is {describe_type(data[key])}")


def _check_source_authors(data: JsonObject) -> Iterator[Problem]:
    """Report entries of `sources` whose `author` is not an actor, which OKF requires from 0.3."""
    for key_path, source in get_list_items(data, "sources"):
        author = get_nested(source, "author")
        if is_present(author) and not ACTOR_PATTERN.fullmatch(str(author)):
            yield Problem((*key_path, "author"), _ACTOR_MESSAGE)


def _iter_timestamp_key_paths(data: JsonObject) -> Iterator[KeyPath]:
    """Yield every key path at which OKF allows a timestamp in `data`, whether or not it is set."""
    yield from (("timestamp",), ("generated", "at"), ("stale_after",), ("usage_window", "from"), ("usage_window", "to"))
    for key_path, _ in get_list_items(data, "verified"):
        yield (*key_path, "at")
    for key_path, _ in get_list_items(data, "sources"):
        yield (*key_path, "last_modified")
        yield (*key_path, "usage_window", "from")
        yield (*key_path, "usage_window", "to")


def _check_source_ids(data: JsonObject) -> Iterator[Problem]:
    """Report entries of `sources` that repeat the `id` of an earlier entry."""
    seen_ids: set[str] = set()
    for key_path, source in get_list_items(data, "sources"):
        source_id = get_nested(source, "id")
        if is_present(source_id) and str(source_id) in seen_ids:
            message = f"an earlier source also has the `id` {format_code(source_id)}, so footnotes to it are ambiguous"
            yield Problem((*key_path, "id"), message)
        seen_ids.add(str(source_id))


def _check_entry(key_path: KeyPath, entry: Any, required_keys: tuple[str, ...]) -> Iterator[Problem]:
    """Report an `entry` that lacks one of `required_keys` or has a malformed actor in `by`."""
    missing_keys = [key for key in required_keys if not is_present(get_nested(entry, key))]
    if missing_keys:
        message = (
            f"consumers ignore this entry of {format_code(key_path[0])}, "
            f"because it has no {format_choices(missing_keys)}"
        )
        yield Problem(key_path, message)
    elif "by" in required_keys and not ACTOR_PATTERN.fullmatch(str(entry["by"])):
        yield Problem((*key_path, "by"), _ACTOR_MESSAGE)


def _iter_computation_blocks(body: str) -> Iterator[int]:
    """Yield the offset of each fenced code block in a `Computation` section or one of its subsections."""
    section_level = None  # The heading level of the enclosing `Computation` section.
    for tag, start, end in parse_blocks(body):
        heading_level = get_nested(tag, "Heading", "level")
        if heading_level:
            if extract_plain_text(body[start:end]) == "Computation":
                section_level = heading_level
            elif section_level and heading_level <= section_level:
                section_level = None
        elif section_level and get_nested(tag, "CodeBlock", "Fenced") is not None:
            yield start
