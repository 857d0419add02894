"""Tests for links and anchors as GitHub, Obsidian, MkDocs and Hugo read them."""

import pytest

from tests.support import make_concept, needs_git, run_git

MARKDOWN_ROOT = {"mif.toml": 'profile = "markdown"\n'}


def get_link_problems(project, files, path="."):
    problems = project.write(files).get_problems(path, profile="markdown")
    return [(rule, line) for rule, _, line in problems]


@pytest.mark.parametrize(
    ("body", "broken_count"),
    [
        ('<img srcset="x.png 1x, y,z.png 2x,w.png">', 3),
        ('<img srcset="data:image/png;base64,AAAA 1x, {{ a b }} 2x">', 0),
        ('<video poster="x.png"></video> <object data="x.pdf"></object> <p data="x.pdf">', 2),
        ('!!! note "Tïtle"\n\n    [x](x.md)', 1),
        ("!!! note\n    [x]\n\n    [x]: x.md", 1),
        ('???+ tip "See [x](x.md)"\n\t[y](y.md)', 2),
        ('=== "A"\n\n    !!! note\n\n        <img src="x.png">', 1),
        ("- item\n\n    !!! note\n\n        [x](x.md)", 1),
        ("Term\n\n:   Text.\n\n    [x](x.md)", 1),
        ("!!! note\n\n        [x](x.md)", 0),
        ("!!! note\n\n    ```\n    [x](x.md)\n    ```", 0),
        ("!!! note\n\n    Text.\n\nText.\n\n    [x](x.md)", 0),
        ("```\n!!! note\n\n    [x](x.md)\n```", 0),
        ("[[b]] <code>[[x]]</code>\n\n{{< highlight r >}}\n[[x]]\n{{< /highlight >}}\n\n[[menu]]\nname = 1", 0),
    ],
)
def test_link_forms_are_checked(project, body, broken_count):
    problems = get_link_problems(project, {**MARKDOWN_ROOT, "a.md": body + "\n", "b.md": ""})
    assert [rule for rule, _ in problems] == ["link-broken"] * broken_count


def test_admonition_is_no_list_item_of_relationships_section(project):
    body = "## Relationships\n\n!!! note\n    uses [b](b.md)\n"
    project.write({"mif.toml": "", "a.md": make_concept(body=body), "b.md": make_concept(id_number=2)})
    assert project.get_problems() == []


@pytest.mark.parametrize(
    ("body", "is_reported"),
    [
        ("[the guide][setup]", True),
        ("![A plan][plan] here", True),
        ("See [the\nguide][].", True),
        ("参照[ガイド][setup]", True),
        ("[the guide][1]", True),
        ("[the guide][Set  Up]\n\n[set up]: https://example.org", False),
        ("[guide][]\n\n[guide]: https://example.org", False),
        ('[guide][x]\n\n[x]: {{< ref "b" >}}', False),
        (
            "a[i][j] f()[row][column] grid[1][2] [i][j] [1][2] [a-z][0-9] [RFC][PATCH] [^a][^b]\n\n[^a]: A\n[^b]: B",
            False,
        ),
        ("`[text][label]` $[text][label]$ \\[text][label] [Path][pathlib.Path] [text][label](a.md)", False),
        ('[text][label]\n\n--8<-- "links.md"', False),
    ],
)
def test_undefined_label_is_reported(project, body, is_reported):
    problems = get_link_problems(project, {**MARKDOWN_ROOT, "a.md": body + "\n"})
    assert problems == ([("link-undefined", 1)] if is_reported else [])


@pytest.mark.parametrize(
    ("target", "valid_link", "broken_link"),
    [
        ('## A { id="x" }', "[x](b.md#x)", "[x](b.md#a--idx-)"),
        ("## A {: .big id=x }", "[x](b.md#x) [x](b.md#a)", "[x](b.md#big)"),
        ("## Set {a}", "[x](b.md#set-a)", "[x](b.md#set)"),
        ("## A\n\n## A\n\n## A 1", "[x](b.md#a-1-1)", "[x](b.md#a-2)"),
        ("## A 1\n\n## A\n\n## A", "[x](b.md#a-2)", "[x](b.md#a-1-1)"),
        ("## Area m²", "[x](b.md#area-m)", "[x](b.md#area-m2)"),
        ("## ![](https://example.org/i.png) Logo", "[x](b.md#-logo) [x](b.md#logo)", "[x](b.md#--logo)"),
        ("<h2>A <b>&amp; B</b></h2>\n\n## A & B", "[x](b.md#a--b-1)", "[x](b.md#a--b-2)"),
        ("---\n\n`<h2>A</h2>`\n\n## B", "[x](b.md#b)", "[x](b.md#a)"),
        ("## Time 10:30", "[[b#Time 10 30]]", "[x](b.md#time-10-30)"),
        ("## In | Out", "[[b#In Out]]", "[[b#InOut]]"),
        ("!!! note\n\n    ## A", "[x](b.md#a)", "[x](b.md#note)"),
        ('## A\n\n=== "B c"\n\n    Text.', "[x](b.md#b-c) [x](b.md#a-b-c)", "[x](b.md#c)"),
        ("`a`\n: One.\n\n`a`\n: Two.", "[x](b.md#a-1)", "[x](b.md#a-2)"),
        ("## <!-- md:setting a.b -->\n\n``` { .sh #c }\n```", "[x](b.md#a.b) [x](b.md#c)", "[x](b.md#sh)"),
        ("::: tip\nText.\n:::", "[x](b.md)", "[x](b.md#a)"),
        ("{{% note %}}\nText.\n{{% /note %}}", "[x](b.md#fn:1)", "[x](b.md#a)"),
    ],
)
def test_fragment_matches_anchor(project, target, valid_link, broken_link):
    files = {**MARKDOWN_ROOT, "a.md": f"{valid_link}\n{broken_link}\n", "b.md": f"Text.\n\n{target}\n"}
    assert get_link_problems(project, files) == [("anchor-broken", 2)]


