"""Fuzz targets for the commands that write. Each runs in a small bundle in which one file has arbitrary content.

An input is the file content, optionally followed by `SEPARATOR` and a command argument: a new file name, KEY=VALUE,
a body or a link target. Random choices are seeded with the input, so failures reproduce.
"""

import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import mif
from mif.authoring.values import KeyChanges, parse_assignments
from mif.model.concept import Concept
from mif.model.fingerprint import is_json_equal
from mif.model.references import extract_references, find_reference_destinations
from tests.support import NOW, make_concept

SEPARATOR = b"\x01"
# The title of the local concept, which no command may copy into another file.
LOCAL_TITLE = "Hunter2"
MAX_FILE_NAME_LENGTH = 40
COMMAND_OPTIONS = {"now": NOW, "cache": False}
BUNDLE_FILES = {
    "b.md": make_concept("title: The B\naliases: [bee]", "# Top\n\nSee [a](a.md).\n", id_number=2),
    "d/c.md": make_concept("title: '[C] $1 `x'\nsummary: A *sum*.", id_number=3),
    "d/secret.md": make_concept(f"namespace: _local\ntitle: {LOCAL_TITLE}", id_number=4),
    "d/p.png": "",
}
LINK_TARGETS = ["b.md", "bee", "b.md#top", "d/c.md", "d/secret.md", "d/p.png", "https://x.org/(a"]


def fuzz_move(data):
    """Assert that a move and its reverse keep the target of every reference and change nothing else."""
    content, argument, rng = _split_input(data)
    source = rng.choice(["a.md", "b.md", "d/c.md", "d", "d/p.png"])
    stem = argument[:MAX_FILE_NAME_LENGTH].replace("/", "") or "new"
    destination = rng.choice(["", "e/", "e/f/"]) + stem + Path(source).suffix
    config = rng.choice(["", "", '[links]\nbase = "/site/"'])
    with _create_bundle("a.md", content, config) as workspace:
        for old_path, new_path in ((source, destination), (destination, source)):
            if not _move_and_verify(workspace, old_path, new_path):
                return
        before = Concept("a.md", content)
        after = _read_concept(workspace)
        assert _strip_link_destinations(before) == _strip_link_destinations(after)
        reference_keys = [reference.key_path[0] for reference in extract_references(before) if reference.key_path]
        _assert_frontmatter_preserved(before, after, ignored_keys=["namespace", *reference_keys])


def fuzz_index(data):
    """Assert that `index` is idempotent, writes only index pages and removes only list items."""
    content, _, rng = _split_input(data)
    path = rng.choice(["index.md", "index.md", "d/index.md", "a.md"])
    with _create_bundle(path, content) as workspace:
        files_before = _read_files(workspace)
        errors_before = _count_errors(workspace)
        report = workspace.index(cache=False)
        files_after = _read_files(workspace)
        assert all(files_after[name] == files_before[name] for name in files_before if not name.endswith("index.md"))
        assert not mif.Workspace(workspace.root).index(cache=False).changes
        assert not _count_errors(workspace) - errors_before
        if LOCAL_TITLE.encode() not in content:
            assert not any(LOCAL_TITLE.encode() in files_after[name] for name in files_after if "index" in name)
        before = Concept(path, content)
        after = Concept(path, files_after[path])
        assert before.text[: before.body_start].rstrip() == after.text[: after.body_start].rstrip()
        if not any(change.dropped for change in report.changes):
            assert _is_subsequence(_split_lines(before.body), _split_lines(after.body))


