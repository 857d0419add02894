"""The `search` command: rank concepts by their relevance to a query."""

from msgspec import Struct, field
from msgspec.structs import replace

from mif.config import PolicyName
from mif.decay.policies import Tier
from mif.errors import UsageError
from mif.fulltext.analysis import tokenize
from mif.fulltext.backend import require_tantivy
from mif.fulltext.documents import TOMBSTONE_LABEL
from mif.fulltext.query import MAX_QUERY_WORDS, parse_query
from mif.fulltext.results import SearchReport
from mif.fulltext.retrieval import Retriever, ScoredDocument, SearchSource, compute_statistics
from mif.fulltext.statistics import OriginalsScope
from mif.fulltext.status import StatusResolver
from mif.messages import describe_type, format_argument, format_count
from mif.model.datetimes import CORPUS_TIME, NowOption
from mif.query.listing import validate_filter_options
from mif.results import ActionReport, Skipped
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings
from mif.workspace import discovery
from mif.workspace.session import PathsOrBundle, Workspace
from mif.workspace.standalone import wrap_with_workspace
from mif.workspace.summaries import ConceptFilter
lazy from mif.lifecycle.usage import reinforce as reinforce_concepts

_MAX_TEMPORAL_NOTES = 10


class _HitFilter(Struct):
    """The filters that the index cannot evaluate. `inactive` collects the candidates that only `all` would accept."""

    tier: Tier | None
    only_orphans: bool
    include_inactive: bool
    include_weak: bool
    include_local: bool
    inactive: set[tuple[StatusResolver, str]] = field(default_factory=set)

    def accepts(self, resolver: StatusResolver, path: str) -> bool:
        if resolver.get_metadata(path).is_local and not self.include_local:
            return False
        if self.tier and resolver.get_tier(path) != self.tier:
            return False
        if self.only_orphans and not resolver.is_orphan(path):
            return False
        if self.include_inactive or resolver.get_status(path) in (None, self.tier):
            return True
        if self.include_weak and resolver.is_weak(path):
            return True
        self.inactive.add((resolver, path))
        return False


def search(
    workspace: Workspace,
    query: str,
    paths: PathsOrBundle = ".",
    *,
    limit: int = 10,
    types: Strings = (),
    tags: Strings = (),
    namespaces: Strings = (),
    tier: Tier | None = None,
    orphans: bool = False,
    all: bool = False,
    weak: bool = False,
    local: bool = True,
    reinforce: bool = False,
    dry_run: bool = False,
    policy: PolicyName | None = None,
    root: PathLike | None = None,
    now: NowOption = None,
    exclude: Strings = (),
    cache: CacheOption = True,
) -> SearchReport:
    """Return the concepts that pass the filters of `ls` and best match the words of `query`, best first.

    `all` includes concepts that are not current or are in a lower tier, and searches archived originals. `weak`
    includes only those that are omitted for low strength alone; without it, `notes` names the ones that would be hits.
    With `local=False`, the results are those of a bundle without `_local` concepts. `reinforce` records a use of each
    hit. Raise `MifError` if the tantivy package is not installed.
    """
    if not isinstance(query, str):
        raise UsageError(f"the query must be a string, got {describe_type(query)}")
    validate_filter_options(tier, policy, limit)
    require_tantivy()
    selected = discovery.select_bundles(workspace, paths, root, exclude, cache)
    label_groups = ConceptFilter(types, tags, namespaces).label_groups
    policy = "tiers" if tier else policy
    sources = [
        SearchSource(workspace, selection, label_groups=label_groups, policy=policy, now=now, cache=cache)
        for selection in selected.selections
    ]
    hit_filter = _HitFilter(
        tier=tier, only_orphans=orphans, include_inactive=all, include_weak=weak, include_local=local
    )
    retriever = _create_retriever(sources, query, hit_filter)
    matches = retriever.find_documents(limit)

    report = SearchReport(
        results=[retriever.build_hit(match) for match in matches[:limit]],
        more=len(matches) > limit,
        skipped=selected.missing,
        # These notes name files that were skipped without being read, any of which may be local.
        notes=selected.notes if local else [],
    )
    for source in sources:
        report.skipped += _list_unreadable_files(source, include_local=local)
    report.notes += _build_query_notes(query, has_only_inactive=bool(hit_filter.inactive) and not matches)
    if not (all or weak):
        report.notes += _build_weak_notes(sources, query, hit_filter, limit)
    report.notes += _build_temporal_notes(sources, matches[:limit], hit_filter)
    has_concepts = bool(matches) or any(selection.concept_paths for selection in selected.selections)
    if local and selected.direct_selections and not has_concepts:
        report.notes.append(str(selected.direct_selections[0].build_no_concepts_error()))
    if reinforce:
        _reinforce_hits(workspace, matches[:limit], report, now=now, dry_run=dry_run)
    return report


