"""Tests of namespace settings: inherited TTLs, required provenance and read-only namespaces."""

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_body, make_concept, make_linked_concept, needs_git, run_git

CONFIG_PATH = ".mif/config.yaml"
READ_ONLY_CONFIG = {CONFIG_PATH: "reserved_prefixes:\n  _archive: {access: read-only}"}
READ_ONLY_NAMESPACE = "namespace: _archive/2025"
TTL_SETTINGS = {
    CONFIG_PATH: "reserved_prefixes:\n  _trial: {ttl: P30D}",
    ".mif/namespaces/acme.yaml": "id: acme\ndefault_ttl: P60D",
    ".mif/namespaces/acme/long.yaml": "id: long\nparent: acme\ndefault_ttl: P9Y",
    ".mif/namespaces/acme/plain.yaml": "id: plain\nparent: acme\ndefault_tags: [x]",
    ".mif/namespaces/flat.yml": "id: flat\nparent: acme\ndefault_ttl: P9Y",
}


@pytest.mark.parametrize(
    ("frontmatter", "expires"),
    [
        ("namespace: _trial/x", True),
        ("namespace: acme", True),
        ("namespace: acme/plain/deep", True),
        ("namespace: acme/long/deep", False),
        ("namespace: acme/flat", False),
        ("namespace: acme-two", False),
        ("namespace: _trial\ntemporal: {ttl: P9Y}", False),
    ],
)
def test_ttl_is_inherited_from_nearest_namespace(project, frontmatter, expires):
    project.write({**TTL_SETTINGS, "a.md": make_concept(frontmatter)})
    gc_reasons = [candidate.reasons for candidate in mif.candidates(now=NOW).gc]
    assert gc_reasons == ([["ttl"]] if expires else [])
    findings = [(finding.rule, finding.line) for finding in project.get_findings()]
    assert findings == ([("expired", 5), ("gc-candidate", 5)] if expires else [])
    violated_ids = {verdict.id for verdict in mif.audit_bundle(now=NOW).requirements if verdict.evidence}
    assert ("mif-namespace-ttl" in violated_ids) == expires
    assert "mif-validity" not in violated_ids


def test_changed_setting_invalidates_cache_and_open_workspace(project):
    concepts = {f"{number}.md": make_concept("namespace: acme", id_number=number) for number in range(40)}
    project.write({"mif.toml": "", **concepts})
    workspace = mif.Workspace(".")
    for setting, candidate_count, error_count in [
        ("id: acme", 0, 0),
        ("default_ttl: P1D", 40, 0),
        ("provenance_required: true", 0, 40),
    ]:
        project.write({".mif/namespaces/acme.yaml": setting})
        workspace.refresh()
        for api in (mif, workspace):
            assert len(api.candidates(now=NOW).gc) == candidate_count
            assert api.check(now=NOW).errors == error_count


@needs_git
def test_changed_since_reports_findings_caused_by_new_settings_file(project):
    project.write({"mif.toml": "", "a.md": make_concept("namespace: acme")})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run_git(*arguments)
    project.write({".mif/namespaces/acme.yaml": "provenance_required: true"})
    assert project.get_problem_rules(changed_since="HEAD") == ["provenance-missing"]


@pytest.mark.parametrize(
    ("provenance_yaml", "exit_code", "status"),
    [("", 1, "fail"), ("\nprovenance: {}", 1, "fail"), ("\nprovenance: {agent: me}", 0, "pass")],
)
def test_audit_enforces_required_provenance(project, provenance_yaml, exit_code, status):
    project.write(
        {
            CONFIG_PATH: "reserved_prefixes: {_in: {provenance_required: true}}",
            "a.md": make_concept("namespace: _in/x" + provenance_yaml),
        }
    )
    report = project.run_json("audit", exit_code=exit_code)
    statuses = {verdict["id"]: verdict["status"] for verdict in report["requirements"]}
    assert statuses["mif-provenance-required"] == status


