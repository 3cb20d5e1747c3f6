"""The policy of a run of commits: which of them get all their rounds."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from crucible_timer.model.case import Case, Thresholds, cost_name
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, Measured, Status
from crucible_timer.model.verdicts import CostVerdict
from crucible_timer.stats import likeness
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.history.abridged import launch_alike, on_the_gpu
from crucible_timer.stats.paired.check_plan import PairedPlan
from crucible_timer.stats.paired.early import margin_s

_ROUNDS_FOR_A_DOUBT = 2


class RunPlan:
    """One case at some commits, oldest first. Those at the places `in_full` are never abridged.

    The commits share the rounds that a history needs to mark a step after them. Neighbours with
    other kernels both get all their rounds, and so do those whose times keep apart.
    """

    def __init__(self, case: Case, commits: int, in_full: Collection[int]) -> None:
        self._case, rounds = case, case.budget.rounds
        self.abridges = rounds >= MIN_ROUNDS and commits > max(len(in_full), 1)
        self.first_rounds = math.ceil(MIN_ROUNDS / commits) if self.abridges else rounds
        self.glance: Callable[[Sequence[Measured]], bool] | None = None
        self.lone_rounds = rounds
        self._in_full, self._looks = in_full, 0
        self._wanted = [self.first_rounds] * commits
        # For each commit that gets all its rounds, the look at which that was decided.
        self._raised_at = {} if self.abridges else dict.fromkeys(range(commits), 0)

    def rounds_wanted(self, results: Sequence[Measured]) -> list[int]:
        self._looks += 1
        running, full, taken = _running(results), self._case.budget.rounds, list(self._wanted)
        for index in running:
            self._give_at_least(math.ceil(MIN_ROUNDS / len(running)), index)
        self._give_at_least(full, *self._in_full)
        for pair in pairwise(running if self.abridges else ()):
            base, head = (results[index].result for index in pair)
            if not _agree(base, head, self._case.budget.thresholds):
                more = self.first_rounds + _ROUNDS_FOR_A_DOUBT
                is_doubt = launch_alike(base, head) and min(taken[n] for n in pair) < more
                self._give_at_least(more if is_doubt else full, *pair)
        raised = (index for index, rounds in enumerate(self._wanted) if rounds == full)
        self._raised_at = dict.fromkeys(raised, self._looks) | self._raised_at
        return list(self._wanted)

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

    def _give_at_least(self, rounds: int, *indexes: int) -> None:
        for index in indexes:
            self._wanted[index] = min(max(self._wanted[index], rounds), self._case.budget.rounds)


def as_judgement(cost: CostVerdict) -> Judgement:
    """A cost's verdict in the terms in which a step's proof is stored."""
    verdict, reason = {
        "worse": (Verdict.SLOWER, Reason.INTERVALS_SEPARATE),
        "better": (Verdict.FASTER, Reason.INTERVALS_SEPARATE),
        "same": (Verdict.SAME, Reason.WITHIN_MARGIN),
        "inconclusive": (Verdict.INCONCLUSIVE, Reason.TOO_NOISY),
    }[cost.verdict]
    return Judgement(verdict, reason, cost.ratio, cost.ratio_ci)


def _agree(base: CaseResult, head: CaseResult, thresholds: Thresholds) -> bool:
    """Whether both launch the same kernels, in times on the GPU that lie within `margin`."""
    old, new = (one.value for one in on_the_gpu(base, head))
    if not (launch_alike(base, head) and old and new):
        return False
    if head.profile and head.profile.record and head.profile.record.gaps:
        # Only the time can show a change inside a gap, so a smaller move counts.
        thresholds = replace(thresholds, margin=thresholds.min_effect)
    return abs(new - old) < margin_s(old, thresholds)


def _running(results: Sequence[Measured]) -> list[int]:
    return [index for index, one in enumerate(results) if one.result.status is Status.OK]
