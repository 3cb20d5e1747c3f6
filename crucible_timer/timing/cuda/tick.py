"""Measures the step in which a GPU's events count time. It is 32 ns on some, 1 µs on others."""

import functools
import math
import statistics
from collections.abc import Sequence

from crucible_timer.model.case import Thresholds
from crucible_timer.model.round import Note
from crucible_timer.timing.device import Device
from crucible_timer.timing.sampling.sample import take_sample

_FINEST_NS = 32
_COARSE_NS = (1024, 1000)
# Spins of many lengths, so that their readings have nothing in common but the tick.
_SPINS_S = tuple(173e-9 * number for number in range(24))
_GATE_S = 100e-6


@functools.cache
def tick_of(device: Device) -> float:
    """The step in which this GPU's events count time, in seconds."""
    spins = (functools.partial(device.hold, seconds) for seconds in _SPINS_S)
    samples = [take_sample(device, spin, gate_s=_GATE_S, flush=False) for spin in spins]
    return common_step_ns([round(sample.seconds * 1e9) for sample in samples]) / 1e9


def common_step_ns(readings_ns: Sequence[int]) -> int:
    step_ns = max(math.gcd(*readings_ns), _FINEST_NS)
    # A few readings off a coarse timer's steps must not make it pass for a fine one.
    for coarse_ns in _COARSE_NS:
        on_a_step = sum(abs(math.remainder(ns, coarse_ns)) <= _FINEST_NS for ns in readings_ns)
        if 2 * on_a_step >= len(readings_ns):
            return max(step_ns, coarse_ns)
    return step_ns


def tick_notes(tick_s: float, samples_s: Sequence[float]) -> tuple[Note, ...]:
    tick_ns = round(tick_s * 1e9)
    if tick_ns == _FINEST_NS or tick_s < Thresholds().min_effect * statistics.median(samples_s):
        return ()
    text = f"this GPU's timer ticks every {tick_ns} ns, which hides small changes: time more work"
    return (Note("coarse_tick", text),)
