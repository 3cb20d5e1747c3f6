"""What goes into a round and what comes out. Imports no torch, so any process can read these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

CLOCKS = ("cuda", "cupti", "host", "auto")
L2_MODES = ("flush", "warm")


class Tier(StrEnum):
    """How steady the card's clocks were. C gets no verdict."""

    A = "A"
    B = "B"
    C = "C"


class CannotTimeError(Exception):
    """A number for this call would be wrong. The message says why."""


class NoGpuError(NotImplementedError):
    """The clock needs a GPU and there is none, so the case is skipped."""


@dataclass(frozen=True)
class Workload:
    """The call to time: one for each set of buffers, taken in rotation."""

    calls: Sequence[Callable[..., Any]]
    resets: Sequence[Callable[[], object]] = ()  # none, or one for each call
    times_own_loop: bool = False  # each call takes `loops` and returns seconds


@dataclass(frozen=True)
class Method:
    """How to time it. None leaves the choice to the clock."""

    clock: str = "auto"
    l2: str = "flush"
    samples: int = 30
    quick: bool = False
    warmup_s: float | None = None
    sample_time_s: float | None = None  # host clock: the least that one sample lasts
    loops: int | None = None  # host clock: calls in one sample
    warmups: int = 10  # calls, as far as a time budget allows; `warmup_s` replaces both
    fewest_samples: int = 3  # taken even when the time budget is spent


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
    escapes_gate: bool = False  # some work starts ahead of the start event, and cannot be held
    is_long: bool = False  # enough for its own load to move the clock, so its cycles are counted


@dataclass(frozen=True)
class Telemetry:
    """The card's state while it was being sampled."""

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
    floor_s: float = (
        0.0  # what the clock reads for an empty call or kernel; reported, never subtracted
    )
    loops: int = 1
    tier: Tier = Tier.B
    telemetry: Telemetry | None = None
    notes: tuple[Note, ...] = ()
    sm_clock_mean_mhz: float | None = None  # for pooling rounds; it is not stored


@dataclass(frozen=True)
class Context:
    """The hardware and software that a result came from."""

    gpu: str | None = None  # the model's name
    card: str | None = None  # its UUID
    driver: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # python, torch, triton, cuda
    peak_bytes_per_s: float | None = None
    cpu: str | None = None
