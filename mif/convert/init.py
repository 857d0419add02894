"""The `init` command: mark a bundle's root with a mif.toml, and convert OKF or plain markdown in place.

All changes are planned in memory and then committed in one journaled transaction. Unless `force` is set, a file is
overwritten only if git can restore it.
"""

import os
import posixpath
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import cached_property, partial

from msgspec.structs import replace

from mif.convert import site_checks
from mif.convert.auxiliary_files import get_bundle_prefix, require_depth_within_limit, require_readable_ignore_files
from mif.convert.commands import build_conversion_options
from mif.convert.concept_to_mif import ConceptConversion, ConceptConverter
from mif.convert.config_editor import NEW_CONFIG_CONTENT, merge_toml_settings
from mif.convert.context import ConversionOptions, build_conversion_context
from mif.convert.detection import DetectedBundle, build_exclude_pattern, build_exclude_patterns, detect_bundles
from mif.convert.page_to_mif import PageConverter
from mif.convert.results import FileResult, TransferReport, TransferReportBuilder
from mif.edit.operations import EditError
from mif.errors import MifError, UsageError
from mif.messages import describe_error, format_argument, format_count, sanitize_file_name
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, parse_now_option
from mif.storage import atomic, journal
from mif.storage.access import require_writable_concepts
from mif.storage.journal import ContentChange, TransactionPlan
from mif.storage.transaction import Transaction
from mif.syntax.data import JsonObject
from mif.syntax.errors import ReadFault
from mif.system import pool
from mif.system.files import read_bytes, read_raw
from mif.system.git import CommittedFiles
from mif.system.paths import (
    PathLike,
    Strings,
    find_git_root,
    get_display_path,
    get_relative_path,
    is_inside,
    to_string_tuple,
)
from mif.system.roots import CONFIG_FILE, find_bundle_root, has_root_marker
from mif.workspace.session import Workspace
from mif.workspace.standalone import wrap_with_workspace

# A site's index.md and log.md are pages, not the files that MIF reserves those names for.
_RESERVED_FILE_RULES = ["reserved-file-invalid", "index-incomplete"]

# A file's result, and the change to its content if there is one.
type _PlannedFile = tuple[FileResult, ContentChange | None]


def init(
    workspace: Workspace,
    path: PathLike = ".",
    *,
    convert: bool = False,
    name: str | None = None,
    types: Mapping[str, str] | None = None,
    decay: bool = False,
    link_relationships: bool = False,
    keep_okf_keys: bool = False,
    level: int | None = None,
    one_way: bool = False,
    exclude: Strings = (),
    exclude_faulty: bool = False,
    force: bool = False,
    now: NowOption = None,
    dry_run: bool = False,
) -> TransferReport:
    """Mark a bundle's root with a mif.toml. An OKF bundle is converted in place, provided that git can undo it.

    Plain markdown gets the markdown profile, or with `convert` is converted too. Another run converts the files that
    were added since. If any file cannot be converted, nothing is changed; `exclude_faulty` lists such files under
    `exclude` instead.
    """
    options = build_conversion_options(
        types=types,
        decay=decay,
        link_relationships=link_relationships,
        keep_okf_keys=keep_okf_keys,
        level=level,
        one_way=one_way,
    )
    timestamp = parse_now_option(now)
    directory = _resolve_directory(workspace, path)
    report = TransferReport(to="mif", destination=workspace.get_display_path(path), dry_run=dry_run)
    builder = TransferReportBuilder(report)
    transaction = Transaction(journal.find_outermost_root(directory), ())
    try:
        if not dry_run:
            os.makedirs(directory, exist_ok=True)
        with nullcontext() if dry_run else transaction.acquire_locks():
            rollback_messages = [] if dry_run else transaction.rollback_interrupted()
            journal.require_no_journal(directory, include_unmarked=True)
            bundles = detect_bundles(workspace.copy_without_overlays(), directory, to_string_tuple(exclude))
            if name and len(bundles) > 1:
                raise UsageError(
                    f"{format_argument('name')} requires a single bundle, "
                    f"but {report.destination} contains {len(bundles)}"
                )
            _report_detected_bundles(report, bundles, directory)
            # A failed plan changes nothing, so its counts, notes and advice must not be reported.
            report_before_planning = replace(report, advice=rollback_messages)
            report.advice = list(rollback_messages)

            plan = _InitPlan(workspace, directory, builder, convert=convert, exclude_faulty=exclude_faulty, force=force)
            for detected in bundles:
                bundle_options = replace(options, name=sanitize_file_name(name or detected.bundle.name))
                plan.add_bundle(detected, bundle_options, timestamp)
            if not report.ok:
                return replace(report_before_planning, skipped=report.skipped)
            plan.require_committed_files()
            if not dry_run:
                plan.commit_changes(transaction)
    except OSError as error:
        raise MifError(f"cannot write in {report.destination}: {describe_error(error)}") from None
    finally:
        workspace.refresh()
    return builder.build_report()


