"""Verdicts from a few rounds, which only cases whose records show all their work can get.

So few rounds cannot show how far processes differ. Recordings of identical work stand in for that.
"""

from collections.abc import Sequence

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.record import Profile, Record, StepKind
from crucible_timer.model.result import CaseResult
from crucible_timer.model.round import Tier
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.costs import host_allowance, may_have_changed
from crucible_timer.stats.interval import Estimate
from crucible_timer.stats.kernel_time import by_kernels, is_by_kernels
from crucible_timer.stats.rule import judge_estimates
from crucible_timer.stats.tails import is_uneven

FIRST_ROUNDS, SECOND_ROUNDS = 2, 5
# How far a side's true time may lie beyond its rounds: a share of it, plus the events' jitter.
# Two rounds often miss a process's second mode, and five seldom do.
_FIRST_ALLOWANCE, _SECOND_ALLOWANCE = 0.05, 0.0075
_FIRST_JITTER_S, _LAUNCH_JITTER_S = 0.2e-6, 0.05e-6


def judge_early(
    base: CaseResult, head: CaseResult, thresholds: Thresholds, same_environment: bool
) -> JudgedPair | None:
    """The verdict from a few rounds, or None where they do not settle the case."""
    rounds = min(len(base.rounds), len(head.rounds))
    judgement = _judge(base, head, thresholds, same_environment, rounds)
    if not judgement or (judgement.verdict is Verdict.SAME and may_have_changed(base, head)):
        return None
    return JudgedPair(base, head, judgement)


def times_agree(base: CaseResult, head: CaseResult, thresholds: Thresholds) -> bool:
    """Whether a few rounds show that the time is unchanged, whatever the other costs do."""
    judgement = _judge(base, head, thresholds, True, min(len(base.rounds), len(head.rounds)))
    return judgement is not None and judgement.verdict is Verdict.SAME


def margin_s(seconds: float, thresholds: Thresholds) -> float:
    """How far a few rounds of the same work may lie from this time."""
    return thresholds.margin * seconds + _FIRST_JITTER_S


def is_worth_a_second_look(
    base: CaseResult, head: CaseResult, thresholds: Thresholds, same_environment: bool
) -> bool:
    """Whether a few more rounds like these would settle the case. Each look costs a pass."""
    if same_environment and may_yet_agree(base, head) and base.value and head.value:
        return abs(head.value / base.value - 1) < thresholds.margin
    return bool(_judge(base, head, thresholds, same_environment, SECOND_ROUNDS))


def judge_whole_call(
    wholes: Sequence[CaseResult], kernels: Sequence[CaseResult], thresholds: Thresholds
) -> Judgement:
    """The whole time of a call that waits, of which only the host's part is in much doubt."""
    ranges = []
    for whole, own in zip(wholes, kernels, strict=True):
        assert whole.value and own.value
        reach = host_allowance(len(whole.rounds)) * max(whole.value - own.value, 0)
        low = max(min(whole.rounds) - reach, whole.value / 100)
        ranges.append(Estimate(whole.value, low, max(whole.rounds) + reach))
    before, after = ranges
    return judge_estimates(before, after, thresholds)


def _judge(
    base: CaseResult, head: CaseResult, thresholds: Thresholds, same_environment: bool, rounds: int
) -> Judgement | None:
    if not (base.value and head.value):
        return None
    if not (records := _records(base, head)):
        return _judge_waiting_call(base, head, thresholds, same_environment, rounds)
    old, new = records
    difference_s = abs(head.value - base.value)
    if old.same_kernels(new):
        # A word of a struct that is not understood may be padding, or it may be a real change.
        tolerance_s = thresholds.min_effect * base.value
        if old.same_work(new):
            tolerance_s = max(tolerance_s, margin_s(base.value, thresholds))
        same = Judgement(Verdict.SAME, Reason.SAME_WORK, head.value / base.value)
        return same if same_environment and difference_s < tolerance_s else None
    if old.steps == new.steps or not is_pinned(base, head):
        return None
    before, after = with_allowance(base, rounds), with_allowance(head, rounds)
    judgement = judge_estimates(before, after, thresholds)
    is_level = difference_s < thresholds.min_effect / 2 * base.value
    is_settled = judgement.verdict.is_change or (judgement.verdict is Verdict.SAME and is_level)
    return judgement if is_settled else None