@pytest.mark.parametrize("directive", ['--8<-- "x.md"', "::: package", '{{% include "x.md" %}}'])
def test_fragment_in_page_with_generated_content_is_skipped(project, directive):
    assert get_link_problems(project, {**MARKDOWN_ROOT, "a.md": f"[x](#x)\n\n{directive}\n"}) == []


@pytest.mark.parametrize("marker", [{".obsidian/app.json": "{}"}, {".gitignore": ".obsidian/\n"}, {}])
def test_shortest_path_resolves_only_in_vault(project, marker):
    body = "[x](Editor)\n[x](editor/GET.md#A%20B)\n![x](plan.svg)\n[x](ditor/get)\n"
    files = {"notes/a.md": body, "api/Editor.md": "", "api/Editor/get.md": "# A: B\n", "assets/plan.svg": ""}
    broken_lines = [4] if marker else [1, 2, 3, 4]
    problems = get_link_problems(project, {**MARKDOWN_ROOT, **files, **marker})
    assert problems == [("link-broken", line) for line in broken_lines]


def test_ambiguous_wikilink_resolves_to_nearest_file(project):
    files = {"de/b.md": "", "en/b.md": "# Setup\n", "en/notes/a.md": "[[b#Setup]]\n"}
    assert get_link_problems(project, {**MARKDOWN_ROOT, **files}) == []


def test_string_under_aliases_is_one_alias(project):
    files = {"a.md": "[[Doe, Jane]]\n[[Jane]]\n", "b.md": "---\naliases: Doe, Jane\n---\n"}
    assert get_link_problems(project, {**MARKDOWN_ROOT, **files}) == [("link-broken", 2)]


@needs_git
def test_mkdocs_site_links_resolve(project):
    body = (
        '[x](/guide/b/#cafe-bar_1) <img src="../../i.png"> [x](../b/) [x](../cli.md) [the tool][tool]\n'
        "[x](../b.md)\n[the tool][other]\n"
    )
    files = {
        "mkdocs.yml": "docs_dir: src\nmarkdown_extensions:\n- pymdownx.snippets:\n    auto_append:\n    - links.md\n",
        "links.md": "[tool]: https://example.org\n",
        ".gitignore": "/src/cli.md\n",
        "src/guide/a.md": body,
        "src/guide/b.md": "# Café - bar\n\n# Café - bar\n",
        "src/i.png": "",
    }
    run_git("init")
    assert get_link_problems(project, files, "src") == [("link-broken", 2), ("link-undefined", 3)]


@pytest.mark.parametrize("root", [".", "content", "content/en"])
def test_hugo_site_links_resolve(project, root):
    body = (
        "[x](/docs/linktitle/) [x](/docs/#intro) ![x](/logo.png) [x](g) [x](/old/) [x](/2020/01/hello/) [x](/about)\n"
        "[x](/docs/missing/)\n[x](/docs/#outro)\n[x](h)\n"
    )
    files = {
        f"{root}/mif.toml": "",
        "hugo.toml": '[permalinks]\nposts = "/:year/:month/:slug/"\n',
        "layouts/_markup/render-link.html": '{{ if eq .Destination "g" }}{{ end }}',
        "static/logo.png": "",
        "content/en/a.md": body,
        "content/en/about.html": "",
        "content/en/_common/part.md": "[x](#elsewhere)\n",
        "content/en/docs/_index.md": "# Intro\n",
        "content/en/docs/LinkTitle.md": "---\naliases: [/old/]\n---\n",
        "content/en/posts/first.md": "---\nslug: hello\n---\n",
    }
    assert get_link_problems(project, files, root) == [("link-broken", 2), ("anchor-broken", 3), ("link-broken", 4)]


