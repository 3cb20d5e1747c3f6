"""A check's findings: the cases that changed for one reason, with the words for them."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from crucible_timer.model.judgement import Reason, Verdict
from crucible_timer.model.result import KERNEL_TIME
from crucible_timer.model.verdicts import CaseVerdict, Finding
from crucible_timer.phrases import format_change, format_change_interval
from crucible_timer.present.grouping import Gravity, fault_of, grouped
from crucible_timer.present.labels import labelled, short_title, title_of
from crucible_timer.present.rows import Row, cost_step, other_changes, row_of
from crucible_timer.present.words import verdict_word
from crucible_timer.stats.tradeoffs import is_outweighed

# Among changes of equal gravity, these lead, in this order.
_LEADING = ("time", "kernel_time", "peak_memory", "host_time", "syncs")
_WORDS = {
    "failure": "failed",
    "kernel_time": "kernel time",
    "call_time": "call time",
    "peak_memory": "memory",
    "host_time": "host",
}
_LINES_OF_A_FAILURE = 12


class _Change(NamedTuple):
    """The gravest thing about one case."""

    is_worse: bool
    gravity: Gravity
    about: str
    ratio: float | None
    case: CaseVerdict

    def order(self) -> tuple[float, ...]:
        place = _LEADING.index(self.about) if self.about in _LEADING else len(_LEADING)
        size = max(self.ratio, 1 / self.ratio) if self.ratio else math.inf
        return not self.is_worse, self.gravity, place, -size


def findings_of(cases: Sequence[CaseVerdict]) -> list[Finding]:
    """Group the cases that changed into findings, the worst first."""
    changes = filter(None, map(_gravest_change, labelled(cases)))
    return list(map(_finding, grouped(changes, _Change.order, _reason)))


def _gravest_change(case: CaseVerdict) -> _Change | None:
    changes = [
        _Change(cost.verdict == "worse", Gravity.of_cost(name, cost.unit), name, cost.ratio, case)
        for name, cost in case.costs.items()
        if cost.verdict in ("worse", "better") and not is_outweighed(name, case.verdict)
    ]
    if case.verdict is Verdict.FAILED:
        changes.append(_Change(True, Gravity.FAILURE, "failure", None, case))
    if case.answer == "changed":
        changes.append(_Change(True, Gravity.ANSWER, "answer", None, case))
    if case.verdict.is_change:
        is_slower = case.verdict is Verdict.SLOWER
        changes.append(_Change(is_slower, Gravity.AMOUNT, "time", case.ratio, case))
    return min(changes, key=_Change.order, default=None)


def _reason(change: _Change) -> Hashable:
    """A key that is equal for the cases of one finding."""
    case = change.case
    if change.about == "failure":
        return ((case.head and case.head.why) or case.explanation).partition("\n")[0]
    unchecked = case.is_unchecked_gain and (case.answer_text,)
    if case.causes and (case.causes[0].where or case.causes[0].subject):
        return change.is_worse, change.about == "answer", unchecked, fault_of(case.causes[0])
    # With no cause to go by, the sizes of one operation belong together.
    named = tuple(value for value in case.params if re.search("[A-Za-z]{2}", value))
    return change.is_worse, change.about, case.benchmark or case.name, named, case.unit, unchecked


def _finding(group: Sequence[_Change]) -> Finding:
    is_worse, _, about, _, worst = group[0]
    row, cases = row_of(worst), [change.case for change in group]
    ratios = sorted(change.ratio for change in group if change.about == about and change.ratio)
    word, change, values = _WORDS.get(about, about), "", ""
    if about in worst.costs:
        cost = worst.costs[about]
        word = word if is_worse else f"less {word}" if about in _WORDS else f"fewer {word}"
        change = format_change_interval(cost.ratio, cost.ratio_ci) if cost.ratio else ""
        values = cost_step(cost, about)
    elif row.base and row.head:
        word = row.word if about == "time" else word
        change, values = row.change, f"{row.base} → {row.head}"
    if len(ratios) > 1:
        change = " to ".join(dict.fromkeys(map(format_change, (ratios[0], ratios[-1]))))
    remarks, title = _remarks(worst, row, about), title_of(cases)
    if len(cases) > 1:
        # The title may begin with that case already.
        at = "" if title.startswith(f"{worst.title} and ") else f" at {short_title(worst, cases)}"
        most = ("worst" if is_worse else "best") if ratios else "first"
        values = f"{most}: {values}{at}" if values else at.replace(" at", "such as", 1)
    text = "; ".join(filter(None, [f"{word}: {title}", change, values, *remarks[:1]]))
    return Finding(
        tuple(case.name for case in cases), text, word, title, change, values, remarks, is_worse
    )


def _remarks(case: CaseVerdict, row: Row, about: str) -> tuple[str, ...]:
    if about == "failure":
        is_obvious = case.reason == Reason.HEAD_FAILED and row.details
        return (*([] if is_obvious else [row.explanation]), *row.details[:_LINES_OF_A_FAILURE])
    others = other_changes(case)
    answer = [others.pop("answer")] if "answer" in others else []
    if about != "peak_memory":  # whose sentence says what it covers
        others.pop(about, None)
    is_explained = case.verdict.is_change or case.reason == Reason.ANSWER_CHANGED
    reasons = row.reasons if is_explained else []
    is_unsaid = case.verdict is not Verdict.SAME and row.change and about in case.costs
    time = (
        [f"it is {verdict_word(case.verdict, case.unit)}: {row.base} → {row.head}, {row.change}"]
        if is_unsaid
        else []
    )
    rate = [row.throughput] if row.throughput and about == "time" else []
    labels = [] if about == KERNEL_TIME.name else row.labels  # which are of the whole time
    return (*answer, *row.causes, *rate, *time, *others.values(), *reasons, *labels)
