"""Route each LSP request to the function that handles it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lsprotocol import types

from mif.lsp.actions import get_code_actions, resolve_code_action
from mif.lsp.completion.provider import get_completions
from mif.lsp.documents import build_workspace_edit
from mif.lsp.freshness import get_inlay_hints
from mif.lsp.hover import get_hover
from mif.lsp.navigation import find_definition, find_references, find_workspace_symbols
from mif.lsp.protocol import ClientCapabilities
from mif.lsp.rename import compute_rename_edits
from mif.lsp.session import DocumentContext, DocumentResolver, Session
from mif.lsp.staleness import StalenessCache
from mif.syntax.data import get_nested


class RequestDispatcher:
    """Resolves the document of a request and calls the handler for its method."""

    def __init__(
        self,
        *,
        session: Session,
        resolver: DocumentResolver,
        capabilities: ClientCapabilities,
        show_warning: Callable[[str], None],
    ) -> None:
        self._session = session
        self._resolver = resolver
        self._capabilities = capabilities
        self._show_warning = show_warning
        self._document_handlers: dict[str, Callable[[DocumentContext, Any], Any]] = {
            types.TEXT_DOCUMENT_CODE_ACTION: partial(get_code_actions, capabilities=capabilities),
            types.TEXT_DOCUMENT_COMPLETION: partial(get_completions, capabilities=capabilities),
            types.TEXT_DOCUMENT_HOVER: partial(get_hover, capabilities=capabilities, staleness=StalenessCache()),
            types.TEXT_DOCUMENT_INLAY_HINT: get_inlay_hints,
            types.TEXT_DOCUMENT_DEFINITION: find_definition,
            types.TEXT_DOCUMENT_REFERENCES: find_references,
        }

    def dispatch(self, method: str, params: Any) -> Any:
        """Return the result of a request. Raise `ScanInProgressError` if it must be retried after the current scan."""
        buffers = self._session.buffers
        if method == types.WORKSPACE_SYMBOL:
            return find_workspace_symbols(buffers, self._resolver.iter_symbol_indexes(), params.query)
        if method == types.WORKSPACE_WILL_RENAME_FILES:
            edits = compute_rename_edits(self._session, self._resolver, params.files, show_warning=self._show_warning)
            return build_workspace_edit(buffers, edits, versioned=self._capabilities.versioned_edits) if edits else None
        if method == types.CODE_ACTION_RESOLVE:
            document = self._resolve_document(get_nested(params.data, "uri"))
            return resolve_code_action(document, params, self._capabilities) if document else params
        document = self._resolve_document(params.text_document.uri)
        return self._document_handlers[method](document, params) if document else None

    def _resolve_document(self, uri: object) -> DocumentContext | None:
        """Return the document for `uri`, or None unless it is a concept or a reserved file."""
        buffer = self._session.buffers.get_or_read(uri) if type(uri) is str else None
        return self._resolver.resolve(buffer) if buffer and buffer.file.endswith(".md") else None
