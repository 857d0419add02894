"""Plan a move as one transaction of renames, content changes and symlink changes.

Planning writes nothing and uses overlay text, so the language server shares it with `mif mv`.
"""

import os
import re
from collections.abc import Iterator
from functools import partial
from urllib.parse import unquote

from msgspec import Struct, field

from mif.edit.operations import EditError
from mif.edit.repair import add_missing_quotes
from mif.errors import MifError
from mif.messages import sanitize_file_name
from mif.model.concept import Concept
from mif.model.references import extract_references
from mif.refactor.archive_updates import plan_archive_updates, plan_path_record_updates
from mif.refactor.move_candidates import MoveCandidates, iter_move_candidates
from mif.refactor.references import rewrite_references
from mif.refactor.relocation import PathRelocation, RelocatedBundle
from mif.refactor.results import Rewritten
from mif.refactor.stale_mentions import StaleMentionFinder
from mif.storage.access import require_writable_concepts
from mif.storage.journal import ContentChange, PathRename, SymlinkChange, TransactionPlan, find_outermost_root
from mif.system import pool
from mif.system.cache import CacheOption
from mif.system.paths import casefold_path, get_relative_path
from mif.workspace.archive import Archive, ArchiveError
from mif.workspace.session import Workspace

# The cost of planning one file, in the units of `pool.map_parallel`.
_COST_PER_FILE = 3
_SHARED_ORIGINAL_BLOCKER = "it shares its archived original with a copy that needs different links; restore it first"


class MovePlan(Struct):
    """A planned move. `blockers` maps the display path of each file that may keep a stale reference to the reason."""

    plan: TransactionPlan
    rewritten: list[Rewritten] = field(default_factory=list)
    blockers: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class _FilePlan(Struct):
    """The plan for one file. A `blocker` stops the move unless it is forced, and an `error` always stops it.

    `changes` also has an entry without content for each archive file that must not change, which reveals a conflict
    between two concepts that share it.
    """

    changes: list[ContentChange] = field(default_factory=list)
    reference_count: int = 0
    new_namespace: str | None = None
    blocker: str = ""
    note: str = ""
    error: str = ""


def plan_move(workspace: Workspace, root: str, renames: dict[str, str], cache: CacheOption = True) -> MovePlan:
    """Plan `renames`, a result of `resolve_renames`. Raise `MifError` if a moved concept is read-only."""
    source, destination = next(iter(renames.items()))
    purpose = f"`mif mv` of {get_relative_path(source, root)} to {get_relative_path(destination, root)}"
    move_plan = MovePlan(TransactionPlan(purpose, names=[PathRename(*rename) for rename in renames.items()]))
    changes_by_file: dict[str, ContentChange] = {}
    for candidates in iter_move_candidates(workspace, find_outermost_root(root), PathRelocation(renames), cache):
        _plan_bundle(workspace, candidates, move_plan, changes_by_file)
    move_plan.plan.contents = [change for change in changes_by_file.values() if change.new != change.old]
    return move_plan


def _plan_bundle(
    workspace: Workspace, candidates: MoveCandidates, move_plan: MovePlan, changes_by_file: dict[str, ContentChange]
) -> None:
    """Add the changes in one bundle to `move_plan` and `changes_by_file`."""
    bundle = candidates.bundle
    relocated_bundle = candidates.relocated_bundle
    relocation = relocated_bundle.relocation
    archive = Archive(bundle)
    for path, reason in candidates.get_unreadable_entries():
        move_plan.blockers[workspace.get_display_path(bundle.get_absolute_path(path))] = reason

    plan_file = partial(_plan_file_with_access_check, relocated_bundle, archive)
    file_plans = pool.map_parallel(plan_file, candidates.paths, cost_per_item=_COST_PER_FILE)
    for file, file_plan in zip(map(bundle.get_absolute_path, candidates.paths), file_plans, strict=True):
        if file_plan.error:
            raise MifError(f"{workspace.get_display_path(file)}: {file_plan.error}; nothing was moved")
        for change in file_plan.changes:
            if changes_by_file.setdefault(change.file, change) != change:
                file_plan.blocker = _SHARED_ORIGINAL_BLOCKER
        original_count = sum(change.file.endswith(".orig") and change.new != change.old for change in file_plan.changes)
        if file_plan.reference_count or file_plan.new_namespace or original_count:
            move_plan.rewritten.append(
                Rewritten(
                    path=workspace.get_display_path(relocation.relocate(file)),
                    references=file_plan.reference_count,
                    namespace=file_plan.new_namespace,
                    originals=original_count,
                )
            )
        if file_plan.blocker:
            move_plan.blockers[workspace.get_display_path(file)] = file_plan.blocker
        if file_plan.note:
            move_plan.notes.append(f"{workspace.get_display_path(relocation.relocate(file))}: {file_plan.note}")

    move_plan.notes += _iter_mention_notes(workspace, candidates, changes_by_file)
    changes_by_file.update({change.file: change for change in plan_path_record_updates(relocated_bundle, archive)})
    move_plan.plan.links += filter(None, (_plan_symlink(relocation, symlink) for symlink in candidates.symlinks))


