"""Connect the ontology rules to a bundle: the concepts to check, the files to report, and the ends of relationships."""

from collections.abc import Iterator
from typing import NamedTuple

from mif.lint.context import FileContext, LinkContext
from mif.lint.linked_targets import get_linked_concepts
from mif.lint.registry import Problem
from mif.lint.settings import LintSettings
from mif.model.entities import ENTITY_URN_PREFIX
from mif.model.metadata import FileMetadata
from mif.model.references import Reference
from mif.syntax.data import KeyPath
from mif.syntax.source import SourceFile
from mif.system.paths import is_inside
from mif.workspace.bundle import OpenBundle
lazy from mif.spec.ontology.definitions import find_ancestors, get_strings
lazy from mif.spec.ontology.problems import OntologyProblem
lazy from mif.spec.ontology.relationship_validation import validate_configured_type
lazy from mif.spec.ontology.relationships import RelationshipType
lazy from mif.spec.ontology.scope import OntologyScope
lazy from mif.spec.ontology.validation import validate_ontology
lazy from mif.workspace.entities import EntityClaim, EntityIndex, build_concept_claim

# In `from` or `to`, this allows every entity type. MIF does not define it, but published ontologies use it.
_WILDCARD = "*"


class Relationship(NamedTuple):
    """The frontmatter relationship at `key_path`. `reference` is None if `target` names no file, such as a URL."""

    key_path: KeyPath
    name: str
    target: str
    reference: Reference | None


def get_concept_scope(context: FileContext | LinkContext) -> OntologyScope | None:
    """Return the scope of the ontology that the concept names, or None if it names none that is loaded."""
    registry = context.lint_settings.ontologies
    return registry.get_scope(context.metadata.ontology_id) if registry else None


def is_checked_against_ontology(context: FileContext | LinkContext) -> bool:
    """Return whether MIF 4.3 applies to the concept: ontologies are loaded, and it names one, loaded or not."""
    settings = context.lint_settings
    return bool(settings.ontologies and context.metadata.ontology_id and settings.profile == "mif")


def get_missing_target_code(context: FileContext | LinkContext) -> str | None:
    """Return the code of a relationship whose target is missing, or None if MIF 4.3 does not apply to the concept."""
    return "missing-target" if is_checked_against_ontology(context) else None


def get_entity_index(settings: LintSettings) -> EntityIndex:
    """Return the current entity index of the bundle. It is available to link checks and bundle checks."""
    assert isinstance(settings.tree, OpenBundle)
    return EntityIndex.get_current(settings.tree)


def get_entity_state(settings: LintSettings) -> object:
    """Return all that the bundle checks of the ontology rules read from concepts, for comparison with a later state."""
    if not settings.ontologies:
        return None
    index = get_entity_index(settings)
    return index.used_ontology_ids, index.get_duplicate_claims()


def iter_ontology_problems(settings: LintSettings, rule_name: str) -> Iterator[tuple[SourceFile, Problem]]:
    """Yield the problems of the rule `rule_name` in the ontology files and in `.mif/config.yaml`.

    A directory outside the bundle can be a large collection. Its ontologies that no concept uses are only checked for
    `ontology-invalid`.
    """
    registry = settings.ontologies
    if not registry:
        yield from _iter_config_problems(settings, rule_name, used_scopes=[])
        return
    used_ids = get_entity_index(settings).used_ontology_ids
    used_files = registry.find_chain_files(used_ids)
    for file in registry.files:
        source = file.source
        if rule_name == "ontology-invalid" and source.fault:
            yield source, Problem.from_read_error(source.fault)
        elif rule_name == "ontology-invalid" or file in used_files or is_inside(source.path, settings.tree.root):
            problems = validate_ontology(file, registry)
            yield from ((source, to_lint_problem(problem)) for problem in problems if problem.rule == rule_name)
    yield from _iter_config_problems(settings, rule_name, list(filter(None, map(registry.get_scope, used_ids))))


