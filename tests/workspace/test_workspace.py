"""A long-lived workspace stays consistent with the disk and its overlays."""

import shutil
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import mif
from mif.lint.ruleset import RuleSet
from mif.workspace import file_tree
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, make_uuid, run_git

NAMES = st.sampled_from(["a.md", "b.md", "d/a.md", "d/caf\u00e9.md", "index.md", "inner/a.md", "drafts/b.md"])
CONTENTS = st.sampled_from(
    [
        make_concept(DECAY_YAML, "# Top\n\n" + make_body(20)),
        make_concept(DECAY_YAML.replace("P10D", "Q10D")),
        make_concept("aliases: [nick]", id_number=2),
        make_concept(id_number=3, created="2026-05-01T00:00:00Z"),
        make_linked_concept("derived-from", "/b.md", id_number=4),
        make_linked_concept("supersedes", "/a.md", DECAY_YAML, id_number=5),
        make_linked_concept("supersedes", "/b.md", id_number=6),
        make_linked_concept("superseded-by", "urn:mif:" + make_uuid(6), id_number=7),
        make_linked_concept("uses", make_uuid(2), id_number=8),
        make_concept(
            "owner: x",
            "[a](a.md#top) [c](/d/cafe\u0301.md) [i](pic.png) [d](/d/) [s](same.md) [h](/.hidden.md)",
            id_number=9,
        ),
        make_concept(body="[[nick]] and [[gone]] and <img src='/pic.png'>", id_number=10),
        make_concept(body="[[elsewhere]] [s](/site/b/)", id_number=11),
        "plain [b](b.md)",
    ]
)
OTHER_FILES = st.sampled_from(
    [
        ("mif.toml", ""),
        ("mif.toml", 'allow-keys = ["owner"]\nexclude = ["drafts/"]'),
        ("mif.toml", '[compress]\nlines = 0\n[links]\nbase = "/site/"'),
        ("mif.toml", '[decay]\npolicy = "tiers"'),
        (".mif/config.yaml", "conformance_level: 9"),
        (".gitignore", "d/"),
        (".gitignore", ""),
        ("inner/mif.toml", "level = 2"),
        ("pic.png", ""),
        (".gitignore", "b.md"),
        (".git/info/exclude", "a.md"),
        (".hidden.md", ""),
    ]
)


class WorkspaceMachine(RuleBasedStateMachine):
    """After any sequence of changes, a workspace returns the same results as a new one."""

    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.root = Path(self.temporary_directory.name)
        self.overlays = {}
        self.now = NOW
        for name, text in {"mif.toml": "", "keep.md": make_concept(id_number=99)}.items():
            (self.root / name).write_text(text)
        self.workspace = mif.Workspace(self.root)

    @initialize(in_git=st.booleans())
    def initialize_git(self, in_git):
        if in_git:
            subprocess.run(["git", "init", "-q"], cwd=self.root, check=True)

    def teardown(self):
        self.temporary_directory.cleanup()

    @rule(file=st.tuples(NAMES, CONTENTS) | OTHER_FILES, refresh_by_path=st.booleans())
    def write_file(self, file, refresh_by_path):
        name, text = file
        if name.startswith(".git/") and not (self.root / ".git").exists():
            return
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text, "utf-8")
        self.workspace.refresh(name if refresh_by_path else None)

    @rule(
        name=NAMES | st.sampled_from(["pic.png", "inner/mif.toml", "same.md", ".hidden.md"]),
        refresh_by_path=st.booleans(),
    )
    def delete_file(self, name, refresh_by_path):
        (self.root / name).unlink(missing_ok=True)
        self.workspace.refresh(name if refresh_by_path else None)

    @rule(names=st.permutations(["d", "inner", "drafts"]))
    def replace_directory(self, names):
        if (self.root / names[0]).exists():
            shutil.rmtree(self.root / names[1], ignore_errors=True)
            (self.root / names[0]).rename(self.root / names[1])
            self.workspace.refresh(names[:2])

    @rule(name=NAMES, refresh_by_path=st.booleans())
    def create_symlink(self, name, refresh_by_path):
        (self.root / "same.md").unlink(missing_ok=True)
        (self.root / "same.md").symlink_to(name)
        self.workspace.refresh("same.md" if refresh_by_path else None)

    @rule(
        file=st.tuples(NAMES, CONTENTS | st.none())
        | st.tuples(st.just("mif.toml"), st.sampled_from([None, "level = 2"]))
    )
    def set_overlay(self, file):
        name, text = file
        self.overlays[name] = text
        self.workspace.overlay(name, text)

    @rule(name=NAMES, action=st.sampled_from(["reinforce", "compress", "restore", "fix", "archive", "write"]))
    def run_command(self, name, action):
        if action == "fix":
            self.workspace.check(now=self.now, fix=True, unsafe_fixes=True, cache=False)
        elif action == "archive":
            self.workspace.candidates(now=self.now, apply=True, cache=False)
        elif action == "write":
            self.workspace.strengths(now=self.now, write=True, cache=False)
        elif name != "index.md":
            getattr(self.workspace, action)([name], now=self.now)

    @rule(name=NAMES, command=st.sampled_from([("add", "--force"), ("rm", "--cached", "--force")]))
    def change_git_index(self, name, command):
        if (self.root / ".git").exists():
            subprocess.run(["git", *command, name], cwd=self.root, check=False, capture_output=True)
            self.workspace.refresh(name)

    @rule(now=st.sampled_from(["2026-01-02", NOW]))
    def set_time(self, now):
        self.now = now

    @invariant()
    def assert_matches_fresh_workspace(self):
        fresh = mif.Workspace(self.root)
        for name, text in self.overlays.items():
            fresh.overlay(name, text)
        for method, paths in (
            ("check", "keep.md"),
            ("check", "."),
            ("strengths", "."),
            ("candidates", "."),
            ("audit_bundle", "."),
        ):
            actual = getattr(self.workspace, method)(paths, now=self.now, cache=False)
            expected = getattr(fresh, method)(paths, now=self.now, cache=False)
            assert actual == expected, method


