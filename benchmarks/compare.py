"""Time several commands on one bundle and report each median as a ratio to that of the first command.

    python benchmarks/compare.py BUNDLE 'mif check {} --no-cache' 'okf-parser check {}'

`{}` is the bundle, `{copy}` a fresh copy of it, and `{out}` a path that does not exist yet. No shell is used. The
runs are interleaved, so that load spikes affect all commands equally. An untimed first round warms the caches and
measures memory.
"""

import argparse
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MEMORY_POLL_SECONDS = 0.01


class Measurement(NamedTuple):
    """The result of one run of a command. `peak_memory_kib` is 0 if memory was not measured."""

    seconds: float
    peak_memory_kib: int
    exit_code: int


def get_memory_usage(pid: int) -> int:
    """Return the proportional set size of process `pid` and its descendants in KiB, or 0 if it exited. Linux only."""
    process_directory = Path(f"/proc/{pid}")
    child_pids: list[str] = []
    try:
        rollup_lines = (process_directory / "smaps_rollup").read_text().splitlines()
        for task_directory in (process_directory / "task").iterdir():
            child_pids += (task_directory / "children").read_text().split()
    except OSError:
        return 0
    pss_kib = next((int(line.split()[1]) for line in rollup_lines if line.startswith("Pss:")), 0)
    return pss_kib + sum(get_memory_usage(int(child_pid)) for child_pid in child_pids)


def measure_command(command: str, bundle: Path, *, measure_memory: bool) -> Measurement:
    """Substitute the placeholders in `command` and run it once. Polling for `measure_memory` distorts the time."""
    with tempfile.TemporaryDirectory() as temp_directory:
        placeholders = {"{}": bundle, "{copy}": Path(temp_directory, bundle.name), "{out}": Path(temp_directory, "out")}
        if "{copy}" in command:
            shutil.copytree(bundle, placeholders["{copy}"])
        arguments = shlex.split(command)
        for placeholder, path in placeholders.items():
            arguments = [argument.replace(placeholder, str(path)) for argument in arguments]
        peak_memory_kib = 0
        start_time = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while measure_memory and process.poll() is None:
            peak_memory_kib = max(peak_memory_kib, get_memory_usage(process.pid))
            time.sleep(MEMORY_POLL_SECONDS)
        exit_code = process.wait()
        return Measurement(time.perf_counter() - start_time, peak_memory_kib, exit_code)


def time_commands(commands: list[str], bundle: Path, run_count: int, edited_file: Path | None) -> list[list[float]]:
    """Return `run_count` durations per command. `edited_file` is modified before each round and restored at the end."""
    original_content = edited_file.read_bytes() if edited_file else b""
    durations: list[list[float]] = [[] for _ in commands]
    try:
        for run_index in range(run_count):
            if edited_file:
                edited_file.write_bytes(original_content + b"\nEdit %d.\n" % run_index)
            for command, command_durations in zip(commands, durations, strict=True):
                command_durations.append(measure_command(command, bundle, measure_memory=False).seconds)
    finally:
        if edited_file:
            edited_file.write_bytes(original_content)
    return durations


def main() -> None:
    """Run the benchmark and print one row per command."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("commands", nargs="+")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--edit", type=Path, help="append a line to this file before each round; restored afterwards")
    options = parser.parse_args()
    warmups = [measure_command(command, options.bundle, measure_memory=True) for command in options.commands]
    durations = time_commands(options.commands, options.bundle, options.runs, options.edit)
    baseline_median = statistics.median(durations[0])
    print(f"{'median':>9} {'fastest':>9} {'ratio':>7} {'memory':>9} {'exit':>4}  command")
    for command, warmup, command_durations in zip(options.commands, warmups, durations, strict=True):
        median = statistics.median(command_durations)
        print(
            f"{median:8.3f}s {min(command_durations):8.3f}s {median / baseline_median:7.2f} "
            f"{warmup.peak_memory_kib / 1024:5.0f} MiB {warmup.exit_code:4}  {command}"
        )


if __name__ == "__main__":
    main()
