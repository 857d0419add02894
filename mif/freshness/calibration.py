"""The `calibrate` command, which estimates half-lives from git history, tests the estimates, and can store them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from statistics import median

from mif.errors import MifError, UsageError
from mif.freshness.backtest import run_backtest
from mif.freshness.estimation import DEFAULT_HALF_LIFE, MIN_REVISION_COUNT, list_parents
from mif.freshness.pages import Page, PageSet, iter_page_sets, select_pages
from mif.freshness.results import CalibrationReport, DirectoryHalfLife, PageEstimate
from mif.messages import format_argument, format_count
from mif.model.datetimes import (
    SECONDS_PER_DAY,
    NowOption,
    format_duration,
    parse_duration_option,
    parse_informal_duration,
    parse_now_option,
    to_datetime,
)
from mif.results import ActionReport
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.freshness.assessment import PathSettings
lazy from mif.freshness.half_life_writer import write_concepts, write_path_settings


def calibrate(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    write: bool = False,
    half_life: str | timedelta | None = None,
    dry_run: bool = False,
    exclude: Strings = (),
    root: PathLike | None = None,
    now: NowOption = None,
    cache: CacheOption = True,
) -> CalibrationReport:
    """Estimate the half-life of each page under `paths` from how often it was revised, and backtest the estimates.

    `write` stores them, or `half_life` if that is given: as `halfLife` in the concepts that decay, and for other pages
    under `[stale.paths]` in mif.toml. Estimates from a shallow or partial clone are not written.
    """
    time = parse_now_option(now)
    fixed_half_life = None if half_life is None else parse_duration_option(half_life, "half_life")
    if fixed_half_life is not None and not write:
        raise UsageError(f"{format_argument('half_life')} requires {format_argument('write', value=True)}")
    if fixed_half_life == 0:
        raise UsageError(f"{format_argument('half_life')} must be positive")
    selection_set = select_pages(workspace, paths, root, exclude)
    page_sets = list(iter_page_sets(selection_set, time, cache))
    for _, page_set in page_sets if write and fixed_half_life is None else ():
        if page_set.history.state in ("shallow", "partial", "failed"):
            raise MifError(f"nothing was written, because {page_set.history.note}")
    report = CalibrationReport(now=to_datetime(time), dry_run=dry_run, skipped=list(selection_set.missing))
    writes = ActionReport(dry_run, actions=report.actions, skipped=report.skipped, notes=report.notes)
    for selection, page_set in page_sets:
        pages = [page for page in page_set.current_pages if page.path in selection]
        half_lives = {
            page.path: fixed_half_life or page_set.estimates.get(page.path, DEFAULT_HALF_LIFE) for page in pages
        }
        _add_estimates(report, selection, page_set, half_lives)
        if fixed_half_life is None:
            report.notes += _build_notes(page_set, write=write)
        if write and (fixed_half_life or page_set.estimates):
            _write_half_lives(workspace, selection, pages, half_lives, writes, is_fixed=fixed_half_life is not None)
    if fixed_half_life is None:
        report.backtest = run_backtest(
            [(page_set.observations, selection) for selection, page_set in page_sets if page_set.estimates], time
        )
    report.notes = list(dict.fromkeys(report.notes))
    return report


def _add_estimates(
    report: CalibrationReport, selection: Selection, page_set: PageSet, half_lives: Mapping[str, float]
) -> None:
    revision_counts = {path: page_set.observations[path].revision_count for path in half_lives}
    report.skipped += page_set.get_skipped(selection)
    report.pages += [
        PageEstimate(selection.get_display_path(path), _to_days(half_life), revision_counts[path])
        for path, half_life in half_lives.items()
    ]
    report.directories += [
        DirectoryHalfLife(
            path=selection.get_display_path(directory),
            page_count=len(paths),
            revision_count=sum(revision_counts[path] for path in paths),
            half_life_days=_to_days(median(half_lives[path] for path in paths)),
        )
        for directory, paths in _group_by_directory(selection, half_lives).items()
    ]


def _group_by_directory(selection: Selection, paths: Iterable[str]) -> dict[str, list[str]]:
    """Return those of `paths` that are at any depth below each selected directory, sorted by directory."""
    groups = defaultdict(list)
    for path in paths:
        for directory in list_parents(path):
            if (directory + "/").lstrip("/") in selection:
                groups[directory].append(path)
    return dict(sorted(groups.items()))


def _build_notes(page_set: PageSet, *, write: bool) -> list[str]:
    notes = [page_set.history.note] if page_set.history.note else []
    if not page_set.estimates:
        revision_count = sum(observation.revision_count for observation in page_set.observations.values())
        notes.append(
            f"the history has {format_count(revision_count, 'revision')}, and an estimate needs {MIN_REVISION_COUNT}, "
            "so the half-life is the default of 365 days"
        )
        if write:
            notes.append(f"the default is not written; choose a value with {format_argument('half_life')}")
    return notes


def _write_half_lives(
    workspace: Workspace,
    selection: Selection,
    pages: list[Page],
    half_lives: Mapping[str, float],
    report: ActionReport,
    *,
    is_fixed: bool,
) -> None:
    def format_value(half_life: float) -> str:
        return format_duration(half_life if is_fixed else round(half_life / SECONDS_PER_DAY) * SECONDS_PER_DAY)

    # How often a concept that does not age was revised says nothing about how long to keep it.
    concept_values = {
        page.path: format_value(half_lives[page.path])
        for page in pages
        if page.declarations.has_decay and (is_fixed or page.declarations.half_life != float("inf"))
    }
    write_concepts(workspace, selection, concept_values, report)
    # mif.toml is shared, so it must not name a local concept or its directory.
    other_paths = {
        page.path
        for page in pages
        if not page.declarations.has_decay and page.declarations.half_life is None and not page.is_local
    }
    values = {path: format_value(half_lives[path]) for path in other_paths if path in selection.files}
    for directory, paths in _group_by_directory(selection, half_lives).items():
        if not other_paths.isdisjoint(paths):
            values[directory + "/"] = format_value(median(half_lives[path] for path in paths))
    if not values:
        return
    settings = PathSettings(write_path_settings(workspace, selection, values, report))
    overridden_count = 0
    for path in other_paths:
        value = next(values[key] for key in (path, *(parent + "/" for parent in list_parents(path))) if key in values)
        overridden_count += settings.get_half_life(path) != parse_informal_duration(value)
    if overridden_count:
        report.notes.append(f"other patterns in mif.toml still decide for {format_count(overridden_count, 'page')}")


def _to_days(seconds: float) -> float:
    return round(seconds / SECONDS_PER_DAY, 2)


standalone_calibrate = wrap_with_workspace(calibrate)
