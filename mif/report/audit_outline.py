"""Decide the content and order of an audit report, for the text, Markdown and HTML formats alike."""

import shlex
from collections import Counter
from itertools import groupby
from typing import Literal, NamedTuple

from mif.audit.requirements.definition import SOURCE_BUNDLE_SETTINGS, SOURCE_MIF, SOURCE_OKF_CURRENT
from mif.audit.results import AuditReport, NextLevel, Verdict
from mif.messages import format_count
from mif.report.common import format_path_argument

# The length of the forecast that the reports show by default.
DEFAULT_FORECAST_DAYS = 90

_COUNTED_STATUSES = ("pass", "partial", "fail", "repeated", "recommendation", "not-applicable", "manual")
_STATUS_NOUNS = {"repeated": "repeated failure", "recommendation": "unmet recommendation"}
_CANDIDATE_LABELS = {"gc-candidate": "could be archived", "compression-candidate": "could be compressed"}

type Priority = Literal["blocking", "advisory", "optional"]


class Section(NamedTuple):
    """A group of unmet requirements. Those of a "blocking" section make the audit fail."""

    title: str
    verdicts: list[Verdict]
    priority: Priority


class Remedy(NamedTuple):
    """A suggested shell command, and a phrase that describes its effect."""

    command: str
    effect: str


def format_headline(report: AuditReport) -> str:
    """Return the result of the audit in one line. It starts with "Conforms" only if `report.ok` is true."""
    if not report.passes:
        failed_sources = {verdict.source for verdict in _get_failed_musts(report)}
        if failed_sources == {SOURCE_BUNDLE_SETTINGS}:
            return "Does not meet its own settings"
        if failed_sources == {SOURCE_OKF_CURRENT}:
            return f"Does not conform to {SOURCE_OKF_CURRENT}"
        return f"Does not conform to {SOURCE_MIF}"
    if report.level < (report.required_level or 0):
        return f"Reaches toolkit level {report.level}, not the required level {report.required_level}"
    if report.skipped:
        return f"Incomplete: {format_count(len(report.skipped), 'path')} could not be audited"
    if report.profile == "okf":
        return f"Conforms to {SOURCE_OKF_CURRENT}"
    return f"Conforms to {SOURCE_MIF} (toolkit level {report.level})"


def get_musts(report: AuditReport) -> list[Verdict]:
    """Return the verdicts of the MUST requirements that determine whether the audit passes."""
    return [verdict for verdict in get_profile_verdicts(report) if verdict.strength == "MUST"]


def build_sections(report: AuditReport, *priorities: Priority) -> list[Section]:
    """Return the non-empty sections that have one of `priorities`, the most severe first.

    A requirement whose findings are all reported under other requirements is omitted. `format_duplicates` cites it.
    """
    unmet = [verdict for verdict in report.requirements if verdict.evidence and not verdict.repeats]
    failed_musts = [verdict for verdict in _get_failed_musts(report) if not verdict.repeats]
    required_level = [verdict for verdict in unmet if verdict.id == f"mif-level-{report.required_level}"]
    non_blocking = [verdict for verdict in unmet if verdict not in failed_musts and verdict not in required_level]
    other_profile = [
        verdict for verdict in non_blocking if not _is_in_profile(report, verdict) and verdict.strength != "MAY"
    ]

    def filter_by_strength(strength: str) -> list[Verdict]:
        return [verdict for verdict in non_blocking if _is_in_profile(report, verdict) and verdict.strength == strength]

    sections = [
        Section(format_count(len(failed_musts), "MUST fails", "MUSTs fail"), failed_musts, "blocking"),
        Section(f"Level {report.required_level} is required", required_level, "blocking"),
        Section("MUSTs with warnings only", filter_by_strength("MUST"), "advisory"),
        Section("Unmet recommendations", filter_by_strength("SHOULD"), "advisory"),
        Section(f"{SOURCE_OKF_CURRENT}, evaluated separately", other_profile, "advisory"),
        Section("Optional", filter_by_strength("MAY"), "optional"),
    ]
    return [section for section in sections if section.verdicts and section.priority in priorities]


def group_by_source(report: AuditReport) -> list[tuple[str, list[Verdict]]]:
    """Return each source document with its verdicts. `report.requirements` is already ordered by source."""
    groups = groupby(report.requirements, key=lambda verdict: verdict.source)
    return [(source, list(verdicts)) for source, verdicts in groups]


