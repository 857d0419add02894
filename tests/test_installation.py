"""Test the installed package, the pre-commit hooks and the GitHub Action.

Run with `pytest -m integration`. The tests install the package, so they need a package index.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support import DEMO_BUNDLE, GIT_IDENTITY_OPTIONS, REPOSITORY_ROOT, make_concept, run_git

pytestmark = pytest.mark.integration


def run_command(*command, exit_code=0, env=None, **options):
    """Run `command` and assert `exit_code`. Return its stdout, followed by its stderr if it fails."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result.stdout + result.stderr if exit_code else result.stdout


def create_repository(directory):
    """Commit all files of `directory` to a new repository and return the commit hash."""
    for arguments in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run_git(*arguments, cwd=directory)
    return run_git("rev-parse", "HEAD", cwd=directory).strip()


def commit_all(exit_code):
    """Stage and commit all changes, which runs the hooks. Return the output."""
    run_git("add", "-A")
    return run_command("git", *GIT_IDENTITY_OPTIONS, "commit", "-m", "m", exit_code=exit_code)


def request_initialize(command, **parameters):
    """Start the installed server `command` and return its response to an `initialize` request."""
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}).encode()
    message = request + b"\n" if command == "mcp" else b"Content-Length: %d\r\n\r\n%s" % (len(request), request)
    with subprocess.Popen(["env/bin/mif", command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdin.write(message)
        response = b""
        while b'"result"' not in response and (chunk := server.stdout.read(1 << 16)):
            response += chunk
        server.kill()
    return response.decode()


@pytest.fixture
def checkout(tmp_path):
    """Return the path and commit hash of a new repository with the files of the working tree."""
    source_directory = shutil.copytree(
        REPOSITORY_ROOT,
        tmp_path / "mif-toolkit",
        ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__"),
    )
    return source_directory, create_repository(source_directory)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_with_and_without_extras(project, checkout, tmp_path, source):
    source_directory, _ = checkout
    if source == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source_directory)
    run_command(sys.executable, "-m", "venv", "env")
    # In a `name @ URL` requirement, older versions of pip reject a URL without a host.
    repository = "git+" + source_directory.as_uri().replace("file://", "file://localhost", 1)
    package = next((tmp_path / "dist").glob("*.whl")).as_uri() if source == "wheel" else repository
    run_command("env/bin/pip", "install", package)
    for command, extra in (("server", "lsp"), ("mcp", "mcp")):
        assert f"mif-toolkit[{extra}]" in run_command("env/bin/mif", command, exit_code=2)
    assert "rate-limits.md" in run_command("env/bin/mif", "search", "rate limit", DEMO_BUNDLE)
    run_command("env/bin/pip", "install", f"mif-toolkit[lsp,mcp] @ {package}")
    shutil.rmtree(source_directory)
    assert '"capabilities"' in request_initialize("server", processId=None, rootUri=None, capabilities={})
    client_info = {"name": "test", "version": "1"}
    assert '"tools"' in request_initialize("mcp", protocolVersion="2025-06-18", capabilities={}, clientInfo=client_info)
    assert "25 concepts: 0 errors" in run_command(
        "env/bin/mif", "check", DEMO_BUNDLE, "--ontologies", REPOSITORY_ROOT / "schema"
    )
    assert "startNavigation()" in run_command("env/bin/python", "-m", "mif", "audit", DEMO_BUNDLE, "--format", "html")
    assert "halfLife" in run_command("env/bin/mif", "export", DEMO_BUNDLE, "--to", "nquads")


def test_pre_commit_hooks_run_without_configuration(project, checkout, tmp_path, monkeypatch):
    source_directory, revision = checkout
    hooks = [{"id": "mif-fix"}, {"id": "mif-check"}]
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "hooks"))
    okf_frontmatter = "---\ntype: Note\n---\n"
    project.write({"../okf/a.md": okf_frontmatter + "See [b](b.md).\n", "../okf/b.md": okf_frontmatter + "Text.\n"})
    project.run("convert", "../okf", "kb")
    config = yaml.safe_dump({"repos": [{"repo": str(source_directory), "rev": revision, "hooks": hooks}]})
    project.write({".pre-commit-config.yaml": config, "README.md": "# Hi"})
    run_git("init")
    run_command(sys.executable, "-m", "pre_commit", "install")
    commit_all(exit_code=0)
    project.write({"README.md": "# Hello"})
    commit_all(exit_code=0)
    for git_arguments in (("mv", "kb/b.md", "kb/c.md"), ("rm", "kb/b.md")):
        run_git(*git_arguments)
        assert "error[link-broken]" in commit_all(exit_code=1)
        run_git("reset", "--hard")
    project.write({"kb/d.md": make_concept(created="2026-01-01")})
    assert "files were modified" in commit_all(exit_code=1)
    assert project.read_text("kb/d.md") == make_concept()
    commit_all(exit_code=0)
    project.write({"kb/d.md": make_concept(type="x")})
    assert "kb/d.md:3:7: error[field-invalid]" in commit_all(exit_code=1)


def test_action_script_reports_findings_and_writes_summary(project, tmp_path):
    script = yaml.safe_load((REPOSITORY_ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    project.write({"my kb/a.md": make_concept("owner: x")})
    env = {
        "PYTHON": sys.executable,
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_ACTION_PATH": str(REPOSITORY_ROOT),
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    output = run_command(
        "bash",
        "-e",
        "-c",
        script,
        exit_code=1,
        env=env | {"BUNDLE": "my kb", "ARGS": "--strict --exclude *.txt", "AUDIT": "true"},
    )
    assert output.startswith("::warning file=my kb/a.md,line=5")
    assert "Conforms to MIF" in project.read_text("summary.md")
    project.write({"okf/a.md": "---\ntype: Note\n---\nText.", "okf/drafts/b.md": "---\n[\n---\n"})
    arguments = "--profile okf --strict --exclude=drafts/"
    run_command("bash", "-e", "-c", script, env=env | {"BUNDLE": "okf", "ARGS": arguments, "AUDIT": "true"})
    assert "✅ Conforms to OKF" in project.read_text("summary.md")
    assert "Stale pages" not in project.read_text("summary.md")
    arguments = "--level 1 --now 2030-01-01"
    run_command("bash", "-e", "-c", script, env=env | {"BUNDLE": "my kb", "ARGS": arguments, "STALE": "true"})
    assert "- [ ] `my kb/a.md`: dated 4 years ago" in project.read_text("summary.md")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
@pytest.mark.parametrize(("input_name", "exit_code"), [("path", 0), ("no-such-input", 1)])
def test_actionlint_validates_action_inputs(project, input_name, exit_code):
    """actionlint only reads workflows, so the test workflow both uses the action and inlines its steps."""
    action = yaml.safe_load((REPOSITORY_ROOT / "action.yml").read_text())
    inputs = {key: {"type": "string"} for key in action["inputs"]}
    steps = [{"uses": "./", "with": {input_name: "kb"}}, *action["runs"]["steps"]]
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"lint": {"runs-on": "ubuntu-latest", "steps": steps}},
    }
    project.write(
        {
            "action.yml": (REPOSITORY_ROOT / "action.yml").read_text(),
            ".github/workflows/ci.yml": yaml.safe_dump(workflow),
        }
    )
    create_repository(project.root)
    run_command("actionlint", exit_code=exit_code)
