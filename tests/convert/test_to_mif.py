"""Converting OKF to MIF: key mapping, archives, destination checks and property-based round trips."""

import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.config import HalfLives
from mif.convert import sources
from mif.convert.concept_to_mif import ConceptConversion, ConceptConverter
from mif.convert.context import ConversionContext, ConversionOptions
from mif.model.fingerprint import is_json_equal
from mif.model.vocabulary import KEY_ORDER, derive_uuid
from mif.spec.jsonld import project_to_jsonld
from mif.storage import staging
from mif.syntax.data import get_nested
from mif.syntax.yaml_emitter import emit_document
from mif.workspace.file_tree import FileFilter, FileTree
from tests.convert.helpers import (
    OKF_NOTE,
    TIMESTAMP,
    assert_round_trip,
    convert_text,
    create_archive,
    get_skipped_paths,
    make_okf,
)
from tests.fuzz.targets import converting
from tests.support import (
    CORPORA,
    NOW,
    REPOSITORY_ROOT,
    make_concept,
    make_official_validator,
    make_uuid,
    mapping_strategy,
    needs_git,
    needs_shared,
    value_strategy,
)


@pytest.mark.parametrize(
    ("frontmatter", "key_path", "expected", "expected_note"),
    [
        ("type: Incident Playbook", ["type"], "procedural", None),
        ("type: How-To", ["type"], "procedural", None),
        ("type: release_notes", ["type"], "episodic", None),
        ("type: Event Schema", ["type"], "semantic", None),
        ("title: T", ["type"], "semantic", "type-missing"),
        (f"id: {make_uuid(7)}", ["id"], make_uuid(7), None),
        ("id: 007", ["aliases"], ["007"], "id-aliased"),
        ("title: 1.10", ["title"], "1.10", None),
        ("tags: '[a, b]'", ["tags"], ["a", "b"], "tags-split"),
        ("tags: [2024, x]", ["tags"], ["2024", "x"], "tags-as-text"),
        ("timestamp: 2026-03-01 00:00:00", ["modified"], TIMESTAMP, "time-as-utc"),
        ("timestamp: ''\ngenerated: {at: lately}", ["modified"], None, "time-unreadable"),
        ("created: 2026-03-01", ["created"], TIMESTAMP, "date-as-midnight"),
        (
            "generated: {at: 2026-03-02}\nverified: {by: 'human:a', at: 2026-03-01}",
            ["provenance", "trustLevel"],
            "uncertain",
            None,
        ),
        (
            "verified: [{by: 'team:a', at: 2026-03-01}, {by: 'human:a'}]",
            ["provenance", "trustLevel"],
            "moderate_confidence",
            None,
        ),
        ("date: 2026-03-01\nlastmod: 2026-04-01", ["created"], TIMESTAMP, "created-from-date"),
        ("date: 20260301", ["created"], TIMESTAMP, "date-as-midnight"),
        ("date: 2026-03-01 02:00:00 +0200", ["created"], TIMESTAMP, "created-from-date"),
        ("date: 1999-01-01\ntimestamp: 2026-03-01", ["created"], TIMESTAMP, "created-from-modified"),
        ("date: 2026-05-01\nupdated: 2026-03-01", ["created"], TIMESTAMP, "created-from-modified"),
        ("updated: 2026-05-01\ntimestamp: 2026-03-01", ["modified"], TIMESTAMP, None),
        (f"lastmod: '{TIMESTAMP}'", ["modified"], TIMESTAMP, "modified-from-updated"),
        ("updated: 1772323200000", ["modified"], TIMESTAMP, "time-from-epoch"),
        ("created: '1772323200'", ["created"], TIMESTAMP, "time-from-epoch"),
        ("timestamp: 1772323200.0", ["modified"], TIMESTAMP, "time-from-epoch"),
        ("date: 2026", ["created"], "2026-06-01T00:00:00Z", "time-unreadable"),
        ("timestamp: 2026-03-01\nstale_after: next spring", ["temporal", "validUntil"], TIMESTAMP, "stale-unreadable"),
        (
            "generated: {at: lately}\nverified: {by: 'human:a', at: 2026-03-01}",
            ["provenance", "trustLevel"],
            "uncertain",
            "verification-uncounted",
        ),
        ("status: draft", ["properties"], {"status": "draft"}, "status-kept"),
        (
            "sources: [{resource: 'https://example.org/a b/ü'}]",
            ["citations", 0, "url"],
            "https://example.org/a%20b/%C3%BC",
            "url-encoded",
        ),
        ("sources: {resource: all queries}", ["citations"], None, "source-unmapped"),
        ("sources: [b.md, ./b.md, a.md]", ["relationships"], [{"type": "derived-from", "target": "/b.md"}], None),
        ("provenance: {confidence: high}", ["extensions", "okf", "provenance"], {"confidence": "high"}, "key-moved"),
        ("temporal: {ttl: Pbanana}", ["temporal"], None, "key-moved"),
        ("temporal: {ttl: P1D}\nstale_after: 2026-03-01", ["temporal"], {"validUntil": TIMESTAMP, "ttl": "P1D"}, None),
        ("extensions: {okf: mine}", ["extensions", "okf", "extensions"], {"okf": "mine"}, "key-moved"),
        ("description: " + "word " * 101, ["summary"], "word " * 99 + "word…", "summary-cut"),
    ],
)
def test_key_mapping_and_round_trip(project, frontmatter, key_path, expected, expected_note):
    concept, note_kinds = convert_text(project, make_okf(frontmatter))
    assert get_nested(concept.data, *key_path) == expected
    if expected_note:
        assert expected_note in note_kinds
    assert list(concept.data) == [key for key in KEY_ORDER if key in concept.data]
    assert_round_trip(project)


