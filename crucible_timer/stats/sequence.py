"""The policy of a paired check: which cases get more rounds, and when to stop."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scipy import special

from crucible_timer.model.case import Budget, Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, RawSamples
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.common_drift import without_common_drift
from crucible_timer.stats.doubts import beats_shuffling, fresh_rounds, holds_up, wild_rounds_differ
from crucible_timer.stats.interval import Z_99, estimate, spread, student_for_rounds
from crucible_timer.stats.tails import summed_alike
from crucible_timer.stats.verdict import all_positive, too_little

_MORE_ROUNDS_HELP = (
    Reason.TOO_FEW_ROUNDS,
    Reason.TOO_NOISY,
    Reason.INTERVALS_OVERLAP,
    Reason.NOT_REPRODUCED,
    Reason.WILD_ROUNDS,
)
_CAUGHT = 0.95  # how often the smallest visible change is found


class PairedPlan:
    """Asks for rounds of each case until its verdict is settled, or its budget is spent."""

    def __init__(
        self,
        budgets: Mapping[str, Budget],
        samples_of: Callable[[str], Sequence[RawSamples]] = lambda name: ((), ()),
    ) -> None:
        self._samples_of = samples_of
        self._trials = {name: _Trial(budget) for name, budget in budgets.items()}
        self._asked: dict[str, int] | None = None
        self.judgements: dict[str, Judgement] = {}
        # The base and the head as they were judged: to be shown, but not stored.
        self.sides: dict[str, tuple[CaseResult, CaseResult]] = {}

    def next_rounds(self, results_of: Callable[[str], Sequence[CaseResult]]) -> dict[str, int]:
        """`results_of` gives a case's base and head, with all their rounds in the order taken."""
        if self._asked is None:
            wanted = {name: trial.budget.rounds for name, trial in self._trials.items()}
        else:
            wanted = {
                name: self._look(name, count, *results_of(name))
                for name, count in self._asked.items()
            }
        self._asked = {name: count for name, count in wanted.items() if count > 0}
        return self._asked

    def _look(self, name: str, added: int, base: CaseResult, head: CaseResult) -> int:
        """Judge a case on its rounds so far, and say how many more it should get."""
        trial = self._trials[name]
        base_samples, head_samples = self._samples_of(name)
        base, head = summed_alike(base, head, base_samples, head_samples, trial.budget.thresholds)
        base, head = self.sides[name] = without_common_drift(base, head)
        judgement = judge_results(base, head, trial.budget.thresholds, paired=True)
        trial.taken += added
        self.judgements[name] = trial.recheck(judgement, base.rounds, head.rounds)
        return trial.rounds_wanted(self.judgements[name]) if base.rounds else 0


@dataclass
class _Trial:
    budget: Budget
    taken: int = 0  # as asked for, so that a case that yields no rounds still ends
    fresh_from: tuple[int, int] | None = None  # set while a change awaits its fresh rounds

    def recheck(
        self, judgement: Judgement, base: Sequence[float], head: Sequence[float]
    ) -> Judgement:
        """A change first seen is noted. Seen again, it must show in the rounds taken since."""
        fresh_from, self.fresh_from = self.fresh_from, None
        margin = self.budget.thresholds.margin
        if judgement.verdict is Verdict.SAME and wild_rounds_differ(base, head, margin):
            return too_little(judgement, Reason.WILD_ROUNDS)
        if judgement.verdict.is_change and fresh_from is not None:
            fresh = base[fresh_from[0] :], head[fresh_from[1] :]
            stands = holds_up(judgement, *fresh) and beats_shuffling(judgement, base, head)
            return judgement if stands else judgement.withheld(Reason.NOT_REPRODUCED)
        likely_at_last_look = judgement.shows_a_move and self.taken == self.budget.max_rounds
        if judgement.verdict.is_change or likely_at_last_look:
            self.fresh_from = len(base), len(head)
        return judgement

    def rounds_wanted(self, judgement: Judgement) -> int:
        if self.fresh_from is not None:
            return fresh_rounds(self.taken)
        if judgement.reason in _MORE_ROUNDS_HELP or _on_the_edge(judgement, self.budget.thresholds):
            whole_abbas = 2 * (max(self.budget.rounds, MIN_ROUNDS) // 4)
            return min(
                max(whole_abbas, MIN_ROUNDS - self.taken), self.budget.max_rounds - self.taken
            )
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


def sensitivity(rounds: Sequence[float], budget: Budget, tick: float = 0.0) -> Sensitivity | None:
    """From rounds of one commit. None where they, or the budget, are too few for any verdict."""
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
