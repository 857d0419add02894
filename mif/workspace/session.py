"""The workspace, which holds the overlays and the open bundles, and the selections that commands operate on."""

import os
from collections.abc import Iterator

from msgspec import Struct, field

from mif.errors import UsageError
from mif.model.concept import Concept
from mif.results import Skipped
from mif.system.paths import (
    PathLike,
    Paths,
    contains_sorted,
    get_display_path,
    get_relative_path,
    is_inside,
    to_string_tuple,
)
from mif.system.roots import resolve_file_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.file_tree import FileFilter
from mif.workspace.linked_concepts import LinkedConceptResolver

_MAX_LISTED_PATHS = 3
_DEFAULT_FILTER = FileFilter()


class Selection:
    """The files and directories of one bundle that a command was given, and how to display their paths.

    `root_as_given` is the path by which the command reached the root, possibly through a symlink. `is_root_inferred`
    means that the root is unmarked and is simply the directory that was passed.
    """

    def __init__(
        self, bundle: OpenBundle, root_as_given: str, base_directory: str, *, is_root_inferred: bool = False
    ) -> None:
        self.bundle = bundle
        self.root_as_given = root_as_given
        self.is_root_inferred = is_root_inferred
        # The root of the directory that the command named, in which this bundle may be nested.
        self.named_root = bundle.root
        # An ordered set of root-relative paths.
        self.files: dict[str, None] = {}
        # Each ends with `/`, or is empty for the root.
        self.directories: tuple[str, ...] = ()
        self.base_directory = base_directory
        self._display_prefix = _get_display_prefix(root_as_given, base_directory)

    def __contains__(self, path: object) -> bool:
        return str(path).startswith(self.directories) or path in self.files

    @property
    def is_full_bundle(self) -> bool:
        """Whether the root directory is selected."""
        return "" in self.directories

    @property
    def concept_paths(self) -> list[str]:
        """The selected concepts, sorted."""
        return self.filter_paths(self.bundle.file_list.concepts)

    def filter_paths(self, paths: list[str]) -> list[str]:
        """Return those of `paths` that are selected, in order. The result may be `paths` itself."""
        if self.is_full_bundle:
            return paths
        bundle = self.bundle
        if self.directories or not (paths is bundle.file_list.concepts or paths is bundle.markdown_paths):
            return [path for path in paths if path in self]
        # Both lists start with the sorted concepts, so a few selected files can be found by binary search.
        concept_count = len(bundle.file_list.concepts)
        selected_paths = sorted(path for path in self.files if contains_sorted(paths, path, concept_count))
        if len(selected_paths) < len(self.files):
            selected_paths += [path for path in paths[concept_count:] if path in self.files]
        return selected_paths

    def get_display_path(self, path: str) -> str:
        """Return the root-relative `path` relative to the base directory, for output. An empty `path` is the root."""
        if self._display_prefix is None or not path or path.startswith("../"):
            return get_display_path(os.path.join(self.root_as_given, path), self.base_directory)
        return self._display_prefix + path

    def get_unreadable_paths(self) -> list[Skipped]:
        """Return the selected directories that cannot be listed, and the files whose names are not UTF-8."""
        return [
            Skipped(self.get_display_path(path), error.message)
            for path, error in self.bundle.file_list.errors
            if error.rule == "file-unreadable" and path in self
        ]

    def build_no_concepts_error(self) -> UsageError:
        """Return the error for a selection without concepts. It includes the first error of the directory walk."""
        listed_paths = [*self.files, *self.directories][:_MAX_LISTED_PATHS]
        locations = ", ".join(self.get_display_path(path).rstrip("/") for path in listed_paths)
        message = (
            f"no concepts in {locations}: a concept is a .md file with frontmatter, other than index.md and log.md, "
            "that is not hidden, excluded or git-ignored"
        )
        if self.bundle.file_list.errors:
            path, error = self.bundle.file_list.errors[0]
            message += f"; {self.get_display_path(path)}: {error}"
        return UsageError(message)


class SelectionSet(Struct):
    """Everything that a command's path arguments select."""

    # One per bundle, including nested bundles, outermost first.
    selections: list[Selection] = field(default_factory=list)
    # The bundles that contain the path arguments themselves.
    direct_selections: list[Selection] = field(default_factory=list)
    missing: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require_concepts(self, concepts: object) -> None:
        """Raise `UsageError` if paths were selected, none is missing, and `concepts` is empty or zero."""
        if self.direct_selections and not concepts and not self.missing:
            raise self.direct_selections[0].build_no_concepts_error()


