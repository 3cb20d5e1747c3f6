"""Inside a server: forking at the host's request, and ending what was forked."""

import contextlib
import faulthandler
import gc
import os
import signal
import socket
import sys
import time
from multiprocessing.connection import Connection
from multiprocessing.reduction import recvfds

from crucible_timer.engine.workers.imports import can_fork, preload
from crucible_timer.engine.workers.messages import End, Fork, HasExited, Loaded, Preload
from crucible_timer.processes import die_with, tie_new_groups

_SERVER_GRACE_S, _EXIT_POLL_S = 3, 1e-3


def serve_forks(host: Connection) -> tuple[Connection, Fork]:
    """Answer the host until it hangs up, and then exit. Returns only in a child."""
    children: dict[int, Fork] = {}
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # it has children to end first
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            match host.recv():
                case Preload(modules):
                    preload(modules)
                    loaded = Loaded(frozenset(name.partition(".")[0] for name in sys.modules))
                    host.send(loaded if can_fork() else None)
                case Fork() as request:
                    pid, connection = _fork(host)
                    if connection:
                        return connection, request
                    children[pid] = request
                    host.send(pid)
                case HasExited(pid):
                    host.send(_has_exited(pid))
                case End(pid):
                    host.send(_end(pid, children.pop(pid)))
    for pid, request in children.items():
        _end(pid, request)
    os._exit(0)  # unloading torch takes half a second


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _fork(host: Connection) -> tuple[int, Connection | None]:
    with socket.socket(fileno=os.dup(host.fileno())) as channel:
        connection, output = recvfds(channel, 2)
    flush_output()
    gc.freeze()  # so that a worker's collections pass over all that was imported
    server_pid = os.getpid()
    if pid := os.fork():
        os.close(connection)
        os.close(output)
        return pid, None
    host.close()
    os.set_inheritable(connection, False)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.close(output)
    os.setpgid(0, 0)
    die_with(server_pid)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    faulthandler.enable()
    tie_new_groups()
    return 0, Connection(connection)


def _has_exited(pid: int) -> bool:
    return bool(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))


def _end(pid: int, request: Fork) -> int:
    # The process is our own child and not yet reaped, so its number can mean nothing else.
    if request.is_server:
        os.kill(pid, signal.SIGTERM)
        # It ends when the host hangs up, but Ctrl-C can leave the host with a copy of the socket.
        deadline = time.monotonic() + _SERVER_GRACE_S
        while not _has_exited(pid) and time.monotonic() < deadline:
            time.sleep(_EXIT_POLL_S)
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
