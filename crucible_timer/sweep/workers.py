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
from crucible_timer.sweep.requests import Describe, Lost, Request, Station, Trouble

_DISTRIBUTION = "crucible-timer"
_SCHEDULER_TIMEOUT_S = 60
_ATTEMPTS = 3


@dataclass(eq=False)
class Member:
    address: str
    agent: Any = None  # a Dask future
    station: Station | None = None
    request: Request | None = None
    answer: concurrent.futures.Future[Any] | None = None

    @property
    def card(self) -> str:
        """Its GPU's id. Without a GPU, each worker counts as a GPU of its own."""
        assert self.station
        return self.station.context.card or self.address


Reply = tuple[Member, Request, object]


class Crew:
    """The cluster's workers, each with its agent.

    Tasks name only the standard library, so the scheduler needs no crucible-timer.
    """

    def __init__(
        self, cluster: Cluster, shipment: bytes, machine: str | None, say: Callable[[str], None]
    ) -> None:
        self._cluster, self._client, self._say = cluster, cluster.client, say
        self.is_local: bool = cluster.is_local
        self._describe = Describe(machine, cluster.is_local)
        self._sweep = secrets.token_hex(8)
        self._shipment = self._client.submit(bytes, shipment, key=f"project-{self._sweep}")
        self._lost: set[str] = set()  # which the scheduler may still list for a while
        self.members: dict[str, Member] = {}
        self.refused: dict[str, str] = {}  # why, by address

    @property
    def ready(self) -> list[Member]:
        return [member for member in self.members.values() if member.station]

    def ask(self, member: Member, request: Request) -> None:
        member.request = request
        self._await(member, operator.methodcaller("ask", pickle.dumps(request)), member.agent)

    def refuse(self, member: Member, why: str) -> None:
        self._say(f"Leaving out the worker {member.address}: {why}")
        self.refused[member.address] = why
        self.members.pop(member.address, None)
        member.agent = None

    def poll(self, timeout_s: float) -> list[Reply]:
        """Collect the answers that have come, after waiting that long at most for the first."""
        present = self._addresses()
        self._lost &= present
        for address in sorted(present - self._lost - self.members.keys() - self.refused.keys()):
            self.members[address] = Member(address)
            self._await(self.members[address], importlib.metadata.version, _DISTRIBUTION)
        # One that never ends, since waiting on none would return at once.
        awaited = [concurrent.futures.Future[Any]()]
        awaited += [member.answer for member in self.members.values() if member.answer]
        concurrent.futures.wait(awaited, timeout_s, concurrent.futures.FIRST_COMPLETED)
        replies: list[Reply] = []
        for member in list(self.members.values()):
            request, answer = member.request, self._take_answer(member, present)
            if isinstance(answer, Lost):
                self._lose(member, answer.why)
            elif answer is not None and not member.station:
                self._enlist(member, answer)
            if answer is not None and request and not isinstance(request, Describe):
                replies.append((member, request, answer))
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

    def _submit(self, member: Member, function: Any, *arguments: Any) -> Any:
        key = f"crucible-{secrets.token_hex(16)}"
        return self._client.submit(
            function, *arguments, key=key, workers=[member.address], retries=_ATTEMPTS - 1
        )

    def _await(self, member: Member, function: Any, *arguments: Any) -> None:
        """Submit a task, and await its answer on the client's own loop.

        Waiting here would never end if the worker died.
        """

        async def fetch(task: Any) -> object:
            try:
                return await self._client.gather(task, asynchronous=True)
            except importlib.metadata.PackageNotFoundError:
                return "not installed"
            except ChildProcessError as error:
                return Trouble(f"the measuring process ended {_ATTEMPTS} times\n{error}".strip())
            except Exception as error:
                return Lost(f"{type(error).__name__}: {error}")

        fetching = fetch(self._submit(member, function, *arguments))
        member.answer = asyncio.run_coroutine_threadsafe(fetching, self._client.loop.asyncio_loop)

    def _take_answer(self, member: Member, present: set[str]) -> object:
        awaited = member.answer
        if not awaited or not awaited.done():
            return None if member.address in present else Lost("it left the cluster")
        member.answer = member.request = None
        answer = Lost("Dask cancelled its task") if awaited.cancelled() else awaited.result()
        return pickle.loads(answer) if isinstance(answer, bytes) else answer

    def _enlist(self, member: Member, answer: object) -> None:
        version = importlib.metadata.version(_DISTRIBUTION)
        if isinstance(answer, Station):
            member.station = answer
        elif isinstance(answer, Trouble):
            self.refuse(member, answer.why)
        elif answer != version:
            self.refuse(
                member,
                f"its {_DISTRIBUTION} is {answer}; install {version} there, with the extra "
                "[cluster], and start it again",
            )
        else:
            start = self._submit(member, pkgutil.resolve_name, f"{Agent.__module__}:Agent")
            environ = self._cluster.environs.get(member.address, {})
            arguments = start, self._sweep, self._shipment, environ
            member.agent = self._submit(member, operator.call, *arguments)
            self.ask(member, self._describe)

    def _lose(self, member: Member, why: str) -> None:
        if member.answer:
            member.answer.cancel()
        member.agent = None
        del self.members[member.address]
        self._lost.add(member.address)
        self._say(f"Lost the worker {member.address}: {why}")
