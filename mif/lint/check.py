"""Implement `mif check`: select bundles, lint and fix them, filter the findings and build the report."""

import os
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mif.config import Profile
from mif.decay.policies import Clock
from mif.errors import UsageError
from mif.lint.advice import DATA_FILE_SUFFIXES, build_bundle_notes, get_okf_advice, infer_markdown_options
from mif.lint.context import is_concept
from mif.lint.findings import FINDING_SORT_KEY, CheckReport, Finding
from mif.lint.linter import Linter
from mif.lint.ruleset import RuleSet
from mif.lint.settings import LintOptions, LintSettings
from mif.messages import format_argument
from mif.model.datetimes import NowOption
from mif.syntax.errors import MAX_FILE_BYTES
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Paths, Strings, get_relative_path, is_inside, to_string_tuple
from mif.system.roots import resolve_file_path
from mif.workspace import discovery
from mif.workspace.file_tree import FileFilter
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.lint import commit_hook
lazy from mif.lint.base_revision import load_base_revision
lazy from mif.lint.baseline import filter_baselined_findings, save_baseline
lazy from mif.lint.data_files import check_json_files, check_ontology_files
lazy from mif.lint.fix_labels import drop_rejected_fixes
lazy from mif.lint.fix_writer import apply_fixes
lazy from mif.workspace.pending_commit import PendingCommit


def check(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    profile: Profile | None = None,
    level: int | None = None,
    strict: bool = False,
    select: Strings = (),
    ignore: Strings = (),
    exclude: Strings = (),
    ontologies: Paths = (),
    strict_ontologies: bool = False,
    schema: PathLike | None = None,
    context: PathLike | None = None,
    baseline: PathLike | None = None,
    write_baseline: PathLike | None = None,
    fix: bool = False,
    unsafe_fixes: bool = False,
    diff: bool = False,
    changed_since: str | None = None,
    pre_commit: bool = False,
    cache: CacheOption = True,
) -> CheckReport:
    """Lint bundles or files and return the report.

    `fix` writes the fixes and reports the remaining findings; `diff` only plans the fixes. `changed_since` omits the
    findings that the bundle had at that git revision. `pre_commit` checks the tree that is being committed or pushed,
    and treats `paths` as the files of that commit.
    """
    options = LintOptions(
        profile=profile,
        level=level,
        select=to_string_tuple(select),
        ignore=to_string_tuple(ignore),
        ontologies=tuple(map(workspace.get_absolute_path, to_string_tuple(ontologies))),
        strict_ontologies=strict_ontologies,
        schema=None if schema is None else workspace.get_absolute_path(schema),
        context=None if context is None else workspace.get_absolute_path(context),
    )
    if changed_since is not None and (pre_commit or write_baseline is not None):
        conflicting_option = format_argument("pre_commit" if pre_commit else "write_baseline")
        raise UsageError(f"{format_argument('changed_since')} cannot be used with {conflicting_option}")
    if pre_commit:
        workspace, selected = commit_hook.select_commit_files(workspace, paths, root, exclude, cache, profile=profile)
    else:
        selected = discovery.select_bundles(
            workspace, paths, root, exclude, cache, identify_by_type=profile == "okf", reports_walk_errors=True
        )

    report = CheckReport(strict=strict, notes=selected.notes, base=workspace.base_directory)
    runner = _CheckRunner(
        workspace=workspace,
        report=report,
        now=now,
        cache=cache,
        fix=fix,
        unsafe_fixes=unsafe_fixes,
        diff=diff,
        changed_since=changed_since,
        commit=workspace if pre_commit and isinstance(workspace, PendingCommit) else None,
        use_configured_baseline=baseline is None and write_baseline is None,
    )
    has_checkable_files = False
    profiles = set()
    for selection in selected.selections:
        bundle_options = infer_markdown_options(selection, options, report.notes, cache)
        linter = Linter.get_or_create(selection.bundle, bundle_options)
        profiles.add(linter.rule_set.lint_settings.profile)
        runner.check_selection(selection, linter)
        has_checkable_files |= _has_checkable_files(selection, linter.rule_set.lint_settings)
    selected.require_concepts(report.concepts or has_checkable_files)

    if profiles == {"markdown"}:
        report.unit = "page"
    report.notes = list(dict.fromkeys(report.advice + report.notes))
    report.findings += [_build_unreadable_finding(missing.path, missing.reason) for missing in selected.missing]
    report.findings.sort(key=FINDING_SORT_KEY)
    if write_baseline is not None:
        was_checked = partial(_is_file_selected, selected.selections)
        baseline_file = workspace.get_absolute_path(write_baseline)
        save_baseline(report.findings, baseline_file, workspace.base_directory, was_checked)
    effective_baseline = write_baseline or baseline
    if effective_baseline is not None:
        report.findings = _apply_baseline(workspace, report.findings, effective_baseline, report)
    return report


