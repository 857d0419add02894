"""Provide the bundle-wide lookups that fixes use to build their edits."""

from collections.abc import Mapping
from functools import cached_property

from mif.messages import normalize_key
from mif.model.metadata import FileMetadata
from mif.model.references import Reference, normalize_wikilink_target
from mif.model.targets import derive_link_label, resolve_target
from mif.model.vocabulary import URN_PREFIX, derive_uuid
from mif.system.roots import get_bundle_name
from mif.workspace.index import BundleIndex, get_name_key
from mif.workspace.namespace_style import detect_root_prefix
lazy from mif.lint.duplicate_ids import DuplicateIdResolver
lazy from mif.system.history.pages import PageHistory


class FixContext:
    """The argument of `Fix.build_edits`: a view of the bundle before any fix is applied.

    `new_ids_by_slug` maps each slug id that this run replaces to its new id. `histories` has the git history of
    each path whose fixes need it.
    """

    def __init__(
        self, index: BundleIndex, new_ids_by_slug: Mapping[str, str], histories: Mapping[str, PageHistory]
    ) -> None:
        self.index = index
        self.new_ids_by_slug = new_ids_by_slug
        self._histories = histories
        self._titles_by_path: dict[str, str] = {}

    def derive_id(self, path: str) -> str:
        """Return the id that a conversion would assign to the file at `path`."""
        return derive_uuid(f"{get_bundle_name(self.index.tree.root)}/{path.removesuffix('.md')}")

    def derive_unused_id(self, path: str) -> str:
        """Return a deterministic id for the file at `path` that no concept in the bundle has."""
        concept_id = self.derive_id(path)
        while self.index.find_by_id(URN_PREFIX + concept_id):
            concept_id = derive_uuid(concept_id)
        return concept_id

    def get_history(self, path: str) -> PageHistory:
        """Return the git history of `path`, which has no events outside a git work tree."""
        return self._histories.get(path) or PageHistory()

    def find_by_slug_or_alias(self, name: str) -> list[FileMetadata]:
        """Return the concepts that have exactly `name` as their slug id or as an alias."""
        return [metadata for metadata in self.index.find_by_alias(name) if name in metadata.alternate_names]

    def find_wikilink_targets(self, name: str, source_path: str) -> list[FileMetadata]:
        """Return the concepts that the wikilink `name` in the file `source_path` can refer to.

        Fall back to normalized file names, because MIF 0.1 used `[[Rate Limits]]` for rate-limits.md.
        """
        reference = Reference("wikilink", normalize_wikilink_target(name), name)
        paths = self.index.find_possible_targets(reference, source_path) & self.index.metadata.keys()
        if paths:
            return [self.index.metadata[path] for path in paths]
        return self._metadata_by_normalized_stem.get(normalize_key(get_name_key(name)), [])

    def get_link_label(self, target: str, source_path: str) -> str:
        """Return the text for a link from `source_path` to `target`, normally the title of the target.

        The title of a local concept is private, so it is never copied into another file.
        """
        resolved_target = resolve_target(target, source_path) or target
        metadata = self.index.resolve_concept(Reference("link", resolved_target, target), source_path)
        if metadata is None:
            slug = self._slugs_by_new_urn.get(resolved_target) or target.removeprefix(URN_PREFIX)
            metadata = next(iter(self.find_by_slug_or_alias(slug)), None)
        if metadata is None or metadata.is_local:
            return derive_link_label(resolved_target)
        if metadata.path not in self._titles_by_path:
            self._titles_by_path[metadata.path] = self.index.tree.read_concept(metadata.path).title
        return self._titles_by_path[metadata.path]

    @cached_property
    def duplicate_resolver(self) -> DuplicateIdResolver:
        """Decides which files with a duplicate id get a new one."""
        return DuplicateIdResolver(self.index)

    @cached_property
    def root_prefix(self) -> str:
        """The text before the base type in a new namespace: an underscore, unless the bundle's concepts omit it."""
        return detect_root_prefix(self.index.tree)

    @cached_property
    def _slugs_by_new_urn(self) -> dict[str, str]:
        return {URN_PREFIX + new_id: slug for slug, new_id in self.new_ids_by_slug.items()}

    @cached_property
    def _metadata_by_normalized_stem(self) -> dict[str, list[FileMetadata]]:
        metadata_by_stem: dict[str, list[FileMetadata]] = {}
        for path, metadata in self.index.metadata.items():
            metadata_by_stem.setdefault(normalize_key(get_name_key(path)), []).append(metadata)
        return metadata_by_stem
