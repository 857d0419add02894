"""Implement `mif schema check` and `mif schema show`.

`check_schema` validates ontologies, configuration files and JSON Schemas. `show_schema` returns the bundled schemas and
contexts, and the two derived schemas `frontmatter` and `config`.
"""

import copy
import os
from collections.abc import Iterator
from typing import Any

import msgspec
lazy from jsonschema import Draft202012Validator
lazy from jsonschema.exceptions import best_match
lazy from jsonschema.validators import validator_for

from mif.config import Config, Severity, parse_config
from mif.errors import InvalidSchemaError, UsageError
from mif.lint.findings import FINDING_SORT_KEY, CheckReport
from mif.lint.locator import locate_problems
from mif.lint.ontology_context import to_lint_problem
from mif.lint.ontology_loader import load_file_registry
from mif.lint.registry import Problem, RuleProblem
from mif.lint.ruleset import rules
from mif.messages import format_choices, format_code
from mif.model.vocabulary import KEY_ORDER, URN_PREFIX
from mif.schema_tools.context_coverage import find_context_mismatches
from mif.spec.conformance import validate_bundle_config
from mif.spec.json_files import read_json_source
from mif.spec.jsonld import JsonLdContext
from mif.spec.ontology.definitions import OntologyFile, OntologySourceFile
from mif.spec.ontology.registry import OntologyRegistry
from mif.spec.ontology.validation import validate_ontology
from mif.spec.schemas import RESOURCE_FILES, Schema, load_resource
from mif.syntax.data import JsonObject
from mif.syntax.source import SourceFile
from mif.system.files import read_raw
from mif.system.paths import PathLike, Paths, to_string_tuple
from mif.system.roots import CONFIG_FILE
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace

SCHEMA_DESCRIPTIONS = {
    "concept": "a concept in its JSON-LD form",
    "frontmatter": "a concept's YAML frontmatter, for editors",
    "config": "mif.toml",
    "bundle-config": ".mif/config.yaml",
    "ontology": "an ontology file",
    "container": "a .corpus.json container",
    "context": "the JSON-LD context of a concept",
    "container-context": "the JSON-LD context of a container",
    "ontology-context": "the JSON-LD context of an exported ontology",
}
_SCHEMA_DIALECT = "https://json-schema.org/draft/2020-12/schema"
# The rules that only `check_schema` reports, and `ontology-unknown`: a file can be valid without its parents.
_SCHEMA_RULE_SEVERITIES: dict[str, Severity] = {
    "ontology-unknown": "warning",
    "supertype-unresolved": "error",
    "schema-invalid": "error",
    "context-drops-property": "warning",
    "context-datatype-differs": "warning",
}
# The top-level keys that identify each kind of file. The keywords of its dialect also identify a JSON Schema.
_BUNDLE_CONFIG_KEYS = {"relationship_types", "conformance_level", "mif_version", "reserved_prefixes"}
_ONTOLOGY_KEYS = {"ontology", "entity_types", "traits"}
_JSON_SCHEMA_KEYS = {"$schema", "$defs", "definitions", "title"}
_YAML_SUFFIXES = (".yaml", ".yml")
# The messages of `jsonschema` quote the invalid value, which can be a whole subschema.
_MAX_MESSAGE_LENGTH = 300


def check_schema(
    workspace: Workspace, paths: Paths, *, context: PathLike | None = None, ontologies: Paths = (), strict: bool = False
) -> CheckReport:
    """Validate ontologies, configuration files and JSON Schemas, detecting each file's kind from its name and keys.

    With `context`, also report the schema properties that this JSON-LD context drops or types differently. An
    ontology's `extends` entries are resolved in its own directory and in `ontologies`.
    """
    files = [workspace.get_absolute_path(path) for path in to_string_tuple(paths)]
    severities = {rule.name: rule.severity or "error" for rule in rules()} | _SCHEMA_RULE_SEVERITIES
    report = CheckReport(concepts=len(files), strict=strict, unit="file")
    checker = _FileChecker(
        jsonld_context=None if context is None else JsonLdContext(workspace.get_absolute_path(context)),
        ontology_paths=[workspace.get_absolute_path(path) for path in to_string_tuple(ontologies)],
    )
    for file in files:
        display_path = workspace.get_display_path(file)
        if not os.path.isfile(file):
            raise UsageError(f"{display_path} is not a file")
        if os.path.basename(file) == CONFIG_FILE:
            # An invalid mif.toml raises an error instead of producing findings.
            parse_config(read_raw(file), display_path)
            continue
        if file.endswith(_YAML_SUFFIXES):
            source = _read_yaml_source(display_path, file)
        else:
            source = read_json_source(display_path, file)
        problems = checker.find_problems(source, file)
        report.findings += locate_problems(source, problems, severities, apply_suppressions=False)
    report.findings.sort(key=FINDING_SORT_KEY)
    return report


