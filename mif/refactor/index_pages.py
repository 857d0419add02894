"""The `index` command: keep the `index.md` of each directory up to date.

Index files are also edited by hand, so the command only adds missing entries and removes obsolete ones. It never
lists a local concept or a tombstone.
"""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec import Struct, field

from mif.edit.index_file import (
    IndexEntry,
    NewIndexEntry,
    add_index_entries,
    filter_removable_entries,
    get_entry_text,
    parse_index_entries,
    remove_index_entries,
)
from mif.edit.operations import EditError
from mif.edit.repair import try_repair_concept
from mif.errors import UsageError
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.privacy import is_local_concept
from mif.model.references import Reference, extract_references
from mif.model.targets import OUTSIDE_ROOT_PREFIX, get_directory_prefix
from mif.model.temporal import is_tombstone
from mif.model.vocabulary import is_index_file
from mif.refactor.results import IndexChange, IndexReport
from mif.results import Skipped
from mif.storage import atomic
from mif.storage.journal import require_no_journal
from mif.storage.limits import require_content_within_limits
from mif.syntax.markdown_parser import extract_plain_text
from mif.system import pool
from mif.system.cache import CacheOption
from mif.system.paths import PathLike, Strings, casefold_path
from mif.workspace import discovery
from mif.workspace.file_tree import FileTree
from mif.workspace.index import BundleIndex
from mif.workspace.root_validation import require_bundle_root
from mif.workspace.session import PathsOrBundle, Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace
from mif.workspace.summaries import build_concept_summary

_INDEX_FILE = "index.md"
_SUBDIRECTORIES_HEADING = "Subdirectories"
_DEFAULT_HEADING = "Concepts"
# The cost of updating one index file, in the units of `pool.map_parallel`.
_COST_PER_FILE = 10

# For each directory prefix that has or needs an index file: its concepts, then the index files of its subdirectories.
type _DirectoryContents = dict[str, list[str]]


class _UpdateResult(Struct):
    """The result for one index file. It is current if there is neither a `change` nor an `error`."""

    change: IndexChange | None = None
    error: str = ""
    notes: list[str] = field(default_factory=list)


class _UpdatedPage(NamedTuple):
    page: Concept
    added_paths: list[str]
    removed_targets: list[str]


def index(
    workspace: Workspace,
    paths: PathsOrBundle = ".",
    *,
    check: bool = False,
    root: PathLike | None = None,
    exclude: Strings = (),
    dry_run: bool = False,
    cache: CacheOption = True,
) -> IndexReport:
    """Add missing entries to each `index.md`, and remove those whose file no longer exists.

    With `check`, nothing is written, and the report is not `ok` if an index file is out of date.
    """
    workspace.refresh()
    selected = discovery.select_bundles(workspace, paths, root, exclude, cache)
    report = IndexReport(dry_run=dry_run or check, check=check, skipped=selected.missing, notes=selected.notes)
    for selection in selected.selections:
        _require_indexable(workspace, selection, cache)
    selected.require_concepts(
        [selection for selection in selected.selections if selection.filter_paths(selection.bundle.markdown_paths)]
    )
    for selection in selected.selections:
        _update_selection(workspace, selection, report, cache)
    return report


def _require_indexable(workspace: Workspace, selection: Selection, cache: CacheOption) -> None:
    """Reject a wrong root and an interrupted move, both of which would make valid entries look broken."""
    bundle = selection.bundle
    require_no_journal(bundle.root)
    for path in selection.files:
        if not is_index_file(path):
            raise UsageError(
                f"{selection.get_display_path(path)} is not an index file; specify a directory or its {_INDEX_FILE}"
            )
    bundle_index = bundle.get_index(cache)
    broken_targets = (
        reference.target
        for path in bundle.file_list.reserved
        for reference in bundle_index.find_unresolved_references(bundle_index.metadata[path])
    )
    if bundle.is_standalone or (
        selection.is_root_inferred and any(target.startswith("/") for target in broken_targets)
    ):
        require_bundle_root(workspace, selection)


