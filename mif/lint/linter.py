"""Lint one open bundle incrementally: after a change, only the checks that it can affect run again.

Each scope of `registry.CheckScope` is cached separately:

- File checks run in batches, possibly in worker processes. Their results are cached in memory and on disk.
- Clock checks run in the same batches, and again from the index whenever the clock changes.
- Link checks run in this process. A file that passed is skipped until it or a file that it refers to changes.
- Bundle checks run again when the configuration, the file list, the ontologies in use or a duplicate entity changes.

Clock and link checks work on metadata, but locating one of their problems requires parsing the file. Those locations
are therefore cached with the file's result.
"""

import os
from collections.abc import Collection, Iterable
from functools import partial

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from mif.decay.policies import Clock
from mif.lint.context import ClockContext, FileContext, LinkContext
from mif.lint.findings import Finding
from mif.lint.locator import ProblemLocator, SourceLocation, build_finding, locate_problems
from mif.lint.ontology_context import get_entity_state
from mif.lint.overview import ConceptOverview, build_concept_overview
from mif.lint.registry import RULE_TRAITS, Problem, RuleProblem
from mif.lint.rules.layout import has_path_conflict
from mif.lint.ruleset import RuleSet
from mif.lint.settings import LintOptions, LintSettings
from mif.model.concept import Concept
from mif.model.datetimes import NowOption
from mif.model.vocabulary import is_reserved_file
from mif.system import pool
from mif.system.cache import Cache, CacheOption, Shard, compute_digest
from mif.system.paths import get_relative_path
from mif.system.walk import FileList
from mif.workspace.archive import Archive
from mif.workspace.bundle import OpenBundle
from mif.workspace.clock import get_bundle_clock
from mif.workspace.file_tree import FileTree
from mif.workspace.scan import ScanBatch, ScannedFile
from mif.workspace.session import Selection
lazy from mif.lint.duplicate_ids import DuplicateIdResolver
lazy from mif.storage.access import is_read_only

# The cost of locating the problems of one file, relative to checking it.
_LOCATE_COST_PER_FILE = 0.5

# Maps the result of `_get_location_key` to the problem's location, or to None if the problem is suppressed.
type _Locations = dict[str, SourceLocation | None]


class FileLintResult(Struct, array_like=True, omit_defaults=True):
    """The cached results that depend only on a file's content and the settings.

    `locations` contains the locations of the clock and link problems that have been reported for the file so far.
    """

    findings: tuple[Finding, ...] = ()
    overview: ConceptOverview | None = None
    locations: dict[str, SourceLocation | None] | None = None


class _BatchResult(Struct, array_like=True):
    """The results of one batch by path. Files with empty results are omitted."""

    results: dict[str, FileLintResult] = field(default_factory=dict)
    clock_findings: dict[str, list[Finding]] = field(default_factory=dict)


_EMPTY_RESULT = FileLintResult()