def fuzz_set(data):
    """Assert that `set` changes only the requested keys or body, adds no error and is idempotent."""
    content, argument, rng = _split_input(data)
    try:
        options = _build_set_options(argument, rng)
        key_changes = KeyChanges(options.get("values"), options.get("unset", ()))
    except mif.MifError:
        return
    with _create_bundle("a.md", content) as workspace:
        before = _read_concept(workspace)
        errors_before = _count_errors(workspace)
        run_set = partial(workspace.set, "a.md", **options, **COMMAND_OPTIONS)
        if not _run_edit(workspace, run_set):
            return
        after = _read_concept(workspace)
        changed_keys = [key_path[0] for key_path in (*key_changes.assignments, *key_changes.unset)]
        ignored_keys = ["modified", *changed_keys]
        if "temporal" in changed_keys:
            ignored_keys.extend(before.data)
        _assert_frontmatter_preserved(before, after, ignored_keys)
        _assert_no_new_errors(workspace, errors_before)
        if "body" in options:
            assert _is_subsequence(_split_lines(argument.removeprefix("\ufeff")), _split_lines(after.body))
        elif "relationships" not in changed_keys:
            assert after.body == before.body
        if "unset" not in options:
            assert not _run_edit(workspace, run_set)


def fuzz_link(data):
    """Assert that `link` only adds, `unlink` removes only what `link` added, and `supersede` is atomic."""
    content, argument, rng = _split_input(data)
    relationship_type = rng.choice(["uses", "cites", "derived_from", "supersedes"])
    target = argument or rng.choice(LINK_TARGETS)
    with _create_bundle("a.md", content) as workspace:
        run_link = partial(workspace.link, "a.md", relationship_type, target, **COMMAND_OPTIONS)
        run_unlink = partial(workspace.unlink, "a.md", relationship_type, target, **COMMAND_OPTIONS)
        before = _read_concept(workspace)
        errors_before = _count_errors(workspace)

        was_added = _run_edit(workspace, run_link)
        linked = _read_concept(workspace)
        if was_added:
            _assert_frontmatter_preserved(before, linked, ignored_keys=["modified", "relationships"])
            assert len(linked.relationships) == len(before.relationships) + 1
            assert _is_subsequence(_split_lines(before.body), _split_lines(linked.body))
            if LOCAL_TITLE not in argument:
                assert linked.text.count(LOCAL_TITLE) == before.text.count(LOCAL_TITLE)
            _assert_no_new_errors(workspace, errors_before)
            assert not _run_edit(workspace, run_link)

        was_removed = _run_edit(workspace, run_unlink)
        # `unlink` may be rejected if it would reintroduce an error that `link` fixed, such as an empty body.
        if was_added and len(linked.mirrors) > len(before.mirrors) and (was_removed or not errors_before):
            assert was_removed
            _assert_link_reverted(before, _read_concept(workspace), had_errors=bool(errors_before))

        _supersede_and_verify(workspace, *rng.sample(["a.md", "b.md"], 2))


def _move_and_verify(workspace, source, destination):
    """Move `source` and verify the bundle. Return False if the move was rejected or went to another path."""
    files_before = _read_files(workspace)
    targets_before = _resolve_references(workspace)
    errors_before = _count_errors(workspace)
    try:
        actual_destination = workspace.move(source, destination, cache=False).moves[0].destination
    except mif.MifError:
        assert _read_files(workspace) == files_before
        return False
    if actual_destination != destination:
        return False  # `destination` is an existing directory, and `source` was moved into it.

    def get_new_path(path):
        return destination + path.removeprefix(source) if f"{path}/".startswith(f"{source}/") else path

    assert _read_files(workspace).keys() == set(map(get_new_path, files_before))
    targets_after = _resolve_references(workspace)
    for path, old_targets in targets_before.items():
        for old_target, new_target in zip(old_targets, targets_after[get_new_path(path)], strict=True):
            if old_target:
                assert new_target == get_new_path(old_target)
    assert not _count_errors(workspace) - errors_before
    return True


def _supersede_and_verify(workspace, old_path, new_path):
    """Run `supersede` and assert that it adds no error, and changes no file if it fails."""
    files_before = _read_files(workspace)
    errors_before = _count_errors(workspace)
    try:
        succeeded = workspace.supersede(old_path, new_path, **COMMAND_OPTIONS).ok
    except mif.MifError:
        succeeded = False
    if not succeeded:
        assert _read_files(workspace) == files_before
    _assert_no_new_errors(workspace, errors_before)