def test_combined_options_are_applied(project):
    text = make_okf("type: Rezept\nresource: r\nverified: {by: 'human:a', at: 2026-03-01}", "See [b](b.md).\n")
    concept, _ = convert_text(
        project,
        text,
        name="kitchen",
        types={"REZEPT": "procedural"},
        decay=True,
        link_relationships=True,
        keep_okf_keys=True,
    )
    assert concept.data["id"] == derive_uuid("kitchen/a")
    assert concept.data["resource"] == "r"
    assert concept.data["temporal"]["decay"] == {
        "model": "exponential",
        "halfLife": "P14D",
        "lastReinforced": TIMESTAMP,
    }
    assert concept.body == "See [b](b.md).\n\n## Relationships\n\n- relates-to [Other](/b.md)\n"


def test_tags_string_is_not_split_in_okf_0_3(project):
    concept, _ = convert_text(project, make_okf("tags: a, b"), {"index.md": "---\nokf_version: '0.3'\n---\n# All"})
    assert concept.data["tags"] == ["a, b"]


def test_body_sections_become_relationships_and_citations(project):
    body = (
        "## Relationships\n\n* uses [B](b.md)\n\n# Citations\n\n[1] [One](https://example.org/1)\n[2] "
        "https://example.org/2.\n"
    )
    concept, _ = convert_text(project, make_okf("type: Note", body))
    assert concept.data["relationships"] == [{"type": "uses", "target": "b.md"}]
    assert [(citation["title"], citation["url"]) for citation in concept.data["citations"]] == [
        ("One", "https://example.org/1"),
        ("https://example.org/2",) * 2,
    ]


def test_successor_gets_supersedes_and_duplicate_id_is_replaced(project):
    extra_files = {
        "über uns/old.md": make_okf(f"id: {make_uuid(1)}\nstatus: deprecated\nsuperseded_by: a.md"),
        "valid.md": make_concept(),
    }
    concept, _ = convert_text(project, OKF_NOTE, extra_files)
    assert concept.data["relationships"] == [{"type": "supersedes", "target": "/über%20uns/old.md"}]
    assert project.read_text("out/valid.md") == make_concept()
    assert get_nested(project.read_concept("out/über uns/old.md").data, "namespace") == "_semantic/uber-uns"


def test_comments_survive_round_trip(project):
    concept, _ = convert_text(
        project, make_okf("# opening\ntype: Note\n# on the summary\ndescription: D\nowner: ops  # on the owner")
    )
    mif.to_okf("out", "back")
    assert "---\n# opening\nid:" in concept.text
    assert "# on the summary\nsummary: D" in concept.text
    assert "    owner: ops  # on the owner" in concept.text
    assert project.read_text("back/a.md") == make_okf(
        "# opening\ntype: Note\n# on the summary\ndescription: D\nowner: ops  # on the owner"
    )


def test_repairs_are_reported_and_unparsable_files_copied(project):
    files = {
        "src/a.md": make_okf("title: A: B\n2024: x"),
        "src/bad.md": make_okf("a: 1\na: 2"),
        "src/latin.md": b"caf\xe9",
    }
    report = project.write(files).run_json("convert", "src", "out", exit_code=1)
    assert "yaml-repaired" in [note["kind"] for note in report["notes"]]
    assert get_skipped_paths(report) == ["bad.md", "latin.md"]
    assert report["level"] == 0
    assert project.read_text("out/bad.md") == files["src/bad.md"]
    assert project.read_files("out")["latin.md"] == b"caf\xe9"


