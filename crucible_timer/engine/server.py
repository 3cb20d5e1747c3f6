"""A server imports libraries once, never touches CUDA, and forks workers and further servers."""

import contextlib
import faulthandler
import os
import pickle
import shutil
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds
from pathlib import Path
from typing import NoReturn

import crucible_timer.engine.worker
import crucible_timer.suites.benchmarks  # noqa: F401  (imported here so that no worker has to)
from crucible_timer.engine.keeper import driver_kept_started
from crucible_timer.engine.messages import OUR_HASH_SEED, End, Fork, HasExited, Notice, Preload
from crucible_timer.engine.preload import preload
from crucible_timer.engine.sessions import tie_new_sessions
from crucible_timer.model.side import Site
from crucible_timer.processes import die_with
from crucible_timer.timing import source_lines


def serve(descriptor: int, scratch: Path) -> NoReturn:
    os.set_inheritable(descriptor, False)
    host = Connection(descriptor)
    if os.environ.pop(OUR_HASH_SEED, None):
        del os.environ["PYTHONHASHSEED"]
    with driver_kept_started(host):
        _answer(host, sees_a_side=False)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # unloading torch takes half a second


def _answer(host: Connection, sees_a_side: bool) -> None:
    """Until the host's end of the connection closes, as it does however the host ends."""
    children: dict[int, Fork] = {}
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            match host.recv():
                case Preload() as request:
                    loaded = preload(request, sees_a_side)
                    # From now on it has workers to end before it goes.
                    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
                    host.send(loaded)
                case Fork() as request:
                    children[pid := _fork(host, request)] = request
                    host.send(pid)
                case HasExited(pid):
                    host.send(_has_exited(pid))
                case End(pid):
                    host.send(_end(pid, children.pop(pid)))
    for pid, request in children.items():
        _end(pid, request)


def _fork(host: Connection, request: Fork) -> int:
    with socket.socket(fileno=os.dup(host.fileno())) as channel:
        connection, output = recvfds(channel, 2)
    _flush_output()
    server_pid = os.getpid()
    pid = os.fork()
    if pid == 0:
        host.close()
        os.set_inheritable(connection, False)
        for stream in (1, 2):
            os.dup2(output, stream)
        os.close(output)
        _work(request, Connection(connection), server_pid)
    os.close(connection)
    os.close(output)
    return pid


def _has_exited(pid: int) -> bool:
    return hasattr(os, "waitid") and bool(
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    )


def _end(pid: int, request: Fork) -> int:
    # The process is our own child and not yet reaped, so its number can mean nothing else.
    os.kill(pid, signal.SIGKILL if request.job else signal.SIGTERM)
    if not request.job and hasattr(os, "waitid"):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _work(request: Fork, host: Connection, server_pid: int) -> NoReturn:
    def send(message: object) -> None:
        _flush_output()
        host.send(message)
        if not isinstance(message, Notice):
            host.recv()

    status = 1
    try:
        os.setpgid(0, 0)
        die_with(server_pid)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        faulthandler.enable()
        if request.job or request.site:
            tie_new_sessions()
        if request.site:
            _enter(request.site)
        if request.job:
            pickle.loads(request.job)(send)
        else:
            _answer(host, sees_a_side=request.site is not None)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        _flush_output()
        os._exit(status)


def _enter(site: Site) -> None:
    os.environ.update(site.environ)
    sys.path += site.last_paths
    source_lines.project_modules = site.provides
    if site.guard:
        sys.modules[site.guard].activate()


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
