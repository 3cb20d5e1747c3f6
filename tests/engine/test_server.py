"""The real server and real workers."""

import contextlib
import functools
import io
import os
import pty
import sys
import threading
from pathlib import Path

import pytest

from crucible_timer.engine.workers.handles import Server, WorkerLostError
from crucible_timer.engine.workers.imports import guess_libraries
from crucible_timer.engine.workers.messages import Preload
from crucible_timer.model.environment import Interpreter, Site
from crucible_timer.model.progress import Progress
from crucible_timer.present.progress import show_progress
from tests.engine import jobs


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*preloads, **environ):
            environ["PYTHONPATH"] = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
            server = Server(Interpreter(sys.executable, os.environ | environ), preloads)
            return stack.enter_context(contextlib.closing(server))

        yield start


def worker_of(server, job, *args):
    return contextlib.closing(server.fork(Site(), functools.partial(job, *args)))


def run(server, job, *args):
    with worker_of(server, job, *args) as worker:
        return worker.receive(90)


def test_workers_are_forked_from_one_server_that_has_imported_the_libraries(start):
    server = start("colorsys")
    first, second = run(server, jobs.look, "colorsys"), run(server, jobs.look, "colorsys")
    assert first.imported
    assert first.pid != second.pid
    assert first.server == second.server != os.getpid()


def test_a_sides_server_is_ended_though_an_interrupt_left_a_copy_of_its_socket(start):
    side = start().fork(Site(), jobs.serve, is_server=True)
    side.send(Preload(()))
    side.receive(90)
    with os.fdopen(os.dup(side.connection.fileno()), "rb"):
        closing = threading.Thread(target=side.close)
        closing.start()
        closing.join(60)
        assert not closing.is_alive()


def test_workers_inherit_what_triton_works_out_on_its_first_call(start):
    assert run(start("triton"), jobs.triton_memos_filled) == (True, True)


def test_the_server_imports_what_a_worker_had_to(start):
    server = start()
    assert not run(server, jobs.look, "colorsys").imported
    server.learn(["colorsys"])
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
    server.learn(["spoiler"])
    assert not run(server, jobs.look, "spoiler").imported
    assert run(server, jobs.look, "colorsys").imported


def test_a_crash_is_seen_though_a_child_keeps_the_pipe_open(start):
    with pytest.raises(WorkerLostError, match="exited with status 3"):
        run(start(), jobs.exit_leaving_a_child)


def test_what_is_preloaded_follows_the_suite(tmp_path):
    (tmp_path / "a.py").write_text("clock = 'host'")
    assert guess_libraries(tmp_path.iterdir(), None) == ()
    assert "torch" in guess_libraries(tmp_path.iterdir(), "auto")
    (tmp_path / "b.py").write_text("clock = 'cuda'  # a triton kernel")
    assert {"torch", "triton"} <= set(guess_libraries(tmp_path.iterdir(), None))


def test_a_terminal_gets_a_bar_with_a_count_and_the_time_left(monkeypatch):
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
    with os.fdopen(theirs, "w") as terminal, show_progress("commit abc", terminal, 60) as show:
        show(Progress("bench.py", 0, 2, passes=1, cases_done=3, cases=8))
    reader.join()
    os.close(ours)
    assert "━" in shown.getvalue().decode()
    assert (
        b"commit abc: bench.py (1 of 2), pass 1, 3 of 8 cases, about 60 s left" in shown.getvalue()
    )


def test_a_lost_server_is_started_again_with_all_that_it_had(start):
    server = start()
    server.learn(["colorsys"])
    run(server, jobs.look, "os")
    first = server._process
    first.kill()
    first.wait()
    assert run(server, jobs.look, "colorsys").imported
