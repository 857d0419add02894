"""Every command handles bundles that are nested in the selected directory."""

import os

import pytest

import mif
from mif.lint.registry import Symlink
from tests.support import DECAY_YAML, NOW, make_concept, make_linked_concept, needs_git, posix_only, run_git

DECAYED_CONCEPT = make_concept(DECAY_YAML, "Rare words.\n")


@pytest.fixture
def repository(project):
    return project.write(
        {
            "README.md": "# Hello\n",
            "one/mif.toml": 'exclude = ["x.md"]',
            "one/a.md": make_linked_concept("uses", "/b.md"),
            "one/b.md": make_concept(DECAY_YAML, id_number=2),
            "one/x.md": make_concept(id_number=4),
            "two/mif.toml": "level = 2\n[decay]\npolicy = 'access'",
            "two/a.md": make_concept("tags: x", id_number=3),
        }
    )


def test_check_skips_files_outside_bundles(repository):
    report = mif.check(now=NOW)
    assert {(finding.rule, finding.path) for finding in report.findings if finding.severity != "info"} == {
        ("level-unmet", "two/a.md"),
        ("field-invalid", "two/a.md"),
    }
    assert "README.md" in report.notes[0]
    assert ("frontmatter-missing", "README.md", 1) in repository.write({"c.md": make_concept()}).get_problems()


def test_strengths_uses_policy_of_each_bundle(repository):
    report = mif.strengths(now=NOW)
    assert [(bundle.root, bundle.policy) for bundle in report.bundles] == [("one", "mif"), ("two", "access")]
    assert report.concepts == mif.strengths("one", now=NOW).concepts + mif.strengths("two", now=NOW).concepts
    assert ",access," in repository.run("decay", "--format", "csv").out.splitlines()[-1]


def test_audit_reports_covered_bundles(repository):
    repository_audit = mif.audit_bundle(".")
    assert repository_audit.covers == ["one", "two"]
    assert repository_audit.conforms is False
    bundle_audit = mif.audit_bundle("one/b.md")
    assert bundle_audit.covers == ["one"]
    assert bundle_audit.conforms is True
    assert len(mif.audit_bundle("one/b.md").concepts) == 2
    assert "Covers one, two" in repository.run("audit", exit_code=1).out
    assert "Covers one, two" in repository.run("audit", "--format", "html", exit_code=1).out


def test_export_and_convert_use_settings_of_each_bundle(repository):
    repository.write({"two/a.md": make_concept(id_number=3)})
    mif.export(output="../ld")
    assert sorted(repository.read_files("../ld")) == ["one/a.jsonld", "one/b.jsonld", "two/a.jsonld"]
    mif.to_okf(".", "../okf")
    assert "one/x.md" not in repository.read_files("../okf")
    assert mif.to_mif("../okf", "../back", now=NOW).ok
    assert "link-broken" not in repository.get_problem_rules("../back")
    repository.write({"../okf/one/c.md": "New."})
    notes = mif.to_mif("../okf", "../back", update=True).notes
    assert [note.files for note in notes if note.kind == "added"] == [["one/c.md"]]


@pytest.mark.parametrize("pattern", ["one/b.md", "/b.md", "one/"])
def test_exclude_applies_to_nested_bundles(repository, pattern):
    assert mif.candidates(now=NOW, apply=True, force=True, exclude=pattern).applied.actions == []


def test_nested_bundle_has_separate_archive_and_grace_period(project):
    project.write(
        {
            "mif.toml": "",
            "a.md": make_concept(id_number=2),
            "legal/mif.toml": '[gc]\ngrace = "P10Y"',
            "legal/x.md": DECAYED_CONCEPT,
        }
    )
    mif.candidates(root=".", apply=True, now=NOW)
    assert [action.action for action in mif.purge(yes=True, now="2028-01-01").actions] == ["kept"]
    assert [name.split("/")[0] for name in project.read_files(pattern="*.orig")] == ["legal"]


def test_restore_finds_original_in_outer_archive(project):
    project.write({"mif.toml": "", "legal/x.md": DECAYED_CONCEPT}).run("gc", "--apply")
    assert project.write({"legal/mif.toml": ""}).get_problems(now=None) == []
    assert mif.restore("legal/x.md").ok
    assert project.read_text("legal/x.md") == DECAYED_CONCEPT


@posix_only
def test_root_discovery_follows_symlinks(project):
    project.write(
        {"kb/mif.toml": "level = 2", "kb/d/a.md": make_concept(), "link": Symlink("kb/d"), "all": Symlink("kb")}
    )
    assert project.get_problems("link") == [("level-unmet", "kb/d/a.md", 1)]
    assert project.get_problems("all/d/a.md") == [("level-unmet", "all/d/a.md", 1)]


@needs_git
@pytest.mark.parametrize(
    "link", ["[o](../p1/old.md)", "[o](/p1/old.md)", "[[old]]", "<urn:mif:aaaaaaaa-0000-4000-8000-000000000001>"]
)
@pytest.mark.parametrize("in_git", [True, False])
def test_inferred_root_with_external_referrer_is_rejected(project, link, in_git):
    project.write(
        {
            "org/p1/old.md": DECAYED_CONCEPT,
            "org/p2/b.md": make_concept(body=link, id_number=2),
            "org/top.md": make_concept(id_number=3),
        }
    )
    if in_git:
        os.unlink("org/top.md")
        run_git("init", "-q")
    for command in (["gc", "--apply"], ["purge", "--yes"]):
        assert "org/p2/b.md refers to org/p1/old.md" in project.run(*command, "org/p1", exit_code=2).err
    assert mif.candidates("org/p1", root="org/p1", apply=True).applied.actions
