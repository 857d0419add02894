"""Compare the complete output of each command and format on `bundles/` with `tests/snapshots/*.txt`.

`MIF_UPDATE_SNAPSHOTS=1 pytest tests/test_snapshots.py` rewrites the snapshots. Review their diff before committing.
"""

import difflib
import io
import itertools
import json
import os
import re
import shlex
import shutil
import sys
import uuid
from pathlib import Path

import pytest

from mif.cli import invoke

SNAPSHOTS = Path(__file__).parent / "snapshots"
BUNDLES = Path(__file__).parent.parent / "bundles"
NOW = "--now 2026-09-01"
GLOSSARY = "semantic/knowledge/glossary.md"
POOL_SIZE = "semantic/knowledge/connection-pool-size.md"
QUEUE = "semantic/decisions/queue-in-postgres.md"
MIGRATION = "procedural/migrations/widen-ids.md"
INCIDENT = "episodic/incidents/2026-03-disk-full.md"


def expand_formats(command, formats):
    return [f"{command} --format {output_format}" for output_format in formats.split()]


# Snapshot name: (bundle, commands). The commands run in order on one copy of the bundle.
# `cat PATH` records a file that an earlier command wrote.
SCENARIOS = {
    "help": (
        "mistakes",
        [
            "--help",
            "--version",
            "check --help",
            "server --help",
            "mcp --help",
            "completion --help",
            *expand_formats("rule link-broken", "text json markdown"),
        ],
    ),
    "usage_errors": (
        "platform-team",
        [
            "check missing.md",
            "check --now never",
            "check --select link-brokn",
            "check --changed-since HEAD --pre-commit",
            "decay --min-change 2",
            "purge",
            "export --to corpus -o b.md",
            f"new {GLOSSARY} {NOW}",
            f"set {GLOSSARY} type=other {NOW}",
            f"mv {GLOSSARY} {QUEUE}",
            f"restore {GLOSSARY} {NOW}",
        ],
    ),
    "check": (
        "mistakes",
        [
            *expand_formats(f"check {NOW}", "text concise"),
            *expand_formats(f"check outage.md {NOW}", "json github gitlab sarif junit"),
            f"check --statistics {NOW}",
            f"check --diff {NOW}",
            f"check --write-baseline ../baseline.json {NOW}",
            f"check --baseline ../baseline.json {NOW}",
            f"check --fix --unsafe-fixes --format concise {NOW}",
            "cat cache-ttl.md",
        ],
    ),
    "audit": (
        "okf-shop",
        [
            f"audit ../mistakes {NOW}",
            f"audit ../platform-team --format markdown {NOW}",
            *expand_formats(f"audit --profile okf {NOW}", "json html"),
        ],
    ),
    "query": (
        "platform-team",
        [
            *expand_formats(f"search queue --limit 2 {NOW}", "text json paths"),
            *expand_formats(f"ls --type procedural --sort strength --limit 2 {NOW}", "text json csv paths"),
            *expand_formats(f"links {QUEUE}", "text json mermaid"),
        ],
    ),
    "freshness": (
        "platform-team",
        [
            f"decay {NOW}",
            *expand_formats(f"decay {POOL_SIZE} {NOW}", "json csv"),
            f"decay {POOL_SIZE} --explain {NOW}",
            f"gc {NOW}",
            f"gc episodic/incidents --format json {NOW}",
            f"gc --apply --dry-run {NOW}",
        ],
    ),
    "stale": (
        "platform-team",
        [
            *expand_formats(f"stale --limit 3 {NOW}", "text json markdown csv github paths"),
            *expand_formats(f"calibrate procedural/runbooks {NOW}", "text json"),
            f"calibrate {POOL_SIZE} --half-life P365D --write {NOW}",
            f"review {POOL_SIZE} --by sre {NOW}",
            f"cat {POOL_SIZE}",
        ],
    ),
    "lifecycle": (
        "platform-team",
        [
            f"reinforce {POOL_SIZE} {NOW}",
            f"feedback {POOL_SIZE} helpful --format json",
            f"pin {POOL_SIZE}",
            f"cat {POOL_SIZE}",
            f"unpin {POOL_SIZE}",
            f"compress {MIGRATION} {NOW}",
            f"cat {MIGRATION}",
            f"restore {MIGRATION} {NOW}",
            f"archive {INCIDENT} {NOW}",
            f"cat {INCIDENT}",
            "purge --dry-run --now 2028-01-01",
            "purge --yes --format json --now 2028-01-01",
        ],
    ),
    "edit": (
        "platform-team",
        [
            f"new semantic/example.md --tag demo --ttl P90D {NOW}",
            f"set semantic/example.md temporal.ttl=P30D --dry-run {NOW}",
            f"link semantic/example.md relates-to {GLOSSARY} --format json {NOW}",
            f"unlink semantic/example.md relates-to {GLOSSARY} {NOW}",
            f"supersede {GLOSSARY} semantic/example.md {NOW}",
            f"mv {QUEUE} semantic/queue.md --dry-run --format json",
            f"mv {GLOSSARY} semantic/terms.md",
            "cat semantic/example.md",
            "index --dry-run",
            "index --format json",
            f"merge-driver {POOL_SIZE} {POOL_SIZE} {MIGRATION} --dry-run --format json",
        ],
    ),
    "convert": (
        "okf-shop",
        [
            f"convert . ../converted --dry-run --format json {NOW}",
            f"convert . ../converted {NOW}",
            "cat ../converted/metrics/revenue.md",
            f"convert ../converted ../okf --to okf {NOW}",
            "export ../converted --to jsonld -o ../jsonld",
            "export ../converted --to corpus -o ../shop.corpus.json --format json",
            f"export ../platform-team/{GLOSSARY} --to nquads",
            "import ../shop.corpus.json ../imported",
            f"init --force {NOW}",
            "cat mif.toml",
        ],
    ),
    "schema": (
        "mistakes",
        [
            "schema show",
            "schema show bundle-config -o old.json",
            "schema show config -o new.json",
            *expand_formats("schema check old.json", "text json"),
            "schema diff old.json new.json",
            "schema diff old.json old.json --format json",
        ],
    ),
}


