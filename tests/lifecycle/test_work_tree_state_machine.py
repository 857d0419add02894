"""Runs random commands on two bundles in one git work tree, some of whose concepts are git-ignored or local.

No text that a remaining file refers to may be lost. The text of an ignored concept may never be staged, and neither it
nor the text or title of a local concept may reach a shared output.
"""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import mif
from tests.support import DECAY_YAML, find_files_containing, make_body, make_concept, make_uuid, needs_git, run_git

BUNDLES = ["x", "y"]
INITIAL_PATHS = ["x/c0.md", "x/notes/c1.md", "x/notes/private/c2.md", "y/c3.md", "y/private/c4.md", "y/notes/c5.md"]
NUMBERS = st.integers(0, len(INITIAL_PATHS) - 1)
GITIGNORE = "/x/notes/private/\n/y/private/\n"
# The frontmatter and the body of a referrer. Each names its target by id or file name, so that no move breaks it.
REFERRER_TEMPLATES = [
    ("relationships: [{{type: uses, target: 'urn:mif:{id}'}}]", "## Relationships\n\n- uses [{title}](urn:mif:{id})"),
    ("", "!!! note\n\n    See [it](c{number}.md)."),
    ("", "`{id}`"),
]


@dataclass
class ConceptModel:
    """What is known about one concept. `referrers` are files that are never archived."""

    path: str
    text: str
    title: str
    is_ignored: bool
    referrers: list[Path] = field(default_factory=list)
    cited_numbers: set[int] = field(default_factory=set)


