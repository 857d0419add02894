"""Convert a whole OKF bundle to MIF, either into a new directory or as an update of a previous output.

A new output is built in a staging directory and published with one rename. An update commits file by file and
writes the manifest last, so that the next run completes an interrupted one.
"""

import os

from msgspec.structs import replace

from mif.convert.auxiliary_files import AuxiliaryFiles, get_bundle_prefix
from mif.convert.concept_to_mif import ConceptConverter
from mif.convert.context import ConversionOptions, build_conversion_context, infer_link_base_from_sample
from mif.convert.manifest import MANIFEST_VERSION, ConversionManifest, read_manifest
from mif.convert.results import FileResult, TransferReportBuilder
from mif.convert.updater import BundleUpdater
from mif.convert.writer import BundleWriter
from mif.messages import format_argument
from mif.storage.staging import (
    build_not_empty_error,
    list_content_entries,
    open_staging_directory,
    publish_staging_directory,
)
from mif.system.roots import CONFIG_FILE, CONVERSION_RECORD_PATH
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter, FileTree

# An update inherits these from the previous conversion unless it sets them itself.
_INHERITED_OPTIONS = ("decay", "link_relationships", "keep_okf_keys", "level", "one_way")


def convert_bundles_to_mif(
    bundles: list[OpenBundle],
    destination: str,
    options: ConversionOptions,
    now: float,
    builder: TransferReportBuilder,
    *,
    has_explicit_name: bool,
    update: bool,
    dry_run: bool,
) -> None:
    """Convert `bundles` into `destination`, and add the results to `builder`.

    The first bundle contains the others. Each is converted under its own root and gets its own manifest.
    """
    update_hint = f", or {format_argument('update', value=True)} to update a previous output"
    previous_manifest = read_manifest(destination)
    if list_content_entries(destination) and (previous_manifest is None or (dry_run and not update)):
        raise build_not_empty_error(destination, update_hint if previous_manifest else "")
    if not update:
        previous_manifest = None
    if previous_manifest:
        options = _inherit_options(options, previous_manifest.choices, has_explicit_name=has_explicit_name)

    prefixes = [get_bundle_prefix(bundle, bundles[0].root) for bundle in bundles]
    sources = [
        (bundle, prefix, AuxiliaryFiles(bundle, prefix, include_mif_directory=True))
        for bundle, prefix in zip(bundles, prefixes, strict=True)
    ]
    with open_staging_directory(destination, dry_run=dry_run) as staging:
        for bundle, prefix, auxiliary_files in reversed(sources):
            builder.path_prefix = prefix
            output_directory = os.path.join(destination, prefix)
            name = f"{options.name}/{prefix}".rstrip("/") if prefix else options.name
            context = build_conversion_context(
                bundle,
                bundle.file_list.concepts,
                replace(options, name=name),
                now,
                output_root=os.path.normpath(output_directory),
            )
            converter = ConceptConverter(bundle, context)
            bundle_staging = staging.get_subdirectory(prefix)
            writer: BundleWriter
            if previous_manifest:
                manifest = _get_bundle_manifest(previous_manifest, output_directory, prefix, prefixes)
                writer = BundleUpdater(converter, bundle_staging, output_directory, manifest)
            else:
                writer = BundleWriter(converter, bundle_staging)
            _convert_bundle(writer, auxiliary_files, builder)
            _suggest_link_base(bundle, output_directory, builder)
        if not previous_manifest:
            publish_staging_directory(staging, destination, update_hint)


def _inherit_options(
    options: ConversionOptions, previous_options: ConversionOptions, *, has_explicit_name: bool
) -> ConversionOptions:
    """Return `options` with its unset values filled in from `previous_options`."""
    inherited = {name: getattr(options, name) or getattr(previous_options, name) for name in _INHERITED_OPTIONS}
    return replace(
        options,
        name=options.name if has_explicit_name else previous_options.name,
        types=previous_options.types | options.types,
        **inherited,
    )


