"""Runs random edits, links, moves and lifecycle commands, and checks that only unreferenced text is deleted."""

import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import mif
from tests.support import DECAY_YAML, find_files_containing, make_body, make_concept, make_uuid

CONCEPT_COUNT = 4
CONCEPT_NUMBERS = st.integers(0, CONCEPT_COUNT - 1)
# The frontmatter and the body of a referrer, with placeholders for the target's path, stem and id.
REFERRER_TEMPLATES = [
    ("", "[t](/{path})"),
    ("", "[t][r]\n\n[r]: /{path}"),
    ("", "<a href='/{path}'>t</a>"),
    ("", "[[{stem}]]"),
    ("relationships: [{{type: uses, target: {id}}}]", ""),
    ("provenance: {{wasDerivedFrom: 'urn:mif:{id}'}}", ""),
]


class PurgeStateMachine(RuleBasedStateMachine):
    """Models the path of each numbered concept, the texts written to it, and the files that refer to it."""

    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.root = Path(self.temporary_directory.name)
        self.now = datetime(2026, 6, 1, tzinfo=UTC)
        self.paths = {}
        self.texts = {}
        self.targets_by_referrer = {}
        self.edited_tombstones = set()
        self.sequence_number = 0
        self.write_file("mif.toml", 'exclude = ["drafts/"]')
        self.write_file("keep.md", make_concept(id_number=99))
        for number in range(CONCEPT_COUNT):
            text = f"Only in {number}."
            self.paths[number] = f"c{number}.md"
            self.texts[number] = [text]
            self.write_file(self.paths[number], make_concept(DECAY_YAML, f"{make_body(12)}{text}\n", id_number=number))

    def teardown(self):
        self.temporary_directory.cleanup()

    def write_file(self, path, text):
        (self.root / path).parent.mkdir(exist_ok=True)
        (self.root / path).write_text(text)

    @rule(
        number=CONCEPT_NUMBERS,
        templates=st.sampled_from(REFERRER_TEMPLATES),
        directory=st.sampled_from(["", "drafts/", ".notes/"]),
        is_compressed=st.booleans(),
    )
    def add_referrer(self, number, templates, directory, is_compressed):
        if number not in self.paths:
            return
        self.sequence_number += 1
        path = f"{directory}r{self.sequence_number}.md"
        frontmatter, link = (
            template.format(path=self.paths[number], stem=f"c{number}", id=make_uuid(number)) for template in templates
        )
        self.write_file(
            path, make_concept(frontmatter, f"{make_body(12)}\n{link}", id_number=100 + self.sequence_number)
        )
        self.targets_by_referrer[path] = number
        if is_compressed:
            assert mif.compress(self.root / path, now=self.now).actions[0].changed

    @rule()
    def delete_referrer(self):
        if self.targets_by_referrer:
            path, _ = self.targets_by_referrer.popitem()
            os.unlink(self.root / path)

    @rule(number=CONCEPT_NUMBERS)
    def append_text(self, number):
        if number not in self.paths:
            return
        self.sequence_number += 1
        new_text = f"Thought {self.sequence_number}."
        self.texts[number].append(new_text)
        content = (self.root / self.paths[number]).read_text()
        self.write_file(self.paths[number], f"{content}\n{new_text}\n")
        if "archivedAt" in content:
            self.edited_tombstones.add(number)

    @rule(number=CONCEPT_NUMBERS, directory=st.sampled_from(["x/", "y/"]))
    def move_concept(self, number, directory):
        if number in self.paths and number not in self.targets_by_referrer.values():
            new_path = f"{directory}c{number}.md"
            (self.root / directory).mkdir(exist_ok=True)
            os.rename(self.root / self.paths[number], self.root / new_path)
            self.paths[number] = new_path

    @rule(number=CONCEPT_NUMBERS, command=st.sampled_from([mif.compress, mif.reinforce, mif.restore]))
    def run_command(self, number, command):
        if number in self.paths:
            command(self.root / self.paths[number], now=self.now)

    @rule(number=CONCEPT_NUMBERS)
    def force_restore(self, number):
        if number in self.paths:
            mif.restore(self.root / self.paths[number], now=self.now, force=True)
        self.edited_tombstones.discard(number)

    @rule(force=st.booleans())
    def archive_candidates(self, force):
        mif.candidates(self.root, now=self.now, apply=True, force=force, cache=False)

    @rule()
    def purge_after_grace_period(self):
        self.now += timedelta(days=200)
        tombstones = {number for number, path in self.paths.items() if "archivedAt" in (self.root / path).read_text()}
        assert mif.purge(self.root, yes=True, now=self.now).ok
        deleted = {number for number, path in self.paths.items() if not (self.root / path).exists()}
        assert deleted == tombstones - set(self.targets_by_referrer.values()) - self.edited_tombstones
        for number in deleted:
            del self.paths[number]
            del self.texts[number]

    @invariant()
    def check_no_text_is_lost(self):
        for texts in self.texts.values():
            for text in texts:
                assert find_files_containing(self.root, text)


TestPurgeStateMachine = PurgeStateMachine.TestCase
TestPurgeStateMachine.settings = settings(max_examples=40, stateful_step_count=25)
