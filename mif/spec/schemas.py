"""Loads JSON Schemas, validates data against them, and describes each violation in the user's terms.

jsonschema-rs does the validation. `$ref` is also followed here, but only for messages and for the schema tools.
Nothing is ever fetched from the network.
"""

import os
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any
lazy from urllib.parse import unquote, urljoin

import msgspec
from msgspec import Struct
from msgspec.structs import replace
lazy import jsonschema_rs

from mif.errors import InvalidSchemaError, UsageError
from mif.messages import ELLIPSIS, describe_type, find_closest_match, format_choices, format_code
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.errors import ReadFault
from mif.syntax.source import SourceFile
from mif.system.files import read_bytes, read_raw
from mif.system.paths import PathLike

CONTEXT_URL = "https://mif-spec.dev/schema/context.jsonld"
CONTAINER_CONTEXT_URL = "https://mif-spec.dev/schema/container-context.jsonld"
MIF_NAMESPACE = "https://mif-spec.dev/ns/"
# The schemas and contexts that are distributed with the package.
RESOURCE_FILES = {
    "concept": "concept.schema.json",
    "container": "container.schema.json",
    "ontology": "ontology.schema.json",
    "bundle-config": "bundle-config.schema.json",
    "context": "context.jsonld",
    "container-context": "container-context.jsonld",
    "ontology-context": "ontology-context.jsonld",
}

# A placeholder against which relative references are resolved.
_BASE_URI = "file:///schema/"
_REGEX_BACKTRACK_LIMIT = 100_000
_MAX_CACHED_SUBSCHEMAS = 4096
# A validator message of this length or more is reduced to its end, because it starts with the invalid value.
_LONG_MESSAGE_LENGTH = 200
_MESSAGE_SUFFIX_LENGTH = 160
_TYPE_DESCRIPTIONS = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "`true` or `false`",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}
_FORMAT_DESCRIPTIONS = {
    "date-time": "a time with its offset, such as `2026-01-31T12:00:00Z`",
    "date": "a date such as `2026-01-31`",
    "uri": "an absolute URI, such as `https://example.org/page`",
}
_BOUND_TEMPLATES = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "minItems": "a list of at least {}",
    "maxItems": "a list of at most {}",
}
# The keywords whose descriptions can be joined with "or" when several branches of `anyOf` or `oneOf` fail.
_JOINABLE_KEYWORDS = ("type", "enum", "const", "pattern", "format")


class Subschema(Struct):
    """A part of a schema: its `node`, the `document` that contains it, and its `key_path` in that document."""

    node: Any
    document: Any
    key_path: KeyPath = ()

    def get_child(self, *keys: str | int) -> Subschema:
        """Return the part at `keys` below this one. Its `node` is None if there is no such part."""
        return Subschema(get_nested(self.node, *keys), self.document, (*self.key_path, *keys))


class SchemaViolation(Struct):
    """A value that fails validation.

    `keyword` is the schema keyword that failed, with three special cases: `required` for a missing key, `unexpected`
    for a key that is not allowed (for both, `key_path` ends in that key), and `other` for a keyword without a specific
    message. `expected` is a fragment of the message, and `choices` are the valid values or keys.
    `expects_string` is set if the message asks for a string as the first choice of type, and `expects_list` if it
    asks only for a list.
    """

    key_path: KeyPath
    keyword: str
    value: Any = None
    expected: str = ""
    choices: tuple[Any, ...] = ()
    expects_string: bool = False
    expects_list: bool = False

    @property
    def needs_quotes(self) -> bool:
        """Whether the value is a number or a boolean where a string is expected."""
        return self.expects_string and type(self.value) in (int, float, bool)

    def format_message(self, key_path: KeyPath | None = None, *, replacement: str | None = None) -> str:
        """Return the message for the user.

        `key_path`, if provided, is named instead of the violation's own. `replacement` is a valid value to suggest
        instead of the default remedy.
        """
        if key_path is None:
            key_path = self.key_path
        name = _describe_key_path(key_path)
        location = f" in {_describe_key_path(key_path[:-1])}" if len(key_path) > 1 else ""
        if self.keyword == "required":
            return f"{format_choices(self.choices) if self.choices else name} is missing{location}{self.expected}"
        if self.keyword == "unexpected":
            return f"{name} is not allowed{location}{self._suggest_key(str(key_path[-1]))}"
        if self.keyword in ("maxLength", "minLength", "other"):
            return f"{name} {self.expected}{_format_replacement(replacement)}"
        return self._format_value_message(name, replacement)

    def _suggest_key(self, key: str) -> str:
        if not self.choices:
            return ""
        suggestion = find_closest_match(key, self.choices)
        if suggestion:
            return f"; write {format_code(suggestion)}"
        return f"; the keys are {format_choices(self.choices, 'and')}"

    def _format_value_message(self, name: str, replacement: str | None) -> str:
        value = self.value
        actual = describe_type(value) if value is None or type(value) in (dict, list) else format_code(value)
        if self.needs_quotes:
            return f"{name} must be text, but {actual} reads as {describe_type(value)}; put it in quotes"
        if self.keyword == "type" and type(value) is str:
            actual = f"the text {actual}"
            if self.expects_list and replacement is None:
                actual += "; write it as `[one, two]`"
        if replacement is None and type(value) is str and self.choices:
            replacement = find_closest_match(value, map(str, self.choices)) or None
        return f"{name} must be {self.expected}, not {actual}{_format_replacement(replacement)}"


