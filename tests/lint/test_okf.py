"""The OKF rules that depend on the declared version, and the upgrade of a bundle to OKF 0.3."""

import random

import pytest

import mif

LOG = "---\ntype: Log\n---\n\n# Log\n\n## 2026-01-01\n* Created.\n"


def write_bundle(project, version, frontmatter="", body="Text.\n", **files):
    header = f"---\nokf_version: '{version}'\n---\n" if version else ""
    return project.write(
        {
            "mif.toml": 'profile = "okf"',
            "index.md": header + "# All\n\n* [A](sub/a.md)\n",
            "sub/a.md": f"---\ntype: Note\n{frontmatter}---\n{body}",
            **{f"{name}.md": text for name, text in files.items()},
        }
    )


def upgrade_concept(project, frontmatter="", body="Text.\n"):
    write_bundle(project, "0.3", frontmatter, body)
    mif.check(fix=True, unsafe_fixes=True)
    return project.read_concept("sub/a.md")


@pytest.mark.parametrize(("version", "exit_code"), [("", 0), ("0.1", 0), ("0.2", 0), ("0.3", 1), ("0.10", 1)])
def test_log_frontmatter_fails_check_and_audit_from_0_3(project, version, exit_code):
    write_bundle(project, version, log=LOG)
    project.run("check", exit_code=exit_code)
    project.run("audit", "--profile", "okf", exit_code=exit_code)


def test_unsafe_fix_removes_log_frontmatter(project):
    write_bundle(project, "0.3", log=LOG).run("check", "--fix", exit_code=1)
    project.run("check", "--fix", "--unsafe-fixes")
    assert project.read_text("log.md") == "# Log\n\n## 2026-01-01\n* Created.\n"


@pytest.mark.parametrize(
    ("index", "exit_code"),
    [
        ("* [A](sub/a.md)\n\n# More\n\n* [A](sub/a.md)\n", 1),
        ("Contents:\n\n* [A](sub/a.md)\n", 1),
        ("Conventions:\n\n* One topic per file.\n\n# All\n\n* [A](sub/a.md)\n", 0),
        ("# All\n\n* [A](sub/a.md)\n* B\n", 1),
    ],
)
def test_index_entries_are_links_under_a_heading(project, index, exit_code):
    write_bundle(project, "", index=index).run("check", exit_code=exit_code)
    project.run("audit", "--profile", "okf", exit_code=exit_code)


@pytest.mark.parametrize("version", ["", "0.1", "0.2"])
def test_earlier_version_keeps_its_fallbacks(project, version):
    write_bundle(
        project, version, "timestamp: 2026-01-05\nresource: sub/a.md\n", "# Citations\n- https://example.org\n"
    )
    assert project.get_problems() == []


@pytest.mark.parametrize(
    ("frontmatter", "expected"),
    [
        ("", {"by": "process:unknown", "at": "2026-01-05"}),
        ("generated: {by: 'human:ada'}\n", {"by": "human:ada", "at": "2026-01-05"}),
        ("generated: {by: 'human:ada', at: 2026-02-01}\n", {"by": "human:ada", "at": "2026-02-01"}),
    ],
)
def test_fix_moves_timestamp(project, frontmatter, expected):
    concept = upgrade_concept(project, "timestamp: 2026-01-05\n" + frontmatter)
    assert concept.data == {"type": "Note", "generated": expected}


def test_fix_roots_path_that_resolved_from_the_root(project):
    concept = upgrade_concept(project, "sources:\n  - resource: sub/a.md#x\n")
    assert concept.data["sources"] == [{"resource": "/sub/a.md#x"}]


def test_fix_moves_citations_and_keeps_attribution(project):
    body = (
        "Sales rose [2], see `rows[1]`.\n\n# Citations\n\n[1] [Report](https://example.org/r) (2025)\n"
        "[2] [Notes](a.md)\n- https://example.org/x_(y)\n- https://example.org/old\n\n# Next\n"
    )
    concept = upgrade_concept(project, "sources: {resource: 'https://example.org/old'}\n", body)
    assert concept.data["sources"] == [
        {"resource": "https://example.org/old"},
        {"resource": "https://example.org/r", "title": "Report (2025)"},
        {"id": "source-2", "resource": "a.md", "title": "Notes"},
        {"resource": "https://example.org/x_(y)"},
    ]
    assert concept.body == "Sales rose [^source-2], see `rows[1]`.\n\n[^source-2]: [Notes](a.md)\n\n# Next\n"
    assert project.get_problems() == []


@pytest.mark.parametrize(
    "line",
    [
        "Smith, 2020.",
        "[A](https://example.org/a) and [B](https://example.org/b)",
        "[A](https://example.org/a), mirrored at https://example.org/b",
        "[1] https://example.org/same-number",
        "[2]: https://example.org/definition",
        "## https://example.org/heading",
    ],
)
def test_citations_are_not_fixed_if_text_would_be_lost(project, line):
    body = f"Text.\n\n# Citations\n\n[1] https://example.org\n\n{line}\n"
    assert upgrade_concept(project, body=body).body == body
    assert "okf-outdated" in project.get_problem_rules()


@pytest.mark.parametrize("seed", range(10))
def test_upgrade_preserves_every_url_and_the_line_endings(project, seed):
    generator = random.Random(seed)
    urls = [f"https://example.org/{number}" for number in range(generator.randint(1, 5))]
    lines = [
        generator.choice(["- ", f"[{number}] ", f"{number}. ", f"* [{number}] "])
        + generator.choice([url, f"<{url}>", f"[Title: *x*]({url})", f"Title, {url}."])
        for number, url in enumerate(urls, 1)
    ]
    newline = generator.choice(["\n", "\r\n"])
    text = "\n".join(["---\ntype: Note\ntimestamp: 2026-01-05\n---\nText [1].\n\n## Citations", *lines])
    write_bundle(project, "0.3").write({"sub/a.md": text.replace("\n", newline).encode()})
    assert mif.check(fix=True, unsafe_fixes=True).findings == []
    concept = project.read_concept("sub/a.md")
    assert [source["resource"] for source in concept.data["sources"]] == urls
    assert concept.text.count("\n") == concept.text.count(newline)


@pytest.mark.parametrize(
    ("frontmatter", "body", "rule"),
    [
        ("sources: [{resource: all queries, author: Ada}]\n", "Text.\n", "okf-field-invalid"),
        ("status: deprecated\nsuperseded_by: [a.md]\n", "Text.\n", "okf-field-invalid"),
        ("executor: {resource: 'https://example.org/a b'}\n", "Text.\n", "okf-field-invalid"),
    ],
)
def test_malformed_field_is_reported(project, frontmatter, body, rule):
    assert list(write_bundle(project, "0.3", frontmatter, body).get_problem_rules()) == [rule]


def test_second_computation_block_is_reported(project):
    text = "---\ntype: Attested Computation\nruntime: sql\n---\n# Computation\n\n~~~\n1\n~~~\n\n~~~\n2\n~~~\n"
    write_bundle(project, "0.3").write({"sub/a.md": text})
    assert project.get_problems() == [("computation-incomplete", "sub/a.md", 11)]
