"""The policy for a program, all of whose cases get their rounds from the same runs.

The rule is the usual one. Its intervals are widened, so that a program with many kernels raises no
more false alarms than one case would.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy import special

from crucible_timer.model.case import Case, Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, Measured, Status
from crucible_timer.model.round import Note
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.cases import judge_results
from crucible_timer.stats.costs import KERNEL_ALLOWANCE, judge_costs
from crucible_timer.stats.interval import ALPHA, Z_99, Estimate
from crucible_timer.stats.paired.check_plan import AgainstBase
from crucible_timer.stats.paired.common_drift import without_common_drift
from crucible_timer.stats.paired.confirmation import beats_shuffling
from crucible_timer.stats.rule import all_positive, judge_estimates

FIRST_ROUNDS = 3
NEGLIGIBLE_SHARE = 0.001  # of the program's GPU time
_HOST_ALLOWANCE = 0.03  # how far the true time may lie beyond a few runs
_WHOLE = Thresholds(0.05, 0.15)  # on a GPU, whose kernels are judged more finely
_MOST_HOST_NOISE = 1.5  # as a ratio, between a few runs of each side
_WAITING = 0.25  # what a copy from the host or a collective may move by, with no change of its own


@dataclass(frozen=True)
class ShareOfProgram:
    """What one case is within its program."""

    gpu_s: float  # the base's GPU time, or else the head's. 0 if they have none
    family: int  # how many of the program's cases could fail the check
    seconds: Sequence[float] | None = None  # of the GPU time, by side. None for the whole time
    is_same_work: Sequence[bool] = ()  # by side: the base's code, launched alike
    waits_for_others: bool = False


class ProgramPlan(AgainstBase):
    """The plan of one of a program's cases.

    Only a case that seems to have moved, and matters, asks for further runs.
    """

    def __init__(self, case: Case, standing: ShareOfProgram) -> None:
        self._budget, self._standing = case.budget, standing
        self.first_rounds = self.lone_rounds = 0
        self.is_interrupted = False

    def rounds_wanted(self, results: Sequence[Measured]) -> list[int]:
        taken, budget = max(len(one.result.rounds) for one in results), self._budget
        is_open = any(self._is_open(side, results) for side in range(1, len(results)))
        steps = (budget.rounds, min(2 * budget.rounds, budget.max_rounds)) if is_open else ()
        return [next((step for step in steps if step > taken), taken)] * len(results)

    def judged(self, side: int, results: Sequence[Measured]) -> JudgedPair:
        base, head = results[0].result, results[side].result
        if not (base.status is head.status is Status.OK):
            return JudgedPair(
                base, head, judge_results(base, head, self._thresholds(side), paired=True)
            )
        base, head = without_common_drift(base, head)
        judgement, standing = self._judgement(side, base, head), self._standing
        if self.is_interrupted:
            return JudgedPair(base, head, judgement.withheld(Reason.PROVISIONAL))
        if judgement.verdict.is_change and standing.seconds and head.facts:
            old, new = (standing.seconds[one] / standing.gpu_s for one in (0, side))
            text = (
                f"{max(old, new):.2%} of the program's GPU time, which it moves by {new - old:+.2%}"
            )
            notes = Note("share", text), *head.facts.notes
            head = replace(head, facts=replace(head.facts, notes=notes))
        return JudgedPair(base, head, judgement)

    def _judgement(self, side: int, base: CaseResult, head: CaseResult) -> Judgement:
        standing, thresholds = self._standing, self._thresholds(side)
        ratio = head.value / base.value if base.value and head.value else None
        if self._is_negligible(side):
            return Judgement(Verdict.SAME, Reason.NEGLIGIBLE, ratio)
        if all_positive(head.rounds) and not any(base.rounds):
            return Judgement(Verdict.SLOWER, Reason.LAUNCHES_CAME)
        if all_positive(base.rounds) and not any(head.rounds):
            return Judgement(Verdict.FASTER, Reason.LAUNCHES_WENT)
        if not (ratio and all_positive([*base.rounds, *head.rounds])):
            return Judgement(Verdict.INCONCLUSIVE, Reason.UNUSABLE_VALUES)
        judgement = judge_estimates(self._estimate(base), self._estimate(head), thresholds)
        if self._is_same_work(side):
            if not self._has_moved(side, base, head):
                return replace(judgement, verdict=Verdict.SAME, reason=Reason.SAME_LAUNCHES)
            if len(head.rounds) < MIN_ROUNDS:  # with no cause, it may be a process's own mode
                return judgement.withheld(Reason.TOO_FEW_ROUNDS)
        if len(head.rounds) >= MIN_ROUNDS:
            stands = beats_shuffling(judgement, base.rounds, head.rounds)
        else:
            stands = standing.seconds is not None or max(ratio, 1 / ratio) > _MOST_HOST_NOISE
        if judgement.verdict.is_change and not stands:
            return judgement.withheld(Reason.INTERVALS_OVERLAP)
        return judgement

    def _is_open(self, side: int, results: Sequence[Measured]) -> bool:
        base, head, judgement = self.judged(side, results)
        if not (base and head and judgement.verdict.is_compared):
            return False
        if not self._standing.gpu_s and len(head.rounds) < MIN_ROUNDS:  # no kernel speaks for it
            return judgement.verdict is not Verdict.SLOWER
        if judgement.verdict is Verdict.INCONCLUSIVE and self._has_moved(side, base, head):
            is_large = (judgement.ratio or 1.0) > 1 + self._thresholds(side).margin
            return len(head.rounds) < MIN_ROUNDS or is_large or judgement.shows_a_move
        least = {cost.kind.name: cost.kind.thresholds.min_effect for cost in head.costs}
        return any(
            cost.verdict == "inconclusive" and (cost.ratio or 0) > 1 + least[name]
            for name, cost in judge_costs(base, head).items()
        )

    def _has_moved(self, side: int, base: CaseResult, head: CaseResult) -> bool:
        low, high = sorted((base.value or 0.0, head.value or 0.0))
        tick_s = head.facts.tick_s if head.facts else 0.0
        return high >= low * (1 + self._thresholds(side).min_effect) + tick_s

    def _is_negligible(self, side: int) -> bool:
        seconds, gpu_s = self._standing.seconds, self._standing.gpu_s
        return bool(seconds and max(seconds[0], seconds[side]) < NEGLIGIBLE_SHARE * gpu_s)

    def _is_same_work(self, side: int) -> bool:
        return bool(self._standing.is_same_work and self._standing.is_same_work[side])

    def _thresholds(self, side: int) -> Thresholds:
        """A kernel that has not changed moves by up to 3% with what runs before it."""
        own = least = self._budget.thresholds
        if self._standing.seconds is None and self._standing.gpu_s:
            least = _WHOLE
        elif self._is_same_work(side):
            bound = _WAITING if self._standing.waits_for_others else own.margin
            least = Thresholds(bound, bound)
        return Thresholds(max(own.min_effect, least.min_effect), max(own.margin, least.margin))

    def _estimate(self, result: CaseResult) -> Estimate:
        assert result.value and result.ci
        value, (low, high), standing = result.value, result.ci, self._standing
        if len(result.rounds) < MIN_ROUNDS:
            is_hosts = standing.seconds is None or standing.waits_for_others
            allowance = _HOST_ALLOWANCE if is_hosts else KERNEL_ALLOWANCE
            low = min(low, *result.rounds) * (1 - allowance)
            high = max(high, *result.rounds) * (1 + allowance)
        widening = float(special.ndtri(1 - ALPHA / 2 / max(standing.family, 1))) / Z_99
        return Estimate(
            value, value * (low / value) ** widening, value * (high / value) ** widening
        )
