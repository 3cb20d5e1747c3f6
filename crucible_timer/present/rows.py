"""A verdict as the cells and remarks of one row of a table."""

from collections.abc import Callable
from dataclasses import dataclass

from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.result import ABSENT, CALL_TIME, KERNEL_TIME, RUNS_TO_ITS_END
from crucible_timer.model.verdicts import CaseVerdict, CostVerdict, Summary
from crucible_timer.phrases import (
    format_change_interval,
    format_seconds,
    format_share,
    format_throughput,
    format_value,
)
from crucible_timer.present.words import UNCHECKED_GAIN, cost_words, verdict_word

_MOST_KERNELS, _GOOD_PART = 2, 0.3
# These are stored as skips, though nothing declined to run.
_NOT_SKIPPED = {RUNS_TO_ITS_END: "ran", ABSENT: "absent"}


@dataclass(frozen=True)
class Row:
    """One case's cells and remarks. A cell is empty where there is nothing to show."""

    word: str
    base: str
    head: str
    change: str
    throughput: str
    explanation: str
    reasons: list[str]  # as much of the explanation as the verdict's word does not say
    details: list[str]  # what else changed, or why a side has no value
    causes: list[str]
    labels: list[str]


def row_of(case: CaseVerdict, quote: Callable[[str], str] = str) -> Row:
    """Word a verdict. The cells are safe to print if `quote` makes an untrusted unit safe."""
    base, head = case.base or Summary(), case.head or Summary()
    before, after = (
        format_throughput(side.value or 0.0, side.bytes_moved, side.flops) for side in (base, head)
    )
    why = (head.why or "").strip().splitlines() or [
        f"at the base: {line}" for line in (base.why or "").strip().splitlines()[:1]
    ]
    return Row(
        word=UNCHECKED_GAIN if case.is_unchecked_gain else verdict_word(case.verdict, case.unit),
        base=_value(base, case.unit, quote),
        head=_value(head, case.unit, quote),
        change="" if case.ratio is None else format_change_interval(case.ratio, case.ratio_ci),
        throughput=(f"{before} → {after}" if before and after else after) + _share_of_limit(head),
        explanation=case.explanation or case.reason,
        reasons=_reasons(case),
        details=[*case.environment_changes, *why, *other_changes(case).values()],
        causes=[cause.text for cause in case.causes]
        + ([case.why_no_cause] if case.why_no_cause else []),
        labels=list(
            dict.fromkeys([*base.labels, *head.labels, *_host_bound(case), *_unchecked(case)])
        ),
    )


def other_changes(case: CaseVerdict) -> dict[str, str]:
    """A sentence for its answer and for each further cost, if that changed or is in doubt."""
    changes = (
        {"answer": f"the answer changed: {case.answer_text}"} if case.answer == "changed" else {}
    )
    if case.is_unchecked_gain and case.answer_text:
        changes["answer"] = f"answer not checked: {case.answer_text}"
    if moved := _kernels_that_moved(case):
        changes["kernels"] = f"of its {len(case.kernels):,} kernels, {'; '.join(moved)}"
    for name, cost in case.costs.items():
        if name == CALL_TIME.name:
            changes[name] = f"the whole call, with the host's time: {cost_step(cost, name)}"
        elif (
            name == KERNEL_TIME.name and cost.verdict == "same" and case.verdict is not Verdict.SAME
        ):
            changes[name] = f"its kernels' time is unchanged: {cost_step(cost, name)}"
        elif cost.verdict in ("worse", "better") and not case.follows_its_time(name):
            is_hosts = name == "peak_memory" and case.head and case.head.cpu_timing  # a program's
            what = "peak memory on the host" if is_hosts else cost_words(name)
            changes[name] = f"{what}: {cost_step(cost, name)}"
    return changes


def cost_step(cost: CostVerdict, name: str) -> str:
    unit = "unit" if cost.unit == name else cost.unit
    return f"{format_value(cost.base, unit)} → {format_value(cost.head, unit)}"


def _kernels_that_moved(case: CaseVerdict) -> list[str]:
    """Those of a call's several kernels that each make up a good part of its change."""
    total = ((case.head and case.head.value) or 0) - ((case.base and case.base.value) or 0)
    if len(case.kernels) < 2 or not (case.verdict.is_change and total):
        return []
    return [
        f"{one.name} took {format_seconds(one.base)} → {format_seconds(one.head)}"
        for one in case.kernels[:_MOST_KERNELS]
        if one.base and one.head and (one.head - one.base) / total >= _GOOD_PART
    ]


def _reasons(case: CaseVerdict) -> list[str]:
    explanation = case.explanation or case.reason
    is_plain = case.verdict.is_change or case.verdict is Verdict.SAME
    if is_plain and case.reason != Reason.ONLY_THE_BENCHMARK:
        return explanation.split("; ")[1:]
    return [explanation] if explanation else []


def _unchecked(case: CaseVerdict) -> list[str]:
    """The note that an answer was not checked, except for a gain, whose own remark says so."""
    is_said = case.is_timed and case.verdict.is_compared and not case.is_unchecked_gain
    why = case.answer_text if is_said and case.answer == "unknown" else ""
    return [f"answer not checked: {why}"] if why else []


def _host_bound(case: CaseVerdict) -> list[str]:
    host, on_card = case.costs.get("host_time"), case.head and case.head.value
    exceeds = host and on_card and host.head > on_card and "call_time" not in case.costs
    return (
        ["the host's time exceeds the GPU's, so a loop of calls waits for the host"]
        if exceeds
        else []
    )


def _share_of_limit(side: Summary) -> str:
    if not (side.value and side.value > 0 and side.bytes_moved and side.limit_bytes_per_s):
        return ""
    return f", {format_share(side.bytes_moved / side.value / side.limit_bytes_per_s)} of the limit"


def _value(side: Summary, unit: str, quote: Callable[[str], str]) -> str:
    if side.value is None:
        return _NOT_SKIPPED.get(side.why or "", side.status or "")
    return format_value(side.value, unit, quote)
