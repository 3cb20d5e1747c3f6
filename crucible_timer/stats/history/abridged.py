"""A history's results that took few rounds, since their neighbours launch the same kernels."""

from dataclasses import replace

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult
from crucible_timer.model.round import Note
from crucible_timer.stats import likeness
from crucible_timer.stats.cases import weakness_of
from crucible_timer.stats.costs import may_be_worse_unpaired
from crucible_timer.stats.paired.early import margin_s, times_agree, with_allowance
from crucible_timer.stats.rule import judge_estimates, separate

# It takes the place of the usual note on few rounds.
_ABRIDGED = Note("few_rounds", "few rounds, as its neighbours launch the same kernels")


def abridged(result: CaseResult) -> CaseResult:
    assert result.facts
    notes = [note for note in result.facts.notes if note.code != _ABRIDGED.code]
    return replace(result, facts=replace(result.facts, notes=(*notes, _ABRIDGED)))


def is_abridged(result: CaseResult) -> bool:
    is_short = weakness_of(result) is Reason.TOO_FEW_ROUNDS
    return is_short and result.facts is not None and _ABRIDGED in result.facts.notes


def launch_alike(base: CaseResult, head: CaseResult) -> bool:
    old, new = (one.profile and one.profile.record for one in (base, head))
    return bool(old and new and old.gaps == new.gaps and old.shows_same_kernels(new))


def roughly_agree(base: CaseResult, head: CaseResult, thresholds: Thresholds) -> bool:
    """Whether both launch the same kernels, in times that lie within `margin`."""
    if not (launch_alike(base, head) and base.value and head.value):
        return False
    return abs(head.value - base.value) < margin_s(base.value, thresholds)


def judge_abridged(base: CaseResult, head: CaseResult, thresholds: Thresholds) -> Judgement | None:
    """The verdict on stored results that have too few rounds for the rule, if there is one."""
    is_sound = all(is_abridged(one) or not weakness_of(one) for one in (base, head))
    if not (is_sound and base.facts and head.facts and base.value and head.value):
        return None
    if likeness.environment_changes(base.facts, head.facts):
        return None
    is_alike = not may_be_worse_unpaired(base, head)
    if is_alike and times_agree(base, head, thresholds):
        return Judgement(Verdict.SAME, Reason.SAME_WORK, head.value / base.value)
    before, after = with_allowance(base), with_allowance(head)
    two_cards = likeness.differ(base.facts.context.card, head.facts.context.card)
    allowance = likeness.between_cards(head.facts) if two_cards else likeness.Allowance(0.0)
    judgement = judge_estimates(before, after, thresholds)
    is_clear = judgement.verdict.is_change and separate(before, after, *allowance)
    return judgement if is_clear or (is_alike and roughly_agree(base, head, thresholds)) else None
