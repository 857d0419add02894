"""Tests for directory locks and atomic file replacement."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import mif
from mif.lifecycle import archive
from mif.storage import atomic
from mif.storage.group_commit import FileReplacement, replace_files
from tests.support import make_concept


def test_lock_directory_is_reentrant_and_held_until_outermost_exit(tmp_path):
    directory = str(tmp_path)
    with atomic.lock_directory(directory):
        with atomic.lock_directory(f"{directory}/."):
            pass
        with pytest.raises((BlockingIOError, TimeoutError)), atomic.lock_directory(directory, blocking=False):
            pass
    with atomic.lock_directory(directory, blocking=False):
        pass


def test_lock_directory_blocks_other_threads(tmp_path):
    file = tmp_path / "a.md"
    file.write_bytes(b"old")
    with ThreadPoolExecutor(1) as executor, atomic.lock_directory(str(tmp_path)):
        future = executor.submit(atomic.replace_file, str(file), b"old", b"new")
        with pytest.raises(TimeoutError):
            future.result(timeout=0.1)
    assert file.read_bytes() == b"new"


def test_replace_files_returns_error_or_none_per_file(tmp_path):
    content = b"x" * 100_000
    (tmp_path / "same.md").write_bytes(content)
    (tmp_path / "longer.md").write_bytes(content + b"x")
    errors = replace_files(
        [FileReplacement(str(tmp_path / name), content, b"new") for name in ("same.md", "longer.md")]
    )
    assert errors[0] is None
    assert isinstance(errors[1], atomic.FileChangedError)
    assert (tmp_path / "same.md").read_bytes() == b"new"
    assert (tmp_path / "longer.md").read_bytes() == content + b"x"


def test_archive_retries_after_concurrent_modification(project, monkeypatch):
    project.write({"mif.toml": "", "a.md": make_concept(body="First.\n")})
    archive_concepts = archive.archive_concepts
    pending_writes = [{"a.md": make_concept(body="Second.\n")}]

    def modify_and_archive(*arguments, **options):
        if pending_writes:
            project.write(pending_writes.pop())
        return archive_concepts(*arguments, **options)

    monkeypatch.setattr(archive, "archive_concepts", modify_and_archive)
    assert mif.archive("a.md").ok
    assert mif.restore("a.md").ok
    assert "Second." in project.read_text("a.md")
