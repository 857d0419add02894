"""Tests that no command closes a supersession cycle, across bundles or by racing with another."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import mif
from mif.storage import atomic
from tests.support import NOW, make_concept, make_linked_concept, make_uuid

PATHS = ["x/a.md", "y/b.md", "z/c.md"]
LAYOUTS = {"one-bundle": ["mif.toml"], "three-bundles": ["x/mif.toml", "y/mif.toml", "z/mif.toml"]}


def make_urn(number):
    return "urn:mif:" + make_uuid(number)


@pytest.fixture(params=LAYOUTS)
def concepts(project, request):
    files = {path: make_concept(id_number=number) for number, path in enumerate(PATHS)}
    return project.write(files | dict.fromkeys(LAYOUTS[request.param], ""))


@pytest.mark.parametrize(
    "close_cycle",
    [
        lambda: mif.supersede("z/c.md", "x/a.md"),
        lambda: mif.link("x/a.md", "supersedes", "z/c.md"),
        lambda: mif.link("z/c.md", "superseded-by", "x/a.md"),
        lambda: mif.set("x/a.md", {"relationships": [{"type": "supersedes", "target": make_urn(2)}]}),
    ],
    ids=["supersede", "link", "link-inverse", "set"],
)
def test_cycle_is_rejected(concepts, close_cycle):
    assert mif.supersede("x/a.md", "y/b.md", now=NOW).ok
    assert mif.link("y/b.md", "superseded-by", "z/c.md", now=NOW).ok
    before = concepts.read_files()
    assert "supersession-cycle" in close_cycle().skipped[0].reason
    assert concepts.read_files() == before
    assert mif.supersede("x/a.md", "z/c.md").ok


def test_id_that_completes_a_cycle_is_rejected(concepts):
    concepts.write({"x/a.md": make_linked_concept("supersedes", make_urn(7), id_number=0)})
    assert mif.supersede("x/a.md", "y/b.md", now=NOW).ok
    assert mif.link("z/c.md", "supersedes", "y/b.md", now=NOW).ok
    assert "supersession-cycle" in mif.set("z/c.md", {"id": make_uuid(7)}).skipped[0].reason


def test_concept_on_existing_cycle_can_be_edited(concepts):
    concepts.write(
        {
            "x/a.md": make_linked_concept("supersedes", make_urn(1), id_number=0),
            "y/b.md": make_linked_concept("supersedes", make_urn(0), id_number=1),
        }
    )
    assert mif.link("x/a.md", "supersedes", "z/c.md").ok
    assert mif.unlink("x/a.md", "supersedes", "y/b.md").ok


@pytest.mark.parametrize("relation", ["supersedes", "superseded-by"])
@pytest.mark.parametrize("is_persistent", [False, True])
def test_one_of_three_racing_edits_is_rejected(concepts, monkeypatch, relation, is_persistent):
    """Each thread waits between its check and its write. Only the lock keeps the others from reaching that point."""
    barrier = threading.Barrier(len(PATHS))
    stage_file = atomic.stage_file

    def wait_and_stage(*arguments, **options):
        with suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=0.2)
        return stage_file(*arguments, **options)

    callers = [mif.Workspace() if is_persistent else mif for _ in PATHS]
    for caller in callers:
        caller.check()
    monkeypatch.setattr(atomic, "stage_file", wait_and_stage)
    with ThreadPoolExecutor(len(PATHS)) as executor:
        results = executor.map(lambda index: callers[index].link(PATHS[index], relation, PATHS[index - 1]).ok, range(3))
        assert sorted(results) == [False, True, True]


def test_new_concept_cannot_close_a_cycle(concepts):
    assert mif.supersede("x/a.md", "y/b.md", now=NOW).ok
    with pytest.raises(mif.UsageError, match="supersession-cycle"):
        mif.new("z/d.md", links=[("supersedes", "y/b.md"), ("superseded-by", "x/a.md")])
    assert mif.new("z/d.md", links=[("supersedes", "x/a.md"), ("superseded-by", "y/b.md")]) == "z/d.md"


@pytest.mark.parametrize("is_persistent", [False, True])
def test_search_shows_the_concepts_of_a_cycle_until_another_supersedes_one(concepts, is_persistent):
    expiry = "temporal: {validUntil: 2026-02-01T00:00:00Z}"
    for number, path in enumerate(PATHS):
        concepts.write({path: make_linked_concept("supersedes", make_urn((number + 1) % 3), expiry, id_number=number)})
    concepts.write({"x/expired.md": make_concept(expiry, id_number=8)})
    caller = mif.Workspace() if is_persistent else mif
    assert sorted(hit.path for hit in caller.search("text", now=NOW).results) == PATHS
    caller.new("x/d.md", body="Text.", links=[("supersedes", "x/a.md")], now=NOW)
    assert [hit.path for hit in caller.search("text", now=NOW).results] == ["x/d.md"]
