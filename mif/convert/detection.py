"""Find the bundles in the directory passed to `init`, and classify each as OKF, MIF or plain markdown."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from mif.convert.auxiliary_files import require_readable_ignore_files
from mif.convert.results import BundleKind
from mif.edit.repair import recover_concept
from mif.model.metadata import FileMetadata, extract_metadata, is_likely_okf_bundle, is_mif_concept
from mif.model.okf import get_okf_version
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import CONCEPT_TYPES, is_mnemonic_file
from mif.system.roots import CONFIG_FILE, has_root_marker
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.plain_markdown import find_site_generator, is_plain_markdown
from mif.workspace.session import Workspace

_HIDDEN_OKF_DIRECTORY = ".okf"
_TYPE_KEY = re.compile(r"""\btype["']?[ \t]*[:=]""")
_TEMPLATE_PATH = re.compile(r"(?:^|/)(?:_?templates?|archetypes)/|(?:^|[/_-])template\.md$", re.IGNORECASE)
# The file that authors copy to start a decision record or a proposal.
_PAGE_TEMPLATE_PATH = re.compile(r"(?:^|/)(?:(?:adr|rfc|\d+)[-_]|_)?template\.md$", re.IGNORECASE)
_TEMPLATE_PLACEHOLDER = re.compile(r"""(?:^|:)[ \t"']*(?:\{\{|\{%|<%)""", re.MULTILINE)


class DetectedBundle(Struct):
    """A bundle to initialize.

    `exclude_patterns` are the command's patterns, relative to the bundle's root. `okf_paths` are the files to
    convert from OKF, and `page_paths` the plain markdown pages. `template_paths` are neither, and cannot be parsed.
    `page_template_paths` are valid pages that are meant to be copied, and so must not get an `id`.
    """

    bundle: OpenBundle
    exclude_patterns: list[str]
    kind: BundleKind
    okf_paths: list[str]
    page_paths: list[str]
    template_paths: list[str]
    page_template_paths: list[str]
    nested_roots: list[str]


def detect_bundles(workspace: Workspace, directory: str, exclude: tuple[str, ...]) -> list[DetectedBundle]:
    """Return the bundles to initialize, outermost first: `directory` itself, subdirectories of it, or both."""
    outer = workspace.open_bundle(directory, FileFilter(exclude))
    require_readable_ignore_files(outer)
    if has_root_marker(directory) or outer.has_path("index.md"):
        nested = [_inspect_nested_bundle(workspace, outer, root, exclude) for root in outer.file_list.nested_roots]
        # A nested bundle that is meant to stay OKF sets `profile = "okf"`.
        to_convert = [bundle for bundle in nested if bundle.kind == "okf" and bundle.bundle.config.profile != "okf"]
        return [_inspect_bundle(outer, list(exclude), nested_roots=[]), *to_convert]

    hidden_root = outer.get_absolute_path(_HIDDEN_OKF_DIRECTORY)
    if os.path.isdir(hidden_root) and not os.path.islink(hidden_root):
        return [_inspect_nested_bundle(workspace, outer, _HIDDEN_OKF_DIRECTORY, exclude)]

    roots = sorted((*_find_unmarked_roots(outer), *outer.file_list.nested_roots))
    nested = [_inspect_nested_bundle(workspace, outer, root, exclude) for root in roots]
    remainder_filter = FileFilter((*exclude, *(build_exclude_pattern(root + "/") for root in roots)))
    remainder = _inspect_bundle(workspace.open_bundle(directory, remainder_filter), list(exclude), nested_roots=roots)
    if nested and remainder.kind in ("markdown", "nothing"):
        return nested
    return [remainder, *nested]


def build_exclude_pattern(path: str) -> str:
    """Return the `exclude` pattern that matches only `path`."""
    return "/" + re.sub(r"[\\*?\[]| $", r"\\\g<0>", path)


