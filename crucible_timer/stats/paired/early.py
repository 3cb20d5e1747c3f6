"""Verdicts from a few rounds, which only large changes and unchanged kernels can get.

So few rounds cannot show how far processes differ. Recordings of identical work stand in for that.
"""

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.record import Profile, Record, StepKind
from crucible_timer.model.result import CaseResult
from crucible_timer.model.round import Tier
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.costs import may_have_changed
from crucible_timer.stats.interval import Estimate
from crucible_timer.stats.rule import judge_estimates

# How far a side's true time may lie beyond its rounds: a share of it, plus the events' jitter.
_ALLOWANCE, _JITTER_S = 0.05, 0.2e-6
_NEED_EVERY_ROUND = ("includes_host_time", "uneven_samples")


def judge_early(
    base: CaseResult, head: CaseResult, thresholds: Thresholds, same_environment: bool
) -> JudgedPair | None:
    """The verdict from a few rounds, or None where they do not settle the case."""
    records = _records(base, head)
    if not (records and base.value and head.value):
        return None
    old, new = records
    if not old.same_kernels(new):
        before, after = with_allowance(base), with_allowance(head)
        judgement = judge_estimates(before, after, thresholds)
        is_settled = judgement.verdict.is_change and old.steps != new.steps
        return JudgedPair(base, head, judgement) if is_settled and is_pinned(base, head) else None
    # A word of a struct that is not understood may be padding, or it may be a real change.
    tolerance_s = thresholds.min_effect * base.value
    if old.same_work(new):
        tolerance_s = max(tolerance_s, thresholds.margin * base.value + _JITTER_S)
    agree = abs(head.value - base.value) < tolerance_s
    if not (agree and same_environment) or may_have_changed(base, head):
        return None
    return JudgedPair(
        base, head, Judgement(Verdict.SAME, Reason.SAME_WORK, head.value / base.value)
    )


def may_yet_agree(base: CaseResult, head: CaseResult) -> bool:
    """Whether the sides launch the same kernels, so that a few more rounds may settle the case."""
    records = _records(base, head)
    return records is not None and records[0].same_kernels(records[1])


def has_whole_records(base: CaseResult, head: CaseResult) -> bool:
    """Whether the records show all that the readings hold, so that a few rounds may be enough."""
    return _records(base, head) is not None and is_pinned(base, head)


def is_pinned(*results: CaseResult) -> bool:
    """Whether every process must run the kernels of the record, as no tuner chose by chance."""
    notes = (note for one in results if one.facts for note in one.facts.notes)
    return all(note.code != "unpinned_tuner" for note in notes)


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
    for facts, record in ((base.facts, old), (head.facts, new)):
        is_doubtful = any(note.code in _NEED_EVERY_ROUND for note in facts.notes)
        if is_doubtful or facts.tier is Tier.C or record.count(StepKind.SYNC):
            return None
    return old, new


def with_allowance(result: CaseResult) -> Estimate:
    assert result.value and result.facts
    jitter_s = max(_JITTER_S, result.facts.tick_s)
    low = max(min(result.rounds) * (1 - _ALLOWANCE) - jitter_s, result.value / 100)
    return Estimate(result.value, low, max(result.rounds) * (1 + _ALLOWANCE) + jitter_s)
