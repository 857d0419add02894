"""Provide code actions: fix one finding, apply all safe fixes, or suppress a finding with a comment."""

from collections.abc import Iterator, Sequence

from lsprotocol import types

from mif.lint.findings import Finding
from mif.lint.fixer import FixPlan, fix_requires_full_bundle, plan_individual_fixes
from mif.lint.registry import RULE_TRAITS
from mif.lint.suppression_edit import build_suppression_edit
from mif.lsp.diagnostics import build_diagnostics, get_finding_spans
from mif.lsp.documents import EditsByUri, build_workspace_edit, compute_edits_by_uri
from mif.lsp.protocol import FIX_ALL, QUICK_FIX, ClientCapabilities
from mif.lsp.session import DocumentContext
from mif.storage.journal import ContentChange

# A selection of the entire text may contain thousands of findings, and each action costs at least one parse.
_MAX_FINDINGS = 20


def get_code_actions(
    document: DocumentContext, params: types.CodeActionParams, capabilities: ClientCapabilities
) -> list[types.CodeAction]:
    """Return the actions for the findings that overlap `params.range`, limited to the requested kinds."""
    builder = _ActionBuilder(document, capabilities)
    findings = document.check().findings
    requested_kinds = params.context.only
    selected_findings = []
    if _is_kind_requested(QUICK_FIX, requested_kinds):
        selected_findings = _select_findings(document, findings, params.range)
    actions = list(builder.build_fixes(selected_findings))
    has_safe_fix = any(finding.fix == "safe" for finding in findings)
    if _is_kind_requested(FIX_ALL, requested_kinds) and (requested_kinds or has_safe_fix):
        actions += builder.build_fix_all()
    actions += builder.build_suppressions(selected_findings)
    return actions


def resolve_code_action(
    document: DocumentContext, action: types.CodeAction, capabilities: ClientCapabilities
) -> types.CodeAction:
    """Fill in the deferred edit of `action`. Return it unchanged if the document has changed since."""
    findings = [
        finding for finding in document.check().findings if _build_action_data(document, finding) == action.data
    ]
    for _, plans in plan_individual_fixes(document.linter.rule_set, document.index, document.path, findings[:1]):
        action.edit = _ActionBuilder(document, capabilities).build_fix_edit(plans)
    return action


class _ActionBuilder:
    """Builds the code actions of one document."""

    def __init__(self, document: DocumentContext, capabilities: ClientCapabilities) -> None:
        self._document = document
        self._capabilities = capabilities

    def build_fixes(self, findings: list[Finding]) -> Iterator[types.CodeAction]:
        """Yield an action per distinct fix. A fix that reads the full bundle is deferred if the client allows it."""
        document = self._document
        immediate = []
        deferred = []
        for finding in findings:
            # Without a bundle, the references to the old id could not be updated.
            if not finding.fix or (document.bundle.is_standalone and RULE_TRAITS[finding.rule].fix_replaces_id):
                continue
            if self._capabilities.resolves_edits and fix_requires_full_bundle(finding):
                deferred.append(finding)
            else:
                immediate.append(finding)
        seen_plans = []
        for finding, plans in plan_individual_fixes(document.linter.rule_set, document.index, document.path, immediate):
            if plans not in seen_plans:
                seen_plans.append(plans)
                action = self._build_quick_fix(_format_fix_title(finding), finding, self.build_fix_edit(plans))
                action.is_preferred = finding.fix == "safe"
                yield action
        for finding in deferred:
            action = self._build_quick_fix(_format_fix_title(finding), finding, edit=None)
            action.data = _build_action_data(document, finding)
            yield action

    def build_fix_all(self) -> Iterator[types.CodeAction]:
        """Yield the action that applies all safe fixes, if there are any."""
        document = self._document
        for change in document.check(diff=True).changes:
            edits = {document.buffer.uri: document.text.convert_edits(document.concept, change.edits)}
            yield types.CodeAction("Apply all safe fixes", FIX_ALL, edit=self._build_workspace_edit(edits))

    def build_suppressions(self, findings: list[Finding]) -> Iterator[types.CodeAction]:
        """Yield a suppression per rule and line, then a file-wide suppression per rule."""
        document = self._document
        for whole_file, scope_label in ((False, "here"), (True, "in this file")):
            # Reversed, so that the first finding with each key is the one that is kept.
            unique_findings = {
                (finding.rule, None if whole_file else finding.line): finding for finding in reversed(findings)
            }
            for finding in reversed(unique_findings.values()):
                splice = build_suppression_edit(
                    document.linter.rule_set, document.concept, finding, whole_file=whole_file
                )
                if splice:
                    edit = self._build_workspace_edit({document.buffer.uri: [document.text.build_edit(*splice)]})
                    yield self._build_quick_fix(f"Suppress {finding.rule} {scope_label}", finding, edit)

    def build_fix_edit(self, plans: list[FixPlan]) -> types.WorkspaceEdit:
        """Return the workspace edit that applies `plans`."""
        changes = (
            ContentChange(self._document.bundle.get_absolute_path(plan.path), plan.old_content, plan.new_content)
            for plan in plans
            if plan.fixed_rules
        )
        return self._build_workspace_edit(compute_edits_by_uri(self._document.session.buffers, changes))

    def _build_workspace_edit(self, edits: EditsByUri) -> types.WorkspaceEdit:
        return build_workspace_edit(self._document.session.buffers, edits, versioned=self._capabilities.versioned_edits)

    def _build_quick_fix(self, title: str, finding: Finding, edit: types.WorkspaceEdit | None) -> types.CodeAction:
        diagnostics = build_diagnostics(self._document.buffer, [finding])
        return types.CodeAction(title=title, kind=QUICK_FIX, diagnostics=diagnostics, edit=edit)


def _is_kind_requested(kind: str, requested_kinds: Sequence[types.CodeActionKind | str] | None) -> bool:
    """Return whether `kind` or a parent kind is requested. No filter, or the empty kind, matches every kind."""
    if not requested_kinds:
        return True
    names = (name.value if isinstance(name, types.CodeActionKind) else name for name in requested_kinds)
    return any(name == "" or f"{kind}.".startswith(f"{name}.") for name in names)


def _select_findings(document: DocumentContext, findings: list[Finding], selection: types.Range) -> list[Finding]:
    """Return the first `_MAX_FINDINGS` of `findings` that overlap or touch `selection`."""
    selection_start, selection_end = sorted(map(document.text.get_offset, (selection.start, selection.end)))
    spans = get_finding_spans(document.buffer, findings)
    overlapping = [
        finding
        for finding, (start, end) in zip(findings, spans, strict=True)
        if start <= selection_end and selection_start <= end
    ]
    return overlapping[:_MAX_FINDINGS]


def _build_action_data(document: DocumentContext, finding: Finding) -> dict[str, object]:
    """Return the JSON value that identifies `finding` in a later `codeAction/resolve` request."""
    finding_key = [finding.rule, finding.line, finding.column, finding.message]
    return {"uri": document.buffer.uri, "version": document.buffer.version, "finding": finding_key}


def _format_fix_title(finding: Finding) -> str:
    prefix = "Fix" if finding.fix == "safe" else "Unsafe fix for"
    return f"{prefix} {finding.rule}: {finding.message}"
