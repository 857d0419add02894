"""Suggest values for a frontmatter key, from the schemas, the ontologies, the bundle and the current time."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator

from lsprotocol.types import CompletionItemKind

from mif.lsp.completion.candidates import (
    CompletionCandidate,
    complete_link_target,
    complete_wikilink_target,
    filter_names,
)
from mif.lsp.frontmatter_schema import FrontmatterSchema, allows_type
from mif.lsp.session import DocumentContext
from mif.lsp.symbols import SymbolIndex
from mif.messages import format_count
from mif.model.datetimes import format_instant, parse_now_option
from mif.model.namespaces import choose_root_prefix, get_root_type
from mif.model.vocabulary import CORE_RELATIONSHIPS, FORWARD_TYPE_BY_INVERSE, is_relationship_type, to_kebab_case
from mif.syntax.data import KeyPath, get_nested
from mif.syntax.yaml_emitter import emit_scalar
lazy from mif.spec.ontology.registry import OntologyRegistry

_COMMON_DURATIONS = {"P7D": "a week", "P14D": "two weeks", "P30D": "a month", "P90D": "three months", "P1Y": "a year"}

# A value and its candidate. The caller sets `insert_text`, because the quoting depends on the YAML context.
type Suggestion = tuple[object, CompletionCandidate]


class ValueCompleter:
    """Suggests values for the text `prefix`. Sets `is_incomplete` once it has filtered its suggestions by `prefix`."""

    def __init__(self, document: DocumentContext, schema: FrontmatterSchema, prefix: str) -> None:
        self._document = document
        self._schema = schema
        self._prefix = prefix
        self.is_incomplete = False

    def suggest_values(self, key_path: KeyPath) -> Iterator[Suggestion]:
        """Yield the distinct values for `key_path`, those from the schemas first."""
        seen_values = set()
        for value, candidate in (*self._suggest_from_schema(key_path), *self._suggest_from_bundle(key_path)):
            if value not in seen_values:
                seen_values.add(value)
                yield value, candidate

    def _suggest_from_schema(self, key_path: KeyPath) -> Iterator[Suggestion]:
        keywords = self._schema.get_keywords(key_path)
        allowed_values = self._schema.get_allowed_values(key_path)
        if not allowed_values and allows_type(keywords, "boolean"):
            allowed_values = [True, False]
        for value in allowed_values:
            label = value if type(value) is str else emit_scalar(value)
            yield value, CompletionCandidate(label, CompletionItemKind.EnumMember)
        value_format = keywords.get("format")
        if value_format in ("date-time", "date"):
            timestamp = format_instant(parse_now_option(None))
            detail = "now"
            if value_format == "date":
                timestamp = timestamp.partition("T")[0]
                detail = "today"
            matches_detail = detail.startswith(self._prefix.lower())
            yield timestamp, CompletionCandidate(timestamp, detail=detail, is_prefiltered=matches_detail)
        elif value_format == "duration" or keywords.get("pattern") == "^P":
            for duration, description in _COMMON_DURATIONS.items():
                yield _build_suggestion(duration, description)

    def _suggest_from_bundle(self, key_path: KeyPath) -> Iterator[Suggestion]:
        if self._prefix.startswith("[["):
            yield from self._suggest_wikilinks()
            return
        match key_path:
            case ("id",) if self._schema.settings.profile == "mif":
                new_id = str(uuid.uuid4())
                yield new_id, CompletionCandidate(new_id, detail="a new id", is_prefiltered=True)
            case ("tags", int()):
                existing_tags = {tag for path, tag in self._schema.scalar_values.items() if path[:1] == ("tags",)}
                yield from self._suggest_used_labels(self._get_symbol_index().tag_counts, exclude=existing_tags)
            case ("namespace",):
                yield from self._suggest_used_labels(self._get_symbol_index().namespace_counts)
                yield from self._suggest_ontology_namespaces()
            case ("relationships", int(), "type"):
                for name, description in self._iter_relationship_types():
                    yield _build_suggestion(name, description, CompletionItemKind.EnumMember)
            case ("relationships", int(), "target") | ("superseded_by",):
                yield from self._suggest_link_targets()
            case ("entity", "entity_type") | ("entities", int(), "entityType"):
                yield from self._suggest_entity_types()
            case ("ontology", "id" | "version" as key):
                yield from self._suggest_ontology_field(str(key))

    def _suggest_wikilinks(self) -> Iterator[Suggestion]:
        self.is_incomplete = True
        for candidate in complete_wikilink_target(self._document, self._prefix.removeprefix("[[")):
            yield f"[[{candidate.insert_text or candidate.label}]]", candidate

    def _suggest_link_targets(self) -> Iterator[Suggestion]:
        self.is_incomplete = True
        for candidate in complete_link_target(self._document, self._prefix, prefer_root_relative=True):
            yield candidate.insert_text or candidate.label, candidate

    def _suggest_used_labels(self, counts: Counter[str], exclude: Iterable[str] = ()) -> Iterator[Suggestion]:
        """Yield the tags or namespaces in `counts` that match the prefix, the most common first."""
        self.is_incomplete = True
        excluded_labels = set(exclude)
        if counts[self._prefix] == 1:  # Its only use is the text that is being typed.
            excluded_labels.add(self._prefix)
        labels = (label for label, _ in counts.most_common() if label not in excluded_labels)
        for label in filter_names(labels, self._prefix):
            detail = f"in {format_count(counts[label], 'concept')}"
            yield label, CompletionCandidate(label, detail=detail, is_prefiltered=True)

    def _suggest_ontology_namespaces(self) -> Iterator[Suggestion]:
        scopes = self._schema.ontology_scopes.values()
        namespaces = sorted(
            {path for scope in scopes for path in scope.namespaces} or OntologyRegistry([]).builtin_base.namespaces
        )
        if not choose_root_prefix(self._get_symbol_index().namespace_counts):
            namespaces = [name.removeprefix("_") if get_root_type(name) else name for name in namespaces]
        for namespace in filter_names([*namespaces, "_local"], self._prefix):
            yield namespace, CompletionCandidate(namespace, CompletionItemKind.Module)

    def _suggest_entity_types(self) -> Iterator[Suggestion]:
        for scope in self._schema.ontology_scopes.values():
            for name, definition in scope.types.items():
                yield _build_suggestion(name, definition.get("description"), CompletionItemKind.Class)

    def _suggest_ontology_field(self, key: str) -> Iterator[Suggestion]:
        """Yield the `id` of every ontology, or the `version` of the ontologies that apply to the file."""
        registry = self._schema.settings.ontologies
        if not registry:
            return
        ontology_ids = registry.by_id if key == "id" else self._schema.ontology_scopes
        for ontology_id in ontology_ids:
            header = registry.by_id[ontology_id].data["ontology"]
            if key in header:
                yield _build_suggestion(str(header[key]), header.get("description"))
        if key == "version":
            yield _build_suggestion("latest", "whichever version is loaded")

    def _iter_relationship_types(self) -> Iterator[tuple[str, object]]:
        """Yield the name and description of the core, declared, ontology and already used relationship types."""
        for name in CORE_RELATIONSHIPS:
            forward_type = FORWARD_TYPE_BY_INVERSE.get(name)
            yield name, f"the inverse of {forward_type}" if forward_type else None
        declarations = self._schema.settings.declarations
        if declarations:
            for name in declarations.relationship_schemas:
                yield name, "declared in .mif/config.yaml"
        for scope in self._schema.ontology_scopes.values():
            for name, definition in scope.relationships.items():
                if is_relationship_type(name):
                    yield name, get_nested(definition, "description")
        if not self._document.session.is_scanning:
            for name, count in self._get_symbol_index().relationship_counts.most_common():
                is_being_typed = count == 1 and name == to_kebab_case(self._prefix)
                if not is_being_typed:
                    yield name, "in use in this bundle"

    def _get_symbol_index(self) -> SymbolIndex:
        return SymbolIndex.get_updated(self._document.bundle)


def _build_suggestion(
    value: str, description: object, kind: CompletionItemKind = CompletionItemKind.Value
) -> Suggestion:
    """Return a suggestion for `value`. `description` may come from a user's file, and is ignored unless a string."""
    return value, CompletionCandidate(value, kind, description if type(description) is str else "")
