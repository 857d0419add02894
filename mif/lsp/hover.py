"""Provide hovers: the meaning of a key or value, a preview of a link target, and a page's decay and freshness."""

import re

from lsprotocol import types

from mif.edit.repair import try_repair_concept
from mif.freshness.declarations import REVIEW_KEYS
from mif.lsp.freshness import describe_decay, describe_state, find_decay_key_path
from mif.lsp.frontmatter_schema import FrontmatterSchema, find_yaml_span
from mif.lsp.navigation import find_reference_at, get_reference_span, resolve_target_path
from mif.lsp.protocol import ClientCapabilities
from mif.lsp.session import DocumentContext
from mif.lsp.staleness import StalenessCache
from mif.lsp.text import Span
from mif.messages import format_key_path, truncate_at_word
from mif.model.concept import Concept
from mif.model.references import Reference
from mif.model.vocabulary import MAX_SUMMARY_LENGTH
from mif.syntax.data import KeyPath, get_string
from mif.syntax.text import collapse_to_line
from mif.syntax.yaml_emitter import emit_scalar
from mif.syntax.yaml_tokenizer import YamlToken, tokenize_yaml
lazy from mif.spec.ontology.relationship_validation import parse_followed_types
lazy from mif.spec.ontology.relationships import RelationshipType, resolve_relationship_type
lazy from mif.spec.ontology.scope import OntologyScope

# Characters that could start inline markup, or block markup at the start of a line.
_MARKUP = re.compile(r"[\\`*\[\]<>&~|$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|:(?=//)")
_ORDERED_LIST_MARKER = re.compile(r"^(\d+)([.)])")
_TITLE_HEADING = re.compile(r"\s*(# [^\r\n]*)")
# The keys whose hover includes the page's freshness.
_FRESHNESS_KEYS = frozenset(
    (*REVIEW_KEYS, "title", "created", "modified", "generated", "review_in", "stale_after", "validUntil", "decay")
)


def get_hover(
    document: DocumentContext, params: types.HoverParams, capabilities: ClientCapabilities, staleness: StalenessCache
) -> types.Hover | None:
    """Return the hover for the reference or YAML token at `params.position`, or None if there is nothing to show."""
    description = _describe_offset(document, document.text.get_offset(params.position), staleness)
    if description is None:
        return None
    paragraphs, span = description
    paragraphs = list(filter(None, map(collapse_to_line, paragraphs)))
    if not paragraphs:
        return None
    kind = types.MarkupKind.PlainText
    if capabilities.markdown_in_hover:
        kind = types.MarkupKind.Markdown
        paragraphs = [_escape_markdown(paragraph) for paragraph in paragraphs]
        paragraphs[0] = f"**{paragraphs[0]}**"
    return types.Hover(types.MarkupContent(kind, "\n\n".join(paragraphs)), document.text.get_range(*span))


def _escape_markdown(text: str) -> str:
    return _ORDERED_LIST_MARKER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))


def _describe_offset(
    document: DocumentContext, offset: int, staleness: StalenessCache
) -> tuple[list[str], Span] | None:
    """Return plain-text paragraphs, the heading first, and the span that they describe; or None."""
    reference = find_reference_at(document, offset)
    if reference:
        return _describe_target(document, reference, staleness), get_reference_span(document.concept, reference)
    heading = _TITLE_HEADING.match(document.concept.text, document.concept.body_start)
    if heading and heading.start(1) <= offset <= heading.end(1):
        paragraphs = _describe_freshness(document, staleness)
        return ([document.concept.title, *paragraphs], heading.span(1)) if paragraphs else None
    return _describe_token(document, offset, staleness)


def _describe_freshness(document: DocumentContext, staleness: StalenessCache) -> list[str]:
    """Return a paragraph on the freshness of the saved document. One outside any bundle has none."""
    return staleness.describe_page(document.root, document.path) if document.root_option else []


def _describe_target(document: DocumentContext, reference: Reference, staleness: StalenessCache) -> list[str]:
    """Return the title, summary and state of a concept target, or only the path of any other target."""
    path = resolve_target_path(document, reference)
    if not path:
        linked_target = document.bundle.linked_concepts.find_concept(reference)
        if linked_target is None:
            return []
        location = f"{linked_target.bundle_name}: /{linked_target.metadata.path}"
        return _describe_concept(linked_target.read_concept(), location, linked_target.metadata.type)
    if path not in document.index.metadata:
        return ["/" if path == "." else "/" + path]
    concept_type = document.index.metadata[path].type
    paragraphs = _describe_concept(
        document.bundle.read_concept(path), "/" + path, concept_type, describe_state(document, path)
    )
    if document.root_option:
        paragraphs += staleness.describe_page(document.root, path, only_if_stale=True)
    return paragraphs


