"""Content of files in the `_local` namespace must not appear in exports, conversions or audit reports."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from tests.support import (
    NOW,
    find_files_containing,
    make_body,
    make_concept,
    make_linked_concept,
    make_uuid,
    posix_only,
)

# Appears only in local content, so any occurrence in an output is a leak.
MARKER = "ZQXJ"
EXPORT_FORMATS = ("jsonld", "corpus", "nquads")
namespace_strategy = st.sampled_from(
    [
        "namespace: _local",
        "namespace: _LOCAL/j.doe",
        "Namespace: '/_local me'",
        "namespace: [_local/x]",
        'namespace: "\\x5flocal"',
        "namespace:\n  _local/x",
    ]
)
fields_strategy = st.lists(
    st.sampled_from(
        [
            f"title: {MARKER}",
            f"summary: {MARKER}",
            f"{MARKER}: 1",
            f"temporal: {{ttl: {MARKER}}}",
            f"tags: {MARKER}",
            f"relationships: [{{type: {MARKER}, target: /{MARKER}.md}}]",
            f"entity: {{entity_type: {MARKER}}}",
        ]
    ),
    unique=True,
)
# Each function encodes a concept; most also corrupt it so that its frontmatter cannot be parsed.
encoder_strategy = st.sampled_from(
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("<!-- draft -->\n" + text).encode(),
        lambda text: ("<<<<<<< HEAD\n" + text + "=======\n>>>>>>> x\n").encode(),
        lambda text: ("# Notes\n\n" + text).encode(),
        lambda text: ("---\ntype: Note\n---\n" + text).encode(),
        lambda text: text.replace("type:", "type: a:").encode(),
        lambda text: text.encode("utf-16"),
    ]
)
file_name_strategy = st.sampled_from(
    ["s.md", "s.md", "d/s.md", "s.markdown", "s.md~", "s.md.orig", "log.md", "d/index.md", "s.txt"]
)


def assert_outputs_omit_marker(bundle, output_directory):
    """Convert, export and audit `bundle`, and assert that no output contains `MARKER`."""
    mif.to_okf(bundle, output_directory / f"{bundle.name}-okf")
    for export_format in EXPORT_FORMATS:
        mif.export(bundle, to=export_format, output=output_directory / f"{bundle.name}-{export_format}")
    assert find_files_containing(output_directory, MARKER) == []
    assert find_files_containing(output_directory, "\0".join(MARKER)) == []  # UTF-16
    audit = mif.audit_bundle(bundle, charts=True, cache=False)
    assert MARKER.lower() not in repr(audit).lower()
    for output_format in ("text", "json", "markdown", "html"):
        assert MARKER.lower() not in mif.render(audit, output_format).lower()


@settings(max_examples=80)
@given(namespace_strategy, fields_strategy, encoder_strategy, file_name_strategy)
def test_local_content_is_absent_from_shared_outputs(namespace, fields, encode, name):
    content = encode(
        make_concept("\n".join([namespace, *fields]), f"# {MARKER}\n\n[{MARKER}]({MARKER}.md)\n", id_number=3)
    )
    if "\\x5f" in namespace and (not name.endswith("s.md") or not mif.Concept(name, content).data.get("id")):
        return  # An escape sequence is decoded only if the file is parsed as YAML.
    with tempfile.TemporaryDirectory() as temp_directory:
        source = Path(temp_directory, "kb")
        converted = Path(temp_directory, "converted")
        output_directory = Path(temp_directory, "out")
        (source / "d").mkdir(parents=True)
        output_directory.mkdir()
        (source / name).write_bytes(content)
        (source / "a.md").write_text(make_concept(f"relationships: [{{type: derived-from, target: /{name}}}]"))
        (source / "b.md").write_text(f"---\ntype: Note\nsources: [{name}]\n---\nText.\n")
        mif.to_mif(source, converted, now=NOW)
        mif.check(source / "a.md", root=source, fix=True, unsafe_fixes=True, cache=False)
        for bundle in (source, converted):
            assert find_files_containing(bundle, MARKER) in ([name], [])
            assert_outputs_omit_marker(bundle, output_directory)
        assert find_files_containing(output_directory, make_uuid(1))


def test_namespace_example_in_code_or_prose_is_not_local(project):
    guide = "Write `namespace: _local` like so:\n\n```yaml\nnamespace: _local/me\n```\n"
    project.write({"kb/a.md": make_concept(body=guide), "kb/index.md": guide, "kb/guide.txt": guide})
    project.run("convert", "kb", "out", "--to", "okf")
    assert sorted(project.read_files("out")) == ["a.md", "guide.txt", "index.md"]


@pytest.mark.parametrize(
    "text", ['{"@id": "x", "namespace": "_local/me"}', '+++\nnamespace = "_local"\n+++', "```\nnamespace: _local"]
)
def test_local_namespace_is_detected_in_json_toml_and_unclosed_fence(project, text):
    project.write({"kb/a.md": make_concept(), "kb/s.txt": text}).run("convert", "kb", "out", "--to", "okf")
    assert list(project.read_files("out")) == ["a.md"]


def test_local_namespace_in_okf_extension_is_not_exported(project):
    project.write(
        {
            "a.md": make_concept("namespace: _semantic\nextensions: {okf: {namespace: _local/j.doe}}"),
            "b.md": make_concept(id_number=2),
        }
    )
    assert mif.export(output="../out").concepts == 1


@pytest.mark.parametrize(
    ("name", "prefix"), [("s.md", ""), ("s.md", "<!-- x -->\n"), ("moved.md", ""), ("drafts/s.md", "")]
)
def test_export_removes_output_of_newly_local_concept(project, name, prefix):
    project.write(
        {
            "kb/mif.toml": 'exclude = ["drafts/"]',
            "kb/a.md": make_concept(),
            "kb/s.md": make_concept(body=MARKER, id_number=2),
        }
    )
    mif.export("kb", output="out")
    os.unlink("kb/s.md")
    project.write(
        {
            f"kb/{name}": prefix + make_concept("namespace: _local", MARKER, id_number=2),
            "out/mine.jsonld": json.dumps({}),
        }
    )
    mif.export("kb/a.md", output="out")
    assert sorted(project.read_files("out")) == ["a.jsonld", "mine.jsonld"]


def test_subdirectory_conversion_applies_bundle_excludes(project):
    project.write(
        {"kb/mif.toml": 'exclude = ["d/pay.md"]', "kb/d/a.md": make_concept(), "kb/d/pay.md": make_concept(id_number=2)}
    )
    mif.to_okf("kb/d", "out")
    assert list(project.read_files("out")) == ["a.md"]


def test_audit_finding_omits_values_of_local_target(project):
    project.write(
        {
            "a.md": make_linked_concept("derived-from", "/s.md"),
            "s.md": make_concept("namespace: _local", id_number=2, created="2026-03-04T05:06:07Z"),
        }
    )
    (finding,) = mif.audit_bundle().findings
    assert finding.rule == "derivation-order"
    assert "05:06" not in finding.message


@posix_only
def test_outputs_preserve_source_file_mode(project):
    project.write({"src/d/a.md": "A", "src/b.md": "B", "src/d/x.bin": "x"})
    for name, mode in (("src/d/a.md", 0o600), ("src/b.md", 0o664), ("src/d/x.bin", 0o640), ("src/d", 0o700)):
        os.chmod(name, mode)
    mif.to_mif("src", "kb")
    mif.to_okf("kb", "back")
    mif.export("kb", output="ld")
    mif.export("kb", to="corpus", output="all.corpus.json")
    mif.import_jsonld("ld", "again")
    private_paths = ["kb/d/a.md", "back/d/a.md", "ld/d/a.jsonld", "again/d/a.md", "all.corpus.json"]
    expected = dict.fromkeys(private_paths, 0o600) | {"kb/b.md": 0o664, "back/d/x.bin": 0o640, "back/d": 0o700}
    assert {name: os.stat(name).st_mode & 0o777 for name in expected} == expected


def write_shared_outputs():
    """Write `kb` to `out` in every shareable format and return the reports."""
    reports = [mif.export("kb", to=export_format, output=f"out/{export_format}") for export_format in EXPORT_FORMATS]
    return [*reports, mif.to_okf("kb", "out/okf")]


@pytest.mark.parametrize("namespace", ["_local/me", "_LOCAL", '"\\x5flocal"'])
@pytest.mark.parametrize(
    ("target", "gitignore"), [("/d/s.md", ""), ("d/s.md#x", ""), (f"urn:mif:{make_uuid(2)}", ""), ("/d/s.md", "d/")]
)
def test_link_labels_of_local_concept_are_redacted(project, namespace, target, gitignore):
    public_text = make_linked_concept("uses", target).replace("[Other]", f"[{MARKER}]") + "- uses [Open words](/b.md)\n"
    project.write(
        {"kb/mif.toml": "", "kb/.gitignore": gitignore, "kb/a.md": public_text, "kb/b.md": make_concept(id_number=3)}
    )
    project.write({"kb/index.md": f"# All\n\n* [{MARKER}](d/s.md) - {MARKER}\n* [Open words](b.md)\n"})
    project.write({"kb/d/s.md": make_concept(f"title: {MARKER}\nnamespace: {namespace}", id_number=2)})
    for report in write_shared_outputs():
        assert "a.md" in next(note.files for note in report.notes if note.kind == "local-withheld")
    assert find_files_containing("out", MARKER) == []
    assert find_files_containing("out", "Open words") == [
        "corpus",
        "jsonld/a.jsonld",
        "nquads",
        "okf/a.md",
        "okf/index.md",
    ]
    assert f"]({target})" in project.read_text("out/okf/a.md")
    assert project.read_text("kb/a.md") == public_text


def test_set_local_namespace_removes_title_from_mirrors(project):
    project.write(
        {
            "mif.toml": "",
            "s.md": make_concept(f"title: '{MARKER} [*1*]'"),
            "custom-label.md": make_linked_concept("uses", "/s.md", id_number=2),
        }
    )
    project.write({"d/a.md": make_concept(id_number=3), "old.md": make_concept(body=make_body(200), id_number=4)})
    assert mif.link("d/a.md", "uses", "s.md").ok
    assert mif.link("old.md", "uses", "s.md").ok
    assert mif.compress("old.md").ok
    assert mif.index().ok
    files_before = project.read_files()

    assert len(mif.set("s.md", {"namespace": "_local"}, dry_run=True).actions) == 2
    assert project.read_files() == files_before

    report = mif.set("s.md", {"namespace": "_local"})
    assert [action.path for action in report.actions] == ["s.md", "d/a.md"]
    assert "- uses [s](/s.md)" in project.read_text("d/a.md")
    compressed_note, index_note = report.notes
    assert "old.md" in compressed_note
    assert "index" in index_note
    assert project.read_files()["custom-label.md"] == files_before["custom-label.md"]
    assert mif.restore("old.md").ok
    assert mif.check().errors == 0


@pytest.mark.parametrize(("extra_files", "export_path"), [({"kb/d/mif.toml": ""}, "kb"), ({}, "kb/a.md")])
def test_export_redacts_label_of_local_concept_outside_bundle(project, extra_files, export_path):
    project.write(
        {
            "kb/a.md": make_linked_concept("uses", "d/s.md").replace("Other", MARKER),
            "kb/d/s.md": make_concept("namespace: _local", id_number=2),
        }
    )
    project.write(extra_files)
    assert mif.export(export_path, output="out").concepts == 1
    assert find_files_containing("out", MARKER) == []


def test_audit_omits_source_lines_with_local_title(project):
    mirrors = f"Text.\n\n## Relationships\n\n- uses [{MARKER}](/s.md)\n- uses [Open words](/b.md)\n"
    project.write(
        {
            "a.md": make_concept(body=mirrors),
            "b.md": make_concept(id_number=3),
            "s.md": make_concept("namespace: _local", id_number=2),
        }
    )
    project.write({"index.md": f"# All\n\n* [{MARKER}](s.md) - see [it](missing.md)\n"})
    audit = mif.audit_bundle(charts=True)
    assert {("a.md", 11), ("index.md", 3)} <= {(finding.path, finding.line) for finding in audit.findings}
    assert MARKER not in repr(audit)
    assert "Open words" in repr(audit)
