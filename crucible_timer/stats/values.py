"""The rule for what `track_*`, `peakmem_*` and `mem_*` benchmarks return."""

import re
from collections.abc import Iterable
from dataclasses import replace

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult

LEAST_BYTES = 2**20
_TIME_OR_RATE = re.compile(
    r"/|\bper\b|sec|time|latency|minute|hour|cycle|hz\b|flops|\b([nuµμm]?s|[kmgt]?bps|[fq]ps)\b",
    re.IGNORECASE,
)
_MIRRORED = {Verdict.SLOWER: Verdict.FASTER, Verdict.FASTER: Verdict.SLOWER}


def is_exact(unit: str, values: Iterable[float]) -> bool:
    """Whether one reading is as good as many, given a case's readings at some commits.

    It is for whole numbers of something that is not timed, and for values that mostly repeat.
    """
    readings = list(values)
    if len(readings) > 2 and 2 * len(set(readings)) <= len(readings) + 1:
        return True
    return not _TIME_OR_RATE.search(unit) and all(float(one).is_integer() for one in readings)


def judge_exact(
    base: float, head: float, unit: str, thresholds: Thresholds, *, higher_is_better: bool = False
) -> Judgement:
    """The verdict on two exact values.

    Zero and negative values are judged too, though they have no ratio.
    """
    ratio = head / base if min(base, head) > SMALLEST else None
    difference = abs(head - base)
    least = max(thresholds.min_effect * min(abs(base), abs(head)), _least_difference(unit))
    if not difference or difference < least * (1 - 1e-12):
        return Judgement(Verdict.SAME, Reason.EXACTLY_WITHIN, ratio)
    is_worse = (head > base) != higher_is_better
    return Judgement(Verdict.SLOWER if is_worse else Verdict.FASTER, Reason.EXACTLY_BEYOND, ratio)


def judge_paired_values(
    base: CaseResult,
    head: CaseResult,
    as_times: Judgement,
    unit: str,
    thresholds: Thresholds,
    *,
    higher_is_better: bool,
) -> Judgement:
    """The verdict on the values that a benchmark returned in a paired check.

    `as_times` is what the rounds gave by the rule for times, where less is better.
    """
    if base.value is None or head.value is None or as_times.verdict is Verdict.INCOMPARABLE:
        return as_times
    if all(_repeats(side, unit) for side in (base, head)):
        return judge_exact(
            base.value, head.value, unit, thresholds, higher_is_better=higher_is_better
        )
    if as_times.verdict.is_change and abs(head.value - base.value) < _least_difference(unit):
        return replace(as_times, verdict=Verdict.SAME, reason=Reason.WITHIN_MARGIN)
    mirrored = _MIRRORED.get(as_times.verdict, as_times.verdict)
    return replace(as_times, verdict=mirrored) if higher_is_better else as_times


def _repeats(result: CaseResult, unit: str) -> bool:
    is_enough = len(result.rounds) >= MIN_ROUNDS or is_exact(unit, result.rounds)
    return is_enough and len(set(result.rounds)) == 1


def _least_difference(unit: str) -> int:
    return LEAST_BYTES if unit == "bytes" else 0
