"""The one decision about a case that every command, page and comment shows."""

from dataclasses import replace

from crucible_timer.model.amounts import LARGEST, SMALLEST
from crucible_timer.model.case import Thresholds
from crucible_timer.model.judgement import MIN_ROUNDS, Judgement, Reason, Verdict, are_too_few
from crucible_timer.model.result import ABSENT, CaseResult, Status
from crucible_timer.model.round import Note, Tier
from crucible_timer.stats import likeness
from crucible_timer.stats.interval import Estimate, estimate
from crucible_timer.stats.paired.confirmation import doubt_stored
from crucible_timer.stats.rule import all_positive, judge_estimates, separate, too_little
from crucible_timer.stats.values import judge_exact

FEW_ROUNDS = Note("few_rounds", f"under {MIN_ROUNDS} rounds, so the interval is too narrow")
_HEAD_WITHOUT_VALUE = {
    Status.FAILED: Judgement(Verdict.FAILED, Reason.HEAD_FAILED),
    Status.INVALID: Judgement(Verdict.FAILED, Reason.HEAD_INVALID),
    Status.SKIPPED: Judgement(Verdict.SKIPPED, Reason.HEAD_SKIPPED),
}
_OTHER_INPUTS = Judgement(Verdict.INCOMPARABLE, Reason.INPUTS_CHANGED)
_BASE_WITHOUT_VALUE = {
    Status.FAILED: Reason.BASE_FAILED,
    Status.INVALID: Reason.BASE_INVALID,
    Status.SKIPPED: Reason.BASE_SKIPPED,
}


def judge_results(
    base: CaseResult | None,
    head: CaseResult | None,
    thresholds: Thresholds,
    *,
    higher_is_better: bool = False,
    paired: bool = False,
    exact_unit: str | None = None,
) -> Judgement:
    """The verdict on one case's two results.

    `paired` sides ran in one environment, so a library that differs is the commit's doing.

    Their plan has its own doubts, since it can answer them with more rounds. `exact_unit` is given
    where the values have no noise.
    """
    if head is None:
        return Judgement(Verdict.INCOMPARABLE, Reason.HEAD_MISSING)
    if base and base.status is Status.OK and _is_absent(head):
        return Judgement(Verdict.INCOMPARABLE, Reason.GONE)
    if base and _stopped_running(base, head, paired):
        return Judgement(Verdict.FAILED, Reason.STOPPED_RUNNING)
    if head.status is not Status.OK:
        return _HEAD_WITHOUT_VALUE[head.status]
    if base is None:
        return Judgement(Verdict.INCOMPARABLE, Reason.BASE_MISSING)
    if reason := _why_incomparable(base, head):
        return Judgement(Verdict.INCOMPARABLE, reason)
    # A paired check has the base's script to run on both sides, and its own rules for that.
    facts = (base.facts, head.facts) if base.facts and head.facts and not paired else None
    if facts and likeness.is_edited_to_other_inputs(*facts):
        return _OTHER_INPUTS
    old, new = base.value, head.value
    if exact_unit is not None and old is not None and new is not None:
        exact = judge_exact(old, new, exact_unit, thresholds, higher_is_better=higher_is_better)
        return _unless_environment_changed(exact, base, head)
    before, after = level_of(base), level_of(head)
    if before is None or after is None:
        return Judgement(Verdict.INCONCLUSIVE, Reason.UNUSABLE_VALUES)

    judgement = judge_estimates(before, after, thresholds, higher_is_better=higher_is_better)
    if facts and judgement.verdict is Verdict.FASTER and likeness.has_reshaped_input(*facts):
        return _OTHER_INPUTS
    if reason := weakness_of(head) or weakness_of(base):
        swing = _unsteady_swing(base, head)
        allowance = swing and swing * (1 + thresholds.margin) - 1
        if not (judgement.verdict.is_change and allowance and separate(before, after, allowance)):
            return too_little(judgement, reason)
        assert swing and judgement.ratio_ci
        low, high = judgement.ratio_ci
        judgement = replace(judgement, ratio_ci=(low / swing, high * swing))
    if not (head.rounds or (base.ci and head.ci)):
        judgement = Judgement(judgement.verdict, judgement.reason, judgement.ratio)
    is_within_runs = not (head.rounds or separate(before, after, *likeness.BETWEEN_RUNS))
    if judgement.shows_a_move and is_within_runs:
        return too_little(judgement, Reason.NO_ROUNDS)
    judgement = allowing_for_conditions(judgement, base, head, (before, after), paired)
    if paired or not head.rounds:
        return judgement
    return doubt_stored(judgement, base.rounds, head.rounds, thresholds.margin)


