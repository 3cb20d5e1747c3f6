"""One case's result at one commit, as every command, page and comment sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from crucible_timer.model.amounts import require_amounts
from crucible_timer.model.case import Thresholds
from crucible_timer.model.environment import Context
from crucible_timer.model.record import Profile
from crucible_timer.model.round import Note, Telemetry, Tier

# Why a case is skipped that only the other side has.
ABSENT = "its script has no such case at this commit"
# Why a script as a whole has no value, where it fails only at the other side.
RUNS_TO_ITS_END = "it runs to its end at this commit"


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"
    INVALID = "invalid"  # the stored value cannot be a measurement, such as Infinity


@dataclass(frozen=True, slots=True)
class Sampling:
    """How a case was timed. Results compare only where this is equal."""

    clock: str
    cpu_timing: bool = False
    l2: str = "flush"
    copies: int = 1
    samples: int = 30
    isolate: bool = False
    quick: bool = False
    loops: int | None = None  # only where the user fixed it

    @property
    def is_one_gpu_call(self) -> bool:
        """Whether a GPU clock timed one call, and not a program's kernel in place."""
        return self.clock != "host" and not self.l2.startswith("in place")


@dataclass(frozen=True, slots=True)
class Metadata:
    """What the details file adds to asv's own columns."""

    context: Context
    sampling: Sampling
    tier: Tier = Tier.B
    tick_s: float = 0.0
    floor_s: float = 0.0
    why: str | None = None  # of a failure or a skip; the first line stands alone
    notes: tuple[Note, ...] = ()
    bytes_moved: float | None = None
    flops: float | None = None
    telemetry: Telemetry | None = None
    script: str | None = None  # a digest of the one that made the case
    inputs: tuple[tuple[str, str], ...] = ()  # as ("x", "float32[8, 64]"); empty if not known
    needs_proof: bool = False  # a step at it is marked only once it holds side by side

    def __post_init__(self) -> None:
        require_amounts(self.tick_s, self.floor_s, self.bytes_moved, self.flops)

    @property
    def labels(self) -> list[str]:
        """What a reader must be told beside the number."""
        sampling = self.sampling
        on_host = sampling.clock == "host"
        conditions = {
            "CPU timing": sampling.cpu_timing,
            "host clock": on_host and not sampling.cpu_timing,
            "warm L2": sampling.l2 == "warm" and not on_host,
            "quick run": sampling.quick,
            "tier C: the GPU's clocks were unsteady": self.tier is Tier.C,
        }
        return [label for label, holds in conditions.items() if holds] + [
            note.text for note in self.notes
        ]


@dataclass(frozen=True, slots=True)
class CostKind:
    """One thing that a call spends, and how to judge it. It is stored with its readings."""

    name: str
    unit: str
    sampled: bool = False  # it varies, and so is read in every round
    higher_is_better: bool = False
    thresholds: Thresholds = field(default_factory=Thresholds)
    min_difference: float = 0.0  # in `unit`; a change must reach this as well as `min_effect`

    def __post_init__(self) -> None:
        require_amounts(self.thresholds.min_effect, self.thresholds.margin, self.min_difference)


KERNEL_TIME = CostKind("kernel_time", "seconds", sampled=True)  # of all of a call's launches
CALL_TIME = CostKind("call_time", "seconds", sampled=True)  # where the kernels' time leads


@dataclass(frozen=True, slots=True)
class Cost:
    kind: CostKind
    readings: tuple[float, ...]  # one a round if the kind is sampled, and otherwise just one

    def __post_init__(self) -> None:
        require_amounts(*self.readings)
        if not self.readings:
            raise ValueError("a cost has no reading")


@dataclass(frozen=True, slots=True)
class CaseResult:
    """One case at one commit.

    `value`, `ci` and `rounds` are what the benchmark itself measures, usually its time.
    """

    status: Status
    value: float | None = None
    ci: tuple[float, float] | None = None  # 99%
    rounds: Sequence[float] = ()  # one number a round; empty for a case with no clock
    version: str | None = None  # of the benchmark's code
    facts: Metadata | None = None  # None where there is no details file
    costs: Sequence[Cost] = ()  # what else a call spends
    profile: Profile | None = None
    answer: str = ""  # a sketch of what the call returned

    def has_note(self, code: str) -> bool:
        return bool(self.facts and any(note.code == code for note in self.facts.notes))


# A case's raw samples in seconds: one sequence a round.
RawSamples = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Measured:
    """A result, with what is stored or printed beside it."""

    result: CaseResult
    samples: RawSamples = ()
    loops: int = 1
    duration_s: float = 0.0
    output: str = ""
    timed_out: bool = False