class Schema:
    """A JSON Schema that is compiled on first use, with `format` enforced.

    `file` is the path of a user's schema, and "" for a built-in one. A `$ref` may refer only to files in or below the
    directory of `file`.
    """

    def __init__(self, document: Any, file: str = "") -> None:
        self.document = document
        self.file = file
        self.referenced_documents: dict[str, Any] = {}
        self._subschemas: dict[KeyPath, JsonObject] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the source, since the compiled validator cannot be sent to a worker process."""
        return Schema, (self.document, self.file)

    @classmethod
    def from_file(cls, file: PathLike) -> Schema:
        """Load and compile `file`. Raise `UsageError` if it is unreadable, `InvalidSchemaError` if it is invalid."""
        path = os.fspath(file)
        schema = cls(read_data_file(path), path)
        error = schema.find_compile_error()
        if error is not None:
            raise InvalidSchemaError(path, f"not a usable JSON Schema: {error}")
        return schema

    def find_compile_error(self) -> str | None:
        """Compile the schema. Return the first line of the error, or None if it compiles."""
        try:
            self.is_valid(None)
        except ValueError as error:
            return str(error).splitlines()[0]
        return None

    def is_valid(self, instance: Any) -> bool:
        """Return whether `instance` is valid. Raise `ValueError` if the schema does not compile."""
        return bool(self._validator.is_valid(instance))

    def find_violations(self, instance: Any) -> list[SchemaViolation]:
        """Return the violations in `instance`, at most one per key path."""
        if self._validator.is_valid(instance):
            return []
        violations: dict[KeyPath, SchemaViolation] = {}
        for error in self._validator.iter_errors(instance):
            for violation in self._convert_error(error, instance):
                violations.setdefault(violation.key_path, violation)
        return list(violations.values())

    def get_subschema(self, key_path: KeyPath) -> JsonObject:
        """Return the keywords that apply to the instance value at `key_path`, or {} if none are found.

        This is a best effort: it follows only `$ref`, `properties`, `items`, `additionalProperties`, `then` and `else`.
        """
        key_path = tuple([0 if isinstance(key, int) else key for key in key_path])  # All items share one schema.
        if key_path not in self._subschemas:
            if len(self._subschemas) > _MAX_CACHED_SUBSCHEMAS:
                self._subschemas.clear()
            self._subschemas[key_path] = self._find_subschema(key_path)
        return self._subschemas[key_path]

    def collect_declared_keys(self) -> set[str]:
        """Return the top-level keys in `properties` and `required`, also behind `$ref`, combinators and conditions."""
        keys: set[str] = set()
        visited_ids = set()
        pending = [Subschema(self.document, self.document)]
        while pending:
            subschema = pending.pop()
            if type(subschema.node) is not dict or id(subschema.node) in visited_ids:
                continue
            visited_ids.add(id(subschema.node))
            node = subschema.node
            keys.update(key for key, child in node.get("properties", {}).items() if child is not False)
            keys.update(node.get("required", ()))
            pending += [subschema.get_child(keyword) for keyword in ("then", "else")]
            for keyword in ("allOf", "anyOf", "oneOf"):
                pending += [subschema.get_child(keyword, index) for index in range(len(node.get(keyword, ())))]
            if target := _resolve_reference(subschema, self._get_document):
                pending.append(target)
        return keys

    def get_keywords(self, subschema: Subschema) -> dict[str, Subschema]:
        """Return the keywords of `subschema`, merged over those of the schemas that it refers to."""
        return _collect_keywords(subschema, self._get_document)

    @cached_property
    def _validator(self) -> Any:
        """The compiled validator. Raises `ValueError` if the schema is invalid."""
        if type(self.document) not in (dict, bool):
            raise ValueError("a schema is a JSON object")
        try:
            return jsonschema_rs.validator_for(
                self.document,
                validate_formats=True,
                retriever=self._load_referenced_document,
                base_uri=_BASE_URI,
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=_REGEX_BACKTRACK_LIMIT),
            )
        except jsonschema_rs.ReferencingError as error:
            raise ValueError(str(error)) from None

    def _get_document(self, uri: str) -> Any:
        return self.document if uri == get_nested(self.document, "$id") else self._load_referenced_document(uri)

    def _load_referenced_document(self, uri: str) -> Any:
        """Load the file that `uri` refers to. Raise `ValueError` if it is outside the schema's directory."""
        schema_uri = urljoin(_BASE_URI, str(get_nested(self.document, "$id") or ""))
        directory_uri = urljoin(schema_uri, ".")
        absolute_uri = urljoin(directory_uri, uri)
        path = unquote(absolute_uri.removeprefix(directory_uri))
        is_outside = not absolute_uri.startswith(directory_uri) or ".." in path.split("/") or os.path.isabs(path)
        if not self.file or is_outside:
            raise ValueError("only files beside the schema can be referenced; nothing is fetched")
        if path not in self.referenced_documents:
            self.referenced_documents[path] = read_data_file(os.path.join(os.path.dirname(self.file), path))
        return self.referenced_documents[path]

    def _resolve_node(self, node: Any) -> JsonObject:
        """Return the schema `node` with its `$ref` inlined, or {} if it is not a mapping."""
        if type(node) is not dict:
            return {}
        return {keyword: value.node for keyword, value in self.get_keywords(Subschema(node, self.document)).items()}

    def _find_subschema(self, key_path: KeyPath) -> JsonObject:
        node = self._resolve_node(self.document)
        for key in key_path:
            branches = [node, self._resolve_node(node.get("then")), self._resolve_node(node.get("else"))]
            child_path = ("items",) if isinstance(key, int) else ("properties", key)
            children = (get_nested(branch, *child_path) for branch in branches)
            node = self._resolve_node(next(filter(None, children), node.get("additionalProperties")))
        return self._resolve_node(node.get("then")) | node

    def _convert_error(self, error: Any, instance: Any) -> Iterator[SchemaViolation]:
        """Yield the violations that correspond to one jsonschema-rs error."""
        key_path = tuple(error.instance_path)
        keyword = error.kind.name
        details = error.kind.as_dict()
        value = get_nested(instance, *key_path)
        if keyword == "required":
            yield self._describe_missing_key((*key_path, details["property"]))
        elif keyword in ("additionalProperties", "unevaluatedProperties"):
            valid_keys = tuple(self.get_subschema(key_path).get("properties", ()))
            for key in details["unexpected"]:
                yield SchemaViolation((*key_path, key), "unexpected", value=value[key], choices=valid_keys)
        elif keyword == "oneOf" and (exclusive_keys := self._find_exclusive_keys(key_path, value)):
            expected = f"has {format_choices(exclusive_keys, 'and')}; keep only one of them"
            yield SchemaViolation(key_path, "other", value=value, expected=expected)
        elif keyword in ("anyOf", "oneOf") and any(details.get("context", ())):
            branches = [self._convert_errors(errors, instance) for errors in details["context"] if errors]
            yield from self._summarize_branches(key_path, branches)
        else:
            yield self._describe_invalid_value(key_path, value, error)

    def _convert_errors(self, errors: Any, instance: Any) -> list[SchemaViolation]:
        return [violation for error in errors for violation in self._convert_error(error, instance)]

    def _find_exclusive_keys(self, key_path: KeyPath, value: Any) -> list[str]:
        """Return the keys of `value` that each satisfy a different branch of its `oneOf`, if there are several."""
        if type(value) is not dict:
            return []
        branches = self.get_subschema(key_path).get("oneOf", ())
        keys = [key for key in value if {"required": [key]} in branches]
        return keys if len(keys) > 1 else []

    def _describe_missing_key(self, key_path: KeyPath) -> SchemaViolation:
        subschema = self.get_subschema(key_path)
        choices = [subschema["const"]] if "const" in subschema else subschema.get("enum", ())
        remedy = f"; set it to {format_choices(choices)}" if choices else ""
        return SchemaViolation(key_path, "required", expected=remedy)

    def _describe_invalid_value(self, key_path: KeyPath, value: Any, error: Any) -> SchemaViolation:
        subschema = self.get_subschema(key_path)
        keyword = error.kind.name
        details = error.kind.as_dict()
        choices: tuple[Any, ...] = ()
        if keyword == "type":
            expected = " or ".join(text for name, text in _TYPE_DESCRIPTIONS.items() if name in details["types"])
        elif keyword in ("enum", "const"):
            choices = tuple(details["options"]) if keyword == "enum" else (details["expected_value"],)
            expected = format_choices(choices)
        elif keyword == "format":
            expected = _FORMAT_DESCRIPTIONS.get(details["format"], f"in the format {format_code(details['format'])}")
        elif keyword == "pattern" and "pattern" in details:
            expected = self._describe_pattern(details["pattern"], subschema)
        elif keyword in _BOUND_TEMPLATES:
            expected = _describe_bound(keyword, details["limit"], subschema)
        elif keyword == "maxLength":
            expected = f"has {len(value):,} characters; shorten it to {details['limit']:,}"
        elif keyword == "minLength":
            limit = details["limit"]
            expected = "must not be empty" if limit == 1 else f"must have {limit} characters or more"
        else:
            keyword = "other"
            message = error.message
            if len(message) >= _LONG_MESSAGE_LENGTH:
                message = ELLIPSIS + message[-_MESSAGE_SUFFIX_LENGTH:]
            expected = f"is not valid: {message}"
        return SchemaViolation(
            key_path=key_path,
            keyword=keyword,
            value=value,
            expected=expected,
            choices=choices,
            expects_string=keyword == "type" and "string" in details["types"],
            expects_list=keyword == "type" and list(details["types"]) == ["array"],
        )

    def _describe_pattern(self, pattern: str, subschema: JsonObject) -> str:
        """Describe the strings that match `pattern`. In the built-in schemas, `title` is written for this purpose."""
        if not self.file and subschema.get("pattern") == pattern and subschema.get("title"):
            return str(subschema["title"])
        return f"text that matches {format_code(pattern)}"

    def _summarize_branches(self, key_path: KeyPath, branches: list[list[SchemaViolation]]) -> list[SchemaViolation]:
        """Reduce the violations of the `branches` of an `anyOf` or `oneOf` to those worth reporting.

        Branches that accept the type of the value are preferred. If they all fail in a similar way, the result is one
        violation that lists the alternatives. Otherwise it is the branch with the fewest violations.
        """
        candidates = [branch for branch in branches if not _has_type_violation(branch, key_path)] or branches
        violations = [branch[0] for branch in candidates]
        first = violations[0]
        if len(violations) > 1 and all(violation.keyword == "required" for violation in violations):
            missing_keys = tuple(violation.key_path[-1] for violation in violations)
            return [SchemaViolation(first.key_path, "required", choices=missing_keys)]
        if all(violation.key_path == key_path and violation.keyword in _JOINABLE_KEYWORDS for violation in violations):
            return [self._join_alternatives(key_path, violations)]
        return min(candidates, key=len)

    def _join_alternatives(self, key_path: KeyPath, violations: list[SchemaViolation]) -> SchemaViolation:
        """Merge `violations`, one per branch, into one. A built-in branch is described by its `title`."""
        titles = [self._resolve_node(branch).get("title") for branch in self.get_subschema(key_path).get("anyOf", ())]
        if not self.file and len(titles) == len(violations):
            violations = [
                replace(violation, expected=title, expects_string=False, expects_list=False) if title else violation
                for title, violation in zip(titles, violations, strict=True)
            ]
        if len(violations) == 1:
            return violations[0]
        expected = ", or ".join(violation.expected for violation in violations)
        return replace(violations[0], expected=expected, expects_list=False)


