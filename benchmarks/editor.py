"""Measure the latency and memory use of language servers on one bundle. Linux only.

    python benchmarks/editor.py BUNDLE 'mif server' 'rumdl server' 'marksman server'

The benchmark opens the concept of median size, and alternately adds and removes a broken link. No file is saved. Edits
are timed only after the server has reported that link and become idle, which indicates that it has read the bundle.
The servers run one at a time. marksman serves a directory only if it is in git or has a `.marksman.toml`.
"""

import argparse
import json
import os
import queue
import shlex
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from compare import get_memory_usage

MISSING_FILE_STEM = "no-such-file"
BROKEN_LINK = f"\nSee [the plan]({MISSING_FILE_STEM}.md).\n"
CLIENT_CAPABILITIES = {
    "textDocument": {
        "publishDiagnostics": {"versionSupport": True},
        "completion": {"completionItem": {"snippetSupport": True}},
    },
    "workspace": {"workspaceFolders": True},
}
# Typed at the end of the body, and at the start of the frontmatter.
LINK_PREFIXES = ("[x](", "[x](/", "[x](e", "[x](12", "[x](zq")
FRONTMATTER_PREFIXES = ("t", "tags: [", "namespace: _s")
COLUMNS = ("first", "links", "edit", "slowest edit", "complete link", "complete YAML", "memory", "peak")

COMPLETION_REPETITIONS = 5
EDIT_PAUSE_SECONDS = 0.02
COMPLETION_PAUSE_SECONDS = 0.15
MEMORY_SAMPLE_SECONDS = 0.5
# A server is idle if it uses at most this many CPU ticks in one interval.
IDLE_INTERVAL_SECONDS = 5
MAX_IDLE_TICKS = 10

type Message = dict[str, Any]


