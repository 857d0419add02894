"""The `schema export` command: write an ontology as JSON-LD or N-Quads, or write its JSON-LD context."""

import os
from collections.abc import Iterator
from typing import BinaryIO, Literal, get_args

import msgspec

from mif.config import Severity
from mif.errors import MifError, UsageError
from mif.lint.findings import FINDING_SORT_KEY, CheckReport
from mif.lint.locator import locate_problems
from mif.lint.ontology_context import to_lint_problem
from mif.lint.ontology_loader import load_bundle_ontologies, load_file_registry
from mif.lint.registry import Problem, RuleProblem
from mif.messages import describe_error, format_argument, format_choices, format_code, format_suggestion
from mif.model.vocabulary import is_markdown_file
from mif.spec.jsonld import JsonLdError
from mif.spec.ontology.context import OntologyContext, is_valid_term
from mif.spec.ontology.definitions import OntologyFile, OntologySourceFile
from mif.spec.ontology.iris import iter_attributes
from mif.spec.ontology.projection import OntologyProjection
from mif.spec.ontology.registry import OntologyRegistry
from mif.spec.ontology.scope import OntologyScope
from mif.spec.ontology.validation import validate_ontology
from mif.storage import atomic
from mif.syntax.data import JsonObject
from mif.syntax.source import SourceFile
from mif.system.files import read_raw
from mif.system.paths import PathLike, Paths, get_display_path, to_string_tuple
from mif.system.roots import find_bundle_root, is_bundle_internal_file
from mif.workspace.file_tree import FileFilter, FileTree
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.convert.rdf import serialize_document

SchemaExportFormat = Literal["jsonld", "context", "nquads"]

# The problems that affect an export. The others are left to `mif schema check`.
_SEVERITIES: dict[str, Severity] = {
    "ontology-invalid": "error",
    "ontology-unknown": "warning",
    "export-drops-key": "warning",
}


def export_schema(
    workspace: Workspace,
    ontology: PathLike,
    *,
    to: SchemaExportFormat = "jsonld",
    output: PathLike | BinaryIO,
    ontologies: Paths = (),
    strict: bool = False,
    dry_run: bool = False,
) -> CheckReport:
    """Write `ontology`, a file or an id, to the file or binary stream `output`. Report what the output omits.

    Ancestors are looked up in `ontologies`, and beside the file or in the bundle. Nothing is written if the report has
    an error or, with `strict`, a warning. A missing ancestor is an error for `context`.
    """
    if to not in get_args(SchemaExportFormat):
        choices = format_choices(get_args(SchemaExportFormat))
        raise UsageError(f"{format_argument('to')} must be {choices}, not {format_code(to)}")
    if isinstance(output, str | os.PathLike):
        _validate_output_path(workspace.get_absolute_path(output))
    directories = [workspace.get_absolute_path(path) for path in to_string_tuple(ontologies)]
    file, registry = _load_ontology(workspace, os.fspath(ontology), directories)
    scope = registry.get_file_scope(file)

    problems = list(_find_chain_problems(scope, registry))
    content = b""
    if all(rule != "ontology-invalid" for _, (rule, _) in problems):
        content, dropped_keys = _serialize_ontology(scope, to)
        problems += dropped_keys
    severities = _SEVERITIES.copy()
    if to == "context":
        severities["ontology-unknown"] = "error"
    report = CheckReport(concepts=1, strict=strict, unit="file")
    for source, problem in problems:
        for finding in locate_problems(source, [problem], severities, apply_suppressions=False):
            finding.path = workspace.get_display_path(source.path)
            report.findings.append(finding)
    report.findings.sort(key=FINDING_SORT_KEY)

    if not report.ok:
        report.notes.append("nothing was exported")
    elif not dry_run:
        _write_output(workspace, output, content)
    return report


standalone_export_schema = wrap_with_workspace(export_schema)


