"""Creates and removes directories that git ignores, whatever the repository's own rules are.

Such a directory has a .gitignore that matches everything in it, including that file itself.
"""

import os
from contextlib import suppress

from mif.system.durability import sync_directories, sync_file
from mif.system.files import read_raw
from mif.system.git_files import IGNORE_FILE

_IGNORE_FILE_CONTENT = b"*\n"


def create_ignored_directory(directory: str, *, durable: bool = False) -> None:
    """Create `directory` unless it exists, and make git ignore its contents. Raises `OSError`."""
    with suppress(FileExistsError):
        os.mkdir(directory)
    ignore_file = os.path.join(directory, IGNORE_FILE)
    if os.path.lexists(ignore_file):
        # Git does not read a .gitignore that is a symlink.
        if not os.path.islink(ignore_file) and read_raw(ignore_file) == _IGNORE_FILE_CONTENT:
            return
        os.unlink(ignore_file)
    with open(ignore_file, "xb") as stream:
        stream.write(_IGNORE_FILE_CONTENT)
        if durable:
            stream.flush()
            sync_file(stream.fileno())
    if durable:
        sync_directories([directory, os.path.dirname(directory)])


def remove_ignored_directory(directory: str) -> None:
    """Delete `directory` and the files in it, the .gitignore last. Raises `OSError`."""
    for name in sorted(os.listdir(directory), key=lambda name: name == IGNORE_FILE):
        os.unlink(os.path.join(directory, name))
    os.rmdir(directory)
