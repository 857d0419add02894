"""The merge driver, called directly on three versions of a file."""

import json

import pytest

import mif
from tests.support import DECAY_YAML, make_body, make_concept, needs_git

pytestmark = needs_git


def merge(project, base, ours, theirs, path="a.md", *, exit_code=0):
    """Run the driver on the three versions, and return the merged bytes."""
    project.write({"../base": base, "../ours": ours, "../theirs": theirs})
    project.run("merge-driver", "../base", "../ours", "../theirs", path, exit_code=exit_code)
    return (project.root / "../ours").read_bytes()


def merge_frontmatter(project, *frontmatters, exit_code=0):
    """Merge three concepts that differ in their additional frontmatter, and return the result as text."""
    return merge(project, *map(make_concept, frontmatters), exit_code=exit_code).decode()


def make_retention(**values):
    return f"extensions:\n  retention: {json.dumps(values)}" if values else ""


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        pytest.param(*(f"temporal:\n  accessCount: {count}" for count in (3, 5, 4, 6)), id="counts"),
        pytest.param(*(f"temporal: {{access_count: {count}}}" for count in (3, 4, 4, 5)), id="equal-increments"),
        pytest.param(*(f"temporal:\n  accessCount: {count}" for count in (9, 0, 11, 2)), id="reset-count"),
        pytest.param(*(f"decay_model: none\naccess_count: {count}" for count in (1, 2, 3, 4)), id="mnemonic"),
        pytest.param(
            "temporal:\n  access_count: 1",
            "temporal:\n  accessCount: 2",
            "temporal:\n  access_count: 3",
            "temporal:\n  accessCount: 4",
            id="renamed-key",
        ),
        pytest.param(
            "modified: 2026-01-01T00:00:00Z",
            "modified: 2026-03-01T09:00:00+09:00",
            "modified: 2026-03-01T01:00:00Z",
            "modified: 2026-03-01T01:00:00Z",
            id="time-zones",
        ),
        pytest.param(
            "",
            *(f"extensions:\n  review:\n    by: {name}\n    at: 2026-03-0{day}" for name, day in ("a1", "b2", "b2")),
            id="review",
        ),
        pytest.param(
            *(f"{DECAY_YAML}\n    currentStrength: {value}" for value in ("1", "0.50", "0.20", "0.20")), id="strength"
        ),
        pytest.param(
            f"{DECAY_YAML}\n  ttl: P1Y",
            "temporal:\n  ttl: P1Y",
            f"{DECAY_YAML}\n    currentStrength: 0.5\n  ttl: P1Y",
            "temporal:\n  ttl: P1Y",
            id="removed-decay",
        ),
        pytest.param("title: A\ntags: [a]", "title: B\ntags: [a]", "title: A\ntags: [b]", "title: B\ntags: [b]"),
        pytest.param("a: 1\nb: 1", "b: 1\na: 1", "a: 2\nb: 1\nc: 1", "b: 1\nc: 1\na: 2", id="reordered-keys"),
        pytest.param(
            "# Head.\ntemporal:  # When.\n    # Uses.\n    accessCount: 1  # Count.\n# Tail.",
            "# Head.\ntemporal:  # When.\n    # Reads.\n    accessCount: 2  # Count.\n# Tail.",
            "# Head.\ntemporal:  # When.\n    # Uses.\n    accessCount: 2  # Total.\n# End.",
            "# Head.\ntemporal:  # When.\n    # Reads.\n    accessCount: 3  # Total.\n# End.",
            id="comments",
        ),
        pytest.param("a: |\n  x\nb: 1", "a: |\n  y\nb: 1", "a: |\n  x\nb: 2", "a: |\n  y\nb: 2", id="block-scalar"),
        pytest.param(
            "a:\n- x\nb:\nc: 1", "a:\n- y\nb:\nc: 1", "a:\n- x\nb: 2\nc: 1", "a:\n- y\nb: 2\nc: 1", id="list-and-null"
        ),
    ],
)
@pytest.mark.parametrize("is_swapped", [False, True])
def test_frontmatter_merges_without_conflict(project, base, ours, theirs, expected, is_swapped):
    sides = (theirs, ours) if is_swapped else (ours, theirs)
    assert merge_frontmatter(project, base, *sides) == make_concept(expected)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ({}, {"salience": 1.25}, {"salience": 1.25}, {"salience": 1.5}),
        ({"salience": 1.5}, {"salience": 2.0}, {"salience": 1.75}, {"salience": 2.0}),
        ({}, {"salience": 1.5}, {"salience": 0.25, "rating": "wrong"}, {"salience": 0.25, "rating": "wrong"}),
        ({}, {"rating": "stale"}, {"rating": "wrong"}, {"rating": "wrong"}),
        ({"pinned": True}, {}, {"pinned": True, "salience": 1.25}, {"salience": 1.25}),
        ({}, {"pinned": False}, {"pinned": True}, {"pinned": True}),
    ],
)
def test_ratings_and_pins_merge(project, base, ours, theirs, expected):
    for sides in ((ours, theirs), (theirs, ours)):
        merged = merge_frontmatter(project, *(make_retention(**values) for values in (base, *sides)))
        assert mif.Concept("a.md", merged.encode()).data["extensions"] == {"retention": expected}


