"""Workers that get ready together, and then each have the card, and the CPU, to themselves."""

import contextlib
import functools
import itertools
import os
import re
import time
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from crucible_timer.engine import worker
from crucible_timer.engine.handles import EXITED_EARLY, WorkerLostError
from crucible_timer.engine.measurement import Measurement
from crucible_timer.engine.messages import Began, Imported, Outcome, Stopped, WantsCard
from crucible_timer.engine.steps import Step, survey, time_round
from crucible_timer.engine.tally import Tally
from crucible_timer.errors import CrucibleError
from crucible_timer.model.result import Status
from crucible_timer.sides.side import Side
from crucible_timer.timing.clocks import fresh_process_for

WORKERS_VARIABLE = "CRUCIBLE_WORKERS"
_MOST_WORKERS = 16
MOST_OF_UNKNOWN_SIZE = 8  # before a survey has shown how much memory each takes
_MEMORY_SHARE = 0.7
# How a case fails for want of something that another process holds.
_CONTENDED = re.compile(
    r"out ?of ?memory|MemoryError|ALLOC_FAILED|RESOURCE_EXHAUSTED|SIGKILL|timed out|busy|in use"
    r"|OSError|File\w+Error|BlockingIOError|EOFError|CUDNN_STATUS|CUBLAS_STATUS|CUPTI",
    re.IGNORECASE,
)
_CGROUP = Path("/sys/fs/cgroup")


class Assignment(NamedTuple):
    """Some cases of one side, in the order in which to take them."""

    measurement: Measurement
    tallies: Sequence[Tally]


def most_workers(sides: Sequence[Side]) -> int:
    """How many may run at once, if memory allows."""
    if len(sides) > 1 and not all(side.environment.keeps_sides_apart() for side in sides):
        return 1
    stated = os.environ.get(WORKERS_VARIABLE, "")
    if stated and not (stated.isdecimal() and int(stated)):
        raise CrucibleError(f"{WORKERS_VARIABLE} is {stated!r}, but must be a number from 1 up")
    return int(stated) if stated else min(len(os.sched_getaffinity(0)), _MOST_WORKERS)


def pool_size(sides: Sequence[Measurement], names: Iterable[str]) -> int:
    """How many workers fit on the machine at once, as far as the surveys have shown."""
    limits = [most_workers([one.side for one in sides])]
    free_bytes = _free_host_bytes()
    for name, side in itertools.product(names, sides):
        surveyed = side.tallies[name].surveyed
        if surveyed and (needs := surveyed.footprint) and not side.tallies[name].alone:
            limits.append(int(_MEMORY_SHARE * free_bytes / needs.host_bytes))
            if needs.card_bytes:
                limits.append(int(_MEMORY_SHARE * needs.free_card_bytes / needs.card_bytes))
    return max(min(limits), 1)


def sounds_contended(why: str) -> bool:
    return bool(_CONTENDED.search(why.partition("\n")[0]))


def _free_host_bytes() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # a container's limit, if it has one
        free = min(free, int((_CGROUP / "memory.max").read_text()))
    return free


def run_assignments(step: Step, assignments: Sequence[Assignment], size: int) -> None:
    """In each step of a pool, the workers have the card in the order of their assignments."""
    waiting = _by_source(assignments)
    sides = len({id(one.measurement) for one in waiting})
    if size > sides > 0:
        size -= size % sides  # so that a round's sides stay together
    while waiting:
        sharing = [one for one in waiting if any(not tally.alone for tally in one.tallies)]
        seated = sharing[:size] or waiting[:1]
        settled = _run_pool(step, [Assignment(one.measurement, _company(one)) for one in seated])
        done = {id(one): names for one, names in zip(seated, settled, strict=True)}
        waiting = [
            Assignment(one.measurement, left)
            for one in waiting
            if (left := _left(one.tallies, done.get(id(one), set())))
        ]


def _by_source(assignments: Sequence[Assignment]) -> list[Assignment]:
    """A worker runs one script, so several scripts can get ready at once."""
    return [
        Assignment(one.measurement, own)
        for source in dict.fromkeys(t.case.source for one in assignments for t in one.tallies)
        for one in assignments
        if (own := [tally for tally in one.tallies if tally.case.source == source])
    ]


