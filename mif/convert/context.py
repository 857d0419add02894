"""Conversion options, and the bundle-wide data that the conversion of a single file depends on."""

import re
from collections.abc import Container
from functools import partial
from typing import Literal, NamedTuple
from unicodedata import normalize
lazy from statistics import median

from msgspec import Struct, field

from mif.config import HalfLives
from mif.edit.repair import recover_concept
from mif.model.concept import Concept
from mif.model.metadata import extract_metadata
from mif.model.okf import get_okf_version
from mif.model.privacy import is_local_concept, may_be_local
from mif.model.targets import resolve_target
from mif.model.vocabulary import URN_PREFIX, is_uuid
from mif.system import pool
from mif.system.history.pages import PageHistory
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileTree
from mif.workspace.history import load_page_histories
from mif.workspace.index import BundleIndex
from mif.workspace.local_directories import find_implicitly_local_paths, is_root_in_local_directory
from mif.workspace.namespace_style import detect_root_prefix
lazy from mif.freshness.pages import PageSet

_NORMALIZATION_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_UUID_SUFFIX = re.compile(rb"-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}")
_SAMPLE_SIZE = 40


class ConversionOptions(Struct, rename="camel"):
    """The options that affect the output. They are stored in the manifest, and an update inherits them."""

    name: str
    types: dict[str, str] = field(default_factory=dict)
    decay: bool = False
    link_relationships: bool = False
    keep_okf_keys: bool = False
    level: int | None = None
    one_way: bool = False


class ConversionContext(Struct):
    """The options and bundle-wide data needed to map one concept."""

    options: ConversionOptions
    now: float
    concept_paths: frozenset[str]
    okf_version: tuple[int, ...]
    half_lives: HalfLives
    # Maps a concept's path to the paths of the concepts that it supersedes.
    predecessors: dict[str, list[str]]
    # The concepts whose UUID is also used by an earlier file.
    duplicate_id_paths: set[str]
    # The text before the base type in a derived namespace.
    root_prefix: str = "_"
    # The concepts that must be local because of their location.
    implicitly_local_paths: set[str] = field(default_factory=set)
    # Empty outside a git work tree.
    histories: dict[str, PageHistory] = field(default_factory=dict)
    # The half-lives in seconds that history implies. Set only with `options.decay`, and given enough revisions.
    estimated_half_lives: dict[str, float] = field(default_factory=dict)
    # The URNs of existing concepts, which a derived id must not repeat.
    reserved_urns: frozenset[str] = frozenset()


class ResolvedConcept(NamedTuple):
    """The concept that an OKF path field refers to. `is_root_relative` is set if it resolved only from the root."""

    path: str
    is_root_relative: bool


def build_conversion_context(
    bundle: OpenBundle, paths: list[str], options: ConversionOptions, now: float, *, output_root: str | None = None
) -> ConversionContext:
    """Scan `paths`, the files that become concepts, for what affects other files, and return the context.

    `output_root` is the directory that the concepts are written to, unless they are converted in place.
    """
    context = ConversionContext(
        options=options,
        now=now,
        concept_paths=frozenset(paths),
        okf_version=get_okf_version(bundle.read_concept("index.md")),
        half_lives=bundle.config.decay.half_lives,
        predecessors={},
        duplicate_id_paths=set(),
        root_prefix=detect_root_prefix(bundle),
        histories=load_page_histories(bundle, paths, now),
    )
    if options.decay and context.histories:
        context.estimated_half_lives = _estimate_half_lives(bundle, paths, now)
    seen_uuids = set()
    local_paths = set()
    scan_results = pool.map_parallel(partial(_scan_source_file, bundle), paths, cost_per_item=0.1)
    for path, (uuid, superseded_by, is_local) in zip(paths, scan_results, strict=True):
        if is_local:
            local_paths.add(path)
        if uuid and uuid in seen_uuids:
            context.duplicate_id_paths.add(path)
        seen_uuids.add(uuid)
        if superseded_by:
            successor = resolve_source_concept(superseded_by, path, context.concept_paths)
            if successor and successor.path != path:
                context.predecessors.setdefault(successor.path, []).append(path)
    roots = filter(None, (bundle.root, output_root))
    is_root_local = any(is_root_in_local_directory(root, base_directory=root) for root in roots)
    context.implicitly_local_paths = (
        set(paths) if is_root_local else _find_local_by_location(bundle, paths, local_paths)
    )
    return context


