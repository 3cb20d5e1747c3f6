"""The real server and real workers."""

import functools
import io
import os
import pty
import select
import sys
import threading
import time
from pathlib import Path

import pytest

from crucible_timer.rounds.client import Server, WorkerLostError
from crucible_timer.rounds.messages import Site
from crucible_timer.rounds.preload import guess_preloads
from crucible_timer.rounds.progress import show_progress
from tests.fake_libcuda import build_libcuda
from tests.rounds import jobs


@pytest.fixture
def start(tmp_path):
    servers = []

    def start(*preloads):
        paths = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
        servers.append(Server(sys.executable, os.environ | {"PYTHONPATH": paths}, preloads))
        return lambda job, *args: list(servers[-1].run(Site({}), functools.partial(job, *args), 90))

    yield start
    for server in servers:
        server.close()


def test_workers_are_forked_from_one_server_that_has_imported_the_libraries(start):
    run = start("colorsys")
    (first,), (second,) = run(jobs.look, "colorsys"), run(jobs.look, "colorsys")
    assert first.imported
    assert first.pid != second.pid
    assert first.server == second.server != os.getpid()


def test_workers_inherit_what_triton_works_out_on_its_first_call(start):
    assert start("triton")(jobs.triton_memos_filled) == [(True, True)]


def test_the_server_imports_what_a_worker_had_to(start):
    run = start()
    assert not run(jobs.look, "colorsys")[0].imported
    run(jobs.report_import, "colorsys")
    assert run(jobs.look, "colorsys")[0].imported


@pytest.mark.parametrize(
    "source",
    [
        "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()",
        "import os; os.abort()",
    ],
    ids=["starts a thread", "crashes"],
)
def test_an_import_that_spoils_the_server_is_left_to_the_workers(start, tmp_path, source):
    (tmp_path / "spoiler.py").write_text(source)
    run = start("colorsys")
    run(jobs.report_import, "spoiler")
    assert not run(jobs.look, "spoiler")[0].imported
    assert run(jobs.look, "colorsys")[0].imported


def test_one_idle_process_keeps_the_driver_started_until_the_server_ends(tmp_path):
    starts = tmp_path / "starts"
    os.mkfifo(starts)
    # Whoever starts this driver writes its pid, and holds the pipe open for as long as it lives.
    source = f"""
        #include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        int cuInit(int _) {{ return dprintf(open("{starts}", O_WRONLY), "%d", getpid()) < 0; }}
        int cuDeviceGetCount(int *count) {{ *count = 1; return 0; }}
    """
    build_libcuda(tmp_path, source)
    paths = {"PYTHONPATH": str(Path(__file__).parents[2]), "LD_LIBRARY_PATH": str(tmp_path)}
    pipe = os.open(starts, os.O_RDONLY | os.O_NONBLOCK)
    server = Server(sys.executable, os.environ | paths, ())
    try:
        assert select.select([pipe], [], [], 90)[0]
        keeper = int(os.read(pipe, 100))
        (worker,) = server.run(Site({}), functools.partial(jobs.look, "os"), 90)
        assert keeper not in (worker.pid, worker.server)
        with pytest.raises(BlockingIOError):
            os.read(pipe, 100)
    finally:
        server.close()
    assert os.read(pipe, 100) == b""
    os.close(pipe)


def test_a_crash_is_seen_though_a_child_keeps_the_pipe_open(start):
    with pytest.raises(WorkerLostError, match="exited with status 3"):
        start()(jobs.exit_leaving_a_child)


def test_output_goes_with_its_message_though_the_worker_has_run_ahead(tmp_path):
    server = Server(sys.executable, os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}, ())
    done, printed = tmp_path / "done", []
    try:
        for _ in server.run(Site({}), functools.partial(jobs.print_twice, done), 90):
            while not done.exists():
                time.sleep(0.01)
            printed.append(server.take_output())
    finally:
        server.close()
    assert printed == ["first", "second"]


def test_what_is_preloaded_follows_the_suite(tmp_path):
    (tmp_path / "a.py").write_text("clock = 'host'")
    assert guess_preloads(tmp_path, None) == ()
    assert "torch" in guess_preloads(tmp_path, "auto")
    (tmp_path / "b.py").write_text("clock = 'cuda'  # a triton kernel")
    assert {"torch", "triton"} <= set(guess_preloads(tmp_path, None))


def test_a_terminal_gets_a_bar_with_commit_round_and_time_left(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    ours, theirs = pty.openpty()
    shown = io.BytesIO()

    def read():
        with pytest.raises(OSError, match="Input/output"):  # how a closed terminal ends
            while True:
                shown.write(os.read(ours, 4096))

    reader = threading.Thread(target=read)
    reader.start()
    with os.fdopen(theirs, "w") as terminal, show_progress("commit abc", 0, terminal) as show:
        show(0, 8)
        show(1, 8)
    reader.join()
    os.close(ours)
    assert "━" in shown.getvalue().decode()
    assert b"commit abc: round 2/8, about" in shown.getvalue()
