"""Collect the data that an audit needs about each concept, while the linter has the file parsed."""

import re

from msgspec import Struct

from mif.lint.context import NO_SCHEMA_FAILURES, FileContext
from mif.model.datetimes import is_date_only
from mif.model.namespaces import add_root_underscore, is_shared_namespace
from mif.model.okf import get_list_items
from mif.model.vocabulary import FORWARD_TYPE_BY_INVERSE, RETENTION_KEY_PATH, to_kebab_case
from mif.spec.conformance import find_missing_level_keys, is_empty_block
from mif.syntax.data import get_nested, get_string

_RECOMMENDED_KEYS = ("ontology", "title", "tags")
_NESTED_FEATURES = {
    "decay": ("temporal", "decay"),
    "retention": RETENTION_KEY_PATH,
    "hash": ("extensions", "hash"),
    "revision": ("provenance", "wasRevisionOf"),
}
_UNLINKABLE_CHARACTER = re.compile(r"[ ()\[\]]")
_URI_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")


class ConceptOverview(Struct, gc=False, array_like=True, omit_defaults=True):
    """The audit data of one concept."""

    title: str
    # The known top-level keys and other features that the concept uses. They determine which requirements apply.
    features: tuple[str, ...]
    # The absent keys that a conformance level requires or that are recommended. See also `is_unreadable`.
    missing_keys: tuple[str, ...]
    # The type and target of each relationship whose target is not a file, such as a URL.
    external_relationships: tuple[tuple[str, str], ...] = ()
    # Whether it has frontmatter that cannot be parsed, so that it is unknown which keys it lacks.
    is_unreadable: bool = False


def build_concept_overview(file: FileContext) -> ConceptOverview:
    """Return the audit data of `file`."""
    missing_keys = list(find_missing_level_keys(file.data))
    if not file.fault:
        missing_keys += [key for key in _RECOMMENDED_KEYS if is_empty_block(file.data.get(key))]
    return ConceptOverview(
        title=file.concept.title,
        features=_detect_features(file),
        missing_keys=tuple(missing_keys),
        external_relationships=_find_external_relationships(file),
        is_unreadable=bool(file.fault) and not file.concept.lacks_frontmatter,
    )


def _find_external_relationships(file: FileContext) -> tuple[tuple[str, str], ...]:
    if not file.concept.relationships:
        return ()
    internal_targets = {reference.target for reference in file.metadata.relationships}
    return tuple(
        (to_kebab_case(relationship_type), target)
        for _, relationship_type, target in file.concept.relationships
        if target not in internal_targets
    )


def _detect_features(file: FileContext) -> tuple[str, ...]:
    features = [key for key in file.data if key in file.lint_settings.known_keys]
    ontologies = file.lint_settings.ontologies
    if "entity" in features and ontologies and str(get_nested(file.data, "ontology", "id")) not in ontologies.by_id:
        # The concept's ontology is not loaded, so the entity was not validated.
        features.remove("entity")
    if not file.fault:
        features += ["read", *_detect_discouraged_features(file)]
        if file.classified_failures is NO_SCHEMA_FAILURES:
            features.append("expanded")
    features += [name for name, key_path in _NESTED_FEATURES.items() if get_nested(file.data, *key_path) is not None]
    if "namespace" in file.data:
        features += _detect_namespace_features(file)
    if file.data.get("type") == "Attested Computation":
        features.append("computation")
    if "generated" in file.data or "verified" in file.data:
        features.append("okf-events")
    if file.concept.outline.links:
        features.append("links")
    features += [f"{section.name}-section" for section in file.concept.outline.sections if section.level == 2]
    return tuple(features)


def _detect_discouraged_features(file: FileContext) -> list[str]:
    """Return the features that a specification advises against, and that are too minor for a lint rule."""
    data = file.data
    namespace = data.get("namespace")
    documents = [document for _, document in get_list_items(data, "documents")]
    document_ids = [get_string(document, "id") for document in documents]
    digests = [get_string(document, "hash", "value") for document in documents]
    events = get_list_items(data, "generated") + get_list_items(data, "verified")
    relationship_types = [relationship_type for _, relationship_type, _ in file.concept.relationships]
    features = {
        "unlinkable-path": _UNLINKABLE_CHARACTER.search(file.path),
        "bare-namespace-root": type(namespace) is str and add_root_underscore(namespace) != namespace,
        "inverse-relationship": any(name in FORWARD_TYPE_BY_INVERSE for name in relationship_types),
        "relative-document-id": any(name and not _URI_SCHEME.match(name) for name in document_ids),
        "uppercase-document-hash": any(digest != digest.lower() for digest in digests),
        "date-only-event": any(is_date_only(get_string(event, "at")) for _, event in events),
    }
    return [name for name, is_used in features.items() if is_used]


def _detect_namespace_features(file: FileContext) -> list[str]:
    namespace = file.data["namespace"]
    namespace_settings = file.lint_settings.tree.namespaces
    features = {
        "shared": is_shared_namespace(namespace),
        "read-only": namespace_settings.get_write_error(namespace),
        "provenance-required": namespace_settings.requires_provenance(namespace),
        "inherited-ttl": file.timeline and file.timeline.ttl_inherited,
    }
    return [name for name, is_used in features.items() if is_used]
