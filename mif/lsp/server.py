"""The main loop of `mif server`: handle messages, keep the workspace up to date, and publish diagnostics.

The loop is single-threaded. Incoming messages have priority over diagnostics, and diagnostics over idle tasks. During
a long scan, a progress callback keeps handling messages, so that the editor stays responsive.
"""

import logging
import os
import sys
import time
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

from lsprotocol import types

from mif.lsp.diagnostics import DiagnosticPublisher
from mif.lsp.documents import Buffer, BufferStore, convert_uri_to_path
from mif.lsp.protocol import (
    FIX_ALL,
    QUICK_FIX,
    ClientCapabilities,
    ClientConnection,
    ProgressReporter,
    describe_internal_error,
)
from mif.lsp.session import DocumentResolver, Session
from mif.system.working_directory import WorkingDirectory
lazy from mif.lsp.dispatcher import RequestDispatcher

# A scan that ends within this time reports no progress and no partial diagnostics.
_PROGRESS_DELAY_SECONDS = 0.3
_WATCHER_INTERVAL_SECONDS = 0.1
_ROOT_MARKER_INTERVAL_SECONDS = 1
# For paths that the operating system cannot watch.
_POLLING_INTERVAL_SECONDS = 2
# Freshness findings and strength hints depend on the current time.
_RECHECK_INTERVAL_SECONDS = 60

_ALL_FILES = types.FileOperationRegistrationOptions(
    [types.FileOperationFilter(types.FileOperationPattern("**/*"), "file")]
)
_OPTIONS_BY_REQUEST_METHOD = {
    types.TEXT_DOCUMENT_CODE_ACTION: types.CodeActionOptions([QUICK_FIX, FIX_ALL], resolve_provider=True),
    types.CODE_ACTION_RESOLVE: None,
    types.TEXT_DOCUMENT_COMPLETION: types.CompletionOptions(trigger_characters=["/", "#", "(", "[", " "]),
    types.TEXT_DOCUMENT_HOVER: None,
    types.TEXT_DOCUMENT_INLAY_HINT: None,
    types.TEXT_DOCUMENT_DEFINITION: None,
    types.TEXT_DOCUMENT_REFERENCES: None,
    types.WORKSPACE_SYMBOL: None,
    types.WORKSPACE_WILL_RENAME_FILES: _ALL_FILES,
}


def run_language_server(client_process_id: int | None = None) -> int:
    """Serve one editor and return the exit code. As LSP specifies, it is 0 only after a `shutdown` request.

    The server also exits when the process `client_process_id` ends.
    """
    if os.environ.get("MIF_DEBUG"):
        logging.basicConfig()
        logging.getLogger("mif").setLevel(logging.DEBUG)
    else:
        logging.getLogger().addHandler(logging.NullHandler())
    try:
        MifLanguageServer(client_process_id).run()
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    return 1


