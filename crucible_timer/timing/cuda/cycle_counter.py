"""The SM clock over a stretch of time, from the cycles that the GPU's multiprocessors count.

NVML renews its reading about ten times a second. Around a heavy kernel, which lowers the clock for
as long as it runs, that reading jumps between the kernel's clock and the idle one.
"""

import statistics
from collections.abc import Sequence

import torch

from crucible_timer.timing.cuda import driver

_SLOTS = 512
# Each multiprocessor has a counter of its own, and so a slot of its own: cycles, then nanoseconds.
_STAMP_PTX = f"""
.version 6.0
.target sm_70
.address_size 64
.visible .entry stamp_cycles(.param .u64 slots) {{
    .reg .u32 %sm;
    .reg .u64 %slot, %cycles, %ns;
    .reg .pred %fits;
    mov.u32 %sm, %smid;
    setp.lt.u32 %fits, %sm, {_SLOTS};
    ld.param.u64 %slot, [slots];
    cvta.to.global.u64 %slot, %slot;
    mad.wide.u32 %slot, %sm, 16, %slot;
    mov.u64 %ns, %globaltimer;
    mov.u64 %cycles, %clock64;
    @%fits st.global.v2.u64 [%slot], {{%cycles, %ns}};
    ret;
}}
"""

Stamps = Sequence[Sequence[int]]


class CycleCounter:
    """Reads the GPU's cycle counters with a small kernel.

    Raises DriverError where the driver cannot compile its kernel.
    """

    def __init__(self, index: int) -> None:
        self._kernel = driver.load_kernel(_STAMP_PTX, "stamp_cycles")
        self._index = index
        self._blocks = driver.attribute(index, driver.Attribute.MULTIPROCESSORS)
        # The GPU writes straight into pinned memory, so nothing has to be copied back.
        self._stamps = torch.zeros(2, _SLOTS, 2, dtype=torch.int64, device="cpu", pin_memory=True)

    def start(self) -> None:
        self._stamp(0)

    def stop(self) -> None:
        self._stamp(1)

    def clock_mhz(self) -> float | None:
        torch.cuda.synchronize(self._index)
        return clock_between_mhz(*self._stamps.tolist())

    def _stamp(self, row: int) -> None:
        stream = torch.cuda.current_stream(self._index).cuda_stream
        driver.launch(self._kernel, self._blocks, stream, self._stamps[row].data_ptr())


def clock_between_mhz(first: Stamps, last: Stamps) -> float | None:
    """The SM clock between two sets of stamps.

    The median, as a multiprocessor that was given no block still shows an older stamp.
    """
    clocks_mhz = [
        1e3 * (last_cycles - first_cycles) / (last_ns - first_ns)
        for (first_cycles, first_ns), (last_cycles, last_ns) in zip(first, last, strict=True)
        if 0 < first_ns < last_ns
    ]
    return statistics.median(clocks_mhz) if clocks_mhz else None
