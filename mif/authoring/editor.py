"""The single write path of `set`, `link`, `unlink` and `supersede`.

Under the directory's lock, `ConceptEditor` reads the concept, builds the edits, adds the matching changes to the
mirrors and to `modified`, validates the result, and writes it. It then updates the other concepts that are affected.
"""

import os
from collections.abc import Callable, Sequence

from mif.authoring.cycle_guard import CycleGuard
from mif.authoring.index_entries import update_index_entry
from mif.authoring.mirrors import get_declared_relationships, preserve_relationships_section, sync_mirrors
from mif.authoring.redaction import redact_mirror_labels
from mif.authoring.targets import TargetResolver
from mif.authoring.validation import ChangeValidator
from mif.edit.engine import apply_edits
from mif.edit.operations import Edit, EditError, FrontmatterEdit, ReplaceBodySpan, SetValue
from mif.errors import UsageError
from mif.lifecycle.usage import build_decay_restart_edits, reinforce, reject_tombstone
from mif.lint.fix_context import FixContext
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.datetimes import format_instant
from mif.model.fingerprint import is_json_equal
from mif.model.metadata import FileMetadata, extract_metadata
from mif.model.privacy import is_local_concept
from mif.model.references import Reference, extract_references
from mif.model.targets import get_concept_urn, is_external_target, resolve_target
from mif.model.temporal import find_temporal_key_paths
from mif.model.vocabulary import NON_CITING_TYPES, RETENTION_KEY_PATH, URN_PREFIX
from mif.results import Action, ActionKind, ActionReport
from mif.storage import atomic
from mif.storage.access import is_read_only, require_writable_concepts
from mif.storage.batch import apply_to_files
from mif.syntax.data import JsonObject, get_nested
from mif.system.cache import CacheOption
from mif.system.paths import get_relative_path
from mif.workspace.archive import Archive
from mif.workspace.backlinks import BacklinkScanner
from mif.workspace.related import RelatedBundles
from mif.workspace.session import Selection, Workspace


