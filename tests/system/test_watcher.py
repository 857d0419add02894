"""File change notifications."""

import os
import random
import shutil
import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from mif.system import polling_watcher
from mif.system.native_watcher import NativeWatcher
from mif.system.paths import is_inside
from mif.system.watcher import FileWatcher
from tests.support import posix_only

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture(autouse=True)
def _unset_polling_variable(monkeypatch):
    monkeypatch.delenv("WATCHFILES_FORCE_POLLING", raising=False)


@pytest.fixture(params=["false", "true"], ids=["notifications", "polling"])
def _each_backend(request, monkeypatch):
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", request.param)


def test_watcher_reports_changes_except_temporary_files(project):
    project.write({"kb/d/a.md": ""})
    with closing(FileWatcher([str(project.root / "kb")])) as watcher:
        project.write({"kb/d/a.md": "new", "kb/.a.md.swp": "", "kb/.mif-0a.tmp": "", "kb/.mif-0b.tmp/.gitignore": "*"})
        assert watcher.poll_changes(5) == [str(project.root / "kb/d/a.md")]
        assert watcher.poll_changes() == []


def test_watcher_restarts_after_root_is_replaced(project):
    root = project.write({"kb/a.md": "", "next/a.md": ""}).root / "kb"
    with closing(FileWatcher([str(root)])) as watcher:
        shutil.rmtree(root)
        (project.root / "next").rename(root)
        assert str(root) in watcher.poll_changes(5)
        project.write({"kb/b.md": ""})
        assert watcher.poll_changes(5) == [str(root / "b.md")]


@linux_only
@pytest.mark.usefixtures("_each_backend")
@pytest.mark.parametrize("seed", range(5))
def test_watcher_reports_every_changed_file_or_its_ancestor(project, seed):
    generator = random.Random(seed)
    root = project.root / "kb"
    root.mkdir()

    def choose_directory():
        return root.joinpath(*generator.choices("ab", k=generator.randrange(4)))

    def write_file():
        project.write({choose_directory() / "file.md": f"{generator.random():.5f}"})

    operations = [
        *[write_file] * 3,
        lambda: shutil.rmtree(choose_directory()),
        lambda: choose_directory().rename(choose_directory()),
    ]
    old_files = {}
    with closing(FileWatcher([str(root)])) as watcher:
        for _ in range(40):
            for operation in generator.choices(operations, k=3):
                with suppress(OSError):
                    operation()
            files = project.read_files("kb")
            reported_paths = watcher.poll_changes()
            for name, _ in files.items() ^ old_files.items():
                assert any(is_inside(str(root / name), path) for path in reported_paths)
            assert watcher.poll_changes() == []
            old_files = files


@linux_only
def test_watcher_reports_root_after_queue_overflow(project):
    project.write({"0.txt": "", "1.txt": ""})
    with closing(FileWatcher([str(project.root)])) as watcher:
        for index in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
            os.utime(f"{index % 2}.txt")
        project.write({"d/a.md": ""})
        assert watcher.poll_changes() == [str(project.root)]
        project.write({"d/b.md": ""})
        assert watcher.poll_changes() == [str(project.root / "d/b.md")]


def test_watcher_polls_until_missing_directory_exists(project):
    with closing(FileWatcher([str(project.root / "d")])) as watcher:
        assert watcher.is_polling
        project.write({"d/a.md": ""})
        assert watcher.poll_changes() == [str(project.root / "d")]
        assert not watcher.is_polling


def test_watchfiles_backend_treats_burst_as_incomplete(project):
    with closing(NativeWatcher([str(project.root)])) as watcher:
        project.write({"a.md": ""})
        assert watcher.read_changes(5) == {str(project.root / "a.md")}
        project.write({f"{number}.md": "" for number in range(1000)})
        while changed_paths := watcher.read_changes(5):
            pass
        assert changed_paths is None


@posix_only
@pytest.mark.parametrize(
    ("system", "release", "mount_table", "setting", "expected"),
    [
        ("linux", "6.8", "a / ext4 rw", "", False),
        ("linux", "6.8", "a / ext4 rw", "1", True),
        ("linux", "5.15-microsoft-standard-WSL2", "a / ext4 rw", "", True),
        ("linux", "5.15-microsoft-standard-WSL2", "a / ext4 rw", "Disabled", False),
        ("linux", "6.8", "a / ext4 rw\nb /my\\040share nfs4 rw", "", True),
        ("linux", "6.8", "a / ext4 rw\nb /my\\040share/kb/d fuse.sshfs rw", "", True),
        ("linux", "6.8", "a / nfs rw\nb /my\\040share ext4 rw\nc /my cifs rw", "", False),
        ("darwin", "25", "/dev/a on / (apfs, local)", "", False),
        ("darwin", "25", "/dev/a on / (apfs, local)\n//u@h/s on /my share (smbfs, nodev)", "", True),
    ],
)
def test_polling_is_required_on_wsl_and_remote_mounts(
    project, monkeypatch, system, release, mount_table, setting, expected
):
    project.write({"table": mount_table, "mount": "#!/bin/sh\ncat table\n"})
    os.chmod("mount", 0o700)
    monkeypatch.setenv("WATCHFILES_FORCE_POLLING", setting)
    monkeypatch.setattr(polling_watcher, "_MOUNT_TABLE_FILE", "table")
    monkeypatch.setattr(polling_watcher, "_MOUNT_COMMAND", "./mount")
    monkeypatch.setattr(polling_watcher, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr("platform.uname", lambda: SimpleNamespace(release=release))
    assert polling_watcher.requires_polling(["/my share/kb"]) is expected
