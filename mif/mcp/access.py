"""Restrict an agent to the Markdown files of the bundles in one directory, by default without local concepts.

Every path that an agent sends is resolved here. A file that it may not access produces the same error as a missing
file, and a message that may name such a file is replaced before it is returned.
"""

import os
import re
from collections.abc import Collection, Iterator
from unicodedata import normalize
from urllib.parse import unquote

from mif.errors import UsageError
from mif.messages import ELLIPSIS, MAX_QUOTE_LENGTH, format_code
from mif.model.datetimes import NowOption
from mif.model.privacy import is_local_asset, is_local_concept
from mif.model.vocabulary import is_markdown_file
from mif.system.cache import CacheOption
from mif.system.ignore_query import find_ignored
from mif.system.paths import PathLike, get_relative_path, is_hidden, is_inside, is_inside_resolved
from mif.system.roots import find_bundle_root
from mif.system.watcher import FileWatcher
from mif.workspace import discovery
from mif.workspace.names import resolve_concept
from mif.workspace.session import Selection, Workspace

_REDACTED_MESSAGE = "this message is redacted because it refers to a file that the server does not expose"


class ConceptNotFoundError(UsageError):
    """No accessible concept has the requested name.

    The message quotes only the caller's input. It must not be redacted: that would reveal that a local file exists.
    """


class AccessScope:
    """The files that an agent may access.

    Paths are relative to `directory`, which may be a bundle, a part of one, or a parent of several.
    """

    def __init__(self, directory: PathLike, *, include_local: bool, now: NowOption, cache: CacheOption) -> None:
        if not os.path.isdir(directory):
            raise UsageError(f"{directory} is not a directory")
        self.root = os.path.realpath(directory)
        self.include_local = include_local
        self.now = now
        self.cache = cache
        self.workspace = Workspace(self.root, confined=True)
        self._watcher = FileWatcher([find_bundle_root(self.root) or self.root])

    def refresh(self) -> None:
        """Apply the changes on disk since the last call to the workspace."""
        changed_files = self._watcher.poll_changes() + self.workspace.find_changed_ignore_inputs()
        if changed_files:
            self.workspace.refresh(changed_files)

    def close(self) -> None:
        """Stop watching the directory."""
        self._watcher.close()

    def is_empty(self) -> bool:
        """Return whether the directory contains no concepts, counting local ones."""
        return not any(selection.concept_paths for selection in self._select_bundles())

    def is_accessible_directory(self, path: str) -> bool:
        """Return whether `path` is a directory inside the root that is in, or contains, a served bundle."""
        directory = self.workspace.get_absolute_path(path)
        if not (os.path.isdir(directory) and is_inside_resolved(directory, self.root)):
            return False
        (selection,) = discovery.locate_bundles(self.workspace, directory).direct_selections
        if self._is_served_bundle(selection):
            return True
        return any(is_inside(served.bundle.root, os.path.realpath(directory)) for served in self._select_bundles())

    def is_accessible_file(self, path: str) -> bool:
        """Return whether the agent may read the file at `path`."""
        return self._locate_file(path) is not None

    def find_concept(self, name: str) -> tuple[Selection, str]:
        """Return the selection and bundle-relative path of the concept with the path, id or alias `name`.

        Raise `ConceptNotFoundError` if it is missing or inaccessible.
        """
        file = resolve_concept(
            self.workspace, name, cache=self.cache, link_root=self.root, is_visible=self.is_accessible_file
        )
        location = None if file is None else self._locate_file(file)
        if location is None:
            raise ConceptNotFoundError(
                f"there is no concept {format_code(name)}; pass a path from `search` or `list`, an id or an alias"
            )
        return location

    def resolve_concept_path(self, name: str) -> str:
        """Return the path of the concept `name`, relative to the root. Raises like `find_concept`."""
        selection, bundle_path = self.find_concept(name)
        return selection.get_display_path(bundle_path)

    def normalize_path(self, path: str) -> str:
        """Return `path`, which need not exist, relative to the root. Raise `UsageError` if it is outside or hidden.

        A leading slash means the root, unless `path` is an absolute path inside the root.
        """
        file = self.workspace.get_absolute_path(path if is_inside(path, self.root) else path.lstrip("/"))
        if not (is_inside(file, self.root) and is_inside_resolved(file, self.root)):
            raise UsageError(f"{format_code(path)} is not inside the root; pass a relative path without `..`")
        relative_path = self.workspace.get_display_path(file)
        if is_hidden(relative_path) or is_hidden(self.workspace.get_display_path(os.path.realpath(file))):
            raise UsageError(
                f"{format_code(path)} is hidden, so it is not part of the bundle; use names without a leading dot"
            )
        return relative_path

    def require_not_excluded(self, path: str) -> None:
        """Raise `UsageError` if its bundle excludes `path`, because no tool could find a file written there."""
        file = os.path.realpath(self.workspace.get_absolute_path(path))
        bundles = [selection.bundle for selection in self._select_bundles() if is_inside(file, selection.bundle.root)]
        innermost = max(bundles, key=lambda bundle: len(bundle.root), default=None)
        if innermost is None:
            return
        if innermost.is_skipped(get_relative_path(file, innermost.root)) or find_ignored(innermost.root, [file]):
            raise UsageError(
                f"{format_code(path)} is excluded or git-ignored, so no tool would find it; use another directory"
            )

    def get_inaccessible_paths(self) -> set[str]:
        """Return the files of the served bundles that a report may name but the agent may not see."""
        return {
            selection.get_display_path(path)
            for selection in self._select_bundles()
            for path in self._iter_inaccessible_paths(selection)
        }

    def redact_messages(self, messages: list[str]) -> list[str]:
        """Replace each message that may name an inaccessible file, since it may quote that file too.

        If the inaccessible files cannot be listed, every message is replaced.
        """
        if not messages:
            return []
        try:
            paths = {normalize("NFC", path) for path in self.get_inaccessible_paths()}
        except OSError:
            return [_REDACTED_MESSAGE] * len(messages)
        return [_REDACTED_MESSAGE if _mentions_any_path(message, paths) else message for message in messages]

    def _select_bundles(self) -> list[Selection]:
        return discovery.select_bundles(self.workspace, ".", cache=self.cache).selections

    def _locate_file(self, path: str) -> tuple[Selection, str] | None:
        """Return the selection and bundle-relative path of the file at `path`, or None if it is inaccessible."""
        file = self.workspace.get_absolute_path(path)
        if not (os.path.isfile(file) and is_inside_resolved(file, self.root)):
            return None
        # The watcher may not have reported a very recent change, which could have made the file local.
        self.workspace.refresh(file)
        (selection,) = discovery.locate_bundles(self.workspace, file).direct_selections
        for bundle_path in selection.files:
            if self._is_served_bundle(selection) and self._is_visible(selection, bundle_path):
                return selection, bundle_path
        return None

    def _is_served_bundle(self, selection: Selection) -> bool:
        """Return whether discovery from the root finds the bundle of `selection`.

        A bundle in a hidden, excluded or git-ignored directory lists its own files, but is not served.
        """
        return any(served.bundle.root == selection.bundle.root for served in self._select_bundles())

    def _is_visible(self, selection: Selection, bundle_path: str) -> bool:
        bundle = selection.bundle
        if bundle_path not in bundle.get_index(self.cache).metadata:
            return False
        if not is_inside_resolved(bundle.get_absolute_path(bundle_path), self.root):
            return False
        return self.include_local or not is_local_concept(bundle.read_concept(bundle_path))

    def _iter_inaccessible_paths(self, selection: Selection) -> Iterator[str]:
        bundle = selection.bundle
        for path, metadata in bundle.get_index(self.cache).metadata.items():
            if (metadata.is_local and not self.include_local) or not (selection.is_full_bundle or path in selection):
                yield path
        if self.include_local:
            return
        for path in filter(is_markdown_file, bundle.file_list.assets):
            raw = bundle.read_raw(path)
            if isinstance(raw, bytes) and is_local_asset(raw):
                yield path


