"""The `to_mif` and `to_okf` commands: validate the options, open the source, and run the conversion."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mif.convert.results import TransferReport, TransferReportBuilder
from mif.errors import UsageError
from mif.messages import format_argument, format_choices, format_code, sanitize_file_name
from mif.model.datetimes import NowOption, parse_now_option
from mif.model.vocabulary import CONCEPT_TYPES
from mif.storage.staging import resolve_disjoint_destination
from mif.system.paths import PathLike, Strings, get_relative_path, to_string_tuple
from mif.system.roots import find_bundle_root, get_bundle_name
from mif.workspace.bundle import OpenBundle
from mif.workspace.discovery import find_nested_bundles
from mif.workspace.file_tree import FileFilter
from mif.workspace.neighborhood import NeighborhoodQuery
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace
lazy from mif.convert.auxiliary_files import require_depth_within_limit, require_readable_ignore_files
lazy from mif.convert.bundle_to_mif import convert_bundles_to_mif
lazy from mif.convert.bundle_to_okf import convert_bundles_to_okf
lazy from mif.convert.context import ConversionOptions
lazy from mif.convert.sources import open_source


def to_mif(
    workspace: Workspace,
    source: PathLike,
    destination: PathLike,
    *,
    name: str | None = None,
    types: Mapping[str, str] | None = None,
    decay: bool = False,
    link_relationships: bool = False,
    keep_okf_keys: bool = False,
    level: int | None = None,
    one_way: bool = False,
    update: bool = False,
    exclude: Strings = (),
    now: NowOption = None,
    dry_run: bool = False,
) -> TransferReport:
    """Convert an OKF directory, zip file or tar file to a MIF bundle.

    `types` maps OKF types to MIF types, ignoring case, and overrides the built-in type table.
    """
    options = build_conversion_options(
        types=types,
        decay=decay,
        link_relationships=link_relationships,
        keep_okf_keys=keep_okf_keys,
        level=level,
        one_way=one_way,
    )
    source = workspace.get_absolute_path(source)
    timestamp = parse_now_option(now)
    output_directory = resolve_disjoint_destination(source, workspace.get_absolute_path(destination))
    report = TransferReport(to="mif", destination=workspace.get_display_path(destination), dry_run=dry_run)
    builder = TransferReportBuilder(report)
    with _open_bundles(workspace, source, FileFilter(to_string_tuple(exclude)), builder) as bundles:
        bundle_name = name
        if not bundle_name:
            bundle_name = get_bundle_name(source) if os.path.isdir(source) else bundles[0].name
        options.name = sanitize_file_name(bundle_name)
        convert_bundles_to_mif(
            bundles,
            output_directory,
            options=options,
            now=timestamp,
            builder=builder,
            has_explicit_name=bool(name),
            update=update,
            dry_run=dry_run,
        )
    return builder.build_report()


def to_okf(
    workspace: Workspace,
    source: PathLike,
    destination: PathLike,
    *,
    exclude: Strings = (),
    now: NowOption = None,
    dry_run: bool = False,
) -> TransferReport:
    """Convert a MIF bundle to OKF. Concepts that were converted from OKF get their original data and bodies back.

    OKF's `status` has no time, so a concept is deprecated only if it is superseded or withdrawn at `now`.
    """
    timestamp = parse_now_option(now)
    source = workspace.get_absolute_path(source)
    output_directory = resolve_disjoint_destination(source, workspace.get_absolute_path(destination))
    report = TransferReport(to="okf", destination=workspace.get_display_path(destination), dry_run=dry_run)
    builder = TransferReportBuilder(report)
    file_filter = _build_okf_file_filter(workspace, source, to_string_tuple(exclude))
    with _open_bundles(workspace, source, file_filter, builder) as bundles:
        roots = tuple(bundle.root for bundle in bundles)
        query = NeighborhoodQuery(roots, roots[:1], workspace.base_directory, is_confined=workspace.is_confined)
        convert_bundles_to_okf(bundles, output_directory, builder, query=query, now=timestamp, dry_run=dry_run)
    return builder.build_report()


standalone_to_mif = wrap_with_workspace(to_mif)
standalone_to_okf = wrap_with_workspace(to_okf)


def build_conversion_options(
    *,
    types: Mapping[str, str] | None,
    decay: bool,
    link_relationships: bool,
    keep_okf_keys: bool,
    level: int | None,
    one_way: bool,
) -> ConversionOptions:
    """Validate and normalize a command's options. The caller sets `name` once the bundle is open."""
    type_overrides = {
        okf_type.strip().casefold(): mif_type.strip().lower() for okf_type, mif_type in (types or {}).items()
    }
    invalid_types = [mif_type for mif_type in type_overrides.values() if mif_type not in CONCEPT_TYPES]
    if invalid_types:
        raise UsageError(
            f"{format_argument('types')} must map to {format_choices(CONCEPT_TYPES)}, "
            f"not {format_code(invalid_types[0])}"
        )
    if level is not None and (type(level) is not int or level not in (1, 2, 3)):
        raise UsageError(f"{format_argument('level')} must be 1, 2 or 3, not {format_code(level)}")
    return ConversionOptions(
        name="",
        types=type_overrides,
        decay=decay,
        link_relationships=link_relationships,
        keep_okf_keys=keep_okf_keys,
        level=None if level == 1 else level,  # Every converted concept reaches level 1.
        one_way=one_way,
    )


@contextmanager
def _open_bundles(
    workspace: Workspace, source: str, file_filter: FileFilter, builder: TransferReportBuilder
) -> Iterator[list[OpenBundle]]:
    """Open `source` as a bundle, with or without a root marker. Yield it, followed by the bundles nested in it."""
    with open_source(source) as (root, skipped_members):
        disk_workspace = workspace.copy_without_overlays()
        outer = disk_workspace.select_full_bundle(os.path.realpath(root), root, file_filter)
        bundles = [selection.bundle for selection in (outer, *find_nested_bundles(disk_workspace, outer))]
        for bundle in bundles:
            require_readable_ignore_files(bundle)
        require_depth_within_limit([path for path, _ in outer.bundle.file_list.errors])
        if not any(bundle.file_list.concepts for bundle in bundles):
            if os.path.isdir(source):
                raise outer.build_no_concepts_error()
            raise UsageError(f"no concepts in {workspace.get_display_path(source)}")
        for member_name in skipped_members:
            builder.add_note("link-unfollowed", member_name)
        try:
            yield bundles
        finally:
            workspace.refresh()


def _build_okf_file_filter(workspace: Workspace, source: str, exclude: tuple[str, ...]) -> FileFilter:
    """Return the filter for `source`. If that is a subdirectory of a bundle, the bundle's `exclude` applies too."""
    root = find_bundle_root(source)
    if root:
        prefix = get_relative_path(os.path.realpath(source), root) + "/"
        if prefix != "./":
            bundle = workspace.open_bundle(root)
            if not bundle.is_excluded(prefix):
                return FileFilter((*bundle.config.exclude, *exclude), prefix)
    return FileFilter(exclude)