standalone_check = wrap_with_workspace(check)


def check_piped_input(path: str, content: bytes, **options: Any) -> tuple[CheckReport, bytes]:
    """Check `content` as if it were the file at `path` in its bundle. No file is written.

    Return the report and the content with any fixes applied. `options` are passed to `check`.
    """
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"the input exceeds {MAX_FILE_BYTES >> 20} MiB, the size limit for one file")
    workspace = Workspace(os.getcwd())
    absolute_path = resolve_file_path(workspace.get_absolute_path(path))
    if os.path.isdir(absolute_path) or not absolute_path.endswith(".md"):
        raise UsageError(f"{path} is not a valid markdown file name: it must end in .md and must not be a directory")
    workspace.overlays[absolute_path] = content
    workspace.stdin_file = absolute_path
    report = check(workspace, path, **options)
    return report, workspace.overlays[absolute_path]


def check_file_content(root: str, path: str, content: bytes) -> list[Finding]:
    """Return the findings for `content` as the file `path` of the bundle at `root`, without reading other concepts."""
    workspace = Workspace(root)
    bundle = workspace.open_bundle(root, FileFilter(only_files=(path,)))
    workspace.overlays[bundle.get_absolute_path(path)] = content
    selection = Selection(bundle, root, root)
    selection.files[path] = None
    linter = Linter.get_or_create(bundle, LintOptions())
    clock = linter.get_clock(now=None, cache=False)
    findings = to_display_findings(selection, linter.collect_findings(selection, clock, cache=False))
    if bundle.config.baseline:
        return _apply_baseline(workspace, findings, bundle.config.baseline, CheckReport())
    return findings


def to_display_findings(selection: Selection, findings: list[Finding]) -> list[Finding]:
    """Return sorted copies of `findings` with display paths in place of bundle-relative paths."""
    return sorted(
        [replace(finding, path=selection.get_display_path(finding.path)) for finding in findings], key=FINDING_SORT_KEY
    )


class _CheckRunner(Struct, kw_only=True):
    """Checks the selections of one `check` call and accumulates the results in `report`."""

    workspace: Workspace
    report: CheckReport
    now: NowOption
    cache: CacheOption
    fix: bool
    unsafe_fixes: bool
    diff: bool
    changed_since: str | None
    # Quoted because `Struct` evaluates annotations, which would trigger the lazy import.
    commit: "PendingCommit | None"  # noqa: UP037
    use_configured_baseline: bool

    def check_selection(self, selection: Selection, linter: Linter) -> None:
        """Lint `selection`, fix it if requested, and add its findings and notes to the report."""
        report = self.report
        bundle = selection.bundle
        clock = linter.get_clock(self.now, self.cache)
        findings = linter.collect_findings(selection, clock, self.cache)
        okf_advice = get_okf_advice(selection, linter.rule_set.lint_settings)
        if okf_advice:
            report.advice.append(okf_advice)
        elif self.fix or self.diff:
            findings = self._fix_findings(selection, linter, findings, clock)

        concept_count = _count_markdown_concepts(selection, linter.rule_set.lint_settings)
        json_concept_count, data_findings = _check_data_files(
            selection, linter.rule_set, has_concepts=concept_count > 0
        )
        report.concepts += concept_count + json_concept_count
        findings = self._compare_with_git(selection, linter, findings + data_findings, clock)

        if okf_advice:
            findings = [replace(finding, fix=None) for finding in findings]
        elif any(finding.fix == "safe" for finding in findings):
            findings = drop_rejected_fixes(linter, findings)
        findings = to_display_findings(selection, findings)
        if bundle.config.baseline and self.use_configured_baseline:
            baseline_file = bundle.get_absolute_path(bundle.config.baseline)
            findings = _apply_baseline(self.workspace, findings, baseline_file, report)
        report.findings += findings
        report.strict |= bundle.config.strict
        report.notes += build_bundle_notes(selection, findings)

    def _fix_findings(
        self, selection: Selection, linter: Linter, findings: list[Finding], clock: Clock
    ) -> list[Finding]:
        """Write the fixes for `findings`, or only plan them under `diff`. Return the findings that remain."""
        findings_to_fix = self._select_new_findings(linter, findings, clock)
        if self.commit and not self.diff:
            findings_to_fix = commit_hook.prepare_commit_fixes(self.commit, selection, findings, self.report)
        has_changed = apply_fixes(
            self.workspace,
            selection,
            linter,
            findings_to_fix,
            report=self.report,
            unsafe=self.unsafe_fixes,
            write=not self.diff,
        )
        if has_changed:
            findings = linter.collect_findings(selection, clock, self.cache)
        if self.unsafe_fixes and not self.diff and not self.commit:
            # Every fix was attempted, so a finding that remains has none that applies.
            findings = [replace(finding, fix=None) if finding.fix == "unsafe" else finding for finding in findings]
        return findings

    def _compare_with_git(
        self, selection: Selection, linter: Linter, findings: list[Finding], clock: Clock
    ) -> list[Finding]:
        """Return `findings` plus the regressions under `pre_commit`, or minus the old ones under `changed_since`."""
        if self.commit:
            return commit_hook.add_commit_regressions(
                self.commit, selection, linter, findings, report=self.report, clock=clock, cache=self.cache
            )
        new_findings = self._select_new_findings(linter, findings, clock)
        self.report.preexisting += len(findings) - len(new_findings)
        return new_findings

    def _select_new_findings(self, linter: Linter, findings: list[Finding], clock: Clock) -> list[Finding]:
        """Return the `findings` that are new since `changed_since`, or all of them if that option is not set."""
        if self.changed_since is None:
            return findings
        # Not reused between calls: writing fixes changes the diff against the revision.
        base_revision = load_base_revision(linter, self.changed_since, self.workspace.base_directory)
        return base_revision.select_new_findings(findings, clock, self.cache)


