"""The time of a call's kernels, and when that is the time by which the case is judged.

A call that waits for the GPU is read with the host's time in it, whose noise can hide a kernel.
"""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Verdict
from crucible_timer.model.record import Profile, Step, StepKind
from crucible_timer.model.result import CALL_TIME, KERNEL_TIME, CaseResult, Cost, Status
from crucible_timer.model.round import Note, Round
from crucible_timer.model.verdicts import CostVerdict, JudgedPair, KernelTime
from crucible_timer.stats.exit_codes import looks_worse
from crucible_timer.stats.interval import estimate
from crucible_timer.stats.paired.common_drift import with_rounds
from crucible_timer.stats.rule import all_positive, judge_estimates

BY_KERNELS = Note("kernel_time", "kernel time, since the call waits for the GPU")
_OF_THE_WHOLE_CALL = ("includes_host_time", "uneven_samples", "wild_rounds")


def with_kernel_rounds(profile: Profile, rounds: Sequence[Round]) -> Profile:
    """The profile with each kernel's time from the rounds, since the survey saw only two calls."""
    if not (profile.record and all(one.kernel_s for one in rounds)):
        return profile
    surveyed = _seconds_by_name(profile)
    timed = {
        name: tuple(one.kernel_s[name] for one in rounds)
        for name in surveyed
        if all(name in one.kernel_s for one in rounds)
    }
    scales = {name: statistics.median(timed[name]) / surveyed[name] for name in timed}
    steps = zip(profile.record.steps, profile.step_seconds, strict=True)
    step_seconds = tuple(seconds * scales.get(step.name, 1.0) for step, seconds in steps)
    return replace(profile, step_seconds=step_seconds, kernel_rounds=timed)


def by_kernels(result: CaseResult) -> CaseResult | None:
    """The result with its kernels' time for its own. None unless that was read in every round."""
    readings = next((cost.readings for cost in result.costs if cost.kind == KERNEL_TIME), ())
    facts = result.facts
    if not (result.status is Status.OK and facts and facts.sampling.is_one_gpu_call):
        return None
    if len(readings) != len(result.rounds) or not all_positive(readings):
        return None
    notes = (*(note for note in facts.notes if note.code not in _OF_THE_WHOLE_CALL), BY_KERNELS)
    costs = (*result.costs, Cost(CALL_TIME, tuple(result.rounds)))
    return with_rounds(replace(result, facts=replace(facts, notes=notes), costs=costs), readings)


def leading(whole: JudgedPair, kernels: JudgedPair | None, thresholds: Thresholds) -> JudgedPair:
    """The pair to show: the kernels' if they changed, unless the whole call went the other way."""
    if kernels is None or not whole.judgement.verdict.is_compared:
        return whole
    of_whole, of_kernels = whole.judgement.verdict, kernels.judgement.verdict
    if of_whole.is_change:
        return kernels if of_kernels is of_whole else whole
    if of_kernels is Verdict.SLOWER:
        return kernels
    if looks_worse(whole, thresholds, False):
        return whole
    leads = of_kernels is Verdict.FASTER or looks_worse(kernels, thresholds, False)
    return kernels if leads else whole


def is_by_kernels(result: CaseResult) -> bool:
    return bool(result.facts and BY_KERNELS in result.facts.notes)


def judge_kernel_time(pair: JudgedPair, read: CostVerdict | None) -> CostVerdict | None:
    """The case's `kernel_time` cost, given the verdict on its readings if it has any.

    It is a change only beside a change of the case's time, which has been confirmed. Without
    readings the call is gated, so its time is its kernels' span, and the records give their sum.
    """
    base, head, judgement = pair
    assert base and head and head.facts
    if not head.facts.sampling.is_one_gpu_call:  # a whole program's plan has judged the readings
        return read
    word = {Verdict.SLOWER: "worse", Verdict.FASTER: "better", Verdict.SAME: "same"}
    of_time = word.get(judgement.verdict, "inconclusive")
    if is_by_kernels(head):
        figures = base.value, head.value, "seconds", judgement.ratio, judgement.ratio_ci
        return CostVerdict(of_time, *figures)  # type: ignore[arg-type]
    if read:
        stands = read.verdict == "same" or judgement.verdict.is_change
        return read if stands else replace(read, verdict="inconclusive")
    old, new = (sum(one.profile.step_seconds) if one.profile else 0.0 for one in (base, head))
    if not (old and new):
        return None
    usual = KERNEL_TIME.thresholds
    agrees = {
        "worse": new > old * (1 + usual.min_effect),
        "better": old > new * (1 + usual.min_effect),
        "same": max(old / new, new / old) < 1 + usual.margin,
    }
    verdict = of_time if agrees.get(of_time) else "inconclusive"
    return CostVerdict(verdict, old, new, "seconds", new / old)  # type: ignore[arg-type]


def kernel_times(old: Profile | None, new: Profile | None) -> list[KernelTime]:
    """Each kernel's time at both sides, the largest move first. Empty unless both were timed."""
    if not (old and old.record and new and new.record):
        return []
    before, after = _seconds_by_name(old), _seconds_by_name(new)
    places = {_name(step): step.where for step in (*new.record.steps, *old.record.steps)[::-1]}
    launches = Counter(map(_name, new.record.steps))
    times = [
        KernelTime(
            *(name, places[name], launches[name], before.get(name, 0.0), after.get(name, 0.0)),
            _ratio_ci(old.kernel_rounds.get(name, ()), new.kernel_rounds.get(name, ())),
        )
        for name in (before | after if before and after else ())
    ]
    return sorted(times, key=lambda one: -abs(one.head - one.base))


def _ratio_ci(old: Sequence[float], new: Sequence[float]) -> tuple[float, float] | None:
    if min(len(old), len(new)) < MIN_ROUNDS or not all_positive([*old, *new]):
        return None
    return judge_estimates(estimate(old), estimate(new), KERNEL_TIME.thresholds).ratio_ci


def _seconds_by_name(profile: Profile) -> dict[str, float]:
    assert profile.record
    seconds: dict[str, float] = defaultdict(float)
    for step, spent in zip(profile.record.steps, profile.step_seconds, strict=True):
        if spent:
            seconds[_name(step)] += spent
    return dict(seconds)


def _name(step: Step) -> str:
    return f"copy {step.name}" if step.kind is StepKind.COPY else step.name