standalone_init = wrap_with_workspace(init)


class _InitPlan:
    """Collects the new content of every file. Nothing is written before `commit_changes`."""

    def __init__(
        self,
        workspace: Workspace,
        root_directory: str,
        builder: TransferReportBuilder,
        *,
        convert: bool,
        exclude_faulty: bool,
        force: bool,
    ) -> None:
        self.workspace = workspace
        self.convert = convert
        self.root_directory = root_directory
        self.builder = builder
        self.exclude_faulty = exclude_faulty
        self.force = force
        self.concept_changes: list[ContentChange] = []
        self.config_changes: list[ContentChange] = []
        self.new_config_files: list[str] = []

    @cached_property
    def _committed_files(self) -> CommittedFiles:
        return CommittedFiles(self.root_directory)

    def add_bundle(self, detected: DetectedBundle, options: ConversionOptions, now: float) -> None:
        """Plan the mif.toml of a bundle, and the conversion of its files that are not MIF."""
        bundle = detected.bundle
        has_conversions = self._has_conversions(detected)
        self.builder.path_prefix = get_bundle_prefix(bundle, self.root_directory)
        self._check_preconditions(detected)
        settings: JsonObject = {"level": options.level} if options.level else {}
        settings["exclude"] = detected.exclude_patterns
        if has_conversions:
            settings |= self._plan_conversion(detected, options, now)
        else:
            self.builder.add_concept_count(len(bundle.file_list.concepts))
            if detected.kind == "markdown" and not self.convert:
                settings |= self._plan_markdown_profile(detected, options)
            self._suggest_next_step(detected, options)
        if bundle.config.profile == "markdown" and self.convert:
            settings["profile"] = "mif"
        remaining_count = len(detected.page_paths) + (0 if has_conversions else len(detected.okf_paths))
        if detected.kind == "mif" and remaining_count and not self.convert:
            subject = format_count(remaining_count, "file is", "files are")
            root = self.builder.get_display_path("")
            self.builder.add_advice(f"{subject} not MIF yet; run `mif init {root} --convert`.")
        if has_conversions or not bundle.has_path(CONFIG_FILE):
            link_base = bundle.get_index().infer_link_base()
            if link_base:
                settings["links.base"] = link_base
                config_path = self.builder.get_display_path(CONFIG_FILE)
                self.builder.add_advice(f'Links start at "{link_base}", so `links.base` is set in {config_path}.')
        self._plan_config(detected, settings)

    def require_committed_files(self) -> None:
        """Raise `MifError` if git could not restore a concept that the plan overwrites, unless `force` is set."""
        if self.force:
            return
        uncommitted_files = [
            change.file
            for change in self.concept_changes
            if not self._committed_files.has_content(get_relative_path(change.file, self.root_directory), change.old)
        ]
        if not uncommitted_files:
            return
        raise MifError(
            "nothing was changed, because git could not undo the conversion: "
            f"{format_count(len(uncommitted_files), 'file is', 'files are')} new or modified since the last commit "
            f"({site_checks.format_file_names(uncommitted_files)}); "
            f"commit first, or pass {format_argument('force', value=True)}"
        )

    def commit_changes(self, transaction: Transaction) -> None:
        """Create the missing mif.toml files, which a transaction cannot do, and then commit the planned changes."""
        try:
            # Inner roots first: after an interruption, an unmarked bundle inside a marked one is no longer detected.
            for file in reversed(self.new_config_files):
                atomic.create_file(file, NEW_CONFIG_CONTENT)
            changes = [*self.concept_changes, *self.config_changes]
            if changes:
                transaction.commit(TransactionPlan("`mif init`", changes))
        except BaseException:
            self._remove_new_config_files(transaction)
            raise

    def _remove_new_config_files(self, transaction: Transaction) -> None:
        """Delete the created mif.toml files, unless one was modified or a journal remains to be rolled back."""
        for file in self.new_config_files:
            with suppress(OSError):
                is_unmodified = read_raw(file) in (b"", NEW_CONFIG_CONTENT)
                if is_unmodified and journal.read_journal(transaction.root_directory) is None:
                    os.unlink(file)

    def _check_preconditions(self, detected: DetectedBundle) -> None:
        """Raise `MifError` if initializing the bundle could lose data."""
        bundle = detected.bundle
        journal.require_no_journal(bundle.root)
        outer_root = None if has_root_marker(bundle.root) else find_bundle_root(bundle.root)
        if outer_root and any(metadata.original_name for metadata in bundle.get_index().metadata.values()):
            raise MifError(
                f"{get_display_path(bundle.root)} contains concepts whose originals are in the archive of "
                f"{get_display_path(outer_root)}; restore them before making it a separate bundle"
            )
        if self._has_conversions(detected):
            require_readable_ignore_files(bundle)
            require_depth_within_limit([path for path, _ in bundle.file_list.errors])
            for file in self.workspace.overlays:
                if is_inside(file, bundle.root):
                    raise MifError(f"{get_display_path(file)} has an overlay; save the text and drop the overlay first")

    def _has_conversions(self, detected: DetectedBundle) -> bool:
        """Return whether files are converted. Without `convert`, marking a MIF bundle changes none of them."""
        if self.convert:
            return bool(detected.kind == "okf" or detected.okf_paths or detected.page_paths)
        return detected.kind == "okf" or bool(detected.okf_paths and detected.bundle.has_path(CONFIG_FILE))

    def _plan_markdown_profile(self, detected: DetectedBundle, options: ConversionOptions) -> JsonObject:
        """Return the settings under which plain markdown passes `mif check`, and name the pages that still fail."""
        builder = self.builder
        if replace(options, name="") != ConversionOptions(name=""):
            raise UsageError(
                f"{builder.get_display_path('')} is plain markdown, which options such as {format_argument('level')} "
                f"and {format_argument('decay')} apply to only with {format_argument('convert', value=True)}"
            )
        exclude_patterns = [*detected.exclude_patterns, *map(build_exclude_pattern, detected.template_paths)]
        for path in detected.template_paths:
            builder.add_note("untyped-excluded", path)
        failing_paths = site_checks.find_failing_pages(
            self.workspace.copy_without_overlays(), detected.bundle, exclude_patterns
        )
        if self.exclude_faulty:
            exclude_patterns += map(build_exclude_pattern, failing_paths)
        for path in failing_paths:
            builder.add_note("faulty-excluded" if self.exclude_faulty else "check-failed", path)
        return {"profile": "markdown", "exclude": exclude_patterns}

    def _plan_conversion(self, detected: DetectedBundle, options: ConversionOptions, now: float) -> JsonObject:
        """Convert the files of a bundle in memory, and return the settings that the result needs."""
        bundle = detected.bundle
        page_paths = detected.page_paths if self.convert else []
        self._require_convertible(detected, page_paths)
        unconverted_paths = [
            *detected.page_template_paths,
            *([] if detected.kind == "mif" else detected.template_paths),
        ]
        if detected.kind == "okf" and not self.convert:
            unconverted_paths = [*unconverted_paths, *detected.page_paths]
        concept_paths = sorted(set(bundle.file_list.concepts).difference(unconverted_paths))
        if not options.level and bundle.config.level != 1:
            options = replace(options, level=bundle.config.level)
        context = build_conversion_context(bundle, concept_paths, options, now)
        context.reserved_urns = frozenset(metadata.urn for metadata in bundle.get_index().metadata.values())
        results = self._convert_files(ConceptConverter(bundle, context), detected.okf_paths)
        results += self._convert_files(PageConverter(bundle, context), page_paths)
        for path, error in bundle.file_list.errors:
            if error.rule == "file-unreadable":
                self.builder.add_result(FileResult(path, error=error.message))
        for path in unconverted_paths:
            self.builder.add_note("untyped-excluded", path)

        nested_roots = (*detected.nested_roots, *bundle.file_list.nested_roots)
        retained_paths = [*concept_paths, *(root + "/" for root in nested_roots)]
        exclude_patterns = [
            *detected.exclude_patterns,
            *build_exclude_patterns(unconverted_paths, retained_paths),
            *(build_exclude_pattern(result.path) for result in results if result.error),
        ]
        kept_keys = {key for result in results for key in result.okf_keys}
        settings: JsonObject = {"exclude": exclude_patterns, "allow-keys": sorted(kept_keys)}
        if bundle.config.profile == "okf":
            settings["profile"] = "mif"
        if detected.kind == "markdown" and bundle.file_list.reserved:
            settings["ignore"] = _RESERVED_FILE_RULES
        return settings

    def _require_convertible(self, detected: DetectedBundle, page_paths: list[str]) -> None:
        """Raise `MifError` if converting could break the site that publishes `page_paths`, or could not be undone."""
        bundle = detected.bundle
        if page_paths and not self.exclude_faulty:
            site_checks.require_unused_identity_keys(bundle, page_paths)
        if self.force:
            return
        if detected.kind == "markdown":
            site_checks.require_compatible_generator(bundle)
        if not self._committed_files:
            content = "is an OKF bundle" if detected.kind == "okf" else "has files that are not MIF"
            raise MifError(
                f"{get_display_path(bundle.root)} {content}, and git could not undo its conversion; "
                f"commit it first, or pass {format_argument('force', value=True)}. `mif convert` writes a copy instead"
            )

    def _convert_files(self, converter: ConceptConverter, paths: list[str]) -> list[FileResult]:
        """Plan the conversion of `paths`, and report and return the results."""
        pipeline = pool.Pipeline(
            partial(_read_source, converter), converter.get_stages(), partial(_plan_file_change, converter)
        )
        results = []
        for result, change in pipeline.map_parallel(paths, cost_per_item=3):
            results.append(result)
            if result.error and self.exclude_faulty:
                self.builder.add_note("faulty-excluded", result.path)
            else:
                self.builder.add_result(result)
            if change:
                self.concept_changes.append(change)
        return results

    def _suggest_next_step(self, detected: DetectedBundle, options: ConversionOptions) -> None:
        """Add advice for a bundle that is marked but not converted."""
        builder = self.builder
        root = builder.get_display_path("")
        if detected.kind == "markdown" and not self.convert:
            builder.add_advice(
                f"`mif check {root}` checks YAML, links and anchors, and `mif stale {root}` lists the pages to review. "
                f"`mif init {root} --convert` would add MIF's keys to each page."
            )
        elif detected.kind == "mnemonic":
            builder.add_advice("The files stay in mnemonic's format, which `mif check --fix` also preserves.")
        elif detected.kind == "nothing":
            builder.add_advice(f"`mif new {builder.get_display_path('first-note.md')}` writes a first concept.")
        elif options.level:
            builder.add_advice(
                f"`mif check {root} --fix --unsafe-fixes` adds the keys that level {options.level} requires."
            )

    def _plan_config(self, detected: DetectedBundle, settings: JsonObject) -> None:
        """Plan the creation or modification of the bundle's mif.toml."""
        file = os.path.realpath(detected.bundle.get_absolute_path(CONFIG_FILE))
        is_new = not detected.bundle.has_path(CONFIG_FILE)
        try:
            old_content = NEW_CONFIG_CONTENT if is_new else read_bytes(file)
            new_content = merge_toml_settings(old_content, settings)
            is_modified = new_content != old_content
            if is_modified and not is_inside(file, self.root_directory):
                raise EditError("the file is a symlink whose target is outside the directory")
        except (EditError, ReadFault) as error:
            self.builder.add_result(FileResult(CONFIG_FILE, error=str(error)))
            return
        if is_new:
            self.new_config_files.append(file)
        if is_modified:
            self.config_changes.append(ContentChange(file, old_content, new_content))
        if is_new or is_modified:
            self.builder.add_note("settings-written", CONFIG_FILE)


