"""Read the LoCoMo data set, and measure recall on its questions.

The input is `data/locomo10.json` from github.com/snap-research/locomo. Its licence is non-commercial, so it is not
included. A conversation has dated sessions of turns, observations that each state one fact from some turns, and
questions that name the turns with their evidence.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

RESULT_LIMIT = 5
CONVERSATION_SLICES = {"first": slice(5), "last": slice(5, None), "all": slice(None)}

_TURN_ID_PATTERN = re.compile(r"D\d+:\d+")
_TITLE_WORD_COUNT = 6


class Observation(NamedTuple):
    """One fact, and the ids of the turns that it comes from."""

    text: str
    turn_ids: frozenset[str]

    @property
    def title(self) -> str:
        """The first words of the text."""
        return " ".join(self.text.split()[:_TITLE_WORD_COUNT])


class Session(NamedTuple):
    """One dated part of a conversation. `id` is the prefix of its turn ids, such as `D3`."""

    id: str
    time: datetime
    transcript: str
    observations: list[Observation]


class Question(NamedTuple):
    """A question, and the ids of the turns or sessions that have its evidence."""

    text: str
    category: int
    evidence_ids: frozenset[str]


class Conversation(NamedTuple):
    """The sessions of a conversation in order, and its questions with the turn ids of their evidence."""

    name: str
    sessions: list[Session]
    questions: list[Question]

    def get_session_questions(self) -> list[Question]:
        """Return the questions that name evidence, with session ids instead of turn ids."""
        return [
            question._replace(evidence_ids=frozenset(turn_id.partition(":")[0] for turn_id in question.evidence_ids))
            for question in self.questions
            if question.evidence_ids
        ]

    def get_observation_questions(self) -> list[Question]:
        """Return the questions whose evidence has an observation, without the turns that have none."""
        observed_ids = {
            turn_id
            for session in self.sessions
            for observation in session.observations
            for turn_id in observation.turn_ids
        }
        return [
            question._replace(evidence_ids=question.evidence_ids & observed_ids)
            for question in self.questions
            if question.evidence_ids & observed_ids
        ]


def load_conversations(path: Path) -> list[Conversation]:
    """Return the conversations in the JSON file at `path`."""
    conversations = []
    for sample in json.loads(path.read_bytes()):
        keys = [key for key in sample["conversation"] if re.fullmatch(r"session_\d+", key)]
        questions = [
            Question(entry["question"], entry["category"], _parse_turn_ids(entry["evidence"])) for entry in sample["qa"]
        ]
        conversations.append(
            Conversation(sample["sample_id"], [_parse_session(sample, key) for key in keys], questions)
        )
    return conversations


def compute_recall(
    question: Question, search_paths: Callable[[str], Iterable[str]], ids_by_path: Mapping[str, frozenset[str]]
) -> float:
    """Return the fraction of the evidence of `question` that the concepts returned by `search_paths` cover."""
    retrieved_ids = {evidence_id for path in search_paths(question.text) for evidence_id in ids_by_path.get(path, ())}
    return len(question.evidence_ids & retrieved_ids) / len(question.evidence_ids)


def _parse_session(sample: dict[str, Any], key: str) -> Session:
    conversation = sample["conversation"]
    entries_by_speaker = sample["observation"].get(f"{key}_observation", {})
    return Session(
        id=key.replace("session_", "D"),
        time=datetime.strptime(conversation[f"{key}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC),
        transcript="\n\n".join(f"{turn['speaker']}: {turn['text']}" for turn in conversation[key]),
        observations=[
            Observation(text, _parse_turn_ids(evidence))
            for entries in entries_by_speaker.values()
            for text, evidence in entries
        ],
    )


def _parse_turn_ids(evidence: str | list[str]) -> frozenset[str]:
    return frozenset(_TURN_ID_PATTERN.findall(str(evidence)))
