"""Fuzz targets: functions that take arbitrary bytes and assert properties that must hold for every input.

run.py drives them with atheris and test_targets.py with Hypothesis. The targets in this module work in memory; those
that write to a bundle are in command_targets.py. Random choices are seeded with the input, so failures reproduce.
"""

import random
import re
import tempfile
from functools import cache
from itertools import islice

from mif.config import HalfLives
from mif.convert.concept_to_mif import ConceptConversion, ConceptConverter
from mif.convert.concept_to_okf import RelationshipIndex, convert_concept_to_okf
from mif.convert.context import ConversionContext, ConversionOptions
from mif.decay.policies import Clock
from mif.edit.engine import apply_edits
from mif.edit.frontmatter import build_move_edits
from mif.edit.operations import AppendItems, EditError, RemoveKeys, RenameKey, SetValue
from mif.edit.repair import recover_concept
from mif.lint.context import ClockContext, FileContext, LinkContext
from mif.lint.fix_context import FixContext
from mif.lint.fixer import FixPlanner
from mif.lint.locator import locate_problems
from mif.lint.ruleset import RuleSet
from mif.lint.settings import LintOptions, LintSettings
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.model.privacy import is_local_concept
from mif.model.references import find_reference_destinations
from mif.syntax.anchors import find_anchors, slugify_heading
from mif.syntax.errors import ReadFault
from mif.syntax.yaml_tree import YamlTree
from mif.workspace.archive import Archive
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.scan import ScannedFile
from tests.fuzz.command_targets import fuzz_index, fuzz_link, fuzz_move, fuzz_set
from tests.fuzz.merge_target import fuzz_merge
from tests.support import iter_key_paths

TIMESTAMP = 1.8e9
CONCEPT_PATHS = frozenset(("a.md", "b.md"))
EDIT_VALUES = [0.5, "no", "a: b", None, [], ["x", {"y": 1}], {"k": "v\n"}]
# These limits bound the time per input.
MAX_COMPARED_SPANS = 30
MAX_CHECKED_DESTINATIONS = 20
MAX_EDIT_CANDIDATES = 200


def fuzz_lint(data):
    """Assert that `data` is parsed and linted without an exception, and that the fast and full parsers agree."""
    for profile in ("mif", "okf"):
        file = _lint_file(data, _get_rule_set(profile))
    for reference, span in find_reference_destinations(file):
        if span is not None and not reference.key_path:
            assert reference.start <= span[0] <= span[1] <= reference.end
    if file.fault or file.needs_full_parser:
        return
    try:
        tree = YamlTree(file.yaml, file.yaml_start)
    except ReadFault:
        return  # libyaml rejects some valid YAML 1.2. Findings in such files are reported on line 1.
    assert is_json_equal(tree.root.value or {}, file.data)
    fully_parsed = Concept("a.md", data)
    assert fully_parsed.tree  # Once the tree is built, `get_span` uses it instead of the fast path.
    for key_path in islice(iter_key_paths(file.data), MAX_COMPARED_SPANS):
        assert Concept("a.md", data).get_span(key_path) == fully_parsed.get_span(key_path)


def fuzz_references(data):
    """Assert that heading slugs are idempotent, and that each destination span contains its target."""
    concept = Concept("a.md", data)
    for anchor in find_anchors(concept.body):
        slug = slugify_heading(anchor)
        assert slugify_heading(slug) == slug
    body_destinations = [
        (reference, span) for reference, span in find_reference_destinations(concept) if span and not reference.key_path
    ]
    for reference, (start, end) in body_destinations[:MAX_CHECKED_DESTINATIONS]:
        assert reference.start <= start <= end <= reference.end
        source_text = concept.text[start:end]
        if not re.search(r"[\\&\0\r\n]", source_text):  # The parser decodes or normalizes these characters.
            assert source_text.strip() == reference.target.strip()


def fuzz_edit(data):
    """Assert that a frontmatter edit is rejected or preserves the body and comments, and that fixes converge."""
    concept = Concept("a.md", data)
    if not concept.fault:
        try:
            edited = apply_edits(concept, _build_random_edits(concept, random.Random(data)))
        except EditError, ReadFault:
            pass
        else:
            assert edited.body == concept.body
            assert edited.bom == concept.bom
            assert all(comment in edited.yaml for _, comment in concept.get_comments())
    rule_set = _get_rule_set()
    fix_context = FixContext(rule_set.lint_settings.tree.get_index(), {}, {})
    planner = FixPlanner(rule_set, fix_context, {"a.md"}, unsafe=True)
    plan = planner.plan_file("a.md", data)
    if plan and plan.fixed_rules:
        assert not Concept("a.md", plan.new_content).fault
        second_plan = planner.plan_file("a.md", plan.new_content)
        assert second_plan is None or not second_plan.fixed_rules


