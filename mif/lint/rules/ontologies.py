"""Rules that validate ontology files, and concepts against their ontology. They run only if ontologies are loaded.

A problem that MIF 4.3 lists has the `code` and the severity of that section.
"""

from collections.abc import Iterator

from mif.lint.context import FileContext, LinkContext
from mif.lint.linked_targets import find_unresolved_ids
from mif.lint.ontology_context import (
    find_forbidden_ends,
    find_target_entity,
    get_concept_scope,
    get_entity_index,
    iter_ontology_problems,
    list_relationships,
)
from mif.lint.registry import TRIGGER_ONTOLOGY, Problem, RuleSample, register_check, register_rule
from mif.lint.samples import build_relationship_sample
from mif.lint.settings import LintSettings
from mif.messages import format_choices, format_code
from mif.model.entities import ENTITY_RECORD_DIRECTORY, ENTITY_URN_PREFIX
from mif.model.vocabulary import CONCEPT_TYPES
from mif.syntax.data import get_nested
from mif.syntax.source import SourceFile
lazy from mif.lint import ontology_conformance as conformance
lazy from mif.spec.ontology.problems import format_remedy
lazy from mif.spec.ontology.relationships import resolve_relationship_type
lazy from mif.workspace.entities import build_concept_claim

# Limits the other files that the message for a duplicate entity names.
_MAX_LISTED_CLAIMS = 3

_SAMPLE_PATH = ".mif/ontologies/farm.ontology.yaml"
_SAMPLE_HEADER = "ontology: {id: farm, version: 1.0.0}\n"
_SAMPLE_ONTOLOGY = _SAMPLE_HEADER + "entity_types:\n  - {name: field, base: semantic, schema: {required: [acres]}}"
_SAMPLE_CONCEPT = "ontology: {id: farm}\nentity: {name: North, entity_type: field, acres: 4}"
_SAMPLE_TRAITS_ONTOLOGY = (
    _SAMPLE_HEADER
    + "traits:\n  task: {fields: {status: {enum: [open, done]}}}\n  text: {fields: {status: {enum: [draft, final]}}}\n"
    "entity_types:\n  - {name: plan, base: semantic, traits: [task, text]%s}"
)
_SAMPLE_RELATIONSHIP_ONTOLOGY = (
    _SAMPLE_ONTOLOGY + "\n  - {name: tool, base: semantic}\nrelationships:\n  borders: {from: [field], to: [field]}"
)

_SAMPLE_ENTITY_TARGET = "urn:mif:entity:field:south"
_SAMPLE_ENTITY_LINK = "ontology: {id: farm}\n" + build_relationship_sample("uses", _SAMPLE_ENTITY_TARGET)
_SAMPLE_CLAIM = "entity: {name: A field, entity_type: field, entity_id: %s}"
_SAMPLE_STRATEGY_ONTOLOGY = _SAMPLE_ONTOLOGY + "\ndiscovery:\n  strategies: [{name: users, start: field, follow: [%s]}]"
_SAMPLE_RECORD_PATH = ".mif/entities/field/south.yaml"
_SAMPLE_RECORD = "id: south\ntype: Field\nname: South"


def _build_ontology_sample(definitions: str) -> RuleSample:
    """Return a sample with an ontology that has `definitions`, and a concept that does not use it."""
    return {_SAMPLE_PATH: _SAMPLE_HEADER + definitions, "a.md": ""}


def _build_conflict_sample(template: str, first_value: str, second_value: str) -> RuleSample:
    """Return a sample with an ontology whose two parents have `template`, each with one of the values."""
    return {
        ".mif/ontologies/crops.ontology.yaml": "ontology: {id: crops, version: 1.0.0}\n" + template % first_value,
        ".mif/ontologies/herds.ontology.yaml": "ontology: {id: herds, version: 1.0.0}\n" + template % second_value,
        _SAMPLE_PATH: "ontology: {id: farm, version: 1.0.0, extends: [crops, herds]}",
        "a.md": "",
    }


def _build_metadata_sample(metadata: str) -> RuleSample:
    """Return a sample with a relationship that has `metadata`, and an ontology that declares `share` for it."""
    return {
        _SAMPLE_PATH: _SAMPLE_HEADER + "relationships:\n  uses: {metadata: {share: {type: number}}}",
        "a.md": "ontology: {id: farm}\n" + build_relationship_sample("uses", "/b.md", f"\n    metadata: {metadata}"),
        "b.md": "",
    }


