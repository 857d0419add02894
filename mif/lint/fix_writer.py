"""Write the planned fixes of a bundle, and record them in the report."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

from mif.edit.diff import compute_text_edits, format_unified_diff
from mif.edit.operations import EditError
from mif.errors import UsageError
from mif.lint.findings import Change, CheckReport, Finding
from mif.lint.fixer import FIX_COST_PER_FILE, FixPlan, plan_fixes
from mif.lint.linter import Linter
from mif.lint.registry import RULE_TRAITS
from mif.messages import format_argument, format_count
from mif.model.concept import Concept
from mif.results import Skipped
from mif.storage import atomic
from mif.storage.access import is_read_only, require_writable_concepts
from mif.storage.group_commit import FileReplacement, replace_files, split_into_groups
from mif.system import pool
from mif.workspace.file_tree import FileTree
from mif.workspace.session import Selection, Workspace


def apply_fixes(
    workspace: Workspace,
    selection: Selection,
    linter: Linter,
    findings: list[Finding],
    *,
    report: CheckReport,
    unsafe: bool,
    write: bool,
) -> bool:
    """Plan the fixes for `findings`, write them if `write` is set, and record the outcome in `report`.

    Return whether any write was attempted, in which case `findings` are out of date.
    """
    bundle = selection.bundle
    if unsafe and bundle.is_standalone and any(map(_has_id_replacement_fix, findings)):
        raise UsageError(
            "replacing an id requires the whole bundle, so that its references can be updated; "
            f"pass {format_argument('root')} or the bundle directory"
        )
    if bundle.namespaces.has_write_restrictions:
        plans = _plan_writable_fixes(selection, linter, findings, report, unsafe=unsafe)
    else:
        plans = plan_fixes(linter.rule_set, bundle.get_index(), selection, findings, unsafe=unsafe)
    report.notes += _build_plan_notes(selection, plans)
    plans = [plan for plan in plans if plan.fixed_rules]
    if not write:
        report.changes += [_build_planned_change(selection.get_display_path(plan.path), plan) for plan in plans]
        return False

    for plan, error in zip(plans, _write_plans(workspace, bundle, plans), strict=True):
        display_path = selection.get_display_path(plan.path)
        if error is None:
            report.changes.append(Change(display_path, plan.fixed_rules))
        else:
            report.refused.append(Skipped(display_path, str(error)))
    workspace.refresh([bundle.get_absolute_path(plan.path) for plan in plans])
    return bool(plans)


def _has_id_replacement_fix(finding: Finding) -> bool:
    return bool(finding.fix) and RULE_TRAITS[finding.rule].fix_replaces_id


def _plan_writable_fixes(
    selection: Selection, linter: Linter, findings: list[Finding], report: CheckReport, *, unsafe: bool
) -> list[FixPlan]:
    """Plan fixes under write restrictions. A read-only concept is not fixed, nor are its references updated."""
    bundle = selection.bundle
    index = bundle.get_index()
    writable_paths = {
        path for path in selection.filter_paths(bundle.markdown_paths) if not is_read_only(bundle, index.metadata[path])
    }
    read_only_paths = {finding.path for finding in findings if finding.path in index.metadata} - writable_paths
    if read_only_paths:
        report.notes.append(
            f"{format_count(len(read_only_paths), 'file')} with findings may not be written, so no fixes were applied"
        )
    plans = plan_fixes(linter.rule_set, index, writable_paths, findings, unsafe=unsafe)
    for plan in plans:
        try:
            require_writable_concepts(
                bundle, Concept(plan.path, plan.old_content), Concept(plan.path, plan.new_content)
            )
        except EditError as error:
            plan.fixed_rules = []
            plan.rejection_reason = str(error)
    return plans


def _build_plan_notes(selection: Selection, plans: list[FixPlan]) -> list[str]:
    """Return notes about the fixes that were skipped and the fixes that inserted assumed values."""
    notes = [
        f"{selection.get_display_path(plan.path)}: a fix was skipped ({plan.rejection_reason})"
        for plan in plans
        if plan.rejection_reason
    ]
    invalid_plans = [plan for plan in plans if plan.remaining_error_rule]
    if invalid_plans:
        example = invalid_plans[0]
        notes.append(
            f"skipped the unsafe fixes for {format_count(len(invalid_plans), 'file')} that would still be invalid. "
            "First correct the errors that have no automatic fix, "
            f"such as {example.remaining_error_rule} in {selection.get_display_path(example.path)}"
        )
    for rule, traits in RULE_TRAITS.items():
        file_count = sum(rule in plan.fixed_rules for plan in plans) if traits.assumed_keys_description else 0
        if file_count:
            notes.append(
                f"{traits.assumed_keys_description} have assumed values in {format_count(file_count, 'file')}: "
                f"see `mif rule {rule}`"
            )
    return notes


def _build_planned_change(display_path: str, plan: FixPlan) -> Change:
    return Change(
        path=display_path,
        rules=plan.fixed_rules,
        diff=format_unified_diff(display_path, plan.old_content, plan.new_content),
        edits=compute_text_edits(Concept(display_path, plan.old_content), Concept(display_path, plan.new_content)),
    )


def _write_plans(workspace: Workspace, tree: FileTree, plans: list[FixPlan]) -> Iterable[EditError | None]:
    """Write `plans` to disk, or to the overlay for standard input. Return each plan's error, or None on success."""
    if not workspace.stdin_file:
        total_cost = len(plans) * FIX_COST_PER_FILE
        return chain.from_iterable(pool.map_batches(partial(_write_group, tree), split_into_groups(plans), total_cost))
    if any(tree.get_absolute_path(plan.path) != workspace.stdin_file for plan in plans):
        raise UsageError(
            "cannot fix standard input: its new id must also be written to other files; save the file and fix it there"
        )
    workspace.overlays.update({tree.get_absolute_path(plan.path): plan.new_content for plan in plans})
    return [None] * len(plans)


def _write_group(tree: FileTree, plans: Sequence[FixPlan]) -> list[EditError | None]:
    """Write one group of `plans` to disk. Return each plan's error, or None on success."""
    errors: dict[str, EditError | None] = {}
    replacements = {}
    for plan in plans:
        try:
            absolute_path = atomic.get_writable_file(tree, plan.path)
        except EditError as error:
            errors[plan.path] = error
        else:
            replacements[plan.path] = FileReplacement(absolute_path, plan.old_content, plan.new_content)
    errors.update(zip(replacements, replace_files(list(replacements.values())), strict=True))
    return [errors[plan.path] for plan in plans]
