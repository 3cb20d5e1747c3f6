"""The `cupti` clock: the span of the call's kernels, by the hardware's own timestamps."""

from collections.abc import Callable, Sequence

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit
from crucible_timer.timing import sampler
from crucible_timer.timing.clocks import TakeSamples
from crucible_timer.timing.device import Device, NoProfilerError, Trace, span_s
from crucible_timer.timing.sampling.gpu_case import NO_GPU_WORK, GpuCase
from crucible_timer.timing.sampling.gpu_round import Take, prepare_on_gpu
from crucible_timer.timing.workload import CannotTimeError, Workload

NEEDS_GPU = True


def prepare(workloads: Sequence[Workload], method: Method, audits: Sequence[Audit]) -> TakeSamples:
    return prepare_on_gpu(sampler.open_device(), workloads, method, audits, _take)


def _take(device: Device, _: Sequence[GpuCase], sample: Callable[[Trace | None], Take]) -> Take:
    try:
        with device.tracing() as trace:
            take = sample(trace)
    except NoProfilerError as error:
        raise CannotTimeError(f'CUPTI is unavailable ({error}): use clock = "cuda"') from error
    work = [[trace.work_of(number) for number in numbers] for numbers in take.call_numbers]
    if not all(map(all, work)):
        raise CannotTimeError(NO_GPU_WORK)
    return take._replace(samples_s=[list(map(span_s, calls)) for calls in work])
