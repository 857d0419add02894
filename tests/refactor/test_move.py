"""Tests for the references that `move` rewrites, and the arguments that it rejects."""

import os

import pytest

import mif
from mif.lint.registry import Symlink
from tests.support import make_concept, make_linked_concept, make_uuid, needs_git, posix_only, run_git

ROOT_MARKER = {"mif.toml": ""}
LINK_DEFINITIONS = "".join(f"[{number}]: b.md#{number}\n" for number in range(9))


def read_body(project, name):
    return project.read_concept(name).body.strip()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('[b](b.md#top "Tip")', '[b](new/c%20d.md#top "Tip")'),
        ("[b](./b.md?raw=1)", "[b](./new/c%20d.md?raw=1)"),
        ("[b](/b.md)", "[b](/new/c%20d.md)"),
        ("[b](<b.md>)", "[b](<new/c d.md>)"),
        ("[b](%62.md)", "[b](new/c%20d.md)"),
        (r"[b](b\.md#a\(1\))", r"[b](new/c%20d.md#a\(1\))"),
        ("[![b](b.md)](b.md)", "[![b](new/c%20d.md)](new/c%20d.md)"),
        ("[b][r] [r]\n\n[r]: b.md 'Tip'", "[b][r] [r]\n\n[r]: new/c%20d.md 'Tip'"),
        (LINK_DEFINITIONS, LINK_DEFINITIONS.replace("b.md", "new/c%20d.md")),
        ("[b][r]\n\n[r]: <b.md>", "[b][r]\n\n[r]: <new/c d.md>"),
        ("<a href='b.md?x=1&amp;y=2'>b</a>", "<a href='new/c%20d.md?x=1&amp;y=2'>b</a>"),
        ("<img src=b.md>", "<img src=new/c%20d.md>"),
        (
            "[[b]] ![[B#Top|it]] [[b.md]] [[/b]] [[./b]]",
            "[[c d]] ![[c d#Top|it]] [[c d.md]] [[/new/c d]] [[./new/c d]]",
        ),
        ("| x |\n|---|\n| [[b\\|it]] |", "| x |\n|---|\n| [[c d\\|it]] |"),
        ("> é [b](\n> b.md)", "> é [b](\n> new/c%20d.md)"),
        ("[b](b.md#a\u00a0b)", "[b](new/c%20d.md#a\u00a0b)"),
        ("[[bee]] `[b](b.md)` $[b](b.md)$ <!-- [[b]] --> b.md [b](https://x.org/b.md) [b](B.md)", None),
        (f"[b](urn:mif:{make_uuid(2)}) [[{make_uuid(2)}]]\n\n```\n[b](b.md)\n```", None),
    ],
)
def test_move_preserves_link_style(project, before, after):
    project.write(
        ROOT_MARKER | {"a.md": make_concept(body=before), "b.md": make_concept("aliases: [bee]", id_number=2)}
    )
    mif.move("b.md", "new/c d.md")
    assert project.read_text("a.md") == make_concept(body=after or before)
    assert project.read_text("new/c d.md") == make_concept("aliases: [bee]", id_number=2)