@pytest.mark.parametrize(
    ("path", "text", "message_fragment"),
    [
        (CONFIG_PATH, "reserved_prefixes: [_a]", "must map each prefix"),
        (CONFIG_PATH, "reserved_prefixes: {_a: read-only}", "must be a mapping"),
        (CONFIG_PATH, "reserved_prefixes: {_a: {access: locked}}", "`read-only` or `read-write`"),
        (CONFIG_PATH, "reserved_prefixes: {_a: {provenance_required: 'yes'}}", "`true` or `false`"),
        (".mif/namespaces/a.yaml", "defaultTtl: P1D", "write `default_ttl`"),
        (".mif/namespaces/a.yaml", "[", "YAML"),
        (".mif/namespaces/a.yaml", "parent: a\nttl: 3", "ISO 8601"),
        (".mif/shared-agreements/a.yaml", "namespaces: _shared/a", "namespaces that the agreement covers"),
    ],
)
def test_invalid_setting_is_reported(project, path, text, message_fragment):
    (finding,) = project.write({path: text, "a.md": make_concept()}).get_findings()
    assert (finding.rule, finding.path) == ("namespace-setting-invalid", path)
    assert message_fragment in finding.message


@pytest.mark.parametrize("extra_arguments", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    "command",
    [
        ["reinforce", "a.md"],
        ["pin", "a.md"],
        ["feedback", "a.md", "helpful"],
        ["compress", "a.md"],
        ["gc", "--apply", "--force", "--now", NOW],
        ["mv", "a.md", "c.md"],
        ["mv", "a.md", "c.md", "--force"],
        ["mv", "d", "e"],
        ["mv", "b.md", "c.md"],
        ["mv", "acme/open/x.md", "acme/shut/x.md"],
        ["new", "c.md", "--namespace", "_archive"],
        ["new", "d/c.md"],
    ],
    ids=" ".join,
)
def test_command_rejects_write_to_read_only_namespace(project, command, extra_arguments):
    project.write(
        {
            **READ_ONLY_CONFIG,
            ".mif/namespaces/acme/shut.yaml": "access: read-only",
            "a.md": make_linked_concept("uses", "/b.md", f"{READ_ONLY_NAMESPACE}\n{DECAY_YAML}", make_body(200)),
            "b.md": make_concept(id_number=2),
            "d/x.md": make_concept("namespace: _Archive", id_number=3),
            "acme/open/x.md": make_concept("namespace: acme/open", id_number=4),
        }
    )
    original_files = project.read_files(pattern="*.md")
    result = project.run(*command, *extra_arguments, exit_code=1)
    assert "read-only" in result.out + result.err
    assert project.read_files(pattern="*.md") == original_files
    assert project.read_files(pattern="*.orig") == {}


def test_forced_move_keeps_read_only_referrer_unchanged(project):
    referrer = make_linked_concept("uses", "/b.md", READ_ONLY_NAMESPACE)
    project.write({**READ_ONLY_CONFIG, "a.md": referrer, "b.md": make_concept(id_number=2)})
    assert "read-only" in project.run("mv", "b.md", "c.md", "--force").out
    assert project.read_text("a.md") == referrer
    assert project.read_text("c.md") == make_concept(id_number=2)


def test_decay_and_gc_skip_read_only_concept_and_continue(project):
    read_only_text = make_concept(f"{READ_ONLY_NAMESPACE}\n{DECAY_YAML}")
    project.write({**READ_ONLY_CONFIG, "a.md": read_only_text, "b.md": make_concept(DECAY_YAML, id_number=2)})
    project.run("decay", "--write", "--now", NOW)
    report = project.run_json("gc", "--apply", "--now", NOW)
    assert [candidate["holds"] for candidate in report["gc"]] == [["read-only"], []]
    assert project.read_text("a.md") == read_only_text
    assert "archivedAt" in project.read_text("b.md")


def test_read_only_tombstone_is_not_purged_or_restored(project):
    project.write({"mif.toml": "", "a.md": make_concept(f"{READ_ONLY_NAMESPACE}\n{DECAY_YAML}")}).run(
        "gc", "--apply", "--now", NOW
    )
    tombstone = project.write(READ_ONLY_CONFIG).read_text("a.md")
    assert "read-only" in project.run("purge", "--yes", "--now", "2030-01-01").out
    project.run("restore", "a.md", exit_code=1)
    assert project.read_text("a.md") == tombstone
    edited_tombstone = tombstone.replace(READ_ONLY_NAMESPACE, "namespace: open")
    project.write({"a.md": edited_tombstone})
    project.run("restore", "a.md", "--force", exit_code=1)
    assert project.read_text("a.md") == edited_tombstone


