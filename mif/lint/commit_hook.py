"""Implement `mif check --pre-commit`, which reports a commit's own concepts and what it breaks in other files."""

import os
from functools import cache as memoize

from msgspec.structs import replace

from mif.config import Profile
from mif.decay.policies import Clock
from mif.lint.base_revision import BaseRevision
from mif.lint.findings import CheckReport, Finding
from mif.lint.linter import Linter
from mif.lint.ruleset import get_cross_file_rules
from mif.messages import format_count
from mif.model.vocabulary import is_reserved_file
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings, find_git_root, get_relative_path, is_inside, to_string_tuple
from mif.system.roots import iter_bundle_roots, resolve_file_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.pending_commit import PendingCommit
from mif.workspace.session import Bundle, PathsOrBundle, Selection, SelectionSet, Workspace
from mif.workspace.snapshot_bundle import SnapshotBundle

_BROKEN_REFERENCES_NOTE = (
    "this commit breaks lines that it did not modify, so those findings are errors; "
    "use `mif mv` to move files and update their references"
)
_UNTRACKED_FILES_NOTE = (
    "this commit refers to files that exist but are not part of it, so those findings are errors; "
    "add the files with `git add`, and commit them too"
)
_UNSTAGED_FIXES_NOTE = "the commit does not have these fixes until you `git add` the files"


def select_commit_files(
    workspace: Workspace,
    paths: PathsOrBundle,
    root: PathLike | None,
    exclude: Strings,
    cache: CacheOption,
    *,
    profile: Profile | None,
) -> tuple[Workspace, SelectionSet]:
    """Select the files among `paths` that are in the commit and belong to a bundle.

    Also return the workspace that has the commit's files: a `PendingCommit`, or `workspace` outside a repository.
    Every bundle that the commit changes gets a selection, even an empty one, because a deleted file is not among
    `paths` but can break references.
    """
    arguments = to_string_tuple(paths.load_arguments[0] if isinstance(paths, Bundle) else paths)
    named_files = {
        resolve_file_path(file) for file in map(workspace.get_absolute_path, arguments) if not os.path.isdir(file)
    }
    search_root = os.path.realpath(workspace.get_absolute_path(root or "."))
    file_filter = FileFilter(to_string_tuple(exclude))
    git_root = find_git_root(search_root)
    selected = SelectionSet()
    if git_root is None:
        changed_files = commit_files = set(filter(os.path.isfile, named_files))
    else:
        workspace = commit = PendingCommit(workspace, git_root, named_files)
        commit_files = set(filter(commit.contains_file, named_files))
        changed_files = commit_files | {file for file in commit.find_changed_files() if is_inside(file, search_root)}
        if skipped_count := len(named_files - commit_files):
            selected.notes.append(f"skipped {format_count(skipped_count, 'file')} that the commit does not contain")

    # Enclosing bundles are included because a bundle can refer to files of a nested bundle.
    find_roots = memoize(workspace.find_bundle_roots if isinstance(workspace, PendingCommit) else _find_bundle_roots)
    root_lists = [find_roots(directory) for directory in set(map(os.path.dirname, changed_files))]
    marked_roots = {marked_root for roots in root_lists for marked_root in roots}
    bundle_roots = set(marked_roots)
    if not all(root_lists):
        if root or workspace.explicit_root or profile == "markdown":
            bundle_roots.add(search_root)
        else:
            inferred_root = _infer_unmarked_root(workspace.open_bundle(search_root, file_filter), cache, profile)
            if inferred_root is not None:
                bundle_roots.add(inferred_root)

    for bundle_root in sorted(bundle_roots):
        bundle = workspace.open_bundle(bundle_root, file_filter)
        marked_root = bundle_root if bundle_root in marked_roots else None
        member_paths = {
            get_relative_path(file, bundle_root)
            for file in commit_files
            if next(iter(find_roots(os.path.dirname(file))), None) == marked_root and is_inside(file, bundle_root)
        }
        markdown_paths = sorted(member_paths.intersection(bundle.markdown_paths))
        if not (marked_root or root or profile == "markdown"):
            # A file without frontmatter is not considered part of an unmarked bundle.
            metadata = bundle.get_index(cache).metadata
            markdown_paths = [
                path for path in markdown_paths if metadata[path].read_status != "plain" or is_reserved_file(path)
            ]
        selection = Selection(bundle, bundle_root, workspace.base_directory)
        selection.files = dict.fromkeys(markdown_paths)
        selected.selections.append(selection)
    return workspace, selected


