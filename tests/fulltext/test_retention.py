"""Tests for how search treats weak concepts, rated concepts, and concepts with invalid temporal values."""

import shutil
from datetime import UTC, datetime

import pytest

import mif
from tests.support import DECAY_YAML, NOW, REPOSITORY_ROOT, make_concept, make_linked_concept

BODY = "The user is allergic to peanuts.\n"
TIERS_CONFIG = '[decay]\npolicy = "tiers"\n'
WRONG_YAML = "extensions: {retention: {rating: wrong}}"


def search(query="peanuts", **options):
    return mif.search(query, **{"now": NOW, **options})


def get_statuses(report):
    return {hit.path: hit.status for hit in report.results}


@pytest.fixture
def weak_bundle(project):
    """A bundle in which `gc` has archived `a.md`."""
    project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML, BODY)})
    assert len(mif.candidates(apply=True, now=NOW).applied.actions) == 1
    return project


def test_note_names_weak_archived_match_beside_other_hits(weak_bundle):
    weak_bundle.write({"b.md": make_concept(body="Peanuts are legumes.\n", id_number=2)})
    report = search()
    assert get_statuses(report) == {"b.md": None}
    assert report.notes == ["omitted only for low strength: a.md (archived); pass `weak=True` to include such matches"]
    assert search("legumes").notes == []
    assert search(tags="other").notes == []
    assert search("peanuts legumes", limit=1).notes == []
    assert get_statuses(search(weak=True)) == {"a.md": "archived", "b.md": None}
    assert "a.md:" in weak_bundle.run("search", "peanuts", "--weak", "--now", NOW).out


def test_note_names_match_in_lower_tier(project):
    project.write({"mif.toml": TIERS_CONFIG, "a.md": make_concept(body=BODY, created="2010-01-01")})
    assert "a.md (scratch)" in search().notes[-1]
    assert get_statuses(search(weak=True)) == {"a.md": "scratch"}


def test_archive_reason_does_not_depend_on_current_settings(project):
    project.write({"mif.toml": "", "a.md": make_concept(body=BODY)})
    mif.candidates(apply=True, assume_decay=True, now=NOW)
    assert get_statuses(search(weak=True)) == {"a.md": "archived"}


@pytest.mark.parametrize(
    ("frontmatter", "expected_paths"), [(DECAY_YAML, ["a.md"]), ("", []), ("temporal: {ttl: P1D}", [])]
)
def test_missing_archive_reason_is_computed(project, frontmatter, expected_paths):
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter, BODY)})
    mif.archive("a.md", now=NOW)
    project.write({"a.md": project.read_text("a.md").replace("    archiveReason: manual\n", "")})
    assert list(get_statuses(search(weak=True))) == expected_paths


@pytest.mark.parametrize(
    "frontmatter",
    [
        "temporal: {ttl: P1D, decay: {halfLife: P1D}}",
        "temporal: {validUntil: 2026-02-01, decay: {halfLife: P1D}}",
        f"status: deprecated\n{DECAY_YAML}",
        f"namespace: _local/me\n{DECAY_YAML}",
    ],
)
def test_weak_concept_with_another_reason_stays_hidden(project, frontmatter):
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter, BODY)})
    assert mif.candidates(apply=True, now=NOW).applied.actions
    assert search(local=False).notes == []
    assert search(weak=True, local=False).results == []


def test_superseded_weak_concept_stays_hidden(weak_bundle):
    weak_bundle.write({"b.md": make_linked_concept("supersedes", "/a.md", id_number=2)})
    assert search(weak=True).results == []


def test_stored_sample_keeps_archive_reasons_and_rating(project):
    shutil.copytree(REPOSITORY_ROOT / "tests/stored/v2/retention", project.root, dirs_exist_ok=True)
    hits = search(weak=True).results
    assert [(hit.path, hit.status, hit.rating) for hit in hits] == [
        ("weak.md", "archived", None),
        ("rated.md", None, "wrong"),
    ]


