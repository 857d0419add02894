"""Builders and helpers that the tests share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
DEMO_BUNDLE = REPOSITORY_ROOT / "bundles" / "platform-team"
# The official MIF schemas and the public bundles are third-party files, so they are kept outside the repository.
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
CORPORA = SHARED_DIRECTORY / "corpora"
SPECIFICATION = SHARED_DIRECTORY / "official" / "mif-1.9.0"
OFFICIAL = SPECIFICATION / "schema"

needs_shared = pytest.mark.skipif(
    not OFFICIAL.is_dir() and not os.environ.get("MIF_TEST_NEEDS_SHARED"),
    reason="the official schemas and public corpora are not in ../shared",
)
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not on the PATH")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")
MIF_COMMAND = [sys.executable, "-m", "mif"]
GIT_IDENTITY_OPTIONS = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
NOW = "2026-06-01"
DECAY_YAML = "temporal:\n  decay:\n    model: exponential\n    halfLife: P10D"

# Strings that a YAML emitter must quote or escape, or that YAML 1.1 and 1.2 resolve to different types.
EDGE_CASE_STRINGS = [
    "",
    " ",
    "no",
    "On",
    "y",
    "null",
    "~",
    "1",
    "1.0",
    "1e3",
    "1_000",
    "0x1F",
    "0o7",
    "017",
    "1:30",
    ".inf",
    "2026-01-01",
    "2026-01-01T00:00:00Z",
    "a: b",
    "a #b",
    "- a",
    "[a",
    "a, b",
    "{a}",
    "'",
    '"',
    "it's",
    "\\",
    "a\nb",
    "---",
    "<<",
    "=",
    "@id",
    "*a",
    "&a",
    "!a",
    "%",
    "a:",
    "é📌",
    "\x85",
    "\u2028",
    "\t",
    "\x1b",
    "a\r\n",
    "a ",
]
text_strategy = st.sampled_from(EDGE_CASE_STRINGS) | st.text(max_size=8)
scalar_strategy = (
    st.none()
    | st.booleans()
    | st.integers(-(10**20), 10**20)
    | st.floats(allow_nan=False, allow_infinity=False)
    | text_strategy
)
value_strategy = st.recursive(
    scalar_strategy,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(text_strategy, children, max_size=3),
    max_leaves=8,
)
mapping_strategy = st.dictionaries(text_strategy, value_strategy, max_size=4)


def make_uuid(number):
    """Return a valid version 4 UUID that ends in `number`."""
    return f"aaaaaaaa-0000-4000-8000-{number:012}"


def make_concept(frontmatter="", body="Text.\n", *, id_number=1, type="semantic", created="2026-01-01T00:00:00Z"):
    """Return the text of a valid concept. The additional `frontmatter` starts on line 5."""
    extra_lines = f"{frontmatter}\n" if frontmatter else ""
    return f"---\nid: {make_uuid(id_number)}\ntype: {type}\ncreated: {created}\n{extra_lines}---\n\n{body}"


def make_linked_concept(relationship_type, target, frontmatter="", body="Text.\n", **options):
    """Return the text of a concept with one relationship to `target` and its mirror in the body."""
    relationships = f"relationships:\n  - type: {relationship_type}\n    target: {target}"
    return make_concept(
        f"{relationships}\n{frontmatter}" if frontmatter else relationships,
        f"{body}\n## Relationships\n\n- {relationship_type} [Other]({target})\n",
        **options,
    )


def make_body(line_count):
    """Return a body of `line_count` distinct lines."""
    return "".join(f"Line {number} says something.\n" for number in range(line_count))


def make_official_validator(name="mif.schema.json"):
    """Return a reference validator for the official schema `name`. Mark the caller with `needs_shared`."""
    schemas = [json.loads(path.read_text()) for path in OFFICIAL.rglob("*.schema.json")]
    registry = Registry().with_resources((schema["$id"], Resource.from_contents(schema)) for schema in schemas)
    schema = json.loads((OFFICIAL / name).read_text())
    return Draft202012Validator(schema, registry=registry, format_checker=Draft202012Validator.FORMAT_CHECKER)


def iter_key_paths(value, key_path=()):
    """Yield the key path of every value nested in `value`, parents first."""
    if type(value) is dict:
        children = value.items()
    elif type(value) is list:
        children = enumerate(value)
    else:
        return
    for key, child in children:
        yield (*key_path, key)
        yield from iter_key_paths(child, (*key_path, key))


def run_git(*arguments, cwd="."):
    """Run git with a fixed author and return its standard output."""
    command = ["git", *GIT_IDENTITY_OPTIONS, *arguments]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def find_files_containing(directory, text):
    """Return the sorted relative paths of the files that contain `text`, including hidden files but not `.git`."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file() and ".git" not in path.parts)
    return sorted(path.relative_to(directory).as_posix() for path in paths if text.encode() in path.read_bytes())
