"""What the GPU clocks and the audit need from a GPU. `cuda.torch_device` is the real one."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from crucible_timer.model.record import Kernel


@dataclass(frozen=True)
class Activity:
    """A kernel, copy or fill, with the hardware's timestamps."""

    name: str
    device: int
    stream: int
    start_ns: int
    end_ns: int
    symbol: str = ""  # this and the next only for a kernel, and from our own subscription
    kernel: Kernel | None = None  # without its code, arguments and occupancy

    @property
    def place(self) -> tuple[int, int]:
        return self.device, self.stream


class NoProfilerError(Exception):
    """CUPTI cannot be used here. The message says why."""


class Trace(Protocol):
    """A recording that tells apart the work of several calls."""

    calls: int

    def run(self, call: Callable[[], object]) -> None:
        """Make the call. Calls are numbered from 0."""

    def work_of(self, number: int) -> Sequence[Activity]:
        """One call's work in launch order, which is known once the recording has ended."""


class Counter(Protocol):
    """Counts the GPU's cycles between two points in the current stream."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def clock_mhz(self) -> float | None:
        """Wait for the GPU, and return the mean SM clock between the last start and stop."""


class Device(Hashable, Protocol):
    """What the clocks need of a GPU.

    Every operation but `drain` and `elapsed_s` only queues work on the current stream.
    """

    index: int
    uuid: str
    can_hold_all_streams: bool

    @property
    def cycle_counter(self) -> Counter | None: ...

    def drain(self) -> None:
        """Wait for this GPU, and for any other that the process uses."""

    def flush_l2(self) -> None: ...

    def hold(self, seconds: float) -> None:
        """Keep the stream busy for this long, touching no memory."""

    def record_start(self) -> None: ...

    def hold_all_streams(self) -> None:
        """Make every stream wait for the start event."""

    def record_end(self) -> None: ...

    def start_has_fired(self) -> bool: ...

    def elapsed_s(self) -> float:
        """Wait for the end event, and return the time since the start event."""

    def on_spare_stream(self, number: int) -> AbstractContextManager[object]: ...

    def stream_of(self, call: Callable[[], object]) -> int | None:
        """Make the call, and give the one stream that it uses. Raises NoProfilerError."""

    def on_stream(self, stream: int) -> AbstractContextManager[object]: ...

    def reserved_bytes(self) -> int: ...

    def tracing(self) -> AbstractContextManager[Trace]:
        """Record the work of the calls that are made through the trace.

        Raises NoProfilerError, on entry or on exit.
        """


def split_at_markers(launched: Sequence[Activity], calls: int) -> list[list[Activity]]:
    """Each call's work. A first marker shows the markers' stream, then two enclose each call."""
    if not launched:
        raise NoProfilerError("CUPTI recorded nothing")
    stretches: list[list[Activity]] = []
    for activity in launched:
        if activity.place == launched[0].place:
            stretches.append([])
        else:
            stretches[-1].append(activity)
    if len(stretches) != 2 * calls + 1:
        raise NoProfilerError("CUPTI lost some of its records")
    return stretches[1::2]


def span_s(work: Sequence[Activity]) -> float:
    return (max(one.end_ns for one in work) - min(one.start_ns for one in work)) / 1e9