def _validate_output_path(output_path: str) -> None:
    """Raise `UsageError` if writing `output_path` could destroy an ontology, a concept or a bundle's own data."""
    real_path = os.path.realpath(output_path)
    is_source_format = is_markdown_file(real_path) or real_path.lower().endswith((".yaml", ".yml"))
    # MIF 10.8.1 keeps the JSON-LD export beside its source, in `.mif/ontologies`.
    is_internal = is_bundle_internal_file(real_path) and not real_path.endswith((".jsonld", ".nq"))
    if os.path.isdir(real_path) or is_source_format or is_internal:
        raise UsageError(
            f"invalid {format_argument('output')} value {get_display_path(output_path)}: it must not be a directory, "
            "a YAML or Markdown file, or a bundle configuration file"
        )


def _load_ontology(workspace: Workspace, name: str, directories: list[str]) -> tuple[OntologyFile, OntologyRegistry]:
    """Return the ontology in the file `name`, or else the one with that id, and a registry with its ancestors."""
    path = workspace.get_absolute_path(name)
    if os.path.isfile(path):
        return OntologyFile(OntologySourceFile(path, read_raw(path))), load_file_registry(path, directories)
    tree = FileTree(find_bundle_root(workspace.base_directory) or workspace.base_directory, {}, FileFilter())
    registry = load_bundle_ontologies(tree, [*map(tree.get_absolute_path, tree.config.ontologies), *directories])
    ids = [file.id for file in registry.files if file.id]
    if name not in ids:
        remedy = format_suggestion(name, ids) or f"; pass its file, or its directory as {format_argument('ontologies')}"
        raise UsageError(f"{format_code(name)} is neither a file nor the id of a loaded ontology{remedy}")
    return registry.by_id[name], registry


def _find_chain_problems(scope: OntologyScope, registry: OntologyRegistry) -> Iterator[tuple[SourceFile, RuleProblem]]:
    """Yield the invalid definitions and the missing parents in the chain of `scope`. IRIs depend on all of it."""
    for file in scope.chain:
        if file.source.fault:
            yield file.source, ("ontology-invalid", Problem.from_read_error(file.source.fault))
        for problem in validate_ontology(file, registry):
            if problem.rule in _SEVERITIES:
                yield file.source, (problem.rule, to_lint_problem(problem))


def _serialize_ontology(
    scope: OntologyScope, output_format: SchemaExportFormat
) -> tuple[bytes, list[tuple[SourceFile, RuleProblem]]]:
    """Return the content of the export, and a problem for each key that it omits."""
    if output_format == "context":
        return _encode_json(OntologyContext(scope).document), list(_find_invalid_terms(scope))
    projection = OntologyProjection(scope)
    source = scope.ontology.source
    dropped_keys = [(source, (problem.rule, to_lint_problem(problem))) for problem in projection.dropped_keys]
    try:
        # This also verifies that the JSON-LD form expands. The label prefix keeps several exports apart in one store.
        nquads = serialize_document(projection.document, blank_node_prefix=f"_:o-{scope.ontology.id}-")
    except JsonLdError as error:
        raise MifError(f"{get_display_path(source.path)} cannot be converted to RDF: {error}") from None
    return nquads.encode() if output_format == "nquads" else _encode_json(projection.document), dropped_keys


def _find_invalid_terms(scope: OntologyScope) -> Iterator[tuple[SourceFile, RuleProblem]]:
    """Yield a problem for each attribute and relationship of the chain whose name cannot be a JSON-LD term."""
    for file in scope.chain:
        key_paths = [key_path for _, key_path, _ in iter_attributes(file)]
        key_paths += [("relationships", name) for name in file.relationships]
        for key_path in key_paths:
            name = str(key_path[-1])
            if not is_valid_term(name):
                message = (
                    f"{format_code(name)} cannot be a JSON-LD term, so the context omits it; "
                    "use a name without `:`, `/` or a leading `@`"
                )
                yield file.source, ("export-drops-key", Problem(key_path, message, on_key=True))


def _encode_json(document: JsonObject) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _write_output(workspace: Workspace, output: PathLike | BinaryIO, content: bytes) -> None:
    if not isinstance(output, str | os.PathLike):
        output.write(content)
        return
    output_path = workspace.get_absolute_path(output)
    try:
        atomic.write_output_file(output_path, [content])
    except OSError as error:
        raise MifError(f"cannot write {workspace.get_display_path(output_path)}: {describe_error(error)}") from None
    workspace.refresh(output_path)
