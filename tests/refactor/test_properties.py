"""Property tests of `move` and `index` on random bundles. The test ID is the seed."""

import posixpath
import random
from urllib.parse import quote

import pytest

import mif
from tests.support import DECAY_YAML, NOW, make_concept

DIRECTORIES = ["", "a/", "a/b/", "c d/", "ü/", "c d/a/"]
NAMES = ["one", "two", "three x", "vier(4)", "fünf", "a"]


def make_random_link(rng, source, target, number):
    relative = posixpath.relpath(target, posixpath.dirname(source) or ".")
    path = rng.choice([relative, "./" + relative, "/" + target])
    wikilink_name = rng.choice([target, target.rpartition("/")[2], "./" + relative]).removesuffix(
        rng.choice(["", ".md"])
    )
    forms = [
        f"[x]({quote(path)}#top)",
        f'![x](<{path}> "Tip")',
        f"[x][r{number}]\n\n[r{number}]: {quote(path)}",
        f'<a href="{path}">x</a>',
        f"[[{wikilink_name}|x]]",
    ]
    return rng.choice(forms)


def make_random_bundle(rng):
    concepts = sorted({f"{rng.choice(DIRECTORIES)}{rng.choice(NAMES)}.md" for _ in range(10)})
    targets = [*concepts, rng.choice(DIRECTORIES) + "p.png"]
    files = {"mif.toml": "", targets[-1]: ""}
    for number, path in enumerate(concepts):
        text = "\n\n".join(make_random_link(rng, path, rng.choice(targets), label) for label in range(4))
        target = quote(posixpath.relpath(rng.choice(concepts), posixpath.dirname(path) or "."))
        if target.startswith("%"):  # A plain YAML scalar cannot start with it.
            target = "./" + target
        frontmatter = f"relationships:\n  - type: uses\n    target: {target}"
        frontmatter += rng.choice(["", "", "\n" + DECAY_YAML])
        body = f"{text}\n\n## Relationships\n\n- uses [x]({target})\n"
        files[path] = make_concept(frontmatter, body, id_number=number)
    return files


def get_link_targets(paths):
    workspace = mif.Workspace()
    return {path: [link.path for link in workspace.links(path).outgoing] for path in paths if path.endswith(".md")}


def apply_random_move(rng, paths):
    """Apply a random valid move, and return a function that maps an old path to its new path."""
    while True:
        source = rng.choice(paths)
        if "/" in source and rng.random() < 0.4:
            source = posixpath.dirname(source)
        name = rng.choice(NAMES) + posixpath.splitext(source)[1]
        try:
            (move,) = mif.move(source, rng.choice(DIRECTORIES) + name).moves
        except mif.UsageError:
            continue
        return lambda path: move.destination + path[len(source) :] if f"{path}/".startswith(source + "/") else path


@pytest.mark.parametrize("seed", range(40))
def test_random_moves_preserve_link_targets(project, seed):
    rng = random.Random(seed)
    files = make_random_bundle(rng)
    project.write(files)
    paths = [path for path in files if path != "mif.toml"]
    expected = get_link_targets(paths)
    rules = set(project.get_problem_rules())
    mif.compress(rng.choice(list(expected)), summary="Short.", now="2026-01-02")
    mif.candidates(apply=True, force=True, now=NOW)
    for _ in range(4):
        relocate = apply_random_move(rng, paths)
        paths = list(map(relocate, paths))
        expected = {relocate(path): list(map(relocate, targets)) for path, targets in expected.items()}
    paths_with_originals = [path for path in expected if "original:" in project.read_text(path)]
    assert mif.restore(paths_with_originals, all_steps=True).ok
    assert get_link_targets(paths) == expected
    assert set(project.get_problem_rules()) - {"anchor-broken"} <= rules


INDEX_LINES = [
    "# Heading",
    "## Semantic",
    "",
    "Prose.",
    "* [Gone](gone.md) - no more",
    "- [One](one.md) - mine",
    "  * [Two](two.md)",
    "1. [A](a/)",
    "* plain",
    "> * [Quoted](gone.md)",
    "  continued",
    "* [[vier(4)]]",
    "```",
    "<!--",
    "\t- [x](/gone.md)",
]


@pytest.mark.parametrize("seed", range(60))
def test_index_is_complete_idempotent_and_preserves_text(project, seed):
    rng = random.Random(seed)
    files = make_random_bundle(rng)
    project.write(files)
    lines = [rng.choice(INDEX_LINES) for _ in range(rng.randrange(12))]
    project.write({"index.md": rng.choice(["\n", "\r\n"]).join(lines)})
    assert mif.index().ok
    after = project.read_files()
    assert mif.index(check=True).ok
    assert mif.index().changes == []
    assert project.read_files() == after
    remaining = iter(project.read_text("index.md").splitlines())
    assert all(line in remaining for line in lines if line[:1] in ("#", ">", "`", "<") or line == "* plain")
    for path in filter(lambda path: path.endswith(".md"), files):
        page = posixpath.join(posixpath.dirname(path), "index.md")
        assert page in [link.path for link in mif.links(path).incoming]
