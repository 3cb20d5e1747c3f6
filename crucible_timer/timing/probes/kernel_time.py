"""The summed time of a call's launches, which holds none of the host's."""

import statistics
from collections import Counter
from dataclasses import replace

from crucible_timer.model.case import Method
from crucible_timer.model.result import KERNEL_TIME
from crucible_timer.model.round import Audit, Round
from crucible_timer.timing import sampler
from crucible_timer.timing.cuda.symbols import readable_name
from crucible_timer.timing.device import NoProfilerError
from crucible_timer.timing.sampling.gpu_case import GpuCase
from crucible_timer.timing.workload import Workload

KIND = KERNEL_TIME
_FEWEST_CALLS, _MOST_CALLS, _BUDGET_S = 1, 7, 5e-3


def read(workload: Workload, method: Method, taken: Round) -> float | None:
    return sum(taken.kernel_s.values()) or None


def time_kernels(workload: Workload, method: Method, call_s: float) -> dict[str, float]:
    """Each kernel's median over a few more calls, by CUPTI. Empty where that is unavailable.

    Take the round's samples first, since CUPTI slows later launches.
    """
    device, calls = sampler.open_device(), min(int(_BUDGET_S / call_s) + _FEWEST_CALLS, _MOST_CALLS)
    case = GpuCase(device, workload, replace(method, quick=True), Audit(escapes_gate=True))
    try:
        with device.tracing() as trace:
            for number in range(calls):
                case.sample_s(number, trace)
    except NoProfilerError:
        return {}
    nanoseconds = [Counter[str]() for _ in range(calls)]
    for number, by_name in enumerate(nanoseconds):
        for one in trace.work_of(number):
            by_name[readable_name(one.name)] += one.end_ns - one.start_ns
    names = dict.fromkeys(name for by_name in nanoseconds for name in by_name)
    return {name: statistics.median(one[name] for one in nanoseconds) / 1e9 for name in names}
