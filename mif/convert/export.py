"""The `export` command: write a bundle as JSON-LD files, as one corpus container, or as N-Quads.

Local concepts are never exported. Single-file formats are streamed, so the output is not held in memory.
"""

import errno
import os
from collections import deque
from collections.abc import Collection, Iterator
from functools import partial
from typing import BinaryIO, Literal, NamedTuple, get_args

import msgspec

from mif.convert.results import FileResult, TransferReport, TransferReportBuilder, describe_note_cause
from mif.errors import MifError, UsageError
from mif.messages import (
    describe_error,
    format_argument,
    format_choices,
    format_code,
    format_key_path,
    sanitize_file_name,
)
from mif.model.privacy import is_local_concept
from mif.model.targets import get_concept_urn
from mif.model.temporal import is_tombstone
from mif.model.vocabulary import is_markdown_file
from mif.spec.conformance import BundleDeclarations
from mif.spec.json_files import MAX_CONTAINER_BYTES, read_json_source
from mif.spec.jsonld import (
    JsonLdContext,
    JsonLdError,
    find_overwritten_keys,
    project_to_jsonld,
    to_frontmatter_key_path,
)
from mif.spec.schemas import CONTAINER_CONTEXT_URL, load_builtin_schema
from mif.storage import atomic
from mif.storage.staging import (
    StagingDirectory,
    open_staging_directory,
    publish_staging_directory,
    require_ignored_destination,
)
from mif.syntax.data import JsonObject, KeyPath
from mif.syntax.errors import MAX_FILE_BYTES, build_file_size_fault
from mif.syntax.source import SourceFile
from mif.system import pool
from mif.system.paths import PathLike, Paths, Strings, get_display_path, get_relative_path, is_inside, to_string_tuple
from mif.system.roots import BUNDLE_CONFIG_PATH, is_bundle_internal_file
from mif.workspace import discovery
from mif.workspace.file_tree import FileFilter, FileTree
from mif.workspace.neighborhood import NeighborhoodQuery
from mif.workspace.redaction import Redactor
from mif.workspace.scan import LoadedFile
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.convert.auxiliary_files import get_bundle_prefix
lazy from mif.convert.ontology_mapping import OntologyMapper, SubjectNote
lazy from mif.convert.rdf import NQuadsSerializer

# A container has no field for file paths, so they are stored under this key of its `extensions`, by `@id`.
PATHS_EXTENSION_KEY = "mif-toolkit:paths"
_SAMPLE_SIZE = 40

ExportFormat = Literal["jsonld", "corpus", "nquads"]


class _ExportedConcept(NamedTuple):
    """A concept's result, its `@id` (empty if it was skipped), and its part of a single-file output."""

    result: FileResult
    urn: str = ""
    content: bytes = b""


class _ExportFile(LoadedFile):
    """A concept being exported. The stages of `_BundleExporter` set these attributes in order."""

    body: str
    projection: JsonObject
    schema_errors: list[tuple[KeyPath, str]]
    note_kinds: list[str]
    subject_notes: list[SubjectNote]
    context: JsonLdContext


