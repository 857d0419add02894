"""The version 2 receipt, which describes a body that `update` replaced."""

from pathlib import Path

import mif

SAMPLE = Path(__file__).parent / "v2" / "updated"


def test_saved_body_sample_is_restored(project):
    (original_file,) = project.copy(SAMPLE).read_files(pattern="*.orig")
    assert mif.set("a.md", restore_body=original_file).ok
    assert project.read_concept("a.md").body.strip() == "The old body."


def test_saved_body_sample_is_purged_after_grace_period(project):
    project.copy(SAMPLE)
    assert [len(mif.purge(yes=True, now=now).actions) for now in ("2026-11-27", "2026-11-29")] == [0, 1]
