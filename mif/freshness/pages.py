"""Loads the pages of a bundle with their declarations and their history."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial

from msgspec import Struct

from mif.errors import UsageError
from mif.freshness.declarations import Declarations, extract_declarations
from mif.freshness.estimation import Observation, estimate_half_lives
from mif.model.concept import Concept
from mif.model.vocabulary import SUPERSESSION_TYPES, is_markdown_file
from mif.results import Skipped
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.system.cache import Cache, CacheOption, compute_digest, partition_into_shards
from mif.system.history.pages import PageHistory, load_history
from mif.system.paths import PathLike, Strings, find_git_root, get_relative_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.discovery import find_nested_bundles, locate_bundles, require_readable_ignore_files
from mif.workspace.file_tree import FileFilter
from mif.workspace.session import PathsOrBundle, Selection, SelectionSet, Workspace
lazy from mif.workspace.index import resolve_successors

_DIRECTORY_PAGES = ("index.md", "_index.md", "README.md", "index.mdx", "index.html.md")


class Page(Struct, gc=False):
    """A markdown file of a bundle. `path` is relative to the bundle root."""

    path: str
    declarations: Declarations
    history: PageHistory

    @property
    def is_local(self) -> bool:
        """Whether the page is a local concept."""
        return self.declarations.metadata.is_local


class PageSet:
    """All pages of `bundle` as of `now`. Estimates and link counts depend on all of them, whichever are selected.

    `pages` also has those that are never reported, such as superseded concepts; `current_pages` has the others.
    """

    def __init__(self, bundle: OpenBundle, now: float, cache: CacheOption) -> None:
        self.bundle = bundle
        self.now = now
        self.read_errors: dict[str, str] = {}
        contents: dict[str, bytes] = {}
        for path in list_page_paths(bundle):
            raw = bundle.read_raw(path)
            if isinstance(raw, ReadFault):
                self.read_errors[path] = raw.message
            else:
                contents[path] = raw
        declarations = _load_declarations(bundle, contents, cache)
        self.history = load_history(bundle.root, cache)
        histories = self.history.get_pages(contents, now)
        self.pages = {path: Page(path, declarations[path], histories[path]) for path in contents}

    @cached_property
    def current_pages(self) -> list[Page]:
        """The pages other than generated indexes and superseded, deprecated or archived concepts, sorted by path."""
        concepts = []
        for path, page in self.pages.items():
            metadata = page.declarations.metadata
            references = tuple(item for item in metadata.references if item.relation in SUPERSESSION_TYPES)
            concepts.append((path, metadata.urn, references))
        has_supersession = any(references for _, _, references in concepts)
        superseded = resolve_successors(self.bundle, concepts, self.now) if has_supersession else {}
        return [page for page in self.pages.values() if not page.declarations.is_exempt and page.path not in superseded]

    @cached_property
    def observations(self) -> dict[str, Observation]:
        """The input of the estimator for each current page."""
        return {page.path: Observation.from_history(page.path, page.history) for page in self.current_pages}

    @cached_property
    def estimates(self) -> dict[str, float]:
        """The estimated half-life of each current page in seconds. It is empty if the history is too short."""
        # The time since the repository's last commit is no evidence: an abandoned one would never become stale.
        times = self.history.log.times if self.history.log else []
        end = max((time for time in times if time <= self.now), default=self.now)
        return estimate_half_lives(self.observations, end)

    @cached_property
    def paths_by_urn(self) -> dict[str, str]:
        """The path of each concept that has a UUID."""
        return {urn: path for path, page in self.pages.items() if (urn := page.declarations.metadata.urn)}

    @cached_property
    def inbound_link_counts(self) -> Counter[str]:
        """The number of other current pages that link to each page. Links may also use the URLs of a built site."""
        paths_by_name = dict(self.paths_by_urn)
        paths_by_stem = {}
        for path in self.pages:
            stem = posixpath.splitext(path)[0].removesuffix(".html")
            directory, _, file_name = path.rpartition("/")
            if file_name in _DIRECTORY_PAGES:
                paths_by_name[directory or "."] = path
            paths_by_name |= {path: path, stem: path, stem + ".html": path}
            paths_by_stem[stem.rpartition("/")[2].casefold()] = path
        paths_by_url = _index_site_urls(paths_by_name, self.bundle.root)
        counts: Counter[str] = Counter()
        for page in self.current_pages:
            declarations = page.declarations
            targets = {paths_by_name.get(name) or paths_by_url.get(name) for name in declarations.link_names}
            for name in declarations.wikilink_names:
                targets.add(paths_by_name.get(name) or paths_by_stem.get(name.casefold()))
            counts.update(target for target in targets if target and target != page.path)
        return counts

    def get_skipped(self, selection: Selection) -> list[Skipped]:
        """Return the files and directories of `selection` that could not be read."""
        errors = self.read_errors.items()
        unread = [Skipped(selection.get_display_path(path), error) for path, error in errors if path in selection]
        return selection.get_unreadable_paths() + unread


def select_pages(workspace: Workspace, paths: PathsOrBundle, root: PathLike | None, exclude: Strings) -> SelectionSet:
    """Select `paths` and the bundles nested in them. Unlike `select_bundles`, keep the files outside any bundle."""
    selection_set = locate_bundles(workspace, paths, root, exclude)
    selections: dict[object, Selection] = {}
    for selection in selection_set.direct_selections:
        if selection.bundle.is_standalone:
            selection = _widen_to_work_tree(workspace, selection)
        existing = selections.setdefault(selection.bundle, selection)
        existing.files |= selection.files
        selections |= {nested.bundle: nested for nested in find_nested_bundles(workspace, selection)}
    selection_set.selections = list(selections.values())
    for selection in selection_set.selections:
        require_readable_ignore_files(selection, reports_walk_errors=False)
    return selection_set


def iter_page_sets(selection_set: SelectionSet, now: float, cache: CacheOption) -> Iterator[tuple[Selection, PageSet]]:
    """Yield each selection with the pages of its bundle. Raise `UsageError` if no markdown file is selected."""
    selections = [
        selection
        for selection in selection_set.selections
        if any(path in selection for path in list_page_paths(selection.bundle)) or selection.get_unreadable_paths()
    ]
    if not selections and not selection_set.missing and selection_set.direct_selections:
        first = selection_set.direct_selections[0]
        location = first.get_display_path([*first.files, *first.directories][0]).rstrip("/")
        raise UsageError(
            f"no pages in {location}: a page is a markdown file, other than log.md, "
            "that is not hidden, excluded or git-ignored"
        )
    for selection in selections:
        yield selection, PageSet(selection.bundle, now, cache)


def _widen_to_work_tree(workspace: Workspace, selection: Selection) -> Selection:
    """Select the same standalone files as pages of their whole work tree, so that they get the same estimates."""
    git_root = find_git_root(selection.bundle.root)
    if git_root is None:
        return selection
    bundle = workspace.open_bundle(git_root, FileFilter(exclude=selection.bundle.file_filter.exclude))
    paths = [get_relative_path(os.path.join(selection.bundle.root, name), git_root) for name in selection.files]
    if not bundle.paths.issuperset(paths):
        return selection
    widened = Selection(bundle, git_root, workspace.base_directory)
    widened.files = dict.fromkeys(paths)
    return widened


def list_page_paths(bundle: OpenBundle) -> list[str]:
    """Return the sorted paths of the markdown files of `bundle`, other than logs."""
    file_list = bundle.file_list
    indexes = [path for path in file_list.reserved if posixpath.basename(path) != "log.md"]
    return sorted([*file_list.concepts, *indexes, *filter(is_markdown_file, file_list.assets)])


def _index_site_urls(paths_by_name: dict[str, str], root: str) -> dict[str, str]:
    """Key `paths_by_name` by rooted URLs, for a site whose root is from one level above `root` to two below it."""
    paths_by_url = {f"/{os.path.basename(root)}/{name}": path for name, path in paths_by_name.items()}
    for depth in (2, 1, 0):
        for name, path in paths_by_name.items():
            components = name.split("/", depth)
            if len(components) > depth:
                paths_by_url["/" + components[-1]] = path
    return paths_by_url


def _load_declarations(bundle: OpenBundle, contents: dict[str, bytes], cache: CacheOption) -> dict[str, Declarations]:
    declaration_cache = Cache(False if bundle.is_standalone else cache, bundle.root, "pages", Declarations, None)
    declarations: dict[str, Declarations] = {}
    uncached_batches = []
    for shard_name, paths in partition_into_shards(list(contents)):
        with declaration_cache.open_shard(shard_name, paths) as shard:
            records = {path: shard.get_record(path, compute_digest(contents[path])) for path in paths}
        declarations |= {path: record for path, record in records.items() if record}
        uncached = {path: contents[path] for path, record in records.items() if record is None}
        if uncached:
            uncached_batches.append((shard_name, paths, uncached))
    file_count = len(contents) - len(declarations)
    for results in pool.map_batches(partial(_parse_batch, bundle, declaration_cache), uncached_batches, file_count):
        declarations |= results
    return declarations


def _parse_batch(
    bundle: OpenBundle, cache: Cache[Declarations], batch: tuple[str, list[str], dict[str, bytes]]
) -> dict[str, Declarations]:
    """Parse the uncached pages of one shard, and store them. The content of overlays is never cached."""
    shard_name, shard_paths, contents = batch
    declarations = {}
    with cache.open_shard(shard_name, shard_paths) as shard:
        for path, content in contents.items():
            key = b"" if bundle.get_absolute_path(path) in bundle.overlays else compute_digest(content)
            declarations[path] = shard.put_record(path, key, extract_declarations(Concept(path, content)))
    return declarations
