"""Converting unusual sources: malformed frontmatter, comments, excluded files, archives and file names."""

import os
import struct
import sys
import zipfile
import zlib
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.convert.frontmatter import extract_comments
from mif.lint.registry import Symlink
from mif.syntax.yaml_emitter import emit_mapping_lines
from mif.system.walk import MAX_DIRECTORY_DEPTH
from tests.convert.helpers import (
    OKF_NOTE,
    TIMESTAMP,
    convert_text,
    create_archive,
    get_files_by_note,
    get_skipped_paths,
    make_okf,
    prefix_paths,
)
from tests.fuzz.targets import converting
from tests.support import NOW, make_concept, posix_only, value_strategy

NFD_NAME = normalize("NFD", "menü.md")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that keeps names as they are")


@pytest.mark.parametrize(
    ("text", "body"),
    [
        ("<!-- generated -->\n---\ntype: Playbook\ntitle: A: B\n---\nText.\n", "<!-- generated -->\nText.\n"),
        ("\n\n---\r\ntype: Playbook\r\n---\r\nText.\r\n", "Text.\r\n"),
        ("---\n---\ntype: Playbook\n---\nText.\n", "Text.\n"),
        ("---\ntype: Playbook\n...\nText.\n\n---\n\nMore.\n", "Text.\n\n---\n\nMore.\n"),
        ('+++\ntype = "Playbook"\n+++\nText.\n', "Text.\n"),
        ('---\ntype = "Playbook"\n---\nText.\n', "Text.\n"),
    ],
)
def test_misplaced_frontmatter_is_parsed(project, text, body):
    concept, note_kinds = convert_text(project, text)
    assert concept.data["type"] == "procedural"
    assert concept.body == body
    assert "frontmatter-rearranged" in note_kinds


def test_toml_frontmatter_keeps_dates_tables_and_comments(project):
    toml = f'# first\ntitle = "No. #1"  # second # still\ndate = {TIMESTAMP}\n[extra]\nday = 2026-01-02\n'
    concept, _ = convert_text(project, f"+++\n{toml}+++\nText.\n")
    assert concept.data["title"] == "No. #1"
    assert concept.data["created"] == TIMESTAMP
    assert concept.data["extensions"]["okf"]["extra"] == {"day": "2026-01-02"}
    assert [text for _, text in concept.get_comments()] == ["# first", "# second # still"]


@pytest.mark.parametrize(
    "text",
    [
        "x---\ntype: Playbook\n---\nText.\n",
        "---\ntype: Playbook\n...\ntitle: T\n---\nText.\n",
        "+++\ntype = Playbook\n+++\nText.\n",
        "+++\nweight = nan\n+++\nText.\n",
        "<!--\nnamespace: _local/me\n-->\n---\ntype: Note\n---\nText.\n",
        "+++\ntype = 'Note'\n[extra]\nnamespace = '_local/me'\n+++\nText.\n",
    ],
)
def test_ambiguous_frontmatter_is_reported_and_copied(project, text):
    report = project.write({"src/a.md": text}).run_json("convert", "src", "out", exit_code=1)
    assert get_skipped_paths(report) == ["a.md"]
    assert project.read_text("out/a.md") == text


def test_toml_local_namespace_is_kept(project):
    concept, _ = convert_text(project, "+++\nnamespace = '_local/me'\n+++\nText.\n")
    assert concept.data["namespace"] == "_local/me"


@pytest.mark.parametrize(
    ("text", "key", "value", "kind"),
    [
        (make_okf("description: Not pure #000."), "summary", "Not pure #000.", "value-uncut"),
        (make_okf("tags: #ops #db"), "tags", ["#ops", "#db"], "value-uncut"),
        (make_concept("title: Ticket #41 moved"), "title", "Ticket #41 moved", "value-uncut"),
        (make_okf("title: A: ticket #41"), "title", "A: ticket #41", "yaml-repaired"),
        (make_okf('title: "Done" means deployed'), "title", '"Done" means deployed', "yaml-repaired"),
        (make_okf("description: **Rota**: who"), "summary", "**Rota**: who", "yaml-repaired"),
        (make_okf("title: One", make_okf("title: Two")), "title", "One", "frontmatter-repeated"),
    ],
)
def test_repaired_value_is_complete_and_reported(project, text, key, value, kind):
    concept, note_kinds = convert_text(project, text)
    assert concept.data[key] == value
    assert kind in note_kinds


