"""Convert one OKF file to a MIF concept, and verify the result by parsing and linting it.

A conversion is a sequence of stages that pass their intermediate values through a `ConceptConversion`, so that
`pool.Pipeline` can run each stage over a group of files.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from mif.convert import record
from mif.convert.context import ConversionContext, find_concept_path
from mif.convert.frontmatter import FrontmatterComment, emit_mif_document, extract_comments
from mif.convert.mapping import FrontmatterMapper, get_missing_level_values
from mif.convert.merge import apply_frontmatter_values
from mif.convert.results import FileResult
from mif.decay.candidates import CandidateCriteria
from mif.edit.markdown import build_append_edit, build_mirror_insertion, format_mirror_line
from mif.edit.operations import EditError, ReplaceBodySpan
from mif.edit.repair import recover_concept
from mif.lint.context import FileContext
from mif.lint.registry import RuleProblem
from mif.lint.ruleset import ORDERED_RULES, RuleSet
from mif.lint.settings import LintOptions, LintSettings
from mif.model.concept import Concept, find_second_frontmatter, parse_concept_outline
from mif.model.fingerprint import is_json_equal
from mif.model.privacy import is_local_concept
from mif.model.targets import extract_relationships, resolve_target
from mif.model.temporal import TimelineError, parse_timeline
from mif.model.vocabulary import CONCEPT_TYPES, KNOWN_KEYS, sort_frontmatter_keys
from mif.spec.conformance import compute_conformance_level, find_missing_level_keys
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.errors import ReadFault
from mif.syntax.markdown_parser import escape_link_label
from mif.system.history.pages import PageHistory
from mif.workspace.file_tree import FileTree

# A minimal valid frontmatter. Source keys are added to it to test whether they are valid MIF.
_MINIMAL_FRONTMATTER = {
    "id": "00000000-0000-4000-8000-000000000000",
    "type": "semantic",
    "created": "2026-01-01T00:00:00Z",
}
# The mapper always generates these keys, from the source's value where possible.
_GENERATED_KEYS = frozenset(("id", "type", "created", "modified", "memoryType"))
# These rules enforce a bundle's own requirements, not those of MIF.
_BUNDLE_SPECIFIC_RULES = ("level-unmet", "house-schema-violated")


class ConceptConversion:
    """The state of one file's conversion to MIF.

    After the last stage, `content` and `output` are the converted file, or the unchanged source if
    `rejection_reason` is set. `previous_data` is the frontmatter that a previous conversion produced, if any.
    Without `uses_history`, the file's git history is disregarded.
    """

    source: Concept
    output: Concept
    data: JsonObject
    body: str
    comments: list[FrontmatterComment]
    # Intermediate values, passed from one stage of `ConceptConverter` to the next.
    valid_source_data: JsonObject
    mapper: FrontmatterMapper
    encoded_insertions: list[str]
    reparsed: Concept
    lint_file: FileContext
    # Set only in an update: the content of the existing output file and its concept, or None if there is no such file.
    existing_raw: bytes | ReadFault | None
    existing: Concept | None

    def __init__(self, path: str, raw: bytes, previous_data: JsonObject, *, uses_history: bool = True) -> None:
        self.path = path
        self.raw = raw
        self.content = raw
        self.size = len(raw)
        self.previous_data = previous_data
        self.uses_history = uses_history
        self.result = FileResult(path, is_concept=True)
        self.is_finished = False
        self.rejection_reason = ""
        self.validation_error = ""
        # The original values that are not stored, because they can be rebuilt from MIF keys.
        self.rebuildable_originals: JsonObject = {}

    def reject_conversion(self, reason: str) -> None:
        """Skip the remaining stages and keep the source's content."""
        self.content = self.raw
        self.is_finished = True
        self.rejection_reason = reason
        self.result = FileResult(self.path, error=f"copied unchanged: {reason}", level=0)

    def insert_body_text(self, insertion: ReplaceBodySpan) -> None:
        """Apply `insertion` to `body`, and record it so that a conversion back to OKF can remove it."""
        self.encoded_insertions.append(record.encode_insertion(self.body, insertion))
        self.body = self.body[: insertion.start] + insertion.text + self.body[insertion.start :]


