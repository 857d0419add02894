"""Track the editor's open buffers and workspace folders, and express file changes as edits for the editor.

The editor identifies files by URI, possibly through symlinks. The rest of mif uses real paths.
"""

import os
import re
from collections.abc import Iterable
from functools import cached_property

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path

from mif.lsp.text import DocumentText
from mif.model.concept import Concept
from mif.model.vocabulary import is_markdown_file
from mif.storage.journal import ContentChange
from mif.syntax.source import SourceFile
from mif.system.files import read_raw
from mif.system.paths import get_relative_path, is_hidden, is_inside
from mif.system.roots import find_bundle_root, resolve_file_path

# RFC 8089: the host `localhost` is the same as none. pygls would return a UNC path for it.
_LOCALHOST_PREFIX = re.compile(r"\Afile://localhost(?=/)", re.IGNORECASE)

type EditsByUri = dict[str, list[types.TextEdit]]


class Buffer:
    """One version of an open file. `file` is its real path."""

    def __init__(self, *, uri: str, file: str, version: int, text: DocumentText) -> None:
        self.uri = uri
        self.file = file
        self.version = version
        self.text = text

    @property
    def raw(self) -> bytes:
        """The text as UTF-8. Lone surrogates are preserved, so that they are reported as an encoding error."""
        return self.text.content.encode(errors="surrogatepass")

    @cached_property
    def concept(self) -> Concept:
        """The parsed text. Its path is only the file name, so it cannot be used to resolve links."""
        return Concept(os.path.basename(self.file), self.raw)


class BufferStore(dict[str, Buffer]):
    """The open buffers by URI, ordered from least to most recently edited."""

    def __init__(self, encoding: str = "utf-16") -> None:
        super().__init__()
        self.encoding = encoding
        # The files that were opened, edited or closed since `Session.apply_changes` last emptied this set.
        self.changed_files: set[str] = set()
        # Real path -> path as the editor sent it.
        self.workspace_folders: dict[str, str] = {}

    def set_workspace_folders(self, uris: list[str]) -> None:
        """Replace the workspace folders, skipping URIs that are not file paths."""
        self.workspace_folders = {os.path.realpath(path): path for path in map(convert_uri_to_path, uris) if path}

    def open(self, uri: str, version: int, content: str) -> None:
        """Add a buffer if `uri` is a Markdown file or a YAML file, such as an ontology. Ignore any other URI."""
        file = convert_uri_to_path(uri)
        if file and (is_markdown_file(file) or file.endswith((".yaml", ".yml"))) and not os.path.isdir(file):
            text = DocumentText(content, self.encoding)
            self.put(Buffer(uri=uri, file=resolve_file_path(file), version=version, text=text))

    def put(self, buffer: Buffer) -> None:
        """Store `buffer` as the most recently edited one."""
        self.pop(buffer.uri, None)
        self[buffer.uri] = buffer
        self.changed_files.add(buffer.file)

    def close(self, uri: str) -> None:
        """Remove the buffer for `uri`, which must be open."""
        self.changed_files.add(self.pop(uri).file)

    def get_or_read(self, uri: str) -> Buffer | None:
        """Return the buffer for `uri`, or a temporary one with the saved text. Return None if it is unreadable.

        An editor may send requests about a file that it has not opened.
        """
        if uri in self:
            return self[uri]
        path = convert_uri_to_path(uri)
        if not path:
            return None
        file = resolve_file_path(path)
        buffer = self.find_by_file(file)
        if buffer:
            return buffer
        raw = read_raw(file)
        if type(raw) is not bytes:
            return None
        return Buffer(
            uri=uri, file=file, version=0, text=DocumentText(raw.decode("utf-8-sig", "replace"), self.encoding)
        )

    def find_by_file(self, file: str) -> Buffer | None:
        """Return the most recently edited buffer of `file`, which may be open under several URIs, or None."""
        return next((buffer for buffer in reversed(self.values()) if buffer.file == file), None)

    def get_uri(self, file: str) -> str:
        """Return the URI under which the editor knows the real path `file`."""
        buffer = self.find_by_file(file)
        if buffer:
            return buffer.uri
        directory = self._find_workspace_folder(file)
        if directory:
            file = os.path.normpath(os.path.join(self.workspace_folders[directory], get_relative_path(file, directory)))
        return str(from_fs_path(file))

    def get_text(self, file: str, saved_text: str) -> DocumentText:
        """Return the text of `file` in the editor, or else `saved_text`, which has no BOM because editors hide it."""
        buffer = self.find_by_file(file)
        return buffer.text if buffer else DocumentText(saved_text, self.encoding)

    def find_root(self, directory: str) -> str | None:
        """Return the marked bundle root at or above `directory`, else its workspace folder, else None.

        A workspace folder is only a candidate: it may contain no bundle.
        """
        marked_root = find_bundle_root(directory)
        workspace_folder = self._find_workspace_folder(directory)
        # A hidden directory is not part of the bundle above it.
        if (
            marked_root
            and workspace_folder
            and is_inside(workspace_folder, marked_root)
            and is_hidden(get_relative_path(workspace_folder, marked_root))
        ):
            return workspace_folder
        return marked_root or workspace_folder

    def _find_workspace_folder(self, file: str) -> str | None:
        """Return the real path of the innermost workspace folder that contains `file`, or None."""
        return max((path for path in self.workspace_folders if is_inside(file, path)), key=len, default=None)


class _UnparsedFile(SourceFile):
    """A source file of any format. Computing a diff needs only its text."""

    def _parse(self) -> None:
        pass


def convert_uri_to_path(uri: str) -> str | None:
    """Return the normalized absolute path of `uri`, or None if it is not a valid file URI."""
    try:
        path = to_fs_path(_LOCALHOST_PREFIX.sub("file://", uri))
        if not path or not os.path.isabs(path) or b"\0" in os.fsencode(path):
            return None
    except ValueError:
        return None
    return os.path.normpath(path)


def compute_edits_by_uri(buffers: BufferStore, changes: Iterable[ContentChange]) -> EditsByUri:
    """Return the minimal text edits that apply `changes` in the editor."""
    edits = {}
    for change in changes:
        old = _UnparsedFile(change.file, change.old)
        new = _UnparsedFile(change.file, change.new)
        edits[buffers.get_uri(change.file)] = buffers.get_text(change.file, old.text).compute_edits(old, new)
    return edits


def build_workspace_edit(buffers: BufferStore, edits: EditsByUri, *, versioned: bool) -> types.WorkspaceEdit:
    """Combine `edits` into a workspace edit. If `versioned`, the editor rejects it once a buffer has changed."""
    if not versioned:
        return types.WorkspaceEdit(changes=edits)
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri, buffers[uri].version if uri in buffers else None),
                text_edits,
            )
            for uri, text_edits in edits.items()
        ]
    )
