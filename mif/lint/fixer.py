"""Plan and verify the fixes for each file. This module writes nothing; see `fix_writer`.

A file is fixed in passes. Each pass runs the checks on the current content and applies the fixes of one rule, until no
fix applies. Replacing a slug id is the only fix that changes other files: their references are updated to the new id.
"""

import math
from collections.abc import Container, Iterable, Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from mif.edit.engine import apply_edits
from mif.edit.operations import Edit, EditError
from mif.lint.context import FileContext, LinkContext
from mif.lint.findings import Finding
from mif.lint.fix_context import FixContext
from mif.lint.fix_safety import find_safety_violation
from mif.lint.locator import ProblemLocator
from mif.lint.registry import RULE_TRAITS, Fix, RuleProblem
from mif.lint.ruleset import RuleSet
from mif.lint.settings import LintSettings
from mif.lint.slugs import build_slug_rewrite_edits
from mif.model.concept import Concept
from mif.model.targets import get_concept_urn
from mif.model.vocabulary import URN_PREFIX
from mif.storage.access import require_writable_concepts
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.workspace.archive import Archive
from mif.workspace.index import BundleIndex
from mif.workspace.scan import ScannedFile
lazy from mif.system.history.pages import PageHistory
lazy from mif.workspace.history import load_page_histories

# Fixing a file takes about this many times as long as checking it.
FIX_COST_PER_FILE = 10
# Fixes that are rejected as a group are bisected. Bisection stops after this many rejections in one file.
_MAX_REJECTIONS_PER_FILE = 100
# A file that still changes after this many passes is left unchanged, because its fixes do not converge.
_MAX_PASSES = 60


class FixPlan(Struct):
    """The planned fixes of one file."""

    path: str
    old_content: bytes
    new_content: bytes
    fixed_rules: list[str] = field(default_factory=list)
    # The file's slug id and its replacement, if the plan replaces the id.
    new_ids_by_slug: dict[str, str] = field(default_factory=dict)
    # Why a fix was skipped, if one was.
    rejection_reason: str = ""
    # A rule that the file would still violate after its unsafe fixes, which were therefore skipped.
    remaining_error_rule: str = ""
    has_unsafe_fixes: bool = False
    rejection_count: int = 0

    @classmethod
    def create_unchanged(cls, path: str, content: bytes) -> FixPlan:
        """Return a plan without any fixes for the file at `path`."""
        return cls(path=path, old_content=content, new_content=content)


