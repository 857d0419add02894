"""Build the notes that a check reports about a bundle as a whole, in addition to its findings."""

from collections.abc import Collection

from msgspec.structs import replace

from mif.lint.findings import Finding
from mif.lint.registry import RULE_TRAITS
from mif.lint.settings import LintOptions, LintSettings
from mif.messages import format_argument
from mif.model.metadata import FileMetadata, is_likely_okf_bundle
from mif.model.vocabulary import ONTOLOGY_SUFFIXES
from mif.system.cache import CacheOption
from mif.system.roots import CONFIG_FILE
from mif.workspace.bundle import OpenBundle
from mif.workspace.session import Selection
lazy from mif.workspace.plain_markdown import is_unconfigured_markdown

# Non-markdown files that are checked when they are passed explicitly.
DATA_FILE_SUFFIXES = (".json", ".jsonld", *ONTOLOGY_SUFFIXES)
_MISSING_KEY_RULES = ("frontmatter-missing", "field-missing")


def get_okf_advice(selection: Selection, settings: LintSettings) -> str | None:
    """Return conversion advice if an OKF bundle is being checked under the MIF profile, otherwise None."""
    if settings.profile != "mif":
        return None
    bundle = selection.bundle
    detector = bundle.derived_caches.setdefault(_OkfDetector, _OkfDetector(bundle))
    assert isinstance(detector, _OkfDetector)
    if not detector.is_okf_bundle():
        return None
    return (
        f"{selection.get_display_path('')} contains OKF, not MIF: no concept has an `id`. Convert it to MIF with "
        f"`mif init` (in place) or `mif convert` (a copy), or check it as OKF with "
        f"{format_argument('profile', 'okf')}. Fixes are disabled because they would interfere with the conversion"
    )


def infer_markdown_options(
    selection: Selection, options: LintOptions, notes: list[str], cache: CacheOption
) -> LintOptions:
    """Return `options`, with the markdown profile if `selection` is plain markdown for which nothing sets a profile.

    In that case a note is appended to `notes`. An option that only MIF has keeps the MIF profile.
    """
    if options.profile or options.level or options.schema or options.context or options.ontologies:
        return options
    if not selection.is_root_inferred or not is_unconfigured_markdown(selection.bundle, cache):
        return options
    root = selection.get_display_path("")
    notes.append(
        f"{root} has no MIF concept and no mif.toml, so it was checked as plain markdown: YAML, links and anchors. "
        f"`mif init {root}` saves that setting, and `mif stale {root}` lists the pages that need a review; "
        f"{format_argument('profile', 'mif')} checks it as MIF"
    )
    link_base = selection.bundle.get_index(cache).infer_link_base()
    if link_base:
        notes.append(
            "links that start with `/` are URL paths of a published site, and were not checked: "
            f'`mif init {root}` sets `base = "{link_base}"` for them'
        )
    return replace(options, profile="markdown", skip_rooted_links=bool(link_base))


def build_bundle_notes(selection: Selection, findings: list[Finding]) -> list[str]:
    """Return notes about skipped cross-file rules, missing `profile` and `links.base` settings, and skipped files."""
    bundle = selection.bundle
    notes = []
    if bundle.is_standalone and bundle.file_list.concepts:
        notes.append(
            "cross-file rules did not run on files outside a bundle: "
            f"check their directory, pass {format_argument('root')}, or add a mif.toml at the bundle root"
        )
    has_missing_keys = any(finding.rule in _MISSING_KEY_RULES for finding in findings)
    if (
        has_missing_keys
        and bundle.has_path(CONFIG_FILE)
        and bundle.config.profile == "mif"
        and is_unconfigured_markdown(bundle, cache=False)
    ):
        root = selection.get_display_path("")
        notes.append(
            f'{root} is plain markdown: `mif init {root}` sets `profile = "markdown"`, which needs no MIF keys, '
            f"and `mif init {root} --convert` adds them"
        )
    if any(RULE_TRAITS[finding.rule].depends_on_link_base for finding in findings):
        link_base = bundle.get_index().infer_link_base(selection.filter_paths(bundle.markdown_paths))
        if link_base:
            notes.append(
                f'most broken links are URL paths of a published site: set `base = "{link_base}"` under `[links]` in '
                f"{selection.get_display_path(CONFIG_FILE)}"
            )
    notes += [
        f"{selection.get_display_path(path)} was not checked: "
        "it is hidden, excluded, git-ignored, a symlink or not markdown"
        for path in _find_skipped_files(selection)
    ]
    return notes


def _find_skipped_files(selection: Selection) -> list[str]:
    """Return the explicitly passed files that no rule has checked or reported."""
    bundle = selection.bundle
    error_paths = {path for path, _ in bundle.file_list.errors}
    return [
        path
        for path in selection.files
        if not (
            path in bundle.get_index().metadata
            or path in error_paths
            or path.endswith(DATA_FILE_SUFFIXES)
            or path.startswith(".mif/")
        )
    ]


class _OkfDetector:
    """A derived cache of a bundle that records whether the bundle looks like OKF.

    Detection stops at the first `id`, so it is cheap for a MIF bundle and is not cached. A bundle without any `id` is
    scanned again only after a change that can affect the result.
    """

    def __init__(self, bundle: OpenBundle) -> None:
        self._bundle = bundle
        self._metadata_snapshot: dict[str, FileMetadata] | None = None
        self._changed_paths: set[str] = set()
        self._is_okf = False

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Record the `changed` paths, which the next `is_okf_bundle` call compares with the snapshot."""
        self._changed_paths.update(changed)

    def invalidate_configuration(self) -> None:
        """Do nothing: the result does not depend on the configuration."""

    def is_okf_bundle(self) -> bool:
        """Return whether the bundle looks like OKF rather than MIF."""
        metadata_by_path = self._bundle.get_index().metadata
        snapshot = self._metadata_snapshot
        if snapshot is None or any(
            _get_detection_inputs(snapshot.get(path)) != _get_detection_inputs(metadata_by_path.get(path))
            for path in self._changed_paths
        ):
            self._is_okf = is_likely_okf_bundle(metadata_by_path.values())
            has_ids = any(metadata.id is not None for metadata in metadata_by_path.values())
            self._metadata_snapshot = None if has_ids else dict(metadata_by_path)
        self._changed_paths = set()
        return self._is_okf


def _get_detection_inputs(metadata: FileMetadata | None) -> object:
    """Return the parts of `metadata` that OKF detection depends on, for comparison."""
    if metadata is None:
        return None
    return metadata.id is None, metadata.type, metadata.read_status
