"""One timed call on the GPU."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from crucible_timer.timing.device import Counter, Device


class Sample(NamedTuple):
    seconds: float
    gate_held: bool  # the GPU was still waiting when the whole call had been queued
    queueing_s: float  # how long the host took to queue it


def take_sample(
    device: Device,
    call: Callable[[], object],
    *,
    gate_s: float | None,
    reset: Callable[[], object] | None = None,
    flush: bool = True,
    hold_all_streams: bool = False,
    counter: Counter | None = None,
) -> Sample:
    """Time one call between two events.

    With no gate the GPU starts idle, and the reading includes the host's time.
    """
    if reset:
        reset()
        device.drain()
    if flush:
        device.flush_l2()
    if gate_s is None:
        device.drain()
    else:
        device.hold(gate_s)
    began = perf_counter()
    if counter:
        counter.start()
    device.record_start()
    if hold_all_streams:
        device.hold_all_streams()
    call()
    device.record_end()
    gate_held = not device.start_has_fired()
    queueing_s = perf_counter() - began
    if counter:
        counter.stop()
    return Sample(device.elapsed_s(), gate_held, queueing_s)
