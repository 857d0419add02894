"""Runs random sequences of lifecycle commands, and checks that `restore` reproduces each saved version."""

import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import mif
from mif.model.temporal import get_usage_values
from tests.support import DECAY_YAML, make_body, make_concept, make_linked_concept

FILES = {
    "a.md": make_linked_concept("uses", "/b.md", DECAY_YAML, "Only a says this.\n" * 4 + "End of a.\n"),
    "b.md": "\ufeff"
    + make_concept("temporal: {ttl: P40D}  # why", make_body(120) + "End of b.\n", id_number=2).replace("\n", "\r\n"),
    "c.md": make_concept(DECAY_YAML + "\nextensions: {own: 1}", make_body(9) + "End of c.\n", id_number=3),
}
FILE_NAMES = st.sampled_from(list(FILES))


def get_last_line(name):
    """Return the last line of prose in the original body of `name`, which no summary includes."""
    return f"End of {name[0]}."


class RestoreStateMachine(RuleBasedStateMachine):
    """`saved_versions` models the archive: for each unpurged concept, a stack of the contents to restore."""

    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.root = Path(self.temporary_directory.name)
        self.now = datetime(2026, 1, 2, tzinfo=UTC)
        self.saved_versions = {name: [] for name in FILES}
        for name, text in {"mif.toml": "", **FILES}.items():
            (self.root / name).write_bytes(text.encode())

    def teardown(self):
        for name, versions in self.saved_versions.items():
            while versions:
                self.restore_concept(name, force=True)
            assert get_last_line(name) in (self.root / name).read_text()
        self.temporary_directory.cleanup()

    @contextmanager
    def save_replaced_versions(self):
        """Push the previous content of each file that the block modifies."""
        contents = {name: (self.root / name).read_bytes() for name in self.saved_versions}
        yield
        for name, content in contents.items():
            if (self.root / name).read_bytes() != content:
                self.saved_versions[name].append(content)

    @rule(days=st.sampled_from([1, 45, 200]))
    def advance_time(self, days):
        self.now += timedelta(days=days)

    @rule(name=FILE_NAMES, action=st.sampled_from(["reinforce", "pin", "unpin", "helpful", "wrong", "write"]))
    def record_usage(self, name, action):
        if name not in self.saved_versions:
            return
        file = self.root / name
        is_archived = b"archivedAt" in file.read_bytes()
        if action in ("pin", "unpin"):
            assert getattr(mif, action)(file).ok
        elif action in ("helpful", "wrong"):
            assert mif.feedback(file, action).ok != is_archived
        elif action == "write":
            assert mif.strengths(file, now=self.now, write=True, cache=False).ok
        else:
            assert mif.reinforce(file, now=self.now).ok != is_archived

    @rule(force=st.booleans())
    def archive_candidates(self, force):
        if self.saved_versions:
            with self.save_replaced_versions():
                mif.candidates(self.root, now=self.now, apply=True, force=force, cache=False)

    @rule(name=FILE_NAMES)
    def compress_concept(self, name):
        if name in self.saved_versions:
            with self.save_replaced_versions():
                mif.compress(self.root / name, now=self.now)

    @rule(name=FILE_NAMES, force=st.booleans())
    def restore_concept(self, name, force):
        if name not in self.saved_versions:
            return
        file = self.root / name
        content_before = file.read_bytes()
        is_restored = mif.restore(file, force=force).ok
        if force and self.saved_versions[name]:
            assert is_restored
        content_after = file.read_bytes()
        expected_content = self.saved_versions[name].pop() if is_restored else content_before
        actual = mif.Concept(name, content_after)
        expected = mif.Concept(name, expected_content)
        usage_before = get_usage_values(mif.Concept(name, content_before).data)
        assert actual.body == expected.body
        assert get_usage_values(actual.data) == usage_before
        if usage_before == get_usage_values(expected.data):
            assert content_after == expected_content

    @rule()
    def purge_tombstones(self):
        if not self.saved_versions:
            return
        for action in mif.purge(self.root, yes=True, now=self.now).actions:
            if action.changed:
                name = Path(action.path).name
                assert self.saved_versions.pop(name)
                last_line = get_last_line(name).encode()
                assert not any(last_line in file.read_bytes() for file in self.root.rglob("*") if file.is_file())

    @invariant()
    def check_bundle_is_valid(self):
        if self.saved_versions:
            assert mif.check(self.root, now=self.now, strict=True, cache=False).ok


TestRestoreStateMachine = RestoreStateMachine.TestCase
TestRestoreStateMachine.settings = settings(max_examples=40, stateful_step_count=25)
