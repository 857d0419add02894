"""The `import_jsonld` command: convert JSON-LD files and corpus containers to a bundle of Markdown files.

The paths in the input are untrusted. A concept whose path is unsafe or already used gets a generated one.
"""

import os
import re
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, field

from mif.convert.container import decode_container_record, read_container
from mif.convert.export import PATHS_EXTENSION_KEY
from mif.convert.results import FileResult, TransferReport, TransferReportBuilder
from mif.edit.engine import apply_edits
from mif.edit.operations import SetValue
from mif.errors import UsageError
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.model.privacy import derive_local_namespace, is_local_concept
from mif.model.targets import extract_relationships, get_directory_prefix
from mif.model.vocabulary import CONCEPT_TYPES, RESERVED_FILES
from mif.spec.json_files import CONTAINER_SUFFIX, JSON_SUFFIXES, is_corpus_container, read_json_bytes
from mif.spec.jsonld import remove_ontology_context_url, unproject_from_jsonld
from mif.spec.schemas import CONTEXT_URL, load_builtin_schema
from mif.storage import atomic
from mif.storage.staging import (
    StagingDirectory,
    build_not_empty_error,
    list_content_entries,
    open_staging_directory,
    publish_staging_directory,
    require_ignored_destination,
    resolve_disjoint_destination,
)
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.errors import ReadFault
from mif.syntax.json_source import JsonSourceFile
from mif.syntax.yaml_emitter import emit_document, emit_mapping_lines
from mif.system import pool
from mif.system.files import read_bytes
from mif.system.git_files import find_work_tree
from mif.system.ignore_query import find_ignored
from mif.system.paths import PathLike, get_display_path
from mif.system.roots import BUNDLE_CONFIG_PATH
from mif.system.walk import walk_bundle
from mif.workspace.local_directories import find_implicitly_local_paths, is_root_in_local_directory
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace

# A path segment without a leading dot, separators, control characters or colons.
_SAFE_SEGMENT = r"[^./\\\x00-\x1f:][^/\\\x00-\x1f:]{0,200}"
_SAFE_PATH = re.compile(rf"(?:{_SAFE_SEGMENT}/){{0,60}}{_SAFE_SEGMENT}\.md")
_SEGMENT_BYTE_LIMIT = 250
_MAX_SLUG_LENGTH = 60


class _InputFile(NamedTuple):
    """A JSON file to import: its `path` relative to the source, and the `file` to open."""

    path: str
    file: str


class _ImportedConcept(Struct):
    """A payload converted to Markdown. `content` is empty if there is nothing to write.

    `origin` identifies the payload in messages. `path` is None if the payload came without a safe one; a name is then
    generated from `fallback_stem`.
    """

    origin: str
    path: str | None = None
    fallback_stem: str = ""
    content: bytes = b""
    error: str = ""
    is_local: bool = False
    has_namespace: bool = False
    iri_prefixes: dict[str, str] = field(default_factory=dict)
    prefixed_types: list[str] = field(default_factory=list)


type _Finished = pool.Finished[_ImportedConcept | None]


class _Payload:
    """The state of one payload in the import pipeline. `path` is the output path that came with it, not validated."""

    raw: bytes | ReadFault
    source: JsonSourceFile
    frontmatter: JsonObject
    body: str
    imported: _ImportedConcept
    reparsed: Concept

    def __init__(self, origin: str, path: Any, size: int, document: Any = None) -> None:
        self.origin = origin
        self.path = path
        self.size = size
        self.document = document


def import_jsonld(
    workspace: Workspace, source: PathLike, destination: PathLike, *, dry_run: bool = False
) -> TransferReport:
    """Create a bundle from a `.jsonld` file, a `.corpus.json` container, or a directory of them."""
    source = workspace.get_absolute_path(source)
    destination = workspace.get_absolute_path(destination)
    if not os.path.exists(source):
        raise UsageError(f"{workspace.get_display_path(source)} does not exist")
    report = TransferReport(to="mif", destination=workspace.get_display_path(destination), dry_run=dry_run)
    builder = TransferReportBuilder(report)
    output_directory = resolve_disjoint_destination(source, destination)
    input_files = _list_input_files(source, builder)
    for directory in _find_ignored_subdirectories(source, input_files):
        require_ignored_destination(directory, output_directory, is_directory=True)
    if dry_run and list_content_entries(output_directory):
        raise build_not_empty_error(output_directory)
    with open_staging_directory(output_directory, dry_run=dry_run) as staging:
        is_local = is_root_in_local_directory(output_directory, workspace.base_directory)
        importer = _Importer(staging, builder)
        importer.import_files(input_files)
        importer.apply_local_namespaces(is_destination_local=is_local)
        importer.write_config()
        if importer.used_paths:
            publish_staging_directory(staging, output_directory)
            workspace.refresh()
        elif builder.build_report().ok:
            raise UsageError(
                f"no concepts in {workspace.get_display_path(source)}: "
                "pass a .jsonld file, a .corpus.json file, or a directory of them"
            )
    return builder.build_report()