def _update_selection(workspace: Workspace, selection: Selection, report: IndexReport, cache: CacheOption) -> None:
    """Update the index files in `selection`, and add the results to `report`."""
    contents = _collect_directory_contents(selection.bundle.get_index(cache))
    paths = [directory + _INDEX_FILE for directory in sorted(contents) if directory + _INDEX_FILE in selection]
    if selection.bundle.config.profile == "markdown":
        # A new index.md would replace the README or the section page that a site shows for its directory.
        existing_paths = [path for path in paths if selection.bundle.has_path(path)]
        if len(existing_paths) < len(paths):
            report.notes.append(f"no {_INDEX_FILE} is created in plain markdown; add an empty one to have it filled")
        paths = existing_paths
    update_file = partial(_update_index_file, selection, contents, dry_run=report.dry_run)
    try:
        results = list(pool.map_parallel(update_file, paths, cost_per_item=_COST_PER_FILE))
    finally:
        workspace.refresh([] if report.dry_run else [selection.bundle.get_absolute_path(path) for path in paths])
    for path, result in zip(paths, results, strict=True):
        if result.change:
            report.changes.append(result.change)
        elif result.error:
            report.skipped.append(Skipped(selection.get_display_path(path), result.error))
        else:
            report.current += 1
        report.notes += [f"{selection.get_display_path(path)}: {note}" for note in result.notes]
    report.skipped += selection.get_unreadable_paths()


def _collect_directory_contents(bundle_index: BundleIndex) -> _DirectoryContents:
    file_list = bundle_index.tree.file_list
    contents: _DirectoryContents = {}
    for path in file_list.concepts:
        metadata = bundle_index.metadata[path]
        if not metadata.is_local and not metadata.is_tombstone:
            contents.setdefault(get_directory_prefix(path), []).append(path)

    child_index_files: dict[str, set[str]] = {}
    for directory in contents:
        while directory:
            parent = get_directory_prefix(directory[:-1])
            child_index_files.setdefault(parent, set()).add(directory + _INDEX_FILE)
            directory = parent
    for directory, paths in child_index_files.items():
        contents.setdefault(directory, []).extend(sorted(path for path in paths if _is_managed(bundle_index, path)))

    for path in filter(is_index_file, file_list.reserved):
        contents.setdefault(get_directory_prefix(path), [])
    return {
        directory: paths for directory, paths in contents.items() if _is_managed(bundle_index, directory + _INDEX_FILE)
    }


def _is_managed(bundle_index: BundleIndex, path: str) -> bool:
    """Return whether the index file at `path` may be written: it is not excluded, ignored or a symlink."""
    tree = bundle_index.tree
    return path in bundle_index.metadata or not (tree.is_excluded(path) or tree.has_path(path))


def _update_index_file(
    selection: Selection, contents: _DirectoryContents, path: str, *, dry_run: bool
) -> _UpdateResult:
    """Create or update the index file at `path`. This may run in a worker process."""
    bundle_index = selection.bundle.get_index()
    result = _UpdateResult()
    if _is_current_by_metadata(bundle_index, path, contents):
        return result
    exists = path in bundle_index.metadata
    try:
        with atomic.translate_write_errors():
            content = selection.bundle.read_raw(path) if exists else b""
            old_page = Concept(path, content)
            if not isinstance(content, bytes) or (old_page.fault and not old_page.lacks_frontmatter):
                raise EditError(old_page.format_read_error())
            updated = _update_entries(bundle_index, old_page, contents, result.notes)
            if updated.page.text != old_page.text:
                _write_page(bundle_index.tree, updated.page, content if exists else None, dry_run=dry_run)
                result.change = IndexChange(
                    path=selection.get_display_path(path),
                    created=not exists,
                    added=list(map(selection.get_display_path, updated.added_paths)),
                    dropped=updated.removed_targets,
                )
    except EditError as error:
        result.error = str(error)
    return result


def _is_current_by_metadata(bundle_index: BundleIndex, path: str, contents: _DirectoryContents) -> bool:
    """Return whether the cached references show that the index file at `path` is current, without reading it."""
    metadata = bundle_index.metadata.get(path)
    if metadata is None or metadata.read_status not in ("read", "plain"):
        return False
    for reference in metadata.references:
        target = bundle_index.resolve_reference(reference, path)
        if target is None:
            return False
        target_metadata = bundle_index.metadata.get(target)
        if target_metadata and (target_metadata.is_tombstone or target_metadata.is_local):
            return False
    return not _find_missing_paths(bundle_index, path, metadata.references, contents)


