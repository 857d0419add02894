"""Generate a reproducible bundle of any size: python benchmarks/generate.py DIR 2000 --shape typical"""

import argparse
import json
import random
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

SHAPES = {
    "typical": "about 1.1 KB of frontmatter and 0.9 KB of body, in directories of 200",
    "faulty": "typical, with two errors in every file",
    "slugs": "typical, with slug ids, URN targets and no mirrors, for --fix",
    "long-bodies": "typical, with bodies of 400 lines",
    "large-frontmatter": "typical, with 60 citations each",
    "flat": "typical, in one directory",
    "hub": "typical, and one concept with a relationship to each of the first 10,000",
    "chain": "typical, each concept superseding the previous one",
    "ontology": "typical, each concept describing an entity of an ontology in .mif/ontologies",
    "okf": "plain OKF 0.2, for convert",
}
TYPES = ("semantic", "episodic", "procedural")
STOP_WORDS = [
    "the", "a", "of", "to", "and", "in", "for", "with", "when", "after", "before", "each",
]  # fmt: skip
TAG_WORDS = [
    "every", "service", "queue", "cache", "index", "replica", "shard", "deploy", "rollback", "latency", "budget",
    "request", "retry", "timeout", "limit", "token", "schema", "column", "table", "report", "customer", "invoice",
    "region", "cluster", "node", "alert", "owner", "review", "policy", "release", "backup", "restore", "traffic",
    "window", "fails", "holds", "moves", "keeps", "drops", "reads", "writes",
]  # fmt: skip
WORDS = STOP_WORDS + TAG_WORDS
START_TIME = datetime(2026, 1, 1, tzinfo=UTC)
TIME_SPAN_DAYS = 300
CONCEPTS_PER_AREA = 600  # 200 per directory, because each area has one directory per type.
MAX_HUB_RELATIONSHIPS = 10_000
ONTOLOGY_PATH = ".mif/ontologies/notes.ontology.yaml"


