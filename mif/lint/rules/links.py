"""Rules for links, relationship targets, anchors and footnotes that do not resolve."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from mif.edit.operations import Edit, ReplaceBodySpan
from mif.lint.context import FileContext, LinkContext, is_concept
from mif.lint.linked_targets import get_linked_concepts
from mif.lint.ontology_context import get_missing_target_code
from mif.lint.registry import (
    TRIGGER_FRAGMENT,
    TRIGGER_MALFORMED_LINK,
    TRIGGER_TEXT,
    TRIGGER_UNDEFINED_LABEL,
    TRIGGER_UNRESOLVED_REFERENCE,
    Fix,
    Problem,
    RuleTraits,
    register_check,
    register_rule,
)
from mif.messages import format_code, format_suggestion
from mif.model.okf import get_list_items
from mif.model.references import Reference
from mif.model.targets import OUTSIDE_ROOT_PREFIX, resolve_target
from mif.model.vocabulary import is_index_file
from mif.syntax.data import get_nested
from mif.syntax.malformed_markup import (
    find_defined_labels,
    find_undefined_footnotes,
)
from mif.system.paths import casefold_path
from mif.workspace.index import BundleIndex
from mif.workspace.sites import MIDDLEMAN_PAGE_SUFFIX
lazy from mif.edit.markdown import build_retarget_edits, format_updated_target
lazy from mif.lint.fix_context import FixContext
lazy from mif.syntax.anchors import extract_anchor_name

_MAX_SAME_NAME_CANDIDATES = 50
_MAX_SUGGESTION_CANDIDATES = 200
# Any directory can have a file with one of these names, so a matching name alone is no evidence.
_GENERIC_FILE_NAMES = ("index", "log", "readme")
_MIN_GENERIC_NAME_SCORE = 2
_TEMPLATE_PLACEHOLDER_PATTERN = re.compile(r"\{\{|\{%|\$\{|^\{.*\}$")
# Double brackets that are not a wikilink: `x[[1]]` in R, `[[ -f x ]]` in a shell, `[[1, 2]]` in JSON.
_NON_WIKILINK_PATTERN = re.compile(r"""^[\d\s,.-]*$|^[\s"']|\{\{""")
_FILE_EXTENSION_PATTERN = re.compile(r"\w\.\w{1,8}$")
# Fragments that need no heading: the top of a page, lines of a source view, a text fragment, an Obsidian block,
# and the ids that site generators give to footnotes, content tabs and lines of code.
_BUILTIN_FRAGMENT_PATTERN = r"(?i)|top|L\d+(?:-L?\d+)?|:~:.*|\^.*|fn(?:ref)?\d*:.+|__(?:tabbed|codelineno).+"


@register_rule(
    "link-broken",
    "warning",
    okf_severity="warning",
    spec="OKF 6.1",
    scope="links",
    triggers=TRIGGER_UNRESOLVED_REFERENCE,
    bad={"a.md": "---\nSee [the plan](Plan.md).", "plan.md": ""},
    good={"a.md": "---\nSee [the plan](plan.md).", "plan.md": ""},
    fixes="unsafe: changes the target to the only file with that name",
    traits=RuleTraits(depends_on_link_base=True),
)
def check_link_broken(context: LinkContext) -> Iterator[Problem]:
    """A link, an image or a relationship points to a file that does not exist.

    A path that starts with `/` is relative to the bundle root, and any other path is relative to the file. Paths are
    percent-decoded and case-sensitive. This is never an error: the target may be a concept that is not written yet.

    HTML attributes such as `href`, `src`, `srcset` and `poster` are checked too, as is `[[name]]` if at least one
    wikilink in the bundle resolves. In an Obsidian vault and on a MkDocs, Hugo or Middleman site, what works there is
    valid. The targets that `[links] ignore` matches are skipped.
    """
    references = [
        reference
        for reference in _iter_unresolved_file_references(context)
        if not reference.name.startswith(OUTSIDE_ROOT_PREFIX)
        or (reference.kind == "relationship" and not _is_in_linked_bundle(context, reference))
    ]
    new_targets = {}
    for reference in references:
        new_target = _find_replacement_target(context, reference)
        if new_target:
            new_targets[reference.target] = new_target
    fix = Fix(is_safe=False, build_edits=lambda _: build_retarget_edits(context.scanned.concept, new_targets))
    for reference in references:
        message = format_broken_reference_message(context, reference)
        code = get_missing_target_code(context) if reference.kind == "relationship" else None
        yield Problem(reference.location, message, fix if reference.target in new_targets else None, code=code)