def _find_missing_paths(
    bundle_index: BundleIndex, page_path: str, references: Iterable[Reference], contents: _DirectoryContents
) -> list[str]:
    """Return the paths that the index file at `page_path` should list, but to which none of `references` refers.

    A subdirectory also counts as listed if there is a reference to the directory, or to everything in it.
    """
    listed_paths = {bundle_index.resolve_reference(reference, page_path) or reference.name for reference in references}

    def is_listed(path: str) -> bool:
        if path in listed_paths:
            return True
        if not path.endswith("/" + _INDEX_FILE):
            return False
        directory = get_directory_prefix(path)
        return directory[:-1] in listed_paths or all(map(is_listed, contents[directory]))

    return [path for path in contents[get_directory_prefix(page_path)] if not is_listed(path)]


def _update_entries(
    bundle_index: BundleIndex, page: Concept, contents: _DirectoryContents, notes: list[str]
) -> _UpdatedPage:
    """Remove the obsolete entries of `page` and add the missing ones. Append to `notes` for each that must stay."""
    expected_paths = set(contents[get_directory_prefix(page.path)])
    obsolete_entries = [
        entry for entry in parse_index_entries(page) if _is_obsolete(bundle_index, page, entry, expected_paths)
    ]
    removed_entries = filter_removable_entries(page, obsolete_entries)
    removed_offsets = {entry.start for entry in removed_entries}
    for entry in obsolete_entries:
        if entry.start not in removed_offsets:
            notes.append(f"the entry for {format_code(entry.reference.target)} was kept because it has nested items")
    page = remove_index_entries(page, removed_entries)

    missing_paths = _find_missing_paths(bundle_index, page.path, extract_references(page), contents)
    new_entries = list(_build_new_entries(bundle_index, page, missing_paths)) if missing_paths else []
    added_paths = [entry.path for entry in new_entries]
    if new_entries:
        page = add_index_entries(page, new_entries)
        unlinked_paths = set(added_paths) - {reference.name for reference in extract_references(page)}
        if unlinked_paths:
            raise EditError(
                f"a new entry for {format_code(min(unlinked_paths))} would not be parsed as a link; add it manually"
            )
    return _UpdatedPage(page, added_paths, [entry.reference.target for entry in removed_entries])


def _is_obsolete(bundle_index: BundleIndex, page: Concept, entry: IndexEntry, expected_paths: set[str]) -> bool:
    """Return whether `entry` refers to a deleted file or a tombstone, or discloses the text of a local concept."""
    reference = entry.reference
    target = bundle_index.resolve_reference(reference, page.path)
    if target is None:
        if bundle_index.tree.config.profile == "markdown" and not reference.name.endswith(".md"):
            return False  # It may be a URL that only the built site has.
        return reference.name not in expected_paths and _is_target_deleted(bundle_index, reference, page.path)
    metadata = bundle_index.metadata.get(target)
    if metadata is None or target == page.path:
        return False
    if metadata.is_local and not metadata.is_tombstone and not is_local_concept(page):
        # A hand-written entry for a local concept stays, unless it quotes the title or the description.
        concept = try_repair_concept(bundle_index.tree.read_concept(target))
        entry_text = _normalize_text(extract_plain_text(page.body[entry.start : entry.end].lstrip()))
        private_texts = map(_normalize_text, get_entry_text(concept))
        return any(text in entry_text for text in private_texts if text)
    return metadata.is_tombstone


def _normalize_text(text: str) -> str:
    """Reduce `text` to case-folded letters and digits."""
    return "".join(filter(str.isalnum, casefold_path(text)))


def _is_target_deleted(bundle_index: BundleIndex, reference: Reference, page_path: str) -> bool:
    """Return whether the unresolved `reference` certainly refers to a deleted file.

    A typo, which `check` reports, or a path from another root must not cause the loss of a hand-written description.
    """
    if reference.name.startswith(OUTSIDE_ROOT_PREFIX) or bundle_index.find_possible_targets(reference, page_path):
        return False
    if not reference.target.startswith("/"):
        return True
    url_path = "/" + reference.name.removesuffix(".md")
    candidates = ("/" + path.removesuffix(".md") for path in bundle_index.find_by_name(reference.name))
    return not any(url_path.endswith(candidate) or candidate.endswith(url_path) for candidate in candidates)


