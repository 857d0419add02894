"""Convert a whole MIF bundle to OKF.

The output is meant to be shared, so it omits every file that is, or may be, in a `_local` namespace.
"""

from functools import cache, partial

from mif.convert.auxiliary_files import AuxiliaryFiles, get_bundle_prefix
from mif.convert.concept_to_okf import RelationshipIndex, convert_concept_to_okf, find_changed_keys
from mif.convert.record import read_conversion_record
from mif.convert.results import FileResult, TransferReportBuilder
from mif.edit.operations import EditError
from mif.model.concept import Concept
from mif.model.privacy import is_local_asset, is_local_concept
from mif.model.temporal import is_tombstone
from mif.model.vocabulary import CONCEPT_TYPES, SUPERSESSION_TYPES, is_markdown_file
from mif.storage.limits import require_content_within_limits
from mif.storage.staging import (
    StagingDirectory,
    build_not_empty_error,
    list_content_entries,
    open_staging_directory,
    publish_staging_directory,
)
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.system.files import read_raw
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileTree
from mif.workspace.index import BundleIndex
from mif.workspace.neighborhood import NeighborhoodQuery
from mif.workspace.redaction import Redactor
from mif.workspace.scan import LoadedFile

_MAX_ASSET_BYTES = 1 << 30


class _OkfFile(LoadedFile):
    """A concept being converted. `_convert_file` sets its OKF `content` and the `note_kinds` for the report."""

    content: bytes
    note_kinds: list[str]


def convert_bundles_to_okf(
    bundles: list[OpenBundle],
    destination: str,
    builder: TransferReportBuilder,
    *,
    query: NeighborhoodQuery,
    now: float,
    dry_run: bool,
) -> None:
    """Convert `bundles` into `destination`, and add the results to `builder`. The first bundle contains the others."""
    if dry_run and list_content_entries(destination):
        raise build_not_empty_error(destination)
    sources = []
    for bundle in bundles:
        prefix = get_bundle_prefix(bundle, bundles[0].root)
        sources.append((bundle, prefix, AuxiliaryFiles(bundle, prefix, include_mif_directory=False)))
    with open_staging_directory(destination, dry_run=dry_run) as staging:
        for bundle, prefix, auxiliary_files in sources:
            builder.path_prefix = prefix
            _convert_bundle(bundle, auxiliary_files, staging.get_subdirectory(prefix), builder, query, now)
        publish_staging_directory(staging, destination)


def _convert_bundle(
    bundle: OpenBundle,
    auxiliary_files: AuxiliaryFiles,
    staging: StagingDirectory,
    builder: TransferReportBuilder,
    query: NeighborhoodQuery,
    now: float,
) -> None:
    """Write one bundle's shareable concepts and auxiliary files to `staging`."""
    index = bundle.get_index()
    local_paths = {path for path, metadata in index.metadata.items() if metadata.is_local}
    excluded_concept_paths = set()
    for concept in map(bundle.read_concept, filter(is_markdown_file, auxiliary_files.excluded_paths)):
        if is_local_concept(concept):
            local_paths.add(concept.path)
        elif "id" in concept.data and concept.data.get("type") in CONCEPT_TYPES:
            # Copying it would put a MIF concept in an OKF bundle, and share what mif.toml excludes.
            excluded_concept_paths.add(concept.path)
    auxiliary_files.omit_excluded_paths(excluded_concept_paths)
    local_paths |= {path.removesuffix(".md") + ".jsonld" for path in local_paths}
    auxiliary_paths = auxiliary_files.create_directory_structure(
        staging, builder, lambda target: target not in local_paths and target not in excluded_concept_paths
    )

    redactor = Redactor(index, query)
    pipeline = pool.Pipeline(
        partial(_OkfFile, bundle),
        [_OkfFile.parse, partial(_convert_file, bundle, _build_relationship_index(index, now), redactor, staging, now)],
        partial(_write_file, bundle, redactor, staging),
    )
    builder.add_results(pipeline.map_parallel(bundle.file_list.concepts, cost_per_item=2))
    for path in auxiliary_paths:
        if path in local_paths:
            result = FileResult(path, note_kinds=["local"])
        else:
            result = _copy_file(bundle, redactor, staging, path)
        builder.add_result(auxiliary_files.annotate_result(result))


