"""Measure search recall on the questions of the LoCoMo data set; see locomo.py for the input.

    python benchmarks/recall.py locomo10.json
    python benchmarks/recall.py locomo10.json --conversations last --unit fact

Each session of a conversation, or each of its observations, becomes one decaying concept, and all concepts share one
bundle. The recall@5 of a question is the fraction of its evidence that the first five results cover.
"""

import argparse
import json
import tempfile
import uuid
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from locomo import CONVERSATION_SLICES, RESULT_LIMIT, Conversation, compute_recall, load_conversations

import mif


class BenchmarkConcept(NamedTuple):
    """The content of one concept, and the ids of the sessions or turns that it covers."""

    path: str
    created: datetime
    title: str | None
    body: str
    evidence_ids: frozenset[str]


def iter_concepts(conversation: Conversation, unit: str) -> Iterator[BenchmarkConcept]:
    """Yield one concept per session of `conversation`, or per observation if `unit` is `fact`."""
    for session in conversation.sessions:
        stem = f"{conversation.name}-{session.id}"
        if unit == "session":
            yield BenchmarkConcept(f"{stem}.md", session.time, None, session.transcript, frozenset([session.id]))
            continue
        for index, observation in enumerate(session.observations):
            yield BenchmarkConcept(
                f"{stem}-n{index}.md", session.time, observation.title, observation.text, observation.turn_ids
            )


def write_concept(root: str, concept: BenchmarkConcept) -> None:
    """Write `concept` to its file in the directory `root`."""
    frontmatter = {
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, concept.path)),
        "type": "episodic",
        "created": concept.created.isoformat(),
        "temporal": {"decay": {"model": "exponential", "halfLife": "P30D"}},
    }
    if concept.title:
        frontmatter["title"] = concept.title
    Path(root, concept.path).write_text(f"---\n{json.dumps(frontmatter)}\n---\n\n{concept.body}\n", "utf-8")


def measure_recall(root: str, conversations: list[Conversation], unit: str) -> dict[int, list[float]]:
    """Write the concepts to the directory `root`, and return the recall of each question, grouped by category."""
    concepts = [concept for conversation in conversations for concept in iter_concepts(conversation, unit)]
    for concept in concepts:
        write_concept(root, concept)
    workspace = mif.Workspace(root, root=root)
    now = max(concept.created for concept in concepts)

    def search_paths(query: str) -> list[str]:
        return [hit.path for hit in workspace.search(query, limit=RESULT_LIMIT, now=now, cache=False).results]

    recalls_by_category: dict[int, list[float]] = {}
    for conversation in conversations:
        ids_by_path = {concept.path: concept.evidence_ids for concept in iter_concepts(conversation, unit)}
        questions = (
            conversation.get_session_questions() if unit == "session" else conversation.get_observation_questions()
        )
        for question in questions:
            recall = compute_recall(question, search_paths, ids_by_path)
            recalls_by_category.setdefault(question.category, []).append(recall)
    return recalls_by_category


def main() -> None:
    """Run the benchmark and print the mean recall, overall and by question category."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--conversations", choices=CONVERSATION_SLICES, default="first", help="five of the ten, or all")
    parser.add_argument("--unit", choices=("session", "fact"), default="session", help="the content of one concept")
    options = parser.parse_args()
    conversations = load_conversations(options.file)[CONVERSATION_SLICES[options.conversations]]
    with tempfile.TemporaryDirectory() as root:
        recalls_by_category = measure_recall(root, conversations, options.unit)
        concept_count = len(list(Path(root).glob("*.md")))
    all_recalls = list(chain.from_iterable(recalls_by_category.values()))
    sample_size = f"{len(all_recalls):,} questions and {concept_count:,} concepts"
    print(f"recall@{RESULT_LIMIT} {mean(all_recalls):.3f} over {sample_size}")
    category_means = [f"{category}: {mean(recalls):.3f}" for category, recalls in sorted(recalls_by_category.items())]
    print("by category:", ", ".join(category_means))


if __name__ == "__main__":
    main()