class ConceptEditor:
    """Edits the concepts of one bundle at `edit_time`, and records the results in `report`."""

    def __init__(
        self, workspace: Workspace, selection: Selection, *, edit_time: float, cache: CacheOption, report: ActionReport
    ) -> None:
        self.workspace = workspace
        self.selection = selection
        self.bundle = selection.bundle
        self.timestamp = format_instant(edit_time)
        self.cache = cache
        self.report = report
        self.validator = ChangeValidator(workspace, selection, cache)
        # Filled by the target resolvers. A standalone file has no index in which to look up a URN.
        self._files_by_urn: dict[str, str] = {}
        self.cycle_guard = CycleGuard(workspace, selection, cache, self._files_by_urn)

    def create_target_resolver(self, path: str) -> TargetResolver:
        """Return a resolver for the relationship targets of the concept at `path`."""
        return TargetResolver(self.workspace, self.selection, path, cache=self.cache, files_by_urn=self._files_by_urn)

    def edit_concept(
        self,
        path: str,
        action: ActionKind,
        build_edits: Callable[[Concept], Sequence[FrontmatterEdit]],
        *,
        detail: str = "",
        body: str | None = None,
        update_modified: bool = True,
        before_write: Callable[[Concept, Concept], None] | None = None,
    ) -> None:
        """Apply the edits from `build_edits` and the new `body` to `path`, and report `action` with `detail`.

        `build_edits` receives the concept as read under the lock, and is called again after a concurrent edit.
        `before_write` receives the old and the new version once they are validated.
        """
        # The concept before and after the edit, and the new warnings, from the last attempt.
        versions: tuple[Concept, Concept] | None = None
        warnings: list[str] = []

        def build_validated_edits(before: Concept) -> list[Edit]:
            nonlocal versions, warnings
            before.path = path  # `update_concept_file` sets only the file name.
            edits = self._complete_edits(before, build_edits(before), body, update_modified=update_modified)
            if edits:
                versions = (before, apply_edits(before, edits))
                require_writable_concepts(self.bundle, *versions)
                self.cycle_guard.reject_cycle(*versions)
                warnings = self.validator.validate_change(*versions)
                if before_write:
                    before_write(*versions)
            return edits

        def update_file(_: str) -> Action:
            file = atomic.get_writable_file(self.bundle, path)
            changed = atomic.update_concept_file(file, build_validated_edits, dry_run=self.report.dry_run)[1]
            return Action(path, action if changed else "unchanged", detail, changed=changed)

        previous_action_count = len(self.report.actions)
        apply_to_files(self.workspace, self.selection, [path], update_file, self.report)
        if any(new_action.changed for new_action in self.report.actions[previous_action_count:]):
            assert versions is not None
            self.report.notes += warnings
            self._update_related_concepts(*versions)

    def get_mirror_label(self, target: str, source_path: str) -> str:
        """Return the link text for a mirror of `target`. The title of a local concept is never used."""
        if is_external_target(target) and not target.startswith(URN_PREFIX):
            return target
        metadata = self._find_target_metadata(target, source_path)
        if metadata is not None:
            if not self.bundle.is_standalone:
                # It may have become local since it was indexed.
                self.workspace.refresh(self.bundle.get_absolute_path(metadata.path))
            elif not metadata.is_local:
                return self._read_unindexed_concept(metadata.path).title
        return FixContext(self.bundle.get_index(self.cache), {}, {}).get_link_label(target, source_path)

    def canonicalize_target(self, target: str, source_path: str) -> str:
        """Return a name that is equal for all targets that resolve to the same file."""
        name = resolve_target(target, source_path) or target
        if self.bundle.is_standalone:
            metadata = self._find_target_metadata(target, source_path)
            return metadata.urn if metadata and metadata.urn else name
        index = self.bundle.get_index(self.cache)
        return index.resolve_reference(Reference("relationship", name, target), source_path) or name

    def reinforce_cited(self, before: Concept | None, after: Concept) -> None:
        """Record a use of each decaying concept that `after` newly cites. A failure only adds a note."""
        old_relationships = get_declared_relationships(before) if before else {}
        cited_files = {}
        for key, target in get_declared_relationships(after).items():
            if key in old_relationships or key.relationship_type in NON_CITING_TYPES:
                continue
            metadata = self._find_target_metadata(target, after.path)
            if metadata is not None and self._is_reinforceable(metadata):
                cited_files[metadata.path] = self.bundle.get_absolute_path(metadata.path)
        cited_files.pop(after.path, None)
        result = reinforce(
            self.workspace,
            list(cited_files.values()),
            root=None if self.bundle.is_standalone else self.bundle.root,
            now=self.timestamp,
            dry_run=self.report.dry_run,
        )
        self.report.actions += result.actions
        self.report.notes += [f"{skipped.path} was not reinforced: {skipped.reason}" for skipped in result.skipped]

    def _update_related_concepts(self, before: Concept, after: Concept) -> None:
        """Reinforce the newly cited concepts, update the index entry, and redact the title of a newly local concept."""
        self.reinforce_cited(before, after)
        update_index_entry(self.workspace, self.selection, before, after, self.report)
        if is_local_concept(after) and not is_local_concept(before) and not self.bundle.is_standalone:
            redact_mirror_labels(self.workspace, self.selection, before, cache=self.cache, report=self.report)

    def _complete_edits(
        self, before: Concept, edits: Sequence[FrontmatterEdit], body: str | None, *, update_modified: bool
    ) -> list[Edit]:
        """Return `edits` plus the edits of the body and its timestamps, or an empty list if nothing would change."""
        data = apply_edits(before, edits).data if edits else before.data
        new_body = self._build_body(before, data, body)
        if is_json_equal(data, before.data) and new_body == before.body:
            return []
        reject_tombstone(before)
        self._reject_protected_changes(before, data)
        all_edits: list[Edit] = list(edits)
        # A file without an id is not converted yet, and gets no MIF keys that were not requested.
        if update_modified and "id" in data:
            all_edits.append(SetValue(("modified",), self.timestamp))
        if new_body != before.body:
            if body is not None and _should_restart_decay(before.data, data):
                all_edits += build_decay_restart_edits(before.path, data, self.timestamp)
            all_edits.append(ReplaceBodySpan(0, len(before.body), new_body))
        return all_edits

    def _build_body(self, before: Concept, data: JsonObject, body: str | None) -> str:
        """Return `body`, or the current body if it is None, with mirrors that match the new frontmatter `data`."""

        def get_label(target: str) -> str:
            return self.get_mirror_label(target, before.path)

        if body is None:
            if is_json_equal(data.get("relationships"), before.data.get("relationships")):
                return before.body
            return sync_mirrors(before, data, before.body, get_label)
        new_body = preserve_relationships_section(before, normalize_body(body, before.newline))
        new_body = sync_mirrors(before, data, new_body, get_label)
        return before.body if new_body.strip() == before.body.strip() else new_body

    def _reject_protected_changes(self, before: Concept, data: JsonObject) -> None:
        """Raise `EditError` if `data` would orphan an archive entry or a reference by id. No lint error covers that."""
        for key in ("original", "archivedAt"):
            if get_nested(data, *RETENTION_KEY_PATH, key) != get_nested(before.data, *RETENTION_KEY_PATH, key):
                raise EditError(f"`extensions.retention.{key}` is managed by `archive`, `compress` and `restore`")
        urn = get_concept_urn(before.data)
        if not urn or urn == get_concept_urn(data) or self.bundle.is_standalone:
            return
        if urn in self.bundle.get_index(self.cache).duplicate_ids:  # Changing the id is how a duplicate is fixed.
            return
        referrer = self._find_urn_referrer(urn, before.path)
        if referrer is not None:
            raise EditError(f"{self.workspace.get_display_path(referrer)} refers to it by its `id`, {format_code(urn)}")

    def _find_urn_referrer(self, urn: str, path: str) -> str | None:
        """Return a file other than `path` that refers to `urn`, or None.

        Archived originals and the related bundles are searched too.
        """
        concept_file = self.bundle.get_absolute_path(path)
        neighborhood = RelatedBundles(self.workspace, [self.selection], self.cache).neighborhood
        for bundle, metadata in BacklinkScanner.from_neighborhood(neighborhood, {}, self.cache).iter_files():
            references = list(metadata.references)
            if metadata.original_name:
                for original in filter(None, Archive(bundle).read_originals(metadata).values()):
                    references += extract_references(original)
            file = bundle.get_absolute_path(metadata.path)
            if file != concept_file and any(reference.name == urn for reference in references):
                return file
        return None

    def _is_reinforceable(self, metadata: FileMetadata) -> bool:
        """Return whether the concept declares decay and can be written."""
        if not metadata.timeline or metadata.timeline.model in (None, "none"):
            return False
        return not metadata.is_tombstone and not is_read_only(self.bundle, metadata)

    def _find_target_metadata(self, target: str, source_path: str) -> FileMetadata | None:
        """Return the metadata of the concept that `target` resolves to, or None."""
        name = resolve_target(target, source_path)
        if not name:
            return None
        if not self.bundle.is_standalone:
            index = self.bundle.get_index(self.cache)
            return index.resolve_concept(Reference("relationship", name, target), source_path)
        # No index contains the targets of a standalone file.
        if name in self._files_by_urn:
            name = get_relative_path(self._files_by_urn[name], self.bundle.root)
        if name.startswith(URN_PREFIX) or "\0" in name:
            return None
        concept = self._read_unindexed_concept(name)
        return None if concept.fault else extract_metadata(concept, 0)

    def _read_unindexed_concept(self, path: str) -> Concept:
        """Read a target of a standalone file. `..` is resolved lexically, as that file's directory may not exist."""
        return Concept(path, self.bundle.read_file(os.path.normpath(self.bundle.get_absolute_path(path))))