def _build_relationship_index(index: BundleIndex, now: float) -> RelationshipIndex:
    """Return the paths and URNs of the concepts in `index` that are not local, and their supersessions at `now`."""
    shared = [index.metadata[path] for path in index.tree.file_list.concepts if not index.metadata[path].is_local]
    relationships = RelationshipIndex(
        concept_paths=frozenset(metadata.path for metadata in shared),
        # Reversed, so that the first concept with a duplicated URN wins.
        path_by_urn={metadata.urn: metadata.path for metadata in reversed(shared) if metadata.urn},
        successors={},
        new_successors={},
    )
    has_changed_relationships = cache(partial(_has_changed_relationships, index.tree))
    edges = sorted(index.iter_relationships(*SUPERSESSION_TYPES, time=now), key=lambda edge: edge[0].path)
    for source, relationship_type, target in edges:
        successor, predecessor = (source, target) if relationship_type == "supersedes" else (target, source)
        if successor.is_local or predecessor.is_local:
            continue
        relationships.successors.setdefault(predecessor.path, []).append(successor.path)
        if has_changed_relationships(source.path):
            relationships.new_successors.setdefault(predecessor.path, successor.path)
    return relationships


def _has_changed_relationships(tree: FileTree, path: str) -> bool:
    """Return whether the relationships of the concept at `path` differ from those that a conversion produced."""
    data = tree.read_concept(path).data
    try:
        return "relationships" in find_changed_keys(data, read_conversion_record(data))
    except EditError:
        return False


def _convert_file(
    tree: FileTree,
    relationships: RelationshipIndex,
    redactor: Redactor,
    staging: StagingDirectory,
    now: float,
    file: _OkfFile,
) -> pool.Finished[FileResult] | None:
    """Convert `file` to OKF. Return its result if it is omitted or copied instead."""
    concept = file.concept
    if is_local_concept(concept):
        return pool.Finished(FileResult(file.path, note_kinds=["local"]))
    if concept.lacks_frontmatter:
        return pool.Finished(_copy_file(tree, redactor, staging, file.path))
    try:
        if concept.fault:
            raise EditError(concept.format_read_error())
        file.content, file.note_kinds = convert_concept_to_okf(concept, relationships, now)
        require_content_within_limits(file.path, file.content)
    except EditError as error:
        copy_result = _copy_file(tree, redactor, staging, file.path)
        outcome = "not copied" if copy_result.error or "local" in copy_result.note_kinds else "copied unchanged"
        return pool.Finished(FileResult(file.path, error=f"{outcome}: {error}"))
    return None


def _write_file(tree: FileTree, redactor: Redactor, staging: StagingDirectory, file: _OkfFile) -> FileResult:
    """Redact the converted `file` and write it to `staging`."""
    content = file.content
    note_kinds = file.note_kinds
    if redactor.may_need_redaction(file.concept) and redactor.find_local_mirrors(file.concept):
        content, redaction_notes = _redact_content(redactor, file.path, content)
        note_kinds += redaction_notes
    staging.write_file(file.path, content, mode_source=tree.get_absolute_path(file.path))
    if is_tombstone(file.concept):
        note_kinds.append("tombstone")
    return FileResult(file.path, is_concept=True, note_kinds=note_kinds)


def _copy_file(tree: FileTree, redactor: Redactor, staging: StagingDirectory, path: str) -> FileResult:
    """Copy the file at `path` to `staging` unless it is local. A Markdown file is redacted."""
    content = read_raw(tree.get_absolute_path(path), _MAX_ASSET_BYTES)
    if isinstance(content, ReadFault):
        return FileResult(path, error=f"not copied: {content}")
    if is_local_asset(content):
        return FileResult(path, note_kinds=["local"])
    note_kinds: list[str] = []
    if path.endswith(".md"):
        content, note_kinds = _redact_content(redactor, path, content)
    staging.write_file(path, content, mode_source=tree.get_absolute_path(path))
    return FileResult(path, note_kinds=note_kinds)


def _redact_content(redactor: Redactor, path: str, content: bytes) -> tuple[bytes, list[str]]:
    """Return `content` without its references to local concepts, and the note kinds to report."""
    concept = Concept(path, content)
    body = redactor.redact_body(concept)
    if body == concept.body:
        return content, []
    return (concept.bom + concept.text[: concept.body_start] + body).encode(), ["local-withheld"]
