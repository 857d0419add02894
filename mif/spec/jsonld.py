"""Projects a concept to JSON-LD and back, and checks offline that the projection expands under a context."""

import warnings
from collections.abc import Iterator
from typing import Any

lazy from pyld import jsonld
lazy from pyld.context_resolver import ContextResolver

from mif.errors import UsageError
from mif.messages import format_code
from mif.model.vocabulary import KNOWN_KEYS, URN_PREFIX, sort_frontmatter_keys
from mif.spec.schemas import CONTAINER_CONTEXT_URL, CONTEXT_URL, MIF_NAMESPACE, load_resource, read_data_file
from mif.syntax.data import JsonObject, KeyPath, get_nested, get_string
from mif.syntax.markdown_parser import strip_blank_lines
from mif.system.paths import PathLike

XSD_NAMESPACE = "http://www.w3.org/2001/XMLSchema#"
# MIF's context names no datatypes. A custom context may give each decay term the one listed here.
DECAY_DATATYPES = {
    "model": None,
    "halfLife": XSD_NAMESPACE + "duration",
    "currentStrength": XSD_NAMESPACE + "decimal",
    "strength": XSD_NAMESPACE + "decimal",
    "lastReinforced": XSD_NAMESPACE + "dateTime",
}
# The keys that have different names in the projection and in the frontmatter.
FRONTMATTER_KEY_BY_JSONLD_KEY = {"@id": "id", "conceptType": "type"}
# The keys that the projection generates. It also generates `description` if there is a `summary`.
_DERIVED_KEYS = frozenset(("@context", "@type", "@id", "conceptType", "content", "timestamp"))
# The schema allows arbitrary keys under `provenance` and `entity`. Under the other known keys, whatever passes the
# schema also expands.
_CLOSED_KEYS = (KNOWN_KEYS | _DERIVED_KEYS | {"description"}) - {"provenance", "entity"}
_MAX_CACHED_SHAPES = 4096
# The search for the key that breaks expansion runs pyld once per candidate, so it tries at most this many per level.
_MAX_ERROR_CANDIDATES = 20


class JsonLdError(Exception):
    """A document cannot be processed as JSON-LD."""


