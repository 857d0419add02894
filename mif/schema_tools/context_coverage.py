"""Find the properties of a JSON Schema that a JSON-LD context drops or maps to a different datatype."""

from collections.abc import Iterator
from typing import Any

from mif.lint.registry import Problem, RuleProblem
from mif.messages import format_code
from mif.spec.jsonld import XSD_NAMESPACE, JsonLdContext, get_scoped_terms, has_term
from mif.spec.schemas import Schema, Subschema, load_resource
from mif.syntax.data import JsonObject, KeyPath, get_nested

# The JSON-LD datatypes that are compatible with each schema format or type. The first one is suggested in messages.
# None means that a term without `@type` is compatible too.
_COMPATIBLE_DATATYPES = {
    "date-time": ("xsd:dateTime",),
    "date": ("xsd:date",),
    "duration": ("xsd:duration",),
    "uri": ("@id", "@vocab", "xsd:anyURI"),
    "integer": (
        "xsd:integer",
        "xsd:decimal",
        "xsd:int",
        "xsd:long",
        "xsd:nonNegativeInteger",
        "xsd:positiveInteger",
        None,
    ),
    "number": ("xsd:decimal", "xsd:double", "xsd:float", None),
    "boolean": ("xsd:boolean", None),
}
_NON_STRING_DATATYPES = ("xsd:integer", "xsd:decimal", "xsd:double", "xsd:boolean")
# The keywords whose value is one subschema, with the suffix that each adds to a property path.
_SUBSCHEMA_PATH_SUFFIXES = {"items": "[]", "then": "", "else": ""}
_SUBSCHEMA_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems")


def find_context_mismatches(schema: Schema, context: JsonLdContext) -> Iterator[RuleProblem]:
    """Yield a problem, located in the schema's file, for each property that `context` drops or types differently."""
    root = Subschema(schema.document, schema.document)
    return _SchemaWalker(schema).visit_subschema(root, "", context.terms, location=())


class _SchemaWalker:
    """Traverses a schema together with the JSON-LD terms that are in scope.

    In each method, `path` is the property path in a document, for messages. `location` is the nearest key path in the
    schema's own file, which is where a problem behind a `$ref` to another file is reported.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # Pairs of a subschema's `id` and a term definition. This ends the traversal of recursive schemas.
        self._visited: set[tuple[int, str]] = set()

    def visit_subschema(
        self, subschema: Subschema, path: str, terms: JsonObject, location: KeyPath
    ) -> Iterator[RuleProblem]:
        """Yield the problems in the properties of `subschema` and in its nested subschemas."""
        keywords = self._schema.get_keywords(subschema)
        if "properties" in keywords and type(keywords["properties"].node) is dict:
            yield from self._visit_properties(keywords["properties"], path, terms, location)
        for branch, path_suffix in _iter_branches(keywords):
            if self._mark_visited(branch, ""):
                yield from self.visit_subschema(branch, path + path_suffix, terms, location)

    def _visit_properties(
        self, properties: Subschema, path: str, terms: JsonObject, location: KeyPath
    ) -> Iterator[RuleProblem]:
        for name in properties.node:
            child = properties.get_child(name)
            if not self._mark_visited(child, repr(terms.get(name))):
                continue
            child_location = child.key_path if child.document is self._schema.document else location
            child_path = f"{path}.{name}".lstrip(".")
            if not has_term(terms, name):
                message = f"the context has no term for {format_code(child_path)}, so RDF consumers lose it"
                yield "context-drops-property", Problem(child_location, message)
            elif get_nested(terms, name, "@type") != "@json" and not name.startswith("@"):
                constraints = {key: value.node for key, value in self._schema.get_keywords(child).items()}
                mismatch = _describe_datatype_mismatch(terms.get(name), constraints)
                if mismatch and not _is_builtin_definition(name, terms.get(name), constraints):
                    yield "context-datatype-differs", Problem(child_location, f"{format_code(child_path)} {mismatch}")
                yield from self.visit_subschema(child, child_path, get_scoped_terms(terms, name), child_location)

    def _mark_visited(self, subschema: Subschema, term_definition: str) -> bool:
        """Record a visit to `subschema` under `term_definition`. Return False if it was already visited."""
        key = (id(subschema.node), term_definition)
        if key in self._visited:
            return False
        self._visited.add(key)
        return True


def _iter_branches(keywords: dict[str, Subschema]) -> Iterator[tuple[Subschema, str]]:
    """Yield each item, conditional and combinator subschema in `keywords`, with its property path suffix."""
    for keyword, path_suffix in _SUBSCHEMA_PATH_SUFFIXES.items():
        if keyword in keywords:
            yield keywords[keyword], path_suffix
    for keyword in _SUBSCHEMA_LIST_KEYWORDS:
        if keyword in keywords:
            for index in range(len(keywords[keyword].node)):
                yield keywords[keyword].get_child(index), ""


def _is_builtin_definition(name: str, term: Any, constraints: JsonObject) -> bool:
    """Return whether `term` is MIF's own definition of a time or a duration, which intentionally has no datatype."""
    is_temporal = constraints.get("format") in ("date-time", "date", "duration")
    return is_temporal and type(term) is str and term == load_resource("context")["@context"].get(name)


def _describe_datatype_mismatch(term: Any, constraints: JsonObject) -> str | None:
    """Describe how the context's `term` contradicts the schema's `constraints`, or return None if they agree."""
    declared_type = get_nested(term, "@type")
    datatype = declared_type.replace(XSD_NAMESPACE, "xsd:") if type(declared_type) is str else None
    schema_type = _get_format_or_type(constraints)
    if term == "@id" or get_nested(term, "@id") == "@id":
        if schema_type == "uri":
            return None
        return "is plain text in the schema, but the context makes it the node's IRI"
    if schema_type in _COMPATIBLE_DATATYPES and datatype not in _COMPATIBLE_DATATYPES[schema_type]:
        context_type = format_code(datatype) if datatype else "plain text"
        suggestion = format_code(_COMPATIBLE_DATATYPES[schema_type][0])
        return f"is a {schema_type} in the schema, but {context_type} in the context; set its `@type` to {suggestion}"
    if schema_type == "string" and datatype in _NON_STRING_DATATYPES:
        return f"is text in the schema, but {format_code(datatype)} in the context"
    return None


def _get_format_or_type(constraints: JsonObject) -> Any:
    """Return the `format` if it has known datatypes, otherwise the only non-null `type`, otherwise None."""
    if constraints.get("format") in _COMPATIBLE_DATATYPES:
        return constraints["format"]
    declared_types = constraints.get("type", ())
    if type(declared_types) is str:
        declared_types = [declared_types]
    non_null_types = [name for name in declared_types if name != "null"]
    return non_null_types[0] if len(non_null_types) == 1 else None