NESTED_YAML = """x-org:  # the block
  # required
  subject: S2
  rooms:
    # the first
    - name: a  # short
      # optional
      seats: 2
    - b  # plain
  # code: J22
owner: ops"""


def test_nested_comments_survive_round_trip(project):
    concept, _ = convert_text(project, make_okf("type: Note\n" + NESTED_YAML))
    assert "".join(f"    {line}\n" for line in NESTED_YAML.splitlines()) in concept.text
    mif.to_okf("out", "back")
    assert project.read_text("back/a.md") == project.read_text("src/a.md")


@given(
    st.dictionaries(st.sampled_from(["x", "y", "generated", "sources", "status"]), value_strategy, min_size=1),
    st.data(),
)
def test_arbitrary_comment_stays_with_its_key(data, generator):
    lines = []
    for number, line in enumerate(emit_mapping_lines({"type": "Note"} | data)):
        indent = line[: len(line) - len(line.lstrip())]
        position = generator.draw(st.sampled_from(["none", "above", "beside"])) if number else "none"
        lines += {"none": [line], "above": [f"{indent}# c{number}", line], "beside": [f"{line}  # c{number}"]}[position]
    conversion = converting(make_okf("\n".join(lines)).encode())
    before = {comment.text: comment.key_path for comment in extract_comments(conversion.source)}
    after = {comment.text: comment.key_path for comment in extract_comments(conversion.output)}
    assert {text: key_path[-len(before[text]) :] for text, key_path in after.items()} == before


def test_omitted_files_are_reported(project):
    files = {
        "mif.toml": 'exclude = ["templates/"]',
        ".gitignore": "*.log\n",
        "a.md": OKF_NOTE,
        "templates/t.md": "{{title}}",
        "templates/inner/mif.toml": "",
        "templates/inner/i.md": OKF_NOTE,
        "templates/run.log": "",
        "templates/draft.md": "",
        "drafts/one.md": OKF_NOTE,
        "drafts/two.md": OKF_NOTE,
        ".obsidian/app/settings.json": "",
        ".git/HEAD": "",
    }
    project.write(prefix_paths("src", files))
    expected_copies = ["templates/inner/i.md", "templates/inner/mif.toml", "templates/t.md"]
    for convert_bundle, output in ((mif.to_mif, "out"), (mif.to_okf, "okf")):
        files_by_note = get_files_by_note(convert_bundle("src", output, exclude="draft*"))
        assert files_by_note["excluded-copied"] == expected_copies
        assert files_by_note["excluded-left-out"] == ["drafts/one.md", "drafts/two.md", "templates/draft.md"]
        assert files_by_note["ignored-left-out"] == ["templates/run.log"]
        assert files_by_note["hidden-left-out"] == [".gitignore", ".obsidian/app/settings.json"]
        assert project.read_files(f"{output}/templates").keys() == {
            path.removeprefix("templates/") for path in expected_copies
        }
        assert all(project.read_text(f"{output}/{path}") == files[path] for path in expected_copies)


@posix_only
def test_to_okf_omits_excluded_local_file(project):
    local_concept = make_concept('namespace: "\\x5flocal/me"', "SECRET\n", id_number=2)
    files = {
        "mif.toml": 'exclude = ["x/"]',
        "a.md": make_concept(),
        "x/s.md": local_concept,
        "x/s.txt": "namespace: _local\nSECRET",
    }
    project.write(prefix_paths("kb", files) | {"kb/link.md": Symlink("x/s.md")})
    files_by_note = get_files_by_note(mif.to_okf("kb", "out"))
    assert files_by_note["local"] == ["x/s.md", "x/s.txt"]
    assert "excluded-copied" not in files_by_note
    assert sorted(os.listdir("out")) == ["a.md", "mif.toml", "x"]
    assert project.read_files("out/x") == {}


def test_to_okf_omits_and_reports_excluded_concept(project):
    project.write(
        {"kb/mif.toml": 'exclude = ["x.md"]', "kb/a.md": make_concept(), "kb/x.md": make_concept(id_number=2)}
    )
    assert get_files_by_note(mif.to_okf("kb", "out")) == {"excluded-left-out": ["x.md"]}
    assert sorted(project.read_files("out")) == ["a.md", "mif.toml"]