def export(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    to: ExportFormat = "jsonld",
    output: PathLike | BinaryIO,
    root: PathLike | None = None,
    exclude: Strings = (),
    ontologies: Paths = (),
    strict_ontologies: bool = False,
) -> TransferReport:
    """Export the valid concepts that are not `_local`.

    `output` is a directory for `jsonld`, and a file or a binary stream for the other formats. With `ontologies`, a
    list of directories, each concept has the JSON-LD context of its ontology. `strict_ontologies` then skips a concept
    with a name that this context does not map.
    """
    if to not in get_args(ExportFormat):
        raise UsageError(
            f"{format_argument('to')} must be {format_choices(get_args(ExportFormat))}, not {format_code(to)}"
        )
    directories = [workspace.get_absolute_path(path) for path in to_string_tuple(ontologies)]
    if directories and to == "corpus":
        raise UsageError(
            f"the records of a container have no ontology context; omit {format_argument('ontologies')}, "
            f"or use {format_argument('to', 'jsonld')}"
        )
    if strict_ontologies and not directories:
        raise UsageError(f"{format_argument('strict_ontologies')} requires {format_argument('ontologies')}")
    selected = discovery.select_bundles(workspace.copy_without_overlays(), paths, root, exclude)
    selections = [selection for selection in selected.selections if selection.concept_paths]
    selected.require_concepts(selections)
    output_path = workspace.get_absolute_path(output) if isinstance(output, str | os.PathLike) else ""
    _validate_output_path(output_path, to)
    _require_ignored_output(selections, output_path, to)

    destination = workspace.get_display_path(output_path) if output_path else "-"
    builder = TransferReportBuilder(TransferReport(to=to, destination=destination, skipped=selected.missing))
    bundle_roots = [selection.bundle.root for selection in selected.direct_selections]
    common_root = os.path.commonpath(bundle_roots) if selections else ""
    included_selections = set(selected.selections)
    for selection in selected.direct_selections:
        if selection not in included_selections:
            builder.path_prefix = get_bundle_prefix(selection.bundle, common_root)
            builder.add_results(FileResult(path, note_kinds=["passed-over"]) for path in selection.concept_paths)

    session = _ExportSession(to, output_path, common_root, builder)
    for selection in selections:
        query = NeighborhoodQuery.from_selections(selections, is_confined=workspace.is_confined)
        mapper = OntologyMapper(selection.bundle, directories, strict_ontologies) if directories else None
        session.add_selection(selection, query, mapper)
    try:
        if isinstance(output, str | os.PathLike):
            session.write_output(workspace)
        else:
            output.writelines(session.iter_content())
    except OSError as error:
        if not output_path:
            raise
        raise MifError(f"cannot write {destination}: {describe_error(error)}") from None
    if output_path and is_inside(output_path, workspace.base_directory):
        workspace.refresh(output_path)
    return builder.build_report()


standalone_export = wrap_with_workspace(export)


class _ExportSession:
    """Combines the concepts of one or more bundles into the output. `output_path` is empty for a stream."""

    def __init__(
        self, output_format: ExportFormat, output_path: str, common_root: str, builder: TransferReportBuilder
    ) -> None:
        self._output_format = output_format
        self._output_path = output_path
        self._common_root = common_root
        self._builder = builder
        self._exporters: list[_BundleExporter] = []
        # The concepts exported so far. Filled while `_export_concepts` is consumed.
        self._urn_by_path: dict[str, str] = {}

    def add_selection(self, selection: Selection, query: NeighborhoodQuery, mapper: OntologyMapper | None) -> None:
        """Queue the concepts of `selection`, and report its unreadable files."""
        prefix = get_bundle_prefix(selection.bundle, self._common_root)
        self._builder.path_prefix = prefix
        for path, error in selection.bundle.file_list.errors:
            if error.rule == "file-unreadable" and path in selection:
                self._builder.add_result(FileResult(path, error=error.message))
        self._exporters.append(
            _BundleExporter(selection, query, prefix, self._output_format, self._output_path, mapper)
        )

    def iter_content(self) -> Iterator[bytes]:
        """Return the chunks of a single-file output. Concepts are exported as the chunks are consumed."""
        return _limit_container(self._iter_container()) if self._output_format == "corpus" else self._export_concepts()

    def write_output(self, workspace: Workspace) -> None:
        """Write the output file or directory."""
        if self._output_format != "jsonld":
            atomic.write_output_file(self._output_path, self.iter_content(), self._get_strictest_mode)
        elif os.path.lexists(self._output_path):
            deque(self._export_concepts(), maxlen=0)
            self._remove_stale_files(workspace.copy_without_overlays())
        else:
            # Renaming the whole directory once is faster than renaming each file.
            with open_staging_directory(self._output_path, dry_run=False) as staging:
                for exporter in self._exporters:
                    exporter.staging_directory = staging
                deque(self._export_concepts(), maxlen=0)
                if self._urn_by_path:
                    publish_staging_directory(staging, self._output_path)

    def _export_concepts(self) -> Iterator[bytes]:
        """Export every queued concept, report its result, and yield its content."""
        first_path_by_urn: dict[str, str] = {}
        weight = 2 if self._output_format == "nquads" else 1
        for exporter in self._exporters:
            self._builder.path_prefix = exporter.path_prefix
            pipeline = exporter.build_pipeline()
            for result, urn, content in pipeline.map_parallel(exporter.concept_paths, weight):
                if urn:
                    path = exporter.path_prefix + result.path
                    first_path = first_path_by_urn.setdefault(urn.lower(), path)
                    if first_path != path and self._output_format != "jsonld":
                        error = f"its id is also used by {first_path}, so the two concepts would be merged"
                        result = FileResult(result.path, error=error)
                    else:
                        self._urn_by_path[path] = urn
                        yield content
                self._builder.add_result(result)

    def _iter_container(self) -> Iterator[bytes]:
        """Yield the chunks of a corpus container with one record per line."""
        header = {"@context": CONTAINER_CONTEXT_URL, "@type": "MemoryCorpus", "containerProfileVersion": "1.0.0"}
        yield msgspec.json.encode(header).removesuffix(b"}") + b',"records":['
        for index, record in enumerate(self._export_concepts()):
            yield (b",\n" if index else b"\n") + record
        path_by_urn = {urn: path for path, urn in self._urn_by_path.items()}
        yield b'\n],"extensions":' + msgspec.json.encode({PATHS_EXTENSION_KEY: path_by_urn}) + b"}\n"

    def _get_strictest_mode(self) -> int:
        """Return a mode for a single-file output that is no more permissive than that of any exported concept."""
        mode = 0o666
        for path in self._urn_by_path:
            mode &= atomic.get_derived_file_mode(os.path.join(self._common_root, path))
        return mode | 0o600

    def _remove_stale_files(self, workspace: Workspace) -> None:
        """Delete previously exported files of concepts that are now local, even if renamed. Report other stale ones."""
        self._builder.path_prefix = ""
        stale_paths = _find_stale_paths(self._output_path, self._urn_by_path)
        if not stale_paths:
            return
        local_names = self._collect_local_names(workspace)
        is_full_export = all(exporter.is_full_bundle for exporter in self._exporters)
        for path in stale_paths:
            file = os.path.join(self._output_path, path)
            if path in local_names or (local_names and _read_urn(path, file) in local_names):
                os.unlink(file)
                self._builder.add_note("export-removed", sanitize_file_name(path))
            elif is_full_export:
                self._builder.add_note("export-stale", sanitize_file_name(path))

    def _collect_local_names(self, workspace: Workspace) -> set[str]:
        """Return the URNs and output paths of all local concepts, including excluded ones."""
        names = set()
        for exporter in self._exporters:
            bundle = exporter.bundle
            file_filter = bundle.file_filter if bundle.is_standalone else FileFilter(scope="unignored")
            for metadata in workspace.open_bundle(bundle.root, file_filter).get_index().metadata.values():
                if metadata.is_local:
                    names.add(exporter.get_output_name(metadata.path))
                    if metadata.urn:
                        names.add(metadata.urn)
        return names


