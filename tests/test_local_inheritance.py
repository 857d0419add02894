"""Tests that a concept stays local, or becomes local by its location, and that its title is not shared."""

import json
import os

import pytest

import mif
from tests.mcp.test_server import start_server
from tests.support import NOW, find_files_containing, make_body, make_concept, make_uuid, needs_git, run_git

LOCAL_YAML = "namespace: _local/notes"
OKF_NOTE = "---\ntype: Note\ntitle: SECRET\n---\nText.\n"
LOCAL_OKF_NOTE = f"---\ntype: Note\n{LOCAL_YAML}\n---\nText.\n"


def make_referrer(target):
    relationships = f"relationships: [{{type: uses, target: '{target}'}}]"
    return make_concept(relationships, f"Text.\n\n## Relationships\n\n- uses [SECRET]({target})\n")


@pytest.mark.parametrize(
    ("siblings", "path", "expected"),
    [
        ({}, "_local/a.md", "_local"),
        ({}, "notes/_Local-diary/2026/a.md", "_local/notes/_Local-diary/2026"),
        ({"diary/b.md": "_local/me"}, "diary/2026/06/a.md", "_local/diary/2026/06"),
        ({"d/b.md": "_local/x", "d/c.md": "_local/y", "d/e.md": "team", "d/f.md": "team"}, "d/a.md", "_local/x"),
        ({"diary/b.md": "_local/me", "diary/shared/c.md": "team"}, "diary/shared/a.md", "team"),
        ({"b.md": "_local/me", "c.md": "team"}, "notes/a.md", "_semantic/notes"),
        ({}, "not_local/a.md", "_semantic/not_local"),
    ],
)
def test_new_infers_local_namespace(project, siblings, path, expected):
    project.write({"mif.toml": ""})
    for number, (sibling_path, namespace) in enumerate(siblings.items()):
        project.write({sibling_path: make_concept(f"namespace: {namespace}", id_number=number)})
    mif.new(path)
    assert project.read_concept(path).data["namespace"] == expected


@pytest.mark.parametrize("config_files", [[], ["mif.toml"], ["_local/mif.toml"]])
@pytest.mark.parametrize("options", [[], ["--namespace", "team"]])
def test_new_below_local_directory_is_always_local(project, config_files, options):
    result = project.write(dict.fromkeys(config_files, "")).run("new", "_local/d/a.md", *options)
    assert project.read_concept("_local/d/a.md").data["namespace"].startswith("_local")
    assert ("instead of" in result.out + result.err) == bool(options)


@pytest.mark.parametrize("directory", ["_local", "diary", "diary/2026"])
def test_remember_in_local_directory_needs_include_local(project, directory):
    before = project.write({"mif.toml": "", "diary/a.md": make_concept(LOCAL_YAML)}).read_files()
    with start_server(write=True) as agent:
        agent.call_expecting_error("remember", title="Entry", body="Text.", folder=directory)
    assert project.read_files() == before
    with start_server(write=True, include_local=True) as agent:
        path = agent("remember", title="Entry", body="Text.", folder=directory)["path"]
    assert project.read_concept(path).data["namespace"].startswith("_local")


@needs_git
def test_directories_above_the_work_tree_do_not_count(project):
    project.write({"_local/repository/mif.toml": ""})
    run_git("init", "-q", "_local/repository")
    mif.new("_local/repository/a.md")
    assert project.read_concept("_local/repository/a.md").data["namespace"] == "_semantic"


@pytest.mark.parametrize("command", ["convert", "init"])
@pytest.mark.parametrize(
    "files",
    [
        {"_local/a.md": OKF_NOTE},
        {"_local/a.md": OKF_NOTE.replace("type:", "namespace: team\ntype:")},
        {"diary/a.md": OKF_NOTE, "diary/b.md": LOCAL_OKF_NOTE},
        {"diary/2026/a.md": OKF_NOTE, "diary/b.md": LOCAL_OKF_NOTE},
    ],
)
def test_converted_concept_is_local_by_location(project, command, files):
    referrer = f"---\ntype: Note\nsources: [/{next(iter(files))}]\n---\nPUBLIC\n"
    project.write({f"source/{path}": text for path, text in (files | {"public.md": referrer}).items()})
    if command == "convert":
        project.run("convert", "source", "bundle")
    else:
        project.run("init", "source", "--force")
        os.rename("source", "bundle")
    assert find_files_containing("bundle", "SECRET") == [next(iter(files))]
    project.run("export", "bundle", "-o", "out")
    assert find_files_containing("out", "SECRET") == []
    assert find_files_containing("out", "PUBLIC")


def test_one_local_concept_does_not_make_a_converted_directory_local(project):
    project.write({"source/d/a.md": OKF_NOTE, "source/d/b.md": OKF_NOTE, "source/d/c.md": OKF_NOTE})
    project.write({"source/d/e.md": LOCAL_OKF_NOTE}).run("convert", "source", "bundle")
    assert project.read_concept("bundle/d/a.md").data["namespace"] == "_semantic/d"


