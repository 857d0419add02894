"""Check non-markdown files: ontologies, and JSON-LD documents and corpus containers with the concept rules."""

import os
from functools import partial

from msgspec.structs import replace

from mif.lint.context import FileContext
from mif.lint.findings import Finding
from mif.lint.locator import locate_problems
from mif.lint.registry import RULE_TRAITS, Problem, RuleProblem
from mif.lint.ruleset import RuleSet
from mif.lint.settings import LintSettings
from mif.model.concept import Concept
from mif.model.targets import get_concept_urn
from mif.model.vocabulary import ONTOLOGY_SUFFIXES
from mif.spec.json_files import JSON_SUFFIXES, is_corpus_container, read_json_source
from mif.spec.jsonld import unproject_from_jsonld
from mif.spec.schemas import SchemaViolation, load_builtin_schema
from mif.syntax.data import JsonObject, KeyPath, enumerate_mappings, get_nested
from mif.syntax.json_source import JsonSourceFile
from mif.system import pool
from mif.workspace.session import Selection

# A plain `.json` file is treated as a concept only if it has one of these keys.
_CONCEPT_MARKER_KEYS = frozenset(("@context", "@id", "@type", "conceptType", "memoryType"))
# Relative to checking one markdown file.
_COST_PER_JSON_FILE = 2


def check_json_files(selection: Selection, rule_set: RuleSet, *, include_unnamed: bool) -> tuple[int, list[Finding]]:
    """Check the explicitly passed JSON files. Return the number of concepts in them and the findings.

    With `include_unnamed`, also check all JSON-LD files in the selected directories.
    """
    paths = {path for path in selection.files if path.endswith((*JSON_SUFFIXES, ".json"))}
    if include_unnamed:
        asset_paths = selection.filter_paths(selection.bundle.file_list.assets)
        paths.update(path for path in asset_paths if path.endswith(JSON_SUFFIXES))
    paths = {path for path in paths if not path.endswith(".ontology.jsonld") and not path.startswith(".mif/")}
    results = pool.map_parallel(partial(_check_json_file, rule_set), sorted(paths), cost_per_item=_COST_PER_JSON_FILE)
    total_count = 0
    findings = []
    for concept_count, file_findings in results:
        total_count += concept_count
        findings += [finding for finding in file_findings if not rule_set.is_ignored(finding.path, finding.rule)]
    return total_count, findings


def check_ontology_files(selection: Selection, rule_set: RuleSet) -> list[Finding]:
    """Check the explicitly passed ontology files that the bundle does not already load.

    Each ontology may extend the others in its directory.
    """
    bundle = selection.bundle
    settings = rule_set.lint_settings
    relative_paths = {
        bundle.get_absolute_path(path): path for path in selection.files if path.endswith(ONTOLOGY_SUFFIXES)
    }
    if settings.ontologies:
        for file in settings.ontologies.files:
            relative_paths.pop(file.source.path, None)
    findings = []
    for directory in sorted(set(map(os.path.dirname, relative_paths))):
        options = replace(settings.options, ontologies=(*settings.options.ontologies, directory))
        for source, rule_problem in RuleSet(LintSettings(bundle, options)).run_bundle_checks():
            if source.path in relative_paths and os.path.dirname(source.path) == directory:
                located = locate_problems(source, [rule_problem], rule_set.severities, apply_suppressions=True)
                findings += [replace(finding, path=relative_paths[source.path]) for finding in located]
    return [finding for finding in findings if not rule_set.is_ignored(finding.path, finding.rule)]


def _check_json_file(rule_set: RuleSet, path: str) -> tuple[int, list[Finding]]:
    """Return the number of concepts in the JSON file at `path`, and its findings."""
    source = read_json_source(path, rule_set.lint_settings.tree.get_absolute_path(path))
    if not _may_contain_concepts(source):
        return 0, []
    concept_count = 1
    if source.fault:
        problems = [(source.fault.rule, Problem.from_read_error(source.fault))]
    elif is_corpus_container(source):
        concept_count, problems = _check_container(rule_set, source)
    else:
        problems = _check_concept_payload(rule_set, path, source.data, key_prefix=())
    enabled_problems = [(rule, problem) for rule, problem in problems if rule in rule_set.severities]
    return concept_count, locate_problems(source, enabled_problems, rule_set.severities, apply_suppressions=False)


def _may_contain_concepts(source: JsonSourceFile) -> bool:
    """Return whether to check `source` as a concept or container.

    A JSON-LD file qualifies unless it is a context or an ontology. Other JSON needs a marker key.
    """
    data = source.data
    if data.keys() == {"@context"} or "entity_types" in data or "entityTypes" in data:
        return False
    if source.path.endswith(JSON_SUFFIXES):
        return True
    if source.fault:
        return '"@context"' in source.text
    return not _CONCEPT_MARKER_KEYS.isdisjoint(data)


def _check_concept_payload(rule_set: RuleSet, path: str, payload: JsonObject, key_prefix: KeyPath) -> list[RuleProblem]:
    """Run the file checks on the JSON-LD `payload` at `key_prefix`, and map their locations to JSON key paths."""
    data, body = unproject_from_jsonld(payload)
    concept = Concept.from_data(path, data, body if type(body) is str else "")
    file = FileContext(concept, rule_set.lint_settings, projection=payload)
    problems = []
    for rule, problem in rule_set.run_file_checks(file):
        if RULE_TRAITS[rule].is_markdown_only:
            continue
        key_path = ("content",) if isinstance(problem.location, range) else file.to_source_key_path(problem.location)
        problems.append((rule, replace(problem, location=(*key_prefix, *key_path), fix=None)))
    return problems


def _check_container(rule_set: RuleSet, source: JsonSourceFile) -> tuple[int, list[RuleProblem]]:
    """Check a corpus container and its records. Return the number of concepts and the problems.

    An invalid container without concepts counts as one concept, like an unparsable file.
    """
    violations = load_builtin_schema("container").find_violations(source.data)
    # Violations inside a payload are reported by the check of that payload below.
    problems = [_to_rule_problem(violation) for violation in violations if not _is_inside_payload(violation.key_path)]
    concept_count = 0
    seen_urns = set()
    for index, record in enumerate_mappings(source.data.get("records")):
        payload = record.get("payload")
        if type(payload) is not dict:
            continue
        key_prefix = ("records", index, "payload")
        if record.get("kind") == "document":
            violations = load_builtin_schema("document").find_violations(payload)
            problems += [_to_rule_problem(violation, key_prefix) for violation in violations]
        elif record.get("kind") == "memory":
            concept_count += 1
            problems += _check_concept_payload(rule_set, source.path, payload, key_prefix)
            id_data, _ = unproject_from_jsonld({"@id": get_nested(payload, "@id")})
            urn = get_concept_urn(id_data)
            if urn and urn in seen_urns:
                problems.append(("id-duplicate", Problem((*key_prefix, "@id"), "an earlier record has the same `@id`")))
            seen_urns.add(urn)
    if problems and not concept_count:
        concept_count = 1
    return concept_count, problems


def _is_inside_payload(key_path: KeyPath) -> bool:
    """Return whether `key_path` is below `records[n].payload`."""
    return len(key_path) > 3 and key_path[2] == "payload"


def _to_rule_problem(violation: SchemaViolation, key_prefix: KeyPath = ()) -> RuleProblem:
    rule = "field-missing" if violation.keyword == "required" else "field-invalid"
    key_path = (*key_prefix, *violation.key_path)
    return rule, Problem(key_path, violation.format_message(), on_key=violation.keyword == "unexpected")