@pytest.mark.parametrize(
    ("system", "stored_name", "unicode_path"),
    [(3, "menü".encode(), False), (0, "menü".encode("cp437"), False), (0, b"men_", True)],
    ids=["zip -r", "windows", "unicode path field"],
)
def test_zip_member_name_is_decoded(project, system, stored_name, unicode_path):
    info = zipfile.ZipInfo("X" * len(stored_name) + ".md")
    info.create_system = system
    if unicode_path:
        field = struct.pack("<BI", 1, zlib.crc32(stored_name + b".md")) + "menü.md".encode()
        info.extra = struct.pack("<HH", 0x7075, len(field)) + field
    with zipfile.ZipFile("kb.zip", "w") as archive:
        archive.writestr(info, OKF_NOTE)
    project.write(
        {"kb.zip": project.read_files()["kb.zip"].replace(b"X" * len(stored_name) + b".md", stored_name + b".md")}
    )
    project.run("convert", "kb.zip", "out")
    assert list(project.read_files("out", "*.md")) == ["menü.md"]


@pytest.mark.parametrize("name", ["kb.zip", "kb.tgz"])
@pytest.mark.parametrize(
    ("sibling", "concept"), [(".mif/config.yaml", "notes/a.md"), (".gitignore", "notes/a.md"), ("._notes", "a.md")]
)
def test_archive_directory_is_root_only_without_siblings(project, name, sibling, concept):
    create_archive(name, {sibling: "", "notes/a.md": OKF_NOTE})
    project.run("convert", name, "out")
    assert list(project.read_files("out", "*.md")) == [concept]


@linux_only
def test_derived_id_ignores_unicode_normalization(project):
    project.write({"one/menü.md": OKF_NOTE, f"two/{NFD_NAME}": OKF_NOTE, "two/a.md": make_okf("sources: [menü.md]")})
    project.write({"both/menü.md": OKF_NOTE, f"both/{NFD_NAME}": OKF_NOTE})
    for source in ("one", "two", "both"):
        mif.to_mif(source, f"{source}-out", name=normalize("NFD" if source == "two" else "NFC", "café"))
        assert project.get_problems(f"{source}-out", select="id-duplicate") == []
    assert project.read_concept("one-out/menü.md").data["id"] == project.read_concept(f"two-out/{NFD_NAME}").data["id"]
    assert project.read_concept("two-out/a.md").data["relationships"] == [
        {"type": "derived-from", "target": f"/{NFD_NAME}"}
    ]


@linux_only
def test_update_matches_renormalized_file_name(project):
    project.write({f"src/{NFD_NAME}": OKF_NOTE}).run("convert", "src", "out")
    os.unlink(f"src/{NFD_NAME}")
    project.write({"src/menü.md": OKF_NOTE + "More.\n"})
    assert get_files_by_note(mif.to_mif("src", "out", update=True))["updated"] == ["menü.md"]
    assert get_files_by_note(mif.to_mif("src", "out", update=True)) == {}
    assert [(name, text[-6:]) for name, text in project.read_files("out", "*.md").items()] == [(NFD_NAME, b"More.\n")]


def test_repository_relative_links_suggest_link_base(project):
    project.write({f"src/{name}.md": make_okf("type: Note", "[a](/kb/a.md) [b](/kb/b.md)\n") for name in "ab"})
    assert '`[links] base = "/kb/"` in out/mif.toml' in project.run("convert", "src", "out", "--now", NOW).out
    project.write({"out/mif.toml": '[links]\nbase = "/kb/"'})
    assert project.get_problems("out") == []
    assert mif.to_mif("src", "out", update=True).advice == []


@posix_only
@pytest.mark.parametrize("top_directory", ["d", ".mif"])
def test_directories_over_depth_limit_are_rejected(project, top_directory):
    deep_path = f"{top_directory}/" + "d/" * MAX_DIRECTORY_DEPTH + "a.md"
    project.write({"src/a.md": OKF_NOTE, f"src/{deep_path}": OKF_NOTE})
    create_archive("src.tgz", {"d/" * 1200 + "a.md": OKF_NOTE})
    for source in ("src", "src.tgz"):
        assert f"more than {MAX_DIRECTORY_DEPTH} deep" in project.run("convert", source, "out", exit_code=2).err
    assert sorted(os.listdir()) == ["src", "src.tgz"]


@posix_only
def test_directories_at_depth_limit_are_converted(project):
    project.write({"src/" + "d/" * MAX_DIRECTORY_DEPTH + "a.md": OKF_NOTE})
    for _ in range(2):
        assert mif.to_mif("src", "out", now=NOW).concepts == 1
    project.write({"src/" + "d/" * MAX_DIRECTORY_DEPTH + "d/a.md": OKF_NOTE})
    assert "file-unreadable" in project.get_problem_rules("src")