standalone_check_schema = wrap_with_workspace(check_schema)


def _read_yaml_source(display_path: str, file: str) -> SourceFile:
    """Read the YAML `file`. Only an ontology may have keys that YAML does not read as text."""
    raw = read_raw(file)
    source = OntologySourceFile(display_path, raw)
    return source if "ontology" in source.data else SourceFile(display_path, raw)


def show_schema(name: str) -> Any:
    """Return the schema or context `name`, such as "concept". The document refers to no other file.

    Raise `UsageError`, which lists the valid names, if `name` is unknown.
    """
    if name == "frontmatter":
        return _build_frontmatter_schema()
    if name == "config":
        return _build_config_schema()
    if name not in RESOURCE_FILES:
        raise UsageError(
            f"there is no schema {format_code(name)}; the names are {format_choices(SCHEMA_DESCRIPTIONS, 'and')}"
        )
    return copy.deepcopy(load_resource(name))


class _FileChecker:
    """Validates the files of one `check_schema` call, loading the ontologies of each directory only once."""

    def __init__(self, jsonld_context: JsonLdContext | None, ontology_paths: list[str]) -> None:
        self._jsonld_context = jsonld_context
        self._ontology_paths = ontology_paths
        self._registries_by_directory: dict[str, OntologyRegistry] = {}

    def find_problems(self, source: SourceFile, file: str) -> list[RuleProblem]:
        """Validate `source`, which was read from the absolute path `file`, according to its kind."""
        if source.fault:
            return [(source.fault.rule, Problem.from_read_error(source.fault))]
        name = os.path.basename(file)
        if name.startswith("config.") or source.data.keys() & _BUNDLE_CONFIG_KEYS:
            return [
                ("config-invalid", Problem(key_path, message)) for key_path, message in validate_bundle_config(source)
            ]
        if ".ontology." in name or source.data.keys() & _ONTOLOGY_KEYS:
            problems = validate_ontology(OntologyFile(source), self._get_ontology_registry(file))
            return [(problem.rule, to_lint_problem(problem)) for problem in problems]
        return list(self._iter_json_schema_problems(source.data, file))

    def _get_ontology_registry(self, file: str) -> OntologyRegistry:
        """Return a registry of the explicitly passed ontologies and the YAML files beside `file`."""
        directory = os.path.dirname(file)
        if directory not in self._registries_by_directory:
            self._registries_by_directory[directory] = load_file_registry(file, self._ontology_paths)
        return self._registries_by_directory[directory]

    def _iter_json_schema_problems(self, document: JsonObject, file: str) -> Iterator[RuleProblem]:
        """Validate `document` against its metaschema, then compile it, then compare it with the JSON-LD context."""
        validator_class = (
            validator_for(document, Draft202012Validator)
            if type(document.get("$schema")) is str
            else Draft202012Validator
        )
        if document and not document.keys() & {*_JSON_SCHEMA_KEYS, *validator_class.VALIDATORS}:
            yield "schema-invalid", Problem((), "this is not an ontology, a .mif/config.yaml or a JSON Schema")
            return
        errors = [best_match([error]) for error in validator_class(validator_class.META_SCHEMA).iter_errors(document)]
        if errors:
            messages_by_key_path = {tuple(error.absolute_path): error.message for error in errors}
            for key_path, message in messages_by_key_path.items():
                yield "schema-invalid", Problem(key_path, f"not valid JSON Schema: {message[:_MAX_MESSAGE_LENGTH]}")
            return
        try:
            schema = Schema.from_file(file)
        except UsageError as error:
            # For example, an unresolvable `$ref` or a `pattern` that is not a valid regular expression.
            yield "schema-invalid", Problem((), error.reason if isinstance(error, InvalidSchemaError) else str(error))
            return
        if self._jsonld_context:
            yield from find_context_mismatches(schema, self._jsonld_context)


def _build_frontmatter_schema() -> JsonObject:
    """Derive the frontmatter schema from the concept schema by reversing the JSON-LD projection."""
    concept_schema = copy.deepcopy(load_resource("concept"))
    properties = concept_schema["properties"]
    properties["id"] = properties["@id"] | {"pattern": properties["@id"]["pattern"].replace(URN_PREFIX, "")}
    properties["type"] = properties["conceptType"]
    return {
        "$schema": _SCHEMA_DIALECT,
        "title": "The frontmatter of a MIF 1.9.0 concept",
        "type": "object",
        "required": ["id", "type", "created"],
        "properties": {key: properties[key] for key in KEY_ORDER},
        "$defs": concept_schema["$defs"],
    }


def _build_config_schema() -> JsonObject:
    """Generate the schema of mif.toml from the `Config` struct."""
    generated_schema = msgspec.json.schema(Config)
    root_schema = generated_schema["$defs"].pop("Config")
    return {"$schema": _SCHEMA_DIALECT, **root_schema, "title": "mif.toml", "$defs": generated_schema["$defs"]}
