"""Format RDF terms as N-Quads, and convert plain JSON-LD data to triples without pyld.

`TripleBuilder` is about six times as fast as pyld. It handles only the few JSON-LD forms that concepts use under the
bundled context, and raises `UnsupportedJsonLdError` for the rest. tests/convert/test_rdf.py checks that both produce
the same graph.
"""

import re
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct
lazy from c14n.Canonicalize import canonicalize

from mif.spec.jsonld import XSD_NAMESPACE, get_scoped_terms, has_term
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.text import CONTROL_CHARACTER_PATTERN

# The base of names that are not absolute IRIs, such as an ontology's id or the path of a missing concept.
BASE_IRI = "mif://local/"

_XSD_STRING = XSD_NAMESPACE + "string"
_XSD_BOOLEAN = XSD_NAMESPACE + "boolean"
_XSD_INTEGER = XSD_NAMESPACE + "integer"
_XSD_DOUBLE = XSD_NAMESPACE + "double"
_RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_RDF_JSON = _RDF_NAMESPACE + "JSON"
_RDF_TYPE = f"<{_RDF_NAMESPACE}type>"
_RDF_FIRST = f"<{_RDF_NAMESPACE}first>"
_RDF_REST = f"<{_RDF_NAMESPACE}rest>"
_RDF_NIL = f"<{_RDF_NAMESPACE}nil>"
# JSON-LD serializes whole numbers from this magnitude on as doubles.
_INTEGER_LIMIT = 1e21

_SAFE_IRI = re.compile(r"[a-z]+:[\w/:.?=&+~-]*", re.ASCII)
_INVALID_IRI_CHARACTER = re.compile(
    r"[\x00-\x20\x7f-\x9f\u202a-\u202e\u2066-\u2069\s<>\"{}|\\^`\[\]]|%(?![0-9a-fA-F]{2})"
)
_IPV6_AUTHORITY = re.compile(r"[a-z]+://\[[0-9a-fA-F:.]+\]")
# A leading `@` would be read as a keyword, and the text before a colon in the first segment as a scheme.
_AMBIGUOUS_IRI_START = re.compile(r"@|(?![A-Za-z][A-Za-z0-9+.-]*:|_:)[^/?#]*:")
_IRI_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_SIMPLE_PATH = re.compile(r"/?[^/?#:.][^/?#:]*(?:/[^/?#:.][^/?#:]*)*")
# Numbers that canonical JSON formats differently from Python, and non-BMP characters, which it sorts differently in
# keys. A false match inside a string only costs time.
_POSSIBLY_NONCANONICAL = re.compile(rb"(?:\A|[:,\[])-?(?:[0-9]+\.0\b|[0-9.]+e|[0-9]{16}|0\.0000)|[\xf0-\xf4]")
_SORTED_JSON_ENCODER = msgspec.json.Encoder(order="sorted")


class UnsupportedJsonLdError(Exception):
    """The data uses a JSON-LD feature that only pyld handles."""


class _TermDefinition(Struct):
    """The definition of a key. `value_type` is a datatype or a keyword; `scope` applies to the key's value."""

    predicate: str
    value_type: str | None
    is_list: bool
    scope: TermScope


class TermScope:
    """The context terms that apply at one position in a document. `resolve_term` and `expand_iri` are cached."""

    def __init__(self, terms: JsonObject) -> None:
        self.terms = terms
        self.resolve_term = lru_cache(maxsize=1024)(self._resolve_term)
        self.expand_iri = lru_cache(maxsize=1024)(self._expand_iri)

    @cached_property
    def _iri_by_prefix(self) -> dict[str, str]:
        return {name: iri for name, iri in self.terms.items() if name[0] != "@" and str(iri).endswith(("/", "#"))}

    def _expand_compact_iri(self, iri: str) -> str:
        prefix, _, suffix = iri.partition(":")
        if prefix in self._iri_by_prefix and not suffix.startswith("//"):
            return self._iri_by_prefix[prefix] + suffix
        return iri

    def _get_term_iri(self, term: str) -> str:
        """Return the IRI or keyword that `term` is defined as."""
        return self._expand_compact_iri(get_nested(self.terms, term, "@id") or self.terms[term])

    def _resolve_term(self, key: str) -> _TermDefinition | str | None:
        """Return the definition of `key`, the keyword that it is or aliases, or None if JSON-LD drops it."""
        if not has_term(self.terms, key):
            return None
        if key in ("@id", "@type"):
            return key
        if key not in self.terms or key.startswith("@"):
            raise UnsupportedJsonLdError
        iri = self._get_term_iri(key)
        if iri.startswith("@"):
            return iri
        value_type = get_nested(self.terms, key, "@type")
        scoped_terms = get_scoped_terms(self.terms, key)
        return _TermDefinition(
            predicate=f"<{iri}>",
            value_type=self._expand_compact_iri(value_type) if value_type else None,
            is_list=get_nested(self.terms, key, "@container") == "@list",
            scope=self if scoped_terms is self.terms else TermScope(scoped_terms),
        )

    def _expand_iri(self, text: str, keyword: str) -> str:
        """Return the N-Quads IRI for `text` when it is used as `keyword`: `@id`, `@vocab` or `@type`."""
        name = encode_iri(text)
        if name != text and keyword == "@type":
            raise UnsupportedJsonLdError
        if keyword != "@id" and text in self.terms:
            iri = self._get_term_iri(text)
            if iri.startswith("@") or (keyword == "@type" and get_nested(self.terms, text, "@context")):
                raise UnsupportedJsonLdError
        elif _IRI_SCHEME.match(name):
            iri = self._expand_compact_iri(name)
        elif not _SIMPLE_PATH.fullmatch(name):
            raise UnsupportedJsonLdError
        elif keyword != "@id" and "@vocab" in self.terms:
            iri = self.terms["@vocab"] + name
        else:
            iri = BASE_IRI + name.removeprefix("/")
        return f"<{encode_iri(iri)}>"


