"""Tests that holds and `purge` consider the other bundles and markdown files around a bundle."""

import errno
import os
import random
import re

import pytest

import mif
from mif.workspace.mentions import MentionFinder
from tests.support import (
    DECAY_YAML,
    NOW,
    find_files_containing,
    make_concept,
    make_linked_concept,
    make_uuid,
    needs_git,
    run_git,
)

LATER = "2027-06-01"
URN = "urn:mif:" + make_uuid(1)
LINKED_CONFIG = "linked_bundles:\n  - name: other\n    location: ../y\n"


@pytest.fixture
def siblings(project):
    """The bundles `x`, with the GC candidate `roll back.md`, and `y`."""
    candidate = make_concept(DECAY_YAML, "Rare words.\n")
    return project.write({"x/mif.toml": "", "x/roll back.md": candidate, "y/mif.toml": ""})


def get_holds(path="x"):
    return {candidate.path: candidate.holds for candidate in mif.candidates(path, now=NOW).gc}


def archive_and_purge(path="x"):
    """Archive every candidate in `path`, purge after the grace period, and return the detail of each kept path."""
    assert mif.candidates(path, now=NOW, apply=True, force=True).ok
    report = mif.purge(path, yes=True, now=LATER)
    assert report.ok
    return {action.path: action.detail for action in report.actions if not action.changed}


@pytest.mark.parametrize("target", [URN, "../x/roll%20back.md"])
@pytest.mark.parametrize("path", [".", "x"])
def test_citation_from_sibling_bundle_is_a_hold(siblings, target, path):
    siblings.write({"y/b.md": make_linked_concept("derived-from", target, id_number=2)})
    (candidate,) = mif.candidates(path, now=NOW).gc
    assert (candidate.holds, candidate.cited_by) == (["cited"], ["y/b.md"])
    assert archive_and_purge(path) == {"x/roll back.md": "linked from y/b.md"}


@pytest.mark.parametrize("scope", [pytest.param("git", marks=needs_git), "linked", "named", "none"])
def test_sibling_is_found_from_inside_the_bundle(siblings, monkeypatch, scope):
    siblings.write({"y/b.md": make_linked_concept("derived-from", URN, id_number=2)})
    if scope == "git":
        siblings.write({".gitignore": "y/\n"})
        run_git("init", "-q")
    elif scope == "linked":
        siblings.write({"x/.mif/config.yaml": LINKED_CONFIG})
    monkeypatch.chdir("x")
    path = ".." if scope == "named" else "."
    assert get_holds(path) == {"roll back.md": [] if scope == "none" else ["cited"]}
    assert bool(archive_and_purge(path)) == (scope != "none")


def test_candidate_in_sibling_bundle_holds_only_if_it_is_not_selected(siblings):
    siblings.write({"y/b.md": make_linked_concept("derived-from", URN, DECAY_YAML, id_number=2)})
    assert get_holds("x") == {"x/roll back.md": ["cited"]}
    assert get_holds(".") == {"x/roll back.md": [], "y/b.md": []}
    assert archive_and_purge(".") == {}
    assert find_files_containing(siblings.root, "Rare words") == []


def test_id_in_the_citing_bundle_takes_precedence(siblings):
    siblings.write({"y/a.md": make_concept(), "y/b.md": make_linked_concept("derived-from", URN, id_number=2)})
    assert get_holds() == {"x/roll back.md": []}


def test_successor_of_concept_in_sibling_bundle_is_kept(siblings):
    successor = make_linked_concept("supersedes", "urn:mif:" + make_uuid(2), DECAY_YAML)
    siblings.write({"x/roll back.md": successor, "y/b.md": make_concept(id_number=2)})
    assert get_holds() == {"x/roll back.md": ["successor"]}
    assert archive_and_purge()["x/roll back.md"].startswith("it supersedes y/b.md")


def test_invalid_config_of_sibling_bundle_does_not_hide_its_references(siblings):
    siblings.write({"y/mif.toml": "[", "y/b.md": make_linked_concept("derived-from", URN, id_number=2)})
    assert get_holds() == {"x/roll back.md": ["cited"]}
    assert list(archive_and_purge()) == ["x/roll back.md"]


