"""Tests for the links that `stale` reads as URLs of a built site."""

import pytest

import mif
from tests.repository import commit_files, make_page
from tests.support import NOW, needs_git


@needs_git
@pytest.mark.parametrize("root", ["source", "source/manual"])
@pytest.mark.parametrize("target", ["b", "b.html", "/manual/b", "/manual/b.html"])
def test_link_to_middleman_page_is_counted_and_its_deletion_is_evidence(project, root, target):
    linking_page, linked_page = "source/manual/a.html.md", "source/manual/b.html.md"
    commit_files(project, "2026-01-01", {linking_page: f"[b]({target})\n", linked_page: make_page(1)})
    link_counts = {page.path: page.inbound_links for page in mif.stale(root, all=True, now=NOW).pages}
    assert link_counts == {linking_page: 0, linked_page: 1}
    commit_files(project, "2026-02-01", {linked_page: None})
    assert [page.reasons for page in mif.stale(root, now=NOW).pages] == [["source-deleted"]]