class LspClient:
    """Starts a language server and edits one file. All timestamps are `time.perf_counter` values.

    A method that waits for the server raises `queue.Empty` after `timeout_seconds`.
    """

    def __init__(self, command: str, *, bundle: Path, file: Path, timeout_seconds: float) -> None:
        self.start_time = time.perf_counter()
        self.process = subprocess.Popen(
            shlex.split(command), cwd=bundle, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.uri = file.as_uri()
        self.peak_memory_kib = 0
        self.reports_broken_link = False
        self._bundle = bundle
        self._timeout_seconds = timeout_seconds
        # Supplies both request ids and document versions.
        self._counter = 0
        self._messages: queue.Queue[tuple[float, Message]] = queue.Queue()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def open_document(self, text: str) -> None:
        """Initialize the server, and open the file with `text`."""
        root_uri = self._bundle.as_uri()
        self.time_request(
            "initialize",
            processId=os.getpid(),
            rootUri=root_uri,
            workspaceFolders=[{"uri": root_uri, "name": "bundle"}],
            capabilities=CLIENT_CAPABILITIES,
        )
        self._send(method="initialized", params={})
        document = {"uri": self.uri, "languageId": "markdown", "version": 0, "text": text}
        self._send(method="textDocument/didOpen", params={"textDocument": document})

    def change_document(self, text: str) -> float:
        """Replace the text of the file, and return when the change was sent."""
        self._counter += 1
        params = {"textDocument": {"uri": self.uri, "version": self._counter}, "contentChanges": [{"text": text}]}
        return self._send(method="textDocument/didChange", params=params)

    def time_request(self, method: str, **params: Any) -> float:
        """Send a request, and return the seconds until its response."""
        self._counter += 1
        send_time = self._send(id=self._counter, method=method, params=params)
        return self._wait_for_message(lambda message: message.get("id") == self._counter) - send_time

    def wait_for_diagnostics(self, *, has_broken_link: bool | None) -> float:
        """Return when the file's next diagnostics that match `has_broken_link` arrived. None matches any."""

        def is_expected(message: Message) -> bool:
            if message.get("method") != "textDocument/publishDiagnostics" or message["params"]["uri"] != self.uri:
                return False
            self.reports_broken_link = MISSING_FILE_STEM in json.dumps(message["params"]["diagnostics"])
            return has_broken_link in (None, self.reports_broken_link)

        return self._wait_for_message(is_expected)

    def wait_until_idle(self) -> None:
        """Wait until the server is idle for one interval, or until the timeout. Does not raise."""
        deadline = time.perf_counter() + self._timeout_seconds
        while time.perf_counter() < deadline:
            ticks_before = self._get_cpu_ticks()
            with suppress(queue.Empty):
                self._wait_for_message(lambda _: False, IDLE_INTERVAL_SECONDS)
            if self._get_cpu_ticks() - ticks_before <= MAX_IDLE_TICKS:
                return

    def sample_memory(self) -> None:
        """Update `peak_memory_kib` until the server exits."""
        while self.process.poll() is None:
            self.peak_memory_kib = max(self.peak_memory_kib, get_memory_usage(self.process.pid))
            time.sleep(MEMORY_SAMPLE_SECONDS)

    def _read_messages(self) -> None:
        stream = self.process.stdout
        assert stream
        content_length = 0
        while line := stream.readline():
            if line.lower().startswith(b"content-length:"):
                content_length = int(line.split(b":")[1])
            elif not line.strip():
                body = stream.read(content_length)
                self._messages.put((time.perf_counter(), json.loads(body)))

    def _send(self, **message: Any) -> float:
        """Send `message`, and return when it was sent."""
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        stream = self.process.stdin
        assert stream
        send_time = time.perf_counter()
        stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        stream.flush()
        return send_time

    def _wait_for_message(self, predicate: Callable[[Message], bool], timeout_seconds: float | None = None) -> float:
        """Return when a message that satisfies `predicate` arrived. The server's requests get a null result."""
        deadline = time.perf_counter() + (timeout_seconds or self._timeout_seconds)
        while True:
            receive_time, message = self._messages.get(timeout=max(deadline - time.perf_counter(), 0))
            if "method" in message and "id" in message:
                self._send(id=message["id"], result=None)
            elif predicate(message):
                return receive_time

    def _get_cpu_ticks(self) -> int:
        """Return the server's user and system time, from fields 14 and 15 of /proc/PID/stat."""
        fields_after_name = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = fields_after_name[11:13]
        return int(user_ticks) + int(system_ticks)


def time_edits(client: LspClient, text: str, edit_count: int) -> list[float]:
    """Return the seconds from each edit to its diagnostics. Every second edit contains the broken link."""
    latencies = []
    for edit_number in range(edit_count):
        has_broken_link = edit_number % 2 == 1
        link = BROKEN_LINK if has_broken_link else ""
        send_time = client.change_document(f"{text}\nEdit {edit_number}.\n{link}")
        latencies.append(client.wait_for_diagnostics(has_broken_link=has_broken_link) - send_time)
        time.sleep(EDIT_PAUSE_SECONDS)
    return latencies


def time_completion(client: LspClient, before_cursor: str, after_cursor: str) -> float:
    """Return the median seconds of a completion request between `before_cursor` and `after_cursor`."""
    position = {"line": before_cursor.count("\n"), "character": len(before_cursor.rpartition("\n")[2])}
    latencies = []
    for _ in range(COMPLETION_REPETITIONS):
        client.change_document(before_cursor + after_cursor)
        time.sleep(COMPLETION_PAUSE_SECONDS)
        latencies.append(
            client.time_request("textDocument/completion", textDocument={"uri": client.uri}, position=position)
        )
    return statistics.median(latencies)


def measure_server(client: LspClient, text: str, edit_count: int, row: dict[str, str]) -> None:
    """Fill `row` column by column, so that it keeps the earlier results if the server times out."""
    client.open_document(text + BROKEN_LINK)
    row["first"] = f"{client.wait_for_diagnostics(has_broken_link=None) - client.start_time:.2f} s"
    threading.Thread(target=client.sample_memory, daemon=True).start()
    if client.reports_broken_link:
        row["links"] = row["first"]
    else:
        row["links"] = f"{client.wait_for_diagnostics(has_broken_link=True) - client.start_time:.2f} s"
    client.wait_until_idle()

    edit_latencies = time_edits(client, text, edit_count)
    row["edit"] = format_milliseconds(statistics.median(edit_latencies))
    row["slowest edit"] = format_milliseconds(max(edit_latencies))
    row["complete link"] = format_milliseconds(
        max(time_completion(client, f"{text}\n{prefix}", ")\n") for prefix in LINK_PREFIXES)
    )
    first_line, _, other_lines = text.partition("\n")
    row["complete YAML"] = format_milliseconds(
        max(time_completion(client, f"{first_line}\n{prefix}", f"\n{other_lines}") for prefix in FRONTMATTER_PREFIXES)
    )
    row["memory"] = format_mebibytes(get_memory_usage(client.process.pid))


def format_milliseconds(seconds: float) -> str:
    """Format a duration in milliseconds."""
    return f"{seconds * 1000:.1f} ms"


def format_mebibytes(kibibytes: int) -> str:
    """Format a size in MiB."""
    return f"{kibibytes / 1024:.0f} MiB"


def main() -> None:
    """Print a row of measurements for each server command."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("commands", nargs="+")
    parser.add_argument("--edits", type=int, default=60, help="the number of edits to time")
    parser.add_argument("--timeout", type=float, default=120, help="the seconds to wait for each response")
    arguments = parser.parse_args()
    bundle = arguments.bundle.resolve()
    files = [path for path in bundle.rglob("*.md") if path.stem not in ("index", "log")]
    files.sort(key=lambda path: (path.stat().st_size, path))
    file = files[len(files) // 2]
    print(f"{len(files):,} concepts, editing {file.relative_to(bundle)}")
    print(*(f"{column:>13}" for column in COLUMNS), " command")
    for command in arguments.commands:
        client = LspClient(command, bundle=bundle, file=file, timeout_seconds=arguments.timeout)
        row: dict[str, str] = {}
        try:
            with suppress(queue.Empty):
                measure_server(client, file.read_text("utf-8"), arguments.edits, row)
            row["peak"] = format_mebibytes(max(client.peak_memory_kib, get_memory_usage(client.process.pid)))
        finally:
            client.process.kill()
            client.process.wait()
        print(*(f"{row.get(column, 'no answer'):>13}" for column in COLUMNS), "", command, flush=True)


if __name__ == "__main__":
    main()
