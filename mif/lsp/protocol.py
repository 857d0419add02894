"""Connect to the editor through pygls, with all handlers on the main thread.

A workspace is not thread-safe. One background thread only splits standard input into messages. The main loop in
`server.py` takes them from a queue, and decides when requests are answered.
"""

import logging
import os
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from enum import Enum
from functools import partial
from threading import Event, Thread
from typing import Any, NamedTuple, Self, cast

from lsprotocol import types
from msgspec import Struct
from pygls import io_
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.exceptions import FeatureRequestError, JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, default_converter

from mif.errors import MifError
from mif.lsp.session import ScanInProgressError
from mif.syntax.data import get_nested
from mif.system.roots import get_bundle_name
from mif.version import __version__

# Code action kinds.
QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.mif"

_STDIN_FD = 0
_STDOUT_FD = 1
_END_OF_INPUT = sentinel("_END_OF_INPUT")


class ClientCapabilities(Struct):
    """The optional protocol features that the editor supports."""

    markdown_in_hover: bool = False
    snippets: bool = False
    versioned_edits: bool = False
    resolves_edits: bool = False
    refreshes_hints: bool = False
    shows_progress: bool = False

    @classmethod
    def from_lsp(cls, capabilities: types.ClientCapabilities) -> Self:
        """Extract the flags from the `capabilities` of an `initialize` request."""

        def get(field_path: str) -> Any:
            return get_capability(capabilities, field_path)

        resolvable_properties = get("text_document.code_action.resolve_support.properties") or ()
        return cls(
            markdown_in_hover=types.MarkupKind.Markdown in (get("text_document.hover.content_format") or ()),
            snippets=bool(get("text_document.completion.completion_item.snippet_support")),
            versioned_edits=bool(get("workspace.workspace_edit.document_changes")),
            resolves_edits=bool(get("text_document.code_action.data_support")) and "edit" in resolvable_properties,
            refreshes_hints=bool(get("workspace.inlay_hint.refresh_support")),
            shows_progress=bool(get("window.work_done_progress")),
        )


class _PyglsInternals(LanguageServerProtocol):
    """The only code that uses private members of pygls. Review it before allowing a new major version of pygls.

    LSP requires an error response to a request that is malformed, precedes `initialize` or follows `shutdown`. pygls
    sends none, and has no public API to query the lifecycle state or to respond from outside a handler.
    `tests/lsp/test_protocol.py` covers all three members.
    """

    @property
    def is_initialized(self) -> bool:
        """Whether `initialize` has been received."""
        return self._workspace is not None

    @property
    def is_shut_down(self) -> bool:
        """Whether `shutdown` has been received."""
        return bool(self._shutdown)

    def send_error_response(self, request_id: int | str, error: types.ResponseError) -> None:
        """Respond to the request `request_id` with `error`."""
        self._send_response(request_id, error=error)


class _Protocol(_PyglsInternals):
    """The pygls protocol, with an error response to every invalid request and without document synchronization."""

    # `BufferStore` replaces these handlers. pygls also ends a line at a form feed or U+2028, which would apply later
    # edits at the wrong position.
    lsp_text_document__did_open = lsp_text_document__did_change = lsp_text_document__did_close = cast(Any, None)

    def handle_raw_message(self, message: Any) -> None:
        """Validate the decoded JSON value `message`, and pass it to pygls."""
        method = get_nested(message, "method")
        if method is not None and method != types.EXIT:
            if self.is_shut_down:
                self._reject(message, types.ErrorCodes.InvalidRequest, f"received {method} after shutdown")
                return
            if self.is_initialized and method == types.INITIALIZE:
                self._reject(message, types.ErrorCodes.InvalidRequest, "the server is already initialized")
                return
            if not self.is_initialized and method != types.INITIALIZE:
                self._reject(message, types.ErrorCodes.ServerNotInitialized, "send initialize first")
                return
        try:
            self.handle_message(self.structure_message(message))
        except JsonRpcException, TypeError, AttributeError:
            self._reject(message, types.ErrorCodes.InvalidParams, f"invalid parameters for {method}")

    def _reject(self, message: Any, code: int, reason: str) -> None:
        """Send an error response if `message` is a request. Notifications and responses get none."""
        if type(get_nested(message, "id")) in (int, str) and "method" in message:
            self.send_error_response(message["id"], types.ResponseError(code, reason))