def _iter_mention_notes(
    workspace: Workspace, candidates: MoveCandidates, changes_by_file: dict[str, ContentChange]
) -> Iterator[str]:
    """Yield a note for each file that still has an old path after `changes_by_file` are applied."""
    bundle = candidates.relocated_bundle
    finder = StaleMentionFinder(bundle)
    for file in (*map(bundle.get_absolute_path, candidates.paths), *candidates.find_other_text_files()):
        change = changes_by_file.get(file)
        content = change.new if change else candidates.bundle.read_file(file)
        description = finder.describe_mentions(file, content) if isinstance(content, bytes) else ""
        if description:
            yield f"{workspace.get_display_path(bundle.relocation.relocate(file))}: {description}"


def _plan_file_with_access_check(bundle: RelocatedBundle, archive: Archive, path: str) -> _FilePlan:
    """Plan one file. A read-only concept cannot move, and is not rewritten if it refers to a moved path."""
    tree = bundle.old_index.tree
    plan = _plan_file(bundle, archive, path)
    is_moved = bundle.get_new_path(path) != path
    new_contents = [change.new for change in plan.changes if change.new != change.old]
    if tree.namespaces.has_write_restrictions and (is_moved or new_contents):
        try:
            new_versions = (Concept(path, content) for content in new_contents)
            require_writable_concepts(tree, tree.read_concept(path), *new_versions)
        except EditError as error:
            if is_moved:
                return _FilePlan(error=str(error))
            return _FilePlan(blocker=f"it refers to a moved path, and {error}")
    return plan


def _plan_file(bundle: RelocatedBundle, archive: Archive, path: str) -> _FilePlan:
    """Plan the changes to the file at `path` and to its archived originals."""
    tree = bundle.old_index.tree
    content = tree.read_raw(path)
    if not isinstance(content, bytes):
        return _FilePlan(blocker=str(content) if path in tree.paths else "")
    old_concept = Concept(path, content)
    plan = _FilePlan()
    try:
        result = rewrite_references(bundle, old_concept)
        new_concept = result.concept
        plan.reference_count = result.reference_count
        plan.new_namespace = result.new_namespace
        if new_concept is not old_concept:
            real_file = os.path.realpath(tree.get_absolute_path(path))
            plan.changes.append(ContentChange(real_file, content, new_concept.encode()))
        if _may_contain_unparsed_reference(bundle, new_concept):
            reason = f"it may refer to a moved path, but cannot be parsed ({old_concept.format_read_error()})"
            # A file that is not part of the bundle, such as a template, does not have to be valid.
            if path in tree.paths:
                plan.blocker = reason
            else:
                plan.note = reason
        for change in plan_archive_updates(bundle, archive, old_concept, new_concept):
            plan.changes.append(change if change.new != change.old else ContentChange(change.file, b"", b""))
    except EditError as error:
        plan.blocker = str(error)
    except ArchiveError as error:
        is_affected = plan.reference_count or bundle.get_new_path(path) != path
        plan.note = f"its archived original was not updated, because {error}" if is_affected else ""
    return plan


def _may_contain_unparsed_reference(bundle: RelocatedBundle, concept: Concept) -> bool:
    """Return whether the unparsable part of a file has a moved name, or a relative path that the move breaks."""
    if not concept.fault or concept.lacks_frontmatter or add_missing_quotes(concept):
        return False
    # Misplaced frontmatter is parsed as the start of the body.
    end = concept.yaml_end or min((reference.start for reference in extract_references(concept)), default=None)
    text = casefold_path(unquote(concept.text[:end].replace("\0", "")))
    if "../" in text and os.path.dirname(bundle.get_new_path(concept.path)) != os.path.dirname(concept.path):
        return True
    for source in bundle.relocation.renames:
        name = casefold_path(os.path.basename(source))
        if os.path.isdir(source):
            name += "/"
        if re.search(rf"(?<![\w.-]){re.escape(name)}", text):
            return True
    return False


def _plan_symlink(relocation: PathRelocation, symlink: str) -> SymlinkChange | None:
    """Return the change that keeps `symlink` pointing to the same file, or None if none is needed or possible."""
    old_target = os.readlink(symlink)
    new_directory = os.path.dirname(relocation.relocate(symlink))
    old_target_file = os.path.normpath(os.path.join(os.path.dirname(symlink), old_target))
    new_target_file = relocation.relocate_through_symlinks(old_target_file)
    if os.path.normpath(os.path.join(new_directory, old_target)) == new_target_file:
        return None
    if sanitize_file_name(symlink + old_target) != symlink + old_target:
        return None  # The journal can store only UTF-8 paths.
    new_target = new_target_file if os.path.isabs(old_target) else os.path.relpath(new_target_file, new_directory)
    return SymlinkChange(symlink, old_target, new_target)