class Linter:
    """Lints one bundle with one set of options. It is a derived cache of the bundle, which invalidates it.

    Findings have bundle-relative paths. They are shared with the linter's caches, so copy one before modifying it.
    """

    def __init__(self, bundle: OpenBundle, options: LintOptions) -> None:
        self.bundle = bundle
        self.options = options
        self.file_results: dict[str, FileLintResult] = {}
        self._rule_set: RuleSet | None = None
        self._settings_fingerprint = b""

        self._clock: Clock | None = None
        self._clock_findings: dict[str, list[Finding]] = {}
        self._clock_checked_paths: set[str] = set()

        # The files whose link checks can be skipped. Reserved files and files with a problem or an unresolved reference
        # are never included, because their results depend on files that they do not refer to.
        self._link_verified_paths: set[str] = set()
        self._supersession_state: tuple[dict[str, str], ...] = ()

        self._bundle_findings: dict[str, list[Finding]] = {}
        self._checked_file_list: FileList | None = None
        self._changed_since_bundle_checks: set[str] = set()
        self._checked_entity_state: object = None

    @classmethod
    def get_or_create(cls, bundle: OpenBundle, options: LintOptions) -> Linter:
        """Return the linter of `bundle` for `options`, creating and registering it on first use."""
        linter = bundle.derived_caches.setdefault(options, cls(bundle, options))
        assert isinstance(linter, cls)
        return linter

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Discard the file and clock results of the `changed` paths and the link results of the `affected` paths."""
        for path in changed:
            self.file_results.pop(path, None)
            self._clock_findings.pop(path, None)
        self._clock_checked_paths.difference_update(changed)
        self._changed_since_bundle_checks.update(changed)
        self._link_verified_paths.difference_update(affected)

    def invalidate_configuration(self) -> None:
        """Discard the rule set and the link and bundle results. File results are kept if the settings are unchanged."""
        self._rule_set = None
        self._checked_file_list = None
        self._link_verified_paths = set()

    @property
    def rule_set(self) -> RuleSet:
        """The rule set for the current configuration. Loading changed settings discards the file and clock results."""
        if self._rule_set is None:
            self._rule_set = RuleSet(LintSettings(self.bundle, self.options))
            fingerprint = compute_digest(ascii(self._rule_set.lint_settings.get_fingerprint()).encode())
            if fingerprint != self._settings_fingerprint:
                self._settings_fingerprint = fingerprint
                self.file_results = {}
                self._reset_clock_results()
        return self._rule_set

    def get_clock(self, now: NowOption, cache: CacheOption) -> Clock:
        """Return the clock for the `now` option under the bundle's decay policy."""
        return get_bundle_clock(self.bundle, now, self.rule_set.lint_settings.criteria.policy, cache)

    def collect_findings(self, selection: Selection, clock: Clock, cache: CacheOption) -> list[Finding]:
        """Return the unsorted findings of all scopes for `selection`, running only the checks that are not cached."""
        rule_set = self.rule_set
        paths = selection.filter_paths(self.bundle.markdown_paths)
        if clock != self._clock:
            self._clock = clock
            self._reset_clock_results()
        self._update_file_results(paths, clock, cache)
        if len(self._clock_checked_paths) < len(self.bundle.markdown_paths):
            self._update_clock_findings([path for path in paths if path not in self._clock_checked_paths], clock)

        results = self.file_results.values() if selection.is_full_bundle else map(self.file_results.__getitem__, paths)
        findings = [finding for result in results for finding in result.findings]
        findings += self._drop_superseded_findings(_select_findings(self._clock_findings, selection), clock)
        for link_findings in self._locate_problems(self._find_link_problems(paths, clock, cache)).values():
            findings += link_findings
        findings += _select_findings(self._get_bundle_findings(), selection)
        if self.bundle.namespaces.has_write_restrictions:
            findings = list(map(self._drop_fix_if_read_only, findings))
        if rule_set.path_ignores:
            findings = [finding for finding in findings if not rule_set.is_ignored(finding.path, finding.rule)]
        return findings

    def _reset_clock_results(self) -> None:
        self._clock_findings = {}
        self._clock_checked_paths = set()

    def _drop_superseded_findings(self, findings: list[Finding], clock: Clock) -> list[Finding]:
        """Drop the findings in superseded concepts whose rule has the `skips_superseded` trait."""
        successors = self.bundle.get_index().get_successors(clock.now) if findings else {}
        return [
            finding
            for finding in findings
            if finding.path not in successors or not RULE_TRAITS[finding.rule].skips_superseded
        ]

    def _drop_fix_if_read_only(self, finding: Finding) -> Finding:
        metadata = self.bundle.get_index().metadata.get(finding.path) if finding.fix else None
        if metadata and is_read_only(self.bundle, metadata):
            return replace(finding, fix=None)
        return finding

    def _update_file_results(self, paths: list[str], clock: Clock, cache: CacheOption) -> None:
        """Run the file and clock checks on the `paths` that have no result in memory."""
        bundle = self.bundle
        if bundle.is_indexed:
            # Updating the index calls `invalidate` for the files that have changed.
            bundle.get_index(cache)
        pending_paths = set(paths).difference(self.file_results)
        cache_name = "audit" if self.options.exhaustive else self.rule_set.lint_settings.profile
        cache_option = False if bundle.is_standalone else cache
        disk_cache = Cache(cache_option, bundle.root, cache_name, FileLintResult, self._settings_fingerprint)
        encoded_batches = bundle.run_analysis(
            cache, partial(_lint_batch, self.rule_set, disk_cache, clock), pending_paths
        )
        self.file_results |= dict.fromkeys(pending_paths, _EMPTY_RESULT)
        self._record_clock_findings(pending_paths, {})
        for batch in map(msgspec.msgpack.Decoder(_BatchResult).decode, encoded_batches):
            self.file_results |= batch.results
            self._clock_findings |= batch.clock_findings

    def _update_clock_findings(self, paths: list[str], clock: Clock) -> None:
        """Run the clock checks on `paths`, using the metadata in the index."""
        bundle = self.bundle
        rule_set = self.rule_set
        metadata_by_path = bundle.get_index().metadata
        problems_by_path = {}
        for path in paths:
            context = ClockContext(ScannedFile(bundle, metadata_by_path[path]), rule_set.lint_settings, clock)
            problems = rule_set.run_clock_checks(context)
            if problems:
                problems_by_path[path] = problems
        self._record_clock_findings(paths, self._locate_problems(problems_by_path))

    def _record_clock_findings(self, paths: Collection[str], findings_by_path: dict[str, list[Finding]]) -> None:
        """Replace the clock findings of `paths` with `findings_by_path`, and mark `paths` as checked."""
        for path in self._clock_findings.keys() & paths:
            del self._clock_findings[path]
        self._clock_findings |= findings_by_path
        self._clock_checked_paths.update(paths)

    def _find_link_problems(self, paths: list[str], clock: Clock, cache: CacheOption) -> dict[str, list[RuleProblem]]:
        """Run the link checks on the `paths` that are not already verified. Return the problems by path."""
        bundle = self.bundle
        if bundle.is_standalone:
            return {}
        rule_set = self.rule_set
        index = bundle.get_index()
        archive = Archive(bundle)
        # A supersession also affects files that refer to neither of its two concepts.
        supersessions = index.get_supersession_graph(clock.now)
        supersession_state = (supersessions.cycles, supersessions.successors)
        if supersession_state != self._supersession_state:
            self._link_verified_paths = set()
            self._supersession_state = supersession_state
        pending_paths = set(paths) - self._link_verified_paths
        duplicate_ids = index.duplicate_ids
        resolver = DuplicateIdResolver(index, cache) if duplicate_ids else None
        uncacheable_paths = set(filter(is_reserved_file, pending_paths))
        # Index order is allocation order, so iterating in that order has better memory locality.
        pending_metadata = (
            index.metadata.values()
            if len(pending_paths) == len(index.metadata)
            else [index.metadata[path] for path in pending_paths]
        )
        if any(RULE_TRAITS[rule].reads_anchors for rule in rule_set.severities):
            index.preload_anchors(pending_metadata, cache)
        if bundle.linked_concepts.declared and any(map(index.has_unresolved_id, pending_metadata)):
            bundle.linked_concepts.load_indexes(cache)
        problems_by_path = {}
        for metadata in pending_metadata:
            if (
                metadata.references
                or metadata.external_relationships
                or metadata.original_name
                or metadata.undefined_labels
                or (duplicate_ids and metadata.urn in duplicate_ids)
                or metadata.path in uncacheable_paths
            ):
                context = LinkContext(
                    ScannedFile(bundle, metadata), rule_set.lint_settings, index, archive, resolver, clock.now
                )
                problems = rule_set.run_link_checks(context)
                if problems:
                    problems_by_path[metadata.path] = problems
                if problems or context.unresolved_references or metadata.external_relationships:
                    uncacheable_paths.add(metadata.path)
        self._link_verified_paths |= pending_paths
        self._link_verified_paths -= uncacheable_paths
        return problems_by_path

    def _locate_problems(self, problems_by_path: dict[str, list[RuleProblem]]) -> dict[str, list[Finding]]:
        """Convert problems to findings, parsing only the files that have a problem without a cached location."""
        tasks = []
        for path, problems in problems_by_path.items():
            unlocated_problems = _select_unlocated_problems(self.file_results[path], problems)
            if unlocated_problems:
                tasks.append((path, unlocated_problems))
        locate = partial(_read_and_locate, self.bundle, apply_suppressions=not self.options.exhaustive)
        results = pool.map_parallel(locate, tasks, cost_per_item=_LOCATE_COST_PER_FILE)
        for (path, _), locations in zip(tasks, results, strict=True):
            self.file_results[path] = _merge_locations(self.file_results[path], locations)
        return {
            path: _build_findings(self.rule_set, path, self.file_results[path], problems)
            for path, problems in problems_by_path.items()
        }

    def _get_bundle_findings(self) -> dict[str, list[Finding]]:
        """Return the findings of the bundle checks by path, running the checks if the cached findings are stale."""
        file_list = self.bundle.file_list
        entity_state = get_entity_state(self.rule_set.lint_settings)
        if entity_state != self._checked_entity_state or not self._are_bundle_findings_current(file_list):
            self._bundle_findings = self._run_bundle_checks()
        self._checked_entity_state = entity_state
        self._checked_file_list = file_list
        self._changed_since_bundle_checks = set()
        return self._bundle_findings

    def _are_bundle_findings_current(self, file_list: FileList) -> bool:
        """Return whether `file_list` differs from the last checked one only by concepts without a path conflict."""
        if self._changed_since_bundle_checks and self.rule_set.lint_settings.house_schemas:
            return False  # Any change can add or remove the only file that a house schema applies to.
        checked_file_list = self._checked_file_list
        if checked_file_list is file_list:
            return True
        if checked_file_list is None:
            return False
        index = self.bundle.get_index()
        # A file list that was updated without a directory walk shares its `assets` object with the previous one.
        if checked_file_list.assets is not self.bundle.file_list.assets:
            return False
        return not any(has_path_conflict(index, path) for path in self._changed_since_bundle_checks)

    def _run_bundle_checks(self) -> dict[str, list[Finding]]:
        rule_set = self.rule_set
        findings_by_path: dict[str, list[Finding]] = {}
        for source, rule_problem in rule_set.run_bundle_checks():
            findings = locate_problems(
                source, [rule_problem], rule_set.severities, apply_suppressions=not self.options.exhaustive
            )
            for finding in findings:
                path = finding.path
                if os.path.isabs(path):
                    path = get_relative_path(path, self.bundle.root)
                findings_by_path.setdefault(path, []).append(replace(finding, path=path))
        return findings_by_path


