"""The `set`, `link`, `unlink` and `supersede` commands.

Each builds frontmatter edits and passes them to `ConceptEditor`, which updates the mirrors, validates and writes.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mif.authoring.editor import ConceptEditor, normalize_body
from mif.authoring.targets import normalize_relationship_type
from mif.authoring.values import KeyChanges, resolve_key_path
from mif.edit.operations import AppendItems, FrontmatterEdit, RemoveKeys, SetValue
from mif.errors import UsageError
from mif.lifecycle.saved_bodies import load_saved_body, save_replaced_body
from mif.lifecycle.usage import reject_tombstone
from mif.messages import format_argument, format_key_path
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, format_instant, parse_instant, parse_now_option
from mif.model.targets import extract_statement_relationships
from mif.model.temporal import is_tombstone
from mif.model.vocabulary import STATEMENTS_KEY_PATH, SUPERSESSION_TYPES, to_kebab_case
from mif.results import ActionReport
from mif.storage.archive import ArchiveWriter
from mif.storage.batch import select_named_concepts
from mif.storage.undo_log import rollback_on_error
from mif.syntax.data import KeyPath, get_nested
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings, to_string_tuple
from mif.workspace.root_validation import require_bundle_root
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace


def set(
    workspace: Workspace,
    path: PathLike,
    values: Mapping[str, Any] | None = None,
    *,
    unset: Strings = (),
    body: str | None = None,
    save_body: bool = False,
    restore_body: str | None = None,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> ActionReport:
    """Set the dotted keys in `values`, remove the keys in `unset`, and replace the body, except its mirrors.

    `save_body` first saves the replaced body in the archive. `restore_body` names such an entry, whose body is used
    as `body`; it implies `save_body`.
    """
    changes = KeyChanges(values, to_string_tuple(unset))
    changed_names = [format_key_path(key_path) for key_path in (*changes.assignments, *changes.unset)]
    if body is not None:
        if restore_body is not None:
            raise UsageError(f"{format_argument('restore_body')} cannot be used with a new body")
        normalize_body(body)  # Reject an invalid body before any file is read.
    if body is not None or restore_body is not None:
        changed_names.append("body")
    if not changed_names:
        raise UsageError("there is nothing to change; specify a value, a key to unset, or a body")
    report = ActionReport(dry_run=dry_run)
    editor, concept_path = _open_editor(
        workspace, path, root=root, edit_time=parse_now_option(now), cache=cache, report=report
    )
    if restore_body is not None:
        body = load_saved_body(ArchiveWriter(editor.bundle), editor.bundle.read_concept(concept_path), restore_body)
    may_supersede = any(key_path[0] in ("id", "relationships") for key_path in changes.assignments)

    def edit_concept(before_write: Callable[[Concept, Concept], None] | None = None) -> None:
        with editor.cycle_guard.lock(enabled=may_supersede and not report.dry_run):
            editor.edit_concept(
                concept_path,
                "updated",
                partial(_build_set_edits, changes),
                detail=", ".join(changed_names),
                body=body,
                update_modified="modified" not in changes,
                before_write=before_write,
            )

    if body is not None and (save_body or restore_body is not None):
        _edit_and_save_body(editor, edit_concept)
    else:
        edit_concept()
    return report


def link(
    workspace: Workspace,
    path: PathLike,
    type: str,
    target: PathLike,
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> ActionReport:
    """Add a relationship and its mirror. A citation also reinforces a target that decays."""
    relationship_type = normalize_relationship_type(type)
    report = ActionReport(dry_run=dry_run)
    editor, concept_path = _open_editor(
        workspace, path, root=root, edit_time=parse_now_option(now), cache=cache, report=report
    )
    target_text = editor.create_target_resolver(concept_path).format_target(target)
    build_edits = partial(_build_link_edits, editor, relationship_type, target_text)
    with editor.cycle_guard.lock(enabled=relationship_type in SUPERSESSION_TYPES and not dry_run):
        editor.edit_concept(concept_path, "linked", build_edits, detail=f"{relationship_type} {target_text}")
    return report


def unlink(
    workspace: Workspace,
    path: PathLike,
    type: str,
    target: PathLike,
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> ActionReport:
    """Remove a relationship, its mirror and its entry in `provenance.statements`.

    If `target` no longer exists, pass it as the relationship has it.
    """
    relationship_type = normalize_relationship_type(type)
    report = ActionReport(dry_run=dry_run)
    editor, concept_path = _open_editor(
        workspace, path, root=root, edit_time=parse_now_option(now), cache=cache, report=report
    )
    candidate_targets = editor.create_target_resolver(concept_path).get_candidate_targets(target)
    build_edits = partial(_build_unlink_edits, editor, relationship_type, candidate_targets)
    editor.edit_concept(concept_path, "unlinked", build_edits, detail=f"{relationship_type} {candidate_targets[0]}")
    for action in report.actions:
        if not action.changed:
            action.detail = f"it has no relationship {action.detail}"
        elif relationship_type == "supersedes":
            report.notes.append(
                f"{target} keeps its `temporal.validUntil`, if it has one; unset that to make it valid again"
            )
    return report


def supersede(
    workspace: Workspace,
    old: PathLike,
    new: PathLike,
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> ActionReport:
    """Add a `supersedes` relationship from `new` to `old`, and end the validity of `old`.

    If either edit is rejected or cannot be written, neither is made.
    """
    run_edits = partial(_supersede, workspace, old, new, root=root, edit_time=parse_now_option(now), cache=cache)
    preview = run_edits(dry_run=True)
    if not preview.ok:
        return ActionReport(dry_run=dry_run, skipped=preview.skipped)
    if dry_run:
        return preview
    with rollback_on_error() as undo_log:
        report = run_edits(dry_run=False)
        if report.ok:
            return report
        workspace.refresh(undo_log.rollback())
    return ActionReport(skipped=report.skipped)


def _edit_and_save_body(
    editor: ConceptEditor, edit_concept: Callable[[Callable[[Concept, Concept], None] | None], None]
) -> None:
    """Call `edit_concept` with a `before_write` callback that saves the old body. A failed edit leaves no entry."""
    report = editor.report
    require_bundle_root(editor.workspace, editor.selection)
    # Locking the archive creates it, which a rejected or empty edit must not do.
    is_dry_run = report.dry_run
    report.dry_run = True
    edit_concept(None)
    report.dry_run = is_dry_run
    if is_dry_run or not any(action.changed for action in report.actions):
        return
    report.actions.clear()
    report.notes.clear()
    archive = ArchiveWriter(editor.bundle)
    entry_names = []

    def save_old_body(before: Concept, after: Concept) -> None:
        if before.body != after.body:
            entry_names.append(save_replaced_body(archive, before, editor.timestamp))

    with archive.lock(dry_run=False, create=True, remove_leftovers=False), rollback_on_error() as undo_log:
        edit_concept(save_old_body)
        if not report.ok:
            undo_log.rollback()
        elif entry_names:
            report.actions[0].detail += f"; the old body is saved as {entry_names[-1]}"
    editor.workspace.refresh(archive.directory)


def _open_editor(
    workspace: Workspace,
    path: PathLike,
    *,
    root: PathLike | None,
    edit_time: float,
    cache: CacheOption,
    report: ActionReport,
) -> tuple[ConceptEditor, str]:
    """Return an editor for the bundle of the concept that `path` names, and the concept's path in that bundle."""
    names = to_string_tuple(path)
    if len(names) != 1:
        raise UsageError(f"expected exactly one concept, got {len(names)}")
    (selection,) = select_named_concepts(workspace, names[0], root, cache).direct_selections
    editor = ConceptEditor(workspace, selection, edit_time=edit_time, cache=cache, report=report)
    return editor, next(iter(selection.files))


