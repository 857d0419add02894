"""Rewrite the references and the namespace of one file for a move, and verify the result by parsing it again."""

import html
import re

from msgspec import Struct

from mif.edit.engine import apply_edits
from mif.edit.operations import EditError, SetValue, Splice, apply_edit_to_data, apply_splices
from mif.edit.repair import try_repair_concept
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.model.namespaces import add_root_underscore
from mif.model.references import Reference, extract_references, find_reference_destinations, iter_string_values
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import derive_namespace_suffix
from mif.refactor.conversion_record import compute_record_updates, iter_okf_original_references
from mif.refactor.frontmatter_paths import compute_new_path_value, is_toolkit_record
from mif.refactor.link_targets import compute_new_target
from mif.refactor.relocation import RelocatedBundle
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.yaml_emitter import unwrap_verbatim

_MARKDOWN_ESCAPE_PATTERN = re.compile(r"[\\()<>&]")


class RewriteResult(Struct):
    """A rewritten file. `concept` still has the old path, and is the input object itself if nothing changed."""

    concept: Concept
    reference_count: int
    new_namespace: str | None


def rewrite_references(bundle: RelocatedBundle, concept: Concept) -> RewriteResult:
    """Return `concept` as it must be after the move. Raise `EditError` if it cannot be rewritten correctly."""
    repaired = try_repair_concept(concept)
    new_values = _compute_frontmatter_updates(bundle, repaired)
    body_splices, expected_targets = _compute_body_splices(bundle, concept)
    reference_count = len(new_values) + len(body_splices)
    new_namespace = _compute_new_namespace(bundle, concept, repaired.data.get("namespace"))
    if new_namespace is not None:
        new_values[("namespace",)] = new_namespace
    if not new_values and not body_splices:
        return RewriteResult(concept, reference_count=0, new_namespace=None)

    new_values |= compute_record_updates(repaired, _copy_with_values(repaired.data, new_values), body_splices)
    rewritten = _apply_changes(concept, repaired, new_values, apply_splices(concept.body, body_splices))
    actual_targets = [reference.target for reference in extract_references(rewritten) if not reference.key_path]
    if sorted(actual_targets) != sorted(expected_targets):
        raise EditError("its references would not parse correctly with the new paths")
    return RewriteResult(rewritten, reference_count, new_namespace)


def _compute_new_namespace(bundle: RelocatedBundle, concept: Concept, namespace: object) -> str | None:
    """Return the namespace that replaces `namespace` after the move, or None if it does not change."""
    if type(namespace) is not str or concept.is_reserved:
        return None
    old_directory = get_directory_prefix(concept.path)
    new_directory = get_directory_prefix(bundle.get_new_path(concept.path))
    if old_directory == new_directory:
        return None
    new_namespace = _relocate_namespace(namespace, old_directory, new_directory)
    return None if new_namespace == namespace else new_namespace


def _relocate_namespace(namespace: str, old_directory: str, new_directory: str) -> str:
    """Return the namespace for `new_directory` if `namespace` mirrors `old_directory`, and otherwise `namespace`.

    A reserved prefix is neither removed nor added, so a move never changes whether a concept is `_local`.
    """
    old_suffix = derive_namespace_suffix(old_directory)
    new_suffix = derive_namespace_suffix(new_directory)
    if not add_root_underscore(namespace).startswith("_"):
        return new_suffix[1:] if "/" + namespace == old_suffix and new_suffix[1:2].isalnum() else namespace
    prefix = namespace.partition("/")[0]
    suffix = namespace[len(prefix) :]
    if suffix == _remove_prefix_directory(old_suffix, prefix):
        return prefix + _remove_prefix_directory(new_suffix, prefix)
    if suffix == old_suffix:
        return prefix + new_suffix
    return namespace


def _remove_prefix_directory(suffix: str, prefix: str) -> str:
    """Drop a first segment that repeats `prefix`. In MIF's layout, `semantic/x` has the namespace `_semantic/x`."""
    first_segment = suffix[1:].partition("/")[0]
    return (
        suffix[len(first_segment) + 1 :]
        if first_segment in (prefix, prefix.removeprefix("_"), "_" + prefix)
        else suffix
    )