def _lint_batch(
    rule_set: RuleSet, cache: Cache[FileLintResult], clock: Clock, batch: ScanBatch, groups: Iterable[list[ScannedFile]]
) -> bytes:
    """Run the file checks on `batch`, and the clock checks while its files are loaded. Return a packed `_BatchResult`.

    If no file is time-dependent or has a clock problem such as a future timestamp, the result is valid at any later
    time. It is then stored as the shard's summary, which later runs return without reading any file.
    """
    settings = rule_set.lint_settings
    apply_suppressions = not settings.options.exhaustive
    batch_result = _BatchResult()
    can_store_summary = True
    with cache.open_shard(batch.shard_name, batch.shard_paths) as shard:
        summary = shard.get_summary(batch.stat_signature)
        if summary:
            valid_from, encoded_result = msgspec.msgpack.decode(summary, type=tuple[float, bytes])
            if valid_from <= clock.wall_time:
                return encoded_result
        for group in groups:
            for scanned, result in zip(group, _lint_group(rule_set, shard, group), strict=True):
                path = scanned.metadata.path
                context = ClockContext(scanned, settings, clock)
                problems = rule_set.run_clock_checks(context)
                if problems:
                    unlocated = _select_unlocated_problems(result, problems)
                    if unlocated:
                        locations = _compute_locations(
                            scanned.concept, unlocated, apply_suppressions=apply_suppressions
                        )
                        result = shard.put_record(path, scanned.cache_key, _merge_locations(result, locations))
                    batch_result.clock_findings[path] = _build_findings(rule_set, path, result, problems)
                if result.findings or result.overview or result.locations:
                    batch_result.results[path] = result
                if problems or context.is_time_dependent or not scanned.cache_key:
                    can_store_summary = False
        encoded_result = msgspec.msgpack.encode(batch_result)
        if can_store_summary and batch.stat_signature:
            shard.set_summary(batch.stat_signature, msgspec.msgpack.encode((clock.wall_time, encoded_result)))
    return encoded_result