def prepare_commit_fixes(
    commit: PendingCommit, selection: Selection, findings: list[Finding], report: CheckReport
) -> list[Finding]:
    """Return the `findings` that may be fixed: not those of a file that has other content in the work tree."""
    bundle = selection.bundle
    assert isinstance(bundle, SnapshotBundle)
    stale_paths = bundle.files.contents.keys()
    fixable_paths = {finding.path for finding in findings if finding.fix}
    report.notes += [
        f"{selection.get_display_path(path)} was not fixed, because it has changes that are not part of the commit"
        for path in sorted(fixable_paths & stale_paths)
    ]
    if not commit.is_run_by_framework:
        # Git commits the index after a plain hook, so a fix in the work tree must not make the check pass.
        for path in fixable_paths:
            bundle.freeze_content(path)
    # Replacing an id also edits the files that refer to it.
    return [
        finding
        for finding in findings
        if finding.path not in stale_paths and not (stale_paths and finding.rule == "id-invalid")
    ]


def add_commit_regressions(
    commit: PendingCommit,
    selection: Selection,
    linter: Linter,
    findings: list[Finding],
    *,
    report: CheckReport,
    clock: Clock,
    cache: CacheOption,
) -> list[Finding]:
    """Return `findings` plus the findings in the bundle's unselected files that no parent of `commit` has.

    A new cross-file warning is promoted to an error if its line is unmodified, or if its target is an untracked file.
    """
    bundle = selection.bundle
    if not commit.is_run_by_framework and any(not change.diff for change in report.changes):
        report.notes.append(_UNSTAGED_FIXES_NOTE)
    parents = [
        BaseRevision(linter, commit.repository, commit.read_parent(parent), parent.changes) for parent in commit.parents
    ]
    cross_file_rules = get_cross_file_rules()
    # The selected files' other findings are reported unchanged, so a parent need not be indexed for them.
    new_findings = [finding for finding in findings if finding.rule in cross_file_rules and finding.severity != "info"]
    if parents:
        full_selection = commit.select_full_bundle(bundle.root, bundle.root, bundle.file_filter)
        new_findings += [
            finding
            for finding in linter.collect_findings(full_selection, clock, cache)
            if finding.path not in selection and finding.severity != "info"
        ]
    for parent in parents:
        new_findings = parent.select_new_findings(new_findings, clock, cache)

    references = [finding for finding in new_findings if finding.rule in cross_file_rules]
    # Findings are unhashable, and two equal findings can differ in whether they are new.
    untracked_ids = _find_untracked_references(commit, linter, references, clock, cache)
    broken_ids = {
        id(finding)
        for finding in references
        if finding.severity == "warning" and any(parent.has_line(finding) for parent in parents)
    }
    if untracked_ids:
        report.notes.append(_UNTRACKED_FILES_NOTE)
    if broken_ids - untracked_ids:
        report.notes.append(_BROKEN_REFERENCES_NOTE)
    promoted_ids = untracked_ids | broken_ids
    reported = findings + [finding for finding in new_findings if finding.path not in selection]
    return [replace(finding, severity="error") if id(finding) in promoted_ids else finding for finding in reported]


def _find_bundle_roots(directory: str) -> list[str]:
    return list(iter_bundle_roots(directory))


def _infer_unmarked_root(bundle: OpenBundle, cache: CacheOption, profile: Profile | None) -> str | None:
    """Return the deepest directory that contains all concepts outside marked bundles, or None if there are none."""
    directories = {
        os.path.dirname(bundle.get_absolute_path(metadata.path))
        for metadata in bundle.get_index(cache).metadata.values()
        if (metadata.type if profile == "okf" else metadata.id) is not None
    }
    return os.path.commonpath(directories) if directories else None


def _find_untracked_references(
    commit: PendingCommit, linter: Linter, findings: list[Finding], clock: Clock, cache: CacheOption
) -> set[int]:
    """Return the `id` of each of `findings` that adding the untracked files to `commit` would resolve."""
    snapshot = commit.add_untracked_files(linter.bundle.root) if findings else None
    if snapshot is None:
        return set()
    completed_commit = BaseRevision(linter, commit.repository, snapshot, changes=[])
    return set(map(id, completed_commit.select_new_findings(findings, clock, cache)))
