"""A hang that times out at once, so that no test has to wait or needs a short timeout."""

import time
from unittest import mock

import psutil

from crucible_timer.engine.workers.handles import Worker

# An expression that stops its process for good.
HANG = "__import__('signal').raise_signal(__import__('signal').SIGSTOP)"

_receive = Worker.receive


def _receive_unless_stopped(worker, timeout_s, since=None):
    while not worker.connection.poll(0.02):
        if psutil.Process(worker._number).status() == psutil.STATUS_STOPPED:
            return _receive(worker, timeout_s, since=time.monotonic() - timeout_s)
    return _receive(worker, timeout_s, since)


hangs_time_out = mock.patch.object(Worker, "receive", _receive_unless_stopped)
