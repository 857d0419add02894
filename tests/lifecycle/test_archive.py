"""Tests for `gc --apply`, `compress` and `restore`, and for the archive entries that they write."""

import json
import os
import shlex
import sys

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, posix_only

LATER = "2027-06-01"
LONG_CONCEPT = make_linked_concept(
    "uses",
    "/b.md",
    DECAY_YAML,
    "# Title\n\nFirst *point*. Second [point](b.md). Third. Fourth.\n\n" + make_body(120),
)


@pytest.fixture
def bundle(project):
    return project.write({"mif.toml": "", "a.md": LONG_CONCEPT, "b.md": make_concept(id_number=2)})


def test_tombstone_is_valid_and_recognized_by_all_commands(bundle):
    bundle.run("gc", "--apply", "--now", NOW)
    expected_body = (
        "\nArchived on 2026-06-01; `mif restore` brings it back.\n\n## Relationships\n\n- uses [Other](/b.md)\n"
    )
    assert bundle.read_concept("a.md").body == expected_body
    assert bundle.get_findings() == []
    before = bundle.read_files()
    assert bundle.run_json("decay", "--write")["concepts"][0]["archived"]
    assert bundle.run_json("gc", "--apply")["census"]["archived"] == 1
    assert "restore it first" in bundle.run("reinforce", "a.md", exit_code=1).out
    assert "tombstone" in bundle.run("export", "--to", "corpus").err
    assert bundle.read_files() == before
    assert not any(name.endswith(".md") for name in bundle.read_files(".mif"))


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_restore_reverts_compress_and_archive(bundle, options):
    bundle.run("compress", "a.md")
    compressed = bundle.read_text("a.md")
    assert bundle.read_concept("a.md").data["summary"] == "First point. Second point. Third."
    bundle.run("gc", "--apply", "--now", LATER)
    bundle.run("restore", "a.md", *options)
    if not options:
        assert bundle.read_text("a.md") == compressed
        bundle.run("restore", "a.md")
    assert bundle.read_text("a.md") == LONG_CONCEPT
    assert list(bundle.read_files(".mif/archive")) == [".gitattributes"]
    assert "nothing to restore" in bundle.run("restore", "a.md", exit_code=1).out


def test_restore_edited_concept_requires_force_and_saves_edit(bundle):
    bundle.run("compress", "a.md")
    edited = bundle.read_text("a.md") + "A later thought.\n"
    assert "--force" in bundle.write({"a.md": edited}).run("restore", "a.md", exit_code=1).out
    bundle.run("restore", "a.md", "--force")
    assert bundle.read_text("a.md") == LONG_CONCEPT
    assert edited.encode() in bundle.read_files(".mif").values()


def test_restore_ignores_strength_line_endings_and_rename(bundle):
    bundle.run("compress", "a.md")
    bundle.run("decay", "--write")
    bundle.write({"d/moved.md": bundle.read_text("a.md").replace("\n", "\r\n")})
    os.unlink("a.md")
    bundle.run("restore", "d/moved.md")
    assert bundle.read_text("d/moved.md") == LONG_CONCEPT


def test_restore_copy_and_original_in_one_call(bundle):
    bundle.run("compress", "a.md")
    bundle.write({"copy.md": bundle.read_text("a.md")}).run("restore", "copy.md", "a.md")
    assert bundle.read_text("a.md") == bundle.read_text("copy.md") == LONG_CONCEPT


@pytest.mark.parametrize(
    ("suffix", "content", "expected_text"), [(".orig", b"other", "checksum"), (".json", b'{"version": 3}', "upgrade")]
)
def test_restore_rejects_damaged_or_newer_entry(bundle, suffix, content, expected_text):
    bundle.run("compress", "a.md")
    (name,) = bundle.read_files(pattern="*" + suffix)
    assert expected_text in bundle.write({name: content}).run("restore", "a.md", "--force", exit_code=1).out


def test_entry_name_outside_archive_is_not_deleted(bundle):
    bundle.write(
        {
            "a.md": make_concept("extensions: {retention: {archivedAt: 2026-01-01, original: ../../mine}}"),
            "mine.orig": "x",
            "mine.json": "{}",
        }
    )
    bundle.run("restore", "a.md", "--force", exit_code=1)
    bundle.run("purge", "--yes", "--now", LATER)
    assert {"mine.orig", "mine.json"} <= set(bundle.read_files())


@pytest.mark.parametrize(
    ("script", "exit_code", "expected_text"),
    [
        ("print(sys.stdin.readline()[2:])", 0, "Title"),
        ("print('word ' * 200)", 0, "word…"),
        ("sys.exit('no model')", 1, "no model"),
        ("pass", 1, "no text"),
    ],
)
def test_compress_passes_body_to_summarizer(bundle, script, exit_code, expected_text):
    command = shlex.join([sys.executable, "-c", f"import sys; {script}"])
    result = bundle.run("compress", "a.md", "--summarizer", command, exit_code=exit_code)
    assert expected_text in result.out
    is_unchanged = bundle.read_text("a.md") == LONG_CONCEPT
    assert is_unchanged == (exit_code != 0)
    assert bundle.get_problems(now=None) == []


@pytest.mark.parametrize("summary", ["```\nopen", "<!-- open", "a: b\n---\nc"])
def test_compress_preserves_mirror_with_unclosed_markup_in_summary(bundle, summary):
    assert mif.compress("a.md", summary=summary, now=NOW).ok
    assert bundle.get_problems() == []


def test_compress_preserves_reference_link_mirror(bundle):
    bundle.write({"a.md": LONG_CONCEPT.replace("[Other](/b.md)", "[Other][b]").replace("# Title", "[b]: /b.md")})
    bundle.run("compress", "a.md", "--now", NOW)
    assert bundle.get_problems() == []


