"""An LSP client for tests. It runs a real `mif server`, and converts positions independently of the server's code."""

import json
import queue
import re
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlparse

from tests.support import MIF_COMMAND

TIMEOUT_SECONDS = 60
# Marks the cursor position in a text that is passed to `Editor.set_text`.
CURSOR = "‸"
FULL_CAPABILITIES = {
    "textDocument": {
        "hover": {"contentFormat": ["markdown"]},
        "completion": {"completionItem": {"snippetSupport": True}},
        "codeAction": {"dataSupport": True, "resolveSupport": {"properties": ["edit"]}},
    },
    "workspace": {"workspaceEdit": {"documentChanges": True}, "inlayHint": {"refreshSupport": True}},
    "window": {"workDoneProgress": True},
}
# Position encoding -> (Python codec, bytes per code unit).
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_WARNING_SEVERITY = 2


class Editor:
    """A simulated editor. Every `path` is relative to `root`."""

    def __init__(self, root, capabilities=None, *, initialize=True, arguments=()):
        self.root = root
        self.encoding = "utf-16"
        # The open buffers, by path.
        self.texts = {}
        self.versions = {}
        # The latest `publishDiagnostics` parameters, by URI.
        self.published = {}
        self.received = []
        self._messages = queue.Queue()
        self._last_request_id = 0
        self._is_batching = False
        self.process = subprocess.Popen(
            [*MIF_COMMAND, "server", *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        threading.Thread(target=self._read_messages, daemon=True).start()
        if initialize:
            root_uri = root.as_uri() if root else None
            result = self.request("initialize", processId=None, rootUri=root_uri, capabilities=capabilities or {})
            self.encoding = result["capabilities"]["positionEncoding"]
            self.notify("initialized")

    def stop(self):
        """Stop the server, and return what it wrote to standard error."""
        self.process.stdin.close()
        try:
            self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
        with self.process.stderr:
            return self.process.stderr.read().decode()

    # Messages

    def _read_messages(self):
        with self.process.stdout as stream:
            while header := stream.readline():
                if header.startswith(b"Content-Length:"):
                    content_length = int(header.split(b":")[1])
                elif not header.strip():
                    self._messages.put(json.loads(stream.read(content_length)))
        self._messages.put(None)

    def send_raw(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        if not self._is_batching:
            self.process.stdin.flush()

    @contextmanager
    def batch_messages(self):
        """Deliver the messages that are sent inside the block in one write."""
        self._is_batching = True
        yield
        self._is_batching = False
        self.process.stdin.flush()

    def send(self, **message):
        self.send_raw(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def send_request(self, method, **params):
        """Send a request without waiting, and return its id."""
        self._last_request_id += 1
        self.send(id=self._last_request_id, method=method, params=params)
        return self._last_request_id

    def request(self, method, **params):
        """Send a request that must succeed, and return its result."""
        response = self.wait_for_response(self.send_request(method, **params))
        assert "error" not in response, response
        return response["result"]

    def wait_until(self, condition):
        """Process messages until `condition()` is truthy, and return that value."""
        while not (result := condition()):
            message = self._messages.get(timeout=TIMEOUT_SECONDS)
            assert message, "the server exited"
            self.received.append(message)
            if "method" in message and "id" in message:
                self.send(id=message["id"], result=None)
            elif message.get("method") == "textDocument/publishDiagnostics":
                self.published[message["params"]["uri"]] = message["params"]
        return result

    def wait_for_response(self, request_id):
        def find_response():
            return next((message for message in reversed(self.received) if message.get("id") == request_id), None)

        return self.wait_until(find_response)

    def get_received_params(self, method):
        """Return the parameters of each `method` message that was received so far."""
        return [message.get("params") for message in self.received if message.get("method") == method]

    # Paths and positions

    def get_uri(self, path):
        return (self.root / path).as_uri()

    def get_path(self, uri):
        return Path(unquote(urlparse(uri).path)).relative_to(self.root).as_posix()

    def get_position(self, text, offset):
        codec, bytes_per_unit = _CODECS[self.encoding]
        lines = _LINE_BREAK.split(text[:offset])
        return {"line": len(lines) - 1, "character": len(lines[-1].encode(codec, "surrogatepass")) // bytes_per_unit}

    def get_range(self, text, start, end):
        return {"start": self.get_position(text, start), "end": self.get_position(text, end)}

    def get_offset(self, text, position):
        codec, bytes_per_unit = _CODECS[self.encoding]
        line_starts = [0, *(match.end() for match in _LINE_BREAK.finditer(text))]
        line_start = line_starts[position["line"]]
        encoded = text[line_start:].encode(codec, "surrogatepass")
        prefix = encoded[: position["character"] * bytes_per_unit].decode(codec, "surrogatepass")
        assert not _LINE_BREAK.search(prefix)
        return line_start + len(prefix)

    def get_span(self, text, text_range):
        return self.get_offset(text, text_range["start"]), self.get_offset(text, text_range["end"])

    # Buffers

    def get_text(self, path):
        """Return the text of the open buffer, or else of the file on disk."""
        return self.texts[path] if path in self.texts else (self.root / path).read_bytes().decode("utf-8-sig")

    def get_text_in_range(self, path, text_range):
        text = self.get_text(path)
        start, end = self.get_span(text, text_range)
        return text[start:end]

    def set_text(self, path, text=None):
        """Open `path` or replace its text, by default with the current one. Return the cursor's parameters."""
        if text is None:
            text = self.get_text(path)
        cursor_offset = max(text.find(CURSOR), 0)
        text = text.replace(CURSOR, "")
        self.versions[path] = self.versions.get(path, 0) + 1
        document = {"uri": self.get_uri(path), "version": self.versions[path]}
        if path in self.texts:
            self.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": text}])
        else:
            self.notify("textDocument/didOpen", textDocument=document | {"languageId": "markdown", "text": text})
        self.texts[path] = text
        return {"textDocument": {"uri": self.get_uri(path)}, "position": self.get_position(text, cursor_offset)}

    def replace_span(self, path, start, end, new_text):
        """Send an incremental change."""
        text = self.texts[path]
        self.versions[path] += 1
        self.notify(
            "textDocument/didChange",
            textDocument={"uri": self.get_uri(path), "version": self.versions[path]},
            contentChanges=[{"range": self.get_range(text, start, end), "text": new_text}],
        )
        self.texts[path] = text[:start] + new_text + text[end:]

    def close(self, path):
        self.notify("textDocument/didClose", textDocument={"uri": self.get_uri(path)})
        del self.texts[path]

    def apply_edits(self, text, edits):
        replacements = [(*self.get_span(text, edit["range"]), edit["newText"]) for edit in edits]
        for start, end, new_text in sorted(replacements, reverse=True):
            text = text[:start] + new_text + text[end:]
        return text

    def preview_edit(self, workspace_edit):
        """Return the new text of each file that `workspace_edit` changes, by path."""
        edits_by_uri = workspace_edit.get("changes") or {
            change["textDocument"]["uri"]: change["edits"] for change in workspace_edit["documentChanges"]
        }
        edits_by_path = {self.get_path(uri): edits for uri, edits in edits_by_uri.items()}
        return {path: self.apply_edits(self.get_text(path), edits) for path, edits in edits_by_path.items()}

    # Language features

    def get_diagnostics(self, path):
        """Return the diagnostics of the current version, or None if none have been received."""
        params = self.published.get(self.get_uri(path), {})
        return params["diagnostics"] if params.get("version") == self.versions[path] else None

    def wait_for_diagnostics(self, path):
        self.wait_until(lambda: self.get_diagnostics(path) is not None)
        return self.get_diagnostics(path)

    def wait_for_problems(self, path, *expected_codes):
        """Wait until the errors and warnings are exactly the sorted `expected_codes`. Return the text of each."""

        def get_problems():
            return [item for item in self.get_diagnostics(path) if item["severity"] <= _WARNING_SEVERITY]

        def has_expected_codes():
            if self.get_diagnostics(path) is None:
                return False
            return sorted(problem["code"] for problem in get_problems()) == list(expected_codes)

        self.wait_until(has_expected_codes)
        return [self.get_text_in_range(path, problem["range"]) for problem in get_problems()]

    def request_at_cursor(self, method, path, text=None, **params):
        """Call `set_text`, then send the `textDocument` request `method` at the cursor."""
        return self.request(f"textDocument/{method}", **self.set_text(path, text), **params)

    def get_code_actions(self, path, text=None, **context):
        """Return the code actions at the cursor, keyed by their titles up to the first colon."""
        cursor = self.set_text(path, text)
        actions = self.request(
            "textDocument/codeAction",
            textDocument=cursor["textDocument"],
            range={"start": cursor["position"], "end": cursor["position"]},
            context={"diagnostics": [], **context},
        )
        return {action["title"].partition(":")[0]: action for action in actions or ()}

    def get_completions(self, path, text):
        """Map the label of each completion at the cursor to the text that results from accepting it."""
        result = self.request_at_cursor("completion", path, text)
        items = sorted(result["items"], key=lambda item: item["sortText"]) if result else []
        return {item["label"]: self.apply_edits(self.texts[path], [item["textEdit"]]) for item in items}
