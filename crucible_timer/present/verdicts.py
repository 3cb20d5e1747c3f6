"""From a case's two results and their judgement to the verdict that is shown and saved."""

from collections.abc import Mapping
from dataclasses import replace

from crucible_timer.causes.cases import causes_of
from crucible_timer.model.case import CaseName, Thresholds
from crucible_timer.model.judgement import Mover, Reason
from crucible_timer.model.result import KERNEL_TIME, CaseResult, Status
from crucible_timer.model.verdicts import (
    AnswerVerdict,
    CaseVerdict,
    CostVerdict,
    JudgedPair,
    Summary,
)
from crucible_timer.stats.cases import FEW_ROUNDS, weakness_of
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.exit_codes import looks_worse
from crucible_timer.stats.kernel_time import judge_kernel_time, kernel_times
from crucible_timer.stats.likeness import environment_changes
from crucible_timer.stats.tradeoffs import given_the_answer
from crucible_timer.timing.sampling.plausibility import bandwidth_note

_UNKNOWN, _USUAL = AnswerVerdict(), Thresholds()


def case_verdict(
    case: CaseName,
    pair: JudgedPair,
    unit: str = "seconds",
    mover: Mover | None = None,
    answer: AnswerVerdict = _UNKNOWN,
    paired: bool = True,
    *,
    thresholds: Thresholds = _USUAL,
    higher_is_better: bool = False,
    param_names: tuple[str, ...] = (),
    proved_costs: Mapping[str, CostVerdict] | None = None,
) -> CaseVerdict:
    base, head, judgement = pair
    judgement = given_the_answer(judgement, answer.verdict == "changed")
    explanation = judgement.reason.words
    if mover and (judgement.verdict.is_change or mover is Mover.BASELINE):
        explanation += f"; {mover.words}"
    verdict = CaseVerdict(
        name=case.name,
        verdict=judgement.verdict,
        reason=judgement.reason.value,
        explanation=explanation,
        ratio=judgement.ratio,
        ratio_ci=judgement.ratio_ci,
        unit=unit,
        base=_summary(base) if base else None,
        head=_summary(head) if head else None,
        mover=mover,
        answer=answer.verdict,
        answer_text=answer.text or _why_unknown(answer, pair, paired),
        benchmark=case.benchmark,
        params=case.params,
        param_names=param_names,
        looks_worse=looks_worse(pair, thresholds, higher_is_better),
    )
    if not (base and base.facts and head and head.facts and pair.judgement.verdict.is_compared):
        return verdict
    if judgement.reason is Reason.ENVIRONMENT_CHANGED:
        changes = environment_changes(base.facts, head.facts)
        return replace(verdict, environment_changes=tuple(changes))
    if (
        verdict.head
        and head.value
        and not (head.facts.bytes_moved or head.facts.sampling.cpu_timing)
    ):
        # A head that skips its work shows no bytes of its own, so the base's stand for them.
        facts, moved = head.facts, base.facts.bytes_moved
        if note := bandwidth_note(head.value, moved, facts.context, facts.sampling.l2):
            labels = (*verdict.head.labels, note.text)
            verdict = replace(verdict, head=replace(verdict.head, labels=labels))
    costs = {**judge_costs(base, head, paired), **(proved_costs or {})}
    if kernel_time := judge_kernel_time(pair, costs.get(KERNEL_TIME.name)):
        costs[KERNEL_TIME.name] = kernel_time
    causes, why_no_cause = causes_of(pair, costs)
    is_one_call = head.facts.sampling.is_one_gpu_call
    kernels = tuple(kernel_times(base.profile, head.profile)) if is_one_call else ()
    return replace(
        verdict, costs=costs, causes=tuple(causes), why_no_cause=why_no_cause, kernels=kernels
    )


def _why_unknown(answer: AnswerVerdict, pair: JudgedPair, paired: bool) -> str:
    """The reason for an unknown answer that came without one."""
    if answer.verdict != "unknown":
        return ""
    if not all(side and side.status is Status.OK for side in (pair.base, pair.head)):
        return "it did not run on both sides"
    if not paired:
        return "stored results keep too little of an answer; `check` compares all of it"
    if pair.judgement.reason is Reason.PROVISIONAL:
        return "the check was interrupted first"
    return "the two sides' outputs could not be brought together"


def _summary(result: CaseResult) -> Summary:
    ci = None if weakness_of(result) else result.ci
    summary = Summary(result.value, ci, len(result.rounds), status=result.status)
    if not (facts := result.facts):
        return summary
    driver = facts.context.driver
    return replace(
        summary,
        clock=facts.sampling.clock,
        cpu_timing=facts.sampling.cpu_timing,
        tier=facts.tier.value if result.status is Status.OK else None,
        gpu=facts.context.gpu,
        card=facts.context.card,
        bytes_moved=facts.bytes_moved,
        flops=facts.flops,
        # That note is about an interval which a verdict leaves out.
        labels=tuple(label for label in facts.labels if label != FEW_ROUNDS.text),
        why=facts.why,
        versions={**facts.context.versions, **({"driver": driver} if driver else {})},
        tuning=tuple(map(str, result.profile.tunings)) if result.profile else (),
    )