def test_compress_checks_summary_length_pin_and_previous_compression(bundle):
    bundle.run("compress", "a.md", "--summary", "x" * 501, exit_code=2)
    bundle.run("pin", "a.md")
    bundle.run("compress", "a.md", exit_code=1)
    bundle.run("compress", "a.md", "--force")
    assert "compressed already" in bundle.run("compress", "a.md").out


def test_archive_requires_root_when_ambiguous(project):
    project.write({"s/a.md": make_linked_concept("uses", "/t/b.md", DECAY_YAML), "t/b.md": make_concept(id_number=2)})
    assert "--root" in project.run("compress", "s/a.md", exit_code=2).err
    assert "--root ." in project.run("gc", "s", "--apply", exit_code=2).err
    project.run("gc", "s", "--apply", "--root", ".")
    assert (project.root / ".mif/archive").is_dir()


def test_grace_period_starts_at_wall_time(project):
    project.write(
        {
            "a.md": make_concept("temporal: {ttl: P1D}"),
            "b.md": make_concept(id_number=2, created="2026-01-09T00:00:00Z"),
        }
    ).run("gc", "--apply", "--policy", "tiers")
    assert "grace period" in project.run("purge", "--yes").out


@posix_only
def test_archived_original_keeps_private_mode(bundle):
    os.chmod("a.md", 0o600)
    bundle.run("compress", "a.md")
    (original,) = bundle.root.rglob("*.orig")
    assert original.stat().st_mode & 0o777 == 0o600


def test_purge_deletes_only_unreferenced_tombstones(project):
    for number, name in enumerate(["free", "pinned", "linked", "chained", "mentioned"]):
        project.write({f"{name}.md": make_concept(DECAY_YAML, id_number=number)})
    project.write({"linked.md": make_linked_concept("uses", "/chained.md", DECAY_YAML, id_number=2)})
    project.write({"live.md": make_concept(body="[l](linked.md)", id_number=9)})
    project.run("gc", "--apply", "--now", NOW)
    project.write({"broken.md": "---\ntitle: a: b\nrelationships: [{target: /mentioned.md}]\n---\n"})
    project.run("pin", "pinned.md")
    before = project.read_files()
    project.run("purge", "--now", LATER, exit_code=2)
    assert "would be purged free.md" in project.run("purge", "--dry-run", "--now", LATER).out
    assert project.read_files() == before
    project.run("purge", "--yes", "--now", LATER)
    deleted_paths = before.keys() - project.read_files().keys()
    # The tombstone, its original and its receipt.
    assert [path.split("/")[-1][:4] for path in deleted_paths] == ["free"] * 3


def test_receipt_has_documented_fields(bundle):
    bundle.run("gc", "--apply", "--now", NOW)
    (receipt,) = map(json.loads, bundle.read_files(".mif", "*.json").values())
    assert list(receipt) == ["version", "path", "id", "action", "at", "sha256", "replacement"]


@pytest.mark.parametrize(
    "frontmatter",
    ["", "temporal: {}", "temporal:\n  access_count: 2\n  decay: {halfLife: P9D}\nextensions: {x: 1}"],
)
@pytest.mark.parametrize("archived", [False, True])
def test_restore_keeps_recorded_usage(bundle, frontmatter, archived):
    text = make_concept(frontmatter, make_body(30))
    bundle.write({"a.md": text, "control.md": text}).run("compress", "a.md")
    for name in ("a.md", "control.md"):
        mif.reinforce(name, renew=True, now=NOW)
        mif.feedback(name, "helpful")
    if archived:
        mif.candidates("a.md", apply=True, force=True, assume_decay=True, now=LATER)
        assert "restore it first" in bundle.run("feedback", "a.md", "wrong", exit_code=1).out
    mif.pin(["a.md", "control.md"])
    bundle.run("restore", "a.md", "--all")
    assert bundle.read_concept("a.md").data == bundle.read_concept("control.md").data
    assert bundle.read_concept("a.md").body == bundle.read_concept("control.md").body


def test_restore_keeps_unpin(bundle):
    for command in (["pin"], ["compress", "--force"], ["unpin"], ["restore"]):
        bundle.run(*command, "a.md")
    assert bundle.read_text("a.md") == LONG_CONCEPT


@pytest.mark.parametrize(
    ("body", "summary"),
    [
        (
            "1. Stop the primary\n2. Promote replica 2\n3. 5 minutes later, go on",
            "Stop the primary. Promote replica 2. 5 minutes later, go on.",
        ),
        ("Steps:\n\n- One\n  - Two\n- Three", "Steps: One. Two."),
        (
            "Use a cache, e.g. Redis. Dr. No agrees. See v1.2 (it works.) Fourth.",
            "Use a cache, e.g. Redis. Dr. No agrees. See v1.2 (it works.)",
        ),
        (
            "![badge](x.png)\n\n    code\n\n> One<br>line\nand *more*\n\nTwo! Three? Four.",
            "One line and more. Two! Three?",
        ),
        ("\u4e00\u3002\u4e8c\u3002\u4e09\u3002\u56db\u3002", "\u4e00\u3002\u4e8c\u3002\u4e09\u3002"),
        ("Short. " + "Long " * 120 + "one.", "Short."),
    ],
)
def test_default_summary_has_complete_sentences(bundle, body, summary):
    bundle.write({"a.md": make_concept(body=f"{body}\n\n{make_body(30)}")}).run("compress", "a.md")
    assert bundle.read_concept("a.md").data["summary"] == summary


def test_compress_skips_concept_that_would_not_shrink(bundle):
    assert "would not make it smaller" in bundle.run("compress", "b.md").out
    assert bundle.read_text("b.md") == make_concept(id_number=2)
