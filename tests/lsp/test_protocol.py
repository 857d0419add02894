"""Tests for the server's lifecycle, and its handling of invalid messages and unusual documents."""

import random
import subprocess
import sys

import pytest
from lsprotocol.types import ErrorCodes

from tests.lsp.client import FULL_CAPABILITIES, TIMEOUT_SECONDS
from tests.support import DECAY_YAML, make_concept, make_linked_concept, posix_only

UNUSUAL_TEXTS = [
    *("", "\0", "\ud800", "---", "---\n", "---\r", "\ufeff", "---\n- a\n---\n", "---\n? [a]\n: *b\n---\n"),
    *("---\n" + "- " * 3000 + "\n---\n", "---\na: " + "[" * 3000 + "\n---\n", make_concept(body="[" * 3000 + "](")),
    make_concept("temporal: {decay: [1]}\nrelationships: 3\nentity: x\nontology: []\ntitle: {}"),
    make_concept("temporal: {decay: {model: linear, halfLife: P99999Y}}", created="9999-12-31T00:00:00Z"),
    make_linked_concept("uses", "/%00/../..//#", DECAY_YAML, "![[#]] [a](#) [b](.) [c](/) <a href=''>\n"),
]


def send_all_requests(editor, path, position):
    cursor = {"textDocument": {"uri": editor.get_uri(path)}, "position": position}
    selection = {
        "textDocument": cursor["textDocument"],
        "range": {"start": {"line": 0, "character": 0}, "end": position},
    }
    for method in ("hover", "completion", "definition"):
        editor.request(f"textDocument/{method}", **cursor)
    editor.request("textDocument/references", **cursor, context={"includeDeclaration": True})
    editor.request("textDocument/inlayHint", **selection)
    editor.request("textDocument/codeAction", **selection, context={"diagnostics": []})


def test_requests_succeed_on_unusual_text_at_any_position(project, start_editor):
    project.write({"mif.toml": ""})
    editor = start_editor(FULL_CAPABILITIES)
    rng = random.Random(0)
    for text in UNUSUAL_TEXTS:
        editor.set_text("a.md", text)
        for offset in rng.sample(range(len(text) + 1), min(len(text) + 1, 12)):
            send_all_requests(editor, "a.md", editor.get_position(text, offset))
        send_all_requests(editor, "a.md", {"line": 99, "character": 99})
        assert "not-checked" not in [diagnostic["code"] for diagnostic in editor.wait_for_diagnostics("a.md")]
    assert project.read_files() == {"mif.toml": b""}


def test_unsupported_uri_returns_none(editor):
    for uri in ("untitled:1", "file:///a%00.md", "file://[", "https://example.org/a.md", editor.get_uri("a.py"), ""):
        editor.notify("textDocument/didOpen", textDocument={"uri": uri, "languageId": "", "version": 1, "text": ""})
        cursor = {"textDocument": {"uri": uri}, "position": {"line": 0, "character": 0}}
        assert editor.request("textDocument/completion", **cursor) is None
        assert editor.request("workspace/willRenameFiles", files=[{"oldUri": uri, "newUri": uri}]) is None
        editor.notify("textDocument/didClose", textDocument={"uri": uri})


def test_invalid_requests_get_errors_and_server_continues(project, start_editor):
    editor = start_editor(initialize=False)

    def get_error_code(method, **params):
        return editor.wait_for_response(editor.send_request(method, **params))["error"]["code"]

    assert get_error_code("workspace/symbol", query="") == ErrorCodes.ServerNotInitialized
    editor.request("initialize", processId=None, rootUri=project.root.as_uri(), capabilities={})
    assert get_error_code("initialize", processId=None, capabilities={}) == ErrorCodes.InvalidRequest
    for body in (b"{", b"[]", b"3", b"\xff", b'{"jsonrpc": "2.0", "id": 99, "result": 1}', b'{"method": []}'):
        editor.send_raw(body)
    editor.notify("textDocument/didChange", textDocument=1)
    editor.notify("$/cancelRequest", id=99)
    assert get_error_code("textDocument/hover", position="here") == ErrorCodes.InvalidParams
    assert get_error_code("mif/unknown") == ErrorCodes.MethodNotFound
    assert editor.request("workspace/symbol", query="") == []
    editor.send(id="last", method="shutdown")
    assert editor.wait_for_response("last")["result"] is None
    assert get_error_code("workspace/symbol", query="") == ErrorCodes.InvalidRequest
    editor.send(method="exit")
    assert editor.process.wait(TIMEOUT_SECONDS) == 0


