"""The cache saves work without changing any result."""

import os
import tempfile
import time
from itertools import product
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.lint.ruleset import RuleSet
from mif.system import files
from mif.workspace import index, scan
from tests.support import DECAY_YAML, NOW, find_files_containing, make_concept, make_linked_concept, posix_only

NAMES = st.sampled_from(["a.md", "b.md", "d/a.md", "index.md"])
CONTENTS = st.sampled_from(
    [
        make_concept(DECAY_YAML),
        make_concept(DECAY_YAML.replace("P10D", "Q10D")),
        make_concept(id_number=2),
        make_concept(id_number=3, created="2026-09-01T00:00:00Z"),
        make_linked_concept("derived-from", "/b.md", id_number=4),
        make_concept("owner: x", "[a](a.md)", id_number=5),
        make_linked_concept("farm:feeds", "/a.md", id_number=6),
        "plain",
        make_concept("namespace: a/b", id_number=7),
    ]
)
SETTINGS = st.sampled_from(
    [
        ("mif.toml", ""),
        ("mif.toml", 'allow-keys = ["owner"]'),
        ("mif.toml", "[compress]\nlines = 0"),
        (".mif/config.yaml", "{}"),
        (".mif/config.yaml", "reserved_prefixes: {a: {ttl: P9D}}"),
    ]
)
STEPS = st.one_of(
    st.tuples(st.just("write"), NAMES, CONTENTS),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("delete"), NAMES, st.none()),
    SETTINGS.map(lambda pair: ("write", *pair)),
)
# With this settle time, a stat signature is trusted immediately after a write.
NO_SETTLE_TIME_NS = -(10**9)
CLOCK_TICK_SECONDS = 0.011


def spy_on(monkeypatch, module, name):
    """Replace `module.name` with a mock that calls it, and return the mock."""
    spy = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, spy)
    return spy


def apply_step(root, action, name, argument):
    file = root / name
    if action == "write":
        file.write_text(argument)
        os.utime(file, ns=(0, 0))  # Simulate edits within one mtime tick.
    elif action == "delete":
        file.unlink(missing_ok=True)
    elif file.exists():
        file.replace(root / argument)


@pytest.mark.parametrize("use_stat_signatures", [False, True])
@settings(max_examples=30)
@given(st.lists(st.tuples(STEPS, st.sampled_from(["2026-01-02", "2026-12-01"])), min_size=3, max_size=10))
def test_cached_results_equal_uncached_results(use_stat_signatures, steps):
    with tempfile.TemporaryDirectory() as temporary_directory, pytest.MonkeyPatch.context() as patch:
        if use_stat_signatures:
            patch.setattr(files, "_SETTLED_NS", NO_SETTLE_TIME_NS)
        root = Path(temporary_directory, "kb")
        cache = Path(temporary_directory, "cache")
        for directory in ("d", ".mif"):
            (root / directory).mkdir(parents=True)
        (root / "keep.md").write_text(make_concept(id_number=9))
        for step, step_time in steps:
            if use_stat_signatures:
                time.sleep(CLOCK_TICK_SECONDS)
            apply_step(root, *step)
            for command, now in product((mif.check, mif.candidates, mif.audit_bundle, mif.ls), (step_time, NOW)):
                assert command(root, now=now, cache=cache) == command(root, now=now, cache=False)


def test_second_check_lints_only_changed_files(project, monkeypatch):
    project.write({"a.md": make_concept(type="x"), "b.md": make_concept(id_number=2)}).get_findings()
    linted_paths = []
    run_file_checks = RuleSet.run_file_checks

    def record_path(rules, file):
        linted_paths.append(file.path)
        return run_file_checks(rules, file)

    monkeypatch.setattr(RuleSet, "run_file_checks", record_path)
    assert project.write({"b.md": make_concept(id_number=3)}).get_problem_rules() == ["field-invalid"]
    assert linted_paths == ["b.md"]


def test_corrupt_or_unwritable_cache_does_not_change_findings(project, tmp_path):
    expected = project.write({"a.md": make_concept(type="x")}).get_findings()
    shards = list((tmp_path / "cache").glob("*of*"))
    assert shards
    for corrupt in (lambda raw: raw[:-9], lambda raw: raw.replace(b"field-invalid", b"field-missing"), lambda raw: b""):
        for shard in shards:
            shard.write_bytes(corrupt(shard.read_bytes()))
        assert project.get_findings() == expected
    assert project.get_findings(cache=shards[0] / "below-a-file") == expected
    assert set(project.read_files()) == {"a.md"}