def _describe_concept(concept: Concept, *details: str | None) -> list[str]:
    """Return the title and the summary of `concept`, and one paragraph with the non-empty `details`."""
    target = try_repair_concept(concept)
    summaries = (target.data.get(key) for key in ("summary", "description"))
    summary = next((value for value in summaries if type(value) is str), "")
    return [
        truncate_at_word(target.title, MAX_SUMMARY_LENGTH),
        truncate_at_word(summary, MAX_SUMMARY_LENGTH),
        " · ".join(filter(None, details)),
    ]


def _describe_token(document: DocumentContext, offset: int, staleness: StalenessCache) -> tuple[list[str], Span] | None:
    """Describe the frontmatter key or value at `offset`."""
    if document.concept.is_reserved:
        return None
    text = document.concept.text
    yaml_span = find_yaml_span(text)
    if not yaml_span or not yaml_span[0] <= offset < yaml_span[1]:
        return None
    tokens = list(tokenize_yaml(text, *yaml_span))
    token = next((token for token in tokens if token.start <= offset <= token.end), None)
    if not token:
        return None
    schema = FrontmatterSchema(document.lint_settings, document.path, tokens)
    if token.role == "key":
        heading = format_key_path(token.key_path)
        paragraphs = _describe_key(schema, token)
        if _is_decay_key(document, token.key_path):
            paragraphs += describe_decay(document)
    else:
        heading = token.text
        paragraphs = _describe_value(schema, token)
    if not _FRESHNESS_KEYS.isdisjoint(token.key_path[:3]):
        paragraphs += _describe_freshness(document, staleness)
    return ([heading, *paragraphs], (token.start, token.end)) if paragraphs else None


def _is_decay_key(document: DocumentContext, key_path: KeyPath) -> bool:
    """Return whether the hover for `key_path` includes the decay. For `created`, the concept must actually decay."""
    if key_path[:2] != ("temporal", "decay") and key_path != find_decay_key_path(document):
        return False
    return key_path[0] != "created" or "strength" in describe_state(document, document.path)


def _describe_key(schema: FrontmatterSchema, token: YamlToken) -> list[str]:
    """Return the schema's description of a key, its allowed values, and whether it is required."""
    keywords = schema.get_keywords(token.key_path)
    allowed_values = schema.get_allowed_values(token.key_path)
    paragraphs = []
    if type(keywords.get("description")) is str:
        paragraphs.append(keywords["description"])
    if allowed_values:
        labels = (value if type(value) is str else emit_scalar(value) for value in allowed_values)
        paragraphs.append("Values: " + ", ".join(labels))
    elif "minimum" in keywords and "maximum" in keywords:
        paragraphs.append(f"From {keywords['minimum']} to {keywords['maximum']}.")
    elif not paragraphs and type(keywords.get("type")) is str:
        paragraphs.append(f"Type: {keywords['type']}")
    if schema.get_child_keys(token.key_path[:-1]).get(token.text):
        paragraphs.append("Required.")
    return paragraphs


def _describe_value(schema: FrontmatterSchema, token: YamlToken) -> list[str]:
    """Describe an entity type or a relationship type as the first ontology that has it defines it."""
    name = token.text
    for scope in schema.ontology_scopes.values():
        if token.key_path == ("entity", "entity_type") and name in scope.types:
            return [get_string(scope.types, name, "description"), *_describe_strategies(scope, name)]
        if token.key_path[::2] == ("relationships", "type") and name in scope.relationships:
            definition = scope.relationships[name]
            relationship_type = resolve_relationship_type(name, definition, schema.settings.configured_types.get(name))
            return [get_string(definition, "description"), *_describe_relationship_type(relationship_type)]
    return []


def _describe_strategies(scope: OntologyScope, entity_type: str) -> list[str]:
    """Return a paragraph for each discovery strategy that starts from `entity_type`."""
    paragraphs = []
    for name, strategy in scope.strategies.items():
        if strategy.get("start") == entity_type:
            directions = dict(parse_followed_types(strategy))
            followed_types = ", ".join(f"{type_name} ({direction})" for type_name, direction in directions.items())
            paragraphs.append(f"Strategy {name}: follow {followed_types}")
    return paragraphs


def _describe_relationship_type(relationship_type: RelationshipType) -> list[str]:
    """Return a paragraph for each property of `relationship_type` that differs from the default."""
    paragraphs = []
    if relationship_type.source_types:
        paragraphs.append("From: " + ", ".join(relationship_type.source_types))
    if relationship_type.target_types:
        paragraphs.append("To: " + ", ".join(relationship_type.target_types))
    if relationship_type.is_symmetric:
        paragraphs.append("Symmetric.")
    elif relationship_type.inverse:
        paragraphs.append(f"Inverse: {relationship_type.inverse}")
    if relationship_type.weight != 1:
        paragraphs.append(f"Weight: {relationship_type.weight}")
    for direction, phrases in relationship_type.phrases.items():
        paragraphs.append(f"Phrases, {direction}: " + ", ".join(phrases))
    return paragraphs
