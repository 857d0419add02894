"""Plain markdown: its detection, the markdown profile, and `init --convert`."""

import pytest
import yaml

import mif
from tests.mcp.test_server import start_server
from tests.repository import commit_files, make_page
from tests.support import NOW, make_concept, needs_git, run_git

pytestmark = needs_git
PROFILE = {"mif.toml": 'profile = "markdown"\n'}
PAGES = {"docs/a.md": "---\nlayout: page\n---\nSee [b](b.md#setup).\n", "docs/b.md": "# Setup\n"}
RUNBOOK = "---\ntype: Runbook\n---\nText.\n"


def run_init(project, *options, exit_code=0):
    return project.run("init", "docs", "--now", NOW, *options, exit_code=exit_code)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.md", "[x](missing.md)\n", ["link-broken"]),
        ("log.md", "[x](#missing)\n", ["anchor-broken"]),
        ("index.md", "---\ntitle: Home\n---\nText.[^1]\n", ["footnote-undefined"]),
        ("a.md", "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n", ["conflict-marker"]),
        ("a.md", "---\ntitle: Jobs: a table\n---\nText.\n", ["frontmatter-invalid"]),
        ("a.md", "\n---\ntitle: Late\n---\nText.\n", ["frontmatter-missing"]),
        ("a.md", '+++\ntitle = "A"\n+++\n[x](missing.md)\n', ["link-broken"]),
        ("a.md", "---\n---\nText.\n", []),
        ("a.md", "---\nid: 7\ntype: [a]\ncreated: soon\ntags: a b\nsources: [gone.md]\n---\n", []),
        ("a.md", "<!-- mif: ignore[link-broken] -->\n[x](missing.md)\n", []),
        ("a.md", "[code](../src/app.py)\n", []),
    ],
)
def test_profile_runs_rules_that_need_no_keys(project, path, text, expected):
    project.write({**PROFILE, path: text})
    assert sorted({finding.rule for finding in project.get_findings()}) == expected


def test_comment_does_not_suppress_missing_frontmatter(project):
    project.write({"mif.toml": "", "a.md": "<!-- mif: ignore-file -->\nText.\n"})
    assert project.get_problem_rules() == ["frontmatter-missing"]


def test_house_schema_applies_to_page_without_frontmatter(project):
    config = PROFILE["mif.toml"] + '[[schemas]]\nfile = "page.json"\n'
    files = {"page.json": '{"required": ["owner"]}', "a.md": "Text.\n", "b.md": "---\nowner: sre\n---\n"}
    assert project.write({"mif.toml": config, **files}).get_problems() == [("house-schema-violated", "a.md", 1)]


def test_fix_edits_page_without_adding_frontmatter(project):
    project.write({**PROFILE, "a.md": "See [it](my plan.md).\n", "my plan.md": "Text.\n"}).run("check", "--fix")
    assert project.read_text("a.md") == "See [it](my%20plan.md).\n"


def test_check_without_configuration_explains_itself(project):
    output = project.write(PAGES).run("check", "docs").out
    assert "Checked 2 pages" in output
    assert output.count("`mif init docs`") == 1
    project.run("check", "docs", "--profile", "mif", exit_code=1)


@pytest.mark.parametrize(
    "files",
    [
        {"docs/c.md": make_concept()},
        {"docs/c.md": make_concept("title: Jobs: a table")},
        {"docs/index.md": '---\nokf_version: "0.3"\n---\n'},
        {"docs/mif.toml": ""},
    ],
    ids=["concept", "unparsable-concept", "okf", "marked"],
)
def test_check_keeps_mif_rules_given_evidence_of_a_bundle(project, files):
    assert "frontmatter-missing" in project.write(PAGES | files).get_problem_rules("docs")


