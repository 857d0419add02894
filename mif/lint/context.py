"""Define the context objects that rule checks receive, and classify schema failures by the rule that reports them.

There is one context class for each of the `file`, `clock` and `links` scopes of `registry.CheckScope`. Its
`get_triggers` method selects the checks to run, so that a typical valid file runs few of them. Contexts are created for
every file of a bundle, so this is performance-critical code.

Schema failures are classified so that one mistake produces one finding: a misspelled required key is reported as
misplaced, and not also as unexpected and as missing.
"""

from collections.abc import Iterator

from msgspec import Struct

from mif.decay.policies import Clock
from mif.lint.registry import (
    TRIGGER_ANY,
    TRIGGER_ARCHIVE_NOTICE,
    TRIGGER_ARCHIVED_ORIGINAL,
    TRIGGER_CITATIONS_SECTION,
    TRIGGER_COMPLEX_YAML,
    TRIGGER_DUPLICATE_ID,
    TRIGGER_FRAGMENT,
    TRIGGER_HASH_IN_YAML,
    TRIGGER_INDEX_FILE,
    TRIGGER_INVALID_TIMELINE,
    TRIGGER_MALFORMED_LINK,
    TRIGGER_MIRROR_MISMATCH,
    TRIGGER_ONTOLOGY,
    TRIGGER_READ_ERROR,
    TRIGGER_RESERVED_FILE,
    TRIGGER_SCHEMA_FAILURE,
    TRIGGER_SECOND_FRONTMATTER,
    TRIGGER_SUPPRESSION_COMMENTS,
    TRIGGER_TEXT,
    TRIGGER_TIME_DEPENDENT,
    TRIGGER_UNDEFINED_LABEL,
    TRIGGER_UNKNOWN_KEYS,
    TRIGGER_UNRESOLVED_REFERENCE,
    TRIGGER_URN_TARGET,
    TRIGGER_URNS,
    TRIGGER_WIKI_LINKS,
)
from mif.lint.settings import LintSettings
from mif.messages import find_closest_match, format_code, normalize_key
from mif.model.concept import Concept
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.references import Reference
from mif.model.tombstones import ARCHIVE_NOTICE_PREFIXES
from mif.model.vocabulary import CANONICAL_TEMPORAL_KEY_PATHS, KEY_ORDER, URN_PREFIX, is_index_file, is_reserved_file
from mif.spec.jsonld import project_to_jsonld, to_frontmatter_key_path
from mif.spec.schemas import Schema, SchemaViolation, load_builtin_schema, load_resource
from mif.syntax.data import JsonObject, KeyPath
from mif.syntax.markdown_parser import ListItem, MarkdownLink
from mif.workspace.archive import Archive
from mif.workspace.index import BundleIndex
from mif.workspace.scan import ScannedFile
lazy from mif.lint.duplicate_ids import DuplicateIdResolver

DURATION_KEY_PATHS = (("temporal", "ttl"), ("temporal", "decay", "halfLife"))
# For each top-level list, the legacy key names of its items and their replacements.
_LEGACY_ITEM_KEYS = {
    "citations": {"type": "citationType", "role": "citationRole"},
    "relationships": {"relationshipType": "type", "relationship_type": "type"},
    "entities": {"type": "entityType"},
}
# The canonical key path for each normalized key name that can appear at the top level by mistake.
_CANONICAL_PATHS_OF_TOP_LEVEL_KEYS: dict[str, KeyPath] = {
    **{normalize_key(key): ("provenance", key) for key in ("sourceType", "sourceRef", "trustLevel", "agentVersion")},
    **{name: path for name, path in CANONICAL_TEMPORAL_KEY_PATHS.items() if name not in ("model", "strength")},
    **{normalize_key(key): (key,) for key in KEY_ORDER},
}
_JSONLD_KEY_BY_FRONTMATTER_KEY: dict[str | int, str] = {"id": "@id", "type": "conceptType"}
# How many characters at the start of the body are searched for the delimiter of a second frontmatter block.
_SECOND_FRONTMATTER_SEARCH_LENGTH = 16
# Link triggers repeat once per reference. They form a cache key, so long lists are deduplicated.
_MIN_TRIGGERS_TO_DEDUPLICATE = 8