class MifLanguageServer:
    """Owns the server's state and runs the main loop."""

    def __init__(self, client_process_id: int | None = None) -> None:
        # A process that cannot be seen at start-up may be outside this container, so it is not monitored.
        is_visible = client_process_id is not None and _is_process_running(client_process_id)
        self._client_process_id = client_process_id if is_visible else None
        self._working_directory = WorkingDirectory()
        self._connection = ClientConnection()
        self._buffers = BufferStore()
        self._session = Session(self._buffers)
        self._resolver = DocumentResolver(self._session)
        self._publisher = DiagnosticPublisher(self._connection, self._buffers, self._resolver)
        self._capabilities = ClientCapabilities()
        self._progress = ProgressReporter(self._connection)
        # Caches `DocumentResolver.find_candidate_root` for the open files.
        self._root_by_file: dict[str, str | None] = {}
        self._progress_start_time = 0.0
        self._watcher_timer = _IntervalTimer(_WATCHER_INTERVAL_SECONDS)
        self._root_marker_timer = _IntervalTimer(_ROOT_MARKER_INTERVAL_SECONDS)
        self._polling_timer = _IntervalTimer(_POLLING_INTERVAL_SECONDS)
        self._recheck_timer = _IntervalTimer(_RECHECK_INTERVAL_SECONDS)
        self._register_handlers()

    def run(self) -> None:
        """Run the main loop. Raise `SystemExit` at `exit` or end of input; return if the output pipe is closed."""
        self._connection.listen()
        while True:
            try:
                self._run_iteration()
            except BrokenPipeError:
                return
            except Exception as error:
                self._connection.log_error(describe_internal_error(error))

    def _register_handlers(self) -> None:
        register = self._connection.register_handler
        register(types.INITIALIZE, self._on_initialize)
        register(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, lambda _params: self._reload_workspace_folders())
        register(types.TEXT_DOCUMENT_DID_OPEN, self._on_did_open)
        register(types.TEXT_DOCUMENT_DID_CHANGE, self._on_did_change)
        register(types.TEXT_DOCUMENT_DID_CLOSE, self._on_did_close)
        register(types.TEXT_DOCUMENT_DID_SAVE, self._on_did_save)
        register(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._on_did_change_watched_files)
        register(types.WORKSPACE_DID_RENAME_FILES, self._on_did_rename_files, _ALL_FILES)
        for method, options in _OPTIONS_BY_REQUEST_METHOD.items():
            self._connection.register_queued_handler(method, partial(self._on_request, method), options)

    @cached_property
    def _dispatcher(self) -> RequestDispatcher:
        """The request handlers, imported on first use so that they do not delay the first diagnostics."""
        return RequestDispatcher(
            session=self._session,
            resolver=self._resolver,
            capabilities=self._capabilities,
            show_warning=self._connection.show_warning,
        )

    def _run_iteration(self) -> None:
        """Do one unit of work. Diagnostics wait until no message is queued, so a burst of edits is checked once."""
        requests = self._connection.requests
        publisher = self._publisher
        is_busy = publisher.has_pending or requests.has_pending
        received_message = self._connection.handle_next_message(0 if is_busy else _WATCHER_INTERVAL_SECONDS)
        self._working_directory.restore()
        if requests.has_pending:
            # Completion skips the poll: it must be fast, and is requested again at the next keystroke.
            if not requests.has_only_completions:
                last_edited_file = next((buffer.file for buffer in reversed(self._buffers.values())), None)
                self._poll_watchers(last_edited_file)
            self._synchronize_workspace()
            requests.run_pending()
        elif publisher.has_pending and not received_message:
            self._synchronize_workspace()
            if publisher.has_pending:  # The buffers may have been closed during the scan.
                publisher.publish_next()
            if self._watcher_timer.reset_if_elapsed():
                self._poll_watchers()
        elif not received_message:
            if self._client_process_id is not None and not _is_process_running(self._client_process_id):
                raise SystemExit(0 if self._connection.protocol.is_shut_down else 1)
            self._run_idle_tasks()

    def _synchronize_workspace(self) -> None:
        """Apply the pending changes to the workspace, and scan the bundles of the open files."""
        while self._session.has_pending_changes:  # More changes may arrive during a long scan.
            for file in self._buffers.changed_files:
                self._root_by_file.pop(file, None)
            self._session.apply_changes()
            for buffer in self._buffers.values():
                if buffer.file not in self._root_by_file:
                    self._root_by_file[buffer.file] = self._resolver.find_candidate_root(buffer)
            self._progress_start_time = time.monotonic() + _PROGRESS_DELAY_SECONDS
            roots = dict.fromkeys(root for root in reversed(self._root_by_file.values()) if root)
            self._session.scan_bundles(roots, self._on_scan_progress)
            self._progress.end()

    def _on_scan_progress(self, root: str, fraction_done: float) -> None:
        """Report progress and handle messages. A `fraction_done` of 0 announces a large bundle and skips the delay."""
        if fraction_done and time.monotonic() < self._progress_start_time:
            return
        self._progress_start_time = 0
        self._publisher.publish_new_versions()
        if self._capabilities.shows_progress:
            self._progress.report(root, fraction_done)
        while self._connection.handle_next_message():
            self._connection.requests.run_pending()
        self._connection.requests.run_pending()
        self._publisher.publish_new_versions()

    def _poll_watchers(self, file: str | None = None) -> None:
        """Collect disk changes from the watchers that cover `file`, or from all watchers if it is None.

        Each watcher takes time to poll, so a poll of all watchers stops as soon as a message arrives.
        """
        self._record_disk_changes(self._session.find_changed_ignore_inputs())
        include_polling = file is None and self._polling_timer.reset_if_elapsed()
        for changed_files in self._session.watchers.poll_changes(include_polling=include_polling, containing_path=file):
            self._record_disk_changes(changed_files)
            if file is None and self._connection.has_message:
                return

    def _run_idle_tasks(self) -> None:
        self._poll_watchers()
        if self._root_marker_timer.reset_if_elapsed() and self._has_any_root_changed():
            self._reload_workspace_folders()
        if self._recheck_timer.reset_if_elapsed():
            self._invalidate_diagnostics_and_hints()
        if self._buffers:
            _ = self._dispatcher  # Import the handlers before the first request needs them.

    def _has_any_root_changed(self) -> bool:
        return any(
            self._root_by_file.get(buffer.file) != self._resolver.find_candidate_root(buffer)
            for buffer in self._buffers.values()
        )

    def _record_disk_changes(self, files: list[str]) -> None:
        if files:
            self._session.files_changed_on_disk.update(files)
            self._root_by_file.clear()
            self._invalidate_diagnostics_and_hints()

    def _record_changed_uris(self, uris: Iterable[str]) -> None:
        self._record_disk_changes([file for file in map(convert_uri_to_path, uris) if file])

    def _invalidate_diagnostics_and_hints(self) -> None:
        self._publisher.invalidate_all()
        if self._buffers and self._capabilities.refreshes_hints:
            self._connection.workspace_inlay_hint_refresh(None)

    def _reload_workspace_folders(self) -> None:
        """Read the workspace folders from pygls, and mark every buffer as changed so that its root is found again."""
        workspace_folders = self._connection.workspace.folders.values()
        self._buffers.set_workspace_folders([workspace_folder.uri for workspace_folder in workspace_folders])
        self._buffers.changed_files.update(buffer.file for buffer in self._buffers.values())
        self._publisher.invalidate_all()

    def _on_request(self, method: str, params: Any) -> Any:
        return self._dispatcher.dispatch(method, params)

    def _on_initialize(self, params: types.InitializeParams) -> None:
        client_workspace = self._connection.workspace
        encoding = client_workspace.position_encoding
        self._buffers.encoding = str(getattr(encoding, "value", encoding))
        self._capabilities = ClientCapabilities.from_lsp(params.capabilities)
        # pygls advertises rename support only to a client that declares it, but Neovim leaves renaming to plugins.
        if params.capabilities.workspace is None:
            params.capabilities.workspace = types.WorkspaceClientCapabilities()
        params.capabilities.workspace.file_operations = types.FileOperationClientCapabilities(
            will_rename=True, did_rename=True
        )
        if client_workspace.root_uri and not client_workspace.folders:
            client_workspace.add_folder(types.WorkspaceFolder(client_workspace.root_uri, name=""))
        self._reload_workspace_folders()
        if self._buffers.workspace_folders:
            # Paths in messages are relative to this directory.
            self._session.workspace.base_directory = next(iter(self._buffers.workspace_folders))

    def _on_did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        document = params.text_document
        self._buffers.open(document.uri, document.version, document.text)
        buffer = self._buffers.get(document.uri)
        if buffer:
            self._poll_watchers(buffer.file)
        self._publisher.invalidate_all()

    def _on_did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        buffer = self._buffers.get(params.text_document.uri)
        if not buffer:
            return
        text = buffer.text
        for change in params.content_changes:
            text = text.apply_change(change)
        self._connection.requests.fail_outdated(buffer.uri)
        self._buffers.put(Buffer(uri=buffer.uri, file=buffer.file, version=params.text_document.version, text=text))
        self._publisher.invalidate_all()

    def _on_did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        uri = params.text_document.uri
        if uri in self._buffers:
            self._buffers.close(uri)
            self._publisher.clear(uri)
            self._publisher.invalidate_all()

    def _on_did_save(self, params: types.DidSaveTextDocumentParams) -> None:
        self._record_changed_uris([params.text_document.uri])

    def _on_did_change_watched_files(self, params: types.DidChangeWatchedFilesParams) -> None:
        self._record_changed_uris(change.uri for change in params.changes)

    def _on_did_rename_files(self, params: types.RenameFilesParams) -> None:
        self._record_changed_uris(uri for rename in params.files for uri in (rename.old_uri, rename.new_uri))


class _IntervalTimer:
    """Limits how often a periodic task runs."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval_seconds = interval_seconds
        self._start_time = time.monotonic()

    def reset_if_elapsed(self) -> bool:
        """Restart the timer and return True if the interval has elapsed."""
        now = time.monotonic()
        if now - self._start_time < self._interval_seconds:
            return False
        self._start_time = now
        return True


def _is_process_running(process_id: int) -> bool:
    """Return whether the process `process_id` exists. Return False on Windows, where signal 0 would interrupt it."""
    if sys.platform == "win32":
        return False
    try:
        os.kill(process_id, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
