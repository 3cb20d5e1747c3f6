"""A round on any GPU clock, taken again while the GPU's clocks disturb it."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter, sleep
from typing import Any, NamedTuple

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Note, Round, Tier
from crucible_timer.timing.cuda.telemetry import Monitor, Reading, monitor_of
from crucible_timer.timing.cuda.tick import tick_notes, tick_of
from crucible_timer.timing.device import Device, Trace
from crucible_timer.timing.sampling.gpu_case import (
    GateGaveWayError,
    GpuCase,
)
from crucible_timer.timing.sampling.schedule import budget_notes, samples_wanted, turns
from crucible_timer.timing.sampling.tiers import grade, mean_clock_mhz
from crucible_timer.timing.workload import Workload

# Heavy kernels back to back reach the power limit, and the clocks then swing. So the GPU rests
# after a sample, for this many times its length: on the first take, then on each retake.
_REST_FACTORS = (2, 4, 8)
_SHORTEST_REST_S = 1e-3
_LONGEST_REST_S = 0.5
_SAMPLES_PER_READING = 6
_LONGEST_UNREAD_S = 0.05  # a slow round may be cut to a few samples, and so each gets a reading

SHARED_CARD = Note("shared_card", "another process was using the GPU")
UNSTEADY = Note(
    "unsteady_clocks",
    "the GPU's clocks swung or it throttled: let it cool, free it of other work, or lock them",
)


class Take(NamedTuple):
    samples_s: list[list[float]]  # for each case
    call_numbers: list[list[int]]  # of each sample in the trace, if there is one
    readings: list[list[Reading]]  # for each case, since a heavy one has a clock of its own
    host_s: list[list[float]]  # how long each sample's call took to return


# A clock's part: it has the samples taken, and reads their times.
TakeOnce = Callable[[Device, Sequence[GpuCase], Callable[[Trace | None], Take]], Take]


def prepare_on_gpu(
    device: Device,
    workloads: Sequence[Workload],
    method: Method,
    audits: Sequence[Audit],
    take_once: TakeOnce,
) -> Callable[[int], list[Round]]:
    # The choice of streams moves a reading a little, so all sides are treated alike.
    streams = min(audit.spare_streams for audit in audits)
    cases = [
        GpuCase(device, workload, method, replace(audit, spare_streams=streams))
        for workload, audit in zip(workloads, audits, strict=True)
    ]
    return lambda count: _take_rounds(device, cases, replace(method, samples=count), take_once)


def _take_rounds(
    device: Device, cases: Sequence[GpuCase], method: Method, take_once: TakeOnce
) -> list[Round]:
    monitor = monitor_of(device.uuid)
    for rest_factor in _REST_FACTORS:
        monitor.wait_out_ramp(lambda seconds: keep_busy(device, seconds))
        sample = functools.partial(take_samples, monitor, cases, method, rest_factor)
        take = take_once(device, cases, sample)
        pinned_mhz = monitor.pinned_mhz([one for readings in take.readings for one in readings])
        grades = [grade(readings, bool(pinned_mhz)) for readings in take.readings]
        if method.quick or all(tier is not Tier.C for tier, _ in grades):
            break
    for case in cases:
        case.first_stream += method.samples
    card_notes: tuple[Note, ...] = (SHARED_CARD,) if monitor.other_processes() else ()
    if device.index:
        card_notes += (Note("other_card", f"timed on cuda:{device.index}, {device.uuid}"),)
    return [
        Round(
            samples_s=tuple(samples_s),
            clock=method.clock,
            tick_s=tick_of(device),
            tier=tier,
            telemetry=telemetry,
            notes=case.notes()
            + budget_notes(len(samples_s), method)
            + ((UNSTEADY,) if tier is Tier.C else ())
            + tick_notes(tick_of(device), samples_s)
            + card_notes
            + case.audit.notes,
            sm_clock_mean_mhz=mean_clock_mhz(readings),
            pinned_mhz=pinned_mhz,
            host_s=tuple(host_s),
        )
        for case, samples_s, host_s, readings, (tier, telemetry) in zip(
            cases, take.samples_s, take.host_s, take.readings, grades, strict=True
        )
    ]


def keep_busy(device: Device, seconds: float) -> None:
    device.hold(seconds)
    device.drain()


def take_samples(
    monitor: Monitor,
    cases: Sequence[GpuCase],
    method: Method,
    rest_factor: int,
    trace: Trace | None,
) -> Take:
    stride = min(max(samples_wanted(method) // 2, 1), _SAMPLES_PER_READING)
    read_at = [perf_counter()] * len(cases)
    while True:  # a case's gate loses only a few calls, and gives way at most once
        lists: list[Any] = [[[] for _ in cases] for _ in Take._fields]
        take = Take(*lists)
        with suppress(GateGaveWayError):
            for number, side in turns(len(cases), method):
                lost_before = cases[side].gate.lost_calls
                seconds = cases[side].sample_s(number, trace)
                if number and not method.quick and cases[side].gate.lost_calls > lost_before:
                    break  # only an unbroken run of calls has the heavy ones in their true share
                counted_mhz = cases[side].counted_clock_mhz()
                take.samples_s[side].append(seconds)
                take.host_s[side].append(cases[side].host_s)
                if trace:
                    take.call_numbers[side].append(trace.calls - 1)
                rest_s = min(rest_factor * seconds, _LONGEST_REST_S)
                rests = rest_s >= _SHORTEST_REST_S
                overdue = perf_counter() - read_at[side] > _LONGEST_UNREAD_S
                is_due = rests or overdue or number % stride == 0
                if is_due and (reading := monitor.read(counted_mhz)):
                    take.readings[side].append(reading)
                    read_at[side] = perf_counter()
                if rests:
                    sleep(rest_s)
            else:
                return take
