"""The metadata of every markdown file in a bundle, and reference resolution in both directions.

Each lookup table is a cached property: it is built on first use and updated incrementally from then on. The update
methods test `vars(self)` so that they do not build a table that nothing has used.
"""

import posixpath
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from mif.model.entities import ENTITY_URN_PREFIX
from mif.model.metadata import FileMetadata
from mif.model.references import Reference
from mif.model.targets import OUTSIDE_ROOT_PREFIX, get_directory_prefix, resolve_target
from mif.model.vocabulary import SUPERSESSION_TYPES, URN_PREFIX
from mif.system.cache import CacheOption
from mif.system.paths import casefold_path, contains_sorted
from mif.workspace.file_tree import FileTree
from mif.workspace.scan import read_anchors
from mif.workspace.sites import MIDDLEMAN_PAGE_SUFFIX, SECTION_PAGE_NAMES
from mif.workspace.supersession import SupersessionGraph, SupersessionPair
lazy from mif.syntax.anchors import AnchorSet, find_anchors
lazy from mif.workspace.site_links import SiteLinkResolver, count_shared_directories

# Limits for `infer_link_base`.
_MIN_BROKEN_LINKS = 2
_MAX_BASE_DEPTH = 3
_MAX_BASE_CANDIDATES = 5
_MAX_SAMPLED_LINKS = 200
# Up to this many files, reading anchors on demand is faster than preloading them.
_ANCHOR_PRELOAD_THRESHOLD = 50


def get_name_key(name: str) -> str:
    """Return the key that all spellings of a file's path or URN share. mnemonic's links also omit `.memory`."""
    return casefold_path(name.rpartition("/")[2].removeprefix(URN_PREFIX)).removesuffix(".md").removesuffix(".memory")


class _PathMultimap(dict[str, list[str]]):
    """Maps each key to a sorted list of unique paths."""

    def add_path(self, keys: Iterable[str], path: str) -> None:
        """Add `path` under each of `keys`."""
        for key in keys:
            if key not in self:
                self[key] = [path]
            elif not contains_sorted(self[key], path):
                insort(self[key], path)

    def remove_path(self, keys: Iterable[str], path: str) -> None:
        """Remove `path` from each of `keys` that has it."""
        for key in keys:
            paths = self.get(key, [])
            if contains_sorted(paths, path):
                del paths[bisect_left(paths, path)]


