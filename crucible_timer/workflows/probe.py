"""Finds out what this machine can measure, by timing a copy and a matmul on the `cuda` clock."""

import functools
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from crucible_timer.model.case import Method
from crucible_timer.model.round import Round, Telemetry, Tier
from crucible_timer.stats.interval import summarize_round
from crucible_timer.timing import sampler
from crucible_timer.timing.context import describe_context
from crucible_timer.timing.cuda import driver, telemetry
from crucible_timer.timing.cuda.bandwidth import copy_workload
from crucible_timer.timing.cuda.clock_lock import locked_clock
from crucible_timer.timing.cuda.driver import Attribute
from crucible_timer.timing.sampling.audit import audit_call
from crucible_timer.timing.sampling.gpu_round import keep_busy
from crucible_timer.timing.sampling.tiers import combine
from crucible_timer.timing.workload import CannotTimeError, Workload

FORMAT = 1
_ROUNDS = 8
_QUICK_ROUNDS = 2
_MATMUL_SIDE = 4096
# The lowest compute capability of each family, newest first.
_FAMILIES = (
    ((13, 0), None),
    ((10, 0), "Blackwell"),
    ((9, 0), "Hopper"),
    ((8, 9), "Ada"),
    ((8, 0), "Ampere"),
    ((7, 5), "Turing"),
    ((7, 0), "Volta"),
    ((6, 0), "Pascal"),
)


@dataclass(frozen=True)
class Probe:
    """What the probe found. The fields, in this order, are the command's output."""

    verdict: str
    label: str | None = None
    arch_family: str | None = None
    gpu_name: str | None = None
    clock_lock_applied: bool = False
    clock_range_mhz: int | None = None
    clock_cv_pct: float | None = None
    l2_bytes: int | None = None
    event_floor_us: float | None = None
    bandwidth_gb_per_s: float | None = None
    peak_bandwidth_gb_per_s: float | None = None
    tier: Tier | None = None
    throttle_reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def arch_family(major: int, minor: int) -> str:
    family = next((name for lowest, name in _FAMILIES if (major, minor) >= lowest), None)
    return family or f"sm_{major}{minor}"


def run_probe(label: str | None, quick: bool, lock_mhz: int | None) -> Probe:
    obstacle = sampler.why_no_gpu()
    context = describe_context()
    found = Probe("", label, gpu_name=context.gpu)
    if context.gpu:
        capability = (Attribute.CAPABILITY_MAJOR, Attribute.CAPABILITY_MINOR)
        peak = context.peak_bytes_per_s
        found = replace(
            found,
            arch_family=arch_family(*(driver.attribute(0, part) for part in capability)),
            l2_bytes=driver.attribute(0, Attribute.L2_BYTES),
            peak_bandwidth_gb_per_s=round(peak / 1e9, 1) if peak else None,
        )
    if obstacle:
        verdict = f'CPU timing only: {obstacle}. "auto" uses the host clock; "cuda" is skipped.'
        try:
            sampler.resolve_clock("auto")
        except CannotTimeError as refusal:
            verdict = f"No GPU timing: {refusal}."
        return replace(found, verdict=verdict)
    idle_mhz = telemetry.monitor_of(context.card).sm_clock_mhz()  # a context would raise it
    return _measure(found, _QUICK_ROUNDS if quick else _ROUNDS, lock_mhz, idle_mhz)


def _measure(found: Probe, repeats: int, lock_mhz: int | None, idle_mhz: int | None) -> Probe:
    device = sampler.open_device()
    copy, matmul, bytes_copied = _workloads()
    method = Method("cuda")
    lock = (
        locked_clock(
            telemetry.monitor_of(device.uuid),
            lock_mhz,
            functools.partial(keep_busy, device),
            idle_mhz,
        )
        if lock_mhz
        else nullcontext("not asked for")
    )
    with lock as not_locked:
        rounds = [
            sampler.take_round(workload, method)
            for _ in range(repeats)
            for workload in (copy, matmul)
        ]
    tier, clocks = combine(rounds, pinned=not not_locked)
    notes = [note.text for one in rounds for note in one.notes]
    notes += [note.text for note in audit_call(copy, method).notes]
    if lock_mhz and not_locked:
        notes.append(f"the clock was not locked: {not_locked}")
    return replace(
        found,
        verdict=_verdict(tier, clocks),
        clock_lock_applied=not not_locked,
        clock_range_mhz=clocks.sm_clock_max_mhz - clocks.sm_clock_min_mhz if clocks else None,
        clock_cv_pct=clocks.sm_clock_cv_pct if clocks else None,
        event_floor_us=round(rounds[0].floor_s * 1e6, 2),
        bandwidth_gb_per_s=round(bytes_copied / _typical_s(rounds[::2]) / 1e9, 1),
        tier=tier,
        throttle_reasons=clocks.throttle_reasons if clocks else (),
        notes=tuple(dict.fromkeys(notes)),
    )


def _typical_s(rounds: Sequence[Round]) -> float:
    return summarize_round([sample for one in rounds for sample in one.samples_s])


def _workloads() -> tuple[Workload, Workload, int]:
    """A copy, a matmul, and the bytes that the copy reads and writes."""
    import torch

    copy, moved = copy_workload()
    square = torch.randn(_MATMUL_SIDE, _MATMUL_SIDE, device="cuda", dtype=torch.float16)
    return copy, Workload([lambda: square @ square]), moved


def _verdict(tier: Tier, clocks: Telemetry | None) -> str:
    if tier is Tier.C:
        return "Tier C: the clocks swing or the GPU throttles, so results here get no verdict."
    if tier is Tier.A:
        return "Tier A: GPU timing with pinned clocks; results here get verdicts."
    if clocks is None:
        return "Tier B: GPU timing, but NVML cannot read the clocks, so throttling goes unseen."
    return "Tier B: GPU timing with steady, unpinned clocks; results here get verdicts."