class _MessageQueue(queue.SimpleQueue[Any]):
    """Replaces the protocol object in the read loop of pygls, so that messages are queued instead of handled."""

    handle_message = queue.SimpleQueue.put

    @staticmethod
    def structure_message(data: Any) -> Any:
        """Return `data` unchanged. The main thread structures it."""
        return data


class _PendingRequest(NamedTuple):
    future: Future[Any]
    handler: Callable[[Any], Any]
    params: Any


class RequestQueue:
    """Replaces the thread pool of pygls. A request stays queued until the files that it needs have been scanned."""

    def __init__(self) -> None:
        self._pending: list[_PendingRequest] = []

    @property
    def has_pending(self) -> bool:
        """Whether a request is queued."""
        return bool(self._pending)

    @property
    def has_only_completions(self) -> bool:
        """Whether every queued request is a completion request."""
        return all(isinstance(request.params, types.CompletionParams) for request in self._pending)

    def submit(self, handler: Callable[[Any], Any], params: Any) -> Future[Any]:
        """Queue a request. pygls calls this like `Executor.submit`, and responds when the future is done."""
        future = Future[Any]()
        self._pending.append(_PendingRequest(future, handler, params))
        return future

    def run_pending(self) -> None:
        """Run the queued requests. Those that raise `ScanInProgressError` are queued again."""
        requests = self._pending
        self._pending = []
        for request in requests:
            if request.future.done():
                continue
            try:
                result = request.handler(request.params)
            except ScanInProgressError:
                self._pending.append(request)
            except MifError:  # The diagnostics already report the configuration error.
                request.future.set_result(None)
            except Exception as error:
                message = describe_internal_error(error)
                request.future.set_exception(JsonRpcException(message, types.ErrorCodes.InternalError))
            else:
                request.future.set_result(result)

    def fail_outdated(self, uri: str) -> None:
        """Fail the queued requests for `uri` with `ContentModified`, because their positions refer to the old text."""
        for request in self._pending:
            text_document = getattr(request.params, "text_document", None)
            if not request.future.done() and getattr(text_document, "uri", None) == uri:
                error = JsonRpcException("the text has changed", types.LSPErrorCodes.ContentModified)
                request.future.set_exception(error)