def converting(data):
    """Assert that a conversion to MIF and back preserves the data and body.

    Return the conversion, or None if `data` is rejected, already MIF or local. `len(data)` selects the options.
    """
    flags = len(data)
    converter = _get_converter(
        decay=bool(flags & 0b0001), link_relationships=bool(flags & 0b0010), keep_okf_keys=flags & 0b1100 == 0b1100
    )
    conversion = ConceptConversion("a.md", data, {})
    converter.convert_concept(conversion)
    if (
        conversion.rejection_reason
        or "already-mif" in conversion.result.note_kinds
        or is_local_concept(conversion.output)
    ):
        return None
    source = recover_concept(Concept("a.md", data))
    relationships = RelationshipIndex(
        concept_paths=CONCEPT_PATHS, path_by_urn={}, successors={"b.md": ["a.md"], "a.md": ["b.md"]}, new_successors={}
    )
    okf_content = convert_concept_to_okf(Concept("a.md", conversion.content), relationships, now=0)[0]
    round_tripped = Concept("a.md", okf_content)
    assert is_json_equal(round_tripped.data, source.data), (round_tripped.data, source.data)
    assert round_tripped.body == source.body
    assert round_tripped.bom == source.bom
    return conversion


# The keys are the command-line names of run.py, listed in docs/development.md.
TARGETS = {
    "reading": fuzz_lint,
    "referring": fuzz_references,
    "editing": fuzz_edit,
    "converting": converting,
    "moving": fuzz_move,
    "indexing": fuzz_index,
    "setting": fuzz_set,
    "linking": fuzz_link,
    "merging": fuzz_merge,
}


def _lint_file(data, rule_set):
    """Run the per-file checks on `data` and assert that every finding is within the file. Return the parsed file."""
    settings = rule_set.lint_settings
    bundle = settings.tree
    file = FileContext(Concept("a.md", data), settings)
    problems = rule_set.run_file_checks(file)
    clock = Clock(now=TIMESTAMP, wall_time=TIMESTAMP)
    problems += rule_set.run_clock_checks(ClockContext(ScannedFile(bundle, file.metadata, data), settings, clock))
    problems += rule_set.run_link_checks(
        LinkContext(ScannedFile(bundle, file.metadata, data), settings, bundle.get_index(), Archive(bundle))
    )
    for finding in locate_problems(file.concept, problems, rule_set.severities, apply_suppressions=True):
        assert 1 <= finding.line <= finding.end_line <= file.concept.text.count("\n") + 1
    return file.concept


def _build_random_edits(concept, rng):
    """Return the edits of one random operation on a random key path of `concept`."""
    key_path = rng.choice([*islice(iter_key_paths(concept.data), MAX_EDIT_CANDIDATES), ("new", "key")])
    parent_path = key_path[:-1]
    key = key_path[-1]
    value = rng.choice(EDIT_VALUES)
    match rng.choice(["set", "append", "remove", "rename", "move"]):
        case "set":
            return [SetValue(key_path, value)]
        case "append":
            return [AppendItems(key_path, [value])]
        case "remove":
            return [RemoveKeys(parent_path, (key,))]
        case "rename" if type(key) is str:
            return [RenameKey(parent_path, key, "renamed")]
        case "move" if type(key) is str:
            return build_move_edits(concept, parent_path, {key: "moved"}, ("extensions",))
    return []


@cache
def _get_empty_directory():
    """Return a temporary directory, which the cache keeps alive until the process exits."""
    return tempfile.TemporaryDirectory()


@cache
def _get_rule_set(profile="mif"):
    bundle = OpenBundle(_get_empty_directory().name, {}, FileFilter())
    return RuleSet(LintSettings(bundle, LintOptions(profile=profile)))


@cache
def _get_converter(**options):
    context = ConversionContext(
        options=ConversionOptions(name="b", **options),
        now=TIMESTAMP,
        concept_paths=CONCEPT_PATHS,
        okf_version=(),
        half_lives=HalfLives(),
        predecessors={},
        duplicate_id_paths=set(),
    )
    return ConceptConverter(_get_rule_set().lint_settings.tree, context)