class _BundleExporter:
    """Validates and serializes the selected concepts of one bundle. Its pipeline may run in worker processes."""

    def __init__(
        self,
        selection: Selection,
        query: NeighborhoodQuery,
        path_prefix: str,
        output_format: ExportFormat,
        output_directory: str,
        mapper: OntologyMapper | None,
    ) -> None:
        bundle = selection.bundle
        self.bundle = bundle
        self.concept_paths = selection.concept_paths
        self.is_full_bundle = selection.is_full_bundle
        self.path_prefix = path_prefix
        self.output_format = output_format
        self.output_directory = output_directory
        self.staging_directory: StagingDirectory | None = None
        self.context = JsonLdContext()
        self.mapper = mapper
        bundle_config = SourceFile(BUNDLE_CONFIG_PATH, bundle.read_raw(BUNDLE_CONFIG_PATH))
        self.iri_prefixes = BundleDeclarations(bundle_config.data).namespaces
        self.redactor = Redactor.from_file_tree(bundle, query)
        self.nquads_serializer = None
        if output_format == "nquads":
            self.nquads_serializer = NQuadsSerializer(self.context, self.iri_prefixes, _UrnResolver(bundle).get_urn)

    def build_pipeline(self) -> pool.Pipeline[str, _ExportFile, _ExportedConcept]:
        """Return the pipeline that exports the concept at a path."""
        stages = (
            _ExportFile.parse,
            self._redact_body,
            self._project_concept,
            self._check_schema,
            self._apply_ontology,
            self._check_jsonld,
        )
        return pool.Pipeline(partial(_ExportFile, self.bundle), stages, self._export_file)

    def get_output_name(self, path: str) -> str:
        """Return the path of the JSON-LD file for the concept at `path`, relative to the output directory."""
        return self.path_prefix + path.removesuffix(".md") + ".jsonld"

    def _redact_body(self, file: _ExportFile) -> pool.Finished[_ExportedConcept] | None:
        """Set `file.body` without local content. Skip a file that is local, unreadable or plain Markdown."""
        concept = file.concept
        if concept.fault and not concept.lacks_frontmatter:
            return _skip_concept(FileResult(file.path, error=concept.format_read_error()))
        if is_local_concept(concept):
            return _skip_concept(FileResult(file.path, note_kinds=["local"]))
        if concept.fault:
            return _skip_concept(FileResult(file.path))
        file.body = self.redactor.redact_body(concept) if self.redactor.may_need_redaction(concept) else concept.body
        return None

    def _project_concept(self, file: _ExportFile) -> None:
        """Set `file.projection` to the concept's JSON-LD form."""
        file.projection = project_to_jsonld(file.concept.data, file.body)

    def _check_schema(self, file: _ExportFile) -> None:
        """Set `file.schema_errors` by validating the projection."""
        file.schema_errors = []
        for violation in load_builtin_schema("concept").find_violations(file.projection):
            key_path = to_frontmatter_key_path(violation.key_path)
            file.schema_errors.append((key_path, violation.format_message(key_path)))

    def _apply_ontology(self, file: _ExportFile) -> pool.Finished[_ExportedConcept] | None:
        """Set `file.context` and `file.subject_notes`. In strict mode, skip a concept that has such a note."""
        file.context = self.context
        file.subject_notes = []
        if self.mapper is None or file.schema_errors:
            return None
        file.subject_notes = self.mapper.apply_context(file.projection, self.iri_prefixes)
        file.context = self.mapper.get_jsonld_context(file.projection) or self.context
        if self.mapper.is_strict and file.subject_notes:
            causes = [describe_note_cause(*note) for note in dict.fromkeys(file.subject_notes)]
            return _skip_concept(FileResult(file.path, error="; ".join(causes)))
        return None

    def _check_jsonld(self, file: _ExportFile) -> pool.Finished[_ExportedConcept] | None:
        """Skip a concept with a schema or JSON-LD error. Otherwise set its notes and the projection's context."""
        errors = file.schema_errors or self.context.find_expansion_errors(file.projection)
        first_error = next(iter(errors), None)
        if first_error:
            key_path, message = first_error
            line_number = file.concept.locate(*key_path)[0]
            return _skip_concept(FileResult(file.path, error=f"line {line_number}: {message}"))
        file.note_kinds = self._get_note_kinds(file)
        if self.iri_prefixes:
            context = file.projection["@context"]
            file.projection["@context"] = [*(context if type(context) is list else [context]), self.iri_prefixes]
        return None

    def _get_note_kinds(self, file: _ExportFile) -> list[str]:
        """Return a note kind for each way in which the export of `file` loses information."""
        concept = file.concept
        projection = file.projection
        note_kinds = []
        if any(concept.data[key] != projection[key] for key in find_overwritten_keys(concept.data)):
            note_kinds.append("key-collision")
        if file.body != concept.body:
            note_kinds.append("local-withheld")
        if is_tombstone(concept):
            note_kinds.append("tombstone")
        if self.output_format == "nquads":
            properties = {key: value for key, value in projection.items() if key != "@context"}
            named_keys = {subject for kind, subject in file.subject_notes if kind == "attribute-unmapped"}
            dropped_paths = file.context.find_dropped_keys(properties, ())
            if any(format_key_path(key_path) not in named_keys for key_path in dropped_paths):
                note_kinds.append("rdf-keys-dropped")
        return note_kinds

    def _export_file(self, file: _ExportFile) -> _ExportedConcept:
        """Serialize `file` in the output format. A JSON-LD file is written here, and has no content to return."""
        content = b""
        if self.nquads_serializer:
            try:
                serializer = self.nquads_serializer.with_context(file.context)
                content = serializer.serialize_concept(file.projection, file.path).encode()
            except JsonLdError as error:
                return _ExportedConcept(FileResult(file.path, error=f"cannot be converted to RDF: {error}"))
        elif self.output_format == "corpus":
            content = msgspec.json.encode({"kind": "memory", "payload": file.projection})
        else:
            document = msgspec.json.format(msgspec.json.encode(file.projection)) + b"\n"
            if len(document) > MAX_FILE_BYTES:
                message = f"its JSON-LD would be unreadable ({build_file_size_fault(MAX_FILE_BYTES)}); export a corpus"
                return _ExportedConcept(FileResult(file.path, error=message))
            try:
                self._write_jsonld_file(file.path, document)
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise
                message = "its name is too long for the file system once it ends in .jsonld; shorten it with `mif mv`"
                return _ExportedConcept(FileResult(file.path, error=message))
        result = FileResult(file.path, is_concept=True, note_kinds=file.note_kinds, subject_notes=file.subject_notes)
        return _ExportedConcept(result, file.projection["@id"], content)

    def _write_jsonld_file(self, path: str, content: bytes) -> None:
        name = self.get_output_name(path)
        source_file = self.bundle.get_absolute_path(path)
        if self.staging_directory:
            self.staging_directory.write_file_with_parents(name, content, mode_source=source_file)
        else:
            get_mode = partial(atomic.get_derived_file_mode, source_file)
            atomic.write_output_file(os.path.join(self.output_directory, name), [content], get_mode)


