"""Real runs, ended at chosen points, and runs that meet."""

import fcntl
import functools
import gzip
import resource
import signal
import time
from contextlib import contextmanager

import pytest

from crucible_timer.model.result import Status
from crucible_timer.store.details import details_path, read_details
from crucible_timer.store.runs import find_runs
from crucible_timer.workflows.commit_run import MOST_IN_A_RUN
from tests.projects import ONE, SCRIPTED, TWO, Project, finish

# The call numbered STALL_AT takes a lock, starts a child that shares it, and waits to be let go.
STALLING = (
    SCRIPTED
    + """
    def teardown(self, n):
        stall(f"round-{n}")

class Stock:
    def track_a(self): return 1
    def track_b(self):
        stall("stock")
        return 2

def stall(event):
    import fcntl, os, pathlib, subprocess, sys, time
    folder = pathlib.Path(os.environ["FOLDER"])
    with open(folder / "events", "a") as file:
        print(event, file=file)
    count = (folder / "events").read_text().split().count(event)
    if os.environ.get("STALL_AT") == f"{event}:{count}":
        card = open(folder / "card", "w")
        fcntl.flock(card, fcntl.LOCK_EX)
        if event != "stock":
            sleep = [sys.executable, "-c", "import time; time.sleep(100)"]
            subprocess.Popen(sleep, pass_fds=[card.fileno()])
        (folder / "stalled").touch()
        for _ in range(2000):
            if (folder / "go").exists():
                break
            time.sleep(0.05)
"""
)
BRIEF = {"rounds": 4, "samples": 3}


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_free(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("FOLDER", str(tmp_path))
    monkeypatch.setenv("CRUCIBLE_WORKERS", "1")
    return Project(tmp_path / "repo", STALLING, crucible=BRIEF)


@contextmanager
def stalled(project, at, *args, **environ):
    folder = project.root.parent
    process = project.start_asv("run", *args, environ={"STALL_AT": at, **environ})
    try:
        wait_until(lambda: (folder / "stalled").exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()[0]
        yield process
    finally:
        (folder / "go").touch()
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("ending", "finished_rounds"),
    [(signal.SIGINT, 3), (signal.SIGTERM, 7), (signal.SIGKILL, 5)],
)
def test_an_ended_run_keeps_its_rounds_frees_the_card_and_goes_on(
    project, tmp_path, ending, finished_rounds
):
    older, newer = project.commit(1e-3), project.commit(1.001e-3)
    at = f"round-1:{2 + finished_rounds + 1}"  # each commit has a survey first
    with stalled(project, at, "ALL", "-b", "time_") as process:
        process.send_signal(ending)
        output = finish(process, 1 if ending == signal.SIGINT else -ending)
        wait_until(lambda: is_free(tmp_path / "card"))
    assert "Traceback" not in output
    assert find_runs(project.results_dir, older) == find_runs(project.results_dir, newer) == []

    (tmp_path / "events").unlink()
    project.asv("run", "ALL", "-b", "time_", "--skip-existing")
    assert (tmp_path / "events").read_text().count("round-1") == 2 + 8 - finished_rounds
    assert len(read_details(project.run_of(newer).path)[ONE].samples) == 4
    assert len(project.cases(older)[ONE].rounds) == 4
    assert project.cases(older)[ONE].value == pytest.approx(1e-3, rel=1e-3)
    assert not list(project.root.glob(".asv/env/*/unfinished/*"))


def test_rounds_from_before_an_edit_of_the_suite_are_not_resumed(project, tmp_path):
    project.commit(1e-3)
    with stalled(project, "round-1:4", "-b", "time_"):
        pass
    project.write({"benchmarks/helper.py": "CHANGED = True"})
    assert "Going on from" not in project.asv("run", "-b", "time_")


def test_two_runs_lock_gpus_say_so_and_both_keep_their_results(project, tmp_path):
    commit = project.commit(1e-3)
    with stalled(project, "round-1:2", "-b", r"\(1\)|track_a") as first:
        second = project.start_asv("run", "-b", r"\(2\)|track_b")
        assert any("waiting for our turn" in line for line in second.stdout)
        assert "round-2" not in (tmp_path / "events").read_text()
        (tmp_path / "go").touch()
        finish(first)
        finish(second)
    cases = project.cases(commit)
    assert [len(cases[name].rounds) for name in (ONE, TWO)] == [4, 4]
    assert all(cases[name].facts for name in (ONE, TWO))
    assert [cases[f"bench.Stock.track_{x}"].value for x in "ab"] == [1, 2]


def test_runs_on_two_cards_share_an_overlay_without_mixing_commits(project, tmp_path):
    project.configure(crucible={"rounds": 2})
    older, newer = project.commit(1e-3), project.commit(2e-3)
    other_card = {"CRUCIBLE_LOCK_DIR": str(tmp_path / "l")}
    with stalled(project, "round-1:2", "HEAD", "-b", "time_", **other_card) as first:
        project.asv("run", f"{older}^!", "-b", "time_")
        (tmp_path / "go").touch()
        finish(first)
    assert min(project.cases(newer)[ONE].rounds) > 1.9e-3
    assert max(project.cases(older)[ONE].rounds) < 1.1e-3


def test_a_full_disk_leaves_the_earlier_results_whole(project):
    project.configure(crucible={"samples": 300})
    commit = project.commit(1e-3)
    project.asv("run", "-b", "time_")
    path = project.run_of(commit).path
    before = {file: file.read_bytes() for file in project.results_dir.rglob("*") if file.is_file()}
    # Room for asv's file and for one round in the journal, but not for the larger details file.
    room = details_path(path).stat().st_size
    assert path.stat().st_size + 200 < room
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))

    arguments = ("run", "-b", "time_", "--append-samples", "-a", "rounds=1")
    output = project.asv(*arguments, status=1, preexec_fn=limit)
    assert f"{path.name}: cannot be written: File too large" in output
    assert "Traceback" not in output
    assert before == {f: f.read_bytes() for f in project.results_dir.rglob("*") if f.is_file()}
    assert "an interrupted run's rounds of 2 cases" in project.asv(*arguments)
    assert len(project.cases(commit)[ONE].rounds) == 9