@register_check("link-broken", triggers="relationships", profile="mif")
def check_target_blank(file: FileContext) -> Iterator[Problem]:
    """Report relationship targets that have no path: they are empty, or start with `#` or `?`."""
    for index, _, target in file.concept.relationships:
        if target[:1] in "#?" and resolve_target(target, file.path) is None:
            message = "this target does not identify a concept; write its path or its URN"
            yield Problem(("relationships", index, "target"), message)


@register_rule(
    "link-outside-bundle",
    "info",
    okf_severity="info",
    spec="OKF 6",
    scope="links",
    triggers=TRIGGER_UNRESOLVED_REFERENCE,
    bad="---\nSee [the code](../src/app.py).",
    good="---\nSee [the code](https://example.org/src/app.py).",
)
def check_link_outside_bundle(context: LinkContext) -> Iterator[Problem]:
    """A link points to a path outside the bundle.

    Consumers must not read the target, so it is not checked. The link breaks when the bundle is distributed by itself.
    """
    for reference in _iter_unresolved_file_references(context):
        if reference.kind != "relationship" and reference.name.startswith(OUTSIDE_ROOT_PREFIX):
            yield Problem(reference.location, "this link leaves the bundle, so consumers will not follow it; use a URL")


@register_rule(
    "anchor-broken",
    "warning",
    okf_severity="warning",
    spec="OKF 6.1",
    scope="links",
    triggers=TRIGGER_FRAGMENT,
    bad={"a.md": "---\nSee [how](b.md#rollback).", "b.md": "---\n## Roll back"},
    good={"a.md": "---\nSee [how](b.md#roll-back).", "b.md": "---\n## Roll back"},
    traits=RuleTraits(reads_anchors=True),
)
def check_anchor_broken(context: LinkContext) -> Iterator[Problem]:
    """A link's `#fragment` matches no anchor in the target file.

    Anchors are the GitHub slugs of Markdown and HTML headings, ids in attribute lists such as `{#id}`, and HTML `id`
    and `name` attributes. Matching is case-insensitive. Obsidian's and MkDocs's spellings of a heading count where they
    apply. Links to an archived or compressed concept, and to a page that includes other content, are skipped.
    """
    if not _should_check_links(context):
        return
    for reference in context.metadata.references:
        fragment = extract_anchor_name(reference.target, is_wikilink=reference.kind == "wikilink")
        if re.fullmatch(_BUILTIN_FRAGMENT_PATTERN, fragment):
            continue
        if reference.kind in ("definition", "malformed", "okf", "mirror"):
            continue
        target = context.index.resolve_concept(reference, context.path)
        if not target or target.original_name or target.read_status == "unread":
            continue
        anchors = context.index.get_anchors(target.path)
        if anchors.has_generated_content or anchors.find_name(fragment) is not None:
            continue
        if reference.target.startswith("#") and context.index.site_links.is_partial(context.path):
            continue
        if context.index.site_links.is_ignored(reference):
            continue
        dialect = context.index.site_links.get_anchor_dialect(reference, context.path)
        if anchors.find_name(fragment, dialect) is not None:
            continue
        target_name = "this file" if target.path == context.path else format_code("/" + target.path)
        # A suggestion would disclose a heading of a local concept.
        candidates = [] if target.is_local else ["#" + anchor for anchor in islice(anchors, _MAX_SUGGESTION_CANDIDATES)]
        suggestion = format_suggestion("#" + fragment, candidates)
        message = f"{format_code('#' + fragment)} is not a heading or anchor in {target_name}{suggestion}"
        yield Problem(reference.location, message)


@register_rule(
    "link-malformed",
    "warning",
    okf_severity="warning",
    spec="OKF 6",
    scope="links",
    triggers=TRIGGER_MALFORMED_LINK,
    bad={"a.md": "---\nSee [the plan](my plan.md).", "my plan.md": ""},
    good={"a.md": "---\nSee [the plan](my%20plan.md).", "my plan.md": ""},
    fixes="safe: encodes each space as `%20`",
)
def check_link_malformed(context: LinkContext) -> Iterator[Problem]:
    """A link to an existing file has a space in its target, so it is parsed as plain text."""
    references = [
        reference
        for reference in context.metadata.references
        if reference.kind == "malformed" and context.index.resolve_reference(reference, context.path)
    ]
    encoded_targets = {reference.target: reference.target.replace(" ", "%20") for reference in references}

    def build_edits(_: FixContext) -> list[Edit]:
        body_start = context.scanned.concept.body_start
        return [
            ReplaceBodySpan(reference.start - body_start, reference.end - body_start, encoded_targets[reference.target])
            for reference in references
        ]

    fix = Fix(is_safe=True, build_edits=build_edits)
    for reference in references:
        encoded_target = format_code(encoded_targets[reference.target])
        message = f"this is not parsed as a link because its target contains a space; write {encoded_target}"
        yield Problem(reference.location, message, fix)


