"""Messages are formatted once for the current front end, and their wording does not affect behaviour."""

import pytest

import mif
from mif.system import pool
from tests.mcp.test_server import start_server
from tests.support import NOW, make_body, make_concept

PINNED_YAML = "extensions:\n  retention:\n    pinned: true"
# Enough files for `compress` to use worker processes.
PARALLEL_FILE_COUNT = 310


def test_cli_error_preserves_user_value(project):
    project.write({"a.md": make_concept()})
    assert "`root=x`" in project.run("check", "--select", "root=x", exit_code=2).err


def test_cli_note_preserves_user_value(project):
    project.write({"mif.toml": "", "a.md": make_concept()})
    (warning,) = project.run_json("set", "a.md", "--body", "[text](root=x)")["notes"]
    assert "`root=x`" in warning


def test_cli_skip_reason_preserves_user_value(project):
    project.write({"mif.toml": "", "a.md": make_concept()})
    (skipped,) = project.run_json("set", "a.md", "type=root=x", exit_code=1)["skipped"]
    assert "`root=x`" in skipped["reason"]


def test_argument_format_follows_front_end_in_one_process(project):
    project.write({"a.md": make_concept()})
    for _ in range(2):
        assert "--root" in project.run_json("check", "a.md")["notes"][0]
        assert "`root=`" in mif.check("a.md").notes[0]
        assert "--root" in project.run("archive", "a.md", exit_code=2).err
        with pytest.raises(mif.UsageError, match="`root=`"):
            mif.archive("a.md")


@pytest.mark.parametrize("can_fork", [False, True], ids=["spawn", "default"])
def test_worker_process_uses_cli_option_names(project, monkeypatch, can_fork):
    paths = [f"{number}.md" for number in range(PARALLEL_FILE_COUNT)]
    project.write({"mif.toml": ""})
    project.write(
        {path: make_concept(PINNED_YAML, make_body(5), id_number=number) for number, path in enumerate(paths)}
    )
    monkeypatch.setenv("MIF_JOBS", "2")
    if not can_fork:
        monkeypatch.setattr(pool, "_can_fork", lambda: False)
    skipped = project.run_json("compress", *paths, "--now", NOW, exit_code=1)["skipped"]
    assert len(skipped) == PARALLEL_FILE_COUNT
    assert all("--force" in entry["reason"] for entry in skipped)


def test_mcp_message_names_tool_parameter(project):
    project.write({"mif.toml": "", "a.md": make_concept("temporal:\n  validUntil: 2026-02-01T00:00:00Z", "Orders.\n")})
    with start_server() as client:
        assert "`all`" in client("search", query="orders")["notes"][0]


def test_mcp_error_preserves_user_value(project):
    project.write({"mif.toml": "", "a.md": make_concept()})
    with start_server(write=True) as client:
        assert "`root=x`" in client.call_expecting_error("update", path="a.md", set={"type": "root=x"})


@pytest.mark.parametrize("command", ["check", "audit", "decay"])
def test_output_replaces_report_regardless_of_wording(project, command):
    project.write({"mif.toml": 'exclude = ["report.md"]', "a.md": make_concept()})
    project.run(command, "-o", "report.md")
    last_line = project.read_text("report.md").splitlines()[-1]
    project.write({"report.md": f"Different wording.\n\n{last_line}\n"}).run(command, "-o", "report.md")
    assert "Different wording" not in project.read_text("report.md")
    project.write({"report.md": f"{last_line}\n\nUser text.\n"}).run(command, "-o", "report.md", exit_code=2)


@pytest.mark.parametrize(
    "legacy_report",
    [
        "Checked 1 concept: 0 errors, 0 warnings, 0 infos.\n",
        "Policy mif, half-life curve, now 2026-06-01T00:00:00Z\n",
        "Conforms at level 1\nAudit of kb at 2026-06-01 00:00 UTC.\n",
        "## ✅ Conforms at level 1\n",
    ],
    ids=["check", "decay", "audit-text", "audit-markdown"],
)
def test_output_replaces_report_without_marker(project, legacy_report):
    project.write({"mif.toml": 'exclude = ["report.md"]', "a.md": make_concept(), "report.md": legacy_report})
    project.run("check", "-o", "report.md")


def test_schema_finding_omits_file_path(project):
    project.write({"s.json": '{"$ref": "#/$defs/missing"}'})
    (finding,) = project.run_json("schema", "check", "s.json", exit_code=1)["findings"]
    assert "s.json" not in finding["message"]


def test_set_rejects_different_invalid_value(project):
    project.write({"mif.toml": "", "a.md": make_concept(type="first")})
    project.run("set", "a.md", "type=second", exit_code=1)
    project.run("set", "a.md", "title=Title")


def test_unlink_accepts_existing_error_at_shifted_index(project):
    relationships = "relationships: [{type: uses, target: /b.md}, {type: uses, target: /c.md, strength: 7}]"
    project.write(
        {
            "mif.toml": "",
            "a.md": make_concept(relationships),
            "b.md": make_concept(id_number=2),
            "c.md": make_concept(id_number=3),
        }
    )
    assert mif.check().errors
    project.run("unlink", "a.md", "uses", "b.md")
