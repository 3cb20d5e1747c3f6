"""The host's ends of the servers and of the workers that they have forked."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

from crucible_timer.engine.workers.messages import (
    OUR_HASH_SEED,
    End,
    Fork,
    HasExited,
    Imported,
    Job,
    Loaded,
    Preload,
)
from crucible_timer.errors import CrucibleError
from crucible_timer.files import temporary_folder
from crucible_timer.model.environment import Context, Interpreter, Site
from crucible_timer.processes import Output, wait_or_kill

_BOOT_SCRIPT = Path(__file__).with_name("boot.py")
_STOP_GRACE_S = 5
_EXIT_POLL_S = 0.2
# It is called now and then while a worker is busy, and may raise to end the measurement.
while_waiting: ContextVar[Callable[[], None]] = ContextVar("while_waiting", default=lambda: None)


class WorkerLostError(CrucibleError):
    """The worker crashed, or was ended for taking too long."""

    def __init__(self, cause: str, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.timed_out = timed_out


class Worker:
    """A forked process with one job.

    `server` is the connection to its parent, and `printed` what that printed on its behalf.
    """

    def __init__(self, server: Connection, request: Fork, printed: str = "") -> None:
        self._server, self.output = server, Output()
        self.output.file.write(f"{printed}\n".lstrip().encode())
        self.connection, theirs = Pipe()
        with theirs:
            descriptors = theirs.fileno(), self.output.file.fileno()
            self._number: int | None = _ask(server, request, descriptors)

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` finds out why
            self.connection.send(message)

    def receive(self, timeout_s: float, since: float | None = None) -> Any:
        """Wait for its next message, or raise WorkerLostError.

        The timeout counts from `since`, or from now.
        """
        deadline = (since or time.monotonic()) + timeout_s
        with contextlib.suppress(EOFError, ConnectionError):
            while not self.connection.poll(_EXIT_POLL_S):
                if time.monotonic() > deadline:
                    self._end()
                    raise WorkerLostError(f"timed out after {timeout_s:g} s", timed_out=True)
                while_waiting.get()()
                assert self._number
                if _ask(self._server, HasExited(self._number)) and not self.connection.poll():
                    raise EOFError  # its child holds the socket open
            return self.connection.recv()
        raise WorkerLostError(_describe_exit(self._end()))

    def close(self) -> None:
        with contextlib.suppress(WorkerLostError):
            self._end()
        self.output.file.close()

    def _end(self) -> int:
        number, self._number = self._number, None
        self.connection.close()
        return _ask(self._server, End(number)) if number else 0


class Server:
    """An environment's server. It starts to import `libraries` and our `suites` at once."""

    def __init__(
        self, interpreter: Interpreter, libraries: Sequence[str], suites: Sequence[str] = ()
    ) -> None:
        self.interpreter, self._suites = interpreter, suites
        self.context: Context | None = None
        self._libraries, self._learnt = list(libraries), dict[str, None]()
        self._is_learning = True
        self._start()

    def fork(
        self, site: Site, job: Job, is_server: bool = False, with_learnt: bool = True
    ) -> Worker:
        """Start a worker that runs the job at that site.

        The modules that were learnt can take seconds to import, so one question does without them.
        """
        while not self._can_serve(site, with_learnt):
            self._start_with_less()
        return Worker(self._connection, Fork(site, pickle.dumps(job), is_server))

    def learn(self, modules: Iterable[str]) -> None:
        """Import these too before the next worker, which then need not."""
        self._learnt |= dict.fromkeys(modules if self._is_learning else ())

    @property
    def has_more_to_import(self) -> bool:
        return self._imported < len(self._learnt)

    def close(self) -> None:
        self._connection.close()
        wait_or_kill(self._process, _STOP_GRACE_S if self._loaded else 0)
        self._held.close()

    def _start(self) -> None:
        python, environ = self.interpreter.python, self.interpreter.environ
        # Workers inherit the server's seed, so under a random one a whole run would be an outlier.
        seed = {} if environ.get("PYTHONHASHSEED") else {"PYTHONHASHSEED": "0", OUR_HASH_SEED: "1"}
        self._held, self._output = contextlib.ExitStack(), Output()
        self._held.enter_context(self._output.file)
        self._loaded: Loaded | None = None
        self._imported = 0  # of the learnt modules
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [python, "-P", _BOOT_SCRIPT, str(theirs.fileno()), *self._suites, *self._libraries],
                env={**environ, **seed},
                cwd=self._held.enter_context(temporary_folder()),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output.file,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C goes to the host, which stops the rest in order
            )

    def _can_serve(self, site: Site, with_learnt: bool) -> bool:
        # A server speaks only when it is asked, so anything to read is its end.
        if self._loaded and (self._connection.closed or self._connection.poll()):
            self.close()
            self._start()
        if not self._loaded or (with_learnt and self.has_more_to_import):
            missing, self._loaded = tuple(self._learnt)[self._imported :], None
            self._imported = len(self._learnt)
            with contextlib.suppress(WorkerLostError):
                self._loaded = _ask(self._connection, Preload(missing))
        if not (self._loaded and (self._libraries or self._learnt)):
            return bool(self._loaded)
        return not site.provides & self._loaded.top_level_modules  # the project may be a library

    def _start_with_less(self) -> None:
        printed = self._output.take()
        self.close()
        if not (self._learnt or self._libraries):
            python = self.interpreter.python
            raise CrucibleError(f"{python} could not start the benchmark server:\n{printed}")
        self._libraries = self._libraries if self._learnt else []
        self._learnt, self._is_learning = {}, False
        self._start()


class SideServer:
    """A worker that has done one side's imports, and forks others that go on from there.

    `imported` stands for what it imports, and from which commit.
    """

    def __init__(self, process: Worker, imported: object) -> None:
        self._process, self.imported = process, imported
        self.loaded: Loaded | None = None
        self._printed = ""

    @property
    def has_stopped_short(self) -> bool:
        return bool(self.loaded and self.loaded.has_more)

    def fork(self, shared: Server, timeout_s: float) -> Worker:
        """Raises WorkerLostError where the imports failed, or have made it unsafe to fork."""
        while not self.loaded:
            message = self._process.receive(timeout_s)
            if isinstance(message, Imported):
                shared.learn(message.modules)
            elif isinstance(message, Loaded):
                self.loaded, self._printed = message, self._process.output.take()
            else:
                raise WorkerLostError("ended during its imports")
        return Worker(self._process.connection, Fork(), self._printed)

    def close(self) -> None:
        self._process.close()


def _ask(server: Connection, request: object, descriptors: Sequence[int] = ()) -> Any:
    try:
        server.send(request)
        if descriptors:
            with socket.socket(fileno=os.dup(server.fileno())) as channel:
                sendfds(channel, list(descriptors))
        return server.recv()
    except BaseException as error:  # after an interrupt, an answer would be taken for the next
        server.close()
        if isinstance(error, EOFError | OSError):
            raise WorkerLostError("crashed: its server was ended") from None
        raise


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"crashed: the process exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"crashed: {names.get(-status, -status)} ({signal.strsignal(-status)})"
