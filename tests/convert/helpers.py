"""Sample data and helpers shared by the conversion tests."""

import io
import tarfile
import zipfile

import mif
from mif.model.fingerprint import is_json_equal
from tests.support import NOW

OKF_NOTE = "---\ntype: Note\ntitle: Other\n---\nText.\n"
TIMESTAMP = "2026-03-01T00:00:00Z"


def make_okf(frontmatter, body="Text.\n"):
    return f"---\n{frontmatter}\n---\n{body}"


def prefix_paths(directory, files):
    return {f"{directory}/{path}": content for path, content in files.items()}


def convert_text(project, text, extra_files=None, **options):
    """Convert src/a.md, which contains `text`, to out/. Return the output concept and its note kinds."""
    project.write(prefix_paths("src", {"a.md": text, "b.md": OKF_NOTE} | (extra_files or {})))
    report = mif.to_mif("src", "out", now=NOW, **options)
    assert report.ok
    assert mif.check("out").errors == 0
    return project.read_concept("out/a.md"), {note.kind for note in report.notes if "a.md" in note.files}


def assert_round_trip(project):
    """Assert that converting out/ back to OKF restores the data of src/a.md."""
    assert mif.to_okf("out", "back").ok
    assert is_json_equal(project.read_concept("back/a.md").data, project.read_concept("src/a.md").data)


def get_files_by_note(report):
    return {note.kind: note.files for note in report.notes}


def get_skipped_paths(json_report):
    return [skipped["path"] for skipped in json_report["skipped"]]


def create_archive(name, members):
    """Write `members` to a zip file or a gzipped tar file, depending on the suffix of `name`."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w") as archive:
            for member, text in members.items():
                archive.writestr(member, text)
        return
    with tarfile.open(name, "w:gz") as archive:
        for member, text in members.items():
            info = tarfile.TarInfo(member)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
