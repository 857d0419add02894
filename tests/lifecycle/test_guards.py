"""Tests for the guards against data loss. Each test fails if its guard is removed."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import mif
from mif.lifecycle import gc, strength
from mif.lint.registry import Symlink
from mif.storage import atomic
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, posix_only

LONG_CONCEPT = make_concept(DECAY_YAML, make_body(30))


def write_before_call(monkeypatch, module, function_name, project, files):
    """Patch a function of `module` to write `files` before it runs."""
    real_function = getattr(module, function_name)

    def write_and_call(*arguments, **options):
        project.write(files)
        return real_function(*arguments, **options)

    monkeypatch.setattr(module, function_name, write_and_call)


def test_write_strength_skips_file_modified_after_scoring(project, monkeypatch):
    reinforced = make_concept(DECAY_YAML + "\n  lastAccessed: 2026-05-31T00:00:00Z")
    write_before_call(
        monkeypatch, strength, "is_stored_strength_stale", project.write({"a.md": LONG_CONCEPT}), {"a.md": reinforced}
    )
    assert not mif.strengths(write=True, now=NOW).ok
    assert project.read_text("a.md") == reinforced


def test_gc_skips_file_modified_after_scoring(project, monkeypatch):
    pinned = make_concept(DECAY_YAML + "\nextensions: {retention: {pinned: true}}")
    write_before_call(monkeypatch, gc, "_update_census", project.write({"a.md": LONG_CONCEPT}), {"a.md": pinned})
    assert not mif.candidates(apply=True, now=NOW).ok
    assert project.read_text("a.md") == pinned


@pytest.mark.parametrize(
    ("command", "exit_code", "expected_text"),
    [
        (["compress", "a.md"], 1, atomic.FILE_CHANGED_MESSAGE),
        (["check", "--fix"], 1, atomic.FILE_CHANGED_MESSAGE),
        (["reinforce", "a.md"], 0, "accessCount 1"),
    ],
)
def test_write_preserves_concurrent_edit(project, monkeypatch, command, exit_code, expected_text):
    text = make_concept(DECAY_YAML, make_body(30), created="2026-01-01")
    pending_edits = iter(["An outside edit.\n"])
    real_fsync = os.fsync

    def edit_and_fsync(descriptor):
        with open("a.md", "a") as stream:
            stream.write(next(pending_edits, ""))
        real_fsync(descriptor)

    project.write({"mif.toml": "", "a.md": text, ".mif/archive/.gitattributes": ""})
    monkeypatch.setattr(os, "fsync", edit_and_fsync)
    result = project.run(*command, exit_code=exit_code)
    assert project.read_text("a.md").endswith("An outside edit.\n")
    assert expected_text in result.out
    assert project.read_files(pattern="*.orig") == {}


def test_concurrent_new_creates_file_once(project):
    def try_create(number):
        try:
            mif.new("a.md", body=f"From {number}.")
        except mif.UsageError:
            return None
        return number

    with ThreadPoolExecutor(8) as executor:
        (creator_number,) = filter(None, executor.map(try_create, range(1, 17)))
    assert f"From {creator_number}." in project.read_text("a.md")
    assert list(project.read_files()) == ["a.md"]


@posix_only
def test_pin_rejects_symlink_leaving_bundle(project):
    project.write({"../out.md": LONG_CONCEPT, "mif.toml": "", "a.md": Symlink("../out.md")}).run(
        "pin", "a.md", exit_code=2
    )
    assert project.read_text("../out.md") == LONG_CONCEPT


@posix_only
def test_compress_rejects_archive_outside_bundle(project):
    project.write({"../outside/x": "", "a.md": LONG_CONCEPT, ".mif/archive": Symlink("../../outside")}).run(
        "compress", "a.md", exit_code=1
    )
    assert project.read_text("a.md") == LONG_CONCEPT
    assert list(project.read_files("../outside")) == ["x"]


@posix_only
def test_restore_rejects_symlinked_entry(project):
    project.write({"mif.toml": "", "a.md": LONG_CONCEPT}).run("compress", "a.md")
    (original,) = project.root.rglob("*.orig")
    original.rename("../moved")
    original.symlink_to(project.root.parent / "moved")
    assert "symlink" in project.run("restore", "a.md", exit_code=1).out


@posix_only
def test_convert_update_rejects_symlinked_directory(project):
    project.write({"src/a.md": "A", "outside/x": ""}).run("convert", "src", "out")
    project.write({"src/d/b.md": "B", "out/d": Symlink("../outside")}).run(
        "convert", "src", "out", "--update", exit_code=1
    )
    assert list(project.read_files("outside")) == ["x"]


@pytest.mark.parametrize("name", ["a.md", "plain.md", "index.md", "d/log.md", "mif.toml", ".mif/config.yaml"])
@pytest.mark.parametrize("command", [["check"], ["audit"], ["export", "--to", "corpus"]])
def test_output_option_rejects_bundle_file(project, name, command):
    before = project.write(
        {
            "mif.toml": "",
            "a.md": LONG_CONCEPT,
            "plain.md": "Notes.",
            "index.md": "",
            "d/log.md": "x",
            ".mif/config.yaml": "{}",
        }
    ).read_files()
    project.run(*command, "-o", name, "a.md", exit_code=2)
    assert project.read_files() == before


@pytest.mark.parametrize("command", [["check"], ["audit"], ["decay"], ["gc", "--format", "json"]])
def test_output_option_overwrites_previous_report(project, command):
    project.write({"mif.toml": 'exclude = ["report.md"]', "a.md": LONG_CONCEPT})
    for _ in range(2):
        project.run(*command, "-o", "report.md")


def test_gc_fails_on_damaged_restore_log(project):
    project.write({"mif.toml": "", "a.md": LONG_CONCEPT, ".mif/restored.json": "{"}).run("gc", "--apply", exit_code=1)
    assert project.read_text("a.md") == LONG_CONCEPT


def test_restored_hold_lasts_one_grace_period(project):
    project.write({"mif.toml": "", "a.md": LONG_CONCEPT}).run("gc", "--apply", "--now", NOW)
    project.run("restore", "a.md", "--now", NOW)
    os.rename("a.md", "b.md")
    assert [mif.candidates(now=now).gc[0].holds for now in ("2026-11-28", "2026-11-29")] == [["restored"], []]


@pytest.mark.parametrize(
    ("extra_files", "holds"),
    [
        ({"a.md": make_concept(DECAY_YAML + "\n  validFrom: 2026-09-01T00:00:00Z")}, ["pending"]),
        (
            {"a.md": make_linked_concept("supersedes", "/b.md", DECAY_YAML), "b.md": make_concept(id_number=2)},
            ["successor"],
        ),
        ({"b.md": make_linked_concept("superseded_by", "/a.md", id_number=2)}, ["successor"]),
        ({"a.md": make_linked_concept("superseded-by", "/b.md", DECAY_YAML), "b.md": make_concept(id_number=2)}, []),
        ({"a.md": make_linked_concept("derives", "/b.md", DECAY_YAML), "b.md": make_concept(id_number=2)}, ["cited"]),
        (
            {
                "a.md": make_linked_concept("supersedes", "/b.md", DECAY_YAML),
                "b.md": make_concept(DECAY_YAML, id_number=2),
            },
            [],
        ),
        ({"excluded.md": make_linked_concept("uses", "/a.md", DECAY_YAML, id_number=2)}, ["cited"]),
    ],
)
def test_candidates_report_holds(project, extra_files, holds):
    project.write({"a.md": LONG_CONCEPT} | extra_files)
    assert mif.candidates(project.root, now=NOW, exclude="excluded.md").gc[0].holds == holds


@pytest.mark.parametrize("policy", ["mif", "tiers", "access"])
def test_corpus_time_ignores_future_timestamp(project, policy):
    project.write({"a.md": make_concept(), "b.md": make_concept(id_number=2, created="2206-01-01T00:00:00Z")})
    assert mif.strengths(policy=policy, now="corpus").now.year == 2026


def test_strength_equal_to_threshold_is_not_weak(project):
    project.write({"a.md": LONG_CONCEPT})
    assert [len(mif.candidates(threshold=0.5, now=now).gc) for now in ("2026-01-11", "2026-01-11T00:00:01Z")] == [0, 1]


def test_zero_length_validity_window_is_not_reversed(project):
    template = "temporal: {validFrom: '2026-02-01T00:00:01Z', validUntil: '2026-02-01T00:00:0%dZ'}"
    assert project.write({"a.md": make_concept(template % 1)}).get_problem_rules() == []
    assert project.write({"a.md": make_concept(template % 0)}).get_problem_rules() == ["validity-reversed"]