def test_histories_are_united_up_to_configured_length(project):
    project.write({"kb/mif.toml": "[reinforce]\nhistory = 3\n"})
    versions = []
    for days in ([1], [1, 2, 4], [1, 3]):
        project.write({"kb/a.md": make_concept()})
        for day in days:
            mif.reinforce("kb/a.md", now=f"2026-03-0{day}")
        versions.append(project.read_text("kb/a.md"))
    temporal = mif.Concept("a.md", merge(project, *versions, "kb/a.md")).data["temporal"]
    assert [event["timestamp"][9] for event in temporal["reinforcementHistory"]] == ["2", "3", "4"]
    assert (temporal["accessCount"], temporal["lastAccessed"]) == (4, "2026-03-04T00:00:00Z")


def test_conflict_has_markers_around_key_and_body_line_only(project):
    versions = [
        make_concept(f"title: {name}\ntemporal:\n  accessCount: {count}", f"Same.\n{name} text.\n")
        for name, count in (("Base", 1), ("Ours", 2), ("Theirs", 2))
    ]
    conflict = "<<<<<<< ours\n{}\n=======\n{}\n>>>>>>> theirs\n"
    expected = make_concept(
        conflict.format("title: Ours", "title: Theirs") + "temporal:\n  accessCount: 3",
        "Same.\n" + conflict.format("Ours text.", "Theirs text."),
    )
    assert merge(project, *versions, exit_code=1).decode() == expected


@pytest.mark.parametrize(
    "versions",
    [
        pytest.param([f"temporal:\n  accessCount: {value}" for value in (1, "many", 2)], id="invalid-count"),
        pytest.param([f"modified: {value}" for value in ("2026-01-01", "today", "2026-02-01")], id="invalid-time"),
        pytest.param(["a:\n  b: 1", "", "a:\n  b: 2"], id="removed-and-edited"),
    ],
)
def test_unmergeable_value_conflicts_and_keeps_both_sides(project, versions):
    lines = merge_frontmatter(project, *versions, exit_code=1).splitlines()
    assert {*versions[1].splitlines(), *versions[2].splitlines(), "======="} <= set(lines)


@pytest.mark.parametrize("converted_indexes", [(0, 1, 2), (1,), (2,)])
def test_crlf_and_bom_survive(project, converted_indexes):
    def convert(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    versions = [
        make_concept("temporal:\n  accessCount: 1"),
        make_concept("title: A\ntemporal:\n  accessCount: 2"),
        make_concept("temporal:\n  accessCount: 2", "New.\n"),
    ]
    versions = [convert(text) if index in converted_indexes else text for index, text in enumerate(versions)]
    expected = make_concept("title: A\ntemporal:\n  accessCount: 3", "New.\n")
    assert merge(project, *versions).decode() == convert(expected)


@pytest.mark.parametrize("prefix", [b"", b"---\ntitle: [\n---\n", b"\xff\xfe", b"---\ntitle: Page\n---\n"])
def test_non_concept_merges_as_text(project, prefix):
    base = prefix + make_body(6).encode()
    merged = merge(project, base, base.replace(b"Line 1", b"One"), base.replace(b"Line 5", b"Five"))
    assert merged == base.replace(b"Line 1", b"One").replace(b"Line 5", b"Five")


def test_file_added_on_both_sides_conflicts(project):
    merged = merge(project, "", make_concept(body="A.\n"), make_concept(body="B.\n", id_number=2), exit_code=1)
    assert {b"A.", b"B.", b"======="} <= set(merged.splitlines())


def test_binary_conflict_keeps_ours(project):
    assert merge(project, b"\0a", b"\0b", b"\0c", exit_code=1) == b"\0b"


def test_missing_archive_entry_is_noted(project):
    base = make_concept(DECAY_YAML)
    project.write({"mif.toml": "", "a.md": base, "b.md": base, "../base": base})
    mif.archive("a.md")
    mif.reinforce("b.md")
    (entry,) = project.root.glob(".mif/archive/*.orig")
    entry.unlink()
    report = mif.Workspace().merge_driver("../base", "a.md", "b.md")
    assert report.ok
    assert entry.stem in mif.render(report)
    assert project.read_text("a.md") == project.read_text("b.md")


def test_text_written_into_tombstone_is_kept(project):
    base = make_concept(DECAY_YAML)
    project.write({"mif.toml": "", "a.md": base, "b.md": base})
    mif.archive("a.md")
    mif.reinforce("b.md")
    assert b"A note." in merge(project, base, project.read_text("a.md") + "\nA note.\n", project.read_text("b.md"))


def test_restore_logs_are_united(project):
    def make_log(**days):
        return json.dumps({"version": 1, "concepts": {name: f"2026-03-0{day}" for name, day in days.items()}})

    logs = (make_log(old=1, a=1), make_log(a=3, b=2), make_log(old=1, a=2, c=2))
    assert json.loads(merge(project, *logs, ".mif/restored.json")) == json.loads(make_log(a=3, b=2, c=2))
    assert b"=======" in merge(project, "", "{\n", logs[2], ".mif/restored.json", exit_code=1)


def test_dry_run_and_missing_version_write_nothing(project):
    files = {"base": "a\n", "ours": "b\n", "theirs": "c\n"}
    project.write(files)
    assert project.run_json("merge-driver", *files, "--dry-run", exit_code=1)["hasConflict"]
    assert "missing" in project.run("merge-driver", "base", "ours", "missing", exit_code=2).err
    assert project.read_text("ours") == "b\n"
