"""The verdict on what a call spends besides its clock's time."""

from typing import Literal

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.judgement import MIN_ROUNDS, Verdict
from crucible_timer.model.result import CaseResult, Cost
from crucible_timer.model.verdicts import CostVerdict
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.verdict import all_positive, judge_estimates

# Between separate runs, the host's speed moves with whatever else it is doing.
_LEAST_UNPAIRED_RATIO = 2.0


def judge_costs(base: CaseResult, head: CaseResult, paired: bool = True) -> dict[str, CostVerdict]:
    """A verdict for each cost that both results have, by its name."""
    before = {cost.kind.name: cost for cost in base.costs}
    return {
        cost.kind.name: judge_cost(before[cost.kind.name], cost, paired)
        for cost in head.costs
        if cost.kind.name in before
    }


def judge_cost(base: Cost, head: Cost, paired: bool = True) -> CostVerdict:
    kind = head.kind
    old, new = estimate(base.readings), estimate(head.readings)
    ratio = new.value / old.value if old.value > SMALLEST else None
    ratio_ci = None
    verdict: Literal["worse", "better", "same", "inconclusive"]
    verdict = "worse" if (new.value > old.value) != kind.higher_is_better else "better"
    if kind.sampled and not _can_judge_rounds(base, head):
        verdict = "inconclusive"
    elif kind.sampled:
        judgement = judge_estimates(old, new, kind.thresholds)
        ratio_ci = judgement.ratio_ci
        if not judgement.verdict.is_change:
            verdict = "same" if judgement.verdict is Verdict.SAME else "inconclusive"
        elif not paired and max(old.value / new.value, ratio or 0) < _LEAST_UNPAIRED_RATIO:
            verdict = "inconclusive"
    elif abs(new.value - old.value) <= kind.thresholds.min_effect * min(old.value, new.value):
        verdict = "same"
    if verdict != "inconclusive" and abs(new.value - old.value) < kind.min_difference:
        verdict = "same"
    return CostVerdict(verdict, old.value, new.value, kind.unit, ratio, ratio_ci)


def _can_judge_rounds(*costs: Cost) -> bool:
    return all(len(c.readings) >= MIN_ROUNDS and all_positive(c.readings) for c in costs)