@needs_git
def test_created_is_first_commit_across_rename(project):
    def run_git_at(*arguments, date=TIMESTAMP):
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments],
            env=os.environ | dates,
            check=True,
            capture_output=True,
        )

    project.write({"src/first.md": make_okf("type: Note"), "src/early.md": make_okf("timestamp: 2026-01-01")})
    for git_arguments in (["init"], ["add", "."], ["commit", "-m", "one"], ["mv", "src/first.md", "src/a.md"]):
        run_git_at(*git_arguments)
    run_git_at("commit", "-m", "two", date="2026-04-01T00:00:00Z")
    assert convert_text(project, make_okf("type: Note"))[0].data["created"] == TIMESTAMP
    assert project.read_concept("out/early.md").data["created"] == "2026-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("name", "prefix"), [("shop.zip", ""), ("download.zip", "shop/"), ("shop.tar.gz", "./"), ("x.tgz", "shop/")]
)
def test_archive_and_directory_convert_identically(project, name, prefix):
    create_archive(name, {f"{prefix}a.md": OKF_NOTE, f"{prefix}d/b.md": OKF_NOTE})
    project.write({"shop/a.md": OKF_NOTE, "shop/d/b.md": OKF_NOTE})
    for source, destination in ((name, "one"), ("shop", "two")):
        project.run("convert", source, destination, "--now", NOW)
    assert project.read_files("one") == project.read_files("two")


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
@pytest.mark.parametrize("member", ["../escaped.md", "/escaped.md", "d/../../escaped.md", "big.md"])
def test_unsafe_archive_is_rejected(project, monkeypatch, name, member):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    create_archive(name, {"a.md": OKF_NOTE, member: "x" * (1001 if member == "big.md" else 1)})
    project.run("convert", name, "out", exit_code=2)
    assert list(project.read_files()) == [name]


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_non_utf8_file_name_is_reported(project):
    report = project.write({"src/a.md": OKF_NOTE, "src/caf\udce9.png": ""}).run_json(
        "convert", "src", "out", exit_code=1
    )
    assert get_skipped_paths(report) == ["caf\ufffd.png"]


def test_invalid_destination_is_rejected(project):
    before = project.write({"src/a.md": OKF_NOTE, "mine/x.txt": "x"}).read_files()
    for arguments in (["mine"], ["mine", "--update"], ["mine", "--dry-run"], ["src/out"], ["."], ["mine/x.txt"]):
        project.run("convert", "src", *arguments, exit_code=2)
    project.run("convert", "src", "out", "--dry-run")
    assert project.read_files() == before
    for now, expected_code in ((NOW, 0), (NOW, 0), ("2026-07-01", 2)):
        project.run("convert", "src", "out", "--now", now, exit_code=expected_code)


def test_interrupted_conversion_leaves_no_files(project, monkeypatch):
    real_write_file = staging.StagingDirectory.write_file

    def write_or_interrupt(staging_directory, path, content, **options):
        if path == "b.md":
            raise KeyboardInterrupt
        real_write_file(staging_directory, path, content, **options)

    monkeypatch.setattr(staging.StagingDirectory, "write_file", write_or_interrupt)
    project.write({"src/a.md": OKF_NOTE, "src/b.md": OKF_NOTE, ".mif-staging-out-00000000/left.md": ""}).run(
        "convert", "src", "out", exit_code=130
    )
    assert os.listdir() == ["src"]


def test_update_keeps_usage_and_reports_conflict(project):
    project.write({f"src/{name}.md": OKF_NOTE for name in ("used", "edited", "only-here", "gone")} | {"src/p.txt": "1"})
    project.run("convert", "src", "out", "--now", "2026-01-01", "--decay", "--name", "first")
    for command in (["reinforce", "out/used.md"], ["pin", "out/used.md"], ["decay", "out", "--write"]):
        project.run(*command)
    data_before_update = project.read_concept("out/used.md").data
    edited_files = {
        f"out/{name}.md": project.read_text(f"out/{name}.md") + "Mine.\n" for name in ("edited", "only-here")
    }
    project.write(
        edited_files
        | {f"src/{name}.md": OKF_NOTE.replace("Other", "New") for name in ("used", "edited", "added")}
        | {"src/p.txt": "2"}
    )
    os.unlink("src/gone.md")
    for _ in range(2):
        report = project.run_json("convert", "src", "out", "--update", exit_code=1)
        assert get_skipped_paths(report) == ["edited.md"]
    data_after_update = project.read_concept("out/used.md").data
    assert data_after_update["title"] == "New"
    for key_path in (["id"], ["created"], ["temporal"], ["extensions", "retention"]):
        assert get_nested(data_after_update, *key_path) == get_nested(data_before_update, *key_path)
    assert {name: project.read_text(name) for name in edited_files} == edited_files
    assert project.read_concept("out/added.md").data["id"] == derive_uuid("first/added")
    assert project.read_text("out/p.txt") == "2"
    assert "gone.md" in project.read_files("out")


