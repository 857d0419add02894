"""Tests for `purge`, mostly for the conditions under which it must keep a tombstone."""

import errno
import os
import shutil

import pytest

import mif
from mif.lint.registry import Symlink
from tests.support import (
    DECAY_YAML,
    NOW,
    find_files_containing,
    make_body,
    make_concept,
    make_linked_concept,
    make_uuid,
)

LATER = "2027-06-01"
# In decomposed referrer_kind (NFD), whereas the referrers use the composed referrer_kind.
TOMBSTONE_PATH = "d/cafe\u0301.md"
DECAYED_CONCEPT = make_concept(DECAY_YAML + "\naliases: [nick]", "Rare words.\n" + make_body(20))


def make_other_concept(frontmatter="", body="Text.\n"):
    return make_concept(frontmatter, body, id_number=2)


@pytest.fixture
def bundle(project):
    project.write(
        {"mif.toml": 'exclude = ["drafts/"]', TOMBSTONE_PATH: DECAYED_CONCEPT, "live.md": make_concept(id_number=9)}
    )
    assert mif.candidates(apply=True, now=NOW).applied.actions
    return project


def run_purge(**options):
    """Purge after the grace period, and return the deleted paths."""
    return [action.path for action in mif.purge(yes=True, now=LATER, **options).actions if action.changed]


# The last file of action case is the referrer.
REFERRERS = {
    "wikilink": {"b.md": make_other_concept(body="[[CAF\u00c9#Top|it]]")},
    "alias": {"b.md": make_other_concept(body="![[Nick]]")},
    "property": {"b.md": make_other_concept("up: '[[caf\u00e9]]'")},
    "html": {"b.md": make_other_concept(body="<p><a href='d/caf%C3%A9.md'>it</a></p>")},
    "definition": {"b.md": make_other_concept(body="Text.\n\n[unused]: /d/caf\u00e9.md")},
    "index": {"d/index.md": "# All\n\n* [It](caf\u00e9.md)"},
    "log": {"log.md": "* [It](d/caf\u00e9.md)"},
    "bare-uuid": {
        "b.md": make_other_concept(f"relationships: [{{type: derived_from, target: {make_uuid(1).upper()}}}]")
    },
    "slug": {"b.md": make_other_concept("relationships: [{type: uses, target: caf\u00e9}]")},
    "provenance": {"b.md": make_other_concept(f"provenance: {{wasDerivedFrom: ['urn:mif:{make_uuid(1)}']}}")},
    "symlinked-directory": {"e": Symlink("d"), "b.md": make_other_concept(body="[it](e/caf\u00e9.md)")},
    "symlinked-file": {"same.md": Symlink("d/cafe\u0301.md"), "b.md": make_other_concept(body="[it](same.md)")},
    "wrong-case": {"b.md": make_other_concept(body="[it](D/Caf\u00e9.md)")},
    "no-extension": {"b.md": make_other_concept(body="[it](d/caf\u00e9)")},
    "excluded": {"drafts/b.md": "[it](../d/caf\u00e9.md)"},
    "ignored": {".gitignore": "b.md", "b.md": "[it](d/caf\u00e9.md)"},
    "hidden": {".github/b.markdown": "[it](/d/caf\u00e9.md)"},
    "inner-bundle": {"in/mif.toml": "", "in/b.md": make_other_concept(body="[it](../d/caf\u00e9.md)")},
    "bad-yaml": {"b.md": "---\na: b: c\nrelationships: [{target: " + make_uuid(1) + "}]\n---\n"},
    "displaced": {
        "b.md": "<!-- x -->\n" + make_other_concept("relationships: [{type: uses, target: /d/caf\u00e9.md}]")
    },
}


@pytest.mark.parametrize("referrer_kind", REFERRERS)
def test_purge_keeps_referenced_tombstone_and_names_referrer(bundle, referrer_kind):
    (action,) = mif.purge(bundle.write(REFERRERS[referrer_kind]).root, yes=True, now=LATER).actions
    assert action.detail == "linked from " + list(REFERRERS[referrer_kind])[-1]
    assert find_files_containing(bundle.root, "Rare words")


def test_purge_ignores_stem_in_prose_and_longer_file_names(bundle):
    bundle.write({"b.md": make_other_concept(body="A caf\u00e9, `nescaf\u00e9.md` and caf\u00e9.mdx.")})
    assert run_purge() == [TOMBSTONE_PATH]
    assert find_files_containing(bundle.root, "Rare words") == []
    assert list(bundle.read_files(".mif")) == ["archive/.gitattributes"]


def test_purge_keeps_tombstone_referenced_from_outer_bundle(bundle):
    bundle.write({"../mif.toml": "", "../b.md": make_other_concept(body="[it](/kb/d/caf\u00e9.md)")})
    assert run_purge() == []


