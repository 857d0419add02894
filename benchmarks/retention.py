"""Simulate a year of an agent's memory on the LoCoMo data set; see locomo.py for the input.

    python benchmarks/retention.py locomo10.json
    python benchmarks/retention.py locomo10.json --conversations 1 --scenario access

Each conversation has its own store. On the day of a session, the agent calls the MCP tool `remember` for each
observation. It asks every second question on a random day after its evidence, and reads the first hit. `gc --apply`
runs every night. On day 365, the recall@5 of all questions is measured over MCP and as `mif search` reports it.

The LRU baseline is the unswept store, reduced on day 365 to its most recently used concepts: as many as the scenario
leaves current. The exit code is 1 if the default settings have less than 97% of the recall of the unswept store.
"""

import argparse
import os
import random
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from locomo import RESULT_LIMIT, Conversation, Question, Session, compute_recall, load_conversations

import mif
from mif.fulltext.search import search
from mif.lifecycle.gc import candidates
from mif.lifecycle.purge import purge
from mif.mcp.access import AccessScope
from mif.mcp.read_tools import ReadTools
from mif.mcp.write_tools import WriteTools

DAY_COUNT = 365
MIN_RELATIVE_RECALL = 0.97
# An observation with such a word is stored as episodic, and any other as semantic.
EVENT_PATTERN = re.compile(r"\b(?:recently|yesterday|today|last|ago|just|went|attended|visited)\b")
SHORT_HALF_LIVES = '[decay.half-lives]\nsemantic = "P30D"\nepisodic = "P7D"\n'


class Scenario(NamedTuple):
    """The content of mif.toml, and the commands that run each night."""

    config: str = ""
    archives: bool = True
    purges: bool = False


UNSWEPT = Scenario(archives=False)
SCENARIOS = {
    "default": Scenario(),
    "tiers": Scenario('[decay]\npolicy = "tiers"\n'),
    "ai-memory": Scenario('[decay]\npolicy = "ai-memory"\n'),
    "access": Scenario('[decay]\npolicy = "access"\n'),
    "short": Scenario(SHORT_HALF_LIVES),
    "short-purged": Scenario(SHORT_HALF_LIVES, purges=True),
}


class Outcome(NamedTuple):
    """The state of one store on the last day. Each list has the recall of each question."""

    current_count: int
    byte_count: int
    mcp_recalls: list[float]
    cli_recalls: list[float]


class Simulation:
    """One agent, whose store is the new directory `root`."""

    def __init__(self, root: Path, conversation: Conversation, scenario: Scenario) -> None:
        root.mkdir()
        (root / "mif.toml").write_text(scenario.config, "utf-8")
        self._root = root
        self._scenario = scenario
        self._sessions = conversation.sessions
        self._questions = conversation.get_observation_questions()
        self._start = conversation.sessions[0].time.replace(hour=0, minute=0)
        self._end = self._start + timedelta(days=DAY_COUNT)
        # In order of last use.
        self._turn_ids_by_path: dict[str, frozenset[str]] = {}

    def run_year(self) -> Outcome:
        """Simulate every day, and measure the store."""
        questions_by_day = self._schedule_questions()
        with closing(AccessScope(self._root, include_local=False, now=self._start, cache=False)) as scope:
            for day in range(DAY_COUNT):
                for session in self._sessions:
                    if self._get_day(session.time) == day:
                        self._remember_session(scope, session)
                scope.now = self._start + timedelta(days=day + 1, seconds=-1)
                for question in questions_by_day.get(day, ()):
                    self._ask_question(scope, question)
                self._sweep_store(scope)
            scope.now = self._end
            return self._measure_store(scope)

    def measure_lru(self, directory: Path, concept_count: int) -> list[float]:
        """Copy the `concept_count` most recently used concepts to the new `directory`, and return their recalls."""
        directory.mkdir()
        for path in list(reversed(self._turn_ids_by_path))[:concept_count]:
            (directory / path).parent.mkdir(exist_ok=True)
            shutil.copy(self._root / path, directory / path)
        with closing(AccessScope(directory, include_local=False, now=self._end, cache=False)) as scope:
            return self._measure_recalls(partial(search_like_cli, scope))

    def _get_day(self, time: datetime) -> int:
        return (time - self._start).days

    def _schedule_questions(self) -> dict[int, list[Question]]:
        """Return every second question by its day. The schedule is the same in every scenario."""
        generator = random.Random(0)
        days_by_session = {session.id: self._get_day(session.time) for session in self._sessions}
        questions_by_day: dict[int, list[Question]] = {}
        for question in self._questions[::2]:
            first_day = max(days_by_session[turn_id.partition(":")[0]] for turn_id in question.evidence_ids)
            questions_by_day.setdefault(generator.randint(min(first_day, DAY_COUNT), DAY_COUNT), []).append(question)
        return questions_by_day

    def _remember_session(self, scope: AccessScope, session: Session) -> None:
        scope.now = session.time
        tools = WriteTools(scope)
        for observation in session.observations:
            concept_type = "episodic" if EVENT_PATTERN.search(observation.text) else "semantic"
            reply = tools.remember(observation.title, observation.text, concept_type)
            self._turn_ids_by_path[reply.path] = observation.turn_ids

    def _ask_question(self, scope: AccessScope, question: Question) -> None:
        for path in search_over_mcp(scope, question.text)[:1]:
            ReadTools(scope, records_usage=True).read(path)
            self._turn_ids_by_path[path] = self._turn_ids_by_path.pop(path)

    def _sweep_store(self, scope: AccessScope) -> None:
        """Run the nightly commands. `gc --apply` rereads the store, so it is skipped if it would do nothing."""
        if not self._scenario.archives:
            return
        options = {"now": scope.now, "cache": False}
        if any(not candidate.holds for candidate in candidates(scope.workspace, **options).gc):
            candidates(scope.workspace, apply=True, **options)
        if self._scenario.purges:
            purge(scope.workspace, yes=True, **options)

    def _measure_store(self, scope: AccessScope) -> Outcome:
        rows = mif.ls(self._root, now=self._end, cache=False).concepts
        return Outcome(
            current_count=sum(row.tier in (None, "long_term") for row in rows),
            byte_count=sum(file.stat().st_size for file in self._root.rglob("*") if file.is_file()),
            mcp_recalls=self._measure_recalls(partial(search_over_mcp, scope)),
            cli_recalls=self._measure_recalls(partial(search_like_cli, scope)),
        )

    def _measure_recalls(self, search_paths: Callable[[str], Iterable[str]]) -> list[float]:
        return [compute_recall(question, search_paths, self._turn_ids_by_path) for question in self._questions]