@register_rule(
    "ontology-invalid",
    "error",
    spec="7.3.1, 10.8",
    scope="bundle",
    bad={
        _SAMPLE_PATH: _SAMPLE_HEADER + "entity_types:\n  - {name: paddock, base: semantic, subtype_of: [field]}",
        "a.md": "",
    },
    good={
        _SAMPLE_PATH: _SAMPLE_HEADER
        + "entity_types:\n  - {name: field, base: semantic}\n  - {name: paddock, base: semantic, subtype_of: [field]}",
        "a.md": "",
    },
)
def check_ontology_invalid(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An ontology file violates its schema, or its definitions are inconsistent.

    Every supertype must be declared in the ontology or in one that it extends. `extends` and `subtype_of` must not
    form a cycle. A subtype must require every field that its supertypes require, also after an ontology has redefined
    an inherited supertype. Two files in one directory must not have the same id.
    """
    return iter_ontology_problems(settings, "ontology-invalid")


@register_rule(
    "trait-conflict",
    "error",
    spec="10.8.6",
    scope="bundle",
    bad={_SAMPLE_PATH: _SAMPLE_TRAITS_ONTOLOGY % "", "a.md": ""},
    good={_SAMPLE_PATH: _SAMPLE_TRAITS_ONTOLOGY % ", schema: {properties: {status: {type: string}}}", "a.md": ""},
)
def check_trait_conflict(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """Two independent traits of an entity type define the same field differently.

    The type must resolve the conflict by defining the field itself. A field that is inherited from a common ancestor,
    or that a trait overrides, is not a conflict.
    """
    return iter_ontology_problems(settings, "trait-conflict")


@register_rule(
    "trait-unknown",
    "warning",
    spec="10.8.6",
    scope="bundle",
    bad={_SAMPLE_PATH: _SAMPLE_HEADER + "entity_types:\n  - {name: plan, base: semantic, traits: [dated]}", "a.md": ""},
    good={
        _SAMPLE_PATH: _SAMPLE_HEADER
        + "traits: {dated: {}}\nentity_types:\n  - {name: plan, base: semantic, traits: [dated]}",
        "a.md": "",
    },
)
def check_trait_unknown(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An ontology uses a trait that neither it nor an ontology that it extends declares, so the trait has no effect."""
    return iter_ontology_problems(settings, "trait-unknown")


@register_rule(
    "relationship-conflict",
    "error",
    spec="10.8.7",
    scope="bundle",
    bad=_build_conflict_sample("relationships: {covers: {weight: %s}}", "0.5", "0.8"),
    good=_build_conflict_sample("relationships: {covers: {weight: %s}}", "0.5", "0.5"),
)
def check_relationship_conflict(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An ontology inherits different values for one field of a relationship from two unrelated ontologies.

    The field then counts as not set, whatever the order of `extends`. Set it in the ontology that has the finding.
    """
    return iter_ontology_problems(settings, "relationship-conflict")


@register_rule(
    "namespace-conflict",
    "error",
    spec="10.8.7",
    scope="bundle",
    bad=_build_conflict_sample("namespaces: {yields: {type_hint: %s}}", "semantic", "episodic"),
    good=_build_conflict_sample("namespaces: {yields: {type_hint: %s}}", "semantic", "semantic"),
)
def check_namespace_conflict(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An ontology inherits different values for the `type_hint` of a namespace from two unrelated ontologies."""
    return iter_ontology_problems(settings, "namespace-conflict")


@register_rule(
    "relationship-name-unusable",
    "warning",
    spec="8.1.1",
    scope="bundle",
    bad=_build_ontology_sample("relationships: {grazes_on: {}}"),
    good=_build_ontology_sample("relationships: {grazes-on: {}}"),
)
def check_relationship_name_unusable(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An ontology defines a relationship whose name is not a valid relationship type, so no concept can use it."""
    return iter_ontology_problems(settings, "relationship-name-unusable")


@register_rule(
    "relationship-field-ignored",
    "warning",
    spec="8.2",
    scope="bundle",
    bad=_build_ontology_sample("relationships: {uses: {symmetric: true}}"),
    good=_build_ontology_sample("relationships: {uses: {weight: 0.5}}"),
)
def check_relationship_field_ignored(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """An ontology or `.mif/config.yaml` sets a `symmetric` or an `inverse` that has no effect.

    The specification fixes both fields for the nine core types, and a symmetric type is always its own inverse.
    """
    return iter_ontology_problems(settings, "relationship-field-ignored")


@register_rule(
    "phrase-unusable",
    "warning",
    spec="10.8.8",
    scope="bundle",
    bad=_build_ontology_sample("relationships: {owns: {phrases: {forward: [has]}}}"),
    good=_build_ontology_sample("relationships: {owns: {phrases: {forward: [owns]}}}"),
)
def check_phrase_unusable(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A relationship has a phrase that tools must not use.

    Such a phrase consists only of articles and forms of "be", "do" and "have", or it is under `backward` of a symmetric
    relationship.
    """
    return iter_ontology_problems(settings, "phrase-unusable")


@register_rule(
    "strategy-invalid",
    "warning",
    spec="10.8.4",
    scope="bundle",
    bad={_SAMPLE_PATH: _SAMPLE_STRATEGY_ONTOLOGY % "used-by", "a.md": ""},
    good={_SAMPLE_PATH: _SAMPLE_STRATEGY_ONTOLOGY % "{type: uses, direction: incoming}", "a.md": ""},
)
def check_strategy_invalid(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A discovery strategy names an undefined type, follows one type twice, or has the name of another strategy."""
    return iter_ontology_problems(settings, "strategy-invalid")


@register_rule(
    "ontology-unknown",
    "error",
    spec="4.3",
    triggers="ontology",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": "ontology: {id: farms}"},
    good={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": "ontology: {id: farm}"},
)
def check_ontology_unknown(file: FileContext) -> Iterator[Problem]:
    """A concept or an `extends` refers to an ontology that is not loaded.

    An ontology's `uri` is never fetched. Put the file in `.mif/ontologies/`, or pass its directory to `--ontologies`.
    While an ancestor is missing, names that it might define are not reported as undefined.
    """
    registry = file.lint_settings.ontologies
    ontology_id = file.metadata.ontology_id
    if registry and ontology_id and ontology_id not in registry.by_id:
        remedy = format_remedy(ontology_id, registry.by_id, "put its file in .mif/ontologies")
        message = f"the ontology {format_code(ontology_id)} is not loaded{remedy}"
        yield Problem(("ontology", "id"), message, code="ontology-not-found")


@register_check("ontology-unknown", scope="bundle")
def check_extended_ontology_unknown(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """Report `extends` entries that refer to an ontology that is not loaded."""
    return iter_ontology_problems(settings, "ontology-unknown")


@register_rule(
    "ontology-version-differs",
    "error",
    spec="4.3",
    triggers="ontology",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": "ontology: {id: farm, version: 0.9.0}"},
    good={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": "ontology: {id: farm, version: 1.0.0}"},
)
def check_ontology_version_differs(file: FileContext) -> Iterator[Problem]:
    """A concept's `ontology.version` differs from the version of the ontology that it is checked against.

    `latest` matches every version. The built-in `mif-base` is no particular release, so every version matches it too.
    """
    registry = file.lint_settings.ontologies
    scope = get_concept_scope(file)
    if not registry or not scope or scope.ontology is registry.builtin_base or not scope.ontology.version:
        return
    version = get_nested(file.concept.data, "ontology", "version")
    if version not in (None, "latest", scope.ontology.version):
        loaded_version = format_code(scope.ontology.version)
        message = f"the loaded ontology has the version {loaded_version}; write that version or `latest`"
        yield Problem(("ontology", "version"), message, code="version-mismatch")


@register_rule(
    "entity-type-unknown",
    "error",
    spec="4.3",
    triggers="entity",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": _SAMPLE_CONCEPT.replace("field", "feild")},
    good={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": _SAMPLE_CONCEPT},
)
def check_entity_type_unknown(file: FileContext) -> Iterator[Problem]:
    """`entity.entity_type` is not defined in the concept's ontology, so the entity's attributes are not checked."""
    scope = get_concept_scope(file)
    entity_type = file.metadata.entity_type
    if scope and entity_type and scope.is_complete and entity_type not in scope.types:
        remedy = format_remedy(entity_type, scope.types, "define it under `entity_types` of the ontology")
        message = f"{format_code(scope.ontology.id)} has no entity type {format_code(entity_type)}{remedy}"
        yield Problem(("entity", "entity_type"), message, code="unknown-type")


@register_rule(
    "entity-invalid",
    "error",
    spec="4.3, 10.8.3",
    triggers="entity",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": _SAMPLE_CONCEPT.replace(", acres: 4", "")},
    good={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": _SAMPLE_CONCEPT},
)
def check_entity_invalid(file: FileContext) -> Iterator[Problem]:
    """A concept's `entity` violates the schema of its type and traits, or the concept lacks a key that a trait needs.

    A subtype does not inherit the attributes of its supertypes.
    """
    return conformance.find_invalid_attributes(file)


@register_rule(
    "attribute-undeclared",
    "warning",
    spec="4.3",
    triggers="entity",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": _SAMPLE_CONCEPT.replace("acres: 4", "acres: 4, soil: clay")},
    good={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": _SAMPLE_CONCEPT},
)
def check_attribute_undeclared(file: FileContext) -> Iterator[Problem]:
    """A concept's `entity` has an attribute that neither its entity type nor one of that type's traits defines.

    `name`, `entity_type` and `entity_id` are always allowed. `--strict-ontologies` makes this an error.
    """
    return conformance.find_undeclared_attributes(file)


@register_rule(
    "entity-base-mismatch",
    "error",
    spec="4.3",
    triggers="entity",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": "type: episodic\n" + _SAMPLE_CONCEPT},
    good={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, "a.md": "type: semantic\n" + _SAMPLE_CONCEPT},
)
def check_entity_base_mismatch(file: FileContext) -> Iterator[Problem]:
    """A concept's `type` is not the `base` of its entity type."""
    scope = get_concept_scope(file)
    entity_type = file.metadata.entity_type
    base_type = get_nested(scope.types, entity_type, "base") if scope else None
    concept_type = file.concept.data.get("type")
    if base_type in CONCEPT_TYPES and concept_type in CONCEPT_TYPES and base_type != concept_type:
        message = (
            f"the entity type {format_code(entity_type)} is {base_type}, but this concept is {concept_type}; "
            f"write `{base_type}` or use another entity type"
        )
        yield Problem(("type",), message, code="wrong-base-type")


@register_rule(
    "entity-duplicate",
    "warning",
    spec="7.4",
    scope="bundle",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, _SAMPLE_RECORD_PATH: _SAMPLE_RECORD, "a.md": _SAMPLE_CLAIM % "south"},
    good={_SAMPLE_PATH: _SAMPLE_ONTOLOGY, _SAMPLE_RECORD_PATH: _SAMPLE_RECORD, "a.md": _SAMPLE_CLAIM % "north"},
)
def check_entity_duplicate(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """Several concepts or records in `.mif/entities/` define the same entity.

    It is reported once, in one of the files. The entity's type is not checked as the target of a relationship.
    """
    for urn, claims in get_entity_index(settings).get_duplicate_claims().items():
        # Report it in a local concept if there is one, so that no finding in a shared file discloses that concept.
        *other_claims, claim = sorted(claims, key=lambda claim: claim.is_local)
        other_paths = ["/" + other_claim.path for other_claim in other_claims if not other_claim.is_local]
        others = format_choices(other_paths[:_MAX_LISTED_CLAIMS], "and") if other_paths else "another local concept"
        message = f"{format_code(urn)} is also defined by {others}; keep one definition, or change the identifier"
        if claim.path.startswith(ENTITY_RECORD_DIRECTORY + "/"):
            record = SourceFile(claim.path, settings.tree.read_raw(claim.path))
            yield record, Problem(("id",), message, code="repeated-entity", key=urn)
        else:
            concept = settings.tree.read_concept(claim.path)
            yield concept, Problem(("entity", "entity_id"), message, code="repeated-entity", key=urn)


@register_rule(
    "entity-record-invalid",
    "warning",
    spec="7.4",
    scope="bundle",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_HEADER, _SAMPLE_RECORD_PATH: "name: South", "a.md": ""},
    good={_SAMPLE_PATH: _SAMPLE_HEADER, _SAMPLE_RECORD_PATH: _SAMPLE_RECORD, "a.md": ""},
)
def check_entity_record_invalid(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A file in `.mif/entities/` cannot be parsed or lacks `id` or `type`, so it defines no entity."""
    for record in get_entity_index(settings).invalid_records:
        if record.fault:
            yield record, Problem.from_read_error(record.fault)
        else:
            yield record, Problem((), "this record defines no entity; set both `id` and `type` to text")


@register_rule(
    "namespace-undeclared",
    "warning",
    spec="4.3",
    triggers="namespace",
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": "ontology: {id: farm}\nnamespace: _semantic/soil"},
    good={
        _SAMPLE_PATH: _SAMPLE_HEADER + "namespaces:\n  _semantic: {children: {soil: {}}}",
        "a.md": "ontology: {id: farm}\nnamespace: _semantic/soil",
    },
)
def check_namespace_undeclared(file: FileContext) -> Iterator[Problem]:
    """Neither the concept's ontology nor one that it extends declares the concept's namespace.

    Declaring a path does not declare the paths below it. `--strict-ontologies` makes this an error.
    """
    return conformance.find_undeclared_namespace(file)


@register_check("relationship-undeclared", triggers="relationships", required_setting="ontologies")
def check_ontology_relationship_undeclared(file: FileContext) -> Iterator[Problem]:
    """Report the relationship types that are neither core types nor declared by the ontology or the bundle."""
    return conformance.find_undeclared_relationships(file)


@register_check("relationship-metadata-invalid", triggers="relationships", required_setting="ontologies")
def check_ontology_metadata_invalid(file: FileContext) -> Iterator[Problem]:
    """Report the `metadata` values of relationships that violate their definition in the ontology."""
    return conformance.find_invalid_metadata(file)


@register_rule(
    "relationship-metadata-undeclared",
    "warning",
    spec="10.8.8",
    triggers="relationships",
    required_setting="ontologies",
    bad=_build_metadata_sample("{shares: 0.5}"),
    good=_build_metadata_sample("{share: 0.5}"),
)
def check_relationship_metadata_undeclared(file: FileContext) -> Iterator[Problem]:
    """A relationship has a `metadata` key that its definition in the ontology does not list.

    A definition without `metadata` allows every key, and `validFrom` and `validUntil` are always allowed.
    `--strict-ontologies` makes this an error.
    """
    return conformance.find_undeclared_metadata(file)


@register_rule(
    "relationship-endpoint-invalid",
    "error",
    spec="10.8.8",
    scope="links",
    triggers=TRIGGER_ONTOLOGY,
    required_setting="ontologies",
    bad={
        _SAMPLE_PATH: _SAMPLE_RELATIONSHIP_ONTOLOGY,
        "a.md": f"{_SAMPLE_CONCEPT}\n{build_relationship_sample('borders', '/b.md')}",
        "b.md": "ontology: {id: farm}\nentity: {name: Plough, entity_type: tool}",
    },
    good={
        _SAMPLE_PATH: _SAMPLE_RELATIONSHIP_ONTOLOGY,
        "a.md": f"{_SAMPLE_CONCEPT}\n{build_relationship_sample('borders', '/b.md')}",
        "b.md": _SAMPLE_CONCEPT,
    },
)
def check_relationship_endpoint_invalid(context: LinkContext) -> Iterator[Problem]:
    """A relationship connects entity types that its definition in the ontology does not allow.

    The target can be a concept or an entity. A subtype is allowed wherever its supertype is, an empty list and `"*"`
    allow any type, and a symmetric relationship may run in either direction. An end without a type is not checked.
    """
    scope = get_concept_scope(context)
    if not scope:
        return
    settings = context.lint_settings
    source = build_concept_claim(context.metadata)
    for relationship in list_relationships(context.metadata):
        name = relationship.name
        definition = scope.relationships.get(name)
        if not definition or not (definition.get("from") or definition.get("to")):
            continue
        relationship_type = resolve_relationship_type(name, definition, settings.configured_types.get(name))
        target = find_target_entity(context, relationship)
        for end, entity, allowed_types in find_forbidden_ends(settings, relationship_type, source, target):
            # Do not disclose the entity type of another concept that is local.
            is_private = entity.is_local and entity is not source
            actual_type = "this type of entity" if is_private else format_code(entity.entity_type)
            message = (
                f"{format_code(name)} must point {end} {format_choices(allowed_types)}, not {end} {actual_type}; "
                f"change the relationship, or extend its `{end}` in the ontology"
            )
            code = "forbidden-source" if end == "from" else "forbidden-target"
            yield Problem((*relationship.key_path, "type"), message, code=code)


@register_rule(
    "target-missing",
    "warning",
    spec="4.3, 7.4",
    scope="links",
    triggers=TRIGGER_ONTOLOGY,
    required_setting="ontologies",
    bad={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": _SAMPLE_ENTITY_LINK},
    good={_SAMPLE_PATH: _SAMPLE_HEADER, "a.md": _SAMPLE_ENTITY_LINK, _SAMPLE_RECORD_PATH: _SAMPLE_RECORD},
)
def check_target_missing(context: LinkContext) -> Iterator[Problem]:
    """A concept with an ontology has a relationship to a concept id or an entity that cannot be found.

    An entity is defined by a record in `.mif/entities/`, or by the `entity.entity_id` of a concept of the same bundle.
    `link-broken` reports a target that is a path.
    """
    yield from find_unresolved_ids(context, code="missing-target")
    for relationship in list_relationships(context.metadata):
        target = relationship.target
        if target.startswith(ENTITY_URN_PREFIX) and not get_entity_index(context.lint_settings).get_claims(target):
            message = "this entity is not defined; add a record to .mif/entities, or set `entity_id` in its concept"
            yield Problem((*relationship.key_path, "target"), message, code="missing-target")
