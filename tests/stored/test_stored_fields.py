"""Samples written by release 0.2.0 that set the optional stored fields. Renaming a stored field fails these tests.

- `v1/interrupted-move`: `v1/before-move` after `mif mv a.md data.txt c.md x/y/` was terminated before its last rename.
- `v1/restored`: two concepts, one without a UUID, archived and then restored at `RESTORED_AT`.
- `v2/options`: the input and output of `mif convert` with `CONVERT_OPTIONS`.

The symlink `latest.txt` of the two move samples is created by the fixture, because a checkout may not support symlinks.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

import mif
from mif.cli import invoke
from tests.support import posix_only

SAMPLES = Path(__file__).parent
MOVE_COMMAND = ["mv", "a.md", "data.txt", "c.md", "x/y/"]
RESTORED_AT = "2026-05-31"
CONVERT_OPTIONS = [
    *("--name", "options", "--map", "Table=episodic", "--level", "3", "--now", "2026-01-01"),
    *("--decay", "--link-relationships", "--keep-okf-keys"),
]


def read_tree(directory):
    """Map each path under `directory` to its symlink target, its content, or None for a directory."""
    tree = {}
    for path in Path(directory).rglob("*"):
        key = path.relative_to(directory).as_posix()
        if path.is_symlink():
            tree[key] = path.readlink()
        else:
            tree[key] = path.read_bytes() if path.is_file() else None
    return tree


@pytest.fixture
def copy_sample(tmp_path, monkeypatch):
    """Return a function that copies a sample and makes the copy the working directory."""

    def copy_sample_directory(name, symlink_target=None):
        directory = shutil.copytree(SAMPLES / name, tmp_path / name)
        if symlink_target:
            (directory / "latest.txt").symlink_to(symlink_target)
        monkeypatch.chdir(directory)
        return directory

    return copy_sample_directory


def test_journal_sample_sets_every_field():
    journal = msgspec.msgpack.decode((SAMPLES / "v1/interrupted-move/.mif-journal").read_bytes())
    assert list(journal) == ["version", "plan", "directories"]
    assert list(journal["plan"]) == ["purpose", "contents", "links", "names"]
    assert all(journal.values())
    assert all(journal["plan"].values())


@posix_only
def test_journal_blocks_dry_run_and_reports_purpose(copy_sample, capsys):
    directory = copy_sample("v1/interrupted-move", "x/y/data.txt")
    expected = read_tree(directory)
    assert invoke(["mv", "b.md", "d.md", "--dry-run"]) == 1
    assert "`mif mv` of a.md to x/y/a.md" in capsys.readouterr().err
    assert read_tree(directory) == expected


@posix_only
def test_journal_rollback_restores_original_tree(copy_sample):
    expected = read_tree(copy_sample("v1/before-move", "data.txt"))
    directory = copy_sample("v1/interrupted-move", "x/y/data.txt")
    # The rollback precedes argument validation, so an invalid move performs only the rollback.
    assert invoke(["mv", "b.md", "c.md"]) != 0
    assert read_tree(directory) == expected


@posix_only
def test_repeated_move_matches_uninterrupted_move(copy_sample):
    expected_directory = copy_sample("v1/before-move", "data.txt")
    assert invoke(MOVE_COMMAND) == 0
    directory = copy_sample("v1/interrupted-move", "x/y/data.txt")
    assert invoke(MOVE_COMMAND) == 0
    assert read_tree(directory) == read_tree(expected_directory)


def test_restoration_record_holds_concepts_by_id_and_path(copy_sample):
    copy_sample("v1/restored")
    holds = {candidate.path: list(candidate.holds) for candidate in mif.candidates(now="2026-06-01").gc}
    assert holds == {"a.md": ["restored"], "b.md": ["restored"]}


def test_restore_writes_released_record_format(copy_sample):
    record_path = copy_sample("v1/restored") / ".mif/restored.json"
    expected = json.loads(record_path.read_bytes())
    record_path.unlink()
    assert invoke(["archive", "a.md", "b.md", "--now", "2026-05-30"]) == 0
    assert invoke(["restore", "a.md", "b.md", "--now", RESTORED_AT]) == 0
    assert json.loads(record_path.read_bytes()) == expected


def test_conversion_records_restore_okf_source(copy_sample):
    copy_sample("v2/options")
    assert invoke(["convert", "converted", "output", "--to", "okf"]) == 0
    # The key order of a.md is not preserved. b.md has a byte order mark and no frontmatter.
    assert sorted(Path("output/a.md").read_bytes().splitlines()) == sorted(Path("okf/a.md").read_bytes().splitlines())
    assert Path("output/b.md").read_bytes() == Path("okf/b.md").read_bytes()


def test_update_reuses_stored_options(copy_sample):
    copy_sample("v2/options")
    expected = read_tree("converted")
    assert invoke(["convert", "okf", "converted", "--update", "--now", "2026-01-01"]) == 0
    assert read_tree("converted") == expected


def test_convert_writes_released_record_format(copy_sample):
    copy_sample("v2/options")
    assert invoke(["convert", "okf", "output", *CONVERT_OPTIONS]) == 0
    for name in ("a.md", "b.md", ".mif/conversion.json"):
        assert Path("output", name).read_bytes() == Path("converted", name).read_bytes()