def _find_relationship_indexes(
    editor: ConceptEditor, concept: Concept, relationship_type: str, target: str, *, any_fragment: bool = False
) -> list[int]:
    """Return the indexes of the relationships of `relationship_type` whose target is equivalent to `target`.

    With `any_fragment`, a `target` that has no fragment and no exact match also matches any fragment of its file.
    """

    def split_target(target_text: str) -> tuple[str, str]:
        return editor.canonicalize_target(target_text, concept.path), target_text.partition("#")[2]

    name, fragment = split_target(target)
    declared_targets = {
        index: split_target(declared_target)
        for index, declared_type, declared_target in concept.relationships
        if to_kebab_case(declared_type) == relationship_type
    }
    exact_matches = [index for index, declared in declared_targets.items() if declared == (name, fragment)]
    if exact_matches or fragment or not any_fragment:
        return exact_matches
    return [index for index, (declared_name, _) in declared_targets.items() if declared_name == name]


def _build_set_edits(changes: KeyChanges, concept: Concept) -> list[FrontmatterEdit]:
    """Return the edits of `changes`. A mapping that may be a YAML alias or a merge can only be replaced as a whole."""
    may_have_alias = concept.needs_full_parser and ("&" in concept.yaml or "<<" in concept.yaml)
    return changes.build_edits(concept.data, split_collections=not may_have_alias)


