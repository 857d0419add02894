"""Assign lint findings to requirements, and derive a verdict for each requirement."""

from collections import Counter

from msgspec import Struct, field

from mif.audit.audited_bundle import REDACTED_MESSAGE, AuditedBundle
from mif.audit.requirements.definition import SOURCE_MIF, SOURCE_OKF_CURRENT, Requirement
from mif.audit.results import Evidence, Verdict, VerdictStatus
from mif.lint.ruleset import get_cross_file_rules
from mif.messages import format_choices, format_count
from mif.system.roots import BUNDLE_CONFIG_PATH, INDEX_FILE

MAX_EVIDENCE_COUNT = 100


class _Violations(Struct):
    """The violations of one requirement. `evidence` has the first few; `fails_must` says whether they fail a MUST."""

    evidence: list[Evidence] = field(default_factory=list)
    finding_count: int = 0
    file_count: int = 0
    fails_must: bool = False


class RequirementEvaluator:
    """Evaluates `requirements` against `bundles`. `bundle_levels` has the level that each bundle reaches.

    `finding_indexes` maps a requirement id to indexes into the bundles' concatenated findings, errors first.
    `concept_indexes` maps it to indexes into their concatenated concepts, for violations that are not findings.
    """

    def __init__(
        self,
        requirements: list[Requirement],
        bundles: list[AuditedBundle],
        bundle_levels: list[int],
        required_level: int | None,
    ) -> None:
        self.requirements = requirements
        self.bundles = bundles
        self.bundle_levels = bundle_levels
        self.required_level = required_level
        self.overviews = {path: overview for bundle in bundles for path, overview in bundle.overviews.items()}
        self.findings = [finding for bundle in bundles for finding in bundle.findings]
        self.finding_indexes = self._group_findings_by_requirement()
        self.concept_indexes = {
            requirement.id: self._find_violating_concepts(requirement)
            for requirement in self.requirements
            if requirement.required_keys or requirement.violating_feature
        }
        self.feature_set_counts = Counter([overview.features for overview in self.overviews.values()])
        self.unreadable_count = sum(overview.is_unreadable for overview in self.overviews.values())
        self.bundle_feature_counts = _count_bundle_features(bundles)

    def evaluate_requirements(self) -> list[Verdict]:
        """Return one verdict per requirement, in the order of `requirements`."""
        verdicts = [self._evaluate_requirement(requirement) for requirement in self.requirements]
        for verdict in verdicts:
            if verdict.source not in (SOURCE_MIF, SOURCE_OKF_CURRENT) and verdict.id in self.finding_indexes:
                verdict.repeats = self._find_covering_mif_requirements(verdict, verdicts)
        return verdicts

    def _group_findings_by_requirement(self) -> dict[str, list[int]]:
        # Many findings share a rule and key, so each distinct pair is matched against the selectors only once.
        indexes_by_rule_and_key: dict[tuple[str, str], list[int]] = {}
        for index, finding in enumerate(self.findings):
            indexes_by_rule_and_key.setdefault((finding.rule, finding.key), []).append(index)
        indexes_by_requirement: dict[str, list[int]] = {}
        selectors_by_rule = _group_selectors_by_rule(self.requirements)
        for (rule, key), indexes in indexes_by_rule_and_key.items():
            for requirement_id in _match_requirements(selectors_by_rule.get(rule, []), key):
                indexes_by_requirement.setdefault(requirement_id, []).extend(indexes)
        for indexes in indexes_by_requirement.values():
            indexes.sort(key=lambda index: (self.findings[index].severity != "error", index))
        return indexes_by_requirement

    def _find_violating_concepts(self, requirement: Requirement) -> list[int]:
        required_keys = set(requirement.required_keys)
        return [
            index
            for index, overview in enumerate(self.overviews.values())
            if (not required_keys.isdisjoint(overview.missing_keys) and not overview.is_unreadable)
            or requirement.violating_feature in overview.features
        ]

    def _find_covering_mif_requirements(self, verdict: Verdict, verdicts: list[Verdict]) -> list[str]:
        """Return the ids of the MIF requirements that together have every finding of `verdict`, or [] if they do not.

        Only requirements with the same strength and status count.
        """
        indexes = set(self.finding_indexes[verdict.id])
        overlapping_ids = [
            other.id
            for other in verdicts
            if (other.source, other.strength, other.status) == (SOURCE_MIF, verdict.strength, verdict.status)
            and not indexes.isdisjoint(self.finding_indexes.get(other.id, ()))
        ]
        uncovered_indexes = indexes.difference(*(self.finding_indexes[other_id] for other_id in overlapping_ids))
        return [] if uncovered_indexes else overlapping_ids

    def _evaluate_requirement(self, requirement: Requirement) -> Verdict:
        applicable_count = self._count_applicable(requirement)
        violations = self._find_violations(requirement)
        affects_all = violations.file_count >= applicable_count
        status: VerdictStatus
        note = ""
        if not violations.finding_count:
            status, note = self._get_status_without_findings(requirement, applicable_count)
        elif affects_all and self._has_optional_keys(requirement):
            status = "not-applicable"
            note = "These keys are optional, and no concept has them."
            violations = _Violations()
        else:
            fails = {"MUST": violations.fails_must, "SHOULD": affects_all, "MAY": False}[requirement.strength]
            status = "fail" if fails else "partial"
        if requirement.required_keys and self.unreadable_count:
            unreadable = format_count(self.unreadable_count, "concept")
            note = f"{note} It is unknown for {unreadable} whose frontmatter cannot be read.".lstrip()
        return Verdict(
            id=requirement.id,
            source=requirement.source,
            section=requirement.section,
            strength=requirement.strength,
            text=requirement.text,
            status=status,
            rules=requirement.rule_names,
            applies=0 if status in ("not-applicable", "manual") else max(applicable_count, violations.file_count),
            affected=violations.file_count,
            findings=violations.finding_count,
            evidence=violations.evidence,
            note=note,
            reading=self._format_interpretation(requirement.interpretation),
        )

    def _count_applicable(self, requirement: Requirement) -> int:
        """Return the number of concepts that `requirement` applies to, or of items if it has only a bundle feature."""
        if not requirement.features:
            return self.feature_set_counts.total() - (self.unreadable_count if requirement.required_keys else 0)
        concept_features = set(requirement.concept_features)
        if not concept_features:
            return self.bundle_feature_counts[requirement.features[0]]
        return sum(
            count for features, count in self.feature_set_counts.items() if not concept_features.isdisjoint(features)
        )

    def _get_status_without_findings(
        self, requirement: Requirement, applicable_count: int
    ) -> tuple[VerdictStatus, str]:
        """Return the status and the note of a requirement that has no violations."""
        absent_features = [name for name in requirement.bundle_features if not self.bundle_feature_counts[name]]
        if requirement.concept_features and applicable_count and absent_features == ["ONTOLOGIES"]:
            return "manual", "The ontologies are not loaded; pass their directory to --ontologies."
        if absent_features or not applicable_count:
            return "not-applicable", ""
        if requirement.manual_note:
            return "manual", requirement.manual_note
        has_standalone_files = any(bundle.lint_settings.tree.is_standalone for bundle in self.bundles)
        if has_standalone_files and not get_cross_file_rules().isdisjoint(requirement.rule_names):
            return "manual", "This check requires the whole bundle; audit its directory."
        return "pass", ""

    def _has_optional_keys(self, requirement: Requirement) -> bool:
        """Return whether `requirement` is a MAY about keys, and is not the level that the caller requires."""
        is_required_level = requirement.id == f"mif-level-{self.required_level}"
        return bool(requirement.required_keys) and requirement.strength == "MAY" and not is_required_level

    def _find_violations(self, requirement: Requirement) -> _Violations:
        if requirement.id == "okf-version":
            return self._find_okf_version_violations(requirement)
        if requirement.id in self.concept_indexes:
            return self._find_concept_violations(requirement)
        if requirement.id == "mif-level-declared":
            return self._find_declared_level_violations()
        findings = [self.findings[index] for index in self.finding_indexes.get(requirement.id, ())]
        return _Violations(
            evidence=[
                Evidence(path=finding.path, line=finding.line, rule=finding.rule, message=finding.message)
                for finding in findings[:MAX_EVIDENCE_COUNT]
            ],
            finding_count=len(findings),
            file_count=len({finding.path for finding in findings}),
            # Errors are sorted first.
            fails_must=bool(findings) and (requirement.is_strict or findings[0].severity == "error"),
        )

    def _find_concept_violations(self, requirement: Requirement) -> _Violations:
        concept_indexes = self.concept_indexes[requirement.id]
        paths = list(self.overviews)
        rule = requirement.rule_selectors[0] if requirement.rule_selectors else ""
        evidence = []
        for index in concept_indexes[:MAX_EVIDENCE_COUNT]:
            path = paths[index]
            if any(path in bundle.local_paths for bundle in self.bundles):
                message = REDACTED_MESSAGE
            elif requirement.violating_feature:
                message = requirement.violation_message
            else:
                missing_keys = [key for key in requirement.required_keys if key in self.overviews[path].missing_keys]
                message = f"it lacks {format_choices(missing_keys, 'and')}"
            evidence.append(Evidence(path=path, line=1, rule=rule, message=message))
        return _Violations(evidence=evidence, finding_count=len(concept_indexes), file_count=len(concept_indexes))

    def _find_okf_version_violations(self, requirement: Requirement) -> _Violations:
        """Return one violation per OKF bundle whose root index has no `okf_version`."""
        paths = [
            bundle.selection.get_display_path(INDEX_FILE)
            for bundle in self.bundles
            if bundle.profile == "okf"
            and not (bundle.lint_settings.okf_version or bundle.selection.bundle.is_standalone)
        ]
        evidence = [Evidence(path=path, line=1, rule="", message=requirement.violation_message) for path in paths]
        return _Violations(evidence=evidence, finding_count=len(paths), file_count=len(paths))

    def _find_declared_level_violations(self) -> _Violations:
        """Return one violation per bundle that is below its declared level. It affects all of the bundle's concepts."""
        evidence = []
        file_count = 0
        for bundle, level in zip(self.bundles, self.bundle_levels, strict=True):
            source = bundle.lint_settings.config_source
            if source and level < (bundle.declared_level or 0):
                path = bundle.selection.get_display_path(BUNDLE_CONFIG_PATH)
                line = source.locate("conformance_level")[0]
                message = f"level {bundle.declared_level} is declared, but the bundle reaches level {level}"
                evidence.append(Evidence(path=path, line=line, rule="level-unmet", message=message))
                file_count += len(bundle.overviews)
        return _Violations(evidence=evidence, finding_count=len(evidence), file_count=file_count)

    def _format_interpretation(self, template: str) -> str:
        """Replace `{curve}` and `{threshold}` in `template` with the decay settings of the first bundle."""
        criteria = self.bundles[0].lint_settings.criteria
        if criteria.policy.name == "mif":
            formula = "0.5^(t/halfLife)" if criteria.policy.curve == "half-life" else "e^(-t/halfLife)"
            curve = f"This audit used {formula}."
        else:
            curve = f"This audit used the {criteria.policy.name} policy of mif.toml."
        return template.replace("{curve}", curve).replace("{threshold}", f"This audit used {criteria.threshold:g}.")


