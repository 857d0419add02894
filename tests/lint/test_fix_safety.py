"""Tests that fixes preserve meaning, verified independently of `mif.lint.fix_safety`."""

import errno
from collections import Counter

import pytest
import yaml

import mif
from mif.syntax.data import iter_leaves
from tests.support import CORPORA, DECAY_YAML, NOW, make_concept, make_linked_concept, make_uuid, needs_shared

PUBLIC_BUNDLES = sorted(f"{path.parent.name}/{path.name}" for path in CORPORA.glob("[mo][ik]f*/*") if path.is_dir())
MNEMONIC_FRONTMATTER = "half_life: P90D\ndecay_model: exponential\nlast_accessed: 2026-03-03T00:00:00Z"


def get_decay_outcomes():
    """Return the strength and gc reasons of concept concept by path."""
    report = mif.strengths(now=NOW)
    gc_reasons = {candidate.path: candidate.reasons for candidate in mif.candidates(now=NOW).gc}
    return {concept.path: (concept.strength, gc_reasons.get(concept.path)) for concept in report.concepts}


def count_errors_by_path(project):
    return Counter(finding.path for finding in project.get_findings() if finding.severity == "error")


def normalize_value(value):
    """Return only the letters and digits of `value`, in lower case, because a fix may reformat a value."""
    return "".join(filter(str.isalnum, str(value))).lower()


def get_normalized_values(concept, ignored_keys=()):
    """Return the normalized frontmatter values without their key paths, because a fix may move a value."""
    return {
        normalize_value(value)
        for key_path, value in iter_leaves(concept.data)
        if value is not None and key_path[0] not in ignored_keys
    }


def apply_unsafe_fixes(project, text, extra_files=None):
    """Write `text` to a.md, apply the safe and unsafe fixes, and return the resulting concept."""
    project.write({"a.md": text, **(extra_files or {})})
    mif.check(fix=True, unsafe_fixes=True, now=NOW)
    return project.read_concept("a.md")


@needs_shared
@pytest.mark.parametrize("name", PUBLIC_BUNDLES)
def test_safe_fixes_preserve_meaning_in_public_bundles(project, name):
    project.copy(CORPORA / name)
    original_error_counts = count_errors_by_path(project)
    original_outcomes = get_decay_outcomes()
    original_values = {concept.path: get_normalized_values(concept) for concept in mif.load()}
    mif.check(fix=True, now=NOW)
    assert count_errors_by_path(project) <= original_error_counts
    assert original_outcomes.items() <= get_decay_outcomes().items()
    for concept in mif.load():
        text = normalize_value(concept.text)
        assert [value for value in original_values[concept.path] if value not in text] == [], concept.path
    assert not mif.check(diff=True, now=NOW).changes


@needs_shared
@pytest.mark.parametrize("name", PUBLIC_BUNDLES)
def test_unsafe_fixes_keep_values_in_public_bundles(project, name):
    project.copy(CORPORA / name)
    derived_keys = ("@context", "@type")
    original_values = {
        concept.path: {value.removeprefix("urnmif") for value in get_normalized_values(concept, derived_keys)}
        for concept in mif.load()
    }
    mif.check(fix=True, unsafe_fixes=True, now=NOW)
    bundle_text = normalize_value("".join(concept.text for concept in mif.load()))
    for path, values in original_values.items():
        text = normalize_value(project.read_text(path))
        # A reference is updated to its target's new id, and the old id becomes an alias in the target's file.
        assert [value for value in values if value not in text and value not in bundle_text] == [], path


@pytest.mark.parametrize(
    "frontmatter",
    [
        "ttl: PT1H",
        "half_life: P5730Y",
        "extensions: {flag: yes}",
        '"@context": https://mif-spec.dev/schema/context.jsonld',
        "summary: One\ndescription: One",
        "title: Ticket #41 moved",
    ],
)
def test_possibly_intentional_value_has_no_safe_fix(project, frontmatter):
    project.write({"a.md": make_concept(frontmatter)})
    assert project.get_findings(fix=True)
    assert project.read_text("a.md") == make_concept(frontmatter)


def test_unsafe_fix_keeps_old_id_and_type(project):
    text = (
        '---\n"@id": urn:mif:report:spec\ntype: adr\nconceptType: semantic\ncreated: 2026-01-01T00:00:00Z\n---\nText.\n'
    )
    data = apply_unsafe_fixes(project, text).data
    assert (data["type"], data["aliases"]) == ("semantic", ["report:spec"])
    assert "adr" in [value for _, value in iter_leaves(data)]
    assert project.get_problems() == []