def test_fix_skips_read_only_concepts(project):
    slug_template = "---\nid: %s\ntype: semantic\ncreated: 2026-01-01T00:00:00Z\n%s\n---\n\nText.\n"
    read_only_files = {
        "date.md": make_concept(READ_ONLY_NAMESPACE, created="2026-01-01"),
        "broken.md": make_concept(f"{READ_ONLY_NAMESPACE}\ntitle: a: b", id_number=2),
        "slug.md": slug_template % ("locked", READ_ONLY_NAMESPACE),
        "read-only-referrer.md": make_linked_concept("uses", "urn:mif:writable", READ_ONLY_NAMESPACE, id_number=3),
    }
    project.write(
        {
            **READ_ONLY_CONFIG,
            **read_only_files,
            "writable.md": slug_template % ("writable", ""),
            "writable-referrer.md": make_linked_concept("uses", "urn:mif:locked", id_number=4),
        }
    )
    assert {finding.path for finding in project.get_findings() if finding.fix}.isdisjoint(read_only_files)
    preview = mif.check(diff=True, unsafe_fixes=True)
    assert [change.path for change in preview.changes] == ["writable.md"]
    report = mif.check(fix=True, unsafe_fixes=True)
    assert {path: project.read_text(path) for path in read_only_files} == read_only_files
    assert report.refused == []
    assert "urn:mif:locked" in project.read_text("writable-referrer.md")
    assert "4 files with findings may not be written, so no fixes were applied" in report.notes


def test_fix_does_not_assign_read_only_namespace(project):
    project.write({".mif/namespaces/_semantic.yaml": "access: read-only", "a.md": make_concept()})
    assert "read-only" in project.run("check", "--level", "2", "--fix", "--unsafe-fixes", exit_code=1).out
    assert project.read_text("a.md") == make_concept()


def test_child_namespace_overrides_read_only_access(project):
    project.write(
        {
            **READ_ONLY_CONFIG,
            ".mif/namespaces/_archive/2025.yaml": "access: read-write",
            "a.md": make_concept(READ_ONLY_NAMESPACE),
        }
    )
    assert mif.pin("a.md").ok


def test_unparsable_config_blocks_writes_only_if_it_may_declare_read_only(project):
    project.write({CONFIG_PATH: "reserved_prefixes: [", "a.md": make_concept()}).run("pin", "a.md")
    result = project.write({CONFIG_PATH: READ_ONLY_CONFIG[CONFIG_PATH] + "\n["}).run("unpin", "a.md", exit_code=1)
    assert "config.yaml, which may declare a read-only namespace" in result.out + result.err


def test_convert_and_init_keep_read_only_concept_unchanged(project):
    template = "---\ntype: Note\nnamespace: _archive\n---\n%s\n"
    project.write({"src/a.md": template % "One.", "src/b.md": "---\ntype: Note\n---\nOne.\n"})
    project.run("convert", "src", "out")
    converted_text = project.write({f"out/{CONFIG_PATH}": READ_ONLY_CONFIG[CONFIG_PATH]}).read_text("out/a.md")
    project.write({"src/a.md": template % "Two.", "src/b.md": "---\ntype: Note\n---\nTwo.\n"})
    (skipped,) = mif.to_mif("src", "out", update=True).skipped
    assert "read-only" in skipped.reason
    assert project.read_text("out/a.md") == converted_text
    assert "Two." in project.read_text("out/b.md")
    project.write({f"src/{CONFIG_PATH}": READ_ONLY_CONFIG[CONFIG_PATH]}).run("init", "src", "--force", exit_code=1)
    assert project.read_text("src/a.md") == template % "Two."


def test_safe_fix_does_not_introduce_inherited_ttl(project):
    text = make_concept("Namespace: brief/x")
    project.write({"mif.toml": "", "a.md": text, ".mif/namespaces/brief.yaml": "ttl: P1D"}).run("check", "--fix")
    assert project.read_text("a.md") == text
    project.write({".mif/namespaces/brief.yaml": "access: read-write"}).run("check", "--fix")
    assert "\nnamespace: brief/x" in project.read_text("a.md")