@cache
def load_builtin_schema(name: str) -> Schema:
    """Return the schema for a key of `RESOURCE_FILES`, or for "document", a document reference."""
    if name == "document":
        return Schema({"$defs": load_resource("concept")["$defs"], "$ref": "#/$defs/document"})
    return Schema(load_resource(name))


@cache
def load_resource(name: str) -> Any:
    """Return the parsed JSON for a key of `RESOURCE_FILES`. The result is cached; do not modify it."""
    return msgspec.json.decode(read_bytes(get_resource_path(RESOURCE_FILES[name])))


def get_resource_path(file_name: str) -> str:
    """Return the path of a distributed file: in `mif/_schema` in a wheel, and in `schema` in a source checkout."""
    package_directory = os.path.dirname(os.path.dirname(__file__))
    directory = os.path.join(package_directory, "_schema")
    if not os.path.isdir(directory):
        directory = os.path.join(package_directory, os.pardir, "schema")
    return os.path.join(directory, file_name)


def read_data_file(file: PathLike) -> Any:
    """Parse a user's JSON or YAML file, such as a schema. Raise `UsageError` if it is unreadable or invalid."""
    path = os.fspath(file)
    if path.endswith((".yaml", ".yml")):
        source = SourceFile(path, read_raw(path))
        if source.fault:
            raise UsageError(f"{path}: {source.format_read_error()}")
        return source.data
    try:
        return msgspec.json.decode(read_bytes(path).decode("utf-8-sig"))
    except (ReadFault, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UsageError(f"{path}: {error}") from None


def _resolve_reference(subschema: Subschema, get_document: Callable[[str], Any]) -> Subschema | None:
    """Return the target of the `$ref` of `subschema`, or None if it has none or the target cannot be found."""
    reference = get_nested(subschema.node, "$ref")
    if type(reference) is not str:
        return None
    uri, _, pointer = reference.partition("#")
    try:
        document = get_document(uri) if uri else subschema.document
    except ValueError:
        return None
    if pointer and not pointer.startswith("/"):  # Named anchors are not supported.
        return None
    target = Subschema(document, document)
    for token in pointer.split("/")[1:]:
        decoded_token = unquote(token) if "%" in token else token  # The built-in schemas then need no urllib.
        key = decoded_token.replace("~1", "/").replace("~0", "~")
        target = target.get_child(int(key) if type(target.node) is list and key.isdecimal() else key)
    return target if target.node is not None else None


def _collect_keywords(subschema: Subschema, get_document: Callable[[str], Any]) -> dict[str, Subschema]:
    """Merge the keywords along the `$ref` chain of `subschema`. Only an unresolved or cyclic `$ref` is kept."""
    chain = [subschema]
    while target := _resolve_reference(chain[-1], get_document):
        if any(target.node is visited.node for visited in chain):
            break
        chain.append(target)
    keywords: dict[str, Subschema] = {}
    for schema in reversed(chain):
        node = {"not": {}} if schema.node is False else schema.node
        if type(node) is not dict:
            continue
        for keyword, value in node.items():
            if keyword != "$ref" or schema is chain[-1]:
                keywords[keyword] = Subschema(value, schema.document, (*schema.key_path, keyword))
    return keywords


def _format_replacement(replacement: str | None) -> str:
    return "" if replacement is None else f"; write {format_code(replacement)}"


def _has_type_violation(violations: list[SchemaViolation], key_path: KeyPath) -> bool:
    return any(violation.key_path == key_path and violation.keyword == "type" for violation in violations)


def _describe_bound(keyword: str, limit: float, subschema: JsonObject) -> str:
    if keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        minimum = subschema.get("minimum")
        maximum = subschema.get("maximum")
        if minimum is not None and maximum is not None:
            return f"from {minimum} to {maximum}"
    return _BOUND_TEMPLATES[keyword].format(limit)


def _describe_key_path(key_path: KeyPath) -> str:
    """Return a phrase for the value at `key_path`, such as "item 2 of `tags`"."""
    if not key_path:
        return "the document"
    key = key_path[-1]
    return f"item {key + 1} of {_describe_key_path(key_path[:-1])}" if isinstance(key, int) else format_code(key)
