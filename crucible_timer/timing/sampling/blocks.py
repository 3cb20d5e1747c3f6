"""A round that is taken in blocks, between which other processes have the machine."""

import contextlib
import os
import statistics
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing import sampler
from crucible_timer.timing.clocks import fresh_process_for
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.sampling.gpu_case import HOST_TIME
from crucible_timer.timing.sampling.schedule import (
    WHOLE_SAMPLES,
    budget_notes,
    round_budget_s,
    samples_wanted,
)
from crucible_timer.timing.sampling.tiers import combine
from crucible_timer.timing.workload import Workload

# One block of a long call is already far steadier than two processes are.
_GPU_BUDGET_PER_SAMPLE_S = 12e-3 / 30
_LONGEST_CALL_TO_WARM_AGAIN_S = 2e-3
_GPU_WARMUPS = 4


class RoundInBlocks:
    """One round, taken a block at a time. It warms the workload up when it is made."""

    def __init__(self, workload: Workload, method: Method, audit: Audit) -> None:
        self._workload, self._method = workload, method
        self._is_on_gpu = sampler.is_on_gpu(workload, method)
        self._threads = _threads_of_a_call() if self._is_on_gpu else []
        if self._is_on_gpu:  # the other processes have warmed the GPU up
            method = replace(method, warmups=min(method.warmups, _GPU_WARMUPS))
        self._take = sampler.prepare([workload], method, [audit])
        self._blocks: list[Round] = []
        self._spent_s = 0.0

    def take_block(self) -> bool:
        """Take the next block, and return whether the round needs another."""
        wanted, samples = samples_wanted(self._method), self._samples()
        count, began = min(WHOLE_SAMPLES, wanted - len(samples)), perf_counter()
        with _on_one_core(self._threads, len(self._blocks)):
            is_short = not samples or samples[-1] < _LONGEST_CALL_TO_WARM_AGAIN_S
            if is_short and not fresh_process_for(self._method.clock):
                self._workload.call_once()  # the others have had the caches
                runtime.drain()
            (block,) = self._take(count)
        if HOST_TIME in block.notes:  # gated samples are of another kind
            self._blocks = [one for one in self._blocks if HOST_TIME in one.notes]
        self._blocks.append(block)
        self._spent_s += perf_counter() - began
        samples = self._samples()
        if self._is_on_gpu and self._spent_s >= wanted * _GPU_BUDGET_PER_SAMPLE_S:
            return False
        has_time = self._spent_s < round_budget_s(self._method)
        return has_time and len(block.samples_s) == count and len(samples) < wanted

    def round(self) -> Round:
        blocks, samples = self._blocks, self._samples()
        tier, telemetry = combine(blocks)
        notes = [note for one in blocks for note in one.notes]
        if not (self._is_on_gpu or fresh_process_for(self._method.clock)):
            notes += budget_notes(len(samples), self._method)
        return replace(
            blocks[0],
            samples_s=tuple(samples),
            host_s=tuple(seconds for one in blocks for seconds in one.host_s),
            tier=tier,
            telemetry=telemetry,
            notes=tuple(dict.fromkeys(notes)),
            sm_clock_mean_mhz=_mean([one.sm_clock_mean_mhz for one in blocks]),
        )

    def _samples(self) -> list[float]:
        return [sample for block in self._blocks for sample in block.samples_s]


def _mean(readings: Sequence[float | None]) -> float | None:
    known = [one for one in readings if one]
    return statistics.fmean(known) if known else None


def _threads_of_a_call() -> list[int]:
    """This one, and those that run a backward pass while it waits."""
    threads = [threading.get_native_id()]
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            if (task / "comm").read_bytes().startswith(b"pt_autograd"):
                threads.append(int(task.name))
    return threads


@contextlib.contextmanager
def _on_one_core(threads: Sequence[int], number: int) -> Iterator[None]:
    """Cores differ in speed, so every process takes a block of one number on the same core."""
    allowed = sorted(os.sched_getaffinity(0))
    for thread in threads:
        os.sched_setaffinity(thread, [allowed[-1 - number % len(allowed)]])
    try:
        yield
    finally:
        for thread in threads:
            os.sched_setaffinity(thread, allowed)
