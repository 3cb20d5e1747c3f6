"""How long a call that is timed on the GPU takes to return."""

import statistics
from time import perf_counter

from crucible_timer.model.case import Method, Thresholds
from crucible_timer.model.record import Record
from crucible_timer.model.result import CostKind
from crucible_timer.timing import sampler
from crucible_timer.timing.workload import Workload

# Whole processes run fast or slow for a while, so only a large change means anything.
KIND = CostKind(
    "host_time", "seconds", sampled=True, thresholds=Thresholds(0.4, 0.4), min_difference=8e-6
)
# How many calls are enough once so many seconds have passed. The first few run on cold caches.
_ENOUGH = ((0.0, 30), (5e-3, 11), (0.5, 3))


def read(workload: Workload, method: Method, record: Record | None) -> float | None:
    if not sampler.is_on_gpu(workload, method):
        return None
    readings: list[float] = []
    started = perf_counter()
    while not any(perf_counter() - started >= s and len(readings) >= n for s, n in _ENOUGH):
        for reset in workload.resets[:1]:
            reset()
        sampler.drain()
        began = perf_counter()
        workload.calls[0]()
        readings.append(perf_counter() - began)
    sampler.drain()
    return statistics.median_low(readings)
