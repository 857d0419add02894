"""Resolution of `urn:mif:<uuid>` targets in the bundles of `linked_bundles` (MIF 5.3.1 and 18.4)."""

import shutil

import pytest

import mif
from mif.lint.registry import Symlink
from mif.workspace.linked_bundles import list_linked_directories
from tests.mcp.test_server import start_server
from tests.support import NOW, make_concept, make_linked_concept, make_uuid, needs_git, posix_only, run_git

TARGET_URN = f"urn:mif:{make_uuid(2)}"
SOURCE = make_linked_concept("uses", TARGET_URN)
TARGET = make_concept("title: Harbor", id_number=2)


def make_config(*locations):
    entries = (f'  - {{name: b{index}, location: "{location}"}}\n' for index, location in enumerate(locations))
    return "linked_bundles:\n" + "".join(entries)


def get_rules(report):
    return [finding.rule for finding in report.findings]


@pytest.fixture
def bundles(project):
    """The bundle `story`, which links to `universe`."""
    return project.write(
        {"story/.mif/config.yaml": make_config("../universe"), "story/a.md": SOURCE, "universe/b.md": TARGET}
    )


def test_target_resolves_in_check_and_links(bundles):
    assert bundles.get_findings("story") == []
    report = mif.links("story/a.md", depth=3)
    assert [(link.path, link.bundle) for link in report.outgoing] == [("universe/b.md", "b0")]
    assert report.files[-1].title == "Harbor"
    assert "universe/b.md (in b0)" in bundles.run("links", "story/a.md").out


def test_own_bundle_and_then_the_first_declared_bundle_wins(bundles):
    bundles.write({"story/.mif/config.yaml": make_config("../second", "../universe"), "second/c.md": TARGET})
    assert mif.links("story/a.md").outgoing[0].path == "second/c.md"
    assert bundles.get_problem_rules("story") == ["target-ambiguous"]
    bundles.write({"story/own.md": TARGET})
    assert mif.links("story/a.md").outgoing[0].path == "story/own.md"
    assert bundles.get_problem_rules("story") == []


def test_one_directory_under_two_names_is_not_ambiguous(bundles):
    bundles.write({"story/.mif/config.yaml": make_config("../universe", bundles.root / "universe")})
    assert bundles.get_findings("story") == []


def test_links_of_a_linked_bundle_are_not_followed(bundles):
    bundles.write(
        {"story/.mif/config.yaml": make_config("../middle"), "middle/.mif/config.yaml": make_config("../universe")}
    )
    assert bundles.get_problem_rules("story") == ["link-broken"]


@pytest.mark.parametrize(
    "location", ["..", ".", "/", "../gone", "../universe/b.md", "file:../universe", "~", "a\\0b", "x" * 5000]
)
def test_unreadable_location_is_reported_and_holds_nothing(bundles, location):
    bundles.write({"story/.mif/config.yaml": make_config(location)})
    assert get_rules(mif.check("story")) == ["linked-bundle-unread", "link-broken"]
    assert list_linked_directories(str(bundles.root / "story")) == []


@posix_only
def test_symlink_to_an_ancestor_is_not_read(bundles):
    bundles.write({"story/.mif/config.yaml": make_config("../alias"), "alias": Symlink(".")})
    assert get_rules(mif.check("story")) == ["linked-bundle-unread", "link-broken"]


def test_invalid_settings_of_a_linked_bundle_do_not_stop_the_check(bundles):
    bundles.write({"universe/mif.toml": "level = "})
    assert get_rules(mif.check("story")) == ["linked-bundle-unread", "link-broken"]


def test_cached_check_follows_changes_in_the_linked_bundle(bundles):
    assert bundles.get_problem_rules("story") == []
    bundles.write({"universe/b.md": make_concept(id_number=33)})
    assert bundles.get_problem_rules("story") == ["link-broken"]


def test_workspace_follows_changes_in_the_linked_bundle(bundles):
    workspace = mif.Workspace("story")
    assert get_rules(workspace.check(now=NOW)) == []
    workspace.overlay("../universe/b.md", make_concept(id_number=3))
    assert get_rules(workspace.check(now=NOW)) == ["link-broken"]
    workspace.overlay("../universe/b.md", None)
    shutil.rmtree("universe")
    workspace.refresh("../universe")
    assert get_rules(workspace.check(now=NOW)) == ["linked-bundle-unread", "link-broken"]
    bundles.write({"universe/c.md": TARGET})
    workspace.refresh("../universe/c.md")
    assert get_rules(workspace.check(now=NOW)) == []


def test_diagram_omits_the_title_of_a_linked_target(bundles):
    bundles.write({"universe/b.md": make_concept("title: Secret", id_number=2)})
    diagram = bundles.run("links", "story/a.md", "--format", "mermaid").out
    assert "universe/b.md" in diagram
    assert "Secret" not in diagram


def test_mcp_server_does_not_leave_its_root(bundles):
    with start_server("story") as client:
        assert client("links", path="a.md")["outgoing"][0].get("title") is None
        findings = client("check", severity="info")["findings"]
        assert sorted((finding["rule"] for finding in findings), reverse=True) == [
            "linked-bundle-unread",
            "link-broken",
        ]


@pytest.mark.parametrize("marker", [{}, {"universe/mif.toml": ""}], ids=["unmarked", "marked"])
def test_mcp_server_hides_a_local_target_inside_its_root(bundles, marker):
    bundles.write({"universe/b.md": make_concept("title: Secret\nnamespace: _local/x", id_number=2), **marker})
    with start_server() as client:
        reply = str(client("links", path="story/a.md"))
    assert "Secret" not in reply
    assert "b.md" not in reply


def test_mcp_server_hides_a_target_in_a_directory_that_it_does_not_serve(bundles):
    bundles.write({"story/.mif/config.yaml": make_config(".private"), "story/.private/b.md": TARGET})
    with start_server("story") as client:
        assert "Harbor" not in str(client("links", path="a.md"))


def test_reserved_urn_is_not_a_broken_link(project):
    project.write({"mif.toml": "", "a.md": make_linked_concept("relates-to", "urn:mif:bundle:universe")})
    assert project.get_findings() == []
    assert "not found" not in project.run("links", "a.md").out


@needs_git
def test_change_that_deletes_a_linked_target_is_blamed(bundles):
    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "Add")
    run_git("rm", "universe/b.md")
    bundles.write({"universe/c.md": make_concept(id_number=3)})
    assert bundles.get_problem_rules("story", changed_since="HEAD") == ["link-broken"]


@needs_git
@pytest.mark.parametrize(("is_tracked", "expected_rules"), [(True, ["link-broken"]), (False, [])])
def test_hook_reads_a_linked_bundle_from_the_commit_if_it_is_tracked(bundles, is_tracked, expected_rules):
    bundles.write({"universe/c.md": make_concept(id_number=3)})
    run_git("init")
    run_git("add", "story", *["universe/c.md"] * is_tracked)
    assert bundles.get_problem_rules("story/a.md", pre_commit=True) == expected_rules