def _company(assignment: Assignment) -> list[Tally]:
    """The cases that one worker may take."""
    first = next((tally for tally in assignment.tallies if not tally.alone), assignment.tallies[0])
    if not _may_share(first):
        return [first]
    return [t for t in assignment.tallies if _may_share(t) and t.case.suite == first.case.suite]


def _may_share(tally: Tally) -> bool:
    return not (tally.alone or fresh_process_for(tally.case.method.clock))


def _may_inherit(step: Step, assignment: Assignment) -> bool:
    """A survey watches the project's imports, and a case that is alone shares nothing."""
    return step is time_round and _may_share(assignment.tallies[0])


def _left(tallies: Sequence[Tally], done: Container[str]) -> list[Tally]:
    return [tally for tally in tallies if tally.case.name not in done and not tally.stopped]


def _run_pool(step: Step, assignments: Sequence[Assignment]) -> list[set[str]]:
    for one in assignments:  # first, so that the sides import at the same time
        if _may_inherit(step, one):
            one.measurement.start_side_server()
    with contextlib.ExitStack() as stack:
        seats = [
            _Seat(stack, step, one, number, len(assignments))
            for number, one in enumerate(assignments)
        ]
        while live := [seat for seat in seats if not seat.has_ended]:
            for seat in live:
                seat.worker.release()
            wanting_card = [seat for seat in live if seat.run_until_idle()]
            for seat in wanting_card:
                seat.run_until_idle()
            if step is survey:
                first = assignments[0].measurement
                first.server.import_meanwhile(first.side.install())
        return [seat.done for seat in seats]


class _Seat:
    """One worker, and the case that it is at."""

    def __init__(
        self, stack: contextlib.ExitStack, step: Step, work: Assignment, number: int, seats: int
    ) -> None:
        self._measurement, first = work.measurement, work.tallies[0]
        suite = work.measurement.engine.suites[first.case.suite]
        tasks = [tally.task for tally in work.tallies]
        job = functools.partial(worker.run_tasks, suite, step, tasks, number, seats)
        self.worker = stack.enter_context(
            work.measurement.start_worker(job, _may_inherit(step, work))
        )
        self.done: set[str] = set()
        self.has_ended = False
        self._is_only = seats == 1
        self._current: Tally | None = first
        self._timeout_s = first.case.timeout_s

    def run_until_idle(self) -> bool:
        """Whether it now waits for the card, rather than at an outcome or for good."""
        while True:
            began = time.monotonic()
            try:
                message = self.worker.receive(self._timeout_s) or WorkerLostError(EXITED_EARLY)
            except WorkerLostError as error:
                message = error
            if self._current:
                self._current.duration_s += time.monotonic() - began
            match message:
                case Began(name, timeout_s):
                    self._current, self._timeout_s = self._measurement.tallies[name], timeout_s
                case Imported():
                    self._measurement.server.learn(message)
                case WantsCard():
                    return True
                case WorkerLostError():
                    self.has_ended = True
                    why = f"{message}\n{self.worker.output.take()}".strip()
                    self._settle(Stopped(Status.FAILED, why, message.timed_out))
                    return False
                case _:
                    self._settle(message)
                    return False

    def _settle(self, outcome: Outcome) -> None:
        tally, self._current = self._current, None
        if tally is None:
            return
        if isinstance(outcome, Stopped) and self._may_be_others_fault(outcome):
            tally.try_alone(outcome.why)
        elif isinstance(outcome, Stopped) and outcome.is_unreached and tally.may_run_again:
            tally.add_death(outcome.why)
        else:
            tally.add(outcome, self.worker.output.take())
            self.done.add(tally.case.name)

    def _may_be_others_fault(self, stopped: Stopped) -> bool:
        if stopped.status is not Status.FAILED or stopped.is_certain:
            return False
        follows_others = self.done and not stopped.is_unreached
        return bool(follows_others or (not self._is_only and sounds_contended(stopped.why)))
