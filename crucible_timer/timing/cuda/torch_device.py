"""The real GPU, through torch. Importing this imports torch."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from crucible_timer.timing.cuda import driver, streams
from crucible_timer.timing.cuda.cycle_counter import CycleCounter
from crucible_timer.timing.cuda.flush import L2Flush
from crucible_timer.timing.cuda.trace import record_trace
from crucible_timer.timing.device import Trace

_EVENT_PAIRS = 15
_DEFAULT_STREAMS = (0, 1)


class CudaDevice:
    def __init__(self, index: int) -> None:
        self.index = index
        self.uuid = driver.device_uuid(index)
        self.can_hold_all_streams = driver.can_make_context_wait()
        self._cycles_per_s = 1e3 * driver.attribute(index, driver.Attribute.SM_CLOCK_KHZ)
        self._flush = L2Flush(index)
        self._pairs = itertools.cycle([(_event(), _event()) for _ in range(_EVENT_PAIRS)])
        self._start, self._end = next(self._pairs)
        self._timed_stream = torch.cuda.current_stream(index)
        self._spare_streams: dict[int, Any] = defaultdict(self._private_stream)
        # Loading a kernel can wait for the GPU, which must not happen behind a gate.
        self.flush_l2()
        self.hold(0)
        self.drain()

    @functools.cached_property
    def cycle_counter(self) -> CycleCounter | None:
        try:
            return CycleCounter(self.index)
        except driver.DriverError:
            return None

    def drain(self) -> None:
        for index in {self.index, *driver.devices_in_use()}:
            torch.cuda.synchronize(index)

    def flush_l2(self) -> None:
        self._flush()

    def hold(self, seconds: float) -> None:
        torch.cuda._sleep(int(seconds * self._cycles_per_s))

    def record_start(self) -> None:
        self._start, self._end = next(self._pairs)
        self._timed_stream = torch.cuda.current_stream(self.index)
        self._start.record(self._timed_stream)

    def hold_all_streams(self) -> None:
        driver.make_context_wait(self._start.cuda_event)

    def record_end(self) -> None:
        self._end.record(self._timed_stream)

    def start_has_fired(self) -> bool:
        return self._start.query()

    def elapsed_s(self) -> float:
        self._end.synchronize()
        return self._start.elapsed_time(self._end) / 1e3

    def on_spare_stream(self, number: int) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._spare_streams[number])

    def stream_of(self, call: Callable[[], object]) -> int | None:
        return streams.stream_of(call)

    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        if stream in _DEFAULT_STREAMS:
            return torch.cuda.stream(torch.cuda.default_stream(self.index))
        return torch.cuda.stream(torch.cuda.ExternalStream(stream, self.index))

    def reserved_bytes(self) -> int:
        try:
            return torch.cuda.memory_reserved(self.index)
        except RuntimeError:  # a pluggable allocator keeps no figures
            return 0

    def tracing(self) -> AbstractContextManager[Trace]:
        return record_trace(self._marker_stream)

    @functools.cached_property
    def _marker_stream(self) -> Any:
        return self._private_stream()

    def _private_stream(self) -> Any:
        """torch's own streams come from a pool, and so can turn out to be the benchmark's."""
        return torch.cuda.ExternalStream(driver.create_stream(), self.index)


def _event() -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record()  # torch creates an event on its first record
    return event


_device_at = functools.cache(CudaDevice)


def current_device() -> CudaDevice:
    return _device_at(torch.cuda.current_device())
