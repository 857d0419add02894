"""Convert findings to LSP diagnostics, and decide when to publish them."""

from typing import NamedTuple

from lsprotocol import types

from mif.errors import MifError
from mif.lint.findings import Finding
from mif.lsp.documents import Buffer, BufferStore
from mif.lsp.protocol import ClientConnection, describe_internal_error
from mif.lsp.session import DocumentResolver, ScanInProgressError
from mif.lsp.text import Span
from mif.syntax.source import BOM, compute_line_starts

_DIAGNOSTIC_SOURCE = "mif"
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Information,
}


class _CheckResult(NamedTuple):
    """The findings of one buffer version, or the `error` that prevented the check."""

    buffer: Buffer
    findings: list[Finding]
    error: str | None = None


class DiagnosticPublisher:
    """Publishes diagnostics for every new buffer version, and for an unchanged buffer only if they differ."""

    def __init__(self, connection: ClientConnection, buffers: BufferStore, resolver: DocumentResolver) -> None:
        self._connection = connection
        self._buffers = buffers
        self._resolver = resolver
        # An ordered set, used as a stack: the most recently edited buffer is checked first.
        self._pending_uris: dict[str, None] = {}
        self._published: dict[str, _CheckResult] = {}

    @property
    def has_pending(self) -> bool:
        """Whether a buffer is waiting to be checked."""
        return bool(self._pending_uris)

    def invalidate_all(self) -> None:
        """Schedule every open buffer to be checked again."""
        self._pending_uris = dict.fromkeys(self._buffers)

    def clear(self, uri: str) -> None:
        """Remove the diagnostics of `uri` from the editor."""
        self._published.pop(uri, None)
        self._connection.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def publish_next(self) -> None:
        """Check and publish the most recently edited pending buffer."""
        uri, _ = self._pending_uris.popitem()
        self._publish(self._buffers[uri])

    def publish_new_versions(self) -> None:
        """Publish the buffer versions that have no diagnostics yet. They stay pending, for a check after the scan."""
        for uri in reversed(self._pending_uris):
            if uri not in self._published or self._published[uri].buffer is not self._buffers[uri]:
                self._publish(self._buffers[uri])

    def _check(self, buffer: Buffer) -> _CheckResult | None:
        """Check `buffer`. Return None if that is impossible until the current scan ends."""
        try:
            document = self._resolver.resolve(buffer)
            return _CheckResult(buffer, document.get_findings() if document else [])
        except ScanInProgressError:
            return None
        except MifError as error:
            return _CheckResult(buffer, [], f"this file cannot be checked: {error}")
        except Exception as error:
            return _CheckResult(buffer, [], describe_internal_error(error))

    def _publish(self, buffer: Buffer) -> None:
        result = self._check(buffer)
        if result is None or result == self._published.get(buffer.uri):
            return
        if result.error is None:
            diagnostics = build_diagnostics(buffer, result.findings)
        else:
            # A configuration error affects every buffer, but needs only one pop-up.
            if not any(previous.error == result.error for previous in self._published.values()):
                self._connection.show_warning(result.error)
            diagnostics = [
                types.Diagnostic(
                    range=buffer.text.get_range(0, 0),
                    message=result.error,
                    severity=types.DiagnosticSeverity.Error,
                    code="not-checked",
                    source=_DIAGNOSTIC_SOURCE,
                )
            ]
        self._published[buffer.uri] = result
        params = types.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.version)
        self._connection.text_document_publish_diagnostics(params)


def build_diagnostics(buffer: Buffer, findings: list[Finding]) -> list[types.Diagnostic]:
    """Convert `findings` in `buffer` to diagnostics. Their `code` is the rule, which suppressions name."""
    return [
        types.Diagnostic(
            range=buffer.text.get_range(*span),
            message=finding.message,
            severity=_SEVERITIES[finding.severity],
            code=finding.rule,
            source=_DIAGNOSTIC_SOURCE,
            data={"code": finding.code} if finding.code else None,
        )
        for finding, span in zip(findings, get_finding_spans(buffer, findings), strict=True)
    ]


def get_finding_spans(buffer: Buffer, findings: list[Finding]) -> list[Span]:
    """Return the start and end offsets of each of `findings` in `buffer`."""
    if not findings:
        return []
    line_starts = compute_line_starts(buffer.text.content.removeprefix(BOM))

    def get_offset(line: int, column: int) -> int:
        return line_starts[min(line, len(line_starts)) - 1] + column - 1

    return [
        (get_offset(finding.line, finding.column), get_offset(finding.end_line, finding.end_column))
        for finding in findings
    ]