TestWorkspaceMachine = WorkspaceMachine.TestCase
TestWorkspaceMachine.settings = settings(max_examples=40, stateful_step_count=20, phases=[Phase.generate])


def test_change_rechecks_only_file_and_referrers(project, monkeypatch):
    files = {f"n{number}.md": make_linked_concept("uses", "/hub.md", id_number=number) for number in range(40)}
    project.write(
        files
        | {
            "hub.md": make_concept(id_number=50),
            "leaf.md": make_concept(id_number=51),
            "user.md": make_linked_concept("uses", "/leaf.md", id_number=52),
        }
    )
    workspace = mif.Workspace()
    workspace.check(now=NOW)
    checked_paths = []

    def record_checked_paths(method_name):
        run_checks = getattr(RuleSet, method_name)

        def record_path(rules, context):
            checked_paths.append(context.path)
            return run_checks(rules, context)

        monkeypatch.setattr(RuleSet, method_name, record_path)

    record_checked_paths("run_file_checks")
    record_checked_paths("run_link_checks")
    workspace.overlay("leaf.md", make_concept(id_number=51, type="x"))
    assert [finding.path for finding in workspace.check(now=NOW).findings] == ["leaf.md"]
    assert sorted(checked_paths) == ["leaf.md", "user.md"]


def test_workspace_paths_are_root_relative_and_confined(project):
    project.write(
        {"kb/mif.toml": "", "kb/d/a.md": make_concept(DECAY_YAML, type="x"), "other.md": make_concept(id_number=2)}
    )
    workspace = mif.Workspace("kb/d")
    assert workspace.root == str(project.root / "kb")
    assert workspace.check("d/a.md").findings[0].path == "d/a.md"
    assert workspace.new("d/b.md") == "d/b.md"
    assert workspace.check().concepts == 2
    for call in (workspace.pin, workspace.check, workspace.new):
        with pytest.raises(mif.UsageError, match="not inside"):
            call("../other.md")


def test_file_with_overlay_is_not_written(project):
    text = make_concept(DECAY_YAML, created="2026-01-01")
    workspace = mif.Workspace(project.write({"mif.toml": "", "a.md": text}).root)
    workspace.overlay("a.md", text)
    assert workspace.pin("a.md").ok is False
    assert workspace.candidates(apply=True).ok is False
    assert workspace.check(fix=True).ok is False
    assert project.read_text("a.md") == text


def test_overlay_content_is_not_cached(project, tmp_path):
    workspace = mif.Workspace(project.write({"a.md": make_concept()}).root)
    workspace.overlay("a.md", make_concept("unsaved: x"))
    assert workspace.check().warnings == 1
    assert not any(b"unsaved" in file.read_bytes() for file in (tmp_path / "cache").rglob("*"))


def test_gc_detects_new_referrer_without_refresh(project):
    workspace = mif.Workspace(project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML)}).root)
    workspace.candidates()
    project.write({"b.md": make_linked_concept("uses", "/a.md", id_number=2)})
    assert workspace.candidates(apply=True).applied.actions == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_change_edits_produce_fixed_text(project, newline):
    text = make_concept(
        "title: \u00e9\U0001f4cc\ntemporal: {half_life: 2w}\nrelationships: [{type: Uses, target: /b.md}]"
    ).replace("\n", newline)
    (change,) = mif.check(project.write({"a.md": text, "b.md": make_concept(id_number=2)}).root, diff=True).changes
    line_offsets = [0] + [offset + 1 for offset, char in enumerate(text) if char == "\n"]
    for edit in reversed(change.edits):
        start = line_offsets[edit.line - 1] + edit.column - 1
        end = line_offsets[edit.end_line - 1] + edit.end_column - 1
        text = text[:start] + edit.text + text[end:]
    mif.check(fix=True)
    assert text == project.read_text("a.md")
    assert len(change.edits) > 1


@pytest.mark.parametrize("in_git", [False, True])
def test_adding_and_removing_concept_avoids_directory_walk(project, monkeypatch, in_git):
    project.write({"mif.toml": "", "d/a.md": make_linked_concept("uses", "/d/b.md")})
    if in_git:
        run_git("init", "-q")
    walk_bundle = Mock(wraps=file_tree.walk_bundle)
    monkeypatch.setattr(file_tree, "walk_bundle", walk_bundle)
    workspace = mif.Workspace()
    assert len(workspace.check(now=NOW).findings) == 1
    walk_bundle.assert_called()
    walk_bundle.reset_mock()
    workspace.new("d/b.md", now=NOW)
    assert workspace.check(now=NOW).findings == []
    (project.root / "d/b.md").unlink()
    workspace.refresh("d/b.md")
    assert workspace.check(now=NOW).concepts == 1
    walk_bundle.assert_not_called()


def test_file_list_property_names_are_cached_properties():
    # Invalidation removes properties by name, so a stale name would silently keep an outdated value.
    for name in file_tree._FILE_LIST_PROPERTIES:
        assert isinstance(getattr(file_tree.FileTree, name), cached_property)