class ConceptConverter:
    """Converts the files of one bundle."""

    def __init__(self, bundle: FileTree, context: ConversionContext) -> None:
        self.bundle = bundle
        self.context = context
        error_rules = tuple(
            rule.name for rule in ORDERED_RULES if rule.severity == "error" and rule.name not in _BUNDLE_SPECIFIC_RULES
        )
        self.rule_set = RuleSet(LintSettings(bundle, LintOptions(profile="mif", select=error_rules)))
        self.gc_criteria = CandidateCriteria(bundle.config) if context.options.decay else None
        self._title_by_path: dict[str, str] = {}

    def get_stages(self) -> list[Callable[[ConceptConversion], None]]:
        """Return the stages of a conversion, in order, for a `pool.Pipeline`."""
        stages = (
            self._parse_source,
            self._classify_source,
            self._select_valid_keys,
            self._map_identity,
            self._map_metadata,
            self._map_references,
            self._convert_body,
            self._assemble_frontmatter,
            self._serialize_output,
            self._parse_output,
            self._verify_round_trip,
            self._prepare_lint_file,
            self._lint_output,
        )
        return [partial(_run_unless_finished, stage) for stage in stages]

    def convert_concept(self, conversion: ConceptConversion) -> None:
        """Run all stages on a single `conversion`."""
        for stage in self.get_stages():
            stage(conversion)

    def evaluate_concept(self, concept: Concept | None, result: FileResult) -> None:
        """Set the level and GC status of `result` from a `concept` that an update keeps. None means it was deleted."""
        result.level = None
        result.is_gc_candidate = None
        if concept:
            is_valid = not concept.fault and not self._lint_concept(concept)
            self._set_level_and_gc_status(concept, result, is_valid=is_valid)

    # The stages, in order.

    def _parse_source(self, conversion: ConceptConversion) -> None:
        conversion.output = Concept(conversion.path, conversion.content)

    def _classify_source(self, conversion: ConceptConversion) -> None:
        """Repair the source's frontmatter. Finish early if the source is unreadable or already valid MIF."""
        parsed = conversion.output
        note_kinds = conversion.result.note_kinds
        source = recover_concept(parsed, note_kinds)
        if source is None:
            conversion.reject_conversion(parsed.format_read_error())
        elif (
            not parsed.fault
            and self._is_valid_mif(source)
            and not get_nested(conversion.previous_data, "extensions", record.RECORD_KEY)
        ):
            self._keep_mif_concept(conversion, source)
        else:
            conversion.source = source
            if source.fault:
                note_kinds.append("frontmatter-added")
            if find_second_frontmatter(source.body):
                note_kinds.append("frontmatter-repeated")

    def _select_valid_keys(self, conversion: ConceptConversion) -> None:
        conversion.valid_source_data = self._get_valid_source_data(conversion.source)

    def _map_identity(self, conversion: ConceptConversion) -> None:
        conversion.mapper = FrontmatterMapper(
            conversion.source,
            conversion.valid_source_data,
            self.context,
            conversion.previous_data,
            self._get_history(conversion),
        )
        conversion.mapper.map_identity()

    def _map_metadata(self, conversion: ConceptConversion) -> None:
        conversion.mapper.map_metadata()

    def _map_references(self, conversion: ConceptConversion) -> None:
        """Run the mapper's last stage, and copy its data and notes to `conversion`."""
        mapper = conversion.mapper
        mapper.map_references()
        conversion.data = mapper.mif_data
        valid_keys = conversion.valid_source_data.keys()
        result = conversion.result
        result.type_mapping = mapper.okf_type, conversion.data["type"]
        result.okf_keys = tuple(valid_keys - KNOWN_KEYS)
        result.note_kinds += mapper.note_kinds
        moved_keys = (conversion.source.data.keys() & KNOWN_KEYS) - valid_keys - _GENERATED_KEYS - {"tags", "title"}
        if moved_keys:
            result.note_kinds.append("key-moved")

    def _convert_body(self, conversion: ConceptConversion) -> None:
        """Add a heading to an empty body, and a mirror line for each relationship that lacks one."""
        source = conversion.source
        note_kinds = conversion.result.note_kinds
        conversion.body = source.body
        conversion.encoded_insertions = []
        outline = source.outline
        if not source.body.strip():
            title = escape_link_label(conversion.data.get("title") or source.title) or "Untitled"
            conversion.insert_body_text(build_append_edit(source.body, f"# {title}{source.newline}", source.newline))
            note_kinds.append("body-added")
            outline = parse_concept_outline(conversion.body)
        if "relationships" in conversion.data:
            lines = self._format_missing_mirrors(conversion)
            if lines:
                insertion = build_mirror_insertion(conversion.body, outline, lines, source.newline)
                if not insertion.text.lstrip().startswith(("## ", "- ")):
                    note_kinds.append("block-closed")
                conversion.insert_body_text(insertion)
        conversion.comments = extract_comments(source)

    def _assemble_frontmatter(self, conversion: ConceptConversion) -> None:
        """Sort the mapped keys, and add the original values and the conversion record under `extensions`."""
        data = sort_frontmatter_keys(conversion.data)
        unchanged_keys = {
            key
            for key, value in conversion.source.data.items()
            if key in data and (data[key] is value or is_json_equal(data[key], value))
        }
        originals = self._select_stored_originals(conversion, data, unchanged_keys)
        added_extensions: JsonObject = {record.ORIGINALS_KEY: originals} if originals else {}
        if not self.context.options.one_way:
            added_extensions[record.RECORD_KEY] = msgspec.to_builtins(_build_record(conversion, data, unchanged_keys))
        extensions = data.pop("extensions", {}) | added_extensions
        if extensions:
            data["extensions"] = extensions
        conversion.data = data

    def _serialize_output(self, conversion: ConceptConversion) -> None:
        text = emit_mif_document(conversion.data, conversion.body, conversion.source.newline, conversion.comments)
        conversion.content = text.encode()

    def _parse_output(self, conversion: ConceptConversion) -> None:
        conversion.reparsed = Concept.from_output(conversion.path, conversion.content)

    def _verify_round_trip(self, conversion: ConceptConversion) -> None:
        """Reject the conversion unless its content parses back to the same data and body."""
        output = conversion.reparsed
        if output.fault or output.body != conversion.body or not is_json_equal(output.data, conversion.data):
            reason = output.fault or "it parses to different data"
            conversion.reject_conversion(f"the MIF output would be unreadable ({reason})")
            return
        _ = output.outline  # Parse the body in this stage; the linter uses the cached outline.

    def _prepare_lint_file(self, conversion: ConceptConversion) -> None:
        conversion.lint_file = FileContext(conversion.reparsed, self.rule_set.lint_settings)
        conversion.output = conversion.reparsed

    def _lint_output(self, conversion: ConceptConversion) -> None:
        """Report the first lint error of the output, and set its level."""
        errors = self.rule_set.run_file_checks(conversion.lint_file)
        if errors:
            _, problem = errors[0]
            conversion.validation_error = problem.message
            conversion.result.error = f"converted, but not valid: {problem.message}"
        self._set_level_and_gc_status(conversion.reparsed, conversion.result, is_valid=not errors)

    # Helpers of the stages.

    def _get_history(self, conversion: ConceptConversion) -> PageHistory:
        history = self.context.histories.get(conversion.path)
        return history if history and conversion.uses_history else PageHistory()

    def _lint_concept(self, concept: Concept) -> list[RuleProblem]:
        return self.rule_set.run_file_checks(FileContext(concept, self.rule_set.lint_settings))

    def _set_level_and_gc_status(self, concept: Concept, result: FileResult, *, is_valid: bool) -> None:
        result.level = compute_conformance_level(find_missing_level_keys(concept.data)) if is_valid else 0
        if self.gc_criteria and is_valid:
            with suppress(TimelineError):
                timeline = parse_timeline(concept, self.gc_criteria.compress_settings.lines)
                timeline = self.rule_set.lint_settings.tree.namespaces.apply_default_ttl(timeline)
                result.is_gc_candidate = bool(self.gc_criteria.get_gc_reasons(timeline, self.context.now))

    def _is_valid_mif(self, source: Concept) -> bool:
        """Return whether `source` is a valid MIF concept that needs neither a new id nor a `supersedes` edge."""
        data = source.data
        if not (data.get("type") in CONCEPT_TYPES and "id" in data and data.keys() <= KNOWN_KEYS):
            return False
        if source.path in self.context.duplicate_id_paths or source.path in self.context.predecessors:
            return False
        return not self._lint_concept(Concept.from_data(source.path, data, source.body))

    def _keep_mif_concept(self, conversion: ConceptConversion, source: Concept) -> None:
        """Finish with `source`, adding only the keys that the requested level needs."""
        level = self.context.options.level
        missing_values = {}
        if level and compute_conformance_level(find_missing_level_keys(source.data)) < level:
            missing_values = get_missing_level_values(source.data, level, conversion.path)
        try:
            conversion.output = apply_frontmatter_values(source, missing_values)
        except EditError as error:
            conversion.reject_conversion(str(error))
            return
        conversion.content = conversion.output.encode()
        conversion.is_finished = True
        result = conversion.result
        result.note_kinds += ["already-mif", *(f"{key_path[-1]}-assumed" for key_path in missing_values)]
        result.type_mapping = source.data["type"], source.data["type"]
        self._set_level_and_gc_status(conversion.output, result, is_valid=True)

    def _get_valid_source_data(self, source: Concept) -> JsonObject:
        """Return the entries of the source's frontmatter that can stay at the top level unchanged."""
        keep_okf_keys = self.context.options.keep_okf_keys
        data = {
            key: value
            for key, value in source.data.items()
            if (key in KNOWN_KEYS or (keep_okf_keys and not _is_jsonld_key(key))) and key not in _GENERATED_KEYS
        }
        extensions = data.get("extensions")
        if extensions == {} or (
            type(extensions) is dict and extensions.keys() & {record.ORIGINALS_KEY, record.RECORD_KEY}
        ):
            del data["extensions"]
        if _has_only_title_and_tags(data):
            return data
        # Removing one key can invalidate another, so repeat until no error points at a remaining key.
        while True:
            errors = self._lint_concept(Concept.from_data(source.path, _MINIMAL_FRONTMATTER | data, "Text."))
            locations = (problem.location for rule, problem in errors if rule != "relationship-unmirrored")
            invalid_keys = {location[0] for location in locations if isinstance(location, tuple) and location}
            if invalid_keys.isdisjoint(data):
                return data
            data = {key: value for key, value in data.items() if key not in invalid_keys}

    def _format_missing_mirrors(self, conversion: ConceptConversion) -> list[str]:
        """Return the mirror lines that the body lacks. MIF's validator requires one canonical line per relationship."""
        source = conversion.source
        mirrors = source.mirrors if source.outline.sections else []
        unmatched_counts = Counter(
            (mirror.relationship_type, mirror.get_canonical_target(source.body)) for mirror in mirrors
        )
        lines = []
        for _, relationship_type, target in extract_relationships(conversion.data):
            unmatched_counts[relationship_type, target] -= 1
            if unmatched_counts[relationship_type, target] < 0:
                label = self._get_link_label(target, source.path, conversion.mapper.link_labels)
                lines.append(format_mirror_line(relationship_type, label, target))
        return lines

    def _get_link_label(self, target: str, source_path: str, label_by_path: dict[str, str]) -> str:
        """Return the label of a link to `target`: the one in `label_by_path`, the concept's title, or `target`."""
        path = find_concept_path(resolve_target(target, source_path), self.context.concept_paths) or target
        if label_by_path.get(path):
            return label_by_path[path]
        if path not in self.context.concept_paths:
            return target
        if path not in self._title_by_path:
            self._title_by_path[path] = _read_shareable_title(self.bundle, path, self.context)
        return self._title_by_path[path]

    def _select_stored_originals(
        self, conversion: ConceptConversion, data: JsonObject, unchanged_keys: set[str]
    ) -> JsonObject:
        """Return the source values to store under `extensions.okf`, and fill `conversion.rebuildable_originals`."""
        okf_data = conversion.source.data
        one_way = self.context.options.one_way
        originals = {key: value for key, value in okf_data.items() if key not in unchanged_keys}
        if "summary" in data and "summary" not in okf_data and data["summary"] == okf_data["description"]:
            originals.pop("description", None)
        # A key with a comment is always stored, so that the comment stays attached to it.
        commented_keys = {comment.key_path[:1] for comment in conversion.comments}
        can_omit = record.is_redundant_value if one_way else record.can_rebuild_value
        for key in list(originals):
            is_candidate = (one_way or key in record.REBUILDABLE_KEYS) and (key,) not in commented_keys
            if is_candidate and can_omit(key, originals[key], data):
                conversion.rebuildable_originals[key] = originals.pop(key)
        return originals


