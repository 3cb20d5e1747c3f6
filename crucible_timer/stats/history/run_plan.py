"""The policy of a run of commits: which of them get all their rounds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

from crucible_timer.model.case import Case, cost_name
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import Measured, Status
from crucible_timer.model.verdicts import CostVerdict
from crucible_timer.stats import likeness
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.history.abridged import few_rounds_agree
from crucible_timer.stats.paired.check_plan import PairedPlan
from crucible_timer.stats.paired.early import FIRST_ROUNDS


class RunPlan:
    """One case at some commits, oldest first. Those at the places `in_full` are never abridged.

    Neighbours that differ both get all their rounds. So each stretch of commits that launch the
    same kernels has, in all, the rounds that a history needs to mark a step at its end.
    """

    def __init__(self, case: Case, commits: int, in_full: Collection[int]) -> None:
        self._case, rounds = case, case.budget.rounds
        has_enough = min(rounds, FIRST_ROUNDS * commits) >= MIN_ROUNDS
        self.abridges = has_enough and len(in_full) < commits
        self.first_rounds = FIRST_ROUNDS if self.abridges else rounds
        self.glance: Callable[[Sequence[Measured]], bool] | None = None
        self.lone_rounds = rounds
        self._in_full, self._looks = in_full, 0
        # For each commit that gets all its rounds, the look at which that was decided.
        self._raised_at = {} if self.abridges else dict.fromkeys(range(commits), 0)

    def rounds_wanted(self, results: Sequence[Measured]) -> list[int]:
        self._looks += 1
        running = _running(results)
        raised = set(self._in_full if FIRST_ROUNDS * len(running) >= MIN_ROUNDS else running)
        for pair in pairwise(running if self.abridges else ()):
            base, head = (results[index].result for index in pair)
            if not few_rounds_agree(base, head, self._case.budget.thresholds):
                raised.update(pair)
        self._raised_at = dict.fromkeys(raised, self._looks) | self._raised_at
        return [
            self._case.budget.rounds if index in self._raised_at else FIRST_ROUNDS
            for index in range(len(results))
        ]

    def proven_steps(
        self, results: Sequence[Measured]
    ) -> Iterator[tuple[int, int, str, Judgement]]:
        """The steps between neighbours whose rounds took turns, where a check would have stopped.

        Each has the name of its series, which is the case's or that of one of its costs.
        """
        for before, after in pairwise(_running(results)):
            if self._raised_at.get(before, -1) != self._raised_at.get(after, -2):
                continue
            base, head = results[before], results[after]
            old, new = base.result.facts, head.result.facts
            # A check has its own ways with an edited script, and with inputs of another size.
            if not (old and new) or old.script != new.script:
                continue
            plan = PairedPlan(self._case)
            plan.look(base, head)
            assert plan.pair
            found = {self._case.name: plan.pair.judgement} if plan.is_settled else {}
            sampled = {cost.kind.name for cost in head.result.costs if cost.kind.sampled}
            for name, cost in judge_costs(base.result, head.result).items():
                if name in sampled and len(head.result.rounds) >= MIN_ROUNDS:
                    found[cost_name(self._case.name, name)] = as_judgement(cost)
            is_other_work = likeness.has_reshaped_input(old, new)
            for name, judgement in found.items():
                is_gain = judgement.verdict is Verdict.FASTER
                if judgement.verdict.is_change and not (is_gain and is_other_work):
                    yield before, after, name, judgement


def as_judgement(cost: CostVerdict) -> Judgement:
    """A cost's verdict in the terms in which a step's proof is stored."""
    verdict, reason = {
        "worse": (Verdict.SLOWER, Reason.INTERVALS_SEPARATE),
        "better": (Verdict.FASTER, Reason.INTERVALS_SEPARATE),
        "same": (Verdict.SAME, Reason.WITHIN_MARGIN),
        "inconclusive": (Verdict.INCONCLUSIVE, Reason.TOO_NOISY),
    }[cost.verdict]
    return Judgement(verdict, reason, cost.ratio, cost.ratio_ci)


def _running(results: Sequence[Measured]) -> list[int]:
    return [index for index, one in enumerate(results) if one.result.status is Status.OK]