def _build_link_edits(
    editor: ConceptEditor, relationship_type: str, target: str, concept: Concept
) -> list[FrontmatterEdit]:
    """Return the edit that adds the relationship, or no edit if `concept` already has it."""
    reject_tombstone(concept)
    if _find_relationship_indexes(editor, concept, relationship_type, target):
        return []
    return [AppendItems(("relationships",), [{"type": relationship_type, "target": target}])]


def _build_unlink_edits(
    editor: ConceptEditor, relationship_type: str, candidate_targets: list[str], concept: Concept
) -> list[FrontmatterEdit]:
    """Return the edit that removes the relationships to the first of `candidate_targets` that has any."""
    for target in candidate_targets:
        indexes = _find_relationship_indexes(editor, concept, relationship_type, target, any_fragment=True)
        if not indexes:
            continue
        removed = {(type_name, text) for index, type_name, text in concept.relationships if index in indexes}
        statement_indexes = [
            index
            for index, type_name, text in extract_statement_relationships(concept.data)
            if (type_name, text) in removed
        ]
        edits = [_build_item_removal(concept, ("relationships",), tuple(indexes))]
        if statement_indexes:
            edits.append(_build_item_removal(concept, STATEMENTS_KEY_PATH, tuple(statement_indexes)))
        return edits
    return []


def _build_item_removal(concept: Concept, key_path: KeyPath, keys: tuple[str | int, ...]) -> FrontmatterEdit:
    """Return the edit that removes `keys` from the collection at `key_path`, and each collection that this empties."""
    if key_path and len(keys) == len(get_nested(concept.data, *key_path)):
        return _build_item_removal(concept, key_path[:-1], key_path[-1:])
    return RemoveKeys(key_path, keys)


def _supersede(
    workspace: Workspace,
    old: PathLike,
    new: PathLike,
    *,
    root: PathLike | None,
    edit_time: float,
    cache: CacheOption,
    dry_run: bool,
) -> ActionReport:
    """Edit `new`, and if that succeeds, `old`. A relationship that would close a cycle is rejected."""
    report = ActionReport(dry_run=dry_run)
    old_editor, old_path = _open_editor(workspace, old, root=root, edit_time=edit_time, cache=cache, report=report)
    new_editor, new_path = _open_editor(workspace, new, root=root, edit_time=edit_time, cache=cache, report=report)
    old_file = old_editor.bundle.get_absolute_path(old_path)
    target = new_editor.create_target_resolver(new_path).format_target(old_file)
    build_edits = partial(_build_link_edits, new_editor, "supersedes", target)
    with new_editor.cycle_guard.lock(enabled=not dry_run):
        new_editor.edit_concept(new_path, "linked", build_edits, detail=f"supersedes {target}")
    if report.ok:
        # A new `modified` would give the old concept the `edited` hold, and prevent it from being archived.
        old_editor.edit_concept(old_path, "superseded", partial(_build_expiry_edits, edit_time), update_modified=False)
    return report


def _build_expiry_edits(end_time: float, concept: Concept) -> list[FrontmatterEdit]:
    """Return the edit that sets `validUntil` to `end_time`, but not before `validFrom`. An earlier end is kept."""
    valid_from_path = resolve_key_path(concept.data, ("temporal", "validFrom"))
    valid_until_path = resolve_key_path(concept.data, ("temporal", "validUntil"))
    valid_from_value = get_nested(concept.data, *valid_from_path)
    valid_from = parse_instant(valid_from_value)
    valid_until = parse_instant(get_nested(concept.data, *valid_until_path))
    if is_tombstone(concept) or (valid_until is not None and valid_until <= end_time):
        return []
    if valid_from is not None and valid_from > end_time:
        return [SetValue(valid_until_path, valid_from_value)]
    return [SetValue(valid_until_path, format_instant(end_time))]


standalone_set = wrap_with_workspace(set)
standalone_link = wrap_with_workspace(link)
standalone_unlink = wrap_with_workspace(unlink)
standalone_supersede = wrap_with_workspace(supersede)