@needs_git
def test_redirected_and_generated_urls_are_valid(project):
    files = {
        "hugo.toml": "",
        ".gitignore": "content/cli/tool_*.md\n",
        "static/_redirects": "/old /new 301\n/* /404.html 404\n",
        "netlify.toml": '[[redirects]]\nfrom = "/v1/*"\nto = "/v2/:splat"\n',
        "content/a.md": "[x](/old/) [x](/v1/a) [x](/cli/tool_run/)\n[x](/new)\n[x](/tool_run/)\n",
    }
    run_git("init")
    assert get_link_problems(project, files, "content") == [("link-broken", 2), ("link-broken", 3)]


@needs_git
@pytest.mark.parametrize(("frontmatter", "options"), [("", ["--convert"]), ("type: Person\n", [])])
def test_conversion_keeps_string_under_aliases(project, frontmatter, options):
    files = {
        "kb/a.md": f"---\n{frontmatter}title: A\n---\n[[b]] [[Doe, Jane]]\n",
        "kb/b.md": f"---\n{frontmatter}aliases: Doe, Jane\n---\nText.\n",
    }
    project.write(files)
    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "Add pages")
    project.run("init", "kb", *options)
    assert project.read_concept("kb/b.md").data["aliases"] == ["Doe, Jane"]
    assert "link-broken" not in project.get_problem_rules("kb")


MIDDLEMAN_PAGES = {"manual/b.html.md": "# GOV.UK teams\n", "manual/c/index.html.md": "", "manual/d.html.erb": ""}


@pytest.mark.parametrize("root", [".", "source", "source/manual"])
@pytest.mark.parametrize("is_configured", [False, True])
def test_middleman_urls_resolve(project, root, is_configured):
    targets = ["b.html", "./b", "b.html#gov-uk-teams", "c/", "c/index.html", "d.html", "/manual/b", "/manual/b.html"]
    targets += ["/manual/old.html", "older.html", "missing.html", "b.html#missing"]
    files = {f"source/{path}": text for path, text in MIDDLEMAN_PAGES.items()}
    files["source/manual/a.html.md"] = "".join(f"[x]({target})\n" for target in targets)
    files["config.rb"] = 'redirect "manual/older.html", to: "/manual/b.html"\n'
    files["config/tech-docs.yml"] = "redirects:\n  /manual/old.html: /manual/b.html\n"
    if is_configured:
        files[f"{root}/mif.toml"] = '[links]\nbase = "/manual/"\n' if root == "source/manual" else ""
    assert get_link_problems(project, files, root) == [("link-broken", 11), ("anchor-broken", 12)]


def test_middleman_page_is_detected_by_its_name(project):
    files = {**MIDDLEMAN_PAGES, "manual/a.html.md": "[x](b.html) [x](/manual/b)\n[x](../b.html)\n"}
    assert get_link_problems(project, files) == [("link-broken", 2)]


@pytest.mark.parametrize(
    ("pattern", "expected_lines"),
    [("/support/", [3, 4]), ("sub/api/*.md", [1, 2, 4]), ("*.png", [1, 2, 3]), ("/api/", [1, 2, 3, 4])],
)
def test_ignored_link_targets_are_not_reported(project, pattern, expected_lines):
    body = "[x](/support/#help)\n[x](../support/faq?q)\n[x](api/client.md)\n![x](plan.png)\n"
    files = {"mif.toml": f'[links]\nignore = ["{pattern}"]\n', "sub/a.md": body}
    assert get_link_problems(project, files) == [("link-broken", line) for line in expected_lines]


@pytest.mark.parametrize(("proxy_path", "expected_lines"), [("repos/#{name}.html", [2, 3]), ("a.html", [1, 2, 3])])
def test_computed_proxy_may_generate_pages_of_other_directories(project, proxy_path, expected_lines):
    body = "[x](/repos/a.html)\n[x](/manual/missing.html)\n![x](/images/missing.png)\n"
    files = {**MARKDOWN_ROOT, "config.rb": f'proxy "{proxy_path}", "t.html"\n', "source/manual/a.html.md": body}
    assert get_link_problems(project, files) == [("link-broken", line) for line in expected_lines]


def test_middleman_image_resolves_from_source_and_images_directory(project):
    body = "![x](images/a.png) ![x](a.png)\n[x](a.png)\n"
    files = {"config.rb": "", "source/images/a.png": "", "source/manual/a.html.md": body}
    assert get_link_problems(project, files, "source/manual") == [("link-broken", 2)]


def test_fragment_of_ignored_link_target_is_not_checked(project):
    files = {"mif.toml": '[links]\nignore = ["b.md"]\n', "a.md": "[x](b.md#x)\n[x](c.md#x)\n", "b.md": "", "c.md": ""}
    assert get_link_problems(project, files) == [("anchor-broken", 2)]


def test_broken_middleman_url_gets_no_fix_that_names_source_file(project):
    project.write({**MARKDOWN_ROOT, "a.html.md": "[x](b.html)\n", "moved/b.html.md": ""})
    assert [(finding.rule, finding.fix) for finding in project.get_findings()] == [("link-broken", None)]