def build_exclude_patterns(paths: list[str], retained_paths: list[str]) -> list[str]:
    """Return `exclude` patterns for `paths`.

    Several paths are replaced by their directory if it contains none of `retained_paths`.
    """
    retained_directories = {directory for path in retained_paths for directory in _get_ancestor_directories(path)}
    widest_match_by_path = {}
    for path in paths:
        ancestors = _get_ancestor_directories(path)
        excludable = (directory for directory in ancestors if directory not in retained_directories)
        widest_match_by_path[path] = next(excludable, path)
    path_counts = Counter(widest_match_by_path.values())
    excluded = {widest if path_counts[widest] > 1 else path for path, widest in widest_match_by_path.items()}
    return sorted(map(build_exclude_pattern, excluded))


def _find_unmarked_roots(outer: OpenBundle) -> Iterator[str]:
    """Yield each outermost directory with an index.md that declares OKF or is the base of its files' `/` links."""
    indexed_directories = {
        get_directory_prefix(path) for path in outer.file_list.reserved if path.endswith("/index.md")
    }
    files_by_directory: dict[str, list[FileMetadata]] = {}
    for directory in indexed_directories:
        root = directory.removesuffix("/")
        if indexed_directories.isdisjoint(_get_ancestor_directories(root)):
            if get_okf_version(outer.read_concept(directory + "index.md")):
                yield root
            else:
                files_by_directory[directory] = []
    if not files_by_directory:
        return
    for metadata in outer.get_index().metadata.values():
        for directory in files_by_directory.keys() & _get_ancestor_directories(metadata.path):
            files_by_directory[directory].append(metadata)
    for directory, files in files_by_directory.items():
        if _is_link_root(outer, directory, files):
            yield directory.removesuffix("/")


def _is_link_root(outer: OpenBundle, directory: str, files: list[FileMetadata]) -> bool:
    """Return whether more of the `/` links in `files` resolve from `directory` than from the root of `outer`."""
    references = (reference for metadata in files for reference in metadata.references)
    names = {reference.name for reference in references if reference.target.startswith("/") and reference.name != "."}
    resolved_from_directory = sum(bool(outer.resolve_path(directory + name)) for name in names)
    resolved_from_root = sum(bool(outer.resolve_path(name)) for name in names)
    return resolved_from_directory > resolved_from_root


def _inspect_nested_bundle(
    workspace: Workspace, outer: OpenBundle, root: str, exclude: tuple[str, ...]
) -> DetectedBundle:
    """Inspect the bundle at `root` in `outer`, with the `exclude` patterns made relative to `root`."""
    patterns = [re.sub(rf"^(?:\./|/)?{re.escape(root)}/(?=.)", "/", pattern) for pattern in exclude]
    bundle = workspace.open_bundle(outer.get_absolute_path(root), FileFilter(tuple(patterns)))
    return _inspect_bundle(bundle, patterns, nested_roots=[])


def _inspect_bundle(bundle: OpenBundle, exclude_patterns: list[str], nested_roots: list[str]) -> DetectedBundle:
    """Classify `bundle`, and find the files that are not MIF yet."""
    index = bundle.get_index()
    files = [_get_repaired_metadata(bundle, index.metadata[path]) for path in bundle.file_list.concepts]
    kind = _classify_bundle(bundle, files)
    template_paths = {metadata.path for metadata in files if _is_template(bundle, metadata)}
    files = [metadata for metadata in files if metadata.path not in template_paths]
    okf_paths = []
    page_paths = []
    if kind == "okf":
        okf_paths = [metadata.path for metadata in files if metadata.type or _may_have_type(bundle, metadata)]
        page_paths = sorted({metadata.path for metadata in files}.difference(okf_paths))
    elif kind == "markdown":
        page_paths = [metadata.path for metadata in files if not (metadata.urn and metadata.type in CONCEPT_TYPES)]
    elif kind == "mif":
        # A file that cannot be parsed, or that has a UUID or a MIF type, is a concept with an error.
        readable = [metadata for metadata in files if metadata.read_status in ("read", "plain")]
        added = [metadata for metadata in readable if not (metadata.urn or is_mif_concept(metadata))]
        if added and find_site_generator(bundle.root) is None:
            okf_paths = [metadata.path for metadata in added if metadata.type]
        page_paths = sorted({metadata.path for metadata in added}.difference(okf_paths))
    return DetectedBundle(
        bundle=bundle,
        exclude_patterns=exclude_patterns,
        kind=kind,
        okf_paths=okf_paths,
        page_paths=[path for path in page_paths if not _PAGE_TEMPLATE_PATH.search(path)],
        template_paths=sorted(template_paths),
        page_template_paths=list(filter(_PAGE_TEMPLATE_PATH.search, page_paths)),
        nested_roots=nested_roots,
    )


