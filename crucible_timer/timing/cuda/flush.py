"""Empties the L2 cache by reading. Writing would leave dirty lines for the kernel to evict."""

import torch

from crucible_timer.timing.cuda import driver
from crucible_timer.timing.cuda.memory import as_ours

_ROW_FLOATS = 8192


class L2Flush:
    def __init__(self, index: int) -> None:
        l2_bytes = driver.attribute(index, driver.Attribute.L2_BYTES)
        rows = 2 * l2_bytes // (4 * _ROW_FLOATS) + 1
        # The buffers outlive the case that happens to come first, and must not inherit its modes.
        with torch.inference_mode(False):
            self._buffer = as_ours(
                torch.zeros(rows, _ROW_FLOATS, dtype=torch.float32, device=index)
            )
            self._sums = torch.empty(rows, dtype=torch.float32, device=index)

    def __call__(self) -> None:
        driver.release_persisting_lines()
        # Row sums take one kernel and no scratch memory, unlike a sum of the whole.
        torch.sum(self._buffer, dim=1, out=self._sums)