@pytest.mark.parametrize(
    "title", ["Rule: ticket #41 moved", "Ticket #41 moved", '"Done" means deployed', "**Rota**: who"]
)
def test_yaml_repair_keeps_whole_value(project, title):
    assert yaml.safe_load(apply_unsafe_fixes(project, make_concept(f"title: {title}")).yaml)["title"] == title


def test_unsafe_fix_renames_description_to_summary(project):
    assert apply_unsafe_fixes(project, make_concept("description: Short")).data["summary"] == "Short"


def test_unsafe_fix_updates_mirror_of_retargeted_relationship(project):
    text = make_linked_concept("uses", "/b.md").replace("target: /b.md", "target: /c.md")
    concept = apply_unsafe_fixes(project, text, {"b.md": make_concept(id_number=2), "c.md": make_concept(id_number=3)})
    assert "/b.md" not in concept.text
    assert project.get_problems() == []


def test_unsafe_fixes_are_skipped_if_file_stays_invalid(project):
    text = make_concept("owner: me\ntemporal: {ttl: soon}")
    assert apply_unsafe_fixes(project, text).text == text


def test_duplicate_id_fix_changes_only_copy(project):
    assert apply_unsafe_fixes(project, make_concept(), {"a copy.md": make_concept()}).text == make_concept()
    assert project.read_concept("a copy.md").data["aliases"] == [make_uuid(1)]
    assert project.get_problems() == []


@pytest.mark.parametrize(
    ("target_paths", "expected_link"), [(["d/b.md"], "d/b.md#text"), (["d/b.md", "e/b.md"], "b.md#text")]
)
def test_broken_link_fix_requires_unique_target(project, target_paths, expected_link):
    files = {path: make_concept(id_number=number, body="# Text") for number, path in enumerate(target_paths, 2)}
    concept = apply_unsafe_fixes(project, make_concept(body="[b](b.md#text)"), files)
    assert concept.body.strip() == f"[b]({expected_link})"


def test_okf_bundle_gets_advice_and_no_fixes(project):
    project.write({f"{name}.md": "---\ntype: Metric\ndescription: D\n---\nText.\n" for name in "ab"})
    original_files = project.read_files()
    output = project.run("check", "--fix", "--unsafe-fixes", exit_code=1).out
    (note,) = [line for line in output.splitlines() if line.startswith("note:")]
    for remedy in ("mif init", "mif convert", "--profile okf"):
        assert remedy in note
    assert "fix]" not in output
    assert project.read_files() == original_files


def test_mnemonic_file_decays_and_keeps_key_names(project):
    project.write({"a.memory.md": make_concept(MNEMONIC_FRONTMATTER)})
    mif.check(fix=True, now=NOW)
    assert project.read_text("a.memory.md") == make_concept(MNEMONIC_FRONTMATTER)
    assert [concept.strength for concept in mif.strengths(now=NOW).concepts] == [pytest.approx(0.5)]
    project.run("reinforce", "a.memory.md", "--now", NOW)
    data = project.read_concept("a.memory.md").data
    assert data["last_accessed"].startswith(NOW)
    assert "reinforcementHistory" not in project.read_text("a.memory.md")
    assert [concept.strength for concept in mif.strengths(now=NOW).concepts] == [1]


def test_safe_fix_is_skipped_if_strength_changes(project):
    misspelled_entry = "Modified: 2026-05-01T00:00:00Z"
    project.write({"a.md": make_concept(f"{misspelled_entry}\n{DECAY_YAML}")})
    report = mif.check(fix=True, now=NOW)
    assert project.read_text("a.md") == make_concept(f"{misspelled_entry}\n{DECAY_YAML}")
    assert "would change a strength" in report.notes[0]


def test_write_failure_fails_check(project, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.replace", raise_disk_full)
    text = make_concept("Title: T")
    result = project.write({"a.md": text}).run("check", "--fix", "--no-cache", exit_code=1)
    assert "not fixed: a.md: cannot write" in result.out
    assert "Fixed" not in result.out
    assert project.read_files() == {"a.md": text.encode()}


@pytest.mark.parametrize(
    ("link", "expected_link"),
    [
        ("old/b.md", "d/b.md"),
        ("x/y/d/b.md", "d/b.md"),
        ("input/yaml/b.md", "input/yaml/b.md"),
        ("gone/d.md", "gone/d.md"),
    ],
)
def test_broken_link_fix_rejects_distant_path_and_directory(project, link, expected_link):
    concept = apply_unsafe_fixes(project, make_concept(body=f"[b]({link})"), {"d/b.md": make_concept(id_number=2)})
    assert concept.body.strip() == f"[b]({expected_link})"
