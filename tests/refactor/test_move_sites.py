"""Tests for moves in vaults and sites, paths in other frontmatter values, and the mentions that a move names."""

import random

import pytest

import mif
from tests.support import make_concept

MARKDOWN_ROOT = {"mif.toml": 'profile = "markdown"\n'}
VAULT_ROOT = {**MARKDOWN_ROOT, ".obsidian/app.json": "{}"}


def test_move_rewrites_attributes_and_containers_but_not_code(project):
    template = (
        '<img srcset="{0}/a.png 1x,{0}/b.png 2x"> <video poster={0}/a.png></video>\n\n'
        '!!! note "Ü [a]({0}/a.png)"\r\n\r\n    === "Tab"\r\n\r\n        ![a][a]\r\n\r\n    [a]: {0}/b.png\r\n\r\n'
        "        ![a](img/a.png)\n"
    )
    project.write({**MARKDOWN_ROOT, "a.md": template.format("img"), "img/a.png": "", "img/b.png": ""})
    (note,) = mif.move("img", "assets").notes
    assert project.read_text("a.md") == template.format("assets")
    assert note.startswith("a.md: it still mentions img (line 11)")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cover: ../img/a.png  # wide", "cover: ../pics/b (1).png  # wide"),
        ("images: ['/img/a.png', img/a.png]", "images: ['/pics/b (1).png', pics/b (1).png]"),
        ('see: "The [plan](../img/a.png), [[a.png]]"', 'see: "The [plan](../pics/b%20%281%29.png), [[b (1).png]]"'),
        ("title: ../img/a.png", None),
        ("cover: other/a.png", None),
    ],
)
def test_move_rewrites_frontmatter_value(project, before, after):
    project.write({"mif.toml": "", "notes/a.md": make_concept(before), "img/a.png": ""})
    mif.move("img/a.png", "pics/b (1).png")
    assert project.read_text("notes/a.md") == make_concept(after or before)


def test_move_adjusts_relative_frontmatter_path_of_moved_file(project):
    project.write({"mif.toml": "", "a.md": make_concept("cover: a.png\nhost: example.org"), "a.png": ""})
    mif.move("a.md", "notes/a.md")
    assert project.read_text("notes/a.md") == make_concept("cover: ../a.png\nhost: example.org")


def test_move_names_remaining_mentions(project):
    body = (
        'Run `cat docs/guide/setup.md`.\n{{< ref "guide/setup" >}}\n'
        "The setup, other/setup.md, my-guide/setup.md, guide/setup.mdx and [a link](guide/setup.md).\n"
    )
    files = {"docs/a.md": body, "docs/guide/setup.md": "", "mkdocs.yml": "nav:\n- guide/setup.md\n"}
    project.write({"docs/mif.toml": "", **files})
    notes = mif.move("docs/guide/setup.md", "docs/install.md", dry_run=True).notes
    assert [note.partition(";")[0] for note in notes] == [
        "docs/a.md: it still mentions guide/setup.md (lines 1, 2)",
        "mkdocs.yml: it still mentions guide/setup.md (line 2)",
    ]


@pytest.mark.parametrize(
    ("source", "destination", "expected"),
    [
        ("api/b.md", "other/b.md", "[x](b#top) [x](b.md)"),
        ("api/b.md", "api/c d.md", "[x](c%20d#top) [x](c%20d.md)"),
        ("c.md", "notes/b.md", "[x](api/b#top) [x](api/b.md)"),
        ("notes", "archive/notes", "[x](b#top) [x](b.md)"),
    ],
)
def test_move_keeps_shortest_paths(project, source, destination, expected):
    project.write({**VAULT_ROOT, "notes/a.md": "[x](b#top) [x](b.md)", "api/b.md": "", "c.md": ""})
    assert mif.move(source, destination).notes == []
    assert list(project.read_files(pattern="a.md").values()) == [expected.encode()]


def test_move_rewrites_hugo_urls(project):
    files = {"content/a.md": "[x](/docs/setup/#top) [x](../docs/setup) ![x](/i.png)", "content/docs/Setup.md": ""}
    project.write({**MARKDOWN_ROOT, **files, "hugo.toml": "", "static/i.png": ""})
    mif.move("content/docs/Setup.md", "content/Install/_index.md")
    mif.move("static/i.png", "static/img/i.png")
    assert project.read_text("content/a.md") == "[x](/install/#top) [x](../install) ![x](/img/i.png)"


@pytest.mark.parametrize("seed", range(3))
def test_random_moves_keep_vault_link_targets(project, seed):
    generator = random.Random(seed)
    free_paths = [f"{directory}{name}.md" for directory in ("", "x/", "y/", "x/y/") for name in "abc"]
    generator.shuffle(free_paths)
    paths = [free_paths.pop() for _ in range(6)]
    links = " ".join(f"[x]({name})" for path in paths for name in (path, path.rpartition("/")[2][:-3]))
    project.write({**VAULT_ROOT, **dict.fromkeys(paths, links)})

    def get_target_indexes():
        index = mif.Workspace().open_bundle(str(project.root)).get_index()
        return [
            [paths.index(index.resolve_reference(link, path)) for link in index.metadata[path].references]
            for path in paths
        ]

    expected = get_target_indexes()
    for moved_index in generator.sample(range(len(paths)), 3):
        destination = free_paths.pop()
        mif.move(paths[moved_index], destination)
        paths[moved_index] = destination
        assert get_target_indexes() == expected


@pytest.mark.parametrize(
    ("old_target", "expected_target"),
    [("b", "../n/c"), ("b.html", "../n/c.html"), ("/m/b", "/n/c"), ("/m/b.html#t", "/n/c.html#t")],
)
def test_move_keeps_style_of_middleman_url(project, old_target, expected_target):
    pages = {"source/m/a.html.md": f"[x]({old_target})\n", "source/m/b.html.md": "# T\n"}
    project.write({"config.rb": "", "source/mif.toml": MARKDOWN_ROOT["mif.toml"], **pages})
    mif.move("source/m/b.html.md", "source/n/c.html.md")
    assert project.read_text("source/m/a.html.md") == f"[x]({expected_target})\n"
