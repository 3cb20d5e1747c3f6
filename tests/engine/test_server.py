"""The real server and real workers."""

import contextlib
import functools
import io
import os
import pty
import select
import sys
import threading
from pathlib import Path

import pytest

from crucible_timer.engine.client import Server
from crucible_timer.engine.handles import WorkerLostError
from crucible_timer.engine.messages import Imported
from crucible_timer.engine.preload import guess_preloads
from crucible_timer.engine.side_server import SideServer
from crucible_timer.model.side import Interpreter, Site
from crucible_timer.present.progress import show_progress
from tests.engine import jobs
from tests.fake_libcuda import build_libcuda


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*preloads, **environ):
            environ["PYTHONPATH"] = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
            server = Server(Interpreter(sys.executable, os.environ | environ), preloads)
            return stack.enter_context(contextlib.closing(server))

        yield start


def worker_of(server, job, *args):
    return contextlib.closing(server.start_worker(Site(), functools.partial(job, *args)))


def run(server, job, *args):
    with worker_of(server, job, *args) as worker:
        return worker.receive(90)


def test_workers_are_forked_from_one_server_that_has_imported_the_libraries(start):
    server = start("colorsys")
    first, second = run(server, jobs.look, "colorsys"), run(server, jobs.look, "colorsys")
    assert first.imported
    assert first.pid != second.pid
    assert first.server == second.server != os.getpid()


def test_workers_inherit_what_triton_works_out_on_its_first_call(start):
    assert run(start("triton"), jobs.triton_memos_filled) == (True, True)


def test_the_server_imports_what_a_worker_had_to(start):
    server = start()
    assert not run(server, jobs.look, "colorsys").imported
    server.learn(Imported(("colorsys",)))
    assert run(server, jobs.look, "colorsys").imported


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
    server = start("colorsys")
    first = run(server, jobs.look, "os")
    server.learn(Imported(("spoiler",)))
    later = run(server, jobs.look, "spoiler")
    assert not later.imported and later.server == first.server
    assert run(server, jobs.look, "colorsys").imported


def test_one_idle_process_keeps_the_driver_started_until_the_server_ends(start, tmp_path):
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
    pipe = os.open(starts, os.O_RDONLY | os.O_NONBLOCK)
    server = start(LD_LIBRARY_PATH=str(tmp_path))
    try:
        assert select.select([pipe], [], [], 90)[0]
        keeper = int(os.read(pipe, 100))
        worker = run(server, jobs.look, "os")
        assert keeper not in (worker.pid, worker.server)
        with pytest.raises(BlockingIOError):
            os.read(pipe, 100)
    finally:
        server.close()
    assert os.read(pipe, 100) == b""
    os.close(pipe)


def test_a_crash_is_seen_though_a_child_keeps_the_pipe_open(start):
    with pytest.raises(WorkerLostError, match="exited with status 3"):
        run(start(), jobs.exit_leaving_a_child)


def test_a_pool_of_workers_lives_at_once_and_each_goes_on_only_in_its_turn(start, tmp_path):
    server, log, printed = start(), tmp_path / "log", []
    with (
        worker_of(server, jobs.print_twice, "a", log) as one,
        worker_of(server, jobs.print_twice, "b", log) as other,
    ):
        for worker in (one, other, other, one):
            worker.receive(90)
            printed.append(worker.output.take())
        assert one.receive(90) is other.receive(90) is None
    assert printed == ["first a", "first b", "second b", "second a"]
    assert log.read_text().splitlines()[2:] == ["second b", "second a"]


def test_what_is_preloaded_follows_the_suite(tmp_path):
    (tmp_path / "a.py").write_text("clock = 'host'")
    assert guess_preloads(tmp_path.iterdir(), None) == ()
    assert "torch" in guess_preloads(tmp_path.iterdir(), "auto")
    (tmp_path / "b.py").write_text("clock = 'cuda'  # a triton kernel")
    assert {"torch", "triton"} <= set(guess_preloads(tmp_path.iterdir(), None))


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


@pytest.mark.parametrize(
    "source",
    ["import os; CACHE = os.environ.get('NUMBA_CACHE_DIR')", "import gc; gc.disable()"],
    ids=["looks up a build's cache", "changes a setting"],
)
def test_an_import_that_would_change_a_reading_is_left_to_the_workers(start, tmp_path, source):
    (tmp_path / "spoiler.py").write_text(source)
    server = start()
    server.learn(Imported(("sched", "spoiler", "colorsys")))
    assert not run(server, jobs.look, "spoiler").imported
    assert run(server, jobs.look, "sched").imported


def test_each_side_imports_a_compiler_once_with_its_own_cache(start, tmp_path):
    log = tmp_path / "log"
    (tmp_path / "compiler.py").write_text(
        f"import os; print(os.environ.get('NUMBA_CACHE_DIR'), file=open({str(log)!r}, 'a'))"
    )
    server = start()
    server.learn(Imported(("compiler", "colorsys")))
    for name in ("base", "head"):
        side = SideServer(server, Site({"NUMBA_CACHE_DIR": name}), list)
        with contextlib.closing(side):
            for module in ("compiler", "colorsys"):
                job = functools.partial(jobs.look, module)
                with contextlib.closing(side.start_worker(job)) as worker:
                    assert worker.receive(90).imported
    assert log.read_text().split() == ["None", "base", "head"]


def test_a_lost_server_is_started_again_with_all_that_it_had(start):
    server = start()
    server.learn(Imported(("colorsys",)))
    run(server, jobs.look, "os")
    first = server._chain[0]._handle
    first.kill()
    first.wait()
    assert run(server, jobs.look, "colorsys").imported
