"""Rules that compare `relationships` in the frontmatter with the body's `## Relationships` section.

A *mirror* is the list item `- type [text](target)` that repeats one frontmatter entry for OKF consumers.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from mif.edit.operations import AppendItems, Edit, ReplaceBodySpan
from mif.lint.context import FileContext
from mif.lint.registry import TRIGGER_MIRROR_MISMATCH, TRIGGER_WIKI_LINKS, Fix, Problem, register_rule
from mif.lint.samples import build_relationship_sample
from mif.messages import format_code, format_count
from mif.model.concept import RelationshipMirror
from mif.model.targets import format_rooted_target, resolve_target
from mif.model.vocabulary import is_relationship_type, to_kebab_case
from mif.syntax.data import KeyPath
lazy from mif.edit.markdown import build_mirror_insertion, format_mirror_line
lazy from mif.lint.fix_context import FixContext

_WIKI_LINK_ITEM_PATTERN = (
    r"\s*[-*+]\s+(?P<type>[\w:-]+)\s+(?P<link>\[\[(?P<name>[^\]|#\n]+)(?:#[^\]|\n]*)?(?:\|(?P<label>[^\]\n]*))?\]\])"
)
# The components of a `_RelationshipKey`.
_KEY_TYPE = 0
_KEY_TARGET = 1

type _RelationshipKey = tuple[str, str]
# An item of `Concept.relationships`: the index in the frontmatter list, the type and the target.
type _RelationshipEntry = tuple[int, str, str]


@register_rule(
    "wiki-link",
    "warning",
    spec="5.3",
    triggers=TRIGGER_WIKI_LINKS,
    bad={"a.md": "---\n## Relationships\n\n- uses [[b]]", "b.md": ""},
    good={"a.md": build_relationship_sample("uses", "/b.md"), "b.md": ""},
    fixes="unsafe: writes a markdown link, and adds the relationship to the frontmatter",
)
def check_wiki_link(file: FileContext) -> Iterator[Problem]:
    """A relationship is written as a MIF 0.1 wiki-link.

    `[[name]]` is not a link in CommonMark, so current MIF and OKF tools miss the relationship.
    """
    items = (item for section in file.concept.outline.get_sections("relationships") for item in section.items)
    pattern = re.compile(_WIKI_LINK_ITEM_PATTERN)
    matches = [match for item in items if (match := pattern.match(file.body, item.start, item.end))]
    fix = Fix(is_safe=False, build_edits=partial(_build_wiki_link_edits, file, matches))
    for match in matches:
        message = (
            f"{format_code(match['link'])} is a MIF 0.1 wiki-link; "
            "write `[text](/path.md)` and list it under `relationships`"
        )
        yield Problem(file.to_file_span(range(*match.span("link"))), message, fix)


@register_rule(
    "relationship-unmirrored",
    "error",
    spec="5.3",
    triggers=TRIGGER_MIRROR_MISMATCH,
    bad={"a.md": "relationships:\n  - type: uses\n    target: /b.md", "b.md": ""},
    good={"a.md": build_relationship_sample("uses", "/b.md"), "b.md": ""},
    fixes=(
        "safe: adds the list item, or corrects the spelling of its type. unsafe: rewrites an item whose entry "
        "has changed, or adds the frontmatter entry"
    ),
)
def check_relationship_unmirrored(file: FileContext) -> Iterator[Problem]:
    """A relationship is in the frontmatter but not in the body's `## Relationships` section, or vice versa.

    OKF consumers read only the body's links, and MIF consumers only the frontmatter. Each entry needs a list item
    `<type> [text](<target>)`. Text in code is ignored.
    """
    written_pairs = {(type_name, target) for _, type_name, target in file.concept.relationships}
    if written_pairs == {(mirror.relationship_type, mirror.link.target) for mirror in file.concept.mirrors}:
        return
    entry_keys = {get_relationship_key(file, type_name, target) for type_name, target in written_pairs}
    mirrors_by_key = {_get_mirror_key(file, mirror): mirror for mirror in file.concept.mirrors}
    extra_mirrors = {key: mirror for key, mirror in mirrors_by_key.items() if key not in entry_keys}
    unmirrored_entries = [
        (index, type_name, target)
        for index, type_name, target in file.concept.relationships
        if get_relationship_key(file, type_name, target) not in mirrors_by_key
    ]
    outdated_mirrors = _pop_outdated_mirrors(file, unmirrored_entries, extra_mirrors)
    yield from _report_unmirrored_entries(file, unmirrored_entries, outdated_mirrors)
    yield from _report_extra_mirrors(file, extra_mirrors)
    yield from _report_misspelled_mirror_types(file, entry_keys)


@register_rule(
    "mirror-irregular",
    "info",
    spec="5.3",
    triggers=TRIGGER_MIRROR_MISMATCH,
    bad={"a.md": build_relationship_sample("uses", "/b.md").replace("- uses [", "* uses ["), "b.md": ""},
    good={"a.md": build_relationship_sample("uses", "/b.md"), "b.md": ""},
)
def check_mirror_irregular(file: FileContext) -> Iterator[Problem]:
    """A relationship's list item is valid markdown, but not in the only format that MIF's reference validator reads.

    That format is `- type [text](target)` on a line by itself, with the target written as in the frontmatter. Entries
    with the same type and target, such as two validity windows, need one item each.
    """
    canonical_pairs = Counter(
        (mirror.relationship_type, mirror.get_canonical_target(file.body)) for mirror in file.concept.mirrors
    )
    yield from _report_count_mismatches(file, canonical_pairs)
    irregular_targets = {
        get_relationship_key(file, type_name, target): target
        for _, type_name, target in file.concept.relationships
        if (type_name, target) not in canonical_pairs
    }
    for mirror in file.concept.mirrors:
        if mirror.relationship_type != to_kebab_case(mirror.relationship_type):
            continue  # relationship-unmirrored reports it.
        target = irregular_targets.pop(_get_mirror_key(file, mirror), None)
        if target:
            expected_line = format_code(f"- {mirror.relationship_type} [text]({target})")
            message = f"MIF's reference validator reads this item only as {expected_line}, on a line by itself"
            yield Problem(file.to_file_span(mirror.item), message)


def get_relationship_key(file: FileContext, type_name: str, target: str) -> _RelationshipKey:
    """Return the kebab-case type and the resolved target, which are equal for all spellings of a relationship."""
    return to_kebab_case(type_name), resolve_target(target, file.path) or target


def get_target_key_path(index: int) -> KeyPath:
    """Return the key path of the target of the relationship at `index`."""
    return "relationships", index, "target"


def build_mirror_type_fix(file: FileContext, mirror: RelationshipMirror, new_type: str) -> Fix | None:
    """Return a fix that sets the type of `mirror` to `new_type`, or None if the type is not verbatim in the source."""
    start = file.body.find(mirror.relationship_type, mirror.item.start, mirror.link.start)
    if start < 0:
        return None
    end = start + len(mirror.relationship_type)
    return Fix(is_safe=True, build_edits=lambda _: [ReplaceBodySpan(start, end, new_type)])


def _report_count_mismatches(file: FileContext, mirror_counts: Counter[tuple[str, str | None]]) -> Iterator[Problem]:
    """Yield a problem for each type and target that has list items, but not as many as frontmatter entries."""
    indexes_by_pair: dict[tuple[str, str], list[int]] = {}
    for index, type_name, target in file.concept.relationships:
        indexes_by_pair.setdefault((type_name, target), []).append(index)
    for pair, indexes in indexes_by_pair.items():
        if mirror_counts[pair] not in (0, len(indexes)):
            message = (
                f"this relationship has {format_count(len(indexes), 'entry', 'entries')} and "
                f"{format_count(mirror_counts[pair], 'list item')}; MIF's reference validator needs one item per entry"
            )
            yield Problem(get_target_key_path(indexes[-1]), message)


def _get_mirror_key(file: FileContext, mirror: RelationshipMirror) -> _RelationshipKey:
    return get_relationship_key(file, mirror.relationship_type, mirror.link.target)


def _pop_outdated_mirrors(
    file: FileContext, entries: list[_RelationshipEntry], extra_mirrors: dict[_RelationshipKey, RelationshipMirror]
) -> dict[int, RelationshipMirror]:
    """Remove the mirrors whose entry was edited from `extra_mirrors`, and return them by entry index.

    Each of the unmirrored `entries` takes the first mirror with the same target, or else the first with the same type.
    """
    outdated_mirrors: dict[int, RelationshipMirror] = {}
    for component in (_KEY_TARGET, _KEY_TYPE):
        keys_by_component: dict[str, list[_RelationshipKey]] = {}
        for key in reversed(extra_mirrors):  # Reversed, so that `pop` returns them in document order.
            keys_by_component.setdefault(key[component], []).append(key)
        for index, type_name, target in entries:
            if index in outdated_mirrors:
                continue
            matching_keys = keys_by_component.get(get_relationship_key(file, type_name, target)[component])
            if matching_keys:
                outdated_mirrors[index] = extra_mirrors.pop(matching_keys.pop())
    return outdated_mirrors


def _report_unmirrored_entries(
    file: FileContext, entries: list[_RelationshipEntry], outdated_mirrors: dict[int, RelationshipMirror]
) -> Iterator[Problem]:
    """Yield a problem for each of `entries`, with a fix that rewrites its outdated mirror or adds a new one."""
    writable_indexes = set()
    addable_entries = []
    for index, type_name, target in entries:
        if is_relationship_type(to_kebab_case(type_name)) and target.isprintable() and target.strip():
            writable_indexes.add(index)
            if index not in outdated_mirrors:
                addable_entries.append((index, type_name, target))
    insertion_fix = None
    if addable_entries:
        insertion_fix = Fix(is_safe=True, build_edits=partial(_build_mirror_insertion_edits, file, addable_entries))
    for index, type_name, target in entries:
        kebab_type = to_kebab_case(type_name)
        mirror = outdated_mirrors.get(index)
        if mirror is None:
            remedy = f"add {format_code(f'- {kebab_type} […]({target})')}"
            fix = insertion_fix
        else:
            has_same_type = to_kebab_case(mirror.relationship_type) == kebab_type
            outdated_value = mirror.link.target if has_same_type else mirror.relationship_type
            remedy = f"the existing item has {format_code(outdated_value)}, so rewrite it"
            fix = None
            if index in writable_indexes:
                build_edits = partial(_build_mirror_rewrite_edits, file, mirror, kebab_type, target)
                fix = Fix(is_safe=False, build_edits=build_edits)
        message = f"this relationship has no item under `## Relationships`; {remedy}"
        yield Problem(get_target_key_path(index), message, fix)


def _report_extra_mirrors(
    file: FileContext, extra_mirrors: dict[_RelationshipKey, RelationshipMirror]
) -> Iterator[Problem]:
    """Yield a problem for each mirror that has no frontmatter entry."""
    raw_entries = file.data.get("relationships") or []
    if type(raw_entries) is not list or len(raw_entries) != len(file.concept.relationships):
        return  # A mirror may belong to an entry that the schema rejects.
    new_entries = [
        {"type": type_name, "target": mirror.link.target} for (type_name, _), mirror in extra_mirrors.items()
    ]
    fix = Fix(is_safe=False, build_edits=lambda _: [AppendItems(("relationships",), new_entries)])
    for mirror in extra_mirrors.values():
        message = (
            f"{format_code(mirror.relationship_type)} to {format_code(mirror.link.target)} is not under "
            "`relationships` in the frontmatter; add it there"
        )
        yield Problem(file.to_file_span(mirror.link), message, fix)


def _report_misspelled_mirror_types(file: FileContext, entry_keys: set[_RelationshipKey]) -> Iterator[Problem]:
    """Yield a problem for each mirror that matches one of `entry_keys` only after its type is normalised."""
    written_types = {type_name for _, type_name, _ in file.concept.relationships}
    correct_keys = {
        _get_mirror_key(file, mirror)
        for mirror in file.concept.mirrors
        if mirror.relationship_type in written_types
        or mirror.relationship_type == to_kebab_case(mirror.relationship_type)
    }
    for mirror in file.concept.mirrors:
        key = _get_mirror_key(file, mirror)
        if key in entry_keys and key not in correct_keys:
            kebab_type = key[_KEY_TYPE]
            message = (
                f"the type of this item is spelled {format_code(mirror.relationship_type)}; "
                f"write {format_code(kebab_type)}"
            )
            yield Problem(file.to_file_span(mirror.item), message, build_mirror_type_fix(file, mirror, kebab_type))


def _build_wiki_link_edits(file: FileContext, matches: list[re.Match[str]], fix_context: FixContext) -> Sequence[Edit]:
    """Return edits that convert wiki-link items to mirrors and add their missing frontmatter entries.

    Items with an ambiguous name or an invalid type are skipped.
    """
    targets_by_key = {
        get_relationship_key(file, type_name, target): target for _, type_name, target in file.concept.relationships
    }
    edits: list[Edit] = []
    new_entries = []
    for match in matches:
        type_name = to_kebab_case(match["type"])
        name = match["name"].strip()
        concepts = fix_context.find_wikilink_targets(name, file.path)
        if len(concepts) > 1 or not is_relationship_type(type_name):
            continue
        target = format_rooted_target(concepts[0].path if concepts else name.lstrip("/").removesuffix(".md") + ".md")
        key = get_relationship_key(file, type_name, target)
        existing_target = targets_by_key.get(key)
        if not existing_target and concepts:
            existing_target = targets_by_key.get((type_name, concepts[0].urn))
        if existing_target is None:
            targets_by_key[key] = target
            new_entries.append({"type": type_name, "target": target})
        label = match["label"]
        if not label:
            label = fix_context.get_link_label(target, file.path) if concepts else name
        line = format_mirror_line(type_name, label, existing_target or target)
        edits.append(ReplaceBodySpan(match.start("type"), match.end("link"), line.removeprefix("- ")))
    if new_entries:
        edits.append(AppendItems(("relationships",), new_entries))
    return edits


def _build_mirror_rewrite_edits(
    file: FileContext, mirror: RelationshipMirror, type_name: str, target: str, fix_context: FixContext
) -> Sequence[Edit]:
    """Return edits that set the type and target of `mirror`. The label is kept if the target resolves as before."""
    new_key = get_relationship_key(file, type_name, target)
    has_same_target = new_key[_KEY_TARGET] == _get_mirror_key(file, mirror)[_KEY_TARGET]
    label = mirror.item.label if has_same_target else fix_context.get_link_label(target, file.path)
    _bullet, _type, link = format_mirror_line(type_name, label, target).split(" ", 2)
    type_fix = build_mirror_type_fix(file, mirror, type_name)
    type_edits = type_fix.build_edits(fix_context) if type_fix else ()
    return [*type_edits, ReplaceBodySpan(mirror.link.start, mirror.link.end, link)]


def _build_mirror_insertion_edits(
    file: FileContext, entries: list[_RelationshipEntry], fix_context: FixContext
) -> Sequence[Edit]:
    lines = [
        format_mirror_line(to_kebab_case(type_name), fix_context.get_link_label(target, file.path), target)
        for _, type_name, target in entries
    ]
    return [build_mirror_insertion(file.body, file.concept.outline, lines, file.concept.newline)]