class TripleBuilder:
    """Collects N-Quads `lines`. The labels of its blank nodes start with `blank_node_prefix`."""

    def __init__(self, blank_node_prefix: str) -> None:
        self.lines: list[str] = []
        self._blank_node_prefix = blank_node_prefix
        self._blank_node_count = 0

    def add_property(self, subject: str, key: str, value: Any, scope: TermScope) -> None:
        """Add the triples of one property. If `UnsupportedJsonLdError` is raised, some may already be in `lines`."""
        term = scope.resolve_term(key)
        if term is None or term == "@id":
            return
        if isinstance(term, str):
            if type(value) is not str:
                raise UnsupportedJsonLdError
            self.lines.append(f"{subject} {_RDF_TYPE} {scope.expand_iri(value, '@type')} .\n")
        elif term.value_type == "@json":
            literal = format_literal(_encode_canonical_json(value), _RDF_JSON)
            self.lines.append(f"{subject} {term.predicate} {literal} .\n")
        elif term.is_list:
            self.lines.append(f"{subject} {term.predicate} {self._add_list(value, term)} .\n")
        elif type(value) is list:
            for item in value:
                self.lines.append(f"{subject} {term.predicate} {self._convert_object(item, term)} .\n")
        elif value is not None:
            self.lines.append(f"{subject} {term.predicate} {self._convert_object(value, term)} .\n")

    def _convert_object(self, value: Any, term: _TermDefinition) -> str:
        """Return `value` as the object of a triple. The triples of a nested node are added to `lines`."""
        if type(value) is dict:
            return self._add_node(value, term.scope)
        value_type = term.value_type
        if type(value) is str:
            if value_type is None:
                return format_literal(value)
            if value_type[0] == "@":
                return term.scope.expand_iri(value, value_type)
            return format_literal(value, value_type)
        datatype = None if value_type is None or value_type[0] == "@" else value_type
        if type(value) is bool:
            return format_literal(str(value).lower(), datatype or _XSD_BOOLEAN)
        if type(value) not in (int, float) or abs(value) >= _INTEGER_LIMIT:
            raise UnsupportedJsonLdError
        if value == int(value):
            return format_literal(str(int(value)), datatype or _XSD_INTEGER)
        return format_literal(_format_double(value), datatype or _XSD_DOUBLE)

    def _add_node(self, data: JsonObject, scope: TermScope) -> str:
        """Add the triples of a node, and return its subject."""
        has_id_alias = "id" in data and scope.resolve_term("id") == "@id"
        if "@id" in data or has_id_alias:
            node_id = data.get("@id", data.get("id"))
            if ("@id" in data and has_id_alias) or type(node_id) is not str:
                raise UnsupportedJsonLdError
            subject = scope.expand_iri(node_id, "@id")
        else:
            subject = self._create_blank_node()
        for key, value in data.items():
            self.add_property(subject, key, value, scope)
        return subject

    def _add_list(self, items: Any, term: _TermDefinition) -> str:
        """Add the triples of an RDF list, and return its head."""
        if type(items) is not list:
            raise UnsupportedJsonLdError
        head = _RDF_NIL
        for item in reversed(items):
            node = self._create_blank_node()
            item_object = self._convert_object(item, term)
            self.lines += (f"{node} {_RDF_FIRST} {item_object} .\n", f"{node} {_RDF_REST} {head} .\n")
            head = node
        return head

    def _create_blank_node(self) -> str:
        self._blank_node_count += 1
        return f"{self._blank_node_prefix}{self._blank_node_count}"


def encode_iri(text: str) -> str:
    """Return `text` with the characters that are invalid or ambiguous in an IRI percent-encoded."""
    if _SAFE_IRI.fullmatch(text):
        return text
    if match := _AMBIGUOUS_IRI_START.match(text):
        text = match[0].replace(":", "%3A").replace("@", "%40") + text[match.end() :]
    # Brackets are valid only around an IPv6 address.
    authority_match = _IPV6_AUTHORITY.match(text)
    authority = authority_match[0] if authority_match else ""
    remainder = _INVALID_IRI_CHARACTER.sub(lambda invalid: quote(invalid[0], safe=""), text[len(authority) :])
    before_fragment, separator, fragment = remainder.partition("#")
    return authority + before_fragment + separator + fragment.replace("#", "%23")


def format_literal(value: str, datatype: str = _XSD_STRING, language: str | None = None) -> str:
    """Return an N-Quads literal. A `language` tag takes precedence over `datatype`."""
    escaped = (
        value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")
    )
    if not escaped.isprintable():
        escaped = re.sub(CONTROL_CHARACTER_PATTERN, lambda match: f"\\u{ord(match[0]):04X}", escaped)
    if language:
        return f'"{escaped}"@{language}'
    if datatype == _XSD_STRING:
        return f'"{escaped}"'
    return f'"{escaped}"^^<{datatype}>'


def _format_double(value: float) -> str:
    """Return `value` in JSON-LD's canonical form for xsd:double, such as 8.5E-1."""
    mantissa, exponent = f"{value:.15E}".split("E")
    mantissa = mantissa.rstrip("0")
    if mantissa.endswith("."):
        mantissa += "0"
    return f"{mantissa}E{int(exponent)}"


def _encode_canonical_json(value: Any) -> str:
    """Return `value` as canonical JSON (RFC 8785). The slower c14n is used only where msgspec's output may differ."""
    encoded = _SORTED_JSON_ENCODER.encode(value)
    if _POSSIBLY_NONCANONICAL.search(encoded):
        encoded = canonicalize(value)
    return encoded.decode()