class FixPlanner:
    """Plans fixes file by file. Instances are picklable callables, for use in worker processes.

    Unsafe fixes are kept only if they make the file valid; otherwise the file gets only its safe fixes. In files
    outside `selected_paths`, only references to replaced slug ids are updated.
    """

    def __init__(
        self, rule_set: RuleSet, fix_context: FixContext, selected_paths: Container[str], *, unsafe: bool
    ) -> None:
        self.rule_set = rule_set
        self.fix_context = fix_context
        self.selected_paths = selected_paths
        self.allow_unsafe = unsafe
        # Whether a fix adds an error must not depend on the rule selection or on suppression comments.
        settings = rule_set.lint_settings
        options = replace(settings.options, select=(), ignore=(), exhaustive=settings.profile == "mif")
        self._unfiltered_rule_set = RuleSet(LintSettings(settings.tree, options))

    def __call__(self, path: str) -> FixPlan | None:
        """Read the file at `path` and call `plan_file`. Return None if the file cannot be read."""
        content = self.rule_set.lint_settings.tree.read_raw(path)
        return None if isinstance(content, ReadFault) else self.plan_file(path, content)

    def plan_file(self, path: str, content: bytes) -> FixPlan | None:
        """Plan all fixes for `content`. Return None if there is no fix to apply and no skipped fix to report."""
        plan, fixed_file = self._run_passes(path, content, unsafe=self.allow_unsafe)
        # If other files are updated to this file's new id, the unsafe fix that assigns the id must be kept.
        is_id_propagated = plan.new_ids_by_slug.keys() & self.fix_context.new_ids_by_slug.keys()
        if plan.has_unsafe_fixes and not is_id_propagated:
            remaining_error_rule = self._find_error_rule(fixed_file)
            if remaining_error_rule:
                plan, _ = self._run_passes(path, content, unsafe=False)
                plan.remaining_error_rule = remaining_error_rule
        if plan.fixed_rules or plan.rejection_reason or plan.remaining_error_rule:
            return plan
        return None

    def find_rejected_fixes(self, path: str, content: bytes) -> list[RuleProblem]:
        """Return the problems of `content` that still have a safe fix after all safe fixes were attempted."""
        _, fixed_file = self._run_passes(path, content, unsafe=False)
        problems = self._find_problems(fixed_file)
        return [(rule, problem) for rule, problem in problems if problem.fix and problem.fix.is_safe]

    def plan_per_finding(
        self, path: str, content: bytes, findings: Iterable[Finding]
    ) -> Iterator[tuple[Finding, FixPlan]]:
        """Yield each fixable finding with a plan that contains only its fix. Findings that share a fix share a plan."""
        file = FileContext(Concept(path, content), self.rule_set.lint_settings)
        locator = ProblemLocator(file.concept)
        findings_by_key = {
            (finding.rule, finding.line, finding.column, finding.message): finding for finding in findings
        }
        requested_rules = {finding.rule for finding in findings_by_key.values()}
        plans_by_fix_id: dict[int, FixPlan] = {}
        # The list of problems keeps every fix alive, so `id(fix)` stays unique.
        for rule, problem in self._find_problems(file):
            fix = problem.fix
            if rule not in requested_rules or fix is None:
                continue
            location = locator.locate_problem(rule, problem)
            if location is None:
                continue
            finding = findings_by_key.get((rule, location.line, location.column, problem.message))
            if finding is None:
                continue
            plan = plans_by_fix_id.get(id(fix))
            if plan is None:
                plan = FixPlan.create_unchanged(path, content)
                plans_by_fix_id[id(fix)] = plan
                fixed_file = self._apply_fixes(plan, file, rule, [fix], require_safe=fix.is_safe)
                if fixed_file and not file.fault:
                    plan.new_ids_by_slug = _get_id_replacement(file, fixed_file)
            if plan.fixed_rules:
                yield finding, plan

    def _run_passes(self, path: str, content: bytes, *, unsafe: bool) -> tuple[FixPlan, FileContext]:
        """Apply fixes to `content` until none applies. Return the plan and the resulting file."""
        plan = FixPlan.create_unchanged(path, content)
        file = FileContext(Concept(path, content), self.rule_set.lint_settings)
        is_selected = path in self.selected_paths
        if file.fault and is_selected:
            # Repair the read error first, because references can be updated only in a parsed file.
            file = self._run_pass(plan, file, unsafe=unsafe) or file
        new_ids_by_slug = self.fix_context.new_ids_by_slug
        if new_ids_by_slug and (not file.fault or (file.concept.is_reserved and file.concept.lacks_frontmatter)):
            edits = build_slug_rewrite_edits(file.concept, new_ids_by_slug)
            rule = next(name for name, traits in RULE_TRAITS.items() if traits.reports_slug_references)
            file = self._apply_edit_groups(plan, file, rule, [edits], require_safe=False) or file
        if not is_selected:
            return plan, file

        initial_file = file
        for _ in range(_MAX_PASSES):
            fixed_file = self._run_pass(plan, file, unsafe=unsafe)
            if fixed_file is None:
                plan.new_ids_by_slug = _get_id_replacement(initial_file, file)
                return plan, file
            file = fixed_file
        rejected_plan = FixPlan.create_unchanged(path, content)
        rejected_plan.rejection_reason = f"{plan.fixed_rules[-1]}: the fix does not converge"
        return rejected_plan, file

    def _run_pass(self, plan: FixPlan, file: FileContext, *, unsafe: bool) -> FileContext | None:
        """Apply the fixes of the first rule that has an applicable one. Return the new file, or None if there is none.

        The rules are ordered so that earlier fixes simplify later ones.
        """
        # Keyed by `id`, because several problems can share one fix.
        fixes_by_rule: dict[str, dict[int, Fix]] = {}
        for rule, problem in self._find_problems(file):
            if problem.fix and (problem.fix.is_safe or unsafe):
                fixes_by_rule.setdefault(rule, {})[id(problem.fix)] = problem.fix
        for rule, fixes_by_id in fixes_by_rule.items():
            fixes = list(fixes_by_id.values())
            fixed_file = self._apply_fixes(plan, file, rule, fixes, require_safe=not unsafe)
            if fixed_file is None:
                continue
            if unsafe and (not all(fix.is_safe for fix in fixes) or self._find_safety_violation(file, fixed_file)):
                plan.has_unsafe_fixes = True
            return fixed_file
        return None

    def _find_problems(self, file: FileContext) -> list[RuleProblem]:
        """Return the unsuppressed file problems and fixable link problems of `file`.

        Link checks see the other files as they were before any fix.
        """
        rule_set = self.rule_set
        tree = rule_set.lint_settings.tree
        locator = ProblemLocator(file.concept)
        problems = rule_set.run_file_checks(file)
        if not tree.is_standalone:
            scanned = ScannedFile(tree, file.metadata, concept=file.concept)
            index = self.fix_context.index
            resolver = self.fix_context.duplicate_resolver if self.allow_unsafe and index.duplicate_ids else None
            link_context = LinkContext(scanned, rule_set.lint_settings, index, Archive(tree), resolver)
            problems += [(rule, problem) for rule, problem in rule_set.run_link_checks(link_context) if problem.fix]
        return [
            (rule, problem)
            for rule, problem in problems
            if not rule_set.is_ignored(file.path, rule) and not locator.is_suppressed(rule, problem)
        ]

    def _find_error_rule(self, file: FileContext) -> str | None:
        """Return the first rule that reports an error in `file`, or None.

        Slug references are skipped, because they are updated when the concept that they refer to gets its new id.
        """
        for rule, _ in self._find_problems(file):
            if self.rule_set.severities[rule] == "error" and not RULE_TRAITS[rule].reports_slug_references:
                return rule
        return None

    def _apply_fixes(
        self, plan: FixPlan, file: FileContext, rule: str, fixes: list[Fix], *, require_safe: bool
    ) -> FileContext | None:
        """Apply the `fixes` of `rule` and record them in `plan`. Return the new file, or None if nothing changed."""
        if fixes[0].repair:
            repaired = fixes[0].repair(file.concept)
            if repaired is None:
                return None
            fixed_file = FileContext(repaired, self.rule_set.lint_settings)
            _record_fix(plan, fixed_file, rule)
            return fixed_file
        edit_groups = []
        for fix in fixes:
            try:
                edit_groups.append(fix.build_edits(self.fix_context))
            except (EditError, ReadFault) as error:
                plan.rejection_reason = f"{rule}: {error}"
        return self._apply_edit_groups(plan, file, rule, edit_groups, require_safe=require_safe)

    def _apply_edit_groups(
        self, plan: FixPlan, file: FileContext, rule: str, edit_groups: list[Sequence[Edit]], *, require_safe: bool
    ) -> FileContext | None:
        """Apply `edit_groups`, each the edits of one fix. Return the new file, or None if nothing changed.

        If the groups conflict or turn out to be unsafe, bisect them and apply the first subset that succeeds.
        """
        edit_groups = [edits for edits in edit_groups if edits]
        if not edit_groups:
            return None
        try:
            edited = apply_edits(file.concept, [edit for edits in edit_groups for edit in edits])
            fixed_file = FileContext(edited, self.rule_set.lint_settings)
            if require_safe and (violation := self._find_safety_violation(file, fixed_file)):
                raise EditError(f"the fix is unsafe in this file because {violation}")
        except EditError as error:
            plan.rejection_count += 1
            if len(edit_groups) == 1 or plan.rejection_count > _MAX_REJECTIONS_PER_FILE:
                plan.rejection_reason = f"{rule}: {error}"
                return None
            middle = len(edit_groups) // 2
            for half in (edit_groups[:middle], edit_groups[middle:]):
                partly_fixed_file = self._apply_edit_groups(plan, file, rule, half, require_safe=require_safe)
                if partly_fixed_file is not None:
                    return partly_fixed_file
            return None
        if fixed_file.concept.text == file.concept.text:
            return None
        _record_fix(plan, fixed_file, rule)
        return fixed_file

    def _find_safety_violation(self, before: FileContext, after: FileContext) -> str | None:
        """Return why changing `before` to `after` is unsafe, or None if it is safe."""
        if self._count_errors(before) < self._count_errors(after):
            return "it would add an error"
        return find_safety_violation(before.concept, after.concept, self.rule_set.lint_settings.tree.namespaces)

    def _count_errors(self, file: FileContext) -> int:
        rule_set = self._unfiltered_rule_set
        return sum(rule_set.severities[rule] == "error" for rule, _ in rule_set.run_file_checks(file))


