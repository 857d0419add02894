"""`stale` and `calibrate` fail instead of omitting the pages that an unreadable .gitignore may cover."""

import pytest


@pytest.mark.parametrize("command", ["stale", "calibrate"])
def test_unreadable_ignore_file_fails_with_its_path(project, command):
    project.write({"a.md": "# A\n", "notes/b.md": "# B\n", "notes/.gitignore": b"# caf\xe9\n"})
    assert "notes/.gitignore" in project.run(command, exit_code=1).err
    project.run(command, "a.md")