def _lint_group(rule_set: RuleSet, shard: Shard[FileLintResult], group: list[ScannedFile]) -> list[FileLintResult]:
    """Return the result for each file of `group`, running the file checks on those that `shard` does not cache.

    Each stage runs on the whole group before the next one starts, which is faster than going file by file.
    """
    settings = rule_set.lint_settings
    options = settings.options
    results = [shard.get_record(scanned.metadata.path, scanned.cache_key) for scanned in group]
    uncached_files = {
        index: FileContext(scanned.concept, settings, scanned.metadata)
        for index, scanned in enumerate(group)
        if results[index] is None
    }
    problem_lists = [rule_set.run_file_checks(file) for file in uncached_files.values()]
    for (index, file), problems in zip(uncached_files.items(), problem_lists, strict=True):
        findings = locate_problems(
            file.concept, problems, rule_set.severities, apply_suppressions=not options.exhaustive
        )
        if findings and any(map(_blocks_unsafe_fixes, findings)):
            # The file cannot be made valid, so the fixer will not apply unsafe fixes to it.
            findings = [replace(finding, fix=None) if finding.fix == "unsafe" else finding for finding in findings]
        overview = build_concept_overview(file) if options.collect_overviews and not file.concept.is_reserved else None
        results[index] = shard.put_record(file.path, group[index].cache_key, FileLintResult(tuple(findings), overview))
    return [result or _EMPTY_RESULT for result in results]


