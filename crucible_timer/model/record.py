"""What one warm call asks of the GPU, step by step, and where its time goes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from crucible_timer.model.amounts import require_amounts

DATA_TYPE = "its data type"  # the name of the constant that stands for a C++ kernel's template
_UNSTEADY = "unsteady"  # for the digest of structs whose padding differs between processes


class StepKind(StrEnum):
    LAUNCH = "launch"
    COPY = "copy"
    MEMSET = "memset"
    SYNC = "sync"
    ALLOCATION = "allocation"
    MODULE_LOAD = "module_load"
    ORDERING = "ordering"  # an event between streams


@dataclass(frozen=True)
class Argument:
    """A number, or a pointer and the block of memory that it points into."""

    name: str
    value: str | None = None  # None for a pointer
    is_constant: bool = False  # compiled in, as a tl.constexpr is
    alignment: int = 0
    block_bytes: int = 0  # 0 where the block is a temporary of the call
    checksum: str = ""


@dataclass(frozen=True)
class Kernel:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    registers: int
    local_bytes: int  # a thread
    blocks_per_sm: int  # this and the next are 0 for a launch inside a graph
    occupancy: float  # the share of an SM's threads that can be resident
    code: str = ""  # a hash of the machine code; empty where it was not seen
    instructions: int = 0
    arguments: tuple[Argument, ...] = ()
    packed: str = ""  # a hash of the structs and launch attributes, which have no readable form
    # The notable launch attributes, which `packed` covers too. None where they were not read.
    attributes: tuple[str, ...] | None = field(default=None, compare=False)
    # How many instructions of each notable kind. Empty where nothing was disassembled.
    mix: Mapping[str, int] = field(default_factory=dict, compare=False)

    @property
    def is_in_graph(self) -> bool:
        return not self.blocks_per_sm

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return math.prod(self.block)


@dataclass(frozen=True)
class Step:
    kind: StepKind
    name: str  # a kernel's, or the direction of a copy
    stream: int = 0  # numbered by first use, from the timed stream
    bytes: int = 0  # copied or set, also by a kernel that only copies
    kernel: Kernel | None = None
    where: str = field(default="", compare=False)  # the Python file and line


@dataclass(frozen=True)
class Record:
    steps: tuple[Step, ...]
    gaps: tuple[str, ...] = ()  # what was not understood

    def count(self, kind: StepKind) -> int:
        return sum(step.kind is kind for step in self.steps)

    def same_work(self, other: "Record") -> bool:
        """Whether both ask the GPU for exactly the same.

        A record with a gap equals none, since a wrong "same" would hide a regression.
        """
        is_known = not (self.gaps or other.gaps) and _UNSTEADY not in map(_packed, self.steps)
        return is_known and self.steps == other.steps

    def same_kernels(self, other: "Record") -> bool:
        """As `same_work`, but for the words of structs, which may be padding."""
        return not (self.gaps or other.gaps) and self.shows_same_kernels(other)

    def shows_same_kernels(self, other: "Record") -> bool:
        """As `same_kernels`, but only as far as the records go, whatever their gaps hide."""
        return len(self.steps) == len(other.steps) and all(
            one == two or (_may_differ_in_padding(one, two) and _bare(one) == _bare(two))
            for one, two in zip(self.steps, other.steps, strict=True)
        )

    def without_padding(self, others: Iterable["Record"]) -> "Record":
        """Without the digests that differ in most processes, so that equal kernels store alike."""
        alike = [self, *filter(self.shows_same_kernels, others)]
        steps = list(self.steps)
        for at, step in enumerate(steps):
            digests = {_packed(one.steps[at]) for one in alike}
            if step.kernel and len(digests) > max(len(alike) / 2, 2):
                steps[at] = replace(step, kernel=replace(step.kernel, packed=_UNSTEADY))
        return replace(self, steps=tuple(steps))


def _packed(step: Step) -> str:
    return step.kernel.packed if step.kernel else ""


def _may_differ_in_padding(one: Step, two: Step) -> bool:
    return _packed(one) != _packed(two) or _packed(one) == _UNSTEADY


def _bare(step: Step) -> Step:
    """Without its structs, in which a stray word can also pass for a pointer."""
    if not step.kernel:
        return step
    scalars = tuple(one for one in step.kernel.arguments if one.value is not None)
    return replace(step, kernel=replace(step.kernel, packed="", arguments=scalars))


@dataclass(frozen=True)
class Function:
    """The host's time in one of the project's functions, and in the libraries that it calls."""

    name: str
    where: str
    seconds: float  # a call of the case


@dataclass(frozen=True)
class Tuning:
    """An autotuner's choice for one kernel."""

    kernel: str
    choice: str  # such as "BLOCK=64, num_warps=4"
    code: str = ""  # this and the next are hashes
    candidates: str = ""
    where: str = ""

    def __str__(self) -> str:
        return f"{self.kernel}: {self.choice}"


@dataclass(frozen=True)
class Profile:
    """What the survey saw of one case."""

    record: Record | None = None
    step_seconds: tuple[float, ...] = ()  # the GPU's time for each step
    functions: tuple[Function, ...] = ()
    why_no_record: str | None = None  # set where a GPU case has none
    tunings: tuple[Tuning, ...] = ()
    # Each kernel's time in each round, for a call that waits for the GPU. It is not stored.
    kernel_rounds: Mapping[str, tuple[float, ...]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        require_amounts(*self.step_seconds, *(function.seconds for function in self.functions))
        if len(self.step_seconds) != (len(self.record.steps) if self.record else 0):
            raise ValueError("the times do not fit the record's steps")


class MachineCode(NamedTuple):
    """A kernel's instructions, on their way to the disassembler."""

    architecture: str  # such as "SM90a"
    text: bytes
