"""Inside a Dask worker: the handle on its agent. It passes bytes on, and imports little."""

import asyncio
import contextlib
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from typing import Any

import psutil
from distributed import Status, get_worker

from crucible_timer.processes import Output, wait_or_kill

# What a nanny sets for Dask's own sake. Each can move a reading.
_SET_BY_NANNY = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "PYTHONHASHSEED": "6640",
}
_POLL_S = 0.5
_STOP_GRACE_S = 30


class Agent:
    """The handle on one measuring process.

    It is the result of a task. Dask drops it when the client goes, which ends the process.
    """

    def __init__(self, sweep: str, bundle: bytes, environ: Mapping[str, str]) -> None:
        self.sweep, self._bundle, self._environ = sweep, bundle, environ
        self._is_dismissed = False
        self._start()
        _agents.add(self)

    def ask(self, request: bytes) -> bytes:
        """Send a request, and return the pickled answer.

        If the process ends, Dask's retry of this task starts another.
        """
        if not self._stop.alive and not self._is_dismissed:
            self._start()
        try:
            self._connection.send_bytes(request)
            while not self._connection.poll(_POLL_S):
                if _is_abandoned():
                    self.dismiss()
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            self._stop()
            raise ChildProcessError(self._output.take()) from None

    def dismiss(self) -> None:
        self._is_dismissed = True
        self._stop()

    def _start(self) -> None:
        scratch = tempfile.mkdtemp(prefix="crucible-sweep-", dir=get_worker().local_directory)
        self._output = Output()
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            module, descriptor = "crucible_timer.sweep.agent", theirs.fileno()
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, str(descriptor), scratch],
                env={**_environment_before_dask(), **self._environ},
                pass_fds=[descriptor],
                stdin=subprocess.DEVNULL,
                stdout=self._output.file,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C goes to the worker, which stops the rest in order
            )
        self._stop = weakref.finalize(self, _stop, process, scratch)
        with contextlib.suppress(ConnectionError):  # the first request finds out why
            self._connection.send_bytes(self._bundle)

    def __reduce__(self) -> Any:
        """Pickle as nothing.

        Dask copies a retiring worker's results to others, where this one means nothing.
        """
        return object, ()


_agents: weakref.WeakSet[Agent] = weakref.WeakSet()


async def dismiss(sweep: str) -> None:
    """End this sweep's agents, even in the middle of a measurement."""
    ours = [agent for agent in _agents if agent.sweep == sweep]
    await asyncio.gather(*(asyncio.to_thread(agent.dismiss) for agent in ours))


def _is_abandoned() -> bool:
    """Whether the task's client has gone or its worker wants to close.

    Dask never interrupts a task for that.
    """
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return worker.status in (Status.closing, Status.closed) or not task or task.state == "cancelled"


def _stop(process: subprocess.Popen[bytes], scratch: str) -> None:
    process.terminate()
    wait_or_kill(process, _STOP_GRACE_S)
    shutil.rmtree(scratch, ignore_errors=True)


def _environment_before_dask() -> dict[str, str]:
    environ = dict(os.environ)
    nanny = multiprocessing.parent_process()
    if nanny is None:
        return environ
    try:
        at_start = psutil.Process(nanny.pid).environ()  # tells the user's settings from Dask's
    except psutil.Error:
        at_start = {}
    for name, value in _SET_BY_NANNY.items():
        if environ.get(name) == value:
            del environ[name]
            environ.update({name: at_start[name]} if name in at_start else {})
    return environ
