"""One round of one case: its samples, and the state of the GPU meanwhile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Tier(StrEnum):
    """How steady the GPU's clocks were. C gets a verdict only beyond their swing."""

    A = "A"
    B = "B"
    C = "C"


@dataclass(frozen=True)
class Note:
    """Something to say beside a result, wherever it is shown."""

    code: str
    text: str


@dataclass(frozen=True)
class Audit:
    """What one profiled call showed. Every later round of the case is told."""

    spare_streams: int = 0  # to spread its samples over; none unless it follows the current stream
    notes: tuple[Note, ...] = ()
    saw_work: bool = False  # on the timed stream itself
    hold_all_streams: bool = False  # a side stream would otherwise start ahead of the start event
    escapes_gate: bool = False  # the call waits for the GPU, or some of its work cannot be held
    is_long: bool = False  # enough for its own load to move the clock, so its cycles are counted
    own_stream: bool = False  # all its work is on one other stream, and is timed there
    times_kernels: bool = False  # it escapes the gate at some side, so its readings hold host time


@dataclass(frozen=True)
class Telemetry:
    """The GPU's state while it was being sampled."""

    sm_clock_min_mhz: int
    sm_clock_max_mhz: int
    sm_clock_cv_pct: float
    throttle_reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Round:
    """The samples of one case from one process."""

    samples_s: tuple[float, ...]
    clock: str  # never "auto"
    cpu_timing: bool = False  # timed on the host clock because there is no GPU
    tick_s: float = 0.0
    floor_s: float = 0.0  # what the clock reads for an empty call; reported, never subtracted
    loops: int = 1
    tier: Tier = Tier.B
    telemetry: Telemetry | None = None
    notes: tuple[Note, ...] = ()
    sm_clock_mean_mhz: float | None = None  # for pooling rounds; it is not stored
    pinned_mhz: int | None = None  # what the SM clock was pinned to: 0 if not, None if unknown
    host_s: tuple[float, ...] = ()  # on a GPU clock, how long each sample's call took to return
    kernel_s: Mapping[str, float] = field(default_factory=dict)  # by name, where they were timed