def _count_bundle_features(bundles: list[AuditedBundle]) -> Counter[str]:
    """Count the items of each bundle feature (the uppercase names in `Requirement.features`) over `bundles`."""
    counts = Counter[str]()
    for bundle in bundles:
        settings = bundle.lint_settings
        counts.update(
            CONFIG=int(settings.config_source is not None),
            ONTOLOGIES=len(settings.ontologies.files) if settings.ontologies else 0,
            ONTOLOGY_USE=int(bundle.uses_ontologies),
            OKF=int(bundle.profile == "okf"),
            RESERVED=len(settings.tree.file_list.reserved),
            DECLARED=len(bundle.overviews) if bundle.declared_level else 0,
            HOUSE=len(settings.house_schemas),
            NAMESPACES=int(settings.tree.namespaces.has_settings),
        )
    return counts


def _group_selectors_by_rule(requirements: list[Requirement]) -> dict[str, list[tuple[Requirement, str]]]:
    """Map each rule name to the requirements that select it, each with its key prefix ("" for any key)."""
    selectors_by_rule: dict[str, list[tuple[Requirement, str]]] = {}
    for requirement in requirements:
        for selector in requirement.rule_selectors:
            rule, _, key_prefix = selector.partition("@")
            selectors_by_rule.setdefault(rule, []).append((requirement, key_prefix))
    return selectors_by_rule


def _match_requirements(selectors: list[tuple[Requirement, str]], key: str) -> set[str]:
    """Return the ids of the requirements that a finding at `key` counts against, given the `selectors` of its rule.

    A fallback requirement is omitted if a requirement of the same source matches with a longer key prefix.
    """
    matches = [
        (requirement, len(prefix))
        for requirement, prefix in selectors
        if not prefix or key == prefix or key.startswith((prefix + ".", prefix + "["))
    ]
    return {
        requirement.id
        for requirement, length in matches
        if not requirement.is_fallback
        or not any(other.source == requirement.source and other_length > length for other, other_length in matches)
    }
