"""One workload on the GPU: its warm-up, its copies, its streams and its gate."""

import functools
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

from crucible_timer.model.case import Method
from crucible_timer.model.round import Audit, Note
from crucible_timer.timing.device import Device, NoProfilerError, Trace
from crucible_timer.timing.sampling.gate import Gate
from crucible_timer.timing.sampling.sample import Sample, take_sample
from crucible_timer.timing.sampling.schedule import warm_up
from crucible_timer.timing.workload import CannotTimeError, Workload

HOST_TIME = Note(
    "includes_host_time",
    "includes host time: the call waits for the GPU (.item(), a copy to the host, synchronize), "
    "or its work cannot all be queued ahead",
)
WARM_L2 = Note("warm_l2", "timed with a warm L2 cache")
NO_GPU_WORK = (
    "the call does no GPU work. Check that its tensors are on the GPU and that its result is not "
    'cached; for CPU code use clock = "host"'
)
_FLOOR_SAMPLES = 9


class Floors(NamedTuple):
    """What a pair of events reads around nothing, and around an empty kernel."""

    nothing_s: float
    empty_kernel_s: float


@functools.cache
def floors_of(device: Device) -> Floors:
    def reading_s(call: Callable[[], object]) -> float:
        return statistics.median(
            take_sample(device, call, gate_s=150e-6, flush=False).seconds
            for _ in range(_FLOOR_SAMPLES)
        )

    return Floors(reading_s(lambda: None), reading_s(lambda: device.hold(0)))


def require_work(device: Device, reading_s: float) -> None:
    """Refuse a reading that is clearly that of two events with nothing between them."""
    nothing_s, empty_kernel_s = floors_of(device)
    gap_s = empty_kernel_s - nothing_s
    if gap_s > 0.5e-6 and reading_s < nothing_s + gap_s / 3:
        raise CannotTimeError(
            f"{NO_GPU_WORK}. If it launches on another stream or device, join that to the "
            "current stream with wait_stream"
        )


class GateGaveWayError(Exception):
    """The case is ungated from now on, so its samples so far are of another kind."""


class GpuCase:
    """Takes the samples of one workload on the GPU. Warms the workload up when made."""

    def __init__(self, device: Device, workload: Workload, method: Method, audit: Audit) -> None:
        self.audit = audit
        self.gated = not audit.escapes_gate
        self.host_s = 0.0  # how long the last call took to return
        self.first_stream = 0  # so that further samples go on through the spare streams
        self._device = device
        self._workload = workload
        self._method = method
        self._flush = method.l2 == "flush"
        self._streams = 0 if method.quick else min(audit.spare_streams, method.samples)
        self._calls_made = 0
        self._counter = device.cycle_counter if audit.is_long else None
        # The spare streams' first calls warm it up too.
        method = replace(method, warmups=max(method.warmups - self._streams, 1))
        self.gate = Gate(warm_up(workload, method, device.drain))
        self._own_streams = list(map(self._find_stream, workload.calls)) if audit.own_stream else []
        self._warm_spare_streams()

    def on_its_stream(self) -> "GpuCase":
        return GpuCase(self._device, self._workload, self._method, Audit(own_stream=True))

    def _find_stream(self, call: Callable[[], object]) -> int:
        """Anew in each process, since a handle is an address."""
        try:
            stream = self._device.stream_of(call)
        except NoProfilerError as error:
            raise CannotTimeError(f"the call's own stream cannot be found: {error}") from error
        if stream is None:
            raise CannotTimeError("the call no longer keeps to one stream of its own")
        self._device.drain()
        return stream

    def _warm_spare_streams(self) -> None:
        """torch's allocator and cuBLAS take memory for each stream on its first use."""
        for number in range(self._streams):
            with self._device.on_spare_stream(number):
                self.attempt(None, flush=False)

    def attempt(
        self,
        gate_s: float | None,
        around: Callable[[Callable[[], object]], object] | None = None,
        flush: bool = True,
    ) -> Sample:
        """One call on the next copy, whether or not the gate holds it."""
        copy = self._calls_made % len(self._workload.calls)
        self._calls_made += 1
        own, timed_call = self._own_streams, self._workload.calls[copy]

        def call() -> None:
            began = perf_counter()
            timed_call()
            self.host_s = perf_counter() - began

        with self._device.on_stream(own[copy]) if own else nullcontext():
            return take_sample(
                self._device,
                functools.partial(around, call) if around else call,
                gate_s=gate_s,
                reset=self._workload.resets[copy] if self._workload.resets else None,
                flush=flush and self._flush,
                hold_all_streams=self.audit.hold_all_streams,
                counter=self._counter,
            )

    def sample_s(self, number: int, trace: Trace | None = None) -> float:
        """Take one sample.

        With a trace, the call that counted is the last that the trace has seen.
        """
        attempt = functools.partial(self.attempt, around=trace.run if trace else None)
        with self._stream_of(number):
            sample = self.gate.pass_through(attempt) if self.gated else attempt(None)
        if sample is None:
            self.gated = False
            raise GateGaveWayError
        return sample.seconds

    def counted_clock_mhz(self) -> float | None:
        """The SM clock during the last sample of a long call."""
        return self._counter.clock_mhz() if self._counter else None

    def _stream_of(self, number: int) -> AbstractContextManager[object]:
        if not self._streams:
            return nullcontext()
        return self._device.on_spare_stream((self.first_stream + number) % self._streams)

    def notes(self) -> tuple[Note, ...]:
        applies = {HOST_TIME: not self.gated, WARM_L2: not self._flush}
        return tuple(note for note in applies if applies[note])
