"""The `cuda` clock: a pair of CUDA events around the call's GPU work."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit
from crucible_timer.timing import sampler
from crucible_timer.timing.clocks import TakeSamples
from crucible_timer.timing.device import Device, Trace
from crucible_timer.timing.sampling.gpu_case import GpuCase, floors_of, require_work
from crucible_timer.timing.sampling.gpu_round import Take, prepare_on_gpu
from crucible_timer.timing.workload import Workload

NEEDS_GPU = True


def prepare(workloads: Sequence[Workload], method: Method, audits: Sequence[Audit]) -> TakeSamples:
    device = sampler.open_device()
    take = prepare_on_gpu(device, workloads, method, audits, _take)
    return lambda count: [
        replace(one, floor_s=floors_of(device).empty_kernel_s) for one in take(count)
    ]


def _take(device: Device, cases: Sequence[GpuCase], sample: Callable[[Trace | None], Take]) -> Take:
    take = sample(None)
    for case, samples_s in zip(cases, take.samples_s, strict=True):
        if not case.audit.saw_work:
            require_work(device, statistics.median(samples_s))
    return take