def _should_restart_decay(old_data: JsonObject, new_data: JsonObject) -> bool:
    """Return whether `new_data` declares decay, and has the same `lastReinforced` as `old_data`."""

    def get_temporal_value(data: JsonObject, name: str) -> object:
        key_path = find_temporal_key_paths(data).get(name)
        return get_nested(data, *key_path) if key_path else None

    if get_temporal_value(new_data, "model") in (None, "none"):
        return False
    return get_temporal_value(old_data, "lastReinforced") == get_temporal_value(new_data, "lastReinforced")


def normalize_body(text: str, newline: str = "\n") -> str:
    """Return `text` as a concept body: one leading blank line, one trailing `newline`, and no byte order mark.

    Raises `UsageError` if `text` is empty, is not valid UTF-8, or starts with frontmatter.
    """
    if not isinstance(text, str) or not text.strip():
        raise UsageError("the body is empty")
    try:
        parsed = Concept("", text.lstrip("\ufeff\r\n").encode())
    except UnicodeError:
        raise UsageError("the body is not valid UTF-8") from None
    if not parsed.fault and parsed.data:
        raise UsageError("the body starts with frontmatter; pass only the text after it, and set the keys separately")
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip().split("\n")
    # The first nonblank line keeps its indentation, which may make it a code block.
    first_index = next(index for index, line in enumerate(lines) if line.strip())
    return newline.join(["", *lines[first_index:], ""])
