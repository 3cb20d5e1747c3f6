"""What the GPU's memory can do, as a large copy measures it."""

import statistics

from crucible_timer.model.case import Method
from crucible_timer.timing import sampler
from crucible_timer.timing.workload import Workload

_COPY_BYTES = 1 << 30


def copy_workload() -> tuple[Workload, int]:
    """A copy far larger than the L2 cache, and the bytes that it reads and writes."""
    import torch

    size = min(_COPY_BYTES, torch.cuda.mem_get_info()[0] // 4)
    source, target = (torch.ones(size // 4, device="cuda") for _ in range(2))
    return Workload([lambda: target.copy_(source)]), 2 * source.nbytes


def copy_bytes_per_s() -> float:
    sampler.open_device()
    copy, moved = copy_workload()
    return moved / statistics.median(sampler.take_round(copy, Method("cuda")).samples_s)
