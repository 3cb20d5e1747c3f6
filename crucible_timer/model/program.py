"""What one run of a whole program did, summed by kind of launch."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from crucible_timer.model.record import Kernel, StepKind

PROGRAM_SUITE, PROGRAM_VERSION = "programs", "program"
# Copies and memsets go by these names, beside the kernels' own.
COPY_IN, COPY_OUT, COPY, MEMSET = "copy to the GPU", "copy to the host", "copy on the GPU", "memset"


class Variant(NamedTuple):
    """The launches of one kernel at one size."""

    name: str
    size: tuple[int, ...]  # the grid and block, or a copy's bytes. Empty for all further sizes

    @property
    def kind(self) -> StepKind:
        if self.name in (COPY_IN, COPY_OUT, COPY):
            return StepKind.COPY
        return StepKind.MEMSET if self.name == MEMSET else StepKind.LAUNCH

    @property
    def as_called(self) -> "Variant":
        """As the driver's call shows it, which need not say which way a copy goes."""
        return self._replace(name=COPY) if self.kind is StepKind.COPY else self

    @property
    def waits_for_others(self) -> bool:
        """Whether its time is mostly the host's or another GPU's."""
        return self.name in (COPY_IN, COPY_OUT) or self.name.startswith("nccl")


SYNC = Variant("synchronize", ())


@dataclass
class ProgramRun:
    """One process's part of a run, or the sum of them all."""

    wall_s: float = 0.0
    launches: Counter[Variant] = field(default_factory=Counter)  # in the order of first use
    nanoseconds: Counter[Variant] = field(default_factory=Counter)
    successions: Counter[tuple[str, str]] = field(default_factory=Counter)  # of two kernels
    idle_s: float = 0.0  # between its first launch and its last
    gpu_bytes: int = 0  # these two are the peaks of its largest process
    host_bytes: int = 0
    gaps: set[str] = field(default_factory=set)  # what was not seen
    calls_s: dict[str, float] = field(default_factory=dict)  # that a script times out of our reach
    # Only a survey has these.
    kernels: dict[Variant, Kernel] = field(default_factory=dict)
    lines: Counter[tuple[Variant, str]] = field(default_factory=Counter)
    writes_files: bool = False  # in its copy of the commit

    def add(self, other: "ProgramRun") -> None:
        for name in ("launches", "nanoseconds", "successions", "gaps", "lines"):
            getattr(self, name).update(getattr(other, name))
        for name, seconds in other.calls_s.items():
            self.calls_s[name] = self.calls_s.get(name, 0.0) + seconds
        self.kernels = other.kernels | self.kernels
        self.idle_s += other.idle_s
        self.gpu_bytes = max(self.gpu_bytes, other.gpu_bytes)
        self.host_bytes = max(self.host_bytes, other.host_bytes)

    @property
    def gpu_s(self) -> float:
        return sum(ns for one, ns in self.nanoseconds.items() if not one.waits_for_others) / 1e9


class Part(NamedTuple):
    """The launches that make one case of a program."""

    kernel: str
    params: tuple[str, ...]
    variants: tuple[tuple[Variant, ...], ...]  # for each side
    is_per_launch: bool = False  # their number differs from run to run
