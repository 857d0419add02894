"""The `audit_bundle` command: lint whole bundles with every rule, and report requirement verdicts and levels."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from mif.audit.audited_bundle import AuditedBundle
from mif.audit.evaluation import RequirementEvaluator
from mif.audit.requirements.catalog import REQUIREMENTS
from mif.audit.requirements.definition import SOURCE_OKF_CURRENT
from mif.audit.results import FORECAST_HORIZON_DAYS, AuditReport, ConceptLevel, Need, NextLevel
from mif.config import Profile, apply_overrides
from mif.errors import UsageError
from mif.freshness.results import PageFreshness, StaleReport
from mif.freshness.stale import assess_selections
from mif.lint.findings import Finding
from mif.lint.overview import ConceptOverview
from mif.messages import format_argument, format_code
from mif.model.datetimes import SECONDS_PER_DAY, NowOption, to_datetime
from mif.spec.conformance import compute_conformance_level, filter_keys_for_level
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Paths, Strings, to_string_tuple
from mif.system.roots import has_root_marker
from mif.workspace import discovery
from mif.workspace.plain_markdown import is_unconfigured_markdown
from mif.workspace.related import RelatedBundles
from mif.workspace.session import PathsOrBundle, Selection, SelectionSet, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.audit.charts import build_charts

_MAX_LEVEL = 3
_MUST_RULES = {
    rule for requirement in REQUIREMENTS if requirement.strength == "MUST" for rule in requirement.rule_names
}


class _BundleLevels(NamedTuple):
    """The level of a bundle, and that of each of its concepts."""

    level: int
    concepts: list[ConceptLevel]


def audit_bundle(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    profile: Profile | None = None,
    require_level: int | None = None,
    ontologies: Paths = (),
    exclude: Strings = (),
    charts: bool = False,
    cache: CacheOption = True,
) -> AuditReport:
    """Evaluate a bundle against each requirement. Ignores, baselines and suppression comments have no effect.

    `profile` overrides that of each bundle's mif.toml. `charts` adds the data that the HTML report plots.
    """
    if require_level not in (None, 1, 2, 3):
        raise UsageError(f"{format_argument('require_level')} must be 1, 2 or 3")
    selection_set = discovery.select_bundles(workspace, paths, root, exclude, cache, identify_by_type=profile == "okf")
    ontology_directories = tuple(map(workspace.get_absolute_path, to_string_tuple(ontologies)))
    selections = _select_full_bundles(workspace, selection_set)
    selections = _omit_plain_markdown(selections, profile, selection_set.notes, cache)
    related = RelatedBundles(workspace, selections, cache)

    def lint_bundle(selection: Selection, lint_profile: Profile) -> AuditedBundle:
        return AuditedBundle(selection, related, ontology_directories, now, cache, lint_profile)

    mif_bundles = []
    okf_bundles = []
    for selection in selections:
        if apply_overrides(selection.bundle.config, profile=profile).profile == "okf":
            okf_bundles.append(lint_bundle(selection, "okf"))
        else:
            mif_bundles.append(lint_bundle(selection, "mif"))
    levels = [_compute_levels(bundle) for bundle in mif_bundles]
    for bundle in okf_bundles:
        # Levels depend on MIF's errors. Without an `id`, every concept has one.
        if any(metadata.id for metadata in bundle.concepts):
            levels.append(_compute_levels(lint_bundle(bundle.selection, "mif")))
        else:
            levels.append(_BundleLevels(level=0, concepts=[ConceptLevel(path, 0) for path in bundle.overviews]))
    freshness = assess_selections(selections, (mif_bundles + okf_bundles)[0].clock.now, cache, include_local=False)
    report = _build_report(mif_bundles, okf_bundles, levels, require_level, freshness=freshness, include_charts=charts)
    report.exclude = list(to_string_tuple(exclude))
    report.ontologies = [workspace.get_display_path(directory) for directory in ontology_directories]
    report.skipped = selection_set.missing
    report.notes = list(selection_set.notes)
    if report.exclude:
        report.notes.append(f"excluded from this audit: {', '.join(report.exclude)}")
    return report


standalone_audit_bundle = wrap_with_workspace(audit_bundle)


def _omit_plain_markdown(
    selections: list[Selection], profile: Profile | None, notes: list[str], cache: CacheOption
) -> list[Selection]:
    """Return the `selections` that a specification applies to, and append a note on each other one to `notes`.

    Raise `UsageError` if all are plain markdown.
    """
    retained = []
    reasons = []
    for selection in selections:
        bundle = selection.bundle
        is_configured = apply_overrides(bundle.config, profile=profile).profile == "markdown"
        is_undeclared = profile is None and not bundle.is_standalone and not has_root_marker(bundle.root)
        if not (is_configured or (is_undeclared and is_unconfigured_markdown(bundle, cache))):
            retained.append(selection)
            continue
        root = selection.get_display_path("")
        reasons.append(
            f"{root} is plain markdown, so there is no specification to audit it against: `mif check {root}` checks "
            f"its YAML and links, `mif stale {root}` lists the pages to review, and `mif init {root} --convert` "
            f"converts it to MIF. {format_argument('profile', 'mif')} audits it as MIF"
        )
    if not retained:
        raise UsageError(reasons[0])
    notes += reasons
    return retained


def _select_full_bundles(workspace: Workspace, selection_set: SelectionSet) -> list[Selection]:
    """Expand each selection to its whole bundle, because verdicts describe bundles. Standalone files stay as they are.

    Selections without concepts are dropped. Raise `UsageError` if none remains.
    """
    selections = []
    for selection in selection_set.selections:
        bundle = selection.bundle
        if not bundle.is_standalone:
            named_root = selection.named_root
            selection = workspace.select_full_bundle(bundle.root, selection.root_as_given, bundle.file_filter)
            selection.named_root = named_root
        if selection.concept_paths:
            selections.append(selection)
    selection_set.require_concepts(selections)
    if not selections:
        reason = "no path exists" if selection_set.missing else "no path was given"
        raise UsageError(f"there is nothing to audit: {reason}")
    return selections


def _build_report(
    mif_bundles: list[AuditedBundle],
    okf_bundles: list[AuditedBundle],
    levels: list[_BundleLevels],
    required_level: int | None,
    *,
    freshness: StaleReport,
    include_charts: bool,
) -> AuditReport:
    """Return the report. The caller sets `notes`, `skipped`, `exclude` and `ontologies`.

    `levels` is parallel to `mif_bundles + okf_bundles`. Beside MIF bundles, OKF bundles do not affect the level.
    `freshness` lists every page.
    """
    bundles = mif_bundles + okf_bundles
    graded_levels = levels[: len(mif_bundles)] or levels
    level = min(bundle_levels.level for bundle_levels in graded_levels)
    level_counts = Counter(concept.level for bundle_levels in graded_levels for concept in bundle_levels.concepts)
    mif_findings = [finding for bundle in mif_bundles for finding in _get_report_findings(bundle)]
    okf_findings = [finding for bundle in okf_bundles for finding in _get_report_findings(bundle)]

    evaluators = _create_evaluators(mif_bundles, okf_bundles, levels, required_level)
    verdicts = [verdict for evaluator in evaluators for verdict in evaluator.evaluate_requirements()]
    failed_sources = {verdict.source for verdict in verdicts if verdict.strength == "MUST" and verdict.status == "fail"}
    policy = bundles[0].lint_settings.criteria.policy
    return AuditReport(
        bundle=", ".join(bundle.selection.bundle.name for bundle in bundles),
        now=to_datetime(bundles[0].clock.now),
        policy=policy.name,
        curve=policy.curve,
        conforms=failed_sources <= {SOURCE_OKF_CURRENT} if mif_bundles else level > 0,
        okf_conforms=SOURCE_OKF_CURRENT not in failed_sources,
        level=level,
        levels=dict.fromkeys(range(_MAX_LEVEL + 1), 0) | level_counts,
        declared_level=bundles[0].declared_level if len(bundles) == 1 else None,
        required_level=required_level,
        next_level=_describe_next_level(level, mif_findings, evaluators[0].overviews) if mif_bundles else None,
        requirements=verdicts,
        concepts=[concept for bundle_levels in levels for concept in bundle_levels.concepts],
        findings=mif_findings + okf_findings,
        charts=build_charts(evaluators, _find_upcoming_pages(freshness)) if include_charts else None,
        covers=[path for bundle in bundles for path in _get_covered_paths(bundle.selection)],
        notes=[],
        skipped=[],
        stale=replace(freshness, pages=[page for page in freshness.pages if page.stale]),
        profile="mif" if mif_bundles else "okf",
        unconverted=[bundle.selection.get_display_path("") for bundle in mif_bundles if bundle.is_unconverted],
        okf_bundles=[bundle.selection.get_display_path("") for bundle in okf_bundles] if mif_bundles else [],
    )


def _find_upcoming_pages(freshness: StaleReport) -> list[PageFreshness]:
    """Return the pages that are not stale yet, but will be within the forecast horizon."""
    horizon = to_datetime(freshness.now.timestamp() + FORECAST_HORIZON_DAYS * SECONDS_PER_DAY)
    return [page for page in freshness.pages if not page.stale and page.due_at and page.due_at <= horizon]


def _create_evaluators(
    mif_bundles: list[AuditedBundle],
    okf_bundles: list[AuditedBundle],
    levels: list[_BundleLevels],
    required_level: int | None,
) -> list[RequirementEvaluator]:
    """Return an evaluator for `mif_bundles` and one for `okf_bundles`, omitting one that would have no bundle.

    The requirements of the current OKF apply to `okf_bundles` or, if there are none, to `mif_bundles`.
    """
    okf_requirements = [requirement for requirement in REQUIREMENTS if requirement.source == SOURCE_OKF_CURRENT]
    other_requirements = [requirement for requirement in REQUIREMENTS if requirement.source != SOURCE_OKF_CURRENT]
    numbers = [bundle_levels.level for bundle_levels in levels]
    mif_count = len(mif_bundles)
    evaluators = []
    if mif_bundles:
        requirements = other_requirements if okf_bundles else REQUIREMENTS
        evaluators.append(RequirementEvaluator(requirements, mif_bundles, numbers[:mif_count], required_level))
    if okf_bundles:
        evaluators.append(RequirementEvaluator(okf_requirements, okf_bundles, numbers[mif_count:], required_level))
    return evaluators


def _get_covered_paths(selection: Selection) -> list[str]:
    """Return the display path of the bundle root, or those of the files if they are not in a bundle."""
    paths = selection.files if selection.bundle.is_standalone else [""]
    return [selection.get_display_path(path) for path in paths]


def _get_report_findings(bundle: AuditedBundle) -> list[Finding]:
    """Return the redacted findings. `check` offers no fixes for an unconverted OKF bundle, so neither may the audit."""
    findings = bundle.get_redacted_findings()
    return [replace(finding, fix=None) for finding in findings] if bundle.is_unconverted else findings


def _filter_must_errors(findings: list[Finding]) -> list[Finding]:
    """Return the errors that violate a MUST requirement. Each puts its concept at level 0."""
    return [finding for finding in findings if finding.severity == "error" and finding.rule in _MUST_RULES]


def _compute_levels(bundle: AuditedBundle) -> _BundleLevels:
    """Return the levels of `bundle`, which was linted under the MIF profile."""
    error_paths = {error.path for error in _filter_must_errors(bundle.findings)}
    # Few distinct sets of keys are missing, so the level is computed once per set.
    key_sets = {overview.missing_keys for overview in bundle.overviews.values()}
    levels_by_missing_keys = {keys: compute_conformance_level(list(keys)) for keys in key_sets}
    concepts = [
        ConceptLevel(path, 0 if path in error_paths else levels_by_missing_keys[overview.missing_keys])
        for path, overview in bundle.overviews.items()
    ]
    return _BundleLevels(level=0 if error_paths else min(concept.level for concept in concepts), concepts=concepts)


def _describe_next_level(
    level: int, findings: list[Finding], overviews: dict[str, ConceptOverview]
) -> NextLevel | None:
    """Return what the bundles need to reach the level above `level`, or None if `level` is the highest."""
    errors = _filter_must_errors(findings)
    if errors:
        return _summarize_blocking_errors(errors)
    if level < _MAX_LEVEL:
        return _summarize_missing_keys(level + 1, overviews)
    return None


def _summarize_blocking_errors(errors: list[Finding]) -> NextLevel:
    """Return the requirements for level 1: `errors` grouped by rule, most frequent first."""
    errors_by_rule: dict[str, list[Finding]] = {}
    fix_kinds_by_path: dict[str, set[str | None]] = {}
    for error in errors:
        errors_by_rule.setdefault(error.rule, []).append(error)
        fix_kinds_by_path.setdefault(error.path, set()).add(error.fix)
    needs = [
        Need(
            what=f"no {format_code(rule)} errors",
            concepts=len({error.path for error in rule_errors}),
            findings=len(rule_errors),
            safe_fixes=sum(error.fix == "safe" for error in rule_errors),
            unsafe_fixes=sum(error.fix == "unsafe" for error in rule_errors),
        )
        for rule, rule_errors in errors_by_rule.items()
    ]
    return NextLevel(
        level=1,
        blocked=len(fix_kinds_by_path),
        fixable=sum(fix_kinds == {"safe"} for fix_kinds in fix_kinds_by_path.values()),
        fixable_unsafely=sum(None not in fix_kinds for fix_kinds in fix_kinds_by_path.values()),
        needs=sorted(needs, key=lambda need: (-need.findings, need.what)),
    )


def _summarize_missing_keys(level: int, overviews: dict[str, ConceptOverview]) -> NextLevel:
    """Return the requirements for `level` 2 or 3: the keys that concepts lack, most frequent first."""
    concept_counts_by_key = Counter[str]()
    blocked_count = 0
    for missing_keys, concept_count in Counter([overview.missing_keys for overview in overviews.values()]).items():
        level_keys = filter_keys_for_level(level, list(missing_keys))
        if level_keys:
            concept_counts_by_key.update(dict.fromkeys(level_keys, concept_count))
            blocked_count += concept_count
    needs = [
        Need(what=format_code(key), concepts=count, findings=count)
        for key, count in sorted(concept_counts_by_key.items(), key=lambda item: (-item[1], item[0]))
    ]
    return NextLevel(level=level, blocked=blocked_count, fixable=0, fixable_unsafely=0, needs=needs)