class JsonLdContext:
    """The bundled JSON-LD context, or the user's context in `file`, which then replaces it at `CONTEXT_URL`.

    The constructor raises `UsageError` if `file` is not a valid context.
    """

    def __init__(self, file: PathLike | None = None) -> None:
        self.is_custom = file is not None
        self.document = load_resource("context") if file is None else read_data_file(file)
        if type(get_nested(self.document, "@context")) is not dict:
            raise UsageError(f"{file} is not a JSON-LD context: it needs an object under `@context`")
        self.terms: JsonObject = self.document["@context"]
        self._errors_by_shape: dict[Any, list[tuple[KeyPath, str]]] = {}
        self._resolver: Any = None
        self._documents_by_url = {CONTEXT_URL: self.document}
        if self.is_custom:
            try:
                self.expand({"@context": CONTEXT_URL})
            except JsonLdError as error:
                raise UsageError(f"{file} is not a usable JSON-LD context: {error}") from None

    def __getstate__(self) -> JsonObject:
        """Omit pyld's resolver when pickling. A worker process creates its own on first use."""
        return self.__dict__ | {"_resolver": None}

    def add_context(self, url: str, document: JsonObject) -> None:
        """Resolve `url` to the context `document`, and add its terms to `terms`. Documents must name both contexts."""
        self._documents_by_url[url] = document
        self.terms = self.terms | document["@context"]

    def expand(self, document: Any) -> Any:
        """Return the expanded form of `document`. Raise `JsonLdError` if it is invalid."""
        return self._call_pyld("expand", document)

    def to_rdf(self, document: Any, base: str) -> Any:
        """Return the triples of `document` by graph, with IRIs resolved against `base`. Raise `JsonLdError`."""
        return self._call_pyld("to_rdf", document, base)

    def find_expansion_errors(self, projection: JsonObject) -> list[tuple[KeyPath, str]]:
        """Return the key path and message of each expansion error in `projection`, which must pass the schema.

        pyld is slow, so it runs once per shape of keys and value types. Under the bundled context it is skipped for
        projections without JSON-LD keywords in their unconstrained parts; tests/spec/test_jsonld.py verifies that
        those always expand.
        """
        if type(projection.get("@context")) is list:
            projection = _omit_ontology_context(projection)
        if not self.is_custom and projection.get("@context") == CONTEXT_URL and _is_known_to_expand(projection):
            return []
        shape = _compute_shape(projection)
        if shape not in self._errors_by_shape:
            if len(self._errors_by_shape) >= _MAX_CACHED_SHAPES:
                self._errors_by_shape.clear()
            self._errors_by_shape[shape] = list(self._iter_expansion_errors(projection))
        return self._errors_by_shape[shape]

    def find_dropped_keys(self, value: Any, key_path: KeyPath, terms: JsonObject | None = None) -> Iterator[KeyPath]:
        """Yield the path of each key in `value` that expansion drops because it has no term.

        `value` is at `key_path`. `terms` are the terms in scope there, by default the top-level ones.
        """
        if terms is None:
            terms = self.terms
        if type(value) is list:
            for index, item in enumerate(value):
                if type(item) in (dict, list):
                    yield from self.find_dropped_keys(item, (*key_path, index), terms)
        elif type(value) is dict and "@context" not in value:
            for key, child in value.items():
                if not has_term(terms, key):
                    yield (*key_path, key)
                elif type(child) in (dict, list) and get_nested(terms, key, "@type") != "@json":
                    yield from self.find_dropped_keys(child, (*key_path, key), get_scoped_terms(terms, key))

    def _call_pyld(self, function_name: str, document: Any, base: str = "") -> Any:
        if self._resolver is None:
            self._resolver = ContextResolver({}, self._load_document)
        options = {"documentLoader": self._load_document, "contextResolver": self._resolver, "base": base}
        try:
            with warnings.catch_warnings(action="ignore"):
                return getattr(jsonld, function_name)(document, options)
        except Exception as error:  # For unexpected input, pyld also raises `TypeError` and other built-in errors.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            message = str(cause.args[0] if cause.args else cause)
            raise JsonLdError(message.removeprefix("Invalid JSON-LD syntax; ")) from None

    def _load_document(self, url: str, options: Any = None) -> JsonObject:
        """Return a bundled context, as pyld's document loader. Raise `JsonLdError` for any other `url`."""
        documents = self._documents_by_url | {CONTAINER_CONTEXT_URL: load_resource("container-context")}
        if url not in documents:
            raise JsonLdError(f"the context {format_code(url)} is not bundled, and nothing is fetched")
        return {"contextUrl": None, "documentUrl": url, "document": documents[url]}

    def _iter_expansion_errors(self, projection: JsonObject) -> Iterator[tuple[KeyPath, str]]:
        try:
            expanded = self.expand(projection)
        except JsonLdError as error:
            yield self._locate_expansion_error(projection), f"the JSON-LD form does not expand: {error}"
            return
        expanded_decay = get_nested(expanded, 0, MIF_NAMESPACE + "temporal", 0, MIF_NAMESPACE + "decay", 0)
        for term in get_nested(projection, "temporal", "decay") or ():
            if term not in DECAY_DATATYPES:
                continue
            value = get_nested(expanded_decay, MIF_NAMESPACE + term, 0)
            key_path = ("temporal", "decay", term)
            if value is None or "@value" not in value:
                yield key_path, f"under this context {format_code(term)} does not expand to a value of mif:{term}"
            elif value.get("@type") not in (None, DECAY_DATATYPES[term]):
                datatype = format_code(value["@type"].replace(XSD_NAMESPACE, "xsd:"))
                yield key_path, f"this context gives {format_code(term)} the datatype {datatype}; remove its `@type`"

    def _locate_expansion_error(self, projection: JsonObject) -> KeyPath:
        """Return the deepest key path whose removal makes `projection` expand, or () if there is none."""
        key_path: KeyPath = ()
        value: Any = projection
        while type(value) in (dict, list):
            keys = list(value) if type(value) is dict else list(range(len(value)))
            if not key_path:
                keys = [key for key in keys if key != "@context"]
            keys.sort(key=lambda key: _has_no_keywords({str(key): value[key]}))  # The likely causes come first.
            for key in keys[:_MAX_ERROR_CANDIDATES]:
                if self._can_expand(_copy_without(projection, (*key_path, key))):
                    break
            else:
                return key_path
            key_path = (*key_path, key)
            value = value[key]
        return key_path

    def _can_expand(self, document: Any) -> bool:
        try:
            self.expand(document)
        except JsonLdError:
            return False
        return True


def project_to_jsonld(data: JsonObject, body: str) -> JsonObject:
    """Return the JSON-LD form of a concept. A derived key overwrites a frontmatter key of the same name."""
    # The placeholders fix the order of the first four keys.
    projection = {"@context": "", "@type": "", "@id": "", "conceptType": "", **data}
    projection["@context"] = CONTEXT_URL
    projection["@type"] = "Concept"
    if "id" in data:
        identifier = projection.pop("id")
        projection["@id"] = URN_PREFIX + identifier if type(identifier) is str else identifier
    else:
        del projection["@id"]
    if "type" in data:
        projection["conceptType"] = projection.pop("type")
    else:
        del projection["conceptType"]
    if "modified" in data:
        projection["timestamp"] = data["modified"]
    elif "created" in data:
        projection["timestamp"] = data["created"]
    if "summary" in data:
        projection["description"] = data["summary"]
    projection["content"] = strip_blank_lines(body)
    return projection