def test_workspace_finds_new_sibling_bundle_after_refresh(siblings):
    workspace = mif.Workspace()
    assert workspace.candidates("x", now=NOW).gc[0].holds == []
    files = {"z/mif.toml": "", "z/b.md": make_linked_concept("uses", URN, id_number=2)}
    siblings.write(files)
    workspace.refresh(list(files))
    assert workspace.candidates("x", now=NOW).gc[0].holds == ["cited"]


@pytest.mark.parametrize(
    "text",
    [
        "!!! warning\n\n    Read [this](roll%20back.md) first.",
        "```\ncat x/ROLL BACK.MD\n```",
        "<!-- _roll&#32;back\\.md_ -->",
        "参见roll back.md文件",
        f"`{make_uuid(1).upper()}`",
        "    [[Roll Back|steps]]",
        "    [steps](../roll%20back/#top)",
    ],
)
def test_purge_keeps_mentioned_tombstone(siblings, text):
    siblings.write({"y/b.md": make_concept(body=f"Text.\n\n{text}\n", id_number=2)})
    assert archive_and_purge() == {"x/roll back.md": "mentioned in y/b.md"}


@needs_git
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16"])
def test_purge_searches_files_outside_any_bundle(siblings, encoding):
    run_git("init", "-q")
    siblings.write({"src/README.markdown": "Café: see roll back.md".encode(encoding)})
    assert archive_and_purge() == {"x/roll back.md": "mentioned in src/README.markdown"}


@needs_git
def test_purge_ignores_dependencies_and_other_checkouts(siblings):
    run_git("init", "-q")
    run_git("add", "-A")
    run_git("commit", "-qm", "Add")
    run_git("worktree", "add", "-q", ".worktrees/topic")
    siblings.write({"node_modules/a/README.md": "roll back.md", "env/pyvenv.cfg": "", "env/a.md": "roll back.md"})
    assert archive_and_purge() == {}


@needs_git
def test_purge_aborts_on_unlistable_directory_unless_git_ignores_it(siblings, monkeypatch):
    real_scandir = os.scandir

    def deny_notes(path):
        if str(path).endswith("notes"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_scandir(path)

    siblings.write({"notes/a.md": ""}).run("gc", "x", "--apply", "--now", NOW)
    monkeypatch.setattr(os, "scandir", deny_notes)
    assert [skipped.path for skipped in mif.purge(yes=True, now=LATER).skipped] == ["notes"]
    assert (siblings.root / "x/roll back.md").exists()
    siblings.write({".gitignore": "notes/\n"})
    run_git("init", "-q")
    assert mif.purge("x", yes=True, now=LATER).actions[0].changed


def test_purge_ignores_wikilink_in_code_span(siblings):
    siblings.write({"y/b.md": make_concept(body="`[[roll back]]`\n", id_number=2)})
    assert archive_and_purge() == {}


def test_purge_follows_retained_tombstones_across_bundles(siblings):
    original = make_concept(DECAY_YAML, f"See {make_uuid(1)}.\n", id_number=2)
    siblings.write({"y/b.md": original, "x/index.md": "`b.md`"})
    assert archive_and_purge(".") == {"x/roll back.md": "mentioned in y/b.md", "y/b.md": "mentioned in x/index.md"}


def test_purge_erases_the_index_of_a_renamed_bundle(siblings, tmp_path):
    siblings.run("check", "x")
    siblings.write({"x/roll back.md": make_concept(DECAY_YAML, "zqxjkvw\n")}).run("search", "zqxjkvw", "x", "--all")
    assert find_files_containing(tmp_path / "cache", "zqxjkvw")
    os.rename("x", "renamed")
    assert archive_and_purge("renamed") == {}
    assert find_files_containing(tmp_path, "zqxjkvw") == []


def test_mention_finder_agrees_with_one_regex_per_name():
    generator = random.Random(1)
    for _ in range(500):
        names = {"".join(generator.choices("ab- ", k=generator.randrange(4))) + "a.md" for _ in range(4)}
        text = "".join(generator.choices([*"ab- ./", "a.md", "A.MD"], k=20))
        expected = {name for name in names if re.search(rf"(?!(?<=\w)\w){re.escape(name)}\b", text, re.IGNORECASE)}
        assert MentionFinder(((name, name) for name in names), ()).find_files(text) == expected
