"""A round's number, with the slow calls that recur in every round counted in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.result import CaseResult, RawSamples, Status
from crucible_timer.model.round import Note
from crucible_timer.stats.interval import estimate, summarize_round
from crucible_timer.stats.paired.common_drift import with_rounds
from crucible_timer.stats.rule import all_positive, judge_estimates

UNEVEN = Note(
    "uneven_samples", "uneven samples: slow calls recur in every round, and the value includes them"
)

# A sample's excess counts from this many medians on, and in full from the second. No cliff.
_SLOW_FROM, _SLOW_IN_FULL = 1.25, 1.5
_FEWEST_ROUNDS = 4  # fewer cannot show that anything recurs
_ROUNDS_PER_MISS = 8  # a tail still recurs if one round in eight lacks it
_MOST_TAILS = 4  # a round's tail beyond this many times the recurring one is a hiccup
_LABELLED_SHARE = 0.01


class _Round(NamedTuple):
    plain: float  # the interquartile mean
    tail: float  # what the slow samples add to that


def summarize_rounds(samples: RawSamples) -> tuple[tuple[float, ...], bool]:
    """One number a round, and whether a tail is a part of them worth a label."""
    rounds = [_split(one) for one in samples]
    values = _counted(rounds, _recurring_tail(rounds))
    return values, sum(values) > (1 + _LABELLED_SHARE) * sum(one.plain for one in rounds)


def summed_alike(
    base: CaseResult,
    head: CaseResult,
    base_samples: RawSamples,
    head_samples: RawSamples,
    thresholds: Thresholds,
) -> tuple[CaseResult, CaseResult]:
    """Both results with their tails, if either has one that recurs.

    On a busy machine, noise can recur on one side and just fail to on the other.
    """
    for result, samples in ((base, base_samples), (head, head_samples)):
        is_whole = len(samples) == len(result.rounds) > 0 and all(samples)
        if result.status is not Status.OK or not is_whole:
            return base, head
    old, new = ([_split(one) for one in samples] for samples in (base_samples, head_samples))
    if not (recurring := max(_recurring_tail(old), _recurring_tail(new))):
        return base, head
    plain = [_counted(side, 0.0) for side in (old, new)]
    whole = [_counted(side, recurring) for side in (old, new)]
    if _drowns_a_slowdown(plain, whole, thresholds):
        return with_rounds(_unlabelled(base), plain[0]), with_rounds(_unlabelled(head), plain[1])
    return with_rounds(base, whole[0]), with_rounds(head, whole[1])


def is_uneven(*results: CaseResult) -> bool:
    """Whether any of them carries the label."""
    return any(one.has_note(UNEVEN.code) for one in results)


def _drowns_a_slowdown(
    plain: Sequence[Sequence[float]], whole: Sequence[Sequence[float]], thresholds: Thresholds
) -> bool:
    """Whether the usual call is slower, and the tails too erratic either to show or deny it."""
    if not all(map(all_positive, plain)):
        return False
    without, within = (
        judge_estimates(estimate(old), estimate(new), thresholds) for old, new in (plain, whole)
    )
    assert without.ratio and within.ratio_ci
    is_hidden = without.verdict is Verdict.SLOWER and within.verdict is Verdict.INCONCLUSIVE
    return is_hidden and without.ratio <= within.ratio_ci[1]


def _unlabelled(result: CaseResult) -> CaseResult:
    if not (facts := result.facts):
        return result
    notes = tuple(note for note in facts.notes if note.code != UNEVEN.code)
    return replace(result, facts=replace(facts, notes=notes))


def _split(samples: Sequence[float]) -> _Round:
    plain = summarize_round(samples)
    ordered = np.sort([sample for sample in samples if sample < np.inf])
    usual = ordered[(len(ordered) - 1) // 2]
    if usual <= 0 or ordered[-1] <= _SLOW_FROM * usual:
        return _Round(plain, 0.0)
    excess = (ordered - usual) * np.interp(ordered / usual, (_SLOW_FROM, _SLOW_IN_FULL), (0, 1))
    whole = summarize_round((ordered - excess).tolist()) + float(excess.mean())
    return _Round(plain, max(whole - plain, 0.0))


def _recurring_tail(rounds: Sequence[_Round]) -> float:
    if len(rounds) < _FEWEST_ROUNDS:
        return 0.0
    return sorted(one.tail for one in rounds)[len(rounds) // _ROUNDS_PER_MISS]


def _counted(rounds: Sequence[_Round], recurring: float) -> tuple[float, ...]:
    """Each round keeps its own tail, so that the interval shows how much the tail varies."""
    return tuple(one.plain + min(one.tail, _MOST_TAILS * recurring) for one in rounds)
