"""The most that one warm call asks of torch's GPU allocator, above the level before it."""

import gc
import sys

from crucible_timer.model.case import Method
from crucible_timer.model.record import Record
from crucible_timer.model.result import CostKind
from crucible_timer.timing import sampler
from crucible_timer.timing.cuda import runtime
from crucible_timer.timing.workload import Workload

KIND = CostKind("peak_memory", "bytes", min_difference=2**20)


def read(workload: Workload, method: Method, record: Record | None) -> float | None:
    if not (sampler.is_on_gpu(workload, method) and runtime.torch_uses_cuda()):
        return None
    if not runtime.memory_stats():
        return None
    cuda = sys.modules["torch"].cuda
    for reset in workload.resets[:1]:
        reset()
    gc.collect(1)
    cuda.synchronize()
    cuda.reset_peak_memory_stats()
    # As requested, since the blocks that hold them are rounded up by what came before.
    # cudaMallocAsync counts only what it has allocated.
    kind = "requested" if cuda.get_allocator_backend() == "native" else "allocated"
    before = cuda.memory_stats().get(f"{kind}_bytes.all.current")
    workload.calls[0]()
    cuda.synchronize()
    peak = cuda.memory_stats().get(f"{kind}_bytes.all.peak")
    return peak - before if peak else None