class MisplacedKey(Struct):
    """An unknown key and the key path that was probably intended.

    `is_certain` is True if the two key names differ only in case and separators.
    """

    key_path: KeyPath
    canonical_key_path: KeyPath
    is_certain: bool


class ClassifiedFailures(Struct):
    """A concept's schema failures by rule name. Failures that `misplaced_keys` explain are not in `by_rule`."""

    by_rule: dict[str, list[SchemaViolation]]
    misplaced_keys: list[MisplacedKey]


# Shared by all valid concepts and compared by identity. Do not modify it.
NO_SCHEMA_FAILURES = ClassifiedFailures(by_rule={}, misplaced_keys=[])


class FileContext:
    """A concept or reserved file, with the derived data that several file checks need.

    `path`, `data`, `body` and `fault` are those of `concept`.
    `projection` is passed for a JSON-LD payload. Otherwise it is derived from the frontmatter and the body.
    """

    classified_failures = NO_SCHEMA_FAILURES
    # Whether the body mirrors the relationships one to one, in order and in canonical form, which is the common case.
    mirror_matches = True

    def __init__(
        self,
        concept: Concept,
        settings: LintSettings,
        metadata: FileMetadata | None = None,
        projection: JsonObject | None = None,
    ) -> None:
        self.metadata = metadata or extract_metadata(concept, settings.config.compress.lines)
        self.concept = concept
        self.path = concept.path
        self.data = concept.data
        self.body = concept.body
        # Under the markdown profile, a page without frontmatter is valid and has no keys.
        self.fault = None if settings.profile == "markdown" and concept.lacks_frontmatter else concept.fault
        self.lint_settings = settings
        self.timeline = self.metadata.timeline
        self.is_projection_derived = projection is None
        self._payload = projection
        if self.fault or settings.profile != "mif" or self.concept.is_reserved:
            return
        if self.concept.outline.sections or "relationships" in self.data:
            mirrored = [
                (mirror.relationship_type, mirror.link.target, mirror.get_canonical_target(self.body))
                for mirror in self.concept.mirrors
            ]
            declared = [
                (relationship_type, target, target) for _, relationship_type, target in self.concept.relationships
            ]
            self.mirror_matches = mirrored == declared
        self.projection = project_to_jsonld(self.data, self.body) if projection is None else projection
        self.classified_failures = classify_schema_failures(
            self.projection, self.data, settings.schema, is_derived=self.is_projection_derived
        )

    def get_triggers(self) -> tuple[str, ...]:
        """Return the triggers that select the file checks: the known top-level keys and the `TRIGGER_*` conditions."""
        if self.concept.is_reserved and self.lint_settings.profile != "markdown":
            if self.fault and not self.concept.lacks_frontmatter:
                return (TRIGGER_READ_ERROR,)
            return (TRIGGER_RESERVED_FILE, TRIGGER_TEXT)
        if self.fault or not is_concept(self.metadata, self.lint_settings):
            return (TRIGGER_READ_ERROR, TRIGGER_TEXT)
        known_keys = self.lint_settings.known_keys
        # Both URNs and suppression comments contain "mif:".
        contains_mif_prefix = "mif:" in self.concept.text
        triggers = (
            [TRIGGER_ANY, *self.data]
            if self.data.keys() <= known_keys
            else [TRIGGER_ANY, TRIGGER_UNKNOWN_KEYS, *(key for key in self.data if key in known_keys)]
        )
        if self.classified_failures is not NO_SCHEMA_FAILURES:
            triggers.append(TRIGGER_SCHEMA_FAILURE)
        if self.concept.needs_full_parser:
            triggers.append(TRIGGER_COMPLEX_YAML)
        if self.metadata.error_message:
            triggers.append(TRIGGER_INVALID_TIMELINE)
        if self.lint_settings.profile == "mif":
            # A JSON-LD payload has no source text to search, so it is always checked for URNs.
            self._append_mif_triggers(triggers, may_contain_urns=contains_mif_prefix or not self.concept.text)
        triggers.append(TRIGGER_TEXT)
        if contains_mif_prefix:
            triggers.append(TRIGGER_SUPPRESSION_COMMENTS)
        if self.concept.text.find("#", 0, self.concept.yaml_end) >= 0:
            triggers.append(TRIGGER_HASH_IN_YAML)
        if "---" in self.body[:_SECOND_FRONTMATTER_SEARCH_LENGTH]:
            triggers.append(TRIGGER_SECOND_FRONTMATTER)
        if self.body.startswith(ARCHIVE_NOTICE_PREFIXES):
            triggers.append(TRIGGER_ARCHIVE_NOTICE)
        return tuple(triggers)

    def get_schema_failures(self, rule: str) -> list[SchemaViolation]:
        """Return the schema failures that `rule` reports."""
        return self.classified_failures.by_rule.get(rule, [])

    def to_source_key_path(self, key_path: KeyPath) -> KeyPath:
        """Convert the frontmatter `key_path` to the one that the user writes, which differs in a JSON-LD payload."""
        if self._payload is None or not key_path or key_path[0] in self._payload:
            return key_path
        return (_JSONLD_KEY_BY_FRONTMATTER_KEY.get(key_path[0], key_path[0]), *key_path[1:])

    def format_key(self, key: str) -> str:
        """Format the top-level frontmatter `key` for a message, under the name that the user writes."""
        return format_code(self.to_source_key_path((key,))[0])

    def to_file_span(self, body_part: MarkdownLink | ListItem | range) -> range:
        """Convert the body-relative span of `body_part` to a span of the whole file."""
        end = body_part.stop if isinstance(body_part, range) else body_part.end
        return range(self.concept.body_start + body_part.start, self.concept.body_start + end)

    def _append_mif_triggers(self, triggers: list[str], *, may_contain_urns: bool) -> None:
        """Append the triggers that exist only under the MIF profile."""
        if not self.mirror_matches:
            triggers.append(TRIGGER_MIRROR_MISMATCH)
        if may_contain_urns:
            triggers.append(TRIGGER_URNS)
        for section in self.concept.outline.sections:
            if section.name == "citations":
                if TRIGGER_CITATIONS_SECTION not in triggers:
                    triggers.append(TRIGGER_CITATIONS_SECTION)
            elif TRIGGER_WIKI_LINKS not in triggers and self.body.find("[[", section.start, section.end) >= 0:
                triggers.append(TRIGGER_WIKI_LINKS)