def format_duplicates(report: AuditReport, verdict: Verdict) -> str:
    """Return a sentence that cites the requirements that repeat the findings of `verdict`, or "" if none does."""
    citations = [format_citation(other) for other in report.requirements if verdict.id in other.repeats]
    return f"Also violates {'; '.join(citations)}." if citations else ""


def format_citation(verdict: Verdict) -> str:
    """Return a short reference to the source of the requirement, such as "MIF §5.2"."""
    source = "MIF" if verdict.source == SOURCE_MIF else verdict.source.partition(",")[0]
    if verdict.section[0].isdigit():
        return f"{source} §{verdict.section}"
    return f"{source}, {verdict.section}"


def format_file_counts(verdict: Verdict) -> str:
    """Return how many files violate the requirement or were checked against it, or "" if it applies to none."""
    if verdict.affected:
        return f"{verdict.affected:,} of {verdict.applies:,} affected"
    return f"{verdict.applies:,} checked" if verdict.applies else ""


def format_status_counts(verdicts: list[Verdict]) -> str:
    """Return the number of `verdicts` with each status, such as "12 pass, 1 fail".

    Only a MUST counts as "fail", because a recommendation that no concept meets does not affect conformance. One
    whose findings are all reported under other requirements is counted apart.
    """
    counts = Counter(map(_get_counted_status, verdicts))
    return ", ".join(
        format_count(counts[status], _STATUS_NOUNS[status]) if status in _STATUS_NOUNS else f"{counts[status]} {status}"
        for status in _COUNTED_STATUSES
        if status in counts
    )


def get_profile_verdicts(report: AuditReport) -> list[Verdict]:
    """Return the verdicts of `report`, without those of OKF if it is evaluated separately."""
    return [verdict for verdict in report.requirements if _is_in_profile(report, verdict)]


def should_show_levels(report: AuditReport) -> bool:
    """Return whether the toolkit's levels are relevant. In an OKF audit they are only if a level is required."""
    return report.profile == "mif" or bool(report.required_level)


def format_level_counts(report: AuditReport) -> str:
    """Return a sentence with the number of concepts, in total and at each level."""
    total = format_count(len(report.concepts), "concept")
    if not should_show_levels(report):
        return f"{total}."
    counts = ", ".join(f"{count:,} at level {level}" for level, count in report.levels.items() if count)
    return f"{total}: {counts}."


def format_secondary_results(report: AuditReport) -> list[str]:
    """Return sentences on the declared level, the required level and OKF conformance, where each applies."""
    sentences = []
    if should_show_levels(report):
        target_levels = {".mif/config.yaml declares": report.declared_level, "This run requires": report.required_level}
        for prefix, level in target_levels.items():
            if level:
                outcome = "met" if report.level >= level else "not met"
                sentences.append(f"{prefix} level {level}, which is {outcome}.")
    if report.profile == "mif" and not report.okf_bundles:
        outcome = "conforms" if report.okf_conforms else "does not conform"
        sentences.append(f"Evaluated separately, it {outcome} to OKF 0.3.")
    return sentences


def format_coverage(report: AuditReport) -> list[str]:
    """Return lines with the audited paths, the notes and the skipped paths. The caller must sanitize them."""
    skipped_lines = [f"{skipped.path} was skipped: {skipped.reason}" for skipped in report.skipped]
    okf_lines = [f"Audited as {SOURCE_OKF_CURRENT}: {', '.join(report.okf_bundles)}"] if report.okf_bundles else []
    return [f"Covers {', '.join(report.covers)}", *okf_lines, *report.notes, *skipped_lines]


def format_staleness(report: AuditReport) -> str:
    """Return how many pages are stale, and how many of those have expired."""
    stale = report.stale
    text = f"{stale.stale_count:,} of {format_count(stale.page_count, 'page')} stale"
    if expired_count := sum("expired" in page.reasons for page in stale.pages):
        text += f" ({expired_count:,} expired)"
    return f"{text}, {stale.unknown_count:,} of unknown age" if stale.unknown_count else text


def format_candidates(report: AuditReport) -> str:
    """Return the number of GC candidates and of compression candidates, or "" if there are none."""
    counts = Counter([finding.rule for finding in report.findings])
    return ", ".join(f"{counts[rule]:,} {label}" for rule, label in _CANDIDATE_LABELS.items() if counts[rule])


def get_filter_status(report: AuditReport, verdict: Verdict) -> str:
    """Return the status under which the page counts `verdict`. It is "fail" only for a MUST of `build_sections`."""
    if verdict.status in ("fail", "partial") and not _is_in_profile(report, verdict):
        return "separate"
    return _get_counted_status(verdict)


