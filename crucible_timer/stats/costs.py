"""The verdict on what a call spends besides its clock's time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Verdict
from crucible_timer.model.result import KERNEL_TIME, CaseResult, Cost
from crucible_timer.model.verdicts import CostVerdict
from crucible_timer.stats.interval import Estimate, estimate
from crucible_timer.stats.paired.common_drift import without_drift
from crucible_timer.stats.rule import all_positive, judge_estimates

_OF_THE_HOST = {"host_time", "idle_time"}
# Between separate runs, the host's speed moves with whatever else it is doing.
_LEAST_UNPAIRED_RATIO = 2.0
_LOSS_WORTH_A_LOOK, _GAIN_WORTH_A_LOOK = 0.8, 1.25  # times min_effect
# How far a kernel's true time may lie beyond a few runs. They differ by 0.5% for most kernels, and
# by 2.3% at most.
KERNEL_ALLOWANCE = 0.015


def judge_costs(base: CaseResult, head: CaseResult, paired: bool = True) -> dict[str, CostVerdict]:
    """A verdict for each cost that both results have, by its name."""
    before = {cost.kind.name: cost for cost in base.costs}
    verdicts = {
        cost.kind.name: judge_cost(before[cost.kind.name], cost, paired)
        for cost in head.costs
        if cost.kind.name in before
    }
    # A busy host can slow a few processes by half, so they convict only with a cause.
    has_few = min(len(base.rounds), len(head.rounds)) < MIN_ROUNDS
    for name in verdicts.keys() & _OF_THE_HOST:
        if verdicts[name].verdict != "same" and has_few and not _launch_otherwise(base, head):
            verdicts[name] = replace(verdicts[name], verdict="inconclusive", ratio_ci=None)
    return verdicts


def _launch_otherwise(base: CaseResult, head: CaseResult) -> bool:
    old, new = (one.profile and one.profile.record for one in (base, head))
    return bool(old and new and [s.name for s in old.steps] != [s.name for s in new.steps])


def judge_cost(base: Cost, head: Cost, paired: bool = True) -> CostVerdict:
    kind = head.kind
    levelled = without_drift(base.readings, head.readings) if paired and kind.sampled else None
    old, new = map(estimate, levelled or (base.readings, head.readings))
    ratio = new.value / old.value if old.value > SMALLEST else None
    ratio_ci = None
    verdict: Literal["worse", "better", "same", "inconclusive"]
    verdict = "worse" if (new.value > old.value) != kind.higher_is_better else "better"
    has_few = min(len(base.readings), len(head.readings)) < MIN_ROUNDS
    if kind.sampled and not (_are_positive(base, head) and (paired or not has_few)):
        verdict = "inconclusive"
    elif kind.sampled:
        if has_few:
            old, new = _with_allowance(base, old.value), _with_allowance(head, new.value)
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


def may_have_changed(base: CaseResult, head: CaseResult) -> bool:
    """Whether a sampled cost seems to have moved, so that a few rounds are not enough."""
    return any(
        max(change / _LOSS_WORTH_A_LOOK, -change / _GAIN_WORTH_A_LOOK) > thresholds.min_effect
        for change, thresholds in _open_changes(base, head)
    )


def may_be_clearly_worse(base: CaseResult, head: CaseResult) -> bool:
    """Whether a sampled cost is worth more rounds than every case gets."""
    return any(change > thresholds.margin for change, thresholds in _open_changes(base, head))


def may_be_worse_unpaired(base: CaseResult, head: CaseResult) -> bool:
    """Whether a sampled cost would be worse if more readings of it were alike.

    A busy host only adds, but can make one or two processes read many times too high.
    """
    before = {cost.kind.name: cost.readings for cost in base.costs if cost.kind.sampled}
    return any(
        min(cost.readings) >= max(_LEAST_UNPAIRED_RATIO * least, least + cost.kind.min_difference)
        for cost in head.costs
        if len(cost.readings) > 2 and (least := min(before.get(cost.kind.name, [0])))
    )


def _open_changes(base: CaseResult, head: CaseResult) -> Iterator[tuple[float, Thresholds]]:
    """Of the inconclusive costs. One that hides behind the time counts as a share of that."""
    before, after = ({cost.kind.name: cost for cost in one.costs} for one in (base, head))
    for name, one in judge_costs(base, head).items():
        kind, old, new = after[name].kind, one.base, one.head
        if name in _OF_THE_HOST and len(head.rounds) < MIN_ROUNDS:  # a busy host only adds
            old, new = min(before[name].readings), min(after[name].readings)
        if one.verdict == "inconclusive" and one.ratio and abs(new - old) >= kind.min_difference:
            whole = max(min(old, new), base.value or 0 if kind.unit == "seconds" else 0, SMALLEST)
            yield (new - old) / whole * (-1 if kind.higher_is_better else 1), kind.thresholds


def host_allowance(rounds: int) -> float:
    """How far a side's true host time may lie from what a few processes read in turn."""
    return 0.07 if rounds > 1 else 0.21


def _with_allowance(cost: Cost, value: float) -> Estimate:
    is_on_gpu = cost.kind.name == KERNEL_TIME.name and len(cost.readings) > 2
    allowance = KERNEL_ALLOWANCE if is_on_gpu else host_allowance(len(cost.readings))
    low, high = min(cost.readings), max(cost.readings)
    return Estimate(value, low * (1 - allowance), high * (1 + allowance))


def _are_positive(*costs: Cost) -> bool:
    return all(all_positive(cost.readings) for cost in costs)