def unproject_from_jsonld(projection: JsonObject) -> tuple[JsonObject, Any]:
    """Return the frontmatter and body of `projection`. A derived key is dropped only if projection recreates it."""
    data = dict(projection)
    body = data.pop("content", "")
    for jsonld_key, frontmatter_key in FRONTMATTER_KEY_BY_JSONLD_KEY.items():
        if jsonld_key in data and frontmatter_key not in data:
            data[frontmatter_key] = data.pop(jsonld_key)
    if type(data.get("id")) is str:
        data["id"] = data["id"].removeprefix(URN_PREFIX)
    if "type" not in data and "memoryType" in data:
        data["type"] = data["memoryType"]
    derived = project_to_jsonld({key: data[key] for key in ("created", "modified", "summary") if key in data}, "")
    for key in ("@context", "@type", "timestamp", "description"):
        if key in data and key in derived and data[key] == derived[key]:
            del data[key]
    return sort_frontmatter_keys(data), body


def find_overwritten_keys(data: JsonObject) -> list[str]:
    """Return the frontmatter keys that the projection overwrites."""
    return [key for key in data if key in _DERIVED_KEYS or (key == "description" and "summary" in data)]


def to_frontmatter_key_path(key_path: KeyPath) -> KeyPath:
    """Convert a key path in the projection to the corresponding one in the frontmatter."""
    if key_path and key_path[0] in FRONTMATTER_KEY_BY_JSONLD_KEY:
        return (FRONTMATTER_KEY_BY_JSONLD_KEY[key_path[0]], *key_path[1:])
    return key_path


def has_term(terms: JsonObject, key: str) -> bool:
    """Return whether `key` survives expansion: as one of `terms`, a keyword or an IRI, or through `@vocab`."""
    if key in terms:
        return terms[key] is not None
    return key.startswith("@") or ":" in key or "@vocab" in terms


def get_scoped_terms(terms: JsonObject, key: str) -> JsonObject:
    """Return the terms in scope below `key`: `terms`, plus the scoped context of `key` if it has one."""
    scoped_terms = get_nested(terms, key, "@context")
    if type(scoped_terms) is not list:
        return terms | scoped_terms if type(scoped_terms) is dict else terms
    for context in scoped_terms:
        if context is None:
            terms = {}
        elif type(context) is dict:
            terms = terms | context
    return terms


def remove_ontology_context_url(projection: JsonObject) -> Any:
    """Return the `@context` of `projection` without the URL of its ontology's context (MIF 14.3), if it has one."""
    context = projection.get("@context")
    url = get_string(context, 1) if type(context) is list and context[:1] == [CONTEXT_URL] else ""
    is_ontology_context = url.endswith(
        ("/context.jsonld", f"/{get_string(projection, 'ontology', 'id')}.context.jsonld")
    )
    if not is_ontology_context or "ontology" not in projection:
        return context
    prefixes = projection["@context"][2:]
    return [CONTEXT_URL, *prefixes] if prefixes else CONTEXT_URL


def _omit_ontology_context(projection: JsonObject) -> JsonObject:
    """Return `projection` without its ontology's context, which is not bundled, and the attributes that it maps."""
    context = remove_ontology_context_url(projection)
    if context == projection["@context"]:
        return projection
    entity = projection.get("entity")
    keywords = {key: value for key, value in entity.items() if key[:1] == "@"} if type(entity) is dict else entity
    return projection | {"@context": context, "entity": keywords}


def _is_known_to_expand(projection: JsonObject) -> bool:
    """Return whether the parts of `projection` that the schema does not constrain are free of keywords."""
    for key in projection.keys() - _CLOSED_KEYS:
        if key.startswith("@") or key in ("id", "type") or not _has_no_keywords(projection[key]):
            return False
    return True


def _has_no_keywords(value: Any) -> bool:
    """Return whether `value` uses no JSON-LD keyword, apart from one ordinary id and type per node."""
    if type(value) is list:
        return all(map(_has_no_keywords, value))
    if type(value) is dict:
        for key, child in value.items():
            if key in ("@id", "id", "@type", "type"):  # `id` and `type` are aliases, and collide with their keywords.
                if type(child) is not str or child[:1] in ("", "@") or "@" + key in value:
                    return False
            elif key.startswith("@") or (type(child) in (dict, list) and not _has_no_keywords(child)):
                return False
    return True


def _compute_shape(value: Any) -> Any:
    """Return a hashable summary of `value` that keeps only what determines whether it expands."""
    if type(value) is dict:
        return tuple((key, _compute_entry_shape(key, child)) for key, child in value.items())
    if type(value) is list:
        return list, *map(_compute_shape, value)
    return value if type(value) is str and value[:1] in ("", "@") else type(value)


def _compute_entry_shape(key: str, value: Any) -> Any:
    if key == "@context":  # Every detail of a context matters.
        return repr(value)
    if key == "extensions":  # This is a JSON literal, which expansion does not inspect.
        return type(value)
    return _compute_shape(value)


def _copy_without(value: Any, key_path: KeyPath) -> Any:
    """Return a copy of `value` without the entry at `key_path`. Only the collections on that path are copied."""
    copy = value.copy()
    key = key_path[0]
    if len(key_path) == 1:
        del copy[key]
    else:
        copy[key] = _copy_without(copy[key], key_path[1:])
    return copy
