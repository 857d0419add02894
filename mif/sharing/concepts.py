"""Merges three versions of a concept.

The recorded values are merged first and written to all three versions, so that the text merge sees no difference in
them. Archiving and compression replace the body, so they are reverted first unless one side's result can be kept.
"""

from collections.abc import Callable

from mif.config import Config
from mif.model.concept import Concept
from mif.model.fingerprint import compute_fingerprint
from mif.model.temporal import ARCHIVE_REASON_KEY_PATH, get_original_name, is_tombstone
from mif.model.vocabulary import RETENTION_KEY_PATH
from mif.sharing.frontmatter import merge_frontmatter
from mif.sharing.text import MergedText, Versions, merge_text
from mif.sharing.usage import apply_merged_values, merge_edit_times, merge_usage, omit_usage, was_used
from mif.syntax.data import get_nested
from mif.syntax.text import convert_newlines
lazy from mif.edit.stubs import expand_stub
lazy from mif.model.tombstones import has_own_text
lazy from mif.sharing.originals import load_original


class ConceptMerger:
    """Merges the versions of one concept, whose file is in `directory`. `notes` collects messages for the user."""

    def __init__(self, directory: str, config: Config) -> None:
        self._directory = directory
        self._config = config
        self.notes: list[str] = []

    def merge(self, concepts: Versions[Concept]) -> MergedText:
        """Return the merged file. Raises `EditError` or `ReadFault` if a version cannot be edited, and `GitError`."""
        concepts = _unify_newlines(concepts)
        # A concept that was compressed and then archived has two steps to revert.
        for is_stub in (is_tombstone, _is_compressed):
            if len({get_original_name(concept) if is_stub(concept) else None for concept in concepts}) == 1:
                continue
            expanded = self._expand_stubs(concepts, is_stub)
            if expanded is None:
                break
            stub = _select_stub(concepts, expanded, is_stub)
            if stub is not None:
                return MergedText(apply_merged_values(stub, merge_usage(concepts, self._config)).encode())
            concepts = expanded
        return self._merge_content(concepts)

    def _expand_stubs(
        self, concepts: Versions[Concept], is_stub: Callable[[Concept], bool]
    ) -> Versions[Concept] | None:
        """Return `concepts` with the original body in each stub, or None if a stub has to be merged as it is."""
        expanded = []
        for concept in concepts:
            if not is_stub(concept):
                expanded.append(concept)
                continue
            original = load_original(self._directory, concept)
            if original is None:
                # Without the entry, a body that was not archived is the best evidence of its content.
                original = next((version for version in concepts if not is_stub(version)), None)
                self.notes.append(
                    f"the archive entry {get_original_name(concept)} was not found in the work tree or in git; "
                    "if the body was edited before it was archived, that edit is only in the entry"
                )
            if original is None or has_own_text(concept, original):
                return None
            expanded.append(expand_stub(concept, original))
        return Versions(*expanded)

    def _merge_content(self, concepts: Versions[Concept]) -> MergedText:
        merged_values = merge_usage(concepts, self._config) | merge_edit_times(concepts)
        concepts = Versions(*(apply_merged_values(concept, merged_values) for concept in concepts))
        bom = Versions(*(concept.bom for concept in concepts)).changed_value
        frontmatter = merge_frontmatter(concepts)
        body = merge_text(Versions(*(concept.body.encode() for concept in concepts)))
        # The closing delimiter has no line end if the file ended there.
        separator = concepts.ours.newline if body.content and not frontmatter.content.endswith(b"\n") else ""
        content = bom.encode() + frontmatter.content + separator.encode() + body.content
        if not frontmatter.has_conflict and (fault := Concept(concepts.ours.path, content).fault):
            raise fault  # For example, one side removed a YAML anchor to which the other added an alias.
        return MergedText(content, frontmatter.has_conflict or body.has_conflict)


def _is_compressed(concept: Concept) -> bool:
    return get_original_name(concept) is not None and not is_tombstone(concept)


def _select_stub(
    concepts: Versions[Concept], expanded: Versions[Concept], is_stub: Callable[[Concept], bool]
) -> Concept | None:
    """Return the newly archived or compressed side that needs only the other side's usage, or None.

    Such a stub still has the fingerprint in its receipt, so `restore` and `purge` accept it.
    """
    _, ours, theirs = zip(concepts, expanded, strict=True)
    candidates = []
    for (stub, expanded_stub), (other, expanded_other) in ((ours, theirs), (theirs, ours)):
        if not is_stub(stub) or get_original_name(stub) == get_original_name(concepts.base):
            continue
        is_restored = is_stub(concepts.base) and not is_stub(other)
        is_used = is_tombstone(stub) and not is_tombstone(other) and was_used(concepts.base, other)
        is_edited = not any(_has_same_content(expanded_other, version) for version in (expanded.base, expanded_stub))
        if not (is_restored or is_used or is_edited):
            candidates.append(stub)
    return max(candidates, key=_get_stub_sort_key, default=None)


def _get_stub_sort_key(stub: Concept) -> tuple[bool, str, str]:
    """Return a key that prefers manual archiving, and then the later step, whose grace period ends later."""
    timestamp = get_nested(stub.data, *RETENTION_KEY_PATH, "archivedAt") or stub.data.get("compressedAt")
    is_manual = get_nested(stub.data, *ARCHIVE_REASON_KEY_PATH) == "manual"
    return is_manual, str(timestamp), get_original_name(stub) or ""


def _has_same_content(left: Concept, right: Concept) -> bool:
    """Return whether two versions have the same body, comments and values, other than usage."""
    left_digest, right_digest = (compute_fingerprint(item, data=omit_usage(item.data)) for item in (left, right))
    return left_digest == right_digest


def _unify_newlines(concepts: Versions[Concept]) -> Versions[Concept]:
    """Return `concepts` with the line ends of the side that converted the file, if one did."""
    newline = Versions(*(concept.newline for concept in concepts)).changed_value
    return Versions(
        *(
            concept
            if concept.newline == newline
            else Concept(concept.path, (concept.bom + convert_newlines(concept.text, newline)).encode())
            for concept in concepts
        )
    )