class ClockContext:
    """A file's metadata and the evaluation time.

    Accessing `scanned.concept` parses the file, so a check should do that only after it has found a problem.
    """

    __slots__ = ("clock", "is_time_dependent", "lint_settings", "metadata", "now", "scanned")

    def __init__(self, scanned: ScannedFile, settings: LintSettings, clock: Clock) -> None:
        self.scanned = scanned
        self.metadata = scanned.metadata
        self.lint_settings = settings
        self.clock = clock
        self.now = clock.now
        timeline = self.metadata.timeline
        self.is_time_dependent = self.metadata.stale_after is not None or (
            timeline is not None and not settings.criteria.is_static(timeline)
        )

    def get_triggers(self) -> tuple[str, ...]:
        """Return the triggers that select the clock checks."""
        return (TRIGGER_ANY, TRIGGER_TIME_DEPENDENT) if self.is_time_dependent else (TRIGGER_ANY,)


class LinkContext:
    """A file's metadata, its unresolved references, and the index and archive of its bundle."""

    __slots__ = (
        "archive",
        "duplicate_resolver",
        "index",
        "lint_settings",
        "metadata",
        "path",
        "scanned",
        "time",
        "unresolved_references",
    )

    def __init__(
        self,
        scanned: ScannedFile,
        settings: LintSettings,
        index: BundleIndex,
        archive: Archive,
        duplicate_resolver: DuplicateIdResolver | None = None,
        time: float | None = None,
    ) -> None:
        metadata = scanned.metadata
        self.scanned = scanned
        self.metadata = metadata
        self.path = metadata.path
        self.lint_settings = settings
        self.index = index
        self.archive = archive
        self.duplicate_resolver = duplicate_resolver  # Without one, a duplicate id has no fix.
        self.time = time  # Without one, every supersession holds, whatever its validity window.
        self.unresolved_references = index.find_unresolved_references(metadata)

    def get_triggers(self) -> tuple[str, ...]:
        """Return the triggers that select the link checks: the relationship types and the `TRIGGER_*` conditions."""
        metadata = self.metadata
        triggers = [TRIGGER_UNRESOLVED_REFERENCE] if self.unresolved_references else []
        for reference in metadata.references:
            if reference.relation:
                triggers.append(reference.relation)
                if reference.name.startswith(URN_PREFIX):
                    triggers.append(TRIGGER_URN_TARGET)
            elif reference.kind == "malformed":
                triggers.append(TRIGGER_MALFORMED_LINK)
            if "#" in reference.target:
                triggers.append(TRIGGER_FRAGMENT)
        if is_index_file(metadata.path):
            triggers.append(TRIGGER_INDEX_FILE)
        if metadata.urn in self.index.duplicate_ids:
            triggers.append(TRIGGER_DUPLICATE_ID)
        if metadata.original_name:
            triggers.append(TRIGGER_ARCHIVED_ORIGINAL)
        if metadata.undefined_labels:
            triggers.append(TRIGGER_UNDEFINED_LABEL)
        if metadata.ontology_id:
            triggers.append(TRIGGER_ONTOLOGY)
        return tuple(triggers if len(triggers) < _MIN_TRIGGERS_TO_DEDUPLICATE else dict.fromkeys(triggers))

    def iter_related_concepts(self, *relationship_types: str) -> Iterator[tuple[Reference, FileMetadata]]:
        """Yield each relationship of `relationship_types` that resolves to another concept, with that concept."""
        for reference in self.metadata.references:
            if reference.relation in relationship_types:
                target = self.index.resolve_concept(reference, self.path)
                if target and target.path != self.path:
                    yield reference, target