@pytest.fixture
def run_command(monkeypatch):
    """Return a function that runs a command line without a terminal and returns `(exit_code, stdout, stderr)`."""
    counter = itertools.count(1)
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(f"bbbbbbbb-0000-4000-8000-{next(counter):012}"))
    monkeypatch.setenv("COLUMNS", "100")

    def invoke_with_capture(command):
        streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", streams[0])
            patch.setattr(sys, "stderr", streams[1])
            exit_code = invoke(shlex.split(command))
        return exit_code, *(stream.buffer.getvalue().decode() for stream in streams)

    return invoke_with_capture


def format_embedded_json(match):
    """Put each key of the HTML report's data on its own line, in sorted order."""
    items = sorted(json.loads(match[0]).items())
    return "".join(f"\n{key}: {json.dumps(value, sort_keys=True, ensure_ascii=False)}" for key, value in items) + "\n"


def normalize_output(text, directory, version):
    """Replace `directory` and `version` with placeholders, and drop the HTML report's static CSS and JavaScript."""
    text = text.replace("\r\n", "\n").replace(directory.as_uri(), "file:///TMP").replace(str(directory), "/TMP")
    text = re.sub(rf'(mif |mif-toolkit |"version": "){re.escape(version)}\b', r"\1VERSION", text)
    text = re.sub(r"<(style|script)>.*?</\1>", r"<\1>...</\1>", text, flags=re.DOTALL)
    text = re.sub(r'(?<=id="data">).*?(?=</script>)', format_embedded_json, text)
    text = re.sub(r"'sha256-[\w+/=]+'", "'sha256-...'", text)
    return re.sub(r" +$", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize("name", SCENARIOS)
def test_output_matches_snapshot(name, run_command, tmp_path, monkeypatch):
    bundle_name, commands = SCENARIOS[name]
    directory = shutil.copytree(BUNDLES, tmp_path / "bundles").resolve()
    monkeypatch.chdir(directory / bundle_name)
    version = run_command("--version")[1].split()[-1]

    sections = []
    for command in commands:
        if command.startswith("cat "):
            sections.append(f"$ {command}\n{Path(command.removeprefix('cat ')).read_text('utf-8')}")
        else:
            exit_code, stdout, stderr = run_command(command)
            stderr_section = f"[stderr]\n{stderr}" if stderr else ""
            sections.append(f"$ mif {command}\n{stdout}{stderr_section}[exit code {exit_code}]\n")
    actual = normalize_output("\n".join(sections), directory, version)

    snapshot_path = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("MIF_UPDATE_SNAPSHOTS") == "1":
        snapshot_path.write_text(actual, "utf-8", newline="\n")
    expected = snapshot_path.read_text("utf-8")
    if actual != expected:
        diff = difflib.unified_diff(expected.splitlines(True), actual.splitlines(True), "expected", "actual")
        pytest.fail(f"{snapshot_path.name} differs; MIF_UPDATE_SNAPSHOTS=1 rewrites it\n{''.join(diff)}", pytrace=False)


def test_scenarios_cover_every_command(run_command):
    listed_commands = set(re.findall(r"^  ([a-z][a-z-]+)  ", run_command("--help")[1], flags=re.MULTILINE))
    covered_commands = {command.split()[0] for _, commands in SCENARIOS.values() for command in commands}
    assert listed_commands == covered_commands - {"--help", "--version", "cat"}


def test_every_snapshot_has_scenario():
    assert {path.stem for path in SNAPSHOTS.glob("*.txt")} == set(SCENARIOS)
