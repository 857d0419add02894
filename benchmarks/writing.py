"""Measure single-concept writes and strength queries on an open `Workspace`, for several bundle sizes.

    python benchmarks/writing.py 2000 20000

Each bundle is one flat directory in a git work tree, in which a fifth of the concepts supersede another and a tenth
are archived. The runs are interleaved, so that load spikes affect all sizes equally.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import mif

CONCEPT_TEMPLATE = """---
id: aaaaaaaa-0000-4000-8000-{number:012}
type: episodic
created: 2026-01-01T00:00:{second:02}Z
namespace: _episodic/notes
temporal:
  decay: {{model: exponential, halfLife: P30D}}
{relationships}---

Note {number} says something.
{mirror}"""
# Each function takes the run index, which selects the concept. Later operations depend on earlier ones.
OPERATIONS: dict[str, Callable[[mif.Workspace, int], object]] = {
    "new": lambda workspace, index: workspace.new(f"m/new{index}.md", body="Words.", decay=True),
    "new, with a link": lambda workspace, index: workspace.new(
        f"m/citing{index}.md", body="Words.", links={"cites": f"m/{index}.md"}
    ),
    "set": lambda workspace, index: workspace.set(f"m/{index}.md", {"title": "New"}),
    "link": lambda workspace, index: workspace.link(f"m/{index}.md", "uses", f"m/{index + 100}.md"),
    "unlink": lambda workspace, index: workspace.unlink(f"m/{index}.md", "uses", f"m/{index + 100}.md"),
    "supersede": lambda workspace, index: workspace.supersede(f"m/{index}.md", f"m/new{index}.md"),
    "reinforce": lambda workspace, index: workspace.reinforce(f"m/{index}.md"),
    "strength": lambda workspace, index: workspace.strengths(f"m/{index}.md"),
    "strength, under tiers": lambda workspace, index: workspace.strengths(f"m/{index}.md", policy="tiers"),
    "archive": lambda workspace, index: workspace.archive(f"m/{index}.md"),
}


def create_workspace(root: Path, size: int) -> mif.Workspace:
    """Write a bundle of `size` concepts to `root` and return its workspace."""
    (root / "m").mkdir(parents=True)
    (root / "mif.toml").touch()
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    for number in range(size):
        relationships = mirror = ""
        if number % 5 == 4:
            target = f"/m/{number - 1}.md"
            relationships = f"relationships:\n  - {{type: supersedes, target: {target}}}\n"
            mirror = f"\n## Relationships\n\n- supersedes [Old]({target})\n"
        text = CONCEPT_TEMPLATE.format(number=number, second=number % 60, relationships=relationships, mirror=mirror)
        (root / "m" / f"{number}.md").write_text(text)
    workspace = mif.Workspace(root)
    workspace.archive([f"m/{number}.md" for number in range(size - size // 10, size)])
    return workspace


def time_operations(workspaces: list[mif.Workspace], run_count: int) -> dict[str, list[list[float]]]:
    """Return `run_count` durations in seconds for each operation and workspace."""
    durations = {name: [list[float]() for _ in workspaces] for name in OPERATIONS}
    for run_index in range(run_count):
        for name, operation in OPERATIONS.items():
            for workspace, samples in zip(workspaces, durations[name], strict=True):
                start_time = time.perf_counter()
                result = operation(workspace, run_index)
                samples.append(time.perf_counter() - start_time)
                assert getattr(result, "ok", True), f"operation {name!r} failed"
    return durations


def main() -> None:
    """Run the benchmark and print the median duration per operation and bundle size."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="+", help="concept counts, each at least 300")
    parser.add_argument("--runs", type=int, default=41, help="at most 100")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        workspaces = [create_workspace(Path(temp_directory, str(size)), size) for size in options.sizes]
        durations = time_operations(workspaces, options.runs)
    print(f"{'':22}", *(f"{size:>11,}" for size in options.sizes), "last ÷ first")
    for name, samples_by_size in durations.items():
        medians = [statistics.median(samples) for samples in samples_by_size]
        print(f"{name:22}", *(f"{median * 1000:8.2f} ms" for median in medians), f"{medians[-1] / medians[0]:12.2f}")


if __name__ == "__main__":
    main()