def is_concept(metadata: FileMetadata, settings: LintSettings) -> bool:
    """Return whether a markdown file is a concept. Under OKF, a readable file without a `type` is not.

    Under the markdown profile every file is checked alike, including `index.md` and `log.md`.
    """
    if settings.profile == "markdown":
        return True
    if is_reserved_file(metadata.path):
        return False
    return settings.profile == "mif" or metadata.type is not None or metadata.read_status in ("faulty", "unread")


def is_timestamp_key(key_path: KeyPath) -> bool:
    """Return whether the built-in concept schema requires a date-time at `key_path`."""
    return load_builtin_schema("concept").get_subschema(key_path).get("format") == "date-time"


def match_misplaced_key(key_path: KeyPath, sibling_keys: tuple[str, ...] = ()) -> MisplacedKey | None:
    """Return the intended location of the unknown key at `key_path`, or None if there is no likely one.

    `sibling_keys` are the valid keys of the mapping that contains it.
    """
    parent_path = key_path[:-1]
    key = str(key_path[-1])
    legacy_keys = _LEGACY_ITEM_KEYS.get(str(parent_path[0]), {}) if len(parent_path) == 2 else {}
    if not parent_path:
        canonical_paths = _CANONICAL_PATHS_OF_TOP_LEVEL_KEYS
    elif parent_path[0] == "temporal" and len(parent_path) <= 2:
        canonical_paths = CANONICAL_TEMPORAL_KEY_PATHS
    elif key in legacy_keys:
        return MisplacedKey(key_path, (*parent_path, legacy_keys[key]), is_certain=False)
    else:
        canonical_paths = {normalize_key(name): (*parent_path, name) for name in sibling_keys}
    normalized_key = normalize_key(key)
    if normalized_key in canonical_paths:
        return MisplacedKey(key_path, canonical_paths[normalized_key], is_certain=True)
    closest_key = find_closest_match(key, canonical_paths)
    if closest_key and _is_likely_typo(normalized_key, closest_key):
        return MisplacedKey(key_path, canonical_paths[closest_key], is_certain=False)
    return None