def _create_retriever(sources: list[SearchSource], query: str, hit_filter: _HitFilter) -> Retriever:
    originals: OriginalsScope = "none"
    if hit_filter.include_inactive:
        originals = "all"
    elif hit_filter.include_weak:
        originals = "tombstones"
    statistics = compute_statistics(sources, originals=originals, include_local=hit_filter.include_local)
    return Retriever(sources, statistics, parse_query(query, statistics), hit_filter.accepts)


def _build_weak_notes(sources: list[SearchSource], query: str, hit_filter: _HitFilter, limit: int) -> list[str]:
    """Return a note that names the concepts that would be hits but for their low strength, if there are any."""
    statistics = compute_statistics(sources, originals="tombstones", include_local=hit_filter.include_local)
    has_weak_candidates = any(resolver.is_weak(path) for resolver, path in hit_filter.inactive)
    if not has_weak_candidates and not statistics.count_with_label(TOMBSTONE_LABEL):
        return []
    retriever = _create_retriever(sources, query, replace(hit_filter, include_weak=True, inactive=set()))
    labels = []
    for match in retriever.find_documents(limit)[:limit]:
        status = match.source.resolver.get_status(match.document.path)
        if status not in (None, hit_filter.tier):
            labels.append(f"{match.display_path} ({status})")
    if not labels:
        return []
    option = format_argument("weak", value=True)
    return [f"omitted only for low strength: {', '.join(labels)}; pass {option} to include such matches"]


def _build_temporal_notes(
    sources: list[SearchSource], matches: list[ScoredDocument], hit_filter: _HitFilter
) -> list[str]:
    """Return a note for each invalid temporal value of the hits, then of the candidates that were inactive."""
    sources_by_resolver = {source.resolver: source for source in sources}
    concepts = [(match.source, match.document.path) for match in matches]
    inactive = [(sources_by_resolver[resolver], path) for resolver, path in hit_filter.inactive]
    concepts += sorted(inactive, key=lambda concept: (concept[0].selection.bundle.root, concept[1]))
    notes = [
        f"{source.selection.get_display_path(path)} has an invalid value, which is ignored: {error}"
        for source, path in concepts
        for error in source.search_index.entries[path].temporal_errors
    ]
    if len(notes) > _MAX_TEMPORAL_NOTES:
        omitted_count = format_count(len(notes) - _MAX_TEMPORAL_NOTES, "more invalid value")
        notes[_MAX_TEMPORAL_NOTES:] = [f"`mif check` reports {omitted_count}"]
    return notes


def _list_unreadable_files(source: SearchSource, *, include_local: bool) -> list[Skipped]:
    selection = source.selection
    skipped = []
    for path in sorted(source.search_index.unreadable_paths):
        entry = source.search_index.entries[path]
        if path in selection and (include_local or not entry.is_local):
            skipped.append(Skipped(selection.get_display_path(path), entry.error_message))
    return [*skipped, *selection.get_unreadable_paths()]


def _build_query_notes(query: str, *, has_only_inactive: bool) -> list[str]:
    """Return the notes that explain why `query` may have fewer results than expected."""
    words = set(tokenize(query)) - {"\n"}
    notes = []
    if not words:
        notes.append("the query has no words")
    if len(words) > MAX_QUERY_WORDS:
        notes.append(f"only the first {MAX_QUERY_WORDS} words of the query are used")
    if has_only_inactive:
        option = format_argument("all", value=True)
        notes.append(
            f"every match is superseded, deprecated, expired, pending or in a lower tier; pass {option} to include them"
        )
    return notes


def _reinforce_hits(
    workspace: Workspace, matches: list[ScoredDocument], report: SearchReport, *, now: NowOption, dry_run: bool
) -> None:
    """Record a use of each hit that is not archived, and add the outcome to `report`."""
    files_by_source: dict[SearchSource, list[str]] = {}
    for match, hit in zip(matches, report.results, strict=True):
        if hit.status != "archived":
            file = match.source.selection.bundle.get_absolute_path(match.document.path)
            files_by_source.setdefault(match.source, []).append(file)

    access_time = None if now == CORPUS_TIME else now
    report.reinforced = ActionReport(dry_run)
    for source, files in files_by_source.items():
        root = source.selection.bundle.root
        usage_report = reinforce_concepts(workspace, files, root=root, now=access_time, dry_run=dry_run)
        report.reinforced.actions += usage_report.actions
        report.skipped += usage_report.skipped


standalone_search = wrap_with_workspace(search)
