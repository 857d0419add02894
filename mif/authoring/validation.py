"""Validates a change before it is written, by comparing the lint findings before and after it.

Only new findings count, so an existing error does not block an unrelated edit. Link rules need the bundle's index,
so they run only if the change can affect them, with the new text as a temporary overlay.
"""

from collections import Counter
from collections.abc import Iterable

from mif.edit.operations import EditError
from mif.lint.context import FileContext, LinkContext
from mif.lint.findings import Finding, FindingKey, filter_new_findings
from mif.lint.linter import Linter
from mif.lint.locator import ProblemLocator, build_finding
from mif.lint.registry import Problem, RuleProblem
from mif.lint.settings import LintOptions
from mif.messages import format_count
from mif.model.concept import Concept
from mif.syntax.anchors import find_anchors
from mif.syntax.data import get_nested
from mif.syntax.source import SourceFile
from mif.system.cache import CacheOption
from mif.workspace.archive import Archive
from mif.workspace.scan import ScannedFile
from mif.workspace.session import Selection, Workspace

_MAX_REPORTED_ERRORS = 3

type _KeyedFinding = tuple[Finding, FindingKey]


class ChangeValidator:
    """Validates changes to the concepts of one bundle, with the rules that the bundle configures."""

    def __init__(self, workspace: Workspace, selection: Selection, cache: CacheOption) -> None:
        self.workspace = workspace
        self.selection = selection
        self.bundle = selection.bundle
        self.cache = cache
        self.rule_set = Linter.get_or_create(self.bundle, LintOptions()).rule_set

    def validate_change(self, before: Concept | None, after: Concept, *, has_generated_id: bool = False) -> list[str]:
        """Return the warnings that the change adds in any file. Raise `EditError` if it adds an error.

        `before` is None for a new concept. `has_generated_id` means that no other file can refer to its id yet.
        """
        old_context = FileContext(before, self.rule_set.lint_settings) if before else None
        new_context = FileContext(after, self.rule_set.lint_settings)
        old_findings = self._check_file(old_context) if old_context else []
        new_findings = self._check_file(new_context)
        if old_context:
            affects_referrers = _get_referable_state(old_context) != _get_referable_state(new_context)
        else:
            affects_referrers = not has_generated_id
        if not self.bundle.is_standalone and (
            affects_referrers or _get_references(old_context) != _get_references(new_context)
        ):
            old_link_findings, new_link_findings = self._compare_links(new_context, include_referrers=affects_referrers)
            old_findings += old_link_findings
            new_findings += new_link_findings

        added_findings = self._filter_added(old_findings, new_findings)
        errors = [
            self._format_finding(finding, include_path=finding.path != after.path)
            for finding in added_findings
            if _is_blocking(finding)
        ]
        if errors:
            message = "; ".join(errors[:_MAX_REPORTED_ERRORS])
            if len(errors) > _MAX_REPORTED_ERRORS:
                message += f"; and {format_count(len(errors) - _MAX_REPORTED_ERRORS, 'more error')}"
            raise EditError(message)
        return [
            self._format_finding(finding, include_path=True)
            for finding in added_findings
            if finding.severity == "warning"
        ]

    def _check_file(self, context: FileContext) -> list[_KeyedFinding]:
        """Run the rules that need only the file itself."""
        return self._locate_problems(context.concept, self.rule_set.run_file_checks(context))

    def _compare_links(
        self, new_context: FileContext, *, include_referrers: bool
    ) -> tuple[list[_KeyedFinding], list[_KeyedFinding]]:
        """Return the findings of the link rules before and after the change. The file must not have an overlay."""
        file = self.bundle.get_absolute_path(new_context.path)
        self.workspace.refresh(file)
        index = self.bundle.get_index(self.cache)
        paths = {new_context.path}
        if include_referrers:
            paths |= index.find_possible_referrers(new_context.path, new_context.metadata)
        old_findings = self._check_links(paths)
        self.workspace.overlay(file, new_context.concept.bom + new_context.concept.text)
        try:
            return old_findings, self._check_links(paths)
        finally:
            self.workspace.overlay(file, None)

    def _check_links(self, paths: Iterable[str]) -> list[_KeyedFinding]:
        """Run the link rules on those of `paths` that are in the index."""
        index = self.bundle.get_index(self.cache)
        findings = []
        for path in sorted(path for path in paths if path in index.metadata):
            scanned_file = ScannedFile(self.bundle, index.metadata[path])
            context = LinkContext(scanned_file, self.rule_set.lint_settings, index, Archive(self.bundle))
            problems = self.rule_set.run_link_checks(context)
            if problems:  # Accessing `concept` parses the file.
                findings += self._locate_problems(scanned_file.concept, problems)
        return findings

    def _locate_problems(self, source: SourceFile, problems: list[RuleProblem]) -> list[_KeyedFinding]:
        """Return the finding and comparison key of each problem that no comment suppresses."""
        if not problems:
            return []
        locator = ProblemLocator(source)
        findings = []
        for rule, problem in problems:
            location = locator.locate_problem(rule, problem)
            if location is not None:
                finding = build_finding(rule, self.rule_set.severities[rule], source.path, problem, location)
                findings.append((finding, _build_finding_key(source, problem, finding)))
        return findings

    def _filter_added(self, old_findings: list[_KeyedFinding], new_findings: list[_KeyedFinding]) -> list[Finding]:
        """Return the `new_findings` that are not among `old_findings` and that the configuration does not ignore."""
        old_counts = Counter(key for _, key in old_findings)
        added_findings = filter_new_findings(
            [finding for finding, _ in new_findings], (key for _, key in new_findings), old_counts
        )
        return [finding for finding in added_findings if not self.rule_set.is_ignored(finding.path, finding.rule)]

    def _format_finding(self, finding: Finding, *, include_path: bool) -> str:
        prefix = f"{self.selection.get_display_path(finding.path)}: " if include_path else ""
        return f"{prefix}{finding.message} [{finding.rule}]"


def _is_blocking(finding: Finding) -> bool:
    """Return whether `finding` rejects a change. A supersession cycle does, as it hides its concepts from search."""
    return finding.severity == "error" or finding.rule == "supersession-cycle"


def _build_finding_key(source: SourceFile, problem: Problem, finding: Finding) -> FindingKey:
    """Return the key that matches a finding before and after an edit, independent of positions and message text.

    It differs from `Finding.identity` in frontmatter: it has the whole parsed value of a scalar, and no value for a
    collection or for `modified`, because an unrelated edit changes those.
    """
    rule, key_path, value_text = finding.identity
    if not isinstance(problem.location, range):
        value = get_nested(source.data, *problem.location)
        omit_value = problem.on_key or isinstance(value, dict | list) or problem.location == ("modified",)
        value_text = "" if omit_value else repr(value)
    return finding.path, rule, key_path, value_text


def _get_references(context: FileContext | None) -> list[tuple[str, str]]:
    """Return the relation and the target of each outgoing reference."""
    if context is None:
        return []
    return [(reference.relation, reference.target) for reference in context.metadata.references]


def _get_referable_state(context: FileContext) -> tuple[object, ...]:
    """Return everything in a file that the findings of other files can depend on, except its references."""
    metadata = context.metadata
    entity = metadata.ontology_id, metadata.entity_type, metadata.entity_urn
    return metadata.urn, metadata.alternate_names, entity, metadata.created, find_anchors(context.body)