def _count_markdown_concepts(selection: Selection, settings: LintSettings) -> int:
    if settings.profile == "mif":
        return len(selection.concept_paths)
    if settings.profile == "markdown":
        return len(selection.filter_paths(selection.bundle.markdown_paths))
    return sum(is_concept(selection.bundle.get_index().metadata[path], settings) for path in selection.concept_paths)


def _check_data_files(selection: Selection, rule_set: RuleSet, *, has_concepts: bool) -> tuple[int, list[Finding]]:
    """Check the JSON and ontology files of `selection`. Return the number of JSON concepts and the findings.

    These files are checked when they are passed explicitly. JSON-LD files are also checked in a selected directory
    if the selection has no markdown concepts (`has_concepts` is False).
    """
    if rule_set.lint_settings.profile != "mif":
        return 0, []
    if has_concepts and all(path.endswith(".md") for path in selection.files):
        return 0, []
    include_unnamed = not has_concepts and bool(selection.directories)
    concept_count, findings = check_json_files(selection, rule_set, include_unnamed=include_unnamed)
    return concept_count, findings + check_ontology_files(selection, rule_set)


def _has_checkable_files(selection: Selection, settings: LintSettings) -> bool:
    """Return whether `selection` is valid input even if it contains no concept.

    Raise `UsageError` if no file has the `type` that OKF requires, which is more helpful than "no concepts".
    """
    bundle = selection.bundle
    if bundle.file_list.blocked_directories:
        return True  # The unreadable ignore file is a finding.
    if selection.files and (
        bundle.file_list.concepts or any(path.endswith(DATA_FILE_SUFFIXES) for path in selection.files)
    ):
        return True
    if settings.profile != "okf":
        return False
    selected_metadata = [bundle.get_index().metadata[path] for path in selection.concept_paths]
    has_concepts = any(is_concept(metadata, settings) for metadata in selected_metadata)
    if selected_metadata and not has_concepts and not bundle.file_list.reserved:
        raise UsageError(
            f"no markdown file in {selection.get_display_path('')} has a `type`, the only key that OKF requires "
            "of a concept; add it to the frontmatter, as in `type: Note`"
        )
    return bool(selection.filter_paths(bundle.file_list.reserved))


def _build_unreadable_finding(path: str, reason: str) -> Finding:
    return Finding(
        rule="file-unreadable", severity="error", path=path, line=1, column=1, end_line=1, end_column=1, message=reason
    )


def _is_file_selected(selections: list[Selection], absolute_path: str) -> bool:
    """Return whether the innermost bundle that contains `absolute_path` selects it. The file need not exist."""
    roots = [selection.root_as_given for selection in selections if is_inside(absolute_path, selection.root_as_given)]
    innermost_root = max(roots, default=None)
    return any(
        get_relative_path(absolute_path, selection.root_as_given) in selection
        for selection in selections
        if selection.root_as_given == innermost_root
    )


def _apply_baseline(
    workspace: Workspace, findings: list[Finding], baseline_file: PathLike, report: CheckReport
) -> list[Finding]:
    """Return the `findings` that are not in `baseline_file`, and count the others in `report.baselined`."""
    new_findings = filter_baselined_findings(
        findings, workspace.get_absolute_path(baseline_file), workspace.base_directory
    )
    report.baselined += len(findings) - len(new_findings)
    return new_findings