class WorkTreeStateMachine(RuleBasedStateMachine):
    """Models each numbered concept until it is purged."""

    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.root = Path(self.temporary_directory.name).resolve() / "repository"
        self.now = datetime(2026, 6, 1, tzinfo=UTC)
        self.concepts = {}
        self.local_texts = []
        self.sequence_number = 0
        self.write_file(".gitignore", GITIGNORE)
        for number, bundle in enumerate(BUNDLES, 90):
            self.write_file(f"{bundle}/mif.toml", "")
            self.write_file(f"{bundle}/keep.md", make_concept(body="Public.\n", id_number=number))
        for number, path in enumerate(INITIAL_PATHS):
            concept = ConceptModel(path, f"TEXT{number}", f"TITLE{number}", is_ignored="/private/" in path)
            body = f"{concept.text}.\n\n{make_body(12)}"
            self.write_file(path, make_concept(f"title: {concept.title}\n{DECAY_YAML}", body, id_number=number))
            self.concepts[number] = concept
        self.ignored_texts = [concept.text for concept in self.concepts.values() if concept.is_ignored]
        run_git("init", "-q", cwd=self.root)

    def teardown(self):
        try:
            self.check_staged_files()
            self.check_shared_outputs()
        finally:
            self.temporary_directory.cleanup()

    def write_file(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def get_file(self, number):
        return self.root / self.concepts[number].path

    def move_path(self, source, destination):
        """Move a file or a directory, unless `mv` refuses, and update the model."""
        with suppress(mif.MifError):
            mif.move(self.root / source, self.root / destination)
        if not (self.root / source).exists():
            for concept in self.concepts.values():
                if f"{concept.path}/".startswith(f"{source}/"):
                    concept.path = destination + concept.path.removeprefix(source)

    @rule(
        number=NUMBERS,
        templates=st.sampled_from(REFERRER_TEMPLATES),
        directory=st.sampled_from(["x", "y", "y/private", "src"]),
    )
    def add_referrer(self, number, templates, directory):
        if number not in self.concepts:
            return
        self.sequence_number += 1
        path = f"{directory}/r{self.sequence_number}.md"
        values = {"id": make_uuid(number), "number": number, "title": self.concepts[number].title}
        frontmatter, body = (template.format(**values) for template in templates)
        self.write_file(path, make_concept(frontmatter, f"Text.\n\n{body}\n", id_number=100 + self.sequence_number))
        self.concepts[number].referrers.append(self.root / path)

    @rule(source=NUMBERS, cited=NUMBERS)
    def link_concepts(self, source, cited):
        if source != cited and {source, cited} <= self.concepts.keys():
            report = mif.link(self.get_file(source), "derived-from", self.get_file(cited), now=self.now)
            if report.ok:
                self.concepts[source].cited_numbers.add(cited)

    @rule(number=NUMBERS)
    def make_local(self, number):
        if number in self.concepts and mif.set(self.get_file(number), {"namespace": "_local/me"}, now=self.now).ok:
            self.local_texts += [self.concepts[number].text, self.concepts[number].title]

    @rule(bundle=st.sampled_from(BUNDLES), directory=st.sampled_from(["_local", "_local/2026"]))
    def create_local_concept(self, bundle, directory):
        self.sequence_number += 1
        self.local_texts.append(f"DIARY{self.sequence_number}.")
        mif.new(self.root / bundle / directory / f"n{self.sequence_number}.md", body=self.local_texts[-1], now=self.now)

    @rule(number=NUMBERS, directory=st.sampled_from(["", "notes/", "notes/private/", "private/", "other/"]))
    def move_concept(self, number, directory):
        if number in self.concepts:
            path = self.concepts[number].path
            self.move_path(path, f"{path[0]}/{directory}c{number}.md")

    @rule(bundle=st.sampled_from(BUNDLES))
    def rename_directory(self, bundle):
        self.sequence_number += 1
        if (self.root / bundle / "notes").exists():
            self.move_path(f"{bundle}/notes", f"{bundle}/docs{self.sequence_number}")

    @rule(number=NUMBERS, command=st.sampled_from([mif.archive, mif.compress, mif.restore]))
    def run_command(self, number, command):
        if number in self.concepts:
            command(self.get_file(number), now=self.now)

    @rule(number=NUMBERS)
    def force_restore(self, number):
        if number in self.concepts and mif.restore(self.get_file(number), now=self.now, force=True).ok:
            content = self.get_file(number).read_text()
            cited_numbers = self.concepts[number].cited_numbers
            # It discards the relationships that were added to a compressed concept.
            cited_numbers &= {
                other for other in cited_numbers if f"c{other}.md" in content or make_uuid(other) in content
            }

    @rule(path=st.sampled_from([*BUNDLES, "."]))
    def archive_and_purge(self, path):
        self.now += timedelta(days=200)
        mif.candidates(self.root / path, now=self.now, apply=True, force=True, cache=False)
        self.now += timedelta(days=200)
        assert mif.purge(self.root / path, yes=True, now=self.now).ok
        deleted = {number for number in self.concepts if not self.get_file(number).exists()}
        for number in deleted:
            assert not self.concepts.pop(number).referrers
        for concept in self.concepts.values():
            assert concept.cited_numbers.isdisjoint(deleted)

    @rule()
    def check_staged_files(self):
        stageable_paths = run_git("ls-files", "--cached", "--others", "--exclude-standard", cwd=self.root).splitlines()
        for text in self.ignored_texts:
            assert set(find_files_containing(self.root, text)).isdisjoint(stageable_paths)

    @rule()
    def check_shared_outputs(self):
        output_directory = self.root.parent / "output"
        for bundle in BUNDLES:
            mif.export(self.root / bundle, output=output_directory / bundle / "jsonld")
            mif.to_okf(self.root / bundle, output_directory / bundle / "okf")
            page = mif.render(mif.audit_bundle(self.root / bundle, now=self.now, charts=True, cache=False), "html")
            (output_directory / bundle / "audit.html").write_text(page)
        assert len(find_files_containing(output_directory, "Public.")) >= 2 * len(BUNDLES)
        for text in (*self.ignored_texts, *self.local_texts):
            assert find_files_containing(output_directory, text) == []
        shutil.rmtree(output_directory)

    @invariant()
    def check_no_text_is_lost(self):
        for concept in self.concepts.values():
            assert find_files_containing(self.root, concept.text)


TestWorkTreeStateMachine = needs_git(WorkTreeStateMachine.TestCase)
TestWorkTreeStateMachine.settings = settings(max_examples=12, stateful_step_count=20)
