"""Process-level behaviour of `mif`: start-up imports, exit codes, standard streams and signals."""

import os
import signal
import subprocess
import sys
import time
lazy import pty  # Not available on Windows.

import pytest

import mif
from benchmarks.generate import generate
from tests.support import DEMO_BUNDLE, MIF_COMMAND, make_concept, posix_only


def run_mif(*arguments, env=None, **options):
    """Run `mif` in a subprocess, with `env` added to the environment, and capture its output."""
    return subprocess.run(
        [*MIF_COMMAND, *map(str, arguments)], capture_output=True, env=os.environ | (env or {}), **options
    )


def test_version_option_prints_version():
    assert run_mif("--version", text=True).stdout == f"mif {mif.__version__}\n"


def list_imported_modules(*arguments):
    """Run `mif` in a subprocess, and return the names of the modules that it imports."""
    import_log = run_mif(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}, text=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "click" in imported_modules
    return imported_modules


@pytest.mark.parametrize(
    ("arguments", "excluded_modules"),
    [
        (["--help"], "msgspec yaml_rs jsonschema_rs pyromark"),
        (["check", "."], "yaml pyld jsonschema jinja2 multiprocessing dataclasses subprocess"),
        (["check", "."], "mif.spec.ontology mif.system.history mif.system.watcher mif.system.git_snapshot"),
        (["check", "."], "mif.lint.fixer mif.lint.fix_context mif.edit.engine mif.syntax.yaml_emitter mif.storage"),
        (["check", "."], "mif.syntax.anchors mif.workspace.site_links mif.lifecycle mif.freshness"),
        (["decay", "."], "yaml mif.lint mif.edit mif.storage mif.system.history"),
        (["gc", "."], "yaml mif.lint mif.edit mif.storage.atomic"),
    ],
)
def test_command_skips_unneeded_imports(project, arguments, excluded_modules):
    project.write({"a.md": make_concept()})
    assert list_imported_modules(*arguments).intersection(excluded_modules.split()) == set()


def test_check_locates_simple_finding_without_pyyaml(project):
    project.write({"a.md": make_concept("modified: 2000-01-01T00:00:00Z")})
    assert "modified-before-created" in run_mif("check", "--no-cache", text=True).stdout
    assert "yaml" not in list_imported_modules("check", "--no-cache")


@pytest.mark.parametrize("command", ["check", "ls", "decay"])
def test_command_with_warm_cache_imports_no_parser(project, command):
    project.write({f"{number}.md": make_concept(id_number=number) for number in (1, 2)})
    parsers = {"yaml_rs", "jsonschema_rs"}
    assert parsers <= list_imported_modules(command)
    assert parsers.isdisjoint(list_imported_modules(command))


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "--now", "soon"],
        ["check", "--unsafe-fixes"],
        ["check", "--schema", "a.md"],
        ["check", "--context", "no.json"],
        ["check", "--baseline", "no.json"],
        ["check", "--ontologies", "no"],
        ["check", "empty"],
        ["decay", "empty"],
        ["decay", "--budget", "1"],
        ["gc", "--within", "soon"],
        ["gc", "--force"],
        ["gc", "--threshold", "nan"],
        ["audit", "empty"],
        ["reinforce", "."],
        ["pin", "no.md"],
        ["convert", "a.md", "../out"],
        ["convert", ".", "../out", "--map", "x"],
        ["convert", ".", "../out", "--to", "okf", "--decay"],
        ["export"],
        ["export", "--to", "corpus", "-o", "a.md"],
        ["import", "empty", "out"],
        ["schema", "diff", "a.md", "a.md"],
        ["compress", "a.md", "--root", ".", "--summarizer", "no-such-command"],
        ["nonsense"],
    ],
    ids=" ".join,
)
def test_usage_error_exits_with_2_and_prints_message(project, arguments):
    result = project.write({"a.md": make_concept(), "empty/x.txt": ""}).run(*arguments, exit_code=2)
    assert result.out == ""
    assert result.err
    assert project.read_text("a.md") == make_concept()