def _iter_config_problems(
    settings: LintSettings, rule_name: str, used_scopes: list[OntologyScope]
) -> Iterator[tuple[SourceFile, Problem]]:
    """Yield the problems of `rule_name` in the types that `.mif/config.yaml` declares. They need no ontology."""
    if settings.config_source and "relationship_types" in settings.config_source.data:
        for configured_type in settings.configured_types.values():
            for problem in validate_configured_type(configured_type, used_scopes):
                if problem.rule == rule_name:
                    yield settings.config_source, to_lint_problem(problem)


def to_lint_problem(problem: OntologyProblem) -> Problem:
    """Convert `problem` to the form that checks report."""
    return Problem(problem.key_path, problem.message, on_key=problem.on_key, code=problem.code, key=problem.key)


def list_relationships(metadata: FileMetadata) -> list[Relationship]:
    """Return all frontmatter relationships of a concept that names an ontology."""
    relationships = [
        Relationship(reference.key_path[:2], reference.relation, reference.target, reference)
        for reference in metadata.relationships
    ]
    for index, name, target in metadata.external_relationships:
        relationships.append(Relationship(("relationships", index), name, target, reference=None))
    return relationships


def find_target_entity(context: LinkContext, relationship: Relationship) -> EntityClaim | None:
    """Return the concept or entity that `relationship` points to, or None if it is missing or has several claims."""
    if relationship.target.startswith(ENTITY_URN_PREFIX):
        claims = get_entity_index(context.lint_settings).get_claims(relationship.target)
        return claims[0] if len(claims) == 1 else None
    if relationship.reference is None:
        return None
    target = context.index.resolve_concept(relationship.reference, context.path)
    if target is None:
        linked_target = get_linked_concepts(context.lint_settings).find_concept(relationship.reference)
        target = linked_target.metadata if linked_target else None
    return build_concept_claim(target) if target else None


def find_forbidden_ends(
    settings: LintSettings, relationship_type: RelationshipType, source: EntityClaim, target: EntityClaim | None
) -> Iterator[tuple[str, EntityClaim, list[str]]]:
    """Yield `from` or `to`, the entity and the allowed types for each end that `relationship_type` does not allow."""
    source_types = _find_substitutable_types(settings, source, source.ontology_id)
    target_types = _find_substitutable_types(settings, target, source.ontology_id) if target else None
    allowed_sources = relationship_type.source_types
    allowed_targets = relationship_type.target_types
    is_allowed_in_reverse = _is_allowed(source_types, allowed_targets) and _is_allowed(target_types, allowed_sources)
    if relationship_type.is_symmetric and is_allowed_in_reverse:
        return
    if not _is_allowed(source_types, allowed_sources):
        yield "from", source, allowed_sources
    if target and not _is_allowed(target_types, allowed_targets):
        yield "to", target, allowed_targets


def _is_allowed(entity_types: list[str] | None, allowed_types: list[str]) -> bool:
    if entity_types is None or not allowed_types or _WILDCARD in allowed_types:
        return True
    return any(entity_type in allowed_types for entity_type in entity_types)


def _find_substitutable_types(settings: LintSettings, entity: EntityClaim, source_ontology_id: str) -> list[str] | None:
    """Return the type of `entity` and its supertypes in its own ontology and in that of the relationship's source.

    Return None if the entity has no type, or if an ontology that is not loaded may define further supertypes.
    """
    registry = settings.ontologies
    if not registry or not entity.entity_type:
        return None
    ontology_ids = dict.fromkeys(filter(None, (source_ontology_id, entity.ontology_id)))
    scopes = list(filter(None, map(registry.get_scope, ontology_ids)))

    def get_parents(name: str) -> list[str]:
        return [parent for scope in scopes for parent in get_strings(scope.types, name, "subtype_of")]

    entity_types = [entity.entity_type, *find_ancestors(entity.entity_type, get_parents)]
    is_complete = len(scopes) == len(ontology_ids) and all(scope.is_complete for scope in scopes)
    if is_complete or all(any(name in scope.types for scope in scopes) for name in entity_types):
        return entity_types
    return None
