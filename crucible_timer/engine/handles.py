"""The host's ends of the servers and of the workers that they have forked."""

import contextlib
import os
import pickle
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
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


class ServerProcess(ABC):
    """It starts importing at once. Once it has, it forks workers, and servers that import more."""

    def __init__(self, request: Preload) -> None:
        self.request, self.output = request, Output()
        self.connection, theirs = Pipe()
        self._loaded: Preloaded | None = None
        with theirs:
            self._start(theirs)
        with contextlib.suppress(ConnectionError):
            self.connection.send(request)

    @property
    def is_importing(self) -> bool:
        return not (self._loaded or self.connection.closed or self.connection.poll())

    def loaded(self) -> Preloaded:
        """Waits for its imports."""
        if self._loaded is None:
            try:
                self._loaded = self.connection.recv()
            except (EOFError, OSError):
                self._loaded = Preloaded()
        return self._loaded

    @property
    def was_lost(self) -> bool:
        """A fit server speaks only when it is asked, so anything to read is the end."""
        is_fit = bool(self._loaded and self._loaded.is_fit)
        return self.connection.closed or (is_fit and self.connection.poll())

    def fork(self, request: Fork, theirs: Connection, output: Output) -> int:
        return self.ask(request, (theirs.fileno(), output.file.fileno()))

    def ask(self, request: object, descriptors: Sequence[int] = ()) -> Any:
        try:
            self.connection.send(request)
            if descriptors:
                with socket.socket(fileno=os.dup(self.connection.fileno())) as channel:
                    sendfds(channel, list(descriptors))
            return self.connection.recv()
        except BaseException as error:  # after an interrupt, an answer would be taken for the next
            self.connection.close()
            if isinstance(error, EOFError | OSError):
                raise WorkerLostError("crashed: its server was ended") from None
            raise

    def stop(self) -> None:
        self.connection.close()
        self._end()
        self.output.file.close()

    @abstractmethod
    def _start(self, theirs: Connection) -> None: ...

    @abstractmethod
    def _end(self) -> None: ...


class FirstServer(ServerProcess):
    def __init__(self, interpreter: Interpreter, request: Preload) -> None:
        self._interpreter, self._scratch = interpreter, tempfile.mkdtemp(prefix="crucible-")
        super().__init__(request)

    def _start(self, theirs: Connection) -> None:
        python, environ = self._interpreter.python, self._interpreter.environ
        # Workers inherit the server's seed, so under a random one a whole run would be an outlier.
        seed = {} if environ.get("PYTHONHASHSEED") else {"PYTHONHASHSEED": "0", OUR_HASH_SEED: "1"}
        self._handle = subprocess.Popen(
            [python, "-P", _BOOT_SCRIPT, str(theirs.fileno()), self._scratch],
            env={**environ, **seed},
            cwd=self._scratch,
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=self.output.file,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C goes to the host, which stops the rest in order
        )

    def _end(self) -> None:
        try:
            self._handle.wait(_STOP_GRACE_S if self._loaded else 0)
        except subprocess.TimeoutExpired:
            self._handle.kill()
            self._handle.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


class ForkedServer(ServerProcess):
    """An import that spoils it costs nothing of what its parent has imported."""

    def __init__(self, parent: ServerProcess, request: Preload, site: Site | None = None) -> None:
        self._parent, self._site = parent, site
        super().__init__(request)

    def _start(self, theirs: Connection) -> None:
        self._number: int | None = self._parent.fork(Fork(self._site, None), theirs, self.output)

    def _end(self) -> None:
        number, self._number = self._number, None
        if number:
            with contextlib.suppress(WorkerLostError):
                self._parent.ask(End(number))


class Worker:
    """A fresh process with one job. Several may live at once, each waiting at its last message."""

    def __init__(self, server: ServerProcess, site: Site | None, job: Job) -> None:
        self._server, self.output = server, Output()
        self._connection, theirs = Pipe()
        with theirs:
            request = Fork(site, pickle.dumps(job))
            self._number: int | None = server.fork(request, theirs, self.output)
        self._is_waiting = False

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

    def _end(self) -> int:
        number, self._number = self._number, None
        return self._server.ask(End(number)) if number else 0


def _describe_exit(status: int) -> str:
    if status > 0:
        return f"crashed: the process exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"crashed: {names.get(-status, -status)} ({signal.strsignal(-status)})"