def _judge_waiting_call(
    base: CaseResult, head: CaseResult, thresholds: Thresholds, same_environment: bool, rounds: int
) -> Judgement | None:
    """`same`, where its kernels are, and the host's part is too small to hide a change."""
    old, new = by_kernels(base), by_kernels(head)
    if not (old and new and _records(old, new)) or is_uneven(base, head):
        return None
    of_kernels = _judge(old, new, thresholds, same_environment, rounds)
    of_whole = judge_whole_call((base, head), (old, new), thresholds)
    are_same = of_kernels and of_kernels.verdict is of_whole.verdict is Verdict.SAME
    return of_whole if are_same else None


def may_yet_agree(base: CaseResult, head: CaseResult) -> bool:
    """Whether the sides launch the same kernels, so that a few more rounds may settle the case."""
    records = _records(base, head)
    return records is not None and records[0].same_kernels(records[1])


def has_whole_records(base: CaseResult, head: CaseResult) -> bool:
    """Whether the records show all that the readings hold, so that a few rounds may be enough."""
    return _records(base, head) is not None and is_pinned(base, head)


def is_pinned(*results: CaseResult) -> bool:
    """Whether every process must run the kernels of the record, as no tuner chose by chance."""
    return not any(one.has_note("unpinned_tuner") for one in results)


def has_same_work(base: Profile | None, head: Profile | None) -> bool:
    """Whether both profiles show exactly the same work, with no wait.

    With a synchronize, the host's time is part of the reading, and no record shows that.
    """
    old, new = base and base.record, head and head.record
    return bool(old and new and old.same_work(new) and not new.count(StepKind.SYNC))


def repeats_its_value(base: CaseResult, head: CaseResult) -> JudgedPair | None:
    is_one_number = base.value is not None and {*base.rounds, *head.rounds} == {head.value}
    same = Judgement(Verdict.SAME, Reason.EXACTLY_WITHIN)
    return JudgedPair(base, head, same) if is_one_number else None


def _records(base: CaseResult, head: CaseResult) -> tuple[Record, Record] | None:
    """None where a reading holds more than the recorded work, such as the host's time."""
    old, new = (one.profile and one.profile.record for one in (base, head))
    if (
        not (old and new and base.facts and head.facts)
        or base.facts.sampling != head.facts.sampling
    ):
        return None
    is_doubtful = is_uneven(base, head) or any(
        one.has_note("includes_host_time") for one in (base, head)
    )
    waits = (old.count(StepKind.SYNC) or new.count(StepKind.SYNC)) and not is_by_kernels(head)
    is_unsteady = Tier.C in (base.facts.tier, head.facts.tier)
    return None if is_doubtful or waits or is_unsteady else (old, new)


def with_allowance(result: CaseResult, rounds: int = FIRST_ROUNDS) -> Estimate:
    assert result.value and result.facts
    is_first = rounds < SECOND_ROUNDS
    share = _FIRST_ALLOWANCE if is_first else _SECOND_ALLOWANCE
    launches = sum(map(bool, result.profile.step_seconds)) if result.profile else 0
    least_s = _FIRST_JITTER_S if is_first else _LAUNCH_JITTER_S
    jitter_s = max(least_s, launches * _LAUNCH_JITTER_S, result.facts.tick_s)
    low = max(min(result.rounds) * (1 - share) - jitter_s, result.value / 100)
    return Estimate(result.value, low, max(result.rounds) * (1 + share) + jitter_s)
