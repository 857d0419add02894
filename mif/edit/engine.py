"""Applies edits to a concept's text, and verifies the result.

Every edit is applied twice: to the text, and to a copy of the parsed data. The edit is rejected unless parsing the new
text yields that data and the expected body.
"""

from collections import Counter
from collections.abc import Sequence

from mif.edit.frontmatter import FrontmatterSplicer
from mif.edit.insertions import merge_insertions
from mif.edit.operations import (
    ClaimedKeyPaths,
    Edit,
    EditError,
    FrontmatterEdit,
    ReplaceBodySpan,
    Splice,
    apply_edit_to_data,
    apply_splices,
)
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.syntax.data import KeyPath
from mif.syntax.errors import ReadFault
from mif.syntax.text import find_lf_line_start
from mif.syntax.yaml_emitter import unwrap_verbatim


def apply_edits(concept: Concept, edits: Sequence[Edit]) -> Concept:
    """Return a new concept with `edits` applied and all comments kept. Raise `EditError` if that cannot be done."""
    frontmatter_edits = [edit for edit in edits if not isinstance(edit, ReplaceBodySpan)]
    is_plain_markdown = concept.lacks_frontmatter and not frontmatter_edits
    if concept.fault and not is_plain_markdown:
        raise EditError(concept.format_read_error())
    body_splices = [(edit.start, edit.end, edit.text) for edit in edits if isinstance(edit, ReplaceBodySpan)]
    expected_body = apply_splices(concept.body, body_splices)
    expected_data = unwrap_verbatim(concept.data)
    comments = [comment for _, comment in concept.get_comments()]
    last_edited_key = frontmatter_edits[-1].key_path[:1] if frontmatter_edits else ()
    try:
        for edit in frontmatter_edits:
            apply_edit_to_data(edit, expected_data)
        pending_edits = merge_insertions(frontmatter_edits, concept.data)
        while True:
            splices, pending_edits = _build_independent_splices(concept, pending_edits)
            concept = _rebuild_concept(concept, splices, expected_body)
            if concept.fault and (not is_plain_markdown or concept.fault.rule == "limit-exceeded"):
                raise concept.fault
            if not pending_edits:
                break
        concept = _restore_comments(concept, comments, last_edited_key)
    except (ReadFault, LookupError, UnicodeError) as error:
        raise EditError(f"the edit would make the file unreadable ({error})") from None
    if concept.body != expected_body or not is_json_equal(concept.data, expected_data):
        raise EditError("the edit would change other values too, for example through a YAML alias")
    return concept


def _build_independent_splices(
    concept: Concept, edits: list[FrontmatterEdit]
) -> tuple[list[Splice], list[FrontmatterEdit]]:
    """Return the splices that can be applied together, and the edits to defer until the text is parsed again."""
    splicer = FrontmatterSplicer(concept)
    claimed = ClaimedKeyPaths()
    splices: list[Splice] = []
    deferred_edits = []
    for edit in edits:
        if claimed.has_conflict(edit.key_path):
            deferred_edits.append(edit)
            claimed.add(edit.key_path)
            continue
        changed_key_path, edit_splices = splicer.build_splices(edit)
        if claimed.has_conflict(changed_key_path):
            deferred_edits.append(edit)
        else:
            splices += edit_splices
        claimed.add(changed_key_path)
    return splices, deferred_edits


def _rebuild_concept(concept: Concept, frontmatter_splices: list[Splice], body: str) -> Concept:
    frontmatter = apply_splices(concept.text[: concept.body_start], frontmatter_splices)
    if frontmatter and body and not frontmatter.endswith("\n"):
        frontmatter += concept.newline
    return Concept.from_output(concept.path, (concept.bom + frontmatter + body).encode())


def _restore_comments(concept: Concept, comments: list[str], key_path: KeyPath) -> Concept:
    """Insert above `key_path` those of `comments` that were lost, as when a key moves into a flow collection."""
    missing_comments = Counter(comments) - Counter(comment for _, comment in concept.get_comments())
    # Two comments that now share a line are parsed as one, so the text is searched too.
    lines = "".join(
        comment + concept.newline
        for comment in missing_comments.elements()
        if concept.yaml.count(comment) < comments.count(comment)
    )
    if not lines:
        return concept
    key_start, _ = concept.get_span(key_path, key=True)
    offset = max(find_lf_line_start(concept.text, key_start), concept.yaml_start)
    text = concept.bom + concept.text[:offset] + lines + concept.text[offset:]
    restored = Concept.from_output(concept.path, text.encode())
    if restored.fault:
        raise restored.fault
    return restored