def _resolve_directory(workspace: Workspace, path: PathLike) -> str:
    """Return the real path of `path`, which need not exist. Raise `UsageError` if it cannot be a bundle's root."""
    directory = os.path.realpath(workspace.get_absolute_path(path))
    if os.path.lexists(directory) and not os.path.isdir(directory):
        raise UsageError(f"{workspace.get_display_path(path)} is not a directory")
    if directory == os.path.realpath(os.path.expanduser("~")):
        raise UsageError("the home directory cannot be a bundle's root; pass a subdirectory")
    return directory


def _report_detected_bundles(report: TransferReport, bundles: list[DetectedBundle], directory: str) -> None:
    """Set the fields of `report` that only `init` uses."""
    roots = [detected.bundle.root for detected in bundles]
    report.found = "okf" if any(detected.kind == "okf" for detected in bundles) else bundles[0].kind
    report.roots = [posixpath.normpath(f"{report.destination}/{get_display_path(root, directory)}") for root in roots]
    report.ci_path = get_display_path(os.path.commonpath(roots), find_git_root(directory) or directory)


def _read_source(converter: ConceptConverter, path: str) -> ConceptConversion | pool.Finished[_PlannedFile]:
    """Start the conversion of the file at `path`, or return a failed result if it is unreadable."""
    raw = converter.bundle.read_raw(path)
    if isinstance(raw, ReadFault):
        return pool.Finished((FileResult(path, error=str(raw)), None))
    return ConceptConversion(path, raw, previous_data={})


def _plan_file_change(converter: ConceptConverter, conversion: ConceptConversion) -> _PlannedFile:
    """Return the result and content change of `conversion`. An invalid output or a read-only concept is an error."""
    bundle = converter.bundle
    path = conversion.path
    if conversion.result.error:
        reason = conversion.rejection_reason or f"the MIF output would be invalid: {conversion.validation_error}"
        return FileResult(path, error=reason), None
    if conversion.content == conversion.raw:
        return conversion.result, None
    if bundle.namespaces.has_write_restrictions:
        try:
            require_writable_concepts(bundle, Concept(path, conversion.raw), Concept(path, conversion.content))
        except EditError as error:
            return FileResult(path, error=str(error)), None
    file = os.path.realpath(bundle.get_absolute_path(path))
    return conversion.result, ContentChange(file, conversion.raw, conversion.content)