class BundleGenerator:
    """Builds the concepts of one bundle.

    All methods draw from one random generator, so reordering the calls changes the output for a given seed and makes
    measurements incomparable with the published ones.
    """

    def __init__(self, size: int, shape: str, seed: int) -> None:
        self.size = size
        self.shape = shape
        self.rng = random.Random(seed)

    def get_path(self, number: int) -> str:
        """Return the path of concept `number`, relative to the bundle root."""
        if self.shape == "flat":
            return f"note-{number}.md"
        return f"{TYPES[number % len(TYPES)]}/area-{number // CONCEPTS_PER_AREA}/note-{number}.md"

    def make_concept(self, number: int) -> str:
        """Return the text of concept `number`."""
        if self.shape == "okf":
            frontmatter = self._make_okf_frontmatter(number)
            body = self._make_body(number)
        else:
            relationships = [
                (relationship_type, self._format_target(target_number))
                for relationship_type, target_number in self._choose_relationships(number)
            ]
            frontmatter = self._make_mif_frontmatter(number, relationships)
            mirror_section = self._make_mirror_section(relationships)
            body = self._make_body(number) + mirror_section
        return "\n".join(["---", *frontmatter, "---", body])

    def make_ontology(self) -> str:
        """Return an ontology that the concepts of the `ontology` shape conform to."""
        areas: dict[str, object] = {f"area-{index}": {} for index in range(self.size // CONCEPTS_PER_AREA + 1)}
        schema = {"required": ["priority"], "properties": {"priority": {"type": "integer", "minimum": 0}}}
        subtypes = [
            {"name": f"{base}-note", "base": base, "subtype_of": ["note"], "traits": ["owned"], "schema": schema}
            for base in TYPES
        ]
        ontology = {
            "ontology": {"id": "notes", "version": "1.0.0"},
            "namespaces": {f"_{base}": {"children": areas} for base in TYPES},
            "traits": {"owned": {"fields": {"owner": {"type": "string", "pattern": "^team-"}}}},
            "entity_types": [{"name": "note", "base": "semantic"}, *subtypes],
            "relationships": {name: {"from": ["note"], "to": ["note"]} for name in ("relates-to", "derived-from")},
        }
        return json.dumps(ontology, indent=2)

    def _choose_relationships(self, number: int) -> list[tuple[str, int]]:
        """Return (relationship type, target number) pairs. Every target precedes `number`, so there are no cycles."""
        if self.shape == "hub" and number == self.size - 1:
            return [("relates-to", target_number) for target_number in range(min(number, MAX_HUB_RELATIONSHIPS))]
        if self.shape == "chain":
            return [("supersedes", number - 1)] if number else []
        target_numbers = self.rng.sample(range(number), min(number, 2))
        return list(zip(("relates-to", "derived-from"), target_numbers, strict=False))

    def _make_mif_frontmatter(self, number: int, relationships: list[tuple[str, str]]) -> list[str]:
        concept_type = TYPES[number % len(TYPES)]
        timestamp = self._format_time(number)
        if self.shape == "faulty":
            half_life = "90 days"
            created = timestamp.partition("T")[0]
        else:
            half_life = self.rng.choice(["P90D", "P180D", "P1Y"])
            created = timestamp
        concept_id = f"note-{number}" if self.shape == "slugs" else uuid.UUID(int=self.rng.getrandbits(128), version=4)
        lines = [
            f"id: {concept_id}",
            f"type: {concept_type}",
            f"created: {created}",
            f"modified: {self._format_time(number, offset_days=3)}",
            f"namespace: _{concept_type}/area-{number // CONCEPTS_PER_AREA}",
            f"title: {self._make_phrase(5)}",
            f"summary: {self._make_phrase(18)}.",
            f"tags: {self._make_tags()}",
            "temporal:",
            f"  validFrom: {timestamp}",
            f"  recordedAt: {timestamp}",
            "  ttl: P2Y",
            f"  decay:\n    model: exponential\n    halfLife: {half_life}",
        ]
        if number % 10 == 0:
            # One concept in ten stores a strength, which usually differs from the computed one.
            lines.append(f"    currentStrength: {self.rng.random():.2f}")
        lines += [
            f"  accessCount: {self.rng.randrange(9)}",
            f"  lastAccessed: {self._format_time(number, offset_days=20)}",
            "provenance:",
            "  sourceType: user_explicit\n  agent: notes-importer\n  confidence: 0.95\n  trustLevel: user_stated",
        ]
        if self.shape == "ontology":
            lines += [
                "ontology: {id: notes, version: 1.0.0}",
                f"entity:\n  name: Note {number}\n  entity_type: {concept_type}-note\n  entity_id: note-{number}",
                f"  owner: team-{number % 7}\n  priority: {number % 5}",
            ]
        if relationships:
            lines.append("relationships:")
        for relationship_type, target in relationships:
            lines.append(f"  - type: {relationship_type}\n    target: {target}")
        return lines + self._make_citations(number)

    def _make_citations(self, number: int) -> list[str]:
        lines = ["citations:"]
        for index in range(60 if self.shape == "large-frontmatter" else 1):
            lines.append(
                "  - '@type': Citation\n    citationType: documentation\n    citationRole: source\n"
                f"    title: {self._make_phrase(6)}\n    url: https://example.org/handbook/{number}/{index}"
            )
        return lines

    def _make_okf_frontmatter(self, number: int) -> list[str]:
        return [
            f"type: {self.rng.choice(['Metric', 'Playbook', 'Incident', 'Table'])}",
            f"title: {self._make_phrase(5)}",
            f"description: {self._make_phrase(18)}.",
            f"resource: https://example.org/assets/{number}",
            f"tags: {self._make_tags()}",
            f"generated: {{by: 'process:importer', at: '{self._format_time(number)}'}}",
            f"sources:\n  - resource: https://example.org/handbook/{number}\n    title: {self._make_phrase(6)}",
            f"  - resource: /{self.get_path(self.rng.randrange(number + 1))}",
        ]

    def _make_body(self, number: int) -> str:
        paragraph_count = 130 if self.shape == "long-bodies" else 2
        blocks = [f"{self._make_phrase(16)}.\n{self._make_phrase(18)}.\n" for _ in range(paragraph_count)]
        blocks.append(f"- {self._make_phrase(5)}\n- `{self._make_phrase(2)}` and **{self._make_phrase(2)}**\n")
        blocks.append(f"See [{self._make_phrase(2)}](/{self.get_path(self.rng.randrange(self.size))}).\n")
        return f"\n# Note {number}\n\n" + "\n".join(blocks)

    def _make_mirror_section(self, relationships: list[tuple[str, str]]) -> str:
        # The labels are drawn even if the section is omitted, to keep the random sequence stable.
        items = "".join(
            f"- {relationship_type} [{self._make_phrase(3)}]({target})\n" for relationship_type, target in relationships
        )
        return f"\n## Relationships\n\n{items}" if items and self.shape != "slugs" else ""

    def _make_phrase(self, word_count: int) -> str:
        return " ".join(self.rng.choices(WORDS, k=word_count)).capitalize()

    def _make_tags(self) -> str:
        return f"[{', '.join(self.rng.sample(TAG_WORDS, 3))}]"

    def _format_target(self, number: int) -> str:
        return f"urn:mif:note-{number}" if self.shape == "slugs" else f"/{self.get_path(number)}"

    def _format_time(self, number: int, offset_days: int = 0) -> str:
        """Return the creation time of concept `number` plus `offset_days`, in RFC 3339 format."""
        days = TIME_SPAN_DAYS * number / self.size + offset_days
        return (START_TIME + timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%SZ")


def generate(directory: Path, size: int, shape: str = "typical", seed: int = 1) -> None:
    """Write `size` concepts to `directory`. `shape` is a key of `SHAPES`."""
    generator = BundleGenerator(size, shape, seed)
    for number in range(size):
        path = directory / generator.get_path(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(generator.make_concept(number).encode())
    if shape == "ontology":
        (directory / ONTOLOGY_PATH).parent.mkdir(parents=True, exist_ok=True)
        (directory / ONTOLOGY_PATH).write_text(generator.make_ontology())


def main() -> None:
    """Generate the bundle that the command-line arguments describe."""
    shapes = "\n".join(f"  {name:18} {text}" for name, text in SHAPES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"shapes:\n{shapes}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("size", type=int)
    parser.add_argument("--shape", choices=SHAPES, default="typical")
    parser.add_argument("--seed", type=int, default=1)
    generate(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
