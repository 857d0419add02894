"""Implement `mif schema diff`: list the changes between two JSON Schemas, and the concepts that they break.

A change is breaking if a document that the old schema accepts can fail the new one. An undecidable change, such as a
different `pattern`, counts as breaking. By convention a new optional property does not; validating a bundle shows
whether it breaks anything in practice. `oneOf` is compared like `anyOf`, assuming that its branches do not overlap.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct

from mif.messages import format_choices, format_code
from mif.spec.jsonld import project_to_jsonld, to_frontmatter_key_path
from mif.spec.schemas import Schema, Subschema
from mif.syntax.data import JsonObject
from mif.system import pool
from mif.system.paths import PathLike
from mif.workspace import discovery
from mif.workspace.session import Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace

# Keywords that do not constrain a document.
_ANNOTATION_KEYWORDS = {
    "$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "examples", "default",
    "deprecated", "readOnly", "writeOnly",
}  # fmt: skip
# The bound keywords, each with the value that it is compared as when it is absent.
_LOWER_BOUND_DEFAULTS = {
    "minimum": -math.inf,
    "exclusiveMinimum": -math.inf,
    "minLength": 0,
    "minItems": 0,
    "minProperties": 0,
    "minContains": -math.inf,
}
_UPPER_BOUND_DEFAULTS = dict.fromkeys(
    ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains"), math.inf
)
# The keywords whose value is one subschema, with the suffix that each adds to `SchemaChange.path`.
_SUBSCHEMA_PATH_SUFFIXES = {
    "items": "[]",
    "additionalProperties": ".*",
    "unevaluatedProperties": ".*",
    "propertyNames": " (keys)",
    "then": "",
    "else": "",
}
# Keywords that are compared only for equality. Any new value other than `false` counts as breaking.
_OPAQUE_KEYWORDS = {
    "pattern", "format", "multipleOf", "uniqueItems", "not", "if", "contains", "prefixItems", "patternProperties",
    "dependentRequired", "dependentSchemas", "dependencies", "additionalItems", "unevaluatedItems", "$ref",
    "$dynamicRef",
}  # fmt: skip
_ALL_TYPES = {"string", "number", "integer", "boolean", "array", "object", "null"}
# A schema that names one of these properties describes the JSON-LD form of a concept, not its frontmatter.
_JSONLD_PROPERTIES = {"@id", "@context", "conceptType", "content"}
# Shared definitions can be reachable by exponentially many paths, so each pair of subschemas has a visit limit.
_MAX_VISITS_PER_PAIR = 50
_MAX_EXPANSION_DEPTH = 6
_UNCONSTRAINED = Subschema(node=True, document=None)

type _Keywords = dict[str, Subschema]


class SchemaChange(Struct):
    """One difference between two schemas. `path` is the key path in a document, such as `temporal.decay.model`."""

    path: str
    breaking: bool
    text: str


class Breakage(Struct):
    """A value in a concept file that only the new schema rejects."""

    path: str
    line: int
    message: str


class SchemaDiff(Struct, omit_defaults=True):
    """The result of `diff_schemas`, with breaking changes first. `broken` is None if no bundle was passed."""

    changes: list[SchemaChange]
    broken: list[Breakage] | None = None

    @property
    def ok(self) -> bool:
        """False if a change is breaking or a concept would break."""
        return not self.broken and not any(change.breaking for change in self.changes)


def diff_schemas(workspace: Workspace, old: PathLike, new: PathLike, *, bundle: PathLike | None = None) -> SchemaDiff:
    """Return the changes from the schema file `old` to `new`. With `bundle`, also list the concepts that break."""
    old_schema = Schema.from_file(workspace.get_absolute_path(old))
    new_schema = Schema.from_file(workspace.get_absolute_path(new))
    old_root = Subschema(old_schema.document, old_schema.document)
    new_root = Subschema(new_schema.document, new_schema.document)
    changes = _SchemaComparer(old_schema, new_schema).compare(old_root, new_root, path="")
    for change in changes:
        change.path = change.path.removeprefix(".") or "(top level)"
    result = SchemaDiff(sorted(changes, key=lambda change: not change.breaking))
    if bundle is not None:
        selected = discovery.select_bundles(workspace, bundle)
        selected.require_concepts(any(selection.concept_paths for selection in selected.selections))
        result.broken = []
        for selection in selected.selections:
            finder = _BreakageFinder(selection, old_schema, new_schema)
            result.broken += chain.from_iterable(pool.map_parallel(finder, selection.concept_paths))
    return result


standalone_diff_schemas = wrap_with_workspace(diff_schemas)


class _SchemaComparer:
    """Compares two schemas recursively. In each method, `path` is the document path that the subschemas apply to."""

    def __init__(self, old_schema: Schema, new_schema: Schema) -> None:
        self._old_schema = old_schema
        self._new_schema = new_schema
        # The pairs of node ids on the current call stack, which end the recursion in recursive schemas.
        self._active_pairs: set[tuple[int, int]] = set()
        self._visit_counts: Counter[tuple[int, int]] = Counter()

    def compare(self, old: Subschema, new: Subschema, path: str) -> list[SchemaChange]:
        """Return the changes from the subschema `old` to `new`."""
        pair = (id(old.node), id(new.node))
        # Boolean schemas are singletons, so their ids do not identify a position in the schema.
        if type(old.node) is dict and type(new.node) is dict:
            self._visit_counts[pair] += 1
        if pair in self._active_pairs or self._visit_counts[pair] > _MAX_VISITS_PER_PAIR:
            return []
        self._active_pairs.add(pair)
        old_keywords = self._old_schema.get_keywords(old)
        new_keywords = self._new_schema.get_keywords(new)
        changes = list(self._compare_keywords(old_keywords, new_keywords, path))
        self._active_pairs.remove(pair)
        return changes

    def _compare_keywords(self, old: _Keywords, new: _Keywords, path: str) -> Iterator[SchemaChange]:
        old_constraints = _get_constraints(old)
        new_constraints = _get_constraints(new)
        # `{"not": {}}` is equivalent to the schema `false`.
        old_rejects_all = old_constraints.get("not") == {}
        new_rejects_all = new_constraints.get("not") == {}
        if old_rejects_all or new_rejects_all:
            if old_rejects_all != new_rejects_all:
                text = "is no longer allowed" if new_rejects_all else "is now allowed"
                yield SchemaChange(path, breaking=new_rejects_all, text=text)
            return
        for compare_constraint in (_compare_types, _compare_enums, _compare_bounds, _compare_required):
            yield from compare_constraint(old_constraints, new_constraints, path)
        yield from self._compare_properties(old, new, path)
        for keyword, path_suffix in _SUBSCHEMA_PATH_SUFFIXES.items():
            if (keyword in old or keyword in new) and not _has_list_value(keyword, old, new):
                old_subschema = old.get(keyword, _UNCONSTRAINED)
                new_subschema = new.get(keyword, _UNCONSTRAINED)
                yield from self.compare(old_subschema, new_subschema, path + path_suffix)
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from self._compare_combinator(keyword, old, new, path)
        yield from self._compare_opaque_keywords(old, new, path)

    def _compare_properties(self, old: _Keywords, new: _Keywords, path: str) -> Iterator[SchemaChange]:
        old_properties = dict(old["properties"].node) if "properties" in old else {}
        new_properties = dict(new["properties"].node) if "properties" in new else {}
        for name in old_properties | new_properties:
            property_path = f"{path}.{name}"
            if name not in old_properties:
                yield SchemaChange(property_path, breaking=False, text="was added")
                continue
            old_property = old["properties"].get_child(name)
            if name in new_properties:
                yield from self.compare(old_property, new["properties"].get_child(name), property_path)
                continue
            # A removed property is validated by the schema for undeclared properties.
            fallback = new.get("additionalProperties") or new.get("unevaluatedProperties", _UNCONSTRAINED)
            is_rejected = any(change.breaking for change in self.compare(old_property, fallback, property_path))
            text = "was removed, and is no longer allowed" if is_rejected else "was removed"
            yield SchemaChange(property_path, breaking=is_rejected, text=text)

    def _compare_combinator(self, keyword: str, old: _Keywords, new: _Keywords, path: str) -> Iterator[SchemaChange]:
        """Compare the branches of `keyword`. Equivalent branches are paired first, and the rest by position."""
        old_branches = _get_branches(old, keyword)
        new_branches = _get_branches(new, keyword)
        if keyword == "anyOf" and new_branches and not old_branches:
            # A new `anyOf` is compatible if the old schema already satisfies one of its branches.
            is_compatible = any(self._is_compatible(old, branch, path) for branch in new_branches)
            text = f"must now match one of {_format_json(new[keyword].node)}"
            yield SchemaChange(path, breaking=not is_compatible, text=text)
            return
        unpaired_old = []
        unpaired_new = list(new_branches)
        for old_branch in old_branches:
            index = self._find_equivalent_branch(old_branch, unpaired_new)
            if index is None:
                unpaired_old.append(old_branch)
            else:
                # They can still differ below the expansion depth.
                yield from self.compare(old_branch, unpaired_new.pop(index), path)
        for old_branch, new_branch in zip(unpaired_old, unpaired_new, strict=False):
            yield from self.compare(old_branch, new_branch, path)
        for removed_branch in unpaired_old[len(unpaired_new) :]:
            text = f"{format_code(keyword)} lost {_format_json(removed_branch.node)}"
            yield SchemaChange(path, breaking=keyword != "allOf" and bool(new_branches), text=text)
        for added_branch in unpaired_new[len(unpaired_old) :]:
            text = f"{format_code(keyword)} gained {_format_json(added_branch.node)}"
            yield SchemaChange(path, breaking=keyword == "allOf" or not old_branches, text=text)

    def _is_compatible(self, old: _Keywords, new_branch: Subschema, path: str) -> bool:
        """Return whether `new_branch` accepts everything that `old` accepts."""
        changes = self._compare_keywords(old, self._new_schema.get_keywords(new_branch), path)
        return not any(change.breaking for change in changes)

    def _find_equivalent_branch(self, old_branch: Subschema, new_branches: list[Subschema]) -> int | None:
        """Return the index of the first of `new_branches` that expands to the same value as `old_branch`, or None."""
        expanded_old_branch = _expand_references(old_branch, self._old_schema)
        for index, new_branch in enumerate(new_branches):
            if _expand_references(new_branch, self._new_schema) == expanded_old_branch:
                return index
        return None

    def _compare_opaque_keywords(self, old: _Keywords, new: _Keywords, path: str) -> Iterator[SchemaChange]:
        keywords = (old.keys() | new.keys()) & _OPAQUE_KEYWORDS
        if _has_list_value("items", old, new):
            # The tuple form of `items` from older drafts.
            keywords.add("items")
        for keyword in sorted(keywords):
            old_value = old.get(keyword)
            new_value = new.get(keyword)
            if _expand_references(old_value, self._old_schema) == _expand_references(new_value, self._new_schema):
                continue
            old_text = _format_json(old_value.node) if old_value else "nothing"
            new_text = _format_json(new_value.node) if new_value else "nothing"
            yield SchemaChange(
                path,
                breaking=new_value is not None and new_value.node is not False,
                text=f"{format_code(keyword)} changed from {old_text} to {new_text}",
            )


class _BreakageFinder:
    """A picklable callable that validates one concept of `selection` against both schemas."""

    def __init__(self, selection: Selection, old_schema: Schema, new_schema: Schema) -> None:
        self._selection = selection
        self._old_schema = old_schema
        self._new_schema = new_schema
        self._validates_jsonld = _describes_jsonld(old_schema) or _describes_jsonld(new_schema)

    def __call__(self, path: str) -> list[Breakage]:
        """Return the violations of the new schema, except at key paths that also violate the old schema."""
        concept = self._selection.bundle.read_concept(path)
        if concept.fault:
            return []
        document = project_to_jsonld(concept.data, concept.body) if self._validates_jsonld else concept.data
        violations = self._new_schema.find_violations(document)
        if not violations:
            return []
        old_key_paths = {violation.key_path for violation in self._old_schema.find_violations(document)}
        breakages = []
        for violation in violations:
            if violation.key_path in old_key_paths:
                continue
            key_path = to_frontmatter_key_path(violation.key_path) if self._validates_jsonld else violation.key_path
            line, _ = concept.locate(*key_path)
            breakages.append(Breakage(self._selection.get_display_path(path), line, violation.format_message(key_path)))
        return breakages


def _describes_jsonld(schema: Schema) -> bool:
    root = schema.get_subschema(())
    return not _JSONLD_PROPERTIES.isdisjoint([*root.get("properties", ()), *root.get("required", ())])


def _compare_types(old: JsonObject, new: JsonObject, path: str) -> Iterator[SchemaChange]:
    old_types = _get_allowed_types(old)
    new_types = _get_allowed_types(new)
    if old_types == new_types:
        return
    # Removing a type is compatible if the old schema enumerates its values and all of them have a remaining type.
    old_values = _get_allowed_values(old)
    keeps_all_values = old_values is not None and all(
        Schema({"type": sorted(new_types)}).is_valid(value) for value in old_values.values()
    )
    yield SchemaChange(
        path,
        breaking=bool(old_types - new_types) and not keeps_all_values,
        text=f"type changed from {format_code(old.get('type', 'any'))} to {format_code(new.get('type', 'any'))}",
    )


def _compare_enums(old: JsonObject, new: JsonObject, path: str) -> Iterator[SchemaChange]:
    old_values = _get_allowed_values(old)
    new_values = _get_allowed_values(new)
    if old_values is None:
        if new_values is not None:
            yield SchemaChange(path, breaking=True, text=f"is now limited to {format_choices(new_values.values())}")
        return
    if new_values is None:
        yield SchemaChange(path, breaking=False, text="is no longer limited to a list of values")
        return
    removed_values = [value for encoded, value in old_values.items() if encoded not in new_values]
    if removed_values:
        yield SchemaChange(path, breaking=True, text=f"no longer allows {format_choices(removed_values)}")
    added_values = [value for encoded, value in new_values.items() if encoded not in old_values]
    if added_values:
        yield SchemaChange(path, breaking=False, text=f"now also allows {format_choices(added_values, 'and')}")


def _compare_bounds(old: JsonObject, new: JsonObject, path: str) -> Iterator[SchemaChange]:
    for keyword, default in (_LOWER_BOUND_DEFAULTS | _UPPER_BOUND_DEFAULTS).items():
        old_bound = old.get(keyword, default)
        new_bound = new.get(keyword, default)
        if old_bound == new_bound:
            continue
        is_narrower = new_bound > old_bound if keyword in _LOWER_BOUND_DEFAULTS else new_bound < old_bound
        text = f"{format_code(keyword)} changed from {old.get(keyword, 'nothing')} to {new.get(keyword, 'nothing')}"
        yield SchemaChange(path, breaking=is_narrower, text=text)


def _compare_required(old: JsonObject, new: JsonObject, path: str) -> Iterator[SchemaChange]:
    old_required = old.get("required", [])
    new_required = new.get("required", [])
    for name in new_required:
        if name not in old_required:
            yield SchemaChange(path, breaking=True, text=f"now requires {format_code(name)}")
    for name in old_required:
        if name not in new_required:
            yield SchemaChange(path, breaking=False, text=f"no longer requires {format_code(name)}")


def _get_constraints(keywords: _Keywords) -> JsonObject:
    """Return the JSON values of `keywords`, without annotations."""
    return {keyword: value.node for keyword, value in keywords.items() if keyword not in _ANNOTATION_KEYWORDS}


def _get_branches(keywords: _Keywords, keyword: str) -> list[Subschema]:
    """Return the subschemas of the combinator `keyword`, or an empty list if it is absent."""
    if keyword not in keywords:
        return []
    return [keywords[keyword].get_child(index) for index in range(len(keywords[keyword].node))]


def _has_list_value(keyword: str, old: _Keywords, new: _Keywords) -> bool:
    """Return whether the value of `keyword` is a list in `old` or in `new`."""
    return any(keyword in keywords and type(keywords[keyword].node) is list for keywords in (old, new))


def _get_allowed_types(constraints: JsonObject) -> set[str]:
    """Return the JSON types that `constraints` allow. `number` includes `integer`."""
    declared_types = constraints.get("type", _ALL_TYPES)
    types = {declared_types} if type(declared_types) is str else set(declared_types)
    if "number" in types:
        types.add("integer")
    return types


def _get_allowed_values(constraints: JsonObject) -> dict[str, Any] | None:
    """Return the `const` or `enum` values, or None if there is neither keyword.

    The keys are JSON encodings, because values can be unhashable and Python treats `1` and `True` as equal.
    """
    values = [constraints["const"]] if "const" in constraints else constraints.get("enum")
    return None if values is None else {_encode_json(value): value for value in values}


def _expand_references(subschema: Subschema | None, schema: Schema, depth: int = _MAX_EXPANSION_DEPTH) -> Any:
    """Return the value of `subschema` with `$ref`s inlined to `depth`, so that a change in their target is detected."""
    if subschema is None:
        return None
    if type(subschema.node) not in (dict, list) or depth == 0:
        return subschema.node
    if type(subschema.node) is list:
        return [
            _expand_references(subschema.get_child(index), schema, depth - 1) for index in range(len(subschema.node))
        ]
    return {
        keyword: _expand_references(value, schema, depth - 1)
        for keyword, value in schema.get_keywords(subschema).items()
        if keyword not in _ANNOTATION_KEYWORDS
    }


def _encode_json(value: Any) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def _format_json(value: Any) -> str:
    return format_code(_encode_json(value))
