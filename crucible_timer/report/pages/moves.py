"""A change as a page writes it. Its size is worked out from the two values that stand beside it."""

from typing import NamedTuple

from crucible_timer.model.amounts import SMALLEST
from crucible_timer.phrases import format_change, format_seconds, format_value
from crucible_timer.present.words import verdict_word
from crucible_timer.report.analysis.changes import LOSSES, Change
from crucible_timer.report.results.points import Points

_LEAST_TIMES = 3  # "+200%" is still read at a glance, and "+9500%" is not


class Move(NamedTuple):
    """Two values, and the words for the change between them."""

    before: float
    after: float
    unit: str
    is_amount: bool = True  # an answer's number is none

    @property
    def values(self) -> str:
        return " → ".join(format_value(value, self.unit) for value in (self.before, self.after))

    @property
    def size(self) -> str:
        """Such as "+12.0%" or "4.1 times", and empty where there is no ratio."""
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
    """The move from before the step to now, for a loss that has shrunk since."""
    is_as_it_was = change.standing.now == change.step.level_after.value
    if change.state not in LOSSES or is_as_it_was or change.is_answer:
        return None
    return Move(change.standing.before, change.standing.now, change.series.benchmark.unit)


def shares_of_peak(change: Change, points: Points) -> str:
    """The share of the GPU's rated bandwidth on each side. Empty where it is not known."""
    step, rows = change.step, change.series.rows
    old = points.condition(rows[step.before]).share_of_peak(step.level_before.value)
    new = points.condition(rows[step.after]).share_of_peak(step.level_after.value)
    return f"{old} → {new} of the GPU’s rated peak bandwidth" if old and new else ""


def kernel_rows(change: Change) -> list[tuple[str, ...]]:
    """A kernel's name, its time before and after, and the difference."""

    def shown(seconds: float | None) -> str:
        return "not run" if seconds is None else format_seconds(seconds)

    return [
        (name, shown(old), shown(new), Move(old or 0.0, new or 0.0, "seconds").size)
        for name, old, new in change.kernels
    ]


def word_for(change: Change) -> str:
    verdict = change.judgement.verdict
    if change.is_answer and verdict.is_change:
        return "new answer" if change.step.worse else "earlier answer"
    if verdict.is_change:
        return verdict_word(verdict, change.series.benchmark.unit)
    return change.step.kind if change.step.kind.is_break else change.state
