"""Compare findings with those that a bundle had at a git revision, for `--changed-since` and `--pre-commit`."""

import os
from collections import Counter
from functools import cached_property

from mif.decay.policies import Clock
from mif.errors import UsageError
from mif.lint.data_files import check_json_files
from mif.lint.findings import Finding, filter_new_findings
from mif.lint.linter import Linter
from mif.messages import format_argument
from mif.system.cache import CacheOption
from mif.system.git_snapshot import (
    SUBMODULE_MODE,
    Change,
    Repository,
    Snapshot,
    get_object_id,
    get_path_prefix,
    resolve_revision,
)
from mif.system.paths import find_git_root, get_display_path
from mif.workspace.linked_snapshots import build_snapshot_resolver
from mif.workspace.session import Selection
from mif.workspace.snapshot_bundle import SnapshotBundle, read_snapshot_files


class BaseRevision:
    """The bundle of `linter` as `snapshot` has it. `changes` lead from `snapshot` to the files that `linter` checks."""

    def __init__(self, linter: Linter, repository: Repository, snapshot: Snapshot, changes: list[Change]) -> None:
        self._linter = linter
        self._repository = repository
        self._snapshot = snapshot
        self._changes = changes

    @cached_property
    def bundle(self) -> SnapshotBundle:
        """The bundle at the base revision."""
        current_bundle = self._linter.bundle
        files = read_snapshot_files(self._repository, self._snapshot, current_bundle.root)
        bundle = SnapshotBundle(current_bundle.root, files, current_bundle.file_filter)
        boundary = current_bundle.linked_concepts.boundary
        bundle.linked_concepts = build_snapshot_resolver(bundle, self._repository, self._snapshot, boundary)
        return bundle

    def get_old_path(self, path: str) -> str:
        """Return the path that the file at `path` had at the base revision."""
        return self._old_paths.get(path, path)

    def has_line(self, finding: Finding) -> bool:
        """Return whether the file of `finding` already had its source line at the base revision."""
        path = self.get_old_path(finding.path)
        if path not in self._texts:
            self._texts[path] = self.bundle.read_concept(path).text
        return self.bundle.has_path(path) and finding.excerpt in self._texts[path]

    def select_new_findings(self, findings: list[Finding], clock: Clock, cache: CacheOption) -> list[Finding]:
        """Return the `findings` that the base revision does not have.

        The base revision is checked with the same `clock`, so a concept that has only expired since then is not new.
        """
        if not findings:
            return findings
        selection = Selection(self.bundle, self.bundle.root, self.bundle.root)
        old_paths = {self.get_old_path(finding.path) for finding in findings}
        selection.files = dict.fromkeys(
            path for path in old_paths if self.bundle.has_path(path) or path in self.bundle.files.symlink_targets
        )
        if not selection.files:
            return findings
        try:
            linter = Linter.get_or_create(self.bundle, self._linter.options)
            markdown_findings = linter.collect_findings(selection, clock, cache)
            _, json_findings = check_json_files(selection, linter.rule_set, include_unnamed=False)
        except UsageError:
            # The configuration was invalid at the base revision, so there are no findings to compare with.
            return findings
        keys = [(self.get_old_path(finding.path), *finding.identity) for finding in findings]
        old_counts = Counter((finding.path, *finding.identity) for finding in markdown_findings + json_findings)
        return filter_new_findings(findings, keys, old_counts)

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {}

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        """The old path of each file that was renamed within the bundle, by its new path."""
        prefix = get_path_prefix(self._linter.bundle.root, self._repository.root)
        return {
            new_path.removeprefix(prefix): old_path.removeprefix(prefix)
            for new_path, old_path in _find_renames(self._repository, self._changes, prefix).items()
        }


def load_base_revision(linter: Linter, revision: str, working_directory: str) -> BaseRevision:
    """Return the bundle of `linter` at `revision`, for a comparison with the work tree."""
    root = linter.bundle.root
    git_root = find_git_root(root)
    if git_root is None:
        display_root = get_display_path(root)
        raise UsageError(f"{format_argument('changed_since')} needs a git repository, and {display_root} is in none")
    # A linked bundle may be anywhere in the repository, and is needed at the same revision.
    has_linked_bundles = bool(linter.bundle.linked_concepts.declared)
    repository = Repository(git_root, "" if has_linked_bundles else get_path_prefix(root, git_root))
    commit = resolve_revision(git_root, revision, working_directory)
    if commit is None:
        return BaseRevision(linter, repository, Snapshot(entries={}, stale_paths=set()), changes=[])
    changes = repository.diff_snapshot(commit, repository.index)
    snapshot = repository.index.revert_changes(changes, commit)
    # Only renames are needed from the work tree. Without a modified file, they are those of the index.
    if repository.index.stale_paths:
        changes = repository.diff_work_tree(commit)
    return BaseRevision(linter, repository, snapshot, changes)


def _find_renames(repository: Repository, changes: list[Change], prefix: str) -> dict[str, str]:
    """Return the old path by the new path for the renames under `prefix`, including those in changed submodules."""
    old_paths = {}
    for old_path, new_path, old_entry, _ in changes:
        if not (old_entry and old_path.startswith(prefix) and new_path.startswith(prefix)):
            continue
        if old_path != new_path:
            old_paths[new_path] = old_path
        elif old_entry.startswith(SUBMODULE_MODE):
            root = os.path.join(repository.root, os.path.normpath(new_path))
            submodule = Repository(root)
            if find_git_root(root) == root and (commit := submodule.find_commit(get_object_id(old_entry))):
                renames = _find_renames(submodule, submodule.diff_work_tree(commit), prefix="")
                old_paths |= {f"{new_path}/{new}": f"{old_path}/{old}" for new, old in renames.items()}
    return old_paths
