"""Tests for the detection of near-duplicate concepts."""

import pytest

import mif
from mif.fulltext.similarity import find_similar_concepts
from tests.support import make_concept

CONCEPTS = {
    "tabs.md": ("title: Indentation", "The user indents Python code with tabs."),
    "tea.md": ("title: Drinks", "The user drinks green tea in the morning."),
    "orders.md": ("title: Orders database", "Orders are stored in PostgreSQL 15 on the primary cluster."),
    "backup.md": ("title: 备份", "数据库每天凌晨备份一次。"),
    "old.md": ("temporal: {ttl: P1D}", "The office closes at noon on Friday."),
    "secret.md": ("namespace: _local", "The vault password is kept in the safe."),
}


@pytest.fixture
def workspace(project):
    project.write(
        {
            path: make_concept(frontmatter, body, id_number=number)
            for number, (path, (frontmatter, body)) in enumerate(CONCEPTS.items())
        }
    )
    return mif.Workspace(root=".")


@pytest.mark.parametrize(
    ("title", "body", "expected"),
    [
        ("Tabs", "The user indents Python code with tabs.", ["tabs.md"]),
        ("Indentation", "The user indents Python code with spaces.", ["tabs.md"]),
        ("", "We store orders in **PostgreSQL** 16, on the primary cluster.", ["orders.md"]),
        ("备份", "数据库每天凌晨备份两次。", ["backup.md"]),
        ("Editor", "The user writes Python in Vim.", []),
        ("Orders database", "Nobody may delete orders without asking the finance team.", []),
        ("Friday", "The office closes at noon on Friday.", []),
        ("Vault", "The vault password is kept in the safe.", []),
        ("", "", []),
    ],
)
def test_find_similar_returns_only_near_duplicates(workspace, title, body, expected):
    assert [hit.path for hit in find_similar_concepts(workspace, title, body, local=False)] == expected


def test_find_similar_sorts_by_score_and_applies_limit(workspace):
    workspace.new("copy.md", "semantic", body="The vault password is kept in the old safe.")
    hits = find_similar_concepts(workspace, "", "The vault password is kept in the safe.", limit=1)
    assert [(hit.path, hit.score) for hit in hits] == [("secret.md", 1)]
