"""Rules for a concept's JSON-LD projection."""

from collections.abc import Iterator

from mif.lint.context import NO_SCHEMA_FAILURES, FileContext
from mif.lint.ontology_context import get_concept_scope
from mif.lint.registry import Problem, register_rule
from mif.lint.rules.keys import match_misspelled_provenance_key
from mif.messages import format_choices, format_count
from mif.spec.jsonld import to_frontmatter_key_path
from mif.syntax.data import KeyPath

_MAX_LISTED_KEYS = 4
# The built-in context maps these keys, so a `provenance` block without other keys needs no traversal.
_MAPPED_PROVENANCE_KEYS = frozenset(
    ("@type", "sourceType", "sourceRef", "agent", "agentVersion", "confidence", "trustLevel")
)


@register_rule(
    "jsonld-invalid", "error", spec="2.3", bad="provenance: {id: 7}", good="provenance: {id: 'urn:mif:activity:7'}"
)
def check_jsonld_invalid(file: FileContext) -> Iterator[Problem]:
    """The concept's JSON-LD projection fails to expand, or a `temporal.decay` term lacks its IRI.

    The schema allows additional keys in some blocks, where `id`, `type` and keys that start with `@` are JSON-LD
    keywords. A concept that violates the schema is not expanded. `entity` is not expanded if the concept's ontology is
    loaded, because that ontology's context maps every attribute, even one named `id` or `type`.
    """
    if file.classified_failures is not NO_SCHEMA_FAILURES:
        return
    projection = file.projection
    if "entity" in projection and get_concept_scope(file):
        projection = {key: value for key, value in projection.items() if key != "entity"}
    for key_path, message in file.lint_settings.jsonld_context.find_expansion_errors(projection):
        remedy = ""
        if key_path[:1] == ("entity",):
            remedy = " Rename an attribute called `id` or `type`, or load the concept's ontology"
        yield Problem(to_frontmatter_key_path(key_path), message + remedy)


@register_rule(
    "jsonld-term-dropped",
    "info",
    spec="14.2",
    triggers=("properties", "provenance", "entity"),
    bad="provenance: {sourceType: user_explicit, ticket: OPS-1}",
    good="extensions: {ticket: OPS-1}",
)
def check_jsonld_term_dropped(file: FileContext) -> Iterator[Problem]:
    """The JSON-LD context has no term for a valid key, so RDF consumers lose its value.

    This applies to custom keys under `provenance` and `entity`. The content of `properties` and of `extensions` is
    preserved as one JSON value. `entity` is not checked if the concept's ontology is loaded, because
    `mif export --ontologies` maps its attributes.
    """
    data = file.data
    jsonld_context = file.lint_settings.jsonld_context
    dropped: list[KeyPath] = []
    if "properties" in data and "properties" not in jsonld_context.terms:
        dropped.append(("properties",))
    if "entity" in data and not get_concept_scope(file):
        dropped += jsonld_context.find_dropped_keys(data["entity"], ("entity",))
    provenance = data.get("provenance")
    if type(provenance) is dict and (jsonld_context.is_custom or not provenance.keys() <= _MAPPED_PROVENANCE_KEYS):
        key_paths = jsonld_context.find_dropped_keys(provenance, ("provenance",))
        # key-unknown reports the misspelled keys.
        dropped += [key_path for key_path in key_paths if not match_misspelled_provenance_key(file, str(key_path[1]))]
    if dropped:
        message = f"RDF consumers lose {_format_key_names(dropped)}: the JSON-LD context has no matching term"
        yield Problem(dropped[0], message, on_key=True)


def _format_key_names(key_paths: list[KeyPath]) -> str:
    """Format the distinct last segments of `key_paths` as a list, truncated after `_MAX_LISTED_KEYS`."""
    names = list(dict.fromkeys(key_path[-1] for key_path in key_paths))
    if len(names) <= _MAX_LISTED_KEYS:
        return format_choices(names, "and")
    listed_names = ", ".join(f"`{name}`" for name in names[:_MAX_LISTED_KEYS])
    return f"{listed_names} and {format_count(len(names) - _MAX_LISTED_KEYS, 'more key')}"
