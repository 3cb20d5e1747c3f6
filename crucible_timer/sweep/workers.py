"""The cluster's workers as they come and go: checking each, starting its agent, asking it."""

import asyncio
import concurrent.futures
import contextlib
import importlib.metadata
import operator
import pickle
import pkgutil
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crucible_timer.errors import CrucibleError
from crucible_timer.sweep.cluster import Cluster
from crucible_timer.sweep.handle import Agent, dismiss
from crucible_timer.sweep.requests import Describe, Failure, Lost, Request, WorkerInfo

_DISTRIBUTION = "crucible-timer"
_SCHEDULER_TIMEOUT_S = 60
_ATTEMPTS = 3


@dataclass(eq=False)
class DaskWorker:
    address: str
    agent: Any = None  # a Dask future
    info: WorkerInfo | None = None
    request: Request | None = None
    answer: concurrent.futures.Future[Any] | None = None

    @property
    def gpu(self) -> str:
        """Its GPU's id. Without a GPU, each worker counts as a GPU of its own."""
        assert self.info
        return self.info.context.card or self.address


Reply = tuple[DaskWorker, Request, object]


class WorkerPool:
    """The cluster's workers, each with its agent.

    Tasks name only the standard library, so the scheduler needs no crucible-timer.
    """

    def __init__(
        self, cluster: Cluster, bundle: bytes, machine: str | None, say: Callable[[str], None]
    ) -> None:
        self._cluster, self._client, self._say = cluster, cluster.client, say
        self.is_local: bool = cluster.is_local
        self._describe = Describe(machine, cluster.is_local)
        self._sweep = secrets.token_hex(8)
        self._bundle = self._client.submit(bytes, bundle, key=f"project-{self._sweep}")
        self._lost: set[str] = set()  # which the scheduler may still list for a while
        self.workers: dict[str, DaskWorker] = {}
        self.refused: dict[str, str] = {}  # why, by address

    @property
    def ready(self) -> list[DaskWorker]:
        return [worker for worker in self.workers.values() if worker.info]

    def ask(self, worker: DaskWorker, request: Request) -> None:
        worker.request = request
        self._await(worker, operator.methodcaller("ask", pickle.dumps(request)), worker.agent)

    def refuse(self, worker: DaskWorker, why: str) -> None:
        self._say(f"Leaving out the worker {worker.address}: {why}")
        self.refused[worker.address] = why
        self.workers.pop(worker.address, None)
        worker.agent = None

    def poll(self, timeout_s: float) -> list[Reply]:
        """Collect the answers that have come, after waiting that long at most for the first."""
        present = self._addresses()
        self._lost &= present
        for address in sorted(present - self._lost - self.workers.keys() - self.refused.keys()):
            self.workers[address] = DaskWorker(address)
            self._await(self.workers[address], importlib.metadata.version, _DISTRIBUTION)
        # One that never ends, since waiting on none would return at once.
        awaited = [concurrent.futures.Future[Any]()]
        awaited += [worker.answer for worker in self.workers.values() if worker.answer]
        concurrent.futures.wait(awaited, timeout_s, concurrent.futures.FIRST_COMPLETED)
        replies: list[Reply] = []
        for worker in list(self.workers.values()):
            request, answer = worker.request, self._take_answer(worker, present)
            if isinstance(answer, Lost):
                self._lose(worker, answer.why)
            elif answer is not None and not worker.info:
                self._admit(worker, answer)
            if answer is not None and request and not isinstance(request, Describe):
                replies.append((worker, request, answer))
        return replies

    def close(self) -> None:
        # Where this fails, the agents end once Dask drops them.
        with contextlib.suppress(Exception):
            self._client.sync(
                self._client.run,
                dismiss,
                self._sweep,
                on_error="ignore",
                callback_timeout=_SCHEDULER_TIMEOUT_S,
            )

    def _addresses(self) -> set[str]:
        try:
            return set(
                self._client.sync(self._client.nthreads, callback_timeout=_SCHEDULER_TIMEOUT_S)
            )
        except (OSError, RuntimeError, AttributeError) as error:  # the last, once it has let go
            raise CrucibleError(
                "the Dask scheduler no longer answers. Finished results are stored: start it "
                "again, and run the same command to go on"
            ) from error

    def _submit(self, worker: DaskWorker, function: Any, *arguments: Any) -> Any:
        key = f"crucible-{secrets.token_hex(16)}"
        return self._client.submit(
            function, *arguments, key=key, workers=[worker.address], retries=_ATTEMPTS - 1
        )

    def _await(self, worker: DaskWorker, function: Any, *arguments: Any) -> None:
        """Submit a task, and await its answer on the client's own loop.

        Waiting here would never end if the worker died.
        """

        async def fetch(task: Any) -> object:
            try:
                return await self._client.gather(task, asynchronous=True)
            except importlib.metadata.PackageNotFoundError:
                return "not installed"
            except ChildProcessError as error:
                return Failure(f"the measuring process ended {_ATTEMPTS} times\n{error}".strip())
            except Exception as error:
                return Lost(f"{type(error).__name__}: {error}")

        fetching = fetch(self._submit(worker, function, *arguments))
        worker.answer = asyncio.run_coroutine_threadsafe(fetching, self._client.loop.asyncio_loop)

    def _take_answer(self, worker: DaskWorker, present: set[str]) -> object:
        awaited = worker.answer
        if not awaited or not awaited.done():
            return None if worker.address in present else Lost("it left the cluster")
        worker.answer = worker.request = None
        answer = Lost("Dask cancelled its task") if awaited.cancelled() else awaited.result()
        return pickle.loads(answer) if isinstance(answer, bytes) else answer

    def _admit(self, worker: DaskWorker, answer: object) -> None:
        version = importlib.metadata.version(_DISTRIBUTION)
        if isinstance(answer, WorkerInfo):
            worker.info = answer
        elif isinstance(answer, Failure):
            self.refuse(worker, answer.why)
        elif answer != version:
            self.refuse(
                worker,
                f"its {_DISTRIBUTION} is {answer}; install {version} there, with the extra "
                "[cluster], and start it again",
            )
        else:
            start = self._submit(worker, pkgutil.resolve_name, f"{Agent.__module__}:Agent")
            environ = self._cluster.environs.get(worker.address, {})
            arguments = start, self._sweep, self._bundle, environ
            worker.agent = self._submit(worker, operator.call, *arguments)
            self.ask(worker, self._describe)

    def _lose(self, worker: DaskWorker, why: str) -> None:
        if worker.answer:
            worker.answer.cancel()
        worker.agent = None
        del self.workers[worker.address]
        self._lost.add(worker.address)
        self._say(f"Lost the worker {worker.address}: {why}")
