"""The policy of a paired check: which cases get more rounds, and when to stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from scipy import special

from crucible_timer.model.case import VALUE, Budget, Case, Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, Measured, Status
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.costs import judge_costs, may_be_clearly_worse
from crucible_timer.stats.interval import Z_99, estimate, spread, student_for_rounds
from crucible_timer.stats.kernel_time import by_kernels, leading
from crucible_timer.stats.paired.common_drift import without_common_drift
from crucible_timer.stats.paired.confirmation import (
    beats_shuffling,
    fresh_rounds,
    holds_up,
    outliers_differ,
)
from crucible_timer.stats.paired.early import (
    FIRST_ROUNDS,
    SECOND_ROUNDS,
    is_worth_a_second_look,
    judge_early,
    judge_whole_call,
    repeats_its_value,
)
from crucible_timer.stats.rule import all_positive, too_little
from crucible_timer.stats.tails import summed_alike
from crucible_timer.stats.values import judge_paired_values

MORE_ROUNDS_HELP = (
    Reason.TOO_FEW_ROUNDS,
    Reason.TOO_NOISY,
    Reason.INTERVALS_OVERLAP,
    Reason.NOT_REPRODUCED,
    Reason.OUTLIERS,
)
_CAUGHT = 0.95  # how often the smallest visible change is found


class PairedPlan:
    """Asks for rounds of one case at two sides until its verdict is settled or its budget spent.

    With `early`, it first looks at a few rounds. `same_environment` lets equal records count.
    """

    def __init__(self, case: Case, early: bool = False, same_environment: bool = True) -> None:
        self._case, self._same_environment = case, same_environment
        self._trial = _Trial(case.budget)
        self._is_early = early and case.budget.rounds > FIRST_ROUNDS
        self.rounds = FIRST_ROUNDS if self._is_early else case.budget.rounds  # wanted, in all
        self.pair: JudgedPair | None = None  # as last judged: to be shown, but not stored
        self.is_settled = False

    def look(self, base: Measured, head: Measured) -> None:
        """Judge the rounds that were asked for, which are in the order taken."""
        self.pair = self.judge(base, head)
        assert self.pair.base and self.pair.head
        if self._is_early and base.result.rounds and head.result.rounds:
            self._look_early(base.result, head.result)
            return
        old, new, trial = self.pair.base, self.pair.head, self._trial
        trial.taken = self.rounds
        judgement = trial.recheck(self.pair.judgement, old.rounds, new.rounds)
        more = trial.rounds_wanted(judgement, may_be_clearly_worse(old, new)) if old.rounds else 0
        self.pair = JudgedPair(old, new, self._by_its_kind(old, new, judgement))
        self.rounds, self.is_settled = self.rounds + max(more, 0), more <= 0

    def unchanged_at_a_glance(self, base: Measured, head: Measured) -> JudgedPair | None:
        """`same`, if one round a side shows that the same kernels take the same time."""
        thresholds = self._case.budget.thresholds
        pair = judge_early(base.result, head.result, thresholds, self._same_environment)
        is_same = pair and pair.judgement.verdict is Verdict.SAME
        costs = judge_costs(base.result, head.result).values() if is_same else ()
        has_moved = any(one.verdict in ("worse", "better") for one in costs)
        return pair if is_same and not has_moved else None

    def settle(self, pair: JudgedPair) -> None:
        self.pair, self.is_settled = pair, True

    def judge(self, base: Measured, head: Measured) -> JudgedPair:
        """Judge the rounds so far by the rule alone."""
        thresholds = self._case.budget.thresholds
        old, new = summed_alike(base.result, head.result, base.samples, head.samples, thresholds)
        old, new = without_common_drift(old, new)
        return JudgedPair(old, new, judge_results(old, new, thresholds, paired=True))

    def _look_early(self, base: CaseResult, head: CaseResult) -> None:
        budget, is_a_value = self._case.budget, self._case.method.clock == VALUE
        sides = base, head, budget.thresholds, self._same_environment
        if settled := repeats_its_value(base, head) if is_a_value else judge_early(*sides):
            self.settle(settled)
        elif self.rounds < SECOND_ROUNDS < budget.rounds and is_worth_a_second_look(*sides):
            self.rounds = SECOND_ROUNDS
        else:
            self.rounds, self._is_early = budget.rounds, False

    def _by_its_kind(self, base: CaseResult, head: CaseResult, as_times: Judgement) -> Judgement:
        if (case := self._case).method.clock != VALUE:
            return as_times
        return judge_paired_values(
            *(base, head, as_times, case.unit, case.budget.thresholds),
            higher_is_better=case.higher_is_better,
        )


class WholeAndKernels:
    """A paired plan for the call's time, and one for its kernels' where the rounds read that."""

    def __init__(self, case: Case, early: bool, same_environment: bool) -> None:
        self._case, self._thresholds = case, case.budget.thresholds
        self.whole = PairedPlan(case, early, same_environment)
        self._kernels = PairedPlan(case, early, same_environment)
        self.rounds, self.is_settled = self.whole.rounds, False

    def look(self, base: Measured, head: Measured) -> None:
        timed = _kernels_of(base, head)
        has_stopped = any(one.result.status is not Status.OK for one in (base, head))
        if self._kernels.is_settled and self._kernels.rounds < min(self.rounds, MIN_ROUNDS):
            self._kernels = PairedPlan(self._case)  # the whole has brought it more rounds
        plans = [(self.whole, (base, head)), *([(self._kernels, timed)] if timed else [])]
        for plan, sides in plans:
            if has_stopped or (not plan.is_settled and plan.rounds <= self.rounds):
                plan.look(*sides)
        wanted = [plan.rounds for plan, _ in plans if not plan.is_settled]
        self.is_settled = not wanted or self._is_settled_by_kernels((base, head), timed)
        self.rounds = self.rounds if self.is_settled else min(wanted)

    def judged(self, base: Measured, head: Measured) -> JudgedPair:
        """The case's verdict, with what has been added to the results since the last look."""
        timed = _kernels_of(base, head)
        if not (self.whole.pair and self.is_settled):
            old, new, judgement = self.whole.judge(base, head)
            return JudgedPair(old, new, judgement.withheld(Reason.PROVISIONAL))
        kernels = self._kernels.pair if timed else None
        old, new, judgement = leading(self.whole.pair, kernels, self._thresholds)
        return JudgedPair(_completed(old, base.result), _completed(new, head.result), judgement)

    def _is_settled_by_kernels(
        self, wholes: Sequence[Measured], timed: Sequence[Measured] | None
    ) -> bool:
        """More rounds of the noisy whole are of no use where it leans the way that they went."""
        kernels, whole = self._kernels.pair, self.whole.pair
        if not (self._kernels.is_settled and kernels and whole and whole.judgement.ratio):
            return False
        leaning = Verdict.SLOWER if whole.judgement.ratio > 1 else Verdict.FASTER
        if kernels.judgement.verdict is not leaning:
            return False
        if leaning is Verdict.SLOWER or self.rounds >= MIN_ROUNDS:
            return True
        if not timed:
            return False
        # In a few rounds, chance may hide a loss on the host behind the kernels' gain.
        results = [one.result for one in wholes], [one.result for one in timed]
        bounds = judge_whole_call(*results, self._thresholds).ratio_ci
        return bounds is not None and bounds[1] <= 1 + self._thresholds.min_effect