class ClientConnection(LanguageServer):
    """A pygls server on standard input and output that is driven by the caller's loop."""

    protocol: _Protocol

    def __init__(self) -> None:
        super().__init__("mif", __version__, protocol_cls=_Protocol, converter_factory=_create_converter)
        self.requests = RequestQueue()
        self._messages = _MessageQueue()

    @property
    def thread_pool(self) -> ThreadPoolExecutor:
        """The executor to which pygls submits threaded handlers."""
        return cast(ThreadPoolExecutor, self.requests)

    @property
    def has_message(self) -> bool:
        """Whether a message is waiting to be handled."""
        return not self._messages.empty()

    def register_queued_handler(self, method: str, handler: Callable[[Any], Any], options: Any = None) -> None:
        """Register a `handler` that runs from `requests`."""
        # pygls sets attributes on a handler, which a `partial` allows and a bound method does not.
        self.feature(method, options)(self.thread()(partial(handler)))

    def register_handler(self, method: str, handler: Callable[[Any], None], options: Any = None) -> None:
        """Register a `handler` that runs as soon as its message is handled."""
        self.feature(method, options)(partial(handler))

    def listen(self) -> None:
        """Connect to standard output, and start the thread that reads standard input."""
        # Use a duplicate, because pygls closes its stream on exit.
        self.protocol.set_writer(io_.StdoutWriter(os.fdopen(os.dup(_STDOUT_FD), "wb")))
        Thread(target=self._read_messages, daemon=True).start()

    def handle_next_message(self, timeout_seconds: float = 0) -> bool:
        """Handle one message, or return False if none arrives in time. Raise `SystemExit` at `exit` or end of input."""
        try:
            message = self._messages.get(timeout=timeout_seconds)
        except queue.Empty:
            return False
        if message is _END_OF_INPUT:
            message = {"jsonrpc": "2.0", "method": types.EXIT}
        self.protocol.handle_raw_message(message)
        return True

    def show_warning(self, message: str) -> None:
        """Show `message` to the user."""
        self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, f"mif: {message}"))

    def log_error(self, message: str) -> None:
        """Write `message` to the editor's log."""
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, message))

    def report_server_error(self, error: Exception, source: Any) -> None:
        """Log an error that pygls caught, unless a request's error response already reports it."""
        if source is not FeatureRequestError:
            self.log_error(str(error))

    def _read_messages(self) -> None:
        # Do not read through `sys.stdin`: interpreter shutdown aborts if a daemon thread holds its lock.
        try:
            with suppress(OSError, ValueError, OverflowError, MemoryError), open(os.dup(_STDIN_FD), "rb") as stream:
                io_.run(Event(), stream, cast(Any, self._messages))
        finally:
            self._messages.put(_END_OF_INPUT)


class ProgressReporter:
    """Shows the progress of a bundle scan in the editor."""

    def __init__(self, connection: ClientConnection) -> None:
        self._progress = connection.work_done_progress
        self._token_count = 0
        self._create_request: Future[None] | None = None
        # None until the `begin` notification is sent.
        self._last_percentage: int | None = None

    def report(self, root: str, fraction_done: float) -> None:
        """Report progress. The first call only requests a token, which is unusable until the editor accepts it."""
        if self._create_request is None:
            self._token_count += 1
            self._create_request = self._progress.create(self._token)
            return
        if not self._create_request.done() or self._create_request.exception():
            return
        percentage = int(fraction_done * 100)
        if self._last_percentage is None:
            title = f"Reading {get_bundle_name(root)}"
            self._progress.begin(self._token, types.WorkDoneProgressBegin(title, percentage=percentage))
        elif percentage > self._last_percentage:
            self._progress.report(self._token, types.WorkDoneProgressReport(percentage=percentage))
        self._last_percentage = max(percentage, self._last_percentage or 0)

    def end(self) -> None:
        """Remove the progress indicator, if one is displayed."""
        if self._last_percentage is not None:
            self._progress.end(self._token, types.WorkDoneProgressEnd())
        self._create_request = None
        self._last_percentage = None

    @property
    def _token(self) -> str:
        return f"mif-reading-{self._token_count}"


def describe_internal_error(error: Exception) -> str:
    """Log the traceback of an unexpected `error` at debug level, and return a message for the user."""
    logging.getLogger(__name__).debug("internal error", exc_info=error)
    return f"internal error: {error!r}. Please report it; set MIF_DEBUG=1 to log the traceback"


def _create_converter() -> Any:
    """Return the message converter of pygls, changed to accept unknown enumeration values, as LSP asks."""
    converter = default_converter()  # type: ignore[no-untyped-call]
    for member in vars(types).values():
        if isinstance(member, type) and issubclass(member, Enum):
            converter.register_structure_hook(member, _structure_enum)
    return converter


def _structure_enum(value: Any, enum_type: type[Enum]) -> Any:
    """Return the member of `enum_type` that has `value`, or `value` itself if it is an unknown string or integer."""
    if type(value) in (str, int) and value not in enum_type:
        return value
    return enum_type(value)