def _get_repaired_metadata(bundle: OpenBundle, metadata: FileMetadata) -> FileMetadata:
    """Return the file's metadata after repairing its frontmatter, or `metadata` if no repair applies."""
    if metadata.read_status != "faulty":
        return metadata
    repaired = recover_concept(bundle.read_concept(metadata.path))
    return extract_metadata(repaired, bundle.config.compress.lines) if repaired else metadata


def _may_have_type(bundle: OpenBundle, metadata: FileMetadata) -> bool:
    """Return whether a file without a parsed `type` may be a concept that could not be read or parsed."""
    if metadata.read_status != "faulty":
        return metadata.read_status == "unread"
    return bool(_TYPE_KEY.search(bundle.read_concept(metadata.path).text))


def _is_template(bundle: OpenBundle, metadata: FileMetadata) -> bool:
    """Return whether a file is a template, whose frontmatter is invalid YAML until it is rendered."""
    if metadata.read_status != "faulty":
        return False
    return bool(
        _TEMPLATE_PATH.search(metadata.path) or _TEMPLATE_PLACEHOLDER.search(bundle.read_concept(metadata.path).yaml)
    )


def _classify_bundle(bundle: OpenBundle, files: list[FileMetadata]) -> BundleKind:
    """Return the format that most of `files` are in."""
    if not files:
        return "nothing"
    mnemonic_count = sum(is_mnemonic_file(metadata.path) for metadata in files)
    frontmatter_count = sum(metadata.read_status != "plain" for metadata in files)
    if 2 * mnemonic_count > frontmatter_count:
        return "mnemonic"

    mif_type_count = sum((metadata.type or "").lower() in CONCEPT_TYPES for metadata in files)
    okf_files = [metadata for metadata in files if metadata.type and metadata.type.lower() not in CONCEPT_TYPES]
    # A few plain files must not turn off the checks of a bundle that is configured as MIF.
    is_configured_mif = bundle.has_path(CONFIG_FILE) and any(map(is_mif_concept, files))
    if bundle.config.profile == "markdown" or (not is_configured_mif and is_plain_markdown(bundle, files)):
        return "markdown"
    declares_okf = get_okf_version(bundle.read_concept("index.md")) or bundle.config.profile == "okf"
    if declares_okf and len(okf_files) > mif_type_count:
        return "okf"
    # An OKF concept may have an `id` too. Only a UUID is evidence of MIF.
    uuid_count = sum(bool(metadata.urn) for metadata in files)
    is_mostly_okf = sum(not metadata.urn for metadata in okf_files) > max(uuid_count, mif_type_count)
    if is_mostly_okf and (
        bundle.file_list.reserved or is_likely_okf_bundle([replace(metadata, id=None) for metadata in files])
    ):
        return "okf"
    return "mif" if mif_type_count or uuid_count else "markdown"


def _get_ancestor_directories(path: str) -> list[str]:
    """Return the directories that contain `path`, outermost first, each with a trailing slash."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]
