"""Tests for constructs found in real files: those that must be reported, and similar ones that must not."""

import pytest

import mif
from tests.support import make_concept, make_linked_concept

TARGET_CONCEPT = make_concept(
    id_number=2,
    frontmatter="aliases: [Second]",
    body='# Größe & `code`\n\n## Twice\n\n## Twice\n\nUnder\n---\n\n## Named {#own}\n\n<a name="Old"></a>\n',
)
OKF_CONCEPT = "---\ntype: Note\n---\nText.\n"


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (make_concept("summary: Not pure #000."), "value-cut"),
        (make_concept(body="---\ntitle: Again\ntags: [a]\n---\nText.\n"), "frontmatter-repeated"),
        (make_concept(body="<<<<<<< HEAD\nOne.\n=======\nTwo.\n>>>>>>> other\n"), "conflict-marker"),
        (make_concept(body="[x](b.md#twice-2)"), "anchor-broken"),
        (make_concept(body="[x](#gone)"), "anchor-broken"),
        (make_concept(body='<img src="gone.png">'), "link-broken"),
        (make_concept(body="[[b]] and [[gone]]"), "link-broken"),
        (make_concept(body="[plan](my plan.md)"), "link-malformed"),
        (make_concept(body="A claim.[^s2]"), "footnote-undefined"),
    ],
)
def test_invalid_construct_is_reported(project, text, rule):
    project.write({"a.md": text, "b.md": TARGET_CONCEPT, "my plan.md": make_concept(id_number=3)})
    assert project.get_problem_rules() == [rule]


@pytest.mark.parametrize(
    "text",
    [
        make_concept("title: Done  # a comment"),
        make_concept("title: C# in depth"),
        make_concept(body="---\n\nA rule opens this.\n\n---\n"),
        make_concept(body="```\n<<<<<<< HEAD\n=======\n>>>>>>> x\n```\n\nTitle\n=======\n"),
        make_concept(
            body=" ".join(f"[x](b.md#{name})" for name in ("gr%C3%B6%C3%9Fe--code", "Twice-1", "under", "own", "old"))
        ),
        make_concept(body="[top](#) [line](b.md#top)"),
        make_concept(body="$f[x](y)$ and `[x](gone.md)`"),
        make_concept(body="[[B]], [[second|it]] and ![[b#Twice]]"),
        make_concept(body="A matrix [[1, 2]] where no wikilink resolves."),
        make_concept(body="A claim.[^a] `[^b]`\n\n[^a]: Its source.\n"),
    ],
)
def test_valid_lookalike_is_not_reported(project, text):
    assert project.write({"a.md": text, "b.md": TARGET_CONCEPT}).get_problems() == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('+++\ntitle = "T"\n+++\nText.\n', "TOML"),
        ("<!-- generated -->\n" + make_concept(), "the comment in front"),
        ("---\n" + make_concept(), "---"),
        (make_concept().replace("Z\n---", "Z\n..."), "`...`"),
    ],
)
def test_unreadable_frontmatter_message_names_cause(project, text, cause):
    findings = project.write({"a.md": text, "b.md": TARGET_CONCEPT}).get_findings()
    assert any(cause in finding.message and finding.path == "a.md" for finding in findings), findings


def test_unknown_key_is_not_matched_to_different_word(project):
    (finding,) = project.write({"a.md": make_concept("related: [b]")}).get_findings()
    assert "created" not in finding.message


def test_link_base_is_suggested_and_resolves_site_links(project):
    body = " ".join(f"[x](/site/{url_path})" for url_path in ("b", "b/", "d/", "d", "b/#twice", "a/", "b.html"))
    project.write({"a.md": make_concept(body=body + " [x](../b/)"), "b.md": TARGET_CONCEPT, "d/index.md": "# D\n"})
    assert 'base = "/site/"' in project.run("check").out
    assert project.write({"mif.toml": '[links]\nbase = "/site/"'}).get_findings() == []
    assert len(mif.links("b.md").incoming) == 5


