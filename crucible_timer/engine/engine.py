"""The engine runs jobs in fresh workers, each of which sees one side."""

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from crucible_timer.config import Config
from crucible_timer.engine.workers import worker
from crucible_timer.engine.workers.handles import Server, SideServer, Worker, WorkerLostError
from crucible_timer.engine.workers.imports import guess_libraries
from crucible_timer.engine.workers.messages import Imported, Job
from crucible_timer.model.environment import Context, Site
from crucible_timer.sides.environments.overlay import hold_at_least
from crucible_timer.sides.side import Environment, Side, build_together
from crucible_timer.suites.suite import suites_of
from crucible_timer.timing import tuning
from crucible_timer.timing.context import describe_context
from crucible_timer.timing.cuda import driver

Answer = TypeVar("Answer")
_ANSWER_TIMEOUT_S = 300
# JAX would take most of the GPU, which several workers share.
_DEFAULT_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class Engine:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.suites = suites_of(config)
        # What each script is told that a call took, so that all its runs go the same way.
        self.told_seconds: dict[str, float | None] = {}
        self._servers: dict[tuple[Path, str], Server] = {}
        # Whether a base's and a head's own servers outlive a measurement, for the next one.
        self.keeps_bases = self.keeps_heads = False
        self._kept: dict[Hashable, SideServer] = {}

    def keep(self, role: Hashable, server: SideServer) -> None:
        if self._kept.setdefault(role, server) is not server:  # two sides of one commit
            server.close()

    def take_kept(self, role: Hashable, imported: object) -> SideServer | None:
        server = self._kept.pop(role, None)
        if server and (server.imported != imported or server.has_stopped_short):
            server.close()
            return None
        return server

    def forget_kept(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()

    def server_for(self, environment: Environment) -> Server:
        """The environment's server. It returns at once, while a new one imports."""
        key, interpreter = (environment.folder, environment.spec.name), environment.interpreter()
        if key in self._servers and self._servers[key].interpreter.commit != interpreter.commit:
            self._servers.pop(key).close()
        if key not in self._servers:
            libraries = guess_libraries(self.sources(), self.config.settings.clock)
            environ = {**_DEFAULT_VARIABLES, **interpreter.environ, **self._variables()}
            suites = [type(suite).__module__ for suite in self.suites.values()]
            self._servers[key] = Server(replace(interpreter, environ=environ), libraries, suites)
            # While any process has the driver started, each worker starts it several times sooner.
            threading.Thread(target=driver.has_gpu).start()
        return self._servers[key]

    def _variables(self) -> dict[str, str]:
        choices = self.config.folder("env_dir", "env") / "tuning"
        return {tuning.FOLDER_VARIABLE: str(choices), "MPLBACKEND": "Agg"}  # no plot opens a window

    def prepare(self, sides: Sequence[Side]) -> None:
        """Build the sides while their servers import.

        Give the head last, as its next edit follows.
        """
        for side in sides:
            if side.environment.keeps_libraries:
                self.server_for(side.environment)
        hold_at_least(len(sides))
        build_together(sides)

    def import_learnt(self) -> None:
        """Have the servers import now what their workers had to, and not before the next one."""
        for server in self._servers.values():
            server.fork(Site(), functools.partial(worker.answer, bool)).close()

    def dismiss(self, environment: Environment) -> None:
        """End its server, which starts again if it is needed."""
        if server := self._servers.pop((environment.folder, environment.spec.name), None):
            server.close()

    def start_worker(self, side: Side, job: Job, is_server: bool = False) -> Worker:
        site = side.install()
        return self.server_for(side.environment).fork(site, job, is_server)

    def ask(
        self, side: Side, question: Callable[[], Answer], timeout_s: float = _ANSWER_TIMEOUT_S
    ) -> tuple[Answer, str]:
        """What the function returns in a worker, and what it printed."""
        job = functools.partial(worker.answer, question)
        server = self.server_for(side.environment)
        with contextlib.closing(server.fork(side.install(), job, with_learnt=False)) as asked:
            try:
                while isinstance(answer := asked.receive(timeout_s), Imported):
                    server.learn(answer.modules)
                return answer.value, asked.output.take()
            except WorkerLostError as lost:
                why = f"{lost}\n{asked.output.take()}".strip()
                raise WorkerLostError(why, lost.timed_out) from None

    def context(self, side: Side) -> Context:
        """The hardware and libraries. Raises BuildError if the side cannot be installed."""
        side.install()
        server = self.server_for(side.environment)
        if server.context is None:
            # With no commit in sight, so that a project's own version is not taken for a library's.
            server.context, _ = self.ask(Side(side.environment, None), describe_context)
        return server.context

    def sources(self) -> list[Path]:
        return [path for suite in self.suites.values() for path in suite.sources()]

    def close(self) -> None:
        self.forget_kept()
        while self._servers:
            self._servers.popitem()[1].close()