def test_site_urls_are_checked_only_below_the_link_base(project):
    links = "".join(f"[x](/manual/p{number}.html)\n" for number in range(12)) + "[y](/blog/) [z](/manual/gone)\n"
    project.write({f"docs/p{number}.html.md": "Text.\n" for number in range(12)} | {"docs/a.md": links})
    assert project.get_problems("docs") == []
    run_init(project)
    assert [finding.message for finding in project.get_findings("docs")] == ["`/manual/gone` does not exist"]


def test_gc_refers_to_stale_for_plain_markdown(project):
    assert "`mif stale .`" in project.write(PROFILE | PAGES).run("gc", exit_code=2).err


def test_note_on_okf_bundle_is_printed_once(project):
    assert project.write({"a.md": RUNBOOK}).run("check", exit_code=1).out.count("contains OKF") == 1


def test_hook_rejects_deletion_of_linked_page(project):
    commit_files(project, "2026-01-01", PAGES)
    run_git("rm", "-q", "docs/b.md")
    assert "link-broken" in project.run("check", "--pre-commit", "--profile", "markdown", exit_code=1).out


def test_audit_names_the_commands_for_plain_markdown(project):
    assert "`mif stale docs`" in project.write(PAGES).run("audit", "docs", exit_code=2).err
    project.run("audit", "docs", "--profile", "mif", exit_code=1)
    run_init(project)
    report = project.write({"kb/mif.toml": "", "kb/a.md": make_concept()}).run_json("audit", "--now", NOW)
    assert (report["covers"], "docs is plain markdown" in report["notes"][0]) == (["kb"], True)


def test_mcp_server_searches_and_reads_pages(project):
    project.write(PROFILE | PAGES)
    with start_server() as agent:
        assert "docs/b.md" in str(agent("search", query="setup"))
        assert "# Setup" in str(agent("read", path="docs/b.md"))
        assert "frontmatter-missing" not in str(agent("check"))


def test_index_creates_no_page(project):
    project.write({**PROFILE, **PAGES, "adr/index.md": "- [Blog](/blog/)\n", "adr/1.md": "# One\n"}).run("index")
    assert sorted(project.read_files(pattern="index.md")) == ["adr/index.md"]
    assert "[One](1.md)" in project.read_text("adr/index.md")
    assert "[Blog](/blog/)" in project.read_text("adr/index.md")


@pytest.mark.parametrize("config_file", ["mkdocs.yml", "docs/_config.yml", "docs/hugo.toml"])
def test_init_keeps_typed_pages_of_a_site(project, config_file):
    commit_files(project, "2026-01-01", {config_file: "", "docs/a.md": RUNBOOK, "docs/b.md": RUNBOOK})
    assert mif.init("docs").found == "markdown"
    assert (project.read_text("docs/a.md"), project.get_problems("docs")) == (RUNBOOK, [])


def test_generator_for_another_directory_is_ignored(project):
    commit_files(project, "2026-01-01", {"mkdocs.yml": "", "kb/a.md": RUNBOOK})
    assert mif.init("kb").found == "okf"


def test_init_excludes_templates_and_names_pages_that_fail(project):
    project.write(PAGES | {"docs/template.md": "---\na: {{ b }} c\n---\n", "docs/c.md": "---\na: [\n---\n"})
    notes = {note.kind: note.files for note in mif.init("docs").notes}
    assert (notes["untyped-excluded"], notes["check-failed"]) == (["template.md"], ["c.md"])
    run_init(project, "--exclude-faulty")
    assert project.get_problems("docs") == []


def test_init_rejects_conversion_options_without_convert(project):
    assert "--convert" in run_init(project.write(PAGES), "--decay", exit_code=2).err


def test_init_keeps_profile_of_configured_mif_bundle(project):
    output = run_init(project.write(PAGES | {"docs/mif.toml": "", "docs/c.md": make_concept()})).out
    assert (project.read_text("docs/mif.toml"), "2 files are not MIF" in output) == ("", True)


