"""The server: it imports the libraries once, never touches CUDA, and forks one worker a job."""

import contextlib
import faulthandler
import os
import pickle
import shutil
import signal
import sys
import traceback
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NoReturn

import crucible_timer.rounds.worker  # noqa: F401  (imported here so that no worker has to)
from crucible_timer.rounds.keeper import driver_kept_started
from crucible_timer.rounds.messages import Exited, Fork, Preload, Printed
from crucible_timer.rounds.output import take_printed
from crucible_timer.rounds.parent import die_with
from crucible_timer.rounds.preload import preload

_EXIT_POLL_S = 0.2


def serve(descriptor: int, scratch: Path) -> NoReturn:
    """Until the host's end of the connection closes, as it does however the host ends."""
    os.set_inheritable(descriptor, False)
    host = Connection(descriptor)
    with driver_kept_started(host), contextlib.suppress(EOFError, ConnectionError):
        while True:
            match host.recv():
                case Preload(modules):
                    host.send(preload(modules))
                case Fork() as request:
                    host.send(Exited(_run_worker(host, request)))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # unloading torch takes half a second


def _run_worker(host: Connection, request: Fork) -> int:
    inbox, outbox = Pipe(duplex=False)
    _flush_output()
    server_pid = os.getpid()
    pid = os.fork()
    if pid == 0:
        host.close()
        inbox.close()
        _work(request, outbox, server_pid)
    outbox.close()
    try:
        _relay(inbox, host, pid)
    finally:
        inbox.close()
        # The worker is our own child and not yet reaped, so its number can mean nothing else.
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        _, status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(status)


def _relay(inbox: Connection, host: Connection, pid: int) -> None:
    """Pass the worker's messages on, until it ends or the host wants it ended."""
    while True:
        ready = wait([inbox, host], _EXIT_POLL_S)
        if host in ready:
            host.recv()
            return
        if inbox in ready:
            try:
                message = inbox.recv_bytes()
            except (EOFError, OSError):
                return
            host.send_bytes(message)
        elif _has_exited(pid) and not inbox.poll():  # a child of the worker holds the pipe open
            return


def _has_exited(pid: int) -> bool:
    return hasattr(os, "waitid") and bool(
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    )


def _work(request: Fork, outbox: Connection, server_pid: int) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        die_with(server_pid)
        faulthandler.enable()
        output = os.dup(1)  # a benchmark may redirect its own
        os.environ.update(request.site.environ)
        sys.path += request.site.last_paths
        if request.site.activator:
            sys.modules[request.site.activator].activate()
        for message in pickle.loads(request.job)():
            _flush_output()
            if text := take_printed(output):
                outbox.send(Printed(text))
            outbox.send(message)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        _flush_output()
        os._exit(status)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