def test_purge_keeps_tombstone_referenced_from_original_or_overlay(bundle):
    bundle.write({"b.md": make_other_concept(body=make_body(30) + "[it](d/caf\u00e9.md)")}).run("compress", "b.md")
    assert run_purge() == []
    os.unlink("b.md")
    workspace = mif.Workspace()
    workspace.overlay("new.md", "[[nick]]")
    assert not workspace.purge(yes=True, now=LATER).actions[0].changed


@pytest.mark.parametrize("content", [b"caf\xe9", "text".encode("utf-16"), "text".encode("utf-16-le")])
def test_purge_aborts_on_undecodable_file(bundle, content):
    assert (
        "drafts/x.md" in bundle.write({"drafts/x.md": content}).run("purge", "--yes", "--now", LATER, exit_code=1).out
    )
    assert find_files_containing(bundle.root, "Rare words")


def test_purge_aborts_on_unlistable_directory(bundle, monkeypatch):
    real_scandir = os.scandir

    def deny_drafts(path):
        if str(path).endswith("drafts"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_scandir(path)

    bundle.write({"drafts/x.md": ""})
    monkeypatch.setattr(os, "scandir", deny_drafts)
    assert not mif.purge(yes=True, now=LATER).ok
    assert os.path.exists(TOMBSTONE_PATH)


@pytest.mark.parametrize(
    "edit_text",
    [
        lambda text: text + "New.\n",
        lambda text: text.replace("type:", "# New.\ntype:"),
        lambda text: text.replace("P10D", "P11D"),
    ],
)
def test_purge_keeps_edited_tombstone(bundle, edit_text):
    bundle.write({TOMBSTONE_PATH: edit_text(bundle.read_text(TOMBSTONE_PATH))})
    assert run_purge() == []
    assert bundle.get_problem_rules() == ["tombstone-edited"]


def test_purge_does_not_treat_pin_or_move_as_edit(bundle):
    bundle.run("pin", TOMBSTONE_PATH)
    assert run_purge() == []
    assert bundle.get_problem_rules() == []
    bundle.run("unpin", TOMBSTONE_PATH)
    os.rename(TOMBSTONE_PATH, "moved.md")
    assert run_purge() == ["moved.md"]


def test_purge_keeps_copied_tombstone(bundle):
    shutil.copy(TOMBSTONE_PATH, "copy.md")
    assert run_purge() == []


@pytest.mark.parametrize("suffix", [".json", ".orig"])
def test_purge_keeps_tombstone_with_missing_entry(bundle, suffix):
    next(bundle.root.rglob("*" + suffix)).unlink()
    assert run_purge() == []
    assert bundle.get_problem_rules() == ["archive-missing"]


def test_purge_keeps_tombstone_without_original(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept("extensions: {retention: {archivedAt: '2026-01-02T00:00:00Z'}}")}
    )
    assert run_purge() == []


def test_purge_keeps_entry_shared_with_another_concept(project):
    project.write({"mif.toml": 'exclude = ["drafts/"]', "a.md": DECAYED_CONCEPT}).run("compress", "a.md", "--now", NOW)
    project.write({"drafts/copy.md": project.read_text("a.md")}).run("gc", "--apply", "--now", NOW)
    assert run_purge() == []
    project.write({"drafts/copy.md": project.read_text("drafts/copy.md").replace(make_uuid(1), make_uuid(2))})
    # Its archived original still has the old id.
    assert run_purge() == []
    assert mif.restore("drafts/copy.md", force=True).ok
    assert project.read_text("drafts/copy.md") == DECAYED_CONCEPT


def test_restore_keeps_entry_shared_with_copy(project):
    project.write({"mif.toml": "", "a.md": DECAYED_CONCEPT}).run("compress", "a.md")
    project.write({"copy.md": project.read_text("a.md")}).run("restore", "a.md")
    project.run("restore", "copy.md")
    assert project.read_text("copy.md") == DECAYED_CONCEPT
    assert project.read_files(pattern="*.orig") == {}


def test_purge_keeps_successor_of_unarchived_concept(project):
    project.write(
        {
            "mif.toml": "",
            "new.md": make_linked_concept("supersedes", "/was.md", DECAY_YAML),
            "was.md": make_other_concept(),
        }
    )
    mif.candidates(apply=True, force=True, now=NOW)
    assert "supersedes was.md" in mif.purge(yes=True, now=LATER).actions[0].detail


def test_purge_completes_interrupted_run(bundle, monkeypatch):
    real_unlink = os.unlink

    def interrupt_at_original(path):
        if str(path).endswith(".orig"):
            raise KeyboardInterrupt
        real_unlink(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "unlink", interrupt_at_original)
        run_purge()
    assert find_files_containing(bundle.root, "Rare words")
    assert run_purge() == []
    assert find_files_containing(bundle.root, "Rare words") == []


@pytest.mark.parametrize("arguments", [{"exclude": "d/*.md"}, {"paths": []}, {"paths": "live.md"}, {"grace": "P365D"}])
def test_purge_keeps_unselected_or_unexpired_tombstone(bundle, arguments):
    assert run_purge(**arguments) == []