def test_convert_keeps_the_data_that_a_yaml_1_1_reader_sees(project):
    frontmatter = "title: Issue #4\ndate: 2020-01-02\ndraft: no  # Published.\nstatus: accepted\nsources: [b.md]\n"
    files = {"docs/a.md": f"---\n{frontmatter}---\nText.\n", "docs/b.md": "Text.\r\n", "docs/c.md": "---\ntags:\n---\n"}
    commit_files(project, "2026-01-01", files | {"docs/index.md": "---\ntitle: Home\n---\nWelcome.\n"})
    run_init(project)
    assert "3 concepts as MIF in place" in run_init(project, "--convert", "--level", "3").out
    page = project.read_concept("docs/a.md")
    assert yaml.safe_load(frontmatter).items() <= yaml.safe_load(page.yaml).items()
    assert (page.body, project.read_concept("docs/b.md").body) == ("Text.\n", "Text.\r\n")
    assert project.get_problem_rules("docs") == ["value-cut"]
    assert not any(concept.deprecated for concept in mif.ls("docs").concepts)
    converted = project.read_files("docs")
    run_init(project, "--convert", "--level", "3")
    assert project.read_files("docs") == converted


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"docs/c.md": "---\nid: intro\n---\nText.\n"}, "1 page uses `id` (docs/c.md)"),
        ({"docs/c.md": "---\ntype: docs\n---\nText.\n"}, "1 page uses `type` (docs/c.md)"),
        ({"docs/c.md": "---\ntags: one two\n---\nText.\n"}, "the page uses `tags`"),
        ({"docs/c.md": "---\ncreated: by Ann\n---\nText.\n"}, "the page uses `created`"),
        ({"docusaurus.config.js": ""}, "Docusaurus"),
        ({"docs/hugo.toml": ""}, "Hugo"),
    ],
)
def test_convert_stops_at_a_key_that_the_site_uses(project, files, cause):
    commit_files(project, "2026-01-01", PAGES | files)
    output = run_init(project, "--convert", exit_code=1)
    assert cause in output.out + output.err
    assert run_git("status", "--porcelain") == ""
    run_init(project, "--convert", "--exclude-faulty", "--force")
    assert project.get_problems("docs") == []
    assert all(project.read_text(path) == text for path, text in files.items())


def test_convert_gives_no_id_to_a_template(project):
    commit_files(project, "2026-01-01", PAGES | {"docs/adr-template.md": "# Title\n"})
    run_init(project, "--convert")
    assert (project.read_text("docs/adr-template.md"), project.get_problems("docs")) == ("# Title\n", [])


def test_convert_requires_committed_pages(project):
    commit_files(project, "2026-01-01", PAGES)
    assert "docs/c.md" in run_init(project.write({"docs/c.md": "Text.\n"}), "--convert", exit_code=1).err


def test_decay_starts_at_last_revision_or_review(project):
    reviewed = "---\nlast_reviewed_on: 2026-01-10\n---\nText.\n"
    commit_files(project, "2015-01-01", {"docs/a.md": make_page(1), "docs/b.md": reviewed, "docs/c.md": make_page(2)})
    commit_files(project, "2025-06-01", {"docs/a.md": make_page(3)})
    run_init(project, "--convert", "--decay")
    assert [candidate.path for candidate in mif.candidates("docs", now=NOW).gc] == ["docs/c.md"]


def test_second_init_converts_only_added_pages_with_unused_ids(project):
    commit_files(project, "2026-01-01", {f"docs/{name}.md": RUNBOOK for name in "abc"})
    run_init(project, "--level", "2")
    project.run("mv", "docs/a.md", "docs/moved.md")
    before = project.read_files("docs")
    commit_files(project, "2026-01-02", {"docs/a.md": RUNBOOK, "docs/plain.md": "Text.\n"})
    run_init(project)
    assert project.get_problems("docs") == [("frontmatter-missing", "docs/plain.md", 1)]
    run_init(project, "--convert")
    assert project.get_problems("docs") == []
    assert before.items() <= project.read_files("docs").items()