def _mentions_any_path(message: str, paths: Collection[str]) -> bool:
    return _contains_file_name(message, paths) or _contains_truncated_path(message, paths)


def _contains_file_name(message: str, paths: Collection[str]) -> bool:
    """Return whether `message` contains the file name of one of `paths`, in any spelling of a path or a link.

    Only the names are searched for, never the wording. The directory is ignored, because a path in a message may be
    relative to the served directory, a bundle root or another file. `data.md` does not match `a.md`.
    """
    pattern = r"(?<![\w-]){name}|(?:/|\[\[){stem}(?![\w-]|[/.]\w)"
    for text in {normalize("NFC", message), normalize("NFC", unquote(message))}:
        for path in paths:
            name = path.rpartition("/")[2]
            stem = name.rpartition(".")[0]
            if stem in text and re.search(pattern.format(name=re.escape(name), stem=re.escape(stem)), text):
                return True
    return False


def _contains_truncated_path(message: str, paths: Collection[str]) -> bool:
    """Return whether `message` has a value that `format_code` truncated within a segment of one of `paths`."""
    length = MAX_QUOTE_LENGTH - 1
    for match in re.finditer(re.escape(ELLIPSIS), message):
        if match.start() < length:
            continue
        segment = message[match.start() - length : match.start()].rpartition("/")[2]
        # The truncation may split a percent escape or a UTF-8 sequence.
        decoded = unquote(re.sub(r"%\w?$", "", segment), errors="ignore")
        prefixes = ("/" + normalize("NFC", segment), "/" + normalize("NFC", decoded))
        if any(prefix in "/" + path for path in paths for prefix in prefixes):
            return True
    return False