def _build_set_options(argument, rng):
    """Interpret `argument` as an assignment, a body or a key to unset. Return keyword arguments for `set`."""
    if "=" in argument.partition("\n")[0]:
        return {"values": parse_assignments([argument])}
    if "\n" in argument or rng.random() < 0.3:
        return {"body": argument}
    return {"unset": [argument or "tags"]}


def _run_edit(workspace, command):
    """Call `command` and return whether it changed a.md. Assert that it changed only what its report states."""
    files_before = _read_files(workspace)
    try:
        reports_change = any(action.changed for action in command().actions)
    except mif.MifError:
        reports_change = False
    files_after = _read_files(workspace)
    changed_paths = {path for path in files_before | files_after if files_before.get(path) != files_after.get(path)}
    assert changed_paths == ({"a.md"} if reports_change else set())
    return reports_change


def _assert_link_reverted(before, after, *, had_errors):
    """Assert that `after`, the result of `link` and `unlink`, has the relationships and prose of `before`."""
    assert after.relationships == before.relationships
    _assert_frontmatter_preserved(before, after, ignored_keys=["modified", "relationships"])
    if len(after.mirrors) < len(before.mirrors):
        # A mirror without a frontmatter entry is an error. It may match the new entry and be removed with it.
        assert had_errors
    else:
        prose = [
            line for line in _split_lines(before.body) if "relationships" not in line.lower() and line.strip("- \t")
        ]
        assert _is_subsequence(prose, _split_lines(after.body))


def _assert_frontmatter_preserved(before, after, ignored_keys):
    """Assert that the comments, the byte order mark and all values except `ignored_keys` are unchanged."""
    expected = {key: value for key, value in before.data.items() if key not in ignored_keys}
    actual = {key: value for key, value in after.data.items() if key not in ignored_keys}
    assert is_json_equal(expected, actual)
    assert after.bom == before.bom
    assert all(comment in after.yaml for _, comment in before.get_comments())


def _assert_no_new_errors(workspace, errors_before):
    """Assert that no rule reports more errors than in `errors_before`, using a new workspace without cached state."""
    assert not _count_errors(mif.Workspace(workspace.root)) - errors_before


def _split_input(data):
    """Return the file content, the command argument and a random generator seeded with `data`."""
    content, _, argument = data.partition(SEPARATOR)
    return content, argument.decode(errors="surrogateescape"), random.Random(data)


@contextmanager
def _create_bundle(path, content, config=""):
    """Yield a workspace for a temporary bundle of `BUNDLE_FILES`, with `content` at `path` and `config` in mif.toml."""
    with tempfile.TemporaryDirectory() as root:
        Path(root, "d").mkdir()
        for name, text in (BUNDLE_FILES | {"mif.toml": config}).items():
            Path(root, name).write_bytes(text.encode())
        Path(root, path).write_bytes(content)
        yield mif.Workspace(root)


def _read_files(workspace):
    root = Path(workspace.root)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def _read_concept(workspace):
    return Concept("a.md", Path(workspace.root, "a.md").read_bytes())


def _count_errors(workspace):
    """Return the number of errors per rule."""
    findings = workspace.check(**COMMAND_OPTIONS).findings
    return Counter(finding.rule for finding in findings if finding.severity == "error")


def _resolve_references(workspace):
    """Return the resolved reference targets of each file, using a new workspace without cached state."""
    index = mif.Workspace(workspace.root).open_bundle(workspace.root).get_index()
    return {
        path: [index.resolve_reference(reference, path) for reference in metadata.references]
        for path, metadata in index.metadata.items()
    }


def _is_subsequence(expected_lines, lines):
    remaining = iter(lines)
    return all(line in remaining for line in expected_lines)


def _split_lines(text):
    """Return the non-blank lines of `text` without trailing whitespace."""
    return [line.rstrip() for line in text.replace("\r", "\n").split("\n") if line.strip()]


def _strip_link_destinations(concept):
    """Return the body of `concept` without its link destinations."""
    destination_offsets = set()
    for reference, span in find_reference_destinations(concept):
        if span and not reference.key_path:
            destination_offsets.update(range(*span))
    characters = enumerate(concept.body, concept.body_start)
    return "".join(character for offset, character in characters if offset not in destination_offsets)