standalone_import_jsonld = wrap_with_workspace(import_jsonld)


class _Importer:
    """Writes imported concepts to a staging directory under unique paths."""

    def __init__(self, staging_directory: StagingDirectory, builder: TransferReportBuilder) -> None:
        self.staging_directory = staging_directory
        self.builder = builder
        # Lowercase, so that the paths are also unique on a case-insensitive file system.
        self.used_paths: set[str] = set()
        self.count_by_stem: dict[str, int] = {}
        self.iri_prefixes: dict[str, str] = {}
        self.prefixed_types: set[str] = set()
        self.paths: list[str] = []
        self.local_paths: set[str] = set()
        self.paths_without_namespace: set[str] = set()

    def import_files(self, input_files: list[_InputFile]) -> None:
        """Import the single-concept files, and then the containers."""
        documents = [input_file for input_file in input_files if not input_file.path.endswith(CONTAINER_SUFFIX)]
        containers = [input_file for input_file in input_files if input_file.path.endswith(CONTAINER_SUFFIX)]
        pipeline = pool.Pipeline(_read_file, (_parse_json, _extract_document, *_PAYLOAD_STAGES), _validate_payload)
        for input_file, concept in zip(documents, pipeline.map_parallel(documents, cost_per_item=2), strict=True):
            if concept:
                self._write_concept(concept, input_file.file)
            else:
                containers.append(input_file)  # A container without the container suffix.
        for input_file in containers:
            self._import_container(input_file)

    def apply_local_namespaces(self, *, is_destination_local: bool) -> None:
        """Give a local namespace to each staged concept whose location requires one."""
        if is_destination_local:
            paths = set(self.paths) - self.local_paths
        else:
            paths = find_implicitly_local_paths(self.paths, self.local_paths, self.paths_without_namespace)
        for path in sorted(paths):
            self.builder.add_note("made-local", path)
            if self.staging_directory.directory:
                edit = SetValue(("namespace",), derive_local_namespace(get_directory_prefix(path)))
                file = os.path.join(self.staging_directory.directory, path)
                atomic.write_file(file, apply_edits(Concept(path, read_bytes(file)), [edit]).encode())

    def write_config(self) -> None:
        """Write .mif/config.yaml if there are IRI prefixes. It must then declare every prefixed relationship type."""
        if not self.iri_prefixes:
            return
        split_types = (prefixed_type.partition(":") for prefixed_type in self.prefixed_types)
        declarations = [
            {"name": "".join(map(str.capitalize, name.split("-"))), "namespace": prefix}
            for prefix, _, name in sorted(split_types)
        ]
        lines = emit_mapping_lines({"namespaces": self.iri_prefixes, "relationship_types": declarations})
        self.staging_directory.write_file_with_parents(BUNDLE_CONFIG_PATH, "\n".join([*lines, ""]).encode())

    def _import_container(self, input_file: _InputFile) -> None:
        container = read_container(input_file.path, input_file.file)
        records = container.data.get("records")
        if container.fault or type(records) is not list:
            reason = container.format_read_error() if container.fault else "`records` is missing or not a list"
            self.builder.add_result(FileResult(container.path, error=f"not imported: {reason}"))
            return
        path_by_urn = get_nested(container.data, "extensions", PATHS_EXTENSION_KEY)
        has_omitted_data = _has_container_metadata(container.data)
        read_record = partial(_read_record, input_file.path, path_by_urn)
        pipeline = pool.Pipeline(read_record, _PAYLOAD_STAGES, _validate_payload)
        for concept in pipeline.map_parallel(list(enumerate(records, 1)), cost_per_item=2):
            if concept:
                self._write_concept(concept, input_file.file)
            else:
                has_omitted_data = True
        if has_omitted_data:
            self.builder.add_note("records-left", container.path)

    def _write_concept(self, concept: _ImportedConcept, source_file: str) -> None:
        """Stage `concept` with the permissions of `source_file`, and report the result."""
        if not concept.content:
            self.builder.add_result(FileResult(concept.origin, error=concept.error))
            return
        path = self._allocate_path(concept)
        self.staging_directory.write_file_with_parents(path, concept.content, mode_source=source_file)
        self.paths.append(path)
        if concept.is_local:
            self.local_paths.add(path)
        if not concept.has_namespace:
            self.paths_without_namespace.add(path)
        error = concept.error
        for prefix, iri in concept.iri_prefixes.items():
            first_iri = self.iri_prefixes.setdefault(prefix, iri)
            if first_iri != iri and not error:
                error = f"imported, but another concept maps the prefix `{prefix}` to a different IRI"
        self.prefixed_types.update(concept.prefixed_types)
        note_kinds = [] if path == concept.path else ["path-chosen"]
        self.builder.add_result(FileResult(path, is_concept=True, note_kinds=note_kinds, error=error))

    def _allocate_path(self, concept: _ImportedConcept) -> str:
        """Reserve and return the concept's own path if it is free, else a numbered one from its fallback stem."""
        path = concept.path
        stem = concept.fallback_stem
        while path is None or path.lower() in self.used_paths:
            count = self.count_by_stem.get(stem, 0) + 1
            self.count_by_stem[stem] = count
            path = f"{stem}.md" if count == 1 else f"{stem}-{count}.md"
        self.used_paths.add(path.lower())
        return path