class Bundle:
    """The result of `load`. It yields concepts one at a time, and can replace the paths in any other call."""

    def __init__(self, selection: Selection, paths: tuple[str, ...], root: str | None) -> None:
        self.root = selection.bundle.root
        self.load_arguments = paths, root, selection.bundle.file_filter.exclude
        self._selection = selection

    def __iter__(self) -> Iterator[Concept]:
        return map(self._selection.bundle.read_concept, self._selection.concept_paths)


PathsOrBundle = Paths | Bundle


class Workspace:
    """The overlays and the open bundles that commands share.

    Paths in arguments and reports are relative to `base_directory`. With `confined`, they must be inside it. Pass
    `persistent=False` for a workspace that serves a single command.
    """

    def __init__(
        self, base_directory: str, *, confined: bool = False, has_explicit_root: bool = False, persistent: bool = True
    ) -> None:
        self.base_directory = base_directory
        self.is_confined = confined
        # The directory outside of which no id is looked up in a linked bundle.
        self.linked_bundle_boundary = base_directory if confined else None
        self.explicit_root = base_directory if has_explicit_root else None
        self.overlays: dict[str, bytes] = {}
        # The overlay that holds standard input. Fixes to it are written to the overlay, not to the disk.
        self.stdin_file: str | None = None
        self.is_persistent = persistent
        self._bundles: dict[tuple[str, FileFilter], OpenBundle] = {}

    def overlay(self, path: PathLike, text: str | None) -> None:
        """Use `text` as the content of `path`, which need not exist. None removes the overlay."""
        file = resolve_file_path(self.get_absolute_path(path))
        if text is None:
            self.overlays.pop(file, None)
        else:
            self.overlays[file] = text.encode(errors="surrogatepass")
        self.refresh(file)

    def refresh(self, paths: Paths | None = None) -> None:
        """Pick up changes on disk: to any file, or only to `paths`, which is faster."""
        files = self._resolve_changed_files(paths)
        for bundle in self._bundles.values():
            have_links_changed = bundle.linked_concepts.refresh()
            if files is None or have_links_changed or any(is_inside(bundle.root, file) for file in files):
                bundle.invalidate_all()
            else:
                bundle.invalidate_paths([get_relative_path(file, bundle.root) for file in files])

    def find_changed_ignore_inputs(self) -> list[str]:
        """Return the changed files, such as git's index, that decide what is ignored. Pass them to `refresh`.

        A watcher of the bundles does not report them. This costs a few `stat` calls per bundle, and does not run git.
        """
        return sorted({file for bundle in self._bundles.values() for file in bundle.find_changed_ignore_inputs()})

    def get_absolute_path(self, path: PathLike) -> str:
        """Return `path` joined to the base directory and normalized, without resolving symlinks."""
        if "\0" in os.fspath(path):
            raise UsageError("a path cannot contain a NUL character")
        return os.path.normpath(os.path.join(self.base_directory, path))

    def get_display_path(self, file: PathLike) -> str:
        """Return `file` relative to the base directory, for output."""
        return get_display_path(self.get_absolute_path(file), self.base_directory)

    def open_bundle(self, root: str, file_filter: FileFilter = _DEFAULT_FILTER) -> OpenBundle:
        """Return the bundle at the real path `root`. One instance is kept for each root and `file_filter`."""
        key = root, file_filter
        if key not in self._bundles:
            bundle = OpenBundle(root, self.overlays, file_filter, persistent=self.is_persistent)
            bundle.linked_concepts = LinkedConceptResolver(bundle, self.open_bundle, self.linked_bundle_boundary)
            self._bundles[key] = bundle
        return self._bundles[key]

    def copy_without_overlays(self) -> Workspace:
        """Return a single-use workspace that sees only saved files, for commands that export or convert them."""
        return Workspace(
            self.base_directory,
            confined=self.is_confined,
            has_explicit_root=self.explicit_root is not None,
            persistent=False,
        )

    def select_full_bundle(self, root: str, root_as_given: str, file_filter: FileFilter) -> Selection:
        """Return a selection of the whole bundle at `root`."""
        selection = Selection(self.open_bundle(root, file_filter), root_as_given, self.base_directory)
        selection.directories = ("",)
        return selection

    def _resolve_changed_files(self, paths: Paths | None) -> list[str] | None:
        """Return the real paths of `paths`, or None if any file may be affected, as by a changed symlink."""
        if paths is None:
            return None
        files = [self.get_absolute_path(path) for path in to_string_tuple(paths)]
        if any(map(os.path.islink, files)):
            return None
        return list(map(resolve_file_path, files))


def _get_display_prefix(root: str, base_directory: str) -> str | None:
    """Return the prefix that makes a root-relative path relative to `base_directory`.

    Return None if `base_directory` is below `root`, in which case there is no common prefix.
    """
    display_root = get_display_path(root, base_directory)
    if display_root.endswith(".."):
        return None
    return "" if display_root == "." else display_root + "/"