def test_end_of_input_exits_with_failure(start_editor):
    editor = start_editor()
    editor.process.stdin.close()
    assert editor.process.wait(TIMEOUT_SECONDS) == 1


def test_missing_extra_reports_install_command(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert "mif-toolkit[lsp]" in project.run("server", exit_code=2).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_invalid_position_is_rounded_down(project, start_editor, encoding):
    project.write({"mif.toml": ""})
    editor = start_editor({"general": {"positionEncodings": [encoding]}})
    editor.set_text("a.md", make_concept(body="😀\r\n"))
    text_range = {"start": {"line": 6, "character": 1}, "end": {"line": 6, "character": 99}}
    document = {"uri": editor.get_uri("a.md"), "version": 2}
    editor.notify(
        "textDocument/didChange", textDocument=document, contentChanges=[{"range": text_range, "text": "[a](b)"}]
    )
    editor.versions["a.md"] = 2
    editor.texts["a.md"] = make_concept(body="[a](b)\r\n")
    assert editor.wait_for_problems("a.md", "link-broken") == ["[a](b)"]


def test_unknown_enumeration_values_are_accepted(project, start_editor):
    project.write({"mif.toml": ""})
    text_document = {
        "publishDiagnostics": {"tagSupport": {"valueSet": [1, 99]}},
        "hover": {"contentFormat": ["asciidoc", "markdown"]},
        "completion": {"completionItemKind": {"valueSet": [1, 99]}},
    }
    workspace = {"workspaceEdit": {"resourceOperations": ["copy"], "failureHandling": "retry"}}
    general = {"positionEncodings": ["utf-7", "utf-8"]}
    editor = start_editor({"textDocument": text_document, "workspace": workspace, "general": general})
    text = make_concept().replace("type:", "ty‸pe:")
    assert editor.request_at_cursor("hover", "a.md", text)["contents"]["kind"] == "markdown"
    text = make_concept(type="‸")
    completions = editor.request_at_cursor("completion", "a.md", text, context={"triggerKind": 99})
    assert completions == editor.request_at_cursor("completion", "a.md", text, context={"triggerKind": 1})


@posix_only
def test_server_exits_when_client_process_ends(start_editor):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as client:
        editor = start_editor(arguments=[f"--clientProcessId={client.pid}"])
        assert editor.request("workspace/symbol", query="") == []
    assert editor.process.wait(TIMEOUT_SECONDS) == 1


def test_localhost_uri_names_local_file(project, editor):
    project.write({"b.md": make_concept(id_number=2)})
    uri = editor.get_uri("a.md").replace("file://", "file://localhost")
    document = {"uri": uri, "languageId": "markdown", "version": 1, "text": make_concept(body="[b](b.md) [c](c.md)\n")}
    editor.notify("textDocument/didOpen", textDocument=document)
    diagnostics = editor.wait_until(lambda: editor.published.get(uri))["diagnostics"]
    location = editor.request(
        "textDocument/definition", textDocument={"uri": uri}, position={"line": 6, "character": 1}
    )
    editor.notify("textDocument/didClose", textDocument={"uri": uri})
    assert [diagnostic["code"] for diagnostic in diagnostics] == ["link-broken"]
    assert editor.get_path(location["uri"]) == "b.md"