def _kernels_of(base: Measured, head: Measured) -> tuple[Measured, Measured] | None:
    old, new = by_kernels(base.result), by_kernels(head.result)
    return (Measured(old), Measured(new)) if old and new else None


class AgainstBase:
    """The plan of one case at a base and any number of other sides, each judged against it.

    `same_environment` has an entry for each of those. With `to_store`, a side gets all its rounds
    even where no other has a result.
    """

    def __init__(
        self, case: Case, same_environment: Sequence[bool], early: bool, to_store: bool = False
    ) -> None:
        self._plans = [WholeAndKernels(case, early, is_same) for is_same in same_environment]
        self.first_rounds = self._plans[0].rounds
        self.lone_rounds = case.budget.rounds if to_store else FIRST_ROUNDS
        self.glance: Callable[[Sequence[Measured]], bool] | None = None
        if early and case.budget.rounds > FIRST_ROUNDS and case.method.clock != VALUE:
            self.glance = self._glance

    def _glance(self, results: Sequence[Measured]) -> bool:
        base, *others = results
        pairs = [
            (plan, pair)
            for plan, other in zip(self._plans, others, strict=True)
            if (pair := plan.whole.unchanged_at_a_glance(base, other))
        ]
        for plan, pair in pairs if len(pairs) == len(others) else ():
            plan.whole.settle(pair)
            plan.is_settled = True
            plan.rounds = 1
        return len(pairs) == len(others)

    def rounds_wanted(self, results: Sequence[Measured]) -> list[int]:
        base, *others = results
        for plan, other in zip(self._plans, others, strict=True):
            has_stopped = any(one.result.status is not Status.OK for one in (base, other))
            if has_stopped or not plan.is_settled:
                plan.look(base, other)
        wanted = [plan.rounds for plan in self._plans]
        return [max(wanted), *wanted]

    def judged(self, side: int, results: Sequence[Measured]) -> JudgedPair:
        return self._plans[side - 1].judged(results[0], results[side])


