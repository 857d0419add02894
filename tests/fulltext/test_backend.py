"""Tests of the toolkit in subprocesses in which `import tantivy` fails, as it does on Windows on ARM."""

import json
import os
import subprocess
import sys
import threading
import tomllib

import anyio
import pytest
from mcp import Client, StdioServerParameters

from mif.fulltext.backend import TANTIVY_REQUIREMENT
from tests.support import DECAY_YAML, MIF_COMMAND, NOW, REPOSITORY_ROOT, find_files_containing, make_concept

INSTALL_COMMAND = f'pip install "{TANTIVY_REQUIREMENT}"'
TIMEOUT_SECONDS = 120
API_SCRIPT = """
import pkgutil
from importlib import import_module

import mif
import mif.fulltext

for module in pkgutil.iter_modules(mif.fulltext.__path__):
    import_module(f"mif.fulltext.{module.name}")
workspace = mif.Workspace()
assert [row.path for row in workspace.ls().concepts] == ["a.md", "b.md"]
for search in (mif.search, workspace.search):
    try:
        search("walrus")
    except mif.MifError as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def environment(project, tmp_path):
    """Write a bundle, and return environment variables that shadow tantivy with a module that fails to import."""
    project.write(
        {
            "mif.toml": "",
            "a.md": make_concept(DECAY_YAML, "The walrus lives on the ice.\n"),
            "b.md": make_concept(id_number=2),
        }
    )
    stub_directory = tmp_path / "stubs"
    stub_directory.mkdir()
    (stub_directory / "tantivy.py").write_text("raise ModuleNotFoundError(\"No module named 'tantivy'\")\n")
    python_path = os.pathsep.join(filter(None, [str(stub_directory), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": python_path}


def run_process(command, environment):
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


def send_lsp_message(process, **message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    process.stdin.flush()


def read_lsp_message(process):
    headers = {}
    while line := process.stdout.readline().strip():
        name, _, value = line.partition(b":")
        headers[name] = value
    return json.loads(process.stdout.read(int(headers[b"Content-Length"])))


def test_install_command_matches_declared_dependency():
    project_table = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert TANTIVY_REQUIREMENT in [dependency.partition(";")[0].strip() for dependency in project_table["dependencies"]]


def test_api_without_tantivy_fails_only_in_search(environment):
    result = run_process([sys.executable, "-c", API_SCRIPT], environment)
    assert result.returncode == 0, result.stderr
    function_error, workspace_error = result.stdout.splitlines()
    assert function_error.startswith("MifError search requires the tantivy package")
    assert INSTALL_COMMAND in function_error
    assert workspace_error == function_error


def test_search_command_without_tantivy_prints_install_command(environment):
    result = run_process([*MIF_COMMAND, "search", "walrus"], environment)
    assert result.returncode == 1
    assert INSTALL_COMMAND in result.stderr
    assert "Traceback" not in result.stderr


def test_purge_without_tantivy_removes_existing_index(project, environment, tmp_path):
    project.run("search", "walrus")
    project.run("gc", "--apply", "--now", NOW)
    assert any("-search-" in path for path in find_files_containing(tmp_path, "walrus"))
    result = run_process([*MIF_COMMAND, "purge", "--yes", "--now", "2028-01-01"], environment)
    assert result.returncode == 0, result.stderr
    assert find_files_containing(tmp_path, "walrus") == []


def test_language_server_without_tantivy_publishes_diagnostics(project, environment):
    text = make_concept(body="[x](missing.md)\n", id_number=2)
    document = {"uri": (project.root / "b.md").as_uri(), "languageId": "markdown", "version": 1, "text": text}
    parameters = {"processId": None, "rootUri": project.root.as_uri(), "capabilities": {}}
    command = [*MIF_COMMAND, "server"]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # Killing the server makes a blocked read fail.
        timeout_timer = threading.Timer(TIMEOUT_SECONDS, process.kill)
        timeout_timer.start()
        try:
            send_lsp_message(process, id=1, method="initialize", params=parameters)
            assert "capabilities" in read_lsp_message(process)["result"]
            send_lsp_message(process, method="initialized", params={})
            send_lsp_message(process, method="textDocument/didOpen", params={"textDocument": document})
            while True:
                message = read_lsp_message(process)
                is_diagnostics = message.get("method") == "textDocument/publishDiagnostics"
                if is_diagnostics and message["params"].get("version") == document["version"]:
                    break
        finally:
            timeout_timer.cancel()
            process.kill()
    assert "link-broken" in [diagnostic["code"] for diagnostic in message["params"]["diagnostics"]]


def test_mcp_server_without_tantivy_fails_only_in_search(project, environment):
    server = StdioServerParameters(
        command=MIF_COMMAND[0], args=[*MIF_COMMAND[1:], "mcp", "--write"], cwd=project.root, env=environment
    )

    async def call_tools():
        async with Client(server) as client:
            return (
                await client.call_tool("remember", {"title": "Walrus", "body": "The walrus lives on the ice."}),
                await client.call_tool("list", {}),
                await client.call_tool("search", {"query": "walrus"}),
            )

    remember_reply, list_reply, search_reply = anyio.run(call_tools)
    assert not remember_reply.is_error, remember_reply.content
    assert not remember_reply.structured_content.get("similar")
    assert len(project.read_files(pattern="*.md")) == 3
    assert not list_reply.is_error, list_reply.content
    assert search_reply.is_error
    assert INSTALL_COMMAND in search_reply.content[0].text