def test_rated_concepts_follow_every_other_match(project):
    rated = {f"{number}.md": make_concept(f"title: Peanuts\n{WRONG_YAML}", id_number=number) for number in range(30)}
    project.write({"mif.toml": "", **rated, "z.md": make_concept(body="filler " * 500 + BODY, id_number=99)})
    report = search(limit=3)
    assert [hit.rating for hit in report.results] == [None, "wrong", "wrong"]
    assert report.results[0].score > report.results[1].score
    assert report.more


def test_workspace_search_follows_feedback(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept("title: Peanuts"), "b.md": make_concept(body=BODY, id_number=2)}
    )
    workspace = mif.Workspace()
    for kind, expected in [
        ("stale", [("b.md", None), ("a.md", "stale")]),
        ("helpful", [("a.md", None), ("b.md", None)]),
    ]:
        workspace.feedback("a.md", kind)
        assert [(hit.path, hit.rating) for hit in workspace.search("peanuts").results] == expected


def test_hit_has_dates(project):
    project.write({"a.md": make_concept("temporal: {validFrom: 2025-03-01, validUntil: 2030-01-01}", BODY)})
    (hit,) = search().results
    assert (hit.created, hit.modified) == (datetime(2026, 1, 1, tzinfo=UTC), None)
    (result,) = project.run_json("search", "peanuts", "--now", NOW)["results"]
    assert (result["validFrom"], result["validUntil"]) == ("2025-03-01T00:00:00Z", "2030-01-01T00:00:00Z")


@pytest.mark.parametrize(
    ("valid_value", "expected_status"),
    [("validUntil: 2026-01-05", "expired"), ("ttl: P1D", "expired"), ("validFrom: 2030-01-01", "pending")],
)
@pytest.mark.parametrize(
    ("invalid_value", "key"),
    [
        ("decay: {halfLife: 2 weeks}", "halfLife"),
        ("decay: {model: cubic}", "model"),
        ("decay: 5", "decay"),
        ("lastAccessed: yesterday", "lastAccessed"),
        ("lastAcessed: 2026-01-01", "lastAcessed"),
        ("accessCount: -1", "accessCount"),
        ("recordedAt: 17", "recordedAt"),
    ],
)
def test_invalid_value_does_not_disable_validity(project, valid_value, expected_status, invalid_value, key):
    project.write({"a.md": make_concept(f"temporal: {{{valid_value}, {invalid_value}}}", BODY)})
    report = search(cache=False)
    assert report.results == []
    assert any(note.startswith("a.md") and key in note for note in report.notes)
    assert get_statuses(search(all=True, cache=False)) == {"a.md": expected_status}


def test_every_unreadable_validity_value_is_reported(project):
    frontmatter = "temporal: {validFrom: soon, validUntil: 1700000000}\nprovenance: {invalidatedAtTime: never}"
    project.write({"a.md": make_concept(frontmatter, BODY)})
    report = search()
    assert get_statuses(report) == {"a.md": None}
    keys = ["validFrom", "validUntil", "invalidatedAtTime"]
    assert all(key in note for key, note in zip(keys, report.notes, strict=True))


def test_validity_applies_without_created(project):
    project.write(
        {
            "expired.md": f"---\ntype: Note\ntemporal: {{validUntil: 2026-01-05}}\n---\n{BODY}",
            "plain.md": f"---\ntype: Note\n---\n{BODY}",
            "unbounded.md": f"---\ntype: Note\ntemporal: {{ttl: P1D}}\n---\n{BODY}",
        }
    )
    report = search()
    assert get_statuses(report) == {"plain.md": None, "unbounded.md": None}
    assert [note.split()[0] for note in report.notes] == ["unbounded.md"]


def test_tombstone_with_invalid_value_stays_archived(project):
    project.write({"mif.toml": "", "a.md": make_concept("title: Peanuts\ntemporal: {ttl: soon}")})
    assert mif.archive("a.md", now=NOW).ok
    assert search(weak=True).results == []
    assert get_statuses(search(all=True)) == {"a.md": "archived"}
