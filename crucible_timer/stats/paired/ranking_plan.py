"""The policy of a ranking: how many rounds each candidate gets, and which is ahead of which.

The sides run one case on one GPU, so together they show how far its processes differ. That gives
each an interval after fewer rounds than a pair would need. The one rule then judges any two.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import geometric_mean

import numpy as np

from crucible_timer.model.case import Case, Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult, Measured, Status
from crucible_timer.model.verdicts import CaseVerdict, JudgedPair
from crucible_timer.stats.cases import judge_results, level_of, weakness_of
from crucible_timer.stats.costs import may_have_changed
from crucible_timer.stats.interval import Estimate, at_least_a_tick, student_99, winsorize
from crucible_timer.stats.paired.check_plan import MORE_ROUNDS_HELP
from crucible_timer.stats.paired.common_drift import without_common_drift
from crucible_timer.stats.paired.confirmation import beats_shuffling, outliers_differ
from crucible_timer.stats.paired.early import (
    FIRST_ROUNDS,
    has_same_work,
    has_whole_records,
    judge_early,
    may_yet_agree,
    with_allowance,
)
from crucible_timer.stats.rule import all_positive, judge_estimates, too_little
from crucible_timer.stats.tails import summed_alike

_RESOLUTION = 1.5  # times min_effect: two sides are tied once a gap of this size is ruled out
_FEWEST_DEGREES = 6  # of freedom, for the noise that the sides share


class AmongAll:
    """The plan of one timed case at a base and its candidates, each held against every other.

    With `early`, it first looks at a few rounds. A side that is settled takes no more.
    """

    def __init__(self, case: Case, sides: int, early: bool) -> None:
        self._budget = budget = case.budget
        self.first_rounds = min(FIRST_ROUNDS, budget.rounds) if early else budget.rounds
        self.lone_rounds = FIRST_ROUNDS
        self.glance: Callable[[Sequence[Measured]], bool] | None = None
        self._wanted = [self.first_rounds] * sides

    def rounds_wanted(self, results: Sequence[Measured]) -> list[int]:
        budget, taken = self._budget, self._wanted[0]
        levelled = self._levelled(results)
        running = {side: one for side, one in levelled.items() if self._wanted[side] == taken}
        unsettled: set[int] = set()
        for one, other in combinations(running, 2):
            if self._is_open(running[one], running[other], one_is_the_base=one == 0):
                unsettled |= {one, other}
        for side in levelled.keys() - running.keys():  # later rounds have moved the base a little
            judgement = _judge_levels(levelled[0], levelled[side], budget.thresholds)
            unsettled |= {side} if judgement.reason is Reason.TOO_FEW_ROUNDS else set()
        more = min(2 * taken, taken + MIN_ROUNDS, max(budget.max_rounds, budget.rounds))
        if not all(has_whole_records(levelled[0], levelled[side]) for side in unsettled):
            more = max(more, budget.rounds)
        for side in (0, *unsettled) if unsettled else ():
            self._wanted[side] = more
        return list(self._wanted)

    def judged(self, side: int, results: Sequence[Measured]) -> JudgedPair:
        thresholds = self._budget.thresholds
        old, new = self._summed_alike(results[0], results[side])
        judgement = judge_results(old, new, thresholds, paired=True)
        levelled = self._levelled(results)
        if side not in levelled or not judgement.verdict.is_compared or _is_weak(old, new):
            return JudgedPair(old, new, judgement)
        assert old.value and results[0].result.value
        old, new = (_scaled(levelled[n], old.value / results[0].result.value) for n in (0, side))
        return JudgedPair(old, new, _judge_levels(old, new, thresholds))

    def _is_open(self, one: CaseResult, other: CaseResult, one_is_the_base: bool) -> bool:
        usual = self._budget.thresholds
        finer = replace(usual, margin=min(usual.margin, _RESOLUTION * usual.min_effect))
        if _judge_levels(one, other, usual, finer).reason in MORE_ROUNDS_HELP:
            return True
        return one_is_the_base and len(one.rounds) < MIN_ROUNDS and may_have_changed(one, other)

    def _summed_alike(self, base: Measured, side: Measured) -> tuple[CaseResult, CaseResult]:
        thresholds = self._budget.thresholds
        return summed_alike(base.result, side.result, base.samples, side.samples, thresholds)

    def _levelled(self, results: Sequence[Measured]) -> dict[int, CaseResult]:
        """The sides that have a time, each with its value and interval among all of them."""
        base = results[0].result
        if not (_has_time(base) and base.value):
            return {}
        timed = {0: base}
        for side, measured in enumerate(results[1:], 1):
            old, new = self._summed_alike(results[0], measured)
            if _has_time(new) and old.value:
                timed[side] = _scaled(new, base.value / old.value)
        levels = shared_levels([one.rounds for one in timed.values()])
        levels = levels or [with_allowance(one) for one in timed.values()]
        return {
            side: _at_level(result, level)
            for (side, result), level in zip(timed.items(), levels, strict=True)
        }


def shared_levels(sides: Sequence[Sequence[float]]) -> list[Estimate] | None:
    """Each side's value and 99% interval. Round i of every side was taken at about one time.

    A reading is fitted as its side's level times its round's, so a common drift cancels. None
    where the rounds are too few to show their noise.
    """
    logs = np.log(np.concatenate([_without_outliers(rounds) for rounds in sides]))
    counts = np.array([len(rounds) for rounds in sides])
    side_of = np.repeat(np.arange(len(sides)), counts)
    round_of = np.concatenate([np.arange(count) for count in counts])
    levels, drifts = np.zeros(len(sides)), np.zeros(counts.max())
    for _ in range(50):  # least squares by turns, since a solver would wake BLAS's threads
        levels = np.bincount(side_of, logs - drifts[round_of]) / counts
        drifts = np.bincount(round_of, logs - levels[side_of]) / np.bincount(round_of)
    squares = np.bincount(side_of, (logs - levels[side_of] - drifts[round_of]) ** 2)
    degrees = len(logs) - len(levels) - len(drifts) + 1
    if degrees < _FEWEST_DEGREES:
        return None
    # A side that is noisier than the rest keeps its own noise.
    own_degrees = np.maximum(counts - 1, 1) * degrees / (counts - 1).sum()
    variances = np.maximum(squares.sum() / degrees, squares / own_degrees)
    reaches = student_99(degrees) * np.sqrt(variances / counts)
    return [
        Estimate(*np.exp([level, level - reach, level + reach]).tolist())
        for level, reach in zip(levels, reaches, strict=True)
    ]


def overall_change(cases: Iterable[CaseVerdict]) -> tuple[float | None, tuple[float, float] | None]:
    """The geometric mean of the timed cases' ratios, and its interval. None if a case failed.

    The cases share their processes, so their errors are not taken to cancel.
    """
    cases = list(cases)
    timed = [c for c in cases if c.is_timed and (c.ratio or c.verdict is Verdict.SAME)]
    if not timed or any(case.verdict is Verdict.FAILED for case in cases):
        return None, None
    ratio = geometric_mean(case.ratio or 1.0 for case in timed)
    unbounded = [case for case in timed if not case.ratio_ci]
    if len(unbounded) == len(timed) or any(c.verdict is not Verdict.SAME for c in unbounded):
        return ratio, None
    # The same kernels take the same time, whatever their few rounds read.
    bounds = [case.ratio_ci or sorted((case.ratio or 1.0, 1.0)) for case in timed]
    low, high = map(geometric_mean, zip(*bounds, strict=True))
    return ratio, (low, high)


def in_order(
    candidates: Sequence[Mapping[str, JudgedPair]], thresholds: Mapping[str, Thresholds]
) -> list[tuple[int, int]]:
    """Each candidate's index and place: one more than the number that are shown to be faster.

    They keep the order given, but none comes before one that is shown to be faster.
    `thresholds` has an entry for each timed case.
    """
    behind = {
        index: {n for n, other in enumerate(candidates) if _is_ahead(other, one, thresholds)}
        for index, one in enumerate(candidates)
    }
    order: list[tuple[int, int]] = []
    while behind:
        index = min(behind, key=lambda index: not behind[index].isdisjoint(behind))
        order.append((index, 1 + len(behind.pop(index) - behind.keys())))
    return order


def _is_ahead(
    one: Mapping[str, JudgedPair],
    other: Mapping[str, JudgedPair],
    thresholds: Mapping[str, Thresholds],
) -> bool:
    """Whether it gains over the cases in which the two differ, taken together."""
    bounds = []
    for name in one.keys() & other.keys() & thresholds.keys():
        ours, theirs = _time_of(one[name]), _time_of(other[name])
        if not (ours and theirs) or _is_weak(ours[1], theirs[1]):
            continue
        if has_same_work(ours[1].profile, theirs[1].profile) and may_yet_agree(ours[1], theirs[1]):
            continue  # among so many pairs, a gap between equal launches is chance
        rescaled = _scaled(ours[1], theirs[0] / ours[0])
        judgement = _judge_levels(theirs[1], rescaled, thresholds[name])
        if judgement.shows_a_move and judgement.ratio_ci:
            bounds.append((judgement.verdict, math.log(judgement.ratio_ci[1])))
    return any(v is Verdict.FASTER for v, _ in bounds) and sum(most for _, most in bounds) < 0


def _time_of(pair: JudgedPair) -> tuple[float, CaseResult] | None:
    """The base's value, and the result that counts as the candidate's."""
    base, head, judgement = pair
    if not (base and base.value and head and _has_time(head) and judgement.verdict.is_compared):
        return None
    return base.value, base if judgement.reason is Reason.ONLY_THE_BENCHMARK else head


def _judge_levels(
    one: CaseResult, other: CaseResult, thresholds: Thresholds, finer: Thresholds | None = None
) -> Judgement:
    """A few rounds can miss a process's second mode, so only different kernels part on so few."""
    before, after = level_of(one), level_of(other)
    assert before and after
    judgement = judge_estimates(before, after, finer or thresholds)
    if (count := min(len(one.rounds), len(other.rounds))) < MIN_ROUNDS:
        if may_yet_agree(one, other) and (same := judge_early(one, other, thresholds, True)):
            return replace(same.judgement, ratio_ci=judgement.ratio_ci)
        if may_yet_agree(one, other) or not has_whole_records(one, other):
            return too_little(judgement, Reason.TOO_FEW_ROUNDS)
    old, new = without_common_drift(*(replace(r, rounds=r.rounds[:count]) for r in (one, other)))
    is_same, is_change = judgement.verdict is Verdict.SAME, judgement.verdict.is_change
    if is_same and outliers_differ(old.rounds, new.rounds, thresholds.margin):
        return too_little(judgement, Reason.OUTLIERS)
    if is_change and count >= MIN_ROUNDS and not beats_shuffling(judgement, old.rounds, new.rounds):
        return judgement.withheld(Reason.NOT_REPRODUCED)
    return judgement


def _has_time(result: CaseResult) -> bool:
    return result.status is Status.OK and bool(result.rounds) and all_positive(result.rounds)


def _is_weak(*results: CaseResult) -> bool:
    return any(weakness_of(one) not in (None, Reason.TOO_FEW_ROUNDS) for one in results)


def _without_outliers(rounds: Sequence[float]) -> Sequence[float]:
    if len(rounds) < MIN_ROUNDS:
        return rounds
    ordered = winsorize(np.sort(rounds))
    return np.clip(rounds, ordered[0], ordered[-1]).tolist()


def _at_level(result: CaseResult, level: Estimate) -> CaseResult:
    value, low, high = at_least_a_tick(level, result.facts.tick_s if result.facts else 0.0)
    return replace(result, value=value, ci=(low, high))


def _scaled(result: CaseResult, factor: float) -> CaseResult:
    level = level_of(result)
    assert level
    value, low, high = (factor * one for one in level)
    return replace(result, value=value, ci=(low, high), rounds=[factor * r for r in result.rounds])