def test_output_is_utf8_in_any_locale():
    ascii_locale = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0"}
    assert "█".encode() in run_mif("decay", DEMO_BUNDLE, env=ascii_locale).stdout


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_prints_shell_script(shell):
    assert b"_MIF_COMPLETE" in run_mif("completion", shell).stdout


def test_completion_lists_rule_names():
    completion_env = {"_MIF_COMPLETE": "bash_complete", "COMP_WORDS": "mif check --select id-", "COMP_CWORD": "3"}
    assert run_mif(env=completion_env, text=True).stdout.split() == ["plain,id-invalid", "plain,id-duplicate"]


@posix_only
@pytest.mark.parametrize("command", [["check"], ["export", "--to", "nquads"]])
def test_broken_pipe_prints_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*MIF_COMMAND, *command, DEMO_BUNDLE], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""


@posix_only
@pytest.mark.parametrize("command", [["check"], ["export", "--to", "corpus"]])
def test_closed_stdout_causes_no_internal_error(command):
    result = subprocess.run(
        [*MIF_COMMAND, *command, DEMO_BUNDLE], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1)
    )
    assert b"internal error" not in result.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_output_device_exits_with_1():
    with open("/dev/full", "wb") as full_device:
        result = subprocess.run([*MIF_COMMAND, "check", DEMO_BUNDLE], stdout=full_device, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"mif: no space left on device\n"


@posix_only
def test_sigint_stops_workers_and_removes_staging_directory(project):
    generate(project.root / "okf", 3000, "okf")
    process = subprocess.Popen(
        [*MIF_COMMAND, "convert", "okf", "out"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        env=os.environ | {"MIF_JOBS": "2"},
    )
    while process.poll() is None and not any(project.root.glob(".mif-staging*/output/*/*/*.md")):
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate()
    assert stderr.strip() == b"mif: interrupted"
    assert process.returncode == 130
    assert os.listdir() == ["okf"]


@posix_only
def test_terminal_output_has_color_and_progress_bar(project):
    generate(project.root, 100)
    controller_fd, terminal_fd = pty.openpty()
    script = (
        "import mif.cli, mif.cli.output\n"
        "assert hasattr(mif.cli.output, 'PROGRESS_DELAY_SECONDS')\n"
        "mif.cli.output.PROGRESS_DELAY_SECONDS = 0\n"
        "mif.cli.run()\n"
    )
    subprocess.run(
        [sys.executable, "-c", script, "check", "--statistics"],
        stdout=terminal_fd,
        stderr=terminal_fd,
        env=os.environ | {"TERM": "xterm"},
    )
    terminal_output = os.read(controller_fd, 1 << 16).decode()
    os.close(controller_fd)
    os.close(terminal_fd)
    assert "Checking █" in terminal_output
    assert "\x1b[36minfo" in terminal_output


@posix_only
@pytest.mark.parametrize("command", ["check", "decay", "gc", "audit"])
def test_unreadable_files_and_directories_are_reported(project, monkeypatch, command):
    def deny_secret_paths(os_function):
        def wrapper(path, *arguments):
            if "secret" in os.path.basename(os.path.normpath(path)):
                raise PermissionError(13, "Permission denied")
            return os_function(path, *arguments)

        return wrapper

    project.write(
        {"a.md": make_concept(), "secret.md": make_concept(id_number=2), "secrets/b.md": make_concept(id_number=3)}
    )
    for name in ("open", "scandir"):  # File modes do not restrict root, so simulate the error.
        monkeypatch.setattr(os, name, deny_secret_paths(getattr(os, name)))
    out = project.run(command, "--no-cache", exit_code=1).out
    assert "the file cannot be read: permission denied" in out
    assert "the directory cannot be read: permission denied" in out