class _UrnResolver:
    """Resolves the path targets of relationships to URNs.

    A file is read on first use, unless a sample shows so many relationships that most files will be needed.
    """

    def __init__(self, tree: FileTree) -> None:
        self._pipeline = pool.Pipeline(partial(LoadedFile, tree), [LoadedFile.parse], _get_shareable_urn)
        paths = tree.file_list.concepts
        # None marks a file that has not been read yet.
        self._urn_by_path: dict[str, str | None] = dict.fromkeys(paths)
        sample = paths[:: len(paths) // _SAMPLE_SIZE + 1]
        relationship_count = sum(len(tree.read_concept(path).relationships) for path in sample)
        if 2 * relationship_count > len(sample):
            self._urn_by_path.update(zip(paths, self._pipeline.map_parallel(paths, cost_per_item=0.4), strict=True))

    def get_urn(self, path: str) -> str:
        """Return the URN of the concept at `path`, or an empty string if it is local or not a concept."""
        urn = self._urn_by_path.get(path, "")
        if urn is None:
            urn = self._pipeline.run_item(path)
            self._urn_by_path[path] = urn
        return urn


def _limit_container(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `chunks`. Raise `MifError` before their total size exceeds `MAX_CONTAINER_BYTES`."""
    total_size = 0
    for chunk in chunks:
        total_size += len(chunk)
        if total_size > MAX_CONTAINER_BYTES:
            raise MifError(
                f"the container would be unreadable ({build_file_size_fault(MAX_CONTAINER_BYTES)}); "
                f"export each directory separately, or use {format_argument('to', 'jsonld')}"
            )
        yield chunk


def _require_ignored_output(selections: list[Selection], output_path: str, output_format: ExportFormat) -> None:
    """Raise `UsageError` if git ignores one of the bundles but would stage `output_path`."""
    if output_path:
        for selection in selections:
            require_ignored_destination(selection.bundle.root, output_path, is_directory=output_format == "jsonld")


def _validate_output_path(output_path: str, output_format: ExportFormat) -> None:
    """Raise `UsageError` if `output_format` cannot be written to `output_path`, which is empty for a stream."""
    if output_format == "jsonld":
        if not output_path or (os.path.lexists(output_path) and not os.path.isdir(output_path)):
            raise UsageError(
                f"{format_argument('to', output_format)} writes one file per concept; "
                f"pass a directory as {format_argument('output')}"
            )
    elif output_path and (
        os.path.isdir(output_path)
        or is_bundle_internal_file(output_path)
        or is_markdown_file(os.path.realpath(output_path))
    ):
        raise UsageError(
            f"invalid {format_argument('output')} value {get_display_path(output_path)}: the output of "
            f"{format_argument('to', output_format)} must not be a directory, a Markdown file "
            "or a bundle configuration file"
        )


def _skip_concept(result: FileResult) -> pool.Finished[_ExportedConcept]:
    """Finish a concept with `result` and no output."""
    return pool.Finished(_ExportedConcept(result))


def _get_shareable_urn(file: LoadedFile) -> str:
    return "" if is_local_concept(file.concept) else get_concept_urn(file.concept.data)


def _find_stale_paths(output_directory: str, exported_paths: Collection[str]) -> list[str]:
    """Return the sorted JSON-LD files in `output_directory` whose concept is not in `exported_paths`."""
    files = (os.path.join(parent, name) for parent, _, names in os.walk(output_directory) for name in names)
    paths = (get_relative_path(file, output_directory) for file in files if file.endswith(".jsonld"))
    return sorted(path for path in paths if path.removesuffix(".jsonld") + ".md" not in exported_paths)


def _read_urn(path: str, file: str) -> str:
    """Return the lowercase `@id` of a JSON-LD file."""
    return str(read_json_source(path, file).data.get("@id")).lower()
