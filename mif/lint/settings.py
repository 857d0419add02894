"""Combine mif.toml and the caller's options into the settings that rules use, with their schemas and ontologies."""

from functools import cached_property
from typing import Any

from msgspec import Struct

from mif.config import Config, Profile, apply_overrides
from mif.decay.candidates import CandidateCriteria
from mif.model.entities import BUNDLE_ONTOLOGY_DIRECTORY
from mif.model.okf import get_okf_version
from mif.model.vocabulary import KNOWN_KEYS
from mif.spec.conformance import BundleDeclarations
from mif.spec.jsonld import JsonLdContext
from mif.spec.schemas import Schema, load_builtin_schema
from mif.syntax.data import JsonObject
from mif.syntax.source import SourceFile
from mif.system.roots import BUNDLE_CONFIG_PATH
from mif.workspace.file_tree import FileTree
lazy from mif.lint.house_schemas import LoadedHouseSchema
lazy from mif.lint.ontology_loader import load_bundle_ontologies
lazy from mif.spec.ontology.registry import OntologyRegistry
lazy from mif.spec.ontology.relationships import ConfiguredType, parse_configured_types
lazy from mif.workspace.summaries import get_type_names


class LintOptions(Struct, frozen=True):
    """The caller's overrides of mif.toml. All paths are absolute."""

    profile: Profile | None = None
    level: int | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    ontologies: tuple[str, ...] = ()
    strict_ontologies: bool = False
    schema: str | None = None
    context: str | None = None
    # Disregard rule selection, suppressions and the configured profile. Under MIF, run the rules of OKF too.
    exhaustive: bool = False
    # Under the markdown profile, do not report the links that start with `/`.
    skip_rooted_links: bool = False
    # Build a `ConceptOverview` of each concept, for an audit.
    collect_overviews: bool = False


class LintSettings:
    """The effective settings of one bundle under `options`. The constructor loads every file that they name."""

    def __init__(self, tree: FileTree, options: LintOptions) -> None:
        self.tree = tree
        self.options = options
        self.config: Config = apply_overrides(tree.config, profile=options.profile, level=options.level)
        self.profile: Profile = (options.profile or "mif") if options.exhaustive else self.config.profile
        self.allowed_keys = frozenset(() if options.exhaustive else self.config.allow_keys)
        self.level = self.config.level
        self.criteria = CandidateCriteria(self.config)
        self.schema = load_builtin_schema("concept") if options.schema is None else Schema.from_file(options.schema)
        self.known_keys = KNOWN_KEYS | self._get_custom_schema_keys()
        self.jsonld_context = JsonLdContext(options.context)
        self.house_schemas = [LoadedHouseSchema(tree, entry) for entry in self.config.schemas]
        self.config_source: SourceFile | None = None
        self.declarations: BundleDeclarations | None = None
        if tree.has_path(BUNDLE_CONFIG_PATH):
            self.config_source = SourceFile(BUNDLE_CONFIG_PATH, tree.read_raw(BUNDLE_CONFIG_PATH))
            if not self.config_source.fault:
                self.declarations = BundleDeclarations(self.config_source.data)
        self.ontologies = self._load_ontologies()
        self.okf_version = get_okf_version(tree.read_concept("index.md"))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the constructor arguments; a worker process loads the rest again."""
        return LintSettings, (self.tree, self.options)

    @cached_property
    def configured_types(self) -> dict[str, ConfiguredType]:
        """The relationship types of `.mif/config.yaml` by name. The last of two entries with one name is kept."""
        configured_types = parse_configured_types(self.config_source.data) if self.config_source else []
        return {configured_type.name: configured_type for configured_type in configured_types}

    def get_house_schemas(self, path: str, data: JsonObject) -> list[LoadedHouseSchema]:
        """Return the house schemas that apply to the file at `path`, whose frontmatter is `data`."""
        return [house for house in self.house_schemas if house.matches_file(path, get_type_names(data))]

    def get_allowed_keys(self, path: str, data: JsonObject) -> frozenset[str]:
        """Return `allowed_keys`, and the keys that the house schemas of the file at `path` with `data` declare."""
        if not self.house_schemas or self.options.exhaustive:
            return self.allowed_keys
        return self.allowed_keys.union(*(house.declared_keys for house in self.get_house_schemas(path, data)))

    def get_fingerprint(self) -> Any:
        """Return every input of a file's cached findings other than the file itself."""
        schemas = [self.schema, *(house.schema for house in self.house_schemas)]
        return (
            self.config,
            self.options,
            self.okf_version,
            [(schema.document, schema.referenced_documents) for schema in schemas if schema.file],
            self.jsonld_context.document if self.jsonld_context.is_custom else None,
            self.config_source.text if self.config_source else None,
            self.tree.namespaces,
            [file.source.text for file in self.ontologies.files] if self.ontologies else None,
        )

    def _get_custom_schema_keys(self) -> set[str]:
        """Return the top-level keys that a user-supplied schema defines and the built-in schema does not."""
        builtin_keys = load_builtin_schema("concept").document["properties"]
        return set(self.schema.get_subschema(()).get("properties", ())).difference(builtin_keys)

    def _load_ontologies(self) -> OntologyRegistry | None:
        """Load the ontologies of the configured directories and `.mif/ontologies`.

        Return None if there are no such files, unless strict mode requests the ontology checks.
        """
        directories = [*map(self.tree.get_absolute_path, self.config.ontologies), *self.options.ontologies]
        is_strict = self.config.strict_ontologies or self.options.strict_ontologies
        if not (directories or is_strict or self.tree.has_path(BUNDLE_ONTOLOGY_DIRECTORY)):
            return None
        registry = load_bundle_ontologies(self.tree, directories)
        return registry if registry.files or is_strict else None
