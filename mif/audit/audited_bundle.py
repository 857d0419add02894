"""Collect the findings and concept overviews of one bundle for an audit.

An audit lints the whole bundle with every rule, regardless of ignores and suppressions. Its report is meant to be
shared, so text from local concepts is redacted here.
"""

from msgspec.structs import replace

from mif.config import Profile
from mif.lint.advice import get_okf_advice
from mif.lint.check import to_display_findings
from mif.lint.findings import Finding
from mif.lint.linter import Linter
from mif.lint.overview import ConceptOverview
from mif.lint.settings import LintOptions
from mif.model.datetimes import NowOption
from mif.system.cache import CacheOption
from mif.workspace.redaction import Redactor
from mif.workspace.related import RelatedBundles
from mif.workspace.session import Selection

REDACTED_MESSAGE = "a local concept: run `mif check` on it for the details"
_LOCAL_REFERENCE_MESSAGE = "this line names a local concept: run `mif check` on the file for the details"


class AuditedBundle:
    """The lint results of one bundle under `profile`.

    `findings`, `local_paths` and the keys of `overviews` use display paths. `concepts` and `overviews` have the same
    order. Findings in local files have no message, column or excerpt of their own. They keep their `key`, which
    assigns them to requirements; `get_redacted_findings` removes it.
    """

    def __init__(
        self,
        selection: Selection,
        related: RelatedBundles,
        ontologies: tuple[str, ...],
        now: NowOption,
        cache: CacheOption,
        profile: Profile,
    ) -> None:
        options = LintOptions(profile=profile, ontologies=ontologies, exhaustive=True, collect_overviews=True)
        linter = Linter.get_or_create(selection.bundle, options)
        self.selection = selection
        self.related = related
        self.profile = profile
        self.lint_settings = linter.rule_set.lint_settings
        self.clock = linter.get_clock(now, cache)
        findings = linter.collect_findings(selection, self.clock, cache)
        # Levels are computed from the keys. Missing the level that mif.toml sets for `check` is not an audit error.
        findings = [finding for finding in findings if finding.rule != "level-unmet"]
        self.index = selection.bundle.get_index()
        findings = to_display_findings(
            selection, _redact_local_references(findings, Redactor(self.index, related.query))
        )
        self.is_unconverted = get_okf_advice(selection, self.lint_settings) is not None
        self.local_paths = {
            selection.get_display_path(path) for path, metadata in self.index.metadata.items() if metadata.is_local
        }
        self.findings = [
            _redact_finding(finding, REDACTED_MESSAGE) if finding.path in self.local_paths else finding
            for finding in findings
        ]
        self.concepts = [self.index.metadata[path] for path in selection.concept_paths]
        self.overviews = {}
        for metadata in self.concepts:
            overview = linter.file_results[metadata.path].overview
            if overview:
                self.overviews[selection.get_display_path(metadata.path)] = overview
        self.uses_ontologies = self.lint_settings.ontologies is not None or any(
            "ontology" in overview.features for overview in self.overviews.values()
        )
        if not self.uses_ontologies:
            self.overviews = {path: _omit_ontology_key(overview) for path, overview in self.overviews.items()}
        declarations = self.lint_settings.declarations
        self.declared_level = declarations.level if declarations else None

    def get_redacted_findings(self) -> list[Finding]:
        """Return the findings for the report, in which those of local files have no `key`."""
        return [replace(finding, key="") if finding.path in self.local_paths else finding for finding in self.findings]


def _omit_ontology_key(overview: ConceptOverview) -> ConceptOverview:
    """Return a copy of `overview` in which `ontology` is not among the missing keys."""
    return replace(overview, missing_keys=tuple(key for key in overview.missing_keys if key != "ontology"))


def _redact_local_references(findings: list[Finding], redactor: Redactor) -> list[Finding]:
    """Redact the findings on body lines that contain text from a local concept, such as its title."""
    # A finding with a `key` is in the frontmatter, so its file need not be read.
    paths = {finding.path for finding in findings if not finding.key}
    redacted_lines = {path: redactor.find_redacted_lines(path) for path in paths}
    return [
        _redact_finding(finding, _LOCAL_REFERENCE_MESSAGE)
        if finding.line in redacted_lines.get(finding.path, ())
        else finding
        for finding in findings
    ]


def _redact_finding(finding: Finding, message: str) -> Finding:
    """Return a copy of `finding` with `message`, no excerpt and no columns."""
    # Fields are listed rather than replaced, so that a field added to `Finding` cannot leak by default.
    return Finding(
        rule=finding.rule,
        severity=finding.severity,
        path=finding.path,
        line=finding.line,
        column=1,
        end_line=finding.line,
        end_column=1,
        message=message,
        fix=finding.fix,
        key=finding.key,
    )
