"""A change as a page writes it. Its size is worked out from the two values that stand beside it."""

from typing import NamedTuple

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.phrases import format_change, format_value
from crucible_timer.present.words import verdict_word
from crucible_timer.report.changes import LOSSES, Change

_LEAST_TIMES = 3  # "+200%" is still read at a glance, and "+9500%" is not


class Move(NamedTuple):
    before: float
    after: float
    unit: str
    is_amount: bool = True  # an answer's number is none

    @property
    def values(self) -> str:
        return " → ".join(format_value(value, self.unit) for value in (self.before, self.after))

    @property
    def size(self) -> str:
        """Empty where there is no ratio."""
        if not self.is_amount or min(self.before, self.after) <= SMALLEST:
            return ""
        ratio = self.after / self.before
        if ratio < _LEAST_TIMES:
            return format_change(ratio)
        return f"{ratio:,.{0 if ratio >= 9.95 else 1}f} times"

    def __str__(self) -> str:
        return f"{self.values}, {self.size}" if self.size else self.values


def step_of(change: Change) -> Move:
    step = change.step
    levels = step.level_before.value, step.level_after.value
    return Move(*levels, change.series.benchmark.unit, is_amount=not change.is_answer)


def left_of(change: Change) -> Move | None:
    """From before the step to now, for a loss that has grown or shrunk since."""
    is_as_it_was = change.standing.now == change.step.level_after.value
    if change.state not in LOSSES or is_as_it_was or change.is_answer:
        return None
    return Move(change.standing.before, change.standing.now, change.series.benchmark.unit)


def word_for(change: Change) -> str:
    verdict = change.judgement.verdict
    if change.is_answer and verdict.is_change:
        return "new answer" if change.step.worse else "earlier answer"
    if verdict.is_change:
        return verdict_word(verdict, change.series.benchmark.unit)
    return change.step.kind if change.step.kind.is_break else change.state
