"""Build the JSON-LD context that gives a concept's attributes and relationships their IRIs (MIF 14.3)."""

from collections.abc import Iterator
from copy import deepcopy

from mif.model.targets import extract_relationships
from mif.spec.ontology.iris import (
    CORE_ATTRIBUTE_IRIS,
    CORE_RELATIONSHIP_IRIS,
    UNDEFINED_NAMESPACE,
    get_context_url,
    iter_attributes,
    resolve_attribute_iris,
    resolve_relationship_iris,
)
from mif.spec.ontology.scope import OntologyScope
from mif.spec.schemas import MIF_NAMESPACE, load_resource
from mif.syntax.data import JsonObject, get_nested

_SCALAR_TYPES = ("string", "number", "integer", "boolean")
# The keywords of a term definition for each RDF form of an attribute.
_KEYWORDS_BY_FORM: dict[str, JsonObject] = {"literal": {}, "list": {"@container": "@list"}, "json": {"@type": "@json"}}


class OntologyContext:
    """The context `document` of the ontology of `scope`, which concepts refer to by `url`."""

    def __init__(self, scope: OntologyScope) -> None:
        self.url = get_context_url(scope.ontology)
        self._attribute_iris = _select_terms(resolve_attribute_iris(scope))
        self._relationship_iris = _select_terms(resolve_relationship_iris(scope))
        self.document = {"@context": self._build_terms(_find_attribute_forms(scope))}

    def find_unmapped_attributes(self, data: JsonObject) -> Iterator[str]:
        """Yield the attributes of the concept `data` that have no IRI of the ontology."""
        entity = data.get("entity")
        for name in entity if type(entity) is dict else ():
            if name not in self._attribute_iris and name not in ("@id", "@type"):
                yield name

    def find_unmapped_relationships(self, data: JsonObject, prefixes: JsonObject) -> Iterator[str]:
        """Yield the relationship types of the concept `data` that have no IRI, and none of the bundle's `prefixes`."""
        for _, name, _ in extract_relationships(data):
            prefix, colon, _ = name.partition(":")
            if name not in self._relationship_iris and not (colon and prefix in prefixes):
                yield name

    def _build_terms(self, forms: dict[str, str]) -> JsonObject:
        """Return MIF's definitions of `entity`, `relationships` and `statements`, with the ontology's terms added."""
        mif_terms = load_resource("context")["@context"]
        terms = {"@version": 1.1, "mif": MIF_NAMESPACE}
        terms |= {key: deepcopy(mif_terms[key]) for key in ("entity", "relationships", "statements")}
        return self._add_relationship_terms(self._add_attribute_terms(terms, forms))

    def _add_attribute_terms(self, terms: JsonObject, forms: dict[str, str]) -> JsonObject:
        entity_terms: JsonObject = {"EntityData": MIF_NAMESPACE + "EntityData"}
        for name, iri in self._attribute_iris.items():
            keywords = {} if name in CORE_ATTRIBUTE_IRIS else _KEYWORDS_BY_FORM[forms.get(name, "json")]
            entity_terms[name] = {"@id": iri, **keywords} if keywords else iri
        # `None` resets the context, so that an attribute such as `title` does not get the meaning of MIF's term.
        terms["entity"]["@context"] = [None, entity_terms]
        value_terms = {"attribute": UNDEFINED_NAMESPACE + "attribute"} | self._attribute_iris
        terms["statements"]["@context"]["attribute"] = {
            "@id": "mif:aboutAttribute",
            "@type": "@vocab",
            "@context": [None, {"@vocab": UNDEFINED_NAMESPACE} | _preserve_coercion(value_terms, "attribute")],
        }
        return terms

    def _add_relationship_terms(self, terms: JsonObject) -> JsonObject:
        own_iris = {name: iri for name, iri in self._relationship_iris.items() if name not in CORE_RELATIONSHIP_IRIS}
        for relationship_term in (terms["relationships"], terms["statements"]["@context"]["relationship"]):
            relationship_term["@context"]["type"]["@context"] |= _preserve_coercion(own_iris, "type")
        return terms


def is_valid_term(name: str) -> bool:
    """Return whether JSON-LD can define `name` as a term with an arbitrary IRI."""
    is_keyword = name[:1] == "@" and name[1:].isascii() and name[1:].isalpha()
    return bool(name) and ":" not in name and "/" not in name and not is_keyword


def _select_terms(iris: dict[str, str]) -> dict[str, str]:
    return {name: iris[name] for name in sorted(iris) if is_valid_term(name)}


def _preserve_coercion(iris: dict[str, str], key: str) -> JsonObject:
    """Return `iris` as the scoped context of `key`.

    That context applies before the value of `key` is expanded, so a term that is also named `key` must keep the type
    coercion. Otherwise the value would become a literal.
    """
    return {name: {"@id": iri, "@type": "@vocab"} if name == key else iri for name, iri in iris.items()}


def _find_attribute_forms(scope: OntologyScope) -> dict[str, str]:
    """Return a key of `_KEYWORDS_BY_FORM` for each attribute. Definitions with different forms give `json`."""
    forms: dict[str, str] = {}
    for file in scope.chain:
        for name, _, definition in iter_attributes(file):
            form = _get_attribute_form(definition)
            forms[name] = form if forms.get(name, form) == form else "json"
    return forms


def _get_attribute_form(definition: JsonObject) -> str:
    if definition.get("type") in _SCALAR_TYPES:
        return "literal"
    is_scalar_list = definition.get("type") == "array" and get_nested(definition, "items", "type") in _SCALAR_TYPES
    return "list" if is_scalar_list else "json"