def test_reference_to_superseded_concept_is_info(project):
    project.write(
        {
            "a.md": make_linked_concept("uses", "/b.md"),
            "b.md": TARGET_CONCEPT,
            "c.md": make_linked_concept("supersedes", "/b.md", id_number=3),
        }
    )
    assert ("target-superseded", "info", "a.md") in [
        (finding.rule, finding.severity, finding.path) for finding in project.get_findings()
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.json", '{"rows": []}'),
        ("list.json", "[1]"),
        ("tsconfig.json", "// comment\n{}"),
        ("farm.ontology.jsonld", '{"@context": {}, "@id": "farm"}'),
    ],
)
def test_explicit_non_concept_json_is_skipped(project, name, text):
    assert "0 concepts: 0 errors" in project.write({name: text}).run("check", name).out


def test_explicit_ontology_file_is_checked(project):
    template = "ontology: {id: %s, version: 1.0.0%s}\nentity_types:\n  - {name: %s, base: semantic%s}\n"
    project.write(
        {
            "o/base.ontology.yaml": template % ("land", "", "field", ""),
            "o/good.ontology.yaml": template % ("good", ", extends: [land]", "paddock", ", subtype_of: [field]"),
            "o/bad.ontology.yaml": template % ("bad", "", "paddock", ", subtype_of: [field]"),
        }
    )
    assert project.get_problems("o/good.ontology.yaml") == []
    assert project.get_problems("o/bad.ontology.yaml") == [("ontology-invalid", "o/bad.ontology.yaml", 3)]


@pytest.mark.parametrize(
    ("files", "rule"),
    [
        ({"log.md": "# Log\n\n### 21 June 2026\n\n* Added.\n"}, "reserved-file-invalid"),
        ({"index.md": "# All\n\n* [A](a.md)\n* Another - no link\n"}, "reserved-file-invalid"),
        ({"index.md": "---\nokf_version: 0.10\n---\n# All\n\n* [A](a.md)\n"}, "okf-field-invalid"),
        ({"b.md": "---\ntype: Note\nresource: /gone.md\n---\nText.\n"}, "link-broken"),
        (
            {"b.md": "---\ntype: N\nsources: [{id: s, resource: a.md}, {id: s, resource: a.md}]\n---\nT.\n"},
            "okf-field-invalid",
        ),
    ],
)
def test_okf_violation_is_reported(project, files, rule):
    assert rule in [
        finding.rule for finding in project.write({"a.md": OKF_CONCEPT, **files}).get_findings(profile="okf")
    ]


def test_okf_index_prose_list_is_not_parsed_as_entries(project):
    index = "# All\n\n- **By name:** see [A](a.md).\n- **By path:** just look.\n"
    assert project.write({"a.md": OKF_CONCEPT, "index.md": index}).get_problems(profile="okf") == []


def test_link_base_is_not_suggested_for_missing_files(project):
    project.write(
        {
            "a.md": make_concept(body="[x](/gone/) [x](/gone/x.md)"),
            "b.md": make_concept(id_number=2, body="[x](/gone/)"),
        }
    )
    assert mif.check(project.root).notes == []


def test_okf_0_1_requires_type_in_every_file(project):
    project.write({"a.md": OKF_CONCEPT, "b.md": "Text.\n"})
    assert mif.check(profile="okf").ok
    project.write({"index.md": "---\nokf_version: '0.1'\n---\n# All\n"})
    assert not mif.check(profile="okf").ok


def test_okf_directory_without_types_is_usage_error(project):
    project.write({"a.md": "---\ntitle: T\n---\nText."})
    result = project.run("check", "--profile", "okf", exit_code=2)
    assert "has a `type`" in result.err


def test_okf_bundle_with_only_index_is_valid(project):
    project.write({"index.md": "# All\n"}).run("check", "--profile", "okf")


def test_okf_directory_with_nested_bundle_is_checked(project):
    project.write({"a.md": OKF_CONCEPT, "inner/mif.toml": "", "inner/b.md": OKF_CONCEPT})
    assert mif.check(profile="okf").concepts == 2
