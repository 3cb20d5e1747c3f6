"""A history's results that took few rounds, since their neighbours launch the same kernels."""

from dataclasses import replace

from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import Judgement, Reason, Verdict
from crucible_timer.model.result import CaseResult
from crucible_timer.model.round import Note
from crucible_timer.model.verdicts import JudgedPair
from crucible_timer.stats.cases import allowing_for_conditions, weakness_of
from crucible_timer.stats.costs import may_be_worse_unpaired
from crucible_timer.stats.exit_codes import looks_worse
from crucible_timer.stats.kernel_time import by_kernels, is_by_kernels
from crucible_timer.stats.likeness import environment_changes
from crucible_timer.stats.paired.early import (
    judge_whole_call,
    margin_s,
    times_agree,
    with_allowance,
)
from crucible_timer.stats.rule import judge_estimates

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


def on_the_gpu(base: CaseResult, head: CaseResult) -> tuple[CaseResult, CaseResult]:
    """Both without the host's time, which swings with its load, so only many commits show it."""
    old, new = by_kernels(base), by_kernels(head)
    return (old, new) if old and new and not is_by_kernels(head) else (base, head)


def judge_abridged(base: CaseResult, head: CaseResult, thresholds: Thresholds) -> Judgement | None:
    """The verdict on stored results that have too few rounds for the rule.

    None where they hint at a loss that so few cannot settle.
    """
    is_sound = all(is_abridged(one) or not weakness_of(one) for one in (base, head))
    old, new = on_the_gpu(base, head)
    if not (is_sound and base.facts and head.facts and old.value and new.value):
        return None
    levels = with_allowance(base), with_allowance(head)
    if new is head:
        judgement = judge_estimates(*levels, thresholds)
    elif (judgement := judge_whole_call((base, head), (old, new), thresholds)).shows_a_move:
        judgement = judgement.withheld(Reason.NOT_PAIRED)  # a busy host can do as much
    is_alike = launch_alike(base, head)
    least_s = margin_s(old.value, thresholds) if is_alike else thresholds.min_effect * old.value
    hints_at_loss = new.value - old.value >= least_s or may_be_worse_unpaired(base, head)
    is_plain_loss = judgement.verdict is Verdict.SLOWER or looks_worse(
        JudgedPair(base, head, judgement), thresholds, higher_is_better=False
    )
    if hints_at_loss and not is_plain_loss:
        return None
    if judgement.shows_a_move:
        return allowing_for_conditions(judgement, base, head, levels)
    if times_agree(base, head, thresholds) and not environment_changes(base.facts, head.facts):
        return Judgement(Verdict.SAME, Reason.SAME_WORK, judgement.ratio)
    return judgement