def _find_ignored_subdirectories(source: str, input_files: list[_InputFile]) -> list[str]:
    """Return the git-ignored directories below `source` that contain `input_files`."""
    root = os.path.realpath(source)
    if not os.path.isdir(root) or find_work_tree(root) is None:
        return []
    directories = {os.path.dirname(input_file.file) for input_file in input_files}
    return sorted(find_ignored(root, set(map(os.path.realpath, directories))))


def _list_input_files(source: str, builder: TransferReportBuilder) -> list[_InputFile]:
    """Return the JSON files at `source`, and report the directory entries that cannot be read."""
    if not os.path.isdir(source):
        return [_InputFile(get_display_path(source).rpartition("/")[2], source)]
    file_list = walk_bundle(os.path.realpath(source), scope="unignored")
    for path, error in file_list.errors:
        builder.add_result(FileResult(path, error=f"not imported: {error}"))
    return [_InputFile(path, os.path.join(source, path)) for path in file_list.assets if path.endswith(JSON_SUFFIXES)]


def _has_container_metadata(container: JsonObject) -> bool:
    """Return whether `container` has metadata, other than file paths, that an import drops."""
    if "provenance" in container or "editChain" in container:
        return True
    extensions = container.get("extensions")
    has_only_paths = type(extensions) is dict and extensions.keys() == {PATHS_EXTENSION_KEY}
    return bool(extensions) and not has_only_paths


# The pipeline's stages, in order. A JSON file starts at `_read_file`, a container's record at `_read_record`.


def _read_file(input_file: _InputFile) -> _Payload:
    raw = read_json_bytes(input_file.file)
    markdown_path = os.path.splitext(input_file.path)[0] + ".md"
    payload = _Payload(input_file.path, markdown_path, size=len(raw) if isinstance(raw, bytes) else 0)
    payload.raw = raw
    return payload


def _parse_json(payload: _Payload) -> None:
    payload.source = JsonSourceFile(payload.origin, payload.raw)


def _extract_document(payload: _Payload) -> _Finished | None:
    """Set `payload.document` from a JSON file. A container finishes with None, and is split up later."""
    source = payload.source
    if source.fault:
        return _reject_payload(payload, source.format_read_error())
    if source.data.keys() == {"@context"}:
        return pool.Finished(_ImportedConcept(source.path))
    if is_corpus_container(source):
        return pool.Finished(None)
    payload.document = source.data
    return None


def _read_record(container_path: str, path_by_urn: Any, numbered_record: tuple[int, Any]) -> _Payload | _Finished:
    """Return the payload of a container's record. A document record finishes with None."""
    record_number, raw_record = numbered_record
    record = decode_container_record(raw_record)
    if get_nested(record, "kind") == "document":
        return pool.Finished(None)
    document = get_nested(record, "payload")
    content = get_nested(document, "content")
    return _Payload(
        origin=f"{container_path}: record {record_number}",
        path=get_nested(path_by_urn, str(get_nested(document, "@id"))),
        size=len(content) if type(content) is str else 0,
        document=document,
    )


