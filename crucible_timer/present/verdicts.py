"""From a case's two results and their judgement to the verdict that is shown and saved."""

from collections.abc import Mapping
from dataclasses import replace

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.model.case import CaseName
from crucible_timer.model.judgement import Mover, Reason, Verdict
from crucible_timer.model.result import CaseResult, Status
from crucible_timer.model.verdicts import (
    AnswerVerdict,
    CaseVerdict,
    Cause,
    CostVerdict,
    JudgedPair,
    Summary,
)
from crucible_timer.present.causes import find_causes
from crucible_timer.present.words import JUDGED, some_of
from crucible_timer.stats.cases import weakness_of
from crucible_timer.stats.costs import judge_costs
from crucible_timer.stats.likeness import environment_changes
from crucible_timer.timing.gpu_case import HOST_TIME

_UNKNOWN = AnswerVerdict()
_HOSTS_KINDS = ("host", "sync", "recompile")


def case_verdict(
    case: CaseName,
    pair: JudgedPair,
    unit: str = "seconds",
    mover: Mover | None = None,
    answer: AnswerVerdict = _UNKNOWN,
    paired: bool = True,
) -> CaseVerdict:
    base, head, judgement = pair
    if answer.verdict == "changed" and judgement.verdict is Verdict.FASTER:
        judgement = replace(judgement, verdict=Verdict.INCOMPARABLE, reason=Reason.ANSWER_CHANGED)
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
        base=_summary(base, judgement.reason) if base else None,
        head=_summary(head, judgement.reason) if head else None,
        mover=mover,
        answer=answer.verdict,
        answer_text=answer.text,
        benchmark=case.benchmark,
        params=case.params,
    )
    if not (base and base.facts and head and head.facts and pair.judgement.verdict in JUDGED):
        return verdict
    if judgement.reason is Reason.ENVIRONMENT_CHANGED:
        changes = environment_changes(base.facts, head.facts)
        return replace(verdict, environment_changes=tuple(changes))
    costs = judge_costs(base, head, paired)
    causes, why_no_cause = causes_of(pair, costs)
    return replace(verdict, costs=costs, causes=tuple(causes), why_no_cause=why_no_cause)


def causes_of(pair: JudgedPair, costs: Mapping[str, CostVerdict]) -> tuple[list[Cause], str]:
    """Only for a case in which something changed. The text says why there is none, if so."""
    base, head, judgement = pair
    changed = {name: cost for name, cost in costs.items() if cost.verdict in ("worse", "better")}
    if not (judgement.verdict.is_change or changed):
        return [], ""
    if not (base and base.profile and head and head.profile and head.facts):
        return [], ""
    old, new, host = base.profile, head.profile, changed.get("host_time")
    is_timed_on_host = not (new.record or new.why_no_record)
    includes_host = is_timed_on_host or any(n.code == HOST_TIME.code for n in head.facts.notes)
    if judgement.verdict.is_change:
        gain_s = (head.value or 0.0) - (base.value or 0.0)
        causes = find_causes(old, new, gain_s, on_host=includes_host)
    else:
        gain_s = 0.0 if any(cost.verdict == "worse" for cost in changed.values()) else -SMALLEST
        causes = (
            find_causes(old, new, gain_s, on_host=False) if changed.keys() - {"host_time"} else []
        )
    # By itself, a host cause would pass for the cause of a change in the GPU's time.
    if host and (causes or includes_host or not judgement.verdict.is_change):
        on_host = find_causes(old, new, host.head - host.base, on_host=True)[:1]
        on_host = [cause for cause in on_host if cause.kind in _HOSTS_KINDS]
        others = [cause for cause in causes if cause.text not in {one.text for one in on_host}]
        leads = not judgement.verdict.is_change or (on_host and causes and causes[0] not in others)
        causes = [*on_host, *others] if leads else [*others, *on_host]
    if why := new.why_no_record or old.why_no_record:
        return causes, f"causes on the GPU are unavailable: {why}"
    if old.record and new.record and old.record.same_work(new.record):
        return causes, "it asks the GPU for exactly the same work"
    gaps = [gap for one in (old, new) if one.record for gap in one.record.gaps]
    if gaps and not causes:
        return causes, f"no cause was seen; the records leave out {some_of([*dict.fromkeys(gaps)])}"
    return causes, ""


def _summary(result: CaseResult, reason: Reason) -> Summary:
    ci = None if weakness_of(result) else result.ci
    summary = Summary(result.value, ci, len(result.rounds), status=result.status)
    if not (facts := result.facts):
        return summary
    if reason is Reason.SAME_WORK:  # the verdict rests on the records, and shows no interval
        facts = replace(facts, notes=tuple(n for n in facts.notes if n.code != "few_rounds"))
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
        tuning=tuple(map(str, result.profile.tunings)) if result.profile else (),
    )
