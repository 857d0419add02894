"""Write the files of a source bundle to a staging directory: concepts converted, other files unchanged."""

from mif.convert.concept_to_mif import ConceptConversion, ConceptConverter
from mif.convert.config_editor import NEW_CONFIG_CONTENT, merge_toml_settings
from mif.convert.manifest import compute_concept_digest, compute_content_digest, compute_file_digest
from mif.convert.merge import get_overrides
from mif.convert.results import FileResult
from mif.edit.operations import EditError
from mif.messages import describe_error
from mif.storage.staging import StagingDirectory
from mif.syntax.data import JsonObject
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.system.files import read_bytes
from mif.system.roots import CONFIG_FILE


class BundleWriter:
    """Stages every file of a bundle for a new output. The subclass `BundleUpdater` stages only the changed ones."""

    def __init__(self, converter: ConceptConverter, staging_directory: StagingDirectory) -> None:
        self.converter = converter
        self.bundle = converter.bundle
        self.staging_directory = staging_directory

    def build_pipeline(self) -> pool.Pipeline[str, ConceptConversion, FileResult]:
        """Return the pipeline that converts or copies a source path to the staging directory."""
        return pool.Pipeline(
            self._read_source, [*self.converter.get_stages(), set_manifest_fields], self._write_concept
        )

    def write_config(self, settings: JsonObject, *, exists_in_source: bool) -> FileResult:
        """Stage mif.toml: the source's file or a new one, with `settings` applied."""
        source_file = self.bundle.get_absolute_path(CONFIG_FILE) if exists_in_source else None
        try:
            content = merge_toml_settings(read_bytes(source_file) if source_file else NEW_CONFIG_CONTENT, settings)
        except (EditError, ReadFault) as error:
            return self._copy_file(FileResult(CONFIG_FILE, error=f"copied unchanged: {error}"))
        # A generated file gets no digest, because it has no source that an update could find changed or removed.
        digest = compute_content_digest(content) if source_file else ""
        result = FileResult(CONFIG_FILE, note_kinds=["keys-allowed"], digest=digest)
        if not source_file or self._plan_auxiliary_write(result):
            self.staging_directory.write_file(CONFIG_FILE, content, mode_source=source_file)
        return result

    def _read_source(self, path: str) -> ConceptConversion | pool.Finished[FileResult]:
        """Start the conversion of the file at `path`, or copy it if it is not a readable concept."""
        if path not in self.converter.context.concept_paths:
            return pool.Finished(self._copy_file(FileResult(path)))
        raw = self.bundle.read_raw(path)
        if isinstance(raw, ReadFault):
            return pool.Finished(self._copy_file(FileResult(path, error=f"copied unchanged: {raw}", level=0)))
        return ConceptConversion(path, raw, previous_data={})

    def _write_concept(self, conversion: ConceptConversion) -> FileResult:
        """Stage the content of a finished `conversion` and return its result."""
        path = conversion.path
        self.staging_directory.write_file(path, conversion.content, mode_source=self.bundle.get_absolute_path(path))
        return conversion.result

    def _copy_file(self, result: FileResult) -> FileResult:
        """Stage a copy of the file at `result.path`. Return `result` with its digest, or a failed result."""
        source_file = self.bundle.get_absolute_path(result.path)
        try:
            result.digest = compute_file_digest(source_file)
        except OSError as error:
            return FileResult(result.path, error=f"not copied: {describe_error(error)}")
        if self._plan_auxiliary_write(result):
            self.staging_directory.copy_file(source_file, result.path)
        return result

    def _plan_auxiliary_write(self, result: FileResult) -> bool:
        """Return whether to stage a file that is not converted. An override may record its decision in `result`."""
        return True


def set_manifest_fields(conversion: ConceptConversion) -> None:
    """Store the digest and the overrides of the converted concept in its result."""
    conversion.result.digest = compute_concept_digest(conversion.output)
    conversion.result.overrides = get_overrides(conversion.output.data)