def test_quick_keeps_the_full_results_of_stock_benchmarks_and_of_older_code(project):
    project.write({"benchmarks/wall.py": "def time_wall(): pass\nrounds = 1\nwarmup_time = 0"})
    project.configure(crucible={"rounds": 2})
    commit = project.commit(1e-3)
    project.asv("run", "-b", "time_")
    before = project.cases(commit)
    project.write({"benchmarks/bench.py": STALLING.replace("0.999", "0.998")})
    assert "quick run" in project.asv("run", "-b", "time_", "--quick")
    assert project.cases(commit) == before


def test_details_in_a_newer_format_are_refused_before_anything_is_measured(project, tmp_path):
    commit = project.commit(1e-3)
    project.asv("run", "-b", "time_", "--quick")
    details = details_path(project.run_of(commit).path)
    details.write_bytes(gzip.compress(b'{"format": 2}'))
    (tmp_path / "events").unlink()
    assert "is in format 2" in project.asv("run", status=1)
    assert not (tmp_path / "events").exists()
    assert gzip.decompress(details.read_bytes()) == b'{"format": 2}'


def test_new_goes_on_to_the_older_commits_and_does_not_count_a_quick_run(project, tmp_path):
    project.configure(crucible={"rounds": 1})
    commits = [project.commit(1e-3) for _ in range(MOST_IN_A_RUN + 1)]
    project.asv("run", "-b", "time_", "--quick")
    with stalled(project, f"round-1:{2 + 2 * MOST_IN_A_RUN + 1}", "NEW", "-b", "time_"):
        pass
    (tmp_path / "events").unlink()
    project.asv("run", "NEW", "-b", "time_")
    assert not any(project.cases(commit)[ONE].facts.sampling.quick for commit in commits)
    assert (tmp_path / "events").read_text().count("round-1") == 2
    assert "No commit hashes selected" in project.asv("run", "NEW", status=1)


def test_rounds_from_another_build_are_not_resumed(project):
    project.commit(1e-3, {"lib/kern.py": "SECONDS = 5e-3"})
    with stalled(project, "round-1:4", "-b", "time_"):
        pass
    project.configure(repo_subdir="lib", crucible=BRIEF)
    assert "Going on from" not in project.asv("run", "-b", "time_")


def test_a_failed_build_keeps_the_result_of_one_that_worked(project):
    commit = project.commit(1e-3)
    project.asv("run", "-b", "time_", "-a", "rounds=2")
    before = project.cases(commit)
    project.commit(files={"builds": ""})
    only_where_it_builds = "import os; os.rename('builds', os.environ['PIP_TARGET'] + '/b')"
    project.configure(build_command=[], install_command=[f'python -c "{only_where_it_builds}"'])
    project.asv("run", f"{commit}^!", "-b", "time_", status=2)
    assert project.cases(commit) == before


def test_a_killed_run_keeps_whole_stock_results_and_no_half_one_or_process(project, tmp_path):
    halves = """
        from .bench import stall
        number, repeat, warmup_time = 1, 1, 0
        def time_a(): pass
        def time_b(): stall("stock")
    """
    commit = project.commit(1e-3, {"benchmarks/halves.py": halves})
    with stalled(project, "stock:2", "-b", "halves|time_kernel") as process:
        process.kill()
        wait_until(lambda: is_free(tmp_path / "card"))
    statuses = {name: case.status for name, case in project.cases(commit).items()}
    assert statuses == dict.fromkeys([ONE, TWO, "halves.time_a"], Status.OK)


def test_a_save_that_was_cut_between_its_two_renames_is_finished(project):
    commit = project.commit(1e-3)
    project.asv("run", "-b", "time_", "-a", "rounds=2")
    path = project.run_of(commit).path
    first = path.read_bytes()
    project.asv("run", "-b", "time_", "-a", "rounds=3")
    path.rename(path.with_name(f".{path.name}.draft"))
    path.write_bytes(first)
    project.asv("run", "-b", "time_", "--skip-existing")
    assert len(project.cases(commit)[ONE].rounds) == 3
    assert project.cases(commit)[ONE].facts