class _InsertionPoints:
    """The existing entries of `page` after which new entries are inserted."""

    def __init__(self, bundle_index: BundleIndex, page: Concept) -> None:
        self._last_by_heading: dict[str, IndexEntry] = {}
        # Keyed by the heading that `index` would generate for the target of the entry.
        self._last_by_type: dict[str, IndexEntry] = {}
        # The last entry that is not under the heading of its type, which shows that `page` is not grouped by type.
        self._last_ungrouped: IndexEntry | None = None
        tree = bundle_index.tree
        directory = get_directory_prefix(page.path)
        for entry in parse_index_entries(page):
            target = bundle_index.resolve_reference(entry.reference, page.path) or entry.reference.name
            if not entry.is_nested:
                self._last_by_heading[casefold_path(entry.heading)] = entry
            subdirectory = target.removesuffix("/" + _INDEX_FILE)
            metadata = bundle_index.metadata.get(target)
            if get_directory_prefix(subdirectory) == directory and os.path.isdir(tree.get_absolute_path(subdirectory)):
                self._last_by_type[_SUBDIRECTORIES_HEADING] = entry
            elif metadata and get_directory_prefix(target) == directory and not metadata.is_local:
                heading = _get_type_heading(tree.read_concept(target))
                self._last_by_type[heading] = entry
                if casefold_path(heading) != casefold_path(entry.heading):
                    self._last_ungrouped = entry

    def get_subdirectory_predecessor(self) -> IndexEntry | None:
        """Return the entry that precedes a new subdirectory, or None to start a new section."""
        return self._last_by_type.get(_SUBDIRECTORIES_HEADING)

    def get_concept_predecessor(self, heading: str) -> IndexEntry | None:
        """Return the entry that precedes a new concept with the type `heading`, or None to start a new section."""
        return (
            self._last_by_heading.get(casefold_path(heading)) or self._last_by_type.get(heading) or self._last_ungrouped
        )


def _build_new_entries(bundle_index: BundleIndex, page: Concept, paths: list[str]) -> Iterator[NewIndexEntry]:
    """Yield an entry of `page` for each of `paths`, positioned after the last existing entry of its type."""
    directory = get_directory_prefix(page.path)
    insertion_points = _InsertionPoints(bundle_index, page)
    for path in paths:
        if get_directory_prefix(path) != directory:
            yield NewIndexEntry(
                path=path,
                title=get_directory_prefix(path)[len(directory) : -1],
                description="",
                heading=_SUBDIRECTORIES_HEADING,
                previous_entry=insertion_points.get_subdirectory_predecessor(),
            )
            continue
        # Read the file again, because it may have become local since the scan.
        concept = bundle_index.tree.read_concept(path)
        if is_local_concept(concept) or is_tombstone(concept):
            continue
        heading = _get_type_heading(concept)
        title, description = get_entry_text(try_repair_concept(concept))
        yield NewIndexEntry(
            path=path,
            title=title,
            description=description,
            heading=heading,
            previous_entry=insertion_points.get_concept_predecessor(heading),
        )


def _get_type_heading(concept: Concept) -> str:
    type_name = next(iter(build_concept_summary(concept).types), _DEFAULT_HEADING).strip()
    return type_name[0].upper() + type_name[1:]


def _write_page(tree: FileTree, page: Concept, old_content: bytes | None, *, dry_run: bool) -> None:
    """Replace `old_content` with `page`, or create the file if it is None. Raise `EditError` on a conflict."""
    directory = os.path.dirname(tree.get_absolute_path(page.path))
    if old_content is None and _INDEX_FILE in map(casefold_path, os.listdir(directory)):
        raise EditError("a file whose name differs only in case exists, and is the same file on macOS and Windows")
    if dry_run:
        require_content_within_limits(page.path, page.encode())
        return
    file = atomic.get_writable_file(tree, page.path)
    if old_content is None:
        atomic.create_file(file, page.encode())
    else:
        atomic.replace_file(file, old_content, page.encode())


standalone_index = wrap_with_workspace(index)
