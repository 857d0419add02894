"""The `ls` command: list the concepts of a bundle, filtered and sorted."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, get_args

from msgspec.structs import astuple

from mif.config import PolicyName
from mif.decay.policies import State, Tier, get_validity_state
from mif.errors import UsageError
from mif.lifecycle.assessment import Assessment, apply_decay_overrides
from mif.messages import format_argument, format_choices, format_code
from mif.model.datetimes import NowOption, to_datetime
from mif.model.metadata import FileMetadata
from mif.model.temporal import Timeline
from mif.query.results import AssessedConcept, ListedConcept, ListReport
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings, casefold_path
from mif.workspace import discovery
from mif.workspace.graph import ReferenceGraph
from mif.workspace.session import PathsOrBundle, Workspace
from mif.workspace.standalone import wrap_with_workspace
from mif.workspace.summaries import ConceptFilter, ConceptSummary, read_concept_summaries
from mif.workspace.validity import read_validity
lazy from mif.freshness.results import PageFreshness
lazy from mif.freshness.stale import assess_selections
lazy from mif.lifecycle.strength import compute_tiers

SortKey = Literal["path", "title", "strength", "created", "modified", "freshness"]

# Many concepts share a timestamp.
_to_datetime_cached = lru_cache(maxsize=4096)(to_datetime)


def ls(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    types: Strings = (),
    tags: Strings = (),
    namespaces: Strings = (),
    tier: Tier | None = None,
    orphans: bool = False,
    stale: bool = False,
    all: bool = False,
    sort: SortKey = "path",
    reverse: bool = False,
    limit: int | None = None,
    policy: PolicyName | None = None,
    root: PathLike | None = None,
    now: NowOption = None,
    exclude: Strings = (),
    cache: CacheOption = True,
) -> ListReport:
    """List the concepts that pass every filter. Tombstones are included only with `all`.

    `tier` implies the tiers policy. Sorting by a number or by a date is descending unless `reverse` is set.
    Only `stale` and sorting by freshness read git history, and return each row as an `AssessedConcept`.
    """
    if sort not in get_args(SortKey):
        choices = format_choices(get_args(SortKey))
        raise UsageError(f"{format_argument('sort')} must be {choices}, got {format_code(sort)}")
    validate_filter_options(tier, policy, limit)
    selected = discovery.select_bundles(workspace, paths, root, exclude, cache)
    matches_filter = ConceptFilter(types, tags, namespaces)
    report = ListReport(concepts=[], skipped=selected.missing, notes=selected.notes)
    for selection in selected.selections:
        summaries = read_concept_summaries(selection.bundle, selection.concept_paths, cache)
        config = apply_decay_overrides(selection.bundle.config, policy="tiers" if tier else policy)
        assessment = Assessment(selection, config, now, cache)
        eligible_paths = ReferenceGraph(assessment.index).find_orphans() if orphans else summaries
        matching_summaries = {
            path: summaries[path]
            for path in selection.concept_paths
            if path in eligible_paths and matches_filter(summaries[path])
        }
        rows = _build_rows(assessment, matching_summaries, report.notes)
        if stale or sort == "freshness":
            freshness = assess_selections([selection], assessment.now, cache)
            rows = (row for row in _add_freshness(rows, freshness.pages) if row.stale or not stale)
            report.notes += freshness.notes
        report.concepts += [row for row in rows if (all or not row.archived) and (not tier or row.tier == tier)]
        report.skipped += selection.get_unreadable_paths()
    report.notes = list(dict.fromkeys(report.notes))
    report.concepts = _sort_rows(report.concepts, sort, reverse=reverse)[:limit]
    return report


def validate_filter_options(tier: str | None, policy: str | None, limit: int | None) -> None:
    """Raise `UsageError` if one of the options that `ls` and `search` share is invalid."""
    if tier not in (None, *get_args(Tier)):
        raise UsageError(f"{format_argument('tier')} must be {format_choices(get_args(Tier))}, got {format_code(tier)}")
    if tier and policy not in (None, "tiers"):
        raise UsageError(
            f"{format_argument('tier')} requires {format_argument('policy', 'tiers')}, got {format_code(policy)}"
        )
    if limit is not None and not isinstance(limit, int):
        raise UsageError(f"{format_argument('limit')} must be an integer, got {format_code(limit)}")
    if limit is not None and limit < 0:
        raise UsageError(f"{format_argument('limit')} must not be negative, got {limit}")


def _build_rows(
    assessment: Assessment, summaries: dict[str, ConceptSummary], notes: list[str]
) -> Iterator[ListedConcept]:
    """Yield a row for each of `summaries`, and append a message to `notes` for each invalid temporal value."""
    get_display_path = assessment.selection.get_display_path
    metadata_by_path = assessment.index.metadata
    strengths = {metadata.path: min(1.0, score) for metadata, _, score in assessment.bundle_scores}
    tiers = compute_tiers(assessment) if assessment.criteria.policy.name == "tiers" else {}
    for path, summary in summaries.items():
        metadata = metadata_by_path[path]
        display_path = get_display_path(path)
        timeline, errors = read_validity(assessment.selection.bundle, metadata)
        notes += [f"{display_path}: {error}" for error in errors]
        modified = timeline.modified if timeline else None
        yield ListedConcept(
            path=display_path,
            id=metadata.id or None,
            title=summary.title,
            type=metadata.type or next(iter(summary.types), None),
            tags=summary.tags,
            namespace=summary.namespace,
            strength=strengths.get(path),
            tier=tiers.get(display_path),
            created=None if metadata.created is None else _to_datetime_cached(metadata.created),
            modified=None if modified is None else _to_datetime_cached(modified),
            archived=timeline is not None and timeline.archived_at is not None,
            local=metadata.is_local,
            deprecated=metadata.is_deprecated,
            validity=_get_validity(metadata, timeline, errors, assessment.now),
        )


def _get_validity(
    metadata: FileMetadata, timeline: Timeline | None, errors: list[str], now: float
) -> State | Literal["unknown"]:
    if metadata.stale_after is not None and now >= metadata.stale_after:
        return "expired"
    state = get_validity_state(timeline, now) if timeline else "current"
    is_unreadable = bool(errors) or metadata.read_status in ("faulty", "unread")
    return "unknown" if state == "current" and is_unreadable else state


def _add_freshness(rows: Iterable[ListedConcept], pages: list[PageFreshness]) -> Iterator[AssessedConcept]:
    values_by_path = {page.path: (page.freshness, page.stale) for page in pages}
    for row in rows:
        yield AssessedConcept(*astuple(row), *values_by_path.get(row.path, ()))


def _sort_rows(rows: list[ListedConcept], sort: SortKey, *, reverse: bool) -> list[ListedConcept]:
    """Sort `rows`, breaking ties by path. Rows without a value come last in both directions."""
    rows = sorted(rows, key=attrgetter("path"))
    if sort == "path":
        return sorted(rows, key=attrgetter("path"), reverse=reverse)
    if sort == "title":
        return sorted(rows, key=lambda row: casefold_path(row.title), reverse=reverse)

    def get_value(row: ListedConcept) -> Any:
        return (row.modified or row.created) if sort == "modified" else getattr(row, sort)

    rows_with_value = [row for row in rows if get_value(row) is not None]
    rows_without_value = [row for row in rows if get_value(row) is None]
    return sorted(rows_with_value, key=get_value, reverse=not reverse) + rows_without_value


standalone_ls = wrap_with_workspace(ls)
