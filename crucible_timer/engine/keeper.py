"""Keeps CUDA's driver started between workers, which otherwise each set it up and tear it down."""

import contextlib
import os
import signal
from collections.abc import Iterator
from multiprocessing.connection import Connection

from crucible_timer.processes import die_with
from crucible_timer.timing import driver


@contextlib.contextmanager
def driver_kept_started(host: Connection) -> Iterator[None]:
    """By an idle child with no context, so the card has no other user and the server can fork."""
    server_pid = os.getpid()
    pid = os.fork()
    if pid == 0:
        try:
            host.close()
            die_with(server_pid)
            if driver.has_gpu():
                signal.pause()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)  # our own child, not yet reaped
        os.waitpid(pid, 0)
