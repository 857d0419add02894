"""Measure search latency on an open workspace, optionally after writes.

    python benchmarks/latency.py BUNDLE

A query is ten consecutive words of one concept, or ten words of ten random concepts, so that query terms have the same
frequency distribution as the text. `--writes` modifies the bundle, so run it on a copy.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import mif

QUERY_WORD_COUNT = 10


def measure_milliseconds(function: Callable[[], object]) -> float:
    """Call `function` and return the elapsed wall time in milliseconds."""
    start_time = time.perf_counter()
    function()
    return (time.perf_counter() - start_time) * 1000


def print_latencies(label: str, latencies: list[float]) -> None:
    """Print the median, 95th percentile and maximum of `latencies`, which are in milliseconds."""
    median = statistics.median(latencies)
    p95 = statistics.quantiles(latencies, n=20)[-1]
    print(f"{label:20} median {median:6.2f} ms   p95 {p95:6.2f} ms   max {max(latencies):7.2f} ms")


def sample_queries(bundle: Path, query_count: int) -> tuple[list[list[str]], list[list[str]]]:
    """Return up to `query_count` queries of consecutive words, and as many of independently sampled words."""
    rng = random.Random(0)
    documents = []
    # Sample twice as many files as needed, because those with too few words are dropped.
    for path in rng.choices(sorted(bundle.rglob("*.md")), k=2 * query_count):
        concept = mif.Concept(path.name, path.read_bytes())
        words = re.findall(r"\w+", f"{concept.title} {concept.data.get('summary', '')} {concept.body}")
        if len(words) >= QUERY_WORD_COUNT:
            documents.append(words)
    documents = documents[:query_count]
    consecutive_queries = []
    for words in documents:
        start = rng.randrange(len(words) - QUERY_WORD_COUNT + 1)
        consecutive_queries.append(words[start : start + QUERY_WORD_COUNT])
    scattered_queries = [[rng.choice(rng.choice(documents)) for _ in range(QUERY_WORD_COUNT)] for _ in documents]
    return consecutive_queries, scattered_queries


def time_searches_after_writes(
    workspace: mif.Workspace, search: Callable[[str], object], queries: list[str], write_count: int
) -> None:
    """Print the latency of the first search after `new` and after `set`, each run `write_count` times."""
    paths = [concept.path for concept in workspace.ls().concepts]
    latencies_after_new = []
    latencies_after_set = []
    for number, query, path in zip(range(write_count), cycle(queries), cycle(paths)):
        workspace.new(f"latency-{number}.md", "semantic", body=query)
        latencies_after_new.append(measure_milliseconds(partial(search, query)))
        workspace.set(path, {"summary": query})
        latencies_after_set.append(measure_milliseconds(partial(search, query)))
    print_latencies("after a new concept", latencies_after_new)
    print_latencies("after an edit", latencies_after_set)


def main() -> None:
    """Run the benchmark and print one row per query type."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--writes", type=int, default=0)
    parser.add_argument("--cache-dir", help="default: a new temporary directory")
    options = parser.parse_args()
    consecutive_queries, scattered_queries = sample_queries(options.bundle, options.queries)
    with tempfile.TemporaryDirectory() as temp_directory:
        workspace = mif.Workspace(options.bundle)
        search = partial(workspace.search, cache=options.cache_dir or temp_directory)
        print(f"the first search took {measure_milliseconds(partial(search, 'first')) / 1000:.2f} s")
        for label, queries in (("consecutive words", consecutive_queries), ("scattered words", scattered_queries)):
            print_latencies(label, [measure_milliseconds(partial(search, " ".join(words))) for words in queries])
        if options.writes:
            reversed_queries = [" ".join(reversed(words)) for words in scattered_queries]
            time_searches_after_writes(workspace, search, reversed_queries, options.writes)


if __name__ == "__main__":
    main()
