"""Worker processes and the staged pipeline."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import mif
from benchmarks.generate import generate
from mif.system import pool
from tests.support import NOW, make_concept, posix_only

# A caller's script without a `__main__` guard, on a platform that spawns its workers.
UNGUARDED_SCRIPT = """
import sys
import mif
from mif.system import pool

for name in ("_MIN_FILES_TO_SPAWN", "_MIN_FILES_TO_FORK", "_can_fork"):
    assert hasattr(pool, name), name
pool._MIN_FILES_TO_SPAWN = 1
pool._MIN_FILES_TO_FORK = 1
pool._can_fork = lambda: sys.argv[1] == "fork"
print("started")
now = "2027-01-01"
print(mif.render(mif.check("slugs", now=now, diff=True, unsafe_fixes=True, cache=False), "json"))
print(mif.render(mif.strengths("slugs", now=now, write=True, dry_run=True), "json"))
print(mif.render(mif.to_mif("okf", "out", now=now), "json"), mif.render(mif.to_okf("out", "back"), "json"))
print(mif.export("out", to="nquads", output="out.nq").concepts, mif.audit_bundle("out", now=now).levels)
print("workers:", "loky" in sys.modules or "concurrent.futures.process" in sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_results_equal_single_process_results(project, method):
    for shape in ("slugs", "okf"):
        generate(project.root / shape, 70, shape)
    project.write({"script.py": UNGUARDED_SCRIPT})
    runs = [
        subprocess.run(
            [sys.executable, "script.py", method],
            env=os.environ | {"MIF_JOBS": worker_count},
            capture_output=True,
            text=True,
        )
        for worker_count in "12"
    ]
    assert [run.stderr for run in runs] == ["workers: False\n", "workers: True\n"]
    assert runs[0].stdout == runs[1].stdout
    assert runs[1].stdout.count("started") == 1


def exit_abruptly(_):
    os._exit(9)


@posix_only
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # The test forces a fork in the threaded test process.
def test_worker_exit_raises_error(monkeypatch):
    monkeypatch.setenv("MIF_JOBS", "2")
    monkeypatch.setattr(pool, "_can_fork", lambda: True)
    with pytest.raises(mif.MifError, match="worker process died"):
        list(pool.map_parallel(exit_abruptly, range(1000)))


def test_progress_callback_reaches_total(project):
    generate(project.root, 100)
    fractions = []
    token = pool.progress_callback.set(lambda completed, total: fractions.append(completed / total))
    mif.check(now=NOW)
    pool.progress_callback.reset(token)
    assert len(fractions) > 1
    assert fractions[-1] == 1


THREADED_SCRIPT = """
import sys, threading
from mif.fulltext.index import SearchIndex
from mif.system import pool

if sys.argv[1] == "python":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
elif sys.argv[1] == "native":
    writer = SearchIndex()._index.writer()
list(pool.map_parallel(abs, range(7000)))
print("loky" in sys.modules)
"""
FIRST_SEARCH_SCRIPT = """
import os, mif
thread_counts = []
os.register_at_fork(before=lambda: thread_counts.append(len(os.listdir("/proc/self/task"))))
mif.search("word")
print(thread_counts)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the pool forks only on Linux")


def run_script(script, *arguments):
    command = [sys.executable, "-W", "error", "-c", script, *arguments]
    return subprocess.check_output(command, env=os.environ | {"MIF_JOBS": "2"}, text=True).strip()


@linux_only
@pytest.mark.parametrize(("thread", "expect_spawn"), [("none", False), ("python", True), ("native", True)])
def test_pool_forks_only_without_other_threads(thread, expect_spawn):
    assert run_script(THREADED_SCRIPT, thread) == str(expect_spawn)


@linux_only
def test_first_search_forks_before_any_thread_starts(project):
    project.write({f"{number}.md": make_concept(id_number=number + 1) for number in range(700)})
    assert run_script(FIRST_SEARCH_SCRIPT) == "[1, 1]"


@pytest.mark.parametrize("is_parent_running", [True, False])
def test_windows_worker_exits_after_its_parent(monkeypatch, is_parent_running):
    calls = []

    def open_process(access, _inherit, process_id):
        if not is_parent_running:
            raise OSError("the parameter is incorrect")
        return access, process_id

    winapi = SimpleNamespace(
        SYNCHRONIZE="synchronize",
        INFINITE="infinite",
        OpenProcess=open_process,
        WaitForSingleObject=lambda *arguments: calls.append(arguments),
    )
    monkeypatch.setitem(vars(pool), "_winapi", winapi)
    monkeypatch.setattr(pool, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(pool, "os", SimpleNamespace(_exit=calls.append))
    pool._exit_when_orphaned(42)
    assert calls == ([(("synchronize", 42), "infinite"), 1] if is_parent_running else [1])


def test_pipeline_preserves_order_when_items_finish_early():
    def read_number(number):
        return pool.Finished("read") if number % 3 == 0 else SimpleNamespace(number=number, size=number * 1000)

    def finish_even(state):
        return pool.Finished("stage") if state.number % 2 == 0 else None

    pipeline = pool.Pipeline(read_number, [finish_even], lambda state: state.number)
    expected = ["read" if number % 3 == 0 else "stage" if number % 2 == 0 else number for number in range(300)]
    assert list(pipeline.map_parallel(range(300))) == expected
    assert [pipeline.run_item(number) for number in range(300)] == expected


def test_pipeline_runs_each_stage_on_whole_group_before_next():
    calls = []
    stages = [lambda _: calls.append("first"), lambda _: calls.append("second")]
    pool.Pipeline(lambda _: SimpleNamespace(size=1), stages, id).run_batch(range(65))
    assert calls == ["first"] * 64 + ["second"] * 64 + ["first", "second"]


@pytest.mark.parametrize(("size", "count", "expected"), [(1, 130, [64, 64, 2]), (100_000, 4, [3, 1]), (1, 0, [])])
def test_group_by_size_limits_file_count_and_bytes(size, count, expected):
    assert [len(group) for group in pool.group_by_size([SimpleNamespace(size=size)] * count)] == expected
