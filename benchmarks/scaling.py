"""Detect superlinear run time: run each operation on one pathological file, then on one ten times as large.

    python benchmarks/scaling.py                       # report every case whose time grows more than 15 times
    python benchmarks/scaling.py tags --operations set # report the selected shapes regardless of growth

Times are CPU times; the growth excludes start-up. Each run is a process limited to 20 seconds and 2 GiB. Linux only.
"""

import argparse
import math
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import mif
from mif import Workspace  # Resolves the lazy import once, before the forks.

FRONTMATTER_PREFIX = "---\nid: aaaaaaaa-0000-4000-8000-00000000000{}\ntype: semantic\ncreated: 2026-01-01T00:00:00Z\n"
CPU_LIMIT_SECONDS = 20
MEMORY_LIMIT_BYTES = 2 << 30
SCALE_FACTOR = 10
MAX_EXPECTED_GROWTH = 15
# Lower bound for the denominator of the growth ratio. Shorter times are dominated by noise.
MIN_MEASURABLE_SECONDS = 0.02


class Measurement(NamedTuple):
    """The resource usage of one run. `cpu_seconds` is infinite if the process crashed or exceeded a limit."""

    cpu_seconds: float
    peak_memory_mib: int


def repeat_template(template: str, count: int) -> str:
    """Concatenate `count` copies of `template`, replacing `{n}` with the index of the copy."""
    return "".join(template.replace("{n}", str(index)) for index in range(count))


def make_relationships(count: int, target: str = "/b.md#s{n}") -> str:
    """Return frontmatter with `count` relationships of distinct types."""
    return "relationships:\n" + repeat_template(f"  - type: k{{n}}\n    target: {target}\n", count)


def make_mirrors(count: int) -> str:
    """Return a body that mirrors `make_relationships(count)`."""
    return "Text.\n\n## Relationships\n\n" + repeat_template("- k{n} [B](/b.md#s{n})\n", count)


def index_generated_page(workspace: Workspace) -> object:
    """Run `index` with the generated file as the existing index page."""
    Path(workspace.root, "a.md").rename(Path(workspace.root, "index.md"))
    return workspace.index(cache=False)