def _blocks_unsafe_fixes(finding: Finding) -> bool:
    return not finding.fix and finding.key in RULE_TRAITS[finding.rule].blocking_keys


def _select_findings(findings_by_path: dict[str, list[Finding]], selection: Selection) -> list[Finding]:
    """Return the findings of the paths in `selection`."""
    paths = filter(selection.__contains__, findings_by_path) if selection.directories else selection.files
    return [finding for path in paths for finding in findings_by_path.get(path, ())]


def _get_location_key(rule: str, problem: Problem) -> str:
    """Return the key of `problem` in `FileLintResult.locations`. It includes `rule` because suppressions do."""
    return f"{rule}{problem.location}"


def _select_unlocated_problems(result: FileLintResult, problems: list[RuleProblem]) -> list[RuleProblem]:
    """Return the `problems` without a location in `result`. Fixes are removed because they cannot be pickled."""
    locations = result.locations or ()
    return [
        (rule, replace(problem, fix=None))
        for rule, problem in problems
        if _get_location_key(rule, problem) not in locations
    ]


def _compute_locations(concept: Concept, problems: list[RuleProblem], *, apply_suppressions: bool) -> _Locations:
    locator = ProblemLocator(concept, apply_suppressions=apply_suppressions)
    return {_get_location_key(rule, problem): locator.locate_problem(rule, problem) for rule, problem in problems}


def _read_and_locate(tree: FileTree, task: tuple[str, list[RuleProblem]], *, apply_suppressions: bool) -> _Locations:
    """Parse the file of `task`, a path with its problems, and locate the problems. May run in a worker process."""
    path, problems = task
    return _compute_locations(tree.read_concept(path), problems, apply_suppressions=apply_suppressions)


def _merge_locations(result: FileLintResult, locations: _Locations) -> FileLintResult:
    """Return a copy of `result` with `locations` added."""
    return replace(result, locations=(result.locations or {}) | locations)


def _build_findings(rule_set: RuleSet, path: str, result: FileLintResult, problems: list[RuleProblem]) -> list[Finding]:
    """Return a finding for each unsuppressed problem. `result.locations` must contain all `problems`."""
    locations = result.locations or {}
    return [
        build_finding(rule, rule_set.severities[rule], path, problem, location)
        for rule, problem in problems
        if (location := locations[_get_location_key(rule, problem)])
    ]