def plan_fixes(
    rule_set: RuleSet, index: BundleIndex, selected_paths: Container[str], findings: list[Finding], *, unsafe: bool
) -> list[FixPlan]:
    """Plan the fixes for the files that have fixable `findings`, and for the files that refer to a replaced id."""
    paths = sorted({finding.path for finding in findings if finding.fix == "safe" or (finding.fix and unsafe)})
    new_ids_by_slug: dict[str, str] = {}
    histories = _load_histories(index, findings) if unsafe else {}
    if unsafe:
        # A trial run determines which ids can really be replaced. Only references to those are updated.
        paths_without_urn = [path for path in paths if path in index.metadata and not index.metadata[path].urn]
        trial_planner = FixPlanner(rule_set, FixContext(index, {}, histories), selected_paths, unsafe=True)
        for trial_plan in pool.map_parallel(trial_planner, paths_without_urn, FIX_COST_PER_FILE):
            if trial_plan:
                new_ids_by_slug |= {
                    slug: new_id for slug, new_id in trial_plan.new_ids_by_slug.items() if slug != new_id
                }
    if new_ids_by_slug:
        # Any file of the bundle can refer to a replaced id, whether or not it is selected.
        paths = sorted(index.metadata)
    fix_context = FixContext(index, new_ids_by_slug, histories)
    if unsafe and index.duplicate_ids:
        _ = fix_context.duplicate_resolver.copy_paths  # Computed once here, instead of in each worker process.
    planner = FixPlanner(rule_set, fix_context, selected_paths, unsafe=unsafe)
    return [plan for plan in pool.map_parallel(planner, paths, FIX_COST_PER_FILE) if plan]