@pytest.mark.parametrize(
    "frontmatter",
    [
        "relationships:\n  - {type: uses, target: '/b.md#x'}  # Why.",
        'relationships:\n  - type: uses\n    target: "b.md"',
        "relationships:\n  - type: uses\n    target: &t /b.md\n  - type: part-of\n    target: *t",
        "superseded_by: b.md\nresource: /b.md\nsources:\n  - resource: ./b.md",
        'see: "[[b.md|it]]"',
        "title: Not: valid\nsources:\n  - resource: /b.md",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_move_preserves_other_frontmatter_bytes(project, frontmatter, newline):
    text = "\ufeff" + make_concept(frontmatter).replace("\n", newline)
    project.write(ROOT_MARKER | {"a.md": text, "b.md": make_concept(id_number=2)})
    mif.move("b.md", "c.md")
    assert project.read_text("a.md") == text.replace("b.md", "c.md")


@pytest.mark.parametrize("name", ["a: b.md", "#1 (x).md", "50%.md", "it's, [a].md", "ü&$`|.md", "a\u00a0b.md"])
def test_move_to_name_with_special_characters(project, name):
    frontmatter = "relationships: [{type: uses, target: b.md}]"
    text = "<a href='b.md'>b</a>\n\n## Relationships\n\n- uses [B](b.md)\n"
    project.write(ROOT_MARKER | {"a.md": make_concept(frontmatter, text), "b.md": make_concept(id_number=2)})
    mif.move("b.md", name)
    assert [link.path for link in mif.links("a.md").outgoing] == [name, name]
    assert project.get_problems() == []


@pytest.mark.parametrize("name", ["x/your plan.md", "plan.md"])
def test_move_updates_unencoded_link(project, name):
    text = "[p](my plan.md) [[my plan]] [a](a.md)"
    project.write(ROOT_MARKER | {"a.md": make_concept(body=text), "my plan.md": make_concept(id_number=2)})
    mif.move("my plan.md", name)
    assert read_body(project, "a.md") == f"[p]({name}) [[{name.removeprefix('x/')[:-3]}]] [a](a.md)"


def test_move_quotes_yaml_value_when_required(project):
    project.write(ROOT_MARKER | {"a.md": make_linked_concept("uses", "b.md"), "b.md": make_concept(id_number=2)})
    mif.move("b.md", "@b.md")
    assert project.read_concept("a.md").relationships == [(0, "uses", "@b.md")]


def test_move_updates_relative_links_in_moved_file(project):
    text = "[1](b.md) [2](../c.md) [3](/c.md) [4](./) [5](later.md) [6](../../out.py) [7](#top) [8](TODO) [9]({{x}}.md)"
    project.write(
        ROOT_MARKER
        | {"x/a.md": make_concept(body=text), "x/b.md": make_concept(id_number=2), "c.md": make_concept(id_number=3)}
    )
    mif.move("x/a.md", "y/z/")
    assert read_body(project, "y/z/a.md") == (
        "[1](../../x/b.md) [2](../../c.md) [3](/c.md) [4](../../x/) [5](../../x/later.md) [6](../../../out.py) "
        "[7](#top) [8](TODO) [9]({{x}}.md)"
    )


def test_move_directory_with_assets_index_and_log(project):
    text = "[b](b.md) ![p](img/p.png) [up](../index.md) [later](later.md)"
    files = {
        "x/a.md": make_concept(body=text),
        "x/b.md": make_concept(id_number=2),
        "x/img/p.png": b"\x89",
        "x/.keep": "",
    }
    project.write(
        ROOT_MARKER | files | {"index.md": "# I\n\n[x](x/) [x](/x) ![p](x/img/p.png)", "log.md": "[a](x/a.md)"}
    )
    before = project.read_files()
    report = project.run_json("mv", "x", "y/z")
    assert report["moves"] == [{"path": "x", "destination": "y/z"}]
    assert {file["path"]: file["references"] for file in report["rewritten"]} == {
        "index.md": 3,
        "log.md": 1,
        "y/z/a.md": 1,
    }
    assert read_body(project, "y/z/a.md") == text.replace("../", "../../")
    assert project.read_text("index.md") == "# I\n\n[x](y/z/) [x](/y/z) ![p](y/z/img/p.png)"
    project.run("mv", "y/z", "x")
    assert project.read_files() == before


def test_move_multiple_sources_into_directory(project):
    project.write(
        ROOT_MARKER
        | {
            "a.md": make_linked_concept("uses", "b.md"),
            "b.md": make_concept(id_number=2),
            "c.md": make_linked_concept("uses", "a.md", id_number=3),
        }
    )
    before = project.read_files()
    assert "would be moved a.md to x/a.md" in project.run("mv", "a.md", "b.md", "x", "--dry-run").out
    assert project.read_files() == before
    project.run("mv", "a.md", "b.md", "x")
    assert project.read_text("x/a.md") == make_linked_concept("uses", "b.md")
    assert project.read_text("c.md") == make_linked_concept("uses", "x/a.md", id_number=3)
    assert mif.move([], "x").moves == []


@pytest.mark.parametrize(
    ("source", "namespace", "directory", "expected"),
    [
        ("x/y", "_semantic/x/y", "Zé z", "_semantic/Ze-z"),
        ("x", "x", "y/z", "y/z"),
        ("x", "_semantic/x", ".", "_semantic"),
        ("semantic/x", "_semantic/x", "semantic/y", "_semantic/y"),
        ("semantic/x", "_semantic/semantic/x", "semantic/y", "_semantic/semantic/y"),
        ("_local/x", "_local/x", "public", "_local/public"),
        ("x", "x", "_local", "x"),
        ("x", "x", ".", "x"),
        ("x", "_semantic/team", "y", "_semantic/team"),
    ],
)
def test_move_updates_namespace_only_if_it_mirrors_directory(project, source, namespace, directory, expected):
    project.write(ROOT_MARKER | {f"{source}/a.md": make_concept(f"namespace: {namespace}")})
    mif.move(f"{source}/a.md", directory + "/")
    assert project.read_text(f"{directory}/a.md") == make_concept(f"namespace: {expected}")


def test_move_qualifies_ambiguous_wikilinks(project):
    files = {
        "z/b.md": make_concept(id_number=2),
        "z/c.md": make_concept(id_number=3),
        "z/d.md": make_concept("aliases: [dee]", id_number=4),
        "e.md": make_concept(id_number=5),
    }
    project.write(ROOT_MARKER | files | {"a.md": make_concept(body="[[b]] [[c]] [[dee]] [[gone]]")})
    mif.move("z/c.md", "m/b.md")
    mif.move("e.md", "dee.md")
    assert read_body(project, "a.md") == "[[z/b]] [[m/b]] [[d]] [[gone]]"


def test_move_rejects_name_invalid_in_wikilink(project):
    before = project.write(
        ROOT_MARKER | {"a.md": make_concept(body="[[b]]"), "b.md": make_concept(id_number=2)}
    ).read_files()
    assert "a.md" in project.run("mv", "b.md", "c#d.md", exit_code=1).err
    assert "a.md" in project.run("mv", "b.md", "c]d.md", exit_code=1).err
    assert project.read_files() == before


def test_move_updates_site_urls(project):
    text = "[1](/site/s/x/b/) [2](/site/s/x/b#top) [3](../x/b/) [4](/s/x/b.md) [5](/site/s/x/) [6](/site/) [7](/site)"
    project.write(
        {
            "mif.toml": '[links]\nbase = "/site/"',
            "s/a.md": make_concept(body=text),
            "s/x/b.md": make_concept(id_number=2),
        }
    )
    project.write({"s/x/index.md": "# X\n", "index.md": "# I\n"})
    mif.move("s/x", "s/y")
    assert read_body(project, "s/a.md") == text.replace("/x/", "/y/")
    mif.move("s/a.md", "s/q/")
    assert read_body(project, "s/q/a.md") == text.replace("(../", "(../../").replace("/x/", "/y/")


def test_move_updates_site_urls_with_html_suffix(project):
    text = "[1](x/b.html#top) [2](/x/index.html) [3](/x.html)"
    project.write(
        {
            "mif.toml": '[links]\nbase = "/"',
            "a.md": make_concept(body=text),
            "x/index.md": "",
            "x/b.md": make_concept(id_number=2),
        }
    )
    mif.move("x/b.md", "x/c.md")
    mif.move("x", "y")
    assert read_body(project, "a.md") == "[1](y/c.html#top) [2](/y/index.html) [3](/y.html)"


def test_move_uses_file_path_if_site_url_conflicts(project):
    project.write(
        {
            "mif.toml": '[links]\nbase = "/"',
            "a.md": make_concept(body="[x](/x/)"),
            "x/index.md": "",
            "y.md": make_concept(id_number=2),
        }
    )
    mif.move("x", "y")
    assert read_body(project, "a.md") == "[x](/y/index.md)"


def test_move_keeps_okf_path_relative_to_root(project):
    project.write(
        {"x/a.md": "---\ntype: Note\nsources:\n  - resource: y/b.md\n---\n", "y/b.md": "---\ntype: Note\n---\n"}
    )
    mif.move("y", "z", root=".")
    mif.move("x/a.md", "p/q/", root=".")
    assert project.read_concept("p/q/a.md").data["sources"] == [{"resource": "z/b.md"}]


def test_move_handles_unicode_normalization(project):
    text = "[1](men\u00fc/b.md) [2](men%C3%BC/b.md) [3](menu\u0308/b.md)"
    project.write(ROOT_MARKER | {"a.md": make_concept(body=text), "menu\u0308/b.md": make_concept(id_number=2)})
    mif.move("menu\u0308/b.md", "menu\u0308/\u00e4.md")
    assert read_body(project, "a.md") == "[1](men\u00fc/\u00e4.md) [2](men%C3%BC/%C3%A4.md) [3](menu\u0308/\u00e4.md)"


def test_move_changes_only_case(project):
    project.write(ROOT_MARKER | {"a.md": make_concept(body="[b](x/b.md) [[b]]"), "x/b.md": make_concept(id_number=2)})
    mif.move("x/b.md", "x/B.md")
    mif.move("x", "X")
    assert read_body(project, "a.md") == "[b](X/B.md) [[b]]"
    assert os.listdir("X") == ["B.md"]


def test_move_updates_excluded_files(project):
    excluded_paths = ["drafts/d.md", "ignored/d.md", ".github/d.md", "x/d.markdown"]
    project.write({"mif.toml": 'exclude = ["drafts/"]', ".gitignore": "ignored/", "b.md": make_concept()})
    project.write(dict.fromkeys(excluded_paths, "[b](../b.md)"))
    mif.move("b.md", "c.md")
    assert {project.read_text(name) for name in excluded_paths} == {"[b](../c.md)"}
    assert "does not exclude" in mif.move("drafts/d.md", "d.md").notes[0]
    assert project.read_text("d.md") == "[b](c.md)"


def test_move_notes_paths_in_configuration(project):
    project.write(
        {"mif.toml": 'baseline = "old.json"\n[per-path-ignores]\n"x/**" = ["link-broken"]', "x/a.md": make_concept()}
    )
    config_note, baseline_note = mif.move("x", "y").notes
    assert "mif.toml refers to x" in config_note
    assert "old.json" in baseline_note


def test_move_updates_nested_and_enclosing_bundles(project):
    nested_bundle = {
        "in/mif.toml": "",
        "in/a.md": make_concept("namespace: _semantic", "[o](../o.md) [b](/b.md)"),
        "in/b.md": make_concept(id_number=2),
    }
    project.write(ROOT_MARKER | nested_bundle | {"o.md": make_concept(body="[b](in/b.md)", id_number=3)})
    mif.move("in/b.md", "in/c.md")
    mif.move("o.md", "p.md")
    mif.move("in", "deep/in")
    assert read_body(project, "p.md") == "[b](deep/in/c.md)"
    assert project.read_text("deep/in/a.md") == make_concept("namespace: _semantic", "[o](../../p.md) [b](/c.md)")
    assert "another bundle" in project.run("mv", "p.md", "deep/in/", exit_code=2).err
    assert "not inside the root" in project.run("mv", "deep/in/a.md", ".", exit_code=2).err


@posix_only
def test_move_retargets_symlinks(project):
    links = {"alias.md": Symlink("x/b.md"), "short": Symlink("x"), "x/up.md": Symlink("../a.md")}
    project.write(
        ROOT_MARKER
        | {"a.md": make_concept(body="[1](alias.md) [2](short/b.md) [[alias]]"), "x/b.md": make_concept(id_number=2)}
        | links
    )
    mif.move("x/b.md", "x/c.md")
    mif.move("x", "y/z")
    mif.move("alias.md", "y/other.md")
    assert read_body(project, "a.md") == "[1](y/other.md) [2](short/c.md) [[other]]"
    assert [os.readlink(name) for name in ("y/other.md", "short", "y/z/up.md")] == ["z/c.md", "y/z", "../../a.md"]
    mif.move("short/c.md", "c.md")
    assert read_body(project, "a.md") == "[1](y/other.md) [2](c.md) [[other]]"
    assert project.get_problems() == []


@posix_only
def test_move_does_not_write_through_external_symlink(project):
    project.write(ROOT_MARKER | {"../out/o.md": "[b](b.md)", "o.md": Symlink("../out/o.md"), "out": Symlink("../out")})
    project.write({"b.md": make_concept()}).run("mv", "b.md", "out/", exit_code=2)
    project.run("mv", "b.md", "c.md")
    assert project.read_files("../out") == {"o.md": b"[b](b.md)"}


@posix_only
def test_move_symlink_to_hidden_concept(project):
    project.write(
        ROOT_MARKER
        | {
            ".store/a.md": make_concept(body="[b](b.md)"),
            "a.md": Symlink(".store/a.md"),
            "b.md": make_concept(id_number=2),
        }
    )
    mif.move("a.md", "x/a.md")
    assert read_body(project, "x/a.md") == "[b](../b.md)"
    assert os.readlink("x/a.md") == "../.store/a.md"


@posix_only
def test_move_preserves_file_mode(project):
    project.write(ROOT_MARKER | {"a.md": make_concept(body="[b](b.md)"), "b.md": make_concept(id_number=2)})
    os.chmod("a.md", 0o600)
    mif.move("a.md", "x/a.md")
    assert os.stat("x/a.md").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("a.md b.md", "already exists"),
        ("a.md b.md --force", "already exists"),
        ("a.md B.md", "already exists"),
        ("a.md X/c.md", "already exists"),
        ("a.md x", "already exists"),
        ("a.md x/a.md y", "would both become"),
        ("a.md a.md", "onto itself"),
        ("x x/y", "into itself"),
        ("x x/a.md y", "specify only one"),
        ("a.md gone.md y", "does not exist"),
        ("a.md b.md/c.md", "not a directory"),
        ("a.md y", "cannot be a concept"),
        ("a.md y/index.md", "cannot be a concept"),
        ("a.md .hidden/", "hidden"),
        ("a.md ../a.md", "not inside the root"),
        (". y", "is the bundle root"),
        ("mif.toml x/", "reserved for mif or git"),
        ("x .mif/x", "reserved for mif or git"),
        ("a.md c.md --root gone", "not a directory"),
    ],
)
def test_move_rejects_invalid_arguments(project, arguments, expected_message):
    before = project.write(
        ROOT_MARKER | {"a.md": make_concept(), "b.md": make_concept(id_number=2), "x/a.md": make_concept(id_number=3)}
    ).read_files()
    assert expected_message in project.run("mv", *arguments.split(), exit_code=2).err
    assert project.read_files() == before


