"""Conventions that apply to the whole Python API: argument types, error messages, exports and Windows paths."""

import inspect
import os
import re
import subprocess
import sys
import typing

import click.core
import msgspec
import pytest

import mif
import mif.cli
from mif.lifecycle import summaries
from tests.support import DECAY_YAML, NOW, make_body, make_concept


def test_string_argument_is_treated_as_single_item(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept("owner: x\ntags: x"), "b.md": make_concept("owner: x", id_number=2)}
    )
    assert project.get_problems(select="key-unknown", exclude="b.md") == [("key-unknown", "a.md", 5)]
    assert project.get_problem_rules(ignore="key-unknown") == ["field-invalid"]
    assert project.read_concept(mif.new("c.md", tags="database")).data["tags"] == ["database"]


def test_loaded_bundle_is_accepted_as_paths(project):
    project.write(
        {"d/a.md": make_concept(body="[b](/b.md)"), "d/x.md": "", "b.md": make_concept(id_number=2, type="x")}
    )
    bundle = mif.load("d", root=".", exclude="x.md")
    assert mif.check(bundle).findings == []
    assert len(mif.strengths(bundle).concepts) == 1


@pytest.mark.parametrize("name", ["check", "strengths", "candidates", "reinforce", "pin", "compress", "restore"])
def test_path_list_accepts_empty_list_and_continues_after_missing_file(project, name):
    project.write({"mif.toml": "", "a.md": make_concept(DECAY_YAML, make_body(30))})
    function = getattr(mif, name)
    assert function([]).ok
    report = function(["missing.md", "a.md"])
    rendered = mif.render(report)
    assert not report.ok
    assert "missing.md" in rendered
    assert re.search(r"(^| )a\.md", rendered, re.MULTILINE)
    with pytest.raises(mif.UsageError, match="does not exist"):
        function("missing.md")


def test_errors_name_arguments_in_api_and_options_in_cli(project):
    project.write(
        {"mif.toml": "", "a.md": make_concept(DECAY_YAML + "\nextensions: {retention: {pinned: true}}", make_body(30))}
    )
    with pytest.raises(mif.UsageError, match=r"`yes=True`.*`dry_run=True`"):
        mif.purge()
    assert "pass --yes to confirm or --dry-run to preview" in project.run("purge", exit_code=2).err
    assert mif.compress("a.md").skipped[0].reason.endswith("`force=True`")
    assert "pass --force" in project.run("compress", "a.md", exit_code=1).out


def iter_struct_types(type_hint):
    """Yield every `msgspec.Struct` type that is reachable from `type_hint`."""
    if isinstance(type_hint, type) and issubclass(type_hint, msgspec.Struct):
        yield type_hint
        nested_hints = typing.get_type_hints(type_hint).values()
    elif isinstance(type_hint, typing.TypeAliasType):
        nested_hints = [type_hint.__value__]
    else:
        nested_hints = typing.get_args(type_hint)
    for nested_hint in nested_hints:
        yield from iter_struct_types(nested_hint)


def get_public_functions():
    exports = {name: getattr(mif, name) for name in mif.__all__}
    return {name: value for name, value in exports.items() if inspect.isfunction(value)}


def test_report_types_are_exported():
    type_names = set()
    for function in get_public_functions().values():
        return_type = typing.get_type_hints(function)["return"]
        type_names.update(struct_type.__name__ for struct_type in iter_struct_types(return_type))
    assert "Anchor" in type_names
    assert type_names <= set(mif.__all__)


def test_workspace_methods_match_function_signatures():
    for name, function in get_public_functions().items():
        if name not in {"render", "rules", "show_schema"}:
            assert inspect.signature(getattr(mif.Workspace("."), name)) == inspect.signature(function)


def test_cli_does_not_expand_globs_on_windows(project, monkeypatch):
    project.write(
        {
            "mif.toml": "",
            "keep/a.md": make_concept(DECAY_YAML),
            "keep/b.md": make_concept(DECAY_YAML, id_number=2),
            "c.md": make_concept(id_number=3),
        }
    )
    windows_os = type("os", (), vars(os) | {"name": "nt"})
    monkeypatch.setattr(click.core, "os", windows_os)
    monkeypatch.setattr(sys, "argv", ["mif", "gc", "--apply", "--now", NOW, "--exclude", "keep/*"])
    assert mif.cli.invoke() == 0
    assert project.read_files(pattern="*.orig") == {}


def test_summarizer_keeps_backslashes_on_windows(project, monkeypatch):
    monkeypatch.setattr(summaries, "os", type("os", (), {"name": "nt"}))
    monkeypatch.setattr(
        subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, command.encode())
    )
    project.write({"mif.toml": "", "a.md": make_concept()})
    mif.compress(project.root / "a.md", summarizer=r"C:\tools\sum.exe -q")
    assert project.read_concept("a.md").data["summary"] == r"C:\tools\sum.exe -q"


def test_path_on_other_drive_is_reported_as_absolute(project, monkeypatch):
    def fake_relpath(path, start, real_relpath=os.path.relpath):
        if ("/drive-d" in str(path)) != ("/drive-d" in str(start)):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return real_relpath(path, start)

    project.write({"../drive-d/a.md": make_concept(type="x")})
    monkeypatch.setattr(os.path, "relpath", fake_relpath)
    reported_paths = [path for _, path, _ in project.get_problems("../drive-d")]
    assert reported_paths == [(project.root.parent / "drive-d/a.md").as_posix()]