def plan_individual_fixes(
    rule_set: RuleSet, index: BundleIndex, path: str, findings: list[Finding]
) -> list[tuple[Finding, list[FixPlan]]]:
    """Return each fixable finding of the file at `path`, with the plans for all files that its fix changes."""
    if not findings:
        return []
    content = index.tree.read_raw(path)
    if isinstance(content, ReadFault):
        return []
    fix_context = FixContext(index, {}, _load_histories(index, findings))
    planner = FixPlanner(rule_set, fix_context, selected_paths=(path,), unsafe=True)
    return [
        (finding, _plan_reference_updates(rule_set, index, plan) if plan.new_ids_by_slug else [plan])
        for finding, plan in planner.plan_per_finding(path, content, findings)
        if _is_write_allowed(index, plan)
    ]


def fix_requires_full_bundle(finding: Finding) -> bool:
    """Return whether planning the fix for `finding` reads all files of the bundle or their git history."""
    return RULE_TRAITS[finding.rule].fix_replaces_id or _fix_requires_history(finding)


def _record_fix(plan: FixPlan, fixed_file: FileContext, rule: str) -> None:
    """Make `fixed_file` the new content of `plan`, and clear the reason of any earlier rejection."""
    plan.new_content = fixed_file.concept.encode()
    plan.rejection_reason = ""
    if rule not in plan.fixed_rules:
        plan.fixed_rules.append(rule)


def _get_id_replacement(before: FileContext, after: FileContext) -> dict[str, str]:
    """Return `{slug: new_id}` if `after` replaces the slug id of `before` with a valid id, otherwise an empty dict."""
    slug = before.data.get("id", before.data.get("@id"))
    if type(slug) in (str, int) and not get_concept_urn(before.data) and get_concept_urn(after.data):
        return {str(slug).removeprefix(URN_PREFIX): after.data["id"]}
    return {}


def _fix_requires_history(finding: Finding) -> bool:
    return RULE_TRAITS[finding.rule].fix_reads_history or (finding.key == "created" and finding.fix == "unsafe")


def _load_histories(index: BundleIndex, findings: Iterable[Finding]) -> dict[str, PageHistory]:
    """Return the git history of each file that has one of `findings`, or nothing if no fix needs history."""
    findings = list(findings)
    if not any(map(_fix_requires_history, findings)):
        return {}
    return load_page_histories(index.tree, {finding.path for finding in findings}, math.inf)


def _is_write_allowed(index: BundleIndex, plan: FixPlan) -> bool:
    """Return whether the bundle's namespace restrictions allow writing `plan`."""
    if not index.tree.namespaces.has_write_restrictions:
        return True
    try:
        require_writable_concepts(
            index.tree, Concept(plan.path, plan.old_content), Concept(plan.path, plan.new_content)
        )
    except EditError:
        return False
    return True


def _plan_reference_updates(rule_set: RuleSet, index: BundleIndex, id_plan: FixPlan) -> list[FixPlan]:
    """Return `id_plan`, which replaces a slug id, and the plans that update the references to that slug.

    Every file is searched, because the index does not record all URN references.
    """
    planner = FixPlanner(rule_set, FixContext(index, id_plan.new_ids_by_slug, {}), selected_paths=(), unsafe=True)
    self_reference_plan = planner.plan_file(id_plan.path, id_plan.new_content)
    if self_reference_plan:
        id_plan = replace(id_plan, new_content=self_reference_plan.new_content)
    plans = [id_plan]
    urn_prefix = URN_PREFIX.encode()
    for path in sorted(index.metadata.keys() - {id_plan.path}):
        content = index.tree.read_raw(path)
        if type(content) is bytes and urn_prefix in content:
            plan = planner.plan_file(path, content)
            if plan:
                plans.append(plan)
    return [plan for plan in plans if _is_write_allowed(index, plan)]