def allowing_for_conditions(
    judgement: Judgement,
    base: CaseResult,
    head: CaseResult,
    levels: tuple[Estimate, Estimate],
    paired: bool = False,
) -> Judgement:
    """Withhold a move that another environment or another GPU could have made."""
    if not (judgement.shows_a_move and base.facts and head.facts):
        return judgement
    if not paired and likeness.environment_changes(base.facts, head.facts):
        return judgement.withheld(Reason.ENVIRONMENT_CHANGED)
    two_cards = likeness.differ(base.facts.context.card, head.facts.context.card)
    if two_cards and not separate(*levels, *likeness.between_cards(head.facts)):
        return judgement.withheld(Reason.UNPROVEN)
    return judgement


def _unless_environment_changed(
    judgement: Judgement, base: CaseResult, head: CaseResult
) -> Judgement:
    changed = base.facts and head.facts and likeness.environment_changes(base.facts, head.facts)
    is_blameless = judgement.shows_a_move and changed
    return judgement.withheld(Reason.ENVIRONMENT_CHANGED) if is_blameless else judgement


def level_of(result: CaseResult) -> Estimate | None:
    """The stored value and interval, as a reader sees them. None where no ratio can be taken."""
    if result.status is not Status.OK or not all_positive(result.rounds):
        return None
    value, ci = result.value, result.ci
    if result.rounds and (value is None or ci is None or not all_positive((value, *ci))):
        return estimate(result.rounds, result.facts.tick_s if result.facts else 0.0)
    if value is None or not all_positive((value,)):
        return None
    low, high = ci or (value, value)
    high = high if value < high < LARGEST else value
    # Stock asv's lower bound can be negative. The upper one then says how wide the interval is.
    return Estimate(value, min(low, value) if low > SMALLEST else value * (value / high), high)


def weakness_of(result: CaseResult) -> Reason | None:
    """Why no verdict may rest on this result, if so."""
    if result.facts and result.facts.sampling.quick:
        return Reason.QUICK_RUN
    if result.facts and result.facts.tier is Tier.C:
        return Reason.UNSTEADY_CLOCKS
    if are_too_few(len(result.rounds)):
        return Reason.TOO_FEW_ROUNDS
    return None


def _unsteady_swing(base: CaseResult, head: CaseResult) -> float | None:
    """How far the clocks swung, if that is all that is wrong with the two results."""
    for side in (base, head):
        if weakness_of(side) is Reason.QUICK_RUN or len(side.rounds) < MIN_ROUNDS:
            return None
    return likeness.clock_swing(base.facts, head.facts)


def _is_absent(result: CaseResult) -> bool:
    return bool(result.facts and result.facts.why == ABSENT)


def _stopped_running(base: CaseResult, head: CaseResult, paired: bool) -> bool:
    """Whether the head skips a case that the base ran, and only the commit can be the cause."""
    if base.status is not Status.OK or head.status is not Status.SKIPPED:
        return False
    if paired:
        return True
    # asv stores a case that -b left out as a skip, but with no reason.
    if not (base.facts and head.facts and head.facts.why):
        return False
    return (
        base.facts.context.gpu == head.facts.context.gpu
        and base.facts.sampling.clock == head.facts.sampling.clock
        and not likeness.differ(base.version, head.version)
        and not likeness.environment_changes(base.facts, head.facts)
    )


def _why_incomparable(base: CaseResult, head: CaseResult) -> Reason | None:
    if base.status is not Status.OK:
        return Reason.NEW if _is_absent(base) else _BASE_WITHOUT_VALUE[base.status]
    edited = likeness.differ(base.version, head.version)
    if bool(base.rounds) != bool(head.rounds):
        # With no details file, the rounds of a benchmark's older code are not known for rounds.
        return Reason.BENCHMARK_CHANGED if edited else Reason.CLOCK_CHANGED
    if base.facts and head.facts and (reason := likeness.why_incomparable(base.facts, head.facts)):
        return reason
    return Reason.BENCHMARK_CHANGED if edited else None