TIMESTAMPS = st.sampled_from(["2026-03-01", TIMESTAMP, "2026-03-01 10:00", "soon", ""])
RESOURCES = st.sampled_from(["b.md", "/b.md", "a.md", "no.md", "https://example.org/a b", "a scope"])
EVENTS = st.fixed_dictionaries({}, optional={"by": st.sampled_from(["human:a", "tool/1", "tool"]), "at": TIMESTAMPS})
STRATEGY_BY_KEY = {
    "timestamp": TIMESTAMPS,
    "created": TIMESTAMPS,
    "modified": TIMESTAMPS,
    "date": TIMESTAMPS,
    "updated": TIMESTAMPS,
    "stale_after": TIMESTAMPS,
    "generated": EVENTS,
    "verified": EVENTS | st.lists(EVENTS, max_size=2),
    "sources": st.lists(
        RESOURCES | st.fixed_dictionaries({"resource": RESOURCES}, optional={"title": value_strategy}), max_size=3
    ),
    "superseded_by": RESOURCES,
    "status": st.sampled_from(["stable", "deprecated"]),
    "relationships": st.lists(st.fixed_dictionaries({"type": st.just("uses"), "target": RESOURCES}), max_size=2),
    "temporal": st.just({"validUntil": TIMESTAMP}),
    "provenance": st.just({"agent": "a"}),
    "properties": st.just({"status": "x"}),
}
KEYS = [*KEY_ORDER, *STRATEGY_BY_KEY, "description", "content", "@id"]
ENTRIES = st.sampled_from(KEYS).flatmap(
    lambda key: st.tuples(
        st.just(key),
        STRATEGY_BY_KEY[key] | STRATEGY_BY_KEY[key] | value_strategy if key in STRATEGY_BY_KEY else value_strategy,
    )
)
BODIES = st.sampled_from(
    [
        "",
        "\n",
        "Text.",
        "Text [b](b.md).\n",
        "```\nopen",
        "## Relationships\n\n- uses [B](b.md)\n\n## More\n",
        "## Citations\n- <https://example.org/>\n",
    ]
)


@settings(max_examples=500)
@given(st.lists(ENTRIES, max_size=6), mapping_strategy, BODIES, st.sampled_from(["\n", "\r\n"]))
def test_arbitrary_frontmatter_is_valid_and_round_trips(entries, extra, body, newline):
    conversion = converting(emit_document(extra | dict(entries), body.replace("\n", newline), newline).encode())
    assert conversion.result.error == ""
    assert is_json_equal(yaml.safe_load(conversion.output.yaml), conversion.output.data)


@settings(max_examples=300)
@given(st.lists(ENTRIES, max_size=6), st.sampled_from([2, 3]), st.booleans())
def test_arbitrary_frontmatter_reaches_level(entries, level, one_way):
    options = ConversionOptions("b", level=level, one_way=one_way)
    context = ConversionContext(
        options=options,
        now=1.8e9,
        concept_paths=frozenset(("a.md", "b.md")),
        okf_version=(),
        half_lives=HalfLives(),
        predecessors={},
        duplicate_id_paths=set(),
    )
    bundle = FileTree(str(REPOSITORY_ROOT / "bundles" / "okf-shop"), {}, FileFilter())
    conversion = ConceptConversion("a.md", emit_document(dict(entries), "Text.\n").encode(), previous_data={})
    ConceptConverter(bundle, context).convert_concept(conversion)
    assert conversion.result.error == ""
    assert conversion.result.level >= level


def test_example_bundle_converts_without_problems(project):
    output = project.run("convert", REPOSITORY_ROOT / "bundles" / "okf-shop", "out").out
    assert "Playbook         1  procedural" in output
    assert "reaches level 1" in output
    assert project.get_problems("out", now="2026-09-01") == []


@needs_shared
@pytest.mark.parametrize("name", ["acme_retail", "crypto_bitcoin", "deutsches-recht", "ga4", "react", "stackoverflow"])
def test_public_bundles_pass_official_schema_and_round_trip(project, name):
    validator = make_official_validator()
    source = CORPORA / "okf" / name
    assert mif.to_mif(source, "out").ok
    assert mif.to_okf("out", "back").ok
    assert all(validator.is_valid(project_to_jsonld(concept.data, concept.body)) for concept in mif.load("out"))
    for before, after in zip(mif.load(source), mif.load("back"), strict=True):
        assert after.body == before.body
        if not before.fault:
            assert is_json_equal(after.data, before.data)