@pytest.mark.parametrize(
    ("path", "destination", "is_local"),
    [("_local/a", "out", True), ("diary/a", "out", True), ("a", "_local", True), ("notes/a", "out", False)],
)
def test_imported_concept_is_local_by_location(project, path, destination, is_local):
    def make_document(number, **keys):
        document = {"@context": "https://mif-spec.dev/schema/context.jsonld", "@type": "Concept", "content": "Text."}
        keys |= {"@id": "urn:mif:" + make_uuid(number), "conceptType": "semantic", "created": "2026-01-01T00:00:00Z"}
        return json.dumps(document | keys)

    project.write({f"in/{path}.jsonld": make_document(1), "in/diary/z.jsonld": make_document(2, namespace="_local")})
    assert mif.import_jsonld("in", destination).ok
    assert project.read_concept(f"{destination}/{path}.md").data.get("namespace", "").startswith("_local") == is_local


@pytest.mark.parametrize("options", [{}, {"all_steps": True}])
def test_forced_restore_keeps_local_namespace(project, options):
    project.write({"mif.toml": "", "a.md": make_concept("namespace: team", make_body(20))})
    mif.compress("a.md", summary="Short.", now=NOW)
    mif.set("a.md", {"namespace": "_local/notes", "summary": "Shorter."}, now=NOW)
    assert mif.restore("a.md", force=True, **options).ok
    assert project.read_text("a.md") == make_concept(LOCAL_YAML, make_body(20))


@pytest.mark.parametrize(
    ("local_path", "target"),
    [
        ("x/private/s.md", "urn:mif:" + make_uuid(2)),
        ("x/.notes/s.md", make_uuid(2)),
        ("y/s.md", "urn:mif:" + make_uuid(2)),
        ("y/private/s.md", make_uuid(2).upper()),
        ("y/s.md", "../y/s.md"),
    ],
)
def test_label_of_unlisted_local_concept_is_not_shared(project, local_path, target):
    local_concept = make_concept(f"title: SECRET\n{LOCAL_YAML}", id_number=2)
    project.write({".gitignore": "private/\n", "x/mif.toml": "", "y/mif.toml": ""})
    project.write({"x/a.md": make_referrer(target), local_path: local_concept})
    mif.export("x", output="out/jsonld")
    mif.to_okf("x", "out/okf")
    assert len(find_files_containing("out", "Relationships")) == 2
    assert find_files_containing("out", "SECRET") == []
    with start_server() as agent:
        assert "SECRET" not in json.dumps(agent("read", path="x/a.md"))

    project.write({local_path: make_concept("title: SECRET", id_number=2)})
    mif.export("x", output="public")
    assert find_files_containing("public", "SECRET")


@pytest.mark.parametrize("local_path", ["x/private/s.md", "y/s.md"])
def test_set_redacts_labels_with_id_targets_in_related_bundles(project, local_path):
    project.write({".gitignore": "private/\n", "x/mif.toml": "", "y/mif.toml": ""})
    project.write(
        {"x/a.md": make_referrer("urn:mif:" + make_uuid(2)), local_path: make_concept("title: SECRET", id_number=2)}
    )
    assert mif.set(local_path, {"namespace": "_local/notes"}).ok
    assert find_files_containing(".", "SECRET") == [local_path]


def test_set_does_not_modify_a_linked_bundle(project, monkeypatch):
    config = "linked_bundles: [{name: other, location: ../x}]"
    project.write({"x/a.md": make_referrer("urn:mif:" + make_uuid(2)), "y/.mif/config.yaml": config})
    project.write({"y/s.md": make_concept("title: SECRET", id_number=2)})
    monkeypatch.chdir("y")
    (note,) = mif.set("s.md", {"namespace": "_local/notes"}).notes
    assert note.startswith("../x/a.md may still show its title")
    assert "SECRET" in project.read_text("x/a.md")


@pytest.mark.parametrize(("source", "destination"), [("notes/a.md", "_local/a.md"), ("notes", "_Local-notes")])
def test_mv_into_local_directory_reports_concepts_that_stay_public(project, source, destination):
    project.write({"mif.toml": "", "notes/a.md": make_concept(), "notes/b.md": make_concept(LOCAL_YAML, id_number=2)})
    (note,) = mif.move(source, destination).notes
    assert note.startswith("1 concept below a `_local` directory will still be exported")


def test_mv_of_local_concept_into_local_directory_has_no_note(project):
    project.write({"mif.toml": "", "a.md": make_concept(LOCAL_YAML), "_local/b.md": make_concept(id_number=2)})
    assert mif.move("a.md", "_local/a.md").notes == []


def test_mcp_move_into_local_directory_needs_include_local(project):
    before = project.write({"mif.toml": "", "a.md": make_concept()}).read_files()
    with start_server(write=True) as agent:
        agent.call_expecting_error("move", path="a.md", destination="_local/a.md")
    assert project.read_files() == before
    with start_server(write=True, include_local=True) as agent:
        assert len(agent("move", path="a.md", destination="_local/a.md")["notes"]) == 1


def test_remember_in_default_directory_reports_that_it_is_shared_among_local_siblings(project):
    project.write({"mif.toml": "", "episodic/a.md": make_concept(LOCAL_YAML)})
    with start_server(write=True) as agent:
        (note,) = agent("remember", title="Entry", body="Text.", type="episodic")["notes"]
        assert note.startswith("It is shared")
        assert agent("remember", title="Fact", body="Text.")["notes"] == []
