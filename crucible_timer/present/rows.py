"""A verdict as the cells and remarks of one row of a table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from crucible_timer.model.case import cost_name
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import CaseVerdict, Summary
from crucible_timer.present.numbers import format_change_interval, format_throughput, format_value
from crucible_timer.present.words import verdict_word

_CHANGES = {"worse": Verdict.SLOWER, "better": Verdict.FASTER}


@dataclass(frozen=True)
class Row:
    """A cell is empty where there is nothing to show."""

    word: str
    base: str
    head: str
    change: str
    throughput: str
    explanation: str
    details: list[str]  # what else changed, or why a side has no value
    labels: list[str]


def row_of(case: CaseVerdict, quote: Callable[[str], str] = str) -> Row:
    """The cells are safe to print as they are if `quote` makes a stranger's unit so."""
    base, head = case.base or Summary(), case.head or Summary()
    before, after = (
        format_throughput(side.value or 0.0, side.bytes_moved, side.flops) for side in (base, head)
    )
    why = (head.why or "").strip().splitlines() or [
        f"at the base: {line}" for line in (base.why or "").strip().splitlines()[:1]
    ]
    return Row(
        word=verdict_word(case.verdict, case.unit),
        base=_value(base, case.unit, quote),
        head=_value(head, case.unit, quote),
        change="" if case.ratio is None else format_change_interval(case.ratio, case.ratio_ci),
        throughput=f"{before} → {after}" if before and after else after,
        explanation=case.explanation or case.reason,
        details=[*case.environment_changes, *why],
        labels=list(dict.fromkeys([*base.labels, *head.labels])),
    )


def with_changed_costs(cases: Iterable[CaseVerdict]) -> list[CaseVerdict]:
    """Each case, followed by a row for each of its other costs that got worse or better."""
    rows = []
    for case in cases:
        rows.append(case)
        rows += [
            CaseVerdict(
                cost_name(case.name, name),
                _CHANGES[cost.verdict],
                ratio=cost.ratio,
                ratio_ci=cost.ratio_ci,
                unit=cost.unit,
                base=Summary(cost.base),
                head=Summary(cost.head),
            )
            for name, cost in case.costs.items()
            if cost.verdict in _CHANGES
        ]
    return rows


def _value(side: Summary, unit: str, quote: Callable[[str], str]) -> str:
    return side.status or "" if side.value is None else format_value(side.value, unit, quote)
