"""Spending rounds where the records differ: a case with the same work takes only a few."""

import math
from collections.abc import Callable, Mapping, Sequence

from crucible_timer.model.case import Budget, Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.record import Profile, StepKind
from crucible_timer.model.result import CaseResult, RawSamples
from crucible_timer.model.round import Tier
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.sequence import PairedPlan
from crucible_timer.stats.tails import UNEVEN

GUARD_ROUNDS = 2
_HOST_SEEMS_TO_MOVE = 1.25
_LARGE_CHANGE = 1.2

# Looks at the first few rounds of the base and the head. None asks for all the rounds.
Guard = Callable[[CaseResult, CaseResult, Thresholds], Judgement | None]


def has_same_work(base: Profile | None, head: Profile | None) -> bool:
    """With a synchronize, the host's time is part of the reading, and no record shows that."""
    old, new = base and base.record, head and head.record
    return bool(old and new and old.same_work(new) and not new.count(StepKind.SYNC))


class GuardedPlan:
    """A PairedPlan for the cases whose work differs, or whose guard rounds disagree."""

    def __init__(
        self,
        budgets: Mapping[str, Budget],
        guards: Mapping[str, Guard],
        samples_of: Callable[[str], Sequence[RawSamples]],
        is_explained: Callable[[str], bool],
    ) -> None:
        self._budgets, self._samples_of, self._is_explained = budgets, samples_of, is_explained
        self._guarded = {
            name: guards[name] for name in guards if budgets[name].rounds > GUARD_ROUNDS
        }
        self._plans: dict[str, PairedPlan] = {}
        self._has_begun = False
        self.settled: dict[str, JudgedPair] = {}

    def next_rounds(self, results_of: Callable[[str], Sequence[CaseResult]]) -> dict[str, int]:
        wanted = {}
        for name, budget in self._budgets.items():
            if name in self.settled:
                continue
            taken = 0
            if name in self._guarded and name not in self._plans:
                if not self._has_begun:
                    wanted[name] = GUARD_ROUNDS
                    continue
                base, head = results_of(name)
                if judgement := self._guarded[name](base, head, budget.thresholds):
                    self.settled[name] = JudgedPair(base, head, judgement)
                    continue
                taken = GUARD_ROUNDS
            plan = self._plans.setdefault(name, PairedPlan({name: budget}, self._samples_of))
            more = plan.next_rounds(results_of).get(name, 0) - taken
            if more and not (_is_large(plan.judgements.get(name)) and self._is_explained(name)):
                wanted[name] = more
            else:
                self.settled[name] = JudgedPair(*plan.sides[name], plan.judgements[name])
        self._has_begun = True
        return wanted


def _is_large(judgement: Judgement | None) -> bool:
    if not (judgement and judgement.verdict.is_change and judgement.ratio_ci):
        return False
    low, high = judgement.ratio_ci
    return low > _LARGE_CHANGE or high < 1 / _LARGE_CHANGE


def repeats_its_value(base: CaseResult, head: CaseResult, _: Thresholds) -> Judgement | None:
    is_one_number = base.value is not None and {*base.rounds, *head.rounds} == {head.value}
    return Judgement(Verdict.SAME, Reason.EXACTLY_WITHIN) if is_one_number else None


def bears_out_same_work(
    base: CaseResult, head: CaseResult, thresholds: Thresholds
) -> Judgement | None:
    """The verdict `same`, unless the guard rounds give any reason to look closer."""
    if not (base.value and head.value and base.facts and head.facts):
        return None
    if base.facts.sampling != head.facts.sampling or Tier.C in (base.facts.tier, head.facts.tier):
        return None
    if any(
        note.code in ("includes_host_time", UNEVEN.code)
        for one in (base.facts, head.facts)
        for note in one.notes
    ):
        return None
    readings = [*base.rounds, *head.rounds]
    ratio = head.value / base.value
    overlap = min(base.rounds) <= max(head.rounds) and min(head.rounds) <= max(base.rounds)
    agree = overlap or abs(math.log(ratio)) < math.log1p(thresholds.min_effect)
    if not agree or max(readings) > min(readings) * (1 + thresholds.margin):
        return None
    before = {cost.kind: cost.readings for cost in base.costs if cost.kind.sampled}
    for cost in head.costs:
        if cost.kind in before:
            low, high = sorted((min(before[cost.kind]), min(cost.readings)))
            if high > low * _HOST_SEEMS_TO_MOVE and high - low > cost.kind.min_difference / 2:
                return None
    return Judgement(Verdict.SAME, Reason.SAME_WORK, ratio)