# Each function returns the frontmatter and the body for an element count.
SHAPES: dict[str, Callable[[int], tuple[str, str]]] = {
    "tags": lambda count: ("tags:\n" + repeat_template("  - t{n}\n", count), "Text."),
    "bad-tags": lambda count: ("tags:\n" + repeat_template("  - {n}\n", count), "Text."),
    "aliases": lambda count: ("aliases:\n" + repeat_template("  - t{n}\n", count), "Text."),
    "unknown-keys": lambda count: (repeat_template("key{n}: x # why\n", count), "Text."),
    "extensions": lambda count: ("extensions:\n" + repeat_template("  key{n}: yes\n", count), "Text."),
    "spaces": lambda count: ("title: a: b" + " " * 10 * count + "c\n", "Text."),
    "spaces-in-time": lambda count: (
        "modified: 2026" + " " * 10 * count + "x\ntemporal:\n  ttl: 1" + " " * 10 * count + "x\n",
        "Text.",
    ),
    "unquoted": lambda count: ("extensions:\n" + repeat_template("  k{n}: a: b\n", count), "Text."),
    "anchored-dates": lambda count: (
        "temporal:\n  reinforcementHistory:\n"
        + repeat_template("    - {event: x, timestamp: &a{n} 2026-01-02}\n", count),
        "Text.",
    ),
    "dates": lambda count: (
        "temporal:\n  reinforcementHistory:\n"
        + repeat_template("    - event: x\n      timestamp: 2026-01-02\n", count),
        "Text.",
    ),
    "citations": lambda count: (
        "citations:\n"
        + repeat_template("  - {type: book, role: source, title: T, url: 'https://e.org/{n}'}\n", count // 2),
        "## Citations\n\n" + repeat_template("- [T](https://e.org/x{n})\n", count // 2),
    ),
    "relationships": lambda count: (make_relationships(count), make_mirrors(count)),
    "unmirrored": lambda count: (make_relationships(count), "Text."),
    "undeclared": lambda count: ("", make_mirrors(count)),
    "misspelled": lambda count: (
        make_relationships(count).replace("type: k", "type: Some_k"),
        make_mirrors(count).replace("- k", "- Some_k"),
    ),
    "supercedes": lambda count: (
        make_relationships(count, "/g{n}.md").replace("type: k", "type: supercedes #"),
        "Text.",
    ),
    "suppressions": lambda count: ("", repeat_template("<!-- mif: ignore[link-broken] -->\n[x](g{n}.md)\n\n", count)),
    "suppressions-in-a-block": lambda count: (
        "",
        repeat_template("<!-- mif: ignore[link-broken] -->\n[x](g{n}.md)\n", count),
    ),
    "suppressions-in-a-line": lambda count: (
        "",
        repeat_template("[x](g{n}.md) <!-- mif: ignore[link-broken] --> ", count),
    ),
    "suppressions-in-a-row": lambda count: (
        repeat_template("# mif: ignore[key-unknown]\n", count) + "key:\n" + repeat_template("  - {n}\n", count),
        "Text.",
    ),
    "aliased-dates": lambda count: (
        "modified: &a 2026-01-02\ntemporal:\n  reinforcementHistory:\n"
        + repeat_template("    - {event: x, timestamp: *a}\n", count),
        "Text.",
    ),
    "yaml-suppressions": lambda count: (repeat_template("key{n}: x  # mif: ignore[key-unknown]\n", count), "Text."),
    "links": lambda count: ("", repeat_template("[é](b.md#s{n}) ", count)),
    "broken-links": lambda count: ("", repeat_template("[x](B{n}.md)\n\n", count)),
    "fixable-links": lambda count: ("", repeat_template("[x](/d/b.md)\n\n", count)),
    "spaced-links": lambda count: ("", repeat_template("[x](a b{n}.md) ", count)),
    "definitions": lambda count: (
        "",
        repeat_template("[x][l{n}] ", count) + "\n\n" + repeat_template("[l{n}]: b.md\n", count),
    ),
    "wikilinks": lambda count: ("", "[[b]] " + repeat_template("[[b#s{n}|é]] [[g{n}]] ", count)),
    "wiki-mirror": lambda count: ("", "## Relationships\n\n" + repeat_template("- k{n} [[b]]\n", count)),
    "html": lambda count: ("", repeat_template('<a id="i{n}" href="b.md#s{n}">é</a> ', count)),
    "open-html": lambda count: ("", "<div>\n" + repeat_template('<a href="b.md" <!- ', count)),
    "brackets": lambda count: ("", "[[" * count + "](" * count + " x"),
    "images": lambda count: ("", "[" + "![x](b.md)" * count + "](b.md)"),
    "footnotes": lambda count: ("", repeat_template("x[^f{n}] ", count)),
    "headings": lambda count: ("", repeat_template("# Same\n\n[x](#same-{n})\n\n", count)),
    "sections": lambda count: ("", repeat_template("## Relationships\n\n- k{n} [B](/b.md)\n\n", count)),
    "math": lambda count: ("", repeat_template("$a{n}$ [x](b.md) `c` ", count)),
    "conflicts": lambda count: ("", repeat_template("<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n", count)),
    "table": lambda count: ("", "|a|b|\n|-|-|\n" + repeat_template("|é {n}|[x](b.md)|\n", 5 * count)),
    "one-word": lambda count: ("", "needle " + "x" * 100 * count),
    "one-sentence": lambda count: ("", "needle e.g. 数据 " * 5 * count),
}
OPERATIONS: dict[str, Callable[[Workspace], object]] = {
    "check": lambda workspace: mif.render(workspace.check(cache=False), "text"),
    "diff": lambda workspace: workspace.check(diff=True, unsafe_fixes=True, cache=False),
    "audit": lambda workspace: mif.render(workspace.audit_bundle(charts=True, cache=False), "html"),
    "links": lambda workspace: workspace.links("a.md", cache=False),
    "search": lambda workspace: workspace.search("needle text", cache=False),
    "nquads": lambda workspace: workspace.export(to="nquads", output="../all.nq"),
    "okf": lambda workspace: workspace.to_okf(".", "../okf"),
    "set": lambda workspace: workspace.set("a.md", {"title": "New"}, body="New.", cache=False),
    "link": lambda workspace: workspace.link("a.md", "cites", "b.md", cache=False),
    "mv": lambda workspace: workspace.move("b.md", "e/c.md", cache=False),
    "compress": lambda workspace: workspace.compress("a.md"),
    "index": index_generated_page,
}


def run_operation(shape: str, operation: str, count: int, connection: Connection) -> None:
    """Run `operation` under the resource limits and send its `Measurement`. This is the child's entry point."""
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    frontmatter, body = SHAPES[shape](count)
    files = {
        "mif.toml": "",
        "a.md": f"{FRONTMATTER_PREFIX.format(1)}{frontmatter}---\n\n{body}\n",
        "b.md": f"{FRONTMATTER_PREFIX.format(2)}---\n# S0\n",
    }
    with tempfile.TemporaryDirectory() as temp_directory:
        root = Path(temp_directory, "kb")
        root.mkdir()
        for name, text in files.items():
            (root / name).write_text(text, "utf-8")
        start_time = time.process_time()
        with suppress(mif.MifError):
            OPERATIONS[operation](Workspace(root))
        cpu_seconds = time.process_time() - start_time
        connection.send(Measurement(cpu_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))


def measure_operation(shape: str, operation: str, count: int) -> Measurement:
    """Measure `operation` on a file of `shape` with `count` elements, in a child process."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=run_operation, args=(shape, operation, count, sender))
    process.start()
    process.join()
    return receiver.recv() if receiver.poll() else Measurement(math.inf, 0)


def main() -> None:
    """Run the benchmark and print one row per reported operation and shape."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*")
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=list(OPERATIONS))
    parser.add_argument("--count", type=int, default=800)
    options = parser.parse_args()
    for operation in options.operations:
        startup_seconds = measure_operation("tags", operation, 1).cpu_seconds
        for shape in options.shapes or SHAPES:
            small = measure_operation(shape, operation, options.count)
            large = measure_operation(shape, operation, SCALE_FACTOR * options.count)
            small_seconds = max(small.cpu_seconds - startup_seconds, MIN_MEASURABLE_SECONDS)
            growth = (large.cpu_seconds - startup_seconds) / small_seconds
            # `growth` is NaN if neither run finished.
            if options.shapes or math.isnan(growth) or growth > MAX_EXPECTED_GROWTH:
                print(
                    f"{operation:9} {shape:18} {small.cpu_seconds:6.2f}s {large.cpu_seconds:6.2f}s "
                    f"{growth:6.1f}x {large.peak_memory_mib:5} MiB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
