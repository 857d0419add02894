"""Look up what the schemas, ontologies and settings define for a key path in the frontmatter.

The lookups use YAML tokens instead of parsed data, so that they work while the frontmatter is incomplete.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from mif.errors import MifError
from mif.lint.settings import LintSettings
from mif.lsp.text import Span
from mif.model.concept import find_frontmatter_bounds
from mif.model.vocabulary import KEY_ORDER
from mif.spec.jsonld import FRONTMATTER_KEY_BY_JSONLD_KEY
from mif.spec.schemas import Schema, Subschema
from mif.syntax.data import JsonObject, KeyPath
from mif.syntax.errors import ReadFault
from mif.syntax.yaml_tokenizer import YamlToken
from mif.workspace.summaries import TYPE_KEY_PATHS
lazy from mif.spec.ontology.scope import OntologyScope

_JSONLD_KEY_BY_FRONTMATTER_KEY = {key: jsonld_key for jsonld_key, key in FRONTMATTER_KEY_BY_JSONLD_KEY.items()}
_DATETIME_SCHEMA: JsonObject = {"type": "string", "format": "date-time"}
_ATTRIBUTION_PROPERTIES: JsonObject = {
    "by": {"type": "string", "description": "Who did it: human:<id>, process:<id> or <tool>/<version>."},
    "at": _DATETIME_SCHEMA | {"description": "When it was done."},
}
_SOURCE_PROPERTIES: JsonObject = {
    "resource": {"type": "string", "description": "Where the source is: a URL or a path."},
    "id": {"type": "string", "description": "The label by which a footnote cites it."},
    "title": {"type": "string", "description": "The human-readable name."},
}
# OKF does not publish a schema.
_OKF_SCHEMA = Schema(
    {
        "required": ["type"],
        "properties": {
            "type": {"type": "string", "description": "The concept type. Each bundle defines its own types."},
            "title": {"type": "string", "description": "The human-readable name."},
            "description": {"type": "string", "description": "A one-sentence summary."},
            "resource": {"type": "string", "description": "The URI or path of the resource that it describes."},
            "tags": {"type": "array", "description": "Labels for searching and filtering."},
            "status": {"enum": ["draft", "stable", "deprecated"], "description": "The lifecycle status."},
            "superseded_by": {"type": "string", "description": "The concept that replaces a deprecated one."},
            "stale_after": _DATETIME_SCHEMA | {"description": "The time after which it is stale."},
            "generated": {
                "type": "object",
                "properties": _ATTRIBUTION_PROPERTIES,
                "description": "Who wrote it, and when.",
            },
            "verified": {
                "type": "array",
                "items": {"properties": _ATTRIBUTION_PROPERTIES},
                "description": "Who confirmed it, and when.",
            },
            "sources": {
                "type": "array",
                "items": {"properties": _SOURCE_PROPERTIES},
                "description": "The sources that it is derived from.",
            },
        },
    }
)
_REQUIRED_MIF_KEYS = ["id", "type", "created"]


class FrontmatterSchema:
    """The combined schemas of one file.

    `tokens` are the file's YAML tokens. They are needed because `type` and `entity_type` select additional schemas.
    """

    def __init__(self, settings: LintSettings, path: str, tokens: Iterable[YamlToken]) -> None:
        self.settings = settings
        self._path = path
        self.scalar_values = {token.key_path: token.text for token in tokens if token.role in ("value", "item")}

    @property
    def ontology_scopes(self) -> dict[str, OntologyScope]:
        """The ontology that the file names, by id, or all available ontologies if it names no known one."""
        registry = self.settings.ontologies
        if not registry:
            return {}
        declared_id = self.scalar_values.get(("ontology", "id"), "")
        ontology_ids = [declared_id] if declared_id in registry.by_id else registry.by_id
        return {ontology_id: registry.get_file_scope(registry.by_id[ontology_id]) for ontology_id in ontology_ids}

    def get_keywords(self, key_path: KeyPath) -> JsonObject:
        """Return the JSON Schema keywords for `key_path`. The first schema that defines a keyword takes precedence."""
        keywords: JsonObject = {}
        for _, node in reversed(list(self._iter_subschemas(key_path))):
            keywords.update(node)
        return keywords

    def get_allowed_values(self, key_path: KeyPath) -> list[Any]:
        """Return the distinct scalar `const` and `enum` values for `key_path`."""
        values = []
        for _, node in self._iter_subschemas(key_path):
            values += [node["const"]] if "const" in node else _get_list(node, "enum")
        return list(dict.fromkeys(value for value in values if type(value) not in (dict, list)))

    def get_child_keys(self, key_path: KeyPath) -> dict[str, bool]:
        """Return the keys of the mapping at `key_path`, each mapped to whether it is required."""
        child_keys: dict[str, bool] = {}
        for schema, node in self._iter_subschemas(key_path):
            properties = node.get("properties")
            keys = list(properties) if type(properties) is dict else []
            required_keys = _get_list(node, "required")
            if keys and not key_path and schema is self.settings.schema:
                # The MIF schema describes the JSON-LD form, which has keys that frontmatter must not contain.
                other_keys = sorted(self.settings.known_keys.difference(KEY_ORDER))
                keys = [key for key in (*KEY_ORDER, *other_keys) if key != "memoryType"]
                required_keys = _REQUIRED_MIF_KEYS
            for key in keys:
                child_keys[key] = child_keys.get(key) or key in required_keys
        if not key_path:
            for key in sorted(self.settings.allowed_keys):
                child_keys.setdefault(key, False)
        return child_keys

    def _iter_schemas(self, key_path: KeyPath) -> Iterator[tuple[Schema, KeyPath]]:
        """Yield each schema that applies to `key_path`, with the corresponding key path in that schema."""
        settings = self.settings
        entity_type = self.scalar_values.get(("entity", "entity_type"), "")
        if settings.profile == "okf":
            yield _OKF_SCHEMA, key_path
        elif settings.profile == "mif":
            yield settings.schema, _to_jsonld_key_path(key_path)
        type_names = [self.scalar_values.get(type_path) or "" for type_path in TYPE_KEY_PATHS]
        for house in settings.house_schemas:
            if house.matches_file(self._path, type_names):
                yield house.schema, key_path
        if key_path[:1] == ("entity",):
            scope = next((scope for scope in self.ontology_scopes.values() if entity_type in scope.types), None)
            entity_schema = scope.get_entity_definition(entity_type).schema if scope else None
            if entity_schema:
                yield entity_schema, key_path[1:]
        # Continue only for `relationships[N].metadata` and the keys below it.
        if key_path[:3:2] != ("relationships", "metadata"):
            return
        relationship_type = self.scalar_values.get((*key_path[:2], "type"), "")
        scope = next(
            (scope for scope in self.ontology_scopes.values() if relationship_type in scope.relationships), None
        )
        metadata_schema = scope.get_metadata_schema(relationship_type) if scope else None
        if metadata_schema:
            yield metadata_schema, key_path[3:]
        if settings.declarations:
            metadata_schema = settings.declarations.relationship_schemas.get(relationship_type)
            if metadata_schema:
                yield metadata_schema, key_path[3:]

    def _iter_subschemas(self, key_path: KeyPath) -> Iterator[tuple[Schema, JsonObject]]:
        """Yield each subschema for `key_path`, followed by its `allOf`, `anyOf` and `oneOf` branches."""
        for schema, schema_key_path in self._iter_schemas(key_path):
            with suppress(MifError):  # A `$ref` may point to an unreadable file.
                node = schema.get_subschema(schema_key_path)
                yield schema, node
                for combinator in ("allOf", "anyOf", "oneOf"):
                    for branch in _get_list(node, combinator):
                        keywords = schema.get_keywords(Subschema(branch, schema.document))
                        yield schema, {keyword: subschema.node for keyword, subschema in keywords.items()}


def find_yaml_span(text: str) -> Span | None:
    """Return the span of the YAML frontmatter, or None if there is none. Unclosed frontmatter extends to the end."""
    try:
        return find_frontmatter_bounds(text)[:2]
    except ReadFault:
        first_line, newline, _ = text.partition("\n")
        return (len(first_line) + 1, len(text)) if newline and first_line.rstrip() == "---" else None


def allows_type(keywords: JsonObject, type_name: str) -> bool:
    """Return whether the `type` keyword in `keywords` is or includes `type_name`."""
    declared = keywords.get("type")
    return type_name in declared if type(declared) is list else declared == type_name


def _to_jsonld_key_path(key_path: KeyPath) -> KeyPath:
    if not key_path:
        return ()
    return (_JSONLD_KEY_BY_FRONTMATTER_KEY.get(str(key_path[0]), key_path[0]), *key_path[1:])


def _get_list(node: JsonObject, keyword: str) -> list[Any]:
    """Return the value of `keyword` if it is a list, else an empty list."""
    value = node.get(keyword)
    return value if type(value) is list else []