def format_command(report: AuditReport, subcommand: str, *options: str) -> str:
    """Return a shell command that runs `subcommand` on the audited paths, from the audit's working directory."""
    audit_options = [f"--exclude={pattern}" for pattern in report.exclude]
    if subcommand not in ("gc", "stale"):
        audit_options += [f"--ontologies={directory}" for directory in report.ontologies]
    return shlex.join(["mif", subcommand, *map(format_path_argument, report.covers), *audit_options, *options])


def get_remedies_title(report: AuditReport) -> str:
    """Return the heading for the result of `build_remedies`."""
    return "Next steps" if report.ok else "How to fix"


def build_remedies(report: AuditReport) -> list[Remedy]:
    """Return the commands that fix the failures or raise the level, in the order in which to run them."""
    if report.profile == "okf":
        if report.passes:
            return []
        command = format_command(report, "check", "--profile", "okf")
        return [Remedy(command, "lists each error, and whether it has a fix")]
    remedies = [
        Remedy(shlex.join(["mif", "init", format_path_argument(root)]), "converts the bundle from OKF to MIF in place")
        for root in report.unconverted
    ]
    if report.okf_bundles and not report.okf_conforms:
        command = shlex.join(["mif", "check", *map(format_path_argument, report.okf_bundles)])
        remedies.append(Remedy(command, "lists each OKF error, and whether it has a fix"))
    if report.unconverted == report.covers:
        command = format_command(report, "audit", "--profile", "okf")
        return [*remedies, Remedy(command, "audits the bundle against OKF instead of MIF")]
    next_level = report.next_level
    if next_level is None:
        return remedies
    if next_level.level == 1:
        remedies += _build_error_remedies(report, next_level)
    target_level = max(next_level.level, report.required_level or 0, report.declared_level or 0)
    if target_level > 1:
        remedies.append(_build_level_remedy(report, next_level, target_level))
    return remedies


def _build_error_remedies(report: AuditReport, next_level: NextLevel) -> list[Remedy]:
    """Return the commands for the errors that block level 1: safe fixes, unsafe fixes, and a list of the rest."""
    error_count = sum(need.findings for need in next_level.needs)
    safe_fix_count = sum(need.safe_fixes for need in next_level.needs)
    blocked_files = format_count(next_level.blocked, "file")
    remedies = []
    if safe_fix_count:
        effect = f"fixes {safe_fix_count:,} of {format_count(error_count, 'error')}"
        if next_level.fixable:
            effect += f", including all errors in {next_level.fixable:,} of {blocked_files}"
        remedies.append(Remedy(format_command(report, "check", "--fix"), effect))
    if next_level.fixable_unsafely > next_level.fixable:
        effect = (
            f"fixes all errors in {next_level.fixable_unsafely:,} of {blocked_files}. "
            "An unsafe fix can change the meaning of a value, so preview it with `--diff`"
        )
        remedies.append(Remedy(format_command(report, "check", "--fix", "--unsafe-fixes"), effect))
    unfixable_count = next_level.blocked - next_level.fixable_unsafely
    if unfixable_count:
        effect = f"lists the errors that have no fix, in {format_count(unfixable_count, 'file')}"
        remedies.append(Remedy(format_command(report, "check"), effect))
    return remedies


def _build_level_remedy(report: AuditReport, next_level: NextLevel, target_level: int) -> Remedy:
    """Return the command that adds the keys that `target_level` requires."""
    effect = f"fills in assumed values for level {target_level}"
    # The report has the missing keys only for the next level.
    if target_level == next_level.level:
        needs = ", ".join(f"{need.what} in {format_count(need.concepts, 'file')}" for need in next_level.needs)
        effect += f": {needs}"
    return Remedy(format_command(report, "check", "--level", str(target_level), "--fix", "--unsafe-fixes"), effect)


def _get_counted_status(verdict: Verdict) -> str:
    if verdict.status != "fail":
        return verdict.status
    if verdict.strength != "MUST":
        return "recommendation"
    return "repeated" if verdict.repeats else "fail"


def _is_in_profile(report: AuditReport, verdict: Verdict) -> bool:
    """Return whether `verdict` belongs to the specification that the profile of an audited bundle selects."""
    return bool(report.okf_bundles) or (verdict.source == SOURCE_OKF_CURRENT) == (report.profile == "okf")


def _get_failed_musts(report: AuditReport) -> list[Verdict]:
    return [verdict for verdict in get_musts(report) if verdict.status == "fail"]
