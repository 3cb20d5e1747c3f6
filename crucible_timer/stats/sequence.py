"""The policy of a paired check: which cases get more rounds, and when to stop."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

from crucible_timer.results.model import CaseResult
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.doubts import beats_shuffling, holds_up, wild_rounds_differ
from crucible_timer.stats.interval import Z_99, estimate, spread, student_for_rounds
from crucible_timer.stats.verdict import (
    MIN_ROUNDS,
    Judgement,
    Reason,
    Thresholds,
    Verdict,
    all_positive,
    too_little,
)

Pair = tuple[CaseResult | None, CaseResult | None]  # base, head
# Takes that many more ABBA rounds of each named case. Returns, for those cases at least, all
# their rounds so far, in the order taken.
Measure = Callable[[Mapping[str, int]], Mapping[str, Pair]]

_MORE_ROUNDS_HELP = (
    Reason.TOO_FEW_ROUNDS,
    Reason.TOO_NOISY,
    Reason.INTERVALS_OVERLAP,
    Reason.NOT_REPRODUCED,
    Reason.WILD_ROUNDS,
)
_CAUGHT = 0.95  # how often the smallest visible change is found


@dataclass(frozen=True, slots=True)
class Plan:
    rounds: int = 8  # before the first look; each later look adds half as many
    max_rounds: int = 24  # the fresh rounds that confirm a change may come on top
    thresholds: Thresholds = field(default_factory=Thresholds)


def run_paired(plans: Mapping[str, Plan], measure: Measure) -> dict[str, Judgement]:
    """Measure each case until its verdict is settled, or its rounds are spent."""
    trials = {name: _Trial(plan) for name, plan in plans.items()}
    judgements: dict[str, Judgement] = {}
    wanted = {name: plan.rounds for name, plan in plans.items()}
    while wanted:
        results = measure(wanted)
        more = {}
        for name, count in wanted.items():
            base, head = results.get(name, (None, None))
            judgements[name] = judge_results(base, head, plans[name].thresholds, paired=True)
            if base and head and base.rounds:
                trial = trials[name]
                trial.taken += count
                judgements[name] = trial.recheck(judgements[name], base.rounds, head.rounds)
                more[name] = trial.rounds_wanted(judgements[name])
        wanted = {name: count for name, count in more.items() if count > 0}
    return judgements


@dataclass
class _Trial:
    plan: Plan
    taken: int = 0  # as asked for, so that a case that yields no rounds still ends
    fresh_from: tuple[int, int] | None = None  # set while a change awaits its fresh rounds

    def recheck(
        self, judgement: Judgement, base: Sequence[float], head: Sequence[float]
    ) -> Judgement:
        """A change first seen is noted. Seen again, it must show in the rounds taken since."""
        fresh_from, self.fresh_from = self.fresh_from, None
        margin = self.plan.thresholds.margin
        if judgement.verdict is Verdict.SAME and wild_rounds_differ(base, head, margin):
            return too_little(judgement, Reason.WILD_ROUNDS)
        if judgement.verdict.is_change and fresh_from is not None:
            fresh = base[fresh_from[0] :], head[fresh_from[1] :]
            stands = holds_up(judgement, *fresh) and beats_shuffling(judgement, base, head)
            return judgement if stands else judgement.withheld(Reason.NOT_REPRODUCED)
        likely_at_last_look = judgement.shows_a_move and self.taken == self.plan.max_rounds
        if judgement.verdict.is_change or likely_at_last_look:
            self.fresh_from = len(base), len(head)
        return judgement

    def rounds_wanted(self, judgement: Judgement) -> int:
        if self.fresh_from is not None:
            # The more rounds it took to see a change, the smaller it is.
            return max(MIN_ROUNDS, 2 * (self.taken // 6))
        if judgement.reason in _MORE_ROUNDS_HELP or _on_the_edge(judgement, self.plan.thresholds):
            whole_abbas = 2 * (max(self.plan.rounds, MIN_ROUNDS) // 4)
            return min(max(whole_abbas, MIN_ROUNDS - self.taken), self.plan.max_rounds - self.taken)
        return 0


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


def sensitivity(rounds: Sequence[float], plan: Plan, tick: float = 0.0) -> Sensitivity | None:
    """From rounds of one commit. None where they, or the plan, are too few for any verdict."""
    most = max(plan.rounds, plan.max_rounds)
    if min(len(rounds), most) < MIN_ROUNDS or not all_positive(rounds):
        return None
    value = estimate(rounds).value
    noise = spread(rounds) / value
    luck = NormalDist().inv_cdf(_CAUGHT) * noise * math.sqrt(2)
    # A check can end as "same" at its first look, but has until its last to part the intervals.
    to_matter = plan.thresholds.min_effect + luck / math.sqrt(max(plan.rounds, MIN_ROUNDS))
    width = max(2 * student_for_rounds(most) * noise / math.sqrt(most), tick / value)
    return Sensitivity(noise, max(to_matter, width + luck / math.sqrt(most)))
