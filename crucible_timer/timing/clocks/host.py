"""The host clock: wall time over a calibrated loop, for launch latency and CPU code."""

import functools
import gc
import math
import numbers
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice, repeat
from time import get_clock_info, perf_counter

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Note, Round
from crucible_timer.timing import sampler
from crucible_timer.timing.clocks import TakeSamples
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.sampling.schedule import budget_notes, turns, warm_up
from crucible_timer.timing.workload import CannotTimeError, Workload

NEEDS_GPU = False

_SAMPLE_TIME_S = 2e-3
_QUICK_SAMPLE_TIME_S = 0.5e-3
_MOST_LOOPS = 10**9
_UNTIMED_FACTOR = 10  # a sample may last this many times its timed part before it stops growing

LOOPS_IGNORED = Note(
    "loops_ignored",
    "the time returned does not grow with `loops`, so one loop was used: "
    "return the seconds that all the loops took together",
)
GPU_BACKLOG = Note(
    "gpu_backlog",
    "the GPU fell behind the host, so this is neither launch latency nor kernel time: "
    'use clock = "cuda" for the kernel, or a shorter kernel for the launch',
)

_AFTER_PROFILER = Note(
    "after_profiler",
    "the profiler had run in this process, which slows every CUDA launch: "
    "time launches in a process of their own",
)


class _Loop:
    """Times `loops` calls of a workload, going on through its copies where it last stopped."""

    def __init__(self, workload: Workload, drain: Callable[[], None]) -> None:
        self._workload = workload
        self._drain = drain
        self._copies = cycle(range(len(workload.calls)))
        self._calls = cycle(workload.calls)
        self.backlogs_s: list[float] = []

    def time(self, loops: int) -> float:
        with _collector_paused():
            if self._workload.times_own_loop:
                seconds = _checked_seconds(self._prepared_call()(loops))
            elif self._workload.resets:
                seconds = sum(self._time_one() for _ in repeat(None, loops))
            else:
                calls = islice(self._calls, loops)
                began = perf_counter()
                for call in calls:
                    call()
                seconds = perf_counter() - began
        ended = perf_counter()
        self._drain()
        self.backlogs_s.append(perf_counter() - ended)
        return seconds

    def _prepared_call(self) -> Callable[..., object]:
        copy = next(self._copies)
        if self._workload.resets:
            self._workload.resets[copy]()
            self._drain()
        return self._workload.calls[copy]

    def _time_one(self) -> float:
        call = self._prepared_call()
        began = perf_counter()
        call()
        return perf_counter() - began


@contextmanager
def _collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _checked_seconds(value: object) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value < 1e9):  # type: ignore[operator]
        raise CannotTimeError(
            f"a benchmark that takes `loops` must return the seconds they took, not {value!r:.60}"
        )
    return float(value)  # type: ignore[arg-type]


def _calibrate(loop: _Loop, target_s: float) -> int | None:
    """The loop count at which a sample lasts `target_s`; None if the count makes no difference."""
    loops, first = 1, None
    while True:
        began = perf_counter()
        seconds = loop.time(loops)
        wall_s = perf_counter() - began
        if target_s <= seconds and wall_s < 0.1:
            seconds = min(seconds, loop.time(loops))  # one hiccup must not end the search
        first = first or (seconds, wall_s)
        if seconds >= target_s:
            return loops
        if loops == _MOST_LOOPS or wall_s > 2 * first[1] + _UNTIMED_FACTOR * target_s:
            return None if loops >= 100 and seconds <= 2 * first[0] else loops
        growth = min(10, 1.2 * target_s / seconds) if seconds else 10
        loops = min(math.ceil(loops * growth), _MOST_LOOPS)


@functools.cache
def _loop_overhead_s(with_reset: bool) -> float:
    def nothing() -> None:
        pass

    loop = _Loop(Workload([nothing], [nothing] if with_reset else []), nothing)
    return min(loop.time(1000) for _ in range(5)) / 1000


def prepare(workloads: Sequence[Workload], method: Method, _: Sequence[Audit]) -> TakeSamples:
    return prepare_on_host(workloads, method, runtime.drain)


def prepare_on_host(
    workloads: Sequence[Workload], method: Method, drain: Callable[[], None]
) -> TakeSamples:
    target_s = method.sample_time_s
    if target_s is None:
        target_s = _QUICK_SAMPLE_TIME_S if method.quick else _SAMPLE_TIME_S
    loops = [_Loop(workload, drain) for workload in workloads]
    counts: list[int | None] = []
    for workload in workloads:
        warm_up(workload, method, drain)

    def take(samples: int) -> list[Round]:
        if not counts:  # only now, as calibrating needs a quiet machine
            counts.extend(method.loops or _calibrate(loop, target_s) for loop in loops)
        block = replace(method, samples=samples)
        totals_s: list[list[float]] = [[] for _ in workloads]
        for _, side in turns(len(workloads), block):
            totals_s[side].append(loops[side].time(counts[side] or 1))
        return [_round(*one, block) for one in zip(workloads, loops, counts, totals_s, strict=True)]

    return take


def _round(
    workload: Workload, loop: _Loop, count: int | None, totals_s: list[float], method: Method
) -> Round:
    typical_s = statistics.median(totals_s)
    if typical_s == 0:
        raise CannotTimeError(
            "the benchmark took 0 seconds, which is below what its clock can see: "
            "time all of `loops` with a finer clock, and return the seconds"
        )
    notes = budget_notes(len(totals_s), method)
    if count is None:
        notes += (LOOPS_IGNORED,)
    if sampler.profiler_has_run():
        notes += (_AFTER_PROFILER,)
    own_loop = workload.times_own_loop
    if not own_loop and statistics.median(loop.backlogs_s) > max(typical_s / 4, 200e-6):
        notes += (GPU_BACKLOG,)
    loops = count or 1
    return Round(
        samples_s=tuple(total_s / loops for total_s in totals_s),
        clock="host",
        tick_s=get_clock_info("perf_counter").resolution / loops,
        floor_s=0.0 if own_loop else _loop_overhead_s(bool(workload.resets)),
        loops=loops,
        notes=notes,
    )
