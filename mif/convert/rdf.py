"""Serialize a concept's JSON-LD projection as N-Quads.

Each top-level property goes through the fast `TripleBuilder` if it can, and through pyld otherwise.
"""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from mif.convert.triples import BASE_IRI, TermScope, TripleBuilder, UnsupportedJsonLdError, encode_iri, format_literal
from mif.model.targets import (
    extract_relationships,
    extract_statement_relationships,
    format_rooted_target,
    resolve_target,
)
from mif.model.vocabulary import URN_PREFIX
from mif.spec.jsonld import JsonLdContext, get_scoped_terms
from mif.syntax.data import JsonObject, get_nested

# Any other keyword or keyword alias at the top level sends the whole document through pyld.
_SUPPORTED_KEYWORDS = {"@context", "@id", "@type"}
# Matches "PREFIX IRI" for the prefix definitions that `TermScope` supports.
_SIMPLE_PREFIX_DEFINITION = re.compile(r"[a-z][a-z0-9-]* https?://[\w./-]+[/#]", re.ASCII)


class NQuadsSerializer:
    """Serializes the concepts of one bundle, which declares `iri_prefixes`.

    `get_urn` maps a path to a concept's URN. Relationship targets are replaced by it, so that edges join in a store.
    """

    def __init__(self, context: JsonLdContext, iri_prefixes: JsonObject, get_urn: Callable[[str], str | None]) -> None:
        self.context = context
        self.iri_prefixes = iri_prefixes
        self.get_urn = get_urn
        has_simple_prefixes = all(
            _SIMPLE_PREFIX_DEFINITION.fullmatch(f"{prefix} {iri}") and prefix not in context.terms
            for prefix, iri in iri_prefixes.items()
        )
        # None disables the fast path.
        self._scope = TermScope(context.terms | iri_prefixes) if has_simple_prefixes else None
        self._serializers_by_context = {context: self}

    def with_context(self, context: JsonLdContext) -> NQuadsSerializer:
        """Return a serializer of the same bundle for the concepts that use `context`."""
        if context not in self._serializers_by_context:
            self._serializers_by_context[context] = NQuadsSerializer(context, self.iri_prefixes, self.get_urn)
        return self._serializers_by_context[context]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the constructor's arguments; a worker process rebuilds the scope and its caches."""
        return NQuadsSerializer, (self.context, self.iri_prefixes, self.get_urn)

    def serialize_concept(self, projection: JsonObject, path: str) -> str:
        """Return the sorted N-Quads of the concept at `path`. Raise `JsonLdError` if it cannot be converted."""
        document = projection | {"@id": projection["@id"].lower()}
        relationships = extract_relationships(projection)
        if relationships:
            document["relationships"] = [
                projection["relationships"][index] | {"target": self._resolve_target(target, path)}
                for index, _, target in relationships
            ]
        if type(projection.get("provenance")) is dict:
            document["provenance"] = self._prepare_provenance(projection, path)
        # Blank node labels include the concept's UUID, so that they are unique across concepts.
        blank_node_prefix = "_:c" + document["@id"].removeprefix(URN_PREFIX).replace("-", "")
        lines, unsupported = self._serialize_supported_properties(document, blank_node_prefix + "n")
        if unsupported:
            remainder = {"@context": document["@context"], "@id": document["@id"], **unsupported}
            lines += self._serialize_with_pyld(remainder, blank_node_prefix)
        return "".join(sorted(set(lines)))

    def _prepare_provenance(self, projection: JsonObject, path: str) -> JsonObject:
        """Return `provenance` with the targets of its statements resolved like those of the relationships.

        A `sourceRef` that contains white space is no identifier, and is omitted (MIF section 12).
        """
        provenance = dict(projection["provenance"])
        source_reference = provenance.get("sourceRef")
        if type(source_reference) is str and any(map(str.isspace, source_reference)):
            del provenance["sourceRef"]
        statement_relationships = extract_statement_relationships(projection)
        if statement_relationships:
            provenance["statements"] = deepcopy(provenance["statements"])
        for index, _, target in statement_relationships:
            provenance["statements"][index]["relationship"]["target"] = self._resolve_target(target, path)
        return provenance

    def _serialize_supported_properties(
        self, document: JsonObject, blank_node_prefix: str
    ) -> tuple[list[str], JsonObject]:
        """Return the lines of the top-level properties that `TripleBuilder` supports, and the other properties."""
        scope = self._scope
        other_keys = document.keys() - _SUPPORTED_KEYWORDS
        if scope is None or any(key.startswith("@") or key in ("id", "type") for key in other_keys):
            return [], document
        triples = TripleBuilder(blank_node_prefix)
        unsupported = {}
        subject = scope.expand_iri(document["@id"], "@id")
        for key, value in document.items():
            if key == "@context":
                continue
            line_count = len(triples.lines)
            try:
                triples.add_property(subject, key, value, scope)
            except UnsupportedJsonLdError:
                del triples.lines[line_count:]
                unsupported[key] = value
        return triples.lines, unsupported

    def _serialize_with_pyld(self, document: JsonObject, blank_node_prefix: str) -> Iterator[str]:
        dataset = self.context.to_rdf(_encode_iri_values(document, "", self.context.terms), BASE_IRI)
        return _format_dataset(dataset, blank_node_prefix)

    def _resolve_target(self, target: str, source_path: str) -> str:
        """Return the URN of a relationship's `target`, its rooted path if it has none, or an external one unchanged."""
        resolved = resolve_target(target, source_path)
        if resolved is None:
            return target
        if resolved.startswith(URN_PREFIX):
            return resolved
        return self.get_urn(resolved) or format_rooted_target(resolved)


def serialize_document(document: JsonObject, blank_node_prefix: str) -> str:
    """Return the sorted N-Quads of `document`, which has an inline context. Raise `JsonLdError` if it is invalid."""
    return "".join(sorted(set(_format_dataset(JsonLdContext().to_rdf(document, BASE_IRI), blank_node_prefix))))


def _format_dataset(dataset: JsonObject, blank_node_prefix: str) -> Iterator[str]:
    for triples in dataset.values():
        for triple in triples:
            terms = (triple["subject"], triple["predicate"], triple["object"])
            yield " ".join(_format_pyld_term(term, blank_node_prefix) for term in terms) + " .\n"


def _encode_iri_values(value: Any, key: str, terms: JsonObject) -> Any:
    """Return `value` with every IRI percent-encoded. pyld silently drops a node with an invalid IRI and its triples."""
    is_identifier = key in ("@id", "@type") or terms.get(key) == "@id"
    value_type = "@id" if is_identifier else get_nested(terms, key, "@type")
    if value_type == "@json" or key == "@context":
        return value
    if type(value) is dict:
        scoped_terms = get_scoped_terms(terms, key)
        return {child_key: _encode_iri_values(child, child_key, scoped_terms) for child_key, child in value.items()}
    if type(value) is list:
        return [_encode_iri_values(item, key, terms) for item in value]
    if type(value) is not str or (value_type == "@vocab" and value in get_scoped_terms(terms, key)):
        return value
    return encode_iri(value) if value_type in ("@id", "@vocab") else value


def _format_pyld_term(term: JsonObject, blank_node_prefix: str) -> str:
    if term["type"] == "blank node":
        return blank_node_prefix + str(term["value"]).removeprefix("_:")
    if term["type"] == "IRI":
        return f"<{encode_iri(term['value'])}>"
    return format_literal(str(term["value"]), term["datatype"], term.get("language"))