def _compute_frontmatter_updates(bundle: RelocatedBundle, concept: Concept) -> dict[KeyPath, str]:
    """Return the new value of each frontmatter key whose reference changes."""
    references = [reference for reference in extract_references(concept) if reference.key_path]
    references += iter_okf_original_references(concept)
    new_values: dict[KeyPath, str] = {}
    for reference in references:
        new_target = compute_new_target(bundle, reference, concept.path)
        if new_target != reference.target:
            old_value = get_nested(concept.data, *reference.key_path)
            new_values[reference.key_path] = old_value.replace(reference.target, new_target, 1)
    reference_key_paths = {reference.key_path for reference in references if reference.kind != "urn"}
    for key_path, text in iter_string_values(concept.data):
        if key_path not in reference_key_paths and not is_toolkit_record(key_path):
            new_text = compute_new_path_value(bundle, concept.path, key_path, text)
            new_text = new_text or _rewrite_markdown_value(bundle, concept.path, text)
            if new_text != text:
                new_values[key_path] = new_text
    return new_values


def _rewrite_markdown_value(bundle: RelocatedBundle, source_path: str, text: str) -> str:
    """Return the frontmatter value `text` with its markdown links, wikilinks and HTML links updated."""
    if "](" not in text and "[[" not in text and "<" not in text:
        return text
    value = Concept.from_data(source_path, {}, text)
    value.text = text
    splices, _ = _compute_body_splices(bundle, value)
    return apply_splices(text, splices)


def _compute_body_splices(bundle: RelocatedBundle, concept: Concept) -> tuple[list[Splice], list[str]]:
    """Return the splices for the body, and the new target of every reference in it.

    A reference-style link has no span of its own. It changes with its definition.
    """
    text = concept.text
    destinations = [
        (reference, span) for reference, span in find_reference_destinations(concept) if not reference.key_path
    ]
    # Equal targets must stay equal: a mirror and its relationship, and a link and its definition.
    unbracketed_targets = {reference.target for reference, span in destinations if span and text[span[0] - 1] != "<"}
    unbracketed_targets.update(target for _, _, target in concept.relationships)
    splices = []
    new_targets = []
    for reference, span in destinations:
        is_bracketed = reference.target not in unbracketed_targets
        new_target = compute_new_target(bundle, reference, concept.path, is_bracketed=is_bracketed)
        new_targets.append(new_target)
        if span and new_target != reference.target:
            start, end = span
            replacement = _escape_target(new_target, reference, text[start:end])
            splices.append((start - concept.body_start, end - concept.body_start, replacement))
    return splices, new_targets


def _escape_target(new_target: str, reference: Reference, source_text: str) -> str:
    """Escape `new_target` if the old `source_text` is escaped. Unchanged segments keep their original escapes."""
    if source_text == reference.target:
        return new_target
    original_segments = dict(zip(reference.target.split("/"), source_text.strip().split("/"), strict=False))

    def escape_segment(segment: str) -> str:
        return html.escape(segment) if reference.kind == "html" else _MARKDOWN_ESCAPE_PATTERN.sub(r"\\\g<0>", segment)

    return "/".join(original_segments.get(segment) or escape_segment(segment) for segment in new_target.split("/"))


def _copy_with_values(data: JsonObject, new_values: dict[KeyPath, str]) -> JsonObject:
    copy: JsonObject = unwrap_verbatim(data)
    for key_path, value in new_values.items():
        apply_edit_to_data(SetValue(key_path, value), copy)
    return copy


def _apply_changes(concept: Concept, repaired: Concept, new_values: dict[KeyPath, str], new_body: str) -> Concept:
    """Return `concept` with `new_values` and `new_body`.

    The values are replaced in the source text, which preserves every other byte. If the result does not parse to
    the expected data, they are serialized again.
    """
    frontmatter = concept.text[: concept.body_start]
    splices: set[Splice] = set()
    for key_path, value in new_values.items():
        old_value = get_nested(repaired.data, *key_path)
        if concept.fault:
            # Invalid YAML has no spans, so replace every occurrence that looks like a complete scalar.
            scalar_pattern = rf"(?<=[\s\"'\[]){re.escape(old_value)}(?=[\"'\],}}]|[ \t]*\r?\n|[ \t]+#)"
            splices.update((*match.span(), value) for match in re.finditer(scalar_pattern, frontmatter))
        else:
            offset = frontmatter.find(old_value, *concept.get_span(key_path))
            if offset >= 0:
                splices.add((offset, offset + len(old_value), value))

    spliced = Concept.from_output(concept.path, (concept.bom + apply_splices(frontmatter, splices) + new_body).encode())
    spliced_data = try_repair_concept(spliced).data if concept.fault else spliced.data
    if spliced.body == new_body and is_json_equal(spliced_data, _copy_with_values(repaired.data, new_values)):
        return spliced
    with_new_body = Concept.from_output(concept.path, (concept.bom + frontmatter + new_body).encode())
    return apply_edits(with_new_body, [SetValue(key_path, value) for key_path, value in new_values.items()])