def test_no_cache_option_writes_nothing(project, tmp_path):
    project.write({"a.md": make_concept()}).run("check", "--no-cache")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("name", "old_content", "new_content"),
    [
        ("house.json", "{}", '{"required": ["title"]}'),
        ("part.json", "{}", '{"required": ["title"]}'),
        (".mif/ontologies/o.yaml", "ontology: {id: o, version: 1.0.0}", "ontology: {id: p, version: 1.0.0}"),
    ],
)
def test_changed_schema_or_ontology_invalidates_cache(project, name, old_content, new_content):
    project.write(
        {"mif.toml": '[[schemas]]\nfile = "house.json"', "house.json": '{"$ref": "part.json"}', "part.json": "{}"}
    )
    project.write({"a.md": make_concept("ontology: {id: o}"), name: old_content})
    workspace = mif.Workspace()
    assert project.get_problem_rules() == []
    assert workspace.check(now=NOW).findings == []
    project.write({name: new_content})
    workspace.refresh(name)
    findings = project.get_findings()
    assert findings
    assert workspace.check(now=NOW).findings == findings


def test_gc_reuses_metadata_cached_by_check(project, monkeypatch):
    extract_metadata = spy_on(monkeypatch, scan, "extract_metadata")
    project.write({"a.md": make_concept(DECAY_YAML)}).get_findings()
    extract_metadata.assert_called()
    extract_metadata.reset_mock()
    assert len(mif.candidates(now=NOW).gc) == 1
    extract_metadata.assert_not_called()


@posix_only
def test_stat_signature_skips_reads_and_detects_edit_with_restored_mtime(project, monkeypatch):
    monkeypatch.setattr(files, "_SETTLED_NS", NO_SETTLE_TIME_NS)
    hashed_file = spy_on(monkeypatch, scan, "HashedFile")
    expected = project.write({"a.md": make_concept(type="semantiq"), "b.md": make_concept(id_number=2)}).get_findings()
    assert expected
    hashed_file.assert_called()
    hashed_file.reset_mock()
    assert project.get_findings() == expected
    hashed_file.assert_not_called()

    old_stat = os.stat("a.md")
    time.sleep(2 * CLOCK_TICK_SECONDS)
    project.write({"a.md": make_concept()})
    os.utime("a.md", ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert os.stat("a.md").st_size == old_stat.st_size
    assert project.get_findings() == []


def test_recently_changed_file_is_compared_by_content(project, monkeypatch):
    # On a file system with coarse timestamps, a second edit leaves all of them unchanged.
    now = time.time_ns()
    monkeypatch.setattr(files, "_get_signature_fields", lambda _: (now, 0, 0, 0))
    assert project.write({"a.md": make_concept(type="semantiq")}).get_findings()
    assert not project.write({"a.md": make_concept()}).get_findings()


@posix_only
def test_deletion_ignores_stat_signatures(project, monkeypatch):
    monkeypatch.setattr(files, "_get_signature_fields", lambda _: (1, 0, 0, 0))
    project.write(
        {"mif.toml": "", "a.md": make_concept(), "b.md": make_concept(id_number=2), "c.md": make_concept(id_number=3)}
    )
    assert mif.archive("c.md").ok
    assert mif.restore("c.md").ok
    assert mif.archive("a.md").ok
    project.write({"b.md": project.read_text("a.md")})
    assert mif.restore("a.md").ok
    assert mif.restore("b.md").ok


@posix_only
def test_overlay_overrides_matching_stat_signature(project, monkeypatch):
    monkeypatch.setattr(files, "_SETTLED_NS", NO_SETTLE_TIME_NS)
    assert project.write({"a.md": make_concept(), "b.md": make_concept(id_number=2)}).get_findings() == []
    workspace = mif.Workspace(".")
    workspace.overlay("a.md", make_concept(type="semantiq"))
    assert [finding.rule for finding in workspace.check(now=NOW).findings] == ["field-invalid"]


def test_anchor_cache_is_reused_and_follows_edits(project, monkeypatch, tmp_path):
    for number in range(140):
        body = f"# Part {number}\n\n[x](n{number // 2}.md#part-{number // 2})\n"
        project.write({f"n{number}.md": make_concept(body=body, id_number=number)})
    find_in_bulk = spy_on(monkeypatch, scan, "find_anchors")
    find_on_demand = spy_on(monkeypatch, index, "find_anchors")
    workspace = mif.Workspace(".")
    workspace.overlay("n7.md", make_concept(body="# UNSAVED\n", id_number=7))
    assert [finding.path for finding in workspace.check(now=NOW).findings] == ["n14.md", "n15.md"]
    assert find_files_containing(tmp_path / "cache", "unsaved") == []
    assert project.get_findings() == []

    find_in_bulk.assert_called()
    find_in_bulk.reset_mock()
    assert project.get_findings() == []
    find_in_bulk.assert_not_called()
    find_on_demand.assert_not_called()

    project.write({"n3.md": make_concept(body="# Other\n", id_number=3)})
    assert [(rule, path) for rule, path, _ in project.get_problems()] == [
        ("anchor-broken", "n6.md"),
        ("anchor-broken", "n7.md"),
    ]
    workspace.overlay("n3.md", make_concept(body="# Part 3\n", id_number=3))
    workspace.check("n6.md", now=NOW)
    find_on_demand.assert_called()