def classify_schema_failures(
    projection: JsonObject, data: JsonObject, schema: Schema, *, is_derived: bool
) -> ClassifiedFailures:
    """Validate `projection` against `schema` and group the failures by rule, with frontmatter key paths.

    If `is_derived`, the projection was built from `data`, and failures in values that it duplicated are dropped.
    """
    failures = schema.find_violations(projection)
    if not failures:
        return NO_SCHEMA_FAILURES
    misplaced_keys = []
    for failure in failures:
        failure.key_path = to_frontmatter_key_path(failure.key_path)
        if failure.keyword == "required" and failure.key_path in (("type",), ("memoryType",)):
            failure.key_path = ("type",)
            failure.choices = ()
        if failure.keyword == "unexpected" and (misplaced := match_misplaced_key(failure.key_path, failure.choices)):
            misplaced_keys.append(misplaced)
    missing_paths = {failure.key_path for failure in failures if failure.keyword == "required"}
    if any(len(key_path) == 1 for key_path in missing_paths):
        misplaced_keys += _find_misspelled_required_keys(data, missing_paths)
    explained_paths = {misplaced.key_path for misplaced in misplaced_keys}
    explained_paths |= {misplaced.canonical_key_path for misplaced in misplaced_keys} & missing_paths
    by_rule: dict[str, list[SchemaViolation]] = {}
    for failure in failures:
        if failure.key_path not in explained_paths and not (is_derived and _is_projected_copy(failure.key_path, data)):
            by_rule.setdefault(_get_reporting_rule(failure), []).append(failure)
    return ClassifiedFailures(by_rule, misplaced_keys)


def _is_likely_typo(key: str, candidate: str) -> bool:
    """Return whether `key` is a likely typo of the similar `candidate`. `related` is no typo of `created`."""
    return sorted(key) == sorted(candidate) or key[:1] == candidate[:1] or key[1:] in candidate


def _find_misspelled_required_keys(data: JsonObject, missing_paths: set[KeyPath]) -> list[MisplacedKey]:
    """Return the unknown top-level keys of `data` that were probably intended as one of `missing_paths`."""
    schema_keys = load_resource("concept")["properties"]
    matches = (match_misplaced_key((key,)) for key in data if key not in schema_keys and key not in KEY_ORDER)
    return [misplaced for misplaced in matches if misplaced and misplaced.canonical_key_path in missing_paths]


def _is_projected_copy(key_path: KeyPath, data: JsonObject) -> bool:
    """Return whether the projection copies the value at `key_path` from another key of `data`."""
    if key_path == ("timestamp",):
        return "created" in data or "modified" in data
    return key_path == ("description",) and "summary" in data


def _get_reporting_rule(failure: SchemaViolation) -> str:
    if failure.key_path == ("content",):
        return "field-invalid" if failure.value else "body-empty"
    if failure.keyword == "required":
        return "field-missing"
    if failure.key_path == ("id",):
        return "id-invalid"
    if failure.key_path in DURATION_KEY_PATHS:
        return "duration-invalid"
    if failure.keyword in ("format", "type") and is_timestamp_key(failure.key_path):
        return "timestamp-invalid"
    return "field-invalid"