class BundleIndex:
    """The metadata of the files in `tree`. A parameter named `source` is the file that contains a reference."""

    def __init__(self, tree: FileTree) -> None:
        self.tree = tree
        self.metadata: dict[str, FileMetadata] = {}
        self._anchors_by_path: dict[str, AnchorSet] = {}
        self._supersession_graph_at_time: tuple[float, SupersessionGraph] | None = None
        base = tree.config.links.base
        # `[links] base` as a prefix of root-relative paths: empty, or ending with a slash.
        self._link_base = None if base is None else (base.strip("/") + "/").lstrip("/")

    # Incremental updates

    def update_file(self, path: str, metadata: FileMetadata | None) -> None:
        """Replace the metadata of `path`, or remove it if `metadata` is None."""
        old_metadata = self.metadata.pop(path, None)
        if metadata:
            self.metadata[path] = metadata
        for table_name, get_keys in (
            ("_paths_by_id", _get_id_keys),
            ("_paths_by_entity", _get_entity_keys),
            ("_paths_by_alias", _get_alias_keys),
            ("_sources_by_name", _get_reference_keys),
        ):
            table = vars(self).get(table_name)
            if table is not None:
                old_keys = set(get_keys(old_metadata) if old_metadata else ())
                new_keys = set(get_keys(metadata) if metadata else ())
                table.remove_path(old_keys - new_keys, path)
                table.add_path(new_keys - old_keys, path)
        if "duplicate_ids" in vars(self):
            for urn in {version.urn for version in (old_metadata, metadata) if version and version.urn}:
                if len(self.find_by_id(urn)) > 1:
                    self.duplicate_ids.add(urn)
                else:
                    self.duplicate_ids.discard(urn)
        self._update_wikilink_state(path, old_metadata, metadata)
        self._anchors_by_path.pop(path, None)
        if "site_links" in vars(self):
            self.site_links.discard_declared_urls()
        self._supersession_graph_at_time = None
        if _declares_supersession_window(old_metadata) or _declares_supersession_window(metadata):
            self._discard_cached("_has_supersession_window")

    def update_file_list(self, added_or_removed: Collection[str] | None) -> None:
        """Update the tables for the concepts in `added_or_removed`. None means that any path may have changed."""
        if added_or_removed is None or added_or_removed:
            self._supersession_graph_at_time = None
        if added_or_removed is None:
            self._discard_cached("site_links", "_directories")
            self._discard_cached("_paths_by_name", "concepts_by_directory", "_supersession_graph", "uses_wikilinks")
            return
        if added_or_removed:
            self._discard_cached("uses_wikilinks")
        for table_name, get_key in (("_paths_by_name", get_name_key), ("concepts_by_directory", get_directory_prefix)):
            table = vars(self).get(table_name)
            if table is None:
                continue
            for path in added_or_removed:
                if path in self.tree.paths:
                    table.add_path((get_key(path),), path)
                else:
                    table.remove_path((get_key(path),), path)

    def update_supersessions(self, sources: Collection[str]) -> None:
        """Update the supersession graph for `sources`, whose relationships or their targets may have changed."""
        if self.has_supersession_graph:
            pairs = self._find_supersession_pairs(self.metadata[path] for path in sources if path in self.metadata)
            self._supersession_graph.replace_pairs({path: pairs.get(path, []) for path in sources})

    def _update_wikilink_state(self, path: str, old: FileMetadata | None, new: FileMetadata | None) -> None:
        has_wikilink = _has_wikilink(new)
        if "_wikilink_sources" in vars(self):
            if has_wikilink:
                self._wikilink_sources.add(path)
            else:
                self._wikilink_sources.discard(path)
        names_changed = old and new and (old.urn, old.alternate_names) != (new.urn, new.alternate_names)
        if has_wikilink or _has_wikilink(old) or names_changed:
            self._discard_cached("uses_wikilinks")

    def _discard_cached(self, *property_names: str) -> None:
        for name in property_names:
            vars(self).pop(name, None)

    # Lookups

    def find_by_id(self, urn: str) -> list[str]:
        """Return the sorted paths of the concepts whose id is `urn`."""
        return self._paths_by_id.get(urn, [])

    def find_by_alias(self, name: str) -> list[FileMetadata]:
        """Return the concepts that have `name` as their slug id or as an alias."""
        return [self.metadata[path] for path in self._paths_by_alias.get(casefold_path(name), ())]

    def find_by_name(self, name: str) -> list[str]:
        """Return the files and directories with the same last component as `name`, ignoring case and `.md`."""
        return self._paths_by_name.get(get_name_key(name), [])

    @cached_property
    def site_links(self) -> SiteLinkResolver:
        """The link rules of the vaults and sites that the files belong to."""
        return SiteLinkResolver(self.tree, self.find_by_name)

    @cached_property
    def duplicate_ids(self) -> set[str]:
        """The URNs that more than one concept has."""
        urns = [metadata.urn for metadata in self.metadata.values() if metadata.urn]
        if len(set(urns)) == len(urns):  # The common case does not need `_paths_by_id`.
            return set()
        return {urn for urn, paths in self._paths_by_id.items() if len(paths) > 1}

    @cached_property
    def concepts_by_directory(self) -> dict[str, list[str]]:
        """The concepts directly in each directory. A key ends with `/`, or is empty for the root."""
        table = _PathMultimap()
        for path in self.tree.file_list.concepts:
            table.setdefault(path[: path.rfind("/") + 1], []).append(path)
        return table

    @cached_property
    def uses_wikilinks(self) -> bool:
        """Whether any wikilink resolves to another file. Otherwise `[[x]]` may not be intended as a link."""
        for path in self._wikilink_sources:
            for reference in self.metadata[path].references:
                if reference.kind == "wikilink" and self.resolve_reference(reference, path) not in (None, path):
                    return True
        return False

    @cached_property
    def _paths_by_id(self) -> _PathMultimap:
        return self._build_table(_get_id_keys)

    @cached_property
    def _paths_by_entity(self) -> _PathMultimap:
        """The concepts that describe each entity (MIF 7.4)."""
        return self._build_table(_get_entity_keys)

    @cached_property
    def _paths_by_alias(self) -> _PathMultimap:
        return self._build_table(_get_alias_keys)

    @cached_property
    def _sources_by_name(self) -> _PathMultimap:
        """The files that contain a reference with each name key."""
        return self._build_table(_get_reference_keys)

    @cached_property
    def _paths_by_name(self) -> _PathMultimap:
        table = _PathMultimap()
        for path in (*self.tree.paths, *self.tree.file_list.symlink_targets):
            table.add_path((get_name_key(path),), path)
        return table

    @cached_property
    def _directories(self) -> set[str]:
        return {".", *self.tree.file_list.directories}

    @cached_property
    def _wikilink_sources(self) -> set[str]:
        return {path for path, metadata in self.metadata.items() if _has_wikilink(metadata)}

    def _build_table(self, get_keys: Callable[[FileMetadata], Iterable[str]]) -> _PathMultimap:
        table = _PathMultimap()
        for path, metadata in self.metadata.items():
            table.add_path(get_keys(metadata), path)
        return table

    # Outgoing references

    def resolve_reference(self, reference: Reference, source: str) -> str | None:
        """Return the file or directory that `reference` points to, or None. A duplicate id resolves to the first.

        An entity resolves to the concept that describes it.
        """
        name = reference.name
        if name in self.metadata and reference.kind != "wikilink":
            return name
        if name.startswith(URN_PREFIX):
            paths = self._paths_by_entity.get(name, ()) if name.startswith(ENTITY_URN_PREFIX) else self.find_by_id(name)
            return next(iter(paths), None)
        if reference.kind == "wikilink":
            return next(iter(self._find_wikilink_targets(name, source)), None)
        path = self.resolve_written_path(reference, source)
        if path is not None and path not in self._directories:
            return path
        # In a vault or on a site, `x` names the page `x.md` even if there is also a directory `x`.
        site_target = self.site_links.resolve_link(reference, source)
        return site_target[1] if site_target else path

    def resolve_written_path(self, reference: Reference, source: str) -> str | None:
        """Resolve the path in `reference` as it is written and by `[links] base`, without the rules of any site."""
        if self._link_base is not None:
            return self._resolve_site_link(reference, source, self._link_base)
        return None if reference.name.startswith(OUTSIDE_ROOT_PREFIX) else self.tree.resolve_path(reference.name)

    def resolve_concept(self, reference: Reference, source: str) -> FileMetadata | None:
        """Return the metadata of the file that `reference` points to, or None if that is not an indexed file.

        A reference to an entity gives None: it is no statement about the concept that describes the entity.
        """
        if reference.name.startswith(ENTITY_URN_PREFIX):
            return None
        return self.metadata.get(self.resolve_reference(reference, source) or "")

    def find_unresolved_references(self, metadata: FileMetadata) -> list[Reference]:
        """Return the references in `metadata` that have no target."""
        indexed_paths = self.metadata
        unresolved = []
        for reference in metadata.references:
            if reference.name in indexed_paths and reference.kind != "wikilink":
                continue  # This is the first test of `resolve_reference`, inlined for speed.
            if self.resolve_reference(reference, metadata.path) is None:
                unresolved.append(reference)
        return unresolved

    def has_unresolved_id(self, metadata: FileMetadata) -> bool:
        """Return whether a relationship in `metadata` has a URN as its target that no concept of the bundle has."""
        return any(reference.is_urn and not self.find_by_id(reference.name) for reference in metadata.relationships)

    def find_possible_targets(self, reference: Reference, source: str) -> set[str]:
        """Return every path that some tool may resolve `reference` to, including ambiguous and inexact matches."""
        name = reference.name
        if name.startswith(ENTITY_URN_PREFIX):
            return set(self._paths_by_entity.get(name, ()))
        if name.startswith(URN_PREFIX):
            return {*self.find_by_id(name), *self._find_wikilink_targets(name.removeprefix(URN_PREFIX), source)}
        if reference.kind == "wikilink":
            return set(self._find_wikilink_targets(name, source))
        target = self.resolve_reference(reference, source)
        if target is not None and target in self.metadata:
            return {target}
        folded_name = casefold_path(name)
        targets = {
            path for path in self.find_by_name(name) if casefold_path(path) in (folded_name, folded_name + ".md")
        }
        if reference.kind in ("relationship", "okf"):  # mnemonic also accepts a slug, and OKF a root-relative path.
            targets.update(self._find_wikilink_targets(reference.target, source))
        if target:
            targets.add(target)
        return targets

    def infer_link_base(self, paths: Iterable[str] | None = None) -> str | None:
        """Return a `[links] base` that resolves most broken links in `paths` (default: all files), or None."""
        broken_links = self._find_broken_path_links(paths)
        if self._link_base is not None or len(broken_links) < _MIN_BROKEN_LINKS:
            return None
        prefix_counts: Counter[str] = Counter()
        for reference, _ in broken_links:
            if reference.target.startswith("/"):
                directories = reference.name.split("/")[:-1][:_MAX_BASE_DEPTH]
                prefix_counts.update("/".join(directories[:depth]) + "/" for depth in range(1, len(directories) + 1))
        candidates = ["", *(prefix for prefix, _ in prefix_counts.most_common(_MAX_BASE_CANDIDATES))]
        sample = broken_links[:: len(broken_links) // _MAX_SAMPLED_LINKS + 1]

        def count_resolved(base: str) -> int:
            targets = (self._resolve_site_link(reference, source, base) for reference, source in sample)
            # The root does not count: any missing page would resolve to it if that page's path were the base.
            return sum(target not in (None, ".", "index.md") for target in targets)

        resolved_counts = {base: count_resolved(base) for base in candidates}
        best_base = max(candidates, key=resolved_counts.__getitem__)
        return f"/{best_base}" if 2 * resolved_counts[best_base] > len(sample) else None

    def _find_broken_path_links(self, paths: Iterable[str] | None) -> list[tuple[Reference, str]]:
        """Return each unresolved reference to a path inside the root, with its source."""
        broken_links = []
        for path in self.metadata if paths is None else paths:
            for reference in self.find_unresolved_references(self.metadata[path]):
                is_path = reference.kind in ("link", "image", "html", "relationship") and not reference.is_urn
                is_inside_root = not reference.name.startswith(OUTSIDE_ROOT_PREFIX)
                if is_path and is_inside_root and not self.site_links.is_served(reference, path):
                    broken_links.append((reference, path))
        return broken_links

    def _resolve_site_link(self, reference: Reference, source: str, base: str) -> str | None:
        """Resolve `reference` as a URL on a site published under `base`, where `x.md` is served as `x/`."""
        names = [reference.name]
        if not reference.target.startswith("/"):
            names.append(resolve_target(reference.target, source.removesuffix(".md") + "/") or reference.name)
        elif (reference.name + "/").startswith(base):
            names.insert(0, (reference.name + "/").removeprefix(base).rstrip("/") or ".")
        names = [name for name in names if not (name + "/").startswith(OUTSIDE_ROOT_PREFIX)]
        names += [name.removesuffix(".html") for name in names if name.endswith(".html")]
        candidates = (path for name in names for path in (name + ".md", posixpath.normpath(name + "/index.md"), name))
        return next(filter(None, map(self.tree.resolve_path, candidates)), None)

    def _find_wikilink_targets(self, name: str, source: str) -> list[str]:
        """Resolve `name` as Obsidian does: by case-insensitive path suffix, nearest first, or else by alias."""
        source_directory = get_directory_prefix(source)
        sibling_path = posixpath.normpath(source_directory + name)
        folded_name = casefold_path(sibling_path if name.startswith(("./", "../")) else name.lstrip("/"))
        suffixes = tuple(f"/{folded_name}{extension}" for extension in ("", ".md", ".memory.md"))
        paths = [path for path in self.find_by_name(name) if casefold_path("/" + path).endswith(suffixes)]
        paths = [path for path in paths if "." in path.rpartition("/")[2]]  # A directory cannot be a target.
        if paths:
            # A match of the full path comes first, then one in the directory of `source`, then the nearest.
            paths.sort(
                key=lambda path: (
                    casefold_path("/" + path) not in suffixes,
                    get_directory_prefix(path) != source_directory,
                    -count_shared_directories(path, source),
                )
            )
            return [self.tree.resolve_path(path) or path for path in paths]
        aliased_files = self.find_by_alias(name)
        if aliased_files:
            return [metadata.path for metadata in aliased_files]
        # An excluded file is not listed, but is a valid target.
        unlisted_paths = (self.tree.resolve_path(stem + ".md") for stem in (sibling_path, name) if ".." not in stem)
        return list(filter(None, unlisted_paths))

    # Incoming references

    def find_possible_referrers(self, path: str, *versions: FileMetadata | None) -> set[str]:
        """Return the files that may refer to `path`, by its current names or by those in one of `versions`."""
        names = [path, *(link for link, target in self.tree.file_list.symlink_targets.items() if target == path)]
        if path.rpartition("/")[2] in SECTION_PAGE_NAMES:
            # The link `/` has the name `.`, also where the content directory of a site is below the root.
            names += [get_directory_prefix(path)[:-1], ".", (self._link_base or "")[:-1]]
        names += [name.removesuffix(MIDDLEMAN_PAGE_SUFFIX) for name in names]
        names += [name.removesuffix(".md") + ".html" for name in names]
        for metadata in filter(None, (self.metadata.get(path), *versions)):
            names += [*_get_id_keys(metadata), *_get_entity_keys(metadata), *metadata.alternate_names]
        return {source for key in set(map(get_name_key, names)) for source in self._sources_by_name.get(key, ())}

    def find_incoming_references(self, path: str) -> list[tuple[str, Reference]]:
        """Return the source and the reference for each reference to `path` from another file."""
        incoming = []
        for source in sorted(self.find_possible_referrers(path) - {path}):
            for reference in self.metadata[source].references:
                if self.resolve_reference(reference, source) == path:
                    incoming.append((source, reference))
        return incoming

    # Relationships

    def iter_relationships(
        self, *types: str, sources: Iterable[FileMetadata] | None = None, time: float | None = None
    ) -> Iterator[tuple[FileMetadata, str, FileMetadata]]:
        """Yield the source, type and target of each relationship between two concepts, in its declared direction.

        `types`, `sources` and `time`, at which a relationship must hold, restrict the result if they are passed.
        """
        for source in self.metadata.values() if sources is None else sources:
            for reference in source.references:
                if reference.kind != "relationship":
                    break  # Relationships come first in `references`.
                if types and reference.relation not in types:
                    continue
                if reference.window and time is not None and not reference.window.contains(time):
                    continue
                target = self.resolve_concept(reference, source.path)
                if target and target is not source:
                    yield source, reference.relation, target

    def iter_supersessions(self) -> Iterator[tuple[FileMetadata, FileMetadata]]:
        """Yield each successor with the concept that it supersedes, whichever of the two declares it."""
        pairs = self._supersession_graph.iter_pairs()
        return ((self.metadata[successor], self.metadata[superseded]) for successor, superseded in pairs)

    def is_superseded_by(self, old_path: str, new_path: str) -> bool:
        """Return whether `new_path` supersedes `old_path`, directly or transitively."""
        return self._supersession_graph.is_superseded_by(old_path, new_path)

    @property
    def successors(self) -> dict[str, str]:
        """One successor for each superseded concept. The mapping is replaced on change, never modified."""
        return self._supersession_graph.successors

    def get_successors(self, time: float) -> dict[str, str]:
        """Return `successors` without the supersessions whose validity window does not contain `time`."""
        return self.get_supersession_graph(time).successors

    def get_supersession_graph(self, time: float | None) -> SupersessionGraph:
        """Return the supersessions that hold at `time`, or all of them if `time` is None."""
        if time is None or not self.successors or not self._has_supersession_window:
            return self._supersession_graph
        if self._supersession_graph_at_time is None or self._supersession_graph_at_time[0] != time:
            graph = SupersessionGraph()
            graph.replace_pairs(self._find_supersession_pairs(self.metadata.values(), time))
            self._supersession_graph_at_time = time, graph
        return self._supersession_graph_at_time[1]

    @cached_property
    def _has_supersession_window(self) -> bool:
        return any(map(_declares_supersession_window, self.metadata.values()))

    @property
    def has_supersession_graph(self) -> bool:
        """Whether the supersession graph has been built, and so needs updates."""
        return "_supersession_graph" in vars(self)

    @cached_property
    def _supersession_graph(self) -> SupersessionGraph:
        graph = SupersessionGraph()
        graph.replace_pairs(self._find_supersession_pairs(self.metadata.values()))
        return graph

    def _find_supersession_pairs(
        self, sources: Iterable[FileMetadata], time: float | None = None
    ) -> dict[str, list[SupersessionPair]]:
        pairs_by_source: dict[str, list[SupersessionPair]] = {}
        for source, relation, target in self.iter_relationships(*SUPERSESSION_TYPES, sources=sources, time=time):
            pair = (source.path, target.path) if relation == "supersedes" else (target.path, source.path)
            pairs_by_source.setdefault(source.path, []).append(pair)
        return pairs_by_source

    # Anchors

    def get_anchors(self, path: str) -> AnchorSet:
        """Return the anchors in `path`. They are read on demand, since few links have fragments."""
        if path not in self._anchors_by_path:
            self._anchors_by_path[path] = AnchorSet(find_anchors(self.tree.read_concept(path).body))
        return self._anchors_by_path[path]

    def preload_anchors(self, sources: Iterable[FileMetadata], cache: CacheOption) -> None:
        """Load in bulk the anchors of the files that `sources` link to with a fragment, if there are many."""
        digests = {}
        for source in sources:
            for reference in source.references:
                if "#" in reference.target:
                    target = self.resolve_concept(reference, source.path)
                    if target and target.path not in self._anchors_by_path:
                        digests[target.path] = target.digest
        if len(digests) > _ANCHOR_PRELOAD_THRESHOLD:
            for path, anchors in read_anchors(self.tree, digests, cache):
                self._anchors_by_path[path] = AnchorSet(anchors)


def _get_id_keys(metadata: FileMetadata) -> tuple[str, ...]:
    return (metadata.urn,) if metadata.urn else ()


def _get_entity_keys(metadata: FileMetadata) -> tuple[str, ...]:
    return (metadata.entity_urn,) if metadata.entity_urn else ()


def _get_alias_keys(metadata: FileMetadata) -> set[str]:
    return set(map(casefold_path, metadata.alternate_names))


def _get_reference_keys(metadata: FileMetadata) -> set[str]:
    return {get_name_key(reference.name) for reference in metadata.references}


def _has_wikilink(metadata: FileMetadata | None) -> bool:
    return metadata is not None and any(reference.kind == "wikilink" for reference in metadata.references)


def _declares_supersession_window(metadata: FileMetadata | None) -> bool:
    references = metadata.references if metadata else ()
    return any(reference.window and reference.relation in SUPERSESSION_TYPES for reference in references)


def resolve_successors(
    tree: FileTree, concepts: Iterable[tuple[str, str, tuple[Reference, ...]]], time: float
) -> dict[str, str]:
    """Return the result of `BundleIndex.get_successors` without reading files.

    `concepts` yields the path, the URN and the supersession references of every concept in `tree`.
    """
    index = BundleIndex(tree)
    for path, urn, references in concepts:
        index.metadata[path] = FileMetadata(
            path=path, digest=b"", size=0, read_status="read", references=references, urn=urn
        )
    return index.get_successors(time)
