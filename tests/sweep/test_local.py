"""Sweeps on the cluster that the command starts by itself."""

import json
import signal
import subprocess
import sys

import psutil

from crucible_timer.git import git
from crucible_timer.model.result import Status
from crucible_timer.store.runs import find_runs
from tests.projects import ONE, SCRIPTED, TWO, Project, finish
from tests.sweep.clusters import SUITE, card, cards_of, wait_for

NEEDS_THE_LOCK = """
import fcntl, glob

def setup(*params):
    index = int(os.environ["CUDA_VISIBLE_DEVICES"])
    (lock,) = glob.glob(f"{os.environ['CRUCIBLE_LOCK_DIR']}/GPU-*{index}.lock")
    with open(lock) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
    raise AssertionError("measuring without the GPU's turn")
"""


def test_an_interrupted_sweep_goes_on_with_each_case_on_its_card(tmp_path, fake_driver):
    project = Project(tmp_path / "project", SUITE + NEEDS_THE_LOCK, crucible={"rounds": 2})
    oldest, middle, newest = (project.commit(1e-3) for _ in range(3))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    host = fake_driver | {"FAKE_CARDS": "AAAA", "NOTES": str(tmp_path), "TMPDIR": str(scratch)}
    host["CRUCIBLE_LOCK_DIR"] = str(tmp_path / "locks")
    environ = host | {"CUDA_VISIBLE_DEVICES": "3,1,9,0", "STALL_AT": oldest}
    client = project.start("crucible_timer", "sweep", "NEW", environ=environ)
    try:
        assert any("done (1/3)" in line for line in client.stdout)
        wait_for((tmp_path / "stalled").exists, client)
        processes = [psutil.Process(client.pid), *psutil.Process(client.pid).children(True)]
        sockets = [found for process in processes for found in _sockets(process)]
    finally:
        client.send_signal(signal.SIGINT)
        output = finish(client, status=2)
    assert sockets
    assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}
    assert "run the same command to go on" in output
    assert "Traceback" not in output
    assert not list(scratch.iterdir())
    wait_for(lambda: not any(map(_is_alive, processes)))
    assert not find_runs(project.results_dir, middle)
    cards, stored = cards_of(project, newest), project.run_of(newest).path.read_bytes()
    assert set(cards) == {card(1), card(3)}

    output = project.crucible_process(
        "sweep", "NEW", environ=host | {"CUDA_VISIBLE_DEVICES": "0,1,3"}
    )
    assert "Results stored already: 4" in output
    assert "Idle GPUs: 1 of 3" in output
    assert cards_of(project, oldest) == cards_of(project, middle) == cards
    assert project.run_of(newest).path.read_bytes() == stored
    assert "No commit is newer" in project.crucible("sweep", "NEW", environ=host)

    project.commit(1e-3)
    arguments = "sweep", "NEW", "--machine", "fake-a"
    output = project.crucible_process(*arguments, environ=host | {"FAKE_CARDS": "B"}, status=2)
    assert "was measured on Fake A, and the workers have Fake B" in output


def _sockets(process):
    try:
        return process.net_connections("inet")
    except psutil.NoSuchProcess:
        return []


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_results_are_asv_runs_and_a_broken_commit_fails_alone(tmp_path):
    project = Project(tmp_path / "prójekt one", crucible={"rounds": 2})
    broken = project.commit(1e-3, {"pyproject.toml": "[not toml"})
    (project.root / "pyproject.toml").unlink()
    good = project.commit(2e-3)
    project.write({"benchmarks/bench.py": SCRIPTED + "\ndef track_size():\n    return 1\n"})

    output = project.crucible("sweep", "main", status=2)
    assert "they have no clock; measure them with `asv run`: bench.track_size" in output
    assert f"commit {broken[:8]}: {ONE} and 1 more failed: the build failed" in output
    assert {case.status for case in project.cases(broken).values()} == {Status.FAILED}
    assert {name: case.status for name, case in project.cases(good).items()} == dict.fromkeys(
        (ONE, TWO), Status.OK
    )

    swept = project.results_dir.rename(tmp_path / "swept")
    project.asv("run", f"{good}^!", "-b", "time_kernel")
    (by_sweep,), by_asv = find_runs(swept, good), project.run_of(good)
    assert by_sweep.path.relative_to(swept) == by_asv.path.relative_to(project.results_dir)
    for name in ("benchmarks.json", f"{by_asv.machine}/machine.json"):
        assert (swept / name).read_text() == (project.results_dir / name).read_text()
    ours, theirs = (json.loads(run.path.read_text()) for run in (by_sweep, by_asv))
    for key in ours.keys() - {"results", "durations"}:
        assert ours[key] == theirs[key]
    assert by_sweep.cases[ONE].facts.context == by_asv.cases[ONE].facts.context
    assert by_sweep.cases[ONE].facts.sampling == by_asv.cases[ONE].facts.sampling


def test_a_filter_that_matches_nothing_is_not_green(tmp_path):
    project = Project(tmp_path)
    project.commit(1e-3)
    assert "Nothing was measured" in project.crucible("sweep", "ALL", "-b", "absent", status=3)


def test_without_dask_the_extra_is_named():
    script = (
        "import sys; sys.modules['distributed'] = None; sys.argv[1:] = ['sweep', 'ALL']; "
        "from crucible_timer.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2
    assert "crucible-timer[cluster]" in done.stderr


DIES_AT_A_COMMIT = """
import os
from crucible_timer.sides.environments.overlay import Overlay

install = Overlay.install

def install_or_die(self, commit):
    if commit == os.environ["DIE_AT"]:
        os._exit(1)
    return install(self, commit)

Overlay.install = install_or_die
"""


def test_a_workers_own_trouble_is_not_stored_as_the_commits(tmp_path):
    plugins = [".crucible_timer.asv_plugin", ".dies"]
    project = Project(tmp_path / "project", plugins=plugins, crucible={"rounds": 1})
    deadly = project.commit(1e-3, {"dies.py": DIES_AT_A_COMMIT})
    project.write({".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {tmp_path / "absent"}'})
    git(project.root, "update-index", "--add", "--cacheinfo", f"160000,{deadly},lib")
    (project.root / "lib").mkdir()
    unreachable = project.commit(2e-3)
    git(project.root, "rm", "-f", "--cached", "lib")
    (project.root / ".gitmodules").unlink()
    good = project.commit(3e-3)

    output = project.crucible_process("sweep", "ALL", status=2, environ={"DIE_AT": deadly})
    assert "Submodules are not sent" in output
    assert "git submodule failed" in output
    assert "the measuring process ended 3 times" in output
    assert find_runs(project.results_dir, deadly) == []
    assert find_runs(project.results_dir, unreachable) == []
    assert project.cases(good)[ONE].status is Status.OK


LATE_ERRORS = """
import logging
from crucible_timer.sweep.cluster import open_cluster

with open_cluster(None) as cluster:
    cluster.client.loop.add_callback(lambda: 1 / 0)
    cluster.client.loop.asyncio_loop.call_soon_threadsafe(lambda: 1 / 0)
    cluster.client.nthreads()
# As a heartbeat does that was under way when the cluster closed.
logging.getLogger("distributed.worker").error("no scheduler", exc_info=OSError())
"""


def test_dask_prints_no_traceback_of_its_own_while_or_after_it_runs():
    done = subprocess.run([sys.executable, "-c", LATE_ERRORS], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