_LATE_NOTES = ("script_dies_at_times", "above_peak_bandwidth")


def _completed(judged: CaseResult | None, latest: CaseResult) -> CaseResult | None:
    if not (judged and judged.facts and latest.facts):
        return judged
    late = [note for note in latest.facts.notes if note.code in _LATE_NOTES]
    facts = replace(judged.facts, notes=tuple(dict.fromkeys([*judged.facts.notes, *late])))
    facts = replace(facts, bytes_moved=latest.facts.bytes_moved, flops=latest.facts.flops)
    return replace(judged, profile=latest.profile, facts=facts)


@dataclass
class _Trial:
    budget: Budget
    taken: int = 0  # as asked for, so that a case that yields no rounds still ends
    fresh_from: tuple[int, int] | None = None  # set while a change awaits its fresh rounds

    def recheck(
        self, judgement: Judgement, base: Sequence[float], head: Sequence[float]
    ) -> Judgement:
        """Confirm a change in fresh rounds.

        A change first seen is noted. Seen again, it must show in the rounds taken since.
        """
        fresh_from, self.fresh_from = self.fresh_from, None
        margin = self.budget.thresholds.margin
        if judgement.verdict is Verdict.SAME and outliers_differ(base, head, margin):
            return too_little(judgement, Reason.OUTLIERS)
        if judgement.verdict.is_change and fresh_from is not None:
            fresh = base[fresh_from[0] :], head[fresh_from[1] :]
            stands = holds_up(judgement, *fresh) and beats_shuffling(judgement, base, head)
            return judgement if stands else judgement.withheld(Reason.NOT_REPRODUCED)
        if judgement.verdict.is_change and _lie_apart(base, head):
            return judgement
        # A likely slowdown is worth more rounds than a likely gain, as the check cannot pass it.
        last_look = self.budget.max_rounds * (2 if (judgement.ratio or 0) > 1 else 1)
        is_at_the_end = self.taken == self.budget.max_rounds or (
            self.budget.max_rounds < self.taken < last_look
        )
        likely_at_last_look = judgement.shows_a_move and is_at_the_end
        if judgement.verdict.is_change or likely_at_last_look:
            self.fresh_from = len(base), len(head)
        return judgement

    def rounds_wanted(self, judgement: Judgement, has_open_cost: bool) -> int:
        if self.fresh_from is not None:
            return fresh_rounds(self.taken)
        is_open = judgement.reason in MORE_ROUNDS_HELP or (
            judgement.verdict is Verdict.SAME and has_open_cost
        )
        if is_open or _on_the_edge(judgement, self.budget.thresholds):
            # As many again, since each look costs a pass of new processes.
            more = max(self.budget.rounds, MIN_ROUNDS - self.taken)
            return min(more, self.budget.max_rounds - self.taken)
        return 0


def _lie_apart(base: Sequence[float], head: Sequence[float]) -> bool:
    """Eight rounds a side do so by chance once in 6,435 times, whatever the shape of the noise."""
    return max(base) < min(head) or max(head) < min(base)


def _on_the_edge(judgement: Judgement, thresholds: Thresholds) -> bool:
    """Whether "same" came within a standard error of a slowdown, which more rounds may show."""
    if judgement.verdict is not Verdict.SAME or not (judgement.ratio and judgement.ratio_ci):
        return False
    error = (judgement.ratio_ci[1] - judgement.ratio) / Z_99
    return judgement.ratio + error > 1 + thresholds.min_effect


@dataclass(frozen=True, slots=True)
class Sensitivity:
    noise: float  # the standard deviation between rounds, as a fraction of the value
    smallest_change: float  # the smallest slowdown that a check finds at least 19 times in 20


def sensitivity(rounds: Sequence[float], budget: Budget, tick: float = 0.0) -> Sensitivity | None:
    """How small a change a check can see.

    From rounds of one commit. None where they, or the budget, are too few for any verdict.
    """
    most = max(budget.rounds, budget.max_rounds)
    if min(len(rounds), most) < MIN_ROUNDS or not all_positive(rounds):
        return None
    value = estimate(rounds).value
    noise = spread(rounds) / value
    noise_allowance = float(special.ndtri(_CAUGHT)) * noise * math.sqrt(2)
    # A check can end as "same" at its first look, but has until its last to part the intervals.
    to_matter = budget.thresholds.min_effect + noise_allowance / math.sqrt(
        max(budget.rounds, MIN_ROUNDS)
    )
    width = max(2 * student_for_rounds(most) * noise / math.sqrt(most), tick / value)
    return Sensitivity(noise, max(to_matter, width + noise_allowance / math.sqrt(most)))