@register_rule(
    "link-undefined",
    "warning",
    okf_severity="warning",
    spec="OKF 6",
    scope="links",
    triggers=TRIGGER_UNDEFINED_LABEL,
    bad="---\nFollow [the guide][setup].\n\n[set-up]: https://example.org/setup",
    good="---\nFollow [the guide][setup].\n\n[setup]: https://example.org/setup",
)
def check_link_undefined(context: LinkContext) -> Iterator[Problem]:
    """A link `[text][label]` or `[label][]` has no definition, so it is shown as plain text.

    Subscripts such as `a[i][j]`, citations such as `[1][2]`, object names such as `[Path][pathlib.Path]`, and pages
    that include other content are skipped.
    """
    if not _should_check_links(context):
        return
    defined_labels = find_defined_labels(context.scanned.concept.body)[:_MAX_SUGGESTION_CANDIDATES]
    for label, start, end in context.metadata.undefined_labels:
        if context.index.site_links.is_label_defined(label, context.path):
            continue
        remedy = format_suggestion(label, defined_labels) or f"; add a line {format_code(f'[{label}]: …')}"
        message = f"the link label {format_code(label)} is not defined{remedy}"
        yield Problem(range(start, end), message)


@register_rule(
    "footnote-undefined",
    "warning",
    okf_severity="warning",
    spec="OKF 5.1",
    triggers=TRIGGER_TEXT,
    bad="---\nPrices rose.[^s2]",
    good="---\nPrices rose.[^s2]\n\n[^s2]: The spring survey.",
)
def check_footnote_undefined(file: FileContext) -> Iterator[Problem]:
    """A footnote has no definition, and no entry of OKF's `sources` has its label as an `id`."""
    if "[^" not in file.body or file.fault:
        return
    mappings = [file.data]
    okf_extension = get_nested(file.data, "extensions", "okf")
    if type(okf_extension) is dict:
        mappings.append(okf_extension)
    source_ids = {
        str(get_nested(source, "id")).casefold()
        for mapping in mappings
        for _, source in get_list_items(mapping, "sources")
    }
    for label, start, end in find_undefined_footnotes(file.body):
        if label.casefold() not in source_ids:
            message = f"this footnote is not defined; add a line {format_code(f'[^{label}]: …')}"
            yield Problem(file.to_file_span(range(start, end)), message)


def format_broken_reference_message(context: LinkContext, reference: Reference) -> str:
    """Return the message for the unresolved `reference`, with a suggested target if there is a likely one."""
    if reference.name.startswith(OUTSIDE_ROOT_PREFIX):
        return "this target is outside the bundle; refer to a concept in another bundle by its `urn:mif:<uuid>`"
    if reference.kind == "wikilink":
        return f"{format_code(f'[[{reference.target}]]')} matches no file or alias"
    message = f"{format_code(reference.target)} does not exist"
    likely_path = _find_likely_path(context.index, reference.name)
    if likely_path:
        message += f"; did you mean {format_code(format_updated_target(reference, context.path, likely_path))}?"
    return message


def _is_in_linked_bundle(context: LinkContext, reference: Reference) -> bool:
    """Return whether the path in `reference` leads to a file of a bundle in `linked_bundles`."""
    return context.lint_settings.profile == "mif" and get_linked_concepts(context.lint_settings).has_file(reference)


def _should_check_links(context: LinkContext) -> bool:
    """Return True for parsed concepts and index files. Logs are history and may link to removed files."""
    if context.lint_settings.profile == "markdown":
        return context.metadata.read_status != "unread"
    if is_concept(context.metadata, context.lint_settings):
        return context.metadata.read_status == "read"
    return is_index_file(context.path)


