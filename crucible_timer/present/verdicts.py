"""From a case's two results and their judgement to the verdict that is shown and saved."""

from dataclasses import replace

from crucible_timer.model.judgement import Mover, Reason
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.model.verdicts import CaseVerdict, JudgedPair, Summary
from crucible_timer.present.words import JUDGED
from crucible_timer.stats.cases import weakness_of
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.likeness import environment_changes


def case_verdict(
    name: str, pair: JudgedPair, unit: str = "seconds", mover: Mover | None = None
) -> CaseVerdict:
    base, head, judgement = pair
    explanation, changes = judgement.reason.words, []
    if mover and (judgement.verdict.is_change or mover is Mover.BASELINE):
        explanation += f"; {mover.words}"
    is_blamed = judgement.reason is Reason.ENVIRONMENT_CHANGED
    if is_blamed and base and base.facts and head and head.facts:
        changes = environment_changes(base.facts, head.facts)
    is_compared = base and head and judgement.verdict in JUDGED
    return CaseVerdict(
        name=name,
        verdict=judgement.verdict,
        reason=judgement.reason.value,
        explanation=explanation,
        ratio=judgement.ratio,
        ratio_ci=judgement.ratio_ci,
        unit=unit,
        base=_summary(base) if base else None,
        head=_summary(head) if head else None,
        mover=mover,
        environment_changes=tuple(changes),
        costs=judge_costs(base, head) if base and head and is_compared else {},
    )


def _summary(result: CaseResult) -> Summary:
    ci = None if weakness_of(result) else result.ci
    summary = Summary(result.value, ci, len(result.rounds), status=result.status)
    if not (facts := result.facts):
        return summary
    return replace(
        summary,
        clock=facts.sampling.clock,
        cpu_timing=facts.sampling.cpu_timing,
        tier=facts.tier.value if result.status is Status.OK else None,
        gpu=facts.context.gpu,
        card=facts.context.card,
        bytes_moved=facts.bytes_moved,
        flops=facts.flops,
        labels=tuple(facts.labels),
        why=facts.why,
    )