def search_over_mcp(scope: AccessScope, query: str) -> list[str]:
    """Return the paths of the first hits of the MCP tool `search`."""
    return [hit.path for hit in ReadTools(scope, records_usage=True).search(query, RESULT_LIMIT).results]


def search_like_cli(scope: AccessScope, query: str) -> list[str]:
    """Return the paths of the first hits of `mif search`, which omits weak concepts."""
    return [hit.path for hit in search(scope.workspace, query, limit=RESULT_LIMIT, now=scope.now, cache=False).results]


def merge_outcomes(outcomes: list[Outcome]) -> Outcome:
    """Return the totals of several stores."""
    return Outcome(
        current_count=sum(outcome.current_count for outcome in outcomes),
        byte_count=sum(outcome.byte_count for outcome in outcomes),
        mcp_recalls=[recall for outcome in outcomes for recall in outcome.mcp_recalls],
        cli_recalls=[recall for outcome in outcomes for recall in outcome.cli_recalls],
    )


def print_row(name: str, outcome: Outcome, lru_recalls: list[float]) -> None:
    """Print one row of the Markdown table."""
    recalls = " | ".join(f"{mean(values):.3f}" for values in (outcome.mcp_recalls, outcome.cli_recalls, lru_recalls))
    print(f"| {name} | {outcome.current_count:,} | {outcome.byte_count / 1000:,.0f} | {recalls} |", flush=True)


def main() -> int:
    """Run the scenarios, print a table, and return the exit code."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--conversations", type=int, choices=range(1, 11), default=5, metavar="N", help="use the first N"
    )
    parser.add_argument("--scenario", choices=SCENARIOS, action="append", help="may be repeated; by default, all")
    options = parser.parse_args()
    conversations = load_conversations(options.file)[: options.conversations]
    exit_code = 0
    with tempfile.TemporaryDirectory() as directory:
        os.environ["MIF_CACHE_DIR"] = os.path.join(directory, "cache")  # `purge` empties the cache directory.
        baselines = [
            Simulation(Path(directory, conversation.name), conversation, UNSWEPT) for conversation in conversations
        ]
        unswept = merge_outcomes([baseline.run_year() for baseline in baselines])
        print(f"{len(unswept.mcp_recalls):,} questions\n")
        print("| Scenario | Current | kB | MCP | Command line | LRU |\n|---|--:|--:|--:|--:|--:|")
        print_row("unswept", unswept, unswept.cli_recalls)
        for name in options.scenario or SCENARIOS:
            outcomes = []
            lru_recalls = []
            for conversation, baseline in zip(conversations, baselines, strict=True):
                root = Path(directory, f"{conversation.name}-{name}")
                outcomes.append(Simulation(root, conversation, SCENARIOS[name]).run_year())
                lru_recalls += baseline.measure_lru(root.with_suffix(".lru"), outcomes[-1].current_count)
            outcome = merge_outcomes(outcomes)
            print_row(name, outcome, lru_recalls)
            if name == "default" and mean(outcome.mcp_recalls) < MIN_RELATIVE_RECALL * mean(unswept.mcp_recalls):
                exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
