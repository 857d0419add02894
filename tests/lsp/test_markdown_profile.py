"""The language server under the markdown profile."""


def test_page_without_frontmatter_gets_link_diagnostics_and_definitions(project, editor):
    project.write({"mif.toml": 'profile = "markdown"', "b.md": "# Setup\n"})
    editor.set_text("a.md", "See [it](missing.md).\n")
    editor.wait_for_problems("a.md", "link-broken")
    location = editor.request_at_cursor("definition", "a.md", "See [it](b‸.md).\n")
    assert editor.get_path(location["uri"]) == "b.md"
    editor.wait_for_problems("a.md")
