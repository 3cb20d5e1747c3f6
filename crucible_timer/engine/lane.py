"""A lane: one side's way through a source's cases, by one worker or by several in a row."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from crucible_timer.engine.side_state import SideState, source_of
from crucible_timer.engine.workers.capacity import CrowdedError, sounds_crowded, timeout_among
from crucible_timer.engine.workers.handles import Worker, WorkerLostError
from crucible_timer.engine.workers.messages import (
    Assignment,
    Began,
    Found,
    GoOn,
    Imported,
    Reached,
    Reply,
    Stopped,
    WantsGpu,
)
from crucible_timer.engine.workers.visit import Visit
from crucible_timer.errors import CrucibleError
from crucible_timer.files import MAX_CASES
from crucible_timer.model.case import Case
from crucible_timer.model.result import Status
from crucible_timer.suites.suite import Ending, Wanted
from crucible_timer.suites.tracebacks import kind_of
from crucible_timer.timing.clocks import fresh_process_for

Order = Callable[[Visit], Any]

# Crashes in a row after which a script is taken to be broken, and after which a sampler gives up.
_TRIES, _TRIES_WHERE_IT_HAS_RUN = 3, 8
_KEPT_OUTPUT_LINES = 8


class Lane:
    """One side's way through the cases.

    A new worker takes over, from the next case, when one crashes or is unfit to go on.
    """

    def __init__(
        self,
        side: SideState,
        index: int,
        wanted: Wanted,
        surveys: bool,
        company: int,
        inherits: bool = False,
    ) -> None:
        self.inherits = inherits  # its workers are forked after the side's imports
        self.side, self.index, self.surveys, self.company = side, index, surveys, company
        self.is_open = wanted.cases[0].calls_matching is not None  # it takes whatever matches
        self.left = {case.name: case for case in wanted.cases}  # those not yet reached
        self.case: Case | None = None  # at which its worker waits
        self.has_ended = False
        self.fatal_crash: str | None = None
        self.reply: Any = None
        self.stopped: Stopped | None = None  # in place of a reply
        self.follows_others = False  # its worker has been at another case before
        self._wanted, self._runs = wanted, side.runs[source_of(wanted.cases[0])]
        self._done, self._done_parts = set[str](), set[str]()
        self._worker: Worker | None = None
        self._part: str | None = None
        self._crashes_in_a_row = 0
        self._timeout_s, self._since = 0.0, 0.0

    @property
    def lists(self) -> bool:
        return self.is_open and self.surveys

    def go_on(self) -> None:
        """Send its worker on to the next case, or start one."""
        case, self.case = self.case, None
        if self._worker and case:
            self.follows_others = True
            self._send(GoOn(self.side.engine.told_seconds.get(case.name)), case)
        elif not self.left:
            self.close()
        else:
            first, self.follows_others, self._part = next(iter(self.left.values())), False, None
            is_alone = first.isolate or fresh_process_for(first.method.clock)
            self._worker = self.side.start_worker(first, self.inherits and not is_alone)
            wanted = replace(
                self._wanted,
                cases=list(self.left.values()),
                done=self._done,
                done_parts={*self._done_parts, *self._runs.crashed_parts},
                seconds=self.side.engine.told_seconds,
            )
            self._send(Assignment(wanted, self.surveys, self.company), first)

    def order(self, order: Order | None) -> None:
        """Send the worker an order. None lets it have the GPU."""
        self.reply = self.stopped = None
        self._send(order, self.case)

    def wait(self) -> bool:
        """Wait until its worker is idle. Returns whether that is because it wants the GPU."""
        while self._worker:
            try:
                message = self._worker.receive(self._timeout_s, self._since)
            except WorkerLostError as lost:
                self._lose(lost)
                return False
            if isinstance(message, WantsGpu):
                return True
            if not self._take_note(message):
                self._take(message)
                break
        return False

    def take_output(self) -> str:
        return self._worker.output.take() if self._worker else ""

    def close(self) -> None:
        self.has_ended = True
        self._end_worker()

    def _send(self, message: object, case: Case | None) -> None:
        assert self._worker
        if case:
            self._timeout_s = timeout_among(case.timeout_s, self.company)
        self._since = time.monotonic()
        self._worker.send(message)

    def _take_note(self, message: object) -> bool:
        """Whether it is a message at which the worker does not wait."""
        match message:
            case Began(part):
                self._done_parts.update([self._part] if self._part else [])
                self._part, self._since = part, time.monotonic()
            case Found(case):
                if case.work or case.name not in self._runs.calls:
                    self._runs.calls[case.name] = case
                self._since = time.monotonic()
                if len(self._runs.calls) > MAX_CASES:
                    raise CrucibleError(f"{case.source} has over {MAX_CASES:,} cases, the limit")
            case Imported(modules):
                self.side.engine.server_for(self.side.side.environment).learn(modules)
            case _:
                return False
        return True

    def _take(self, message: Reached | Reply | Stopped | Ending) -> None:
        if isinstance(message, Reached | Ending) and message.lacked_memory and self.company > 1:
            raise CrowdedError(self.company // 2)
        match message:
            case Reached(case):
                self.case, self._crashes_in_a_row = case, 0
                self._done.add(case.name)
                if not self.is_open:
                    del self.left[case.name]
            case Reply(value):
                self.reply = value
            case Stopped(status):
                self.stopped = message
                if status is Status.FAILED:
                    self._end_worker()
            case Ending(fatal_crash, has_more, timers):
                printed = self.take_output()
                self._runs.times_more |= message.times_more
                self._end_worker()
                if fatal_crash:
                    self._crash(fatal_crash, printed, timed_out=False)
                elif not has_more:
                    self.has_ended = True
                    self._runs.timers, self._runs.output = self._runs.timers | timers, printed

    def _lose(self, lost: WorkerLostError) -> None:
        printed, was_at_a_case = self.take_output(), self.case is not None
        self._end_worker()
        if was_at_a_case:
            self.stopped = Stopped(Status.FAILED, f"{lost}\n{printed}".strip(), lost.timed_out)
        else:
            self._crash(f"it {lost}", printed, lost.timed_out)

    def _crash(self, why: str, printed: str, timed_out: bool) -> None:
        """Between cases. It is tried again, and then its test or point is passed over."""
        if self.company > 1 and (timed_out or sounds_crowded(why)):
            raise CrowdedError(1 if timed_out else self.company // 2)
        if "\n" not in why.partition("SystemExit")[0]:
            # Each line once, since a script that dies is run a second time in the same worker.
            newest_first = list(dict.fromkeys(reversed(printed.splitlines())))
            why = "\n  ".join([why, *reversed(newest_first[:_KEPT_OUTPUT_LINES])])
        runs, self._crashes_in_a_row = self._runs, self._crashes_in_a_row + 1
        tries = _TRIES if self.surveys or self.is_open else _TRIES_WHERE_IT_HAS_RUN
        is_known = kind_of(why) in map(kind_of, runs.crashed_parts.values())
        if self._crashes_in_a_row < tries and not (timed_out or is_known):
            runs.crashes.append(why)
        elif self._part:
            runs.crashed_parts.setdefault(self._part, why)
            self._crashes_in_a_row = 0
        else:
            self.has_ended, self.fatal_crash = True, why

    def _end_worker(self) -> None:
        worker, self._worker, self.case = self._worker, None, None
        if worker:
            worker.close()


def advance(lanes: Iterable[Lane]) -> None:
    """Bring each lane to its next case, or to its end."""
    moving = [lane for lane in lanes if not lane.has_ended]
    while moving:
        for lane in moving:
            lane.go_on()
        _wait_for(moving)
        moving = [lane for lane in moving if not (lane.case or lane.has_ended)]


def give_orders(orders: Mapping[Lane, Order]) -> None:
    """The lanes carry them out at once. Each then has its `reply`, or has `stopped`."""
    for lane, order in orders.items():
        lane.order(order)
    _wait_for(list(orders))


def _wait_for(lanes: Sequence[Lane]) -> None:
    for lane in [lane for lane in lanes if lane.wait()]:
        lane.order(None)
        lane.wait()