def _unproject_payload(payload: _Payload) -> _Finished | None:
    """Split the JSON-LD document into frontmatter and body. Reject a document that is not a concept."""
    if type(get_nested(payload.document, "content")) is not str or not payload.document.keys() & {"@id", "id"}:
        return _reject_payload(payload, "not a MIF concept with `@id` and `content`")
    payload.frontmatter, payload.body = unproject_from_jsonld(payload.document)
    return None


def _create_imported_concept(payload: _Payload) -> None:
    """Set `payload.imported`, and remove the frontmatter keys that an export adds."""
    data = payload.frontmatter
    path = payload.path if type(payload.path) is str and _is_safe_path(payload.path) else None
    concept = _ImportedConcept(payload.origin, path=path, fallback_stem=_generate_path_stem(data))
    # An export copies the IRI prefixes of .mif/config.yaml into `@context`; they go back into that file.
    context = remove_ontology_context_url(data)
    if context == CONTEXT_URL:
        del data["@context"]
    elif type(context) is list and context[:1] == [CONTEXT_URL] and all(type(item) is dict for item in context[1:]):
        iri_prefixes = {prefix: iri for item in context[1:] for prefix, iri in item.items()}
        if load_builtin_schema("bundle-config").is_valid({"namespaces": iri_prefixes}):
            concept.iri_prefixes = iri_prefixes
            del data["@context"]
    if data.get("@type") in ("Memory", ["Concept"]):
        del data["@type"]
    concept.prefixed_types = [type_name for _, type_name, _ in extract_relationships(data) if ":" in type_name]
    payload.imported = concept


def _serialize_markdown(payload: _Payload) -> None:
    body = "\n" + payload.body.removesuffix("\n") + "\n"
    payload.imported.content = emit_document(payload.frontmatter, body).encode()


def _parse_markdown(payload: _Payload) -> None:
    payload.reparsed = Concept.from_output(payload.origin, payload.imported.content)


def _verify_round_trip(payload: _Payload) -> _Finished | None:
    """Reject a payload whose Markdown does not parse back to the same frontmatter."""
    reparsed = payload.reparsed
    if reparsed.fault or not is_json_equal(reparsed.data, payload.frontmatter):
        reason = reparsed.fault or "it parses to different data"
        return _reject_payload(payload, f"the Markdown output would be unreadable ({reason})")
    payload.imported.is_local = is_local_concept(reparsed)
    payload.imported.has_namespace = "namespace" in reparsed.data
    return None


def _validate_payload(payload: _Payload) -> _ImportedConcept | None:
    """Return the imported concept, with the document's first schema violation as its error."""
    violations = load_builtin_schema("concept").find_violations(payload.document)
    if violations:
        payload.imported.error = f"imported, but not valid: {violations[0].format_message()}"
    return payload.imported


_PAYLOAD_STAGES = (
    _unproject_payload,
    _create_imported_concept,
    _serialize_markdown,
    _parse_markdown,
    _verify_round_trip,
)


def _reject_payload(payload: _Payload, reason: str) -> _Finished:
    return pool.Finished(_ImportedConcept(payload.origin, error=f"not imported: {reason}"))


def _is_safe_path(path: str) -> bool:
    """Return whether `path` stays inside the bundle, is portable, and would be read as a concept."""
    segments = path.split("/")
    return (
        all(len(segment.encode()) < _SEGMENT_BYTE_LIMIT for segment in segments)
        and _SAFE_PATH.fullmatch(path) is not None
        and segments[-1] not in RESERVED_FILES
        and ".md/" not in path
    )


def _generate_path_stem(data: JsonObject) -> str:
    """Return a path without suffix, made from the concept's type and its title or id."""
    title = str(data.get("title") or data.get("id"))
    slug = re.sub(r"[\W_]+", "-", title.lower())[:_MAX_SLUG_LENGTH].strip("-") or "concept"
    if f"{slug}.md" in RESERVED_FILES:
        slug += "-concept"
    return f"{data['type']}/{slug}" if data.get("type") in CONCEPT_TYPES else slug
