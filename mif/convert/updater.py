"""Update a previous conversion's output from its source, without overwriting edits made in the output.

Three digests decide what happens to a file: that of its new conversion, that of the existing output, and the one in
the previous manifest. A file that changed on both sides is a conflict, and is reported and left unchanged.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import batched
from unicodedata import normalize

from mif.convert import merge
from mif.convert.concept_to_mif import ConceptConversion, ConceptConverter
from mif.convert.config_editor import merge_toml_settings
from mif.convert.frontmatter import emit_mif_document
from mif.convert.manifest import ConversionManifest, compute_concept_digest, compute_content_digest, compute_file_digest
from mif.convert.record import ORIGINALS_KEY, RECORD_KEY
from mif.convert.results import FileResult
from mif.convert.writer import BundleWriter, set_manifest_fields
from mif.edit.operations import EditError
from mif.messages import describe_error
from mif.model.concept import Concept
from mif.model.targets import get_concept_urn
from mif.model.temporal import is_tombstone
from mif.storage import atomic
from mif.storage.access import require_writable_concepts
from mif.storage.staging import StagingDirectory
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.system.durability import start_writeback, sync_file
from mif.system.files import read_bytes, read_raw
from mif.system.paths import get_display_path, is_inside
from mif.system.roots import CONFIG_FILE
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter, FileTree
from mif.workspace.index import BundleIndex

_SYNC_BATCH_SIZE = 256


class BundleUpdater(BundleWriter):
    """Stages the files that need updating in `destination`.

    The result of a staged file has `replaced_digest` set. `commit_result` moves the file into the output if the
    content there still has that digest.
    """

    def __init__(
        self,
        converter: ConceptConverter,
        staging_directory: StagingDirectory,
        destination: str,
        previous_manifest: ConversionManifest,
    ) -> None:
        super().__init__(converter, staging_directory)
        self.destination = destination
        self.previous_manifest = previous_manifest
        self._conflicting_paths = frozenset(previous_manifest.conflicts)
        self._output_tree = FileTree(destination, {}, FileFilter())
        # A name that changed between NFD and NFC, as when copied through macOS, is still the same file.
        self._output_path_by_nfc_path = {
            normalize("NFC", path): path
            for path in previous_manifest.files
            if not path.isascii() and not self.bundle.has_path(path)
        }

    @cached_property
    def _output_index(self) -> BundleIndex:
        return OpenBundle(os.path.realpath(self.destination), {}, FileFilter()).get_index()

    def get_output_path(self, source_path: str) -> str:
        """Return the path in the output that corresponds to `source_path`."""
        if source_path in self.previous_manifest.files:
            return source_path
        return self._output_path_by_nfc_path.get(normalize("NFC", source_path), source_path)

    def build_pipeline(self) -> pool.Pipeline[str, ConceptConversion, FileResult]:
        """Return the pipeline that converts a source path and merges it with the existing output."""
        stages = [self._read_existing, *self.converter.get_stages(), set_manifest_fields]
        return pool.Pipeline(self._read_source, stages, self._write_concept)

    def write_config(self, settings: JsonObject, *, exists_in_source: bool) -> FileResult:
        """Stage mif.toml with `settings`. If the source has none, they are applied to the output's file."""
        if exists_in_source:
            return super().write_config(settings, exists_in_source=True)
        output_file = self._get_output_file(CONFIG_FILE)
        if not os.path.lexists(output_file):
            result = super().write_config(settings, exists_in_source=False)
            result.replaced_digest = ""
            return result
        result = FileResult(CONFIG_FILE)
        try:
            old_content = read_bytes(output_file)
            new_content = merge_toml_settings(old_content, settings)
            if new_content != old_content:
                self.staging_directory.write_file(CONFIG_FILE, new_content)
                result.note_kinds = ["keys-allowed"]
                result.replaced_digest = compute_content_digest(old_content)
        except (EditError, ReadFault) as error:
            self._reject_update(result, str(error))
        return result

    def start_batch_sync(self, results: Iterator[FileResult]) -> Iterator[FileResult]:
        """Yield `results`, starting the writeback of a whole batch before `commit_file` waits for its first file."""
        directory = self.staging_directory.directory
        for batch in batched(results, _SYNC_BATCH_SIZE, strict=False):
            for result in batch:
                if result.replaced_digest is not None and directory:
                    with open(os.path.join(directory, result.path), "rb") as stream:
                        start_writeback(stream.fileno())
            yield from batch

    def commit_result(self, result: FileResult) -> None:
        """Move the staged file of `result`, if any, into the output. A conflict is recorded in `result`."""
        if result.replaced_digest is not None:
            try:
                self.commit_file(result.path, expected_digest=result.replaced_digest)
            except EditError as error:
                self._reject_update(result, str(error))

    def commit_file(self, path: str, *, expected_digest: str | None) -> None:
        """Move the staged file at `path` into the output. Do nothing in a dry run.

        Raise `EditError` unless the output file has `expected_digest`: empty for a missing file, None for any content.
        """
        if self.staging_directory.directory is None:
            return
        output_file = self._get_output_file(path)
        if not is_inside(os.path.realpath(output_file), self.destination):
            raise OSError(f"{get_display_path(output_file)} is behind a symlink that points outside the destination")
        os.makedirs(os.path.dirname(output_file), exist_ok=True)
        staged_file = os.path.join(self.staging_directory.directory, path)
        with open(staged_file, "rb+") as stream:
            sync_file(stream.fileno())
        if os.path.lexists(output_file):
            os.chmod(staged_file, atomic.get_derived_file_mode(staged_file) & atomic.get_derived_file_mode(output_file))

        def is_unchanged() -> bool:
            current_digest = compute_file_digest(output_file) if os.path.lexists(output_file) else ""
            return expected_digest in (None, current_digest)

        atomic.compare_and_replace(os.path.realpath(output_file), is_unchanged, staged_file)

    def evaluate_output_only_concepts(self) -> Iterator[FileResult]:
        """Yield a result for each output concept without a source file. They count toward the output's level too."""
        paths_with_source = set(map(self.get_output_path, self.bundle.paths))
        for path in self._output_tree.file_list.concepts:
            if path not in paths_with_source:
                result = FileResult(path)
                self.converter.evaluate_concept(self._output_tree.read_concept(path), result)
                yield result

    def _get_output_file(self, source_path: str) -> str:
        return os.path.join(self.destination, self.get_output_path(source_path))

    def _get_previous_digest(self, source_path: str) -> str | None:
        """Return the digest that the previous manifest has for `source_path`, or None."""
        return self.previous_manifest.files.get(self.get_output_path(source_path))

    def _get_previous_overrides(self, source_path: str) -> JsonObject:
        return self.previous_manifest.decisions.get(self.get_output_path(source_path), {})

    def _plan_auxiliary_write(self, result: FileResult) -> bool:
        output_file = self._get_output_file(result.path)
        try:
            current_digest = compute_file_digest(output_file) if os.path.lexists(output_file) else None
            should_write = self._plan_write(result, current_digest)
        except (OSError, EditError) as error:
            self._reject_update(result, describe_error(error))
            return False
        if should_write:
            result.replaced_digest = current_digest or ""
        return should_write

    def _read_existing(self, conversion: ConceptConversion) -> None:
        """Read the file that the output already has for `conversion`, if any."""
        output_file = self._get_output_file(conversion.path)
        raw = read_raw(output_file) if os.path.lexists(output_file) else None
        conversion.existing_raw = raw
        conversion.existing = None if raw is None else Concept(conversion.path, raw)
        conversion.previous_data = conversion.existing.data if conversion.existing else {}

    def _write_concept(self, conversion: ConceptConversion) -> FileResult:
        """Merge `conversion` with the existing output, and stage the file if it changes."""
        path = conversion.path
        existing_raw = conversion.existing_raw
        existing = conversion.existing
        if existing is None and self._get_previous_digest(path) is not None:
            moved_concept = self._find_moved_concept(conversion)
            if moved_concept:
                return self._check_moved_concept(conversion, moved_concept)
            if self.get_output_path(path) not in self._conflicting_paths:
                return self._keep_deleted(conversion)
        result = conversion.result
        if existing_raw == conversion.content:  # The common case: nothing to merge.
            result.note_kinds = []
            return result

        try:
            if isinstance(existing_raw, ReadFault):
                raise EditError(str(existing_raw))
            merged = self._merge_concept(conversion, compute_content_digest(existing_raw or b""))
            if merged is not existing:
                require_writable_concepts(self._output_tree, *filter(None, (existing, merged)))
        except EditError as error:
            merged = existing
            self._reject_update(result, str(error))
            # The next step for a tombstone is `purge`, which must not look like moving the file aside.
            result.has_conflict = not (existing and is_tombstone(existing))
        if merged is not existing and merged is not None:
            content = conversion.content if merged is conversion.output else merged.encode()
            self.staging_directory.write_file(path, content, mode_source=self.bundle.get_absolute_path(path))
            result.replaced_digest = compute_content_digest(existing_raw) if isinstance(existing_raw, bytes) else ""
        if merged is not conversion.output:
            self.converter.evaluate_concept(merged, result)
        return result

    def _find_moved_concept(self, conversion: ConceptConversion) -> Concept | None:
        """Return the output concept with the same id under another path, or None. Re-adding would duplicate it."""
        paths = self._output_index.find_by_id(get_concept_urn(conversion.output.data))
        return next(map(self._output_index.tree.read_concept, paths), None)

    def _check_moved_concept(self, conversion: ConceptConversion, moved_concept: Concept) -> FileResult:
        """Return the result for a concept that was moved in the output: a conflict if its source changed."""
        # Convert again, so that the digest is computed with the moved concept's `id` and `created`.
        reconversion = ConceptConversion(conversion.path, conversion.raw, previous_data=moved_concept.data)
        self.converter.convert_concept(reconversion)
        set_manifest_fields(reconversion)
        result = reconversion.result
        if self._is_source_unchanged(reconversion):
            result.note_kinds = ["edit-kept"]
        else:
            self._reject_update(
                result,
                f"the file was moved to {moved_concept.path} in the output, and the source changed; "
                "move the source file too",
            )
        return result

    def _keep_deleted(self, conversion: ConceptConversion) -> FileResult:
        """Return the result for a concept that was deleted from the output, as by `purge`.

        A different digest is no reason to recreate it: the digest also depends on the options and, for a source
        without a date, on the time of conversion.
        """
        result = conversion.result
        result.note_kinds = ["edit-kept" if self._is_source_unchanged(conversion) else "deletion-kept"]
        self.converter.evaluate_concept(None, result)
        return result

    def _is_source_unchanged(self, conversion: ConceptConversion) -> bool:
        """Return whether `conversion` matches the previous manifest, in the current record format or in format 1.

        The previous conversion may have had no git history to take `modified` from.
        """
        previous_digest = self._get_previous_digest(conversion.path)
        if previous_digest == conversion.result.digest:
            return True
        if previous_digest == compute_concept_digest(_build_version_1_output(conversion)):
            return True
        if "modified-from-git" not in conversion.result.note_kinds:
            return False
        reconversion = ConceptConversion(conversion.path, conversion.raw, conversion.previous_data, uses_history=False)
        self.converter.convert_concept(reconversion)
        set_manifest_fields(reconversion)
        return self._is_source_unchanged(reconversion)

    def _merge_concept(self, conversion: ConceptConversion, existing_content_digest: str) -> Concept | None:
        """Return the concept that the output should have; None if it stays deleted. Raise `EditError` on a conflict."""
        result = conversion.result
        existing = conversion.existing
        if existing is not None and not existing.fault and conversion.rejection_reason:
            raise EditError(conversion.rejection_reason)
        previous_digest = self._get_previous_digest(conversion.path)
        is_format_upgrade = previous_digest not in (None, result.digest) and self._is_source_unchanged(conversion)
        if existing is None:
            current_digest = None
        elif existing_content_digest == previous_digest:
            # The previous run copied this file instead of converting it, and recorded its content digest.
            current_digest = existing_content_digest
        else:
            current_digest = compute_concept_digest(existing)
        should_write = self._plan_write(result, current_digest, is_format_upgrade=is_format_upgrade)
        if existing is None or existing.fault:
            return conversion.output if should_write else existing

        converted_data = conversion.output.data
        if self.previous_manifest.version == 1:
            previous_overrides = merge.infer_previous_overrides(existing.data, converted_data)
        else:
            previous_overrides = self._get_previous_overrides(conversion.path)
        overrides = merge.merge_overrides(existing.data, converted_data, previous_overrides)
        if should_write:
            usage = merge.get_retained_usage(existing.data, converted_data)
            return merge.apply_frontmatter_values(conversion.output, usage | overrides)
        merged = merge.apply_frontmatter_values(existing, overrides)
        if merged is not existing:
            result.note_kinds.append("updated")
        return merged

    def _plan_write(self, result: FileResult, current_digest: str | None, *, is_format_upgrade: bool = False) -> bool:
        """Return whether to write the file, and set the notes of `result`. Raise `EditError` if both sides changed.

        `current_digest` is that of the existing output file, or None if there is none. `is_format_upgrade` means that
        the new conversion differs from the previous one only in the format of its record.
        """
        previous_digest = self._get_previous_digest(result.path)
        if current_digest == result.digest:
            result.note_kinds = []
            return False
        if current_digest == previous_digest:
            if is_format_upgrade:
                result.note_kinds = ["upgraded"]
            else:
                result.note_kinds.append("updated" if previous_digest else "added")
            return True
        if is_format_upgrade or result.digest == previous_digest:
            result.note_kinds = ["edit-kept"]
            return False
        if current_digest is None:
            result.note_kinds.append("added")
            return True
        if previous_digest:
            conflict = "the file was edited in the output, and the source changed too"
        else:
            conflict = "the output already has another file at this path"
        raise EditError(f"{conflict}; move it aside, update again, and merge the two")

    def _reject_update(self, result: FileResult, reason: str) -> None:
        """Mark `result` as failed. Its manifest entry stays unchanged, so that the next update tries again."""
        result.error = f"not updated: {reason}"
        result.note_kinds = []
        result.replaced_digest = None
        result.digest = self._get_previous_digest(result.path) or ""
        result.overrides = self._get_previous_overrides(result.path)


def _build_version_1_output(conversion: ConceptConversion) -> Concept:
    """Return the output as record format 1 wrote it, to recognize a source that has not changed since then."""
    data = conversion.output.data
    conversion_record = get_nested(data, "extensions", RECORD_KEY)
    if conversion.is_finished or not conversion_record:
        return conversion.output
    # Version 1 stored every original value except a `description` that became the `summary`.
    originals = (
        data["extensions"].get(ORIGINALS_KEY, {})
        | conversion.rebuildable_originals
        | {key: data[key] for key in conversion.result.okf_keys}
    )
    has_mapped_summary = "summary" in data and "summary" not in conversion.source.data
    if has_mapped_summary and originals.get("description") == data["summary"]:
        del originals["description"]
    extensions = dict(data["extensions"])
    if originals:
        extensions[ORIGINALS_KEY] = originals
    extensions[RECORD_KEY] = {key: value for key, value in conversion_record.items() if key != "held"} | {"version": 1}
    text = emit_mif_document(data | {"extensions": extensions}, conversion.body, "\n", conversion.comments)
    return Concept(conversion.path, text.encode())
