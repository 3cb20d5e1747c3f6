"""The host's ends of a server process and of the workers that it has forked."""

import contextlib
import os
import pickle
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

from crucible_timer.engine.messages import (
    OUR_HASH_SEED,
    End,
    Fork,
    HasExited,
    Job,
    Notice,
    Preload,
    Preloaded,
)
from crucible_timer.errors import CrucibleError
from crucible_timer.model.side import Interpreter, Site
from crucible_timer.processes import Output

_BOOT_SCRIPT = Path(__file__).with_name("boot.py")
EXITED_EARLY = "crashed: the process exited with status 0"
_STOP_GRACE_S = 5
_EXIT_POLL_S = 0.2


class WorkerLostError(CrucibleError):
    """The worker crashed, or was ended for taking too long."""

    def __init__(self, cause: str, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.timed_out = timed_out


class ServerProcess:
    def __init__(self, interpreter: Interpreter) -> None:
        self._scratch = tempfile.mkdtemp(prefix="crucible-")
        self.output = Output()
        self.connection, theirs = Pipe()
        # Workers inherit the server's seed, so under a random one a whole run would be an outlier.
        is_seeded = interpreter.environ.get("PYTHONHASHSEED")
        seed = {} if is_seeded else {"PYTHONHASHSEED": "0", OUR_HASH_SEED: "1"}
        with theirs:
            self.handle = subprocess.Popen(
                [interpreter.python, "-P", _BOOT_SCRIPT, str(theirs.fileno()), self._scratch],
                env={**interpreter.environ, **seed},
                cwd=self._scratch,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self.output.file,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C goes to the host, which stops the rest in order
            )
        self.asked: tuple[str, ...] = ()
        self.loaded: Preloaded | None = None  # None while the answer is awaited
        self.workers = 0

    def ask_to_preload(self, modules: tuple[str, ...]) -> None:
        self.asked, self.loaded = modules, None
        self.connection.send(Preload(modules))

    def ask(self, request: object, descriptors: Sequence[int] = ()) -> Any:
        try:
            self.connection.send(request)
            if descriptors:
                with socket.socket(fileno=os.dup(self.connection.fileno())) as channel:
                    sendfds(channel, list(descriptors))
            return self.connection.recv()
        except BaseException as error:  # after an interrupt, an answer would be taken for the next
            self.stop()
            if isinstance(error, EOFError | OSError):
                raise WorkerLostError("crashed: its server was ended") from None
            raise

    def stop(self) -> None:
        self.connection.close()
        try:
            self.handle.wait(_STOP_GRACE_S if self.loaded else 0)
        except subprocess.TimeoutExpired:
            self.handle.kill()
            self.handle.wait()
        self.output.file.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


class Worker:
    """A fresh process with one job. Several may live at once, each waiting at its last message."""

    def __init__(self, server: ServerProcess, site: Site, job: Job) -> None:
        self._server, self.output = server, Output()
        self._connection, theirs = Pipe()
        with theirs:
            descriptors = theirs.fileno(), self.output.file.fileno()
            self._number: int | None = server.ask(Fork(site, pickle.dumps(job)), descriptors)
        self._is_waiting = False
        server.workers += 1

    def release(self) -> None:
        """Let it go on from the message at which it waits."""
        if self._is_waiting:
            self._is_waiting = False
            with contextlib.suppress(ConnectionError):  # `receive` finds out why
                self._connection.send(None)

    def receive(self, timeout_s: float) -> Any:
        """Let it go on to its next message. None once the job is done, or else WorkerLostError."""
        deadline = time.monotonic() + timeout_s
        self.release()
        with contextlib.suppress(EOFError, ConnectionError):
            while not self._connection.poll(_EXIT_POLL_S):
                if time.monotonic() > deadline:
                    self._end()
                    raise WorkerLostError(f"timed out after {timeout_s:g} s", timed_out=True)
                assert self._number
                if self._server.ask(HasExited(self._number)):  # its child holds the socket open
                    raise EOFError
            message = self._connection.recv()
            self._is_waiting = not isinstance(message, Notice)
            return message
        if status := self._end():
            raise WorkerLostError(_describe_exit(status))
        return None

    def close(self) -> None:
        with contextlib.suppress(WorkerLostError):
            self._end()
        self._connection.close()
        self.output.file.close()
        self._server.workers -= 1

    def _end(self) -> int:
        number, self._number = self._number, None
        return self._server.ask(End(number)) if number else 0


def _describe_exit(status: int) -> str:
    if status > 0:
        return f"crashed: the process exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"crashed: {names.get(-status, -status)} ({signal.strsignal(-status)})"