def _run_unless_finished(stage: Callable[[ConceptConversion], None], conversion: ConceptConversion) -> None:
    """Run `stage` unless `conversion` was rejected or its source is already MIF."""
    if not conversion.is_finished:
        stage(conversion)


def _is_jsonld_key(key: str) -> bool:
    """Return whether `key` would collide with a key of the concept's JSON-LD projection."""
    return key.startswith("@") or key in ("content", "conceptType")


def _has_only_title_and_tags(data: JsonObject) -> bool:
    """Return whether `data` has at most a valid `title` and `tags`. Most files do, and need no lint pass."""
    tags = data.get("tags", [])
    return (
        data.keys() <= {"title", "tags"}
        and type(data.get("title", "")) is str
        and type(tags) is list
        and all(type(tag) is str for tag in tags)
    )


def _read_shareable_title(bundle: FileTree, path: str, context: ConversionContext) -> str:
    """Return the title of the concept at `path`, or its file stem if it is local: that title must not leak."""
    concept = bundle.read_concept(path)
    concept = recover_concept(concept) or concept
    if is_local_concept(concept) or path in context.implicitly_local_paths:
        return path.rpartition("/")[2].removesuffix(".md")
    return concept.title


def _build_record(conversion: ConceptConversion, data: JsonObject, unchanged_keys: set[str]) -> record.ConversionRecord:
    """Return the conversion record for the mapped frontmatter `data`."""
    source_flags = []
    if conversion.source.fault:
        source_flags.append(record.NO_FRONTMATTER_FLAG)
    if conversion.source.bom:
        source_flags.append(record.BOM_FLAG)
    return record.ConversionRecord(
        version=record.RECORD_VERSION,
        made=record.format_key_digests(data, [key for key in data if key not in unchanged_keys]),
        kept=record.format_key_digests(data, [key for key in record.MAPPED_KEYS if key in unchanged_keys]),
        held=" ".join(conversion.rebuildable_originals),
        inserted=" ".join(conversion.encoded_insertions),
        source=" ".join(source_flags),
    )
