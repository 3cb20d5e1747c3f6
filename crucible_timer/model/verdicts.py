"""Two sides' verdicts, as the terminal and the comment show them and the --json file holds them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from typing import Literal, NamedTuple

from crucible_timer.model.judgement import Judgement, Mover, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.model.round import Tier

WORST_FIRST = (
    *(Verdict.SLOWER, Verdict.FAILED, Verdict.FASTER, Verdict.INCONCLUSIVE),
    *(Verdict.INCOMPARABLE, Verdict.SKIPPED, Verdict.SAME),
)


class Exit(IntEnum):
    NOTHING_SLOWER = 0
    SLOWER = 1
    FAILED = 2
    NOTHING_MEASURED = 3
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


@dataclass(frozen=True, slots=True)
class CostVerdict:
    verdict: Literal["worse", "better", "same", "inconclusive"]
    base: float
    head: float
    unit: str
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None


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

    @property
    def sides(self) -> list[Summary]:
        return [side for side in (self.base, self.head) if side]

    @property
    def reach(self) -> float:
        """The largest change, either way, that the interval allows: 0.07 for 7%."""
        if self.ratio_ci is None or any(side.tier == Tier.C for side in self.sides):
            return math.inf
        return max(abs(end - 1) for end in self.ratio_ci)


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


def exit_code(cases: Sequence[CaseVerdict]) -> Exit:
    verdicts = {case.verdict for case in cases}
    if Verdict.FAILED in verdicts:
        return Exit.FAILED
    if Verdict.SLOWER in verdicts:
        return Exit.SLOWER
    is_measured = any(case.head and case.head.value is not None for case in cases)
    return Exit.NOTHING_SLOWER if is_measured else Exit.NOTHING_MEASURED