def resolve_source_concept(resource: str, source_path: str, concept_paths: Container[str]) -> ResolvedConcept | None:
    """Resolve `resource` relative to `source_path`, and then to the root. Return None if it is not a concept."""
    path = find_concept_path(resolve_target(resource, source_path), concept_paths)
    if path:
        return ResolvedConcept(path, is_root_relative=False)
    path = find_concept_path(resolve_target(resource, ""), concept_paths)
    return ResolvedConcept(path, is_root_relative=True) if path else None


def find_concept_path(path: str | None, concept_paths: Container[str]) -> str | None:
    """Return the member of `concept_paths` that equals `path` up to Unicode normalization, or None."""
    if path is None or path in concept_paths:
        return path
    for form in _NORMALIZATION_FORMS:
        normalized_path = normalize(form, path)
        if normalized_path in concept_paths:
            return normalized_path
    return None


def infer_link_base_from_sample(bundle: OpenBundle) -> str | None:
    """Return the `links.base` that would resolve most broken links, or None.

    Building the full index reads every file a second time, so it is done only if a sample suggests a base.
    """
    sample_index = BundleIndex(bundle)
    paths = sorted(bundle.markdown_paths)
    for path in paths[:: len(paths) // _SAMPLE_SIZE + 1]:
        sample_index.update_file(path, extract_metadata(bundle.read_concept(path), bundle.config.compress.lines))
    if not sample_index.infer_link_base():
        return None
    return bundle.get_index().infer_link_base()


def _estimate_half_lives(bundle: OpenBundle, paths: list[str], now: float) -> dict[str, float]:
    """Return the estimates of `mif calibrate`. A page that it omits, such as a deprecated one, gets their median."""
    estimates = PageSet(bundle, now, cache=True).estimates
    if not estimates:
        return {}
    return dict.fromkeys(paths, median(estimates.values())) | estimates


def _find_local_by_location(bundle: FileTree, paths: list[str], local_paths: set[str]) -> set[str]:
    """Return those of `paths` that are below a `_local` directory, or have local siblings and no namespace."""
    undeclared_paths = set()
    for path in paths if local_paths else ():
        raw = bundle.read_raw(path)
        if not isinstance(raw, bytes) or b"namespace" not in raw or "namespace" not in Concept(path, raw).data:
            undeclared_paths.add(path)
    return find_implicitly_local_paths(paths, local_paths, undeclared_paths - local_paths)


def _scan_source_file(tree: FileTree, path: str) -> tuple[str, str, bool]:
    """Return a file's lowercase UUID and its `superseded_by` value, each empty if absent, and whether it is local.

    Only these values affect the conversion of other files. Few files have any, and only those are parsed.
    """
    raw = tree.read_raw(path)
    if not isinstance(raw, bytes) or not (b"superseded_by" in raw or _UUID_SUFFIX.search(raw) or may_be_local(raw)):
        return "", "", False
    source = Concept(path, raw)
    concept = recover_concept(source)
    is_local = is_local_concept(concept or source)
    if not concept:
        return "", "", is_local
    identifier = str(concept.data.get("id")).removeprefix(URN_PREFIX)
    uuid = identifier.lower() if is_uuid(identifier) else ""
    superseded_by = concept.data.get("superseded_by")
    if concept.data.get("status") == "deprecated" and type(superseded_by) is str:
        return uuid, superseded_by, is_local
    return uuid, "", is_local
