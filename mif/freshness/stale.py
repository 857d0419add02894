"""The `stale` command, which lists the pages that need a review."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from unicodedata import normalize

from mif.errors import UsageError
from mif.freshness.assessment import Assessor, get_urgency_key
from mif.freshness.estimation import MIN_REVISION_COUNT
from mif.freshness.owners import has_owner
from mif.freshness.pages import Page, PageSet, iter_page_sets, select_pages
from mif.freshness.results import PageFreshness, StaleReport
from mif.messages import format_argument, format_count
from mif.model.datetimes import NowOption, parse_duration_option, parse_now_option, to_datetime
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings, get_display_path, to_string_tuple
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.system.git_snapshot import Repository

_MAX_PROBLEM_NOTES = 3


def stale(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    all: bool = False,
    within: str | timedelta | None = None,
    owner: Strings = (),
    changed_since: str | None = None,
    limit: int | None = None,
    exclude: Strings = (),
    root: PathLike | None = None,
    now: NowOption = None,
    cache: CacheOption = True,
) -> StaleReport:
    """List the stale pages under `paths`, most urgent first, each with its reasons and its owners.

    `all` lists every page, and `within` adds those that become stale within that time. `owner` keeps the pages of any
    of these owners, and `changed_since` those whose sources changed since HEAD diverged from that git revision.
    """
    time = parse_now_option(now)
    horizon = to_datetime(time + (0 if within is None else parse_duration_option(within, "within")))
    if limit is not None and limit < 0:
        raise UsageError(f"{format_argument('limit')} must be 0 or more, not {limit}")
    owner_names = to_string_tuple(owner)
    selection_set = select_pages(workspace, paths, root, exclude)
    page_sets = iter_page_sets(selection_set, time, cache)
    report = _build_report(page_sets, time, owner_names=owner_names, changed_since=changed_since)
    with suppress(OSError):  # The working directory may have been deleted.
        report.base = get_display_path(workspace.base_directory)
    report.skipped[:0] = selection_set.missing
    listed = [page for page in report.pages if all or page.stale or (within and page.due_at and page.due_at <= horizon)]
    report.pages = listed[: limit or None]
    report.omitted_count = len(listed) - len(report.pages)
    return report


def assess_selections(
    selections: Iterable[Selection], now: float, cache: CacheOption, *, include_local: bool = True
) -> StaleReport:
    """Return the report of `stale` with `all` for `selections`, which another command has already made."""
    page_sets = ((selection, PageSet(selection.bundle, now, cache)) for selection in selections)
    return _build_report(page_sets, now, include_local=include_local)


def _build_report(
    page_sets: Iterable[tuple[Selection, PageSet]],
    now: float,
    *,
    owner_names: tuple[str, ...] = (),
    changed_since: str | None = None,
    include_local: bool = True,
) -> StaleReport:
    """Return a report with every selected page that passes the filters, most urgent first."""
    report = StaleReport(now=to_datetime(now))
    for selection, page_set in page_sets:
        results = [
            (page, result)
            for page, result in _assess_selection(selection, page_set, changed_since)
            if (include_local or not result.local) and (not owner_names or has_owner(result.owners, owner_names))
        ]
        report.skipped += page_set.get_skipped(selection)
        report.pages += [result for _, result in results]
        report.notes += _build_notes(selection, page_set, results)
        if any(page.history.cutoff for page, _ in results) or page_set.history.state == "failed":
            report.complete = False
    report.notes = list(dict.fromkeys(report.notes))
    report.page_count = len(report.pages)
    report.stale_count = sum(page.stale for page in report.pages)
    report.unknown_count = sum(page.freshness is None and not page.stale for page in report.pages)
    report.complete &= not report.unknown_count
    report.pages.sort(key=lambda page: get_urgency_key(page, report.now))
    return report


def _assess_selection(
    selection: Selection, page_set: PageSet, changed_since: str | None
) -> list[tuple[Page, PageFreshness]]:
    assessor = Assessor(page_set, selection)
    pages = [page for page in page_set.current_pages if page.path in selection]
    if changed_since is not None:
        changed_paths = _list_changed_paths(page_set, changed_since)
        finder = assessor.evidence_finder
        pages = [page for page in pages if finder and finder.depends_on(page, changed_paths)]
    return [(page, assessor.assess_page(page)) for page in pages]


def _list_changed_paths(page_set: PageSet, revision: str) -> set[str]:
    """Return the files that differ between the work tree and its merge base with `revision`, and their directories."""
    log = page_set.history.log
    if log is None:
        raise UsageError(f"{format_argument('changed_since')} needs git history, but {page_set.history.note}")
    repository = Repository(log.git_root)
    commit = repository.require_commit(revision)
    base = repository.find_merge_base(commit, log.commit_ids[-1]) or commit
    paths = set()
    for change in repository.diff_work_tree(base):
        for path in (change.old_path, change.new_path):
            while path and path not in paths:
                paths.add(normalize("NFC", path))
                path = path.rpartition("/")[0]
    return paths | {"."} if paths else paths


def _build_notes(selection: Selection, page_set: PageSet, results: list[tuple[Page, PageFreshness]]) -> list[str]:
    """Return what could not be known about the pages in `results`. Local concepts are not named."""
    history = page_set.history
    notes = [history.note] if history.note else []
    if history.state == "complete" and any(result.half_life_source == "default" for _, result in results):
        root = selection.get_display_path("")
        notes.append(
            f"the pages {'here' if root == '.' else f'in {root}'} have fewer than {MIN_REVISION_COUNT} revisions, too "
            "few for an estimate, so their half-life is 365 days; "
            "to change it, set `half-life` under `[stale]` in mif.toml"
        )
    problems = [
        f"{'a local concept' if result.local else result.path}: {problem}, so it is ignored"
        for page, result in results
        for problem in page.declarations.problems[:1]
    ]
    notes += problems[:_MAX_PROBLEM_NOTES]
    if len(problems) > _MAX_PROBLEM_NOTES:
        other_pages = format_count(len(problems) - _MAX_PROBLEM_NOTES, "other page")
        notes.append(f"invalid frontmatter is also ignored in {other_pages}")
    return notes


standalone_stale = wrap_with_workspace(stale)
