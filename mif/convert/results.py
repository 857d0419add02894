"""The report of a conversion, `init`, export or import, and the builder that aggregates it from per-file results."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct, field

from mif.messages import format_code
from mif.results import Skipped
from mif.syntax.data import JsonObject

# The message for every kind of guess, repair and omission, in report order. The keys appear in JSON reports.
NOTE_MESSAGES = {
    "yaml-repaired": "YAML repaired by adding quotes",
    "frontmatter-rearranged": "frontmatter was TOML, misplaced or wrongly fenced: rewritten as YAML at the start",
    "frontmatter-repeated": "the body starts with a second frontmatter block, which stays in the body",
    "value-uncut": "YAML would truncate a value at ` #`: the full text was kept",
    "frontmatter-added": "no frontmatter: it was added",
    "type-missing": "no `type`: mapped to semantic",
    "already-mif": "already valid MIF: not converted",
    "id-aliased": "`id` is not a UUID: it became an alias",
    "id-duplicate": "`id` is also used by another concept: a new one was derived",
    "created-from-date": "`created` taken from `date`",
    "modified-from-updated": "`modified` taken from `updated` or `lastmod`",
    "time-from-epoch": "a number was read as seconds or milliseconds since 1970",
    "created-from-git": "`created` taken from the file's first commit",
    "created-from-revision": "the first commit is not in this clone: `created` taken from the earliest known revision",
    "modified-from-git": "`modified` taken from the last revision of the body in git",
    "half-life-estimated": "`halfLife` estimated from how often the page and its neighbors were revised",
    "created-from-modified": "`created` taken from the time of modification",
    "created-from-now": "no date found: `created` is the time of conversion",
    "date-as-midnight": "a date was read as midnight UTC",
    "time-as-utc": "a time without an offset was read as UTC",
    "time-unreadable": "a timestamp could not be parsed; it is kept under `extensions.okf`",
    "stale-unreadable": "`stale_after` could not be parsed, so the concept is stale: it expires at `created`",
    "verification-uncounted": "`generated.at` could not be parsed, so `verified` is ignored",
    "namespace-assumed": "to reach the level, `namespace` was derived from the type and the directory",
    "modified-assumed": "to reach the level, `modified` was set to `created`",
    "recordedAt-assumed": "to reach the level, `temporal.recordedAt` was set to `created`",
    "validFrom-assumed": "to reach the level, `temporal.validFrom` was set to the time of recording",
    "sourceType-assumed": "to reach the level, `provenance.sourceType` was set to `external_import`",
    "gc-candidate": "already a GC candidate, which `mif gc` lists; reinforce or pin the concepts to keep",
    "summary-cut": "`description` was truncated to 500 characters for `summary`",
    "tags-split": "`tags` was a string: split into a list",
    "tags-as-text": "`tags` was not a list of strings: converted to one",
    "key-moved": "a MIF key had an invalid value: moved under `extensions.okf`",
    "status-kept": "`status` is not stable: kept as `properties.status`",
    "status-unknown": "`status` is not draft, stable or deprecated: the concept is not current, so search omits it",
    "source-from-root": "a path in `sources` did not resolve from its file, and was resolved from the root",
    "source-unmapped": "a source is neither a URL nor a concept; it is kept under `extensions.okf`",
    "url-encoded": "a URL was percent-encoded",
    "citations-lifted": "links under the body's Citations heading became citations",
    "relationships-lifted": "items under the body's Relationships heading became relationships",
    "successor-missing": "`superseded_by` does not refer to a concept in the bundle",
    "body-added": "empty body: the title became its heading",
    "body-commented": "empty body: an HTML comment was added, because MIF requires a body",
    "block-closed": "the body ended inside a code fence or HTML block, which was closed",
    "link-unfollowed": "a symlink or special file was omitted",
    "excluded-copied": "excluded by mif.toml: copied unchanged",
    "excluded-left-out": "excluded: omitted",
    "ignored-left-out": "matched by an ignore file: omitted",
    "hidden-left-out": "hidden by a leading dot: omitted",
    "untyped-excluded": "no `type`, or a template: unchanged, and listed under `exclude` in mif.toml",
    "faulty-excluded": "cannot be converted or has an error: unchanged, and listed under `exclude` in mif.toml",
    "check-failed": "has an error that fails `mif check` until it is fixed; --exclude-faulty excludes such files",
    "settings-written": "the configuration file, which marks the root",
    "keys-allowed": "`allow-keys` lists the OKF keys that were kept",
    "upgraded": "unchanged in the source, and rewritten in the current format",
    "updated": "updated from the source",
    "added": "new in the source",
    "edit-kept": "edited or deleted in the output, and unchanged in the source: not updated",
    "deletion-kept": "deleted in the output: not recreated, unless you remove its entry from .mif/conversion.json",
    "source-gone": "no longer in the source: kept in the output",
    "edit-mapped-back": "edited since conversion: the edited values were mapped back",
    "section-kept": "the section that the conversion appended was edited, so it was kept",
    "local": "in a `_local` namespace: omitted",
    "made-local": "below a `_local` directory, or among local concepts: given a `_local` namespace",
    "local-withheld": "refers to a `_local` concept: its index entry, or its label under Relationships, was omitted",
    "tombstone": "a tombstone: its archived text is not included",
    "key-collision": "a frontmatter key collides with a derived JSON-LD key, which takes precedence",
    "passed-over": "outside every bundle: omitted",
    "export-removed": "exported previously, and now `_local`: removed from the output",
    "rdf-keys-dropped": "has keys without a term in the JSON-LD context, which N-Quads cannot represent",
    "export-stale": "in the output directory, but not from this export",
    "path-chosen": "the input had no usable path: one was generated from the type and title",
    "records-left": "document records and container metadata have no Markdown form: omitted",
}
# The cause and the effect of the kinds that have one note for each name. `{}` is that name, the note's `subject`.
SUBJECT_NOTE_MESSAGES = {
    "ontology-missing": ("the ontology {} is not loaded", "exported without an ontology context"),
    "ontology-invalid": ("the ontology {} fails `mif schema check`", "exported without an ontology context"),
    "attribute-unmapped": ("the ontology gives {} no IRI", "RDF omits it, unless its name contains a colon"),
    "relationship-unmapped": ("the ontology gives the relationship type {} no IRI", "RDF has an undefined one"),
}

BundleKind = Literal["mif", "okf", "markdown", "mnemonic", "nothing"]


class Note(Struct):
    """One kind of guess, repair or omission, and the files it applies to. `subject` is the name it is about, if any."""

    kind: str
    text: str
    count: int
    files: list[str]
    subject: str | None = None


class TypeMapping(Struct):
    """The number of files whose OKF type was mapped to a MIF type. `okf` is None for files without a type."""

    okf: str | None
    count: int
    mif: str


class FileResult(Struct, array_like=True):
    """The outcome for one file. `error` is set if the file was not processed, or only in part."""

    path: str
    is_concept: bool = False
    note_kinds: list[str] = field(default_factory=list)
    error: str = ""
    # The OKF type and the MIF type.
    type_mapping: tuple[str | None, str] | None = None
    level: int | None = None
    # The digest for the manifest.
    digest: str = ""
    # Set in an update for a staged file: the digest of the content it replaces, or empty if there is none.
    replaced_digest: str | None = None
    overrides: JsonObject = field(default_factory=dict)
    # The OKF keys that stay at the top level of the frontmatter.
    okf_keys: tuple[str, ...] = ()
    # None if it was not evaluated.
    is_gc_candidate: bool | None = None
    # Set in an update for a concept that is to be recreated once its conflicting output is moved aside.
    has_conflict: bool = False
    # Each has a key of `SUBJECT_NOTE_MESSAGES` and a subject.
    subject_notes: Sequence[tuple[str, str]] = ()


class TransferReport(Struct, rename="camel"):
    """The report of a conversion, `init`, export or import. Paths are relative to the bundle.

    `level` is the conformance level that a MIF output reaches. Only `init` sets `found`, `roots` and `ci_path`;
    `ci_path` is the common directory of the roots, relative to the repository's root.
    """

    to: str
    destination: str
    dry_run: bool = False
    concepts: int = 0
    other_files: int = 0
    level: int | None = None
    types: list[TypeMapping] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    gc_candidates: int | None = None
    advice: list[str] = field(default_factory=list)
    found: BundleKind | None = None
    roots: list[str] = field(default_factory=list)
    ci_path: str | None = None

    @property
    def ok(self) -> bool:
        """Whether every file was processed without an error."""
        return not self.skipped


class TransferReportBuilder:
    """Aggregates results into `report`. `path_prefix` is that of the current bundle, and is prepended to all paths."""

    def __init__(self, report: TransferReport) -> None:
        self.path_prefix = ""
        self._report = report
        self._paths_by_note_kind: dict[str, list[str]] = {}
        self._paths_by_subject_note: dict[tuple[str, str], list[str]] = {}
        self._type_mapping_counts: Counter[tuple[str | None, str]] = Counter()

    def get_display_path(self, path: str) -> str:
        """Return the path of an output file, relative to the working directory."""
        return posixpath.normpath(f"{self._report.destination}/{self.path_prefix}{path}")

    def add_note(self, kind: str, path: str) -> None:
        """Record that the note `kind`, a key of `NOTE_MESSAGES`, applies to `path`."""
        self._paths_by_note_kind.setdefault(kind, []).append(self.path_prefix + path)

    def add_advice(self, sentence: str) -> None:
        """Append `sentence` to the report's advice."""
        self._report.advice.append(sentence)

    def add_concept_count(self, count: int) -> None:
        """Count concepts that have no `FileResult`."""
        self._report.concepts += count

    def add_other_file_count(self, count: int) -> None:
        """Count files that are not concepts."""
        self._report.other_files += count

    def add_result(self, result: FileResult) -> None:
        """Add the counts, notes, error and level of `result` to the report."""
        report = self._report
        if result.is_concept:
            report.concepts += 1
        for kind in dict.fromkeys(result.note_kinds):
            self.add_note(kind, result.path)
        for subject_note in dict.fromkeys(result.subject_notes):
            self._paths_by_subject_note.setdefault(subject_note, []).append(self.path_prefix + result.path)
        if result.is_gc_candidate is not None:
            report.gc_candidates = report.gc_candidates or 0
            if result.is_gc_candidate:
                report.gc_candidates += 1
                self.add_note("gc-candidate", result.path)
        if result.error:
            report.skipped.append(Skipped(self.path_prefix + result.path, result.error))
        if result.type_mapping:
            self._type_mapping_counts[result.type_mapping] += 1
        if result.level is not None:
            report.level = result.level if report.level is None else min(report.level, result.level)

    def add_results(self, results: Iterable[FileResult]) -> None:
        """Add each of `results`."""
        for result in results:
            self.add_result(result)

    def build_report(self) -> TransferReport:
        """Set the report's `types`, most frequent first, and its `notes`. Return the report."""
        mappings = [
            TypeMapping(okf=okf_type, count=count, mif=mif_type)
            for (okf_type, mif_type), count in self._type_mapping_counts.items()
        ]
        self._report.types = sorted(mappings, key=lambda mapping: (-mapping.count, mapping.okf or ""))
        self._report.notes = []
        for kind, text in NOTE_MESSAGES.items():
            paths = self._paths_by_note_kind.get(kind)
            if paths:
                self._report.notes.append(Note(kind=kind, text=text, count=len(paths), files=sorted(paths)))
        for (kind, subject), paths in sorted(self._paths_by_subject_note.items()):
            text = f"{describe_note_cause(kind, subject)}: {SUBJECT_NOTE_MESSAGES[kind][1]}"
            self._report.notes.append(
                Note(kind=kind, text=text, count=len(paths), files=sorted(paths), subject=subject)
            )
        return self._report


def describe_note_cause(kind: str, subject: str) -> str:
    """Return the cause of `kind`, a key of `SUBJECT_NOTE_MESSAGES`, for `subject`."""
    cause, _ = SUBJECT_NOTE_MESSAGES[kind]
    return cause.format(format_code(subject))
