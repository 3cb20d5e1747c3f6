"""A case against its `baseline` case: the speed-up, the overhead, and which of them moved."""

import math
from dataclasses import dataclass

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Mover, Reason, Verdict
from crucible_timer.model.result import CaseResult
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.cases import judge_results, level_of, weakness_of
from crucible_timer.stats.interval import Estimate
from crucible_timer.stats.rule import judge_estimates


@dataclass(frozen=True, slots=True)
class AgainstBaseline:
    ratio: Estimate  # the case over its baseline
    difference: Estimate  # the case less its baseline: its overhead
    weakness: Reason | None = None  # why the intervals must not be relied on, if so

    @property
    def speedup(self) -> Estimate:
        return Estimate(1 / self.ratio.value, 1 / self.ratio.high, 1 / self.ratio.low)

    @property
    def distinguishable(self) -> bool:
        return self.weakness is None and not self.difference.low <= 0 <= self.difference.high


def against_baseline(
    case: CaseResult | None, baseline: CaseResult | None
) -> AgainstBaseline | None:
    """A case against its baseline at one commit. None where either has no value."""
    if case is None or baseline is None:
        return None
    own, other = level_of(case), level_of(baseline)
    if own is None or other is None:
        return None
    judgement = judge_estimates(other, own, Thresholds())
    assert judgement.ratio is not None and judgement.ratio_ci is not None
    difference = own.value - other.value
    no_rounds = None if case.rounds and baseline.rounds else Reason.NO_ROUNDS
    return AgainstBaseline(
        Estimate(judgement.ratio, *judgement.ratio_ci),
        Estimate(
            difference,
            difference - math.hypot(own.value - own.low, other.high - other.value),
            difference + math.hypot(own.high - own.value, other.value - other.low),
        ),
        weakness_of(case) or weakness_of(baseline) or no_rounds,
    )


def what_moved(
    base: CaseResult | None,
    head: CaseResult | None,
    base_baseline: CaseResult | None,
    head_baseline: CaseResult | None,
    thresholds: Thresholds,
) -> Mover:
    """Whose reading moved between two commits, whether the commit or the environment did it."""
    moves = _moved(base, head, thresholds), _moved(base_baseline, head_baseline, thresholds)
    return _MOVERS.get(moves, Mover.UNKNOWN)


_MOVERS: dict[tuple[bool | None, bool | None], Mover] = {
    (True, False): Mover.KERNEL,
    (False, True): Mover.BASELINE,
    (True, True): Mover.BOTH,
    (False, False): Mover.NEITHER,
}


def _moved(base: CaseResult | None, head: CaseResult | None, thresholds: Thresholds) -> bool | None:
    judgement = judge_results(base, head, thresholds)
    if judgement.reason in (Reason.INTERVALS_SEPARATE, Reason.UNPROVEN, Reason.ENVIRONMENT_CHANGED):
        return True
    return False if judgement.verdict is Verdict.SAME else None


def mover_of(case: JudgedPair, baseline: JudgedPair | None, thresholds: Thresholds) -> Mover | None:
    if baseline is None:
        return None
    # The pooled rounds of such a case would show what its verdict has withdrawn.
    withdrawn = {Reason.NOT_REPRODUCED, Reason.OUTLIERS}
    if withdrawn & {case.judgement.reason, baseline.judgement.reason}:
        return Mover.UNKNOWN
    return what_moved(case.base, case.head, baseline.base, baseline.head, thresholds)
