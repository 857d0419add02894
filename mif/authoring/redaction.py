"""Removes the title of a concept that has just become local from the mirror labels in other concepts."""

from functools import partial

from mif.edit.operations import EditError, ReplaceBodySpan
from mif.model.concept import Concept
from mif.model.metadata import extract_metadata
from mif.model.temporal import get_original_name
from mif.model.vocabulary import is_index_file
from mif.results import Action, ActionReport
from mif.storage import atomic
from mif.storage.batch import apply_to_files
from mif.syntax.markdown_parser import escape_link_label, extract_plain_text
from mif.system.cache import CacheOption
from mif.system.paths import is_inside
from mif.workspace.redaction import build_label_redaction, iter_mirror_references
from mif.workspace.related import LocatedFile, RelatedBundles
from mif.workspace.session import Selection, Workspace


def redact_mirror_labels(
    workspace: Workspace, selection: Selection, target: Concept, cache: CacheOption, report: ActionReport
) -> None:
    """Redact the labels that equal the title of `target`, which is the concept as it was before it became local.

    All related bundles are searched. Custom labels and each file's `modified` are kept. A file that cannot be updated,
    or is in a linked bundle outside the work tree, gets a note in `report`.
    """
    related = RelatedBundles(workspace, [selection], cache)
    # For each root and path, the names by which that file refers to `target`.
    names_by_source: dict[str, dict[str, set[str]]] = {}
    has_index_entry = False
    for source, reference in related.iter_incoming_references(
        LocatedFile(selection.bundle, extract_metadata(target, 0))
    ):
        metadata = source.metadata
        if metadata.is_local or (workspace.is_confined and not is_inside(source.file, workspace.base_directory)):
            continue
        has_index_entry = has_index_entry or is_index_file(metadata.path)
        if metadata.read_status == "read":
            names_by_source.setdefault(source.bundle.root, {}).setdefault(metadata.path, set()).add(reference.name)

    result = ActionReport()
    for root, names_by_path in names_by_source.items():
        is_own = root == selection.bundle.root
        source_selection = selection if is_own else Selection(related.bundles[root], root, workspace.base_directory)
        is_linked = root in related.neighborhood.linked_roots
        redact_file = partial(
            _redact_file, source_selection, names_by_path, target.title, is_linked=is_linked, dry_run=report.dry_run
        )
        apply_to_files(workspace, source_selection, sorted(names_by_path), redact_file, result)
    report.actions += [action for action in result.actions if action.changed]
    report.notes += [f"{skipped.path} may still show its title: {skipped.reason}" for skipped in result.skipped]
    if has_index_entry:
        report.notes.append("an `index.md` lists it; `mif index` removes an entry that has its title or summary")


def _redact_file(
    selection: Selection, names_by_path: dict[str, set[str]], title: str, path: str, *, is_linked: bool, dry_run: bool
) -> Action:
    """Redact the labels in `path` that equal `title` and whose target is in `names_by_path[path]`."""
    normalized_title = _normalize_label(title)

    def build_edits(source: Concept) -> list[ReplaceBodySpan]:
        source.path = path  # `update_concept_file` sets only the file name.
        edits = [
            ReplaceBodySpan(*build_label_redaction(source, mirror))
            for mirror, reference in iter_mirror_references(source)
            if reference.name in names_by_path[path] and _normalize_label(mirror.item.label) == normalized_title
        ]
        if edits and get_original_name(source):
            raise EditError("it is archived or compressed")
        if edits and is_linked:
            raise EditError("it is in a linked bundle, which is never modified")
        return edits

    file = atomic.get_writable_file(selection.bundle, path)
    _, changed = atomic.update_concept_file(file, build_edits, dry_run=dry_run)
    return Action(path, "updated", "the label of a local concept", changed=changed)


def _normalize_label(label: str) -> str:
    return extract_plain_text(escape_link_label(label))
