"""Two sides' verdicts, as the terminal and the comment show them and the --json file holds them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from typing import Literal, NamedTuple

from crucible_timer.model.case import VALUE
from crucible_timer.model.environment import Contrast
from crucible_timer.model.judgement import Judgement, Mover, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.model.round import Tier

WORST_FIRST = (
    *(Verdict.SLOWER, Verdict.FAILED, Verdict.FASTER, Verdict.INCONCLUSIVE),
    *(Verdict.INCOMPARABLE, Verdict.SKIPPED, Verdict.SAME),
)

# What --fail-on can name, besides "all".
FAIL_ON_NAMES = ("time", "host_time", "peak_memory", "answer", "unjudged")


class Exit(IntEnum):
    NOTHING_SLOWER = 0
    SLOWER = 1
    FAILED = 2
    NOTHING_MEASURED = 3
    UNJUDGED = 3  # something was measured, but it cannot tell
    INTERRUPTED = 130


class JudgedPair(NamedTuple):
    """One case at both sides."""

    base: CaseResult | None
    head: CaseResult | None
    judgement: Judgement


@dataclass(frozen=True, slots=True)
class Summary:
    """One side's result, without its rounds."""

    value: float | None = None
    ci: tuple[float, float] | None = None
    rounds: int = 0
    clock: str | None = None
    cpu_timing: bool = False
    tier: str | None = None
    gpu: str | None = None
    card: str | None = None
    bytes_moved: float | None = None
    flops: float | None = None
    labels: tuple[str, ...] = ()
    why: str | None = None
    status: Status | None = None
    tuning: tuple[str, ...] = ()  # each autotuned kernel, with the choice that was timed
    versions: Mapping[str, str] = field(default_factory=dict)  # of the libraries and the driver
    limit_bytes_per_s: float | None = None  # the GPU's copy bandwidth, where memory limits the case


@dataclass(frozen=True, slots=True)
class CostVerdict:
    verdict: Literal["worse", "better", "same", "inconclusive"]
    base: float
    head: float
    unit: str
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class KernelTime:
    """One kernel's launches in one call, summed, in seconds. A side that has none takes 0."""

    name: str
    where: str
    launches: int  # at the head
    base: float
    head: float
    ratio_ci: tuple[float, float] | None = None  # only where it was timed in every round


@dataclass(frozen=True, slots=True)
class Cause:
    """One difference between two records. It was seen, and is no proof."""

    kind: str
    text: str
    subject: str = ""  # the kernel or function
    where: str = ""  # the project's file and line
    seconds: float = 0.0  # that its step gained; negative where it lost time


class AnswerVerdict(NamedTuple):
    verdict: Literal["same", "changed", "unknown"] = "unknown"
    text: str = ""  # how it changed, or why it is unknown


@dataclass(frozen=True, slots=True)
class CaseVerdict:
    name: str
    verdict: Verdict
    reason: str = ""  # the code of a Reason, or of one that a later release has added
    explanation: str = ""
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None
    unit: str = "seconds"
    base: Summary | None = None
    head: Summary | None = None
    mover: Mover | None = None  # None where the case has no baseline
    environment_changes: tuple[str, ...] = ()
    costs: Mapping[str, CostVerdict] = field(default_factory=dict)
    answer: Literal["same", "changed", "unknown"] = "unknown"
    answer_text: str = ""  # how it changed, or why it is unknown
    causes: tuple[Cause, ...] = ()  # the likeliest first
    why_no_cause: str = ""
    benchmark: str = ""
    params: tuple[str, ...] = ()
    looks_worse: bool = False  # inconclusive, but worse by `margin` and by more than noise
    is_added: bool = False  # it has no result at the base, and the head brought its benchmark
    label: str = ""  # its short name, which no other case of the run has
    param_names: tuple[str, ...] = ()
    kernels: tuple[KernelTime, ...] = ()  # the largest move first

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def sides(self) -> list[Summary]:
        return [side for side in (self.base, self.head) if side]

    @property
    def is_timed(self) -> bool:
        """Whether a clock timed a call. A value that a benchmark returns has no answer."""
        return self.unit == "seconds" and not (self.head and self.head.clock == VALUE)

    @property
    def is_unchecked_gain(self) -> bool:
        return self.verdict is Verdict.FASTER and self.is_timed and self.answer == "unknown"

    def is_worse_in(self, gate: str) -> bool:
        if gate == "time":
            has_slower_kernels = self.is_worse_in("kernel_time") and not self.verdict.is_change
            return self.verdict is Verdict.SLOWER or has_slower_kernels
        if gate == "answer":
            return self.answer == "changed"
        return gate in self.costs and self.costs[gate].verdict == "worse"

    def follows_its_time(self, cost: str) -> bool:
        """Whether this cost is the case's own change over again, and so needs no saying."""
        way = {Verdict.SLOWER: "worse", Verdict.FASTER: "better"}.get(self.verdict)
        return cost in ("kernel_time", "call_time") and self.costs[cost].verdict == way

    @property
    def reach(self) -> float:
        """The largest change, either way, that the interval allows: 0.07 for 7%."""
        if self.ratio_ci is None or any(side.tier == Tier.C for side in self.sides):
            return math.inf
        return max(abs(end - 1) for end in self.ratio_ci)


@dataclass(frozen=True)
class Finding:
    """The cases that changed together, for one reason."""

    cases: tuple[str, ...]  # worst first
    text: str  # the rest, as one sentence
    word: str  # such as "slower" or "memory"
    title: str
    change: str
    worst: str
    remarks: tuple[str, ...]  # the causes first
    is_worse: bool


@dataclass(frozen=True)
class Verdicts:
    base: str
    head: str
    cases: tuple[CaseVerdict, ...]
    paired: bool | None = None
    working_tree: bool = False  # the head is `head` with uncommitted edits
    started: str | None = None  # ISO 8601
    machine: str = ""
    bench: tuple[str, ...] = ()
    left_out: int = 0  # cases with no clock, which cannot be measured paired
    unfinished: int = 0  # cases that an interrupt left without a verdict
    environments: Contrast | None = None  # where a side was given another
    scripts: tuple[str, ...] = ()  # from here to `expect`, as the command line named them
    pytest: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    timers: tuple[str, ...] = ()
    build: str | None = None
    tolerance: float | None = None
    expect: Literal["faster"] | None = None
    nearest: tuple[str, ...] = ()  # the labels most like `bench`, where that matches no case

    def __post_init__(self) -> None:
        for name, commit in (("base", self.base), ("head", self.head)):
            if not re.fullmatch("[0-9a-f]{7,64}", commit):
                raise ValueError(f"{name} must be a commit's hash")
        try:
            self.start_time()
        except ValueError:
            raise ValueError("started must be an ISO 8601 time") from None

    def start_time(self) -> datetime | None:
        if not self.started:
            return None
        moment = datetime.fromisoformat(self.started)
        return moment.replace(tzinfo=moment.tzinfo or UTC)


def timestamp() -> str:
    """The present moment, as `Verdicts.started` holds it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def worst_first(cases: Iterable[CaseVerdict]) -> list[CaseVerdict]:
    def rank(case: CaseVerdict) -> tuple[int, float]:
        size = max(case.ratio, 1 / case.ratio) if case.ratio else 0.0
        return WORST_FIRST.index(case.verdict), -size

    return sorted(cases, key=rank)


def is_marked(case: CaseVerdict) -> bool:
    """Whether its time or any other cost is said to have changed."""
    changes = (cost.verdict in ("worse", "better") for cost in case.costs.values())
    return case.verdict.is_change or any(changes)