def _iter_unresolved_file_references(context: LinkContext) -> Iterator[Reference]:
    """Yield the unresolved references that are intended as links to files.

    A link definition is yielded only if it is unused. Otherwise the links that use it are reported.
    """
    if not _should_check_links(context):
        return
    unresolved = context.unresolved_references
    if context.lint_settings.profile == "markdown":
        unresolved = [reference for reference in unresolved if not _is_elsewhere_on_site(context, reference.target)]
    used_targets = {reference.target for reference in unresolved if reference.kind in ("link", "image", "relationship")}
    for reference in unresolved:
        if context.index.site_links.is_served(reference, context.path):
            continue
        if reference.kind == "wikilink":
            if context.index.uses_wikilinks and not _NON_WIKILINK_PATTERN.search(reference.target):
                yield reference
        elif reference.kind == "definition":
            if reference.target not in used_targets and _FILE_EXTENSION_PATTERN.search(reference.name):
                yield reference
        elif (
            reference.kind in ("link", "image", "html", "relationship")
            and not reference.is_urn
            and not _TEMPLATE_PLACEHOLDER_PATTERN.search(reference.target)
        ):
            yield reference


def _is_elsewhere_on_site(context: LinkContext, target: str) -> bool:
    """Return whether `target` is a URL path outside `[links] base`, or one that cannot be checked without a base."""
    settings = context.lint_settings
    if not target.startswith("/"):
        return False
    base = (settings.config.links.base or "").strip("/")
    return settings.options.skip_rooted_links or bool(base and not target.startswith(f"/{base}/"))


def _find_likely_path(index: BundleIndex, missing_path: str) -> str | None:
    """Return the file with the same name that shares the most trailing segments with `missing_path`.

    Return None if there is a tie, or too many files have that name.
    """
    candidates = index.find_by_name(missing_path)
    if not candidates or len(candidates) > _MAX_SAME_NAME_CANDIDATES:
        return None
    segments = _split_reversed(missing_path)
    ranked = sorted(((_score_suffix_match(segments, _split_reversed(path)), path) for path in candidates), reverse=True)
    best_score, best_path = ranked[0]
    if segments[0] in _GENERIC_FILE_NAMES and best_score < _MIN_GENERIC_NAME_SCORE:
        return None
    is_tie = len(ranked) > 1 and ranked[1][0] == best_score
    return None if is_tie else best_path


def _split_reversed(path: str) -> list[str]:
    """Return the case-folded segments of `path` without `.md`, file name first."""
    return casefold_path(path).removesuffix(".md").split("/")[::-1]


def _score_suffix_match(segments: list[str], other_segments: list[str]) -> int:
    """Return the number of leading segments that two reversed paths share, plus 1 if the paths are equal."""
    score = 0
    for segment, other_segment in zip(segments, other_segments, strict=False):
        if segment != other_segment:
            break
        score += 1
    return score + 1 if segments == other_segments else score


def _find_replacement_target(context: LinkContext, reference: Reference) -> str | None:
    """Return the target that the fix writes for the broken `reference`, or None if there is no plausible one."""
    # A URL path of a published site is correct as written. It resolves once `[links] base` is set.
    is_site_path = reference.target.startswith("/") and not _FILE_EXTENSION_PATTERN.search(reference.name)
    if reference.kind == "wikilink" or reference.name.startswith(OUTSIDE_ROOT_PREFIX) or is_site_path:
        return None
    likely_path = _find_likely_path(context.index, reference.name)
    if likely_path and _is_plausible_replacement(context.index, reference.name, likely_path):
        return format_updated_target(reference, context.path, likely_path)
    return None


def _is_plausible_replacement(index: BundleIndex, missing_path: str, likely_path: str) -> bool:
    """Return whether there is enough evidence to replace `missing_path` with `likely_path`.

    A file is never replaced with a directory. A shared name is not enough: the grandparent directory of
    `missing_path` must exist, or the parent directories of both paths must have the same name.
    """
    if _FILE_EXTENSION_PATTERN.search(missing_path) and not _FILE_EXTENSION_PATTERN.search(likely_path):
        return False
    if likely_path.endswith(MIDDLEMAN_PAGE_SUFFIX) and not missing_path.endswith(".md"):
        return False  # The link is a URL, and the built site has no file with the source's name.
    missing_directory = posixpath.dirname(missing_path)
    if index.tree.resolve_path(posixpath.dirname(missing_directory) or ".") is not None:
        return True
    return posixpath.basename(missing_directory) == posixpath.basename(posixpath.dirname(likely_path))