@pytest.mark.parametrize("content", [b"\xff [b](b.md)", b"---\nx: [\ntarget: b.md\n---\n"])
def test_move_blocked_by_unparsable_referrer(project, content):
    before = project.write(
        ROOT_MARKER | {"bad.md": content, "b.md": make_concept(), "other.md": make_concept(id_number=2)}
    ).read_files()
    assert "--force" in project.run("mv", "b.md", "c.md", exit_code=1).err
    assert project.read_files() == before
    project.run("mv", "other.md", "another.md")
    assert "note: bad.md" in project.run("mv", "b.md", "c.md", "--force").out
    assert project.read_files()["bad.md"] == content


@posix_only
def test_move_blocked_by_unreadable_file(project):
    project.write(ROOT_MARKER | {"a.md": make_concept()})
    os.mkfifo("pipe.md")
    assert "pipe.md" in project.run("mv", "a.md", "b.md", exit_code=1).err
    assert os.path.exists("a.md")


def test_move_requires_root_in_unmarked_bundle(project):
    project.write(
        {
            "top.md": make_concept(body="[a](x/a.md)"),
            "x/a.md": make_concept(id_number=2),
            "free/b.md": make_concept(id_number=3),
        }
    )
    assert "--root" in project.run("mv", "x/a.md", "x/b.md", exit_code=2).err
    assert "--root" in project.run("mv", "x", "y", exit_code=2).err
    project.run("mv", "free", "loose")
    project.run("mv", "x", "y", "--root", ".")
    assert read_body(project, "top.md") == "[a](y/a.md)"


