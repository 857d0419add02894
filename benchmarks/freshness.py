"""Measure how well `mif calibrate` predicts revisions in a git repository, and how fast `mif stale` is.

    python benchmarks/freshness.py REPOSITORY [DIRECTORY]
    python benchmarks/freshness.py REPOSITORY [DIRECTORY] --speed

Quality is measured at one, two and three years before the last commit. The estimates come from a clone that is checked
out at that date, so they cannot use later commits. A page counts as revised if it was in the following year. Pages that
were later deleted are not scored, because their last revisions are not known. The repository is not changed.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import mif
from mif.freshness.backtest import PERIOD_COUNT, score_period, summarize_periods, was_revised_within_year
from mif.freshness.estimation import SECONDS_PER_YEAR, Observation
from mif.model.datetimes import SECONDS_PER_DAY, format_instant
from mif.system.history.pages import load_history, trace_lineage

SPEED_RUN_COUNT = 3


def run_git(directory: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", directory, *arguments], check=True, capture_output=True, text=True).stdout


def measure_quality(repository: Path, directory: str, clone: Path) -> None:
    history = load_history(str(repository), cache=False)
    log = history.log
    if log is None or history.state != "complete":
        sys.exit(history.note)
    end = int(run_git(repository, "log", "-1", "--format=%ct"))
    pages = history.get_pages(dict.fromkeys(log.head_page_blobs), end)
    lineages = {path: trace_lineage(log, path) for path in pages}
    run_git(repository, "clone", "--quiet", "--shared", "--no-checkout", ".", str(clone))
    periods = []
    for year_count in range(PERIOD_COUNT, 0, -1):
        start = end - year_count * SECONDS_PER_YEAR
        commit = run_git(repository, "rev-list", "-1", "--first-parent", f"--before={format_instant(start)}", "HEAD")
        if not commit:
            continue
        run_git(clone, "checkout", "--quiet", commit.strip())
        if not (clone / directory).is_dir():
            continue
        report = mif.Workspace(root=clone).calibrate(directory, now=format_instant(start), cache=False)
        half_lives = {page.path: page.half_life_days * SECONDS_PER_DAY for page in report.pages}
        commit_index = log.commit_ids.index(commit.strip())
        outcomes = []
        for path, lineage in lineages.items():
            past_paths = [past_path for past_path, change, _ in lineage if change.commit_index <= commit_index]
            if past_paths and past_paths[-1] in half_lives:
                was_revised = was_revised_within_year(Observation.from_history(path, pages[path]), start)
                outcomes.append((half_lives[past_paths[-1]], was_revised))
        if outcomes:
            periods.append(period := score_period(start, outcomes))
            print(
                f"{period.start:%Y-%m-%d}: {period.page_count} pages, {period.revised_count} revised, "
                f"{period.predicted_count:.0f} predicted, AUC {period.auc}, Brier {period.brier}"
            )
    summary = summarize_periods(periods)
    print(f"mean: AUC {summary.auc}, Brier {summary.brier}; Brier for 365 days {summary.default_brier}")


def measure_cpu_seconds(command: list[str], directory: Path) -> float:
    """Return the least CPU time of `SPEED_RUN_COUNT` runs of `command`, including its child processes."""
    times = []
    for _ in range(SPEED_RUN_COUNT):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def measure_speed(repository: Path, directory: str, cache_directory: Path) -> None:
    git_command = ["git", "log", "-M", "--numstat", "--", os.path.normpath(f"{directory}/*.md")]
    git_seconds = measure_cpu_seconds(git_command, repository)
    print(f"{' '.join(git_command)}: {git_seconds:.2f} s")
    for label, options in (("first run", ["--no-cache"]), ("later run", ["--cache-dir", str(cache_directory)])):
        seconds = measure_cpu_seconds([sys.executable, "-m", "mif", "stale", directory, *options], repository)
        print(f"{label}: {seconds:.2f} s, {seconds / git_seconds:.2f} times git")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path, help="the top of a work tree with full history")
    parser.add_argument("directory", nargs="?", default=".", help="the directory of the pages, within the repository")
    parser.add_argument("--speed", action="store_true", help="measure CPU time instead of quality")
    arguments = parser.parse_args()
    measure = measure_speed if arguments.speed else measure_quality
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure(arguments.repository.resolve(), arguments.directory, Path(temporary_directory).resolve())


if __name__ == "__main__":
    main()