def _get_bundle_manifest(
    outer_manifest: ConversionManifest, output_directory: str, prefix: str, all_prefixes: list[str]
) -> ConversionManifest:
    """Return the manifest of the bundle at `prefix` in a previous output.

    Until a nested bundle has a manifest of its own, `outer_manifest` covers its files.
    """
    if prefix:
        nested_manifest = read_manifest(output_directory)
        if nested_manifest:
            return nested_manifest
    nested_prefixes = tuple(other for other in all_prefixes if other != prefix and other.startswith(prefix))
    paths = [path for path in outer_manifest.files if path.startswith(prefix) and not path.startswith(nested_prefixes)]
    decisions = outer_manifest.decisions
    return replace(
        outer_manifest,
        files={path.removeprefix(prefix): outer_manifest.files[path] for path in paths},
        decisions={path.removeprefix(prefix): decisions[path] for path in paths if path in decisions},
    )


def _convert_bundle(writer: BundleWriter, auxiliary_files: AuxiliaryFiles, builder: TransferReportBuilder) -> None:
    """Write one bundle's concepts, auxiliary files, mif.toml and manifest."""
    staging = writer.staging_directory
    updater = writer if isinstance(writer, BundleUpdater) else None
    manifest = ConversionManifest(version=MANIFEST_VERSION, choices=writer.converter.context.options, files={})
    okf_keys: set[str] = set()

    def record_result(result: FileResult) -> None:
        if updater:
            updater.commit_result(result)
        builder.add_result(auxiliary_files.annotate_result(result))
        output_path = updater.get_output_path(result.path) if updater else result.path
        manifest.add_entry(output_path, result.digest, result.overrides)
        if result.has_conflict:
            manifest.conflicts.append(output_path)
        okf_keys.update(result.okf_keys)

    auxiliary_paths = auxiliary_files.create_directory_structure(staging, builder, lambda _: updater is None)
    # mif.toml is written after the concepts, because its `allow-keys` depends on them.
    has_config = CONFIG_FILE in auxiliary_paths
    auxiliary_paths = [path for path in auxiliary_paths if path != CONFIG_FILE]
    pipeline = writer.build_pipeline()
    results = pipeline.map_parallel([*writer.bundle.file_list.concepts, *auxiliary_paths], cost_per_item=3)
    if updater:
        results = updater.start_batch_sync(results)
    for result in results:
        record_result(result)
    if okf_keys:
        record_result(writer.write_config({"allow-keys": sorted(okf_keys)}, exists_in_source=has_config))
    elif has_config:
        record_result(pipeline.run_item(CONFIG_FILE))

    if updater:
        builder.add_results(updater.evaluate_output_only_concepts())
        _retain_removed_sources(updater, manifest, builder)
    manifest_directory = os.path.dirname(CONVERSION_RECORD_PATH)
    staging.make_directory(manifest_directory, mode_source=writer.bundle.get_absolute_path(manifest_directory))
    staging.write_file(CONVERSION_RECORD_PATH, manifest.encode())
    if updater:
        updater.commit_file(CONVERSION_RECORD_PATH, expected_digest=None)


def _retain_removed_sources(
    updater: BundleUpdater, manifest: ConversionManifest, builder: TransferReportBuilder
) -> None:
    """Report the output files whose source was removed, and carry their entries over to `manifest`."""
    previous_manifest = updater.previous_manifest
    for path, digest in sorted(previous_manifest.files.items()):
        if path not in manifest.files and os.path.lexists(os.path.join(updater.destination, path)):
            builder.add_note("source-gone", path)
            manifest.add_entry(path, digest, previous_manifest.decisions.get(path, {}))


def _suggest_link_base(bundle: OpenBundle, output_directory: str, builder: TransferReportBuilder) -> None:
    """Add advice if `links.base` would resolve most broken links and the output does not set it."""
    base = infer_link_base_from_sample(bundle)
    if base and FileTree(output_directory, {}, FileFilter()).config.links.base is None:
        config_path = builder.get_display_path(CONFIG_FILE)
        builder.add_advice(f'Most broken links would resolve with `[links] base = "{base}"` in {config_path}.')
