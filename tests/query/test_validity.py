"""Tests for the reports on a concept with one invalid temporal value."""

import pytest

import mif
from tests.support import NOW, make_concept

INVALID_VALUES = ["lastAccessed: soon", "accessCount: -1", "ttl: 3", "decay: 7", "validFrom: 2026-13-01"]


@pytest.mark.parametrize("invalid_value", INVALID_VALUES)
def test_invalid_value_does_not_hide_expiry(project, invalid_value):
    text = make_concept(f"temporal:\n  validUntil: 2026-01-02T00:00:00Z\n  {invalid_value}")
    project.write({"mif.toml": "", "a.md": text})
    key = invalid_value.partition(":")[0]
    listing = mif.ls(now=NOW)
    assert [row.validity for row in listing.concepts] == ["expired"]
    assert key in listing.notes[0]
    assert "(expired)" in project.run("ls", "--format", "text").out
    for report in (mif.stale(now=NOW), mif.audit_bundle(now=NOW).stale):
        assert "expired" in report.pages[0].reasons
        assert any(key in note for note in report.notes)
    for arguments in (["decay", "--write"], ["gc", "--apply"]):
        assert key in project.run(*arguments, exit_code=1).out
    assert project.read_text("a.md") == text


@pytest.mark.parametrize(
    ("frontmatter", "expected_validity"),
    [
        ("", "current"),
        ("temporal: {validUntil: soon}", "unknown"),
        ("title: a: b", "unknown"),
        ("temporal: {ttl: P1D}", "expired"),
        ("stale_after: 2026-01-02", "expired"),
        ("temporal: {validFrom: 2999-01-01T00:00:00Z, ttl: 3}", "pending"),
    ],
)
def test_ls_reports_validity(project, frontmatter, expected_validity):
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter)})
    assert [row.validity for row in mif.ls(now=NOW).concepts] == [expected_validity]


def test_tombstone_with_invalid_value_stays_archived(project):
    frontmatter = "temporal: {lastAccessed: soon}\nextensions: {retention: {archivedAt: 2026-01-02T00:00:00Z}}"
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter)})
    assert mif.ls(now=NOW).concepts == []
    assert [row.archived for row in mif.ls(now=NOW, all=True).concepts] == [True]


def test_stale_does_not_quote_invalid_value_of_local_concept(project):
    project.write({"mif.toml": "", "a.md": make_concept("namespace: _local/a\ntemporal: {ttl: secret}")})
    assert "secret" not in project.run("stale", "--format", "markdown").out


@pytest.mark.parametrize("frontmatter", ["stale_after: soon", "provenance: {invalidatedAtTime: soon}"])
def test_invalid_expiry_outside_temporal_is_reported(project, frontmatter):
    project.write({"mif.toml": "", "a.md": make_concept(frontmatter)})
    listing = mif.ls(now=NOW)
    assert [(row.validity, row.strength) for row in listing.concepts] == [("unknown", 1.0)]
    for report in (listing, mif.stale(now=NOW)):
        assert any("`soon`" in note for note in report.notes)


@pytest.mark.parametrize("expiry", ["validUntil: 2026-01-02T00:00:00Z", "ttl: P1D"])
def test_review_of_expired_concept_with_invalid_value_needs_until(project, expiry):
    project.write({"mif.toml": "", "a.md": make_concept(f"temporal:\n  {expiry}\n  accessCount: -1")})
    assert not mif.review("a.md", by="Ann", now=NOW).ok
    assert mif.review("a.md", by="Ann", until="2030-01-01", now=NOW).ok
    assert mif.stale(now=NOW).pages == []
