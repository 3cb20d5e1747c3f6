"""Heads that are slower or broken in ways that once passed."""

import contextlib
import signal
import subprocess
import sys
import time

import psutil
import pytest

from crucible_timer.engine.gpu_lock import lock_gpu
from crucible_timer.interrupts import heeding_interrupts
from crucible_timer.model.environment import Context
from tests.projects import ONE, SCRIPTED, UNLESS_WORSE
from tests.workflows.suites import run_json

ONCE = {"rounds": 1, "max_rounds": 1, "samples": 3, **UNLESS_WORSE}


def checked(project, suite, base="X = 1", head="X = 2", status=0, **settings):
    project.configure(crucible=ONCE | settings)
    project.commit(files={"kern.py": base, "benchmarks/bench.py": f"clock = 'host'\n{suite}"})
    project.commit(files={"kern.py": head})
    output, _, cases = run_json(project, "check", "HEAD~", "HEAD", status=status)
    return output, {name.removeprefix("bench."): case for name, case in cases.items()}


def test_work_that_is_never_started_is_refused(project):
    suite = """
async def work(): pass
async def time_awaits(): await work()
def time_returns(): return work()
def time_drops(): work()
def time_yields(): yield
"""
    _, cases = checked(project, suite, status=2)
    assert {case["verdict"] for case in cases.values()} == {"failed"} and len(cases) == 4


def test_a_kernel_that_is_right_only_once_fails_its_check(project):
    suite = """
class Once:
    def setup(self):
        import kern
        self.calls, self.most = 0, kern.X
    def time_it(self):
        self.calls += 1
    def check(self):
        assert self.calls <= self.most
"""
    _, cases = checked(project, suite, "X = 10**9", "X = 1", status=2)
    assert "It passed after the first call" in cases["Once.time_it"]["head"]["why"]


def test_a_failure_that_another_case_caused_is_not_the_commits(project):
    suite = """
import sys
params = [1, 2]
def setup(n):
    assert not hasattr(sys, "spoilt")
    sys.spoilt = True
def time_it(n): pass
"""
    _, cases = checked(project, suite)
    labels = [label for case in cases.values() for label in case["head"]["labels"]]
    assert any("measured alone, after failing beside others" in label for label in labels)


def test_every_run_hashes_text_alike_and_benchmarks_see_no_seed(project, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    suite = f"""
import os
def setup():
    print(hash("text"), os.environ.get("PYTHONHASHSEED"), file=open({str(tmp_path / "log")!r}, "a"))
def time_it(): pass
"""
    checked(project, suite)
    project.crucible("check", "HEAD~", "HEAD")
    (line,) = set((tmp_path / "log").read_text().splitlines())
    assert line.endswith(" None")


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.Popen(['sh', '-c', SLEEP], start_new_session=True)",
        "subprocess.Popen(['sh', '-c', SLEEP], preexec_fn=os.setsid)",
    ],
)
def test_a_child_in_a_session_of_its_own_ends_with_the_run(project, tmp_path, start):
    log = tmp_path / "pids"
    suite = f"""
import os, subprocess
SLEEP = "sleep 100 & echo $! >> {log}"
def setup(): {start}.wait()
def time_it(): pass
"""
    checked(project, suite)

    def is_alive(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids, deadline = log.read_text().split(), time.monotonic() + 30
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert len(pids) == 4 and not any(map(is_alive, pids))


def test_an_exit_in_a_benchmarks_import_is_named(project):
    project.commit(1e-3, {"benchmarks/bench.py": "import os; os._exit(0)"})
    output = project.crucible("check", status=2)
    assert "exited with status 0" in output and "Traceback" not in output


def test_a_rerun_that_fails_keeps_the_stored_result(project):
    suite = SCRIPTED.replace("import kern", "import kern, os; assert 'FAIL' not in os.environ")
    commit = project.commit(1e-3, {"benchmarks/bench.py": suite})
    project.asv("run", "-a", "rounds=2")
    project.asv("run", "-a", "rounds=2", environ={"FAIL": "1"}, status=2)
    assert project.cases(commit)[ONE].value == pytest.approx(1e-3, rel=1e-2)

    catalog = project.results_dir / "benchmarks.json"
    wide = str([list(map(str, range(999)))] * 4).replace("'", '"')
    catalog.write_text(f'{{"version": 2, "a": {{"name": "a", "params": {wide}}}}}')
    assert "more than the limit" in project.asv("show", commit, status=1)


def test_who_has_the_card_is_named():
    waits = (
        "import os, sys; from crucible_timer.engine.gpu_lock import GpuLock, Context; "
        "GpuLock(lambda text: (print(text, flush=True), os._exit(0)))"
        ".include([Context(card='GPU-1')])"
    )
    with lock_gpu(Context(card="GPU-0"), print) as turn:
        turn.include([Context(card="GPU-1")])
        said = subprocess.check_output([sys.executable, "-c", waits], text=True, timeout=120)
    assert f"(process {psutil.Process().pid} of " in said


class InterruptedWhenFreed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


def swallow():
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def disguise():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt as error:
        raise ImportError("half loaded") from error


def drop_in_a_finalizer():
    InterruptedWhenFreed()
    for _ in range(3000):
        time.sleep(0.01)
    pytest.fail("it went on")


@pytest.mark.parametrize("mishap", [swallow, disguise, drop_in_a_finalizer])
def test_an_interrupt_is_neither_lost_nor_taken_for_an_error(mishap):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), heeding_interrupts():
            mishap()
    finally:
        signal.signal(signal.SIGINT, usual)