def test_move_detects_unmarked_nested_root(project):
    project.write({"okf/index.md": "[a](/x/a.md)", "okf/x/a.md": make_concept()})
    assert "--root okf" in project.run("mv", "okf/x", "okf/y", exit_code=2).err


def test_workspace_move_rejects_overlays_and_refreshes(project):
    project.write(
        ROOT_MARKER
        | {"a.md": make_concept(body="[b](b.md)"), "b.md": make_concept(id_number=2), "c.md": make_concept(id_number=3)}
    )
    workspace = mif.Workspace()
    assert workspace.check().findings == []
    for name in ("b.md", "c.md", "d.md"):
        workspace.overlay(
            name, make_concept(body="[b](b.md)", id_number=4) if name == "c.md" else make_concept(id_number=4)
        )
        with pytest.raises(mif.MifError, match="overlay"):
            workspace.move("b.md", "d.md")
        if name == "c.md":
            assert [file.path for file in workspace.move("b.md", "d.md", dry_run=True).rewritten] == ["a.md", "c.md"]
        workspace.overlay(name, None)
    project.write({"c.md": make_concept(body="[b](b.md)", id_number=3)})
    workspace.move("b.md", "d.md")
    assert [link.path for link in workspace.links("d.md").incoming] == ["a.md", "c.md"]
    assert workspace.check().findings == []


@needs_git
def test_move_is_detected_as_git_rename(project):
    project.write(ROOT_MARKER | {"a.md": make_concept(body="[b](b.md)"), "b.md": make_concept(id_number=2)})
    run_git("init")
    run_git("add", ".")
    tree = run_git("write-tree").strip()
    mif.move("a.md", "x/a.md")
    run_git("add", ".")
    assert run_git("diff", "--cached", "--name-status", "-M", tree)[0] == "R"
