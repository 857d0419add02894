"""Rewrite references from slug URNs (`urn:mif:<slug>`) to UUID URNs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from mif.edit.operations import Edit, ReplaceBodySpan, SetValue
from mif.model.concept import Concept
from mif.model.references import IDENTITY_KEYS, iter_string_values
from mif.model.vocabulary import URN_PREFIX
from mif.syntax.data import KeyPath
from mif.syntax.markdown_parser import find_code_spans
from mif.syntax.text import SpanSet

_BODY_URN_PATTERN = re.compile(
    # In angle brackets, a slug can contain spaces and punctuation.
    r"(?<=<)urn:mif:(?P<bracketed>[^<>\n#]+)(?=[>#])"
    # Elsewhere it ends at a delimiter, and trailing punctuation belongs to the sentence.
    r"|urn:mif:(?P<plain>[^\s()<>\[\]#\"'`]*[^\s()<>\[\]#\"'`.,;:!?*])"
)


def find_unrewritable_slugs(concept: Concept) -> set[str]:
    """Return the slugs in body links that `build_slug_rewrite_edits` cannot find, such as those with escapes."""
    linked_slugs = {
        link.target.removeprefix(URN_PREFIX).partition("#")[0]
        for link in concept.outline.links
        if link.target.startswith(URN_PREFIX)
    }
    return linked_slugs - set(map(_get_slug, _BODY_URN_PATTERN.finditer(concept.body)))


def build_slug_rewrite_edits(concept: Concept, new_ids_by_slug: Mapping[str, str]) -> list[Edit]:
    """Return the edits that replace each slug URN in `concept` with the URN of its new id. Code is not changed."""
    edits: list[Edit] = []
    for key_path, urn in iter_urns(concept.data):
        slug, separator, fragment = urn.removeprefix(URN_PREFIX).partition("#")
        if slug in new_ids_by_slug and key_path[0] not in IDENTITY_KEYS:
            edits.append(SetValue(key_path, URN_PREFIX + new_ids_by_slug[slug] + separator + fragment))
    matches = [match for match in _BODY_URN_PATTERN.finditer(concept.body) if _get_slug(match) in new_ids_by_slug]
    if matches:
        code_spans = SpanSet(find_code_spans(concept.body))
        edits += [
            ReplaceBodySpan(*match.span(), URN_PREFIX + new_ids_by_slug[_get_slug(match)])
            for match in matches
            if match.start() not in code_spans
        ]
    return edits


def iter_urns(value: Any, key_prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path and text of each `urn:mif:` string in `value`, which is at `key_prefix`."""
    return ((key_path, text) for key_path, text in iter_string_values(value, key_prefix) if text.startswith(URN_PREFIX))


def _get_slug(match: re.Match[str]) -> str:
    return match["bracketed"] or match["plain"]
